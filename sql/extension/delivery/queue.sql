-- Moving deliveries in and out of the queue, for the SQL functions.  vector_send and the worker do so from C.

-- vector_expunge clears both.  Otherwise a one-off request has a URL, and any other message a payload.
CREATE FUNCTION vector_internal.is_expunged(payload json, url text) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN payload IS NULL AND url IS NULL;

-- Queues deliveries in the order given.  The arrays have an element for each; attempts are those already made.
CREATE FUNCTION vector_internal.enqueue(ids uuid[], message_ids uuid[], endpoint_ids uuid[],
                                        attempts int[] DEFAULT NULL, delay interval DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    added record;
BEGIN
    FOR added IN
        WITH inserted AS (
            INSERT INTO vector_internal.queue AS q
                (id, message_id, endpoint_id, attempts, kind, tenant, due_at, scheduled_at, ordering_key, position)
            SELECT d.id, d.message_id, d.endpoint_id, coalesce(d.attempts, 0), m.kind,
                   coalesce((SELECT e.tenant FROM vector_internal.endpoints e WHERE e.id = d.endpoint_id), m.tenant),
                   CASE WHEN m.kind = vector_internal.kind('test') THEN '-infinity'
                        ELSE greatest(clock_timestamp() + coalesce(delay, '0'), m.delayed_until) END,
                   clock_timestamp(), m.ordering_key,
                   CASE WHEN m.ordering_key IS NOT NULL THEN nextval('vector_internal.queue_position') END
            FROM unnest(ids, message_ids, endpoint_ids, attempts) d (id, message_id, endpoint_id, attempts),
                 LATERAL (SELECT s.kind, s.tenant, s.ordering_key, s.delayed_until FROM vector_internal.messages s
                          WHERE s.id = d.message_id OFFSET 0) m
            RETURNING q.endpoint_id, q.due_at
        )
        SELECT i.endpoint_id, min(i.due_at) AS due_at FROM inserted i GROUP BY i.endpoint_id
    LOOP
        PERFORM vector_internal.wake(added.endpoint_id, added.due_at);
    END LOOP;
END $$;

CREATE FUNCTION vector_internal.add_delivery(message_id uuid, endpoint_id uuid, delay interval DEFAULT NULL)
    RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    delivery_id constant uuid := vector_internal.new_id();
BEGIN
    PERFORM vector_internal.enqueue(ARRAY[delivery_id], ARRAY[message_id], ARRAY[endpoint_id], delay => delay);
    RETURN delivery_id;
END $$;

CREATE FUNCTION vector_internal.store_message(m vector_internal.messages) RETURNS uuid
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_store_message';

-- Stores a message and queues it for one destination.  Returns its id, or that of the first with its idempotency key.
CREATE FUNCTION vector_internal.send_message(m vector_internal.messages, endpoint_id uuid, delay interval DEFAULT NULL)
    RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    first_id uuid;
BEGIN
    m.id := coalesce(m.id, vector_internal.new_id());
    m.delayed_until := CASE WHEN delay > '0' THEN clock_timestamp() + delay END;
    first_id := vector_internal.store_message(m);
    IF first_id = m.id THEN
        PERFORM vector_internal.add_delivery(m.id, endpoint_id, delay);
    END IF;
    RETURN first_id;
END $$;

-- The same for a message of the extension's own: a test or an alert.
CREATE FUNCTION vector_internal.send_to(endpoint_id uuid, kind "char", event_type text, payload json,
                                        tenant text DEFAULT NULL) RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    m vector_internal.messages;
BEGIN
    -- What cannot go out as UTF-8 must fail here, and not in the worker.
    PERFORM convert_to(payload::text, 'UTF8');
    SELECT kind, event_type, payload, tenant INTO m.kind, m.event_type, m.payload, m.tenant;
    RETURN vector_internal.send_message(m, endpoint_id);
END $$;

-- Cancels an endpoint's pending deliveries, or only some of them, and returns how many.
CREATE FUNCTION vector_internal.cancel_deliveries(endpoint_id uuid, reason text, ids uuid[] DEFAULT NULL)
    RETURNS bigint LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan @by_index@ AS $$
DECLARE
    cancelled bigint;
    calls uuid[];
BEGIN
    WITH gone AS (
        DELETE FROM vector_internal.queue q
        -- One condition or the other, so that the planner has no choice of index.
        WHERE CASE WHEN ids IS NULL THEN q.endpoint_id = cancel_deliveries.endpoint_id
                   ELSE q.id = ANY (ids) END
        RETURNING q.*
    ), logged AS (
        INSERT INTO vector_internal.history
            (delivery_id, message_id, endpoint_id, logged_at, attempts, attempted, kind, status, tenant, error)
        SELECT g.id, g.message_id, g.endpoint_id, clock_timestamp(), g.attempts, false, g.kind, 'cancelled', g.tenant,
               reason
        FROM gone g
    ), noted AS (
        INSERT INTO vector_internal.ordering_notes (endpoint_id, ordering_key)
        SELECT DISTINCT g.endpoint_id, g.ordering_key FROM gone g WHERE g.ordering_key IS NOT NULL
    )
    SELECT count(*), array_agg(g.message_id) FILTER (WHERE g.kind = vector_internal.kind('call'))
    INTO cancelled, calls FROM gone g;

    PERFORM vector_internal.call_ended(message_id) FROM unnest(calls) message_id;
    PERFORM vector_internal.wake(endpoint_id), vector_internal.count_at_commit(endpoint_id, cancelled, 0);
    RETURN cancelled;
END $$;

-- Makes finished deliveries pending again, with a fresh set of attempts, and returns their ids.  It
-- passes over those that no longer have one of the statuses, which another recovery may just have
-- delivered, those of expunged or retracted messages, those that retention or another recovery has locked, and for a
-- customer those that the provider cancelled.
CREATE FUNCTION vector_internal.requeue_deliveries(ids uuid[], statuses text[] DEFAULT '{failed,cancelled,succeeded}')
    RETURNS uuid[] LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    -- In batches, each row costs the same however many there are, and no step outgrows work_mem.
    batch_size constant int := 2000;
    batch uuid[];
    requeued uuid[] := '{}'::uuid[];
    moved record;
    id uuid;
BEGIN
    -- Not by slices: PostgreSQL would copy the whole array for each.
    FOR batch IN
        SELECT array_agg(n.id)
        FROM (SELECT u.id, row_number() OVER (ORDER BY u.id) / batch_size AS number FROM unnest(ids) u (id)) n
        GROUP BY n.number ORDER BY n.number
    LOOP
        WITH reopened AS (
            UPDATE vector_internal.history h SET status = NULL
            WHERE h.ctid = ANY (ARRAY(
                SELECT l.ctid FROM vector_internal.history l
                WHERE l.delivery_id = ANY (batch) AND l.status = ANY (statuses)
                  AND NOT (vector_internal.cancelled_by_provider(l.status, l.error) AND vector_internal.by_customer())
                  AND CASE WHEN (SELECT NOT vector_internal.is_expunged(m.payload, m.url) AND m.retracted_at IS NULL
                                 FROM vector_internal.messages m WHERE m.id = l.message_id FOR KEY SHARE SKIP LOCKED)
                           THEN l.kind <> vector_internal.kind('call') OR NOT vector_internal.is_withdrawn(l.message_id)
                      END
                FOR UPDATE SKIP LOCKED))
            RETURNING h.delivery_id, h.message_id, h.endpoint_id, h.attempts
        )
        SELECT coalesce(array_agg(r.delivery_id), '{}') AS ids, array_agg(r.message_id) AS message_ids,
               array_agg(r.endpoint_id) AS endpoint_ids, array_agg(r.attempts) AS attempts
        INTO moved FROM (SELECT * FROM reopened ORDER BY message_id, delivery_id) r;
        PERFORM vector_internal.enqueue(moved.ids, moved.message_ids, moved.endpoint_ids, moved.attempts);

        -- Appending one element is done in place; appending an array would copy the whole.
        FOREACH id IN ARRAY moved.ids LOOP
            requeued := array_append(requeued, id);
        END LOOP;
    END LOOP;
    RETURN requeued;
END $$;

-- Whether whoever made a call has taken it back.  The answer holds while the caller has its message locked.
CREATE FUNCTION vector_internal.is_withdrawn(message_id uuid) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    hook text;
    withdrawn boolean := false;
BEGIN
    FOREACH hook IN ARRAY vector_internal.registered('call withdrawn') LOOP
        EXECUTE format('SELECT $2 OR vector_internal.%I($1)', hook) INTO withdrawn USING message_id, withdrawn;
    END LOOP;
    RETURN withdrawn;
END $$;

-- Whoever made a call hears when its delivery ends, for any reason.
CREATE FUNCTION vector_internal.call_ended(message_id uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.run_hooks('call ended', message_id);
END $$;
