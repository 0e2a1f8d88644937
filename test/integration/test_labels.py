"""Labels on messages and endpoints, and the defaults for new endpoints."""

import json
import random
import re
from urllib.parse import quote

from label_cases import ACCEPTED, MANY, REFUSED
from relaying import OUTBOX, connection_to, create_application, old_outbox, wait_until_taken

from harness import ROOT
from harness.portal import Client


def endpoint(db, labels=None, url="https://example.com/", **options):
    options = {"labels": None if labels is None else json.dumps(labels), **options}
    return db.value(f"SELECT vector_endpoint_create(%s, 'acme', {', '.join(f'{name} => %s' for name in options)})",
                    url, *options.values())


def send(db, labels):
    return db.value("SELECT vector_send('a', '{}', 'acme', labels => %s)", json.dumps(labels))


def as_set(value):
    return set(value) if isinstance(value, list) else {value}


def test_what_labels_may_be(db):
    with db.connect() as session:
        for given, stored in ACCEPTED:
            assert session.value("SELECT labels FROM vector_messages WHERE id = %s", send(session, given)) == stored
        for given, state in REFUSED:
            for call in ["vector_send('a', '{}', labels => %s)", "vector_log(labels => %s)",
                         "vector_endpoint_create('https://example.com/', labels => %s)",
                         "vector_endpoint_defaults(labels => %s)"]:
                error = session.error(f"SELECT {call}", json.dumps(given))
                assert (error.pgcode, error.diag.column_name) == (state, "labels") and error.diag.message_hint, given

        # A variable that was never set must not subscribe an endpoint to every project.
        for value in [None, "", [], ["7", None]]:
            assert "lacks a value" in str(session.error(
                "SELECT vector_endpoint_create('https://example.com/', labels => %s)", {"project": value}))
        assert session.value("SELECT count(*) FROM vector_endpoints") == 0


def test_sending_replay_and_the_log_agree_on_what_matches(db):
    rng = random.Random(23)

    def some_labels():
        return {name: rng.choice([rng.choice("123"), rng.sample("123", rng.randint(1, 2))])
                for name in rng.sample(["project", "version", "mode"], rng.randint(0, 3))}

    with db.connect() as session:
        session.sql("SELECT vector_tenant_pause('acme')")
        wishes = [some_labels() for _ in range(20)] + [MANY]
        early = [endpoint(session, wanted) for wanted in wishes]
        sent = {send(session, labels): labels for labels in [some_labels() for _ in range(80)] + [MANY]}
        late = [endpoint(session, wanted) for wanted in wishes]

        for wanted, first, second in zip(wishes, early, late):
            expected = sorted(message for message, labels in sent.items()
                              if all(as_set(wanted[name]) & as_set(labels.get(name)) for name in wanted))
            assert session.value("SELECT vector_replay(%s, now() - interval '1 hour')", second) == len(expected)
            for each in (first, second):
                assert session.column("SELECT message_id FROM vector_deliveries WHERE endpoint_id = %s ORDER BY 1",
                                      each) == expected
            assert session.rows("SELECT message_id, labels FROM vector_log('acme', max_rows => 100, labels => %s) "
                                "ORDER BY 1", wanted) == [(message, sent[message] or None) for message in expected]


def test_labels_are_not_sent_and_can_be_changed(db, receiver):
    one = endpoint(db, {"project": 7}, receiver.url())
    send(db, {"project": "8"})
    wanted = send(db, {"project": "7", "unseen": "hush"})
    [request] = receiver.wait_for(1)
    assert request.id == wanted and "hush" not in f"{request.headers} {request.body}"
    db.sql("SELECT vector_send('a', '{}', 'acme', endpoint_ids => ARRAY[%s::uuid])", one)
    db.sql("SELECT vector_send_test(%s)", one)
    assert receiver.wait_for(2)[1].json["type"] == "webhook.test"

    for change, labels in [("description => 'x'", {"project": "7"}), ("labels => '{\"a\": [1]}'", {"a": ["1"]}),
                           ("labels => '{}'", None), ("labels => '{\"a\": 1}'", {"a": "1"}),
                           ("reset => '{labels}'", None)]:
        db.sql(f"SELECT vector_endpoint_update(%s, {change})", one)
        assert db.value("SELECT labels FROM vector_endpoints") == labels
    assert db.value("SELECT count(*) FROM vector_deliveries") == 2


