"""The audit trail: one row for a call, with the caller and without secrets."""

import json
import re

import pytest

from flows import define, reach, start

SECRET = "whsec_aHVzaGh1c2hodXNoaHVzaGh1c2hodXNo"

# Every other public function must reach vector_internal.audit().
NOT_AUDITED = {
    # They send, which the log records.
    "vector_publish", "vector_send", "vector_trigger", "vector_send_test", "vector_send_example",
    "vector_notifier_test", "vector_send_tenant_reports", "vector_workflow_start", "vector_workflow_event",
    "vector_send_tenant_report", "vector_receive",
    # They read no secret, and change nothing.
    "vector_doctor", "vector_health", "vector_health_totals", "vector_metrics", "vector_render_report",
    "vector_tenant_report", "vector_event_types_openapi", "vector_sign", "vector_verify",
    "vector_metrics_by", "vector_metric_samples_by", "vector_log", "vector_outbox_sql", "vector_all_tenants",
    "vector_usage",
    # They deliver, which the log records.
    "vector_poll", "vector_ack",
    # They concern no tenant and no destination.
    "vector_feature_create", "vector_feature_drop", "vector_feature_enabled", "vector_feature_perform",
    "vector_feature_record", "vector_feature_reset", "vector_event_type_define", "vector_event_type_drop",
    "vector_disconnect",
}


@pytest.fixture
def admin(db):
    db.sql("CREATE ROLE ops LOGIN; SELECT vector_grant('ops', 'admin'); TRUNCATE vector_internal.audit_trail")
    with db.connect(user="ops") as session:
        yield session


def logged(cluster, since):
    return [json.loads(line) for line in re.findall(r"LOG:  vector audit: (.*)", cluster.log(since))]


def test_every_public_function_is_audited_or_named(db):
    functions = db.rows("""SELECT proname AS name, pronamespace = 'public'::regnamespace AS public,
                                  regexp_replace(pg_get_functiondef(oid), '^[^(]*', '') AS body
                           FROM pg_proc WHERE pronamespace::regnamespace::text IN ('public', 'vector_internal')
                                          AND prokind <> 'a'""")
    calls = [(f.name, set(re.findall(r"vector_internal\.(\w+)\(", f.body))) for f in functions]
    audited = {"audit"}
    while more := {name for name, called in calls if called & audited} - audited:
        audited |= more
    assert {f.name for f in functions if f.public} - audited - NOT_AUDITED == audited & NOT_AUDITED == set()


def test_each_call_leaves_one_row_with_its_caller_and_no_secret(db, admin, receiver):
    url = receiver.url("/hush?hush").replace("//", "//user:hush@")
    receiver.script("*", 400)
    admin.sql("SET vector.actor = ' ann@acme.test '")
    seen = 0

    def call(action, expression, *params, tenant="acme"):
        nonlocal seen
        result = admin.value(f"SELECT {expression}", *params)
        rows = db.rows("SELECT role, actor, action, tenant FROM vector_audit ORDER BY id OFFSET %s", seen)
        assert rows == [("ops", "ann@acme.test", action, tenant)], expression
        seen += 1
        return result

    endpoint = call("endpoint.create", "vector_endpoint_create(%s, 'acme', secret => %s, retry_schedule => '{}')",
                    url, SECRET)
    message = admin.value("""SELECT vector_send('a', '"hush"', 'acme')""")
    db.wait_for("SELECT status FROM vector_deliveries", "failed")
    delivery = db.value("SELECT id FROM vector_deliveries")
    call("endpoint.update", """vector_endpoint_update(%s, headers => '{"A": "hush"}', metadata => '"hush"')""",
         endpoint)
    for action in ("pause", "resume", "disable", "enable", "rotate_secret"):
        call(f"endpoint.{action}", f"vector_endpoint_{action}(%s)", endpoint)
    call("endpoint.read_secret", "vector_endpoint_secret(%s)", endpoint)
    call("endpoint.reset_circuit", "vector_circuit_reset(%s)", endpoint)
    call("endpoint.reenable_and_recover", "vector_reenable_and_recover(%s)", endpoint)
    call("delivery.recover", "vector_dlq_retry_all('acme')")
    call("delivery.recover", "vector_recover('-infinity', dry_run => true)", tenant=None)
    call("delivery.retry", "vector_retry(%s)", delivery)
    call("delivery.cancel", "vector_cancel(%s)", delivery)
    call("message.resend", "vector_resend(%s)", message)
    call("endpoint.set_header", "vector_endpoint_set_header(%s, 'A', 'hush')", endpoint)
    call("endpoint.set_signature", "vector_endpoint_set_signature(%s, 'github', 'hush')", endpoint)
    call("endpoint.replay", "vector_replay(%s, '-infinity')", endpoint)
    call("endpoint.retry_now", "vector_endpoint_retry_now(%s)", endpoint)
    call("delivery.cancel_all", "vector_cancel_all(endpoint_id => %s)", endpoint)
    call("source.create", "vector_source_create('shop', 'github', 'hush', 'acme')")
    call("source.rotate_secret", "vector_source_rotate_secret('shop', 'hush2')")
    assert call("portal.token", "vector_portal_token('acme')") not in str(db.rows("TABLE vector_audit"))
    call("endpoint.delete", "vector_endpoint_delete(%s)", endpoint)

    notifier = call("notifier.create", "vector_notifier_create('webhook', %s, %s, tenant => 'acme')", url, SECRET)
    call("notifier.read_secret", "vector_notifier_secret(%s)", notifier)
    call("notifier.delete", "vector_notifier_delete(%s)", notifier)
    call("workflow.define", "vector_workflow_define('flow', %s)",
         json.dumps([{"name": "a", "call": url, "secret": SECRET, "retries": 0}]), tenant=None)
    run = reach(db, start(db, tenant="acme"), "failed").id
    call("workflow.retry", "vector_workflow_retry(%s)", run)
    call("workflow.cancel", "vector_workflow_cancel(%s)", run)
    call("workflow.drop", "vector_workflow_drop('flow')", tenant=None)
    call("tenant.set_contact", "vector_tenant_contact('acme', '{hush@acme.test}')")
    call("retention.run", "vector_retention('30 days')", tenant=None)
    db.sql("CREATE ROLE support")
    call("role.grant", "vector_grant('support', 'reader', 'acme')")
    call("role.revoke", "vector_revoke('support')", tenant=None)

    trail = str(db.rows("TABLE vector_audit"))
    assert "hush" not in trail and SECRET[6:] not in trail
    assert db.row("SELECT endpoint_id, details FROM vector_audit WHERE action = 'endpoint.update'") == (
        endpoint, {"set": ["headers", "metadata"]})


