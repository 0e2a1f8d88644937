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
-- for each of duration_bounds(); the number of attempts is the bucket +Inf.  delay_buckets end with that bucket.
CREATE FUNCTION vector_internal.tracked_endpoints(
    OUT endpoint_id uuid, OUT state text, OUT failures int, OUT cooldown interval, OUT retry_at timestamptz,
    OUT attempts_succeeded bigint, OUT attempts_failed bigint,
    OUT deliveries_succeeded bigint, OUT deliveries_failed bigint, OUT deliveries_cancelled bigint,
    OUT times_disabled bigint, OUT duration_seconds float8, OUT duration_buckets bigint[],
    OUT delay_seconds float8, OUT delay_buckets bigint[])
    RETURNS SETOF record LANGUAGE c PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_tracked_endpoints';
CALL vector_setup.allow('any reader', 'tracked_endpoints');

CREATE FUNCTION vector_internal.duration_bounds() RETURNS float8[]
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_duration_bounds';
CREATE FUNCTION vector_internal.delay_bounds() RETURNS float8[]
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_delay_bounds';
CALL vector_setup.allow('any reader', 'duration_bounds', 'delay_bounds');

-- closed, open or half-open.  Another tenant's endpoint reads as closed, like one that does not exist.
CREATE FUNCTION vector_internal.circuit_state(endpoint_id uuid) RETURNS text
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_circuit_state';
CALL vector_setup.allow('any reader', 'circuit_state');

-- The next probe of a circuit that is not closed, or the end of a Retry-After.  Null unless that is ahead.
CREATE FUNCTION vector_internal.circuit_retry_at(endpoint_id uuid) RETURNS timestamptz
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_circuit_retry_at';

-- What holds an endpoint's deliveries, or null: see src/limits/hold.c.
CREATE FUNCTION vector_internal.endpoint_hold(endpoint_id uuid, paused_until timestamptz,
    tenant_paused_until timestamptz, rate_limit float8, tenant_rate_limit float8) RETURNS text
    LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_circuit_hold';
CALL vector_setup.allow('any reader', 'endpoint_hold');

-- Also ends a Retry-After.  Takes effect at once, whatever becomes of the transaction.
-- On trial, the next failure opens it again.  Returns whether the circuit was not closed.
CREATE FUNCTION vector_internal.close_circuit(endpoint_id uuid, on_trial boolean) RETURNS boolean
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
    OUT in_flight int, OUT last_error text, OUT capacity int, OUT busy float8)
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
