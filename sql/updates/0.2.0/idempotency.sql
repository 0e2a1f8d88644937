-- idempotency_keys stays as it is, since a wider primary key would have to be built under the update's lock.
CREATE TABLE vector_internal.message_keys (
    tenant text NOT NULL,
    key text NOT NULL,
    event_type text NOT NULL,
    message_id uuid NOT NULL,
    PRIMARY KEY (tenant, key, event_type)
);
