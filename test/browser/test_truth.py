"""No screen says that all is well while something is missing, and no form changes what it was not asked to."""

import re

import pytest
from chromium import press, see, settle
from host import Host
from test_customer import visit

from harness import wait_until
from harness.busy_log import fill_log

pytest_plugins = ["integration.smtp_server"]


@pytest.fixture
def page(new_page):
    """Its clock runs, and can be put forward."""
    page = new_page()
    page.get("clock").install()
    return page


def later(page, seconds=11):
    page.get("clock").fastForward(seconds * 1000)


def follows(page, scope, text):
    """Without a reload, the screen comes to show the text."""
    wait_until(lambda: later(page) or scope.getByText(text).count(), what=text)


def problem_at(page, label):
    return page.locator(".field", has={"remote": page.getByLabel(label, exact=True).number}).locator(".problem")


def focused(page):
    return page.evaluate("[document.activeElement.closest('[data-key]')?.dataset.key, document.activeElement.text]")


def test_from_the_mail_to_all_that_was_missed(db, portal, receiver, new_receiver, smtp, page):
    db.cluster.set(vector_retry_schedule="1h", vector_breaker_cooldown="100ms", vector_breaker_max_cooldown="100ms",
                   vector_disable_unreachable_after="1s")
    host = Host(db, portal, new_receiver())
    db.sql("SELECT vector_tenant_contact('acme', '{dana@acme.test}')")
    db.sql("SELECT vector_notifier_create('contacts', NULL, throttle => '1 s', dashboard_url => %s)",
           host.url("/open?endpoint={endpoint}"))
    db.sql("SELECT vector_endpoint_create(%s, 'acme')", receiver.url("/hook"))

    def send(count):
        return db.column("SELECT vector_send('order.paid', '{}', 'acme') FROM generate_series(1, %s)", count)

    send(3)
    db.wait_for("SELECT count(*) FROM vector_deliveries WHERE status = 'succeeded'", 3)
    receiver.script("*", 503)
    missed = send(100)
    db.wait_for("SELECT enabled FROM vector_endpoints", False)
    missed += send(47)
    db.sql("SELECT vector_retract(%s::uuid[])", send(2))
    mail = wait_until(lambda: [mail for mail in smtp.mails if "disabled" in mail.message["subject"]])[0]

    page.goto(re.search(r"http://localhost\S+", mail.body("plain")).group())
    press(page, "Sign in as acme", "link")
    follows(page, page, "It has missed 147 messages")
    see(page, "This endpoint is disabled")
    assert page.locator(".heading .good").count() == 0

    receiver.script("*", 200)
    receiver.clear()
    press(page, "My server is fixed")
    see(page, "Caught up. Nothing is missing.")
    assert sorted(request.id for request in receiver.requests()) == sorted(missed)
    assert page.locator("main .notice").count() == 0


def test_a_server_that_still_fails_is_said_to(db, portal, receiver, page):
    db.cluster.set(vector_retry_schedule="1h,1h", vector_breaker_threshold=0)
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'acme')", receiver.url())
    visit(page, portal, db)
    receiver.script("*", 500)
    db.sql("SELECT vector_send('a', '{}', 'acme')")
    follows(page, page.locator("td"), "Failing")
    page.locator("td a").click()
    see(page, "Next try in")
    for presses in range(1, 5):
        press(page, "My server is fixed")
        db.wait_for("SELECT count(*) FROM vector_attempts", 1 + presses)
        follows(page, page, "Still failing: HTTP 500")
    assert db.value("SELECT status FROM vector_deliveries") == "pending" and not page.locator(".toast").count()

    db.sql("SELECT vector_endpoint_pause(%s, reason => 'Too many errors')", endpoint)
    follows(page, page, "Your provider has paused this endpoint")
    see(page, "Too many errors")
    assert page.locator(".notice button").count() == 0
    db.sql("""SELECT vector_endpoint_disable(%s, reason => 'Unpaid'), vector_tenant_pause('acme', reason => 'Moving'),
                     vector_tenant_update('acme', rate_limit => 5, limit_reason => 'Free plan')""", endpoint)
    for words in ("Unpaid", "Moving", "Free plan"):
        follows(page, page.locator(".notice", hasText="Your provider"), words)
    assert page.locator(".notice button").count() == 0


