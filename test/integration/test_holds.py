"""What holds deliveries for an endpoint or a whole tenant, and what ends the hold."""

from collections import Counter

import pytest

from harness import Answer
from operating import DRAINED, deliver_one, worker_pids

HELD = "SELECT held_reason, count(*) FROM vector_deliveries WHERE status = 'pending' GROUP BY 1"
SEND = "SELECT vector_send('a', '{}', 'acme') FROM generate_series(1, %s)"
RECOVERIES = "SELECT tenant, data -> 'after' FROM vector_events WHERE kind = 'endpoint.recovered' ORDER BY id"


def endpoint(db, receiver, path="/"):
    return db.value("SELECT vector_endpoint_create(%s, 'acme', concurrency => 1)", receiver.url(path))


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_holds_the_endpoint(db, receiver, status):
    endpoint_id = endpoint(db, receiver)
    receiver.script("/", Answer(status, headers={"Retry-After": "3600"}), 200)
    db.sql(SEND, 5)
    db.wait_for(HELD, ("retry_after", 5))
    deliver_one(db, receiver)
    assert len(receiver.requests("/")) == 1

    db.sql("SELECT vector_circuit_reset(%s)", endpoint_id)
    db.wait_for(HELD, (None, 1))


def test_retry_after_holds_for_at_most_the_longest_cooldown(db, receiver):
    db.cluster.set(vector_breaker_cooldown="100ms", vector_breaker_max_cooldown="400ms")
    endpoint(db, receiver)
    receiver.script("/", Answer(429, headers={"Retry-After": "3600"}), 200)
    db.sql(SEND, 3)

    first, second, _ = receiver.wait_for(3)
    assert second.time - first.time >= 0.4
    db.wait_for("SELECT next_attempt_at > now() + '59 min' FROM vector_deliveries WHERE status = 'pending'")


def test_a_paused_tenant_gets_only_tests(db, receiver):
    endpoint_id = endpoint(db, receiver)
    db.sql("SELECT vector_tenant_pause('acme')")
    db.sql(SEND, 2)
    db.sql("SELECT vector_publish(%s, '{}'::json, tenant => 'acme')", receiver.url("/"))
    test_id = db.value("SELECT vector_send_test(%s)", endpoint_id)
    db.wait_for(HELD, ("tenant_paused", 3))
    deliver_one(db, receiver)
    assert [request.id for request in receiver.requests("/")] == [test_id]

    db.sql("SELECT vector_tenant_resume('acme')")
    db.wait_for(DRAINED)
    until = db.value("SELECT clock_timestamp() + '400 ms'")
    db.sql(f"SELECT vector_tenant_pause('acme', %s); {SEND}", until, 1)
    assert receiver.wait_for(5, "/")[-1].time >= until.timestamp()


def test_a_tenants_rate_holds_over_all_workers_and_its_endpoints_take_turns(db, receiver):
    rate, endpoints = 50, 8
    db.cluster.set(vector_workers=3)
    worker_pids(db, 3)
    db.sql("SELECT vector_endpoint_create(%s || n, 'acme') FROM generate_series(1, %s) n", receiver.url("/"), endpoints)
    db.sql("SELECT vector_tenant_update('acme', rate_limit => %s)", rate)
    began = db.value(f"SELECT max(clock_timestamp()) FROM ({SEND}) sent", 100).timestamp()

    requests = receiver.wait_for(10 * endpoints)
    db.wait_for(f"SELECT array_agg(held_reason) = '{{tenant_rate_limit}}' FROM ({HELD}) h")
    assert all(number <= rate * (request.time - began + 0.01) for number, request in enumerate(requests))
    shares = Counter(request.path for request in requests)
    assert len(shares) == endpoints and min(shares.values()) >= max(shares.values()) // 2

    db.sql("SELECT vector_tenant_update('acme', reset => '{rate_limit}')")
    db.wait_for(DRAINED, timeout=10)


