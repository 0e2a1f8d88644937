-- A row of vector_log.
CREATE TYPE vector_internal.log_row AS (
    message_id uuid, created_at timestamptz, event_type text, status text,
    deliveries bigint, succeeded bigint, failed bigint, pending bigint, preview text, labels jsonb);
