"""An endpoint that has missed a million webhooks, and what catching up costs another tenant."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from typing import Iterator

from harness import Database, Receiver, Session
from harness.portal import Client

from ..history import add_deliveries, add_messages, add_tenants
from ..lab import Lab, timed, verify
from ..receivers import FastReceiver
from ..report import Report

LONGEST_WAIT = 0.5
SECONDS_BETWEEN_SENDS = 0.05


def add_missed(lab: Lab, session: Session, count: int, url: str) -> str:
    """Tenant 0 gets an endpoint that was disabled after all of its deliveries failed."""
    until = datetime.now(timezone.utc) - timedelta(days=1)
    add_tenants(session, 1)
    add_messages(session, count, until - timedelta(days=5), until)
    add_deliveries(session, count, until - timedelta(days=5), until, failing_percent=100)
    endpoint: str = session.value("""UPDATE vector_internal.endpoints
                                     SET url = %s, shown_url = %s, enabled = false, paused_until = NULL RETURNING id""",
                                  url, url)
    session.sql("VACUUM ANALYZE")
    lab.checkpoint()
    return endpoint


@contextmanager
def neighbour(database: Database, report: Report) -> Iterator[None]:
    """Another tenant sends throughout the block.  Each wait is from before its send until the request arrives."""
    done = threading.Event()
    sent: dict[str, float] = {}

    def send() -> None:
        while not done.wait(SECONDS_BETWEEN_SENDS):
            before = time.time()
            sent[session.value("SELECT vector_send('ping', '{}', 'neighbour')")] = before

    with Receiver() as receiver, database.connect() as session, ThreadPoolExecutor(1) as pool:
        session.sql("SELECT vector_endpoint_create(%s, 'neighbour')", receiver.url("/"))
        sender = pool.submit(send)
        try:
            yield
        finally:
            done.set()
            sender.result()
        waits = [request.time - sent[request.id] for request in receiver.wait_for(len(sent))]
    report.at_most(f"another tenant's longest wait of {len(waits):,}, in seconds", max(waits), LONGEST_WAIT)


def missed(lab: Lab, report: Report) -> None:
    """Counting what one endpoint has missed, and queueing all of it with vector_reenable_and_recover."""
    count = lab.size(1_000_000, 20_000)
    nginx = FastReceiver(lab)
    with lab.database() as database, database.connect() as session:
        endpoint = add_missed(lab, session, count, nginx.url())
        counts = [timed(lambda: session.value("SELECT missed FROM vector_health()")) for _ in range(3)]
        verify("missed", {found for _, found in counts}, {count})
        report.figure(f"seconds for vector_health with {count:,} missed", [seconds for seconds, _ in counts])

        with neighbour(database, report):
            seconds, requeued = timed(lambda: session.value(
                "SELECT requeued FROM vector_reenable_and_recover(%s)", endpoint))
            while nginx.requests() < count // 50:
                time.sleep(0.1)
        verify("deliveries requeued", requeued, count)
        report.figure("seconds for the call", [seconds])


def catch_up(lab: Lab, report: Report) -> None:
    """One request to the portal's catch-up, until all that the endpoint missed has arrived."""
    count = lab.size(1_000_000, 20_000)
    nginx = FastReceiver(lab)
    with lab.database() as database, database.connect() as session:
        endpoint = add_missed(lab, session, count, nginx.url())
        customer = Client(session, session.value("SELECT vector_portal_token('0')"))
        with neighbour(database, report):
            started = time.monotonic()
            seconds, _ = timed(lambda: customer.ok("POST", f"/api/endpoints/{endpoint}/catch-up"))
            arrived = 0
            while arrived < count:
                time.sleep(1)
                before, arrived = arrived, nginx.requests()
                verify("deliveries going on", arrived > before, True)
            rate = count / (time.monotonic() - started)
        database.wait_for("SELECT NOT catching_up FROM vector_endpoints WHERE tenant = '0'")
        verify("requests, and what is still missed",
               (nginx.requests(), session.value("SELECT (vector_internal.count_missed(%s, 1)).missed", endpoint)),
               (count, 0))
        report.at_most("seconds for the request", seconds, 1)
        report.figure(f"deliveries a second, of {count:,}", [rate])
