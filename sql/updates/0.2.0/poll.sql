ALTER TABLE vector_internal.queue ADD lease_lapsed boolean, ADD lease_error text, ADD delayed_until timestamptz;
