-- Finding the endpoint that a caller names.

-- Finds a user's endpoint.  Senders and workers do not wait on the lock that for_update takes.
CREATE FUNCTION vector_internal.find_endpoint(endpoint_id uuid, tenant text, for_update boolean DEFAULT false)
    RETURNS vector_internal.endpoints LANGUAGE plpgsql AS $$
DECLARE
    endpoint vector_internal.endpoints;
BEGIN
    IF for_update THEN
        PERFORM FROM vector_internal.endpoints e
        WHERE e.id = endpoint_id AND vector_internal.in_scope(e.tenant, find_endpoint.tenant) FOR UPDATE;
    END IF;
    SELECT * INTO endpoint FROM vector_internal.endpoints e
    WHERE e.id = endpoint_id AND e.kind = 'endpoint' AND e.deleted_at IS NULL
      AND vector_internal.in_scope(e.tenant, find_endpoint.tenant);
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse_missing('endpoint', endpoint_id::text, 'vector_endpoints');
    END IF;
    RETURN endpoint;
END $$;

-- Like find_endpoint, but also takes the id of an origin of vector_publish.
CREATE FUNCTION vector_internal.check_destination(endpoint_id uuid, tenant text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM vector_internal.endpoints e
                   WHERE e.id = endpoint_id AND e.kind = 'origin'
                     AND vector_internal.within_reach(vector_internal.kind('publish'))
                     AND vector_internal.in_scope(e.tenant, check_destination.tenant)) THEN
        PERFORM vector_internal.find_endpoint(endpoint_id, tenant);
    END IF;
END $$;
