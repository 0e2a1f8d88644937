-- How every install and update script ends.

-- What was registered belongs to the code, so it is kept as a function: a table's rows would be replicated.
DO $$
BEGIN
    EXECUTE (SELECT format('CREATE OR REPLACE FUNCTION vector_internal.registered(topic text) RETURNS text[] '
                           'LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN CASE topic %s ELSE ''{}'' END',
                           string_agg(format('WHEN %L THEN %L::text[]', topic, names), ' ' ORDER BY topic COLLATE "C"))
             FROM (SELECT topic, array_agg(name ORDER BY position) AS names
                   FROM vector_setup.registrations GROUP BY topic) topics);
END $$;

CALL vector_setup.guard_views();

-- pg_dump leaves out the contents of an extension's tables and sequences unless they are marked.  A binding that
-- counts no longer stays behind, since a restore would give it to whoever has the name.
DO $$
DECLARE
    relation regclass;
BEGIN
    FOR relation IN
        SELECT oid FROM pg_class WHERE relnamespace = 'vector_internal'::regnamespace AND relkind IN ('r', 'S') ORDER BY oid
    LOOP
        PERFORM pg_extension_config_dump(relation, CASE
            WHEN relation IN ('vector_internal.tenant_readers'::regclass, 'vector_internal.tenant_managers'::regclass)
            THEN 'WHERE (role, role_id) IN (SELECT rolname, oid FROM pg_catalog.pg_roles)' ELSE '' END);
    END LOOP;
END $$;

-- Privileges that a script gives count as the extension's own, which pg_dump leaves out.  A level's must be dumped,
-- so they are given as a user would.
DO $$
DECLARE
    statement text;
    mistake text;
BEGIN
    SELECT format('"%s" %s', r.name, r.topic) INTO mistake FROM vector_setup.registrations r
    WHERE starts_with(r.topic, 'for ')
      AND (r.name NOT IN (SELECT m.name FROM vector_internal.members m)
           OR substr(r.topic, 5) NOT IN (SELECT unnest(l.audiences || '{everyone}') FROM vector_internal.levels l));
    IF FOUND THEN
        RAISE EXCEPTION 'unknown object or audience: %', mistake;
    END IF;

    -- Nobody starts with a right to a new object: not PUBLIC, and not the roles named by default privileges.
    FOR statement IN
        SELECT format('REVOKE ALL ON %s %s FROM %s', m.type, string_agg(DISTINCT m.identity, ', '),
                      CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END)
        FROM vector_internal.members m, aclexplode(m.acl) a
        WHERE pg_get_userbyid(a.grantee) <> m.owner AND (m.classid, m.objid) NOT IN (TABLE vector_setup.old_objects)
        GROUP BY m.type, a.grantee
    LOOP
        EXECUTE statement;
    END LOOP;

    FOR statement IN
        SELECT format('GRANT %s ON %s %s TO PUBLIC', m.privilege, m.type, m.identity) FROM vector_internal.members m
        WHERE m.name = ANY (vector_internal.registered('for everyone')) AND NOT m.behind_gate
          AND (NOT m.public OR (m.classid, m.objid) NOT IN (TABLE vector_setup.old_objects))
    LOOP
        EXECUTE statement;
    END LOOP;

    PERFORM vector_setup.run_as_user(format('SELECT vector_internal.grant_level(%L, %L)', role, level))
    FROM vector_internal.held_levels;
END $$;

-- No CASCADE, which would silently take a user's object that was built on something retired.
DO $$
DECLARE
    statement text;
    progress boolean := true;
BEGIN
    WHILE progress LOOP
        progress := false;
        FOREACH statement IN ARRAY ARRAY(
            SELECT format('DROP ROUTINE %s', oid::regprocedure) FROM pg_proc
            WHERE pronamespace = 'vector_setup'::regnamespace
            UNION ALL
            SELECT format('DROP %s %s', CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END, oid::regclass) FROM pg_class
            WHERE relnamespace = 'vector_setup'::regnamespace AND relkind IN ('r', 'v'))
        LOOP
            BEGIN
                EXECUTE statement;
                progress := true;
            EXCEPTION WHEN dependent_objects_still_exist THEN
                NULL;
            END;
        END LOOP;
    END LOOP;
END $$;
DROP SCHEMA vector_setup;
