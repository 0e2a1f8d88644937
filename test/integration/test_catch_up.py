"""Saying "my server is fixed": all that is missing arrives, and being wrong costs nothing."""

import re

import pytest
from operating import DRAINED

from harness import ROOT, Answer, wait_until
from harness.portal import Client

pytest_plugins = ["smtp_server"]

HEALTH = "SELECT status, missed, pending FROM vector_health(tenant => 'a')"


def send(db, count, tenant="a"):
    return db.column("SELECT vector_send('x', to_json(n), %s) FROM generate_series(1, %s) n", tenant, count)


def test_after_an_outage_the_mail_arrives_and_one_call_delivers_exactly_what_is_missing(db, receiver, smtp):
    db.cluster.set(vector_retry_schedule="50ms", vector_breaker_cooldown="100ms", vector_breaker_max_cooldown="100ms",
                   vector_disable_unreachable_after="1s")
    db.sql("SELECT vector_tenant_contact('a', '{ops@a.test}'), vector_notifier_create('contacts', NULL)")
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'a')", receiver.url("/"))
    send(db, 3)
    db.wait_for(HEALTH, ("healthy", 0, 0))

    receiver.script("/", 503)
    lacking = send(db, 47)
    db.wait_for("SELECT NOT enabled FROM vector_endpoints")
    lacking += send(db, 100)
    db.wait_for(HEALTH, ("disabled", 147, 0))
    assert "It has missed 147 webhooks" in smtp.wait_for(1)[0].body("plain")
    assert db.value("SELECT oldest_missed_at = (SELECT created_at FROM vector_messages WHERE id = %s) "
                    "FROM vector_health()", lacking[0])
    assert db.value("SELECT vector_tenant_report('a')")["missed"] == 147
    assert db.value("SELECT substring(vector_metrics() FROM '\nvector_missed\\S* (\\d+)')") == "147"

    # Enabled alone, and with a window that holds no failure, it is still not healthy.
    db.sql("SELECT vector_endpoint_enable(%s)", endpoint)
    assert db.row("SELECT status, missed FROM vector_health(now())") == ("degraded", 147)

    receiver.clear()
    receiver.script("/", 200)
    assert db.row("SELECT matched, requeued FROM vector_reenable_and_recover(%s)", endpoint) == (147, 147)
    db.wait_for("SELECT missed, pending, oldest_missed_at FROM vector_health()", (0, 0, None))
    assert sorted(request.id for request in receiver.requests()) == sorted(lacking)
    assert "works again" in smtp.wait_for(2)[1].message["subject"]


def test_the_route_covers_any_number_in_steps_and_what_is_cancelled_behind_it(db, receiver):
    db.cluster.set(vector_retry_schedule="1h", vector_breaker_threshold=0)
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'a')", receiver.url("/"))
    customer = Client(db, db.value("SELECT vector_portal_token('a')"))
    db.sql("SELECT vector_endpoint_pause(%s), vector_endpoint_disable(%s)", endpoint, endpoint)
    db.sql("UPDATE vector_internal.endpoints SET disabled_by = NULL")  # as by a worker
    lacking = send(db, 4100)

    with db.connect() as late:
        with late.transaction():
            lacking += send(late, 1)
            with db.connect() as session, session.transaction():
                Client(session, customer.token).ok("POST", f"/api/endpoints/{endpoint}/catch-up")
                assert session.row(HEALTH)[1:] == (2100, 2000)
    db.wait_for("SELECT NOT catching_up FROM vector_endpoints")
    assert db.row(HEALTH)[1:] == (0, 4101)
    assert sorted(db.column("SELECT message_id FROM vector_deliveries WHERE status = 'pending'")) == sorted(lacking)

    # The same for retries.
    db.sql("UPDATE vector_internal.queue SET attempts = 1, due_at = due_at + '1 h'")
    customer.ok("POST", f"/api/endpoints/{endpoint}/catch-up")
    db.wait_for("SELECT due FROM vector_backlog", 4101)

    # The provider's cancel ends it.
    db.sql("SELECT vector_endpoint_disable(%s, 'a')", endpoint)
    with db.connect() as session, session.transaction():
        operator = Client(session, session.value("SELECT vector_operator_token()"))
        operator.ok("POST", f"/api/endpoints/{endpoint}/catch-up")
        session.sql("SELECT vector_cancel_all(endpoint_id => %s)", endpoint)
    db.wait_for("SELECT count(*) FROM vector_internal.tasks", 0)
    assert db.row(HEALTH)[1:] == (2101, 0)


