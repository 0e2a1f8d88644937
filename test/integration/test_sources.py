"""Sources: what they reject, changing them, forwarding, and erasing one request or run."""

import hmac
import json
import time
from datetime import datetime, timedelta, timezone

from harness import Answer

HANDLER = """CREATE TABLE handled (event jsonb);
             CREATE FUNCTION handle(event jsonb) RETURNS void LANGUAGE sql AS 'INSERT INTO handled VALUES (event)';"""


def receive(db, body=b"{}", source="hub", secret=b"key", **headers):
    headers["X-Hub-Signature-256"] = "sha256=" + hmac.digest(secret, body, "sha256").hex()
    return db.row("SELECT * FROM vector_receive(%s, %s, %s)", source, headers, body)


def doctor(db, item):
    return db.value("SELECT min(detail) FROM vector_doctor() WHERE item = %s AND NOT ok", item)


def test_rejections_show_at_once_and_write_nothing(db):
    db.sql("""SELECT vector_source_create('hub', 'github', 'wrong', 'acme', max_size => 100),
                     vector_source_create('other', 'github', 'key', 'globex')""")
    seen = "SELECT rejected, last_rejection, last_rejected_at <= now() FROM vector_sources WHERE name = %s"
    with db.connect() as route, route.transaction(rollback=True):
        assert receive(route)[4:] == ("the signature does not match", 401)
        assert '"hub"' in doctor(db, "sources") and "does not match" in doctor(db, "sources")
        route.sql("SELECT vector_receive('hub', '{}', 'private') FROM generate_series(1, 500)")
        assert receive(route, b"x" * 101).http_status == 413
        assert receive(route, source="nobody").http_status == 404
        assert route.value("SELECT pg_current_xact_id_if_assigned()") is None
    assert db.row(seen, "hub") == (502, "the body is too large: 101 bytes, and the source's max_size is 100", True)
    assert db.row(seen, "other") == (0, None, None)

    db.sql("SELECT vector_source_rotate_secret('hub', 'key', '0')")
    assert doctor(db, "sources") is None
    assert receive(db).http_status == 200
    complaints = [receive(db, secret=b"stranger") and doctor(db, "sources") for _ in range(3)]
    assert complaints[:2] == [None, None] and "the last 3 requests" in complaints[2]
    assert receive(db)[::5] == ("duplicate", 200) and doctor(db, "sources") is None

    db.sql("SELECT vector_source_delete('hub'), vector_source_create('hub', 'github', 'key')")
    assert db.row(seen, "hub") == (0, None, None)


def test_an_update_changes_only_what_it_is_given(db):
    db.sql(HANDLER + """SELECT vector_source_create('hub', 'custom', 'key', header => 'X-Sign', tolerance => '1 hour',
                                                    options => '{"hash": "sha1"}')""")
    shown = "SELECT scheme, header, options, tolerance::text, handler, max_size FROM vector_sources"
    db.sql("SELECT vector_source_update(' hub ', max_size => 1000)")
    assert db.row(shown) == ("custom", "X-Sign", {"hash": "sha1"}, "01:00:00", None, 1000)
    db.sql("SELECT vector_source_update('hub', scheme => 'GitHub', reset => '{max_size,tolerance}')")
    assert db.row(shown) == ("github", None, None, "00:05:00", None, 25 * 2 ** 20)

    early = receive(db).id
    db.sql("SELECT vector_source_update('hub', handler => 'handle'), vector_inbox_retry(%s)", early)
    db.wait_for("SELECT event ->> 'id' FROM handled", early)

    for arguments, message in [
        ("'nobody'", "does not exist"), ("'hub', max_size => 26214401", "out of range"),
        ("'hub', max_size => 0", "out of range"), ("'hub', reset => '{secret}'", "unknown option"),
        ("'hub', max_size => 1, reset => '{max_size}'", "both set and reset"), ("'hub', scheme => 'gh'", "unknown"),
        ("'hub', options => '{\"hash\": \"sha1\"}'", "takes no options"), ("'hub', scheme => 'standard'", "secret"),
        ("'hub', forward_to => gen_random_uuid()", "does not exist"),
    ]:
        assert message in str(db.error(f"SELECT vector_source_update({arguments})")), arguments
    assert db.row(shown) == ("github", None, None, "00:05:00", "public.handle", 25 * 2 ** 20)


