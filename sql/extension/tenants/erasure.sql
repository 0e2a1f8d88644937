-- Erasing a tenant.  Each subsystem registers its part under 'erase' (see core/hooks.sql).

-- Deletes or counts the rows of a table that meet a condition, in which $1 is the tenant.  The planner is left
-- only index probes, so the cost is that of these rows, and they are never all in memory.
CREATE FUNCTION vector_internal.erase_rows(table_name text, tenant text, dry_run boolean,
                                           condition text DEFAULT 'tenant = $1') RETURNS bigint
    LANGUAGE plpgsql @by_index@ SET enable_hashjoin = off SET enable_mergejoin = off SET enable_nestloop = on AS $$
DECLARE
    counted bigint;
BEGIN
    IF dry_run THEN
        EXECUTE format('SELECT count(ctid) FROM vector_internal.%I WHERE %s', table_name, condition)
        INTO counted USING tenant;
    ELSE
        EXECUTE format('DELETE FROM vector_internal.%I WHERE %s', table_name, condition) USING tenant;
        GET DIAGNOSTICS counted = ROW_COUNT;
    END IF;
    RETURN counted;
END $$;

-- The condition that a column holds the id of one of the tenant's rows in another table.
CREATE FUNCTION vector_internal.refers_to(column_name text, table_name text, condition text DEFAULT 'tenant = $1')
    RETURNS text LANGUAGE sql STABLE
    RETURN format('%I IN (SELECT id FROM vector_internal.%I WHERE %s OFFSET 0)', column_name, table_name, condition);

-- The tasks that are about the tenant's rows in a table.  This waits for any that is running.
CREATE FUNCTION vector_internal.erase_tasks_about(table_name text, tenant text, dry_run boolean,
                                                  condition text DEFAULT 'tenant = $1') RETURNS bigint LANGUAGE sql
    RETURN vector_internal.erase_rows('tasks', tenant, dry_run,
                                      vector_internal.refers_to('subject', table_name, condition));

CREATE FUNCTION vector_internal.erase_settings(tenant text, dry_run boolean) RETURNS jsonb LANGUAGE sql
    RETURN jsonb_build_object('settings', vector_internal.erase_rows('tenants', tenant, dry_run));
CALL vector_setup.register('erase', 'erase_settings');

CREATE FUNCTION vector_internal.vector_tenant_erase(tenant text, dry_run boolean DEFAULT false) RETURNS jsonb
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts jsonb[] := '{}'::jsonb[];
    part jsonb;
    hook text;
    counts jsonb;
BEGIN
    PERFORM vector_internal.check_tenant(vector_internal.require('tenant', tenant));
    IF NOT vector_internal.require('dry_run', dry_run) THEN
        PERFORM vector_internal.require_read_committed('erasure');
        parts := ARRAY[vector_internal.stop_deliveries(tenant)];
    END IF;

    FOR hook IN
        SELECT h.name FROM unnest(vector_internal.registered('erase')) WITH ORDINALITY h (name, n) ORDER BY h.n DESC
    LOOP
        EXECUTE format('SELECT vector_internal.%I($1, $2)', hook) INTO part USING tenant, dry_run;
        parts := array_append(parts, part);
    END LOOP;
    SELECT jsonb_object_agg(s.key, s.total) INTO counts
    FROM (SELECT c.key, sum(c.value::bigint) AS total FROM unnest(parts) p, jsonb_each_text(p) c GROUP BY c.key) s;

    PERFORM vector_internal.forget_tenant(tenant), vector_internal.wake_all() WHERE NOT dry_run;
    PERFORM vector_internal.audit('tenant.erase', tenant,
                                  details => CASE WHEN dry_run THEN '{"dry_run": true}' ELSE counts END);
    RETURN counts;
END $$;
CALL vector_setup.expose('vector_tenant_erase', 'admin',
    'delete all that is stored of a tenant, but for one audit row; returns the counts, and dry_run only counts');
