-- Starting, waking, retrying and cancelling runs.

CREATE FUNCTION vector_internal.vector_workflow_start(name text, input anycompatible, tenant text DEFAULT NULL,
                                                  idempotency_key text DEFAULT NULL) RETURNS uuid
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @by_index@ AS $$
DECLARE
    latest constant vector_internal.workflows := vector_internal.find_workflow(name);
    clean_input constant jsonb :=
        vector_internal.require('input', vector_internal.clean_document('input', vector_internal.clean_payload(input)));
    key constant text := vector_internal.check_key('idempotency_key', idempotency_key);
    run_id uuid;
BEGIN
    -- Retention can delete the first run between the two statements.
    WHILE run_id IS NULL LOOP
        INSERT INTO vector_internal.runs (workflow, version, tenant, idempotency_key, input, step)
        VALUES (latest.name, latest.version, vector_internal.check_tenant(tenant), key, clean_input,
                latest.steps -> 0 ->> 'name')
        ON CONFLICT DO NOTHING RETURNING id INTO run_id;
        IF FOUND THEN
            PERFORM vector_internal.schedule_run(run_id);
        ELSE
            SELECT r.id INTO run_id FROM vector_internal.runs r
            WHERE r.workflow = latest.name AND coalesce(r.tenant, '') = coalesce(vector_workflow_start.tenant, '')
              AND r.idempotency_key = key;
        END IF;
    END LOOP;
    RETURN run_id;
END $$;
CALL vector_setup.expose('vector_workflow_start', 'sender',
    'start a run of a workflow''s latest version once this transaction commits; returns its id');

CREATE FUNCTION vector_internal.vector_workflow_event(event text, key text, payload anycompatible DEFAULT '{}'::json,
                                                  tenant text DEFAULT NULL) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @by_index@ AS $$
DECLARE
    sent vector_internal.workflow_events;
    woken bigint;