def test_it_sends_both_what_failed_and_what_waits_for_a_retry(db, receiver):
    receiver.script("/", 400)
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'a', retry_schedule => '{}')", receiver.url("/"))
    lacking = send(db, 4)
    db.wait_for(HEALTH, ("failing", 4, 0))
    db.sql("SELECT vector_endpoint_update(%s, retry_schedule => '{1 h}')", endpoint)
    lacking += send(db, 100)
    db.wait_for("SELECT count(*) FROM vector_attempts", 104)
    assert db.value("SELECT failing_since IS NOT NULL FROM vector_endpoints")

    receiver.clear()
    receiver.script("/", 200)
    db.sql("SELECT vector_reenable_and_recover(%s)", endpoint)
    db.wait_for(DRAINED)
    assert sorted(request.id for request in receiver.requests()) == sorted(lacking)
    db.wait_for("SELECT failing_since IS NULL FROM vector_endpoints")


@pytest.mark.parametrize("status, call", [
    (500, "vector_reenable_and_recover(endpoint_id)"), (410, "vector_endpoint_retry_now(endpoint_id)"),
    (400, "vector_retry(id)")])
def test_asking_in_vain_uses_no_retry_and_disables_nothing(db, receiver, status, call):
    db.cluster.set(vector_disable_after=1)
    receiver.script("/", 500, status)
    db.sql("SELECT vector_endpoint_create(%s, 'a', retry_schedule => '{1 h}')", receiver.url("/"))
    send(db, 1)
    db.wait_for("SELECT attempts FROM vector_deliveries", 1)
    due = db.value("SELECT next_attempt_at FROM vector_deliveries")

    for attempts in range(2, 9):
        db.sql(f"SELECT {call} FROM vector_deliveries")
        db.wait_for("SELECT status, attempts, next_attempt_at, last_status_code FROM vector_deliveries",
                    ("pending", attempts, due, status))
    assert db.row("SELECT enabled, failure_streak FROM vector_endpoints") == (True, 0)


def test_asking_in_vain_costs_nothing_behind_an_open_circuit_or_with_what_was_missed(db, receiver):
    db.cluster.set(vector_retry_schedule="1ms", vector_breaker_threshold=1, vector_breaker_cooldown="1h",
                   vector_disable_after=1)
    receiver.script("*", 500)
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'a', concurrency => 1)", receiver.url("/"))
    send(db, 2)
    for attempts in range(1, 8):
        db.wait_for("SELECT (SELECT count(*) FROM vector_attempts), state FROM vector_circuits", (attempts, "open"))
        db.sql("SELECT vector_endpoint_retry_now(%s)", endpoint)
    db.wait_for("SELECT count(*) FROM vector_attempts", 8)
    assert db.row(HEALTH) == ("failing", 0, 2)

    # What is sent again may run out of attempts again, but only a new message can disable the endpoint.
    receiver.script("*", 410)
    db.sql("SELECT vector_endpoint_disable(%s), vector_reenable_and_recover(%s)", endpoint, endpoint)
    db.wait_for(HEALTH, ("failing", 2, 0))
    db.wait_for("SELECT NOT catching_up FROM vector_endpoints")
    assert db.row("SELECT enabled, (SELECT count(*) FROM vector_attempts) FROM vector_endpoints") == (True, 10)
    send(db, 1)
    db.wait_for(HEALTH, ("disabled", 3, 0))


def test_a_message_that_arrives_some_other_way_is_no_longer_missed(db, receiver):
    receiver.script("/", 400, 400, 200, Answer(hang=True))
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'a', retry_schedule => '{}')", receiver.url("/"))
    message, = send(db, 1)
    for failed in (1, 2):
        db.wait_for("SELECT count(*) FROM vector_dead_letters", failed)
        assert db.row(HEALTH).missed == 1
        db.sql("SELECT vector_resend(%s)", message)
    db.wait_for("SELECT missed, pending FROM vector_health()", (0, 0))
    assert db.column("SELECT status FROM vector_deliveries ORDER BY id") == ["failed", "failed", "succeeded"]
    assert db.row("SELECT status, vector_dlq_retry_all() FROM vector_log()") == ("succeeded", 0)

    send(db, 1)
    receiver.wait_for(4)
    db.sql("SELECT vector_endpoint_disable(%s)", endpoint)
    assert db.row(HEALTH).missed == 1
    receiver.release()
    db.wait_for("SELECT missed FROM vector_health()", 0)


