"""The relay: from an application's outbox to the receiver."""

import re
import socket

from harness import ROOT, Daemon, free_port, make_directory, run
from operating import complaints, read_whole_queue
from relaying import connection_to, create_application, wait_until_taken

TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00"


def relay(db, app, name="shop"):
    db.sql("SELECT vector_relay_create(%s, %s)", name, connection_to(app))


def test_the_documented_steps_deliver(db, plain_server, receiver):
    app = plain_server.create_database(extension=None)
    app.sql("CREATE ROLE app")
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/managed.md").read_text(), re.DOTALL))
    output = run("sh", "-ec", script, cwd=ROOT, env={
        "PATH": f"{db.cluster.bindir}:/usr/bin:/bin", "APP": app.dsn, "VECTOR": db.dsn, "RELAY": connection_to(app),
        "URL": receiver.url("/")}).stdout

    [request] = receiver.wait_for(1)
    assert request.id in output and request.json["data"] == {"id": 42}
    db.wait_for("SELECT name, last_pull_at IS NOT NULL, waiting, oldest_waiting_at, last_error FROM vector_relays",
                ("shop", True, 0, None, None))
    assert complaints(db) == {}


def test_a_message_keeps_all_that_it_was_sent_with(db, app, plain_server, receiver):
    first, second = (db.value("SELECT vector_endpoint_create(%s, 'acme')", receiver.url(f"/{n}")) for n in (1, 2))
    other = create_application(plain_server, encoding="LATIN1")
    with app.connect() as session:
        session.sql("BEGIN; SELECT vector_send('rolled.back', '1', 'acme'); ROLLBACK")
        session.sql(f"SET vector.traceparent = '{TRACE}'")
        aimed = session.value("SELECT vector_send('a', %s, 'acme', 'key', ARRAY[%s::uuid], ordering_key => 'k')",
                              '{"b": "\\u0000",  "a": 1e999}', first)
        session.sql("SELECT vector_send('a', '\"repeat\"', 'acme', 'key')")
        later = session.value("SELECT vector_send('a', '1', 'acme', delay => '1 hour', endpoint_ids => %s::uuid[])",
                              [second])
    sent_at = app.value("SELECT created_at FROM vector_outbox.messages WHERE id = %s", later)
    accented = other.value("SELECT vector_send('b', '\"é\"', 'acme')")
    relay(db, app)
    relay(db, other, "other")
    wait_until_taken(app)

    requests = {request.id: request for request in receiver.wait_for(2, "/1")}
    assert b'{"b": "\\u0000",  "a": 1e999}' in requests[aimed].body
    assert requests[aimed].headers["traceparent"][:35] == TRACE[:35]
    assert requests[accented].json["data"] == "é"
    assert db.rows("SELECT id, idempotency_key, ordering_key FROM vector_messages ORDER BY id") \
        == [(aimed, "key", "k"), (later, None, None), (accented, None, None)]
    assert db.row("""SELECT m.created_at, next_attempt_at - m.created_at BETWEEN '1 hour' AND '61 minutes'
                     FROM vector_deliveries d JOIN vector_messages m ON m.id = message_id WHERE m.id = %s""", later) \
        == (sent_at, True)


def test_a_row_that_cannot_be_accepted_stops_nothing(cluster, app, receiver):
    db = cluster.create_database(encoding="LATIN1")
    cluster.set(vector_max_payload_size=100)
    db.sql("SELECT vector_endpoint_create(%s, 'acme')", receiver.url("/"))
    ids = app.row("""SELECT vector_send('a', '1', 'acme'), vector_send('a', to_json(repeat('x', 100)), 'acme'),
                            vector_send('a', '1', 'acme', endpoint_ids => ARRAY[gen_random_uuid()]),
                            vector_send('a', '"☃"', 'acme'), vector_send('a', '2', 'acme')""")
    app.sql("""INSERT INTO vector_outbox.messages (id, created_at, event_type, payload)
               VALUES (gen_random_uuid(), now(), 'by hand', 'no JSON')""")
    relay(db, app)
    wait_until_taken(app)

    assert {request.id for request in receiver.wait_for(2)} == {ids[0], ids[4]}
    rejects = db.rows("SELECT id, relay, reason, payload FROM vector_relay_rejects ORDER BY rejected_at")
    assert [(reject.id, reject.relay) for reject in rejects[:3]] == [(each, "shop") for each in ids[1:4]]
    reasons = ("too large", "does not exist", "no equivalent", "invalid event type")
    for reject, reason in zip(rejects, reasons, strict=True):
        assert reason in reject.reason
    assert rejects[2].payload == '"\\u2603"'
    assert db.value("SELECT count(*) FROM vector_events WHERE kind = 'relay.rejected'") == 4

    db.sql("SELECT vector_retention('0', force => true)")
    assert db.rows("TABLE vector_relay_rejects") == []


