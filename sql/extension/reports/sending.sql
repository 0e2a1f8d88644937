-- Sending every tenant its report, once.

CREATE FUNCTION vector_internal.vector_tenant_contact(tenant text, emails text[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM vector_internal.check_tenant(vector_internal.require('tenant', tenant));
    PERFORM vector_internal.audit('tenant.set_contact', tenant,
                                  details => jsonb_build_object('addresses', coalesce(cardinality(emails), 0)));
    IF cardinality(emails) > 0 THEN
        INSERT INTO vector_internal.tenant_contacts VALUES (tenant, vector_internal.clean_recipients(emails))
        ON CONFLICT ON CONSTRAINT tenant_contacts_pkey
        DO UPDATE SET emails = excluded.emails, made_in = excluded.made_in;
        PERFORM vector_internal.review_troubled(tenant);
    ELSE
        DELETE FROM vector_internal.tenant_contacts c WHERE c.tenant = vector_tenant_contact.tenant;
    END IF;
END $$;
CALL vector_setup.expose('vector_tenant_contact', 'admin',
    'set who gets a tenant''s reports and news of its endpoints by mail; NULL or an empty list: nobody');

CREATE VIEW @extschema@.vector_tenant_contacts WITH (security_barrier) AS
    SELECT tenant, emails, made_in <> vector_internal.this_database() AS restored
    FROM vector_internal.tenant_contacts
    WHERE vector_internal.may_see(tenant);
CALL vector_setup.expose('vector_tenant_contacts', 'any reader', 'who gets each tenant''s reports');

-- "The last seven days" shifts between two calls, so periods whose ends differ by less than a tenth
-- of their length count as the same.  A mail that failed for good does not count.
CREATE FUNCTION vector_internal.report_was_sent(tenant text, since timestamptz, until timestamptz) RETURNS boolean
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp @by_index@ AS $$
#variable_conflict use_variable
DECLARE
    slack constant interval := (until - since) / 10;
BEGIN
    RETURN EXISTS (SELECT FROM vector_internal.sent_reports r
                   WHERE r.tenant = tenant AND r.until BETWEEN until - slack AND until + slack
                     AND r.since BETWEEN since - slack AND since + slack
                     AND (SELECT m.status FROM vector_internal.mail m WHERE m.id = r.mail_id)
                         IS DISTINCT FROM 'failed');
END $$;
CALL vector_setup.allow('admin', 'report_was_sent');

-- Notes that a report is sent.  Given a subject, it also mails it to the tenant's contacts.
CREATE FUNCTION vector_internal.record_report(tenant text, since timestamptz, until timestamptz,
                                              subject text DEFAULT NULL, text text DEFAULT NULL,
                                              html text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @by_index@ AS $$
#variable_conflict use_variable
BEGIN
    INSERT INTO vector_internal.sent_reports
    VALUES (tenant, since, until,
            (SELECT vector_internal.queue_mail(c.emails, subject, text, html, tenant)
             FROM vector_internal.tenant_contacts c
             WHERE subject IS NOT NULL AND c.tenant = tenant AND c.made_in = vector_internal.this_database()))
    ON CONFLICT ON CONSTRAINT sent_reports_pkey DO UPDATE SET mail_id = excluded.mail_id, sent_at = excluded.sent_at;
END $$;
CALL vector_setup.allow('admin', 'record_report');

-- Two runs at once would each find the reports unsent.  Writing this row makes the second wait, or fail
-- to serialize if its snapshot would hide what the first did.
CREATE FUNCTION vector_internal.begin_reports(by_mail boolean) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF by_mail THEN
        PERFORM vector_internal.require_mail_setup();
    END IF;
    INSERT INTO vector_internal.report_lock DEFAULT VALUES ON CONFLICT (singleton) DO UPDATE SET singleton = true;
END $$;
CALL vector_setup.allow('admin', 'begin_reports');

-- The statement that calls a user's function with a report.
CREATE FUNCTION vector_internal.report_call(send regproc) RETURNS text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement constant text := (
        SELECT format('SELECT %s.%I($1, $2, $3, $4)', p.pronamespace::regnamespace, p.proname) FROM pg_proc p
        WHERE p.oid = send AND p.prokind = 'f' AND oidvectortypes(p.proargtypes) = 'text, text, text, text');
BEGIN
    IF statement IS NULL THEN
        PERFORM vector_internal.refuse(format('%s cannot send reports', send::regprocedure),
                                       'Pass a function of (tenant text, subject text, text text, html text).',
                                       'invalid_function_definition');
    ELSIF NOT has_function_privilege(send, 'EXECUTE') THEN
        PERFORM vector_internal.refuse(format('permission denied for function %s', send),
                                       'Have its owner grant EXECUTE on it.', 'insufficient_privilege');
    END IF;
    RETURN statement;
END $$;
CALL vector_setup.allow('admin', 'report_call');

-- For each tenant, either its mail or the status and reason that stand in for it.  The planner inlines
-- this, so that a loop over it holds only a few mails at a time.
CREATE FUNCTION vector_internal.reports_to_send(
    only_tenant text, since timestamptz, until timestamptz, by_mail boolean, include_idle boolean, resend boolean,
    title text, dashboard_url text)
    RETURNS TABLE (tenant text, status text, reason text, subject text, text text, html text)
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT tenant, CASE WHEN reason LIKE 'held%' THEN 'error' WHEN reason IS NOT NULL THEN 'skipped' END, reason,
           mail.subject, mail.text, mail.html
    FROM (SELECT r.tenant, r.report,
                 CASE WHEN include_idle IS NOT TRUE AND r.report @> '{"current": {"deliveries": 0, "attempts": 0}}'
                          THEN 'no traffic in this period'
                      WHEN by_mail AND c.restored IS NULL THEN 'no contact; add one with vector_tenant_contact()'
                      WHEN resend IS NOT TRUE AND vector_internal.report_was_sent(r.tenant, since, until)
                          THEN 'already sent for this period'
                      WHEN by_mail AND c.restored
                          THEN 'held: the contact came with a restore or copy; see vector_resume()'
                 END AS reason
          FROM vector_internal.tenant_reports(only_tenant, since, until) r
          LEFT JOIN LATERAL (SELECT t.restored FROM @extschema@.vector_tenant_contacts t
                             WHERE t.tenant = r.tenant LIMIT 1) c ON true
          ORDER BY r.tenant) decided
    LEFT JOIN LATERAL (SELECT * FROM @extschema@.vector_render_report(report, title, dashboard_url)
                       WHERE reason IS NULL OFFSET 0) mail ON true;
END;
CALL vector_setup.allow('admin', 'reports_to_send');

-- This has no search_path of its own, because send must see the caller's.  So it uses no operator or bare name, and
-- what it calls has a path of its own.
CREATE FUNCTION vector_internal.send_reports(
    only_tenant text, since timestamptz, until timestamptz, send regproc, include_idle boolean, dashboard_url text,
    title text, resend boolean) RETURNS TABLE (tenant text, status text, error text) LANGUAGE plpgsql AS $$
DECLARE
    statement constant pg_catalog.text := vector_internal.report_call(send);
    mail pg_catalog.record;
BEGIN
    until := vector_internal.check_window(since, until);
    PERFORM vector_internal.clean_dashboard_url(dashboard_url), vector_internal.check_text('title', title, 1000),
            vector_internal.begin_reports(send IS NULL);

    FOR mail IN
        SELECT * FROM vector_internal.reports_to_send(only_tenant, since, until, send IS NULL, include_idle, resend,
                                                      title, dashboard_url)
    LOOP
        tenant := mail.tenant;
        status := mail.status;
        error := mail.reason;
        IF status IS NULL THEN
            IF send IS NULL THEN
                PERFORM vector_internal.record_report(tenant, since, until, mail.subject, mail.text, mail.html);
                status := 'queued';
            ELSE
                BEGIN
                    EXECUTE statement USING tenant, mail.subject, mail.text, mail.html;
                    status := 'sent';
                EXCEPTION WHEN assert_failure OR OTHERS THEN
                    status := 'error';
                    error := SQLERRM;
                END;
                IF error IS NULL THEN
                    PERFORM vector_internal.record_report(tenant, since, until);
                END IF;
            END IF;
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;
CALL vector_setup.allow('admin', 'send_reports');

CREATE FUNCTION vector_internal.vector_send_tenant_report(
    tenant text, since timestamptz DEFAULT now() - interval '7 days', until timestamptz DEFAULT NULL,
    send regproc DEFAULT NULL, include_idle boolean DEFAULT false, dashboard_url text DEFAULT NULL,
    title text DEFAULT NULL, resend boolean DEFAULT false) RETURNS TABLE (tenant text, status text, error text)
    LANGUAGE sql
BEGIN ATOMIC
    SELECT * FROM vector_internal.send_reports(vector_internal.check_tenant(vector_internal.require('tenant', $1)),
                                               since, until, send, include_idle, dashboard_url, title, resend);
END;
CALL vector_setup.expose('vector_send_tenant_report', 'admin',
    'send one tenant its report, as vector_send_tenant_reports does for all');

CREATE FUNCTION vector_internal.vector_send_tenant_reports(
    since timestamptz DEFAULT now() - interval '7 days', until timestamptz DEFAULT NULL, send regproc DEFAULT NULL,
    include_idle boolean DEFAULT false, dashboard_url text DEFAULT NULL, title text DEFAULT NULL,
    resend boolean DEFAULT false) RETURNS TABLE (tenant text, status text, error text) LANGUAGE sql
BEGIN ATOMIC
    SELECT * FROM vector_internal.send_reports(NULL, since, until, send, include_idle, dashboard_url, title, resend);
END;
CALL vector_setup.expose('vector_send_tenant_reports', 'admin',
    'send each tenant its report, by SMTP or through the function send; a period already sent is skipped');

-- The record of a report must outlast the time in which its period could be sent again by mistake.
CREATE FUNCTION vector_internal.expire_sent_reports(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM vector_internal.sent_reports WHERE ctid = ANY (ARRAY(
        SELECT r.ctid FROM vector_internal.sent_reports r
        WHERE r.sent_at < least(s.cutoff, clock_timestamp() - (r.until - r.since)) FOR UPDATE SKIP LOCKED));
    s.position := NULL;
END $$;
CALL vector_setup.register('retention', 'expire_sent_reports');
