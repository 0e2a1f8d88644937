"""What a customer's screens cost as the log grows."""

import gzip
from functools import partial

from harness import ROOT
from harness.busy_log import fill_log
from harness.portal import Client, refill

from ..lab import Lab, timed, verify
from ..report import Report

DAYS = 8
VISITS = 20

# The requests of each screen.
SCREENS = {
    "endpoints": ["/session", "/endpoints", "/chart"],
    "endpoints, with a week's chart": ["/endpoints", "/chart?days=7"],
    "an endpoint": ["/endpoints/{endpoint}", "/chart?endpoint_id={endpoint}",
                    "/messages?endpoint_id={endpoint}&max_rows=8"],
    "messages": ["/messages", "/endpoints"],
    "messages, the next page": ["/messages?before={message}", "/endpoints"],
    "failed messages": ["/messages?status=failed", "/endpoints"],
    "a search that finds nothing": ["/messages?search=nobody", "/endpoints"],
    "a message": ["/messages/{message}", "/messages/{message}/payload"],
}


class Log:
    """A log of some days, and its busiest tenant."""

    def __init__(self, lab: Lab, messages: int, days: int) -> None:
        database = lab.cluster.create_database()
        self._session = lab.enter_context(database.connect())
        # Only reading is measured, so spare the WAL of the rows' making.
        self._session.sql("""ALTER TABLE vector_internal.history SET UNLOGGED;
                             ALTER TABLE vector_internal.messages SET UNLOGGED; SET synchronous_commit = off""")
        self._tenant = fill_log(database, messages, days=days)[0]
        self._session.sql("VACUUM ANALYZE")
        self._client = Client(self._session, self._session.value("SELECT vector_portal_token(%s)", self._tenant))
        first_page = self._client.ok("GET", "/api/messages")
        verify("messages on a page", len(first_page["data"]), 50)
        self._ids = {"message": first_page["next"],
                     "endpoint": self._client.ok("GET", "/api/endpoints")["data"][0]["id"]}

    def milliseconds(self, paths: list[str]) -> float:
        def visit() -> None:
            for path in paths:
                self._client.ok("GET", "/api" + path.format(**self._ids))

        refill(self._session, self._tenant)
        visit()
        return 1000 * sum(timed(visit)[0] for _ in range(VISITS)) / VISITS


def portal(lab: Lab, report: Report) -> None:
    """The requests of each customer's screen, for a tenant with a quarter of the traffic.

    The two logs have the same daily traffic.
    """
    small, times = lab.size(50_000, 10_000), lab.size(100, 5)
    few, many = f"{small:,} messages", f"{times * small:,} messages"
    logs = {few: Log(lab, small, DAYS), many: Log(lab, times * small, times * DAYS)}
    lab.checkpoint()
    for screen, paths in SCREENS.items():
        cost = report.figures(f"ms for {screen}",
                              lab.compare({name: partial(log.milliseconds, paths) for name, log in logs.items()}))
        report.at_most(f"{screen}, {many} / {few}", cost[many] / cost[few], 2)

    files = [path.read_bytes() for path in (ROOT / "src/portal").iterdir()]
    weight = report.figures("kB of the page", {"as served": [sum(map(len, files)) / 1000],
                                               "with gzip": [sum(len(gzip.compress(file)) for file in files) / 1000]})
    report.at_most("kB of the page, as served", weight["as served"], 150)
