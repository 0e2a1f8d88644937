"""Receivers that are seldom called, so that each request opens a connection."""

from functools import partial

from ..fleet import DOMAIN
from ..lab import Lab, poll, verify
from ..machine import family_cpu_seconds
from ..measures import BARE_LOOP, bare_loop, deliver
from ..receivers import FastReceiver, TimedReceiver
from ..report import Report
from ..senders import Vector
from ..workload import BODY, EVENT_TYPE
from .latency import BUSY, percentile, trickle

NO_REUSE = "ssl_session_tickets off; ssl_session_cache off; keepalive_timeout 0;"


def handshakes(lab: Lab, report: Report) -> None:
    """1,000 hosts, and a new TLS connection with a full handshake for each request.

    The bare loop has a request in flight for each host. The warm endpoint is another tenant's, and gets 100 messages
    a second over plain http while the handshakes go on.
    """
    hosts = lab.size(1000, 200)
    nginx = FastReceiver(lab, NO_REUSE, [f"*.{DOMAIN}"])
    urls = [f"https://h{number}.{DOMAIN}:{nginx.tls_port}/" for number in range(hosts)]
    sender = lab.enter_context(Vector(lab, *urls))

    def fan_out() -> float:
        sender.enqueue(1)
        return deliver(sender, nginx, hosts)

    rate = report.figures(f"deliveries a second to {hosts:,} hosts", lab.compare({
        BARE_LOOP: partial(bare_loop, lab, nginx, urls, hosts, hosts), Vector.name: fan_out}))
    report.at_least(f"new connections, Vector / {BARE_LOOP}", rate[Vector.name] / rate[BARE_LOOP], 0.9)

    warm = lab.enter_context(TimedReceiver())
    sender.add_endpoints(warm.urls, "warm")
    sender.session.sql(f"PREPARE send AS SELECT vector_send('{EVENT_TYPE}', CAST($1 AS json), 'warm')")
    trickle(sender, warm, BUSY, 10)
    count = lab.size(500, 100)
    sender.enqueue(int(3 * rate[Vector.name] * count / BUSY / hosts) + 1)
    sender.release()
    latencies = trickle(sender, warm, BUSY, count)
    verify("handshakes left to make when the timing ended", sender.is_empty(), False)
    sender.hold()
    report.at_most("a warm endpoint's p99 meanwhile, ms", percentile(latencies, 99), 50)


def hosts(lab: Lab, report: Report) -> None:
    """The worker's CPU for vector_publish to many hosts, one request each, at two sizes."""
    nginx = FastReceiver(lab)
    small = lab.size(5000, 2500)

    def measure(count: int) -> float:
        with Vector(lab) as sender:
            pid = sender.worker_pid()
            before = family_cpu_seconds(pid)
            sender.session.sql("SELECT count(vector_publish('http://h' || n || %s, %s::json))"
                               " FROM generate_series(1, %s) n", f".{DOMAIN}:{nginx.port}/", BODY, count)
            poll(sender.is_empty, "the requests to go out", pause=0.2)
            verify("successes", sender.successes(), count)
            return (family_cpu_seconds(pid) - before) / count * 1e6

    few, many = report.figures("CPU microseconds for each host", {
        f"{count:,} hosts": [measure(count)] for count in (small, 10 * small)}).values()
    report.at_most("for each host, ten times as many / few", many / few, 1.5)
