"""The changelog's queries run on the last release, and each finds what its break affects."""

import hmac
import re

from harness import ROOT

BREAKS = re.search(r"^### Breaks\n(.*?)^## ", (ROOT / "docs/changelog.md").read_text(), re.DOTALL | re.MULTILINE)[1]
QUERIES = [query for block in re.findall(r"^```sql\n(.*?)^```", BREAKS, re.DOTALL | re.MULTILINE)
           for query in re.split(r";\n+", block) if query.strip()]
FOR_OUTBOX = [query for query in QUERIES if "proname = 'vector_send'" in query]

UNAFFECTED = """
    CREATE ROLE app; SELECT vector_grant('app', 'sender');
    CREATE TABLE orders (id int);
    CREATE TRIGGER listed AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION vector_trigger('include=id');
    CREATE VIEW of_acme AS SELECT * FROM vector_log('acme');
    SELECT vector_endpoint_create('http://127.0.0.1:1/', 'acme', filter => '$.total > 1 && $.price == "$5"');
    SELECT vector_send('a', '{"total": 2, "price": "$5"}', 'acme'), vector_recover('-infinity', tenant => 'acme')"""

# What the new library refuses to store is written as the old one did.
AFFECTED = """
    SELECT vector_recover('-infinity'), vector_retention('30'), vector_source_create('hub', 'github', 'key');
    CREATE TRIGGER unlisted AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION vector_trigger();
    CREATE VIEW of_all AS SELECT * FROM vector_log(NULL);
    CREATE ROLE web; GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA public TO web;
    SELECT vector_send('aimed', '{"total": 2, "price": "$5"}', 'acme');
    UPDATE vector_internal.messages SET tenant = NULL WHERE event_type = 'aimed';
    SELECT vector_endpoint_set_format(id, template => '{"a": 1}'), vector_endpoint_disable(id) FROM vector_endpoints;
    INSERT INTO vector_internal.schedules (name, kind, cron) VALUES ('tick', 'request', '5/15 * * * *');
    UPDATE vector_internal.endpoints SET filter = '$total > 1'"""


def test_each_query_finds_what_is_affected_and_nothing_else(cluster):
    db = cluster.create_database(extension="vector VERSION '0.2.0'")
    app = cluster.create_database(extension=None)
    app.sql(db.value("SELECT vector_outbox_sql()"))

    def finding():
        return [query for query in QUERIES if (app if query in FOR_OUTBOX else db).rows(query)]

    db.sql(UNAFFECTED)
    assert len(QUERIES) > 10 and finding() == []

    db.sql(AFFECTED)
    signature = {"X-Hub-Signature-256": "sha256=" + hmac.new(b"key", b"{}", "sha256").hexdigest()}
    db.sql("SELECT vector_receive('hub', %s, '{}')", signature)
    app.sql("GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA public TO web")
    assert finding() == QUERIES


def test_levels_and_bindings_outlast_the_update_and_other_grants_do_not(cluster):
    db = cluster.create_database(extension="vector VERSION '0.2.0'")
    db.sql("""CREATE ROLE app LOGIN; CREATE ROLE web LOGIN; GRANT ALL ON ALL FUNCTIONS IN SCHEMA public TO web;
              SELECT vector_grant('app', 'sender'), vector_grant('app', 'reader', 'acme'),
                     vector_grant('app', 'manager', 'globex')""")
    send = "SELECT vector_send('a', '{}', t) FROM unnest('{acme,globex,initech}'::text[]) t"
    with db.connect(user="app") as app, db.connect(user="web") as web:
        web.sql(send)
        db.sql("ALTER EXTENSION vector UPDATE")
        assert web.error(send).pgcode == "42501"
        app.sql(send)
        assert app.column("SELECT DISTINCT tenant FROM vector_messages ORDER BY 1") == ["acme", "globex"]
        assert app.value("SELECT vector_dlq_retry_all('globex')") == 0


def test_a_period_that_was_stored_without_its_unit_deletes_nothing_after_the_update(cluster):
    db = cluster.create_database(extension="vector VERSION '0.2.0'")
    db.sql("INSERT INTO vector_internal.schedules (name, kind, cron, older_than) "
           "VALUES ('vector_retention', 'retention', '@daily', '30')")
    with db.connect() as session:
        session.sql("ALTER EXTENSION vector UPDATE")
        assert "kept less than an hour" in "".join(session.notices)
    assert "force" in db.error("CALL vector_internal.retention_run('00:00:30')").diag.message_hint
    assert db.value("SELECT now() - cutoff = '30 days' FROM vector_retention()")
