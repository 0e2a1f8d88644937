-- What new endpoints start with.

-- Gives a new endpoint's row the defaults that were set.  Its signing is chosen with its secret.
CREATE FUNCTION vector_internal.with_defaults(e vector_internal.endpoints) RETURNS vector_internal.endpoints
    LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN jsonb_populate_record(e, coalesce(
        (SELECT jsonb_strip_nulls(to_jsonb(d)) FROM vector_internal.endpoint_defaults d), '{}'));
END $$;

-- A new endpoint keeps each default label that it does not name, so that choosing a project does not also let in
-- every version.  Only an empty object takes them all off.
CREATE FUNCTION vector_internal.over_default_labels(labels jsonb, defaults jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN labels = '{}' THEN labels ELSE coalesce(defaults, '{}') || vector_internal.clean_labels(labels) END;

CREATE FUNCTION vector_internal.vector_endpoint_defaults(
    envelope boolean DEFAULT NULL, header_prefix text DEFAULT NULL, signing text DEFAULT NULL,
    labels jsonb DEFAULT NULL, timeout interval DEFAULT NULL, retry_schedule interval[] DEFAULT NULL,
    rate_limit float8 DEFAULT NULL, reset text[] DEFAULT NULL) RETURNS jsonb
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET IntervalStyle = 'postgres' AS $$
DECLARE
    e vector_internal.endpoints;
    changes jsonb;
BEGIN
\assign e except signing reset
    e := vector_internal.with_options(e, e);
    changes := vector_internal.settings_to_change(reset, jsonb_build_object(
        'envelope', e.envelope, 'header_prefix', e.header_prefix, 'timeout', e.timeout,
        'retry_schedule', e.retry_schedule, 'rate_limit', e.rate_limit,
        'labels', CASE WHEN labels IS NOT NULL THEN coalesce(e.labels, '{}') END,
        'signing', CASE WHEN signing IS NOT NULL THEN
            vector_internal.clean_choice('signing', signing, '{hmac,ed25519}') END));
    IF changes <> '{}' THEN
        INSERT INTO vector_internal.endpoint_defaults DEFAULT VALUES ON CONFLICT DO NOTHING;
        UPDATE vector_internal.endpoint_defaults d
        SET (envelope, header_prefix, signing, labels, timeout, retry_schedule, rate_limit) =
            (SELECT n.envelope, n.header_prefix, n.signing, nullif(n.labels, '{}'), n.timeout, n.retry_schedule,
                    n.rate_limit
             FROM jsonb_populate_record(d, changes) n)
        WHERE d.is_only;
        PERFORM vector_internal.audit('endpoint.defaults', details => changes);
    END IF;
    RETURN coalesce((SELECT jsonb_strip_nulls(to_jsonb(d) - 'is_only') FROM vector_internal.endpoint_defaults d), '{}');
END $$;
CALL vector_setup.expose('vector_endpoint_defaults', 'admin',
    'set what new endpoints start with, in the portal too; returns the defaults that are set');
