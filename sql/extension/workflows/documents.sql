-- The JSON that a run keeps: its input, events, answers and results.  Strangers write much of it.

-- Refuses what is nested too deep, or has numbers that are too long when written out.
CREATE FUNCTION vector_internal.check_document(what text, value jsonb) RETURNS jsonb
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_check_document';

-- Replaces what jsonb cannot hold in a string: see json_tame().
CREATE FUNCTION vector_internal.tame_strings(document text) RETURNS text
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'vector_webhooks_tame_strings';

-- For what the application passes.
CREATE FUNCTION vector_internal.clean_document(what text, value json) RETURNS jsonb LANGUAGE plpgsql STRICT AS $$
DECLARE
    document jsonb;
BEGIN
    BEGIN
        document := vector_internal.tame_strings(value::text)::jsonb;
    EXCEPTION WHEN data_exception OR program_limit_exceeded OR feature_not_supported THEN
        PERFORM vector_internal.refuse(format('%s cannot be stored as jsonb: %s', what, SQLERRM),
                                       'Pass the part that jsonb does not take as a string.', SQLSTATE);
    END;
    RETURN vector_internal.check_document(what, document);
END $$;

-- An answer that is not JSON becomes a string.  It is an error if it is JSON that cannot be kept.
CREATE FUNCTION vector_internal.answer_json(answer bytea) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    body constant text := nullif(vector_internal.response_text(answer), '');
    document text := vector_internal.trim_pasted(body);
BEGIN
    -- A lone string loses nothing by being kept as it came.
    IF left(document, 1) <> '"' THEN
        document := vector_internal.tame_strings(document);
    END IF;
    RETURN vector_internal.check_document('it', document::jsonb);
EXCEPTION WHEN invalid_text_representation OR untranslatable_character OR feature_not_supported THEN
    RETURN to_jsonb(body);
END $$;
