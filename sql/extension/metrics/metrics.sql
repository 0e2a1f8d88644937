-- Metrics for Prometheus: as rows for an exporter, and in its text format.

-- auto is the finest choice that makes at most 500 groups of series, which is under 2 MB of text.
CREATE FUNCTION vector_internal.choose_labels(labels text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    max_groups constant int := 500;
BEGIN
    labels := vector_internal.clean_choice('choice of labels', labels, '{auto,endpoint,tenant,none}');
    IF labels <> 'auto' THEN
        RETURN labels;
    END IF;
    RETURN (SELECT CASE WHEN count(*) FILTER (WHERE NOT d.deleted) <= max_groups THEN 'endpoint'
                        WHEN count(DISTINCT d.tenant COLLATE "C") <= max_groups THEN 'tenant' ELSE 'none' END
            FROM vector_internal.destinations d);
END $$;
CALL vector_setup.allow('any reader', 'choose_labels', 'clean_choice');

-- A label that does not apply is empty, which to Prometheus is the same as absent.
CREATE FUNCTION vector_internal.vector_metric_samples_by(labels text DEFAULT 'auto')
    RETURNS SETOF vector_internal.metric_sample LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chosen constant text := vector_internal.choose_labels(labels);
    hook text;
BEGIN
    FOREACH hook IN ARRAY vector_internal.registered('metrics') LOOP
        RETURN QUERY EXECUTE format(
            $q$SELECT name, coalesce(endpoint, ''), coalesce(tenant, ''), coalesce(status, ''), coalesce(le, ''), value,
                      coalesce(source, '')
               FROM vector_internal.%I($1) WHERE value IS NOT NULL$q$, hook) USING chosen;
    END LOOP;
END $$;
CALL vector_setup.expose('vector_metric_samples_by', 'any reader',
    'the live series as rows, for a SQL exporter; labels is auto, endpoint, tenant or none');

CREATE VIEW @extschema@.vector_metric_samples AS SELECT * FROM @extschema@.vector_metric_samples_by('endpoint');
CALL vector_setup.expose('vector_metric_samples', 'any reader', 'the live series of each endpoint, as rows');

CREATE FUNCTION vector_internal.metric_label(name text, value text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN name || '="' || replace(replace(replace(nullif(value, ''), '\', '\\'), '"', '\"'), E'\n', '\n') || '"';
CALL vector_setup.allow('any reader', 'metric_label');

CREATE FUNCTION vector_internal.format_samples(samples vector_internal.metric_sample[]) RETURNS text
    LANGUAGE sql STABLE SET extra_float_digits = 1 SET enable_nestloop = off SET jit = off
BEGIN ATOMIC
    SELECT coalesce(string_agg(format(E'# HELP %1$s %2$s\n# TYPE %1$s %3$s\n%4$s', family, f.help, f.type, l.lines), ''
                               ORDER BY f.ordinality), '')
    FROM (SELECT coalesce(h.family, name) AS family,
                 string_agg(name || coalesce('{' || nullif(concat_ws(',',
                                vector_internal.metric_label('endpoint', endpoint),
                                vector_internal.metric_label('tenant', tenant),
                                vector_internal.metric_label('source', source),
                                vector_internal.metric_label('status', status),
                                vector_internal.metric_label('le', le)), '') || '}', '') || ' ' || value::text || E'\n',
                            '' ORDER BY endpoint COLLATE "C", tenant COLLATE "C", source COLLATE "C", name COLLATE "C",
                                        status COLLATE "C", nullif(le, '')::float8) AS lines
          FROM unnest(samples)
          LEFT JOIN (SELECT family, family || part AS name
                     FROM vector_internal.metric_families(), unnest('{_bucket,_count,_sum}'::text[]) part
                     WHERE type = 'histogram') h USING (name)
          WHERE value IS NOT NULL GROUP BY 1) l
    JOIN vector_internal.metric_families() WITH ORDINALITY f USING (family);
END;
CALL vector_setup.allow('any reader', 'format_samples');

-- These run with their reader's rights, so they call the public functions.
CREATE FUNCTION vector_internal.vector_metrics_by(labels text) RETURNS text
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
    RETURN vector_internal.format_samples(ARRAY(SELECT s FROM @extschema@.vector_metric_samples_by(labels) s));
CALL vector_setup.expose('vector_metrics_by', 'any reader',
    'the live series in the Prometheus text format; labels is auto, endpoint, tenant or none');

CREATE FUNCTION vector_internal.vector_metrics() RETURNS text LANGUAGE sql SET search_path = pg_catalog, pg_temp
    RETURN @extschema@.vector_metrics_by('auto');

CALL vector_setup.metric('vector_window_attempts', 'gauge', 'Requests made in the window, by outcome.');
CALL vector_setup.metric('vector_window_success_ratio', 'gauge', 'Share of the requests in the window that succeeded.');
CALL vector_setup.metric('vector_window_duration_p50_seconds', 'gauge', 'Median duration of the window''s requests.');
CALL vector_setup.metric('vector_window_duration_p95_seconds', 'gauge', '95th percentile of the same.');
CALL vector_setup.metric('vector_window_status', 'gauge', '1, labelled with the health status over the window.');

CREATE FUNCTION vector_internal.vector_metrics(since timestamptz, until timestamptz DEFAULT NULL) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
    RETURN vector_internal.format_samples(ARRAY(
        SELECT (s.name, h.endpoint_id::text, h.tenant, s.status, '', s.value, '')::vector_internal.metric_sample
        FROM @extschema@.vector_health(since, until) h,
             LATERAL (VALUES ('vector_window_attempts', 'succeeded', (h.attempts - h.failed_attempts)::float8),
                             ('vector_window_attempts', 'failed', h.failed_attempts),
                             ('vector_window_success_ratio', '', h.success_rate),
                             ('vector_window_duration_p50_seconds', '', h.p50_ms::numeric / 1000),
                             ('vector_window_duration_p95_seconds', '', h.p95_ms::numeric / 1000),
                             ('vector_window_status', h.status, 1)) s (name, status, value)));
CALL vector_setup.expose('vector_metrics', 'any reader',
    'the Prometheus text format: live counters, backlog and workers, or given since, gauges over the stored log');
