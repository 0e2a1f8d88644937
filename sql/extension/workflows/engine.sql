-- Moving runs along: the task handlers of the functions worker.
--
-- A task takes one run through at most one action, and commits with the checkpoint.  A run has a task
-- only when it has something to do or a time to keep, so a waiting run costs nothing.
--
-- Statistics on these tables lag behind a burst of runs, so the handlers leave the planner only the indexes.

CREATE FUNCTION vector_internal.schedule_run(run_id uuid, due_at timestamptz DEFAULT NULL) RETURNS uuid
    LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT vector_internal.add_task('functions', 'advance_run', r.id, NULL, due_at, r.tenant, r.workflow)
            FROM vector_internal.runs r WHERE r.id = run_id);
END $$;

-- A step runs unless its condition gives false, null or nothing.
CREATE FUNCTION vector_internal.check_condition(INOUT c vector_internal.checkpoints, condition text, context jsonb)
    LANGUAGE plpgsql AS $$
BEGIN
    IF coalesce(jsonb_path_query_first(context, condition::jsonpath, silent => true), 'null') IN ('false', 'null') THEN
        c.status := 'skipped';
    END IF;
EXCEPTION WHEN OTHERS THEN
    c.status := 'failed';
    c.error := format('could not evaluate condition %s: %s', condition, SQLERRM);
END $$;

-- Of a step's call and its fallback's, at most one is ever pending, successful or a dead letter.
CREATE FUNCTION vector_internal.advance_step(INOUT c vector_internal.checkpoints, step jsonb, run vector_internal.runs,
                                             task vector_internal.tasks) LANGUAGE plpgsql AS $$
DECLARE
    context jsonb := jsonb_build_object('run_id', run.id, 'step', c.step, 'input', run.input, 'results',
        (SELECT coalesce(jsonb_object_agg(p.step, p.result), '{}') FROM vector_internal.checkpoints p
         WHERE p.run_id = run.id AND p.status = 'completed'));
    action jsonb := step -> 'action';
BEGIN
    IF c.attempts = 0 AND step ? 'when' THEN
        c := vector_internal.check_condition(c, step ->> 'when', context);
        IF c.status <> 'pending' THEN
            RETURN;
        END IF;
    END IF;

    -- A retry starts with the step's own action, unless the fallback's dead letter was retried first.
    IF c.status = 'pending' AND NOT c.fallback AND c.fallback_message_id IS NOT NULL THEN
        c.fallback := NOT vector_internal.withdraw_call(c.fallback_message_id);
    END IF;
    IF c.fallback THEN
        action := step -> 'fallback';
        context := context || jsonb_build_object('error', c.first_error);
    ELSE
        c.first_error := NULL;
    END IF;

    CASE action ->> 'kind'
        WHEN 'sql' THEN c := vector_internal.advance_sql(c, action, context, task);
        WHEN 'call' THEN c := vector_internal.advance_call(c, action, context, run.tenant);
        WHEN 'wait' THEN c := vector_internal.advance_wait(c, action, context, run);
        WHEN 'sleep' THEN c := vector_internal.advance_sleep(c, action);
    END CASE;

    -- A call whose answer could not be kept did take effect, so its fallback must not.
    IF c.status = 'failed' AND step ? 'fallback' AND NOT c.fallback AND c.long_answer_at IS NULL THEN
        IF vector_internal.withdraw_call(c.message_id) THEN
            c.status := 'pending';
            c.fallback := true;
            c.first_error := c.error;
            c.retries_used := 0;
            c.due_at := clock_timestamp();
        ELSE
            c.status := 'running';
            c.due_at := vector_internal.soon();
        END IF;
        c.error := NULL;
    END IF;
END $$;

CALL vector_setup.event_kind('workflow.failed', 'Workflow failed');

