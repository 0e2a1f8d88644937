-- "Why is nothing going out?"  Each subsystem registers its own checks under 'doctor'.

CREATE FUNCTION vector_internal.findings() RETURNS SETOF vector_internal.finding LANGUAGE plpgsql AS $$
DECLARE
    examination text;
BEGIN
    FOREACH examination IN ARRAY vector_internal.registered('doctor') LOOP
        RETURN QUERY EXECUTE format('SELECT * FROM vector_internal.%I()', examination);
    END LOOP;
END $$;

-- The items named here come first, in the order in which one fault explains the next.
CREATE FUNCTION vector_internal.vector_doctor() RETURNS TABLE (item text, ok boolean, detail text, hint text)
    LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
BEGIN ATOMIC
    SELECT f.item, f.ok, f.detail, f.hint FROM vector_internal.findings() WITH ORDINALITY f
    ORDER BY array_position(ARRAY['preloaded', 'version', 'primary', 'enabled', 'worker slots', 'worker', 'restore',
                                  'standby', 'backlog', 'holds', 'tasks', 'open files', 'shared memory', 'load'],
                            f.item),
             f.ordinality;
END;
CALL vector_setup.expose('vector_doctor', 'admin',
    'check everything that can stop webhooks from going out, with a hint for each fault');
