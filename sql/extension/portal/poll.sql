-- Polling over HTTP.  The bearer token of this one route is the endpoint's own secret.

-- The JSON string for UTF-8 text.  It is ASCII, so that it passes through any database's encoding.
CREATE FUNCTION vector_internal.ascii_json_string(utf8 bytea) RETURNS json
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_ascii_json_string';

-- failed maps ids to errors.  With max_rows 0 it only acknowledges.
CREATE FUNCTION vector_internal.portal_poll(endpoint_id uuid, max_rows int DEFAULT 50, lease interval DEFAULT NULL,
                                            ack uuid[] DEFAULT NULL, failed jsonb DEFAULT '{}') RETURNS json
    LANGUAGE plpgsql AS $$
BEGIN
    IF array_position(ack, NULL) IS NOT NULL THEN
        PERFORM vector_internal.portal_refuse(422, 'invalid ack', 'Give ids as the API returned them.', 'ack');
    ELSIF jsonb_typeof(failed) <> 'object' THEN
        PERFORM vector_internal.portal_refuse(422, 'invalid failed', 'Give an object like {"<delivery_id>": "why"}.',
                                              'failed');
    END IF;
    PERFORM vector_internal.portal_refuse(422, 'a key of failed is not an id', 'Give ids as the API returned them.',
                                          'failed')
    FROM jsonb_object_keys(failed) id WHERE vector_internal.as_id(id) IS NULL;

    PERFORM vector_internal.acknowledge(array_agg(vector_internal.as_id(f.key)), coalesce(f.value, ''), NULL,
                                        endpoint_id)
    FROM jsonb_each_text(failed) f GROUP BY f.value;
    PERFORM vector_internal.acknowledge(ack, NULL, NULL, endpoint_id);
    IF max_rows = 0 THEN
        RETURN '[]'::json;
    END IF;
    RETURN (SELECT coalesce(json_agg(json_build_object(
                       'delivery_id', p.delivery_id, 'message_id', p.message_id, 'headers', p.headers,
                       'body', vector_internal.ascii_json_string(p.body))), '[]')
            FROM vector_internal.vector_poll(endpoint_id, max_rows, lease) p);
END $$;

-- Whether it is a secret that signs the endpoint's requests now.  An Ed25519 public key is no secret, and so is not.
CREATE FUNCTION vector_internal.is_secret_of(e vector_internal.endpoints, given text) RETURNS boolean
    LANGUAGE plpgsql AS $$
DECLARE
    digest constant bytea := sha256(convert_to(given, 'UTF8'));
BEGIN
    -- Digests are compared, so that the time it takes tells nothing of the secret.
    RETURN EXISTS (
        SELECT FROM (SELECT vector_internal.unseal(e.secret) WHERE vector_internal.can_open(e.secret)
                     UNION ALL
                     SELECT p.secret FROM vector_internal.previous_secrets(e) p) s (secret)
        WHERE sha256(convert_to(s.secret, 'UTF8')) = digest);
END $$;

-- Only wrong secrets are counted, so they cannot lock out the right one.  Ids share a few allowances whether they
-- exist or not, which bounds the memory that guessing can take.
CREATE FUNCTION vector_internal.authenticate_poller(path text, headers jsonb) RETURNS vector_internal.endpoints
    LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    wanted constant uuid := vector_internal.as_id(split_part(path, '/', 4));
    e vector_internal.endpoints;
    wait interval;
BEGIN
    SELECT * INTO e FROM vector_internal.endpoints p WHERE p.id = wanted AND p.url = 'poll' AND p.deleted_at IS NULL;
    IF vector_internal.is_secret_of(e, vector_internal.bearer_token(headers)) THEN
        RETURN e;
    END IF;

    wait := vector_internal.draw_allowance(concat('wrong secrets ', right(wanted::text, 1)), '2 seconds');
    PERFORM vector_internal.portal_refuse(
        429, 'too many wrong secrets', 'Check the secret and the endpoint''s id, and wait a little.',
        headers => jsonb_build_object('Retry-After', ceil(extract(epoch FROM wait))::text))
    WHERE wait IS NOT NULL;
    PERFORM vector_internal.portal_refuse(
        401, 'this is not the secret of an endpoint that fetches',
        'Check the endpoint''s id, and send its signing secret as "Authorization: Bearer whsec_...".',
        headers => '{"WWW-Authenticate": "Bearer"}');
    RETURN NULL;
END $$;

-- A tenant's polls have an allowance like that of its reads, but apart from it: no tenant has a line break.
CREATE FUNCTION vector_internal.portal_serve_poll(path text, query jsonb, headers jsonb, body text)
    RETURNS vector_internal.portal_response LANGUAGE plpgsql @by_index@ AS $$
DECLARE
    e constant vector_internal.endpoints := vector_internal.authenticate_poller(path, headers);
    account constant text := E'polls\n' || e.tenant;
    began constant interval := vector_internal.begin_read(account);
    token vector_internal.portal_tokens;
    response vector_internal.portal_response;
BEGIN
    token.tenant := e.tenant;
    response := vector_internal.portal_try(token, vector_internal.find_route('POST', path), path, query, body);
    response.headers := response.headers || jsonb_strip_nulls(jsonb_build_object('Webhook-Held', CASE
        WHEN NOT e.enabled THEN 'disabled'
        WHEN greatest(e.paused_until, (SELECT t.paused_until FROM vector_internal.tenants t
                                       WHERE t.tenant = e.tenant)) > clock_timestamp() THEN 'paused' END));
    PERFORM vector_internal.end_read(account, began);
    RETURN response;
END $$;
