-- What endpoints have missed, who stopped them, delays, and retraction.

ALTER TABLE vector_internal.endpoints
    ADD previous_secret_ends timestamptz[], ADD paused_by text, ADD pause_reason text, ADD disabled_by text,
    ADD disable_note text, ADD asked_at timestamptz, ADD catch_up_at timestamptz;
ALTER TABLE vector_internal.outages ADD failing_since timestamptz;
ALTER TABLE vector_internal.messages ADD delayed_until timestamptz, ADD retracted_at timestamptz;
ALTER TABLE vector_internal.queue ADD regular_due_at timestamptz;
ALTER TABLE vector_internal.tenants ADD pause_reason text, ADD limit_reason text;
ALTER TYPE vector_internal.health_row ADD ATTRIBUTE missed bigint, ADD ATTRIBUTE oldest_missed_at timestamptz;

CALL vector_setup.need_index('history_missed',
    $$vector_internal.history USING btree (endpoint_id, message_id) WHERE ((kind = 'w'::"char") $$
    || $$AND (attempted OR (cause IS NULL)) AND ((status = 'failed'::text) $$
    || $$OR ((status = 'cancelled'::text) AND (error = 'the endpoint was disabled'::text))))$$);

-- Settles the deliveries whose message has arrived since, or was expunged: see delivery/missed.sql.
WITH found AS MATERIALIZED (
    SELECT h.ctid AS row_id,
           CASE WHEN EXISTS (SELECT FROM vector_internal.history s
                             WHERE s.message_id = h.message_id AND s.success
                               AND s.endpoint_id IS NOT DISTINCT FROM h.endpoint_id
                               AND s.logged_at + s.duration_us * interval '1 microsecond' >= h.logged_at OFFSET 0)
                THEN 'delivered since'
                WHEN (SELECT m.payload IS NULL FROM vector_internal.messages m WHERE m.id = h.message_id)
                THEN 'expunged' END AS reason
    FROM vector_internal.history h
    WHERE h.kind = 'w' AND (h.attempted OR h.cause IS NULL)
      AND (h.status = 'failed' OR h.status = 'cancelled' AND h.error = 'the endpoint was disabled')
), changed AS (
    UPDATE vector_internal.history h
    SET status = CASE WHEN NOT h.attempted THEN h.status END,
        cause = CASE WHEN h.attempted THEN h.cause ELSE f.reason END
    FROM found f WHERE h.ctid = f.row_id AND f.reason IS NOT NULL
    RETURNING h.*, f.reason
)
INSERT INTO vector_internal.history
    (delivery_id, message_id, endpoint_id, logged_at, attempts, attempted, kind, status, tenant, cause, error)
SELECT delivery_id, message_id, endpoint_id, logged_at + duration_us * interval '1 microsecond', attempts, false, kind,
       'failed', tenant, reason, error
FROM changed WHERE attempted;

UPDATE vector_internal.outages SET failing_since = coalesce(unavailable_since, now());
UPDATE vector_internal.endpoints SET previous_secret_ends = ARRAY[previous_secret_until]
WHERE previous_secret IS NOT NULL;

-- Only a delay makes a delivery wait before its first attempt.  Those that are parked were due already.
UPDATE vector_internal.messages m SET delayed_until = q.due_at
FROM (SELECT message_id, max(due_at) AS due_at FROM vector_internal.queue
      WHERE attempts = 0 AND due_at > now() AND parked_due_at IS NULL AND kind = 'w' GROUP BY message_id) q
WHERE m.id = q.message_id;

-- A stop counts as the provider's, unless the audit trail shows that it came from a manager or through the portal.
CREATE FUNCTION vector_setup.stopped_by(e vector_internal.endpoints, action text) RETURNS text LANGUAGE sql
    RETURN coalesce((
        SELECT CASE WHEN a.actor = 'portal'
                         OR NOT (SELECT vector_internal.has_level(r.oid, 'admin') FROM pg_roles r
                                 WHERE r.rolname = coalesce(a.details ->> 'through', a.role))
                    THEN 'customer' END
        FROM vector_internal.audit_trail a
        WHERE a.tenant = e.tenant AND a.endpoint_id = e.id AND a.action = stopped_by.action
        ORDER BY a.at DESC LIMIT 1), 'provider');
UPDATE vector_internal.endpoints e SET paused_by = vector_setup.stopped_by(e, 'endpoint.pause')
WHERE e.paused_until > now();
UPDATE vector_internal.endpoints e SET disabled_by = vector_setup.stopped_by(e, 'endpoint.disable')
WHERE e.disabled_reason = 'manual';
DROP FUNCTION vector_setup.stopped_by;
