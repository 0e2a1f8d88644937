"""vector_metrics, and the shipped configuration under a real exporter and a real Prometheus."""

import json
import re
import urllib.parse
import urllib.request

import pytest
from known_history import HOUR, START, Attempt, History, near
from operating import repeating

from harness import ROOT, Answer, Daemon, free_port, make_directory, run, wait_until

SHIPPED = ROOT / "docs" / "prometheus"
TENANT = 'Zoë "x"\\\n} 1'
TENANT_LABEL = r'tenant="Zoë \"x\"\\\n} 1"'


def samples(text):
    run("promtool", "check", "metrics", input=text)
    return {series: float(value) for series, value in re.findall(r"^(vector_.*) (\S+)$", text, re.MULTILINE)}


@pytest.fixture
def endpoint(db, receiver):
    """One that has had three successes, one of them slow, and a 410."""
    receiver.script("/hook", 200, 200, Answer(200, delay=0.3), 410)
    endpoint = db.value("SELECT vector_endpoint_create(%s, %s, concurrency => 1)", receiver.url("/hook"), TENANT)
    db.sql("SELECT vector_send('a', '{}', %s) FROM generate_series(1, 4)", TENANT)
    db.wait_for("SELECT value FROM vector_metric_samples WHERE name = 'vector_endpoints_disabled_total'", 1)
    return endpoint


def test_live_counters(db, endpoint):
    live = samples(db.value("SELECT vector_metrics()"))
    labels = f'endpoint="{endpoint}",{TENANT_LABEL}'

    for name in ("attempts_total", "deliveries_completed_total"):
        assert live[f'vector_{name}{{{labels},status="succeeded"}}'] == 3
        assert live[f'vector_{name}{{{labels},status="failed"}}'] == 1
    assert live[f"vector_endpoint_enabled{{{labels}}}"] == 0
    assert live["vector_workers_up"] == live["vector_workers_expected"] == 1

    seconds = [ms / 1000 for ms in db.column("SELECT duration_ms FROM vector_attempts")]
    buckets = {float(re.search('le="(.*)"', name)[1]): count for name, count in live.items()
               if "duration_seconds_bucket" in name}
    assert list(buckets) == sorted(buckets) and buckets[float("inf")] == 4 and buckets[0.25] < 4
    assert buckets == {bound: sum(s <= bound for s in seconds) for bound in buckets}
    assert live[f"vector_attempt_duration_seconds_sum{{{labels}}}"] == pytest.approx(sum(seconds), abs=1e-5)


def test_the_backlog_and_its_age(db):
    history = History(db)
    endpoint = history.endpoint()
    history.add(endpoint, created=START, status="pending")
    history.write()
    db.sql("SELECT vector_send('a', '{}', delay => '1 day')")

    text, age = db.row("SELECT vector_metrics(), date_part('epoch', statement_timestamp() - %s)", START)
    live = samples(text)
    assert [live[f'vector_backlog_{name}{{endpoint="{endpoint}"}}']
            for name in ("pending", "due", "held", "age_seconds")] == [2, 1, 2, pytest.approx(age, abs=0.01)]
    assert live[f'vector_attempts_total{{endpoint="{endpoint}",status="failed"}}'] == 0


def test_workers_that_are_away_show(db):
    db.sql("SELECT vector_disconnect()")
    db.wait_for("SELECT name, value FROM vector_metric_samples WHERE name ~ 'workers' ORDER BY 1",
                [("vector_workers_expected", 1), ("vector_workers_up", 0)])


