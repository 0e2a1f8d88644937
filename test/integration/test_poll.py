"""Endpoints that fetch: vector_poll and vector_ack."""

import json
import time

import pytest

from harness import run_node, wait_until
from polling import VERIFY, Fetcher, numbers

ATTEMPTS = "SELECT attempt, success, error FROM vector_attempts ORDER BY attempted_at"
LAPSED = "the lease ended without an acknowledgement"
AT_ONCE = "retry_schedule => '{0,0}'"


def test_a_poll_gives_what_a_request_would_have_had(db, receiver):
    options = """secret => 'whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw', filter => '$.n > 0',
                 headers => '{"X-Env": "live", "X-Empty": ""}'"""
    fetcher = Fetcher(db, options)
    db.sql(f"SELECT vector_endpoint_create(%s, 'acme', {options})", receiver.url("/hook"))
    db.sql("SELECT vector_endpoint_set_format(id, 'cloudevents', type_header => 'X-Type') FROM vector_endpoints")
    db.sql("""SET vector.traceparent = '00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00';
              SELECT vector_send('order.paid', json_build_object('n', n, 'ë', 2), tenant => 'acme')
              FROM generate_series(0, 1) n""")

    [request] = receiver.wait_for(1)
    assert fetcher.held() == ["not_polled"]
    [row] = fetcher.poll()
    assert (bytes(row.body), row.message_id) == (request.body, request.id)
    timed = {"webhook-timestamp", "webhook-signature"}
    assert row.headers.keys() == set(request.headers.keys()) - {"Host", "Content-Length", "Accept"}
    assert all(request.headers[name] == row.headers[name] for name in row.headers.keys() - timed)
    assert run_node(VERIFY, {
        "secret": db.value("SELECT vector_endpoint_secret(%s)", fetcher.id), "body": bytes(row.body).decode(),
        "headers": row.headers})["data"] == {"n": 1, "ë": 2}

    assert (fetcher.poll(), fetcher.held()) == ([], [None])
    assert fetcher.ack([row, row]) == 1
    assert db.row("SELECT status, attempts FROM vector_deliveries WHERE id = %s", row.delivery_id) == ("succeeded", 1)
    db.wait_for("SELECT status, attempts, pending FROM vector_health() WHERE url = 'poll'", ("healthy", 1, 0))


def test_bad_input_is_refused_and_loses_nothing(db, receiver):
    fetcher = Fetcher(db)
    pushed = db.value("SELECT vector_endpoint_create(%s)", receiver.url("/hook"))
    fetcher.send(1)
    for call, state in [(f"'{pushed}'", "55000"), ("NULL", "22004"), ("gen_random_uuid()", "42704"),
                        (f"'{fetcher.id}', tenant => 'other'", "42704"), (f"'{fetcher.id}', tenant => NULL", "42704"),
                        (f"'{fetcher.id}', 0", "22023"), (f"'{fetcher.id}', 10001", "22023"),
                        (f"'{fetcher.id}', lease => '0'", "22023"), (f"'{fetcher.id}', lease => '1 day'", "22023")]:
        error = db.error(f"SELECT vector_poll({call})")
        assert (error.pgcode, bool(error.diag.message_hint)) == (state, True), call
    assert db.error("BEGIN READ ONLY; SELECT vector_poll(%s)", fetcher.id).pgcode == "25006"
    assert db.error("SELECT vector_ack('{NULL}')").pgcode == "22004"
    assert db.row("SELECT vector_ack(NULL), vector_ack('{}')") == (0, 0)
    assert db.value("SELECT vector_ack(array_agg(delivery_id), %s) FROM vector_poll(%s)", "a\n" * 9999, fetcher.id) == 1
    assert len(db.value("SELECT last_error FROM vector_deliveries")) <= 500

    pasted = db.value("SELECT vector_endpoint_create(' Poll\n', 'chat')")
    db.sql("SELECT vector_endpoint_set_format(%s, 'slack')", pasted)
    db.sql("SELECT vector_send('order.paid', '{}', tenant => 'chat')")
    assert "text" in json.loads(bytes(db.value("SELECT body FROM vector_poll(%s)", pasted)))