def test_the_role_is_the_caller_and_never_an_owner(db, admin):
    db.sql("""CREATE ROLE app LOGIN; CREATE ROLE ann LOGIN IN ROLE ops;
              CREATE FUNCTION add(jsonb) RETURNS void LANGUAGE sql SECURITY DEFINER
                  AS $$SELECT public.vector_endpoint_create('http://127.0.0.1:1/')$$;
              ALTER FUNCTION add OWNER TO ops""")
    define(admin, {"name": "add", "sql": "add"})
    db.sql("TRUNCATE vector_internal.audit_trail")

    with db.connect(user="app") as app, db.connect(user="ann") as ann:
        app.sql("SELECT add(NULL)")
        ann.sql("SELECT vector_endpoint_create('http://127.0.0.1:1/') FROM generate_series(1, 2)")
        ann.sql("CALL vector_retention_run()")
        ann.sql("SET ROLE ops; SELECT vector_endpoint_create('http://127.0.0.1:1/')")
        ann.sql("BEGIN; SELECT vector_endpoint_create('http://127.0.0.1:1/'); ROLLBACK")
    reach(db, start(db), "completed")
    assert db.rows("SELECT role, actor, details ->> 'through' FROM vector_audit ORDER BY id") == [
        ("app", None, "ops"), *[("ann", None, None)] * 3, *[("ops", None, None)] * 2]


def test_calls_that_cannot_write_go_to_the_servers_log(db, admin):
    endpoint = admin.value("SELECT vector_endpoint_create('http://127.0.0.1:1/', 'acme', secret => %s)", SECRET)

    def read(database, begin):
        since = len(database.cluster.log())
        with database.connect(user="ops") as session:
            session.sql(f"{begin}; SET LOCAL vector.actor = E'ann\\nLOG:  forged'")
            assert session.value("SELECT vector_endpoint_secret(%s) /* hush */", endpoint) == SECRET
            session.sql("SELECT vector_recover('-infinity', dry_run => true), vector_retention(dry_run => true), "
                        "vector_reenable_and_recover(%s, dry_run => true)", endpoint)
        assert "hush" not in database.cluster.log(since) and "\nLOG:  forged" not in database.cluster.log(since)
        return [(e["role"], e["action"], e["tenant"]) for e in logged(database.cluster, since)]

    expected = [("ops", "endpoint.read_secret", "acme"), ("ops", "delivery.recover", None),
                ("ops", "retention.run", None), ("ops", "endpoint.reenable_and_recover", "acme")]
    assert read(db, "BEGIN READ ONLY") == expected
    assert read(db, "BEGIN") == expected[:1]  # and rolled back
    with db.cluster.standby() as standby:
        assert read(standby.database(db.name), "BEGIN") == expected
    db.cluster.standbys.remove(standby)
    assert db.column("SELECT action FROM vector_audit") == ["endpoint.create"]


def test_rows_last_a_year_and_a_bound_reader_sees_its_own(db):
    db.sql("""CREATE ROLE support LOGIN; SELECT vector_grant('support', 'reader', 'acme');
              INSERT INTO vector_internal.audit_trail
              SELECT vector_internal.id_floor(at), at, 'ops', NULL, days || ' days', tenant, NULL, '{}'
              FROM (VALUES (370, 'acme'), (360, 'acme'), (359, 'globex')) v (days, tenant),
                   LATERAL (SELECT now() - days * interval '1 day') t (at)""")
    db.sql("SELECT vector_retention('1 hour')")
    assert db.column("SELECT action FROM vector_audit ORDER BY id") == [
        "360 days", "359 days", "role.grant", "retention.run"]
    with db.connect(user="support") as support:
        assert support.column("SELECT action FROM vector_audit ORDER BY id") == ["360 days", "role.grant"]
