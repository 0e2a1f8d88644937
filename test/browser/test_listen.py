"""From "No public URL?" to an event on a local port."""

import os
import signal
import subprocess

from chromium import press, see, settle


def test_the_command_brings_the_first_event_to_a_local_port(db, portal, receiver, new_page, browser, tmp_path):
    db.sql("SELECT vector_endpoint_defaults(signing => 'ed25519')")
    page = new_page(permissions=["clipboard-read", "clipboard-write"])
    page.goto(f"{portal}#token={db.value('SELECT vector_portal_token(%s)', 'acme')}")
    settle(page)
    press(page, "No public URL?")
    page.getByRole("dialog").getByRole("button", name="Add endpoint").click()
    page.getByLabel("Forward to").fill(receiver.url("/it's;$here"))
    press(page, "Copy command")
    see(page, "Copied.")
    command = page.evaluate("navigator.clipboard.readText()")
    assert db.value("SELECT vector_endpoint_secret(id) FROM vector_endpoints") not in page.content()
    assert browser.accessibilityFaults(page.number) == []
    press(page, "Show the secret")
    see(page, command.splitlines()[1])

    press(page, "Send test")
    page.getByRole("dialog").getByRole("button", name="Send").click()
    see(page, "Waiting for your listener")
    with subprocess.Popen(["sh", "-c", command], cwd=tmp_path, start_new_session=True) as shell:
        try:
            assert receiver.wait_for(1, "/it's;$here")[0].json["type"] == "webhook.test"
            see(page, "Your listener has acknowledged it")
        finally:
            os.killpg(shell.pid, signal.SIGKILL)
    press(page, "View message", "link")
    see(page, "Acknowledged")
