-- Reading a request: its headers, its query and its JSON body.

-- name is in lower case.
CREATE FUNCTION vector_internal.portal_header(headers jsonb, name text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN vector_internal.plain_headers(headers) ->> name;
END $$;

CREATE FUNCTION vector_internal.percent_decode(value text) RETURNS text LANGUAGE sql STABLE STRICT
    RETURN convert_from((SELECT coalesce(string_agg(coalesce(decode(m[1], 'hex'), convert_to(m[2], 'UTF8')), ''
                                                    ORDER BY n), '')
                         FROM regexp_matches(replace(value, '+', ' '), '%([0-9A-Fa-f]{2})|([^%]+|%)', 'g')
                              WITH ORDINALITY parts (m, n)), 'UTF8');

-- A parameter without a value counts as left out, as a form's empty field does.
CREATE FUNCTION vector_internal.parse_query(query text) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_object_agg(vector_internal.percent_decode(m[1]),
                                             vector_internal.percent_decode(m[2])), '{}')
            FROM regexp_matches(query, '([^&=]+)=([^&]+)', 'g') m);
EXCEPTION WHEN data_exception THEN
    PERFORM vector_internal.portal_refuse(400, 'the query holds a character that cannot be used here',
                                          'Percent-encode it as UTF-8, or leave it out.');
    RETURN NULL;
END $$;

-- For JSON and for jsonpath.
CREATE FUNCTION vector_internal.with_empty_strings(source text) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN regexp_replace(source COLLATE "C", '"([^"\\]|\\.)*"', '""', 'g');