def test_a_signed_time_is_read_and_written_in_its_format(db, receiver):
    def reason(source, stamp):
        signature = hmac.digest(b"key", f"{stamp}.{{}}".encode(), "sha256").hex()
        return db.value("SELECT reason FROM vector_receive(%s, %s, '{}')", source, {"S": signature, "T": stamp})

    for form, spelled in (("seconds", "seconds"), ("milliseconds", "Milliseconds"), ("iso8601", "ISO 8601")):
        options = {"signs": "{timestamp}.{body}", "timestamp_header": "T", "timestamp_format": spelled}
        db.sql("""SELECT vector_source_create(%s, 'custom', 'key', header => 'S', options => %s),
                         vector_endpoint_set_signature(vector_endpoint_create(%s), 'custom', 'key', 'S', %s)""",
               form, options, receiver.url("/" + form), options)
    now = datetime.now(timezone.utc)
    india, pacific = (now.astimezone(timezone(timedelta(hours=hours))) for hours in (5.5, -8))
    for stamp in (f"{now:%FT%T}Z", f"{now:%FT%T.%f}123Z", india.isoformat(), f"{pacific:%F %T%z}", f"{now:%FT%T}",
                  f"{now:%Y%m%dT%H%M%S}Z"):
        assert reason("iso8601", stamp) is None, stamp
    assert reason("iso8601", f"{india:%FT%T}Z") == "the timestamp is outside the tolerance"
    for stamp in (f"{now:%F}", f"{now:%FT%T}Zulu", f"{now:%FT%T}.Z", "now"):
        assert reason("iso8601", stamp) == "the header T has no timestamp"
    milliseconds = int(time.time() * 1000)
    assert reason("milliseconds", str(milliseconds)) is None
    assert reason("milliseconds", str(milliseconds - 400000)) == "the timestamp is outside the tolerance"
    assert reason("seconds", str(milliseconds)).endswith("the sender's timestamp_format is milliseconds")
    assert reason("seconds", now.isoformat()).endswith("the sender's timestamp_format is iso8601")

    db.sql("SELECT vector_send('paid', '1')")
    for request in receiver.wait_for(3):
        assert db.value("SELECT status FROM vector_receive(%s, %s, %s)",
                        request.path[1:], dict(request.headers), request.body) == "accepted"


def test_an_endpoint_gets_what_a_handler_gets_with_retries(db, receiver):
    db.cluster.set(vector_retry_schedule="50ms")
    receiver.script("/", 500, 200)
    own = db.value("""SELECT vector_endpoint_create(%s, event_types => '{order.*}', filter => '$.event_type != "star"')
                   """, receiver.url("/"))
    theirs = db.value("SELECT vector_endpoint_create(%s, tenant => 'globex')", receiver.url("/globex"))
    create = "SELECT vector_source_create(%s, 'github', 'key', %s, 'handle', forward_to => %s)"
    db.sql(HANDLER + create, "hub", "acme", own)
    assert "another tenant" in str(db.error(create, "b", "acme", theirs))
    assert "another tenant" in str(db.error(create, "b", None, theirs))
    assert "not an event type" in str(db.error(create, "my hub", None, own))

    body = json.dumps({"commits": "x" * 2_000_000}).encode()
    push = receive(db, body, **{"X-GitHub-Event": "push"})
    assert receive(db, body).status == "duplicate"
    receive(db, b"1", **{"X-GitHub-Event": "star"})
    receive(db, b"2", **{"X-GitHub-Event": "ping"})
    db.wait_for("SELECT count(*) FROM handled", 2)
    request = receiver.wait_for(2)[1]
    assert (request.id, request.json["type"]) == (push.id, "hub.received")
    assert request.json["data"] == db.value("SELECT event FROM handled WHERE event ->> 'id' = %s", push.id)
    db.wait_for("SELECT tenant, status FROM vector_deliveries", (None, "succeeded"))

    db.sql("SELECT vector_tenant_erase('acme')")
    assert db.column("SELECT payload FROM vector_messages") == [None, None]


