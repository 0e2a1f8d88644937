"""Real deliveries, verified by the receivers' own libraries."""

import base64

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from harness import run_node

PAYLOAD = '{"z":1,"a":12345678901234567890,"s":"Zoë 日本 😀"}'
IMPORTED = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"

VERIFY = """
const { Webhook } = require(input.library);
try {
    new Webhook(input.secret).verify(input.body, input.headers);
    return true;
} catch (error) {
    return error.message;
}
"""


def verify(library, secret, request):
    headers = dict(request.headers.items())
    return run_node(VERIFY, {"library": library, "secret": secret, "body": request.body.decode(), "headers": headers})


def verify_in_sql(db, secret, request):
    return db.value("SELECT vector_verify(%s, %s, %s)", secret, dict(request.headers.items()), request.body.decode())


def send(db, receiver):
    receiver.clear()
    db.sql("SELECT vector_send('x', %s)", PAYLOAD)
    return receiver.wait_for(1)[0]


def test_both_reference_libraries_verify_a_delivery(db, tls_receiver):
    secret = db.value("SELECT vector_endpoint_secret(vector_endpoint_create(%s))", tls_receiver.url("/"))
    request = send(db, tls_receiver)

    assert PAYLOAD.encode() in request.body
    assert verify("standardwebhooks", secret, request) is True
    assert verify("svix", secret, request) is True
    assert verify("standardwebhooks", IMPORTED, request) == "No matching signature found"
    assert verify_in_sql(db, secret, request)


def test_a_receiver_moves_over_from_svix_unchanged(db, receiver):
    db.sql("SELECT vector_endpoint_create(%s, secret => %s, header_prefix => 'svix')", receiver.url("/"), IMPORTED)
    request = send(db, receiver)

    assert "webhook-id" not in request.headers
    assert verify("svix", IMPORTED, request) is True
    assert verify_in_sql(db, IMPORTED, request)


def test_ed25519_verifies_with_the_public_key_alone(db, receiver):
    key = db.value("SELECT vector_endpoint_secret(vector_endpoint_create(%s, signing => 'ed25519'))", receiver.url("/"))
    request = send(db, receiver)

    version, signature = request.headers["webhook-signature"].split(",")
    assert (key[:5], version) == ("whpk_", "v1a")
    content = f"{request.id}.{request.headers['webhook-timestamp']}.".encode() + request.body
    Ed25519PublicKey.from_public_bytes(base64.b64decode(key[5:])).verify(base64.b64decode(signature), content)
    assert verify_in_sql(db, key, request)


def test_a_request_gets_only_so_many_ed25519_checks(db, receiver):
    key = db.value("SELECT vector_endpoint_secret(vector_endpoint_create(%s, signing => 'ed25519'))", receiver.url("/"))
    request = send(db, receiver)
    wrong = f"v1a,{base64.b64encode(bytes(64)).decode()} "

    def verifies(**signatures):
        headers = {f"{prefix}-{name}": value for prefix in signatures for name, value in (
            ("id", request.id), ("timestamp", request.headers["webhook-timestamp"]), ("signature", signatures[prefix]))}
        return db.value("SELECT vector_verify(%s, %s, %s)", key, headers, request.body.decode())

    right = request.headers["webhook-signature"]
    assert verifies(a=wrong * 15 + right) and verifies(a=wrong * 8, b=wrong * 7 + right)
    assert not verifies(a=wrong * 16 + right) and not verifies(a=wrong * 8, b=wrong * 8 + right)


def test_rotation_signs_with_both_secrets_and_then_with_the_new_one(db, receiver):
    def signature(secret, request):
        return db.value("SELECT vector_sign(%s, %s, to_timestamp(%s), %s)",
                        secret, request.id, int(request.headers["webhook-timestamp"]), request.body.decode())

    endpoint_id = db.value("SELECT vector_endpoint_create(%s, secret => %s)", receiver.url("/"), IMPORTED)
    second = db.value("SELECT vector_endpoint_rotate_secret(%s)", endpoint_id)
    db.sql("SELECT vector_endpoint_rotate_secret(%s, '0', %s)", endpoint_id, second)
    request = send(db, receiver)
    assert request.headers["webhook-signature"].split() == [signature(second, request), signature(IMPORTED, request)]
    assert verify("standardwebhooks", IMPORTED, request) is True

    third, ends = db.row("SELECT vector_endpoint_rotate_secret(%s, '1 s'), clock_timestamp() + '1 s'", endpoint_id)
    db.wait_for("SELECT now() > %s", True, ends)
    request = send(db, receiver)
    assert request.headers["webhook-signature"] == signature(third, request)
    assert db.value("SELECT previous_secret_until FROM vector_endpoints") is None


def test_further_rotations_within_the_grace_break_no_receiver(db, receiver):
    endpoint_id = db.value("SELECT vector_endpoint_create(%s, secret => %s)", receiver.url("/"), IMPORTED)
    rotate = "SELECT vector_endpoint_rotate_secret(%s)"
    secrets = [IMPORTED, db.value("SELECT vector_endpoint_rotate_secret(%s, '7 days')", endpoint_id)]
    until = db.value("SELECT previous_secret_until FROM vector_endpoints WHERE previous_secret_until > now() + '6 d'")
    secrets += [db.value(rotate, endpoint_id) for _ in range(4)]
    assert "5 earlier secrets" in db.error(rotate, endpoint_id).diag.message_primary
    db.sql("SELECT vector_endpoint_update(%s, description => 'saved again')", endpoint_id)
    assert db.value("SELECT previous_secret_until FROM vector_endpoints") == until

    request = send(db, receiver)
    assert len(request.headers["webhook-signature"].split()) == 6
    assert [verify("standardwebhooks", secret, request) for secret in secrets[::2]] == [True] * 3

    last = db.value("SELECT vector_endpoint_rotate_secret(%s, '0')", endpoint_id)
    request = send(db, receiver)
    assert " " not in request.headers["webhook-signature"] and verify("standardwebhooks", last, request) is True
