-- Taking in a request.  Anyone on the internet chooses its headers and body, so neither may cause an error.

-- reason is null if one of the secrets signed the request.  The event's id and type are then given, if it has them.
CREATE FUNCTION vector_internal.verify_request(
    scheme text, header text, options jsonb, secrets text[], headers jsonb, body bytea, tolerance interval,
    OUT reason text, OUT event_id bytea, OUT event_type bytea)
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_verify_request';

-- One spelling for X-Signature, x_signature and HTTP_X_SIGNATURE.
CREATE FUNCTION vector_internal.plain_header_name(name text) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN replace(lower(regexp_replace(name COLLATE "C", '^HTTP_', '', 'i')), '_', '-');

-- Frameworks give an object, a list of pairs, or names and values in turn; and as a value a string, a number or
-- a list.  Returns an object of strings.
CREATE FUNCTION vector_internal.plain_headers(headers jsonb) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (
        SELECT coalesce(jsonb_object_agg(vector_internal.plain_header_name(h.name), CASE jsonb_typeof(v.value)
                   WHEN 'string' THEN vector_internal.trim_pasted(v.value #>> '{}')
                   WHEN 'number' THEN CASE WHEN abs(v.value::numeric) < 1e18 THEN v.value::bigint::text END END), '{}')
        FROM (SELECT * FROM jsonb_each(CASE jsonb_typeof(headers) WHEN 'object' THEN headers END)
              UNION ALL
              SELECT name #>> '{}', value
              FROM jsonb_array_elements(CASE jsonb_typeof(headers) WHEN 'array' THEN headers END)
                       WITH ORDINALITY e (item, number),
                   LATERAL (SELECT item -> 0, item -> 1 WHERE jsonb_typeof(item) = 'array'
                            UNION ALL
                            SELECT item, headers -> number::int WHERE number % 2 = 1) pair (name, value)
              WHERE jsonb_typeof(name) = 'string') h (name, value),
             LATERAL (SELECT CASE jsonb_typeof(h.value) WHEN 'array' THEN h.value -> 0 ELSE h.value END) v (value));
END $$;

-- Readers see what is kept.  With the signature they could send a request again under another id.
CREATE FUNCTION vector_internal.kept_headers(headers jsonb, signature_header text) RETURNS jsonb
    LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN headers - ARRAY(SELECT name FROM jsonb_object_keys(headers) name
                           WHERE name COLLATE "C" ~ 'auth|cookie|signature|hmac|secret|token|key$'
                              OR name = vector_internal.plain_header_name(signature_header));
END $$;

-- Why a request is not even looked at, or null.
CREATE FUNCTION vector_internal.oversize_reason(source vector_internal.sources, headers jsonb, body bytea) RETURNS text
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    max_size constant int := vector_internal.size_limit(source.scheme, source.max_size);
BEGIN
    RETURN CASE WHEN length(body) > max_size
                    THEN format('the body is too large: %s bytes, and the source''s max_size is %s',
                                length(body), max_size)
                WHEN pg_column_size(headers) > 65536 THEN 'the headers are too large: the limit is 64 kB' END;
END $$;

CREATE FUNCTION vector_internal.accepted_secrets(source vector_internal.sources) RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY[vector_internal.unseal(source.secret),
                 CASE WHEN source.previous_secret_until > clock_timestamp()
                       AND vector_internal.can_open(source.previous_secret)
                      THEN vector_internal.unseal(source.previous_secret) END];
END $$;

-- Stores a genuine request unless it is a repeat, and returns the row of the first.  A concurrent repeat waits
-- here for the first one's transaction.
CREATE FUNCTION vector_internal.store_received(request vector_internal.inbox) RETURNS vector_internal.inbox
    LANGUAGE plpgsql AS $$
DECLARE
    first vector_internal.inbox;
BEGIN
    -- Retention may delete the first between the two statements.
    WHILE first.id IS NULL LOOP
        INSERT INTO vector_internal.inbox SELECT request.* ON CONFLICT (fingerprint) DO NOTHING;
        IF FOUND THEN
            RETURN request;
        END IF;
        SELECT i.id, i.event_id, i.event_type INTO first.id, first.event_id, first.event_type
        FROM vector_internal.inbox i WHERE i.fingerprint = request.fingerprint;
    END LOOP;
    RETURN first;
END $$;

-- The same for all repeats of a request: it goes by the event's id, or without one by the body.
CREATE FUNCTION vector_internal.fingerprint(request vector_internal.inbox, event_id bytea, subscription_mark text)
    RETURNS bytea LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN sha256(convert_to(format('%L %L %s%s ', request.source, request.tenant, event_id IS NULL,
                                    quote_literal(subscription_mark)), 'UTF8') || coalesce(event_id, request.body));
END $$;

-- 0.2.0 left the mark out of its fingerprints, but kept the header.  If a request repeats such a row, this is its.
CREATE FUNCTION vector_internal.stored_without_mark(request vector_internal.inbox, event_id bytea, scheme text)
    RETURNS bytea LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT i.fingerprint FROM vector_internal.inbox i
            WHERE i.fingerprint = vector_internal.fingerprint(request, stored_without_mark.event_id, NULL)
              AND (i.status = 'expunged' OR vector_internal.subscription_mark(scheme, i.headers)
                                            = vector_internal.subscription_mark(scheme, request.headers)));
