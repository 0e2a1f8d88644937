-- Jobs on pg_cron, which is optional: nothing here names its objects until it has been found.
--
-- A job's text is only a call with the id of a row here, so it holds no secret and no stranger's text.
-- Jobs belong to the extension's owner, and so an admin needs no rights in pg_cron.  Neither they nor
-- what they call look anything up in the public schema, whose owner could put something else there.

CREATE FUNCTION vector_internal.has_pg_cron() RETURNS boolean LANGUAGE sql STABLE
    RETURN EXISTS (SELECT FROM pg_catalog.pg_extension WHERE extname = 'pg_cron');

-- The number of a month or a weekday, or the number that is given.
CREATE FUNCTION vector_internal.cron_number(word text) RETURNS int LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN word COLLATE "C" ~ '^[0-9]+$' THEN word::int
                ELSE coalesce(array_position('{jan,feb,mar,apr,may,jun,jul,aug,sep,oct,nov,dec}', lower(word)),
                              array_position('{sun,mon,tue,wed,thu,fri,sat}', lower(word)) - 1) END;

-- pg_cron passes over what it does not expect: a sixth field, or the rest of a field, as in 5/15.  And to it a range
-- that wraps around holds nothing.  Each would make a job that runs at other times than were meant, or never.
CREATE FUNCTION vector_internal.clean_cron(cron text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    item constant text := replace('(N|(\*|N-N)(/[0-9]{1,2})?)', 'N', '([0-9]{1,2}|[A-Za-z]{3})');
    field constant text := format('%s(,%1$s)*', item);
BEGIN
    cron := regexp_replace(vector_internal.trim_pasted(vector_internal.require('cron', cron)) COLLATE "C",
                           '\s+', ' ', 'g');
    IF cron COLLATE "C" ~* '^(@[a-z]{1,10}|[0-9]{1,2} seconds?)$' THEN
        RETURN lower(cron COLLATE "C");
    ELSIF length(cron) > 500 OR cron COLLATE "C" !~ format('^%s %1$s (%1$s|\$) %1$s %1$s$', field) THEN
        PERFORM vector_internal.refuse(
            format('invalid cron expression "%s"', left(cron, 100)),
            'Give five fields: minute, hour, day, month and weekday, such as 30 3 * * *. '
            'A step follows * or a range, as in 5-59/15.');
    END IF;
    PERFORM vector_internal.refuse(format('the range %s-%s of the cron expression runs backwards', ends[1], ends[2]),
                                   'Write two ranges, as in 22-23,0-2, or a list, as in SAT,SUN.')
    FROM regexp_matches(cron COLLATE "C", '(\w+)-(\w+)', 'g') ends
    WHERE vector_internal.cron_number(ends[1]) > vector_internal.cron_number(ends[2]);
    RETURN cron;
END $$;

-- The statement that makes a job from pg_cron's own database.
CREATE FUNCTION vector_internal.remote_job(name text, cron text, command text) RETURNS text LANGUAGE sql STABLE STRICT
    RETURN format('SELECT cron.schedule_in_database(%L, %L, %L, %L);', current_database() || ':' || name, cron, command,
                  current_database());

CREATE FUNCTION vector_internal.require_pg_cron(remote_jobs text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    cron_database constant text := (SELECT setting FROM pg_settings WHERE name = 'cron.database_name');
BEGIN
    IF vector_internal.has_pg_cron() THEN
        RETURN;
    ELSIF cron_database <> current_database() THEN
        PERFORM vector_internal.refuse(
            format('pg_cron keeps its jobs in database "%s", not in "%s"', cron_database, current_database()),
            format('In database "%s", run: CREATE EXTENSION IF NOT EXISTS pg_cron; %s', cron_database, remote_jobs),
            'object_not_in_prerequisite_state');
    END IF;
    PERFORM vector_internal.refuse(
        'schedules need pg_cron, which this database does not have',
        CASE WHEN cron_database IS NULL
             THEN format('Install pg_cron, add it to shared_preload_libraries, set cron.database_name = %L, '
                         'and restart. Then run: ', current_database())
             ELSE 'Run: ' END || 'CREATE EXTENSION pg_cron;', 'object_not_in_prerequisite_state');
END $$;

-- The job of each schedule that has one.  A job that came with a restore still connects to the server it came from.
CREATE FUNCTION vector_internal.schedule_jobs()
    RETURNS TABLE (name text, job_id bigint, active boolean, connects_here boolean)
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF vector_internal.has_pg_cron() THEN
        RETURN QUERY EXECUTE $q$
            SELECT substr(jobname, 8) COLLATE "default", jobid, active,
                   (nodename, nodeport, database) = (current_setting('cron.host'), current_setting('port')::int,
                                                     current_database())
            FROM cron.job WHERE starts_with(jobname, 'vector:') AND username = current_user$q$;
    END IF;
END $$;
CALL vector_setup.allow('admin', 'schedule_jobs');

CREATE FUNCTION vector_internal.drop_job(name text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF vector_internal.has_pg_cron() THEN
        EXECUTE 'SELECT cron.unschedule(jobid) FROM cron.job WHERE jobname = $1 AND username = current_user'
        USING 'vector:' || name;
    END IF;
END $$;

CREATE FUNCTION vector_internal.job_command(s vector_internal.schedules) RETURNS text
    LANGUAGE sql STABLE
    RETURN CASE s.kind WHEN 'retention' THEN 'CALL vector_internal.retention_run()'
                       ELSE format('SELECT vector_internal.run_schedule(%L)', s.id) END;

-- Replaces the schedule's job, and returns the new one's id.  Scheduling over the old one would keep its host and port.
CREATE FUNCTION vector_internal.make_job(s vector_internal.schedules, active boolean DEFAULT true) RETURNS bigint
    LANGUAGE plpgsql AS $$
DECLARE
    job_id bigint;
BEGIN
    IF s.cron IS NULL THEN
        RETURN NULL;
    END IF;
    PERFORM vector_internal.drop_job(s.name);
    EXECUTE 'SELECT cron.schedule($1, $2, $3)' INTO job_id
    USING 'vector:' || s.name, s.cron, vector_internal.job_command(s);
    IF NOT active THEN
        EXECUTE 'SELECT cron.alter_job($1, active => false)' USING job_id;
    END IF;
    RETURN job_id;
EXCEPTION WHEN invalid_parameter_value THEN
    PERFORM vector_internal.refuse(format('pg_cron does not accept the cron expression "%s"', s.cron),
                                   'Give minute (0-59), hour (0-23), day (1-31), month (1-12) and weekday (0-7). '
                                   'Seconds need pg_cron 1.5, and $ for the last day needs 1.6.');
    RETURN NULL;
END $$;

-- Replaces any schedule of the same name, and returns the job's id.
CREATE FUNCTION vector_internal.store_schedule(s vector_internal.schedules) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    s.id := vector_internal.new_id();
    s.made_in := vector_internal.this_database();
    s.url := vector_internal.seal_url(s.url, s.shown_url);
    s.headers := vector_internal.seal_headers(s.headers);
    s.secret := vector_internal.reseal(s.secret);
    DELETE FROM vector_internal.schedules old WHERE old.name = s.name;
    INSERT INTO vector_internal.schedules VALUES (s.*);
    RETURN vector_internal.make_job(s);
END $$;
CALL vector_setup.register('sealed', 'schedules.url', 'schedules.headers', 'schedules.secret');

-- Makes anew the jobs that a restore has brought or left out, and those that connect to an old port.
CREATE FUNCTION vector_internal.resume_schedules(here bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.make_job(s, coalesce(j.active, true))
    FROM vector_internal.schedules s LEFT JOIN vector_internal.schedule_jobs() j USING (name)
    WHERE (s.made_in <> here OR NOT j.connects_here) AND vector_internal.has_pg_cron()
      AND (s.kind <> 'retention' OR s.older_than IS NOT NULL);
END $$;
CALL vector_setup.register('resuming', 'resume_schedules');
