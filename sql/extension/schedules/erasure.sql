-- A tenant's schedules and their pg_cron jobs.

CREATE FUNCTION vector_internal.erase_schedules(tenant text, dry_run boolean) RETURNS jsonb
    LANGUAGE plpgsql @by_index@ AS $$
BEGIN
    PERFORM vector_internal.drop_job(s.name) FROM vector_internal.schedules s
    WHERE s.tenant = erase_schedules.tenant AND NOT dry_run FOR UPDATE;
    RETURN jsonb_build_object('schedules', vector_internal.erase_rows('schedules', tenant, dry_run));
END $$;
CALL vector_setup.register('erase', 'erase_schedules');
