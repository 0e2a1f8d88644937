-- What keeps a customer from loading the database, or from raising their own limits.
-- Of these, only the window of 31 days holds for operators too.

-- For changes; reads are in allowance.sql.  Takes one from a minute's worth, which refills evenly.  The row stays
-- locked, so a tenant's requests of one kind run one at a time.
CREATE FUNCTION vector_internal.portal_charge(tenant text, rate text) RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    per_minute constant int := CASE rate WHEN 'replays' THEN 10 WHEN 'tests' THEN 20
                                         WHEN 'retries' THEN 60 WHEN 'changes' THEN 120 END;
    cost constant interval := interval '1 minute' / per_minute;
    moment constant timestamptz := clock_timestamp();
BEGIN
    IF current_setting('transaction_read_only')::boolean THEN
        RETURN;
    END IF;
    INSERT INTO vector_internal.portal_usage AS u VALUES (tenant, rate, moment + cost)
    ON CONFLICT ON CONSTRAINT portal_usage_pkey DO UPDATE SET used_until = greatest(u.used_until, moment) + cost
    WHERE u.used_until + cost <= moment + interval '1 minute';
    IF NOT FOUND THEN
        PERFORM vector_internal.portal_refuse(
            429, format('too many %s', rate), format('Wait a little: the limit is %s a minute.', per_minute),
            headers => jsonb_build_object('Retry-After', ceil(extract(epoch FROM cost))::text));
    END IF;
END $$;

CREATE FUNCTION vector_internal.portal_endpoint_cap(tenant text) RETURNS int LANGUAGE plpgsql STABLE @by_index@ AS $$
BEGIN
    RETURN coalesce((SELECT t.max_endpoints FROM vector_internal.tenants t WHERE t.tenant = portal_endpoint_cap.tenant),
                    (SELECT c.max_endpoints FROM vector_internal.portal_configuration c));
END $$;

CREATE FUNCTION vector_internal.refuse_past_cap(tenant text) RETURNS void LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    cap constant int := vector_internal.portal_endpoint_cap(tenant);
BEGIN
    IF cap <= (SELECT count(*) FROM vector_internal.endpoints e
               WHERE e.tenant = refuse_past_cap.tenant AND e.kind = 'endpoint' AND e.deleted_at IS NULL) THEN
        PERFORM vector_internal.portal_refuse(422, format('you have reached your limit of %s endpoints', cap),
                                              'Delete one, or ask for a higher limit.');
    END IF;
END $$;

-- Returns the window's end.
CREATE FUNCTION vector_internal.check_portal_window(since timestamptz, until timestamptz) RETURNS timestamptz
    LANGUAGE plpgsql AS $$
BEGIN
    until := least(vector_internal.check_window(since, until), clock_timestamp());
    IF since < until - interval '31 days' THEN
        PERFORM vector_internal.portal_refuse(422, 'the window is longer than 31 days',
                                              'Choose a later start, or an earlier end.', 'since');
    END IF;
    RETURN until;
END $$;
