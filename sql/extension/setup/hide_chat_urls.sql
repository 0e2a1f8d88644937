-- An update may know more chat services than the release that stored a URL.  The log is too large to go through, so its
-- views hide the paths as they show them.

DO $$
DECLARE
    can_seal constant boolean := vector_internal.key_problem() IS NULL;
    relation text;
BEGIN
    FOREACH relation IN ARRAY '{endpoints,schedules}'::text[] LOOP
        EXECUTE format('UPDATE vector_internal.%I SET shown_url = vector_internal.hide_chat_path(shown_url), '
                       'url = CASE WHEN $1 THEN vector_internal.reseal(url) ELSE url END '
                       'WHERE shown_url <> vector_internal.hide_chat_path(shown_url)', relation) USING can_seal;
    END LOOP;

    UPDATE vector_internal.workflows w
    SET steps = CASE WHEN can_seal THEN vector_internal.seal_steps(w.steps) ELSE w.steps END,
        shown_steps = (
            SELECT jsonb_agg(jsonb_set_lax(
                       jsonb_set_lax(step, '{call}', to_jsonb(vector_internal.hide_chat_path(step ->> 'call')),
                                     false, 'return_target'),
                       '{fallback,call}', to_jsonb(vector_internal.hide_chat_path(step #>> '{fallback,call}')),
                       false, 'return_target') ORDER BY position)
            FROM jsonb_array_elements(w.shown_steps) WITH ORDINALITY s (step, position))
    WHERE EXISTS (SELECT FROM jsonb_array_elements(w.shown_steps) step,
                              unnest(ARRAY[step ->> 'call', step #>> '{fallback,call}']) url
                  WHERE url <> vector_internal.hide_chat_path(url));
END $$;
