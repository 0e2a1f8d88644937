-- The figures of tenants' reports.

CREATE FUNCTION vector_internal.day_of(moment timestamptz, zone text) RETURNS date LANGUAGE sql STABLE PARALLEL SAFE
    RETURN CASE WHEN zone IS NULL THEN moment::date ELSE (moment AT TIME ZONE zone)::date END;
CALL vector_setup.allow('any reader', 'day_of');

-- The reports of all tenants that have traffic or endpoints, or of one, in the same few passes over the counts.
-- The calls of workflows are the operator's business and stay out.  Errors are told as in the portal.
CREATE FUNCTION vector_internal.tenant_reports(only_tenant text, since timestamptz, until timestamptz)
    RETURNS TABLE (tenant text, report jsonb) LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_custom_plan SET enable_nestloop = off @by_index@ AS $$
#variable_conflict use_column
DECLARE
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
    WITH counts AS MATERIALIZED (
        SELECT p.is_current, c.*
        FROM (VALUES (true, since, until), (false, previous_since, since)) p (is_current, start, stop),
             vector_internal.attempts_of(only_tenant, p.start, p.stop) c
        WHERE vector_internal.is_usage(c.kind) AND c.tenant IS NOT NULL
    ), attempts AS (
        SELECT tenant COLLATE "C" AS name, is_current, sum(attempts) AS attempts,
               coalesce(sum(attempts) FILTER (WHERE cause <> ''), 0) AS failed,
               vector_internal.histogram(durations) AS durations
        FROM counts GROUP BY 1, 2
    ), deliveries AS (
        SELECT s.tenant COLLATE "C" AS name, p.is_current, sum(s.weight) AS deliveries,
               sum(s.weight) FILTER (WHERE s.status = 'failed') AS failed
        FROM (VALUES (true, since, until), (false, previous_since, since)) p (is_current, start, stop),
             vector_internal.statuses_of(only_tenant, p.start, p.stop) s
        WHERE s.status <> 'sent' AND s.tenant IS NOT NULL GROUP BY 1, 2
    ), periods AS (
        SELECT name AS tenant,
               jsonb_object_agg(CASE WHEN is_current THEN 'current' ELSE 'previous' END, jsonb_build_object(
                   'deliveries', coalesce(d.deliveries, 0), 'failed_deliveries', coalesce(d.failed, 0),
                   'attempts', coalesce(a.attempts, 0), 'failed_attempts', coalesce(a.failed, 0),
                   'success_rate', vector_internal.success_rate(a.attempts, a.failed),
                   'p50_ms', vector_internal.percentile_ms(a.durations, 0.5),
                   'p95_ms', vector_internal.percentile_ms(a.durations, 0.95))) AS part
        FROM attempts a FULL JOIN deliveries d USING (name, is_current)
        GROUP BY name
    ), cells AS (
        -- The finest grouping that the chart, the endpoints and the errors need.
        SELECT tenant COLLATE "C", endpoint_id, vector_internal.day_of(slot, settings -> tenant ->> 'zone') AS day,
               cause, cause = '' AS success, sum(attempts) AS attempts, max(last_at) AS last_at
        FROM counts WHERE is_current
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
               vector_internal.health_status(d.enabled, d.circuit, c.attempts, c.failed, m.missed, d.unpolled) AS status,
               coalesce(m.missed, 0) AS missed
        FROM vector_internal.destinations d
        LEFT JOIN vector_internal.missed_counts(vector_internal.destinations_of(only_tenant)) m
               ON m.endpoint_id = d.id
        LEFT JOIN (SELECT endpoint_id, sum(attempts)::bigint AS attempts,
                          sum(attempts) FILTER (WHERE NOT success)::bigint AS failed,
                          max(last_at) FILTER (WHERE NOT success) AS last_failure_at
                   FROM cells GROUP BY endpoint_id) c ON c.endpoint_id = d.id
        WHERE NOT d.deleted AND (d.kind = 'endpoint' OR c.attempts > 0)
          AND d.tenant IS NOT NULL AND (only_tenant IS NULL OR d.tenant = only_tenant)
    ), attention AS (
        SELECT tenant, count(*) AS total, sum(missed) AS missed, jsonb_agg(jsonb_build_object(
                   'endpoint_id', id, 'url', vector_internal.without_query(url), 'status', status,
                   'disabled_reason', split_part(disabled_reason, ':', 1),
                   'attempts', attempts, 'failed_attempts', failed, 'missed', missed,
                   'success_rate', vector_internal.success_rate(attempts, failed),
                   'last_error', (SELECT vector_internal.customer_error(h.error, h.cause)
                                  FROM vector_internal.scoped_history h
                                  WHERE h.endpoint_id = e.id AND h.logged_at = e.last_failure_at
                                    AND NOT h.success LIMIT 1))
                   ORDER BY place) FILTER (WHERE place <= 10) AS list
        FROM (SELECT *, row_number() OVER (PARTITION BY tenant
                                           ORDER BY vector_internal.status_rank(status), missed DESC, failed DESC,
                                                    url, id) AS place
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
               'missed', coalesce(a.missed, 0), 'top_errors', coalesce(e.list, '[]'))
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
