-- Checking a signature scheme, for an endpoint's second signature and for a source.

-- From the table in src/signing/scheme.c, as their senders spell them.
CREATE FUNCTION vector_internal.scheme_names() RETURNS text[]
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'vector_webhooks_scheme_names';

-- The names of the headers that a scheme sends, the signature's first.  It is an error if the patterns are wrong.
CREATE FUNCTION vector_internal.scheme_headers(scheme text, header text, options jsonb) RETURNS text[]
    LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'vector_webhooks_scheme_headers';

-- People copy a header's name with its colon.
CREATE FUNCTION vector_internal.clean_header_name(argument text, name text) RETURNS text LANGUAGE plpgsql STRICT AS $$
BEGIN
    name := vector_internal.check_text(argument, rtrim(vector_internal.trim_pasted(name), ':'), 100);
    IF name COLLATE "C" !~ '^[A-Za-z0-9!#$%&''*+.^_`|~-]+$' THEN
        PERFORM vector_internal.refuse(format('%s is not the name of a header', argument),
                                       'Use letters, digits and hyphens, without spaces or a value.',
                                       field => argument);
    END IF;
    RETURN name;
END $$;

CREATE FUNCTION vector_internal.clean_scheme_option(key text, value jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    given text;
BEGIN
    IF jsonb_typeof(value) <> 'string' THEN
        PERFORM vector_internal.refuse(format('option "%s" is a JSON %s', key, jsonb_typeof(value)),
                                       'Give it a string.', field => 'options');
    END IF;
    given := vector_internal.check_text(key, value #>> '{}', 200);
    RETURN CASE WHEN key = 'hash'
                    THEN vector_internal.clean_choice(key, replace(given, '-', ''), '{sha1,sha256,sha512}')
                WHEN key = 'encoding' THEN vector_internal.clean_choice(key, given, '{hex,base64}')
                WHEN key = 'timestamp_format'
                    THEN vector_internal.clean_choice(key, translate(given, ' -_', ''), '{seconds,milliseconds,iso8601}')
                WHEN key LIKE '%header' THEN vector_internal.clean_header_name(key, given)
                WHEN key = 'signs' THEN given
                ELSE vector_internal.trim_pasted(given) END;
END $$;

-- option_names are those that a custom scheme may have here.  header stays null for the scheme's own.
CREATE FUNCTION vector_internal.clean_scheme(INOUT scheme text, INOUT header text, INOUT options jsonb,
                                             option_names text[]) LANGUAGE plpgsql AS $$
BEGIN
    scheme := vector_internal.clean_choice('scheme', scheme,
                                           lower(vector_internal.scheme_names()::text COLLATE "C")::text[]);
    header := vector_internal.clean_header_name('header', header);
    options := nullif(nullif(options, 'null'), '{}');
    IF scheme = 'custom' AND header IS NULL THEN
        PERFORM vector_internal.refuse('a custom scheme needs a header', 'Give its name, such as X-Signature.',
                                       field => 'header');
    ELSIF scheme = 'standard' AND header COLLATE "C" !~* '.-signature$' THEN
        PERFORM vector_internal.refuse('the header of the standard scheme must end in -signature',
                                       'Use a name like svix-signature; the other two take its prefix.',
                                       field => 'header');
    ELSIF scheme <> 'custom' AND options IS NOT NULL THEN
        PERFORM vector_internal.refuse(format('the scheme %s takes no options', scheme),
                                       'Leave them out, or use the scheme custom.', field => 'options');
    ELSIF jsonb_typeof(options) <> 'object' THEN
        PERFORM vector_internal.refuse(format('options must be a JSON object, not a JSON %s', jsonb_typeof(options)),
                                       'Write them like {"hash": "sha1", "value": "sha1={signature}"}.',
                                       field => 'options');
    END IF;
    options := (SELECT jsonb_object_agg(name, vector_internal.clean_scheme_option(name, o.value))
                FROM jsonb_each(options) o, vector_internal.clean_choice('option', o.key, option_names) name
                WHERE o.value <> 'null');
    PERFORM vector_internal.scheme_headers(scheme, header, options);
END $$;

-- Only the standard scheme gives its secrets a form.  A source takes a public key; an endpoint has to sign.
CREATE FUNCTION vector_internal.clean_scheme_secret(scheme text, secret text, to_sign boolean) RETURNS text
    LANGUAGE plpgsql AS $$
BEGIN
    secret := vector_internal.trim_pasted(vector_internal.require('secret', secret));
    IF secret = '' THEN
        PERFORM vector_internal.refuse('secret is empty', 'Give the secret that both sides share.', field => 'secret');
    END IF;
    PERFORM convert_to(vector_internal.check_text('secret', secret, 1024), 'UTF8');
    IF scheme <> 'standard' THEN
        RETURN secret;
    END IF;
    RETURN CASE WHEN to_sign THEN vector_internal.clean_secret(secret) ELSE vector_internal.receiver_secret(secret) END;
END $$;