def test_defaults_apply_to_endpoints_made_afterwards(db, receiver):
    def options(endpoint_id):
        return tuple(db.row("""SELECT envelope, header_prefix, signing, labels, timeout::text, retry_schedule::text,
                                      rate_limit FROM vector_endpoints WHERE id = %s""", endpoint_id))

    plain = (True, "webhook", "hmac", None, None, None, None)
    old = endpoint(db)
    assert db.value("SELECT vector_endpoint_defaults()") == {}
    db.sql("SELECT vector_endpoint_defaults(false, ' Svix- ', 'ED25519', '{\"mode\": \"live\"}')")
    assert db.value("SELECT vector_endpoint_defaults(timeout => '5 s', retry_schedule => '{}', rate_limit => 9)") == {
        "envelope": False, "header_prefix": "svix", "signing": "ed25519", "labels": {"mode": "live"},
        "timeout": "00:00:05", "retry_schedule": [], "rate_limit": 9}
    usual = (False, "svix", "ed25519", {"mode": "live"}, "00:00:05", "{}", 9)
    assert (options(old), options(endpoint(db))) == (plain, usual)

    assert options(endpoint(db, {}, envelope=True, header_prefix="webhook", signing="hmac"))[:4] == plain[:4]
    assert options(endpoint(db, {"project": "7"}))[3] == {"project": "7", "mode": "live"}
    assert options(endpoint(db, {" mode": "test"}))[3] == {"mode": "test"}
    assert options(endpoint(db, secret=db.value("SELECT vector_endpoint_secret(%s)", old)))[2] == "hmac"

    customer = Client(db, db.value("SELECT vector_portal_token('globex')"))
    assert options(customer.ok("POST", "/api/endpoints", {"url": receiver.url()})["id"]) == usual
    db.sql("SELECT vector_send('a', '{\"n\": 1}', 'globex', labels => '{\"mode\": \"live\"}')")
    [request] = receiver.wait_for(1)
    assert request.json == {"n": 1} and request.headers["svix-signature"].startswith("v1a,")

    for arguments in ["header_prefix => 'a b'", "signing => 'rsa'", "timeout => '1 day'", "rate_limit => 0",
                      "retry_schedule => '{NULL}'", "reset => '{url}'", "envelope => true, reset => '{envelope}'"]:
        assert db.error(f"SELECT vector_endpoint_defaults({arguments})").diag.message_hint
    assert db.value("""SELECT vector_endpoint_defaults(
        labels => '{}', reset => '{envelope,header_prefix,signing,timeout,retry_schedule,rate_limit}')""") == {}
    assert options(endpoint(db)) == plain
    assert db.value("SELECT count(*) FROM vector_audit WHERE action = 'endpoint.defaults'") == 3


def test_a_customer_picks_from_what_their_messages_carry(db):
    db.sql("""SELECT vector_endpoint_defaults(labels => '{"mode": "live"}');
              SELECT vector_send('a', '{}', 'globex', labels => '{"project": "theirs"}');
              SELECT vector_send('a', '{}', 'acme', delay => '1 day', labels => '{"project": "unannounced"}');
              SELECT vector_send('a', '{}', 'acme', labels => '{"version": ["1", "2"]}');
              SELECT vector_send('a', '{}', 'acme', labels => jsonb_build_object('order', n))
              FROM generate_series(1, 600) n""")
    message = send(db, {"project": "7"})
    acme = Client(db, db.value("SELECT vector_portal_token('acme')"))
    offered = [tuple(row.values()) for row in acme.ok("GET", "/api/labels")["data"]]
    assert len(offered) == 200 and [row for row in offered if row[0] != "order"] == [
        ("mode", "live", True), ("project", "7", False), ("version", "1", False), ("version", "2", False)]

    [found] = acme.ok("GET", '/api/messages?labels={"project":[7,8]}')["data"]
    assert (found["message_id"], found["labels"]) == (message, {"project": "7"})
    assert acme.ok("GET", f"/api/messages/{message}")["labels"] == {"project": "7"}
    for bad in ["project=7", "[1]", '{"a":"\\u0000"}']:
        assert acme("GET", f"/api/messages?labels={quote(bad)}").json["field"] == "labels"

    made = acme.ok("POST", "/api/endpoints", {"url": "https://example.com/", "labels": {"project": ["7"]}})
    assert made["labels"] == {"mode": "live", "project": ["7"]}
    one = f"/api/endpoints/{made['id']}"
    assert acme("PATCH", one, {"description": "x", "labels": {"a": []}}).json["field"] == "labels"
    assert acme.ok("PATCH", one, {"labels": None})["labels"] is None


