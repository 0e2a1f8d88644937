-- The event endpoint.recovered: an endpoint that was alerted on has succeeded again.

CREATE FUNCTION vector_internal.note_alert(event vector_internal.events) RETURNS void LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    IF event.kind IN ('circuit.open', 'delivery.failed', 'endpoint.disabled', 'endpoint.failure_rate')
       AND event.endpoint_id IS NOT NULL THEN
        INSERT INTO vector_internal.alerted (endpoint_id, event_id, kind, tenant)
        SELECT event.endpoint_id, event.id, event.kind, event.tenant
        WHERE NOT EXISTS (SELECT FROM vector_internal.alerted a
                          WHERE a.endpoint_id = event.endpoint_id AND a.kind = event.kind);
    END IF;
END $$;
CALL vector_setup.register('event raised', 'note_alert');

-- The worker calls this after a success.  One that was in flight when the endpoint was disabled is no recovery.
CREATE FUNCTION vector_internal.report_recovery(endpoint_id uuid) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    kinds jsonb;
BEGIN
    WITH cleared AS (
        DELETE FROM vector_internal.alerted WHERE ctid = ANY (ARRAY(
            SELECT a.ctid FROM vector_internal.alerted a
            WHERE a.endpoint_id = report_recovery.endpoint_id
              AND (SELECT e.enabled FROM vector_internal.endpoints e WHERE e.id = report_recovery.endpoint_id)
            FOR UPDATE SKIP LOCKED))
        RETURNING kind
    )
    SELECT jsonb_agg(DISTINCT c.kind) INTO kinds FROM cleared c;
    IF kinds IS NOT NULL THEN
        PERFORM vector_internal.raise_endpoint_event(
            'endpoint.recovered', endpoint_id, jsonb_build_object('reason', 'a delivery succeeded', 'after', kinds));
    END IF;
END $$;

CREATE FUNCTION vector_internal.expire_alerted(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM vector_internal.alerted WHERE ctid = ANY (ARRAY(
        SELECT a.ctid FROM vector_internal.alerted a
        WHERE NOT EXISTS (SELECT FROM vector_internal.endpoints e
                          WHERE e.id = a.endpoint_id AND e.deleted_at IS NULL OFFSET 0)
        FOR UPDATE SKIP LOCKED));
    s.position := NULL;
END $$;
CALL vector_setup.register('retention', 'expire_alerted');

-- These rows are no data of the tenant's, and so are not counted.
CREATE FUNCTION vector_internal.erase_alerted(tenant text, dry_run boolean) RETURNS jsonb
    LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    DELETE FROM vector_internal.alerted a WHERE a.tenant = erase_alerted.tenant AND NOT dry_run;
    RETURN '{}'::jsonb;
END $$;
CALL vector_setup.register('erase', 'erase_alerted');
