-- Closing an endpoint's circuit by hand.

CREATE FUNCTION vector_internal.reset_circuit(endpoint_id uuid, on_trial boolean DEFAULT false) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    IF vector_internal.close_circuit(endpoint_id, on_trial) THEN
        PERFORM vector_internal.raise_endpoint_event('circuit.closed', endpoint_id, '{"reason": "reset by hand"}');
    END IF;
    PERFORM vector_internal.wake(endpoint_id);
END $$;

CREATE FUNCTION vector_internal.vector_circuit_reset(endpoint_id uuid, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM vector_internal.check_destination(endpoint_id, tenant);
    PERFORM vector_internal.audit('endpoint.reset_circuit', tenant, endpoint_id);
    PERFORM vector_internal.reset_circuit(endpoint_id);
END $$;
CALL vector_setup.expose('vector_circuit_reset', 'manager',
    'close an endpoint''s circuit now, without waiting for a probe');
