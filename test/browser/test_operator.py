"""What an operator does in the portal, from end to end."""

import os
import signal

from chromium import press, see, settle


def visit(page, portal, db, path):
    token = db.value("SELECT vector_operator_token(actor => 'ops')")
    page.goto(f"{portal}#token={token}&page={path}")
    settle(page)


def by_key(page, name, role="button"):
    page.getByRole(role, name=name, exact=True).first().press("Enter")


def test_a_flooding_tenant_is_paused_limited_and_signed_out_by_keyboard(db, portal, receiver, new_page):
    db.sql("""SELECT vector_endpoint_create(%s, 't' || n), vector_tenant_pause('t' || n),
                     vector_send('a', '{}', 't' || n) FROM generate_series(10, 69) n""", receiver.url())
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'acme')", receiver.url("/crm"))
    db.sql("""SELECT vector_tenant_update('acme', 'Acme Corp'), vector_send('a', '{}', 'acme'),
                     vector_send('a', '{}', 'acme')""")
    page, customer = new_page(), new_page()
    customer.goto(portal + "#token=" + db.value("SELECT vector_portal_token('acme', actor => 'ann')")
                  + f"&page=/endpoints/{endpoint}/secret")
    press(customer, "Reveal")

    visit(page, portal, db, "/overview")
    assert page.locator("tbody tr").count() == 50
    by_key(page, "Next", "link")
    see(page, "The list ends here.")
    assert page.locator("tbody tr").count() == 11
    by_key(page, "Busiest", "link")
    page.getByLabel("Period").waitFor()
    settle(page)
    assert page.locator("td a").first().textContent() == "acme"
    by_key(page, "acme", "link")

    by_key(page, "Pause tenant")
    page.locator(":focus").fill("A loop in your app")
    page.locator(":focus").press("Enter")
    page.getByRole("button", name="Resume tenant").waitFor()
    assert page.locator(":focus").textContent() == "Resume tenant"
    by_key(page, "Limit tenant")
    page.locator(":focus").fill("fast")
    page.locator(":focus").press("Enter")
    page.locator(":focus[aria-invalid]").fill("5")
    page.getByLabel("Reason").fill("Free plan")
    page.getByLabel("Reason").press("Enter")
    see(page, "to 5 a second")
    press(customer.getByLabel("Main"), "Endpoints", "link")
    see(customer, "A loop in your app")
    see(customer, "Free plan")
    assert customer.getByRole("button", name="Resume tenant").count() == 0
    by_key(page, "Resume tenant")
    db.wait_for("SELECT paused_until IS NULL FROM vector_tenants WHERE tenant = 'acme'")

    by_key(page, "Audit", "link")
    for label, text in [("Tenant", "acme corp "), ("Action", "secret")]:
        page.getByLabel(label, exact=True).fill(text)
    by_key(page, "Search")
    page.getByText("tenant.pause").waitFor(state="detached")
    see(page.locator("tr", hasText="ann"), "/crm")
    page.getByLabel("Tenant", exact=True).fill("acne")
    by_key(page, "Search")
    see(page, "There is no such tenant.")

    by_key(page, "Tokens", "link")
    page.locator("tr", hasText="ann").getByRole("button").press("Enter")
    by_key(page.getByRole("dialog"), "Revoke")
    see(page, "Revoked 1 token.")
    press(customer, "Messages", "link")
    see(customer, "This link has expired")


def test_what_was_counted_is_what_is_sent_or_retracted(db, portal, receiver, new_page):
    receiver.script("*", 400)
    db.sql("""SELECT vector_endpoint_create(%s, tenant, retry_schedule => '{}'), vector_send('a', '{}', tenant),
                     vector_send('b', '{}', tenant) FROM unnest('{acme,globex}'::text[]) tenant""", receiver.url())
    db.wait_for("SELECT count(*) FROM vector_dead_letters", 4)
    db.sql("SELECT vector_tenant_update('acme', 'Acme Corp'), vector_tenant_pause('acme')")
    page = new_page()
    visit(page, portal, db, "/dead-letters")
    press(page, "Recover")

    # The count for all tenants arrives after one has been typed.
    with db.connect() as session, session.transaction():
        session.sql("LOCK vector_internal.history")
        press(page, "Count")
        page.getByLabel("Tenant").fill("acne")
    page.locator("dialog button[aria-disabled]").waitFor(state="detached")
    assert page.getByRole("button", name="Send now").count() == 0
    press(page, "Count")
    see(page.locator(".field", hasText="Tenant"), "There is no such tenant.")
    page.getByLabel("Tenant").fill("")
    press(page, "Count")
    see(page, "Acme Corp (acme): 2; globex: 2.")
    page.getByLabel("Tenant").fill("Acme Corp")
    press(page, "Count")
    press(page, "Send now")
    see(page, "Sending 2 deliveries.")
    assert db.column("SELECT DISTINCT tenant FROM vector_dead_letters") == ["globex"]

    page.locator("tr", hasText="globex").getByRole("link", name="a", exact=True).click()
    press(page, "Retract")
    press(page.getByRole("dialog"), "Retract")
    see(page, "Retracted.")
    press(page, "All tenants", "link")
    press(page, "Retract messages")
    page.getByLabel("Event type").fill("a")
    press(page, "Count")
    page.locator(":focus[aria-invalid]").fill("2020-01-01T00:00")
    press(page, "Count")
    press(page, "Retract now")
    see(page, "Retracted 1 message.")
    assert db.column("SELECT event_type FROM vector_messages WHERE retracted_at IS NOT NULL") == ["a", "a"]


def test_a_worker_that_stops_is_noticed_on_the_open_screen(db, portal, new_page):
    db.wait_for("SELECT count(*) FROM vector_workers WHERE kind = 'delivery'", 1)
    page = new_page()
    visit(page, portal, db, "/system")
    warning = page.getByText("No delivery worker is at work")
    assert warning.count() == 0
    worker = db.value("SELECT pid FROM vector_workers WHERE kind = 'delivery'")
    os.kill(worker, signal.SIGSTOP)
    try:
        see(page, "Stalled")
        assert warning.count() == 1
    finally:
        os.kill(worker, signal.SIGCONT)
    warning.waitFor(state="detached")
    db.sql("SELECT vector_disconnect()")
    warning.waitFor()