def test_a_stored_window(db):
    history = History(db)
    busy, idle = history.endpoint(TENANT), history.endpoint()
    history.add(busy, Attempt(START - HOUR, "timeout"), Attempt(START, "timeout", ms=100),
                Attempt(START + HOUR, ms=300))
    history.write()

    labels = f'endpoint="{busy}",{TENANT_LABEL}'
    assert samples(db.value("SELECT vector_metrics(%s)", START)) == {
        f'vector_window_attempts{{{labels},status="succeeded"}}': 1,
        f'vector_window_attempts{{{labels},status="failed"}}': 1,
        f"vector_window_success_ratio{{{labels}}}": 0.5,
        f"vector_window_duration_p50_seconds{{{labels}}}": near(0.2),
        f"vector_window_duration_p95_seconds{{{labels}}}": near(0.29),
        f'vector_window_status{{{labels},status="degraded"}}': 1,
        f'vector_window_attempts{{endpoint="{idle}",status="succeeded"}}': 0,
        f'vector_window_attempts{{endpoint="{idle}",status="failed"}}': 0,
        f'vector_window_status{{endpoint="{idle}",status="idle"}}': 1}


def test_the_default_labels_get_coarser_as_endpoints_and_tenants_grow(db, endpoint):
    def successes(call):
        text = db.value(f"SELECT {call}")
        assert len(text) < 2_000_000
        return {series: value for series, value in samples(text).items()
                if value and re.match('vector_attempts_total.*"succeeded"', series)}

    each = {f'vector_attempts_total{{endpoint="{endpoint}",{TENANT_LABEL},status="succeeded"}}': 3}
    add = """INSERT INTO vector_internal.endpoints (url, tenant)
             SELECT 'http://127.0.0.1:1/', 't' || n %% %s FROM generate_series(1, %s) n"""
    db.sql(add, 10, 499)
    assert successes("vector_metrics()") == each
    db.sql(add, 10, 1)
    assert successes("vector_metrics()") == {f'vector_attempts_total{{{TENANT_LABEL},status="succeeded"}}': 3}
    assert successes("vector_metrics_by(' Endpoint')") == each
    db.sql(add, 20_000, 19_499)
    assert successes("vector_metrics()") == {'vector_attempts_total{status="succeeded"}': 3}
    assert samples(db.value("SELECT vector_metrics()"))['vector_endpoints{status="working"}'] == 19_999
    assert "tenant, none" in db.error("SELECT vector_metrics_by('host')").diag.message_hint


def test_a_sum_keeps_what_a_deleted_endpoint_counted(db, endpoint, receiver):
    def successes(labels):
        return db.column("""SELECT value FROM vector_metric_samples_by(%s)
                            WHERE name = 'vector_attempts_total' AND status = 'succeeded' AND value > 0""", labels)

    db.sql("SELECT vector_notifier_test(vector_notifier_create('webhook', %s))", receiver.url("/alerts"))
    db.wait_for("SELECT last_attempt_at IS NOT NULL FROM vector_notifiers")
    db.sql("SELECT vector_endpoint_create(%s, %s)", receiver.url("/heir"), TENANT)
    db.sql("SELECT vector_notifier_delete(id), vector_endpoint_delete(%s) FROM vector_notifiers", endpoint)
    db.wait_for("SELECT count(*) FROM vector_internal.tracked_endpoints() WHERE endpoint_id = %s", 0, endpoint)
    for _ in range(2):
        assert [successes(labels) for labels in ("endpoint", "tenant", "none")] == [[], [3], [3]]
        db.sql("SELECT vector_retention('0', force => true)")


