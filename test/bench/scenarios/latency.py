"""How long a message takes to arrive."""

import math
import random
import time
from functools import partial
from typing import Callable, Optional

from ..lab import Lab, poll, verify
from ..measures import warm_up
from ..receivers import TimedReceiver
from ..report import Report
from ..senders import Graphile, PgNet, Queue, Sender, Vector
from ..workload import BODY, EVENT_TYPE, body

IDLE = 20  # messages a second
BUSY = 100
HUNG_REQUESTS = 2000
BEHIND_HUNG = f"Vector, behind {HUNG_REQUESTS:,} hung requests"

Latencies = dict[int, list[float]]  # milliseconds, by messages a second


def percentile(values: list[float], percent: int) -> float:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def trickle(sender: Sender, receiver: TimedReceiver, rate: int, count: int,
            through: Optional[Queue] = None) -> list[float]:
    """Send one message at a time, at uneven gaps so as not to fall in step with anybody's timer."""
    gaps = random.Random(rate)
    earlier = len(receiver.latencies_ms)
    expected = receiver.requests() + count
    due = time.monotonic()
    for _ in range(count):
        due += gaps.uniform(0.5, 1.5) / rate
        time.sleep(max(0.0, due - time.monotonic()))
        (through or sender).session.sql("EXECUTE send(%s)", body(f"sent@{time.monotonic_ns()}"))
    poll(lambda: receiver.requests() >= expected and sender.successes() >= expected, "the messages to arrive")
    verify(f"timed arrivals from {sender.name}", len(receiver.latencies_ms) - earlier, count)
    return receiver.latencies_ms[earlier:]


def start(sender: Sender, receiver: TimedReceiver) -> None:
    warm_up(sender, receiver, 2000)
    sender.session.sql(f"VACUUM {sender.table}")
    sender.session.sql(f"PREPARE send AS {sender.add_one.replace(':payload', '$1')}")
    sender.lab.checkpoint()
    sender.release()
    trickle(sender, receiver, BUSY, 20)


def latency(lab: Lab, report: Report) -> None:
    """From just before the sending statement, whose commit is included, until the receiver has the request.

    Idle means one message every 50 ms or so. The hung requests go to another tenant's endpoint, which never answers.
    """
    counts = {IDLE: lab.size(100, 10), BUSY: lab.size(400, 100)}

    def measure(kind: Callable[[Lab, str], Sender]) -> Latencies:
        with TimedReceiver() as receiver, kind(lab, receiver.urls[0]) as sender:
            start(sender, receiver)
            return {rate: trickle(sender, receiver, rate, count) for rate, count in counts.items()}

    def behind_hung() -> Latencies:
        with TimedReceiver() as receiver, Vector(lab, *receiver.urls) as sender, TimedReceiver(3_600_000) as hung:
            start(sender, receiver)
            sender.add_endpoints(hung.urls, "hung")
            sender.session.sql("SELECT count(vector_send(%s, %s::json, 'hung')) FROM generate_series(1, %s)",
                               EVENT_TYPE, BODY, HUNG_REQUESTS)
            poll(hung.requests, "requests to hang")
            latencies = trickle(sender, receiver, BUSY, counts[BUSY])
            poll(lambda: sender.pending() == HUNG_REQUESTS, "only the hung deliveries to be pending")
            return {BUSY: latencies}

    contenders: dict[str, Callable[[], Latencies]] = {
        Vector.name: partial(measure, Vector), BEHIND_HUNG: behind_hung, Graphile.name: partial(measure, Graphile)}
    if PgNet.preload(lab):
        contenders[PgNet.name] = partial(measure, PgNet)
    runs = lab.compare(contenders)

    for rate, label in ((IDLE, "idle"), (BUSY, f"at {BUSY} a second")):
        for percent, bound in ((50, 0.5), (99, 1)):
            ms = report.figures(f"p{percent} ms, {label}", {name: [percentile(run[rate], percent) for run in runs[name]]
                                                            for name in runs if rate in runs[name][0]})
            report.at_most(f"p{percent} {label}, Vector / {Graphile.name}", ms[Vector.name] / ms[Graphile.name], bound)
            if (rate, percent) == (BUSY, 50):
                report.headline(f"milliseconds from send to arrival, p50 {label} (less is better)",
                                {name: ms[name] for name in (Vector.name, Graphile.name)})
    report.at_most("p99 behind hung requests / usual", ms[BEHIND_HUNG] / ms[Vector.name], 1.2)
