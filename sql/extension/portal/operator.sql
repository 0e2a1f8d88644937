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
           coalesce(vector_internal.hide_chat_path(m.shown_url), e.shown_url),
           h.error, h.attempts, vector_internal.id_time(h.delivery_id)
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
