-- Which URLs are a chat's.  The update from 0.1.0 includes this ahead of the other code.

CREATE FUNCTION vector_internal.is_chat(format text) RETURNS boolean LANGUAGE sql IMMUTABLE
    RETURN format IN ('slack', 'teams', 'discord');

-- Whoever knows the path of a chat URL can post there.  The services' hosts are hidden before a format is chosen.
CREATE FUNCTION vector_internal.hide_chat_path(shown_url text, format text DEFAULT 'json') RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN vector_internal.is_chat(format) AND shown_url <> 'poll'
                  OR shown_url COLLATE "C" ~* ('^https://(hooks\.slack\.com|([^/]*\.)?discord(app)?\.com|[^/]*\.'
                                               '(webhook\.office|logic\.azure|api\.powerplatform)\.com)(:443)?/')
                THEN vector_internal.url_origin(shown_url) || '/...' ELSE shown_url END;