def test_a_reported_failure_and_an_ended_lease_use_the_retry_schedule(db):
    fetcher = Fetcher(db, AT_ONCE)
    fetcher.send(1)
    assert fetcher.ack(fetcher.poll(), "") == 1
    fetcher.poll(lease="20 ms")
    db.wait_for("SELECT attempts FROM vector_deliveries", 2)
    with db.connect() as session, session.transaction():
        assert fetcher.ack(fetcher.poll(session=session), "disk full", session) == 1

    assert db.rows(ATTEMPTS) == [(1, False, "no reason was given"), (2, False, LAPSED), (3, False, "disk full")]
    assert db.row("SELECT destination, failure_reason FROM vector_dead_letters") == ("poll", "disk full")
    db.wait_for("SELECT failure_streak FROM vector_endpoints", 1)
    assert db.row("SELECT status, missed FROM vector_health()") == ("failing", 1)

    db.sql("SELECT vector_reenable_and_recover(%s)", fetcher.id)
    assert fetcher.ack(fetcher.poll()) == 1
    db.wait_for("SELECT kind FROM vector_events ORDER BY id", [("delivery.failed",), ("endpoint.recovered",)])
    db.wait_for("SELECT failure_streak FROM vector_endpoints", 0)


def test_a_repeated_late_or_foreign_acknowledgement_harms_nothing(db):
    fetcher = Fetcher(db, AT_ONCE)
    fetcher.send(1)
    waiting = db.value("SELECT id FROM vector_deliveries")
    assert db.value("SELECT vector_ack(ARRAY[%s, gen_random_uuid()]::uuid[])", waiting) == 0

    late = fetcher.poll(lease="20 ms")
    db.wait_for("SELECT attempts FROM vector_deliveries", 1)
    assert (fetcher.ack(late), fetcher.ack(late, "late")) == (0, 0)

    rows = fetcher.poll()
    for tenant in ("other", None):
        assert db.value("SELECT vector_ack(ARRAY[%s]::uuid[], tenant => %s)", waiting, tenant) == 0
    fetcher.ack(late, "the first poller's late word")
    assert fetcher.poll() == []
    assert fetcher.ack(rows) == 1
    assert (fetcher.ack(rows), fetcher.ack(rows, "again")) == (0, 0)
    assert db.rows(ATTEMPTS) == [(1, False, LAPSED), (2, True, None)]


def test_a_failure_after_an_ended_lease_counts_when_its_own_lease_ends(db):
    fetcher = Fetcher(db, AT_ONCE)
    fetcher.send(1)
    fetcher.poll(lease="1 ms")
    db.wait_for("SELECT attempts FROM vector_deliveries", 1)
    assert fetcher.ack(fetcher.poll(lease="1500 ms"), "second") == 1
    fetcher.await_poll(lease="1 ms")
    db.wait_for("SELECT error FROM vector_attempts ORDER BY attempt", [(LAPSED,), ("second",), (LAPSED,)])


def test_a_retry_waits_its_time_unless_it_is_asked_for_which_costs_nothing(db):
    fetcher = Fetcher(db, "retry_schedule => '{1 hour}'")
    fetcher.send(1)
    fetcher.ack(fetcher.poll(), "no")
    for ask in ("vector_endpoint_retry_now(endpoint_id)", "vector_reenable_and_recover(endpoint_id)",
                "vector_retry(id)"):
        assert fetcher.poll() == []
        assert db.value("SELECT next_attempt_at > now() + '50 minutes' FROM vector_deliveries")
        db.sql(f"SELECT {ask} FROM vector_deliveries")
        assert fetcher.ack(fetcher.await_poll(), "still no") == 1


def test_health_and_the_doctor_tell_when_nobody_polls(new_cluster):
    db = new_cluster().create_database()
    fetcher = Fetcher(db)
    fetcher.send(1)
    holds = "SELECT ok FROM vector_doctor() WHERE item = 'holds'"
    assert db.value(holds)
    db.sql("UPDATE vector_internal.queue SET due_at = now() - interval '1h', scheduled_at = now() - interval '1h'")
    assert not db.value(holds)

    # What the worker writes after a minute.
    db.sql("INSERT INTO vector_internal.outages VALUES (%s, 0, 0, now())", fetcher.id)
    assert db.value("SELECT status FROM vector_health()") == "degraded"
    db.cluster.restart()
    fetcher.ack(fetcher.poll())
    db.wait_for("SELECT status FROM vector_health()", "healthy")


