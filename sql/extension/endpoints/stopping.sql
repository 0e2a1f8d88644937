-- Pausing and disabling endpoints, and the way back.  What the provider stopped, a customer cannot start again.

-- Returns whether it was disabled.
CREATE FUNCTION vector_internal.enable_endpoint(endpoint_id uuid, tenant text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    e constant vector_internal.endpoints := vector_internal.find_endpoint(endpoint_id, tenant, for_update => true);
BEGIN
    IF NOT e.enabled THEN
        PERFORM vector_internal.require_own_deed(e.disabled_by, 'disabled this endpoint', e.disable_note);
        UPDATE vector_internal.endpoints
        SET enabled = true, disabled_reason = NULL, disabled_at = NULL, disabled_by = NULL, disable_note = NULL,
            catch_up_at = NULL, generation = generation + 1
        WHERE id = endpoint_id;
        PERFORM vector_internal.reset_circuit(endpoint_id);
    END IF;
    RETURN NOT e.enabled;
END $$;

CREATE FUNCTION vector_internal.vector_endpoint_enable(endpoint_id uuid, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM vector_internal.enable_endpoint(endpoint_id, tenant);
    PERFORM vector_internal.audit('endpoint.enable', tenant, endpoint_id);
END $$;
CALL vector_setup.expose('vector_endpoint_enable', 'manager',
    'let a disabled endpoint receive new messages again; see also vector_reenable_and_recover');

CREATE FUNCTION vector_internal.vector_endpoint_disable(endpoint_id uuid, tenant text DEFAULT NULL,
                                                        reason text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    e constant vector_internal.endpoints := vector_internal.find_endpoint(endpoint_id, tenant, for_update => true);
BEGIN
    reason := vector_internal.clean_reason('reason', reason);
    IF e.enabled THEN
        UPDATE vector_internal.endpoints
        SET enabled = false, disabled_reason = 'manual', disabled_at = clock_timestamp() WHERE id = endpoint_id;
        PERFORM vector_internal.count_at_commit(endpoint_id, 0, 1);
    END IF;

    -- The provider's disabling also holds for an endpoint that was disabled already.
    IF e.enabled OR NOT vector_internal.by_customer() THEN
        UPDATE vector_internal.endpoints
        SET disabled_by = vector_internal.acting_party(), disable_note = coalesce(reason, disable_note)
        WHERE id = endpoint_id;
    END IF;
    PERFORM vector_internal.cancel_deliveries(endpoint_id, 'the endpoint was disabled');
    PERFORM vector_internal.audit('endpoint.disable', tenant, endpoint_id, jsonb_build_object('reason', reason));
END $$;
CALL vector_setup.expose('vector_endpoint_disable', 'manager',
    'stop sending to an endpoint; pending and new deliveries are cancelled, and count as missed');

CREATE FUNCTION vector_internal.vector_endpoint_pause(endpoint_id uuid, until timestamptz DEFAULT NULL,
                                                      tenant text DEFAULT NULL, reason text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    e constant vector_internal.endpoints := vector_internal.find_endpoint(endpoint_id, tenant, for_update => true);
BEGIN
    reason := vector_internal.clean_reason('reason', reason);
    IF e.paused_until > clock_timestamp() THEN
        PERFORM vector_internal.require_own_deed(e.paused_by, 'paused this endpoint', e.pause_reason);
        reason := coalesce(reason, CASE e.paused_by WHEN vector_internal.acting_party() THEN e.pause_reason END);
    END IF;
    UPDATE vector_internal.endpoints
    SET paused_until = coalesce(until, 'infinity'), paused_by = vector_internal.acting_party(), pause_reason = reason
    WHERE id = endpoint_id;
    PERFORM vector_internal.audit('endpoint.pause', tenant, endpoint_id,
                                  jsonb_build_object('until', until, 'reason', reason));
    PERFORM vector_internal.wake(endpoint_id);
END $$;
CALL vector_setup.expose('vector_endpoint_pause', 'manager',
    'hold an endpoint''s deliveries, until a given time or until resumed; they stay pending and use no attempt');

CREATE FUNCTION vector_internal.vector_endpoint_resume(endpoint_id uuid, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM vector_internal.audit('endpoint.resume', tenant, endpoint_id);
    PERFORM vector_internal.vector_endpoint_pause(endpoint_id, '-infinity'::timestamptz, tenant);
END $$;
CALL vector_setup.expose('vector_endpoint_resume', 'manager',
    'end the pause of an endpoint');
