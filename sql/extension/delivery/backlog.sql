-- The queue in sums, for vector_backlog, the metrics and the doctor, which are needed most when it is long.
--
-- Working out a held_reason costs far more than reading a row.  So an endpoint's deliveries are put in groups that
-- agree in all that the reason depends on, and one of each is asked.  Only an ordering key or a one-off request can
-- give a delivery a reason of its own, and those are asked one by one, unless the whole endpoint is held.
CREATE VIEW vector_internal.backlog AS
    SELECT d.endpoint_id, d.tenant, g.kind, g.is_due, g.is_delayed, r.held_reason, r.deliveries, r.first_at
    FROM (SELECT e.id AS endpoint_id, e.tenant FROM vector_internal.endpoints e
          UNION ALL
          SELECT o.endpoint_id, o.tenant
          FROM (SELECT DISTINCT q.endpoint_id, q.tenant FROM vector_internal.queue q
                WHERE q.kind IN (vector_internal.kind('publish'), vector_internal.kind('call'))) o
          WHERE NOT EXISTS (SELECT FROM vector_internal.endpoints e WHERE e.id = o.endpoint_id OFFSET 0)) d,
         LATERAL (SELECT q.kind, q.standing, q.standing IN ('due', 'parked', 'expired') AS is_due,
                         q.standing = 'delayed' AS is_delayed, q.ordering_key IS NOT NULL AS is_ordered,
                         count(*) AS deliveries, min(q.next_attempt_at) AS first_at, min(q.row_id) AS sample
                  FROM vector_internal.timed_queue q WHERE q.endpoint_id = d.endpoint_id
                  GROUP BY q.kind, q.standing, q.ordering_key IS NOT NULL) g,
         LATERAL (SELECT p.held_reason,
                         CASE WHEN p.held_reason IS NULL OR p.held_reason IN ('ordering', 'not_polled')
                                  THEN NOT g.is_ordered AND g.kind = vector_internal.kind('webhook')
                              WHEN p.held_reason IN ('restored', 'key_missing')
                                  THEN g.kind = vector_internal.kind('webhook')
                              ELSE true END AS speaks_for_all
                  FROM vector_internal.pending p WHERE p.row_id = g.sample OFFSET 0) s,
         LATERAL (SELECT s.held_reason, g.deliveries, g.first_at WHERE s.speaks_for_all
                  UNION ALL
                  SELECT p.held_reason, count(*), min(p.next_attempt_at) FROM vector_internal.pending p
                  WHERE NOT s.speaks_for_all AND p.endpoint_id = d.endpoint_id AND p.kind = g.kind
                    AND p.standing = g.standing AND (p.ordering_key IS NOT NULL) = g.is_ordered
                  GROUP BY p.held_reason) r;
