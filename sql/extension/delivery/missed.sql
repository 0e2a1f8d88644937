-- What an endpoint has missed.  Health, metrics, reports, mail and the portal all read it here.
--
-- A webhook is missed when its delivery failed or was cancelled by a disabling.  That is a condition on the row
-- of history that has the status, and the index history_missed holds just the rows that meet it.  So nothing has to
-- keep a count: ending a delivery adds to it, and recovery, retention and erasure take from it.
--
-- A delivery can also cease to be missed and stay as it ended: the endpoint has had the message since, another
-- delivery stands for it, or nobody can send it any more.  It is then "settled": the row with its status is no attempt,
-- and has the reason as its cause.

-- A message that was resent can be here twice for one endpoint, and counts once.
CREATE VIEW vector_internal.missed AS
    SELECT h.ctid AS row_id, h.endpoint_id, h.message_id, h.delivery_id, h.status, h.logged_at
    FROM vector_internal.history h
    WHERE h.kind = vector_internal.kind('webhook') AND (h.attempted OR h.cause IS NULL)
      AND (h.status = 'failed' OR h.status = 'cancelled' AND h.error = 'the endpoint was disabled');

-- Here and below, BETWEEN keeps the endpoint in the order, which the index of all messages then cannot give.
CREATE VIEW vector_internal.scoped_missed WITH (security_barrier) AS
    SELECT e.id AS endpoint_id, figures.missed, vector_internal.id_time(figures.first_id) AS oldest_missed_at
    FROM vector_internal.endpoints e,
         LATERAL (SELECT count(*) AS missed,
                         (SELECT m.message_id FROM vector_internal.missed m WHERE m.endpoint_id BETWEEN e.id AND e.id
                          ORDER BY m.endpoint_id, m.message_id LIMIT 1) AS first_id
                  FROM (SELECT DISTINCT m.endpoint_id, m.message_id FROM vector_internal.missed m
                        WHERE m.endpoint_id BETWEEN e.id AND e.id) d
                 ) figures
    WHERE vector_internal.may_see(e.tenant, vector_internal.kind('webhook')) AND e.deleted_at IS NULL;

-- Those of the endpoints that have missed any.  Null stands for all that the current user may see.
CREATE FUNCTION vector_internal.missed_counts(ids uuid[])
    RETURNS TABLE (endpoint_id uuid, missed bigint, oldest_missed_at timestamptz)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan
    @by_index@ SET enable_bitmapscan = off SET enable_hashagg = off SET enable_nestloop = on AS $$
BEGIN
    RETURN QUERY
    SELECT * FROM vector_internal.scoped_missed m WHERE (ids IS NULL OR m.endpoint_id = ANY (ids)) AND m.missed > 0;
END $$;
CALL vector_setup.allow('any reader', 'scoped_missed', 'missed_counts');

-- The same for one endpoint, at a bounded cost: the count stops at at_most.
CREATE FUNCTION vector_internal.count_missed(endpoint_id uuid, at_most int, OUT missed bigint,
                                             OUT oldest_missed_at timestamptz)
    LANGUAGE plpgsql STABLE @by_index@ SET enable_bitmapscan = off SET enable_hashagg = off AS $$
BEGIN
    SELECT count(*), min(vector_internal.id_time(d.message_id)) INTO missed, oldest_missed_at
    FROM (SELECT DISTINCT m.endpoint_id, m.message_id FROM vector_internal.missed m
          WHERE m.endpoint_id BETWEEN count_missed.endpoint_id AND count_missed.endpoint_id
          ORDER BY m.endpoint_id, m.message_id LIMIT at_most) d;
END $$;

-- Settles failed or cancelled deliveries, given their rows with the status.  An attempt keeps its own cause, so its
-- status moves to a new row.
CREATE FUNCTION vector_internal.settle(row_ids tid[], reason text) RETURNS void LANGUAGE plpgsql STRICT @by_index@ AS $$
BEGIN
    WITH changed AS (
        UPDATE vector_internal.history h
        SET status = CASE WHEN NOT h.attempted THEN h.status END,
            cause = CASE WHEN h.attempted THEN h.cause ELSE reason END
        WHERE h.ctid = ANY (row_ids)
        RETURNING h.*
    )
    INSERT INTO vector_internal.history
        (delivery_id, message_id, endpoint_id, logged_at, attempts, attempted, kind, status, tenant, cause, error)
    SELECT c.delivery_id, c.message_id, c.endpoint_id, c.logged_at + c.duration_us * interval '1 microsecond',
           c.attempts, false, c.kind, 'failed', c.tenant, reason, c.error
    FROM changed c WHERE c.attempted;
END $$;

-- After a success, if the endpoint had missed that message.  A row that is locked is being recovered or deleted.
CREATE FUNCTION vector_internal.settle_delivered(endpoint_id uuid, message_id uuid) RETURNS void
    LANGUAGE plpgsql @by_index@ AS $$
#variable_conflict use_variable
BEGIN
    PERFORM vector_internal.settle(ARRAY(
        SELECT m.row_id FROM vector_internal.missed m WHERE m.endpoint_id = endpoint_id AND m.message_id = message_id
        FOR UPDATE SKIP LOCKED), 'delivered since');
END $$;

-- For messages that will never be sent again, and that the caller has locked.  Cancels what is pending of them, and
-- settles what did not arrive.  The reason is "expunged" or "retracted".
CREATE FUNCTION vector_internal.abandon_messages(ids uuid[], reason text) RETURNS void LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    PERFORM vector_internal.cancel_deliveries(p.endpoint_id, 'the message was ' || reason, p.ids)
    FROM (SELECT q.endpoint_id, array_agg(q.id) AS ids FROM vector_internal.queue q
          WHERE q.message_id = ANY (abandon_messages.ids) GROUP BY q.endpoint_id ORDER BY q.endpoint_id) p;
    PERFORM vector_internal.settle(ARRAY(
        SELECT h.ctid FROM vector_internal.history h
        WHERE h.message_id = ANY (ids) AND (h.status IN ('failed', 'cancelled')) IS TRUE FOR UPDATE), reason);
END $$;
