"""The examples of docs/applications.md, with the real drivers, on the extension and on the outbox."""

import re
import shutil
import subprocess
import sys
import urllib.request

import pytest

from harness import ROOT, free_port, run, run_node, wait_until
from harness.system import is_listening
from relaying import OUTBOX

PAGE = (ROOT / "docs/applications.md").read_text()

DJANGO_PROJECT = """
import os, django.conf
django.conf.settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}})
django.setup()
from django.db import models

class Invoice(models.Model):
    id = models.IntegerField(primary_key=True)
    account_id = models.IntegerField()
    paid = models.BooleanField()
    class Meta:
        app_label, db_table = "shop", "invoices"
"""


def block(heading):
    return re.search(rf"# {heading}\n.*?```\w+\n(.*?)```", PAGE, re.DOTALL)[1]


def run_python(db, program, user="postgres", **options):
    return run(sys.executable, "-c", program, env={**db.cluster.env, "PGDATABASE": db.name, "PGUSER": user}, **options)


@pytest.mark.parametrize("way", ["extension", "outbox"])
def test_each_example_sends_the_invoice(cluster, node_modules, way):
    """Both go into a schema of their own, as the page advises for migration tools."""
    db = cluster.create_database("app", extension=None)
    steps = re.findall(r"app=# (.*)", block("Migration tools"))
    if way == "outbox":
        steps[1] = f"SET search_path = webhooks; {OUTBOX.read_text()}"
    for step in steps:
        db.sql(step)
    db.sql(block("Sending from an application"))
    db.sql("CREATE ROLE app LOGIN; GRANT ALL ON invoices TO app; GRANT USAGE ON SCHEMA webhooks TO app")
    db.sql(re.search(r"test=# (.*)", PAGE)[1])

    for heading in ("node-postgres", "Sequelize"):
        run("node", "-e", block(heading),
            env={**cluster.env, "PGDATABASE": db.name, "PGUSER": "app", "NODE_PATH": str(node_modules)})
    run_python(db, block("psycopg"), "app")
    run_python(db, f"{DJANGO_PROJECT}\n{block('Django')}\npay(Invoice.objects.get(id=42))", "app")

    query = re.search(r"test=> (.*)", PAGE)[1]
    if way == "extension":
        query = "SELECT event_type, payload, tenant FROM vector_messages"
    with db.connect(user="app") as app:
        assert app.rows(query) == [("invoice.paid", [{"id": 42, "account_id": 7, "paid": True}], "7")] * 4
    assert db.value("SELECT count(*) FROM pg_views WHERE schemaname = 'public'") == 0


def test_the_express_example_outlives_a_restart_of_the_database(new_cluster, node_modules):
    db, port = new_cluster().create_database(), free_port()
    env = {**db.cluster.env, "PGDATABASE": db.name, "PORT": str(port), "NODE_PATH": str(node_modules)}
    with subprocess.Popen([shutil.which("node"), ROOT / "docs/examples/express.js"], env=env) as server:
        try:
            wait_until(lambda: is_listening(port))
            for _ in range(2):
                with urllib.request.urlopen(f"http://127.0.0.1:{port}/webhooks/") as page:
                    assert page.status == 200
                db.cluster.restart()
        finally:
            server.terminate()


def test_the_traps_that_the_page_warns_of(db):
    refused = run_node("""
        const client = new (require('pg').Client)(input);
        await client.connect();
        await client.query("SELECT vector_send('empty', $1)", [[]]);
        const error = await client.query("SELECT vector_send('full', $1)", [[1, 2]]).catch(error => error);
        await client.end();
        return error.code;
    """, {"host": db.cluster.host, "port": db.cluster.port, "user": "postgres", "database": db.name})
    assert (refused, db.rows("SELECT event_type, payload FROM vector_messages")) == ("22P02", [("empty", {})])

    tenant = "6f1c1f0e-8a3b-4c57-9d2e-0a1b2c3d4e5f"
    send = ("import psycopg, uuid\nwith psycopg.connect() as c: "
            """c.execute("SELECT vector_send('typed', '1', tenant => %s{})", [{}])""").format
    for value in ("7", f"uuid.UUID('{tenant.upper()}')"):
        assert "does not exist" in run_python(db, send("", value), check=False).stderr
        run_python(db, send("::text", value))
    assert db.column("SELECT tenant FROM vector_messages WHERE event_type = 'typed' ORDER BY id") == ["7", tenant]
