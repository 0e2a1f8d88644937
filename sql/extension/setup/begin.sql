\echo Use "CREATE EXTENSION vector_webhooks" or "ALTER EXTENSION ... UPDATE" to load this file. \quit

-- How every install and update script begins.

-- Others may be able to create objects in the target schema, or to rename it.  So it is kept off the
-- search path, and a function names it only in an SQL-standard body, which is bound to OIDs when it is made.
SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL default_table_access_method = heap;

-- The script's own tools.  finish.sql drops the schema.  Its tables are unlogged, or a publication of all tables
-- would send their rows to subscribers, which never have them.
CREATE SCHEMA vector_setup;

CREATE UNLOGGED TABLE vector_setup.registrations (position int GENERATED ALWAYS AS IDENTITY, topic text, name text);

-- Runs a statement whose effects are not the extension's own.
CREATE FUNCTION vector_setup.run_as_user(statement text) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_run_as_user';

-- What was there before this script, and so keeps its privileges.
CREATE UNLOGGED TABLE vector_setup.old_objects AS
    SELECT d.classid, d.objid FROM pg_depend d JOIN pg_depend marker USING (refclassid, refobjid, deptype)
    WHERE deptype = 'e' AND marker.classid = 'pg_namespace'::regclass
      AND marker.objid = to_regnamespace('vector_internal');

-- Adds names to a topic, for vector_internal.registered().  core/hooks.sql lists the topics of hooks.
CREATE PROCEDURE vector_setup.register(topic text, VARIADIC names text[]) LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO vector_setup.registrations (topic, name) SELECT topic, unnest(names);
END;

-- Says who may use these functions or views.  access/levels.sql lists the audiences; commas part several.
CREATE PROCEDURE vector_setup.allow(audience text, VARIADIC names text[]) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO vector_setup.registrations (topic, name)
    SELECT 'for ' || each_audience, name FROM string_to_table(audience, ', ') each_audience, unnest(names) name;
END $$;

-- Makes each vector_internal.<name> public: a function or procedure of the same name and arguments, which calls it
-- through the gate of src/access/gate.c.  A view is public already, and gets its description.
CREATE PROCEDURE vector_setup.expose(name text, audience text, description text) LANGUAGE plpgsql AS $$
DECLARE
    f pg_proc;
BEGIN
    FOR f IN SELECT * FROM pg_proc WHERE proname = name AND pronamespace = 'vector_internal'::regnamespace LOOP
        EXECUTE format('CREATE OR REPLACE %s @extschema@.%I(%s) %s LANGUAGE c AS %L, %L',
                       CASE f.prokind WHEN 'p' THEN 'PROCEDURE' ELSE 'FUNCTION' END, name,
                       vector_setup.public_arguments(f),
                       'RETURNS ' || pg_get_function_result(f.oid)
                           || CASE f.provolatile WHEN 'v' THEN ' VOLATILE' ELSE ' STABLE' END,
                       'MODULE_PATHNAME', 'vector_webhooks_enter');
        EXECUTE format('COMMENT ON ROUTINE @extschema@.%I(%s) IS %L',
                       name, pg_get_function_identity_arguments(f.oid), description);
    END LOOP;
    IF NOT FOUND THEN
        EXECUTE format('COMMENT ON VIEW @extschema@.%I IS %L', name, description);
    END IF;
    CALL vector_setup.allow(audience, name);
END $$;
