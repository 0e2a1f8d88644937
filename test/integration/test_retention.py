"""What retention deletes, what it keeps, and how it gets on with others."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

import pytest
from known_history import DAY, START, Attempt, History

COUNTS = """SELECT (SELECT count(*) FROM vector_attempts), (SELECT count(*) FROM vector_deliveries),
                   (SELECT count(*) FROM vector_messages)"""
ORPHANS = """SELECT count(*) FROM vector_deliveries d
             WHERE NOT EXISTS (SELECT FROM vector_messages m WHERE m.id = d.message_id)"""


def retention(db, older_than="30 days", batch_size=5000, dry_run=False):
    return db.row("SELECT * FROM vector_retention(%s, %s, %s, force => true)", older_than, batch_size, dry_run)


@pytest.mark.parametrize("batch_size", [1, 7, 5000])
def test_counts_match_a_random_history_and_the_dry_run(db, batch_size):
    history, now = History(db), datetime.now(timezone.utc)
    endpoint = history.endpoint("a")
    for tenant in ("a", "b", "b", None):
        history.endpoint(tenant)
    history.add_random(batch_size, 400, now - 50 * DAY, 40 * DAY)
    for resent in history.deliveries[:20]:
        history.add(endpoint, Attempt(now - DAY), like=resent)
    history.write()
    before = db.row(COUNTS)

    with db.connect() as session, session.transaction():
        dry = retention(session, dry_run=True)
        assert session.row(COUNTS) == before
        done = retention(session, batch_size=batch_size)
    assert dry == done

    gone = [d for d in history.deliveries if d.created < done.cutoff and d.status != "pending"]
    kept = [d for d in history.deliveries if d not in gone]
    attempts = sum(len(d.attempts) for d in gone) + sum(a.at < done.cutoff for d in kept for a in d.attempts)
    assert done[:3] == (attempts, len(gone), len({d.message for d in gone} - {d.message for d in kept}))
    assert db.row(COUNTS) == tuple(had - went for had, went in zip(before, done))
    assert db.value("SELECT sum(pending) FROM vector_backlog") == sum(d.status == "pending" for d in kept) > 0
    assert db.value(ORPHANS) == 0 and retention(db)[:3] == (0, 0, 0)


def test_everything_finished_goes(db, receiver):
    receiver.script("/gone", 410)
    db.sql("SELECT vector_notifier_create('slack', %s, throttle => '1ms')", receiver.url("/slack"))
    db.sql("SELECT vector_endpoint_create(%s, 'kept')", receiver.url("/hook"))
    deleted = db.value("SELECT vector_endpoint_create(%s, 'deleted')", receiver.url("/gone"))
    send = "SELECT vector_send('a', '{}', %s, idempotency_key => 'once')"
    first = [db.value(send, tenant) for tenant in ("kept", "deleted", None)]
    db.sql("SELECT vector_publish(%s, '{}')", receiver.url("/once"))
    db.sql("""INSERT INTO vector_internal.mail (id, recipients, subject, status)
              SELECT vector_internal.new_id(), '{}', '', unnest('{sent,failed,pending}'::text[])""")
    db.wait_for("SELECT count(*) FROM vector_internal.history WHERE status IS NOT NULL", 5)
    db.sql("SELECT vector_endpoint_delete(%s)", deleted)
    assert retention(db, "1 hour")[:3] == (0, 0, 0) and db.value("SELECT count(*) FROM vector_internal.endpoints") == 4

    assert retention(db, "0", dry_run=True)[:3] == retention(db, "0")[:3] == (3, 3, 4)
    for table in ("history", "messages", "message_keys", "events", "outages", "alert_throttles"):
        assert db.rows(f"TABLE vector_internal.{table}") == []
    assert db.column("SELECT status FROM vector_mail") == ["pending"]
    assert db.rows("SELECT kind, tenant FROM vector_internal.endpoints ORDER BY 1") == [
        ("endpoint", "kept"), ("notifier", None)]

    assert db.value(send, "kept") not in first
    db.sql("SELECT vector_publish(%s, '{}')", receiver.url("/once"))
    db.wait_for("SELECT count(*) FROM vector_deliveries WHERE status = 'succeeded'", 2)


def test_an_answer_that_a_workflow_has_yet_to_read_stays(db):
    history = History(db)
    history.add(history.endpoint(), Attempt(START), kind="c")
    history.write()
    db.sql("SELECT vector_internal.add_task('functions', 'x', id, due_at => now() + '1 day') FROM vector_messages")
    assert retention(db, dry_run=True)[:3] == retention(db)[:3] == (0, 0, 0)
    db.sql("DELETE FROM vector_internal.tasks")
    assert retention(db)[:3] == (1, 1, 1)


@pytest.mark.parametrize("statement, left", [("SELECT vector_retry(min(id::text)::uuid) FROM vector_deliveries", 1),
                                             ("SELECT vector_resend(min(id::text)::uuid) FROM vector_messages", 0)])
def test_it_neither_waits_for_an_open_recovery_nor_undoes_it(db, statement, left):
    history = History(db)
    history.add_many(history.endpoint(), START, 0, 3)
    history.write()
    db.sql("SELECT vector_internal.count_towards(now())")  # as the worker would have, long ago

    with db.connect() as user, user.transaction():
        user.sql(statement)
        assert retention(db)[:3] == (3 - left, 3 - left, 2)
    assert db.column("SELECT status FROM vector_deliveries") == ["pending"] and db.value(ORPHANS) == 0


def test_beside_recovery_and_the_worker(db, receiver):
    history = History(db)
    endpoint = history.endpoint(url=receiver.url("/hook"))
    history.add_many(endpoint, START, 0, 1500)
    history.write()
    db.sql("SELECT vector_endpoint_resume(%s)", endpoint)

    def recover():
        with db.connect() as session:
            rows = [session.row("SELECT * FROM vector_recover(%s, max_rows => 50)", START)]
            while rows[-1].matched:
                rows.append(session.row("SELECT * FROM vector_recover(%s, max_rows => 50)", START))
        return sum(row.requeued for row in rows)

    with ThreadPoolExecutor() as pool:
        recovery = pool.submit(recover)
        receiver.wait_for(1)
        for run in [pool.submit(db.sql, "CALL vector_retention_run(batch_size => 20)") for _ in range(2)]:
            run.result()
        requeued = recovery.result()
    db.wait_for("SELECT count(*) FROM vector_backlog", 0)
    assert len({request.id for request in receiver.requests()}) == requeued and db.value(ORPHANS) == 0


def test_an_admin_runs_the_procedure_and_it_commits_each_batch(db):
    history = History(db)
    history.add_many(history.endpoint(), START, 50)
    history.write()
    db.sql("CREATE ROLE operator LOGIN; SELECT vector_grant('operator', 'admin')")
    assert not db.value("SELECT vector_internal.retention_is_scheduled()")

    with db.connect() as blocker, db.connect(user="operator") as operator, ThreadPoolExecutor() as pool:
        operator.sql("SET default_transaction_isolation = serializable")
        with blocker.transaction():
            blocker.sql("LOCK vector_internal.mail")
            run = pool.submit(operator.sql, "CALL vector_retention_run(batch_size => 10)")
            db.wait_for(COUNTS, (0, 0, 0))
            assert not run.done()
        run.result()
        assert "deleted 50 attempts, 50 deliveries and 50 messages" in operator.notices[-1]
        assert "READ COMMITTED" in operator.error("SELECT vector_retention()").diag.message_hint
    assert db.value("SELECT vector_internal.retention_is_scheduled()")


def test_a_step_deletes_no_more_than_an_audited_run_would(db):
    db.sql("CREATE ROLE operator LOGIN; SELECT vector_grant('operator', 'admin'), vector_send('a', '{}')")
    step = "SELECT vector_internal.retention_step((now(), 10, 'expire_messages', NULL, 0, 0, 0))"
    with db.connect(user="operator") as operator:
        for _ in range(2):
            assert operator.error(step).pgcode == "55000"
            operator.sql("CALL vector_retention_run('30 days')")
    assert db.row(COUNTS) == (0, 0, 1)
    assert db.value("SELECT count(*) FROM vector_internal.retention_cutoffs") == 1


def test_bad_input_is_refused(db):
    for arguments in ("'-1 day'", "NULL", "batch_size => 0", "dry_run => NULL"):
        assert db.error(f"SELECT vector_retention({arguments})").pgcode in ("22023", "22004")


def ages(db):
    return db.column("SELECT extract(day FROM now() - created_at)::int FROM vector_messages ORDER BY 1")


def add_messages(db, *days):
    history = History(db)
    for age in days:
        history.add_many(history.endpoint(), datetime.now(timezone.utc) - age * DAY - DAY / 2, 1)
    history.write()


def test_a_period_under_an_hour_needs_force(db):
    add_messages(db, 1)
    for call in ("SELECT vector_retention(%s)", "CALL vector_retention_run(%s)",
                 "SELECT vector_schedule_maintenance(%s)"):
        for older_than in ("30", "59 min", "0"):
            error = db.error(call, older_than)
            assert error.pgcode == "22023" and "force => true" in error.diag.message_hint
    assert db.error("CALL vector_internal.retention_run('00:00:30')").pgcode == "22023"

    db.sql("SELECT vector_schedule_maintenance('30', force => true)")
    assert ages(db) == [1]
    db.sql("CALL vector_retention_run()")
    assert ages(db) == []


def test_the_period_is_stored_once_even_without_pg_cron(db):
    add_messages(db, 10, 40, 70, 100)
    assert db.value("SELECT messages FROM vector_retention(dry_run => true)") == 3
    db.sql("CREATE ROLE operator LOGIN; SELECT vector_grant('operator', 'admin')")
    with db.connect(user="operator") as operator:
        operator.sql("SELECT vector_schedule_maintenance('90 days')")
        assert "no job is scheduled" in operator.notices[0] and "CREATE EXTENSION pg_cron" in operator.notices[0]
        operator.sql("SELECT vector_retention()")
        operator.sql("CALL vector_retention_run()")
        db.sql("CALL vector_internal.retention_run('30 days')")
        assert ages(db) == [10, 40, 70]

        # A period that is named counts for that call alone.
        operator.sql("SELECT vector_retention('60 days')")
        add_messages(db, 80)
        db.sql("CALL vector_internal.retention_run()")
        assert ages(db) == [10, 40, 80]


def test_the_period_of_a_job_that_the_last_release_made_elsewhere_is_kept(db):
    add_messages(db, 40, 100)
    db.sql("CALL vector_internal.retention_run('90 days')")
    db.sql("SELECT vector_retention()")
    assert ages(db) == [40]
