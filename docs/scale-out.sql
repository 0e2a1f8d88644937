-- The router of docs/scale-out.md.  Run it as a superuser, in a database without the extension, after
-- creating the foreign server vector_nodes.  Each function calls the one of the same name and schema on a node.

BEGIN;

CREATE SCHEMA vector_router;
GRANT USAGE ON SCHEMA vector_router TO PUBLIC;

-- Tenants that do not live where their hash says.
CREATE TABLE vector_router.placements (tenant text PRIMARY KEY, node int NOT NULL CHECK (node >= 0));

CREATE FUNCTION vector_router.node_count() RETURNS int LANGUAGE sql STABLE
    RETURN (SELECT count(*) FROM pg_foreign_server, unnest(srvoptions) option
            WHERE srvname = 'vector_nodes' AND option ~ '^p(artition_)?\d+=');

-- md5 of the UTF-8 bytes, because an application can work that out too.
CREATE FUNCTION vector_router.node(tenant text) RETURNS int
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF tenant IS NULL THEN
        RAISE EXCEPTION 'tenant must not be null on the router'
            USING ERRCODE = 'null_value_not_allowed', HINT = 'Pass tenant => ..., which chooses the node.';
    END IF;
    RETURN coalesce((SELECT p.node FROM vector_router.placements p WHERE p.tenant = node.tenant),
                    ('x' || left(md5(convert_to(tenant, 'UTF8')), 7))::bit(28)::int % vector_router.node_count());
END $$;

-- What a tenant that is left out stands for: too long for a tenant, and not to be guessed by one.
DO $$
BEGIN
    EXECUTE format('CREATE FUNCTION vector_all_tenants() RETURNS text LANGUAGE sql IMMUTABLE RETURN %L',
                   repeat(gen_random_uuid()::text, 8));
END $$;

-- The tenant's node, or without a tenant, all.
CREATE FUNCTION vector_router.nodes(tenant text) RETURNS SETOF int LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT n FROM generate_series(0, vector_router.node_count() - 1) n
    WHERE CASE WHEN tenant IS NULL THEN true ELSE n = vector_router.node(tenant) END;
END;

-- Routed to the tenant's node.  Those that take secrets keep a failed statement out of the router's log.

CREATE FUNCTION vector_send(
    event_type text, payload json, tenant text DEFAULT NULL, idempotency_key text DEFAULT NULL,
    endpoint_ids uuid[] DEFAULT NULL, delay interval DEFAULT NULL, ordering_key text DEFAULT NULL,
    labels jsonb DEFAULT NULL) RETURNS uuid
    LANGUAGE plproxy AS $$ CLUSTER 'vector_nodes'; RUN ON vector_router.node(tenant); $$;

CREATE FUNCTION vector_publish(
    url text, payload json, method text DEFAULT 'POST', headers jsonb DEFAULT NULL, delay interval DEFAULT NULL,
    retries int DEFAULT 3, secret text DEFAULT NULL, tenant text DEFAULT NULL, idempotency_key text DEFAULT NULL)
    RETURNS uuid SET log_min_error_statement = panic
    LANGUAGE plproxy AS $$ CLUSTER 'vector_nodes'; RUN ON vector_router.node(tenant); $$;

CREATE FUNCTION vector_endpoint_create(
    url text, tenant text DEFAULT NULL, event_types text[] DEFAULT NULL, description text DEFAULT NULL,
    headers jsonb DEFAULT NULL, metadata jsonb DEFAULT NULL, secret text DEFAULT NULL, signing text DEFAULT NULL,
    envelope boolean DEFAULT NULL, header_prefix text DEFAULT NULL, filter jsonpath DEFAULT NULL,
    timeout interval DEFAULT NULL, retry_schedule interval[] DEFAULT NULL, rate_limit float8 DEFAULT NULL,
    concurrency int DEFAULT NULL, labels jsonb DEFAULT NULL) RETURNS uuid SET log_min_error_statement = panic
    LANGUAGE plproxy AS $$ CLUSTER 'vector_nodes'; RUN ON vector_router.node(tenant); $$;

