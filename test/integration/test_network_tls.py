"""An endpoint's client certificate and authority, against nginx."""

import base64
import os
import textwrap

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa

from harness import Answer, Authority, Nginx, make_directory, run, wait_until
from harness.system import give_to_server
from harness.tls import DAY

SET_TLS = "SELECT vector_endpoint_set_tls(%s, %s, %s, %s)"


def issue(authority, name, **options):
    """A certificate and its key."""
    certificate, mark, key = authority.issue([name], **options).read_text().partition("-----BEGIN PRIVATE")
    return certificate, mark + key


def pem(key, form=serialization.PrivateFormat.PKCS8, encryption=serialization.NoEncryption()):
    return key.private_bytes(serialization.Encoding.PEM, form, encryption).decode()


def self_signed(key, days=30):
    path = make_directory("key") / "key.pem"
    path.write_text(key)
    return run("openssl", "req", "-x509", "-key", path, "-subj", "/CN=self", "-days", days).stdout


@pytest.fixture(scope="module")
def private():
    """An authority that the clusters do not trust."""
    return Authority()


@pytest.fixture
def endpoint_id(db):
    return db.value("SELECT vector_endpoint_create('https://127.0.0.1:1/')")


def test_no_endpoint_uses_anothers_certificate_connection_or_authority(db, private):
    db.cluster.set(vector_breaker_threshold=0, vector_disable_after=0)
    ca = private.ca_file.read_text()
    ann, bob = issue(private, "ann"), issue(private, "bob")
    tenants = {"ann": (*ann, ca), "twin": (*ann, ca), "bob": (*bob, ca), "nameless": (None, None, ca),
               "distrustful": (*ann, None), "plain": None}
    with Nginx(private, locations=f"""ssl_client_certificate {private.ca_file}; ssl_verify_client on;
                                      ssl_protocols TLSv1.2 TLSv1.3; keepalive_requests 4;""",
               log_format="$request_uri $ssl_client_s_dn $connection $ssl_session_reused") as nginx:
        for tenant, tls in tenants.items():
            endpoint_id = db.value("SELECT vector_endpoint_create(%s, %s, retry_schedule => '{}', concurrency => 1)",
                                   nginx.url(f"/{tenant}", tls=True), tenant)
            if tls:
                db.sql(SET_TLS, endpoint_id, *tls)
        for sent, tenant in enumerate(list(tenants) * 2, 1):
            db.sql("SELECT vector_send('x', '{}', %s) FROM generate_series(1, 5)", tenant)
            db.wait_for("SELECT count(*) FROM vector_attempts", 5 * sent)
        wait_until(lambda: len(nginx.lines()) == 40)
        lines = nginx.lines()

    assert dict(db.rows("SELECT DISTINCT tenant, cause FROM vector_attempts")) == {
        "ann": None, "twin": None, "bob": None, "nameless": "HTTP 400",
        "distrustful": "TLS certificate rejected", "plain": "TLS certificate rejected"}
    assert {(path, client) for path, client, _, _ in lines} == {
        ("/ann", "CN=ann"), ("/twin", "CN=ann"), ("/bob", "CN=bob"), ("/nameless", "-")}
    assert sorted(path for path, _ in {(line[0], line[2]) for line in lines if line[3] == "."}) == [
        "/ann", "/bob", "/nameless", "/twin"]  # one full handshake each
    assert len({(line[0], line[2]) for line in lines}) == len({line[2] for line in lines})
    assert len({line[2] for line in lines if line[0] == "/bob"}) == 3


def test_a_token_server_may_have_either_authority(db, private, new_receiver, tls_receiver):
    receiver = new_receiver(private.server_context())
    for server in (receiver, tls_receiver):
        server.script("/token", Answer(200, '{"access_token": "t"}'))
        endpoint_id = db.value("SELECT vector_endpoint_create(%s)", receiver.url("/hook"))
        db.sql("SELECT vector_endpoint_set_oauth2(%s, %s, 'a', 'b')", endpoint_id, server.url("/token"))
        db.sql(SET_TLS, endpoint_id, None, None, private.ca_file.read_text())
    pinned = db.value("SELECT vector_endpoint_create(%s)", tls_receiver.url("/hook"))
    db.sql(SET_TLS, pinned, None, None, private.ca_file.read_text())
    db.sql("SELECT vector_send('x', '{}')")
    db.wait_for("SELECT endpoint_id = %s, cause FROM vector_attempts ORDER BY 1",
                [(False, None), (False, None), (True, "TLS certificate rejected")], pinned)


def test_pasted_forms_are_stored_alike(db, private, endpoint_id):
    certificate, key = issue(private, "ann")

    def stored(*arguments):
        db.sql(SET_TLS, endpoint_id, *arguments, None)
        return db.row("SELECT tls_certificate, tls_key FROM vector_internal.endpoints")

    clean = stored(certificate, key)
    for mangle in (lambda text: text.replace("\n", "\r\n"), lambda text: text.replace("\n", "\\n"),
                   lambda text: text.replace("\n", " "),
                   lambda text: "\ufeffsubject=ann\n" + textwrap.indent(text, "  ")):
        assert stored(mangle(certificate), mangle(key)) == clean
    assert stored(key + certificate, None) == stored(certificate, "") == clean
    assert db.value("SELECT tls_expires_at AT TIME ZONE 'UTC' FROM vector_endpoints") == (
        x509.load_pem_x509_certificate(certificate.encode()).not_valid_after)

    for other in (pem(ed25519.Ed25519PrivateKey.generate()),
                  pem(rsa.generate_private_key(65537, 2048), serialization.PrivateFormat.TraditionalOpenSSL)):
        assert stored(self_signed(other), other) != clean


