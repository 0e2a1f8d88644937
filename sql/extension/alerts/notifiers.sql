-- Where alerts go.
--
-- A Slack or webhook notifier has a row of the same id in endpoints, which holds its URL and secret.

-- Expands 'circuit.*' and '*'.
CREATE FUNCTION vector_internal.clean_event_kinds(kinds text[]) RETURNS text[] LANGUAGE plpgsql STRICT AS $$
DECLARE
    choices constant text[] := ARRAY(SELECT kind FROM vector_internal.event_titles())
        || ARRAY(SELECT DISTINCT split_part(kind, '.', 1) || '.*' FROM vector_internal.event_titles() ORDER BY 1)
        || '{*}';
BEGIN
    IF cardinality(kinds) = 0 THEN
        PERFORM vector_internal.refuse('kinds is empty, so the notifier would hear of nothing',
                                       'Name some kinds of event, or pass NULL for all of them.');
    END IF;
    kinds := ARRAY(SELECT replace(vector_internal.clean_choice('kind of event', k, choices), '*', '%')
                   FROM unnest(kinds) k);
    RETURN ARRAY(SELECT kind FROM vector_internal.event_titles() WHERE kind LIKE ANY (kinds));
END $$;

CREATE FUNCTION vector_internal.audit_notifier(action text, n vector_internal.notifiers) RETURNS void LANGUAGE sql
    RETURN vector_internal.audit(action, (n).tenant,
                                 details => jsonb_build_object('notifier_id', (n).id, 'kind', (n).kind));

CREATE FUNCTION vector_internal.vector_notifier_create(
    kind text, target text, secret text DEFAULT NULL, kinds text[] DEFAULT NULL, tenant text DEFAULT NULL,
    throttle interval DEFAULT '60 minutes', dashboard_url text DEFAULT NULL, subject_prefix text DEFAULT NULL)
    RETURNS uuid
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    n vector_internal.notifiers;
BEGIN
    n.id := vector_internal.new_id();
    n.kind := vector_internal.clean_choice('kind of notifier', kind, '{slack,webhook,email,function,contacts}');
    n.kinds := vector_internal.clean_event_kinds(kinds);
    n.tenant := vector_internal.one_or_all(tenant);
    n.throttle := vector_internal.check_range('throttle', vector_internal.require('throttle', throttle), '0', '1 year');
    n.dashboard_url := vector_internal.clean_dashboard_url(dashboard_url);
    n.subject_prefix := vector_internal.check_text('subject_prefix',
                                                   nullif(vector_internal.trim_pasted(subject_prefix), ''), 100);
    n.made_in := vector_internal.this_database();
    PERFORM vector_internal.require('target', target) WHERE n.kind <> 'contacts';
    IF secret IS NOT NULL AND n.kind <> 'webhook' THEN
        PERFORM vector_internal.refuse(format('a notifier of kind %s takes no secret', n.kind),
                                       'Leave secret out: only webhook alerts are signed.');
    END IF;

    IF n.kind = 'contacts' THEN
        IF target IS NOT NULL OR kinds IS NOT NULL THEN
            PERFORM vector_internal.refuse('a notifier of kind contacts takes no target and no kinds',
                                           'Pass NULL: it writes to the addresses given to vector_tenant_contact.');
        END IF;
        -- It hears of no event: see contacts.sql.
        n.kinds := '{}';
        n.shown_target := 'the tenant''s contacts';
        PERFORM vector_internal.require_mail_setup();
    ELSIF n.kind = 'email' THEN
        n.recipients := vector_internal.clean_recipients(ARRAY[target]);
        n.shown_target := array_to_string(n.recipients, ', ');
        PERFORM vector_internal.require_mail_setup();
    ELSIF n.kind = 'function' THEN
        n.callback := vector_internal.make_callback(vector_internal.caller(), target, 'jsonb');
        n.shown_target := n.callback ->> 'function';
    ELSE
        -- The path of a Slack URL is its secret, and so it is with many other receivers of alerts.
        target := vector_internal.clean_url(target, is_own => n.tenant IS NULL);
        n.shown_target := vector_internal.url_origin(target);
        n.channel := CASE n.kind WHEN 'slack' THEN vector_internal.slack_channel(target) END;
        -- The rate limit paces retries, and a backlog that an outage has left.
        INSERT INTO vector_internal.endpoints (id, kind, url, shown_url, envelope, rate_limit, secret)
        VALUES (n.id, 'notifier', vector_internal.seal(target), n.shown_target, n.kind = 'webhook',
                CASE n.kind WHEN 'slack' THEN 1 END,
                CASE n.kind WHEN 'webhook' THEN vector_internal.seal(
                    coalesce(vector_internal.clean_secret(secret), vector_internal.new_secret())) END);
    END IF;

    INSERT INTO vector_internal.notifiers VALUES (n.*);
    PERFORM vector_internal.audit_notifier('notifier.create', n);
    PERFORM vector_internal.review_troubled(n.tenant) WHERE n.kind = 'contacts';
    RETURN n.id;
END $$;
CALL vector_setup.expose('vector_notifier_create', 'admin',
    'send alerts to a Slack URL, a webhook URL, mail, a function(jsonb) or tenants'' contacts; returns its id');

