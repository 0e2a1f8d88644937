-- What the portal shows of the log, and how much of it one request may read or send again.

-- When a tenant's nth newest message in a window was made.  Null if it has fewer.
CREATE FUNCTION vector_internal.nth_newest(tenant text, since timestamptz, until timestamptz, n int)
    RETURNS timestamptz LANGUAGE plpgsql STABLE STRICT
    @by_index@ SET enable_bitmapscan = off SET enable_sort = off AS $$
BEGIN
    RETURN (SELECT m.created_at FROM vector_internal.messages m
            WHERE m.tenant = nth_newest.tenant AND m.created_at >= since AND m.created_at < until
            ORDER BY m.created_at DESC OFFSET n - 1 LIMIT 1);
END $$;

-- How far back one request looks for what may be rare: to since, or else over a day or 500 messages, whichever
-- is more; but never over more than 10,000.  Null if that covers all that was asked for.
CREATE FUNCTION vector_internal.search_reach(tenant text, since timestamptz, until timestamptz) RETURNS timestamptz
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    reach timestamptz;
BEGIN
    IF since IS NULL THEN
        reach := vector_internal.nth_newest(tenant, '-infinity', until, 500);
        reach := CASE WHEN reach IS NOT NULL THEN least(reach, until - interval '24 hours') END;
    END IF;
    RETURN coalesce(vector_internal.nth_newest(tenant, coalesce(since, reach), until, 10000), reach);
END $$;

-- When the message was made with which a tenant's newest payloads in a window exceed 16 MB, which is what one
-- request may read.  Null if they are smaller.  The caller bounds the number of messages in the window.
CREATE FUNCTION vector_internal.payloads_reach(tenant text, since timestamptz, until timestamptz)
    RETURNS timestamptz LANGUAGE plpgsql STABLE STRICT
    @by_index@ SET enable_bitmapscan = off SET enable_sort = off AS $$
BEGIN
    RETURN (SELECT s.created_at
            FROM (SELECT m.created_at, sum(vector_internal.payload_size(m.payload))
                                       OVER (ORDER BY m.created_at DESC ROWS UNBOUNDED PRECEDING) AS bytes
                  FROM vector_internal.messages m
                  WHERE m.tenant = payloads_reach.tenant AND m.created_at >= since AND m.created_at < until) s
            WHERE s.bytes > 16 * 1024 * 1024 LIMIT 1);
END $$;

-- When the 10,000th message was made that vector_log would look at for a status.  Null if there are fewer.
CREATE FUNCTION vector_internal.status_reach(tenant text, status text, since timestamptz, until timestamptz)
    RETURNS timestamptz LANGUAGE plpgsql STABLE STRICT
    @by_index@ SET enable_bitmapscan = off SET enable_sort = off SET enable_incremental_sort = on AS $$
DECLARE
    id uuid;
BEGIN
    EXECUTE format('SELECT id FROM (%s ORDER BY rank DESC, id DESC OFFSET 9999 LIMIT 1) candidate',
                   vector_internal.log_candidates(tenant, status))
    INTO id USING tenant, vector_internal.id_floor(since), vector_internal.id_floor(until), status;
    RETURN vector_internal.id_time(id);
END $$;

-- Whether 10,000 deliveries or more wait for a tenant.
CREATE FUNCTION vector_internal.has_long_backlog(tenant text) RETURNS boolean LANGUAGE plpgsql STABLE STRICT
    @by_index@ SET enable_bitmapscan = off AS $$
BEGIN
    RETURN EXISTS (SELECT FROM unnest(vector_internal.endpoint_ids_of(tenant)) e (id),
                               LATERAL (SELECT FROM vector_internal.queue WHERE endpoint_id = e.id OFFSET 0) q
                   UNION ALL
                   SELECT FROM vector_internal.queue q
                   WHERE q.tenant = has_long_backlog.tenant
                     AND q.kind IN (vector_internal.kind('publish'), vector_internal.kind('call'))
                   OFFSET 9999);
END $$;

-- An id leads to its message at any age, and an idempotency key to that of each event type.  The newest comes first.
CREATE FUNCTION vector_internal.named_messages(tenant text, search text) RETURNS uuid[] LANGUAGE plpgsql STABLE STRICT
    @by_index@ AS $$
BEGIN
    RETURN ARRAY(SELECT id FROM vector_internal.as_id(search) id WHERE id IS NOT NULL
                 UNION
                 (SELECT m.id FROM vector_internal.messages m
                  WHERE m.idempotency_key = search AND m.tenant = named_messages.tenant LIMIT 200)
                 ORDER BY 1 DESC);
END $$;

CREATE FUNCTION vector_internal.portal_messages(
    tenant text, before uuid DEFAULT NULL, max_rows int DEFAULT 50, since timestamptz DEFAULT NULL,
    until timestamptz DEFAULT NULL, event_type text DEFAULT NULL, status text DEFAULT NULL,
    endpoint_id uuid DEFAULT NULL, search text DEFAULT NULL, labels text DEFAULT NULL,
    OUT data vector_internal.log_row[], OUT next uuid, OUT searched_to timestamptz) LANGUAGE plpgsql AS $$
