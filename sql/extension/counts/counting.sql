-- Adding the log to the counts, and deleting counts.  README.md beside this file has the scheme.

-- Returns the closing time, which may be later than that asked for.
CREATE FUNCTION vector_internal.close_log(until timestamptz) RETURNS timestamptz
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_close_log';

CREATE FUNCTION vector_internal.counted_until() RETURNS timestamptz
    LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
    RETURN coalesce((SELECT counted_until FROM vector_internal.counted WHERE singleton), '-infinity');

-- The other transactions that have written to the log and are still open, prepared ones too.
CREATE FUNCTION vector_internal.log_writers() RETURNS xid[] LANGUAGE sql
    RETURN ARRAY(
        WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted AND pid IS DISTINCT FROM pg_backend_pid())
        SELECT x.transactionid FROM locks x
        WHERE x.locktype = 'transactionid' AND x.mode = 'ExclusiveLock' AND x.virtualtransaction IN (
            SELECT t.virtualtransaction FROM locks t
            WHERE t.mode = 'RowExclusiveLock'
              AND t.relation IN ('vector_internal.messages'::regclass, 'vector_internal.history'::regclass)
              AND t.database = (SELECT oid FROM pg_database WHERE datname = current_database())));

-- Counts the rows from since to until that have no tally, and the tallies from before until.
CREATE FUNCTION vector_internal.count_stretch(since timestamptz, until timestamptz) RETURNS void
    LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan @by_index@ SET enable_sort = off AS $$
BEGIN
    WITH taken AS (
        DELETE FROM vector_internal.tallies t WHERE t.attempted_at IS NULL OR t.attempted_at < until RETURNING t.*
    ), attempts AS (
        INSERT INTO vector_internal.attempt_counts AS c
            (slot, endpoint_id, kind, cause, tenant, attempts, last_at, durations, delays)
        SELECT vector_internal.slot(a.attempted_at), a.endpoint_id, a.kind, a.cause, min(a.tenant COLLATE "C"),
               sum(a.weight), max(a.attempted_at), vector_internal.histogram(a.duration_us, a.weight),
               vector_internal.histogram(a.delay_us, a.weight)
        FROM (SELECT l.attempted_at, l.endpoint_id, l.kind, l.cause, l.tenant, l.weight, l.duration_us, l.delay_us
              FROM vector_internal.logged_attempts l
              WHERE l.attempted_at >= since AND l.attempted_at < until AND l.tallied_at IS NULL
              UNION ALL
              SELECT t.attempted_at, t.endpoint_id, t.kind, coalesce(t.cause, ''), t.tenant, t.weight, t.duration_us,
                     t.delay_us
              FROM taken t WHERE t.attempted_at IS NOT NULL AND t.kind <> vector_internal.kind('alert')) a
        GROUP BY 1, 2, 3, 4
        ON CONFLICT (slot, endpoint_id, kind, cause) DO UPDATE
        SET attempts = c.attempts + excluded.attempts, last_at = greatest(c.last_at, excluded.last_at),
            (durations, delays) = (
                SELECT vector_internal.histogram(h.durations), vector_internal.histogram(h.delays)
                FROM (VALUES (c.durations, c.delays), (excluded.durations, excluded.delays)) h (durations, delays))
    )
    INSERT INTO vector_internal.usage_counts AS c (slot, tenant, messages, succeeded, failed, cancelled)
    SELECT u.slot, coalesce(u.tenant, ''), coalesce(sum(u.weight) FILTER (WHERE u.status = 'sent'), 0),
           coalesce(sum(u.weight) FILTER (WHERE u.status = 'succeeded'), 0),
           coalesce(sum(u.weight) FILTER (WHERE u.status = 'failed'), 0),
           coalesce(sum(u.weight) FILTER (WHERE u.status = 'cancelled'), 0)
    FROM (SELECT vector_internal.slot(m.created_at) AS slot, m.tenant, 'sent' AS status, count(*) AS weight
          FROM vector_internal.messages m
          WHERE m.id >= vector_internal.id_floor(since) AND m.id < vector_internal.id_floor(until)
            AND m.tallied_at IS NULL AND vector_internal.is_usage(m.kind)
          GROUP BY 1, 2
          UNION ALL
          SELECT vector_internal.slot(vector_internal.id_time(e.delivery_id)), e.tenant, e.first_status, count(*)
          FROM vector_internal.logged_endings e
          WHERE e.logged_at >= since AND e.logged_at < until AND e.tallied_at IS NULL AND e.first_status <> ''
          GROUP BY 1, 2, 3
          UNION ALL
          SELECT vector_internal.slot(t.created_at), t.tenant, t.status, t.weight FROM taken t
          WHERE t.status IS NOT NULL AND vector_internal.is_usage(t.kind)) u
    GROUP BY 1, 2
    ON CONFLICT (slot, tenant) DO UPDATE
    SET messages = c.messages + excluded.messages, succeeded = c.succeeded + excluded.succeeded,
        failed = c.failed + excluded.failed, cancelled = c.cancelled + excluded.cancelled;
END $$;

-- Counts one stretch on the way to goal.  Returns whether to go on at once: not when the goal is reached, nor when
-- somebody's open transaction is in the way.
CREATE FUNCTION vector_internal.count_towards(goal timestamptz) RETURNS boolean
    LANGUAGE plpgsql SET lock_timeout = '500 ms' @by_index@ AS $$
DECLARE
    messages_in_stretch constant int := 50000;
    give_up_at constant timestamptz := clock_timestamp() + interval '500 ms';
    p vector_internal.counted;
    until timestamptz;
