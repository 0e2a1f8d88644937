-- The level manager: it names a tenant in every call, and reaches only that tenant's webhooks.
--
-- The gate checks the argument "tenant" of each function that managers may call.  Such a function has only
-- to keep to that tenant, and to within_reach() where it deals with messages of any kind.

-- Whether a role has a level, of its own or by inheritance.
CREATE FUNCTION vector_internal.has_level(role oid, level text) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
    RETURN has_function_privilege(role, 'vector_internal.level_' || level || '()', 'EXECUTE');

-- Whether a role was itself given a level.  Bindings outlast DROP OWNED, so they count only while their role
-- has the bound level itself.
CREATE FUNCTION vector_internal.was_given(role oid, level text) RETURNS boolean
    LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    marker constant oid := ('vector_internal.level_' || level || '()')::regprocedure;
BEGIN
    RETURN EXISTS (SELECT FROM pg_proc p, aclexplode(p.proacl) a WHERE p.oid = marker AND a.grantee = role);
END $$;

-- Null stands for all.
CREATE FUNCTION vector_internal.managed_tenants(role oid) RETURNS text[]
    LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF vector_internal.has_level(role, 'manager') THEN
        RETURN NULL;
    ELSIF NOT vector_internal.has_level(role, 'bound_manager') THEN
        RETURN '{}'::text[];
    END IF;
    RETURN ARRAY(SELECT b.tenant FROM vector_internal.tenant_managers b
                 JOIN pg_roles r ON r.rolname = b.role AND r.oid = b.role_id
                 WHERE pg_has_role(managed_tenants.role, r.oid, 'USAGE')
                   AND vector_internal.was_given(r.oid, 'bound_manager'));
END $$;

-- For functions: whether the public call that is running may touch a message of this kind.
CREATE FUNCTION vector_internal.within_reach(kind "char") RETURNS boolean
    LANGUAGE c STABLE STRICT PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'vector_webhooks_within_reach';

-- Gives the rest of the public call that is running a manager's reach, whoever made it.
CREATE FUNCTION vector_internal.act_as_manager() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_act_as_manager';

-- The statement that is refused may hold a secret.
CREATE FUNCTION vector_internal.require_managed(role oid, function_name text, tenant text) RETURNS void
    LANGUAGE plpgsql STABLE SET log_min_error_statement = panic AS $$
BEGIN
    IF nullif(tenant, '') IS NULL THEN
        PERFORM vector_internal.refuse(
            format('role "%s" must name a tenant in every call of %s', pg_get_userbyid(role), function_name),
            'Pass the customer''s tenant, as in tenant => ''acme''.', 'insufficient_privilege');
    ELSIF tenant <> ALL (vector_internal.managed_tenants(role)) THEN
        PERFORM vector_internal.refuse(
            format('role "%s" is not bound to tenant "%s"', pg_get_userbyid(role), tenant),
            'See its tenants in vector_roles, and add one with vector_grant.', 'insufficient_privilege');
    END IF;
END $$;

-- The gate's check of a call that takes a tenant.  Returns whether the role gets in only as a manager.
-- A role has the widest access that any of its levels gives.
CREATE FUNCTION vector_internal.admit(role oid, function_name text, is_definer boolean, tenant text) RETURNS boolean
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    for_readers constant boolean := function_name = ANY (vector_internal.registered('for any reader'));
    is_manager boolean;
BEGIN
    IF function_name <> ALL (vector_internal.registered('for manager')) AND NOT (for_readers AND is_definer) THEN
        RETURN false;
    END IF;
    IF vector_internal.has_level(role, 'admin') OR for_readers AND vector_internal.reads_tenant(role, tenant)
       OR function_name = ANY (vector_internal.registered('for consumer'))
          AND vector_internal.has_level(role, 'consumer') THEN
        RETURN false;
    END IF;

    -- Readers are held to their tenants by the views under the function.
    is_manager := vector_internal.has_level(role, 'manager') OR vector_internal.has_level(role, 'bound_manager');
    IF NOT (for_readers AND is_definer)
       AND (NOT is_manager OR for_readers AND vector_internal.has_level(role, 'bound_reader')) THEN
        RETURN false;
    END IF;

    PERFORM vector_internal.require_managed(role, function_name, tenant);
    RETURN true;
END $$;
