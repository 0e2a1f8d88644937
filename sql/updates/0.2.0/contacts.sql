-- The notifier of kind contacts.

ALTER TABLE vector_internal.notifiers DROP CONSTRAINT notifiers_kind_check,
    ADD CHECK (kind IN ('slack', 'webhook', 'email', 'function', 'contacts'));

CREATE TABLE vector_internal.contact_notices (
    endpoint_id uuid PRIMARY KEY,
    tenant text NOT NULL,
    state text NOT NULL,
    told_at timestamptz NOT NULL
);
CREATE INDEX contact_notices_tenant ON vector_internal.contact_notices (tenant);

CREATE TYPE vector_internal.contact_news AS (
    endpoint_id uuid, state text, since timestamptz, cause text, due_at timestamptz);
