-- Which URLs are a chat's.

CREATE FUNCTION vector_internal.is_chat(format text) RETURNS boolean LANGUAGE sql IMMUTABLE
    RETURN format IN ('slack', 'teams', 'discord');

-- Whoever knows the path of a chat URL can post there.  The services' hosts are hidden before a format is chosen.
CREATE FUNCTION vector_internal.hide_chat_path(shown_url text, format text DEFAULT 'json') RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN vector_internal.is_chat(format) AND shown_url <> 'poll'
                  OR shown_url COLLATE "C" ~* (
                      '^https://([^/]*\.)?(hooks\.slack(-gov)?\.com|discord(app)?\.com|chat\.googleapis\.com'
                      '|(webhook|outlook)\.office(365)?\.(com|us)|logic\.azure\.(com|us|cn)|api\.appsplatform\.us'
                      '|powerplatform\.(com|microsoft\.us|partner\.microsoftonline\.cn)'
                      '|api\.telegram\.org|webexapis\.com|hooks\.chime\.aws|oapi\.dingtalk\.com'
                      '|open\.(feishu\.cn|larksuite\.com)|qyapi\.weixin\.qq\.com)\.?(:443)?/')
                THEN vector_internal.url_origin(shown_url) || '/...' ELSE shown_url END;
CALL vector_setup.allow('everyone', 'is_chat', 'hide_chat_path', 'url_origin');
