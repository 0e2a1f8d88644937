-- Deleting endpoints.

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
