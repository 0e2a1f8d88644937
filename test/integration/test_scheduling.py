"""Fairness, caps, rate limits, pauses and ordering keys: waiting is never an attempt."""

import collections

import pytest

from harness import Answer, wait_until

SUCCEEDED = "SELECT count(*) FROM vector_deliveries WHERE status = 'succeeded'"


@pytest.mark.parametrize("tenants", ["'hung'", "'hung' || n", "'healthy'"])
def test_a_hundred_hung_endpoints_leave_room_for_a_healthy_one(db, new_receiver, tenants):
    db.cluster.set(vector_concurrency=256, vector_request_timeout="5min")
    hung, healthy = new_receiver(), new_receiver()
    hung.script("*", Answer(hang=True))
    db.sql(f"SELECT vector_endpoint_create(%s || n, {tenants}, '{{slow}}') FROM generate_series(1, 100) n", hung.url())
    db.sql("SELECT vector_endpoint_create(%s, 'healthy', '{quick}')", healthy.url())
    db.sql("""SELECT vector_send('slow', '{}', tenant)
              FROM (SELECT DISTINCT tenant FROM vector_endpoints) t, generate_series(1, 40)""")
    wait_until(lambda: len({request.path for request in hung.requests()}) == 100 and hung.in_flight >= 128)

    db.sql("SELECT vector_send('quick', '{}', 'healthy') FROM generate_series(1, 200)")
    db.wait_for(SUCCEEDED, 200)
    assert hung.max_in_flight < 256


def test_endpoints_are_served_in_turn(db, receiver):
    db.cluster.set(vector_concurrency=1)
    db.sql("SELECT vector_endpoint_create(%s || t, t) FROM unnest('{big,small}'::text[]) t", receiver.url("/"))
    db.sql("""SELECT vector_send('x', '{}', 'big') FROM generate_series(1, 200);
              SELECT vector_send('x', '{}', 'small') FROM generate_series(1, 10)""")
    assert [request.path for request in receiver.wait_for(210)[:22]].count("/small") == 10
    assert receiver.max_in_flight == 1


def test_an_endpoints_own_cap_is_used_and_kept(db, receiver):
    receiver.script("/", Answer(hang=True))
    endpoint_id = db.value("SELECT vector_endpoint_create(%s, concurrency => 3)", receiver.url("/"))
    db.sql("SELECT vector_send('x', '{}') FROM generate_series(1, 50)")
    db.wait_for("SELECT in_flight, state FROM vector_workers", (3, "busy"))

    db.sql("SELECT vector_endpoint_update(%s, concurrency => 40)", endpoint_id)
    receiver.wait_for(40)
    receiver.release()
    db.wait_for(SUCCEEDED, 50)
    assert receiver.max_in_flight == 40


def test_a_rate_limit_holds_while_the_number_of_workers_changes(db, receiver):
    db.sql("SELECT vector_endpoint_create(%s, rate_limit => 50)", receiver.url("/"))
    db.sql("SELECT vector_send('x', '{}') FROM generate_series(1, 80)")
    db.wait_for("SELECT bool_or(held_reason = 'rate_limit') FROM vector_deliveries")
    receiver.wait_for(20)
    db.cluster.set(vector_workers=3)

    db.wait_for(SUCCEEDED, 80)
    db.wait_for("SELECT count(*) FROM vector_workers WHERE kind = 'delivery'", 3)
    assert len(receiver.requests()) == 80
    assert db.value("""SELECT max(attempted_at) - (SELECT min(created_at) FROM vector_messages) >= 79 * interval '20 ms'
                       FROM vector_attempts""")