def test_what_cannot_work_is_refused_when_stored(db, private, endpoint_id):
    certificate, key = issue(private, "ann")
    expired = issue(private, "old", remaining=-DAY)
    locked = [pem(serialization.load_pem_private_key(key.encode(), None), form,
                  serialization.BestAvailableEncryption(b"x"))
              for form in (serialization.PrivateFormat.PKCS8, serialization.PrivateFormat.TraditionalOpenSSL)]
    weak = pem(rsa.generate_private_key(65537, 512))
    since = len(db.cluster.log())
    for arguments, message in [
        ((None, None, None), "certificate is missing"),
        ((None, key, certificate), "certificate is missing"),
        ((certificate, None, None), "needs one private key"),
        ((key, certificate, None), "holds no certificate"),
        ((certificate, issue(private, "bob")[1], None), "does not belong"),
        ((certificate, locked[0], None), "password"),
        ((certificate, locked[1], None), "password"),
        ((certificate, key[:40] + key[44:], None), "damaged"),
        ((certificate[:40] + certificate[44:], key, None), "damaged"),
        ((certificate[:40] + certificate[41:], key, None), "not base64"),
        ((self_signed(weak), weak, None), "too weak"),
        ((*expired, None), "certificate expired at"),
        ((None, None, expired[0]), "ca expired at"),
        ((None, None, certificate * 11), "the limit is 10"),
        ((None, None, "x" * 70000), "too long"),
    ]:
        assert message in str(db.error(SET_TLS, endpoint_id, *arguments)), arguments
    assert key.split("\n")[2] not in db.cluster.log(since)


def test_the_doctor_warns_before_a_certificate_expires(db, endpoint_id):
    finding = "SELECT ok FROM vector_doctor() WHERE item = 'certificates'"
    key = pem(ed25519.Ed25519PrivateKey.generate())
    assert db.column(finding) == []
    db.sql(SET_TLS, endpoint_id, self_signed(key, days=13), key, None)
    assert db.column(finding) == [False]
    db.sql(SET_TLS, endpoint_id, self_signed(key, days=15), None, None)
    assert db.column(finding) == [True]
    db.sql(SET_TLS, endpoint_id, None, None, self_signed(key, days=1))
    assert db.column(finding) == [False]
    assert db.row("SELECT tls_expires_at > tls_ca_expires_at FROM vector_endpoints") == (True,)
    db.sql("SELECT vector_endpoint_update(%s, reset => '{tls}')", endpoint_id)
    assert db.column(finding) == []


def test_a_managers_secrets_are_sealed_audited_and_wiped(db, authority, tls_receiver):
    key_file = make_directory("keys") / "keys"
    key_file.write_bytes(base64.b64encode(os.urandom(32)))
    key_file.chmod(0o600)
    give_to_server(key_file)
    db.cluster.set(vector_key_file=key_file)
    tls_receiver.script("/token", Answer(200, '{"access_token": "t"}'))
    certificate, key = issue(authority, "ann")
    endpoint_id = db.value("SELECT vector_endpoint_create(%s, 'acme')", tls_receiver.url("/hook"))
    db.sql("CREATE ROLE page LOGIN; SELECT vector_grant('page', 'manager')")
    with db.connect(user="page") as page:
        for call, arguments in [("vector_endpoint_set_tls(%s, %s, %s, tenant => %s)", (certificate, key)),
                                ("vector_endpoint_set_oauth2(%s, %s, 'a', %s, send_as => 'form', tenant => %s)",
                                 (tls_receiver.url("/token"), "hush"))]:
            assert [page.error(f"SELECT {call}", endpoint_id, *arguments, tenant).pgcode
                    for tenant in (None, "globex")] == ["42501", "42704"]
            page.sql(f"SELECT {call}", endpoint_id, *arguments, "acme")

    kept = db.value("SELECT concat(e, (SELECT array_agg(a) FROM vector_audit a)) FROM vector_internal.endpoints e")
    assert "hush" not in kept and "PRIVATE" not in kept
    assert db.column("SELECT action FROM vector_audit WHERE role = 'page' ORDER BY id") == [
        "endpoint.set_tls", "endpoint.set_oauth2"]
    db.sql("SELECT vector_send('x', '{}', 'acme')")
    db.wait_for("SELECT status FROM vector_deliveries", "succeeded")
    assert b"client_secret=hush" in tls_receiver.requests("/token")[0].body

    db.sql("SELECT vector_endpoint_delete(%s)", endpoint_id)
    assert db.value("SELECT num_nonnulls(oauth2, oauth2_request, tls_certificate, tls_key) "
                    "FROM vector_internal.endpoints") == 0
