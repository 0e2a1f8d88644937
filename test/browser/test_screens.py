"""Every screen on the week of `make portal`, wide and narrow, light and dark.

SCREENSHOTS names a folder for a picture of each.
"""

import os
import re
import signal
import subprocess
import sys
from base64 import b64encode

import pytest
from chromium import press, see, settle

from harness import ROOT

WIDE, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 740}


@pytest.fixture(scope="module")
def links():
    """The customer's and the operator's, as the demo prints them."""
    with subprocess.Popen([sys.executable, "-m", "demo", "--portal"], cwd=ROOT / "test", stdout=subprocess.PIPE,
                          text=True) as demo:
        try:
            printed = (link for line in demo.stdout for link in re.findall(r"\S+#token=\S+", line))
            yield next(printed), next(printed)
        finally:
            demo.send_signal(signal.SIGTERM)


@pytest.fixture
def inspect(browser):
    def inspect(page, name):
        settle(page)
        # Each theme is checked at one width, and looked at in both.
        for size, theme in [(PHONE, "dark"), (PHONE, "light"), (WIDE, "dark"), (WIDE, "light")]:
            page.setViewportSize(size)
            page.emulateMedia(colorScheme=theme)
            assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], name
            if (size is PHONE) == (theme == "dark"):
                assert browser.accessibilityFaults(page.number) == [], (name, theme)
            if folder := os.environ.get("SCREENSHOTS"):
                page.screenshot(path=f"{folder}/{name}-{size['width']}-{theme}.png",
                                fullPage=not page.getByRole("dialog").count())
    return inspect


def follow(page, name, then):
    page.getByRole("link", name=name).first().click()
    see(page.locator("main"), then)


@pytest.mark.timeout(600)
def test_a_customers_screens(links, new_page, inspect):
    page = new_page()
    page.goto(links[0])
    inspect(page, "endpoints")
    press(page, "Add endpoint")
    press(page.getByRole("dialog"), "Add endpoint")
    page.locator("[aria-invalid]").waitFor()
    inspect(page, "add")
    press(page, "Cancel")

    follow(page, "crm.acme", "Deliveries are failing")
    inspect(page, "endpoint")
    press(page, "Send test")
    press(page, "Send")
    see(page, "Your server answered 503")
    inspect(page, "test")
    press(page, "Done")
    follow(page, "Signing secret", "Verify a request")
    inspect(page, "secret")
    follow(page, "Advanced", "Client certificate")
    inspect(page, "advanced")
    press(page, "Set up Filter")
    page.getByLabel("Condition").fill("$.seats > 20")
    see(page, "Skipped")
    inspect(page, "filter")
    press(page, "Cancel")

    follow(page, "Messages", "Every event that was sent")
    inspect(page, "messages")
    follow(page, "Older", "Newest")
    page.getByLabel("Status").selectOption("failed")
    press(page, "Search")
    page.getByRole("link", name="Newest").waitFor(state="detached")
    page.locator("td a").first().click()
    see(page, "Payload")
    inspect(page, "message")

    follow(page, "Event types", "invoice.paid")
    page.locator("summary").first().click()
    inspect(page, "event-types")
    page.goto(links[0] + "0")
    see(page, "This link has expired")
    inspect(page, "expired")


@pytest.mark.timeout(600)
def test_an_operators_screens(links, new_page, inspect):
    page = new_page()
    page.goto(links[1])
    inspect(page, "overview")
    assert page.locator("td .badge").allTextContents() == ["Disabled", "Failing", "Degraded", "Healthy", "Healthy"]
    follow(page, "Busiest", "Deliveries")
    inspect(page, "busiest")
    follow(page, "globex", "hooks.globex")
    inspect(page, "tenant")
    press(page, "Pause tenant")
    inspect(page, "pause-tenant")
    press(page, "Cancel")
    press(page, "All tenants", "link")

    for name, shown in [("Backlog", "Oldest due"), ("System", "the library is preloaded"), ("Tokens", "Expires"),
                        ("Audit", "endpoint.create"), ("Dead letters", "HTTP 503")]:
        press(page.getByRole("navigation", name="Main"), name, "link")
        see(page.locator("main"), shown)
        inspect(page, name.lower().replace(" ", "-"))

    press(page, "Recover")
    page.getByLabel("Tenant").fill("globex")
    press(page, "Count")
    see(page, "Nothing has been done yet.")
    inspect(page, "recover")
    found = page.locator(".notice strong").textContent().split()[0]
    press(page, "Send now")
    see(page, f"Sending {found} deliveries.")


def test_a_pale_accent_stays_readable(db, portal, receiver, new_page, inspect):
    logo = b64encode(b'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 2 2"><circle cx="1" cy="1" r="1" '
                     b'fill="teal"/></svg>').decode()
    db.sql("SELECT vector_portal_configure('Bumble Post', %s, '#ffd400')", f"data:image/svg+xml;base64,{logo}")
    db.sql("SELECT vector_endpoint_create(%s, 'acme'), vector_tenant_pause('acme')", receiver.url())
    page = new_page()
    page.goto(portal + "#token=" + db.value("SELECT vector_portal_token('acme')"))
    inspect(page, "branded")
    assert page.evaluate("getComputedStyle(document.querySelector('.primary')).backgroundColor") == "rgb(255, 212, 0)"
    assert page.evaluate("document.querySelector('header img').naturalWidth") > 0
    assert page.title() == "Endpoints \u2013 Bumble Post"

    press(page, "Switch between light and dark")
    page.reload()
    settle(page)
    assert page.evaluate("getComputedStyle(document.body).colorScheme") == "dark"
