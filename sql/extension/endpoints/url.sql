-- Changing an endpoint's URL, parts of which the views hide.

-- The views show a chat's path as "/...".  That stands for the stored path, which goes to no other host.
CREATE FUNCTION vector_internal.with_hidden_path(url text, stored text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    host constant text := '^https?://(?:[^/]*@)?(\[[^]]*\]|[^/:]*)';
BEGIN
    IF url !~ '^https?://[^/]*/\.\.\.$' THEN
        RETURN url;
    ELSIF substring(url FROM host) IS DISTINCT FROM substring(stored FROM host) THEN
        PERFORM vector_internal.refuse('the URL has "..." in place of its path, which is hidden',
                                       'Give the whole URL.', field => 'url');
    END IF;
    RETURN left(url, -4) || substring(stored FROM '^https?://[^/]*(.*)');
END $$;

-- A URL that is given as the views show it leaves the stored one, which may hold more, as it is.
-- Another without credentials takes over the stored ones, if it leads to the same server.
CREATE FUNCTION vector_internal.with_url(e vector_internal.endpoints, url text)
    RETURNS vector_internal.endpoints LANGUAGE plpgsql AS $$
DECLARE
    stored constant text := CASE WHEN vector_internal.can_open(e.url) THEN vector_internal.unseal(e.url) END;
BEGIN
    IF url IS NULL OR vector_internal.trim_pasted(url) = e.shown_url THEN
        RETURN e;
    END IF;
    url := CASE lower(vector_internal.trim_pasted(url) COLLATE "C")
               WHEN 'poll' THEN 'poll' ELSE vector_internal.clean_url(url, is_own => e.tenant IS NULL) END;
    url := vector_internal.with_hidden_path(url, stored);
    IF url <> 'poll' AND url = vector_internal.without_credentials(url)
       AND vector_internal.url_origin(url) = vector_internal.url_origin(stored) THEN
        url := substring(stored FROM '^https?://[^/]*') || substr(url, length(vector_internal.url_origin(url)) + 1);
    END IF;
    IF url IS DISTINCT FROM stored THEN
        e.generation := e.generation + (e.url <> '')::int;
        e.url := url;
        e.shown_url := vector_internal.without_credentials(url);
    END IF;
    RETURN e;
END $$;

-- Takes the user name and password out of the stored URL.
CREATE FUNCTION vector_internal.without_login(e vector_internal.endpoints)
    RETURNS vector_internal.endpoints LANGUAGE plpgsql AS $$
DECLARE
    stored constant text := vector_internal.unseal(e.url);
BEGIN
    e.url := vector_internal.without_credentials(stored);
    e.generation := e.generation + (e.url <> stored)::int;
    RETURN e;
END $$;
