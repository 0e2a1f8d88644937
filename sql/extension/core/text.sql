-- Turning figures and strangers' text into something to show.
--
-- The install script is ASCII, so that it loads into a database of any encoding.

-- A Unicode character where the database can hold it, and an ASCII stand-in elsewhere.
CREATE FUNCTION vector_internal.glyph(code_point int, stand_in text) RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
    RETURN chr(CASE getdatabaseencoding() WHEN 'UTF8' THEN code_point ELSE ascii(stand_in) END);
CALL vector_setup.allow('any reader', 'glyph');

-- One line of at most max_length characters.  SQL_ASCII counts bytes, so there a cut may split a character.
CREATE FUNCTION vector_internal.one_line(value text, max_length int) RETURNS text
    LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE AS $$
BEGIN
    value := regexp_replace(value COLLATE "C", '[\x01-\x1f\x7f]+', ' ', 'g');
    IF length(value) <= max_length THEN
        RETURN value;
    END IF;
    value := left(value, max_length - 1);
    IF getdatabaseencoding() = 'SQL_ASCII' THEN
        value := regexp_replace(value COLLATE "C", '[\xc0-\xff][\x80-\xbf]*$', '');
    END IF;
    RETURN value || vector_internal.glyph(8230, '~');
END $$;
CALL vector_setup.allow('any reader', 'one_line');

CREATE FUNCTION vector_internal.escape_markup(value text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN replace(replace(replace(value, '&', '&amp;'), '<', '&lt;'), '>', '&gt;');
CALL vector_setup.allow('any reader', 'escape_markup');

-- Safe in an element and in a quoted attribute.
CREATE FUNCTION vector_internal.escape_html(value text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN replace(replace(vector_internal.escape_markup(value), '"', '&quot;'), '''', '&#39;');
CALL vector_setup.allow('any reader', 'escape_html');

-- Mail and chat get forwarded, and a query string often holds a token.
CREATE FUNCTION vector_internal.without_query(url text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN split_part(split_part(url, '?', 1), '#', 1);
CALL vector_setup.allow('any reader', 'without_query');

CREATE FUNCTION vector_internal.percent_encode(value text)
    RETURNS text LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE AS $$
BEGIN
    RETURN (SELECT coalesce(string_agg(CASE WHEN byte BETWEEN 45 AND 122 AND chr(byte) COLLATE "C" ~ '[A-Za-z0-9._-]'
                                            THEN chr(byte) ELSE '%' || upper(lpad(to_hex(byte), 2, '0')) END,
                                       '' ORDER BY i), '')
            FROM convert_to(value, 'UTF8') bytes, generate_series(0, length(bytes) - 1) i, get_byte(bytes, i) byte);
END $$;
CALL vector_setup.allow('any reader', 'percent_encode');

-- Nothing is requested from this URL, so the address guard does not apply.
CREATE FUNCTION vector_internal.clean_dashboard_url(url text) RETURNS text
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    url := vector_internal.check_text('dashboard_url', vector_internal.trim_pasted(url), 1000);
    IF url COLLATE "C" ~* '^https?://[^/?#]*@' THEN
        PERFORM vector_internal.refuse('dashboard_url holds credentials', 'Remove the part before @.');
    ELSIF url COLLATE "C" ~* '^https?://(https?:?/|[^/?#]*://)' THEN
        PERFORM vector_internal.refuse('dashboard_url has its beginning twice', 'Write it with one https://.');
    ELSIF url COLLATE "C" !~* '^https?://[^/\x01-\x20\x7f][^\x01-\x20\x7f]*$' THEN
        PERFORM vector_internal.refuse(format('invalid dashboard_url "%s"', left(url, 100)),
                                       'Use an http(s) URL without spaces, such as https://example.com/{tenant}.');
    END IF;
    RETURN url;
END $$;
CALL vector_setup.allow('any reader', 'clean_dashboard_url');

CREATE FUNCTION vector_internal.dashboard_link(url text, tenant text, endpoint_id uuid DEFAULT NULL) RETURNS text
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN CASE WHEN url IS NOT NULL THEN
        replace(replace(url, '{endpoint}', coalesce(endpoint_id::text, '')),
                '{tenant}', coalesce(vector_internal.percent_encode(tenant), ''))
    END;
CALL vector_setup.allow('any reader', 'dashboard_link');

CREATE FUNCTION vector_internal.format_count(value numeric) RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
    RETURN to_char(value, 'FM999,999,999,999,990');
CALL vector_setup.allow('any reader', 'format_count');

-- Rounded down, so that 100% means that nothing failed.
CREATE FUNCTION vector_internal.format_percent(rate numeric) RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
    RETURN trim_scale(trunc(rate * 100, 1))::text || '%';
CALL vector_setup.allow('any reader', 'format_percent');

CREATE FUNCTION vector_internal.format_duration(ms numeric) RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
    RETURN CASE WHEN ms < 10 THEN trim_scale(round(ms, 1))::text || ' ms'
                WHEN ms < 999.5 THEN round(ms)::text || ' ms'
                ELSE trim_scale(round(ms / 1000, 1))::text || ' s' END;
CALL vector_setup.allow('any reader', 'format_duration');

-- The frame of every HTML mail.  Mail clients know only tables and inline styles.  body is HTML, the rest text.
CREATE FUNCTION vector_internal.html_page(title text, subtitle text, preview text, body text, link text) RETURNS text
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN format($html$<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>%1$s</title></head>
<body style="margin:0;padding:0;background:#f3f4f6">
<div style="display:none;max-height:0;overflow:hidden">%3$s</div>
<table role="presentation" width="100%%" cellpadding="0" cellspacing="0" bgcolor="#f3f4f6"><tr>
<td align="center" style="padding:24px 8px">
<!--[if mso]><table role="presentation" width="600"><tr><td><![endif]-->
<table role="presentation" width="100%%" cellpadding="0" cellspacing="0" bgcolor="#ffffff"
 style="max-width:600px;table-layout:fixed;border:1px solid #e5e7eb;border-radius:10px"><tr>
<td align="left" style="padding:28px 24px;font:14px/1.5 -apple-system,'Segoe UI',Helvetica,Arial,sans-serif;
 color:#111827;word-wrap:break-word">
<h1 style="margin:0;font-size:22px;line-height:1.3">%1$s</h1>
<p style="margin:4px 0 20px;color:#6b7280">%2$s</p>
%4$s%5$s
</td></tr></table>
<!--[if mso]></td></tr></table><![endif]-->
</td></tr></table>
</body></html>
$html$, vector_internal.escape_html(title), vector_internal.escape_html(subtitle),
    vector_internal.escape_html(preview), body,
    '<table role="presentation" cellpadding="0" cellspacing="0" style="margin-top:28px"><tr>'
    '<td bgcolor="#2563eb" style="border-radius:6px;padding:10px 18px"><a href="' || vector_internal.escape_html(link)
    || '" style="color:#ffffff;font-size:14px;font-weight:600;text-decoration:none">Open dashboard</a>'
       '</td></tr></table>');
CALL vector_setup.allow('any reader', 'html_page');
