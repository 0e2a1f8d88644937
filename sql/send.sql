-- Nothing here commits a delivery, so no request goes out.
SET intervalstyle = postgres;
\set SHOW_CONTEXT never
\pset null '(null)'
BEGIN;
\set ON_ERROR_ROLLBACK on

SELECT count(vector_endpoint_create('https://example.com/', tenant, event_types::text[], name, filter => filter::jsonpath))
FROM (VALUES ('all', 'acme', NULL, NULL), ('star', 'acme', '{*}', NULL), ('exact', 'acme', '{invoice.paid,user}', NULL),
             ('prefix', 'acme', '{invoice.*}', NULL), ('predicate', 'acme', NULL, '$.total > 100'),
             ('selector', 'acme', NULL, '$.total ? (@ > 100)'), ('erring', 'acme', NULL, '"1".datetime("X")'),
             ('no tenant', NULL, NULL, NULL), ('other tenant', 'other', NULL, NULL)) e (name, tenant, event_types, filter);

CREATE FUNCTION pg_temp.reached(message uuid) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(e.description, ', ' ORDER BY e.id)
    FROM vector_deliveries d JOIN vector_endpoints e ON e.id = d.endpoint_id WHERE d.message_id = message
$$;

-- Fan-out by tenant, event type and filter
SELECT *, pg_temp.reached(vector_send(event_type, payload, tenant))
FROM (VALUES ('invoice.paid', '{"total": 101}', 'acme'), (' invoice.line.added ', '{"total": 100}', 'acme'),
             ('invoice', '{"total": "many"}', 'acme'), ('user', '{"total": 101, "nul": "\u0000"}', 'acme'),
             ('user', '1', NULL), ('user', '1', 'nobody')) m (event_type, payload, tenant);

-- endpoint_ids narrows that
SELECT pg_temp.reached(vector_send('user', '1', 'acme', endpoint_ids => array_agg(id) || array_agg(id)))
FROM vector_endpoints WHERE description IN ('all', 'prefix');
SELECT pg_temp.reached(vector_send('user', '1', 'acme', endpoint_ids => '{}'));
\set VERBOSITY sqlstate
SELECT vector_send('user', '1', 'acme', endpoint_ids => array_agg(id)) FROM vector_endpoints;
\set VERBOSITY default

-- Bad input stores nothing
SELECT count(*) AS messages FROM vector_messages;
SELECT vector_send(NULL, '{}');
SELECT vector_send('x', NULL);
SELECT vector_send('invoice paid', '{}');
SELECT vector_send('invoice.*', '{}');
SELECT vector_send('x', 'hello');
SELECT vector_send('x', 42);
SELECT vector_send('x', ROW(1, 2));
SELECT vector_send('x', to_json(repeat('x', 262143)));
SELECT vector_send('x', '{}', '');
SELECT vector_send('x', '{}', idempotency_key => repeat('k', 513));
SELECT vector_send('x', '{}', ordering_key => '');
SELECT vector_send('x', '{}', delay => '-1 s');
SELECT vector_send('x', '{}', endpoint_ids => '{NULL}');
SELECT vector_publish('https://example.com/', '{}', 'TRACE');
SELECT vector_publish('https://example.com/', '{}', retries => 51);
SELECT vector_publish('https://example.com/', NULL);
SELECT vector_publish('https://example.com/', 42);
SELECT count(*) AS messages FROM vector_messages;
SELECT vector_send('x', to_json(repeat('x', 262142))) IS NOT NULL AS at_the_limit;

-- Bad input to recovery
SET LOCAL datestyle = iso;
SET LOCAL timezone = utc;
SELECT vector_recover('2030-01-02', '2030-01-01');
SELECT vector_recover(NULL);
SELECT vector_recover('-infinity', statuses => '{pending}');
SELECT vector_recover('-infinity', endpoint_id => '00000000-0000-7000-8000-000000000000');
SELECT vector_retry('00000000-0000-7000-8000-000000000000');
SELECT vector_cancel(NULL);
SELECT vector_resend('00000000-0000-7000-8000-000000000000');

ROLLBACK;
BEGIN READ ONLY;
SELECT vector_send('x', '{}');
ROLLBACK;
