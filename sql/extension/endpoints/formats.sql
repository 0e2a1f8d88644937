-- The format of an endpoint's requests, and templates.  src/format/format.c writes the bodies.

-- Checks a template, and returns its text.  roots lists what its paths may begin with, like '$.id, $.data'.
CREATE FUNCTION vector_internal.clean_template(template jsonb, roots text) RETURNS json
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_clean_template';

-- Fills a clean template, within vector.max_payload_size.
CREATE FUNCTION vector_internal.render_template(template json, document json) RETURNS json
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_render_template';

-- The body that an endpoint would get for a message, in UTF-8.  Neither row need be stored: the endpoint needs a
-- format, and the message an id, a time, a type and a payload.
CREATE FUNCTION vector_internal.request_body(e vector_internal.endpoints, m vector_internal.messages) RETURNS bytea
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_request_body';

-- For events that were raised before the URL was known to be a chat's.  events_tenant leaves out those without a
-- tenant, so they are found by id, from the endpoint's creation on.
CREATE FUNCTION vector_internal.hide_path_in_events(e vector_internal.endpoints) RETURNS void
    LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    hidden_url constant text := vector_internal.hide_chat_path(e.shown_url, e.format);
BEGIN
    IF hidden_url <> e.shown_url THEN
        UPDATE vector_internal.events v SET data = jsonb_set(v.data, '{url}', to_jsonb(hidden_url))
        WHERE v.endpoint_id = e.id AND v.data ->> 'url' = e.shown_url
          AND v.id = ANY (ARRAY(SELECT id FROM vector_internal.events WHERE tenant = e.tenant
                                UNION ALL
                                SELECT id FROM vector_internal.events WHERE e.tenant IS NULL
                                   AND id >= vector_internal.id_floor(vector_internal.id_time(e.id))));
    END IF;
END $$;

-- A payload adds no elements to a chat message, so the services' limits on lists can be checked here.
CREATE FUNCTION vector_internal.check_chat_template(service text, template jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF jsonb_typeof(template) NOT IN ('object', 'string') THEN
        PERFORM vector_internal.refuse(
            format('a template for %s cannot be a JSON %s', service, jsonb_typeof(template)),
            'Give the text of the message as a JSON string, or the whole message as an object.', field => 'template');
    END IF;
    PERFORM vector_internal.refuse(format('%s takes at most %s %s', service, l.most, l.what), 'Use fewer.',
                                   field => 'template')
    FROM (VALUES ('slack', 'blocks', '$.blocks'::jsonpath, 50),
                 ('slack', 'fields in a section', '$.blocks[*].fields', 10),
                 ('discord', 'embeds', '$.embeds', 10),
                 ('discord', 'fields in an embed', '$.embeds[*].fields', 25)) l (chat, what, path, most)
    WHERE l.chat = service
      AND EXISTS (SELECT FROM jsonb_path_query(template, l.path) list WHERE list -> l.most IS NOT NULL);
END $$;

-- Sets and checks the format and the template, which may be null.
CREATE FUNCTION vector_internal.with_body(e vector_internal.endpoints, format text, template jsonb)
    RETURNS vector_internal.endpoints LANGUAGE plpgsql AS $$
BEGIN
    e.format := vector_internal.clean_choice('format', format, '{json,form,cloudevents,slack,teams,discord}');
    template := nullif(template, 'null');
    e.template := vector_internal.clean_template(template, '$.data, $.id, $.type, $.timestamp, $.tenant');
    IF vector_internal.sealed_template(e.template) IS NOT NULL OR template = '"(hidden)"' THEN
        PERFORM vector_internal.refuse('this is how a template is stored or hidden, not a template',
                                       'Give the template itself, or leave it out to keep it.', field => 'template');
    ELSIF vector_internal.is_chat(e.format) THEN
        PERFORM vector_internal.check_chat_template(e.format, template);
    END IF;
    RETURN e;
END $$;

CREATE FUNCTION vector_internal.clean_header_value(argument text, value text) RETURNS text LANGUAGE plpgsql STRICT AS $$
BEGIN
    value := vector_internal.check_text(argument, vector_internal.trim_pasted(value), 256);
    IF value COLLATE "C" !~ '^[ -~]+$' THEN
        PERFORM vector_internal.refuse(format('%s holds a character that is not printable ASCII', argument),
                                       'Remove line breaks, other control characters and accents.', field => argument);
    END IF;
    RETURN value;
END $$;

CREATE FUNCTION vector_internal.vector_endpoint_set_format(
    endpoint_id uuid, format text DEFAULT NULL, template jsonb DEFAULT NULL, content_type text DEFAULT NULL,
    user_agent text DEFAULT NULL, type_header text DEFAULT NULL, tenant text DEFAULT NULL, reset text[] DEFAULT NULL)
    RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    e vector_internal.endpoints := vector_internal.find_endpoint(endpoint_id, tenant, for_update => true);
    changes constant jsonb := vector_internal.settings_to_change(reset, jsonb_build_object(
        'format', format, 'template', nullif(template IS NOT NULL, false),
        'content_type', vector_internal.clean_header_value('content_type', content_type),
        'user_agent', vector_internal.clean_header_value('user_agent', user_agent),
        'type_header', vector_internal.clean_header_name('type_header', type_header)));
BEGIN
    e := jsonb_populate_record(e, changes - 'template');
    e := vector_internal.with_body(e, coalesce(e.format, 'json'), CASE WHEN changes ? 'template' THEN template
                                   ELSE vector_internal.unseal_template(e.template) END);
    IF e.content_type COLLATE "C" !~ '^[[:alnum:].+_-]+/[[:alnum:].+_-]+ *(;|$)' THEN
        PERFORM vector_internal.refuse('content_type is not a media type',
                                       'Write it like application/json; charset=utf-8.', field => 'content_type');
    END IF;
    PERFORM vector_internal.save_endpoint(e);
    PERFORM vector_internal.hide_path_in_events(e);
    PERFORM vector_internal.audit('endpoint.set_format', tenant, endpoint_id,
                                  jsonb_build_object('format', e.format, 'template', e.template IS NOT NULL));
    PERFORM vector_internal.wake(endpoint_id);
END $$;
CALL vector_setup.expose('vector_endpoint_set_format', 'manager',
    'choose the body of an endpoint''s requests, and a template; what is left out stays, and reset clears it');
