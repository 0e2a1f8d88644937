-- Functions that an update cannot replace in place, and users' objects that are built on them.

-- How to make each such object anew.  It is noted while the old function still has its name, and run once the
-- new one has.  A view is given by its query alone.
CREATE UNLOGGED TABLE vector_setup.dependents (view regclass, definition text);

-- Unlike CREATE OR REPLACE VIEW, this keeps the view's options, and takes a materialized view too.
CREATE FUNCTION vector_setup.replace_query(view regclass, query text) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_replace_query';

CREATE PROCEDURE vector_setup.note_dependents(functions oid[]) LANGUAGE plpgsql AS $$
DECLARE
    d record;
BEGIN
    FOR d IN
        SELECT DISTINCT u.classid::regclass::text AS catalog, u.objid, pg_describe_object(u.classid, u.objid, 0) AS name,
               (SELECT r.ev_class FROM pg_rewrite r
                WHERE (r.tableoid, r.oid, r.rulename) = (u.classid, u.objid, '_RETURN')) AS view
        FROM pg_depend u JOIN pg_proc p ON (p.tableoid, p.oid) = (u.refclassid, u.refobjid)
        WHERE p.oid = ANY (functions) AND p.pronamespace <> 'vector_internal'::regnamespace AND u.deptype = 'n'
    LOOP
        CONTINUE WHEN coalesce(d.view, d.objid) IN (SELECT o.objid FROM vector_setup.old_objects o);
        INSERT INTO vector_setup.dependents
        VALUES (d.view, CASE
            WHEN d.view IS NOT NULL THEN pg_get_viewdef(d.view)
            WHEN d.catalog = 'pg_proc' THEN pg_get_functiondef(d.objid)
            WHEN d.catalog = 'pg_rewrite' THEN regexp_replace(pg_get_ruledef(d.objid), '^CREATE', 'CREATE OR REPLACE')
            WHEN d.catalog = 'pg_attrdef' THEN
                (SELECT format('ALTER TABLE ONLY %s ALTER %I SET DEFAULT %s',
                               adrelid::regclass, attname, pg_get_expr(adbin, adrelid))
                 FROM pg_attrdef ad JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE ad.oid = d.objid)
            WHEN d.catalog = 'pg_policy' THEN
                (SELECT concat(format('ALTER POLICY %I ON %s', polname, polrelid::regclass),
                               ' USING (' || pg_get_expr(polqual, polrelid) || ')',
                               ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')
                 FROM pg_policy p WHERE p.oid = d.objid) END);
        IF EXISTS (SELECT FROM vector_setup.dependents WHERE definition IS NULL) THEN
            RAISE EXCEPTION '% uses a function whose arguments change in version @version@', d.name
                USING ERRCODE = 'dependent_objects_still_exist',
                      HINT = 'Drop it, update, and create it again, all in one transaction.';
        END IF;
    END LOOP;
END $$;

-- Moves our functions of these names out of the way, to be dropped at the end.  changed.awk finds the names.
-- All others are replaced in place, so that a call under way finds them.
CREATE PROCEDURE vector_setup.retire(names text[]) LANGUAGE plpgsql AS $$
DECLARE
    functions constant oid[] := ARRAY(
        SELECT p.oid FROM vector_setup.old_objects o JOIN pg_proc p ON (p.tableoid, p.oid) = (o.classid, o.objid)
        WHERE p.proname = ANY (names));
    function regprocedure;
BEGIN
    CALL vector_setup.note_dependents(functions);
    FOREACH function IN ARRAY functions LOOP
        EXECUTE format('ALTER ROUTINE %s RENAME TO retired_%s', function, function::oid);
        EXECUTE format('ALTER ROUTINE %s SET SCHEMA vector_setup', function);
    END LOOP;
END $$;

CREATE PROCEDURE vector_setup.rebind_dependents() LANGUAGE plpgsql AS $$
BEGIN
    PERFORM CASE WHEN view IS NULL THEN vector_setup.run_as_user(definition)
                 ELSE vector_setup.replace_query(view, definition) END
    FROM vector_setup.dependents;
END $$;
