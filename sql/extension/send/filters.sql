-- Whether an endpoint wants a message.  The rules are in src/filter, where vector_send applies them too.

-- Null subscriptions stand for every type.
CREATE FUNCTION vector_internal.type_matches(subscriptions text[], event_type text) RETURNS boolean
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_type_matches';

-- The labels that an endpoint or a search asks for, checked.  Null if there are none.
CREATE FUNCTION vector_internal.clean_labels(wanted jsonb) RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_clean_labels';

-- Whether a message carries, for each label that is wanted, one of its values.  Either may be null, for no labels.
CREATE FUNCTION vector_internal.labels_match(wanted jsonb, carried jsonb) RETURNS boolean
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_labels_match';

-- If the filter fails or runs out of its budget, wanted is null and failure says why.
CREATE FUNCTION vector_internal.endpoint_wants(event_types text[], filter jsonpath, event_type text, payload json,
                                               OUT wanted boolean, OUT failure text)
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'vector_webhooks_endpoint_wants';

-- Makes the dead letter for such a failure, and returns its id.
CREATE FUNCTION vector_internal.filter_failed(message_id uuid, endpoint_id uuid, failure text) RETURNS uuid
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_filter_failed';

-- Refuses a filter that is too costly whatever the payload.
CREATE FUNCTION vector_internal.check_filter(filter jsonpath) RETURNS jsonpath
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_check_filter';

-- Each of those dead letters has a task with its id.  The first to run takes others with it.
CREATE FUNCTION vector_internal.report_filter_failures(task vector_internal.tasks) RETURNS void
    LANGUAGE plpgsql @by_index@ SET enable_bitmapscan = off AS $$
DECLARE
    delivery_ids uuid[];
BEGIN
    WITH taken AS (
        DELETE FROM vector_internal.tasks WHERE ctid = ANY (ARRAY(
            SELECT t.ctid FROM vector_internal.tasks t
            WHERE t.worker = task.worker AND t.made_in = task.made_in AND t.handler = task.handler AND t.attempts = 0
            ORDER BY t.due_at LIMIT 500 FOR UPDATE SKIP LOCKED))
        RETURNING id
    )
    SELECT task.id || array_agg(id) INTO delivery_ids FROM taken;

    PERFORM vector_internal.report_failure(h.endpoint_id, h.delivery_id, h.message_id, 0,
                                           'the filter gave no answer', h.error)
    FROM unnest(delivery_ids) d (id),
         LATERAL (SELECT * FROM vector_internal.history WHERE delivery_id = d.id ORDER BY logged_at LIMIT 1) h;
END $$;
