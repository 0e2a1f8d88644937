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

\ir lock.sql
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
