-- How the jobs fare: the view, the doctor's lines, and pg_cron's own log.

-- Why each job's last finished run failed.  The log has no index on the job, so it is read once for all.
CREATE FUNCTION vector_internal.job_errors() RETURNS TABLE (job_id bigint, error text)
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF vector_internal.has_pg_cron() THEN
        RETURN QUERY EXECUTE $q$
            SELECT jobid, left(rtrim(coalesce(return_message, 'failed'), E'\n'), 1000) FROM cron.job_run_details
            WHERE status = 'failed' AND runid IN (
                SELECT max(runid) FROM cron.job_run_details
                WHERE status IN ('succeeded', 'failed') AND command ~* 'vector_(internal\.|retention)'
                GROUP BY jobid)$q$;
    END IF;
END $$;
CALL vector_setup.allow('admin', 'job_errors');

CREATE VIEW @extschema@.vector_schedules WITH (security_barrier) AS
    SELECT s.name, s.kind, s.cron, s.tenant,
           coalesce(s.shown_url, vector_internal.without_credentials(s.url)) AS url, s.method,
           s.payload, ARRAY(SELECT jsonb_object_keys(s.headers)) AS header_names, s.delay, s.retries, j.job_id,
           coalesce(j.active, false) AS active,
           CASE s.kind WHEN 'retention'
               THEN (SELECT max(vector_internal.id_time(r.id)) FROM vector_internal.retention_runs r)
               ELSE s.last_run_at END AS last_run_at,
           s.last_message_id, s.kind <> 'retention' AND s.made_in <> vector_internal.this_database() AS restored,
           s.older_than, e.error AS last_error
    FROM vector_internal.schedules s LEFT JOIN vector_internal.schedule_jobs() j USING (name)
    LEFT JOIN vector_internal.job_errors() e USING (job_id)
    WHERE vector_internal.may_see(s.tenant) AND (s.kind <> 'retention' OR s.cron IS NOT NULL);
COMMENT ON VIEW @extschema@.vector_schedules IS
    'scheduled requests and maintenance, with their pg_cron jobs; without secrets';

-- A job in another database or scheduler cannot be seen from here, but its runs can.
CREATE FUNCTION vector_internal.retention_is_scheduled() RETURNS boolean
    LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    RETURN vector_internal.has_retention_job()
           OR EXISTS (SELECT FROM vector_internal.retention_runs
                      WHERE id >= vector_internal.id_floor(now() - interval '8 days'));

CREATE FUNCTION vector_internal.examine_retention() RETURNS SETOF vector_internal.finding LANGUAGE sql
    RETURN vector_internal.make_finding(
        'retention', vector_internal.retention_is_scheduled(),
        format('retention is scheduled, and the period is %s', vector_internal.retention_period()),
        'no retention is scheduled in pg_cron, so the log may grow for ever',
        'Run SELECT vector_schedule_maintenance(), or CALL vector_retention_run() daily from your own scheduler.');

-- Only where there are schedules.
CREATE FUNCTION vector_internal.examine_schedules() RETURNS SETOF vector_internal.finding LANGUAGE sql
BEGIN ATOMIC
    WITH jobs AS (
        SELECT j.name, coalesce(e.error, CASE WHEN NOT j.connects_here THEN 'it connects to another host or port' END)
                       AS fault, j.connects_here
        FROM vector_internal.schedule_jobs() j LEFT JOIN vector_internal.job_errors() e USING (job_id) WHERE j.active)
    SELECT vector_internal.make_finding(
        'schedules', count(fault) = 0, 'no job failed when it last ran',
        format('%s of %s jobs fail, such as %s', count(fault), count(*), min(name || ': ' || fault)),
        CASE WHEN NOT bool_and(connects_here) THEN 'Run SELECT vector_resume(), which makes the jobs anew.'
             WHEN bool_or(fault ~ '^connection (failed|refused)')
             THEN 'pg_cron cannot log in. Set cron.use_background_workers = on, and restart the server.'
             ELSE 'See last_error in vector_schedules.' END)
    FROM jobs HAVING count(*) > 0;
END;
CALL vector_setup.register('doctor', 'examine_retention', 'examine_schedules');

-- pg_cron never trims its log.  A run that could not connect may have no time.  Each job's last run stays.
CREATE FUNCTION vector_internal.expire_job_runs(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
BEGIN
    IF vector_internal.has_pg_cron() THEN
        EXECUTE $q$
            DELETE FROM cron.job_run_details WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM cron.job_run_details
                WHERE status IN ('succeeded', 'failed') AND coalesce(end_time, start_time, '-infinity') < $1
                  AND command ~ '^(SELECT vector_internal\.run_schedule|CALL vector_internal\.retention_run)\('
                  AND database = current_database()
                  AND runid <> ALL (ARRAY(SELECT max(runid) FROM cron.job_run_details JOIN cron.job USING (jobid)
                                          WHERE status IN ('succeeded', 'failed') GROUP BY jobid))
                FOR UPDATE SKIP LOCKED))$q$ USING s.cutoff;
    END IF;
    s.position := NULL;
END $$;
CALL vector_setup.register('retention', 'expire_job_runs');
