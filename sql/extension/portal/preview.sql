-- What an endpoint would make of a tenant's messages.  Nothing here stores or sends anything.

-- Why a message is not for an endpoint: event_type, labels or filter.  Null if it is.
-- If the filter fails or runs out of its budget, failure says why.
CREATE FUNCTION vector_internal.why_unwanted(e vector_internal.endpoints, m vector_internal.messages,
                                             OUT reason text, OUT failure text) LANGUAGE plpgsql AS $$
BEGIN
    IF NOT vector_internal.type_matches(e.event_types, m.event_type) THEN
        reason := 'event_type';
    ELSIF NOT vector_internal.labels_match(e.labels, m.labels) THEN
        reason := 'labels';
    ELSIF e.filter IS NOT NULL THEN
        SELECT CASE WHEN w.wanted IS NOT TRUE THEN 'filter' END, w.failure INTO reason, failure
        FROM vector_internal.endpoint_wants(NULL, e.filter, m.event_type, m.payload) w;
    END IF;
END $$;

-- Up to ten messages that reach an endpoint's filter, among the tenant's latest 500.  A megabyte ends the list.
CREATE FUNCTION vector_internal.recent_samples(e vector_internal.endpoints) RETURNS SETOF vector_internal.messages
    LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan @by_index@ SET enable_bitmapscan = off
    SET enable_sort = off AS $$
DECLARE
    m vector_internal.messages;
    bytes int := 0;
BEGIN
    FOR m IN
        SELECT * FROM (SELECT * FROM vector_internal.messages s
                       WHERE s.tenant = e.tenant OR s.tenant IS NULL AND e.tenant IS NULL
                       ORDER BY s.created_at DESC LIMIT 500) latest
        WHERE latest.kind = vector_internal.kind('webhook') AND latest.payload IS NOT NULL
          AND latest.retracted_at IS NULL AND NOT vector_internal.is_embargoed(latest.delayed_until)
          AND vector_internal.type_matches(e.event_types, latest.event_type)
          AND vector_internal.labels_match(e.labels, latest.labels)
        LIMIT 10
    LOOP
        RETURN NEXT m;
        bytes := bytes + vector_internal.payload_size(m.payload);
        EXIT WHEN bytes > 1024 * 1024;
    END LOOP;
END $$;

-- Up to three examples from the catalogue, as messages that are not stored.
CREATE FUNCTION vector_internal.example_samples(tenant text, event_types text[])
    RETURNS SETOF vector_internal.messages LANGUAGE plpgsql AS $$
DECLARE
    m vector_internal.messages;
BEGIN
    SELECT vector_internal.new_id(), now(), tenant INTO m.id, m.created_at, m.tenant;
    FOR m.event_type, m.payload IN
        SELECT t.name, t.example FROM vector_internal.event_types t
        WHERE t.example IS NOT NULL AND vector_internal.type_matches(event_types, t.name) ORDER BY t.name LIMIT 3
    LOOP
        RETURN NEXT m;
    END LOOP;
END $$;

-- An example has no kind and no labels.  A body is cut after 64 kB, which body_bytes tells.
CREATE FUNCTION vector_internal.preview_of(e vector_internal.endpoints, m vector_internal.messages)
    RETURNS vector_internal.portal_preview LANGUAGE plpgsql AS $$
DECLARE
    p vector_internal.portal_preview;
    body bytea;
BEGIN
    e.labels := CASE WHEN m.kind IS NOT NULL THEN e.labels END;
    SELECT CASE WHEN m.kind IS NOT NULL THEN m.id END, m.created_at, m.event_type, w.reason IS NULL, w.failure,
           vector_internal.payload_part(m.payload, 1, 2000)
    INTO p.message_id, p.created_at, p.event_type, p.passes, p.error, p.payload_start
    FROM vector_internal.why_unwanted(e, m) w;
    BEGIN
        body := vector_internal.request_body(e, m);
        p.body := vector_internal.response_text(substr(body, 1, 65536));
        p.body_bytes := length(body);
    EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
        p.error := SQLERRM;
    END;
    p.error := vector_internal.for_customers(p.error);
    RETURN p;
