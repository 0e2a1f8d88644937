-- Checking and storing the definition of a workflow.
--
-- A clean step is {"name", "when", "optional", "action", "fallback"}.  The last two are actions: a
-- "kind" (sql, call, wait or sleep), the field of that name, and its options.

-- Returns a scalar as text.  The message leaves the value out, as it may be a secret.
CREATE FUNCTION vector_internal.scalar_text(value jsonb, types text[] DEFAULT '{string}') RETURNS text
    LANGUAGE plpgsql AS $$
BEGIN
    IF jsonb_typeof(value) <> ALL (types) THEN
        PERFORM vector_internal.refuse(format('it must be a %s, not a JSON %s', types[1], jsonb_typeof(value)),
                                       format('Write it as a JSON %s.', types[1]));
    END IF;
    RETURN value #>> '{}';
END $$;

CREATE FUNCTION vector_internal.clean_span(value jsonb) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN extract(epoch FROM vector_internal.check_range(
        'the span', vector_internal.trim_pasted(vector_internal.scalar_text(value, '{string,number}'))::interval,
        '0', '10 years')) || ' seconds';
END $$;

-- A path that names what no step is given would never match, and skip or fail its step in every run.
CREATE FUNCTION vector_internal.clean_path(value jsonb, earlier_steps text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    path constant jsonpath :=
        vector_internal.check_text('the path', vector_internal.scalar_text(value), 4096)::jsonpath;
    members text[];
BEGIN
    FOR members IN SELECT regexp_matches(path::text, '\$\."([^"\\]*)"(?:\."([^"\\]*)")?', 'g') LOOP
        IF members[1] NOT IN ('run_id', 'step', 'input', 'results') THEN
            PERFORM vector_internal.refuse(format('a step is given no "%s"', members[1]),
                                           'Start the path with $.input, $.results, $.run_id or $.step.');
        ELSIF members[1] = 'results' AND members[2] IS NOT NULL AND members[2] <> ALL (earlier_steps) THEN
            PERFORM vector_internal.refuse(format('no earlier step is named "%s"', members[2]),
                                           'Quote a name that has a hyphen or space: $.results."create-order".');
        END IF;
    END LOOP;

    -- Finds variables, which have no value here.
    PERFORM jsonb_path_query_first('{"run_id": "", "step": "", "input": {}, "results": {}}', path, silent => true);
    RETURN path::text;
END $$;

CREATE FUNCTION vector_internal.clean_field(caller jsonb, field text, value jsonb, earlier_steps text[]) RETURNS jsonb
    LANGUAGE plpgsql AS $$
BEGIN
    CASE field
        WHEN 'name' THEN
            value := to_jsonb(vector_internal.clean_name('the name', vector_internal.scalar_text(value)));
            IF value #>> '{}' = ANY (earlier_steps) THEN
                PERFORM vector_internal.refuse('an earlier step has the same name',
                                               'Results are keyed by name: give each step its own.');
            END IF;
            RETURN value;
        WHEN 'sql' THEN
            RETURN vector_internal.make_callback(
                caller, vector_internal.trim_pasted(vector_internal.scalar_text(value)), 'jsonb',
                returns_jsonb => true);
        WHEN 'call' THEN
            RETURN to_jsonb(vector_internal.clean_url(vector_internal.scalar_text(value), is_own => true));
        WHEN 'method' THEN
            RETURN to_jsonb(vector_internal.clean_choice('method', vector_internal.scalar_text(value),
                                                         '{POST,PUT,PATCH,DELETE,GET}'));
        WHEN 'body' THEN
            PERFORM vector_internal.clean_path(to_jsonb(format('$.results."%s"', step[1])), earlier_steps)
            FROM regexp_matches(value::text, '\{\{ *\$\.results\.([\w-]+)', 'g') step;

            -- Kept as a string, so that its nulls survive.
            RETURN to_jsonb(vector_internal.clean_template(value, '$.input, $.results, $.run_id, $.step')::text);
        WHEN 'headers' THEN
            RETURN vector_internal.clean_headers(value);
        WHEN 'secret' THEN
            RETURN to_jsonb(vector_internal.clean_secret(vector_internal.scalar_text(value)));
        WHEN 'retries' THEN
            RETURN to_jsonb(vector_internal.check_range(
                'retries', vector_internal.scalar_text(value, '{number,string}')::int, 0, 50));
        WHEN 'wait' THEN
            RETURN to_jsonb(vector_internal.clean_event_type(vector_internal.scalar_text(value)));
        WHEN 'key', 'when' THEN
            RETURN to_jsonb(vector_internal.clean_path(value, earlier_steps));
        WHEN 'sleep', 'timeout' THEN
            RETURN to_jsonb(vector_internal.clean_span(value));
        WHEN 'delay' THEN
            RETURN to_jsonb(vector_internal.check_delay(vector_internal.clean_span(value)::interval)::text);
        WHEN 'optional' THEN
            RETURN to_jsonb(vector_internal.scalar_text(value, '{boolean,string}')::boolean);
        ELSE
            RAISE EXCEPTION 'no check for field "%"', field;
    END CASE;
END $$;

-- Checks the fields of a step or of its fallback, and adds "kind".  place names the step in errors.
-- prefix is '' for a step and 'fallback.' for its fallback.
CREATE FUNCTION vector_internal.clean_action(caller jsonb, given jsonb, place text, prefix text, earlier_steps text[])
    RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    options constant jsonb := '{"sql": ["retries"],
                                "call": ["method", "headers", "secret", "retries", "delay", "body"],
                                "wait": ["key", "timeout"], "sleep": []}'::jsonb;
    subject constant text := place || CASE WHEN prefix <> '' THEN ', field "fallback"' ELSE '' END;
    -- Some PostgreSQL errors have no hint of their own.
    examples constant jsonb := '{"sleep": "10 minutes", "timeout": "4 hours", "delay": "30 seconds", "retries": 3,
        "optional": true, "key": "$.input.order_id", "when": "$.input.total > 0", "sql": "shop.create_order"}'::jsonb;
    one_action constant text := 'Give it exactly one of the fields "sql", "call", "wait" and "sleep".';
    kinds text[];
    allowed text[];
    clean jsonb;
    field text;
    hint text;
