-- Whose request it is, and whether they may make it.

CREATE FUNCTION vector_internal.bearer_token(headers jsonb) RETURNS text LANGUAGE sql
    RETURN substring(vector_internal.trim_pasted(vector_internal.portal_header(headers, 'authorization'))
                     FROM '(?i)^bearer +(.*)');

CREATE FUNCTION vector_internal.presented_token(headers jsonb) RETURNS vector_internal.portal_tokens LANGUAGE sql
    RETURN vector_internal.find_token(vector_internal.bearer_token(headers));

CREATE FUNCTION vector_internal.portal_authenticate(headers jsonb) RETURNS vector_internal.portal_tokens
    LANGUAGE plpgsql AS $$
DECLARE
    token constant vector_internal.portal_tokens := vector_internal.presented_token(headers);
BEGIN
    IF token.hash IS NULL THEN
        PERFORM vector_internal.portal_refuse(401, 'the token is missing, expired or revoked',
                                              'Get a new one, and send it as "Authorization: Bearer ...".',
                                              headers => '{"WWW-Authenticate": "Bearer"}');
    END IF;
    RETURN token;
END $$;

CREATE FUNCTION vector_internal.portal_authorize(token vector_internal.portal_tokens,
                                                 route vector_internal.portal_route)
    RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF route.access LIKE 'all %' AND token.tenant IS NOT NULL THEN
        PERFORM vector_internal.portal_refuse(403, 'this route is for operators', 'See /api/openapi.json for yours.');
    ELSIF route.access LIKE '%write' AND token.read_only THEN
        PERFORM vector_internal.portal_refuse(403, 'this token is read only', 'Ask for one that allows changes.');
    END IF;

    -- The SET clause of vector_portal gives the application its own actor back.
    PERFORM set_config('vector.actor', coalesce(token.actor, 'portal'), true);
    IF route.access NOT LIKE 'all %' THEN
        PERFORM vector_internal.act_as_manager();
        PERFORM vector_internal.act_for_provider() WHERE token.tenant IS NULL;
    END IF;
END $$;

-- A customer's token fixes the tenant.  An operator names one, or none.
CREATE FUNCTION vector_internal.portal_tenant(token vector_internal.portal_tokens, named text) RETURNS text
    LANGUAGE plpgsql AS $$
BEGIN
    IF named <> token.tenant THEN
        PERFORM vector_internal.portal_refuse(404, 'there is no such tenant', 'Leave it out.', 'tenant');
    END IF;
    RETURN coalesce(token.tenant, vector_internal.check_tenant(named));
END $$;
