"""An argument of set_... that is left out keeps its value, and reset clears it.  A template is kept like a secret."""

import base64
from urllib.parse import parse_qs

import pytest

from harness import Answer
from harness.keys import use_keys
from operating import complaints

KEYS = [base64.b64encode(bytes([n]) * 32).decode() for n in (7, 8)]
TEMPLATE = {"routing_key": "hushhush", "nothing": None, "n": "{{$.data.n}}"}


@pytest.fixture
def endpoint(db, receiver):
    return db.value("SELECT vector_endpoint_create(%s, 'acme')", receiver.url("/hook"))


def after(db, receiver, endpoint, call, *parameters):
    """Make the call, and return the request that the endpoint gets next."""
    db.sql(f"SELECT vector_endpoint_{call.replace('(', '(%s, ', 1)}", endpoint, *parameters)
    receiver.clear()
    db.sql("""SELECT vector_send('a', '{"n": 1}', 'acme')""")
    return receiver.wait_for(1, "/hook")[0]


def test_format(db, receiver, endpoint):
    after(db, receiver, endpoint, "set_format(template => %s, type_header => 'X-Type')", TEMPLATE)
    request = after(db, receiver, endpoint, "set_format(user_agent => 'Shop')")
    assert (request.json, request.headers["x-type"], request.headers["user-agent"]) == (
        TEMPLATE | {"n": 1}, "a", "Shop")
    after(db, receiver, endpoint, "set_format('form')")
    request = after(db, receiver, endpoint, "set_format(reset => '{template,type_header}')")
    assert request.body.startswith(b"type=a&") and "x-type" not in request.headers
    assert after(db, receiver, endpoint, "set_format(reset => '{format}')").json["data"] == {"n": 1}
    assert db.value("SELECT user_agent FROM vector_endpoints") == "Shop"
    for arguments in ("user_agent => 'a', reset => '{user_agent}'", "reset => '{colour}'",
                      """template => '"(hidden)"'"""):
        assert db.error(f"SELECT vector_endpoint_set_format(%s, {arguments})", endpoint).pgcode == "22023"


def test_oauth2(db, receiver, new_receiver, endpoint):
    receiver.script("/token", Answer(200, '{"access_token": "t", "token_type": "Bearer"}'))

    def asked(call, *parameters):
        after(db, receiver, endpoint, call, *parameters)
        [request] = receiver.requests("/token")
        return {name: value for name, [value] in parse_qs(request.body.decode()).items() if name != "grant_type"}

    secret = "a&b:c é%"
    assert asked("set_oauth2(%s, 'id', %s, 'read')", receiver.url("/token"), secret) == {"scope": "read"}
    client = {"client_id": "id", "client_secret": secret, "audience": "api"}
    assert asked("set_oauth2(audience => 'api', send_as => 'form')") == client | {"scope": "read"}
    assert asked("set_oauth2(reset => '{scope}')") == client
    assert asked("set_oauth2(client_secret => 'next')") == client | {"client_secret": "next"}
    assert "client_secret is missing" in str(
        db.error("SELECT vector_endpoint_set_oauth2(%s, %s)", endpoint, new_receiver().url("/token")))


def test_signature(db, receiver, endpoint):
    first = after(db, receiver, endpoint, "set_signature('custom', 'one', 'X-Sig', %s)", {"value": "s={signature}"})
    second = after(db, receiver, endpoint, "set_signature(secret => 'two')")
    assert first.headers["x-sig"][:2] == second.headers["x-sig"][:2] == "s="
    assert len(after(db, receiver, endpoint, "set_signature(reset => '{options}')").headers["x-sig"]) == 64
    request = after(db, receiver, endpoint, "set_signature('github')")
    assert "x-sig" not in request.headers and "x-hub-signature-256" in request.headers


def test_tls(db, authority, endpoint):
    certificate, marker, key = authority.issue().read_text().partition("-----BEGIN PRIVATE")
    db.sql("SELECT vector_endpoint_set_tls(%s, %s, %s)", endpoint, certificate, marker + key)
    for arguments, parameters, expected in [("ca => %s", [certificate], (True, True)),
                                            ("reset => '{certificate}'", [], (False, True)),
                                            ("reset => '{ca}'", [], (False, False))]:
        db.sql(f"SELECT vector_endpoint_set_tls(%s, {arguments})", endpoint, *parameters)
        assert db.row("SELECT tls_expires_at IS NOT NULL, tls_ca FROM vector_endpoints") == expected


def test_a_template_is_sealed_and_hidden_from_readers(db, receiver, endpoint):
    def stored():
        return db.value("SELECT template::text FROM vector_internal.endpoints")

    def shown(role):
        with db.connect(user=role) as session:
            return session.value("SELECT template FROM vector_endpoints")

    db.sql("""CREATE ROLE reader LOGIN; CREATE ROLE manager LOGIN;
              SELECT vector_grant('reader', 'reader'), vector_grant('manager', 'manager')""")
    db.sql("SELECT vector_endpoint_set_format(%s, template => %s)", endpoint, TEMPLATE)
    assert (shown("reader"), shown("manager")) == ("(hidden)", TEMPLATE)

    use_keys(db.cluster, KEYS[0])
    assert "sealing" in complaints(db)
    db.sql("SELECT vector_seal_secrets()")
    assert "hushhush" not in stored() and "sealing" not in complaints(db)
    assert after(db, receiver, endpoint, "set_format(user_agent => 'Shop')").json == TEMPLATE | {"n": 1}
    assert "hushhush" not in stored() and (shown("reader"), shown("manager")) == ("(hidden)", TEMPLATE)

    # It opens no other secret, and takes no sealed value for a template.
    assert db.value("SELECT vector_internal.shown_template(to_json(secret)) FROM vector_internal.endpoints") \
        == "(hidden)"
    assert db.error("SELECT vector_endpoint_set_format(%s, template => %s)", endpoint, stored()).pgcode == "22023"

    use_keys(db.cluster, KEYS[1])
    db.sql("SELECT vector_endpoint_rotate_secret(%s, '0')", endpoint)
    db.sql("""SELECT vector_send('a', '{"n": 2}', 'acme')""")
    db.wait_for("SELECT held_reason FROM vector_deliveries WHERE status = 'pending'", "key_missing")
    use_keys(db.cluster, KEYS[1], KEYS[0])
    assert receiver.wait_for(2)[1].json == TEMPLATE | {"n": 2}