def test_asking_for_a_retry_does_not_take_a_delivery_from_its_poller(db):
    fetcher = Fetcher(db, AT_ONCE)
    fetcher.send(1)
    fetcher.ack(fetcher.poll(), "no")
    rows = fetcher.poll()
    assert db.value("SELECT vector_endpoint_retry_now(%s)", fetcher.id) == 0
    assert not db.value("SELECT vector_retry(%s)", rows[0].delivery_id)
    db.sql("SELECT vector_reenable_and_recover(%s)", fetcher.id)
    assert (fetcher.poll(), fetcher.ack(rows)) == ([], 1)


@pytest.mark.parametrize("isolation", ["read committed", "serializable"])
def test_pollers_pass_each_other_and_a_rollback_gives_all_back(db, isolation):
    fetcher = Fetcher(db)
    fetcher.send(1, 2, 3)
    with db.connect() as first, db.connect() as second:
        for session in first, second:
            session.sql(f"SET default_transaction_isolation = '{isolation}'; SET statement_timeout = '20s'")
        with first.transaction(rollback=True):
            first.sql("""SELECT vector_send('order.paid', '{"n": 0}', tenant => 'acme')""")
            rows = fetcher.poll(2, "1 ms", first)
            assert (numbers(rows), numbers(fetcher.poll(session=second))) == ([1, 2], [3])
            assert fetcher.ack(rows, session=second) == 0
            assert fetcher.ack(rows, session=first) == 2
            assert fetcher.poll(session=first) == fetcher.poll(session=second) == []
        assert numbers(fetcher.poll(session=second)) == [1, 2]
        with first.transaction():
            first.sql("LOCK vector_internal.queue")
            assert fetcher.poll(session=second) == []
    assert db.rows(ATTEMPTS) == []


def test_a_send_that_commits_late_is_not_passed_over(db):
    fetcher = Fetcher(db)
    with db.connect() as sender:
        with sender.transaction():
            sender.sql("""SELECT vector_send('order.paid', '{"n": 1}', tenant => 'acme')""")
            fetcher.send(2)
            fetcher.ack(fetcher.poll())
            assert fetcher.poll() == []
        assert numbers(fetcher.poll()) == [1]


def test_an_empty_poll_writes_nothing_and_reads_no_dead_rows_under_an_old_snapshot(db):
    fetcher = Fetcher(db)
    with db.connect() as report, report.transaction(), db.connect() as session:
        report.sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        fetcher.send(*range(2000))
        assert fetcher.ack(fetcher.poll(2000)) == 2000

        def entries_read():
            with session.transaction():
                query = "SELECT pg_stat_get_xact_tuples_returned('vector_internal.queue_due'::regclass)"
                before = session.value(query)
                assert fetcher.poll(session=session) == []
                assert session.value("SELECT pg_current_xact_id_if_assigned()") is None
                return session.value(query) - before

        wait_until(lambda: entries_read() == 0)


def test_one_ordering_key_has_one_delivery_out_at_a_time(db):
    fetcher = Fetcher(db, AT_ONCE)
    fetcher.send(1, 2, 3, 4, options="ordering_key => 'a'")
    fetcher.send(9, options="ordering_key => 'b'")
    rows = fetcher.poll()
    assert (numbers(rows), fetcher.held()) == ([1, 9], [None, "ordering", "ordering", "ordering", None])
    fetcher.ack(rows[:1], "no")
    rows = fetcher.poll()
    with db.connect() as session:
        with session.transaction(rollback=True):
            fetcher.ack(rows, session=session)
            assert numbers(fetcher.poll(session=session)) == [2]
        assert fetcher.poll(session=session) == []
    assert (numbers(rows), fetcher.ack(rows)) == ([1], 1)
    [second] = fetcher.poll()
    db.sql("SELECT vector_cancel(%s)", second.delivery_id)
    assert (numbers(fetcher.await_poll()), fetcher.ack([second])) == ([3], 0)


