"""What a customer does in the portal, from end to end."""

import json

from chromium import press, see, settle

from harness import Answer, run_node, wait_until

MARKUP = "<img/src=x/onerror=alert(1)><script>alert(2)</script>"


def visit(page, portal, db, path="/", read_only=False):
    token = db.value("SELECT vector_portal_token('acme', read_only => %s, actor => 'ann')", read_only)
    page.goto(f"{portal}#token={token}&page={path}")
    settle(page)


def snippets_accept(page, secret, request):
    """What the code on the page says, in each language, of a request and of one that was tampered with."""
    headers = {name.lower(): value for name, value in request.headers.items()}
    bodies = [request.body, request.body + b" "]
    press(page, "Python", "link")
    see(page, "def verify")
    python = {}
    exec(page.locator("main pre").textContent(), python)
    press(page, "Node.js", "link")
    see(page, "function verify")
    node = run_node(page.locator("main pre").textContent() + "return input.map((each) => verify(...each))",
                    [[secret, headers, body.decode()] for body in bodies])
    return [node, [python["verify"](secret, headers, body) for body in bodies]]


def reveal(page):
    press(page, "Reveal")
    return page.locator(".secret", hasText="wh").textContent()


def test_from_no_endpoint_to_a_verified_delivery(db, portal, receiver, new_page):
    db.sql("""SELECT vector_event_type_define('order.paid', 'An order was paid.', example => '{"total": 5}'),
                     vector_event_type_define('order.lost'), vector_send('order.paid', '{"early": true}', 'acme')""")
    receiver.script("/hook", Answer(202, "thank you"))
    page = new_page(permissions=["clipboard-read", "clipboard-write"], timezoneId="Asia/Tokyo")
    visit(page, portal, db)

    # By keyboard, as far as the first refusal.
    page.getByRole("button", name="Add your first endpoint").press("Enter")
    page.locator(":focus").fill(receiver.url().replace("http", "ftp"))
    page.getByLabel("order.paid").check()
    page.getByLabel("URL").press("Enter")
    see(page.locator(".field", hasText="URL").locator(".problem"), "https")
    assert page.locator(":focus").getAttribute("aria-invalid") == "true"
    page.locator(":focus").fill(f"  {receiver.url('/hook')} ")
    page.locator(":focus").press("Enter")

    secret = reveal(page)
    press(page, "Copy")
    see(page, "Copied.")
    assert page.evaluate("navigator.clipboard.readText()") == secret
    assert db.value("SELECT event_types FROM vector_endpoints") == ["order.paid"]

    press(page, "Send test")
    page.getByLabel("Event").selectOption("order.paid")
    press(page, "Send")
    see(page, "Your server answered 202")
    see(page, "thank you")
    press(page, "Done")
    [example] = receiver.requests()
    assert snippets_accept(page, secret, example) == [[True, False]] * 2
    verified = run_node("return new (require('standardwebhooks').Webhook)(input[0]).verify(input[1], input[2])",
                        [secret, example.body.decode(), dict(example.headers)])
    assert verified["data"] == {"total": 5}

    press(page, "Rotate")
    page.getByLabel("Keep the old secret").selectOption("0")
    press(page, "Rotate secret")
    see(page, "The secret was rotated.")
    rotated = page.locator(".secret").textContent()

    press(page, "Advanced", "link")
    press(page, "Add Headers")
    page.getByLabel("Name").fill("X-Key")
    page.getByLabel("Value").fill("sesame")
    press(page, "Save")
    see(page, "X-Key")

    press(page, "Overview", "link")
    press(page, "Replay")
    press(page, "Count")
    see(page, "1 delivery found")
    assert len(receiver.requests()) == 1
    press(page, "Send now")
    early = receiver.wait_for(2)[1]
    assert (early.json["data"], early.headers["X-Key"]) == ({"early": True}, "sesame")
    press(page, "Signing secret", "link")
    assert snippets_accept(page, rotated, early) == [[True, False]] * 2
    assert snippets_accept(page, secret, early) == [[False, False]] * 2

    sent = db.value("SELECT vector_send('order.paid', '{\"big\":12345678901234567890,\"1\":[]}'::json, 'acme')")
    page.goto(f"{portal}#/messages/{sent}")
    page.reload()
    see(page, "Succeeded")
    assert page.locator(".card", hasText="Payload").locator("pre").textContent() == (
        '{\n  "big": 12345678901234567890,\n  "1": []\n}')
    assert db.value("SELECT to_char(created_at AT TIME ZONE 'Asia/Tokyo', 'FMHH12:MI:SS') FROM vector_messages "
                    "WHERE id = %s", sent) in page.locator(".heading time").textContent()
    assert set(db.column("SELECT actor FROM vector_audit WHERE role = 'app'")) == {"ann"}


