-- Calling a route's handler with what the client gave.

-- The client's fields as arguments, each as text.  A null is left out, and reset if the handler can do that.
CREATE FUNCTION vector_internal.portal_fields(route vector_internal.portal_route, given jsonb, is_operator boolean)
    RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    known constant text[] := ARRAY(SELECT a.name FROM vector_internal.offered_arguments(route, is_operator) a
                                   WHERE a.source = 'field');
    nulls constant text[] := ARRAY(SELECT g.key FROM jsonb_each(given) g WHERE g.value = 'null' AND g.key <> 'reset');
    arguments jsonb;
BEGIN
    PERFORM vector_internal.portal_refuse(
        400, format('unknown field "%s"', field),
        coalesce('Use: ' || nullif(array_to_string(known, ', '), '') || '.', 'This route takes none.'), field)
    FROM jsonb_object_keys(given - known) key, vector_internal.one_line(key, 100) field;
    PERFORM vector_internal.portal_refuse(422, format('%s is missing', a.name), 'Add this field.', a.name)
    FROM vector_internal.route_arguments(route) a WHERE a.source = 'field' AND a.required AND NOT given ? a.name;

    SELECT coalesce(jsonb_object_agg(a.name, CASE WHEN given -> a.name <> 'null' THEN
                                     vector_internal.argument_text(a.name, given -> a.name, a.type) END), '{}')
    INTO arguments FROM vector_internal.route_arguments(route) a
    WHERE given -> a.name <> 'null' OR a.required AND given ? a.name;

    IF EXISTS (SELECT FROM vector_internal.route_arguments(route) a WHERE a.name = 'reset') THEN
        arguments := arguments || jsonb_build_object('reset', ((arguments ->> 'reset')::text[] || nulls)::text);
    END IF;
    PERFORM vector_internal.portal_refuse(422, 'this time has passed', 'Choose a later one.', 'until')
    WHERE route.path LIKE '%/pause' AND (arguments ->> 'until')::timestamptz <= clock_timestamp();
    PERFORM vector_internal.check_range('max_rows', (arguments ->> 'max_rows')::int,
                                        CASE route.access WHEN 'secret' THEN 0 ELSE 1 END, 200);
    PERFORM vector_internal.check_range('before', (arguments ->> a.name)::int, 0, 100000000)
    FROM vector_internal.route_arguments(route) a WHERE a.name = 'before' AND a.type = 'int'::regtype;
    RETURN arguments;
END $$;

-- The path's id.  That of an endpoint is looked up here, since some handlers would take other destinations too.
CREATE FUNCTION vector_internal.portal_id(path text, tenant text) RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    id constant uuid := vector_internal.as_id(split_part(path, '/', 4));
BEGIN
    IF id IS NULL THEN
        PERFORM vector_internal.portal_refuse(404, 'there is no such id', 'Give an id as the API returned it.');
    ELSIF path LIKE '/api/endpoints/%' THEN
        PERFORM vector_internal.find_endpoint(id, tenant);
    END IF;
    RETURN id;
END $$;

-- Values go in as a parameter, so that no statement's text holds a secret.
CREATE FUNCTION vector_internal.portal_call(route vector_internal.portal_route, arguments jsonb) RETURNS json
    LANGUAGE plpgsql AS $$
DECLARE
    handler constant pg_proc := (SELECT p FROM pg_proc p WHERE p.oid = vector_internal.handler_of(route));
    call constant text := format('vector_internal.%I(%s)', route.handler, (
        SELECT string_agg(format('%1$I => ($1 ->> %1$L)::%2$s', a.name, a.type), ', ')
        FROM vector_internal.route_arguments(route) a WHERE arguments ? a.name));
    result json;
    next json;
BEGIN
    IF NOT handler.proretset THEN
        EXECUTE format('SELECT to_json(r) FROM %s r', call) INTO result USING arguments;
        RETURN result;
    END IF;

    EXECUTE format('SELECT coalesce(json_agg(r), ''[]'') FROM %s r', call) INTO result USING arguments;
    IF 'before' = ANY (handler.proargnames)
       AND json_array_length(result) = coalesce((arguments ->> 'max_rows')::int, 50) THEN
        -- A list that is ranked goes on by position.
        next := CASE handler.proargtypes[array_position(handler.proargnames, 'before') - 1]
            WHEN 'int'::regtype THEN to_json(coalesce((arguments ->> 'before')::int, 0) + json_array_length(result))
            ELSE result -> -1 -> 'id' END;
    END IF;
    RETURN json_build_object('data', result, 'next', next);
END $$;
