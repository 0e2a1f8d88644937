"""Secrets under vector.key_file: in no dump and no WAL, and held, never lost, while a key is missing."""

import base64
import hmac
import json
import re

import pytest

from flows import define, reach, start
from harness import Answer
from harness.keys import use_keys
from operating import DRAINED, complaints

# Every confidential value holds MARK, or its base64.
MARK = "hushhush"
SECRET = "whsec_" + base64.b64encode(b"hushhush" * 3).decode()
NEXT_SECRET = SECRET + "bmV4dG9uZQ=="
CONFIDENTIAL = re.compile(f"{MARK}|{SECRET[6:26]}".encode())
HEADERS = {"X-Key": f"{MARK}-é"}
BASIC = "Basic " + base64.b64encode(f"user:{MARK}".encode()).decode()
OLD_KEY, NEW_KEY = (base64.b64encode(bytes([n]) * 32).decode() for n in (251, 2))


@pytest.fixture(scope="module")
def own_cluster(new_module_cluster, require_extension):
    require_extension("pg_cron")
    return new_module_cluster(shared_preload_libraries="vector_webhooks,pg_cron", cron_database_name="postgres")


@pytest.fixture
def cron(own_cluster):
    """A database that has pg_cron, but not yet the extension."""
    own_cluster.admin.sql("CREATE EXTENSION pg_cron")
    yield own_cluster.admin
    own_cluster.admin.sql("DROP EXTENSION pg_cron, vector")
    own_cluster.reset()


def with_password(receiver, path):
    return receiver.url(path).replace("//", f"//user:{MARK}@")


def store_secrets(db, receiver):
    """A secret in every place that a release has for one."""
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'acme', headers => %s, secret => %s)",
                        with_password(receiver, "/hook"), HEADERS, SECRET)
    db.sql("SELECT vector_endpoint_rotate_secret(%s, secret => %s)", endpoint, NEXT_SECRET)
    db.sql("SELECT vector_endpoint_update(%s, description => 'visible')", endpoint)
    db.sql("SELECT vector_publish(%s, '{}', headers => %s, secret => %s, delay => '1 day')",
           with_password(receiver, "/publish"), HEADERS, SECRET)
    db.sql("SELECT vector_schedule('tick', '0 0 30 2 *', %s, headers => %s, secret => %s)",
           with_password(receiver, "/tick"), HEADERS, SECRET)
    db.sql("SELECT vector_notifier_create('webhook', %s, %s, '{feature.tripped}')", receiver.url(f"/{MARK}"), SECRET)
    call = {"headers": HEADERS, "secret": SECRET, "retries": 0}
    define(db, {"name": "a", "call": with_password(receiver, "/refused"), **call,
                "fallback": {"call": with_password(receiver, "/fallback"), **call}})
    receiver.script("/refused", 400)


def store_newer_secrets(db, receiver):
    """A secret in every other place, as the first test checks.  Returns those that do not hold MARK."""
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'globex')", receiver.url("/"))
    db.sql("SELECT vector_endpoint_set_signature(%s, 'github', %s), vector_endpoint_set_header(%s, 'A', %s)",
           endpoint, MARK, endpoint, MARK)
    db.sql("SELECT vector_endpoint_set_format(%s, 'slack'), vector_endpoint_update(%s, %s)",
           endpoint, endpoint, receiver.url(f"/chat/{MARK}"))
    receiver.script("/token", Answer(200, json.dumps({"access_token": f"{MARK}-token", "token_type": "Bearer"})))
    db.sql("SELECT vector_endpoint_set_oauth2(%s, %s, 'user', %s)", endpoint, receiver.url("/token"), MARK)
    db.sql("SELECT vector_source_create('shop', 'github', %s), vector_source_rotate_secret('shop', %s)",
           MARK, MARK + "2")
    db.sql("SELECT vector_relay_create('app', %s)",
           f"host={db.cluster.host} port={db.cluster.port} user=postgres dbname=template1 password={MARK}")

    # This one is only stored.
    pem = db.cluster.installation.authority.issue().read_text()
    stored = db.value("SELECT vector_endpoint_create(%s, 'initech')", f"https://hooks.slack.com/services/{MARK}")
    db.sql("SELECT vector_endpoint_set_tls(%s, %s), vector_endpoint_set_format(%s, template => %s)",
           stored, pem, stored, {"key": MARK})
    return [pem.splitlines()[-3], BASIC[6:], db.value("SELECT vector_portal_token('acme')")]


def use_secrets(db):
    db.sql("""SELECT vector_retry(id) FROM vector_deliveries WHERE status = 'pending';
              SELECT vector_send('a', '{}', 'acme');
              SELECT vector_notifier_test(id) FROM vector_notifiers;
              SELECT vector_internal.run_schedule(id) FROM vector_internal.schedules""")
    return start(db)


