-- The rows that are there have no tally, so the worker will count them from the log.
ALTER TABLE vector_internal.messages ADD tallied_at timestamptz;
ALTER TABLE vector_internal.messages ALTER tallied_at SET DEFAULT now();
ALTER TABLE vector_internal.history ADD delayed_until timestamptz, ADD first_status text, ADD tallied_at timestamptz;
ALTER TABLE vector_internal.history ALTER tallied_at SET DEFAULT now();
ALTER TYPE vector_internal.health_row ADD ATTRIBUTE p95_delay_ms float8;

\ir ../../extension/counts/tables.sql
