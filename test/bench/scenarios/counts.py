"""What watching costs when there is much to watch: a busy day, and an outage."""

import time
from functools import partial
from typing import Callable

from harness import Session
from harness.busy_log import bulk_load
from harness.portal import Client, refill

from ..history import add_deliveries, add_messages, add_tenants
from ..lab import LAST_RELEASE, Lab, poll, timed, verify
from ..receivers import TimedReceiver
from ..report import Report
from .operations import DAY, NOW, settle

ENDPOINTS = 20
RELEASED = f"Vector {LAST_RELEASE}"


def busy_day(lab: Lab, attempts: int) -> Session:
    """A database of the last release."""
    session = lab.enter_context(lab.cluster.create_database(extension=f"vector VERSION '{LAST_RELEASE}'").connect())
    add_tenants(session, ENDPOINTS)
    # Spare the WAL of the rows' making.
    session.sql("ALTER TABLE vector_internal.history SET UNLOGGED; ALTER TABLE vector_internal.messages SET UNLOGGED")
    with bulk_load(session):
        add_messages(session, attempts, NOW - DAY, NOW, "{}")
        add_deliveries(session, attempts, NOW - DAY, NOW, failing_percent=1)
    settle(lab, session)
    return session


def update(session: Session, report: Report, attempts: int) -> None:
    """Update, and go on sending until the worker has counted the log."""
    report.figure(f"seconds for the update, {attempts:,} attempts",
                  [timed(lambda: session.sql("ALTER EXTENSION vector UPDATE"))[0]])
    with TimedReceiver() as receiver:
        session.sql("SELECT vector_endpoint_create(%s, 'live')", receiver.urls[0])

        def send() -> float:
            arrived = receiver.requests()
            started = time.monotonic()
            session.sql("SELECT vector_send('a', '{}', 'live')")
            poll(lambda: receiver.requests() > arrived, "a delivery", pause=0.001)
            return 1000 * (time.monotonic() - started)

        send()
        session.sql("SELECT vector_internal.plan_counting()")
        started, waits = time.monotonic(), []
        while session.value("SELECT vector_internal.counted_until() < %s", NOW):
            waits.append(send())
            time.sleep(0.02)
    report.figure(f"seconds to count {attempts:,} attempts", [time.monotonic() - started])
    report.at_most("the longest from send to arrival meanwhile, ms", max(waits), 500)
    verify("attempts counted", session.value("""SELECT sum(attempts) FROM vector_usage('-infinity')
                                                WHERE tenant <> 'live'"""), attempts)


def screens(session: Session) -> dict[str, Callable[[], object]]:
    operator = Client(session, session.value("SELECT vector_operator_token()"))
    return {"health": partial(session.rows, "SELECT * FROM vector_health()"),
            "a tenant's report": partial(session.rows, "SELECT vector_tenant_report('0', now() - interval '1 day')"),
            "the operator's overview": partial(operator.ok, "GET", "/api/overview"),
            "the operator's tenants": partial(operator.ok, "GET", "/api/tenants")}


def milliseconds(work: Callable[[], object]) -> float:
    return 1000 * timed(work)[0]


def counts(lab: Lab, report: Report) -> None:
    """Figures of a day's attempts to 20 endpoints, of which 1 % gave up, and the update that counts them."""
    large = lab.size(5_000_000, 50_000)
    few, many = f"{large // 10:,} attempts", f"{large:,} attempts"
    sessions = {few: busy_day(lab, large // 10), many: busy_day(lab, large)}
    for session, attempts in zip(sessions.values(), (large // 10, large)):
        update(session, report, attempts)
    contenders = {name: screens(session) for name, session in
                  {**sessions, f"{many}, {RELEASED}": busy_day(lab.released, large)}.items()}

    for screen in contenders[few]:
        for each in (few, many):
            contenders[each][screen]()
        cost = report.figures(f"ms for {screen}", lab.compare(
            {name: partial(milliseconds, each[screen]) for name, each in contenders.items()}))
        if "tenant" not in screen:
            report.at_most(f"{screen}, Vector / {RELEASED}", cost[many] / cost[f"{many}, {RELEASED}"], 0.1)

    def customer(session: Session, path: str) -> float:
        refill(session, "0")
        client = Client(session, session.value("SELECT vector_portal_token('0')"))
        return milliseconds(partial(client.ok, "GET", path))

    for path in ("/api/endpoints", "/api/chart?days=90"):
        report.figures(f"ms for a customer's {path}",
                       lab.compare({name: partial(customer, session, path) for name, session in sessions.items()}))


def outage(lab: Lab, report: Report) -> None:
    """What watches the queue, while one endpoint's deliveries wait behind an open circuit."""
    lab.cluster.set(vector_breaker_cooldown="10min", max_parallel_workers_per_gather=0)
    session = lab.enter_context(lab.cluster.create_database().connect())
    session.sql("SELECT vector_endpoint_create('http://127.0.0.1:9/', 'down')")
    operator = Client(session, session.value("SELECT vector_operator_token()"))
    scan = "a plain scan of the queue"
    work: dict[str, Callable[[], object]] = {
        scan: partial(session.rows, "SELECT count(*), min(due_at) FROM vector_internal.queue WHERE attempts >= 0"),
        "vector_metrics": partial(session.rows, "SELECT vector_metrics()"),
        "vector_doctor": partial(session.rows, "SELECT vector_doctor()"),
        "the operator's backlog": partial(operator.ok, "GET", "/api/backlog"),
        "the operator's overview": partial(operator.ok, "GET", "/api/overview"),
        "the operator's tenants": partial(operator.ok, "GET", "/api/tenants")}

    large, pending = lab.size(1_000_000, 20_000), 0
    for size in (large // 10, large):
        session.sql("SELECT count(vector_send('a', '{}', 'down')) FROM generate_series(1, %s)", size - pending)
        pending = size
        poll(lambda: session.value("SELECT state = 'open' FROM vector_circuits"), "the circuit to open")
        settle(lab, session)
        verify("held", session.value("SELECT held FROM vector_backlog"), size)
        cost = report.figures(f"ms with {size:,} pending",
                              lab.compare({name: partial(milliseconds, each) for name, each in work.items()}))
    for name in list(work)[1:]:
        report.at_most(f"{name} / {scan}", cost[name] / cost[scan], 10)
