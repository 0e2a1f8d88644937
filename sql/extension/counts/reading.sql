-- The figures of a window: whole slots from the counts, and the rest from the log.
--
-- The functions are STABLE, so that all their parts see one snapshot, and run with their reader's rights.

CREATE VIEW vector_internal.scoped_attempt_counts WITH (security_barrier) AS
    SELECT * FROM vector_internal.attempt_counts WHERE vector_internal.may_see(tenant);
CREATE VIEW vector_internal.scoped_usage_counts WITH (security_barrier) AS
    SELECT * FROM vector_internal.usage_counts WHERE vector_internal.may_see(tenant);
CREATE VIEW vector_internal.scoped_tallies WITH (security_barrier) AS
    SELECT * FROM vector_internal.tallies WHERE vector_internal.may_see(tenant);
CREATE VIEW vector_internal.scoped_attempts WITH (security_barrier) AS
    SELECT * FROM vector_internal.logged_attempts WHERE vector_internal.may_see(tenant);
CREATE VIEW vector_internal.scoped_endings WITH (security_barrier) AS
    SELECT * FROM vector_internal.logged_endings WHERE vector_internal.may_see(tenant);
CREATE VIEW vector_internal.scoped_sends WITH (security_barrier) AS
    SELECT id, created_at, tenant, tallied_at FROM vector_internal.messages
    WHERE vector_internal.may_see(tenant) AND vector_internal.is_usage(kind);

CREATE FUNCTION vector_internal.next_slot(at timestamptz) RETURNS timestamptz LANGUAGE sql STABLE
    RETURN CASE WHEN at = vector_internal.slot(at) THEN at ELSE vector_internal.slot(at) + interval '15 minutes' END;

-- A slot whose log may have been deleted can only be had whole.
CREATE FUNCTION vector_internal.window_edge(at timestamptz) RETURNS timestamptz
    LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
    RETURN CASE WHEN vector_internal.slot(at) < (SELECT max(cutoff) FROM vector_internal.retention_cutoffs)
                THEN vector_internal.next_slot(at) ELSE at END;

-- The parts of a window that lie outside the stretch from first to last.
CREATE FUNCTION vector_internal.ragged_ends(since timestamptz, until timestamptz, first timestamptz, last timestamptz)
    RETURNS TABLE (start timestamptz, stop timestamptz) LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT since, CASE WHEN first < last THEN first ELSE until END WHERE since < first OR first >= last
    UNION ALL
    SELECT last, until WHERE first < last AND last < until;
END;

-- Rows like those of attempt_counts, of which several may have the same key.
CREATE FUNCTION vector_internal.attempts_of(scope text, since timestamptz, until timestamptz)
    RETURNS SETOF vector_internal.attempt_counts LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_custom_plan @by_index@ SET enable_sort = off SET enable_hashagg = on AS $$
DECLARE
    counted constant timestamptz := vector_internal.counted_until();
    first timestamptz;
    last timestamptz;
    part record;
BEGIN
    since := vector_internal.window_edge(since);
    until := vector_internal.window_edge(until);
    first := vector_internal.next_slot(since);
    -- No count has an attempt from after counted, so the last slot need not be whole.
    last := CASE WHEN until >= counted THEN counted ELSE vector_internal.slot(until) END;

    RETURN QUERY
    SELECT * FROM vector_internal.scoped_attempt_counts c
    WHERE c.slot >= first AND c.slot < last AND vector_internal.in_scope(c.tenant, scope)
    UNION ALL
    SELECT vector_internal.slot(t.attempted_at), t.endpoint_id, t.kind, coalesce(t.cause, ''), t.tenant,
           sum(t.weight)::bigint, max(t.attempted_at), vector_internal.histogram(t.duration_us, t.weight),
           vector_internal.histogram(t.delay_us, t.weight)
    FROM vector_internal.scoped_tallies t
    WHERE t.attempted_at >= first AND t.attempted_at < last AND vector_internal.in_scope(t.tenant, scope)
      AND t.kind <> vector_internal.kind('alert')
    GROUP BY 1, 2, 3, 4, 5;

    FOR part IN SELECT * FROM vector_internal.ragged_ends(since, until, first, last) LOOP
        RETURN QUERY
        SELECT vector_internal.slot(a.attempted_at), a.endpoint_id, a.kind, a.cause, a.tenant, count(*),
               max(a.attempted_at), vector_internal.histogram(a.duration_us, a.weight),
               vector_internal.histogram(a.delay_us, a.weight)
        FROM vector_internal.scoped_attempts a
        WHERE a.attempted_at >= part.start AND a.attempted_at < part.stop AND vector_internal.in_scope(a.tenant, scope)
        GROUP BY 1, 2, 3, 4, 5;
    END LOOP;
END $$;

-- A tenant's deliveries of a few minutes are among its own rows since then, and among all tenants' of that slot.
-- Returns whether the latter are fewer.  A small tenant does not even look at the others' counts.
CREATE FUNCTION vector_internal.outweighs_slot(scope text, at timestamptz) RETURNS boolean
    LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    own constant bigint := (SELECT sum(c.succeeded + c.failed + c.cancelled) FROM vector_internal.scoped_usage_counts c
                            WHERE c.tenant = scope AND c.slot >= at);
    start constant timestamptz := vector_internal.slot(at);