def check_requests(db, receiver, run):
    """All that use_secrets() set off has arrived, with its credentials and a valid signature."""
    reach(db, run, "completed")
    for path in ("/hook", "/publish", "/tick", f"/{MARK}", "/refused", "/fallback"):
        request, = receiver.wait_for(1, path)
        assert db.value("SELECT vector_verify(%s, %s, %s)", SECRET, dict(request.headers), request.body.decode())
        if MARK not in path:
            assert request.headers["authorization"] == BASIC
            assert request.headers["x-key"].encode("latin-1").decode() == HEADERS["X-Key"]
    db.wait_for(DRAINED)
    receiver.clear()


def dump(db):
    return db.cluster.run("pg_dump", db.name).stdout.encode()


def wal_since(db, first_file):
    db.sql("SELECT pg_switch_wal()")
    files = sorted(f for f in (db.cluster.data / "pg_wal").iterdir() if f.is_file() and f.name >= first_file)
    return b"".join(f.read_bytes().rstrip(b"\0") for f in files)


def test_no_secret_is_in_a_dump_or_the_wal_and_a_restore_with_the_key_sends(cron, receiver):
    db, cluster = cron, cron.cluster
    use_keys(cluster, OLD_KEY)
    db.sql("CREATE EXTENSION vector; CHECKPOINT; SELECT pg_switch_wal(); CREATE TEMPORARY TABLE advance ()")
    first_file, logged = db.value("SELECT pg_walfile_name(pg_current_wal_insert_lsn())"), len(cluster.log())
    store_secrets(db, receiver)
    check_requests(db, receiver, use_secrets(db))
    others = store_newer_secrets(db, receiver)
    db.sql("SELECT vector_send('a', '{}', 'globex')")
    chat, = receiver.wait_for(1, f"/chat/{MARK}")
    assert chat.headers["x-hub-signature-256"] == "sha256=" + hmac.new(MARK.encode(), chat.body, "sha256").hexdigest()
    assert chat.headers["authorization"] == f"Bearer {MARK}-token"
    db.wait_for("SELECT last_error IS NOT NULL FROM vector_relays")
    db.sql("ANALYZE")

    for table, column in (name.split(".") for name in db.value("SELECT vector_internal.registered('sealed')")):
        assert db.value(f"SELECT bool_or({column}::text ~ 'sealed:') FROM vector_internal.{table}"), (table, column)

    for place in (dump(db), wal_since(db, first_file)):
        assert b"visible" in place and CONFIDENTIAL.findall(place) == []
        assert [secret for secret in others if secret.encode() in place] == []
    assert CONFIDENTIAL.findall(cluster.log(logged).encode()) == []
    assert db.value("SELECT vector_seal_secrets()") == 0 and not {"keys", "sealing"} & set(complaints(db))

    db.sql("SELECT vector_relay_delete('app')")
    copy = cluster.create_database(extension=None, encoding="LATIN1")
    cluster.run("pg_dump", "--extension=vector", "--file=dump.sql", db.name)
    cluster.run("psql", "--set=ON_ERROR_STOP=1", "--file=dump.sql", copy.name)
    copy.sql("SELECT vector_resume(), vector_send('a', '{}', 'acme')")
    request, = receiver.wait_for(1, "/hook")
    assert request.headers["x-key"].encode("latin-1").decode() == HEADERS["X-Key"]
    assert copy.value("SELECT vector_endpoint_secret(id) FROM vector_endpoints WHERE tenant = 'acme'") == NEXT_SECRET
    copy.drop()


def test_sealing_what_0_2_0_stored_and_rotating_the_key(cron, receiver):
    db = cron
    db.sql("CREATE EXTENSION vector VERSION '0.2.0'")
    store_secrets(db, receiver)
    db.sql("ALTER EXTENSION vector UPDATE")
    assert db.error("SELECT vector_seal_secrets()").pgcode == "55000"

    for keys in ([OLD_KEY], [NEW_KEY, OLD_KEY]):
        use_keys(db.cluster, *keys)
        assert "vector_seal_secrets" in complaints(db)["sealing"].hint
        # The endpoint has four columns, the request and the schedule three, the notifier two, the workflow one.
        assert [db.value("SELECT vector_seal_secrets()") for _ in range(2)] == [13, 0]
        assert CONFIDENTIAL.findall(dump(db)) == [] and "sealing" not in complaints(db)

    use_keys(db.cluster, NEW_KEY)
    check_requests(db, receiver, use_secrets(db))


