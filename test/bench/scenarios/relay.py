"""The outbox and its relay."""

from functools import partial

from harness import ROOT

from .. import measures
from ..lab import Lab, poll, timed, verify
from ..machine import cpu_percent, peak_megabytes
from ..receivers import FastReceiver, TimedReceiver
from ..report import NOISE, Report
from ..senders import PlainInsert, Queue, Vector
from .latency import percentile, trickle


class Outbox(Queue):
    name = "the outbox"
    table = "vector_outbox.messages"
    add_one = Vector.add_one
    add_many = Vector.add_many

    def __init__(self, lab: Lab, script: str = "") -> None:
        super().__init__(lab)
        self.session.sql(script or (ROOT / "sql/outbox/outbox.sql").read_text())

    def relay_to(self, vector: Vector) -> None:
        vector.session.sql("SELECT vector_relay_create('app', %s)", f"{self.database.dsn} user=vector_relay")


def sends(lab: Lab, report: Report) -> None:
    def measure(kind: type[Queue]) -> float:
        with kind(lab) as queue:
            return measures.send_rate(queue, clients=1)

    kinds: list[type[Queue]] = [PlainInsert, Outbox]
    rate = report.figures("sends a second, 1 client",
                          lab.compare({kind.name: partial(measure, kind) for kind in kinds}))
    report.at_least(f"{Outbox.name} / {PlainInsert.name}", rate[Outbox.name] / rate[PlainInsert.name], 0.8)


def take_over(outbox: Outbox, vector: Vector, count: int) -> tuple[float, float]:
    """Messages a second, and the peak of the relay worker's memory."""
    outbox.enqueue(count)
    outbox.lab.checkpoint()
    worker = "SELECT pid FROM vector_workers WHERE kind = 'relay'"
    first = f"SELECT position FROM {outbox.table} ORDER BY position DESC LIMIT 1"

    def relay_all() -> float:
        outbox.relay_to(vector)
        poll(lambda: vector.session.rows(worker), "the relay worker")
        return peak_megabytes(vector.session.value(worker),
                              lambda: poll(lambda: not outbox.session.rows(first), "the outbox to empty", 0.05))[0]

    seconds, megabytes = timed(relay_all)
    verify("deliveries pending", vector.pending(), count)
    return count / seconds, megabytes


def backlogs(lab: Lab, report: Report) -> None:
    small, large = lab.size((100_000, 1_000_000), (5_000, 20_000))
    nginx = FastReceiver(lab)
    with Outbox(lab) as outbox, Vector(lab, nginx.url(tls=True)) as vector:
        rate, small_peak = take_over(outbox, vector, small)
        delivered = measures.deliver(vector, nginx, small)
    with Outbox(lab) as outbox, Vector(lab, nginx.url()) as vector:
        large_rate, large_peak = take_over(outbox, vector, large)

    report.figures("messages a second", {f"{small:,} taken over": [rate], f"{large:,} taken over": [large_rate],
                                         f"{small:,} delivered over https": [delivered]})
    report.at_least("taken over / delivered", rate / delivered, 1)
    report.figures("MB of the relay worker", {f"{small:,} waiting": [small_peak], f"{large:,} waiting": [large_peak]})
    report.at_most("its memory, large / small", large_peak / small_peak, NOISE)


def arrival(lab: Lab, report: Report) -> None:
    with TimedReceiver() as receiver, Outbox(lab) as outbox, Vector(lab, *receiver.urls) as vector:
        outbox.relay_to(vector)
        vector.release()
        poll(lambda: vector.session.value("SELECT last_pull_at FROM vector_relays"), "the relay")
        outbox.session.sql(f"PREPARE send AS {outbox.add_one.replace(':payload', '$1')}")
        latencies = trickle(vector, receiver, 20, lab.size(100, 10), outbox)
    report.figure("p99 ms from send to arrival", [percentile(latencies, 99)])
    report.at_most("p50 ms from send to arrival", percentile(latencies, 50), 100)


def idle_cost(lab: Lab, script: str, passed: int) -> float:
    """The share of a core that an idle relay takes in the application's database, past so many dead rows."""
    with Outbox(lab, script) as outbox, Vector(lab) as vector, outbox.database.connect() as report:
        report.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        outbox.session.sql(f"""INSERT INTO {outbox.table} (id, created_at, event_type, payload)
                               SELECT gen_random_uuid(), now(), 'a', '1' FROM generate_series(1, %s)""", passed)
        outbox.session.sql(f"DELETE FROM {outbox.table}")
        outbox.relay_to(vector)
        poll(lambda: vector.session.value("SELECT last_pull_at FROM vector_relays"), "the relay")
        return cpu_percent(outbox.session.value("""SELECT pid FROM pg_stat_activity WHERE usename = 'vector_relay'
                                                   AND datname = current_database()"""), lab.size(3, 1))


def relay_idle(lab: Lab, report: Report) -> None:
    """An idle relay, while a report's snapshot keeps the outbox's deleted rows from being vacuumed.

    The rows are inserted and deleted in bulk.  The script of 0.2.0 is read from its start each time.
    """
    usual, large = lab.size((300_000, 3_000_000), (2_000, 20_000))
    old_script = (ROOT / "sql/releases/0.2.0.sql").read_text().split("$outbox$")[1]
    cases = {"no dead rows": ("", 0), f"{usual:,}": ("", usual), f"{large:,}": ("", large),
             f"{usual:,}, script of 0.2.0": (old_script, usual)}
    percent = report.figures("% of a core in the application's database",
                             lab.compare({name: partial(idle_cost, lab, *case) for name, case in cases.items()}))
    report.at_most(f"{large:,} / none", percent[f"{large:,}"] / percent["no dead rows"], 1.5)


def relay(lab: Lab, report: Report) -> None:
    """The outbox in one database, and Vector in another on the same server.

    A backlog is taken over while its endpoint is paused, and then delivered.
    """
    sends(lab, report)
    backlogs(lab, report)
    arrival(lab, report)
