"""Receiving webhooks: verifying, dropping repeats, and running handlers."""

import base64
import hmac
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

from harness import make_directory

HANDLER = """
CREATE TABLE handled (event jsonb, role name DEFAULT current_user);
CREATE SEQUENCE calls;
CREATE FUNCTION handle(event jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO handled VALUES (event);
    IF nextval('calls') <= (event #>> '{payload,fail_until}')::int THEN
        RAISE 'not yet';
    END IF;
END $$;
"""


def sign(body, secret="s3cret", age=0):
    at = int(time.time()) - age
    return f"t={at},v1={hmac.new(secret.encode(), b'%d.' % at + body, 'sha256').hexdigest()}"


def receive(db, body, headers=None, source="shop", **signing):
    headers = {"Stripe-Signature": sign(body, **signing)} if headers is None else headers
    return db.row("SELECT * FROM vector_receive(%s, %s, %s)", source, json.dumps(headers), body)


def create(db, name="shop", tenant=None, handler=None):
    db.sql("SELECT vector_source_create(%s, 'stripe', 's3cret', %s, %s)", name, tenant, handler)


def test_a_bad_request_is_rejected_without_an_error_and_stores_nothing(db):
    create(db)
    good = sign(b"{}")
    for headers, reason in [
        ({}, "the header Stripe-Signature is missing"), ("text", "is missing"), (None, "is missing"),
        ([1, [], [None, 2], {}], "is missing"), ({"Stripe-Signature": {"a": 1}}, "is missing"),
        ({"Stripe-Signature": good.split(",")[1]}, "has no timestamp"),
        ({"Stripe-Signature": "t=" + "9" * 30 + ",v1=0"}, "has no timestamp"),
        ({"Stripe-Signature": good[:-1]}, "does not match"),
        ({"Stripe-Signature": good.replace("v1", "v0")}, "does not match"),
        ({"Stripe-Signature": sign(b"{}", "other")}, "does not match"),
        ({"Stripe-Signature": sign(b"{}", age=400)}, "outside the tolerance"),
        ({"Stripe-Signature": sign(b"{}", age=-400)}, "outside the tolerance"),
        ({"Stripe-Signature": good, "Pad": "x" * 70000}, "the headers are too large"),
    ]:
        result = db.row("SELECT * FROM vector_receive('shop', %s, '{}')", json.dumps(headers))
        assert result[:4] == ("rejected", None, None, None) and reason in result.reason, headers
    assert receive(db, b"x" * (256 * 1024 + 1)).reason.startswith("the body is too large")
    assert receive(db, b"{}", source="other").reason == "there is no such source"
    assert db.column("""SELECT (vector_receive(s, h, NULL)).status
                        FROM (VALUES (NULL, NULL), ('shop', NULL), ('shop', '{"a": 1e131071}'::jsonb)) v (s, h)
                     """) == ["rejected"] * 3
    assert db.rows("SELECT * FROM vector_inbox") == []


def test_headers_are_taken_as_frameworks_give_them_and_credentials_are_not_kept(db):
    create(db)
    body = b'{"id": "evt_1", "type": "paid"}'
    time_item, signature = sign(body).split(",")
    value = sign(body)
    shapes = [{"stripe-signature": value, "X-Shop": "a", "Cookie": "c", "Authorization": "b", "Content-Length": 31},
              {"STRIPE-SIGNATURE": [f" {value}\r\n"]}, {"HTTP_STRIPE_SIGNATURE": value},
              [["Host", "h"], ["Stripe-Signature", value]], ["Host", "h", "Stripe-Signature", value],
              {"Stripe-Signature": f"v1=00, v1={signature[3:].upper()}, v0=1, {time_item}"}]
    results = [receive(db, body, headers) for headers in shapes]

    assert [result.status for result in results] == ["accepted"] + ["duplicate"] * 5
    assert {result[1:] for result in results} == {(results[0].id, "evt_1", "paid", None, 200)}
    assert db.row("SELECT status, headers, payload FROM vector_inbox") == (
        "stored", {"x-shop": "a", "content-length": "31"}, json.loads(body))


