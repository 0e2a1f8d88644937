-- The event catalogue as an OpenAPI 3.1 document.

-- A schema's references to its own parts start from the document's root, unless it has an $id.
CREATE FUNCTION vector_internal.openapi_schema(t vector_internal.event_types) RETURNS jsonb
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN t.schema ? '$id' THEN t.schema
                ELSE regexp_replace(coalesce(t.schema, '{}')::text, '([{ ]"\$ref": "#)(?=[/"])',
                                    '\1/components/schemas/' || t.name, 'g')::jsonb END;

CREATE FUNCTION vector_internal.openapi_request(t vector_internal.event_types) RETURNS jsonb
    LANGUAGE sql STABLE
    RETURN jsonb_build_object('schema', jsonb_build_object(
               'type', 'object', 'required', '["type", "timestamp", "data"]'::jsonb,
               'properties', jsonb_build_object(
                   'type', jsonb_build_object('type', 'string', 'const', t.name),
                   'timestamp', '{"type": "string", "format": "date-time"}'::jsonb,
                   'data', jsonb_build_object('$ref', '#/components/schemas/' || t.name))))
           || CASE WHEN t.example IS NULL THEN '{}'
                   ELSE jsonb_build_object('example', jsonb_build_object(
                       'type', t.name, 'timestamp', '2025-01-01T12:00:00.000000Z', 'data', t.example::jsonb)) END;

CREATE FUNCTION vector_internal.openapi_operation(t vector_internal.event_types) RETURNS jsonb
    LANGUAGE sql STABLE
    RETURN jsonb_strip_nulls(jsonb_build_object(
               'operationId', t.name, 'summary', t.name, 'description', nullif(t.description, ''),
               'deprecated', nullif(t.deprecated, false)))
           || jsonb_build_object('requestBody', jsonb_build_object(
               'required', true, 'content', jsonb_build_object('application/json', vector_internal.openapi_request(t))))
           || '{"parameters": [{"$ref": "#/components/parameters/webhook-id"},
                               {"$ref": "#/components/parameters/webhook-timestamp"},
                               {"$ref": "#/components/parameters/webhook-signature"}],
                "responses": {"2XX": {"description": "The webhook was received."}}}';

CREATE FUNCTION vector_internal.vector_event_types_openapi(title text DEFAULT NULL) RETURNS jsonb
    LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT jsonb_build_object(
        'openapi', '3.1.0',
        'info', jsonb_build_object(
            'title', coalesce(title, 'Webhooks'),
            'version', coalesce(to_char(max(t.updated_at) AT TIME ZONE 'UTC', 'YYYY-MM-DD'), '0')),
        'webhooks', coalesce(
            jsonb_object_agg(t.name, jsonb_build_object('post', vector_internal.openapi_operation(t))), '{}'),
        'components', jsonb_build_object(
            'schemas', coalesce(jsonb_object_agg(t.name, vector_internal.openapi_schema(t)), '{}'),
            'parameters', (
                SELECT jsonb_object_agg(h.name, jsonb_build_object(
                    'name', h.name, 'in', 'header', 'required', true, 'description', h.description,
                    'schema', '{"type": "string"}'::jsonb))
                FROM (VALUES ('webhook-id', 'The id of the message, the same in every attempt.'),
                             ('webhook-timestamp', 'When this attempt was made, in seconds since 1970.'),
                             ('webhook-signature', 'Standard Webhooks signatures, separated by spaces.'))
                     h (name, description))))
    FROM vector_internal.event_types t;
END;
CALL vector_setup.expose('vector_event_types_openapi', 'any reader, manager',
    'the event catalogue as an OpenAPI 3.1 document, with a key under "webhooks" for each type');
