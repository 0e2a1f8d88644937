-- Those who send webhooks to the application.
CREATE TABLE vector_internal.sources (
    name text PRIMARY KEY,
    tenant text,
    scheme text NOT NULL,
    header text,                                -- NULL: the scheme's own
    options jsonb,
    secret text NOT NULL,
    previous_secret text,
    previous_secret_until timestamptz,
    tolerance interval NOT NULL,
    handler jsonb,                              -- a callback
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    made_in bigint NOT NULL DEFAULT vector_internal.this_database(),
    forward_to uuid,                            -- an endpoint
    max_size int,                               -- NULL: see size_limit()
    updated_at timestamptz                      -- of its settings or secret
);
CREATE INDEX sources_tenant ON vector_internal.sources (tenant) WHERE tenant IS NOT NULL;

-- Genuine requests.  One that is pending has a task, whose subject is its id.
CREATE TABLE vector_internal.inbox (
    id uuid PRIMARY KEY DEFAULT vector_internal.new_id(),
    source text NOT NULL,
    tenant text,
    fingerprint bytea NOT NULL,                 -- the same for all repeats of an event
    event_id text,
    event_type text,
    headers jsonb NOT NULL,
    body bytea,                                 -- NULL once expunged
    status text NOT NULL,                       -- stored (there is no handler), pending, succeeded, failed or expunged
    attempts int NOT NULL DEFAULT 0,
    retries_used int NOT NULL DEFAULT 0,        -- since it was last retried by hand
    last_error text,
    finished_at timestamptz
);
CREATE UNIQUE INDEX inbox_fingerprint ON vector_internal.inbox (fingerprint);
CREATE INDEX inbox_tenant ON vector_internal.inbox (tenant, id) WHERE tenant IS NOT NULL;
CREATE INDEX inbox_failed ON vector_internal.inbox (id) WHERE status = 'failed';
