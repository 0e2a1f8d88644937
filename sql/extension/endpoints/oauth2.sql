-- An endpoint's OAuth2 client.  src/worker/http/oauth2.c fetches and keeps the tokens.

-- Three lines for the worker: the URL, a header or nothing, and the form (RFC 6749, sections 2.3.1 and 4.4.2).
-- The secret is percent-encoded.
CREATE FUNCTION vector_internal.token_request(client jsonb, secret text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    id constant text := vector_internal.percent_encode(client ->> 'client_id');
    header text := '';
    form text := concat('grant_type=client_credentials',
                        '&scope=' || vector_internal.percent_encode(client ->> 'scope'),
                        '&audience=' || vector_internal.percent_encode(client ->> 'audience'));
BEGIN
    IF client ->> 'send_as' = 'basic' THEN
        header := 'Authorization: Basic '
                  || replace(encode(convert_to(id || ':' || secret, 'UTF8'), 'base64'), E'\n', '');
    ELSE
        form := form || format('&client_id=%s&client_secret=%s', id, secret);
    END IF;
    RETURN concat_ws(E'\n', client ->> 'token_url', header, form);
END $$;

-- The secret that token_request() was given.
CREATE FUNCTION vector_internal.secret_of_request(request text) RETURNS text LANGUAGE sql STABLE
    RETURN coalesce(
        split_part(convert_from(decode(substring(split_part(request, E'\n', 2) FROM '^Authorization: Basic (.*)'),
                                       'base64'), 'UTF8'), ':', 2),
        substring(split_part(request, E'\n', 3) FROM '&client_secret=([^&]*)'));

-- One that is not required may be blank, which counts as null.
CREATE FUNCTION vector_internal.clean_oauth2_field(argument text, value text, required boolean) RETURNS text
    LANGUAGE plpgsql AS $$
BEGIN
    value := nullif(vector_internal.trim_pasted(value), '');
    IF required AND value IS NULL THEN
        PERFORM vector_internal.refuse(format('%s is missing', argument), 'Give the one that the token server issued.',
                                       field => argument);
    END IF;
    RETURN vector_internal.check_text(argument, value, 2048);
END $$;

CREATE FUNCTION vector_internal.vector_endpoint_set_oauth2(
    endpoint_id uuid, token_url text DEFAULT NULL, client_id text DEFAULT NULL, client_secret text DEFAULT NULL,
    scope text DEFAULT NULL, audience text DEFAULT NULL, send_as text DEFAULT NULL, tenant text DEFAULT NULL,
    reset text[] DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    e vector_internal.endpoints := vector_internal.find_endpoint(endpoint_id, tenant, for_update => true);
    client constant jsonb := coalesce(e.oauth2, '{}') || vector_internal.settings_to_change(reset, jsonb_build_object(
        'token_url', token_url, 'client_id', client_id, 'client_secret', client_secret, 'scope', scope,
        'audience', audience, 'send_as', send_as));
    secret text;
BEGIN
    token_url := vector_internal.clean_url(vector_internal.require('token_url', client ->> 'token_url'),
                                           is_own => e.tenant IS NULL);
    IF token_url <> vector_internal.without_credentials(token_url) THEN
        PERFORM vector_internal.refuse('token_url holds a user name or password',
                                       'Give them as client_id and client_secret.', field => 'token_url');
    END IF;
    client_id := vector_internal.clean_oauth2_field('client_id', client ->> 'client_id', true);

    -- Nobody may read the stored secret, so it does not follow the URL to another server.
    IF NOT client ? 'client_secret'
       AND vector_internal.url_origin(token_url) = vector_internal.url_origin(e.oauth2 ->> 'token_url') THEN
        secret := vector_internal.secret_of_request(vector_internal.unseal(e.oauth2_request));
    ELSE
        secret := vector_internal.percent_encode(
            vector_internal.clean_oauth2_field('client_secret', client_secret, true));
    END IF;
    e.oauth2 := jsonb_build_object(
        'token_url', token_url, 'client_id', client_id,
        'scope', regexp_replace(vector_internal.clean_oauth2_field('scope', client ->> 'scope', false),
                                '\s+', ' ', 'g'),
        'audience', vector_internal.clean_oauth2_field('audience', client ->> 'audience', false),
        'send_as', vector_internal.clean_choice('send_as', coalesce(client ->> 'send_as', 'basic'), '{basic,form}'));
    e.oauth2_request := vector_internal.seal(vector_internal.token_request(e.oauth2, secret));
    PERFORM vector_internal.save_credentials(e, 'endpoint.set_oauth2',
                                             jsonb_build_object('origin', vector_internal.url_origin(token_url)));
END $$;
CALL vector_setup.expose('vector_endpoint_set_oauth2', 'manager',
    'send an endpoint''s requests with a bearer token from the OAuth2 client-credentials grant');
CALL vector_setup.register('sealed', 'endpoints.oauth2_request');
