CREATE TABLE vector_internal.portal_tokens (
    hash bytea PRIMARY KEY,                     -- SHA-256; the token itself is stored nowhere
    tenant text,                                -- NULL: an operator's
    read_only boolean NOT NULL,
    actor text,
    expires_at timestamptz NOT NULL,
    made_in bigint NOT NULL DEFAULT vector_internal.this_database(),
    created_at timestamptz DEFAULT clock_timestamp()  -- 0.2.0 did not record it
);
CREATE INDEX portal_tokens_tenant ON vector_internal.portal_tokens (tenant);
CREATE INDEX portal_tokens_expiry ON vector_internal.portal_tokens (expires_at);

-- How much of each rate a tenant has used: see portal_charge().
CREATE TABLE vector_internal.portal_usage (
    tenant text NOT NULL,
    rate text NOT NULL,
    used_until timestamptz NOT NULL,
    PRIMARY KEY (tenant, rate)
);

-- At most one row.  NULL stands for the default.
CREATE TABLE vector_internal.portal_settings (
    is_only boolean PRIMARY KEY DEFAULT true CHECK (is_only),
    name text,
    logo text,
    accent text,
    help_url text,
    frame_origins text[],
    max_endpoints int
);

CREATE TYPE vector_internal.portal_response AS (status int, headers jsonb, body text);

-- A row of portal_routes().
CREATE TYPE vector_internal.portal_route AS (
    method text, path text, handler text, answer text, access text, rate text, summary text);

-- The parts of the API's answers.  The OpenAPI document is made from these too.
CREATE TYPE vector_internal.portal_endpoint AS (
    id uuid, tenant text, url text, description text, event_types text[], created_at timestamptz,
    enabled boolean, disabled_reason text, disabled_at timestamptz, paused_until timestamptz,
    signing text, envelope boolean, header_prefix text, header_names text[], filter jsonpath,
    timeout interval, retry_schedule interval[], rate_limit float8, concurrency int,
    format text, template jsonb, content_type text, user_agent text, type_header text,
    signature_scheme text, signature_header text, signature_options jsonb,
    oauth2_token_url text, oauth2_client_id text, oauth2_scope text, oauth2_audience text, oauth2_send_as text,
    tls_expires_at timestamptz, tls_ca boolean, tls_ca_expires_at timestamptz,
    status text, circuit text, failure_streak int, unavailable_since timestamptz,
    attempts bigint, failed_attempts bigint, last_attempt_at timestamptz, last_error text, pending bigint,
    labels jsonb,
    credentials boolean, previous_secret_until timestamptz, paused_by text, pause_reason text, disabled_by text,
    disable_note text, failing_since timestamptz, missed bigint, oldest_missed_at timestamptz, retrying bigint,
    next_attempt_at timestamptz, asked_at timestamptz, catching_up boolean,
    oauth2_param_names text[], oauth2_header text);
CREATE TYPE vector_internal.portal_attempt AS (
    attempt int, attempted_at timestamptz, duration_ms float8, success boolean, status_code int, error text,
    response_body text);
CREATE TYPE vector_internal.portal_delivery AS (
    id uuid, endpoint_id uuid, url text, can_retry boolean, status text, next_attempt_at timestamptz, held_reason text,
    last_error text, attempts vector_internal.portal_attempt[]);
CREATE TYPE vector_internal.portal_preview AS (
    message_id uuid, created_at timestamptz, event_type text, payload_start text, passes boolean, body text,
    body_bytes int, error text);
CREATE TYPE vector_internal.portal_bar AS (at timestamptz, attempts bigint, failed bigint);
