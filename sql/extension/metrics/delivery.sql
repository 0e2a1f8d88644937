-- The series of endpoints and delivery workers.

CALL vector_setup.metric('vector_attempts_total', 'counter', 'Requests made, by outcome.');
CALL vector_setup.metric('vector_deliveries_completed_total', 'counter', 'Deliveries that ended, by status.');
CALL vector_setup.metric('vector_endpoints_disabled_total', 'counter', 'Times an endpoint was disabled.');
CALL vector_setup.metric('vector_attempt_duration_seconds', 'histogram', 'Time from a request''s start to its end.');
CALL vector_setup.metric('vector_delivery_delay_seconds', 'histogram', 'Time from first being due to succeeding.');
CALL vector_setup.metric('vector_endpoints', 'gauge', 'Endpoints that are working, unavailable or disabled.');
CALL vector_setup.metric('vector_endpoint_enabled', 'gauge', '1 unless an endpoint is disabled.');
CALL vector_setup.metric('vector_circuit_open', 'gauge', '1 while a circuit is open or half-open.');
CALL vector_setup.metric('vector_backlog_pending', 'gauge', 'Pending deliveries.');
CALL vector_setup.metric('vector_backlog_due', 'gauge', 'Pending deliveries whose time has come.');
CALL vector_setup.metric('vector_backlog_held', 'gauge', 'Pending deliveries that are held back.');
CALL vector_setup.metric('vector_backlog_age_seconds', 'gauge', 'How long the oldest due delivery has waited.');
CALL vector_setup.metric('vector_backlog_unheld_age_seconds', 'gauge', 'The same, of endpoints with nothing held.');
CALL vector_setup.metric('vector_missed', 'gauge', 'Webhooks that endpoints have missed, and not had since.');
CALL vector_setup.metric('vector_workers_up', 'gauge', 'Delivery workers with a heartbeat in the last minute.');
CALL vector_setup.metric('vector_workers_expected', 'gauge', 'Delivery workers that should run.');
CALL vector_setup.metric('vector_worker_busy_ratio', 'gauge', 'Share of its time that the busiest worker is at work.');
CALL vector_setup.metric('vector_requests_in_flight', 'gauge', 'Requests that wait for an answer.');

-- Rows that are not live hold what deleted endpoints counted.  It stays in the sums, which must never fall.
-- The last condition keeps the departed_id() of a tenant that has no endpoint row left.
CREATE VIEW vector_internal.scoped_counters WITH (security_barrier) AS
    WITH destinations AS MATERIALIZED (SELECT id, tenant, enabled, circuit, deleted FROM vector_internal.destinations)
    SELECT d.id, d.tenant, d.enabled, d.circuit, d.enabled IS NOT NULL AS live, t.attempts_succeeded, t.attempts_failed,
           t.deliveries_succeeded, t.deliveries_failed, t.deliveries_cancelled, t.times_disabled, t.duration_seconds,
           t.duration_buckets, t.delay_seconds, t.delay_buckets
    FROM (SELECT id, tenant, CASE WHEN NOT deleted THEN enabled END AS enabled,
                 CASE WHEN NOT deleted THEN circuit END AS circuit
          FROM destinations
          UNION ALL
          SELECT vector_internal.departed_id(coalesce(tenant, '')), tenant, NULL, NULL FROM destinations GROUP BY tenant
         ) d
    FULL JOIN vector_internal.tracked_endpoints() t ON t.endpoint_id = d.id
    WHERE d.id IS NOT NULL OR t.endpoint_id < '00000000-0000-0001-0000-000000000000';
CALL vector_setup.allow('any reader', 'scoped_counters');

-- Counters are there from zero, or increase() would miss the first count.
CREATE FUNCTION vector_internal.endpoint_samples(labels text) RETURNS SETOF vector_internal.metric_sample
    LANGUAGE sql SET enable_nestloop = off SET jit = off
