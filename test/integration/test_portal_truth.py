"""What the portal's API says of what is missing, and of what a filter or a template would do."""

import json
import os
from base64 import b64encode
from datetime import datetime, timedelta, timezone

import pytest

from harness.keys import use_keys
from harness.portal import Client


@pytest.fixture
def acme(db):
    with db.connect() as session:
        yield Client(session, session.value("SELECT vector_portal_token('acme')"))


def test_a_preview_is_what_is_then_sent(db, acme, receiver):
    def preview(**fields):
        return acme.ok("POST", "/api/preview", fields)["data"]

    db.sql("""SELECT vector_event_type_define('order.paid', example => '{"total": 7}')""")
    endpoint = acme.ok("POST", "/api/endpoints", {"url": receiver.url(), "event_types": ["order.*"]})["id"]
    [example] = preview(endpoint_id=endpoint, filter="$.total > 5")
    assert (example["message_id"], example["passes"], json.loads(example["body"])["data"]) == (None, True, {"total": 7})

    db.sql("""SELECT vector_endpoint_pause(%s), vector_send('order.paid', '{"total": 500}', 'globex'),
                     vector_send('order.paid', '{"total": 600}', 'acme', delay => '1 day'),
                     vector_retract(ARRAY[vector_send('order.paid', '{"total": 700}', 'acme')]),
                     vector_publish(%s, '{"total": 800}', tenant => 'acme', delay => '1 day'),
                     vector_send('user.made', '{}', 'acme')""", endpoint, receiver.url())
    small, large = (db.value("SELECT vector_send('order.paid', %s, 'acme')", {"total": total}) for total in (5, 150))
    assert [(row["message_id"], row["passes"]) for row in preview(endpoint_id=endpoint, filter="$.total > 100")] == [
        (large, True), (small, False)]
    for slip in ["$.data.total > 100", "$.totl > 100", '$.total > "100"']:
        assert [row["passes"] for row in preview(endpoint_id=endpoint, filter=slip)] == [False, False]
    assert [row["event_type"] for row in preview()] == ["order.paid", "order.paid", "user.made"]
    assert [row["message_id"] for row in preview(event_type="order.paid")] == [None]
    assert json.loads(preview(template={"amount": "{{$.data.totl}}"})[0]["body"]) == {"amount": None}
    assert acme("POST", "/api/preview", {"format": "slack", "template": [1]}).json["field"] == "template"
    assert Client(db, db.value("SELECT vector_portal_token('globex')"))(
        "POST", "/api/preview", {"message_id": large}).status == 404
    assert db.row("SELECT filter, template FROM vector_endpoints") == (None, None)

    options = {"format": "form", "template": {"sum": "{{$.data.total}}", "id": "{{$.id}}"}}
    promised = {row["message_id"]: row["body"] for row in preview(endpoint_id=endpoint, **options)}
    acme.ok("PUT", f"/api/endpoints/{endpoint}/format", options)
    assert preview(endpoint_id=endpoint, message_id=small)[0]["body"] == promised[small]
    assert "data" in json.loads(preview(endpoint_id=endpoint, format=None, template=None)[0]["body"])
    db.sql("SELECT vector_endpoint_resume(%s)", endpoint)
    assert {request.id: request.body.decode() for request in receiver.wait_for(2)} == promised


def test_a_preview_reads_and_returns_little(db, acme):
    db.sql("SELECT vector_send('a', jsonb_build_array(repeat('x', 200000)), 'acme') FROM generate_series(1, 12)")
    rows = acme.ok("POST", "/api/preview", {})["data"]
    assert [(len(row["body"]), row["body_bytes"] > 200000) for row in rows] == [(65536, True)] * 6
    [row, *_] = acme.ok("POST", "/api/preview", {"template": ["{{$.data}}"] * 100})["data"]
    assert row["body"] is None and "makes a body of more than" in row["error"]


