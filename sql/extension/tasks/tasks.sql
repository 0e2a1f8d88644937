-- Work for the side workers, which start on demand so that nothing slow runs beside deliveries.
--
-- A worker claims a task in one transaction and runs it in the next, so a task that kills its
-- worker is put off like one that fails.  Running it means calling vector_internal.<handler>(task),
-- in the transaction that deletes it.  The mail worker has no handlers: it talks SMTP between
-- transactions, and deletes the task itself.
--
-- Tasks wait in lines, which take turns: see src/limits/turns.h.

-- origin tells a tenant's work apart, such as by source or workflow.  Two that get one number only share their turns.
CREATE FUNCTION vector_internal.task_line(tenant text, origin text) RETURNS bigint LANGUAGE sql IMMUTABLE
    RETURN (coalesce(hashtext(tenant COLLATE "C"), 0)::bigint << 32)
           | (coalesce(hashtext(origin COLLATE "C"), 0) & 2147483647);

CREATE FUNCTION vector_internal.add_task(worker text, handler text, subject uuid DEFAULT NULL, data jsonb DEFAULT NULL,
                                         due_at timestamptz DEFAULT NULL, tenant text DEFAULT NULL,
                                         line text DEFAULT NULL) RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    task_id uuid := vector_internal.new_id();
BEGIN
    INSERT INTO vector_internal.tasks (id, worker, handler, subject, data, due_at, line)
    VALUES (task_id, worker, handler, subject, data, coalesce(due_at, clock_timestamp()),
            vector_internal.task_line(tenant, line));
    PERFORM vector_internal.wake_side_worker(worker);
    RETURN task_id;
END $$;

