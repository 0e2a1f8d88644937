"""The checks of a send and the row trigger are written twice, in C and in the outbox.  Each case runs against both."""

import json
from collections import namedtuple

import psycopg2
import pytest

from label_cases import ACCEPTED, REFUSED
from relaying import OUTBOX, create_application, old_outbox

Way = namedtuple("Way", "db messages")

# The arguments of vector_send, by the SQLSTATE that they raise.
SENDS = {
    None: [
        "'a.b-c_D9', '{\"b\": 1,  \"a\": 2}', 't', 'i', ordering_key => 'o'", "'a', '{\"b\":1,\"a\":2}'::jsonb",
        "' a.b\u00a0\n', '[]'::json", "'a', '\ufeff{}'", "'a', '1'::varchar", "'a', '1'::document",
        "'a', '\"\\u0000\"'", "'a', '1', delay => '0'", "'a', '1', delay => '10 years'",
        "'a', '1', endpoint_ids => '{}'", "repeat('a', 200), '1', repeat('é', 128)",
        "'a', to_json(repeat('x', 262142))", "'a', '1', ' '", "'a', 'null'::jsonb"],
    "22004": ["NULL, '1'", "'a', NULL", "'a', NULL::json",
              "'a', '1', endpoint_ids => '{NULL}'"],
    "22023": ["'', '1'", "'a..b', '1'", "'.a', '1'", "'a.', '1'", "'a.*', '1'", "'a b', '1'", "'é', '1'",
              "repeat('a', 201), '1'", "'a' || repeat('é', 99), '1'", "'a', '1', ''",
              "'a', '1', idempotency_key => ''", "'a', '1', delay => '-1 s'", "'a', '1', delay => '11 years'"],
    "22P02": ["'a', 'plain'", "'a', ''", "'a', '{} {}'"],
    "42804": ["'a', 1", "'a', ARRAY[1]"],
    "54000": ["'a', to_json(repeat('x', 262143))", "'a', '1', repeat('é', 129)",
              "'a', '1', ordering_key => repeat('k', 513)",
              "'a', '1', endpoint_ids => array_fill(gen_random_uuid(), '{10001}')"],
}

for given, state in [(given, None) for given, _ in ACCEPTED] + REFUSED:
    SENDS[state].append(f"'a', '1', labels => '{json.dumps(given)}'")

TABLES = """
    CREATE DOMAIN moment AS timestamptz; CREATE DOMAIN instant AS moment;
    CREATE TYPE mood AS ENUM ('calm', 'a "b"'); CREATE TYPE pair AS (n int, mood mood);
    CREATE TABLE orders (id int, account int, "Odd, ""Name" text, body text, secret text, sent json, at instant,
                         moods mood[], pair pair, pairs pair[], gone int,
                         twice int GENERATED ALWAYS AS (account * 2) {});
    ALTER TABLE orders DROP gone;
    CREATE TABLE parts (id int, changed text) PARTITION BY RANGE (id);
    CREATE TABLE part1 PARTITION OF parts DEFAULT;
    CREATE TRIGGER hook AFTER INSERT ON parts FOR EACH ROW
        EXECUTE FUNCTION vector_trigger('tenant=changed', 'include=*');
    GRANT ALL ON orders, parts TO PUBLIC"""
WRITES = [
    """INSERT INTO orders VALUES (1, 7, 'é"', 'b', 's', '{"a":  "\\u00e9"}', '2026-01-02 03:04:05.6+02',
                                  ARRAY['a "b"', NULL]::mood[], '(,)', '{"(1,calm)",NULL}')""",
    "UPDATE orders SET secret = 't'", "UPDATE orders SET account = 8, pair = NULL, pairs = '{}'",
    "UPDATE orders SET account = NULL, moods = NULL, pairs = NULL", "UPDATE orders SET body = repeat('é', 75000)",
    "UPDATE orders SET id = 2", "DELETE FROM orders", "INSERT INTO orders (body) VALUES (repeat('x', 300000))",
    "INSERT INTO parts VALUES (1, 'a'), (2, NULL)", "INSERT INTO parts VALUES (3, '')",
]

