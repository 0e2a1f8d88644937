"""Copies of a whole server: which are held, which go on, and which of two an outbox serves."""

import shutil

import pytest

from harness import Cluster, run
from operating import DRAINED, complaints, deliver_one, read_whole_queue, worker_pids
from relaying import connection_to, set_lease, wait_until_taken

RELAY = "SELECT restored, last_error FROM vector_relays"
HELD = "SELECT held_reason FROM vector_deliveries WHERE status = 'pending'"


@pytest.fixture
def db(new_cluster, receiver):
    """It has an endpoint, and a delivery that waits for as long as the server runs."""
    database = new_cluster(wal_log_hints=True, wal_keep_size="128MB", shared_buffers="16MB").admin
    database.sql("CREATE EXTENSION vector")
    database.sql("SELECT vector_endpoint_create(%s, 'acme')", receiver.url("/acme"))
    worker_pids(database)
    database.sql("SELECT vector_disconnect('1 hour')")
    database.sql("SELECT vector_send('waiting', '1', 'acme')")
    return database


def base_backup(original, *files, **settings):
    """Not started yet.  Of the files that decide how it recovers, it has those named."""
    copy = Cluster(original.installation, original, **settings)
    original.standbys.append(copy)
    (copy.data / "standby.signal").unlink()
    for name in files:
        run("touch", copy.data / name, unprivileged=True)
    return copy


def snapshot(original, new_cluster):
    """Started.  The original must not write meanwhile."""
    copy = new_cluster(start=False)
    shutil.rmtree(copy.data)
    original.admin.sql("CHECKPOINT")
    run("cp", "-a", original.data, copy.data)
    (copy.data / "postmaster.pid").unlink()
    copy.configure()
    return copy.start()


def upgraded(old, new_cluster):
    new = new_cluster(start=False)
    old.stop()
    new.run("pg_upgrade", "--no-sync", "--username=postgres", "--old-bindir", old.bindir, "--new-bindir", new.bindir,
            "--old-datadir", old.data, "--new-datadir", new.data, "--old-port", old.port, "--new-port", new.port)
    return new.start()


def assert_held(copy, receiver):
    copy.admin.wait_for("SELECT NOT pg_is_in_recovery()")
    read_whole_queue(copy.admin, receiver)
    assert receiver.requests("/acme") == []
    assert set(copy.admin.column(HELD)) == {"restored"}
    assert "vector_resume()" in complaints(copy.admin)["restore"].hint


def assert_goes_on(cluster, receiver):
    message_id = cluster.admin.value("SELECT vector_send('new', '1', 'acme')")
    cluster.admin.wait_for(DRAINED)
    assert message_id in [request.id for request in receiver.requests("/acme")]
    assert "restore" not in complaints(cluster.admin)


def test_a_base_backup_is_held_through_restarts_and_an_upgrade_until_it_is_resumed(db, new_cluster, receiver):
    copy = base_backup(db.cluster).start()
    copy.admin.sql("""SELECT vector_event_type_define('paid', example => '{}');
                      SELECT vector_send_test(id), vector_send_example(id, 'paid') FROM vector_endpoints""")
    assert_held(copy, receiver)
    copy.restart("immediate")
    assert_held(copy, receiver)
    copy = upgraded(copy, new_cluster)
    assert_held(copy, receiver)

    assert copy.admin.value("SELECT vector_resume()") == 1
    assert {request.json["type"] for request in receiver.wait_for(3, "/acme")} == {"waiting", "webhook.test", "paid"}
    copy.restart()
    assert_goes_on(copy, receiver)


