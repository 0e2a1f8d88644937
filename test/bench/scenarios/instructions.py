"""What a send and a delivery cost, in instructions."""

from typing import Mapping

from .. import measures
from ..callgrind import Profile, count_statements, counted_server
from ..lab import Lab, verify
from ..receivers import FastReceiver
from ..report import Report
from ..senders import PlainInsert, Queue, Released, Vector
from ..workload import BODY, EVENT_TYPE
from .relay import Outbox

ALONE, BULK = "a transaction each", "in one statement"
TENANT, TURNS, LABELS = "with a tenant", "two tenants in turn", "with a tenant and a label"
TRIGGER = "an INSERT with the trigger"
WARMING = 20
COUNTING = r"tally_\w+|wakeup_count_delay"


def in_bulk(call: str, count: int) -> str:
    if call.startswith("SELECT "):
        call = f"SELECT count({call.removeprefix('SELECT ')})"
    return f"{call.replace(':n', 'n')} FROM generate_series(1, {count}) n"


def sends(queue: Queue, calls: Mapping[str, str], count: int) -> dict[str, dict[str, Profile]]:
    """Each call is a statement for one message, in which :n is its number.  It runs as a role that may only send."""
    works = {}
    for n, (name, call) in enumerate(calls.items()):
        call = call.replace(":payload", f"'{BODY}'")
        one = f"EXECUTE send{n}"
        prepare = ["SET ROLE app", f"PREPARE send{n} AS {call.replace(':n', '0')}"]
        works[f"{name}, {ALONE}"] = (prepare + [one] * WARMING, [one] * count)
        works[f"{name}, {BULK}"] = ([in_bulk(call, WARMING)], [in_bulk(call, count)])
    profiles = count_statements(queue.database, works, count)
    verify(f"messages queued by {queue.name}", queue.database.value(f"SELECT count(*) FROM {queue.table}"),
           len(works) * (WARMING + count))
    return {name: {way: profiles[f"{name}, {way}"] for way in (ALONE, BULK)} for name in calls}


def plain_sends(lab: Lab, count: int) -> dict[str, dict[str, Profile]]:
    with PlainInsert(lab) as table:
        table.session.sql("GRANT INSERT ON outbox TO app")
        return sends(table, {table.name: "INSERT INTO outbox (payload) SELECT CAST(:payload AS json)"}, count)


def outbox_sends(lab: Lab, count: int) -> dict[str, dict[str, Profile]]:
    with Outbox(lab) as outbox:
        outbox.session.sql("SELECT vector_grant('app', 'sender')")
        return sends(outbox, {outbox.name: outbox.add_one}, count)


def vector_sends(kind: type[Vector], lab: Lab, url: str, count: int) -> dict[str, dict[str, Profile]]:
    send = f"SELECT vector_send('{EVENT_TYPE}', CAST(:payload AS json)"
    calls = {kind.name: f"{send})", f"{kind.name}, {TENANT}": f"{send}, 'tenant-0001')",
             f"{kind.name}, {TURNS}": f"{send}, ('{{tenant-0001,tenant-0002}}'::text[])[1 + :n % 2])",
             f"{kind.name}, {TRIGGER}": "INSERT INTO orders (payload) SELECT CAST(:payload AS json)"}
    with kind(lab, url) as vector:
        for tenant in ("tenant-0001", "tenant-0002"):
            vector.add_endpoints([url], tenant)
        vector.session.sql("""
            SELECT vector_grant('app', 'sender');
            CREATE TABLE orders (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, payload json);
            CREATE TRIGGER send AFTER INSERT ON orders FOR EACH ROW
                EXECUTE FUNCTION vector_trigger('event=order', 'include=id,payload');
            GRANT INSERT ON orders TO app""")
        if kind is Vector:
            vector.session.sql("""SELECT vector_endpoint_create(%s, 'tenant-0003', labels => '{"shop": "a"}')""", url)
            calls[f"{kind.name}, {LABELS}"] = send + """, 'tenant-0003', labels => '{"shop": "a"}')"""
        vector.hold()
        return sends(vector, calls, count)


def delivery(kind: type[Vector], lab: Lab, nginx: FastReceiver, count: int) -> Profile:
    with kind(lab) as vector:
        vector.use_tenants([nginx.url()], ["tenant-0001"])
        with counted_server(vector.lab.cluster) as server, vector.database.connect() as vector.session:
            measures.warm_up(vector, nginx, count // 4)
            vector.enqueue(count)
            worker = vector.worker_pid()
            server.mark(worker)
            measures.deliver(vector, nginx, count)
            return Profile(server.mark(worker), count, f"{kind.name}, a delivery")


def counting_percent(profile: Profile) -> float:
    """Counting is the first to ask for the transaction's id, which the insertion would otherwise do."""
    return 100 * (profile.within(COUNTING) - profile.within("GetTopTransactionId", COUNTING)) / profile.total


def judge_sends(report: Report, way: str, profiles: Mapping[str, Profile], inserts: float) -> None:
    cost = report.figures(f"instructions, {way}", {name: [profile.total] for name, profile in profiles.items()})
    report.at_most(f"{way}, Vector / {PlainInsert.name}", cost[Vector.name] / cost[PlainInsert.name], inserts)
    for variant in ("", f", {TENANT}", f", {TURNS}", f", {TRIGGER}"):
        report.at_most(f"{way}{variant}, Vector / {Released.name}",
                       cost[Vector.name + variant] / cost[Released.name + variant], 1)
    report.at_most(f"{way}, % for counting", counting_percent(profiles[Vector.name]), 2)
    report.at_most(f"{way}, % for labels, in a send that has none",
                   100 * profiles[Vector.name].within(r"labels_\w+|wants_labels") / cost[Vector.name], 2)


def instructions(lab: Lab, report: Report) -> None:
    """The server's instructions for a send to one endpoint, and the worker's for a delivery over http.

    Callgrind counts them, so the kernel's are left out. Sends run in single-user mode, as a role with the level sender.
    """
    count = lab.size(2000, 400)
    nginx = FastReceiver(lab)
    for each in (lab, lab.released):
        each.cluster.set(shared_buffers="128MB", fsync=False, autovacuum=False)
        each.cluster.admin.sql("CREATE ROLE app")

    profiles = {**plain_sends(lab, count), **vector_sends(Vector, lab, nginx.url(), count),
                **vector_sends(Released, lab, nginx.url(), count), **outbox_sends(lab, count)}
    for way, inserts in ((ALONE, 2.0), (BULK, 3.5)):
        judge_sends(report, way, {name: ways[way] for name, ways in profiles.items()}, inserts)

    delivered = {kind.name: delivery(kind, lab, nginx, 3 * count) for kind in (Vector, Released)}
    cost = report.figures("instructions, a delivery", {name: [profile.total] for name, profile in delivered.items()})
    report.at_most(f"a delivery, Vector / {Released.name}", cost[Vector.name] / cost[Released.name], 1)
    report.at_most("a delivery, % for counting", counting_percent(delivered[Vector.name]), 3)
