"""vector_tenant_erase and vector_expunge."""

import hashlib
import hmac
from concurrent.futures import ThreadPoolExecutor

from flows import define, function, reach, settle, start
from operating import DRAINED, deliver_one, repeating

from harness import Answer, free_port
from harness.busy_log import count_log

MARK = "zq7gone"
KEPT = "zq7kept"

# Every other table must show that it can be erased, by holding something of the tenant's first.
WITHOUT_TENANTS = {
    "event_types": "the catalogue is the application's",
    "workflows": "definitions serve all tenants",
    "idempotency_keys": "only an update from 0.2.0 leaves rows in it",
    "features": "features have no tenant",
    "trips": "features have no tenant",
    "failure_rate_rule": "one rule for all",
    "portal_settings": "one look for all",
    "relays": "a relay carries all tenants' messages",
    "relay_status": "counts and errors of a connection",
    "endpoint_defaults": "one set for all",
    "counted": "only times",
    "report_lock": "one row, only to be locked",
    "retention_runs": "only times",
    "retention_cutoffs": "only times",
}


def contents(db):
    """The rows of each table as text, with bytea readable."""
    with db.connect() as session:
        session.sql("SET bytea_output = escape")
        tables = session.column("SELECT relname FROM pg_class "
                                "WHERE relnamespace = 'vector_internal'::regnamespace AND relkind IN ('r', 'p')")
        return {table: set(session.column(f"SELECT t::text FROM vector_internal.{table} t")) for table in tables}


def traces(db, tenant):
    """The tenant's name, which is also the marker in its values, and the ids of its things."""
    return [tenant] + [id for table in ("endpoints", "messages", "runs", "notifiers", "events", "mail", "inbox")
                       for id in db.column(f"SELECT id FROM vector_internal.{table} WHERE tenant = %s", tenant)]


def holding(rows, traces):
    return {table for table in rows if any(trace in row for row in rows[table] for trace in traces)}


def plant_deliveries(db, receiver, t):
    receiver.script(f"/{t}/bad", Answer(503, f"sorry {t}"))
    receiver.script(f"/{t}/good", Answer(200, f"thanks {t}"))
    create = """SELECT vector_endpoint_create(%s, %s, description => %s, headers => %s, metadata => %s,
                                              retry_schedule => '{}')"""
    good, bad, paused, deleted = (
        db.value(create, receiver.url(f"/{t}/{path}").replace("//", f"//{t}:{t}@"), t, t, {"X-Key": t}, {t: t})
        for path in ("good", "bad", "paused", "deleted"))
    db.sql("SELECT vector_endpoint_pause(%s), vector_endpoint_set_signature(%s, 'github', %s)", paused, good, t)
    db.sql("SELECT vector_send(%s, %s, %s, %s, ordering_key => %s)", f"{t}.created", {t: t}, t, t, t)
    db.wait_for("SELECT count(*) FROM vector_attempts WHERE tenant = %s", 3, t)
    db.sql("SELECT vector_endpoint_delete(%s), vector_send_test(%s)", deleted, good)
    db.sql("SELECT vector_publish(%s, %s, headers => %s, tenant => %s)", receiver.url(f"/{t}/good"), {t: t}, {t: t}, t)
    db.wait_for("SELECT count(*) FROM vector_attempts WHERE tenant = %s", 5, t)
    db.wait_for("SELECT failure_streak FROM vector_endpoints WHERE id = %s", 1, bad)
    return paused