DECLARE
    named constant uuid[] := vector_internal.named_messages(tenant, vector_internal.trim_pasted(search));
    window_end constant timestamptz := least(until, vector_internal.id_time(before), clock_timestamp());
    wanted constant text := CASE WHEN status IS NOT NULL THEN
        vector_internal.clean_choice('status', status, '{failed,pending,cancelled,succeeded,unmatched}') END;
    carrying constant jsonb := vector_internal.parse_labels(labels);
    rows_to_read int := max_rows;
BEGIN
    PERFORM vector_internal.find_endpoint(endpoint_id, tenant) WHERE endpoint_id IS NOT NULL;

    IF wanted = 'pending' AND vector_internal.has_long_backlog(tenant) THEN
        -- vector_log would sort all of it, so a stretch of the log is read whole and sifted here.
        searched_to := vector_internal.nth_newest(tenant, coalesce(since, '-infinity'), window_end, 1000);
        status := NULL;
        rows_to_read := 10000;
    ELSIF num_nonnulls(event_type, endpoint_id, search, labels) > 0 OR wanted IN ('succeeded', 'unmatched') THEN
        searched_to := vector_internal.search_reach(tenant, since, window_end);
    ELSIF wanted IS NULL THEN
        searched_to := vector_internal.nth_newest(tenant, coalesce(since, '-infinity'), window_end, 10000);
    ELSE
        searched_to := vector_internal.status_reach(tenant, wanted, coalesce(since, '-infinity'), window_end);
    END IF;
    IF search IS NOT NULL THEN
        searched_to := greatest(searched_to, vector_internal.payloads_reach(
            tenant, coalesce(searched_to, since, '-infinity'), window_end));
    END IF;
    data := ARRAY(SELECT l FROM vector_internal.vector_log(tenant, before, rows_to_read, coalesce(searched_to, since),
                                                           until, event_type, status, endpoint_id, search, carrying) l
                  WHERE wanted IS NULL OR l.status = wanted LIMIT max_rows);
    IF cardinality(data) = 0 AND searched_to IS NOT NULL THEN
        data := ARRAY(SELECT l FROM (SELECT DISTINCT vector_internal.id_time(id) FROM unnest(named) id) n (at),
                                    vector_internal.vector_log(tenant, before, max_rows, at, at + '1 ms', event_type,
                                                               status, endpoint_id, search, carrying) l
                      WHERE at < searched_to AND at >= coalesce(since, '-infinity')
                        AND (wanted IS NULL OR l.status = wanted)
                      ORDER BY l.message_id DESC LIMIT max_rows);
        searched_to := CASE WHEN cardinality(data) = 0 THEN searched_to END;
    END IF;

    IF cardinality(data) = max_rows THEN
        next := (data[max_rows]).message_id;
        searched_to := NULL;
    ELSE
        next := vector_internal.id_floor(searched_to);
    END IF;
END $$;

CREATE FUNCTION vector_internal.portal_find_message(message_id uuid, tenant text) RETURNS vector_internal.messages
    LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    m vector_internal.messages := (SELECT s FROM vector_internal.messages s
                                   WHERE s.id = message_id AND NOT vector_internal.is_embargoed(s.delayed_until));
BEGIN
    IF (vector_internal.within_reach(m.kind) AND (tenant IS NULL OR m.tenant = tenant)) IS NOT TRUE THEN
        PERFORM vector_internal.refuse_missing('message', message_id::text, 'vector_messages');
    ELSIF vector_internal.is_withheld(m.retracted_at) THEN
        m.payload := NULL;
    END IF;
    RETURN m;
END $$;

CREATE FUNCTION vector_internal.portal_payload(message_id uuid, tenant text) RETURNS json LANGUAGE sql
    RETURN (vector_internal.portal_find_message(message_id, tenant)).payload;

-- The last 50, newest first, with at most so many bytes of each answer.  The planner inlines this.
CREATE FUNCTION vector_internal.portal_attempts(delivery uuid, answer_bytes int)
    RETURNS SETOF vector_internal.portal_attempt LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT h.attempts, h.logged_at, h.duration_us::float8 / 1000, h.success, h.status_code::int,
           vector_internal.customer_error(h.error, h.cause),
           vector_internal.response_text(substr(h.response_body, 1, answer_bytes))
               || CASE WHEN octet_length(h.response_body) > answer_bytes THEN ' [cut short]' ELSE '' END
    FROM vector_internal.history h WHERE h.delivery_id = delivery AND h.attempted ORDER BY h.logged_at DESC LIMIT 50;
END;

CREATE FUNCTION vector_internal.portal_deliveries(message uuid) RETURNS vector_internal.portal_delivery[]
    LANGUAGE plpgsql @by_index@ SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    is_kept constant boolean := (SELECT NOT vector_internal.is_expunged(m.payload, m.url) AND m.retracted_at IS NULL
                                 FROM vector_internal.messages m WHERE m.id = message);
    -- The answers that are shown, of 5,000 attempts at most, share a megabyte.
    answer_bytes constant int := (
        SELECT 1024 * 1024 / greatest(count(*), 1)
        FROM (SELECT FROM vector_internal.history h WHERE h.message_id = message LIMIT 5000) attempts);
