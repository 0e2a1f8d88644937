"""Each item of vector_doctor, made to fail and mended by its hint.

Worker slots, open files and standbys are in test_lifecycle.py, and restores in test_copies.py.
"""

import re

from harness import wait_until
from operating import DRAINED, complaints, deliver_one, worker_pids

SEND = "SELECT vector_send('a', '{}')"


def age_the_backlog(db):
    db.sql("""UPDATE vector_internal.queue
              SET id = vector_internal.id_floor(due_at - interval '10 min'), due_at = due_at - interval '10 min'""")


def test_a_healthy_database_lacks_only_retention(db):
    worker_pids(db)
    rows = db.rows("SELECT * FROM vector_doctor()")
    assert [row.item for row in rows] == [
        "preloaded", "version", "primary", "enabled", "worker slots", "worker", "restore", "standby", "backlog",
        "holds", "tasks", "open files", "shared memory", "load", "keys", "triggers", "retention"]
    assert all(row.ok and row.detail and row.hint is None for row in rows[:-1])
    assert not rows[-1].ok and "vector_retention_run" in rows[-1].hint

    db.sql("CALL vector_retention_run()")
    assert db.value("SELECT bool_and(ok) FROM vector_doctor()")


def test_without_the_preload(new_cluster, receiver):
    cluster = new_cluster()
    db = cluster.create_database()
    deliver_one(db, receiver)
    cluster.configure(shared_preload_libraries=None)
    cluster.restart()

    assert list(complaints(db)) == ["preloaded", "worker"]
    for session, statement in ((db, SEND), (db, "SELECT vector_disconnect()"),
                               (cluster.admin, "CREATE EXTENSION vector"),
                               (db, "SELECT vector_publish('http://127.0.0.1:1/', '{}')")):
        error = session.error(statement)
        assert error.pgcode == "55000" and "shared_preload_libraries = 'vector_webhooks'" in error.diag.message_hint

    # The log can still be read, and the extension dumped and dropped.
    for view in db.column("SELECT viewname FROM pg_views WHERE schemaname = 'public'"):
        db.sql(f"TABLE {view}")
    assert "vector_workers_up 0\n" in db.value("SELECT vector_metrics()")
    assert "COPY vector_internal.messages" in cluster.run("pg_dump", db.name).stdout
    db.sql("DROP EXTENSION vector")


def test_no_slot_for_the_launcher(new_cluster):
    db = new_cluster(max_worker_processes=0).create_database()
    db.sql("SELECT vector_endpoint_create('http://127.0.0.1:1/'), vector_send('a', '{}')")
    found = complaints(db)
    assert list(found) == ["worker slots", "worker"]
    assert "launcher" in found["worker slots"].detail and "max_worker_processes" in found["worker slots"].hint


def test_versions_that_differ(db):
    db.sql("UPDATE pg_extension SET extversion = '0.0.1' WHERE extname = 'vector'")
    version = complaints(db)["version"]
    assert "0.0.1" in version.detail and "ALTER EXTENSION vector UPDATE" in version.hint


def test_switched_off_and_paused(db, receiver):
    db.cluster.set(vector_enabled=False)
    db.sql("SELECT vector_endpoint_pause(vector_endpoint_create(%s)), vector_send('a', '{}')", receiver.url("/"))
    worker_pids(db)
    assert list(complaints(db)) == ["enabled", "holds"]

    db.cluster.set(vector_enabled=True)
    age_the_backlog(db)
    assert [row.detail for row in complaints(db).values()] == ["1 due deliveries held: paused"]

    db.sql("SELECT vector_endpoint_resume(id) FROM vector_endpoints")
    db.wait_for(DRAINED)
    assert complaints(db) == {}


def test_a_dead_worker_shows_with_its_error_and_the_age_of_the_backlog(db, receiver):
    worker_pids(db)
    db.sql("ALTER TABLE vector_internal.outages RENAME TO elsewhere")
    db.wait_for("SELECT count(*) FROM vector_workers", 0)
    db.sql("SELECT vector_endpoint_create(%s), vector_send('a', '{}')", receiver.url("/"))
    age_the_backlog(db)

    # It starts again and again, and dies at once.
    found = wait_until(lambda: "worker" in (now := complaints(db)) and now)
    assert list(found) == ["worker", "backlog"]
    assert re.match(r"0 of 1 .* last error: vector_internal.outages is not .* waited 00:10:", found["worker"].detail)
    metrics = wait_until(lambda: "vector_workers_up 0\n" in (text := db.value("SELECT vector_metrics()")) and text)
    assert "vector_workers_expected 1\n" in metrics
    assert float(re.search(r"^vector_backlog_age_seconds\S+ (\S+)", metrics, re.M)[1]) >= 600

    db.sql("ALTER TABLE vector_internal.elsewhere RENAME TO outages")
    db.wait_for(DRAINED)
    assert complaints(db) == {}


def test_disconnected_workers_and_overdue_tasks(db):
    db.sql("SELECT vector_disconnect('1 hour')")
    db.sql("SELECT vector_workflow_define('w', %s), vector_workflow_start('w', '{}')", '[{"name": "s", "sleep": "0"}]')
    db.sql("UPDATE vector_internal.tasks SET due_at = due_at - interval '10 minutes'")
    found = complaints(db)
    assert list(found) == ["worker", "tasks"] and "vector_disconnect('0')" in found["worker"].hint

    db.sql("SELECT vector_disconnect('0')")
    wait_until(lambda: complaints(db) == {})


def test_mail_that_cannot_go(db, receiver):
    receiver.down()
    db.cluster.set(vector_smtp_url=f"smtp://127.0.0.1:{receiver.port}", vector_mail_from="hooks@shop.test")
    db.sql("SELECT vector_notifier_test(vector_notifier_create('email', 'ops@shop.test'))")
    assert "connect" in wait_until(lambda: complaints(db).get("tasks")).detail


def test_endpoints_beyond_shared_memory_still_send_and_still_have_a_breaker(new_cluster, receiver):
    cluster = new_cluster(vector_max_tracked_endpoints=2, vector_breaker_threshold=2, vector_retry_schedule="0s,0s,0s",
                          vector_endpoint_concurrency=1, vector_breaker_cooldown="1s")
    db = cluster.create_database()
    db.sql("SELECT vector_endpoint_create(%s || n) FROM generate_series(1, 5) n", receiver.url("/"))
    db.sql(SEND)
    db.wait_for("SELECT count(*) FROM vector_attempts WHERE success", 5)
    assert "vector.max_tracked_endpoints" in complaints(db)["shared memory"].hint

    receiver.script("/flaky", 503, 503, 200)
    db.sql("SELECT vector_endpoint_create(%s, 'late'), vector_send('a', '{}', 'late')", receiver.url("/flaky"))
    db.wait_for(DRAINED)
    events = db.column("SELECT kind FROM vector_events ORDER BY id")
    assert events == ["circuit.open", "circuit.half_open", "circuit.closed", "endpoint.recovered"]

    db.sql("SELECT vector_endpoint_delete(id) FROM vector_endpoints")
    wait_until(lambda: complaints(db) == {})


def test_a_dropped_database_frees_its_shared_memory(new_cluster, receiver):
    cluster = new_cluster(vector_max_tracked_endpoints=1)
    first, second = cluster.create_database(), cluster.create_database()
    deliver_one(first, receiver)
    assert "shared memory" in complaints(second)
    first.drop()
    cluster.reload()
    wait_until(lambda: complaints(second) == {})