def test_a_delivery_that_is_parked_while_its_predecessor_ends_is_let_go(db):
    fetcher = Fetcher(db)
    fetcher.send(1, options="ordering_key => 'a'")
    rows = fetcher.poll()
    fetcher.send(2, options="ordering_key => 'a'")
    with db.connect() as session, session.transaction():
        assert fetcher.poll(session=session) == []
        assert fetcher.ack(rows) == 1
    assert numbers(fetcher.await_poll()) == [2]


def test_holds_apply_and_a_test_goes_round_them(db):
    fetcher = Fetcher(db)
    fetcher.send(0, options="delay => '1 hour'")
    fetcher.send(1)
    db.sql("SELECT vector_endpoint_pause(%s)", fetcher.id)
    assert (fetcher.poll(), fetcher.held()[1]) == ([], "paused")
    db.sql("SELECT vector_endpoint_resume(%s), vector_tenant_pause('acme')", fetcher.id)
    assert (fetcher.poll(), fetcher.held()[1]) == ([], "tenant_paused")
    db.sql("SELECT vector_tenant_resume('acme')")
    db.cluster.set(vector_enabled=False)
    assert fetcher.poll() == []
    db.cluster.set(vector_enabled=None)
    rows = fetcher.poll()
    assert (numbers(rows), fetcher.held()) == ([1], [None, None])

    db.sql("SELECT vector_endpoint_disable(%s)", fetcher.id)
    assert fetcher.ack(rows) == 0
    test = db.value("SELECT vector_send_test(%s)", fetcher.id)
    [row] = fetcher.poll(lease="100 ms")
    assert row.message_id == test
    db.wait_for("SELECT status, last_error FROM vector_deliveries WHERE message_id = %s", ("failed", LAPSED), test)


@pytest.mark.parametrize("limit, reason", [("vector_endpoint_update(id, rate_limit => 5)", "rate_limit"),
                                           ("vector_tenant_update(tenant, rate_limit => 5)", "tenant_rate_limit")])
def test_a_rate_limit_gives_a_seconds_worth_at_once(db, limit, reason):
    fetcher = Fetcher(db)
    db.sql(f"SELECT {limit} FROM vector_endpoints")
    fetcher.send(*range(100))
    started = time.monotonic()
    taken = len(fetcher.poll())
    assert taken >= 5
    rows = []

    def is_held_after_a_poll():
        rows.extend(fetcher.poll())
        return rows and reason in fetcher.held()

    wait_until(is_held_after_a_poll)
    assert taken + len(rows) <= 5 + 5 * (time.monotonic() - started)


def test_a_request_that_cannot_be_built_fails_alone(db):
    fetcher = Fetcher(db)
    db.cluster.set(vector_max_payload_size="4kB")
    db.sql("SELECT vector_endpoint_set_format(%s, template => %s)", fetcher.id, json.dumps(["{{$.data}}"] * 200))
    db.sql("SELECT vector_send('a.b', to_json(repeat('x', n)), tenant => 'acme', ordering_key => 'k')"
           " FROM unnest('{4000,1}'::int[]) n")
    assert json.loads(bytes(fetcher.await_poll()[0].body)) == ["x"] * 200
    assert db.value("SELECT failure_reason FROM vector_dead_letters").startswith("the request could not be built")


def test_an_endpoint_is_disabled_when_nobody_polls_or_all_fails(db):
    db.cluster.set(vector_disable_unreachable_after="2s", vector_disable_after=2)
    silent, idle, paused, busy = (Fetcher(db, tenant=name) for name in ("silent", "idle", "paused", "busy"))
    failing = Fetcher(db, "retry_schedule => '{}'", "failing")
    db.sql("SELECT vector_endpoint_pause(%s)", paused.id)
    paused.send(1)
    busy.send(*range(1000))
    failing.send(1, 2)
    failing.ack(failing.poll(), "no")
    silent.send(1)

    disabled = "SELECT tenant, split_part(disabled_reason, ':', 1) FROM vector_endpoints WHERE NOT enabled ORDER BY 1"
    wait_until(lambda: busy.poll(1) and len(db.rows(disabled)) > 1)
    assert db.rows(disabled) == [("failing", "failure streak"), ("silent", "unreachable")]
    assert db.row("SELECT status, attempts FROM vector_deliveries WHERE tenant = 'silent'") == ("cancelled", 0)
    db.sql("SELECT vector_reenable_and_recover(%s)", silent.id)
    assert (numbers(silent.poll()), idle.poll()) == ([1], [])


