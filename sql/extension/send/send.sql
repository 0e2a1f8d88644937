-- The ways to send.

-- This is C throughout.  It runs with the caller's rights and writes to the tables directly.
CREATE FUNCTION @extschema@.vector_send(
    event_type text, payload anycompatible, tenant text DEFAULT NULL, idempotency_key text DEFAULT NULL,
    endpoint_ids uuid[] DEFAULT NULL, delay interval DEFAULT NULL, ordering_key text DEFAULT NULL,
    labels jsonb DEFAULT NULL) RETURNS uuid
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_send';
COMMENT ON FUNCTION @extschema@.vector_send(text, anycompatible, text, text, uuid[], interval, text, jsonb) IS
    'send an event to a tenant''s subscribed endpoints once this transaction commits; returns the message id';
CALL vector_setup.allow('sender', 'vector_send');

-- Returns the id of the first message with this key and event type: message_id, unless it is a repeat.
CREATE FUNCTION vector_internal.claim_key(tenant text, key text, event_type text, message_id uuid) RETURNS uuid
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp @by_index@ AS $$
#variable_conflict use_variable
DECLARE
    first_id uuid;
BEGIN
    tenant := coalesce(tenant, '');
    SELECT k.message_id INTO first_id FROM vector_internal.idempotency_keys k WHERE k.tenant = tenant AND k.key = key;
    IF FOUND THEN
        SELECT m.id INTO first_id FROM vector_internal.messages m
        WHERE m.id = first_id AND m.event_type IS NOT DISTINCT FROM event_type;
    END IF;

    -- Retention can delete the key between the two statements.
    event_type := coalesce(event_type, '');
    WHILE first_id IS NULL LOOP
        INSERT INTO vector_internal.message_keys AS k VALUES (tenant, key, event_type, message_id)
        ON CONFLICT DO NOTHING RETURNING k.message_id INTO first_id;
        IF NOT FOUND THEN
            SELECT k.message_id INTO first_id FROM vector_internal.message_keys k
            WHERE k.tenant = tenant AND k.key = key AND k.event_type = event_type;
        END IF;
    END LOOP;
    RETURN first_id;
END $$;

CREATE FUNCTION vector_internal.vector_send_test(endpoint_id uuid, tenant text DEFAULT NULL) RETURNS uuid
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN vector_internal.send_to(endpoint_id, vector_internal.kind('test'), 'webhook.test',
                                   json_build_object('endpoint_id', endpoint_id),
                                   (vector_internal.find_endpoint(endpoint_id, tenant)).tenant);
END $$;
CALL vector_setup.expose('vector_send_test', 'manager',
    'send webhook.test to one endpoint, once, whatever its filters and even if it is held or disabled');

-- Checks the options of a one-off request, and returns them as a message that lacks its id and kind.
CREATE FUNCTION vector_internal.clean_request(url text, payload json, method text, headers jsonb, retries int,
                                              secret text, tenant text) RETURNS vector_internal.messages
    LANGUAGE plpgsql AS $$
DECLARE
    m vector_internal.messages;
BEGIN
    m.url := vector_internal.clean_url(vector_internal.require('url', url), is_own => true);
    m.shown_url := vector_internal.hide_chat_path(vector_internal.without_credentials(m.url));
    m.method := vector_internal.clean_choice('method', coalesce(method, 'POST'), '{POST,PUT,PATCH,DELETE,GET}');
    m.payload := CASE WHEN m.method IN ('GET', 'DELETE') THEN payload
                      ELSE vector_internal.require('payload', payload) END;
    m.headers := vector_internal.clean_headers(headers);
    m.retries := vector_internal.check_range('retries', coalesce(retries, 3), 0, 50);
    m.secret := vector_internal.clean_secret(secret);
    m.tenant := vector_internal.check_tenant(tenant);
    RETURN m;
END $$;

-- Stores and queues a request from clean_request, and returns the message id.  Its URL, headers and secret
-- may be replaced by stored ones, which need not be opened.
CREATE FUNCTION vector_internal.publish(m vector_internal.messages, kind "char", delay interval DEFAULT NULL,
                                        idempotency_key text DEFAULT NULL) RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    -- With the database in it, requests made here do not queue behind held ones that came with a restore.
    origin_id constant uuid := encode(substr(sha256(convert_to(
        concat_ws(' ', vector_internal.this_database(), vector_internal.url_origin(m.shown_url), m.tenant),
        'UTF8')), 1, 16), 'hex')::uuid;
BEGIN
    PERFORM vector_internal.check_delay(delay);
    m.kind := kind;
    m.idempotency_key := vector_internal.check_key('idempotency_key', idempotency_key);
    m.url := vector_internal.seal_url(m.url, m.shown_url);
    m.headers := vector_internal.seal_headers(m.headers);
    m.secret := vector_internal.reseal(m.secret);
    RETURN vector_internal.send_message(m, origin_id, delay);
END $$;
CALL vector_setup.register('sealed', 'messages.url', 'messages.headers', 'messages.secret');

CREATE FUNCTION vector_internal.vector_publish(
    url text, payload anycompatible, method text DEFAULT 'POST', headers jsonb DEFAULT NULL,
    delay interval DEFAULT NULL, retries int DEFAULT 3, secret text DEFAULT NULL, tenant text DEFAULT NULL,
    idempotency_key text DEFAULT NULL) RETURNS uuid
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
BEGIN
    RETURN vector_internal.publish(
        vector_internal.clean_request(url, vector_internal.clean_payload(payload), method, headers, retries, secret,
                                      tenant),
        vector_internal.kind('publish'), delay, idempotency_key);
END $$;
CALL vector_setup.expose('vector_publish', 'admin',
    'make a one-off request to a URL once this transaction commits, with retries; returns the message id');
