CREATE TABLE vector_internal.notifiers (
    id uuid PRIMARY KEY,
    kind text NOT NULL CHECK (kind IN ('slack', 'webhook', 'email', 'function', 'contacts')),
    shown_target text NOT NULL,
    recipients text[],
    callback jsonb,
    kinds text[],
    tenant text,
    throttle interval NOT NULL,
    dashboard_url text,
    subject_prefix text,
    made_in bigint NOT NULL DEFAULT vector_internal.this_database(),
    channel bytea                               -- for Slack, a hash of the URL
);
CREATE INDEX notifiers_tenant ON vector_internal.notifiers (tenant);

-- When each alert to Slack may go out.
CREATE TABLE vector_internal.slack_turns (
    notifier_id uuid NOT NULL,
    id uuid NOT NULL DEFAULT vector_internal.new_id(),
    channel bytea NOT NULL,
    at timestamptz NOT NULL,
    PRIMARY KEY (notifier_id, id)
);
CREATE INDEX slack_turns_channel ON vector_internal.slack_turns (channel, at);

-- The last call of each function notifier.  Apart from notifiers, so that users never wait on a running function.
CREATE TABLE vector_internal.notifier_calls (
    notifier_id uuid PRIMARY KEY,
    called_at timestamptz NOT NULL,
    error text
);

CREATE TABLE vector_internal.alert_throttles (
    notifier_id uuid NOT NULL,
    kind text NOT NULL,
    topic text NOT NULL,                        -- the endpoint, feature or workflow
    sent_at timestamptz NOT NULL,
    suppressed bigint NOT NULL,                 -- since then
    tenant text,                                -- the topic's
    PRIMARY KEY (notifier_id, kind, topic)
);
CREATE INDEX alert_throttles_tenant ON vector_internal.alert_throttles (tenant) WHERE tenant IS NOT NULL;

-- At most one row.
CREATE TABLE vector_internal.failure_rate_rule (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    threshold float8 NOT NULL,
    period interval NOT NULL,
    min_attempts int NOT NULL
);

-- The endpoints whose tenant was last told that they are failing or disabled.
CREATE TABLE vector_internal.contact_notices (
    endpoint_id uuid PRIMARY KEY,
    tenant text NOT NULL,
    state text NOT NULL,
    told_at timestamptz NOT NULL
);
CREATE INDEX contact_notices_tenant ON vector_internal.contact_notices (tenant);

-- See endpoint_news().  state is failing, disabled or working.
CREATE TYPE vector_internal.contact_news AS (
    endpoint_id uuid, state text, since timestamptz, cause text, due_at timestamptz);