BEGIN ATOMIC
    WITH figures AS MATERIALIZED (
        SELECT CASE labels WHEN 'endpoint' THEN coalesce(c.id, b.endpoint_id)::text ELSE '' END AS endpoint_label,
               CASE labels WHEN 'none' THEN '' ELSE coalesce(c.tenant, b.tenant, '') END AS tenant_label,
               c.*, m.missed, b.pending, b.due, b.held,
               date_part('epoch', statement_timestamp() - b.oldest_due_at) AS age
        FROM vector_internal.scoped_counters c FULL JOIN @extschema@.vector_backlog b ON b.endpoint_id = c.id
        LEFT JOIN vector_internal.missed_counts(NULL) m ON m.endpoint_id = c.id
        WHERE c.live IS NOT FALSE OR labels = 'none' OR (labels = 'tenant' AND c.id IS NOT NULL)
    ), totals AS MATERIALIZED (
        SELECT endpoint_label, tenant_label, sum(attempts_succeeded) AS attempts_succeeded,
               sum(attempts_failed) AS attempts_failed, sum(deliveries_succeeded) AS deliveries_succeeded,
               sum(deliveries_failed) AS deliveries_failed, sum(deliveries_cancelled) AS deliveries_cancelled,
               sum(times_disabled) AS times_disabled, sum(duration_seconds::numeric) AS duration_seconds,
               count(*) FILTER (WHERE enabled AND circuit = 'closed') AS working,
               count(*) FILTER (WHERE enabled AND circuit <> 'closed') AS unavailable,
               count(*) FILTER (WHERE NOT enabled) AS disabled, bool_or(circuit <> 'closed') AS open,
               sum(pending) AS pending, sum(due) AS due, sum(held) AS held, max(age) AS age,
               max(age) FILTER (WHERE held = 0) AS unheld_age, sum(missed) AS missed
        FROM figures GROUP BY 1, 2
    )
    SELECT s.name, t.endpoint_label, t.tenant_label, s.status, '', coalesce(s.value, 0), ''
    FROM totals t,
         LATERAL (VALUES ('vector_attempts_total', 'succeeded', t.attempts_succeeded::float8),
                         ('vector_attempts_total', 'failed', t.attempts_failed),
                         ('vector_deliveries_completed_total', 'succeeded', t.deliveries_succeeded),
                         ('vector_deliveries_completed_total', 'failed', t.deliveries_failed),
                         ('vector_deliveries_completed_total', 'cancelled', t.deliveries_cancelled),
                         ('vector_endpoints_disabled_total', '', t.times_disabled),
                         ('vector_endpoints', 'working', t.working),
                         ('vector_endpoints', 'unavailable', t.unavailable),
                         ('vector_endpoints', 'disabled', t.disabled),
                         ('vector_endpoint_enabled', '', (t.disabled = 0)::int),
                         ('vector_circuit_open', '', t.open::int),
                         ('vector_missed', '', t.missed),
                         ('vector_backlog_pending', '', t.pending),
                         ('vector_backlog_due', '', t.due),
                         ('vector_backlog_held', '', t.held),
                         ('vector_backlog_age_seconds', '', t.age),
                         ('vector_backlog_unheld_age_seconds', '', t.unheld_age)) s (name, status, value)
    UNION ALL
    SELECT 'vector_attempt_duration_seconds_bucket', f.endpoint_label, f.tenant_label, '', u.bound::text,
           sum(u.attempts), ''
    FROM figures f, unnest(vector_internal.duration_bounds()::numeric[], f.duration_buckets) u (bound, attempts)
    WHERE f.attempts_succeeded + f.attempts_failed > 0 GROUP BY f.endpoint_label, f.tenant_label, u.bound
    UNION ALL
    SELECT 'vector_attempt_duration_seconds_' || s.part, t.endpoint_label, t.tenant_label, '', s.le, s.value, ''
    FROM totals t,
         LATERAL (VALUES ('bucket', '+Inf', t.attempts_succeeded + t.attempts_failed),
                         ('count', '', t.attempts_succeeded + t.attempts_failed),
                         ('sum', '', t.duration_seconds)) s (part, le, value)
    WHERE t.attempts_succeeded + t.attempts_failed > 0
    UNION ALL
    SELECT 'vector_delivery_delay_seconds_' || s.part, f.endpoint_label, f.tenant_label, '', s.le, sum(s.value), ''
    FROM figures f,
         LATERAL (SELECT 'bucket', coalesce(u.bound::text, '+Inf'), u.successes
                  FROM unnest(vector_internal.delay_bounds()::numeric[], f.delay_buckets) u (bound, successes)
                  UNION ALL
                  VALUES ('count', '', f.delay_buckets[cardinality(f.delay_buckets)]),
                         ('sum', '', f.delay_seconds::numeric)) s (part, le, value)
    WHERE f.attempts_succeeded + f.attempts_failed > 0 GROUP BY 1, 2, 3, 5;
END;

CREATE FUNCTION vector_internal.worker_samples(labels text) RETURNS SETOF vector_internal.metric_sample LANGUAGE sql
BEGIN ATOMIC
    SELECT s.name, '', '', '', '', s.value, ''
    FROM (SELECT count(*) FILTER (WHERE w.heartbeat_at > statement_timestamp() - interval '1 minute') AS up,
                 coalesce(sum(w.in_flight), 0) AS in_flight, max(w.busy) AS busy
          FROM @extschema@.vector_workers w WHERE w.kind = 'delivery') w,
         LATERAL (VALUES ('vector_workers_up', w.up),
                         ('vector_workers_expected',
                          CASE WHEN current_setting('vector.enabled')::boolean AND NOT pg_is_in_recovery()
                               THEN current_setting('vector.workers')::int ELSE 0 END),
                         ('vector_worker_busy_ratio', w.busy),
                         ('vector_requests_in_flight', w.in_flight)) s (name, value)
    WHERE vector_internal.may_see(NULL) AND s.value IS NOT NULL;
END;
CALL vector_setup.allow('any reader', 'endpoint_samples', 'worker_samples');
CALL vector_setup.register('metrics', 'endpoint_samples', 'worker_samples');
