-- A tenant's name, time zone, limits and pause.  The worker reads the table itself.

-- Only names: PostgreSQL would read '+02' or 'UTC+2' as two hours west of Greenwich.  Nor the four names
-- that AT TIME ZONE takes for abbreviations, and so without their summer time.
CREATE FUNCTION vector_internal.clean_time_zone(zone text) RETURNS text LANGUAGE plpgsql STRICT AS $$
DECLARE
    given constant text := lower(replace(vector_internal.trim_pasted(zone), ' ', '_') COLLATE "C");
    spelling constant text := (SELECT min(z.name) FROM pg_timezone_names z WHERE lower(z.name COLLATE "C") = given);
BEGIN
    IF spelling IS NULL OR spelling IN ('CET', 'EET', 'MET', 'WET') THEN
        PERFORM vector_internal.refuse(format('unknown or ambiguous time zone "%s"', left(zone, 100)),
                                       'Use UTC, or a place from pg_timezone_names, such as Europe/Paris.');
    END IF;
    RETURN spelling;
END $$;

-- A stored name can vanish with an update of the system's time zones.
CREATE FUNCTION vector_internal.usable_time_zone(zone text) RETURNS text LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    PERFORM pg_catalog.timezone(zone, pg_catalog.now());
    RETURN zone;
EXCEPTION WHEN invalid_parameter_value THEN
    RETURN 'UTC';
END $$;
CALL vector_setup.allow('any reader', 'usable_time_zone');

-- Returns a tenant's settings, and keeps others from changing them until save_tenant has been committed.
CREATE FUNCTION vector_internal.lock_tenant(tenant text) RETURNS vector_internal.tenants LANGUAGE plpgsql AS $$
DECLARE
    settings vector_internal.tenants;
BEGIN
    INSERT INTO vector_internal.tenants AS t (tenant)
    VALUES (vector_internal.check_tenant(vector_internal.require('tenant', lock_tenant.tenant)))
    ON CONFLICT ON CONSTRAINT tenants_pkey DO UPDATE SET name = t.name RETURNING t.* INTO settings;
    RETURN settings;
END $$;

CREATE FUNCTION vector_internal.save_tenant(t vector_internal.tenants) RETURNS void LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    IF num_nonnulls(t.name, t.time_zone, t.rate_limit, t.max_endpoints, t.paused_until) = 0 THEN
        DELETE FROM vector_internal.tenants WHERE tenant = t.tenant;
    ELSE
        UPDATE vector_internal.tenants
        SET name = t.name, time_zone = t.time_zone, rate_limit = t.rate_limit, max_endpoints = t.max_endpoints,
            paused_until = t.paused_until, pause_reason = t.pause_reason,
            limit_reason = CASE WHEN num_nonnulls(t.rate_limit, t.max_endpoints) > 0 THEN t.limit_reason END
        WHERE tenant = t.tenant;
    END IF;
    PERFORM vector_internal.wake_all();
END $$;

