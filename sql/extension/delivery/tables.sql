-- The tables of the delivery path.  The C code reads and writes most of them directly:
-- src/store/contract.def names the columns that it uses.
--
-- There are no foreign keys.  They would make senders lock endpoint rows, and a parallel restore
-- loads an extension's tables in any order.

-- Every destination.  Each has its own breaker, limits and turn at the worker.
CREATE TABLE vector_internal.endpoints (
    id uuid PRIMARY KEY DEFAULT vector_internal.new_id(),
    -- endpoint: a user's.  origin: what a tenant's vector_publish calls to one server share; the
    -- worker adds it on first use, so that senders never wait on each other.  notifier: an alert target.
    kind text NOT NULL DEFAULT 'endpoint' CHECK (kind IN ('endpoint', 'origin', 'notifier')),
    tenant text,
    url text NOT NULL,
    event_types text[],
    filter jsonpath,
    headers jsonb,
    secret text,                                -- NULL: requests are not signed
    previous_secret text,
    previous_secret_until timestamptz,
    envelope boolean NOT NULL DEFAULT true,
    header_prefix text NOT NULL DEFAULT 'webhook',
    timeout interval,
    retry_schedule interval[],
    rate_limit float8,
    concurrency int,
    enabled boolean NOT NULL DEFAULT true,
    paused_until timestamptz,
    deleted_at timestamptz,                     -- the row stays, without secrets, for the log's sake
    generation int NOT NULL DEFAULT 0,          -- raised to void the endpoint's row in outages
    made_in bigint NOT NULL DEFAULT vector_internal.this_database(),
    signing text,
    description text,
    metadata jsonb,
    disabled_reason text,
    disabled_at timestamptz,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    shown_url text,                             -- url without its credentials; of a chat or notifier, no path
    signature_scheme text,                      -- of a second signature, in another sender's style
    signature_header text,
    signature_options jsonb,
    signature_secret text,
    format text NOT NULL DEFAULT 'json',
    template json,
    content_type text,
    user_agent text,
    type_header text,
    oauth2 jsonb,                               -- the client, without its secret
    oauth2_request text,                        -- see token_request()
    tls_certificate text,
    tls_key text,
    tls_expires_at timestamptz,
    tls_ca text,
    tls_ca_expires_at timestamptz,
    previous_secret_ends timestamptz[],         -- see endpoints/secret.sql
    paused_by text,                             -- provider or customer
    pause_reason text,
    disabled_by text,                           -- the same; NULL: a worker, for disabled_reason
    disable_note text,
    asked_at timestamptz,                       -- when someone last said that the server is fixed
    catch_up_at timestamptz,                    -- when the catching up that is under way was asked for
    labels jsonb                                -- for each, a message must carry one of its values
);
CREATE INDEX endpoints_tenant ON vector_internal.endpoints (tenant) WHERE kind = 'endpoint' AND deleted_at IS NULL;
CREATE INDEX endpoints_owner ON vector_internal.endpoints (tenant) WHERE tenant IS NOT NULL;

-- Endpoints that are failing now.  Only workers write here, so they never wait on a user's update of an endpoint.
CREATE TABLE vector_internal.outages (
    endpoint_id uuid PRIMARY KEY,
    generation int NOT NULL,
    failure_streak int NOT NULL,
    unavailable_since timestamptz,
    failing_since timestamptz                   -- the first failure since the last success, in any generation
);

CREATE TABLE vector_internal.messages (
    id uuid PRIMARY KEY,
    created_at timestamptz NOT NULL,
    kind "char" NOT NULL,                       -- see vector_internal.kind()
    tenant text,
    event_type text,
    payload json,
    idempotency_key text,
    ordering_key text,
    made_in bigint,                             -- for tests and one-off requests, which no endpoint covers
    -- The request, for vector_publish and workflows' calls.
    url text,
    method text,
    headers jsonb,
    secret text,
    retries int,
    shown_url text,                             -- url without its credentials
    traceparent text,                           -- W3C trace context, version 00
    aimed boolean,                              -- whether a webhook was given endpoint_ids; 0.1.0 did not record it
    delayed_until timestamptz,                  -- the end of the sender's delay
    retracted_at timestamptz,
    labels jsonb,
    tallied_at timestamptz DEFAULT now()        -- see counts/README.md
);
CREATE INDEX messages_tenant ON vector_internal.messages (tenant, created_at) WHERE tenant IS NOT NULL;
CREATE INDEX messages_idempotency ON vector_internal.messages (idempotency_key, tenant)
    WHERE idempotency_key IS NOT NULL;

