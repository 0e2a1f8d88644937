"""Polling through the portal's route, and listen.mjs."""

import json
import urllib.request
import uuid
from pathlib import Path

from harness import ROOT, free_port, run, run_node, wait_until
from harness.portal import Client, operator_server
from polling import VERIFY, Fetcher, listener

LISTEN = ROOT / "src/poll/listen.mjs"


def secret_of(fetcher):
    return fetcher.db.value("SELECT vector_endpoint_secret(%s)", fetcher.id)


def route(endpoint_id):
    return f"/api/endpoints/{endpoint_id}/poll"


def test_the_route_acknowledges_and_polls_for_its_own_endpoint(db):
    fetcher, sibling = Fetcher(db), Fetcher(db)
    fetcher.send(1, 2, 3)
    theirs = [row.delivery_id for row in sibling.poll()]
    db.sql("CREATE ROLE web LOGIN; SELECT vector_grant('web', 'portal')")
    with db.connect("web") as session:
        client, path = Client(session, secret_of(fetcher)), route(fetcher.id)
        first, second = client.ok("POST", path, {"max_rows": 2, "lease": "1 hour"})["data"]
        assert run_node(VERIFY, {"secret": client.token, **first})["data"] == {"n": 1}

        done = {"ack": [first["delivery_id"], theirs[0]],
                "failed": {second["delivery_id"]: "HTTP 500", theirs[1]: "no"}}
        for field, value in [("ack", ["x"]), ("ack", [None]), ("ack", "x"), ("failed", []), ("failed", {"x": "y"}),
                             ("max_rows", 201), ("lease", "a while"), ("lease", "0"), ("other", 1)]:
            reply = client("POST", path, {**done, field: value})
            assert (reply.status in (400, 422), reply.json["field"]) == (True, field), reply.body
        assert db.value("SELECT count(*) FROM vector_attempts") == 0

        assert client.ok("POST", path, {**done, "max_rows": 0}) == {"data": []}
        assert db.rows("SELECT delivery_id, error FROM vector_attempts ORDER BY 1") == [
            (first["delivery_id"], None), (second["delivery_id"], "HTTP 500")]
        assert json.loads(client.ok("POST", path)["data"][-1]["body"])["data"]["n"] in (2, 3)

        db.sql("SELECT vector_tenant_pause('acme')")
        assert client("POST", path).headers["Webhook-Held"] == "paused"


def test_only_the_endpoints_secret_opens_the_route_and_it_opens_nothing_else(db, receiver):
    fetcher, other, signed = Fetcher(db), Fetcher(db, tenant="other"), Fetcher(db, "signing => 'ed25519'")
    secret = secret_of(fetcher)
    pushed, deleted = (db.value("SELECT vector_endpoint_create(%s, 'acme', secret => %s)", url, secret)
                       for url in (receiver.url(), "poll"))
    db.sql("SELECT vector_endpoint_delete(%s)", deleted)
    with db.connect() as session:
        def poll(token, endpoint_id=fetcher.id):
            return Client(session, token)("POST", route(endpoint_id))

        refusals = [poll(None), poll(secret_of(other)), poll(db.value("SELECT vector_portal_token('acme')")),
                    poll(secret_of(signed), signed.id),
                    *(poll(secret, id) for id in (pushed, deleted, uuid.uuid4(), "x"))]
        assert {(reply.status, reply.body, str(reply.headers)) for reply in refusals} == {
            (401, refusals[0].body, str(refusals[0].headers))}
        assert Client(session, secret)("GET", f"/api/endpoints/{fetcher.id}").status == 401

        limited = wait_until(lambda: [reply for _ in range(20) if (reply := poll("whsec_wrong")).status == 429])
        assert int(limited[0].headers["Retry-After"]) > 0
        assert poll(f" {secret}\n").status == 200

        rotated = db.value("SELECT vector_endpoint_rotate_secret(%s)", fetcher.id)
        assert (poll(secret).status, poll(rotated).status) == (200, 200)
        db.sql("SELECT vector_endpoint_rotate_secret(%s, '0')", fetcher.id)
        assert {poll(secret).status, poll(rotated).status} <= {401, 429}


def test_a_body_passes_through_a_database_that_lacks_its_characters(cluster):
    db = cluster.create_database(encoding="LATIN1")
    fetcher = Fetcher(db, """headers => '{"X-Name": "plain"}'""")
    db.sql("SELECT vector_endpoint_set_format(%s, 'slack')", fetcher.id)
    db.sql("SELECT vector_send('a.b', json_build_array('Zoë', %s::json, repeat('x', 4000)), 'acme')", r'"\ud83d\ude00"')
    [row] = Client(db, secret_of(fetcher)).ok("POST", route(fetcher.id))["data"]
    assert all(text in row["body"] for text in ("Zoë", "…", "😀"))
    run_node(VERIFY, {"secret": secret_of(fetcher), **row})


def test_listen_forwards_the_signed_bytes_and_outlasts_both_servers(db, receiver, tmp_path):
    fetcher = Fetcher(db, "retry_schedule => '{0}', envelope => false")
    secret, port, script = secret_of(fetcher), free_port(), tmp_path / "listen.mjs"
    payload = '{"b": 12345678901234567890.0,\n "a": "Zoë \\u00eb 😀"}'
    receiver.script("/in", 500, 200)
    receiver.down()
    with operator_server(db, port):
        urllib.request.urlretrieve(f"http://127.0.0.1:{port}/listen.mjs", script)
    assert script.read_text() == LISTEN.read_text()

    with listener(script, secret, f"http://127.0.0.1:{port}{route(fetcher.id)}", receiver.url("/in")) as process:
        def prints(words):
            wait_until(lambda: any(words in line for line in process.lines))

        message_id = db.value("SELECT vector_send('order.paid', %s::json, 'acme')", payload)
        prints("Cannot poll")
        with operator_server(db, port):
            prints("Waiting for")
            assert fetcher.held() == ["not_polled"]
            receiver.up()
            db.wait_for("SELECT success, error FROM vector_attempts ORDER BY attempt",
                        [(False, "HTTP 500"), (True, None)])
        prints(f"{message_id} -> HTTP 200")
        request = receiver.requests()[1]
        assert request.body == payload.encode()
        run_node(VERIFY, {"secret": secret, "body": payload, "headers": dict(request.headers.items())})

        fetcher.send(2)
        with operator_server(db, port):
            db.wait_for("SELECT count(*) FROM vector_deliveries WHERE status = 'succeeded'", 2)
            assert secret not in Path(f"/proc/{process.pid}/cmdline").read_text() + "".join(process.lines)
            db.sql("SELECT vector_endpoint_rotate_secret(%s, '0')", fetcher.id)
            prints("refused the secret")
        assert process.wait() == 1


def test_listen_names_what_is_wrong_with_its_arguments():
    source = f"http://127.0.0.1:1{route('x')}"
    for secret, arguments, words in [("", [source, "3000"], "usage"), ("s", [source, "whsec_abc"], "environment"),
                                     ("s", ["3000", source], "must end in"), ("s", [source, "ftp://x"], "not an http")]:
        result = run("node", LISTEN, *arguments, env={"WEBHOOK_SECRET": secret}, check=False)
        assert (result.returncode, words in result.stderr) == (1, True), result.stderr
