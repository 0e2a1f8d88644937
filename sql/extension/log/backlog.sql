-- Acting on all that is pending for an endpoint or a tenant.

-- Makes calls that rewrite an endpoint's backlog follow one another.  Writing the row has the second wait, or fail
-- to serialize if its snapshot would hide what the first did.  Senders and workers do not wait on this lock.
CREATE FUNCTION vector_internal.take_turn(endpoint_id uuid) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    UPDATE vector_internal.endpoints e SET enabled = e.enabled WHERE e.id = endpoint_id;
END $$;

CREATE FUNCTION vector_internal.vector_endpoint_retry_now(endpoint_id uuid, tenant text DEFAULT NULL) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    called_at constant timestamptz := clock_timestamp();
    made_due bigint;
BEGIN
    PERFORM vector_internal.check_destination(endpoint_id, tenant), vector_internal.take_turn(endpoint_id),
            vector_internal.require_enabled(endpoint_id);

    -- A delivery that has not failed yet is waiting for the sender's delay, which stands.
    UPDATE vector_internal.queue q
    SET due_at = CASE WHEN q.parked_due_at IS NULL THEN clock_timestamp() ELSE q.due_at END,
        parked_due_at = CASE WHEN q.parked_due_at IS NOT NULL THEN clock_timestamp() END, scheduled_at = called_at
    WHERE q.endpoint_id = vector_endpoint_retry_now.endpoint_id AND q.due_at > called_at
      AND coalesce(q.parked_due_at, q.due_at) > called_at AND q.retries_used > 0;
    GET DIAGNOSTICS made_due = ROW_COUNT;

    PERFORM vector_internal.audit('endpoint.retry_now', NULL, endpoint_id, jsonb_build_object('deliveries', made_due)),
            vector_internal.reset_circuit(endpoint_id), vector_internal.wake(endpoint_id, called_at);
    RETURN made_due;
END $$;
CALL vector_setup.expose('vector_endpoint_retry_now', 'manager',
    'the endpoint is mended: close its circuit, and make all that waits for a retry due; returns how many');

CREATE FUNCTION vector_internal.vector_cancel_all(tenant text DEFAULT NULL, endpoint_id uuid DEFAULT NULL)
    RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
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
        PERFORM vector_internal.take_turn(target);
        cancelled := cancelled + vector_internal.cancel_deliveries(target, 'cancelled by hand');
    END LOOP;
    PERFORM vector_internal.audit('delivery.cancel_all', tenant, endpoint_id,
                                  jsonb_build_object('deliveries', cancelled));
    RETURN cancelled;
END $$;
CALL vector_setup.expose('vector_cancel_all', 'manager',
    'cancel all pending deliveries of a tenant or of an endpoint; returns how many');