BEGIN
    INSERT INTO vector_internal.counted DEFAULT VALUES ON CONFLICT DO NOTHING;
    SELECT * INTO p FROM vector_internal.counted c WHERE c.singleton FOR UPDATE;
    IF p.counted_until >= p.closed_until THEN
        p.closed_until := vector_internal.close_log(greatest(goal, p.closed_until));
        p.writers := vector_internal.log_writers();
    END IF;

    WHILE cardinality(p.writers) > 0 AND clock_timestamp() < give_up_at LOOP
        PERFORM pg_sleep(0.02);
        p.writers := ARRAY(SELECT w FROM unnest(vector_internal.log_writers()) w WHERE w = ANY (p.writers));
    END LOOP;
    IF cardinality(p.writers) = 0 THEN
        until := least(p.closed_until, (
            SELECT m.created_at + interval '1 microsecond' FROM vector_internal.messages m
            WHERE m.id >= vector_internal.id_floor(p.counted_until) ORDER BY m.id OFFSET messages_in_stretch LIMIT 1));
        PERFORM vector_internal.count_stretch(p.counted_until, until);
    END IF;

    UPDATE vector_internal.counted c
    SET counted_until = coalesce(until, p.counted_until), closed_until = p.closed_until, writers = p.writers
    WHERE c.singleton;
    RETURN (until < greatest(goal, p.closed_until)) IS TRUE;
EXCEPTION WHEN lock_not_available THEN
    RETURN false;
END $$;

-- The task.  It stays a few seconds behind, so that few rows are late.
CREATE FUNCTION vector_internal.count_log(task vector_internal.tasks) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    goal constant timestamptz := coalesce((task.data #>> '{}')::timestamptz, clock_timestamp() - interval '5 seconds');
BEGIN
    IF vector_internal.count_towards(goal) THEN
        PERFORM vector_internal.add_task('alerts', task.handler, task.subject, to_jsonb(goal));
    END IF;
END $$;

-- For the first delivery worker.  A database with no endpoint of its own may be in the middle of a restore, or be a
-- subscriber, and then its counts come with its log.
CREATE FUNCTION vector_internal.plan_counting() RETURNS void
    LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan @by_index@ AS $$
DECLARE
    counting constant uuid := '00000000-0000-0000-0000-000000000002'::uuid;
    since constant timestamptz := vector_internal.counted_until();
BEGIN
    IF EXISTS (SELECT FROM (SELECT s.made_in FROM vector_internal.tasks s WHERE s.subject = counting OFFSET 0) t
               WHERE t.made_in = vector_internal.this_database()) THEN
        RETURN;
    END IF;
    IF (EXISTS (SELECT FROM vector_internal.messages m WHERE m.id >= vector_internal.id_floor(since))
        OR EXISTS (SELECT FROM vector_internal.tallies)
        OR EXISTS (SELECT FROM vector_internal.history h WHERE h.logged_at >= since))
       AND EXISTS (SELECT FROM vector_internal.endpoints e WHERE e.made_in = vector_internal.this_database()) THEN
        PERFORM vector_internal.add_task('alerts', 'count_log', counting);
    END IF;
END $$;

-- The first phase of retention, which deletes only what is counted.
CREATE FUNCTION vector_internal.count_expiring(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
BEGIN
    IF vector_internal.counted_until() >= s.cutoff OR NOT vector_internal.count_towards(now()) THEN
        s.position := NULL;
    END IF;
END $$;

-- Counts are kept for 400 days, or for as long as the log.  A batch is a day of them.
CREATE FUNCTION vector_internal.expire_counts(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
DECLARE
    cutoff constant timestamptz := vector_internal.slot(least(s.cutoff, now() - interval '400 days'));
    first_id constant uuid := greatest(s.position, vector_internal.id_floor('epoch'));
    since constant timestamptz := least(
        (SELECT min(c.slot) FROM vector_internal.attempt_counts c WHERE c.slot >= vector_internal.id_time(first_id)),
        (SELECT min(c.slot) FROM vector_internal.usage_counts c WHERE c.slot >= vector_internal.id_time(first_id)));
    until constant timestamptz := least(cutoff, since + interval '1 day');
BEGIN
    DELETE FROM vector_internal.attempt_counts WHERE ctid = ANY (ARRAY(
        SELECT c.ctid FROM vector_internal.attempt_counts c WHERE c.slot >= since AND c.slot < until
        FOR UPDATE SKIP LOCKED));
    DELETE FROM vector_internal.usage_counts WHERE ctid = ANY (ARRAY(
        SELECT c.ctid FROM vector_internal.usage_counts c WHERE c.slot >= since AND c.slot < until
        FOR UPDATE SKIP LOCKED));
    s.position := CASE WHEN until < cutoff THEN vector_internal.id_floor(until) END;
END $$;
CALL vector_setup.register('retention', 'count_expiring', 'expire_counts');

-- The lock keeps counting, which still sees the tenant's rows, from putting them back.
CREATE FUNCTION vector_internal.erase_counts(tenant text, dry_run boolean) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    IF NOT dry_run THEN
        INSERT INTO vector_internal.counted DEFAULT VALUES ON CONFLICT DO NOTHING;
        PERFORM FROM vector_internal.counted FOR SHARE;
        PERFORM vector_internal.erase_rows(t, tenant, false)
        FROM unnest('{tallies,attempt_counts,usage_counts}'::text[]) t;
    END IF;
    RETURN '{}'::jsonb;
END $$;
CALL vector_setup.register('erase', 'erase_counts');
