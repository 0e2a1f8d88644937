"""The recipes of the page on polling, run as they are printed there."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from harness import ROOT, free_port, node_modules
from harness.portal import operator_server
from polling import Fetcher

PAGE = (ROOT / "docs/polling.md").read_text()


def block(language, number=0):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[number]


@contextmanager
def running(*command, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize("language, program", [("python", (sys.executable, "-c")), ("js", ("node", "-e"))])
def test_a_worker_handles_good_events_and_reports_a_bad_one(db, language, program):
    fetcher = Fetcher(db, "retry_schedule => '{}'")
    db.sql(block("sql", 1) + "CREATE ROLE worker LOGIN; GRANT INSERT ON paid_invoices TO worker;"
           "SELECT vector_grant('worker', 'consumer')")
    db.sql("SELECT vector_send('invoice.paid', json_build_object('id', n), 'acme') FROM unnest('{1,NULL,3}'::int[]) n")
    environment = {**os.environ, **db.cluster.env, "PGDATABASE": db.name, "PGUSER": "worker",
                   "ENDPOINT_ID": fetcher.id, "NODE_PATH": str(node_modules())}
    with running(*program, block(language), env=environment) as worker:
        db.wait_for("SELECT status, last_error ~ 'null' FROM vector_deliveries ORDER BY id",
                    [("succeeded", None), ("failed", True), ("succeeded", None)])
        if language == "js":
            assert [worker.stdout.readline() for _ in range(2)] == [f"receipt for invoice {n}\n" for n in (1, 3)]
        else:
            assert db.column("TABLE paid_invoices") == [1, 3]


def test_the_commands_for_local_development(db, receiver, tmp_path):
    fetcher, port = Fetcher(db), free_port()
    commands = block("sh")
    for shown, real in [("https://app.example.com/webhooks", f"http://127.0.0.1:{port}"), ("ENDPOINT_ID", fetcher.id),
                        ("http://localhost:3000", receiver.url("")),
                        ("whsec_...", db.value("SELECT vector_endpoint_secret(%s)", fetcher.id))]:
        commands = commands.replace(shown, real)
    with operator_server(db, port), running("sh", "-c", commands, cwd=tmp_path) as shell:
        [message_id] = fetcher.send(1)
        assert [shell.stdout.readline()[9:] for _ in range(2)] == [
            f"Ready: forwarding to {receiver.url('/hook')}\n", f"order.paid {message_id} -> HTTP 200\n"]
