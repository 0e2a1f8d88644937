"""The scenarios, in the order in which they run.  The docstring of each is printed above its table."""

from typing import Callable

from ..lab import Lab
from ..report import Report
from .asking import asking
from .counts import counts, outage
from .drain import drain, spread, sustained
from .features import features
from .filters import filters
from .fleet import fleet
from .hosts import handshakes, hosts
from .instructions import instructions
from .latency import latency
from .linear import ordered, stale
from .log import erasure, log
from .memory import memory
from .missed import catch_up, missed
from .operations import recovery, reports, retention
from .options import options
from .polling import empty_polls, polling
from .portal import portal
from .relay import relay, relay_idle
from .scale import scale
from .sealed import sealed
from .send import send
from .slow import slow
from .steady import steady
from .tenancy import metrics, notifiers, runs
from .turns import turns
from .workflows import workflows

SCENARIOS: dict[str, Callable[[Lab, Report], None]] = {
    scenario.__name__: scenario
    for scenario in (fleet, drain, options, spread, sustained, sealed, relay, relay_idle,
                     handshakes, hosts, portal, asking, ordered, stale,
                     polling, empty_polls, log, erasure, missed, catch_up,
                     send, instructions, filters,
                     latency, slow, scale, memory, recovery, counts, outage, reports, retention, features,
                     workflows, turns, runs, notifiers, metrics, steady)
}