def test_a_screen_asks_only_while_it_is_seen_and_allowed(db, portal, receiver, page):
    db.sql("SELECT vector_endpoint_create(%s, 'acme'), vector_send('a', '{}', 'acme')", receiver.url())
    db.wait_for("SELECT count(*) FROM vector_attempts", 1)
    visit(page, portal, db)
    page.evaluate("""{ const real = fetch; window.asked = 0; window.refusal = null;
                       window.fetch = async (...request) => (asked++, refusal ? new Response('', refusal)
                                                                              : real(...request));
                       Object.defineProperty(document, 'hidden', {value: true, writable: true}); 0 }""")
    for _ in range(3):
        later(page, 60)
    assert page.evaluate("asked") == 0

    page.evaluate("""refusal = {status: 429, headers: {'Retry-After': '600'}}; document.hidden = false;
                     document.dispatchEvent(new Event('visibilitychange'))""")
    see(page, "This may be out of date")
    later(page, 60)
    see(page.locator("td"), "4 minutes ago")
    page.evaluate("asked = 0; refusal = null")
    later(page, 60)
    assert page.evaluate("asked") == 0
    later(page, 600)
    page.getByText("This may be out of date").first().waitFor(state="detached")


def test_a_filter_and_a_template_are_seen_before_they_are_saved(db, portal, receiver, page):
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'acme')", receiver.url("/mine"))
    db.sql("SELECT vector_endpoint_create(%s, 'acme', '{other}')", receiver.url("/other"))
    db.sql("SELECT vector_send('a', jsonb_build_object('total', n), 'acme') FROM unnest('{5,500}'::int[]) n")
    visit(page, portal, db, f"/endpoints/{endpoint}/advanced")
    press(page, "Set up Filter")
    for condition, shown in [("$.data.total > 100", "passes none of 2"), ("$.total > 100", "passes 1 of 2")]:
        page.getByLabel("Condition").fill(condition)
        see(page, shown)
    page.getByLabel("Condition").fill("$.total = 100")
    see(problem_at(page, "Condition"), "==")
    press(page, "Cancel")
    assert page.locator(":focus").textContent() == "Set up Filter"

    press(page, "Set up Format")
    page.getByLabel("Template").fill('{"amount": "{{$.data.totl}}"}')
    see(page.locator(".live"), '"amount": null')
    page.getByLabel("Template").fill('{"channel": 1234567890123456789, "amount": "{{$.data.total}}"}')
    see(page.locator(".live"), '"amount": 500')
    assert db.row("SELECT filter, template FROM vector_endpoints WHERE id = %s", endpoint) == (None, None)
    press(page, "Save")
    press(page, "Change Format")
    assert "1234567890123456789" in page.getByLabel("Template").inputValue()
    page.getByLabel("User agent").fill("Mine")
    press(page, "Save")
    see(page.locator(".value"), "Mine")

    receiver.wait_for(2)
    message = db.value("""SELECT vector_send('a', '{"total": 7}', 'acme')""")
    assert receiver.wait_for(3)[2].json == {"channel": 1234567890123456789, "amount": 7}
    visit(page, portal, db, f"/messages/{message}")
    see(page.locator(".card", hasText="Passed over by"), "It does not ask for this event type.")
    page.getByText("Request body").click()
    see(page, '"channel": 1234567890123456789')


