"""The manual's recipes for an announcement and for rehearsing a restore, run as they stand."""

import re
import shlex

from harness import ROOT


def recipe(page, heading):
    return re.search(rf"# {heading}\n.*?```\w+\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


def test_an_announcement_reaches_each_tenant_once(db, receiver):
    for tenant, event_types in [("acme", None), ("globex", ["api.*"]), ("initech", ["invoice.*"])]:
        db.sql("SELECT vector_endpoint_create(%s, %s, %s)", receiver.url(f"/{tenant}"), tenant, event_types)
    db.sql("SELECT vector_tenant_update('hooli', name => 'No endpoints')")

    announce = recipe("sending.md", "Announce something to all tenants")
    assert [db.value(announce), db.value(announce)] == [3, 3]

    assert db.column("SELECT tenant FROM vector_deliveries ORDER BY 1") == ["acme", "globex"]
    assert sorted(request.path for request in receiver.wait_for(2)) == ["/acme", "/globex"]


def test_a_rehearsed_restore_holds_what_was_pending(cluster, receiver):
    app = cluster.create_database("app")
    app.sql("SELECT vector_endpoint_create(%s, 'acme')", receiver.url("/hook"))
    app.sql("SELECT vector_disconnect('10 minutes')")
    message_id = app.value("SELECT vector_send('invoice.paid', '{}', 'acme')")

    *_, doctor, held, _ = [cluster.run(*shlex.split(line)).stdout
                           for line in recipe("production.md", "Rehearse a restore").splitlines()]
    assert re.search(r"^ restore +\|", doctor, re.MULTILINE)
    assert re.search(r"^ restored +\| +1$", held, re.MULTILINE)
    assert receiver.requests() == []

    app.sql("SELECT vector_disconnect('0')")
    assert [request.id for request in receiver.wait_for(1)] == [message_id]
