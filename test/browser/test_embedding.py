"""Two customers at one browser: nothing of the first shows to the second."""

import re
from itertools import count

import pytest
from chromium import press, see
from host import Host

from harness import wait_until

# Notes what the page shows in the instant after it has dealt with an event.
AFTER = "window.shown = new Promise((done) => addEventListener('%s', () => done(document.body.innerText))); 0"


@pytest.fixture
def host(db, portal, receiver, new_receiver):
    for tenant in ("acme", "globex"):
        db.sql("SELECT vector_endpoint_create(%s, %s)", receiver.url(f"/{tenant}-hook"), tenant)
    return Host(db, portal, new_receiver())


def reveal_acmes_secret(scope):
    scope.getByRole("link", name="acme-hook").click()
    press(scope, "Signing secret", "link")
    press(scope, "Reveal")
    see(scope.locator(".secret"), "whsec_")


def shown(scope):
    """Whose portal it is, once there is more to see than a header."""
    scope.locator("main h1, main [role=alert] strong").first().waitFor(state="attached")
    scope.locator("[aria-busy]").first().waitFor(state="detached")
    search = scope.getByLabel("Search")
    text = scope.locator("body").innerText() + (search.inputValue() if search.count() else "")
    return sorted(set(re.findall(r'acme|globex|whsec_(?!")', text)))


def step(page, by):
    """Back or Forward, which fires no load where only a frame moves."""
    cdp = page.context().newCDPSession({"remote": page.number})
    wanted = cdp.send("Page.getNavigationHistory")["currentIndex"] + by
    page.evaluate(f"setTimeout(() => history.go({by}))")
    wait_until(lambda: cdp.send("Page.getNavigationHistory")["currentIndex"] == wanted)


def test_a_frame_uses_only_the_token_of_this_load(host, new_page):
    page = new_page()
    frame = page.frameLocator("iframe")
    page.goto(host.url("/in?as=acme"))
    page.goto(host.url("/settings"))
    reveal_acmes_secret(frame)
    press(page, "Sign out", "link")
    press(page, "Sign in as globex", "link")
    page.waitForURL("**/in?as=globex")

    step(page, -2)
    see(frame, "Sign in to continue")
    assert shown(frame) == []
    for by in (-1, -1, 1):
        step(page, by)
        assert shown(frame) == []
    page.reload()
    see(frame, "globex-hook")
    assert shown(frame) == ["globex"]

    host.tenant = None
    page.reload()
    see(frame, "Sign in to continue")
    assert shown(frame) == []


def test_a_frame_with_a_new_name_gets_the_new_token_on_back(host, new_page):
    names = count()
    host.frame_attributes = lambda: f'name="portal{next(names)}"'
    page = new_page()
    page.goto(host.url("/in?as=acme"))
    page.goto(host.url("/settings"))
    see(page.frameLocator("iframe"), "acme-hook")
    page.goto(host.url("/in?as=globex"))
    step(page, -1)
    see(page.frameLocator("iframe"), "globex-hook")


def test_a_reused_frame_clears_at_once(host, new_page):
    page = new_page()
    frame = page.frameLocator("iframe")
    page.goto(host.url("/in?as=acme"))
    page.goto(host.url("/settings"))

    def give(tenant):
        host.tenant = tenant
        inner = page.frame(url="**/webhooks/**")
        inner.evaluate(AFTER % "hashchange")
        page.evaluate(f"document.querySelector('iframe').src = '{host.link()}'")
        assert not re.search("acme|globex|whsec_|Rotate", inner.evaluate("window.shown"))

    # The same customer keeps their place.
    press(frame, "Messages", "link")
    frame.getByLabel("Search").fill("acme's order")
    press(frame, "Search")
    see(frame, "No message matches")
    give("acme")
    assert frame.getByLabel("Search").inputValue() == "acme's order"

    press(frame, "Endpoints", "link")
    reveal_acmes_secret(frame)
    press(frame, "Rotate")
    give("globex")
    see(frame, "globex-hook")
    for by in (-1, -3, 2):
        step(page, by)
        assert shown(frame) == ["globex"]
    give(None)
    assert shown(frame) == []


def test_a_page_that_the_browser_keeps_alive_forgets_its_token(host, new_page):
    """Playwright cannot follow a page into the back-forward cache, so the cache's events are made here."""
    page = new_page()
    host.tenant = "acme"
    page.goto(host.url("/open"))
    reveal_acmes_secret(page)
    page.evaluate("dispatchEvent(new PageTransitionEvent('pagehide', {persisted: true}))")
    assert page.locator("body").innerText().split() == ["Webhooks"]
    page.evaluate("dispatchEvent(new PageTransitionEvent('pageshow', {persisted: true}))")
    page.reload()
    assert shown(page) == []


def test_a_tab_keeps_its_token_through_a_reload_only(host, new_page):
    page = new_page()
    page.goto(host.url("/in?as=acme"))
    page.goto(host.url("/open"))
    reveal_acmes_secret(page)
    page.reload()
    assert shown(page) == ["acme"]
    address = page.url()

    page.goto(host.url("/in?as=globex"))
    step(page, -1)
    see(page, "Sign in to continue")
    page.reload()
    assert shown(page) == []
    press(page, "Continue", "link")
    see(page, "globex-hook")

    # An address that was copied to a new tab leads there through the sign-in.
    host.tenant = None
    other = new_page()
    other.goto(address)
    press(other, "Continue", "link")
    press(other, "Sign in as acme", "link")
    see(other, "Verify a request")
