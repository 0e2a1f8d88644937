-- An endpoint's options, and the one way in which they are stored.
--
-- A function that changes options takes the row from find_endpoint(for_update => true), assigns checked values
-- to it, and hands it to save_endpoint().

-- What vector_endpoint_update(reset => ...) takes off: the columns of each option, with the values that they
-- go back to.  Deleting an endpoint also takes off those that are wiped.
CREATE VIEW vector_internal.endpoint_options (name, wiped, defaults) AS VALUES
    ('event_types', false, '{"event_types": null}'::jsonb),
    ('description', false, '{"description": null}'),
    ('headers', true, '{"headers": null}'),
    ('metadata', true, '{"metadata": null}'),
    ('envelope', false, '{"envelope": true}'),
    ('header_prefix', false, '{"header_prefix": "webhook"}'),
    ('filter', false, '{"filter": null}'),
    ('labels', false, '{"labels": null}'),
    ('timeout', false, '{"timeout": null}'),
    ('retry_schedule', false, '{"retry_schedule": null}'),
    ('rate_limit', false, '{"rate_limit": null}'),
    ('concurrency', false, '{"concurrency": null}'),
    ('credentials', false, '{}'),  -- they are in the URL: see without_login()
    ('signature', true,
     '{"signature_scheme": null, "signature_header": null, "signature_options": null, "signature_secret": null}'),
    ('format', true,
     '{"format": "json", "template": null, "content_type": null, "user_agent": null, "type_header": null}'),
    ('oauth2', true, '{"oauth2": null, "oauth2_request": null}'),
    ('tls', true,
     '{"tls_certificate": null, "tls_key": null, "tls_expires_at": null, "tls_ca": null, "tls_ca_expires_at": null}');

CREATE FUNCTION vector_internal.without_options(e vector_internal.endpoints, names text[])
    RETURNS vector_internal.endpoints LANGUAGE plpgsql AS $$
BEGIN
    RETURN jsonb_populate_record(e, (SELECT coalesce(jsonb_object_agg(d.key, d.value), '{}')
                                     FROM vector_internal.endpoint_options o, jsonb_each(o.defaults) d
                                     WHERE o.name = ANY (names)));
END $$;

