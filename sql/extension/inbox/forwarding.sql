-- Passing a received webhook on to an endpoint.
--
-- The message has the id of the inbox's row, which is how one knows that it was forwarded.  Like any message it has its
-- endpoint's tenant, so a customer is not shown what went to the application's own endpoint.

CREATE FUNCTION vector_internal.forwarded_type(source_name text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN vector_internal.clean_event_type(source_name || '.received');
EXCEPTION WHEN data_exception THEN
    PERFORM vector_internal.refuse(
        format('source "%s" cannot forward, because "%1$s.received" is not an event type', source_name),
        'Give the source a name of letters, digits, hyphens and underscores.');
    RETURN NULL;
END $$;

-- The endpoint that a source may forward to.  Its id is null if there is none.
CREATE FUNCTION vector_internal.forwarding_endpoint(source vector_internal.sources, OUT e vector_internal.endpoints)
    LANGUAGE plpgsql AS $$
BEGIN
    SELECT * INTO e FROM vector_internal.endpoints c
    WHERE c.id = source.forward_to AND c.kind = 'endpoint' AND c.deleted_at IS NULL
      AND (c.tenant IS NULL OR c.tenant = source.tenant);
END $$;

CREATE FUNCTION vector_internal.check_forwarding(source vector_internal.sources) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.forwarded_type(source.name);
    IF (vector_internal.forwarding_endpoint(source)).id IS NULL THEN
        PERFORM vector_internal.refuse(
            format('endpoint "%s" does not exist, or belongs to another tenant', source.forward_to),
            'Forward to an endpoint of the source''s tenant, or to one without a tenant.', 'undefined_object');
    END IF;
END $$;

-- Returns why it could not be done, or null.  The source names the endpoint, so only its filter can refuse the message.
CREATE FUNCTION vector_internal.forward_received(request vector_internal.inbox, source vector_internal.sources)
    RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    e constant vector_internal.endpoints := vector_internal.forwarding_endpoint(source);
    m vector_internal.messages;
    verdict record;
BEGIN
    IF EXISTS (SELECT FROM vector_internal.messages s WHERE s.id = request.id) THEN
        RETURN NULL;
    ELSIF e.id IS NULL THEN
        RETURN format('forward_to names the endpoint "%s", which was deleted', source.forward_to);
    END IF;

    SELECT request.id, vector_internal.kind('webhook'), e.tenant, vector_internal.forwarded_type(source.name),
           vector_internal.handler_argument(request)::json, true
    INTO m.id, m.kind, m.tenant, m.event_type, m.payload, m.aimed;
    PERFORM convert_to(m.payload::text, 'UTF8'), vector_internal.store_message(m);

    SELECT * INTO verdict FROM vector_internal.endpoint_wants(NULL, e.filter, m.event_type, m.payload);
    IF verdict.wanted THEN
        PERFORM vector_internal.add_delivery(m.id, e.id);
    ELSIF verdict.failure IS NOT NULL THEN
        PERFORM vector_internal.filter_failed(m.id, e.id, verdict.failure);
    END IF;
    RETURN NULL;
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    RETURN 'it cannot be forwarded: ' || SQLERRM;
END $$;

CREATE FUNCTION vector_internal.examine_forwarding() RETURNS SETOF vector_internal.finding LANGUAGE sql
BEGIN ATOMIC
    SELECT vector_internal.make_finding(
        'forwarding', false, NULL,
        format('%s sources forward to an endpoint that was deleted, among them "%s"', count(*), min(s.name)),
        'Give each another forward_to with vector_source_update, then call vector_inbox_retry for what has failed.')
    FROM vector_internal.sources s
    WHERE s.forward_to IS NOT NULL AND (vector_internal.forwarding_endpoint(s)).id IS NULL
    HAVING count(*) > 0;
END;
CALL vector_setup.register('doctor', 'examine_forwarding');
