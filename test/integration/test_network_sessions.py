"""New connections resume their TLS sessions, and only their own."""

import shutil
import ssl
from datetime import timedelta

import pytest

from harness import Answer, Authority, Nginx, make_directory, wait_until

LOG = "$host $ssl_client_s_dn $ssl_session_reused"
REJECTED = "TLS certificate rejected"
PROTOCOLS = {"TLS 1.3": "ssl_protocols TLSv1.3;", "TLS 1.2 tickets": "ssl_protocols TLSv1.2;",
             "TLS 1.2 ids": "ssl_protocols TLSv1.2; ssl_session_tickets off; ssl_session_cache shared:ids:1m;"}


def receiver(authority, directives="", **options):
    """It closes each connection after one request."""
    return Nginx(authority, locations=f"keepalive_timeout 0; {directives}", log_format=LOG, **options)


def add(db, tenant, url, certificate=None, ca=None):
    endpoint_id = db.value("SELECT vector_endpoint_create(%s, %s, retry_schedule => '{}')", url, tenant)
    if certificate or ca:
        db.sql("SELECT vector_endpoint_set_tls(%s, %s, NULL, %s)", endpoint_id, certificate, ca)


def call(db, tenant, endpoints=1):
    """The causes of failure of one message's attempts, with None for success."""
    message_id = db.value("SELECT vector_send('x', '{}', %s)", tenant)
    db.wait_for("SELECT count(*) FROM vector_attempts WHERE message_id = %s", endpoints, message_id)
    return set(db.column("SELECT cause FROM vector_attempts WHERE message_id = %s", message_id))


def seen(nginx, count):
    wait_until(lambda: len(nginx.lines()) == count)
    return [(host, client, resumed == "r") for host, client, resumed in nginx.lines()]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_repeat_connection_resumes(db, authority, protocol):
    hosts = [f"h{number}.fleet.localhost" for number in range(40)]  # more than any libcurl would remember
    with receiver(authority, PROTOCOLS[protocol], names=["*.fleet.localhost"]) as nginx:
        for host in hosts:
            add(db, "acme", f"https://{host}:{nginx.tls_port}/")
        assert [call(db, "acme", len(hosts)) for _ in range(3)] == [{None}] * 3
        assert sorted(seen(nginx, 120)) == sorted((host, "-", again) for host in hosts for again in (False, True, True))

        # The certificate is not for this name, though under TLS 1.2 the session comes before that is found.
        add(db, "stranger", f"https://other.localhost:{nginx.tls_port}/")
        assert [call(db, "stranger") for _ in range(2)] == [{REJECTED}] * 2


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_no_session_crosses_a_client_certificate_or_an_authority(db, authority, protocol):
    private = Authority()
    ca = private.ca_file.read_text()
    ann, bob = (private.issue([name]).read_text() for name in ("ann", "bob"))
    other_ca = authority.ca_file.read_text()
    tenants = {"ann": (ann, ca), "bob": (bob, ca), "nameless": (None, ca), "wider": (ann, ca + other_ca),
               "elsewhere": (ann, other_ca), "distrustful": (ann, None), "plain": (None, None)}
    with receiver(private, f"{PROTOCOLS[protocol]} ssl_client_certificate {private.ca_file};"
                           " ssl_verify_client optional;") as nginx:
        for tenant, tls in tenants.items():
            add(db, tenant, nginx.url(tls=True), *tls)
        for _ in range(2):
            assert [call(db, tenant) for tenant in tenants] == [{None}] * 4 + [{REJECTED}] * 3
        assert seen(nginx, 8) == [("127.0.0.1", client, again) for again in (False, True)
                                  for client in ("CN=ann", "CN=bob", "-", "CN=ann")]


def test_no_session_outlives_a_change_of_the_authorities(db, authority):
    private = Authority()
    ca_file = make_directory("trust") / "ca.pem"
    shutil.copy(private.ca_file, ca_file)
    db.cluster.set(vector_ca_file=ca_file, vector_breaker_threshold=0)
    with receiver(private) as nginx:
        add(db, "acme", nginx.url(tls=True))
        assert [call(db, "acme") for _ in range(2)] == [{None}] * 2

        shutil.copy(authority.ca_file, ca_file)
        db.cluster.set(vector_breaker_threshold=1000)  # for the reload
        assert call(db, "acme") == {REJECTED}

        db.cluster.set(vector_ca_file=private.ca_file)
        assert [call(db, "acme") for _ in range(2)] == [{None}] * 2
        assert [resumed for _, _, resumed in seen(nginx, 4)] == [False, True, False, True]

        db.cluster.set(vector_ca_file=authority.ca_file)
        assert call(db, "acme") == {REJECTED}


def test_no_session_outlives_its_certificate(db, authority, new_receiver):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server = new_receiver(context)
    server.script("/", Answer(200, headers={"Connection": "close"}))
    add(db, "acme", server.url())
    context.load_cert_chain(authority.issue(remaining=timedelta(seconds=5)))

    assert [call(db, "acme") for _ in range(2)] == [{None}] * 2
    assert context.session_stats()["hits"] > 0
    wait_until(lambda: call(db, "acme") == {REJECTED})


def test_a_server_that_breaks_off_a_resumed_handshake_costs_no_attempt(db, authority, new_receiver):
    hellos = []

    def refuse_every_other(connection, name, context):
        hellos.append(name)
        return ssl.ALERT_DESCRIPTION_INTERNAL_ERROR if len(hellos) % 2 == 0 else None

    context = authority.server_context()
    context.sni_callback = refuse_every_other
    server = new_receiver(context)
    server.script("/", Answer(200, headers={"Connection": "close"}))
    add(db, "acme", server.url(host="localhost"))
    assert [call(db, "acme") for _ in range(3)] == [{None}] * 3
    assert (len(hellos), len(server.requests())) == (5, 3)
