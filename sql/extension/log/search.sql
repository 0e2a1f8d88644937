-- Finding what a person typed in a message.
--
-- A payload is searched as the text that was stored.  It is never parsed, so nothing in it can raise an error.

-- JSON's escape for a character: a surrogate pair beyond the basic plane.
CREATE FUNCTION vector_internal.unicode_escape(code_point int) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE WHEN code_point < 65536 THEN E'\\u' || lpad(to_hex(code_point), 4, '0')
                ELSE E'\\u' || to_hex(55232 + code_point / 1024) || E'\\u' || to_hex(56320 + code_point % 1024) END;

-- The ways in which a payload may spell some text, in lower case: as it is, with JSON's escapes for
-- quotes and control characters, and with those for all that is not ASCII too, as many libraries write it.
CREATE FUNCTION vector_internal.spellings(search text) RETURNS text[] LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    escaped constant text := left(substr(to_json(search)::text, 2), -1);
    all_escaped text := escaped;
BEGIN
    IF getdatabaseencoding() IN ('UTF8', 'LATIN1') THEN
        SELECT string_agg(CASE WHEN ascii(c) < 128 THEN c ELSE vector_internal.unicode_escape(ascii(c)) END, ''
                          ORDER BY n)
        INTO all_escaped FROM string_to_table(escaped, NULL) WITH ORDINALITY characters (c, n);
    END IF;
    RETURN ARRAY(SELECT DISTINCT lower(s) FROM unnest(ARRAY[search, escaped, all_escaped]) s);
END $$;

CREATE FUNCTION vector_internal.payload_contains(payload json, spellings text[]) RETURNS boolean
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN strpos(lower(payload::text), spellings[1]) > 0
           OR spellings[2] IS NOT NULL AND strpos(lower(payload::text), spellings[2]) > 0
           OR spellings[3] IS NOT NULL AND strpos(lower(payload::text), spellings[3]) > 0;

-- json is stored as text is, so these are text's own functions.  A cast to text would first read all of the payload.
CREATE FUNCTION vector_internal.payload_size(payload json) RETURNS int
    LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'textoctetlen';
CREATE FUNCTION vector_internal.payload_part(payload json, start int, characters int) RETURNS text
    LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'text_substr';

-- Null if the text is not an id.
CREATE FUNCTION vector_internal.as_id(value text) RETURNS uuid LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE WHEN value COLLATE "C" ~* '^[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$' THEN value::uuid END;
