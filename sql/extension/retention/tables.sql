CREATE TYPE vector_internal.retention_state AS (
    cutoff timestamptz, batch_size int,
    phase text,                                 -- null when the run is over
    position uuid,                              -- the last id that the phase has dealt with
    attempts bigint, deliveries bigint, messages bigint);

-- The last run that came to its end, for vector_doctor.
CREATE TABLE vector_internal.retention_runs (
    id uuid PRIMARY KEY DEFAULT vector_internal.new_id()
);

-- The cutoffs of runs that have begun.  Only the latest matters: history before it may be gone.
CREATE TABLE vector_internal.retention_cutoffs (
    id uuid PRIMARY KEY DEFAULT vector_internal.new_id(),
    cutoff timestamptz NOT NULL
);