@pytest.mark.parametrize("signal", ["recovery.signal", "standby.signal"])
def test_a_point_in_time_restore_is_held(db, receiver, signal):
    copy = base_backup(db.cluster, signal, restore_command=f"cp {db.cluster.data}/pg_wal/%f %p",
                       recovery_target_name="before the slip", recovery_target_action="promote")
    db.sql("SELECT pg_create_restore_point('before the slip')")
    db.sql("SELECT vector_endpoint_delete(id) FROM vector_endpoints")
    db.sql("SELECT pg_switch_wal()")
    assert_held(copy.start(), receiver)
    if signal == "standby.signal":
        return

    # What follows the resumed server is that server, and a backup of it is a copy again.
    copy.configure(recovery_target_name=None)
    copy.admin.sql("SELECT vector_disconnect('1 hour')")
    follower = copy.standby()
    copy.admin.sql("SELECT vector_resume()")
    assert_held(base_backup(copy).start(), receiver)
    copy.stop()
    follower.promote()
    assert_goes_on(follower, receiver)


def test_a_promoted_standby_and_a_rewound_primary_go_on(db, receiver):
    old, new = db.cluster, db.cluster.standby()
    new.promote()
    assert_goes_on(new, receiver)

    db.sql("CREATE TABLE diverged ()")
    old.stop()
    new.admin.sql("CHECKPOINT")
    old.run("pg_rewind", "--no-sync", "--target-pgdata", old.data, "--source-server", new.admin.dsn)
    assert "pg_rewind" in (old.data / "backup_label").read_text()
    new.stop()
    old.configure()
    assert_goes_on(old.start(), receiver)


def relay_from(app, db):
    set_lease(app, "1 min")
    db.sql("SELECT vector_relay_create('shop', %s)", connection_to(app))
    db.sql("SELECT vector_disconnect('0')")
    db.wait_for(DRAINED)
    db.wait_for("SELECT last_pull_at IS NOT NULL FROM vector_relays")


def sent_through(app, cluster):
    """Sends a hundred, and returns how many of them that server has."""
    with app.connect() as session:
        ids = [session.value("SELECT vector_send('a', '1')") for _ in range(100)]
    wait_until_taken(app)
    return cluster.admin.value("SELECT count(*) FROM vector_messages WHERE id = ANY (%s::uuid[])", ids)


def test_a_disk_snapshot_beside_the_original_gets_nothing_from_the_outbox(db, app, new_cluster, receiver):
    relay_from(app, db)
    db.sql("SELECT vector_disconnect('1 hour')")
    copy = snapshot(db.cluster, new_cluster)
    db.sql("SELECT vector_disconnect('0')")

    assert sent_through(app, db.cluster) == 100
    copy.admin.wait_for("SELECT restored FROM vector_relays")
    assert copy.admin.value("SELECT count(*) FROM vector_messages") == 1
    assert f":{db.cluster.port}" in copy.admin.row(RELAY).last_error
    assert "serves another Vector server" in complaints(copy.admin)["relay shop"].detail
    assert copy.admin.column("SELECT kind FROM vector_events WHERE kind LIKE 'relay%%'") == ["relay.down"]

    # Nor does it slip in while the original is away.
    set_lease(app, "0")
    db.cluster.stop()
    app.sql("SELECT vector_send('a', '1')")
    copy.restart()
    deliver_one(copy.admin, receiver)
    assert copy.admin.value("SELECT count(*) FROM vector_workers WHERE kind = 'relay'") == 0
    assert sent_through(app, db.cluster.start()) == 100

    db.cluster.stop()
    copy.admin.sql("SELECT vector_resume()")
    assert sent_through(app, copy) == 100


def test_a_promoted_standby_takes_the_outbox_over_once_the_old_primary_is_gone(db, app):
    relay_from(app, db)
    standby = db.cluster.standby()
    standby.promote()
    standby.admin.wait_for("SELECT restored, last_error LIKE '%%takes over when that stops' FROM vector_relays",
                           (False, True))
    assert sent_through(app, db.cluster) == 100

    db.cluster.crash()
    set_lease(app, "0")
    assert sent_through(app, standby) == 100
    standby.admin.wait_for(RELAY, (False, None))

    set_lease(app, "1 min")
    db.cluster.start()
    db.wait_for("SELECT restored FROM vector_relays")
    assert sent_through(app, standby) == 100
