"""Nothing is lost and nothing is invented, whatever befalls the worker, the server or the receiver.

These bound what is repeated, and check the log.  test_soak.py has more kinds of fault.  VECTOR_SEED sets the order.
"""

import os
import random
from collections import Counter
from functools import partial

import psycopg2

from harness import Answer
from operating import DRAINED, is_server_gone, more_requests, repeating, worker_pids

SEED = int(os.environ.get("VECTOR_SEED", 1))
PATHS = ["/a", "/b", "/c"]
CONCURRENCY = 4

# A fault can repeat the requests in flight, and those whose results the worker held or had not yet flushed.
RESULT_BATCH = 256
MAX_DUPLICATES_PER_FAULT = len(PATHS) * CONCURRENCY + RESULT_BATCH

# The ledger commits or vanishes with its messages, so after a crash it says what must have arrived.
SEND = "INSERT INTO ledger SELECT vector_send('order.paid', '{}') FROM generate_series(1, %s) RETURNING id"


def terminate_worker(db, receiver):
    db.sql("SELECT pg_terminate_backend(pid, 30000) FROM vector_workers")


def cancel_worker(db, receiver):
    (pid,) = worker_pids(db)
    db.sql("SELECT pg_cancel_backend(%s)", pid)
    db.wait_for("SELECT count(*) FROM vector_workers WHERE pid = %s", 0, pid)


def terminate_launcher(db, receiver):
    launcher = "FROM pg_stat_activity WHERE backend_type = 'vector launcher'"
    db.wait_for(f"SELECT count(*) {launcher}", 1)
    db.sql(f"SELECT pg_terminate_backend(pid, 30000) {launcher}")


def kill_worker(db, receiver):
    db.cluster.kill(worker_pids(db)[0])


def stop_immediately(db, receiver):
    db.cluster.restart("immediate")


def restart(db, receiver):
    db.cluster.restart("fast")


def reload_settings(db, receiver):
    db.cluster.set(vector_enabled=False, vector_concurrency=64)
    db.cluster.set(vector_enabled=None, vector_concurrency=None)


def drop_connections(db, receiver):
    receiver.drop_connections()


ORDERLY_FAULTS = [terminate_worker, terminate_launcher, restart, reload_settings]
HARD_FAULTS = [cancel_worker, kill_worker, stop_immediately, drop_connections]


def send_some(db, rng, synchronous_commit, acknowledged):
    try:
        with db.connect(options=f"-c synchronous_commit={synchronous_commit}") as session:
            rollback = rng.random() < 0.2
            with session.transaction(rollback):
                ids = session.column(SEND, rng.randint(1, 3))
                session.sql(f"SAVEPOINT undone; {SEND}; ROLLBACK TO undone", 1)
            if synchronous_commit == "on" and not rollback:
                acknowledged.update(ids)
    except psycopg2.Error as error:
        if not is_server_gone(error):
            raise


def survive(new_cluster, receiver, faults):
    """Send through these faults, check what arrived, and return the number of duplicates."""
    cluster = new_cluster(vector_endpoint_concurrency=CONCURRENCY, vector_retry_schedule=",".join(["20ms"] * 50),
                          vector_breaker_cooldown="50ms", vector_breaker_max_cooldown="50ms")
    db = cluster.create_database()
    db.sql("CREATE TABLE ledger (id uuid PRIMARY KEY)")
    db.sql("SELECT vector_endpoint_create(url) FROM unnest(%s) url", [receiver.url(path) for path in PATHS])
    receiver.script("*", Answer(delay=0.005))
    rng = random.Random(SEED)
    acknowledged = set()

    with repeating(*(partial(send_some, db, random.Random(rng.random()), mode, acknowledged)
                     for mode in ("on", "off", "off")), pause=0.02):
        for fault in faults:
            more_requests(receiver, rng.randint(50, 400))
            fault(db, receiver)
        more_requests(receiver, 50)
    db.wait_for(DRAINED, timeout=120)

    committed = set(db.column("SELECT id FROM ledger"))
    arrivals = Counter((request.id, request.path) for request in receiver.requests())
    assert acknowledged and acknowledged <= committed
    assert set(arrivals) == {(message_id, path) for message_id in committed for path in PATHS}
    assert db.rows("SELECT status, count(*) FROM vector_deliveries GROUP BY 1") == [("succeeded", len(arrivals))]
    assert db.value("SELECT count(*) FROM vector_attempts WHERE success") == len(arrivals)
    return sum(arrivals.values()) - len(arrivals)


def test_every_committed_message_arrives_and_no_other(new_cluster, receiver):
    faults = ORDERLY_FAULTS + HARD_FAULTS
    random.Random(SEED).shuffle(faults)
    assert survive(new_cluster, receiver, faults) <= len(HARD_FAULTS) * MAX_DUPLICATES_PER_FAULT


def test_orderly_stops_repeat_nothing(new_cluster, receiver):
    assert survive(new_cluster, receiver, ORDERLY_FAULTS) == 0


def test_what_was_sent_survives_a_crash_without_synchronous_commit(new_cluster, receiver):
    cluster = new_cluster(wal_writer_delay="10s", bgwriter_delay="10s", autovacuum=False)
    db = cluster.create_database()
    db.sql("SELECT vector_endpoint_create(%s)", receiver.url("/"))
    receiver.script("/", Answer(hang=True))
    worker_pids(db)

    with db.connect(options="-c synchronous_commit=off") as session:
        message_id = session.value("SELECT vector_send('order.paid', '{}')")
    receiver.wait_for(1)
    cluster.crash()
    receiver.release()
    cluster.start()

    db.wait_for("SELECT message_id, status FROM vector_deliveries", (message_id, "succeeded"))
    assert [request.id for request in receiver.requests()] == [message_id] * 2


def test_an_error_that_does_not_come_again_is_logged(db, receiver):
    db.sql("""CREATE SEQUENCE tries;
              CREATE FUNCTION fail_once() RETURNS trigger LANGUAGE plpgsql AS $$
              BEGIN ASSERT nextval('public.tries') > 1, 'only this once'; RETURN NULL; END $$;
              CREATE TRIGGER fail_once AFTER INSERT ON vector_internal.history
              FOR EACH ROW EXECUTE FUNCTION fail_once()""")
    db.sql("SELECT vector_endpoint_create(%s); SELECT vector_send('a', '{}')", receiver.url("/"))
    db.wait_for("SELECT status, attempts FROM vector_deliveries", ("succeeded", 1))
    db.cluster.wait_for_log("failed while recording results: only this once")
