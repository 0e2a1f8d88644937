"""An endpoint that fetches, as its consumer uses it."""

import json
import os
import subprocess
import threading
from contextlib import contextmanager

from harness import wait_until

VERIFY = "return new (require('standardwebhooks').Webhook)(input.secret).verify(input.body, input.headers)"


class Fetcher:
    def __init__(self, db, options="", tenant="acme"):
        self.db = db
        self.tenant = tenant
        self.id = db.value(f"SELECT vector_endpoint_create('poll', %s {options and ', ' + options})", tenant)

    def send(self, *numbers, options=""):
        return self.db.column(f"SELECT vector_send('order.paid', jsonb_build_object('n', n), tenant => %s"
                              f" {options and ', ' + options}) FROM unnest(%s) n", self.tenant, list(numbers))

    def poll(self, max_rows=100, lease="1 hour", session=None):
        return (session or self.db).rows("SELECT * FROM vector_poll(%s, %s, %s)", self.id, max_rows, lease)

    def await_poll(self, **options):
        return wait_until(lambda: self.poll(**options))

    def ack(self, rows, error=None, session=None):
        return (session or self.db).value("SELECT vector_ack(%s::uuid[], %s)", [row.delivery_id for row in rows], error)

    def held(self):
        return self.db.column("SELECT held_reason FROM vector_deliveries WHERE endpoint_id = %s AND status = 'pending'"
                              " ORDER BY id", self.id)


def numbers(rows):
    return [json.loads(bytes(row.body))["data"]["n"] for row in rows]


@contextmanager
def listener(script, secret, *urls):
    """Runs listen.mjs.  The process has `lines`, which grows as it prints."""
    with subprocess.Popen(["node", script, *urls], env={**os.environ, "WEBHOOK_SECRET": secret}, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.lines = []
        reader = threading.Thread(target=lambda: process.lines.extend(process.stdout))
        reader.start()
        try:
            yield process
        finally:
            process.kill()
            reader.join()