-- Pending deliveries.  A delivery is either here, or in history with a status; never both.
CREATE TABLE vector_internal.queue (
    id uuid PRIMARY KEY,
    message_id uuid NOT NULL,
    endpoint_id uuid NOT NULL,
    -- -infinity: a test, found without reading a held backlog.  Far in the future: parked behind its ordering key,
    -- or leased to a poller.
    due_at timestamptz NOT NULL,
    attempts int NOT NULL DEFAULT 0,
    retries_used int NOT NULL DEFAULT 0,        -- of its schedule, since it was last recovered
    kind "char" NOT NULL,                       -- the message's
    tenant text,
    ordering_key text COLLATE "C",
    position bigint,                            -- among those with the same ordering key
    parked_due_at timestamptz,                  -- due_at, while parked; the end of a lease
    scheduled_at timestamptz,                   -- when due_at was reckoned; NULL: at the time in the id
    regular_due_at timestamptz,                 -- due_at, before someone asked for an attempt ahead of it
    lease_lapsed boolean,                       -- the poller of its last attempt never answered
    lease_error text,                           -- a failure that counts when the lease ends: see src/poll/lease.c
    delayed_until timestamptz                   -- the message's, once leased, so that an acknowledgement has it
) WITH (
    -- Dead rows are this table's normal state, whatever its size.  Truncation would lock senders out.
    autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000, autovacuum_vacuum_cost_delay = 1,
    vacuum_truncate = off
);
CREATE INDEX queue_due ON vector_internal.queue (endpoint_id, due_at);
CREATE INDEX queue_message ON vector_internal.queue (message_id);
CREATE INDEX queue_order ON vector_internal.queue (endpoint_id, ordering_key, position) WHERE ordering_key IS NOT NULL;
-- A tenant's deliveries are found through its endpoints; but the origin of a request (p, c) may have no row yet.
CREATE INDEX queue_requests ON vector_internal.queue (tenant) WHERE kind IN ('p', 'c');
-- One endpoint often has the whole backlog.  The planner must not expect the same of every other.
ALTER TABLE vector_internal.queue ALTER endpoint_id SET (n_distinct = 1000);
CREATE SEQUENCE vector_internal.queue_position;

-- One row for each attempt, and one for each delivery that ended without an attempt.  The row that
-- ended a delivery has its status, which recovery clears again.  A delivery that succeeds at once
-- thus writes a single row.
CREATE TABLE vector_internal.history (
    delivery_id uuid NOT NULL,
    message_id uuid NOT NULL,
    endpoint_id uuid NOT NULL,
    logged_at timestamptz NOT NULL,             -- for an attempt, its start
    attempts int NOT NULL,                      -- so far, this one included
    duration_us int,
    status_code smallint,
    attempted boolean NOT NULL,
    success boolean,
    kind "char" NOT NULL,                       -- the message's
    status text,                                -- succeeded, failed or cancelled
    tenant text,
    cause text,                                 -- the error without its changing details; see also missed.sql
    error text,
    response_body bytea,
    delayed_until timestamptz,                  -- the message's, in an attempt that succeeded
    first_status text,                          -- for these two, see counts/README.md
    tallied_at timestamptz DEFAULT now(),
    PRIMARY KEY (delivery_id, logged_at, attempted)
) WITH (vacuum_truncate = off);
-- A webhook that succeeds at once gets three index entries: the key, and one in each of the next two.
CREATE INDEX history_message ON vector_internal.history (message_id);
CREATE INDEX history_tenant ON vector_internal.history (tenant, logged_at) WHERE tenant IS NOT NULL;
CREATE INDEX history_recent ON vector_internal.history USING brin (logged_at)
    WITH (pages_per_range = 256, autosummarize = on);
CREATE INDEX history_unusual ON vector_internal.history (endpoint_id, logged_at)
    WHERE kind <> 'w' OR NOT success OR NOT attempted;
CREATE INDEX history_undelivered ON vector_internal.history (delivery_id) WHERE status IN ('failed', 'cancelled');
CREATE INDEX history_tenant_undelivered ON vector_internal.history (status, tenant, message_id)
    WHERE status IN ('failed', 'cancelled');
CREATE INDEX history_missed ON vector_internal.history (endpoint_id, message_id)
    WHERE kind = 'w' AND (attempted OR cause IS NULL)
      AND (status = 'failed' OR status = 'cancelled' AND error = 'the endpoint was disabled');

-- These indexes grow at their ends, so their pages need room only for the few entries that arrive out of turn.
ALTER INDEX vector_internal.messages_pkey SET (fillfactor = 98);
ALTER INDEX vector_internal.messages_tenant SET (fillfactor = 98);
ALTER INDEX vector_internal.history_pkey SET (fillfactor = 95);
ALTER INDEX vector_internal.history_message SET (fillfactor = 95);
ALTER INDEX vector_internal.queue_pkey SET (fillfactor = 97);
ALTER INDEX vector_internal.queue_due SET (fillfactor = 97);
ALTER INDEX vector_internal.queue_message SET (fillfactor = 97);

-- Idempotency keys.  Apart from messages, so that a send without a key pays nothing for it.
CREATE TABLE vector_internal.message_keys (
    tenant text NOT NULL,                       -- '' for no tenant
    key text NOT NULL,
    event_type text NOT NULL,                   -- '' for a request
    message_id uuid NOT NULL,
    PRIMARY KEY (tenant, key, event_type)
);

-- The keys that 0.2.0 stored, without their type.  Senders only read it, and retention empties it.
CREATE TABLE vector_internal.idempotency_keys (
    tenant text NOT NULL,                       -- '' for no tenant
    key text NOT NULL,
    message_id uuid NOT NULL,
    PRIMARY KEY (tenant, key)
);

-- Notes to the worker: a delivery with this ordering key has ended, so unpark the next.
CREATE TABLE vector_internal.ordering_notes (
    endpoint_id uuid NOT NULL,
    id uuid NOT NULL DEFAULT vector_internal.new_id(),
    ordering_key text NOT NULL,
    PRIMARY KEY (endpoint_id, id)
);

-- Alerts that no endpoint.recovered has followed yet: as a rule one row for each kind.  The key lets two workers
-- add one at once without waiting for each other.
CREATE TABLE vector_internal.alerted (
    endpoint_id uuid NOT NULL,
    event_id uuid NOT NULL,
    kind text NOT NULL,
    tenant text,
    PRIMARY KEY (endpoint_id, event_id)
);
CREATE INDEX alerted_tenant ON vector_internal.alerted (tenant);