def test_the_path_of_a_chat_url_is_a_secret_wherever_it_is_given(cron, receiver):
    """Nothing is sent, and whatever were would end at a proxy of ours."""
    db, url, shown = cron, f"https://hooks.slack.com/services/{MARK}", "https://hooks.slack.com/..."
    db.cluster.set(vector_enabled=False, vector_proxy=receiver.url(""))
    db.sql("CREATE EXTENSION vector")
    endpoint = db.value("SELECT vector_endpoint_create(%s)", url)
    db.sql("SELECT vector_internal.raise_endpoint_event('circuit.open', %s, '{}')", endpoint)
    db.sql("SELECT vector_endpoint_delete(vector_endpoint_create(%s))", url)
    db.sql("SELECT vector_publish(%s, '{}')", url)
    db.sql("""INSERT INTO vector_internal.endpoints (id, kind, url)
              SELECT endpoint_id, 'origin', 'https://hooks.slack.com' FROM vector_deliveries;
              SELECT vector_cancel(id) FROM vector_deliveries""")
    db.sql("SELECT vector_publish(%s, '{}'), vector_schedule('tick', '0 0 30 2 *', %s)", url, url)
    define(db, {"name": "a", "call": url, "fallback": {"call": url}}, {"name": "b", "sleep": "1 day"})

    assert db.value("SELECT url FROM vector_endpoints") == db.value("SELECT url FROM vector_schedules") == shown
    for view in db.column("SELECT viewname FROM pg_views WHERE schemaname = 'public'"):
        assert MARK not in str(db.column(f"SELECT v::text FROM {view} v")), view
    use_keys(db.cluster, OLD_KEY)
    db.sql("SELECT vector_seal_secrets()")

    db.sql("""SELECT vector_schedule(name, '0 0 31 2 *', url) FROM vector_schedules;
              SELECT vector_internal.run_schedule(id) FROM vector_internal.schedules;
              SELECT vector_internal.publish_call(NULL, steps #> '{0,action}', '{}', NULL)
              FROM vector_internal.workflows""")
    assert db.rows("SELECT vector_internal.unseal(url), shown_url FROM vector_internal.messages") == [(url, shown)] * 4
    assert MARK.encode() not in dump(db)

    elsewhere = db.cluster.create_database()
    assert MARK not in str(elsewhere.error("SELECT vector_schedule('tick', '@daily', %s)", url))


def test_the_view_tells_whether_a_url_has_credentials(cron, receiver):
    cron.sql("CREATE EXTENSION vector")
    for url in (receiver.url("/a@b"), with_password(receiver, "/")):
        cron.sql("SELECT vector_endpoint_create(%s), vector_endpoint_set_format(vector_endpoint_create(%s), 'slack')",
                 url, url)
    shown = "SELECT credentials FROM vector_endpoints ORDER BY created_at"
    assert cron.column(shown) == [False, False, True, True]
    use_keys(cron.cluster, OLD_KEY)
    cron.sql("SELECT vector_seal_secrets()")
    assert cron.column(shown) == [False, None, True, None]
    cron.sql("SELECT vector_endpoint_update(id, reset => '{credentials}') FROM vector_endpoints")
    assert cron.column(shown) == [False, None, False, None]


def test_rotation_without_grace_keeps_no_old_secret(db, receiver):
    endpoint_id = db.value("SELECT vector_endpoint_create(%s)", receiver.url("/"))
    db.sql("SELECT vector_endpoint_rotate_secret(%s, grace) FROM unnest('{1 day,0}'::interval[]) grace", endpoint_id)
    assert db.value("SELECT previous_secret FROM vector_internal.endpoints") is None
    db.sql("SELECT vector_send('a', '{}')")
    assert len(receiver.wait_for(1)[0].headers["webhook-signature"].split()) == 1


def test_a_missing_key_holds_its_deliveries_and_loses_nothing(cron, receiver):
    db = cron
    db.sql("CREATE EXTENSION vector")
    use_keys(db.cluster, OLD_KEY)
    store_secrets(db, receiver)

    use_keys(db.cluster, NEW_KEY)
    run = use_secrets(db)
    db.sql("SELECT vector_send_test(id) FROM vector_endpoints")
    db.sql("SELECT vector_endpoint_create(%s, 'globex'), vector_send('a', '{}', 'globex'), vector_publish(%s, '{}')",
           receiver.url("/other"), receiver.url("/other"))
    receiver.wait_for(2, "/other")
    db.wait_for("SELECT held_reason, attempts, count(*) FROM vector_deliveries "
                "WHERE status <> 'succeeded' GROUP BY 1, 2", ("key_missing", 0, 5))
    assert re.search(r"need the keys \w{8}$", complaints(db)["keys"].detail)
    assert "vector.key_file" in db.error(
        "SELECT vector_endpoint_secret(id) FROM vector_endpoints WHERE tenant = 'acme'").diag.message_hint
    with db.connect() as session:
        assert session.value("SELECT vector_seal_secrets()") == 0 and "cannot be opened" in session.notices[0]
    db.sql("SELECT vector_cancel(id) FROM vector_deliveries WHERE event_type = 'webhook.test'")
    assert len(receiver.requests()) == 2

    use_keys(db.cluster, NEW_KEY, OLD_KEY)
    check_requests(db, receiver, run)
    assert db.value("SELECT max(attempts) FROM vector_deliveries") == 1


