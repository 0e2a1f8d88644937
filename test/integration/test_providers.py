"""Each provider of the manual's table, through the manual's routes, on real Express and Django."""

import base64
import hmac
import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode

import pytest

from harness import ROOT, free_port, make_directory, node_modules, run_node, wait_until
from harness.system import is_listening

PAGE = (ROOT / "docs" / "receiving.md").read_text()
SECRET = "whsec_plJ3nmyCDGBKInavdOK15jsl"
FORM = "application/x-www-form-urlencoded"
EVENT = {"id": "evt_1", "event_id": "evt_1", "type": "paid", "event_type": "paid", "text": "Zoë 日本 100% a+b&c=d"}

# The libraries of Shopify, Slack and Paddle only verify. test_schemes.py has them verify the same signatures.
SIGN = """
const github = await import(`${process.env.NODE_PATH}/@octokit/webhooks-methods/dist-node/index.js`);
const { secret, body } = input, now = new Date();
return {
    standard: { 'webhook-id': 'evt_1', 'webhook-timestamp': `${Math.floor(now / 1000)}`,
                'webhook-signature': new (require('standardwebhooks').Webhook)(secret).sign('evt_1', now, body) },
    stripe: { 'Stripe-Signature': require('stripe').webhooks.generateTestHeaderString({ payload: body, secret }) },
    github: { 'X-Hub-Signature-256': await github.sign(secret, body), 'X-GitHub-Delivery': 'evt_1' },
};
"""

# As django-admin startproject has them, where they matter to the route.
DJANGO_SETTINGS = """
SECRET_KEY, ALLOWED_HOSTS, ROOT_URLCONF = "for a test", ["127.0.0.1"], "route"
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "%s"}}
MIDDLEWARE = ["django.middleware.common.CommonMiddleware", "django.middleware.csrf.CsrfViewMiddleware"]
"""


def block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def express(db, port):
    return ["node", "-e", f"""const express = require('express'), app = express(), pool = new (require('pg').Pool)();
                              {block("js")}
                              app.listen({port}, '127.0.0.1');"""], {"NODE_PATH": str(node_modules())}


def django(db, port):
    project = make_directory("django")
    (project / "settings.py").write_text(DJANGO_SETTINGS % db.name)
    (project / "route.py").write_text(block("python"))
    return ([sys.executable, "-B", "-m", "django", "runserver", "--noreload", f"127.0.0.1:{port}"],
            {"PYTHONPATH": str(project), "DJANGO_SETTINGS_MODULE": "settings"})


@contextmanager
def serving(db, framework):
    def post(source, body, headers):
        connection = HTTPConnection("127.0.0.1", port)
        connection.request("POST", f"/webhooks/{source}", body, {"Content-Type": "application/json", **headers})
        with connection.getresponse() as answer:
            return answer.status, answer.read()

    port = free_port()
    command, env = framework(db, port)
    db.sql("CREATE ROLE app LOGIN; SELECT vector_grant('app', 'sender')")
    with subprocess.Popen(command, env={**os.environ, **db.cluster.env, "PGUSER": "app", "PGDATABASE": db.name,
                                        **env}) as server:
        try:
            wait_until(lambda: is_listening(port) or server.poll() is not None)
            yield post
        finally:
            server.terminate()


def digest(content):
    return hmac.digest(SECRET.encode(), content, "sha256")


def github(body, event, delivery, content_type="application/json"):
    return body, {"X-Hub-Signature-256": "sha256=" + digest(body).hex(), "X-GitHub-Event": event,
                  "X-GitHub-Delivery": delivery, "Content-Type": content_type}


def shopify(body, webhook_id, event_id="evt_1"):
    return body, {"X-Shopify-Hmac-Sha256": base64.b64encode(digest(body)).decode(), "X-Shopify-Topic": "orders/paid",
                  "X-Shopify-Webhook-Id": webhook_id, "X-Shopify-Event-Id": event_id}


def slack(body, content_type="application/json", age=0):
    at = int(time.time()) - age
    return body, {"X-Slack-Signature": "v0=" + digest(b"v0:%d:%s" % (at, body)).hex(),
                  "X-Slack-Request-Timestamp": str(at), "Content-Type": content_type}


def paddle(notification_id):
    body, at = json.dumps({**EVENT, "notification_id": notification_id}).encode(), int(time.time())
    return body, {"Paddle-Signature": f"ts={at};h1={digest(b'%d:%s' % (at, body)).hex()}"}


