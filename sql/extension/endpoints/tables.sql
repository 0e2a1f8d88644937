-- What new endpoints start with.  At most one row.  NULL stands for the column's own default.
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
