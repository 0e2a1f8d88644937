"""How fast a backlog goes out, and how much disk and WAL that takes."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from threading import Event
from typing import Callable, Mapping

from .. import measures
from ..lab import Lab, poll, verify
from ..measures import BARE_LOOP, Drain
from ..receivers import FastReceiver
from ..report import NOISE, Report
from ..senders import FirstReleased, Graphile, PgNet, Released, Sender, Vector

Kind = Callable[[Lab, str], Sender]
KINDS: dict[str, Kind] = {Vector.name: Vector, Released.name: Released, Graphile.name: Graphile}

ENDPOINTS = 16
BATCH = 500
MOST_PENDING = 20_000


def judge(report: Report, rate: Mapping[str, float], times_the_peer: float) -> None:
    report.at_least(f"Vector / {Graphile.name}", rate[Vector.name] / rate[Graphile.name], times_the_peer)
    report.at_least(f"Vector / {Released.name}", rate[Vector.name] / rate[Released.name], round(1 / NOISE, 2))


def drain(lab: Lab, report: Report) -> None:
    """A backlog for one endpoint over https, from its release until the queue is empty and every attempt is logged.

    The receiver is one nginx worker. Vector has one worker, graphile-worker two processes.
    """
    count = lab.size(100_000, 10_000)
    nginx = FastReceiver(lab)
    url = nginx.url(tls=True)

    def limit() -> Drain:
        return Drain(measures.bare_loop(lab, nginx, [url], count), wal=0, enqueue_wal=0)

    def measure(kind: Kind, url: str) -> Drain:
        with kind(lab, url) as sender:
            if isinstance(sender, Vector):
                sender.use_tenants([url], ["tenant-0001"])
            measures.warm_up(sender, nginx, count // 20)
            drained = measures.drain(sender, nginx, count)
            return replace(drained, disk=sender.disk_bytes() / sender.attempts()) if isinstance(sender, Vector) \
                else drained

    contenders = {BARE_LOOP: limit, **{name: partial(measure, kind, url) for name, kind in KINDS.items()}}
    if PgNet.preload(lab):  # it has no setting for a certificate authority
        contenders[f"{PgNet.name}, over http"] = partial(measure, PgNet, nginx.url())
    runs = lab.compare(contenders)

    rate = report.figures(f"deliveries a second over https, {count:,} to one endpoint",
                          {name: [run.rate for run in runs[name]] for name in runs}, headline=True)
    report.at_least(f"Vector / {BARE_LOOP}", rate[Vector.name] / rate[BARE_LOOP], 0.7)
    judge(report, rate, 2.0)

    wal = report.figures("WAL bytes to send and deliver one",
                         {name: [run.enqueue_wal + run.wal for run in runs[name]] for name in KINDS})
    disk = report.figures("disk bytes for a delivered message",
                          {name: [run.disk for run in runs[name]] for name in (Vector.name, Released.name)})
    report.at_most(f"WAL, Vector / {Released.name}", wal[Vector.name] / wal[Released.name], 1)
    report.at_most(f"disk, Vector / {Released.name}", disk[Vector.name] / disk[Released.name], 1)


def spread(lab: Lab, report: Report) -> None:
    """The same for 16 tenants with an endpoint each. Vector has two workers, graphile-worker two processes."""
    count = lab.size(100_000, 10_000)
    nginx = FastReceiver(lab)
    url = nginx.url(tls=True)
    for each in (lab, lab.released, lab.first_released):
        each.cluster.set(vector_workers=2)

    def measure(kind: Kind) -> float:
        with kind(lab, url) as sender:
            if isinstance(sender, Vector):
                sender.use_tenants([url], [f"tenant-{n:04}" for n in range(ENDPOINTS)])
            measures.warm_up(sender, nginx, count)  # a busy worker is in no hurry to open its 256 connections
            return measures.drain(sender, nginx, count).rate

    kinds: dict[str, Kind] = {**KINDS, FirstReleased.name: FirstReleased}
    runs = lab.compare({name: partial(measure, kind) for name, kind in kinds.items()})
    rate = report.figures(f"deliveries a second over https, {ENDPOINTS} endpoints", runs, headline=True)
    judge(report, rate, 2.2)
    report.at_least(f"Vector / {FirstReleased.name}", rate[Vector.name] / rate[FirstReleased.name], 1)


def sustained(lab: Lab, report: Report) -> None:
    """Sending, delivering over https and retention at once, as fast as they go together.

    One client sends 500 messages in each transaction while fewer than 20,000 are pending. Retention runs every two
    seconds and keeps two. The first seconds are not counted, so that it has work from the start.
    """
    warming, seconds = lab.size((4, 12), (1, 2))
    nginx = FastReceiver(lab)

    def retain(sender: Sender, done: Event) -> None:
        while not done.wait(2):
            sender.delete_log("2 seconds")

    def send_for(sender: Sender, seconds: float, sent: int) -> int:
        """sent is what the receiver's count will come to."""
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            poll(lambda: sent - nginx.requests() < MOST_PENDING, "the backlog to fall")
            sender.enqueue(BATCH)
            sent += BATCH
        return sent

    def measure(kind: Kind) -> float:
        done = Event()
        with kind(lab, nginx.url(tls=True)) as sender, ThreadPoolExecutor() as pool:
            measures.warm_up(sender, nginx, 2000)
            sent = nginx.requests() + MOST_PENDING
            sender.enqueue(MOST_PENDING)
            sender.session.sql(f"ANALYZE {sender.table}")  # the peer's plans depend on it
            sender.lab.checkpoint()
            sender.release()
            retention = pool.submit(retain, sender, done)
            try:
                sent = send_for(sender, warming, sent)
                started, before = time.monotonic(), nginx.requests()
                sent = send_for(sender, seconds, sent)
                rate = (nginx.requests() - before) / (time.monotonic() - started)
            finally:
                done.set()
            retention.result()
            poll(sender.is_empty, "the queue to empty")
            sender.hold()
            verify(f"requests from {sender.name}", nginx.requests(), sent)
            return rate

    runs = lab.compare({name: partial(measure, kind) for name, kind in KINDS.items()})
    judge(report, report.figures("messages a second over https, sent, delivered and deleted", runs, headline=True), 2.0)