@pytest.mark.parametrize("reason, limit", [
    ("rate_limit", "SELECT vector_endpoint_update(id, rate_limit => %s) FROM vector_endpoints"),
    ("tenant_rate_limit", "SELECT vector_tenant_update('acme', rate_limit => %s)")])
def test_a_rate_limit_is_the_reason_only_while_its_turn_is_awaited(db, receiver, reason, limit):
    endpoint(db, receiver)
    db.sql(limit, 0.001)
    db.sql(SEND, 3)
    db.wait_for(HELD, (reason, 2))

    # Now the endpoint is stuck behind a request that hangs, which the doctor must get to see.
    receiver.script("/", Answer(hang=True))
    db.sql(limit, 1000)
    receiver.wait_for(2)
    db.wait_for(HELD, (None, 2))
    db.sql("UPDATE vector_internal.queue SET due_at = now() - interval '1 h', scheduled_at = now() - interval '1 h'")
    assert db.value("SELECT detail FROM vector_doctor() WHERE item = 'backlog'").startswith("overdue: 2 due")


def test_an_endpoint_that_was_alerted_on_recovers_once(db, receiver):
    db.cluster.set(vector_breaker_threshold=2, vector_breaker_cooldown="20ms", vector_retry_schedule="10ms,10ms,10ms")
    endpoint_id = endpoint(db, receiver)

    def answer(*statuses):
        receiver.script("/", *statuses)
        db.sql(SEND, 1)
        db.wait_for(DRAINED)

    answer(500, 200)
    answer(200)
    assert db.rows(RECOVERIES) == []
    answer(500, 500, 200)
    answer(200)
    answer(410)
    db.sql("SELECT vector_endpoint_enable(%s), vector_disconnect(), vector_disconnect('0')", endpoint_id)
    answer(200)
    db.sql("SELECT vector_internal.raise_endpoint_event('endpoint.failure_rate', %s, '{}')", endpoint_id)
    answer(200)
    answer(200)
    assert db.rows(RECOVERIES) == [("acme", ["circuit.open"]), ("acme", ["delivery.failed", "endpoint.disabled"]),
                                   ("acme", ["endpoint.failure_rate"])]


@pytest.mark.parametrize("cancelled_first", [False, True])
def test_a_result_in_flight_brings_nothing_of_an_erased_tenant_back(db, receiver, cancelled_first):
    db.cluster.set(vector_breaker_threshold=1)
    endpoint_id = endpoint(db, receiver)
    db.sql("SELECT vector_tenant_update('acme', rate_limit => 0.01)")
    receiver.script("/", Answer(503, "personal", hang=True))
    db.sql(SEND, 1)
    receiver.wait_for(1)
    if cancelled_first:
        db.sql("SELECT vector_cancel(id) FROM vector_deliveries")

    with db.connect() as session, session.transaction():
        session.sql("SELECT vector_tenant_erase('acme')")
        receiver.release()
        db.wait_for("SELECT in_flight FROM vector_workers", 0)
        deliver_one(db, receiver)
    db.sql("SELECT vector_disconnect(), vector_disconnect('0')")

    for table in ("history", "events", "outages", "alerted", "tracked_endpoints()"):
        assert db.rows(f"SELECT * FROM vector_internal.{table} WHERE endpoint_id = %s", endpoint_id) == []

    # The limiter is gone too, or this would wait 100 seconds.
    endpoint(db, receiver, "/again")
    db.sql(f"SELECT vector_tenant_update('acme', rate_limit => 0.01); {SEND}", 1)
    receiver.wait_for(1, "/again")


def test_the_answer_to_an_expunged_message_is_not_kept(db, receiver):
    endpoint(db, receiver)
    receiver.script("/", Answer(400, "personal", hang=True))
    message_id = db.value(SEND, 1)
    receiver.wait_for(1)
    db.sql("SELECT vector_expunge(%s)", message_id)
    receiver.release()
    db.wait_for("SELECT status_code, response_body FROM vector_attempts", (400, None))
