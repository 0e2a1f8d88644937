-- The view of what was received, and its upkeep.

CREATE VIEW @extschema@.vector_inbox WITH (security_barrier) AS
    SELECT i.id, i.source, i.tenant, i.event_id, i.event_type, vector_internal.id_time(i.id) AS received_at,
           i.status, i.attempts,
           (SELECT min(t.due_at) FROM vector_internal.tasks t WHERE t.subject = i.id) AS next_attempt_at,
           (SELECT CASE WHEN NOT current_setting('vector.enabled')::boolean THEN 'switched_off'
                        WHEN t.made_in <> vector_internal.this_database() THEN 'restored' END
            FROM vector_internal.tasks t WHERE t.subject = i.id LIMIT 1) AS held_reason,
           i.last_error, i.finished_at, i.headers,
           vector_internal.received_payload(i.body, i.headers) AS payload, i.body
    FROM vector_internal.inbox i
    WHERE vector_internal.may_see(i.tenant);
CALL vector_setup.expose('vector_inbox', 'any reader',
    'the webhooks that vector_receive accepted: stored, or pending, succeeded or failed if the source has a handler');

-- The sender has had its 2xx, so until a webhook is handled or expunged, ours is the only copy.
CREATE FUNCTION vector_internal.expire_inbox(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
DECLARE
    last_id constant uuid := vector_internal.end_of_batch(s, 'inbox');
BEGIN
    DELETE FROM vector_internal.inbox WHERE ctid = ANY (ARRAY(
        SELECT i.ctid FROM vector_internal.inbox i
        WHERE i.id > s.position AND i.id <= last_id AND i.status IN ('succeeded', 'expunged')
          AND (i.finished_at IS NULL OR i.finished_at < s.cutoff)
          -- Erasure finds a forwarded message through this row.
          AND NOT EXISTS (SELECT FROM vector_internal.messages m WHERE m.id = i.id OFFSET 0)
        FOR UPDATE SKIP LOCKED));
    s.position := last_id;
END $$;
CALL vector_setup.register('retention', 'expire_inbox');

CREATE FUNCTION vector_internal.erase_inbox(tenant text, dry_run boolean) RETURNS jsonb
    LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    sources constant bigint := vector_internal.erase_rows('sources', tenant, dry_run);
BEGIN
    -- This waits for a handler that is running, and keeps any other from starting.
    PERFORM FROM vector_internal.inbox i
    WHERE i.tenant = erase_inbox.tenant AND i.status = 'pending' AND NOT dry_run FOR UPDATE;
    PERFORM vector_internal.erase_tasks_about('inbox', tenant, dry_run, 'tenant = $1 AND status = ''pending''');
    PERFORM vector_internal.expunge_message(i.id) FROM vector_internal.inbox i
    WHERE i.tenant = erase_inbox.tenant AND NOT dry_run
      AND EXISTS (SELECT FROM vector_internal.messages m WHERE m.id = i.id AND m.tenant IS NULL OFFSET 0);
    RETURN jsonb_build_object('sources', sources, 'inbox', vector_internal.erase_rows('inbox', tenant, dry_run));
END $$;
CALL vector_setup.register('erase', 'erase_inbox');

-- The row stays, so that a repeat is still known.  The update waits for a handler that is running.
CREATE FUNCTION vector_internal.expunge_received(inbox_id uuid, tenant text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    owner text;
BEGIN
    UPDATE vector_internal.inbox i
    SET body = NULL, last_error = NULL, status = 'expunged', finished_at = coalesce(i.finished_at, clock_timestamp()),
        headers = '{}'
    WHERE i.id = inbox_id AND vector_internal.in_scope(i.tenant, expunge_received.tenant) RETURNING i.tenant INTO owner;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM vector_internal.drop_tasks_about(inbox_id), vector_internal.expunge_message(inbox_id),
            vector_internal.forget_errors('source.failed', 'inbox_id', inbox_id),
            vector_internal.audit('inbox.expunge', owner, details => jsonb_build_object('inbox_id', inbox_id));
    RETURN true;
END $$;
CALL vector_setup.register('expunge', 'expunge_received');

CREATE FUNCTION vector_internal.examine_inbox() RETURNS SETOF vector_internal.finding LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    RETURN QUERY
    SELECT f.*
    FROM (SELECT count(*), max(i.source) FROM vector_internal.inbox i WHERE i.status = 'failed') failed (n, one),
         vector_internal.make_finding(
             'inbox', n = 0, 'no handler has given up',
             format('%s received webhooks have failed, one from "%s"', n, one),
             'See last_error in vector_inbox, mend the handler, and call vector_inbox_retry.') f
    WHERE n > 0 OR EXISTS (SELECT FROM vector_internal.sources);
END $$;
CALL vector_setup.register('doctor', 'examine_inbox');

-- What retention passes over is the oldest that there is, so the start of the table is enough to read.
CREATE FUNCTION vector_internal.examine_unhandled() RETURNS SETOF vector_internal.finding
    LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    period constant interval := vector_internal.retention_period();
BEGIN
    RETURN QUERY
    SELECT f.*
    FROM (SELECT count(*), max(oldest.source)
          FROM (SELECT i.source, i.status FROM vector_internal.inbox i
                WHERE i.id < vector_internal.id_floor(now() - period) ORDER BY i.id LIMIT 100000) oldest
          WHERE oldest.status NOT IN ('succeeded', 'expunged')) waiting (n, one),
         vector_internal.make_finding(
             'unhandled', false, '',
             format('%s%s received webhooks are older than %s and were never handled, one from "%s"',
                    CASE WHEN n = 100000 THEN 'at least ' END, n, period, one),
             'Retention keeps them. Have them handled with vector_inbox_retry, or give them up with vector_expunge.') f
    WHERE n > 0;
END $$;
CALL vector_setup.register('doctor', 'examine_unhandled');
