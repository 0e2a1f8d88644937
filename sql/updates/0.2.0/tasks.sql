-- PostgreSQL adds no column with a default while an SQL body depends on the table's row type.
DROP FUNCTION vector_internal.given_up;

-- The tasks that there are share one line.
ALTER TABLE vector_internal.tasks ADD line bigint NOT NULL DEFAULT 0, ADD blocked_since timestamptz;
CREATE INDEX tasks_line ON vector_internal.tasks (worker COLLATE "C", made_in, line, due_at);
