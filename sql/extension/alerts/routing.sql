-- From events to alerts.  This runs in the alerts worker, so that a delivery worker only writes the event.

CREATE FUNCTION vector_internal.wants_kind(kinds text[], kind text) RETURNS boolean LANGUAGE sql IMMUTABLE
    RETURN kinds IS NULL OR kind = ANY (kinds);

-- Whatever carries the alert gets the notifier's made_in, and so is held along with a restored notifier.
CREATE FUNCTION vector_internal.send_alert(notifier vector_internal.notifiers, alert jsonb) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    subject_id uuid := notifier.id;
BEGIN
    CASE notifier.kind
    WHEN 'slack' THEN
        PERFORM vector_internal.send_to_slack(notifier, alert);
    WHEN 'webhook' THEN
        PERFORM vector_internal.send_to(notifier.id, vector_internal.kind('alert'),
                                        'vector.alert.' || (alert ->> 'kind'), alert::json, alert ->> 'tenant');
    WHEN 'email' THEN
        SELECT vector_internal.queue_mail(notifier.recipients, m.subject, m.text, m.html, alert ->> 'tenant',
                                          notifier.id)
        INTO subject_id FROM vector_internal.alert_mail(alert) m;
    WHEN 'function' THEN
        PERFORM vector_internal.add_task('functions', 'call_notifier', notifier.id, jsonb_build_object('alert', alert),
                                         tenant => alert ->> 'tenant', line => notifier.id::text);
    END CASE;

    IF notifier.made_in <> vector_internal.this_database() THEN
        UPDATE vector_internal.tasks t SET made_in = notifier.made_in
        WHERE t.subject = subject_id AND t.made_in <> notifier.made_in;
        RAISE WARNING 'an alert for notifier % is held: the notifier came with a restore or copy', notifier.id
            USING HINT = 'If this database should send, call vector_resume().';
    END IF;
END $$;

-- Of the events on one topic, only the first can be due an alert; the others add to the count held back.
CREATE FUNCTION vector_internal.alert_notifier(notifier vector_internal.notifiers, events vector_internal.events[])
    RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    at constant timestamptz := clock_timestamp();
    burst record;
    throttle vector_internal.alert_throttles;
    due boolean;
BEGIN
    FOR burst IN
        SELECT e.kind,
               coalesce(e.endpoint_id::text,
                        concat_ws(' ', vector_internal.event_subject(e.kind, e.data), e.tenant)) AS topic,
               min(e.ordinality)::int AS first, count(*) AS events
        FROM unnest(events) WITH ORDINALITY e
        WHERE vector_internal.wants_kind(notifier.kinds, e.kind)
        GROUP BY 1, 2, CASE WHEN notifier.throttle = '0' THEN e.id END ORDER BY first
    LOOP
        SELECT * INTO throttle FROM vector_internal.alert_throttles t
        WHERE t.notifier_id = notifier.id AND t.kind = burst.kind AND t.topic = burst.topic;
        due := NOT FOUND OR throttle.sent_at + notifier.throttle <= at;
        IF due THEN
            BEGIN
                PERFORM vector_internal.send_alert(notifier, vector_internal.make_alert(
                    notifier, events[burst.first], coalesce(throttle.suppressed, 0)));
            EXCEPTION WHEN data_exception THEN
                -- Such as text that has no UTF-8 form.  Trying again would only hold up the other alerts.
                RAISE WARNING 'could not alert notifier % of event %: %',
                    notifier.id, (events[burst.first]).id, SQLERRM;
            END;
            throttle := (notifier.id, burst.kind, burst.topic, at, burst.events - 1, (events[burst.first]).tenant);
        ELSE
            throttle.suppressed := throttle.suppressed + burst.events;
        END IF;
        IF notifier.throttle > '0' THEN
            INSERT INTO vector_internal.alert_throttles VALUES (throttle.*)
            ON CONFLICT (notifier_id, kind, topic) DO UPDATE
                SET sent_at = excluded.sent_at, suppressed = excluded.suppressed, tenant = excluded.tenant;
        END IF;
    END LOOP;
END $$;

-- The lock keeps vector_notifier_delete from leaving alerts behind.  A delete that is under way may yet be rolled
-- back, so the events are put aside, and looked at the less often the longer they have waited.
CREATE FUNCTION vector_internal.hand_to_notifier(notifier_id uuid, events vector_internal.events[]) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    notifier vector_internal.notifiers;
BEGIN
    SELECT * INTO notifier FROM vector_internal.notifiers n WHERE n.id = notifier_id FOR KEY SHARE SKIP LOCKED;
    IF FOUND THEN
        PERFORM vector_internal.alert_notifier(notifier, events);
    ELSIF cardinality(events) > 0 AND EXISTS (SELECT FROM vector_internal.notifiers n WHERE n.id = notifier_id) THEN
        PERFORM vector_internal.add_task(
            'alerts', 'route_events_again', notifier_id, (SELECT jsonb_agg(e.id) FROM unnest(events) e),
            clock_timestamp() + greatest('250 ms', least('1 minute', (now() - (events[1]).created_at) / 10)));
    END IF;
