"""The worker waits for no user, and no single row can end it."""

import pytest

from harness import Answer, wait_until
from operating import DRAINED, deliver_one, worker_pids

STATUS = "SELECT status FROM vector_deliveries WHERE message_id = %s"


def send(db, tenant="acme", key=None):
    return db.value("SELECT vector_send('a', '{}', %s, ordering_key => %s)", tenant, key)


def test_workers_show_what_they_do(db, receiver, installation):
    deliver_one(db, receiver)
    activity = "SELECT state, query <> '', wait_event_type, wait_event FROM pg_stat_activity WHERE pid = %s"
    named = installation.major >= 17
    db.wait_for(activity, ("idle", True, "Extension", "VectorWorkerMain" if named else "Extension"), *worker_pids(db))
    db.wait_for("SELECT wait_event FROM pg_stat_activity WHERE backend_type = 'vector launcher'",
                "VectorLauncherMain" if named else "Extension")

    db.sql("""CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql
              AS 'BEGIN PERFORM pg_sleep(0.5); RETURN NULL; END';
              CREATE TRIGGER dawdle AFTER INSERT ON vector_internal.history FOR EACH ROW EXECUTE FUNCTION dawdle()""")
    send(db, "probe")
    db.wait_for("SELECT state, query, wait_event FROM pg_stat_activity WHERE pid = %s",
                ("active", "recording results", "PgSleep"), *worker_pids(db))


def test_a_request_that_cannot_be_built_fails_alone(cluster, receiver):
    db = cluster.create_database(encoding="WIN1252")
    db.sql("SELECT vector_endpoint_create(%s || t, t) FROM unnest('{acme,damaged}'::text[]) t", receiver.url("/"))
    pids = worker_pids(db)
    with db.connect() as session, session.transaction():
        session.sql("UPDATE vector_internal.endpoints SET secret = 'whsec_!' WHERE tenant = 'damaged'")
        first, unsigned, garbled, last = [send(session, tenant, "k") for tenant in ("acme", "damaged", "acme", "acme")]
        session.sql(r"UPDATE vector_internal.messages SET payload = E'\"\x81\"' WHERE id = %s", garbled)
    db.wait_for(DRAINED)

    assert [request.id for request in receiver.requests()] == [first, last]
    reasons = dict(db.rows("SELECT message_id, failure_reason FROM vector_dead_letters WHERE total_attempts = 0"))
    assert reasons.keys() == {unsigned, garbled}
    assert "could not be built" in reasons[unsigned] and "damaged" in reasons[unsigned]
    assert 'no equivalent in encoding "UTF8"' in reasons[garbled]
    assert db.value("SELECT count(*) FROM vector_events WHERE kind = 'delivery.failed'") == 2
    assert worker_pids(db) == pids


def refuse(db, table, event, condition):
    db.sql(f"""CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not this row'; END $$;
               CREATE TRIGGER refuse AFTER {event} ON vector_internal.{table}
               FOR EACH ROW WHEN ({condition}) EXECUTE FUNCTION refuse()""")


def test_a_result_that_cannot_be_written_waits_alone_and_is_not_sent_again(db, receiver):
    db.sql("CREATE INDEX unwritable ON vector_internal.history ((1 / (status_code - 202)))")
    db.sql("SELECT vector_endpoint_create(%s)", receiver.url("/"))
    receiver.script("/", *[200] * 20, 202, 200)
    pids = worker_pids(db)
    db.sql("SELECT vector_send('a', '{}') FROM generate_series(1, 100)")

    db.wait_for("SELECT count(*) FROM vector_deliveries WHERE status = 'succeeded'", 99)
    db.wait_for("SELECT last_error FROM vector_workers", "division by zero")
    db.sql("DROP INDEX vector_internal.unwritable")
    db.wait_for(DRAINED)
    assert len(receiver.requests()) == 100 and worker_pids(db) == pids
    db.wait_for("SELECT attempts_succeeded, deliveries_succeeded FROM vector_internal.tracked_endpoints()", (100, 100))


@pytest.mark.parametrize("change", ["park", "purge"])
def test_a_row_that_cannot_be_changed_while_picking_waits_alone(db, receiver, change):
    db.sql("SELECT vector_endpoint_create(%s, 'acme'), vector_disconnect()", receiver.url("/"))
    receiver.script("/", Answer(200 if change == "park" else 410, hang=True))
    ids = [send(db, key="k") for _ in range(5)]
    refuse(db, "queue", "UPDATE" if change == "park" else "DELETE", f"OLD.message_id = '{ids[2]}'")
    db.sql("SELECT vector_disconnect('0')")
    pids = worker_pids(db)
    receiver.wait_for(1)
    receiver.release()

    if change == "purge":
        db.wait_for("SELECT message_id FROM vector_deliveries WHERE status = 'pending'", ids[2])
    db.wait_for("SELECT last_error FROM vector_workers", "not this row")
    deliver_one(db, receiver)
    db.sql("DROP FUNCTION refuse CASCADE")
    db.wait_for(DRAINED)
    assert [request.id for request in receiver.requests("/")] == (ids if change == "park" else ids[:1])
    assert worker_pids(db) == pids


# Each is in the way of what a worker writes about an origin that is failing.
OBSTACLES = {
    "retention": "SELECT vector_retention('0', force => true)",
    "a row lock": "SELECT FROM vector_internal.outages FOR UPDATE",
    "a unique index": """INSERT INTO vector_internal.outages
                         SELECT endpoint_id, 0, 1 FROM vector_internal.queue LIMIT 1 ON CONFLICT DO NOTHING""",
    "a table that hooks read": "LOCK vector_internal.notifiers, vector_internal.failure_rate_rule",
    "an index": "ALTER INDEX vector_internal.events_pkey SET TABLESPACE pg_default",
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_an_open_transaction_never_holds_up_the_worker(db, receiver, obstacle):
    publish = "SELECT vector_publish(%s, '{}'::json, retries => 0)"
    receiver.script("/", 500 if obstacle != "a unique index" else 200, Answer(500, hang=True))
    db.sql(publish, receiver.url("/"))
    db.wait_for(DRAINED)
    pids = worker_pids(db)

    with db.connect() as session, session.transaction(rollback=True):
        if obstacle == "retention":
            session.sql(OBSTACLES[obstacle])
        message_id = db.value(publish, receiver.url("/"))
        receiver.wait_for(2)
        if obstacle != "retention":
            session.sql(OBSTACLES[obstacle])
        receiver.release()
        wait_until(lambda: receiver.in_flight == 0)
        for _ in range(3):
            deliver_one(db, receiver)

    db.wait_for(STATUS, "failed", message_id)
    db.wait_for("SELECT failure_streak FROM vector_internal.outages", 1 if obstacle == "a unique index" else 2)
    assert len(receiver.requests("/")) == 2 and worker_pids(db) == pids
