-- What sources have rejected since the server started.  src/shmem/rejections.c keeps it.

-- A source that is made anew under the same name starts from nothing.
CREATE FUNCTION vector_internal.source_key(name text, created_at timestamptz) RETURNS bigint LANGUAGE sql STABLE
    RETURN hashtextextended(name COLLATE "C", (extract(epoch FROM created_at) * 1000000)::bigint);

-- reason is null for a genuine request.  Takes effect whatever becomes of the transaction.
CREATE FUNCTION vector_internal.note_request(source_key bigint, reason text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_note_request';

CREATE FUNCTION vector_internal.rejections(
    source_key bigint, OUT rejected bigint, OUT in_a_row bigint, OUT last_at timestamptz, OUT reason text,
    OUT genuine_at timestamptz)
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_rejections';
CALL vector_setup.allow('any reader', 'source_key', 'rejections');

-- One rejection is enough while a source has accepted nothing with its present settings.  After that, a stranger's
-- stray request is no fault.
CREATE FUNCTION vector_internal.examine_sources() RETURNS SETOF vector_internal.finding LANGUAGE sql
BEGIN ATOMIC
    SELECT vector_internal.make_finding(
        'sources', count(*) = 0, 'no source rejects all that it gets',
        format('%s sources only reject: %s', count(*), array_to_string(
            (array_agg(format('"%s", the last %s requests, most recently because %s', s.name, r.in_a_row, r.reason)
                       ORDER BY r.last_at DESC))[:3], '; ')),
        'See vector_sources. Mend the secret with vector_source_rotate_secret, or the rest with vector_source_update. '
        'Then have the provider send the requests again.')
    FROM vector_internal.sources s, coalesce(s.updated_at, s.created_at) changed_at,
         vector_internal.rejections(vector_internal.source_key(s.name, s.created_at)) r
    WHERE r.last_at > changed_at AND r.in_a_row >= CASE WHEN r.genuine_at > changed_at THEN 3 ELSE 1 END
    HAVING EXISTS (SELECT FROM vector_internal.sources);
END;
CALL vector_setup.register('doctor', 'examine_sources');
