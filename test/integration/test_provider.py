"""What the provider keeps from customers: its stops, retracted messages, and messages before their time."""

import re

import pytest
from operating import DRAINED, read_whole_queue

from harness import ROOT
from harness.portal import Client


@pytest.fixture
def manager(db):
    db.sql("CREATE ROLE page LOGIN; SELECT vector_grant('page', 'manager')")
    with db.connect(user="page") as session:
        yield session


@pytest.fixture
def customer(db):
    return Client(db, db.value("SELECT vector_portal_token('a')"))


def create(db, receiver, path="/"):
    return db.value("SELECT vector_endpoint_create(%s, 'a', retry_schedule => '{}')", receiver.url(path))


def test_a_customer_undoes_their_own_stops_but_not_the_providers(db, receiver, manager, customer):
    endpoint = create(db, receiver)
    operator = Client(db, db.value("SELECT vector_operator_token()"))
    page = f"/api/endpoints/{endpoint}"
    stops = "SELECT paused_by, pause_reason, disabled_by, disable_note FROM vector_endpoints"

    customer.ok("POST", f"{page}/pause")
    manager.sql("SELECT vector_endpoint_disable(%s, 'a')", endpoint)
    assert manager.row(stops) == ("customer", None, "customer", None)
    customer.ok("POST", f"{page}/catch-up")
    customer.ok("POST", f"{page}/resume")

    # The provider's stops take over from the customer's, and outlast a customer's repeat.
    manager.sql("SELECT vector_endpoint_pause(%s, tenant => 'a'), vector_endpoint_disable(%s, 'a')", endpoint, endpoint)
    operator.ok("POST", f"{page}/pause", {"reason": " Too many\nrequests "})
    db.sql("SELECT vector_endpoint_disable(%s, reason => 'Unpaid')", endpoint)
    manager.sql("SELECT vector_endpoint_disable(%s, 'a', 'mine')", endpoint)
    assert manager.row(stops) == ("provider", "Too many requests", "provider", "Unpaid")
    for action, words in (("resume", "Too many"), ("pause", "Too many"), ("enable", "Unpaid"), ("catch-up", "Unpaid")):
        reply = customer("POST", f"{page}/{action}")
        assert reply.status == 403 and "provider" in reply.json["message"] and words in reply.json["message"]
    for call in ("endpoint_resume(%s", "endpoint_pause(%s, now()", "endpoint_enable(%s", "reenable_and_recover(%s"):
        assert manager.error(f"SELECT vector_{call}, tenant => 'a')", endpoint).pgcode == "42501"

    operator.ok("POST", f"{page}/resume")
    operator.ok("POST", f"{page}/enable")
    assert manager.row(stops) == (None,) * 4

    reasons = "SELECT pause_reason, limit_reason FROM vector_tenants"
    db.sql("SELECT vector_tenant_pause('a', reason => 'Moving'), vector_tenant_pause('a', now() + '1 h'), "
           "vector_tenant_update('a', 'A', rate_limit => 1, limit_reason => 'Free plan')")
    assert manager.row(reasons) == ("Moving", "Free plan")
    db.sql("SELECT vector_tenant_resume('a'), vector_tenant_update('a', reset => '{rate_limit}')")
    assert manager.row(reasons) == (None, None)


def test_what_the_provider_cancelled_goes_out_only_when_the_provider_names_it(db, receiver, manager, customer):
    endpoint = create(db, receiver)
    with db.connect() as session, session.transaction():
        bad = session.value("SELECT vector_send('x', '1', 'a')")
        session.sql("SELECT vector_cancel_all('a')")
    delivery, other = db.value("SELECT id FROM vector_deliveries"), create(db, receiver, "/other")

    assert db.value("SELECT max(missed) FROM vector_health()") == 0
    assert db.row("SELECT matched, vector_replay(%s, '-infinity') FROM vector_reenable_and_recover(%s)",
                  other, endpoint) == (0, 0)
    assert manager.row("SELECT matched, vector_resend(%s, tenant => 'a') "
                       "FROM vector_recover('-infinity', tenant => 'a', statuses => '{cancelled}')", bad) == (0, 0)
    for target in (endpoint, other):
        assert manager.error("SELECT vector_resend(%s, %s, 'a')", bad, target).pgcode == "42501"
    assert customer("POST", f"/api/deliveries/{delivery}/retry").status == 403
    assert db.value("SELECT requeued FROM vector_recover('-infinity', statuses => '{cancelled}')") == 1
    assert receiver.wait_for(1)[0].id == bad

    manager.sql("SELECT vector_endpoint_pause(%s, tenant => 'a')", endpoint)
    db.sql("SELECT vector_send('x', '2', 'a', endpoint_ids => ARRAY[%s::uuid])", endpoint)
    assert manager.value("SELECT vector_cancel_all('a')") == 1
    assert manager.value("SELECT requeued FROM vector_recover('-infinity', NULL, 'a', statuses => '{cancelled}')") == 1


