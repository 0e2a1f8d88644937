-- Features that switch themselves off when their error rate is too high.  The counters are in shared memory.

-- Has backends read the features again, and the worker look at the counters, when this transaction ends.
CREATE FUNCTION vector_internal.features_changed() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_features_changed';

CREATE FUNCTION vector_internal.feature_state(generation uuid, cooldown interval, stored_trip timestamptz,
                                              OUT enabled boolean, OUT requests int, OUT failures int,
                                              OUT tripped_at timestamptz)
    LANGUAGE c PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_feature_state';
CALL vector_setup.allow('reader', 'feature_state');

-- Turns a SQLSTATE, a class or a condition name into five characters, or two for a class.
CREATE FUNCTION vector_internal.clean_sqlstate(error text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    given constant text COLLATE "C" := vector_internal.clean_name('an element of errors', error);
    code text COLLATE "C" := upper(given);
BEGIN
    IF code !~ '^([0-9].|[A-Z][0-9]|HV|XX)(...)?$' OR code !~ '^[0-9A-Z]+$' THEN
        -- PL/pgSQL's RAISE is the one way to PostgreSQL's list of names.
        BEGIN
            RAISE EXCEPTION USING ERRCODE = lower(given), MESSAGE = 'known';
        EXCEPTION WHEN query_canceled OR assert_failure OR OTHERS THEN
            code := CASE WHEN SQLERRM = 'known' THEN SQLSTATE END;
        END;
    END IF;
    IF code IS NULL THEN
        PERFORM vector_internal.refuse(
            format('"%s" is not a SQLSTATE, a class or a condition name', given),
            'Write each error like 22012, 22 or division_by_zero; see "PostgreSQL Error Codes" in the manual.');
    END IF;
    RETURN regexp_replace(code, '^(..)000$', '\1');
END $$;

CREATE FUNCTION vector_internal.vector_feature_create(
    name text, sample int DEFAULT 5000, minimum int DEFAULT 100, threshold float8 DEFAULT 0.1,
    errors text[] DEFAULT NULL, on_trip regproc DEFAULT NULL, cooldown interval DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    name := vector_internal.clean_name('name', name);
    sample := vector_internal.check_range('sample', coalesce(sample, 5000), 1, 1000000000);
    minimum := vector_internal.check_range('minimum', coalesce(minimum, 100), 0, 1000000000);
    IF minimum > sample THEN
        PERFORM vector_internal.refuse(
            format('minimum %s is above sample %s, so the feature could never trip', minimum, sample),
            'Lower minimum, or raise sample: the counters restart after that many requests.');
    END IF;
    IF cardinality(errors) = 0 THEN
        PERFORM vector_internal.refuse('errors is empty, so no error would count',
                                       'Name some SQLSTATEs or classes, or pass NULL for all of them.');
    END IF;
    PERFORM vector_internal.check_range('the number of errors', cardinality(errors), 1, 50);

    INSERT INTO vector_internal.features (name, sample, minimum, threshold, cooldown, errors, on_trip)
    VALUES (name, sample, minimum, vector_internal.check_range('threshold', coalesce(threshold, 0.1), 0, 1),
            vector_internal.check_range('cooldown', cooldown, '1 millisecond', '1 year'),
            (SELECT array_agg(vector_internal.clean_sqlstate(e)) FROM unnest(errors) e),
            vector_internal.make_callback(vector_internal.caller(), on_trip::text, 'text'))
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse(format('feature "%s" already exists', name),
                                       'To change it, call vector_feature_drop first, in the same transaction.',
                                       'duplicate_object');
    END IF;
    IF (SELECT count(*) FROM vector_internal.features) > current_setting('vector.max_features')::int THEN
        PERFORM vector_internal.refuse(format('there is no room for feature "%s"', name),
                                       'Drop unused features, or raise vector.max_features and restart the server.',
                                       'configuration_limit_exceeded');
    END IF;
    PERFORM vector_internal.features_changed();
END $$;
CALL vector_setup.expose('vector_feature_create', 'admin',
    'define a feature that switches itself off when too many of its requests fail');

CREATE FUNCTION @extschema@.vector_feature_record(name text, success boolean) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_feature_record';
COMMENT ON FUNCTION @extschema@.vector_feature_record IS
    'count one request of a feature, whatever becomes of this transaction; returns whether it is still enabled';
CALL vector_setup.allow('sender', 'vector_feature_record');

CREATE FUNCTION @extschema@.vector_feature_perform(name text, statement text) RETURNS jsonb
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_feature_perform';
COMMENT ON FUNCTION @extschema@.vector_feature_perform IS
    'run a statement with your rights and count it for a feature; returns its first row, or raises its error again';
CALL vector_setup.allow('sender', 'vector_feature_perform');

CREATE FUNCTION @extschema@.vector_feature_enabled(name text) RETURNS boolean
    LANGUAGE c PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'vector_webhooks_feature_enabled';
COMMENT ON FUNCTION @extschema@.vector_feature_enabled IS
    'whether a feature is on: false from a trip until its reset or cooldown';
CALL vector_setup.allow('sender', 'vector_feature_enabled');

CREATE FUNCTION vector_internal.vector_feature_reset(name text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE vector_internal.features f SET generation = vector_internal.new_id()
    WHERE f.name = vector_internal.clean_name('name', vector_feature_reset.name);
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse_unknown('feature', name, 'vector_feature_create');
    END IF;
    PERFORM vector_internal.features_changed();
END $$;
CALL vector_setup.expose('vector_feature_reset', 'admin',
    'switch a feature back on, and zero its counters');

CREATE FUNCTION vector_internal.vector_feature_drop(name text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM vector_internal.features f WHERE f.name = vector_internal.clean_name('name', vector_feature_drop.name);
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse_unknown('feature', name, 'vector_feature_create');
    END IF;
    PERFORM vector_internal.features_changed();
END $$;
CALL vector_setup.expose('vector_feature_drop', 'admin',
    'delete a feature and its counters');

CREATE VIEW @extschema@.vector_features WITH (security_barrier) AS
    SELECT f.name, s.enabled, s.requests, s.failures, s.tripped_at, f.sample, f.minimum, f.threshold,
           f.errors, f.cooldown, f.on_trip ->> 'function' AS on_trip, f.on_trip_error
    FROM vector_internal.features f LEFT JOIN vector_internal.trips t USING (generation),
         vector_internal.feature_state(f.generation, f.cooldown, t.tripped_at) s
    WHERE vector_internal.may_see(NULL);
CALL vector_setup.expose('vector_features', 'reader',
    'degrading features: whether each is on, and its counts in the current sample');

-- For the delivery worker.  Stores and announces a trip, and returns false if there was nothing new to store.
CREATE FUNCTION vector_internal.store_trip(trip_generation uuid, tripped_at timestamptz, requests int, failures int)
    RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    feature vector_internal.features;
BEGIN
    SELECT f.* INTO feature FROM vector_internal.features f LEFT JOIN vector_internal.trips t USING (generation)
    WHERE f.generation = trip_generation AND store_trip.tripped_at > coalesce(t.tripped_at, '-infinity');
    IF NOT FOUND THEN
        RETURN false;
    END IF;

    DELETE FROM vector_internal.trips t
    WHERE t.generation = trip_generation OR t.generation NOT IN (SELECT f.generation FROM vector_internal.features f);
    INSERT INTO vector_internal.trips VALUES (trip_generation, tripped_at);

    PERFORM vector_internal.raise_event('feature.tripped', NULL, NULL, jsonb_build_object(
        'feature', feature.name, 'requests', requests, 'failures', failures,
        'reason', format('feature "%s" was switched off: %s of %s requests failed', feature.name, failures, requests)));
    IF feature.on_trip IS NOT NULL THEN
        PERFORM vector_internal.add_task('functions', 'run_on_trip',
                                         data => jsonb_build_object('name', feature.name, 'callback', feature.on_trip));
    END IF;
    RETURN true;
END $$;

CREATE FUNCTION vector_internal.run_on_trip(task vector_internal.tasks) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    feature_name constant text := task.data ->> 'name';
    error text := vector_internal.given_up(task);
BEGIN
    IF error IS NULL THEN
        error := (vector_internal.run_callback(task.data -> 'callback', feature_name)).error;
    END IF;
    IF error IS NOT NULL THEN
        RAISE WARNING 'on_trip of feature "%" failed: %', feature_name, error;
    END IF;
    UPDATE vector_internal.features SET on_trip_error = error
    WHERE generation = (SELECT generation FROM vector_internal.features
                        WHERE name = feature_name AND on_trip_error IS DISTINCT FROM error FOR UPDATE SKIP LOCKED);
END $$;

CALL vector_setup.event_kind('feature.tripped', 'Feature switched off');
