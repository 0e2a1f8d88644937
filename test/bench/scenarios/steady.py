"""Whether anything creeps during a long run."""

import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from datetime import timedelta

from ..lab import Lab, poll, verify
from ..machine import MEGABYTE, private_megabytes
from ..receivers import FastReceiver
from ..report import Report
from ..senders import Vector
from ..tools import Transactions, pgbench
from .memory import BASE_MEGABYTES

RATE = 9000
BATCH = 100
PERIODS = 5
SAMPLES_EACH = 20


@dataclass(frozen=True)
class Sample:
    at: float
    delivered: int
    queue_megabytes: float
    log_megabytes: float
    worker_megabytes: float


def take_sample(sender: Vector, nginx: FastReceiver, worker: int) -> Sample:
    queue, history, messages = sender.session.column("""SELECT pg_total_relation_size('vector_internal.' || name)
                                                        FROM unnest('{queue,history,messages}'::text[]) name""")
    return Sample(time.monotonic(), nginx.requests(), queue / MEGABYTE, (history + messages) / MEGABYTE,
                  private_megabytes(worker))


def retain(sender: Vector, keep: timedelta, sending: "Future[Transactions]") -> None:
    with sender.database.connect() as session:
        while not wait([sending], keep.total_seconds() / 4).done:
            session.sql("CALL vector_retention_run(%s, force => true)", keep)


def steady(lab: Lab, report: Report) -> None:
    """Ten minutes of 9,000 messages a second, 100 in a transaction, in one run.

    Retention runs every 15 s and keeps one minute. Autovacuum has its default settings, so the tables need the first
    periods to reach their size.
    """
    seconds = lab.size(600, 20)
    keep = timedelta(seconds=seconds / 10)
    nginx = FastReceiver(lab)
    sender = lab.enter_context(Vector(lab, nginx.url()))
    sender.release()
    worker = sender.worker_pid()
    # If it fails, better now than after ten minutes.
    sender.session.sql("CALL vector_retention_run(%s, force => true)", keep)

    samples = [take_sample(sender, nginx, worker)]
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(pgbench, sender.database, sender.add_many.replace(":count", str(BATCH)), seconds, 2,
                              f"--rate={RATE / BATCH}")
        retention = pool.submit(retain, sender, keep, sending)
        for step in range(1, PERIODS * SAMPLES_EACH + 1):
            time.sleep(max(0.0, samples[0].at + seconds * step / (PERIODS * SAMPLES_EACH) - time.monotonic()))
            samples.append(take_sample(sender, nginx, worker))
    retention.result()

    periods = {f"{seconds * n // PERIODS} to {seconds * (n + 1) // PERIODS} s":
               samples[n * SAMPLES_EACH:(n + 1) * SAMPLES_EACH + 1] for n in range(PERIODS)}
    rate = list(report.figures("deliveries a second", {
        name: [(period[-1].delivered - period[0].delivered) / (period[-1].at - period[0].at)]
        for name, period in periods.items()}).values())

    def peaks(label: str, field: str) -> list[float]:
        return list(report.figures(label, {name: [max(getattr(sample, field) for sample in period)]
                                           for name, period in periods.items()}).values())

    queue = peaks("MB of queue on disk", "queue_megabytes")
    peaks("MB of messages and log on disk", "log_megabytes")
    private = peaks("MB of the worker's private memory", "worker_megabytes")

    sent = sending.result().count * BATCH
    poll(sender.is_empty, "the queue to empty")
    verify("requests", nginx.requests(), sent)
    verify("successes counted", sender.session.value(
        "SELECT sum(attempts_succeeded) FROM vector_internal.tracked_endpoints()"), sent)
    verify("retention has deleted", sender.attempts() < sent, True)

    report.at_least("deliveries made", sent, lab.size(5_000_000, 150_000))
    report.at_least("rate, slowest period / offered", min(rate) / RATE, 0.9)
    report.at_most("queue on disk, last period / middle", queue[-1] / queue[PERIODS // 2], 1.1)
    report.at_most("worker's memory, last period / second", private[-1] / private[1], 1.1)
    report.at_most("worker's memory, MB", max(private), BASE_MEGABYTES)