def test_any_bytes_are_stored_and_reach_the_handler(db):
    db.sql(HANDLER)
    create(db, handler="handle")
    bodies = {b"": None, b"a=1&b=2": None, b'{"id": "\xff\x00"': None, b"[" * 100000: None,
              b'\xef\xbb\xbf{"id": 7}': {"id": 7},
              b'{"id": "a\\u0000", "s": "\\ud800\\\\u0000", "n": [1e131071, 1e-16000, 1.5e3]}':
                  {"id": "a\ufffd", "s": "\ufffd\\u0000", "n": ["1e131071", "1e-16000", 1500]}}
    for body in bodies:
        assert [receive(db, body).status for _ in range(2)] == ["accepted", "duplicate"]

    db.wait_for("SELECT count(*) FROM vector_inbox WHERE status = 'succeeded'", len(bodies))
    assert {bytes(row.body): row.payload for row in db.rows("SELECT body, payload FROM vector_inbox")} == bodies
    assert db.column("SELECT event -> 'payload' FROM handled ORDER BY event ->> 'id'") == list(bodies.values())
    assert db.column("SELECT event ->> 'body' FROM handled ORDER BY event ->> 'id' LIMIT 3") == [
        "", "a=1&b=2", '{"id": "\\xff\\x00"']


def test_a_concurrent_repeat_waits_for_the_first_and_takes_over_if_that_rolls_back(db):
    create(db)
    create(db, "other")
    for body, rollback, second in ((b'{"id": 1}', False, "duplicate"), (b'{"id": 2}', True, "accepted")):
        with db.connect() as first, ThreadPoolExecutor() as pool:
            with first.transaction(rollback=rollback):
                assert receive(first, body).status == "accepted"
                repeat = pool.submit(receive, db, body + b" ")
                db.wait_for("SELECT count(*) FROM pg_locks WHERE NOT granted AND %s = ANY (pg_blocking_pids(pid))",
                            1, first.pid)
                assert receive(db, body, source="other").status == "accepted"
            assert repeat.result().status == second
    assert db.value("SELECT count(*) FROM vector_inbox WHERE source = 'shop'") == 2


def test_a_handler_is_retried_takes_effect_once_and_runs_as_its_creator(db):
    db.sql(HANDLER + """CREATE ROLE keeper LOGIN; CREATE ROLE route LOGIN; GRANT ALL ON handled, calls TO keeper;
                        SELECT vector_grant('keeper', 'admin'), vector_grant('route', 'sender')""")
    with db.connect(user="keeper") as keeper, db.connect(user="route") as route:
        create(keeper, tenant="acme", handler="handle")
        result = receive(route, b'{"id": "e", "type": "t", "fail_until": 1}')
        assert route.error("SELECT * FROM vector_inbox").pgcode == "42501"

    db.wait_for("SELECT status, attempts, last_error FROM vector_inbox", ("succeeded", 2, None))
    event, role = db.row("SELECT * FROM handled")
    assert role == "keeper" and event.pop("received_at")
    assert event == {"id": result.id, "source": "shop", "tenant": "acme", "event_id": "e", "event_type": "t",
                     "headers": {}, "payload": {"id": "e", "type": "t", "fail_until": 1}, "body": None}
    assert "has been handled" in str(db.error("SELECT vector_inbox_retry(%s)", result.id))


def test_a_handler_whose_worker_is_ended_takes_effect_once(db):
    db.sql("""CREATE TABLE handled (event jsonb);
              CREATE FUNCTION handle(event jsonb) RETURNS void LANGUAGE sql AS $$
                  INSERT INTO handled VALUES (event); SELECT pg_advisory_xact_lock(1) $$""")
    create(db, handler="handle")
    with db.connect() as blocker:
        blocker.sql("SELECT pg_advisory_lock(1)")
        receive(db, b"{}")
        db.wait_for("""SELECT count(pg_terminate_backend(pid, 10000)) FROM pg_locks
                       WHERE NOT granted AND %s = ANY (pg_blocking_pids(pid))""", 1, blocker.pid)
    db.wait_for("SELECT status FROM vector_inbox", "succeeded")
    assert db.value("SELECT count(*) FROM handled") == 1


