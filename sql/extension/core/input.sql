-- Checks on users' input.  Each raises an error that names the fix, or returns the clean form.

-- field is the argument at fault.  It goes out as the error's column, by which a form finds the place to show it.
CREATE FUNCTION vector_internal.refuse(message text, hint text, state text DEFAULT 'invalid_parameter_value',
                                       field text DEFAULT NULL) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF field IS NULL THEN
        RAISE EXCEPTION USING MESSAGE = message, HINT = hint, ERRCODE = state;
    END IF;
    RAISE EXCEPTION USING MESSAGE = message, HINT = hint, ERRCODE = state, COLUMN = field;
END $$;
CALL vector_setup.allow('any reader', 'refuse');

CREATE FUNCTION vector_internal.require(argument text, value anyelement) RETURNS anyelement LANGUAGE plpgsql AS $$
BEGIN
    IF value IS NULL THEN
        PERFORM vector_internal.refuse(format('%s must not be null', argument),
                                       format('Pass a value for %s.', argument), 'null_value_not_allowed',
                                       field => argument);
    END IF;
    RETURN value;
END $$;
CALL vector_setup.allow('any reader', 'require');

-- For work in which each statement must see what others committed while the one before it ran.
CREATE FUNCTION vector_internal.require_read_committed(what text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        PERFORM vector_internal.refuse(
            format('%s cannot run at isolation level %s', what, current_setting('transaction_isolation')),
            'Use BEGIN ISOLATION LEVEL READ COMMITTED.', 'invalid_transaction_state');
    END IF;
END $$;

-- For an id that names nothing, or another tenant's object.  view_name is where to look it up.
CREATE FUNCTION vector_internal.refuse_missing(what text, id text, view_name text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.refuse(format('%s "%s" does not exist', what, vector_internal.require(what, id)),
                                   format('Look it up in %s, and check the tenant if you passed one.', view_name),
                                   'undefined_object');
END $$;

CREATE FUNCTION vector_internal.check_range(argument text, value anycompatible, low anycompatible, high anycompatible)
    RETURNS anycompatible LANGUAGE plpgsql AS $$
BEGIN
    IF value NOT BETWEEN low AND high THEN
        PERFORM vector_internal.refuse(format('%s "%s" is out of range', argument, value),
                                       format('Pass a value between %s and %s.', low, high), field => argument);
    END IF;
    RETURN value;
END $$;

-- Returns the end of the window since <= t < until, which is now when until is null.
CREATE FUNCTION vector_internal.check_window(since timestamptz, until timestamptz) RETURNS timestamptz
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    until := coalesce(until, clock_timestamp());
    IF vector_internal.require('since', since) > until THEN
        PERFORM vector_internal.refuse(format('the window is reversed: since "%s" is after until "%s"', since, until),
                                       'Give the earlier time as since.', field => 'since');
    END IF;
    RETURN until;
END $$;
CALL vector_setup.allow('any reader', 'check_window');

-- Refuses text that is empty or longer than max_bytes.  Null passes, as it does with every STRICT check below.
CREATE FUNCTION vector_internal.check_text(argument text, value text, max_bytes int) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_check_text';
CALL vector_setup.allow('any reader', 'check_text');

CREATE FUNCTION vector_internal.check_tenant(tenant text) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_check_tenant';
CALL vector_setup.allow('any reader', 'check_tenant');

-- For idempotency keys, ordering keys and the like.
CREATE FUNCTION vector_internal.check_key(argument text, value text) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_check_key';

CREATE FUNCTION vector_internal.check_delay(delay interval) RETURNS interval
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_check_delay';

-- Drops the white space and invisible characters that pasting leaves around a value.
CREATE FUNCTION vector_internal.trim_pasted(value text) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_trim_pasted';
CALL vector_setup.allow('any reader', 'trim_pasted');

CREATE FUNCTION vector_internal.clean_event_type(event_type text, allow_wildcard boolean DEFAULT false) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_clean_event_type';

-- In bytes.  PostgreSQL 15's pg_size_bytes does not know the unit B.
CREATE FUNCTION vector_internal.max_payload_size() RETURNS bigint LANGUAGE sql STABLE PARALLEL SAFE
    RETURN pg_size_bytes(regexp_replace(current_setting('vector.max_payload_size'), '(\d)B', '\1'));

-- Takes json, jsonb or text, within vector.max_payload_size.  Runs no cast of the user's.
CREATE FUNCTION vector_internal.clean_payload(payload anyelement) RETURNS json
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_clean_payload';

-- Applies vector.allow_http, and the address guard when the host is an address.  is_own: the application chose it,
-- and no tenant did, so it may be in vector.internal_networks.
CREATE FUNCTION vector_internal.clean_url(url text, is_own boolean DEFAULT false) RETURNS text
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_clean_url';

-- The scheme, host and port of a clean URL.
CREATE FUNCTION vector_internal.url_origin(url text) RETURNS text
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN regexp_replace(url, '^(https?://)([^/]*@)?([^/]*).*', '\1\3');

CREATE FUNCTION vector_internal.without_credentials(url text) RETURNS text
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN regexp_replace(url, '^(https?://)[^/]*@', '\1');
CALL vector_setup.allow('admin', 'without_credentials');

-- signing is hmac, ed25519, or null to go by the secret's prefix.
CREATE FUNCTION vector_internal.clean_secret(secret text, signing text DEFAULT NULL) RETURNS text
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_clean_secret';

-- Returns the choice as choices spells it, whatever the case of value.  Null is refused.
CREATE FUNCTION vector_internal.clean_choice(argument text, value text, choices text[]) RETURNS text
    LANGUAGE plpgsql AS $$
DECLARE
    choice text := (SELECT c FROM unnest(choices) c
                    WHERE lower(c COLLATE "C") = lower(vector_internal.trim_pasted(value) COLLATE "C"));
BEGIN
    IF choice IS NULL THEN
        PERFORM vector_internal.refuse(format('unknown %s "%s"', argument,
                                              left(vector_internal.require(argument, value), 100)),
                                       format('Use one of: %s.', array_to_string(choices, ', ')), field => argument);
    END IF;
    RETURN choice;
END $$;

-- given has every setting, with null for those to keep.  Returns the others, and a null for each that is reset.
CREATE FUNCTION vector_internal.settings_to_change(reset text[], given jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    changes jsonb := jsonb_strip_nulls(given);
    option text;
BEGIN
    FOREACH option IN ARRAY coalesce(reset, '{}') LOOP
        option := vector_internal.clean_choice('option to reset', option, ARRAY(SELECT jsonb_object_keys(given)));
        IF given -> option <> 'null' THEN
            PERFORM vector_internal.refuse(format('%s is both set and reset', option), 'Do one or the other.',
                                           field => option);
        END IF;
        changes := changes || jsonb_build_object(option, NULL);
    END LOOP;
    RETURN changes;
END $$;

-- No message here quotes a value, or a name that is not a plain token: headers hold credentials.
CREATE FUNCTION vector_internal.clean_headers(headers jsonb, header_prefix text DEFAULT 'webhook') RETURNS jsonb
    LANGUAGE plpgsql STRICT AS $$
DECLARE
    reserved constant text[] := ARRAY[
        'connection', 'content-length', 'content-type', 'expect', 'host', 'transfer-encoding', 'upgrade', 'user-agent',
        header_prefix || '-id', header_prefix || '-signature', header_prefix || '-timestamp'];
    clean jsonb := '{}'::jsonb;
    seen text[] := '{}'::text[];
    header record;
BEGIN
    IF jsonb_typeof(headers) <> 'object' THEN
        PERFORM vector_internal.refuse(format('headers must be a JSON object, not a JSON %s', jsonb_typeof(headers)),
                                       'Write them like {"Authorization": "Bearer ..."}.', field => 'headers');
    END IF;
    PERFORM vector_internal.check_text('headers', headers::text, 8192);

    FOR header IN
        SELECT n.name, lower(n.name) AS folded, jsonb_typeof(h.value) AS type,
               vector_internal.trim_pasted(h.value #>> '{}') COLLATE "C" AS value
        FROM jsonb_each(headers) h, LATERAL (SELECT vector_internal.trim_pasted(h.key) COLLATE "C") n (name)
    LOOP
        IF header.name !~ '^[A-Za-z0-9!#$%&''*+.^_`|~-]+$' THEN
            PERFORM vector_internal.refuse(
                format('invalid header name starting with "%s"', substring(header.name FROM '^[A-Za-z0-9_-]{0,40}')),
                'Use letters, digits and hyphens, without a colon or spaces.', field => 'header name');
        ELSIF header.folded = ANY (reserved) THEN
            PERFORM vector_internal.refuse(format('header "%s" is set for you', header.name),
                                           'Use another name.', 'reserved_name', field => 'header name');
        ELSIF header.folded = ANY (seen) THEN
            PERFORM vector_internal.refuse(format('header "%s" is given twice', header.name),
                                           'Header names ignore case; keep one of them.', field => 'header name');
        ELSIF header.type NOT IN ('string', 'number', 'boolean') THEN
            PERFORM vector_internal.refuse(format('the value of header "%s" is a JSON %s', header.name, header.type),
                                           'Give each header a string.', field => 'header value');
        ELSIF header.value ~ '[\x01-\x1f\x7f]' THEN
            PERFORM vector_internal.refuse(format('the value of header "%s" holds a control character', header.name),
                                           'Remove line breaks and other control characters.', field => 'header value');
        END IF;
        PERFORM convert_to(header.name || header.value, 'UTF8');
        seen := seen || header.folded;
        clean := clean || jsonb_build_object(header.name, header.value);
    END LOOP;
    RETURN clean;
END $$;

-- For the names of features, workflows and steps.
CREATE FUNCTION vector_internal.clean_name(argument text, name text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    name := vector_internal.trim_pasted(vector_internal.require(argument, name));
    IF name = '' THEN
        PERFORM vector_internal.refuse(format('%s is empty', argument), 'Use from 1 to 100 bytes of text.',
                                       field => argument);
    END IF;
    RETURN vector_internal.check_text(argument, name, 100);
END $$;

-- Like refuse_missing, for what goes by a name.  maker is the function that creates one.
CREATE FUNCTION vector_internal.refuse_unknown(what text, name text, maker text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM vector_internal.refuse(format('%s "%s" does not exist', what, vector_internal.clean_name('name', name)),
                                   format('Create it with %s, or look it up in vector_%ss.', maker, what),
                                   'undefined_object');
END $$;