def test_a_pause_holds_deliveries_until_resumed_or_over(db, receiver):
    ids = db.column("SELECT vector_endpoint_create(%s || n) FROM generate_series(0, 1) n", receiver.url("/"))
    db.sql("SELECT vector_endpoint_pause(%s)", ids[0])
    until = db.value("""SELECT t, vector_endpoint_pause(%s, t), vector_send('x', '{}')
                        FROM (SELECT now() + '500 ms') s (t)""", ids[1])

    db.wait_for("SELECT attempted_at >= %s FROM vector_attempts", True, until)
    assert db.row("SELECT status, attempts, held_reason FROM vector_deliveries WHERE endpoint_id = %s", ids[0]) == (
        "pending", 0, "paused")
    assert db.row("SELECT endpoint_id, pending, held FROM vector_backlog") == (ids[0], 1, 1)

    db.sql("SELECT vector_endpoint_resume(%s)", ids[0])
    assert [request.path for request in receiver.wait_for(2)] == ["/1", "/0"]


def test_each_ordering_key_keeps_its_order_through_retries(db, receiver):
    db.cluster.set(vector_retry_schedule="5ms", vector_breaker_threshold=0)
    seen = set()

    def fail_some_once(request):
        first_time = request.id not in seen
        seen.add(request.id)
        return 500 if first_time and request.json["data"] % 7 == 0 else 200

    receiver.script("/", fail_some_once)
    db.sql("SELECT vector_endpoint_create(%s)", receiver.url("/"))
    db.sql("SELECT vector_send('x', to_json(n), ordering_key => mod(n, 5)::text) FROM generate_series(1, 300) n")

    db.wait_for(SUCCEEDED, 300)
    by_key = collections.defaultdict(list)
    for request in receiver.requests():
        by_key[request.json["data"] % 5].append(request.json["data"])
    assert all(numbers == sorted(numbers) for numbers in by_key.values())
    assert len(receiver.requests()) == 300 + 300 // 7


@pytest.mark.parametrize("ending", ["cancel", "retry", "prepared cancel"])
def test_a_waiting_delivery_blocks_only_its_own_key(db, receiver, ending):
    receiver.script("/", 500, 200)
    db.sql("SELECT vector_endpoint_create(%s, retry_schedule => '{1 h}')", receiver.url("/"))
    send = "SELECT vector_send(%s, '{}', ordering_key => %s)"
    db.sql(send, "first", "a")
    first = wait_until(lambda: db.column("SELECT delivery_id FROM vector_attempts"))[0]
    for event_type, key in [("second", "a"), ("third", "a"), ("other", "b"), ("unordered", None)]:
        db.sql(send, event_type, key)

    db.wait_for(SUCCEEDED, 2)
    assert db.rows("SELECT event_type, attempts FROM vector_deliveries WHERE held_reason = 'ordering' ORDER BY id") == [
        ("second", 0), ("third", 0)]

    receiver.clear()
    if ending == "prepared cancel":
        with db.connect() as session:
            session.sql("BEGIN; SELECT vector_cancel(%s); PREPARE TRANSACTION 'cancel'", first)
            session.sql("COMMIT PREPARED 'cancel'")
    else:
        assert db.value(f"SELECT vector_{ending}(%s)", first)
    expected = ["first"] * (ending == "retry") + ["second", "third"]
    assert [request.json["type"] for request in receiver.wait_for(len(expected))] == expected


def test_a_cancel_that_empties_the_queue_while_no_worker_runs_leaves_nothing_behind(db, receiver):
    db.sql("SELECT vector_endpoint_create(%s), vector_disconnect()", receiver.url("/"))
    db.sql("SELECT vector_send('only', '{}', ordering_key => 'a')")
    db.sql("SELECT vector_cancel(id) FROM vector_deliveries")
    assert db.value("SELECT count(*) FROM vector_internal.ordering_notes") == 1

    db.sql("SELECT vector_disconnect('0')")
    db.wait_for("SELECT count(*) FROM vector_internal.ordering_notes", 0)


def test_a_late_commit_with_an_earlier_time_is_not_skipped(db, receiver):
    db.sql("SELECT vector_endpoint_create(%s)", receiver.url("/"))
    db.sql("SELECT vector_send('keeps.the.lane', '{}', delay => '1 h')")
    with db.connect() as session, session.transaction():
        session.sql("SELECT vector_send('early', '{}')")
        db.sql("SELECT vector_send('late', '{}')")
        db.wait_for(SUCCEEDED, 1)
    assert [request.json["type"] for request in receiver.wait_for(2)] == ["late", "early"]