CREATE FUNCTION vector_internal.vector_tenant_update(
    tenant text, name text DEFAULT NULL, time_zone text DEFAULT NULL, rate_limit float8 DEFAULT NULL,
    max_endpoints int DEFAULT NULL, reset text[] DEFAULT NULL, limit_reason text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    changes constant jsonb := vector_internal.settings_to_change(reset, jsonb_build_object(
        'name', vector_internal.check_text('name', vector_internal.one_line(vector_internal.trim_pasted(name), 201),
                                           200),
        'time_zone', vector_internal.clean_time_zone(time_zone),
        'rate_limit', vector_internal.check_range('rate_limit', rate_limit, 0.00001, 1000000),
        'max_endpoints', vector_internal.check_range('max_endpoints', max_endpoints, 0, 1000000),
        'limit_reason', vector_internal.clean_reason('limit_reason', limit_reason)));
BEGIN
    PERFORM vector_internal.save_tenant(jsonb_populate_record(vector_internal.lock_tenant(tenant), changes)),
            vector_internal.audit('tenant.update', tenant, details => jsonb_build_object(
                'set', nullif(jsonb_strip_nulls(changes), '{}'), 'reset', reset));
END $$;
CALL vector_setup.expose('vector_tenant_update', 'admin',
    'change the given settings of a tenant; those named in reset are taken off');

CREATE FUNCTION vector_internal.set_tenant_pause(tenant text, until timestamptz, reason text) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    t vector_internal.tenants := vector_internal.lock_tenant(tenant);
BEGIN
    t.pause_reason := coalesce(reason, CASE WHEN until IS NOT NULL AND t.paused_until > now() THEN t.pause_reason END);
    t.paused_until := until;
    PERFORM vector_internal.save_tenant(t);
END $$;

CREATE FUNCTION vector_internal.vector_tenant_pause(tenant text, until timestamptz DEFAULT NULL,
                                                    reason text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    reason := vector_internal.clean_reason('reason', reason);
    PERFORM vector_internal.set_tenant_pause(tenant, coalesce(until, 'infinity'), reason),
            vector_internal.audit('tenant.pause', tenant,
                                  details => jsonb_build_object('until', until, 'reason', reason));
END $$;
CALL vector_setup.expose('vector_tenant_pause', 'admin',
    'hold all of a tenant''s deliveries, until a given time or until resumed; they stay pending and use no attempt');

CREATE FUNCTION vector_internal.vector_tenant_resume(tenant text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM vector_internal.set_tenant_pause(tenant, NULL, NULL), vector_internal.audit('tenant.resume', tenant);
END $$;
CALL vector_setup.expose('vector_tenant_resume', 'admin', 'end the pause of a tenant');

-- Comes before an endpoint is added.  Writing the tenant's row makes a second transaction wait and then count
-- the first one's endpoint, or fail to serialize if its snapshot would hide it.
CREATE FUNCTION vector_internal.require_room_for_endpoint(tenant text) RETURNS void LANGUAGE plpgsql @by_index@ AS $$
#variable_conflict use_variable
DECLARE
    allowed int;
BEGIN
    UPDATE vector_internal.tenants t SET max_endpoints = t.max_endpoints
    WHERE t.tenant = tenant AND t.max_endpoints IS NOT NULL RETURNING t.max_endpoints INTO allowed;
    IF FOUND AND allowed <= (SELECT count(*) FROM vector_internal.endpoints e
                             WHERE e.tenant = tenant AND e.kind = 'endpoint' AND e.deleted_at IS NULL) THEN
        PERFORM vector_internal.refuse(
            format('tenant "%s" may have at most %s endpoint%s', tenant, allowed, CASE WHEN allowed <> 1 THEN 's' END),
            'Delete an endpoint first, or raise max_endpoints with vector_tenant_update.', 'program_limit_exceeded');
    END IF;
END $$;

CREATE VIEW vector_internal.scoped_tenants WITH (security_barrier) AS
    SELECT tenant, name, vector_internal.usable_time_zone(time_zone) AS time_zone
    FROM vector_internal.tenants WHERE vector_internal.may_see(tenant);
CALL vector_setup.allow('any reader', 'scoped_tenants');

CREATE VIEW @extschema@.vector_tenants WITH (security_barrier) AS
    SELECT known.tenant, t.name, t.time_zone, t.rate_limit, t.max_endpoints,
           CASE WHEN t.paused_until > statement_timestamp() THEN t.paused_until END AS paused_until, known.endpoints,
           CASE WHEN t.paused_until > statement_timestamp() THEN t.pause_reason END AS pause_reason, t.limit_reason
    FROM (SELECT tenant, count(id) AS endpoints
          FROM (SELECT tenant, id FROM vector_internal.endpoints
                WHERE tenant IS NOT NULL AND kind = 'endpoint' AND deleted_at IS NULL
                UNION ALL
                SELECT tenant, NULL FROM vector_internal.tenants) mentions
          GROUP BY tenant) known
    LEFT JOIN vector_internal.tenants t ON t.tenant = known.tenant
    WHERE vector_internal.may_see(known.tenant, vector_internal.kind('webhook'));
CALL vector_setup.expose('vector_tenants', 'any reader, manager', 'the tenants that have an endpoint or a setting');