END $$;

-- The options that are left out are the endpoint's, or else the defaults.
CREATE FUNCTION vector_internal.portal_preview(
    token vector_internal.portal_tokens, tenant text, endpoint_id uuid DEFAULT NULL, filter jsonpath DEFAULT NULL,
    format text DEFAULT NULL, template jsonb DEFAULT NULL, reset text[] DEFAULT NULL, message_id uuid DEFAULT NULL,
    event_type text DEFAULT NULL) RETURNS SETOF vector_internal.portal_preview LANGUAGE plpgsql AS $$
DECLARE
    e vector_internal.endpoints;
    samples vector_internal.messages[];
BEGIN
    IF endpoint_id IS NULL THEN
        SELECT tenant, 'json', true INTO e.tenant, e.format, e.envelope;
    ELSE
        e := vector_internal.find_endpoint(endpoint_id, tenant);
        PERFORM vector_internal.portal_refuse(403, 'a read-only token cannot read this endpoint''s template',
                                              'Ask for one that allows changes.')
        WHERE vector_internal.hides_template(token, endpoint_id);
    END IF;
    e.filter := coalesce(vector_internal.check_filter(filter), CASE WHEN 'filter' <> ALL (reset) IS NOT FALSE
                                                                    THEN e.filter END);
    e := vector_internal.with_body(
        e, coalesce(format, CASE WHEN 'format' = ANY (reset) THEN 'json' ELSE e.format END),
        coalesce(template, CASE WHEN 'template' <> ALL (reset) IS NOT FALSE
                                THEN vector_internal.unseal_template(e.template) END));

    IF message_id IS NOT NULL THEN
        samples := ARRAY(SELECT m FROM vector_internal.portal_find_message(message_id, tenant) m
                         WHERE m.payload IS NOT NULL);
    ELSIF event_type IS NOT NULL THEN
        e.event_types := ARRAY[vector_internal.clean_event_type(event_type)];
    ELSE
        samples := ARRAY(SELECT m FROM vector_internal.recent_samples(e) m);
    END IF;
    IF message_id IS NULL AND coalesce(cardinality(samples), 0) = 0 THEN
        samples := ARRAY(SELECT m FROM vector_internal.example_samples(e.tenant, e.event_types) m);
    END IF;
    RETURN QUERY SELECT p.* FROM unnest(samples) m, vector_internal.preview_of(e, m) p;
END $$;

-- The tenant's endpoints that have no delivery of a message, by their options of today.  reason is added_later,
-- one of why_unwanted's, or null if the message was addressed to others or the options have changed since.
CREATE FUNCTION vector_internal.portal_passed_over(message_id uuid, tenant text, before uuid DEFAULT NULL,
                                                   max_rows int DEFAULT 50)
    RETURNS TABLE (id uuid, url text, reason text) LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    m constant vector_internal.messages := vector_internal.portal_find_message(message_id, tenant);
BEGIN
    RETURN QUERY
    SELECT e.id, e.shown_url, CASE WHEN e.created_at > m.created_at THEN 'added_later'
                                   ELSE (vector_internal.why_unwanted(e, m)).reason END
    FROM (SELECT unnest(vector_internal.endpoint_ids_of(m.tenant))
          EXCEPT SELECT q.endpoint_id FROM vector_internal.queue q WHERE q.message_id = m.id
          EXCEPT SELECT h.endpoint_id FROM vector_internal.history h WHERE h.message_id = m.id) others (id)
    JOIN vector_internal.endpoints e ON e.id = others.id
    WHERE m.kind = vector_internal.kind('webhook') AND m.payload IS NOT NULL AND (e.id >= before) IS NOT TRUE
    ORDER BY e.id DESC LIMIT max_rows;
END $$;