def test_an_endpoint_can_change_between_fetching_and_a_url(db, receiver):
    fetcher = Fetcher(db, AT_ONCE)
    fetcher.send(1, 2)
    fetcher.poll(1, "300 ms")
    db.sql("SELECT vector_endpoint_update(%s, %s)", fetcher.id, receiver.url("/hook"))
    assert sorted(request.json["data"]["n"] for request in receiver.wait_for(2)) == [1, 2]
    db.wait_for("SELECT count(*) FROM vector_backlog", 0)
    db.sql("SELECT vector_endpoint_update(%s, 'poll')", fetcher.id)
    fetcher.send(3)
    assert numbers(fetcher.poll()) == [3]


def test_a_copy_hands_out_nothing_and_erasure_takes_leases_too(db):
    fetcher = Fetcher(db)
    fetcher.send(1, 2)
    rows = fetcher.poll(1)
    db.sql("SELECT vector_send_test(%s)", fetcher.id)
    copy = db.cluster.create_database(template=db.name, extension=None)
    assert (fetcher.poll(session=copy), fetcher.ack(rows, session=copy)) == ([], 0)
    copy.sql("SELECT vector_resume()")
    assert numbers(fetcher.poll(session=copy)[1:]) == [2]

    db.sql("SELECT vector_tenant_erase('acme')")
    assert fetcher.ack(rows) == 0
    assert db.rows("SELECT FROM vector_internal.queue UNION ALL SELECT FROM vector_internal.history") == []


def test_a_consumer_may_poll_and_acknowledge_and_a_manager_for_its_tenant(db):
    fetcher, other = Fetcher(db), Fetcher(db, tenant="other")
    fetcher.send(1, 2)
    db.sql("""CREATE ROLE worker LOGIN; CREATE ROLE support LOGIN; CREATE ROLE watcher LOGIN;
              SELECT vector_grant('worker', 'consumer'), vector_grant('support', 'manager', 'acme'),
                     vector_grant('watcher', 'reader'), vector_grant('watcher', 'sender')""")
    with db.connect("worker") as worker, db.connect("support") as support, db.connect("watcher") as watcher:
        assert fetcher.ack(fetcher.poll(1, session=worker), session=worker) == 1
        for session, query in [
                (worker, f"SELECT vector_endpoint_secret('{fetcher.id}')"), (worker, "SELECT vector_send('a.b', '{}')"),
                (worker, "TABLE vector_messages"), (worker, "TABLE vector_endpoints"),
                (watcher, f"SELECT vector_poll('{fetcher.id}')"), (watcher, "SELECT vector_ack('{}')"),
                (support, f"SELECT vector_poll('{fetcher.id}')"), (support, "SELECT vector_ack('{}')"),
                (support, f"SELECT vector_poll('{other.id}', tenant => 'other')")]:
            assert session.error(query).pgcode == "42501", query
        assert support.value("SELECT vector_ack(array_agg(delivery_id), tenant => 'acme')"
                             " FROM vector_poll(%s, tenant => 'acme')", fetcher.id) == 1


def test_nothing_is_handed_out_that_a_crash_or_a_failover_could_erase(new_cluster):
    primary = new_cluster(wal_writer_delay="10s", wal_writer_flush_after="1GB")
    db = primary.create_database()
    fetcher = Fetcher(db)
    send = """SET synchronous_commit = off; SELECT vector_send('order.paid', '{"n": %s}', tenant => 'acme')"""
    with db.connect() as session:
        session.sql(send, 1)
        session.sql("BEGIN")
        assert numbers(fetcher.poll(session=session)) == [1]
        primary.crash()
    primary.start()
    assert numbers(fetcher.poll()) == [1]

    db.sql("CREATE ROLE hasty LOGIN; ALTER ROLE hasty SET synchronous_commit = off;"
           "SELECT vector_grant('hasty', 'consumer')")
    primary.set(synchronous_standby_names="absent")
    db.sql(send, 2)
    with db.connect("hasty") as session:
        assert fetcher.poll(session=session) == []
    primary.set(synchronous_standby_names=None)
    assert numbers(fetcher.poll()) == [2]
