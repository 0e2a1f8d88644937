-- What a job does when it fires.

-- For the last seven whole days of the session's time zone.  Returns how many reports are held.
-- A job in another database calls this directly.
CREATE FUNCTION vector_internal.mail_weekly_reports(dashboard_url text) RETURNS bigint
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
    RETURN (SELECT count(*)
            FROM vector_internal.vector_send_tenant_reports((current_date - 7)::timestamptz, current_date::timestamptz,
                                                            dashboard_url => dashboard_url)
            WHERE status = 'error');

-- The pg_cron of a copy on this host connects to this server too, and nothing tells the two apart.  So a tick counts
-- only if it is the first of its minute, or of its few seconds, and our own job is active.
CREATE FUNCTION vector_internal.is_stray_tick(s vector_internal.schedules) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    period constant interval := substring(s.cron FROM '^[0-9]+ second')::interval;
BEGIN
    RETURN current_setting('application_name') = 'pg_cron' AND (
        s.last_run_at >= coalesce(now() - period * 0.75, date_trunc('minute', now()))
            AND s.last_run_at < now() + '1 minute'
        OR NOT EXISTS (SELECT FROM vector_internal.schedule_jobs() j WHERE j.name = s.name AND j.active)) IS TRUE;
END $$;

CREATE FUNCTION vector_internal.run_schedule(schedule_id uuid) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s vector_internal.schedules;
    m vector_internal.messages;
    message_id uuid;
    held bigint;
BEGIN
    SELECT * INTO s FROM vector_internal.schedules WHERE id = schedule_id FOR UPDATE;
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse_missing('schedule', schedule_id::text, 'vector_schedules');
    ELSIF s.made_in <> vector_internal.this_database() THEN
        PERFORM vector_internal.refuse(format('schedule "%s" is held: it came with a restore or copy', s.name),
                                       'If this database should send, call vector_resume().',
                                       'object_not_in_prerequisite_state');
    ELSIF vector_internal.is_stray_tick(s) THEN
        RETURN;
    ELSIF s.kind = 'request' THEN
        -- The secrets stay sealed, so that a missing key holds the request and does not lose it.
        m := vector_internal.clean_request(s.shown_url, s.payload, s.method, NULL, s.retries, NULL, s.tenant);
        SELECT s.url, s.headers, s.secret INTO m.url, m.headers, m.secret;
        message_id := vector_internal.publish(
            m, vector_internal.kind('publish'), s.delay,
            s.idempotency_key || to_char(now() AT TIME ZONE 'UTC', ':YYYY-MM-DD"T"HH24:MI'
                                         || CASE WHEN s.cron LIKE '%second%' THEN ':SS' ELSE '' END));
    ELSE
        held := vector_internal.mail_weekly_reports(s.url);
        IF held > 0 THEN
            RAISE WARNING 'the reports of % tenants are held: their contacts came with a restore or copy', held
                USING HINT = 'If this database should send, call vector_resume().';
        END IF;
    END IF;
    UPDATE vector_internal.schedules SET last_run_at = now(), last_message_id = message_id WHERE id = schedule_id;
END $$;
