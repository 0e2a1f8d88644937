-- Where a provider departs from the rest, other than in how it signs.

CREATE FUNCTION vector_internal.largest_request() RETURNS int LANGUAGE sql IMMUTABLE RETURN 25 * 1024 * 1024;

-- GitHub sends up to the largest, and does not send again what was rejected.
CREATE FUNCTION vector_internal.size_limit(scheme text, max_size int) RETURNS int LANGUAGE sql STABLE
    RETURN coalesce(max_size, CASE scheme WHEN 'github' THEN vector_internal.largest_request()
                                          ELSE vector_internal.max_payload_size()::int END);
CALL vector_setup.allow('any reader', 'largest_request', 'size_limit', 'max_payload_size');

-- A request that only tries the URL, and tells of no event.
CREATE FUNCTION vector_internal.is_handshake(scheme text, event_type text) RETURNS boolean LANGUAGE sql IMMUTABLE
    RETURN coalesce((scheme, event_type) IN (('github', 'ping'), ('slack', 'url_verification')), false);

-- Slack checks the certificate of a slash command's URL with a request that it does not sign, and wants a 200.
CREATE FUNCTION vector_internal.is_certificate_check(scheme text, body bytea) RETURNS boolean LANGUAGE sql IMMUTABLE
    RETURN scheme = 'slack' AND length(body) < 200 AND encode(body, 'escape') COLLATE "C" ~ '(^|&)ssl_check=1(&|$)';

-- Shopify sends an event once for each subscription.  The event's id is the same in all, and this tells them apart.
CREATE FUNCTION vector_internal.subscription_mark(scheme text, headers jsonb) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN CASE scheme WHEN 'shopify' THEN nullif(headers ->> 'x-shopify-webhook-id', '') END;
