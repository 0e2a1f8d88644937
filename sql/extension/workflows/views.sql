-- The views of workflows, their runs and their steps.

CREATE VIEW @extschema@.vector_workflows WITH (security_barrier) AS
    SELECT name, version, shown_steps AS steps, created_at, made_in <> vector_internal.this_database() AS restored
    FROM vector_internal.workflows
    WHERE vector_internal.may_see(NULL);
CALL vector_setup.expose('vector_workflows', 'any reader',
    'every version of every workflow, without secrets, header values or URL credentials');

CREATE VIEW @extschema@.vector_workflow_runs WITH (security_barrier) AS
    SELECT r.id, r.workflow, r.tenant, r.status, r.step, r.input,
           (SELECT coalesce(jsonb_object_agg(c.step, c.result), '{}') FROM vector_internal.checkpoints c
            WHERE c.run_id = r.id AND c.status = 'completed') AS results,
           r.error, r.version, r.idempotency_key, r.created_at, r.finished_at
    FROM vector_internal.runs r
    WHERE vector_internal.may_see(r.tenant);
CALL vector_setup.expose('vector_workflow_runs', 'any reader',
    'runs of workflows: running, waiting, completed, failed or cancelled');

CREATE VIEW @extschema@.vector_workflow_steps WITH (security_barrier) AS
    SELECT c.run_id, r.workflow, r.tenant, c.position, c.step,
           CASE c.status WHEN 'pending' THEN 'running' ELSE c.status END AS status, c.attempts, c.fallback, c.result,
           nullif(concat_ws('; fallback: ', c.first_error, c.error), '') AS error,
           CASE WHEN c.fallback THEN c.fallback_message_id ELSE c.message_id END AS message_id, w.event, w.key,
           nullif(coalesce(w.deadline, c.due_at), 'infinity') AS due_at, c.started_at, c.finished_at
    FROM vector_internal.checkpoints c JOIN vector_internal.runs r ON r.id = c.run_id
    LEFT JOIN vector_internal.waits w ON w.run_id = c.run_id AND c.status = 'waiting'
    WHERE vector_internal.may_see(r.tenant);
CALL vector_setup.expose('vector_workflow_steps', 'any reader',
    'each step that a run has reached, with its result or error, or what it waits for');
