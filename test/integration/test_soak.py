"""Webhooks and workflows through every kind of fault, beside a tenant whose receivers and filters misbehave.

VECTOR_FAULTS is the number of faults, by default one of each kind, and VECTOR_SEED chooses their order.
"""

import itertools
import json
import os
import random
import time
from bisect import bisect
from collections import Counter, defaultdict
from contextlib import suppress
from functools import partial

import psycopg2
from soak_site import DISTURBANCES, RESTARTS, Site

from flows import define
from harness import Answer, wait_until
from operating import is_server_gone, repeating

SEED = int(os.environ.get("VECTOR_SEED", 1))

# Where each kind of row in the ledger must arrive.
PATHS = {"healthy": ["/a", "/b"], "flow": ["/reserve", "/charge"], "hostile": [], "relayed": ["/relayed"],
         "polled": ["poll"], "returning": ["/returning"]}

MISBEHAVIOUR = [Answer(hang=True), Answer(drop=True), Answer(body="x" * 4096, endless=True), Answer(raw=b"\0nonsense"),
                Answer(429, headers={"Retry-After": "3600"}), Answer(500), Answer(delay=0.05)]
COSTLY_FILTERS = ["$.a[*] == $.b[*]", "$" + "[0,0,0,0,0,0,0,0,0,0]" * 9 + " == 1"]

# The ledger commits or vanishes with what it starts, so afterwards it says what must have arrived.
START = {
    "healthy": "vector_send('order.paid', %s::json, 'healthy')",
    "hostile": "vector_send('order.paid', %s::json, 'hostile')",
    "relayed": "vector_send('order.paid', %s::json, 'relayed')",
    "returning": "vector_send('order.paid', %s::json, 'returning')",
    "polled": "vector_send('order.paid', %s::json, 'polled', ordering_key => nullif(trunc(random() * 3), 0)::text)",
    "flow": "vector_workflow_start('flow', %s::jsonb, tenant => 'healthy')",
}


class Arrivals:
    """What the receivers got, by the number of its row in the ledger and by path."""

    def __init__(self):
        self.ids = defaultdict(set)
        self.spans = []  # from sending to first arrival, of the healthy tenant's webhooks

    def note(self, request):
        body = request.json.get("data") or request.json["input"]
        if request.path in PATHS["healthy"] and (body["n"], request.path) not in self.ids:
            self.spans.append((body["sent_at"], request.time))
        self.ids[body["n"], request.path].add(request.id)
        return MISBEHAVIOUR[int(request.path[1:])] if request.path[1:].isdigit() else 200

    def wait_for_new(self, count):
        """Wait for so many of the healthy tenant's webhooks that are sent from now on."""
        start, now = len(self.spans), time.time()
        wait_until(lambda: sum(sent_at > now for sent_at, _ in self.spans[start:]) >= count, 60, "new webhooks")


def set_up(db, app, receiver, hostile):
    for each in (db, app):
        each.sql("CREATE TABLE ledger (n bigint PRIMARY KEY, kind text)")
    db.sql("SELECT vector_endpoint_create(%s, 'relayed')", receiver.url("/relayed"))
    db.sql("SELECT vector_endpoint_create(url, 'healthy') FROM unnest(%s) url", [*map(receiver.url, PATHS["healthy"])])
    db.sql("SELECT vector_endpoint_create('poll', 'polled')")
    db.sql("SELECT vector_endpoint_create(%s, 'returning', retry_schedule => '{20ms,20ms}')",
           receiver.url("/returning"))
    define(db, *({"name": path[1:], "call": receiver.url(path), "retries": 50} for path in PATHS["flow"]))
    create = "SELECT vector_endpoint_create(%s, 'hostile', timeout => '100 ms', retry_schedule => '{20ms}')"
    for number in range(len(MISBEHAVIOUR)):
        db.sql(create, hostile.url(f"/{number}"))
    for costly in COSTLY_FILTERS:
        # Past the checks, as 0.1.0 stored them.
        endpoint_id = db.value(create, hostile.url("/5"))
        db.sql("UPDATE vector_internal.endpoints SET filter = %s WHERE id = %s", costly, endpoint_id)


def send(site, rng, numbers, kinds, synchronous_commit, acknowledged):
    kind, n, rollback = rng.choice(kinds), next(numbers), rng.random() < 0.1
    try:
        db = site.app if kind == "relayed" else site.db
        with db.connect(options=f"-c synchronous_commit={synchronous_commit}") as session:
            padding = {"a": [1] * 500, "b": [2] * 500} if kind == "hostile" else {}
            with session.transaction(rollback):
                session.sql(f"INSERT INTO ledger SELECT %s, %s FROM {START[kind]}", n, kind,
                            json.dumps({"n": n, "sent_at": time.time(), **padding}))
            if synchronous_commit == "on" and not rollback:
                acknowledged.add(n)
    except psycopg2.Error as error:
        if not is_server_gone(error):
            raise


def poll(site, rng, arrivals):
    """What a poll hands out has arrived, even if it is then rolled back, failed, or left to its lease."""
    try:
        with site.db.connect(options="-c synchronous_commit=off") as session, session.transaction(rng.random() < 0.1):
            for row in session.rows("SELECT p.* FROM vector_endpoints e, vector_poll(e.id, 20, '100 ms') p"
                                    " WHERE e.url = 'poll'"):
                arrivals.ids[json.loads(bytes(row.body))["data"]["n"], "poll"].add(row.headers["webhook-id"])
                if rng.random() < 0.9:
                    session.sql("SELECT vector_ack(ARRAY[%s]::uuid[], %s)", row.delivery_id,
                                rng.choice([None] * 9 + ["by chance"]))
    except psycopg2.Error as error:
        if not is_server_gone(error):
            raise


