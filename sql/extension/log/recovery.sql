-- Sending again what failed or was cancelled.

CREATE FUNCTION vector_internal.vector_recover(
    since timestamptz, until timestamptz DEFAULT NULL, tenant text DEFAULT NULL, endpoint_id uuid DEFAULT NULL,
    event_type text DEFAULT NULL, statuses text[] DEFAULT '{failed}', max_rows bigint DEFAULT NULL,
    dry_run boolean DEFAULT false, as_of timestamptz DEFAULT NULL, OUT result @extschema@.vector_recovery)
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan
    @by_index@ AS $$
DECLARE
    -- Arrays end at 1 GB.
    row_limit constant bigint := coalesce(vector_internal.check_range('max_rows', max_rows, 1, 10000000), 10000000);
    first_id constant uuid := vector_internal.id_floor(since);
    end_id constant uuid := vector_internal.id_floor(vector_internal.check_window(since, until));
    subscription constant text := vector_internal.clean_event_type(event_type, allow_wildcard => true);
    sendable uuid[];
    disabled_endpoint uuid;
BEGIN
    PERFORM vector_internal.require('dry_run', dry_run),
            vector_internal.check_range('the number of statuses', coalesce(cardinality(statuses), 0), 1, 100);
    statuses := ARRAY(SELECT vector_internal.clean_choice('status', s, '{failed,cancelled,succeeded}')
                      FROM unnest(statuses) s);
    IF endpoint_id IS NOT NULL THEN
        PERFORM vector_internal.check_destination(endpoint_id, tenant);
        -- The history is indexed by tenant.
        tenant := (SELECT e.tenant FROM vector_internal.endpoints e WHERE e.id = endpoint_id);
    END IF;

    -- A replay or resend makes a delivery long after its message, and the window may hold either.
    -- Given a tenant, the window and the order are written so that no index of all tenants' deliveries fits them.
    WITH found AS (
        SELECT h.delivery_id, h.endpoint_id, e.enabled
        FROM vector_internal.history h LEFT JOIN vector_internal.endpoints e ON e.id = h.endpoint_id
        WHERE h.status = ANY (statuses)
          AND vector_internal.in_scope(h.tenant, vector_recover.tenant)
          AND CASE WHEN vector_recover.tenant <> '' THEN (h.delivery_id >= first_id) IS TRUE
                   ELSE h.delivery_id >= first_id END
          AND (h.delivery_id < end_id OR h.message_id >= first_id AND h.message_id < end_id
                                         AND vector_internal.id_time(h.delivery_id) > until) IS TRUE
          AND (as_of IS NULL OR h.logged_at + coalesce(h.duration_us, 0) * interval '1 microsecond' <= as_of)
          AND (h.attempted OR h.cause IS NULL)
          AND NOT (vector_internal.cancelled_by_provider(h.status, h.error) AND vector_internal.by_customer())
          AND (h.status <> 'succeeded' OR
               (SELECT m.retracted_at IS NULL FROM vector_internal.messages m WHERE m.id = h.message_id))
          AND h.kind NOT IN (vector_internal.kind('alert'), vector_internal.kind('test')) AND e.deleted_at IS NULL
          AND vector_internal.within_reach(h.kind)
          AND (vector_recover.endpoint_id IS NULL OR h.endpoint_id = vector_recover.endpoint_id)
          AND (subscription IS NULL OR
               (SELECT vector_internal.type_matches(ARRAY[subscription], m.event_type)
                FROM vector_internal.messages m WHERE m.id = h.message_id))
        ORDER BY CASE WHEN vector_recover.tenant <> '' THEN vector_internal.id_time(h.delivery_id) END,
                 h.delivery_id
        LIMIT row_limit + 1
    ), kept AS (
        SELECT * FROM found f ORDER BY f.delivery_id LIMIT row_limit
    )
    SELECT count(*), coalesce(array_agg(k.delivery_id ORDER BY k.delivery_id), '{}'),
           array_agg(k.delivery_id) FILTER (WHERE k.enabled IS NOT FALSE),
           (SELECT count(*) > row_limit FROM found),
           (SELECT coalesce(jsonb_object_agg(g.endpoint_id, g.count), '{}')
            FROM (SELECT c.endpoint_id, count(*) FROM kept c GROUP BY 1) g),
           (SELECT d.endpoint_id FROM kept d WHERE NOT d.enabled LIMIT 1)
    INTO result.matched, result.delivery_ids, sendable, result.truncated, result.by_endpoint, disabled_endpoint
    FROM kept k;

    IF disabled_endpoint IS NOT NULL THEN
        RAISE NOTICE 'not requeued because their endpoint is disabled: % of % deliveries; '
                     'see vector_reenable_and_recover',
                     result.matched - coalesce(cardinality(sendable), 0), result.matched
            USING HINT = format('Run SELECT * FROM vector_reenable_and_recover(%L), and likewise for any other.',
                                disabled_endpoint);
    END IF;
    result.requeued := CASE WHEN dry_run THEN 0
                            ELSE cardinality(vector_internal.requeue_deliveries(sendable, statuses)) END;
    PERFORM vector_internal.audit('delivery.recover', tenant, endpoint_id, jsonb_build_object(
        'since', since, 'until', until, 'event_type', subscription, 'statuses', statuses, 'requeued', result.requeued,
        'dry_run', nullif(dry_run, false)));
