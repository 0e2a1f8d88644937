-- The install script.  make replaces each \ir line with the file that it names.

\echo Use "CREATE EXTENSION vector_webhooks" or "ALTER EXTENSION ... UPDATE" to load this file. \quit

-- How every install and update script begins.

-- Others may be able to create objects in the target schema, or to rename it.  So it is kept off the
-- search path, and a function names it only in an SQL-standard body, which is bound to OIDs when it is made.
SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL default_table_access_method = heap;

-- The script's own tools.  finish.sql drops the schema.  Its tables are unlogged, or a publication of all tables
-- would send their rows to subscribers, which never have them.
CREATE SCHEMA vector_setup;

CREATE UNLOGGED TABLE vector_setup.registrations (position int GENERATED ALWAYS AS IDENTITY, topic text, name text);

-- Levels that a delta found in an older release's grants.
CREATE UNLOGGED TABLE vector_setup.found_levels (role name, level text);

-- What was there before this script, and so keeps its privileges.
CREATE UNLOGGED TABLE vector_setup.old_objects AS
    SELECT d.classid, d.objid FROM pg_depend d JOIN pg_depend marker USING (refclassid, refobjid, deptype)
    WHERE deptype = 'e' AND marker.classid = 'pg_namespace'::regclass
      AND marker.objid = to_regnamespace('vector_internal');

-- Adds names to a topic, for vector_internal.registered().  core/hooks.sql lists the topics of hooks.
CREATE PROCEDURE vector_setup.register(topic text, VARIADIC names text[]) LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO vector_setup.registrations (topic, name) SELECT topic, unnest(names);
END;

-- Says who may use these functions or views.  access/levels.sql lists the audiences.
CREATE PROCEDURE vector_setup.allow(audience text, VARIADIC names text[]) LANGUAGE plpgsql AS $$
BEGIN
    CALL vector_setup.register('for ' || audience, VARIADIC names);
END $$;

-- Makes each vector_internal.<name> public: a function or procedure of the same name and arguments, which calls it
-- through the gate of src/api/gate.c.
CREATE PROCEDURE vector_setup.expose(name text, audience text, description text) LANGUAGE plpgsql AS $$
DECLARE
    f pg_proc;
BEGIN
    FOR f IN SELECT * FROM pg_proc WHERE proname = name AND pronamespace = 'vector_internal'::regnamespace LOOP
        EXECUTE format('CREATE OR REPLACE %s @extschema@.%I(%s) %s LANGUAGE c AS %L, %L',
                       CASE f.prokind WHEN 'p' THEN 'PROCEDURE' ELSE 'FUNCTION' END, name,
                       pg_get_function_arguments(f.oid),
                       'RETURNS ' || pg_get_function_result(f.oid)
                           || CASE f.provolatile WHEN 'v' THEN ' VOLATILE' ELSE ' STABLE' END,
                       'MODULE_PATHNAME', 'vector_webhooks_enter');
        EXECUTE format('COMMENT ON ROUTINE @extschema@.%I(%s) IS %L',
                       name, pg_get_function_identity_arguments(f.oid), description);
    END LOOP;
    CALL vector_setup.allow(audience, name);
END $$;

-- The private schema, and the functions that its tables' defaults use.  An update leaves these as they are.

CREATE SCHEMA vector_internal;
COMMENT ON SCHEMA vector_internal IS 'private objects of the webhook extension; use the vector_* functions and views';

-- Workers recognise the extension by this function, whatever name it was installed under.
CREATE FUNCTION vector_internal.library_version() RETURNS text
    LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_library_version';

-- Has the launcher look at this database after commit.  Fails unless the library was preloaded.
CREATE FUNCTION vector_internal.wake_launcher() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_wake_launcher';
SELECT vector_internal.wake_launcher();

-- Whatever can reach the outside world has a column made_in, which holds this_database(): a random
-- token combined with the database's OID.  Rows that were made elsewhere arrived by dump, template or
-- logical replication, and are held until vector_resume().  The token is a function and not a
-- row, because pg_upgrade carries definitions over while pg_dump and logical replication do not.
DO $$
BEGIN
    EXECUTE format('CREATE FUNCTION vector_internal.token() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN %L::bigint',
                   uuid_hash_extended(gen_random_uuid(), 0));
END $$;

CREATE FUNCTION vector_internal.this_database() RETURNS bigint
    LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_this_database';

-- A UUID of version 7.
CREATE FUNCTION vector_internal.new_id() RETURNS uuid
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_new_id';

-- Tables, indexes and types.  An update changes them by a delta in sql/updates.

-- A line of vector_doctor.
CREATE TYPE vector_internal.finding AS (item text, ok boolean, detail text, hint text);

CREATE TABLE vector_internal.tenant_readers (
    role name NOT NULL,
    tenant text NOT NULL,
    PRIMARY KEY (role, tenant)
);

CREATE TABLE vector_internal.tenant_managers (
    role name NOT NULL,
    tenant text NOT NULL,
    PRIMARY KEY (role, tenant)
);

-- Who changed what.  One row for each call.
CREATE TABLE vector_internal.audit_trail (
    id uuid PRIMARY KEY DEFAULT vector_internal.new_id(),
    at timestamptz NOT NULL,
    role text NOT NULL,
    actor text,
    action text NOT NULL,
    tenant text,
    endpoint_id uuid,
    details jsonb NOT NULL
);
CREATE INDEX audit_trail_tenant ON vector_internal.audit_trail (tenant, at) WHERE tenant IS NOT NULL;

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
    made_in bigint NOT NULL DEFAULT vector_internal.this_database()
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000, vacuum_truncate = off);
CREATE INDEX tasks_due ON vector_internal.tasks (worker, made_in, due_at);
CREATE INDEX tasks_subject ON vector_internal.tasks (subject) WHERE subject IS NOT NULL;

CREATE TYPE vector_internal.retention_state AS (
    cutoff timestamptz, batch_size int,
    phase text,                                 -- null when the run is over
    position uuid,                              -- the last id that the phase has dealt with
    attempts bigint, deliveries bigint, messages bigint);

-- The last run that came to its end, for vector_doctor.
CREATE TABLE vector_internal.retention_runs (
    id uuid PRIMARY KEY DEFAULT vector_internal.new_id()
);

-- The cutoffs of runs that have begun.  Only the latest matters: history before it may be gone.
CREATE TABLE vector_internal.retention_cutoffs (
    id uuid PRIMARY KEY DEFAULT vector_internal.new_id(),
    cutoff timestamptz NOT NULL
);


CREATE TABLE vector_internal.events (
    id uuid PRIMARY KEY DEFAULT vector_internal.new_id(),
    kind text NOT NULL,
    endpoint_id uuid,
    tenant text,
    data jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX events_tenant ON vector_internal.events (tenant) WHERE tenant IS NOT NULL;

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
    tls_ca_expires_at timestamptz
);
CREATE INDEX endpoints_tenant ON vector_internal.endpoints (tenant) WHERE kind = 'endpoint' AND deleted_at IS NULL;
CREATE INDEX endpoints_owner ON vector_internal.endpoints (tenant) WHERE tenant IS NOT NULL;

-- Endpoints that are failing now.  Only workers write here, so they never wait on a user's update of an endpoint.
CREATE TABLE vector_internal.outages (
    endpoint_id uuid PRIMARY KEY,
    generation int NOT NULL,
    failure_streak int NOT NULL,
    unavailable_since timestamptz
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
    aimed boolean                               -- whether a webhook was given endpoint_ids; 0.1.0 did not record it
);
CREATE INDEX messages_tenant ON vector_internal.messages (tenant, created_at) WHERE tenant IS NOT NULL;
CREATE INDEX messages_idempotency ON vector_internal.messages (idempotency_key, tenant)
    WHERE idempotency_key IS NOT NULL;

-- Pending deliveries.  A delivery is either here, or in history with a status; never both.
CREATE TABLE vector_internal.queue (
    id uuid PRIMARY KEY,
    message_id uuid NOT NULL,
    endpoint_id uuid NOT NULL,
    -- -infinity: a test, found without reading a held backlog.  Far in the future: parked behind its ordering key.
    due_at timestamptz NOT NULL,
    attempts int NOT NULL DEFAULT 0,
    retries_used int NOT NULL DEFAULT 0,        -- of its schedule, since it was last recovered
    kind "char" NOT NULL,                       -- the message's
    tenant text,
    ordering_key text COLLATE "C",
    position bigint,                            -- among those with the same ordering key
    parked_due_at timestamptz,                  -- due_at, while parked
    scheduled_at timestamptz                    -- when due_at was reckoned; NULL: at the time in the id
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
    cause text,                                 -- the error without its changing details
    error text,
    response_body bytea,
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

-- These indexes grow at their ends, so their pages need room only for the few entries that arrive out of turn.
ALTER INDEX vector_internal.messages_pkey SET (fillfactor = 98);
ALTER INDEX vector_internal.messages_tenant SET (fillfactor = 98);
ALTER INDEX vector_internal.history_pkey SET (fillfactor = 95);
ALTER INDEX vector_internal.history_message SET (fillfactor = 95);
ALTER INDEX vector_internal.queue_pkey SET (fillfactor = 97);
ALTER INDEX vector_internal.queue_due SET (fillfactor = 97);
ALTER INDEX vector_internal.queue_message SET (fillfactor = 97);


-- Apart from messages, so that a send without a key pays nothing for it.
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


-- A tenant needs no registering: only those that were given a setting have a row.
CREATE TABLE vector_internal.tenants (
    tenant text PRIMARY KEY,
    name text,
    time_zone text,
    rate_limit float8,                          -- requests a second, over all its endpoints
    max_endpoints int,
    paused_until timestamptz
);

-- The event catalogue.  It belongs to the application, and every tenant may see all of it.
CREATE TABLE vector_internal.event_types (
    name text COLLATE "C" PRIMARY KEY,
    description text,
    schema jsonb,
    example json,
    deprecated boolean NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

CREATE TYPE @extschema@.vector_recovery AS (
    matched bigint, requeued bigint, by_endpoint jsonb, delivery_ids uuid[], truncated boolean);
COMMENT ON TYPE @extschema@.vector_recovery IS 'what vector_recover found and did';

-- A row of vector_log.
CREATE TYPE vector_internal.log_row AS (
    message_id uuid, created_at timestamptz, event_type text, status text,
    deliveries bigint, succeeded bigint, failed bigint, pending bigint, preview text);


CREATE TYPE vector_internal.health_row AS (
    endpoint_id uuid, tenant text, url text, status text, attempts bigint, success_rate float8, p50_ms float8,
    p95_ms float8, last_success_at timestamptz, last_error text, failure_streak int, pending bigint, circuit text,
    failed_attempts bigint);

-- One series.  A label that does not apply is empty or null.  source names a relay or the like.
CREATE TYPE vector_internal.metric_sample AS (
    name text, endpoint text, tenant text, status text, le text, value float8, source text);

CREATE TABLE vector_internal.mail (
    id uuid PRIMARY KEY,
    tenant text,                                -- that a report is for, or an alert about
    notifier_id uuid,                           -- of an alert
    recipients text[] NOT NULL,
    subject text NOT NULL,
    text text,                                  -- the bodies are dropped once they are no longer needed
    html text,
    status text NOT NULL DEFAULT 'pending',     -- pending, sent or failed
    attempts int NOT NULL DEFAULT 0,
    last_attempt_at timestamptz,
    last_error text,
    accepted text[],                            -- the recipients that have it; NULL before the first attempt
    refused text[]                              -- those that never will
);
CREATE INDEX mail_tenant ON vector_internal.mail (tenant) WHERE tenant IS NOT NULL;
CREATE INDEX mail_notifier ON vector_internal.mail (notifier_id, last_attempt_at) WHERE notifier_id IS NOT NULL;

CREATE TYPE vector_internal.smtp_envelope AS (sender text, recipients text[], message text);

CREATE TABLE vector_internal.tenant_contacts (
    tenant text PRIMARY KEY,
    emails text[] NOT NULL,
    made_in bigint NOT NULL DEFAULT vector_internal.this_database()
);

CREATE TABLE vector_internal.sent_reports (
    tenant text NOT NULL,
    since timestamptz NOT NULL,
    until timestamptz NOT NULL,
    mail_id uuid,                               -- null if the user's function sent it
    sent_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (tenant, until, since)
);

-- Its one row makes runs of the reports take turns: see begin_reports().
CREATE TABLE vector_internal.report_lock (singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton));

CREATE TABLE vector_internal.notifiers (
    id uuid PRIMARY KEY,
    kind text NOT NULL CHECK (kind IN ('slack', 'webhook', 'email', 'function')),
    shown_target text NOT NULL,
    recipients text[],
    callback jsonb,
    kinds text[],
    tenant text,
    throttle interval NOT NULL,
    dashboard_url text,
    subject_prefix text,
    made_in bigint NOT NULL DEFAULT vector_internal.this_database(),
    channel bytea                               -- for Slack, a hash of the URL
);
CREATE INDEX notifiers_tenant ON vector_internal.notifiers (tenant);

-- When each alert to Slack may go out.
CREATE TABLE vector_internal.slack_turns (
    notifier_id uuid NOT NULL,
    id uuid NOT NULL DEFAULT vector_internal.new_id(),
    channel bytea NOT NULL,
    at timestamptz NOT NULL,
    PRIMARY KEY (notifier_id, id)
);
CREATE INDEX slack_turns_channel ON vector_internal.slack_turns (channel, at);


-- The last call of each function notifier.  Apart from notifiers, so that users never wait on a running function.
CREATE TABLE vector_internal.notifier_calls (
    notifier_id uuid PRIMARY KEY,
    called_at timestamptz NOT NULL,
    error text
);

CREATE TABLE vector_internal.alert_throttles (
    notifier_id uuid NOT NULL,
    kind text NOT NULL,
    topic text NOT NULL,                        -- the endpoint, feature or workflow
    sent_at timestamptz NOT NULL,
    suppressed bigint NOT NULL,                 -- since then
    tenant text,                                -- the topic's
    PRIMARY KEY (notifier_id, kind, topic)
);
CREATE INDEX alert_throttles_tenant ON vector_internal.alert_throttles (tenant) WHERE tenant IS NOT NULL;

-- At most one row.
CREATE TABLE vector_internal.failure_rate_rule (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    threshold float8 NOT NULL,
    period interval NOT NULL,
    min_attempts int NOT NULL
);

CREATE TABLE vector_internal.schedules (
    name text PRIMARY KEY,
    id uuid NOT NULL UNIQUE DEFAULT vector_internal.new_id(),
    kind text NOT NULL CHECK (kind IN ('request', 'retention', 'reports')),
    cron text,                                  -- null, and no job, while reports have only a dashboard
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

CREATE TABLE vector_internal.features (
    -- Counters and trips belong to a generation.  A reset starts a new one, so it can be rolled back.
    generation uuid PRIMARY KEY DEFAULT vector_internal.new_id(),
    name text COLLATE "C" NOT NULL CONSTRAINT features_name UNIQUE,
    sample int NOT NULL,
    minimum int NOT NULL,
    threshold float8 NOT NULL,
    cooldown interval,
    errors text[],
    on_trip jsonb,                              -- a callback
    on_trip_error text
);

-- The last trip of each generation.  Only the worker writes here, so it never waits on a user's reset.
CREATE TABLE vector_internal.trips (
    generation uuid PRIMARY KEY,
    tripped_at timestamptz NOT NULL
);

CREATE TABLE vector_internal.workflows (
    name text NOT NULL,
    version int NOT NULL,
    steps jsonb NOT NULL,                       -- as clean_step returns them, with secrets and callbacks
    shown_steps jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    made_in bigint NOT NULL DEFAULT vector_internal.this_database(),
    PRIMARY KEY (name, version)
);

-- Whoever changes a run's steps locks its row here first.
CREATE TABLE vector_internal.runs (
    id uuid PRIMARY KEY DEFAULT vector_internal.new_id(),
    workflow text NOT NULL,
    version int NOT NULL,
    tenant text,
    idempotency_key text,
    input jsonb NOT NULL,
    status text NOT NULL DEFAULT 'running',     -- running, waiting, completed, failed or cancelled
    position int NOT NULL DEFAULT 1,
    step text,                                  -- the name of the step at position; NULL once completed
    error text,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at timestamptz                     -- NULL exactly while running or waiting
);
CREATE UNIQUE INDEX runs_idempotency ON vector_internal.runs (workflow, coalesce(tenant, ''), idempotency_key)
    WHERE idempotency_key IS NOT NULL;
CREATE INDEX runs_tenant ON vector_internal.runs (tenant) WHERE tenant IS NOT NULL;
CREATE INDEX runs_failed ON vector_internal.runs (workflow) WHERE status = 'failed';
CREATE INDEX runs_finished ON vector_internal.runs (finished_at) WHERE finished_at IS NOT NULL;

-- One row for each step that a run has reached.
CREATE TABLE vector_internal.checkpoints (
    run_id uuid NOT NULL,
    position int NOT NULL,
    step text NOT NULL,
    -- pending: its action is to begin, or begin again.  Then running or waiting, and in the end
    -- completed, skipped, failed or cancelled.
    status text NOT NULL,
    attempts int NOT NULL,                      -- times that an action began, the fallback included
    retries_used int NOT NULL,                  -- failures of the current function since the run was last retried
    due_at timestamptz,                         -- when to look at it again, if nothing happens before
    fallback boolean NOT NULL,                  -- whether the fallback has taken over
    first_error text,                           -- why it did
    message_id uuid,
    fallback_message_id uuid,
    long_answer_at timestamptz,                 -- the attempt whose answer could not be kept
    event_id uuid,
    result jsonb,
    error text,
    started_at timestamptz NOT NULL,
    finished_at timestamptz,
    PRIMARY KEY (run_id, position)
);
CREATE INDEX checkpoints_message ON vector_internal.checkpoints (message_id) WHERE message_id IS NOT NULL;
CREATE INDEX checkpoints_fallback_message ON vector_internal.checkpoints (fallback_message_id)
    WHERE fallback_message_id IS NOT NULL;

-- Runs that wait for an event now.  The lock on a row decides between the event and the timeout.
CREATE TABLE vector_internal.waits (
    run_id uuid PRIMARY KEY,
    tenant text NOT NULL,                       -- '' for no tenant
    event text NOT NULL,
    key text NOT NULL,
    deadline timestamptz NOT NULL,
    event_id uuid                               -- the event that its sender promised to this run
);
CREATE INDEX waits_key ON vector_internal.waits (key, event, tenant, event_id);

CREATE TABLE vector_internal.workflow_events (
    id uuid PRIMARY KEY,
    tenant text NOT NULL,                       -- '' for no tenant
    event text NOT NULL,
    key text NOT NULL,
    payload jsonb NOT NULL,
    created_at timestamptz NOT NULL,
    -- When a run first took it, or infinity.  Runs that had started by then can take it too.
    taken_at timestamptz NOT NULL
);
CREATE INDEX workflow_events_turn ON vector_internal.workflow_events (key, event, tenant, taken_at, created_at);
CREATE INDEX workflow_events_tenant ON vector_internal.workflow_events (tenant);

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
    rejected_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX relay_rejects_tenant ON vector_internal.relay_rejects (tenant);
CREATE INDEX relay_rejects_time ON vector_internal.relay_rejects (rejected_at);

CREATE TABLE vector_internal.portal_tokens (
    hash bytea PRIMARY KEY,                     -- SHA-256; the token itself is stored nowhere
    tenant text,                                -- NULL: an operator's
    read_only boolean NOT NULL,
    actor text,
    expires_at timestamptz NOT NULL,
    made_in bigint NOT NULL DEFAULT vector_internal.this_database()
);
CREATE INDEX portal_tokens_tenant ON vector_internal.portal_tokens (tenant);
CREATE INDEX portal_tokens_expiry ON vector_internal.portal_tokens (expires_at);

-- How much of each rate a tenant has used: see portal_charge().
CREATE TABLE vector_internal.portal_usage (
    tenant text NOT NULL,
    rate text NOT NULL,
    used_until timestamptz NOT NULL,
    PRIMARY KEY (tenant, rate)
);

-- At most one row.  NULL stands for the default.
CREATE TABLE vector_internal.portal_settings (
    is_only boolean PRIMARY KEY DEFAULT true CHECK (is_only),
    name text,
    logo text,
    accent text,
    help_url text,
    frame_origins text[],
    max_endpoints int
);

CREATE TYPE vector_internal.portal_response AS (status int, headers jsonb, body text);

-- A row of portal_routes().
CREATE TYPE vector_internal.portal_route AS (
    method text, path text, handler text, answer text, access text, rate text, summary text);

-- The parts of the API's answers.  The OpenAPI document is made from these too.
CREATE TYPE vector_internal.portal_endpoint AS (
    id uuid, tenant text, url text, description text, event_types text[], created_at timestamptz,
    enabled boolean, disabled_reason text, disabled_at timestamptz, paused_until timestamptz,
    signing text, envelope boolean, header_prefix text, header_names text[], filter jsonpath,
    timeout interval, retry_schedule interval[], rate_limit float8, concurrency int,
    format text, template jsonb, content_type text, user_agent text, type_header text,
    signature_scheme text, signature_header text, signature_options jsonb,
    oauth2_token_url text, oauth2_client_id text, oauth2_scope text, oauth2_audience text, oauth2_send_as text,
    tls_expires_at timestamptz, tls_ca boolean, tls_ca_expires_at timestamptz,
    status text, circuit text, failure_streak int, unavailable_since timestamptz,
    attempts bigint, failed_attempts bigint, last_attempt_at timestamptz, last_error text, pending bigint);
CREATE TYPE vector_internal.portal_attempt AS (
    attempt int, attempted_at timestamptz, duration_ms float8, success boolean, status_code int, error text,
    response_body text);
CREATE TYPE vector_internal.portal_delivery AS (
    id uuid, endpoint_id uuid, url text, can_retry boolean, status text, next_attempt_at timestamptz, held_reason text,
    last_error text, attempts vector_internal.portal_attempt[]);
CREATE TYPE vector_internal.portal_bar AS (at timestamptz, attempts bigint, failed bigint);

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
    made_in bigint NOT NULL DEFAULT vector_internal.this_database()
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
    body bytea NOT NULL,
    status text NOT NULL,                       -- stored (there is no handler), pending, succeeded or failed
    attempts int NOT NULL DEFAULT 0,
    retries_used int NOT NULL DEFAULT 0,        -- since it was last retried by hand
    last_error text,
    finished_at timestamptz
);
CREATE UNIQUE INDEX inbox_fingerprint ON vector_internal.inbox (fingerprint);
CREATE INDEX inbox_tenant ON vector_internal.inbox (tenant, id) WHERE tenant IS NOT NULL;
CREATE INDEX inbox_failed ON vector_internal.inbox (id) WHERE status = 'failed';


-- Functions and views, which an update replaces whole.  A view or an SQL body follows what it uses.

-- Ids and stored codes.

-- id >= id_floor(t) exactly when id_time(id) >= t, so a primary key serves as an index on creation.
CREATE FUNCTION vector_internal.id_floor(at timestamptz) RETURNS uuid
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_id_floor';

-- The time inside an id.  Messages and deliveries take their created_at from here.
CREATE FUNCTION vector_internal.id_time(id uuid) RETURNS timestamptz
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_id_time';

-- The code that is stored for a kind of message: webhook (vector_send), test, publish, call (a
-- workflow's) or alert.  The planner replaces the call with its result.
CREATE FUNCTION vector_internal.kind(name text) RETURNS "char"
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_kind';

CALL vector_setup.allow('any reader', 'this_database', 'id_floor', 'id_time');

-- A view runs its functions with the caller's rights, and a role may have been given just the view.
CALL vector_setup.allow('everyone', 'kind');

-- How the core reaches the subsystems that are built on it, without knowing their names.
--
-- A subsystem writes a function in vector_internal, and after it CALL vector_setup.register(topic, name).
-- vector_internal.registered(topic), which setup/finish.sql makes, returns the names in the order of code.sql.
--
--   topic            the function
--   event raised     (event vector_internal.events); runs in the delivery worker, so it must not wait
--   call ended       (message_id uuid): the delivery of a message of kind call has ended
--   call withdrawn   (message_id uuid) RETURNS boolean: whether that call must not be sent again
--   attempts failed  (failed_at timestamptz): about once a second while attempts fail
--   retention        (INOUT s vector_internal.retention_state): deletes one batch of what is older than
--                    s.cutoff, from s.position on, and sets that to null when nothing is left
--   work for <kind>  (): not null while that side worker has work that is no task
--   doctor           () RETURNS SETOF vector_internal.finding
--   metrics          (labels text) RETURNS SETOF vector_internal.metric_sample: see metrics/families.sql
--   resuming         (made_in bigint): vector_resume() is about to release what came with a restore
--   erase            (tenant text, dry_run boolean) RETURNS jsonb: deletes all that the subsystem has of a tenant,
--                    or with dry_run only counts it, and returns the counts by name.  The last registered runs
--                    first, so a hook still finds the rows of what it is built on, such as endpoints and messages
--   sealed           not a function but 'table.column': a column that holds secrets; see secrets/rotation.sql

CREATE FUNCTION vector_internal.run_hooks(topic text, argument anyelement) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    hook text;
BEGIN
    FOREACH hook IN ARRAY vector_internal.registered(topic) LOOP
        EXECUTE format('SELECT vector_internal.%I($1)', hook) USING argument;
    END LOOP;
END $$;

-- A line of vector_doctor: good describes the item when it is in order, bad and hint when it is not.
CREATE FUNCTION vector_internal.make_finding(item text, ok boolean, good text, bad text, hint text)
    RETURNS vector_internal.finding LANGUAGE sql IMMUTABLE
    RETURN (item, ok, CASE WHEN ok THEN good ELSE bad END, CASE WHEN NOT ok THEN hint END)::vector_internal.finding;

-- The kinds of event.  Whoever raises one declares it, and notifiers can then choose it.
--
-- A kind is "subject.verb".  An event without an endpoint names what it is about in the field of its
-- data that is called like the subject: {"workflow": "checkout"} for workflow.failed.

CREATE PROCEDURE vector_setup.event_kind(kind text, title text) LANGUAGE plpgsql AS $$
BEGIN
    CALL vector_setup.register('event kinds', kind);
    CALL vector_setup.register('event titles', title);
END $$;

CREATE FUNCTION vector_internal.event_titles(OUT kind text, OUT title text) RETURNS SETOF record
    LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN QUERY
    SELECT * FROM unnest(vector_internal.registered('event kinds'), vector_internal.registered('event titles'));
END $$;

-- The name of the feature, workflow or other thing that an event is about.
CREATE FUNCTION vector_internal.event_subject(kind text, data jsonb) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN data ->> split_part(kind, '.', 1);

-- How a subsystem adds metrics.
--
-- It declares each family with vector_setup.metric, and registers under 'metrics' a function
-- (labels text) RETURNS SETOF vector_internal.metric_sample.  labels is endpoint, tenant or none: the
-- finest label that may tell series apart.  The function runs with its reader's rights, so it reads
-- tenant-scoped views, and needs vector_setup.allow('any reader', ...).

CREATE PROCEDURE vector_setup.metric(family text, type text, help text) LANGUAGE plpgsql AS $$
BEGIN
    CALL vector_setup.register('metric families', family);
    CALL vector_setup.register('metric types', type);
    CALL vector_setup.register('metric helps', help);
END $$;

CREATE FUNCTION vector_internal.metric_families(OUT family text, OUT type text, OUT help text) RETURNS SETOF record
    LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN QUERY
    SELECT * FROM unnest(vector_internal.registered('metric families'), vector_internal.registered('metric types'),
                         vector_internal.registered('metric helps'));
END $$;
CALL vector_setup.allow('any reader', 'metric_families', 'registered');

-- Who called the public function that is running.  A definer function cannot tell, but the gate can.

-- {"role", "search_path"}.  Outside a public function, as in a worker, they are the current ones.
CREATE FUNCTION vector_internal.caller() RETURNS jsonb
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'vector_webhooks_caller';

-- Checks on users' input.  Each raises an error that names the fix, or returns the clean form.

CREATE FUNCTION vector_internal.refuse(message text, hint text, state text DEFAULT 'invalid_parameter_value')
    RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION USING MESSAGE = message, HINT = hint, ERRCODE = state;
END $$;
CALL vector_setup.allow('any reader', 'refuse');

CREATE FUNCTION vector_internal.require(argument text, value anyelement) RETURNS anyelement LANGUAGE plpgsql AS $$
BEGIN
    IF value IS NULL THEN
        PERFORM vector_internal.refuse(format('%s must not be null', argument),
                                       format('Pass a value for %s.', argument), 'null_value_not_allowed');
    END IF;
    RETURN value;
END $$;
CALL vector_setup.allow('any reader', 'require');

-- For work in which each statement must see what others committed while the one before it ran.
CREATE FUNCTION vector_internal.require_read_committed(what text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        PERFORM vector_internal.refuse(
            format('%s cannot run at isolation level %s', what, current_setting('transaction_isolation')),
            'Use BEGIN ISOLATION LEVEL READ COMMITTED.', 'invalid_transaction_state');
    END IF;
END $$;

-- For an id that names nothing, or another tenant's object.  view_name is where to look it up.
CREATE FUNCTION vector_internal.refuse_missing(what text, id text, view_name text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.refuse(format('%s "%s" does not exist', what, vector_internal.require(what, id)),
                                   format('Look it up in %s, and check the tenant if you passed one.', view_name),
                                   'undefined_object');
END $$;

CREATE FUNCTION vector_internal.check_range(argument text, value anycompatible, low anycompatible, high anycompatible)
    RETURNS anycompatible LANGUAGE plpgsql AS $$
BEGIN
    IF value NOT BETWEEN low AND high THEN
        PERFORM vector_internal.refuse(format('%s "%s" is out of range', argument, value),
                                       format('Pass a value between %s and %s.', low, high));
    END IF;
    RETURN value;
END $$;

-- Returns the end of the window since <= t < until, which is now when until is null.
CREATE FUNCTION vector_internal.check_window(since timestamptz, until timestamptz) RETURNS timestamptz
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    until := coalesce(until, clock_timestamp());
    IF vector_internal.require('since', since) > until THEN
        PERFORM vector_internal.refuse(format('the window is reversed: since "%s" is after until "%s"', since, until),
                                       'Pass the earlier time as since.');
    END IF;
    RETURN until;
END $$;
CALL vector_setup.allow('any reader', 'check_window');

-- Refuses text that is empty or longer than max_bytes.  Null passes, as it does with every STRICT check below.
CREATE FUNCTION vector_internal.check_text(argument text, value text, max_bytes int) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_check_text';
CALL vector_setup.allow('any reader', 'check_text');

CREATE FUNCTION vector_internal.check_tenant(tenant text) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_check_tenant';
CALL vector_setup.allow('any reader', 'check_tenant');

-- For idempotency keys, ordering keys and the like.
CREATE FUNCTION vector_internal.check_key(argument text, value text) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_check_key';

CREATE FUNCTION vector_internal.check_delay(delay interval) RETURNS interval
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_check_delay';

-- Drops the white space and invisible characters that pasting leaves around a value.
CREATE FUNCTION vector_internal.trim_pasted(value text) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_trim_pasted';
CALL vector_setup.allow('any reader', 'trim_pasted');

CREATE FUNCTION vector_internal.clean_event_type(event_type text, allow_wildcard boolean DEFAULT false) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_clean_event_type';

-- In bytes.  PostgreSQL 15's pg_size_bytes does not know the unit B.
CREATE FUNCTION vector_internal.max_payload_size() RETURNS bigint LANGUAGE sql STABLE PARALLEL SAFE
    RETURN pg_size_bytes(regexp_replace(current_setting('vector.max_payload_size'), '(\d)B', '\1'));

-- Takes json, jsonb or text, within vector.max_payload_size.  Runs no cast of the user's.
CREATE FUNCTION vector_internal.clean_payload(payload anyelement) RETURNS json
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_clean_payload';

-- Applies vector.allow_http, and the address guard when the host is an address.
CREATE FUNCTION vector_internal.clean_url(url text) RETURNS text
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_clean_url';

-- The scheme, host and port of a clean URL.
CREATE FUNCTION vector_internal.url_origin(url text) RETURNS text
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN regexp_replace(url, '^(https?://)([^/]*@)?([^/]*).*', '\1\3');

CREATE FUNCTION vector_internal.without_credentials(url text) RETURNS text
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN regexp_replace(url, '^(https?://)[^/]*@', '\1');
CALL vector_setup.allow('admin', 'without_credentials');

-- signing is hmac, ed25519, or null to go by the secret's prefix.
CREATE FUNCTION vector_internal.clean_secret(secret text, signing text DEFAULT NULL) RETURNS text
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_clean_secret';

-- Returns the choice as choices spells it, whatever the case of value.  Null is refused.
CREATE FUNCTION vector_internal.clean_choice(argument text, value text, choices text[]) RETURNS text
    LANGUAGE plpgsql AS $$
DECLARE
    choice text := (SELECT c FROM unnest(choices) c
                    WHERE lower(c COLLATE "C") = lower(vector_internal.trim_pasted(value) COLLATE "C"));
BEGIN
    IF choice IS NULL THEN
        PERFORM vector_internal.refuse(format('unknown %s "%s"', argument,
                                              left(vector_internal.require(argument, value), 100)),
                                       format('Use one of: %s.', array_to_string(choices, ', ')));
    END IF;
    RETURN choice;
END $$;

-- given has every setting, with null for those to keep.  Returns the others, and a null for each that is reset.
CREATE FUNCTION vector_internal.settings_to_change(reset text[], given jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    changes jsonb := jsonb_strip_nulls(given);
    option text;
BEGIN
    FOREACH option IN ARRAY coalesce(reset, '{}') LOOP
        option := vector_internal.clean_choice('option to reset', option, ARRAY(SELECT jsonb_object_keys(given)));
        IF given -> option <> 'null' THEN
            PERFORM vector_internal.refuse(format('%s is both set and reset', option), 'Do one or the other.');
        END IF;
        changes := changes || jsonb_build_object(option, NULL);
    END LOOP;
    RETURN changes;
END $$;

-- No message here quotes a value, or a name that is not a plain token: headers hold credentials.
CREATE FUNCTION vector_internal.clean_headers(headers jsonb, header_prefix text DEFAULT 'webhook') RETURNS jsonb
    LANGUAGE plpgsql STRICT AS $$
DECLARE
    reserved constant text[] := ARRAY[
        'connection', 'content-length', 'content-type', 'expect', 'host', 'transfer-encoding', 'upgrade', 'user-agent',
        header_prefix || '-id', header_prefix || '-signature', header_prefix || '-timestamp'];
    clean jsonb := '{}'::jsonb;
    seen text[] := '{}'::text[];
    header record;
BEGIN
    IF jsonb_typeof(headers) <> 'object' THEN
        PERFORM vector_internal.refuse(format('headers must be a JSON object, not a JSON %s', jsonb_typeof(headers)),
                                       'Write them like {"Authorization": "Bearer ..."}.');
    END IF;
    PERFORM vector_internal.check_text('headers', headers::text, 8192);

    FOR header IN
        SELECT n.name, lower(n.name) AS folded, jsonb_typeof(h.value) AS type,
               vector_internal.trim_pasted(h.value #>> '{}') COLLATE "C" AS value
        FROM jsonb_each(headers) h, LATERAL (SELECT vector_internal.trim_pasted(h.key) COLLATE "C") n (name)
    LOOP
        IF header.name !~ '^[A-Za-z0-9!#$%&''*+.^_`|~-]+$' THEN
            PERFORM vector_internal.refuse(
                format('invalid header name starting with "%s"', substring(header.name FROM '^[A-Za-z0-9_-]{0,40}')),
                'Use letters, digits and hyphens, without a colon or spaces.');
        ELSIF header.folded = ANY (reserved) THEN
            PERFORM vector_internal.refuse(format('header "%s" is set by the extension', header.name),
                                           'Remove it from headers.', 'reserved_name');
        ELSIF header.folded = ANY (seen) THEN
            PERFORM vector_internal.refuse(format('header "%s" is given twice', header.name),
                                           'Header names ignore case; keep one of them.');
        ELSIF header.type NOT IN ('string', 'number', 'boolean') THEN
            PERFORM vector_internal.refuse(format('the value of header "%s" is a JSON %s', header.name, header.type),
                                           'Give each header a string.');
        ELSIF header.value ~ '[\x01-\x1f\x7f]' THEN
            PERFORM vector_internal.refuse(format('the value of header "%s" holds a control character', header.name),
                                           'Remove line breaks and other control characters.');
        END IF;
        PERFORM convert_to(header.name || header.value, 'UTF8');
        seen := seen || header.folded;
        clean := clean || jsonb_build_object(header.name, header.value);
    END LOOP;
    RETURN clean;
END $$;

-- For the names of features, workflows and steps.
CREATE FUNCTION vector_internal.clean_name(argument text, name text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    name := vector_internal.trim_pasted(vector_internal.require(argument, name));
    IF name = '' THEN
        PERFORM vector_internal.refuse(format('%s is empty', argument), 'Use from 1 to 100 bytes of text.');
    END IF;
    RETURN vector_internal.check_text(argument, name, 100);
END $$;

-- Like refuse_missing, for what goes by a name.  maker is the function that creates one.
CREATE FUNCTION vector_internal.refuse_unknown(what text, name text, maker text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.refuse(format('%s "%s" does not exist', what, vector_internal.clean_name('name', name)),
                                   format('Create it with %s, or look it up in vector_%ss.', maker, what),
                                   'undefined_object');
END $$;

-- Which URLs are a chat's.  The update from 0.1.0 includes this ahead of the other code.

CREATE FUNCTION vector_internal.is_chat(format text) RETURNS boolean LANGUAGE sql IMMUTABLE
    RETURN format IN ('slack', 'teams', 'discord');

-- Whoever knows the path of a chat URL can post there.  The services' hosts are hidden before a format is chosen.
CREATE FUNCTION vector_internal.hide_chat_path(shown_url text, format text DEFAULT 'json') RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN vector_internal.is_chat(format)
                  OR shown_url COLLATE "C" ~* ('^https://(hooks\.slack\.com|([^/]*\.)?discord(app)?\.com|[^/]*\.'
                                               '(webhook\.office|logic\.azure|api\.powerplatform)\.com)(:443)?/')
                THEN vector_internal.url_origin(shown_url) || '/...' ELSE shown_url END;

-- Turning figures and strangers' text into something to show.
--
-- The install script is ASCII, so that it loads into a database of any encoding.

-- A Unicode character where the database can hold it, and an ASCII stand-in elsewhere.
CREATE FUNCTION vector_internal.glyph(code_point int, stand_in text) RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
    RETURN chr(CASE getdatabaseencoding() WHEN 'UTF8' THEN code_point ELSE ascii(stand_in) END);
CALL vector_setup.allow('any reader', 'glyph');

-- One line of at most max_length characters.  SQL_ASCII counts bytes, so there a cut may split a character.
CREATE FUNCTION vector_internal.one_line(value text, max_length int) RETURNS text
    LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE AS $$
BEGIN
    value := regexp_replace(value COLLATE "C", '[\x01-\x1f\x7f]+', ' ', 'g');
    IF length(value) <= max_length THEN
        RETURN value;
    END IF;
    value := left(value, max_length - 1);
    IF getdatabaseencoding() = 'SQL_ASCII' THEN
        value := regexp_replace(value COLLATE "C", '[\xc0-\xff][\x80-\xbf]*$', '');
    END IF;
    RETURN value || vector_internal.glyph(8230, '~');
END $$;
CALL vector_setup.allow('any reader', 'one_line');

CREATE FUNCTION vector_internal.escape_markup(value text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN replace(replace(replace(value, '&', '&amp;'), '<', '&lt;'), '>', '&gt;');
CALL vector_setup.allow('any reader', 'escape_markup');

-- Safe in an element and in a quoted attribute.
CREATE FUNCTION vector_internal.escape_html(value text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN replace(replace(vector_internal.escape_markup(value), '"', '&quot;'), '''', '&#39;');
CALL vector_setup.allow('any reader', 'escape_html');

-- Mail and chat get forwarded, and a query string often holds a token.
CREATE FUNCTION vector_internal.without_query(url text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN split_part(split_part(url, '?', 1), '#', 1);
CALL vector_setup.allow('any reader', 'without_query');

CREATE FUNCTION vector_internal.percent_encode(value text)
    RETURNS text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE AS $$
BEGIN
    RETURN (SELECT coalesce(string_agg(CASE WHEN byte BETWEEN 45 AND 122 AND chr(byte) COLLATE "C" ~ '[A-Za-z0-9._-]'
                                            THEN chr(byte) ELSE '%' || upper(lpad(to_hex(byte), 2, '0')) END,
                                       '' ORDER BY i), '')
            FROM convert_to(value, 'UTF8') bytes, generate_series(0, length(bytes) - 1) i, get_byte(bytes, i) byte);
END $$;
CALL vector_setup.allow('any reader', 'percent_encode');

-- Nothing is requested from this URL, so the address guard does not apply.
CREATE FUNCTION vector_internal.clean_dashboard_url(url text) RETURNS text
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    url := vector_internal.check_text('dashboard_url', vector_internal.trim_pasted(url), 1000);
    IF url COLLATE "C" ~* '^https?://[^/?#]*@' THEN
        PERFORM vector_internal.refuse('dashboard_url holds credentials', 'Remove the part before @.');
    ELSIF url COLLATE "C" !~* '^https?://[^/\x01-\x20\x7f][^\x01-\x20\x7f]*$' THEN
        PERFORM vector_internal.refuse(format('invalid dashboard_url "%s"', left(url, 100)),
                                       'Use an http(s) URL without spaces, such as https://example.com/{tenant}.');
    END IF;
    RETURN url;
END $$;
CALL vector_setup.allow('any reader', 'clean_dashboard_url');

CREATE FUNCTION vector_internal.dashboard_link(url text, tenant text, endpoint_id uuid DEFAULT NULL) RETURNS text
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN CASE WHEN url IS NOT NULL THEN
        replace(replace(url, '{endpoint}', coalesce(endpoint_id::text, '')),
                '{tenant}', coalesce(vector_internal.percent_encode(tenant), ''))
    END;
CALL vector_setup.allow('any reader', 'dashboard_link');

CREATE FUNCTION vector_internal.format_count(value numeric) RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
    RETURN to_char(value, 'FM999,999,999,999,990');
CALL vector_setup.allow('any reader', 'format_count');

-- Rounded down, so that 100% means that nothing failed.
CREATE FUNCTION vector_internal.format_percent(rate numeric) RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
    RETURN trim_scale(trunc(rate * 100, 1))::text || '%';
CALL vector_setup.allow('any reader', 'format_percent');

CREATE FUNCTION vector_internal.format_duration(ms numeric) RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
    RETURN CASE WHEN ms < 10 THEN trim_scale(round(ms, 1))::text || ' ms'
                WHEN ms < 999.5 THEN round(ms)::text || ' ms'
                ELSE trim_scale(round(ms / 1000, 1))::text || ' s' END;
CALL vector_setup.allow('any reader', 'format_duration');

-- The frame of every HTML mail.  Mail clients know only tables and inline styles.  body is HTML, the rest text.
CREATE FUNCTION vector_internal.html_page(title text, subtitle text, preview text, body text, link text) RETURNS text
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN format($html$<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>%1$s</title></head>
<body style="margin:0;padding:0;background:#f3f4f6">
<div style="display:none;max-height:0;overflow:hidden">%3$s</div>
<table role="presentation" width="100%%" cellpadding="0" cellspacing="0" bgcolor="#f3f4f6"><tr>
<td align="center" style="padding:24px 8px">
<!--[if mso]><table role="presentation" width="600"><tr><td><![endif]-->
<table role="presentation" width="100%%" cellpadding="0" cellspacing="0" bgcolor="#ffffff"
 style="max-width:600px;table-layout:fixed;border:1px solid #e5e7eb;border-radius:10px"><tr>
<td align="left" style="padding:28px 24px;font:14px/1.5 -apple-system,'Segoe UI',Helvetica,Arial,sans-serif;
 color:#111827;word-wrap:break-word">
<h1 style="margin:0;font-size:22px;line-height:1.3">%1$s</h1>
<p style="margin:4px 0 20px;color:#6b7280">%2$s</p>
%4$s%5$s
</td></tr></table>
<!--[if mso]></td></tr></table><![endif]-->
</td></tr></table>
</body></html>
$html$, vector_internal.escape_html(title), vector_internal.escape_html(subtitle),
    vector_internal.escape_html(preview), body,
    '<table role="presentation" cellpadding="0" cellspacing="0" style="margin-top:28px"><tr>'
    '<td bgcolor="#2563eb" style="border-radius:6px;padding:10px 18px"><a href="' || vector_internal.escape_html(link)
    || '" style="color:#ffffff;font-size:14px;font-weight:600;text-decoration:none">Open dashboard</a>'
       '</td></tr></table>');
CALL vector_setup.allow('any reader', 'html_page');

-- What the portal and reports may tell a customer of an error.

-- Cuts a text where it begins to speak of a setting, function or view, which a customer cannot reach.
CREATE FUNCTION vector_internal.for_customers(words text) RETURNS text LANGUAGE sql IMMUTABLE STRICT
    RETURN nullif(regexp_replace(words COLLATE "C",
        '(^|, or |; |\. | that | and )((?!, or |; |\. | that )[^"])*\mvector[._].*', ''), '');

-- An attempt's error, or only its cause where the details tell of the operator's network.
CREATE FUNCTION vector_internal.customer_error(error text, cause text) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN error COLLATE "C" ~* '\mvector[._]|proxy'
                THEN coalesce(cause, vector_internal.for_customers(error)) ELSE error END;
CALL vector_setup.allow('any reader', 'for_customers', 'customer_error');

-- The way from SQL to shared memory and the workers.

-- At commit, has the endpoint's worker read its queue from due_at on.  With the default, it only
-- looks at the endpoint again.
CREATE FUNCTION vector_internal.wake(endpoint_id uuid, due_at timestamptz DEFAULT 'infinity') RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_wake';

-- At commit, has the workers look at every endpoint that has pending deliveries.
CREATE FUNCTION vector_internal.wake_all() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_wake_all';

-- At commit, starts or wakes a side worker: alerts, functions or mail.
CREATE FUNCTION vector_internal.wake_side_worker(worker text) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_wake_side_worker';

-- At commit, adds to the live counters what a user's statement did.
CREATE FUNCTION vector_internal.count_at_commit(endpoint_id uuid, cancelled bigint, disabled bigint) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_count_at_commit';

-- Breakers and live counters of the caller's visible_endpoints().  duration_buckets are cumulative, one
-- for each of duration_bounds(); the number of attempts is the bucket +Inf.
CREATE FUNCTION vector_internal.tracked_endpoints(
    OUT endpoint_id uuid, OUT state text, OUT failures int, OUT cooldown interval, OUT retry_at timestamptz,
    OUT attempts_succeeded bigint, OUT attempts_failed bigint,
    OUT deliveries_succeeded bigint, OUT deliveries_failed bigint, OUT deliveries_cancelled bigint,
    OUT times_disabled bigint, OUT duration_seconds float8, OUT duration_buckets bigint[])
    RETURNS SETOF record LANGUAGE c PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_tracked_endpoints';
CALL vector_setup.allow('any reader', 'tracked_endpoints');

CREATE FUNCTION vector_internal.duration_bounds() RETURNS float8[]
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_duration_bounds';
CALL vector_setup.allow('any reader', 'duration_bounds');

-- closed, open or half-open.  Another tenant's endpoint reads as closed, like one that does not exist.
CREATE FUNCTION vector_internal.circuit_state(endpoint_id uuid) RETURNS text
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_circuit_state';
CALL vector_setup.allow('any reader', 'circuit_state');

-- circuit_open, or retry_after while the receiver has asked for a rest, or null.
CREATE FUNCTION vector_internal.circuit_hold(endpoint_id uuid) RETURNS text
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_circuit_hold';
CALL vector_setup.allow('any reader', 'circuit_hold');

-- Also ends a Retry-After.  Takes effect at once, whatever becomes of the transaction.
-- Returns whether the circuit was not closed.
CREATE FUNCTION vector_internal.close_circuit(endpoint_id uuid) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_close_circuit';

-- Frees an endpoint's place in shared memory, at once.
CREATE FUNCTION vector_internal.forget_endpoint(endpoint_id uuid) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_forget_endpoint';

-- The same, but its counts stay in tracked_endpoints(), summed under departed_id(tenant).  '' is no tenant.
CREATE FUNCTION vector_internal.retire_endpoint(endpoint_id uuid, tenant text) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_retire_endpoint';

-- Its first eight bytes are zero, so it sorts before the id of any endpoint.
CREATE FUNCTION vector_internal.departed_id(tenant text) RETURNS uuid
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_departed_id';
CALL vector_setup.allow('any reader', 'departed_id');

-- Frees a tenant's rate limiter, and that sum.
CREATE FUNCTION vector_internal.forget_tenant(tenant text) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_forget_tenant';

-- The place in the WAL that workers wait for a synchronous standby to confirm.  Null while it keeps up.
CREATE FUNCTION vector_internal.awaited_lsn() RETURNS pg_lsn
    LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_awaited_lsn';
CALL vector_setup.allow('any reader', 'awaited_lsn');

-- Workers serve all tenants, so a reader bound to some gets no rows.
CREATE FUNCTION vector_internal.workers(
    OUT pid int, OUT kind text, OUT state text, OUT started_at timestamptz, OUT heartbeat_at timestamptz,
    OUT in_flight int, OUT last_error text, OUT capacity int)
    RETURNS SETOF record LANGUAGE c PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_workers';
CALL vector_setup.allow('any reader', 'workers');

-- What vector_doctor needs to know of shared memory.  Works without the preload too.
CREATE FUNCTION vector_internal.server_state(
    OUT preloaded boolean, OUT launcher_running boolean, OUT out_of_slots boolean, OUT out_of_databases boolean,
    OUT endpoint_table_full boolean, OUT feature_table_full boolean, OUT disconnected_until timestamptz,
    OUT last_error text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_server_state';

CREATE FUNCTION @extschema@.vector_disconnect(duration interval DEFAULT '1 minute') RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_disconnect';
COMMENT ON FUNCTION @extschema@.vector_disconnect IS
    'make the workers finish their requests and stay out of this database for a while';


-- Who may use what.
--
-- Each object names its audience beside its definition, with vector_setup.allow or expose.  A private
-- object needs one only if a public view, or a function that runs with its caller's rights, uses it.
-- A level is a set of audiences, and a role's privileges are derived from the levels that it holds.

-- The audiences of each level.  An admin may also use every public object, and a manager the private
-- ones of 'any reader', which the views need.  The audience 'everyone' is PUBLIC, and belongs to no level.
CREATE VIEW vector_internal.levels (level, audiences) AS
    VALUES ('sender', '{sender}'::text[]),
           ('bound_reader', '{any reader}'),
           ('reader', '{any reader, reader}'),
           ('bound_manager', '{manager}'),
           ('manager', '{manager}'),
           ('portal', '{portal}'),
           ('admin', '{any reader, reader, admin}');

-- A level is stored as the right to execute one of these, which do nothing.  Unlike a row with the
-- role's name, that follows a rename, goes with DROP OWNED, and is dumped with the other privileges.
CREATE FUNCTION vector_internal.level_sender() RETURNS boolean LANGUAGE sql RETURN true;
CREATE FUNCTION vector_internal.level_bound_reader() RETURNS boolean LANGUAGE sql RETURN true;
CREATE FUNCTION vector_internal.level_reader() RETURNS boolean LANGUAGE sql RETURN true;
CREATE FUNCTION vector_internal.level_bound_manager() RETURNS boolean LANGUAGE sql RETURN true;
CREATE FUNCTION vector_internal.level_manager() RETURNS boolean LANGUAGE sql RETURN true;
CREATE FUNCTION vector_internal.level_portal() RETURNS boolean LANGUAGE sql RETURN true;
CREATE FUNCTION vector_internal.level_admin() RETURNS boolean LANGUAGE sql RETURN true;

-- The right to read tenant_readers is what lets a role see all tenants: see vector_internal.read_tenants.
CALL vector_setup.allow('reader', 'tenant_readers');
CALL vector_setup.allow('any reader', 'vector_internal');

-- The extension's objects that have privileges, named as GRANT wants them.
CREATE VIEW vector_internal.members AS
    SELECT o.classid, o.objid, o.type, (pg_identify_object(o.classid, o.objid, 0)).identity,
           o.name::text COLLATE "default",
           pg_get_userbyid(o.owner) AS owner, o.acl, o.namespace <> marker.objid AS public,
           -- A private function that the gate calls has the name of its public one, and is for nobody.
           o.namespace = marker.objid AND o.type = 'ROUTINE' AND starts_with(o.name, 'vector_') AS behind_gate,
           CASE o.type WHEN 'ROUTINE' THEN 'EXECUTE' WHEN 'TABLE' THEN 'SELECT' ELSE 'USAGE' END AS privilege
    FROM (SELECT 'ROUTINE', tableoid, oid, proname, pronamespace, proowner, coalesce(proacl, acldefault('f', proowner))
          FROM pg_proc
          UNION ALL
          SELECT 'TABLE', tableoid, oid, relname, relnamespace, relowner, relacl FROM pg_class
          UNION ALL
          SELECT 'SCHEMA', tableoid, oid, nspname, oid, nspowner, nspacl FROM pg_namespace)
         o (type, classid, objid, name, namespace, owner, acl)
    JOIN pg_depend member USING (classid, objid)
    JOIN pg_depend marker USING (refclassid, refobjid, deptype)
    WHERE deptype = 'e' AND marker.classid = 'pg_namespace'::regclass
      AND marker.objid = (SELECT oid FROM pg_namespace WHERE nspname = 'vector_internal');

CREATE VIEW vector_internal.held_levels AS
    SELECT r.rolname AS role, l.level
    FROM vector_internal.levels l JOIN pg_proc p ON p.proname = 'level_' || l.level
    JOIN pg_namespace n ON n.oid = p.pronamespace AND n.nspname = 'vector_internal'
    CROSS JOIN aclexplode(p.proacl) a JOIN pg_roles r ON r.oid = a.grantee
    WHERE a.grantee <> p.proowner;

CREATE FUNCTION vector_internal.objects_of(level text) RETURNS TABLE (privilege text, type text, identity text)
    LANGUAGE plpgsql STABLE SET jit = off AS $$
DECLARE
    names constant text[] := ARRAY(
        SELECT name FROM vector_internal.levels l, unnest(l.audiences) audience,
                         unnest(vector_internal.registered('for ' || audience)) name
        WHERE l.level = objects_of.level) || ('level_' || level);
BEGIN
    RETURN QUERY
    SELECT m.privilege, m.type, m.identity FROM vector_internal.members m
    WHERE NOT m.behind_gate
      AND (m.name = ANY (names) OR m.public AND level = 'admin'
           OR NOT m.public AND level IN ('manager', 'bound_manager')
              AND m.name = ANY (vector_internal.registered('for any reader')));
END $$;

-- Gives a role a level, and with it all that the level includes today.
CREATE FUNCTION vector_internal.grant_level(role name, level text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('GRANT %s ON %s %s TO %I', o.privilege, o.type, string_agg(o.identity, ', '), role)
        FROM vector_internal.objects_of(level) o GROUP BY o.privilege, o.type
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

-- Takes a level away, but for what the level that the role is to have instead includes too.
CREATE FUNCTION vector_internal.narrow_level(role name, level text, instead text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('REVOKE ALL ON %s %s FROM %I', o.type, o.identity, role)
        FROM (SELECT l.type, l.identity FROM vector_internal.objects_of(level) l
              EXCEPT SELECT i.type, i.identity FROM vector_internal.objects_of(instead) i) o
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

-- The level manager: it names a tenant in every call, and reaches only that tenant's webhooks.
--
-- The gate checks the argument "tenant" of each function that managers may call.  Such a function has only
-- to keep to that tenant, and to within_reach() where it deals with messages of any kind.

-- Whether a role has a level, of its own or by inheritance.
CREATE FUNCTION vector_internal.has_level(role oid, level text) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
    RETURN has_function_privilege(role, 'vector_internal.level_' || level || '()', 'EXECUTE');

-- Whether a role was itself given a level.  Bindings go by name and outlast their role, so one counts only while
-- the role of that name was given the bound level: vector_grant clears what an earlier one left.
CREATE FUNCTION vector_internal.was_given(role oid, level text) RETURNS boolean
    LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    marker constant oid := ('vector_internal.level_' || level || '()')::regprocedure;
BEGIN
    RETURN EXISTS (SELECT FROM pg_proc p, aclexplode(p.proacl) a WHERE p.oid = marker AND a.grantee = role);
END $$;

-- Null stands for all.
CREATE FUNCTION vector_internal.managed_tenants(role oid) RETURNS text[]
    LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF vector_internal.has_level(role, 'manager') THEN
        RETURN NULL;
    ELSIF NOT vector_internal.has_level(role, 'bound_manager') THEN
        RETURN '{}'::text[];
    END IF;
    RETURN ARRAY(SELECT b.tenant FROM vector_internal.tenant_managers b JOIN pg_roles r ON r.rolname = b.role
                 WHERE pg_has_role(managed_tenants.role, r.oid, 'USAGE')
                   AND vector_internal.was_given(r.oid, 'bound_manager'));
END $$;

-- For functions: whether the public call that is running may touch a message of this kind.
CREATE FUNCTION vector_internal.within_reach(kind "char") RETURNS boolean
    LANGUAGE c STABLE STRICT PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'vector_webhooks_within_reach';

-- Gives the rest of the public call that is running a manager's reach, whoever made it.
CREATE FUNCTION vector_internal.act_as_manager() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_act_as_manager';

-- The statement that is refused may hold a secret.
CREATE FUNCTION vector_internal.require_managed(role oid, function_name text, tenant text) RETURNS void
    LANGUAGE plpgsql STABLE SET log_min_error_statement = panic AS $$
BEGIN
    IF tenant IS NULL THEN
        PERFORM vector_internal.refuse(
            format('role "%s" must name a tenant in every call of %s', pg_get_userbyid(role), function_name),
            'Pass the customer''s tenant, as in tenant => ''acme''.', 'insufficient_privilege');
    ELSIF vector_internal.check_tenant(tenant) <> ALL (vector_internal.managed_tenants(role)) THEN
        PERFORM vector_internal.refuse(
            format('role "%s" is not bound to tenant "%s"', pg_get_userbyid(role), tenant),
            'See its tenants in vector_roles, and add one with vector_grant.', 'insufficient_privilege');
    END IF;
END $$;

-- The gate's check of a call that takes a tenant.  Returns whether the role gets in only as a manager.
-- A role has the widest access that any of its levels gives.
CREATE FUNCTION vector_internal.admit(role oid, function_name text, is_definer boolean, tenant text) RETURNS boolean
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    for_readers constant boolean := function_name = ANY (vector_internal.registered('for any reader'));
    is_manager boolean;
BEGIN
    IF function_name <> ALL (vector_internal.registered('for manager')) AND NOT (for_readers AND is_definer) THEN
        RETURN false;
    END IF;
    IF vector_internal.has_level(role, 'admin') OR for_readers AND vector_internal.reads_tenant(role, tenant) THEN
        RETURN false;
    END IF;

    -- Others were granted the function by hand; or they are readers, whom the views under it hold to their tenants.
    is_manager := vector_internal.has_level(role, 'manager') OR vector_internal.has_level(role, 'bound_manager');
    IF NOT (for_readers AND is_definer)
       AND (NOT is_manager OR for_readers AND vector_internal.has_level(role, 'bound_reader')) THEN
        RETURN false;
    END IF;

    PERFORM vector_internal.require_managed(role, function_name, tenant);
    RETURN true;
END $$;

-- Which tenants' rows the current user may see.  Every public view gets its rows through a security barrier with
--
--     WHERE vector_internal.may_see(tenant)
--
-- and functions for readers run with their caller's rights, on top of those views.

-- The tenants that a role reads.  Null stands for all.  Seeing all is a privilege, so any other role sees too little
-- rather than too much: a bound reader who was renamed, or a role that reaches our views through someone else's.
CREATE FUNCTION vector_internal.read_tenants(role oid) RETURNS text[]
    LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF has_table_privilege(role, 'vector_internal.tenant_readers'::regclass, 'SELECT') THEN
        RETURN NULL;
    END IF;
    RETURN ARRAY(SELECT b.tenant FROM vector_internal.tenant_readers b JOIN pg_roles r ON r.rolname = b.role
                 WHERE pg_has_role(read_tenants.role, r.oid, 'USAGE')
                   AND vector_internal.was_given(r.oid, 'bound_reader'));
END $$;

-- Whether a role may read all that there is of a tenant, as a reader.
CREATE FUNCTION vector_internal.reads_tenant(role oid, tenant text) RETURNS boolean LANGUAGE sql STABLE
    RETURN (SELECT t IS NULL OR array_position(t, tenant) IS NOT NULL FROM vector_internal.read_tenants(role) t);

CREATE FUNCTION vector_internal.may_see_support(request internal) RETURNS internal
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_may_see_support';

-- Given the kind of message that the row is about, it admits the tenant's managers too.  In a view of one table,
-- write it as the first condition: src/api/visibility.c then lets ORDER BY ... LIMIT through the barrier.
-- Leave narrowed out: may_see_support sets it on a call to which it has added an indexable condition on the tenant.
CREATE FUNCTION vector_internal.may_see(tenant text, kind "char" DEFAULT NULL, narrowed boolean DEFAULT false)
    RETURNS boolean LANGUAGE c STABLE PARALLEL SAFE SUPPORT vector_internal.may_see_support
    AS 'MODULE_PATHNAME', 'vector_webhooks_may_see';
CALL vector_setup.allow('everyone', 'may_see');

CREATE VIEW vector_internal.own_endpoints WITH (security_barrier) AS
    SELECT id FROM vector_internal.endpoints
    WHERE vector_internal.may_see(tenant, CASE kind WHEN 'endpoint' THEN vector_internal.kind('webhook') END);
CALL vector_setup.allow('any reader', 'own_endpoints');

-- The ids that the current user may see, in order; null stands for all.  A view runs its functions
-- with the caller's rights, so readers can also call those over shared memory, which go by this.
CREATE FUNCTION vector_internal.visible_endpoints() RETURNS uuid[] LANGUAGE sql STABLE PARALLEL SAFE
    RETURN CASE WHEN NOT vector_internal.may_see(NULL)
                     AND NOT has_function_privilege('vector_internal.level_manager()'::regprocedure, 'EXECUTE')
                THEN ARRAY(SELECT id FROM vector_internal.own_endpoints ORDER BY id) END;

-- Giving and taking levels.

CREATE FUNCTION vector_internal.find_role(role text) RETURNS name LANGUAGE plpgsql AS $$
DECLARE
    given constant text := vector_internal.trim_pasted(role);
    found_name name := (SELECT r.rolname FROM pg_roles r WHERE given IN (r.rolname, quote_ident(r.rolname))
                        ORDER BY r.rolname = given DESC LIMIT 1);
BEGIN
    IF found_name IS NULL THEN
        PERFORM vector_internal.refuse(format('role "%s" does not exist', vector_internal.require('role', given)),
                                       'Create it with CREATE ROLE, and spell it as pg_roles does.',
                                       'undefined_object');
    END IF;
    RETURN found_name;
END $$;

-- Binds a reader or a manager to one more tenant, or with a null tenant sets it free.
CREATE FUNCTION vector_internal.bind_level(grantee name, level text, tenant text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    bound constant text := 'bound_' || level;
    bindings constant text := format('vector_internal.tenant_%ss', level);
BEGIN
    -- Bindings go by name, so those of a dropped role must not pass to a new one.
    IF tenant IS NULL
       OR NOT EXISTS (SELECT FROM vector_internal.held_levels h WHERE h.role = grantee AND h.level = bound) THEN
        EXECUTE format('DELETE FROM %s WHERE role = $1', bindings) USING grantee;
    END IF;
    IF tenant IS NULL THEN
        PERFORM vector_internal.narrow_level(grantee, bound, level);
        RETURN;
    END IF;

    PERFORM vector_internal.narrow_level(grantee, level, bound);
    IF vector_internal.is_unbound(grantee, level) THEN
        PERFORM vector_internal.refuse(
            format('role "%s" cannot be bound to a tenant, because it may see all of them', grantee),
            format('Use a role that is not a superuser or an admin, and inherits from no unbound %s.', level),
            'invalid_grant_operation');
    END IF;
    EXECUTE format('INSERT INTO %s VALUES ($1, $2) ON CONFLICT DO NOTHING', bindings) USING grantee, tenant;
END $$;

-- Whether a role reaches all tenants at this level, by inheritance too.  Whoever may call vector_revoke is an admin.
CREATE FUNCTION vector_internal.is_unbound(grantee name, level text) RETURNS boolean LANGUAGE sql STABLE
    RETURN CASE level WHEN 'reader' THEN has_table_privilege(grantee, 'vector_internal.tenant_readers', 'SELECT')
                      ELSE has_function_privilege(grantee, 'vector_internal.level_manager()', 'EXECUTE') END
        OR has_function_privilege(grantee, (SELECT m.objid FROM vector_internal.members m
                                            WHERE m.public AND m.name = 'vector_revoke'), 'EXECUTE');

CREATE FUNCTION vector_internal.vector_grant(role text, level text, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee constant name := vector_internal.find_role(role);
    home constant regnamespace := (SELECT p.pronamespace FROM vector_internal.members m
                                   JOIN pg_proc p ON p.oid = m.objid
                                   WHERE m.public AND m.name = 'vector_revoke');
BEGIN
    level := vector_internal.clean_choice('level', level, '{sender,reader,manager,portal,admin}');
    IF vector_internal.check_tenant(tenant) IS NOT NULL AND level NOT IN ('reader', 'manager') THEN
        PERFORM vector_internal.refuse(
            format('only a reader or a manager can be bound to a tenant, not a role of level %s', level),
            'Leave out the tenant.');
    END IF;
    PERFORM vector_internal.audit('role.grant', tenant, details => jsonb_build_object('role', grantee, 'level', level));

    -- Two transactions cannot change the privileges of one object at once.  Readers do not wait on this lock.
    LOCK vector_internal.tenant_readers IN SHARE ROW EXCLUSIVE MODE;
    PERFORM vector_internal.bind_level(grantee, bindable, tenant)
    FROM unnest('{reader,manager}'::text[]) bindable WHERE level IN (bindable, 'admin');

    IF NOT has_schema_privilege(grantee, home, 'USAGE') THEN
        EXECUTE format('GRANT USAGE ON SCHEMA %s TO %I', home, grantee);
    END IF;
    PERFORM vector_internal.grant_level(grantee, CASE WHEN tenant IS NULL THEN level ELSE 'bound_' || level END);
END $$;
CALL vector_setup.expose('vector_grant', 'admin',
    'add a level to a role: sender, reader, manager, portal or admin; a tenant binds a reader or a manager to it');

CREATE FUNCTION vector_internal.vector_revoke(role text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    revoked constant name := vector_internal.find_role(role);
    statement text;
BEGIN
    PERFORM vector_internal.audit('role.revoke', details => jsonb_build_object('role', revoked));
    LOCK vector_internal.tenant_readers IN SHARE ROW EXCLUSIVE MODE;
    FOR statement IN
        SELECT format('REVOKE ALL ON %s %s FROM %I', m.type, m.identity, revoked)
        FROM vector_internal.members m, aclexplode(m.acl) a
        WHERE pg_get_userbyid(a.grantee) = revoked AND m.owner <> revoked
    LOOP
        EXECUTE statement;
    END LOOP;
    DELETE FROM vector_internal.tenant_readers r WHERE r.role = revoked;
    DELETE FROM vector_internal.tenant_managers r WHERE r.role = revoked;
END $$;
CALL vector_setup.expose('vector_revoke', 'admin', 'take all levels away from a role');

CREATE VIEW @extschema@.vector_roles WITH (security_barrier) AS
    SELECT h.role, replace(h.level, 'bound_', '') AS level,
           CASE h.level
               WHEN 'bound_reader' THEN
                   ARRAY(SELECT b.tenant FROM vector_internal.tenant_readers b WHERE b.role = h.role ORDER BY 1)
               WHEN 'bound_manager' THEN
                   ARRAY(SELECT b.tenant FROM vector_internal.tenant_managers b WHERE b.role = h.role ORDER BY 1)
           END AS tenants
    FROM vector_internal.held_levels h
    WHERE vector_internal.may_see(NULL);
COMMENT ON VIEW @extschema@.vector_roles IS 'the levels that each role was given; tenants is null unless it is bound';
CALL vector_setup.allow('admin', 'vector_roles');

-- A role that loses its last binding stays bound, and sees nothing.
CREATE FUNCTION vector_internal.erase_bindings(tenant text, dry_run boolean) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN jsonb_build_object('bindings', vector_internal.erase_rows('tenant_readers', tenant, dry_run)
                                          + vector_internal.erase_rows('tenant_managers', tenant, dry_run));
END $$;
CALL vector_setup.register('erase', 'erase_bindings');


-- The audit trail.

-- Whom to name for the public call that is running: the role, and then the owner of the SECURITY DEFINER
-- function that the call came through, if any.  Null if the call has been audited already.
CREATE FUNCTION vector_internal.claim_audit() RETURNS text[]
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_claim_audit';

-- Writes a line to the server's log, without the statement, which may hold a secret.
CREATE FUNCTION vector_internal.log_audit(entry jsonb) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_log_audit';

-- Only the first audit of a public call counts, so a function audits before it calls another that does.
-- The tenant may be left to the endpoint.  details must hold no secret or payload.
CREATE FUNCTION vector_internal.audit(action text, tenant text DEFAULT NULL, endpoint_id uuid DEFAULT NULL,
                                      details jsonb DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    roles constant text[] := vector_internal.claim_audit();
    read_only constant boolean := current_setting('transaction_read_only')::boolean;
    entry vector_internal.audit_trail;
BEGIN
    IF roles IS NULL THEN
        RETURN;
    END IF;
    entry.id := vector_internal.new_id();
    entry.at := vector_internal.id_time(entry.id);
    entry.role := roles[1];
    entry.actor := nullif(left(current_setting('vector.actor'), 256), '');
    entry.action := action;
    entry.tenant := coalesce(vector_internal.check_tenant(tenant),
                             (SELECT e.tenant FROM vector_internal.endpoints e WHERE e.id = endpoint_id));
    entry.endpoint_id := endpoint_id;
    entry.details := jsonb_strip_nulls(coalesce(details, '{}') || jsonb_build_object('through', roles[2]));

    -- A rollback undoes a change along with its row, but it does not unread a secret.
    IF read_only OR action LIKE '%.read\_secret' THEN
        PERFORM vector_internal.log_audit(to_jsonb(entry) || jsonb_build_object('database', current_database()));
    END IF;
    IF NOT read_only THEN
        INSERT INTO vector_internal.audit_trail SELECT entry.*;
    END IF;
END $$;

CREATE VIEW @extschema@.vector_audit WITH (security_barrier) AS
    SELECT id, at, role, actor, action, tenant, endpoint_id, details
    FROM vector_internal.audit_trail
    WHERE vector_internal.may_see(tenant);
COMMENT ON VIEW @extschema@.vector_audit IS 'who changed what or read a secret, and when; kept for a year';
CALL vector_setup.allow('any reader', 'vector_audit');

CREATE FUNCTION vector_internal.expire_audit(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
DECLARE
    last_id uuid;
BEGIN
    s.cutoff := now() - interval '1 year';
    last_id := vector_internal.end_of_batch(s, 'audit_trail');
    DELETE FROM vector_internal.audit_trail WHERE ctid = ANY (ARRAY(
        SELECT a.ctid FROM vector_internal.audit_trail a WHERE a.id > s.position AND a.id <= last_id
        FOR UPDATE SKIP LOCKED));
    s.position := last_id;
END $$;
CALL vector_setup.register('retention', 'expire_audit');

CREATE FUNCTION vector_internal.erase_audit(tenant text, dry_run boolean) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN jsonb_build_object('audit_rows', vector_internal.erase_rows('audit_trail', tenant, dry_run));
END $$;
CALL vector_setup.register('erase', 'erase_audit');


-- Sealing secrets under the keys of vector.key_file.  src/secrets/seal.c describes the stored form.

-- The form in which to store a secret.  Pass only plain values: one that looks sealed is a user's text
-- like any other.  It is an error if there is a key file that cannot be used.
CREATE FUNCTION vector_internal.seal(secret text) RETURNS text
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_seal';

-- The secret in a stored value, sealed or not.  It is an error if it cannot be opened.
CREATE FUNCTION vector_internal.unseal(stored text) RETURNS text
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_unseal';

-- Whether unseal() would succeed.  True for null.
CREATE FUNCTION vector_internal.can_open(stored text) RETURNS boolean
    LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_can_open';

CREATE FUNCTION vector_internal.can_open_all(headers jsonb, VARIADIC stored text[]) RETURNS boolean
    LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_can_open_all';
CALL vector_setup.allow('everyone', 'can_open_all');

-- A stored value, sealed under the newest key.  One that cannot be opened stays as it is.  A clean URL, header
-- value or signing secret has no control character, and so is its own stored form.
CREATE FUNCTION vector_internal.reseal(stored text) RETURNS text
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_reseal';

-- For a clean or a stored URL.  It is a secret unless all of it is on show.
CREATE FUNCTION vector_internal.seal_url(url text, shown_url text) RETURNS text LANGUAGE sql
    RETURN CASE WHEN url <> shown_url THEN vector_internal.reseal(url) ELSE url END;

-- For clean or stored headers.  The values are sealed one by one, so that the names can be shown.
CREATE FUNCTION vector_internal.seal_headers(headers jsonb) RETURNS jsonb LANGUAGE plpgsql STRICT AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_object_agg(key, vector_internal.reseal(value)), '{}') FROM jsonb_each_text(headers));
END $$;

CREATE FUNCTION vector_internal.unseal_headers(headers jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_object_agg(key, vector_internal.unseal(value)), '{}') FROM jsonb_each_text(headers));
END $$;

-- Bringing every stored secret under the newest key, and telling the doctor of those that are not.

-- Why vector.key_file cannot be used, as words that follow its name.  Null if it can, or if it is not set.
CREATE FUNCTION vector_internal.key_problem() RETURNS text
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_key_problem';

-- The registered columns, with two expressions over a row: the column's value under the newest key, and the set
-- of stored values in it.  Text is a secret unless it equals a column shown_<name>.  For jsonb there must be a
-- function seal_<name>.
CREATE FUNCTION vector_internal.sealed_columns()
    RETURNS TABLE (relation regclass, column_name text, resealed text, stored_values text) LANGUAGE sql STABLE AS $$
    SELECT a.attrelid::regclass, a.attname::text,
           CASE WHEN a.atttypid = 'jsonb'::regtype THEN format('vector_internal.seal_%s(%1$I)', a.attname)
                WHEN shown.attname IS NULL THEN format('vector_internal.reseal(%I)', a.attname)
                ELSE format('vector_internal.seal_url(%I, %I)', a.attname, shown.attname) END,
           format(CASE a.atttypid WHEN 'jsonb'::regtype
                      THEN $f$SELECT j #>> '{}' FROM jsonb_path_query(%I, 'strict $.** ? (@.type() == "string")') j$f$
                      ELSE 'SELECT %I' END, a.attname)
    FROM unnest(vector_internal.registered('sealed')) name
    JOIN pg_attribute a ON a.attrelid = ('vector_internal.' || split_part(name, '.', 1))::regclass
                       AND a.attname = split_part(name, '.', 2)
    LEFT JOIN pg_attribute shown ON shown.attrelid = a.attrelid AND shown.attname = 'shown_' || a.attname
$$;

-- How many of a column's values cannot be opened, and the ids of their keys.  rows is a condition.
CREATE FUNCTION vector_internal.count_unopened(relation regclass, stored_values text, rows text,
                                               OUT unopened bigint, OUT key_ids text[]) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($q$SELECT count(*), array_agg(DISTINCT substring(v FROM '^.sealed:(\w+):'))
                      FROM %s, LATERAL (%s) stored (v) WHERE %s AND NOT vector_internal.can_open(v)$q$,
                   relation, stored_values, rows)
    INTO unopened, key_ids;
END $$;

CREATE FUNCTION vector_internal.vector_seal_secrets() RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    problem constant text := CASE current_setting('vector.key_file') WHEN '' THEN 'is not set'
                                                                     ELSE vector_internal.key_problem() END;
    c record;
    changed bigint;
    total bigint := 0;
    unopened bigint := 0;
BEGIN
    IF problem IS NOT NULL THEN
        PERFORM vector_internal.refuse(
            format('cannot seal secrets, because vector.key_file %s', problem),
            'Set it to a file of mode 0600 that holds the output of "openssl rand -base64 32", and reload.',
            'object_not_in_prerequisite_state');
    END IF;
    FOR c IN SELECT * FROM vector_internal.sealed_columns() LOOP
        EXECUTE format('UPDATE %s SET %I = %s WHERE %2$I IS NOT NULL AND %2$I <> %3$s',
                       c.relation, c.column_name, c.resealed);
        GET DIAGNOSTICS changed = ROW_COUNT;
        total := total + changed;
        unopened := unopened + (vector_internal.count_unopened(
            c.relation, c.stored_values, format('%I IS NOT NULL', c.column_name))).unopened;
    END LOOP;
    IF unopened > 0 THEN
        RAISE WARNING '% secrets cannot be opened, and stay as they are', unopened
            USING HINT = 'Add their keys to the end of vector.key_file, reload, and call this again.';
    END IF;
    PERFORM vector_internal.audit('secrets.seal', details => jsonb_build_object('changed', total));
    RETURN total;
END $$;
CALL vector_setup.expose('vector_seal_secrets', 'admin',
    'seal every stored secret under the newest key of vector.key_file; returns how many values changed');

-- Of the log, only the requests that wait are looked at.
CREATE FUNCTION vector_internal.examine_secrets() RETURNS SETOF vector_internal.finding
    LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    problem constant text := vector_internal.key_problem();
    sealing constant boolean := current_setting('vector.key_file') <> '' AND problem IS NULL;
    c record;
    rows text;
    found_here record;
    unopened bigint := 0;
    key_ids text[];
    stale boolean := false;
BEGIN
    FOR c IN SELECT * FROM vector_internal.sealed_columns() LOOP
        rows := CASE c.relation WHEN 'vector_internal.messages'::regclass THEN
                    $q$id = ANY (ARRAY(SELECT q.message_id FROM vector_internal.queue q
                                       WHERE q.kind <> vector_internal.kind('webhook')))$q$ ELSE 'true' END;
        found_here := vector_internal.count_unopened(c.relation, c.stored_values, rows);
        unopened := unopened + found_here.unopened;
        key_ids := key_ids || found_here.key_ids;
        IF sealing AND NOT stale THEN
            EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE %s AND %I <> %s)',
                           c.relation, rows, c.column_name, c.resealed) INTO stale;
        END IF;
    END LOOP;

    RETURN NEXT vector_internal.make_finding(
        'keys', problem IS NULL AND unopened = 0, 'every secret in use can be opened',
        concat_ws('; ', 'vector.key_file ' || problem,
                  (SELECT format('%s secrets cannot be opened, and need the keys %s', unopened,
                                 string_agg(DISTINCT id, ', ')) FROM unnest(key_ids) id HAVING unopened > 0)),
        'Put every key in the file that vector.key_file names, and reload. If one is lost, set those secrets anew.');
    IF sealing THEN
        RETURN NEXT vector_internal.make_finding(
            'sealing', NOT stale, 'every secret in use is sealed under the newest key',
            'some secrets are not sealed, or not under the newest key', 'Run SELECT vector_seal_secrets().');
    END IF;
END $$;
CALL vector_setup.register('doctor', 'examine_secrets');


-- Work for the side workers, which start on demand so that nothing slow runs beside deliveries.
--
-- A worker claims a task in one transaction and runs it in the next, so a task that kills its
-- worker is put off like one that fails.  Running it means calling vector_internal.<handler>(task),
-- in the transaction that deletes it.  The mail worker has no handlers: it talks SMTP between
-- transactions, and deletes the task itself.

CREATE FUNCTION vector_internal.add_task(worker text, handler text, subject uuid DEFAULT NULL, data jsonb DEFAULT NULL,
                                         due_at timestamptz DEFAULT NULL) RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    task_id uuid := vector_internal.new_id();
BEGIN
    INSERT INTO vector_internal.tasks (id, worker, handler, subject, data, due_at)
    VALUES (task_id, worker, handler, subject, data, coalesce(due_at, clock_timestamp()));
    PERFORM vector_internal.wake_side_worker(worker);
    RETURN task_id;
END $$;

-- Statistics on a queue are always out of date, so these two leave the planner only the index.
CREATE FUNCTION vector_internal.next_task_at(worker text) RETURNS timestamptz
    LANGUAGE plpgsql SET enable_seqscan = off SET enable_sort = off AS $$
DECLARE
    hook text;
    has_work boolean;
BEGIN
    -- A worker that has no tasks may have standing work, which a hook tells of.
    FOREACH hook IN ARRAY vector_internal.registered('work for ' || worker) LOOP
        EXECUTE format('SELECT vector_internal.%I() IS NOT NULL', hook) INTO has_work;
        IF has_work THEN
            RETURN '-infinity'::timestamptz;
        END IF;
    END LOOP;
    RETURN (SELECT t.due_at FROM vector_internal.tasks t
            WHERE t.worker = next_task_at.worker AND t.made_in = vector_internal.this_database()
            ORDER BY t.due_at LIMIT 1);
END $$;

-- 2, 4, 8... seconds, at most an hour.
CREATE FUNCTION vector_internal.task_backoff(attempts int) RETURNS interval LANGUAGE sql IMMUTABLE
    RETURN least(2 ^ least(attempts, 12), 3600) * interval '1 second';

-- After the clock was set back, tasks that were due at once are so again.  Otherwise this finds nothing to read.
CREATE FUNCTION vector_internal.mend_new_tasks() RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    at constant timestamptz := clock_timestamp();
    first_future_id constant uuid := vector_internal.id_floor(at);
BEGIN
    UPDATE vector_internal.tasks SET due_at = at WHERE ctid = ANY (ARRAY(
        SELECT t.ctid FROM vector_internal.tasks t
        WHERE t.id > first_future_id AND t.attempts = 0
          AND (t.due_at > at) IS TRUE AND t.due_at < vector_internal.id_time(t.id) + interval '1 second'
        FOR UPDATE SKIP LOCKED));
END $$;

-- After the clock was set back, no retry waits longer than its backoff.  This reads every task.
CREATE FUNCTION vector_internal.mend_retried_tasks() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    at constant timestamptz := clock_timestamp();
BEGIN
    UPDATE vector_internal.tasks SET due_at = at + vector_internal.task_backoff(attempts) WHERE ctid = ANY (ARRAY(
        SELECT t.ctid FROM vector_internal.tasks t
        WHERE t.attempts > 0 AND t.due_at > at + vector_internal.task_backoff(t.attempts)
        FOR UPDATE SKIP LOCKED));
END $$;

-- Takes the oldest task that came due at or after since, and schedules its retry in advance.  Null if there is none.
CREATE FUNCTION vector_internal.claim_task(worker text, since timestamptz) RETURNS vector_internal.tasks
    LANGUAGE plpgsql SET enable_seqscan = off SET enable_sort = off AS $$
DECLARE
    claimed_at constant timestamptz := clock_timestamp();
    task vector_internal.tasks;
BEGIN
    SELECT * INTO task FROM vector_internal.tasks t
    WHERE t.worker = claim_task.worker AND t.made_in = vector_internal.this_database()
      AND t.due_at BETWEEN since AND claimed_at
    ORDER BY t.due_at LIMIT 1 FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;

    UPDATE vector_internal.tasks t
    SET attempts = t.attempts + 1,
        due_at = claimed_at + vector_internal.task_backoff(t.attempts + 1)
    WHERE t.id = task.id;
    RETURN task;
END $$;

-- enable_seqscan stays off for the handler too, but not for a user's function that it calls.
CREATE FUNCTION vector_internal.run_task(task_id uuid) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    task vector_internal.tasks;
BEGIN
    SELECT * INTO task FROM vector_internal.tasks t WHERE t.id = task_id FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN;
    END IF;

    BEGIN
        DELETE FROM vector_internal.tasks t WHERE t.id = task_id;
        EXECUTE format('SELECT vector_internal.%I($1)', task.handler) USING task;
    EXCEPTION WHEN query_canceled OR assert_failure OR OTHERS THEN
        UPDATE vector_internal.tasks t SET last_error = left(SQLERRM, 1000) WHERE t.id = task_id;
    END;
END $$;

CREATE FUNCTION vector_internal.examine_tasks() RETURNS SETOF vector_internal.finding LANGUAGE sql
BEGIN ATOMIC
    SELECT vector_internal.make_finding(
        'tasks', count(*) = 0, 'no alert, mail or workflow step is stuck',
        concat_ws('; ', format('%s alerts, mails or workflow steps are overdue or failing', count(*)),
                  'one error: ' || max(t.last_error)),
        'See the items above, vector_workers and vector_mail.')
    FROM vector_internal.tasks t
    WHERE (t.due_at < clock_timestamp() - interval '5 minutes' OR t.last_error IS NOT NULL)
      AND t.made_in = vector_internal.this_database();
END;
CALL vector_setup.register('doctor', 'examine_tasks');

-- Running a user's function later, as the role that registered it.
--
-- A callback is the result of caller() plus "function" and "returns_jsonb".  It holds names only, so it
-- survives dumps and upgrades.  Whoever can forge one can act as any role: store only what
-- make_callback returned.

-- Looks up function(argument_type) as the caller would, and checks that the caller may execute it.
-- With returns_jsonb it must return jsonb or void; otherwise its result is ignored.
CREATE FUNCTION vector_internal.make_callback(caller jsonb, function text, argument_type regtype,
                                              returns_jsonb boolean DEFAULT false) RETURNS jsonb
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_make_callback';

-- For task handlers of the functions worker.  Checks the function again, and calls it as a
-- security-restricted operation within vector.function_timeout.  If it fails, its changes are undone
-- and error says why.  One that ignores the timeout ends the worker: check given_up first.
--
-- Do not call it inside a FOR loop over a query: the function could fetch from that cursor.
CREATE FUNCTION vector_internal.run_callback(callback jsonb, argument anyelement, OUT result jsonb, OUT error text)
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_run_callback';

-- The error to report, instead of calling the function again, once a task has ended its worker three times.
CREATE FUNCTION vector_internal.given_up(task vector_internal.tasks) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN task.attempts > 3 THEN
        coalesce(task.last_error,
                 'the function was stopped three times: it ignores vector.function_timeout, or its worker died')
    END;


-- Deleting what is old.
--
-- Each subsystem registers its own phases under 'retention' (see core/hooks.sql), and a run is a
-- series of steps, each one batch of one phase.  Tables are walked in the order of their ids, which is
-- that of creation, from where the last batch ended, so dead rows are read once.  Rows that someone
-- else has locked are left for the next run: retention waits for nobody.

-- The last id of a table's next batch, or null if nothing older than the cutoff is left.
CREATE FUNCTION vector_internal.end_of_batch(s vector_internal.retention_state, table_name text,
                                             id_column text DEFAULT 'id', OUT last_id uuid) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT id FROM (SELECT %1$I AS id FROM vector_internal.%2$I WHERE %1$I > $1 AND %1$I < $2 '
                   'ORDER BY 1 LIMIT $3) batch ORDER BY id DESC LIMIT 1', id_column, table_name)
    INTO last_id USING s.position, vector_internal.id_floor(s.cutoff), s.batch_size;
END $$;

-- An interval without a unit is seconds, so '30' deletes nearly everything.
CREATE FUNCTION vector_internal.warn_of_short_retention(older_than interval) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF older_than < interval '1 hour' THEN
        RAISE WARNING 'retention will keep only the last % of the log (% seconds)',
                      older_than, trim_scale(extract(epoch FROM older_than))
            USING HINT = 'A number without a unit means seconds. For days, write, say, ''30 days''.';
    END IF;
END $$;

-- The cutoff is stored before anything goes, so that vector_replay knows of a run that is under way or was cut short.
CREATE FUNCTION vector_internal.retention_start(older_than interval, batch_size int, dry_run boolean DEFAULT false)
    RETURNS vector_internal.retention_state
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cutoff timestamptz;
BEGIN
    PERFORM vector_internal.check_range('older_than', vector_internal.require('older_than', older_than),
                                        '0', '100 years'),
            vector_internal.check_range('batch_size', vector_internal.require('batch_size', batch_size), 1, 1000000),
            vector_internal.warn_of_short_retention(older_than);
    PERFORM vector_internal.audit('retention.run', details => jsonb_build_object(
        'older_than', older_than, 'dry_run', nullif(vector_internal.require('dry_run', dry_run), false)));
    cutoff := least(now() - older_than, now());
    IF NOT dry_run THEN
        INSERT INTO vector_internal.retention_cutoffs (cutoff) VALUES (cutoff);
    END IF;
    RETURN (cutoff, batch_size, (vector_internal.registered('retention'))[1], NULL::uuid,
            0::bigint, 0::bigint, 0::bigint);
END $$;
CALL vector_setup.allow('admin', 'retention_start');

-- Runs one batch of s.phase, and moves on to the next phase when that one is through.
CREATE FUNCTION vector_internal.retention_step(INOUT s vector_internal.retention_state)
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    phases constant text[] := vector_internal.registered('retention');
    latest constant timestamptz := (SELECT max(c.cutoff) FROM vector_internal.retention_cutoffs c);
BEGIN
    -- expire_messages depends on each statement having a new snapshot.
    PERFORM vector_internal.require_read_committed('retention');

    -- An admin can call this directly, which leaves no audit row.
    IF (s.cutoff <= latest) IS NOT TRUE THEN
        PERFORM vector_internal.refuse('no run of retention has begun with this cutoff',
                                       'Use CALL vector_retention_run().', 'object_not_in_prerequisite_state');
    END IF;

    s.position := coalesce(s.position, '00000000-0000-0000-0000-000000000000');
    EXECUTE format('SELECT s.position, s.attempts, s.deliveries, s.messages FROM vector_internal.%I($1) s', s.phase)
    INTO s.position, s.attempts, s.deliveries, s.messages USING s;
    IF s.position IS NULL THEN
        s.phase := phases[array_position(phases, s.phase) + 1];
    END IF;

    IF s.phase IS NULL THEN
        DELETE FROM vector_internal.retention_cutoffs
        WHERE id IN (SELECT id FROM vector_internal.retention_cutoffs WHERE cutoff < latest FOR UPDATE SKIP LOCKED);
        DELETE FROM vector_internal.retention_runs
        WHERE id IN (SELECT id FROM vector_internal.retention_runs FOR UPDATE SKIP LOCKED);
        INSERT INTO vector_internal.retention_runs DEFAULT VALUES;
    END IF;
END $$;
CALL vector_setup.allow('admin', 'retention_step');

CREATE FUNCTION vector_internal.vector_retention(
    older_than interval DEFAULT '30 days', batch_size int DEFAULT 5000, dry_run boolean DEFAULT false,
    OUT attempts bigint, OUT deliveries bigint, OUT messages bigint, OUT cutoff timestamptz)
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s vector_internal.retention_state := vector_internal.retention_start(older_than, batch_size, dry_run);
BEGIN
    IF dry_run THEN
        s := vector_internal.count_expired(s);
    ELSE
        WHILE s.phase IS NOT NULL LOOP
            s := vector_internal.retention_step(s);
        END LOOP;
    END IF;
    SELECT s.attempts, s.deliveries, s.messages, s.cutoff INTO attempts, deliveries, messages, cutoff;
END $$;
CALL vector_setup.expose('vector_retention', 'admin',
    'delete what is finished and older than older_than, in this transaction; dry_run only counts');

-- A procedure that commits can have neither SECURITY DEFINER nor a search_path.
CREATE PROCEDURE vector_internal.vector_retention_run(older_than interval DEFAULT '30 days',
                                                      batch_size int DEFAULT 5000) LANGUAGE plpgsql AS $$
DECLARE
    s vector_internal.retention_state := vector_internal.retention_start(older_than, batch_size);
BEGIN
    WHILE s.phase IS NOT NULL LOOP
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        s := vector_internal.retention_step(s);
    END LOOP;
    RAISE NOTICE 'deleted % attempts, % deliveries and % messages from before %',
        s.attempts, s.deliveries, s.messages, s.cutoff;
END $$;
CALL vector_setup.expose('vector_retention_run', 'admin', 'vector_retention with a commit after each batch');


-- Erasing a tenant.  Each subsystem registers its part under 'erase' (see core/hooks.sql).

-- Deletes or counts the rows of a table that meet a condition, in which $1 is the tenant.  The planner is left
-- only index probes, so the cost is that of these rows, and they are never all in memory.
CREATE FUNCTION vector_internal.erase_rows(table_name text, tenant text, dry_run boolean,
                                           condition text DEFAULT 'tenant = $1') RETURNS bigint
    LANGUAGE plpgsql SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off
    SET enable_nestloop = on SET jit = off AS $$
DECLARE
    counted bigint;
BEGIN
    IF dry_run THEN
        EXECUTE format('SELECT count(ctid) FROM vector_internal.%I WHERE %s', table_name, condition)
        INTO counted USING tenant;
    ELSE
        EXECUTE format('DELETE FROM vector_internal.%I WHERE %s', table_name, condition) USING tenant;
        GET DIAGNOSTICS counted = ROW_COUNT;
    END IF;
    RETURN counted;
END $$;

-- The condition that a column holds the id of one of the tenant's rows in another table.
CREATE FUNCTION vector_internal.refers_to(column_name text, table_name text, condition text DEFAULT 'tenant = $1')
    RETURNS text LANGUAGE sql STABLE
    RETURN format('%I IN (SELECT id FROM vector_internal.%I WHERE %s OFFSET 0)', column_name, table_name, condition);

-- The tasks that are about the tenant's rows in a table.  This waits for any that is running.
CREATE FUNCTION vector_internal.erase_tasks_about(table_name text, tenant text, dry_run boolean,
                                                  condition text DEFAULT 'tenant = $1') RETURNS bigint LANGUAGE sql
    RETURN vector_internal.erase_rows('tasks', tenant, dry_run,
                                      vector_internal.refers_to('subject', table_name, condition));

CREATE FUNCTION vector_internal.erase_settings(tenant text, dry_run boolean) RETURNS jsonb LANGUAGE sql
    RETURN jsonb_build_object('settings', vector_internal.erase_rows('tenants', tenant, dry_run));
CALL vector_setup.register('erase', 'erase_settings');

CREATE FUNCTION vector_internal.vector_tenant_erase(tenant text, dry_run boolean DEFAULT false) RETURNS jsonb
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts jsonb[] := '{}'::jsonb[];
    part jsonb;
    hook text;
    counts jsonb;
BEGIN
    PERFORM vector_internal.check_tenant(vector_internal.require('tenant', tenant));
    IF NOT vector_internal.require('dry_run', dry_run) THEN
        PERFORM vector_internal.require_read_committed('erasure');
        parts := ARRAY[vector_internal.stop_deliveries(tenant)];
    END IF;

    FOR hook IN
        SELECT h.name FROM unnest(vector_internal.registered('erase')) WITH ORDINALITY h (name, n) ORDER BY h.n DESC
    LOOP
        EXECUTE format('SELECT vector_internal.%I($1, $2)', hook) INTO part USING tenant, dry_run;
        parts := array_append(parts, part);
    END LOOP;
    SELECT jsonb_object_agg(s.key, s.total) INTO counts
    FROM (SELECT c.key, sum(c.value::bigint) AS total FROM unnest(parts) p, jsonb_each_text(p) c GROUP BY c.key) s;

    PERFORM vector_internal.forget_tenant(tenant), vector_internal.wake_all() WHERE NOT dry_run;
    PERFORM vector_internal.audit('tenant.erase', tenant,
                                  details => CASE WHEN dry_run THEN '{"dry_run": true}' ELSE counts END);
    RETURN counts;
END $$;
CALL vector_setup.expose('vector_tenant_erase', 'admin',
    'delete all that is stored of a tenant, but for one audit row; returns the counts, and dry_run only counts');


-- Things that happened which an operator may want to hear of.

-- NOTIFY vector_events, but a delivery worker puts it off while the commit would have to wait.
CREATE FUNCTION vector_internal.announce(payload text) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_announce';

-- Delivery workers call this, so it must be quick and must never wait on a row lock.
CREATE FUNCTION vector_internal.raise_event(kind text, endpoint_id uuid, tenant text, data jsonb) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    event vector_internal.events;
BEGIN
    INSERT INTO vector_internal.events AS e (kind, endpoint_id, tenant, data)
    VALUES (kind, endpoint_id, tenant, data) RETURNING e.* INTO event;
    PERFORM vector_internal.run_hooks('event raised', event);

    -- Anyone may LISTEN, so the notice holds only ids.  A full queue would fail the commit.
    IF pg_notification_queue_usage() < 0.5 THEN
        PERFORM vector_internal.announce(
            jsonb_build_object('id', event.id, 'kind', kind, 'endpoint_id', endpoint_id)::text);
    END IF;
END $$;

CREATE VIEW @extschema@.vector_events WITH (security_barrier) AS
    SELECT id, kind, endpoint_id, tenant, data, created_at
    FROM vector_internal.events
    WHERE vector_internal.may_see(tenant);
COMMENT ON VIEW @extschema@.vector_events IS
    'failed deliveries, disabled endpoints, circuit changes and the like; each is announced by NOTIFY vector_events';
CALL vector_setup.allow('any reader', 'vector_events');

CREATE FUNCTION vector_internal.expire_events(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
DECLARE
    last_id constant uuid := vector_internal.end_of_batch(s, 'events');
BEGIN
    DELETE FROM vector_internal.events WHERE ctid = ANY (ARRAY(
        SELECT e.ctid FROM vector_internal.events e
        WHERE e.id > s.position AND e.id <= last_id
          AND NOT EXISTS (SELECT FROM vector_internal.tasks t WHERE t.subject = e.id OFFSET 0)
        FOR UPDATE SKIP LOCKED));
    s.position := last_id;
END $$;
CALL vector_setup.register('retention', 'expire_events');

-- A tenant's events.

CREATE FUNCTION vector_internal.erase_events(tenant text, dry_run boolean) RETURNS jsonb LANGUAGE sql
    RETURN jsonb_build_object('events', vector_internal.erase_rows('events', tenant, dry_run));
CALL vector_setup.register('erase', 'erase_events');


-- Moving deliveries in and out of the queue, for the SQL functions.  vector_send and the worker do so from C.

-- vector_expunge clears both.  Otherwise a one-off request has a URL, and any other message a payload.
CREATE FUNCTION vector_internal.is_expunged(payload json, url text) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN payload IS NULL AND url IS NULL;

-- Queues deliveries in the order given.  The arrays have an element for each; attempts are those already made.
CREATE FUNCTION vector_internal.enqueue(ids uuid[], message_ids uuid[], endpoint_ids uuid[],
                                        attempts int[] DEFAULT NULL, delay interval DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    added record;
BEGIN
    FOR added IN
        WITH inserted AS (
            INSERT INTO vector_internal.queue AS q
                (id, message_id, endpoint_id, attempts, kind, tenant, due_at, scheduled_at, ordering_key, position)
            SELECT d.id, d.message_id, d.endpoint_id, coalesce(d.attempts, 0), m.kind,
                   coalesce((SELECT e.tenant FROM vector_internal.endpoints e WHERE e.id = d.endpoint_id), m.tenant),
                   CASE WHEN m.kind = vector_internal.kind('test') THEN '-infinity'
                        ELSE clock_timestamp() + coalesce(delay, '0') END,
                   clock_timestamp(), m.ordering_key,
                   CASE WHEN m.ordering_key IS NOT NULL THEN nextval('vector_internal.queue_position') END
            FROM unnest(ids, message_ids, endpoint_ids, attempts) d (id, message_id, endpoint_id, attempts),
                 LATERAL (SELECT s.kind, s.tenant, s.ordering_key FROM vector_internal.messages s
                          WHERE s.id = d.message_id OFFSET 0) m
            RETURNING q.endpoint_id, q.due_at
        )
        SELECT i.endpoint_id, min(i.due_at) AS due_at FROM inserted i GROUP BY i.endpoint_id
    LOOP
        PERFORM vector_internal.wake(added.endpoint_id, added.due_at);
    END LOOP;
END $$;

CREATE FUNCTION vector_internal.add_delivery(message_id uuid, endpoint_id uuid, delay interval DEFAULT NULL)
    RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    delivery_id constant uuid := vector_internal.new_id();
BEGIN
    PERFORM vector_internal.enqueue(ARRAY[delivery_id], ARRAY[message_id], ARRAY[endpoint_id], delay => delay);
    RETURN delivery_id;
END $$;

-- Stores a message of the extension's own (a test or an alert) and queues it for one endpoint.
CREATE FUNCTION vector_internal.send_to(endpoint_id uuid, kind "char", event_type text, payload json,
                                        tenant text DEFAULT NULL) RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    message_id uuid := vector_internal.new_id();
BEGIN
    -- What cannot go out as UTF-8 must fail here, and not in the worker.
    PERFORM convert_to(payload::text, 'UTF8');
    INSERT INTO vector_internal.messages (id, created_at, kind, tenant, event_type, payload, made_in, traceparent)
    VALUES (message_id, vector_internal.id_time(message_id), kind, tenant, event_type, payload,
            vector_internal.this_database(), nullif(current_setting('vector.traceparent'), ''));
    PERFORM vector_internal.add_delivery(message_id, endpoint_id);
    RETURN message_id;
END $$;

-- Cancels an endpoint's pending deliveries, or only one of them, and returns how many.
CREATE FUNCTION vector_internal.cancel_deliveries(endpoint_id uuid, reason text, delivery_id uuid DEFAULT NULL)
    RETURNS bigint LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan SET enable_seqscan = off SET jit = off
    AS $$
DECLARE
    cancelled bigint;
    calls uuid[];
BEGIN
    WITH gone AS (
        DELETE FROM vector_internal.queue q
        -- One condition or the other, so that the planner has no choice of index.
        WHERE CASE WHEN cancel_deliveries.delivery_id IS NULL THEN q.endpoint_id = cancel_deliveries.endpoint_id
                   ELSE q.id = cancel_deliveries.delivery_id END
        RETURNING q.*
    ), logged AS (
        INSERT INTO vector_internal.history
            (delivery_id, message_id, endpoint_id, logged_at, attempts, attempted, kind, status, tenant, error)
        SELECT g.id, g.message_id, g.endpoint_id, clock_timestamp(), g.attempts, false, g.kind, 'cancelled', g.tenant,
               reason
        FROM gone g
    ), noted AS (
        INSERT INTO vector_internal.ordering_notes (endpoint_id, ordering_key)
        SELECT DISTINCT g.endpoint_id, g.ordering_key FROM gone g WHERE g.ordering_key IS NOT NULL
    )
    SELECT count(*), array_agg(g.message_id) FILTER (WHERE g.kind = vector_internal.kind('call'))
    INTO cancelled, calls FROM gone g;

    PERFORM vector_internal.call_ended(message_id) FROM unnest(calls) message_id;
    PERFORM vector_internal.wake(endpoint_id), vector_internal.count_at_commit(endpoint_id, cancelled, 0);
    RETURN cancelled;
END $$;

-- Makes finished deliveries pending again, with a fresh set of attempts, and returns their ids.  It
-- passes over those that no longer have one of the statuses, which another recovery may just have
-- delivered, those of expunged messages, and those that retention or another recovery has locked.
CREATE FUNCTION vector_internal.requeue_deliveries(ids uuid[], statuses text[] DEFAULT '{failed,cancelled,succeeded}')
    RETURNS uuid[] LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    -- In batches, each row costs the same however many there are, and no step outgrows work_mem.
    batch_size constant int := 2000;
    batch uuid[];
    requeued uuid[] := '{}'::uuid[];
    moved record;
    id uuid;
BEGIN
    -- Not by slices: PostgreSQL would copy the whole array for each.
    FOR batch IN
        SELECT array_agg(n.id)
        FROM (SELECT u.id, row_number() OVER (ORDER BY u.id) / batch_size AS number FROM unnest(ids) u (id)) n
        GROUP BY n.number ORDER BY n.number
    LOOP
        WITH reopened AS (
            UPDATE vector_internal.history h SET status = NULL
            WHERE h.ctid = ANY (ARRAY(
                SELECT l.ctid FROM vector_internal.history l
                WHERE l.delivery_id = ANY (batch) AND l.status = ANY (statuses)
                  AND CASE WHEN (SELECT NOT vector_internal.is_expunged(m.payload, m.url)
                                 FROM vector_internal.messages m WHERE m.id = l.message_id FOR KEY SHARE SKIP LOCKED)
                           THEN l.kind <> vector_internal.kind('call') OR NOT vector_internal.is_withdrawn(l.message_id)
                      END
                FOR UPDATE SKIP LOCKED))
            RETURNING h.delivery_id, h.message_id, h.endpoint_id, h.attempts
        )
        SELECT coalesce(array_agg(r.delivery_id), '{}') AS ids, array_agg(r.message_id) AS message_ids,
               array_agg(r.endpoint_id) AS endpoint_ids, array_agg(r.attempts) AS attempts
        INTO moved FROM (SELECT * FROM reopened ORDER BY delivery_id) r;
        PERFORM vector_internal.enqueue(moved.ids, moved.message_ids, moved.endpoint_ids, moved.attempts);

        -- Appending one element is done in place; appending an array would copy the whole.
        FOREACH id IN ARRAY moved.ids LOOP
            requeued := array_append(requeued, id);
        END LOOP;
    END LOOP;
    RETURN requeued;
END $$;

-- Whether whoever made a call has taken it back.  The answer holds while the caller has its message locked.
CREATE FUNCTION vector_internal.is_withdrawn(message_id uuid) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    hook text;
    withdrawn boolean := false;
BEGIN
    FOREACH hook IN ARRAY vector_internal.registered('call withdrawn') LOOP
        EXECUTE format('SELECT $2 OR vector_internal.%I($1)', hook) INTO withdrawn USING message_id, withdrawn;
    END LOOP;
    RETURN withdrawn;
END $$;

-- Whoever made a call hears when its delivery ends, for any reason.
CREATE FUNCTION vector_internal.call_ended(message_id uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.run_hooks('call ended', message_id);
END $$;

-- Why a delivery waits.  Every view, metric and check reads it here; src/worker/delivery/admit.c acts on the same.

-- The queue, with the first reason that holds each delivery.  Those that hold a test too come first.
CREATE VIEW vector_internal.pending AS
    SELECT q.*,
           greatest(coalesce(q.parked_due_at, q.due_at),
                    coalesce(q.scheduled_at, vector_internal.id_time(q.id))) AS next_attempt_at,
           CASE
               WHEN NOT current_setting('vector.enabled')::boolean THEN 'switched_off'
               WHEN vector_internal.this_database() <>
                    CASE WHEN e.id IS NOT NULL AND q.kind <> vector_internal.kind('test') THEN e.made_in
                         ELSE (SELECT m.made_in FROM vector_internal.messages m WHERE m.id = q.message_id) END
                   THEN 'restored'
               WHEN (SELECT vector_internal.awaited_lsn() IS NOT NULL) THEN 'standby'
               WHEN NOT CASE WHEN q.kind IN (vector_internal.kind('publish'), vector_internal.kind('call'))
                   THEN (SELECT vector_internal.can_open_all(m.headers, m.url, m.secret)
                         FROM vector_internal.messages m WHERE m.id = q.message_id)
                   ELSE vector_internal.can_open_all(
                       e.headers, e.url, e.secret, e.signature_secret, e.oauth2_request, e.tls_key,
                       CASE WHEN e.previous_secret_until > statement_timestamp() THEN e.previous_secret END) END
                   THEN 'key_missing'
               WHEN q.kind = vector_internal.kind('test') THEN NULL
               WHEN e.paused_until > statement_timestamp() THEN 'paused'
               WHEN t.paused_until > statement_timestamp() THEN 'tenant_paused'
               ELSE coalesce(vector_internal.circuit_hold(q.endpoint_id), CASE
                   -- Backwards, since the dead rows of finished deliveries lie at the other end.
                   WHEN q.ordering_key IS NOT NULL
                        AND (SELECT true FROM vector_internal.queue p
                             WHERE p.endpoint_id = q.endpoint_id AND p.ordering_key = q.ordering_key
                               AND p.position < q.position ORDER BY p.position DESC LIMIT 1) THEN 'ordering'
                   WHEN q.due_at > statement_timestamp() THEN NULL
                   WHEN e.rate_limit IS NOT NULL THEN 'rate_limit'
                   WHEN t.rate_limit IS NOT NULL THEN 'tenant_rate_limit'
               END)
           END AS held_reason
    FROM vector_internal.queue q
    LEFT JOIN vector_internal.endpoints e ON e.id = q.endpoint_id
    LEFT JOIN vector_internal.tenants t ON t.tenant = q.tenant AND q.kind <> vector_internal.kind('alert');

-- What a delivery worker does rarely enough to do in SQL.  None of it may wait on a user's row lock.
-- Its session plans no sequential scan, so these do not depend on statistics.

-- Keeps the endpoint from being erased until the transaction ends.  False if a user has it locked, null if it is gone.
CREATE FUNCTION vector_internal.hold_endpoint(endpoint_id uuid) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM vector_internal.endpoints e WHERE e.id = endpoint_id FOR KEY SHARE SKIP LOCKED;
    RETURN FOUND OR (SELECT false FROM vector_internal.endpoints e WHERE e.id = endpoint_id);
END $$;

-- Alerts never raise alerts, so a notifier's endpoint has no events.
CREATE FUNCTION vector_internal.raise_endpoint_event(kind text, endpoint_id uuid, data jsonb) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.raise_event(raise_endpoint_event.kind, e.id, e.tenant,
                                        jsonb_build_object('url', e.shown_url) || data)
    FROM vector_internal.endpoints e WHERE e.id = endpoint_id AND e.kind <> 'notifier';
END $$;

CREATE FUNCTION vector_internal.report_circuit(endpoint_id uuid, kind text, last_error text) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.raise_endpoint_event(kind, endpoint_id, jsonb_strip_nulls(jsonb_build_object(
        'last_error', last_error,
        'reason', CASE kind WHEN 'circuit.open' THEN 'the endpoint is unavailable'
                            WHEN 'circuit.half_open' THEN 'one request goes out as a probe'
                            ELSE 'the endpoint answered' END)));
END $$;

CREATE FUNCTION vector_internal.report_probe(endpoint_id uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF vector_internal.hold_endpoint(endpoint_id) THEN
        PERFORM vector_internal.report_circuit(endpoint_id, 'circuit.half_open', NULL);
    END IF;
END $$;

CREATE FUNCTION vector_internal.report_failure(endpoint_id uuid, delivery_id uuid, message_id uuid, attempts int,
                                               reason text, last_error text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.raise_endpoint_event('delivery.failed', endpoint_id, jsonb_strip_nulls(jsonb_build_object(
        'delivery_id', delivery_id, 'message_id', m.id, 'event_type', m.event_type, 'url', m.shown_url,
        'attempts', attempts, 'reason', reason, 'last_error', last_error)))
    FROM vector_internal.messages m WHERE m.id = message_id;
END $$;

-- For a delivery whose endpoint has no row.  Returns whether there is reason to look again.  The message may not be
-- a one-off request; or it came with a restore, which may yet bring the origin's row and would fail on ours.
-- The lock keeps an erasure of the tenant waiting.
CREATE FUNCTION vector_internal.add_origin(delivery_id uuid) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    delivery record;
BEGIN
    SELECT q.endpoint_id, q.message_id INTO delivery FROM vector_internal.queue q
    WHERE q.id = delivery_id
      AND (SELECT m.url IS NOT NULL AND m.made_in = vector_internal.this_database()
           FROM vector_internal.messages m WHERE m.id = q.message_id)
    FOR KEY SHARE SKIP LOCKED;

    INSERT INTO vector_internal.endpoints (id, kind, tenant, url, shown_url, envelope, made_in)
    SELECT delivery.endpoint_id, 'origin', m.tenant, vector_internal.url_origin(m.shown_url),
           vector_internal.url_origin(m.shown_url), false, m.made_in
    FROM vector_internal.messages m WHERE m.id = delivery.message_id
    ON CONFLICT DO NOTHING;
    RETURN FOUND OR vector_internal.drop_if_erased(delivery_id);
END $$;

-- Returns false if a user has the endpoint or its outage locked; the worker then asks again.
CREATE FUNCTION vector_internal.save_outage(endpoint_id uuid, generation int, failure_streak int,
                                            unavailable_since timestamptz) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    held constant boolean := vector_internal.hold_endpoint(endpoint_id);
BEGIN
    IF held IS NOT TRUE THEN
        RETURN held IS NULL;
    END IF;
    PERFORM FROM vector_internal.outages o WHERE o.endpoint_id = save_outage.endpoint_id FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        DELETE FROM vector_internal.outages o WHERE o.endpoint_id = save_outage.endpoint_id;
    ELSIF EXISTS (SELECT FROM vector_internal.outages o WHERE o.endpoint_id = save_outage.endpoint_id) THEN
        RETURN false;
    END IF;
    IF failure_streak > 0 OR unavailable_since IS NOT NULL THEN
        INSERT INTO vector_internal.outages VALUES (endpoint_id, generation, failure_streak, unavailable_since);
    END IF;
    RETURN true;
END $$;

-- Returns false if a user has the endpoint locked; the worker then asks again.  A change of generation
-- means that the user re-enabled or moved the endpoint after the failures that led here.
CREATE FUNCTION vector_internal.disable_failing_endpoint(endpoint_id uuid, generation int, reason text, last_error text)
    RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM vector_internal.endpoints e WHERE e.id = endpoint_id FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN NOT EXISTS (SELECT FROM vector_internal.endpoints e WHERE e.id = endpoint_id);
    END IF;

    UPDATE vector_internal.endpoints e SET enabled = false, disabled_reason = reason, disabled_at = clock_timestamp()
    WHERE e.id = endpoint_id AND e.enabled AND e.generation = disable_failing_endpoint.generation;
    IF FOUND THEN
        PERFORM vector_internal.count_at_commit(endpoint_id, 0, 1),
                vector_internal.raise_endpoint_event('endpoint.disabled', endpoint_id,
                                                     jsonb_build_object('reason', reason, 'last_error', last_error));
    END IF;
    RETURN true;
END $$;

-- Called about once a second while attempts fail.
CREATE FUNCTION vector_internal.attempts_failed() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.run_hooks('attempts failed', clock_timestamp());
END $$;

-- The event endpoint.recovered: an endpoint that was alerted on has succeeded again.

CREATE FUNCTION vector_internal.note_alert(event vector_internal.events) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    IF event.kind IN ('circuit.open', 'delivery.failed', 'endpoint.disabled', 'endpoint.failure_rate')
       AND event.endpoint_id IS NOT NULL THEN
        INSERT INTO vector_internal.alerted (endpoint_id, event_id, kind, tenant)
        SELECT event.endpoint_id, event.id, event.kind, event.tenant
        WHERE NOT EXISTS (SELECT FROM vector_internal.alerted a
                          WHERE a.endpoint_id = event.endpoint_id AND a.kind = event.kind);
    END IF;
END $$;
CALL vector_setup.register('event raised', 'note_alert');

-- The worker calls this after a success.  One that was in flight when the endpoint was disabled is no recovery.
CREATE FUNCTION vector_internal.report_recovery(endpoint_id uuid) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    kinds jsonb;
BEGIN
    WITH cleared AS (
        DELETE FROM vector_internal.alerted WHERE ctid = ANY (ARRAY(
            SELECT a.ctid FROM vector_internal.alerted a
            WHERE a.endpoint_id = report_recovery.endpoint_id
              AND (SELECT e.enabled FROM vector_internal.endpoints e WHERE e.id = report_recovery.endpoint_id)
            FOR UPDATE SKIP LOCKED))
        RETURNING kind
    )
    SELECT jsonb_agg(DISTINCT c.kind) INTO kinds FROM cleared c;
    IF kinds IS NOT NULL THEN
        PERFORM vector_internal.raise_endpoint_event(
            'endpoint.recovered', endpoint_id, jsonb_build_object('reason', 'a delivery succeeded', 'after', kinds));
    END IF;
END $$;

CREATE FUNCTION vector_internal.expire_alerted(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM vector_internal.alerted WHERE ctid = ANY (ARRAY(
        SELECT a.ctid FROM vector_internal.alerted a
        WHERE NOT EXISTS (SELECT FROM vector_internal.endpoints e
                          WHERE e.id = a.endpoint_id AND e.deleted_at IS NULL OFFSET 0)
        FOR UPDATE SKIP LOCKED));
    s.position := NULL;
END $$;
CALL vector_setup.register('retention', 'expire_alerted');

-- These rows are no data of the tenant's, and so are not counted.
CREATE FUNCTION vector_internal.erase_alerted(tenant text, dry_run boolean) RETURNS jsonb
    LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    DELETE FROM vector_internal.alerted a WHERE a.tenant = erase_alerted.tenant AND NOT dry_run;
    RETURN '{}'::jsonb;
END $$;
CALL vector_setup.register('erase', 'erase_alerted');

-- The events that delivery workers raise.

CALL vector_setup.event_kind('delivery.failed', 'Webhook delivery gave up');
CALL vector_setup.event_kind('endpoint.disabled', 'Webhook endpoint disabled');
CALL vector_setup.event_kind('endpoint.recovered', 'Webhook endpoint recovered');
CALL vector_setup.event_kind('circuit.open', 'Webhook circuit opened');
CALL vector_setup.event_kind('circuit.half_open', 'Webhook circuit is probing');
CALL vector_setup.event_kind('circuit.closed', 'Webhook circuit closed');

-- The doctor's checks of the queue.

CREATE FUNCTION vector_internal.examine_standby() RETURNS SETOF vector_internal.finding LANGUAGE sql
BEGIN ATOMIC
    SELECT vector_internal.make_finding(
        'standby', awaited IS NULL, 'no request waits for a synchronous standby',
        format('nothing goes out until a synchronous standby (%s) confirms the WAL up to %s',
               current_setting('synchronous_standby_names'), awaited),
        'See pg_stat_replication. Bring the standby back, or change synchronous_standby_names and reload.')
    FROM vector_internal.awaited_lsn() awaited;
END;

CREATE FUNCTION vector_internal.examine_backlog() RETURNS SETOF vector_internal.finding LANGUAGE plpgsql AS $$
DECLARE
    harmless constant text[] := '{ordering,rate_limit,retry_after,tenant_rate_limit}'::text[];
    backlog record;
BEGIN
    SELECT count(*) AS due, count(p.held_reason) AS held, string_agg(DISTINCT p.held_reason, ', ') AS reasons,
           date_trunc('second', clock_timestamp() - min(p.next_attempt_at)) AS age,
           clock_timestamp() - min(p.next_attempt_at) FILTER (WHERE p.held_reason IS NULL) AS unheld_age
    INTO backlog FROM vector_internal.pending p WHERE p.next_attempt_at <= clock_timestamp();

    RETURN NEXT vector_internal.make_finding(
        'backlog', coalesce(backlog.unheld_age < interval '1 minute', true),
        concat_ws('; ', format('%s due', backlog.due), 'the oldest has waited ' || backlog.age),
        format('overdue: %s due, and the oldest has waited %s', backlog.due, backlog.age),
        'See vector_backlog. If the worker is up, raise vector.endpoint_concurrency or vector.workers.');
    RETURN NEXT vector_internal.make_finding(
        'holds', coalesce(string_to_array(backlog.reasons, ', ') <@ harmless, true),
        concat_ws(': ', format('%s due deliveries held', backlog.held), backlog.reasons),
        format('%s due deliveries held: %s', backlog.held, backlog.reasons),
        'See held_reason in vector_deliveries, and vector_circuits.');
END $$;
CALL vector_setup.register('doctor', 'examine_standby', 'examine_backlog');


-- A tenant's name, time zone, limits and pause.  The worker reads the table itself.

-- Only names: PostgreSQL would read '+02' or 'UTC+2' as two hours west of Greenwich.  Nor the four names
-- that AT TIME ZONE takes for abbreviations, and so without their summer time.
CREATE FUNCTION vector_internal.clean_time_zone(zone text) RETURNS text LANGUAGE plpgsql STRICT AS $$
DECLARE
    given constant text := lower(replace(vector_internal.trim_pasted(zone), ' ', '_') COLLATE "C");
    spelling constant text := (SELECT min(z.name) FROM pg_timezone_names z WHERE lower(z.name COLLATE "C") = given);
BEGIN
    IF spelling IS NULL OR spelling IN ('CET', 'EET', 'MET', 'WET') THEN
        PERFORM vector_internal.refuse(format('unknown or ambiguous time zone "%s"', left(zone, 100)),
                                       'Use UTC, or a place from pg_timezone_names, such as Europe/Paris.');
    END IF;
    RETURN spelling;
END $$;

-- Returns a tenant's settings, and keeps others from changing them until save_tenant has been committed.
CREATE FUNCTION vector_internal.lock_tenant(tenant text) RETURNS vector_internal.tenants LANGUAGE plpgsql AS $$
DECLARE
    settings vector_internal.tenants;
BEGIN
    INSERT INTO vector_internal.tenants AS t (tenant)
    VALUES (vector_internal.check_tenant(vector_internal.require('tenant', lock_tenant.tenant)))
    ON CONFLICT ON CONSTRAINT tenants_pkey DO UPDATE SET name = t.name RETURNING t.* INTO settings;
    RETURN settings;
END $$;

CREATE FUNCTION vector_internal.save_tenant(t vector_internal.tenants) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    IF num_nonnulls(t.name, t.time_zone, t.rate_limit, t.max_endpoints, t.paused_until) = 0 THEN
        DELETE FROM vector_internal.tenants WHERE tenant = t.tenant;
    ELSE
        UPDATE vector_internal.tenants
        SET name = t.name, time_zone = t.time_zone, rate_limit = t.rate_limit, max_endpoints = t.max_endpoints,
            paused_until = t.paused_until
        WHERE tenant = t.tenant;
    END IF;
    PERFORM vector_internal.wake_all();
END $$;

CREATE FUNCTION vector_internal.vector_tenant_update(
    tenant text, name text DEFAULT NULL, time_zone text DEFAULT NULL, rate_limit float8 DEFAULT NULL,
    max_endpoints int DEFAULT NULL, reset text[] DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    changes constant jsonb := vector_internal.settings_to_change(reset, jsonb_build_object(
        'name', vector_internal.check_text('name', vector_internal.one_line(vector_internal.trim_pasted(name), 201),
                                           200),
        'time_zone', vector_internal.clean_time_zone(time_zone),
        'rate_limit', vector_internal.check_range('rate_limit', rate_limit, 0.00001, 1000000),
        'max_endpoints', vector_internal.check_range('max_endpoints', max_endpoints, 0, 1000000)));
BEGIN
    PERFORM vector_internal.save_tenant(jsonb_populate_record(vector_internal.lock_tenant(tenant), changes)),
            vector_internal.audit('tenant.update', tenant, details => jsonb_build_object(
                'set', nullif(jsonb_strip_nulls(changes), '{}'), 'reset', reset));
END $$;
CALL vector_setup.expose('vector_tenant_update', 'admin',
    'change the given settings of a tenant; those named in reset are taken off');

CREATE FUNCTION vector_internal.set_tenant_pause(tenant text, until timestamptz) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    t vector_internal.tenants := vector_internal.lock_tenant(tenant);
BEGIN
    t.paused_until := until;
    PERFORM vector_internal.save_tenant(t);
END $$;

CREATE FUNCTION vector_internal.vector_tenant_pause(tenant text, until timestamptz DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM vector_internal.set_tenant_pause(tenant, coalesce(until, 'infinity')),
            vector_internal.audit('tenant.pause', tenant, details => jsonb_build_object('until', until));
END $$;
CALL vector_setup.expose('vector_tenant_pause', 'admin',
    'hold all of a tenant''s deliveries, until a given time or until resumed; they stay pending and use no attempt');

CREATE FUNCTION vector_internal.vector_tenant_resume(tenant text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM vector_internal.set_tenant_pause(tenant, NULL), vector_internal.audit('tenant.resume', tenant);
END $$;
CALL vector_setup.expose('vector_tenant_resume', 'admin', 'end the pause of a tenant');

-- Comes before an endpoint is added.  Writing the tenant's row makes a second transaction wait and then count
-- the first one's endpoint, or fail to serialize if its snapshot would hide it.
CREATE FUNCTION vector_internal.require_room_for_endpoint(tenant text) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    allowed int;
BEGIN
    UPDATE vector_internal.tenants t SET max_endpoints = t.max_endpoints
    WHERE t.tenant = tenant AND t.max_endpoints IS NOT NULL RETURNING t.max_endpoints INTO allowed;
    IF FOUND AND allowed <= (SELECT count(*) FROM vector_internal.endpoints e
                             WHERE e.tenant = tenant AND e.kind = 'endpoint' AND e.deleted_at IS NULL) THEN
        PERFORM vector_internal.refuse(
            format('tenant "%s" may have at most %s endpoint%s', tenant, allowed, CASE WHEN allowed <> 1 THEN 's' END),
            'Delete an endpoint first, or raise max_endpoints with vector_tenant_update.', 'program_limit_exceeded');
    END IF;
END $$;

CREATE VIEW vector_internal.scoped_tenants WITH (security_barrier) AS
    SELECT tenant, name, time_zone FROM vector_internal.tenants WHERE vector_internal.may_see(tenant);
CALL vector_setup.allow('any reader', 'scoped_tenants');

CREATE VIEW @extschema@.vector_tenants WITH (security_barrier) AS
    SELECT known.tenant, t.name, t.time_zone, t.rate_limit, t.max_endpoints,
           CASE WHEN t.paused_until > statement_timestamp() THEN t.paused_until END AS paused_until, known.endpoints
    FROM (SELECT tenant, count(id) AS endpoints
          FROM (SELECT tenant, id FROM vector_internal.endpoints
                WHERE tenant IS NOT NULL AND kind = 'endpoint' AND deleted_at IS NULL
                UNION ALL
                SELECT tenant, NULL FROM vector_internal.tenants) mentions
          GROUP BY tenant) known
    LEFT JOIN vector_internal.tenants t ON t.tenant = known.tenant
    WHERE vector_internal.may_see(known.tenant, vector_internal.kind('webhook'));
COMMENT ON VIEW @extschema@.vector_tenants IS 'the tenants that have an endpoint or a setting';
CALL vector_setup.allow('any reader', 'vector_tenants');
CALL vector_setup.allow('manager', 'vector_tenants');


-- Secrets and signatures, after the Standard Webhooks specification.

CREATE FUNCTION vector_internal.new_secret(signing text DEFAULT 'hmac') RETURNS text
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_new_secret';

-- What a receiver verifies with: an HMAC secret itself, or the public half of an Ed25519 key.
CREATE FUNCTION vector_internal.receiver_secret(secret text) RETURNS text
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_receiver_secret';

CREATE FUNCTION @extschema@.vector_sign(secret text, id text, at timestamptz, body text) RETURNS text
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_sign';
COMMENT ON FUNCTION @extschema@.vector_sign IS 'the webhook-signature header for a message id, time and body';
CALL vector_setup.allow('everyone', 'vector_sign');

CREATE FUNCTION @extschema@.vector_verify(secret text, headers jsonb, body text, tolerance interval DEFAULT '5 minutes')
    RETURNS boolean LANGUAGE c PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_verify';
COMMENT ON FUNCTION @extschema@.vector_verify IS
    'whether a received webhook has a valid signature and a recent timestamp';
CALL vector_setup.allow('everyone', 'vector_verify');

-- Finding the endpoint that a caller names.

-- Finds a user's endpoint.  Senders and workers do not wait on the lock that for_update takes.
CREATE FUNCTION vector_internal.find_endpoint(endpoint_id uuid, tenant text, for_update boolean DEFAULT false)
    RETURNS vector_internal.endpoints LANGUAGE plpgsql AS $$
DECLARE
    endpoint vector_internal.endpoints;
BEGIN
    PERFORM vector_internal.check_tenant(tenant);
    IF for_update THEN
        PERFORM FROM vector_internal.endpoints e
        WHERE e.id = endpoint_id AND (find_endpoint.tenant IS NULL OR e.tenant = find_endpoint.tenant) FOR UPDATE;
    END IF;
    SELECT * INTO endpoint FROM vector_internal.endpoints e
    WHERE e.id = endpoint_id AND e.kind = 'endpoint' AND e.deleted_at IS NULL
      AND (find_endpoint.tenant IS NULL OR e.tenant = find_endpoint.tenant);
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse_missing('endpoint', endpoint_id::text, 'vector_endpoints');
    END IF;
    RETURN endpoint;
END $$;

-- Like find_endpoint, but also takes the id of an origin of vector_publish.
CREATE FUNCTION vector_internal.check_destination(endpoint_id uuid, tenant text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM vector_internal.endpoints e
                   WHERE e.id = endpoint_id AND e.kind = 'origin'
                     AND vector_internal.within_reach(vector_internal.kind('publish'))
                     AND (check_destination.tenant IS NULL OR e.tenant = check_destination.tenant)) THEN
        PERFORM vector_internal.find_endpoint(endpoint_id, tenant);
    END IF;
END $$;

-- Closing an endpoint's circuit by hand.

CREATE FUNCTION vector_internal.reset_circuit(endpoint_id uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF vector_internal.close_circuit(endpoint_id) THEN
        PERFORM vector_internal.raise_endpoint_event('circuit.closed', endpoint_id, '{"reason": "reset by hand"}');
    END IF;
    PERFORM vector_internal.wake(endpoint_id);
END $$;

CREATE FUNCTION vector_internal.vector_circuit_reset(endpoint_id uuid, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM vector_internal.check_destination(endpoint_id, tenant);
    PERFORM vector_internal.audit('endpoint.reset_circuit', tenant, endpoint_id);
    PERFORM vector_internal.reset_circuit(endpoint_id);
END $$;
CALL vector_setup.expose('vector_circuit_reset', 'manager',
    'close an endpoint''s circuit now, without waiting for a probe');

-- An endpoint's options, and the one way in which they are stored.
--
-- A function that changes options takes the row from find_endpoint(for_update => true), assigns checked values
-- to it, and hands it to save_endpoint().

-- What vector_endpoint_update(reset => ...) takes off: the columns of each option, with the values that they
-- go back to.  Deleting an endpoint also takes off those that are wiped.
CREATE VIEW vector_internal.endpoint_options (name, wiped, defaults) AS VALUES
    ('event_types', false, '{"event_types": null}'::jsonb),
    ('description', false, '{"description": null}'),
    ('headers', true, '{"headers": null}'),
    ('metadata', true, '{"metadata": null}'),
    ('envelope', false, '{"envelope": true}'),
    ('header_prefix', false, '{"header_prefix": "webhook"}'),
    ('filter', false, '{"filter": null}'),
    ('timeout', false, '{"timeout": null}'),
    ('retry_schedule', false, '{"retry_schedule": null}'),
    ('rate_limit', false, '{"rate_limit": null}'),
    ('concurrency', false, '{"concurrency": null}'),
    ('credentials', false, '{}'),  -- they are in the URL: see without_login()
    ('signature', true,
     '{"signature_scheme": null, "signature_header": null, "signature_options": null, "signature_secret": null}'),
    ('format', true,
     '{"format": "json", "template": null, "content_type": null, "user_agent": null, "type_header": null}'),
    ('oauth2', true, '{"oauth2": null, "oauth2_request": null}'),
    ('tls', true,
     '{"tls_certificate": null, "tls_key": null, "tls_expires_at": null, "tls_ca": null, "tls_ca_expires_at": null}');

CREATE FUNCTION vector_internal.without_options(e vector_internal.endpoints, names text[])
    RETURNS vector_internal.endpoints LANGUAGE plpgsql AS $$
BEGIN
    RETURN jsonb_populate_record(e, (SELECT coalesce(jsonb_object_agg(d.key, d.value), '{}')
                                     FROM vector_internal.endpoint_options o, jsonb_each(o.defaults) d
                                     WHERE o.name = ANY (names)));
END $$;

-- A URL that is given as the views show it leaves the stored one, which may hold more, as it is.
-- Another without credentials takes over the stored ones, if it leads to the same server.
CREATE FUNCTION vector_internal.with_url(e vector_internal.endpoints, url text)
    RETURNS vector_internal.endpoints LANGUAGE plpgsql AS $$
DECLARE
    stored constant text := CASE WHEN vector_internal.can_open(e.url) THEN vector_internal.unseal(e.url) END;
BEGIN
    IF url IS NULL OR vector_internal.trim_pasted(url) = e.shown_url THEN
        RETURN e;
    END IF;
    url := vector_internal.clean_url(url);
    IF url = vector_internal.without_credentials(url)
       AND vector_internal.url_origin(url) = vector_internal.url_origin(stored) THEN
        url := substring(stored FROM '^https?://[^/]*') || substr(url, length(vector_internal.url_origin(url)) + 1);
    END IF;
    IF url IS DISTINCT FROM stored THEN
        e.generation := e.generation + (e.url <> '')::int;
        e.url := url;
        e.shown_url := vector_internal.without_credentials(url);
    END IF;
    RETURN e;
END $$;

-- Takes the user name and password out of the stored URL.
CREATE FUNCTION vector_internal.without_login(e vector_internal.endpoints)
    RETURNS vector_internal.endpoints LANGUAGE plpgsql AS $$
DECLARE
    stored constant text := vector_internal.unseal(e.url);
BEGIN
    e.url := vector_internal.without_credentials(stored);
    e.generation := e.generation + (e.url <> stored)::int;
    RETURN e;
END $$;

-- Sets and checks the options that vector_endpoint_create and vector_endpoint_update share.  Null keeps a value.
CREATE FUNCTION vector_internal.with_options(
    e vector_internal.endpoints, event_types text[], description text, headers jsonb, metadata jsonb,
    envelope boolean, header_prefix text, filter jsonpath, timeout interval, retry_schedule interval[],
    rate_limit float8, concurrency int) RETURNS vector_internal.endpoints LANGUAGE plpgsql AS $$
BEGIN
    e.event_types := coalesce(event_types, e.event_types);
    e.description := coalesce(description, e.description);
    e.metadata := coalesce(metadata, e.metadata);
    e.envelope := coalesce(envelope, e.envelope);
    e.header_prefix := coalesce(header_prefix, e.header_prefix);
    e.filter := coalesce(vector_internal.check_filter(filter), e.filter);
    e.timeout := coalesce(timeout, e.timeout);
    e.retry_schedule := coalesce(retry_schedule, e.retry_schedule);
    e.rate_limit := coalesce(rate_limit, e.rate_limit);
    e.concurrency := coalesce(concurrency, e.concurrency);

    e.header_prefix := rtrim(lower(vector_internal.trim_pasted(e.header_prefix) COLLATE "C"), '-');
    IF e.header_prefix COLLATE "C" !~ '^[a-z0-9][a-z0-9-]{0,39}$' THEN
        PERFORM vector_internal.refuse(format('invalid header prefix "%s"', left(e.header_prefix, 100)),
                                       'Use up to 40 letters, digits and hyphens, such as webhook or svix.');
    END IF;
    IF cardinality(e.event_types) = 0 THEN
        PERFORM vector_internal.refuse('event_types is empty, so the endpoint would receive nothing',
                                       'Name some event types, or pass NULL for all of them.');
    END IF;
    PERFORM vector_internal.check_range('the number of event types', cardinality(e.event_types), 1, 1000),
            vector_internal.check_range('the number of retries', cardinality(e.retry_schedule), 0, 50),
            vector_internal.check_text('description', nullif(e.description, ''), 4096),
            vector_internal.check_text('metadata', e.metadata::text, 16384),
            vector_internal.check_text('filter', e.filter::text, 4096),
            vector_internal.check_range('timeout', e.timeout, '1 millisecond', '10 minutes'),
            vector_internal.check_range('rate_limit', e.rate_limit, 0.00001, 1000000),
            vector_internal.check_range('concurrency', e.concurrency, 1, 16384);
    PERFORM vector_internal.check_range('retry wait', vector_internal.require('a retry wait', wait), '0', '30 days')
    FROM unnest(e.retry_schedule) wait;

    e.event_types := (SELECT array_agg(vector_internal.clean_event_type(t, allow_wildcard => true))
                      FROM unnest(e.event_types) given, vector_internal.require('an event type', given) t);
    e.headers := coalesce(vector_internal.clean_headers(headers, e.header_prefix), e.headers);
    RETURN e;
END $$;

-- Writes every column, so that a new one needs no edit here.
CREATE FUNCTION vector_internal.store_endpoint(e vector_internal.endpoints) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('UPDATE vector_internal.endpoints SET (%s) = ROW(($1).*) WHERE id = ($1).id',
                   (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
                    WHERE attrelid = 'vector_internal.endpoints'::regclass AND attnum > 0 AND NOT attisdropped))
    USING e;
END $$;

-- Applies the rules that span several options, and stores the row.  Its URL, header values and signing secrets
-- may each be clean or as they were stored.
CREATE FUNCTION vector_internal.save_endpoint(e vector_internal.endpoints) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.check_header_names(e);
    e.shown_url := vector_internal.hide_chat_path(e.shown_url, e.format);
    e.url := vector_internal.seal_url(e.url, e.shown_url);
    e.headers := vector_internal.seal_headers(e.headers);
    e.secret := vector_internal.reseal(e.secret);
    e.previous_secret := vector_internal.reseal(e.previous_secret);
    PERFORM vector_internal.store_endpoint(e);
END $$;
CALL vector_setup.register('sealed', 'endpoints.url', 'endpoints.headers', 'endpoints.secret',
                           'endpoints.previous_secret');

-- save_endpoint for new OAuth2 or TLS credentials, with the audit.  They void its token and its failures so far.
CREATE FUNCTION vector_internal.save_credentials(e vector_internal.endpoints, action text, details jsonb) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    e.generation := e.generation + 1;
    PERFORM vector_internal.save_endpoint(e);
    PERFORM vector_internal.audit(action, e.tenant, e.id, details);
    PERFORM vector_internal.reset_circuit(e.id);
END $$;

CREATE FUNCTION vector_internal.vector_endpoint_update(
    endpoint_id uuid, url text DEFAULT NULL, tenant text DEFAULT NULL, event_types text[] DEFAULT NULL,
    description text DEFAULT NULL, headers jsonb DEFAULT NULL, metadata jsonb DEFAULT NULL,
    envelope boolean DEFAULT NULL, header_prefix text DEFAULT NULL, filter jsonpath DEFAULT NULL,
    timeout interval DEFAULT NULL, retry_schedule interval[] DEFAULT NULL, rate_limit float8 DEFAULT NULL,
    concurrency int DEFAULT NULL, reset text[] DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    old constant vector_internal.endpoints := vector_internal.find_endpoint(endpoint_id, tenant, for_update => true);
    given constant jsonb := jsonb_build_object(
        'event_types', event_types, 'description', description, 'headers', headers, 'metadata', metadata,
        'envelope', envelope, 'header_prefix', header_prefix, 'timeout', timeout,
        'filter', nullif(filter IS NOT NULL, false),  -- unchecked, its text may be huge
        'retry_schedule', retry_schedule, 'rate_limit', rate_limit, 'concurrency', concurrency,
        'credentials', nullif(url ~ '^[^/]*//[^/?#]*@', false));
    e vector_internal.endpoints;
BEGIN
    reset := ARRAY(SELECT vector_internal.clean_choice('option to reset', option,
                                                       ARRAY(SELECT name FROM vector_internal.endpoint_options))
                   FROM unnest(reset) option);
    PERFORM vector_internal.refuse(format('%s is both set and reset', option), 'Do one or the other.')
    FROM unnest(reset) option WHERE given -> option <> 'null';

    e := vector_internal.with_url(vector_internal.without_options(old, reset), url);
    IF 'credentials' = ANY (reset) THEN
        e := vector_internal.without_login(e);
    END IF;
    IF (e.oauth2, e.tls_certificate, e.tls_ca) IS DISTINCT FROM (old.oauth2, old.tls_certificate, old.tls_ca) THEN
        e.generation := e.generation + 1;
    END IF;
    PERFORM vector_internal.save_endpoint(vector_internal.with_options(
        e, event_types, description, headers, metadata, envelope, header_prefix, filter, timeout, retry_schedule,
        rate_limit, concurrency));
    PERFORM vector_internal.audit('endpoint.update', tenant, endpoint_id, jsonb_build_object(
        'origin', CASE WHEN e.generation <> old.generation THEN vector_internal.url_origin(e.shown_url) END,
        'set', (SELECT jsonb_agg(g.key) FROM jsonb_each(given) g WHERE g.value <> 'null'),
        'reset', nullif(reset, '{}')));

    -- The failures of the old URL or credentials say nothing of the new ones.
    IF e.generation <> old.generation THEN
        PERFORM vector_internal.reset_circuit(endpoint_id);
    END IF;
    PERFORM vector_internal.wake(endpoint_id);
END $$;
CALL vector_setup.expose('vector_endpoint_update', 'manager',
    'change the given options of an endpoint; those named in reset go back to their defaults');

-- Checking a signature scheme, for an endpoint's second signature and for a source.  src/policy/scheme.c has the table.

-- The names of the headers that a scheme sends, the signature's first.  It is an error if the patterns are wrong.
CREATE FUNCTION vector_internal.scheme_headers(scheme text, header text, options jsonb) RETURNS text[]
    LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'vector_webhooks_scheme_headers';

-- People copy a header's name with its colon.
CREATE FUNCTION vector_internal.clean_header_name(argument text, name text) RETURNS text LANGUAGE plpgsql STRICT AS $$
BEGIN
    name := vector_internal.check_text(argument, rtrim(vector_internal.trim_pasted(name), ':'), 100);
    IF name COLLATE "C" !~ '^[A-Za-z0-9!#$%&''*+.^_`|~-]+$' THEN
        PERFORM vector_internal.refuse(format('%s is not the name of a header', argument),
                                       'Use letters, digits and hyphens, without spaces or a value.');
    END IF;
    RETURN name;
END $$;

CREATE FUNCTION vector_internal.clean_scheme_option(key text, value jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    given text;
BEGIN
    IF jsonb_typeof(value) <> 'string' THEN
        PERFORM vector_internal.refuse(format('option "%s" is a JSON %s', key, jsonb_typeof(value)),
                                       'Give it a string.');
    END IF;
    given := vector_internal.check_text(key, value #>> '{}', 200);
    RETURN CASE WHEN key = 'hash'
                    THEN vector_internal.clean_choice(key, replace(given, '-', ''), '{sha1,sha256,sha512}')
                WHEN key = 'encoding' THEN vector_internal.clean_choice(key, given, '{hex,base64}')
                WHEN key LIKE '%header' THEN vector_internal.clean_header_name(key, given)
                WHEN key = 'signs' THEN given
                ELSE vector_internal.trim_pasted(given) END;
END $$;

-- option_names are those that a custom scheme may have here.  header stays null for the scheme's own.
CREATE FUNCTION vector_internal.clean_scheme(INOUT scheme text, INOUT header text, INOUT options jsonb,
                                             option_names text[]) LANGUAGE plpgsql AS $$
BEGIN
    scheme := vector_internal.clean_choice('scheme', scheme, '{standard,stripe,github,shopify,slack,paddle,custom}');
    header := vector_internal.clean_header_name('header', header);
    options := nullif(nullif(options, 'null'), '{}');
    IF scheme = 'custom' AND header IS NULL THEN
        PERFORM vector_internal.refuse('a custom scheme needs a header', 'Name it, as in header => ''X-Signature''.');
    ELSIF scheme = 'standard' AND header COLLATE "C" !~* '.-signature$' THEN
        PERFORM vector_internal.refuse('the header of the standard scheme must end in -signature',
                                       'Use a name like svix-signature; the other two take its prefix.');
    ELSIF scheme <> 'custom' AND options IS NOT NULL THEN
        PERFORM vector_internal.refuse(format('the scheme %s takes no options', scheme),
                                       'Leave them out, or use the scheme custom.');
    ELSIF jsonb_typeof(options) <> 'object' THEN
        PERFORM vector_internal.refuse(format('options must be a JSON object, not a JSON %s', jsonb_typeof(options)),
                                       'Write them like {"hash": "sha1", "value": "sha1={signature}"}.');
    END IF;
    options := (SELECT jsonb_object_agg(name, vector_internal.clean_scheme_option(name, o.value))
                FROM jsonb_each(options) o, vector_internal.clean_choice('option', o.key, option_names) name
                WHERE o.value <> 'null');
    PERFORM vector_internal.scheme_headers(scheme, header, options);
END $$;

-- Only the standard scheme gives its secrets a form.  A source takes a public key; an endpoint has to sign.
CREATE FUNCTION vector_internal.clean_scheme_secret(scheme text, secret text, to_sign boolean) RETURNS text
    LANGUAGE plpgsql AS $$
BEGIN
    secret := vector_internal.trim_pasted(vector_internal.require('secret', secret));
    IF secret = '' THEN
        PERFORM vector_internal.refuse('secret is empty', 'Pass the secret that both sides share.');
    END IF;
    PERFORM convert_to(vector_internal.check_text('secret', secret, 1024), 'UTF8');
    IF scheme <> 'standard' THEN
        RETURN secret;
    END IF;
    RETURN CASE WHEN to_sign THEN vector_internal.clean_secret(secret) ELSE vector_internal.receiver_secret(secret) END;
END $$;

-- An endpoint's own headers and its second signature.

-- Each header of a request comes from one option.
CREATE FUNCTION vector_internal.check_header_names(e vector_internal.endpoints) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    names constant text[] := ARRAY(SELECT jsonb_object_keys(e.headers)) || array_remove(
        vector_internal.scheme_headers(e.signature_scheme, e.signature_header, e.signature_options) || e.type_header
        || CASE WHEN e.oauth2 IS NOT NULL THEN 'Authorization' END,
        NULL);
BEGIN
    PERFORM vector_internal.refuse(
        format('header "%s" would be sent twice', min(name)),
        'Name it in only one of the endpoint''s headers, its signature, its type_header and OAuth2.')
    FROM unnest(names) name GROUP BY lower(name COLLATE "C") HAVING count(*) > 1;
    PERFORM vector_internal.clean_headers(jsonb_object_agg(name, ''), e.header_prefix) FROM unnest(names) name;
END $$;

CREATE FUNCTION vector_internal.vector_endpoint_set_header(endpoint_id uuid, name text, value text,
                                                           tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    e vector_internal.endpoints := vector_internal.find_endpoint(endpoint_id, tenant, for_update => true);
BEGIN
    name := vector_internal.clean_header_name('name', vector_internal.require('name', name));
    e.headers := e.headers - ARRAY(SELECT k FROM jsonb_object_keys(e.headers) k
                                   WHERE lower(k COLLATE "C") = lower(name COLLATE "C"));
    IF value IS NOT NULL THEN
        e.headers := vector_internal.clean_headers(
            coalesce(vector_internal.unseal_headers(e.headers), '{}') || jsonb_build_object(name, value),
            e.header_prefix);
    END IF;
    PERFORM vector_internal.save_endpoint(e);
    PERFORM vector_internal.audit('endpoint.set_header', tenant, endpoint_id,
                                  jsonb_build_object('name', name, 'removed', value IS NULL));
    PERFORM vector_internal.wake(endpoint_id);
END $$;
CALL vector_setup.expose('vector_endpoint_set_header', 'manager',
    'set one header of an endpoint, or remove it with NULL; the others stay');

CREATE FUNCTION vector_internal.vector_endpoint_set_signature(
    endpoint_id uuid, scheme text, secret text, header text DEFAULT NULL, options jsonb DEFAULT NULL,
    tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    e vector_internal.endpoints := vector_internal.find_endpoint(endpoint_id, tenant, for_update => true);
BEGIN
    SELECT * INTO scheme, header, options
    FROM vector_internal.clean_scheme(scheme, header, options,
                                      '{signs,value,hash,encoding,timestamp_header,id_header}');
    IF scheme = 'standard' AND e.header_prefix = 'webhook' THEN
        header := coalesce(header, 'svix-signature');
    END IF;
    e.signature_scheme := scheme;
    e.signature_header := (vector_internal.scheme_headers(scheme, header, options))[1];
    e.signature_options := options;
    e.signature_secret := vector_internal.seal(vector_internal.clean_scheme_secret(scheme, secret, to_sign => true));
    PERFORM vector_internal.save_endpoint(e);
    PERFORM vector_internal.audit('endpoint.set_signature', tenant, endpoint_id,
                                  jsonb_build_object('scheme', scheme, 'header', e.signature_header));
    PERFORM vector_internal.wake(endpoint_id);
END $$;
CALL vector_setup.expose('vector_endpoint_set_signature', 'manager',
    'also sign an endpoint''s requests in the style of stripe, github, shopify, slack, paddle, standard or custom');
CALL vector_setup.register('sealed', 'endpoints.signature_secret');

-- The format of an endpoint's requests, and templates.  src/policy/format.c writes the bodies.

-- Checks a template, and returns its text.  roots lists what its paths may begin with, like '$.id, $.data'.
CREATE FUNCTION vector_internal.clean_template(template jsonb, roots text) RETURNS json
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_clean_template';

-- Fills a clean template, within vector.max_payload_size.
CREATE FUNCTION vector_internal.render_template(template json, document json) RETURNS json
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_render_template';

-- For events that were raised before the URL was known to be a chat's.  events_tenant leaves out those without a
-- tenant, so they are found by id, from the endpoint's creation on.
CREATE FUNCTION vector_internal.hide_path_in_events(e vector_internal.endpoints) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    hidden_url constant text := vector_internal.hide_chat_path(e.shown_url, e.format);
BEGIN
    IF hidden_url <> e.shown_url THEN
        UPDATE vector_internal.events v SET data = jsonb_set(v.data, '{url}', to_jsonb(hidden_url))
        WHERE v.endpoint_id = e.id AND v.data ->> 'url' = e.shown_url
          AND v.id = ANY (ARRAY(SELECT id FROM vector_internal.events WHERE tenant = e.tenant
                                UNION ALL
                                SELECT id FROM vector_internal.events WHERE e.tenant IS NULL
                                   AND id >= vector_internal.id_floor(vector_internal.id_time(e.id))));
    END IF;
END $$;

-- A payload adds no elements to a chat message, so the services' limits on lists can be checked here.
CREATE FUNCTION vector_internal.check_chat_template(service text, template jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF jsonb_typeof(template) NOT IN ('object', 'string') THEN
        PERFORM vector_internal.refuse(
            format('a template for %s cannot be a JSON %s', service, jsonb_typeof(template)),
            'Give the text of the message as a JSON string, or the whole message as an object.');
    END IF;
    PERFORM vector_internal.refuse(format('%s takes at most %s %s', service, l.most, l.what), 'Use fewer.')
    FROM (VALUES ('slack', 'blocks', '$.blocks'::jsonpath, 50),
                 ('slack', 'fields in a section', '$.blocks[*].fields', 10),
                 ('discord', 'embeds', '$.embeds', 10),
                 ('discord', 'fields in an embed', '$.embeds[*].fields', 25)) l (chat, what, path, most)
    WHERE l.chat = service
      AND EXISTS (SELECT FROM jsonb_path_query(template, l.path) list WHERE list -> l.most IS NOT NULL);
END $$;

CREATE FUNCTION vector_internal.clean_header_value(argument text, value text) RETURNS text LANGUAGE plpgsql STRICT AS $$
BEGIN
    value := vector_internal.check_text(argument, vector_internal.trim_pasted(value), 256);
    IF value COLLATE "C" !~ '^[ -~]+$' THEN
        PERFORM vector_internal.refuse(format('%s holds a character that is not printable ASCII', argument),
                                       'Remove line breaks, other control characters and accents.');
    END IF;
    RETURN value;
END $$;

CREATE FUNCTION vector_internal.vector_endpoint_set_format(
    endpoint_id uuid, format text DEFAULT 'json', template jsonb DEFAULT NULL, content_type text DEFAULT NULL,
    user_agent text DEFAULT NULL, type_header text DEFAULT NULL, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    e vector_internal.endpoints := vector_internal.find_endpoint(endpoint_id, tenant, for_update => true);
BEGIN
    e.format := vector_internal.clean_choice('format', coalesce(format, 'json'),
                                             '{json,form,cloudevents,slack,teams,discord}');
    template := nullif(template, 'null');
    e.template := vector_internal.clean_template(template, '$.data, $.id, $.type, $.timestamp, $.tenant');
    IF vector_internal.is_chat(e.format) THEN
        PERFORM vector_internal.check_chat_template(e.format, template);
    END IF;
    e.content_type := vector_internal.clean_header_value('content_type', content_type);
    IF e.content_type COLLATE "C" !~ '^[[:alnum:].+_-]+/[[:alnum:].+_-]+ *(;|$)' THEN
        PERFORM vector_internal.refuse('content_type is not a media type',
                                       'Write it like application/json; charset=utf-8.');
    END IF;
    e.user_agent := vector_internal.clean_header_value('user_agent', user_agent);
    e.type_header := vector_internal.clean_header_name('type_header', type_header);
    PERFORM vector_internal.save_endpoint(e);
    PERFORM vector_internal.hide_path_in_events(e);
    PERFORM vector_internal.audit('endpoint.set_format', tenant, endpoint_id,
                                  jsonb_build_object('format', e.format, 'template', e.template IS NOT NULL));
    PERFORM vector_internal.wake(endpoint_id);
END $$;
CALL vector_setup.expose('vector_endpoint_set_format', 'manager',
    'choose the body of an endpoint''s requests: json, form, cloudevents, slack, teams or discord, and a template');

-- An endpoint's OAuth2 client.  src/worker/http/oauth2.c fetches and keeps the tokens.

-- Three lines for the worker: the URL, a header or nothing, and the form (RFC 6749, sections 2.3.1 and 4.4.2).
CREATE FUNCTION vector_internal.token_request(client jsonb, secret text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    id constant text := vector_internal.percent_encode(client ->> 'client_id');
    header text := '';
    form text := concat('grant_type=client_credentials',
                        '&scope=' || vector_internal.percent_encode(client ->> 'scope'),
                        '&audience=' || vector_internal.percent_encode(client ->> 'audience'));
BEGIN
    secret := vector_internal.percent_encode(secret);
    IF client ->> 'send_as' = 'basic' THEN
        header := 'Authorization: Basic '
                  || replace(encode(convert_to(id || ':' || secret, 'UTF8'), 'base64'), E'\n', '');
    ELSE
        form := form || format('&client_id=%s&client_secret=%s', id, secret);
    END IF;
    RETURN concat_ws(E'\n', client ->> 'token_url', header, form);
END $$;

-- One that is not required may be blank, which counts as null.
CREATE FUNCTION vector_internal.clean_oauth2_field(argument text, value text, required boolean) RETURNS text
    LANGUAGE plpgsql AS $$
BEGIN
    value := nullif(vector_internal.trim_pasted(value), '');
    IF required AND value IS NULL THEN
        PERFORM vector_internal.refuse(format('%s is missing', argument), 'Pass the one that the token server issued.');
    END IF;
    RETURN vector_internal.check_text(argument, value, 2048);
END $$;

CREATE FUNCTION vector_internal.vector_endpoint_set_oauth2(
    endpoint_id uuid, token_url text, client_id text, client_secret text, scope text DEFAULT NULL,
    audience text DEFAULT NULL, send_as text DEFAULT 'basic', tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    e vector_internal.endpoints := vector_internal.find_endpoint(endpoint_id, tenant, for_update => true);
BEGIN
    token_url := vector_internal.clean_url(vector_internal.require('token_url', token_url));
    IF token_url <> vector_internal.without_credentials(token_url) THEN
        PERFORM vector_internal.refuse('token_url holds a user name or password',
                                       'Pass them as client_id and client_secret.');
    END IF;
    e.oauth2 := jsonb_build_object(
        'token_url', token_url,
        'client_id', vector_internal.clean_oauth2_field('client_id', client_id, true),
        'scope', regexp_replace(vector_internal.clean_oauth2_field('scope', scope, false), '\s+', ' ', 'g'),
        'audience', vector_internal.clean_oauth2_field('audience', audience, false),
        'send_as', vector_internal.clean_choice('send_as', coalesce(send_as, 'basic'), '{basic,form}'));
    e.oauth2_request := vector_internal.seal(vector_internal.token_request(
        e.oauth2, vector_internal.clean_oauth2_field('client_secret', client_secret, true)));
    PERFORM vector_internal.save_credentials(e, 'endpoint.set_oauth2',
                                             jsonb_build_object('origin', vector_internal.url_origin(token_url)));
END $$;
CALL vector_setup.expose('vector_endpoint_set_oauth2', 'manager',
    'send an endpoint''s requests with a bearer token from the OAuth2 client-credentials grant');
CALL vector_setup.register('sealed', 'endpoints.oauth2_request');

-- An endpoint's client certificate, and the authority that vouches for its server.

-- From when and until when a certificate is valid, or null if it is damaged.
CREATE FUNCTION vector_internal.certificate_validity(pem text) RETURNS timestamptz[]
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_certificate_validity';

-- How a sentence that begins "the key" goes on, or null if the two can be used together.
CREATE FUNCTION vector_internal.tls_key_problem(certificate text, key text) RETURNS text
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_tls_key_problem';

-- The PEM blocks whose label ends so, laid out anew: forms and JSON indent them, or replace their line breaks.
CREATE FUNCTION vector_internal.pem_blocks(argument text, pasted text, label_end text) RETURNS text[]
    LANGUAGE plpgsql AS $$
DECLARE
    block text[];
    blocks text[] := '{}'::text[];
BEGIN
    FOR block IN SELECT regexp_matches(vector_internal.check_text(argument, pasted, 65536) COLLATE "C",
                                       '-----BEGIN ([A-Z ]{1,40})-----([^-]*)-----END ', 'g') LOOP
        CONTINUE WHEN block[1] NOT LIKE '%' || label_end;
        block[2] := regexp_replace(block[2] COLLATE "C", '\\+[nr]|[^A-Za-z0-9+/=]', '', 'g');
        IF block[2] COLLATE "C" !~ '^[A-Za-z0-9+/]+={0,2}$' OR length(block[2]) % 4 <> 0 THEN
            PERFORM vector_internal.refuse(format('%s is damaged: it is not base64', argument),
                                           'Paste all of it again.');
        END IF;
        blocks := blocks || format(E'-----BEGIN %1$s-----\n%2$s\n-----END %1$s-----\n',
                                   block[1], rtrim(encode(decode(block[2], 'base64'), 'base64'), E'\n'));
    END LOOP;
    RETURN blocks;
END $$;

-- Each handshake reads them all again, hence the limits.
CREATE FUNCTION vector_internal.clean_certificates(argument text, pasted text) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    blocks constant text[] := vector_internal.pem_blocks(argument, pasted, 'CERTIFICATE');
BEGIN
    IF blocks = '{}' THEN
        PERFORM vector_internal.refuse(format('%s holds no certificate in PEM form', argument),
                                       'Pass the text from -----BEGIN CERTIFICATE----- to -----END CERTIFICATE-----.');
    ELSIF cardinality(blocks) > 10 THEN
        PERFORM vector_internal.refuse(
            format('%s holds %s certificates, and the limit is 10', argument, cardinality(blocks)),
            'Pass only those that this endpoint needs.', 'program_limit_exceeded');
    END IF;
    PERFORM vector_internal.refuse(format('%s is damaged', argument), 'Paste all of it again.')
    FROM unnest(blocks) block WHERE vector_internal.certificate_validity(block) IS NULL;
    RETURN blocks;
END $$;

-- Returns when the last of the certificates expires.  The issuer's clock may be a little ahead of ours.
CREATE FUNCTION vector_internal.check_validity(argument text, certificates text[]) RETURNS timestamptz
    LANGUAGE plpgsql AS $$
DECLARE
    valid record;
BEGIN
    SELECT min(times[1]) AS since, max(times[2]) AS until INTO valid
    FROM unnest(certificates) c, vector_internal.certificate_validity(c) times;
    IF valid.until < clock_timestamp() THEN
        PERFORM vector_internal.refuse(format('%s expired at %s', argument, valid.until), 'Pass a current one.');
    ELSIF valid.since > clock_timestamp() + interval '1 hour' THEN
        PERFORM vector_internal.refuse(format('%s is not valid until %s', argument, valid.since), 'Set it then.');
    END IF;
    RETURN valid.until;
END $$;

CREATE FUNCTION vector_internal.clean_tls_key(pasted text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    blocks constant text[] := vector_internal.pem_blocks('key', pasted, 'PRIVATE KEY');
BEGIN
    IF strpos(pasted, 'BEGIN ENCRYPTED') > 0 OR strpos(pasted, '4,ENCRYPTED') > 0 THEN
        PERFORM vector_internal.refuse('key is protected by a password',
                                       'Pass what "openssl pkey -in key.pem" prints.');
    ELSIF cardinality(blocks) <> 1 THEN
        PERFORM vector_internal.refuse('a client certificate needs one private key in PEM form',
                                       'Pass as key the text from -----BEGIN PRIVATE KEY----- to its END line.');
    ELSIF length(blocks[1]) > 3500 THEN
        PERFORM vector_internal.refuse('key is too large', 'Use RSA of up to 4096 bits, ECDSA or Ed25519.',
                                       'program_limit_exceeded');
    END IF;
    RETURN blocks[1];
END $$;

-- If key is null, it is taken from the certificate's text; if that has none, the stored key stays.
CREATE FUNCTION vector_internal.with_client_certificate(e vector_internal.endpoints, certificate text, key text)
    RETURNS vector_internal.endpoints LANGUAGE plpgsql AS $$
DECLARE
    chain constant text[] := vector_internal.clean_certificates('certificate', certificate);
    problem text;
BEGIN
    IF key IS NULL AND strpos(certificate, 'PRIVATE KEY') = 0 THEN
        key := vector_internal.unseal(e.tls_key);
    END IF;
    key := vector_internal.clean_tls_key(coalesce(key, certificate));
    problem := vector_internal.tls_key_problem(chain[1], key);
    IF problem IS NOT NULL THEN
        PERFORM vector_internal.refuse('the key ' || problem,
                                       'Pass the client''s certificate first, then its chain, and its own key.');
    END IF;
    e.tls_expires_at := vector_internal.check_validity('certificate', chain[:1]);
    e.tls_certificate := array_to_string(chain, '');
    e.tls_key := vector_internal.seal(key);
    RETURN e;
END $$;

CREATE FUNCTION vector_internal.vector_endpoint_set_tls(
    endpoint_id uuid, certificate text DEFAULT NULL, key text DEFAULT NULL, ca text DEFAULT NULL,
    tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    e vector_internal.endpoints := vector_internal.find_endpoint(endpoint_id, tenant, for_update => true);
    authorities text[];
BEGIN
    -- A form sends an empty field for one that was left out.
    certificate := nullif(vector_internal.trim_pasted(certificate), '');
    key := nullif(vector_internal.trim_pasted(key), '');
    ca := nullif(vector_internal.trim_pasted(ca), '');
    IF certificate IS NULL AND (key IS NOT NULL OR ca IS NULL) THEN
        PERFORM vector_internal.refuse(
            'certificate is missing',
            'Pass a certificate with its key, a ca, or both. vector_endpoint_update(reset => ''{tls}'') removes them.');
    END IF;

    IF certificate IS NOT NULL THEN
        e := vector_internal.with_client_certificate(e, certificate, key);
    END IF;
    IF ca IS NOT NULL THEN
        authorities := vector_internal.clean_certificates('ca', ca);
        e.tls_ca_expires_at := vector_internal.check_validity('ca', authorities);
        e.tls_ca := array_to_string(authorities, '');
    END IF;
    PERFORM vector_internal.save_credentials(e, 'endpoint.set_tls', jsonb_build_object(
        'expires_at', e.tls_expires_at, 'ca_expires_at', e.tls_ca_expires_at));
END $$;
CALL vector_setup.expose('vector_endpoint_set_tls', 'manager',
    'give an endpoint a client certificate with its key, or an authority to trust, as PEM text');
CALL vector_setup.register('sealed', 'endpoints.tls_key');

CREATE FUNCTION vector_internal.examine_certificates() RETURNS SETOF vector_internal.finding LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT f.* FROM (
        SELECT count(*) FILTER (WHERE expires_at < clock_timestamp() + interval '14 days') AS due,
               min(expires_at) AS first_at, (array_agg(e.id ORDER BY expires_at))[1] AS first_id
        FROM vector_internal.endpoints e, least(e.tls_expires_at, e.tls_ca_expires_at) expires_at
        WHERE e.enabled AND expires_at IS NOT NULL HAVING count(*) > 0
    ) c, vector_internal.make_finding(
        'certificates', c.due = 0, format('the first of the endpoints'' certificates expires at %s', c.first_at),
        format('endpoints with a certificate that has expired or will within 14 days: %s; first %s, at %s',
               c.due, c.first_id, c.first_at),
        'See tls_expires_at and tls_ca_expires_at in vector_endpoints, and renew with vector_endpoint_set_tls.') f;
END $$;
CALL vector_setup.register('doctor', 'examine_certificates');

-- Creating, enabling, pausing and deleting endpoints.
--
-- Functions that take a secret, a header or a URL raise log_min_error_statement, so that an error
-- in them does not copy the statement's text to the server log.

CREATE FUNCTION vector_internal.vector_endpoint_create(
    url text, tenant text DEFAULT NULL, event_types text[] DEFAULT NULL, description text DEFAULT NULL,
    headers jsonb DEFAULT NULL, metadata jsonb DEFAULT NULL, secret text DEFAULT NULL, signing text DEFAULT 'hmac',
    envelope boolean DEFAULT true, header_prefix text DEFAULT 'webhook', filter jsonpath DEFAULT NULL,
    timeout interval DEFAULT NULL, retry_schedule interval[] DEFAULT NULL, rate_limit float8 DEFAULT NULL,
    concurrency int DEFAULT NULL) RETURNS uuid
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    e vector_internal.endpoints;
BEGIN
    PERFORM vector_internal.require_room_for_endpoint(tenant);

    -- The row starts with only its defaults, so that nothing unchecked reaches the table or the WAL.
    INSERT INTO vector_internal.endpoints AS blank (tenant, url) VALUES (vector_internal.check_tenant(tenant), '')
    RETURNING blank.* INTO e;
    e := vector_internal.with_url(e, vector_internal.require('url', url));
    e.signing := vector_internal.clean_choice('signing', coalesce(signing, 'hmac'), '{hmac,ed25519}');
    e.secret := coalesce(vector_internal.clean_secret(secret, e.signing), vector_internal.new_secret(e.signing));
    PERFORM vector_internal.save_endpoint(vector_internal.with_options(
        e, event_types, description, headers, metadata, envelope, header_prefix, filter, timeout, retry_schedule,
        rate_limit, concurrency));
    PERFORM vector_internal.audit('endpoint.create', tenant, e.id,
                                  jsonb_build_object('origin', vector_internal.url_origin(e.shown_url)));
    RETURN e.id;
END $$;
CALL vector_setup.expose('vector_endpoint_create', 'manager',
    'register a URL that receives a tenant''s webhooks; returns its id');

CREATE FUNCTION vector_internal.enable_endpoint(endpoint_id uuid, tenant text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT (vector_internal.find_endpoint(endpoint_id, tenant, for_update => true)).enabled THEN
        UPDATE vector_internal.endpoints
        SET enabled = true, disabled_reason = NULL, disabled_at = NULL, generation = generation + 1
        WHERE id = endpoint_id;
        PERFORM vector_internal.reset_circuit(endpoint_id);
    END IF;
END $$;

CREATE FUNCTION vector_internal.vector_endpoint_enable(endpoint_id uuid, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM vector_internal.enable_endpoint(endpoint_id, tenant);
    PERFORM vector_internal.audit('endpoint.enable', tenant, endpoint_id);
END $$;
CALL vector_setup.expose('vector_endpoint_enable', 'manager',
    'let a disabled endpoint receive new messages again; see also vector_reenable_and_recover');

CREATE FUNCTION vector_internal.vector_endpoint_disable(endpoint_id uuid, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (vector_internal.find_endpoint(endpoint_id, tenant, for_update => true)).enabled THEN
        UPDATE vector_internal.endpoints
        SET enabled = false, disabled_reason = 'manual', disabled_at = clock_timestamp() WHERE id = endpoint_id;
        PERFORM vector_internal.count_at_commit(endpoint_id, 0, 1);
    END IF;
    PERFORM vector_internal.cancel_deliveries(endpoint_id, 'the endpoint was disabled');
    PERFORM vector_internal.audit('endpoint.disable', tenant, endpoint_id);
END $$;
CALL vector_setup.expose('vector_endpoint_disable', 'manager',
    'stop sending to an endpoint; pending and new deliveries are cancelled, and can be recovered');

-- Also serves for the endpoints of notifiers.
CREATE FUNCTION vector_internal.delete_endpoint(endpoint_id uuid) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    e vector_internal.endpoints;
BEGIN
    SELECT * INTO e FROM vector_internal.endpoints WHERE id = endpoint_id FOR UPDATE;
    e := vector_internal.without_options(e, ARRAY(SELECT name FROM vector_internal.endpoint_options WHERE wiped));
    e.deleted_at := clock_timestamp();
    e.enabled := false;
    e.secret := NULL;
    e.previous_secret := NULL;
    IF e.kind <> 'endpoint' THEN
        e.shown_url := vector_internal.url_origin(coalesce(e.shown_url, e.url));
    END IF;
    e.url := e.shown_url;
    PERFORM vector_internal.store_endpoint(e);
    PERFORM vector_internal.cancel_deliveries(endpoint_id, 'the endpoint was deleted');
END $$;

CREATE FUNCTION vector_internal.vector_endpoint_delete(endpoint_id uuid, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM vector_internal.find_endpoint(endpoint_id, tenant, for_update => true);
    PERFORM vector_internal.delete_endpoint(endpoint_id);
    PERFORM vector_internal.audit('endpoint.delete', tenant, endpoint_id);
END $$;
CALL vector_setup.expose('vector_endpoint_delete', 'manager',
    'delete an endpoint and its secrets, and cancel its pending deliveries; its log stays');

CREATE FUNCTION vector_internal.vector_endpoint_pause(endpoint_id uuid, until timestamptz DEFAULT NULL,
                                                      tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM vector_internal.find_endpoint(endpoint_id, tenant, for_update => true);
    UPDATE vector_internal.endpoints SET paused_until = coalesce(until, 'infinity') WHERE id = endpoint_id;
    PERFORM vector_internal.audit('endpoint.pause', tenant, endpoint_id, jsonb_build_object('until', until));
    PERFORM vector_internal.wake(endpoint_id);
END $$;
CALL vector_setup.expose('vector_endpoint_pause', 'manager',
    'hold an endpoint''s deliveries, until a given time or until resumed; they stay pending and use no attempt');

CREATE FUNCTION vector_internal.vector_endpoint_resume(endpoint_id uuid, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM vector_internal.audit('endpoint.resume', tenant, endpoint_id);
    PERFORM vector_internal.vector_endpoint_pause(endpoint_id, '-infinity'::timestamptz, tenant);
END $$;
CALL vector_setup.expose('vector_endpoint_resume', 'manager',
    'end the pause of an endpoint');

-- Reading and rotating an endpoint's secret.

CREATE FUNCTION vector_internal.vector_endpoint_secret(endpoint_id uuid, tenant text DEFAULT NULL) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    secret constant text := vector_internal.unseal((vector_internal.find_endpoint(endpoint_id, tenant)).secret);
BEGIN
    PERFORM vector_internal.audit('endpoint.read_secret', tenant, endpoint_id);
    RETURN vector_internal.receiver_secret(secret);
END $$;
CALL vector_setup.expose('vector_endpoint_secret', 'manager',
    'what the receiver verifies with: the whsec_ secret, or the whpk_ public key for ed25519');

CREATE FUNCTION vector_internal.vector_endpoint_rotate_secret(
    endpoint_id uuid, grace interval DEFAULT '24 hours', secret text DEFAULT NULL, tenant text DEFAULT NULL)
    RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    old vector_internal.endpoints := vector_internal.find_endpoint(endpoint_id, tenant, for_update => true);
    new_secret text := coalesce(vector_internal.clean_secret(secret, old.signing),
                                vector_internal.new_secret(old.signing));
BEGIN
    PERFORM vector_internal.check_range('grace', vector_internal.require('grace', grace), '0', '1 year');

    PERFORM vector_internal.audit('endpoint.rotate_secret', tenant, endpoint_id, jsonb_build_object('grace', grace));

    -- A secret whose key is lost cannot sign during a grace period, and would only hold the deliveries.
    IF NOT vector_internal.can_open(old.secret) THEN
        old.secret := NULL;
    END IF;

    -- Repeating the call with the same secret must not cut the old one's grace short.
    UPDATE vector_internal.endpoints e
    SET secret = vector_internal.seal(new_secret),
        previous_secret = CASE WHEN grace > '0' THEN vector_internal.reseal(old.secret) END,
        previous_secret_until = clock_timestamp() + grace
    WHERE e.id = endpoint_id AND vector_internal.unseal(old.secret) IS DISTINCT FROM new_secret;
    RETURN vector_internal.receiver_secret(new_secret);
END $$;
CALL vector_setup.expose('vector_endpoint_rotate_secret', 'manager',
    'give an endpoint a new secret; during the grace period requests are signed with both');

-- The public view of endpoints.  It gains columns only at its end.

CREATE VIEW @extschema@.vector_endpoints WITH (security_barrier) AS
    SELECT e.id, e.tenant, e.shown_url AS url, e.description, e.event_types, e.enabled, e.disabled_reason,
           coalesce(o.failure_streak, 0) AS failure_streak, e.created_at, e.disabled_at, o.unavailable_since,
           CASE WHEN e.paused_until > statement_timestamp() THEN e.paused_until END AS paused_until,
           e.made_in <> vector_internal.this_database() AS restored,
           ARRAY(SELECT jsonb_object_keys(e.headers)) AS header_names,
           e.metadata, e.signing, e.envelope, e.header_prefix, e.filter, e.timeout, e.retry_schedule, e.rate_limit,
           e.concurrency,
           e.signature_scheme, e.signature_header, e.signature_options,
           e.format, e.template::jsonb, e.content_type, e.user_agent, e.type_header,
           e.oauth2 ->> 'token_url' AS oauth2_token_url, e.oauth2 ->> 'client_id' AS oauth2_client_id,
           e.oauth2 ->> 'scope' AS oauth2_scope, e.oauth2 ->> 'audience' AS oauth2_audience,
           e.oauth2 ->> 'send_as' AS oauth2_send_as,
           e.tls_expires_at, e.tls_ca IS NOT NULL AS tls_ca, e.tls_ca_expires_at,
           -- A URL is sealed for its credentials or for a chat's path.  With the latter, only the key could tell.
           CASE WHEN e.url ~ '^https?://' THEN e.url ~ '^https?://[^/]*@'
                WHEN e.shown_url NOT LIKE '%/...' THEN true END AS credentials
    FROM vector_internal.endpoints e
    LEFT JOIN vector_internal.outages o ON o.endpoint_id = e.id AND o.generation = e.generation
    WHERE vector_internal.may_see(e.tenant, vector_internal.kind('webhook'))
      AND e.kind = 'endpoint' AND e.deleted_at IS NULL;
COMMENT ON VIEW @extschema@.vector_endpoints IS
    'endpoints and their options, without secrets, header values or URL credentials';
CALL vector_setup.allow('any reader', 'vector_endpoints');
CALL vector_setup.allow('manager', 'vector_endpoints');


-- Whether an endpoint wants a message.  The rules are in src/api/filter, where vector_send applies them too.

-- Null subscriptions stand for every type.
CREATE FUNCTION vector_internal.type_matches(subscriptions text[], event_type text) RETURNS boolean
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_type_matches';

-- If the filter fails or runs out of its budget, wanted is null and failure says why.
CREATE FUNCTION vector_internal.endpoint_wants(event_types text[], filter jsonpath, event_type text, payload json,
                                               OUT wanted boolean, OUT failure text)
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'vector_webhooks_endpoint_wants';

-- Makes the dead letter for such a failure, and returns its id.
CREATE FUNCTION vector_internal.filter_failed(message_id uuid, endpoint_id uuid, failure text) RETURNS uuid
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_filter_failed';

-- Refuses a filter that is too costly whatever the payload.
CREATE FUNCTION vector_internal.check_filter(filter jsonpath) RETURNS jsonpath
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_check_filter';

-- Each of those dead letters has a task with its id.  The first to run takes others with it.
CREATE FUNCTION vector_internal.report_filter_failures(task vector_internal.tasks) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    delivery_ids uuid[];
BEGIN
    WITH taken AS (
        DELETE FROM vector_internal.tasks WHERE ctid = ANY (ARRAY(
            SELECT t.ctid FROM vector_internal.tasks t
            WHERE t.worker = task.worker AND t.made_in = task.made_in AND t.handler = task.handler AND t.attempts = 0
            ORDER BY t.due_at LIMIT 500 FOR UPDATE SKIP LOCKED))
        RETURNING id
    )
    SELECT task.id || array_agg(id) INTO delivery_ids FROM taken;

    PERFORM vector_internal.report_failure(h.endpoint_id, h.delivery_id, h.message_id, 0,
                                           'the filter gave no answer', h.error)
    FROM unnest(delivery_ids) d (id),
         LATERAL (SELECT * FROM vector_internal.history WHERE delivery_id = d.id ORDER BY logged_at LIMIT 1) h;
END $$;

-- The ways to send.

-- This is C throughout.  It runs with the caller's rights and writes to the tables directly.
CREATE FUNCTION @extschema@.vector_send(
    event_type text, payload anycompatible, tenant text DEFAULT NULL, idempotency_key text DEFAULT NULL,
    endpoint_ids uuid[] DEFAULT NULL, delay interval DEFAULT NULL, ordering_key text DEFAULT NULL) RETURNS uuid
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_send';
COMMENT ON FUNCTION @extschema@.vector_send(text, anycompatible, text, text, uuid[], interval, text) IS
    'send an event to a tenant''s subscribed endpoints once this transaction commits; returns the message id';
CALL vector_setup.allow('sender', 'vector_send');

-- Returns the id of the first message with this key: message_id, unless the key is a repeat.
CREATE FUNCTION vector_internal.claim_idempotency_key(tenant text, key text, message_id uuid) RETURNS uuid
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    first_id uuid;
BEGIN
    -- Retention can delete the key between the two statements.
    WHILE first_id IS NULL LOOP
        INSERT INTO vector_internal.idempotency_keys AS k VALUES (coalesce(tenant, ''), key, message_id)
        ON CONFLICT DO NOTHING RETURNING k.message_id INTO first_id;
        IF NOT FOUND THEN
            SELECT k.message_id INTO first_id FROM vector_internal.idempotency_keys k
            WHERE k.tenant = coalesce(claim_idempotency_key.tenant, '') AND k.key = claim_idempotency_key.key;
        END IF;
    END LOOP;
    RETURN first_id;
END $$;

CREATE FUNCTION vector_internal.vector_send_test(endpoint_id uuid, tenant text DEFAULT NULL) RETURNS uuid
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN vector_internal.send_to(endpoint_id, vector_internal.kind('test'), 'webhook.test',
                                   json_build_object('endpoint_id', endpoint_id),
                                   (vector_internal.find_endpoint(endpoint_id, tenant)).tenant);
END $$;
CALL vector_setup.expose('vector_send_test', 'manager',
    'send webhook.test to one endpoint, once, whatever its filters and even if it is held or disabled');

-- Checks the options of a one-off request, and returns them as a message that lacks its id and kind.
CREATE FUNCTION vector_internal.clean_request(url text, payload json, method text, headers jsonb, retries int,
                                              secret text, tenant text) RETURNS vector_internal.messages
    LANGUAGE plpgsql AS $$
DECLARE
    m vector_internal.messages;
BEGIN
    m.url := vector_internal.clean_url(vector_internal.require('url', url));
    m.shown_url := vector_internal.hide_chat_path(vector_internal.without_credentials(m.url));
    m.method := vector_internal.clean_choice('method', coalesce(method, 'POST'), '{POST,PUT,PATCH,DELETE,GET}');
    m.payload := CASE WHEN m.method IN ('GET', 'DELETE') THEN payload
                      ELSE vector_internal.require('payload', payload) END;
    m.headers := vector_internal.clean_headers(headers);
    m.retries := vector_internal.check_range('retries', coalesce(retries, 3), 0, 50);
    m.secret := vector_internal.clean_secret(secret);
    m.tenant := vector_internal.check_tenant(tenant);
    RETURN m;
END $$;

-- Stores and queues a request from clean_request, and returns the message id.  Its URL, headers and secret
-- may be replaced by stored ones, which need not be opened.
CREATE FUNCTION vector_internal.publish(m vector_internal.messages, kind "char", delay interval DEFAULT NULL,
                                        idempotency_key text DEFAULT NULL) RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    message_id uuid := coalesce(m.id, vector_internal.new_id());
    first_id uuid := message_id;
    made_in constant bigint := vector_internal.this_database();
    -- With made_in in it, requests made here do not queue behind held ones that came with a restore.
    origin_id constant uuid := encode(substr(sha256(convert_to(
        concat_ws(' ', made_in, vector_internal.url_origin(m.shown_url), m.tenant), 'UTF8')), 1, 16), 'hex')::uuid;
BEGIN
    PERFORM vector_internal.check_delay(delay);
    IF vector_internal.check_key('idempotency_key', idempotency_key) IS NOT NULL THEN
        first_id := vector_internal.claim_idempotency_key(m.tenant, idempotency_key, message_id);
    END IF;
    IF first_id = message_id THEN
        INSERT INTO vector_internal.messages
            (id, created_at, kind, tenant, event_type, payload, idempotency_key, made_in, url, shown_url, method,
             headers, secret, retries, traceparent)
        VALUES (message_id, vector_internal.id_time(message_id), kind, m.tenant, m.event_type, m.payload,
                idempotency_key, made_in, vector_internal.seal_url(m.url, m.shown_url), m.shown_url, m.method,
                vector_internal.seal_headers(m.headers), vector_internal.reseal(m.secret), m.retries,
                coalesce(m.traceparent, nullif(current_setting('vector.traceparent'), '')));
        PERFORM vector_internal.add_delivery(message_id, origin_id, delay);
    END IF;
    RETURN first_id;
END $$;
CALL vector_setup.register('sealed', 'messages.url', 'messages.headers', 'messages.secret');

CREATE FUNCTION vector_internal.vector_publish(
    url text, payload anycompatible, method text DEFAULT 'POST', headers jsonb DEFAULT NULL,
    delay interval DEFAULT NULL, retries int DEFAULT 3, secret text DEFAULT NULL, tenant text DEFAULT NULL,
    idempotency_key text DEFAULT NULL) RETURNS uuid
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
BEGIN
    RETURN vector_internal.publish(
        vector_internal.clean_request(url, vector_internal.clean_payload(payload), method, headers, retries, secret,
                                      tenant),
        vector_internal.kind('publish'), delay, idempotency_key);
END $$;
CALL vector_setup.expose('vector_publish', 'admin',
    'make a one-off request to a URL once this transaction commits, with retries; returns the message id');

-- The row trigger, and finding mistakes in its use before the application's next write does.

-- It runs with the rights of whoever changed the row, and writes to the tables directly.
CREATE FUNCTION @extschema@.vector_trigger() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_trigger';
COMMENT ON FUNCTION @extschema@.vector_trigger IS
    'AFTER ROW trigger that sends <event>.created, .updated and .deleted; '
    'arguments: event=, tenant=, include=, exclude=, order=, skip_unchanged=';
CALL vector_setup.allow('sender', 'vector_trigger');

-- Raises the error that the trigger would when it fires.
CREATE FUNCTION vector_internal.check_trigger(tgrelid oid, tgtype smallint, tgargs bytea) RETURNS void
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_check_trigger';

-- A partition's copy of a trigger has the mistakes of the original, and is left out.
CREATE FUNCTION vector_internal.trigger_mistakes(tables oid[]) RETURNS TABLE (state text, mistake text, remedy text)
    LANGUAGE plpgsql AS $$
DECLARE
    t pg_trigger;
BEGIN
    FOR t IN
        SELECT g.* FROM unnest(tables) given (id),
                        LATERAL (SELECT * FROM pg_trigger WHERE tgrelid = given.id ORDER BY tgname) g
        WHERE g.tgparentid = 0 AND NOT g.tgisinternal AND g.tgenabled <> 'D'
          AND (SELECT p.prosrc FROM pg_proc p WHERE p.oid = g.tgfoid) = 'vector_webhooks_trigger'
    LOOP
        BEGIN
            PERFORM vector_internal.check_trigger(t.tgrelid, t.tgtype, t.tgargs);
        EXCEPTION WHEN invalid_parameter_value OR undefined_column OR trigger_protocol_violated THEN
            GET STACKED DIAGNOSTICS remedy = PG_EXCEPTION_HINT;
            state := SQLSTATE;
            mistake := format('trigger "%s" will make writes to %s fail: %s', t.tgname, t.tgrelid::regclass, SQLERRM);
            RETURN NEXT;
        END;
    END LOOP;
END $$;

-- Only a warning: a migration may mend the trigger in its next statement.
CREATE FUNCTION vector_internal.warn_of_trigger_mistakes() RETURNS event_trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    tables oid[];
    m record;
BEGIN
    IF TG_EVENT = 'sql_drop' THEN
        -- Columns that went by CASCADE.
        tables := ARRAY(SELECT DISTINCT d.objid FROM pg_event_trigger_dropped_objects() d
                        WHERE d.classid = 'pg_class'::regclass AND d.objsubid > 0);
    ELSE
        tables := ARRAY(
            WITH RECURSIVE changed (id) AS (
                SELECT CASE c.classid WHEN 'pg_class'::regclass THEN c.objid WHEN 'pg_trigger'::regclass
                       THEN (SELECT g.tgrelid FROM pg_trigger g WHERE g.oid = c.objid) END
                FROM pg_event_trigger_ddl_commands() c
                UNION
                SELECT i.inhrelid FROM changed,
                       LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = changed.id OFFSET 0) i)
            TABLE changed);
    END IF;

    FOR m IN SELECT * FROM vector_internal.trigger_mistakes(tables) LOOP
        RAISE WARNING USING MESSAGE = m.mistake, HINT = m.remedy, ERRCODE = m.state;
    END LOOP;
END $$;

-- Event triggers have no OR REPLACE.
DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_event_trigger WHERE evtname = 'vector_check_triggers') THEN
        CREATE EVENT TRIGGER vector_check_triggers ON ddl_command_end
            WHEN TAG IN ('CREATE TRIGGER', 'ALTER TABLE', 'ALTER FOREIGN TABLE')
            EXECUTE FUNCTION vector_internal.warn_of_trigger_mistakes();
        CREATE EVENT TRIGGER vector_check_triggers_after_drop ON sql_drop
            WHEN TAG IN ('DROP TYPE', 'DROP DOMAIN', 'DROP FUNCTION', 'DROP COLLATION', 'DROP SCHEMA', 'DROP TABLE')
            EXECUTE FUNCTION vector_internal.warn_of_trigger_mistakes();
    END IF;
END $$;

CREATE FUNCTION vector_internal.examine_triggers() RETURNS SETOF vector_internal.finding LANGUAGE sql
BEGIN ATOMIC
    SELECT vector_internal.make_finding(
        'triggers', count(*) = 0, 'every vector_trigger fits its table',
        (array_agg(m.mistake))[1] || CASE WHEN count(*) > 1 THEN format('; and %s more', count(*) - 1) ELSE '' END,
        (array_agg(m.remedy))[1])
    FROM vector_internal.trigger_mistakes(ARRAY(
        SELECT DISTINCT g.tgrelid FROM pg_trigger g WHERE NOT g.tgisinternal AND g.tgparentid = 0 ORDER BY 1)) m;
END;
CALL vector_setup.register('doctor', 'examine_triggers');


-- The event catalogue: which event types the application sends, and what they look like.

CREATE FUNCTION vector_internal.vector_event_type_define(
    name text, description text DEFAULT NULL, schema jsonb DEFAULT NULL, example json DEFAULT NULL,
    deprecated boolean DEFAULT false) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    name := vector_internal.clean_event_type(vector_internal.require('name', name));
    IF jsonb_typeof(schema) NOT IN ('object', 'boolean') THEN
        PERFORM vector_internal.refuse(format('schema must be a JSON object, not a JSON %s', jsonb_typeof(schema)),
                                       'Write a JSON Schema, like {"type": "object", "required": ["id"]}.');
    END IF;
    example := vector_internal.clean_payload(example);
    -- The export is jsonb, so what jsonb cannot hold, or would blow up, must fail here.
    PERFORM vector_internal.check_text('description', nullif(description, ''), 4096),
            vector_internal.check_text('schema', schema::text, 262144),
            vector_internal.check_text('example', example::jsonb::text, 1048576);

    INSERT INTO vector_internal.event_types AS t (name, description, schema, example, deprecated)
    VALUES (name, description, schema, example, coalesce(deprecated, false))
    ON CONFLICT ON CONSTRAINT event_types_pkey DO UPDATE
    SET description = coalesce(excluded.description, t.description), schema = coalesce(excluded.schema, t.schema),
        example = coalesce(excluded.example, t.example), deprecated = excluded.deprecated,
        updated_at = excluded.updated_at;
END $$;
CALL vector_setup.expose('vector_event_type_define', 'admin',
    'add an event type to the catalogue, or change it; a description, schema or example left out is kept');

CREATE FUNCTION vector_internal.find_event_type(name text) RETURNS vector_internal.event_types LANGUAGE plpgsql AS $$
DECLARE
    wanted constant text := vector_internal.clean_event_type(vector_internal.require('the event type', name));
    event_type vector_internal.event_types;
BEGIN
    SELECT * INTO event_type FROM vector_internal.event_types t WHERE t.name = wanted;
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse(format('event type "%s" is not in the catalogue', wanted),
                                       'Look it up in vector_event_types.', 'undefined_object');
    END IF;
    RETURN event_type;
END $$;

CREATE FUNCTION vector_internal.vector_event_type_drop(name text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dropped constant text := (vector_internal.find_event_type(name)).name;
BEGIN
    DELETE FROM vector_internal.event_types t WHERE t.name = dropped;
END $$;
CALL vector_setup.expose('vector_event_type_drop', 'admin',
    'take an event type out of the catalogue; subscriptions and messages stay');

CREATE VIEW @extschema@.vector_event_types WITH (security_barrier) AS
    SELECT name COLLATE "default" AS name, description, schema, example, deprecated, updated_at
    FROM vector_internal.event_types;
COMMENT ON VIEW @extschema@.vector_event_types IS 'the event catalogue; the same for every tenant';
CALL vector_setup.allow('any reader', 'vector_event_types');
CALL vector_setup.allow('manager', 'vector_event_types');

CREATE FUNCTION vector_internal.vector_send_example(endpoint_id uuid, event_type text, tenant text DEFAULT NULL)
    RETURNS uuid LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner constant text := (vector_internal.find_endpoint(endpoint_id, tenant)).tenant;
    known constant vector_internal.event_types := vector_internal.find_event_type(event_type);
BEGIN
    IF known.example IS NULL THEN
        PERFORM vector_internal.refuse(format('event type "%s" has no example', known.name),
                                       'Give it one with vector_event_type_define, or use vector_send_test.',
                                       'object_not_in_prerequisite_state');
    END IF;
    RETURN vector_internal.send_to(endpoint_id, vector_internal.kind('test'), known.name, known.example, owner);
END $$;
CALL vector_setup.expose('vector_send_example', 'manager',
    'send an event type''s example to one endpoint as a test: once, whatever its filters');

-- The event catalogue as an OpenAPI 3.1 document.

-- A schema's references to its own parts start from the document's root, unless it has an $id.
CREATE FUNCTION vector_internal.openapi_schema(t vector_internal.event_types) RETURNS jsonb
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN t.schema ? '$id' THEN t.schema
                ELSE regexp_replace(coalesce(t.schema, '{}')::text, '([{ ]"\$ref": "#)(?=[/"])',
                                    '\1/components/schemas/' || t.name, 'g')::jsonb END;

CREATE FUNCTION vector_internal.openapi_request(t vector_internal.event_types) RETURNS jsonb
    LANGUAGE sql STABLE
    RETURN jsonb_build_object('schema', jsonb_build_object(
               'type', 'object', 'required', '["type", "timestamp", "data"]'::jsonb,
               'properties', jsonb_build_object(
                   'type', jsonb_build_object('type', 'string', 'const', t.name),
                   'timestamp', '{"type": "string", "format": "date-time"}'::jsonb,
                   'data', jsonb_build_object('$ref', '#/components/schemas/' || t.name))))
           || CASE WHEN t.example IS NULL THEN '{}'
                   ELSE jsonb_build_object('example', jsonb_build_object(
                       'type', t.name, 'timestamp', '2025-01-01T12:00:00.000000Z', 'data', t.example::jsonb)) END;

CREATE FUNCTION vector_internal.openapi_operation(t vector_internal.event_types) RETURNS jsonb
    LANGUAGE sql STABLE
    RETURN jsonb_strip_nulls(jsonb_build_object(
               'operationId', t.name, 'summary', t.name, 'description', nullif(t.description, ''),
               'deprecated', nullif(t.deprecated, false)))
           || jsonb_build_object('requestBody', jsonb_build_object(
               'required', true, 'content', jsonb_build_object('application/json', vector_internal.openapi_request(t))))
           || '{"parameters": [{"$ref": "#/components/parameters/webhook-id"},
                               {"$ref": "#/components/parameters/webhook-timestamp"},
                               {"$ref": "#/components/parameters/webhook-signature"}],
                "responses": {"2XX": {"description": "The webhook was received."}}}';

CREATE FUNCTION vector_internal.vector_event_types_openapi(title text DEFAULT NULL) RETURNS jsonb
    LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT jsonb_build_object(
        'openapi', '3.1.0',
        'info', jsonb_build_object(
            'title', coalesce(title, 'Webhooks'),
            'version', coalesce(to_char(max(t.updated_at) AT TIME ZONE 'UTC', 'YYYY-MM-DD'), '0')),
        'webhooks', coalesce(
            jsonb_object_agg(t.name, jsonb_build_object('post', vector_internal.openapi_operation(t))), '{}'),
        'components', jsonb_build_object(
            'schemas', coalesce(jsonb_object_agg(t.name, vector_internal.openapi_schema(t)), '{}'),
            'parameters', (
                SELECT jsonb_object_agg(h.name, jsonb_build_object(
                    'name', h.name, 'in', 'header', 'required', true, 'description', h.description,
                    'schema', '{"type": "string"}'::jsonb))
                FROM (VALUES ('webhook-id', 'The id of the message, the same in every attempt.'),
                             ('webhook-timestamp', 'When this attempt was made, in seconds since 1970.'),
                             ('webhook-signature', 'Standard Webhooks signatures, separated by spaces.'))
                     h (name, description))))
    FROM vector_internal.event_types t;
END;
CALL vector_setup.expose('vector_event_types_openapi', 'any reader',
    'the event catalogue as an OpenAPI 3.1 document, with a key under "webhooks" for each type');
CALL vector_setup.allow('manager', 'vector_event_types_openapi');


-- What the current user may see of the delivery path, for the public views and for readers' functions.
-- Alerts travel the same queue but are left out here; vector_notifiers reports on them.

-- Endpoints and origins, deleted ones too, with their present state.
CREATE VIEW vector_internal.destinations WITH (security_barrier) AS
    SELECT e.id, e.kind, e.tenant, e.shown_url AS url, e.enabled, e.disabled_reason,
           e.deleted_at IS NOT NULL AS deleted, coalesce(o.failure_streak, 0) AS failure_streak,
           vector_internal.circuit_state(e.id) AS circuit
    FROM vector_internal.endpoints e
    LEFT JOIN vector_internal.outages o ON o.endpoint_id = e.id AND o.generation = e.generation
    WHERE vector_internal.may_see(e.tenant) AND e.kind <> 'notifier';

CREATE VIEW vector_internal.scoped_history WITH (security_barrier) AS
    SELECT delivery_id, message_id, endpoint_id, tenant, kind, logged_at, attempts, attempted, success, duration_us,
           status, status_code, cause, error, response_body
    FROM vector_internal.history
    WHERE vector_internal.may_see(tenant, kind) AND kind <> vector_internal.kind('alert');

CREATE VIEW vector_internal.scoped_queue WITH (security_barrier) AS
    SELECT id, endpoint_id, tenant, kind
    FROM vector_internal.queue
    WHERE vector_internal.may_see(tenant) AND kind <> vector_internal.kind('alert');

-- The queue has no index on the tenant of a webhook, which would slow every send.  Its endpoint's serves.
CREATE VIEW vector_internal.scoped_pending WITH (security_barrier) AS
    SELECT id, message_id, endpoint_id, tenant, attempts, next_attempt_at, held_reason
    FROM (SELECT p.id, p.message_id, p.endpoint_id, e.tenant, p.kind, p.attempts, p.next_attempt_at, p.held_reason
          FROM vector_internal.pending p JOIN vector_internal.endpoints e ON e.id = p.endpoint_id
          WHERE p.kind IN (vector_internal.kind('webhook'), vector_internal.kind('test'))
          UNION ALL
          SELECT id, message_id, endpoint_id, tenant, kind, attempts, next_attempt_at, held_reason
          FROM vector_internal.pending
          WHERE kind IN (vector_internal.kind('publish'), vector_internal.kind('call'))) p
    WHERE vector_internal.may_see(tenant, kind);

-- Where a tenant's pending deliveries can be: its endpoints and origins, and the origins that have no row yet.
CREATE FUNCTION vector_internal.destinations_of(tenant text) RETURNS uuid[]
    LANGUAGE plpgsql STABLE STRICT SET enable_seqscan = off SET enable_sort = on SET jit = off AS $$
BEGIN
    RETURN ARRAY(SELECT d.id FROM vector_internal.destinations d WHERE d.tenant = destinations_of.tenant
                 UNION
                 SELECT q.endpoint_id FROM vector_internal.scoped_queue q
                 WHERE q.tenant = destinations_of.tenant
                   AND q.kind IN (vector_internal.kind('publish'), vector_internal.kind('call'))
                 ORDER BY 1);
END $$;

CALL vector_setup.allow('any reader', 'destinations', 'scoped_history', 'scoped_queue', 'destinations_of');

-- The views of the log.
--
-- vector_deliveries and vector_dead_letters are not security barriers themselves.  They take all their rows from
-- views that are, and reach other tables only by subqueries on such a row, which run only for the rows and columns
-- that a query returns.

-- A receiver's answer as text: what is not valid in this database's encoding is escaped.
CREATE FUNCTION vector_internal.response_text(body bytea) RETURNS text
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_response_text';
CALL vector_setup.allow('any reader', 'response_text');

CREATE VIEW @extschema@.vector_messages WITH (security_barrier) AS
    SELECT id, tenant, event_type, payload, idempotency_key, created_at, ordering_key
    FROM vector_internal.messages
    WHERE vector_internal.may_see(tenant, kind) AND kind <> vector_internal.kind('alert');
COMMENT ON VIEW @extschema@.vector_messages IS 'what was sent; the id is the webhook-id header';
CALL vector_setup.allow('any reader', 'vector_messages');

CREATE VIEW @extschema@.vector_deliveries AS
    SELECT d.id, d.message_id, d.endpoint_id, d.tenant,
           (SELECT m.event_type FROM vector_internal.messages m WHERE m.id = d.message_id) AS event_type,
           d.status, d.attempts, d.next_attempt_at, d.held_reason,
           CASE WHEN d.attempted THEN d.status_code ELSE
               (SELECT h.status_code FROM vector_internal.history h
                WHERE h.delivery_id = d.id AND h.attempted ORDER BY h.logged_at DESC LIMIT 1)
           END::int AS last_status_code,
           CASE WHEN d.status <> 'pending' THEN d.error ELSE
               (SELECT h.error FROM vector_internal.history h
                WHERE h.delivery_id = d.id AND h.attempted ORDER BY h.logged_at DESC LIMIT 1)
           END AS last_error,
           vector_internal.id_time(d.id) AS created_at, d.finished_at
    FROM (SELECT id, message_id, endpoint_id, tenant, 'pending' AS status, attempts, next_attempt_at, held_reason,
                 false AS attempted, NULL::smallint AS status_code, NULL AS error, NULL::timestamptz AS finished_at
          FROM vector_internal.scoped_pending
          UNION ALL
          SELECT delivery_id, message_id, endpoint_id, tenant, status, attempts, NULL, NULL,
                 attempted, status_code, error, logged_at + coalesce(duration_us, 0) * interval '1 microsecond'
          FROM vector_internal.scoped_history) d
    WHERE d.status IS NOT NULL;
COMMENT ON VIEW @extschema@.vector_deliveries IS
    'one row for each message and endpoint: pending, succeeded, failed or cancelled';
CALL vector_setup.allow('any reader', 'vector_deliveries');

CREATE VIEW @extschema@.vector_attempts WITH (security_barrier) AS
    SELECT delivery_id, message_id, endpoint_id, tenant, logged_at AS attempted_at,
           duration_us::float8 / 1000 AS duration_ms, success, status_code::int, error,
           vector_internal.response_text(response_body) AS response_body, attempts AS attempt, cause
    FROM vector_internal.history
    WHERE vector_internal.may_see(tenant, kind) AND attempted AND kind <> vector_internal.kind('alert');
COMMENT ON VIEW @extschema@.vector_attempts IS 'every request made, with its answer or error';
CALL vector_setup.allow('any reader', 'vector_attempts');

CREATE VIEW @extschema@.vector_dead_letters AS
    SELECT h.delivery_id AS id, h.message_id, h.endpoint_id, h.tenant,
           (SELECT m.event_type FROM vector_internal.messages m WHERE m.id = h.message_id) AS event_type,
           coalesce((SELECT m.shown_url FROM vector_internal.messages m WHERE m.id = h.message_id),
                    (SELECT e.shown_url FROM vector_internal.endpoints e WHERE e.id = h.endpoint_id)) AS destination,
           h.error AS failure_reason, h.attempts AS total_attempts,
           (SELECT max(a.logged_at) FROM vector_internal.history a
            WHERE a.delivery_id = h.delivery_id AND a.attempted) AS last_attempt_at,
           vector_internal.id_time(h.delivery_id) AS created_at
    FROM vector_internal.scoped_history h
    WHERE h.status = 'failed';
COMMENT ON VIEW @extschema@.vector_dead_letters IS 'deliveries that gave up; vector_dlq_retry_all sends them again';
CALL vector_setup.allow('any reader', 'vector_dead_letters');

CREATE VIEW @extschema@.vector_circuits WITH (security_barrier) AS
    SELECT e.id AS endpoint_id, e.tenant, e.shown_url AS url, coalesce(t.state, 'closed') AS state,
           coalesce(t.failures, 0) AS failures, t.cooldown, t.retry_at
    FROM vector_internal.endpoints e LEFT JOIN vector_internal.tracked_endpoints() t ON t.endpoint_id = e.id
    WHERE vector_internal.may_see(e.tenant, CASE e.kind WHEN 'endpoint' THEN vector_internal.kind('webhook') END)
      AND e.kind <> 'notifier' AND e.deleted_at IS NULL;
COMMENT ON VIEW @extschema@.vector_circuits IS
    'the circuit breaker of each endpoint, and of each origin of vector_publish';
CALL vector_setup.allow('any reader', 'vector_circuits');

CREATE VIEW @extschema@.vector_backlog WITH (security_barrier) AS
    SELECT endpoint_id, tenant, count(*) AS pending,
           count(*) FILTER (WHERE next_attempt_at <= statement_timestamp()) AS due,
           count(held_reason) AS held,
           min(next_attempt_at) FILTER (WHERE next_attempt_at <= statement_timestamp()) AS oldest_due_at
    FROM vector_internal.scoped_pending
    GROUP BY endpoint_id, tenant;
COMMENT ON VIEW @extschema@.vector_backlog IS
    'pending deliveries by endpoint: how many have reached their time, and how many have a held_reason';
CALL vector_setup.allow('any reader', 'vector_backlog');

CALL vector_setup.allow('manager', 'vector_messages', 'vector_deliveries', 'vector_attempts', 'vector_dead_letters',
                        'vector_circuits', 'vector_backlog');

CREATE VIEW @extschema@.vector_workers WITH (security_barrier) AS
    SELECT pid, kind, state, started_at, heartbeat_at, in_flight, last_error, capacity
    FROM vector_internal.workers()
    WHERE vector_internal.may_see(NULL);
COMMENT ON VIEW @extschema@.vector_workers IS 'the background workers that run for this database now';
CALL vector_setup.allow('any reader', 'vector_workers');

-- Finding what a person typed in a message.
--
-- A payload is searched as the text that was stored.  It is never parsed, so nothing in it can raise an error.

-- JSON's escape for a character: a surrogate pair beyond the basic plane.
CREATE FUNCTION vector_internal.unicode_escape(code_point int) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE WHEN code_point < 65536 THEN E'\\u' || lpad(to_hex(code_point), 4, '0')
                ELSE E'\\u' || to_hex(55232 + code_point / 1024) || E'\\u' || to_hex(56320 + code_point % 1024) END;

-- The ways in which a payload may spell some text, in lower case: as it is, with JSON's escapes for
-- quotes and control characters, and with those for all that is not ASCII too, as many libraries write it.
CREATE FUNCTION vector_internal.spellings(search text) RETURNS text[] LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    escaped constant text := left(substr(to_json(search)::text, 2), -1);
    all_escaped text := escaped;
BEGIN
    IF getdatabaseencoding() IN ('UTF8', 'LATIN1') THEN
        SELECT string_agg(CASE WHEN ascii(c) < 128 THEN c ELSE vector_internal.unicode_escape(ascii(c)) END, ''
                          ORDER BY n)
        INTO all_escaped FROM string_to_table(escaped, NULL) WITH ORDINALITY characters (c, n);
    END IF;
    RETURN ARRAY(SELECT DISTINCT lower(s) FROM unnest(ARRAY[search, escaped, all_escaped]) s);
END $$;

CREATE FUNCTION vector_internal.payload_contains(payload json, spellings text[]) RETURNS boolean
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN strpos(lower(payload::text), spellings[1]) > 0
           OR spellings[2] IS NOT NULL AND strpos(lower(payload::text), spellings[2]) > 0
           OR spellings[3] IS NOT NULL AND strpos(lower(payload::text), spellings[3]) > 0;

-- Null if the text is not an id.
CREATE FUNCTION vector_internal.as_id(value text) RETURNS uuid LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE WHEN value COLLATE "C" ~* '^[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$' THEN value::uuid END;

-- A page of a tenant's log.
--
-- Candidates come newest first from an index, each is looked at with a few probes, and the first max_rows that
-- pass are the page.  The statistics have no say in that: sorting and sequential scans are off, each query for
-- candidates asks for an order that only the right index has, and OFFSET 0 keeps the probes apart.
-- A tenant's pending messages have no such index: its whole backlog is read and sorted.

-- The query for messages that may have a status, in descending order of (rank, id).  Its parameters are
-- the tenant, the least id, the id to stay below, and the status.
CREATE FUNCTION vector_internal.log_candidates(tenant text, status text) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN CASE
        -- With "= $4" the planner would see the same order in history_message.
        WHEN status IN ('failed', 'cancelled') THEN
            'SELECT DISTINCT status AS rank, message_id AS id FROM vector_internal.history
             WHERE status = ANY (ARRAY[$4]) AND ($1 IS NULL OR tenant = $1) AND message_id >= $2 AND message_id < $3'
        WHEN status = 'pending' AND tenant IS NULL THEN
            'SELECT DISTINCT message_id AS rank, message_id AS id FROM vector_internal.queue
             WHERE message_id >= $2 AND message_id < $3'
        WHEN status = 'pending' THEN
            'SELECT DISTINCT q.message_id AS rank, q.message_id AS id
             FROM unnest(vector_internal.destinations_of($1)) e (id),
                  LATERAL (SELECT message_id FROM vector_internal.queue WHERE endpoint_id = e.id OFFSET 0) q
             WHERE q.message_id >= $2 AND q.message_id < $3'
        WHEN tenant IS NULL THEN
            'SELECT id AS rank, id FROM vector_internal.messages WHERE id >= $2 AND id < $3'
        ELSE
            'SELECT created_at AS rank, id FROM vector_internal.messages
             WHERE tenant = $1 AND created_at BETWEEN vector_internal.id_time($2) AND vector_internal.id_time($3)
               AND id >= $2 AND id < $3'
    END;

-- How a message's deliveries stand: all of them, or those to one endpoint.  The planner inlines this.
CREATE FUNCTION vector_internal.delivery_counts(message uuid, endpoint uuid)
    RETURNS TABLE (status text, deliveries bigint, succeeded bigint, failed bigint, pending bigint)
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT CASE WHEN bool_or(d.status = 'failed') THEN 'failed'
                WHEN bool_or(d.status = 'pending') THEN 'pending'
                WHEN bool_or(d.status = 'cancelled') THEN 'cancelled'
                WHEN count(*) > 0 THEN 'succeeded'
                ELSE 'unmatched' END,
           count(*), count(*) FILTER (WHERE d.status = 'succeeded'), count(*) FILTER (WHERE d.status = 'failed'),
           count(*) FILTER (WHERE d.status = 'pending')
    FROM (SELECT h.endpoint_id, h.status FROM vector_internal.history h WHERE h.message_id = message
          UNION ALL
          SELECT q.endpoint_id, 'pending' FROM vector_internal.queue q WHERE q.message_id = message
          OFFSET 0) d
    WHERE d.status IS NOT NULL AND (endpoint IS NULL OR d.endpoint_id = endpoint);
END;

CREATE FUNCTION vector_internal.vector_log(
    tenant text, before uuid DEFAULT NULL, max_rows int DEFAULT 50, since timestamptz DEFAULT NULL,
    until timestamptz DEFAULT NULL, event_type text DEFAULT NULL, status text DEFAULT NULL,
    endpoint_id uuid DEFAULT NULL, search text DEFAULT NULL)
    RETURNS SETOF vector_internal.log_row
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
    SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET enable_incremental_sort = on
    SET enable_indexscan = on SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    first_id constant uuid := vector_internal.id_floor(coalesce(since, '-infinity'));
    end_id constant uuid := least(before, vector_internal.id_floor(coalesce(until, 'infinity')));
    subscription constant text := vector_internal.clean_event_type(event_type, allow_wildcard => true);
BEGIN
    PERFORM vector_internal.check_tenant(tenant),
            vector_internal.check_window(coalesce(since, '-infinity'), coalesce(until, 'infinity'));
    max_rows := vector_internal.check_range('max_rows', coalesce(max_rows, 50), 1, 10000);
    search := vector_internal.check_text('search', nullif(vector_internal.trim_pasted(search), ''), 1000);
    IF status IS NOT NULL THEN
        status := vector_internal.clean_choice('status', status, '{failed,pending,cancelled,succeeded,unmatched}');
    END IF;

    RETURN QUERY EXECUTE format($query$
        SELECT candidate.id, m.created_at, m.event_type, d.status, d.deliveries, d.succeeded, d.failed, d.pending,
               vector_internal.one_line(left(m.payload::text, 1000), 200)
        FROM (%s ORDER BY rank DESC, id DESC OFFSET 0) candidate,
             LATERAL (SELECT m.id, m.created_at, m.event_type, m.payload FROM vector_internal.messages m
                      WHERE m.id = candidate.id AND ($1 IS NULL OR m.tenant IS NOT DISTINCT FROM $1)
                        AND m.kind <> vector_internal.kind('alert') AND vector_internal.within_reach(m.kind)
                        AND ($5 IS NULL OR vector_internal.type_matches(ARRAY[$5], m.event_type))
                        AND ($7 IS NULL OR m.id = vector_internal.as_id($7)
                             OR $7 IN (m.idempotency_key, m.ordering_key)
                             OR vector_internal.payload_contains(m.payload, $8))
                      OFFSET 0) m,
             LATERAL vector_internal.delivery_counts(m.id, $6) d
        WHERE ($4 IS NULL OR d.status = $4) AND ($6 IS NULL OR d.deliveries > 0)
        ORDER BY candidate.rank DESC, candidate.id DESC LIMIT $9
        $query$, vector_internal.log_candidates(tenant, status))
    USING tenant, first_id, end_id, status, subscription, endpoint_id, search, vector_internal.spellings(search),
          max_rows;
END $$;
CALL vector_setup.expose('vector_log', 'any reader',
    'a page of a tenant''s messages, newest first; before is the last message_id of the previous page');
CALL vector_setup.allow('manager', 'vector_log');

-- Sending again what failed or was cancelled.

CREATE FUNCTION vector_internal.vector_recover(
    since timestamptz, until timestamptz DEFAULT NULL, tenant text DEFAULT NULL, endpoint_id uuid DEFAULT NULL,
    event_type text DEFAULT NULL, statuses text[] DEFAULT '{failed}', max_rows bigint DEFAULT NULL,
    dry_run boolean DEFAULT false, OUT result @extschema@.vector_recovery)
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan
    SET enable_seqscan = off SET jit = off AS $$
DECLARE
    -- Arrays end at 1 GB.
    row_limit constant bigint := coalesce(vector_internal.check_range('max_rows', max_rows, 1, 10000000), 10000000);
    first_id constant uuid := vector_internal.id_floor(since);
    end_id constant uuid := vector_internal.id_floor(vector_internal.check_window(since, until));
    subscription constant text := vector_internal.clean_event_type(event_type, allow_wildcard => true);
    sendable uuid[];
    disabled_endpoint uuid;
BEGIN
    PERFORM vector_internal.check_tenant(tenant), vector_internal.require('dry_run', dry_run),
            vector_internal.check_range('the number of statuses', coalesce(cardinality(statuses), 0), 1, 100);
    statuses := ARRAY(SELECT vector_internal.clean_choice('status', s, '{failed,cancelled,succeeded}')
                      FROM unnest(statuses) s);
    IF endpoint_id IS NOT NULL THEN
        PERFORM vector_internal.check_destination(endpoint_id, tenant);
        -- The history is indexed by tenant.
        tenant := (SELECT e.tenant FROM vector_internal.endpoints e WHERE e.id = endpoint_id);
    END IF;

    -- Given a tenant, the window and the order are written so that no index of all tenants' deliveries fits them.
    WITH found AS (
        SELECT h.delivery_id, h.endpoint_id, e.enabled
        FROM vector_internal.history h LEFT JOIN vector_internal.endpoints e ON e.id = h.endpoint_id
        WHERE h.status = ANY (statuses)
          AND CASE WHEN vector_recover.tenant IS NULL THEN h.delivery_id >= first_id AND h.delivery_id < end_id
                   ELSE h.tenant = vector_recover.tenant AND (h.delivery_id >= first_id) IS TRUE
                        AND (h.delivery_id < end_id) IS TRUE END
          AND h.kind NOT IN (vector_internal.kind('alert'), vector_internal.kind('test')) AND e.deleted_at IS NULL
          AND vector_internal.within_reach(h.kind)
          AND (vector_recover.endpoint_id IS NULL OR h.endpoint_id = vector_recover.endpoint_id)
          AND (subscription IS NULL OR
               (SELECT vector_internal.type_matches(ARRAY[subscription], m.event_type)
                FROM vector_internal.messages m WHERE m.id = h.message_id))
        ORDER BY CASE WHEN vector_recover.tenant IS NOT NULL THEN vector_internal.id_time(h.delivery_id) END,
                 h.delivery_id
        LIMIT row_limit + 1
    ), kept AS (
        SELECT * FROM found f ORDER BY f.delivery_id LIMIT row_limit
    )
    SELECT count(*), coalesce(array_agg(k.delivery_id ORDER BY k.delivery_id), '{}'),
           array_agg(k.delivery_id) FILTER (WHERE k.enabled IS NOT FALSE),
           (SELECT count(*) > row_limit FROM found),
           (SELECT coalesce(jsonb_object_agg(g.endpoint_id, g.count), '{}')
            FROM (SELECT c.endpoint_id, count(*) FROM kept c GROUP BY 1) g),
           (SELECT d.endpoint_id FROM kept d WHERE NOT d.enabled LIMIT 1)
    INTO result.matched, result.delivery_ids, sendable, result.truncated, result.by_endpoint, disabled_endpoint
    FROM kept k;

    IF disabled_endpoint IS NOT NULL THEN
        RAISE NOTICE 'not requeued because their endpoint is disabled: % of % deliveries; '
                     'see vector_reenable_and_recover',
                     result.matched - coalesce(cardinality(sendable), 0), result.matched
            USING HINT = format('Run SELECT * FROM vector_reenable_and_recover(%L), and likewise for any other.',
                                disabled_endpoint);
    END IF;
    result.requeued := CASE WHEN dry_run THEN 0
                            ELSE cardinality(vector_internal.requeue_deliveries(sendable, statuses)) END;
    PERFORM vector_internal.audit('delivery.recover', tenant, endpoint_id, jsonb_build_object(
        'since', since, 'until', until, 'event_type', subscription, 'statuses', statuses, 'requeued', result.requeued,
        'dry_run', nullif(dry_run, false)));
END $$;
CALL vector_setup.expose('vector_recover', 'manager',
    'give finished deliveries created in a window a fresh set of attempts, oldest first');

CREATE FUNCTION vector_internal.vector_reenable_and_recover(endpoint_id uuid, since timestamptz DEFAULT NULL,
                                                        dry_run boolean DEFAULT false, tenant text DEFAULT NULL)
    RETURNS @extschema@.vector_recovery
    LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET client_min_messages = warning
BEGIN ATOMIC
    SELECT vector_internal.find_endpoint(endpoint_id, tenant);
    SELECT vector_internal.audit('endpoint.reenable_and_recover', tenant, endpoint_id,
                                 jsonb_build_object('since', since, 'dry_run', nullif(dry_run, false)));
    SELECT vector_internal.enable_endpoint(endpoint_id, tenant) WHERE NOT dry_run;
    SELECT vector_internal.vector_recover(coalesce(since, '-infinity'), endpoint_id => endpoint_id,
                                      statuses => '{failed,cancelled}'::text[], dry_run => dry_run);
END;
CALL vector_setup.expose('vector_reenable_and_recover', 'manager',
    'enable an endpoint, and send again its failed and cancelled deliveries');

CREATE FUNCTION vector_internal.vector_dlq_retry_all(tenant text DEFAULT NULL) RETURNS bigint
    LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    RETURN (vector_internal.vector_recover('-infinity'::timestamptz, 'infinity'::timestamptz, tenant)).requeued;
CALL vector_setup.expose('vector_dlq_retry_all', 'manager',
    'send all dead letters again; returns how many');

-- For PL/pgSQL, which must not name the extension's schema: see setup/begin.sql.
CREATE VIEW vector_internal.deliveries AS
    SELECT id, message_id, endpoint_id, tenant FROM @extschema@.vector_deliveries;

-- Returns the delivery's endpoint.
CREATE FUNCTION vector_internal.find_delivery(delivery_id uuid, tenant text) RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    wanted_tenant constant text := vector_internal.check_tenant(tenant);
    endpoint_id uuid := (SELECT d.endpoint_id FROM vector_internal.deliveries d
                         WHERE d.id = delivery_id AND (wanted_tenant IS NULL OR d.tenant = wanted_tenant)
                           AND (SELECT vector_internal.within_reach(m.kind) FROM vector_internal.messages m
                                WHERE m.id = d.message_id));
BEGIN
    IF endpoint_id IS NULL THEN
        PERFORM vector_internal.refuse_missing('delivery', delivery_id::text, 'vector_deliveries');
    END IF;
    RETURN endpoint_id;
END $$;

CREATE FUNCTION vector_internal.require_enabled(endpoint_id uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.refuse(
        format('endpoint "%s" is %s', e.id, CASE WHEN e.deleted_at IS NULL THEN 'disabled' ELSE 'deleted' END),
        CASE WHEN e.deleted_at IS NULL THEN 'Enable it with vector_endpoint_enable, or use vector_reenable_and_recover.'
             ELSE 'Send the message to another endpoint with vector_resend.' END,
        'object_not_in_prerequisite_state')
    FROM vector_internal.endpoints e WHERE e.id = endpoint_id AND NOT e.enabled;
END $$;

CREATE FUNCTION vector_internal.refuse_if_expunged(message_id uuid) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    PERFORM vector_internal.refuse(format('message "%s" was expunged', m.id), 'Its payload is gone: send a new one.',
                                   'object_not_in_prerequisite_state')
    FROM vector_internal.messages m WHERE m.id = message_id AND vector_internal.is_expunged(m.payload, m.url);
END $$;

-- Whether a pending delivery waits out the sender's delay, and the caller has only a manager's reach.
CREATE FUNCTION vector_internal.delay_stands(attempts int, due_at timestamptz) RETURNS boolean LANGUAGE sql
    RETURN attempts = 0 AND due_at > clock_timestamp()
           AND NOT vector_internal.within_reach(vector_internal.kind('publish'));

CREATE FUNCTION vector_internal.vector_retry(delivery_id uuid, tenant text DEFAULT NULL) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    endpoint_id constant uuid := vector_internal.find_delivery(delivery_id, tenant);
    called_at constant timestamptz := clock_timestamp();
BEGIN
    PERFORM vector_internal.require_enabled(endpoint_id);
    PERFORM vector_internal.refuse_if_expunged(d.message_id) FROM vector_internal.deliveries d WHERE d.id = delivery_id;
    PERFORM vector_internal.refuse(format('delivery "%s" was sent with a delay', q.id), 'Wait until it is due.',
                                   'object_not_in_prerequisite_state')
    FROM vector_internal.queue q
    WHERE q.id = delivery_id AND vector_internal.delay_stands(q.attempts, coalesce(q.parked_due_at, q.due_at));
    PERFORM vector_internal.audit('delivery.retry', tenant, endpoint_id,
                                  jsonb_build_object('delivery_id', delivery_id));

    -- One that is pending only stops waiting for its time.
    UPDATE vector_internal.queue q SET due_at = called_at, scheduled_at = called_at
    WHERE q.id = delivery_id AND q.due_at > called_at AND q.parked_due_at IS NULL;
    IF FOUND THEN
        PERFORM vector_internal.wake(endpoint_id, called_at);
        RETURN true;
    END IF;
    RETURN cardinality(vector_internal.requeue_deliveries(ARRAY[delivery_id])) > 0;
END $$;
CALL vector_setup.expose('vector_retry', 'manager',
    'send a delivery now: a finished one gets a fresh set of attempts; false if it was due already');

CREATE FUNCTION vector_internal.vector_cancel(delivery_id uuid, tenant text DEFAULT NULL) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    endpoint_id constant uuid := vector_internal.find_delivery(delivery_id, tenant);
BEGIN
    PERFORM vector_internal.audit('delivery.cancel', tenant, endpoint_id,
                                  jsonb_build_object('delivery_id', delivery_id));
    RETURN vector_internal.cancel_deliveries(endpoint_id, 'cancelled by hand', delivery_id) > 0;
END $$;
CALL vector_setup.expose('vector_cancel', 'manager',
    'cancel a pending delivery; false if it had finished already');

CREATE FUNCTION vector_internal.vector_resend(message_id uuid, endpoint_id uuid DEFAULT NULL, tenant text DEFAULT NULL)
    RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted_tenant constant text := vector_internal.check_tenant(tenant);
    message vector_internal.messages;
    targets uuid[];
BEGIN
    -- The lock keeps retention off the message until its new deliveries are visible.
    SELECT * INTO message FROM vector_internal.messages m
    WHERE m.id = message_id AND m.kind <> vector_internal.kind('alert') AND vector_internal.within_reach(m.kind)
      AND (wanted_tenant IS NULL OR m.tenant = wanted_tenant) FOR KEY SHARE;
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse_missing('message', message_id::text, 'vector_messages');
    END IF;

    PERFORM vector_internal.refuse_if_expunged(message_id);
    IF message.kind = vector_internal.kind('call') AND vector_internal.is_withdrawn(message.id) THEN
        PERFORM vector_internal.refuse(
            format('call "%s" was withdrawn by its workflow', message.id),
            'Its fallback took over, or its run was cancelled. Start a new run to make it again.',
            'object_not_in_prerequisite_state');
    END IF;

    targets := ARRAY(SELECT DISTINCT d.endpoint_id FROM vector_internal.deliveries d WHERE d.message_id = message.id);
    IF endpoint_id IS NULL THEN
        targets := ARRAY(SELECT t FROM unnest(targets) t
                         WHERE NOT EXISTS (SELECT FROM vector_internal.endpoints e WHERE e.id = t AND NOT e.enabled));
    ELSE
        -- A message may go to a new endpoint, but only to one of its own tenant's.
        IF endpoint_id <> ALL (targets) AND (message.url IS NOT NULL OR
            (vector_internal.find_endpoint(endpoint_id, tenant)).tenant IS DISTINCT FROM message.tenant) THEN
            PERFORM vector_internal.refuse(
                format('message "%s" is not for endpoint "%s"', message_id, endpoint_id),
                'Name an endpoint of the message''s tenant. A one-off request goes only to its own URL.');
        END IF;
        PERFORM vector_internal.require_enabled(endpoint_id);
        targets := ARRAY[endpoint_id];
    END IF;

    PERFORM vector_internal.add_delivery(message_id, t) FROM unnest(targets) t;
    PERFORM vector_internal.audit('message.resend', message.tenant, endpoint_id,
                                  jsonb_build_object('message_id', message_id));
    RETURN cardinality(targets);
END $$;
CALL vector_setup.expose('vector_resend', 'manager',
    'deliver a message anew, under the same id, to one endpoint or to the enabled ones it went to; returns how many');

-- Acting on all that is pending for an endpoint or a tenant.

-- Makes calls that rewrite an endpoint's backlog follow one another.  Writing the row has the second wait, or fail
-- to serialize if its snapshot would hide what the first did.  Senders and workers do not wait on this lock.
CREATE FUNCTION vector_internal.take_turn(endpoint_id uuid) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    UPDATE vector_internal.endpoints e SET enabled = e.enabled WHERE e.id = endpoint_id;
END $$;

CREATE FUNCTION vector_internal.vector_endpoint_retry_now(endpoint_id uuid, tenant text DEFAULT NULL) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    called_at constant timestamptz := clock_timestamp();
    made_due bigint;
BEGIN
    PERFORM vector_internal.check_destination(endpoint_id, tenant), vector_internal.take_turn(endpoint_id),
            vector_internal.require_enabled(endpoint_id);

    -- A delivery that has not failed yet is waiting for the sender's delay, which stands.
    UPDATE vector_internal.queue q
    SET due_at = CASE WHEN q.parked_due_at IS NULL THEN clock_timestamp() ELSE q.due_at END,
        parked_due_at = CASE WHEN q.parked_due_at IS NOT NULL THEN clock_timestamp() END, scheduled_at = called_at
    WHERE q.endpoint_id = vector_endpoint_retry_now.endpoint_id AND q.due_at > called_at
      AND coalesce(q.parked_due_at, q.due_at) > called_at AND q.retries_used > 0;
    GET DIAGNOSTICS made_due = ROW_COUNT;

    PERFORM vector_internal.audit('endpoint.retry_now', NULL, endpoint_id, jsonb_build_object('deliveries', made_due)),
            vector_internal.reset_circuit(endpoint_id), vector_internal.wake(endpoint_id, called_at);
    RETURN made_due;
END $$;
CALL vector_setup.expose('vector_endpoint_retry_now', 'manager',
    'the endpoint is mended: close its circuit, and make all that waits for a retry due; returns how many');

CREATE FUNCTION vector_internal.vector_cancel_all(tenant text DEFAULT NULL, endpoint_id uuid DEFAULT NULL)
    RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    targets uuid[] := ARRAY[endpoint_id];
    target uuid;
    cancelled bigint := 0;
BEGIN
    IF endpoint_id IS NOT NULL THEN
        PERFORM vector_internal.check_destination(endpoint_id, tenant);
    ELSIF vector_internal.check_tenant(tenant) IS NULL THEN
        PERFORM vector_internal.refuse('tenant and endpoint_id are both null',
                                       'Name the one whose deliveries to cancel.', 'null_value_not_allowed');
    ELSIF vector_internal.within_reach(vector_internal.kind('publish')) THEN
        targets := vector_internal.destinations_of(tenant);
    ELSE
        targets := ARRAY(SELECT e.id FROM vector_internal.endpoints e
                         WHERE e.tenant = vector_cancel_all.tenant AND e.kind = 'endpoint' ORDER BY e.id);
    END IF;

    FOREACH target IN ARRAY targets LOOP
        PERFORM vector_internal.take_turn(target);
        cancelled := cancelled + vector_internal.cancel_deliveries(target, 'cancelled by hand');
    END LOOP;
    PERFORM vector_internal.audit('delivery.cancel_all', tenant, endpoint_id,
                                  jsonb_build_object('deliveries', cancelled));
    RETURN cancelled;
END $$;
CALL vector_setup.expose('vector_cancel_all', 'manager',
    'cancel all pending deliveries of a tenant or of an endpoint; returns how many');

-- Sending an endpoint the webhooks that it never had.

-- Retention can delete a delivery and keep its message, for another endpoint's sake.  So of the time before
-- its last cutoff, nothing tells what an endpoint that existed then has had.
CREATE FUNCTION vector_internal.replayable_since(created_at timestamptz) RETURNS timestamptz LANGUAGE sql STABLE
    RETURN (SELECT max(r.cutoff) FROM vector_internal.retention_cutoffs r WHERE r.cutoff > created_at);

-- A tenant's webhooks in a window that were not aimed and have no delivery to an endpoint, oldest first.
-- One snapshot covers queue and history, so a delivery that the worker is just moving is found in one of them.
-- It covers retention's cutoff too, so a run that begins meanwhile is seen either with its cutoff or not at all.
CREATE FUNCTION vector_internal.open_missed(e vector_internal.endpoints, since timestamptz, until timestamptz)
    RETURNS refcursor LANGUAGE plpgsql SET enable_seqscan = off SET enable_sort = off SET jit = off AS $$
DECLARE
    missed refcursor;
BEGIN
    OPEN missed NO SCROLL FOR EXECUTE format($query$
        SELECT m.id, m.aimed IS NULL
        FROM (SELECT id, kind, aimed, event_type FROM vector_internal.messages WHERE %s OFFSET 0) m
        WHERE m.kind = vector_internal.kind('webhook') AND m.aimed IS NOT TRUE
          AND vector_internal.type_matches($5, m.event_type)
          AND NOT EXISTS (SELECT FROM vector_internal.queue q
                          WHERE q.message_id = m.id AND q.endpoint_id IS NOT DISTINCT FROM $4 OFFSET 0)
          AND NOT EXISTS (SELECT FROM vector_internal.history h
                          WHERE h.message_id = m.id AND h.endpoint_id IS NOT DISTINCT FROM $4 OFFSET 0)
        $query$,
        CASE WHEN e.tenant IS NULL
            THEN 'tenant IS NULL AND id >= vector_internal.id_floor(greatest($2, vector_internal.replayable_since($6)))
                  AND id < vector_internal.id_floor($3) ORDER BY id'
            ELSE 'tenant = $1 AND created_at >= greatest($2, vector_internal.replayable_since($6))
                  AND created_at < $3 ORDER BY created_at, id' END)
    USING e.tenant, since, until, e.id, e.event_types, e.created_at;
    RETURN missed;
END $$;

-- Offers messages to an endpoint as a send would, and returns how many it wanted.  The lock keeps retention
-- and vector_expunge off them until their deliveries are visible; those that either has taken are passed over.
CREATE FUNCTION vector_internal.replay_messages(e vector_internal.endpoints, ids uuid[], dry_run boolean)
    RETURNS int LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    wanted uuid[] := '{}'::uuid[];
    offer record;
BEGIN
    IF NOT dry_run THEN
        ids := ARRAY(SELECT m.id FROM vector_internal.messages m WHERE m.id = ANY (ids) FOR KEY SHARE SKIP LOCKED);
    END IF;
    FOR offer IN
        SELECT m.id, w.wanted, w.failure
        FROM vector_internal.messages m,
             vector_internal.endpoint_wants(e.event_types, e.filter, m.event_type, m.payload) w
        WHERE m.id = ANY (ids) AND NOT vector_internal.is_expunged(m.payload, m.url) ORDER BY m.id
    LOOP
        IF offer.wanted THEN
            wanted := array_append(wanted, offer.id);
        ELSIF offer.failure IS NOT NULL AND NOT dry_run THEN
            PERFORM vector_internal.filter_failed(offer.id, e.id, offer.failure);
        END IF;
    END LOOP;

    IF NOT dry_run THEN
        PERFORM vector_internal.enqueue(ARRAY(SELECT vector_internal.new_id() FROM unnest(wanted)), wanted,
                                        array_fill(e.id, ARRAY[cardinality(wanted)]));
    END IF;
    RETURN cardinality(wanted);
END $$;

CREATE FUNCTION vector_internal.vector_replay(endpoint_id uuid, since timestamptz, until timestamptz DEFAULT NULL,
                                              dry_run boolean DEFAULT false, tenant text DEFAULT NULL) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    batch_size constant int := 2000;
    e constant vector_internal.endpoints := vector_internal.find_endpoint(endpoint_id, tenant);
    missed refcursor;
    message_id uuid;
    is_unknown boolean;
    batch uuid[] := '{}'::uuid[];
    replayed bigint := 0;
    unknown bigint := 0;
BEGIN
    until := vector_internal.check_window(since, until);
    IF NOT vector_internal.require('dry_run', dry_run) THEN
        PERFORM vector_internal.take_turn(endpoint_id), vector_internal.require_enabled(endpoint_id);
    END IF;

    missed := vector_internal.open_missed(e, since, until);
    LOOP
        FETCH missed INTO message_id, is_unknown;
        EXIT WHEN NOT FOUND;
        IF is_unknown THEN
            unknown := unknown + 1;
            CONTINUE;
        END IF;
        batch := array_append(batch, message_id);
        IF cardinality(batch) = batch_size THEN
            replayed := replayed + vector_internal.replay_messages(e, batch, dry_run);
            batch := '{}';
        END IF;
    END LOOP;
    CLOSE missed;
    replayed := replayed + vector_internal.replay_messages(e, batch, dry_run);

    IF unknown > 0 THEN
        RAISE NOTICE 'left out % messages of version 0.1.0, which may have been aimed at other endpoints', unknown
            USING HINT = 'Send those that this endpoint should have with vector_resend(message_id, endpoint_id).';
    END IF;
    PERFORM vector_internal.audit('endpoint.replay', e.tenant, e.id, jsonb_build_object(
        'since', since, 'until', until, 'dry_run', dry_run, 'replayed', replayed));
    RETURN replayed;
END $$;
CALL vector_setup.expose('vector_replay', 'manager',
    'send an endpoint the webhooks of a window that it subscribes to and never had; returns how many');

-- Retention of the log.  Counts leave out alerts, as its views do.

-- Here and below, OFFSET 0 keeps a test one index probe for each row, whatever the statistics say.
-- A workflow still has to read the answer to a call while a task is about it.
CREATE VIEW vector_internal.expirable_history AS
    SELECT h.ctid AS row_id, h.* FROM vector_internal.history h
    WHERE h.kind <> vector_internal.kind('call')
       OR NOT EXISTS (SELECT FROM vector_internal.tasks t WHERE t.subject = h.message_id OFFSET 0);

CREATE VIEW vector_internal.expirable_messages AS
    SELECT m.ctid AS row_id, m.id, m.kind, m.tenant, m.idempotency_key FROM vector_internal.messages m
    WHERE NOT EXISTS (SELECT FROM vector_internal.queue q WHERE q.message_id = m.id OFFSET 0)
      AND (m.kind <> vector_internal.kind('call')
           OR NOT EXISTS (SELECT FROM vector_internal.tasks t WHERE t.subject = m.id OFFSET 0));

-- Recovery locks the row that has the status, so whoever gets that row decides about the delivery.
CREATE FUNCTION vector_internal.expire_history(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
DECLARE
    last_id constant uuid := vector_internal.end_of_batch(s, 'history', 'delivery_id');
BEGIN
    WITH gone AS (
        DELETE FROM vector_internal.history WHERE ctid = ANY (ARRAY(
            SELECT h.row_id FROM vector_internal.expirable_history h
            WHERE h.delivery_id > s.position AND h.delivery_id <= last_id AND h.status IS NOT NULL
            FOR UPDATE SKIP LOCKED))
        RETURNING attempted, kind
    )
    SELECT s.attempts + count(*) FILTER (WHERE attempted), s.deliveries + count(*) INTO s.attempts, s.deliveries
    FROM gone WHERE kind <> vector_internal.kind('alert');

    WITH gone AS (
        DELETE FROM vector_internal.history WHERE ctid = ANY (ARRAY(
            SELECT h.row_id FROM vector_internal.expirable_history h
            WHERE h.delivery_id > s.position AND h.delivery_id <= last_id AND h.status IS NULL
              AND (h.logged_at < s.cutoff
                   OR NOT EXISTS (SELECT FROM vector_internal.queue q WHERE q.id = h.delivery_id OFFSET 0)
                      AND NOT EXISTS (SELECT FROM vector_internal.history e
                                      WHERE e.delivery_id = h.delivery_id AND e.status IS NOT NULL OFFSET 0))
            FOR UPDATE SKIP LOCKED))
        RETURNING attempted, kind
    )
    SELECT s.attempts + count(*) INTO s.attempts FROM gone WHERE attempted AND kind <> vector_internal.kind('alert');
    s.position := last_id;
END $$;

-- Locks in one statement and deletes in the next, whose snapshot shows a resend that committed just before the lock.
CREATE FUNCTION vector_internal.expire_messages(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
DECLARE
    last_id constant uuid := vector_internal.end_of_batch(s, 'messages');
    locked constant tid[] := ARRAY(
        SELECT m.row_id FROM vector_internal.expirable_messages m
        WHERE m.id > s.position AND m.id <= last_id FOR UPDATE SKIP LOCKED);
    key_rows tid[];
BEGIN
    WITH gone AS (
        DELETE FROM vector_internal.expirable_messages m
        WHERE m.row_id = ANY (locked)
          AND NOT EXISTS (SELECT FROM vector_internal.history h WHERE h.message_id = m.id OFFSET 0)
        RETURNING m.id, m.kind, m.tenant, m.idempotency_key
    )
    SELECT s.messages + count(*) FILTER (WHERE g.kind <> vector_internal.kind('alert')),
           array_agg((SELECT k.ctid FROM vector_internal.idempotency_keys k
                      WHERE k.tenant = coalesce(g.tenant, '') AND k.key = g.idempotency_key AND k.message_id = g.id))
               FILTER (WHERE g.idempotency_key IS NOT NULL)
    INTO s.messages, key_rows FROM gone g;

    DELETE FROM vector_internal.idempotency_keys WHERE ctid = ANY (key_rows);
    s.position := last_id;
END $$;

-- Origins and deleted endpoints go once nothing refers to them.  The worker adds an origin again when it is next used.
-- A deleted endpoint's successes, which have no index, are older than it and went in an earlier phase.
CREATE FUNCTION vector_internal.expire_endpoints(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
DECLARE
    endpoint_ids uuid[];
BEGIN
    WITH gone AS (
        DELETE FROM vector_internal.endpoints WHERE ctid = ANY (ARRAY(
            SELECT e.ctid FROM vector_internal.endpoints e
            WHERE CASE e.kind WHEN 'origin' THEN e.created_at ELSE e.deleted_at END < s.cutoff
              AND NOT EXISTS (SELECT FROM vector_internal.queue q WHERE q.endpoint_id = e.id OFFSET 0)
              AND NOT EXISTS (SELECT FROM vector_internal.history h
                              WHERE h.endpoint_id = e.id
                                AND (h.kind <> vector_internal.kind('webhook') OR NOT h.success OR NOT h.attempted)
                              OFFSET 0)
            FOR UPDATE SKIP LOCKED))
        RETURNING id, CASE kind WHEN 'notifier' THEN vector_internal.forget_endpoint(id)
                                ELSE vector_internal.retire_endpoint(id, coalesce(tenant, '')) END
    )
    SELECT array_agg(id) INTO endpoint_ids FROM gone;
    DELETE FROM vector_internal.outages WHERE endpoint_id = ANY (endpoint_ids);
    s.position := NULL;
END $$;

CALL vector_setup.register('retention', 'expire_history', 'expire_messages', 'expire_endpoints');

-- What a run would delete, if nobody had anything locked.
CREATE FUNCTION vector_internal.count_expired(INOUT s vector_internal.retention_state)
    LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    first_kept constant uuid := vector_internal.id_floor(s.cutoff);
BEGIN
    SELECT count(*) FILTER (WHERE h.attempted), count(h.status) INTO s.attempts, s.deliveries
    FROM vector_internal.expirable_history h
    WHERE h.delivery_id < first_kept AND h.kind <> vector_internal.kind('alert')
      AND (h.logged_at < s.cutoff
           OR NOT EXISTS (SELECT FROM vector_internal.queue q WHERE q.id = h.delivery_id OFFSET 0));

    SELECT count(*) INTO s.messages FROM vector_internal.expirable_messages m
    WHERE m.id < first_kept AND m.kind <> vector_internal.kind('alert')
      AND NOT EXISTS (SELECT FROM vector_internal.history h
                      WHERE h.message_id = m.id AND (h.delivery_id < first_kept) IS FALSE OFFSET 0);
END $$;

-- Erasing from the log: all of a tenant's, or one message's content.
--
-- The worker writes nothing about an endpoint unless it holds the delivery's row or a share of the endpoint's,
-- and it waits for neither.  So once both are taken, no more is added to what is being erased.

CREATE FUNCTION vector_internal.erase_pending(tenant text, dry_run boolean) RETURNS bigint LANGUAGE sql
    RETURN vector_internal.erase_rows('queue', tenant, dry_run,
                                      'endpoint_id = ANY (vector_internal.destinations_of($1))');

-- The first step of an erasure.
CREATE FUNCTION vector_internal.stop_deliveries(tenant text) RETURNS jsonb
    LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM FROM vector_internal.endpoints e WHERE e.tenant = stop_deliveries.tenant ORDER BY e.id FOR UPDATE;
    RETURN jsonb_build_object('pending_deliveries', vector_internal.erase_pending(tenant, false));
END $$;

-- Pending deliveries are looked for again, since senders are not held up meanwhile.
CREATE FUNCTION vector_internal.erase_log(tenant text, dry_run boolean) RETURNS jsonb
    LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    of_endpoints constant text := vector_internal.refers_to('endpoint_id', 'endpoints');
    counts constant jsonb := jsonb_build_object(
        'idempotency_keys', vector_internal.erase_rows('idempotency_keys', tenant, dry_run),
        'messages', vector_internal.erase_rows('messages', tenant, dry_run),
        'pending_deliveries', vector_internal.erase_pending(tenant, dry_run),
        'history', vector_internal.erase_rows('history', tenant, dry_run));
BEGIN
    IF NOT dry_run THEN
        PERFORM vector_internal.erase_rows('ordering_notes', tenant, false, of_endpoints),
                vector_internal.erase_rows('outages', tenant, false, of_endpoints);
        PERFORM vector_internal.forget_endpoint(e.id)
        FROM vector_internal.endpoints e WHERE e.tenant = erase_log.tenant;
    END IF;
    RETURN counts || jsonb_build_object('endpoints', vector_internal.erase_rows('endpoints', tenant, dry_run));
END $$;
CALL vector_setup.register('erase', 'erase_log');

-- A sender can commit a delivery after its endpoint was erased.  The audit row tells that from an endpoint that a
-- restore or replication has yet to bring.  For the worker: deletes a batch, and returns whether there was any.
CREATE FUNCTION vector_internal.drop_if_erased(delivery_id uuid) RETURNS boolean
    LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    erased_endpoint constant uuid := (
        SELECT q.endpoint_id FROM vector_internal.queue q
        WHERE q.id = delivery_id AND q.kind IN (vector_internal.kind('webhook'), vector_internal.kind('test'))
          AND EXISTS (SELECT FROM vector_internal.audit_trail a
                      WHERE a.tenant = q.tenant AND a.at > vector_internal.id_time(q.endpoint_id)
                        AND a.action = 'tenant.erase' AND NOT a.details ? 'dry_run' OFFSET 0));
BEGIN
    DELETE FROM vector_internal.queue WHERE ctid = ANY (ARRAY(
        SELECT q.ctid FROM vector_internal.queue q WHERE q.endpoint_id = erased_endpoint
        LIMIT 1000 FOR UPDATE SKIP LOCKED));
    RETURN FOUND;
END $$;

CREATE FUNCTION vector_internal.vector_expunge(message_id uuid, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    message vector_internal.messages;
BEGIN
    PERFORM vector_internal.check_tenant(tenant), vector_internal.require_read_committed('vector_expunge');

    -- Whatever queues an old message again holds a share of this lock, so its delivery is cancelled below.
    SELECT * INTO message FROM vector_internal.messages m WHERE m.id = message_id FOR UPDATE;
    IF NOT FOUND OR message.kind = vector_internal.kind('alert')
       OR message.tenant IS DISTINCT FROM coalesce(tenant, message.tenant) THEN
        PERFORM vector_internal.refuse_missing('message', message_id::text, 'vector_messages');
    ELSIF message.kind = vector_internal.kind('call') THEN
        PERFORM vector_internal.refuse(
            format('message "%s" is a workflow''s call, and its run holds the same data', message_id),
            'Cancel the run and let retention delete it, or erase the tenant.', 'object_not_in_prerequisite_state');
    END IF;

    UPDATE vector_internal.messages m SET payload = NULL, url = NULL, headers = NULL, secret = NULL
    WHERE m.id = message.id;
    PERFORM vector_internal.cancel_deliveries(q.endpoint_id, 'the message was expunged', q.id)
    FROM vector_internal.queue q WHERE q.message_id = message.id;
    UPDATE vector_internal.history h SET response_body = NULL
    WHERE h.message_id = message.id AND h.response_body IS NOT NULL;
    PERFORM vector_internal.audit('message.expunge', message.tenant,
                                  details => jsonb_build_object('message_id', message_id));
END $$;
CALL vector_setup.expose('vector_expunge', 'admin',
    'erase a message''s payload and its answers, and cancel what is pending; the rows of the log stay');


-- Letting a restored, copied or replicated database send.  See vector_internal.token().

-- Tasks come last: those that run first must find everything else released.
CREATE VIEW vector_internal.held_tables AS
    SELECT c.oid::regclass AS relation
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid
    WHERE c.relnamespace = (SELECT oid FROM pg_catalog.pg_namespace WHERE nspname = 'vector_internal')
      AND c.relkind = 'r' AND a.attname = 'made_in' AND c.relname <> 'messages'
    ORDER BY c.relname = 'tasks', c.relname;

-- How many things arrived from another database and are held.
CREATE FUNCTION vector_internal.count_restored() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    relation regclass;
    held bigint;
    total bigint;
BEGIN
    -- Tests, and requests to an origin that has no row yet, are held by their message's made_in.
    SELECT count(*) INTO total FROM vector_internal.queue q JOIN vector_internal.messages m ON m.id = q.message_id
    WHERE q.kind <> vector_internal.kind('webhook') AND m.made_in <> vector_internal.this_database()
      AND (q.kind = vector_internal.kind('test')
           OR NOT EXISTS (SELECT FROM vector_internal.endpoints e WHERE e.id = q.endpoint_id));

    FOR relation IN SELECT * FROM vector_internal.held_tables LOOP
        EXECUTE format('SELECT count(*) FROM %s WHERE made_in <> vector_internal.this_database()', relation) INTO held;
        total := total + held;
    END LOOP;
    RETURN total;
END $$;

CREATE FUNCTION vector_internal.examine_restore() RETURNS SETOF vector_internal.finding LANGUAGE sql
BEGIN ATOMIC
    SELECT vector_internal.make_finding(
        'restore', restored = 0, 'nothing is held after a restore',
        format('%s endpoints and other senders arrived by restore, copy or replication, and are held', restored),
        'If this database is the one that should call customers, run SELECT vector_resume().')
    FROM vector_internal.count_restored() restored;
END;
CALL vector_setup.register('doctor', 'examine_restore');

CREATE FUNCTION vector_internal.vector_resume() RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    here constant bigint := vector_internal.this_database();
    resumed bigint;
    relation regclass;
BEGIN
    SELECT count(*) INTO resumed FROM vector_internal.endpoints e
    WHERE e.kind = 'endpoint' AND e.deleted_at IS NULL AND e.made_in <> here;

    PERFORM vector_internal.run_hooks('resuming', here);
    FOR relation IN SELECT * FROM vector_internal.held_tables LOOP
        EXECUTE format('UPDATE %s SET made_in = $1 WHERE made_in <> $1', relation) USING here;
    END LOOP;

    -- An origin that the worker has yet to add takes its made_in from a message.
    UPDATE vector_internal.messages m SET made_in = here
    WHERE m.made_in <> here
      AND m.id IN (SELECT q.message_id FROM vector_internal.queue q WHERE q.kind <> vector_internal.kind('webhook')
                   UNION ALL
                   SELECT h.message_id FROM vector_internal.history h
                   WHERE h.status IN ('failed', 'cancelled') AND h.kind <> vector_internal.kind('webhook'));
    PERFORM vector_internal.wake(q.endpoint_id, '-infinity')
    FROM (SELECT DISTINCT endpoint_id FROM vector_internal.queue) q;

    -- Logical replication does not carry sequences.
    PERFORM setval('vector_internal.queue_position', max(q.position)) FROM vector_internal.queue q
    HAVING max(q.position) >= (SELECT s.last_value FROM vector_internal.queue_position s);
    PERFORM vector_internal.wake_side_worker(w.worker) FROM (SELECT DISTINCT t.worker FROM vector_internal.tasks t) w;
    PERFORM vector_internal.audit('database.resume', details => jsonb_build_object('endpoints', resumed));
    RETURN resumed;
END $$;
CALL vector_setup.expose('vector_resume', 'admin',
    'let what arrived by restore, template or replication send from this database; returns how many endpoints');

-- A publication of all tables takes ours too, and a subscriber that lacks them stops.  Whether it has them cannot be
-- seen from here, so the publication's comment says so.
CREATE FUNCTION vector_internal.examine_publications() RETURNS SETOF vector_internal.finding LANGUAGE sql
BEGIN ATOMIC
    SELECT vector_internal.make_finding(
        'publications', count(*) FILTER (WHERE unmarked) = 0, 'the subscribers are said to have the extension',
        format('publication %s is FOR ALL TABLES, so it carries vector_internal and its secrets, '
               'and a subscriber without this version of the extension stops', min(name) FILTER (WHERE unmarked)),
        format('Replace it with one FOR TABLES IN SCHEMA of your own. Or install this version on each subscriber, '
               'refresh the subscription, and run: COMMENT ON PUBLICATION %s IS ''subscribers have vector_internal''',
               min(name) FILTER (WHERE unmarked)))
    FROM (SELECT quote_ident(pubname), strpos(concat(obj_description(oid, 'pg_publication')), 'vector_internal') = 0
          FROM pg_publication WHERE puballtables) p (name, unmarked)
    HAVING count(*) > 0;
END;
CALL vector_setup.register('doctor', 'examine_publications');

DO $$
DECLARE
    finding vector_internal.finding;
BEGIN
    FOR finding IN SELECT * FROM vector_internal.examine_publications() WHERE NOT ok LOOP
        RAISE WARNING '%', finding.detail USING HINT = finding.hint;
    END LOOP;
END $$;


-- How endpoints are doing.
--
-- Readers call these functions with their own rights, so all figures come from tenant-scoped views.
-- Each is one pass over an index range of history, planned for the window and the tenant at hand.

CREATE FUNCTION vector_internal.health_status(enabled boolean, circuit text, attempts bigint, failed bigint)
    RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE WHEN NOT enabled THEN 'disabled'
                WHEN circuit <> 'closed' OR failed * 2 > attempts THEN 'failing'
                WHEN coalesce(attempts, 0) = 0 THEN 'idle'
                WHEN failed * 20 > attempts THEN 'degraded'
                ELSE 'healthy' END;
CALL vector_setup.allow('any reader', 'health_status');

CREATE FUNCTION vector_internal.status_rank(status text) RETURNS int LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN array_position('{disabled,failing,degraded,healthy,idle}'::text[], status);
CALL vector_setup.allow('any reader', 'status_rank');

CREATE FUNCTION vector_internal.success_rate(attempts numeric, failed numeric) RETURNS float8
    LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN trunc(1 - failed / nullif(attempts, 0), 6)::float8;
CALL vector_setup.allow('any reader', 'success_rate');

CREATE FUNCTION vector_internal.milliseconds(microseconds float8) RETURNS float8
    LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN round(microseconds) / 1000;
CALL vector_setup.allow('any reader', 'milliseconds');

-- The planner inlines this, and so computes only the columns that the caller uses.  ids are the tenant's destinations.
CREATE FUNCTION vector_internal.health(since timestamptz, until timestamptz, only_tenant text, ids uuid[])
    RETURNS SETOF vector_internal.health_row LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT d.id, d.tenant, d.url, vector_internal.health_status(d.enabled, d.circuit, a.attempts, a.failed),
           coalesce(a.attempts, 0), vector_internal.success_rate(a.attempts, a.failed),
           vector_internal.milliseconds(a.percentiles[1]), vector_internal.milliseconds(a.percentiles[2]),
           a.last_success_at,
           CASE WHEN a.failed > 0 THEN
               (SELECT h.error FROM vector_internal.scoped_history h
                WHERE h.endpoint_id = d.id AND h.logged_at = a.last_failure_at AND NOT h.success LIMIT 1)
           END,
           d.failure_streak, coalesce(q.pending, 0), d.circuit, coalesce(a.failed, 0)
    FROM vector_internal.destinations d
    LEFT JOIN (SELECT h.endpoint_id, count(*) AS attempts, count(*) FILTER (WHERE NOT h.success) AS failed,
                      percentile_cont('{0.5,0.95}'::float8[]) WITHIN GROUP (ORDER BY h.duration_us::float8)
                          AS percentiles,
                      max(h.logged_at) FILTER (WHERE h.success) AS last_success_at,
                      max(h.logged_at) FILTER (WHERE NOT h.success) AS last_failure_at
               FROM vector_internal.scoped_history h
               WHERE h.attempted AND h.logged_at >= since AND h.logged_at < until
                 AND (only_tenant IS NULL OR h.tenant = only_tenant)
               GROUP BY h.endpoint_id) a ON a.endpoint_id = d.id
    LEFT JOIN (SELECT q.endpoint_id, count(*) AS pending FROM vector_internal.scoped_queue q
               WHERE ids IS NULL OR q.endpoint_id = ANY (ids) GROUP BY q.endpoint_id) q ON q.endpoint_id = d.id
    WHERE NOT d.deleted AND (only_tenant IS NULL OR d.tenant = only_tenant)
      AND (d.kind = 'endpoint' OR a.attempts > 0 OR q.pending > 0);
END;
CALL vector_setup.allow('any reader', 'health');

-- Estimates for the queue and for a recent window are often far too low, hence no nested loops.
CREATE FUNCTION vector_internal.vector_health(since timestamptz DEFAULT now() - interval '24 hours',
                                          until timestamptz DEFAULT NULL, tenant text DEFAULT NULL)
    RETURNS SETOF vector_internal.health_row
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_custom_plan SET enable_nestloop = off SET enable_seqscan = off SET jit = off AS $$
DECLARE
    window_end constant timestamptz := vector_internal.check_window(since, until);
    ids constant uuid[] := vector_internal.destinations_of(vector_internal.check_tenant(tenant));
BEGIN
    RETURN QUERY
    SELECT * FROM vector_internal.health(since, window_end, tenant, ids) h
    ORDER BY vector_internal.status_rank(h.status), h.success_rate, h.pending DESC, h.tenant, h.url, h.endpoint_id;
END $$;
CALL vector_setup.expose('vector_health', 'any reader',
    'status, success rate and latency of each endpoint over a window, worst first');

CREATE FUNCTION vector_internal.vector_health_totals(
    since timestamptz DEFAULT now() - interval '24 hours', until timestamptz DEFAULT NULL, tenant text DEFAULT NULL,
    OUT attempts bigint, OUT success_rate float8, OUT p50_ms float8, OUT p95_ms float8, OUT pending_deliveries bigint,
    OUT by_status jsonb, OUT top_errors jsonb)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_custom_plan SET enable_nestloop = off SET enable_seqscan = off SET jit = off AS $$
DECLARE
    window_end constant timestamptz := vector_internal.check_window(since, until);
    ids constant uuid[] := vector_internal.destinations_of(vector_internal.check_tenant(tenant));
BEGIN
    SELECT a.attempts, vector_internal.success_rate(a.attempts, a.failed),
           vector_internal.milliseconds(a.percentiles[1]), vector_internal.milliseconds(a.percentiles[2])
    INTO attempts, success_rate, p50_ms, p95_ms
    FROM (SELECT count(*) AS attempts, count(*) FILTER (WHERE NOT h.success) AS failed,
                 percentile_cont('{0.5,0.95}'::float8[]) WITHIN GROUP (ORDER BY h.duration_us::float8) AS percentiles
          FROM vector_internal.scoped_history h
          WHERE h.attempted AND h.logged_at >= since AND h.logged_at < window_end
            AND (vector_health_totals.tenant IS NULL OR h.tenant = vector_health_totals.tenant)) a;

    SELECT count(*) INTO pending_deliveries FROM vector_internal.scoped_queue q
    WHERE ids IS NULL OR q.endpoint_id = ANY (ids);

    SELECT '{"disabled": 0, "failing": 0, "degraded": 0, "healthy": 0, "idle": 0}'
           || coalesce(jsonb_object_agg(s.status, s.endpoints), '{}')
    INTO by_status
    FROM (SELECT h.status, count(*) AS endpoints
          FROM vector_internal.health(since, window_end, tenant, ids) h GROUP BY h.status) s;

    SELECT coalesce(jsonb_agg(e ORDER BY e.count DESC, e.error), '[]') INTO top_errors
    FROM (SELECT h.cause AS error, count(*) FROM vector_internal.scoped_history h
          WHERE h.attempted AND NOT h.success AND h.logged_at >= since AND h.logged_at < window_end
            AND (vector_health_totals.tenant IS NULL OR h.tenant = vector_health_totals.tenant)
          GROUP BY h.cause ORDER BY count(*) DESC, h.cause LIMIT 10) e;
END $$;
CALL vector_setup.expose('vector_health_totals', 'any reader',
    'the figures of all endpoints together, how many have each status, and the most frequent errors');

-- One bar for each slot, in proportion to the largest count.  A slot without a count is blank.
CREATE FUNCTION vector_internal.sparkline(slots int[], counts bigint[], width int) RETURNS text
    LANGUAGE sql STABLE STRICT PARALLEL SAFE
    RETURN (SELECT string_agg(coalesce(vector_internal.glyph(9600 + height, substr('_.-:=+*#', height, 1)), ' '), ''
                              ORDER BY slot)
            FROM (SELECT slot, ceil(8.0 * counts[array_position(slots, slot)]
                                    / (SELECT max(c) FROM unnest(counts) c))::int AS height
                  FROM generate_series(1, width) slot) bars);
CALL vector_setup.allow('any reader', 'sparkline');

-- The last slot also takes what was logged after until.
CREATE FUNCTION vector_internal.failure_sparklines(since timestamptz, until timestamptz, width int)
    RETURNS TABLE (endpoint_id uuid, sparkline text)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan
    SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN QUERY
    SELECT s.endpoint_id, vector_internal.sparkline(array_agg(s.slot), array_agg(s.failed), width)
    FROM (SELECT h.endpoint_id, count(*) AS failed,
                 least(width, width_bucket(date_part('epoch', h.logged_at), date_part('epoch', since),
                                           date_part('epoch', until), width)) AS slot
          FROM vector_internal.scoped_history h WHERE h.logged_at >= since AND h.attempted AND NOT h.success
          GROUP BY h.endpoint_id, slot) s
    GROUP BY s.endpoint_id;
END $$;
CALL vector_setup.allow('any reader', 'failure_sparklines');

-- Only what fits 120 columns.  The tenant is never cut, so that it can be searched for.
CREATE VIEW @extschema@.vector_endpoint_health AS
    SELECT h.tenant, vector_internal.one_line(regexp_replace(h.url, '^https?://', ''), 22) AS url, h.status, h.attempts,
           trunc(h.success_rate::numeric, 3) AS success_rate, round(h.p95_ms)::int AS p95_ms, h.pending,
           f.sparkline AS failures, vector_internal.one_line(h.last_error, 14) AS last_error
    FROM @extschema@.vector_health() WITH ORDINALITY h
    LEFT JOIN vector_internal.failure_sparklines(now() - interval '24 hours', now(), 8) f USING (endpoint_id)
    ORDER BY h.ordinality;
COMMENT ON VIEW @extschema@.vector_endpoint_health IS
    'the last 24 hours at a glance, worst first, with failures in 3-hour bars; vector_health() has ids and full text';
CALL vector_setup.allow('any reader', 'vector_endpoint_health');

-- "Why is nothing going out?"  Each subsystem registers its own checks under 'doctor'.

CREATE FUNCTION vector_internal.findings() RETURNS SETOF vector_internal.finding LANGUAGE plpgsql AS $$
DECLARE
    examination text;
BEGIN
    FOREACH examination IN ARRAY vector_internal.registered('doctor') LOOP
        RETURN QUERY EXECUTE format('SELECT * FROM vector_internal.%I()', examination);
    END LOOP;
END $$;

-- The items named here come first, in the order in which one fault explains the next.
CREATE FUNCTION vector_internal.vector_doctor() RETURNS TABLE (item text, ok boolean, detail text, hint text)
    LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
BEGIN ATOMIC
    SELECT f.item, f.ok, f.detail, f.hint FROM vector_internal.findings() WITH ORDINALITY f
    ORDER BY array_position(ARRAY['preloaded', 'version', 'primary', 'enabled', 'worker slots', 'worker', 'restore',
                                  'standby', 'backlog', 'holds', 'tasks', 'open files', 'shared memory'], f.item),
             f.ordinality;
END;
CALL vector_setup.expose('vector_doctor', 'admin',
    'check everything that can stop webhooks from going out, with a hint for each fault');

-- The doctor's checks of the server and its workers.

CREATE FUNCTION vector_internal.examine_installation() RETURNS SETOF vector_internal.finding LANGUAGE plpgsql AS $$
DECLARE
    installed record;
BEGIN
    SELECT e.extname AS name, e.extversion AS version, vector_internal.library_version() AS library INTO installed
    FROM pg_extension e JOIN pg_depend d ON d.refclassid = e.tableoid AND d.refobjid = e.oid AND d.deptype = 'e'
    WHERE d.classid = 'pg_namespace'::regclass AND d.objid = 'vector_internal'::regnamespace;

    RETURN NEXT vector_internal.make_finding(
        'preloaded', (vector_internal.server_state()).preloaded, 'the library is preloaded',
        'vector_webhooks is not in shared_preload_libraries',
        'Add vector_webhooks to shared_preload_libraries and restart the server.');
    RETURN NEXT vector_internal.make_finding(
        'version', installed.version = installed.library, installed.version,
        format('the extension is at version %s and the library at %s', installed.version, installed.library),
        format('Restart the server if its files were replaced, then run ALTER EXTENSION %I UPDATE.', installed.name));
    RETURN NEXT vector_internal.make_finding(
        'primary', NOT pg_is_in_recovery(), 'this server is a primary', 'this server is a standby, and sends nothing',
        'Look at the primary. This server starts sending once it is promoted.');
    RETURN NEXT vector_internal.make_finding(
        'enabled', current_setting('vector.enabled')::boolean, 'vector.enabled is on',
        'vector.enabled is off: messages are accepted and wait',
        'Run ALTER SYSTEM SET vector.enabled = on, then SELECT pg_reload_conf().');
END $$;

CREATE FUNCTION vector_internal.examine_workers() RETURNS SETOF vector_internal.finding LANGUAGE plpgsql AS $$
DECLARE
    server constant record := vector_internal.server_state();
    wanted constant int := current_setting('vector.workers')::int;
    wanted_capacity constant int := current_setting('vector.concurrency')::int;
    workers record;
    summary text;
    waited interval;
BEGIN
    SELECT count(*) AS alive, min(w.capacity) AS capacity INTO workers FROM vector_internal.workers() w
    WHERE w.kind = 'delivery' AND w.heartbeat_at > clock_timestamp() - interval '30 seconds';
    summary := format('%s of %s delivery workers up', workers.alive, wanted);
    IF workers.alive < wanted THEN
        SELECT date_trunc('second', clock_timestamp() - min(p.next_attempt_at)) INTO waited
        FROM vector_internal.pending p WHERE p.next_attempt_at <= clock_timestamp();
    END IF;

    RETURN NEXT vector_internal.make_finding(
        'worker slots', NOT server.out_of_slots AND NOT server.out_of_databases
                        AND (server.launcher_running OR NOT server.preloaded OR pg_is_in_recovery()),
        'no worker waits for a slot',
        CASE WHEN server.launcher_running THEN 'no free background worker slot'
             ELSE 'the launcher is not running; it may have found no free background worker slot' END,
        'Raise max_worker_processes and restart the server.');
    RETURN NEXT vector_internal.make_finding(
        'worker', workers.alive >= wanted, summary,
        concat_ws('; ', summary, 'last error: ' || server.last_error, 'the oldest due delivery has waited ' || waited),
        CASE WHEN (SELECT datistemplate FROM pg_database WHERE datname = current_database())
                 THEN 'Workers stay out of template databases.'
             WHEN server.disconnected_until IS NOT NULL
                 THEN format('They are disconnected until %s. SELECT vector_disconnect(''0'') brings them back now.',
                             server.disconnected_until)
             ELSE 'See the items above, then the server log.' END);
    RETURN NEXT vector_internal.make_finding(
        'open files', coalesce(workers.capacity >= wanted_capacity, true), 'the limit allows vector.concurrency',
        format('the limit on open files allows %s requests in flight, not %s', workers.capacity, wanted_capacity),
        format('Raise the server''s hard limit on open files to %s.', 4 * wanted_capacity + 192));
END $$;

CREATE FUNCTION vector_internal.examine_shared_memory() RETURNS SETOF vector_internal.finding LANGUAGE plpgsql AS $$
DECLARE
    server constant record := vector_internal.server_state();
BEGIN
    RETURN NEXT vector_internal.make_finding(
        'shared memory', NOT server.endpoint_table_full AND NOT server.feature_table_full, 'there is room',
        CASE WHEN server.endpoint_table_full THEN 'full: further endpoints send, but show no circuit or live counters'
             ELSE 'full: further features are not counted' END,
        format('Raise %s and restart the server.',
               CASE WHEN server.endpoint_table_full THEN 'vector.max_tracked_endpoints'
                    ELSE 'vector.max_features' END));
END $$;
CALL vector_setup.register('doctor', 'examine_installation', 'examine_workers', 'examine_shared_memory');


-- The series of endpoints and delivery workers.

CALL vector_setup.metric('vector_attempts_total', 'counter', 'Requests made, by outcome.');
CALL vector_setup.metric('vector_deliveries_completed_total', 'counter', 'Deliveries that ended, by status.');
CALL vector_setup.metric('vector_endpoints_disabled_total', 'counter', 'Times an endpoint was disabled.');
CALL vector_setup.metric('vector_attempt_duration_seconds', 'histogram', 'Time from a request''s start to its end.');
CALL vector_setup.metric('vector_endpoints', 'gauge', 'Endpoints that are working, unavailable or disabled.');
CALL vector_setup.metric('vector_endpoint_enabled', 'gauge', '1 unless an endpoint is disabled.');
CALL vector_setup.metric('vector_circuit_open', 'gauge', '1 while a circuit is open or half-open.');
CALL vector_setup.metric('vector_backlog_pending', 'gauge', 'Pending deliveries.');
CALL vector_setup.metric('vector_backlog_due', 'gauge', 'Pending deliveries whose time has come.');
CALL vector_setup.metric('vector_backlog_held', 'gauge', 'Pending deliveries that are held back.');
CALL vector_setup.metric('vector_backlog_age_seconds', 'gauge', 'How long the oldest due delivery has waited.');
CALL vector_setup.metric('vector_backlog_unheld_age_seconds', 'gauge', 'The same, of endpoints with nothing held.');
CALL vector_setup.metric('vector_workers_up', 'gauge', 'Delivery workers with a heartbeat in the last minute.');
CALL vector_setup.metric('vector_workers_expected', 'gauge', 'Delivery workers that should run.');
CALL vector_setup.metric('vector_requests_in_flight', 'gauge', 'Requests that wait for an answer.');

-- Rows that are not live hold what deleted endpoints counted.  It stays in the sums, which must never fall.
-- The last condition keeps the departed_id() of a tenant that has no endpoint row left.
CREATE VIEW vector_internal.scoped_counters WITH (security_barrier) AS
    WITH destinations AS MATERIALIZED (SELECT id, tenant, enabled, circuit, deleted FROM vector_internal.destinations)
    SELECT d.id, d.tenant, d.enabled, d.circuit, d.enabled IS NOT NULL AS live, t.attempts_succeeded, t.attempts_failed,
           t.deliveries_succeeded, t.deliveries_failed, t.deliveries_cancelled, t.times_disabled, t.duration_seconds,
           t.duration_buckets
    FROM (SELECT id, tenant, CASE WHEN NOT deleted THEN enabled END AS enabled,
                 CASE WHEN NOT deleted THEN circuit END AS circuit
          FROM destinations
          UNION ALL
          SELECT vector_internal.departed_id(coalesce(tenant, '')), tenant, NULL, NULL FROM destinations GROUP BY tenant
         ) d
    FULL JOIN vector_internal.tracked_endpoints() t ON t.endpoint_id = d.id
    WHERE d.id IS NOT NULL OR t.endpoint_id < '00000000-0000-0001-0000-000000000000';
CALL vector_setup.allow('any reader', 'scoped_counters');

-- Counters are there from zero, or increase() would miss the first count.
CREATE FUNCTION vector_internal.endpoint_samples(labels text) RETURNS SETOF vector_internal.metric_sample
    LANGUAGE sql SET enable_nestloop = off SET jit = off
BEGIN ATOMIC
    WITH figures AS MATERIALIZED (
        SELECT CASE labels WHEN 'endpoint' THEN coalesce(c.id, b.endpoint_id)::text ELSE '' END AS endpoint_label,
               CASE labels WHEN 'none' THEN '' ELSE coalesce(c.tenant, b.tenant, '') END AS tenant_label,
               c.*, b.pending, b.due, b.held, date_part('epoch', statement_timestamp() - b.oldest_due_at) AS age
        FROM vector_internal.scoped_counters c FULL JOIN @extschema@.vector_backlog b ON b.endpoint_id = c.id
        WHERE c.live IS NOT FALSE OR labels = 'none' OR (labels = 'tenant' AND c.id IS NOT NULL)
    ), totals AS MATERIALIZED (
        SELECT endpoint_label, tenant_label, sum(attempts_succeeded) AS attempts_succeeded,
               sum(attempts_failed) AS attempts_failed, sum(deliveries_succeeded) AS deliveries_succeeded,
               sum(deliveries_failed) AS deliveries_failed, sum(deliveries_cancelled) AS deliveries_cancelled,
               sum(times_disabled) AS times_disabled, sum(duration_seconds::numeric) AS duration_seconds,
               count(*) FILTER (WHERE enabled AND circuit = 'closed') AS working,
               count(*) FILTER (WHERE enabled AND circuit <> 'closed') AS unavailable,
               count(*) FILTER (WHERE NOT enabled) AS disabled, bool_or(circuit <> 'closed') AS open,
               sum(pending) AS pending, sum(due) AS due, sum(held) AS held, max(age) AS age,
               max(age) FILTER (WHERE held = 0) AS unheld_age
        FROM figures GROUP BY 1, 2
    )
    SELECT s.name, t.endpoint_label, t.tenant_label, s.status, '', coalesce(s.value, 0), ''
    FROM totals t,
         LATERAL (VALUES ('vector_attempts_total', 'succeeded', t.attempts_succeeded::float8),
                         ('vector_attempts_total', 'failed', t.attempts_failed),
                         ('vector_deliveries_completed_total', 'succeeded', t.deliveries_succeeded),
                         ('vector_deliveries_completed_total', 'failed', t.deliveries_failed),
                         ('vector_deliveries_completed_total', 'cancelled', t.deliveries_cancelled),
                         ('vector_endpoints_disabled_total', '', t.times_disabled),
                         ('vector_endpoints', 'working', t.working),
                         ('vector_endpoints', 'unavailable', t.unavailable),
                         ('vector_endpoints', 'disabled', t.disabled),
                         ('vector_endpoint_enabled', '', (t.disabled = 0)::int),
                         ('vector_circuit_open', '', t.open::int),
                         ('vector_backlog_pending', '', t.pending),
                         ('vector_backlog_due', '', t.due),
                         ('vector_backlog_held', '', t.held),
                         ('vector_backlog_age_seconds', '', t.age),
                         ('vector_backlog_unheld_age_seconds', '', t.unheld_age)) s (name, status, value)
    UNION ALL
    SELECT 'vector_attempt_duration_seconds_bucket', f.endpoint_label, f.tenant_label, '', u.bound::text,
           sum(u.attempts), ''
    FROM figures f, unnest(vector_internal.duration_bounds()::numeric[], f.duration_buckets) u (bound, attempts)
    WHERE f.attempts_succeeded + f.attempts_failed > 0 GROUP BY f.endpoint_label, f.tenant_label, u.bound
    UNION ALL
    SELECT 'vector_attempt_duration_seconds_' || s.part, t.endpoint_label, t.tenant_label, '', s.le, s.value, ''
    FROM totals t,
         LATERAL (VALUES ('bucket', '+Inf', t.attempts_succeeded + t.attempts_failed),
                         ('count', '', t.attempts_succeeded + t.attempts_failed),
                         ('sum', '', t.duration_seconds)) s (part, le, value)
    WHERE t.attempts_succeeded + t.attempts_failed > 0;
END;

CREATE FUNCTION vector_internal.worker_samples(labels text) RETURNS SETOF vector_internal.metric_sample LANGUAGE sql
BEGIN ATOMIC
    SELECT s.name, '', '', '', '', s.value, ''
    FROM (SELECT count(*) FILTER (WHERE w.heartbeat_at > statement_timestamp() - interval '1 minute') AS up,
                 coalesce(sum(w.in_flight), 0) AS in_flight
          FROM @extschema@.vector_workers w WHERE w.kind = 'delivery') w,
         LATERAL (VALUES ('vector_workers_up', w.up),
                         ('vector_workers_expected',
                          CASE WHEN current_setting('vector.enabled')::boolean AND NOT pg_is_in_recovery()
                               THEN current_setting('vector.workers')::int ELSE 0 END),
                         ('vector_requests_in_flight', w.in_flight)) s (name, value)
    WHERE vector_internal.may_see(NULL);
END;
CALL vector_setup.allow('any reader', 'endpoint_samples', 'worker_samples');
CALL vector_setup.register('metrics', 'endpoint_samples', 'worker_samples');

-- Metrics for Prometheus: as rows for an exporter, and in its text format.

-- auto is the finest choice that makes at most 500 groups of series, which is under 2 MB of text.
CREATE FUNCTION vector_internal.choose_labels(labels text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    max_groups constant int := 500;
BEGIN
    labels := vector_internal.clean_choice('choice of labels', labels, '{auto,endpoint,tenant,none}');
    IF labels <> 'auto' THEN
        RETURN labels;
    END IF;
    RETURN (SELECT CASE WHEN count(*) FILTER (WHERE NOT d.deleted) <= max_groups THEN 'endpoint'
                        WHEN count(DISTINCT d.tenant COLLATE "C") <= max_groups THEN 'tenant' ELSE 'none' END
            FROM vector_internal.destinations d);
END $$;
CALL vector_setup.allow('any reader', 'choose_labels', 'clean_choice');

-- A label that does not apply is empty, which to Prometheus is the same as absent.
CREATE FUNCTION vector_internal.vector_metric_samples_by(labels text DEFAULT 'auto')
    RETURNS SETOF vector_internal.metric_sample LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chosen constant text := vector_internal.choose_labels(labels);
    hook text;
BEGIN
    FOREACH hook IN ARRAY vector_internal.registered('metrics') LOOP
        RETURN QUERY EXECUTE format(
            $q$SELECT name, coalesce(endpoint, ''), coalesce(tenant, ''), coalesce(status, ''), coalesce(le, ''), value,
                      coalesce(source, '')
               FROM vector_internal.%I($1) WHERE value IS NOT NULL$q$, hook) USING chosen;
    END LOOP;
END $$;
CALL vector_setup.expose('vector_metric_samples_by', 'any reader',
    'the live series as rows, for a SQL exporter; labels is auto, endpoint, tenant or none');

CREATE VIEW @extschema@.vector_metric_samples AS SELECT * FROM @extschema@.vector_metric_samples_by('endpoint');
COMMENT ON VIEW @extschema@.vector_metric_samples IS 'the live series of each endpoint, as rows';
CALL vector_setup.allow('any reader', 'vector_metric_samples');

CREATE FUNCTION vector_internal.metric_label(name text, value text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN name || '="' || replace(replace(replace(nullif(value, ''), '\', '\\'), '"', '\"'), E'\n', '\n') || '"';
CALL vector_setup.allow('any reader', 'metric_label');

CREATE FUNCTION vector_internal.format_samples(samples vector_internal.metric_sample[]) RETURNS text
    LANGUAGE sql STABLE SET extra_float_digits = 1 SET enable_nestloop = off SET jit = off
BEGIN ATOMIC
    SELECT coalesce(string_agg(format(E'# HELP %1$s %2$s\n# TYPE %1$s %3$s\n%4$s', family, f.help, f.type, l.lines), ''
                               ORDER BY f.ordinality), '')
    FROM (SELECT coalesce(h.family, name) AS family,
                 string_agg(name || coalesce('{' || nullif(concat_ws(',',
                                vector_internal.metric_label('endpoint', endpoint),
                                vector_internal.metric_label('tenant', tenant),
                                vector_internal.metric_label('source', source),
                                vector_internal.metric_label('status', status),
                                vector_internal.metric_label('le', le)), '') || '}', '') || ' ' || value::text || E'\n',
                            '' ORDER BY endpoint COLLATE "C", tenant COLLATE "C", source COLLATE "C", name COLLATE "C",
                                        status COLLATE "C", nullif(le, '')::float8) AS lines
          FROM unnest(samples)
          LEFT JOIN (SELECT family, family || part AS name
                     FROM vector_internal.metric_families(), unnest('{_bucket,_count,_sum}'::text[]) part
                     WHERE type = 'histogram') h USING (name)
          WHERE value IS NOT NULL GROUP BY 1) l
    JOIN vector_internal.metric_families() WITH ORDINALITY f USING (family);
END;
CALL vector_setup.allow('any reader', 'format_samples');

-- These run with their reader's rights, so they call the public functions.
CREATE FUNCTION vector_internal.vector_metrics_by(labels text) RETURNS text
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
    RETURN vector_internal.format_samples(ARRAY(SELECT s FROM @extschema@.vector_metric_samples_by(labels) s));
CALL vector_setup.expose('vector_metrics_by', 'any reader',
    'the live series in the Prometheus text format; labels is auto, endpoint, tenant or none');

CREATE FUNCTION vector_internal.vector_metrics() RETURNS text LANGUAGE sql SET search_path = pg_catalog, pg_temp
    RETURN @extschema@.vector_metrics_by('auto');

CALL vector_setup.metric('vector_window_attempts', 'gauge', 'Requests made in the window, by outcome.');
CALL vector_setup.metric('vector_window_success_ratio', 'gauge', 'Share of the requests in the window that succeeded.');
CALL vector_setup.metric('vector_window_duration_p50_seconds', 'gauge', 'Median duration of the window''s requests.');
CALL vector_setup.metric('vector_window_duration_p95_seconds', 'gauge', '95th percentile of the same.');
CALL vector_setup.metric('vector_window_status', 'gauge', '1, labelled with the health status over the window.');

CREATE FUNCTION vector_internal.vector_metrics(since timestamptz, until timestamptz DEFAULT NULL) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
    RETURN vector_internal.format_samples(ARRAY(
        SELECT (s.name, h.endpoint_id::text, h.tenant, s.status, '', s.value, '')::vector_internal.metric_sample
        FROM @extschema@.vector_health(since, until) h,
             LATERAL (VALUES ('vector_window_attempts', 'succeeded', (h.attempts - h.failed_attempts)::float8),
                             ('vector_window_attempts', 'failed', h.failed_attempts),
                             ('vector_window_success_ratio', '', h.success_rate),
                             ('vector_window_duration_p50_seconds', '', h.p50_ms::numeric / 1000),
                             ('vector_window_duration_p95_seconds', '', h.p95_ms::numeric / 1000),
                             ('vector_window_status', h.status, 1)) s (name, status, value)));
CALL vector_setup.expose('vector_metrics', 'any reader',
    'the Prometheus text format: live counters, backlog and workers, or given since, gauges over the stored log');


-- Outgoing mail.  Each has a task for the mail worker, which calls compose_mail, talks to the SMTP
-- server, and calls record_mail.

-- Splits 'Name <address>' or a bare address.  The address is null unless it is valid.
CREATE FUNCTION vector_internal.parse_mailbox(mailbox text, OUT name text, OUT address text)
    LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    parts text[];
BEGIN
    mailbox := vector_internal.trim_pasted(mailbox);
    parts := regexp_match(mailbox COLLATE "C", '^([^<>]*)<([^<>]*)>$');
    name := nullif(btrim(parts[1], ' "'), '');
    address := substring(btrim(coalesce(parts[2], mailbox)) COLLATE "C" FROM
        '^(?:[Mm]ailto:)?([A-Za-z0-9.!#$%&''*+/=?^_`{|}~-]{1,64}@[A-Za-z0-9](?:[A-Za-z0-9.-]{0,250}[A-Za-z0-9])?)$');
END $$;

-- Each element may itself be a list, as copied from a mail program.  Returns the distinct bare addresses.
CREATE FUNCTION vector_internal.clean_recipients(emails text[]) RETURNS text[] LANGUAGE plpgsql STRICT AS $$
DECLARE
    recipients text[] := '{}'::text[];
    mailbox text;
    address text;
BEGIN
    PERFORM vector_internal.check_text('emails', emails::text, 16384);
    FOR mailbox IN
        SELECT vector_internal.trim_pasted(m[1])
        FROM unnest(emails) e, regexp_matches(vector_internal.require('an email address', e) COLLATE "C",
                                              '(?:"[^"]*"|[^,;\n])+', 'g') m
    LOOP
        CONTINUE WHEN mailbox = '';
        address := (vector_internal.parse_mailbox(mailbox)).address;
        IF address IS NULL THEN
            PERFORM vector_internal.refuse(format('invalid email address "%s"', vector_internal.one_line(mailbox, 100)),
                                           'Write it like ops@example.com, in ASCII, with commas between addresses.');
        ELSIF NOT EXISTS (SELECT FROM unnest(recipients) r WHERE lower(r COLLATE "C") = lower(address COLLATE "C")) THEN
            recipients := recipients || address;
        END IF;
    END LOOP;
    PERFORM vector_internal.check_range('the number of email addresses', cardinality(recipients), 1, 50);
    RETURN recipients;
END $$;

-- Why no mail can be sent, or null.
CREATE FUNCTION vector_internal.mail_setup_problem() RETURNS text LANGUAGE sql STABLE
    RETURN CASE WHEN current_setting('vector.smtp_url') = '' THEN 'vector.smtp_url is not set'
                WHEN current_setting('vector.smtp_url') COLLATE "C" !~* '^smtps?://'
                THEN 'vector.smtp_url does not start with smtp:// or smtps://'
                WHEN current_setting('vector.mail_from') = '' THEN 'vector.mail_from is not set'
                WHEN (vector_internal.parse_mailbox(current_setting('vector.mail_from'))).address IS NULL
                THEN format('vector.mail_from "%s" is not an email address', current_setting('vector.mail_from')) END;

CREATE FUNCTION vector_internal.require_mail_setup() RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM vector_internal.refuse(
        'cannot send mail: ' || problem,
        'Set vector.smtp_url (like smtp://mail.example.com:587) and vector.mail_from, and reload the configuration.',
        'object_not_in_prerequisite_state')
    FROM vector_internal.mail_setup_problem() problem WHERE problem IS NOT NULL;
END $$;

-- Returns the id of the mail, which is also the subject of its task.
CREATE FUNCTION vector_internal.queue_mail(recipients text[], subject text, text text, html text,
                                           tenant text DEFAULT NULL, notifier_id uuid DEFAULT NULL) RETURNS uuid
    LANGUAGE plpgsql AS $$
DECLARE
    mail_id constant uuid := vector_internal.new_id();
BEGIN
    INSERT INTO vector_internal.mail (id, tenant, notifier_id, recipients, subject, text, html)
    VALUES (mail_id, tenant, notifier_id, recipients, subject, text, html);
    PERFORM vector_internal.add_task('mail', 'mail', mail_id);
    RETURN mail_id;
END $$;

CREATE FUNCTION vector_internal.mime_base64(value text) RETURNS text LANGUAGE sql STABLE
    RETURN replace(rtrim(encode(convert_to(value, 'UTF8'), 'base64'), E'\n'), E'\n', E'\r\n');

-- A header's text as RFC 2047 encoded words, each of whole characters and short enough for its line.
CREATE FUNCTION vector_internal.mime_words(value text) RETURNS text LANGUAGE sql STABLE
    RETURN (SELECT string_agg('=?UTF-8?B?' || vector_internal.mime_base64(piece[1]) || '?=', E'\r\n ' ORDER BY n)
            FROM regexp_matches(vector_internal.one_line(value, 250) COLLATE "C",
                                CASE getdatabaseencoding() WHEN 'SQL_ASCII' THEN '.{1,36}[\x80-\xbf]{0,3}'
                                                           ELSE '[ -~]{10,39}|.{1,9}' END, 'g')
                 WITH ORDINALITY p (piece, n));

CREATE FUNCTION vector_internal.mime_message(mail vector_internal.mail, sender_name text, sender text) RETURNS text
    LANGUAGE sql STABLE
    RETURN concat_ws(E'\r\n',
        'Date: ' || to_char(vector_internal.id_time(mail.id) AT TIME ZONE 'UTC', 'Dy, DD Mon YYYY HH24:MI:SS +0000'),
        'From: ' || CASE WHEN sender_name IS NULL THEN sender
                         WHEN sender_name COLLATE "C" ~ '^[] !#-[^-~]{1,60}$'
                             THEN format('"%s" <%s>', sender_name, sender)
                         ELSE format(E'%s\r\n <%s>', vector_internal.mime_words(sender_name), sender) END,
        'To: ' || array_to_string(mail.recipients, E',\r\n '),
        'Subject: ' || CASE WHEN mail.subject COLLATE "C" ~ '^[ -~]{0,250}$' AND strpos(mail.subject, '=?') = 0
                            THEN mail.subject ELSE vector_internal.mime_words(mail.subject) END,
        format('Message-ID: <%s@%s>', mail.id, split_part(sender, '@', 2)),
        'Auto-Submitted: auto-generated',
        'MIME-Version: 1.0',
        'Content-Type: multipart/alternative; boundary="=_part"',
        '',
        '--=_part', 'Content-Type: text/plain; charset=utf-8', 'Content-Transfer-Encoding: base64', '',
        vector_internal.mime_base64(replace(mail.text, E'\n', E'\r\n')),
        '--=_part', 'Content-Type: text/html; charset=utf-8', 'Content-Transfer-Encoding: base64', '',
        vector_internal.mime_base64(mail.html),
        '--=_part--', '');

-- The recipients that have neither got the mail nor been refused for good.
CREATE FUNCTION vector_internal.open_recipients(mail vector_internal.mail) RETURNS text[] LANGUAGE sql IMMUTABLE
    RETURN ARRAY(SELECT r FROM unnest(mail.recipients) r
                 WHERE r <> ALL (coalesce(mail.accepted || mail.refused, '{}')));

-- Adds the outcome of an attempt.  With the waits of claim_task, 80 attempts take about three days.
CREATE FUNCTION vector_internal.record_mail(task_id uuid, accepted text[], refused text[], error text) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    task vector_internal.tasks;
    mail vector_internal.mail;
BEGIN
    SELECT * INTO task FROM vector_internal.tasks t WHERE t.id = task_id;
    SELECT * INTO mail FROM vector_internal.mail m WHERE m.id = task.subject;
    mail.accepted := mail.accepted || accepted;
    mail.refused := mail.refused || refused;
    mail.last_error := coalesce(error, 'the server refused ' || nullif(array_to_string(mail.refused, ', '), ''));

    IF vector_internal.open_recipients(mail) <> '{}' AND task.attempts < 80 THEN
        UPDATE vector_internal.tasks t SET last_error = error WHERE t.id = task_id;
    ELSE
        DELETE FROM vector_internal.tasks t WHERE t.id = task_id;
        mail.status := CASE WHEN mail.accepted = '{}' THEN 'failed' ELSE 'sent' END;
        mail.text := NULL;
        mail.html := NULL;
    END IF;

    UPDATE vector_internal.mail m
    SET status = mail.status, attempts = task.attempts, last_attempt_at = clock_timestamp(),
        last_error = mail.last_error, text = mail.text, html = mail.html, accepted = mail.accepted,
        refused = mail.refused
    WHERE m.id = task.subject;
    IF FOUND AND mail.status = 'failed' THEN
        RAISE WARNING 'gave up sending mail %: %', task.subject, error USING HINT = 'See the view vector_mail.';
    END IF;
END $$;

-- Returns null, having recorded why, if the mail cannot go now.
CREATE FUNCTION vector_internal.compose_mail(task_id uuid) RETURNS vector_internal.smtp_envelope
    LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    problem constant text := vector_internal.mail_setup_problem();
    sender constant record := vector_internal.parse_mailbox(current_setting('vector.mail_from'));
    mail vector_internal.mail;
BEGIN
    SELECT m.* INTO mail FROM vector_internal.tasks t JOIN vector_internal.mail m ON m.id = t.subject
    WHERE t.id = task_id AND m.status = 'pending';
    IF NOT FOUND THEN
        DELETE FROM vector_internal.tasks t WHERE t.id = task_id;
    ELSIF problem IS NOT NULL THEN
        PERFORM vector_internal.record_mail(task_id, '{}', '{}', problem);
    ELSE
        RETURN (sender.address, vector_internal.open_recipients(mail),
                vector_internal.mime_message(mail, sender.name, sender.address));
    END IF;
    RETURN NULL;
EXCEPTION WHEN data_exception THEN
    -- Text that has no UTF-8 form.
    PERFORM vector_internal.record_mail(task_id, '{}', vector_internal.open_recipients(mail), SQLERRM);
    RETURN NULL;
END $$;

CREATE VIEW @extschema@.vector_mail WITH (security_barrier) AS
    SELECT id, tenant, notifier_id, recipients, subject, status, attempts, last_attempt_at, last_error,
           vector_internal.id_time(id) AS created_at, accepted, refused
    FROM vector_internal.mail
    WHERE vector_internal.may_see(NULL);
COMMENT ON VIEW @extschema@.vector_mail IS 'reports and alerts sent by SMTP: pending, sent or failed';
CALL vector_setup.allow('any reader', 'vector_mail');

CREATE FUNCTION vector_internal.expire_mail(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
DECLARE
    last_id constant uuid := vector_internal.end_of_batch(s, 'mail');
BEGIN
    DELETE FROM vector_internal.mail WHERE ctid = ANY (ARRAY(
        SELECT m.ctid FROM vector_internal.mail m
        WHERE m.id > s.position AND m.id <= last_id AND m.status <> 'pending' FOR UPDATE SKIP LOCKED));
    s.position := last_id;
END $$;
CALL vector_setup.register('retention', 'expire_mail');

-- A tenant's reports, and the alerts about it, that were mailed or wait to be.

CREATE FUNCTION vector_internal.erase_mail(tenant text, dry_run boolean) RETURNS jsonb LANGUAGE sql
    RETURN jsonb_build_object('tasks', vector_internal.erase_tasks_about('mail', tenant, dry_run),
                              'mail', vector_internal.erase_rows('mail', tenant, dry_run));
CALL vector_setup.register('erase', 'erase_mail');


-- The figures of tenants' reports.

CREATE FUNCTION vector_internal.day_of(moment timestamptz, zone text) RETURNS date LANGUAGE sql STABLE PARALLEL SAFE
    RETURN CASE WHEN zone IS NULL THEN moment::date ELSE (moment AT TIME ZONE zone)::date END;
CALL vector_setup.allow('any reader', 'day_of');

-- The reports of all tenants that have traffic or endpoints, or of one, in the same few passes over history.
-- The calls of workflows are the operator's business and stay out.  Errors are told as in the portal.
CREATE FUNCTION vector_internal.tenant_reports(only_tenant text, since timestamptz, until timestamptz)
    RETURNS TABLE (tenant text, report jsonb)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_custom_plan SET enable_nestloop = off SET enable_seqscan = off SET jit = off AS $$
#variable_conflict use_column
DECLARE
    ids constant uuid[] := vector_internal.destinations_of(only_tenant);
    nothing constant jsonb := '{"deliveries": 0, "failed_deliveries": 0, "attempts": 0, "failed_attempts": 0,
                                "success_rate": null, "p50_ms": null, "p95_ms": null}'::jsonb;
    previous_since timestamptz;
    -- Each tenant's days are those of its own time zone, or else of the session's.
    settings constant jsonb := (
        SELECT coalesce(jsonb_object_agg(t.tenant, jsonb_build_object('name', t.name, 'zone', t.time_zone)), '{}')
        FROM vector_internal.scoped_tenants t WHERE only_tenant IS NULL OR t.tenant = only_tenant);
BEGIN
    IF NOT isfinite(since) OR NOT isfinite(until) OR until - since > interval '367 days' THEN
        PERFORM vector_internal.refuse(format('the period from "%s" to "%s" is too long for a report', since, until),
                                       'Pass a period of at most a year.');
    END IF;
    -- In UTC, since a day elsewhere is not always 24 hours.
    previous_since := (since AT TIME ZONE 'UTC' - (until - since)) AT TIME ZONE 'UTC';

    RETURN QUERY
    WITH log AS NOT MATERIALIZED (
        SELECT * FROM vector_internal.scoped_history h
        WHERE h.kind <> vector_internal.kind('call') AND h.tenant IS NOT NULL
          AND (ids IS NULL OR h.tenant = only_tenant AND h.logged_at >= previous_since)
    ), attempts AS (
        SELECT tenant COLLATE "C" AS name, logged_at >= since AS is_current, count(*) AS attempts,
               count(*) FILTER (WHERE NOT success) AS failed,
               percentile_cont('{0.5,0.95}'::float8[]) WITHIN GROUP (ORDER BY duration_us::float8) AS percentiles
        FROM log WHERE attempted AND logged_at >= previous_since AND logged_at < until
        GROUP BY 1, 2
    ), deliveries AS (
        SELECT tenant COLLATE "C" AS name, id >= vector_internal.id_floor(since) AS is_current, count(*) AS deliveries,
               count(*) FILTER (WHERE status = 'failed') AS failed
        FROM (SELECT delivery_id AS id, tenant, status FROM log WHERE status IS NOT NULL
              UNION ALL
              SELECT id, tenant, 'pending' FROM vector_internal.scoped_queue
              WHERE kind <> vector_internal.kind('call') AND tenant IS NOT NULL
                AND (ids IS NULL OR endpoint_id = ANY (ids))) d
        WHERE id >= vector_internal.id_floor(previous_since) AND id < vector_internal.id_floor(until)
        GROUP BY 1, 2
    ), periods AS (
        SELECT name AS tenant,
               jsonb_object_agg(CASE WHEN is_current THEN 'current' ELSE 'previous' END, jsonb_build_object(
                   'deliveries', coalesce(d.deliveries, 0), 'failed_deliveries', coalesce(d.failed, 0),
                   'attempts', coalesce(a.attempts, 0), 'failed_attempts', coalesce(a.failed, 0),
                   'success_rate', vector_internal.success_rate(a.attempts, a.failed),
                   'p50_ms', vector_internal.milliseconds(a.percentiles[1]),
                   'p95_ms', vector_internal.milliseconds(a.percentiles[2]))) AS part
        FROM attempts a FULL JOIN deliveries d USING (name, is_current)
        GROUP BY name
    ), cells AS (
        -- The finest grouping that the chart, the endpoints and the errors need.
        SELECT tenant COLLATE "C", endpoint_id, vector_internal.day_of(logged_at, settings -> tenant ->> 'zone') AS day,
               cause, success, count(*) AS attempts, max(logged_at) AS last_at
        FROM log WHERE attempted AND logged_at >= since AND logged_at < until
        GROUP BY 1, 2, 3, 4, 5
    ), daily AS (
        SELECT tenant, array_agg(day) AS days, array_agg(attempts) AS attempts, array_agg(failed) AS failed
        FROM (SELECT tenant, day, sum(attempts) AS attempts, sum(attempts) FILTER (WHERE NOT success) AS failed
              FROM cells GROUP BY tenant, day) d
        GROUP BY tenant
    ), top_errors AS (
        SELECT tenant, jsonb_agg(jsonb_build_object('error', cause, 'count', failed) ORDER BY place) AS list
        FROM (SELECT tenant, cause, sum(attempts) AS failed,
                     row_number() OVER (PARTITION BY tenant ORDER BY sum(attempts) DESC, cause) AS place
              FROM cells WHERE NOT success GROUP BY tenant, cause) e
        WHERE place <= 5 GROUP BY tenant
    ), endpoints AS (
        SELECT d.tenant COLLATE "C", d.id, d.url, d.disabled_reason, coalesce(c.attempts, 0) AS attempts,
               coalesce(c.failed, 0) AS failed, c.last_failure_at,
               vector_internal.health_status(d.enabled, d.circuit, c.attempts, c.failed) AS status
        FROM vector_internal.destinations d
        LEFT JOIN (SELECT endpoint_id, sum(attempts)::bigint AS attempts,
                          sum(attempts) FILTER (WHERE NOT success)::bigint AS failed,
                          max(last_at) FILTER (WHERE NOT success) AS last_failure_at
                   FROM cells GROUP BY endpoint_id) c ON c.endpoint_id = d.id
        WHERE NOT d.deleted AND (d.kind = 'endpoint' OR c.attempts > 0)
          AND d.tenant IS NOT NULL AND (ids IS NULL OR d.tenant = only_tenant)
    ), attention AS (
        SELECT tenant, count(*) AS total, jsonb_agg(jsonb_build_object(
                   'endpoint_id', id, 'url', vector_internal.without_query(url), 'status', status,
                   'disabled_reason', split_part(disabled_reason, ':', 1),
                   'attempts', attempts, 'failed_attempts', failed,
                   'success_rate', vector_internal.success_rate(attempts, failed),
                   'last_error', (SELECT vector_internal.customer_error(h.error, h.cause)
                                  FROM vector_internal.scoped_history h
                                  WHERE h.endpoint_id = e.id AND h.logged_at = e.last_failure_at
                                    AND NOT h.success LIMIT 1))
                   ORDER BY place) FILTER (WHERE place <= 10) AS list
        FROM (SELECT *, row_number() OVER (PARTITION BY tenant
                                           ORDER BY vector_internal.status_rank(status), failed DESC, url, id) AS place
              FROM endpoints WHERE status IN ('disabled', 'failing', 'degraded')) e
        GROUP BY tenant
    )
    SELECT tenant COLLATE "default", jsonb_build_object(
               'tenant', tenant, 'since', since, 'until', until,
               'time_zone', coalesce(zone, current_setting('TimeZone')),
               'current', coalesce(p.part -> 'current', nothing), 'previous', coalesce(p.part -> 'previous', nothing),
               'daily', (SELECT coalesce(jsonb_agg(jsonb_build_object(
                                    'date', day, 'attempts', coalesce(d.attempts[array_position(d.days, day)], 0),
                                    'failed_attempts', coalesce(d.failed[array_position(d.days, day)], 0))), '[]')
                         FROM generate_series(0, last_day - first_day) n, LATERAL (SELECT first_day + n) c (day)),
               'attention', coalesce(a.list, '[]'), 'attention_total', coalesce(a.total, 0),
               'top_errors', coalesce(e.list, '[]'))
           || jsonb_strip_nulls(jsonb_build_object('name', settings -> tenant -> 'name'))
    FROM (SELECT tenant, zone, vector_internal.day_of(since, zone) AS first_day,
                 vector_internal.day_of(until - interval '1 microsecond', zone) AS last_day
          FROM (SELECT tenant, settings -> tenant ->> 'zone' AS zone
                FROM (SELECT tenant FROM periods UNION SELECT tenant FROM endpoints
                      UNION SELECT only_tenant WHERE only_tenant IS NOT NULL) known) zoned) t
    LEFT JOIN periods p USING (tenant)
    LEFT JOIN daily d USING (tenant)
    LEFT JOIN attention a USING (tenant)
    LEFT JOIN top_errors e USING (tenant);
END $$;
CALL vector_setup.allow('any reader', 'tenant_reports');

CREATE FUNCTION vector_internal.vector_tenant_report(tenant text, since timestamptz DEFAULT now() - interval '7 days',
                                                 until timestamptz DEFAULT NULL) RETURNS jsonb
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT r.report
            FROM vector_internal.tenant_reports(vector_internal.check_tenant(vector_internal.require('tenant', $1)),
                                                since, vector_internal.check_window(since, until)) r);
END $$;
CALL vector_setup.expose('vector_tenant_report', 'any reader',
    'a tenant''s figures for a period and the one before, by day, with its troubled endpoints and commonest errors');

-- A report as mail.  Each part comes as text and as HTML, from the same figures.
--
-- The caller may have edited the report, so numbers are cast and all else is escaped.

CREATE FUNCTION vector_internal.report_heading(title text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN '<h2 style="margin:28px 0 10px;font-size:16px">' || vector_internal.escape_html(title) || E'</h2>\n';
CALL vector_setup.allow('any reader', 'report_heading');

-- How a figure moved: by percent, or for a rate by points.  direction is 1, -1, or 0 for no change to speak of.
CREATE FUNCTION vector_internal.report_change(value numeric, before numeric, is_rate boolean,
                                              OUT direction int, OUT amount text) LANGUAGE plpgsql STABLE AS $$
DECLARE
    change constant numeric := CASE WHEN is_rate THEN trunc(100 * value, 1) - trunc(100 * before, 1)
                                    ELSE round(100 * (value - before) / nullif(before, 0)) END;
BEGIN
    direction := sign(coalesce(change, value - before));
    amount := CASE WHEN is_rate THEN trim_scale(abs(change)) || ' pts'
                   ELSE coalesce(vector_internal.format_count(abs(change)) || '%', '') END;
END $$;
CALL vector_setup.allow('any reader', 'report_change');

CREATE FUNCTION vector_internal.report_figure(value numeric, unit text) RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
    RETURN CASE unit WHEN 'rate' THEN vector_internal.format_percent(value)
                     WHEN 'ms' THEN vector_internal.format_duration(value)
                     ELSE vector_internal.format_count(value) END;
CALL vector_setup.allow('any reader', 'report_figure');

CREATE FUNCTION vector_internal.report_figures(report jsonb, OUT text text, OUT html text) LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- The key, its label, its unit, and whether a rise is good (1) or bad (-1).
    figures constant text[] := '{{deliveries, Deliveries, count, 0}, {success_rate, Success rate, rate, 1},
                                 {attempts, Attempts, count, 0}, {failed_attempts, Failed attempts, count, -1},
                                 {p50_ms, Median response, ms, -1}, {p95_ms, 95th percentile, ms, -1}}'::text[];
    figure text[];
    value numeric;
    before numeric;
    change record;
    shown text;
    was text;
    starts_row boolean := true;
BEGIN
    text := '';
    html := '<table role="presentation" width="100%" cellpadding="0" cellspacing="0" style="table-layout:fixed">';
    FOREACH figure SLICE 1 IN ARRAY figures LOOP
        value := (report -> 'current' ->> figure[1])::numeric;
        before := (report -> 'previous' ->> figure[1])::numeric;
        change := vector_internal.report_change(value, before, figure[3] = 'rate');
        shown := vector_internal.report_figure(value, figure[3]);
        was := vector_internal.report_figure(before, figure[3]);
        was := CASE WHEN was IS NULL THEN 'none before' WHEN was = shown THEN 'unchanged'
                    WHEN change.direction <> 0 THEN 'from ' || was ELSE 'was ' || was END;
        IF was = 'unchanged' THEN
            change.direction := 0;
        END IF;

        text := text || format(E'%-16s %10s  (%s)\n', figure[2], coalesce(shown, '-'), concat_ws(' ',
            rtrim(CASE change.direction WHEN 1 THEN 'up ' WHEN -1 THEN 'down ' END || change.amount), was));
        html := html || format(
            '%s<td valign="top" style="padding:12px 8px 12px 0;border-top:1px solid #e5e7eb">'
            '<div style="font-size:13px;color:#6b7280">%s</div><div style="font-size:24px;font-weight:600">%s</div>'
            '<div style="font-size:12px;color:#6b7280"><b style="color:%s">%s</b> %s</div></td>%s',
            CASE WHEN starts_row THEN '<tr>' END, figure[2], coalesce(shown, '&ndash;'),
            CASE change.direction * figure[4]::int WHEN 1 THEN '#15803d' WHEN -1 THEN '#b91c1c' ELSE '#4b5563' END,
            CASE change.direction WHEN 1 THEN '&#9650;&nbsp;' WHEN -1 THEN '&#9660;&nbsp;' END || change.amount, was,
            CASE WHEN NOT starts_row THEN E'</tr>\n' END);
        starts_row := NOT starts_row;
    END LOOP;
    html := html || E'</table>\n';
END $$;
CALL vector_setup.allow('any reader', 'report_figures');

CREATE FUNCTION vector_internal.report_bar(height numeric, color text) RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
    RETURN CASE WHEN height > 0 THEN
        format('<tr><td height="%s" bgcolor="%s" style="font-size:0;line-height:0">&nbsp;</td></tr>',
               ceil(height), color)
    END;
CALL vector_setup.allow('any reader', 'report_bar');

-- Stacked columns.  Past 31 days a column stands for several, and past 8 columns only some have labels.
CREATE FUNCTION vector_internal.report_chart(daily jsonb, OUT text text, OUT html text) LANGUAGE plpgsql STABLE AS $$
DECLARE
    days_per_bar constant int := greatest(1, ceil(jsonb_array_length(daily) / 31.0));
    bars constant int := ceil(jsonb_array_length(daily)::numeric / days_per_bar);
    bars_per_label constant int := CASE WHEN bars <= 8 THEN 1 ELSE ceil(bars / 5.0) END;
    heading constant text := CASE days_per_bar WHEN 1 THEN 'Attempts by day'
                                               ELSE format('Attempts in each %s days', days_per_bar) END;
BEGIN
    SELECT heading || E'\n' || string_agg(
               format(E'  %-10s  %-20s %9s%s\n', to_char(day, 'Dy Mon FMDD'),
                      repeat('#', ceil(20 * attempts / most)::int),
                      vector_internal.format_count(attempts),
                      ', ' || vector_internal.format_count(nullif(failed, 0)) || ' failed'), '' ORDER BY n),
           vector_internal.report_heading(heading)
           || '<table role="presentation" width="100%" cellpadding="0" cellspacing="0" '
           || 'style="table-layout:fixed;font-size:11px;color:#6b7280"><tr>'
           || string_agg(format(
               E'<td valign="bottom" align="center" style="padding:0 %spx;border-bottom:1px solid #d1d5db">%s'
               '<table role="presentation" width="100%%" cellpadding="0" cellspacing="0">%s%s</table></td>\n',
               CASE bars_per_label WHEN 1 THEN 3 ELSE 1 END,
               CASE WHEN bars_per_label > 1 THEN NULL
                    WHEN attempts >= 999500 THEN trim_scale(round(attempts / 1000000, 1)) || 'M'
                    WHEN attempts >= 10000 THEN round(attempts / 1000) || 'k'
                    ELSE vector_internal.format_count(attempts) END,
               vector_internal.report_bar(110 * failed / most, '#dc2626'),
               vector_internal.report_bar(110 * (attempts - failed) / most, '#60a5fa')), '' ORDER BY n)
           || '</tr><tr>'
           || string_agg(CASE WHEN bars_per_label = 1
                              THEN format('<td align="center" style="padding-top:4px">%s<br>%s</td>',
                                          to_char(day, 'Dy'), to_char(day, 'FMDD'))
                              WHEN n % bars_per_label = 0
                              THEN format('<td colspan="%s" style="padding-top:4px;white-space:nowrap">%s</td>',
                                          least(bars_per_label, bars - n), to_char(day, 'Mon FMDD')) END, '' ORDER BY n)
           || '</tr></table><p style="margin:8px 0 0;font-size:12px;color:#6b7280">'
           || '<span style="color:#60a5fa">&#9632;</span> Succeeded &nbsp; '
           || E'<span style="color:#dc2626">&#9632;</span> Failed</p>\n'
    INTO text, html
    FROM (SELECT *, max(attempts) OVER () AS most
          FROM (SELECT (i - 1) / days_per_bar AS n, min((d ->> 'date')::date) AS day,
                       sum((d ->> 'attempts')::numeric) AS attempts, sum((d ->> 'failed_attempts')::numeric) AS failed
                FROM jsonb_array_elements(daily) WITH ORDINALITY e (d, i) GROUP BY 1) sums) b
    WHERE most > 0;
END $$;
CALL vector_setup.allow('any reader', 'report_chart');

CREATE FUNCTION vector_internal.report_attention(endpoints jsonb, total int, OUT text text, OUT html text)
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    more constant text := CASE WHEN total > jsonb_array_length(endpoints)
                               THEN format('and %s more', total - jsonb_array_length(endpoints)) END;
BEGIN
    SELECT E'Endpoints that need attention\n'
           || string_agg(concat('  ', url, E'\n    ', status, ': ', summary, E'\n',
                                '    Last error: ' || error || E'\n'),
                         '' ORDER BY i) || coalesce('  ' || more || E'\n', ''),
           vector_internal.report_heading('Endpoints that need attention') || string_agg(format(
               '<table role="presentation" width="100%%" cellpadding="0" cellspacing="0" '
               'style="table-layout:fixed;margin-bottom:8px"><tr>'
               '<td bgcolor="#f9fafb" style="padding:10px 12px;border-left:3px solid %1$s;'
               'font-size:13px;color:#4b5563">'
               '<div style="font-weight:600;color:#111827">%2$s</div>'
               '<div><b style="color:%1$s">%3$s</b> &middot; %4$s</div>%5$s</td></tr></table>',
               CASE status WHEN 'Degraded' THEN '#b45309' ELSE '#b91c1c' END, vector_internal.escape_html(url),
               vector_internal.escape_html(status), vector_internal.escape_html(summary),
               '<div>Last error: ' || vector_internal.escape_html(error) || '</div>'), E'\n' ORDER BY i)
           || coalesce('<p style="margin:0;color:#6b7280">' || more || '</p>', '')
    INTO text, html
    FROM (SELECT i, vector_internal.one_line(e ->> 'url', 200) AS url,
                 vector_internal.one_line(e ->> 'last_error', 300) AS error,
                 initcap(vector_internal.one_line(e ->> 'status', 20) COLLATE "C") AS status,
                 CASE WHEN (e ->> 'attempts')::numeric = 0 THEN 'no attempts in this period'
                      ELSE format('%s of %s attempts failed',
                                  vector_internal.format_count((e ->> 'failed_attempts')::numeric),
                                  vector_internal.format_count((e ->> 'attempts')::numeric)) END AS summary
          FROM jsonb_array_elements(endpoints) WITH ORDINALITY a (e, i)) listed;
END $$;
CALL vector_setup.allow('any reader', 'report_attention');

CREATE FUNCTION vector_internal.report_errors(errors jsonb, OUT text text, OUT html text) LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT E'Most frequent errors\n' || string_agg(format(E'  %9s  %s\n', times, error), '' ORDER BY i),
           vector_internal.report_heading('Most frequent errors')
           || '<table width="100%" cellpadding="0" cellspacing="0" style="table-layout:fixed;font-size:14px">'
           || string_agg(format('<tr><td style="padding:7px 0;border-top:1px solid #e5e7eb">%s</td>'
                                '<td width="90" align="right" style="border-top:1px solid #e5e7eb">%s</td></tr>',
                                vector_internal.escape_html(error), times), E'\n' ORDER BY i) || E'</table>\n'
    INTO text, html
    FROM (SELECT i, vector_internal.one_line(e ->> 'error', 200) AS error,
                 vector_internal.format_count((e ->> 'count')::numeric) AS times
          FROM jsonb_array_elements(errors) WITH ORDINALITY a (e, i)) listed;
END $$;
CALL vector_setup.allow('any reader', 'report_errors');

-- The report's own days, whatever time zone this session has.
CREATE FUNCTION vector_internal.report_period(first_day date, last_day date)
    RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
    RETURN CASE WHEN first_day = last_day THEN ''
                WHEN extract(year FROM first_day) = extract(year FROM last_day)
                    THEN to_char(first_day, 'Mon FMDD "to" ')
                ELSE to_char(first_day, 'Mon FMDD, YYYY "to" ') END || to_char(last_day, 'Mon FMDD, YYYY');
CALL vector_setup.allow('any reader', 'report_period');

CREATE FUNCTION vector_internal.vector_render_report(
    report jsonb, title text DEFAULT NULL, dashboard_url text DEFAULT NULL,
    OUT subject text, OUT text text, OUT html text)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    tenant constant text := vector_internal.one_line(coalesce(report ->> 'name', report ->> 'tenant'), 100);
    link constant text := vector_internal.dashboard_link(vector_internal.clean_dashboard_url(dashboard_url),
                                                         report ->> 'tenant');
    period text;
    troubled int;
    summary text;
    figures record;
    chart record;
    attention record;
    errors record;
BEGIN
    IF NOT vector_internal.require('report', report)
           @> '{"current": {}, "previous": {}, "daily": [], "attention": [], "top_errors": []}' THEN
        PERFORM vector_internal.refuse('report lacks one of current, previous, daily, attention and top_errors',
                                       'Pass the result of vector_tenant_report().');
    END IF;
    title := coalesce(vector_internal.one_line(vector_internal.check_text('title', title, 1000), 120),
                      'Webhook report');
    period := vector_internal.report_period((report #>> '{daily,0,date}')::date, (report #>> '{daily,-1,date}')::date);
    troubled := coalesce((report ->> 'attention_total')::int, jsonb_array_length(report -> 'attention'));
    summary := concat_ws(E'\n',
        coalesce(vector_internal.format_percent((report #>> '{current,success_rate}')::numeric)
                 || ' of attempts succeeded.',
                 'No requests were made in this period.'),
        CASE (report #>> '{current,failed_deliveries}')::bigint
            WHEN 0 THEN NULL
            WHEN 1 THEN '1 delivery could not be completed.'
            ELSE vector_internal.format_count((report #>> '{current,failed_deliveries}')::bigint)
                 || ' deliveries could not be completed.' END,
        CASE troubled WHEN 0 THEN 'No endpoint needs attention.' WHEN 1 THEN '1 endpoint needs attention.'
                      ELSE troubled || ' endpoints need attention.' END);

    figures := vector_internal.report_figures(report);
    chart := vector_internal.report_chart(report -> 'daily');
    attention := vector_internal.report_attention(report -> 'attention', troubled);
    errors := vector_internal.report_errors(report -> 'top_errors');

    subject := concat(title, ' for ' || tenant, ': ' || period);
    period := period || coalesce(' (' || vector_internal.one_line(report ->> 'time_zone', 50) || ')', '')
              || ', against the period before';
    text := concat_ws(E'\n', concat(title, ' for ' || tenant, E'\n' || period, E'\n'), summary || E'\n', figures.text,
                      chart.text, attention.text, errors.text, 'Open dashboard: ' || link || E'\n');
    html := vector_internal.html_page(
        concat(title, ' for ' || tenant), period, summary,
        concat('<p style="margin:0 0 20px;font-size:16px">', replace(summary, E'\n', E'<br>\n'), E'</p>\n',
               figures.html, chart.html, attention.html, errors.html), link);
END $$;
CALL vector_setup.expose('vector_render_report', 'any reader',
    'a result of vector_tenant_report as mail: subject, plain text and HTML');

-- Sending every tenant its report, once.

CREATE FUNCTION vector_internal.vector_tenant_contact(tenant text, emails text[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM vector_internal.check_tenant(vector_internal.require('tenant', tenant));
    PERFORM vector_internal.audit('tenant.set_contact', tenant,
                                  details => jsonb_build_object('addresses', coalesce(cardinality(emails), 0)));
    IF cardinality(emails) > 0 THEN
        INSERT INTO vector_internal.tenant_contacts VALUES (tenant, vector_internal.clean_recipients(emails))
        ON CONFLICT ON CONSTRAINT tenant_contacts_pkey
        DO UPDATE SET emails = excluded.emails, made_in = excluded.made_in;
    ELSE
        DELETE FROM vector_internal.tenant_contacts c WHERE c.tenant = vector_tenant_contact.tenant;
    END IF;
END $$;
CALL vector_setup.expose('vector_tenant_contact', 'admin',
    'set who gets a tenant''s reports by mail; NULL or an empty list: nobody');

CREATE VIEW @extschema@.vector_tenant_contacts WITH (security_barrier) AS
    SELECT tenant, emails, made_in <> vector_internal.this_database() AS restored
    FROM vector_internal.tenant_contacts
    WHERE vector_internal.may_see(tenant);
COMMENT ON VIEW @extschema@.vector_tenant_contacts IS 'who gets each tenant''s reports';
CALL vector_setup.allow('any reader', 'vector_tenant_contacts');

-- "The last seven days" shifts between two calls, so periods whose ends differ by less than a tenth
-- of their length count as the same.  A mail that failed for good does not count.
CREATE FUNCTION vector_internal.report_was_sent(tenant text, since timestamptz, until timestamptz) RETURNS boolean
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
DECLARE
    slack constant interval := (until - since) / 10;
BEGIN
    RETURN EXISTS (SELECT FROM vector_internal.sent_reports r
                   WHERE r.tenant = tenant AND r.until BETWEEN until - slack AND until + slack
                     AND r.since BETWEEN since - slack AND since + slack
                     AND (SELECT m.status FROM vector_internal.mail m WHERE m.id = r.mail_id)
                         IS DISTINCT FROM 'failed');
END $$;
CALL vector_setup.allow('admin', 'report_was_sent');

-- Notes that a report is sent.  Given a subject, it also mails it to the tenant's contacts.
CREATE FUNCTION vector_internal.record_report(tenant text, since timestamptz, until timestamptz,
                                              subject text DEFAULT NULL, text text DEFAULT NULL,
                                              html text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
BEGIN
    INSERT INTO vector_internal.sent_reports
    VALUES (tenant, since, until,
            (SELECT vector_internal.queue_mail(c.emails, subject, text, html, tenant)
             FROM vector_internal.tenant_contacts c
             WHERE subject IS NOT NULL AND c.tenant = tenant AND c.made_in = vector_internal.this_database()))
    ON CONFLICT ON CONSTRAINT sent_reports_pkey DO UPDATE SET mail_id = excluded.mail_id, sent_at = excluded.sent_at;
END $$;
CALL vector_setup.allow('admin', 'record_report');

-- Two runs at once would each find the reports unsent.  Writing this row makes the second wait, or fail
-- to serialize if its snapshot would hide what the first did.
CREATE FUNCTION vector_internal.begin_reports(by_mail boolean) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF by_mail THEN
        PERFORM vector_internal.require_mail_setup();
    END IF;
    INSERT INTO vector_internal.report_lock DEFAULT VALUES ON CONFLICT (singleton) DO UPDATE SET singleton = true;
END $$;
CALL vector_setup.allow('admin', 'begin_reports');

-- The statement that calls a user's function with a report.
CREATE FUNCTION vector_internal.report_call(send regproc) RETURNS text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement constant text := (
        SELECT format('SELECT %s.%I($1, $2, $3, $4)', p.pronamespace::regnamespace, p.proname) FROM pg_proc p
        WHERE p.oid = send AND p.prokind = 'f' AND oidvectortypes(p.proargtypes) = 'text, text, text, text');
BEGIN
    IF statement IS NULL THEN
        PERFORM vector_internal.refuse(format('%s cannot send reports', send::regprocedure),
                                       'Pass a function of (tenant text, subject text, text text, html text).',
                                       'invalid_function_definition');
    ELSIF NOT has_function_privilege(send, 'EXECUTE') THEN
        PERFORM vector_internal.refuse(format('permission denied for function %s', send),
                                       'Have its owner grant EXECUTE on it.', 'insufficient_privilege');
    END IF;
    RETURN statement;
END $$;
CALL vector_setup.allow('admin', 'report_call');

-- For each tenant, either its mail or the status and reason that stand in for it.  The planner inlines
-- this, so that a loop over it holds only a few mails at a time.
CREATE FUNCTION vector_internal.reports_to_send(
    only_tenant text, since timestamptz, until timestamptz, by_mail boolean, include_idle boolean, resend boolean,
    title text, dashboard_url text)
    RETURNS TABLE (tenant text, status text, reason text, subject text, text text, html text)
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT tenant, CASE WHEN reason LIKE 'held%' THEN 'error' WHEN reason IS NOT NULL THEN 'skipped' END, reason,
           mail.subject, mail.text, mail.html
    FROM (SELECT r.tenant, r.report,
                 CASE WHEN include_idle IS NOT TRUE AND r.report @> '{"current": {"deliveries": 0, "attempts": 0}}'
                          THEN 'no traffic in this period'
                      WHEN by_mail AND c.restored IS NULL THEN 'no contact; add one with vector_tenant_contact()'
                      WHEN resend IS NOT TRUE AND vector_internal.report_was_sent(r.tenant, since, until)
                          THEN 'already sent for this period'
                      WHEN by_mail AND c.restored
                          THEN 'held: the contact came with a restore or copy; see vector_resume()'
                 END AS reason
          FROM vector_internal.tenant_reports(only_tenant, since, until) r
          LEFT JOIN LATERAL (SELECT t.restored FROM @extschema@.vector_tenant_contacts t
                             WHERE t.tenant = r.tenant LIMIT 1) c ON true
          ORDER BY r.tenant) decided
    LEFT JOIN LATERAL (SELECT * FROM @extschema@.vector_render_report(report, title, dashboard_url)
                       WHERE reason IS NULL OFFSET 0) mail ON true;
END;
CALL vector_setup.allow('admin', 'reports_to_send');

-- This has no search_path of its own, because send must see the caller's.  So it uses no operator or bare name, and
-- what it calls has a path of its own.
CREATE FUNCTION vector_internal.send_reports(
    only_tenant text, since timestamptz, until timestamptz, send regproc, include_idle boolean, dashboard_url text,
    title text, resend boolean) RETURNS TABLE (tenant text, status text, error text) LANGUAGE plpgsql AS $$
DECLARE
    statement constant pg_catalog.text := vector_internal.report_call(send);
    mail pg_catalog.record;
BEGIN
    until := vector_internal.check_window(since, until);
    PERFORM vector_internal.clean_dashboard_url(dashboard_url), vector_internal.check_text('title', title, 1000),
            vector_internal.begin_reports(send IS NULL);

    FOR mail IN
        SELECT * FROM vector_internal.reports_to_send(only_tenant, since, until, send IS NULL, include_idle, resend,
                                                      title, dashboard_url)
    LOOP
        tenant := mail.tenant;
        status := mail.status;
        error := mail.reason;
        IF status IS NULL THEN
            IF send IS NULL THEN
                PERFORM vector_internal.record_report(tenant, since, until, mail.subject, mail.text, mail.html);
                status := 'queued';
            ELSE
                BEGIN
                    EXECUTE statement USING tenant, mail.subject, mail.text, mail.html;
                    status := 'sent';
                EXCEPTION WHEN assert_failure OR OTHERS THEN
                    status := 'error';
                    error := SQLERRM;
                END;
                IF error IS NULL THEN
                    PERFORM vector_internal.record_report(tenant, since, until);
                END IF;
            END IF;
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;
CALL vector_setup.allow('admin', 'send_reports');

CREATE FUNCTION vector_internal.vector_send_tenant_report(
    tenant text, since timestamptz DEFAULT now() - interval '7 days', until timestamptz DEFAULT NULL,
    send regproc DEFAULT NULL, include_idle boolean DEFAULT false, dashboard_url text DEFAULT NULL,
    title text DEFAULT NULL, resend boolean DEFAULT false) RETURNS TABLE (tenant text, status text, error text)
    LANGUAGE sql
BEGIN ATOMIC
    SELECT * FROM vector_internal.send_reports(vector_internal.check_tenant(vector_internal.require('tenant', $1)),
                                               since, until, send, include_idle, dashboard_url, title, resend);
END;
CALL vector_setup.expose('vector_send_tenant_report', 'admin',
    'send one tenant its report, as vector_send_tenant_reports does for all');

CREATE FUNCTION vector_internal.vector_send_tenant_reports(
    since timestamptz DEFAULT now() - interval '7 days', until timestamptz DEFAULT NULL, send regproc DEFAULT NULL,
    include_idle boolean DEFAULT false, dashboard_url text DEFAULT NULL, title text DEFAULT NULL,
    resend boolean DEFAULT false) RETURNS TABLE (tenant text, status text, error text) LANGUAGE sql
BEGIN ATOMIC
    SELECT * FROM vector_internal.send_reports(NULL, since, until, send, include_idle, dashboard_url, title, resend);
END;
CALL vector_setup.expose('vector_send_tenant_reports', 'admin',
    'send each tenant its report, by SMTP or through the function send; a period already sent is skipped');

-- The record of a report must outlast the time in which its period could be sent again by mistake.
CREATE FUNCTION vector_internal.expire_sent_reports(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM vector_internal.sent_reports WHERE ctid = ANY (ARRAY(
        SELECT r.ctid FROM vector_internal.sent_reports r
        WHERE r.sent_at < least(s.cutoff, clock_timestamp() - (r.until - r.since)) FOR UPDATE SKIP LOCKED));
    s.position := NULL;
END $$;
CALL vector_setup.register('retention', 'expire_sent_reports');

-- Who gets a tenant's reports, and which were sent.

CREATE FUNCTION vector_internal.erase_reports(tenant text, dry_run boolean) RETURNS jsonb LANGUAGE sql
    RETURN jsonb_build_object('contacts', vector_internal.erase_rows('tenant_contacts', tenant, dry_run),
                              'sent_reports', vector_internal.erase_rows('sent_reports', tenant, dry_run));
CALL vector_setup.register('erase', 'erase_reports');


-- Where alerts go.
--
-- A Slack or webhook notifier has a row of the same id in endpoints, which holds its URL and secret.

-- Expands 'circuit.*' and '*'.
CREATE FUNCTION vector_internal.clean_event_kinds(kinds text[]) RETURNS text[] LANGUAGE plpgsql STRICT AS $$
DECLARE
    choices constant text[] := ARRAY(SELECT kind FROM vector_internal.event_titles())
        || ARRAY(SELECT DISTINCT split_part(kind, '.', 1) || '.*' FROM vector_internal.event_titles() ORDER BY 1)
        || '{*}';
BEGIN
    IF cardinality(kinds) = 0 THEN
        PERFORM vector_internal.refuse('kinds is empty, so the notifier would hear of nothing',
                                       'Name some kinds of event, or pass NULL for all of them.');
    END IF;
    kinds := ARRAY(SELECT replace(vector_internal.clean_choice('kind of event', k, choices), '*', '%')
                   FROM unnest(kinds) k);
    RETURN ARRAY(SELECT kind FROM vector_internal.event_titles() WHERE kind LIKE ANY (kinds));
END $$;

CREATE FUNCTION vector_internal.audit_notifier(action text, n vector_internal.notifiers) RETURNS void LANGUAGE sql
    RETURN vector_internal.audit(action, (n).tenant,
                                 details => jsonb_build_object('notifier_id', (n).id, 'kind', (n).kind));

CREATE FUNCTION vector_internal.vector_notifier_create(
    kind text, target text, secret text DEFAULT NULL, kinds text[] DEFAULT NULL, tenant text DEFAULT NULL,
    throttle interval DEFAULT '60 minutes', dashboard_url text DEFAULT NULL, subject_prefix text DEFAULT NULL)
    RETURNS uuid
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    n vector_internal.notifiers;
BEGIN
    n.id := vector_internal.new_id();
    n.kind := vector_internal.clean_choice('kind of notifier', kind, '{slack,webhook,email,function}');
    n.kinds := vector_internal.clean_event_kinds(kinds);
    n.tenant := vector_internal.check_tenant(tenant);
    n.throttle := vector_internal.check_range('throttle', vector_internal.require('throttle', throttle), '0', '1 year');
    n.dashboard_url := vector_internal.clean_dashboard_url(dashboard_url);
    n.subject_prefix := vector_internal.check_text('subject_prefix',
                                                   nullif(vector_internal.trim_pasted(subject_prefix), ''), 100);
    n.made_in := vector_internal.this_database();
    PERFORM vector_internal.require('target', target);
    IF secret IS NOT NULL AND n.kind <> 'webhook' THEN
        PERFORM vector_internal.refuse(format('a notifier of kind %s takes no secret', n.kind),
                                       'Leave secret out: only webhook alerts are signed.');
    END IF;

    IF n.kind = 'email' THEN
        n.recipients := vector_internal.clean_recipients(ARRAY[target]);
        n.shown_target := array_to_string(n.recipients, ', ');
        PERFORM vector_internal.require_mail_setup();
    ELSIF n.kind = 'function' THEN
        n.callback := vector_internal.make_callback(vector_internal.caller(), target, 'jsonb');
        n.shown_target := n.callback ->> 'function';
    ELSE
        -- The path of a Slack URL is its secret, and so it is with many other receivers of alerts.
        target := vector_internal.clean_url(target);
        n.shown_target := vector_internal.url_origin(target);
        n.channel := CASE n.kind WHEN 'slack' THEN vector_internal.slack_channel(target) END;
        -- The rate limit paces retries, and a backlog that an outage has left.
        INSERT INTO vector_internal.endpoints (id, kind, url, shown_url, envelope, rate_limit, secret)
        VALUES (n.id, 'notifier', vector_internal.seal(target), n.shown_target, n.kind = 'webhook',
                CASE n.kind WHEN 'slack' THEN 1 END,
                CASE n.kind WHEN 'webhook' THEN vector_internal.seal(
                    coalesce(vector_internal.clean_secret(secret), vector_internal.new_secret())) END);
    END IF;

    INSERT INTO vector_internal.notifiers VALUES (n.*);
    PERFORM vector_internal.audit_notifier('notifier.create', n);
    RETURN n.id;
END $$;
CALL vector_setup.expose('vector_notifier_create', 'admin',
    'send alerts to a Slack URL, a webhook URL, email addresses or a function(jsonb); returns the notifier''s id');

CREATE FUNCTION vector_internal.find_notifier(notifier_id uuid, tenant text) RETURNS vector_internal.notifiers
    LANGUAGE plpgsql AS $$
DECLARE
    notifier vector_internal.notifiers;
BEGIN
    PERFORM vector_internal.check_tenant(tenant);
    SELECT * INTO notifier FROM vector_internal.notifiers n
    WHERE n.id = notifier_id AND (find_notifier.tenant IS NULL OR n.tenant = find_notifier.tenant) FOR KEY SHARE;
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse_missing('notifier', notifier_id::text, 'vector_notifiers');
    END IF;
    RETURN notifier;
END $$;

CREATE FUNCTION vector_internal.vector_notifier_secret(notifier_id uuid, tenant text DEFAULT NULL) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM vector_internal.audit_notifier('notifier.read_secret', vector_internal.find_notifier(notifier_id, tenant));
    RETURN (SELECT vector_internal.receiver_secret(vector_internal.unseal(e.secret))
            FROM vector_internal.endpoints e WHERE e.id = notifier_id);
END $$;
CALL vector_setup.expose('vector_notifier_secret', 'admin',
    'what the receiver of a webhook notifier verifies alerts with');

CREATE FUNCTION vector_internal.vector_notifier_test(notifier_id uuid, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    notifier constant vector_internal.notifiers := vector_internal.find_notifier(notifier_id, tenant);
    event constant vector_internal.events := (vector_internal.new_id(), 'test'::text, NULL::uuid, notifier.tenant,
                                              '{"reason": "This notifier works."}'::jsonb, clock_timestamp());
BEGIN
    PERFORM vector_internal.send_alert(notifier, vector_internal.make_alert(notifier, event, 0));
END $$;
CALL vector_setup.expose('vector_notifier_test', 'admin',
    'send a test alert after commit; vector_notifiers shows how it went');

-- Tasks of the notifier that are left find it gone, and do nothing.
CREATE FUNCTION vector_internal.delete_notifier(notifier_id uuid) RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
    DELETE FROM vector_internal.notifiers n WHERE n.id = notifier_id;
    PERFORM vector_internal.delete_endpoint(e.id) FROM vector_internal.endpoints e WHERE e.id = notifier_id;
    DELETE FROM vector_internal.mail m WHERE m.notifier_id = notifier_id;
    DELETE FROM vector_internal.alert_throttles t WHERE t.notifier_id = notifier_id;
    DELETE FROM vector_internal.slack_turns t WHERE t.notifier_id = notifier_id;
    DELETE FROM vector_internal.notifier_calls c WHERE c.notifier_id = notifier_id;
END $$;

CREATE FUNCTION vector_internal.vector_notifier_delete(notifier_id uuid, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    notifier vector_internal.notifiers;
BEGIN
    PERFORM vector_internal.check_tenant(tenant);
    SELECT * INTO notifier FROM vector_internal.notifiers n
    WHERE n.id = notifier_id AND (tenant IS NULL OR n.tenant = tenant) FOR UPDATE;
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse_missing('notifier', notifier_id::text, 'vector_notifiers');
    END IF;
    PERFORM vector_internal.audit_notifier('notifier.delete', notifier);
    PERFORM vector_internal.delete_notifier(notifier_id);
END $$;
CALL vector_setup.expose('vector_notifier_delete', 'admin',
    'delete a notifier, and the alerts that wait for it');

-- Slack gives its reason in the body of the answer.
CREATE VIEW @extschema@.vector_notifiers WITH (security_barrier) AS
    SELECT n.id, n.kind, n.shown_target AS target, n.kinds, n.tenant, n.throttle, n.dashboard_url, n.subject_prefix,
           last.at AS last_attempt_at, last.error AS last_error,
           n.made_in <> vector_internal.this_database() AS restored,
           vector_internal.id_time(n.id) AS created_at
    FROM vector_internal.notifiers n
    LEFT JOIN LATERAL (
        (SELECT h.logged_at,
                h.error || coalesce(': ' || nullif(left(vector_internal.response_text(h.response_body), 200), ''), '')
         FROM vector_internal.history h
         WHERE h.endpoint_id = n.id AND h.kind <> vector_internal.kind('webhook') AND h.attempted
         ORDER BY h.logged_at DESC LIMIT 1)
        UNION ALL
        (SELECT m.last_attempt_at, m.last_error FROM vector_internal.mail m
         WHERE m.notifier_id = n.id AND m.last_attempt_at IS NOT NULL ORDER BY m.last_attempt_at DESC LIMIT 1)
        UNION ALL
        SELECT c.called_at, c.error FROM vector_internal.notifier_calls c WHERE c.notifier_id = n.id
    ) last (at, error) ON true
    WHERE vector_internal.may_see(NULL);
COMMENT ON VIEW @extschema@.vector_notifiers IS
    'where alerts go, and how the last one fared; of a URL only the origin shows';

-- What an alert says, and its forms for Slack and mail.

-- The labelled details of an alert, those that it has.
CREATE FUNCTION vector_internal.alert_facts(alert jsonb) RETURNS TABLE (label text, value text) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT f.label, vector_internal.one_line(f.value, 300)
    FROM (VALUES ('Endpoint', alert ->> 'url'), ('Workflow', alert ->> 'workflow'), ('Tenant', alert ->> 'tenant'),
                 ('Event type', alert ->> 'event_type'), ('Last error', alert ->> 'last_error')) f (label, value)
    WHERE f.value <> '';
END;

CREATE FUNCTION vector_internal.alert_reason(alert jsonb) RETURNS text LANGUAGE sql STABLE
    RETURN vector_internal.one_line(nullif(alert ->> 'reason', ''), 500);

CREATE FUNCTION vector_internal.alert_footnote(alert jsonb) RETURNS text LANGUAGE sql STABLE
    RETURN CASE (alert ->> 'suppressed')::bigint WHEN 0 THEN NULL WHEN 1 THEN '1 similar alert was'
                ELSE vector_internal.format_count((alert ->> 'suppressed')::bigint) || ' similar alerts were' END
           || ' held back since the last one.';

CREATE FUNCTION vector_internal.make_alert(notifier vector_internal.notifiers, event vector_internal.events,
                                           suppressed bigint) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    title constant text := coalesce((SELECT t.title FROM vector_internal.event_titles() t WHERE t.kind = event.kind),
                                    'Test alert');
    alert constant jsonb := '{"event_type": null, "reason": null, "last_error": null}' || event.data
                            || jsonb_build_object(
        'event_id', event.id, 'kind', event.kind, 'created_at', event.created_at, 'endpoint_id', event.endpoint_id,
        'url', vector_internal.without_query(event.data ->> 'url'), 'tenant', event.tenant, 'suppressed', suppressed,
        'dashboard_url', vector_internal.dashboard_link(notifier.dashboard_url, event.tenant, event.endpoint_id),
        'title', concat_ws(' ', vector_internal.one_line(notifier.subject_prefix, 100), title));
BEGIN
    RETURN alert || jsonb_build_object('text', concat_ws(E'\n',
        vector_internal.alert_reason(alert),
        (SELECT string_agg(f.label || ': ' || f.value, E'\n') FROM vector_internal.alert_facts(alert) f),
        vector_internal.alert_footnote(alert)));
END $$;

-- Slack finds no mentions, links or formatting in plain_text.  Escaping can make a text five times as long.
CREATE FUNCTION vector_internal.slack_text(value text) RETURNS jsonb LANGUAGE sql STABLE STRICT
    RETURN jsonb_build_object('type', 'plain_text', 'text', vector_internal.escape_markup(value), 'emoji', false);

-- Slack's limits: 150 characters in a header, 3000 in a section or a button's URL, and 10 fields of 2000.
CREATE FUNCTION vector_internal.slack_message(alert jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    title constant text := alert ->> 'title';
    fields constant jsonb := (
        SELECT jsonb_agg(field) FROM vector_internal.alert_facts(alert) f,
             unnest(ARRAY[jsonb_build_object('type', 'mrkdwn', 'text', '*' || f.label || '*'),
                          vector_internal.slack_text(f.value)]) field);
    reason constant jsonb := vector_internal.slack_text(vector_internal.alert_reason(alert));
    footnote constant jsonb := vector_internal.slack_text(vector_internal.alert_footnote(alert));
BEGIN
    RETURN jsonb_build_object('text', vector_internal.escape_markup(title), 'mrkdwn', false,
                              'blocks', array_remove(ARRAY[
        jsonb_build_object('type', 'header', 'text', vector_internal.slack_text(
            CASE WHEN length(vector_internal.escape_markup(title)) <= 150 THEN title
                 ELSE vector_internal.one_line(title, 30) END)),
        CASE WHEN reason IS NOT NULL THEN jsonb_build_object('type', 'section', 'text', reason) END,
        CASE WHEN fields IS NOT NULL THEN jsonb_build_object('type', 'section', 'fields', fields) END,
        CASE WHEN footnote IS NOT NULL THEN jsonb_build_object('type', 'context', 'elements', ARRAY[footnote]) END,
        CASE WHEN length(alert ->> 'dashboard_url') <= 3000 THEN
            jsonb_build_object('type', 'actions', 'elements', ARRAY[jsonb_build_object(
                'type', 'button', 'text', vector_internal.slack_text('Open dashboard'),
                'url', alert ->> 'dashboard_url')])
        END], NULL));
END $$;

CREATE FUNCTION vector_internal.alert_mail(alert jsonb, OUT subject text, OUT text text, OUT html text)
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    reason constant text := vector_internal.alert_reason(alert);
    at constant text := to_char((alert ->> 'created_at')::timestamptz AT TIME ZONE 'UTC',
                                'Mon FMDD, YYYY, HH24:MI:SS "UTC"');
BEGIN
    subject := concat(alert ->> 'title', ': ' || vector_internal.one_line(
        coalesce(alert ->> 'url', vector_internal.event_subject(alert ->> 'kind', alert)), 100));
    text := concat_ws(E'\n\n', concat(alert ->> 'title', E'\n', at), alert ->> 'text',
                      'Open dashboard: ' || (alert ->> 'dashboard_url')) || E'\n';
    html := vector_internal.html_page(alert ->> 'title', at, reason, concat(
        '<p style="margin:0 0 16px;font-size:16px">' || vector_internal.escape_html(reason) || E'</p>\n',
        '<table width="100%" cellpadding="0" cellspacing="0" style="table-layout:fixed;font-size:14px">'
        || (SELECT string_agg(format('<tr><td width="90" valign="top" style="padding:4px 0;color:#6b7280">%s</td>'
                                     '<td style="padding:4px 0">%s</td></tr>', f.label,
                                     vector_internal.escape_html(f.value)),
                              E'\n')
            FROM vector_internal.alert_facts(alert) f) || E'</table>\n',
        '<p style="margin:16px 0 0;color:#6b7280">' || vector_internal.alert_footnote(alert) || '</p>'),
        alert ->> 'dashboard_url');
END $$;

-- Slack takes one message a second for each URL, however many notifiers share it.

CREATE FUNCTION vector_internal.slack_channel(url text) RETURNS bytea LANGUAGE sql STABLE STRICT
    RETURN sha256(convert_to(url, 'UTF8'));

-- Books the channel's next turn, and returns the wait for it.  Rows are only added, so that the alerts worker never
-- waits for a user's vector_notifier_test.  A turn is a little over a second, since requests start a little late.
CREATE FUNCTION vector_internal.take_slack_turn(notifier vector_internal.notifiers) RETURNS interval
    LANGUAGE plpgsql SET enable_seqscan = off SET enable_sort = off AS $$
DECLARE
    turn constant timestamptz := greatest(clock_timestamp(), interval '1.05 seconds' + (
        SELECT t.at FROM vector_internal.slack_turns t WHERE t.channel = notifier.channel ORDER BY t.at DESC LIMIT 1));
BEGIN
    INSERT INTO vector_internal.slack_turns (notifier_id, channel, at) VALUES (notifier.id, notifier.channel, turn);
    RETURN greatest(turn - clock_timestamp(), '0');
END $$;

CREATE FUNCTION vector_internal.send_to_slack(notifier vector_internal.notifiers, alert jsonb) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    sent constant uuid := vector_internal.send_to(notifier.id, vector_internal.kind('alert'),
                                                  'vector.alert.' || (alert ->> 'kind'),
                                                  vector_internal.slack_message(alert)::json, alert ->> 'tenant');
    wait constant interval := vector_internal.take_slack_turn(notifier);
BEGIN
    UPDATE vector_internal.queue q SET due_at = clock_timestamp() + wait WHERE q.message_id = sent AND wait > '0';
END $$;

CREATE FUNCTION vector_internal.expire_slack_turns(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM vector_internal.slack_turns WHERE ctid = ANY (ARRAY(
        SELECT t.ctid FROM vector_internal.slack_turns t WHERE t.at < now() - interval '1 minute'
        FOR UPDATE SKIP LOCKED));
    s.position := NULL;
END $$;
CALL vector_setup.register('retention', 'expire_slack_turns');

-- From events to alerts.  This runs in the alerts worker, so that a delivery worker only writes the event.

CREATE FUNCTION vector_internal.wants_kind(kinds text[], kind text) RETURNS boolean LANGUAGE sql IMMUTABLE
    RETURN kinds IS NULL OR kind = ANY (kinds);

-- Whatever carries the alert gets the notifier's made_in, and so is held along with a restored notifier.
CREATE FUNCTION vector_internal.send_alert(notifier vector_internal.notifiers, alert jsonb) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    subject_id uuid := notifier.id;
BEGIN
    CASE notifier.kind
    WHEN 'slack' THEN
        PERFORM vector_internal.send_to_slack(notifier, alert);
    WHEN 'webhook' THEN
        PERFORM vector_internal.send_to(notifier.id, vector_internal.kind('alert'),
                                        'vector.alert.' || (alert ->> 'kind'), alert::json, alert ->> 'tenant');
    WHEN 'email' THEN
        SELECT vector_internal.queue_mail(notifier.recipients, m.subject, m.text, m.html, alert ->> 'tenant',
                                          notifier.id)
        INTO subject_id FROM vector_internal.alert_mail(alert) m;
    WHEN 'function' THEN
        PERFORM vector_internal.add_task('functions', 'call_notifier', notifier.id, jsonb_build_object('alert', alert));
    END CASE;

    IF notifier.made_in <> vector_internal.this_database() THEN
        UPDATE vector_internal.tasks t SET made_in = notifier.made_in
        WHERE t.subject = subject_id AND t.made_in <> notifier.made_in;
        RAISE WARNING 'an alert for notifier % is held: the notifier came with a restore or copy', notifier.id
            USING HINT = 'If this database should send, call vector_resume().';
    END IF;
END $$;

-- Of the events on one topic, only the first can be due an alert; the others add to the count held back.
CREATE FUNCTION vector_internal.alert_notifier(notifier vector_internal.notifiers, events vector_internal.events[])
    RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    at constant timestamptz := clock_timestamp();
    burst record;
    throttle vector_internal.alert_throttles;
    due boolean;
BEGIN
    FOR burst IN
        SELECT e.kind,
               coalesce(e.endpoint_id::text,
                        concat_ws(' ', vector_internal.event_subject(e.kind, e.data), e.tenant)) AS topic,
               min(e.ordinality)::int AS first, count(*) AS events
        FROM unnest(events) WITH ORDINALITY e
        WHERE vector_internal.wants_kind(notifier.kinds, e.kind)
        GROUP BY 1, 2, CASE WHEN notifier.throttle = '0' THEN e.id END ORDER BY first
    LOOP
        SELECT * INTO throttle FROM vector_internal.alert_throttles t
        WHERE t.notifier_id = notifier.id AND t.kind = burst.kind AND t.topic = burst.topic;
        due := NOT FOUND OR throttle.sent_at + notifier.throttle <= at;
        IF due THEN
            BEGIN
                PERFORM vector_internal.send_alert(notifier, vector_internal.make_alert(
                    notifier, events[burst.first], coalesce(throttle.suppressed, 0)));
            EXCEPTION WHEN data_exception THEN
                -- Such as text that has no UTF-8 form.  Trying again would only hold up the other alerts.
                RAISE WARNING 'could not alert notifier % of event %: %',
                    notifier.id, (events[burst.first]).id, SQLERRM;
            END;
            throttle := (notifier.id, burst.kind, burst.topic, at, burst.events - 1, (events[burst.first]).tenant);
        ELSE
            throttle.suppressed := throttle.suppressed + burst.events;
        END IF;
        IF notifier.throttle > '0' THEN
            INSERT INTO vector_internal.alert_throttles VALUES (throttle.*)
            ON CONFLICT (notifier_id, kind, topic) DO UPDATE
                SET sent_at = excluded.sent_at, suppressed = excluded.suppressed, tenant = excluded.tenant;
        END IF;
    END LOOP;
END $$;

-- The lock keeps vector_notifier_delete from leaving alerts behind.  A delete that is under way may yet be rolled
-- back, so the events are put aside, and looked at the less often the longer they have waited.
CREATE FUNCTION vector_internal.hand_to_notifier(notifier_id uuid, events vector_internal.events[]) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    notifier vector_internal.notifiers;
BEGIN
    SELECT * INTO notifier FROM vector_internal.notifiers n WHERE n.id = notifier_id FOR KEY SHARE SKIP LOCKED;
    IF FOUND THEN
        PERFORM vector_internal.alert_notifier(notifier, events);
    ELSIF cardinality(events) > 0 AND EXISTS (SELECT FROM vector_internal.notifiers n WHERE n.id = notifier_id) THEN
        PERFORM vector_internal.add_task(
            'alerts', 'route_events_again', notifier_id, (SELECT jsonb_agg(e.id) FROM unnest(events) e),
            clock_timestamp() + greatest('250 ms', least('1 minute', (now() - (events[1]).created_at) / 10)));
    END IF;
END $$;

CREATE FUNCTION vector_internal.load_events(ids uuid[]) RETURNS vector_internal.events[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT e FROM vector_internal.events e WHERE e.id = ANY (ids) ORDER BY e.created_at);
END $$;

CREATE FUNCTION vector_internal.route_events_again(task vector_internal.tasks) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    PERFORM vector_internal.hand_to_notifier(
        task.subject, vector_internal.load_events(ARRAY(SELECT jsonb_array_elements_text(task.data)::uuid)));
END $$;

-- Each event has a task, so none is missed however late it commits.  The first task to run takes others with it.
CREATE FUNCTION vector_internal.route_events(task vector_internal.tasks) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $$
DECLARE
    event_ids uuid[];
    events vector_internal.events[];
    share record;
BEGIN
    WITH taken AS (
        DELETE FROM vector_internal.tasks WHERE ctid = ANY (ARRAY(
            SELECT t.ctid FROM vector_internal.tasks t
            WHERE t.worker = 'alerts' AND t.made_in = task.made_in AND t.handler = task.handler AND t.attempts = 0
            ORDER BY t.due_at LIMIT 2000 FOR UPDATE SKIP LOCKED))
        RETURNING subject
    )
    SELECT array_agg(subject) || task.subject INTO event_ids FROM taken;
    events := vector_internal.load_events(event_ids);

    PERFORM vector_internal.hand_to_notifier(n.id, events) FROM vector_internal.notifiers n WHERE n.tenant IS NULL;

    -- A tenant's notifiers are shown only that tenant's events.
    FOR share IN
        SELECT e.tenant, array_agg(e ORDER BY e.created_at) AS events
        FROM unnest(events) e WHERE e.tenant IS NOT NULL GROUP BY e.tenant
    LOOP
        PERFORM vector_internal.hand_to_notifier(n.id, share.events)
        FROM vector_internal.notifiers n WHERE n.tenant = share.tenant;
    END LOOP;
END $$;

-- A call that fails is repeated ten times, after 2, 6, 18... seconds: for about 16 hours.
CREATE FUNCTION vector_internal.call_notifier(task vector_internal.tasks) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    callback constant jsonb := (SELECT n.callback FROM vector_internal.notifiers n WHERE n.id = task.subject);
    failures constant int := coalesce((task.data ->> 'failures')::int, 0);
    lost_workers constant text := vector_internal.given_up(task);
    failure text;
BEGIN
    IF callback IS NULL THEN
        RETURN;
    END IF;
    failure := coalesce(lost_workers, (vector_internal.run_callback(callback, task.data -> 'alert')).error);

    INSERT INTO vector_internal.notifier_calls
    SELECT n.id, clock_timestamp(), failure
    FROM vector_internal.notifiers n WHERE n.id = task.subject FOR KEY SHARE SKIP LOCKED
    ON CONFLICT (notifier_id) DO UPDATE SET called_at = excluded.called_at, error = excluded.error;

    IF failure IS NOT NULL AND lost_workers IS NULL AND failures < 10 THEN
        PERFORM vector_internal.add_task('functions', task.handler, task.subject,
                                         task.data || jsonb_build_object('failures', failures + 1),
                                         clock_timestamp() + 3 ^ failures * interval '2 seconds');
    END IF;
END $$;

-- Unlike the rest of this file, this runs where the event is raised.  It adds a task if any notifier wants the event.
CREATE FUNCTION vector_internal.offer_event(event vector_internal.events) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    IF EXISTS (SELECT FROM vector_internal.notifiers n
               WHERE n.tenant IS NULL AND vector_internal.wants_kind(n.kinds, event.kind)
               UNION ALL
               SELECT FROM vector_internal.notifiers n
               WHERE n.tenant = event.tenant AND vector_internal.wants_kind(n.kinds, event.kind)) THEN
        PERFORM vector_internal.add_task('alerts', 'route_events', event.id);
    END IF;
END $$;
CALL vector_setup.register('event raised', 'offer_event');

CREATE FUNCTION vector_internal.expire_throttles(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM vector_internal.alert_throttles WHERE ctid = ANY (ARRAY(
        SELECT t.ctid FROM vector_internal.alert_throttles t
        WHERE t.sent_at < least(s.cutoff, clock_timestamp() - (SELECT n.throttle FROM vector_internal.notifiers n
                                                               WHERE n.id = t.notifier_id))
        FOR UPDATE SKIP LOCKED));
    s.position := NULL;
END $$;
CALL vector_setup.register('retention', 'expire_throttles');

-- The event endpoint.failure_rate.
--
-- A failed attempt starts a chain of checks, which ends when the sliding window holds no failure.

CALL vector_setup.event_kind('endpoint.failure_rate', 'Webhook failure rate is high');

-- The subject of the check's task, by which it is found.
CREATE FUNCTION vector_internal.failure_rate_subject() RETURNS uuid LANGUAGE sql IMMUTABLE
    RETURN '00000000-0000-0000-0000-000000000001'::uuid;

CREATE FUNCTION vector_internal.watch_failure_rate(failed_at timestamptz)
    RETURNS void LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    IF EXISTS (SELECT FROM vector_internal.failure_rate_rule WHERE singleton)
       AND NOT EXISTS (SELECT FROM (SELECT s.made_in FROM vector_internal.tasks s
                                    WHERE s.subject = vector_internal.failure_rate_subject() OFFSET 0) t
                       WHERE t.made_in = vector_internal.this_database()) THEN
        PERFORM vector_internal.add_task('alerts', 'check_failure_rate', vector_internal.failure_rate_subject(),
                                         due_at => failed_at + interval '1 second');
    END IF;
END $$;
CALL vector_setup.register('attempts failed', 'watch_failure_rate');

CREATE FUNCTION vector_internal.check_failure_rate(task vector_internal.tasks) RETURNS void
    LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan SET enable_nestloop = off SET enable_seqscan = off
    SET jit = off AS $$
DECLARE
    started_at constant timestamptz := clock_timestamp();
    rule vector_internal.failure_rate_rule;
    since timestamptz;
    endpoint record;
BEGIN
    -- Two workers may each have started a chain.
    DELETE FROM vector_internal.tasks WHERE ctid = ANY (ARRAY(
        SELECT t.ctid FROM vector_internal.tasks t WHERE t.subject = task.subject FOR UPDATE SKIP LOCKED));
    SELECT * INTO rule FROM vector_internal.failure_rate_rule;
    since := started_at - rule.period;

    FOR endpoint IN
        SELECT w.*, r.endpoint_id IS NOT NULL AS reported
        FROM (SELECT h.endpoint_id, count(*) AS attempts, count(*) FILTER (WHERE NOT h.success) AS failed,
                     max(h.logged_at) FILTER (WHERE NOT h.success) AS last_failure_at
              FROM vector_internal.history h
              WHERE h.logged_at >= since AND h.attempted AND h.kind <> vector_internal.kind('alert')
              GROUP BY h.endpoint_id) w
        JOIN vector_internal.endpoints e ON e.id = w.endpoint_id AND e.enabled
        LEFT JOIN (SELECT DISTINCT v.endpoint_id FROM vector_internal.events v
                   WHERE v.id >= vector_internal.id_floor(since) AND v.kind = 'endpoint.failure_rate') r
                       USING (endpoint_id)
        WHERE w.failed > 0
    LOOP
        CONTINUE WHEN endpoint.reported OR endpoint.attempts < rule.min_attempts
                      OR endpoint.failed::float8 / endpoint.attempts < rule.threshold;
        PERFORM vector_internal.raise_endpoint_event('endpoint.failure_rate', endpoint.endpoint_id, jsonb_build_object(
            'attempts', endpoint.attempts, 'failed_attempts', endpoint.failed,
            'failure_rate', trim_scale(round(endpoint.failed::numeric / endpoint.attempts, 4)),
            'reason', format('%s of %s attempts failed since %s', endpoint.failed, endpoint.attempts,
                             to_char(since AT TIME ZONE 'UTC', 'Mon FMDD, HH24:MI "UTC"')),
            'last_error', (SELECT h.error FROM vector_internal.history h
                           WHERE h.endpoint_id = endpoint.endpoint_id AND h.logged_at = endpoint.last_failure_at
                             AND NOT h.success LIMIT 1)));
    END LOOP;

    -- With a large window, wait so long that the checks take a fiftieth of one core.
    IF FOUND THEN
        PERFORM vector_internal.add_task('alerts', task.handler, task.subject, due_at => clock_timestamp()
            + least(rule.period / 4, greatest(interval '5 seconds', (clock_timestamp() - started_at) * 50)));
    END IF;
END $$;

CREATE FUNCTION vector_internal.vector_alert_on_failure_rate(threshold float8 DEFAULT 0.5,
                                                         period interval DEFAULT '15 minutes',
                                                         min_attempts int DEFAULT 20) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM vector_internal.audit('notifier.set_failure_rate', details => jsonb_build_object(
        'threshold', threshold, 'period', period, 'min_attempts', min_attempts));
    IF threshold IS NULL THEN
        DELETE FROM vector_internal.failure_rate_rule;
        RETURN;
    END IF;
    INSERT INTO vector_internal.failure_rate_rule
    VALUES (true, vector_internal.check_range('threshold', threshold, 0.0001, 1),
            vector_internal.check_range('period', vector_internal.require('period', period), '2 seconds', '7 days'),
            vector_internal.check_range('min_attempts', vector_internal.require('min_attempts', min_attempts),
                                        1, 1000000000))
    ON CONFLICT (singleton) DO UPDATE
    SET threshold = excluded.threshold, period = excluded.period, min_attempts = excluded.min_attempts;
    PERFORM vector_internal.add_task('alerts', 'check_failure_rate', vector_internal.failure_rate_subject());
END $$;
CALL vector_setup.expose('vector_alert_on_failure_rate', 'admin',
    'raise endpoint.failure_rate when this share of an endpoint''s attempts fails within period; NULL turns it off');

CREATE VIEW @extschema@.vector_failure_rate_rule WITH (security_barrier) AS
    SELECT threshold, period, min_attempts FROM vector_internal.failure_rate_rule
    WHERE vector_internal.may_see(NULL);
COMMENT ON VIEW @extschema@.vector_failure_rate_rule IS 'what vector_alert_on_failure_rate set; empty while it is off';
CALL vector_setup.allow('any reader', 'vector_failure_rate_rule');

-- A tenant's notifiers, and the alerts about it that others' notifiers were given.

-- A notifier's endpoint has no tenant, and neither has a test alert, so the log's erasure would miss both.
CREATE FUNCTION vector_internal.erase_notifier(notifier_id uuid) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off AS $$
#variable_conflict use_variable
BEGIN
    -- What has the tenant is left to the mail and the log, which count it.
    UPDATE vector_internal.mail m SET notifier_id = NULL WHERE m.notifier_id = notifier_id AND m.tenant IS NOT NULL;
    DELETE FROM vector_internal.tasks t
    WHERE t.subject = ANY (notifier_id || ARRAY(SELECT m.id FROM vector_internal.mail m
                                                WHERE m.notifier_id = notifier_id AND m.status = 'pending'));
    PERFORM vector_internal.delete_notifier(notifier_id);
    DELETE FROM vector_internal.endpoints e WHERE e.id = notifier_id;
    WITH gone AS (
        DELETE FROM vector_internal.history h
        WHERE h.endpoint_id = notifier_id AND h.kind = vector_internal.kind('alert') AND h.tenant IS NULL
        RETURNING h.message_id
    )
    DELETE FROM vector_internal.messages m WHERE m.id IN (SELECT g.message_id FROM gone g) AND m.tenant IS NULL;
    DELETE FROM vector_internal.outages o WHERE o.endpoint_id = notifier_id;
    PERFORM vector_internal.forget_endpoint(notifier_id);
END $$;

-- An alert's message or mail has the tenant that it is about, and goes with the log or the mail.
CREATE FUNCTION vector_internal.erase_alerts(tenant text, dry_run boolean) RETURNS jsonb
    LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    -- Events go first, so that none of them becomes an alert afterwards.
    counts constant jsonb := jsonb_build_object(
        'tasks', vector_internal.erase_tasks_about('events', tenant, dry_run)
                 + vector_internal.erase_rows('tasks', tenant, dry_run,
                                              vector_internal.refers_to('subject', 'notifiers', 'tenant IS NULL')
                                              || ' AND data #>> ''{alert,tenant}'' = $1'),
        'pending_deliveries', vector_internal.erase_rows('queue', tenant, dry_run, vector_internal.refers_to(
            'message_id', 'messages', 'tenant = $1 AND kind = vector_internal.kind(''alert'')')),
        'notifiers', vector_internal.erase_rows('notifiers', tenant, dry_run => true));
BEGIN
    PERFORM vector_internal.erase_rows('alert_throttles', tenant, dry_run);
    PERFORM vector_internal.erase_notifier(n.id) FROM vector_internal.notifiers n
    WHERE n.tenant = erase_alerts.tenant AND NOT dry_run;
    RETURN counts;
END $$;
CALL vector_setup.register('erase', 'erase_alerts');


-- Jobs on pg_cron, which is optional: nothing here names its objects until it has been found.
--
-- A job's text is only a call with the id of a row here, so it holds no secret and no stranger's text.
-- Jobs belong to the extension's owner, and so an admin needs no rights in pg_cron.  Neither they nor
-- what they call look anything up in the public schema, whose owner could put something else there.

CREATE FUNCTION vector_internal.has_pg_cron() RETURNS boolean LANGUAGE sql STABLE
    RETURN EXISTS (SELECT FROM pg_catalog.pg_extension WHERE extname = 'pg_cron');

-- pg_cron ignores what follows the fifth field, so it would misread the form with seconds in front.
CREATE FUNCTION vector_internal.clean_cron(cron text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    cron := regexp_replace(vector_internal.trim_pasted(vector_internal.require('cron', cron)) COLLATE "C",
                           '\s+', ' ', 'g');
    IF length(cron) > 500
       OR cron COLLATE "C" !~ '^(@[a-z]+|[0-9]+ seconds?|[-A-Za-z0-9*/,$]+( [-A-Za-z0-9*/,$]+){4})$' THEN
        PERFORM vector_internal.refuse(format('invalid cron expression "%s"', left(cron, 100)),
                                       'Give five fields: minute, hour, day, month and weekday, such as 30 3 * * *.');
    END IF;
    RETURN cron;
END $$;

-- The statement that makes a job from pg_cron's own database.
CREATE FUNCTION vector_internal.remote_job(name text, cron text, command text) RETURNS text LANGUAGE sql STABLE STRICT
    RETURN format('SELECT cron.schedule_in_database(%L, %L, %L, %L);', current_database() || ':' || name, cron, command,
                  current_database());

CREATE FUNCTION vector_internal.require_pg_cron(remote_jobs text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    cron_database constant text := (SELECT setting FROM pg_settings WHERE name = 'cron.database_name');
BEGIN
    IF vector_internal.has_pg_cron() THEN
        RETURN;
    ELSIF cron_database <> current_database() THEN
        PERFORM vector_internal.refuse(
            format('pg_cron keeps its jobs in database "%s", not in "%s"', cron_database, current_database()),
            format('In database "%s", run: CREATE EXTENSION IF NOT EXISTS pg_cron; %s', cron_database, remote_jobs),
            'object_not_in_prerequisite_state');
    END IF;
    PERFORM vector_internal.refuse(
        'schedules need pg_cron, which this database does not have',
        CASE WHEN cron_database IS NULL
             THEN format('Install pg_cron, add it to shared_preload_libraries, set cron.database_name = %L, '
                         'and restart. Then run: ', current_database())
             ELSE 'Run: ' END || 'CREATE EXTENSION pg_cron;', 'object_not_in_prerequisite_state');
END $$;

-- The job of each schedule that has one.  A job that came with a restore still connects to the server it came from.
CREATE FUNCTION vector_internal.schedule_jobs()
    RETURNS TABLE (name text, job_id bigint, active boolean, connects_here boolean)
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF vector_internal.has_pg_cron() THEN
        RETURN QUERY EXECUTE $q$
            SELECT substr(jobname, 8) COLLATE "default", jobid, active,
                   (nodename, nodeport, database) = (current_setting('cron.host'), current_setting('port')::int,
                                                     current_database())
            FROM cron.job WHERE starts_with(jobname, 'vector:') AND username = current_user$q$;
    END IF;
END $$;
CALL vector_setup.allow('admin', 'schedule_jobs');

CREATE FUNCTION vector_internal.drop_job(name text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF vector_internal.has_pg_cron() THEN
        EXECUTE 'SELECT cron.unschedule(jobid) FROM cron.job WHERE jobname = $1 AND username = current_user'
        USING 'vector:' || name;
    END IF;
END $$;

CREATE FUNCTION vector_internal.job_command(s vector_internal.schedules) RETURNS text
    LANGUAGE sql STABLE SET IntervalStyle = postgres
    RETURN CASE s.kind WHEN 'retention' THEN format('CALL vector_internal.retention_run(%L)', s.older_than)
                       ELSE format('SELECT vector_internal.run_schedule(%L)', s.id) END;

-- Replaces the schedule's job, and returns the new one's id.  Scheduling over the old one would keep its host and port.
CREATE FUNCTION vector_internal.make_job(s vector_internal.schedules, active boolean DEFAULT true) RETURNS bigint
    LANGUAGE plpgsql AS $$
DECLARE
    job_id bigint;
BEGIN
    IF s.cron IS NULL THEN
        RETURN NULL;
    END IF;
    PERFORM vector_internal.drop_job(s.name);
    EXECUTE 'SELECT cron.schedule($1, $2, $3)' INTO job_id
    USING 'vector:' || s.name, s.cron, vector_internal.job_command(s);
    IF NOT active THEN
        EXECUTE 'SELECT cron.alter_job($1, active => false)' USING job_id;
    END IF;
    RETURN job_id;
EXCEPTION WHEN invalid_parameter_value THEN
    PERFORM vector_internal.refuse(format('pg_cron does not accept the cron expression "%s"', s.cron),
                                   'Give minute (0-59), hour (0-23), day (1-31), month (1-12) and weekday (0-7).');
    RETURN NULL;
END $$;

-- Replaces any schedule of the same name, and returns the job's id.
CREATE FUNCTION vector_internal.store_schedule(s vector_internal.schedules) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    s.id := vector_internal.new_id();
    s.made_in := vector_internal.this_database();
    s.url := vector_internal.seal_url(s.url, s.shown_url);
    s.headers := vector_internal.seal_headers(s.headers);
    s.secret := vector_internal.reseal(s.secret);
    DELETE FROM vector_internal.schedules old WHERE old.name = s.name;
    INSERT INTO vector_internal.schedules VALUES (s.*);
    RETURN vector_internal.make_job(s);
END $$;
CALL vector_setup.register('sealed', 'schedules.url', 'schedules.headers', 'schedules.secret');

-- Makes anew the jobs that a restore has brought or left out, and those that connect to an old port.
CREATE FUNCTION vector_internal.resume_schedules(here bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.make_job(s, coalesce(j.active, true))
    FROM vector_internal.schedules s LEFT JOIN vector_internal.schedule_jobs() j USING (name)
    WHERE (s.made_in <> here OR NOT j.connects_here) AND vector_internal.has_pg_cron()
      AND (s.kind <> 'retention' OR s.older_than IS NOT NULL);
END $$;
CALL vector_setup.register('resuming', 'resume_schedules');

-- What a job does when it fires.

-- For the last seven whole days of the session's time zone.  Returns how many reports are held.
-- A job in another database calls this directly.
CREATE FUNCTION vector_internal.mail_weekly_reports(dashboard_url text) RETURNS bigint
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
    RETURN (SELECT count(*)
            FROM vector_internal.vector_send_tenant_reports((current_date - 7)::timestamptz, current_date::timestamptz,
                                                            dashboard_url => dashboard_url)
            WHERE status = 'error');

-- The pg_cron of a copy on this host connects to this server too, and nothing tells the two apart.  So a tick counts
-- only if it is the first of its minute, or of its few seconds, and our own job is active.
CREATE FUNCTION vector_internal.is_stray_tick(s vector_internal.schedules) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    period constant interval := substring(s.cron FROM '^[0-9]+ second')::interval;
BEGIN
    RETURN current_setting('application_name') = 'pg_cron' AND (
        s.last_run_at >= coalesce(now() - period * 0.75, date_trunc('minute', now()))
            AND s.last_run_at < now() + '1 minute'
        OR NOT EXISTS (SELECT FROM vector_internal.schedule_jobs() j WHERE j.name = s.name AND j.active)) IS TRUE;
END $$;

CREATE FUNCTION vector_internal.run_schedule(schedule_id uuid) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s vector_internal.schedules;
    m vector_internal.messages;
    message_id uuid;
    held bigint;
BEGIN
    SELECT * INTO s FROM vector_internal.schedules WHERE id = schedule_id FOR UPDATE;
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse_missing('schedule', schedule_id::text, 'vector_schedules');
    ELSIF s.made_in <> vector_internal.this_database() THEN
        PERFORM vector_internal.refuse(format('schedule "%s" is held: it came with a restore or copy', s.name),
                                       'If this database should send, call vector_resume().',
                                       'object_not_in_prerequisite_state');
    ELSIF vector_internal.is_stray_tick(s) THEN
        RETURN;
    ELSIF s.kind = 'request' THEN
        -- The secrets stay sealed, so that a missing key holds the request and does not lose it.
        m := vector_internal.clean_request(s.shown_url, s.payload, s.method, NULL, s.retries, NULL, s.tenant);
        SELECT s.url, s.headers, s.secret INTO m.url, m.headers, m.secret;
        message_id := vector_internal.publish(
            m, vector_internal.kind('publish'), s.delay,
            s.idempotency_key || to_char(now() AT TIME ZONE 'UTC', ':YYYY-MM-DD"T"HH24:MI'));
    ELSE
        held := vector_internal.mail_weekly_reports(s.url);
        IF held > 0 THEN
            RAISE WARNING 'the reports of % tenants are held: their contacts came with a restore or copy', held
                USING HINT = 'If this database should send, call vector_resume().';
        END IF;
    END IF;
    UPDATE vector_internal.schedules SET last_run_at = now(), last_message_id = message_id WHERE id = schedule_id;
END $$;

-- Requests that go out on a schedule.

-- vector_schedules shows no credentials, so whoever replaces a schedule may not have them to hand.
-- They are kept for the same server, and never given to another.
CREATE FUNCTION vector_internal.keep_credentials(INOUT s vector_internal.schedules, old vector_internal.schedules)
    LANGUAGE plpgsql AS $$
DECLARE
    url_loses_login constant boolean := old.url <> old.shown_url AND old.shown_url NOT LIKE '%/...'
                                        AND s.url = s.shown_url;
BEGIN
    IF vector_internal.url_origin(s.shown_url) = vector_internal.url_origin(old.shown_url) THEN
        s.secret := coalesce(s.secret, old.secret);
        s.headers := coalesce(s.headers, old.headers);
        IF s.url = old.shown_url THEN
            s.url := old.url;
        ELSIF url_loses_login THEN
            s.url := substring(vector_internal.unseal(old.url) FROM '^https?://[^/]*@')
                     || regexp_replace(s.url, '^https?://', '');
        END IF;
    ELSIF url_loses_login OR (s.secret IS NULL AND old.secret IS NOT NULL)
          OR (s.headers IS NULL AND old.headers <> '{}') THEN
        RAISE WARNING 'schedule "%" now calls another server, so its old secret, headers and login are not kept', s.name
            USING HINT = 'Pass those that the new server needs.';
    END IF;
END $$;

CREATE FUNCTION vector_internal.vector_schedule(
    name text, cron text, url text, payload anycompatible DEFAULT '{}'::text, method text DEFAULT 'POST',
    headers jsonb DEFAULT NULL, delay interval DEFAULT NULL, retries int DEFAULT 3, secret text DEFAULT NULL,
    tenant text DEFAULT NULL, idempotency_key text DEFAULT NULL) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    m constant vector_internal.messages := vector_internal.clean_request(
        url, vector_internal.clean_payload(payload), method, headers, retries, secret, tenant);
    s vector_internal.schedules;
    old vector_internal.schedules;
BEGIN
    -- Older versions of pg_cron cut a job's name at 63 bytes.
    s.name := vector_internal.trim_pasted(vector_internal.require('name', name));
    PERFORM vector_internal.check_text('name', s.name, 56);
    s.kind := 'request';
    s.cron := vector_internal.clean_cron(cron);
    s.delay := vector_internal.check_delay(delay);
    s.idempotency_key := vector_internal.check_text('idempotency_key', idempotency_key, 200);
    SELECT m.tenant, m.url, m.shown_url, m.payload, m.method, m.headers, m.retries, m.secret
    INTO s.tenant, s.url, s.shown_url, s.payload, s.method, s.headers, s.retries, s.secret;

    IF s.name IN ('vector_retention', 'vector_reports') THEN
        PERFORM vector_internal.refuse(format('the name "%s" belongs to vector_schedule_maintenance', s.name),
                                       'Choose another name.', 'reserved_name');
    END IF;
    SELECT * INTO old FROM vector_internal.schedules o WHERE o.name = s.name FOR UPDATE;
    IF FOUND AND old.tenant IS DISTINCT FROM s.tenant THEN
        PERFORM vector_internal.refuse(format('schedule "%s" belongs to another tenant', s.name),
                                       'Choose another name, or unschedule it first.', 'duplicate_object');
    END IF;

    -- An error goes to the server's log, so its statement cannot hold what may be a credential.
    PERFORM vector_internal.require_pg_cron(
        CASE WHEN num_nonnulls(s.secret, s.headers, s.idempotency_key) > 0 OR s.url <> s.shown_url OR s.url ~ '[@?]'
             THEN vector_internal.remote_job(s.name, s.cron, 'SELECT your_schema.your_function()')
                  || ' Have your_function() call vector_publish, so that secrets stay out of the job.'
             ELSE vector_internal.remote_job(s.name, s.cron, format(
                      'SELECT vector_internal.vector_publish(%L, %L::pg_catalog.json, '
                      'method => %L, delay => %L, retries => %s, tenant => %L)',
                      s.url, s.payload, s.method, s.delay, s.retries, s.tenant)) END);
    PERFORM vector_internal.audit('schedule.set', s.tenant, details => jsonb_build_object(
        'name', s.name, 'cron', s.cron, 'origin', vector_internal.url_origin(s.shown_url)));
    RETURN vector_internal.store_schedule(vector_internal.keep_credentials(s, old));
END $$;
CALL vector_setup.expose('vector_schedule', 'admin',
    'have pg_cron call vector_publish on a schedule, replacing any of that name; returns the id of the job');

CREATE FUNCTION vector_internal.vector_unschedule(name text, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    name := vector_internal.trim_pasted(name);
    PERFORM vector_internal.check_tenant(tenant);
    IF NOT EXISTS (SELECT FROM vector_internal.schedules s
                   WHERE s.name = name AND (tenant IS NULL OR s.tenant = tenant)) THEN
        PERFORM vector_internal.refuse_missing('schedule', name, 'vector_schedules');
    END IF;
    PERFORM vector_internal.audit('schedule.delete', s.tenant, details => jsonb_build_object('name', name))
    FROM vector_internal.schedules s WHERE s.name = name;
    DELETE FROM vector_internal.schedules s WHERE s.name = name;
    PERFORM vector_internal.drop_job(name);
END $$;
CALL vector_setup.expose('vector_unschedule', 'admin',
    'remove a schedule and its pg_cron job');

-- The jobs for retention and weekly reports.

-- The stored schedule of this kind, or a new one.
CREATE FUNCTION vector_internal.maintenance_schedule(kind text) RETURNS vector_internal.schedules LANGUAGE plpgsql AS $$
DECLARE
    s vector_internal.schedules;
BEGIN
    SELECT * INTO s FROM vector_internal.schedules o WHERE o.name = 'vector_' || maintenance_schedule.kind FOR UPDATE;
    s.name := 'vector_' || kind;
    s.kind := kind;
    RETURN s;
END $$;

-- An argument that is null keeps its stored value.
CREATE FUNCTION vector_internal.vector_schedule_maintenance(
    older_than interval DEFAULT NULL, reports_cron text DEFAULT NULL, dashboard_url text DEFAULT NULL,
    retention_cron text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    retention vector_internal.schedules := vector_internal.maintenance_schedule('retention');
    reports vector_internal.schedules := vector_internal.maintenance_schedule('reports');
    about_reports constant boolean := num_nonnulls(reports_cron, dashboard_url) > 0;
    only_reports constant boolean := about_reports AND num_nonnulls(older_than, retention_cron) = 0;
BEGIN
    retention.older_than := vector_internal.check_range(
        'older_than', coalesce(older_than, retention.older_than, '30 days'), '0', '100 years');
    retention.cron := vector_internal.clean_cron(coalesce(retention_cron, retention.cron, '17 3 * * *'));
    IF reports_cron IS NOT NULL THEN
        reports.cron := vector_internal.clean_cron(reports_cron);
    END IF;
    IF dashboard_url IS NOT NULL THEN
        reports.url := vector_internal.clean_dashboard_url(nullif(vector_internal.trim_pasted(dashboard_url), ''));
    END IF;

    -- A job in another database cannot be seen from here, so none is offered that would replace it unasked.
    PERFORM vector_internal.require_pg_cron(concat_ws(' ',
        CASE WHEN NOT only_reports OR reports_cron IS NULL
             THEN vector_internal.remote_job(retention.name, retention.cron, vector_internal.job_command(retention))
        END,
        vector_internal.remote_job(reports.name, reports.cron,
                                   format('SELECT vector_internal.mail_weekly_reports(%L)', reports.url))));
    PERFORM vector_internal.audit('schedule.maintenance', details => jsonb_build_object(
        'older_than', retention.older_than, 'retention_cron', retention.cron, 'reports_cron', reports.cron));

    -- A job that someone has switched off stays off, unless the call is about it.
    IF NOT only_reports OR retention.id IS NULL THEN
        PERFORM vector_internal.store_schedule(retention);
    END IF;
    IF about_reports THEN
        PERFORM vector_internal.require_mail_setup() WHERE reports.cron IS NOT NULL;
        PERFORM vector_internal.store_schedule(reports);
    END IF;
    IF only_reports AND retention.id IS NULL THEN
        RAISE NOTICE 'retention is now scheduled too, and keeps % of all tenants'' log', retention.older_than
            USING HINT = 'Pass older_than for another period, or run SELECT vector_unschedule(''vector_retention'').';
    END IF;
    PERFORM vector_internal.warn_of_short_retention(older_than);
END $$;
CALL vector_setup.expose('vector_schedule_maintenance', 'admin',
    'have pg_cron run retention daily and, given reports_cron, mail each tenant its report of the last seven days');

CREATE FUNCTION vector_internal.has_retention_job() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    has_job boolean := false;
BEGIN
    IF vector_internal.has_pg_cron() THEN
        EXECUTE $q$SELECT EXISTS (SELECT FROM cron.job
                                  WHERE active AND database = current_database()
                                    AND command ~* 'vector_(internal\.)?retention')$q$
        INTO has_job;
    END IF;
    RETURN has_job;
END $$;

-- The period that a retention job may use, or null if it must not run.  The pg_cron of a copy on this host connects
-- here too, and its job must delete no more than ours would, and nothing if we have none.
CREATE FUNCTION vector_internal.scheduled_period(older_than interval) RETURNS interval
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
    RETURN CASE WHEN current_setting('application_name') <> 'pg_cron' OR NOT vector_internal.has_pg_cron()
                     OR vector_internal.has_retention_job()
                THEN greatest(older_than, (SELECT max(s.older_than) FROM vector_internal.schedules s)) END;

-- The job's command.  It runs as a superuser on the database's search_path, so it uses no operator or bare name.
CREATE PROCEDURE vector_internal.retention_run(older_than interval) LANGUAGE plpgsql AS $$
BEGIN
    older_than := vector_internal.scheduled_period(older_than);
    IF older_than IS NOT NULL THEN
        CALL vector_internal.vector_retention_run(older_than);
    END IF;
END $$;

-- How the jobs fare: the view, the doctor's lines, and pg_cron's own log.

-- Why each job's last finished run failed.  The log has no index on the job, so it is read once for all.
CREATE FUNCTION vector_internal.job_errors() RETURNS TABLE (job_id bigint, error text)
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF vector_internal.has_pg_cron() THEN
        RETURN QUERY EXECUTE $q$
            SELECT jobid, left(rtrim(coalesce(return_message, 'failed'), E'\n'), 1000) FROM cron.job_run_details
            WHERE status = 'failed' AND runid IN (
                SELECT max(runid) FROM cron.job_run_details
                WHERE status IN ('succeeded', 'failed') AND command ~* 'vector_(internal\.|retention)'
                GROUP BY jobid)$q$;
    END IF;
END $$;
CALL vector_setup.allow('admin', 'job_errors');

CREATE VIEW @extschema@.vector_schedules WITH (security_barrier) AS
    SELECT s.name, s.kind, s.cron, s.tenant,
           coalesce(s.shown_url, vector_internal.without_credentials(s.url)) AS url, s.method,
           s.payload, ARRAY(SELECT jsonb_object_keys(s.headers)) AS header_names, s.delay, s.retries, j.job_id,
           coalesce(j.active, false) AS active,
           CASE s.kind WHEN 'retention'
               THEN (SELECT max(vector_internal.id_time(r.id)) FROM vector_internal.retention_runs r)
               ELSE s.last_run_at END AS last_run_at,
           s.last_message_id, s.kind <> 'retention' AND s.made_in <> vector_internal.this_database() AS restored,
           s.older_than, e.error AS last_error
    FROM vector_internal.schedules s LEFT JOIN vector_internal.schedule_jobs() j USING (name)
    LEFT JOIN vector_internal.job_errors() e USING (job_id)
    WHERE vector_internal.may_see(s.tenant);
COMMENT ON VIEW @extschema@.vector_schedules IS
    'scheduled requests and maintenance, with their pg_cron jobs; without secrets';

-- A job in another database or scheduler cannot be seen from here, but its runs can.
CREATE FUNCTION vector_internal.retention_is_scheduled() RETURNS boolean
    LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    RETURN vector_internal.has_retention_job()
           OR EXISTS (SELECT FROM vector_internal.retention_runs
                      WHERE id >= vector_internal.id_floor(now() - interval '8 days'));

CREATE FUNCTION vector_internal.examine_retention() RETURNS SETOF vector_internal.finding LANGUAGE sql
    RETURN vector_internal.make_finding(
        'retention', vector_internal.retention_is_scheduled(), 'retention is scheduled',
        'no retention is scheduled in pg_cron, so the log may grow for ever',
        'Run SELECT vector_schedule_maintenance(), or CALL vector_retention_run() daily from your own scheduler.');

-- Only where there are schedules.
CREATE FUNCTION vector_internal.examine_schedules() RETURNS SETOF vector_internal.finding LANGUAGE sql
BEGIN ATOMIC
    WITH jobs AS (
        SELECT j.name, coalesce(e.error, CASE WHEN NOT j.connects_here THEN 'it connects to another host or port' END)
                       AS fault, j.connects_here
        FROM vector_internal.schedule_jobs() j LEFT JOIN vector_internal.job_errors() e USING (job_id) WHERE j.active)
    SELECT vector_internal.make_finding(
        'schedules', count(fault) = 0, 'no job failed when it last ran',
        format('%s of %s jobs fail, such as %s', count(fault), count(*), min(name || ': ' || fault)),
        CASE WHEN NOT bool_and(connects_here) THEN 'Run SELECT vector_resume(), which makes the jobs anew.'
             WHEN bool_or(fault ~ '^connection (failed|refused)')
             THEN 'pg_cron cannot log in. Set cron.use_background_workers = on, and restart the server.'
             ELSE 'See last_error in vector_schedules.' END)
    FROM jobs HAVING count(*) > 0;
END;
CALL vector_setup.register('doctor', 'examine_retention', 'examine_schedules');

-- pg_cron never trims its log.  A run that could not connect may have no time.  Each job's last run stays.
CREATE FUNCTION vector_internal.expire_job_runs(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
BEGIN
    IF vector_internal.has_pg_cron() THEN
        EXECUTE $q$
            DELETE FROM cron.job_run_details WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM cron.job_run_details
                WHERE status IN ('succeeded', 'failed') AND coalesce(end_time, start_time, '-infinity') < $1
                  AND command ~ '^(SELECT vector_internal\.run_schedule|CALL vector_internal\.retention_run)\('
                  AND database = current_database()
                  AND runid <> ALL (ARRAY(SELECT max(runid) FROM cron.job_run_details JOIN cron.job USING (jobid)
                                          WHERE status IN ('succeeded', 'failed') GROUP BY jobid))
                FOR UPDATE SKIP LOCKED))$q$ USING s.cutoff;
    END IF;
    s.position := NULL;
END $$;
CALL vector_setup.register('retention', 'expire_job_runs');

-- A tenant's schedules and their pg_cron jobs.

CREATE FUNCTION vector_internal.erase_schedules(tenant text, dry_run boolean) RETURNS jsonb
    LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM vector_internal.drop_job(s.name) FROM vector_internal.schedules s
    WHERE s.tenant = erase_schedules.tenant AND NOT dry_run FOR UPDATE;
    RETURN jsonb_build_object('schedules', vector_internal.erase_rows('schedules', tenant, dry_run));
END $$;
CALL vector_setup.register('erase', 'erase_schedules');


-- Features that switch themselves off when their error rate is too high.  The counters are in shared memory.

-- Has backends read the features again, and the worker look at the counters, when this transaction ends.
CREATE FUNCTION vector_internal.features_changed() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_features_changed';

CREATE FUNCTION vector_internal.feature_state(generation uuid, cooldown interval, stored_trip timestamptz,
                                              OUT enabled boolean, OUT requests int, OUT failures int,
                                              OUT tripped_at timestamptz)
    LANGUAGE c PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_feature_state';
CALL vector_setup.allow('reader', 'feature_state');

-- Turns a SQLSTATE, a class or a condition name into five characters, or two for a class.
CREATE FUNCTION vector_internal.clean_sqlstate(error text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    given constant text COLLATE "C" := vector_internal.clean_name('an element of errors', error);
    code text COLLATE "C" := upper(given);
BEGIN
    IF code !~ '^([0-9].|[A-Z][0-9]|HV|XX)(...)?$' OR code !~ '^[0-9A-Z]+$' THEN
        -- PL/pgSQL's RAISE is the one way to PostgreSQL's list of names.
        BEGIN
            RAISE EXCEPTION USING ERRCODE = lower(given), MESSAGE = 'known';
        EXCEPTION WHEN query_canceled OR assert_failure OR OTHERS THEN
            code := CASE WHEN SQLERRM = 'known' THEN SQLSTATE END;
        END;
    END IF;
    IF code IS NULL THEN
        PERFORM vector_internal.refuse(
            format('"%s" is not a SQLSTATE, a class or a condition name', given),
            'Write each error like 22012, 22 or division_by_zero; see "PostgreSQL Error Codes" in the manual.');
    END IF;
    RETURN regexp_replace(code, '^(..)000$', '\1');
END $$;

CREATE FUNCTION vector_internal.vector_feature_create(
    name text, sample int DEFAULT 5000, minimum int DEFAULT 100, threshold float8 DEFAULT 0.1,
    errors text[] DEFAULT NULL, on_trip regproc DEFAULT NULL, cooldown interval DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    name := vector_internal.clean_name('name', name);
    sample := vector_internal.check_range('sample', coalesce(sample, 5000), 1, 1000000000);
    minimum := vector_internal.check_range('minimum', coalesce(minimum, 100), 0, 1000000000);
    IF minimum > sample THEN
        PERFORM vector_internal.refuse(
            format('minimum %s is above sample %s, so the feature could never trip', minimum, sample),
            'Lower minimum, or raise sample: the counters restart after that many requests.');
    END IF;
    IF cardinality(errors) = 0 THEN
        PERFORM vector_internal.refuse('errors is empty, so no error would count',
                                       'Name some SQLSTATEs or classes, or pass NULL for all of them.');
    END IF;
    PERFORM vector_internal.check_range('the number of errors', cardinality(errors), 1, 50);

    INSERT INTO vector_internal.features (name, sample, minimum, threshold, cooldown, errors, on_trip)
    VALUES (name, sample, minimum, vector_internal.check_range('threshold', coalesce(threshold, 0.1), 0, 1),
            vector_internal.check_range('cooldown', cooldown, '1 millisecond', '1 year'),
            (SELECT array_agg(vector_internal.clean_sqlstate(e)) FROM unnest(errors) e),
            vector_internal.make_callback(vector_internal.caller(), on_trip::text, 'text'))
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse(format('feature "%s" already exists', name),
                                       'To change it, call vector_feature_drop first, in the same transaction.',
                                       'duplicate_object');
    END IF;
    IF (SELECT count(*) FROM vector_internal.features) > current_setting('vector.max_features')::int THEN
        PERFORM vector_internal.refuse(format('there is no room for feature "%s"', name),
                                       'Drop unused features, or raise vector.max_features and restart the server.',
                                       'configuration_limit_exceeded');
    END IF;
    PERFORM vector_internal.features_changed();
END $$;
CALL vector_setup.expose('vector_feature_create', 'admin',
    'define a feature that switches itself off when too many of its requests fail');

CREATE FUNCTION @extschema@.vector_feature_record(name text, success boolean) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_feature_record';
COMMENT ON FUNCTION @extschema@.vector_feature_record IS
    'count one request of a feature, whatever becomes of this transaction; returns whether it is still enabled';
CALL vector_setup.allow('sender', 'vector_feature_record');

CREATE FUNCTION @extschema@.vector_feature_perform(name text, statement text) RETURNS jsonb
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_feature_perform';
COMMENT ON FUNCTION @extschema@.vector_feature_perform IS
    'run a statement with your rights and count it for a feature; returns its first row, or raises its error again';
CALL vector_setup.allow('sender', 'vector_feature_perform');

CREATE FUNCTION @extschema@.vector_feature_enabled(name text) RETURNS boolean
    LANGUAGE c PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'vector_webhooks_feature_enabled';
COMMENT ON FUNCTION @extschema@.vector_feature_enabled IS
    'whether a feature is on: false from a trip until its reset or cooldown';
CALL vector_setup.allow('sender', 'vector_feature_enabled');

CREATE FUNCTION vector_internal.vector_feature_reset(name text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE vector_internal.features f SET generation = vector_internal.new_id()
    WHERE f.name = vector_internal.clean_name('name', vector_feature_reset.name);
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse_unknown('feature', name, 'vector_feature_create');
    END IF;
    PERFORM vector_internal.features_changed();
END $$;
CALL vector_setup.expose('vector_feature_reset', 'admin',
    'switch a feature back on, and zero its counters');

CREATE FUNCTION vector_internal.vector_feature_drop(name text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM vector_internal.features f WHERE f.name = vector_internal.clean_name('name', vector_feature_drop.name);
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse_unknown('feature', name, 'vector_feature_create');
    END IF;
    PERFORM vector_internal.features_changed();
END $$;
CALL vector_setup.expose('vector_feature_drop', 'admin',
    'delete a feature and its counters');

CREATE VIEW @extschema@.vector_features WITH (security_barrier) AS
    SELECT f.name, s.enabled, s.requests, s.failures, s.tripped_at, f.sample, f.minimum, f.threshold,
           f.errors, f.cooldown, f.on_trip ->> 'function' AS on_trip, f.on_trip_error
    FROM vector_internal.features f LEFT JOIN vector_internal.trips t USING (generation),
         vector_internal.feature_state(f.generation, f.cooldown, t.tripped_at) s
    WHERE vector_internal.may_see(NULL);
COMMENT ON VIEW @extschema@.vector_features IS
    'degrading features: whether each is on, and its counts in the current sample';
CALL vector_setup.allow('reader', 'vector_features');

-- For the delivery worker.  Stores and announces a trip, and returns false if there was nothing new to store.
CREATE FUNCTION vector_internal.store_trip(trip_generation uuid, tripped_at timestamptz, requests int, failures int)
    RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    feature vector_internal.features;
BEGIN
    SELECT f.* INTO feature FROM vector_internal.features f LEFT JOIN vector_internal.trips t USING (generation)
    WHERE f.generation = trip_generation AND store_trip.tripped_at > coalesce(t.tripped_at, '-infinity');
    IF NOT FOUND THEN
        RETURN false;
    END IF;

    DELETE FROM vector_internal.trips t
    WHERE t.generation = trip_generation OR t.generation NOT IN (SELECT f.generation FROM vector_internal.features f);
    INSERT INTO vector_internal.trips VALUES (trip_generation, tripped_at);

    PERFORM vector_internal.raise_event('feature.tripped', NULL, NULL, jsonb_build_object(
        'feature', feature.name, 'requests', requests, 'failures', failures,
        'reason', format('feature "%s" was switched off: %s of %s requests failed', feature.name, failures, requests)));
    IF feature.on_trip IS NOT NULL THEN
        PERFORM vector_internal.add_task('functions', 'run_on_trip',
                                         data => jsonb_build_object('name', feature.name, 'callback', feature.on_trip));
    END IF;
    RETURN true;
END $$;

CREATE FUNCTION vector_internal.run_on_trip(task vector_internal.tasks) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    feature_name constant text := task.data ->> 'name';
    error text := vector_internal.given_up(task);
BEGIN
    IF error IS NULL THEN
        error := (vector_internal.run_callback(task.data -> 'callback', feature_name)).error;
    END IF;
    IF error IS NOT NULL THEN
        RAISE WARNING 'on_trip of feature "%" failed: %', feature_name, error;
    END IF;
    UPDATE vector_internal.features SET on_trip_error = error
    WHERE generation = (SELECT generation FROM vector_internal.features
                        WHERE name = feature_name AND on_trip_error IS DISTINCT FROM error FOR UPDATE SKIP LOCKED);
END $$;

CALL vector_setup.event_kind('feature.tripped', 'Feature switched off');


-- The views of workflows, their runs and their steps.

CREATE VIEW @extschema@.vector_workflows WITH (security_barrier) AS
    SELECT name, version, shown_steps AS steps, created_at, made_in <> vector_internal.this_database() AS restored
    FROM vector_internal.workflows
    WHERE vector_internal.may_see(NULL);
COMMENT ON VIEW @extschema@.vector_workflows IS
    'every version of every workflow, without secrets, header values or URL credentials';
CALL vector_setup.allow('any reader', 'vector_workflows');

CREATE VIEW @extschema@.vector_workflow_runs WITH (security_barrier) AS
    SELECT r.id, r.workflow, r.tenant, r.status, r.step, r.input,
           (SELECT coalesce(jsonb_object_agg(c.step, c.result), '{}') FROM vector_internal.checkpoints c
            WHERE c.run_id = r.id AND c.status = 'completed') AS results,
           r.error, r.version, r.idempotency_key, r.created_at, r.finished_at
    FROM vector_internal.runs r
    WHERE vector_internal.may_see(r.tenant);
COMMENT ON VIEW @extschema@.vector_workflow_runs IS
    'runs of workflows: running, waiting, completed, failed or cancelled';
CALL vector_setup.allow('any reader', 'vector_workflow_runs');

CREATE VIEW @extschema@.vector_workflow_steps WITH (security_barrier) AS
    SELECT c.run_id, r.workflow, r.tenant, c.position, c.step,
           CASE c.status WHEN 'pending' THEN 'running' ELSE c.status END AS status, c.attempts, c.fallback, c.result,
           nullif(concat_ws('; fallback: ', c.first_error, c.error), '') AS error,
           CASE WHEN c.fallback THEN c.fallback_message_id ELSE c.message_id END AS message_id, w.event, w.key,
           nullif(coalesce(w.deadline, c.due_at), 'infinity') AS due_at, c.started_at, c.finished_at
    FROM vector_internal.checkpoints c JOIN vector_internal.runs r ON r.id = c.run_id
    LEFT JOIN vector_internal.waits w ON w.run_id = c.run_id AND c.status = 'waiting'
    WHERE vector_internal.may_see(r.tenant);
COMMENT ON VIEW @extschema@.vector_workflow_steps IS
    'each step that a run has reached, with its result or error, or what it waits for';
CALL vector_setup.allow('any reader', 'vector_workflow_steps');

-- Checking and storing the definition of a workflow.
--
-- A clean step is {"name", "when", "optional", "action", "fallback"}.  The last two are actions: a
-- "kind" (sql, call, wait or sleep), the field of that name, and its options.

-- Returns a scalar as text.  The message leaves the value out, as it may be a secret.
CREATE FUNCTION vector_internal.scalar_text(value jsonb, types text[] DEFAULT '{string}') RETURNS text
    LANGUAGE plpgsql AS $$
BEGIN
    IF jsonb_typeof(value) <> ALL (types) THEN
        PERFORM vector_internal.refuse(format('it must be a %s, not a JSON %s', types[1], jsonb_typeof(value)),
                                       format('Write it as a JSON %s.', types[1]));
    END IF;
    RETURN value #>> '{}';
END $$;

CREATE FUNCTION vector_internal.clean_span(value jsonb) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN extract(epoch FROM vector_internal.check_range(
        'the span', vector_internal.trim_pasted(vector_internal.scalar_text(value, '{string,number}'))::interval,
        '0', '10 years')) || ' seconds';
END $$;

-- A path that names what no step is given would never match, and skip or fail its step in every run.
CREATE FUNCTION vector_internal.clean_path(value jsonb, earlier_steps text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    path constant jsonpath :=
        vector_internal.check_text('the path', vector_internal.scalar_text(value), 4096)::jsonpath;
    members text[];
BEGIN
    FOR members IN SELECT regexp_matches(path::text, '\$\."([^"\\]*)"(?:\."([^"\\]*)")?', 'g') LOOP
        IF members[1] NOT IN ('run_id', 'step', 'input', 'results') THEN
            PERFORM vector_internal.refuse(format('a step is given no "%s"', members[1]),
                                           'Start the path with $.input, $.results, $.run_id or $.step.');
        ELSIF members[1] = 'results' AND members[2] IS NOT NULL AND members[2] <> ALL (earlier_steps) THEN
            PERFORM vector_internal.refuse(format('no earlier step is named "%s"', members[2]),
                                           'Quote a name that has a hyphen or space: $.results."create-order".');
        END IF;
    END LOOP;

    -- Finds variables, which have no value here.
    PERFORM jsonb_path_query_first('{"run_id": "", "step": "", "input": {}, "results": {}}', path, silent => true);
    RETURN path::text;
END $$;

CREATE FUNCTION vector_internal.clean_field(caller jsonb, field text, value jsonb, earlier_steps text[]) RETURNS jsonb
    LANGUAGE plpgsql AS $$
BEGIN
    CASE field
        WHEN 'name' THEN
            value := to_jsonb(vector_internal.clean_name('the name', vector_internal.scalar_text(value)));
            IF value #>> '{}' = ANY (earlier_steps) THEN
                PERFORM vector_internal.refuse('an earlier step has the same name',
                                               'Results are keyed by name: give each step its own.');
            END IF;
            RETURN value;
        WHEN 'sql' THEN
            RETURN vector_internal.make_callback(
                caller, vector_internal.trim_pasted(vector_internal.scalar_text(value)), 'jsonb',
                returns_jsonb => true);
        WHEN 'call' THEN
            RETURN to_jsonb(vector_internal.clean_url(vector_internal.scalar_text(value)));
        WHEN 'method' THEN
            RETURN to_jsonb(vector_internal.clean_choice('method', vector_internal.scalar_text(value),
                                                         '{POST,PUT,PATCH,DELETE,GET}'));
        WHEN 'body' THEN
            PERFORM vector_internal.clean_path(to_jsonb(format('$.results."%s"', step[1])), earlier_steps)
            FROM regexp_matches(value::text, '\{\{ *\$\.results\.([\w-]+)', 'g') step;

            -- Kept as a string, so that its nulls survive.
            RETURN to_jsonb(vector_internal.clean_template(value, '$.input, $.results, $.run_id, $.step')::text);
        WHEN 'headers' THEN
            RETURN vector_internal.clean_headers(value);
        WHEN 'secret' THEN
            RETURN to_jsonb(vector_internal.clean_secret(vector_internal.scalar_text(value)));
        WHEN 'retries' THEN
            RETURN to_jsonb(vector_internal.check_range(
                'retries', vector_internal.scalar_text(value, '{number,string}')::int, 0, 50));
        WHEN 'wait' THEN
            RETURN to_jsonb(vector_internal.clean_event_type(vector_internal.scalar_text(value)));
        WHEN 'key', 'when' THEN
            RETURN to_jsonb(vector_internal.clean_path(value, earlier_steps));
        WHEN 'sleep', 'timeout' THEN
            RETURN to_jsonb(vector_internal.clean_span(value));
        WHEN 'delay' THEN
            RETURN to_jsonb(vector_internal.check_delay(vector_internal.clean_span(value)::interval)::text);
        WHEN 'optional' THEN
            RETURN to_jsonb(vector_internal.scalar_text(value, '{boolean,string}')::boolean);
        ELSE
            RAISE EXCEPTION 'no check for field "%"', field;
    END CASE;
END $$;

-- Checks the fields of a step or of its fallback, and adds "kind".  place names the step in errors.
-- prefix is '' for a step and 'fallback.' for its fallback.
CREATE FUNCTION vector_internal.clean_action(caller jsonb, given jsonb, place text, prefix text, earlier_steps text[])
    RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    options constant jsonb := '{"sql": ["retries"],
                                "call": ["method", "headers", "secret", "retries", "delay", "body"],
                                "wait": ["key", "timeout"], "sleep": []}'::jsonb;
    subject constant text := place || CASE WHEN prefix <> '' THEN ', field "fallback"' ELSE '' END;
    -- Some PostgreSQL errors have no hint of their own.
    examples constant jsonb := '{"sleep": "10 minutes", "timeout": "4 hours", "delay": "30 seconds", "retries": 3,
        "optional": true, "key": "$.input.order_id", "when": "$.input.total > 0", "sql": "shop.create_order"}'::jsonb;
    one_action constant text := 'Give it exactly one of the fields "sql", "call", "wait" and "sleep".';
    kinds text[];
    allowed text[];
    clean jsonb;
    field text;
    hint text;
BEGIN
    IF jsonb_typeof(given) <> 'object' THEN
        PERFORM vector_internal.refuse(format('%s: it must be an object, not a JSON %s', subject, jsonb_typeof(given)),
                                       'Write it like {"call": "https://..."}; a step also needs a "name".');
    END IF;
    kinds := ARRAY(SELECT k FROM jsonb_object_keys(options) k WHERE given -> k <> 'null');
    IF cardinality(kinds) > 1 THEN
        PERFORM vector_internal.refuse(format('%s: it has both "%s" and "%s"', subject, kinds[1], kinds[2]),
                                       one_action);
    ELSIF cardinality(kinds) = 0 THEN
        PERFORM vector_internal.refuse(
            format('%s: it has no action%s', subject, ', only ' || string_agg(format('"%s"', left(k, 40)), ', ')),
            one_action)
        FROM (SELECT jsonb_object_keys(given) LIMIT 10) fields (k);
    END IF;

    allowed := kinds || ARRAY(SELECT jsonb_array_elements_text(options -> kinds[1]))
               || CASE WHEN prefix = '' THEN '{name,when,optional,fallback}'::text[] END;
    clean := jsonb_build_object('kind', kinds[1]);
    FOREACH field IN ARRAY ARRAY(SELECT f.key FROM jsonb_each(given) f WHERE f.value <> 'null') LOOP
        IF field <> ALL (allowed) THEN
            PERFORM vector_internal.refuse(
                format('%s, field "%s%s": a %s %s has no such field', place, prefix, left(field, 40), kinds[1],
                       CASE WHEN prefix = '' THEN 'step' ELSE 'fallback' END),
                format('Its fields are: %s.', array_to_string(allowed, ', ')));
        END IF;
        CONTINUE WHEN field = 'fallback';
        BEGIN
            clean := clean || jsonb_build_object(
                field, vector_internal.clean_field(caller, field, given -> field, earlier_steps));
        EXCEPTION WHEN OTHERS THEN
            GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
            PERFORM vector_internal.refuse(
                format('%s, field "%s%s": %s', place, prefix, field, SQLERRM),
                coalesce(nullif(hint, ''), 'Write it like "' || field || '": ' || (examples -> field)::text || '.',
                         'Correct the field.'),
                SQLSTATE);
        END;
    END LOOP;
    RETURN clean;
END $$;

CREATE FUNCTION vector_internal.clean_step(caller jsonb, given jsonb, earlier_steps text[]) RETURNS jsonb
    LANGUAGE plpgsql AS $$
DECLARE
    place constant text := format('step %s', cardinality(earlier_steps) + 1)
        || CASE jsonb_typeof(given -> 'name') WHEN 'string' THEN format(' ("%s")', left(given ->> 'name', 100))
                ELSE '' END;
    action constant jsonb := vector_internal.clean_action(caller, given, place, '', earlier_steps);
BEGIN
    IF NOT action ? 'name' THEN
        PERFORM vector_internal.refuse(format('%s, field "name": it is missing', place), 'Give every step a name.');
    END IF;
    RETURN jsonb_strip_nulls(jsonb_build_object(
        'name', action -> 'name', 'when', action -> 'when', 'optional', action -> 'optional',
        'action', action - '{name,when,optional}'::text[],
        'fallback', CASE WHEN given -> 'fallback' <> 'null' THEN
            vector_internal.clean_action(caller, given -> 'fallback', place, 'fallback.', earlier_steps)
        END));
END $$;

-- A step or fallback as it was given, for vector_workflows.
CREATE FUNCTION vector_internal.shown_action(given jsonb, clean jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE STRICT
    RETURN jsonb_strip_nulls((given - '{secret,headers,fallback}'::text[]) || jsonb_build_object(
        'call', vector_internal.hide_chat_path(vector_internal.without_credentials(clean ->> 'call')),
        'sql', clean #> '{sql,function}',
        'header_names', (SELECT jsonb_agg(name) FROM jsonb_object_keys(clean -> 'headers') name)));

-- A call's URL that holds a secret moves to "full_call", and "call" keeps the rest.  Also takes a stored action.
CREATE FUNCTION vector_internal.seal_action(action jsonb) RETURNS jsonb LANGUAGE plpgsql STRICT AS $$
DECLARE
    shown_url constant text := vector_internal.hide_chat_path(vector_internal.without_credentials(action ->> 'call'));
    url constant text := coalesce(action ->> 'full_call', action ->> 'call');
BEGIN
    RETURN action || jsonb_strip_nulls(jsonb_build_object(
        'call', shown_url, 'full_call', vector_internal.reseal(nullif(url, shown_url)),
        'headers', vector_internal.seal_headers(action -> 'headers'),
        'secret', vector_internal.reseal(action ->> 'secret')));
END $$;

CREATE FUNCTION vector_internal.seal_steps(steps jsonb) RETURNS jsonb LANGUAGE sql STRICT
    RETURN (SELECT jsonb_agg(step || (SELECT jsonb_object_agg(part, vector_internal.seal_action(step -> part))
                                      FROM unnest('{action,fallback}'::text[]) part WHERE step ? part)
                             ORDER BY position)
            FROM jsonb_array_elements(steps) WITH ORDINALITY s (step, position));
CALL vector_setup.register('sealed', 'workflows.steps');

CREATE FUNCTION vector_internal.vector_workflow_define(name text, steps jsonb) RETURNS int
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    caller constant jsonb := vector_internal.caller();
    workflow_name constant text := vector_internal.clean_name('name', name);
    given constant jsonb := steps;
    names text[] := '{}'::text[];
    clean jsonb := '[]'::jsonb;
    shown jsonb := '[]'::jsonb;
    step jsonb;
    new_version int;
BEGIN
    IF jsonb_typeof(vector_internal.require('steps', given)) <> 'array' THEN
        PERFORM vector_internal.refuse(format('steps must be a JSON array, not a JSON %s', jsonb_typeof(given)),
                                       'Write them like [{"name": "charge", "call": "https://..."}].');
    END IF;
    PERFORM vector_internal.check_range('the number of steps', jsonb_array_length(given), 1, 200),
            vector_internal.check_text('steps', given::text, 262144);

    FOR i IN 0 .. jsonb_array_length(given) - 1 LOOP
        step := vector_internal.clean_step(caller, given -> i, names);
        names := names || (step ->> 'name');
        clean := clean || step;
        shown := shown || jsonb_strip_nulls(
            vector_internal.shown_action(given -> i, step -> 'action')
            || jsonb_build_object('fallback',
                                  vector_internal.shown_action(given -> i -> 'fallback', step -> 'fallback')));
    END LOOP;

    -- Another session may take the number first.
    WHILE new_version IS NULL LOOP
        INSERT INTO vector_internal.workflows (name, version, steps, shown_steps)
        VALUES (workflow_name,
                (SELECT coalesce(max(w.version), 0) + 1 FROM vector_internal.workflows w WHERE w.name = workflow_name),
                vector_internal.seal_steps(clean), shown)
        ON CONFLICT DO NOTHING RETURNING version INTO new_version;
    END LOOP;
    PERFORM vector_internal.audit('workflow.define',
                                  details => jsonb_build_object('name', workflow_name, 'version', new_version));
    RETURN new_version;
END $$;
CALL vector_setup.expose('vector_workflow_define', 'admin',
    'store a new version of a workflow, and return its number; its functions will run with your rights');

-- The latest version.
CREATE FUNCTION vector_internal.find_workflow(workflow_name text) RETURNS vector_internal.workflows
    LANGUAGE plpgsql AS $$
DECLARE
    workflow vector_internal.workflows;
BEGIN
    workflow_name := vector_internal.clean_name('name', workflow_name);
    SELECT * INTO workflow FROM vector_internal.workflows w
    WHERE w.name = workflow_name ORDER BY w.version DESC LIMIT 1;
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse_unknown('workflow', workflow_name, 'vector_workflow_define');
    END IF;
    RETURN workflow;
END $$;

CREATE FUNCTION vector_internal.vector_workflow_drop(name text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    workflow_name constant text := (vector_internal.find_workflow(name)).name;
    unfinished bigint;
BEGIN
    PERFORM vector_internal.audit('workflow.drop', details => jsonb_build_object('name', workflow_name));
    DELETE FROM vector_internal.workflows w WHERE w.name = workflow_name;
    SELECT count(*) INTO unfinished FROM vector_internal.runs r
    WHERE r.workflow = workflow_name AND r.finished_at IS NULL;
    IF unfinished > 0 THEN
        PERFORM vector_internal.refuse(format('workflow "%s" has unfinished runs: %s', workflow_name, unfinished),
                                       'Let them finish, or end them with vector_workflow_cancel.', 'object_in_use');
    END IF;

    WITH gone AS (DELETE FROM vector_internal.runs r WHERE r.workflow = workflow_name AND r.finished_at IS NOT NULL
                  RETURNING r.id)
    DELETE FROM vector_internal.checkpoints c USING gone WHERE c.run_id = gone.id;
END $$;
CALL vector_setup.expose('vector_workflow_drop', 'admin',
    'delete every version of a workflow, with its secrets and its finished runs');

-- The JSON that a run keeps: its input, events, answers and results.  Strangers write much of it.

-- Refuses what is nested too deep, or has numbers that are too long when written out.
CREATE FUNCTION vector_internal.check_document(what text, value jsonb) RETURNS jsonb
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_check_document';

-- jsonb cannot hold \u0000.  Escaped backslashes are respelt first, so that \\u0000 stays as it is.
CREATE FUNCTION vector_internal.without_nul(document text) RETURNS text LANGUAGE sql STABLE STRICT
    RETURN replace(replace(document, '\\', '\u005c'), '\u0000', vector_internal.glyph(65533, '?'));

-- For what the application passes.
CREATE FUNCTION vector_internal.clean_document(what text, value json) RETURNS jsonb LANGUAGE plpgsql STRICT AS $$
DECLARE
    document jsonb;
BEGIN
    BEGIN
        document := vector_internal.without_nul(value::text)::jsonb;
    EXCEPTION WHEN data_exception OR program_limit_exceeded OR feature_not_supported THEN
        PERFORM vector_internal.refuse(format('%s cannot be stored as jsonb: %s', what, SQLERRM),
                                       'Pass the part that jsonb does not take as a string.', SQLSTATE);
    END;
    RETURN vector_internal.check_document(what, document);
END $$;

-- An answer that is not JSON becomes a string.  It is an error if it is JSON that cannot be kept.
CREATE FUNCTION vector_internal.answer_json(answer bytea) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    body constant text := nullif(vector_internal.response_text(answer), '');
    document text := vector_internal.trim_pasted(body);
BEGIN
    -- A lone string loses nothing by being kept as it came.
    IF left(document, 1) <> '"' THEN
        document := vector_internal.without_nul(document);
    END IF;
    RETURN vector_internal.check_document('it', document::jsonb);
EXCEPTION WHEN invalid_text_representation OR untranslatable_character OR feature_not_supported THEN
    RETURN to_jsonb(body);
END $$;

-- The actions of a step.  calls.sql has the fourth.
--
-- Each looks at the checkpoint and the world, does what is due, and returns the new checkpoint.  So it
-- does no harm to call one too often, and it does not matter why it was called.  None waits on a lock
-- that a user may hold: it sets due_at to look again soon.

CREATE FUNCTION vector_internal.soon() RETURNS timestamptz LANGUAGE sql RETURN clock_timestamp() + interval '250 ms';

CREATE FUNCTION vector_internal.advance_sleep(INOUT c vector_internal.checkpoints, action jsonb) LANGUAGE plpgsql AS $$
BEGIN
    IF c.status = 'pending' THEN
        c.attempts := c.attempts + 1;
        c.due_at := clock_timestamp() + (action ->> 'sleep')::interval;
    END IF;
    c.status := CASE WHEN c.due_at <= clock_timestamp() THEN 'completed' ELSE 'waiting' END;
END $$;

CREATE FUNCTION vector_internal.advance_sql(INOUT c vector_internal.checkpoints, action jsonb, context jsonb,
                                            task vector_internal.tasks) LANGUAGE plpgsql AS $$
BEGIN
    IF c.status = 'running' AND c.due_at > clock_timestamp() THEN
        RETURN;
    END IF;

    c.attempts := c.attempts + 1;
    c.error := vector_internal.given_up(task);
    IF c.error IS NULL THEN
        -- The block undoes the function's work if its result is too large to keep.
        BEGIN
            SELECT r.result, r.error INTO c.result, c.error
            FROM vector_internal.run_callback(action -> 'sql', context) r;
            PERFORM vector_internal.clean_payload(vector_internal.check_document('it', c.result));
        EXCEPTION WHEN OTHERS THEN
            c.result := NULL;
            c.error := format('could not keep the result of %s: %s', action #>> '{sql,function}', SQLERRM);
        END;
    END IF;

    IF c.error IS NULL THEN
        c.status := 'completed';
    ELSIF c.retries_used < coalesce((action ->> 'retries')::int, 0) THEN
        c.status := 'running';
        c.due_at := clock_timestamp() + least(2 ^ c.retries_used, 3600) * interval '1 second';
        c.retries_used := c.retries_used + 1;
    ELSE
        c.status := 'failed';
    END IF;
END $$;

CREATE FUNCTION vector_internal.wait_key(path jsonpath, context jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    matches constant jsonb := jsonb_path_query_array(context, path);
BEGIN
    IF jsonb_array_length(matches) <> 1 OR jsonb_typeof(matches -> 0) NOT IN ('string', 'number', 'boolean') THEN
        RAISE EXCEPTION 'it gives %, not one string or number', left(matches::text, 100);
    END IF;
    RETURN vector_internal.check_key('key', matches ->> 0);
END $$;

-- An event that commits while the wait begins is seen by neither side.  Its task runs after this one,
-- though, since a database has one functions worker, and finds the wait then.
CREATE FUNCTION vector_internal.advance_wait(INOUT c vector_internal.checkpoints, action jsonb, context jsonb,
                                             run vector_internal.runs)
    LANGUAGE plpgsql SET enable_sort = off SET enable_bitmapscan = off AS $$
DECLARE
    wait vector_internal.waits;
    taken vector_internal.workflow_events;
BEGIN
    IF c.status = 'pending' THEN
        c.attempts := c.attempts + 1;
        BEGIN
            wait.key := vector_internal.wait_key(coalesce(action ->> 'key', '$.run_id')::jsonpath, context);
        EXCEPTION WHEN OTHERS THEN
            c.status := 'failed';
            c.error := format('could not use key %s: %s', action ->> 'key', SQLERRM);
            RETURN;
        END;
        INSERT INTO vector_internal.waits (run_id, tenant, event, key, deadline)
        VALUES (run.id, coalesce(run.tenant, ''), action ->> 'wait', wait.key,
                coalesce(clock_timestamp() + (action ->> 'timeout')::interval, 'infinity'));
        c.status := 'waiting';
    END IF;

    SELECT * INTO wait FROM vector_internal.waits w WHERE w.run_id = run.id FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        c.due_at := vector_internal.soon();
        RETURN;
    END IF;

    SELECT * INTO taken FROM vector_internal.workflow_events e WHERE e.id = wait.event_id;
    IF NOT FOUND THEN
        SELECT * INTO taken FROM vector_internal.workflow_events e
        WHERE (e.key, e.event, e.tenant) = (wait.key, wait.event, wait.tenant)
          AND e.taken_at >= run.created_at AND e.created_at < wait.deadline
          AND e.id <> ALL (ARRAY(SELECT p.event_id FROM vector_internal.checkpoints p
                                 WHERE p.run_id = run.id AND p.event_id IS NOT NULL))
        ORDER BY e.taken_at, e.created_at LIMIT 1 FOR UPDATE SKIP LOCKED;
        UPDATE vector_internal.workflow_events e SET taken_at = clock_timestamp()
        WHERE e.id = taken.id AND taken.taken_at = 'infinity';
    END IF;

    IF taken.id IS NOT NULL THEN
        c.status := 'completed';
        c.event_id := taken.id;
        c.result := taken.payload;
    ELSIF wait.deadline <= clock_timestamp() THEN
        c.status := 'failed';
        c.error := format('timed out waiting for event "%s" with key "%s"', wait.event, wait.key);
    ELSE
        c.due_at := nullif(wait.deadline, 'infinity');
        RETURN;
    END IF;
    DELETE FROM vector_internal.waits w WHERE w.run_id = run.id;
END $$;

-- The action "call": a request through the delivery path, under one id however often it is made.

-- How a call stands: all null if it has no delivery.  vector_resend can give it several; the best one counts.
CREATE FUNCTION vector_internal.call_delivery(message uuid, OUT id uuid, OUT status text, OUT error text,
                                              OUT answer bytea, OUT logged_at timestamptz) LANGUAGE plpgsql AS $$
BEGIN
    SELECT d.* INTO id, status, error, answer, logged_at
    FROM (SELECT h.delivery_id, h.status, h.error, h.response_body, h.logged_at FROM vector_internal.history h
          WHERE h.message_id = message AND h.status IS NOT NULL
          UNION ALL
          SELECT q.id, 'pending', NULL, NULL, NULL FROM vector_internal.queue q WHERE q.message_id = message) d
    ORDER BY array_position('{succeeded,pending,failed,cancelled}', d.status), d.logged_at DESC LIMIT 1;
END $$;

-- Takes a call out of the dead letters, so that retrying them does not repeat what the run has done
-- another way or given up.  Returns false if the call took effect, or still can.
CREATE FUNCTION vector_internal.withdraw_call(message uuid) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    -- Whoever is sending it again has its message locked.
    PERFORM FROM vector_internal.messages m WHERE m.id = message FOR UPDATE SKIP LOCKED;
    IF NOT FOUND AND EXISTS (SELECT FROM vector_internal.messages m WHERE m.id = message) THEN
        RETURN false;
    END IF;

    -- The status is disguised, or stale statistics could choose the index of all dead letters.
    UPDATE vector_internal.history h SET status = 'cancelled'
    WHERE h.ctid = ANY (ARRAY(SELECT f.ctid FROM vector_internal.history f
                              WHERE f.message_id = message AND f.status || '' = 'failed' FOR UPDATE SKIP LOCKED));
    RETURN coalesce((vector_internal.call_delivery(message)).status, 'cancelled') = 'cancelled';
END $$;

-- Raises a serialization failure if the checkpoint has changed since the transaction's snapshot.  The block gives
-- the lock back at once, since the worker must not wait for it.
CREATE FUNCTION vector_internal.require_current(c vector_internal.checkpoints) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM vector_internal.checkpoints p WHERE p.run_id = c.run_id AND p.position = c.position FOR SHARE;
    RAISE EXCEPTION 'unlock';
EXCEPTION WHEN raise_exception THEN
    NULL;
END $$;

-- A step has one call at a time: its own, or its fallback's.  The other is withdrawn, and so are both once the run
-- is cancelled, or while the step has yet to choose between them.
CREATE FUNCTION vector_internal.call_is_withdrawn(message uuid) RETURNS boolean
    LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    c vector_internal.checkpoints;
BEGIN
    SELECT * INTO c FROM vector_internal.checkpoints p WHERE p.message_id = message OR p.fallback_message_id = message;
    IF NOT FOUND THEN
        -- The run has been deleted.
        RETURN (vector_internal.call_delivery(message)).status IS NOT DISTINCT FROM 'cancelled';
    ELSIF current_setting('transaction_isolation') <> 'read committed' THEN
        PERFORM vector_internal.require_current(c);
    END IF;
    RETURN c.status = 'cancelled' OR (c.status = 'pending' AND (c.fallback OR c.fallback_message_id IS NOT NULL))
           OR message IS DISTINCT FROM CASE WHEN c.fallback THEN c.fallback_message_id ELSE c.message_id END;
END $$;
CALL vector_setup.register('call withdrawn', 'call_is_withdrawn');

-- message is null the first time.  Later it is the id to use again, retention having deleted the delivery.
CREATE FUNCTION vector_internal.publish_call(message uuid, action jsonb, context jsonb, tenant text) RETURNS uuid
    LANGUAGE plpgsql AS $$
DECLARE
    body constant json := coalesce(vector_internal.render_template((action ->> 'body')::json, context::json),
                                   context::json);
    m vector_internal.messages := vector_internal.clean_request(
        action ->> 'call', vector_internal.clean_payload(body), action ->> 'method', NULL,
        (action ->> 'retries')::int, NULL, tenant);
BEGIN
    -- The secrets stay sealed, so that a missing key holds the call and does not fail the step.
    m.url := coalesce(action ->> 'full_call', m.url);
    m.headers := action -> 'headers';
    m.secret := action ->> 'secret';
    m.id := message;
    m.event_type := 'workflow.call';
    DELETE FROM vector_internal.messages WHERE id = message;
    RETURN vector_internal.publish(m, vector_internal.kind('call'), (action ->> 'delay')::interval);
END $$;

-- The request took effect whatever becomes of its answer, which long_answer_at records.
CREATE FUNCTION vector_internal.keep_answer(INOUT c vector_internal.checkpoints, answer bytea, logged_at timestamptz)
    LANGUAGE plpgsql AS $$
DECLARE
    max_size constant bigint := vector_internal.max_payload_size();
BEGIN
    IF length(answer) > max_size THEN
        c.error := format('is longer than vector.max_payload_size (%s bytes)', max_size);
    ELSE
        BEGIN
            c.result := vector_internal.answer_json(answer);
            c.status := 'completed';
            RETURN;
        EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
            c.error := 'cannot be kept: ' || SQLERRM;
        END;
    END IF;
    c.status := 'failed';
    c.error := 'the request succeeded, but its answer ' || c.error;
    c.long_answer_at := logged_at;
END $$;

CREATE FUNCTION vector_internal.advance_call(INOUT c vector_internal.checkpoints, action jsonb, context jsonb,
                                             tenant text) LANGUAGE plpgsql AS $$
DECLARE
    message uuid := CASE WHEN c.fallback THEN c.fallback_message_id ELSE c.message_id END;
    delivery record;
BEGIN
    SELECT * INTO delivery FROM vector_internal.call_delivery(message);
    c.due_at := NULL;

    -- A retry sends nothing if the dead letter was retried first.
    IF c.status = 'pending'
       AND (delivery.status IN ('failed', 'cancelled') OR delivery.logged_at = c.long_answer_at) THEN
        -- The lock shows that no recovery has sent it since it was read.
        PERFORM FROM vector_internal.history h
        WHERE h.delivery_id = delivery.id AND h.logged_at = delivery.logged_at AND h.status IS NOT NULL
        FOR UPDATE SKIP LOCKED;
        IF NOT FOUND THEN
            c.due_at := vector_internal.soon();
            RETURN;
        END IF;
        -- From here on this call is the step's, and no longer withdrawn.
        UPDATE vector_internal.checkpoints p SET status = 'running', fallback = c.fallback
        WHERE p.run_id = c.run_id AND p.position = c.position;
        PERFORM vector_internal.requeue_deliveries(ARRAY[delivery.id]);
        delivery.status := 'pending';
        delivery.answer := NULL;
    END IF;
    c.attempts := c.attempts + (c.status = 'pending')::int;
    c.status := 'running';
    c.long_answer_at := NULL;

    IF delivery.id IS NULL THEN
        BEGIN
            message := vector_internal.publish_call(message, action, context, tenant);
        EXCEPTION WHEN OTHERS THEN
            c.status := 'failed';
            c.error := format('could not make the request: %s', SQLERRM);
        END;
        IF c.fallback THEN
            c.fallback_message_id := message;
        ELSE
            c.message_id := message;
        END IF;
    ELSIF delivery.status IN ('failed', 'cancelled') THEN
        c.status := 'failed';
        c.error := coalesce(delivery.error, 'the request was cancelled');
    ELSIF delivery.status = 'succeeded' THEN
        c := vector_internal.keep_answer(c, delivery.answer, delivery.logged_at);
    END IF;
END $$;

-- Moving runs along: the task handlers of the functions worker.
--
-- A task takes one run through at most one action, and commits with the checkpoint.  A run has a task
-- only when it has something to do or a time to keep, so a waiting run costs nothing.
--
-- Statistics on these tables lag behind a burst of runs, so the handlers leave the planner only the indexes.

CREATE FUNCTION vector_internal.schedule_run(run_id uuid, due_at timestamptz DEFAULT NULL) RETURNS uuid
    LANGUAGE plpgsql AS $$
BEGIN
    RETURN vector_internal.add_task('functions', 'advance_run', run_id, due_at => due_at);
END $$;

CREATE FUNCTION vector_internal.unschedule_run(run_id uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM vector_internal.tasks t
    WHERE t.id = ANY (ARRAY(SELECT s.id FROM vector_internal.tasks s WHERE s.subject = run_id FOR UPDATE SKIP LOCKED));
END $$;

-- A step runs unless its condition gives false, null or nothing.
CREATE FUNCTION vector_internal.check_condition(INOUT c vector_internal.checkpoints, condition text, context jsonb)
    LANGUAGE plpgsql AS $$
BEGIN
    IF coalesce(jsonb_path_query_first(context, condition::jsonpath, silent => true), 'null') IN ('false', 'null') THEN
        c.status := 'skipped';
    END IF;
EXCEPTION WHEN OTHERS THEN
    c.status := 'failed';
    c.error := format('could not evaluate condition %s: %s', condition, SQLERRM);
END $$;

-- Of a step's call and its fallback's, at most one is ever pending, successful or a dead letter.
CREATE FUNCTION vector_internal.advance_step(INOUT c vector_internal.checkpoints, step jsonb, run vector_internal.runs,
                                             task vector_internal.tasks) LANGUAGE plpgsql AS $$
DECLARE
    context jsonb := jsonb_build_object('run_id', run.id, 'step', c.step, 'input', run.input, 'results',
        (SELECT coalesce(jsonb_object_agg(p.step, p.result), '{}') FROM vector_internal.checkpoints p
         WHERE p.run_id = run.id AND p.status = 'completed'));
    action jsonb := step -> 'action';
BEGIN
    IF c.attempts = 0 AND step ? 'when' THEN
        c := vector_internal.check_condition(c, step ->> 'when', context);
        IF c.status <> 'pending' THEN
            RETURN;
        END IF;
    END IF;

    -- A retry starts with the step's own action, unless the fallback's dead letter was retried first.
    IF c.status = 'pending' AND NOT c.fallback AND c.fallback_message_id IS NOT NULL THEN
        c.fallback := NOT vector_internal.withdraw_call(c.fallback_message_id);
    END IF;
    IF c.fallback THEN
        action := step -> 'fallback';
        context := context || jsonb_build_object('error', c.first_error);
    ELSE
        c.first_error := NULL;
    END IF;

    CASE action ->> 'kind'
        WHEN 'sql' THEN c := vector_internal.advance_sql(c, action, context, task);
        WHEN 'call' THEN c := vector_internal.advance_call(c, action, context, run.tenant);
        WHEN 'wait' THEN c := vector_internal.advance_wait(c, action, context, run);
        WHEN 'sleep' THEN c := vector_internal.advance_sleep(c, action);
    END CASE;

    -- A call whose answer could not be kept did take effect, so its fallback must not.
    IF c.status = 'failed' AND step ? 'fallback' AND NOT c.fallback AND c.long_answer_at IS NULL THEN
        IF vector_internal.withdraw_call(c.message_id) THEN
            c.status := 'pending';
            c.fallback := true;
            c.first_error := c.error;
            c.retries_used := 0;
            c.due_at := clock_timestamp();
        ELSE
            c.status := 'running';
            c.due_at := vector_internal.soon();
        END IF;
        c.error := NULL;
    END IF;
END $$;

CALL vector_setup.event_kind('workflow.failed', 'Workflow failed');

CREATE FUNCTION vector_internal.fail_run(run vector_internal.runs, failure text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE vector_internal.runs r SET status = 'failed', error = failure, finished_at = clock_timestamp()
    WHERE r.id = run.id;
    PERFORM vector_internal.raise_event('workflow.failed', NULL, run.tenant, jsonb_build_object(
        'workflow', run.workflow, 'run_id', run.id, 'step', run.step, 'last_error', failure,
        'reason', format('workflow "%s" failed at step "%s"', run.workflow, run.step)));
END $$;

-- Stores a checkpoint, and draws the consequences for its run.
CREATE FUNCTION vector_internal.save_checkpoint(c vector_internal.checkpoints, run vector_internal.runs, next_step text)
    RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    run_status constant text := CASE c.status WHEN 'waiting' THEN 'waiting' ELSE 'running' END;
BEGIN
    IF c.status IN ('completed', 'skipped', 'failed') THEN
        c.due_at := NULL;
        c.finished_at := clock_timestamp();
    END IF;
    DELETE FROM vector_internal.checkpoints p WHERE p.run_id = c.run_id AND p.position = c.position;
    INSERT INTO vector_internal.checkpoints SELECT c.*;

    IF (SELECT r.status = 'cancelled' FROM vector_internal.runs r WHERE r.id = run.id) THEN
        -- The step's own function cancelled it.
        RETURN;
    ELSIF c.status = 'failed' THEN
        PERFORM vector_internal.fail_run(run, concat_ws('; fallback: ', c.first_error, c.error));
    ELSIF c.finished_at IS NULL THEN
        UPDATE vector_internal.runs r SET status = run_status WHERE r.id = run.id AND r.status <> run_status;
        PERFORM vector_internal.schedule_run(run.id, c.due_at) WHERE c.due_at IS NOT NULL;
    ELSIF next_step IS NULL THEN
        UPDATE vector_internal.runs r SET status = 'completed', step = NULL, finished_at = c.finished_at
        WHERE r.id = run.id;
    ELSE
        UPDATE vector_internal.runs r SET status = 'running', position = c.position + 1, step = next_step
        WHERE r.id = run.id;
        PERFORM vector_internal.schedule_run(run.id);
    END IF;
END $$;

-- Holds a run of a restored workflow until vector_resume(), which releases workflows and then tasks.
CREATE FUNCTION vector_internal.hold_run(run vector_internal.runs) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    task_id constant uuid := vector_internal.schedule_run(run.id, vector_internal.soon());
BEGIN
    UPDATE vector_internal.tasks t SET made_in = held.made_in
    FROM (SELECT w.made_in FROM vector_internal.workflows w WHERE w.name = run.workflow AND w.version = run.version
          FOR SHARE SKIP LOCKED) held
    WHERE t.id = task_id;
END $$;

CREATE FUNCTION vector_internal.advance_run(task vector_internal.tasks) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    run vector_internal.runs;
    workflow vector_internal.workflows;
    c vector_internal.checkpoints;
    step jsonb;
BEGIN
    SELECT * INTO run FROM vector_internal.runs r
    WHERE r.id = task.subject AND r.finished_at IS NULL FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        PERFORM vector_internal.schedule_run(r.id, vector_internal.soon())
        FROM vector_internal.runs r WHERE r.id = task.subject AND r.finished_at IS NULL;
        RETURN;
    END IF;

    -- Whatever its other tasks were added for has committed, and is seen below.
    PERFORM vector_internal.unschedule_run(run.id);

    SELECT * INTO workflow FROM vector_internal.workflows w WHERE w.name = run.workflow AND w.version = run.version;
    IF NOT FOUND THEN
        PERFORM vector_internal.fail_run(run, 'the workflow was dropped');
        RETURN;
    ELSIF workflow.made_in <> vector_internal.this_database() THEN
        PERFORM vector_internal.hold_run(run);
        RETURN;
    END IF;

    SELECT * INTO c FROM vector_internal.checkpoints p WHERE p.run_id = run.id AND p.position = run.position;
    IF NOT FOUND THEN
        SELECT run.id, run.position, run.step, 'pending', 0, 0, false, clock_timestamp()
        INTO c.run_id, c.position, c.step, c.status, c.attempts, c.retries_used, c.fallback, c.started_at;
    END IF;

    step := workflow.steps -> (run.position - 1);
    c := vector_internal.advance_step(c, step, run, task);
    IF c.status = 'failed' AND step -> 'optional' = 'true' THEN
        c.status := 'skipped';
    END IF;
    PERFORM vector_internal.save_checkpoint(c, run, workflow.steps -> run.position ->> 'name');
END $$;

-- The task's subject is the call's message.  Advances the run that waits for it, if one still does.
CREATE FUNCTION vector_internal.workflow_call_ended(task vector_internal.tasks) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    task.subject := (SELECT c.run_id FROM vector_internal.checkpoints c
                     WHERE (c.message_id = task.subject OR c.fallback_message_id = task.subject)
                       AND c.finished_at IS NULL);
    PERFORM vector_internal.advance_run(task) WHERE task.subject IS NOT NULL;
END $$;

CREATE FUNCTION vector_internal.note_ended_call(message_id uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.add_task('functions', 'workflow_call_ended', message_id);
END $$;
CALL vector_setup.register('call ended', 'note_ended_call');

-- The task's subject is the event.  Wakes the runs that may take it.
CREATE FUNCTION vector_internal.workflow_event_sent(task vector_internal.tasks) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    sent vector_internal.workflow_events;
BEGIN
    SELECT * INTO sent FROM vector_internal.workflow_events e WHERE e.id = task.subject;

    -- Runs that were promised another event are left to its task.
    PERFORM vector_internal.schedule_run(w.run_id) FROM vector_internal.waits w
    WHERE (w.key, w.event, w.tenant) = (sent.key, sent.event, sent.tenant) AND w.event_id = sent.id;
    PERFORM vector_internal.schedule_run(w.run_id) FROM vector_internal.waits w
    WHERE (w.key, w.event, w.tenant) = (sent.key, sent.event, sent.tenant) AND w.event_id IS NULL;
END $$;

-- Starting, waking, retrying and cancelling runs.

CREATE FUNCTION vector_internal.vector_workflow_start(name text, input anycompatible, tenant text DEFAULT NULL,
                                                  idempotency_key text DEFAULT NULL) RETURNS uuid
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    latest constant vector_internal.workflows := vector_internal.find_workflow(name);
    clean_input constant jsonb :=
        vector_internal.require('input', vector_internal.clean_document('input', vector_internal.clean_payload(input)));
    key constant text := vector_internal.check_key('idempotency_key', idempotency_key);
    run_id uuid;
BEGIN
    -- Retention can delete the first run between the two statements.
    WHILE run_id IS NULL LOOP
        INSERT INTO vector_internal.runs (workflow, version, tenant, idempotency_key, input, step)
        VALUES (latest.name, latest.version, vector_internal.check_tenant(tenant), key, clean_input,
                latest.steps -> 0 ->> 'name')
        ON CONFLICT DO NOTHING RETURNING id INTO run_id;
        IF FOUND THEN
            PERFORM vector_internal.schedule_run(run_id);
        ELSE
            SELECT r.id INTO run_id FROM vector_internal.runs r
            WHERE r.workflow = latest.name AND coalesce(r.tenant, '') = coalesce(vector_workflow_start.tenant, '')
              AND r.idempotency_key = key;
        END IF;
    END LOOP;
    RETURN run_id;
END $$;
CALL vector_setup.expose('vector_workflow_start', 'sender',
    'start a run of a workflow''s latest version once this transaction commits; returns its id');

CREATE FUNCTION vector_internal.vector_workflow_event(event text, key text, payload anycompatible DEFAULT '{}'::json,
                                                  tenant text DEFAULT NULL) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    sent vector_internal.workflow_events;
    woken bigint;
BEGIN
    sent.id := vector_internal.new_id();
    sent.tenant := coalesce(vector_internal.check_tenant(tenant), '');
    sent.event := vector_internal.clean_event_type(vector_internal.require('event', event));
    sent.key := vector_internal.check_key('key', vector_internal.require('key', key));
    sent.payload := coalesce(vector_internal.clean_document('payload', vector_internal.clean_payload(payload)), '{}');
    sent.created_at := clock_timestamp();

    -- These runs can no longer time out.  A wait that is locked, or not yet committed, is left to the task.
    UPDATE vector_internal.waits SET event_id = sent.id
    WHERE run_id = ANY (ARRAY(SELECT w.run_id FROM vector_internal.waits w
                              WHERE (w.key, w.event, w.tenant) = (sent.key, sent.event, sent.tenant)
                                AND w.event_id IS NULL AND w.deadline > sent.created_at FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS woken = ROW_COUNT;

    sent.taken_at := CASE WHEN woken > 0 THEN sent.created_at ELSE 'infinity' END;
    INSERT INTO vector_internal.workflow_events SELECT sent.*;
    PERFORM vector_internal.add_task('functions', 'workflow_event_sent', sent.id);
    RETURN woken;
END $$;
CALL vector_setup.expose('vector_workflow_event', 'sender',
    'send an event to the runs that wait for it with this key, now or later; returns how many wait now');

-- Locks a run, waiting for the step that the worker is on, and checks that it has one of these statuses.
CREATE FUNCTION vector_internal.lock_run(run_id uuid, tenant text, statuses text[], hint text) RETURNS text
    LANGUAGE plpgsql AS $$
DECLARE
    run_status text;
BEGIN
    PERFORM vector_internal.check_tenant(tenant);
    SELECT r.status INTO run_status FROM vector_internal.runs r
    WHERE r.id = run_id AND r.tenant IS NOT DISTINCT FROM coalesce(lock_run.tenant, r.tenant) FOR UPDATE;
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse_missing('run', run_id::text, 'vector_workflow_runs');
    ELSIF run_status <> ALL (statuses) THEN
        PERFORM vector_internal.refuse(format('run "%s" is %s', run_id, run_status), hint,
                                       'object_not_in_prerequisite_state');
    END IF;
    RETURN run_status;
END $$;

-- For a failed run that the caller has locked.
CREATE FUNCTION vector_internal.reopen_run(run uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE vector_internal.runs r SET status = 'running', error = NULL, finished_at = NULL WHERE r.id = run;
    UPDATE vector_internal.checkpoints c
    SET status = 'pending', retries_used = 0, fallback = false, error = NULL, finished_at = NULL
    WHERE c.run_id = run AND c.status = 'failed';
    PERFORM vector_internal.schedule_run(run);
END $$;

CREATE FUNCTION vector_internal.audit_run(action text, run_id uuid) RETURNS void LANGUAGE sql
    RETURN (SELECT vector_internal.audit(action, r.tenant,
                                         details => jsonb_build_object('name', r.workflow, 'run_id', r.id))
            FROM vector_internal.runs r WHERE r.id = run_id);

CREATE FUNCTION vector_internal.vector_workflow_retry(run_id uuid, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    PERFORM vector_internal.lock_run(run_id, tenant, '{failed}',
                                     'Only a failed run can be retried; vector_workflow_start begins a new one.');
    PERFORM vector_internal.reopen_run(run_id), vector_internal.audit_run('workflow.retry', run_id);
END $$;
CALL vector_setup.expose('vector_workflow_retry', 'admin',
    'resume a failed run at the step that failed');

CREATE FUNCTION vector_internal.vector_workflow_retry_all(name text, tenant text DEFAULT NULL) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    workflow_name constant text := (vector_internal.find_workflow(name)).name;
    only_tenant constant text := vector_internal.check_tenant(tenant);
    -- A tenant's are found among its own runs.  The status is disguised to keep the index of all failed runs out.
    candidates constant uuid[] := ARRAY(
        SELECT r.id FROM vector_internal.runs r
        WHERE only_tenant IS NULL AND r.workflow = workflow_name AND r.status = 'failed'
        UNION ALL
        SELECT r.id FROM vector_internal.runs r
        WHERE r.tenant = only_tenant AND r.workflow = workflow_name AND r.status || '' = 'failed');
    run_ids constant uuid[] := ARRAY(
        SELECT r.id FROM vector_internal.runs r
        WHERE r.id = ANY (candidates) AND r.status || '' = 'failed'
        ORDER BY r.id FOR UPDATE);
BEGIN
    PERFORM vector_internal.reopen_run(id) FROM unnest(run_ids) id;
    PERFORM vector_internal.audit('workflow.retry_all', only_tenant,
                                  details => jsonb_build_object('name', workflow_name, 'runs', cardinality(run_ids)));
    RETURN cardinality(run_ids);
END $$;
CALL vector_setup.expose('vector_workflow_retry_all', 'admin',
    'resume every failed run of a workflow; returns how many');

CREATE FUNCTION vector_internal.vector_workflow_cancel(run_id uuid, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    run constant uuid := run_id;
    calls uuid[];
BEGIN
    IF vector_internal.lock_run(run, tenant, '{running,waiting,failed,cancelled}',
                                'A completed run has nothing left to cancel.') = 'cancelled' THEN
        RETURN;
    END IF;

    PERFORM vector_internal.audit_run('workflow.cancel', run);
    UPDATE vector_internal.runs r SET status = 'cancelled', finished_at = clock_timestamp() WHERE r.id = run;
    UPDATE vector_internal.checkpoints c SET status = 'cancelled', due_at = NULL, finished_at = clock_timestamp()
    WHERE c.run_id = run AND c.status NOT IN ('completed', 'skipped')
    RETURNING ARRAY[c.message_id, c.fallback_message_id] INTO calls;
    DELETE FROM vector_internal.waits w WHERE w.run_id = run;
    PERFORM vector_internal.unschedule_run(run);

    -- Waits for a recovery that is sending one of them again.
    PERFORM FROM vector_internal.messages m WHERE m.id = ANY (calls) FOR UPDATE;
    PERFORM vector_internal.cancel_deliveries(q.endpoint_id, 'the workflow run was cancelled', q.id)
    FROM vector_internal.queue q WHERE q.message_id = ANY (calls);
    PERFORM vector_internal.withdraw_call(message) FROM unnest(calls) message WHERE message IS NOT NULL;
END $$;
CALL vector_setup.expose('vector_workflow_cancel', 'admin',
    'stop a run for good, and cancel its pending call; what its finished steps did stays done');

-- Retention of finished runs.

-- Deletes a batch of finished runs and old events.
CREATE FUNCTION vector_internal.expire_runs(INOUT s vector_internal.retention_state)
    LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    run_ids constant uuid[] := ARRAY(SELECT r.id FROM vector_internal.runs r WHERE r.finished_at < s.cutoff
                                     ORDER BY r.finished_at LIMIT s.batch_size FOR UPDATE SKIP LOCKED);
    event_ids constant uuid[] := ARRAY(
        SELECT e.id FROM vector_internal.workflow_events e
        WHERE e.id < vector_internal.id_floor(s.cutoff)
          AND NOT EXISTS (SELECT FROM vector_internal.waits w
                          WHERE (w.key, w.event, w.tenant) = (e.key, e.event, e.tenant) AND w.event_id = e.id)
        ORDER BY e.id LIMIT s.batch_size - cardinality(run_ids) FOR UPDATE SKIP LOCKED);
BEGIN
    DELETE FROM vector_internal.checkpoints c WHERE c.run_id = ANY (run_ids);
    DELETE FROM vector_internal.runs r WHERE r.id = ANY (run_ids);
    DELETE FROM vector_internal.workflow_events e WHERE e.id = ANY (event_ids);
    IF cardinality(run_ids) + cardinality(event_ids) < s.batch_size THEN
        s.position := NULL;
    END IF;
END $$;
CALL vector_setup.register('retention', 'expire_runs');

-- A tenant's runs, and the events sent to them.  Their calls go with the log.

CREATE FUNCTION vector_internal.erase_runs(tenant text, dry_run boolean) RETURNS jsonb
    LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    of_runs constant text := vector_internal.refers_to('run_id', 'runs');
BEGIN
    -- This waits for a step that is running, and keeps any other from starting.
    PERFORM count(*) FROM (SELECT FROM vector_internal.runs r
                           WHERE r.tenant = erase_runs.tenant AND NOT dry_run FOR UPDATE) locked;
    PERFORM vector_internal.erase_rows('waits', tenant, dry_run, of_runs);
    RETURN jsonb_build_object(
        'tasks', vector_internal.erase_tasks_about('runs', tenant, dry_run)
                 + vector_internal.erase_tasks_about('workflow_events', tenant, dry_run)
                 + vector_internal.erase_tasks_about('messages', tenant, dry_run,
                                                     'tenant = $1 AND kind = vector_internal.kind(''call'')'),
        'workflow_steps', vector_internal.erase_rows('checkpoints', tenant, dry_run, of_runs),
        'workflow_runs', vector_internal.erase_rows('runs', tenant, dry_run),
        'workflow_events', vector_internal.erase_rows('workflow_events', tenant, dry_run));
END $$;
CALL vector_setup.register('erase', 'erase_runs');


-- Fetching the messages of databases that have the outbox and not the extension.

CREATE FUNCTION vector_internal.vector_outbox_sql() RETURNS text LANGUAGE sql STABLE RETURN
    ltrim(rtrim($outbox$
-- Vector's outbox, for a database that cannot have the extension.  PostgreSQL 13 or later.
--
-- Run this as the database's owner, in one transaction.  Running it again updates the functions and
-- keeps the messages.  vector_send, vector_trigger and vector_grant go into the first schema of the
-- search path, and all else into vector_outbox.  A Vector server fetches the messages: vector_relay_create.

DO $$
BEGIN
    IF to_regnamespace('vector_internal') IS NOT NULL THEN
        RAISE EXCEPTION 'this database has the extension vector_webhooks, and needs no outbox'
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Run the script in the application''s database.';
    END IF;
    IF to_regnamespace('vector_outbox') IS NOT NULL THEN
        RETURN;
    END IF;

    CREATE SCHEMA vector_outbox;
    COMMENT ON SCHEMA vector_outbox IS 'webhooks that wait for the relay of a Vector server';

    CREATE TABLE vector_outbox.messages (
        position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        id uuid NOT NULL,
        created_at timestamptz NOT NULL,
        event_type text NOT NULL,
        payload text NOT NULL,
        tenant text,
        idempotency_key text,
        ordering_key text,
        endpoint_ids uuid[],
        delay interval,
        traceparent text
    ) WITH (
        -- Dead rows are this table's normal state, whatever its size.  Truncation would lock senders out.
        autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000, autovacuum_vacuum_cost_delay = 1,
        vacuum_truncate = off
    );

    -- In bytes.  Replace it if the Vector server has another vector.max_payload_size.
    CREATE FUNCTION vector_outbox.max_payload_size() RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT 262144';
END $$;

CREATE OR REPLACE FUNCTION vector_outbox.fits(payload text) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT octet_length(convert_to(payload, 'UTF8')) <= vector_outbox.max_payload_size()
$$;

-- Sending, with the extension's own checks of input.

CREATE OR REPLACE FUNCTION vector_outbox.refuse(state text, message text, hint text) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION USING ERRCODE = state, MESSAGE = message, HINT = hint;
END $$;

CREATE OR REPLACE FUNCTION vector_outbox.check_text(argument text, value text, max_bytes int) RETURNS text
    LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF value = '' THEN
        PERFORM vector_outbox.refuse('invalid_parameter_value', format('%s must not be an empty string', argument),
                                     'Pass a value, or NULL for none.');
    ELSIF octet_length(convert_to(value, 'UTF8')) > max_bytes THEN
        PERFORM vector_outbox.refuse('program_limit_exceeded', format('%s is too long: %s bytes, and the limit is %s',
                                     argument, octet_length(convert_to(value, 'UTF8')), max_bytes), 'Shorten it.');
    END IF;
    RETURN value;
END $$;

-- Drops the white space and invisible characters that pasting leaves around a value.
CREATE OR REPLACE FUNCTION vector_outbox.trim_pasted(value text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT btrim(value, E' \t\r\n' || CASE getdatabaseencoding()
        WHEN 'UTF8' THEN convert_from(decode('c2a0e2808befbbbf', 'hex'), 'UTF8') ELSE '' END)
$$;

-- This runs for each send, where a regular expression would cost more than the insert.
CREATE OR REPLACE FUNCTION vector_outbox.is_event_type(name text) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT btrim(convert_to(name, 'UTF8'), '.etaoinsrdlcupmfhgvbywkxjqz_-0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ') = ''
           AND '.' || name || '.' NOT LIKE '%..%' AND octet_length(name) <= 200
$$;

CREATE OR REPLACE FUNCTION vector_outbox.clean_event_type(event_type text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    event_type := vector_outbox.trim_pasted(event_type);
    IF event_type IS NULL THEN
        PERFORM vector_outbox.refuse('null_value_not_allowed', 'event_type must not be null',
                                     'Pass a value for event_type.');
    ELSIF NOT vector_outbox.is_event_type(event_type) THEN
        PERFORM vector_outbox.refuse(
            'invalid_parameter_value', format('invalid event type "%s"', left(event_type, 100)),
            'Use up to 200 letters, digits, _ and -, in segments joined by dots, like invoice.paid.');
    END IF;
    RETURN event_type;
END $$;

-- Checks the arguments that few sends have.
CREATE OR REPLACE FUNCTION vector_outbox.check_options(endpoint_ids uuid[], delay interval) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM unnest(endpoint_ids) id WHERE id IS NULL) THEN
        PERFORM vector_outbox.refuse('null_value_not_allowed', 'an element of endpoint_ids must not be null',
                                     'Pass a value for an element of endpoint_ids.');
    ELSIF cardinality(endpoint_ids) > 10000 THEN
        PERFORM vector_outbox.refuse(
            'program_limit_exceeded',
            format('endpoint_ids has %s elements, and the limit is 10000', cardinality(endpoint_ids)),
            'Leave it out to reach all of the tenant''s endpoints.');
    ELSIF delay NOT BETWEEN '0' AND '3660 days' THEN
        PERFORM vector_outbox.refuse('invalid_parameter_value', format('delay "%s" is out of range', delay),
                                     'Pass a delay between 0 and 10 years.');
    END IF;
END $$;

CREATE OR REPLACE FUNCTION vector_outbox.check_payload(payload text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    size constant int := octet_length(convert_to(payload, 'UTF8'));
BEGIN
    IF payload IS NULL THEN
        PERFORM vector_outbox.refuse('null_value_not_allowed', 'payload must not be null', 'Pass a value for payload.');
    ELSIF size > vector_outbox.max_payload_size() THEN
        PERFORM vector_outbox.refuse(
            'program_limit_exceeded',
            format('payload is too large: %s bytes, and the limit is %s', size, vector_outbox.max_payload_size()),
            'Send an id that the receiver can look up, or raise vector_outbox.max_payload_size().');
    END IF;
END $$;

-- A payload of any type but json and jsonb, as JSON text.  It runs no cast of the user's.
CREATE OR REPLACE FUNCTION vector_outbox.payload_text(payload anyelement) RETURNS text LANGUAGE plpgsql STRICT AS $$
DECLARE
    base_type regtype := pg_typeof(payload);
    result text;
    detail text;
BEGIN
    WHILE base_type <> ALL ('{text,varchar,bpchar,json,jsonb}'::regtype[]) LOOP
        base_type := (SELECT t.typbasetype FROM pg_type t WHERE t.oid = base_type AND t.typtype = 'd');
    END LOOP;
    IF base_type IS NULL THEN
        PERFORM vector_outbox.refuse(
            'datatype_mismatch', format('payload is of type %s, not json, jsonb or text', pg_typeof(payload)),
            'Convert it with to_jsonb().');
    END IF;

    -- Files saved on Windows begin with a byte order mark, which JSON on the wire must not have.
    result := payload::text;
    IF getdatabaseencoding() = 'UTF8' AND ascii(result) = 65279 THEN
        result := substr(result, 2);
    END IF;
    RETURN result::json::text;
EXCEPTION WHEN invalid_text_representation THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RAISE EXCEPTION USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM, DETAIL = detail,
        HINT = 'A text payload must hold one JSON value. To send plain text, wrap it in to_jsonb().';
END $$;

-- The id is a UUID of version 7 that holds its time to the microsecond, as the extension's do.
CREATE OR REPLACE FUNCTION vector_outbox.enqueue(event_type text, payload text, tenant text, idempotency_key text,
                                                 endpoint_ids uuid[], delay interval, ordering_key text) RETURNS uuid
    LANGUAGE plpgsql AS $$
DECLARE
    created_at constant timestamptz := clock_timestamp();
    microseconds constant bigint := date_part('epoch', created_at) * 1000000;
    id constant uuid := encode(int8send((microseconds / 1000 << 16) + x'7000'::int + microseconds % 1000 * 4)
                               || substr(uuid_send(gen_random_uuid()), 9), 'hex')::uuid;
BEGIN
    -- PL/pgSQL sets up each expression anew in every transaction, so most sends evaluate only this one.  It lets
    -- through what is short enough in any encoding, at up to three bytes of UTF-8 for each byte.
    IF (vector_outbox.is_event_type(event_type) AND octet_length(payload) <= vector_outbox.max_payload_size() / 3)
       IS NOT TRUE OR '' IN (tenant, idempotency_key, ordering_key)
       OR octet_length(tenant) > 85 OR octet_length(idempotency_key) > 170 OR octet_length(ordering_key) > 170
    THEN
        event_type := vector_outbox.clean_event_type(event_type);
        PERFORM vector_outbox.check_payload(payload), vector_outbox.check_text('tenant', tenant, 256),
                vector_outbox.check_text('idempotency_key', idempotency_key, 512),
                vector_outbox.check_text('ordering_key', ordering_key, 512);
    END IF;
    IF endpoint_ids IS NOT NULL OR delay IS NOT NULL THEN
        PERFORM vector_outbox.check_options(endpoint_ids, delay);
    END IF;

    INSERT INTO vector_outbox.messages
        (id, created_at, event_type, payload, tenant, idempotency_key, ordering_key, endpoint_ids, delay, traceparent)
    VALUES (id, created_at, event_type, payload, tenant, idempotency_key, ordering_key, endpoint_ids, delay,
            current_setting('vector.traceparent', true));
    RETURN id;
END $$;

CREATE OR REPLACE FUNCTION vector_send(
    event_type text, payload anycompatible, tenant text DEFAULT NULL, idempotency_key text DEFAULT NULL,
    endpoint_ids uuid[] DEFAULT NULL, delay interval DEFAULT NULL, ordering_key text DEFAULT NULL) RETURNS uuid
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF pg_typeof(payload) IN ('json'::regtype, 'jsonb'::regtype) THEN
        RETURN vector_outbox.enqueue(event_type, payload::text, tenant, idempotency_key, endpoint_ids, delay,
                                     ordering_key);
    END IF;
    RETURN vector_outbox.enqueue(event_type, vector_outbox.payload_text(payload), tenant, idempotency_key,
                                 endpoint_ids, delay, ordering_key);
END $$;
COMMENT ON FUNCTION vector_send(text, anycompatible, text, text, uuid[], interval, text) IS
    'send an event to a tenant''s subscribed endpoints once this transaction commits; returns the message id';

-- The row trigger, with the extension's arguments and payloads.

-- The columns that an argument such as include=a,"B c" names.
CREATE OR REPLACE FUNCTION vector_outbox.named_columns(relation regclass, argument text, list text) RETURNS int2[]
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    item constant text := '\s*("(?:[^"]|"")*"|[^,\s"][^,\s]*)\s*';
    columns int2[] := ARRAY[]::int2[];
    name text;
BEGIN
    IF list !~ format('^(%1$s(,%1$s)*)?$', item) THEN
        RETURN NULL;
    END IF;
    FOR name IN SELECT m[1] FROM regexp_matches(list, item, 'g') m LOOP
        name := coalesce(replace(substring(name FROM '^"(.*)"$'), '""', '"'), name);
        columns := columns || (SELECT a.attnum FROM pg_attribute a
                               WHERE a.attrelid = relation AND a.attname IN (name, lower(name)) AND a.attnum > 0
                               ORDER BY a.attname = name DESC LIMIT 1);
        IF columns[cardinality(columns)] IS NULL THEN
            PERFORM vector_outbox.refuse(
                'undefined_column', format('column "%s" of relation "%s" does not exist', name,
                                           (SELECT c.relname FROM pg_class c WHERE c.oid = relation)),
                format('Correct the argument %L of vector_trigger.', argument));
        END IF;
    END LOOP;
    RETURN columns;
END $$;

-- A query that turns the row $1 into its JSON, its tenant and its ordering key.
CREATE OR REPLACE FUNCTION vector_outbox.row_query(relation regclass, table_name text, included int2[], excluded int2[],
                                                   tenant int2, ordered int2[]) RETURNS text
    LANGUAGE plpgsql STABLE AS $$
BEGIN
    -- A trigger is given null for a column that is generated but not stored.
    RETURN (
        WITH columns AS (
            SELECT a.attnum, a.attname, coalesce(nullif(t.typbasetype, 0), t.oid)::regtype AS type,
                   CASE a.attgenerated WHEN 'v' THEN format('(%s)::%s', pg_get_expr(d.adbin, d.adrelid),
                                                            format_type(a.atttypid, a.atttypmod))
                                       ELSE format('changed.%I', a.attname) END AS value
            FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
            LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
            WHERE a.attrelid = relation AND a.attnum > 0
        )
        SELECT format(
            'SELECT (SELECT row_to_json(sent.*)::text FROM (SELECT %s) sent), %s, %s FROM (SELECT ($1).*) changed',
            (SELECT string_agg(format('%s AS %I', value, attname), ', ' ORDER BY attnum) FROM columns
             WHERE coalesce(attnum = ANY (included), true) AND coalesce(attnum <> ALL (excluded), true)),
            coalesce((SELECT format('CASE num_nulls(%1$s) WHEN 0 THEN concat(%1$s) END', value) FROM columns
                      WHERE attnum = tenant), 'NULL::text'),
            -- Sessions must agree on the key, whatever their DateStyle and TimeZone.
            coalesce((SELECT format('concat(%L, ', table_name || ':') || string_agg(format(
                          CASE WHEN type = 'timestamptz'::regtype
                                   THEN '(to_json(%s AT TIME ZONE ''UTC'') #>> ''{}'') || ''+00:00'''
                               WHEN type IN ('date'::regtype, 'timestamp'::regtype) THEN 'to_json(%s) #>> ''{}'''
                               ELSE '%s' END, value), ', '','', ' ORDER BY place) || ')'
                      FROM unnest(ordered) WITH ORDINALITY o (attnum, place) JOIN columns USING (attnum)),
                     'NULL::text')));
END $$;

CREATE OR REPLACE FUNCTION vector_outbox.trigger_options(relation regclass, trigger_name name, arguments text[],
                                                         OUT event text, OUT skip_unchanged boolean, OUT query text)
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- The names of partitions mean nothing to receivers.
    table_name constant text := (
        SELECT c.relname FROM pg_trigger t, pg_class c
        WHERE t.tgrelid = relation AND t.tgname = trigger_name
          AND c.oid = CASE t.tgparentid WHEN 0 THEN relation ELSE pg_partition_root(relation) END);
    argument text;
    name text;
    value text;
    columns int2[];
    included int2[];
    excluded int2[];
    ordered int2[];
    tenant int2;
BEGIN
    event := table_name;
    skip_unchanged := false;
    FOREACH argument IN ARRAY coalesce(arguments, '{}') LOOP
        name := lower(vector_outbox.trim_pasted(substring(argument FROM '^([^=]*)=')));
        value := vector_outbox.trim_pasted(substring(argument FROM '=(.*)'));
        columns := CASE WHEN name IN ('include', 'exclude', 'order', 'tenant')
                        THEN vector_outbox.named_columns(relation, argument, value) END;
        CASE
        WHEN name = 'event' THEN event := value;
        WHEN name = 'include' AND cardinality(columns) > 0 THEN included := included || columns;
        WHEN name = 'exclude' AND columns IS NOT NULL THEN excluded := excluded || columns;
        WHEN name = 'order' AND cardinality(columns) > 0 THEN ordered := ordered || columns;
        WHEN name = 'tenant' AND cardinality(columns) = 1 THEN tenant := columns[1];
        WHEN name = 'skip_unchanged' AND value ~* '^(t|true|y|yes|on|1|f|false|n|no|off|0)$' THEN
            skip_unchanged := value::boolean;
        ELSE
            PERFORM vector_outbox.refuse(
                'invalid_parameter_value', format('invalid argument "%s" of vector_trigger', argument),
                'Write the arguments like ''event=order'', ''tenant=account_id'', ''include=id,total'', '
                '''exclude=password'', ''order=id'', ''skip_unchanged=true''.');
        END CASE;
    END LOOP;
    query := vector_outbox.row_query(relation, table_name, included, excluded, tenant, ordered);
END $$;

-- What could be inserted can be updated: the old row loses its largest columns until the payload fits.
CREATE OR REPLACE FUNCTION vector_outbox.change_payload(old_row text, new_row text) RETURNS text
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    template constant text := '{"old":%s,"new":%s%s}';
    payload text := format(template, coalesce(old_row, 'null'), coalesce(new_row, 'null'), '');
    omitted text[] := ARRAY[]::text[];
    largest text;
BEGIN
    IF old_row IS NULL OR vector_outbox.fits(payload) THEN
        RETURN payload;
    END IF;

    new_row := coalesce(new_row, 'null');
    BEGIN
        FOR largest IN SELECT key FROM json_each(old_row::json) ORDER BY octet_length(value::text) DESC LOOP
            omitted := omitted || largest;
            SELECT format(template,
                          concat('{', string_agg(format('%s:%s', to_json(key), value), ',' ORDER BY n)
                                      FILTER (WHERE key <> ALL (omitted)), '}'),
                          new_row,
                          ',"omitted":' || array_to_json(array_agg('old.' || key ORDER BY n)
                                                         FILTER (WHERE key = ANY (omitted))))
            INTO payload FROM json_each(old_row::json) WITH ORDINALITY m (key, value, n);
            EXIT WHEN vector_outbox.fits(payload);
        END LOOP;
    EXCEPTION WHEN untranslatable_character THEN
        -- json_each cannot take \u0000 apart, so the whole of the old row goes.
        NULL;
    END;

    IF NOT vector_outbox.fits(payload) THEN
        payload := format(template, 'null', new_row, ',"omitted":["old"]');
    END IF;
    RETURN CASE WHEN vector_outbox.fits(payload) THEN payload ELSE format(template, 'null', new_row, '') END;
END $$;

-- Cutting a long key short can only put more in order than was asked.
CREATE OR REPLACE FUNCTION vector_outbox.send_change(event text, tenant text, ordering_key text, old_row text,
                                                     new_row text) RETURNS uuid
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN vector_outbox.enqueue(
        event || CASE WHEN old_row IS NULL THEN '.created' WHEN new_row IS NULL THEN '.deleted' ELSE '.updated' END,
        vector_outbox.change_payload(old_row, new_row), tenant, NULL, NULL, NULL,
        CASE WHEN octet_length(convert_to(ordering_key, 'UTF8')) > 512 THEN left(ordering_key, 128)
             ELSE ordering_key END);
END $$;

-- Turning a row into JSON can run its types' casts, so this runs with the rights of whoever changed the row.
CREATE OR REPLACE FUNCTION vector_trigger() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    options record;
    old_row text;
    old_tenant text;
    old_key text;
    new_row text;
    new_tenant text;
    new_key text;
BEGIN
    IF TG_WHEN <> 'AFTER' OR TG_LEVEL <> 'ROW' THEN
        PERFORM vector_outbox.refuse('39P01', 'vector_trigger must be fired after each row',
                                     'Create the trigger with AFTER INSERT OR UPDATE OR DELETE ... FOR EACH ROW.');
    END IF;

    options := vector_outbox.trigger_options(TG_RELID, TG_NAME, TG_ARGV);
    IF TG_OP <> 'INSERT' THEN
        EXECUTE options.query INTO old_row, old_tenant, old_key USING OLD;
    END IF;
    IF TG_OP <> 'DELETE' THEN
        EXECUTE options.query INTO new_row, new_tenant, new_key USING NEW;
    END IF;

    IF TG_OP = 'UPDATE' AND old_tenant IS NOT DISTINCT FROM new_tenant THEN
        IF NOT options.skip_unchanged OR old_row <> new_row THEN
            PERFORM vector_outbox.send_change(options.event, new_tenant, new_key, old_row, new_row);
        END IF;
        RETURN NULL;
    END IF;

    -- A row that changes hands leaves one tenant and comes to another.  Neither may see the other's version.
    IF TG_OP = 'DELETE' OR TG_OP = 'UPDATE' AND coalesce(octet_length(old_tenant) BETWEEN 1 AND 256, true) THEN
        PERFORM vector_outbox.send_change(options.event, old_tenant, old_key, old_row, NULL);
    END IF;
    IF TG_OP <> 'DELETE' THEN
        PERFORM vector_outbox.send_change(options.event, new_tenant, new_key, NULL, new_row);
    END IF;
    RETURN NULL;
END $$;
COMMENT ON FUNCTION vector_trigger() IS 'AFTER ROW trigger that sends <event>.created, .updated and .deleted';

-- What the relay calls.  Each call stands alone, so a pooler in transaction mode will do.

-- Deletes the messages that the relay has stored, and returns the oldest of the rest.  There is no
-- cursor, since rows commit out of order.  After a failover a position can be drawn again, hence the ids.
CREATE OR REPLACE FUNCTION vector_outbox.pull(stored_positions bigint[], stored_ids uuid[], max_rows int, max_bytes int)
    RETURNS TABLE ("position" bigint, id uuid, event_type text, payload text, tenant text, idempotency_key text,
                   ordering_key text, endpoint_ids uuid[], delay_us bigint, traceparent text)
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
    SET enable_sort = off SET jit = off AS $$
BEGIN
    DELETE FROM vector_outbox.messages m USING unnest(stored_positions, stored_ids) s (position, id)
    WHERE m.position = s.position AND m.id = s.id;

    RETURN QUERY
    SELECT m.position, m.id, m.event_type, m.payload, m.tenant, m.idempotency_key, m.ordering_key, m.endpoint_ids,
           (greatest(0, date_part('epoch', m.created_at + m.delay - clock_timestamp())) * 1000000)::bigint,
           CASE WHEN m.traceparent COLLATE "C" ~ '^[\s!-~]+$' THEN left(m.traceparent, 512) END
    FROM (SELECT *, sum(octet_length(o.payload)) OVER earlier AS bytes_before
          FROM vector_outbox.messages o
          WINDOW earlier AS (ORDER BY o.position ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
          ORDER BY o.position LIMIT max_rows) m
    WHERE coalesce(m.bytes_before, 0) < max_bytes;

    -- A sender may have committed without waiting for the disk or the standby.  Locking a row writes
    -- WAL, so this commit waits for both, and the relay gets nothing that a crash could take back.
    IF FOUND THEN
        PERFORM FROM vector_outbox.messages m ORDER BY m.position LIMIT 1 FOR KEY SHARE;
        IF current_setting('synchronous_commit') IN ('off', 'local') THEN
            PERFORM set_config('synchronous_commit', 'on', true);
        END IF;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION vector_outbox.backlog(OUT waiting bigint, OUT oldest_age_us bigint)
    LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT count(*), (date_part('epoch', clock_timestamp() - min(created_at)) * 1000000)::bigint
    FROM vector_outbox.messages
$$;

-- Who may use what.  Roles other than the owner start with nothing.

CREATE OR REPLACE FUNCTION vector_grant(role text, level text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    routine regprocedure;
BEGIN
    level := lower(vector_outbox.trim_pasted(level));
    IF level IS NULL OR level NOT IN ('sender', 'relay') THEN
        PERFORM vector_outbox.refuse('invalid_parameter_value', format('unknown level "%s"', left(level, 100)),
                                     'Use sender or relay. The other levels are given on the Vector server.');
    END IF;

    role := vector_outbox.trim_pasted(role);
    EXECUTE format('GRANT USAGE ON SCHEMA vector_outbox TO %I', role);
    FOR routine IN SELECT r.oid FROM vector_outbox.routines() r WHERE r.level = vector_grant.level LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %I', routine, role);
    END LOOP;
END $$;
COMMENT ON FUNCTION vector_grant(text, text) IS 'let a role send webhooks (sender), or fetch them (relay)';

-- The outbox's functions, each with the level that may call it.
CREATE OR REPLACE FUNCTION vector_outbox.routines() RETURNS TABLE (oid oid, level text)
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT p.oid, CASE WHEN p.proname IN ('pull', 'backlog') THEN 'relay'
                       WHEN p.proname NOT IN ('vector_grant', 'routines', 'enqueue') THEN 'sender' END
    FROM pg_proc p
    WHERE p.pronamespace = 'vector_outbox'::regnamespace
       OR p.proname IN ('vector_send', 'vector_trigger', 'vector_grant') AND p.prosrc LIKE '%vector\_outbox.%'
$$;

DO $$
DECLARE
    routine regprocedure;
BEGIN
    FOR routine IN SELECT r.oid FROM vector_outbox.routines() r LOOP
        EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', routine);
    END LOOP;
    REVOKE ALL ON vector_outbox.messages FROM PUBLIC;

    -- Senders get the functions that an earlier version of this script lacked.
    PERFORM vector_grant(pg_get_userbyid(a.grantee), 'sender') FROM pg_proc p, aclexplode(p.proacl) a
    WHERE p.oid = 'vector_outbox.send_change'::regproc AND a.grantee <> p.proowner;
END $$;

-- The relay's role has no password until ALTER ROLE gives it one.
DO $$
BEGIN
    IF to_regrole('vector_relay') IS NULL THEN
        CREATE ROLE vector_relay LOGIN;
    END IF;
    PERFORM vector_grant('vector_relay', 'relay');
EXCEPTION WHEN insufficient_privilege THEN
    RAISE NOTICE 'the outbox is ready, but you may not create the role for the relay'
        USING HINT = 'Have a role made for it, then run SELECT vector_grant(''that_role'', ''relay'').';
END $$;

$outbox$, E'\n'), E'\n') || E'\n';
CALL vector_setup.expose('vector_outbox_sql', 'reader',
    'the script that gives a database without the extension vector_send and vector_trigger');

CREATE FUNCTION vector_internal.clean_connection(connection text) RETURNS text
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_clean_connection';

-- A connection string can name any host, socket or file of the server's.
CREATE FUNCTION vector_internal.require_superuser(action text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT (SELECT r.rolsuper FROM pg_roles r WHERE r.rolname = vector_internal.caller() ->> 'role') THEN
        PERFORM vector_internal.refuse(format('only a superuser may %s', action), 'Have a superuser make this call.',
                                       'insufficient_privilege');
    END IF;
END $$;

CREATE FUNCTION vector_internal.vector_relay_create(name text, connection text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
BEGIN
    PERFORM vector_internal.require_superuser('create a relay');
    name := vector_internal.clean_name('name', name);

    INSERT INTO vector_internal.relays (name, connection)
    VALUES (name, vector_internal.seal(
        vector_internal.clean_connection(vector_internal.require('connection', connection))))
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse(format('relay "%s" already exists', name),
                                       'To change it, call vector_relay_delete first, in the same transaction.',
                                       'duplicate_object');
    END IF;
    PERFORM vector_internal.audit('relay.create', details => jsonb_build_object('name', name)),
            vector_internal.wake_side_worker('relay');
END $$;
CALL vector_setup.expose('vector_relay_create', 'admin',
    'fetch and deliver the messages of the outbox at a libpq connection string; superusers only');

CREATE FUNCTION vector_internal.vector_relay_delete(name text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relay_name constant text := vector_internal.clean_name('name', name);
BEGIN
    PERFORM vector_internal.require_superuser('delete a relay');
    DELETE FROM vector_internal.relays r WHERE r.name = relay_name;
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse_unknown('relay', relay_name, 'vector_relay_create');
    END IF;
    PERFORM vector_internal.audit('relay.delete', details => jsonb_build_object('name', relay_name));
END $$;
CALL vector_setup.expose('vector_relay_delete', 'admin',
    'stop fetching from an outbox; what waits there stays there; superusers only');

CALL vector_setup.register('sealed', 'relays.connection');

CREATE VIEW @extschema@.vector_relays WITH (security_barrier) AS
    SELECT r.name, s.last_pull_at, s.waiting, s.oldest_waiting_at, s.last_error,
           r.made_in <> vector_internal.this_database() AS restored, vector_internal.id_time(r.id) AS created_at
    FROM vector_internal.relays r LEFT JOIN vector_internal.relay_status s ON s.relay_id = r.id
    WHERE vector_internal.may_see(NULL);
COMMENT ON VIEW @extschema@.vector_relays IS 'the outboxes that this database fetches from, and what waits in each';
CALL vector_setup.allow('any reader', 'vector_relays');

-- Messages from an outbox that could not be accepted.

-- The fields are UTF-8, which this database's encoding may be unable to hold: that can be the very reason.
CREATE FUNCTION vector_internal.reject_relayed(relay_id uuid, message_id uuid, reason text, tenant bytea,
                                               event_type bytea, payload bytea, idempotency_key bytea,
                                               ordering_key bytea, endpoint_ids bytea) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    reject vector_internal.relay_rejects;
BEGIN
    INSERT INTO vector_internal.relay_rejects AS r
        (id, relay, reason, tenant, event_type, payload, idempotency_key, ordering_key, endpoint_ids)
    VALUES (message_id, coalesce((SELECT l.name FROM vector_internal.relays l WHERE l.id = relay_id), ''), reason,
            left(vector_internal.response_text(tenant), 512), vector_internal.response_text(event_type),
            vector_internal.response_text(payload), vector_internal.response_text(idempotency_key),
            vector_internal.response_text(ordering_key), vector_internal.response_text(endpoint_ids))
    ON CONFLICT DO NOTHING RETURNING r.* INTO reject;

    IF FOUND THEN
        PERFORM vector_internal.raise_event('relay.rejected', NULL, reject.tenant, jsonb_build_object(
            'relay', reject.relay, 'message_id', reject.id, 'event_type', left(reject.event_type, 200),
            'reason', format('relay "%s" could not accept a message; see vector_relay_rejects', reject.relay),
            'last_error', reason));
    END IF;
END $$;

CREATE VIEW @extschema@.vector_relay_rejects WITH (security_barrier) AS
    SELECT id, relay, tenant, event_type, payload, idempotency_key, ordering_key, endpoint_ids, reason, rejected_at
    FROM vector_internal.relay_rejects
    WHERE vector_internal.may_see(NULL);
COMMENT ON VIEW @extschema@.vector_relay_rejects IS 'messages that a relay took from its outbox but could not accept';
CALL vector_setup.allow('reader', 'vector_relay_rejects');

CREATE FUNCTION vector_internal.expire_relay_rejects(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM vector_internal.relay_rejects WHERE ctid = ANY (ARRAY(
        SELECT r.ctid FROM vector_internal.relay_rejects r WHERE r.rejected_at < s.cutoff
        ORDER BY r.rejected_at LIMIT s.batch_size FOR UPDATE SKIP LOCKED));
    IF NOT FOUND THEN
        s.position := NULL;
    END IF;
END $$;
CALL vector_setup.register('retention', 'expire_relay_rejects');

CREATE FUNCTION vector_internal.erase_relay_rejects(tenant text, dry_run boolean) RETURNS jsonb LANGUAGE sql
    RETURN jsonb_build_object('relay_rejects', vector_internal.erase_rows('relay_rejects', tenant, dry_run));
CALL vector_setup.register('erase', 'erase_relay_rejects');

-- What the relay worker does in SQL.

-- In order, or null if there are none.
CREATE FUNCTION vector_internal.relays_to_pull() RETURNS uuid[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT array_agg(r.id ORDER BY r.id) FROM vector_internal.relays r
            WHERE r.made_in = vector_internal.this_database());
END $$;
CALL vector_setup.register('work for relay', 'relays_to_pull');

CREATE FUNCTION vector_internal.relay_connection(relay_id uuid) RETURNS text LANGUAGE sql
    RETURN (SELECT vector_internal.unseal(r.connection) FROM vector_internal.relays r WHERE r.id = relay_id);

-- A relay is behind once a message has waited this long.
CREATE FUNCTION vector_internal.relay_patience() RETURNS interval LANGUAGE sql IMMUTABLE RETURN interval '1 minute';

-- Raises an event when a relay's trouble begins or changes, and when it is over.  A restart or
-- failover of the application's server is no news, so a relay is down only after ten seconds.
CREATE FUNCTION vector_internal.announce_relay(INOUT s vector_internal.relay_status, name text) LANGUAGE plpgsql AS $$
DECLARE
    trouble constant text := CASE
        WHEN s.failing_since < clock_timestamp() - interval '10 seconds' THEN 'relay.down'
        WHEN s.failing_since IS NOT NULL THEN s.announced
        WHEN s.oldest_waiting_at < clock_timestamp() - vector_internal.relay_patience() THEN 'relay.behind' END;
BEGIN
    IF trouble IS DISTINCT FROM s.announced THEN
        PERFORM vector_internal.raise_event(coalesce(trouble, 'relay.recovered'), NULL, NULL, jsonb_build_object(
            'relay', name, 'waiting', s.waiting, 'last_error', s.last_error,
            'reason', format(CASE trouble WHEN 'relay.down' THEN 'relay "%s" cannot fetch from its outbox'
                                          WHEN 'relay.behind' THEN 'relay "%s" is behind: %s messages wait'
                                          ELSE 'relay "%s" keeps up again' END, name, s.waiting)));
    END IF;
    s.announced := trouble;
END $$;

-- What the worker has not learnt since it started is null, and keeps its stored value.
CREATE FUNCTION vector_internal.save_relay_status(relay uuid, pulled_at timestamptz, backlog bigint,
                                                  oldest_at timestamptz, error bytea) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    s vector_internal.relay_status;
BEGIN
    DELETE FROM vector_internal.relay_status o WHERE o.relay_id = relay RETURNING o.* INTO s;
    DELETE FROM vector_internal.relay_status o WHERE o.relay_id NOT IN (SELECT r.id FROM vector_internal.relays r);

    s.relay_id := relay;
    s.last_pull_at := coalesce(pulled_at, s.last_pull_at);
    s.last_error := vector_internal.one_line(btrim(vector_internal.response_text(error), E' \n'), 1000);
    s.failing_since := CASE WHEN error IS NOT NULL THEN coalesce(s.failing_since, clock_timestamp()) END;
    IF backlog IS NOT NULL THEN
        s.waiting := backlog;
        s.oldest_waiting_at := oldest_at;
    END IF;

    INSERT INTO vector_internal.relay_status
    SELECT announced.* FROM vector_internal.relays r, vector_internal.announce_relay(s, r.name) announced
    WHERE r.id = relay;
END $$;

-- Relays in the doctor, the metrics and the alerts.

-- A worker that is gone reports nothing, so silence counts as down too.
CREATE VIEW vector_internal.relay_health AS
    SELECT name, waiting, last_error, restored, coalesce(statement_timestamp() - oldest_waiting_at, '0') AS age,
           last_error IS NULL AND NOT restored
           AND coalesce(last_pull_at, created_at) > statement_timestamp() - interval '1 minute' AS up
    FROM @extschema@.vector_relays;
CALL vector_setup.allow('any reader', 'relay_health');

CREATE FUNCTION vector_internal.examine_relays() RETURNS SETOF vector_internal.finding LANGUAGE sql
BEGIN ATOMIC
    SELECT vector_internal.make_finding(
        'relay ' || name, up AND age < vector_internal.relay_patience(),
        format('it is fetching, and %s messages wait', coalesce(waiting, 0)),
        CASE WHEN restored THEN 'it came with a restore or copy, and is held'
             WHEN NOT up THEN 'it is down: ' || coalesce(last_error, 'its worker is not running')
             ELSE format('it is behind: %s messages wait, the oldest for %s', waiting, date_trunc('second', age)) END,
        CASE WHEN restored THEN 'If this database is the one that should fetch, run SELECT vector_resume().'
             WHEN last_error IS NOT NULL
                 THEN 'Mend the cause, and it reconnects by itself. Messages wait in the outbox meanwhile.'
             WHEN NOT up THEN 'See the items above, then the server log.'
             ELSE 'Watch vector_relays. If waiting does not fall, this server is too slow or too far away.' END)
    FROM vector_internal.relay_health ORDER BY name;
END;
CALL vector_setup.register('doctor', 'examine_relays');

CALL vector_setup.event_kind('relay.down', 'Webhook relay is down');
CALL vector_setup.event_kind('relay.behind', 'Webhook relay is behind');
CALL vector_setup.event_kind('relay.recovered', 'Webhook relay recovered');
CALL vector_setup.event_kind('relay.rejected', 'Webhook relay rejected a message');

CALL vector_setup.metric('vector_relay_up', 'gauge', '1 while the relay fetches from its outbox.');
CALL vector_setup.metric('vector_relay_waiting', 'gauge', 'Messages in the outbox, as last seen.');
CALL vector_setup.metric('vector_relay_age_seconds', 'gauge', 'How long the oldest of them has waited.');

CREATE FUNCTION vector_internal.relay_samples(labels text) RETURNS SETOF vector_internal.metric_sample LANGUAGE sql
BEGIN ATOMIC
    SELECT s.name, '', '', '', '', s.value, r.name
    FROM vector_internal.relay_health r,
         LATERAL (VALUES ('vector_relay_up', r.up::int::float8), ('vector_relay_waiting', coalesce(r.waiting, 0)),
                         ('vector_relay_age_seconds', date_part('epoch', r.age))) s (name, value);
END;
CALL vector_setup.allow('any reader', 'relay_samples');
CALL vector_setup.register('metrics', 'relay_samples');


-- The portal: a page and a JSON API, for customers and operators, that the application serves through vector_portal.

-- The tokens that open the portal.

CREATE FUNCTION vector_internal.hash_token(token text) RETURNS bytea LANGUAGE sql STABLE STRICT PARALLEL SAFE
    RETURN sha256(convert_to(token, 'UTF8'));

CREATE FUNCTION vector_internal.issue_token(tenant text, ttl interval, read_only boolean, actor text) RETURNS text
    LANGUAGE plpgsql AS $$
DECLARE
    -- 244 bits from the server's strong source of randomness.
    token constant text := 'vpt_' || encode(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()), 'hex');
    expires_at constant timestamptz := clock_timestamp()
        + vector_internal.check_range('ttl', vector_internal.require('ttl', ttl), '1 millisecond', '366 days');
BEGIN
    INSERT INTO vector_internal.portal_tokens (hash, tenant, read_only, actor, expires_at)
    VALUES (vector_internal.hash_token(token), tenant, vector_internal.require('read_only', read_only),
            vector_internal.check_text('actor', nullif(actor, ''), 256), expires_at);
    PERFORM vector_internal.audit(
        CASE WHEN tenant IS NULL THEN 'portal.operator_token' ELSE 'portal.token' END, tenant,
        details => jsonb_build_object('actor', actor, 'read_only', read_only, 'expires_at', expires_at));
    RETURN token;
END $$;

CREATE FUNCTION vector_internal.vector_portal_token(tenant text, ttl interval DEFAULT '1 hour',
                                                    read_only boolean DEFAULT false, actor text DEFAULT NULL)
    RETURNS text LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    RETURN vector_internal.issue_token(vector_internal.check_tenant(vector_internal.require('tenant', tenant)),
                                       ttl, read_only, actor);
CALL vector_setup.expose('vector_portal_token', 'manager',
    'a token that opens the portal for one tenant; link to <prefix>/#token=...');

CREATE FUNCTION vector_internal.vector_operator_token(ttl interval DEFAULT '1 hour', read_only boolean DEFAULT false,
                                                      actor text DEFAULT NULL)
    RETURNS text LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    RETURN vector_internal.issue_token(NULL, ttl, read_only, actor);
CALL vector_setup.expose('vector_operator_token', 'admin', 'a token that opens the portal for all tenants');

CREATE FUNCTION vector_internal.vector_portal_revoke(tenant text DEFAULT NULL, actor text DEFAULT NULL) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_custom_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    revoked bigint;
BEGIN
    PERFORM vector_internal.check_tenant(tenant);
    WITH gone AS (
        DELETE FROM vector_internal.portal_tokens t
        WHERE (vector_portal_revoke.tenant IS NULL OR t.tenant = vector_portal_revoke.tenant)
          AND (vector_portal_revoke.actor IS NULL OR t.actor = vector_portal_revoke.actor)
        RETURNING t.expires_at)
    SELECT count(*) INTO revoked FROM gone WHERE expires_at > clock_timestamp();
    PERFORM vector_internal.audit('portal.revoke', tenant,
                                  details => jsonb_build_object('actor', left(actor, 256), 'revoked', revoked));
    RETURN revoked;
END $$;
CALL vector_setup.expose('vector_portal_revoke', 'manager',
    'end the portal tokens of a tenant, of an actor, or with neither all of them; returns how many were still valid');

-- Nulls if the token is unknown, has expired, or came with a restore that was not resumed.
CREATE FUNCTION vector_internal.find_token(token text) RETURNS vector_internal.portal_tokens
    LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    RETURN (SELECT t FROM vector_internal.portal_tokens t
            WHERE t.hash = vector_internal.hash_token(token) AND t.expires_at > clock_timestamp()
              AND t.made_in = vector_internal.this_database());
END $$;

-- A token is of no use once it has expired, whatever the log's retention.
CREATE FUNCTION vector_internal.expire_tokens(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM vector_internal.portal_tokens WHERE ctid = ANY (ARRAY(
        SELECT t.ctid FROM vector_internal.portal_tokens t WHERE t.expires_at < now()
        LIMIT s.batch_size FOR UPDATE SKIP LOCKED));
    IF NOT FOUND THEN
        s.position := NULL;
    END IF;
END $$;
CALL vector_setup.register('retention', 'expire_tokens');

CREATE FUNCTION vector_internal.erase_portal(tenant text, dry_run boolean) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    tokens constant bigint := vector_internal.erase_rows('portal_tokens', tenant, dry_run);
BEGIN
    PERFORM vector_internal.erase_rows('portal_usage', tenant, dry_run);
    RETURN jsonb_build_object('portal_tokens', tokens);
END $$;
CALL vector_setup.register('erase', 'erase_portal');

-- The portal's name, looks and limits.  Several of these go into a header, so each has a strict form.

CREATE VIEW vector_internal.portal_configuration AS
    SELECT coalesce(s.name, 'Webhooks') AS name, s.logo, s.accent, s.help_url,
           coalesce(s.frame_origins, '{''self''}') AS frame_origins, coalesce(s.max_endpoints, 20) AS max_endpoints
    FROM (SELECT) one LEFT JOIN vector_internal.portal_settings s ON true;

CREATE VIEW @extschema@.vector_portal_settings AS TABLE vector_internal.portal_configuration;
COMMENT ON VIEW @extschema@.vector_portal_settings IS 'what vector_portal_configure has set, or the defaults';
CALL vector_setup.allow('admin', 'vector_portal_settings');

-- Refuses a value unless all of it matches the pattern, in any case.
CREATE FUNCTION vector_internal.clean_form(argument text, value text, max_bytes int, pattern text, hint text)
    RETURNS text LANGUAGE plpgsql STRICT AS $$
BEGIN
    value := vector_internal.check_text(argument, vector_internal.trim_pasted(value), max_bytes);
    IF value COLLATE "C" !~* ('^(' || pattern || ')$') THEN
        PERFORM vector_internal.refuse(format('invalid %s "%s"', argument, left(value, 100)), hint);
    END IF;
    RETURN value;
END $$;

-- #rrggbb, from that or from #rgb, with or without the #.
CREATE FUNCTION vector_internal.clean_accent(accent text) RETURNS text LANGUAGE sql STRICT
    RETURN '#' || regexp_replace(lower(ltrim(vector_internal.clean_form(
        'accent', accent, 100, '#?([0-9a-f]{3}){1,2}', 'Write it in hexadecimal, like #0f766e.'), '#') COLLATE "C"),
        '^(.)(.)(.)$', '\1\1\2\2\3\3');

CREATE FUNCTION vector_internal.clean_frame_origin(origin text) RETURNS text LANGUAGE sql
    RETURN regexp_replace(rtrim(lower(vector_internal.clean_form(
        'frame origin', vector_internal.require('a frame origin', origin), 300,
        '''?self''?|https?://(\*\.)?[a-z0-9.-]+(:[0-9]+)?/?',
        'Write it without a path, like https://app.example.com or https://*.example.com, or as self.') COLLATE "C"),
        '/'), '^''?self''?$', '''self''');

CREATE FUNCTION vector_internal.vector_portal_configure(
    name text DEFAULT NULL, logo text DEFAULT NULL, accent text DEFAULT NULL, help_url text DEFAULT NULL,
    frame_origins text[] DEFAULT NULL, max_endpoints int DEFAULT NULL, reset text[] DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    address constant text := 'https?://[a-z0-9.-]+(:[0-9]+)?([/?#][!-~]*)?|/(?![/\\])[!-~]*';
    changes constant jsonb := vector_internal.settings_to_change(reset, jsonb_build_object(
        'name', vector_internal.check_text('name', vector_internal.trim_pasted(name), 100),
        -- encode() breaks base64 into lines.
        'logo', vector_internal.clean_form(
            'logo', translate(logo, E'\r\n', ''), 65536, address || '|data:image/[a-z+]+;base64,[a-z0-9+/=]+',
            'Use a path such as /static/logo.svg, an https URL, or data:image/png;base64,...'),
        'accent', vector_internal.clean_accent(accent),
        'help_url', vector_internal.clean_form('help_url', help_url, 1000, address,
                                               'Use a path such as /settings/webhooks, or an https URL.'),
        'frame_origins', CASE WHEN frame_origins IS NOT NULL THEN
            ARRAY(SELECT vector_internal.clean_frame_origin(origin) FROM unnest(frame_origins) origin) END,
        'max_endpoints', vector_internal.check_range('max_endpoints', max_endpoints, 0, 10000)));
BEGIN
    PERFORM vector_internal.check_range('the number of frame origins', cardinality(frame_origins), 0, 20);
    INSERT INTO vector_internal.portal_settings DEFAULT VALUES ON CONFLICT DO NOTHING;
    UPDATE vector_internal.portal_settings s SET (name, logo, accent, help_url, frame_origins, max_endpoints) =
        (SELECT n.name, n.logo, n.accent, n.help_url, n.frame_origins, n.max_endpoints
         FROM jsonb_populate_record(s, changes) n)
    WHERE s.is_only;
    PERFORM vector_internal.audit('portal.configure',
                                  details => jsonb_build_object('changed', ARRAY(SELECT jsonb_object_keys(changes))));
END $$;
CALL vector_setup.expose('vector_portal_configure', 'admin',
    'set the portal''s name, logo, accent colour, the origins that may frame it, and its cap on endpoints');

-- How the portal answers, and what becomes of an error on its way to a customer.

CREATE FUNCTION vector_internal.portal_respond(status int, body text, headers jsonb DEFAULT '{}')
    RETURNS vector_internal.portal_response LANGUAGE sql IMMUTABLE
    RETURN (status,
            '{"Content-Type": "application/json; charset=utf-8", "Cache-Control": "no-store",
              "Content-Security-Policy": "default-src ''none''; frame-ancestors ''none''",
              "Referrer-Policy": "no-referrer", "X-Content-Type-Options": "nosniff"}'::jsonb || headers,
            body)::vector_internal.portal_response;

-- The status travels in the SQLSTATE, and the answer's headers in the detail.
CREATE FUNCTION vector_internal.portal_refuse(status int, message text, hint text, field text DEFAULT '',
                                              headers jsonb DEFAULT '{}') RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION USING ERRCODE = 'VP' || status, MESSAGE = message, HINT = hint, COLUMN = field, DETAIL = headers;
END $$;

-- The field that an error is about: the first that its message, or else its hint, names outside quotes.
-- "URL" is enough to name token_url, and "header" to name headers.
CREATE FUNCTION vector_internal.blamed_field(message text, hint text, fields text[]) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN coalesce(
        (SELECT field
         FROM unnest(fields) field, regexp_replace(rtrim(field, 's'), '^(.*)_', '(\1[ _])?') words,
              regexp_instr(regexp_replace(message, '".*"', '') || ' ' || hint COLLATE "C",
                           '\m' || words || 's*\M', 1, 1, 0, 'i') at
         WHERE at > 0 ORDER BY at, length(field) LIMIT 1),
        CASE WHEN cardinality(fields) = 1 THEN fields[1] END);

-- An error is for the customer if it has a hint and is of a class that bad input causes.  Others go to the log.
CREATE FUNCTION vector_internal.portal_failure(state text, message text, hint text, detail text, field text,
                                               fields text[])
    RETURNS vector_internal.portal_response LANGUAGE plpgsql AS $$
DECLARE
    status int;
    headers jsonb := '{}'::jsonb;
BEGIN
    IF state LIKE 'VP%' THEN
        status := right(state, 3)::int;
        headers := detail::jsonb;
    ELSIF state IN ('55P03', '40001', '40P01', '25006') THEN
        status := 503;
        headers := '{"Retry-After": "5"}'::jsonb;
        message := 'this cannot be done right now';
        hint := 'Try again in a moment.';
    ELSIF hint <> '' AND state = '42704' THEN
        status := 404;
        hint := 'Check the id or name. It may have been deleted.';
    ELSIF hint <> '' AND (left(state, 2) IN ('22', '54') OR state IN ('42939', '53400', '55000')) THEN
        status := 422;
        field := vector_internal.blamed_field(message, hint, fields);
        IF state = '22004' AND field IS NOT NULL THEN
            SELECT 'this field is required', 'Fill it in.' INTO message, hint;
        END IF;
        message := coalesce(vector_internal.for_customers(message), 'this is not allowed');
        hint := coalesce(rtrim(vector_internal.for_customers(hint), '.') || '.', 'Change it, or ask for help.');
    ELSE
        RAISE LOG 'vector_portal failed: % (SQLSTATE %)', message, state;
        status := 500;
        field := NULL;
        message := 'something went wrong on our side';
        hint := 'Try again later. The cause is in the server''s log.';
    END IF;
    RETURN vector_internal.portal_respond(
        status, json_build_object('message', message, 'hint', hint, 'field', nullif(field, ''))::text, headers);
END $$;

-- Reading a request: its headers, its query and its JSON body.

-- name is in lower case.
CREATE FUNCTION vector_internal.portal_header(headers jsonb, name text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN vector_internal.plain_headers(headers) ->> name;
END $$;

CREATE FUNCTION vector_internal.percent_decode(value text) RETURNS text LANGUAGE sql STABLE STRICT
    RETURN convert_from((SELECT coalesce(string_agg(coalesce(decode(m[1], 'hex'), convert_to(m[2], 'UTF8')), ''
                                                    ORDER BY n), '')
                         FROM regexp_matches(replace(value, '+', ' '), '%([0-9A-Fa-f]{2})|([^%]+|%)', 'g')
                              WITH ORDINALITY parts (m, n)), 'UTF8');

-- A parameter without a value counts as left out, as a form's empty field does.
CREATE FUNCTION vector_internal.parse_query(query text) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_object_agg(vector_internal.percent_decode(m[1]),
                                             vector_internal.percent_decode(m[2])), '{}')
            FROM regexp_matches(query, '([^&=]+)=([^&]+)', 'g') m);
EXCEPTION WHEN data_exception THEN
    PERFORM vector_internal.portal_refuse(400, 'the query holds a character that cannot be used here',
                                          'Percent-encode it as UTF-8, or leave it out.');
    RETURN NULL;
END $$;

-- For JSON and for jsonpath.
CREATE FUNCTION vector_internal.with_empty_strings(source text) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN regexp_replace(source COLLATE "C", '"([^"\\]|\\.)*"', '""', 'g');

-- PostgreSQL writes out all the digits of 1e100000, so a short text could take much memory.
CREATE FUNCTION vector_internal.refuse_long_numbers(source text, field text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF vector_internal.with_empty_strings(source) COLLATE "C" ~ '[0-9.][eE][+-]?[0_]*[1-9](_?[0-9]){2}' THEN
        PERFORM vector_internal.portal_refuse(422, 'a number is too large or too small', 'Keep exponents under 100.',
                                              field);
    END IF;
END $$;

-- How much a pattern takes of what one filter's patterns may cost together.
CREATE FUNCTION vector_internal.pattern_share(pattern text, ignore_case boolean) RETURNS float8
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_pattern_share';

-- The value of a jsonpath's quoted string.
CREATE FUNCTION vector_internal.path_string(quoted text) RETURNS text LANGUAGE sql IMMUTABLE STRICT
    RETURN jsonb_path_query_first('null', quoted::jsonpath) #>> '{}';

-- The cast to jsonpath compiles every like_regex, so they are priced from the text, ahead of check_filter.
CREATE FUNCTION vector_internal.refuse_costly_path(source text, field text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    quoted constant text := '("(?:[^"\\]|\\.)*")';
BEGIN
    -- Either could hide a quote or a keyword from the checks below.
    IF vector_internal.with_empty_strings(source) COLLATE "C" ~ '/\*|\\' THEN
        PERFORM vector_internal.portal_refuse(422, format('%s has a comment, or a backslash outside quotes', field),
                                              'Leave out comments, and put unusual keys in double quotes.', field);
    END IF;
    PERFORM vector_internal.refuse_long_numbers(source, field);

    -- Every string is matched, so that none is searched for the keyword.  The flag q makes a pattern plain text.
    PERFORM vector_internal.portal_refuse(
        422, format('%s is too costly to run', field),
        'Simplify like_regex: leave out back references, comments and repetitions within repetitions.', field)
    FROM regexp_matches(source COLLATE "C", format('(_regex\s*)?%1$s(?:\s*flag\s*%1$s)?', quoted), 'gi') m,
         vector_internal.path_string(coalesce(m[3], '""')) flags
    WHERE m[1] IS NOT NULL AND flags !~ 'q'
    HAVING sum(vector_internal.pattern_share(vector_internal.path_string(m[2]), flags ~ 'i')) > 1;
END $$;

CREATE FUNCTION vector_internal.parse_body(body text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    parsed jsonb;
BEGIN
    IF octet_length(body) > 65536 THEN
        PERFORM vector_internal.portal_refuse(413, 'the body is too long', 'Send at most 64 kB.');
    END IF;
    BEGIN
        parsed := coalesce(nullif(vector_internal.trim_pasted(body), ''), '{}')::jsonb;
    EXCEPTION
        WHEN untranslatable_character OR feature_not_supported THEN
            PERFORM vector_internal.portal_refuse(422, 'the body holds a character that cannot be stored',
                                                  'Leave out unusual characters.');
        WHEN data_exception OR statement_too_complex THEN
            NULL;
    END;
    IF jsonb_typeof(parsed) IS DISTINCT FROM 'object' THEN
        PERFORM vector_internal.portal_refuse(400, 'the body is not a JSON object', 'Send one like {"name": "value"}.');
    END IF;
    PERFORM vector_internal.refuse_long_numbers(body, '');
    RETURN parsed;
END $$;

-- How each type of argument and column looks in JSON.
CREATE VIEW vector_internal.portal_types (type, json_type, format, advice) AS VALUES
    ('text'::regtype::oid, 'string', NULL, 'Give a string.'),
    ('uuid'::regtype, 'string', 'uuid', 'Give an id as the API returned it.'),
    ('timestamptz'::regtype, 'string', 'date-time', 'Give a time like 2030-01-31T09:00:00Z.'),
    ('interval'::regtype, 'string', NULL, 'Give a duration like "24 hours".'),
    ('jsonpath'::regtype, 'string', NULL, 'Give an SQL/JSON path of at most 4096 bytes, like $.total > 100.'),
    ('boolean'::regtype, 'boolean', NULL, 'Give true or false.'),
    ('int'::regtype, 'integer', NULL, 'Give a whole number.'),
    ('bigint'::regtype, 'integer', NULL, 'Give a whole number.'),
    ('float8'::regtype, 'number', NULL, 'Give a number.'),
    ('text[]'::regtype, 'array', NULL, 'Give a list of strings.'),
    ('interval[]'::regtype, 'array', NULL, 'Give a list of durations like "5 minutes".');

-- A field's value as the text that its argument's type reads.
CREATE FUNCTION vector_internal.argument_text(field text, value jsonb, type regtype) RETURNS text
    LANGUAGE plpgsql AS $$
DECLARE
    expected constant record := (SELECT t FROM vector_internal.portal_types t WHERE t.type = argument_text.type);
    result text := value #>> '{}';
    fits boolean;
BEGIN
    IF type = 'jsonb'::regtype THEN
        RETURN value::text;
    ELSIF expected.json_type = 'array' AND jsonb_typeof(value) = 'array' THEN
        result := ARRAY(SELECT jsonb_array_elements_text(value))::text;
    ELSIF expected.format IS NOT NULL THEN
        result := vector_internal.trim_pasted(result);
    END IF;

    -- PostgreSQL would also take 01/02/03 for a time.
    fits := jsonb_typeof(value) <> 'object' AND (jsonb_typeof(value) = 'array') = (expected.json_type = 'array')
            AND (type <> 'timestamptz'::regtype OR result ~ '^([0-9]{4}-|-?infinity$)')
            AND (type <> 'jsonpath'::regtype OR octet_length(result) <= 4096);
    BEGIN
        PERFORM vector_internal.refuse_costly_path(result, field) WHERE fits AND type = 'jsonpath'::regtype;
        EXECUTE format('SELECT $1::%s', type) USING CASE WHEN fits THEN result END;
    EXCEPTION WHEN data_exception OR syntax_error OR feature_not_supported OR program_limit_exceeded THEN
        fits := false;
    END;
    IF NOT fits THEN
        PERFORM vector_internal.portal_refuse(422, format('invalid %s', field), expected.advice, field);
    END IF;
    RETURN result;
END $$;

-- What keeps a customer from loading the database, or from raising their own limits.
-- Of these, only the window of 31 days holds for operators too.

-- Takes one from a tenant's allowance, which holds a minute's worth and refills evenly.  The row stays
-- locked, so a tenant's requests of one kind run one at a time.
CREATE FUNCTION vector_internal.portal_charge(tenant text, rate text) RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    per_minute constant int := CASE rate WHEN 'replays' THEN 10 WHEN 'tests' THEN 20
                                         WHEN 'retries' THEN 60 WHEN 'searches' THEN 60 WHEN 'changes' THEN 120 END;
    cost constant interval := interval '1 minute' / per_minute;
    moment constant timestamptz := clock_timestamp();
BEGIN
    IF current_setting('transaction_read_only')::boolean THEN
        RETURN;
    END IF;
    INSERT INTO vector_internal.portal_usage AS u VALUES (tenant, rate, moment + cost)
    ON CONFLICT ON CONSTRAINT portal_usage_pkey DO UPDATE SET used_until = greatest(u.used_until, moment) + cost
    WHERE u.used_until + cost <= moment + interval '1 minute';
    IF NOT FOUND THEN
        PERFORM vector_internal.portal_refuse(
            429, format('too many %s', rate), format('Wait a little: the limit is %s a minute.', per_minute),
            headers => jsonb_build_object('Retry-After', ceil(extract(epoch FROM cost))::text));
    END IF;
END $$;

CREATE FUNCTION vector_internal.operator_fields() RETURNS text[] LANGUAGE sql IMMUTABLE
    RETURN '{timeout,retry_schedule,rate_limit,concurrency,metadata}'::text[];

-- Taking a limit off would raise it too.
CREATE FUNCTION vector_internal.refuse_operator_fields(arguments jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.portal_refuse(403, format('%s is not yours to change', field),
                                          'Leave it out, or ask for it to be changed.', field)
    FROM unnest(vector_internal.operator_fields()) field
    WHERE arguments ? field OR field IN (SELECT lower(vector_internal.trim_pasted(option) COLLATE "C")
                                         FROM unnest((arguments ->> 'reset')::text[]) option);
END $$;

CREATE FUNCTION vector_internal.portal_endpoint_cap(tenant text) RETURNS int LANGUAGE plpgsql STABLE
    SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN coalesce((SELECT t.max_endpoints FROM vector_internal.tenants t WHERE t.tenant = portal_endpoint_cap.tenant),
                    (SELECT c.max_endpoints FROM vector_internal.portal_configuration c));
END $$;

CREATE FUNCTION vector_internal.refuse_past_cap(tenant text) RETURNS void LANGUAGE plpgsql
    SET enable_seqscan = off AS $$
DECLARE
    cap constant int := vector_internal.portal_endpoint_cap(tenant);
BEGIN
    IF cap <= (SELECT count(*) FROM vector_internal.endpoints e
               WHERE e.tenant = refuse_past_cap.tenant AND e.kind = 'endpoint' AND e.deleted_at IS NULL) THEN
        PERFORM vector_internal.portal_refuse(422, format('you have reached your limit of %s endpoints', cap),
                                              'Delete one, or ask for a higher limit.');
    END IF;
END $$;

-- Returns the window's end.
CREATE FUNCTION vector_internal.check_portal_window(since timestamptz, until timestamptz) RETURNS timestamptz
    LANGUAGE plpgsql AS $$
BEGIN
    until := least(vector_internal.check_window(since, until), clock_timestamp());
    IF since < until - interval '31 days' THEN
        PERFORM vector_internal.portal_refuse(422, 'the window is longer than 31 days',
                                              'Choose a later start, or an earlier end.', 'since');
    END IF;
    RETURN until;
END $$;


-- What a customer's pages need besides endpoints and messages.

CREATE FUNCTION vector_internal.portal_session(
    token vector_internal.portal_tokens, INOUT tenant text, OUT name text, OUT time_zone text,
    OUT paused_until timestamptz, OUT max_endpoints int, OUT operator boolean, OUT read_only boolean, OUT actor text,
    OUT expires_at timestamptz) LANGUAGE sql SET enable_seqscan = off SET jit = off
BEGIN ATOMIC
    SELECT portal_session.tenant, t.name, t.time_zone, CASE WHEN t.paused_until > now() THEN t.paused_until END,
           vector_internal.portal_endpoint_cap(portal_session.tenant), (token).tenant IS NULL, (token).read_only,
           (token).actor, (token).expires_at
    FROM (SELECT) one LEFT JOIN vector_internal.tenants t ON t.tenant = portal_session.tenant;
END;

CREATE FUNCTION vector_internal.portal_event_types()
    RETURNS TABLE (name text, description text, schema jsonb, example json, deprecated boolean) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT t.name, t.description, t.schema, t.example, t.deprecated FROM vector_internal.event_types t ORDER BY t.name;
END;

-- What the portal shows of endpoints.  Each figure reads a bounded number of rows, whatever the traffic.
--
-- A null tenant, which only an operator has, stands for the endpoints without one.

-- A tenant's newest rows of history.  success is null in those that are not attempts.
CREATE FUNCTION vector_internal.latest_history(tenant text, since timestamptz, at_most int)
    RETURNS TABLE (endpoint_id uuid, logged_at timestamptz, success boolean, error text, cause text)
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode = force_custom_plan SET enable_seqscan = off SET enable_sort = off SET jit = off AS $$
BEGIN
    RETURN QUERY
    SELECT h.endpoint_id, h.logged_at, h.success, h.error, h.cause FROM vector_internal.history h
    WHERE (h.tenant = latest_history.tenant OR h.tenant IS NULL AND latest_history.tenant IS NULL)
      AND h.logged_at >= since
    ORDER BY h.logged_at DESC LIMIT at_most;
END $$;

CREATE FUNCTION vector_internal.endpoint_ids_of(tenant text) RETURNS uuid[] LANGUAGE plpgsql STABLE
    SET plan_cache_mode = force_custom_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN ARRAY(SELECT e.id FROM vector_internal.endpoints e
                 WHERE (e.tenant = endpoint_ids_of.tenant OR e.tenant IS NULL AND endpoint_ids_of.tenant IS NULL)
                   AND e.kind = 'endpoint' AND e.deleted_at IS NULL);
END $$;

-- For PL/pgSQL, which must not name the extension's schema: see setup/begin.sql.
CREATE VIEW vector_internal.shown_endpoints AS TABLE @extschema@.vector_endpoints;

-- The view's columns that portal_endpoint names, and how the endpoint stands now.
CREATE FUNCTION vector_internal.endpoint_state(endpoint uuid) RETURNS vector_internal.portal_endpoint
    LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    e vector_internal.portal_endpoint;
BEGIN
    e := jsonb_populate_record(e, (SELECT to_jsonb(s) FROM vector_internal.shown_endpoints s WHERE s.id = endpoint));
    e.disabled_reason := split_part(e.disabled_reason, ':', 1);
    e.circuit := vector_internal.circuit_state(endpoint);
    e.pending := (SELECT count(*)
                  FROM (SELECT FROM vector_internal.queue q WHERE q.endpoint_id = endpoint LIMIT 1000) waiting);
    RETURN e;
END $$;

-- Health is that of the last 24 hours, or of the tenant's last 20,000 attempts if those took less.
CREATE FUNCTION vector_internal.describe_endpoints(tenant text, ids uuid[])
    RETURNS SETOF vector_internal.portal_endpoint LANGUAGE plpgsql AS $$
DECLARE
    recent record;
    e vector_internal.portal_endpoint;
BEGIN
    FOR recent IN
        SELECT * FROM unnest(ids) wanted (id) LEFT JOIN (
            SELECT h.endpoint_id AS id, count(*) AS attempts, count(*) FILTER (WHERE NOT h.success) AS failed,
                   max(h.logged_at) AS last_at,
                   vector_internal.customer_error((array_agg(h.error ORDER BY h.logged_at DESC))[1],
                                                  (array_agg(h.cause ORDER BY h.logged_at DESC))[1]) AS last_error
            FROM vector_internal.latest_history(tenant, now() - interval '24 hours', 20000) h
            WHERE h.success IS NOT NULL AND h.endpoint_id = ANY (ids) GROUP BY h.endpoint_id) figures USING (id)
        ORDER BY id DESC
    LOOP
        e := vector_internal.endpoint_state(recent.id);
        SELECT coalesce(recent.attempts, 0), coalesce(recent.failed, 0), recent.last_at, recent.last_error,
               vector_internal.health_status(e.enabled, e.circuit, recent.attempts, recent.failed)
        INTO e.attempts, e.failed_attempts, e.last_attempt_at, e.last_error, e.status;
        RETURN NEXT e;
    END LOOP;
END $$;

CREATE FUNCTION vector_internal.portal_endpoint(endpoint_id uuid) RETURNS vector_internal.portal_endpoint
    LANGUAGE sql
    RETURN (SELECT e FROM vector_internal.describe_endpoints(
        (vector_internal.find_endpoint(endpoint_id, NULL)).tenant, ARRAY[endpoint_id]) e);

CREATE FUNCTION vector_internal.portal_endpoints(tenant text, before uuid DEFAULT NULL, max_rows int DEFAULT 50)
    RETURNS SETOF vector_internal.portal_endpoint LANGUAGE sql
BEGIN ATOMIC
    SELECT * FROM vector_internal.describe_endpoints(tenant, ARRAY(
        SELECT id FROM unnest(vector_internal.endpoint_ids_of(tenant)) id
        WHERE before IS NULL OR id < before ORDER BY id DESC LIMIT max_rows));
END;

-- Hourly bars for a day, and wider ones for more.  complete_since is set if earlier bars lack attempts.
CREATE FUNCTION vector_internal.portal_chart(tenant text, endpoint_id uuid DEFAULT NULL, days int DEFAULT 1,
                                             OUT bars vector_internal.portal_bar[], OUT complete_since timestamptz)
    LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    most_rows constant int := 100000;
    width constant interval := CASE vector_internal.check_range('days', days, 1, 7) WHEN 1 THEN interval '1 hour'
                                                                                    ELSE interval '6 hours' END;
    starts timestamptz[];
    ids uuid[] := ARRAY[endpoint_id];
BEGIN
    IF endpoint_id IS NULL THEN
        ids := vector_internal.endpoint_ids_of(tenant);
    ELSE
        tenant := (vector_internal.find_endpoint(endpoint_id, tenant)).tenant;
    END IF;

    -- By the tenant's clock, so a bar is longer or shorter where that is put back or forward.
    starts := ARRAY(
        SELECT bar AT TIME ZONE zone
        FROM coalesce((SELECT t.time_zone FROM vector_internal.tenants t WHERE t.tenant = portal_chart.tenant),
                      'UTC') zone,
             date_bin(width, now() AT TIME ZONE zone, 'epoch') last_bar,
             generate_series(last_bar - days * interval '24 hours' + width, last_bar, width) bar
        ORDER BY 1);

    WITH counted AS (
        SELECT width_bucket(h.logged_at, starts) AS n, count(*) AS read, min(h.logged_at) AS oldest,
               count(h.success) FILTER (WHERE h.endpoint_id = ANY (ids)) AS attempts,
               count(*) FILTER (WHERE NOT h.success AND h.endpoint_id = ANY (ids)) AS failed
        FROM vector_internal.latest_history(tenant, starts[1], most_rows) h GROUP BY 1)
    SELECT ARRAY(SELECT (bar, coalesce(c.attempts, 0), coalesce(c.failed, 0))::vector_internal.portal_bar
                 FROM unnest(starts) WITH ORDINALITY s (bar, n) LEFT JOIN counted c USING (n) ORDER BY n),
           (SELECT min(c.oldest) FROM counted c HAVING sum(c.read) = most_rows)
    INTO bars, complete_since;
END $$;

-- What the portal shows of the log, and how much of it one request may read or send again.

-- When a tenant's nth newest message in a window was made.  Null if it has fewer.
CREATE FUNCTION vector_internal.nth_newest(tenant text, since timestamptz, until timestamptz, n int)
    RETURNS timestamptz LANGUAGE plpgsql STABLE STRICT
    SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $$
BEGIN
    RETURN (SELECT m.created_at FROM vector_internal.messages m
            WHERE m.tenant = nth_newest.tenant AND m.created_at >= since AND m.created_at < until
            ORDER BY m.created_at DESC OFFSET n - 1 LIMIT 1);
END $$;

-- How far back one request looks for what may be rare: to since, or else over a day or 500 messages, whichever
-- is more; but never over more than 10,000.  Null if that covers all that was asked for.
CREATE FUNCTION vector_internal.search_reach(tenant text, since timestamptz, until timestamptz) RETURNS timestamptz
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    reach timestamptz;
BEGIN
    IF since IS NULL THEN
        reach := vector_internal.nth_newest(tenant, '-infinity', until, 500);
        reach := CASE WHEN reach IS NOT NULL THEN least(reach, until - interval '24 hours') END;
    END IF;
    RETURN coalesce(vector_internal.nth_newest(tenant, coalesce(since, reach), until, 10000), reach);
END $$;

-- When the 10,000th message was made that vector_log would look at for a status.  Null if there are fewer.
CREATE FUNCTION vector_internal.status_reach(tenant text, status text, since timestamptz, until timestamptz)
    RETURNS timestamptz LANGUAGE plpgsql STABLE STRICT
    SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET enable_incremental_sort = on AS $$
DECLARE
    id uuid;
BEGIN
    EXECUTE format('SELECT id FROM (%s ORDER BY rank DESC, id DESC OFFSET 9999 LIMIT 1) candidate',
                   vector_internal.log_candidates(tenant, status))
    INTO id USING tenant, vector_internal.id_floor(since), vector_internal.id_floor(until), status;
    RETURN vector_internal.id_time(id);
END $$;

-- Whether 10,000 deliveries or more wait for a tenant.
CREATE FUNCTION vector_internal.has_long_backlog(tenant text) RETURNS boolean LANGUAGE plpgsql STABLE STRICT
    SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    RETURN EXISTS (SELECT FROM unnest(vector_internal.endpoint_ids_of(tenant)) e (id),
                               LATERAL (SELECT FROM vector_internal.queue WHERE endpoint_id = e.id OFFSET 0) q
                   UNION ALL
                   SELECT FROM vector_internal.queue q
                   WHERE q.tenant = has_long_backlog.tenant
                     AND q.kind IN (vector_internal.kind('publish'), vector_internal.kind('call'))
                   OFFSET 9999);
END $$;

-- An id or an idempotency key leads to its message at any age.
CREATE FUNCTION vector_internal.named_message(tenant text, search text) RETURNS uuid LANGUAGE plpgsql STABLE STRICT
    SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN coalesce(vector_internal.as_id(search), (SELECT k.message_id FROM vector_internal.idempotency_keys k
                                                    WHERE k.tenant = named_message.tenant AND k.key = search));
END $$;

CREATE FUNCTION vector_internal.portal_messages(
    tenant text, before uuid DEFAULT NULL, max_rows int DEFAULT 50, since timestamptz DEFAULT NULL,
    until timestamptz DEFAULT NULL, event_type text DEFAULT NULL, status text DEFAULT NULL,
    endpoint_id uuid DEFAULT NULL, search text DEFAULT NULL,
    OUT data vector_internal.log_row[], OUT next uuid, OUT searched_to timestamptz) LANGUAGE plpgsql AS $$
DECLARE
    named constant timestamptz := vector_internal.id_time(
        vector_internal.named_message(tenant, vector_internal.trim_pasted(search)));
    window_end constant timestamptz := least(until, vector_internal.id_time(before), clock_timestamp());
    wanted constant text := CASE WHEN status IS NOT NULL THEN
        vector_internal.clean_choice('status', status, '{failed,pending,cancelled,succeeded,unmatched}') END;
    rows_to_read int := max_rows;
BEGIN
    PERFORM vector_internal.find_endpoint(endpoint_id, tenant) WHERE endpoint_id IS NOT NULL;

    IF wanted = 'pending' AND vector_internal.has_long_backlog(tenant) THEN
        -- vector_log would sort all of it, so a stretch of the log is read whole and sifted here.
        searched_to := vector_internal.nth_newest(tenant, coalesce(since, '-infinity'), window_end, 1000);
        status := NULL;
        rows_to_read := 10000;
    ELSIF num_nonnulls(event_type, endpoint_id, search) > 0 OR wanted IN ('succeeded', 'unmatched') THEN
        searched_to := vector_internal.search_reach(tenant, since, window_end);
    ELSIF wanted IS NULL THEN
        searched_to := vector_internal.nth_newest(tenant, coalesce(since, '-infinity'), window_end, 10000);
    ELSE
        searched_to := vector_internal.status_reach(tenant, wanted, coalesce(since, '-infinity'), window_end);
    END IF;
    data := ARRAY(SELECT l FROM vector_internal.vector_log(tenant, before, rows_to_read, coalesce(searched_to, since),
                                                           until, event_type, status, endpoint_id, search) l
                  WHERE wanted IS NULL OR l.status = wanted LIMIT max_rows);
    IF cardinality(data) = 0 AND named < searched_to AND named >= coalesce(since, '-infinity') THEN
        data := ARRAY(SELECT l FROM vector_internal.vector_log(tenant, before, max_rows, named, named + '1 ms',
                                                               event_type, status, endpoint_id, search) l
                      WHERE wanted IS NULL OR l.status = wanted);
        searched_to := CASE WHEN cardinality(data) = 0 THEN searched_to END;
    END IF;

    IF cardinality(data) = max_rows THEN
        next := (data[max_rows]).message_id;
        searched_to := NULL;
    ELSE
        next := vector_internal.id_floor(searched_to);
    END IF;
END $$;

CREATE FUNCTION vector_internal.portal_find_message(message_id uuid, tenant text) RETURNS vector_internal.messages
    LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    m constant vector_internal.messages := (SELECT s FROM vector_internal.messages s WHERE s.id = message_id);
BEGIN
    IF (vector_internal.within_reach(m.kind) AND (tenant IS NULL OR m.tenant = tenant)) IS NOT TRUE THEN
        PERFORM vector_internal.refuse_missing('message', message_id::text, 'vector_messages');
    END IF;
    RETURN m;
END $$;

CREATE FUNCTION vector_internal.portal_payload(message_id uuid, tenant text) RETURNS json LANGUAGE sql
    RETURN (vector_internal.portal_find_message(message_id, tenant)).payload;

-- The last 50, newest first.  The planner inlines this.
CREATE FUNCTION vector_internal.portal_attempts(delivery uuid) RETURNS SETOF vector_internal.portal_attempt
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT h.attempts, h.logged_at, h.duration_us::float8 / 1000, h.success, h.status_code::int,
           vector_internal.customer_error(h.error, h.cause), vector_internal.response_text(h.response_body)
    FROM vector_internal.history h WHERE h.delivery_id = delivery AND h.attempted ORDER BY h.logged_at DESC LIMIT 50;
END;

CREATE FUNCTION vector_internal.portal_deliveries(message uuid) RETURNS vector_internal.portal_delivery[]
    LANGUAGE plpgsql SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off AS $$
DECLARE
    is_kept constant boolean := (SELECT NOT vector_internal.is_expunged(m.payload, m.url)
                                 FROM vector_internal.messages m WHERE m.id = message);
BEGIN
    RETURN ARRAY(
        SELECT (d.id, d.endpoint_id, e.shown_url, e.enabled AND is_kept AND d.is_free, d.status, d.next_attempt_at,
                d.held_reason, coalesce(d.error, (tried.attempts[1]).error),
                tried.attempts)::vector_internal.portal_delivery
        FROM (SELECT p.id, p.endpoint_id, 'pending' AS status, p.next_attempt_at, p.held_reason, NULL AS error,
                     p.held_reason IS NULL AND NOT vector_internal.delay_stands(p.attempts, p.due_at) AS is_free
              FROM vector_internal.pending p WHERE p.message_id = message
              UNION ALL
              SELECT h.delivery_id, h.endpoint_id, h.status, NULL, NULL,
                     vector_internal.customer_error(h.error, h.cause), true
              FROM (SELECT * FROM vector_internal.history WHERE message_id = message OFFSET 0) h
              WHERE h.status IS NOT NULL
              ORDER BY id DESC LIMIT 100) d
        JOIN vector_internal.endpoints e ON e.id = d.endpoint_id,
        LATERAL (SELECT ARRAY(SELECT a FROM vector_internal.portal_attempts(d.id) a) OFFSET 0) tried (attempts)
        ORDER BY d.status = 'succeeded', d.id DESC);
END $$;

CREATE FUNCTION vector_internal.portal_message(
    message_id uuid, tenant text, OUT id uuid, OUT created_at timestamptz, OUT event_type text,
    OUT idempotency_key text, OUT ordering_key text, OUT payload json, OUT deliveries vector_internal.portal_delivery[])
    LANGUAGE sql
BEGIN ATOMIC
    SELECT m.id, m.created_at, m.event_type, m.idempotency_key, m.ordering_key, m.payload,
           vector_internal.portal_deliveries(m.id)
    FROM vector_internal.portal_find_message(message_id, tenant) m;
END;

CREATE FUNCTION vector_internal.portal_recover(
    endpoint_id uuid, since timestamptz, until timestamptz DEFAULT NULL, statuses text[] DEFAULT '{failed}',
    dry_run boolean DEFAULT false, tenant text DEFAULT NULL,
    OUT matched bigint, OUT requeued bigint, OUT truncated boolean) LANGUAGE sql
BEGIN ATOMIC
    SELECT r.matched, r.requeued, r.truncated
    FROM vector_internal.vector_recover(
        since, vector_internal.check_portal_window(since, until), tenant, endpoint_id, max_rows => 10000,
        statuses => ARRAY(SELECT vector_internal.clean_choice('status', s, '{failed,cancelled}')
                          FROM unnest(statuses) s),
        dry_run => dry_run) r;
END;

CREATE FUNCTION vector_internal.portal_replay(
    endpoint_id uuid, since timestamptz, until timestamptz DEFAULT NULL, dry_run boolean DEFAULT false,
    tenant text DEFAULT NULL, OUT matched bigint, OUT requeued bigint) LANGUAGE plpgsql AS $$
DECLARE
    -- A filter may use its whole budget on every message.
    most_messages constant int :=
        CASE WHEN (vector_internal.find_endpoint(endpoint_id, tenant)).filter IS NULL THEN 20000 ELSE 2000 END;
BEGIN
    until := vector_internal.check_portal_window(since, until);
    IF vector_internal.nth_newest(tenant, since, until, most_messages + 1) IS NOT NULL THEN
        PERFORM vector_internal.portal_refuse(422, format('the window holds more than %s messages', most_messages),
                                              'Replay it in shorter parts.', 'since');
    END IF;
    matched := vector_internal.vector_replay(endpoint_id, since, until, dry_run, tenant);
    requeued := CASE WHEN dry_run THEN 0 ELSE matched END;
END $$;

-- What the portal shows an operator: the public views, in an order and a size that suit a screen.

CREATE FUNCTION vector_internal.portal_overview(
    OUT attempts bigint, OUT success_rate float8, OUT p95_ms float8, OUT pending bigint, OUT oldest_due_at timestamptz,
    OUT open_circuits bigint, OUT dead_letters bigint) LANGUAGE sql
BEGIN ATOMIC
    SELECT t.attempts, t.success_rate, t.p95_ms, t.pending_deliveries,
           (SELECT min(b.oldest_due_at) FROM @extschema@.vector_backlog b),
           (SELECT count(*) FROM @extschema@.vector_circuits c WHERE c.state <> 'closed'),
           (SELECT count(*) FROM @extschema@.vector_dead_letters)
    FROM vector_internal.vector_health_totals() t;
END;

-- A tenant has the status of its worst endpoint.
CREATE FUNCTION vector_internal.portal_tenants(search text DEFAULT NULL, max_rows int DEFAULT 50)
    RETURNS TABLE (tenant text, name text, paused_until timestamptz, status text, endpoints bigint, attempts bigint,
                   failed_attempts bigint, pending bigint, last_error text) LANGUAGE sql
BEGIN ATOMIC
    SELECT h.tenant, t.name, CASE WHEN t.paused_until > now() THEN t.paused_until END,
           (array_agg(h.status ORDER BY h.ordinality))[1], count(*), sum(h.attempts)::bigint,
           sum(h.failed_attempts)::bigint, sum(h.pending)::bigint, (array_agg(h.last_error ORDER BY h.ordinality))[1]
    FROM vector_internal.vector_health() WITH ORDINALITY h LEFT JOIN vector_internal.tenants t USING (tenant)
    WHERE search IS NULL
       OR strpos(lower(concat(h.tenant, ' ', t.name)), lower(vector_internal.trim_pasted(search))) > 0
    GROUP BY h.tenant, t.name, t.paused_until ORDER BY min(h.ordinality) LIMIT max_rows;
END;

CREATE FUNCTION vector_internal.portal_backlog(max_rows int DEFAULT 50)
    RETURNS TABLE (endpoint_id uuid, tenant text, url text, is_endpoint boolean, pending bigint, due bigint,
                   held bigint, oldest_due_at timestamptz) LANGUAGE sql
BEGIN ATOMIC
    SELECT b.endpoint_id, b.tenant, e.shown_url, e.kind IS NOT DISTINCT FROM 'endpoint', b.pending, b.due, b.held,
           b.oldest_due_at
    FROM @extschema@.vector_backlog b LEFT JOIN vector_internal.endpoints e ON e.id = b.endpoint_id
    ORDER BY b.oldest_due_at, b.pending DESC LIMIT max_rows;
END;

CREATE FUNCTION vector_internal.portal_circuits(max_rows int DEFAULT 50)
    RETURNS TABLE (endpoint_id uuid, tenant text, url text, is_endpoint boolean, state text, failures int,
                   retry_at timestamptz) LANGUAGE sql
BEGIN ATOMIC
    SELECT c.endpoint_id, c.tenant, c.url, e.kind = 'endpoint', c.state, c.failures, c.retry_at
    FROM @extschema@.vector_circuits c JOIN vector_internal.endpoints e ON e.id = c.endpoint_id
    WHERE c.state <> 'closed' ORDER BY c.failures DESC, c.endpoint_id LIMIT max_rows;
END;

CREATE FUNCTION vector_internal.portal_dead_letters(tenant text, before uuid DEFAULT NULL, max_rows int DEFAULT 50)
    RETURNS TABLE (id uuid, message_id uuid, endpoint_id uuid, tenant text, event_type text, is_webhook boolean,
                   destination text, failure_reason text, total_attempts int, created_at timestamptz) LANGUAGE sql
BEGIN ATOMIC
    SELECT h.delivery_id, h.message_id, h.endpoint_id, h.tenant, m.event_type,
           h.kind IN (vector_internal.kind('webhook'), vector_internal.kind('test')),
           coalesce(m.shown_url, e.shown_url), h.error, h.attempts, vector_internal.id_time(h.delivery_id)
    FROM (SELECT f.delivery_id, f.message_id, f.endpoint_id, f.tenant, f.kind, f.error, f.attempts
          FROM vector_internal.history f
          WHERE f.status = 'failed' AND f.kind <> vector_internal.kind('alert')
            AND f.delivery_id < coalesce(before, vector_internal.id_floor('infinity'))
            AND (portal_dead_letters.tenant IS NULL OR f.tenant = portal_dead_letters.tenant)
          ORDER BY f.delivery_id DESC LIMIT max_rows) h
    LEFT JOIN vector_internal.messages m ON m.id = h.message_id
    LEFT JOIN vector_internal.endpoints e ON e.id = h.endpoint_id
    ORDER BY h.delivery_id DESC;
END;

CREATE FUNCTION vector_internal.portal_recover_all(
    since timestamptz, until timestamptz DEFAULT NULL, tenant text DEFAULT NULL, event_type text DEFAULT NULL,
    statuses text[] DEFAULT '{failed}', dry_run boolean DEFAULT false,
    OUT matched bigint, OUT requeued bigint, OUT truncated boolean) LANGUAGE sql
BEGIN ATOMIC
    SELECT r.matched, r.requeued, r.truncated
    FROM vector_internal.vector_recover(since, until, tenant, NULL, event_type, statuses, 100000, dry_run) r;
END;

CREATE FUNCTION vector_internal.portal_workers()
    RETURNS TABLE (pid int, kind text, state text, started_at timestamptz, heartbeat_at timestamptz, in_flight int,
                   last_error text) LANGUAGE sql
BEGIN ATOMIC
    SELECT w.pid, w.kind, w.state, w.started_at, w.heartbeat_at, w.in_flight, w.last_error
    FROM @extschema@.vector_workers w ORDER BY w.kind, w.pid;
END;

CREATE FUNCTION vector_internal.portal_audit(tenant text, before uuid DEFAULT NULL, max_rows int DEFAULT 50)
    RETURNS TABLE (id uuid, at timestamptz, role text, actor text, action text, tenant text, endpoint_id uuid,
                   details jsonb) LANGUAGE sql
BEGIN ATOMIC
    SELECT a.id, a.at, a.role, a.actor, a.action, a.tenant, a.endpoint_id, a.details FROM vector_internal.audit_trail a
    WHERE a.id < coalesce(before, vector_internal.id_floor('infinity'))
      AND (portal_audit.tenant IS NULL OR a.tenant = portal_audit.tenant)
    ORDER BY a.id DESC LIMIT max_rows;
END;


-- The API.  A route's fields are its handler's arguments, and {id} is the first of them.
--
--   answer   null: the handler's result, as {"data": [...]} if that is a set.  endpoint, created: the endpoint,
--            as it is afterwards.  nothing.  raw: the result is the body.  Any other word: {word: result}.
--   access   read: any token.  write: not a read-only one.  A route of operators' has "all " before that.
--   rate     see portal_charge()

CREATE FUNCTION vector_internal.portal_routes() RETURNS SETOF vector_internal.portal_route LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    VALUES
    ('GET', '/api/session', 'portal_session', NULL, 'read', NULL, 'Whose token this is'),
    ('GET', '/api/event-types', 'portal_event_types', NULL, 'read', NULL, 'The catalogue of event types'),
    ('GET', '/api/chart', 'portal_chart', NULL, 'read', NULL, 'Attempts and failures over 1 to 7 days'),

    ('GET', '/api/endpoints', 'portal_endpoints', NULL, 'read', NULL, 'Endpoints and their health, newest first'),
    ('POST', '/api/endpoints', 'vector_endpoint_create', 'created', 'write', 'changes', 'Add an endpoint'),
    ('GET', '/api/endpoints/{id}', 'portal_endpoint', NULL, 'read', NULL, 'One endpoint'),
    ('PATCH', '/api/endpoints/{id}', 'vector_endpoint_update', 'endpoint', 'write', 'changes',
     'Change the given fields; null puts one back to its default'),
    ('DELETE', '/api/endpoints/{id}', 'vector_endpoint_delete', 'nothing', 'write', 'changes',
     'Delete an endpoint, and cancel what waits for it'),
    ('POST', '/api/endpoints/{id}/pause', 'vector_endpoint_pause', 'endpoint', 'write', 'changes', 'Hold deliveries'),
    ('POST', '/api/endpoints/{id}/resume', 'vector_endpoint_resume', 'endpoint', 'write', 'changes', 'End a pause'),
    ('POST', '/api/endpoints/{id}/enable', 'vector_endpoint_enable', 'endpoint', 'write', 'changes',
     'Let a disabled endpoint receive again'),
    ('GET', '/api/endpoints/{id}/secret', 'vector_endpoint_secret', 'secret', 'write', 'changes',
     'The secret that verifies requests'),
    ('POST', '/api/endpoints/{id}/secret/rotate', 'vector_endpoint_rotate_secret', 'secret', 'write', 'changes',
     'Make a new secret; the old one signs too for the grace period'),
    ('PUT', '/api/endpoints/{id}/headers', 'vector_endpoint_set_header', 'endpoint', 'write', 'changes',
     'Set one header; a null value removes it'),
    ('PUT', '/api/endpoints/{id}/format', 'vector_endpoint_set_format', 'endpoint', 'write', 'changes',
     'Set the format of the body'),
    ('PUT', '/api/endpoints/{id}/signature', 'vector_endpoint_set_signature', 'endpoint', 'write', 'changes',
     'Also sign in another service''s way'),
    ('PUT', '/api/endpoints/{id}/oauth2', 'vector_endpoint_set_oauth2', 'endpoint', 'write', 'changes',
     'Send a token from the client-credentials grant'),
    ('PUT', '/api/endpoints/{id}/tls', 'vector_endpoint_set_tls', 'endpoint', 'write', 'changes',
     'Set a client certificate, or an authority to trust'),

    ('POST', '/api/endpoints/{id}/test', 'vector_send_test', 'message_id', 'write', 'tests', 'Send webhook.test'),
    ('POST', '/api/endpoints/{id}/example', 'vector_send_example', 'message_id', 'write', 'tests',
     'Send an event type''s example'),
    ('POST', '/api/endpoints/{id}/retry-now', 'vector_endpoint_retry_now', 'retried', 'write', 'replays',
     'The server is fixed: send all that waits for a retry'),
    ('POST', '/api/endpoints/{id}/recover', 'portal_recover', NULL, 'write', 'replays',
     'Send failed deliveries again, up to 10,000 at a time'),
    ('POST', '/api/endpoints/{id}/replay', 'portal_replay', NULL, 'write', 'replays',
     'Send the messages that the endpoint never had'),

    ('GET', '/api/messages', 'portal_messages', NULL, 'read', NULL,
     'The log, newest first; with a filter, a page may be short or empty and still have a next one'),
    ('GET', '/api/messages/{id}', 'portal_message', NULL, 'read', NULL, 'One message, its deliveries and attempts'),
    ('GET', '/api/messages/{id}/payload', 'portal_payload', 'raw', 'read', NULL, 'A payload exactly as it was given'),
    ('POST', '/api/deliveries/{id}/retry', 'vector_retry', 'retried', 'write', 'retries', 'Send one delivery now'),

    ('GET', '/api/overview', 'portal_overview', NULL, 'all read', NULL, 'Totals over all tenants'),
    ('GET', '/api/tenants', 'portal_tenants', NULL, 'all read', NULL, 'Tenants over the last 24 hours, worst first'),
    ('GET', '/api/backlog', 'portal_backlog', NULL, 'all read', NULL, 'Pending deliveries by endpoint, oldest first'),
    ('GET', '/api/circuits', 'portal_circuits', NULL, 'all read', NULL, 'Circuits that are not closed'),
    ('GET', '/api/dead-letters', 'portal_dead_letters', NULL, 'all read', NULL, 'Deliveries that gave up'),
    ('POST', '/api/recover', 'portal_recover_all', NULL, 'all write', NULL, 'Send dead letters again'),
    ('GET', '/api/workers', 'portal_workers', NULL, 'all read', NULL, 'The background workers'),
    ('GET', '/api/doctor', 'vector_doctor', NULL, 'all read', NULL, 'All that can stop webhooks from going out'),
    ('GET', '/api/audit', 'portal_audit', NULL, 'all read', NULL, 'The audit trail, newest first');
END;

CREATE FUNCTION vector_internal.handler_of(route vector_internal.portal_route) RETURNS regproc LANGUAGE sql STABLE
    RETURN ('vector_internal.' || (route).handler)::regproc;

CREATE FUNCTION vector_internal.success_status(route vector_internal.portal_route) RETURNS int LANGUAGE sql IMMUTABLE
    RETURN CASE (route).answer WHEN 'created' THEN 201 WHEN 'nothing' THEN 204 ELSE 200 END;

-- Who supplies each argument: the path, the token, or the client in a field.
CREATE FUNCTION vector_internal.route_arguments(route vector_internal.portal_route)
    RETURNS TABLE (name text, type regtype, required boolean, source text) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT p.proargnames[n] COLLATE "default", p.proargtypes[n - 1]::regtype, n <= p.pronargs - p.pronargdefaults,
           CASE WHEN n = 1 AND route.path LIKE '%{id}%' THEN 'path'
                WHEN p.proargnames[n] IN ('tenant', 'token') THEN 'token' ELSE 'field' END
    FROM pg_proc p, generate_series(1, p.pronargs) n WHERE p.oid = vector_internal.handler_of(route);
END $$;

CREATE FUNCTION vector_internal.find_route(method text, path text) RETURNS vector_internal.portal_route
    LANGUAGE plpgsql AS $$
DECLARE
    routes constant vector_internal.portal_route[] := ARRAY(
        SELECT r FROM vector_internal.portal_routes() r
        WHERE r.path = regexp_replace(find_route.path, '^(/api/[^/]+/)[^/]+', '\1{id}'));
    allowed constant text := (SELECT string_agg(r.method, ', ') FROM unnest(routes) r);
    route constant vector_internal.portal_route := (SELECT r FROM unnest(routes) r WHERE r.method = find_route.method);
BEGIN
    IF allowed IS NULL THEN
        PERFORM vector_internal.portal_refuse(404, 'there is no such route', 'See /api/openapi.json.');
    ELSIF route.path IS NULL THEN
        PERFORM vector_internal.portal_refuse(405, 'this route does not take that method', format('Use %s.', allowed),
                                              headers => jsonb_build_object('Allow', allowed));
    END IF;
    RETURN route;
END $$;

-- /api/openapi.json, made from the routes and their handlers' signatures.

CREATE FUNCTION vector_internal.object_schema(properties jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE
    RETURN jsonb_build_object('type', 'object', 'properties', coalesce(properties, '{}'));

-- The JSON Schema of a value of this type, which may be null.
CREATE FUNCTION vector_internal.type_schema(type_id oid) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    t constant pg_type := (SELECT p FROM pg_type p WHERE p.oid = type_id);
BEGIN
    IF t.typcategory = 'A' THEN
        RETURN jsonb_build_object('type', ARRAY['array', 'null'], 'items', vector_internal.type_schema(t.typelem));
    ELSIF t.typtype = 'c' THEN
        RETURN jsonb_build_object('$ref', '#/components/schemas/' || replace(t.typname, 'portal_', ''));
    END IF;
    RETURN coalesce((SELECT jsonb_strip_nulls(jsonb_build_object('type', ARRAY[p.json_type, 'null'],
                                                                 'format', p.format))
                     FROM vector_internal.portal_types p WHERE p.type = type_id), '{}');
END $$;

CREATE FUNCTION vector_internal.answer_schema(route vector_internal.portal_route) RETURNS jsonb
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    f constant pg_proc := (SELECT p FROM pg_proc p WHERE p.oid = vector_internal.handler_of(route));
    result jsonb := vector_internal.type_schema(f.prorettype);
BEGIN
    IF f.prorettype = 'record'::regtype THEN
        SELECT vector_internal.object_schema(jsonb_object_agg(a.name, vector_internal.type_schema(a.type))) INTO result
        FROM unnest(f.proargnames, f.proallargtypes, f.proargmodes) a (name, type, mode) WHERE a.mode <> 'i';
    END IF;
    RETURN CASE
        WHEN route.answer IN ('created', 'endpoint') THEN
            vector_internal.type_schema('vector_internal.portal_endpoint'::regtype)
        WHEN route.answer <> 'raw' THEN vector_internal.object_schema(jsonb_build_object(route.answer, result))
        WHEN f.proretset THEN vector_internal.object_schema(jsonb_build_object(
            'data', jsonb_build_object('type', 'array', 'items', result),
            'next', vector_internal.type_schema('uuid'::regtype)))
        ELSE result END;
END $$;

CREATE FUNCTION vector_internal.json_content(schema jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE
    RETURN jsonb_build_object('content', jsonb_build_object('application/json', jsonb_build_object('schema', schema)));

CREATE FUNCTION vector_internal.route_operation(route vector_internal.portal_route) RETURNS jsonb
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    has_body constant boolean := route.method NOT IN ('GET', 'DELETE');
    parameters jsonb;
    body jsonb;
BEGIN
    SELECT jsonb_agg(jsonb_build_object(
               'name', CASE a.source WHEN 'path' THEN 'id' ELSE a.name END,
               'in', CASE a.source WHEN 'path' THEN 'path' ELSE 'query' END,
               'required', a.required AND a.source <> 'token', 'description', note, 'schema', schema))
               FILTER (WHERE a.source <> 'field' OR NOT has_body),
           vector_internal.object_schema(jsonb_object_agg(a.name, schema || jsonb_build_object('description', note))
                                         FILTER (WHERE a.source = 'field'))
               || jsonb_build_object('required', jsonb_agg(a.name) FILTER (WHERE a.source = 'field' AND a.required))
    INTO parameters, body
    FROM vector_internal.route_arguments(route) a, vector_internal.type_schema(a.type) schema,
         LATERAL (SELECT CASE WHEN a.name = ANY (vector_internal.operator_fields() || '{tenant}') THEN 'For operators.'
                              WHEN a.name = 'before' THEN 'The "next" of the page before.'
                              WHEN a.name = 'max_rows' THEN 'From 1 to 200; 50 by default.' END) n (note)
    WHERE a.name <> 'token';

    RETURN jsonb_strip_nulls(jsonb_build_object(
        'operationId', lower(route.method) || translate(replace(substr(route.path, 5), '{id}', 'id'), '/-', '__'),
        'summary', route.summary,
        'tags', ARRAY[CASE WHEN route.access LIKE 'all %' THEN 'operators' ELSE 'customers' END],
        'parameters', parameters,
        'requestBody', CASE WHEN has_body THEN vector_internal.json_content(body) END,
        'responses', jsonb_build_object(
            vector_internal.success_status(route),
            '{"description": "Done."}' || CASE route.answer WHEN 'nothing' THEN '{}'
                ELSE vector_internal.json_content(vector_internal.answer_schema(route)) END,
            'default', '{"$ref": "#/components/responses/refusal"}'::jsonb)));
END $$;

CREATE FUNCTION vector_internal.portal_openapi() RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    words constant jsonb := vector_internal.type_schema('text'::regtype);
    refusal constant jsonb := vector_internal.json_content(vector_internal.object_schema(
        jsonb_build_object('message', words, 'hint', words, 'field', words))) || jsonb_build_object('description',
        '400 or 422: bad input. 401: no valid token. 403: not allowed with this token. 404: missing, or another '
        'tenant''s. 413: a body over 64 kB. 429: too often. 503: busy. The last two carry Retry-After.');
BEGIN
    RETURN jsonb_build_object(
        'openapi', '3.1.0',
        'info', jsonb_build_object('title', (SELECT c.name FROM vector_internal.portal_configuration c),
                                   'version', '0.2.0'),
        'servers', '[{"url": ".."}]'::jsonb,
        'security', '[{"token": []}]'::jsonb,
        'paths', (SELECT jsonb_object_agg(p.path, p.operations)
                  FROM (SELECT r.path, jsonb_object_agg(lower(r.method), vector_internal.route_operation(r))
                        FROM vector_internal.portal_routes() r GROUP BY r.path) p (path, operations)),
        'components', jsonb_build_object(
            'securitySchemes', '{"token": {"type": "http", "scheme": "bearer"}}'::jsonb,
            'responses', jsonb_build_object('refusal', refusal),
            'schemas', (SELECT jsonb_object_agg(replace(name, 'portal_', ''), vector_internal.object_schema((
                                   SELECT jsonb_object_agg(a.attname, vector_internal.type_schema(a.atttypid))
                                   FROM pg_attribute a
                                   WHERE a.attrelid = ('vector_internal.' || name)::regclass AND NOT a.attisdropped)))
                        FROM unnest('{portal_endpoint,log_row,portal_delivery,portal_attempt,portal_bar}'::text[])
                             name)));
END $$;

-- Serving the page.  Its files are part of the install script, so they always match the API's version.

CREATE FUNCTION vector_internal.portal_file(name text) RETURNS text LANGUAGE plpgsql STRICT AS $page$
BEGIN
    CASE name
WHEN 'address.js' THEN RETURN $file$// The page's address: #/path?query names the screen.  A link's token is taken out of it, so that it can be shared.

/** @type {Map<string, string>} */
const memory = new Map();

/**
 * Keeps a value for this tab.  A frame may be denied storage, and then keeps it until a reload.
 * @param {"token" | "theme"} name @param {?string} [value] a new one
 */
export function remembered(name, value) {
  const key = `${new URL(".", import.meta.url).pathname} ${name}`;
  if (value) memory.set(key, value);
  try {
    if (value) sessionStorage.setItem(key, value);
    return memory.get(key) ?? sessionStorage.getItem(key);
  } catch {
    return memory.get(key) ?? null;
  }
}

/** Reads a link such as #token=...&page=/messages&theme=dark. */
export function takeLink() {
  const link = new URLSearchParams(location.hash.slice(1));
  if (location.hash.startsWith("#/") || !link.has("token")) return;
  remembered("token", link.get("token"));
  remembered("theme", link.get("theme"));
  history.replaceState(null, "", `#${link.get("page") ?? "/"}`);
}

export function here() {
  const [path, ...query] = location.hash.slice(1).split("?");
  return { path: path || "/", query: new URLSearchParams(query.join("?")) };
}

/** @typedef {Record<string, string | number | null | undefined>} Query */

/**
 * A path with a query.  An operator who is looking at a tenant stays there, unless the query says otherwise.
 * @param {string} path @param {Query} query
 */
export function withQuery(path, query = {}) {
  const pairs = Object.entries({ tenant: here().query.get("tenant"), ...query }).filter(([, value]) => value);
  return pairs.length ? `${path}?${new URLSearchParams(pairs.map(([name, value]) => [name, String(value)]))}` : path;
}

/** @param {string} path @param {Query} [query] */
export function href(path, query) {
  return `#${withQuery(path, query)}`;
}

/** This screen's address with some of its query changed. @param {Query} changes */
export function hereWith(changes) {
  return href(here().path, { ...Object.fromEntries(here().query), ...changes });
}
$file$;
WHEN 'advanced.js' THEN RETURN $file$// An endpoint's advanced options: each shows how it is set, and opens a dialog.

import { Refusal, send, session } from "./api.js";
import { h } from "./dom.js";
import { DOT, time } from "./format.js";
import { ask, choiceField, jsonField, textField } from "./forms.js";
import { actionButton, changed } from "./region.js";
import { button } from "./widgets.js";

/** @typedef {import("./types.js").Endpoint} Endpoint */

/**
 * @typedef {object} Option
 * @property {string} name its route below the endpoint, and its name in reset
 * @property {string} title
 * @property {string} purpose
 * @property {(endpoint: Endpoint) => import("./dom.js").Content} shown nothing while it is not set
 * @property {(endpoint: Endpoint) => import("./forms.js").Field[]} fields
 */

const FORMATS = [["json", "JSON"], ["form", "Form fields"], ["cloudevents", "CloudEvents"], ["slack", "Slack"],
  ["teams", "Microsoft Teams"], ["discord", "Discord"]];
const SCHEMES = [["stripe", "Stripe"], ["github", "GitHub"], ["shopify", "Shopify"], ["slack", "Slack"],
  ["paddle", "Paddle"], ["custom", "Custom"]];

/** @param {string[][]} choices @param {?string} value */
function labelOf(choices, value) {
  return choices.find(([each]) => each === value)?.[1] ?? value;
}

/** @param {string} name @param {string} label @param {string} kind @param {string} [help] */
function pemField(name, label, kind, help) {
  return textField(name, label, { rows: 3, placeholder: `-----BEGIN ${kind}-----`, help });
}

/** The header and the options belong to one scheme, so choosing another empties them. @param {Endpoint} e */
function signatureFields(e) {
  const scheme = choiceField("scheme", "Scheme", SCHEMES, { value: e.signature_scheme });
  const details = [
    textField("header", "Header", { value: e.signature_header, help: "For a custom scheme." }),
    jsonField("options", "Options", e.signature_options,
      { placeholder: '{"signs": "{timestamp}.{body}", "encoding": "hex"}', help: "For a custom scheme." }),
  ];
  scheme.element.addEventListener("change", () => {
    for (const { element } of details) Object.assign(element.querySelector("input, textarea") ?? {}, { value: "" });
  });
  return [scheme, textField("secret", "Secret", { type: "password" }), ...details];
}

/** @type {Option[]} */
const OPTIONS = [
  {
    name: "filter",
    title: "Filter",
    purpose: "Receive only the events whose payload meets a condition.",
    shown: (e) => e.filter && h("code", "", e.filter),
    fields: (e) => [textField("filter", "Condition",
      { value: e.filter, rows: 2, placeholder: '$.total > 100 && $.currency == "EUR"', help: "An SQL/JSON path." })],
  },
  {
    name: "headers",
    title: "Headers",
    purpose: "Add headers to each request, such as an API key. Their values are never shown again.",
    shown: (e) => (e.header_names.length ? e.header_names.map((name) => headerChip(e, name)) : null),
    fields: () => [textField("name", "Name", { placeholder: "X-Api-Key" }), textField("value", "Value")],
  },
  {
    name: "format",
    title: "Format",
    purpose: "Shape the body for a chat channel, or for a service that expects its own fields.",
    shown: (e) => [(e.format ?? "json") !== "json" && labelOf(FORMATS, e.format), e.template != null && "Template",
      e.content_type, e.user_agent, e.type_header].filter(Boolean).join(DOT) || null,
    fields: (e) => [
      choiceField("format", "Format", FORMATS, { value: e.format }),
      jsonField("template", "Template", e.template, {
        placeholder: '{"text": "Paid: {{$.data.total}}"}',
        help: "Optional. Strings may hold paths into id, type, timestamp, tenant and data.",
      }),
      textField("content_type", "Content type", { value: e.content_type, placeholder: "Optional" }),
      textField("user_agent", "User agent", { value: e.user_agent, placeholder: "Optional" }),
      textField("type_header", "Header for the event type", { value: e.type_header, placeholder: "Optional" }),
    ],
  },
  {
    name: "signature",
    title: "Extra signature",
    purpose: "Also sign in another service's way, for a receiver that already verifies that.",
    shown: (e) => labelOf(SCHEMES, e.signature_scheme),
    fields: signatureFields,
  },
  {
    name: "oauth2",
    title: "OAuth2",
    purpose: "Fetch a token with client credentials, and send it with each request.",
    shown: (e) => e.oauth2_token_url && `${e.oauth2_client_id} at ${e.oauth2_token_url}`,
    fields: (e) => [
      textField("token_url", "Token URL", { value: e.oauth2_token_url, type: "url" }),
      textField("client_id", "Client ID", { value: e.oauth2_client_id }),
      textField("client_secret", "Client secret", { type: "password" }),
      textField("scope", "Scope", { value: e.oauth2_scope, placeholder: "Optional" }),
      textField("audience", "Audience", { value: e.oauth2_audience, placeholder: "Optional" }),
      choiceField("send_as", "Send the credentials", [["basic", "In a Basic header"], ["form", "As form fields"]],
        { value: e.oauth2_send_as }),
    ],
  },
  {
    name: "tls",
    title: "Client certificate",
    purpose: "Present a certificate to a server that asks for one, or trust an authority of your own.",
    shown: (e) => (e.tls_expires_at ? ["Expires ", time(e.tls_expires_at)] : e.tls_ca ? "Your own authority" : null),
    fields: () => [
      pemField("certificate", "Certificate", "CERTIFICATE"),
      pemField("key", "Private key", "PRIVATE KEY"),
      pemField("ca", "Certificate authority", "CERTIFICATE", "Optional: the issuer of your server's certificate."),
    ],
  },
];

/** @param {Endpoint} endpoint @param {string} name */
function headerChip({ id }, name) {
  const drop = () => send("PUT", `/endpoints/${id}/headers`, { name, value: null }).then(() => "Header removed.");
  const label = ["\u00d7", h("span", "hidden", ` Remove ${name}`)];
  return h("code", "chip", name, !session.read_only && actionButton(label, drop, "quiet"));
}

/** @param {Endpoint} endpoint @param {Option} option */
function edit(endpoint, { name, title, purpose, fields }) {
  const path = `/endpoints/${endpoint.id}`;
  ask(title, purpose, fields(endpoint), "Save", async (values) => {
    // To the API, a header without a value is one to remove.
    if (name === "headers" && !values.value) throw new Refusal({ message: "this field is required", field: "value" });
    await (name === "filter" ? send("PATCH", path, values) : send("PUT", `${path}/${name}`, values));
    changed("Saved.");
  });
}

/** @param {Endpoint} endpoint @param {Option} option */
function reset({ id }, { name, title }) {
  ask(`${title}: remove?`, "Requests go out without it from now on.", [], "Remove",
    () => send("PATCH", `/endpoints/${id}`, { reset: [name] }).then(() => changed("Removed.")), "danger");
}

/** @param {Endpoint} endpoint @param {Option} option */
function row(endpoint, option) {
  const shown = option.shown(endpoint);
  const isList = option.name === "headers";
  const label = (/** @type {string} */ verb) => [verb, h("span", "hidden", ` ${option.title}`)];
  return h("div", "option",
    h("div", "grow", h("h2", "", option.title), h("p", "muted", option.purpose), shown && h("p", "value", shown)),
    !session.read_only && h("div", "row",
      shown && !isList && button(label("Remove"), () => reset(endpoint, option)),
      button(label(isList ? "Add" : shown ? "Change" : "Set up"), () => edit(endpoint, option))));
}

/** @param {Endpoint} endpoint */
export function advancedOptions(endpoint) {
  return h("div", "card", OPTIONS.map((option) => row(endpoint, option)));
}
$file$;
WHEN 'api.js' THEN RETURN $file$// Requests to the JSON API.

import { remembered, withQuery } from "./address.js";

export class Refusal extends Error {
  /** @param {{message: string, hint?: ?string, field?: ?string}} error */
  constructor({ message, hint, field }) {
    super(message);
    this.hint = hint;
    this.field = field;
  }
}

/** Who is looking.  main.js fills it in before it shows a screen. @type {import("./types.js").Session} */
export const session = { tenant: null, name: null, operator: false, read_only: true, paused_until: null };

/** Escapes let a database of any encoding take the request, and answer for itself. @param {object} body */
function toAsciiJson(body) {
  const escape = (/** @type {string} */ unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(body).replace(/[^ -~]/g, escape);
}

/**
 * The answer's text.  If the token in use is refused, that is also announced to the window, as the event "expired".
 * @param {string} method @param {string} path with its query @param {object} [body]
 */
export async function request(method, path, body) {
  const token = remembered("token");
  const response = await fetch(new URL(`api${path}`, import.meta.url), {
    method,
    headers: { Authorization: `Bearer ${encodeURIComponent(token ?? "")}`, "Content-Type": "application/json" },
    body: body && toAsciiJson(body),
  }).catch(() => {
    throw new Refusal({ message: "the server cannot be reached", hint: "Check your connection, then try again." });
  });
  if (response.ok) return response.text();
  if (response.status === 401 && token === remembered("token")) dispatchEvent(new Event("expired"));

  // The application, or a proxy before it, may answer in its own way.
  const answer = await response.json().catch(() => null);
  const unexplained = { message: `the server answered ${response.status}`, hint: "Try again in a moment." };
  throw new Refusal(typeof answer?.message === "string" ? answer : unexplained);
}

/** @param {string} path @param {import("./address.js").Query} [query] @returns {Promise<any>} */
export async function get(path, query) {
  return JSON.parse(await request("GET", withQuery(path, query)));
}

/** @param {"POST" | "PUT" | "PATCH" | "DELETE"} method @param {string} path @returns {Promise<any>} */
export async function send(method, path, body = {}) {
  return JSON.parse((await request(method, withQuery(path), method === "DELETE" ? undefined : body)) || "null");
}
$file$;
WHEN 'brand.js' THEN RETURN $file$// The company's name, logo and colour, and the choice between light and dark.

import { remembered } from "./address.js";
import { h, icon } from "./dom.js";

/** @type {import("./types.js").Brand} */
export const brand = { name: "Webhooks", logo: null, accent: null, help_url: null };

const root = document.documentElement;

/** WCAG's relative luminance. @param {number[]} rgb */
function luminance(rgb) {
  const [r, g, b] = rgb.map((c) => (c <= 10 ? c / 3294 : (c / 269 + 0.052) ** 2.4));
  return 0.2126 * r + 0.7152 * g + 0.0722 * b;
}

/**
 * Moves a colour towards black or white until it reads as text.
 * @param {number[]} rgb @param {0 | 255} towards @param {(luminance: number) => boolean} reads
 */
function readable(rgb, towards, reads) {
  while (!reads(luminance(rgb))) rgb = rgb.map((c) => c + (towards - c) * 0.04);
  return `rgb(${rgb.map(Math.round).join(" ")})`;
}

/** @param {string} accent #rrggbb */
function applyAccent(accent) {
  const rgb = [1, 3, 5].map((at) => parseInt(accent.slice(at, at + 2), 16));
  const [onLight, onDark] = [readable(rgb, 0, (l) => l < 0.14), readable(rgb, 255, (l) => l > 0.33)];
  root.style.setProperty("--accent", accent);
  root.style.setProperty("--on-accent", luminance(rgb) < 0.18 ? "#fff" : "#000");
  root.style.setProperty("--link", `light-dark(${onLight}, ${onDark})`);
}

export async function loadBrand() {
  // Without it the page is plainer, and still works.
  const answer = await fetch(new URL("brand.json", import.meta.url)).then((r) => r.json()).catch(() => null);
  Object.assign(brand, answer);
  if (brand.accent) applyAccent(brand.accent);
  if (brand.logo) document.querySelector("link[rel=icon]")?.setAttribute("href", brand.logo);
}

export function applyTheme() {
  root.dataset.theme = remembered("theme") ?? "";
}

export function themeButton() {
  const toggle = () => {
    const shown = root.dataset.theme || (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
    remembered("theme", shown === "dark" ? "light" : "dark");
    applyTheme();
  };
  return h("button", { class: "quiet", "aria-label": "Switch between light and dark", onclick: toggle }, icon("theme"));
}

export function brandMark() {
  const logo = brand.logo ? h("img", { src: brand.logo, alt: "" }) : h("span", "monogram", icon("bolt"));
  return h("span", "brand", logo, brand.name);
}
$file$;
WHEN 'catalogue.js' THEN RETURN $file$// The event types that the application has described.

import { get } from "./api.js";
import { h } from "./dom.js";
import { region } from "./region.js";
import { badge, code, empty, heading } from "./widgets.js";

/** @typedef {import("./types.js").EventType} EventType */

/** @param {string} title @param {unknown} value */
function sample(title, value) {
  return value !== null && h("div", "", h("p", "help", title), code(JSON.stringify(value, null, 2)));
}

/** @param {EventType} type */
function entry({ name, description, schema, example, deprecated }) {
  const samples = [sample("Example", example), sample("Schema", schema)];
  return h("details", "",
    h("summary", "", h("span", "grow", h("code", "name", name), h("span", "help", description)),
      deprecated && badge("deprecated")),
    h("div", "padded samples", samples.some(Boolean) ? samples : h("p", "muted", "It has no example or schema.")));
}

export function catalogueScreen() {
  const show = (/** @type {{data: EventType[]}} */ { data }) => data.length ? data.map(entry)
    : empty("inbox", "No event types are listed", "An endpoint can still receive all events, or those that you name.");
  return [
    heading("Event types", "What you can subscribe to, with an example of each."),
    h("div", "card", region(() => get("/event-types"), show)),
  ];
}
$file$;
WHEN 'chart.js' THEN RETURN $file$// Attempts and failures over time.

import { here, hereWith } from "./address.js";
import { get } from "./api.js";
import { h, svg } from "./dom.js";
import { clock, number, plural, successRate, time } from "./format.js";
import { region } from "./region.js";
import { card, empty, facts, tabs } from "./widgets.js";

/** @typedef {import("./types.js").Bar} Bar */

const LABELS = 4;

/** The least even, round number that is no smaller. @param {number} value */
function roundedUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  const tops = [12, 16, 20, 30, 40, 60, 80, 100].map((step) => (step * power) / 10);
  return tops.find((top) => top >= value && top % 2 === 0) ?? value;
}

/** @param {Bar} bar @param {number} index @param {number} top */
function column({ at, attempts, failed }, index, top) {
  const part = (/** @type {string} */ kind, /** @type {number} */ count) => {
    const height = count && Math.max(1.5, (100 * count) / top);
    return svg("rect", { class: kind, x: index + 0.14, width: 0.72, y: 100 - height, height });
  };
  const start = clock(at, { weekday: "short", hour: "numeric", minute: "2-digit" });
  return svg("g", {}, svg("title", {}, `${start}: ${plural(attempts, "attempt")}, ${number(failed)} failed`),
    svg("rect", { class: "slot", x: index, width: 1, height: 100 }), part("all", attempts), part("failed", failed));
}

/** @param {Bar[]} bars @param {string} summary @param {Intl.DateTimeFormatOptions} labelFormat */
function plot(bars, summary, labelFormat) {
  const top = roundedUp(Math.max(...bars.map((bar) => bar.attempts)));
  const labelled = bars.filter((_, index) => index % (bars.length / LABELS) === 0);
  return h("div", { class: "chart", role: "img", "aria-label": summary },
    h("div", "scale", [top, top / 2, 0].map((value) => h("span", "", number(value)))),
    svg("svg", { viewBox: `0 0 ${bars.length} 100`, preserveAspectRatio: "none" },
      [0, 50, 100].map((y) => svg("line", { x2: bars.length, y1: y, y2: y })),
      bars.map((bar, index) => column(bar, index, top))),
    h("div", "axis", labelled.map(({ at }) => h("span", "", clock(at, labelFormat)))));
}

/** @param {import("./types.js").Chart} chart @param {boolean} isWeek */
function show({ bars, complete_since }, isWeek) {
  const [attempts, failed] = bars.reduce(([a, f], bar) => [a + bar.attempts, f + bar.failed], [0, 0]);
  if (!attempts) return empty("clock", "No attempts in this period", "Each request to an endpoint is counted here.");
  const summary = `Bar chart of ${plural(attempts, "attempt")}, of which ${number(failed)} failed`;
  return h("div", "padded",
    facts([["Attempts", number(attempts)], ["Failed", number(failed)], ["Success", successRate(attempts, failed)]],
      "legend"),
    plot(bars, summary, { weekday: isWeek ? "short" : undefined, hour: "numeric" }),
    complete_since && h("p", "help", "Only the latest attempts are counted: bars before ", time(complete_since),
      " are too low."));
}

/** @param {string} [endpointId] */
export function chartCard(endpointId) {
  const isWeek = here().query.get("days") === "7";
  const periods = tabs("Period",
    [["24 hours", hereWith({ days: null }), !isWeek], ["7 days", hereWith({ days: 7 }), isWeek]], "segments");
  return card("Activity", periods,
    region(() => get("/chart", { endpoint_id: endpointId, days: isWeek ? 7 : 1 }), (chart) => show(chart, isWeek)));
}
$file$;
WHEN 'controls.css' THEN RETURN $file$/* Buttons, fields, badges, notices and dialogs. */

button, .button, input, select, textarea {
  min-height: 2.125rem;
  padding: 0.3125rem 0.75rem;
  border: 1px solid var(--edge);
  border-radius: 0.5rem;
  background: var(--surface);
  box-shadow: var(--shadow);
  color: var(--text);
}
button, input, select { font: inherit; }
button, .button { display: inline-flex; align-items: center; gap: 0.375rem; white-space: nowrap; cursor: pointer; }
button:hover, .button:hover { background: var(--sunken); text-decoration: none; }
.primary, .primary:hover { border-color: #8884; background: var(--accent); color: var(--on-accent); font-weight: 600; }
.danger, .danger:hover { border-color: transparent; background: #c4281c; color: #fff; font-weight: 600; }
.primary:hover, .danger:hover { box-shadow: 0 2px 6px #0004; }
.quiet { padding-inline: 0.5rem; border-color: transparent; background: none; box-shadow: none; color: var(--muted); }
[aria-disabled] { opacity: 0.6; cursor: progress; }

.segments {
  display: flex;
  padding: 2px;
  border-radius: 0.5rem;
  background: var(--sunken);
  outline: 1px solid var(--line);
}
.segments a { padding: 0.1875rem 0.625rem; border-radius: 0.375rem; color: var(--muted); white-space: nowrap; }
.segments [aria-current] { background: var(--surface); box-shadow: 0 0 0 1px var(--edge); color: var(--text); }

form, fieldset { display: grid; grid-template-columns: minmax(0, 1fr); gap: 1rem; }
fieldset { gap: 0.5rem; min-width: 0; margin: 0; padding: 0; border: 0; }
.field > label, legend { display: block; padding: 0; font-size: 0.8125rem; font-weight: 600; }
fieldset .field > label, .filters .field > label { color: var(--muted); font-weight: 400; }
.field > :is(input, select, textarea) { display: block; width: 100%; margin-top: 0.25rem; }
.field > :is(input, select) { height: 2.125rem; }
.field p { margin-top: 0.25rem; }
textarea { resize: vertical; }
::placeholder { color: var(--muted); opacity: 0.8; }
[aria-invalid] { border-color: var(--bad); }
[aria-invalid]:focus-visible { outline-color: var(--bad); }
.problem { color: var(--bad); font-size: 0.8125rem; }
.problem:empty, fieldset > .region:empty { display: none; }
form > [aria-live]:empty { position: absolute; }
form .region { display: grid; grid-template-columns: minmax(0, 1fr); gap: 0.75rem; }
.buttons { justify-content: end; }
.choices { max-height: 13.5rem; overflow: auto; border: 1px solid var(--edge); border-radius: 0.5rem; }
.choice { display: flex; align-items: start; gap: 0.625rem; padding: 0.375rem 0.75rem; cursor: pointer; }
.choice:hover { background: var(--sunken); }
.choice input { flex: none; min-height: 0; margin: 0.25rem 0 0; box-shadow: none; accent-color: var(--accent); }
.filters { display: flex; flex-wrap: wrap; align-items: end; gap: 0.75rem; padding: 0.875rem 1.25rem; }
.filters { border-bottom: 1px solid var(--line); }
.filters .field { flex: 1 1 6rem; min-width: 0; }
.filters .field:has([type="search"]) { flex: 2 1 13rem; }
.filters .field:has([type="datetime-local"]) { flex: 1 1 12.25rem; }

.badge { display: inline-block; padding: 0.0625rem 0.5rem; border-radius: 1rem; background: var(--wash); }
.badge { color: var(--tone); font-size: 0.75rem; font-weight: 600; line-height: 1.25rem; white-space: nowrap; }
.chip, .secret { border: 1px solid var(--line); border-radius: 0.375rem; background: var(--sunken); }
.chip { display: inline-block; margin: 0 0.25rem 0.25rem 0; padding: 0 0.375rem; }
.chip button { min-height: 1.5rem; margin-right: -0.375rem; padding-block: 0; }
.secret { flex: 1 1 18rem; padding: 0.375rem 0.75rem; user-select: all; }

.notice { display: flex; flex-wrap: wrap; align-items: center; gap: 0.75rem; padding: 0.75rem 1rem; }
.notice { border: 1px solid color-mix(in srgb, var(--tone) 25%, transparent); border-radius: 0.75rem; }
.notice { background: var(--wash); }
.notice > .icon { align-self: start; margin-top: 0.15rem; }
.notice > .icon, .notice strong { color: var(--tone); }
.notice .grow { flex-basis: 13rem; }

dialog {
  width: min(34rem, 100% - 1.5rem);
  max-width: none;
  padding: 1.5rem;
  border: 1px solid var(--line);
  border-radius: 0.875rem;
  background: var(--surface);
  box-shadow: var(--lifted);
  color: inherit;
}
dialog::backdrop { background: #0a0c1199; }
dialog h2 { margin: 0 2rem 0.75rem 0; font-size: 1.125rem; }
dialog pre { max-height: 10rem; }
dialog .close { position: absolute; top: 1.125rem; right: 1rem; }

#toasts { position: fixed; inset: auto 1rem 1.25rem; display: grid; justify-items: center; pointer-events: none; }
.toast { display: flex; align-items: center; gap: 0.625rem; max-width: 36rem; padding: 0.625rem 1rem; }
.toast {
  border: 1px solid var(--edge);
  border-radius: 0.625rem;
  background: var(--surface);
  box-shadow: var(--lifted);
}
.toast .icon { color: var(--tone); }

/* A phone zooms in on any field with smaller type. */
@media (pointer: coarse) {
  input, select, textarea { font-size: 1rem; }
  button, .button { min-height: 2.5rem; }
}
$file$;
WHEN 'dom.js' THEN RETURN $file$// Making elements.  A string always becomes a text node: nothing on this page parses markup.

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {Child | Child[]} Content */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: Event) => unknown)>} Attributes */

/** @param {Element} element @param {Content[]} content */
export function fill(element, ...content) {
  const shown = content.flat().filter((child) => child != null && child !== false);
  element.replaceChildren(...shown.map((child) => (child instanceof Node ? child : String(child))));
}

/**
 * @template {Element} E
 * @param {E} element @param {Attributes} attributes @param {Content[]} content
 */
function build(element, attributes, content) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  fill(element, ...content);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes | string} attributes or just the classes @param {Content[]} content
 */
export function h(tag, attributes = {}, ...content) {
  const given = typeof attributes === "string" ? { class: attributes || null } : attributes;
  return build(document.createElement(tag), given, content);
}

/** @param {string} tag @param {Attributes} attributes @param {Content[]} content */
export function svg(tag, attributes, ...content) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, content);
}

const ICONS = {
  alert: "M12 4 3 20h18zM12 10v4M12 17v.1",
  back: "M14 6l-6 6 6 6",
  bolt: "M13 3 5 14h6l-1 7 9-12h-6z",
  check: "M5 12.5l4.5 4.5L19 7.5",
  clock: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 7v5l3 2",
  close: "M6 6l12 12M18 6 6 18",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  inbox: "M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 3h5l1.5-3h5",
  plus: "M12 5v14M5 12h14",
  send: "M21 3 3 10l7 4 4 7zM21 3 10 14",
  theme: "M12 3a9 9 0 1 0 9 9 7 7 0 0 1-9-9z",
};

/** @typedef {keyof typeof ICONS} IconName */

/** @param {IconName} name */
export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));
}

let lastId = 0;

export function newId() {
  return `id${++lastId}`;
}

/** @param {"header" | "main" | "toasts"} id */
export function landmark(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}
$file$;
WHEN 'endpoint-form.js' THEN RETURN $file$// Adding and editing an endpoint.

import { href } from "./address.js";
import { get, send } from "./api.js";
import { h } from "./dom.js";
import { ask, textField } from "./forms.js";
import { changed, region } from "./region.js";
import { badge, toast } from "./widgets.js";

/** @typedef {import("./types.js").EventType} EventType */

/** @param {EventType} type @param {boolean} checked */
function checkbox({ name, description, deprecated }, checked) {
  return h("label", "choice", h("input", { type: "checkbox", value: name, checked }),
    h("span", "", h("code", "", name), " ", deprecated && badge("deprecated"), h("span", "help", description)));
}

/**
 * The catalogue's types to tick, and a line for patterns.
 * @param {string[]} chosen @returns {import("./forms.js").Field}
 */
function eventTypesField(chosen) {
  const others = textField("event_types", "Other types or patterns",
    { value: chosen.join(", "), placeholder: "invoice.*, user.created" });
  const input = /** @type {HTMLInputElement} */ (others.element.querySelector("input"));
  const typed = () => input.value.split(/[\s,]+/).filter(Boolean);

  // Until the catalogue has come, and if it never does, the line holds all that is chosen.
  const boxes = region(() => get("/event-types"), (/** @type {{data: EventType[]}} */ { data }) => {
    const names = typed();
    const offered = data.filter((type) => !type.deprecated || names.includes(type.name));
    input.value = names.filter((name) => !offered.some((type) => type.name === name)).join(", ");
    return offered.length > 0 && h("div", "choices", offered.map((type) => checkbox(type, names.includes(type.name))));
  });

  const read = () => {
    const ticked = [...boxes.querySelectorAll("input")].filter((box) => box.checked).map((box) => box.value);
    const names = [...new Set([...ticked, ...typed()])];
    return names.length ? names : null;
  };
  const element = h("fieldset", "", h("legend", "", "Events"),
    h("p", "help", "Choose none to receive them all."), boxes, others.element);
  return { name: "event_types", element, read };
}

/** @param {import("./types.js").Endpoint} [endpoint] */
function fields(endpoint) {
  return [
    textField("url", "URL", { value: endpoint?.url, type: "url", placeholder: "https://example.com/webhooks" }),
    textField("description", "Description", { value: endpoint?.description, placeholder: "Optional" }),
    eventTypesField(endpoint?.event_types ?? []),
  ];
}

export function addEndpoint() {
  ask("Add an endpoint", null, fields(), "Add endpoint", async (values) => {
    const { id } = await send("POST", "/endpoints", values);
    location.assign(href(`/endpoints/${id}/secret`));
    toast("Endpoint added. Next, verify its requests with this secret.");
  });
}

/** @param {import("./types.js").Endpoint} endpoint */
export function editEndpoint(endpoint) {
  ask("Edit the endpoint", null, fields(endpoint), "Save", async (values) => {
    await send("PATCH", `/endpoints/${endpoint.id}`, { ...values, url: values.url ?? "" });
    changed("Saved.");
  });
}
$file$;
WHEN 'endpoint.js' THEN RETURN $file$// One endpoint: its state with the one action that suits it, then its overview, secret or advanced options.

import { href } from "./address.js";
import { advancedOptions } from "./advanced.js";
import { get, send, session } from "./api.js";
import { chartCard } from "./chart.js";
import { h, icon } from "./dom.js";
import { editEndpoint } from "./endpoint-form.js";
import { statusBadge, waiting } from "./endpoints.js";
import { relative, shownUrl, time } from "./format.js";
import { ask, timeField } from "./forms.js";
import { latestMessages } from "./messages.js";
import { recover, replay } from "./recovery.js";
import { actionButton, changed, region } from "./region.js";
import { secretOptions } from "./secret.js";
import { sendTest } from "./test-event.js";
import { backLink, button, card, facts, heading, link, notice, tabs, toast } from "./widgets.js";

/** @typedef {import("./types.js").Endpoint} Endpoint */

/** @type {Record<string, string>} */
const DISABLED_BECAUSE = {
  gone: "Your server answered 410 Gone.",
  manual: "It was switched off by hand.",
  unreachable: "Your server did not answer for a long time.",
};

/** @param {Endpoint} endpoint */
function trouble(endpoint) {
  /** @param {string} label @param {string} action @param {(answer: any) => string} news */
  const remedy = (label, action, news) => !session.read_only &&
    actionButton(label, () => send("POST", `/endpoints/${endpoint.id}/${action}`).then(news));

  if (!endpoint.enabled) {
    const cause = DISABLED_BECAUSE[endpoint.disabled_reason ?? ""] ?? "It kept failing.";
    return notice("bad", "This endpoint is disabled", `${cause} Enable it, then recover what it has missed.`,
      remedy("Enable", "enable", () => "Enabled. Use Recover to send what it has missed."));
  }
  if (endpoint.paused_until) {
    const until = endpoint.paused_until === "infinity" ? ["you resume it"] : [time(endpoint.paused_until)];
    return notice("warn", "This endpoint is paused", ["Messages wait, and none is lost, until ", ...until, "."],
      remedy("Resume", "resume", () => "Resumed."));
  }
  if (endpoint.circuit === "closed" && !(endpoint.pending && endpoint.last_error)) return null;
  return notice("bad", "Deliveries are failing",
    [endpoint.last_error && `The last attempt ended in: ${endpoint.last_error}. `,
      "Messages are kept and tried again. Once your server works, have them sent at once."],
    remedy("My server is fixed", "retry-now", () => "Sending all that was waiting."));
}

/** @param {Endpoint} endpoint */
function pause({ id }) {
  const until = timeField("until", "Until", { help: "Leave it empty to pause until you resume." });
  ask("Pause this endpoint", "Messages wait, and use up no retries.", [until], "Pause",
    (values) => send("POST", `/endpoints/${id}/pause`, values).then(() => changed("Paused.")));
}

/** @param {Endpoint} endpoint */
function remove({ id, url }) {
  const text = `Nothing more is sent to ${url}, and messages that wait for it are cancelled. This cannot be undone.`;
  ask("Delete this endpoint?", text, [], "Delete endpoint", async () => {
    await send("DELETE", `/endpoints/${id}`);
    location.assign(href("/endpoints"));
    toast("Endpoint deleted.");
  }, "danger");
}

/** @param {Endpoint} endpoint */
function summary(endpoint) {
  const actions = session.read_only ? [] : [
    button("Edit", () => editEndpoint(endpoint)),
    endpoint.enabled && !endpoint.paused_until && button("Pause", () => pause(endpoint)),
    button("Delete", () => remove(endpoint)),
    button([icon("send"), "Send test"], () => sendTest(endpoint), "primary"),
  ];
  const subtitle = [statusBadge(endpoint), " ", endpoint.description];
  return [heading(shownUrl(endpoint.url), subtitle, ...actions), trouble(endpoint)];
}

/** @param {Endpoint} endpoint */
function details(endpoint) {
  return facts([
    ["URL", endpoint.url],
    ["Events", endpoint.event_types?.map((type) => h("code", "chip", type)) ?? "All events"],
    ["Waiting", waiting(endpoint)],
    ["Last attempt", relative(endpoint.last_attempt_at)],
    ["Rate limit", endpoint.rate_limit && `${endpoint.rate_limit} a second`],
    ["Added", time(endpoint.created_at)],
    ["ID", h("code", "", endpoint.id)],
  ]);
}

/** @param {Endpoint} endpoint */
function isUnsettled({ pending, enabled, paused_until }) {
  return pending > 0 && enabled && !paused_until;
}

/** @param {string} id @param {() => Promise<Endpoint>} load */
function overview(id, load) {
  const actions = [
    !session.read_only && button("Recover", () => recover(id)),
    !session.read_only && button("Replay", () => replay(id)),
    link(href("/messages", { endpoint_id: id }), "View all"),
  ];
  return [
    h("div", "columns", chartCard(id), card("Details", null, region(load, details, isUnsettled))),
    card("Latest messages", actions, latestMessages(id)),
  ];
}

/** @param {string} id @param {string} [tab] */
export function endpointScreen(id, tab = "") {
  /** Regions that ask at the same time share one request. @type {?Promise<Endpoint>} */
  let loading = null;
  const load = () => (loading ??= get(`/endpoints/${id}`).finally(() => (loading = null)));

  const sections = [["Overview", ""], ["Signing secret", "/secret"], ["Advanced", "/advanced"]];
  return [
    backLink(href("/endpoints"), "Endpoints"),
    region(load, summary, isUnsettled),
    tabs("Endpoint", sections.map(([label, path]) => [label, href(`/endpoints/${id}${path}`), path === tab])),
    ...(tab ? [region(load, tab === "/secret" ? secretOptions : advancedOptions)] : overview(id, load)),
  ];
}
$file$;
WHEN 'endpoints.js' THEN RETURN $file$// A customer's first screen: their endpoints, and how each is doing.

import { href } from "./address.js";
import { session } from "./api.js";
import { chartCard } from "./chart.js";
import { h, icon } from "./dom.js";
import { addEndpoint } from "./endpoint-form.js";
import { DOT, number, plural, relative, shownUrl, successRate } from "./format.js";
import { list } from "./region.js";
import { badge, button, empty, heading, link } from "./widgets.js";

/** @typedef {import("./types.js").Endpoint} Endpoint */

/** The API counts no further. */
const MOST_PENDING = 1000;

/** @param {Endpoint} endpoint */
export function statusBadge({ enabled, paused_until, status, failure_streak, circuit }) {
  if (enabled && paused_until) return badge("paused");
  return badge(status === "failing" && !failure_streak && circuit === "closed" ? "recovering" : status);
}

/** @param {Endpoint} endpoint */
export function waiting({ pending }) {
  return number(pending) + (pending >= MOST_PENDING ? "+" : "");
}

/** @param {Endpoint} endpoint */
function name({ id, url, description, event_types }) {
  const events = event_types ? plural(event_types.length, "event type") : "All events";
  return [link(href(`/endpoints/${id}`), shownUrl(url)), h("p", "help", description && description + DOT, events)];
}

export function endpointsScreen() {
  const add = (/** @type {string} */ label) =>
    !session.read_only && button([icon("plus"), label], addEndpoint, "primary");
  /** @type {import("./widgets.js").Column<Endpoint>[]} */
  const columns = [
    ["Endpoint", name, "main"],
    ["Status", statusBadge],
    ["Success", (endpoint) => successRate(endpoint.attempts, endpoint.failed_attempts), "figure"],
    ["Waiting", waiting, "figure"],
    ["Last attempt", (endpoint) => relative(endpoint.last_attempt_at), "figure"],
  ];
  return [
    heading("Endpoints", "The URLs that your events are sent to.", add("Add endpoint")),
    h("div", "card", list("/endpoints", {}, columns, () => empty("bolt", "No endpoints yet",
      "Add a URL of yours, and each event is sent to it as a signed request.", add("Add your first endpoint")))),
    chartCard(),
  ];
}
$file$;
WHEN 'format.js' THEN RETURN $file$// Numbers, times and JSON as people read them.  Times are in the tenant's time zone, or else the browser's.

import { session } from "./api.js";
import { h } from "./dom.js";

export const NOTHING = "\u2013";
export const DOT = " \u00b7 ";
export const HOUR_MS = 3600_000;

/** @param {?number} value */
export function number(value) {
  return value === null ? NOTHING : value.toLocaleString();
}

/** @param {number} count @param {string} one */
export function plural(count, one, many = `${one}s`) {
  return `${number(count)} ${count === 1 ? one : many}`;
}

/** Rounded down, so that 100% means no failure. @param {?number} share */
export function percent(share) {
  return share === null ? NOTHING : `${number(Math.floor(share * 1000) / 10)}%`;
}

/** @param {number} attempts @param {number} failed */
export function successRate(attempts, failed) {
  return percent(attempts ? (attempts - failed) / attempts : null);
}

/** @param {?number} ms */
export function duration(ms) {
  if (ms === null) return NOTHING;
  return ms < 1000 ? `${Math.ceil(ms)} ms` : `${number(Math.round(ms / 100) / 10)} s`;
}

/** @param {string} text */
export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {string} url */
export function withoutScheme(url) {
  return url.replace(/^https?:\/\//, "");
}

/** A URL that wraps at its slashes. @param {string} url */
export function shownUrl(url) {
  return h("span", "", withoutScheme(url).split(/(?=\/)/).flatMap((part) => [h("wbr"), part]));
}

/** The tenant's, if it has one that this browser knows. */
export function timeZone() {
  if (!session.time_zone) return undefined;
  try {
    new Date().toLocaleString("en", { timeZone: session.time_zone });
    return session.time_zone;
  } catch {
    return undefined;
  }
}

/** @param {string | number} moment @param {Intl.DateTimeFormatOptions} format @param {string} [locale] */
export function clock(moment, format, locale) {
  return new Date(moment).toLocaleString(locale, { ...format, timeZone: timeZone() });
}

/** @param {string} moment @param {string} text */
function timeElement(moment, text) {
  const title = clock(moment, { dateStyle: "full", timeStyle: "long" });
  return h("time", { datetime: moment, title }, text);
}

/** @param {string} moment */
export function time(moment) {
  const year = clock(moment, { year: "numeric" }) === clock(Date.now(), { year: "numeric" }) ? undefined : "numeric";
  return timeElement(moment, clock(moment, {
    year, month: "short", day: "numeric", hour: "numeric", minute: "2-digit", second: "2-digit",
    timeZoneName: timeZone() ? "short" : undefined,
  }));
}

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];

/** "5 minutes ago" or "in 2 hours". @param {?string} moment */
export function relative(moment) {
  if (!moment) return NOTHING;
  const seconds = (Date.parse(moment) - Date.now()) / 1000;
  const [unit, length] = UNITS.find(([, length]) => Math.abs(seconds) >= length) ?? ["second", 1];
  const words = new Intl.RelativeTimeFormat("en", { numeric: unit === "second" ? "auto" : "always" });
  return timeElement(moment, words.format(Math.round(seconds / length), unit));
}

/** How far the clock is ahead of UTC at a moment, in milliseconds. @param {number} moment */
function offsetAt(moment) {
  const name = clock(moment, { timeZoneName: "longOffset" }, "en");
  const [, sign = "+", hours = 0, minutes = 0] = /GMT(\D)(\d+):(\d+)/.exec(name) ?? [];
  return (sign === "+" ? 1 : -1) * (Number(hours) * HOUR_MS + Number(minutes) * 60_000);
}

/** The value of a datetime-local input. @param {number} moment */
export function toLocalInput(moment) {
  return new Date(moment + offsetAt(moment)).toISOString().slice(0, 16);
}

/** The moment that such a value stands for, or NaN. @param {string} value */
export function fromLocalInput(value) {
  const asUtc = Date.parse(`${value}Z`);
  return asUtc - offsetAt(asUtc - offsetAt(asUtc));
}

/** Indents JSON without parsing it, which would round large numbers and reorder keys. @param {string} json */
export function indented(json) {
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, 20))}`;
  return json.replace(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    if (["{", "[", ","].includes(token)) return token + line();
    if (["}", "]"].includes(token)) return line() + token;
    return token === ":" ? ": " : token.trim();
  });
}
$file$;
WHEN 'forms.js' THEN RETURN $file$// Forms and dialogs.  A field has the name of the API's, so a refusal finds its place beside it.

import { here, hereWith } from "./address.js";
import { Refusal } from "./api.js";
import { fill, h, icon, newId } from "./dom.js";
import { fromLocalInput, timeZone, toLocalInput } from "./format.js";
import { changed } from "./region.js";
import { button, explain } from "./widgets.js";

/** @typedef {import("./dom.js").Content} Content */
/** @typedef {{name: string, element: HTMLElement, read: () => unknown}} Field */
/** @typedef {{value?: ?string, help?: string, placeholder?: string, type?: string, rows?: number}} Options */

/**
 * @param {string} name @param {string} label
 * @param {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} control @param {Options} options
 * @returns {Field}
 */
function labelled(name, label, control, { value, help }) {
  const [id, helpId] = [newId(), newId()];
  Object.assign(control, { id, name }, value == null ? {} : { value });
  control.setAttribute("aria-describedby", helpId);
  const element = h("div", "field", h("label", { for: id }, label), control,
    h("div", { id: helpId }, h("p", "problem"), help && h("p", "help", help)));
  return { name, element, read: () => (control.value.trim() ? control.value : null) };
}

/** @param {string} name @param {string} label @param {Options} options */
export function textField(name, label, options = {}) {
  const { placeholder, type, rows } = options;
  const autocomplete = type === "password" ? "new-password" : "off";
  const shared = { placeholder, autocomplete, spellcheck: "false", autocapitalize: "off" };
  return labelled(name, label, rows ? h("textarea", { ...shared, rows }) : h("input", { ...shared, type }), options);
}

/** @param {string} name @param {string} label @param {string[][]} choices values and labels @param {Options} options */
export function choiceField(name, label, choices, options = {}) {
  const select = h("select", {}, choices.map(([value, text]) => h("option", { value }, text ?? value)));
  return labelled(name, label, select, options);
}

/** A local time, which is read as an instant. @param {string} name @param {string} label @param {Options} options */
export function timeField(name, label, options = {}) {
  const value = options.value && Date.parse(options.value) ? toLocalInput(Date.parse(options.value)) : null;
  const field = textField(name, timeZone() ? `${label} (${timeZone()})` : label,
    { ...options, value, type: "datetime-local" });
  const read = () => {
    // One that is partly filled in has no value either.
    if (!field.read() && !field.element.querySelector("input")?.validity.badInput) return null;
    const moment = fromLocalInput(String(field.read()));
    if (!Number.isNaN(moment)) return new Date(moment).toISOString();
    throw new Refusal({ message: "this is not a valid time", hint: "Give both the date and the time.", field: name });
  };
  return { ...field, read };
}

/** @param {string} name @param {string} label @param {unknown} value @param {Options} options */
export function jsonField(name, label, value, options) {
  const field = textField(name, label, { ...options, rows: 4, value: value ? JSON.stringify(value, null, 2) : null });
  const read = () => {
    try {
      return JSON.parse(String(field.read()));
    } catch (error) {
      throw new Refusal({ message: "this is not valid JSON", hint: explain(error)[0], field: name });
    }
  };
  return { ...field, read };
}

/** @param {Field[]} fields @returns {Record<string, any>} */
function valuesOf(fields) {
  return Object.fromEntries(fields.map((field) => [field.name, field.read()]));
}

/** @param {unknown} error @param {Field[]} fields @param {HTMLElement} otherwise */
function showProblem(error, fields, otherwise) {
  const field = fields.find(({ name }) => error instanceof Refusal && name === error.field)?.element;
  fill(field?.querySelector(".problem") ?? otherwise, explain(error).join(" "));
  const control = field?.querySelector("input, select, textarea");
  if (!(control instanceof HTMLElement)) return;
  control.ariaInvalid = "true";
  control.focus();
}

/**
 * @param {Field[]} fields @param {string} label of the button
 * @param {(values: Record<string, any>) => Promise<unknown>} submit
 * @param {{before?: Content, after?: Content, beside?: Content, kind?: string}} more
 */
export function form(fields, label, submit, { before, after, beside, kind = "primary" } = {}) {
  const problem = h("p", { class: "problem", role: "alert" });
  const go = h("button", kind, label);
  const element = h("form", { novalidate: true, onsubmit }, before, fields.map((field) => field.element), after,
    problem, h("div", "row buttons", beside, go));

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (go.ariaDisabled) return;
    go.ariaDisabled = "true";
    for (const old of element.querySelectorAll(".problem")) fill(old);
    for (const control of element.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
    try {
      await submit(valuesOf(fields));
    } catch (error) {
      showProblem(error, fields, problem);
    }
    go.ariaDisabled = null;
  }
  return element;
}

/**
 * Fields whose values live in the address.
 * @param {(valueOf: (name: string) => Options) => Field[]} makeFields
 */
export function filters(makeFields) {
  const fields = makeFields((name) => ({ value: here().query.get(name) }));
  const element = form(fields, "Search", async (values) => {
    const address = hereWith({ ...values, before: null });
    if (address === location.hash) changed();
    else location.assign(address);
  }, { kind: "" });
  element.className = "filters";
  return element;
}

/** @param {string} title @param {(close: () => void) => Content} content */
export function dialog(title, content) {
  const id = newId();
  const element = h("dialog", { "aria-labelledby": id });
  element.addEventListener("close", () => element.remove());
  const close = () => element.close();
  const cross = h("button", { class: "quiet close", "aria-label": "Close", onclick: close }, icon("close"));
  fill(element, h("h2", { id }, title), content(close), cross);
  document.body.append(element);
  element.showModal();
  return element;
}

/**
 * A dialog that closes once its form is accepted.
 * @param {string} title @param {?string} text @param {Field[]} fields @param {string} label
 * @param {(values: Record<string, any>) => Promise<unknown>} submit
 */
export function ask(title, text, fields, label, submit, kind = "primary") {
  dialog(title, (close) => form(fields, label, (values) => submit(values).then(close),
    { before: text && h("p", "muted", text), beside: button("Cancel", close), kind }));
}
$file$;
WHEN 'index.html' THEN RETURN $file$<!doctype html>
<html lang="en">
  <head>
    <meta charset="utf-8">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <meta name="robots" content="noindex">
    <title>Webhooks</title>
    <link rel="icon" href="data:,">
    <!-- An address that is only a query leads here whether or not the prefix ends in a slash. -->
    <link rel="stylesheet" href="?file=theme.css">
    <link rel="stylesheet" href="?file=layout.css">
    <link rel="stylesheet" href="?file=controls.css">
    <script type="module" src="?file=start.js"></script>
  </head>
  <body>
    <header id="header"></header>
    <main id="main" tabindex="-1"><noscript>This page needs JavaScript.</noscript></main>
    <div id="toasts" role="status"></div>
  </body>
</html>
$file$;
WHEN 'layout.css' THEN RETURN $file$/* The frame, cards, tables and the chart. */

#header { border-bottom: 1px solid var(--line); background: var(--surface); }
#header > *, main { max-width: 72rem; margin: 0 auto; padding-inline: 1.5rem; }
main { padding-block: 1.75rem 4rem; }
main, .stack, main > .region { display: flex; flex-direction: column; gap: 1.25rem; min-width: 0; }
main > .region:empty { display: none; }
.bar { display: flex; align-items: center; gap: 0.75rem; height: 3.5rem; }
.brand { display: flex; align-items: center; gap: 0.625rem; min-width: 0; font-size: 1rem; font-weight: 600; }
.brand img { max-width: 8rem; height: 1.75rem; object-fit: contain; }
.monogram {
  display: grid;
  padding: 0.375rem;
  border-radius: 0.5rem;
  background: var(--accent);
  color: var(--on-accent);
}
.who { display: flex; flex: 1; justify-content: end; align-items: center; gap: 0.75rem; min-width: 0; }
.who .name { overflow: hidden; color: var(--muted); text-overflow: ellipsis; white-space: nowrap; }

.tabs { display: flex; gap: 1.5rem; overflow-x: auto; }
main .tabs { box-shadow: inset 0 -1px var(--line); }
.tabs a { padding: 0.5rem 0; border-bottom: 2px solid transparent; color: var(--muted); white-space: nowrap; }
.tabs a:hover { color: var(--text); text-decoration: none; }
.tabs [aria-current] { border-color: var(--link); color: var(--text); font-weight: 600; }
.back { display: inline-flex; flex: none; align-items: center; gap: 0.125rem; width: fit-content; }
main > .back { margin: -0.5rem 0 -0.5rem -0.25rem; }

.row, .heading, .card-head, .option { display: flex; flex-wrap: wrap; align-items: center; gap: 0.5rem; }
.row:empty { display: none; }
.row > a:not(.button) { padding-inline: 0.25rem; }
.grow { flex: 1; min-width: 0; }
.heading, .card-head { justify-content: space-between; gap: 0.75rem 1.5rem; }
.heading p { margin-top: 0.375rem; }
.columns { display: grid; grid-template-columns: minmax(0, 3fr) minmax(0, 2fr); gap: 1.25rem; }

.card, .figures > div {
  border: 1px solid var(--line);
  border-radius: 0.75rem;
  background: var(--surface);
  box-shadow: var(--shadow);
}
.card { overflow: clip; }
.card-head { min-height: 3.5rem; padding: 0.625rem 1.25rem; border-bottom: 1px solid var(--line); }
.padded { display: grid; grid-template-columns: minmax(0, 1fr); gap: 0.75rem; padding: 1rem 1.25rem; }
p.padded { display: block; }
:is(.padded, dialog) pre { padding: 0.625rem 0.875rem; border: 1px solid var(--line); border-radius: 0.5rem; }
.card > pre { white-space: pre; }
.alone { width: min(32rem, 100%); margin: 10vh auto 0; }
.empty { display: grid; justify-items: center; gap: 0.375rem; padding: 2.75rem 1.5rem; text-align: center; }
.empty > .icon { width: 2.75rem; height: 2.75rem; padding: 0.7rem; border-radius: 50%; background: var(--line); }
.empty strong { margin-top: 0.375rem; font-size: 1rem; }
.empty p { max-width: 26rem; }
.empty p + * { margin-top: 0.75rem; }
.skeleton { display: grid; gap: 0.875rem; padding: 1.5rem 1.25rem; }
.skeleton i { width: 70%; height: 0.875rem; border-radius: 0.25rem; background: var(--line); }
.skeleton i:last-child { width: 40%; }

.facts { padding: 0.625rem 1.25rem; }
.facts > div { display: grid; grid-template-columns: 6.5rem minmax(0, 1fr); gap: 0.5rem; padding: 0.375rem 0; }
dt { color: var(--muted); }
.figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(9.5rem, 1fr)); gap: 0.75rem; }
.figures > div { padding: 0.875rem 1.25rem; }
.figures dd, .legend dd { font-size: 1.375rem; font-weight: 600; letter-spacing: -0.02em; }
.figures .help { letter-spacing: 0; }
.option { gap: 0.75rem 1.5rem; padding: 1rem 1.25rem; }
.option .grow { flex-basis: 16rem; }
.option .value { margin-top: 0.5rem; }
.option + .option, :not(.card-head) + details { border-top: 1px solid var(--line); }
summary { display: flex; flex-wrap: wrap; align-items: center; gap: 0.25rem 0.75rem; padding: 0.75rem 1.25rem; }
summary:hover, tbody tr:hover { background: var(--sunken); }
summary { cursor: pointer; }
summary .grow { min-width: 5rem; }
summary .name { font-weight: 600; }
summary::before {
  padding: 3px;
  border: solid var(--muted);
  border-width: 0 1.5px 1.5px 0;
  rotate: -45deg;
  content: "";
}
[open] > summary::before { rotate: 45deg; }
details > .padded { padding-top: 0.25rem; }
.samples { grid-template-columns: repeat(auto-fit, minmax(min(18rem, 100%), 1fr)); }

table { width: 100%; border-collapse: collapse; }
th, td { padding: 0.625rem 1.25rem; text-align: left; white-space: nowrap; }
th { color: var(--muted); font-size: 0.75rem; font-weight: 600; }
tbody tr { border-top: 1px solid var(--line); }
td { max-width: 16rem; overflow: hidden; text-overflow: ellipsis; }
td.main { width: 100%; max-width: 0; white-space: normal; }
td.main > a { font-weight: 600; }
td.text { min-width: 13rem; white-space: normal; }
.figure { font-variant-numeric: tabular-nums; text-align: right; }
.preview { display: block; overflow: hidden; color: var(--muted); text-overflow: ellipsis; white-space: nowrap; }
.pager {
  display: flex;
  justify-content: end;
  gap: 0.5rem;
  padding: 0.75rem 1.25rem;
  border-top: 1px solid var(--line);
}

.legend { display: flex; gap: 2.25rem; }
.legend > :nth-child(-n + 2) dt::before {
  display: inline-block;
  width: 0.5rem;
  height: 0.5rem;
  margin-right: 0.375rem;
  border-radius: 2px;
  background: var(--link);
  content: "";
}
.legend > :nth-child(2) dt::before { background: var(--failed); }
.chart { display: grid; grid-template-columns: auto minmax(0, 1fr); gap: 0.375rem 0.625rem; margin-top: 0.5rem; }
.chart svg { width: 100%; height: 11rem; overflow: visible; }
.chart span { color: var(--muted); font-size: 0.75rem; white-space: nowrap; }
.chart line { stroke: var(--line); vector-effect: non-scaling-stroke; }
.chart .slot { fill: transparent; }
.chart g:hover .slot { fill: #8882; }
.chart .all { fill: var(--link); opacity: 0.8; }
.chart .failed { fill: var(--failed); }
.scale { display: flex; flex-direction: column; justify-content: space-between; align-items: end; margin: -0.55rem 0; }
.axis { display: grid; grid-auto-columns: 1fr; grid-auto-flow: column; grid-column: 2; }

@media (max-width: 56rem) {
  .columns { grid-template-columns: minmax(0, 1fr); }
  thead { display: none; }
  table, tbody { display: block; }
  tbody tr { display: flex; flex-wrap: wrap; gap: 0.5rem 1.25rem; padding: 0.75rem 1.25rem; }
  tbody tr:first-child { border: 0; }
  td, td.figure, td.text { min-width: 0; padding: 0; text-align: left; }
  td.main { max-width: none; }
  td:not(.main)::before { display: block; color: var(--muted); font-size: 0.75rem; content: attr(data-label); }
}

@media (max-width: 30rem) {
  #header > *, main { padding-inline: 1rem; }
  h1 { font-size: 1.25rem; }
  .facts > div { grid-template-columns: 5.5rem minmax(0, 1fr); }
  tbody tr { column-gap: 0.875rem; }
  .tabs { gap: 1.125rem; }
}
$file$;
WHEN 'main.js' THEN RETURN $file$// Finds the screen for the address, and puts the header above it.

import { here, href, remembered, takeLink } from "./address.js";
import { get, session } from "./api.js";
import { applyTheme, brand, brandMark, loadBrand, themeButton } from "./brand.js";
import { catalogueScreen } from "./catalogue.js";
import { fill, h, landmark } from "./dom.js";
import { endpointScreen } from "./endpoint.js";
import { endpointsScreen } from "./endpoints.js";
import { messageScreen } from "./message.js";
import { messagesScreen } from "./messages.js";
import { auditScreen, backlogScreen, deadLettersScreen, overviewScreen, systemScreen } from "./operator.js";
import { keepingFocus } from "./region.js";
import { backLink, badge, button, empty, explain, link, notice, tabs } from "./widgets.js";

/** @typedef {import("./dom.js").Content} Content */
/** @typedef {(id: string, tab?: string) => Content} ScreenOfOne */
/** @typedef {{path: string, title: string, list: () => Content, one?: ScreenOfOne}} Section */

/** @type {Section[]} */
const CUSTOMER = [
  { path: "/endpoints", title: "Endpoints", list: endpointsScreen, one: endpointScreen },
  { path: "/messages", title: "Messages", list: messagesScreen, one: messageScreen },
  { path: "/event-types", title: "Event types", list: catalogueScreen },
];

/** @type {Section[]} */
const OPERATOR = [
  { path: "/overview", title: "Overview", list: overviewScreen },
  { path: "/backlog", title: "Backlog", list: backlogScreen },
  { path: "/dead-letters", title: "Dead letters", list: deadLettersScreen },
  { path: "/system", title: "System", list: systemScreen },
  { path: "/audit", title: "Audit", list: auditScreen },
];

const ADDRESS = /^(\/[a-z-]+)(?:\/([0-9a-f-]{36})(\/secret|\/advanced)?)?$/;

let shownPath = "";
let sessionKey = "";
let turn = 0;

/** @param {Content} [who] @param {Content} [navigation] */
function showHeader(who, navigation) {
  fill(landmark("header"), h("div", "bar", brandMark(), h("span", "who", who), themeButton()), navigation);
}

/** A screen that has only something to say. @param {Parameters<typeof empty>} words */
function alone(...words) {
  return h("div", "card alone", h("h1", "hidden", words[1]), empty(...words));
}

function showExpired() {
  turn++;
  sessionKey = "";
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  const onward = brand.help_url && h("a", { class: "button primary", href: brand.help_url, target: "_top" }, "Go back");
  showHeader();
  fill(landmark("main"), alone("clock", remembered("token") ? "This link has expired" : "This link is incomplete",
    "Go back to where you opened this page, and open it again. Your webhooks are not affected.", onward));
  landmark("main").focus();
}

/** @param {Section[]} sections @param {Section} [current] */
function showNavigation(sections, current) {
  const isCustomerView = sections === CUSTOMER;
  const query = isCustomerView ? {} : { tenant: null };
  const who = [
    session.operator && isCustomerView && backLink(href("/overview", { tenant: null }), "All tenants"),
    h("span", "name", isCustomerView ? session.name ?? session.tenant : "Operator"),
    session.read_only && badge("read only"),
  ];
  showHeader(who, tabs("Main", sections.map((each) => [each.title, href(each.path, query), each === current])));
}

function showScreen() {
  const home = session.operator ? OPERATOR : CUSTOMER;
  const [, path, id, tab] = ADDRESS.exec(here().path === "/" ? home[0].path : here().path) ?? [];
  const section = [...CUSTOMER, ...home].find((each) => each.path === path);
  const screen = id ? section?.one?.(id, tab) : section?.list();
  const sections = section && CUSTOMER.includes(section) ? CUSTOMER : home;
  const paused = sections === CUSTOMER && session.paused_until &&
    notice("warn", "All deliveries are paused", "Messages are kept, and are sent when the pause ends.");

  showNavigation(sections, section);
  document.title = section ? `${section.title} \u2013 ${brand.name}` : brand.name;
  const main = landmark("main");
  keepingFocus(main, () => fill(main, paused,
    screen ?? alone("alert", "There is no such page", "The address may be mistyped.", link("#/", "Go to the start"))));
  if (shownPath && shownPath !== `${path}/${id}`) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  shownPath = `${path}/${id}`;
}

async function navigate() {
  const mine = ++turn;
  takeLink();
  applyTheme();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  const key = JSON.stringify([remembered("token"), here().query.get("tenant")]);
  try {
    const answer = key === sessionKey ? session : await get("/session");
    if (mine !== turn) return;
    Object.assign(session, answer);
    sessionKey = key;
    showScreen();
  } catch (error) {
    if (mine !== turn) return;
    showHeader();
    fill(landmark("main"), alone("alert", ...explain(error), button("Try again", navigate)));
  }
}

takeLink();
applyTheme();
await loadBrand();
addEventListener("expired", showExpired);
addEventListener("hashchange", navigate);
navigate();
$file$;
WHEN 'message.js' THEN RETURN $file$// One message: its payload, and every attempt to deliver it.

import { href, withQuery } from "./address.js";
import { get, request, send, session } from "./api.js";
import { h } from "./dom.js";
import { DOT, duration, indented, relative, shownUrl, time } from "./format.js";
import { actionButton, region } from "./region.js";
import { backLink, badge, card, code, copyButton, empty, facts, heading, link } from "./widgets.js";

/** @typedef {import("./types.js").Delivery} Delivery */
/** @typedef {import("./types.js").Message} Message */

/** @type {Record<string, string>} */
const HOLDS = {
  paused: "Held while the endpoint is paused.",
  tenant_paused: "Held while all your deliveries are paused.",
  circuit_open: "Held because the endpoint keeps failing. It is sent once the endpoint answers again.",
  retry_after: "Held because your server asked us to slow down.",
  ordering: "Held until an earlier message with the same ordering key is delivered.",
  rate_limit: "Waiting its turn under the rate limit.",
  tenant_rate_limit: "Waiting its turn under the rate limit.",
};

/** When a pending delivery goes out, or why it does not. @param {Delivery} delivery */
export function holdText({ held_reason, next_attempt_at }) {
  if (held_reason) return HOLDS[held_reason] ?? "Held on our side for now. Nothing is lost.";
  const isAhead = next_attempt_at && Date.parse(next_attempt_at) > Date.now();
  return isAhead ? ["Next attempt ", relative(next_attempt_at), "."] : "Being sent now.";
}

/** @param {import("./types.js").Attempt} attempt @param {number} index */
function attemptRow({ attempt, attempted_at, duration_ms, success, status_code, error, response_body }, index) {
  const summary = h("summary", "",
    badge(success ? "succeeded" : "failed", String(status_code ?? "No answer")),
    h("span", "grow", `Attempt ${attempt}`),
    h("span", "muted", duration(duration_ms), DOT, time(attempted_at)));
  return h("details", { open: index === 0 }, summary, h("div", "padded",
    error && error !== `HTTP ${status_code}` && h("p", "", error),
    response_body ? code(response_body) : status_code && h("p", "muted", "The answer had no body.")));
}

/** @param {Delivery} delivery */
function deliveryCard(delivery) {
  const { id, endpoint_id, url, status, attempts } = delivery;
  const label = status === "succeeded" ? "Send again" : "Retry";
  const retry = delivery.can_retry && !session.read_only && actionButton(label,
    () => send("POST", `/deliveries/${id}/retry`).then(() => "Queued to be sent."));
  const state = status === "pending" ? holdText(delivery)
    : (status === "cancelled" || !attempts.length) && `Not delivered: ${delivery.last_error}.`;
  return card(link(href(`/endpoints/${endpoint_id}`), shownUrl(url)), [badge(status), retry],
    state && h("p", "padded muted", state), attempts.map(attemptRow));
}

/** @param {string} id */
function payloadCard(id) {
  const load = () => request("GET", withQuery(`/messages/${id}/payload`));
  const show = (/** @type {string} */ json) =>
    json === "null" ? empty("inbox", "No payload", "It was empty, or has been erased.") : code(indented(json));
  return card("Payload", copyButton(load), region(load, show));
}

/** @param {Message} message @param {HTMLElement} payload */
function show({ id, event_type, created_at, idempotency_key, ordering_key, deliveries }, payload) {
  const about = facts([
    ["ID", h("code", "", id)], ["Idempotency key", idempotency_key], ["Ordering key", ordering_key],
  ]);
  const nobody = h("div", "card", empty("inbox", "Sent to no endpoint",
    "None of your endpoints asked for this event at the time. Replay, on an endpoint's page, can send it."));
  return [
    heading(event_type, ["Sent ", time(created_at)]),
    h("div", "columns", h("div", "stack", deliveries.length ? deliveries.map(deliveryCard) : nobody),
      h("div", "stack", payload, card("Details", null, about))),
  ];
}

/** @param {string} id */
export function messageScreen(id) {
  const payload = payloadCard(id);
  return [
    backLink(href("/messages"), "Messages"),
    region(() => get(`/messages/${id}`), (message) => show(message, payload),
      (/** @type {Message} */ { deliveries }) => deliveries.some((delivery) => delivery.status === "pending")),
  ];
}
$file$;
WHEN 'messages.js' THEN RETURN $file$// The log of messages, with its filters.

import { here, href } from "./address.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { NOTHING, capitalised, time, withoutScheme } from "./format.js";
import { choiceField, filters, textField, timeField } from "./forms.js";
import { region } from "./region.js";
import { badge, empty, heading, link, pager, table } from "./widgets.js";

/** @typedef {import("./types.js").LogEntry} LogEntry */
/** @typedef {import("./types.js").Page<LogEntry>} Page */

const FILTERS = ["search", "status", "event_type", "endpoint_id", "since", "until"];
const STATUSES = ["succeeded", "failed", "pending", "cancelled", "unmatched"];

/** @type {import("./widgets.js").Column<LogEntry>[]} */
const COLUMNS = [
  ["Event", (m) => [link(href(`/messages/${m.message_id}`), m.event_type), h("code", "preview", m.preview)], "main"],
  ["Status", (m) => badge(m.status)],
  ["Delivered", (m) => (m.deliveries ? `${m.succeeded} of ${m.deliveries}` : NOTHING), "figure"],
  ["Sent", (m) => time(m.created_at), "figure"],
];

/** @param {Page} page */
function hasPending({ data }) {
  return data.some((message) => message.status === "pending");
}

function noMessages() {
  return empty("inbox", "No messages yet", "Events appear here as they happen. Send a test to see the first.");
}

/** @param {string} endpoint_id */
export function latestMessages(endpoint_id) {
  const quiet = () => empty("inbox", "No recent messages", "Send a test, or choose View all to look further back.");
  return region(() => get("/messages", { endpoint_id, max_rows: 8 }),
    (/** @type {Page} */ { data }) => (data.length ? table(COLUMNS, data) : quiet()), hasPending);
}

/** Its choices come later; the one in the address is there from the start. @param {?string} [value] */
function endpointFilter(value) {
  const field = choiceField("endpoint_id", "Endpoint", [["", "All"], ...(value ? [[value]] : [])], { value });
  const select = /** @type {HTMLSelectElement} */ (field.element.querySelector("select"));
  get("/endpoints").then((/** @type {{data: import("./types.js").Endpoint[]}} */ { data }) => {
    for (const { id, url } of data) {
      const option = id === value ? select.options[1] : select.appendChild(h("option", { value: id }));
      option.text = withoutScheme(url);
    }
  }, () => null);
  return field;
}

/** @param {Page} page @param {boolean} isFiltered */
function show({ data, next, searched_to }, isFiltered) {
  const reach = searched_to ? ["Searched back to ", time(searched_to), ". Choose Older to go on."] : null;
  if (data.length) return [table(COLUMNS, data), reach && h("p", "help padded", reach), pager(next)];
  return [isFiltered ? empty("inbox", "No message matches", reach ?? "Try fewer filters.") : noMessages(), pager(next)];
}

export function messagesScreen() {
  const query = Object.fromEntries([...FILTERS, "before"].map((name) => [name, here().query.get(name)]));
  const isFiltered = Object.values(query).some(Boolean);
  const form = filters((given) => [
    textField("search", "Search", { ...given("search"), type: "search", placeholder: "An ID, or text in the payload" }),
    choiceField("status", "Status", [["", "All"], ...STATUSES.map((s) => [s, capitalised(s)])], given("status")),
    textField("event_type", "Event type", { ...given("event_type"), placeholder: "invoice.*" }),
    endpointFilter(query.endpoint_id),
    timeField("since", "Since", given("since")),
    timeField("until", "Until", given("until")),
  ]);
  return [
    heading("Messages", "Every event that was sent to you, newest first.",
      isFiltered && link(href("/messages"), "Clear filters")),
    h("div", "card", form, region(() => get("/messages", query), (page) => show(page, isFiltered),
      (page) => !isFiltered && hasPending(page))),
  ];
}
$file$;
WHEN 'operator.js' THEN RETURN $file$// An operator's screens, which span all tenants.

import { here, href } from "./address.js";
import { get, session } from "./api.js";
import { h } from "./dom.js";
import { DOT, NOTHING, duration, number, percent, relative, shownUrl, successRate, time } from "./format.js";
import { filters, textField } from "./forms.js";
import { recoverForOperator } from "./recovery.js";
import { list, region } from "./region.js";
import { badge, button, card, empty, facts, heading, link, notice, table } from "./widgets.js";

/** @import { AuditRow, Backlog, Circuit, DeadLetter, Destination, Finding, Overview } from "./types.js" */
/** @import { Tenant, Worker } from "./types.js" */
/** @import { Column } from "./widgets.js" */

const NO_TENANT = "(no tenant)";

/** @param {{tenant: ?string}} row */
function tenantLink({ tenant }) {
  return link(href("/endpoints", { tenant }), tenant ?? NO_TENANT);
}

/** An origin of vector_publish has no page of its own. @param {Destination} destination */
function destinationLink({ endpoint_id, tenant, url, is_endpoint }) {
  const name = shownUrl(url ?? endpoint_id);
  return is_endpoint ? link(href(`/endpoints/${endpoint_id}`, { tenant }), name) : name;
}

/** @param {Overview} totals */
function figures(totals) {
  const { pending, oldest_due_at, open_circuits, dead_letters } = totals;
  const age = oldest_due_at && h("span", "help", "Oldest due ", relative(oldest_due_at));
  return facts([
    ["Attempts", [number(totals.attempts), h("span", "help", `95% within ${duration(totals.p95_ms)}`)]],
    ["Success", percent(totals.success_rate)],
    ["Backlog", [link(href("/backlog"), number(pending)), age]],
    ["Open circuits", link(href("/backlog"), number(open_circuits))],
    ["Dead letters", link(href("/dead-letters"), number(dead_letters))],
  ], "figures");
}

/** @param {{data: Finding[]}} findings */
function faults({ data }) {
  const items = data.filter((finding) => !finding.ok).map((finding) => finding.item);
  return items.length > 0 &&
    notice("warn", "The doctor found something", `Look at: ${items.join(", ")}.`, link(href("/system"), "See why"));
}

/** @param {Tenant} tenant */
function aside({ name, status, last_error }) {
  return [name, status !== "healthy" && last_error].filter(Boolean).join(DOT);
}

export function overviewScreen() {
  /** @type {Column<Tenant>[]} */
  const columns = [
    ["Tenant", (t) => [tenantLink(t), h("p", "help", aside(t))], "main"],
    ["Status", (t) => badge(t.paused_until ? "paused" : t.status)],
    ["Endpoints", (t) => number(t.endpoints), "figure"],
    ["Attempts", (t) => number(t.attempts), "figure"],
    ["Success", (t) => successRate(t.attempts, t.failed_attempts), "figure"],
    ["Waiting", (t) => number(t.pending), "figure"],
  ];
  const search = here().query.get("search");
  return [
    heading("Overview", "All tenants over the last 24 hours."),
    region(() => get("/doctor"), faults),
    region(() => get("/overview"), figures),
    card("Tenants, worst first", null,
      filters((given) => [textField("search", "Tenant or name", { ...given("search"), type: "search" })]),
      list("/tenants", { search, max_rows: 200 }, columns, () => search
        ? empty("inbox", "No tenant matches", "Try a part of its name.")
        : empty("inbox", "No tenants yet", "A tenant appears here once it has an endpoint."))),
  ];
}

export function backlogScreen() {
  /** @type {Column<Backlog>[]} */
  const backlog = [
    ["Destination", destinationLink, "main"],
    ["Tenant", tenantLink],
    ["Pending", (b) => number(b.pending), "figure"],
    ["Due", (b) => number(b.due), "figure"],
    ["Held", (b) => number(b.held), "figure"],
    ["Oldest due", (b) => relative(b.oldest_due_at), "figure"],
  ];
  /** @type {Column<Circuit>[]} */
  const circuits = [
    ["Destination", destinationLink, "main"],
    ["Tenant", tenantLink],
    ["State", (c) => badge(c.state)],
    ["Failures", (c) => number(c.failures), "figure"],
    ["Next probe", (c) => relative(c.retry_at), "figure"],
  ];
  return [
    heading("Backlog", "What is waiting to be sent, and which receivers are down."),
    card("Pending, oldest first", null,
      list("/backlog", {}, backlog, () => empty("check", "Nothing is waiting", "Every delivery has ended."))),
    card("Open circuits", null,
      list("/circuits", {}, circuits, () => empty("check", "No circuit is open", "No receiver is being held back."))),
  ];
}

export function deadLettersScreen() {
  /** @param {DeadLetter} letter */
  const name = ({ is_webhook, message_id, tenant, event_type }) =>
    is_webhook ? link(href(`/messages/${message_id}`, { tenant }), event_type) : event_type ?? "One-off request";
  /** @type {Column<DeadLetter>[]} */
  const columns = [
    ["Event", (d) => [name(d), h("p", "help", shownUrl(d.destination ?? ""))], "main"],
    ["Tenant", tenantLink],
    ["Reason", (d) => d.failure_reason, "text"],
    ["Attempts", (d) => number(d.total_attempts), "figure"],
    ["Sent", (d) => time(d.created_at), "figure"],
  ];
  return [
    heading("Dead letters", "Deliveries that gave up, newest first.",
      !session.read_only && button("Recover", recoverForOperator, "primary")),
    h("div", "card",
      list("/dead-letters", {}, columns, () => empty("check", "No dead letters", "No delivery has given up."))),
  ];
}

export function systemScreen() {
  /** @type {Column<Finding>[]} */
  const findings = [
    ["Check", (f) => [h("strong", "", f.item), ": ", f.detail, h("p", "help", f.hint)], "main"],
    ["Result", (f) => (f.ok ? badge("ok", "OK") : badge("fault"))],
  ];
  /** @type {Column<Worker>[]} */
  const workers = [
    ["Worker", (w) => [`${w.kind} (${w.pid})`, h("p", "help", w.last_error)], "main"],
    ["State", (w) => badge(w.state)],
    ["In flight", (w) => number(w.in_flight), "figure"],
    ["Heartbeat", (w) => relative(w.heartbeat_at), "figure"],
    ["Started", (w) => relative(w.started_at), "figure"],
  ];
  return [
    heading("System", "The workers, and all that can stop webhooks from going out."),
    card("Workers", null,
      list("/workers", {}, workers, () => empty("alert", "No worker is running", "The doctor, below, says why."))),
    card("Doctor", null, region(() => get("/doctor"), (/** @type {{data: Finding[]}} */ { data }) =>
      table(findings, data.toSorted((a, b) => Number(a.ok) - Number(b.ok))))),
  ];
}

export function auditScreen() {
  /** @type {Column<AuditRow>[]} */
  const columns = [
    ["Action", (a) => [a.action, a.details != null && h("code", "preview", JSON.stringify(a.details))], "main"],
    ["Tenant", (a) => (a.tenant ? tenantLink(a) : NOTHING)],
    ["Actor", (a) => a.actor ?? NOTHING, "text"],
    ["Role", (a) => a.role],
    ["Time", (a) => time(a.at), "figure"],
  ];
  return [
    heading("Audit trail", "Who changed what, newest first."),
    h("div", "card", filters((given) => [textField("tenant", "Tenant", { ...given("tenant"), type: "search" })]),
      list("/audit", {}, columns, () => empty("inbox", "Nothing is recorded", "Each change appears here."))),
  ];
}
$file$;
WHEN 'recovery.js' THEN RETURN $file$// Sending again what failed or was missed.  Each dialog counts first, and sends with the same criteria.

import { send } from "./api.js";
import { fill, h } from "./dom.js";
import { HOUR_MS, plural } from "./format.js";
import { choiceField, dialog, form, textField, timeField } from "./forms.js";
import { actionButton, changed } from "./region.js";
import { button, notice } from "./widgets.js";

/**
 * @param {string} title @param {string} text @param {string} path @param {import("./forms.js").Field[]} fields
 * @param {(values: Record<string, any>) => object} toBody
 */
function countThenSend(title, text, path, fields, toBody = (values) => values) {
  const result = h("div", { "aria-live": "polite" });

  /** @param {object} body @param {() => void} close */
  async function count(body, close) {
    fill(result);
    const { matched, truncated } = await send("POST", path, { ...body, dry_run: true });
    const rest = truncated ? " There may be more: afterwards, do this again." : "";
    const go = actionButton("Send now", async () => {
      const { requeued } = await send("POST", path, body).finally(close);
      const skipped = requeued < matched ? " A disabled endpoint must be enabled first." : "";
      changed(`Sending ${plural(requeued, "delivery", "deliveries")}.${skipped}${rest}`);
    }, "primary");
    fill(result, matched
      ? notice("warn", `${plural(matched, "delivery", "deliveries")} found`, `Nothing has been sent yet.${rest}`, go)
      : notice("good", "Nothing to send", "Try an earlier time if you expected some."));
  }

  dialog(title, (close) => form(fields, "Count", (values) => count(toBody(values), close),
    { before: h("p", "muted", text), after: result, beside: button("Cancel", close), kind: "" }))
    .addEventListener("input", () => fill(result));
}

function windowFields() {
  return [
    timeField("since", "Since", { value: new Date(Date.now() - 24 * HOUR_MS).toISOString() }),
    timeField("until", "Until", { help: "Leave it empty to include the newest." }),
  ];
}

function statusesField() {
  return choiceField("statuses", "Which",
    [["failed,cancelled", "Failed and cancelled"], ["failed", "Only failed"]]);
}

/** @param {Record<string, any>} values */
function withStatuses(values) {
  return { ...values, statuses: values.statuses.split(",") };
}

/** @param {string} id */
export function recover(id) {
  countThenSend("Recover failed messages", "Send again what this endpoint did not accept, with the same message IDs.",
    `/endpoints/${id}/recover`, [...windowFields(), statusesField()], withStatuses);
}

/** @param {string} id */
export function replay(id) {
  countThenSend("Replay earlier messages", "Send what this endpoint never had, such as events from before it existed.",
    `/endpoints/${id}/replay`, windowFields());
}

export function recoverForOperator() {
  const fields = [
    ...windowFields(),
    textField("tenant", "Tenant", { placeholder: "All tenants" }),
    textField("event_type", "Event type", { placeholder: "All types" }),
  ];
  countThenSend("Recover dead letters", "Give failed deliveries a fresh set of attempts.", "/recover", fields);
}
$file$;
WHEN 'region.js' THEN RETURN $file$// A part of a screen that shows what the API answers, with its loading and error states.

import { here } from "./address.js";
import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { button, empty, explain, pager, table, toast } from "./widgets.js";

/** @typedef {import("./dom.js").Content} Content */

const FIRST_WAIT_MS = 400;
const LONGEST_WAIT_MS = 15_000;

/** Replaces an element's content, and gives the focus to the twin of what had it. @param {HTMLElement} element */
export function keepingFocus(element, /** @type {() => void} */ replace) {
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  replace();
  if (!focused || focused.isConnected) return;
  const twin = [...element.querySelectorAll(focused.tagName)].find((each) => each.textContent === focused.textContent);
  (twin instanceof HTMLElement ? twin : element).focus({ preventScroll: true });
}

/**
 * @template Answer
 * @param {() => Promise<Answer>} load
 * @param {(answer: Answer) => Content} show
 * @param {(answer: Answer) => boolean} [isChanging] whether to ask again, ever more slowly
 */
export function region(load, show, isChanging) {
  const skeleton = h("div", "skeleton", h("span", "hidden", "Loading"), h("i"), h("i"), h("i"));
  const element = h("div", { class: "region", tabindex: -1, "aria-busy": "true" }, skeleton);
  let shown = "";
  let turn = 0;

  /** @param {string} key @param {() => Content} content */
  function put(key, content) {
    if (key !== shown) keepingFocus(element, () => fill(element, content()));
    shown = key;
    element.removeAttribute("aria-busy");
  }

  async function update(wait = FIRST_WAIT_MS) {
    const mine = ++turn;
    try {
      const answer = await load();
      if (mine !== turn) return;
      put(JSON.stringify(answer), () => show(answer));
      if (isChanging?.(answer)) setTimeout(poll, wait, mine, Math.min(wait * 1.5, LONGEST_WAIT_MS));
    } catch (error) {
      const retry = button("Try again", () => update());
      if (mine !== turn) return;
      put(String(error), () => h("div", { role: "alert" }, empty("alert", ...explain(error), retry)));
    }
  }

  /** @param {number} mine @param {number} wait */
  function poll(mine, wait) {
    if (mine !== turn || !element.isConnected) return;
    if (document.hidden) setTimeout(poll, wait, mine, wait);
    else update(wait);
  }

  element.addEventListener("refresh", () => update());
  update();
  return element;
}

/**
 * One page of a list as a table.
 * @template Row
 * @param {string} path @param {import("./address.js").Query} query
 * @param {import("./widgets.js").Column<Row>[]} columns @param {() => Content} whenEmpty
 */
export function list(path, query, columns, whenEmpty) {
  return region(
    () => get(path, { ...query, before: here().query.get("before") }),
    (/** @type {import("./types.js").Page<Row>} */ page) =>
      [page.data.length ? table(columns, page.data) : h("div", "", whenEmpty()), pager(page.next)]);
}

/** Tells of a change that was made, and has every region look again. @param {string} [news] */
export function changed(news) {
  if (news) toast(news);
  for (const element of document.querySelectorAll(".region")) element.dispatchEvent(new Event("refresh"));
}

/**
 * A button that does its work at once, and ignores clicks meanwhile.
 * @param {Content} label @param {() => Promise<string | void>} work returns the news
 */
export function actionButton(label, work, kind = "") {
  const element = button(label, async () => {
    if (element.ariaDisabled) return;
    element.ariaDisabled = "true";
    await work().then((news) => news && changed(news), (error) => toast(explain(error).join(" "), "bad"));
    element.ariaDisabled = null;
  }, kind);
  return element;
}
$file$;
WHEN 'secret.js' THEN RETURN $file$// An endpoint's signing secret, beside code that verifies with it.

import { here, hereWith } from "./address.js";
import { get, send, session } from "./api.js";
import { fill, h } from "./dom.js";
import { ask, choiceField } from "./forms.js";
import { actionButton } from "./region.js";
import { snippets } from "./snippets.js";
import { button, card, code, copyButton, tabs, toast } from "./widgets.js";

/** @typedef {import("./types.js").Endpoint} Endpoint */

const MASK = "\u2022".repeat(28);
const GRACES = [["24 hours", "For 24 hours"], ["1 hour", "For 1 hour"], ["7 days", "For 7 days"], ["0", "Not at all"]];

/** @param {string} id @param {(secret: string) => void} show */
function rotate(id, show) {
  ask("Rotate the secret", "Requests are signed with both secrets for a while, so that you have time to switch.",
    [choiceField("grace", "Keep the old secret working", GRACES)], "Rotate secret", async (values) => {
      show((await send("POST", `/endpoints/${id}/secret/rotate`, values)).secret);
      toast("The secret was rotated.");
    });
}

/** @param {Endpoint} endpoint */
function secretBox({ id }) {
  const value = h("code", { class: "secret", "aria-live": "polite" }, MASK);
  const load = async () => (await get(`/endpoints/${id}/secret`)).secret;
  const show = (/** @type {string} */ text) => {
    fill(value, text);
    fill(reveal, text === MASK ? "Reveal" : "Hide");
  };
  const reveal = actionButton("Reveal", async () => show(value.textContent === MASK ? await load() : MASK));
  return h("div", "row", value, reveal, copyButton(load), button("Rotate", () => rotate(id, show)));
}

/** @param {Endpoint} endpoint */
function verifyCard(endpoint) {
  const all = snippets(endpoint);
  const [chosen, text] = all.find(([language]) => language === here().query.get("language")) ?? all[0];
  const languages = tabs("Language",
    all.map(([language]) => [language, hereWith({ language }), language === chosen]), "segments");
  return card("Verify a request", [languages, copyButton(() => text, "Copy code")], code(text));
}

/** @param {Endpoint} endpoint */
export function secretOptions(endpoint) {
  const advice = endpoint.signing === "hmac" ? "Keep this secret on your server." : "This is the public key.";
  return [
    card("Signing secret", null, h("div", "padded",
      h("p", "muted", `Every request is signed, so that you can tell that it came from us. ${advice}`),
      session.read_only ? h("p", "", "A read-only link cannot show the secret.") : secretBox(endpoint))),
    verifyCard(endpoint),
  ];
}
$file$;
WHEN 'snippets.js' THEN RETURN $file$// Code for a customer's server that verifies a request, after the Standard Webhooks specification.

const NODE = {
  hmac: `const crypto = require("node:crypto");

function matches(secret, content, signature) {
  const key = Buffer.from(secret.replace("whsec_", ""), "base64");
  const expected = crypto.createHmac("sha256", key).update(content).digest();
  return signature.length === expected.length && crypto.timingSafeEqual(signature, expected);
}`,
  ed25519: `const crypto = require("node:crypto");

function matches(secret, content, signature) {
  const x = Buffer.from(secret.replace("whpk_", ""), "base64").toString("base64url");
  const key = crypto.createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x } });
  return crypto.verify(null, content, key, signature);
}`,
  verify: `// body is the request's raw text, before any JSON parsing.
function verify(secret, headers, body) {
  const timestamp = headers["PREFIX-timestamp"];
  const content = Buffer.from(\`\${headers["PREFIX-id"]}.\${timestamp}.\${body}\`);
  const signatures = (headers["PREFIX-signature"] ?? "").split(" ");
  return Math.abs(Date.now() / 1000 - timestamp) < 300 &&
    signatures.some((each) => matches(secret, content, Buffer.from(each.split(",").pop(), "base64")));
}`,
};

const PYTHON = {
  hmac: `import base64, hmac, time

def matches(secret, content, signature):
    key = base64.b64decode(secret.removeprefix("whsec_"))
    return hmac.compare_digest(signature, hmac.digest(key, content, "sha256"))`,
  ed25519: `import base64, time
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

def matches(secret, content, signature):
    key = Ed25519PublicKey.from_public_bytes(base64.b64decode(secret.removeprefix("whpk_")))
    try:
        key.verify(signature, content)
        return True
    except InvalidSignature:
        return False`,
  verify: `# body is the request's raw bytes, before any JSON parsing.
def verify(secret, headers, body):
    timestamp = headers["PREFIX-timestamp"]
    content = f"{headers['PREFIX-id']}.{timestamp}.".encode() + body
    return abs(time.time() - int(timestamp)) < 300 and any(
        matches(secret, content, base64.b64decode(each.split(",")[-1]))
        for each in headers["PREFIX-signature"].split())`,
};

/** @param {import("./types.js").Endpoint} endpoint @returns {[language: string, code: string][]} */
export function snippets({ signing, header_prefix }) {
  return Object.entries({ "Node.js": NODE, Python: PYTHON }).map(([language, parts]) => [
    language,
    `${signing === "hmac" ? parts.hmac : parts.ed25519}\n\n${parts.verify.replaceAll("PREFIX", header_prefix)}`,
  ]);
}
$file$;
WHEN 'start.js' THEN RETURN $file$// Loads the rest from below the prefix, wherever the application has mounted the portal.

import(`${location.origin}${location.pathname.replace(/\/(index\.html)?$/, "")}/main.js`).catch(() => {
  document.querySelector("main")?.append("This page could not be loaded. Please reload it.");
});
$file$;
WHEN 'test-event.js' THEN RETURN $file$// Sending a test or an example, and showing the answer as soon as it comes.

import { href } from "./address.js";
import { get, send } from "./api.js";
import { fill, h } from "./dom.js";
import { duration } from "./format.js";
import { choiceField, dialog, form } from "./forms.js";
import { holdText } from "./message.js";
import { changed, region } from "./region.js";
import { button, code, link, notice } from "./widgets.js";

/** @typedef {import("./types.js").Message} Message */

/** @param {Message} message */
function outcome({ id, deliveries: [delivery] }) {
  const attempt = delivery.attempts[0];
  if (delivery.status === "pending") return notice("warn", "Waiting for the answer", holdText(delivery));
  const answer = attempt?.status_code ? `Your server answered ${attempt.status_code}` : delivery.last_error;
  return [
    notice(attempt?.success ? "good" : "bad", attempt?.success ? "Delivered" : "Not delivered",
      [answer, attempt && ` (${duration(attempt.duration_ms)})`, ". ", link(href(`/messages/${id}`), "View message")]),
    attempt?.response_body ? code(attempt.response_body) : null,
  ];
}

/** @param {import("./types.js").Endpoint} endpoint */
export function sendTest({ id }) {
  const event = choiceField("event_type", "Event", [["", "webhook.test"]],
    { help: "It is sent once, whatever the endpoint's events and filter." });
  // Without the catalogue, a plain test can still be sent.
  get("/event-types").then((/** @type {{data: import("./types.js").EventType[]}} */ { data }) => {
    const examples = data.filter((type) => type.example !== null);
    event.element.querySelector("select")?.append(...examples.map(({ name }) => h("option", { value: name }, name)));
  }, () => null);

  const result = h("div", { "aria-live": "polite" });
  /** @param {Record<string, any>} values */
  async function submit(values) {
    const sent = await (values.event_type ? send("POST", `/endpoints/${id}/example`, values)
      : send("POST", `/endpoints/${id}/test`));
    fill(result, region(() => get(`/messages/${sent.message_id}`), outcome,
      (/** @type {Message} */ message) => message.deliveries[0].status === "pending"));
  }
  dialog("Send a test", (close) => form([event], "Send", submit, { after: result, beside: button("Done", close) }))
    .addEventListener("close", () => changed());
}
$file$;
WHEN 'theme.css' THEN RETURN $file$/* Colours, type and plain elements.  brand.js sets the first three colours from the company's accent. */

:root {
  color-scheme: light dark;
  --accent: #4f46e5;
  --on-accent: #fff;
  --link: light-dark(#4338ca, #a5b0ff);
  --page: light-dark(#f7f8fa, #0e1014);
  --surface: light-dark(#fff, #171a20);
  --sunken: light-dark(#f7f8fa, #12151a);
  --line: light-dark(#e4e7ec, #282d36);
  --edge: light-dark(#c5cad3, #434a57);
  --text: light-dark(#171b23, #e9ebef);
  --muted: light-dark(#5a6373, #9ba4b3);
  --bad: light-dark(#b42318, #ff958c);
  --failed: light-dark(#e5484d, #f2666b);
  --shadow: 0 1px 2px #1018280d;
  --lifted: 0 16px 48px #0000003d;
  --mono: ui-monospace, "SF Mono", Menlo, Consolas, "Liberation Mono", monospace;
}
:root[data-theme="light"] { color-scheme: light; }
:root[data-theme="dark"] { color-scheme: dark; }

.good { --tone: light-dark(#08683f, #66d9a0); --wash: light-dark(#e6f6ee, #12291f); }
.warn { --tone: light-dark(#854d0e, #f2c464); --wash: light-dark(#fdf4dc, #2d2410); }
.bad { --tone: var(--bad); --wash: light-dark(#fdecea, #351a1a); }
.plain { --tone: var(--muted); --wash: light-dark(#eef0f3, #242932); }

* { box-sizing: border-box; }
body {
  margin: 0;
  background: var(--page);
  color: var(--text);
  font: 0.875rem/1.5 -apple-system, BlinkMacSystemFont, "Segoe UI", Roboto, Helvetica, Arial, sans-serif;
  overflow-wrap: anywhere;
}
h1, h2, p, dl, dd, pre { margin: 0; }
h1 { font-size: 1.5rem; line-height: 1.25; letter-spacing: -0.02em; }
h2 { font-size: 0.9375rem; }
h1, h2, strong { font-weight: 600; }
a { color: var(--link); text-decoration: none; }
a:hover, p a { text-decoration: underline; }
code, pre, textarea { font: 0.8125rem/1.6 var(--mono); }
pre { max-height: 32rem; padding: 1rem 1.25rem; overflow: auto; background: var(--sunken); white-space: pre-wrap; }
:focus-visible { outline: 2px solid var(--link); outline-offset: 2px; }
:is(pre, summary, nav a):focus-visible { outline-offset: -2px; }
[tabindex="-1"]:focus { outline: none; }

.muted, .help { color: var(--muted); }
.help { display: block; font-size: 0.8125rem; font-weight: 400; }
.hidden { position: absolute; width: 1px; height: 1px; overflow: hidden; clip-path: inset(50%); white-space: nowrap; }
.icon {
  flex: none;
  width: 1rem;
  height: 1rem;
  fill: none;
  stroke: currentcolor;
  stroke-width: 2;
  stroke-linecap: round;
  stroke-linejoin: round;
}
$file$;
WHEN 'types.js' THEN RETURN $file$// What the API answers, as far as the page reads it.  /api/openapi.json has the whole.

/**
 * @typedef {{name: string, logo: ?string, accent: ?string, help_url: ?string}} Brand
 *
 * @typedef {{
 *   tenant: ?string, name: ?string, time_zone?: ?string, operator: boolean, read_only: boolean, paused_until: ?string
 * }} Session
 *
 * @typedef {{
 *   id: string, url: string, description: ?string, event_types: ?string[], created_at: string,
 *   enabled: boolean, disabled_reason: ?string, paused_until: ?string, signing: string, header_prefix: string,
 *   header_names: string[], filter: ?string, format: ?string, template: unknown, content_type: ?string,
 *   user_agent: ?string, type_header: ?string, signature_scheme: ?string, signature_header: ?string,
 *   signature_options: unknown, oauth2_token_url: ?string, oauth2_client_id: ?string, oauth2_scope: ?string,
 *   oauth2_audience: ?string, oauth2_send_as: ?string, tls_expires_at: ?string, tls_ca: boolean,
 *   timeout: ?string, rate_limit: ?number, concurrency: ?number, status: string, circuit: string,
 *   failure_streak: number, unavailable_since: ?string, attempts: number, failed_attempts: number,
 *   last_attempt_at: ?string, last_error: ?string, pending: number
 * }} Endpoint
 *
 * @typedef {{
 *   message_id: string, created_at: string, event_type: string, status: string, deliveries: number,
 *   succeeded: number, preview: ?string
 * }} LogEntry
 *
 * @typedef {{
 *   attempt: number, attempted_at: string, duration_ms: number, success: boolean, status_code: ?number,
 *   error: ?string, response_body: ?string
 * }} Attempt
 *
 * @typedef {{
 *   id: string, endpoint_id: string, url: string, can_retry: boolean, status: string, next_attempt_at: ?string,
 *   held_reason: ?string, last_error: ?string, attempts: Attempt[]
 * }} Delivery
 *
 * @typedef {{
 *   id: string, created_at: string, event_type: string, idempotency_key: ?string, ordering_key: ?string,
 *   deliveries: Delivery[]
 * }} Message
 *
 * @typedef {{name: string, description: ?string, schema: unknown, example: unknown, deprecated: boolean}} EventType
 *
 * @typedef {{at: string, attempts: number, failed: number}} Bar
 * @typedef {{bars: Bar[], complete_since: ?string}} Chart
 *
 * @typedef {{
 *   tenant: ?string, name: ?string, status: string, endpoints: number, attempts: number, failed_attempts: number,
 *   pending: number, last_error: ?string, paused_until: ?string
 * }} Tenant
 *
 * @typedef {{
 *   attempts: number, success_rate: ?number, p95_ms: ?number, pending: number, oldest_due_at: ?string,
 *   open_circuits: number, dead_letters: number
 * }} Overview
 *
 * @typedef {{endpoint_id: string, tenant: ?string, url: ?string, is_endpoint: boolean}} Destination
 * @typedef {Destination & {pending: number, due: number, held: number, oldest_due_at: ?string}} Backlog
 * @typedef {Destination & {state: string, failures: number, retry_at: ?string}} Circuit
 *
 * @typedef {{
 *   message_id: string, tenant: ?string, event_type: ?string, is_webhook: boolean, destination: ?string,
 *   failure_reason: ?string, total_attempts: number, created_at: string
 * }} DeadLetter
 *
 * @typedef {{
 *   pid: number, kind: string, state: string, started_at: string, heartbeat_at: ?string, in_flight: ?number,
 *   last_error: ?string
 * }} Worker
 *
 * @typedef {{item: string, ok: boolean, detail: string, hint: ?string}} Finding
 * @typedef {{at: string, role: string, actor: ?string, action: string, tenant: ?string, details: unknown}} AuditRow
 */

/**
 * @template Row
 * @typedef {{data: Row[], next?: ?string, searched_to?: ?string}} Page
 */

export {};
$file$;
WHEN 'widgets.js' THEN RETURN $file$// The parts that screens are made of.

import { here, hereWith } from "./address.js";
import { Refusal } from "./api.js";
import { h, icon, landmark } from "./dom.js";
import { capitalised } from "./format.js";

/** @typedef {import("./dom.js").Content} Content */
/** @typedef {"good" | "warn" | "bad" | "plain"} Tone */

/** @type {Record<string, Tone>} */
const TONES = {
  healthy: "good", succeeded: "good", recovering: "good", ok: "good",
  degraded: "warn", pending: "warn", paused: "warn", deprecated: "warn", "half-open": "warn",
  failing: "bad", failed: "bad", disabled: "bad", open: "bad", fault: "bad",
};

/** @param {string} status */
export function badge(status, label = capitalised(status)) {
  return h("span", `badge ${TONES[status] ?? "plain"}`, label);
}

/** @param {Content} label @param {(event: Event) => unknown} onclick */
export function button(label, onclick, kind = "") {
  return h("button", { type: "button", class: kind, onclick }, label);
}

/** @param {string} href @param {Content[]} content */
export function link(href, ...content) {
  return h("a", { href }, ...content);
}

/** @param {string} href @param {string} label */
export function backLink(href, label) {
  return h("a", { href, class: "back" }, icon("back"), label);
}

/** @param {Content} title @param {Content} subtitle @param {Content[]} actions */
export function heading(title, subtitle, ...actions) {
  return h("div", "heading", h("div", "", h("h1", "", title), h("p", "muted", subtitle)), h("div", "row", ...actions));
}

/** @param {Content} title @param {Content} actions @param {Content[]} content */
export function card(title, actions, ...content) {
  return h("section", "card", h("div", "card-head", h("h2", "", title), h("div", "row", actions)), ...content);
}

/**
 * @param {import("./dom.js").IconName} picture
 * @param {string} title @param {Content} advice @param {Content} [action]
 */
export function empty(picture, title, advice, action) {
  return h("div", "empty", icon(picture), h("strong", "", title), h("p", "muted", advice), action);
}

/** @param {Tone} tone @param {Content} title @param {Content} text @param {Content[]} actions */
export function notice(tone, title, text, ...actions) {
  return h("div", `notice ${tone}`, icon(tone === "good" ? "check" : tone === "bad" ? "alert" : "clock"),
    h("div", "grow", h("strong", "", title), h("p", "", text)), h("div", "row", ...actions));
}

/** @param {unknown} error @returns {[message: string, hint: string]} */
export function explain(error) {
  const { message, hint } = /** @type {Refusal} */ (error);
  return [`${capitalised(message)}.`, hint ?? ""];
}

/** @param {string} text */
export function toast(text, tone = "good") {
  const element = h("div", `toast ${tone}`, icon(tone === "good" ? "check" : "alert"), text);
  landmark("toasts").replaceChildren(element);
  setTimeout(() => element.remove(), tone === "good" ? 5000 : 15_000);
}

/** Labels with their values, leaving out those that have none. @param {[string, Content][]} pairs */
export function facts(pairs, kind = "facts") {
  const given = pairs.filter(([, value]) => value != null && value !== false);
  return h("dl", kind, given.map(([label, value]) => h("div", "", h("dt", "", label), h("dd", "", value))));
}

/**
 * @template Row
 * @typedef {[label: string, cell: (row: Row) => Content, kind?: string]} Column
 */

/**
 * On a phone each row becomes a block, and the cells carry their labels.
 * @template Row
 * @param {Column<Row>[]} columns @param {Row[]} rows
 */
export function table(columns, rows) {
  const head = columns.map(([label, , kind]) => h("th", { scope: "col", class: kind }, label));
  const cells = (/** @type {Row} */ row) =>
    columns.map(([label, cell, kind]) => h("td", { class: kind, "data-label": label }, cell(row)));
  return h("table", "", h("thead", "", h("tr", "", head)), h("tbody", "", rows.map((row) => h("tr", "", cells(row)))));
}

/** Links to the older and the newest entries of a list. @param {?string} [next] */
export function pager(next) {
  const isFirst = !here().query.has("before");
  if (isFirst && !next) return null;
  return h("nav", { class: "pager", "aria-label": "Pages" },
    !isFirst && h("a", { class: "button", href: hereWith({ before: null }) }, "Newest"),
    next && h("a", { class: "button", href: hereWith({ before: next }) }, "Older"));
}

/** @param {string} label @param {[label: string, href: string, isCurrent: boolean][]} items */
export function tabs(label, items, kind = "tabs") {
  return h("nav", { class: kind, "aria-label": label },
    items.map(([text, href, isCurrent]) => h("a", { href, "aria-current": isCurrent && "page" }, text)));
}

/** @param {() => string | Promise<string>} text */
export function copyButton(text, label = "Copy") {
  return button([icon("copy"), label], async () => {
    try {
      await navigator.clipboard.writeText(await text());
      toast("Copied.");
    } catch (error) {
      toast(error instanceof Refusal ? explain(error).join(" ")
        : "This page may not use the clipboard. Select the text and copy it instead.", "bad");
    }
  });
}

/** Text that scrolls, and so must be reachable by keyboard. @param {string} text */
export function code(text) {
  return h("pre", { tabindex: 0 }, text);
}
$file$;
    ELSE RETURN NULL;
    END CASE;
END $page$;

-- The page's Content-Security-Policy.
CREATE FUNCTION vector_internal.portal_policy(logo text, frame_origins text[]) RETURNS text LANGUAGE sql STABLE
    RETURN concat('default-src ''none''; script-src ''self''; style-src ''self''; connect-src ''self''; ',
                  'img-src ''self'' data:', ' ' || substring(logo FROM '(?i)^https?://[^/?#]+'), '; ',
                  'base-uri ''none''; form-action ''none''; require-trusted-types-for ''script''; frame-ancestors ',
                  coalesce(nullif(array_to_string(frame_origins, ' '), ''), '''none'''));

-- Browsers may keep a file, but ask each time whether it has changed.
CREATE FUNCTION vector_internal.portal_page(name text, headers jsonb) RETURNS vector_internal.portal_response
    LANGUAGE plpgsql AS $$
DECLARE
    c constant record := (SELECT s FROM vector_internal.portal_configuration s);
    content constant text := CASE name
        WHEN 'brand.json' THEN (to_jsonb(c) - '{frame_origins,max_endpoints}'::text[])::text
        ELSE vector_internal.portal_file(name) END;
    policy constant text := vector_internal.portal_policy(c.logo, c.frame_origins);
    etag constant text := '"' || left(encode(sha256(convert_to(policy || content, 'UTF8')), 'hex'), 32) || '"';
    is_known constant boolean := strpos(vector_internal.portal_header(headers, 'if-none-match'), etag) > 0;
BEGIN
    IF content IS NULL THEN
        PERFORM vector_internal.portal_refuse(404, 'there is no such page',
                                              'Pass the path below the portal''s prefix, such as / or /api/endpoints.');
    END IF;
    RETURN vector_internal.portal_respond(
        CASE WHEN is_known THEN 304 ELSE 200 END, CASE WHEN is_known THEN '' ELSE content END,
        jsonb_build_object('Cache-Control', 'no-cache', 'ETag', etag, 'Content-Security-Policy', policy,
                           'Content-Type', CASE split_part(name, '.', 2) WHEN 'html' THEN 'text/html'
                               WHEN 'css' THEN 'text/css' WHEN 'js' THEN 'text/javascript'
                               ELSE 'application/json' END || '; charset=utf-8'));
END $$;

-- Whose request it is, and whether they may make it.

CREATE FUNCTION vector_internal.portal_authenticate(headers jsonb) RETURNS vector_internal.portal_tokens
    LANGUAGE plpgsql AS $$
DECLARE
    token constant vector_internal.portal_tokens := vector_internal.find_token(substring(
        vector_internal.trim_pasted(vector_internal.portal_header(headers, 'authorization')) FROM '(?i)^bearer +(.*)'));
BEGIN
    IF token.hash IS NULL THEN
        PERFORM vector_internal.portal_refuse(401, 'the token is missing, expired or revoked',
                                              'Get a new one, and send it as "Authorization: Bearer ...".',
                                              headers => '{"WWW-Authenticate": "Bearer"}');
    END IF;
    RETURN token;
END $$;

CREATE FUNCTION vector_internal.portal_authorize(token vector_internal.portal_tokens,
                                                 route vector_internal.portal_route)
    RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF route.access LIKE 'all %' AND token.tenant IS NOT NULL THEN
        PERFORM vector_internal.portal_refuse(403, 'this route is for operators', 'See /api/openapi.json for yours.');
    ELSIF route.access LIKE '%write' AND token.read_only THEN
        PERFORM vector_internal.portal_refuse(403, 'this token is read only', 'Ask for one that allows changes.');
    END IF;

    -- The SET clause of vector_portal gives the application its own actor back.
    PERFORM set_config('vector.actor', coalesce(token.actor, 'portal'), true);
    IF route.access NOT LIKE 'all %' THEN
        PERFORM vector_internal.act_as_manager();
    END IF;
END $$;

-- A customer's token fixes the tenant.  An operator names one, or none.
CREATE FUNCTION vector_internal.portal_tenant(token vector_internal.portal_tokens, named text) RETURNS text
    LANGUAGE plpgsql AS $$
BEGIN
    IF named <> token.tenant THEN
        PERFORM vector_internal.portal_refuse(404, 'there is no such tenant', 'Leave it out.', 'tenant');
    END IF;
    RETURN coalesce(token.tenant, vector_internal.check_tenant(named));
END $$;

-- Calling a route's handler with what the client gave.

-- The client's fields as arguments, each as text.  A null is left out, so that the default applies.
CREATE FUNCTION vector_internal.portal_fields(route vector_internal.portal_route, given jsonb) RETURNS jsonb
    LANGUAGE plpgsql AS $$
DECLARE
    known constant text[] := ARRAY(SELECT a.name FROM vector_internal.route_arguments(route) a
                                   WHERE a.source = 'field');
    nulls constant text[] := ARRAY(SELECT g.key FROM jsonb_each(given) g WHERE g.value = 'null' AND g.key <> 'reset');
    arguments jsonb;
BEGIN
    PERFORM vector_internal.portal_refuse(
        400, format('unknown field "%s"', field),
        coalesce('Use: ' || nullif(array_to_string(known, ', '), '') || '.', 'This route takes none.'), field)
    FROM jsonb_object_keys(given - known) key, vector_internal.one_line(key, 100) field;
    PERFORM vector_internal.portal_refuse(422, format('%s is missing', a.name), 'Add this field.', a.name)
    FROM vector_internal.route_arguments(route) a WHERE a.source = 'field' AND a.required AND NOT given ? a.name;

    SELECT coalesce(jsonb_object_agg(a.name, CASE WHEN given -> a.name <> 'null' THEN
                                     vector_internal.argument_text(a.name, given -> a.name, a.type) END), '{}')
    INTO arguments FROM vector_internal.route_arguments(route) a
    WHERE given -> a.name <> 'null' OR a.required AND given ? a.name;

    IF route.method = 'PATCH' THEN
        arguments := arguments || jsonb_build_object('reset', ((arguments ->> 'reset')::text[] || nulls)::text);
    END IF;
    PERFORM vector_internal.check_range('max_rows', (arguments ->> 'max_rows')::int, 1, 200);
    RETURN arguments;
END $$;

-- The path's id.  That of an endpoint is looked up here, since some handlers would take other destinations too.
CREATE FUNCTION vector_internal.portal_id(path text, tenant text) RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    id constant uuid := vector_internal.as_id(split_part(path, '/', 4));
BEGIN
    IF id IS NULL THEN
        PERFORM vector_internal.portal_refuse(404, 'there is no such id', 'Give an id as the API returned it.');
    ELSIF path LIKE '/api/endpoints/%' THEN
        PERFORM vector_internal.find_endpoint(id, tenant);
    END IF;
    RETURN id;
END $$;

-- Values go in as a parameter, so that no statement's text holds a secret.
CREATE FUNCTION vector_internal.portal_call(route vector_internal.portal_route, arguments jsonb) RETURNS json
    LANGUAGE plpgsql AS $$
DECLARE
    handler constant pg_proc := (SELECT p FROM pg_proc p WHERE p.oid = vector_internal.handler_of(route));
    call constant text := format('vector_internal.%I(%s)', route.handler, (
        SELECT string_agg(format('%1$I => ($1 ->> %1$L)::%2$s', a.name, a.type), ', ')
        FROM vector_internal.route_arguments(route) a WHERE arguments ? a.name));
    result json;
    last_id uuid;
BEGIN
    IF NOT handler.proretset THEN
        EXECUTE format('SELECT to_json(r) FROM %s r', call) INTO result USING arguments;
        RETURN result;
    END IF;

    EXECUTE format('SELECT coalesce(json_agg(r), ''[]'') FROM %s r', call) INTO result USING arguments;
    IF 'before' = ANY (handler.proargnames)
       AND json_array_length(result) = coalesce((arguments ->> 'max_rows')::int, 50) THEN
        last_id := (result -> -1 ->> 'id')::uuid;
    END IF;
    RETURN json_build_object('data', result, 'next', last_id);
END $$;

-- vector_portal: from a request to its route's handler, under the token's tenant.

-- Runs an admitted request.  given has the fields of its query and its body.
CREATE FUNCTION vector_internal.portal_handle(token vector_internal.portal_tokens, route vector_internal.portal_route,
                                              path text, given jsonb)
    RETURNS vector_internal.portal_response LANGUAGE plpgsql AS $$
DECLARE
    tenant constant text := vector_internal.portal_tenant(token, given ->> 'tenant');
    id constant uuid := CASE WHEN route.path LIKE '%{id}%' THEN vector_internal.portal_id(path, tenant) END;
    arguments jsonb := vector_internal.portal_fields(route, given - 'tenant');
    result json;
BEGIN
    IF token.tenant IS NOT NULL THEN
        PERFORM vector_internal.refuse_operator_fields(arguments);
        PERFORM vector_internal.refuse_past_cap(tenant) WHERE route.answer = 'created';
    END IF;
    arguments := arguments || jsonb_build_object('tenant', tenant, 'token', token::text) || coalesce(
        (SELECT jsonb_build_object(a.name, id) FROM vector_internal.route_arguments(route) a WHERE a.source = 'path'),
        '{}');
    result := vector_internal.portal_call(route, arguments);

    -- The other handlers audit what they do.
    PERFORM vector_internal.audit('endpoint.test', tenant, id, jsonb_build_object('message_id', result))
    WHERE route.rate = 'tests';

    RETURN vector_internal.portal_respond(
        vector_internal.success_status(route),
        CASE coalesce(route.answer, 'raw')
            WHEN 'raw' THEN coalesce(result::text, 'null')
            WHEN 'nothing' THEN ''
            WHEN 'created' THEN to_json(vector_internal.portal_endpoint((result #>> '{}')::uuid))::text
            WHEN 'endpoint' THEN to_json(vector_internal.portal_endpoint(id))::text
            ELSE json_build_object(route.answer, result)::text END);
END $$;

-- What fails in here is undone, but stays charged: a refusal can cost as much as a success.
CREATE FUNCTION vector_internal.portal_try(token vector_internal.portal_tokens, route vector_internal.portal_route,
                                           path text, given jsonb, body text)
    RETURNS vector_internal.portal_response LANGUAGE plpgsql AS $$
DECLARE
    hint text;
    detail text;
    field text;
BEGIN
    given := given || vector_internal.parse_body(CASE WHEN route.method <> 'GET' THEN body END);
    RETURN vector_internal.portal_handle(token, route, path, given);
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT, detail = PG_EXCEPTION_DETAIL, field = COLUMN_NAME;
    RETURN vector_internal.portal_failure(SQLSTATE, SQLERRM, hint, detail, field, ARRAY(
        SELECT a.name FROM vector_internal.route_arguments(route) a WHERE given ? a.name));
END $$;

-- The page and the OpenAPI document need no token.  All else is admitted and charged before it is tried.
CREATE FUNCTION vector_internal.portal_serve(method text, path text, query jsonb, headers jsonb, body text)
    RETURNS vector_internal.portal_response LANGUAGE plpgsql AS $$
DECLARE
    token vector_internal.portal_tokens;
    route vector_internal.portal_route;
BEGIN
    IF path NOT LIKE '/api/%' OR path = '/api/openapi.json' THEN
        PERFORM vector_internal.portal_refuse(405, 'this page can only be read', 'Use GET.',
                                              headers => '{"Allow": "GET"}')
        WHERE method <> 'GET';
        RETURN CASE
            WHEN path = '/api/openapi.json' THEN
                vector_internal.portal_respond(200, vector_internal.portal_openapi()::text)
            WHEN path IN ('/', '/index.html') THEN
                vector_internal.portal_page(coalesce(query ->> 'file', 'index.html'), headers)
            ELSE vector_internal.portal_page(substr(path, 2), headers) END;
    END IF;

    token := vector_internal.portal_authenticate(headers);
    route := vector_internal.find_route(method, path);
    PERFORM vector_internal.portal_authorize(token, route);
    PERFORM vector_internal.portal_charge(token.tenant, CASE
        WHEN route.path = '/api/messages' AND query ?| '{search,status,event_type,endpoint_id,since}' THEN 'searches'
        ELSE route.rate END);
    RETURN vector_internal.portal_try(token, route, path, query, body);
END $$;

CREATE FUNCTION vector_internal.vector_portal(method text, path text, headers jsonb DEFAULT NULL,
                                              body text DEFAULT NULL)
    RETURNS vector_internal.portal_response LANGUAGE plpgsql SECURITY DEFINER
    SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic SET client_min_messages = error
    SET vector.actor = '' SET lock_timeout = '5s' SET jit = off
    SET TimeZone = 'UTC' SET DateStyle = 'ISO' SET IntervalStyle = 'postgres' AS $$
DECLARE
    verb constant text := upper(vector_internal.require('method', method) COLLATE "C");
    response vector_internal.portal_response;
    hint text;
    detail text;
BEGIN
    BEGIN
        IF octet_length(path) > 4096 THEN
            PERFORM vector_internal.portal_refuse(414, 'the address is too long', 'Keep it under 4096 bytes.');
        END IF;
        response := vector_internal.portal_serve(
            CASE verb WHEN 'HEAD' THEN 'GET' ELSE verb END, concat('/', btrim(split_part(path, '?', 1), '/')),
            vector_internal.parse_query(substring(path FROM '\?(.*)')), headers, body);
    EXCEPTION WHEN OTHERS THEN
        GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT, detail = PG_EXCEPTION_DETAIL;
        response := vector_internal.portal_failure(SQLSTATE, SQLERRM, hint, detail, NULL, '{}');
    END;
    IF verb = 'HEAD' THEN
        response.body := '';
    END IF;
    RETURN response;
END $$;
CALL vector_setup.expose('vector_portal', 'portal',
    'answer an HTTP request for the portal''s page or API; path is below the prefix, with its query');



-- Those who send webhooks to the application.

CREATE FUNCTION vector_internal.lock_source(source_name text) RETURNS vector_internal.sources LANGUAGE plpgsql AS $$
DECLARE
    source vector_internal.sources;
BEGIN
    source_name := vector_internal.clean_name('name', source_name);
    SELECT * INTO source FROM vector_internal.sources s WHERE s.name = source_name FOR UPDATE;
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse_unknown('source', source_name, 'vector_source_create');
    END IF;
    RETURN source;
END $$;

CREATE FUNCTION vector_internal.vector_source_create(
    name text, scheme text, secret text, tenant text DEFAULT NULL, handler regproc DEFAULT NULL,
    tolerance interval DEFAULT '5 minutes', header text DEFAULT NULL, options jsonb DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
BEGIN
    name := vector_internal.clean_name('name', name);
    SELECT * INTO scheme, header, options
    FROM vector_internal.clean_scheme(
        scheme, header, options,
        '{signs,value,hash,encoding,timestamp_header,id_header,id_path,type_header,type_path}');

    INSERT INTO vector_internal.sources (name, tenant, scheme, header, options, secret, tolerance, handler)
    VALUES (name, vector_internal.check_tenant(tenant), scheme, header, options,
            vector_internal.seal(vector_internal.clean_scheme_secret(scheme, secret, to_sign => false)),
            vector_internal.check_range('tolerance', coalesce(tolerance, '5 minutes'), '1 second', '100 years'),
            vector_internal.make_callback(vector_internal.caller(), handler::text, 'jsonb'))
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse(
            format('source "%s" already exists', name),
            'Choose another name, or change its secret with vector_source_rotate_secret.', 'duplicate_object');
    END IF;
    PERFORM vector_internal.audit('source.create', tenant, details => jsonb_build_object(
        'source', name, 'scheme', scheme, 'handler', handler::text));
END $$;
CALL vector_setup.expose('vector_source_create', 'admin',
    'register a sender of webhooks, for vector_receive; its handler(jsonb) will run with your rights');
CALL vector_setup.register('sealed', 'sources.secret', 'sources.previous_secret');

CREATE FUNCTION vector_internal.vector_source_rotate_secret(name text, secret text, grace interval DEFAULT '24 hours')
    RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    old constant vector_internal.sources := vector_internal.lock_source(name);
    new_secret constant text := vector_internal.clean_scheme_secret(old.scheme, secret, to_sign => false);
    old_secret constant text := CASE WHEN vector_internal.can_open(old.secret)
                                     THEN vector_internal.unseal(old.secret) END;
BEGIN
    PERFORM vector_internal.check_range('grace', vector_internal.require('grace', grace), '0', '1 year');

    -- Repeating the call with the same secret must not cut the old one's grace short.
    UPDATE vector_internal.sources s
    SET secret = vector_internal.seal(new_secret),
        previous_secret = CASE WHEN grace > '0' THEN vector_internal.seal(old_secret) END,
        previous_secret_until = clock_timestamp() + grace
    WHERE s.name = old.name AND new_secret IS DISTINCT FROM old_secret;
    PERFORM vector_internal.audit('source.rotate_secret', old.tenant,
                                  details => jsonb_build_object('source', old.name, 'grace', grace));
END $$;
CALL vector_setup.expose('vector_source_rotate_secret', 'admin',
    'give a source a new secret; during the grace period the old one is accepted too');

CREATE FUNCTION vector_internal.vector_source_delete(name text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    old constant vector_internal.sources := vector_internal.lock_source(name);
BEGIN
    DELETE FROM vector_internal.sources s WHERE s.name = old.name;
    PERFORM vector_internal.audit('source.delete', old.tenant, details => jsonb_build_object('source', old.name));
END $$;
CALL vector_setup.expose('vector_source_delete', 'admin',
    'delete a source and its secrets; what it sent stays in vector_inbox');

CREATE VIEW @extschema@.vector_sources WITH (security_barrier) AS
    SELECT name, tenant, scheme, header, options, tolerance, handler ->> 'function' AS handler,
           handler ->> 'role' AS handler_role,
           CASE WHEN previous_secret_until > statement_timestamp() THEN previous_secret_until END
               AS previous_secret_until,
           made_in <> vector_internal.this_database() AS restored, created_at
    FROM vector_internal.sources
    WHERE vector_internal.may_see(tenant);
COMMENT ON VIEW @extschema@.vector_sources IS 'the senders that vector_receive accepts, without their secrets';
CALL vector_setup.allow('any reader', 'vector_sources');

-- Taking in a request.  Anyone on the internet chooses its headers and body, so neither may cause an error.

-- reason is null if one of the secrets signed the request.  The event's id and type are then given, if it has them.
CREATE FUNCTION vector_internal.verify_request(
    scheme text, header text, options jsonb, secrets text[], headers jsonb, body bytea, tolerance interval,
    OUT reason text, OUT event_id bytea, OUT event_type bytea)
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_verify_request';

-- One spelling for X-Signature, x_signature and HTTP_X_SIGNATURE.
CREATE FUNCTION vector_internal.plain_header_name(name text) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN replace(lower(regexp_replace(name COLLATE "C", '^HTTP_', '', 'i')), '_', '-');

-- Frameworks give an object, a list of pairs, or names and values in turn; and as a value a string, a number or
-- a list.  Returns an object of strings.
CREATE FUNCTION vector_internal.plain_headers(headers jsonb) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (
        SELECT coalesce(jsonb_object_agg(vector_internal.plain_header_name(h.name), CASE jsonb_typeof(v.value)
                   WHEN 'string' THEN vector_internal.trim_pasted(v.value #>> '{}')
                   WHEN 'number' THEN CASE WHEN abs(v.value::numeric) < 1e18 THEN v.value::bigint::text END END), '{}')
        FROM (SELECT * FROM jsonb_each(CASE jsonb_typeof(headers) WHEN 'object' THEN headers END)
              UNION ALL
              SELECT name #>> '{}', value
              FROM jsonb_array_elements(CASE jsonb_typeof(headers) WHEN 'array' THEN headers END)
                       WITH ORDINALITY e (item, number),
                   LATERAL (SELECT item -> 0, item -> 1 WHERE jsonb_typeof(item) = 'array'
                            UNION ALL
                            SELECT item, headers -> number::int WHERE number % 2 = 1) pair (name, value)
              WHERE jsonb_typeof(name) = 'string') h (name, value),
             LATERAL (SELECT CASE jsonb_typeof(h.value) WHEN 'array' THEN h.value -> 0 ELSE h.value END) v (value));
END $$;

-- Readers see what is kept.  With the signature they could send a request again under another id.
CREATE FUNCTION vector_internal.kept_headers(headers jsonb, signature_header text) RETURNS jsonb
    LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN headers - ARRAY(SELECT name FROM jsonb_object_keys(headers) name
                           WHERE name COLLATE "C" ~ 'auth|cookie|signature|hmac|secret|token|key$'
                              OR name = vector_internal.plain_header_name(signature_header));
END $$;

-- Why a request is not even looked at, or null.
CREATE FUNCTION vector_internal.oversize_reason(headers jsonb, body bytea) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    max_size constant bigint := vector_internal.max_payload_size();
BEGIN
    RETURN CASE WHEN length(body) > max_size
                    THEN format('the body is too large: %s bytes, and vector.max_payload_size is %s',
                                length(body), max_size)
                WHEN pg_column_size(headers) > 65536 THEN 'the headers are too large: the limit is 64 kB' END;
END $$;

CREATE FUNCTION vector_internal.accepted_secrets(source vector_internal.sources) RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY[vector_internal.unseal(source.secret),
                 CASE WHEN source.previous_secret_until > clock_timestamp()
                       AND vector_internal.can_open(source.previous_secret)
                      THEN vector_internal.unseal(source.previous_secret) END];
END $$;

-- Stores a genuine request unless it is a repeat, and returns the row of the first.  A concurrent repeat waits
-- here for the first one's transaction.
CREATE FUNCTION vector_internal.store_received(request vector_internal.inbox) RETURNS vector_internal.inbox
    LANGUAGE plpgsql AS $$
DECLARE
    first vector_internal.inbox;
BEGIN
    -- Retention may delete the first between the two statements.
    WHILE first.id IS NULL LOOP
        INSERT INTO vector_internal.inbox SELECT request.* ON CONFLICT (fingerprint) DO NOTHING;
        IF FOUND THEN
            RETURN request;
        END IF;
        SELECT i.id, i.event_id, i.event_type INTO first.id, first.event_id, first.event_type
        FROM vector_internal.inbox i WHERE i.fingerprint = request.fingerprint;
    END LOOP;
    RETURN first;
END $$;

CREATE FUNCTION vector_internal.vector_receive(
    source text, headers jsonb, body bytea,
    OUT status text, OUT id uuid, OUT event_id text, OUT event_type text, OUT reason text)
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
    SET log_min_error_statement = panic AS $$
DECLARE
    sender vector_internal.sources;
    request vector_internal.inbox;
    raw_id bytea;
    raw_type bytea;
BEGIN
    status := 'rejected';
    body := coalesce(body, '');
    SELECT * INTO sender FROM vector_internal.sources s WHERE s.name = vector_internal.trim_pasted(source);
    reason := CASE WHEN FOUND THEN vector_internal.oversize_reason(headers, body) ELSE 'there is no such source' END;
    IF reason IS NOT NULL THEN
        RETURN;
    END IF;

    headers := vector_internal.plain_headers(headers);
    IF sender.scheme = 'standard' AND headers ? 'svix-signature' AND NOT headers ? 'webhook-signature' THEN
        sender.header := coalesce(sender.header, 'svix-signature');
    END IF;
    SELECT * INTO reason, raw_id, raw_type
    FROM vector_internal.verify_request(sender.scheme, sender.header, sender.options,
                                        vector_internal.accepted_secrets(sender), headers, body, sender.tolerance);
    IF reason IS NOT NULL THEN
        RETURN;
    END IF;

    request.id := vector_internal.new_id();
    request.source := sender.name;
    request.tenant := sender.tenant;
    request.fingerprint := sha256(convert_to(format('%L %L %s ', sender.name, sender.tenant, raw_id IS NULL), 'UTF8')
                                  || coalesce(raw_id, body));
    request.event_id := vector_internal.one_line(vector_internal.response_text(raw_id), 512);
    request.event_type := vector_internal.one_line(vector_internal.response_text(raw_type), 200);
    request.headers := vector_internal.kept_headers(headers, sender.header);
    request.body := body;
    request.status := CASE WHEN sender.handler IS NULL THEN 'stored' ELSE 'pending' END;
    request.attempts := 0;
    request.retries_used := 0;
    SELECT r.id, r.event_id, r.event_type INTO id, event_id, event_type FROM vector_internal.store_received(request) r;

    status := CASE id WHEN request.id THEN 'accepted' ELSE 'duplicate' END;
    IF status = 'accepted' AND sender.handler IS NOT NULL THEN
        PERFORM vector_internal.schedule_handler(id, sender);
    END IF;
END $$;
CALL vector_setup.expose('vector_receive', 'sender',
    'verify an incoming webhook and store it once; status is accepted, duplicate or rejected');

-- Running a source's handler on what it sent.  The handler's work and the row's status commit together.

-- JSON text that jsonb can hold, and print in reasonable space: see json_tame().
CREATE FUNCTION vector_internal.tame_json(body bytea) RETURNS bytea
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_tame_json';

-- Null if the body is not JSON.
CREATE FUNCTION vector_internal.received_payload(body bytea) RETURNS jsonb LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN vector_internal.response_text(vector_internal.tame_json(body))::jsonb;
EXCEPTION WHEN data_exception OR program_limit_exceeded OR feature_not_supported THEN
    RETURN NULL;
END $$;
CALL vector_setup.allow('any reader', 'tame_json', 'received_payload');

-- The task takes the source's made_in, so that a restored copy runs no handler before vector_resume().
CREATE FUNCTION vector_internal.schedule_handler(inbox_id uuid, source vector_internal.sources,
                                                 due_at timestamptz DEFAULT NULL) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    task_id constant uuid := vector_internal.add_task('functions', 'handle_received', inbox_id, due_at => due_at);
BEGIN
    IF source.made_in <> vector_internal.this_database() THEN
        UPDATE vector_internal.tasks t SET made_in = source.made_in WHERE t.id = task_id;
    END IF;
END $$;

-- All null if it is gone, or if its name has gone to another tenant.
CREATE FUNCTION vector_internal.source_of(request vector_internal.inbox, OUT source vector_internal.sources)
    LANGUAGE plpgsql AS $$
BEGIN
    SELECT * INTO source FROM vector_internal.sources s
    WHERE s.name = request.source AND s.tenant IS NOT DISTINCT FROM request.tenant;
END $$;

CREATE FUNCTION vector_internal.handler_argument(request vector_internal.inbox) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    payload constant jsonb := vector_internal.received_payload(request.body);
BEGIN
    RETURN jsonb_build_object(
        'id', request.id, 'source', request.source, 'tenant', request.tenant, 'event_id', request.event_id,
        'event_type', request.event_type, 'received_at', vector_internal.id_time(request.id),
        'headers', request.headers, 'payload', payload,
        'body', CASE WHEN payload IS NULL THEN vector_internal.response_text(request.body) END);
END $$;

-- Returns the request, locked.  Its id is null if it needs no handler now.
CREATE FUNCTION vector_internal.take_received(inbox_id uuid, OUT request vector_internal.inbox)
    LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    SELECT * INTO request FROM vector_internal.inbox i
    WHERE i.id = inbox_id AND i.status = 'pending' FOR UPDATE SKIP LOCKED;
    IF NOT FOUND AND EXISTS (SELECT FROM vector_internal.inbox i WHERE i.id = inbox_id AND i.status = 'pending') THEN
        PERFORM vector_internal.schedule_handler(inbox_id, NULL, clock_timestamp() + interval '250 ms');
    END IF;
END $$;

CALL vector_setup.event_kind('source.failed', 'Handler of a received webhook failed');

CREATE FUNCTION vector_internal.handle_received(task vector_internal.tasks) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    max_retries constant int := 10;
    request constant vector_internal.inbox := vector_internal.take_received(task.subject);
    sender constant vector_internal.sources := vector_internal.source_of(request);
    error text := CASE WHEN sender.handler IS NULL THEN 'the source was deleted, or has no handler'
                       ELSE vector_internal.given_up(task) END;
    outcome text := 'failed';
BEGIN
    IF request.id IS NULL THEN
        RETURN;
    ELSIF error IS NULL THEN
        error := (vector_internal.run_callback(sender.handler, vector_internal.handler_argument(request))).error;
        outcome := CASE WHEN error IS NULL THEN 'succeeded'
                        WHEN request.retries_used < max_retries THEN 'pending' ELSE 'failed' END;
    END IF;

    UPDATE vector_internal.inbox i
    SET status = outcome, attempts = i.attempts + 1, retries_used = i.retries_used + (outcome = 'pending')::int,
        last_error = error, finished_at = CASE WHEN outcome <> 'pending' THEN clock_timestamp() END
    WHERE i.id = request.id;
    IF outcome = 'pending' THEN
        PERFORM vector_internal.schedule_handler(request.id, sender,
                                                 clock_timestamp() + 2 ^ request.retries_used * interval '1 second');
    ELSIF outcome = 'failed' THEN
        PERFORM vector_internal.raise_event('source.failed', NULL, request.tenant, jsonb_build_object(
            'source', request.source, 'inbox_id', request.id, 'event_type', request.event_type, 'last_error', error,
            'reason', format('a webhook from source "%s" could not be handled; see vector_inbox', request.source)));
    END IF;
END $$;

CREATE FUNCTION vector_internal.vector_inbox_retry(id uuid, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    request vector_internal.inbox;
    sender vector_internal.sources;
BEGIN
    SELECT * INTO request FROM vector_internal.inbox i
    WHERE i.id = vector_inbox_retry.id
      AND (vector_internal.check_tenant(vector_inbox_retry.tenant) IS NULL OR i.tenant = vector_inbox_retry.tenant)
    FOR UPDATE;
    sender := vector_internal.source_of(request);
    IF request.id IS NULL THEN
        PERFORM vector_internal.refuse_missing('received webhook', id::text, 'vector_inbox');
    ELSIF request.status = 'succeeded' THEN
        PERFORM vector_internal.refuse(format('received webhook "%s" has been handled', id),
                                       'A handler takes effect once. To repeat its work, call it yourself.',
                                       'object_not_in_prerequisite_state');
    ELSIF sender.handler IS NULL THEN
        PERFORM vector_internal.refuse(format('source "%s" was deleted, or has no handler', request.source),
                                       'Create it anew with vector_source_create, with a handler.',
                                       'object_not_in_prerequisite_state');
    END IF;

    -- A task that the worker has just taken finds the row locked, and at worst adds a spare one.
    DELETE FROM vector_internal.tasks WHERE ctid = ANY (ARRAY(
        SELECT t.ctid FROM vector_internal.tasks t WHERE t.subject = request.id FOR UPDATE SKIP LOCKED));
    UPDATE vector_internal.inbox i SET status = 'pending', retries_used = 0, finished_at = NULL WHERE i.id = request.id;
    PERFORM vector_internal.schedule_handler(request.id, sender);
    PERFORM vector_internal.audit('inbox.retry', request.tenant,
                                  details => jsonb_build_object('source', request.source, 'inbox_id', request.id));
END $$;
CALL vector_setup.expose('vector_inbox_retry', 'admin',
    'run the handler now for a received webhook that has not been handled, with a fresh set of retries');

-- The view of what was received, and its upkeep.

CREATE VIEW @extschema@.vector_inbox WITH (security_barrier) AS
    SELECT i.id, i.source, i.tenant, i.event_id, i.event_type, vector_internal.id_time(i.id) AS received_at,
           i.status, i.attempts,
           (SELECT min(t.due_at) FROM vector_internal.tasks t WHERE t.subject = i.id) AS next_attempt_at,
           (SELECT CASE WHEN NOT current_setting('vector.enabled')::boolean THEN 'switched_off'
                        WHEN t.made_in <> vector_internal.this_database() THEN 'restored' END
            FROM vector_internal.tasks t WHERE t.subject = i.id LIMIT 1) AS held_reason,
           i.last_error, i.finished_at, i.headers, vector_internal.received_payload(i.body) AS payload, i.body
    FROM vector_internal.inbox i
    WHERE vector_internal.may_see(i.tenant);
COMMENT ON VIEW @extschema@.vector_inbox IS
    'the webhooks that vector_receive accepted: stored, or pending, succeeded or failed if the source has a handler';
CALL vector_setup.allow('any reader', 'vector_inbox');

CREATE FUNCTION vector_internal.expire_inbox(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
DECLARE
    last_id constant uuid := vector_internal.end_of_batch(s, 'inbox');
BEGIN
    DELETE FROM vector_internal.inbox WHERE ctid = ANY (ARRAY(
        SELECT i.ctid FROM vector_internal.inbox i
        WHERE i.id > s.position AND i.id <= last_id AND i.status <> 'pending'
          AND (i.finished_at IS NULL OR i.finished_at < s.cutoff)
        FOR UPDATE SKIP LOCKED));
    s.position := last_id;
END $$;
CALL vector_setup.register('retention', 'expire_inbox');

CREATE FUNCTION vector_internal.erase_inbox(tenant text, dry_run boolean) RETURNS jsonb
    LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    sources constant bigint := vector_internal.erase_rows('sources', tenant, dry_run);
BEGIN
    -- This waits for a handler that is running, and keeps any other from starting.
    PERFORM FROM vector_internal.inbox i
    WHERE i.tenant = erase_inbox.tenant AND i.status = 'pending' AND NOT dry_run FOR UPDATE;
    PERFORM vector_internal.erase_tasks_about('inbox', tenant, dry_run, 'tenant = $1 AND status = ''pending''');
    RETURN jsonb_build_object('sources', sources, 'inbox', vector_internal.erase_rows('inbox', tenant, dry_run));
END $$;
CALL vector_setup.register('erase', 'erase_inbox');

CREATE FUNCTION vector_internal.examine_inbox() RETURNS SETOF vector_internal.finding
    LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    RETURN QUERY
    SELECT f.*
    FROM (SELECT count(*), max(i.source) FROM vector_internal.inbox i WHERE i.status = 'failed') failed (n, one),
         vector_internal.make_finding(
             'inbox', n = 0, 'no handler has given up',
             format('%s received webhooks have failed, one from "%s"', n, one),
             'See last_error in vector_inbox, mend the handler, and call vector_inbox_retry.') f
    WHERE n > 0 OR EXISTS (SELECT FROM vector_internal.sources);
END $$;
CALL vector_setup.register('doctor', 'examine_inbox');


-- How every install and update script ends.

-- What was registered belongs to the code, so it is kept as a function: a table's rows would be replicated.
DO $$
BEGIN
    EXECUTE (SELECT format('CREATE OR REPLACE FUNCTION vector_internal.registered(topic text) RETURNS text[] '
                           'LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN CASE topic %s ELSE ''{}'' END',
                           string_agg(format('WHEN %L THEN %L::text[]', topic, names), ' ' ORDER BY topic COLLATE "C"))
             FROM (SELECT topic, array_agg(name ORDER BY position) AS names
                   FROM vector_setup.registrations GROUP BY topic) topics);
END $$;

-- pg_dump leaves out the contents of an extension's tables and sequences unless they are marked.
DO $$
DECLARE
    relation regclass;
BEGIN
    FOR relation IN
        SELECT oid FROM pg_class WHERE relnamespace = 'vector_internal'::regnamespace AND relkind IN ('r', 'S') ORDER BY oid
    LOOP
        PERFORM pg_extension_config_dump(relation, '');
    END LOOP;
END $$;

-- Privileges that a script gives count as the extension's own, which pg_dump leaves out.  A level's must be dumped.
CREATE FUNCTION vector_setup.run_as_user(statement text) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_run_as_user';

DO $$
DECLARE
    statement text;
    mistake text;
BEGIN
    SELECT format('"%s" %s', r.name, r.topic) INTO mistake FROM vector_setup.registrations r
    WHERE starts_with(r.topic, 'for ')
      AND (r.name NOT IN (SELECT m.name FROM vector_internal.members m)
           OR substr(r.topic, 5) NOT IN (SELECT unnest(l.audiences || '{everyone}') FROM vector_internal.levels l));
    IF FOUND THEN
        RAISE EXCEPTION 'unknown object or audience: %', mistake;
    END IF;

    -- Nobody starts with a right to a new object: not PUBLIC, and not the roles named by default privileges.
    FOR statement IN
        SELECT format('REVOKE ALL ON %s %s FROM %s', m.type, string_agg(DISTINCT m.identity, ', '),
                      CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END)
        FROM vector_internal.members m, aclexplode(m.acl) a
        WHERE pg_get_userbyid(a.grantee) <> m.owner AND (m.classid, m.objid) NOT IN (TABLE vector_setup.old_objects)
        GROUP BY m.type, a.grantee
    LOOP
        EXECUTE statement;
    END LOOP;

    FOR statement IN
        SELECT format('GRANT %s ON %s %s TO PUBLIC', m.privilege, m.type, m.identity) FROM vector_internal.members m
        WHERE m.name = ANY (vector_internal.registered('for everyone')) AND NOT m.behind_gate
          AND (m.classid, m.objid) NOT IN (TABLE vector_setup.old_objects)
    LOOP
        EXECUTE statement;
    END LOOP;

    PERFORM vector_setup.run_as_user(format('SELECT vector_internal.grant_level(%L, %L)', role, level))
    FROM (TABLE vector_internal.held_levels UNION TABLE vector_setup.found_levels) levels;
END $$;

-- No CASCADE, which would silently take a user's object that was built on something retired.
DO $$
DECLARE
    statement text;
    progress boolean := true;
BEGIN
    WHILE progress LOOP
        progress := false;
        FOREACH statement IN ARRAY ARRAY(
            SELECT format('DROP ROUTINE %s', oid::regprocedure) FROM pg_proc
            WHERE pronamespace = 'vector_setup'::regnamespace
            UNION ALL
            SELECT format('DROP %s %s', CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END, oid::regclass) FROM pg_class
            WHERE relnamespace = 'vector_setup'::regnamespace AND relkind IN ('r', 'v'))
        LOOP
            BEGIN
                EXECUTE statement;
                progress := true;
            EXCEPTION WHEN dependent_objects_still_exist THEN
                NULL;
            END;
        END LOOP;
    END LOOP;
END $$;
DROP SCHEMA vector_setup;

