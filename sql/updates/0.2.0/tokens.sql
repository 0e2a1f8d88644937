-- When a token was made.  In two steps, so that older ones get no time.

ALTER TABLE vector_internal.portal_tokens ADD created_at timestamptz;
ALTER TABLE vector_internal.portal_tokens ALTER created_at SET DEFAULT clock_timestamp();