END $$;
CALL vector_setup.expose('vector_recover', 'manager',
    'give the finished deliveries of a window a fresh set of attempts, oldest first');

CREATE FUNCTION vector_internal.vector_dlq_retry_all(tenant text DEFAULT NULL) RETURNS bigint
    LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    RETURN (vector_internal.vector_recover('-infinity'::timestamptz, 'infinity'::timestamptz, tenant)).requeued;
CALL vector_setup.expose('vector_dlq_retry_all', 'manager',
    'send all dead letters again; returns how many');

-- For PL/pgSQL, which must not name the extension's schema: see setup/begin.sql.
CREATE VIEW vector_internal.deliveries AS
    SELECT id, message_id, endpoint_id, tenant FROM @extschema@.vector_deliveries;

-- Returns the delivery's endpoint.
CREATE FUNCTION vector_internal.find_delivery(delivery_id uuid, tenant text) RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    endpoint_id uuid := (SELECT d.endpoint_id FROM vector_internal.deliveries d
                         WHERE d.id = delivery_id AND vector_internal.in_scope(d.tenant, find_delivery.tenant)
                           AND (SELECT vector_internal.within_reach(m.kind) FROM vector_internal.messages m
                                WHERE m.id = d.message_id));
BEGIN
    IF endpoint_id IS NULL THEN
        PERFORM vector_internal.refuse_missing('delivery', delivery_id::text, 'vector_deliveries');
    END IF;
    RETURN endpoint_id;
END $$;

