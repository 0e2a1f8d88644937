-- How endpoints are doing.
--
-- Readers call these functions with their own rights, so all figures come from tenant-scoped views.

CREATE FUNCTION vector_internal.health_status(enabled boolean, circuit text, attempts bigint, failed bigint,
                                              missed bigint DEFAULT 0, unpolled boolean DEFAULT false)
    RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE WHEN NOT enabled THEN 'disabled'
                WHEN circuit <> 'closed' OR failed * 2 > attempts THEN 'failing'
                WHEN missed > 0 OR unpolled OR failed * 20 > attempts THEN 'degraded'
                WHEN coalesce(attempts, 0) = 0 THEN 'idle'
                ELSE 'healthy' END;
CALL vector_setup.allow('any reader', 'health_status');

CREATE FUNCTION vector_internal.status_rank(status text) RETURNS int LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN array_position('{disabled,failing,degraded,healthy,idle}'::text[], status);
CALL vector_setup.allow('any reader', 'status_rank');

CREATE FUNCTION vector_internal.success_rate(attempts numeric, failed numeric) RETURNS float8
    LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN trunc(1 - failed / nullif(attempts, 0), 6)::float8;
CALL vector_setup.allow('any reader', 'success_rate');

-- The planner inlines this, and so computes only the columns that the caller uses.  ids are the tenant's destinations.
CREATE FUNCTION vector_internal.health(since timestamptz, until timestamptz, only_tenant text, ids uuid[])
    RETURNS SETOF vector_internal.health_row LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT d.id, d.tenant, d.url,
           vector_internal.health_status(d.enabled, d.circuit, a.attempts, a.failed, m.missed, d.unpolled),
           coalesce(a.attempts, 0), vector_internal.success_rate(a.attempts, a.failed),
           vector_internal.percentile_ms(a.durations, 0.5), vector_internal.percentile_ms(a.durations, 0.95),
           a.last_success_at,
           CASE WHEN a.failed > 0 THEN
               (SELECT h.error FROM vector_internal.scoped_history h
                WHERE h.endpoint_id = d.id AND h.logged_at = a.last_failure_at AND NOT h.success LIMIT 1)
           END,
           d.failure_streak, coalesce(q.pending, 0), d.circuit, coalesce(a.failed, 0), coalesce(m.missed, 0),
           m.oldest_missed_at, vector_internal.percentile_ms(a.delays, 0.95)
    FROM vector_internal.destinations d
    LEFT JOIN vector_internal.missed_counts(ids) m ON m.endpoint_id = d.id
    LEFT JOIN (SELECT c.endpoint_id, sum(c.attempts)::bigint AS attempts,
                      coalesce(sum(c.attempts) FILTER (WHERE c.cause <> ''), 0)::bigint AS failed,
                      vector_internal.histogram(c.durations) AS durations, vector_internal.histogram(c.delays) AS delays,
                      max(c.last_at) FILTER (WHERE c.cause = '') AS last_success_at,
                      max(c.last_at) FILTER (WHERE c.cause <> '') AS last_failure_at
               FROM vector_internal.attempts_of(only_tenant, since, until) c GROUP BY c.endpoint_id) a ON a.endpoint_id = d.id
    LEFT JOIN (SELECT q.endpoint_id, count(*) AS pending FROM vector_internal.scoped_queue q
               WHERE ids IS NULL OR q.endpoint_id = ANY (ids) GROUP BY q.endpoint_id) q ON q.endpoint_id = d.id
    WHERE NOT d.deleted AND vector_internal.in_scope(d.tenant, only_tenant)
      AND (d.kind = 'endpoint' OR a.attempts > 0 OR q.pending > 0);
END;
CALL vector_setup.allow('any reader', 'health');

-- Estimates for the queue and for a recent window are often far too low, hence no nested loops.
CREATE FUNCTION vector_internal.vector_health(since timestamptz DEFAULT now() - interval '24 hours',
                                          until timestamptz DEFAULT NULL, tenant text DEFAULT NULL)
    RETURNS SETOF vector_internal.health_row LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_custom_plan SET enable_nestloop = off @by_index@ AS $$