CREATE FUNCTION vector_endpoint_update(
    endpoint_id uuid, url text DEFAULT NULL, tenant text DEFAULT NULL, event_types text[] DEFAULT NULL,
    description text DEFAULT NULL, headers jsonb DEFAULT NULL, metadata jsonb DEFAULT NULL, envelope boolean DEFAULT NULL,
    header_prefix text DEFAULT NULL, filter jsonpath DEFAULT NULL, timeout interval DEFAULT NULL,
    retry_schedule interval[] DEFAULT NULL, rate_limit float8 DEFAULT NULL, concurrency int DEFAULT NULL,
    reset text[] DEFAULT NULL, labels jsonb DEFAULT NULL) RETURNS void SET log_min_error_statement = panic
    LANGUAGE plproxy AS $$ CLUSTER 'vector_nodes'; RUN ON vector_router.node(tenant); $$;

CREATE FUNCTION vector_endpoint_rotate_secret(
    endpoint_id uuid, grace interval DEFAULT '24 hours', secret text DEFAULT NULL, tenant text DEFAULT NULL)
    RETURNS text SET log_min_error_statement = panic
    LANGUAGE plproxy AS $$ CLUSTER 'vector_nodes'; RUN ON vector_router.node(tenant); $$;

CREATE FUNCTION vector_endpoint_set_header(
    endpoint_id uuid, name text, value text, tenant text DEFAULT NULL) RETURNS void SET log_min_error_statement = panic
    LANGUAGE plproxy AS $$ CLUSTER 'vector_nodes'; RUN ON vector_router.node(tenant); $$;

CREATE FUNCTION vector_endpoint_set_signature(
    endpoint_id uuid, scheme text DEFAULT NULL, secret text DEFAULT NULL, header text DEFAULT NULL,
    options jsonb DEFAULT NULL, tenant text DEFAULT NULL, reset text[] DEFAULT NULL)
    RETURNS void SET log_min_error_statement = panic
    LANGUAGE plproxy AS $$ CLUSTER 'vector_nodes'; RUN ON vector_router.node(tenant); $$;

CREATE FUNCTION vector_endpoint_set_format(
    endpoint_id uuid, format text DEFAULT NULL, template jsonb DEFAULT NULL, content_type text DEFAULT NULL,
    user_agent text DEFAULT NULL, type_header text DEFAULT NULL, tenant text DEFAULT NULL, reset text[] DEFAULT NULL)
    RETURNS void SET log_min_error_statement = panic
    LANGUAGE plproxy AS $$ CLUSTER 'vector_nodes'; RUN ON vector_router.node(tenant); $$;

CREATE FUNCTION vector_endpoint_set_oauth2(
    endpoint_id uuid, token_url text DEFAULT NULL, client_id text DEFAULT NULL, client_secret text DEFAULT NULL,
    scope text DEFAULT NULL, audience text DEFAULT NULL, send_as text DEFAULT NULL, tenant text DEFAULT NULL,
    reset text[] DEFAULT NULL, params jsonb DEFAULT NULL, header text DEFAULT NULL)
    RETURNS void SET log_min_error_statement = panic
    LANGUAGE plproxy AS $$ CLUSTER 'vector_nodes'; RUN ON vector_router.node(tenant); $$;

CREATE FUNCTION vector_endpoint_set_tls(
    endpoint_id uuid, certificate text DEFAULT NULL, key text DEFAULT NULL, ca text DEFAULT NULL,
    tenant text DEFAULT NULL, reset text[] DEFAULT NULL) RETURNS void SET log_min_error_statement = panic
    LANGUAGE plproxy AS $$ CLUSTER 'vector_nodes'; RUN ON vector_router.node(tenant); $$;

CREATE FUNCTION vector_endpoint_pause(endpoint_id uuid, until timestamptz DEFAULT NULL, tenant text DEFAULT NULL,
                                      reason text DEFAULT NULL) RETURNS void
    LANGUAGE plproxy AS $$ CLUSTER 'vector_nodes'; RUN ON vector_router.node(tenant); $$;

CREATE FUNCTION vector_endpoint_disable(endpoint_id uuid, tenant text DEFAULT NULL, reason text DEFAULT NULL)
    RETURNS void
    LANGUAGE plproxy AS $$ CLUSTER 'vector_nodes'; RUN ON vector_router.node(tenant); $$;

DO $$
DECLARE
    proxy record;