def test_resends_among_newer_messages_in_one_batch_of_results_are_no_longer_missed(db, receiver):
    receiver.script("/", *[400] * 4, 200)
    db.sql("SELECT vector_endpoint_create(%s, 'a', retry_schedule => '{}')", receiver.url("/"))
    failed = send(db, 4)
    db.wait_for("SELECT missed, pending FROM vector_health()", (4, 0))
    newer = "SELECT vector_send('x', '{}', 'a') FROM generate_series(1, 5);"
    db.sql(f"{newer} SELECT vector_resend(%s);" * 3, *failed[:3])
    db.wait_for("SELECT missed, pending FROM vector_health()", (1, 0))


def test_a_message_that_failed_twice_is_caught_up_once(db, receiver):
    receiver.script("/", 400, 400, 200)
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'a', retry_schedule => '{}')", receiver.url("/"))
    db.sql("SELECT vector_resend(vector_send('x', '{}', 'a'))")
    db.wait_for("SELECT count(*) FROM vector_dead_letters", 2)
    db.sql("SELECT vector_endpoint_pause(%s), vector_reenable_and_recover(%s)", endpoint, endpoint)
    assert db.row(HEALTH)[1:] == (0, 1)
    db.sql("SELECT vector_endpoint_resume(%s)", endpoint)
    db.wait_for("SELECT status FROM vector_log()", "succeeded")
    assert len(receiver.requests()) == 3


def test_recovering_a_window_finds_what_a_replay_of_it_made(db, receiver):
    since = db.value("SELECT now()")
    send(db, 3)
    until = db.value("SELECT now()")
    send(db, 1)
    receiver.script("/", 400)
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'a', retry_schedule => '{}')", receiver.url("/"))
    db.sql("SELECT vector_replay(%s, %s)", endpoint, since)
    db.wait_for(HEALTH, ("failing", 4, 0))
    for scope in ("", ", 'a'"):
        assert db.value(f"SELECT matched FROM vector_recover(%s, %s{scope}, dry_run => true)", since, until) == 3


def test_the_update_finds_what_is_missed_and_who_stopped_what(cluster):
    db = cluster.create_database(extension="vector VERSION '0.2.0'")
    db.sql("CREATE ROLE page LOGIN; SELECT vector_grant('page', 'manager')")
    off, own, paused = db.column("SELECT vector_endpoint_create('http://127.0.0.1:9/', t) "
                                 "FROM unnest('{a,own,paused}'::text[]) t")
    db.sql("SELECT vector_endpoint_pause(%s), vector_endpoint_rotate_secret(%s)", paused, paused)
    with db.connect(user="page") as page:
        page.sql("SELECT vector_endpoint_pause(%s, tenant => 'own')", own)
    db.sql("SELECT vector_send('later', '{}', 'own', delay => '1 day')")
    send(db, 1)
    db.sql("SELECT vector_cancel_all('a'), vector_endpoint_disable(%s)", off)
    missed, expunged, failed, resent = send(db, 4)
    db.sql("SELECT vector_expunge(%s)", expunged)

    # The workers wait for the update, so these attempts are written as those of that release wrote them.
    db.sql("""UPDATE vector_internal.history SET status = 'failed', attempted = true, success = false, attempts = 1,
                     duration_us = 10, cause = 'HTTP 400', error = 'HTTP 400' WHERE message_id IN (%s, %s)""",
           failed, resent)
    db.sql("""INSERT INTO vector_internal.history (delivery_id, message_id, endpoint_id, logged_at, attempts,
                                                   duration_us, attempted, success, kind, status, tenant)
              VALUES (vector_internal.new_id(), %s, %s, now(), 1, 10, true, true, 'w', 'succeeded', 'a')""",
           resent, off)
    before = db.rows("SELECT id, status, attempts, last_error, finished_at FROM vector_deliveries ORDER BY id")

    db.sql(re.search(r"CREATE INDEX CONCURRENTLY history_missed[^;]*", (ROOT / "docs/updating.md").read_text())[0])
    db.sql("ALTER EXTENSION vector UPDATE")
    assert db.rows("SELECT id, status, attempts, last_error, finished_at FROM vector_deliveries ORDER BY id") == before
    assert db.row(HEALTH) == ("disabled", 2, 0)
    assert db.rows("SELECT disabled_by, paused_by, previous_secret_until > now() "
                   "FROM vector_endpoints ORDER BY id") == [
        ("provider", None, None), (None, "customer", None), (None, "provider", True)]
    with db.connect(user="page") as page:
        assert page.rows("SELECT * FROM vector_log('own')") == []
    db.sql("SELECT vector_endpoint_pause(%s), vector_reenable_and_recover(%s)", off, off)
    wait_until(lambda: db.column("SELECT message_id FROM vector_deliveries WHERE tenant = 'a' AND status = 'pending' "
                                 "ORDER BY 1") == [missed, failed])
