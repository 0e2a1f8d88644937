-- The tokens that open the portal.

CREATE FUNCTION vector_internal.hash_token(token text) RETURNS bytea LANGUAGE sql STABLE STRICT PARALLEL SAFE
    RETURN sha256(convert_to(token, 'UTF8'));

-- Half of the hash: it opens nothing, and the primary key finds it.
CREATE FUNCTION vector_internal.token_id(hash bytea) RETURNS uuid LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN encode(substr(hash, 1, 16), 'hex')::uuid;

CREATE VIEW @extschema@.vector_portal_tokens WITH (security_barrier) AS
    SELECT vector_internal.token_id(hash) AS id, tenant, actor, read_only, created_at, expires_at
    FROM vector_internal.portal_tokens
    WHERE vector_internal.may_see(tenant, CASE WHEN tenant IS NOT NULL THEN vector_internal.kind('webhook') END)
      AND expires_at > statement_timestamp();
COMMENT ON VIEW @extschema@.vector_portal_tokens IS
    'the portal''s tokens that have not expired, without the tokens themselves; an operator''s has no tenant';
CALL vector_setup.allow('any reader, manager', 'vector_portal_tokens', 'token_id');

CREATE FUNCTION vector_internal.issue_token(tenant text, ttl interval, read_only boolean, actor text) RETURNS text
    LANGUAGE plpgsql AS $$
DECLARE
    -- 244 bits from the server's strong source of randomness.
    token constant text := 'vpt_' || encode(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()), 'hex');
    expires_at constant timestamptz := clock_timestamp()
        + vector_internal.check_range('ttl', vector_internal.require('ttl', ttl), '1 millisecond', '366 days');
BEGIN
    INSERT INTO vector_internal.portal_tokens (hash, tenant, read_only, actor, expires_at)
    VALUES (vector_internal.hash_token(token), tenant, vector_internal.require('read_only', read_only),
            vector_internal.check_text('actor', nullif(actor, ''), 256), expires_at);
    PERFORM vector_internal.audit(
        CASE WHEN tenant IS NULL THEN 'portal.operator_token' ELSE 'portal.token' END, tenant,
        details => jsonb_build_object('token_id', vector_internal.token_id(vector_internal.hash_token(token)),
                                      'actor', actor, 'read_only', read_only, 'expires_at', expires_at));
    RETURN token;
END $$;

CREATE FUNCTION vector_internal.vector_portal_token(tenant text, ttl interval DEFAULT '1 hour',
                                                    read_only boolean DEFAULT false, actor text DEFAULT NULL)
    RETURNS text LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    RETURN vector_internal.issue_token(vector_internal.check_tenant(vector_internal.require('tenant', tenant)),
                                       ttl, read_only, actor);
CALL vector_setup.expose('vector_portal_token', 'manager',
    'a token that opens the portal for one tenant; link to <prefix>/#token=...');

CREATE FUNCTION vector_internal.vector_operator_token(ttl interval DEFAULT '1 hour', read_only boolean DEFAULT false,
                                                      actor text DEFAULT NULL)
    RETURNS text LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    RETURN vector_internal.issue_token(NULL, ttl, read_only, actor);
CALL vector_setup.expose('vector_operator_token', 'admin', 'a token that opens the portal for all tenants');

CREATE FUNCTION vector_internal.vector_portal_revoke(tenant text DEFAULT NULL, actor text DEFAULT NULL,
                                                     token_id uuid DEFAULT NULL) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_custom_plan @by_index@ AS $$
DECLARE
    revoked bigint;
BEGIN
    WITH gone AS (
        DELETE FROM vector_internal.portal_tokens t
        WHERE vector_internal.in_scope(t.tenant, vector_portal_revoke.tenant)
          AND (vector_portal_revoke.actor IS NULL OR t.actor = vector_portal_revoke.actor)
          AND (token_id IS NULL OR t.hash > uuid_send(token_id)
                                   AND t.hash <= uuid_send(token_id) || decode(repeat('ff', 16), 'hex'))
        RETURNING t.tenant, t.actor, t.expires_at)
    SELECT count(*) FILTER (WHERE g.expires_at > clock_timestamp()),
           coalesce(vector_portal_revoke.tenant, min(g.tenant) FILTER (WHERE token_id IS NOT NULL)),
           coalesce(vector_portal_revoke.actor, min(g.actor) FILTER (WHERE token_id IS NOT NULL))
    INTO revoked, tenant, actor FROM gone g;
    PERFORM vector_internal.audit('portal.revoke', tenant, details => jsonb_build_object(
        'actor', left(actor, 256), 'token_id', token_id, 'revoked', revoked));
    RETURN revoked;
END $$;
CALL vector_setup.expose('vector_portal_revoke', 'manager',
    'end one portal token, those of a tenant or an actor, or with no argument all; returns how many were valid');

-- Nulls if the token is unknown, has expired, or came with a restore that was not resumed.
CREATE FUNCTION vector_internal.find_token(token text) RETURNS vector_internal.portal_tokens
    LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    RETURN (SELECT t FROM vector_internal.portal_tokens t
            WHERE t.hash = vector_internal.hash_token(token) AND t.expires_at > clock_timestamp()
              AND t.made_in = vector_internal.this_database());
END $$;

-- A token is of no use once it has expired, whatever the log's retention.
CREATE FUNCTION vector_internal.expire_tokens(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM vector_internal.portal_tokens WHERE ctid = ANY (ARRAY(
        SELECT t.ctid FROM vector_internal.portal_tokens t WHERE t.expires_at < now()
        LIMIT s.batch_size FOR UPDATE SKIP LOCKED));
    IF NOT FOUND THEN
        s.position := NULL;
    END IF;
END $$;
CALL vector_setup.register('retention', 'expire_tokens');

CREATE FUNCTION vector_internal.erase_portal(tenant text, dry_run boolean) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    tokens constant bigint := vector_internal.erase_rows('portal_tokens', tenant, dry_run);
BEGIN
    PERFORM vector_internal.erase_rows('portal_usage', tenant, dry_run);
    RETURN jsonb_build_object('portal_tokens', tokens);
END $$;
CALL vector_setup.register('erase', 'erase_portal');
