-- Giving and taking levels.

CREATE FUNCTION vector_internal.find_role(role text) RETURNS name LANGUAGE plpgsql AS $$
DECLARE
    given constant text := vector_internal.trim_pasted(role);
    found_name name := (SELECT r.rolname FROM pg_roles r WHERE given IN (r.rolname, quote_ident(r.rolname))
                        ORDER BY r.rolname = given DESC LIMIT 1);
BEGIN
    IF found_name IS NULL THEN
        PERFORM vector_internal.refuse(format('role "%s" does not exist', vector_internal.require('role', given)),
                                       'Create it with CREATE ROLE, and spell it as pg_roles does.',
                                       'undefined_object');
    END IF;
    RETURN found_name;
END $$;

-- Binds a reader or a manager to one more tenant, or with a null tenant sets it free.
CREATE FUNCTION vector_internal.bind_level(grantee name, level text, tenant text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    bound constant text := 'bound_' || level;
    bindings constant text := format('vector_internal.tenant_%ss', level);
BEGIN
    -- What an earlier role of this name left must not pass to this one.
    EXECUTE format('DELETE FROM %s WHERE role = $1 AND role_id IS DISTINCT FROM $2', bindings)
    USING grantee, quote_ident(grantee)::regrole::oid;
    IF tenant IS NULL
       OR NOT EXISTS (SELECT FROM vector_internal.held_levels h WHERE h.role = grantee AND h.level = bound) THEN
        EXECUTE format('DELETE FROM %s WHERE role = $1', bindings) USING grantee;
    END IF;
    IF tenant IS NULL THEN
        PERFORM vector_internal.narrow_level(grantee, bound, level);
        RETURN;
    END IF;

    PERFORM vector_internal.narrow_level(grantee, level, bound);
    IF vector_internal.is_unbound(grantee, level) THEN
        PERFORM vector_internal.refuse(
            format('role "%s" cannot be bound to a tenant, because it may see all of them', grantee),
            format('Use a role that is not a superuser or an admin, and inherits from no unbound %s.', level),
            'invalid_grant_operation');
    END IF;
    EXECUTE format('INSERT INTO %s VALUES ($1, $2) ON CONFLICT DO NOTHING', bindings) USING grantee, tenant;
END $$;

-- Whether a role reaches all tenants at this level, by inheritance too.
CREATE FUNCTION vector_internal.is_unbound(grantee name, level text) RETURNS boolean LANGUAGE sql STABLE
    RETURN CASE level WHEN 'reader' THEN has_table_privilege(grantee, 'vector_internal.tenant_readers', 'SELECT')
                      ELSE has_function_privilege(grantee, 'vector_internal.level_manager()', 'EXECUTE') END
        OR has_function_privilege(grantee, 'vector_internal.level_admin()', 'EXECUTE');

CREATE FUNCTION vector_internal.vector_grant(role text, level text, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee constant name := vector_internal.find_role(role);
    home constant regnamespace := (SELECT p.pronamespace FROM vector_internal.members m
                                   JOIN pg_proc p ON p.oid = m.objid
                                   WHERE m.public AND m.name = 'vector_revoke');
BEGIN
    level := vector_internal.clean_choice('level', level, '{sender,reader,manager,consumer,portal,admin}');
    IF vector_internal.one_or_all(tenant) IS NOT NULL AND level NOT IN ('reader', 'manager') THEN
        PERFORM vector_internal.refuse(
            format('only a reader or a manager can be bound to a tenant, not a role of level %s', level),
            'Leave out the tenant.');
    END IF;
    PERFORM vector_internal.audit('role.grant', tenant, details => jsonb_build_object('role', grantee, 'level', level));

    -- Two transactions cannot change the privileges of one object at once.  Readers do not wait on this lock.
    LOCK vector_internal.tenant_readers IN SHARE ROW EXCLUSIVE MODE;
    PERFORM vector_internal.bind_level(grantee, bindable, tenant)
    FROM unnest('{reader,manager}'::text[]) bindable WHERE level IN (bindable, 'admin');

    IF NOT has_schema_privilege(grantee, home, 'USAGE') THEN
        EXECUTE format('GRANT USAGE ON SCHEMA %s TO %I', home, grantee);
    END IF;
    PERFORM vector_internal.grant_level(grantee, CASE WHEN tenant IS NULL THEN level ELSE 'bound_' || level END);
END $$;
CALL vector_setup.expose('vector_grant', 'admin',
    'add a level to a role: sender, reader, manager, consumer, portal or admin; a tenant binds a reader or manager');

CREATE FUNCTION vector_internal.vector_revoke(role text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    revoked constant name := vector_internal.find_role(role);
    statement text;
BEGIN
    PERFORM vector_internal.audit('role.revoke', details => jsonb_build_object('role', revoked));
    LOCK vector_internal.tenant_readers IN SHARE ROW EXCLUSIVE MODE;
    FOR statement IN
        SELECT format('REVOKE ALL ON %s %s FROM %I', m.type, m.identity, revoked)
        FROM vector_internal.members m, aclexplode(m.acl) a
        WHERE pg_get_userbyid(a.grantee) = revoked AND m.owner <> revoked
    LOOP
        EXECUTE statement;
    END LOOP;
    DELETE FROM vector_internal.tenant_readers r WHERE r.role = revoked;
    DELETE FROM vector_internal.tenant_managers r WHERE r.role = revoked;
END $$;
CALL vector_setup.expose('vector_revoke', 'admin', 'take all levels away from a role');

CREATE VIEW @extschema@.vector_roles WITH (security_barrier) AS
    SELECT h.role, replace(h.level, 'bound_', '') AS level,
           CASE h.level
               WHEN 'bound_reader' THEN
                   ARRAY(SELECT b.tenant FROM vector_internal.tenant_readers b
                         WHERE b.role = h.role AND b.role_id = r.oid ORDER BY 1)
               WHEN 'bound_manager' THEN
                   ARRAY(SELECT b.tenant FROM vector_internal.tenant_managers b
                         WHERE b.role = h.role AND b.role_id = r.oid ORDER BY 1)
           END AS tenants
    FROM vector_internal.held_levels h JOIN pg_roles r ON r.rolname = h.role
    WHERE vector_internal.may_see(NULL);
CALL vector_setup.expose('vector_roles', 'admin',
    'the levels that each role was given; tenants is null unless it is bound');

-- A role that loses its last binding stays bound, and sees nothing.
CREATE FUNCTION vector_internal.erase_bindings(tenant text, dry_run boolean) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN jsonb_build_object('bindings', vector_internal.erase_rows('tenant_readers', tenant, dry_run)
                                          + vector_internal.erase_rows('tenant_managers', tenant, dry_run));
END $$;
CALL vector_setup.register('erase', 'erase_bindings');
