"""Recovering, retrying, cancelling and resending, also while the worker is busy with the same rows."""

import pytest

from harness import Answer

STATUSES = "SELECT status, count(*) FROM vector_deliveries GROUP BY 1 ORDER BY 1"
DELIVERY = "SELECT status, attempts FROM vector_deliveries"


@pytest.fixture
def failed(db, receiver):
    """Four dead letters, oldest first: order.paid and user.created, for tenant a and then for b."""
    db.cluster.set(vector_retry_schedule="1ms")
    receiver.script("*", 400)
    db.sql("SELECT vector_endpoint_create(%s || t, t) FROM unnest('{a,b}'::text[]) t", receiver.url("/"))
    for tenant in "ab":
        db.sql("SELECT vector_send('order.paid', '{}', %s), vector_send('user.created', '{}', %s)", tenant, tenant)
    db.wait_for(STATUSES, ("failed", 4))
    return db.rows("SELECT id, message_id, endpoint_id, created_at FROM vector_deliveries ORDER BY created_at")


def test_recovery_selects_by_window_tenant_endpoint_and_type(db, failed):
    def matches(arguments, *values):
        row = db.row(f"SELECT delivery_ids::text[], matched, requeued, truncated "
                     f"FROM vector_recover({arguments}, dry_run => true)", *values)
        assert (row.matched, row.requeued) == (len(row.delivery_ids), 0)
        return [[delivery.id for delivery in failed].index(id) for id in row.delivery_ids] + ["more"] * row.truncated

    assert matches("'-infinity'") == [0, 1, 2, 3]
    assert matches("%s, %s", failed[1].created_at, failed[3].created_at) == [1, 2]
    assert matches("'-infinity', tenant => 'b'") == [2, 3]
    assert matches("'-infinity', endpoint_id => %s", failed[0].endpoint_id) == [0, 1]
    assert matches("'-infinity', event_type => 'user.created'") == [1, 3]
    assert matches("'-infinity', event_type => 'order.*'") == [0, 2]
    assert matches("'-infinity', statuses => '{cancelled}'") == []
    assert matches("'-infinity', max_rows => 3") == [0, 1, 2, "more"]
    assert matches("'-infinity', max_rows => 4") == [0, 1, 2, 3]
    assert db.row(STATUSES) == ("failed", 4)


def test_recovery_gives_fresh_attempts_and_keeps_the_history(db, receiver, failed):
    receiver.script("/a", 200)
    assert db.row("SELECT matched, requeued, by_endpoint FROM vector_recover(now() - interval '1 h')") == (
        4, 4, {failed[0].endpoint_id: 2, failed[2].endpoint_id: 2})
    db.wait_for(DELIVERY + " ORDER BY id", [("succeeded", 3)] * 2 + [("failed", 4)] * 2)
    assert db.value("SELECT count(*) FROM vector_attempts") == 14
    assert {request.id for request in receiver.requests()} == {delivery.message_id for delivery in failed}

    receiver.script("/b", 200)
    assert db.row("SELECT vector_dlq_retry_all('a'), vector_dlq_retry_all()") == (0, 2)
    db.wait_for(STATUSES, ("succeeded", 4))
    assert db.rows("SELECT * FROM vector_dead_letters") == []


def test_two_recoveries_at_once_requeue_each_delivery_once(db, receiver, failed):
    receiver.script("*", 200)
    with db.connect() as session, session.transaction():
        assert session.value("SELECT vector_dlq_retry_all('a')") == 2
        assert db.value("SELECT vector_dlq_retry_all()") == 2
    db.wait_for(DELIVERY, [("succeeded", 3)] * 4)


def test_what_a_disabled_endpoint_missed_is_recovered(db, receiver):
    endpoint_id = db.value("SELECT vector_endpoint_create(%s)", receiver.url("/"))
    db.sql("SELECT vector_send('x', '0', delay => '1 h'), vector_endpoint_disable(%s)", endpoint_id)
    db.sql("SELECT vector_send('x', to_json(n)) FROM generate_series(1, 3) n")
    assert db.row(STATUSES) == ("cancelled", 4)

    with db.connect() as session:
        result = session.row("SELECT matched, requeued FROM vector_recover('-infinity', statuses => '{cancelled}')")
        assert result == (4, 0)
        assert "vector_reenable_and_recover" in session.notices[0]
    recover = "SELECT matched, requeued FROM vector_reenable_and_recover(%s, dry_run => %s)"
    assert db.row(recover, endpoint_id, True) == (4, 0)
    assert not db.value("SELECT enabled FROM vector_endpoints")
    assert db.row(recover, endpoint_id, False) == (4, 4)
    assert sorted(request.json["data"] for request in receiver.wait_for(3)) == [1, 2, 3]


