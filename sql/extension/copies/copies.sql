-- Letting a restored, copied or replicated database send.  See vector_internal.token().

-- The worker calls this when it starts on a restored server.  The setting keeps users' event triggers out of it.
CREATE FUNCTION vector_internal.note_restore(mark bigint) RETURNS void
    LANGUAGE plpgsql SET session_replication_role = replica AS $$
BEGIN
    IF mark <> vector_internal.noted_restore() THEN
        EXECUTE format('CREATE OR REPLACE FUNCTION vector_internal.noted_restore() RETURNS bigint '
                       'LANGUAGE sql IMMUTABLE RETURN %L::bigint', mark);
    END IF;
END $$;

-- Tasks come last: those that run first must find everything else released.
CREATE VIEW vector_internal.held_tables AS
    SELECT c.oid::regclass AS relation
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid
    WHERE c.relnamespace = (SELECT oid FROM pg_catalog.pg_namespace WHERE nspname = 'vector_internal')
      AND c.relkind = 'r' AND a.attname = 'made_in' AND c.relname <> 'messages'
    ORDER BY c.relname = 'tasks', c.relname;

-- How many things arrived from another database and are held.
CREATE FUNCTION vector_internal.count_restored() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    relation regclass;
    held bigint;
    total bigint;
BEGIN
    -- Tests, and requests to an origin that has no row yet, are held by their message's made_in.
    SELECT count(*) INTO total FROM vector_internal.queue q JOIN vector_internal.messages m ON m.id = q.message_id
    WHERE q.kind <> vector_internal.kind('webhook') AND m.made_in <> vector_internal.this_database()
      AND (q.kind = vector_internal.kind('test')
           OR NOT EXISTS (SELECT FROM vector_internal.endpoints e WHERE e.id = q.endpoint_id));

    FOR relation IN SELECT * FROM vector_internal.held_tables LOOP
        EXECUTE format('SELECT count(*) FROM %s WHERE made_in <> vector_internal.this_database()', relation) INTO held;
        total := total + held;
    END LOOP;
    RETURN total;
END $$;

CREATE FUNCTION vector_internal.examine_restore() RETURNS SETOF vector_internal.finding LANGUAGE sql
BEGIN ATOMIC
    SELECT vector_internal.make_finding(
        'restore', restored = 0, 'nothing is held after a restore',
        format('%s endpoints and other senders arrived by restore, copy or replication, and are held', restored),
        'If this database is the one that should call customers, run SELECT vector_resume().')
    FROM vector_internal.count_restored() restored;
END;
CALL vector_setup.register('doctor', 'examine_restore');

CREATE FUNCTION vector_internal.vector_resume() RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    here constant bigint := vector_internal.this_database();
    resumed bigint;
    relation regclass;
BEGIN
    SELECT count(*) INTO resumed FROM vector_internal.endpoints e
    WHERE e.kind = 'endpoint' AND e.deleted_at IS NULL AND e.made_in <> here;

    PERFORM vector_internal.run_hooks('resuming', here);
    FOR relation IN SELECT * FROM vector_internal.held_tables LOOP
        EXECUTE format('UPDATE %s SET made_in = $1 WHERE made_in <> $1', relation) USING here;
    END LOOP;

    -- An origin that the worker has yet to add takes its made_in from a message.
    UPDATE vector_internal.messages m SET made_in = here
    WHERE m.made_in <> here
      AND m.id IN (SELECT q.message_id FROM vector_internal.queue q WHERE q.kind <> vector_internal.kind('webhook')
                   UNION ALL
                   SELECT h.message_id FROM vector_internal.history h
                   WHERE h.status IN ('failed', 'cancelled') AND h.kind <> vector_internal.kind('webhook'));
    PERFORM vector_internal.wake(q.endpoint_id, '-infinity')
    FROM (SELECT DISTINCT endpoint_id FROM vector_internal.queue) q;

    -- Logical replication does not carry sequences.
    PERFORM setval('vector_internal.queue_position', max(q.position)) FROM vector_internal.queue q
    HAVING max(q.position) >= (SELECT s.last_value FROM vector_internal.queue_position s);
    PERFORM vector_internal.wake_side_worker(w.worker) FROM (SELECT DISTINCT t.worker FROM vector_internal.tasks t) w;
    PERFORM vector_internal.audit('database.resume', details => jsonb_build_object('endpoints', resumed));
    RETURN resumed;
END $$;
CALL vector_setup.expose('vector_resume', 'admin',
    'let what arrived by restore, template or replication send from this database; returns how many endpoints');

-- A publication of all tables takes ours too, and a subscriber that lacks them stops.  Whether it has them cannot be
-- seen from here, so the publication's comment says so.
CREATE FUNCTION vector_internal.examine_publications() RETURNS SETOF vector_internal.finding LANGUAGE sql
BEGIN ATOMIC
    SELECT vector_internal.make_finding(
        'publications', count(*) FILTER (WHERE unmarked) = 0, 'the subscribers are said to have the extension',
        format('publication %s is FOR ALL TABLES, so it carries vector_internal and its secrets, '
               'and a subscriber without this version of the extension stops', min(name) FILTER (WHERE unmarked)),
        format('Replace it with one FOR TABLES IN SCHEMA of your own. Or install this version on each subscriber, '
               'refresh the subscription, and run: COMMENT ON PUBLICATION %s IS ''subscribers have vector_internal''',
               min(name) FILTER (WHERE unmarked)))
    FROM (SELECT quote_ident(pubname), strpos(concat(obj_description(oid, 'pg_publication')), 'vector_internal') = 0
          FROM pg_publication WHERE puballtables) p (name, unmarked)
    HAVING count(*) > 0;
END;
CALL vector_setup.register('doctor', 'examine_publications');

DO $$
DECLARE
    finding vector_internal.finding;
BEGIN
    FOR finding IN SELECT * FROM vector_internal.examine_publications() WHERE NOT ok LOOP
        RAISE WARNING '%', finding.detail USING HINT = finding.hint;
    END LOOP;
END $$;
