-- The log and the tallies in the form in which they are counted.  Alerts count nowhere.

CREATE FUNCTION vector_internal.slot(at timestamptz) RETURNS timestamptz
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_slot';

CREATE FUNCTION vector_internal.histogram_add(state internal, value bigint, weight bigint) RETURNS internal
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_histogram_add';
CREATE FUNCTION vector_internal.histogram_merge(state internal, stored bytea) RETURNS internal
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_histogram_merge';
CREATE FUNCTION vector_internal.histogram_finish(state internal) RETURNS bytea
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_histogram_finish';

-- Makes a histogram of values, or adds histograms up.  Null if all are null.
CREATE AGGREGATE vector_internal.histogram(value bigint, weight bigint) (
    sfunc = vector_internal.histogram_add, stype = internal, sspace = 512, finalfunc = vector_internal.histogram_finish);
CREATE AGGREGATE vector_internal.histogram(stored bytea) (
    sfunc = vector_internal.histogram_merge, stype = internal, sspace = 512,
    finalfunc = vector_internal.histogram_finish);

CREATE FUNCTION vector_internal.percentile(histogram bytea, fraction float8) RETURNS float8
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_percentile';

CREATE FUNCTION vector_internal.percentile_ms(histogram bytea, fraction float8) RETURNS float8
    LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN round(vector_internal.percentile(histogram, fraction)) / 1000;

-- For a successful attempt: the microseconds from when its delivery was first due until its end.
CREATE FUNCTION vector_internal.delay_of(delivery_id uuid, delayed_until timestamptz, started_at timestamptz,
                                         duration_us int) RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN (date_part('epoch', started_at - greatest(vector_internal.id_time(delivery_id), delayed_until))
            * 1000000)::bigint + duration_us;

-- Usage leaves out workflows' calls too, as a tenant's report does.
CREATE FUNCTION vector_internal.is_usage(kind "char") RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN kind <> vector_internal.kind('alert') AND kind <> vector_internal.kind('call');

CREATE VIEW vector_internal.logged_attempts AS
    SELECT logged_at AS attempted_at, endpoint_id, kind, CASE WHEN success THEN '' ELSE cause END AS cause, tenant,
           1::bigint AS weight, duration_us::bigint,
           CASE WHEN success THEN vector_internal.delay_of(delivery_id, delayed_until, logged_at, duration_us) END
               AS delay_us,
           tallied_at
    FROM vector_internal.history WHERE attempted AND kind <> vector_internal.kind('alert');

-- status is the present one, and first_status the one that the row is counted with.
CREATE VIEW vector_internal.logged_endings AS
    SELECT delivery_id, logged_at, tenant, status, coalesce(first_status, status) AS first_status, tallied_at
    FROM vector_internal.history WHERE vector_internal.is_usage(kind);

CREATE FUNCTION vector_internal.tally_new_messages() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO vector_internal.tallies (tenant, kind, created_at, status, weight)
    SELECT m.tenant, m.kind, vector_internal.slot(m.created_at), 'sent', count(*) FROM new_rows m
    WHERE m.tallied_at = now() GROUP BY 1, 2, 3;
    RETURN NULL;
END $$;

-- Only a row that took the default has this transaction's time.  One from a dump does not, and its count is in the dump.
CREATE FUNCTION vector_internal.tally_new_history() RETURNS trigger LANGUAGE plpgsql SET jit = off AS $$
BEGIN
    INSERT INTO vector_internal.tallies
        (tenant, kind, created_at, status, endpoint_id, attempted_at, cause, duration_us, delay_us, weight)
    SELECT h.tenant, h.kind, vector_internal.slot(vector_internal.id_time(h.delivery_id)), h.status, h.endpoint_id,
           CASE WHEN h.attempted THEN h.logged_at END, h.cause, h.duration_us,
           CASE WHEN h.success
                THEN vector_internal.delay_of(h.delivery_id, h.delayed_until, h.logged_at, h.duration_us) END,
           count(*)
    FROM new_rows h WHERE h.tallied_at = now() GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9;
    RETURN NULL;
END $$;

CREATE FUNCTION vector_internal.keep_first_status() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.first_status := coalesce(OLD.status, '');
    RETURN NEW;
END $$;

CREATE FUNCTION vector_internal.tally_changed_status() RETURNS trigger LANGUAGE plpgsql SET jit = off AS $$
BEGIN
    INSERT INTO vector_internal.tallies (tenant, kind, created_at, status, weight)
    SELECT c.tenant, c.kind, vector_internal.slot(vector_internal.id_time(c.delivery_id)), c.status, sum(c.weight)
    FROM (SELECT o.tenant, o.kind, o.delivery_id, o.status, -1 AS weight FROM old_rows o
          UNION ALL
          SELECT n.tenant, n.kind, n.delivery_id, n.status, 1 FROM new_rows n) c
    WHERE c.status IS NOT NULL GROUP BY 1, 2, 3, 4 HAVING sum(c.weight) <> 0;
    RETURN NULL;
END $$;

-- None of these fires for a write from C.
CREATE TRIGGER tally AFTER INSERT ON vector_internal.messages REFERENCING NEW TABLE AS new_rows
    EXECUTE FUNCTION vector_internal.tally_new_messages();
CREATE TRIGGER tally AFTER INSERT ON vector_internal.history REFERENCING NEW TABLE AS new_rows
    EXECUTE FUNCTION vector_internal.tally_new_history();
CREATE TRIGGER keep_first_status BEFORE UPDATE OF status ON vector_internal.history FOR EACH ROW
    WHEN (OLD.first_status IS NULL) EXECUTE FUNCTION vector_internal.keep_first_status();
CREATE TRIGGER tally_changed_status AFTER UPDATE ON vector_internal.history
    REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows EXECUTE FUNCTION vector_internal.tally_changed_status();

CALL vector_setup.allow('any reader', 'slot', 'histogram', 'percentile', 'percentile_ms', 'delay_of', 'is_usage');