BEGIN
    IF (own > 10000) IS NOT TRUE THEN
        RETURN false;
    END IF;
    RETURN own > (SELECT coalesce(sum(c.succeeded + c.failed + c.cancelled), 0)
                  FROM vector_internal.scoped_usage_counts c WHERE c.slot = start);
END $$;

-- How many messages (the status 'sent') and deliveries were created.  The rows are to be added up.
CREATE FUNCTION vector_internal.statuses_of(scope text, since timestamptz, until timestamptz)
    RETURNS TABLE (slot timestamptz, tenant text, status text, weight bigint)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_custom_plan @by_index@ SET enable_sort = off SET enable_hashagg = on
    SET enable_nestloop = on AS $$
DECLARE
    counted constant timestamptz := vector_internal.counted_until();
    ids constant uuid[] := vector_internal.destinations_of(scope);
    by_id boolean;
    first timestamptz;
    last timestamptz;
    part record;
BEGIN
    since := vector_internal.window_edge(since);
    until := vector_internal.window_edge(until);
    first := vector_internal.next_slot(since);
    last := vector_internal.slot(until);

    RETURN QUERY
    SELECT c.slot, nullif(c.tenant, ''), s.status, s.weight
    FROM vector_internal.scoped_usage_counts c,
         LATERAL (VALUES ('sent', c.messages), ('succeeded', c.succeeded), ('failed', c.failed),
                         ('cancelled', c.cancelled)) s (status, weight)
    WHERE c.slot >= first AND c.slot < last AND (scope IS NULL OR c.tenant = scope) AND s.weight <> 0
    UNION ALL
    SELECT vector_internal.slot(t.created_at), t.tenant, t.status, sum(t.weight)::bigint
    FROM vector_internal.scoped_tallies t
    WHERE t.created_at >= first AND t.created_at < last AND vector_internal.in_scope(t.tenant, scope)
      AND t.status IS NOT NULL AND vector_internal.is_usage(t.kind)
    GROUP BY 1, 2, 3
    UNION ALL
    SELECT vector_internal.slot(vector_internal.id_time(e.delivery_id)), e.tenant, e.first_status, count(*)
    FROM vector_internal.scoped_endings e
    WHERE e.logged_at >= counted AND e.tallied_at IS NULL AND e.first_status <> ''
      AND vector_internal.in_scope(e.tenant, scope)
      AND vector_internal.id_time(e.delivery_id) >= first AND vector_internal.id_time(e.delivery_id) < last
    GROUP BY 1, 2, 3
    UNION ALL
    SELECT vector_internal.slot(vector_internal.id_time(q.id)), q.tenant, 'pending', count(*)
    FROM vector_internal.scoped_queue q
    WHERE (ids IS NULL OR q.endpoint_id = ANY (ids)) AND vector_internal.in_scope(q.tenant, scope)
      AND vector_internal.is_usage(q.kind)
      AND vector_internal.id_time(q.id) >= since AND vector_internal.id_time(q.id) < until
    GROUP BY 1, 2;

    FOR part IN
        SELECT *, true AS ragged FROM vector_internal.ragged_ends(since, until, first, last)
        UNION ALL
        SELECT greatest(first, counted), last, false WHERE greatest(first, counted) < last
    LOOP
        by_id := coalesce(scope, '') = '' OR vector_internal.outweighs_slot(scope, part.start);
        RETURN QUERY
        SELECT vector_internal.slot(m.created_at), m.tenant, 'sent', count(*) FROM vector_internal.scoped_sends m
        WHERE CASE WHEN scope <> '' THEN m.created_at >= part.start AND m.created_at < part.stop
                   ELSE m.id >= vector_internal.id_floor(part.start) AND m.id < vector_internal.id_floor(part.stop) END
          AND vector_internal.in_scope(m.tenant, scope) AND (part.ragged OR m.tallied_at IS NULL)
        GROUP BY 1, 2
        UNION ALL
        SELECT vector_internal.slot(vector_internal.id_time(e.delivery_id)), e.tenant, e.status, count(*)
        FROM vector_internal.scoped_endings e
        WHERE part.ragged AND e.status IS NOT NULL
          AND e.delivery_id >= vector_internal.id_floor(part.start)
          AND e.delivery_id < vector_internal.id_floor(part.stop)
          AND CASE WHEN by_id THEN vector_internal.in_scope(e.tenant, scope) IS TRUE
                   ELSE e.tenant = scope AND e.logged_at >= part.start - interval '1 hour' END
        GROUP BY 1, 2, 3;
    END LOOP;
END $$;

CALL vector_setup.allow('any reader', 'scoped_attempt_counts', 'scoped_usage_counts', 'scoped_tallies', 'scoped_attempts',
                        'scoped_endings', 'scoped_sends', 'counted_until', 'window_edge', 'next_slot', 'ragged_ends',
                        'attempts_of', 'outweighs_slot', 'statuses_of');
