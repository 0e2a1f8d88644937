"""Random histories: the count of what is missed against what the receiver really lacks.

VECTOR_SEED chooses another history, and STEPS a longer one.
"""

import os
from collections import Counter
from dataclasses import dataclass, field
from random import Random

from harness import wait_until

SEED = int(os.environ.get("VECTOR_SEED", 1))
STEPS = int(os.environ.get("STEPS", 250))

AT_REST = """SELECT NOT EXISTS (SELECT FROM vector_backlog b JOIN vector_endpoints e ON e.id = b.endpoint_id
                                WHERE e.paused_until IS NULL OR NOT e.enabled)"""


@dataclass
class Endpoint:
    id: str
    tenant: str
    status: int = 200
    enabled: bool = True
    paused: bool = False
    owed: set = field(default_factory=set)  # meant for it, and not taken back
    waiting: set = field(default_factory=set)  # behind its pause
    got: set = field(default_factory=set)

    @property
    def lacks(self):
        return self.owed - self.got - self.waiting


class World:
    """Each step does something to one endpoint, and notes what should follow from it."""

    def __init__(self, session, receiver, random):
        self.session, self.receiver, self.random = session, receiver, random
        self.endpoints = []
        self.messages = {"a": [], "b": []}
        self.barred = set()  # retracted, or cancelled by the provider
        self.retracted = set()
        self.wrongly_sent = []

    def add(self, tenant):
        path = f"/{len(self.endpoints)}"
        url = self.receiver.url(path)
        e = Endpoint(self.session.value("SELECT vector_endpoint_create(%s, %s)", url, tenant), tenant)

        def answer(request):
            if request.id not in e.owed or request.id in e.got:
                self.wrongly_sent.append(request.id)
            if e.status == 200:
                e.got.add(request.id)
            return e.status

        self.receiver.script(path, answer)
        self.endpoints.append(e)
        return e

    def siblings(self, e):
        return [other for other in self.endpoints if other.tenant == e.tenant]

    def offer(self, e, messages):
        e.owed |= messages
        if e.paused and e.enabled:
            e.waiting |= messages

    def send(self, e):
        with self.session.transaction():
            sent = self.session.column("SELECT vector_send('x', '{}', %s) FROM generate_series(1, %s)",
                                       e.tenant, self.random.randint(1, 4))
            self.messages[e.tenant] += sent
            for each in self.siblings(e):
                self.offer(each, set(sent))

    def change_answer(self, e):
        e.status = self.random.choice([200, 200, 400, 500, 410])

    def pause_or_resume(self, e):
        e.paused, e.waiting = not e.paused, set()
        self.session.sql(f"SELECT vector_endpoint_{'pause' if e.paused else 'resume'}(%s)", e.id)

    def disable_or_enable(self, e):
        e.waiting = set()
        self.session.sql(f"SELECT vector_endpoint_{'disable' if e.enabled else 'enable'}(%s)", e.id)

    def cancel(self, e):
        assert self.session.value("SELECT vector_cancel_all(endpoint_id => %s)", e.id) == len(e.waiting)
        self.barred |= e.waiting
        e.owed, e.waiting = e.owed - e.waiting, set()

    def retract(self, e):
        bad = set(self.random.sample(self.messages[e.tenant][-8:], min(2, len(self.messages[e.tenant]))))
        assert self.session.value("SELECT vector_retract(%s::uuid[])", list(bad)) == len(bad - self.retracted)
        self.retracted |= bad
        self.barred |= bad
        for each in self.siblings(e):
            each.owed -= bad
            each.waiting -= bad

    def resend(self, e):
        if e.enabled and not e.paused and e.lacks:
            self.session.sql("SELECT vector_resend(%s, %s)", self.random.choice(sorted(e.lacks)), e.id)

    def catch_up(self, e):
        lacks, e.enabled = e.lacks, True
        self.offer(e, lacks)
        assert self.session.value("SELECT requeued FROM vector_reenable_and_recover(%s)", e.id) == len(lacks)

        # What a side worker would go on to do would come at a time that the seed does not decide.
        self.session.sql("UPDATE vector_internal.endpoints SET catch_up_at = NULL WHERE id = %s", e.id)

    def replace_and_replay(self, e):
        self.session.sql("SELECT vector_endpoint_delete(%s)", e.id)
        new = self.add(e.tenant)
        self.endpoints[self.endpoints.index(e)] = Endpoint(e.id, "deleted")
        new.status = e.status
        self.offer(new, set(self.messages[e.tenant]) - self.barred)
        assert self.session.value("SELECT vector_replay(%s, '-infinity')", new.id) == len(new.owed)

    def expire(self, _):
        self.session.sql("SELECT vector_retention('0', force => true)")
        for e in self.endpoints:
            e.owed &= e.waiting
        kept = {message for e in self.endpoints for message in e.waiting}
        self.messages = {tenant: [m for m in sent if m in kept] for tenant, sent in self.messages.items()}
        self.barred = set(self.retracted)


def test_missed_is_what_the_receiver_lacks(db, receiver):
    db.cluster.set(vector_retry_schedule="1ms", vector_breaker_threshold=0, vector_disable_after=6)
    random = Random(SEED)
    weights = {World.send: 8, World.change_answer: 4, World.pause_or_resume: 3, World.disable_or_enable: 2,
               World.cancel: 2, World.retract: 2, World.resend: 3, World.catch_up: 3, World.replace_and_replay: 1,
               World.expire: 0.5}
    done = Counter()
    with db.connect() as session:
        world = World(session, receiver, random)
        for tenant in "aab":
            world.add(tenant)
        for number in range(STEPS):
            step, = random.choices(list(weights), weights.values())
            live = [e for e in world.endpoints if e.tenant != "deleted"]
            step(world, random.choice(live))
            wait_until(lambda: session.row(AT_REST + " AND sum(in_flight) = 0 FROM vector_workers")[0])

            live = [e for e in world.endpoints if e.tenant != "deleted"]
            health = {row.endpoint_id: row for row in session.rows("SELECT * FROM vector_health()")}
            for e in live:
                e.enabled = health[e.id].status != "disabled"
                where = f"seed {SEED}, step {number}: {step.__name__}"
                assert (health[e.id].missed, health[e.id].pending) == (len(e.lacks), len(e.waiting)), where
                assert not (e.lacks and health[e.id].status in ("healthy", "idle")), where
            done[step] += any(e.lacks for e in live)
    assert world.wrongly_sent == []
    assert set(+done) >= set(weights) - {World.expire}
