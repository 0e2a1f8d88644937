-- What the relay worker does in SQL.

-- In order, or null if there are none.
CREATE FUNCTION vector_internal.relays_to_pull() RETURNS uuid[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT array_agg(r.id ORDER BY r.id) FROM vector_internal.relays r
            WHERE r.made_in = vector_internal.this_database());
END $$;
CALL vector_setup.register('work for relay', 'relays_to_pull');

CREATE FUNCTION vector_internal.relay_connection(relay_id uuid) RETURNS text LANGUAGE sql
    RETURN (SELECT vector_internal.unseal(r.connection) FROM vector_internal.relays r WHERE r.id = relay_id);

-- Its outbox serves another server.  No database has this made_in, so it is held as if it had come with a restore.
CREATE FUNCTION vector_internal.hold_relay(relay_id uuid) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    UPDATE vector_internal.relays r SET made_in = 0 WHERE r.id = relay_id;
END;

-- A relay is behind once a message has waited this long.
CREATE FUNCTION vector_internal.relay_patience() RETURNS interval LANGUAGE sql IMMUTABLE RETURN interval '1 minute';

-- Raises an event when a relay's trouble begins or changes, and when it is over.  A restart or
-- failover of the application's server is no news, so a relay is down only after ten seconds.
CREATE FUNCTION vector_internal.announce_relay(INOUT s vector_internal.relay_status, name text, held boolean)
    LANGUAGE plpgsql AS $$
DECLARE
    trouble constant text := CASE
        WHEN held OR s.failing_since < clock_timestamp() - interval '10 seconds' THEN 'relay.down'
        WHEN s.failing_since IS NOT NULL THEN s.announced
        WHEN s.oldest_waiting_at < clock_timestamp() - vector_internal.relay_patience() THEN 'relay.behind' END;
BEGIN
    IF trouble IS DISTINCT FROM s.announced THEN
        PERFORM vector_internal.raise_event(coalesce(trouble, 'relay.recovered'), NULL, NULL, jsonb_build_object(
            'relay', name, 'waiting', s.waiting, 'last_error', s.last_error,
            'reason', format(CASE trouble WHEN 'relay.down' THEN 'relay "%s" cannot fetch from its outbox'
                                          WHEN 'relay.behind' THEN 'relay "%s" is behind: %s messages wait'
                                          ELSE 'relay "%s" keeps up again' END, name, s.waiting)));
    END IF;
    s.announced := trouble;
END $$;

-- What the worker has not learnt since it started is null, and keeps its stored value.
CREATE FUNCTION vector_internal.save_relay_status(relay uuid, pulled_at timestamptz, backlog bigint,
                                                  oldest_at timestamptz, error bytea) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    s vector_internal.relay_status;
BEGIN
    DELETE FROM vector_internal.relay_status o WHERE o.relay_id = relay RETURNING o.* INTO s;
    DELETE FROM vector_internal.relay_status o WHERE o.relay_id NOT IN (SELECT r.id FROM vector_internal.relays r);

    s.relay_id := relay;
    s.last_pull_at := coalesce(pulled_at, s.last_pull_at);
    s.last_error := vector_internal.one_line(btrim(vector_internal.response_text(error), E' \n'), 1000);
    s.failing_since := CASE WHEN error IS NOT NULL THEN coalesce(s.failing_since, clock_timestamp()) END;
    IF backlog IS NOT NULL THEN
        s.waiting := backlog;
        s.oldest_waiting_at := oldest_at;
    END IF;

    INSERT INTO vector_internal.relay_status
    SELECT announced.* FROM vector_internal.relays r, vector_internal.announce_relay(s, r.name, r.made_in = 0) announced
    WHERE r.id = relay;
END $$;