def test_the_rules_fire_on_the_sums_of_a_tenant(db, receiver, tmp_path):
    """Each fault is beside a healthy or merely paused endpoint of the same tenant, which must not hide it."""
    db.cluster.set(vector_breaker_threshold=1)
    receiver.script("/down", 503)
    receiver.script("/gone", 410)
    for path in ("/down", "/down", "/gone", "/fine"):
        db.sql("SELECT vector_endpoint_create(%s, 'acme')", receiver.url(path))
    documented = re.search(r"```sql\n(SELECT name, '' AS endpoint.*?)```", (ROOT / "docs/metrics.md").read_text(), re.S)
    queries = [documented[1], "SELECT * FROM vector_metric_samples_by('tenant')",
               "SELECT * FROM vector_metric_samples_by('none')"]

    def snapshots():
        return [{f'{s.name}{{tenant="{s.tenant}",status="{s.status}",le="{s.le}"}}': s.value for s in db.rows(query)}
                for query in queries]

    before = snapshots()
    db.sql("SELECT vector_send('a', '{}', 'acme')")
    db.wait_for("SELECT status, value FROM vector_metric_samples_by('none') WHERE name = 'vector_endpoints' ORDER BY 1",
                [("disabled", 1), ("unavailable", 2), ("working", 1)])
    db.sql("SELECT vector_disconnect(); SELECT vector_send('a', '{}', 'acme')")
    db.sql("""UPDATE vector_internal.queue
              SET due_at = due_at - interval '1 h', id = overlay(id::text PLACING '00' FROM 1)::uuid""")

    (tmp_path / "test.json").write_text(json.dumps({"rule_files": [str(SHIPPED / "alerts.yml")], "tests": [{
        "interval": "1m",
        "input_series": [{"series": series, "values": f"{old.get(series, 0)}x9 {value}x30"}
                         for series, value in new.items()],
        "promql_expr_test": [
            {"expr": f'count(ALERTS{{alertname="{name}", alertstate="firing"}})', "eval_time": at,
             "exp_samples": [{"labels": "{}", "value": 1}]}
            for name, at in [("VectorCircuitOpen", "30m"), ("VectorEndpointDisabled", "15m"),
                             ("VectorBacklogOld", "30m")]],
    } for old, new in zip(before, snapshots())]}))
    run("promtool", "test", "rules", tmp_path / "test.json")


