"""A customer chooses labels."""

from chromium import press, see
from test_customer import visit


def test_labels_are_picked_from_those_that_messages_carry(db, portal, receiver, new_page):
    page = new_page()
    visit(page, portal, db, "/messages")
    assert not page.getByLabel("Label").isVisible()
    db.sql("""SELECT vector_endpoint_defaults(labels => '{"mode": "live"}');
              SELECT vector_send('of.' || n, '{}', 'acme', labels => jsonb_build_object('project', n || ', <b>='))
              FROM generate_series(7, 8) n""")

    press(page, "Endpoints", "link")
    press(page, "Add your first endpoint")
    page.getByLabel("URL", exact=True).fill(receiver.url())
    see(page, "Unless you choose another value: mode=live.")
    page.getByLabel("project=7, <b>=").check()
    page.getByLabel("Other labels").fill("project")
    press(page.getByRole("dialog"), "Add endpoint")
    see(page, "Write each like project=7.")
    page.getByLabel("Other labels").fill(" project = 9 , ")
    press(page.getByRole("dialog"), "Add endpoint")
    see(page, "Endpoint added.")
    assert db.value("SELECT labels FROM vector_endpoints") == {"mode": "live", "project": ["7, <b>=", "9"]}

    press(page, "Edit")
    page.getByLabel("project=9").uncheck()
    press(page, "Save")
    db.wait_for("SELECT labels FROM vector_endpoints", {"mode": ["live"], "project": ["7, <b>="]})

    press(page, "Messages", "link")
    page.getByLabel("Label").selectOption({"label": "project=8, <b>="})
    press(page, "Search")
    see(page, "Clear filters")
    see(page.locator("tbody"), "project=8")
    assert page.locator("td a").allTextContents() == ["of.8"]