-- PostgreSQL writes out all the digits of 1e100000, so a short text could take much memory.
-- A number begins after a space or a sign; the e164 in $.phone.e164 is a key.
CREATE FUNCTION vector_internal.refuse_long_numbers(source text, field text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF vector_internal.with_empty_strings(source) COLLATE "C"
       ~ '(^|[][[:space:]"?%$.{}()|&!=<>@#,*:+/-])[0-9][0-9_]*(\.[0-9_]*)?[eE][+-]?[0_]*[1-9](_?[0-9]){2}' THEN
        PERFORM vector_internal.portal_refuse(422, 'a number is too large or too small', 'Keep exponents under 100.',
                                              field);
    END IF;
END $$;

-- How much a pattern takes of what one filter's patterns may cost together.
CREATE FUNCTION vector_internal.pattern_share(pattern text, ignore_case boolean) RETURNS float8
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_pattern_share';

-- The value of a jsonpath's quoted string.
CREATE FUNCTION vector_internal.path_string(quoted text) RETURNS text LANGUAGE sql IMMUTABLE STRICT
    RETURN jsonb_path_query_first('null', quoted::jsonpath) #>> '{}';

-- The cast to jsonpath compiles every like_regex, so they are priced from the text, ahead of check_filter.
CREATE FUNCTION vector_internal.refuse_costly_path(source text, field text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    quoted constant text := '("(?:[^"\\]|\\.)*")';
BEGIN
    -- Either could hide a quote or a keyword from the checks below.
    IF vector_internal.with_empty_strings(source) COLLATE "C" ~ '/\*|\\' THEN
        PERFORM vector_internal.portal_refuse(422, format('%s has a comment, or a backslash outside quotes', field),
                                              'Leave out comments, and put unusual keys in double quotes.', field);
    END IF;
    PERFORM vector_internal.refuse_long_numbers(source, field);

    -- Every string is matched, so that none is searched for the keyword.  The flag q makes a pattern plain text.
    PERFORM vector_internal.portal_refuse(
        422, format('%s is too costly to run', field),
        'Simplify like_regex: leave out back references, comments and repetitions within repetitions.', field)
    FROM regexp_matches(source COLLATE "C", format('(_regex\s*)?%1$s(?:\s*flag\s*%1$s)?', quoted), 'gi') m,
         vector_internal.path_string(coalesce(m[3], '""')) flags
    WHERE m[1] IS NOT NULL AND flags !~ 'q'
    HAVING sum(vector_internal.pattern_share(vector_internal.path_string(m[2]), flags ~ 'i')) > 1;
END $$;

-- The usual slip in a filter that does not parse, or null.  PostgreSQL names only the place.
CREATE FUNCTION vector_internal.path_slip(source text) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN (SELECT advice FROM (VALUES
        ('''|\u2018|\u201c', 'Put text in plain double quotes, like $.currency == "EUR".'),
        ('===|!==', 'Compare with == or !=, like $.currency == "EUR".'),
        ('=[<>]', 'Write >= or <=, with the = last.'),
        ('(^|[^=!<>])=($|[^=])', 'Compare with ==, not =, like $.currency == "EUR".'),
        ('[\s)](and|or)[\s(]|[^&]&[^&]|[^|]\|[^|]', 'Join conditions with && for "and", and || for "or".'),
        ('^[^$]*$', 'Begin each field with $., like $.total > 100.'),
        ('==\s*(?!(true|false|null)\y)[a-z]', 'Put text in double quotes, like $.currency == "EUR".')
    ) slips (pattern, advice) WHERE vector_internal.with_empty_strings(source) COLLATE "C" ~* pattern LIMIT 1);

CREATE FUNCTION vector_internal.parse_body(body text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    parsed jsonb;
BEGIN
    IF octet_length(body) > 65536 THEN
        PERFORM vector_internal.portal_refuse(413, 'the body is too long', 'Send at most 64 kB.');
    END IF;
    BEGIN
        parsed := coalesce(nullif(vector_internal.trim_pasted(body), ''), '{}')::jsonb;
    EXCEPTION
        WHEN untranslatable_character OR feature_not_supported THEN
            PERFORM vector_internal.portal_refuse(422, 'the body holds a character that cannot be stored',
                                                  'Leave out unusual characters.');
        WHEN data_exception OR statement_too_complex THEN
            NULL;
    END;
    IF jsonb_typeof(parsed) IS DISTINCT FROM 'object' THEN
        PERFORM vector_internal.portal_refuse(400, 'the body is not a JSON object', 'Send one like {"name": "value"}.');
    END IF;
    PERFORM vector_internal.refuse_long_numbers(body, '');
    RETURN parsed;
END $$;

-- How each type of argument and column looks in JSON.
CREATE VIEW vector_internal.portal_types (type, json_type, format, advice) AS VALUES
    ('text'::regtype::oid, 'string', NULL, 'Give a string.'),
    ('uuid'::regtype, 'string', 'uuid', 'Give an id as the API returned it.'),
    ('timestamptz'::regtype, 'string', 'date-time', 'Give a time like 2030-01-31T09:00:00Z.'),
    ('interval'::regtype, 'string', NULL, 'Give a duration like "24 hours".'),
    ('jsonpath'::regtype, 'string', NULL, 'Give an SQL/JSON path of at most 4096 bytes, like $.total > 100.'),
    ('boolean'::regtype, 'boolean', NULL, 'Give true or false.'),
    ('int'::regtype, 'integer', NULL, 'Give a whole number.'),
    ('bigint'::regtype, 'integer', NULL, 'Give a whole number.'),
    ('float8'::regtype, 'number', NULL, 'Give a number.'),
    ('text[]'::regtype, 'array', NULL, 'Give a list of strings.'),
    ('uuid[]'::regtype, 'array', NULL, 'Give a list of ids as the API returned them.'),
    ('interval[]'::regtype, 'array', NULL, 'Give a list of durations like "5 minutes".');

-- A field's value as the text that its argument's type reads.
CREATE FUNCTION vector_internal.argument_text(field text, value jsonb, type regtype) RETURNS text
    LANGUAGE plpgsql AS $$
DECLARE
    expected constant record := (SELECT t FROM vector_internal.portal_types t WHERE t.type = argument_text.type);
    result text := value #>> '{}';
    fits boolean;
    slip text;
BEGIN
    IF type = 'jsonb'::regtype THEN
        RETURN value::text;
    ELSIF expected.json_type = 'array' AND jsonb_typeof(value) = 'array' THEN
        result := ARRAY(SELECT jsonb_array_elements_text(value))::text;
    ELSIF expected.format IS NOT NULL THEN
        result := vector_internal.trim_pasted(result);
    END IF;

    -- PostgreSQL would also take 01/02/03 for a time.
    fits := jsonb_typeof(value) <> 'object' AND (jsonb_typeof(value) = 'array') = (expected.json_type = 'array')
            AND (type <> 'timestamptz'::regtype OR result ~ '^([0-9]{4}-|-?infinity$)')
            AND (type <> 'jsonpath'::regtype OR octet_length(result) <= 4096);
    BEGIN
        PERFORM vector_internal.refuse_costly_path(result, field) WHERE fits AND type = 'jsonpath'::regtype;
        EXECUTE format('SELECT $1::%s', type) USING CASE WHEN fits THEN result END;
    EXCEPTION WHEN data_exception OR syntax_error OR feature_not_supported OR program_limit_exceeded THEN
        IF SQLSTATE = '42601' AND type = 'jsonpath'::regtype THEN
            slip := vector_internal.path_slip(result);
        END IF;
        fits := false;
    END;
    IF NOT fits THEN
        PERFORM vector_internal.portal_refuse(422, format('invalid %s', field), coalesce(slip, expected.advice), field);
    END IF;
    RETURN result;
END $$;
