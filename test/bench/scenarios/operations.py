"""What an operator's statements cost on a large history."""

from datetime import datetime, timedelta, timezone
from functools import partial
from typing import Callable

from harness import Session
from harness.busy_log import bulk_load

from ..history import add_deliveries, add_messages, add_tenants
from ..lab import Lab, timed, verify
from ..machine import peak_megabytes
from ..measures import drain
from ..receivers import FastReceiver
from ..report import NOISE, Report
from ..senders import Vector

NOW = datetime.now(timezone.utc)
DAY = timedelta(days=1)
TENANTS = 100


def settle(lab: Lab, session: Session) -> None:
    session.sql("VACUUM ANALYZE")
    lab.checkpoint()


def add_old_deliveries(lab: Lab, session: Session, count: int, failing_percent: int = 5) -> None:
    """From 40 days ago, with their messages."""
    add_tenants(session, TENANTS)
    with bulk_load(session):
        add_messages(session, count, NOW - 40 * DAY, NOW - 39 * DAY)
        add_deliveries(session, count, NOW - 40 * DAY, NOW - 39 * DAY, failing_percent)
    settle(lab, session)


def tenfold(lab: Lab, report: Report, unit: str, small: int, measure: Callable[[int], float]) -> None:
    """Ten times the work should take about ten times as long."""
    few, many = f"{small:,} {unit}", f"{10 * small:,} {unit}"
    seconds = report.figures("seconds", lab.compare({few: partial(measure, small), many: partial(measure, 10 * small)}))
    report.at_most(f"{many} / {few}", seconds[many] / seconds[few], 10 * NOISE)


def recovery(lab: Lab, report: Report) -> None:
    """vector_recover on failed deliveries of 100 paused endpoints."""
    def recover(count: int) -> float:
        with lab.database() as database, database.connect() as session:
            add_old_deliveries(lab, session, count, failing_percent=100)
            seconds, requeued = timed(lambda: session.value("SELECT requeued FROM vector_recover(%s)", NOW - 41 * DAY))
            verify("deliveries requeued", requeued, count)
            verify("deliveries pending", session.value("SELECT count(*) FROM vector_internal.queue"), count)
            return seconds

    tenfold(lab, report, "deliveries", lab.size(100_000, 5_000), recover)


def reports(lab: Lab, report: Report) -> None:
    """vector_send_tenant_reports into a function that discards them, with 20 deliveries for each tenant."""
    def send_reports(tenants: int) -> float:
        with lab.database() as database, database.connect() as session:
            add_tenants(session, tenants)
            with bulk_load(session):
                add_deliveries(session, 20 * tenants, NOW - 14 * DAY, NOW)
            session.sql("""CREATE FUNCTION discard(tenant text, subject text, text text, html text) RETURNS void
                           LANGUAGE plpgsql AS $$ BEGIN ASSERT html LIKE '%</table>%'; END $$""")
            settle(lab, session)
            seconds, statuses = timed(lambda: session.column(
                "SELECT status FROM vector_send_tenant_reports(%s, %s, send => 'discard')", NOW - 7 * DAY, NOW))
            verify("reports sent", statuses.count("sent"), tenants)
            return seconds

    tenfold(lab, report, "tenants", lab.size(1000, 100), send_reports)


def retention(lab: Lab, report: Report) -> None:
    """vector_retention_run on old deliveries with their attempts and messages, beside the rate of a drain."""
    small = lab.size(50_000, 10_000)
    few, many = f"deleting {small:,}", f"deleting {10 * small:,}"
    making = f"delivering {small:,}"
    nginx = FastReceiver(lab)

    def delete(count: int) -> dict[str, float]:
        with lab.database() as database, database.connect() as session:
            with database.connect() as loader:
                add_old_deliveries(lab, loader, count)
            peak, (seconds, _) = peak_megabytes(session.pid, lambda: timed(
                lambda: session.rows("CALL vector_retention_run()")))
            for table in ("history", "messages"):
                verify(f"rows left in {table}", session.value(f"SELECT count(*) FROM vector_internal.{table}"), 0)
            return {"rate": count / seconds, "peak": peak}

    def make(count: int) -> dict[str, float]:
        with Vector(lab, nginx.url()) as sender:
            return {"rate": drain(sender, nginx, count).rate}

    runs = lab.compare({making: partial(make, small), few: partial(delete, small), many: partial(delete, 10 * small)})
    rate = report.figures("deliveries a second", {name: [run["rate"] for run in runs[name]] for name in runs})
    report.at_least("deleting / delivering", rate[many] / rate[making], 1)
    peak = report.figures("MB of private memory", {name: [run["peak"] for run in runs[name]] for name in (few, many)})
    report.at_most(f"memory, {many} / {few}", peak[many] / peak[few], NOISE)
