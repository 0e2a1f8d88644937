-- The doctor's checks of the server and its workers.

CREATE FUNCTION vector_internal.examine_installation() RETURNS SETOF vector_internal.finding LANGUAGE plpgsql AS $$
DECLARE
    installed record;
BEGIN
    SELECT e.extname AS name, e.extversion AS version, vector_internal.library_version() AS library INTO installed
    FROM pg_extension e JOIN pg_depend d ON d.refclassid = e.tableoid AND d.refobjid = e.oid AND d.deptype = 'e'
    WHERE d.classid = 'pg_namespace'::regclass AND d.objid = 'vector_internal'::regnamespace;

    RETURN NEXT vector_internal.make_finding(
        'preloaded', (vector_internal.server_state()).preloaded, 'the library is preloaded',
        'vector_webhooks is not in shared_preload_libraries',
        'Add vector_webhooks to shared_preload_libraries and restart the server.');
    RETURN NEXT vector_internal.make_finding(
        'version', installed.version = installed.library, installed.version,
        format('the extension is at version %s and the library at %s', installed.version, installed.library),
        format('Restart the server if its files were replaced, then run ALTER EXTENSION %I UPDATE.', installed.name));
    RETURN NEXT vector_internal.make_finding(
        'primary', NOT pg_is_in_recovery(), 'this server is a primary', 'this server is a standby, and sends nothing',
        'Look at the primary. This server starts sending once it is promoted.');
    RETURN NEXT vector_internal.make_finding(
        'enabled', current_setting('vector.enabled')::boolean, 'vector.enabled is on',
        'vector.enabled is off: messages are accepted and wait',
        'Run ALTER SYSTEM SET vector.enabled = on, then SELECT pg_reload_conf().');
END $$;

CREATE FUNCTION vector_internal.examine_workers() RETURNS SETOF vector_internal.finding LANGUAGE plpgsql AS $$
DECLARE
    server constant record := vector_internal.server_state();
    wanted constant int := current_setting('vector.workers')::int;
    wanted_capacity constant int := current_setting('vector.concurrency')::int;
    workers record;
    summary text;
    waited interval;
BEGIN
    SELECT count(*) AS alive, min(w.capacity) AS capacity, max(w.busy) AS busy
    INTO workers FROM vector_internal.workers() w
    WHERE w.kind = 'delivery' AND w.heartbeat_at > clock_timestamp() - interval '30 seconds';
    summary := format('%s of %s delivery workers up', workers.alive, wanted);
    IF workers.alive < wanted THEN
        SELECT date_trunc('second', clock_timestamp() - min(p.next_attempt_at)) INTO waited
        FROM vector_internal.timed_queue p WHERE p.next_attempt_at <= clock_timestamp();
    END IF;

    RETURN NEXT vector_internal.make_finding(
        'worker slots', NOT server.out_of_slots AND NOT server.out_of_databases
                        AND (server.launcher_running OR NOT server.preloaded OR pg_is_in_recovery()),
        'no worker waits for a slot',
        CASE WHEN server.launcher_running THEN 'no free background worker slot'
             ELSE 'the launcher is not running; it may have found no free background worker slot' END,
        'Raise max_worker_processes and restart the server.');
    RETURN NEXT vector_internal.make_finding(
        'worker', workers.alive >= wanted, summary,
        concat_ws('; ', summary, 'last error: ' || server.last_error, 'the oldest due delivery has waited ' || waited),
        CASE WHEN (SELECT datistemplate FROM pg_database WHERE datname = current_database())
                 THEN 'Workers stay out of template databases.'
             WHEN server.disconnected_until IS NOT NULL
                 THEN format('They are disconnected until %s. SELECT vector_disconnect(''0'') brings them back now.',
                             server.disconnected_until)
             ELSE 'See the items above, then the server log.' END);
    RETURN NEXT vector_internal.make_finding(
        'open files', coalesce(workers.capacity >= wanted_capacity, true), 'the limit allows vector.concurrency',
        format('the limit on open files allows %s requests in flight, not %s', workers.capacity, wanted_capacity),
        format('Raise the server''s hard limit on open files to %s.', 4 * wanted_capacity + 192));
    RETURN NEXT vector_internal.make_finding(
        'load', coalesce(workers.busy < 0.9, true), 'no delivery worker is saturated',
        format('a delivery worker is busy %s %% of the time, so webhooks wait for it', round(100 * workers.busy)),
        format('Unless a backlog is just draining, raise vector.workers from %s. Each needs a free core, '
               'and endpoints of its own.', wanted));
END $$;

CREATE FUNCTION vector_internal.examine_shared_memory() RETURNS SETOF vector_internal.finding LANGUAGE plpgsql AS $$
DECLARE
    server constant record := vector_internal.server_state();
BEGIN
    RETURN NEXT vector_internal.make_finding(
        'shared memory', NOT server.endpoint_table_full AND NOT server.feature_table_full, 'there is room',
        CASE WHEN server.endpoint_table_full THEN 'full: further endpoints send, but show no circuit or live counters'
             ELSE 'full: further features are not counted' END,
        format('Raise %s and restart the server.',
               CASE WHEN server.endpoint_table_full THEN 'vector.max_tracked_endpoints'
                    ELSE 'vector.max_features' END));
END $$;
CALL vector_setup.register('doctor', 'examine_installation', 'examine_workers', 'examine_shared_memory');
