"""What was committed arrives, whatever is done to the time of day."""

import pytest
from settable_clock import SettableClock

from flows import define, reach, start
from harness import Answer, wait_until
from operating import DRAINED, deliver_one, worker_pids
from polling import Fetcher, numbers

YEAR = 365 * 24 * 3600
SEND = "SELECT vector_send('a', '{}', 'acme')"


@pytest.fixture(scope="module")
def clock(installation):
    return SettableClock(installation)


@pytest.fixture(scope="module")
def clocked_cluster(new_module_cluster, clock):
    return clock.start(new_module_cluster(start=False))


@pytest.fixture
def db(clocked_cluster, clock):
    database = clocked_cluster.create_database()
    worker_pids(database)
    yield database
    clock.set(0)
    database.drop()
    clocked_cluster.reset()


def endpoint(db, receiver, options=""):
    return db.value(f"SELECT vector_endpoint_create(%s, 'acme'{options})", receiver.url("/"))


def test_workers_and_the_launcher_go_on_after_a_lock_and_a_step_back(db, receiver, clock):
    endpoint(db, receiver)
    with db.connect() as session, session.transaction():
        session.sql("LOCK vector_internal.history")
        beat = db.value(f"SELECT clock_timestamp() FROM ({SEND}) sent")
        db.wait_for("SELECT heartbeat_at > %s::timestamptz + '100 ms' FROM vector_workers", True, beat)
        clock.set(-600)
    receiver.wait_for(1)

    (pid,) = worker_pids(db)
    db.sql("SELECT pg_terminate_backend(%s, 30000)", pid)
    clock.set(-1200)
    deliver_one(db, receiver)


def test_a_breakers_cooldown_a_rate_limit_and_a_retry_outlast_a_step_back(db, receiver, clock):
    db.cluster.set(vector_breaker_threshold=1, vector_breaker_cooldown="300ms", vector_retry_schedule="500ms")
    endpoint(db, receiver, ", rate_limit => 20")
    receiver.script("/", 503, 200)
    db.sql(f"{SEND} FROM generate_series(1, 5)")
    db.wait_for("SELECT count(*) FROM vector_attempts WHERE NOT success", 1)
    clock.set(-YEAR)

    db.wait_for("SELECT count(*) FROM vector_deliveries WHERE status = 'succeeded'", 5)


def test_what_waited_through_a_step_back_goes_out_and_a_delay_keeps_its_length(db, receiver, clock):
    endpoint(db, receiver)
    define(db, {"name": "call", "call": receiver.url("/call")})
    db.sql("SELECT vector_disconnect('1 day')")
    clock.set(YEAR)
    delayed = db.value("SELECT vector_send('a', '{}', 'acme', delay => '1 hour')")
    db.sql("SELECT vector_send('a', to_json(n), 'acme', ordering_key => 'k') FROM generate_series(1, 3) n")
    db.sql(f"{SEND} FROM generate_series(1, 1200)")
    run = start(db)
    clock.set(0)
    db.sql("SELECT vector_send('a', '{}', 'acme', delay => '1 minute'), vector_disconnect('0')")

    reach(db, run, "completed")
    assert [request.json["data"] for request in receiver.wait_for(1203, "/") if request.json["data"]] == [1, 2, 3]
    db.wait_for("""SELECT next_attempt_at - now() BETWEEN '59 min' AND '60 min' FROM vector_deliveries
                   WHERE message_id = %s""", True, delayed)


def test_a_transaction_that_is_open_during_the_step(db, receiver, clock):
    endpoint(db, receiver)
    with db.connect() as session, session.transaction():
        session.sql(SEND)
        clock.set(-600)
        deliver_one(db, receiver)
    db.wait_for(DRAINED)


def test_a_step_forward_neither_disables_an_endpoint_nor_lengthens_a_request(db, receiver, clock):
    db.cluster.set(vector_retry_schedule="1h,1h")
    endpoint(db, receiver)
    receiver.script("/", 503, Answer(503, hang=True), 200)
    db.sql(SEND)
    db.wait_for("SELECT unavailable_since IS NOT NULL FROM vector_endpoints")
    clock.set(YEAR)
    receiver.wait_for(2)
    clock.set(2 * YEAR)
    db.wait_for("SELECT heartbeat_at > now() - interval '1 day' FROM vector_workers WHERE kind = 'delivery'")
    receiver.release()

    db.wait_for("SELECT count(*), max(duration_ms) < 60000 FROM vector_attempts", (2, True))
    assert db.value("SELECT enabled FROM vector_endpoints")


def test_a_poller_gets_what_was_sent_or_leased_across_a_step_back(db, clock):
    fetcher = Fetcher(db, "retry_schedule => '{0}'")
    fetcher.send(0, 1)
    fetcher.ack(fetcher.poll(1))
    with db.connect() as session, session.transaction():
        assert numbers(fetcher.poll(lease="100 ms", session=session)) == [1]
        session.sql("""SELECT vector_send('order.paid', '{"n": 2}', 'acme')""")
        clock.set(-86400)
        db.wait_for("SELECT heartbeat_at < clock_timestamp() FROM vector_workers WHERE kind = 'delivery'")
    rows = []
    wait_until(lambda: rows.extend(fetcher.poll()) or len(rows) == 2)
    assert sorted(numbers(rows)) == [1, 2]


def test_catching_up_sends_what_failed_before_a_step_back(db, receiver, clock):
    endpoint_id = endpoint(db, receiver, ", retry_schedule => '{}'")
    receiver.script("/", 400, 200)
    db.sql(SEND)
    db.wait_for("SELECT missed FROM vector_health()", 1)
    clock.set(-86400)

    assert db.value("SELECT requeued FROM vector_reenable_and_recover(%s)", endpoint_id) == 1
    db.wait_for("SELECT status FROM vector_deliveries", "succeeded")
