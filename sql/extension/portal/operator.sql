-- What the portal shows an operator: the public views, in an order and a size that suit a screen.
--
-- In a list that is ranked, before is the number of rows to pass over.

-- What is still within its sender's delay is not waiting.
CREATE VIEW vector_internal.waiting AS
    SELECT b.endpoint_id, sum(b.deliveries) AS waiting, min(b.first_at) FILTER (WHERE b.is_due) AS oldest_due_at,
           bool_or(b.held_reason = 'paused') AS is_paused
    FROM vector_internal.backlog b WHERE b.kind <> vector_internal.kind('alert') AND NOT b.is_delayed
    GROUP BY b.endpoint_id;

CREATE FUNCTION vector_internal.portal_overview(
    OUT attempts bigint, OUT success_rate float8, OUT p95_ms float8, OUT pending bigint, OUT oldest_due_at timestamptz,
    OUT open_circuits bigint, OUT dead_letters bigint, OUT missed bigint) LANGUAGE sql
BEGIN ATOMIC
    SELECT t.attempts, t.success_rate, t.p95_ms, t.pending_deliveries,
           (SELECT min(w.oldest_due_at) FROM vector_internal.waiting w),
           (SELECT count(*) FROM @extschema@.vector_circuits c WHERE c.state <> 'closed'),
           (SELECT count(*) FROM vector_internal.history h
            WHERE h.status = 'failed' AND h.kind <> vector_internal.kind('alert')),
           (SELECT coalesce(sum(m.missed), 0) FROM vector_internal.missed_counts(NULL) m)
    FROM vector_internal.vector_health_totals() t;
END;

-- Whether a text holds what was typed, in any case.  Null asks for nothing.
CREATE FUNCTION vector_internal.holds_typed(value text, typed text) RETURNS boolean LANGUAGE sql STABLE
    RETURN typed IS NULL OR strpos(lower(value), lower(vector_internal.trim_pasted(typed))) > 0;

-- Worst is the one with most that is missed or waiting.  Its status is that of its worst endpoint; but it is not
-- called healthy or idle while deliveries wait behind a pause, or have been due for over a minute.
CREATE FUNCTION vector_internal.portal_tenants(search text DEFAULT NULL, before int DEFAULT 0, max_rows int DEFAULT 50)
    RETURNS TABLE (tenant text, name text, paused_until timestamptz, status text, endpoints bigint, attempts bigint,
                   failed_attempts bigint, pending bigint, last_error text, waiting bigint, missed bigint,
                   rate_limit float8) LANGUAGE sql
BEGIN ATOMIC
    WITH waiting AS MATERIALIZED (TABLE vector_internal.waiting)
    SELECT s.tenant, t.name, CASE WHEN t.paused_until > now() THEN t.paused_until END,
           CASE WHEN t.paused_until > now() THEN 'paused'
                WHEN s.status NOT IN ('healthy', 'idle') THEN s.status
                WHEN s.is_paused THEN 'paused'
                WHEN s.oldest_due_at < now() - interval '1 minute' THEN 'behind'
                ELSE s.status END,
           s.endpoints, s.attempts, s.failed, s.pending, s.last_error, s.waiting, s.missed, t.rate_limit
    FROM (SELECT h.tenant, (array_agg(h.status ORDER BY h.ordinality))[1] AS status, count(*) AS endpoints,
                 sum(h.attempts)::bigint AS attempts, sum(h.failed_attempts)::bigint AS failed,
                 sum(h.pending)::bigint AS pending, coalesce(sum(w.waiting), 0)::bigint AS waiting,
                 sum(h.missed)::bigint AS missed, min(w.oldest_due_at) AS oldest_due_at,
                 bool_or(w.is_paused) AS is_paused, min(h.ordinality) AS place,
                 (array_agg(h.last_error ORDER BY h.ordinality) FILTER (WHERE h.last_error <> ''))[1] AS last_error
          FROM vector_internal.vector_health() WITH ORDINALITY h
          LEFT JOIN waiting w ON w.endpoint_id = h.endpoint_id
          GROUP BY h.tenant) s
    LEFT JOIN vector_internal.tenants t ON t.tenant = s.tenant
    WHERE vector_internal.holds_typed(concat(s.tenant, ' ', t.name), search)
    ORDER BY s.missed + s.waiting DESC, s.place OFFSET before LIMIT max_rows;
END;

CREATE FUNCTION vector_internal.portal_busiest(days int DEFAULT 1, search text DEFAULT NULL, before int DEFAULT 0,
                                               max_rows int DEFAULT 50)
    RETURNS TABLE (tenant text, name text, messages bigint, deliveries bigint, succeeded bigint, failed bigint,
                   attempts bigint, rate_limit float8) LANGUAGE sql
BEGIN ATOMIC
    SELECT u.tenant, t.name, sum(u.messages), sum(u.deliveries), sum(u.succeeded), sum(u.failed), sum(u.attempts),
           t.rate_limit
    FROM vector_internal.vector_usage(now() - vector_internal.check_range('days', days, 1, 400) * interval '24 hours',
                                      bucket => 'month') u
    LEFT JOIN vector_internal.tenants t ON t.tenant = u.tenant
    WHERE vector_internal.holds_typed(concat(u.tenant, ' ', t.name), search)
    GROUP BY u.tenant, t.name, t.rate_limit
    ORDER BY sum(u.messages) DESC, sum(u.attempts) DESC, u.tenant OFFSET before LIMIT max_rows;
