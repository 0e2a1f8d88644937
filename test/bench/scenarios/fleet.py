"""Traffic as an installation has it: thousands of receivers, a few of them busy and most seldom called."""

import random
import time
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Callable, Sequence

from ..fleet import BareCaller, Caller, Chain, Fleet, graphile_caller, preferred_group, vector_caller
from ..lab import Lab, poll, verify
from ..report import Report
from ..senders import Graphile, Released, Vector
from ..workload import BODY, body
from .latency import percentile

PACE = 100  # messages a second
IDLE_MS = 2000

CALLERS: dict[str, Callable[[Lab, Fleet], Caller]] = {
    Vector.name: partial(vector_caller, Vector), Released.name: partial(vector_caller, Released),
    Graphile.name: graphile_caller, BareCaller.name: BareCaller}


@dataclass(frozen=True)
class Phase:
    rate: float
    cpu_ms: float  # for each delivery
    shares: dict[str, float]  # per cent of the requests, by their kind of connection


@dataclass(frozen=True)
class Run:
    paced: Phase
    backlog: Phase
    p99: float


def skewed(hosts: int, count: int, seed: int) -> list[int]:
    """By Zipf's law: the second host gets half as much as the first, the third a third."""
    return random.Random(seed).choices(range(hosts), [1 / (rank + 1) for rank in range(hosts)], k=count)


def pace(caller: Caller, hosts: Sequence[int]) -> None:
    gaps = random.Random(1)
    due = time.monotonic()
    for host in hosts:
        due += gaps.expovariate(PACE)
        time.sleep(max(0.0, due - time.monotonic()))
        caller.send([host], body(f"sent@{time.monotonic_ns()}"))


def at_once(caller: Caller, hosts: Sequence[int]) -> None:
    caller.send(hosts, BODY)


def run_phase(caller: Caller, receivers: Fleet, send: Callable[[Caller, Sequence[int]], None],
              hosts: Sequence[int]) -> Phase:
    count = len(hosts)
    expected, before = receivers.requests() + count, receivers.counts
    started, cpu = time.monotonic(), caller.cpu_seconds()
    send(caller, hosts)
    poll(lambda: receivers.requests() >= expected and caller.successes() >= expected, "the deliveries", pause=0.05)
    seconds, cpu = time.monotonic() - started, caller.cpu_seconds() - cpu
    verify("requests", receivers.requests(), expected)
    return Phase(count / seconds, 1000 * cpu / count,
                 {kind: 100 * (receivers.counts[kind] - before[kind]) / count for kind in Fleet.KINDS})


def judge(report: Report, label: str, phases: dict[str, list[Phase]]) -> None:
    cpu = report.figures(f"{label}, CPU ms for each delivery",
                         {name: [phase.cpu_ms for phase in phases[name]] for name in phases})
    for kind in Fleet.KINDS:
        report.figures(f"{label}, % {kind}", {name: [phase.shares[kind] for phase in phases[name]] for name in phases})
    report.at_least(f"{label}, deliveries for each CPU second, Vector / {Graphile.name}",
                    cpu[Graphile.name] / cpu[Vector.name], 2.5)
    report.at_least(f"{label}, % of Vector's repeat connections that resume", min(
        100 * phase.shares["resumed"] / (100 - phase.shares["reused"]) for phase in phases[Vector.name]), 95)


def fleet(lab: Lab, report: Report) -> None:
    """2,000 https hosts with skewed traffic, that answer in 20 to 200 ms and close a connection after 2 idle seconds.

    Each host is called once, which is not counted. Then messages come at 100 a second, and then all at once. Every
    sender has one process, and all use the key exchange that the system's OpenSSL prefers.
    """
    hosts, paced, backlog = lab.size((2000, 800, 5000), (200, 100, 300))
    chain, group = Chain(), preferred_group(lab)

    def measure(name: str) -> Run:
        with closing(Fleet(hosts, chain, group, IDLE_MS)) as receivers, \
                closing(CALLERS[name](lab, receivers)) as caller:
            run_phase(caller, receivers, at_once, range(hosts - 1, -1, -1))
            time.sleep(IDLE_MS / 1000)
            steady = run_phase(caller, receivers, pace, skewed(hosts, paced, 1))
            drained = run_phase(caller, receivers, at_once, skewed(hosts, backlog, 2))
            return Run(steady, drained, percentile(receivers.latencies_ms, 99))

    runs = lab.compare({name: partial(measure, name) for name in CALLERS})
    report.figures(f"deliveries a second to {hosts:,} hosts, with {group}",
                   {name: [run.backlog.rate for run in runs[name]] for name in runs}, headline=True)
    judge(report, "backlog", {name: [run.backlog for run in runs[name]] for name in runs})
    report.figures(f"at {PACE} a second, p99 ms", {name: [run.p99 for run in runs[name]] for name in runs})
    judge(report, f"at {PACE} a second", {name: [run.paced for run in runs[name]] for name in runs})
