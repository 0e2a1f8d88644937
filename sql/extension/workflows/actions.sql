-- The actions of a step.  calls.sql has the fourth.
--
-- Each looks at the checkpoint and the world, does what is due, and returns the new checkpoint.  So it
-- does no harm to call one too often, and it does not matter why it was called.  None waits on a lock
-- that a user may hold: it sets due_at to look again soon.

CREATE FUNCTION vector_internal.soon() RETURNS timestamptz LANGUAGE sql RETURN clock_timestamp() + interval '250 ms';

CREATE FUNCTION vector_internal.advance_sleep(INOUT c vector_internal.checkpoints, action jsonb) LANGUAGE plpgsql AS $$
BEGIN
    IF c.status = 'pending' THEN
        c.attempts := c.attempts + 1;
        c.due_at := clock_timestamp() + (action ->> 'sleep')::interval;
    END IF;
    c.status := CASE WHEN c.due_at <= clock_timestamp() THEN 'completed' ELSE 'waiting' END;
END $$;

CREATE FUNCTION vector_internal.advance_sql(INOUT c vector_internal.checkpoints, action jsonb, context jsonb,
                                            task vector_internal.tasks) LANGUAGE plpgsql AS $$
BEGIN
    IF c.status = 'running' AND c.due_at > clock_timestamp() THEN
        RETURN;
    END IF;

    c.attempts := c.attempts + 1;
    c.error := vector_internal.given_up(task);
    IF c.error IS NULL THEN
        -- The block undoes the function's work if its result is too large to keep.
        BEGIN
            SELECT r.result, r.error INTO c.result, c.error
            FROM vector_internal.run_callback(action -> 'sql', context) r;
            PERFORM vector_internal.clean_payload(vector_internal.check_document('it', c.result));
        EXCEPTION WHEN OTHERS THEN
            c.result := NULL;
            c.error := format('could not keep the result of %s: %s', action #>> '{sql,function}', SQLERRM);
        END;
    END IF;

    IF c.error IS NULL THEN
        c.status := 'completed';
    ELSIF c.retries_used < coalesce((action ->> 'retries')::int, 0) THEN
        c.status := 'running';
        c.due_at := clock_timestamp() + vector_internal.backoff(c.retries_used);
        c.retries_used := c.retries_used + 1;
    ELSE
        c.status := 'failed';
    END IF;
END $$;

CREATE FUNCTION vector_internal.wait_key(path jsonpath, context jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    matches constant jsonb := jsonb_path_query_array(context, path);
BEGIN
    IF jsonb_array_length(matches) <> 1 OR jsonb_typeof(matches -> 0) NOT IN ('string', 'number', 'boolean') THEN
        RAISE EXCEPTION 'it gives %, not one string or number', left(matches::text, 100);
    END IF;
    RETURN vector_internal.check_key('key', matches ->> 0);
END $$;

-- An event that commits while the wait begins is seen by neither side.  Its task runs after this one,
-- though, since a database has one functions worker, and finds the wait then.
CREATE FUNCTION vector_internal.advance_wait(INOUT c vector_internal.checkpoints, action jsonb, context jsonb,
                                             run vector_internal.runs)
    LANGUAGE plpgsql SET enable_sort = off SET enable_bitmapscan = off AS $$
DECLARE
    wait vector_internal.waits;
    taken vector_internal.workflow_events;
BEGIN
    IF c.status = 'pending' THEN
        c.attempts := c.attempts + 1;
        BEGIN
            wait.key := vector_internal.wait_key(coalesce(action ->> 'key', '$.run_id')::jsonpath, context);
        EXCEPTION WHEN OTHERS THEN
            c.status := 'failed';
            c.error := format('could not use key %s: %s', action ->> 'key', SQLERRM);
            RETURN;
        END;
        INSERT INTO vector_internal.waits (run_id, tenant, event, key, deadline)
        VALUES (run.id, coalesce(run.tenant, ''), action ->> 'wait', wait.key,
                coalesce(clock_timestamp() + (action ->> 'timeout')::interval, 'infinity'));
        c.status := 'waiting';
    END IF;

    SELECT * INTO wait FROM vector_internal.waits w WHERE w.run_id = run.id FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        c.due_at := vector_internal.soon();
        RETURN;
    END IF;

    SELECT * INTO taken FROM vector_internal.workflow_events e WHERE e.id = wait.event_id;
    IF NOT FOUND THEN
        SELECT * INTO taken FROM vector_internal.workflow_events e
        WHERE (e.key, e.event, e.tenant) = (wait.key, wait.event, wait.tenant)
          AND e.taken_at >= run.created_at AND e.created_at < wait.deadline
          AND e.id <> ALL (ARRAY(SELECT p.event_id FROM vector_internal.checkpoints p
                                 WHERE p.run_id = run.id AND p.event_id IS NOT NULL))
        ORDER BY e.taken_at, e.created_at LIMIT 1 FOR UPDATE SKIP LOCKED;
        UPDATE vector_internal.workflow_events e SET taken_at = clock_timestamp()
        WHERE e.id = taken.id AND taken.taken_at = 'infinity';
    END IF;

    IF taken.id IS NOT NULL THEN
        c.status := 'completed';
        c.event_id := taken.id;
        c.result := taken.payload;
    ELSIF wait.deadline <= clock_timestamp() THEN
        c.status := 'failed';
        c.error := format('timed out waiting for event "%s" with key "%s"', wait.event, wait.key);
    ELSE
        c.due_at := nullif(wait.deadline, 'infinity');
        RETURN;
    END IF;
    DELETE FROM vector_internal.waits w WHERE w.run_id = run.id;
END $$;
