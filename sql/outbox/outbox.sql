-- Vector's outbox, for a database that cannot have the extension.  PostgreSQL 13 or later.
--
-- Run this as the database's owner.  Running it again updates the functions, and keeps the messages and the
-- levels.  vector_send, vector_trigger, vector_grant and vector_revoke go into the first schema of the search
-- path, and all else into vector_outbox.  A Vector server fetches the messages: vector_relay_create.
--
-- For the sake of migration tools it is one statement, and has no question mark and no colon before a name,
-- which they would take for parameters.

DO $vector$ BEGIN

DECLARE
    home constant name := (SELECT n.nspname FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
                           WHERE p.proname = 'vector_send' AND p.prosrc LIKE '%vector\_outbox.%'
                           ORDER BY n.nspname = current_schema() DESC LIMIT 1);
BEGIN
    IF to_regnamespace('vector_internal') IS NOT NULL THEN
        RAISE EXCEPTION 'this database has the extension vector_webhooks, and needs no outbox'
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Run the script in the application''s database.';
    ELSIF home <> current_schema() THEN
        RAISE EXCEPTION 'the outbox''s vector_send is in the schema "%", not in "%"', home, current_schema()
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = format('Run the script after SET search_path = %I.', home);
    END IF;
END;

IF to_regnamespace('vector_outbox') IS NULL THEN
    CREATE SCHEMA vector_outbox;
    COMMENT ON SCHEMA vector_outbox IS 'webhooks that wait for the relay of a Vector server';

    CREATE TABLE vector_outbox.messages (
        position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        id uuid NOT NULL,
        created_at timestamptz NOT NULL,
        event_type text NOT NULL,
        payload text NOT NULL,
        tenant text,
        idempotency_key text,
        ordering_key text,
        endpoint_ids uuid[],
        delay interval,
        traceparent text
    ) WITH (
        -- Dead rows are this table's normal state, whatever its size.  Truncation would lock senders out.
        autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000, autovacuum_vacuum_cost_delay = 1,
        vacuum_truncate = off
    );

    -- In bytes.  Replace it if the Vector server has another vector.max_payload_size.
    CREATE FUNCTION vector_outbox.max_payload_size() RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT 262144';
END IF;

-- What an outbox of 0.2.0 lacks too.
IF to_regclass('vector_outbox.levels') IS NULL THEN
    -- Senders queue behind a lock that is awaited, so each try is brief.  It takes all locks or none.
    DECLARE
        old_timeout constant text := current_setting('lock_timeout');
        give_up_at constant timestamptz := clock_timestamp() + interval '1 minute';
        tables constant text := (
            SELECT string_agg(DISTINCT t.tgrelid::regclass || ', ', '')
            FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid
            WHERE p.proname = 'vector_trigger' AND t.tgparentid = 0 AND pg_has_role(
                (SELECT c.relowner FROM pg_class c WHERE c.oid = t.tgrelid AND c.relkind IN ('r', 'p')), 'USAGE'));
    BEGIN
        PERFORM set_config('lock_timeout', '100ms', true);
        LOOP
            BEGIN
                EXECUTE concat('LOCK ', tables, 'vector_outbox.messages');
                EXIT;
            EXCEPTION WHEN lock_not_available THEN
                IF clock_timestamp() > give_up_at THEN
                    RAISE EXCEPTION 'could not lock the outbox and the tables with vector_trigger within a minute'
                        USING ERRCODE = SQLSTATE, HINT = 'End the long transactions that use them, and try again.';
                END IF;
            END;
            PERFORM pg_sleep(0.3);
        END LOOP;
        PERFORM set_config('lock_timeout', old_timeout, true);
    END;

    -- The transaction that sent it.  See first_unread().
    ALTER TABLE vector_outbox.messages ADD sent_by xid8, ALTER sent_by SET DEFAULT pg_current_xact_id();
    CREATE INDEX messages_sent_by ON vector_outbox.messages (sent_by);

    ALTER TABLE vector_outbox.messages ADD labels jsonb;

    -- The one Vector server that may fetch.  See claim().
    CREATE TABLE vector_outbox.lease (
        single boolean PRIMARY KEY DEFAULT true CHECK (single),
        server text NOT NULL,
        address text NOT NULL,
        timeline bigint NOT NULL,
        asked boolean NOT NULL DEFAULT false,
        answers bigint NOT NULL DEFAULT 0
    );

    -- How long that server may be silent before another takes its place.  Replace it to change that.
    CREATE FUNCTION vector_outbox.lease_time() RETURNS interval LANGUAGE sql IMMUTABLE AS $$SELECT interval '5 s'$$;

    -- Tables whose triggers are to be checked when this transaction commits.
    CREATE TABLE vector_outbox.changed_tables (relation oid, id uuid PRIMARY KEY DEFAULT gen_random_uuid());

    -- A level is the privilege REFERENCES on its column here.  Neither GRANT ON ALL, nor default privileges, nor a
    -- restore without privileges gives a privilege on a column.
    CREATE VIEW vector_outbox.levels AS SELECT true AS sender, true AS reader, true AS relay;

    -- In 0.2.0 a level was EXECUTE on its functions.  Only a blanket grant gave EXECUTE on routines() as well.
    DECLARE
        holder record;
    BEGIN
        FOR holder IN
            SELECT a.grantee::regrole AS role, array_agg(p.proname) AS functions FROM pg_proc p, aclexplode(p.proacl) a
            WHERE (p.pronamespace = 'vector_outbox'::regnamespace
                   OR p.proname = 'vector_send' AND p.prosrc LIKE '%vector\_outbox.%') AND a.grantee NOT IN (0, p.proowner)
            GROUP BY 1 ORDER BY 1
        LOOP
            IF holder.functions @> '{pull}' AND NOT holder.functions @> '{routines}' THEN
                EXECUTE format('GRANT REFERENCES (relay) ON vector_outbox.levels TO %s', holder.role);
            END IF;
            IF holder.functions @> '{send_change}' AND NOT holder.functions @> '{routines}' THEN
                EXECUTE format('GRANT REFERENCES (sender) ON vector_outbox.levels TO %s', holder.role);
            ELSIF holder.functions @> '{vector_send}' THEN
                RAISE WARNING 'role % can no longer call vector_send: a grant that is no level let it', holder.role
                    USING HINT = format('If it should send, run SELECT vector_grant(%L, ''sender'').', holder.role);
            END IF;
        END LOOP;
    END;

    IF to_regproc('vector_outbox.pull') IS NOT NULL THEN
        DROP FUNCTION vector_outbox.pull, vector_outbox.backlog, vector_outbox.routines, vector_outbox.trigger_options,
            vector_outbox.row_query, vector_outbox.enqueue, vector_outbox.send_change;
    END IF;
END IF;

CREATE OR REPLACE FUNCTION vector_outbox.refuse(state text, message text, hint text) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION USING ERRCODE = state, MESSAGE = message, HINT = hint;
END $$;

-- Levels.

CREATE OR REPLACE FUNCTION vector_outbox.granted_levels() RETURNS TABLE (role oid, level text) LANGUAGE sql STABLE AS $$
    SELECT g.grantee, a.attname::text FROM pg_attribute a, aclexplode(a.attacl) g
    WHERE a.attrelid = 'vector_outbox.levels'::regclass AND g.privilege_type = 'REFERENCES' AND g.grantee <> 0
$$;

-- The owner holds every level.
CREATE OR REPLACE FUNCTION vector_outbox.holds(role name, level text) RETURNS boolean
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN has_schema_privilege(role, 'vector_outbox', 'CREATE WITH GRANT OPTION')
           OR EXISTS (SELECT FROM vector_outbox.granted_levels() g
                      WHERE g.level = holds.level AND pg_has_role(holds.role, g.role, 'USAGE'));
END $$;

CREATE OR REPLACE FUNCTION vector_outbox.refuse_caller(level text) RETURNS boolean
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE EXCEPTION 'permission denied: role "%" lacks the level %', current_user, level
        USING ERRCODE = 'insufficient_privilege',
              HINT = format('Have the outbox''s owner run SELECT vector_grant(%L, %L).', current_user, level);
