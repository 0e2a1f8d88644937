-- The portal's name, looks and limits.  Several of these go into a header, so each has a strict form.

CREATE VIEW vector_internal.portal_configuration AS
    SELECT coalesce(s.name, 'Webhooks') AS name, s.logo, s.accent, s.help_url,
           coalesce(s.frame_origins, '{''self''}') AS frame_origins, coalesce(s.max_endpoints, 20) AS max_endpoints
    FROM (SELECT) one LEFT JOIN vector_internal.portal_settings s ON true;

CREATE VIEW @extschema@.vector_portal_settings AS TABLE vector_internal.portal_configuration;
CALL vector_setup.expose('vector_portal_settings', 'admin', 'what vector_portal_configure has set, or the defaults');

-- Refuses a value unless all of it matches the pattern, in any case.
CREATE FUNCTION vector_internal.clean_form(argument text, value text, max_bytes int, pattern text, hint text)
    RETURNS text LANGUAGE plpgsql STRICT AS $$
BEGIN
    value := vector_internal.check_text(argument, vector_internal.trim_pasted(value), max_bytes);
    IF value COLLATE "C" !~* ('^(' || pattern || ')$') THEN
        PERFORM vector_internal.refuse(format('invalid %s "%s"', argument, left(value, 100)), hint);
    END IF;
    RETURN value;
END $$;

-- #rrggbb, from that or from #rgb, with or without the #.
CREATE FUNCTION vector_internal.clean_accent(accent text) RETURNS text LANGUAGE sql STRICT
    RETURN '#' || regexp_replace(lower(ltrim(vector_internal.clean_form(
        'accent', accent, 100, '#?([0-9a-f]{3}){1,2}', 'Write it in hexadecimal, like #0f766e.'), '#') COLLATE "C"),
        '^(.)(.)(.)$', '\1\1\2\2\3\3');

CREATE FUNCTION vector_internal.clean_frame_origin(origin text) RETURNS text LANGUAGE sql
    RETURN regexp_replace(rtrim(lower(vector_internal.clean_form(
        'frame origin', vector_internal.require('a frame origin', origin), 300,
        '''?self''?|https?://(\*\.)?[a-z0-9.-]+(:[0-9]+)?/?',
        'Write it without a path, like https://app.example.com or https://*.example.com, or as self.') COLLATE "C"),
        '/'), '^''?self''?$', '''self''');

CREATE FUNCTION vector_internal.vector_portal_configure(
    name text DEFAULT NULL, logo text DEFAULT NULL, accent text DEFAULT NULL, help_url text DEFAULT NULL,
    frame_origins text[] DEFAULT NULL, max_endpoints int DEFAULT NULL, reset text[] DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    address constant text := 'https?://[a-z0-9.-]+(:[0-9]+)?([/?#][!-~]*)?|/(?![/\\])[!-~]*';
    changes constant jsonb := vector_internal.settings_to_change(reset, jsonb_build_object(
        'name', vector_internal.check_text('name', vector_internal.trim_pasted(name), 100),
        -- encode() breaks base64 into lines.
        'logo', vector_internal.clean_form(
            'logo', translate(logo, E'\r\n', ''), 65536, address || '|data:image/[a-z+]+;base64,[a-z0-9+/=]+',
            'Use a path such as /static/logo.svg, an https URL, or data:image/png;base64,...'),
        'accent', vector_internal.clean_accent(accent),
        'help_url', vector_internal.clean_form('help_url', help_url, 1000, address,
                                               'Use a path such as /settings/webhooks, or an https URL.'),
        'frame_origins', CASE WHEN frame_origins IS NOT NULL THEN
            ARRAY(SELECT vector_internal.clean_frame_origin(origin) FROM unnest(frame_origins) origin) END,
        'max_endpoints', vector_internal.check_range('max_endpoints', max_endpoints, 0, 10000)));
BEGIN
    PERFORM vector_internal.check_range('the number of frame origins', cardinality(frame_origins), 0, 20);
    INSERT INTO vector_internal.portal_settings DEFAULT VALUES ON CONFLICT DO NOTHING;
    UPDATE vector_internal.portal_settings s SET (name, logo, accent, help_url, frame_origins, max_endpoints) =
        (SELECT n.name, n.logo, n.accent, n.help_url, n.frame_origins, n.max_endpoints
         FROM jsonb_populate_record(s, changes) n)
    WHERE s.is_only;
    PERFORM vector_internal.audit('portal.configure',
                                  details => jsonb_build_object('changed', ARRAY(SELECT jsonb_object_keys(changes))));
END $$;
CALL vector_setup.expose('vector_portal_configure', 'admin',
    'set the portal''s name, logo, accent colour, the origins that may frame it, and its cap on endpoints');
