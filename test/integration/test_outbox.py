"""The outbox script by itself: who can run it, and who can use what it makes."""

import psycopg2
import pytest

from relaying import OUTBOX, create_application, old_outbox, plain_settings


def test_the_function_returns_the_file(db):
    assert db.value("SELECT vector_outbox_sql()") == OUTBOX.read_text()
    assert "needs no outbox" in str(db.error(OUTBOX.read_text()))


def test_running_it_again_keeps_messages_grants_and_the_limit(app):
    with app.connect(user="owner") as owner:
        owner.sql("""CREATE ROLE again LOGIN; SELECT vector_grant('again', 'sender'), vector_send('a', '1');
                     CREATE OR REPLACE FUNCTION vector_outbox.max_payload_size() RETURNS int
                         LANGUAGE sql AS 'SELECT 2'""")
        owner.sql(OUTBOX.read_text())
    with app.connect(user="again") as sender:
        sender.sql("SELECT vector_send('a', '22')")
        assert sender.error("SELECT vector_send('a', '333')").pgcode == "54000"
    assert app.column("SELECT payload FROM vector_outbox.messages ORDER BY position") == ["1", "22"]


def test_an_owner_who_cannot_create_roles_gets_a_working_outbox_in_any_schema(new_cluster, plain_installation):
    db = new_cluster(installation=plain_installation, **plain_settings()).admin
    db.sql("CREATE ROLE modest LOGIN; ALTER DATABASE postgres OWNER TO modest")
    with db.connect(user="modest") as owner:
        owner.sql('CREATE SCHEMA "Web Hooks"; SET search_path = "Web Hooks"')
        owner.sql(OUTBOX.read_text())
        assert "vector_grant" in owner.notices[-2] and "event triggers" in owner.notices[-1]
        owner.sql("""RESET search_path; SELECT "Web Hooks".vector_send('a', '{}')""")
        assert 'search_path = "Web Hooks"' in owner.error(OUTBOX.read_text()).diag.message_hint
    assert db.value("SELECT count(*) FROM pg_proc WHERE pronamespace = 'public'::regnamespace") == 0


USES = {
    "send": "SELECT vector_send('a', '1', 'acme')",
    "send privately": "SELECT vector_outbox.send(true, 'a', '1'::json, NULL, NULL, NULL, NULL, NULL)",
    "trigger": """CREATE TEMP TABLE mine (id int); CREATE TRIGGER hook AFTER INSERT ON mine FOR EACH ROW
                  EXECUTE FUNCTION vector_trigger('include=id'); INSERT INTO mine VALUES (1)""",
    "insert": "INSERT INTO vector_outbox.messages (id, created_at, event_type, payload) "
              "VALUES (gen_random_uuid(), now(), 'a', '1')",
    "delete": "DELETE FROM vector_outbox.messages",
    "fetch": """SELECT vector_outbox.claim(true, 's', 's', 1, -1, 0);
                SELECT vector_outbox.pull(true, 's', '', '{}', '{}', 1, 1)""",
    "count": "SELECT vector_outbox.backlog(true, 0)",
    "grant": "SELECT vector_grant(current_user, 'sender')",
    "revoke": "SELECT vector_revoke('vector_relay')",
}
SENDING = {"send", "send privately", "trigger"}


def allowed(app, role, **more):
    works = set()
    with app.connect() as session:
        for name, statement in {**USES, **more}.items():
            with session.transaction(rollback=True):
                session.sql(f"SET LOCAL ROLE {role}")
                try:
                    session.sql(statement)
                    works.add(name)
                except psycopg2.errors.InsufficientPrivilege:
                    pass
    return works


def default_privileges(role):
    return "; ".join(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO {role}"
                     for kind in ("FUNCTIONS", "TABLES", "SEQUENCES", "SCHEMAS"))


def test_a_level_is_the_only_way_in(plain_server):
    plain_server.admin.sql("""CREATE ROLE anon; CREATE ROLE web; CREATE ROLE shop; CREATE ROLE clerk IN ROLE shop;
                              CREATE ROLE tester""")
    app = create_application(plain_server, before=default_privileges("anon"))
    app.sql("SELECT vector_grant('shop', 'sender'), vector_grant(' tester ', 'Reader')")
    read = {"read": "TABLE vector_outbox.messages"}
    for role, uses in (("anon", set()), ("shop", SENDING), ("clerk", SENDING), ("tester", {"read"}),
                       ("vector_relay", {"fetch", "count"})):
        assert allowed(app, role, **read) == uses, role

    app.sql("GRANT ALL ON SCHEMA vector_outbox TO web; " + "; ".join(
        f"GRANT ALL ON ALL {kind} IN SCHEMA public, vector_outbox TO web, shop" for kind in ("FUNCTIONS", "TABLES")))
    assert (allowed(app, "web"), allowed(app, "shop")) == (set(), SENDING)

    app.sql("SELECT vector_revoke('shop'), vector_revoke('vector_relay')")
    app.sql(OUTBOX.read_text())
    assert [allowed(app, role, **read) for role in ("web", "clerk", "vector_relay", "tester")] == [
        set(), set(), set(), {"read"}]


