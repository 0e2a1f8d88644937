-- A relay's reject keeps its delay.

ALTER TABLE vector_internal.relay_rejects ADD due_at timestamptz;
