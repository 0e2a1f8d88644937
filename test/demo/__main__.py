import argparse
import signal
import sys
from pathlib import Path

from harness import ROOT, Cluster, Database, Installation, run

from .customer import Customer
from .portal import show_portal
from .tour import Tour

# Seconds where the defaults are minutes and hours.
SETTINGS = {"vector.retry_schedule": "1s,1s,2s,2s,5s", "vector.breaker_cooldown": "1s"}

WELCOME = """
This is a throwaway database with the extension, and it is gone when you leave (\\q).  Retries take seconds here.
A receiver at {url} prints what it gets.  Its path /flaky fails each message once, /down answers 503,
and /gone 410.  Try:

  SELECT vector_endpoint_create('{url}hook');
  SELECT vector_send('invoice.paid', '{{"invoice": 1}}');
  SELECT event_type, status, attempts FROM vector_deliveries;
  \\df vector_*
"""


def prompt(db: Database, customer: Customer) -> None:
    print(WELCOME.format(url=customer.url()), flush=True)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for psql
    run(db.cluster.bindir / "psql", "-X", db.name, env=db.cluster.env, capture_output=False, check=False, cwd=ROOT)


def main() -> None:
    parser = argparse.ArgumentParser(prog="demo")
    parser.add_argument("--prompt", action="store_true", help="open psql in place of the tour")
    parser.add_argument("--portal", action="store_true", help="serve the portal in place of the tour")
    parser.add_argument("--report", type=Path, default=ROOT / ".build/report.html", help="where the sample report goes")
    parser.add_argument("--updated-from", metavar="VERSION", help="create that version of the extension, and update it")
    arguments = parser.parse_args()
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: sys.exit(1))

    print("Building the extension and starting a private cluster...", flush=True)
    cluster = Cluster(Installation())
    if not arguments.portal:
        cluster.configure(**SETTINGS)
    with cluster:
        old = arguments.updated_from
        db = cluster.create_database("demo", extension=f"vector VERSION '{old}'" if old else "vector")
        if old:
            db.sql("ALTER EXTENSION vector UPDATE")
        if arguments.portal:
            return show_portal(db)
        customer = Customer(db)
        with customer:
            if arguments.prompt:
                prompt(db, customer)
            else:
                Tour(db, customer).run(arguments.report)


main()
