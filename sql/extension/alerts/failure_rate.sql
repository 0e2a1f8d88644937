-- The event endpoint.failure_rate.
--
-- A failed attempt starts a chain of checks, which ends when the sliding window holds no failure.

CALL vector_setup.event_kind('endpoint.failure_rate', 'Webhook failure rate is high');

-- The subject of the check's task, by which it is found.
CREATE FUNCTION vector_internal.failure_rate_subject() RETURNS uuid LANGUAGE sql IMMUTABLE
    RETURN '00000000-0000-0000-0000-000000000001'::uuid;

CREATE FUNCTION vector_internal.watch_failure_rate(failed_at timestamptz) RETURNS void LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    IF EXISTS (SELECT FROM vector_internal.failure_rate_rule WHERE singleton)
       AND NOT EXISTS (SELECT FROM (SELECT s.made_in FROM vector_internal.tasks s
                                    WHERE s.subject = vector_internal.failure_rate_subject() OFFSET 0) t
                       WHERE t.made_in = vector_internal.this_database()) THEN
        PERFORM vector_internal.add_task('alerts', 'check_failure_rate', vector_internal.failure_rate_subject(),
                                         due_at => failed_at + interval '1 second');
    END IF;
END $$;
CALL vector_setup.register('attempts failed', 'watch_failure_rate');

CREATE FUNCTION vector_internal.check_failure_rate(task vector_internal.tasks) RETURNS void
    LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan SET enable_nestloop = off @by_index@ AS $$
DECLARE
    started_at constant timestamptz := clock_timestamp();
    rule vector_internal.failure_rate_rule;
    since timestamptz;
    endpoint record;
BEGIN
    -- Two workers may each have started a chain.
    DELETE FROM vector_internal.tasks WHERE ctid = ANY (ARRAY(
        SELECT t.ctid FROM vector_internal.tasks t WHERE t.subject = task.subject FOR UPDATE SKIP LOCKED));
    SELECT * INTO rule FROM vector_internal.failure_rate_rule;
    since := started_at - rule.period;

    FOR endpoint IN
        SELECT w.*, r.endpoint_id IS NOT NULL AS reported
        FROM (SELECT c.endpoint_id, sum(c.attempts) AS attempts, sum(c.attempts) FILTER (WHERE c.cause <> '') AS failed,
                     max(c.last_at) FILTER (WHERE c.cause <> '') AS last_failure_at
              FROM vector_internal.attempts_of(NULL, since, 'infinity') c GROUP BY c.endpoint_id) w
        JOIN vector_internal.endpoints e ON e.id = w.endpoint_id AND e.enabled
        LEFT JOIN (SELECT DISTINCT v.endpoint_id FROM vector_internal.events v
                   WHERE v.id >= vector_internal.id_floor(since) AND v.kind = 'endpoint.failure_rate') r
                       USING (endpoint_id)
        WHERE w.failed > 0
    LOOP
        CONTINUE WHEN endpoint.reported OR endpoint.attempts < rule.min_attempts
                      OR endpoint.failed::float8 / endpoint.attempts < rule.threshold;
        PERFORM vector_internal.raise_endpoint_event('endpoint.failure_rate', endpoint.endpoint_id, jsonb_build_object(
            'attempts', endpoint.attempts, 'failed_attempts', endpoint.failed,
            'failure_rate', trim_scale(round(endpoint.failed / endpoint.attempts, 4)),
            'reason', format('%s of %s attempts failed since %s', endpoint.failed, endpoint.attempts,
                             to_char(since AT TIME ZONE 'UTC', 'Mon FMDD, HH24:MI "UTC"')),
            'last_error', (SELECT h.error FROM vector_internal.history h
                           WHERE h.endpoint_id = endpoint.endpoint_id AND h.logged_at = endpoint.last_failure_at
                             AND NOT h.success LIMIT 1)));
    END LOOP;

    -- With a large window, wait so long that the checks take a fiftieth of one core.
    IF FOUND THEN
        PERFORM vector_internal.add_task('alerts', task.handler, task.subject, due_at => clock_timestamp()
            + least(rule.period / 4, greatest(interval '5 seconds', (clock_timestamp() - started_at) * 50)));
    END IF;
END $$;

CREATE FUNCTION vector_internal.vector_alert_on_failure_rate(threshold float8 DEFAULT 0.5,
                                                         period interval DEFAULT '15 minutes',
                                                         min_attempts int DEFAULT 20) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM vector_internal.audit('notifier.set_failure_rate', details => jsonb_build_object(
        'threshold', threshold, 'period', period, 'min_attempts', min_attempts));
    IF threshold IS NULL THEN
        DELETE FROM vector_internal.failure_rate_rule;
        RETURN;
    END IF;
    INSERT INTO vector_internal.failure_rate_rule
    VALUES (true, vector_internal.check_range('threshold', threshold, 0.0001, 1),
            vector_internal.check_range('period', vector_internal.require('period', period), '2 seconds', '7 days'),
            vector_internal.check_range('min_attempts', vector_internal.require('min_attempts', min_attempts),
                                        1, 1000000000))
    ON CONFLICT (singleton) DO UPDATE
    SET threshold = excluded.threshold, period = excluded.period, min_attempts = excluded.min_attempts;
    PERFORM vector_internal.add_task('alerts', 'check_failure_rate', vector_internal.failure_rate_subject());
END $$;
CALL vector_setup.expose('vector_alert_on_failure_rate', 'admin',
    'raise endpoint.failure_rate when this share of an endpoint''s attempts fails within period; NULL turns it off');

CREATE VIEW @extschema@.vector_failure_rate_rule WITH (security_barrier) AS
    SELECT threshold, period, min_attempts FROM vector_internal.failure_rate_rule
    WHERE vector_internal.may_see(NULL);
CALL vector_setup.expose('vector_failure_rate_rule', 'any reader',
    'what vector_alert_on_failure_rate set; empty while it is off');
