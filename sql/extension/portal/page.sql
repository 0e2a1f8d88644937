-- Serving the page.  Its files are part of the install script, so they always match the API's version.

CREATE FUNCTION vector_internal.portal_file(name text) RETURNS text LANGUAGE plpgsql STRICT AS $page$
BEGIN
    CASE name
\embed WHEN '%s' THEN RETURN $file$%s$file$;
    ELSE RETURN NULL;
    END CASE;
END $page$;

-- The page's Content-Security-Policy.  Chromium holds a tab's icon to connect-src when it is a data: URL.
CREATE FUNCTION vector_internal.portal_policy(logo text, frame_origins text[]) RETURNS text LANGUAGE sql STABLE
    RETURN concat('default-src ''none''; script-src ''self''; style-src ''self''; connect-src ''self'' data:; ',
                  'img-src ''self'' data:', ' ' || substring(logo FROM '(?i)^https?://[^/?#]+'), '; ',
                  'base-uri ''none''; form-action ''none''; require-trusted-types-for ''script''; frame-ancestors ',
                  coalesce(nullif(array_to_string(frame_origins, ' '), ''), '''none'''));

-- Browsers may keep a file, but ask each time whether it has changed.
CREATE FUNCTION vector_internal.portal_page(name text, headers jsonb) RETURNS vector_internal.portal_response
    LANGUAGE plpgsql AS $$
DECLARE
    c constant record := (SELECT s FROM vector_internal.portal_configuration s);
    content constant text := CASE name
        WHEN 'brand.json' THEN (to_jsonb(c) - '{frame_origins,max_endpoints}'::text[])::text
        ELSE vector_internal.portal_file(name) END;
    policy constant text := vector_internal.portal_policy(c.logo, c.frame_origins);
    etag constant text := '"' || left(encode(sha256(convert_to(policy || content, 'UTF8')), 'hex'), 32) || '"';
    is_known constant boolean := strpos(vector_internal.portal_header(headers, 'if-none-match'), etag) > 0;
BEGIN
    IF content IS NULL THEN
        PERFORM vector_internal.portal_refuse(404, 'there is no such page',
                                              'Pass the path below the portal''s prefix, such as / or /api/endpoints.');
    END IF;
    RETURN vector_internal.portal_respond(
        CASE WHEN is_known THEN 304 ELSE 200 END, CASE WHEN is_known THEN '' ELSE content END,
        jsonb_build_object('Cache-Control', 'no-cache', 'ETag', etag, 'Content-Security-Policy', policy,
                           'Content-Type', CASE split_part(name, '.', 2) WHEN 'html' THEN 'text/html'
                               WHEN 'css' THEN 'text/css' WHEN 'js' THEN 'text/javascript'
                               WHEN 'mjs' THEN 'text/javascript' ELSE 'application/json' END || '; charset=utf-8'));
END $$;