def test_a_handler_that_gives_up_is_reported_and_can_be_retried(db, receiver):
    db.sql(HANDLER)
    db.sql("SELECT vector_notifier_create('webhook', %s)", receiver.url("/"))
    create(db, tenant="acme", handler="handle")
    with db.connect() as session, session.transaction():
        id = receive(session, b'{"fail_until": 1}').id
        session.sql("UPDATE vector_internal.inbox SET retries_used = 10")

    db.wait_for("SELECT status, last_error FROM vector_inbox", ("failed", "not yet"))
    assert db.rows("SELECT * FROM handled") == []
    assert db.row("SELECT kind, tenant, data ->> 'source' FROM vector_events") == ("source.failed", "acme", "shop")
    text = receiver.wait_for(1)[0].json["data"]["text"]
    assert 'source "shop"' in text and "Last error: not yet" in text
    assert db.value("SELECT ok FROM vector_doctor() WHERE item = 'inbox'") is False

    assert db.error("SELECT vector_inbox_retry(%s, 'globex')", id).pgcode == "42704"
    db.sql("SELECT vector_inbox_retry(%s, 'acme'), vector_inbox_retry(%s)", id, id)
    db.wait_for("SELECT status, attempts FROM vector_inbox", ("succeeded", 2))
    assert db.value("SELECT count(*) FROM handled") == 1
    assert db.value("SELECT ok FROM vector_doctor() WHERE item = 'inbox'") is True


def test_secrets_are_sealed_rotated_with_grace_and_audited(db):
    key_file = make_directory() / "keys"
    key_file.write_bytes(base64.b64encode(os.urandom(32)))
    key_file.chmod(0o600)
    os.chown(key_file, db.cluster.data.stat().st_uid, -1)
    db.cluster.set(vector_key_file=str(key_file))
    create(db)
    db.sql("""SELECT vector_endpoint_set_signature(id, 'github', 's3cret'), vector_endpoint_set_format(id, 'teams')
              FROM vector_endpoint_create('https://example.com/s3cret') id""")

    def accepted():
        return [secret for secret in ("s3cret", "s3cret2", "s3cret3")
                if receive(db, b"{}", secret=secret).status != "rejected"]

    db.sql("SELECT vector_source_rotate_secret('shop', 's3cret2'), vector_source_rotate_secret('shop', 's3cret2', '0')")
    assert accepted() == ["s3cret", "s3cret2"]
    for table in ("sources", "endpoints", "audit_trail"):
        assert "s3cret" not in str(db.column(f"SELECT t::text FROM vector_internal.{table} t"))
    db.sql("SELECT vector_source_rotate_secret('shop', 's3cret3', '0')")
    assert accepted() == ["s3cret3"]
    db.sql("SELECT vector_source_delete('shop')")
    assert accepted() == [] and db.value("SELECT count(*) FROM vector_inbox") == 1
    assert db.column("SELECT action FROM vector_audit WHERE action LIKE 'source.%' ORDER BY id") == [
        "source.create", *["source.rotate_secret"] * 3, "source.delete"]


def test_a_copy_holds_handlers_and_retention_and_erasure_keep_to_their_rows(db):
    db.sql(HANDLER)
    db.cluster.set(vector_enabled=False)
    for tenant in ("acme", "globex"):
        create(db, tenant, tenant, "handle")
        receive(db, b"1", source=tenant)
    create(db)
    receive(db, b"1")
    db.sql("CREATE ROLE viewer LOGIN; SELECT vector_grant('viewer', 'reader', 'acme')")
    db.sql("SELECT vector_retention('0', force => true)")
    assert db.column("SELECT source FROM vector_inbox ORDER BY 1") == ["acme", "globex", "shop"]
    db.sql("SELECT vector_schedule_maintenance('0', force => true)")
    assert db.value("SELECT detail FROM vector_doctor() WHERE item = 'unhandled' AND NOT ok").startswith("3 received")
    db.sql("SELECT vector_expunge(id) FROM vector_inbox WHERE tenant IS NULL")
    db.sql("SELECT vector_retention()")
    assert db.column("SELECT source FROM vector_inbox ORDER BY 1") == ["acme", "globex"]
    with db.connect(user="viewer") as viewer:
        assert viewer.rows("SELECT name, payload FROM vector_sources, vector_inbox") == [("acme", 1)]

    erased = db.value("SELECT vector_tenant_erase('globex')")
    assert (erased["sources"], erased["inbox"], db.value("SELECT count(*) FROM vector_internal.tasks")) == (1, 1, 1)

    copy = db.cluster.create_database("copy", template=db.name, extension=None)
    db.cluster.set(vector_enabled=True)
    assert receive(copy, b"2", source="acme").status == "accepted"
    db.wait_for("SELECT status FROM vector_inbox", "succeeded")
    assert copy.rows("SELECT status, held_reason FROM vector_inbox") == [("pending", "restored")] * 2
    copy.sql("SELECT vector_resume()")
    copy.wait_for("SELECT count(*) FROM handled", 2)
