-- An endpoint's own headers and its second signature.

-- Each header of a request comes from one option.
CREATE FUNCTION vector_internal.check_header_names(e vector_internal.endpoints) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    names constant text[] := ARRAY(SELECT jsonb_object_keys(e.headers)) || array_remove(
        vector_internal.scheme_headers(e.signature_scheme, e.signature_header, e.signature_options) || e.type_header
        || CASE WHEN e.oauth2 IS NOT NULL THEN coalesce(e.oauth2 ->> 'header', 'Authorization') END,
        NULL);
BEGIN
    PERFORM vector_internal.refuse(
        format('header "%s" would be sent twice', min(name)),
        'Use it for only one of a header, the signature, the event type and OAuth2.', field => 'header name')
    FROM unnest(names) name GROUP BY lower(name COLLATE "C") HAVING count(*) > 1;
    PERFORM vector_internal.clean_headers(jsonb_object_agg(name, ''), e.header_prefix) FROM unnest(names) name;
END $$;

CREATE FUNCTION vector_internal.vector_endpoint_set_header(endpoint_id uuid, name text, value text,
                                                           tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    e vector_internal.endpoints := vector_internal.find_endpoint(endpoint_id, tenant, for_update => true);
BEGIN
    name := vector_internal.clean_header_name('name', vector_internal.require('name', name));
    e.headers := e.headers - ARRAY(SELECT k FROM jsonb_object_keys(e.headers) k
                                   WHERE lower(k COLLATE "C") = lower(name COLLATE "C"));
    IF value IS NOT NULL THEN
        e.headers := vector_internal.clean_headers(
            coalesce(vector_internal.unseal_headers(e.headers), '{}') || jsonb_build_object(name, value),
            e.header_prefix);
    END IF;
    PERFORM vector_internal.save_endpoint(e);
    PERFORM vector_internal.audit('endpoint.set_header', tenant, endpoint_id,
                                  jsonb_build_object('name', name, 'removed', value IS NULL));
    PERFORM vector_internal.wake(endpoint_id);
END $$;
CALL vector_setup.expose('vector_endpoint_set_header', 'manager',
    'set one header of an endpoint, or remove it with NULL; the others stay');

CREATE FUNCTION vector_internal.vector_endpoint_set_signature(
    endpoint_id uuid, scheme text DEFAULT NULL, secret text DEFAULT NULL, header text DEFAULT NULL,
    options jsonb DEFAULT NULL, tenant text DEFAULT NULL, reset text[] DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    e vector_internal.endpoints := vector_internal.find_endpoint(endpoint_id, tenant, for_update => true);
    changes constant jsonb := vector_internal.settings_to_change(reset, jsonb_build_object(
        'scheme', scheme, 'secret', secret, 'header', header, 'options', options));
BEGIN
    scheme := CASE WHEN changes ? 'scheme' THEN scheme ELSE e.signature_scheme END;
    secret := CASE WHEN changes ? 'secret' THEN secret ELSE vector_internal.unseal(e.signature_secret) END;

    -- The header and the options belong to one scheme.
    IF lower(vector_internal.trim_pasted(scheme) COLLATE "C") = e.signature_scheme THEN
        header := CASE WHEN changes ? 'header' THEN header ELSE e.signature_header END;
        options := CASE WHEN changes ? 'options' THEN options ELSE e.signature_options END;
    END IF;
    SELECT * INTO scheme, header, options
    FROM vector_internal.clean_scheme(scheme, header, options,
                                      '{signs,value,hash,encoding,timestamp_header,timestamp_format,id_header}');
    IF scheme = 'standard' AND e.header_prefix = 'webhook' THEN
        header := coalesce(header, 'svix-signature');
    END IF;
    e.signature_scheme := scheme;
    e.signature_header := (vector_internal.scheme_headers(scheme, header, options))[1];
    e.signature_options := options;
    e.signature_secret := vector_internal.seal(vector_internal.clean_scheme_secret(scheme, secret, to_sign => true));
    PERFORM vector_internal.save_endpoint(e);
    PERFORM vector_internal.audit('endpoint.set_signature', tenant, endpoint_id,
                                  jsonb_build_object('scheme', scheme, 'header', e.signature_header));
    PERFORM vector_internal.wake(endpoint_id);
END $$;
CALL vector_setup.expose('vector_endpoint_set_signature', 'manager',
    'also sign an endpoint''s requests in the style of another sender, such as stripe or github');
CALL vector_setup.register('sealed', 'endpoints.signature_secret');
