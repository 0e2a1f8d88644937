-- Retention of the log, as far as it is counted.  The numbers returned leave out alerts, as the log's views do.

-- Here and below, OFFSET 0 keeps a test one index probe for each row, whatever the statistics say.
-- A workflow still has to read the answer to a call while a task is about it.
CREATE VIEW vector_internal.expirable_history AS
    SELECT h.ctid AS row_id, h.* FROM vector_internal.history h
    WHERE h.kind <> vector_internal.kind('call')
       OR NOT EXISTS (SELECT FROM vector_internal.tasks t WHERE t.subject = h.message_id OFFSET 0);

CREATE VIEW vector_internal.expirable_messages AS
    SELECT m.ctid AS row_id, m.id, m.kind, m.tenant, m.idempotency_key, m.event_type FROM vector_internal.messages m
    WHERE NOT EXISTS (SELECT FROM vector_internal.queue q WHERE q.message_id = m.id OFFSET 0)
      AND (m.kind <> vector_internal.kind('call')
           OR NOT EXISTS (SELECT FROM vector_internal.tasks t WHERE t.subject = m.id OFFSET 0));

-- Recovery locks the row that has the status, so whoever gets that row decides about the delivery.
CREATE FUNCTION vector_internal.expire_history(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
DECLARE
    last_id constant uuid := vector_internal.end_of_batch(s, 'history', 'delivery_id');
    counted constant timestamptz := vector_internal.counted_until();
BEGIN
    WITH gone AS (
        DELETE FROM vector_internal.history WHERE ctid = ANY (ARRAY(
            SELECT h.row_id FROM vector_internal.expirable_history h
            WHERE h.delivery_id > s.position AND h.delivery_id <= last_id AND h.status IS NOT NULL
              AND h.logged_at < counted
            FOR UPDATE SKIP LOCKED))
        RETURNING attempted, kind
    )
    SELECT s.attempts + count(*) FILTER (WHERE attempted), s.deliveries + count(*) INTO s.attempts, s.deliveries
    FROM gone WHERE kind <> vector_internal.kind('alert');

    WITH gone AS (
        DELETE FROM vector_internal.history WHERE ctid = ANY (ARRAY(
            SELECT h.row_id FROM vector_internal.expirable_history h
            WHERE h.delivery_id > s.position AND h.delivery_id <= last_id AND h.status IS NULL AND h.logged_at < counted
              AND (h.logged_at < s.cutoff
                   OR NOT EXISTS (SELECT FROM vector_internal.queue q WHERE q.id = h.delivery_id OFFSET 0)
                      AND NOT EXISTS (SELECT FROM vector_internal.history e
                                      WHERE e.delivery_id = h.delivery_id AND e.status IS NOT NULL OFFSET 0))
            FOR UPDATE SKIP LOCKED))
        RETURNING attempted, kind
    )
    SELECT s.attempts + count(*) INTO s.attempts FROM gone WHERE attempted AND kind <> vector_internal.kind('alert');
    s.position := last_id;
END $$;

-- Locks in one statement and deletes in the next, whose snapshot shows a resend that committed just before the lock.
CREATE FUNCTION vector_internal.expire_messages(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
DECLARE
    last_id constant uuid := vector_internal.end_of_batch(s, 'messages');
    locked constant tid[] := ARRAY(
        SELECT m.row_id FROM vector_internal.expirable_messages m
        WHERE m.id > s.position AND m.id <= last_id AND m.id < vector_internal.id_floor(vector_internal.counted_until())
        FOR UPDATE SKIP LOCKED);
    key_rows tid[];
    untyped_key_rows tid[];
BEGIN
    WITH gone AS (
        DELETE FROM vector_internal.expirable_messages m
        WHERE m.row_id = ANY (locked)
          AND NOT EXISTS (SELECT FROM vector_internal.history h WHERE h.message_id = m.id OFFSET 0)
        RETURNING m.id, m.kind, m.tenant, m.idempotency_key, m.event_type
    )
    SELECT s.messages + count(*) FILTER (WHERE g.kind <> vector_internal.kind('alert')),
           array_agg((SELECT k.ctid FROM vector_internal.message_keys k
                      WHERE k.tenant = coalesce(g.tenant, '') AND k.key = g.idempotency_key
                        AND k.event_type = coalesce(g.event_type, '') AND k.message_id = g.id))
               FILTER (WHERE g.idempotency_key IS NOT NULL),
           array_agg((SELECT k.ctid FROM vector_internal.idempotency_keys k
                      WHERE k.tenant = coalesce(g.tenant, '') AND k.key = g.idempotency_key AND k.message_id = g.id))
               FILTER (WHERE g.idempotency_key IS NOT NULL)
    INTO s.messages, key_rows, untyped_key_rows FROM gone g;

    DELETE FROM vector_internal.message_keys WHERE ctid = ANY (key_rows);
    DELETE FROM vector_internal.idempotency_keys WHERE ctid = ANY (untyped_key_rows);
    s.position := last_id;
END $$;

-- Origins and deleted endpoints go once nothing refers to them.  The worker adds an origin again when it is next used.
-- A deleted endpoint's successes, which have no index, are older than it and went in an earlier phase.
CREATE FUNCTION vector_internal.expire_endpoints(INOUT s vector_internal.retention_state) LANGUAGE plpgsql AS $$
DECLARE
    endpoint_ids uuid[];
BEGIN
    WITH gone AS (
        DELETE FROM vector_internal.endpoints WHERE ctid = ANY (ARRAY(
            SELECT e.ctid FROM vector_internal.endpoints e
            WHERE CASE e.kind WHEN 'origin' THEN e.created_at ELSE e.deleted_at END < s.cutoff
              AND NOT EXISTS (SELECT FROM vector_internal.queue q WHERE q.endpoint_id = e.id OFFSET 0)
              AND NOT EXISTS (SELECT FROM vector_internal.history h
                              WHERE h.endpoint_id = e.id
                                AND (h.kind <> vector_internal.kind('webhook') OR NOT h.success OR NOT h.attempted)
                              OFFSET 0)
            FOR UPDATE SKIP LOCKED))
        RETURNING id, CASE kind WHEN 'notifier' THEN vector_internal.forget_endpoint(id)
                                ELSE vector_internal.retire_endpoint(id, coalesce(tenant, '')) END
    )
    SELECT array_agg(id) INTO endpoint_ids FROM gone;
    DELETE FROM vector_internal.outages WHERE endpoint_id = ANY (endpoint_ids);
    s.position := NULL;
END $$;

CALL vector_setup.register('retention', 'expire_history', 'expire_messages', 'expire_endpoints');

-- What a run would delete, if nobody had anything locked.
CREATE FUNCTION vector_internal.count_expired(INOUT s vector_internal.retention_state) LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    first_kept constant uuid := vector_internal.id_floor(s.cutoff);
BEGIN
    SELECT count(*) FILTER (WHERE h.attempted), count(h.status) INTO s.attempts, s.deliveries
    FROM vector_internal.expirable_history h
    WHERE h.delivery_id < first_kept AND h.kind <> vector_internal.kind('alert')
      AND (h.logged_at < s.cutoff
           OR NOT EXISTS (SELECT FROM vector_internal.queue q WHERE q.id = h.delivery_id OFFSET 0));

    SELECT count(*) INTO s.messages FROM vector_internal.expirable_messages m
    WHERE m.id < first_kept AND m.kind <> vector_internal.kind('alert')
      AND NOT EXISTS (SELECT FROM vector_internal.history h
                      WHERE h.message_id = m.id AND (h.delivery_id < first_kept) IS FALSE OFFSET 0);
END $$;