END $$;

-- A function that runs with its owner's rights cannot see who called it.  So each takes a value of one of these
-- domains, whose check runs with the caller's rights, and does nothing when given null.  Most sends are spared
-- the call of holds().
IF to_regtype('vector_outbox.sender') IS NULL THEN
    CREATE DOMAIN vector_outbox.sender AS boolean
        CHECK (has_column_privilege('vector_outbox.levels'::regclass, 'sender', 'REFERENCES')
               AND NOT has_table_privilege('vector_outbox.levels'::regclass, 'REFERENCES')
               OR has_schema_privilege('vector_outbox', 'CREATE WITH GRANT OPTION')
               OR vector_outbox.holds(current_user, 'sender') OR vector_outbox.refuse_caller('sender'));
    CREATE DOMAIN vector_outbox.relay AS boolean
        CHECK (vector_outbox.holds(current_user, 'relay') OR vector_outbox.refuse_caller('relay'));
END IF;

-- Sending, with the extension's own checks of input.

CREATE OR REPLACE FUNCTION vector_outbox.fits(payload text) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT octet_length(convert_to(payload, 'UTF8')) <= vector_outbox.max_payload_size()
$$;

CREATE OR REPLACE FUNCTION vector_outbox.check_text(argument text, value text, max_bytes int) RETURNS text
    LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF value = '' THEN
        PERFORM vector_outbox.refuse('invalid_parameter_value', format('%s must not be an empty string', argument),
                                     'Pass a value, or NULL for none.');
    ELSIF octet_length(convert_to(value, 'UTF8')) > max_bytes THEN
        PERFORM vector_outbox.refuse('program_limit_exceeded', format('%s is too long: %s bytes, and the limit is %s',
                                     argument, octet_length(convert_to(value, 'UTF8')), max_bytes), 'Shorten it.');
    END IF;
    RETURN value;
END $$;

