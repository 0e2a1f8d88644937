"""vector_health, its totals and its view, against figures worked out in Python."""

from collections import Counter
from datetime import datetime, timezone

import pytest
from known_history import DAY, HOUR, START, TICK, Attempt, History, close, figures, near, top_errors


def test_figures_match_a_random_history(db):
    history = History(db)
    for tenant in ("a", "a", "a", "b", "b", None):
        history.endpoint(tenant)
    history.add_random(1, 600, START, 3 * DAY)
    history.write()

    for since, until in [(START, START + 4 * DAY), (START + DAY, START + DAY + HOUR), (START - DAY, START)]:
        for tenant in (None, "a"):
            endpoints = history.of(tenant) if tenant else list(history.tenants)
            pending = Counter(d.endpoint for d in history.deliveries
                              if d.status == "pending" and d.endpoint in endpoints)
            rows = db.rows("SELECT * FROM vector_health(%s, %s, coalesce(%s, vector_all_tenants()))",
                           since, until, tenant)
            assert sorted(row.endpoint_id for row in rows) == sorted(endpoints)
            for row in rows:
                attempts = history.attempts([row.endpoint_id], since, until)
                expected = figures(attempts)
                assert {name: getattr(row, name) for name in expected} == close(expected)
                assert row.last_success_at == max((a.at for a in attempts if not a.cause), default=None)
                assert row.last_error == next((a.error for a in reversed(attempts) if a.cause), None)
                assert (row.tenant, row.pending) == (history.tenants[row.endpoint_id], pending[row.endpoint_id])

            totals = db.row("SELECT * FROM vector_health_totals(%s, %s, coalesce(%s, vector_all_tenants()))",
                            since, until, tenant)
            attempts = history.attempts(endpoints, since, until)
            expected = figures(attempts)
            del expected["failed_attempts"]
            assert {name: getattr(totals, name) for name in expected} == close(expected)
            assert totals.pending_deliveries == sum(pending.values())
            assert totals.top_errors == top_errors(attempts)
            assert +Counter(totals.by_status) == Counter(row.status for row in rows)


def test_a_window_has_its_start_but_not_its_end(db):
    history = History(db)
    endpoint = history.endpoint()
    for at, ms in [(START - TICK, 1), (START, 20), (START + HOUR - TICK, 40), (START + HOUR, 1000)]:
        history.add(endpoint, Attempt(at, ms=ms))
    history.write()

    query = "SELECT attempts, p50_ms, p95_ms FROM vector_health(%s, %s)"
    assert db.row(query, START, START + HOUR) == (2, near(30), near(39))
    assert db.row(query, START, START) == (0, None, None)
    assert db.row(query, "-infinity", "infinity").attempts == 4
    assert "reversed" in db.error(query, START, START - TICK).diag.message_primary
    assert db.error(query, None, START).pgcode == "22004"
    assert db.error("SELECT vector_health(tenant => '')").pgcode == "22023"


def test_statuses_at_their_thresholds_worst_first(db):
    history = History(db)
    counts = {"off": (5, 0), "under-half": (49, 51), "half": (50, 50), "under-95": (94, 6), "at-95": (95, 5),
              "quiet": (0, 0), "gone": (1, 1)}
    for tenant, (succeeded, failed) in reversed(counts.items()):
        history.add_many(history.endpoint(tenant), START, succeeded, failed)
    history.write()
    db.sql("SELECT vector_endpoint_disable(%s), vector_endpoint_delete(%s)", *history.of("off"), *history.of("gone"))
    assert db.row("SELECT status, missed FROM vector_health(%s, tenant => 'at-95')", START) == ("degraded", 5)
    db.sql("SELECT vector_dlq_retry_all()")

    assert db.rows("SELECT tenant, status FROM vector_health(%s)", START) == [
        ("off", "disabled"), ("under-half", "failing"), ("half", "degraded"), ("under-95", "degraded"),
        ("at-95", "healthy"), ("quiet", "idle")]


