-- How the portal answers, and what becomes of an error on its way to a customer.

CREATE FUNCTION vector_internal.portal_respond(status int, body text, headers jsonb DEFAULT '{}')
    RETURNS vector_internal.portal_response LANGUAGE sql IMMUTABLE
    RETURN (status,
            '{"Content-Type": "application/json; charset=utf-8", "Cache-Control": "no-store",
              "Content-Security-Policy": "default-src ''none''; frame-ancestors ''none''",
              "Referrer-Policy": "no-referrer", "X-Content-Type-Options": "nosniff"}'::jsonb || headers,
            body)::vector_internal.portal_response;

-- The status travels in the SQLSTATE, and the answer's headers in the detail.
CREATE FUNCTION vector_internal.portal_refuse(status int, message text, hint text, field text DEFAULT '',
                                              headers jsonb DEFAULT '{}') RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION USING ERRCODE = 'VP' || status, MESSAGE = message, HINT = hint, COLUMN = field, DETAIL = headers;
END $$;

-- An error is for the customer if it has a hint and is of a class that bad input causes.  Others go to the log.
CREATE FUNCTION vector_internal.portal_failure(state text, message text, hint text, detail text, field text)
    RETURNS vector_internal.portal_response LANGUAGE plpgsql AS $$
DECLARE
    status int;
    headers jsonb := '{}'::jsonb;
BEGIN
    IF state LIKE 'VP%' THEN
        status := right(state, 3)::int;
        headers := detail::jsonb;
    ELSIF state IN ('55P03', '40001', '40P01', '25006') THEN
        status := 503;
        field := NULL;
        headers := '{"Retry-After": "5"}'::jsonb;
        message := 'this cannot be done right now';
        hint := 'Try again in a moment.';
    ELSIF hint <> '' AND state = '42704' THEN
        status := 404;
        field := NULL;
        hint := 'Check the id or name. It may have been deleted.';
    ELSIF hint <> '' AND (left(state, 2) IN ('22', '54') OR state IN ('42501', '42939', '53400', '55000')) THEN
        status := CASE state WHEN '42501' THEN 403 ELSE 422 END;
        IF state = '22004' AND field IS NOT NULL THEN
            SELECT 'this field is required', 'Fill it in.' INTO message, hint;
        END IF;
        message := coalesce(vector_internal.for_customers(message), 'this is not allowed');
        hint := coalesce(rtrim(vector_internal.for_customers(hint), '.') || '.', 'Change it, or ask for help.');
    ELSE
        RAISE LOG 'vector_portal failed: % (SQLSTATE %)', message, state;
        status := 500;
        field := NULL;
        message := 'something went wrong on our side';
        hint := 'Try again later. The cause is in the server''s log.';
    END IF;
    RETURN vector_internal.portal_respond(
        status, json_build_object('message', message, 'hint', hint, 'field', nullif(field, ''))::text, headers);
END $$;
