"""vector_replay, vector_endpoint_retry_now and vector_cancel_all."""

from concurrent.futures import ThreadPoolExecutor

from operating import DRAINED

REPLAY = "SELECT vector_replay(%s, '-infinity')"
STATUSES = "SELECT status, count(*) FROM vector_deliveries WHERE endpoint_id = %s GROUP BY 1 ORDER BY 1"


def test_replay_sends_only_what_the_endpoint_wants_and_never_had(db, receiver):
    def send(event_type="order.paid", total=500, tenant="acme", aim=None):
        return db.value("SELECT vector_send(%s, %s, %s, endpoint_ids => %s::uuid[], ordering_key => 'k')",
                        event_type, {"total": total}, tenant, aim)

    old = db.value("SELECT vector_endpoint_create(%s, 'acme')", receiver.url("/old"))
    too_early = send()
    since = db.value("SELECT clock_timestamp()")
    wanted = [send() for _ in range(5)]
    send("user.new"), send(total=1), send(tenant="globex"), send(tenant=None), send(aim=[old])
    db.sql("SELECT vector_send_test(%s), vector_publish(%s, '{}', tenant => 'acme')", old, receiver.url("/old"))
    db.sql("SELECT vector_expunge(%s)", send())
    db.sql("UPDATE vector_internal.messages SET aimed = NULL WHERE id = %s", send())
    new = db.value("SELECT vector_endpoint_create(%s, 'acme', '{order.*}', filter => '$.total > 100')",
                   receiver.url("/new"))
    had = send()
    receiver.wait_for(1, "/new")

    with db.connect() as session:
        with session.transaction():
            session.sql("SET TRANSACTION READ ONLY")
            assert session.value("SELECT vector_replay(%s, %s, dry_run => true)", new, since) == 5
        assert "left out 1 messages of version 0.1.0" in session.notices[-1]
    assert db.value("SELECT vector_replay(%s, %s)", new, since) == 5
    assert db.value("SELECT vector_replay(%s, %s)", new, since) == 0
    assert db.value("SELECT vector_replay(%s, '-infinity', %s, tenant => 'acme')", new, since) == 1
    db.wait_for(DRAINED)
    assert [request.id for request in receiver.requests("/new")] == [had, *wanted, too_early]
    assert db.value(REPLAY, new) == 0

    assert db.value(REPLAY, db.value("SELECT vector_endpoint_create(%s)", receiver.url("/no-tenant"))) == 1
    assert db.error("SELECT vector_replay(%s, now(), tenant => 'globex')", new).pgcode == "42704"
    db.sql("SELECT vector_endpoint_disable(%s)", new)
    assert db.error(REPLAY, new).pgcode == "55000"


def test_two_replays_at_once_send_each_message_once(db, receiver):
    db.sql("SELECT count(vector_send('a', '{}', 'acme')) FROM generate_series(1, 2100)")
    endpoint_id = db.value("SELECT vector_endpoint_create(%s, 'acme')", receiver.url("/"))
    with db.connect() as first, db.connect() as second, db.connect() as late, ThreadPoolExecutor() as pool:
        late.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        with first.transaction():
            assert first.value(REPLAY, endpoint_id) == 2100
            repeat = pool.submit(second.value, REPLAY, endpoint_id)
            db.wait_for("SELECT cardinality(pg_blocking_pids(%s)) > 0", True, second.pid)
        assert repeat.result() == 0
        assert late.error(REPLAY, endpoint_id).pgcode == "40001"

    # The worker is now moving them from the queue to the history.
    receiver.wait_for(50)
    assert db.value(REPLAY, endpoint_id) == 0
    cancelled = db.value("SELECT vector_cancel_all('acme')")
    db.wait_for(DRAINED)
    counts = dict(db.rows(STATUSES, endpoint_id))
    assert (counts.get("cancelled", 0), sum(counts.values())) == (cancelled, 2100)


def test_replay_does_not_repeat_what_retention_has_forgotten(db, receiver):
    served, _ = (db.value("SELECT vector_endpoint_create(%s, 'acme')", receiver.url(path)) for path in ("/a", "/b"))
    db.sql("SELECT vector_endpoint_pause(id) FROM vector_endpoints WHERE id <> %s", served)
    db.sql("SELECT vector_send('a', '{}', 'acme')")
    db.wait_for(STATUSES, ("succeeded", 1), served)
    assert db.row("SELECT deliveries, messages FROM vector_retention('0', force => true)") == (1, 0)
    db.sql("SELECT vector_retention('30 days')")
    assert db.value(REPLAY, served) == 0
    assert db.value(REPLAY, db.value("SELECT vector_endpoint_create(%s, 'acme')", receiver.url("/new"))) == 1