-- Passes over one that is running.
CREATE FUNCTION vector_internal.drop_tasks_about(subject_id uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM vector_internal.tasks WHERE ctid = ANY (ARRAY(
        SELECT t.ctid FROM vector_internal.tasks t WHERE t.subject = subject_id FOR UPDATE SKIP LOCKED));
END $$;

-- Statistics on a queue are always out of date, so these functions leave the planner only the index.
CREATE FUNCTION vector_internal.next_task_at(worker text) RETURNS timestamptz
    LANGUAGE plpgsql @by_index@ SET enable_sort = off AS $$
DECLARE
    hook text;
    has_work boolean;
BEGIN
    -- A worker that has no tasks may have standing work, which a hook tells of.
    FOREACH hook IN ARRAY vector_internal.registered('work for ' || worker) LOOP
        EXECUTE format('SELECT vector_internal.%I() IS NOT NULL', hook) INTO has_work;
        IF has_work THEN
            RETURN '-infinity'::timestamptz;
        END IF;
    END LOOP;
    RETURN (SELECT t.due_at FROM vector_internal.tasks t
            WHERE t.worker = next_task_at.worker AND t.made_in = vector_internal.this_database()
            ORDER BY t.due_at LIMIT 1);
END $$;

-- The wait before the next try, for all that has no schedule: 1, 2, 4... seconds, at most an hour.
CREATE FUNCTION vector_internal.backoff(earlier_failures int) RETURNS interval
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_backoff';

-- After the clock was set back, tasks that were due at once are so again.  Otherwise this finds nothing to read.
CREATE FUNCTION vector_internal.mend_new_tasks() RETURNS void LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    at constant timestamptz := clock_timestamp();
    first_future_id constant uuid := vector_internal.id_floor(at);
BEGIN
    UPDATE vector_internal.tasks SET due_at = at WHERE ctid = ANY (ARRAY(
        SELECT t.ctid FROM vector_internal.tasks t
        WHERE t.id > first_future_id AND t.attempts = 0
          AND (t.due_at > at) IS TRUE AND t.due_at < vector_internal.id_time(t.id) + interval '1 second'
        FOR UPDATE SKIP LOCKED));
END $$;

-- After the clock was set back, no retry waits longer than its backoff.  This reads every task.
CREATE FUNCTION vector_internal.mend_retried_tasks() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    at constant timestamptz := clock_timestamp();
BEGIN
    UPDATE vector_internal.tasks SET due_at = at + vector_internal.backoff(attempts) WHERE ctid = ANY (ARRAY(
        SELECT t.ctid FROM vector_internal.tasks t
        WHERE (t.attempts > 0 OR t.blocked_since IS NOT NULL)
          AND t.due_at > at + vector_internal.backoff(t.attempts)
        FOR UPDATE SKIP LOCKED));
END $$;

-- The lines that have a task that is due, in ascending order.  A few tasks are simply read.  Of many, only the first of
-- each line is, at the price of passing over the index entries of those that are due later.
CREATE FUNCTION vector_internal.due_lines(worker text) RETURNS bigint[]
    LANGUAGE plpgsql @by_index@ SET enable_sort = off SET enable_bitmapscan = off AS $$
DECLARE
    few constant int := 100;
    at constant timestamptz := clock_timestamp();
    here constant bigint := vector_internal.this_database();
    lines constant bigint[] := ARRAY(SELECT t.line FROM vector_internal.tasks t
                                     WHERE t.worker = due_lines.worker AND t.made_in = here AND t.due_at <= at
                                     ORDER BY t.due_at LIMIT few);
BEGIN
    IF cardinality(lines) < few THEN
        RETURN ARRAY(SELECT DISTINCT line FROM unnest(lines) line ORDER BY line);
    END IF;
    RETURN ARRAY(
        WITH RECURSIVE walk (line) AS (
            (SELECT t.line FROM vector_internal.tasks t
             WHERE t.worker COLLATE "C" = due_lines.worker AND t.made_in = here AND t.due_at <= at
             ORDER BY t.line LIMIT 1)
            UNION ALL
            SELECT (SELECT t.line FROM vector_internal.tasks t
                    WHERE t.worker COLLATE "C" = due_lines.worker AND t.made_in = here AND t.line > w.line
                      AND t.due_at <= at
                    ORDER BY t.line LIMIT 1)
            FROM walk w WHERE w.line IS NOT NULL
        )
        SELECT w.line FROM walk w WHERE w.line IS NOT NULL);
END $$;

-- Takes a line's oldest task that came due at or after since, if any, and schedules its retry in advance.
CREATE FUNCTION vector_internal.claim_task(worker text, line bigint, since timestamptz) RETURNS vector_internal.tasks
    LANGUAGE plpgsql @by_index@ SET enable_sort = off AS $$
DECLARE
    claimed_at constant timestamptz := clock_timestamp();
    task vector_internal.tasks;
BEGIN
    SELECT * INTO task FROM vector_internal.tasks t
    WHERE t.worker COLLATE "C" = claim_task.worker AND t.made_in = vector_internal.this_database()
      AND t.line = claim_task.line AND t.due_at BETWEEN since AND claimed_at
    ORDER BY t.due_at LIMIT 1 FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;

    UPDATE vector_internal.tasks t
    SET attempts = t.attempts + 1,
        due_at = claimed_at + vector_internal.backoff(t.attempts + 1)
    WHERE t.id = task.id;
    RETURN task;
END $$;

-- enable_seqscan stays off for the handler too, but not for a user's function that it calls.
CREATE FUNCTION vector_internal.run_task(task_id uuid) RETURNS void LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    task vector_internal.tasks;
BEGIN
    SELECT * INTO task FROM vector_internal.tasks t WHERE t.id = task_id FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN;
    END IF;

    BEGIN
        DELETE FROM vector_internal.tasks t WHERE t.id = task_id;
        EXECUTE format('SELECT vector_internal.%I($1)', task.handler) USING task;
    EXCEPTION WHEN query_canceled OR assert_failure OR OTHERS THEN
        UPDATE vector_internal.tasks t SET last_error = left(SQLERRM, 1000) WHERE t.id = task_id;
    END;
END $$;

-- For a task that was undone because it waited for a lock.  That costs it no attempt, and it is tried the less often
-- the longer it has waited.
CREATE FUNCTION vector_internal.put_off_task(task_id uuid) RETURNS void LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    at constant timestamptz := clock_timestamp();
BEGIN
    UPDATE vector_internal.tasks t
    SET attempts = t.attempts - 1, blocked_since = coalesce(t.blocked_since, at),
        due_at = at + least(greatest('250 ms', (at - t.blocked_since) / 10), '1 minute')
    WHERE t.id = (SELECT s.id FROM vector_internal.tasks s WHERE s.id = task_id FOR UPDATE SKIP LOCKED);
END $$;

CREATE FUNCTION vector_internal.examine_tasks() RETURNS SETOF vector_internal.finding LANGUAGE sql
BEGIN ATOMIC
    SELECT vector_internal.make_finding(
        'tasks', count(*) = 0, 'no alert, mail or workflow step is stuck',
        concat_ws('; ', format('%s alerts, mails or workflow steps are overdue or failing', count(*)),
                  nullif(count(t.blocked_since), 0) || ' wait for a lock that another session holds',
                  'one error: ' || max(t.last_error)),
        'See the items above, vector_workers and vector_mail.')
    FROM vector_internal.tasks t
    WHERE (least(t.due_at, t.blocked_since) < clock_timestamp() - interval '5 minutes' OR t.last_error IS NOT NULL)
      AND t.made_in = vector_internal.this_database();
END;
CALL vector_setup.register('doctor', 'examine_tasks');
