-- What the portal shows of endpoints.  Attempts come from the counts, so they cost the same whatever the traffic.
--
-- A null tenant, which only an operator has, stands for the endpoints without one.

CREATE FUNCTION vector_internal.endpoint_ids_of(tenant text) RETURNS uuid[] LANGUAGE plpgsql STABLE
    SET plan_cache_mode = force_custom_plan @by_index@ AS $$
BEGIN
    RETURN ARRAY(SELECT e.id FROM vector_internal.endpoints e
                 WHERE (e.tenant = endpoint_ids_of.tenant OR e.tenant IS NULL AND endpoint_ids_of.tenant IS NULL)
                   AND e.kind = 'endpoint' AND e.deleted_at IS NULL);
END $$;

-- For PL/pgSQL, which must not name the extension's schema: see setup/begin.sql.
CREATE VIEW vector_internal.shown_endpoints AS TABLE @extschema@.vector_endpoints;

-- The view's columns that portal_endpoint names, and how the endpoint stands now.  pending leaves out what the sender
-- has delayed, and next_attempt_at is null while something is due.
CREATE FUNCTION vector_internal.endpoint_state(endpoint uuid) RETURNS vector_internal.portal_endpoint
    LANGUAGE plpgsql @by_index@ SET enable_bitmapscan = off AS $$
DECLARE
    e vector_internal.portal_endpoint;
BEGIN
    e := jsonb_populate_record(e, (SELECT to_jsonb(s) FROM vector_internal.shown_endpoints s WHERE s.id = endpoint));
    e.disabled_reason := split_part(e.disabled_reason, ':', 1);
    e.circuit := vector_internal.circuit_state(endpoint);
    e.asked_at := (SELECT s.asked_at FROM vector_internal.endpoints s WHERE s.id = endpoint);
    SELECT * INTO e.missed, e.oldest_missed_at FROM vector_internal.count_missed(endpoint, 100000);
    SELECT count(*), count(*) FILTER (WHERE w.attempts > 0 AND w.due_at > now()),
           nullif(greatest(min(w.due_at), vector_internal.circuit_retry_at(endpoint), now()), now())
    INTO e.pending, e.retrying, e.next_attempt_at
    FROM (SELECT q.attempts, q.due_at, q.parked_due_at FROM vector_internal.queue q WHERE q.endpoint_id = endpoint
          ORDER BY q.due_at LIMIT 10000) w
    WHERE w.attempts > 0 OR coalesce(w.parked_due_at, w.due_at) <= clock_timestamp();
    RETURN e;
END $$;

-- Health is that of the last 24 hours, from the start of a slot, which spares reading the log there.
CREATE FUNCTION vector_internal.describe_endpoints(tenant text, ids uuid[])
    RETURNS SETOF vector_internal.portal_endpoint LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    recent record;
    e vector_internal.portal_endpoint;
BEGIN
    FOR recent IN
        SELECT * FROM unnest(ids) wanted (id) LEFT JOIN (
            SELECT c.endpoint_id AS id, sum(c.attempts)::bigint AS attempts,
                   sum(c.attempts) FILTER (WHERE c.cause <> '')::bigint AS failed, max(c.last_at) AS last_at,
                   (array_agg(nullif(c.cause, '') ORDER BY c.last_at DESC))[1] AS last_cause
            FROM vector_internal.attempts_of(coalesce(tenant, ''), vector_internal.slot(now() - interval '24 hours'),
                                             'infinity') c
            WHERE c.endpoint_id = ANY (ids) GROUP BY c.endpoint_id) figures USING (id)
        ORDER BY id DESC
    LOOP
        e := vector_internal.endpoint_state(recent.id);
        SELECT coalesce(recent.attempts, 0), coalesce(recent.failed, 0), recent.last_at,
               (SELECT vector_internal.customer_error(h.error, h.cause) FROM vector_internal.history h
                WHERE recent.last_cause IS NOT NULL AND h.endpoint_id = recent.id AND h.logged_at = recent.last_at
                  AND NOT h.success LIMIT 1),
               vector_internal.health_status(e.enabled, e.circuit, recent.attempts, recent.failed, e.missed,
                                             e.url = 'poll' AND e.unavailable_since IS NOT NULL)
        INTO e.attempts, e.failed_attempts, e.last_attempt_at, e.last_error, e.status;
        RETURN NEXT e;
    END LOOP;
