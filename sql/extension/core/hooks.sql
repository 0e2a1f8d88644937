-- How the core reaches the subsystems that are built on it, without knowing their names.
--
-- A subsystem writes a function in vector_internal, and after it CALL vector_setup.register(topic, name).
-- vector_internal.registered(topic), which setup/finish.sql makes, returns the names in the order of code.sql.
--
--   topic            the function
--   event raised     (event vector_internal.events); runs in the delivery worker, so it must not wait
--   call ended       (message_id uuid): the delivery of a message of kind call has ended
--   call withdrawn   (message_id uuid) RETURNS boolean: whether that call must not be sent again
--   attempts failed  (failed_at timestamptz): about once a second while attempts fail
--   outage changed   (endpoint_id uuid): the worker has written or deleted its row in outages; must not wait
--   retention        (INOUT s vector_internal.retention_state): deletes one batch of what is older than
--                    s.cutoff, from s.position on, and sets that to null when nothing is left
--   work for <kind>  (): not null while that side worker has work that is no task
--   doctor           () RETURNS SETOF vector_internal.finding
--   metrics          (labels text) RETURNS SETOF vector_internal.metric_sample: see metrics/families.sql
--   resuming         (made_in bigint): vector_resume() is about to release what came with a restore
--   erase            (tenant text, dry_run boolean) RETURNS jsonb: deletes all that the subsystem has of a tenant,
--                    or with dry_run only counts it, and returns the counts by name.  The last registered runs
--                    first, so a hook still finds the rows of what it is built on, such as endpoints and messages
--   expunge          (id uuid, tenant text) RETURNS boolean: erases the content of what has this id, if it is the
--                    subsystem's, and says whether it was
--   sealed           not a function but 'table.column': a column that holds secrets; see secrets/rotation.sql

CREATE FUNCTION vector_internal.run_hooks(topic text, argument anyelement) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    hook text;
BEGIN
    FOREACH hook IN ARRAY vector_internal.registered(topic) LOOP
        EXECUTE format('SELECT vector_internal.%I($1)', hook) USING argument;
    END LOOP;
END $$;

-- A line of vector_doctor: good describes the item when it is in order, bad and hint when it is not.
CREATE FUNCTION vector_internal.make_finding(item text, ok boolean, good text, bad text, hint text)
    RETURNS vector_internal.finding LANGUAGE sql IMMUTABLE
    RETURN (item, ok, CASE WHEN ok THEN good ELSE bad END, CASE WHEN NOT ok THEN hint END)::vector_internal.finding;