END $$;

CREATE FUNCTION vector_internal.load_events(ids uuid[]) RETURNS vector_internal.events[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT e FROM vector_internal.events e WHERE e.id = ANY (ids) ORDER BY e.created_at);
END $$;

CREATE FUNCTION vector_internal.route_events_again(task vector_internal.tasks) RETURNS void
    LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    PERFORM vector_internal.hand_to_notifier(
        task.subject, vector_internal.load_events(ARRAY(SELECT jsonb_array_elements_text(task.data)::uuid)));
END $$;

-- Each event has a task, so none is missed however late it commits.  The first task to run takes others with it,
-- unless either has had to wait for a lock.
CREATE FUNCTION vector_internal.route_events(task vector_internal.tasks) RETURNS void
    LANGUAGE plpgsql @by_index@ SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    event_ids uuid[];
    events vector_internal.events[];
    share record;
BEGIN
    WITH taken AS (
        DELETE FROM vector_internal.tasks WHERE ctid = ANY (ARRAY(
            SELECT t.ctid FROM vector_internal.tasks t
            WHERE t.worker = 'alerts' AND t.made_in = task.made_in AND t.handler = task.handler AND t.attempts = 0
              AND t.blocked_since IS NULL
            ORDER BY t.due_at LIMIT CASE WHEN task.blocked_since IS NULL THEN 2000 ELSE 0 END FOR UPDATE SKIP LOCKED))
        RETURNING subject
    )
    SELECT array_agg(subject) || task.subject INTO event_ids FROM taken;
    events := vector_internal.load_events(event_ids);

    PERFORM vector_internal.hand_to_notifier(n.id, events) FROM vector_internal.notifiers n WHERE n.tenant IS NULL;

    -- A tenant's notifiers are shown only that tenant's events.
    FOR share IN
        SELECT e.tenant, array_agg(e ORDER BY e.created_at) AS events
        FROM unnest(events) e WHERE e.tenant IS NOT NULL GROUP BY e.tenant
    LOOP
        PERFORM vector_internal.hand_to_notifier(n.id, share.events)
        FROM vector_internal.notifiers n WHERE n.tenant = share.tenant;
    END LOOP;
END $$;

-- A call that fails is repeated ten times, after 2, 6, 18... seconds: for about 16 hours.
CREATE FUNCTION vector_internal.call_notifier(task vector_internal.tasks) RETURNS void LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    callback constant jsonb := (SELECT n.callback FROM vector_internal.notifiers n WHERE n.id = task.subject);
    failures constant int := coalesce((task.data ->> 'failures')::int, 0);
    lost_workers constant text := vector_internal.given_up(task);
    failure text;
BEGIN
    IF callback IS NULL THEN
        RETURN;
    END IF;
    failure := coalesce(lost_workers, (vector_internal.run_callback(callback, task.data -> 'alert')).error);

    INSERT INTO vector_internal.notifier_calls
    SELECT n.id, clock_timestamp(), failure
    FROM vector_internal.notifiers n WHERE n.id = task.subject FOR KEY SHARE SKIP LOCKED
    ON CONFLICT (notifier_id) DO UPDATE SET called_at = excluded.called_at, error = excluded.error;

    IF failure IS NOT NULL AND lost_workers IS NULL AND failures < 10 THEN
        PERFORM vector_internal.add_task('functions', task.handler, task.subject,
                                         task.data || jsonb_build_object('failures', failures + 1),
                                         clock_timestamp() + 3 ^ failures * interval '2 seconds',
                                         task.data #>> '{alert,tenant}', task.subject::text);
    END IF;
END $$;

-- Unlike the rest of this file, this runs where the event is raised.  It adds a task if any notifier wants the event.
CREATE FUNCTION vector_internal.offer_event(event vector_internal.events) RETURNS void
    LANGUAGE plpgsql @by_index@ SET enable_bitmapscan = off AS $$
BEGIN
    IF EXISTS (SELECT FROM vector_internal.notifiers n
               WHERE n.tenant IS NULL AND vector_internal.wants_kind(n.kinds, event.kind)
               UNION ALL
               SELECT FROM vector_internal.notifiers n
               WHERE n.tenant = event.tenant AND vector_internal.wants_kind(n.kinds, event.kind)) THEN
        PERFORM vector_internal.add_task('alerts', 'route_events', event.id, tenant => event.tenant);
    END IF;
END $$;
CALL vector_setup.register('event raised', 'offer_event');

CREATE FUNCTION vector_internal.expire_throttles(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM vector_internal.alert_throttles WHERE ctid = ANY (ARRAY(
        SELECT t.ctid FROM vector_internal.alert_throttles t
        WHERE t.sent_at < least(s.cutoff, clock_timestamp() - (SELECT n.throttle FROM vector_internal.notifiers n
                                                               WHERE n.id = t.notifier_id))
        FOR UPDATE SKIP LOCKED));
    s.position := NULL;
END $$;
CALL vector_setup.register('retention', 'expire_throttles');
