"""URLs as people paste them.  Nothing is sent to any but the receiver's."""

import re
from pathlib import Path

CLEAN = "SELECT vector_internal.clean_url(%s)"


def test_a_password_that_ends_the_host_early_is_refused_and_not_shown(db):
    since = len(db.cluster.log())
    for url in ["http://ann:2024/hunter@host/in", "http://ann:pa/hunter@host/in", "https://ann:20?hunter@example.com",
                "https://ann.lee:2024#hunter@example.com/", "https://hunter/2@example.com", "https://ann:/hunter==@a.b",
                "https://ann:p@s.s/hunter@example.com/", "https://ann:1?a=hunter=@example.com"]:
        error = db.error("SELECT vector_endpoint_create(%s)", url)
        assert "percent-encode" in error.diag.message_hint and "hunter" not in str(error), url
    assert "hunter" not in db.cluster.log(since)

    for url in ["https://ann:2024%2Fhunter@example.com/in", "https://a.example.com/hook/1@2/in",
                "https://example.com:8443/@ann", "https://shop:8443/in?to=ann@example.com",
                "https://127.0.0.1:8443/a@b"]:
        assert db.value(CLEAN, url) == url


def test_an_error_shows_no_more_than_the_origin(db):
    db.cluster.set(vector_allow_http=False)
    for url, shown in {
            "http://example.com/hook?user=ann@example.com&token=hunter2": "http://...",
            "http://example.com/bothunter2/sendMessage": "http://example.com/...",
            "http://ann:hunter2@example.com:8080?hunter2": "http://example.com:8080...",
            "http://ann:hunter2?a=b@example.com": "http://...",
            "http://ann:hunter2": "http://ann...",
            "http://example.com&token=hunter2 ?": "http://example.com...",
            "http://example.com\\hunter2 ?": "http://example.com...",
            "example.com/hunter2?next=https://example.org": "example.com/...",
            "ftp://[::1]:21/hunter2": "ftp://[::1]:21/..."}.items():
        error = db.error(CLEAN, url)
        assert f'URL "{shown}"' in error.diag.message_primary and "hunter" not in str(error), url


def test_an_international_host_is_converted(db):
    libcurl = re.search(r"/\S*/libcurl\.so\S*", db.value("SELECT pg_read_file('/proc/self/maps')"))[0]
    if b"libidn2.so" not in Path(libcurl).read_bytes():
        assert "xn--" in db.error(CLEAN, "https://bücher.example/").diag.message_hint
        return

    latin = db.cluster.create_database(encoding="LATIN1")
    for url in ["https://bücher.example/ü", "https://BÜCHER.example/ü", "https://b%C3%BCcher.example/ü"]:
        for database in (db, latin):
            assert database.value(CLEAN, url).lower() == "https://xn--bcher-kva.example/%c3%bc"
    assert "xn--" in db.error(CLEAN, "https://ü_\u202e.example/").diag.message_hint
    db.cluster.set(vector_allowed_networks="")
    assert "private address" in str(db.error(CLEAN, "https://１２７.0.0.1/"))


def test_credentials_stay_while_the_origin_does(db, receiver, new_receiver):
    elsewhere = new_receiver()
    with_login = receiver.url("/a", host="ann:hush@127.0.0.1")
    endpoint_id = db.value("SELECT vector_endpoint_create(%s)", with_login)

    def login_after(url, reset=None, server=receiver):
        server.clear()
        db.sql("SELECT vector_endpoint_update(%s, %s, reset => %s); SELECT vector_send('x', '{}')",
               endpoint_id, url, reset)
        login = server.wait_for(1)[0].headers["authorization"]
        assert "hush" not in db.value("SELECT url FROM vector_endpoints")
        return login

    assert login_after(db.value("SELECT url FROM vector_endpoints")) == "Basic YW5uOmh1c2g="
    assert login_after(receiver.url("/b?c=d@e")) == "Basic YW5uOmh1c2g="
    assert login_after(receiver.url("/b", host="bob:x@127.0.0.1")) == "Basic Ym9iOng="
    assert login_after(None, ["credentials"]) is None
    assert login_after(with_login) == "Basic YW5uOmh1c2g="
    assert login_after(receiver.url("/c"), ["credentials"]) is None
    assert login_after(with_login) == "Basic YW5uOmh1c2g="
    assert login_after(elsewhere.url("/a"), server=elsewhere) is None
    assert "both set and reset" in str(
        db.error("SELECT vector_endpoint_update(%s, %s, reset => '{credentials}')", endpoint_id, with_login))


def test_a_url_that_was_pasted_after_a_beginning_is_refused(db):
    for url in ["http://http://example.com/in", "https://https://example.com/in", "https://HTTP://example.com",
                "https://https//example.com/in", "https://http:/example.com/in", "https:https://example.com/in",
                "https://www.https://example.com/in", "https://example.comhttps://example.com/in",
                "https://example.com/inhttps://example.com/in", "https://https://ann:hunter@example.com/in"]:
        error = db.error(CLEAN, url)
        assert "beginning twice" in error.diag.message_primary and "hunter" not in str(error), url
    for url in ["https://http:8443/in", "https://httpbin/in", "https://example.com/publish/https://example.org/in"]:
        assert db.value(CLEAN, url) == url
    assert "twice" in str(db.error("SELECT vector_render_report(vector_tenant_report('a'), NULL, %s)",
                                   "https://https://example.com/"))
