-- Things that happened which an operator may want to hear of.

-- NOTIFY vector_events, but a delivery worker puts it off while the commit would have to wait.
CREATE FUNCTION vector_internal.announce(payload text) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_announce';

-- Delivery workers call this, so it must be quick and must never wait on a row lock.
CREATE FUNCTION vector_internal.raise_event(kind text, endpoint_id uuid, tenant text, data jsonb) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    event vector_internal.events;
BEGIN
    INSERT INTO vector_internal.events AS e (kind, endpoint_id, tenant, data)
    VALUES (kind, endpoint_id, tenant, data) RETURNING e.* INTO event;
    PERFORM vector_internal.run_hooks('event raised', event);

    -- Anyone may LISTEN, so the notice holds only ids.  A full queue would fail the commit.
    IF pg_notification_queue_usage() < 0.5 THEN
        PERFORM vector_internal.announce(
            jsonb_build_object('id', event.id, 'kind', kind, 'endpoint_id', endpoint_id)::text);
    END IF;
END $$;

CREATE VIEW @extschema@.vector_events WITH (security_barrier) AS
    SELECT id, kind, endpoint_id, tenant,
           jsonb_set_lax(data, '{url}', to_jsonb(vector_internal.hide_chat_path(data ->> 'url')), false,
                         'return_target') AS data,
           created_at
    FROM vector_internal.events
    WHERE vector_internal.may_see(tenant);
CALL vector_setup.expose('vector_events', 'any reader',
    'failed deliveries, disabled endpoints, circuit changes and the like; each is announced by NOTIFY vector_events');

CREATE FUNCTION vector_internal.expire_events(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
DECLARE
    last_id constant uuid := vector_internal.end_of_batch(s, 'events');
BEGIN
    DELETE FROM vector_internal.events WHERE ctid = ANY (ARRAY(
        SELECT e.ctid FROM vector_internal.events e
        WHERE e.id > s.position AND e.id <= last_id
          AND NOT EXISTS (SELECT FROM vector_internal.tasks t WHERE t.subject = e.id OFFSET 0)
        FOR UPDATE SKIP LOCKED));
    s.position := last_id;
END $$;
CALL vector_setup.register('retention', 'expire_events');
