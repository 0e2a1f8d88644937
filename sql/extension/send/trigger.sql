-- The row trigger, and finding mistakes in its use before the application's next write does.

-- It runs with the rights of whoever changed the row, and writes to the tables directly.
CREATE FUNCTION @extschema@.vector_trigger() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_trigger';
COMMENT ON FUNCTION @extschema@.vector_trigger IS
    'AFTER ROW trigger that sends <event>.created, .updated and .deleted; '
    'arguments: include=, event=, tenant=, exclude=, order=, skip_unchanged=';
CALL vector_setup.allow('sender', 'vector_trigger');

-- Raises the error that the trigger would when it fires.
CREATE FUNCTION vector_internal.check_trigger(tgrelid oid, tgtype smallint, tgargs bytea) RETURNS void
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_check_trigger';

CREATE VIEW vector_internal.our_triggers AS
    SELECT g.oid, g.tgrelid, g.tgname, g.tgparentid, g.tgenabled, g.tgtype, g.tgargs FROM pg_catalog.pg_trigger g
    WHERE NOT g.tgisinternal
      AND (SELECT p.prosrc FROM pg_catalog.pg_proc p WHERE p.oid = g.tgfoid) = 'vector_webhooks_trigger';

-- A partition's copy of a trigger has the mistakes of the original, and is left out.
CREATE FUNCTION vector_internal.trigger_mistakes() RETURNS TABLE (mistake text, remedy text) LANGUAGE plpgsql AS $$
DECLARE
    t record;
BEGIN
    FOR t IN
        SELECT * FROM vector_internal.our_triggers g WHERE g.tgparentid = 0 AND g.tgenabled <> 'D' ORDER BY g.oid
    LOOP
        BEGIN
            PERFORM vector_internal.check_trigger(t.tgrelid, t.tgtype, t.tgargs);
        EXCEPTION WHEN invalid_parameter_value OR undefined_column OR trigger_protocol_violated THEN
            GET STACKED DIAGNOSTICS remedy = PG_EXCEPTION_HINT;
            mistake := format('trigger "%s" makes writes to %s fail: %s', t.tgname, t.tgrelid::regclass, SQLERRM);
            RETURN NEXT;
        END;
    END LOOP;
END $$;

CREATE FUNCTION vector_internal.pin_trigger(tgrelid oid, tgname name) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'vector_webhooks_pin_trigger';

-- Gives each trigger of 0.2.0 the list of the columns that it sends now.  One that does not fit its table sends none.
CREATE FUNCTION vector_internal.pin_triggers(tables oid[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t record;
BEGIN
    FOR t IN SELECT * FROM vector_internal.our_triggers g WHERE g.tgrelid = ANY (tables) ORDER BY g.oid LOOP
        BEGIN
            IF vector_internal.pin_trigger(t.tgrelid, t.tgname) AND t.tgparentid = 0 THEN
                RAISE INFO 'trigger "%" on % now lists the columns that it sends', t.tgname, t.tgrelid::regclass;
            END IF;
        EXCEPTION WHEN invalid_parameter_value OR undefined_column THEN
            RAISE WARNING 'trigger "%" does not fit %: %', t.tgname, t.tgrelid::regclass, SQLERRM;
        END;
    END LOOP;
END $$;
SELECT vector_internal.pin_triggers(ARRAY(SELECT tgrelid FROM vector_internal.our_triggers
                                          WHERE NOT pg_is_other_temp_schema((SELECT relnamespace FROM pg_class c
                                                                             WHERE c.oid = tgrelid))));

-- For an event trigger: the tables with vector_trigger that its command changed, or null if there are none.
CREATE FUNCTION vector_internal.changed_tables(dropping boolean) RETURNS oid[]
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    tables oid[];
BEGIN
    IF dropping THEN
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
                SELECT i.inhrelid FROM changed,
                       LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = changed.id OFFSET 0) i)
            TABLE changed);
    END IF;
    IF tables = '{}' THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT array_agg(DISTINCT g.tgrelid) FROM vector_internal.our_triggers g WHERE g.tgrelid = ANY (tables));
END $$;

CREATE FUNCTION vector_internal.trigger_was_created() RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_event_trigger_ddl_commands() c JOIN vector_internal.our_triggers g ON g.oid = c.objid
                   WHERE c.command_tag = 'CREATE TRIGGER');
END $$;

CREATE FUNCTION vector_internal.after_ddl() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'vector_webhooks_after_ddl';

-- setup/update.sql drops these.
CREATE EVENT TRIGGER vector_check_triggers ON ddl_command_end
    WHEN TAG IN ('CREATE TRIGGER', 'CREATE SCHEMA', 'ALTER TABLE', 'ALTER FOREIGN TABLE', 'ALTER TYPE')
    EXECUTE FUNCTION vector_internal.after_ddl();
CREATE EVENT TRIGGER vector_check_triggers_after_drop ON sql_drop EXECUTE FUNCTION vector_internal.after_ddl();

-- Event triggers do not fire under session_replication_role = replica.
CREATE FUNCTION vector_internal.examine_triggers() RETURNS SETOF vector_internal.finding LANGUAGE sql
BEGIN ATOMIC
    SELECT vector_internal.make_finding(
        'triggers', count(*) = 0, 'every vector_trigger fits its table',
        (array_agg(m.mistake))[1] || CASE WHEN count(*) > 1 THEN format('; and %s more', count(*) - 1) ELSE '' END,
        (array_agg(m.remedy))[1])
    FROM vector_internal.trigger_mistakes() m;
END;
CALL vector_setup.register('doctor', 'examine_triggers');