def test_what_is_forwarded_can_be_fetched_and_outlives_its_endpoint(db):
    first = db.value("SELECT vector_endpoint_create('poll', tenant => 'acme')")
    db.sql("SELECT vector_source_create('hub', 'github', 'key', 'acme', forward_to => %s)", first)

    def fetch(endpoint):
        row = db.row("SELECT * FROM vector_poll(%s)", endpoint)
        assert db.value("SELECT vector_ack(ARRAY[%s::uuid])", row.delivery_id) == 1
        return json.loads(bytes(row.body))["data"]["payload"]

    receive(db, b'{"n": 1}')
    assert db.value("SELECT status FROM vector_inbox") == "succeeded"
    assert fetch(first) == {"n": 1}

    db.sql("SELECT vector_endpoint_delete(%s)", first)
    assert '"hub"' in doctor(db, "forwarding")
    late = receive(db, b'{"n": 2}')
    assert late.http_status == 200
    db.wait_for("SELECT status, last_error ~ 'was deleted' FROM vector_inbox WHERE id = %s", ("pending", True), late.id)
    second = db.value("SELECT vector_endpoint_create('poll')")
    db.sql("SELECT vector_source_update('hub', forward_to => %s)", second)
    db.wait_for("SELECT status FROM vector_inbox WHERE id = %s", "succeeded", late.id)
    assert fetch(second) == {"n": 2} and doctor(db, "forwarding") is None


def test_a_request_and_a_run_are_expunged_with_all_their_copies(db, receiver):
    receiver.script("*", lambda request: Answer(200 if request.path == "/call" else 500, request.body))
    db.sql("""CREATE FUNCTION refuse(event jsonb) RETURNS void LANGUAGE plpgsql AS $$BEGIN RAISE '%%', event; END$$;
              SELECT vector_source_create('hub', 'github', 'key', 'acme', 'refuse',
                                          forward_to => vector_endpoint_create(%s)),
                     vector_workflow_define('flow', %s)""", receiver.url("/"),
           json.dumps([{"name": "call", "call": receiver.url("/call")}, {"name": "fail", "sql": "refuse"}]))
    with db.connect() as session, session.transaction():
        request = receive(session, b'{"name": "Marlowe"}', **{"X-GitHub-Delivery": "1", "X-Name": "Marlowe"}).id
        session.sql("UPDATE vector_internal.inbox SET retries_used = 10")
    run = db.value("SELECT vector_workflow_start('flow', %s::json, 'acme')", {"name": "Marlowe"})
    db.wait_for("SELECT count(*) FROM vector_events WHERE kind IN ('source.failed', 'workflow.failed')", 2)

    def tables_that_name_her():
        return [table for table in db.column("SELECT tablename FROM pg_tables WHERE schemaname = 'vector_internal'")
                if db.value(f"SELECT count(*) FROM vector_internal.{table} t WHERE t::text ~ %s",
                            "Marlowe|" + b"Marlowe".hex())]

    assert {"inbox", "runs", "checkpoints", "messages", "history", "events"} <= set(tables_that_name_her())
    for id in (request, run):
        assert db.error("SELECT vector_expunge(%s, 'globex')", id).pgcode == "42704"
        db.sql("SELECT vector_expunge(%s, 'acme'), vector_expunge(%s)", id, id)
    assert tables_that_name_her() == []
    assert db.row("SELECT status, body, payload FROM vector_inbox") == ("expunged", None, None)
    assert db.value("SELECT status FROM vector_workflow_runs") == "cancelled"
    assert "was expunged" in str(db.error("SELECT vector_inbox_retry(%s)", request))
    assert receive(db, b'{"name": "Marlowe"}', **{"X-GitHub-Delivery": "1"}).status == "duplicate"
