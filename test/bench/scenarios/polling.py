"""Endpoints that fetch: how fast a consumer empties a backlog, and what an empty poll costs."""

import statistics
from functools import partial

from .. import measures
from ..lab import Lab, timed, verify
from ..receivers import FastReceiver
from ..report import NOISE, Report
from ..senders import PlainInsert, Queue, Vector

BATCH = 100
TOGETHER = "poll and ack, in one transaction"
APART = "poll and ack, a transaction each"
DRAIN = "the worker's drain"
PLAIN = "plain SKIP LOCKED queue"

PLAIN_TABLES = """ALTER TABLE outbox ADD visible_at timestamptz NOT NULL DEFAULT now(),
                                     ADD reads int NOT NULL DEFAULT 0;
                  CREATE INDEX ON outbox (visible_at);
                  CREATE TABLE archive (LIKE outbox, PRIMARY KEY (id))"""
PLAIN_READ = f"""UPDATE outbox SET visible_at = now() + '30 seconds', reads = reads + 1
                 WHERE id = ANY (ARRAY(SELECT id FROM outbox WHERE visible_at <= now()
                                       ORDER BY visible_at LIMIT {BATCH} FOR UPDATE SKIP LOCKED))
                 RETURNING id, payload::text"""
PLAIN_ARCHIVE = """WITH done AS (DELETE FROM outbox WHERE id = ANY ($1::bigint[]) RETURNING *)
                   INSERT INTO archive TABLE done"""


class Pgmq(Queue):
    name = "pgmq's read and archive"
    table = "pgmq.q_bench"
    add_many = "SELECT count(*) FROM pgmq.send_batch('bench', array_fill(CAST(:payload AS jsonb), ARRAY[:count]))"

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab, extension="pgmq")
        self.session.sql("SELECT pgmq.create('bench')")


def poll_query(vector: Vector) -> str:
    """Headers and body as text, so that the client fetches them without the cost of parsing them."""
    endpoint_id = vector.session.value("SELECT id FROM vector_endpoints WHERE tenant IS NULL")
    return f"SELECT delivery_id, headers::text, convert_from(body, 'UTF8') FROM vector_poll('{endpoint_id}', {BATCH})"


def consume(queue: Queue, count: int, read: str, acknowledge: str, together: bool) -> float:
    """Deliveries a second.  Reading and acknowledging a batch are one transaction, or one each."""
    queue.enqueue(count)
    queue.session.sql(f"ANALYZE {queue.table}; PREPARE take AS {read}; PREPARE acknowledge AS {acknowledge}")
    queue.lab.checkpoint()
    begin, commit = ("BEGIN; ", "; COMMIT") if together else ("", "")

    def work() -> int:
        taken = 0
        with queue.session.connection.cursor() as cursor:
            while True:
                cursor.execute(f"{begin}EXECUTE take")
                ids = [str(row[0]) for row in cursor.fetchall()]
                cursor.execute(f"EXECUTE acknowledge (%s){commit}", ["{" + ",".join(ids) + "}"])
                if not ids:
                    return taken
                taken += len(ids)

    seconds, taken = timed(work)
    verify(f"deliveries taken from {queue.name}, and left", (taken, queue.pending()), (count, 0))
    return count / seconds


def consume_polled(vector: Vector, count: int, together: bool = False) -> float:
    vector.release()
    return consume(vector, count, poll_query(vector), "SELECT vector_ack($1)", together)


def polling(lab: Lab, report: Report) -> None:
    """One consumer empties a backlog in batches of 100, beside the worker sending the same over https.

    The plain queue leases rows with SKIP LOCKED and moves them to an archive, a transaction each. pgmq takes its
    place if the server has that extension. Neither builds or signs a request.
    """
    count = lab.size(100_000, 5_000)
    nginx = FastReceiver(lab)

    def polled(together: bool) -> float:
        with Vector(lab, "poll") as vector:
            return consume_polled(vector, count, together)

    def drained() -> float:
        with Vector(lab, nginx.url(tls=True)) as vector:
            measures.warm_up(vector, nginx, count // 20)
            return measures.drain(vector, nginx, count).rate

    def plain() -> float:
        with PlainInsert(lab) as queue:
            queue.session.sql(PLAIN_TABLES)
            return consume(queue, count, PLAIN_READ, PLAIN_ARCHIVE, together=False)

    def pgmq() -> float:
        with Pgmq(lab) as queue:
            return consume(queue, count, f"SELECT msg_id, message::text FROM pgmq.read('bench', 30, {BATCH})",
                           "SELECT count(*) FROM pgmq.archive('bench', $1::bigint[])", together=False)

    peer = {Pgmq.name: pgmq} if lab.installation.has_extension("pgmq") else {PLAIN: plain}
    rate = report.figures("deliveries a second", lab.compare(
        {TOGETHER: partial(polled, True), APART: partial(polled, False), DRAIN: drained, **peer}))
    for name in (TOGETHER, APART):
        report.at_least(f"{name} / {DRAIN}", rate[name] / rate[DRAIN], 1)


def empty_polls(lab: Lab, report: Report) -> None:
    """A poll that finds nothing: on an empty queue, beside other endpoints' backlog, and behind its own dead rows."""
    waiting, finished = lab.size((1_000_000, 100_000), (10_000, 2_000))
    quiet, crowded, stale = (lab.enter_context(Vector(lab, "poll")) for _ in range(3))
    quiet.release()

    crowded.add_endpoints(["poll"] * 100, "other")
    crowded.release()
    crowded.session.sql("SELECT count(vector_send('a.b', '{}', 'other')) FROM generate_series(1, %s)", waiting // 100)
    verify("deliveries that wait for others", crowded.pending(), waiting)

    old = lab.enter_context(stale.database.connect())
    old.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    consume_polled(stale, finished)
    lab.checkpoint()

    def microseconds(vector: Vector) -> float:
        query = poll_query(vector)
        return 1e6 * statistics.mean(timed(lambda: verify("rows", vector.session.rows(query), []))[0]
                                     for _ in range(3000))

    cases = {"an empty queue": quiet, f"{waiting:,} waiting for others": crowded,
             f"{finished:,} finished under an old snapshot": stale}
    took = report.figures("microseconds", lab.compare({name: partial(microseconds, cases[name]) for name in cases}))
    for name in list(cases)[1:]:
        report.at_most(f"{name} / an empty queue", took[name] / took["an empty queue"], NOISE)
