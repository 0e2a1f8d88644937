"""Mail to a tenant's own contacts about its endpoints, through a real SMTP server."""

import pytest

from harness import free_port, wait_until

pytest_plugins = ["smtp_server"]

PAGE = "https://app.example.com/{tenant}/webhooks?endpoint={endpoint}"

# No review is planned for the next minute, and no mail waits.
QUIET = """SELECT NOT EXISTS (SELECT FROM vector_internal.tasks
                              WHERE worker = 'mail' OR due_at < now() + interval '1 minute')"""


def contact(db, *tenants):
    db.sql("SELECT vector_tenant_contact(t, ARRAY['ops@' || t || '.test']) FROM unnest(%s) t", list(tenants))


def notify(db, throttle):
    return db.value("SELECT vector_notifier_create('contacts', NULL, throttle => %s, dashboard_url => %s)",
                    throttle, PAGE)


def mails_of(smtp, tenant, count=0):
    def look():
        return [mail for mail in smtp.mails if mail.recipients == [f"ops@{tenant}.test"]]
    wait_until(lambda: len(look()) >= count, what=f"{count} mails to {tenant}")
    return look()


def test_each_tenant_hears_once_of_each_state_of_its_own_endpoints(db, receiver, smtp):
    db.cluster.set(vector_retry_schedule="1h", vector_breaker_threshold=0)
    contact(db, "one", "many", "flaps", "blip", "manual")
    notify(db, "1 s")
    db.sql("SELECT vector_tenant_update('one', name => '<One> & Co', time_zone => 'Asia/Tokyo')")
    receiver.script("*", 400)
    receiver.script("/blip", 500, 200)
    one = db.value("SELECT vector_endpoint_create(%s, 'one')", receiver.url("/one?key=hush"))
    flaps = db.value("SELECT vector_endpoint_create(%s, 'flaps')", receiver.url("/flaps"))
    db.sql("SELECT vector_endpoint_create(%s || n, 'many') FROM generate_series(1, 50) n", receiver.url("/many"))
    db.sql("SELECT vector_endpoint_create(%s, 'blip', retry_schedule => '{1 ms}')", receiver.url("/blip"))
    db.sql("SELECT vector_endpoint_create(%s, 'nobody')", receiver.url("/nobody"))
    db.sql("SELECT vector_endpoint_disable(vector_endpoint_create(%s, 'manual'))", receiver.url("/manual"))
    db.sql("SELECT vector_send('x', '{}', t) FROM unnest('{one,one,many,flaps,blip,nobody,manual}'::text[]) t")

    failing, = mails_of(smtp, "one", 1)
    assert failing.message["subject"] == f"Your webhook endpoint is failing: {receiver.url('/one')}"
    for words in ("HTTP 400", "2 webhooks to come", "Asia/Tokyo", PAGE.format(tenant="one", endpoint=one)):
        assert words in failing.body("plain") and words in failing.body("html")
    assert "&lt;One&gt; &amp; Co" in failing.body("html") and "hush" not in failing.body("plain")

    together, = mails_of(smtp, "many", 1)
    assert together.message["subject"] == "50 of your webhook endpoints are failing"
    assert "And 40 more." in together.body("plain")

    mails_of(smtp, "flaps", 1)
    receiver.script("/flaps", *[200, 400] * 10)
    for sent in range(2, 22):
        db.sql("SELECT vector_send('x', '{}', 'flaps')")
        db.wait_for("SELECT count(*) FROM vector_attempts WHERE tenant = 'flaps' AND endpoint_id = %s", sent, flaps)

    receiver.script("*", 410)
    db.sql("SELECT vector_send('x', '{}', 'one')")
    disabled = mails_of(smtp, "one", 2)[1]
    assert "was disabled" in disabled.message["subject"] and "missed 3 webhooks" in disabled.body("plain")

    receiver.script("*", 200)
    db.sql("SELECT vector_endpoint_enable(%s), vector_send('x', '{}', 'one')", one)
    again = mails_of(smtp, "one", 3)[2]
    assert "works again" in again.message["subject"] and "missed 3 webhooks" in again.body("plain")

    db.wait_for(QUIET)
    assert sorted(mail.recipients[0] for mail in smtp.mails) == [
        f"ops@{tenant}.test" for tenant in ("flaps", "many", "one", "one", "one")]

    db.sql("SELECT vector_tenant_erase('many')")
    assert db.column("SELECT tenant FROM vector_internal.contact_notices") == ["flaps"]


def test_a_disabling_is_told_at_once_and_a_second_waits_for_the_throttle(db, receiver, smtp):
    receiver.script("*", 410)
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'a')", receiver.url("/"))
    db.sql("SELECT vector_send('x', '{}', 'a')")
    db.wait_for("SELECT NOT enabled FROM vector_endpoints")
    contact(db, "a")
    for_all = notify(db, "1 hour")
    assert "was disabled" in mails_of(smtp, "a", 1)[0].message["subject"]

    db.sql("SELECT vector_endpoint_enable(%s), vector_send('x', '{}', 'a')", endpoint)
    db.wait_for("SELECT NOT enabled FROM vector_endpoints")
    db.wait_for(QUIET)
    assert len(smtp.mails) == 1

    assert "no target" in db.error("SELECT vector_notifier_create('contacts', 'ops@a.test')").diag.message_primary
    assert "one tenant" in db.error("SELECT vector_notifier_test(%s)", for_all).diag.message_primary
    db.sql("SELECT vector_notifier_test(vector_notifier_create('contacts', NULL, tenant => 'a'))")
    assert "This notifier works" in mails_of(smtp, "a", 2)[1].body("plain")


@pytest.mark.parametrize("fault", ["proxy", "network"])
def test_our_own_outage_mails_no_customer(db, receiver, smtp, fault):
    db.cluster.set(vector_retry_schedule="1h",
                   vector_proxy=f"http://127.0.0.1:{free_port()}" if fault == "proxy" else None)
    contact(db, "t1", "t2", "t3")
    notify(db, "1 s")
    db.sql("SELECT vector_endpoint_create(format('http://127.0.0.%%s:%%s/', n, %s), 't' || n) "
           "FROM generate_series(1, 3) n", free_port())
    db.sql("SELECT vector_send('x', '{}', 't' || n) FROM generate_series(1, 3) n")
    db.wait_for("SELECT count(failing_since) FROM vector_endpoints", 3)
    db.wait_for("""SELECT count(DISTINCT subject) FROM vector_internal.tasks
                   WHERE vector_internal.id_time(id) > (SELECT max(failing_since) + '1 s' FROM vector_endpoints)""", 3)
    assert db.rows("SELECT * FROM vector_mail") == []

    # Now others get through, so the fault is the customer's.
    db.cluster.set(vector_proxy=None)
    db.sql("SELECT vector_endpoint_create(%s), vector_send('x', '{}')", receiver.url("/"))
    receiver.wait_for(1)
    db.sql("SELECT vector_endpoint_retry_now(id) FROM vector_endpoints WHERE tenant = 't1'")
    assert "could not connect" in mails_of(smtp, "t1", 1)[0].body("plain")
    assert db.column("SELECT tenant FROM vector_mail") == ["t1"]