# The arguments of vector_trigger, and how many messages WRITES send.
TRIGGERS = {
    "'include=*'": 9, "'event=order', 'tenant=account', 'include = *', 'exclude=secret'": 11,
    """' Include = ID, "Odd, ""Name"', 'include=twice', 'tenant=twice', 'skip_unchanged=tr', 'order=id,at'""": 10,
    "'include=id', 'order=body', 'skip_unchanged=of'": 10, """'include=""', 'event=a.b'""": 10,
    "'include=id', 'skip_unchanged=on', 'label.Account=account', ' LABEL. m = moods', 'label.at=at'": 8,
    "'include=id', 'label.b=body', 'label.twice=twice', 'label.pair=pair', 'label.pairs=pairs'": 8,
}

# Arguments that are refused, and what the error names.
MISTAKES = {
    "": """'include=id,account,"Odd, ""Name",body,secret,sent,at,moods,pair,pairs,twice'""",
    "'exclude=secret, body'": "Name\",sent,at,", "'include=id,secret', 'exclude=secret'": "'include=id'",
    "'include=id', 'include=*'": "or else include=*", "'include=idd'": "'include=idd'", "'include=id,*'": '"*"',
    "'include=*', 'exclude=secert'": "'exclude=secert'", "'include='": '"include="', "'nonsense'": '"nonsense"',
    "'include=*', 'tenant=id,account'": '"tenant=id,account"', "'include=*', 'event=a b'": '"a b.created"',
    "'include=*', 'skip_unchanged=maybe'": "=maybe", "'include=*', 'exclude=id body'": "=id body",
    "'include=ctid'": '"ctid"', "'include=id', 'label.a=idd'": "'label.a=idd'", "'include=id', 'label.=id'": 'name ""',
    "'include=id', 'label.a=id,body'": "a=id,body", "'include=id', 'label.a=id', 'label.a=body'": '"label.a=body"',
    "'include=id'" + "".join(f", 'label.{n}=id'" for n in range(11)): "at most 10 labels",
}

# DDL, and the arguments that it leaves unfit.
BREAKS = {
    "ALTER TABLE child DROP note": "'include=id,note'",
    "ALTER TABLE parent RENAME secret TO token": "'include=*', 'exclude=secret'",
    "ALTER TABLE parent DROP secret": "'include=id', 'tenant=secret'",
    "ALTER TABLE child RENAME note TO project": "'include=id', 'label.project=note'",
    "DROP DOMAIN label CASCADE": "'include=id', 'order=label'",
    'ALTER TABLE child RENAME TO "Order Details"': "'include=id'",
}


def trigger(arguments, table="orders", when="AFTER INSERT OR UPDATE OR DELETE", each="ROW"):
    return (f"DROP TRIGGER IF EXISTS hook ON {table}; "
            f"CREATE TRIGGER hook {when} ON {table} FOR EACH {each} EXECUTE FUNCTION vector_trigger({arguments})")


@pytest.fixture(params=["the oldest server", "this server"])
def ways(request, db, plain_server):
    """The extension, and an outbox with its event triggers.  The session's role owns the tables, and is a sender."""
    app = create_application(plain_server if request.param == "the oldest server" else db.cluster)
    app.sql(OUTBOX.read_text())
    generated = "VIRTUAL" if app.value("SHOW server_version_num") >= "18" else "STORED"
    for database in (db, app):
        for role in ("builder", "writer"):
            database.sql(f"DO $$ BEGIN CREATE ROLE {role} LOGIN; EXCEPTION WHEN duplicate_object THEN END $$")
        database.sql(f"""SELECT vector_grant('builder', 'sender'); GRANT CREATE ON SCHEMA public TO builder;
                         SET ROLE builder; CREATE DOMAIN document AS json; {TABLES.format(generated)}""")
    return Way(db, "vector_messages"), Way(app, "vector_outbox.messages")


