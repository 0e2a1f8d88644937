-- Creating and deleting endpoints.
--
-- Functions that take a secret, a header or a URL raise log_min_error_statement, so that an error
-- in them does not copy the statement's text to the server log.

CREATE FUNCTION vector_internal.vector_endpoint_create(
    url text, tenant text DEFAULT NULL, event_types text[] DEFAULT NULL, description text DEFAULT NULL,
    headers jsonb DEFAULT NULL, metadata jsonb DEFAULT NULL, secret text DEFAULT NULL, signing text DEFAULT NULL,
    envelope boolean DEFAULT NULL, header_prefix text DEFAULT NULL, filter jsonpath DEFAULT NULL,
    timeout interval DEFAULT NULL, retry_schedule interval[] DEFAULT NULL, rate_limit float8 DEFAULT NULL,
    concurrency int DEFAULT NULL, labels jsonb DEFAULT NULL) RETURNS uuid
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    e vector_internal.endpoints;
BEGIN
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
    PERFORM vector_internal.save_endpoint(vector_internal.with_options(
        e, event_types, description, headers, metadata, envelope, header_prefix, filter, timeout, retry_schedule,
        rate_limit, concurrency, vector_internal.over_default_labels(labels, e.labels)));
    PERFORM vector_internal.audit('endpoint.create', tenant, e.id,
                                  jsonb_build_object('origin', vector_internal.url_origin(e.shown_url)));
    RETURN e.id;
END $$;
CALL vector_setup.expose('vector_endpoint_create', 'manager',
    'register a URL that receives a tenant''s webhooks; returns its id');

-- Also serves for the endpoints of notifiers.
CREATE FUNCTION vector_internal.delete_endpoint(endpoint_id uuid) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    e vector_internal.endpoints;
BEGIN
    SELECT * INTO e FROM vector_internal.endpoints WHERE id = endpoint_id FOR UPDATE;
    e := vector_internal.without_options(e, ARRAY(SELECT name FROM vector_internal.endpoint_options WHERE wiped));
    e.deleted_at := clock_timestamp();
    e.enabled := false;
    e.secret := NULL;
    e.previous_secret := NULL;
    IF e.kind <> 'endpoint' THEN
        e.shown_url := vector_internal.url_origin(coalesce(e.shown_url, e.url));
    END IF;
    e.url := e.shown_url;
    PERFORM vector_internal.store_endpoint(e);
    PERFORM vector_internal.cancel_deliveries(endpoint_id, 'the endpoint was deleted');
END $$;

CREATE FUNCTION vector_internal.vector_endpoint_delete(endpoint_id uuid, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM vector_internal.find_endpoint(endpoint_id, tenant, for_update => true);
    PERFORM vector_internal.delete_endpoint(endpoint_id);
    PERFORM vector_internal.audit('endpoint.delete', tenant, endpoint_id);
END $$;
CALL vector_setup.expose('vector_endpoint_delete', 'manager',
    'delete an endpoint and its secrets, and cancel its pending deliveries; its log stays');