-- The views show a chat's path as "/...".  That stands for the stored path, which goes to no other host.
CREATE FUNCTION vector_internal.with_hidden_path(url text, stored text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    host constant text := '^https?://(?:[^/]*@)?(\[[^]]*\]|[^/:]*)';
BEGIN
    IF url !~ '^https?://[^/]*/\.\.\.$' THEN
        RETURN url;
    ELSIF substring(url FROM host) IS DISTINCT FROM substring(stored FROM host) THEN
        PERFORM vector_internal.refuse('the URL has "..." in place of its path, which is hidden',
                                       'Give the whole URL.', field => 'url');
    END IF;
    RETURN left(url, -4) || substring(stored FROM '^https?://[^/]*(.*)');
END $$;

-- A URL that is given as the views show it leaves the stored one, which may hold more, as it is.
-- Another without credentials takes over the stored ones, if it leads to the same server.
CREATE FUNCTION vector_internal.with_url(e vector_internal.endpoints, url text)
    RETURNS vector_internal.endpoints LANGUAGE plpgsql AS $$
DECLARE
    stored constant text := CASE WHEN vector_internal.can_open(e.url) THEN vector_internal.unseal(e.url) END;
BEGIN
    IF url IS NULL OR vector_internal.trim_pasted(url) = e.shown_url THEN
        RETURN e;
    END IF;
    url := CASE lower(vector_internal.trim_pasted(url) COLLATE "C") WHEN 'poll' THEN 'poll'
                                                                    ELSE vector_internal.clean_url(url) END;
    url := vector_internal.with_hidden_path(url, stored);
    IF url <> 'poll' AND url = vector_internal.without_credentials(url)
       AND vector_internal.url_origin(url) = vector_internal.url_origin(stored) THEN
        url := substring(stored FROM '^https?://[^/]*') || substr(url, length(vector_internal.url_origin(url)) + 1);
    END IF;
    IF url IS DISTINCT FROM stored THEN
        e.generation := e.generation + (e.url <> '')::int;
        e.url := url;
        e.shown_url := vector_internal.without_credentials(url);
    END IF;
    RETURN e;
END $$;

-- Takes the user name and password out of the stored URL.
CREATE FUNCTION vector_internal.without_login(e vector_internal.endpoints)
    RETURNS vector_internal.endpoints LANGUAGE plpgsql AS $$
DECLARE
    stored constant text := vector_internal.unseal(e.url);
BEGIN
    e.url := vector_internal.without_credentials(stored);
    e.generation := e.generation + (e.url <> stored)::int;
    RETURN e;
END $$;

-- Sets and checks the options that vector_endpoint_create and vector_endpoint_update share.  Null keeps a value.
CREATE FUNCTION vector_internal.with_options(
    e vector_internal.endpoints, event_types text[], description text, headers jsonb, metadata jsonb,
    envelope boolean, header_prefix text, filter jsonpath, timeout interval, retry_schedule interval[],
    rate_limit float8, concurrency int, labels jsonb) RETURNS vector_internal.endpoints LANGUAGE plpgsql AS $$
BEGIN
    e.event_types := coalesce(event_types, e.event_types);
    e.description := coalesce(description, e.description);
    e.metadata := coalesce(metadata, e.metadata);
    e.envelope := coalesce(envelope, e.envelope);
    e.header_prefix := coalesce(header_prefix, e.header_prefix);
    e.filter := coalesce(vector_internal.check_filter(filter), e.filter);
    e.timeout := coalesce(timeout, e.timeout);
    e.retry_schedule := coalesce(retry_schedule, e.retry_schedule);
    e.rate_limit := coalesce(rate_limit, e.rate_limit);
    e.concurrency := coalesce(concurrency, e.concurrency);
    e.labels := vector_internal.clean_labels(coalesce(labels, e.labels));

    e.header_prefix := rtrim(lower(vector_internal.trim_pasted(e.header_prefix) COLLATE "C"), '-');
    IF e.header_prefix COLLATE "C" !~ '^[a-z0-9][a-z0-9-]{0,39}$' THEN
        PERFORM vector_internal.refuse(format('invalid header prefix "%s"', left(e.header_prefix, 100)),
                                       'Use up to 40 letters, digits and hyphens, such as webhook or svix.',
                                       field => 'header_prefix');
    END IF;
    IF cardinality(e.event_types) = 0 THEN
        PERFORM vector_internal.refuse('event_types is empty, so the endpoint would receive nothing',
                                       'Name some event types, or leave it out for all of them.',
                                       field => 'event_types');
    END IF;
    PERFORM vector_internal.check_range('the number of event types', cardinality(e.event_types), 1, 1000),
            vector_internal.check_range('the number of retries', cardinality(e.retry_schedule), 0, 50),
            vector_internal.check_text('description', nullif(e.description, ''), 4096),
            vector_internal.check_text('metadata', e.metadata::text, 16384),
            vector_internal.check_text('filter', e.filter::text, 4096),
            vector_internal.check_range('timeout', e.timeout, '1 millisecond', '10 minutes'),
            vector_internal.check_range('rate_limit', e.rate_limit, 0.00001, 1000000),
            vector_internal.check_range('concurrency', e.concurrency, 1, 16384);
    PERFORM vector_internal.check_range('retry wait', vector_internal.require('a retry wait', wait), '0', '30 days')
    FROM unnest(e.retry_schedule) wait;

    e.event_types := (SELECT array_agg(vector_internal.clean_event_type(t, allow_wildcard => true))
                      FROM unnest(e.event_types) given, vector_internal.require('an event type', given) t);
    e.headers := coalesce(vector_internal.clean_headers(headers, e.header_prefix), e.headers);
    RETURN e;
END $$;

-- Writes every column, so that a new one needs no edit here.
CREATE FUNCTION vector_internal.store_endpoint(e vector_internal.endpoints) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('UPDATE vector_internal.endpoints SET (%s) = ROW(($1).*) WHERE id = ($1).id',
                   (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
                    WHERE attrelid = 'vector_internal.endpoints'::regclass AND attnum > 0 AND NOT attisdropped))
    USING e;
END $$;

-- Applies the rules that span several options, and stores the row.  Its URL, header values and signing secrets
-- may each be clean or as they were stored.
CREATE FUNCTION vector_internal.save_endpoint(e vector_internal.endpoints) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.check_header_names(e);
    e.shown_url := vector_internal.hide_chat_path(e.shown_url, e.format);
    e.url := vector_internal.seal_url(e.url, e.shown_url);
    e.headers := vector_internal.seal_headers(e.headers);
    e.secret := vector_internal.reseal(e.secret);
    e.previous_secret := vector_internal.reseal(e.previous_secret);
    PERFORM vector_internal.store_endpoint(e);
END $$;
CALL vector_setup.register('sealed', 'endpoints.url', 'endpoints.headers', 'endpoints.secret',
                           'endpoints.previous_secret');

-- save_endpoint for new OAuth2 or TLS credentials, with the audit.  They void its token and its failures so far.
CREATE FUNCTION vector_internal.save_credentials(e vector_internal.endpoints, action text, details jsonb) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    e.generation := e.generation + 1;
    PERFORM vector_internal.save_endpoint(e);
    PERFORM vector_internal.audit(action, e.tenant, e.id, details);
    PERFORM vector_internal.reset_circuit(e.id);
END $$;

CREATE FUNCTION vector_internal.vector_endpoint_update(
    endpoint_id uuid, url text DEFAULT NULL, tenant text DEFAULT NULL, event_types text[] DEFAULT NULL,
    description text DEFAULT NULL, headers jsonb DEFAULT NULL, metadata jsonb DEFAULT NULL,
    envelope boolean DEFAULT NULL, header_prefix text DEFAULT NULL, filter jsonpath DEFAULT NULL,
    timeout interval DEFAULT NULL, retry_schedule interval[] DEFAULT NULL, rate_limit float8 DEFAULT NULL,
    concurrency int DEFAULT NULL, reset text[] DEFAULT NULL, labels jsonb DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    old constant vector_internal.endpoints := vector_internal.find_endpoint(endpoint_id, tenant, for_update => true);
    given constant jsonb := jsonb_build_object(
        'event_types', event_types, 'description', description, 'headers', headers, 'metadata', metadata,
        'envelope', envelope, 'header_prefix', header_prefix, 'timeout', timeout,
        'filter', nullif(filter IS NOT NULL, false),  -- unchecked, its text may be huge
        'retry_schedule', retry_schedule, 'rate_limit', rate_limit, 'concurrency', concurrency, 'labels', labels,
        'credentials', nullif(url ~ '^[^/]*//[^/?#]*@', false));
    e vector_internal.endpoints;
BEGIN
    reset := ARRAY(SELECT vector_internal.clean_choice('option to reset', option,
                                                       ARRAY(SELECT name FROM vector_internal.endpoint_options))
                   FROM unnest(reset) option);
    PERFORM vector_internal.refuse(format('%s is both set and reset', option), 'Do one or the other.', field => option)
    FROM unnest(reset) option WHERE given -> option <> 'null';

    e := vector_internal.with_url(vector_internal.without_options(old, reset), url);
    IF 'credentials' = ANY (reset) THEN
        e := vector_internal.without_login(e);
    END IF;
    IF (e.oauth2, e.tls_certificate, e.tls_ca) IS DISTINCT FROM (old.oauth2, old.tls_certificate, old.tls_ca) THEN
        e.generation := e.generation + 1;
    END IF;
    PERFORM vector_internal.save_endpoint(vector_internal.with_options(
        e, event_types, description, headers, metadata, envelope, header_prefix, filter, timeout, retry_schedule,
        rate_limit, concurrency, labels));
    PERFORM vector_internal.audit('endpoint.update', tenant, endpoint_id, jsonb_build_object(
        'origin', CASE WHEN e.generation <> old.generation THEN vector_internal.url_origin(e.shown_url) END,
        'set', (SELECT jsonb_agg(g.key) FROM jsonb_each(given) g WHERE g.value <> 'null'),
        'reset', nullif(reset, '{}')));

    -- The failures of the old URL or credentials say nothing of the new ones.
    IF e.generation <> old.generation THEN
        PERFORM vector_internal.reset_circuit(endpoint_id);
    END IF;
    PERFORM vector_internal.wake(endpoint_id);
END $$;
CALL vector_setup.expose('vector_endpoint_update', 'manager',
    'change the given options of an endpoint; those named in reset go back to their defaults');
