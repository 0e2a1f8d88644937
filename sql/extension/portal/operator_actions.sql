-- What an operator does to many tenants at once, and which of them a request means.

CREATE FUNCTION vector_internal.is_known_tenant(tenant text) RETURNS boolean LANGUAGE plpgsql STABLE
    @by_index@ AS $$
#variable_conflict use_variable
BEGIN
    RETURN EXISTS (SELECT FROM vector_internal.endpoints e WHERE e.tenant = tenant
                   UNION ALL SELECT FROM vector_internal.tenants t WHERE t.tenant = tenant
                   UNION ALL SELECT FROM vector_internal.messages m WHERE m.tenant = tenant
                   UNION ALL SELECT FROM vector_internal.audit_trail a WHERE a.tenant = tenant);
END $$;

-- The tenant that an operator means by its id or by the name that is shown for it.  A slip must not pass for a
-- tenant with nothing to show or to send.
CREATE FUNCTION vector_internal.meant_tenant(typed text) RETURNS text LANGUAGE plpgsql STRICT AS $$
DECLARE
    trimmed constant text := vector_internal.trim_pasted(typed);
    candidates text[] := ARRAY(SELECT id FROM unnest(ARRAY[typed, trimmed]) id
                               WHERE vector_internal.is_known_tenant(id) LIMIT 1);
BEGIN
    IF candidates = '{}' THEN
        candidates := ARRAY(
            SELECT t.tenant FROM vector_internal.tenants t WHERE lower(trimmed) IN (lower(t.name), lower(t.tenant))
            UNION
            SELECT e.tenant FROM vector_internal.endpoints e WHERE lower(e.tenant) = lower(trimmed)
            ORDER BY 1 LIMIT 5);
    END IF;
    IF candidates = '{}' THEN
        PERFORM vector_internal.portal_refuse(404, 'there is no such tenant', 'Give its ID or its name.', 'tenant');
    ELSIF cardinality(candidates) > 1 THEN
        PERFORM vector_internal.portal_refuse(
            422, 'several tenants have this name', format('Give the ID of one, such as "%s".',
                                                          array_to_string(candidates, '", "')), 'tenant');
    END IF;
    RETURN candidates[1];
END $$;

-- The tenant for a route of operators', in the form of in_scope().  Only a field that is left out widens a request.
CREATE FUNCTION vector_internal.operator_scope(given jsonb) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.portal_refuse(422, format('%s is null', field), 'Give it a value, or leave it out.', field)
    FROM unnest('{actor,token_id,message_id}'::text[]) field WHERE given -> field = 'null';
    RETURN CASE WHEN given -> 'tenant' = 'null' THEN '' ELSE vector_internal.meant_tenant(given ->> 'tenant') END;
END $$;

-- Whose a count is: the ten largest of the tenants, and how many there are.
CREATE FUNCTION vector_internal.shares_of(tenants text[], counts bigint[], OUT largest json, OUT tenant_count bigint)
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT coalesce(json_agg(json_build_object('tenant', s.tenant, 'name', t.name, 'count', s.count) ORDER BY s.place)
                        FILTER (WHERE s.place <= 10), '[]'), count(*)
    FROM (SELECT u.tenant, sum(u.count) AS count, row_number() OVER (ORDER BY sum(u.count) DESC, u.tenant) AS place
          FROM unnest(tenants, counts) u (tenant, count) GROUP BY u.tenant) s
    LEFT JOIN vector_internal.tenants t ON t.tenant = s.tenant;
END;

-- A dry run's as_of, passed back, leaves out what has failed since: so what was counted is what is sent.
CREATE FUNCTION vector_internal.portal_recover_all(
    since timestamptz, until timestamptz DEFAULT NULL, tenant text DEFAULT NULL, event_type text DEFAULT NULL,
    statuses text[] DEFAULT '{failed}', dry_run boolean DEFAULT false, INOUT as_of timestamptz DEFAULT NULL,
    OUT matched bigint, OUT requeued bigint, OUT truncated boolean, OUT disabled bigint, OUT tenants json,
    OUT tenant_count bigint) LANGUAGE plpgsql AS $$
DECLARE
    by_endpoint jsonb;
    shares record;
BEGIN
    as_of := coalesce(as_of, clock_timestamp());
    SELECT r.matched, r.requeued, r.truncated, r.by_endpoint INTO matched, requeued, truncated, by_endpoint
    FROM vector_internal.vector_recover(since, until, tenant, NULL, event_type, statuses, 100000, dry_run, as_of) r;

    SELECT array_agg(e.tenant) AS tenants, array_agg(b.value::bigint) AS counts,
           coalesce(sum(b.value::bigint) FILTER (WHERE NOT e.enabled), 0) AS disabled INTO shares
    FROM jsonb_each_text(by_endpoint) b LEFT JOIN vector_internal.endpoints e ON e.id = b.key::uuid;
    disabled := shares.disabled;
    SELECT * INTO tenants, tenant_count FROM vector_internal.shares_of(shares.tenants, shares.counts);
END $$;

-- One webhook, or the oldest 100,000 of a window.  as_of is as above.
CREATE FUNCTION vector_internal.portal_retract(
    tenant text, message_id uuid DEFAULT NULL, since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL,
    event_type text DEFAULT NULL, dry_run boolean DEFAULT false, INOUT as_of timestamptz DEFAULT NULL,
    OUT matched bigint, OUT retracted bigint, OUT truncated boolean, OUT tenants json, OUT tenant_count bigint)
    LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan @by_index@ AS $$
#variable_conflict use_variable
DECLARE
    most constant int := 100000;
    subscription constant text := vector_internal.clean_event_type(event_type, allow_wildcard => true);
    ids uuid[];
    owners text[];
BEGIN
    as_of := coalesce(as_of, clock_timestamp());
    IF message_id IS NULL THEN
        until := least(vector_internal.check_window(since, until), as_of);
    ELSE
        PERFORM vector_internal.portal_find_message(message_id, nullif(tenant, ''));
    END IF;

    SELECT coalesce(array_agg(found.id), '{}'), array_agg(found.tenant) INTO ids, owners
    FROM (SELECT m.id, m.tenant FROM vector_internal.messages m
          WHERE CASE WHEN message_id IS NOT NULL THEN m.id = message_id
                     ELSE m.id >= vector_internal.id_floor(since) AND m.id < vector_internal.id_floor(until) END
            AND vector_internal.in_scope(m.tenant, tenant)
            AND m.kind = vector_internal.kind('webhook') AND m.retracted_at IS NULL
            AND (subscription IS NULL OR vector_internal.type_matches(ARRAY[subscription], m.event_type))
          ORDER BY m.id LIMIT most + 1) found;
    truncated := cardinality(ids) > most;
    matched := least(cardinality(ids), most);
    SELECT * INTO tenants, tenant_count
    FROM vector_internal.shares_of(owners[:most], array_fill(1::bigint, ARRAY[matched::int]));
    retracted := CASE WHEN dry_run THEN 0 ELSE vector_internal.vector_retract(ids[:most], tenant) END;
END $$;

CREATE FUNCTION vector_internal.portal_revoke(tenant text, actor text DEFAULT NULL, token_id uuid DEFAULT NULL)
    RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.portal_refuse(422, 'no token is named', 'Give a token_id, an actor or a tenant.')
    WHERE num_nonnulls(tenant, actor, token_id) = 0;
    RETURN vector_internal.vector_portal_revoke(tenant, actor, token_id);
END $$;
