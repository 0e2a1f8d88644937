-- An endpoint's template may hold an API key, so it is kept like a secret.
--
-- With a key file, the column holds a JSON string: the sealed form of "template:" and the template's text.  That label
-- keeps shown_template(), which managers may call, from opening any other secret.

-- The sealed value, or null if the template is not sealed.
CREATE FUNCTION vector_internal.sealed_template(template json) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE WHEN starts_with(template::text, E'"\\u0001sealed:') THEN template #>> '{}' END;
CALL vector_setup.allow('everyone', 'sealed_template');

-- For a clean or a stored template.
CREATE FUNCTION vector_internal.seal_template(template json) RETURNS json LANGUAGE sql STRICT
    RETURN coalesce(to_json(vector_internal.reseal(vector_internal.sealed_template(template))),
                    CASE current_setting('vector.key_file') WHEN '' THEN template
                        ELSE to_json(vector_internal.seal('template:' || template::text)) END);
CALL vector_setup.register('sealed', 'endpoints.template');

-- It is an error if it cannot be opened.
CREATE FUNCTION vector_internal.unseal_template(template json) RETURNS jsonb LANGUAGE sql STABLE
    RETURN coalesce(substr(vector_internal.unseal(vector_internal.sealed_template(template)), length('template:') + 1),
                    template::text)::jsonb;

-- "(hidden)" for a role that may not set templates, and while the key is missing.
CREATE FUNCTION vector_internal.shown_template(template json) RETURNS json
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_shown_template';
CALL vector_setup.allow('everyone', 'shown_template');