def test_a_send_is_taken_and_refused_alike(ways):
    def outcome(session, table, arguments):
        try:
            message_id = session.value(f"SELECT vector_send({arguments})")
        except psycopg2.Error as error:
            return error.pgcode, error.diag.message_primary, bool(error.diag.message_hint)
        return None, session.row(f"""SELECT event_type, payload::text, tenant, idempotency_key, ordering_key, labels
                                     FROM {table} WHERE id = %s""", message_id)

    with ways[0].db.connect() as extension, ways[1].db.connect() as outbox:
        for state, cases in SENDS.items():
            for case in cases:
                expected = outcome(extension, ways[0].messages, case)
                assert (expected[0], outcome(outbox, ways[1].messages, case)) == (state, expected), case


def test_the_trigger_sends_alike_for_a_writer_without_a_level(ways):
    def outcome(way, arguments):
        errors = []
        with way.db.connect() as session, session.transaction(rollback=True):
            session.sql(f"""{trigger(arguments)};
                            SET LOCAL ROLE writer; SET LOCAL DateStyle = German; SET LOCAL TimeZone = 'Asia/Tokyo'""")
            for write in WRITES:
                try:
                    session.sql(f"SAVEPOINT s; {write}")
                except psycopg2.Error as error:
                    errors.append((write, error.pgcode, error.diag.message_primary))
                    session.sql("ROLLBACK TO s")
            return errors, session.rows(f"""RESET ROLE;
                                            SELECT event_type, tenant, ordering_key, labels, md5(payload::text),
                                            left(payload::text, 500) FROM {way.messages} ORDER BY id""")

    for arguments, count in TRIGGERS.items():
        expected = outcome(ways[0], arguments)
        assert (len(expected[1]), outcome(ways[1], arguments)) == (count, expected), arguments


def test_an_unfit_trigger_is_refused_alike_at_commit_and_at_a_write(ways):
    cases = {trigger(arguments): named for arguments, named in MISTAKES.items()}
    cases[trigger("'include=*'", when="BEFORE INSERT")] = "after each row"
    cases[trigger("'include=*'", when="AFTER INSERT", each="STATEMENT")] = "after each row"

    with ways[0].db.connect(user="builder") as extension, ways[1].db.connect(user="builder") as outbox:
        for statement, named in cases.items():
            errors = [session.error(statement + write) for session in (extension, outbox)
                      for write in ("", "; INSERT INTO orders VALUES (1)")]
            assert len({(error.pgcode, error.diag.message_primary) for error in errors}) == 1, statement
            assert all(named in f"{each.diag.message_primary} {each.diag.message_hint}" for each in errors), statement


def test_ddl_fails_at_commit_unless_the_trigger_is_mended(ways):
    for way in ways:
        with way.db.connect(user="builder") as session:
            session.sql("""CREATE DOMAIN label AS text; CREATE TABLE parent (id int, secret text);
                           CREATE TABLE child (label label, note text) INHERITS (parent)""")
            for statement, arguments in BREAKS.items():
                session.sql(trigger(arguments, "child"))
                session.sql(f"BEGIN; SET CONSTRAINTS ALL IMMEDIATE; {statement}")
                assert 'Trigger "hook"' in session.error("COMMIT").diag.message_detail, statement
                session.sql(f"BEGIN; SAVEPOINT s; {statement}; ROLLBACK TO s; COMMIT; INSERT INTO child VALUES (1)")

            session.sql(trigger("'include=id,note'", "child"))
            session.sql(f"""BEGIN; ALTER TABLE child RENAME note TO memo;
                            {trigger("'include=id,memo'", "child")}; COMMIT""")
            session.sql("ALTER TABLE child DISABLE TRIGGER hook, DROP memo")
            assert session.error("ALTER TABLE child ENABLE TRIGGER hook").pgcode == "42703"
            session.sql(f"BEGIN; {trigger('', 'child')}; DROP TABLE child; COMMIT")

            session.sql(f"""CREATE TYPE shape AS (id int); CREATE TABLE typed OF shape;
                            {trigger("'include=id'", "typed")}""")
            assert session.error("ALTER TYPE shape RENAME ATTRIBUTE id TO number CASCADE").pgcode == "42703"

        way.db.sql(f"""GRANT EXECUTE ON FUNCTION vector_trigger TO writer;
                       GRANT CREATE ON DATABASE {way.db.name} TO writer""")
        with way.db.connect(user="writer") as stranger:
            hook = """CREATE TRIGGER hook AFTER INSERT ON mine FOR EACH ROW
                      EXECUTE FUNCTION public.vector_trigger('include=*')"""
            for statement in (f"CREATE TEMP TABLE mine (); {hook}", f"CREATE SCHEMA own CREATE TABLE mine () {hook}"):
                assert "level" in str(stranger.error(statement))


