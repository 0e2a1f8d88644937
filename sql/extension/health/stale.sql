-- What was valid when it was stored, and has gone stale since.  Each harms only its owner, so only the doctor tells.

CREATE FUNCTION vector_internal.examine_time_zones() RETURNS SETOF vector_internal.finding LANGUAGE sql
BEGIN ATOMIC
    SELECT vector_internal.make_finding(
        'time zones', false, NULL,
        format('%s tenants have a time zone that this server no longer knows, and get UTC: %s', sum(z.tenants),
               string_agg(format('"%s" has %s', z.tenant, z.time_zone), ', ' ORDER BY z.time_zone)),
        'Give each a name from pg_timezone_names with vector_tenant_update, or install the system''s older names, '
        'as in the package tzdata-legacy.')
    FROM (SELECT t.time_zone, min(t.tenant) AS tenant, count(*) AS tenants
          FROM vector_internal.tenants t GROUP BY t.time_zone OFFSET 0) z
    WHERE vector_internal.usable_time_zone(z.time_zone) <> z.time_zone
    HAVING count(*) > 0;
END;

-- Why a stored function cannot be called as its role, or null.
CREATE FUNCTION vector_internal.callback_problem(callback jsonb, argument_type regtype) RETURNS text
    LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.make_callback(callback, callback ->> 'function', argument_type,
                                          (callback -> 'returns_jsonb')::boolean);
    RETURN NULL;
EXCEPTION WHEN OTHERS THEN
    RETURN SQLERRM;
END $$;

CREATE VIEW vector_internal.stored_callbacks (owner, callback, argument_type) AS
    SELECT format('source "%s"', s.name), s.handler, 'jsonb'::regtype FROM vector_internal.sources s
    UNION ALL
    SELECT format('notifier %s', n.id), n.callback, 'jsonb' FROM vector_internal.notifiers n
    UNION ALL
    SELECT format('feature "%s"', f.name), f.on_trip, 'text' FROM vector_internal.features f
    UNION ALL
    SELECT format('workflow "%s"', w.name), callback, 'jsonb'
    FROM (SELECT DISTINCT ON (name) name, steps FROM vector_internal.workflows ORDER BY name, version DESC) w,
         jsonb_path_query(w.steps, '$[*].*.sql') callback;

CREATE FUNCTION vector_internal.examine_callbacks() RETURNS SETOF vector_internal.finding LANGUAGE sql
BEGIN ATOMIC
    SELECT vector_internal.make_finding(
        'functions', false, NULL,
        format('%s of your functions cannot be called: %s', count(*),
               array_to_string((array_agg(c.owners || ': ' || problem ORDER BY c.owners))[:5], '; ')),
        'Functions and roles are stored by name. Bring them back, or name the function anew: with '
        'vector_source_update or vector_workflow_define, or by making the notifier or feature again.')
    FROM (SELECT s.callback, s.argument_type,
                 concat(min(s.owner), ' and ' || nullif(count(DISTINCT s.owner) - 1, 0) || ' more') AS owners
          FROM vector_internal.stored_callbacks s WHERE s.callback IS NOT NULL GROUP BY 1, 2) c,
         vector_internal.callback_problem(c.callback, c.argument_type) problem
    WHERE problem IS NOT NULL
    HAVING count(*) > 0;
END;
CALL vector_setup.register('doctor', 'examine_time_zones', 'examine_callbacks');