END $$;

-- A template may hold an API key, and so counts as a secret, which a read-only token cannot read.
CREATE FUNCTION vector_internal.hides_template(token vector_internal.portal_tokens, endpoint_id uuid) RETURNS boolean
    LANGUAGE sql
    RETURN CASE WHEN (token).read_only
                THEN (vector_internal.find_endpoint(endpoint_id, NULL)).template IS NOT NULL ELSE false END;

CREATE FUNCTION vector_internal.shown_to(token vector_internal.portal_tokens, e vector_internal.portal_endpoint)
    RETURNS vector_internal.portal_endpoint LANGUAGE sql
    RETURN CASE WHEN vector_internal.hides_template(token, (e).id)
                THEN jsonb_populate_record(e, '{"template": "(hidden)"}') ELSE e END;

CREATE FUNCTION vector_internal.portal_endpoint(endpoint_id uuid, token vector_internal.portal_tokens DEFAULT NULL)
    RETURNS vector_internal.portal_endpoint LANGUAGE sql
    RETURN (SELECT vector_internal.shown_to(token, e) FROM vector_internal.describe_endpoints(
        (vector_internal.find_endpoint(endpoint_id, NULL)).tenant, ARRAY[endpoint_id]) e);

CREATE FUNCTION vector_internal.portal_endpoints(token vector_internal.portal_tokens, tenant text,
                                                 before uuid DEFAULT NULL, max_rows int DEFAULT 50)
    RETURNS SETOF vector_internal.portal_endpoint LANGUAGE sql
BEGIN ATOMIC
    SELECT s.* FROM vector_internal.describe_endpoints(tenant, ARRAY(
        SELECT id FROM unnest(vector_internal.endpoint_ids_of(tenant)) id
        WHERE before IS NULL OR id < before ORDER BY id DESC LIMIT max_rows)) e, vector_internal.shown_to(token, e) s;
END;

-- Hourly bars for a day, and wider ones for more.  hours is their width.
CREATE FUNCTION vector_internal.portal_chart(tenant text, endpoint_id uuid DEFAULT NULL, days int DEFAULT 1,
                                             OUT bars vector_internal.portal_bar[], OUT hours int)
    LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    width constant interval := CASE WHEN vector_internal.check_range('days', days, 1, 90) = 1 THEN interval '1 hour'
                                    WHEN days <= 7 THEN interval '6 hours' ELSE interval '24 hours' END;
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
        FROM coalesce((SELECT vector_internal.usable_time_zone(t.time_zone)
                       FROM vector_internal.tenants t WHERE t.tenant = portal_chart.tenant), 'UTC') zone,
             date_bin(width, now() AT TIME ZONE zone, 'epoch') last_bar,
             generate_series(last_bar - days * interval '24 hours' + width, last_bar, width) bar
        ORDER BY 1);

    WITH counted AS (
        SELECT width_bucket(c.slot, starts) AS n, sum(c.attempts) AS attempts,
               sum(c.attempts) FILTER (WHERE c.cause <> '') AS failed
        FROM vector_internal.attempts_of(coalesce(tenant, ''), starts[1], 'infinity') c
        WHERE c.endpoint_id = ANY (ids) GROUP BY 1)
    SELECT ARRAY(SELECT (bar, coalesce(c.attempts, 0), coalesce(c.failed, 0))::vector_internal.portal_bar
                 FROM unnest(starts) WITH ORDINALITY s (bar, n) LEFT JOIN counted c USING (n) ORDER BY n),
           extract(epoch FROM width) / 3600
    INTO bars, hours;
END $$;
