"""Trust, proxies, name lookups and the address guard.  Every connection is to loopback."""

import os
from pathlib import Path

import pytest

from harness import Answer, Authority, make_directory, run, wait_until
from harness.tls import DAY
from wire import attempt, relay, serving, tunnel


@pytest.fixture(scope="module")
def stubbed_env(installation):
    """The stub resolver, and proxy variables that the server must ignore."""
    library = make_directory("resolver") / "stub.so"
    run("cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("stub_resolver.c"), "-ldl")
    preload = f"{installation.env.get('LD_PRELOAD', '')} {library}".strip()
    proxies = dict.fromkeys(["http_proxy", "https_proxy", "ALL_PROXY"], "http://unknown.test:1")
    return {"LD_PRELOAD": preload, "no_proxy": "*", **proxies}


@pytest.fixture(scope="module")
def stubbed_cluster(new_module_cluster, stubbed_env):
    return new_module_cluster(start=False).start(env=stubbed_env)


@pytest.fixture
def stubbed(stubbed_cluster):
    db = stubbed_cluster.create_database()
    yield db
    db.drop()
    stubbed_cluster.reset()


def test_the_server_runs_on_the_chosen_libcurl(db):
    assert os.environ.get("VECTOR_LIBRARIES", "") + "/libcurl" in db.value("SELECT pg_read_file('/proc/self/maps')")


def test_certificates_are_verified(db, new_receiver, authority, tls_receiver):
    expired = new_receiver(authority.server_context(remaining=-DAY))
    misnamed = new_receiver(authority.server_context(names=["other.test"]))

    assert attempt(db, tls_receiver.url()) == (None, None)
    assert attempt(db, expired.url()).cause == "TLS certificate rejected"
    assert attempt(db, misnamed.url()).cause == "TLS certificate rejected"
    db.cluster.set(vector_ca_file="")
    assert attempt(db, tls_receiver.url()).cause == "TLS certificate rejected"
    assert [len(receiver.requests()) for receiver in (tls_receiver, expired, misnamed)] == [1, 0, 0]


def test_a_reload_applies_the_contents_of_ca_file(db, authority, new_receiver, tls_receiver):
    other = Authority()
    newcomer = new_receiver(other.server_context())
    ca_file = make_directory("trust") / "ca.pem"
    ca_file.write_bytes(authority.ca_file.read_bytes())
    db.cluster.set(vector_ca_file=ca_file)
    assert attempt(db, tls_receiver.url()) == (None, None)
    assert attempt(db, newcomer.url()).cause == "TLS certificate rejected"
    tls_receiver.script("/slow", Answer(hang=True))
    under_way = db.value("SELECT vector_publish(%s, '{}', retries => 0)", tls_receiver.url("/slow"))
    tls_receiver.wait_for(1, "/slow")
    assert attempt(db, tls_receiver.url()) == (None, None)

    ca_file.write_bytes(other.ca_file.read_bytes())
    db.cluster.reload()
    assert attempt(db, newcomer.url()) == (None, None)
    assert attempt(db, tls_receiver.url()).cause == "TLS certificate rejected"
    tls_receiver.release()
    db.wait_for("SELECT status FROM vector_deliveries WHERE message_id = %s", "succeeded", under_way)
    assert attempt(db, newcomer.url()) == (None, None)


def test_the_guard_judges_the_address_that_a_name_leads_to(stubbed, receiver):
    stubbed.cluster.set(vector_allowed_networks="")
    assert attempt(stubbed, receiver.url(host="inside.test")) == (
        "address blocked", "address blocked: 127.0.0.1 is a private address that is not in vector.allowed_networks")
    assert receiver.connections == 0


def test_the_guard_also_covers_a_connection_that_is_kept_alive(stubbed, receiver):
    assert attempt(stubbed, receiver.url(host="inside.test")) == (None, None)
    stubbed.cluster.set(vector_allowed_networks="")
    assert attempt(stubbed, receiver.url(host="inside.test")).cause == "address blocked"
    assert (receiver.connections, len(receiver.requests())) == (1, 1)


def test_turning_http_off_stops_existing_endpoints(db, receiver):
    db.sql("SELECT vector_endpoint_create(%s, retry_schedule => '{}')", receiver.url())
    db.cluster.set(vector_allow_http=False)
    db.sql("SELECT vector_send('x', '{}')")
    db.wait_for("SELECT cause FROM vector_attempts", "http not allowed")
    assert receiver.connections == 0


def test_names_that_do_not_resolve_are_retried_and_stall_nobody(stubbed, receiver):
    for host, timeout in [("unknown.test", None), ("stalled.test", "100 ms")]:
        stubbed.sql("SELECT vector_endpoint_create(%s, timeout => %s, retry_schedule => '{10 ms}')",
                    f"http://{host}/", timeout)
    stubbed.sql("SELECT vector_send('x', '{}')")

    stubbed.wait_for("SELECT cause, count(*) FROM vector_attempts GROUP BY 1 ORDER BY lower(cause)",
                     [("DNS lookup failed", 2), ("timeout", 2)])
    assert attempt(stubbed, receiver.url()) == (None, None)


def test_many_stalled_names_leave_a_thread_for_another_tenant(stubbed, receiver):
    stubbed.sql("SELECT vector_endpoint_create('http://stalled.test/', 'a', timeout => '1 s', retry_schedule => '{}')")
    stubbed.sql("SELECT vector_send('x', '{}', 'a') FROM generate_series(1, 32)")
    stubbed.wait_for("SELECT count(*) > 4 FROM vector_attempts")
    assert attempt(stubbed, receiver.url(host="inside.test")) == (None, None)

    # The threads are still there when their pool is closed, and when the worker ends.
    stubbed.cluster.set(vector_http2=True)
    assert attempt(stubbed, receiver.url(host="inside.test")) == (None, None)


def test_no_stalled_name_token_server_or_collector_holds_up_a_shutdown(stubbed, stubbed_env, receiver):
    cluster = stubbed.cluster
    cluster.set(vector_request_timeout="100ms", vector_otlp_url=receiver.url("/traces"))
    receiver.script("*", Answer(hang=True))
    receiver.script("/quick", 200)
    *_, with_token = [stubbed.value("SELECT vector_endpoint_create(%s, timeout => '10 min')", url)
                      for url in ("http://stalled.test/", receiver.url("/quick"), receiver.url("/hook"))]
    stubbed.sql("SELECT vector_endpoint_set_oauth2(%s, %s, 'a', 'b')", with_token, receiver.url("/token"))
    stubbed.sql("SET vector.traceparent = %s; SELECT vector_send('x', '{}')", f"00-{'1' * 32}-{'2' * 16}-01")
    for path in ("/token", "/traces"):
        receiver.wait_for(1, path)

    cluster.stop()
    receiver.release()
    assert cluster.log().endswith("database system is shut down\n")
    cluster.start(env=stubbed_env)


def test_a_busy_name_is_followed_when_it_moves(stubbed, receiver, new_receiver):
    stubbed.cluster.set(vector_max_connection_age="1s")
    url = receiver.url(host="moving.test")
    new_home = new_receiver()
    with serving(lambda connection: relay(connection, new_home.port), address=("127.0.0.2", receiver.port)):
        assert attempt(stubbed, url) == (None, None)
        (stubbed.cluster.data / "moved").touch()
        wait_until(lambda: attempt(stubbed, url) == (None, None) and new_home.requests())
    assert stubbed.value("SELECT bool_and(success) FROM vector_attempts")


def test_requests_go_through_the_configured_proxy(stubbed, receiver):
    stubbed.cluster.set(vector_proxy=f" http://me:hush@127.0.0.1:{receiver.port} ", vector_allowed_networks="")
    assert attempt(stubbed, "http://customer.test/hook") == (None, None)
    (request,) = receiver.requests()
    assert (request.path, request.headers["proxy-authorization"]) == ("http://customer.test/hook", "Basic bWU6aHVzaA==")

    receiver.down()
    assert attempt(stubbed, "http://customer.test/hook").error == "proxy failed: Connection refused"
    assert "hush" not in stubbed.cluster.log()


def test_no_proxy_hosts_are_reached_directly_and_guarded(stubbed, receiver, new_receiver):
    proxy = new_receiver()
    stubbed.cluster.set(vector_proxy=proxy.url(""), vector_no_proxy="Inside.test, 127.0.0.0/24")
    for host in ("inside.test", "customer.test", "127.0.0.1"):
        assert attempt(stubbed, receiver.url(host=host)) == (None, None)
    assert (len(receiver.requests()), [request.path for request in proxy.requests()]) == (
        2, [receiver.url(host="customer.test")])

    stubbed.cluster.set(vector_allowed_networks="")
    for server in (receiver, proxy):
        assert attempt(stubbed, server.url(host="inside.test")).cause == "address blocked"
    assert "10.*" in stubbed.error("ALTER SYSTEM SET vector.no_proxy = 'a, 10.*'").diag.message_detail


def test_a_proxys_faults_are_not_blamed_on_the_receiver(db, authority, receiver, tls_receiver, new_receiver):
    db.cluster.set(vector_breaker_threshold=0)

    def error_through(handle, tls=None, url=tls_receiver.url()):
        with serving(handle, tls) as port:
            db.cluster.set(vector_proxy=f"{'https' if tls else 'http'}://127.0.0.1:{port}")
            return attempt(db, url).error

    wants_login = "proxy failed: it answered HTTP 407; check the user and password in vector.proxy"
    assert error_through(tunnel()) is None
    assert error_through(tunnel(), authority.server_context()) is None
    assert error_through(tunnel(407)) == wants_login
    assert error_through(tunnel(502)).startswith("proxy failed: it answered HTTP 502")
    assert error_through(lambda connection: None).startswith("proxy failed: ")
    assert error_through(tunnel(), Authority().server_context()).startswith("proxy failed: SSL peer certificate")
    expired = new_receiver(authority.server_context(remaining=-DAY))
    assert error_through(tunnel(), authority.server_context(), expired.url()).startswith("TLS ")

    receiver.script("*", 407)
    db.cluster.set(vector_proxy=receiver.url(""))
    assert attempt(db, receiver.url()).error == wants_login


def test_a_tunnel_through_an_https_proxy_is_kept(db, authority, tls_receiver):
    tls_receiver.script("/", Answer(200, "x" * 60000))
    with serving(tunnel(), authority.server_context()) as port:
        db.cluster.set(vector_proxy=f"https://127.0.0.1:{port}")
        assert [attempt(db, tls_receiver.url()) for _ in range(8)] == [(None, None)] * 8
    assert tls_receiver.connections == 1
