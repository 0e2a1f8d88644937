-- An endpoint's options, and the one way in which they are stored.
--
-- A function that changes options takes the row from find_endpoint(for_update => true), assigns checked values
-- to it, and hands it to save_endpoint().

-- clean checks the argument of vector_endpoint_create and _update that has the option's name, and gives what is stored.
-- Options without it have a function of their own.  reset gives the columns of an option the values in defaults,
-- or its one column null.  Deleting an endpoint resets those that are wiped.  @argument gives the two functions a new
-- last argument, so a new option comes after the others that have it.
CREATE VIEW vector_internal.endpoint_options (name, clean, wiped, defaults) AS VALUES
    ('event_types', 'vector_internal.clean_subscriptions(given.event_types)', false, NULL::jsonb),
    ('description', $$coalesce(vector_internal.check_text('description', nullif(given.description, ''), 4096), '')$$,
     false, NULL),
    ('metadata', $$vector_internal.check_text('metadata', given.metadata::text, 16384)::jsonb$$, true, NULL),
    ('envelope', 'given.envelope', false, '{"envelope": true}'),
    ('header_prefix', 'vector_internal.clean_prefix(given.header_prefix)', false, '{"header_prefix": "webhook"}'),
    ('headers', 'coalesce(vector_internal.clean_headers(given.headers, e.header_prefix), e.headers)', true, NULL),
    ('filter', 'vector_internal.clean_filter(given.filter)', false, NULL),
    ('labels', 'vector_internal.clean_labels(given.labels)', false, NULL),  -- @argument jsonb
    ('timeout', $$vector_internal.check_range('timeout', given.timeout, '1 millisecond', '10 minutes')$$, false, NULL),
    ('retry_schedule', 'vector_internal.check_retry_schedule(given.retry_schedule)', false, NULL),
    ('rate_limit', $$vector_internal.check_range('rate_limit', given.rate_limit, 0.00001, 1000000)$$, false, NULL),
    ('concurrency', $$vector_internal.check_range('concurrency', given.concurrency, 1, 16384)$$, false, NULL),
    ('credentials', NULL, false, '{}'),  -- they are in the URL: see without_login()
    ('signature', NULL, true,
     '{"signature_scheme": null, "signature_header": null, "signature_options": null, "signature_secret": null}'),
    ('format', NULL, true,
     '{"format": "json", "template": null, "content_type": null, "user_agent": null, "type_header": null}'),
    ('oauth2', NULL, true, '{"oauth2": null, "oauth2_request": null}'),
    ('tls', NULL, true,
     '{"tls_certificate": null, "tls_key": null, "tls_expires_at": null, "tls_ca": null, "tls_ca_expires_at": null}');

-- with_options(e, given) sets each option of e that is not null in given, in the table's order.
DO $$
BEGIN
    EXECUTE (SELECT format('CREATE OR REPLACE FUNCTION vector_internal.with_options(e vector_internal.endpoints, '
                           'given vector_internal.endpoints) RETURNS vector_internal.endpoints LANGUAGE plpgsql AS %L',
                           'BEGIN ' || string_agg(format('IF given.%I IS NOT NULL THEN e.%1$I := %s; END IF;',
                                                         name, clean), E'\n') || ' RETURN e; END')
             FROM vector_internal.endpoint_options WHERE clean IS NOT NULL);
END $$;

CREATE FUNCTION vector_internal.without_options(e vector_internal.endpoints, names text[])
    RETURNS vector_internal.endpoints LANGUAGE plpgsql AS $$
BEGIN
    RETURN jsonb_populate_record(e, (SELECT coalesce(jsonb_object_agg(d.key, d.value), '{}')
                                     FROM vector_internal.endpoint_options o,
                                          jsonb_each(coalesce(o.defaults, jsonb_build_object(o.name, NULL))) d
                                     WHERE o.name = ANY (names)));
END $$;

