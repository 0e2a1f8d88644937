ALTER TYPE vector_internal.portal_endpoint
    ADD ATTRIBUTE credentials boolean, ADD ATTRIBUTE previous_secret_until timestamptz,
    ADD ATTRIBUTE paused_by text, ADD ATTRIBUTE pause_reason text, ADD ATTRIBUTE disabled_by text,
    ADD ATTRIBUTE disable_note text, ADD ATTRIBUTE failing_since timestamptz, ADD ATTRIBUTE missed bigint,
    ADD ATTRIBUTE oldest_missed_at timestamptz, ADD ATTRIBUTE retrying bigint,
    ADD ATTRIBUTE next_attempt_at timestamptz, ADD ATTRIBUTE asked_at timestamptz, ADD ATTRIBUTE catching_up boolean;

CREATE TYPE vector_internal.portal_preview AS (
    message_id uuid, created_at timestamptz, event_type text, payload_start text, passes boolean, body text,
    body_bytes int, error text);