def test_real_failures_group_by_cause_and_alerts_stay_out(db, receiver, new_receiver):
    db.cluster.set(vector_breaker_threshold=1, vector_retry_schedule="1h")
    dead = [new_receiver(), new_receiver()]
    for server in dead:
        server.down()
        db.sql("SELECT vector_endpoint_create(%s)", server.url("/hook").replace("//", "//user:hunter2@"))
    db.sql("SELECT vector_notifier_create('webhook', %s, kinds => '{circuit.open}')", receiver.url("/alerts"))
    db.sql("SELECT vector_send('a', '{}'), vector_publish(%s, '{}')", receiver.url("/once"))
    receiver.wait_for(2, "/alerts")
    db.wait_for("SELECT count(*) FROM vector_internal.history", 5)

    rows = db.rows("SELECT * FROM vector_health()")
    assert [(row.status, row.circuit, row.pending) for row in rows] == [("failing", "open", 1)] * 2 + [
        ("healthy", "closed", 0)]
    assert {row.url for row in rows} == {server.url("/hook") for server in dead} | {receiver.url("")}
    assert rows[0].last_error == "could not connect: Connection refused"
    assert db.row("SELECT attempts, top_errors FROM vector_health_totals()") == (
        3, [{"error": "could not connect", "count": 2}])
    # An origin shows only while it has something to show, and an open circuit outweighs an empty window.
    assert db.column("SELECT status FROM vector_health(now())") == ["failing"] * 2


@pytest.mark.parametrize("encoding, bars", [("UTF8", "▁   ▄  █"), ("LATIN1", "_   :  #")])
def test_the_view_fits_a_terminal(cluster, encoding, bars):
    db = cluster.create_database(encoding=encoding)
    history, now = History(db), datetime.now(timezone.utc)
    history.add_many(history.endpoint("fine"), now - HOUR, 3)
    endpoint = history.endpoint("long-name", "http://127.0.0.1:9/" + "x" * 200)
    for hours, failed in [(25, 99), (23, 1), (10, 8), (1, 16)]:
        history.add_many(endpoint, now - hours * HOUR, 1, failed, cause="a\nlong error " * 20)
    history.write()

    assert db.rows("SELECT tenant, status, attempts, failures FROM vector_endpoint_health") == [
        ("long-name", "failing", 28, bars), ("fine", "healthy", 3, None)]
    lines = cluster.run("psql", "-X", "-d", f"dbname={db.name} client_encoding=UTF8",
                        "-c", "TABLE vector_endpoint_health").stdout.strip().splitlines()
    assert len(lines) == 5 and max(map(len, lines)) <= 120


def test_a_bound_reader_sees_only_its_tenant(db):
    history = History(db)
    for tenant in ("mine", "theirs"):
        history.add_many(history.endpoint(tenant), datetime.now(timezone.utc) - HOUR, 1, 2, cause=f"{tenant} error")
    history.write()
    db.sql("CREATE ROLE viewer LOGIN; SELECT vector_grant('viewer', 'reader', 'mine')")

    with db.connect(user="viewer") as viewer:
        for query in ["SELECT * FROM vector_health()", "SELECT * FROM vector_health_totals()",
                      "TABLE vector_endpoint_health", "SELECT vector_metrics()", "TABLE vector_metric_samples",
                      "SELECT vector_metrics(now() - interval '1 day')",
                      "SELECT vector_render_report(vector_tenant_report('mine'), 'T', 'https://x.test/{tenant}')"]:
            shown = str(viewer.rows(query))
            assert "mine" in shown and "theirs" not in shown and history.of("theirs")[0] not in shown
        assert viewer.rows("SELECT * FROM vector_health(tenant => 'theirs')") == []
        assert viewer.value("SELECT vector_tenant_report('theirs')")["current"]["attempts"] == 0
        for view in ("mail", "tenant_contacts", "failure_rate_rule"):
            assert viewer.rows(f"TABLE vector_{view}") == []
