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
\ir finish.sql