CREATE FUNCTION vector_internal.clean_prefix(prefix text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    prefix := rtrim(lower(vector_internal.trim_pasted(prefix) COLLATE "C"), '-');
    IF prefix COLLATE "C" !~ '^[a-z0-9][a-z0-9-]{0,39}$' THEN
        PERFORM vector_internal.refuse(format('invalid header prefix "%s"', left(prefix, 100)),
                                       'Use up to 40 letters, digits and hyphens, such as webhook or svix.',
                                       field => 'header_prefix');
    END IF;
    RETURN prefix;
END $$;

CREATE FUNCTION vector_internal.clean_subscriptions(event_types text[]) RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(event_types) = 0 THEN
        PERFORM vector_internal.refuse('event_types is empty, so the endpoint would receive nothing',
                                       'Name some event types, or leave it out for all of them.',
                                       field => 'event_types');
    END IF;
    PERFORM vector_internal.check_range('the number of event types', cardinality(event_types), 1, 1000);
    RETURN ARRAY(SELECT vector_internal.clean_event_type(t, allow_wildcard => true)
                 FROM unnest(event_types) given, vector_internal.require('an event type', given) t);
END $$;

-- Unchecked, a filter's text may be huge.
CREATE FUNCTION vector_internal.clean_filter(filter jsonpath) RETURNS jsonpath LANGUAGE sql
    RETURN CASE WHEN vector_internal.check_text('filter', vector_internal.check_filter(filter)::text, 4096) > ''
                THEN filter END;

CREATE FUNCTION vector_internal.check_retry_schedule(waits interval[]) RETURNS interval[] LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.check_range('the number of retries', cardinality(waits), 0, 50);
    PERFORM vector_internal.check_range('retry wait', vector_internal.require('a retry wait', wait), '0', '30 days')
    FROM unnest(waits) wait;
    RETURN waits;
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
    e.template := vector_internal.seal_template(e.template);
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

-- Functions that take a secret, a header or a URL raise log_min_error_statement, so that an error
-- in them does not copy the statement's text to the server log.
CREATE FUNCTION vector_internal.vector_endpoint_create(
    url text, tenant text DEFAULT NULL, event_types text[] DEFAULT NULL, description text DEFAULT NULL,
    headers jsonb DEFAULT NULL, metadata jsonb DEFAULT NULL, secret text DEFAULT NULL, signing text DEFAULT NULL,
    envelope boolean DEFAULT NULL, header_prefix text DEFAULT NULL, filter jsonpath DEFAULT NULL,
    timeout interval DEFAULT NULL, retry_schedule interval[] DEFAULT NULL, rate_limit float8 DEFAULT NULL,
    concurrency int DEFAULT NULL, @arguments@) RETURNS uuid
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    given vector_internal.endpoints;
    e vector_internal.endpoints;
BEGIN
\assign given except url tenant secret signing
    PERFORM vector_internal.require_room_for_endpoint(tenant);

    -- The row starts with only its defaults, so that nothing unchecked reaches the table or the WAL.
    INSERT INTO vector_internal.endpoints AS blank (tenant, url) VALUES (vector_internal.check_tenant(tenant), '')
    RETURNING blank.* INTO e;
    e := vector_internal.with_url(vector_internal.with_defaults(e), vector_internal.require('url', url));
    -- An HMAC secret that is brought along stays one, whatever the default.
    e.signing := vector_internal.clean_choice(
        'signing', coalesce(signing, CASE WHEN secret IS NULL OR secret ~ 'whsk_' THEN e.signing END, 'hmac'),
        '{hmac,ed25519}');
    e.secret := coalesce(vector_internal.clean_secret(secret, e.signing), vector_internal.new_secret(e.signing));
    given.labels := vector_internal.over_default_labels(labels, e.labels);
    PERFORM vector_internal.save_endpoint(vector_internal.with_options(e, given));
    PERFORM vector_internal.audit('endpoint.create', tenant, e.id,
                                  jsonb_build_object('origin', vector_internal.url_origin(e.shown_url)));
    RETURN e.id;
END $$;
CALL vector_setup.expose('vector_endpoint_create', 'manager',
    'register a URL that receives a tenant''s webhooks; returns its id');

CREATE FUNCTION vector_internal.vector_endpoint_update(
    endpoint_id uuid, url text DEFAULT NULL, tenant text DEFAULT NULL, event_types text[] DEFAULT NULL,
    description text DEFAULT NULL, headers jsonb DEFAULT NULL, metadata jsonb DEFAULT NULL,
    envelope boolean DEFAULT NULL, header_prefix text DEFAULT NULL, filter jsonpath DEFAULT NULL,
    timeout interval DEFAULT NULL, retry_schedule interval[] DEFAULT NULL, rate_limit float8 DEFAULT NULL,
    concurrency int DEFAULT NULL, reset text[] DEFAULT NULL, @arguments@) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    old constant vector_internal.endpoints := vector_internal.find_endpoint(endpoint_id, tenant, for_update => true);
    given vector_internal.endpoints;
    named text[];
    e vector_internal.endpoints;
BEGIN
\assign given except endpoint_id url tenant reset
    reset := ARRAY(SELECT vector_internal.clean_choice('option to reset', option,
                                                       ARRAY(SELECT name FROM vector_internal.endpoint_options))
                   FROM unnest(reset) option);
    e := vector_internal.with_url(vector_internal.without_options(old, reset), url);
    e := vector_internal.with_options(e, given);
    named := ARRAY(SELECT g.key FROM jsonb_each(to_jsonb(given) || jsonb_build_object(
                       'credentials', nullif(url ~ '^[^/]*//[^/?#]*@', false))) g WHERE g.value <> 'null');
    PERFORM vector_internal.refuse(format('%s is both set and reset', option), 'Do one or the other.', field => option)
    FROM unnest(reset) option WHERE option = ANY (named);
    IF 'credentials' = ANY (reset) THEN
        e := vector_internal.without_login(e);
    END IF;
    IF (e.oauth2, e.tls_certificate, e.tls_ca) IS DISTINCT FROM (old.oauth2, old.tls_certificate, old.tls_ca) THEN
        e.generation := e.generation + 1;
    END IF;
    PERFORM vector_internal.save_endpoint(e);
    PERFORM vector_internal.audit('endpoint.update', tenant, endpoint_id, jsonb_build_object(
        'origin', CASE WHEN e.generation <> old.generation THEN vector_internal.url_origin(e.shown_url) END,
        'set', nullif(named, '{}'), 'reset', nullif(reset, '{}')));

    -- The failures of the old URL or credentials say nothing of the new ones.
    IF e.generation <> old.generation THEN
        PERFORM vector_internal.reset_circuit(endpoint_id);
    END IF;
    PERFORM vector_internal.wake(endpoint_id);
END $$;
CALL vector_setup.expose('vector_endpoint_update', 'manager',
    'change the given options of an endpoint; those named in reset go back to their defaults');
