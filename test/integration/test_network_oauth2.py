"""OAuth2 client credentials, against oidc-provider and against token servers that misbehave."""

import itertools
import json
import os
import subprocess
from pathlib import Path
from urllib.parse import parse_qs, urlencode
from urllib.request import ProxyHandler, build_opener

import pytest

from harness import Answer, free_port, wait_until
from harness.system import is_listening

OUTCOMES = "SELECT status, attempts, count(*) FROM vector_deliveries GROUP BY 1, 2"
SECRET = "hush +/:%&= and more"
CLIENTS = {"basic": "shop:one", "form": "shop two"}


class Provider:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}/token"

    def ask(self, action, token):
        form = urlencode({"client_id": CLIENTS["form"], "client_secret": SECRET, "token": token})
        with build_opener(ProxyHandler({})).open(f"{self.url}/{action}", form.encode()) as answer:
            return json.loads(answer.read() or "{}")


@pytest.fixture(scope="module")
def provider(node_modules):
    port = free_port()
    clients = [{"client_id": CLIENTS[send_as], "client_secret": SECRET, "token_endpoint_auth_method": method}
               for send_as, method in [("basic", "client_secret_basic"), ("form", "client_secret_post")]]
    with subprocess.Popen(["node", Path(__file__).with_name("token_server.js"), str(port), json.dumps(clients)],
                          env={**os.environ, "NODE_PATH": str(node_modules)}) as server:
        try:
            wait_until(lambda: is_listening(port))
            yield Provider(port)
        finally:
            server.terminate()


def token_of(request):
    (header,) = request.headers.get_all("authorization")
    return header.removeprefix("Bearer ")


def endpoint(db, url, token_url, tenant=None, client_id="id", secret=SECRET, options=""):
    endpoint_id = db.value("SELECT vector_endpoint_create(%s, %s, retry_schedule => '{}')", url, tenant)
    db.sql(f"SELECT vector_endpoint_set_oauth2(%s, %s, %s, %s {options})", endpoint_id, token_url, client_id, secret)
    return endpoint_id


def issuer(**fields):
    numbers = itertools.count(1)
    return lambda request: Answer(200, json.dumps({"access_token": f"t{next(numbers)}", **fields}))


def test_each_endpoint_has_one_token_and_replaces_a_revoked_one(db, receiver, provider):
    for tenant, send_as in [("a", "basic"), ("b", "form"), ("c", "form")]:
        endpoint(db, receiver.url(f"/{tenant}"), provider.url, tenant, f" {CLIENTS[send_as]}\n",
                 options=f", ' hooks:write  hooks:read', send_as => '{send_as}'")
    db.sql("SELECT vector_send('x', '{}', t) FROM unnest('{a,b,c}'::text[]) t, generate_series(1, 50)")
    db.wait_for(OUTCOMES, ("succeeded", 1, 150))

    (a,), (b,), (c,) = ({token_of(request) for request in receiver.requests(f"/{tenant}")} for tenant in "abc")
    assert b != c
    assert [(about["active"], about["client_id"], about["scope"])
            for about in (provider.ask("introspection", token) for token in (a, b))] == [
        (True, client_id, "hooks:write hooks:read") for client_id in CLIENTS.values()]

    provider.ask("revocation", b)
    receiver.clear()
    receiver.script("/b", lambda request: 200 if provider.ask("introspection", token_of(request))["active"] else 401)
    db.sql("SELECT vector_send('x', '{}', 'b') FROM generate_series(1, 20)")
    db.wait_for(OUTCOMES, ("succeeded", 1, 170))
    assert len({token_of(request) for request in receiver.requests()} - {b}) == 1