def test_the_snippets_follow_the_endpoints_signing(db, portal, receiver, new_page):
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'acme', signing => 'ed25519', header_prefix => 'svix')",
                        receiver.url())
    db.sql("SELECT vector_send('a', %s, 'acme')", {"name": "\u00e9"})
    page = new_page()
    visit(page, portal, db, f"/endpoints/{endpoint}/secret")
    assert snippets_accept(page, reveal(page), receiver.wait_for(1)[0]) == [[True, False]] * 2


def test_through_an_outage_to_recovery(db, portal, receiver, new_page):
    db.cluster.set(vector_retry_schedule="1h", vector_breaker_cooldown="1h", vector_breaker_max_cooldown="1h")
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'acme')", receiver.url("/hook"))
    receiver.script("/hook", Answer(503, "down for repairs"))
    first = db.value("SELECT vector_send('order.paid', '{}', 'acme')")
    db.wait_for("SELECT count(*) FROM vector_attempts", 1)
    page = new_page()
    visit(page, portal, db, f"/messages/{first}")
    see(page, "down for repairs")
    see(page, "Next attempt in")

    db.sql("SELECT vector_send('order.paid', '{}', 'acme') FROM generate_series(1, 19)")
    db.wait_for("SELECT state FROM vector_circuits", "open")
    see(page, "Held because the endpoint keeps failing")
    press(page, "Endpoints", "link")
    see(page, "Failing")
    page.locator("td a").click()
    see(page, "The last attempt ended in: HTTP 503")
    receiver.script("/hook", 200)
    press(page, "My server is fixed")
    db.wait_for("SELECT count(*) FROM vector_deliveries WHERE status = 'succeeded'", 20)
    see(page, "Nothing is missing.")

    # Those who ask for a window of dates get one, which a pause holds.
    receiver.script("/hook", 410)
    db.sql("SELECT vector_send('order.refunded', '{}', 'acme')")
    db.wait_for("SELECT enabled FROM vector_endpoints", False)
    db.sql("SELECT vector_send('order.refunded', '{}', 'acme')")
    db.wait_for("SELECT count(*) FROM vector_deliveries WHERE status IN ('failed', 'cancelled')", 2)
    receiver.script("/hook", 200)
    page.reload()
    see(page, "Your server answered 410 Gone.")
    press(page, "Recover")
    press(page, "Count")
    see(page.getByRole("dialog"), "This endpoint is disabled.")
    press(page, "Cancel")
    db.sql("SELECT vector_endpoint_enable(%s)", endpoint)
    page.reload()
    press(page, "Pause")
    press(page.getByRole("dialog"), "Pause")
    see(page, "This endpoint is paused")
    press(page, "Recover")
    press(page, "Count")
    see(page, "2 deliveries found")
    press(page, "Send now")
    see(page, "Sending 2 deliveries.")
    press(page, "Resume")
    db.wait_for("SELECT count(*) FROM vector_deliveries WHERE status = 'succeeded'", 22)

    receiver.clear()
    visit(page, portal, db, f"/messages/{first}")
    press(page, "Send again")
    assert receiver.wait_for(1)[0].id == first
    visit(page, portal, db, f"/endpoints/{endpoint}", read_only=True)
    see(page, "Read only")
    assert page.locator("main button").count() == 0