def test_nothing_sends_a_retracted_message_again(db, receiver, manager, customer):
    receiver.script("/failed", 400)
    endpoints = {name: create(db, receiver, f"/{name}") for name in ("succeeded", "failed", "paused", "off")}
    db.sql("SELECT vector_endpoint_pause(%s), vector_endpoint_disable(%s)", endpoints["paused"], endpoints["off"])
    bad, foreign = db.column("""SELECT vector_send('x', '"oops"', t) FROM unnest('{a,b}'::text[]) t""")
    db.wait_for("SELECT count(*) FROM vector_attempts", 2)
    assert db.value("SELECT sum(missed) FROM vector_health()") == 2

    assert [db.error("SELECT vector_retract(%s)", ids).pgcode for ids in (None, "{NULL}")] == ["22004"] * 2
    assert manager.error("SELECT vector_retract(ARRAY[%s::uuid], 'a')", bad).pgcode == "42501"
    assert db.value("SELECT vector_retract(%s::uuid[], 'a')", [bad, bad, foreign]) == 1
    assert db.rows("SELECT tenant, details FROM vector_audit WHERE action = 'message.retract'") == [
        ("a", {"messages": 1})]
    assert db.value("SELECT vector_retract(ARRAY[%s::uuid])", bad) == 0
    assert db.row("SELECT sum(missed), sum(pending), (SELECT count(*) FROM vector_dead_letters) "
                  "FROM vector_health()") == (0, 0, 0)

    create(db, receiver, "/new")
    assert db.row("SELECT sum(r.matched), sum(vector_replay(id, '-infinity')) "
                  "FROM vector_endpoints, vector_reenable_and_recover(id) r") == (0, 0)
    assert db.value("SELECT matched FROM vector_recover('-infinity', statuses => '{failed,cancelled,succeeded}')") == 0
    for delivery in db.column("SELECT id FROM vector_deliveries"):
        assert "retracted" in db.error("SELECT vector_retry(%s)", delivery).diag.message_primary
    assert "retracted" in db.error("SELECT vector_resend(%s)", bad).diag.message_primary
    assert db.value(DRAINED) and len(receiver.requests()) == 2

    assert db.value("SELECT payload FROM vector_messages WHERE id = %s", bad) == "oops"
    assert len(db.rows("SELECT * FROM vector_log('a', search => 'oops')")) == 1
    assert manager.rows("SELECT * FROM vector_log('a', search => 'oops')") == []
    assert "oops" not in str([manager.rows("SELECT * FROM vector_messages WHERE tenant = 'a'")] + [
        customer.ok("GET", f"/api/messages{path}") for path in ("", f"/{bad}", f"/{bad}/payload")])


def test_a_delay_is_an_embargo(db, receiver, manager, customer):
    endpoint, off = create(db, receiver), create(db, receiver, "/off")
    manager.sql("SELECT vector_endpoint_disable(%s, 'a')", off)
    later = db.value("SELECT vector_send('launch', '{}', 'a', delay => '1 day')")

    def seen():
        return [len(manager.rows(f"SELECT * FROM {source}"))
                for source in ("vector_messages", "vector_deliveries", "vector_log('a')")] + [
            len(customer.ok("GET", "/api/messages")["data"]), customer("GET", f"/api/messages/{later}").status]

    assert seen() == [0, 0, 0, 0, 404]
    assert manager.error("SELECT vector_resend(%s, tenant => 'a')", later).pgcode == "42704"
    assert len(db.rows("SELECT * FROM vector_log('a')")) == 1

    new = create(db, receiver, "/new")
    db.sql("SELECT vector_replay(%s, '-infinity'), vector_resend(%s, %s)", new, later, endpoint)
    db.sql("SELECT vector_reenable_and_recover(id), vector_endpoint_retry_now(id) FROM vector_endpoints")
    assert db.column("SELECT next_attempt_at > now() + '23 h' FROM vector_deliveries") == [True] * 4
    read_whole_queue(db, receiver)
    assert later not in [request.id for request in receiver.requests()]

    db.sql("SELECT vector_tenant_erase('probe')")
    later = db.value("SELECT vector_send('launch', '{}', 'a', delay => '50 ms')")
    db.wait_for("SELECT count(*) FROM vector_attempts WHERE message_id = %s", 3, later)
    assert seen() == [1, 3, 1, 1, 200]


def test_the_runbooks_recipes_find_a_message_and_take_a_bad_deploy_back(db, receiver):
    recipes = (ROOT / "docs/runbook.md").read_text().partition("## A customer says")[2]
    find, _, retract, whom_to_tell = re.findall(r"```sql\n(.*?)```", recipes, re.DOTALL)
    receiver.script("/globex", 400)
    for tenant in ("acme", "globex"):
        db.sql("SELECT vector_endpoint_create(%s, %s)", receiver.url(f"/{tenant}"), tenant)
        db.sql("SELECT vector_send(t, %s, %s) FROM unnest('{invoice.paid,user.created}'::text[]) t",
               {"invoice": "inv_1042"}, tenant)
    db.wait_for("SELECT count(*) >= 4 FROM vector_attempts")

    assert [(row.status, row.last_status_code) for row in db.rows(find)] == [("succeeded", 200)] * 2
    assert db.value(retract) == 2
    assert db.rows(whom_to_tell) == [("acme", 1)]
    assert db.column("SELECT event_type FROM vector_deliveries WHERE status = 'pending'") == ["user.created"]
