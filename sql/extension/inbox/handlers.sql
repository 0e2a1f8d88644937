-- Running a source's handler on what it sent.  The handler's work and the row's status commit together.

-- JSON text that jsonb can hold, and print in reasonable space: see json_tame() and form_to_json().
CREATE FUNCTION vector_internal.tame_json(body bytea, content_type text) RETURNS bytea
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_tame_json';

-- Null if the body is neither JSON nor a form.
CREATE FUNCTION vector_internal.received_payload(body bytea, headers jsonb) RETURNS jsonb
    LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN vector_internal.response_text(vector_internal.tame_json(body, concat(headers ->> 'content-type')))::jsonb;
EXCEPTION WHEN data_exception OR program_limit_exceeded OR feature_not_supported THEN
    RETURN NULL;
END $$;
CALL vector_setup.allow('any reader', 'tame_json', 'received_payload');

-- The task takes the source's made_in, so that a restored copy runs no handler before vector_resume().
CREATE FUNCTION vector_internal.schedule_handler(inbox_id uuid, source vector_internal.sources,
                                                 due_at timestamptz DEFAULT NULL) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    task_id constant uuid := vector_internal.add_task('functions', 'handle_received', inbox_id, NULL, due_at,
                                                      source.tenant, source.name);
BEGIN
    IF source.made_in <> vector_internal.this_database() THEN
        UPDATE vector_internal.tasks t SET made_in = source.made_in WHERE t.id = task_id;
    END IF;
END $$;

-- All null if it is gone, or if its name has gone to another tenant.
CREATE FUNCTION vector_internal.source_of(request vector_internal.inbox, OUT source vector_internal.sources)
    LANGUAGE plpgsql AS $$
BEGIN
    SELECT * INTO source FROM vector_internal.sources s
    WHERE s.name = request.source AND s.tenant IS NOT DISTINCT FROM request.tenant;
END $$;

CREATE FUNCTION vector_internal.handler_argument(request vector_internal.inbox) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    payload constant jsonb := vector_internal.received_payload(request.body, request.headers);
    is_form constant boolean := encode(substr(request.body, 1, 1000), 'escape') COLLATE "C" ~ '^[^"=]*=';
BEGIN
    RETURN jsonb_build_object(
        'id', request.id, 'source', request.source, 'tenant', request.tenant, 'event_id', request.event_id,
        'event_type', request.event_type, 'received_at', vector_internal.id_time(request.id),
        'headers', request.headers, 'payload', payload,
        'body', CASE WHEN payload IS NULL OR is_form THEN vector_internal.response_text(request.body) END);
END $$;

-- Returns the request, locked.  Its id is null if it needs no handler now.
CREATE FUNCTION vector_internal.take_received(inbox_id uuid, OUT request vector_internal.inbox)
    LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    SELECT * INTO request FROM vector_internal.inbox i
    WHERE i.id = inbox_id AND i.status = 'pending' FOR UPDATE SKIP LOCKED;
    IF NOT FOUND AND EXISTS (SELECT FROM vector_internal.inbox i WHERE i.id = inbox_id AND i.status = 'pending') THEN
        PERFORM vector_internal.schedule_handler(inbox_id, NULL, clock_timestamp() + interval '250 ms');
    END IF;
END $$;

CALL vector_setup.event_kind('source.failed', 'Handler of a received webhook failed');

CREATE FUNCTION vector_internal.handle_received(task vector_internal.tasks) RETURNS void
    LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    max_retries constant int := 10;
    request constant vector_internal.inbox := vector_internal.take_received(task.subject);
    sender constant vector_internal.sources := vector_internal.source_of(request);
    error text := CASE WHEN sender.handler IS NULL AND sender.forward_to IS NULL
                       THEN 'the source was deleted, or has no handler'
                       ELSE vector_internal.given_up(task) END;
    outcome text := 'failed';
BEGIN
    IF request.id IS NULL THEN
        RETURN;
    ELSIF error IS NULL THEN
        error := CASE WHEN sender.forward_to IS NOT NULL THEN vector_internal.forward_received(request, sender) END;
        IF error IS NULL AND sender.handler IS NOT NULL THEN
            error := (vector_internal.run_callback(sender.handler, vector_internal.handler_argument(request))).error;
        END IF;
        outcome := CASE WHEN error IS NULL THEN 'succeeded'
                        WHEN request.retries_used < max_retries THEN 'pending' ELSE 'failed' END;
    END IF;

    UPDATE vector_internal.inbox i
    SET status = outcome, attempts = i.attempts + 1, retries_used = i.retries_used + (outcome = 'pending')::int,
        last_error = error, finished_at = CASE WHEN outcome <> 'pending' THEN clock_timestamp() END
    WHERE i.id = request.id;
    IF outcome = 'pending' THEN
        PERFORM vector_internal.schedule_handler(request.id, sender,
                                                 clock_timestamp() + vector_internal.backoff(request.retries_used));
    ELSIF outcome = 'failed' THEN
        PERFORM vector_internal.raise_event('source.failed', NULL, request.tenant, jsonb_build_object(
            'source', request.source, 'inbox_id', request.id, 'event_type', request.event_type, 'last_error', error,
            'reason', format('a webhook from source "%s" could not be handled; see vector_inbox', request.source)));
    END IF;
END $$;

CREATE FUNCTION vector_internal.vector_inbox_retry(id uuid, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @by_index@ AS $$
DECLARE
    request vector_internal.inbox;
    sender vector_internal.sources;
BEGIN
    SELECT * INTO request FROM vector_internal.inbox i
    WHERE i.id = vector_inbox_retry.id AND vector_internal.in_scope(i.tenant, vector_inbox_retry.tenant) FOR UPDATE;
    sender := vector_internal.source_of(request);
    IF request.id IS NULL THEN
        PERFORM vector_internal.refuse_missing('received webhook', id::text, 'vector_inbox');
    ELSIF request.status = 'succeeded' THEN
        PERFORM vector_internal.refuse(format('received webhook "%s" has been handled', id),
                                       'A handler takes effect once. To repeat its work, call it yourself.',
                                       'object_not_in_prerequisite_state');
    ELSIF request.status = 'expunged' THEN
        PERFORM vector_internal.refuse(format('received webhook "%s" was expunged', id), 'Its body is gone.',
                                       'object_not_in_prerequisite_state');
    ELSIF sender.handler IS NULL AND sender.forward_to IS NULL THEN
        PERFORM vector_internal.refuse(format('source "%s" was deleted, or has no handler', request.source),
                                       'Give it one with vector_source_update, or create it anew.',
                                       'object_not_in_prerequisite_state');
    END IF;

    -- A task that the worker has just taken finds the row locked, and at worst adds a spare one.
    PERFORM vector_internal.drop_tasks_about(request.id);
    UPDATE vector_internal.inbox i SET status = 'pending', retries_used = 0, finished_at = NULL WHERE i.id = request.id;
    PERFORM vector_internal.schedule_handler(request.id, sender);
    PERFORM vector_internal.audit('inbox.retry', request.tenant,
                                  details => jsonb_build_object('source', request.source, 'inbox_id', request.id));
END $$;
CALL vector_setup.expose('vector_inbox_retry', 'admin',
    'run the handler now for a received webhook that has not been handled, with a fresh set of retries');
