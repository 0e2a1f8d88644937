-- A tenant's runs, and the events sent to them.  Their calls go with the log.

CREATE FUNCTION vector_internal.erase_runs(tenant text, dry_run boolean) RETURNS jsonb LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    of_runs constant text := vector_internal.refers_to('run_id', 'runs');
BEGIN
    -- This waits for a step that is running, and keeps any other from starting.
    PERFORM count(*) FROM (SELECT FROM vector_internal.runs r
                           WHERE r.tenant = erase_runs.tenant AND NOT dry_run FOR UPDATE) locked;
    PERFORM vector_internal.erase_rows('waits', tenant, dry_run, of_runs);
    RETURN jsonb_build_object(
        'tasks', vector_internal.erase_tasks_about('runs', tenant, dry_run)
                 + vector_internal.erase_tasks_about('workflow_events', tenant, dry_run)
                 + vector_internal.erase_tasks_about('messages', tenant, dry_run,
                                                     'tenant = $1 AND kind = vector_internal.kind(''call'')'),
        'workflow_steps', vector_internal.erase_rows('checkpoints', tenant, dry_run, of_runs),
        'workflow_runs', vector_internal.erase_rows('runs', tenant, dry_run),
        'workflow_events', vector_internal.erase_rows('workflow_events', tenant, dry_run));
END $$;
CALL vector_setup.register('erase', 'erase_runs');

-- A run that has not completed is cancelled first, since it cannot go on without its input.
CREATE FUNCTION vector_internal.expunge_run(run uuid, tenant text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    r vector_internal.runs;
BEGIN
    SELECT * INTO r FROM vector_internal.runs s
    WHERE s.id = run AND vector_internal.in_scope(s.tenant, expunge_run.tenant) FOR UPDATE;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM vector_internal.vector_workflow_cancel(run) WHERE r.status <> 'completed';

    PERFORM vector_internal.expunge_message(message)
    FROM vector_internal.checkpoints c, unnest(ARRAY[c.message_id, c.fallback_message_id]) message
    WHERE c.run_id = run AND message IS NOT NULL;
    UPDATE vector_internal.checkpoints c SET result = NULL, error = NULL, first_error = NULL WHERE c.run_id = run;
    UPDATE vector_internal.runs s SET input = 'null', error = NULL WHERE s.id = run;
    PERFORM vector_internal.forget_errors('workflow.failed', 'run_id', run),
            vector_internal.audit_run('workflow.expunge', run);
    RETURN true;
END $$;
CALL vector_setup.register('expunge', 'expunge_run');
