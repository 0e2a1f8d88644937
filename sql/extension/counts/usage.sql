-- How much each tenant has sent, for billing and planning.

CREATE FUNCTION vector_internal.vector_usage(since timestamptz, until timestamptz DEFAULT NULL, tenant text DEFAULT NULL,
                                             bucket text DEFAULT 'day') RETURNS SETOF vector_internal.usage_row
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    window_end constant timestamptz := vector_internal.check_window(since, until);
    unit constant text := vector_internal.clean_choice('bucket', vector_internal.require('bucket', bucket),
                                                       '{hour,day,week,month}');
BEGIN
    RETURN QUERY
    SELECT date_trunc(unit, u.slot), u.tenant,
           coalesce(sum(u.weight) FILTER (WHERE u.status = 'sent'), 0)::bigint,
           coalesce(sum(u.weight) FILTER (WHERE u.status NOT IN ('sent', 'attempted')), 0)::bigint,
           coalesce(sum(u.weight) FILTER (WHERE u.status = 'succeeded'), 0)::bigint,
           coalesce(sum(u.weight) FILTER (WHERE u.status = 'failed'), 0)::bigint,
           coalesce(sum(u.weight) FILTER (WHERE u.status = 'attempted'), 0)::bigint
    FROM (SELECT * FROM vector_internal.statuses_of(vector_usage.tenant, since, window_end)
          UNION ALL
          SELECT a.slot, a.tenant, 'attempted', a.attempts
          FROM vector_internal.attempts_of(vector_usage.tenant, since, window_end) a
          WHERE vector_internal.is_usage(a.kind)) u
    GROUP BY 1, 2 HAVING sum(u.weight) > 0 ORDER BY 1, 2;
END $$;
CALL vector_setup.expose('vector_usage', 'any reader',
    'messages, deliveries and attempts of each tenant, by hour, day, week or month; kept for 400 days');
