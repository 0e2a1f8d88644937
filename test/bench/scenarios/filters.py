"""What customers' filters and disabled endpoints cost the sender, at one and ten times the size."""

import json

from harness import Session

from ..lab import Lab, timed, verify
from ..machine import peak_megabytes, private_megabytes
from ..report import Report
from .tenancy import GROWTH

URL = "https://receiver.test/"
FLAT_MEGABYTES = 16
PAYLOAD = json.dumps({"items": [{"sku": f"s{n}", "quantity": 1} for n in range(2700)]})

# A statement that stores the job's endpoints, and one that sends.  :n is the size.
Job = tuple[str, str]


def with_filters(template: str) -> Job:
    """Each endpoint has a filter of its own, stored unchecked as 0.1.0 could have."""
    return (f"""SELECT vector_endpoint_create('{URL}', description => n::text) FROM generate_series(1, :n) n;
                UPDATE vector_internal.endpoints SET filter = replace('{template}', '#', description)::jsonpath""",
            f"SELECT vector_send('a', '{PAYLOAD}'::json)")


TO_DISABLED: Job = (f"SELECT vector_endpoint_disable(vector_endpoint_create('{URL}')) FROM generate_series(1, 2)",
                    "SELECT count(vector_send('a', '{}')) FROM (SELECT generate_series(1, :n)) n")


def measure(session: Session, statement: str) -> tuple[float, float]:
    """The seconds that it takes, and the megabytes that it adds."""
    before = private_megabytes(session.pid)
    peak, (seconds, _) = peak_megabytes(session.pid, lambda: timed(lambda: session.sql(statement)))
    return seconds, peak - before


def compare_sizes(lab: Lab, report: Report, what: str, job: Job, small: int, status: str, each: int = 1) -> None:
    costs = []
    for size in (small, 10 * small):
        prepare, send = (statement.replace(":n", str(size)) for statement in job)
        with lab.database() as database, database.connect() as session:
            database.sql(prepare)
            seconds, megabytes = measure(session, send)
            verify(f"deliveries for {what}", session.rows("SELECT status, count(*) FROM vector_deliveries GROUP BY 1"),
                   [(status, each * size)])
        costs.append(report.figure(f"µs for each of {size:,} {what}", [1e6 * seconds / size]))
        report.at_most(f"MB added by {size:,} {what}", megabytes, FLAT_MEGABYTES)
    report.at_most(f"{what}, ten times as many / as few", costs[1] / costs[0], GROWTH)


def in_one_transaction(lab: Lab, report: Report, messages: int) -> None:
    templates = {"ten ordinary filters": '$.items[*] ? (@.sku == "s2699" && @.quantity <= #)',
                 "ten quadratic filters": "$.items[*].sku == $.items[*].type() || $.n == #"}
    seconds = []
    for what, template in templates.items():
        prepare, send = with_filters(template)
        with lab.database() as database, database.connect() as session:
            database.sql(prepare.replace(":n", "10"))
            took, _ = measure(session, f"{send} FROM generate_series(1, {messages})")
            verify(f"deliveries for {what}", session.value("SELECT count(*) FROM vector_deliveries"), 10 * messages)
        seconds.append(report.figure(f"seconds for {messages} messages in one transaction, {what}", [took]))
    report.at_most(f"{messages} in one transaction, quadratic filters / ordinary ones", seconds[1] / seconds[0], 3)


def filters(lab: Lab, report: Report) -> None:
    """Sends of 88 kB to endpoints that each have a filter, and many sends to two disabled endpoints.

    Memory is the sending backend's own (RssAnon).  Each costly filter must leave a dead letter.
    """
    lab.cluster.set(vector_enabled=False)
    for messages in lab.size([500, 5000], [20]):
        in_one_transaction(lab, report, messages)
    endpoints = lab.size(500, 20)
    compare_sizes(lab, report, "ordinary filters", with_filters('$.items[*] ? (@.sku == "s2699" && @.quantity <= #)'),
                  endpoints, "pending")
    compare_sizes(lab, report, "quadratic filters", with_filters("$.items[*].sku == $.items[*].type() || $.n == #"),
                  endpoints, "failed")
    compare_sizes(lab, report, "filters that multiply", with_filters("$" + "[0,0,0,0,0,0,0,0,0,0]" * 9 + " == #"),
                  endpoints, "failed")
    compare_sizes(lab, report, "sends to disabled endpoints", TO_DISABLED, lab.size(100_000, 1000), "cancelled", 2)
