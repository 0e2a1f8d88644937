-- The notifier of kind contacts: telling each tenant's own people how its endpoints fare.
--
-- It goes by state and not by events.  A change only has the tenant reviewed a moment later.  The review compares how
-- each endpoint stands with what the tenant was last told, and puts all that differs in one mail.  So an endpoint that
-- flaps, or many that fail together, give no more mail than one.

-- How long a review waits for changes that come together, and an endpoint must work before it counts as mended.
CREATE FUNCTION vector_internal.contacts_patience() RETURNS interval LANGUAGE sql IMMUTABLE RETURN interval '2 seconds';

-- A tenant's own notifier goes before the one for all, so that nobody gets two mails.  Null if it has no contacts.
CREATE FUNCTION vector_internal.contacts_notifier(tenant text) RETURNS vector_internal.notifiers
    LANGUAGE plpgsql STABLE STRICT @by_index@ AS $$
#variable_conflict use_variable
BEGIN
    RETURN (SELECT n FROM vector_internal.notifiers n
            WHERE n.kind = 'contacts' AND (n.tenant = tenant OR n.tenant IS NULL)
              AND EXISTS (SELECT FROM vector_internal.tenant_contacts c WHERE c.tenant = tenant)
            ORDER BY n.tenant IS NULL, n.id DESC LIMIT 1);
END $$;