@pytest.mark.parametrize("sealed", [False, True])
def test_a_template_is_not_for_a_read_only_token(db, receiver, sealed):
    if sealed:
        use_keys(db.cluster, b64encode(os.urandom(32)).decode())
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'acme')", receiver.url())
    db.sql("""SELECT vector_endpoint_set_format(%s, template => '{"key": "sesame"}'), vector_send('a', '{}', 'acme')""",
           endpoint)
    for read_only in (False, True):
        client = Client(db, db.value("SELECT vector_portal_token('acme', read_only => %s)", read_only))
        replies = [client("GET", "/api/endpoints"), client("GET", f"/api/endpoints/{endpoint}"),
                   client("POST", "/api/preview", {"endpoint_id": endpoint})]
        assert [(reply.status, "sesame" in reply.body) for reply in replies] == (
            [(200, False), (200, False), (403, False)] if read_only else [(200, True)] * 3)


def test_a_message_tells_who_passed_it_over(db, acme, receiver):
    def add(name, options):
        db.sql(f"SELECT vector_endpoint_create(%s, {options})", receiver.url(f"/{name}"))

    for name, options in [("all", "'acme'"), ("stranger", "'globex'"), ("filter", "'acme', filter => '$.n > 1'"),
                          ("event_type", "'acme', '{b}'"), ("labels", """'acme', labels => '{"p": "1"}'""")]:
        add(name, options)
    message = db.value("""SELECT vector_send('a', '{"n": 1}', 'acme')""")
    add("added_later", "'acme'")
    assert {row["url"]: row["reason"] for row in acme.ok("GET", f"/api/messages/{message}/passed-over")["data"]} == {
        receiver.url(f"/{reason}"): reason for reason in ("filter", "event_type", "labels", "added_later")}


def test_an_endpoint_tells_what_it_lacks_and_when_it_is_tried(db, acme, receiver):
    db.cluster.set(vector_retry_schedule="1h", vector_breaker_cooldown="2h", vector_breaker_max_cooldown="2h")
    one = "/api/endpoints/" + acme.ok("POST", "/api/endpoints", {"url": receiver.url()})["id"]
    receiver.script("*", 503)
    db.sql("SELECT vector_send('a', '{}', 'acme', delay => '1 day')")
    sent = db.column("SELECT vector_send('a', '{}', 'acme') FROM generate_series(1, 30)")
    db.wait_for("SELECT state FROM vector_circuits", "open")
    probe = db.value("SELECT retry_at FROM vector_circuits")
    [delivery] = acme.ok("GET", f"/api/messages/{sent[-1]}")["deliveries"]
    for shown in (delivery, acme.ok("GET", one)):
        assert abs(datetime.fromisoformat(shown["next_attempt_at"]) - probe) < timedelta(seconds=1)
    assert acme.ok("GET", one)["pending"] == 30

    db.sql("SELECT vector_endpoint_disable(id) FROM vector_endpoints")
    db.wait_for("SELECT count(*) FROM vector_deliveries WHERE status = 'pending'", 0)
    shown = acme.ok("GET", one)
    assert shown["missed"] >= 30 and shown["oldest_missed_at"]
    assert acme("POST", f"{one}/catch-up").status == 403
    window = {"since": (datetime.now(timezone.utc) - timedelta(days=1)).isoformat(), "dry_run": True}
    for action in ("recover", "replay"):
        assert acme("POST", f"{one}/{action}", window).json["message"] == "this endpoint is disabled"


def test_a_hidden_path_is_kept_or_asked_for(db, acme, receiver, new_receiver):
    moved = new_receiver()
    one = "/api/endpoints/" + acme.ok("POST", "/api/endpoints", {"url": receiver.url("/T0/secret")})["id"]
    assert acme.ok("PUT", f"{one}/format", {"format": "slack"})["url"] == receiver.url("/...")
    for method, path, url in [("PATCH", one, moved.url("/...", host="localhost")),
                              ("POST", "/api/endpoints", receiver.url("/..."))]:
        assert acme(method, path, {"url": url}).json["field"] == "url"
    acme.ok("PATCH", one, {"url": moved.url("/...")})
    acme.ok("POST", f"{one}/test")
    assert moved.wait_for(1)[0].path == "/T0/secret"
