-- How long the log is kept.  The period is stored once, in the schedule vector_retention, whose row stays without a
-- cron expression when it has no job here.

CREATE FUNCTION vector_internal.stored_period() RETURNS interval LANGUAGE sql STABLE
    RETURN (SELECT s.older_than FROM vector_internal.schedules s WHERE s.name = 'vector_retention');

CREATE FUNCTION vector_internal.retention_period() RETURNS interval
    LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    RETURN coalesce(vector_internal.stored_period(), '30 days');
CALL vector_setup.allow('admin', 'retention_period');

-- An interval without a unit is seconds, so '30' would delete nearly everything.  A stored period was forced already.
CREATE FUNCTION vector_internal.check_period(older_than interval, force boolean) RETURNS interval
    LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.check_range('older_than', vector_internal.require('older_than', older_than),
                                        '0', '100 years');
    IF NOT vector_internal.require('force', force) AND older_than < interval '1 hour'
       AND older_than <> vector_internal.retention_period() THEN
        PERFORM vector_internal.refuse(
            format('retention would keep only the last %s seconds of the log',
                   trim_scale(extract(epoch FROM older_than))),
            'A number without a unit means seconds: write, say, ''30 days''. If you mean it, add force => true.');
    END IF;
    RETURN older_than;
END $$;

CREATE FUNCTION vector_internal.store_period(period interval) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO vector_internal.schedules (name, kind, older_than) VALUES ('vector_retention', 'retention', period)
    ON CONFLICT (name) DO UPDATE SET older_than = period;
END;