-- Has a tenant reviewed by that time.  A review that is about to start may miss what the caller has yet to commit.
-- The task's subject is an id that stands for the tenant.
CREATE FUNCTION vector_internal.plan_review(tenant text, at timestamptz DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    subject_id constant uuid := vector_internal.departed_id(tenant);
BEGIN
    at := greatest(at, clock_timestamp() + vector_internal.contacts_patience());
    IF NOT EXISTS (SELECT FROM vector_internal.tasks t
                   WHERE t.subject = subject_id AND t.attempts = 0 AND t.made_in = vector_internal.this_database()
                     AND (t.due_at BETWEEN clock_timestamp() + interval '500 ms' AND at) IS TRUE) THEN
        PERFORM vector_internal.add_task('alerts', 'review_tenant', subject_id, to_jsonb(tenant), at, tenant);
    END IF;
END $$;

-- This and the next run in the delivery worker.
CREATE FUNCTION vector_internal.watch_outage(endpoint_id uuid) RETURNS void LANGUAGE plpgsql @by_index@ AS $$
#variable_conflict use_variable
DECLARE
    tenant constant text := (SELECT e.tenant FROM vector_internal.endpoints e
                             WHERE e.id = endpoint_id AND e.kind = 'endpoint');
    notifier constant vector_internal.notifiers := vector_internal.contacts_notifier(tenant);
    failing_since timestamptz;
BEGIN
    IF notifier.id IS NULL THEN
        RETURN;
    END IF;
    failing_since := (SELECT o.failing_since FROM vector_internal.outages o WHERE o.endpoint_id = endpoint_id);
    IF failing_since IS NOT NULL THEN
        PERFORM vector_internal.plan_review(tenant, failing_since + notifier.throttle);
    ELSIF EXISTS (SELECT FROM vector_internal.contact_notices n WHERE n.endpoint_id = endpoint_id) THEN
        PERFORM vector_internal.plan_review(tenant);
    END IF;
END $$;
CALL vector_setup.register('outage changed', 'watch_outage');

CREATE FUNCTION vector_internal.watch_event(event vector_internal.events) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF event.kind IN ('endpoint.disabled', 'endpoint.recovered') THEN
        PERFORM vector_internal.plan_review(event.tenant)
        WHERE (vector_internal.contacts_notifier(event.tenant)).id IS NOT NULL;
    END IF;
END $$;
CALL vector_setup.register('event raised', 'watch_event');

-- For endpoints that were in trouble before there was anybody to tell.  Null stands for all tenants.
CREATE FUNCTION vector_internal.review_troubled(only_tenant text) RETURNS void
    LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan SET jit = off AS $$
BEGIN
    PERFORM vector_internal.plan_review(t.tenant)
    FROM (SELECT DISTINCT e.tenant
          FROM vector_internal.endpoints e JOIN vector_internal.outages o ON o.endpoint_id = e.id
          WHERE only_tenant IS NULL OR e.tenant = only_tenant) t
    WHERE (vector_internal.contacts_notifier(t.tenant)).id IS NOT NULL;
END $$;

CREATE FUNCTION vector_internal.review_resumed(made_in bigint) RETURNS void LANGUAGE sql
    RETURN vector_internal.review_troubled(NULL);
CALL vector_setup.register('resuming', 'review_resumed');

-- Whether the last attempt of an endpoint that has failed since then probably failed on our side.  So it did if the
-- proxy could not be used.  It also did if no request at all has had an answer, and either the proxy could not get
-- through or several hosts went silent together.
CREATE FUNCTION vector_internal.is_our_failure(attempt vector_internal.history, since timestamptz)
    RETURNS boolean LANGUAGE plpgsql STABLE @by_index@ AS $$
DECLARE
    by_proxy constant boolean := attempt.cause = 'proxy failed';
BEGIN
    IF attempt.delivery_id IS NULL OR attempt.status_code IS NOT NULL THEN
        RETURN false;
    ELSIF by_proxy AND attempt.error COLLATE "C" !~ 'answered HTTP 50[234]' THEN
        RETURN true;
    ELSIF EXISTS (SELECT FROM vector_internal.history h
                  WHERE h.logged_at BETWEEN greatest(since, attempt.logged_at - interval '1 hour')
                                        AND attempt.logged_at
                    AND h.status_code IS NOT NULL) THEN
        RETURN false;
    END IF;
    RETURN by_proxy OR EXISTS (
        SELECT DISTINCT substring(e.shown_url FROM '://(\[[^]]*|[^:/?]*)')
        FROM vector_internal.outages o JOIN vector_internal.endpoints e ON e.id = o.endpoint_id
        WHERE o.unavailable_since > since - interval '1 hour' OFFSET 2);
END $$;

-- What a tenant has yet to be told of an endpoint, and from when on.  A null state is no news.  With it, due_at is
-- when to look again, if news can come about without a change that would be noticed.
CREATE FUNCTION vector_internal.endpoint_news(e vector_internal.endpoints, throttle interval)
    RETURNS vector_internal.contact_news LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    told constant vector_internal.contact_notices :=
        (SELECT n FROM vector_internal.contact_notices n WHERE n.endpoint_id = e.id);
    failure constant vector_internal.history := (
        SELECT h FROM vector_internal.history h
        WHERE h.endpoint_id = e.id AND NOT h.success AND h.kind = vector_internal.kind('webhook')
        ORDER BY h.logged_at DESC LIMIT 1);
    news vector_internal.contact_news;
BEGIN
    news.endpoint_id := e.id;
    news.cause := failure.cause;
    news.since := (SELECT o.failing_since FROM vector_internal.outages o WHERE o.endpoint_id = e.id);

    IF NOT e.enabled THEN
        IF e.disabled_by IS NULL AND (told.state = 'disabled' AND told.told_at > e.disabled_at) IS NOT TRUE
           AND NOT vector_internal.is_our_failure(failure, news.since) THEN
            SELECT 'disabled', e.disabled_at, e.disabled_at INTO news.state, news.since, news.due_at;
        END IF;
    ELSIF news.since IS NULL THEN
        -- An alert stands until a delivery has succeeded.
        IF told.state IS NOT NULL AND NOT EXISTS (SELECT FROM vector_internal.alerted a
                                                  WHERE a.endpoint_id = e.id AND a.kind = 'endpoint.disabled') THEN
            news.state := 'working';
            news.due_at := coalesce(failure.logged_at + vector_internal.contacts_patience(), now());
        END IF;
    ELSIF told.state IS DISTINCT FROM 'failing' THEN
        IF (told.told_at > failure.logged_at) IS NOT TRUE AND vector_internal.is_left_waiting(e)
           AND NOT vector_internal.is_our_failure(failure, news.since) THEN
            news.state := 'failing';
            news.due_at := greatest(news.since, told.told_at) + throttle;
        ELSE
            news.due_at := now() + least(throttle, interval '15 minutes');
        END IF;
    END IF;
    RETURN news;
END $$;

-- Whether an endpoint lacks something, and not because of a pause.
CREATE FUNCTION vector_internal.is_left_waiting(e vector_internal.endpoints) RETURNS boolean
    LANGUAGE plpgsql STABLE @by_index@ AS $$
BEGIN
    RETURN (greatest(e.paused_until, (SELECT t.paused_until FROM vector_internal.tenants t WHERE t.tenant = e.tenant))
            > now()) IS NOT TRUE
           AND (EXISTS (SELECT FROM vector_internal.queue q WHERE q.endpoint_id = e.id)
                OR (vector_internal.count_missed(e.id, 1)).missed > 0);
END $$;

-- Each state is told to a tenant at most once in the notifier's throttle.
CREATE FUNCTION vector_internal.tenant_news(notifier vector_internal.notifiers, tenant text)
    RETURNS vector_internal.contact_news[] LANGUAGE plpgsql @by_index@ AS $$
#variable_conflict use_variable
BEGIN
    RETURN ARRAY(
        SELECT (n.endpoint_id, n.state, n.since, n.cause,
                greatest(n.due_at, (SELECT t.sent_at + notifier.throttle FROM vector_internal.alert_throttles t
                                    WHERE t.notifier_id = notifier.id AND t.kind = n.state AND t.topic = tenant))
               )::vector_internal.contact_news
        FROM (SELECT s FROM vector_internal.endpoints s
              WHERE s.tenant = tenant AND s.kind = 'endpoint' AND s.deleted_at IS NULL
                AND ((SELECT true FROM vector_internal.outages o WHERE o.endpoint_id = s.id)
                     OR (SELECT true FROM vector_internal.contact_notices c WHERE c.endpoint_id = s.id))
              OFFSET 0) troubled (e),
             vector_internal.endpoint_news(troubled.e, notifier.throttle) n
        WHERE n.due_at IS NOT NULL);
END $$;

CREATE FUNCTION vector_internal.tell_tenant(notifier vector_internal.notifiers, contact vector_internal.tenant_contacts,
                                            news vector_internal.contact_news[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.queue_mail(contact.emails, m.subject, m.text, m.html, contact.tenant, notifier.id)
    FROM vector_internal.contacts_mail(notifier, contact.tenant, news) m;

    DELETE FROM vector_internal.contact_notices
    WHERE endpoint_id = ANY (ARRAY(SELECT n.endpoint_id FROM unnest(news) n));
    INSERT INTO vector_internal.contact_notices (endpoint_id, tenant, state, told_at)
    SELECT n.endpoint_id, contact.tenant, n.state, clock_timestamp() FROM unnest(news) n WHERE n.state <> 'working';

    INSERT INTO vector_internal.alert_throttles (notifier_id, kind, topic, sent_at, suppressed, tenant)
    SELECT DISTINCT notifier.id, n.state, contact.tenant, now(), 0, contact.tenant FROM unnest(news) n
    ON CONFLICT (notifier_id, kind, topic) DO UPDATE SET sent_at = excluded.sent_at;
END $$;

-- The locks keep the deletion of the notifier, or an erasure of the tenant, from leaving a mail behind.
CREATE FUNCTION vector_internal.review_tenant(task vector_internal.tasks) RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    tenant constant text := task.data #>> '{}';
    notifier constant vector_internal.notifiers := vector_internal.contacts_notifier(tenant);
    contact vector_internal.tenant_contacts;
    news vector_internal.contact_news[];
    due vector_internal.contact_news[];
BEGIN
    SELECT c.* INTO contact FROM vector_internal.tenant_contacts c, vector_internal.notifiers n
    WHERE c.tenant = tenant AND n.id = notifier.id FOR KEY SHARE SKIP LOCKED;
    IF NOT FOUND THEN
        PERFORM vector_internal.plan_review(tenant) WHERE notifier.id IS NOT NULL;
        RETURN;
    ELSIF notifier.made_in <> vector_internal.this_database() OR contact.made_in <> vector_internal.this_database() THEN
        RETURN;
    END IF;

    -- Once one endpoint is due, all in the same state go with it.
    news := vector_internal.tenant_news(notifier, tenant);
    due := ARRAY(SELECT n FROM unnest(news) n
                 WHERE n.state IN (SELECT d.state FROM unnest(news) d WHERE d.due_at <= clock_timestamp()));
    IF cardinality(due) > 0 THEN
        PERFORM vector_internal.tell_tenant(notifier, contact, due);

        -- A worker that recorded a success meanwhile could not know that it would be news.
        PERFORM vector_internal.plan_review(tenant);
    ELSIF cardinality(news) > 0 THEN
        PERFORM vector_internal.plan_review(tenant, (SELECT min(n.due_at) FROM unnest(news) n));
    END IF;
END $$;

CREATE FUNCTION vector_internal.expire_notices(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM vector_internal.contact_notices WHERE ctid = ANY (ARRAY(
        SELECT n.ctid FROM vector_internal.contact_notices n
        WHERE NOT EXISTS (SELECT FROM vector_internal.endpoints e
                          WHERE e.id = n.endpoint_id AND e.deleted_at IS NULL OFFSET 0)
        FOR UPDATE SKIP LOCKED));
    s.position := NULL;
END $$;
CALL vector_setup.register('retention', 'expire_notices');

-- These rows are no data of the tenant's, and so are not counted.
CREATE FUNCTION vector_internal.erase_notices(tenant text, dry_run boolean) RETURNS jsonb
    LANGUAGE plpgsql @by_index@ AS $$
#variable_conflict use_variable
BEGIN
    IF NOT dry_run THEN
        PERFORM FROM vector_internal.tenant_contacts c WHERE c.tenant = tenant FOR UPDATE;
        DELETE FROM vector_internal.tasks t WHERE t.subject = vector_internal.departed_id(tenant);
        DELETE FROM vector_internal.contact_notices n WHERE n.tenant = tenant;
    END IF;
    RETURN '{}'::jsonb;
END $$;
CALL vector_setup.register('erase', 'erase_notices');
