-- Bringing every stored secret under the newest key, and telling the doctor of those that are not.

-- Why vector.key_file cannot be used, as words that follow its name.  Null if it can, or if it is not set.
CREATE FUNCTION vector_internal.key_problem() RETURNS text
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_key_problem';

-- The registered columns, with two expressions over a row: the column's value under the newest key, and the set
-- of stored values in it.  Text is a secret unless it equals a column shown_<name>.  For json and jsonb there must
-- be a function seal_<name>, and for json sealed_<name> too.
CREATE FUNCTION vector_internal.sealed_columns()
    RETURNS TABLE (relation regclass, column_name text, resealed text, stored_values text) LANGUAGE sql STABLE AS $$
    SELECT a.attrelid::regclass, a.attname::text,
           CASE WHEN a.atttypid <> 'text'::regtype THEN format('vector_internal.seal_%s(%1$I)', a.attname)
                WHEN shown.attname IS NULL THEN format('vector_internal.reseal(%I)', a.attname)
                ELSE format('vector_internal.seal_url(%I, %I)', a.attname, shown.attname) END,
           format(CASE a.atttypid WHEN 'jsonb'::regtype
                      THEN $f$SELECT j #>> '{}' FROM jsonb_path_query(%I, 'strict $.** ? (@.type() == "string")') j$f$
                      WHEN 'json'::regtype THEN 'SELECT vector_internal.sealed_%s(%1$I)'
                      ELSE 'SELECT %I' END, a.attname)
    FROM unnest(vector_internal.registered('sealed')) name
    JOIN pg_attribute a ON a.attrelid = ('vector_internal.' || split_part(name, '.', 1))::regclass
                       AND a.attname = split_part(name, '.', 2)
    LEFT JOIN pg_attribute shown ON shown.attrelid = a.attrelid AND shown.attname = 'shown_' || a.attname
$$;

-- How many of a column's values cannot be opened, and the ids of their keys.  rows is a condition.
CREATE FUNCTION vector_internal.count_unopened(relation regclass, stored_values text, rows text,
                                               OUT unopened bigint, OUT key_ids text[]) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($q$SELECT count(*), array_agg(DISTINCT substring(v FROM '^.sealed:(\w+):'))
                      FROM %s, LATERAL (%s) stored (v) WHERE %s AND NOT vector_internal.can_open(v)$q$,
                   relation, stored_values, rows)
    INTO unopened, key_ids;
END $$;

CREATE FUNCTION vector_internal.vector_seal_secrets() RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    problem constant text := CASE current_setting('vector.key_file') WHEN '' THEN 'is not set'
                                                                     ELSE vector_internal.key_problem() END;
    c record;
    changed bigint;
    total bigint := 0;
    unopened bigint := 0;
BEGIN
    IF problem IS NOT NULL THEN
        PERFORM vector_internal.refuse(
            format('cannot seal secrets, because vector.key_file %s', problem),
            'Set it to a file of mode 0600 that holds the output of "openssl rand -base64 32", and reload.',
            'object_not_in_prerequisite_state');
    END IF;
    FOR c IN SELECT * FROM vector_internal.sealed_columns() LOOP
        EXECUTE format('UPDATE %s SET %I = %s WHERE %2$I IS NOT NULL AND %2$I::text <> %3$s::text',
                       c.relation, c.column_name, c.resealed);
        GET DIAGNOSTICS changed = ROW_COUNT;
        total := total + changed;
        unopened := unopened + (vector_internal.count_unopened(
            c.relation, c.stored_values, format('%I IS NOT NULL', c.column_name))).unopened;
    END LOOP;
    IF unopened > 0 THEN
        RAISE WARNING '% secrets cannot be opened, and stay as they are', unopened
            USING HINT = 'Add their keys to the end of vector.key_file, reload, and call this again.';
    END IF;
    PERFORM vector_internal.audit('secrets.seal', details => jsonb_build_object('changed', total));
    RETURN total;
END $$;
CALL vector_setup.expose('vector_seal_secrets', 'admin',
    'seal every stored secret under the newest key of vector.key_file; returns how many values changed');

-- Of the log, only the requests that wait are looked at.
CREATE FUNCTION vector_internal.examine_secrets() RETURNS SETOF vector_internal.finding
    LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    problem constant text := vector_internal.key_problem();
    sealing constant boolean := current_setting('vector.key_file') <> '' AND problem IS NULL;
    c record;
    rows text;
    found_here record;
    unopened bigint := 0;
    key_ids text[];
    stale boolean := false;
BEGIN
    FOR c IN SELECT * FROM vector_internal.sealed_columns() LOOP
        rows := CASE c.relation WHEN 'vector_internal.messages'::regclass THEN
                    $q$id = ANY (ARRAY(SELECT q.message_id FROM vector_internal.queue q
                                       WHERE q.kind IN (vector_internal.kind('publish'), vector_internal.kind('call'))))$q$
                ELSE 'true' END;
        found_here := vector_internal.count_unopened(c.relation, c.stored_values, rows);
        unopened := unopened + found_here.unopened;
        key_ids := key_ids || found_here.key_ids;
        IF sealing AND NOT stale THEN
            EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE %s AND %I::text <> %s::text)',
                           c.relation, rows, c.column_name, c.resealed) INTO stale;
        END IF;
    END LOOP;

    RETURN NEXT vector_internal.make_finding(
        'keys', problem IS NULL AND unopened = 0, 'every secret in use can be opened',
        concat_ws('; ', 'vector.key_file ' || problem,
                  (SELECT format('%s secrets cannot be opened, and need the keys %s', unopened,
                                 string_agg(DISTINCT id, ', ')) FROM unnest(key_ids) id HAVING unopened > 0)),
        'Put every key in the file that vector.key_file names, and reload. If one is lost, set those secrets anew.');
    IF sealing THEN
        RETURN NEXT vector_internal.make_finding(
            'sealing', NOT stale, 'every secret in use is sealed under the newest key',
            'some secrets are not sealed, or not under the newest key', 'Run SELECT vector_seal_secrets().');
    END IF;
END $$;
CALL vector_setup.register('doctor', 'examine_secrets');