CREATE FUNCTION vector_internal.fail_run(run vector_internal.runs, failure text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE vector_internal.runs r SET status = 'failed', error = failure, finished_at = clock_timestamp()
    WHERE r.id = run.id;
    PERFORM vector_internal.raise_event('workflow.failed', NULL, run.tenant, jsonb_build_object(
        'workflow', run.workflow, 'run_id', run.id, 'step', run.step, 'last_error', failure,
        'reason', format('workflow "%s" failed at step "%s"', run.workflow, run.step)));
END $$;

-- Stores a checkpoint, and draws the consequences for its run.
CREATE FUNCTION vector_internal.save_checkpoint(c vector_internal.checkpoints, run vector_internal.runs, next_step text)
    RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    run_status constant text := CASE c.status WHEN 'waiting' THEN 'waiting' ELSE 'running' END;
BEGIN
    IF c.status IN ('completed', 'skipped', 'failed') THEN
        c.due_at := NULL;
        c.finished_at := clock_timestamp();
    END IF;
    DELETE FROM vector_internal.checkpoints p WHERE p.run_id = c.run_id AND p.position = c.position;
    INSERT INTO vector_internal.checkpoints SELECT c.*;

    IF (SELECT r.status = 'cancelled' FROM vector_internal.runs r WHERE r.id = run.id) THEN
        -- The step's own function cancelled it.
        RETURN;
    ELSIF c.status = 'failed' THEN
        PERFORM vector_internal.fail_run(run, concat_ws('; fallback: ', c.first_error, c.error));
    ELSIF c.finished_at IS NULL THEN
        UPDATE vector_internal.runs r SET status = run_status WHERE r.id = run.id AND r.status <> run_status;
        PERFORM vector_internal.schedule_run(run.id, c.due_at) WHERE c.due_at IS NOT NULL;
    ELSIF next_step IS NULL THEN
        UPDATE vector_internal.runs r SET status = 'completed', step = NULL, finished_at = c.finished_at
        WHERE r.id = run.id;
    ELSE
        UPDATE vector_internal.runs r SET status = 'running', position = c.position + 1, step = next_step
        WHERE r.id = run.id;
        PERFORM vector_internal.schedule_run(run.id);
    END IF;
END $$;

-- Holds a run of a restored workflow until vector_resume(), which releases workflows and then tasks.
CREATE FUNCTION vector_internal.hold_run(run vector_internal.runs) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    task_id constant uuid := vector_internal.schedule_run(run.id, vector_internal.soon());
BEGIN
    UPDATE vector_internal.tasks t SET made_in = held.made_in
    FROM (SELECT w.made_in FROM vector_internal.workflows w WHERE w.name = run.workflow AND w.version = run.version
          FOR SHARE SKIP LOCKED) held
    WHERE t.id = task_id;
END $$;

CREATE FUNCTION vector_internal.advance_run(task vector_internal.tasks) RETURNS void LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    run vector_internal.runs;
    workflow vector_internal.workflows;
    c vector_internal.checkpoints;
    step jsonb;
BEGIN
    SELECT * INTO run FROM vector_internal.runs r
    WHERE r.id = task.subject AND r.finished_at IS NULL FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        PERFORM vector_internal.schedule_run(r.id, vector_internal.soon())
        FROM vector_internal.runs r WHERE r.id = task.subject AND r.finished_at IS NULL;
        RETURN;
    END IF;

    -- Whatever its other tasks were added for has committed, and is seen below.
    PERFORM vector_internal.drop_tasks_about(run.id);

    SELECT * INTO workflow FROM vector_internal.workflows w WHERE w.name = run.workflow AND w.version = run.version;
    IF NOT FOUND THEN
        PERFORM vector_internal.fail_run(run, 'the workflow was dropped');
        RETURN;
    ELSIF workflow.made_in <> vector_internal.this_database() THEN
        PERFORM vector_internal.hold_run(run);
        RETURN;
    END IF;

    SELECT * INTO c FROM vector_internal.checkpoints p WHERE p.run_id = run.id AND p.position = run.position;
    IF NOT FOUND THEN
        SELECT run.id, run.position, run.step, 'pending', 0, 0, false, clock_timestamp()
        INTO c.run_id, c.position, c.step, c.status, c.attempts, c.retries_used, c.fallback, c.started_at;
    END IF;

    step := workflow.steps -> (run.position - 1);
    c := vector_internal.advance_step(c, step, run, task);
    IF c.status = 'failed' AND step -> 'optional' = 'true' THEN
        c.status := 'skipped';
    END IF;
    PERFORM vector_internal.save_checkpoint(c, run, workflow.steps -> run.position ->> 'name');
END $$;

-- The task's subject is the call's message.  Advances the run that waits for it, if one still does.
CREATE FUNCTION vector_internal.workflow_call_ended(task vector_internal.tasks) RETURNS void
    LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    task.subject := (SELECT c.run_id FROM vector_internal.checkpoints c
                     WHERE (c.message_id = task.subject OR c.fallback_message_id = task.subject)
                       AND c.finished_at IS NULL);
    PERFORM vector_internal.advance_run(task) WHERE task.subject IS NOT NULL;
END $$;

CREATE FUNCTION vector_internal.note_ended_call(message_id uuid) RETURNS void LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    PERFORM vector_internal.add_task('functions', 'workflow_call_ended', message_id,
                                     tenant => (SELECT m.tenant FROM vector_internal.messages m
                                                WHERE m.id = message_id));
END $$;
CALL vector_setup.register('call ended', 'note_ended_call');

-- The task's subject is the event.  Wakes the runs that may take it.
CREATE FUNCTION vector_internal.workflow_event_sent(task vector_internal.tasks) RETURNS void
    LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    sent vector_internal.workflow_events;
BEGIN
    SELECT * INTO sent FROM vector_internal.workflow_events e WHERE e.id = task.subject;

    -- Runs that were promised another event are left to its task.
    PERFORM vector_internal.schedule_run(w.run_id) FROM vector_internal.waits w
    WHERE (w.key, w.event, w.tenant) = (sent.key, sent.event, sent.tenant) AND w.event_id = sent.id;
    PERFORM vector_internal.schedule_run(w.run_id) FROM vector_internal.waits w
    WHERE (w.key, w.event, w.tenant) = (sent.key, sent.event, sent.tenant) AND w.event_id IS NULL;
END $$;
