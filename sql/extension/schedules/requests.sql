-- Requests that go out on a schedule.

-- vector_schedules shows no credentials, so whoever replaces a schedule may not have them to hand.
-- They are kept for the same server, and never given to another.
CREATE FUNCTION vector_internal.keep_credentials(INOUT s vector_internal.schedules, old vector_internal.schedules)
    LANGUAGE plpgsql AS $$
DECLARE
    url_loses_login constant boolean := old.url <> old.shown_url AND old.shown_url NOT LIKE '%/...'
                                        AND s.url = s.shown_url;
BEGIN
    IF vector_internal.url_origin(s.shown_url) = vector_internal.url_origin(old.shown_url) THEN
        s.secret := coalesce(s.secret, old.secret);
        s.headers := coalesce(s.headers, old.headers);
        IF s.url = old.shown_url THEN
            s.url := old.url;
        ELSIF url_loses_login THEN
            s.url := substring(vector_internal.unseal(old.url) FROM '^https?://[^/]*@')
                     || regexp_replace(s.url, '^https?://', '');
        END IF;
    ELSIF url_loses_login OR (s.secret IS NULL AND old.secret IS NOT NULL)
          OR (s.headers IS NULL AND old.headers <> '{}') THEN
        RAISE WARNING 'schedule "%" now calls another server, so its old secret, headers and login are not kept', s.name
            USING HINT = 'Pass those that the new server needs.';
    END IF;
END $$;

CREATE FUNCTION vector_internal.vector_schedule(
    name text, cron text, url text, payload anycompatible DEFAULT '{}'::text, method text DEFAULT 'POST',
    headers jsonb DEFAULT NULL, delay interval DEFAULT NULL, retries int DEFAULT 3, secret text DEFAULT NULL,
    tenant text DEFAULT NULL, idempotency_key text DEFAULT NULL) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    m constant vector_internal.messages := vector_internal.clean_request(
        url, vector_internal.clean_payload(payload), method, headers, retries, secret, tenant);
    s vector_internal.schedules;
    old vector_internal.schedules;
BEGIN
    -- Older versions of pg_cron cut a job's name at 63 bytes.
    s.name := vector_internal.trim_pasted(vector_internal.require('name', name));
    PERFORM vector_internal.check_text('name', s.name, 56);
    s.kind := 'request';
    s.cron := vector_internal.clean_cron(cron);
    s.delay := vector_internal.check_delay(delay);
    s.idempotency_key := vector_internal.check_text('idempotency_key', idempotency_key, 200);
    SELECT m.tenant, m.url, m.shown_url, m.payload, m.method, m.headers, m.retries, m.secret
    INTO s.tenant, s.url, s.shown_url, s.payload, s.method, s.headers, s.retries, s.secret;

    IF s.name IN ('vector_retention', 'vector_reports') THEN
        PERFORM vector_internal.refuse(format('the name "%s" belongs to vector_schedule_maintenance', s.name),
                                       'Choose another name.', 'reserved_name');
    END IF;
    SELECT * INTO old FROM vector_internal.schedules o WHERE o.name = s.name FOR UPDATE;
    IF FOUND AND old.tenant IS DISTINCT FROM s.tenant THEN
        PERFORM vector_internal.refuse(format('schedule "%s" belongs to another tenant', s.name),
                                       'Choose another name, or unschedule it first.', 'duplicate_object');
    END IF;

    -- An error goes to the server's log, so its statement cannot hold what may be a credential.
    PERFORM vector_internal.require_pg_cron(
        CASE WHEN num_nonnulls(s.secret, s.headers, s.idempotency_key) > 0 OR s.url <> s.shown_url OR s.url ~ '[@?]'
             THEN vector_internal.remote_job(s.name, s.cron, 'SELECT your_schema.your_function()')
                  || ' Have your_function() call vector_publish, so that secrets stay out of the job.'
             ELSE vector_internal.remote_job(s.name, s.cron, format(
                      'SELECT vector_internal.vector_publish(%L, %L::pg_catalog.json, '
                      'method => %L, delay => %L, retries => %s, tenant => %L)',
                      s.url, s.payload, s.method, s.delay, s.retries, s.tenant)) END);
    PERFORM vector_internal.audit('schedule.set', s.tenant, details => jsonb_build_object(
        'name', s.name, 'cron', s.cron, 'origin', vector_internal.url_origin(s.shown_url)));
    RETURN vector_internal.store_schedule(vector_internal.keep_credentials(s, old));
END $$;
CALL vector_setup.expose('vector_schedule', 'admin',
    'have pg_cron call vector_publish on a schedule, replacing any of that name; returns the id of the job');

CREATE FUNCTION vector_internal.vector_unschedule(name text, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    name := vector_internal.trim_pasted(name);
    IF NOT EXISTS (SELECT FROM vector_internal.schedules s
                   WHERE s.name = name AND vector_internal.in_scope(s.tenant, tenant)) THEN
        PERFORM vector_internal.refuse_missing('schedule', name, 'vector_schedules');
    END IF;
    PERFORM vector_internal.audit('schedule.delete', s.tenant, details => jsonb_build_object('name', name))
    FROM vector_internal.schedules s WHERE s.name = name;
    -- The period of retention outlasts its job.
    UPDATE vector_internal.schedules s SET cron = NULL WHERE s.name = name AND s.kind = 'retention';
    DELETE FROM vector_internal.schedules s WHERE s.name = name AND s.kind <> 'retention';
    PERFORM vector_internal.drop_job(name);
END $$;
CALL vector_setup.expose('vector_unschedule', 'admin',
    'remove a schedule and its pg_cron job');