BEGIN
    IF jsonb_typeof(given) <> 'object' THEN
        PERFORM vector_internal.refuse(format('%s: it must be an object, not a JSON %s', subject, jsonb_typeof(given)),
                                       'Write it like {"call": "https://..."}; a step also needs a "name".');
    END IF;
    kinds := ARRAY(SELECT k FROM jsonb_object_keys(options) k WHERE given -> k <> 'null');
    IF cardinality(kinds) > 1 THEN
        PERFORM vector_internal.refuse(format('%s: it has both "%s" and "%s"', subject, kinds[1], kinds[2]),
                                       one_action);
    ELSIF cardinality(kinds) = 0 THEN
        PERFORM vector_internal.refuse(
            format('%s: it has no action%s', subject, ', only ' || string_agg(format('"%s"', left(k, 40)), ', ')),
            one_action)
        FROM (SELECT jsonb_object_keys(given) LIMIT 10) fields (k);
    END IF;

    allowed := kinds || ARRAY(SELECT jsonb_array_elements_text(options -> kinds[1]))
               || CASE WHEN prefix = '' THEN '{name,when,optional,fallback}'::text[] END;
    clean := jsonb_build_object('kind', kinds[1]);
    FOREACH field IN ARRAY ARRAY(SELECT f.key FROM jsonb_each(given) f WHERE f.value <> 'null') LOOP
        IF field <> ALL (allowed) THEN
            PERFORM vector_internal.refuse(
                format('%s, field "%s%s": a %s %s has no such field', place, prefix, left(field, 40), kinds[1],
                       CASE WHEN prefix = '' THEN 'step' ELSE 'fallback' END),
                format('Its fields are: %s.', array_to_string(allowed, ', ')));
        END IF;
        CONTINUE WHEN field = 'fallback';
        BEGIN
            clean := clean || jsonb_build_object(
                field, vector_internal.clean_field(caller, field, given -> field, earlier_steps));
        EXCEPTION WHEN OTHERS THEN
            GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
            PERFORM vector_internal.refuse(
                format('%s, field "%s%s": %s', place, prefix, field, SQLERRM),
                coalesce(nullif(hint, ''), 'Write it like "' || field || '": ' || (examples -> field)::text || '.',
                         'Correct the field.'),
                SQLSTATE);
        END;
    END LOOP;
    RETURN clean;
