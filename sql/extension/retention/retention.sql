-- Deleting what is old.
--
-- Each subsystem registers its own phases under 'retention' (see core/hooks.sql), and a run is a
-- series of steps, each one batch of one phase.  Tables are walked in the order of their ids, which is
-- that of creation, from where the last batch ended, so dead rows are read once.  Rows that someone
-- else has locked are left for the next run: retention waits for nobody.

-- The last id of a table's next batch, or null if nothing older than the cutoff is left.
CREATE FUNCTION vector_internal.end_of_batch(s vector_internal.retention_state, table_name text,
                                             id_column text DEFAULT 'id', OUT last_id uuid) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT id FROM (SELECT %1$I AS id FROM vector_internal.%2$I WHERE %1$I > $1 AND %1$I < $2 '
                   'ORDER BY 1 LIMIT $3) batch ORDER BY id DESC LIMIT 1', id_column, table_name)
    INTO last_id USING s.position, vector_internal.id_floor(s.cutoff), s.batch_size;
END $$;

-- The cutoff is stored before anything goes, so that vector_replay knows of a run that is under way or was cut short.
CREATE FUNCTION vector_internal.retention_start(older_than interval, batch_size int, dry_run boolean, force boolean)
    RETURNS vector_internal.retention_state
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cutoff timestamptz;
BEGIN
    PERFORM vector_internal.check_period(older_than, force),
            vector_internal.check_range('batch_size', vector_internal.require('batch_size', batch_size), 1, 1000000);
    PERFORM vector_internal.audit('retention.run', details => jsonb_build_object(
        'older_than', older_than, 'dry_run', nullif(vector_internal.require('dry_run', dry_run), false)));
    cutoff := least(now() - older_than, now());
    IF NOT dry_run THEN
        INSERT INTO vector_internal.retention_cutoffs (cutoff) VALUES (cutoff);
    END IF;
    RETURN (cutoff, batch_size, (vector_internal.registered('retention'))[1], NULL::uuid,
            0::bigint, 0::bigint, 0::bigint);
END $$;
CALL vector_setup.allow('admin', 'retention_start');

-- Runs one batch of s.phase, and moves on to the next phase when that one is through.
CREATE FUNCTION vector_internal.retention_step(INOUT s vector_internal.retention_state)
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @by_index@ SET enable_bitmapscan = off AS $$
DECLARE
    phases constant text[] := vector_internal.registered('retention');
    latest constant timestamptz := (SELECT max(c.cutoff) FROM vector_internal.retention_cutoffs c);
BEGIN
    -- expire_messages depends on each statement having a new snapshot.
    PERFORM vector_internal.require_read_committed('retention');

    -- An admin can call this directly, which leaves no audit row.
    IF (s.cutoff <= latest) IS NOT TRUE THEN
        PERFORM vector_internal.refuse('no run of retention has begun with this cutoff',
                                       'Use CALL vector_retention_run().', 'object_not_in_prerequisite_state');
    END IF;

    s.position := coalesce(s.position, '00000000-0000-0000-0000-000000000000');
    EXECUTE format('SELECT s.position, s.attempts, s.deliveries, s.messages FROM vector_internal.%I($1) s', s.phase)
    INTO s.position, s.attempts, s.deliveries, s.messages USING s;
    IF s.position IS NULL THEN
        s.phase := phases[array_position(phases, s.phase) + 1];
    END IF;

    IF s.phase IS NULL THEN
        DELETE FROM vector_internal.retention_cutoffs
        WHERE id IN (SELECT id FROM vector_internal.retention_cutoffs WHERE cutoff < latest FOR UPDATE SKIP LOCKED);
        DELETE FROM vector_internal.retention_runs
        WHERE id IN (SELECT id FROM vector_internal.retention_runs FOR UPDATE SKIP LOCKED);
        INSERT INTO vector_internal.retention_runs DEFAULT VALUES;
    END IF;
END $$;
CALL vector_setup.allow('admin', 'retention_step');

CREATE FUNCTION vector_internal.vector_retention(
    older_than interval DEFAULT vector_internal.retention_period(), batch_size int DEFAULT 5000,
    dry_run boolean DEFAULT false, force boolean DEFAULT false,
    OUT attempts bigint, OUT deliveries bigint, OUT messages bigint, OUT cutoff timestamptz)
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s vector_internal.retention_state := vector_internal.retention_start(older_than, batch_size, dry_run, force);
BEGIN
    IF dry_run THEN
        s := vector_internal.count_expired(s);
    ELSE
        WHILE s.phase IS NOT NULL LOOP
            s := vector_internal.retention_step(s);
        END LOOP;
    END IF;
    SELECT s.attempts, s.deliveries, s.messages, s.cutoff INTO attempts, deliveries, messages, cutoff;
END $$;
CALL vector_setup.expose('vector_retention', 'admin',
    'delete what is finished and older than older_than, in this transaction; dry_run only counts');

-- A procedure that commits can have neither SECURITY DEFINER nor a search_path.
CREATE PROCEDURE vector_internal.vector_retention_run(
    older_than interval DEFAULT vector_internal.retention_period(), batch_size int DEFAULT 5000,
    force boolean DEFAULT false) LANGUAGE plpgsql AS $$
DECLARE
    s vector_internal.retention_state := vector_internal.retention_start(older_than, batch_size, false, force);
BEGIN
    WHILE s.phase IS NOT NULL LOOP
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        s := vector_internal.retention_step(s);
    END LOOP;
    RAISE NOTICE 'deleted % attempts, % deliveries and % messages from before %',
        s.attempts, s.deliveries, s.messages, s.cutoff;
END $$;
CALL vector_setup.expose('vector_retention_run', 'admin', 'vector_retention with a commit after each batch');