BEGIN
    RETURN ARRAY(
        SELECT (d.id, d.endpoint_id, e.shown_url, e.enabled AND is_kept AND d.is_free, d.status, d.next_attempt_at,
                d.held_reason, coalesce(d.error, (tried.attempts[1]).error),
                tried.attempts)::vector_internal.portal_delivery
        FROM (SELECT p.id, p.endpoint_id, 'pending' AS status,
                     greatest(p.next_attempt_at, vector_internal.circuit_retry_at(p.endpoint_id)) AS next_attempt_at,
                     p.held_reason, NULL AS error,
                     p.held_reason IS NULL AND NOT vector_internal.delay_stands(p.attempts, p.due_at) AS is_free
              FROM vector_internal.pending p WHERE p.message_id = message
              UNION ALL
              SELECT h.delivery_id, h.endpoint_id, h.status, NULL, NULL,
                     vector_internal.customer_error(h.error, h.cause),
                     NOT (vector_internal.cancelled_by_provider(h.status, h.error) AND vector_internal.by_customer())
              FROM (SELECT * FROM vector_internal.history WHERE message_id = message OFFSET 0) h
              WHERE h.status IS NOT NULL
              ORDER BY id DESC LIMIT 100) d
        JOIN vector_internal.endpoints e ON e.id = d.endpoint_id,
        LATERAL (SELECT ARRAY(SELECT a FROM vector_internal.portal_attempts(d.id, answer_bytes) a)
                 OFFSET 0) tried (attempts)
        ORDER BY d.status = 'succeeded', d.id DESC);
END $$;

CREATE FUNCTION vector_internal.portal_message(
    message_id uuid, tenant text, OUT id uuid, OUT created_at timestamptz, OUT event_type text,
    OUT idempotency_key text, OUT ordering_key text, OUT payload json, OUT deliveries vector_internal.portal_delivery[],
    OUT labels jsonb, OUT retracted_at timestamptz) LANGUAGE sql
BEGIN ATOMIC
    SELECT m.id, m.created_at, m.event_type, m.idempotency_key, m.ordering_key, m.payload,
           vector_internal.portal_deliveries(m.id), m.labels, m.retracted_at
    FROM vector_internal.portal_find_message(message_id, tenant) m;
END;

-- Also for a count, which would promise what cannot be sent.
CREATE FUNCTION vector_internal.refuse_disabled(endpoint_id uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT (vector_internal.find_endpoint(endpoint_id, NULL)).enabled THEN
        PERFORM vector_internal.portal_refuse(422, 'this endpoint is disabled',
                                              'Catch up first: that enables it, and sends all that it has missed.');
    END IF;
END $$;

CREATE FUNCTION vector_internal.portal_recover(
    endpoint_id uuid, since timestamptz, until timestamptz DEFAULT NULL, statuses text[] DEFAULT '{failed}',
    dry_run boolean DEFAULT false, tenant text DEFAULT NULL,
    OUT matched bigint, OUT requeued bigint, OUT truncated boolean) LANGUAGE sql
BEGIN ATOMIC
    SELECT vector_internal.refuse_disabled(endpoint_id);
    SELECT r.matched, r.requeued, r.truncated
    FROM vector_internal.vector_recover(
        since, vector_internal.check_portal_window(since, until), tenant, endpoint_id, max_rows => 10000,
        statuses => ARRAY(SELECT vector_internal.clean_choice('status', s, '{failed,cancelled}')
                          FROM unnest(statuses) s),
        dry_run => dry_run) r;
END;

CREATE FUNCTION vector_internal.portal_replay(
    endpoint_id uuid, since timestamptz, until timestamptz DEFAULT NULL, dry_run boolean DEFAULT false,
    tenant text DEFAULT NULL, OUT matched bigint, OUT requeued bigint) LANGUAGE plpgsql AS $$
DECLARE
    -- A filter may use its whole budget on every message.
    is_filtered constant boolean := (vector_internal.find_endpoint(endpoint_id, tenant)).filter IS NOT NULL;
    most_messages constant int := CASE WHEN is_filtered THEN 2000 ELSE 20000 END;
BEGIN
    until := vector_internal.check_portal_window(since, until);
    PERFORM vector_internal.refuse_disabled(endpoint_id);
    IF vector_internal.nth_newest(tenant, since, until, most_messages + 1) IS NOT NULL THEN
        PERFORM vector_internal.portal_refuse(422, format('the window holds more than %s messages', most_messages),
                                              'Replay it in shorter parts.', 'since');
    ELSIF is_filtered AND vector_internal.payloads_reach(tenant, since, until) > since THEN
        PERFORM vector_internal.portal_refuse(422, 'the window holds more than 16 MB for the filter to read',
                                              'Replay it in shorter parts.', 'since');
    END IF;
    matched := vector_internal.vector_replay(endpoint_id, since, until, dry_run, tenant);
    requeued := CASE WHEN dry_run THEN 0 ELSE matched END;
END $$;