END $$;

CREATE FUNCTION vector_internal.clean_step(caller jsonb, given jsonb, earlier_steps text[]) RETURNS jsonb
    LANGUAGE plpgsql AS $$
DECLARE
    place constant text := format('step %s', cardinality(earlier_steps) + 1)
        || CASE jsonb_typeof(given -> 'name') WHEN 'string' THEN format(' ("%s")', left(given ->> 'name', 100))
                ELSE '' END;
    action constant jsonb := vector_internal.clean_action(caller, given, place, '', earlier_steps);
BEGIN
    IF NOT action ? 'name' THEN
        PERFORM vector_internal.refuse(format('%s, field "name": it is missing', place), 'Give every step a name.');
    END IF;
    RETURN jsonb_strip_nulls(jsonb_build_object(
        'name', action -> 'name', 'when', action -> 'when', 'optional', action -> 'optional',
        'action', action - '{name,when,optional}'::text[],
        'fallback', CASE WHEN given -> 'fallback' <> 'null' THEN
            vector_internal.clean_action(caller, given -> 'fallback', place, 'fallback.', earlier_steps)
        END));
END $$;

-- A step or fallback as it was given, for vector_workflows.
CREATE FUNCTION vector_internal.shown_action(given jsonb, clean jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE STRICT
    RETURN jsonb_strip_nulls((given - '{secret,headers,fallback}'::text[]) || jsonb_build_object(
        'call', vector_internal.hide_chat_path(vector_internal.without_credentials(clean ->> 'call')),
        'sql', clean #> '{sql,function}',
        'header_names', (SELECT jsonb_agg(name) FROM jsonb_object_keys(clean -> 'headers') name)));

-- A call's URL that holds a secret moves to "full_call", and "call" keeps the rest.  Also takes a stored action.
CREATE FUNCTION vector_internal.seal_action(action jsonb) RETURNS jsonb LANGUAGE plpgsql STRICT AS $$
DECLARE
    shown_url constant text := vector_internal.hide_chat_path(vector_internal.without_credentials(action ->> 'call'));
    url constant text := coalesce(action ->> 'full_call', action ->> 'call');
BEGIN
    RETURN action || jsonb_strip_nulls(jsonb_build_object(
        'call', shown_url, 'full_call', vector_internal.reseal(nullif(url, shown_url)),
        'headers', vector_internal.seal_headers(action -> 'headers'),
        'secret', vector_internal.reseal(action ->> 'secret')));
END $$;

CREATE FUNCTION vector_internal.seal_steps(steps jsonb) RETURNS jsonb LANGUAGE sql STRICT
    RETURN (SELECT jsonb_agg(step || (SELECT jsonb_object_agg(part, vector_internal.seal_action(step -> part))
                                      FROM unnest('{action,fallback}'::text[]) part WHERE step ? part)
                             ORDER BY position)
            FROM jsonb_array_elements(steps) WITH ORDINALITY s (step, position));
CALL vector_setup.register('sealed', 'workflows.steps');

CREATE FUNCTION vector_internal.vector_workflow_define(name text, steps jsonb) RETURNS int
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    caller constant jsonb := vector_internal.caller();
    workflow_name constant text := vector_internal.clean_name('name', name);
    given constant jsonb := steps;
    names text[] := '{}'::text[];
    clean jsonb := '[]'::jsonb;
    shown jsonb := '[]'::jsonb;
    step jsonb;
    new_version int;
BEGIN
    IF jsonb_typeof(vector_internal.require('steps', given)) <> 'array' THEN
        PERFORM vector_internal.refuse(format('steps must be a JSON array, not a JSON %s', jsonb_typeof(given)),
                                       'Write them like [{"name": "charge", "call": "https://..."}].');
    END IF;
    PERFORM vector_internal.check_range('the number of steps', jsonb_array_length(given), 1, 200),
            vector_internal.check_text('steps', given::text, 262144);

    FOR i IN 0 .. jsonb_array_length(given) - 1 LOOP
        step := vector_internal.clean_step(caller, given -> i, names);
        names := names || (step ->> 'name');
        clean := clean || step;
        shown := shown || jsonb_strip_nulls(
            vector_internal.shown_action(given -> i, step -> 'action')
            || jsonb_build_object('fallback',
                                  vector_internal.shown_action(given -> i -> 'fallback', step -> 'fallback')));
    END LOOP;

    -- Another session may take the number first.
    WHILE new_version IS NULL LOOP
        INSERT INTO vector_internal.workflows (name, version, steps, shown_steps)
        VALUES (workflow_name,
                (SELECT coalesce(max(w.version), 0) + 1 FROM vector_internal.workflows w WHERE w.name = workflow_name),
                vector_internal.seal_steps(clean), shown)
        ON CONFLICT DO NOTHING RETURNING version INTO new_version;
    END LOOP;
    PERFORM vector_internal.audit('workflow.define',
                                  details => jsonb_build_object('name', workflow_name, 'version', new_version));
    RETURN new_version;
END $$;
CALL vector_setup.expose('vector_workflow_define', 'admin',
    'store a new version of a workflow, and return its number; its functions will run with your rights');

-- The latest version.
CREATE FUNCTION vector_internal.find_workflow(workflow_name text) RETURNS vector_internal.workflows
    LANGUAGE plpgsql AS $$
DECLARE
    workflow vector_internal.workflows;
BEGIN
    workflow_name := vector_internal.clean_name('name', workflow_name);
    SELECT * INTO workflow FROM vector_internal.workflows w
    WHERE w.name = workflow_name ORDER BY w.version DESC LIMIT 1;
    IF NOT FOUND THEN
        PERFORM vector_internal.refuse_unknown('workflow', workflow_name, 'vector_workflow_define');
    END IF;
    RETURN workflow;
END $$;

CREATE FUNCTION vector_internal.vector_workflow_drop(name text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    workflow_name constant text := (vector_internal.find_workflow(name)).name;
    unfinished bigint;
BEGIN
    PERFORM vector_internal.audit('workflow.drop', details => jsonb_build_object('name', workflow_name));
    DELETE FROM vector_internal.workflows w WHERE w.name = workflow_name;
    SELECT count(*) INTO unfinished FROM vector_internal.runs r
    WHERE r.workflow = workflow_name AND r.finished_at IS NULL;
    IF unfinished > 0 THEN
        PERFORM vector_internal.refuse(format('workflow "%s" has unfinished runs: %s', workflow_name, unfinished),
                                       'Let them finish, or end them with vector_workflow_cancel.', 'object_in_use');
    END IF;

    WITH gone AS (DELETE FROM vector_internal.runs r WHERE r.workflow = workflow_name AND r.finished_at IS NOT NULL
                  RETURNING r.id)
    DELETE FROM vector_internal.checkpoints c USING gone WHERE c.run_id = gone.id;
END $$;
CALL vector_setup.expose('vector_workflow_drop', 'admin',
    'delete every version of a workflow, with its secrets and its finished runs');