def test_the_documented_statement_sends_rejects_once(db, app, receiver):
    statement = re.search(r"webhooks=# (SELECT vector_send.*?;)", (ROOT / "docs/managed.md").read_text(), re.DOTALL)[1]
    db.cluster.set(vector_max_payload_size=100)
    first, second = (db.value("SELECT vector_endpoint_create(%s, 'acme')", receiver.url(f"/{n}")) for n in (1, 2))
    db.sql("""SELECT vector_endpoint_update(%s, labels => '{"mode": "live"}')""", second)
    app.sql("""SELECT vector_send('aimed', large, 'acme', 'key', ARRAY[%s::uuid], ordering_key => 'k'),
                      vector_send('plain', large, 'acme', labels => '{"mode": "live"}'),
                      vector_send('later', large, 'acme', delay => '7 days'),
                      vector_send('astray', '1', 'acme', endpoint_ids => ARRAY[gen_random_uuid()])
               FROM to_json(repeat('x', 100)) large""", first)
    relay(db, app)
    db.wait_for("SELECT count(*) FROM vector_relay_rejects", 4)

    db.cluster.set(vector_max_payload_size=None)
    assert db.column(statement) == db.column(statement)
    db.wait_for("SELECT status FROM vector_deliveries WHERE event_type <> 'later'", [("succeeded",)] * 3)
    assert db.value("""SELECT next_attempt_at - now() BETWEEN '167 hours' AND '169 hours' FROM vector_deliveries
                       WHERE event_type = 'later'""")
    assert sorted((request.path, request.json["type"], request.json["data"]) for request in receiver.requests()) == [
        ("/1", "aimed", "x" * 100), ("/1", "plain", "x" * 100), ("/2", "plain", "x" * 100)]


def test_a_fault_of_this_database_rejects_nothing(db, app):
    with db.connect() as local:
        local.sql("BEGIN; SELECT vector_send('a', '2', idempotency_key => 'contested')")
        message_id = app.value("SELECT vector_send('a', '1', idempotency_key => 'contested')")
        relay(db, app)
        db.wait_for("SELECT last_error LIKE '%%lock timeout%%', waiting FROM vector_relays", (True, 1))
        local.sql("ROLLBACK")
    db.wait_for("SELECT id FROM vector_messages", message_id)
    assert db.rows("TABLE vector_relay_rejects") == []


def test_a_relay_that_is_down_or_behind_shows_and_alerts(db, app, receiver):
    def alerts(count):
        return [request.json["data"]["kind"] for request in receiver.wait_for(count)]

    db.sql("SELECT vector_notifier_create('webhook', %s, throttle => '0')", receiver.url("/"))
    app.sql("REVOKE USAGE ON SCHEMA vector_outbox FROM vector_relay")
    relay(db, app)
    db.wait_for("SELECT last_error FROM vector_relays", "permission denied for schema vector_outbox")
    assert "permission denied" in complaints(db)["relay shop"].detail
    assert 'vector_relay_up{source="shop"} 0\n' in db.value("SELECT vector_metrics()")
    db.sql("UPDATE vector_internal.relay_status SET failing_since = failing_since - interval '10 s'")
    db.wait_for("SELECT count(*) FROM vector_events", 1)
    assert alerts(1) == ["relay.down"]

    app.sql("SELECT vector_grant('vector_relay', 'relay')")
    assert alerts(2) == ["relay.down", "relay.recovered"]
    assert 'vector_relay_up{source="shop"} 1\n' in db.value("SELECT vector_metrics()")

    # Fetching hangs on the lock, and counting does not.
    with app.connect() as blocker:
        db.sql("SELECT vector_disconnect()")
        app.sql("SELECT vector_send('a', '1'); UPDATE vector_outbox.messages SET created_at = now() - interval '1 h'")
        blocker.sql("BEGIN; SELECT FROM vector_outbox.messages FOR UPDATE")
        db.sql("SELECT vector_disconnect('0')")
        assert alerts(3)[2] == "relay.behind"
        assert "1 messages wait, the oldest for 01:00" in complaints(db)["relay shop"].detail
        assert 'vector_relay_waiting{source="shop"} 1\n' in db.value("SELECT vector_metrics()")
    assert alerts(4)[3] == "relay.recovered"


