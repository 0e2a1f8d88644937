-- Those who send webhooks to the application.

CREATE FUNCTION vector_internal.lock_source(source_name text) RETURNS vector_internal.sources LANGUAGE plpgsql AS $$
DECLARE
    source vector_internal.sources;
BEGIN
    source_name := vector_internal.clean_name('name', source_name);
    SELECT * INTO source FROM vector_internal.sources s WHERE s.name = source_name FOR UPDATE;
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse_unknown('source', source_name, 'vector_source_create');
    END IF;
    RETURN source;
END $$;

-- Checks what a caller may set, but for the secret and the handler.
CREATE FUNCTION vector_internal.clean_source(INOUT s vector_internal.sources) LANGUAGE plpgsql AS $$
BEGIN
    SELECT * INTO s.scheme, s.header, s.options
    FROM vector_internal.clean_scheme(
        s.scheme, s.header, s.options,
        '{signs,value,hash,encoding,timestamp_header,timestamp_format,id_header,id_path,type_header,type_path}');
    s.tolerance := vector_internal.check_range('tolerance', coalesce(s.tolerance, '5 minutes'),
                                               '1 second', '100 years');
    IF s.max_size NOT BETWEEN 1 AND vector_internal.largest_request() THEN
        PERFORM vector_internal.refuse(
            format('max_size "%s" is out of range', s.max_size),
            format('Pass a number of bytes, up to %s, which is 25 MB.', vector_internal.largest_request()));
    END IF;
END $$;