@pytest.mark.parametrize("change", ["disable", "delete"])
def test_a_send_that_commits_after_the_endpoint_went_is_cancelled(db, receiver, change):
    endpoint_id = db.value("SELECT vector_endpoint_create(%s)", receiver.url("/"))
    with db.connect() as session, session.transaction():
        session.sql("SELECT vector_send('x', '{}'), vector_send('x', '{}', delay => '1 h')")
        db.sql(f"SELECT vector_endpoint_{change}(%s)", endpoint_id)
    db.wait_for(STATUSES, ("cancelled", 2))
    assert receiver.requests() == []


def test_resend_makes_a_new_delivery_under_the_same_id(db, receiver):
    old = db.value("SELECT vector_endpoint_create(%s, 'a')", receiver.url("/old"))
    message_id = db.value("SELECT vector_send('x', '{}', 'a')")
    new, foreign = db.row("SELECT vector_endpoint_create(%s, 'a'), vector_endpoint_create(%s, 'b')",
                          receiver.url("/new"), receiver.url("/foreign"))

    assert db.row("SELECT vector_resend(%s), vector_resend(%s, %s)", message_id, message_id, new) == (1, 1)
    assert db.error("SELECT vector_resend(%s, %s)", message_id, foreign).pgcode == "22023"
    assert db.error("SELECT vector_resend(%s, %s, tenant => 'b')", message_id, old).pgcode == "42704"
    db.wait_for(STATUSES, ("succeeded", 3))
    assert sorted((request.path, request.id) for request in receiver.requests()) == [
        (path, message_id) for path in ("/new", "/old", "/old")]


@pytest.fixture
def in_flight(db, receiver):
    """The id of a delivery whose request is out, and will succeed on release()."""
    receiver.script("/", Answer(hang=True), 200)
    db.sql("SELECT vector_endpoint_create(%s); SELECT vector_send('x', '{}')", receiver.url("/"))
    receiver.wait_for(1)
    return db.value("SELECT id FROM vector_deliveries")


def test_a_delivery_cancelled_in_flight_stays_cancelled_with_its_attempt_logged(db, receiver, in_flight):
    assert db.row("SELECT vector_cancel(%s), vector_cancel(%s)", in_flight, in_flight) == (True, False)
    receiver.release()
    db.wait_for("SELECT success FROM vector_attempts", True)
    assert db.row(STATUSES) == ("cancelled", 1)


def test_a_delivery_cancelled_and_retried_in_flight_goes_out_once(db, receiver, in_flight):
    assert db.row("SELECT vector_cancel(%s), vector_retry(%s)", in_flight, in_flight) == (True, True)
    receiver.release()
    db.wait_for(DELIVERY, ("succeeded", 1))
    assert len(receiver.requests()) == 1


@pytest.mark.parametrize("rollback, status", [(True, "succeeded"), (False, "cancelled")])
def test_an_open_cancel_holds_up_only_its_own_result(db, receiver, in_flight, rollback, status):
    with db.connect() as session, session.transaction(rollback=rollback):
        session.sql("SELECT vector_cancel(%s)", in_flight)
        receiver.release()
        db.wait_for("SELECT in_flight FROM vector_workers", 0)
        db.sql("SELECT vector_send('other', '{}')")
        db.wait_for("SELECT status FROM vector_deliveries WHERE event_type = 'other'", "succeeded")

    db.wait_for("SELECT count(*) FROM vector_attempts", 2)
    assert db.value("SELECT status FROM vector_deliveries WHERE id = %s", in_flight) == status
    assert len(receiver.requests()) == 2


def test_a_result_finds_its_delivery_after_the_queue_was_rewritten(db, receiver):
    receiver.script("/", Answer(hang=True))
    db.sql("SELECT vector_endpoint_create(%s)", receiver.url("/"))
    with db.connect() as session, session.transaction(rollback=True):
        session.sql("SELECT vector_send('padding', '{}') FROM generate_series(1, 50)")
    db.sql("SELECT vector_send('out', '{}'), vector_send('later', '{}', delay => '1 h') FROM generate_series(1, 30)")
    receiver.wait_for(30)

    db.sql("VACUUM FULL vector_internal.queue")
    receiver.release()
    db.wait_for("SELECT event_type, status, count(*) FROM vector_deliveries GROUP BY 1, 2 ORDER BY 1",
                [("later", "pending", 30), ("out", "succeeded", 30)])
    assert len(receiver.requests()) == 30
