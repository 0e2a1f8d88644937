-- Messages from an outbox that could not be accepted.

-- The fields are UTF-8, which this database's encoding may be unable to hold: that can be the very reason.
CREATE FUNCTION vector_internal.reject_relayed(relay_id uuid, message_id uuid, reason text, tenant bytea,
                                               event_type bytea, payload bytea, idempotency_key bytea,
                                               ordering_key bytea, endpoint_ids bytea, labels bytea,
                                               delay interval) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    reject vector_internal.relay_rejects;
BEGIN
    INSERT INTO vector_internal.relay_rejects AS r
        (id, relay, reason, tenant, event_type, payload, idempotency_key, ordering_key, endpoint_ids, labels, due_at)
    VALUES (message_id, coalesce((SELECT l.name FROM vector_internal.relays l WHERE l.id = relay_id), ''), reason,
            left(vector_internal.response_text(tenant), 512), vector_internal.response_text(event_type),
            vector_internal.response_text(payload), vector_internal.response_text(idempotency_key),
            vector_internal.response_text(ordering_key), vector_internal.response_text(endpoint_ids),
            vector_internal.response_text(labels), clock_timestamp() + delay)
    ON CONFLICT DO NOTHING RETURNING r.* INTO reject;

    IF FOUND THEN
        PERFORM vector_internal.raise_event('relay.rejected', NULL, reject.tenant, jsonb_build_object(
            'relay', reject.relay, 'message_id', reject.id, 'event_type', left(reject.event_type, 200),
            'reason', format('relay "%s" could not accept a message; see vector_relay_rejects', reject.relay),
            'last_error', reason));
    END IF;
END $$;

CREATE VIEW @extschema@.vector_relay_rejects WITH (security_barrier) AS
    SELECT id, relay, tenant, event_type, payload, idempotency_key, ordering_key, endpoint_ids, reason, rejected_at,
           labels, due_at
    FROM vector_internal.relay_rejects
    WHERE vector_internal.may_see(NULL);
CALL vector_setup.expose('vector_relay_rejects', 'reader',
    'messages that a relay took from its outbox but could not accept');

CREATE FUNCTION vector_internal.expire_relay_rejects(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM vector_internal.relay_rejects WHERE ctid = ANY (ARRAY(
        SELECT r.ctid FROM vector_internal.relay_rejects r WHERE r.rejected_at < s.cutoff
        ORDER BY r.rejected_at LIMIT s.batch_size FOR UPDATE SKIP LOCKED));
    IF NOT FOUND THEN
        s.position := NULL;
    END IF;
END $$;
CALL vector_setup.register('retention', 'expire_relay_rejects');

CREATE FUNCTION vector_internal.erase_relay_rejects(tenant text, dry_run boolean) RETURNS jsonb LANGUAGE sql
    RETURN jsonb_build_object('relay_rejects', vector_internal.erase_rows('relay_rejects', tenant, dry_run));
CALL vector_setup.register('erase', 'erase_relay_rejects');
