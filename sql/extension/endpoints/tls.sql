-- An endpoint's client certificate, and the authority that vouches for its server.

-- From when and until when a certificate is valid, or null if it is damaged.
CREATE FUNCTION vector_internal.certificate_validity(pem text) RETURNS timestamptz[]
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_certificate_validity';

-- How a sentence that begins "the key" goes on, or null if the two can be used together.
CREATE FUNCTION vector_internal.tls_key_problem(certificate text, key text) RETURNS text
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_tls_key_problem';

-- The PEM blocks whose label ends so, laid out anew: forms and JSON indent them, or replace their line breaks.
CREATE FUNCTION vector_internal.pem_blocks(argument text, pasted text, label_end text) RETURNS text[]
    LANGUAGE plpgsql AS $$
DECLARE
    block text[];
    blocks text[] := '{}'::text[];
BEGIN
    FOR block IN SELECT regexp_matches(vector_internal.check_text(argument, pasted, 65536) COLLATE "C",
                                       '-----BEGIN ([A-Z ]{1,40})-----([^-]*)-----END ', 'g') LOOP
        CONTINUE WHEN block[1] NOT LIKE '%' || label_end;
        block[2] := regexp_replace(block[2] COLLATE "C", '\\+[nr]|[^A-Za-z0-9+/=]', '', 'g');
        IF block[2] COLLATE "C" !~ '^[A-Za-z0-9+/]+={0,2}$' OR length(block[2]) % 4 <> 0 THEN
            PERFORM vector_internal.refuse(format('%s is damaged: it is not base64', argument),
                                           'Paste all of it again.', field => argument);
        END IF;
        blocks := blocks || format(E'-----BEGIN %1$s-----\n%2$s\n-----END %1$s-----\n',
                                   block[1], rtrim(encode(decode(block[2], 'base64'), 'base64'), E'\n'));
    END LOOP;
    RETURN blocks;
END $$;

-- Each handshake reads them all again, hence the limits.
CREATE FUNCTION vector_internal.clean_certificates(argument text, pasted text) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    blocks constant text[] := vector_internal.pem_blocks(argument, pasted, 'CERTIFICATE');
BEGIN
    IF blocks = '{}' THEN
        PERFORM vector_internal.refuse(format('%s holds no certificate in PEM form', argument),
                                       'Give the text from -----BEGIN CERTIFICATE----- to -----END CERTIFICATE-----.',
                                       field => argument);
    ELSIF cardinality(blocks) > 10 THEN
        PERFORM vector_internal.refuse(
            format('%s holds %s certificates, and the limit is 10', argument, cardinality(blocks)),
            'Give only those that this endpoint needs.', 'program_limit_exceeded', field => argument);
    END IF;
    PERFORM vector_internal.refuse(format('%s is damaged', argument), 'Paste all of it again.', field => argument)
    FROM unnest(blocks) block WHERE vector_internal.certificate_validity(block) IS NULL;
    RETURN blocks;
END $$;

-- Returns when the last of the certificates expires.  The issuer's clock may be a little ahead of ours.
CREATE FUNCTION vector_internal.check_validity(argument text, certificates text[], part text DEFAULT NULL)
    RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    valid record;
BEGIN
    SELECT min(times[1]) AS since, max(times[2]) AS until INTO valid
    FROM unnest(certificates) c, vector_internal.certificate_validity(c) times;
    IF valid.until < clock_timestamp() THEN
        PERFORM vector_internal.refuse(format('%s%s expired at %s', argument, part, valid.until),
                                       'Give a current one.', field => argument);
    ELSIF valid.since > clock_timestamp() + interval '1 hour' THEN
        PERFORM vector_internal.refuse(format('%s%s is not valid until %s', argument, part, valid.since),
                                       'Set it then.', field => argument);
    END IF;
    RETURN valid.until;
END $$;

