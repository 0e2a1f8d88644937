-- Applications' databases whose outbox this one fetches.
CREATE TABLE vector_internal.relays (
    id uuid PRIMARY KEY DEFAULT vector_internal.new_id(),
    name text NOT NULL UNIQUE,
    connection text NOT NULL,                   -- sealed
    made_in bigint NOT NULL DEFAULT vector_internal.this_database()
);

-- Only the relay worker writes here, so it never waits for a user.
CREATE TABLE vector_internal.relay_status (
    relay_id uuid PRIMARY KEY,
    last_pull_at timestamptz,
    waiting bigint,
    oldest_waiting_at timestamptz,
    last_error text,
    failing_since timestamptz,
    announced text                              -- the kind of the last event, while its trouble lasts
);

-- Messages that were taken from an outbox and could not be accepted.
CREATE TABLE vector_internal.relay_rejects (
    id uuid PRIMARY KEY,
    relay text NOT NULL,
    tenant text,
    event_type text,
    payload text,
    idempotency_key text,
    ordering_key text,
    endpoint_ids text,
    reason text NOT NULL,
    rejected_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    labels text,
    due_at timestamptz
);
CREATE INDEX relay_rejects_tenant ON vector_internal.relay_rejects (tenant);
CREATE INDEX relay_rejects_time ON vector_internal.relay_rejects (rejected_at);
