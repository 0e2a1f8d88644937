-- Taking back messages that should never have been sent.

CREATE FUNCTION vector_internal.vector_retract(message_ids uuid[], tenant text DEFAULT NULL) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @by_index@ AS $$
DECLARE
    -- In batches, each message costs the same however many there are.
    batch_size constant int := 2000;
    batch uuid[];
    retracted bigint := 0;
    tenants text[] := '{}'::text[];
BEGIN
    PERFORM vector_internal.require('message_ids', message_ids),
            vector_internal.require_read_committed('vector_retract');
    PERFORM vector_internal.require('an element of message_ids', id) FROM unnest(message_ids) id WHERE id IS NULL;

    FOR batch IN
        SELECT array_agg(n.id)
        FROM (SELECT u.id, row_number() OVER (ORDER BY u.id) / batch_size AS number FROM unnest(message_ids) u (id)) n
        GROUP BY n.number ORDER BY n.number
    LOOP
        PERFORM vector_internal.refuse(format('message "%s" is a workflow''s call', m.id),
                                       'Cancel its run with vector_workflow_cancel.',
                                       'object_not_in_prerequisite_state')
        FROM vector_internal.messages m
        WHERE m.id = ANY (batch) AND m.kind = vector_internal.kind('call')
          AND vector_internal.in_scope(m.tenant, vector_retract.tenant);

        -- Whatever queues an old message again holds a share of this lock, so its delivery is cancelled below.
        WITH marked AS (
            UPDATE vector_internal.messages SET retracted_at = clock_timestamp() WHERE id = ANY (ARRAY(
                SELECT m.id FROM vector_internal.messages m
                WHERE m.id = ANY (batch) AND m.retracted_at IS NULL AND m.kind <> vector_internal.kind('alert')
                  AND vector_internal.in_scope(m.tenant, vector_retract.tenant)
                FOR UPDATE))
            RETURNING id, messages.tenant
        )
        SELECT ARRAY(SELECT m.id FROM marked m),
               ARRAY(SELECT m.tenant FROM marked m UNION SELECT unnest(tenants) LIMIT 2)
        INTO batch, tenants;
        PERFORM vector_internal.abandon_messages(batch, 'retracted');
        retracted := retracted + cardinality(batch);
    END LOOP;

    PERFORM vector_internal.audit('message.retract', CASE cardinality(tenants) WHEN 1 THEN tenants[1] ELSE tenant END,
                                  details => jsonb_build_object('messages', retracted));
    RETURN retracted;
END $$;
CALL vector_setup.expose('vector_retract', 'admin',
    'take messages back: cancel what is pending, and never send them again; returns how many');
