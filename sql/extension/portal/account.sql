-- What a customer's pages need besides endpoints and messages.

CREATE FUNCTION vector_internal.portal_session(
    token vector_internal.portal_tokens, INOUT tenant text, OUT name text, OUT time_zone text,
    OUT paused_until timestamptz, OUT max_endpoints int, OUT operator boolean, OUT read_only boolean, OUT actor text,
    OUT expires_at timestamptz, OUT pause_reason text, OUT rate_limit float8, OUT limit_reason text,
    OUT schemes text[])
    LANGUAGE sql @by_index@
BEGIN ATOMIC
    SELECT portal_session.tenant, t.name, vector_internal.usable_time_zone(t.time_zone),
           CASE WHEN t.paused_until > now() THEN t.paused_until END,
           vector_internal.portal_endpoint_cap(portal_session.tenant), (token).tenant IS NULL, (token).read_only,
           (token).actor, (token).expires_at, CASE WHEN t.paused_until > now() THEN t.pause_reason END, t.rate_limit,
           CASE WHEN t.rate_limit IS NOT NULL THEN t.limit_reason END, vector_internal.scheme_names()
    FROM (SELECT) one LEFT JOIN vector_internal.tenants t ON t.tenant = portal_session.tenant;
END;

-- By name, about a megabyte to a page.
CREATE FUNCTION vector_internal.portal_event_types(before text DEFAULT NULL, OUT data vector_internal.event_types[],
                                                   OUT next text) LANGUAGE plpgsql STABLE AS $$
DECLARE
    event_type vector_internal.event_types;
    bytes int := 0;
BEGIN
    data := '{}';
    FOR event_type IN SELECT * FROM vector_internal.event_types t WHERE t.name > coalesce(before, '') ORDER BY t.name
    LOOP
        IF bytes > 1024 * 1024 THEN
            next := (data[cardinality(data)]).name;
            RETURN;
        END IF;
        data := array_append(data, event_type);
        bytes := bytes + octet_length(event_type::text);
    END LOOP;
END $$;
