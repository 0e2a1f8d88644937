-- README.md beside this file says how these are kept exact.

-- Attempts, in the slot in which they started.
CREATE TABLE vector_internal.attempt_counts (
    slot timestamptz NOT NULL,
    endpoint_id uuid NOT NULL,
    kind "char" NOT NULL,
    cause text NOT NULL,                        -- '' for those that succeeded
    tenant text,
    attempts bigint NOT NULL,
    last_at timestamptz NOT NULL,
    durations bytea,                            -- histograms of microseconds: see src/counts/histogram.c
    delays bytea,
    PRIMARY KEY (slot, endpoint_id, kind, cause)
);
CREATE INDEX attempt_counts_tenant ON vector_internal.attempt_counts (tenant, slot);

-- Messages, and deliveries that have ended, in the slot in which they were created.
CREATE TABLE vector_internal.usage_counts (
    slot timestamptz NOT NULL,
    messages bigint NOT NULL,
    succeeded bigint NOT NULL,
    failed bigint NOT NULL,
    cancelled bigint NOT NULL,
    tenant text NOT NULL,                       -- '' for no tenant
    PRIMARY KEY (slot, tenant)
);
CREATE INDEX usage_counts_tenant ON vector_internal.usage_counts (tenant, slot);

-- What is to be counted apart from the log.  A row stands for an attempt, a status, or both.
CREATE TABLE vector_internal.tallies (
    id uuid PRIMARY KEY DEFAULT vector_internal.new_id(),
    tenant text,
    kind "char" NOT NULL,
    weight bigint NOT NULL,                     -- how many alike; negative takes a status back
    created_at timestamptz NOT NULL,            -- of the message or the delivery; only its slot matters
    status text,                                -- a delivery's, or 'sent' for a message
    endpoint_id uuid,
    attempted_at timestamptz,
    cause text,
    duration_us bigint,
    delay_us bigint                             -- null unless it succeeded
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000, vacuum_truncate = off);
CREATE INDEX tallies_tenant ON vector_internal.tallies (tenant);

-- How far counting has come.  There is no row until it begins.
CREATE TABLE vector_internal.counted (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    counted_until timestamptz NOT NULL DEFAULT '-infinity',
    closed_until timestamptz NOT NULL DEFAULT '-infinity',
    writers xid[] NOT NULL DEFAULT '{}'         -- that may yet commit rows from before closed_until
);

CREATE TYPE vector_internal.usage_row AS (
    bucket timestamptz, tenant text, messages bigint, deliveries bigint, succeeded bigint, failed bigint,
    attempts bigint);
