-- The event catalogue as an OpenAPI 3.1 document.

-- Each $id and $anchor of each type's schema, and whether an earlier type has it too.
CREATE VIEW vector_internal.schema_names AS
    SELECT t.name AS type_name, n.keyword, n.value,
           rank() OVER (PARTITION BY n.keyword, rtrim(n.value, '#') ORDER BY t.name) > 1 AS is_taken
    FROM vector_internal.event_types t,
         LATERAL (SELECT DISTINCT m[1], m[2]
                  FROM regexp_matches(t.schema::text, '[{ ]"(\$id|\$anchor)": "([^"\\]*)"', 'g') m) n (keyword, value);

-- One document cannot give a name twice, so a type gets its own for those that are taken, and its references follow.
-- An $id that is only a fragment, as older drafts allow, is an anchor now, or says nothing.
CREATE FUNCTION vector_internal.with_own_names(t vector_internal.event_types, names vector_internal.schema_names[])
    RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    schema text := coalesce(t.schema, '{}')::text;
    n vector_internal.schema_names;
    old text;
    new text;
BEGIN
    FOREACH n IN ARRAY coalesce(names, '{}') LOOP
        IF n.keyword = '$anchor' OR n.value ~ '^#[^/]' THEN
            old := ltrim(n.value, '#');
            new := old || CASE WHEN n.is_taken THEN '.' || t.name ELSE '' END;
            schema := replace(replace(schema, format('"%s": "%s"', n.keyword, n.value), format('"$anchor": "%s"', new)),
                              format('"$ref": "#%s"', old), format('"$ref": "#%s"', new));
        ELSIF n.value ~ '^#' THEN
            schema := replace(schema, format('"$id": "%s"', n.value), format('"x-id": "%s"', n.value));
        ELSE
            old := rtrim(n.value, '#');
            new := concat(old, CASE WHEN n.is_taken AND old ~ '\?' THEN '&type=' WHEN n.is_taken THEN '?type=' END
                               || t.name);
            schema := replace(replace(replace(schema, format('"$id": "%s"', n.value), format('"$id": "%s"', new)),
                                      format('"$ref": "%s"', old), format('"$ref": "%s"', new)),
                              format('"$ref": "%s#', old), format('"$ref": "%s#', new));
        END IF;
    END LOOP;
    RETURN schema::jsonb;
END $$;

-- A schema's references to its own parts start from the document's root, unless it has an $id.  It gets one if a part
-- of it has, since the references within that part must stay as they are.
CREATE FUNCTION vector_internal.openapi_schema(type_name text, schema jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN schema::text ~ '[{ ]"\$id": "' THEN jsonb_build_object('$id', type_name) || schema
                ELSE regexp_replace(schema::text, '([{ ]"\$ref": "#)(?=[/"])',
                                    '\1/components/schemas/' || type_name, 'g')::jsonb END;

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
            'schemas', coalesce(jsonb_object_agg(
                t.name, vector_internal.openapi_schema(t.name, vector_internal.with_own_names(t, n.names))), '{}'),
            'parameters', (
                SELECT jsonb_object_agg(h.name, jsonb_build_object(
                    'name', h.name, 'in', 'header', 'required', true, 'description', h.description,
                    'schema', '{"type": "string"}'::jsonb))
                FROM (VALUES ('webhook-id', 'The id of the message, the same in every attempt.'),
                             ('webhook-timestamp', 'When this attempt was made, in seconds since 1970.'),
                             ('webhook-signature', 'Standard Webhooks signatures, separated by spaces.'))
                     h (name, description))))
    FROM vector_internal.event_types t
    LEFT JOIN (SELECT s.type_name, array_agg(s) AS names FROM vector_internal.schema_names s GROUP BY 1) n
           ON n.type_name = t.name;
END;
CALL vector_setup.expose('vector_event_types_openapi', 'any reader, manager',
    'the event catalogue as an OpenAPI 3.1 document, with a key under "webhooks" for each type');
