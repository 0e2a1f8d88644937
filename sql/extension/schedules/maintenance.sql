-- The jobs for retention and weekly reports.

-- The stored schedule of this kind, or a new one.
CREATE FUNCTION vector_internal.maintenance_schedule(kind text) RETURNS vector_internal.schedules LANGUAGE plpgsql AS $$
DECLARE
    s vector_internal.schedules;
BEGIN
    SELECT * INTO s FROM vector_internal.schedules o WHERE o.name = 'vector_' || maintenance_schedule.kind FOR UPDATE;
    s.name := 'vector_' || kind;
    s.kind := kind;
    RETURN s;
END $$;

-- An argument that is null keeps its stored value.
CREATE FUNCTION vector_internal.vector_schedule_maintenance(
    older_than interval DEFAULT NULL, reports_cron text DEFAULT NULL, dashboard_url text DEFAULT NULL,
    retention_cron text DEFAULT NULL, force boolean DEFAULT false) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    retention vector_internal.schedules := vector_internal.maintenance_schedule('retention');
    reports vector_internal.schedules := vector_internal.maintenance_schedule('reports');
    about_reports constant boolean := num_nonnulls(reports_cron, dashboard_url) > 0;
    only_reports constant boolean := about_reports AND num_nonnulls(older_than, retention_cron) = 0;
    hint text;
BEGIN
    retention.older_than := vector_internal.check_period(coalesce(older_than, vector_internal.retention_period()),
                                                         force);
    retention.cron := vector_internal.clean_cron(coalesce(retention_cron, retention.cron, '17 3 * * *'));
    IF reports_cron IS NOT NULL THEN
        reports.cron := vector_internal.clean_cron(reports_cron);
    END IF;
    IF dashboard_url IS NOT NULL THEN
        reports.url := vector_internal.clean_dashboard_url(nullif(vector_internal.trim_pasted(dashboard_url), ''));
    END IF;

    PERFORM vector_internal.audit('schedule.maintenance', details => jsonb_build_object(
        'older_than', retention.older_than, 'retention_cron', CASE WHEN NOT only_reports THEN retention.cron END,
        'reports_cron', reports.cron));

    BEGIN
        PERFORM vector_internal.require_pg_cron(concat_ws(' ',
            CASE WHEN NOT only_reports THEN
                vector_internal.remote_job(retention.name, retention.cron, vector_internal.job_command(retention)) END,
            vector_internal.remote_job(reports.name, coalesce(reports.cron, CASE WHEN only_reports THEN '0 8 * * 1' END),
                                       format('SELECT vector_internal.mail_weekly_reports(%L)', reports.url))));
    EXCEPTION WHEN object_not_in_prerequisite_state THEN
        IF older_than IS NULL THEN
            RAISE;
        END IF;
        -- Jobs elsewhere go by the stored period too, and an error would take it back.
        GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
        PERFORM vector_internal.store_period(older_than);
        RAISE WARNING 'the period is stored, but no job is scheduled: %', SQLERRM USING HINT = hint;
        RETURN;
    END;

    IF NOT only_reports THEN
        PERFORM vector_internal.store_schedule(retention);
    END IF;
    IF about_reports THEN
        PERFORM vector_internal.require_mail_setup() WHERE reports.cron IS NOT NULL;
        PERFORM vector_internal.store_schedule(reports);
    END IF;
END $$;
CALL vector_setup.expose('vector_schedule_maintenance', 'admin',
    'set the period of retention and have pg_cron run it daily; or with reports_cron, mail each tenant a weekly report');

CREATE FUNCTION vector_internal.has_retention_job() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    has_job boolean := false;
BEGIN
    IF vector_internal.has_pg_cron() THEN
        EXECUTE $q$SELECT EXISTS (SELECT FROM cron.job
                                  WHERE active AND database = current_database()
                                    AND command ~* 'vector_(internal\.)?retention')$q$
        INTO has_job;
    END IF;
    RETURN has_job;
END $$;

-- The period that a retention job is to use, or null if it must not run.  The pg_cron of a copy on this host connects
-- here too, and its job must delete nothing if we have none.  A job that 0.2.0 made in another database names a
-- period, which is stored if there is none yet.
CREATE FUNCTION vector_internal.scheduled_period(named interval) RETURNS interval
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('application_name') = 'pg_cron' AND vector_internal.has_pg_cron()
       AND NOT vector_internal.has_retention_job() THEN
        RETURN NULL;
    ELSIF named IS NOT NULL AND vector_internal.stored_period() IS NULL THEN
        PERFORM vector_internal.store_period(vector_internal.check_period(named, false));
    END IF;
    RETURN vector_internal.retention_period();
END $$;

-- The job's command.  It runs as a superuser on the database's search_path, so it uses no operator or bare name.
CREATE PROCEDURE vector_internal.retention_run(older_than interval DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
    older_than := vector_internal.scheduled_period(older_than);
    IF older_than IS NOT NULL THEN
        CALL vector_internal.vector_retention_run(older_than);
    END IF;
END $$;
