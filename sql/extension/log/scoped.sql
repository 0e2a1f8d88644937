-- What the current user may see of the delivery path, for the public views and for readers' functions.
-- Alerts travel the same queue but are left out here; vector_notifiers reports on them.

-- Endpoints and origins, deleted ones too, with their present state.
CREATE VIEW vector_internal.destinations WITH (security_barrier) AS
    SELECT e.id, e.kind, e.tenant, e.shown_url AS url, e.enabled, e.disabled_reason,
           e.deleted_at IS NOT NULL AS deleted, coalesce(o.failure_streak, 0) AS failure_streak,
           vector_internal.circuit_state(e.id) AS circuit,
           e.url = 'poll' AND o.unavailable_since IS NOT NULL AS unpolled
    FROM vector_internal.endpoints e
    LEFT JOIN vector_internal.outages o ON o.endpoint_id = e.id AND o.generation = e.generation
    WHERE vector_internal.may_see(e.tenant) AND e.kind <> 'notifier';

-- A manager does not see a message, or its deliveries, before its delay has ended.  may_see() without a kind is true
-- only for readers.
CREATE FUNCTION vector_internal.is_delayed(message_id uuid) RETURNS boolean
    LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER COST 1 SET search_path = pg_catalog, pg_temp @by_index@ AS $$
BEGIN
    RETURN EXISTS (SELECT FROM vector_internal.messages m
                   WHERE m.id = message_id AND m.delayed_until > statement_timestamp());
END $$;
CALL vector_setup.allow('any reader, manager', 'is_delayed');

CREATE VIEW vector_internal.scoped_history WITH (security_barrier) AS
    SELECT delivery_id, message_id, endpoint_id, tenant, kind, logged_at, attempts, attempted, success, duration_us,
           status, status_code, cause, error, response_body
    FROM vector_internal.history
    WHERE vector_internal.may_see(tenant, kind) AND kind <> vector_internal.kind('alert')
      AND (attempted OR vector_internal.may_see(tenant) OR NOT vector_internal.is_delayed(message_id));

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
    WHERE vector_internal.may_see(tenant, kind)
      AND (attempts > 0 OR vector_internal.may_see(tenant) OR NOT vector_internal.is_delayed(message_id));

-- Where a tenant's pending deliveries can be: its endpoints and origins, and the origins that have no row yet.
CREATE FUNCTION vector_internal.destinations_of(tenant text) RETURNS uuid[]
    LANGUAGE plpgsql STABLE STRICT @by_index@ SET enable_sort = on SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN ARRAY(SELECT d.id FROM vector_internal.destinations d
                 WHERE vector_internal.in_scope(d.tenant, destinations_of.tenant)
                 UNION
                 SELECT q.endpoint_id FROM vector_internal.scoped_queue q
                 WHERE vector_internal.in_scope(q.tenant, destinations_of.tenant)
                   AND q.kind IN (vector_internal.kind('publish'), vector_internal.kind('call'))
                 ORDER BY 1);
END $$;

CALL vector_setup.allow('any reader', 'destinations', 'scoped_history', 'scoped_queue', 'destinations_of');
