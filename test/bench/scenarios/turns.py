"""What one tenant's received webhooks cost another's."""

import hmac
import time
from functools import partial

from harness import Session

from ..lab import LAST_RELEASE, Lab, poll, timed, verify
from ..report import Report

SIGNATURE = "sha256=" + hmac.digest(b"key", b"{}", "sha256").hex()
HANDLERS = """
CREATE TABLE account AS SELECT 0 AS uses;
CREATE FUNCTION quick(jsonb) RETURNS int RETURN 1;
CREATE FUNCTION slow(jsonb) RETURNS void RETURN pg_sleep(0.05);
CREATE FUNCTION locking(jsonb) RETURNS void LANGUAGE sql AS 'UPDATE account SET uses = uses + 1';
SELECT vector_source_create('other', 'github', 'key', 'other', 'quick');
"""


def create_sources(session: Session, handler: str, tenants: int) -> None:
    session.sql(HANDLERS)
    session.sql("SELECT vector_source_create(n::text, 'github', 'key', n::text, %s) FROM generate_series(1, %s) n",
                handler, tenants)


def receive_many(session: Session, count: int, tenants: int) -> None:
    verify("accepted", session.value("""
        SELECT count(*) FROM generate_series(1, %s) n, vector_receive(
            (n %% %s + 1)::text, jsonb_build_object('X-Hub-Signature-256', %s, 'X-GitHub-Delivery', n), '{}')
        WHERE status = 'accepted'""", count, tenants, SIGNATURE), count)


def other_waits(session: Session, number: int) -> float:
    """Seconds from the other tenant's request until it has been handled."""
    time.sleep(0.1 + number * 0.037 % 0.1)
    request = session.value("SELECT id FROM vector_receive('other', %s, '{}')",
                            {"X-Hub-Signature-256": SIGNATURE, "X-GitHub-Delivery": str(number)})
    handled = partial(session.value, "SELECT status = 'succeeded' FROM vector_inbox WHERE id = %s", request)
    return timed(lambda: poll(handled, "the other tenant's handler", pause=0.002))[0]


def wait_ms(lab: Lab, handler: str, count: int, requests: int) -> list[float]:
    with lab.database() as database, database.connect() as session, database.connect() as user:
        create_sources(session, handler, 1)
        with user.transaction():
            user.sql("UPDATE account SET uses = 0")
            receive_many(session, count, 1)
            waits = [1000 * other_waits(session, number) for number in range(requests)]
            if requests > 1:
                verify("a backlog is left", session.value("SELECT bool_or(status = 'pending') FROM vector_inbox"), True)
        return waits


def rate(lab: Lab, count: int, tenants: int) -> float:
    with lab.database() as database, database.connect() as session:
        create_sources(session, "quick", tenants)
        receive_many(session, count, tenants)
        poll(lambda: session.value("SELECT NOT EXISTS (SELECT FROM vector_internal.tasks WHERE worker = 'functions')"),
             "the handlers", pause=0.2)
        handled, seconds = session.row("""SELECT count(*), extract(epoch FROM max(finished_at) - min(finished_at))
                                          FROM vector_inbox WHERE status = 'succeeded'""")
        verify("handled", handled, count)
        return count / float(seconds)


def turns(lab: Lab, report: Report) -> None:
    """A webhook's wait for its handler, beside another tenant's that take 50 ms each or wait for a lock."""
    usual, requests = lab.size(400, 100), lab.size(25, 3)
    waits = {f"behind {count:,} {what}": wait_ms(lab, handler, count, requests)
             for handler, what in (("slow", "slow ones"), ("locking", "that wait for a lock"))
             for count in (usual, 10 * usual)}
    longest = max(max(each) for each in waits.values())
    waits[f"behind {usual:,} slow ones, {LAST_RELEASE}"] = wait_ms(lab.released, "slow", usual, 1)
    report.figures("ms until handled", waits)
    report.at_most("the longest wait, ms", longest, 500)

    count, tenants = lab.size(5000, 300), lab.size(1000, 30)
    report.figures("handlers a second", lab.compare({
        "one tenant": partial(rate, lab, count, 1), f"{tenants:,} tenants": partial(rate, lab, count, tenants),
        LAST_RELEASE: partial(rate, lab.released, count, 1)}))
