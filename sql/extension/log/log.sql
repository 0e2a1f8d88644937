-- A page of a tenant's log.
--
-- Candidates come newest first from an index, each is looked at with a few probes, and the first max_rows that
-- pass are the page.  The statistics have no say in that: sorting and sequential scans are off, each query for
-- candidates asks for an order that only the right index has, and OFFSET 0 keeps the probes apart.
-- A tenant's pending messages have no such index: its whole backlog is read and sorted.

-- The query for messages that may have a status, in descending order of (rank, id).  Its parameters are
-- the tenant, the least id, the id to stay below, and the status.
CREATE FUNCTION vector_internal.log_candidates(tenant text, status text) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN CASE
        -- With "= $4" the planner would see the same order in history_message.
        WHEN status IN ('failed', 'cancelled') THEN
            'SELECT DISTINCT status AS rank, message_id AS id FROM vector_internal.history
             WHERE status = ANY (ARRAY[$4]) AND vector_internal.in_scope(tenant, $1)
               AND message_id >= $2 AND message_id < $3'
        WHEN status = 'pending' AND tenant IS NULL THEN
            'SELECT DISTINCT message_id AS rank, message_id AS id FROM vector_internal.queue
             WHERE message_id >= $2 AND message_id < $3'
        WHEN status = 'pending' THEN
            'SELECT DISTINCT q.message_id AS rank, q.message_id AS id
             FROM unnest(vector_internal.destinations_of($1)) e (id),
                  LATERAL (SELECT message_id FROM vector_internal.queue WHERE endpoint_id = e.id OFFSET 0) q
             WHERE q.message_id >= $2 AND q.message_id < $3'
        WHEN nullif(tenant, '') IS NULL THEN
            'SELECT id AS rank, id FROM vector_internal.messages WHERE id >= $2 AND id < $3'
        ELSE
            'SELECT created_at AS rank, id FROM vector_internal.messages
             WHERE tenant = $1 AND created_at BETWEEN vector_internal.id_time($2) AND vector_internal.id_time($3)
               AND id >= $2 AND id < $3'
    END;

-- How a message's deliveries stand: all of them, or those to one endpoint.  The planner inlines this.
CREATE FUNCTION vector_internal.delivery_counts(message uuid, endpoint uuid)
    RETURNS TABLE (status text, deliveries bigint, succeeded bigint, failed bigint, pending bigint)
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT CASE WHEN bool_or(d.status = 'failed' AND NOT d.made_up) THEN 'failed'
                WHEN bool_or(d.status = 'pending') THEN 'pending'
                WHEN bool_or(d.status = 'cancelled' AND NOT d.made_up) THEN 'cancelled'
                WHEN count(*) > 0 THEN 'succeeded'
                ELSE 'unmatched' END,
           count(*), count(*) FILTER (WHERE d.status = 'succeeded'), count(*) FILTER (WHERE d.status = 'failed'),
           count(*) FILTER (WHERE d.status = 'pending')
    FROM (SELECT h.endpoint_id, h.status,
                 (NOT h.attempted AND h.cause IN ('delivered since', 'sent again')) IS TRUE AS made_up
          FROM vector_internal.history h WHERE h.message_id = message
          UNION ALL
          SELECT q.endpoint_id, 'pending', false FROM vector_internal.queue q WHERE q.message_id = message
          OFFSET 0) d
    WHERE d.status IS NOT NULL AND (endpoint IS NULL OR d.endpoint_id = endpoint);
END;

CREATE FUNCTION vector_internal.vector_log(
    tenant text DEFAULT NULL, before uuid DEFAULT NULL, max_rows int DEFAULT 50, since timestamptz DEFAULT NULL,
    until timestamptz DEFAULT NULL, event_type text DEFAULT NULL, status text DEFAULT NULL,
    endpoint_id uuid DEFAULT NULL, search text DEFAULT NULL, labels jsonb DEFAULT NULL)
    RETURNS SETOF vector_internal.log_row LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    @by_index@ SET enable_bitmapscan = off SET enable_sort = off SET enable_incremental_sort = on
    SET enable_indexscan = on SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    first_id constant uuid := vector_internal.id_floor(coalesce(since, '-infinity'));
    end_id constant uuid := least(before, vector_internal.id_floor(coalesce(until, 'infinity')));
    subscription constant text := vector_internal.clean_event_type(event_type, allow_wildcard => true);
BEGIN
    PERFORM vector_internal.check_window(coalesce(since, '-infinity'), coalesce(until, 'infinity'));
    max_rows := vector_internal.check_range('max_rows', coalesce(max_rows, 50), 1, 10000);
    search := vector_internal.check_text('search', nullif(vector_internal.trim_pasted(search), ''), 1000);
    IF status IS NOT NULL THEN
        status := vector_internal.clean_choice('status', status, '{failed,pending,cancelled,succeeded,unmatched}');
    END IF;

    RETURN QUERY EXECUTE format($query$
        SELECT candidate.id, m.created_at, m.event_type, d.status, d.deliveries, d.succeeded, d.failed, d.pending,
               vector_internal.one_line(vector_internal.payload_part(m.payload, 1, 1000), 200), m.labels
        FROM (%s ORDER BY rank DESC, id DESC OFFSET 0) candidate,
             LATERAL (SELECT m.id, m.created_at, m.event_type, m.labels,
                             CASE WHEN NOT vector_internal.is_withheld(m.retracted_at) THEN m.payload END AS payload
                      FROM vector_internal.messages m
                      WHERE m.id = candidate.id AND vector_internal.in_scope(m.tenant, $1) IS TRUE
                        AND m.kind <> vector_internal.kind('alert') AND vector_internal.within_reach(m.kind)
                        AND NOT vector_internal.is_embargoed(m.delayed_until)
                        AND ($5 IS NULL OR vector_internal.type_matches(ARRAY[$5], m.event_type))
                        AND ($10 IS NULL OR vector_internal.labels_match($10, m.labels))
                        AND ($7 IS NULL OR m.id = vector_internal.as_id($7)
                             OR $7 IN (m.idempotency_key, m.ordering_key)
                             OR NOT vector_internal.is_withheld(m.retracted_at)
                                AND vector_internal.payload_contains(m.payload, $8))
                      OFFSET 0) m,
             LATERAL vector_internal.delivery_counts(m.id, $6) d
        WHERE ($4 IS NULL OR d.status = $4) AND ($6 IS NULL OR d.deliveries > 0)
        ORDER BY candidate.rank DESC, candidate.id DESC LIMIT $9
        $query$, vector_internal.log_candidates(tenant, status))
    USING tenant, first_id, end_id, status, subscription, endpoint_id, search, vector_internal.spellings(search),
          max_rows, vector_internal.clean_labels(labels);
END $$;
CALL vector_setup.expose('vector_log', 'any reader, manager',
    'a page of a tenant''s messages, newest first; before is the last message_id of the previous page');