CREATE FUNCTION vector_internal.vector_source_create(
    name text, scheme text, secret text, tenant text DEFAULT NULL, handler regproc DEFAULT NULL,
    tolerance interval DEFAULT '5 minutes', header text DEFAULT NULL, options jsonb DEFAULT NULL,
    forward_to uuid DEFAULT NULL, max_size int DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    s vector_internal.sources;
BEGIN
    SELECT vector_internal.clean_name('name', name), vector_internal.check_tenant(tenant), scheme, header, options,
           tolerance, forward_to, max_size, clock_timestamp(), vector_internal.this_database()
    INTO s.name, s.tenant, s.scheme, s.header, s.options, s.tolerance, s.forward_to, s.max_size, s.created_at,
         s.made_in;
    s := vector_internal.clean_source(s);
    s.secret := vector_internal.seal(vector_internal.clean_scheme_secret(s.scheme, secret, to_sign => false));
    s.handler := vector_internal.make_callback(vector_internal.caller(), handler::text, 'jsonb');
    PERFORM vector_internal.check_forwarding(s) WHERE forward_to IS NOT NULL;

    INSERT INTO vector_internal.sources SELECT s.* ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse(
            format('source "%s" already exists', s.name),
            'Choose another name, or change it with vector_source_update and vector_source_rotate_secret.',
            'duplicate_object');
    END IF;
    PERFORM vector_internal.audit('source.create', tenant, details => jsonb_build_object(
        'source', s.name, 'scheme', s.scheme, 'handler', handler::text, 'forward_to', forward_to));
END $$;
CALL vector_setup.expose('vector_source_create', 'admin',
    'register a sender of webhooks, for vector_receive; its handler(jsonb) will run with your rights');
CALL vector_setup.register('sealed', 'sources.secret', 'sources.previous_secret');

CREATE FUNCTION vector_internal.vector_source_update(
    name text, handler regproc DEFAULT NULL, tolerance interval DEFAULT NULL, header text DEFAULT NULL,
    options jsonb DEFAULT NULL, forward_to uuid DEFAULT NULL, max_size int DEFAULT NULL, scheme text DEFAULT NULL,
    reset text[] DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    old constant vector_internal.sources := vector_internal.lock_source(name);
    changes constant jsonb := vector_internal.settings_to_change(reset, jsonb_build_object(
        'handler', vector_internal.make_callback(vector_internal.caller(), handler::text, 'jsonb'),
        'tolerance', tolerance, 'header', header, 'options', options, 'forward_to', forward_to, 'max_size', max_size));
    s vector_internal.sources := old;
BEGIN
    s.scheme := coalesce(lower(vector_internal.trim_pasted(scheme) COLLATE "C"), old.scheme);
    IF s.scheme <> old.scheme THEN
        -- They describe the old scheme.
        s.header := NULL;
        s.options := NULL;
    END IF;
    s := vector_internal.clean_source(jsonb_populate_record(s, changes));
    IF s.scheme <> old.scheme THEN
        s.secret := vector_internal.seal(vector_internal.clean_scheme_secret(
            s.scheme, vector_internal.unseal(old.secret), to_sign => false));
    END IF;
    PERFORM vector_internal.check_forwarding(s) WHERE forward_to IS NOT NULL;

    UPDATE vector_internal.sources t
    SET scheme = s.scheme, header = s.header, options = s.options, secret = s.secret, tolerance = s.tolerance,
        handler = s.handler, forward_to = s.forward_to, max_size = s.max_size, updated_at = clock_timestamp()
    WHERE t.name = old.name;
    PERFORM vector_internal.audit('source.update', old.tenant, details => jsonb_build_object(
        'source', old.name, 'changed', ARRAY(SELECT jsonb_object_keys(changes)), 'scheme', nullif(s.scheme, old.scheme),
        'handler', handler::text, 'forward_to', forward_to));
END $$;
CALL vector_setup.expose('vector_source_update', 'admin',
    'change what is given of a source, and clear what reset names; a new handler will run with your rights');

CREATE FUNCTION vector_internal.vector_source_rotate_secret(name text, secret text, grace interval DEFAULT '24 hours')
    RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    old constant vector_internal.sources := vector_internal.lock_source(name);
    new_secret constant text := vector_internal.clean_scheme_secret(old.scheme, secret, to_sign => false);
    old_secret constant text := CASE WHEN vector_internal.can_open(old.secret)
                                     THEN vector_internal.unseal(old.secret) END;
BEGIN
    PERFORM vector_internal.check_range('grace', vector_internal.require('grace', grace), '0', '1 year');

    -- Repeating the call with the same secret must not cut the old one's grace short.
    UPDATE vector_internal.sources s
    SET secret = vector_internal.seal(new_secret),
        previous_secret = CASE WHEN grace > '0' THEN vector_internal.seal(old_secret) END,
        previous_secret_until = clock_timestamp() + grace, updated_at = clock_timestamp()
    WHERE s.name = old.name AND new_secret IS DISTINCT FROM old_secret;
    PERFORM vector_internal.audit('source.rotate_secret', old.tenant,
                                  details => jsonb_build_object('source', old.name, 'grace', grace));
END $$;
CALL vector_setup.expose('vector_source_rotate_secret', 'admin',
    'give a source a new secret; during the grace period the old one is accepted too');

CREATE FUNCTION vector_internal.vector_source_delete(name text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    old constant vector_internal.sources := vector_internal.lock_source(name);
BEGIN
    DELETE FROM vector_internal.sources s WHERE s.name = old.name;
    PERFORM vector_internal.audit('source.delete', old.tenant, details => jsonb_build_object('source', old.name));
END $$;
CALL vector_setup.expose('vector_source_delete', 'admin',
    'delete a source and its secrets; what it sent stays in vector_inbox');

CREATE VIEW @extschema@.vector_sources WITH (security_barrier) AS
    SELECT name, tenant, scheme, header, options, tolerance, handler ->> 'function' AS handler,
           handler ->> 'role' AS handler_role,
           CASE WHEN previous_secret_until > statement_timestamp() THEN previous_secret_until END
               AS previous_secret_until,
           made_in <> vector_internal.this_database() AS restored, created_at, forward_to,
           vector_internal.size_limit(scheme, max_size) AS max_size, r.rejected, r.last_at AS last_rejected_at,
           r.reason AS last_rejection
    FROM vector_internal.sources, vector_internal.rejections(vector_internal.source_key(name, created_at)) r
    WHERE vector_internal.may_see(tenant);
CALL vector_setup.expose('vector_sources', 'any reader',
    'the senders that vector_receive accepts, without their secrets');
