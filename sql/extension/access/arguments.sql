-- Arguments that narrow a call: a null in one of them must not do what leaving it out does.
--
-- A private function gives such an argument the default NULL.  Its public twin gets a default that no caller passes
-- by accident, and the gate (src/access/arguments.c) translates:
--
--     the caller       the private function gets
--     leaves it out    NULL, for all
--     tenant => NULL   '', for what has no tenant.  Compare it with in_scope(); the gate has checked it
--     another NULL     nothing: it is an error

CREATE FUNCTION @extschema@.vector_all_tenants() RETURNS text
    LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_any_text';
COMMENT ON FUNCTION @extschema@.vector_all_tenants() IS
    'what a tenant that is left out stands for; no tenant can have this value';

CREATE FUNCTION vector_internal.any_actor() RETURNS text
    LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_any_text';

-- Not the nil UUID, which is what some languages put in a variable that was never set.
CREATE FUNCTION vector_internal.any_id() RETURNS uuid LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN 'ffffffff-ffff-ffff-ffff-fffffffffffe'::uuid;
CALL vector_setup.allow('everyone', 'vector_all_tenants', 'any_actor', 'any_id');

-- The arguments of a private function's public twin.  Every optional tenant narrows the call, unless it is listed here
-- as the owner of what the call makes.  So does every optional id of a function that changes something.
CREATE FUNCTION vector_setup.public_arguments(f pg_proc) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    arguments text := pg_get_function_arguments(f.oid);
BEGIN
    IF f.proname NOT IN ('vector_endpoint_create', 'vector_publish', 'vector_schedule', 'vector_source_create',
                         'vector_workflow_start', 'vector_workflow_event') THEN
        arguments := regexp_replace(arguments, '\m(tenant text DEFAULT) NULL::text',
                                    '\1 @extschema@.vector_all_tenants()');
    END IF;
    IF f.provolatile = 'v' THEN
        arguments := regexp_replace(arguments, '(_id uuid DEFAULT) NULL::uuid', '\1 vector_internal.any_id()', 'g');
    END IF;
    IF f.proname = 'vector_portal_revoke' THEN
        arguments := regexp_replace(arguments, '\m(actor text DEFAULT) NULL::text', '\1 vector_internal.any_actor()');
    END IF;
    RETURN arguments;
END $$;

-- Whether a row's tenant is among those that a call was given.  The planner inlines this.
CREATE FUNCTION vector_internal.in_scope(tenant text, scope text) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE WHEN scope IS NULL THEN true WHEN scope = '' THEN tenant IS NULL
                ELSE tenant IS NOT NULL AND tenant = scope END;
CALL vector_setup.allow('any reader', 'in_scope');

-- For what is stored with one tenant, or with null for all, and so cannot be for no tenant.
CREATE FUNCTION vector_internal.one_or_all(scope text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF scope = '' THEN
        PERFORM vector_internal.refuse('tenant must not be null', 'Name a tenant, or leave it out for all of them.',
                                       'null_value_not_allowed');
    END IF;
    RETURN scope;
END $$;
