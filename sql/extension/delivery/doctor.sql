-- The doctor's checks of the queue.

CREATE FUNCTION vector_internal.examine_standby() RETURNS SETOF vector_internal.finding LANGUAGE sql
BEGIN ATOMIC
    SELECT vector_internal.make_finding(
        'standby', awaited IS NULL, 'no request waits for a synchronous standby',
        format('nothing goes out until a synchronous standby (%s) confirms the WAL up to %s',
               current_setting('synchronous_standby_names'), awaited),
        'See pg_stat_replication. Bring the standby back, or change synchronous_standby_names and reload.')
    FROM vector_internal.awaited_lsn() awaited;
END;

CREATE FUNCTION vector_internal.examine_backlog() RETURNS SETOF vector_internal.finding LANGUAGE plpgsql AS $$
DECLARE
    harmless constant text[] := '{not_polled,ordering,rate_limit,retry_after,tenant_rate_limit}'::text[];
    backlog record;
BEGIN
    SELECT coalesce(sum(b.deliveries), 0) AS due, string_agg(DISTINCT b.held_reason, ', ') AS reasons,
           coalesce(sum(b.deliveries) FILTER (WHERE b.held_reason IS NOT NULL), 0) AS held,
           date_trunc('second', clock_timestamp() - min(b.first_at)) AS age,
           clock_timestamp() - min(b.first_at) FILTER (WHERE b.held_reason IS NULL) AS unheld_age,
           clock_timestamp() - min(b.first_at) FILTER (WHERE b.held_reason = 'not_polled') AS unpolled_age
    INTO backlog FROM vector_internal.backlog b WHERE b.is_due;

    RETURN NEXT vector_internal.make_finding(
        'backlog', coalesce(backlog.unheld_age < interval '1 minute', true),
        concat_ws('; ', format('%s due', backlog.due), 'the oldest has waited ' || backlog.age),
        format('overdue: %s due, and the oldest has waited %s', backlog.due, backlog.age),
        'See vector_backlog. If the worker is up, raise vector.endpoint_concurrency or vector.workers.');
    RETURN NEXT vector_internal.make_finding(
        'holds', coalesce(string_to_array(backlog.reasons, ', ') <@ harmless, true)
                 AND coalesce(backlog.unpolled_age < interval '1 minute', true),
        concat_ws(': ', format('%s due deliveries held', backlog.held), backlog.reasons),
        format('%s due deliveries held: %s', backlog.held, backlog.reasons),
        'See held_reason in vector_deliveries, and vector_circuits.');
END $$;
CALL vector_setup.register('doctor', 'examine_standby', 'examine_backlog');
