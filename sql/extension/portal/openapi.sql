-- /api/openapi.json, made from the routes and their handlers' signatures.

CREATE FUNCTION vector_internal.object_schema(properties jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE
    RETURN jsonb_build_object('type', 'object', 'properties', coalesce(properties, '{}'));

-- The JSON Schema of a value of this type, which may be null.
CREATE FUNCTION vector_internal.type_schema(type_id oid) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    t constant pg_type := (SELECT p FROM pg_type p WHERE p.oid = type_id);
BEGIN
    IF t.typcategory = 'A' THEN
        RETURN jsonb_build_object('type', ARRAY['array', 'null'], 'items', vector_internal.type_schema(t.typelem));
    ELSIF t.typtype = 'c' THEN
        RETURN jsonb_build_object('$ref', '#/components/schemas/' || replace(t.typname, 'portal_', ''));
    END IF;
    RETURN coalesce((SELECT jsonb_strip_nulls(jsonb_build_object('type', ARRAY[p.json_type, 'null'],
                                                                 'format', p.format))
                     FROM vector_internal.portal_types p WHERE p.type = type_id), '{}');
END $$;

CREATE FUNCTION vector_internal.answer_schema(route vector_internal.portal_route) RETURNS jsonb
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    f constant pg_proc := (SELECT p FROM pg_proc p WHERE p.oid = vector_internal.handler_of(route));
    result jsonb := vector_internal.type_schema(f.prorettype);
BEGIN
    IF f.prorettype = 'record'::regtype THEN
        SELECT vector_internal.object_schema(jsonb_object_agg(a.name, vector_internal.type_schema(a.type))) INTO result
        FROM unnest(f.proargnames, f.proallargtypes, f.proargmodes) a (name, type, mode) WHERE a.mode <> 'i';
    END IF;
    RETURN CASE
        WHEN route.answer IN ('created', 'endpoint') THEN
            vector_internal.type_schema('vector_internal.portal_endpoint'::regtype)
        WHEN route.answer <> 'raw' THEN vector_internal.object_schema(jsonb_build_object(route.answer, result))
        WHEN f.proretset THEN vector_internal.object_schema(jsonb_build_object(
            'data', jsonb_build_object('type', 'array', 'items', result),
            'next', vector_internal.type_schema(coalesce(f.proargtypes[array_position(f.proargnames, 'before') - 1],
                                                         'uuid'::regtype))))
        ELSE result END;
END $$;

CREATE FUNCTION vector_internal.json_content(schema jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE
    RETURN jsonb_build_object('content', jsonb_build_object('application/json', jsonb_build_object('schema', schema)));

CREATE FUNCTION vector_internal.route_operation(route vector_internal.portal_route, is_operator boolean) RETURNS jsonb
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    has_body constant boolean := route.method NOT IN ('GET', 'DELETE');
    parameters jsonb;
    body jsonb;
BEGIN
    SELECT jsonb_agg(jsonb_build_object(
               'name', CASE a.source WHEN 'path' THEN 'id' ELSE a.name END,
               'in', CASE a.source WHEN 'path' THEN 'path' ELSE 'query' END,
               'required', a.required AND a.source <> 'token', 'description', note, 'schema', schema))
               FILTER (WHERE a.source <> 'field' OR NOT has_body),
           vector_internal.object_schema(jsonb_object_agg(a.name, schema || jsonb_build_object('description', note))
                                         FILTER (WHERE a.source = 'field'))
               || jsonb_build_object('required', jsonb_agg(a.name) FILTER (WHERE a.source = 'field' AND a.required))
    INTO parameters, body
    FROM vector_internal.offered_arguments(route, is_operator) a, vector_internal.type_schema(a.type) schema,
         LATERAL (SELECT CASE WHEN a.name NOT IN (SELECT c.name FROM vector_internal.offered_arguments(route, false) c)
                                  THEN 'For operators.'
                              WHEN a.name = 'before' THEN 'The "next" of the page before.'
                              WHEN a.name = 'max_rows' THEN 'From 1 to 200; 50 by default.' END) n (note)
    WHERE a.name <> 'token';

    RETURN jsonb_strip_nulls(jsonb_build_object(
        'operationId', lower(route.method) || translate(replace(substr(route.path, 5), '{id}', 'id'), '/-', '__'),
        'summary', route.summary,
        'tags', ARRAY[CASE WHEN route.access LIKE 'all %' THEN 'operators' ELSE 'customers' END],
        'parameters', parameters,
        'requestBody', CASE WHEN has_body THEN vector_internal.json_content(body) END,
        'responses', jsonb_build_object(
            vector_internal.success_status(route),
            '{"description": "Done."}' || CASE route.answer WHEN 'nothing' THEN '{}'
                ELSE vector_internal.json_content(vector_internal.answer_schema(route)) END,
            'default', '{"$ref": "#/components/responses/refusal"}'::jsonb)));
END $$;

-- Only an operator's token shows the routes and fields that are for operators.
CREATE FUNCTION vector_internal.portal_openapi(is_operator boolean) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    words constant jsonb := vector_internal.type_schema('text'::regtype);
    refusal constant jsonb := vector_internal.json_content(vector_internal.object_schema(
        jsonb_build_object('message', words, 'hint', words, 'field', words))) || jsonb_build_object('description',
        '400 or 422: bad input. 401: no valid token. 403: not allowed with this token. 404: missing, or another '
        'tenant''s. 413: a body over 64 kB. 429: too often. 503: busy. The last two carry Retry-After.');
BEGIN
    RETURN jsonb_build_object(
        'openapi', '3.1.0',
        'info', jsonb_build_object('title', (SELECT c.name FROM vector_internal.portal_configuration c),
                                   'version', '@version@'),
        'servers', '[{"url": ".."}]'::jsonb,
        'security', '[{"token": []}]'::jsonb,
        'paths', (SELECT jsonb_object_agg(p.path, p.operations)
                  FROM (SELECT r.path, jsonb_object_agg(lower(r.method), vector_internal.route_operation(r, is_operator))
                        FROM vector_internal.portal_routes() r WHERE is_operator OR r.access NOT LIKE 'all %'
                        GROUP BY r.path) p (path, operations)),
        'components', jsonb_build_object(
            'securitySchemes', '{"token": {"type": "http", "scheme": "bearer"}}'::jsonb,
            'responses', jsonb_build_object('refusal', refusal),
            'schemas', (SELECT jsonb_object_agg(replace(name, 'portal_', ''), vector_internal.object_schema((
                                   SELECT jsonb_object_agg(a.attname, vector_internal.type_schema(a.atttypid))
                                   FROM pg_attribute a
                                   WHERE a.attrelid = ('vector_internal.' || name)::regclass AND NOT a.attisdropped)))
                        FROM unnest('{portal_endpoint,log_row,portal_delivery,portal_attempt,portal_bar}'::text[]
                                    || '{portal_preview,event_types}'::text[]) name)));
END $$;
