-- The action "call": a request through the delivery path, under one id however often it is made.

-- How a call stands: all null if it has no delivery.  vector_resend can give it several; the best one counts.
CREATE FUNCTION vector_internal.call_delivery(message uuid, OUT id uuid, OUT status text, OUT error text,
                                              OUT answer bytea, OUT logged_at timestamptz) LANGUAGE plpgsql AS $$
BEGIN
    SELECT d.* INTO id, status, error, answer, logged_at
    FROM (SELECT h.delivery_id, h.status, h.error, h.response_body, h.logged_at FROM vector_internal.history h
          WHERE h.message_id = message AND h.status IS NOT NULL
          UNION ALL
          SELECT q.id, 'pending', NULL, NULL, NULL FROM vector_internal.queue q WHERE q.message_id = message) d
    ORDER BY array_position('{succeeded,pending,failed,cancelled}', d.status), d.logged_at DESC LIMIT 1;
END $$;

-- Takes a call out of the dead letters, so that retrying them does not repeat what the run has done
-- another way or given up.  Returns false if the call took effect, or still can.
CREATE FUNCTION vector_internal.withdraw_call(message uuid) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    -- Whoever is sending it again has its message locked.
    PERFORM FROM vector_internal.messages m WHERE m.id = message FOR UPDATE SKIP LOCKED;
    IF NOT FOUND AND EXISTS (SELECT FROM vector_internal.messages m WHERE m.id = message) THEN
        RETURN false;
    END IF;

    -- The status is disguised, or stale statistics could choose the index of all dead letters.
    UPDATE vector_internal.history h SET status = 'cancelled'
    WHERE h.ctid = ANY (ARRAY(SELECT f.ctid FROM vector_internal.history f
                              WHERE f.message_id = message AND f.status || '' = 'failed' FOR UPDATE SKIP LOCKED));
    RETURN coalesce((vector_internal.call_delivery(message)).status, 'cancelled') = 'cancelled';
END $$;

-- Raises a serialization failure if the checkpoint has changed since the transaction's snapshot.  The block gives
-- the lock back at once, since the worker must not wait for it.
CREATE FUNCTION vector_internal.require_current(c vector_internal.checkpoints) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM vector_internal.checkpoints p WHERE p.run_id = c.run_id AND p.position = c.position FOR SHARE;
    RAISE EXCEPTION 'unlock';
EXCEPTION WHEN raise_exception THEN
    NULL;
END $$;

-- A step has one call at a time: its own, or its fallback's.  The other is withdrawn, and so are both once the run
-- is cancelled, or while the step has yet to choose between them.
CREATE FUNCTION vector_internal.call_is_withdrawn(message uuid) RETURNS boolean LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    c vector_internal.checkpoints;
BEGIN
    SELECT * INTO c FROM vector_internal.checkpoints p WHERE p.message_id = message OR p.fallback_message_id = message;
    IF NOT FOUND THEN
        -- The run has been deleted.
        RETURN (vector_internal.call_delivery(message)).status IS NOT DISTINCT FROM 'cancelled';
    ELSIF current_setting('transaction_isolation') <> 'read committed' THEN
        PERFORM vector_internal.require_current(c);
    END IF;
    RETURN c.status = 'cancelled' OR (c.status = 'pending' AND (c.fallback OR c.fallback_message_id IS NOT NULL))
           OR message IS DISTINCT FROM CASE WHEN c.fallback THEN c.fallback_message_id ELSE c.message_id END;
END $$;
CALL vector_setup.register('call withdrawn', 'call_is_withdrawn');

-- message is null the first time.  Later it is the id to use again, retention having deleted the delivery.
CREATE FUNCTION vector_internal.publish_call(message uuid, action jsonb, context jsonb, tenant text) RETURNS uuid
    LANGUAGE plpgsql AS $$
