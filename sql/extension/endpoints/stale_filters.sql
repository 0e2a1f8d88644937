-- Filters that an earlier release stored, and that this one cannot run.  Each message gives them a dead letter.

CREATE FUNCTION vector_internal.filter_objection(filter jsonpath) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    hint text;
BEGIN
    PERFORM vector_internal.check_filter(filter);
    RETURN NULL;
EXCEPTION WHEN program_limit_exceeded OR invalid_parameter_value THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RETURN format('%s. %s', SQLERRM, hint);
END $$;

CREATE VIEW vector_internal.stale_filters AS
    SELECT e.id AS endpoint_id, e.tenant, objection
    FROM vector_internal.endpoints e, vector_internal.filter_objection(e.filter) objection
    WHERE e.filter IS NOT NULL AND e.deleted_at IS NULL AND objection IS NOT NULL;

CREATE FUNCTION vector_internal.examine_filters() RETURNS SETOF vector_internal.finding LANGUAGE sql
BEGIN ATOMIC
    SELECT vector_internal.make_finding(
        'filters', false, NULL,
        format('%s endpoints have a filter that cannot run: %s', count(*),
               array_to_string((array_agg(format('%s (%s)', f.endpoint_id, f.objection) ORDER BY f.endpoint_id))[:10],
                               ', ')),
        'Change it with vector_endpoint_update. Its messages are in vector_dead_letters.')
    FROM vector_internal.stale_filters f HAVING count(*) > 0;
END;
CALL vector_setup.register('doctor', 'examine_filters');
