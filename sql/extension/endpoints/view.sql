-- The public view of endpoints.  It gains columns only at its end.

CREATE VIEW @extschema@.vector_endpoints WITH (security_barrier) AS
    SELECT e.id, e.tenant, e.shown_url AS url, e.description, e.event_types, e.enabled, e.disabled_reason,
           coalesce(o.failure_streak, 0) AS failure_streak, e.created_at, e.disabled_at, o.unavailable_since,
           CASE WHEN e.paused_until > statement_timestamp() THEN e.paused_until END AS paused_until,
           e.made_in <> vector_internal.this_database() AS restored,
           ARRAY(SELECT jsonb_object_keys(e.headers)) AS header_names,
           e.metadata, e.signing, e.envelope, e.header_prefix, e.filter, e.timeout, e.retry_schedule, e.rate_limit,
           e.concurrency,
           e.signature_scheme, e.signature_header, e.signature_options,
           e.format, vector_internal.shown_template(e.template)::jsonb AS template,
           e.content_type, e.user_agent, e.type_header,
           e.oauth2 ->> 'token_url' AS oauth2_token_url, e.oauth2 ->> 'client_id' AS oauth2_client_id,
           e.oauth2 ->> 'scope' AS oauth2_scope, e.oauth2 ->> 'audience' AS oauth2_audience,
           e.oauth2 ->> 'send_as' AS oauth2_send_as,
           e.tls_expires_at, e.tls_ca IS NOT NULL AS tls_ca, e.tls_ca_expires_at,
           -- A URL is sealed for its credentials or for a chat's path.  With the latter, only the key could tell.
           CASE WHEN e.url ~ '^https?://' THEN e.url ~ '^https?://[^/]*@'
                WHEN e.shown_url NOT LIKE '%/...' THEN true END AS credentials,
           CASE WHEN e.previous_secret IS NOT NULL AND e.previous_secret_until > statement_timestamp()
                THEN e.previous_secret_until END AS previous_secret_until,
           CASE WHEN e.paused_until > statement_timestamp() THEN e.paused_by END AS paused_by,
           CASE WHEN e.paused_until > statement_timestamp() THEN e.pause_reason END AS pause_reason,
           e.disabled_by, e.disable_note,
           (SELECT f.failing_since FROM vector_internal.outages f WHERE f.endpoint_id = e.id) AS failing_since,
           e.enabled AND e.catch_up_at IS NOT NULL AS catching_up,
           e.labels,
           ARRAY(SELECT jsonb_array_elements_text(nullif(e.oauth2 -> 'param_names', 'null'))) AS oauth2_param_names,
           e.oauth2 ->> 'header' AS oauth2_header
    FROM vector_internal.endpoints e
    LEFT JOIN vector_internal.outages o ON o.endpoint_id = e.id AND o.generation = e.generation
    WHERE vector_internal.may_see(e.tenant, vector_internal.kind('webhook'))
      AND e.kind = 'endpoint' AND e.deleted_at IS NULL;
CALL vector_setup.expose('vector_endpoints', 'any reader, manager',
    'endpoints and their options, without secrets, header values or URL credentials');
