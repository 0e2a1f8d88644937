-- A tenant's events.

CREATE FUNCTION vector_internal.erase_events(tenant text, dry_run boolean) RETURNS jsonb LANGUAGE sql
    RETURN jsonb_build_object('events', vector_internal.erase_rows('events', tenant, dry_run));
CALL vector_setup.register('erase', 'erase_events');

-- An error may quote the data that caused it.  This clears it from the events about one thing, which are younger.
CREATE FUNCTION vector_internal.forget_errors(kind text, key text, subject uuid) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    UPDATE vector_internal.events e SET data = e.data - 'last_error'
    WHERE e.id >= vector_internal.id_floor(vector_internal.id_time(subject)) AND e.kind = forget_errors.kind
      AND e.data ->> key = subject::text;
END;
