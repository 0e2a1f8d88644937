-- What every update script does before its delta.

DO $$
DECLARE
    library constant text := vector_internal.library_version();
BEGIN
    IF library <> '@version@' THEN
        RAISE EXCEPTION 'the server still runs version % of the library vector_webhooks, not @version@', library
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'Restart the server, then run ALTER EXTENSION ... UPDATE again.';
    END IF;

    -- New objects belong to the owner of the old ones, whichever superuser runs the update.
    PERFORM set_config('role', pg_get_userbyid(nspowner), true) FROM pg_namespace WHERE nspname = 'vector_internal';
END $$;

-- Takes all the locks at once, or none.  Senders queue behind a lock that is awaited, so each try is
-- brief; and it ends before a sender that holds one table and waits for another could call it a deadlock.
DO $$
DECLARE
    patience constant interval := least(current_setting('deadlock_timeout')::interval / 2, '500 ms');
    give_up_at constant timestamptz := clock_timestamp() + interval '1 minute';
    old_timeout constant text := current_setting('lock_timeout');
    relations constant oid[] := ARRAY(
        SELECT c.oid FROM vector_setup.old_objects o JOIN pg_class c ON (c.tableoid, c.oid) = (o.classid, o.objid)
        WHERE c.relkind IN ('r', 'v') ORDER BY c.relname <> 'messages', c.relkind, c.oid);
    -- Whoever writes to these goes on to our tables, and their triggers may have to be changed.
    watched constant oid[] := ARRAY(
        SELECT DISTINCT c.oid FROM pg_trigger g JOIN pg_proc p ON p.oid = g.tgfoid JOIN pg_class c ON c.oid = g.tgrelid
        WHERE p.prosrc = 'vector_webhooks_trigger' AND c.relkind IN ('r', 'p') AND c.relpersistence <> 't');
    deadline timestamptz;
    relation regclass;
BEGIN
    LOOP
        deadline := clock_timestamp() + patience;
        BEGIN
            FOREACH relation IN ARRAY watched || relations LOOP
                PERFORM set_config('lock_timeout',
                                   greatest(1, extract(epoch FROM deadline - clock_timestamp()) * 1000)::int::text, true);
                -- LOCK on a view would also lock the system catalogs that it reads.
                EXECUTE CASE
                    WHEN relation = ANY (watched) THEN format('LOCK ONLY %s IN SHARE ROW EXCLUSIVE MODE', relation)
                    WHEN (SELECT relkind FROM pg_class WHERE oid = relation) = 'r' THEN format('LOCK %s', relation)
                    ELSE format('ALTER VIEW %s RESET (check_option)', relation) END;
            END LOOP;
            EXIT;
        EXCEPTION WHEN lock_not_available THEN
            IF clock_timestamp() > give_up_at THEN
                RAISE EXCEPTION 'could not lock % for the update within a minute', relation
                    USING ERRCODE = 'lock_not_available',
                          HINT = 'End the long transactions that use webhooks, or a running pg_dump, and try again.';
            END IF;
        END;
        PERFORM pg_sleep_for(patience);
    END LOOP;
    PERFORM set_config('lock_timeout', old_timeout, true);
END $$;

-- Event triggers have no OR REPLACE, and must not fire while their functions are being replaced.
DROP EVENT TRIGGER vector_check_triggers, vector_check_triggers_after_drop;

-- Builds an index on a large table, unless CREATE INDEX CONCURRENTLY has done so beforehand.
-- definition is what follows ON in pg_get_indexdef().
CREATE PROCEDURE vector_setup.need_index(name text, definition text) LANGUAGE plpgsql AS $$
DECLARE
    statement constant text := format('CREATE INDEX %I ON %s', name, definition);
    existing constant regclass := to_regclass(format('vector_internal.%I', name));
BEGIN
    IF existing IS NULL THEN
        EXECUTE statement;
    ELSIF NOT (SELECT indisvalid AND pg_get_indexdef(existing) = statement FROM pg_index WHERE indexrelid = existing) THEN
        RAISE EXCEPTION 'index % is unfinished, or not the one that the update needs', existing
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = format('Drop it, and run: %s', replace(statement, 'INDEX', 'INDEX CONCURRENTLY'));
    END IF;
END $$;
