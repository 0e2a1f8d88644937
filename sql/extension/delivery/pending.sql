-- Why a delivery waits.  Every view, metric and check reads it here.

-- Whether a poller has the delivery: due_at lies between DUE_LEASED and DUE_PARKED of src/store/contract.h.
CREATE FUNCTION vector_internal.is_leased(due_at timestamptz) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN due_at BETWEEN '250000-01-01 UTC' AND '280000-01-01 UTC';
CALL vector_setup.allow('any reader', 'is_leased');

CREATE VIEW vector_internal.timed_queue AS
    SELECT q.*,
           CASE WHEN q.next_attempt_at <= (SELECT statement_timestamp())
                    THEN CASE WHEN q.parked_due_at IS NULL THEN 'due'
                              WHEN vector_internal.is_leased(q.due_at) THEN 'expired' ELSE 'parked' END
                WHEN vector_internal.is_leased(q.due_at) THEN 'leased'
                WHEN q.attempts = 0 THEN 'delayed' ELSE 'waiting' END COLLATE "C" AS standing
    FROM (SELECT q.*, q.ctid AS row_id,
                 greatest(coalesce(q.parked_due_at, q.due_at),
                          coalesce(q.scheduled_at, vector_internal.id_time(q.id))) AS next_attempt_at
          FROM vector_internal.queue q) q;

-- The queue, with the first reason that holds each delivery.  Those that hold a test too come first.
CREATE VIEW vector_internal.pending AS
    SELECT q.*,
           CASE
               WHEN NOT current_setting('vector.enabled')::boolean THEN 'switched_off'
               WHEN vector_internal.this_database() <> e.made_in
                    OR (e.id IS NULL OR q.kind = vector_internal.kind('test')) AND vector_internal.this_database()
                        <> (SELECT m.made_in FROM vector_internal.messages m WHERE m.id = q.message_id)
                   THEN 'restored'
               WHEN (SELECT vector_internal.awaited_lsn() IS NOT NULL) THEN 'standby'
               WHEN NOT CASE WHEN q.kind IN (vector_internal.kind('publish'), vector_internal.kind('call'))
                   THEN (SELECT vector_internal.can_open_all(m.headers, m.url, m.secret)
                         FROM vector_internal.messages m WHERE m.id = q.message_id)
                   ELSE vector_internal.can_open_all(
                       e.headers, e.url, e.secret, e.signature_secret, e.oauth2_request, e.tls_key,
                       vector_internal.sealed_template(e.template),
                       CASE WHEN e.previous_secret_until > statement_timestamp() THEN e.previous_secret END) END
                   THEN 'key_missing'
               WHEN vector_internal.is_leased(q.due_at) THEN NULL
               WHEN q.kind = vector_internal.kind('test') THEN CASE e.url WHEN 'poll' THEN 'not_polled' END
               ELSE coalesce(vector_internal.endpoint_hold(
                   q.endpoint_id, e.paused_until, t.paused_until,
                   CASE WHEN q.due_at <= statement_timestamp() THEN e.rate_limit END,
                   CASE WHEN q.due_at <= statement_timestamp() THEN t.rate_limit END), CASE
                   -- Backwards, since the dead rows of finished deliveries lie at the other end.
                   WHEN q.ordering_key IS NOT NULL
                        AND (SELECT true FROM vector_internal.queue p
                             WHERE p.endpoint_id = q.endpoint_id AND p.ordering_key = q.ordering_key
                               AND p.position < q.position ORDER BY p.position DESC LIMIT 1) THEN 'ordering'
                   WHEN e.url = 'poll' AND q.due_at <= statement_timestamp() THEN 'not_polled'
               END)
           END AS held_reason
    FROM vector_internal.timed_queue q
    LEFT JOIN vector_internal.endpoints e ON e.id = q.endpoint_id
    LEFT JOIN vector_internal.tenants t ON t.tenant = q.tenant AND q.kind <> vector_internal.kind('alert');