@pytest.mark.parametrize("options, uses", [((), SENDING), (("--no-privileges",), set())])
def test_a_restore_gives_no_more_than_the_levels(app, options, uses):
    role = f"restored{len(options)}"
    app.sql(f"CREATE ROLE {role}; SELECT vector_grant('{role}', 'sender'), vector_grant('{role}', 'reader')")
    copy = app.cluster.create_database(extension=None)
    app.sql(f"ALTER ROLE {role} LOGIN")
    app.cluster.run("psql", "-Xq", "-v", "ON_ERROR_STOP=1", copy.name,
                    input=app.cluster.run("pg_dump", "--username", role, *options, app.name).stdout)
    assert allowed(copy, role) == uses

    copy.sql(f"SELECT vector_grant('{role}', 'sender')")
    assert allowed(copy, role) == SENDING


def test_writing_takes_no_level_and_runs_no_cast_with_the_owners_rights(app):
    app.sql("CREATE ROLE maker LOGIN; CREATE ROLE writer LOGIN; GRANT CREATE ON SCHEMA public TO maker;"
            "SELECT vector_grant('maker', 'sender')")
    with app.connect(user="maker") as maker, app.connect(user="writer") as writer:
        maker.sql("""CREATE TYPE mood AS ENUM ('calm'); CREATE TYPE pair AS (n int, mood mood);
                     CREATE FUNCTION who(mood) RETURNS json LANGUAGE sql AS 'SELECT to_json(current_user)';
                     CREATE CAST (mood AS json) WITH FUNCTION who;
                     CREATE TABLE orders (a mood, b mood[], c pair, d pair[]); GRANT INSERT ON orders TO writer;
                     CREATE TRIGGER hook AFTER INSERT ON orders FOR EACH ROW
                         EXECUTE FUNCTION vector_trigger('include=*')""")
        writer.sql("""INSERT INTO orders VALUES ('calm', '{calm}', '(1,calm)', '{"(1,calm)"}')""")
        assert writer.error(USES["send"]).pgcode == "42501"

    pair = {"n": 1, "mood": "calm"}
    assert app.value("SELECT payload::json -> 'new' FROM vector_outbox.messages") == {
        "a": "calm", "b": ["calm"], "c": pair, "d": [pair]}
    assert 'drop the trigger "hook"' in app.error("SELECT vector_revoke('maker')").diag.message_hint


def test_the_last_releases_levels_are_kept_and_its_accidents_are_not(plain_server):
    plain_server.admin.sql("""CREATE ROLE old_anon; CREATE ROLE old_web; CREATE ROLE old_shop; CREATE ROLE old_relay;
                              CREATE ROLE old_maker""")
    app = create_application(plain_server, script=old_outbox(), before=f"""{default_privileges('old_anon')};
        ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON FUNCTIONS TO old_web""")
    app.sql("""SELECT vector_grant('old_shop', 'sender'), vector_grant('old_relay', 'relay');
               CREATE TABLE orders (id int); ALTER TABLE orders OWNER TO old_maker;
               CREATE TRIGGER hook AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION vector_trigger()""")
    with app.connect(user="owner") as owner:
        assert "'include=id'" in owner.error(OUTBOX.read_text()).diag.message_hint
    with app.connect() as administrator:
        administrator.sql(OUTBOX.read_text())
        warned = [notice.split()[2] for notice in administrator.notices if notice.startswith("WARNING")]

    assert warned == ["old_anon", "old_web", '"old_maker"']
    assert [allowed(app, f"old_{role}") for role in ("anon", "web", "shop", "maker", "relay")] == [
        set(), set(), SENDING, SENDING, {"fetch", "count"}]
    with app.connect(user="owner") as owner:
        owner.sql(OUTBOX.read_text())


def test_ids_hold_their_time_as_the_extensions_do(db, app):
    app.sql("SELECT vector_send('a', '1') FROM generate_series(1, 2000)")
    ids, times = app.row("SELECT array_agg(id), array_agg(created_at) FROM vector_outbox.messages")
    assert db.column("SELECT vector_internal.id_time(unnest(%s::uuid[]))", ids) == times
    assert {(each[14], each[19] in "89ab") for each in ids} == {("7", True)}