BEGIN
    FOR proxy IN
        SELECT * FROM (VALUES ('vector_endpoint_enable', 'void'),
                              ('vector_endpoint_delete', 'void'), ('vector_endpoint_resume', 'void'),
                              ('vector_endpoint_secret', 'text'), ('vector_send_test', 'uuid'),
                              ('vector_endpoint_retry_now', 'bigint'), ('vector_circuit_reset', 'void')) f (name, result)
    LOOP
        EXECUTE format('CREATE FUNCTION %I(endpoint_id uuid, tenant text DEFAULT NULL) RETURNS %s LANGUAGE plproxy AS %L',
                       proxy.name, proxy.result, 'CLUSTER ''vector_nodes''; RUN ON vector_router.node(tenant);');
    END LOOP;
END $$;

-- Gathered from all nodes, or from the tenant's if one is given.  Each node has its own value for all tenants.

CREATE TYPE vector_router.health_row AS (
    endpoint_id uuid, tenant text, url text, status text, attempts bigint, success_rate float8, p50_ms float8,
    p95_ms float8, last_success_at timestamptz, last_error text, failure_streak int, pending bigint, circuit text);

CREATE FUNCTION vector_router.health(since timestamptz, until timestamptz, one text, is_all boolean)
    RETURNS SETOF vector_router.health_row
    LANGUAGE plproxy AS $$ CLUSTER 'vector_nodes'; RUN ON vector_router.nodes(one);
    SELECT h.endpoint_id, h.tenant, h.url, h.status, h.attempts, h.success_rate, h.p50_ms, h.p95_ms, h.last_success_at,
           h.last_error, h.failure_streak, h.pending, h.circuit
    FROM public.vector_health($1, $2, CASE WHEN $4 THEN public.vector_all_tenants() ELSE $3 END) h; $$;

CREATE FUNCTION vector_health(since timestamptz DEFAULT now() - interval '24 hours', until timestamptz DEFAULT NULL,
                              tenant text DEFAULT vector_all_tenants())
    RETURNS SETOF vector_router.health_row LANGUAGE sql
BEGIN ATOMIC
    SELECT * FROM vector_router.health(since, until, nullif(tenant, vector_all_tenants()),
                                       tenant = vector_all_tenants());
END;

CREATE TYPE vector_router.recovery AS (
    matched bigint, requeued bigint, by_endpoint jsonb, delivery_ids uuid[], truncated boolean);

CREATE FUNCTION vector_router.recover(
    since timestamptz, until timestamptz, one text, is_all boolean, endpoint_id uuid, event_type text, statuses text[],
    max_rows bigint, dry_run boolean, as_of timestamptz) RETURNS SETOF vector_router.recovery
    LANGUAGE plproxy AS $$ CLUSTER 'vector_nodes'; RUN ON vector_router.nodes(one);
    SELECT r.matched, r.requeued, r.by_endpoint, r.delivery_ids, r.truncated
    FROM public.vector_recover($1, $2, CASE WHEN $4 THEN public.vector_all_tenants() ELSE $3 END, $5, $6, $7, $8, $9,
                               $10) r; $$;

-- One row from each node.  The default of endpoint_id is what stands for all endpoints on the nodes.
CREATE FUNCTION vector_recover(
    since timestamptz, until timestamptz DEFAULT NULL, tenant text DEFAULT vector_all_tenants(),
    endpoint_id uuid DEFAULT 'ffffffff-ffff-ffff-ffff-fffffffffffe', event_type text DEFAULT NULL,
    statuses text[] DEFAULT '{failed}', max_rows bigint DEFAULT NULL, dry_run boolean DEFAULT false,
    as_of timestamptz DEFAULT NULL) RETURNS SETOF vector_router.recovery LANGUAGE sql
BEGIN ATOMIC
    SELECT * FROM vector_router.recover(since, until, nullif(tenant, vector_all_tenants()),
                                        tenant = vector_all_tenants(), endpoint_id, event_type, statuses, max_rows,
                                        dry_run, as_of);
END;

-- One node's checks, so that they can be read while another is down.
CREATE FUNCTION vector_doctor(node int) RETURNS TABLE (item text, ok boolean, detail text, hint text)
    LANGUAGE plproxy AS $$ CLUSTER 'vector_nodes'; RUN ON node; SELECT item, ok, detail, hint FROM vector_doctor(); $$;

COMMIT;
