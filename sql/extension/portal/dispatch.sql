-- vector_portal: from a request to its route's handler, under the token's tenant.

-- Runs an admitted request.  given has the fields of its query and its body.
CREATE FUNCTION vector_internal.portal_handle(token vector_internal.portal_tokens, route vector_internal.portal_route,
                                              path text, given jsonb)
    RETURNS vector_internal.portal_response LANGUAGE plpgsql AS $$
DECLARE
    tenant constant text := CASE WHEN route.access LIKE 'all %' THEN vector_internal.operator_scope(given)
                                 ELSE vector_internal.portal_tenant(token, given ->> 'tenant') END;
    id constant uuid := CASE WHEN route.path LIKE '%{id}%' THEN vector_internal.portal_id(path, tenant) END;
    arguments jsonb;
    result json;
BEGIN
    IF token.tenant IS NOT NULL THEN
        PERFORM vector_internal.refuse_operator_fields(route, given);
        PERFORM vector_internal.refuse_past_cap(tenant) WHERE route.answer = 'created';
    END IF;
    arguments := vector_internal.portal_fields(route, given - 'tenant', token.tenant IS NULL);
    arguments := arguments || jsonb_build_object('tenant', tenant, 'token', token::text) || coalesce(
        (SELECT jsonb_build_object(a.name, id) FROM vector_internal.route_arguments(route) a WHERE a.source = 'path'),
        '{}');
    result := vector_internal.portal_call(route, arguments);

    -- The other handlers audit what they do.
    PERFORM vector_internal.audit('endpoint.test', tenant, id, jsonb_build_object('message_id', result))
    WHERE route.rate = 'tests';

    RETURN vector_internal.portal_respond(
        vector_internal.success_status(route),
        CASE coalesce(route.answer, 'raw')
            WHEN 'raw' THEN coalesce(result::text, 'null')
            WHEN 'nothing' THEN ''
            WHEN 'created' THEN to_json(vector_internal.portal_endpoint((result #>> '{}')::uuid))::text
            WHEN 'endpoint' THEN to_json(vector_internal.portal_endpoint(id))::text
            ELSE json_build_object(route.answer, result)::text END);
END $$;

-- What fails in here is undone, but stays charged: a refusal can cost as much as a success.
CREATE FUNCTION vector_internal.portal_try(token vector_internal.portal_tokens, route vector_internal.portal_route,
                                           path text, given jsonb, body text)
    RETURNS vector_internal.portal_response LANGUAGE plpgsql AS $$
DECLARE
    hint text;
    detail text;
    field text;
BEGIN
    given := given || vector_internal.parse_body(CASE WHEN route.method <> 'GET' THEN body END);
    RETURN vector_internal.portal_handle(token, route, path, given);
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT, detail = PG_EXCEPTION_DETAIL, field = COLUMN_NAME;
    IF SQLSTATE NOT LIKE 'VP%' THEN
        SELECT vector_internal.blamed_field(field, array_agg(a.name), array_agg(a.name) FILTER (WHERE given ? a.name))
        INTO field FROM vector_internal.route_arguments(route) a WHERE a.source = 'field';
    END IF;
    RETURN vector_internal.portal_failure(SQLSTATE, SQLERRM, hint, detail, field);
END $$;

-- The page and the OpenAPI document need no token.  All else is admitted and charged before it is tried.
CREATE FUNCTION vector_internal.portal_serve(method text, path text, query jsonb, headers jsonb, body text)
    RETURNS vector_internal.portal_response LANGUAGE plpgsql AS $$
DECLARE
    token vector_internal.portal_tokens;
    route vector_internal.portal_route;
    began interval;
    response vector_internal.portal_response;
BEGIN
    IF path NOT LIKE '/api/%' OR path = '/api/openapi.json' THEN
        PERFORM vector_internal.portal_refuse(405, 'this page can only be read', 'Use GET.',
                                              headers => '{"Allow": "GET"}')
        WHERE method <> 'GET';
        IF path = '/api/openapi.json' THEN
            -- All who ask for it share the allowance of a tenant that cannot exist.
            began := vector_internal.begin_read('');
            token := vector_internal.presented_token(headers);
            response := vector_internal.portal_respond(
                200, vector_internal.portal_openapi(token.hash IS NOT NULL AND token.tenant IS NULL)::text);
            PERFORM vector_internal.end_read('', began);
            RETURN response;
        END IF;
        RETURN CASE
            WHEN path IN ('/', '/index.html') THEN
                vector_internal.portal_page(coalesce(query ->> 'file', 'index.html'), headers)
            ELSE vector_internal.portal_page(substr(path, 2), headers) END;
    END IF;

    IF method = 'POST' AND path ~ '^/api/endpoints/[^/]+/poll$' THEN
        RETURN vector_internal.portal_serve_poll(path, query, headers, body);
    END IF;

    token := vector_internal.portal_authenticate(headers);
    route := vector_internal.find_route(method, path);
    PERFORM vector_internal.portal_authorize(token, route);
    IF route.rate IS NULL THEN
        began := vector_internal.begin_read(token.tenant);
    END IF;
    PERFORM vector_internal.portal_charge(token.tenant, route.rate);
    response := vector_internal.portal_try(token, route, path, query, body);
    PERFORM vector_internal.end_read(token.tenant, began);
    RETURN response;
END $$;

CREATE FUNCTION vector_internal.vector_portal(method text, path text, headers jsonb DEFAULT NULL,
                                              body text DEFAULT NULL)
    RETURNS vector_internal.portal_response LANGUAGE plpgsql SECURITY DEFINER
    SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic SET client_min_messages = error
    SET vector.actor = '' SET lock_timeout = '5s' SET jit = off
    SET TimeZone = 'UTC' SET DateStyle = 'ISO' SET IntervalStyle = 'postgres' AS $$
DECLARE
    verb constant text := upper(vector_internal.require('method', method) COLLATE "C");
    response vector_internal.portal_response;
    hint text;
    detail text;
BEGIN
    BEGIN
        IF octet_length(path) > 4096 THEN
            PERFORM vector_internal.portal_refuse(414, 'the address is too long', 'Keep it under 4096 bytes.');
        END IF;
        response := vector_internal.portal_serve(
            CASE verb WHEN 'HEAD' THEN 'GET' ELSE verb END, concat('/', btrim(split_part(path, '?', 1), '/')),
            vector_internal.parse_query(substring(path FROM '\?(.*)')), headers, body);
    EXCEPTION WHEN OTHERS THEN
        GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT, detail = PG_EXCEPTION_DETAIL;
        response := vector_internal.portal_failure(SQLSTATE, SQLERRM, hint, detail, NULL);
    END;
    IF verb = 'HEAD' THEN
        response.body := '';
    END IF;
    RETURN response;
END $$;
CALL vector_setup.expose('vector_portal', 'portal',
    'answer an HTTP request for the portal''s page or API; path is below the prefix, with its query');
