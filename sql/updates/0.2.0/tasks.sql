-- The tasks that there are share one line.
-- PostgreSQL adds no column with a default to a table whose row type a function takes.
ALTER TABLE vector_internal.tasks ADD line bigint, ADD blocked_since timestamptz;
UPDATE vector_internal.tasks SET line = 0;
ALTER TABLE vector_internal.tasks ALTER line SET DEFAULT 0, ALTER line SET NOT NULL;
CREATE INDEX tasks_line ON vector_internal.tasks (worker COLLATE "C", made_in, line, due_at);
