-- Reading and rotating an endpoint's secret.
--
-- A rotation can be retried, or follow another, before the receiver has changed its secret.  So each earlier secret
-- signs until its own grace ends.  previous_secret holds them, newest first and with spaces between, as one sealed
-- value; previous_secret_ends has the end of each, and previous_secret_until the last of those.

-- The earlier secrets that still sign.  Those whose key is lost cannot, and would only hold the deliveries.
CREATE FUNCTION vector_internal.previous_secrets(e vector_internal.endpoints)
    RETURNS TABLE (secret text, until timestamptz) LANGUAGE plpgsql AS $$
BEGIN
    IF e.previous_secret_until > clock_timestamp() AND vector_internal.can_open(e.previous_secret) THEN
        RETURN QUERY
        SELECT * FROM unnest(string_to_array(vector_internal.unseal(e.previous_secret), ' '),
                             e.previous_secret_ends) p (secret, until)
        WHERE p.secret IS NOT NULL AND p.until > clock_timestamp();
    END IF;
END $$;

CREATE FUNCTION vector_internal.vector_endpoint_secret(endpoint_id uuid, tenant text DEFAULT NULL) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    secret constant text := vector_internal.unseal((vector_internal.find_endpoint(endpoint_id, tenant)).secret);
BEGIN
    PERFORM vector_internal.audit('endpoint.read_secret', tenant, endpoint_id);
    RETURN vector_internal.receiver_secret(secret);
END $$;
CALL vector_setup.expose('vector_endpoint_secret', 'manager',
    'what the receiver verifies with: the whsec_ secret, or the whpk_ public key for ed25519');

CREATE FUNCTION vector_internal.vector_endpoint_rotate_secret(
    endpoint_id uuid, grace interval DEFAULT '24 hours', secret text DEFAULT NULL, tenant text DEFAULT NULL)
    RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    most_previous constant int := 5;
    old constant vector_internal.endpoints := vector_internal.find_endpoint(endpoint_id, tenant, for_update => true);
    old_secret constant text := CASE WHEN vector_internal.can_open(old.secret)
                                     THEN vector_internal.unseal(old.secret) END;
    new_secret text := coalesce(vector_internal.clean_secret(secret, old.signing),
                                vector_internal.new_secret(old.signing));
    kept record;
BEGIN
    PERFORM vector_internal.check_range('grace', vector_internal.require('grace', grace), '0', '1 year');

    PERFORM vector_internal.audit('endpoint.rotate_secret', tenant, endpoint_id, jsonb_build_object('grace', grace));

    -- Repeating the call with the same secret changes nothing.
    IF new_secret = old_secret THEN
        RETURN vector_internal.receiver_secret(new_secret);
    END IF;

    -- To ask for less than the usual grace is to ask that nothing old signs for longer.
    SELECT string_agg(p.secret, ' ' ORDER BY p.n) AS secrets, array_agg(p.until ORDER BY p.n) AS ends,
           max(p.until) AS until
    INTO kept
    FROM (SELECT old_secret, clock_timestamp() + grace, 0
          UNION ALL
          SELECT s.secret, least(s.until, CASE WHEN grace < '24 hours' THEN clock_timestamp() + grace END), s.ordinality
          FROM vector_internal.previous_secrets(old) WITH ORDINALITY s) p (secret, until, n)
    WHERE grace > '0' AND p.secret <> new_secret;
    IF cardinality(kept.ends) > most_previous THEN
        PERFORM vector_internal.refuse(
            format('%s earlier secrets are still in their grace period', most_previous),
            'Wait until one has ended, or rotate with no grace to end them all at once.', 'program_limit_exceeded');
    END IF;

    UPDATE vector_internal.endpoints e
    SET secret = vector_internal.seal(new_secret), previous_secret = vector_internal.seal(kept.secrets),
        previous_secret_ends = kept.ends, previous_secret_until = kept.until
    WHERE e.id = endpoint_id;
    RETURN vector_internal.receiver_secret(new_secret);
END $$;
CALL vector_setup.expose('vector_endpoint_rotate_secret', 'manager',
    'give an endpoint a new secret; each earlier one goes on signing until its grace ends');
