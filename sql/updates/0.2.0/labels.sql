-- Labels, and defaults for new endpoints.

ALTER TABLE vector_internal.endpoints ADD labels jsonb;
ALTER TABLE vector_internal.messages ADD labels jsonb;
ALTER TABLE vector_internal.relay_rejects ADD labels text;
ALTER TYPE vector_internal.log_row ADD ATTRIBUTE labels jsonb;
ALTER TYPE vector_internal.portal_endpoint ADD ATTRIBUTE labels jsonb;

CREATE TABLE vector_internal.endpoint_defaults (
    is_only boolean PRIMARY KEY DEFAULT true CHECK (is_only),
    envelope boolean,
    header_prefix text,
    signing text,
    labels jsonb,
    timeout interval,
    retry_schedule interval[],
    rate_limit float8
);