CREATE FUNCTION vector_internal.clean_tls_key(pasted text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    blocks constant text[] := vector_internal.pem_blocks('key', pasted, 'PRIVATE KEY');
BEGIN
    IF strpos(pasted, 'BEGIN ENCRYPTED') > 0 OR strpos(pasted, '4,ENCRYPTED') > 0 THEN
        PERFORM vector_internal.refuse('key is protected by a password',
                                       'Give what "openssl pkey -in key.pem" prints.', field => 'key');
    ELSIF cardinality(blocks) <> 1 THEN
        PERFORM vector_internal.refuse('a client certificate needs one private key in PEM form',
                                       'Give the text from -----BEGIN PRIVATE KEY----- to its END line.',
                                       field => 'key');
    ELSIF length(blocks[1]) > 3500 THEN
        PERFORM vector_internal.refuse('key is too large', 'Use RSA of up to 4096 bits, ECDSA or Ed25519.',
                                       'program_limit_exceeded', field => 'key');
    END IF;
    RETURN blocks[1];
END $$;

-- If key is null, it is taken from the certificate's text; if that has none, the stored key stays.
CREATE FUNCTION vector_internal.with_client_certificate(e vector_internal.endpoints, certificate text, key text)
    RETURNS vector_internal.endpoints LANGUAGE plpgsql AS $$
DECLARE
    chain constant text[] := vector_internal.clean_certificates('certificate', certificate);
    problem text;
BEGIN
    IF key IS NULL AND strpos(certificate, 'PRIVATE KEY') = 0 THEN
        key := vector_internal.unseal(e.tls_key);
    END IF;
    key := vector_internal.clean_tls_key(coalesce(key, certificate));
    problem := vector_internal.tls_key_problem(chain[1], key);
    IF problem IS NOT NULL THEN
        PERFORM vector_internal.refuse('the key ' || problem,
                                       'Give the client''s certificate first, then its chain, and its own key.',
                                       field => 'key');
    END IF;
    e.tls_expires_at := (SELECT min(vector_internal.check_validity('certificate', ARRAY[link],
                                                                   CASE WHEN n > 1 THEN ' has a chain that' END))
                         FROM unnest(chain) WITH ORDINALITY c (link, n));
    e.tls_certificate := array_to_string(chain, '');
    e.tls_key := vector_internal.seal(key);
    RETURN e;
END $$;

CREATE FUNCTION vector_internal.vector_endpoint_set_tls(
    endpoint_id uuid, certificate text DEFAULT NULL, key text DEFAULT NULL, ca text DEFAULT NULL,
    tenant text DEFAULT NULL, reset text[] DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    e vector_internal.endpoints := vector_internal.find_endpoint(endpoint_id, tenant, for_update => true);
    changes jsonb;
    authorities text[];
BEGIN
    -- A form sends an empty field for one that was left out.
    certificate := nullif(vector_internal.trim_pasted(certificate), '');
    key := nullif(vector_internal.trim_pasted(key), '');
    ca := nullif(vector_internal.trim_pasted(ca), '');
    changes := vector_internal.settings_to_change(reset, jsonb_build_object('certificate', certificate, 'key', key,
                                                                            'ca', ca));
    IF certificate IS NULL AND (key IS NOT NULL OR changes = '{}') THEN
        PERFORM vector_internal.refuse(
            'certificate is missing',
            'Give a certificate with its key, an authority, or both. vector_endpoint_update(reset => ''{tls}'') removes them.',
            field => 'certificate');
    END IF;

    IF certificate IS NOT NULL THEN
        e := vector_internal.with_client_certificate(e, certificate, key);
    ELSIF changes ?| '{certificate,key}' THEN
        SELECT NULL, NULL, NULL::timestamptz INTO e.tls_certificate, e.tls_key, e.tls_expires_at;
    END IF;
    IF ca IS NOT NULL THEN
        authorities := vector_internal.clean_certificates('ca', ca);
        e.tls_ca_expires_at := vector_internal.check_validity('ca', authorities);
        e.tls_ca := array_to_string(authorities, '');
    ELSIF changes ? 'ca' THEN
        SELECT NULL, NULL::timestamptz INTO e.tls_ca, e.tls_ca_expires_at;
    END IF;
    PERFORM vector_internal.save_credentials(e, 'endpoint.set_tls', jsonb_build_object(
        'expires_at', e.tls_expires_at, 'ca_expires_at', e.tls_ca_expires_at));
END $$;
CALL vector_setup.expose('vector_endpoint_set_tls', 'manager',
    'give an endpoint a client certificate with its key, or an authority to trust, as PEM text');
CALL vector_setup.register('sealed', 'endpoints.tls_key');

CREATE FUNCTION vector_internal.examine_certificates() RETURNS SETOF vector_internal.finding LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT f.* FROM (
        SELECT count(*) FILTER (WHERE expires_at < clock_timestamp() + interval '14 days') AS due,
               min(expires_at) AS first_at, (array_agg(e.id ORDER BY expires_at))[1] AS first_id
        FROM vector_internal.endpoints e, least(e.tls_expires_at, e.tls_ca_expires_at) expires_at
        WHERE e.enabled AND expires_at IS NOT NULL HAVING count(*) > 0
    ) c, vector_internal.make_finding(
        'certificates', c.due = 0, format('the first of the endpoints'' certificates expires at %s', c.first_at),
        format('endpoints with a certificate that has expired or will within 14 days: %s; first %s, at %s',
               c.due, c.first_id, c.first_at),
        'See tls_expires_at and tls_ca_expires_at in vector_endpoints, and renew with vector_endpoint_set_tls.') f;
END $$;
CALL vector_setup.register('doctor', 'examine_certificates');
