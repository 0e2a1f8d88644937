"""vector.internal_networks: open to the application's own requests, and closed to tenants'.  All on loopback."""

import pytest

from flows import define, reach, start
from harness import Answer

TOKEN = Answer(200, '{"access_token": "t", "token_type": "Bearer"}')
ERRORS = "SELECT DISTINCT split_part(error, ':', 1) FROM vector_attempts WHERE tenant = 'acme' AND NOT success"


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_own_requests_reach_them_over_http(db, receiver, host):
    def url(path):
        return receiver.url(path).replace("127.0.0.1", host)

    db.cluster.set(vector_allowed_networks="", vector_allow_http=False)
    assert "vector.internal_networks" in db.error("SELECT vector_publish(%s, '{}')", url("/")).diag.message_hint
    db.cluster.set(vector_internal_networks="127.0.0.1")
    receiver.script("/token", TOKEN)

    own = db.value("SELECT vector_endpoint_create(%s)", url("/endpoint"))
    db.sql("SELECT vector_endpoint_set_oauth2(%s, %s, 'id', 'secret'), vector_send('a', '{}')", own, url("/token"))
    db.sql("SELECT vector_publish(%s, '{}', tenant => 'acme')", url("/publish"))
    db.sql("SELECT vector_notifier_test(vector_notifier_create('webhook', %s))", url("/notifier"))
    define(db, {"name": "call", "call": url("/step")})
    reach(db, start(db, tenant="acme"), "completed")
    assert {request.path for request in receiver.wait_for(5)} == {
        "/token", "/endpoint", "/publish", "/notifier", "/step"}

    theirs = db.value("SELECT vector_endpoint_create('https://example.com/', 'acme')")
    for call in ("vector_endpoint_create(%s, 'acme')", f"vector_endpoint_update('{theirs}', %s)",
                 f"vector_endpoint_set_oauth2('{theirs}', %s, 'id', 'secret')",
                 "vector_notifier_create('webhook', %s, tenant => 'acme')"):
        for scheme in ("http:", "https:"):
            assert "private address" in str(db.error(f"SELECT {call}", url("/").replace("http:", scheme))), call
    assert "https" in str(db.error("SELECT vector_endpoint_create('http://example.com/', 'acme')"))


def test_a_tenant_never_reaches_them_even_if_they_are_allowed_and_a_connection_is_kept(db, receiver):
    create = "SELECT vector_endpoint_create(%s, 'acme', retry_schedule => '{}')"
    db.sql(create, receiver.url("/theirs"))
    db.sql("SELECT vector_endpoint_set_oauth2(%s, %s, 'id', 'secret')", db.value(create, receiver.url("/theirs")),
           receiver.url("/token"))
    db.cluster.set(vector_internal_networks="127.0.0.1/32")
    db.sql("SELECT vector_publish(%s, '{}')", receiver.url("/own"))
    db.wait_for("SELECT status FROM vector_deliveries", "succeeded")

    db.sql("SELECT vector_send('a', '{}', 'acme')")
    db.wait_for("SELECT count(*) FROM vector_attempts WHERE tenant = 'acme' AND error ~ 'address blocked'", 2)
    assert [request.path for request in receiver.requests()] == ["/own"]


def test_http_is_allowed_to_them_alone(db, receiver):
    db.cluster.set(vector_enabled=False)
    db.sql("SELECT vector_publish(%s, '{}', retries => 0, tenant => 'acme')", receiver.url("/own"))
    db.cluster.set(vector_internal_networks="127.0.0.2", vector_allow_http=False, vector_enabled=True)
    db.wait_for(ERRORS, "http not allowed")
    assert receiver.connections == 0
    assert "https" in str(db.error("SELECT vector_publish(%s, '{}')", receiver.url("/own")))