def test_advanced_options_are_set_shown_and_removed(db, portal, receiver, authority, new_page):
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'acme')", receiver.url())
    page = new_page()
    visit(page, portal, db, f"/endpoints/{endpoint}/advanced")
    before = db.row("SELECT * FROM vector_endpoints")
    for title, values, shown in [
        ("Filter", {"Condition": "$.total > 100"}, '$."total" > 100'),
        ("Format", {"Template": '{"n": "{{$.data.n}}"}'}, "Template"),
        ("Extra signature", {"Secret": "whsec_abc"}, "Stripe"),
        ("OAuth2", {"Token URL": receiver.url("/t"), "Client ID": "shop", "Client secret": "s"}, "shop at"),
        ("Client certificate", {"Certificate authority": authority.ca_file.read_text()}, "Your own authority"),
    ]:
        press(page, f"Set up {title}")
        for label, value in values.items():
            page.getByLabel(label, exact=True).fill(value)
        press(page, "Save")
        see(page.locator(".value"), shown)
        assert db.row("SELECT * FROM vector_endpoints") != before
        press(page, f"Remove {title}")
        press(page, "Remove")
        page.locator(".value").waitFor(state="detached")
        assert db.row("SELECT * FROM vector_endpoints") == before


def test_another_scheme_drops_the_header_and_options_of_the_last(db, portal, receiver, new_page):
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'acme')", receiver.url())
    page = new_page()
    for old in ["'stripe', 's'", """'custom', 's', header => 'X-Mine', options => '{"hash": "sha1"}'"""]:
        db.sql(f"SELECT vector_endpoint_set_signature(%s, {old})", endpoint)
        visit(page, portal, db, f"/endpoints/{endpoint}/advanced")
        page.reload()
        press(page, "Change Extra signature")
        page.getByLabel("Scheme").selectOption("github")
        page.getByLabel("Secret").fill("s")
        press(page, "Save")
        see(page.locator(".value"), "GitHub")
        assert db.value("SELECT lower(signature_header) FROM vector_endpoints") == "x-hub-signature-256"


def test_half_a_time_is_refused(db, portal, receiver, new_page):
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'acme')", receiver.url())
    page = new_page()
    visit(page, portal, db, f"/endpoints/{endpoint}")
    for opener, submit in [("Pause", "Pause"), ("Recover", "Count")]:
        press(page, opener)
        page.getByLabel("Until").pressSequentially("01022090")
        press(page.getByRole("dialog"), submit)
        see(page.locator(".field", hasText="Until").locator(".problem"), "both the date and the time")
        press(page, "Cancel")
    assert db.value("SELECT paused_until FROM vector_endpoints") is None


def test_times_are_in_the_tenants_time_zone(db, portal, receiver, new_page):
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'acme')", receiver.url())
    db.sql("SELECT vector_tenant_update('acme', time_zone => 'America/New_York')")
    page = new_page(timezoneId="Asia/Tokyo")
    visit(page, portal, db, f"/endpoints/{endpoint}")
    press(page, "Pause")
    page.getByLabel("Until").fill("2036-03-09T03:30")  # just after the clocks go forward
    press(page.getByRole("dialog"), "Pause")
    see(page, "This endpoint is paused")
    assert db.value("SELECT paused_until = '2036-03-09 07:30Z' FROM vector_endpoints")
    see(page.locator(".notice"), "3:30:00 AM EDT")
    page.goto(f"{portal}#/messages?since=2036-03-09T07:30:00Z")
    assert page.getByLabel("Since").inputValue() == "2036-03-09T03:30"

    db.sql("UPDATE vector_internal.tenants SET time_zone = 'XYZ3'")  # unknown to browsers
    page.reload()
    assert page.getByLabel("Since").inputValue() == "2036-03-09T16:30"


# Keeps the next request back until release(), which returns once the page has dealt with the answer.
HOLD_A_REQUEST = """{
    const real = fetch;
    window.fetch = (...request) => new Promise((resolve) => {
        window.fetch = real;
        window.release = async () => {
            const response = await real(...request);
            const text = await response.text();
            resolve(Object.assign(response, {text: async () => text}));
            await new Promise((done) => setTimeout(done));
        };
    });
}"""


def test_a_late_answer_is_not_taken_for_the_current_one(db, portal, new_page):
    token = db.value("SELECT vector_operator_token()")
    page = new_page()
    for late in ["/endpoints?tenant=globex", "token=expired"]:
        page.goto(f"{portal}#token={token}&page=/endpoints?tenant=acme")
        see(page, "No endpoints yet")
        page.evaluate(HOLD_A_REQUEST + "; window.release = null")
        page.goto(f"{portal}#{late}")
        wait_until(lambda: page.evaluate("Boolean(window.release)"))
        page.goto(f"{portal}#token={token}&page=/messages?tenant=acme")
        see(page, "No messages yet")
        page.evaluate("release()")
        press(page, "Endpoints", "link")
        see(page, "No endpoints yet")
        assert page.locator("header .who .name").textContent() == "acme"


