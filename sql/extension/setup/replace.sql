-- What every update script does after its delta.

-- Private views are all made anew, so their columns can change freely.
DO $$
DECLARE
    view regclass;
BEGIN
    FOR view IN SELECT oid FROM pg_class WHERE relnamespace = 'vector_internal'::regnamespace AND relkind = 'v' LOOP
        EXECUTE format('ALTER VIEW %s SET SCHEMA vector_setup', view);
    END LOOP;
END $$;

\ir ../code.sql
CALL vector_setup.rebind_dependents();

DO $$
DECLARE
    f record;
BEGIN
    FOR f IN SELECT * FROM vector_internal.stale_filters ORDER BY endpoint_id LOOP
        RAISE WARNING 'the filter of endpoint "%" cannot run: %', f.endpoint_id, f.objection
            USING HINT = 'Until you change it with vector_endpoint_update, each message for it is a dead letter.';
    END LOOP;
END $$;

\ir finish.sql