def test_nor_during_a_run_of_retention_or_after_one_that_was_interrupted(db, receiver):
    endpoint_id = db.value("SELECT vector_endpoint_create(%s, 'acme')", receiver.url("/"))
    db.sql("SELECT vector_send('a', '{}', 'acme')")
    db.wait_for(STATUSES, ("succeeded", 1), endpoint_id)

    with db.connect() as blocker, db.connect() as runner, ThreadPoolExecutor() as pool, blocker.transaction():
        blocker.sql("LOCK vector_internal.messages IN SHARE MODE")
        run = pool.submit(runner.error, "CALL vector_retention_run('0', force => true)")
        db.wait_for("SELECT %s = ANY (pg_blocking_pids(%s))", True, blocker.pid, runner.pid)
        assert db.rows(STATUSES, endpoint_id) == []
        assert db.value("SELECT vector_replay(%s, '-infinity', dry_run => true)", endpoint_id) == 0
        db.sql("SELECT pg_cancel_backend(%s)", runner.pid)
        assert run.result().pgcode == "57014"
    assert db.value(REPLAY, endpoint_id) == 0
    assert not db.value("SELECT ok FROM vector_doctor() WHERE item = 'retention'")


def test_a_dry_run_of_retention_keeps_nothing_from_a_replay(db, receiver):
    endpoint_id = db.value("SELECT vector_endpoint_create(%s, 'acme', '{b}')", receiver.url("/"))
    db.sql("SELECT vector_send('a', '{}', 'acme'), vector_endpoint_update(%s, event_types => '{a}')", endpoint_id)
    db.sql("SELECT vector_retention('0', force => true, dry_run => true)")
    assert db.value(REPLAY, endpoint_id) == 1


def test_retry_now_closes_the_circuit_and_leaves_delays_alone(db, receiver):
    receiver.script("/", 503)
    endpoint_id = db.value("SELECT vector_endpoint_create(%s, 'acme', retry_schedule => '{1 hour}', concurrency => 1)",
                           receiver.url("/"))
    db.sql("SELECT vector_send('later', '{}', 'acme', delay => '1 hour')")
    db.sql("SELECT vector_send('a', '{}', 'acme', ordering_key => least(n, 19)::text) FROM generate_series(1, 20) n")
    db.wait_for("SELECT state FROM vector_circuits", "open")
    db.wait_for("SELECT count(*) FROM vector_attempts", len(receiver.requests()))
    failed = len(receiver.requests())

    receiver.script("/", 200)
    assert db.value("SELECT vector_endpoint_retry_now(%s, 'acme')", endpoint_id) == failed
    db.wait_for(STATUSES, [("pending", 1), ("succeeded", 20)], endpoint_id)
    assert db.value("SELECT vector_endpoint_retry_now(%s)", endpoint_id) == 0
    assert db.error("SELECT vector_endpoint_retry_now(%s, 'globex')", endpoint_id).pgcode == "42704"


def test_cancel_all_keeps_to_its_tenant_or_endpoint(db, receiver):
    db.cluster.set(vector_enabled=False)
    first, _, other = (db.value("SELECT vector_endpoint_create(%s, %s)", receiver.url("/"), tenant)
                       for tenant in ("acme", "acme", "globex"))
    db.sql("SELECT vector_send('a', '{}', t), vector_publish(%s, '{}', tenant => t) "
           "FROM unnest('{acme,acme,acme,globex}'::text[]) t", receiver.url("/"))
    db.sql("CREATE ROLE canceller LOGIN; SELECT vector_grant('canceller', 'manager')")

    assert db.error("SELECT vector_cancel_all()").diag.message_hint
    assert db.error("SELECT vector_cancel_all('acme', %s)", other).pgcode == "42704"
    assert db.value("SELECT vector_cancel_all(endpoint_id => %s)", first) == 3
    with db.connect(user="canceller") as manager:
        assert manager.value("SELECT vector_cancel_all('acme')") == 3
    assert db.value("SELECT count(*) FROM vector_log('acme', status => 'pending')") == 3
    assert db.value("SELECT vector_cancel_all('acme')") == 3
    assert db.rows("SELECT tenant, sum(pending) FROM vector_backlog GROUP BY 1") == [("globex", 2)]
    assert db.value("SELECT requeued FROM vector_recover('-infinity', NULL, 'acme', statuses => '{cancelled}')") == 9
