CREATE TYPE vector_internal.health_row AS (
    endpoint_id uuid, tenant text, url text, status text, attempts bigint, success_rate float8, p50_ms float8,
    p95_ms float8, last_success_at timestamptz, last_error text, failure_streak int, pending bigint, circuit text,
    failed_attempts bigint, missed bigint, oldest_missed_at timestamptz,
    p95_delay_ms float8);