def dashboard_queries():
    """Every query of the dashboard, as Grafana would send it with all values of each variable chosen."""
    dashboard = json.loads((ROOT / "docs/grafana/dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            queries.append(f'count by ({label}) ({series}) unless on ({label}) vector(0)')
    return [re.sub(r"\$(database|tenant)", "(?s:.*)", query).replace("$__rate_interval", "1m") for query in queries]


def test_prometheus_scrapes_the_exporter_and_answers_the_dashboard(db, endpoint, receiver):
    outbox = db.cluster.create_database(extension=None)
    outbox.sql(db.value("SELECT vector_outbox_sql()"))
    db.sql("SELECT vector_relay_create('shop', %s)", outbox.dsn)
    db.wait_for("SELECT last_pull_at IS NOT NULL FROM vector_relays")
    db.sql("CREATE ROLE vector_metrics LOGIN; SELECT vector_grant('vector_metrics', 'reader')")
    directory, exporter_port, port = make_directory("prometheus"), free_port(), free_port()
    for file in SHIPPED.iterdir():
        (directory / file.name).write_text(
            file.read_text().replace("15s", "500ms").replace("localhost:9237", f"127.0.0.1:{exporter_port}")
            .replace("localhost/app?", f"/{db.name}?host={db.cluster.host}&port={db.cluster.port}&"))

    def query(expression):
        url = f"http://127.0.0.1:{port}/api/v1/query?" + urllib.parse.urlencode({"query": expression})
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
                return [(row["metric"], float(row["value"][1])) for row in json.load(answer)["data"]["result"]]
        except OSError:  # still starting
            return []

    with Daemon(["prometheus-sql-exporter", f"-config.file={directory}/sql-exporter.yml",
                 f"-web.listen-address=127.0.0.1:{exporter_port}"], directory / "exporter.log"), \
         Daemon(["prometheus", f"--config.file={directory}/prometheus.yml", f"--storage.tsdb.path={directory}/data",
                 f"--web.listen-address=127.0.0.1:{port}"], directory / "prometheus.log"):
        [(labels, value)] = wait_until(lambda: query('vector_attempts_total{status="succeeded"}'), 60)
        assert (labels["endpoint"], labels["tenant"], labels["database"], value) == (endpoint, TENANT, db.name, 3)
        assert query("histogram_quantile(1, vector_attempt_duration_seconds_bucket)")[0][1] > 0.3

        scraped = [labels["__name__"] for labels, _ in query('{__name__=~"vector_.*"}')]
        assert sorted(scraped) == sorted(db.column("SELECT name FROM vector_metric_samples"))
        expressions = re.findall(r"expr:(.*?)\n +(?:for|labels):", (SHIPPED / "alerts.yml").read_text(), re.DOTALL)
        assert set(re.findall(r"vector_\w+", str(expressions))) <= set(scraped)
        assert query('sql_exporter_last_scrape_failed{query="vector"}')[0][1] == 0

        # Rates need requests between two scrapes.
        db.sql("SELECT vector_endpoint_create(%s, 'busy')", receiver.url("/busy"))
        with repeating(lambda: db.sql("SELECT vector_send('a', '{}', 'busy')"), pause=0.2):
            for expression in dashboard_queries():
                wait_until(lambda: any(value >= 0 for _, value in query(expression)), what=expression)


def test_the_alert_rules_fire_when_they_should(tmp_path):
    """Each rule against an hour of series that should trip it alone, and one of a healthy system."""
    healthy = {
        'up{job="vector"}': "1x60", 'sql_exporter_last_scrape_failed{query="vector"}': "0x60",
        "vector_workers_up": "1x60", "vector_workers_expected": "1x60", "vector_backlog_unheld_age_seconds": "5x60",
        "vector_circuit_open": "0x60", 'vector_endpoints{status="disabled"}': "0x60",
        "vector_relay_up": "1x60", "vector_relay_age_seconds": "1x60", "vector_missed": "0x60",
        'vector_attempts_total{status="succeeded"}': "0+10x60", 'vector_attempts_total{status="failed"}': "0+1x60",
        'vector_deliveries_completed_total{status="failed"}': "3x60", "vector_endpoints_disabled_total": "1x60",
        'vector_delivery_delay_seconds_bucket{le="60"}': "0+199x60", "vector_delivery_delay_seconds_count": "0+200x60",
        'vector_attempt_duration_seconds_bucket{le="5"}': "0+11x60",
        'vector_attempt_duration_seconds_bucket{le="10"}': "0+11x60",
        'vector_attempt_duration_seconds_bucket{le="+Inf"}': "0+11x60"}
    cases = [
        (None, {}),
        (None, {"vector_endpoints_disabled_total": "0x55 1x5"}),
        (None, {'vector_attempts_total{status="succeeded"}': "0x60"}),
        ("VectorMetricsMissing", {'sql_exporter_last_scrape_failed{query="vector"}': "1x60"}),
        ("VectorWorkerDown", {"vector_workers_up": "1x50 0x10"}),
        ("VectorBacklogOld", {"vector_backlog_unheld_age_seconds": "0+60x60"}),
        ("VectorCircuitOpen", {"vector_circuit_open": "0x30 1x30"}),
        ("VectorFailureRateHigh", {'vector_attempts_total{status="failed"}': "0+11x60"}),
        ("VectorDeliveriesGaveUp", {'vector_deliveries_completed_total{status="failed"}': "0x55 1x5"}),
        ("VectorEndpointDisabled", {"vector_endpoints_disabled_total": "0x55 1x5",
                                    'vector_endpoints{status="disabled"}': "0x55 1x5"}),
        ("VectorWebhooksMissed", {"vector_missed": "0x20 3x40"}),
        ("VectorDeliveriesLate", {'vector_delivery_delay_seconds_bucket{le="60"}': "0+197x60"}),
        ("VectorRelayDown", {"vector_relay_up": "1x50 0x10"}),
        ("VectorRelayBehind", {"vector_relay_age_seconds": "0+60x60"}),
        ("VectorEndpointSlow", {'vector_attempt_duration_seconds_bucket{le="5"}': "0+5x60"})]
    assert {name for name, _ in cases if name} == set(re.findall(r"alert: (\w+)", (SHIPPED / "alerts.yml").read_text()))

    (tmp_path / "test.json").write_text(json.dumps({"rule_files": [str(SHIPPED / "alerts.yml")], "tests": [{
        "interval": "1m",
        "input_series": [{"series": series, "values": values} for series, values in {**healthy, **changes}.items()],
        "promql_expr_test": [{
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "60m",
            "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1}] if name else []}],
    } for name, changes in cases]}))
    run("promtool", "test", "rules", tmp_path / "test.json")
    run("promtool", "check", "config", SHIPPED / "prometheus.yml")