CREATE FUNCTION vector_internal.require_enabled(endpoint_id uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.refuse(
        format('endpoint "%s" is %s', e.id, CASE WHEN e.deleted_at IS NULL THEN 'disabled' ELSE 'deleted' END),
        CASE WHEN e.deleted_at IS NULL THEN 'Enable it with vector_endpoint_enable, or use vector_reenable_and_recover.'
             ELSE 'Send the message to another endpoint with vector_resend.' END,
        'object_not_in_prerequisite_state')
    FROM vector_internal.endpoints e WHERE e.id = endpoint_id AND NOT e.enabled;
END $$;

CREATE FUNCTION vector_internal.require_sendable(message_id uuid) RETURNS void LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    PERFORM vector_internal.refuse(format('message "%s" was expunged', m.id), 'Its payload is gone: send a new one.',
                                   'object_not_in_prerequisite_state')
    FROM vector_internal.messages m WHERE m.id = message_id AND vector_internal.is_expunged(m.payload, m.url);
    PERFORM vector_internal.refuse(format('message "%s" was retracted by the provider', m.id),
                                   'It cannot be sent again.', 'object_not_in_prerequisite_state')
    FROM vector_internal.messages m WHERE m.id = message_id AND m.retracted_at IS NOT NULL;
END $$;

-- Whether a pending delivery waits out the sender's delay, and the caller has only a manager's reach.
CREATE FUNCTION vector_internal.delay_stands(attempts int, due_at timestamptz) RETURNS boolean LANGUAGE sql
    RETURN attempts = 0 AND due_at > clock_timestamp()
           AND NOT vector_internal.within_reach(vector_internal.kind('publish'));

CREATE FUNCTION vector_internal.vector_retry(delivery_id uuid, tenant text DEFAULT NULL) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    endpoint_id constant uuid := vector_internal.find_delivery(delivery_id, tenant);
    called_at constant timestamptz := clock_timestamp();
BEGIN
    PERFORM vector_internal.require_enabled(endpoint_id);
    PERFORM vector_internal.require_sendable(d.message_id) FROM vector_internal.deliveries d WHERE d.id = delivery_id;
    PERFORM vector_internal.require_own_deed('provider', 'cancelled this delivery') FROM vector_internal.history h
    WHERE h.delivery_id = vector_retry.delivery_id AND vector_internal.cancelled_by_provider(h.status, h.error);
    PERFORM vector_internal.refuse(format('delivery "%s" was sent with a delay', q.id), 'Wait until it is due.',
                                   'object_not_in_prerequisite_state')
    FROM vector_internal.queue q
    WHERE q.id = delivery_id AND vector_internal.delay_stands(q.attempts, coalesce(q.parked_due_at, q.due_at));
    PERFORM vector_internal.audit('delivery.retry', tenant, endpoint_id,
                                  jsonb_build_object('delivery_id', delivery_id));

    -- One that is pending gets an attempt ahead of its retry, as in log/catch_up.sql, or stops waiting for its delay.
    UPDATE vector_internal.queue q
    SET due_at = called_at, scheduled_at = called_at, regular_due_at = CASE WHEN q.attempts > 0 THEN q.due_at END
    WHERE q.id = delivery_id AND q.due_at > called_at AND q.parked_due_at IS NULL;
    IF FOUND THEN
        -- What goes out is no longer hidden from its customer.
        UPDATE vector_internal.messages m SET delayed_until = called_at
        WHERE m.id = (SELECT q.message_id FROM vector_internal.queue q WHERE q.id = delivery_id)
          AND m.delayed_until > called_at;
        PERFORM vector_internal.wake(endpoint_id, called_at);
        RETURN true;
    END IF;
    RETURN cardinality(vector_internal.requeue_deliveries(ARRAY[delivery_id])) > 0;
END $$;
CALL vector_setup.expose('vector_retry', 'manager',
    'send a delivery now: a finished one gets a fresh set of attempts; false if it was due already');

CREATE FUNCTION vector_internal.vector_cancel(delivery_id uuid, tenant text DEFAULT NULL) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    endpoint_id constant uuid := vector_internal.find_delivery(delivery_id, tenant);
BEGIN
    PERFORM vector_internal.audit('delivery.cancel', tenant, endpoint_id,
                                  jsonb_build_object('delivery_id', delivery_id));
    RETURN vector_internal.cancel_deliveries(endpoint_id, vector_internal.cancel_reason(), ARRAY[delivery_id]) > 0;
END $$;
CALL vector_setup.expose('vector_cancel', 'manager',
    'cancel a pending delivery; false if it had finished already');

CREATE FUNCTION vector_internal.vector_resend(message_id uuid, endpoint_id uuid DEFAULT NULL, tenant text DEFAULT NULL)
    RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message vector_internal.messages;
    targets uuid[];
BEGIN
    -- The lock keeps retention off the message until its new deliveries are visible.
    SELECT * INTO message FROM vector_internal.messages m
    WHERE m.id = message_id AND m.kind <> vector_internal.kind('alert') AND vector_internal.within_reach(m.kind)
      AND vector_internal.in_scope(m.tenant, vector_resend.tenant) AND NOT vector_internal.is_embargoed(m.delayed_until)
    FOR KEY SHARE;
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse_missing('message', message_id::text, 'vector_messages');
    END IF;

    PERFORM vector_internal.require_sendable(message_id);
    IF message.kind = vector_internal.kind('call') AND vector_internal.is_withdrawn(message.id) THEN
        PERFORM vector_internal.refuse(
            format('call "%s" was withdrawn by its workflow', message.id),
            'Its fallback took over, or its run was cancelled. Start a new run to make it again.',
            'object_not_in_prerequisite_state');
    END IF;

    targets := ARRAY(SELECT DISTINCT d.endpoint_id FROM vector_internal.deliveries d WHERE d.message_id = message.id);
    IF endpoint_id IS NULL THEN
        targets := ARRAY(SELECT t FROM unnest(targets) t
                         WHERE NOT EXISTS (SELECT FROM vector_internal.endpoints e WHERE e.id = t AND NOT e.enabled)
                           AND NOT (vector_internal.by_customer() AND vector_internal.was_stopped(message_id, t)));
    ELSE
        -- A message may go to a new endpoint, but only to one of its own tenant's.
        IF endpoint_id <> ALL (targets) AND (message.url IS NOT NULL OR
            (vector_internal.find_endpoint(endpoint_id, tenant)).tenant IS DISTINCT FROM message.tenant) THEN
            PERFORM vector_internal.refuse(
                format('message "%s" is not for endpoint "%s"', message_id, endpoint_id),
                'Name an endpoint of the message''s tenant. A one-off request goes only to its own URL.');
        END IF;
        PERFORM vector_internal.require_enabled(endpoint_id);
        PERFORM vector_internal.require_own_deed('provider', 'cancelled this message')
        WHERE vector_internal.was_stopped(message_id, CASE WHEN endpoint_id = ANY (targets) THEN endpoint_id END);
        targets := ARRAY[endpoint_id];
    END IF;

    PERFORM vector_internal.add_delivery(message_id, t) FROM unnest(targets) t;
    PERFORM vector_internal.audit('message.resend', message.tenant, endpoint_id,
                                  jsonb_build_object('message_id', message_id));
    RETURN cardinality(targets);
END $$;
CALL vector_setup.expose('vector_resend', 'manager',
    'deliver a message anew, under the same id, to one endpoint or to the enabled ones it went to; returns how many');
