"""What a customer can make the database do by asking."""

import time
from datetime import datetime, timedelta, timezone
from functools import partial

from harness import Session
from harness.busy_log import bulk_load
from harness.portal import Client, refill

from ..history import add_deliveries, add_tenants
from ..lab import Lab, timed, verify
from ..report import Report
from .operations import settle

TENANT = "0"


def new_customer(lab: Lab) -> tuple[Session, Client]:
    session = lab.enter_context(lab.cluster.create_database().connect())
    # Only reading is measured, so spare the WAL of the rows' making.
    session.sql("ALTER TABLE vector_internal.history SET UNLOGGED; ALTER TABLE vector_internal.messages SET UNLOGGED")
    add_tenants(session, 1)
    return session, Client(session, session.value("SELECT vector_portal_token(%s)", TENANT))


def large_payloads(lab: Lab, count: int) -> tuple[Session, Client]:
    """Of 224 kB, within the last hours.  One is compressed, and the others are copies."""
    session, client = new_customer(lab)
    session.sql("""CREATE TEMP TABLE sample AS SELECT json_build_array(repeat(md5('a'), 7000)) AS payload;
                   INSERT INTO vector_internal.messages (id, created_at, kind, tenant, event_type, payload)
                   SELECT vector_internal.id_floor(at), at, 'w', %s, 'a', payload
                   FROM sample, generate_series(1, %s) n, date_trunc('ms', now() - n * interval '100 ms') at;
                   ANALYZE vector_internal.messages""", TENANT, count)
    return session, client


def milliseconds(session: Session, client: Client, path: str) -> float:
    refill(session, TENANT)
    seconds, page = timed(partial(client.ok, "GET", path))
    verify("whether it goes on", bool(page["next"]), True)
    return 1000 * seconds


def ask_in_a_loop(session: Session, client: Client, path: str, seconds: float) -> tuple[float, float]:
    """Answers a second and the share of a core, for a script that has used its burst and heeds Retry-After."""
    refill(session, TENANT)
    session.sql("SELECT vector_internal.draw_allowance('reads ' || %s, '1 minute')", TENANT)
    processor_time = partial(session.value, "SELECT vector_internal.processor_time()")
    used, started, served = processor_time(), time.monotonic(), 0
    with session.transaction():
        while True:
            reply = client("GET", path)
            served += reply.status == 200
            if reply.status != 200:
                verify("the refusal", reply.status, 429)
                if time.monotonic() > started + seconds:
                    break
                time.sleep(int(reply.headers["Retry-After"]))
        verify("the transaction id of a write", session.value("SELECT pg_current_xact_id_if_assigned()"), None)
    elapsed = time.monotonic() - started
    return served / elapsed, (processor_time() - used).total_seconds() / elapsed


def asking(lab: Lab, report: Report) -> None:
    """A customer searches large payloads for what is not there, and asks for the chart in a loop."""
    usual = lab.size(3_000, 200)
    logs = {f"{count:,} payloads of 224 kB": large_payloads(lab, count) for count in (usual, 10 * usual)}
    search = "/api/messages?search=nobody"
    for what, path in [("a search that finds nothing", search), ("a page of 150", "/api/messages?max_rows=150")]:
        few, many = report.figures(f"ms for {what}", lab.compare(
            {name: partial(milliseconds, *log, path) for name, log in logs.items()})).values()
        report.at_most(f"{what}, ten times the log / the usual", many / few, 2)

    loops = {f"that search, {name}": (*log, search) for name, log in logs.items()}
    now = datetime.now(timezone.utc)
    for attempts in (lab.size(100_000, 1_000), lab.size(1_000_000, 10_000)):
        session, client = new_customer(lab)
        with bulk_load(session):
            add_deliveries(session, attempts, now - timedelta(days=7), now - timedelta(minutes=5))
        settle(lab, session)
        loops[f"a week's chart, {attempts:,} attempts"] = (session, client, "/api/chart?days=7")
    for name, loop in loops.items():
        rate, share = ask_in_a_loop(*loop, lab.size(5, 1))
        report.figure(f"answers a second to a loop: {name}", [rate])
        report.at_most(f"share of a core: {name}", share, 0.25)