def choose_faults(rng, can_repack):
    weights = {fault: weight for fault, weight in {**RESTARTS, **DISTURBANCES}.items()
               if can_repack or fault != Site.repack}
    count = int(os.environ.get("VECTOR_FAULTS", len(weights)))
    faults = (list(weights) + rng.choices(list(weights), list(weights.values()), k=count))[:count]
    rng.shuffle(faults)
    return faults


def run(site, faults, arrivals, receivers):
    """Returns the commits that were acknowledged, and the spans of time in which something was restarting."""
    acknowledged, restarts, numbers = set(), [], itertools.count(1)
    kinds_by_commit = {"on": ["healthy"] * 3 + ["flow", "relayed", "polled", "returning"],
                       "off": ["healthy"] * 6 + ["flow", "hostile", "relayed", "polled", "returning"]}
    senders = [partial(send, site, random.Random(site.rng.random()), numbers, kinds, commit, acknowledged)
               for commit, kinds in kinds_by_commit.items()]
    with repeating(*senders, pause=0.01):
        arrivals.wait_for_new(20)
        for fault in faults:
            began = time.time()
            fault(site)
            if fault in RESTARTS:
                arrivals.wait_for_new(1)
                restarts.append((began, time.time()))
            arrivals.wait_for_new(site.rng.randint(4, 24))
            for receiver in receivers:
                receiver.clear()
    return acknowledged, restarts


def p99_ms_outside(restarts, spans):
    begins = [began for began, _ in restarts]

    def overlaps(sent_at, arrived_at):
        last = bisect(begins, arrived_at)
        return last > 0 and restarts[last - 1][1] > sent_at

    delays = sorted(arrived_at - sent_at for sent_at, arrived_at in spans if not overlaps(sent_at, arrived_at))
    return 1000 * delays[len(delays) * 99 // 100], len(delays)


def miscounted(site, ledger):
    """The tenants whose usage is not what the ledger says, though retention has deleted most of their log."""
    sent = Counter(ledger.values())
    expected = {kind: (sent[kind], sent[kind] * len(PATHS[kind]), sent[kind] * len(PATHS[kind]) - cancelled, 0)
                for kind, cancelled in {"healthy": 0, "polled": 0, "returning": len(site.cancelled)}.items()}
    usage = site.db.rows("""SELECT tenant, sum(messages)::int AS messages, sum(deliveries)::int AS deliveries,
                                   sum(succeeded)::int AS succeeded, sum(failed)::int AS failed
                            FROM vector_usage(now() - interval '3 days', now() + interval '3 days') GROUP BY tenant""")
    counted = {row.tenant: row[1:] for row in usage}
    return {kind: (counted.get(kind), figures) for kind, figures in expected.items() if counted.get(kind) != figures}


def test_nothing_is_lost_invented_or_sent_under_two_ids(installation, new_receiver, capsys):
    receiver, hostile, arrivals = new_receiver(), new_receiver(), Arrivals()
    receiver.script("*", arrivals.note)
    hostile.script("*", arrivals.note)
    site = Site(installation, receiver, random.Random(SEED))
    receiver.script("/returning", lambda request: 400 if site.customer_is_down else arrivals.note(request))
    try:
        can_repack = installation.has_extension("pg_repack")
        if can_repack:
            site.db.sql("CREATE EXTENSION pg_repack")
        set_up(site.db, site.app, receiver, hostile)
        faults = choose_faults(site.rng, can_repack)
        pollers = [partial(poll, site, random.Random(site.rng.random()), arrivals) for _ in range(2)]
        with repeating(*pollers, pause=0.05):
            acknowledged, restarts = run(site, faults, arrivals, (receiver, hostile))
            site.mend_customer()

            ledger = dict(site.db.rows("TABLE ledger") + site.app.rows("TABLE ledger"))
            expected = {(n, path) for n, kind in ledger.items() for path in PATHS[kind]}
            with suppress(TimeoutError):
                wait_until(lambda: all(key in arrivals.ids for key in expected), 120)
                site.db.wait_for("SELECT count(*) FROM vector_backlog WHERE tenant <> 'hostile'", 0)
        wrong_counts = miscounted(site, ledger)
        stuck = site.db.rows("SELECT * FROM vector_deliveries WHERE tenant = 'polled' AND status <> 'succeeded'")
    finally:
        site.app.cluster.destroy()
        site.retire_primary()

    lost = (expected - arrivals.ids.keys()) | (acknowledged - ledger.keys())
    phantom = {key for key in list(arrivals.ids) if key[0] not in ledger}
    under_two_ids = {key for key, ids in list(arrivals.ids.items()) if len(ids) > 1}
    if "VECTOR_FAULTS" in os.environ:
        p99, timed = p99_ms_outside(restarts, arrivals.spans)
        kinds = ", ".join(f"{count} {name}" for name, count in Counter(f.__name__ for f in faults).most_common())
        with capsys.disabled():
            print(f"\nseed {SEED}, {len(faults)} faults: {kinds}\n{len(expected)} deliveries and calls expected: "
                  f"{len(lost)} lost, {len(phantom)} phantom, {len(under_two_ids)} under two ids, "
                  f"{len(wrong_counts)} tenants miscounted\n"
                  f"the healthy tenant's p99 outside restarts: {p99:.0f} ms, of {timed} deliveries")
    assert acknowledged and set(ledger.values()) == set(PATHS)
    assert (lost, phantom, under_two_ids) == (set(), set(), set())
    assert (stuck, wrong_counts) == ([], {})