DECLARE
    window_end constant timestamptz := vector_internal.check_window(since, until);
    ids constant uuid[] := vector_internal.destinations_of(tenant);
BEGIN
    RETURN QUERY
    SELECT * FROM vector_internal.health(since, window_end, tenant, ids) h
    ORDER BY vector_internal.status_rank(h.status), h.missed DESC, h.success_rate, h.pending DESC, h.tenant, h.url,
             h.endpoint_id;
END $$;
CALL vector_setup.expose('vector_health', 'any reader',
    'status, success rate and latency of each endpoint over a window, worst first');

CREATE FUNCTION vector_internal.vector_health_totals(
    since timestamptz DEFAULT now() - interval '24 hours', until timestamptz DEFAULT NULL, tenant text DEFAULT NULL,
    OUT attempts bigint, OUT success_rate float8, OUT p50_ms float8, OUT p95_ms float8, OUT pending_deliveries bigint,
    OUT by_status jsonb, OUT top_errors jsonb, OUT p95_delay_ms float8)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_custom_plan SET enable_nestloop = off @by_index@ AS $$
DECLARE
    window_end constant timestamptz := vector_internal.check_window(since, until);
    ids constant uuid[] := vector_internal.destinations_of(tenant);
BEGIN
    WITH causes AS (
        SELECT c.cause, sum(c.attempts) AS attempts, vector_internal.histogram(c.durations) AS durations,
               vector_internal.histogram(c.delays) AS delays
        FROM vector_internal.attempts_of(vector_health_totals.tenant, since, window_end) c GROUP BY c.cause)
    SELECT coalesce(sum(c.attempts), 0),
           vector_internal.success_rate(sum(c.attempts), coalesce(sum(c.attempts) FILTER (WHERE c.cause <> ''), 0)),
           vector_internal.percentile_ms(vector_internal.histogram(c.durations), 0.5),
           vector_internal.percentile_ms(vector_internal.histogram(c.durations), 0.95),
           vector_internal.percentile_ms(vector_internal.histogram(c.delays), 0.95),
           (SELECT coalesce(jsonb_agg(e ORDER BY e.count DESC, e.error), '[]')
            FROM (SELECT f.cause AS error, f.attempts AS count FROM causes f WHERE f.cause <> ''
                  ORDER BY f.attempts DESC, f.cause LIMIT 10) e)
    INTO attempts, success_rate, p50_ms, p95_ms, p95_delay_ms, top_errors FROM causes c;

    SELECT count(*) INTO pending_deliveries FROM vector_internal.scoped_queue q
    WHERE ids IS NULL OR q.endpoint_id = ANY (ids);

    SELECT '{"disabled": 0, "failing": 0, "degraded": 0, "healthy": 0, "idle": 0}'
           || coalesce(jsonb_object_agg(s.status, s.endpoints), '{}')
    INTO by_status
    FROM (SELECT h.status, count(*) AS endpoints
          FROM vector_internal.health(since, window_end, tenant, ids) h GROUP BY h.status) s;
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
    @by_index@ AS $$
BEGIN
    RETURN QUERY
    SELECT s.endpoint_id, vector_internal.sparkline(array_agg(s.slot), array_agg(s.failed), width)
    FROM (SELECT c.endpoint_id, sum(c.attempts)::bigint AS failed,
                 least(width, width_bucket(date_part('epoch', c.last_at), date_part('epoch', since),
                                           date_part('epoch', until), width)) AS slot
          FROM vector_internal.attempts_of(NULL, since, 'infinity') c WHERE c.cause <> '' GROUP BY 1, 3) s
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
CALL vector_setup.expose('vector_endpoint_health', 'any reader',
    'the last 24 hours at a glance, worst first, with failures in 3-hour bars; vector_health() has ids and full text');