CREATE FUNCTION vector_internal.find_notifier(notifier_id uuid, tenant text) RETURNS vector_internal.notifiers
    LANGUAGE plpgsql AS $$
DECLARE
    notifier vector_internal.notifiers;
BEGIN
    SELECT * INTO notifier FROM vector_internal.notifiers n
    WHERE n.id = notifier_id AND vector_internal.in_scope(n.tenant, find_notifier.tenant) FOR KEY SHARE;
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse_missing('notifier', notifier_id::text, 'vector_notifiers');
    END IF;
    RETURN notifier;
END $$;

CREATE FUNCTION vector_internal.vector_notifier_secret(notifier_id uuid, tenant text DEFAULT NULL) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM vector_internal.audit_notifier('notifier.read_secret', vector_internal.find_notifier(notifier_id, tenant));
    RETURN (SELECT vector_internal.receiver_secret(vector_internal.unseal(e.secret))
            FROM vector_internal.endpoints e WHERE e.id = notifier_id);
END $$;
CALL vector_setup.expose('vector_notifier_secret', 'admin',
    'what the receiver of a webhook notifier verifies alerts with');

CREATE FUNCTION vector_internal.vector_notifier_test(notifier_id uuid, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    notifier vector_internal.notifiers := vector_internal.find_notifier(notifier_id, tenant);
    event constant vector_internal.events := (vector_internal.new_id(), 'test'::text, NULL::uuid, notifier.tenant,
                                              '{"reason": "This notifier works."}'::jsonb, clock_timestamp());
BEGIN
    IF notifier.kind = 'contacts' THEN
        notifier.kind := 'email';
        notifier.recipients := (SELECT c.emails FROM vector_internal.tenant_contacts c
                                WHERE c.tenant = notifier.tenant);
        IF notifier.recipients IS NULL THEN
            PERFORM vector_internal.refuse('only the notifier of one tenant, which has contacts, can be tested',
                                           'Create one with a tenant of your own, so that no customer gets the test.');
        END IF;
    END IF;
    PERFORM vector_internal.send_alert(notifier, vector_internal.make_alert(notifier, event, 0));
END $$;
CALL vector_setup.expose('vector_notifier_test', 'admin',
    'send a test alert after commit; vector_notifiers shows how it went');

-- Tasks of the notifier that are left find it gone, and do nothing.
CREATE FUNCTION vector_internal.delete_notifier(notifier_id uuid) RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
    DELETE FROM vector_internal.notifiers n WHERE n.id = notifier_id;
    PERFORM vector_internal.delete_endpoint(e.id) FROM vector_internal.endpoints e WHERE e.id = notifier_id;
    DELETE FROM vector_internal.mail m WHERE m.notifier_id = notifier_id;
    DELETE FROM vector_internal.alert_throttles t WHERE t.notifier_id = notifier_id;
    DELETE FROM vector_internal.slack_turns t WHERE t.notifier_id = notifier_id;
    DELETE FROM vector_internal.notifier_calls c WHERE c.notifier_id = notifier_id;
END $$;

CREATE FUNCTION vector_internal.vector_notifier_delete(notifier_id uuid, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    notifier vector_internal.notifiers;
BEGIN
    SELECT * INTO notifier FROM vector_internal.notifiers n
    WHERE n.id = notifier_id AND vector_internal.in_scope(n.tenant, tenant) FOR UPDATE;
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse_missing('notifier', notifier_id::text, 'vector_notifiers');
    END IF;
    PERFORM vector_internal.audit_notifier('notifier.delete', notifier);
    PERFORM vector_internal.delete_notifier(notifier_id);
END $$;
CALL vector_setup.expose('vector_notifier_delete', 'admin',
    'delete a notifier, and the alerts that wait for it');

-- Slack gives its reason in the body of the answer.
CREATE VIEW @extschema@.vector_notifiers WITH (security_barrier) AS
    SELECT n.id, n.kind, n.shown_target AS target, n.kinds, n.tenant, n.throttle, n.dashboard_url, n.subject_prefix,
           last.at AS last_attempt_at, last.error AS last_error,
           n.made_in <> vector_internal.this_database() AS restored,
           vector_internal.id_time(n.id) AS created_at
    FROM vector_internal.notifiers n
    LEFT JOIN LATERAL (
        (SELECT h.logged_at,
                h.error || coalesce(': ' || nullif(left(vector_internal.response_text(h.response_body), 200), ''), '')
         FROM vector_internal.history h
         WHERE h.endpoint_id = n.id AND h.kind <> vector_internal.kind('webhook') AND h.attempted
         ORDER BY h.logged_at DESC LIMIT 1)
        UNION ALL
        (SELECT m.last_attempt_at, m.last_error FROM vector_internal.mail m
         WHERE m.notifier_id = n.id AND m.last_attempt_at IS NOT NULL ORDER BY m.last_attempt_at DESC LIMIT 1)
        UNION ALL
        SELECT c.called_at, c.error FROM vector_internal.notifier_calls c WHERE c.notifier_id = n.id
    ) last (at, error) ON true
    WHERE vector_internal.may_see(NULL);
COMMENT ON VIEW @extschema@.vector_notifiers IS
    'where alerts go, and how the last one fared; of a URL only the origin shows';
