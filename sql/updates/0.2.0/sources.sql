ALTER TABLE vector_internal.sources ADD forward_to uuid, ADD max_size int, ADD updated_at timestamptz;
ALTER TABLE vector_internal.inbox ALTER body DROP NOT NULL;