@pytest.mark.parametrize("kind", ["extension", "the oldest outbox", "outbox"])
def test_the_update_pins_each_trigger_to_the_columns_that_it_sends(cluster, plain_server, kind):
    if kind == "extension":
        db = cluster.create_database(extension="vector VERSION '0.2.0'")
        update, user = "ALTER EXTENSION vector UPDATE", "postgres"
    else:
        db = create_application(cluster if kind == "outbox" else plain_server, script=old_outbox())
        update, user = OUTBOX.read_text(), "owner"
    messages = "vector_messages" if kind == "extension" else "vector_outbox.messages"
    tables = ("plain", "both_ways", "thin", "off", "deferred", "parts")
    states = "SELECT tgrelid::regclass::text, tgenabled, tgdeferrable, obj_description(oid) FROM pg_trigger " \
             "WHERE tgname = 'hook' ORDER BY 1"

    def sent():
        with db.connect() as session, session.transaction(rollback=True):
            session.sql("ALTER TABLE off ENABLE TRIGGER hook; SET CONSTRAINTS ALL IMMEDIATE")
            for table in tables:
                session.sql(f"INSERT INTO {table} VALUES (1, 'a', 'hush'), (2, 'b', 'hush')")
            return session.rows(f"SELECT event_type, tenant, payload::text FROM {messages} ORDER BY id")

    odd = '"It\'s \\ ""odd"'
    with db.connect(user=user) as owner:
        for table in (*tables, "broken"):
            owner.sql(f"""CREATE TABLE {table} (id int, {odd} text, secret text)
                          {'PARTITION BY LIST (id)' if table == 'parts' else ''}""")
        owner.sql(f"""
            CREATE TABLE part1 (secret text, {odd} text, id int); CREATE TABLE part2 PARTITION OF parts DEFAULT;
            ALTER TABLE parts ATTACH PARTITION part1 FOR VALUES IN (1);
            {trigger("", "plain")}; COMMENT ON TRIGGER hook ON plain IS 'kept';
            {trigger("'include=id,secret', ' EXCLUDE = secret'", "both_ways")};
            {trigger(f"$$exclude=id,secret,{odd}$$", "thin")};
            {trigger(f"$$tenant={odd}$$", "off")}; ALTER TABLE off DISABLE TRIGGER hook;
            CREATE CONSTRAINT TRIGGER hook AFTER INSERT ON deferred INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.id = 2)
                EXECUTE FUNCTION vector_trigger('event=late');
            {trigger("'exclude=secret'", "parts")}; ALTER TABLE part2 ENABLE ALWAYS TRIGGER hook;
            {trigger("'exclude=secert'", "broken")}""")
        before = sent(), db.rows(states)
        owner.sql(update)
        assert any("does not fit public.broken" in notice for notice in owner.notices)

    for table in tables:
        db.sql(f"ALTER TABLE {table} ADD password_hash text DEFAULT 'leaked'")
    assert (sent(), db.rows(states)) == before and len(before[0]) == 11
    assert db.error("INSERT INTO broken VALUES (1)").pgcode == "42703"
