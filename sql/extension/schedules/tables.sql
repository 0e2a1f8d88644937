CREATE TABLE vector_internal.schedules (
    name text PRIMARY KEY,
    id uuid NOT NULL UNIQUE DEFAULT vector_internal.new_id(),
    kind text NOT NULL CHECK (kind IN ('request', 'retention', 'reports')),
    cron text,                                  -- null, and no job, while there is only a dashboard or a period
    tenant text,
    url text,                                   -- for reports, the dashboard's
    payload json,
    method text,
    headers jsonb,
    delay interval,
    retries int,
    secret text,
    idempotency_key text,
    last_run_at timestamptz,
    last_message_id uuid,
    made_in bigint NOT NULL DEFAULT vector_internal.this_database(),
    shown_url text,                             -- a request's url without its credentials or a chat's path
    older_than interval                         -- for retention
);
CREATE INDEX schedules_tenant ON vector_internal.schedules (tenant) WHERE tenant IS NOT NULL;