def test_a_silent_server_holds_up_neither_another_relay_nor_shutdown(new_cluster, app):
    db = new_cluster().create_database()
    with socket.create_server(("127.0.0.1", 0)) as silent, app.connect() as blocker:
        db.sql("SELECT vector_relay_create('silent', %s)",
               f"postgresql://u:hush@127.0.0.1:{silent.getsockname()[1]}/d?connect_timeout=0")
        relay(db, app)
        with silent.accept()[0]:
            app.sql("SELECT vector_send('a', '1')")
            wait_until_taken(app)

            blocker.sql("BEGIN; LOCK vector_outbox.messages")
            app.wait_for("SELECT wait_event_type FROM pg_stat_activity WHERE usename = 'vector_relay' "
                         "AND datname = current_database()", "Lock")
            db.cluster.stop()
    assert "database system is shut down" in db.cluster.log() and "hush" not in db.cluster.log()


def test_it_works_through_a_pooler_in_transaction_mode(db, app):
    directory, port = make_directory(), free_port()
    (directory / "users").write_text('"vector_relay" ""\n')
    (directory / "pgbouncer.ini").write_text(
        f"[databases]\n* = host={app.cluster.host} port={app.cluster.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\npool_mode = transaction\n"
        f"auth_type = trust\nauth_file = {directory}/users\nserver_reset_query_always = 1\n")
    with Daemon(["pgbouncer", directory / "pgbouncer.ini"], directory / "log") as pooler:
        pooler.wait_for_port(port)
        app.sql("SELECT vector_send('a', to_json(repeat('x', 2000))) FROM generate_series(1, 2500)")
        app.sql("SELECT vector_send('a', to_json(repeat('x', 200000))) FROM generate_series(1, 30)")
        db.sql("SELECT vector_relay_create('shop', %s)", f"postgres://vector_relay@127.0.0.1:{port}/{app.name}")
        wait_until_taken(app)
    assert db.value("SELECT count(*) FROM vector_messages") == 2530


def test_a_copy_fetches_nothing_until_it_is_resumed(db, app, receiver):
    relay(db, app)
    copy = db.cluster.create_database(template=db.name)
    db.sql("SELECT vector_relay_delete(' shop ')")
    db.wait_for("SELECT count(*) FROM vector_workers WHERE kind = 'relay'", 0)

    message_id = app.value("SELECT vector_send('a', '1')")
    read_whole_queue(copy, receiver)
    assert app.column("SELECT id FROM vector_outbox.messages") == [message_id]
    assert "vector_resume()" in complaints(copy)["relay shop"].hint

    copy.sql("SELECT vector_resume()")
    copy.wait_for("SELECT id FROM vector_messages WHERE event_type = 'a'", message_id)


def test_only_a_superuser_manages_relays_and_no_error_shows_the_password(db):
    since = len(db.cluster.log())
    db.sql("CREATE ROLE ops LOGIN; SELECT vector_grant('ops', 'admin'), vector_relay_create('a', 'host=/nowhere')")
    with db.connect(user="ops") as admin:
        for call in ("vector_relay_create('b', 'host=/nowhere password=hush')", "vector_relay_delete('a')"):
            assert admin.error(f"SELECT {call}").pgcode == "42501"
    for call, state in (("create('b', 'password=two hush')", "22023"), ("create('b', ' ')", "22023"),
                        ("create('b', 'postgres://u:hush%zz@h/')", "22023"), ("create('b', NULL)", "22004"),
                        ("create('a', 'host=/nowhere password=hush')", "42710"), ("delete('b')", "42704")):
        error = db.error(f"SELECT vector_relay_{call}")
        assert (error.pgcode, "hush" in str(error)) == (state, False)
    assert "hush" not in db.cluster.log(since)
    assert db.column("SELECT action FROM vector_audit WHERE action LIKE 'relay%%'") == ["relay.create"]


def test_a_costly_filter_is_bounded_over_the_batches_of_a_backlog(db, app, receiver):
    db.sql("SELECT vector_endpoint_create(%s, 'acme', filter => '$.a[*] == $.b[*]')", receiver.url("/"))
    payload = {"a": list(range(9000)), "b": list(range(-9000, 0))}
    reasons = "SELECT failure_reason ~ 'before this', count(*) FROM vector_dead_letters GROUP BY 1 ORDER BY 1"

    # 11 MB, and so three batches.
    app.sql("SELECT vector_send('a', %s, 'acme') FROM generate_series(1, 100)", payload)
    relay(db, app)
    db.wait_for(reasons, [(False, 3), (True, 97)])
    db.wait_for("SELECT waiting FROM vector_relays", 0)
    wait_until_taken(app)
    app.sql("SELECT vector_send('a', %s, 'acme')", payload)
    db.wait_for(reasons, [(False, 4), (True, 97)])
