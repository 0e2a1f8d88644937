CREATE TYPE @extschema@.vector_recovery AS (
    matched bigint, requeued bigint, by_endpoint jsonb, delivery_ids uuid[], truncated boolean);
COMMENT ON TYPE @extschema@.vector_recovery IS 'what vector_recover found and did';

-- A row of vector_log.
CREATE TYPE vector_internal.log_row AS (
    message_id uuid, created_at timestamptz, event_type text, status text,
    deliveries bigint, succeeded bigint, failed bigint, pending bigint, preview text, labels jsonb);