END;

CREATE FUNCTION vector_internal.portal_backlog(before int DEFAULT 0, max_rows int DEFAULT 50)
    RETURNS TABLE (endpoint_id uuid, tenant text, url text, is_endpoint boolean, pending bigint, due bigint,
                   held bigint, oldest_due_at timestamptz) LANGUAGE sql
BEGIN ATOMIC
    SELECT b.endpoint_id, b.tenant, e.shown_url, e.kind IS NOT DISTINCT FROM 'endpoint', b.pending, b.due, b.held,
           b.oldest_due_at
    FROM @extschema@.vector_backlog b LEFT JOIN vector_internal.endpoints e ON e.id = b.endpoint_id
    ORDER BY b.pending DESC, b.endpoint_id OFFSET before LIMIT max_rows;
END;

CREATE FUNCTION vector_internal.portal_circuits(before int DEFAULT 0, max_rows int DEFAULT 50)
    RETURNS TABLE (endpoint_id uuid, tenant text, url text, is_endpoint boolean, state text, failures int,
                   retry_at timestamptz) LANGUAGE sql
BEGIN ATOMIC
    SELECT c.endpoint_id, c.tenant, c.url, e.kind = 'endpoint', c.state, c.failures, c.retry_at
    FROM @extschema@.vector_circuits c JOIN vector_internal.endpoints e ON e.id = c.endpoint_id
    WHERE c.state <> 'closed' ORDER BY c.failures DESC, c.endpoint_id OFFSET before LIMIT max_rows;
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
            AND vector_internal.in_scope(f.tenant, portal_dead_letters.tenant)
          ORDER BY f.delivery_id DESC LIMIT max_rows) h
    LEFT JOIN vector_internal.messages m ON m.id = h.message_id
    LEFT JOIN vector_internal.endpoints e ON e.id = h.endpoint_id
    ORDER BY h.delivery_id DESC;
END;

-- A delivery worker's heart beats every second.  The others' stops for as long as a task takes.
CREATE FUNCTION vector_internal.portal_workers()
    RETURNS TABLE (pid int, kind text, state text, started_at timestamptz, heartbeat_at timestamptz, in_flight int,
                   last_error text, is_stalled boolean, wanted int) LANGUAGE sql
BEGIN ATOMIC
    SELECT w.pid, w.kind, w.state, w.started_at, w.heartbeat_at, w.in_flight, w.last_error,
           w.kind = 'delivery' AND w.heartbeat_at < clock_timestamp() - interval '4 seconds',
           CASE w.kind WHEN 'delivery' THEN current_setting('vector.workers')::int END
    FROM @extschema@.vector_workers w ORDER BY w.kind, w.pid;
END;

CREATE FUNCTION vector_internal.portal_token_list(tenant text, actor text DEFAULT NULL, before int DEFAULT 0,
                                                  max_rows int DEFAULT 50)
    RETURNS TABLE (id uuid, tenant text, actor text, read_only boolean, created_at timestamptz, expires_at timestamptz)
    LANGUAGE sql
BEGIN ATOMIC
    SELECT t.id, t.tenant, t.actor, t.read_only, t.created_at, t.expires_at FROM @extschema@.vector_portal_tokens t
    WHERE vector_internal.in_scope(t.tenant, portal_token_list.tenant)
      AND vector_internal.holds_typed(t.actor, portal_token_list.actor)
    ORDER BY t.created_at DESC NULLS LAST, t.id OFFSET before LIMIT max_rows;
END;

-- actor also finds a role, and endpoint is an id or a part of a URL.
CREATE FUNCTION vector_internal.portal_audit(
    tenant text, before uuid DEFAULT NULL, max_rows int DEFAULT 50, action text DEFAULT NULL, actor text DEFAULT NULL,
    endpoint text DEFAULT NULL, since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL)
    RETURNS TABLE (id uuid, at timestamptz, role text, actor text, action text, tenant text, endpoint_id uuid,
                   details jsonb, url text, is_endpoint boolean) LANGUAGE sql
BEGIN ATOMIC
    SELECT a.id, a.at, a.role, a.actor, a.action, a.tenant, a.endpoint_id, a.details, e.shown_url,
           e.kind IS NOT DISTINCT FROM 'endpoint' AND e.deleted_at IS NULL
    FROM (SELECT * FROM vector_internal.audit_trail t
          WHERE t.id >= vector_internal.id_floor(coalesce(since, '-infinity'))
            AND t.id < least(before, vector_internal.id_floor(coalesce(until, 'infinity')))
            AND vector_internal.in_scope(t.tenant, portal_audit.tenant)
            AND vector_internal.holds_typed(t.action, rtrim(replace(vector_internal.trim_pasted(portal_audit.action),
                                                                    ' ', '_'), '*'))
            AND vector_internal.holds_typed(concat(t.actor, ' ', t.role), portal_audit.actor)
            AND (endpoint IS NULL OR t.endpoint_id IN (
                SELECT m.id FROM vector_internal.endpoints m
                WHERE vector_internal.holds_typed(concat(m.id, ' ', m.shown_url), endpoint)))
          ORDER BY t.id DESC LIMIT max_rows) a
    LEFT JOIN vector_internal.endpoints e ON e.id = a.endpoint_id
    ORDER BY a.id DESC;
END;
