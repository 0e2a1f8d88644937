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
    SELECT id, tenant, event_type,
           CASE WHEN retracted_at IS NULL OR vector_internal.may_see(tenant) THEN payload END AS payload,
           idempotency_key, created_at, ordering_key, labels, delayed_until, retracted_at
    FROM vector_internal.messages
    WHERE vector_internal.may_see(tenant, kind) AND kind <> vector_internal.kind('alert')
      AND (delayed_until IS NULL OR delayed_until <= statement_timestamp() OR vector_internal.may_see(tenant));
CALL vector_setup.expose('vector_messages', 'any reader, manager', 'what was sent; the id is the webhook-id header');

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
CALL vector_setup.expose('vector_deliveries', 'any reader, manager',
    'one row for each message and endpoint: pending, succeeded, failed or cancelled');

CREATE VIEW @extschema@.vector_attempts WITH (security_barrier) AS
    SELECT delivery_id, message_id, endpoint_id, tenant, logged_at AS attempted_at,
           duration_us::float8 / 1000 AS duration_ms, success, status_code::int, error,
           vector_internal.response_text(response_body) AS response_body, attempts AS attempt, cause
    FROM vector_internal.history
    WHERE vector_internal.may_see(tenant, kind) AND attempted AND kind <> vector_internal.kind('alert');
CALL vector_setup.expose('vector_attempts', 'any reader, manager', 'every request made, with its answer or error');

CREATE VIEW @extschema@.vector_dead_letters AS
    SELECT h.delivery_id AS id, h.message_id, h.endpoint_id, h.tenant,
           (SELECT m.event_type FROM vector_internal.messages m WHERE m.id = h.message_id) AS event_type,
           coalesce((SELECT vector_internal.hide_chat_path(m.shown_url)
                     FROM vector_internal.messages m WHERE m.id = h.message_id),
                    (SELECT e.shown_url FROM vector_internal.endpoints e WHERE e.id = h.endpoint_id)) AS destination,
           h.error AS failure_reason, h.attempts AS total_attempts,
           (SELECT max(a.logged_at) FROM vector_internal.history a
            WHERE a.delivery_id = h.delivery_id AND a.attempted) AS last_attempt_at,
           vector_internal.id_time(h.delivery_id) AS created_at
    FROM vector_internal.scoped_history h
    WHERE h.status = 'failed' AND (h.attempted OR h.cause IS DISTINCT FROM 'retracted');
CALL vector_setup.expose('vector_dead_letters', 'any reader, manager',
    'deliveries that gave up; vector_dlq_retry_all sends them again');

CREATE VIEW @extschema@.vector_circuits WITH (security_barrier) AS
    SELECT e.id AS endpoint_id, e.tenant, e.shown_url AS url, coalesce(t.state, 'closed') AS state,
           coalesce(t.failures, 0) AS failures, t.cooldown, t.retry_at
    FROM vector_internal.endpoints e LEFT JOIN vector_internal.tracked_endpoints() t ON t.endpoint_id = e.id
    WHERE vector_internal.may_see(e.tenant, CASE e.kind WHEN 'endpoint' THEN vector_internal.kind('webhook') END)
      AND e.kind <> 'notifier' AND e.deleted_at IS NULL;
CALL vector_setup.expose('vector_circuits', 'any reader, manager',
    'the circuit breaker of each endpoint, and of each origin of vector_publish');

CREATE VIEW @extschema@.vector_backlog WITH (security_barrier) AS
    SELECT endpoint_id, tenant, sum(deliveries)::bigint AS pending,
           coalesce(sum(deliveries) FILTER (WHERE is_due), 0)::bigint AS due,
           coalesce(sum(deliveries) FILTER (WHERE held_reason IS NOT NULL), 0)::bigint AS held,
           min(first_at) FILTER (WHERE is_due) AS oldest_due_at
    FROM vector_internal.backlog
    WHERE vector_internal.may_see(tenant, kind) AND kind <> vector_internal.kind('alert')
      AND (NOT is_delayed OR vector_internal.may_see(tenant))
    GROUP BY endpoint_id, tenant;
CALL vector_setup.expose('vector_backlog', 'any reader, manager',
    'pending deliveries by endpoint: how many have reached their time, and how many have a held_reason');

CREATE VIEW @extschema@.vector_workers WITH (security_barrier) AS
    SELECT pid, kind, state, started_at, heartbeat_at, in_flight, last_error, capacity, busy
    FROM vector_internal.workers()
    WHERE vector_internal.may_see(NULL);
CALL vector_setup.expose('vector_workers', 'any reader', 'the background workers that run for this database now');
