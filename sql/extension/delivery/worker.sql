-- What a delivery worker does rarely enough to do in SQL.  None of it may wait on a user's row lock.
-- Its session plans no sequential scan, so these do not depend on statistics.

-- Keeps the endpoint from being erased until the transaction ends.  False if a user has it locked, null if it is gone.
CREATE FUNCTION vector_internal.hold_endpoint(endpoint_id uuid) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM vector_internal.endpoints e WHERE e.id = endpoint_id FOR KEY SHARE SKIP LOCKED;
    RETURN FOUND OR (SELECT false FROM vector_internal.endpoints e WHERE e.id = endpoint_id);
END $$;

-- Alerts never raise alerts, so a notifier's endpoint has no events.
CREATE FUNCTION vector_internal.raise_endpoint_event(kind text, endpoint_id uuid, data jsonb) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.raise_event(raise_endpoint_event.kind, e.id, e.tenant,
                                        jsonb_build_object('url', e.shown_url) || data)
    FROM vector_internal.endpoints e WHERE e.id = endpoint_id AND e.kind <> 'notifier';
END $$;

CREATE FUNCTION vector_internal.report_circuit(endpoint_id uuid, kind text, last_error text) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.raise_endpoint_event(kind, endpoint_id, jsonb_strip_nulls(jsonb_build_object(
        'last_error', last_error,
        'reason', CASE kind WHEN 'circuit.open' THEN 'the endpoint is unavailable'
                            WHEN 'circuit.half_open' THEN 'one request goes out as a probe'
                            ELSE 'the endpoint answered' END)));
END $$;

CREATE FUNCTION vector_internal.report_probe(endpoint_id uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF vector_internal.hold_endpoint(endpoint_id) THEN
        PERFORM vector_internal.report_circuit(endpoint_id, 'circuit.half_open', NULL);
    END IF;
END $$;

CREATE FUNCTION vector_internal.report_failure(endpoint_id uuid, delivery_id uuid, message_id uuid, attempts int,
                                               reason text, last_error text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.raise_endpoint_event('delivery.failed', endpoint_id, jsonb_strip_nulls(jsonb_build_object(
        'delivery_id', delivery_id, 'message_id', m.id, 'event_type', m.event_type,
        'url', vector_internal.hide_chat_path(m.shown_url),
        'attempts', attempts, 'reason', reason, 'last_error', last_error)))
    FROM vector_internal.messages m WHERE m.id = message_id;
END $$;

-- For a delivery whose endpoint has no row.  Returns whether there is reason to look again.  The message may not be
-- a one-off request; or it came with a restore, which may yet bring the origin's row and would fail on ours.
-- The lock keeps an erasure of the tenant waiting.
CREATE FUNCTION vector_internal.add_origin(delivery_id uuid) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    delivery record;
BEGIN
    SELECT q.endpoint_id, q.message_id INTO delivery FROM vector_internal.queue q
    WHERE q.id = delivery_id
      AND (SELECT m.url IS NOT NULL AND m.made_in = vector_internal.this_database()
           FROM vector_internal.messages m WHERE m.id = q.message_id)
    FOR KEY SHARE SKIP LOCKED;

    INSERT INTO vector_internal.endpoints (id, kind, tenant, url, shown_url, envelope, made_in)
    SELECT delivery.endpoint_id, 'origin', m.tenant, vector_internal.url_origin(m.shown_url),
           vector_internal.url_origin(m.shown_url), false, m.made_in
    FROM vector_internal.messages m WHERE m.id = delivery.message_id
    ON CONFLICT DO NOTHING;
    RETURN FOUND OR vector_internal.drop_if_erased(delivery_id);
END $$;

-- Returns false if a user has the endpoint or its outage locked; the worker then asks again.
CREATE FUNCTION vector_internal.save_outage(endpoint_id uuid, generation int, failure_streak int,
                                            unavailable_since timestamptz, failing_since timestamptz)
    RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    held constant boolean := vector_internal.hold_endpoint(endpoint_id);
BEGIN
    IF held IS NOT TRUE THEN
        RETURN held IS NULL;
    END IF;
    PERFORM FROM vector_internal.outages o WHERE o.endpoint_id = save_outage.endpoint_id FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        DELETE FROM vector_internal.outages o WHERE o.endpoint_id = save_outage.endpoint_id;
    ELSIF EXISTS (SELECT FROM vector_internal.outages o WHERE o.endpoint_id = save_outage.endpoint_id) THEN
        RETURN false;
    END IF;
    IF failure_streak > 0 OR unavailable_since IS NOT NULL OR failing_since IS NOT NULL THEN
        INSERT INTO vector_internal.outages (endpoint_id, generation, failure_streak, unavailable_since, failing_since)
        VALUES (endpoint_id, generation, failure_streak, unavailable_since, failing_since);
    END IF;
    PERFORM vector_internal.run_hooks('outage changed', endpoint_id);
    RETURN true;
END $$;

-- Returns false if a user has the endpoint locked; the worker then asks again.  A change of generation
-- means that the user re-enabled or moved the endpoint after the failures that led here.
CREATE FUNCTION vector_internal.disable_failing_endpoint(endpoint_id uuid, generation int, reason text, last_error text)
    RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM vector_internal.endpoints e WHERE e.id = endpoint_id FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN NOT EXISTS (SELECT FROM vector_internal.endpoints e WHERE e.id = endpoint_id);
    END IF;

    UPDATE vector_internal.endpoints e SET enabled = false, disabled_reason = reason, disabled_at = clock_timestamp()
    WHERE e.id = endpoint_id AND e.enabled AND e.generation = disable_failing_endpoint.generation;
    IF FOUND THEN
        PERFORM vector_internal.count_at_commit(endpoint_id, 0, 1),
                vector_internal.raise_endpoint_event('endpoint.disabled', endpoint_id,
                                                     jsonb_build_object('reason', reason, 'last_error', last_error));
    END IF;
    RETURN true;
END $$;

-- Called about once a second while attempts fail.
CREATE FUNCTION vector_internal.attempts_failed() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.run_hooks('attempts failed', clock_timestamp());
END $$;
