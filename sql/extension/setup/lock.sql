-- The locks of an update.  make puts this before each released update too, since a chain of them is one transaction.

SET LOCAL search_path = pg_catalog, pg_temp;

-- Takes all the locks at once, or none.  Senders queue behind a lock that is awaited, so each try is
-- brief; and it ends before a sender that holds one table and waits for another could call it a deadlock.
DO $$
DECLARE
    patience constant interval := least(current_setting('deadlock_timeout')::interval / 2, '500 ms');
    give_up_at constant timestamptz := clock_timestamp() + interval '1 minute';
    old_timeout constant text := current_setting('lock_timeout');
    relations constant oid[] := ARRAY(
        SELECT c.oid FROM pg_depend d JOIN pg_depend marker USING (refclassid, refobjid, deptype)
        JOIN pg_class c ON (c.tableoid, c.oid) = (d.classid, d.objid)
        WHERE deptype = 'e' AND marker.classid = 'pg_namespace'::regclass
          AND marker.objid = 'vector_internal'::regnamespace AND c.relkind IN ('r', 'v')
          AND c.relnamespace::regnamespace::text <> 'vector_setup'
        ORDER BY c.relname <> 'messages', c.relkind, c.oid);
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