def test_a_wrong_secret_is_the_endpoints_outage_until_it_is_mended(db, receiver, provider):
    endpoint_id = endpoint(db, receiver.url(), provider.url, client_id=CLIENTS["basic"], secret="wrong")
    db.sql("SELECT vector_endpoint_update(%s, retry_schedule => '{1 ms}')", endpoint_id)
    db.sql("SELECT vector_send('x', '{}') FROM generate_series(1, 5)")
    db.wait_for("SELECT kind FROM vector_events", "circuit.open")
    assert db.row("SELECT DISTINCT status_code, cause, error, response_body FROM vector_attempts") == (
        None, "OAuth2 token failed", "OAuth2 token failed: the token server answered HTTP 401 (invalid_client)", None)
    assert receiver.connections == 0

    db.sql("SELECT vector_endpoint_set_oauth2(%s, %s, %s, %s)", endpoint_id, provider.url, CLIENTS["basic"], SECRET)
    db.wait_for(OUTCOMES, ("succeeded", 2, 5))


def test_a_401_is_repeated_once_and_a_token_is_renewed_before_it_expires(db, receiver):
    receiver.script("/token", issuer())
    receiver.script("/refusing", Answer(401, "no"))
    endpoint(db, receiver.url("/refusing"), receiver.url("/token"), "a", options=", audience => 'https://api/é'")
    db.sql("SELECT vector_send('x', '{}', 'a')")
    db.wait_for("SELECT attempt, status_code, response_body FROM vector_attempts", (1, 401, "no"))
    assert [token_of(request) for request in receiver.requests("/refusing")] == ["t1", "t2"]
    asked = receiver.requests("/token")[0]
    assert (asked.headers["content-type"], parse_qs(asked.body.decode())) == (
        "application/x-www-form-urlencoded", {"grant_type": ["client_credentials"], "audience": ["https://api/é"]})

    receiver.script("/brief", issuer(expires_in=1))
    endpoint(db, receiver.url("/hook"), receiver.url("/brief"), "b")
    wait_until(lambda: db.sql("SELECT vector_send('x', '{}', 'b')")
               or "t2" in map(token_of, receiver.requests("/hook")))


def test_a_change_of_client_voids_the_token_that_is_on_its_way(db, receiver):
    receiver.script("/old", Answer(200, '{"access_token": "old"}', hang=True))
    receiver.script("/new", Answer(200, '{"access_token": "new"}'))
    endpoint_id = endpoint(db, receiver.url("/hook"), receiver.url("/old"))
    db.sql("SELECT vector_send('x', '{}')")
    receiver.wait_for(1, "/old")
    db.sql("SELECT vector_endpoint_set_oauth2(%s, %s, 'id', 's')", endpoint_id, receiver.url("/new"))
    later = db.value("SELECT vector_send('x', '{}')")
    db.wait_for("SELECT sum(in_flight) FROM vector_workers", 2)
    receiver.release()
    assert {request.id == later: token_of(request) for request in receiver.wait_for(2, "/hook")} == {
        False: "old", True: "new"}


def test_no_token_server_holds_up_another_tenant(db, receiver):
    unusable = "the answer is not JSON of up to 32768 bytes with an access_token of up to 8192"
    cases = {
        "endless": (Answer(200, '{"access_token": "a", "x": "', endless=True), unusable),
        "html": (Answer(200, "<html>"), unusable),
        "two-lines": (Answer(200, '{"access_token": "a\\r\\nX: y"}'), unusable),
        "moved": (Answer(302, headers={"Location": receiver.url("/hook")}), "the token server answered HTTP 302"),
        "echo": (Answer(500, SECRET), "the token server answered HTTP 500"),
    }
    receiver.script("/hung", Answer(hang=True))
    endpoint(db, receiver.url("/hook"), receiver.url("/hung"), "hung")
    db.sql("SELECT vector_send('x', '{}', 'hung') FROM generate_series(1, 10)")
    receiver.wait_for(1, "/hung")
    for name, (answer, _) in cases.items():
        receiver.script(f"/{name}", answer)
        endpoint(db, receiver.url("/hook"), receiver.url(f"/{name}"), name)
        db.sql("SELECT vector_send('x', '{}', %s)", name)

    db.wait_for("SELECT tenant, error FROM vector_attempts ORDER BY tenant",
                sorted((name, f"OAuth2 token failed: {error}") for name, (_, error) in cases.items()))
    assert (len(receiver.requests("/hung")), receiver.requests("/hook")) == (1, [])


