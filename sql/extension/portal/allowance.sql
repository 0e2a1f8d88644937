-- How much a customer may read.  It is kept in shared memory, so that a read writes nothing and works on a standby.

-- An allowance holds a minute, and refills as time passes.  Takes cost from it, or else returns how long to wait.
-- With overdraw it always takes.  It does so at once, whatever becomes of the transaction.
CREATE FUNCTION vector_internal.draw_allowance(name text, cost interval, overdraw boolean DEFAULT false)
    RETURNS interval LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_draw_allowance';

-- What this backend has used.  Unlike the time of day, it does not grow because the server is busy or a lock is held.
CREATE FUNCTION vector_internal.processor_time() RETURNS interval
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_processor_time';

-- The least that a read costs, which allows 1,200 a minute.
CREATE FUNCTION vector_internal.read_price() RETURNS interval LANGUAGE sql IMMUTABLE RETURN interval '50 ms';

-- Admits a read, and returns what end_read needs.  An operator, who has no tenant, reads freely.
CREATE FUNCTION vector_internal.begin_read(tenant text) RETURNS interval LANGUAGE plpgsql STRICT AS $$
DECLARE
    wait constant interval := vector_internal.draw_allowance('reads ' || tenant, vector_internal.read_price());
BEGIN
    IF wait IS NOT NULL THEN
        PERFORM vector_internal.portal_refuse(
            429, 'too many requests', 'Wait a little, and ask less often.',
            headers => jsonb_build_object('Retry-After', ceil(extract(epoch FROM wait))::text));
    END IF;
    RETURN vector_internal.processor_time();
END $$;

-- A read costs five times the processor time that it took, which holds a tenant to a fifth of a core.
CREATE FUNCTION vector_internal.end_read(tenant text, began interval) RETURNS void LANGUAGE plpgsql STRICT AS $$
BEGIN
    PERFORM vector_internal.draw_allowance(
        'reads ' || tenant,
        greatest(5 * (vector_internal.processor_time() - began) - vector_internal.read_price(), '0'), overdraw => true);
END $$;
