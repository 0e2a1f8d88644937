-- Acting on all that is pending for an endpoint or a tenant.

-- Makes calls that rewrite an endpoint's backlog follow one another.  Writing the row has the second wait, or fail
-- to serialize if its snapshot would hide what the first did.  Senders and workers do not wait on this lock.
CREATE FUNCTION vector_internal.take_turn(endpoint_id uuid) RETURNS void LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    UPDATE vector_internal.endpoints e SET enabled = e.enabled WHERE e.id = endpoint_id;
END $$;

CREATE FUNCTION vector_internal.vector_cancel_all(tenant text DEFAULT NULL, endpoint_id uuid DEFAULT NULL)
    RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @by_index@ AS $$
DECLARE
    targets uuid[] := ARRAY[endpoint_id];
    target uuid;
    cancelled bigint := 0;
BEGIN
    IF endpoint_id IS NOT NULL THEN
        PERFORM vector_internal.check_destination(endpoint_id, tenant);
    ELSIF tenant IS NULL THEN
        PERFORM vector_internal.refuse('tenant and endpoint_id are both left out',
                                       'Name the one whose deliveries to cancel.', 'null_value_not_allowed');
    ELSIF vector_internal.within_reach(vector_internal.kind('publish')) THEN
        targets := vector_internal.destinations_of(tenant);
    ELSE
        targets := ARRAY(SELECT e.id FROM vector_internal.endpoints e
                         WHERE e.tenant = vector_cancel_all.tenant AND e.kind = 'endpoint' ORDER BY e.id);
    END IF;

    FOREACH target IN ARRAY targets LOOP
        -- This takes turns as take_turn() does, and ends a catching up, which would only queue more.
        UPDATE vector_internal.endpoints e SET catch_up_at = NULL WHERE e.id = target;
        cancelled := cancelled + vector_internal.cancel_deliveries(target, vector_internal.cancel_reason());
    END LOOP;
    PERFORM vector_internal.audit('delivery.cancel_all', tenant, endpoint_id,
                                  jsonb_build_object('deliveries', cancelled));
    RETURN cancelled;
END $$;
CALL vector_setup.expose('vector_cancel_all', 'manager',
    'cancel all pending deliveries of a tenant or of an endpoint; returns how many');