def test_the_token_url_passes_the_address_guard(db, receiver):
    endpoint_id = endpoint(db, receiver.url("/hook"), receiver.url("/token"))
    db.cluster.set(vector_allowed_networks="")
    db.sql("SELECT vector_send('x', '{}')")
    db.wait_for("SELECT starts_with(error, 'OAuth2 token failed: address blocked') FROM vector_attempts")
    assert "private address" in str(
        db.error("SELECT vector_endpoint_set_oauth2(%s, %s, 'a', 'b')", endpoint_id, receiver.url("/token")))
    assert receiver.connections == 0


def test_the_client_is_checked_shown_and_taken_off(db, receiver):
    endpoint_id = endpoint(db, receiver.url(), receiver.url("/token"), options=", scope => ''")
    assert db.row("""SELECT oauth2_token_url, oauth2_client_id, oauth2_scope, oauth2_audience, oauth2_send_as
                     FROM vector_endpoints""") == (receiver.url("/token"), "id", None, None, "basic")
    for arguments, message in [("'https://a:b@example.com', 'a', 'b'", "holds a user name"),
                               ("'https://example.com', 'a', ' '", "client_secret is missing"),
                               ("'https://example.com', 'a', 'b', send_as => 'post'", "unknown send_as")]:
        assert message in str(db.error(f"SELECT vector_endpoint_set_oauth2(%s, {arguments})", endpoint_id))
    assert "twice" in str(db.error("SELECT vector_endpoint_set_header(%s, 'authorization', 'x')", endpoint_id))

    db.sql("SELECT vector_endpoint_update(%s, reset => '{oauth2}'); SELECT vector_send('x', '{}')", endpoint_id)
    assert "authorization" not in receiver.wait_for(1)[0].headers
    assert db.row("SELECT oauth2, oauth2_request FROM vector_internal.endpoints") == (None, None)


def test_params_reach_the_token_server_and_the_token_may_have_its_own_header(db, receiver):
    receiver.script("/token", issuer())
    params = json.dumps({"resource": ["https://a.test/?x=1&y", "urn:b"], "password": "hush", "n": 1})
    endpoint_id = endpoint(db, receiver.url("/hook"), receiver.url("/token"),
                           options=f", params => '{params}', header => ' X-Auth-Token: '")
    change = f"SELECT vector_endpoint_set_oauth2('{endpoint_id}', %s)"

    def exchange():
        receiver.clear()
        db.sql("SELECT vector_send('x', '1')")
        token, request = receiver.wait_for(2)
        return parse_qs(token.body.decode()), request.headers["X-Auth-Token"], request.headers["Authorization"]

    db.sql(change % "scope => 'write'")
    db.sql("SELECT vector_endpoint_set_header(%s, 'Authorization', 'Key k')", endpoint_id)
    assert exchange() == ({"grant_type": ["client_credentials"], "scope": ["write"], "password": ["hush"], "n": ["1"],
                           "resource": ["https://a.test/?x=1&y", "urn:b"]}, "t1", "Key k")
    assert db.row("SELECT oauth2_param_names, oauth2_header, e::text ~ 'hush' FROM vector_endpoints e") == (
        ["n", "password", "resource"], "X-Auth-Token", False)

    for arguments, message in [
        ("""params => '{"grant_type": "password"}'""", "cannot set"), ("params => '[]'", "JSON object"),
        ("""params => '{"a": {}}'""", "JSON object for a"), ("""params => '{"a&b": "c"}'""", "form field"),
        ("header => 'Host'", "set for you"), ("reset => '{header}'", "sent twice"),
        ("'http://127.0.0.2/token', client_secret => 's'", "params is missing"),
    ]:
        assert message in str(db.error(change % arguments)), arguments

    db.sql("SELECT vector_endpoint_set_header(%s, 'Authorization', NULL)", endpoint_id)
    db.sql(change % "reset => '{params,header,scope}'")
    assert exchange() == ({"grant_type": ["client_credentials"]}, None, "Bearer t2")
