-- Fetching the messages of databases that have the outbox and not the extension.

CREATE FUNCTION vector_internal.vector_outbox_sql() RETURNS text LANGUAGE sql STABLE RETURN
    ltrim(rtrim($outbox$
\ir ../../outbox/outbox.sql
$outbox$, E'\n'), E'\n') || E'\n';
CALL vector_setup.expose('vector_outbox_sql', 'reader',
    'the script that gives a database without the extension vector_send and vector_trigger');

CREATE FUNCTION vector_internal.clean_connection(connection text) RETURNS text
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_clean_connection';

-- A connection string can name any host, socket or file of the server's.
CREATE FUNCTION vector_internal.require_superuser(action text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT (SELECT r.rolsuper FROM pg_roles r WHERE r.rolname = vector_internal.caller() ->> 'role') THEN
        PERFORM vector_internal.refuse(format('only a superuser may %s', action), 'Have a superuser make this call.',
                                       'insufficient_privilege');
    END IF;
END $$;

CREATE FUNCTION vector_internal.vector_relay_create(name text, connection text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
BEGIN
    PERFORM vector_internal.require_superuser('create a relay');
    name := vector_internal.clean_name('name', name);

    INSERT INTO vector_internal.relays (name, connection)
    VALUES (name, vector_internal.seal(
        vector_internal.clean_connection(vector_internal.require('connection', connection))))
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse(format('relay "%s" already exists', name),
                                       'To change it, call vector_relay_delete first, in the same transaction.',
                                       'duplicate_object');
    END IF;
    PERFORM vector_internal.audit('relay.create', details => jsonb_build_object('name', name)),
            vector_internal.wake_side_worker('relay');
END $$;
CALL vector_setup.expose('vector_relay_create', 'admin',
    'fetch and deliver the messages of the outbox at a libpq connection string; superusers only');

CREATE FUNCTION vector_internal.vector_relay_delete(name text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relay_name constant text := vector_internal.clean_name('name', name);
BEGIN
    PERFORM vector_internal.require_superuser('delete a relay');
    DELETE FROM vector_internal.relays r WHERE r.name = relay_name;
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse_unknown('relay', relay_name, 'vector_relay_create');
    END IF;
    PERFORM vector_internal.audit('relay.delete', details => jsonb_build_object('name', relay_name));
END $$;
CALL vector_setup.expose('vector_relay_delete', 'admin',
    'stop fetching from an outbox; what waits there stays there; superusers only');

CALL vector_setup.register('sealed', 'relays.connection');

CREATE VIEW @extschema@.vector_relays WITH (security_barrier) AS
    SELECT r.name, s.last_pull_at, s.waiting, s.oldest_waiting_at, s.last_error,
           r.made_in <> vector_internal.this_database() AS restored, vector_internal.id_time(r.id) AS created_at
    FROM vector_internal.relays r LEFT JOIN vector_internal.relay_status s ON s.relay_id = r.id
    WHERE vector_internal.may_see(NULL);
CALL vector_setup.expose('vector_relays', 'any reader',
    'the outboxes that this database fetches from, and what waits in each');