DECLARE
    body constant json := coalesce(vector_internal.render_template((action ->> 'body')::json, context::json),
                                   context::json);
    m vector_internal.messages := vector_internal.clean_request(
        action ->> 'call', vector_internal.clean_payload(body), action ->> 'method', NULL,
        (action ->> 'retries')::int, NULL, tenant);
BEGIN
    -- The secrets stay sealed, so that a missing key holds the call and does not fail the step.
    m.url := coalesce(action ->> 'full_call', m.url);
    m.headers := action -> 'headers';
    m.secret := action ->> 'secret';
    m.id := message;
    m.event_type := 'workflow.call';
    DELETE FROM vector_internal.messages WHERE id = message;
    RETURN vector_internal.publish(m, vector_internal.kind('call'), (action ->> 'delay')::interval);
END $$;

-- The request took effect whatever becomes of its answer, which long_answer_at records.
CREATE FUNCTION vector_internal.keep_answer(INOUT c vector_internal.checkpoints, answer bytea, logged_at timestamptz)
    LANGUAGE plpgsql AS $$
DECLARE
    max_size constant bigint := vector_internal.max_payload_size();
BEGIN
    IF length(answer) > max_size THEN
        c.error := format('is longer than vector.max_payload_size (%s bytes)', max_size);
    ELSE
        BEGIN
            c.result := vector_internal.answer_json(answer);
            c.status := 'completed';
            RETURN;
        EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
            c.error := 'cannot be kept: ' || SQLERRM;
        END;
    END IF;
    c.status := 'failed';
    c.error := 'the request succeeded, but its answer ' || c.error;
    c.long_answer_at := logged_at;
END $$;

CREATE FUNCTION vector_internal.advance_call(INOUT c vector_internal.checkpoints, action jsonb, context jsonb,
                                             tenant text) LANGUAGE plpgsql AS $$
DECLARE
    message uuid := CASE WHEN c.fallback THEN c.fallback_message_id ELSE c.message_id END;
    delivery record;
BEGIN
    SELECT * INTO delivery FROM vector_internal.call_delivery(message);
    c.due_at := NULL;

    -- A retry sends nothing if the dead letter was retried first.
    IF c.status = 'pending'
       AND (delivery.status IN ('failed', 'cancelled') OR delivery.logged_at = c.long_answer_at) THEN
        -- The lock shows that no recovery has sent it since it was read.
        PERFORM FROM vector_internal.history h
        WHERE h.delivery_id = delivery.id AND h.logged_at = delivery.logged_at AND h.status IS NOT NULL
        FOR UPDATE SKIP LOCKED;
        IF NOT FOUND THEN
            c.due_at := vector_internal.soon();
            RETURN;
        END IF;
        -- From here on this call is the step's, and no longer withdrawn.
        UPDATE vector_internal.checkpoints p SET status = 'running', fallback = c.fallback
        WHERE p.run_id = c.run_id AND p.position = c.position;
        PERFORM vector_internal.requeue_deliveries(ARRAY[delivery.id]);
        delivery.status := 'pending';
        delivery.answer := NULL;
    END IF;
    c.attempts := c.attempts + (c.status = 'pending')::int;
    c.status := 'running';
    c.long_answer_at := NULL;

    IF delivery.id IS NULL THEN
        BEGIN
            message := vector_internal.publish_call(message, action, context, tenant);
        EXCEPTION WHEN OTHERS THEN
            c.status := 'failed';
            c.error := format('could not make the request: %s', SQLERRM);
        END;
        IF c.fallback THEN
            c.fallback_message_id := message;
        ELSE
            c.message_id := message;
        END IF;
    ELSIF delivery.status IN ('failed', 'cancelled') THEN
        c.status := 'failed';
        c.error := coalesce(delivery.error, 'the request was cancelled');
    ELSIF delivery.status = 'succeeded' THEN
        c := vector_internal.keep_answer(c, delivery.answer, delivery.logged_at);
    END IF;
END $$;
