-- Which tenants' rows the current user may see.  Every public view gets its rows through a security barrier with
--
--     WHERE vector_internal.may_see(tenant)
--
-- and functions for readers run with their caller's rights, on top of those views.

-- The tenants that a role reads.  Null stands for all.  Seeing all is a privilege, so any other role sees too little
-- rather than too much: a bound reader who was renamed, or a role that reaches our views through someone else's.
CREATE FUNCTION vector_internal.read_tenants(role oid) RETURNS text[]
    LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF has_table_privilege(role, 'vector_internal.tenant_readers'::regclass, 'SELECT') THEN
        RETURN NULL;
    END IF;
    RETURN ARRAY(SELECT b.tenant FROM vector_internal.tenant_readers b
                 JOIN pg_roles r ON r.rolname = b.role AND r.oid = b.role_id
                 WHERE pg_has_role(read_tenants.role, r.oid, 'USAGE')
                   AND vector_internal.was_given(r.oid, 'bound_reader'));
END $$;

-- Whether a role may read all that there is of a tenant, as a reader.
CREATE FUNCTION vector_internal.reads_tenant(role oid, tenant text) RETURNS boolean LANGUAGE sql STABLE
    RETURN (SELECT t IS NULL OR array_position(t, tenant) IS NOT NULL FROM vector_internal.read_tenants(role) t);

CREATE FUNCTION vector_internal.may_see_support(request internal) RETURNS internal
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_may_see_support';

-- Given the kind of message that the row is about, it admits the tenant's managers too.
-- Leave narrowed out: may_see_support sets it on a call to which it has added an indexable condition on the tenant.
CREATE FUNCTION vector_internal.may_see(tenant text, kind "char" DEFAULT NULL, narrowed boolean DEFAULT false)
    RETURNS boolean LANGUAGE c STABLE PARALLEL SAFE SUPPORT vector_internal.may_see_support
    AS 'MODULE_PATHNAME', 'vector_webhooks_may_see';
CALL vector_setup.allow('everyone', 'may_see');

CREATE VIEW vector_internal.own_endpoints WITH (security_barrier) AS
    SELECT id FROM vector_internal.endpoints
    WHERE vector_internal.may_see(tenant, CASE kind WHEN 'endpoint' THEN vector_internal.kind('webhook') END);
CALL vector_setup.allow('any reader', 'own_endpoints');

-- The ids that the current user may see, in order; null stands for all.  A view runs its functions
-- with the caller's rights, so readers can also call those over shared memory, which go by this.
CREATE FUNCTION vector_internal.visible_endpoints() RETURNS uuid[] LANGUAGE sql STABLE PARALLEL SAFE
    RETURN CASE WHEN NOT vector_internal.may_see(NULL)
                     AND NOT has_function_privilege('vector_internal.level_manager()'::regprocedure, 'EXECUTE')
                THEN ARRAY(SELECT id FROM vector_internal.own_endpoints ORDER BY id) END;
