-- Erasing from the log: all of a tenant's, or one message's content.
--
-- The worker writes nothing about an endpoint unless it holds the delivery's row or a share of the endpoint's,
-- and it waits for neither.  So once both are taken, no more is added to what is being erased.

CREATE FUNCTION vector_internal.erase_pending(tenant text, dry_run boolean) RETURNS bigint LANGUAGE sql
    RETURN vector_internal.erase_rows('queue', tenant, dry_run,
                                      'endpoint_id = ANY (vector_internal.destinations_of($1))');

-- The first step of an erasure.
CREATE FUNCTION vector_internal.stop_deliveries(tenant text) RETURNS jsonb LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    PERFORM FROM vector_internal.endpoints e WHERE e.tenant = stop_deliveries.tenant ORDER BY e.id FOR UPDATE;
    RETURN jsonb_build_object('pending_deliveries', vector_internal.erase_pending(tenant, false));
END $$;

-- Pending deliveries are looked for again, since senders are not held up meanwhile.
CREATE FUNCTION vector_internal.erase_log(tenant text, dry_run boolean) RETURNS jsonb LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    of_endpoints constant text := vector_internal.refers_to('endpoint_id', 'endpoints');
    counts constant jsonb := jsonb_build_object(
        'idempotency_keys', vector_internal.erase_rows('message_keys', tenant, dry_run)
                            + vector_internal.erase_rows('idempotency_keys', tenant, dry_run),
        'messages', vector_internal.erase_rows('messages', tenant, dry_run),
        'pending_deliveries', vector_internal.erase_pending(tenant, dry_run),
        'history', vector_internal.erase_rows('history', tenant, dry_run));
BEGIN
    IF NOT dry_run THEN
        PERFORM vector_internal.erase_rows('ordering_notes', tenant, false, of_endpoints),
                vector_internal.erase_rows('outages', tenant, false, of_endpoints),
                vector_internal.erase_tasks_about('endpoints', tenant, false);
        PERFORM vector_internal.forget_endpoint(e.id)
        FROM vector_internal.endpoints e WHERE e.tenant = erase_log.tenant;
    END IF;
    RETURN counts || jsonb_build_object('endpoints', vector_internal.erase_rows('endpoints', tenant, dry_run));
END $$;
CALL vector_setup.register('erase', 'erase_log');

-- A sender can commit a delivery after its endpoint was erased.  The audit row tells that from an endpoint that a
-- restore or replication has yet to bring.  For the worker: deletes a batch, and returns whether there was any.
CREATE FUNCTION vector_internal.drop_if_erased(delivery_id uuid) RETURNS boolean LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    erased_endpoint constant uuid := (
        SELECT q.endpoint_id FROM vector_internal.queue q
        WHERE q.id = delivery_id AND q.kind IN (vector_internal.kind('webhook'), vector_internal.kind('test'))
          AND EXISTS (SELECT FROM vector_internal.audit_trail a
                      WHERE a.tenant = q.tenant AND a.at > vector_internal.id_time(q.endpoint_id)
                        AND a.action = 'tenant.erase' AND NOT a.details ? 'dry_run' OFFSET 0));
BEGIN
    DELETE FROM vector_internal.queue WHERE ctid = ANY (ARRAY(
        SELECT q.ctid FROM vector_internal.queue q WHERE q.endpoint_id = erased_endpoint
        LIMIT 1000 FOR UPDATE SKIP LOCKED));
    RETURN FOUND;
END $$;

-- Does nothing if there is no such message.  Whatever queues an old one again holds a share of the lock on it, so that
-- delivery is cancelled too.
CREATE FUNCTION vector_internal.expunge_message(message uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM vector_internal.messages m WHERE m.id = message FOR UPDATE;
    UPDATE vector_internal.messages m SET payload = NULL, url = NULL, headers = NULL, secret = NULL
    WHERE m.id = message;
    PERFORM vector_internal.abandon_messages(ARRAY[message], 'expunged');
    UPDATE vector_internal.history h SET response_body = NULL
    WHERE h.message_id = message AND h.response_body IS NOT NULL;
END $$;

CREATE FUNCTION vector_internal.vector_expunge(message_id uuid, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @by_index@ AS $$
DECLARE
    hook text;
    done boolean;
    message vector_internal.messages;
BEGIN
    PERFORM vector_internal.require_read_committed('vector_expunge');
    FOREACH hook IN ARRAY vector_internal.registered('expunge') LOOP
        EXECUTE format('SELECT vector_internal.%I($1, $2)', hook) INTO done USING message_id, tenant;
        IF done THEN
            RETURN;
        END IF;
    END LOOP;

    SELECT * INTO message FROM vector_internal.messages m WHERE m.id = message_id;
    IF NOT FOUND OR message.kind = vector_internal.kind('alert')
       OR NOT vector_internal.in_scope(message.tenant, tenant) THEN
        PERFORM vector_internal.refuse_missing('message', message_id::text,
                                               'vector_messages, vector_inbox or vector_workflow_runs');
    ELSIF message.kind = vector_internal.kind('call') THEN
        PERFORM vector_internal.refuse(
            format('message "%s" is a workflow''s call, and its run holds the same data', message_id),
            'Expunge the run, whose id is in vector_workflow_steps.', 'object_not_in_prerequisite_state');
    END IF;
    PERFORM vector_internal.expunge_message(message.id),
            vector_internal.audit('message.expunge', message.tenant,
                                  details => jsonb_build_object('message_id', message_id));
END $$;
CALL vector_setup.expose('vector_expunge', 'admin',
    'erase the content of a message, a received webhook or a run, and cancel what is pending; the rows stay');