def test_new_secrets_replace_those_whose_key_is_lost(db, receiver):
    use_keys(db.cluster, OLD_KEY)
    endpoint = db.value("SELECT vector_endpoint_create(%s, headers => %s)", with_password(receiver, "/"), HEADERS)
    use_keys(db.cluster, NEW_KEY)
    db.sql("SELECT vector_send('a', '{}'), vector_endpoint_update(%s, description => 'held')", endpoint)
    db.wait_for("SELECT held_reason FROM vector_deliveries", "key_missing")

    db.sql("SELECT vector_endpoint_update(%s, %s, headers => %s), vector_endpoint_rotate_secret(%s)",
           endpoint, with_password(receiver, "/"), HEADERS, endpoint)
    assert receiver.wait_for()[0].headers["authorization"] == BASIC


def test_a_users_value_that_looks_sealed_is_never_opened(db, receiver):
    use_keys(db.cluster, OLD_KEY)
    sealed = db.value("SELECT vector_internal.seal(%s)", MARK)
    assert db.error("SELECT vector_endpoint_create(%s, headers => %s)", receiver.url(), {"A": sealed}).pgcode == "22023"

    texts = [sealed, sealed[1:], "\x01", "\x01\x01", "", "é" * 5000]
    stored = db.column("SELECT vector_internal.seal(t) FROM unnest(%s) t", texts)
    db.cluster.set(vector_key_file=None)
    stored += db.column("SELECT vector_internal.seal(t) FROM unnest(%s) t", texts)
    use_keys(db.cluster, NEW_KEY, OLD_KEY)
    assert db.rows("SELECT vector_internal.unseal(s), vector_internal.unseal(vector_internal.reseal(s)) "
                   "FROM unnest(%s) s", stored) == [(text, text) for text in texts * 2]

    damaged = [sealed[:n] for n in range(1, len(sealed))]
    damaged += [sealed[:n] + "AB"[sealed[n] == "A"] + sealed[n + 1:] for n in range(1, len(sealed) - 2)]
    assert db.column("SELECT s FROM unnest(%s) s WHERE vector_internal.can_open(s)", damaged) == []


def test_key_files_as_people_write_them(db):
    use_keys(db.cluster, OLD_KEY)
    endpoint = db.value("SELECT vector_endpoint_create('http://127.0.0.1:1/', secret => %s)", SECRET)

    with db.connect() as session:
        use_keys(db.cluster, "\ufeff# newest first\r", "\r", f" {NEW_KEY}\t\r", "", OLD_KEY + "\r", "")
        assert session.value("SELECT vector_endpoint_secret(%s)", endpoint) == SECRET

        for lines, mode, problem in (([OLD_KEY], 0o640, "open to others"), ([OLD_KEY], 0o604, "open to others"),
                                     ([""], 0o600, "holds no key"), ([OLD_KEY, NEW_KEY[4:]], 0o600, "line 2"),
                                     ([OLD_KEY + NEW_KEY], 0o600, "line 1"), (["ab" * 32], 0o600, "line 1"),
                                     ([OLD_KEY] * 65, 0o600, "more than 64"), (["\0" * 32], 0o600, "not text")):
            use_keys(db.cluster, *lines, mode=mode)
            error = session.error("SELECT vector_endpoint_create('http://127.0.0.1:1/')")
            assert error.pgcode == "F0000" and problem in error.diag.message_detail and OLD_KEY not in str(error)
            assert problem in complaints(db)["keys"].detail

        db.cluster.set(vector_key_file=db.cluster.directory / "absent")
        error = session.error("SELECT vector_workflow_define('flow', %s)",
                              json.dumps([{"name": "a", "call": "http://127.0.0.1:1/", "secret": SECRET}]))
        assert "No such file" in error.diag.message_detail
        session.sql("SELECT vector_publish('http://127.0.0.1:1/', '{}'), vector_endpoint_pause(%s)", endpoint)
