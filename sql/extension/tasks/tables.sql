-- Work for the side workers.  subject is the id of what a task is about, such as a run, an event or a mail.
CREATE TABLE vector_internal.tasks (
    id uuid PRIMARY KEY DEFAULT vector_internal.new_id(),
    worker text NOT NULL CHECK (worker IN ('alerts', 'functions', 'mail')),
    handler text NOT NULL,
    subject uuid,
    data jsonb,
    due_at timestamptz NOT NULL,
    attempts int NOT NULL DEFAULT 0,            -- while it runs, this one included
    last_error text,
    made_in bigint NOT NULL DEFAULT vector_internal.this_database(),
    line bigint NOT NULL DEFAULT 0,             -- see task_line()
    blocked_since timestamptz                   -- when it first gave way because of a lock
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000, vacuum_truncate = off);
CREATE INDEX tasks_due ON vector_internal.tasks (worker, made_in, due_at);
-- The collation lets a query choose this index over the one above, whatever the statistics say.
CREATE INDEX tasks_line ON vector_internal.tasks (worker COLLATE "C", made_in, line, due_at);
CREATE INDEX tasks_subject ON vector_internal.tasks (subject) WHERE subject IS NOT NULL;