BEGIN
    sent.id := vector_internal.new_id();
    sent.tenant := coalesce(vector_internal.check_tenant(tenant), '');
    sent.event := vector_internal.clean_event_type(vector_internal.require('event', event));
    sent.key := vector_internal.check_key('key', vector_internal.require('key', key));
    sent.payload := coalesce(vector_internal.clean_document('payload', vector_internal.clean_payload(payload)), '{}');
    sent.created_at := clock_timestamp();

    -- These runs can no longer time out.  A wait that is locked, or not yet committed, is left to the task.
    UPDATE vector_internal.waits SET event_id = sent.id
    WHERE run_id = ANY (ARRAY(SELECT w.run_id FROM vector_internal.waits w
                              WHERE (w.key, w.event, w.tenant) = (sent.key, sent.event, sent.tenant)
                                AND w.event_id IS NULL AND w.deadline > sent.created_at FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS woken = ROW_COUNT;

    sent.taken_at := CASE WHEN woken > 0 THEN sent.created_at ELSE 'infinity' END;
    INSERT INTO vector_internal.workflow_events SELECT sent.*;
    PERFORM vector_internal.add_task('functions', 'workflow_event_sent', sent.id, tenant => tenant);
    RETURN woken;
END $$;
CALL vector_setup.expose('vector_workflow_event', 'sender',
    'send an event to the runs that wait for it with this key, now or later; returns how many wait now');

-- Locks a run, waiting for the step that the worker is on, and checks that it has one of these statuses.
CREATE FUNCTION vector_internal.lock_run(run_id uuid, tenant text, statuses text[], hint text) RETURNS text
    LANGUAGE plpgsql AS $$
DECLARE
    run_status text;
BEGIN
    SELECT r.status INTO run_status FROM vector_internal.runs r
    WHERE r.id = run_id AND vector_internal.in_scope(r.tenant, lock_run.tenant) FOR UPDATE;
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse_missing('run', run_id::text, 'vector_workflow_runs');
    ELSIF run_status <> ALL (statuses) THEN
        PERFORM vector_internal.refuse(format('run "%s" is %s', run_id, run_status), hint,
                                       'object_not_in_prerequisite_state');
    END IF;
    RETURN run_status;
END $$;

-- For a failed run that the caller has locked.
CREATE FUNCTION vector_internal.reopen_run(run uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE vector_internal.runs r SET status = 'running', error = NULL, finished_at = NULL WHERE r.id = run;
    UPDATE vector_internal.checkpoints c
    SET status = 'pending', retries_used = 0, fallback = false, error = NULL, finished_at = NULL
    WHERE c.run_id = run AND c.status = 'failed';
    PERFORM vector_internal.schedule_run(run);
END $$;

CREATE FUNCTION vector_internal.audit_run(action text, run_id uuid) RETURNS void LANGUAGE sql
    RETURN (SELECT vector_internal.audit(action, r.tenant,
                                         details => jsonb_build_object('name', r.workflow, 'run_id', r.id))
            FROM vector_internal.runs r WHERE r.id = run_id);

CREATE FUNCTION vector_internal.vector_workflow_retry(run_id uuid, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @by_index@ AS $$
BEGIN
    PERFORM vector_internal.lock_run(run_id, tenant, '{failed}',
                                     'Only a failed run can be retried; vector_workflow_start begins a new one.');
    PERFORM vector_internal.reopen_run(run_id), vector_internal.audit_run('workflow.retry', run_id);
END $$;
CALL vector_setup.expose('vector_workflow_retry', 'admin',
    'resume a failed run at the step that failed');

CREATE FUNCTION vector_internal.vector_workflow_retry_all(name text, tenant text DEFAULT NULL) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @by_index@ AS $$
DECLARE
    workflow_name constant text := (vector_internal.find_workflow(name)).name;
    only_tenant constant text := tenant;
    -- A tenant's are found among its own runs.  The status is disguised to keep the index of all failed runs out.
    candidates constant uuid[] := ARRAY(
        SELECT r.id FROM vector_internal.runs r
        WHERE nullif(only_tenant, '') IS NULL AND r.workflow = workflow_name AND r.status = 'failed'
          AND vector_internal.in_scope(r.tenant, only_tenant)
        UNION ALL
        SELECT r.id FROM vector_internal.runs r
        WHERE r.tenant = only_tenant AND r.workflow = workflow_name AND r.status || '' = 'failed');
    run_ids constant uuid[] := ARRAY(
        SELECT r.id FROM vector_internal.runs r
        WHERE r.id = ANY (candidates) AND r.status || '' = 'failed'
        ORDER BY r.id FOR UPDATE);
BEGIN
    PERFORM vector_internal.reopen_run(id) FROM unnest(run_ids) id;
    PERFORM vector_internal.audit('workflow.retry_all', only_tenant,
                                  details => jsonb_build_object('name', workflow_name, 'runs', cardinality(run_ids)));
    RETURN cardinality(run_ids);
END $$;
CALL vector_setup.expose('vector_workflow_retry_all', 'admin',
    'resume every failed run of a workflow; returns how many');

CREATE FUNCTION vector_internal.vector_workflow_cancel(run_id uuid, tenant text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @by_index@ AS $$
DECLARE
    run constant uuid := run_id;
    calls uuid[];
BEGIN
    IF vector_internal.lock_run(run, tenant, '{running,waiting,failed,cancelled}',
                                'A completed run has nothing left to cancel.') = 'cancelled' THEN
        RETURN;
    END IF;

    PERFORM vector_internal.audit_run('workflow.cancel', run);
    UPDATE vector_internal.runs r SET status = 'cancelled', finished_at = clock_timestamp() WHERE r.id = run;
    UPDATE vector_internal.checkpoints c SET status = 'cancelled', due_at = NULL, finished_at = clock_timestamp()
    WHERE c.run_id = run AND c.status NOT IN ('completed', 'skipped')
    RETURNING ARRAY[c.message_id, c.fallback_message_id] INTO calls;
    DELETE FROM vector_internal.waits w WHERE w.run_id = run;
    PERFORM vector_internal.drop_tasks_about(run);

    -- Waits for a recovery that is sending one of them again.
    PERFORM FROM vector_internal.messages m WHERE m.id = ANY (calls) FOR UPDATE;
    PERFORM vector_internal.cancel_deliveries(q.endpoint_id, 'the workflow run was cancelled', ARRAY[q.id])
    FROM vector_internal.queue q WHERE q.message_id = ANY (calls);
    PERFORM vector_internal.withdraw_call(message) FROM unnest(calls) message WHERE message IS NOT NULL;
END $$;
CALL vector_setup.expose('vector_workflow_cancel', 'admin',
    'stop a run for good, and cancel its pending call; what its finished steps did stays done');