@pytest.mark.parametrize("framework", [express, django])
def test_the_route_is_right_for_every_provider(db, framework):
    body = json.dumps(EVENT, ensure_ascii=False).encode()
    signed = run_node(SIGN, {"secret": SECRET, "body": body.decode()})
    wrapped = urlencode({"payload": body}).encode()
    command = {"command": "/pay", "text": EVENT["text"], "trigger_id": "1"}
    push = {"commits": "x" * 3_000_000}
    # What a provider sends, what it sends when it tries again, and the payload for the handler.
    cases = [(scheme, (body, headers), (body, headers), EVENT) for scheme, headers in signed.items()] + [
        ("github", *[github(json.dumps(push).encode(), "push", "2")] * 2, push),
        ("github", *[github(wrapped, "issues", "3", FORM)] * 2, EVENT),
        ("shopify", *[shopify(body, "first subscription")] * 2, EVENT),
        ("shopify", *[shopify(body, "second subscription")] * 2, EVENT),
        ("shopify", *[shopify(b'<?xml version="1.0"?><order/>', "third", "evt_2")] * 2, None),
        ("slack", slack(body, age=60), slack(body), EVENT),
        ("slack", *[slack(urlencode(command).encode(), FORM)] * 2, command),
        ("slack", *[slack(b"payload=%7B%22type%22%3A%22shortcut%22%7D", FORM)] * 2, {"type": "shortcut"}),
        ("paddle", paddle("first"), paddle("replayed"), {**EVENT, "notification_id": "first"}),
    ]
    db.sql("""CREATE TABLE handled (event jsonb);
              CREATE FUNCTION handle(event jsonb) RETURNS void LANGUAGE sql AS 'INSERT INTO handled VALUES (event)';
              SELECT vector_source_create(s, s, %s, handler => 'handle') FROM unnest(%s) s""",
           SECRET, sorted({case[0] for case in cases}))

    with serving(db, framework) as post:
        challenge = b'{"type": "url_verification", "challenge": "3eZ<b>"}'
        for _ in range(2):
            status, answer = post("slack", *slack(challenge))
            assert (status, json.loads(answer)) == (200, {"challenge": "3eZ<b>"})
        assert post("slack", challenge, {}) == (401, b"")
        assert post("slack", b"token=x&ssl_check=1", {"Content-Type": FORM}) == (200, b"")
        assert post("github", *github(b'{"zen": "Keep it simple."}', "ping", "1")) == (200, b"")

        for scheme, first, again, _ in cases:
            assert post(scheme, first[0] + b" ", first[1]) == (401, b""), scheme
            assert [post(scheme, *first), post(scheme, *again)] == [(200, b"")] * 2, scheme
        assert post("nobody", body, {})[0] == 404
        assert post("stripe", b" " * (256 * 1024 + 1), {})[0] == 413
        assert post("github", None, {})[0] == 401

    db.wait_for("SELECT count(*), bool_and(status = 'succeeded') FROM vector_inbox", (len(cases) + 2, True))
    assert db.rows("SELECT event ->> 'source', event -> 'payload' FROM handled ORDER BY event ->> 'id'") == [
        (case[0], case[3]) for case in cases]
    assert db.value("SELECT event ->> 'body' FROM handled WHERE event ->> 'event_id' = '3'") == wrapped.decode()


def test_github_may_send_25_mb(db):
    db.sql("SELECT vector_source_create('github', 'github', %s)", SECRET)
    for extra, status in ((0, 200), (1, 413)):
        _, headers = github(b"x" * (25 * 2 ** 20 + extra), "push", "1")
        assert db.value("SELECT http_status FROM vector_receive('github', %s, repeat('x', %s)::bytea)",
                        headers, 25 * 2 ** 20 + extra) == status


def test_repeats_of_what_the_last_release_stored_are_known(cluster):
    db = cluster.create_database(extension="vector VERSION '0.2.0'")

    def status(scheme, request):
        return db.value("SELECT status FROM vector_receive(%s, %s, %s)", scheme, request[1], request[0])

    db.sql("""SELECT vector_source_create(s, s, %s, 'acme') FROM unnest('{shopify,github}'::text[]) s;
              CREATE VIEW received AS SELECT * FROM vector_receive('nobody', NULL, NULL)""", SECRET)
    stored = [("shopify", shopify(b"{}", "first")), ("shopify", shopify(b"1", "no event id", "")),
              ("github", github(b"payload=7", "push", "1", FORM))]
    assert [status(*request) for request in stored] == ["accepted"] * 3

    db.sql("ALTER EXTENSION vector UPDATE")
    assert [status(*request) for request in stored] == ["duplicate"] * 3
    assert [status("shopify", shopify(b"{}", "second")) for _ in range(2)] == ["accepted", "duplicate"]
    assert db.value("SELECT payload FROM vector_inbox WHERE source = 'github'") == 7
    assert db.value("SELECT status FROM received") == "rejected"
