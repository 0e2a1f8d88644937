-- "My server is fixed": sending an endpoint all that it has missed, and all that waits for a retry.
--
-- The server may not be fixed after all, so asking must cost nothing.  endpoints.asked_at and queue.regular_due_at tell
-- the worker which attempts were asked for: see src/queue/retry.c.  Each function here also does its work in steps,
-- so that a request of the portal can leave most of it to a side worker.

-- Returns the time of asking.  Writing the row makes two calls take turns, as take_turn() does.
CREATE FUNCTION vector_internal.note_asking(endpoint_id uuid, OUT at timestamptz) LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    UPDATE vector_internal.endpoints e SET asked_at = clock_timestamp() WHERE e.id = endpoint_id
    RETURNING e.asked_at INTO at;
END $$;

-- Makes due the retries that were scheduled before the asking, among the at_most deliveries that are due next after a
-- time.  last is where to go on, or null at the end.  A delivery without an attempt waits for the sender's delay.
CREATE FUNCTION vector_internal.hasten_retries(endpoint_id uuid, asked_at timestamptz, after timestamptz, at_most int,
                                               OUT hastened bigint, OUT last timestamptz)
    LANGUAGE plpgsql @by_index@ SET enable_bitmapscan = off AS $$
#variable_conflict use_variable
DECLARE
    at constant timestamptz := clock_timestamp();
