-- An endpoint's OAuth2 client.  src/worker/http/oauth2.c fetches and keeps the tokens.

-- Lines for the worker: the URL, a header or nothing, the form (RFC 6749, sections 2.3.1 and 4.4.2), and the header for
-- the token if it is not Authorization.  The secret is percent-encoded, and params is from encoded_params().
CREATE FUNCTION vector_internal.token_request(client jsonb, secret text, params text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    id constant text := vector_internal.percent_encode(client ->> 'client_id');
    header text := '';
    form text := concat('grant_type=client_credentials',
                        '&scope=' || vector_internal.percent_encode(client ->> 'scope'),
                        '&audience=' || vector_internal.percent_encode(client ->> 'audience'), params);
BEGIN
    IF client ->> 'send_as' = 'basic' THEN
        header := 'Authorization: Basic '
                  || replace(encode(convert_to(id || ':' || secret, 'UTF8'), 'base64'), E'\n', '');
    ELSE
        form := form || format('&client_id=%s&client_secret=%s', id, secret);
    END IF;
    RETURN concat_ws(E'\n', client ->> 'token_url', header, form, client ->> 'header');
END $$;

-- The secret that token_request() was given.
CREATE FUNCTION vector_internal.secret_of_request(request text) RETURNS text LANGUAGE sql STABLE
    RETURN coalesce(
        split_part(convert_from(decode(substring(split_part(request, E'\n', 2) FROM '^Authorization: Basic (.*)'),
                                       'base64'), 'UTF8'), ':', 2),
        substring(split_part(request, E'\n', 3) FROM '&client_secret=([^&]*)'));

-- The fields of the form that have an argument of their own, or are fixed.
CREATE FUNCTION vector_internal.own_token_fields() RETURNS text[] LANGUAGE sql IMMUTABLE
    RETURN '{grant_type,scope,audience,client_id,client_secret}'::text[];

-- The params that token_request() was given.
CREATE FUNCTION vector_internal.params_of_request(request text) RETURNS text LANGUAGE sql STABLE
    RETURN (SELECT string_agg('&' || field, '' ORDER BY n)
            FROM string_to_table(split_part(request, E'\n', 3), '&') WITH ORDINALITY f (field, n)
            WHERE split_part(field, '=', 1) <> ALL (vector_internal.own_token_fields()));

-- Further fields, each after an &.  A list repeats its field, as RFC 8707 does with resource.  No message here quotes a
-- value, which may be a secret.
CREATE FUNCTION vector_internal.encoded_params(params jsonb) RETURNS text LANGUAGE plpgsql STRICT AS $$
DECLARE
    param record;
    encoded text;
BEGIN
    IF jsonb_typeof(params) <> 'object' THEN
        PERFORM vector_internal.refuse(format('params must be a JSON object, not a JSON %s', jsonb_typeof(params)),
                                       'Write them like {"resource": "https://api.example.com"}.', field => 'params');
    END IF;
    PERFORM vector_internal.check_text('params', params::text, 4096);
    FOR param IN
        SELECT vector_internal.trim_pasted(p.key) COLLATE "C" AS name, item
        FROM jsonb_each(params) p, jsonb_path_query(p.value, 'lax $[*]') item
    LOOP
        IF param.name !~ '^[A-Za-z0-9._-]+$' THEN
            PERFORM vector_internal.refuse('params has a name that is not that of a form field',
                                           'Use letters, digits, dots, hyphens and underscores.', field => 'params');
        ELSIF param.name = ANY (vector_internal.own_token_fields()) THEN
            PERFORM vector_internal.refuse(format('params cannot set %s', param.name),
                                           'The grant is always client_credentials, and the scope, the audience and '
                                           'the client have fields of their own.', field => 'params');
        ELSIF jsonb_typeof(param.item) NOT IN ('string', 'number', 'boolean') THEN
            PERFORM vector_internal.refuse(format('params has a JSON %s for %s', jsonb_typeof(param.item), param.name),
                                           'Give a string, or a list of strings.', field => 'params');
        END IF;
        encoded := format('%s&%s=%s', encoded, param.name,
                          vector_internal.percent_encode(vector_internal.trim_pasted(param.item #>> '{}')));
    END LOOP;
    RETURN encoded;
END $$;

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
    reset text[] DEFAULT NULL, params jsonb DEFAULT NULL, header text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    e vector_internal.endpoints := vector_internal.find_endpoint(endpoint_id, tenant, for_update => true);
    client constant jsonb := coalesce(e.oauth2, '{}') || vector_internal.settings_to_change(reset, jsonb_build_object(
        'token_url', token_url, 'client_id', client_id, 'client_secret', client_secret, 'scope', scope,
        'audience', audience, 'send_as', send_as, 'params', params::text, 'header', header));
    same_server boolean;
    secret text;
    fields text;
BEGIN
    token_url := vector_internal.clean_url(vector_internal.require('token_url', client ->> 'token_url'),
                                           is_own => e.tenant IS NULL);
    IF token_url <> vector_internal.without_credentials(token_url) THEN
        PERFORM vector_internal.refuse('token_url holds a user name or password',
                                       'Give them as client_id and client_secret.', field => 'token_url');
    END IF;
    client_id := vector_internal.clean_oauth2_field('client_id', client ->> 'client_id', true);

    -- Nobody may read the stored secret and params, so they do not follow the URL to another server.
    same_server := vector_internal.url_origin(token_url) = vector_internal.url_origin(e.oauth2 ->> 'token_url');
    IF NOT client ? 'client_secret' AND same_server THEN
        secret := vector_internal.secret_of_request(vector_internal.unseal(e.oauth2_request));
    ELSE
        secret := vector_internal.percent_encode(
            vector_internal.clean_oauth2_field('client_secret', client_secret, true));
    END IF;
    IF client ? 'params' OR e.oauth2 ->> 'param_names' IS NULL THEN
        fields := vector_internal.encoded_params(nullif(params, 'null'));
    ELSIF same_server THEN
        fields := vector_internal.params_of_request(vector_internal.unseal(e.oauth2_request));
    ELSE
        PERFORM vector_internal.refuse('params is missing', 'For another token server, give them again, or {} for none.',
                                       field => 'params');
    END IF;
    header := vector_internal.clean_header_name('header', nullif(client ->> 'header', ''));

    e.oauth2 := jsonb_build_object(
        'token_url', token_url, 'client_id', client_id,
        'scope', regexp_replace(vector_internal.clean_oauth2_field('scope', client ->> 'scope', false),
                                '\s+', ' ', 'g'),
        'audience', vector_internal.clean_oauth2_field('audience', client ->> 'audience', false),
        'send_as', vector_internal.clean_choice('send_as', coalesce(client ->> 'send_as', 'basic'), '{basic,form}'),
        'param_names', (SELECT jsonb_agg(DISTINCT name[1]) FROM regexp_matches(fields, '&([^=]*)', 'g') name),
        'header', CASE WHEN lower(header COLLATE "C") <> 'authorization' THEN header END);
    e.oauth2_request := vector_internal.seal(vector_internal.token_request(e.oauth2, secret, fields));
    PERFORM vector_internal.save_credentials(e, 'endpoint.set_oauth2',
                                             jsonb_build_object('origin', vector_internal.url_origin(token_url)));
END $$;
CALL vector_setup.expose('vector_endpoint_set_oauth2', 'manager',
    'send an endpoint''s requests with a bearer token from the OAuth2 client-credentials grant');
CALL vector_setup.register('sealed', 'endpoints.oauth2_request');
