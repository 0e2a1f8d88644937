-- Sending an endpoint the webhooks that it never had.

-- Retention can delete a delivery and keep its message, for another endpoint's sake.  So of the time before
-- its last cutoff, nothing tells what an endpoint that existed then has had.
CREATE FUNCTION vector_internal.replayable_since(created_at timestamptz) RETURNS timestamptz LANGUAGE sql STABLE
    RETURN (SELECT max(r.cutoff) FROM vector_internal.retention_cutoffs r WHERE r.cutoff > created_at);

-- A tenant's webhooks in a window that were not aimed and have no delivery to an endpoint, oldest first.
-- One that the provider cancelled for any endpoint is left out.
-- One snapshot covers queue and history, so a delivery that the worker is just moving is found in one of them.
-- It covers retention's cutoff too, so a run that begins meanwhile is seen either with its cutoff or not at all.
CREATE FUNCTION vector_internal.open_unsent(e vector_internal.endpoints, since timestamptz, until timestamptz)
    RETURNS refcursor LANGUAGE plpgsql @by_index@ SET enable_sort = off AS $$
DECLARE
    unsent refcursor;
BEGIN
    OPEN unsent NO SCROLL FOR EXECUTE format($query$
        SELECT m.id, m.aimed IS NULL
        FROM (SELECT id, kind, aimed, event_type, labels FROM vector_internal.messages WHERE %s OFFSET 0) m
        WHERE m.kind = vector_internal.kind('webhook') AND m.aimed IS NOT TRUE
          AND vector_internal.type_matches($5, m.event_type) AND vector_internal.labels_match($7, m.labels)
          AND NOT EXISTS (SELECT FROM vector_internal.queue q
                          WHERE q.message_id = m.id AND q.endpoint_id IS NOT DISTINCT FROM $4 OFFSET 0)
          AND NOT EXISTS (SELECT FROM vector_internal.history h
                          WHERE h.message_id = m.id AND (h.endpoint_id IS NOT DISTINCT FROM $4
                                                         OR vector_internal.cancelled_by_provider(h.status, h.error))
                          OFFSET 0)
        $query$,
        CASE WHEN e.tenant IS NULL
            THEN 'tenant IS NULL AND id >= vector_internal.id_floor(greatest($2, vector_internal.replayable_since($6)))
                  AND id < vector_internal.id_floor($3) ORDER BY id'
            ELSE 'tenant = $1 AND created_at >= greatest($2, vector_internal.replayable_since($6))
                  AND created_at < $3 ORDER BY created_at, id' END)
    USING e.tenant, since, until, e.id, e.event_types, e.created_at, e.labels;
    RETURN unsent;
END $$;

-- Offers messages to an endpoint as a send would, and returns how many it wanted.  The lock keeps retention
-- and vector_expunge off them until their deliveries are visible; those that either has taken are passed over.
CREATE FUNCTION vector_internal.replay_messages(e vector_internal.endpoints, ids uuid[], dry_run boolean)
    RETURNS int LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    wanted uuid[] := '{}'::uuid[];
    offer record;
BEGIN
    IF NOT dry_run THEN
        ids := ARRAY(SELECT m.id FROM vector_internal.messages m WHERE m.id = ANY (ids) FOR KEY SHARE SKIP LOCKED);
    END IF;
    FOR offer IN
        SELECT m.id, w.wanted, w.failure
        FROM vector_internal.messages m,
             vector_internal.endpoint_wants(e.event_types, e.filter, m.event_type, m.payload) w
        WHERE m.id = ANY (ids) AND NOT vector_internal.is_expunged(m.payload, m.url) AND m.retracted_at IS NULL
        ORDER BY m.id
    LOOP
        IF offer.wanted THEN
            wanted := array_append(wanted, offer.id);
        ELSIF offer.failure IS NOT NULL AND NOT dry_run THEN
            PERFORM vector_internal.filter_failed(offer.id, e.id, offer.failure);
        END IF;
    END LOOP;

    IF NOT dry_run THEN
        PERFORM vector_internal.enqueue(ARRAY(SELECT vector_internal.new_id() FROM unnest(wanted)), wanted,
                                        array_fill(e.id, ARRAY[cardinality(wanted)]));
    END IF;
    RETURN cardinality(wanted);
END $$;

CREATE FUNCTION vector_internal.vector_replay(endpoint_id uuid, since timestamptz, until timestamptz DEFAULT NULL,
                                              dry_run boolean DEFAULT false, tenant text DEFAULT NULL) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    batch_size constant int := 2000;
    e constant vector_internal.endpoints := vector_internal.find_endpoint(endpoint_id, tenant);
    unsent refcursor;
    message_id uuid;
    is_unknown boolean;
    batch uuid[] := '{}'::uuid[];
    replayed bigint := 0;
    unknown bigint := 0;
BEGIN
    until := vector_internal.check_window(since, until);
    IF NOT vector_internal.require('dry_run', dry_run) THEN
        PERFORM vector_internal.take_turn(endpoint_id), vector_internal.require_enabled(endpoint_id);
    END IF;

    unsent := vector_internal.open_unsent(e, since, until);
    LOOP
        FETCH unsent INTO message_id, is_unknown;
        EXIT WHEN NOT FOUND;
        IF is_unknown THEN
            unknown := unknown + 1;
            CONTINUE;
        END IF;
        batch := array_append(batch, message_id);
        IF cardinality(batch) = batch_size THEN
            replayed := replayed + vector_internal.replay_messages(e, batch, dry_run);
            batch := '{}';
        END IF;
    END LOOP;
    CLOSE unsent;
    replayed := replayed + vector_internal.replay_messages(e, batch, dry_run);

    IF unknown > 0 THEN
        RAISE NOTICE 'left out % messages of version 0.1.0, which may have been aimed at other endpoints', unknown
            USING HINT = 'Send those that this endpoint should have with vector_resend(message_id, endpoint_id).';
    END IF;
    PERFORM vector_internal.audit('endpoint.replay', e.tenant, e.id, jsonb_build_object(
        'since', since, 'until', until, 'dry_run', dry_run, 'replayed', replayed));
    RETURN replayed;
END $$;
CALL vector_setup.expose('vector_replay', 'manager',
    'send an endpoint the webhooks of a window that it subscribes to and never had; returns how many');