def plant_the_rest(db, receiver, t):
    db.sql("SELECT vector_tenant_update(%s, %s, 'Asia/Tokyo'), vector_tenant_contact(%s, %s)", t, t, t, [f"{t}@a.test"])
    db.sql("SELECT vector_send_tenant_report(%s)", t)
    db.sql("INSERT INTO vector_internal.contact_notices SELECT id, tenant, 'failing', now() FROM vector_endpoints "
           "WHERE tenant = %s", t)
    db.sql(f"CREATE ROLE r_{t}; CREATE ROLE m_{t}")
    db.sql("SELECT vector_grant(%s, 'reader', %s), vector_grant(%s, 'manager', %s)", f"r_{t}", t, f"m_{t}", t)
    db.sql("SELECT vector_schedule(%s, '0 0 1 1 *', %s, %s, tenant => %s)", t, receiver.url(f"/{t}"), {t: t}, t)
    reach(db, start(db, {"order": t}, tenant=t), "waiting")
    db.sql("SELECT vector_workflow_event('other', %s, %s, %s)", t, {t: t}, t)

    body = f'{{"id": "{t}"}}'.encode()
    db.sql("SELECT vector_source_create(%s, 'github', %s, %s, 'succeed')", t, t, t)
    headers = {"X-Hub-Signature-256": "sha256=" + hmac.new(t.encode(), body, hashlib.sha256).hexdigest()}
    assert db.value("SELECT status FROM vector_receive(%s, %s, %s)", t, headers, body) == "accepted"
    token = db.value("SELECT vector_portal_token(%s, actor => %s)", t, t)
    assert db.value("SELECT status FROM vector_portal('POST', '/api/endpoints', %s, %s)",
                    {"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
                    {"url": receiver.url(f"/{t}/portal")}) == 201
    db.sql("INSERT INTO vector_internal.relay_rejects (id, relay, tenant, payload, reason) "
           "VALUES (gen_random_uuid(), 'shop', %s, %s, 'refused')", t, t)


def test_nothing_of_an_erased_tenant_is_left_in_any_table(new_cluster, require_extension, receiver):
    require_extension("pg_cron")
    db = new_cluster(shared_preload_libraries="vector_webhooks,pg_cron", cron_database_name="postgres",
                     vector_smtp_url=f"smtp://127.0.0.1:{free_port()}", vector_mail_from="hooks@a.test").admin
    db.sql("CREATE EXTENSION pg_cron; CREATE EXTENSION vector")
    function(db, "succeed", "RETURN NULL")
    function(db, "fail", "RAISE 'not now'")
    define(db, {"name": "call", "call": receiver.url("/step")},
           {"name": "wait", "wait": "paid", "key": "$.input.order", "timeout": "1 day"})

    # The operator's notifiers get alerts about every tenant, and keep some of them waiting.
    receiver.script("/operator", 503)
    for kind, target in (("slack", receiver.url("/operator")), ("webhook", receiver.url("/operator")),
                         ("email", "ops@a.test"), ("function", "fail")):
        db.sql("SELECT vector_notifier_create(%s, %s)", kind, target)
    paused = []
    for t in (MARK, KEPT):
        for kind, target in (("slack", receiver.url(f"/{t}/slack")), ("email", f"{t}@a.test"), ("function", "succeed")):
            db.sql("SELECT vector_notifier_test(vector_notifier_create(%s, %s, tenant => %s))", kind, target, t)
        paused.append(plant_deliveries(db, receiver, t))
        plant_the_rest(db, receiver, t)
    db.wait_for("SELECT count(*) FROM vector_internal.tasks WHERE handler = 'route_events'", 0)
    settle(db)
    db.sql("SELECT vector_disconnect('1 hour')")
    db.wait_for("SELECT count(*) FROM pg_stat_activity WHERE datname = 'postgres' AND backend_type ~ '^vector'", 0)
    count_log(db)
    for t, endpoint_id in zip((MARK, KEPT), paused):
        db.sql("SELECT vector_cancel_all(endpoint_id => %s), vector_send('a', %s, %s)", endpoint_id, {t: t}, t)
        db.sql("SELECT vector_endpoint_disable(%s), vector_reenable_and_recover(%s)", endpoint_id, endpoint_id)
        db.sql("SELECT vector_publish('https://example.com/', %s, tenant => %s)", {t: t}, t)

    expected = db.value("SELECT vector_tenant_erase(%s, dry_run => true)", MARK)
    before, gone = contents(db), traces(db, MARK)
    assert set(before) - holding(before, gone) == set(WITHOUT_TENANTS)

    counts = db.value("SELECT vector_tenant_erase(%s)", MARK)
    after = contents(db)
    assert [table for table in after for row in after[table] if any(trace in row for trace in gone)] == ["audit_trail"]
    assert db.rows("SELECT action, details FROM vector_audit WHERE tenant = %s", MARK) == [("tenant.erase", counts)]
    assert db.column("SELECT jobname FROM cron.job") == [f"vector:{KEPT}"]
    assert not set(gone) & set(db.column("SELECT endpoint_id FROM vector_internal.tracked_endpoints()"))
    assert counts == {**expected, "audit_rows": expected["audit_rows"] + 1}

    # All that went was the tenant's, and nothing else changed.
    assert not [row for table in before for row in before[table] - after[table]
                if not any(trace in row for trace in gone)]
    assert {table: len(after[table] - before[table]) for table in after if after[table] - before[table]} == {
        "audit_trail": 1}


def test_erasure_beside_senders_and_requests_in_flight(db, receiver):
    receiver.script("/slow", Answer(503, MARK, hang=True))
    db.sql("SELECT vector_endpoint_create(%s, %s), vector_endpoint_create(%s, %s)",
           receiver.url("/slow"), MARK, receiver.url("/fast"), MARK)
    db.sql("SELECT vector_send('a', '{}', %s) FROM generate_series(1, 50)", MARK)
    receiver.wait_for(1, "/slow")

    with db.connect() as sender, db.connect() as eraser:
        with sender.transaction():
            late = sender.value("SELECT vector_send('late', '{}', %s)", MARK)
            with repeating(lambda: db.sql("SELECT vector_send('a', '{}', 'other')")), eraser.transaction():
                assert eraser.value("SELECT vector_tenant_erase(%s)", MARK)["messages"] == 50
                receiver.release()
                deliver_one(db, receiver)
    db.wait_for("SELECT count(*) FROM vector_internal.queue", 0)
    deliver_one(db, receiver)

    # What a sender commits later is a new message, which has nowhere to go.
    assert late not in [request.id for request in receiver.requests()]
    assert db.rows("SELECT message_id, status FROM vector_log(%s)", MARK) == [(late, "unmatched")]
    assert holding(contents(db), [MARK]) == {"audit_trail", "messages"}
    assert db.error("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT vector_tenant_erase('a')").pgcode == "25000"
    assert db.error("SELECT vector_tenant_erase(NULL)").pgcode == "22004"


def test_an_expunged_message_keeps_its_rows_and_is_never_sent_again(db, receiver):
    receiver.script("/done", Answer(400, MARK))
    receiver.script("/slow", Answer(200, MARK, hang=True))
    for path in ("/done", "/slow"):
        db.sql("SELECT vector_endpoint_create(%s, 'acme', retry_schedule => '{}')", receiver.url(path))
    message_id = db.value("SELECT vector_send('a', %s, 'acme', 'key')", {"name": MARK})
    request = db.value("SELECT vector_publish(%s, %s, headers => %s, delay => '1 hour')",
                       receiver.url("/"), {"name": MARK}, {"X-Name": MARK})
    receiver.wait_for(1, "/slow")
    db.wait_for("SELECT response_body FROM vector_attempts", MARK)

    assert db.error("SELECT vector_expunge(%s, 'globex')", message_id).pgcode == "42704"
    db.sql("SELECT vector_expunge(%s, 'acme'), vector_expunge(%s)", message_id, request)
    receiver.release()
    db.wait_for("SELECT count(*) FROM vector_attempts", 2)
    assert holding(contents(db), [MARK]) == set()
    assert db.row("SELECT status, deliveries, pending, preview FROM vector_log('acme')") == ("failed", 2, 0, None)

    assert db.value("SELECT requeued FROM vector_recover('-infinity', statuses => '{failed,cancelled}')") == 0
    assert db.error("SELECT vector_resend(%s)", message_id).pgcode == "55000"
    assert db.error("SELECT vector_retry(id) FROM vector_dead_letters").pgcode == "55000"
    assert db.value("SELECT vector_send('a', '{}', 'acme', 'key')") == message_id
    assert db.value(DRAINED) and len(receiver.requests()) == 2


def test_a_recovery_under_way_cannot_outrun_an_expunge(db, receiver):
    endpoint_id = db.value("SELECT vector_endpoint_create(%s)", receiver.url("/"))
    message_id = db.value("SELECT vector_endpoint_pause(%s); SELECT vector_send('a', '{}')", endpoint_id)
    db.sql("SELECT vector_cancel_all(endpoint_id => %s)", endpoint_id)
    with db.connect() as recovery, db.connect() as expunger, ThreadPoolExecutor() as pool:
        with recovery.transaction():
            assert recovery.value("SELECT vector_retry(id) FROM vector_deliveries")
            done = pool.submit(expunger.sql, "SELECT vector_expunge(%s)", message_id)
            db.wait_for("SELECT cardinality(pg_blocking_pids(%s)) > 0", True, expunger.pid)
        done.result()
    assert db.row("SELECT status, last_error FROM vector_deliveries") == ("cancelled", "the message was expunged")
