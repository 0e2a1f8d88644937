-- The labels that a customer can choose from.

CREATE FUNCTION vector_internal.label_pairs(labels jsonb) RETURNS TABLE (name text, value text)
    LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT l.key, v #>> '{}' FROM jsonb_each(labels) l, jsonb_path_query(l.value, '$[*]') v;
END;

-- Like payload_size.
CREATE FUNCTION vector_internal.labels_size(labels jsonb) RETURNS int
    LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'textoctetlen';

-- Those of the defaults, and of the tenant's last 5,000 messages as far as a megabyte of labels goes.
CREATE FUNCTION vector_internal.portal_labels(tenant text) RETURNS TABLE (name text, value text, is_default boolean)
    LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan @by_index@ SET enable_bitmapscan = off AS $$
BEGIN
    RETURN QUERY
    WITH sets AS (
        SELECT l.labels, min(l.bytes) AS bytes
        FROM (SELECT m.labels, m.delayed_until, m.retracted_at,
                     sum(vector_internal.labels_size(m.labels))
                         OVER (ORDER BY m.created_at DESC ROWS UNBOUNDED PRECEDING) AS bytes
              FROM vector_internal.messages m
              WHERE m.tenant = portal_labels.tenant ORDER BY m.created_at DESC LIMIT 5000) l
        WHERE l.bytes <= 1024 * 1024 AND l.retracted_at IS NULL AND NOT vector_internal.is_embargoed(l.delayed_until)
        GROUP BY l.labels
    ), pairs AS (
        SELECT p.name, p.value, bool_or(s.is_default) AS is_default,
               row_number() OVER (PARTITION BY p.name ORDER BY min(s.bytes)) AS place
        FROM (SELECT labels, bytes, false AS is_default FROM sets
              UNION ALL
              SELECT d.labels, 0, true FROM vector_internal.endpoint_defaults d) s,
             vector_internal.label_pairs(s.labels) p
        GROUP BY p.name, p.value
        -- One label with many values leaves room for the others.
        ORDER BY place, p.name LIMIT 200
    )
    SELECT p.name, p.value, p.is_default FROM pairs p ORDER BY p.name, p.value;
END $$;

-- In a query, labels are JSON text.
CREATE FUNCTION vector_internal.parse_labels(labels text) RETURNS jsonb LANGUAGE plpgsql STRICT AS $$
BEGIN
    RETURN labels::jsonb;
EXCEPTION WHEN data_exception OR feature_not_supported OR statement_too_complex THEN
    PERFORM vector_internal.portal_refuse(422, 'invalid labels', 'Write them like {"project": "7"}.', 'labels');
    RETURN NULL;
END $$;