def test_copy_says_what_went_wrong(db, portal, receiver, new_page):
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'acme')", receiver.url())
    page = new_page()
    visit(page, portal, db, f"/endpoints/{endpoint}/secret")
    db.sql("INSERT INTO vector_internal.portal_usage VALUES ('acme', 'changes', now() + '1 hour')")
    press(page, "Copy")
    assert "Too many changes." in page.locator(".toast").textContent()


def test_markup_stays_text(db, portal, receiver, new_page):
    db.cluster.set(vector_retry_schedule="1ms")
    receiver.script("*", Answer(500, MARKUP, {"Content-Type": "text/html"}))
    db.sql("SELECT vector_portal_configure(%s), vector_tenant_update(%s, %s)", MARKUP, MARKUP, MARKUP)
    db.sql("SELECT vector_event_type_define('a', %s, %s, %s)", MARKUP, {"title": MARKUP}, {MARKUP: MARKUP})
    endpoint = db.value("SELECT vector_endpoint_create(%s, %s, description => %s, filter => %s)",
                        receiver.url("/?" + MARKUP), MARKUP, MARKUP, f"$.a != {json.dumps(MARKUP)}")
    db.sql("SELECT vector_endpoint_set_format(%s, user_agent => %s)", endpoint, MARKUP)
    message = db.value("SELECT vector_send('a', %s, %s, %s, ordering_key => %s)", {"a": MARKUP * 2}, *[MARKUP] * 3)
    db.wait_for("SELECT status FROM vector_deliveries", "failed")
    db.sql("SELECT vector_endpoint_pause(%s), vector_send('a', '{\"a\": \"\"}', %s)", endpoint, MARKUP)
    db.sql("SELECT vector_portal_token(%s, actor => %s)", MARKUP, MARKUP)

    # Without the page's policy, so that it is the page's code that is tested.
    page = new_page(bypassCSP=True)
    page.goto(f"{portal}#token={db.value('SELECT vector_operator_token()')}")
    settle(page)
    tenant = f"?tenant={MARKUP}"
    for path in [f"/endpoints{tenant}", f"/endpoints/{endpoint}{tenant}", f"/endpoints/{endpoint}/advanced{tenant}",
                 f"/messages{tenant}&search={MARKUP}", f"/messages/{message}{tenant}", f"/event-types{tenant}",
                 f"/messages{tenant}&status=x&event_type={MARKUP}", "/overview", "/backlog", "/dead-letters", "/audit"]:
        page.goto(f"{portal}#{path}")
        page.reload()
        settle(page)
        assert MARKUP in page.locator("main").textContent(), path
        assert page.locator("body img, body script").count() == 0, path


def test_errors_expiry_and_frames(db, portal, new_receiver, browser, new_page):
    db.sql("SELECT vector_portal_configure(help_url => '/settings')")
    page = new_page()
    page.goto(portal)
    see(page, "Sign in to continue")
    visit(page, portal, db)
    see(page, "No endpoints yet")
    page.context().setOffline(True)
    press(page, "Messages", "link")
    see(page, "The server cannot be reached.")
    page.context().setOffline(False)
    press(page, "Try again")
    see(page, "No messages yet")
    page.goto(f"{portal}#/audit")
    see(page, "There is no such page")

    db.sql("SELECT vector_portal_revoke('acme')")
    press(page, "Endpoints", "link")
    see(page, "This link has expired")
    assert page.getByRole("link", name="Continue").getAttribute("href") == "/settings"
    visit(page, portal, db)
    see(page, "No endpoints yet")

    allowed, other = new_receiver(), new_receiver()
    db.sql("SELECT vector_portal_configure(frame_origins => %s)", [allowed.url()])
    token = db.value("SELECT vector_portal_token('acme')")
    for site in (allowed, other):
        site.script("*", Answer(200, f'<iframe src="{portal}/#token={token}"></iframe>', {"Content-Type": "text/html"}))
    page.goto(allowed.url())
    see(page.frameLocator("iframe"), "No endpoints yet")
    page.goto(other.url())
    assert "frame-ancestors" in wait_until(browser.takeComplaints)[0]
