-- A tenant needs no registering: only those that were given a setting have a row.
CREATE TABLE vector_internal.tenants (
    tenant text PRIMARY KEY,
    name text,
    time_zone text,
    rate_limit float8,                          -- requests a second, over all its endpoints
    max_endpoints int,
    paused_until timestamptz,
    pause_reason text,                          -- these two are words for the customer
    limit_reason text
);