def test_the_trigger_labels_a_change_with_both_rows_values(db):
    db.sql("""CREATE TABLE tasks (id int, project_id int, tags text[], live boolean, note text);
              INSERT INTO tasks VALUES (0, 1, ARRAY[repeat('x', 129), 'kept']);
              CREATE TRIGGER hook AFTER INSERT OR UPDATE OR DELETE ON tasks FOR EACH ROW
              EXECUTE FUNCTION vector_trigger(
                  'include=id', 'label.project=project_id', 'label.tag=tags', 'label.live=live', 'skip_unchanged=on');
              DELETE FROM tasks;
              INSERT INTO tasks VALUES (1, 7, '{a,NULL,b,a}', true), (2, NULL, '{""}', NULL);
              UPDATE tasks SET note = 'not sent';
              UPDATE tasks SET project_id = 8, tags = NULL WHERE id = 1;
              DELETE FROM tasks WHERE id = 1""")
    assert db.rows("SELECT event_type, labels FROM vector_messages ORDER BY id") == [
        ("tasks.deleted", {"project": "1", "tag": "kept"}),
        ("tasks.created", {"project": "7", "tag": ["a", "b"], "live": "true"}), ("tasks.created", None),
        ("tasks.updated", {"project": ["8", "7"], "tag": ["a", "b"], "live": "true"}),
        ("tasks.deleted", {"project": "8", "live": "true"})]
    for tags in ["ARRAY[repeat('x', 129)]", "ARRAY(SELECT generate_series(1, 500))"]:
        assert db.error(f"INSERT INTO tasks (tags) VALUES ({tags})").pgcode == "54000"


def test_labels_come_through_an_outbox_that_was_updated(db, receiver):
    app = create_application(db.cluster, script=old_outbox())
    with app.connect(user="owner") as owner:
        owner.sql("CREATE VIEW ping AS SELECT vector_send('ping', '{}'::json, 'acme'); TABLE ping")
        owner.sql(OUTBOX.read_text())
        owner.sql(OUTBOX.read_text())
        owner.sql("TABLE ping; SELECT vector_send('plain', '{}', 'acme')")
        wanted = send(owner, {"project": [7, "\u00e9"]})
        owner.sql("SELECT vector_send('a', '{}', endpoint_ids => ARRAY[gen_random_uuid()], labels => '{\"a\": 1}')")
    endpoint(db, {"project": "7"}, receiver.url())
    db.sql("SELECT vector_relay_create('app', %s)", connection_to(app))
    wait_until_taken(app)
    assert [request.id for request in receiver.wait_for(1)] == [wanted]
    assert db.rows("SELECT event_type, labels FROM vector_messages ORDER BY id") == [
        ("ping", None), ("ping", None), ("plain", None), ("a", {"project": ["7", "\u00e9"]})]
    assert db.value("SELECT labels FROM vector_relay_rejects") == '{"a": "1"}'


def test_the_recipes_print_what_the_manual_shows(db):
    db.cluster.set(vector_enabled=False)
    examples = re.findall(r"```sql\n(.*?)```\n```\n(.*?)```", (ROOT / "docs/labels.md").read_text(), re.DOTALL)
    assert len(examples) == 3
    for script, shown in examples:
        printed = db.cluster.run("psql", "-Xq", "-v", "ON_ERROR_STOP=1", db.name, input=script).stdout
        last_table = printed.rstrip().split("\n\n")[-1].splitlines()[:-1]
        assert [line.rstrip() for line in last_table] == shown.splitlines()