def test_a_form_changes_only_what_was_edited(db, portal, receiver, new_receiver, page):
    db.sql("SELECT vector_event_type_define('invoice.paid')")
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'acme', description => E'two\\nlines')",
                        receiver.url("/old").replace("//", "//ann:sesame@"))
    visit(page, portal, db, f"/endpoints/{endpoint}")
    press(page, "Edit")
    press(page, "Save")
    see(page, "Nothing was changed.")

    press(page, "Edit")
    db.sql("SELECT vector_endpoint_update(%s, %s)", endpoint, receiver.url("/new"))
    page.getByLabel("Other types").fill("invoice.*, invoices.*, Invoice.Paid")
    page.getByLabel("invoice.paid", exact=True).waitFor()
    press(page, "Save")
    see(page.locator(".problem"), 'matches "invoices.*", "Invoice.Paid"')
    press(page, "Save")
    see(page, "Some events may never come")
    assert db.row("SELECT url, credentials, description FROM vector_endpoints") == (
        receiver.url("/new"), True, "two\nlines")

    press(page, "Edit")
    page.getByLabel("URL", exact=True).fill(new_receiver().url())
    press(page, "Save")
    see(problem_at(page, "URL"), "are not sent to another host or port")
    page.getByLabel("Remove the user name").check()
    press(page, "Save")
    db.wait_for("SELECT credentials FROM vector_endpoints", False)

    press(page, "Pause")
    page.getByLabel("Until").fill("2020-01-01T00:00")
    press(page.getByRole("dialog"), "Pause")
    see(problem_at(page, "Until"), "This time has passed.")
    press(page, "Cancel")

    press(page, "Advanced", "link")
    press(page, "Set up OAuth2")
    for label, value in [("Token URL", receiver.url().replace("//", "//a:b@")), ("Client ID", "i"),
                         ("Client secret", "s")]:
        page.getByLabel(label).fill(value)
    press(page, "Save")
    see(problem_at(page, "Token URL"), "Token URL holds a user name or password. Give them as Client ID and Client")
    page.getByLabel("Token URL").fill(receiver.url())
    press(page, "Save")
    press(page, "Change OAuth2")
    page.getByLabel("Scope").fill("read")
    press(page, "Save")
    db.wait_for("SELECT oauth2_client_id, oauth2_scope FROM vector_endpoints", ("i", "read"))

    press(page, "Signing secret", "link")
    press(page, "Rotate")
    press(page, "Rotate secret")
    see(page, "The previous secret stops working in 24 hours")


def test_a_long_log_by_keyboard(db, portal, receiver, new_page):
    page = new_page()
    [tenant] = fill_log(db, 22000, tenants=1, url=receiver.url())
    db.sql("SELECT vector_portal_configure(accent => '#dc2626')")
    oldest = db.value("""UPDATE vector_internal.messages SET payload = '{"a": "needle"}'
                         WHERE id = (SELECT id FROM vector_messages ORDER BY id LIMIT 1) RETURNING id""")
    page.goto(f"{portal}#token={db.value('SELECT vector_portal_token(%s)', tenant)}")
    settle(page)
    assert "rgb(220, 38, 38)" not in page.evaluate(
        "['.all', '.failed'].map((part) => getComputedStyle(document.querySelector(`.chart ${part}`)).fill)")
    bars = page.getByRole("slider")
    last = bars.getAttribute("aria-valuetext")
    bars.press("Home")
    assert last != bars.getAttribute("aria-valuetext") == page.locator(".chart p").textContent()

    press(page, "Messages", "link")
    page.getByLabel("Search").fill("needle")
    page.getByLabel("Search").press("Enter")
    page.locator(f"[data-key='{oldest}']").waitFor()

    press(page, "Clear filters", "link")
    page.getByLabel("Status").selectOption("succeeded")
    page.getByRole("button", name="Search").press("Enter")
    page.waitForURL("**status=succeeded")
    settle(page)
    page.get("keyboard").press("Tab")
    for _ in range(2):
        assert focused(page) == ["pages", "Older"]
        first = page.locator("tbody tr").first().getAttribute("data-key")
        page.get("keyboard").press("Enter")
        page.locator(f"[data-key='{first}']").waitFor(state="detached")
        settle(page)

    address, row = page.url(), page.locator("tbody tr").nth(40).getAttribute("data-key")
    page.locator(f"[data-key='{row}'] a").press("Enter")
    see(page, "Payload")
    page.reload()
    page.locator("main .back").press("Enter")
    wait_until(lambda: focused(page)[0] == row)
    assert page.url() == address


def test_the_focus_stays_at_the_delivery_that_was_retried(db, portal, receiver, page):
    db.sql("SELECT vector_endpoint_create(%s || n, 'acme') FROM generate_series(1, 2) n", receiver.url())
    message = db.value("SELECT vector_send('a', '{}', 'acme')")
    db.wait_for("SELECT count(*) FROM vector_deliveries WHERE status = 'succeeded'", 2)
    visit(page, portal, db, f"/messages/{message}")
    page.getByRole("button", name="Send again").nth(1).focus()
    card = focused(page)[0]
    page.get("keyboard").press("Enter")
    see(page, "Attempt 2")
    assert focused(page)[0] == card