BEGIN
    after := greatest(after, at);
    SELECT q.due_at INTO last FROM vector_internal.queue q
    WHERE at_most IS NOT NULL AND q.endpoint_id = endpoint_id AND q.due_at > after
    ORDER BY q.due_at OFFSET at_most - 1 LIMIT 1;

    UPDATE vector_internal.queue q SET regular_due_at = q.due_at, due_at = clock_timestamp(), scheduled_at = at
    WHERE q.ctid = ANY (ARRAY(
        SELECT w.ctid FROM vector_internal.queue w
        WHERE w.endpoint_id = endpoint_id AND w.due_at > after AND w.due_at <= coalesce(last, 'infinity')
          AND w.attempts > 0 AND w.parked_due_at IS NULL AND (w.scheduled_at > asked_at) IS NOT TRUE
        FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS hastened = ROW_COUNT;
    PERFORM vector_internal.wake(endpoint_id, at);
END $$;

-- One delivery for each of the at_most messages that an endpoint missed after a given one.  last is where to go on,
-- or null at the end.  It leaves out what is on its way again, and what has failed once more since the asking;
-- a failure in the future is from before the clock was set back.
-- repeats are the rows of those messages' other missed deliveries, which a resend can leave.
CREATE FUNCTION vector_internal.find_missed(endpoint_id uuid, asked_at timestamptz, since timestamptz, after uuid,
                                            at_most int, OUT delivery_ids uuid[], OUT repeats tid[], OUT last uuid)
    LANGUAGE plpgsql @by_index@ SET enable_bitmapscan = off AS $$
#variable_conflict use_variable
BEGIN
    after := coalesce(after, vector_internal.id_floor('-infinity'));
    SELECT m.message_id INTO last FROM vector_internal.missed m
    WHERE at_most IS NOT NULL AND m.endpoint_id = endpoint_id AND m.message_id > after
    ORDER BY m.message_id OFFSET at_most - 1 LIMIT 1;

    SELECT coalesce(array_agg(f.delivery_id) FILTER (WHERE f.number = 1), '{}'),
           array_agg(f.row_id) FILTER (WHERE f.number > 1)
    INTO delivery_ids, repeats
    FROM (
        SELECT m.delivery_id, m.row_id, row_number() OVER (PARTITION BY m.message_id) AS number
        FROM vector_internal.missed m
        WHERE m.endpoint_id = endpoint_id AND m.message_id > after
          AND m.message_id <= coalesce(last, vector_internal.id_floor('infinity'))
          AND (m.delivery_id < vector_internal.id_floor(since)) IS NOT TRUE
          AND (m.status = 'cancelled' OR m.logged_at NOT BETWEEN asked_at AND (SELECT clock_timestamp()))
          AND NOT EXISTS (SELECT FROM vector_internal.queue q
                          WHERE q.message_id = m.message_id AND q.endpoint_id IS NOT DISTINCT FROM endpoint_id OFFSET 0)
    ) f;
END $$;

-- Takes what find_missed() gave, and returns how many it has queued.
CREATE FUNCTION vector_internal.requeue_missed(delivery_ids uuid[], repeats tid[]) RETURNS int LANGUAGE sql
BEGIN ATOMIC
    SELECT vector_internal.settle(repeats, 'sent again');
    SELECT cardinality(vector_internal.requeue_deliveries(delivery_ids, '{failed,cancelled}'));
END;

-- Leaves the rest to a side worker.  place says how far it has got, and is empty at the start.
CREATE FUNCTION vector_internal.catch_up_later(e vector_internal.endpoints, since timestamptz, place jsonb,
                                               wait interval DEFAULT '0') RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.add_task('alerts', 'go_on_catching_up', e.id,
                                     jsonb_build_object('asked_at', e.catch_up_at, 'since', since, 'place', place),
                                     clock_timestamp() + wait, e.tenant, 'catching up');
END $$;

-- A side worker's step.  It goes through all that is missed twice, a second apart: a sender or a worker that still
-- saw the endpoint disabled can commit a cancelled delivery behind the first pass.
CREATE FUNCTION vector_internal.go_on_catching_up(task vector_internal.tasks) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    since constant timestamptz := (task.data ->> 'since')::timestamptz;
    place jsonb := task.data -> 'place';
    e vector_internal.endpoints;
    retries record;
    missed record;
BEGIN
    SELECT * INTO e FROM vector_internal.endpoints s
    WHERE s.id = task.subject AND s.catch_up_at = (task.data ->> 'asked_at')::timestamptz;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    PERFORM FROM vector_internal.endpoints s WHERE s.id = e.id AND s.catch_up_at = e.catch_up_at AND s.enabled
    FOR NO KEY UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        PERFORM vector_internal.catch_up_later(e, since, place, '1 second') WHERE e.enabled;
        RETURN;
    END IF;

    retries := vector_internal.hasten_retries(e.id, e.catch_up_at, (place ->> 'retries')::timestamptz,
                                              vector_internal.catch_up_step());
    missed := vector_internal.find_missed(e.id, e.catch_up_at, since, (place ->> 'missed')::uuid,
                                          vector_internal.catch_up_step());
    PERFORM vector_internal.requeue_missed(missed.delivery_ids, missed.repeats);

    IF retries.last IS NOT NULL OR missed.last IS NOT NULL THEN
        PERFORM vector_internal.catch_up_later(e, since, place || jsonb_build_object(
            'retries', coalesce(retries.last, 'infinity'),
            'missed', coalesce(missed.last, vector_internal.id_floor('infinity'))));
    ELSIF NOT place ? 'second_pass' THEN
        PERFORM vector_internal.catch_up_later(e, since, '{"retries": "infinity", "second_pass": true}', '1 second');
    ELSE
        UPDATE vector_internal.endpoints s SET catch_up_at = NULL WHERE s.id = e.id;
    END IF;
END $$;

CREATE FUNCTION vector_internal.catch_up_step() RETURNS int LANGUAGE sql IMMUTABLE RETURN 2000;

-- Does all of it, or with at_most only the first step.  The circuit closes last, as that awaits no commit.
CREATE FUNCTION vector_internal.catch_up(endpoint_id uuid, tenant text, since timestamptz, at_most int,
                                         OUT delivery_ids uuid[], OUT requeued bigint, OUT hastened bigint)
    LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    was_disabled constant boolean := vector_internal.enable_endpoint(endpoint_id, tenant);
    asked_at constant timestamptz := vector_internal.note_asking(endpoint_id);
    retries constant record := vector_internal.hasten_retries(endpoint_id, asked_at, NULL, at_most);
    missed constant record := vector_internal.find_missed(endpoint_id, asked_at, since, NULL, at_most);
    e vector_internal.endpoints;
BEGIN
    delivery_ids := missed.delivery_ids;
    requeued := vector_internal.requeue_missed(delivery_ids, missed.repeats);
    hastened := retries.hastened;

    IF was_disabled OR retries.last IS NOT NULL OR missed.last IS NOT NULL OR requeued < cardinality(delivery_ids) THEN
        UPDATE vector_internal.endpoints s SET catch_up_at = s.asked_at WHERE s.id = endpoint_id RETURNING * INTO e;
        PERFORM vector_internal.catch_up_later(e, since, '{}');
    END IF;
    PERFORM vector_internal.reset_circuit(endpoint_id, on_trial => true);
END $$;

CREATE FUNCTION vector_internal.vector_reenable_and_recover(endpoint_id uuid, since timestamptz DEFAULT NULL,
                                                            dry_run boolean DEFAULT false, tenant text DEFAULT NULL)
    RETURNS @extschema@.vector_recovery LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT vector_internal.find_endpoint(endpoint_id, tenant), vector_internal.require('dry_run', dry_run);
    SELECT vector_internal.audit('endpoint.reenable_and_recover', tenant, endpoint_id,
                                 jsonb_build_object('since', since, 'dry_run', nullif(dry_run, false)));
    SELECT matched, requeued, jsonb_strip_nulls(jsonb_build_object(endpoint_id, nullif(matched, 0))),
           delivery_ids, false
    FROM (SELECT c.delivery_ids, c.requeued FROM vector_internal.catch_up(endpoint_id, tenant, since, NULL) c
          WHERE NOT dry_run
          UNION ALL
          SELECT m.delivery_ids, 0 FROM vector_internal.find_missed(endpoint_id, 'infinity', since, NULL, NULL) m
          WHERE dry_run) done,
         LATERAL (SELECT cardinality(delivery_ids)::bigint) counted (matched);
END;
CALL vector_setup.expose('vector_reenable_and_recover', 'manager',
    'the server is fixed: enable it, close its circuit, and send all that it missed or that waits for a retry');

-- The same for the portal, at a bounded cost.  Returns how many deliveries the first step has made due.
CREATE FUNCTION vector_internal.portal_catch_up(endpoint_id uuid, tenant text DEFAULT NULL) RETURNS bigint LANGUAGE sql
BEGIN ATOMIC
    SELECT vector_internal.audit('endpoint.reenable_and_recover', tenant, endpoint_id);
    SELECT c.requeued + c.hastened
    FROM vector_internal.catch_up(endpoint_id, tenant, NULL, vector_internal.catch_up_step()) c;
END;

CREATE FUNCTION vector_internal.vector_endpoint_retry_now(endpoint_id uuid, tenant text DEFAULT NULL) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    asked_at timestamptz;
    hastened bigint;
BEGIN
    PERFORM vector_internal.check_destination(endpoint_id, tenant);
    asked_at := vector_internal.note_asking(endpoint_id);
    PERFORM vector_internal.require_enabled(endpoint_id);

    hastened := (vector_internal.hasten_retries(endpoint_id, asked_at, NULL, NULL)).hastened;
    PERFORM vector_internal.audit('endpoint.retry_now', NULL, endpoint_id, jsonb_build_object('deliveries', hastened)),
            vector_internal.reset_circuit(endpoint_id, on_trial => true);
    RETURN hastened;
END $$;
CALL vector_setup.expose('vector_endpoint_retry_now', 'manager',
    'close an endpoint''s circuit, and try now all that waits for a retry; returns how many');
