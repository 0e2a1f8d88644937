-- A level is the only way in.  Privileges are not enough, since GRANT ... ON ALL and default privileges hand them out
-- unawares.  The gate and the public functions in C ask src/args/level.c, and so does every public view.

CREATE FUNCTION vector_internal.level_includes(role oid, object text) RETURNS boolean
    LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN object = ANY (vector_internal.registered('for everyone')) OR vector_internal.has_level(role, 'admin')
        OR EXISTS (SELECT FROM vector_internal.levels l, unnest(l.audiences) audience
                   WHERE object = ANY (vector_internal.registered('for ' || audience))
                     AND vector_internal.has_level(role, l.level));
END $$;

CREATE FUNCTION vector_internal.may_use(object text) RETURNS boolean
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_may_use';
CALL vector_setup.allow('everyone', 'may_use');

-- Puts each public view under a condition that is tested once for a query.  Members of pg_read_all_data can read the
-- tables anyway.  A view of a subquery cannot be written to either, whoever has the privilege.
CREATE PROCEDURE vector_setup.guard_views() LANGUAGE plpgsql AS $$
DECLARE
    statement text;
BEGIN
    FOREACH statement IN ARRAY ARRAY(
        SELECT format('CREATE OR REPLACE VIEW %s %s AS SELECT * FROM (%s) v WHERE vector_internal.may_use(%L) '
                      'OR pg_has_role(''pg_read_all_data'', ''USAGE'')',
                      m.identity, 'WITH (' || array_to_string(c.reloptions, ', ') || ')',
                      rtrim(pg_get_viewdef(c.oid), ';'), m.name)
        FROM vector_internal.members m JOIN pg_class c ON (c.tableoid, c.oid) = (m.classid, m.objid)
        WHERE m.public AND c.relkind = 'v' AND c.relnamespace <> 'vector_setup'::regnamespace)
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

-- Leaves this schema out of a GRANT ... ON ALL.  Event triggers have no OR REPLACE.
CREATE FUNCTION vector_internal.narrow_grant() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_narrow_grant';
DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_event_trigger WHERE evtname = 'vector_narrow_grants') THEN
        CREATE EVENT TRIGGER vector_narrow_grants ON ddl_command_start WHEN TAG IN ('GRANT')
            EXECUTE FUNCTION vector_internal.narrow_grant();
    END IF;
END $$;

-- A binding counts while its name and its OID are one role's.  The name is what a dump can carry, and the OID keeps a
-- role that is given that name later from inheriting it.  Rows that arrive by dump or replication get this server's.
CREATE FUNCTION vector_internal.identify_role() RETURNS trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    NEW.role_id := (SELECT r.oid FROM pg_roles r WHERE r.rolname = NEW.role);
    RETURN NEW;
END $$;

CREATE TRIGGER identify_role BEFORE INSERT ON vector_internal.tenant_readers
    FOR EACH ROW EXECUTE FUNCTION vector_internal.identify_role();
CREATE TRIGGER identify_role BEFORE INSERT ON vector_internal.tenant_managers
    FOR EACH ROW EXECUTE FUNCTION vector_internal.identify_role();
ALTER TABLE vector_internal.tenant_readers ENABLE ALWAYS TRIGGER identify_role;
ALTER TABLE vector_internal.tenant_managers ENABLE ALWAYS TRIGGER identify_role;
