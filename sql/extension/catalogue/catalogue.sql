-- The event catalogue: which event types the application sends, and what they look like.

CREATE FUNCTION vector_internal.vector_event_type_define(
    name text, description text DEFAULT NULL, schema jsonb DEFAULT NULL, example json DEFAULT NULL,
    deprecated boolean DEFAULT false) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    name := vector_internal.clean_event_type(vector_internal.require('name', name));
    IF jsonb_typeof(schema) NOT IN ('object', 'boolean') THEN
        PERFORM vector_internal.refuse(format('schema must be a JSON object, not a JSON %s', jsonb_typeof(schema)),
                                       'Write a JSON Schema, like {"type": "object", "required": ["id"]}.');
    END IF;
    example := vector_internal.clean_payload(example);
    -- The export is jsonb, so what jsonb cannot hold, or would blow up, must fail here.
    PERFORM vector_internal.check_text('description', nullif(description, ''), 4096),
            vector_internal.check_text('schema', schema::text, 262144),
            vector_internal.check_text('example', example::jsonb::text, 1048576);

    INSERT INTO vector_internal.event_types AS t (name, description, schema, example, deprecated)
    VALUES (name, description, schema, example, coalesce(deprecated, false))
    ON CONFLICT ON CONSTRAINT event_types_pkey DO UPDATE
    SET description = coalesce(excluded.description, t.description), schema = coalesce(excluded.schema, t.schema),
        example = coalesce(excluded.example, t.example), deprecated = excluded.deprecated,
        updated_at = excluded.updated_at;
END $$;
CALL vector_setup.expose('vector_event_type_define', 'admin',
    'add an event type to the catalogue, or change it; a description, schema or example left out is kept');

CREATE FUNCTION vector_internal.find_event_type(name text) RETURNS vector_internal.event_types LANGUAGE plpgsql AS $$
DECLARE
    wanted constant text := vector_internal.clean_event_type(vector_internal.require('the event type', name));
    event_type vector_internal.event_types;
BEGIN
    SELECT * INTO event_type FROM vector_internal.event_types t WHERE t.name = wanted;
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse(format('event type "%s" is not in the catalogue', wanted),
                                       'Look it up in vector_event_types.', 'undefined_object');
    END IF;
    RETURN event_type;
END $$;

CREATE FUNCTION vector_internal.vector_event_type_drop(name text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dropped constant text := (vector_internal.find_event_type(name)).name;
BEGIN
    DELETE FROM vector_internal.event_types t WHERE t.name = dropped;
END $$;
CALL vector_setup.expose('vector_event_type_drop', 'admin',
    'take an event type out of the catalogue; subscriptions and messages stay');

CREATE VIEW @extschema@.vector_event_types WITH (security_barrier) AS
    SELECT name COLLATE "default" AS name, description, schema, example, deprecated, updated_at
    FROM vector_internal.event_types;
CALL vector_setup.expose('vector_event_types', 'any reader, manager', 'the event catalogue; the same for every tenant');

CREATE FUNCTION vector_internal.vector_send_example(endpoint_id uuid, event_type text, tenant text DEFAULT NULL)
    RETURNS uuid LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner constant text := (vector_internal.find_endpoint(endpoint_id, tenant)).tenant;
    known constant vector_internal.event_types := vector_internal.find_event_type(event_type);
BEGIN
    IF known.example IS NULL THEN
        PERFORM vector_internal.refuse(format('event type "%s" has no example', known.name),
                                       'Give it one with vector_event_type_define, or use vector_send_test.',
                                       'object_not_in_prerequisite_state');
    END IF;
    RETURN vector_internal.send_to(endpoint_id, vector_internal.kind('test'), known.name, known.example, owner);
END $$;
CALL vector_setup.expose('vector_send_example', 'manager',
    'send an event type''s example to one endpoint as a test: once, whatever its filters');