-- Drops the white space and invisible characters that pasting leaves around a value.
CREATE OR REPLACE FUNCTION vector_outbox.trim_pasted(value text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT btrim(value, E' \t\r\n' || CASE getdatabaseencoding()
        WHEN 'UTF8' THEN convert_from(decode('c2a0e2808befbbbf', 'hex'), 'UTF8') ELSE '' END)
$$;

-- This runs for each send, where a regular expression would cost more than the insert.
CREATE OR REPLACE FUNCTION vector_outbox.is_event_type(name text) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT btrim(convert_to(name, 'UTF8'), '.etaoinsrdlcupmfhgvbywkxjqz_-0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ') = ''
           AND '.' || name || '.' NOT LIKE '%..%' AND octet_length(name) <= 200
$$;

-- As much of its beginning as fits.
CREATE OR REPLACE FUNCTION vector_outbox.clip(value text, max_bytes int) RETURNS text LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    clipped text := left(value, max_bytes);
BEGIN
    WHILE octet_length(convert_to(clipped, 'UTF8')) > max_bytes LOOP
        clipped := left(clipped, -1);
    END LOOP;
    RETURN clipped;
END $$;

CREATE OR REPLACE FUNCTION vector_outbox.clean_event_type(event_type text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    event_type := vector_outbox.trim_pasted(event_type);
    IF event_type IS NULL THEN
        PERFORM vector_outbox.refuse('null_value_not_allowed', 'event_type must not be null',
                                     'Pass a value for event_type.');
    ELSIF NOT vector_outbox.is_event_type(event_type) THEN
        PERFORM vector_outbox.refuse(
            'invalid_parameter_value',
            format('invalid event type "%s%s"', vector_outbox.clip(event_type, 100),
                   CASE WHEN vector_outbox.clip(event_type, 100) <> event_type THEN '...' END),
            'Use up to 200 letters, digits, _ and -, in segments joined by dots, like invoice.paid.');
    END IF;
    RETURN event_type;
END $$;

-- Checks the arguments that few sends have.
CREATE OR REPLACE FUNCTION vector_outbox.check_options(endpoint_ids uuid[], delay interval) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM unnest(endpoint_ids) id WHERE id IS NULL) THEN
        PERFORM vector_outbox.refuse('null_value_not_allowed', 'an element of endpoint_ids must not be null',
                                     'Pass a value for an element of endpoint_ids.');
    ELSIF cardinality(endpoint_ids) > 10000 THEN
        PERFORM vector_outbox.refuse(
            'program_limit_exceeded',
            format('endpoint_ids has %s elements, and the limit is 10000', cardinality(endpoint_ids)),
            'Leave it out to reach all of the tenant''s endpoints.');
    ELSIF delay NOT BETWEEN '0' AND '3660 days' THEN
        PERFORM vector_outbox.refuse('invalid_parameter_value', format('delay "%s" is out of range', delay),
                                     'Pass a delay between 0 and 10 years.');
    END IF;
END $$;

CREATE OR REPLACE FUNCTION vector_outbox.check_payload(payload text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    size constant int := octet_length(convert_to(payload, 'UTF8'));
BEGIN
    IF payload IS NULL THEN
        PERFORM vector_outbox.refuse('null_value_not_allowed', 'payload must not be null', 'Pass a value for payload.');
    ELSIF size > vector_outbox.max_payload_size() THEN
        PERFORM vector_outbox.refuse(
            'program_limit_exceeded',
            format('payload is too large: %s bytes, and the limit is %s', size, vector_outbox.max_payload_size()),
            'Send an id that the receiver can look up, or raise vector_outbox.max_payload_size().');
    END IF;
END $$;

-- A payload of any type but json and jsonb, as JSON text.  It runs no cast of the user's.
CREATE OR REPLACE FUNCTION vector_outbox.payload_text(payload anyelement) RETURNS text LANGUAGE plpgsql STRICT AS $$
DECLARE
    base_type regtype := pg_typeof(payload);
    result text;
    detail text;
BEGIN
    WHILE base_type <> ALL ('{text,varchar,bpchar,json,jsonb}'::regtype[]) LOOP
        base_type := (SELECT t.typbasetype FROM pg_type t WHERE t.oid = base_type AND t.typtype = 'd');
    END LOOP;
    IF base_type IS NULL THEN
        PERFORM vector_outbox.refuse(
            'datatype_mismatch', format('payload is of type %s, not json, jsonb or text', pg_typeof(payload)),
            'Convert it with to_jsonb().');
    END IF;

    -- Files saved on Windows begin with a byte order mark, which JSON on the wire must not have.
    result := payload::text;
    IF getdatabaseencoding() = 'UTF8' AND ascii(result) = 65279 THEN
        result := substr(result, 2);
    END IF;
    RETURN result::json::text;
EXCEPTION WHEN invalid_text_representation THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RAISE EXCEPTION USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM, DETAIL = detail,
        HINT = 'A text payload must hold one JSON value. To send plain text, wrap it in to_jsonb().';
END $$;

CREATE OR REPLACE FUNCTION vector_outbox.clean_label_name(name text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    name := vector_outbox.trim_pasted(name);
    IF name COLLATE "C" !~ '^[A-Za-z0-9_.-]+$' OR octet_length(name) > 64 THEN
        PERFORM vector_outbox.refuse(
            'invalid_parameter_value', format('invalid label name "%s%s"', vector_outbox.clip(name, 100),
                                              CASE WHEN vector_outbox.clip(name, 100) <> name THEN '...' END),
            'Use up to 64 letters, digits, _, - and dots.');
    END IF;
    RETURN name;
END $$;

-- The values of one label as trimmed strings, without those that are null or empty.
CREATE OR REPLACE FUNCTION vector_outbox.label_values(name text, list jsonb) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    clean text[];
    value text;
BEGIN
    FOR n IN 0 .. jsonb_array_length(list) - 1 LOOP
        IF jsonb_typeof(list -> n) IN ('object', 'array') THEN
            PERFORM vector_outbox.refuse('invalid_parameter_value',
                                         format('label "%s" must be a string or a list of strings', name),
                                         'Write them like {"project": "7"} or {"project": ["7", "8"]}.');
        END IF;
        value := vector_outbox.trim_pasted(list ->> n);
        IF value <> '' THEN
            clean := clean || vector_outbox.check_text(format('a value of label "%s"', name), value, 128);
        END IF;
    END LOOP;
    RETURN clean;
END $$;

-- Null if no label has a value.
CREATE OR REPLACE FUNCTION vector_outbox.clean_labels(labels jsonb) RETURNS jsonb LANGUAGE plpgsql STRICT AS $$
DECLARE
    clean jsonb;
    names text[];
    total int := 0;
    name text;
    given jsonb;
    list jsonb;
BEGIN
    IF jsonb_typeof(labels) <> 'object' THEN
        PERFORM vector_outbox.refuse('invalid_parameter_value', 'labels must be a JSON object',
                                     'Write them like {"project": "7"} or {"project": ["7", "8"]}.');
    ELSIF (SELECT count(*) FROM jsonb_object_keys(labels)) > 10 THEN
        PERFORM vector_outbox.refuse('program_limit_exceeded', 'there are more than 10 labels',
                                     'Keep those that endpoints choose by.');
    END IF;
    FOR name, given IN SELECT * FROM jsonb_each(labels) LOOP
        name := vector_outbox.clean_label_name(name);
        list := CASE jsonb_typeof(given) WHEN 'array' THEN given ELSE jsonb_build_array(given) END;
        total := total + jsonb_array_length(list);
        IF name = ANY (names) THEN
            PERFORM vector_outbox.refuse('invalid_parameter_value', format('label "%s" is given twice', name),
                                         'Give it once, with a list of its values.');
        ELSIF total > 100 THEN
            PERFORM vector_outbox.refuse('program_limit_exceeded', 'the labels have more than 100 values',
                                         'Use fewer, or one value that stands for a group.');
        END IF;
        names := names || name;
        list := to_jsonb(vector_outbox.label_values(name, list));
        IF list IS NOT NULL THEN
            clean := coalesce(clean, '{}')
                     || jsonb_build_object(name, CASE jsonb_typeof(given) WHEN 'array' THEN list ELSE list -> 0 END);
        END IF;
    END LOOP;
    RETURN clean;
END $$;

-- The id is a UUID of version 7 that holds its time to the microsecond, as the extension's do.
CREATE OR REPLACE FUNCTION vector_outbox.send(
    caller vector_outbox.sender, event_type text, given anyelement, tenant text, idempotency_key text,
    endpoint_ids uuid[], delay interval, ordering_key text, labels jsonb DEFAULT NULL) RETURNS uuid
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    payload constant text := CASE WHEN caller IS NULL THEN NULL
                                  WHEN pg_typeof(given) IN ('json'::regtype, 'jsonb'::regtype) THEN given::text
                                  ELSE vector_outbox.payload_text(given) END;
    created_at constant timestamptz := clock_timestamp();
    microseconds constant bigint := date_part('epoch', created_at) * 1000000;
    id constant uuid := encode(int8send((microseconds / 1000 << 16) + x'7000'::int + microseconds % 1000 * 4)
                               || substr(uuid_send(gen_random_uuid()), 9), 'hex')::uuid;
BEGIN
    -- PL/pgSQL sets up each expression anew in every transaction, so most sends evaluate only this one.  It lets
    -- through what is short enough in any encoding, at up to three bytes of UTF-8 for each byte.
    IF (vector_outbox.is_event_type(event_type) AND octet_length(payload) <= vector_outbox.max_payload_size() / 3)
       IS NOT TRUE OR '' IN (tenant, idempotency_key, ordering_key)
       OR octet_length(tenant) > 85 OR octet_length(idempotency_key) > 170 OR octet_length(ordering_key) > 170
    THEN
        event_type := vector_outbox.clean_event_type(event_type);
        PERFORM vector_outbox.check_payload(payload), vector_outbox.check_text('tenant', tenant, 256),
                vector_outbox.check_text('idempotency_key', idempotency_key, 512),
                vector_outbox.check_text('ordering_key', ordering_key, 512);
    END IF;
    IF endpoint_ids IS NOT NULL OR delay IS NOT NULL OR labels IS NOT NULL THEN
        PERFORM vector_outbox.check_options(endpoint_ids, delay);
        labels := vector_outbox.clean_labels(labels);
    END IF;

    INSERT INTO vector_outbox.messages
        (id, created_at, event_type, payload, tenant, idempotency_key, ordering_key, endpoint_ids, delay, traceparent,
         labels)
    VALUES (id, created_at, event_type, payload, tenant, idempotency_key, ordering_key, endpoint_ids, delay,
            current_setting('vector.traceparent', true), labels);
    RETURN id;
END $$;

-- That of 0.2.0 has no labels.  If a view or a function's SQL body calls it, it stays for them, out of the way.
IF to_regprocedure(format('%I.vector_send(text, anycompatible, text, text, uuid[], interval, text)', current_schema()))
   IS NOT NULL THEN
    BEGIN
        DROP FUNCTION vector_send(text, anycompatible, text, text, uuid[], interval, text);
    EXCEPTION WHEN dependent_objects_still_exist THEN
        ALTER FUNCTION vector_send(text, anycompatible, text, text, uuid[], interval, text) SET SCHEMA vector_outbox;
        CREATE OR REPLACE FUNCTION vector_outbox.vector_send(
            event_type text, payload anycompatible, tenant text DEFAULT NULL, idempotency_key text DEFAULT NULL,
            endpoint_ids uuid[] DEFAULT NULL, delay interval DEFAULT NULL, ordering_key text DEFAULT NULL) RETURNS uuid
            LANGUAGE sql AS 'SELECT vector_outbox.send(true, $1, $2, $3, $4, $5, $6, $7)';
    END;
END IF;

CREATE OR REPLACE FUNCTION vector_send(
    event_type text, payload anycompatible, tenant text DEFAULT NULL, idempotency_key text DEFAULT NULL,
    endpoint_ids uuid[] DEFAULT NULL, delay interval DEFAULT NULL, ordering_key text DEFAULT NULL,
    labels jsonb DEFAULT NULL) RETURNS uuid LANGUAGE sql AS $$
    SELECT vector_outbox.send(true, event_type, payload, tenant, idempotency_key, endpoint_ids, delay, ordering_key,
                              labels)
$$;
COMMENT ON FUNCTION vector_send(text, anycompatible, text, text, uuid[], interval, text, jsonb) IS
    'send an event to a tenant''s subscribed endpoints once this transaction commits; returns the message id';

-- The row trigger, with the extension's arguments and payloads.

-- The columns that an argument such as include=a,"B c" names, or null if it is no list.  "" names none.
CREATE OR REPLACE FUNCTION vector_outbox.named_columns(relation regclass, argument text, list text) RETURNS int2[]
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    item constant text := '\s*("([^"]|"")*"|[^,\s"][^,\s]*)\s*';
    columns int2[] := ARRAY[]::int2[];
    name text;
BEGIN
    IF list !~ format('^(%1$s(,%1$s)*|)$', item) THEN
        RETURN NULL;
    END IF;
    FOR name IN SELECT m[1] FROM regexp_matches(list, item, 'g') m WHERE list <> '""' LOOP
        name := coalesce(replace(substring(name FROM '^"(.*)"$'), '""', '"'), name);
        columns := columns || (SELECT a.attnum FROM pg_attribute a
                               WHERE a.attrelid = relation AND a.attname IN (name, lower(name COLLATE "C"))
                                 AND a.attnum > 0 AND NOT a.attisdropped
                               ORDER BY a.attname = name DESC LIMIT 1);
        IF columns[cardinality(columns)] IS NULL THEN
            PERFORM vector_outbox.refuse(
                'undefined_column', format('column "%s" of relation "%s" does not exist', name,
                                           (SELECT c.relname FROM pg_class c WHERE c.oid = relation)),
                format('Correct the argument ''%s'' of vector_trigger, with CREATE OR REPLACE TRIGGER.', argument));
        END IF;
    END LOOP;
    RETURN columns;
END $$;

CREATE OR REPLACE FUNCTION vector_outbox.argument_name(argument text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT lower(vector_outbox.trim_pasted(substring(argument FROM '^([^=]*)=')) COLLATE "C")
$$;

-- sent is the columns that go out.  unclear says what is wrong with include= and exclude=, if anything.
CREATE OR REPLACE FUNCTION vector_outbox.parse_arguments(
    relation regclass, arguments text[], OUT event text, OUT skip_unchanged boolean, OUT tenant int2,
    OUT ordered int2[], OUT sent int2[], OUT unclear text, OUT label_names text[], OUT labelled int2[])
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    argument text;
    name text;
    value text;
    columns int2[];
    included int2[];
    excluded int2[];
    includes_all boolean := false;
    label text;
BEGIN
    skip_unchanged := false;
    FOREACH argument IN ARRAY coalesce(arguments, '{}') LOOP
        name := vector_outbox.argument_name(argument);
        value := vector_outbox.trim_pasted(substring(argument FROM '=(.*)'));
        columns := CASE WHEN name IN ('include', 'exclude', 'order', 'tenant') AND (name, value) <> ('include', '*')
                             OR name LIKE 'label.%'
                        THEN vector_outbox.named_columns(relation, argument, value) END;
        label := CASE WHEN name LIKE 'label.%' AND cardinality(columns) = 1
                      THEN vector_outbox.clean_label_name(substring(argument FROM '\.([^=]*)')) END;
        CASE
        WHEN name = 'event' THEN event := value;
        WHEN name = 'include' AND value = '*' THEN includes_all := true;
        WHEN name = 'include' AND columns IS NOT NULL AND value <> '' THEN included := included || columns;
        WHEN name = 'exclude' AND columns IS NOT NULL THEN excluded := excluded || columns;
        WHEN name = 'order' AND columns IS NOT NULL AND value <> '' THEN ordered := ordered || columns;
        WHEN name = 'tenant' AND cardinality(columns) = 1 THEN tenant := columns[1];
        WHEN label <> ALL (coalesce(label_names, '{""}')) THEN
            IF cardinality(label_names) = 10 THEN
                PERFORM vector_outbox.refuse('invalid_parameter_value', 'vector_trigger takes at most 10 labels',
                                             'Keep those that endpoints choose by.');
            END IF;
            label_names := label_names || label;
            labelled := labelled || columns;
        WHEN name = 'skip_unchanged' AND value ~* '^(t|tr|tru|true|y|ye|yes|on|1|f|fa|fal|fals|false|n|no|of|off|0)$' THEN
            skip_unchanged := value::boolean;
        ELSE
            PERFORM vector_outbox.refuse(
                'invalid_parameter_value', format('invalid argument "%s" of vector_trigger', argument),
                'Write the arguments like ''event=order'', ''tenant=account_id'', ''include=id,total'', '
                '''label.project=project_id'', ''order=id'', ''skip_unchanged=true''.');
        END CASE;
    END LOOP;

    sent := ARRAY(SELECT a.attnum FROM pg_attribute a WHERE a.attrelid = relation AND a.attnum > 0 AND NOT a.attisdropped
                  AND coalesce(a.attnum = ANY (included), true) AND coalesce(a.attnum <> ALL (excluded), true));
    unclear := CASE
        WHEN included IS NULL AND NOT includes_all THEN 'vector_trigger needs the argument include='
        WHEN included IS NOT NULL AND (includes_all OR excluded IS NOT NULL)
            THEN 'vector_trigger takes include= with columns, or else include=* and any exclude=' END;
END $$;

CREATE OR REPLACE FUNCTION vector_outbox.include_argument(relation regclass, sent int2[]) RETURNS text
    LANGUAGE sql STABLE AS $$
    SELECT 'include=' || coalesce(string_agg(quote_ident(a.attname), ',' ORDER BY a.attnum), '""')
    FROM pg_attribute a WHERE a.attrelid = relation AND a.attnum = ANY (sent)
$$;

-- The type under any domains.
CREATE OR REPLACE FUNCTION vector_outbox.base_type(type oid) RETURNS regtype LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT CASE t.typtype WHEN 'd' THEN vector_outbox.base_type(t.typbasetype) ELSE t.oid::regtype END
            FROM pg_type t WHERE t.oid = type);
END $$;

-- Turning a value into JSON runs any cast that its type's owner has made, here with the rights of the outbox's
-- owner.  So a type of a lesser role is written as text, as it would be without a cast.
CREATE OR REPLACE FUNCTION vector_outbox.without_casts(value text, type oid) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    t constant pg_type := (SELECT b FROM pg_type b WHERE b.oid = vector_outbox.base_type(type));
    text_form constant text := format('(CASE num_nulls(%1$s) WHEN 0 THEN concat(%1$s) END)', value);
    fields text;
BEGIN
    IF t.typtype = 'c' THEN
        SELECT string_agg(format('%s AS %I', f.safe, a.attname), ', ' ORDER BY a.attnum) INTO fields
        FROM pg_attribute a, format('(%s).%I', value, a.attname) field,
             vector_outbox.without_casts(field, a.atttypid) f (safe)
        WHERE a.attrelid = t.typrelid AND a.attnum > 0 AND NOT a.attisdropped HAVING bool_or(f.safe <> field);
        RETURN CASE WHEN fields IS NULL THEN value
                    ELSE format('(SELECT row_to_json(r.*) FROM (SELECT %s) r WHERE num_nulls(%s) = 0)', fields, value) END;
    ELSIF t.typelem <> 0 AND t.typlen = -1 THEN
        fields := vector_outbox.without_casts(format('(%s)[i%s]', value, type), t.typelem);
        RETURN CASE WHEN fields = format('(%s)[i%s]', value, type) THEN value
                    WHEN starts_with(fields, '(CASE') THEN format('(%s::text[])', text_form)
                    ELSE format('(SELECT to_json(ARRAY(SELECT %s FROM generate_subscripts(%s, 1) i%s)) '
                                'WHERE num_nulls(%2$s) = 0)', fields, value, type) END;
    END IF;
    RETURN CASE WHEN pg_has_role(t.typowner, current_user, 'USAGE') THEN value ELSE text_form END;
END $$;

-- Sessions must agree on a key, whatever their DateStyle and TimeZone.
CREATE OR REPLACE FUNCTION vector_outbox.key_part(value text, type regtype) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format(CASE WHEN type = 'timestamptz'::regtype
                           THEN '(to_json(%s AT TIME ZONE ''UTC'') #>> ''{}'') || ''+00:00'''
                       WHEN type IN ('date'::regtype, 'timestamp'::regtype) THEN 'to_json(%s) #>> ''{}'''
                       ELSE '%s' END, value)
$$;

-- An expression for an array of name=value.  A column that is an array gives one for each element.
CREATE OR REPLACE FUNCTION vector_outbox.label_part(name text, value text, type regtype) RETURNS text
    LANGUAGE sql STABLE AS $$
    SELECT format('ARRAY(SELECT concat(%L, v) FROM %s l (v) WHERE num_nulls(v) = 0)', name || '=', CASE
        WHEN t.typcategory = 'A' THEN format('(SELECT unnest(%s))', value)
        WHEN type = 'boolean'::regtype THEN format('(SELECT %s::text)', value)
        ELSE format('(SELECT %s)', vector_outbox.key_part(value, type)) END)
    FROM pg_type t WHERE t.oid = type
$$;

-- A query that turns the row $1 into its JSON, its tenant, its ordering key and its labels.
CREATE OR REPLACE FUNCTION vector_outbox.row_query(relation regclass, table_name text, sent int2[], tenant int2,
                                                   ordered int2[], label_names text[], labelled int2[]) RETURNS text
    LANGUAGE plpgsql STABLE AS $$
BEGIN
    -- A trigger is given null for a column that is generated but not stored.  Types below 16384 are built in.
    RETURN (
        WITH columns AS (
            SELECT a.attnum, a.attname,
                   CASE WHEN a.atttypid < 16384 THEN a.atttypid::regtype
                        ELSE vector_outbox.base_type(a.atttypid) END AS type,
                   CASE a.attgenerated WHEN 'v' THEN format('(%s)::%s', pg_get_expr(d.adbin, d.adrelid),
                                                            format_type(a.atttypid, a.atttypmod))
                                       ELSE format('changed.%I', a.attname) END AS value
            FROM pg_attribute a LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
            WHERE a.attrelid = relation AND a.attnum = ANY (sent || tenant || ordered || labelled)
        )
        SELECT format(
            'SELECT (SELECT row_to_json(sent.*)::text FROM (SELECT %s) sent), %s, %s, %s FROM (SELECT ($1).*) changed',
            (SELECT string_agg(format('%s AS %I', CASE WHEN type::oid < 16384 THEN value
                                                       ELSE vector_outbox.without_casts(value, type) END, attname),
                               ', ' ORDER BY attnum)
             FROM columns WHERE attnum = ANY (sent)),
            coalesce((SELECT format('CASE num_nulls(%1$s) WHEN 0 THEN concat(%1$s) END', value) FROM columns
                      WHERE attnum = tenant), 'NULL::text'),
            coalesce((SELECT format('concat(%L, ', table_name || ':')
                             || string_agg(vector_outbox.key_part(value, type), ', '','', ' ORDER BY place) || ')'
                      FROM unnest(ordered) WITH ORDINALITY o (attnum, place) JOIN columns USING (attnum)),
                     'NULL::text'),
            coalesce((SELECT string_agg(vector_outbox.label_part(name, value, type), ' || ' ORDER BY place)
                      FROM unnest(label_names, labelled) WITH ORDINALITY l (name, attnum, place)
                      JOIN columns USING (attnum)), 'NULL::text[]')));
END $$;

-- Raises the error of a trigger that does not fit its table.
CREATE OR REPLACE FUNCTION vector_outbox.read_trigger(relation regclass, trigger_name name, arguments text[],
                                                      OUT event text, OUT skip_unchanged boolean, OUT query text)
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    t record;
    options record;
BEGIN
    -- The names of partitions mean nothing to receivers.
    SELECT g.tgtype, c.relname::text AS table_name, pg_get_userbyid(c.relowner) AS owner INTO t
    FROM pg_trigger g, pg_class c
    WHERE g.tgrelid = relation AND g.tgname = trigger_name
      AND c.oid = CASE g.tgparentid WHEN 0 THEN relation ELSE pg_partition_root(relation) END;

    -- Of the bits for ROW, BEFORE and INSTEAD OF, it must have the first alone.
    IF t.tgtype & 67 <> 1 THEN
        PERFORM vector_outbox.refuse('39P01', 'vector_trigger must be fired after each row',
                                     'Create the trigger with AFTER INSERT OR UPDATE OR DELETE ... FOR EACH ROW.');
    END IF;
    -- Who created the trigger is not recorded, and EXECUTE on its function proves nothing.
    IF NOT vector_outbox.holds(t.owner, 'sender') THEN
        PERFORM vector_outbox.refuse(
            'insufficient_privilege',
            format('permission denied: role "%s" owns a table with vector_trigger, and lacks the level sender', t.owner),
            format('Have the outbox''s owner run SELECT vector_grant(%L, ''sender''), or drop the trigger "%s" on %s.',
                   t.owner, trigger_name, relation));
    END IF;

    options := vector_outbox.parse_arguments(relation, arguments);
    event := coalesce(options.event, t.table_name);
    skip_unchanged := options.skip_unchanged;
    IF NOT vector_outbox.is_event_type(event || '.created') THEN
        PERFORM vector_outbox.clean_event_type(event || '.created');
    END IF;
    IF options.unclear IS NOT NULL THEN
        PERFORM vector_outbox.refuse('invalid_parameter_value', options.unclear, format(
            'Write %L, less what receivers must not see, and no exclude=. Or write ''include=*'' to send columns '
            'that are added later too.', vector_outbox.include_argument(relation, options.sent)));
    END IF;
    query := vector_outbox.row_query(relation, t.table_name, options.sent, options.tenant, options.ordered,
                                     options.label_names, options.labelled);
END $$;

-- What could be inserted can be updated: the old row loses its largest columns until the payload fits.
CREATE OR REPLACE FUNCTION vector_outbox.change_payload(old_row text, new_row text) RETURNS text
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    template constant text := '{"old":%s,"new":%s%s}';
    payload text := format(template, coalesce(old_row, 'null'), coalesce(new_row, 'null'), '');
    omitted text[] := ARRAY[]::text[];
    largest text;
BEGIN
    IF old_row IS NULL OR vector_outbox.fits(payload) THEN
        RETURN payload;
    END IF;

    new_row := coalesce(new_row, 'null');
    BEGIN
        FOR largest IN SELECT key FROM json_each(old_row::json) ORDER BY octet_length(value::text) DESC LOOP
            omitted := omitted || largest;
            SELECT format(template,
                          concat('{', string_agg(format('%s:%s', to_json(key), value), ',' ORDER BY n)
                                      FILTER (WHERE key <> ALL (omitted)), '}'),
                          new_row,
                          ',"omitted":' || array_to_json(array_agg('old.' || key ORDER BY n)
                                                         FILTER (WHERE key = ANY (omitted))))
            INTO payload FROM json_each(old_row::json) WITH ORDINALITY m (key, value, n);
            EXIT WHEN vector_outbox.fits(payload);
        END LOOP;
    EXCEPTION WHEN untranslatable_character THEN
        -- json_each cannot take \u0000 apart, so the whole of the old row goes.
        NULL;
    END;

    IF NOT vector_outbox.fits(payload) THEN
        payload := format(template, 'null', new_row, ',"omitted":["old"]');
    END IF;
    RETURN CASE WHEN vector_outbox.fits(payload) THEN payload ELSE format(template, 'null', new_row, '') END;
END $$;

-- An update carries the values of both rows.  The old one gives only what fits, so any row can be mended or deleted.
CREATE OR REPLACE FUNCTION vector_outbox.change_labels(old_pairs text[], new_pairs text[]) RETURNS jsonb
    LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT jsonb_object_agg(l.name, CASE jsonb_array_length(l.list) WHEN 1 THEN l.list -> 0 ELSE l.list END)
        FROM (SELECT p.name, jsonb_agg(p.value ORDER BY p.place) AS list
              FROM (SELECT name, value, min(n) <= cardinality(new_pairs) AS is_new,
                           row_number() OVER (ORDER BY min(n)) AS place
                    FROM unnest(new_pairs || old_pairs) WITH ORDINALITY u (pair, n), split_part(pair, '=', 1) name,
                         substr(pair, length(name) + 2) value
                    WHERE value <> '' AND (n <= cardinality(new_pairs) OR vector_outbox.clip(value, 128) = value)
                    GROUP BY name, value) p
              WHERE p.is_new OR p.place <= 100 GROUP BY p.name) l);
END $$;

-- Cutting a long key short can only put more in order than was asked.
CREATE OR REPLACE FUNCTION vector_outbox.send_change(event text, tenant text, ordering_key text, old_row text,
                                                     new_row text, old_labels text[], new_labels text[]) RETURNS uuid
    LANGUAGE plpgsql AS $$
BEGIN
    RETURN vector_outbox.send(
        true, event || CASE WHEN old_row IS NULL THEN '.created' WHEN new_row IS NULL THEN '.deleted' ELSE '.updated' END,
        vector_outbox.change_payload(old_row, new_row)::json, tenant, NULL, NULL, NULL,
        vector_outbox.clip(ordering_key, 512),
        CASE WHEN old_labels || new_labels <> '{}' THEN vector_outbox.change_labels(old_labels, new_labels) END);
END $$;

CREATE OR REPLACE FUNCTION vector_trigger() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    options constant record := vector_outbox.read_trigger(TG_RELID, TG_NAME, TG_ARGV);
    old_row text;
    old_tenant text;
    old_key text;
    old_labels text[];
    new_row text;
    new_tenant text;
    new_key text;
    new_labels text[];
BEGIN
    IF TG_OP <> 'INSERT' THEN
        EXECUTE options.query INTO old_row, old_tenant, old_key, old_labels USING OLD;
    END IF;
    IF TG_OP <> 'DELETE' THEN
        EXECUTE options.query INTO new_row, new_tenant, new_key, new_labels USING NEW;
    END IF;

    IF TG_OP = 'UPDATE' AND old_tenant IS NOT DISTINCT FROM new_tenant THEN
        IF NOT options.skip_unchanged OR old_row <> new_row OR old_labels <> new_labels THEN
            PERFORM vector_outbox.send_change(options.event, new_tenant, new_key, old_row, new_row, old_labels,
                                              new_labels);
        END IF;
        RETURN NULL;
    END IF;

    -- A row that changes hands leaves one tenant and comes to another.  Neither may see the other's version.
    IF TG_OP = 'DELETE' OR TG_OP = 'UPDATE' AND coalesce(octet_length(old_tenant) BETWEEN 1 AND 256, true) THEN
        PERFORM vector_outbox.send_change(options.event, old_tenant, old_key, old_row, NULL, old_labels, NULL);
    END IF;
    IF TG_OP <> 'DELETE' THEN
        PERFORM vector_outbox.send_change(options.event, new_tenant, new_key, NULL, new_row, NULL, new_labels);
    END IF;
    RETURN NULL;
END $$;
COMMENT ON FUNCTION vector_trigger() IS 'AFTER ROW trigger that sends <event>.created, .updated and .deleted';

-- Triggers that exist: checking them after DDL, and bringing those of 0.2.0 up to date.

-- In tgargs each argument ends with a zero byte.
CREATE OR REPLACE FUNCTION vector_outbox.triggers() RETURNS TABLE (t pg_trigger, arguments text[]) LANGUAGE sql STABLE AS $$
    SELECT g, ARRAY(SELECT convert_from(substr(g.tgargs, start, stop - start), getdatabaseencoding())
                    FROM (SELECT lag(n, 1, 0) OVER (ORDER BY n) + 1 AS start, n AS stop
                          FROM generate_series(1, length(g.tgargs)) n WHERE get_byte(g.tgargs, n - 1) = 0) parts)
    FROM pg_trigger g JOIN pg_proc p ON p.oid = g.tgfoid
    WHERE p.proname = 'vector_trigger' AND p.prosrc LIKE '%vector\_outbox.%'
$$;

CREATE OR REPLACE FUNCTION vector_outbox.check_triggers(relation oid) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    found_trigger record;
    hint text;
BEGIN
    FOR found_trigger IN
        SELECT (g.t).tgname AS name, g.arguments FROM vector_outbox.triggers() g
        WHERE (g.t).tgrelid = relation AND (g.t).tgenabled <> 'D'
    LOOP
        PERFORM vector_outbox.read_trigger(relation, found_trigger.name, found_trigger.arguments);
    END LOOP;
EXCEPTION WHEN invalid_parameter_value OR undefined_column OR trigger_protocol_violated THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RAISE EXCEPTION USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM, HINT = hint, DETAIL = format(
        'Trigger "%s" would make writes to %s fail. Mend it in the same transaction.', found_trigger.name,
        relation::regclass);
END $$;

CREATE OR REPLACE FUNCTION vector_outbox.check_changed_table() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF TG_TABLE_SCHEMA = 'vector_outbox' THEN
        DELETE FROM vector_outbox.changed_tables c WHERE c.id = NEW.id;
        PERFORM vector_outbox.check_triggers(NEW.relation);
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION vector_outbox.note_changed_tables() RETURNS event_trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    tables oid[];
BEGIN
    IF TG_EVENT = 'sql_drop' THEN
        tables := ARRAY(SELECT d.objid FROM pg_event_trigger_dropped_objects() d
                        WHERE d.classid = 'pg_class'::regclass AND d.objsubid > 0);
    ELSE
        tables := ARRAY(
            WITH RECURSIVE changed (id) AS (
                SELECT unnest(CASE WHEN c.classid = 'pg_trigger'::regclass
                                       THEN ARRAY(SELECT g.tgrelid FROM pg_trigger g WHERE g.oid = c.objid)
                                   WHEN c.command_tag = 'ALTER TYPE'
                                       THEN ARRAY(SELECT t.oid FROM pg_class t WHERE t.reloftype <> 0)
                                   ELSE ARRAY[c.objid] END)
                FROM pg_event_trigger_ddl_commands() c
                UNION
                SELECT i.inhrelid FROM changed JOIN pg_inherits i ON i.inhparent = changed.id)
            TABLE changed);
    END IF;

    tables := ARRAY(SELECT DISTINCT (g.t).tgrelid FROM vector_outbox.triggers() g WHERE (g.t).tgrelid = ANY (tables));
    IF tables <> '{}' THEN
        SET CONSTRAINTS vector_outbox.check_at_commit DEFERRED;
        INSERT INTO vector_outbox.changed_tables SELECT unnest(tables);
    END IF;
END $$;

-- Makes a trigger anew with other arguments.  It keeps its comment, and whether it is enabled on each partition.
CREATE OR REPLACE FUNCTION vector_outbox.change_arguments(t pg_trigger, old_arguments text[], new_arguments text[])
    RETURNS void LANGUAGE plpgsql SET standard_conforming_strings = on AS $$
DECLARE
    old_list constant text := array_to_string(
        ARRAY(SELECT '''' || replace(unnest(old_arguments), '''', '''''') || ''''), ', ');
    definition constant text := left(pg_get_triggerdef(t.oid), -length(old_list) - 1);
    afterwards constant text := (
        SELECT string_agg(format(
            'COMMENT ON TRIGGER %1$I ON %2$s IS %3$L;'
                || CASE g.tgenabled WHEN 'O' THEN '' ELSE 'ALTER TABLE ONLY %2$s %4$s TRIGGER %1$I;' END,
            g.tgname, g.tgrelid::regclass, obj_description(g.oid, 'pg_trigger'),
            CASE g.tgenabled WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE ALWAYS' END), '')
        FROM pg_trigger g
        WHERE g.tgname = t.tgname AND (g.oid = t.oid OR g.tgrelid IN (SELECT relid FROM pg_partition_tree(t.tgrelid))));
BEGIN
    EXECUTE format('DROP TRIGGER %I ON %s; %s%s); %s', t.tgname, t.tgrelid::regclass, definition,
                   array_to_string(ARRAY(SELECT quote_literal(unnest(new_arguments))), ', '), afterwards);
END $$;

-- In 0.2.0 include= could be left out.  Such a trigger gets the list of the columns that it sends now.
CREATE OR REPLACE FUNCTION vector_outbox.pin_triggers() RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t pg_trigger;
    g record;
    options record;
BEGIN
    FOR g IN SELECT * FROM vector_outbox.triggers() a WHERE (a.t).tgparentid = 0 LOOP
        t := g.t;
        BEGIN
            options := vector_outbox.parse_arguments(t.tgrelid, g.arguments);
            IF options.unclear IS NOT NULL THEN
                PERFORM vector_outbox.change_arguments(t, g.arguments, ARRAY(
                    SELECT a FROM unnest(g.arguments) a WHERE vector_outbox.argument_name(a) NOT IN ('include', 'exclude'))
                    || vector_outbox.include_argument(t.tgrelid, options.sent));
            END IF;
        EXCEPTION
            WHEN invalid_parameter_value OR undefined_column THEN
                RAISE WARNING 'trigger "%" does not fit %: %', t.tgname, t.tgrelid::regclass, SQLERRM;
            WHEN insufficient_privilege THEN
                PERFORM vector_outbox.refuse(
                    SQLSTATE, format('trigger "%s" on %s needs include=, and you may not change it', t.tgname,
                                     t.tgrelid::regclass),
                    format('Have the table''s owner give it %L, and no exclude=. Then run the script again.',
                           vector_outbox.include_argument(t.tgrelid, options.sent)));
        END;
    END LOOP;
END $$;

-- What the relay calls.  Each call stands alone, so a pooler in transaction mode will do.

-- A disk snapshot of a Vector server cannot tell that it is one, so the outbox serves one server only.  Nothing is
-- written while nobody else wants it.  Another server asks, again and again, and the holder answers with each fetch.
-- first_answers is what the first call returned, or -1, and waited_ms the time since.  The verdict is one of:
--
--   yours      the outbox had no holder, or it has been silent for lease_time()
--   asking     call again
--   standby    the holder lives, and the caller was promoted: begin again, for the holder may yet go
--   taken      the holder lives
CREATE OR REPLACE FUNCTION vector_outbox.claim(caller vector_outbox.relay, server text, address text, timeline bigint,
                                               first_answers bigint, waited_ms bigint,
                                               OUT verdict text, OUT answers bigint, OUT holder text)
    LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    l vector_outbox.lease;
BEGIN
    IF NOT caller THEN
        RETURN;
    END IF;
    INSERT INTO vector_outbox.lease VALUES (true, server, address, timeline) ON CONFLICT DO NOTHING;
    SELECT * INTO l FROM vector_outbox.lease FOR UPDATE;
    answers := l.answers;
    holder := l.address;

    -- One answer proves nothing: it can be the last fetch of a server that has crashed since.
    verdict := CASE
        WHEN l.server = server THEN 'yours'
        WHEN first_answers < 0 THEN 'asking'
        WHEN l.answers >= first_answers + 2 THEN CASE WHEN timeline > l.timeline THEN 'standby' ELSE 'taken' END
        WHEN l.asked AND waited_ms * interval '1 ms' >= vector_outbox.lease_time() THEN 'yours'
        ELSE 'asking' END;

    IF verdict = 'yours' AND l.server <> server THEN
        -- Whoever else is asking learns that there is a live holder.
        UPDATE vector_outbox.lease SET server = claim.server, address = claim.address, timeline = claim.timeline,
                                       asked = false, answers = l.answers + 2;
    ELSIF verdict = 'asking' AND NOT l.asked THEN
        UPDATE vector_outbox.lease SET asked = true;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION vector_outbox.keep_lease(server text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM vector_outbox.lease l WHERE l.server = keep_lease.server AND NOT l.asked) THEN
        UPDATE vector_outbox.lease l SET asked = false, answers = l.answers + 1 WHERE l.server = keep_lease.server;
        IF NOT FOUND THEN
            PERFORM vector_outbox.refuse('object_in_use', 'another Vector server has taken the outbox over',
                                         'See the table vector_outbox.lease.');
        END IF;
    END IF;
END $$;

-- Where a fetch begins, or null if there is nothing to fetch.  While a long transaction keeps deleted rows from being
-- vacuumed, beginning at the start would read them all each time.  So it goes on where the last fetch stopped, if
-- that left anything.  Rows commit out of order, so it goes back to the first row of any transaction that has
-- committed since the last fetch's snapshot.  This is STABLE so as to share the snapshot of the fetch.
CREATE OR REPLACE FUNCTION vector_outbox.first_unread(seen pg_snapshot, stopped_at bigint) RETURNS bigint
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    present constant pg_snapshot := pg_current_snapshot();
BEGIN
    IF seen IS NULL OR pg_snapshot_xmax(present) < pg_snapshot_xmax(seen) THEN
        RETURN 0;
    END IF;
    RETURN least(stopped_at, (SELECT min(committed.position) FROM (
        SELECT m.position FROM vector_outbox.messages m
        WHERE m.sent_by >= pg_snapshot_xmax(seen) AND m.sent_by < pg_snapshot_xmax(present)
        UNION ALL
        SELECT m.position FROM vector_outbox.messages m
        WHERE m.sent_by = ANY (ARRAY(SELECT x FROM pg_snapshot_xip(seen) x WHERE pg_visible_in_snapshot(x, present)))
        OFFSET 0) committed));
END $$;

-- Deletes the messages that the relay has stored, and returns the oldest of the rest.  After a failover a position
-- can be drawn again, hence the ids.  A last row has only the snapshot, which the next call passes as seen; with ''
-- that call reads from the start.
CREATE OR REPLACE FUNCTION vector_outbox.pull(caller vector_outbox.relay, server text, seen text,
                                              stored_positions bigint[], stored_ids uuid[], max_rows int, max_bytes int)
    RETURNS TABLE ("position" bigint, id uuid, event_type text, payload text, tenant text, idempotency_key text,
                   ordering_key text, endpoint_ids uuid[], delay_us bigint, traceparent text, labels jsonb, snapshot text)
    LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
    SET enable_sort = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    returned bigint;
BEGIN
    IF NOT caller THEN
        RETURN;
    END IF;
    DELETE FROM vector_outbox.messages m USING unnest(stored_positions, stored_ids) s (position, id)
    WHERE m.position = s.position AND m.id = s.id;
    PERFORM vector_outbox.keep_lease(server);

    -- A month of a delay is 30 days, as in the extension.
    RETURN QUERY
    SELECT m.position, m.id, m.event_type, m.payload, m.tenant, m.idempotency_key, m.ordering_key, m.endpoint_ids,
           (greatest(0, date_part('epoch', m.created_at - clock_timestamp() + m.delay)
                        - date_part('year', m.delay) * 5.25 * 86400) * 1000000)::bigint,
           CASE WHEN m.traceparent COLLATE "C" ~ '^[\s!-~]+$' THEN left(m.traceparent, 512) END, m.labels, NULL
    FROM (SELECT *, sum(octet_length(o.payload)) OVER earlier AS bytes_before
          FROM vector_outbox.messages o
          WHERE o.position >= (SELECT vector_outbox.first_unread(nullif(seen, '')::pg_snapshot,
                                                                 stored_positions[cardinality(stored_positions)] + 1))
          WINDOW earlier AS (ORDER BY o.position ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
          ORDER BY o.position LIMIT max_rows) m
    WHERE coalesce(m.bytes_before, 0) < max_bytes
    UNION ALL
    SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, pg_current_snapshot()::text;

    -- A sender may have committed without waiting for the disk or the standby.  Locking a row writes
    -- WAL, so this commit waits for both, and the relay gets nothing that a crash could take back.
    GET DIAGNOSTICS returned = ROW_COUNT;
    IF returned > 1 THEN
        PERFORM FROM vector_outbox.messages m ORDER BY m.position DESC LIMIT 1 FOR KEY SHARE;
        IF current_setting('synchronous_commit') IN ('off', 'local') THEN
            PERFORM set_config('synchronous_commit', 'on', true);
        END IF;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION vector_outbox.backlog(caller vector_outbox.relay, after_position bigint,
                                                 OUT waiting bigint, OUT oldest_age_us bigint)
    LANGUAGE sql STABLE STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    SET enable_seqscan = off SET jit = off AS $$
    SELECT count(*), (date_part('epoch', clock_timestamp() - min(created_at)) * 1000000)::bigint
    FROM vector_outbox.messages WHERE position > after_position
$$;

-- Giving and taking levels.  Roles other than the owner start with nothing.

-- The outbox's objects, each with the privilege that it takes to use it and the levels that get that.
CREATE OR REPLACE FUNCTION vector_outbox.members()
    RETURNS TABLE (kind text, name text, owner oid, acl aclitem[], privilege text, levels text[])
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'SCHEMA', nspname::text, nspowner, nspacl, 'USAGE', '{sender,reader,relay}'::text[]
    FROM pg_namespace WHERE nspname = 'vector_outbox'
    UNION ALL
    SELECT CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, oid::regclass::text, relowner, relacl, 'SELECT',
           CASE WHEN relkind <> 'v' THEN '{reader}'::text[] END
    FROM pg_class WHERE relnamespace = 'vector_outbox'::regnamespace AND relkind IN ('r', 'v', 'S')
    UNION ALL
    SELECT 'DOMAIN', oid::regtype::text, typowner, NULL, NULL, NULL
    FROM pg_type WHERE typnamespace = 'vector_outbox'::regnamespace AND typtype = 'd'
    UNION ALL
    SELECT 'FUNCTION', oid::regprocedure::text, proowner, coalesce(proacl, acldefault('f', proowner)), 'EXECUTE',
           CASE WHEN proname IN ('vector_send', 'vector_trigger', 'send') THEN '{sender}'::text[]
                WHEN proname IN ('claim', 'pull', 'backlog') THEN '{relay}'
                WHEN proname IN ('holds', 'granted_levels', 'refuse_caller') THEN '{sender,relay}' END
    FROM pg_proc
    WHERE pronamespace = 'vector_outbox'::regnamespace
       OR proname IN ('vector_send', 'vector_trigger', 'vector_grant', 'vector_revoke') AND prosrc LIKE '%vector\_outbox.%'
$$;

-- Gives a role exactly these levels, and no other privilege.  The role 0 is PUBLIC.
CREATE OR REPLACE FUNCTION vector_outbox.set_levels(role oid, levels text[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee constant text := CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END;
    m record;
BEGIN
    IF NOT has_schema_privilege('vector_outbox', 'CREATE WITH GRANT OPTION') THEN
        PERFORM vector_outbox.refuse('insufficient_privilege', 'only the outbox''s owner may give or take levels',
                                     'Have the role that ran the outbox''s script make this call.');
    END IF;
    FOR m IN SELECT * FROM vector_outbox.members() o WHERE o.privilege IS NOT NULL AND o.owner <> role LOOP
        EXECUTE format('REVOKE ALL ON %s %s FROM %s CASCADE', m.kind, m.name, grantee);
        IF m.levels && levels THEN
            EXECUTE format('GRANT %s ON %s %s TO %s', m.privilege, m.kind, m.name, grantee);
        END IF;
    END LOOP;
    IF levels <> '{}' THEN
        EXECUTE format('GRANT REFERENCES (%s) ON vector_outbox.levels TO %s', array_to_string(levels, ', '), grantee);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION vector_outbox.levels_of(role oid) RETURNS text[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT g.level FROM vector_outbox.granted_levels() g WHERE g.role = levels_of.role)
$$;

CREATE OR REPLACE FUNCTION vector_outbox.find_role(role text) RETURNS oid LANGUAGE plpgsql STABLE AS $$
DECLARE
    given constant text := vector_outbox.trim_pasted(role);
    found_role constant oid := (SELECT r.oid FROM pg_roles r WHERE given IN (r.rolname, quote_ident(r.rolname))
                                ORDER BY r.rolname = given DESC LIMIT 1);
BEGIN
    IF given IS NULL THEN
        PERFORM vector_outbox.refuse('null_value_not_allowed', 'role must not be null', 'Pass a value for role.');
    ELSIF found_role IS NULL THEN
        PERFORM vector_outbox.refuse('undefined_object', format('role "%s" does not exist', given),
                                     'Create it with CREATE ROLE, and spell it as pg_roles does.');
    END IF;
    RETURN found_role;
END $$;

CREATE OR REPLACE FUNCTION vector_grant(role text, level text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee constant oid := vector_outbox.find_role(role);
BEGIN
    level := lower(vector_outbox.trim_pasted(level));
    IF level IS NULL OR level NOT IN ('sender', 'reader', 'relay') THEN
        PERFORM vector_outbox.refuse('invalid_parameter_value', format('unknown level "%s"', left(level, 100)),
                                     'Use sender, reader or relay. The other levels are given on the Vector server.');
    END IF;
    PERFORM vector_outbox.set_levels(grantee, vector_outbox.levels_of(grantee) || level);
END $$;
COMMENT ON FUNCTION vector_grant(text, text) IS
    'let a role send webhooks (sender), see those that wait (reader), or fetch them (relay)';

CREATE OR REPLACE FUNCTION vector_revoke(role text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    revoked constant oid := vector_outbox.find_role(role);
BEGIN
    PERFORM vector_outbox.set_levels(revoked, '{}');
    PERFORM vector_outbox.check_triggers(c.oid) FROM vector_outbox.triggers() g JOIN pg_class c ON c.oid = (g.t).tgrelid
    WHERE pg_has_role(c.relowner, revoked, 'USAGE') AND NOT vector_outbox.holds(pg_get_userbyid(c.relowner), 'sender');
END $$;
COMMENT ON FUNCTION vector_revoke(text) IS 'take all levels away from a role';

-- As the trigger's WHEN this would be parsed for each send, at twice the cost.
CREATE OR REPLACE FUNCTION vector_outbox.check_writer() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF pg_catalog.has_schema_privilege('vector_outbox', 'CREATE WITH GRANT OPTION') THEN
        RETURN NULL;
    END IF;
    RAISE EXCEPTION 'permission denied: only the outbox''s functions write to %', TG_TABLE_NAME
        USING ERRCODE = 'insufficient_privilege', HINT = 'Call vector_send.';
END $$;

-- Setting it all up.

DECLARE
    is_first_time constant boolean := NOT EXISTS (SELECT FROM pg_trigger WHERE tgname = 'check_at_commit'
                                                  AND tgrelid = 'vector_outbox.changed_tables'::regclass);
    outbox_owner constant regrole := (SELECT nspowner FROM pg_namespace WHERE nspname = 'vector_outbox');
    statement text;
    table_owner name;
BEGIN
    IF is_first_time THEN
        CREATE CONSTRAINT TRIGGER check_at_commit AFTER INSERT ON vector_outbox.changed_tables INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION vector_outbox.check_changed_table();
        FOREACH statement IN ARRAY ARRAY['messages', 'lease'] LOOP
            EXECUTE format('CREATE TRIGGER owner_only BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON vector_outbox.%I '
                           'EXECUTE FUNCTION vector_outbox.check_writer()', statement);
        END LOOP;
    END IF;

    -- All of it keeps one owner, also when a superuser updates it.
    FOR statement IN
        SELECT format('ALTER %s %s OWNER TO %s', m.kind, m.name, outbox_owner) FROM vector_outbox.members() m
        WHERE m.owner <> outbox_owner AND m.kind <> 'SEQUENCE'
    LOOP
        EXECUTE statement;
    END LOOP;

    PERFORM vector_outbox.set_levels(role, vector_outbox.levels_of(role))
    FROM (SELECT a.grantee FROM vector_outbox.members() m, aclexplode(m.acl) a WHERE a.grantee <> outbox_owner
          UNION SELECT g.role FROM vector_outbox.granted_levels() g) roles (role);

    -- The owner of a table with the trigger could send through it already, and its writes must go on working.
    FOR table_owner IN
        SELECT DISTINCT pg_get_userbyid(c.relowner) FROM vector_outbox.triggers() g JOIN pg_class c ON c.oid = (g.t).tgrelid
        WHERE is_first_time AND (g.t).tgparentid = 0 AND c.relpersistence <> 't'
          AND NOT vector_outbox.holds(pg_get_userbyid(c.relowner), 'sender')
    LOOP
        PERFORM vector_grant(table_owner, 'sender');
        RAISE WARNING 'role "%" now has the level sender, since it owns a table with vector_trigger', table_owner;
    END LOOP;
    PERFORM vector_outbox.pin_triggers();

    -- The relay's role has no password until ALTER ROLE gives it one.
    BEGIN
        IF to_regrole('vector_relay') IS NULL THEN
            CREATE ROLE vector_relay LOGIN;
            PERFORM vector_grant('vector_relay', 'relay');
        ELSIF is_first_time THEN
            PERFORM vector_grant('vector_relay', 'relay');
        END IF;
    EXCEPTION WHEN insufficient_privilege THEN
        RAISE NOTICE 'the outbox is ready, but you may not create the role for the relay'
            USING HINT = 'Have a role made for it, then run SELECT vector_grant(''that_role'', ''relay'').';
    END;
END;

BEGIN
    IF NOT EXISTS (SELECT FROM pg_event_trigger WHERE evtname = 'vector_outbox_check') THEN
        CREATE EVENT TRIGGER vector_outbox_check ON ddl_command_end
            WHEN TAG IN ('CREATE TRIGGER', 'CREATE SCHEMA', 'ALTER TABLE', 'ALTER FOREIGN TABLE', 'ALTER TYPE')
            EXECUTE FUNCTION vector_outbox.note_changed_tables();
        CREATE EVENT TRIGGER vector_outbox_check_drop ON sql_drop EXECUTE FUNCTION vector_outbox.note_changed_tables();
    END IF;
EXCEPTION WHEN insufficient_privilege THEN
    RAISE NOTICE 'you may not create event triggers, so DDL that leaves a vector_trigger unfit will not be refused'
        USING HINT = 'The next write to its table fails instead. Have an administrator run this script once more.';
END;

END $vector$;
