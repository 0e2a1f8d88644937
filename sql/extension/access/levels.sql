-- Who may use what.
--
-- Each object names its audience beside its definition, with vector_setup.allow or expose.  A private
-- object needs one only if a public view, or a function that runs with its caller's rights, uses it.
-- A level is a set of audiences, and a role's privileges are derived from the levels that it holds.

-- The audiences of each level.  An admin may also use every public object, and a manager the private
-- ones of 'any reader', which the views need.  The audience 'everyone' is PUBLIC, and part of every level.
CREATE VIEW vector_internal.levels (level, audiences) AS
    VALUES ('sender', '{sender}'::text[]),
           ('bound_reader', '{any reader}'),
           ('reader', '{any reader, reader}'),
           ('bound_manager', '{manager}'),
           ('manager', '{manager}'),
           ('consumer', '{consumer}'),
           ('portal', '{portal}'),
           ('admin', '{any reader, reader, admin}');

-- A level is stored as the right to execute one of these, which do nothing.  Unlike a row with the
-- role's name, that follows a rename, goes with DROP OWNED, and is dumped with the other privileges.
CREATE FUNCTION vector_internal.level_sender() RETURNS boolean LANGUAGE sql RETURN true;
CREATE FUNCTION vector_internal.level_bound_reader() RETURNS boolean LANGUAGE sql RETURN true;
CREATE FUNCTION vector_internal.level_reader() RETURNS boolean LANGUAGE sql RETURN true;
CREATE FUNCTION vector_internal.level_bound_manager() RETURNS boolean LANGUAGE sql RETURN true;
CREATE FUNCTION vector_internal.level_manager() RETURNS boolean LANGUAGE sql RETURN true;
CREATE FUNCTION vector_internal.level_consumer() RETURNS boolean LANGUAGE sql RETURN true;
CREATE FUNCTION vector_internal.level_portal() RETURNS boolean LANGUAGE sql RETURN true;
CREATE FUNCTION vector_internal.level_admin() RETURNS boolean LANGUAGE sql RETURN true;

-- The right to read tenant_readers is what lets a role see all tenants: see vector_internal.read_tenants.
CALL vector_setup.allow('reader', 'tenant_readers');
CALL vector_setup.allow('any reader', 'vector_internal');

-- The extension's objects that have privileges, named as GRANT wants them.
CREATE VIEW vector_internal.members AS
    SELECT o.classid, o.objid, o.type, (pg_identify_object(o.classid, o.objid, 0)).identity,
           o.name::text COLLATE "default",
           pg_get_userbyid(o.owner) AS owner, o.acl, o.namespace <> marker.objid AS public,
           -- A private function that the gate calls has the name of its public one, and is for nobody.
           o.namespace = marker.objid AND o.type = 'ROUTINE' AND starts_with(o.name, 'vector_') AS behind_gate,
           CASE o.type WHEN 'ROUTINE' THEN 'EXECUTE' WHEN 'TABLE' THEN 'SELECT' ELSE 'USAGE' END AS privilege
    FROM (SELECT 'ROUTINE', tableoid, oid, proname, pronamespace, proowner, coalesce(proacl, acldefault('f', proowner))
          FROM pg_proc
          UNION ALL
          SELECT 'TABLE', tableoid, oid, relname, relnamespace, relowner, relacl FROM pg_class
          UNION ALL
          SELECT 'SCHEMA', tableoid, oid, nspname, oid, nspowner, nspacl FROM pg_namespace)
         o (type, classid, objid, name, namespace, owner, acl)
    JOIN pg_depend member USING (classid, objid)
    JOIN pg_depend marker USING (refclassid, refobjid, deptype)
    WHERE deptype = 'e' AND marker.classid = 'pg_namespace'::regclass
      AND marker.objid = (SELECT oid FROM pg_namespace WHERE nspname = 'vector_internal');

CREATE VIEW vector_internal.held_levels AS
    SELECT r.rolname AS role, l.level
    FROM vector_internal.levels l JOIN pg_proc p ON p.proname = 'level_' || l.level
    JOIN pg_namespace n ON n.oid = p.pronamespace AND n.nspname = 'vector_internal'
    CROSS JOIN aclexplode(p.proacl) a JOIN pg_roles r ON r.oid = a.grantee
    WHERE a.grantee <> p.proowner;

CREATE FUNCTION vector_internal.objects_of(level text) RETURNS TABLE (privilege text, type text, identity text)
    LANGUAGE plpgsql STABLE SET jit = off AS $$
DECLARE
    names constant text[] := ARRAY(
        SELECT name FROM vector_internal.levels l, unnest(l.audiences) audience,
                         unnest(vector_internal.registered('for ' || audience)) name
        WHERE l.level = objects_of.level) || ('level_' || level) || vector_internal.registered('for everyone');
BEGIN
    RETURN QUERY
    SELECT m.privilege, m.type, m.identity FROM vector_internal.members m
    WHERE NOT m.behind_gate
      AND (m.name = ANY (names) OR m.public AND level = 'admin'
           OR NOT m.public AND level IN ('manager', 'bound_manager')
              AND m.name = ANY (vector_internal.registered('for any reader')));
END $$;

-- Gives a role a level, and with it all that the level includes today.
CREATE FUNCTION vector_internal.grant_level(role name, level text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('GRANT %s ON %s %s TO %I', o.privilege, o.type, string_agg(o.identity, ', '), role)
        FROM vector_internal.objects_of(level) o GROUP BY o.privilege, o.type
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

-- Takes a level away, but for what the level that the role is to have instead includes too.
CREATE FUNCTION vector_internal.narrow_level(role name, level text, instead text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('REVOKE ALL ON %s %s FROM %I', o.type, o.identity, role)
        FROM (SELECT l.type, l.identity FROM vector_internal.objects_of(level) l
              EXCEPT SELECT i.type, i.identity FROM vector_internal.objects_of(instead) i) o
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;