END $$;

-- The row for a genuine request.
CREATE FUNCTION vector_internal.new_request(source vector_internal.sources, headers jsonb, body bytea, event_id bytea,
                                            event_type bytea, OUT request vector_internal.inbox) LANGUAGE plpgsql AS $$
DECLARE
    mark constant text := vector_internal.subscription_mark(source.scheme, headers);
BEGIN
    SELECT vector_internal.new_id(), source.name, source.tenant, vector_internal.kept_headers(headers, source.header),
           body, 0, 0
    INTO request.id, request.source, request.tenant, request.headers, request.body, request.attempts,
         request.retries_used;
    request.event_id := vector_internal.one_line(coalesce(vector_internal.response_text(event_id), mark), 512);
    request.event_type := vector_internal.one_line(vector_internal.response_text(event_type), 200);
    request.fingerprint := coalesce(
        CASE WHEN mark IS NOT NULL THEN vector_internal.stored_without_mark(request, event_id, source.scheme) END,
        vector_internal.fingerprint(request, event_id, mark));
    request.status := CASE WHEN vector_internal.is_handshake(source.scheme, request.event_type) THEN 'succeeded'
                           WHEN source.handler IS NULL AND source.forward_to IS NULL THEN 'stored' ELSE 'pending' END;
    request.finished_at := CASE request.status WHEN 'succeeded' THEN clock_timestamp() END;
END $$;

-- Forwards a request that has just been stored.  What is then left to do, or did not work, is left to a task.
CREATE FUNCTION vector_internal.pass_on(request vector_internal.inbox, source vector_internal.sources) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    forwarded constant boolean := CASE WHEN source.forward_to IS NOT NULL
                                       THEN vector_internal.forward_received(request, source) IS NULL END;
BEGIN
    IF forwarded AND source.handler IS NULL THEN
        UPDATE vector_internal.inbox i SET status = 'succeeded', attempts = 1, finished_at = clock_timestamp()
        WHERE i.id = request.id;
    ELSE
        PERFORM vector_internal.schedule_handler(request.id, source);
    END IF;
END $$;

CREATE FUNCTION vector_internal.vector_receive(
    source text, headers jsonb, body bytea,
    OUT status text, OUT id uuid, OUT event_id text, OUT event_type text, OUT reason text, OUT http_status int)
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @by_index@
    SET log_min_error_statement = panic AS $$
DECLARE
    sender vector_internal.sources;
    request vector_internal.inbox;
    raw_id bytea;
    raw_type bytea;
BEGIN
    status := 'rejected';
    body := coalesce(body, '');
    SELECT * INTO sender FROM vector_internal.sources s WHERE s.name = vector_internal.trim_pasted(source);
    IF NOT FOUND THEN
        SELECT 404, 'there is no such source' INTO http_status, reason;
        RETURN;
    ELSIF vector_internal.is_certificate_check(sender.scheme, body) THEN
        SELECT 200, 'it only checks the certificate' INTO http_status, reason;
        RETURN;
    END IF;

    SELECT 413, vector_internal.oversize_reason(sender, headers, body) INTO http_status, reason;
    IF reason IS NULL THEN
        headers := vector_internal.plain_headers(headers);
        IF sender.scheme = 'standard' AND headers ? 'svix-signature' AND NOT headers ? 'webhook-signature' THEN
            sender.header := coalesce(sender.header, 'svix-signature');
        END IF;
        SELECT 401, v.* INTO http_status, reason, raw_id, raw_type
        FROM vector_internal.verify_request(sender.scheme, sender.header, sender.options,
                                            vector_internal.accepted_secrets(sender), headers, body,
                                            sender.tolerance) v;
    END IF;
    PERFORM vector_internal.note_request(vector_internal.source_key(sender.name, sender.created_at), reason);
    IF reason IS NOT NULL THEN
        RETURN;
    END IF;

    request := vector_internal.new_request(sender, headers, body, raw_id, raw_type);
    SELECT 200, r.id, r.event_id, r.event_type INTO http_status, id, event_id, event_type
    FROM vector_internal.store_received(request) r;
    status := CASE id WHEN request.id THEN 'accepted' ELSE 'duplicate' END;
    IF status = 'accepted' AND request.status = 'pending' THEN
        PERFORM vector_internal.pass_on(request, sender);
    END IF;
END $$;
CALL vector_setup.expose('vector_receive', 'sender',
    'verify an incoming webhook and store it once; answer with http_status');
