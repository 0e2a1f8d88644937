-- Endpoints that fetch.  Their URL is 'poll', and src/poll does the work.

CREATE FUNCTION vector_internal.lease_deliveries(endpoint_id uuid, max_rows int, lease interval)
    RETURNS TABLE (delivery_id uuid, message_id uuid, headers jsonb, body bytea)
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_poll';

-- The tenant is compared as in_scope() does.  A null endpoint_id stands for any.
CREATE FUNCTION vector_internal.end_leases(delivery_ids uuid[], error text, tenant text, endpoint_id uuid)
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_ack';

CREATE FUNCTION vector_internal.vector_poll(endpoint_id uuid, max_rows int DEFAULT 100,
                                            lease interval DEFAULT '30 seconds', tenant text DEFAULT NULL)
    RETURNS TABLE (delivery_id uuid, message_id uuid, headers jsonb, body bytea)
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (vector_internal.find_endpoint(endpoint_id, tenant)).url <> 'poll' THEN
        PERFORM vector_internal.refuse(
            format('endpoint "%s" has a URL, and so cannot be polled', endpoint_id),
            'Create one with vector_endpoint_create(''poll'').', 'object_not_in_prerequisite_state');
    END IF;
    max_rows := vector_internal.check_range('max_rows', coalesce(max_rows, 100), 1, 10000);
    lease := vector_internal.check_range('lease', coalesce(lease, '30 seconds'), '1 millisecond', '12 hours');
    RETURN QUERY SELECT * FROM vector_internal.lease_deliveries(endpoint_id, max_rows, lease);
END $$;
CALL vector_setup.expose('vector_poll', 'consumer',
    'take due deliveries of an endpoint that fetches, as signed requests; acknowledge them before the lease ends');

-- A long error is cut, and an empty one stands: refusing either would lose the word that the attempt failed.
CREATE FUNCTION vector_internal.acknowledge(delivery_ids uuid[], error text, tenant text, endpoint_id uuid)
    RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    IF error IS NOT NULL THEN
        error := coalesce(nullif(btrim(vector_internal.one_line(left(error, 2000), 500)), ''), 'no reason was given');
    END IF;
    RETURN vector_internal.end_leases(delivery_ids, error, tenant, endpoint_id);
END $$;

CREATE FUNCTION vector_internal.vector_ack(delivery_ids uuid[], error text DEFAULT NULL, tenant text DEFAULT NULL)
    RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN vector_internal.acknowledge(delivery_ids, error, tenant, NULL);
END $$;
CALL vector_setup.expose('vector_ack', 'consumer',
    'end the attempts of polled deliveries, as failed if an error is given; returns how many were still leased');
CALL vector_setup.allow('manager', 'vector_poll', 'vector_ack');
