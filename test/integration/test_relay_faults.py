"""Two clusters, the application's without our library, under seeded faults.  VECTOR_SEED picks another run."""

import itertools
import os
import random
from collections import defaultdict
from pathlib import Path

import psycopg2

from harness import make_directory, run, wait_until
from operating import DRAINED, is_server_gone, repeating
from relaying import connection_to, create_application, plain_settings, set_lease, wait_until_taken

KEYS = "ab"


class Application:
    """It sends a serial number with each message, and notes what became of it."""

    def __init__(self, db):
        self.db = db
        self.serial = itertools.count()
        self.committed = {}
        self.rolled_back = set()

    def send(self, session, key=None):
        number = next(self.serial)
        return number, session.value("SELECT vector_send('a', %s, 'acme', ordering_key => %s)",
                                     {"number": number, "key": key}, key)

    def survive(self, action):
        def attempt():
            try:
                action()
            except psycopg2.Error as error:
                if not is_server_gone(error) and not isinstance(error, psycopg2.errors.ReadOnlySqlTransaction):
                    raise
        return attempt

    def in_order(self, key):
        with self.db.connect() as session:
            for _ in range(3):
                number, message_id = self.send(session, key)
                self.committed[number] = message_id

    def overtaken(self):
        """The first to send commits only after the relay has had the chance to take the second."""
        with self.db.connect() as slow, self.db.connect() as quick:
            slow.sql("BEGIN")
            late = self.send(slow)
            self.committed.update([self.send(quick)])
            quick.sql("BEGIN")
            self.rolled_back.add(self.send(quick)[0])
            quick.sql("ROLLBACK; SELECT pg_sleep(0.06)")
            slow.sql("COMMIT")
            self.committed.update([late])


def test_every_committed_message_arrives_once_and_in_order(new_cluster, plain_installation, receiver):
    rng = random.Random(int(os.environ.get("VECTOR_SEED", 1)))
    primary = new_cluster(installation=plain_installation, **plain_settings())
    app = Application(create_application(primary))
    set_lease(app.db, "0")
    standby = primary.standby()
    primary.set(synchronous_standby_names="*")
    db = new_cluster().create_database()
    db.sql("SELECT vector_endpoint_create(%s, 'acme'), vector_relay_create('shop', %s)",
           receiver.url("/"), connection_to(app.db, standby))

    def crash(cluster):
        cluster.crash()
        cluster.start()

    def fail_over():
        primary.crash()
        standby.promote()
        app.db = standby.database(app.db.name)

    faults = [
        lambda: crash(db.cluster), lambda: crash(app.db.cluster), lambda: db.cluster.restart(),
        lambda: app.db.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'vector_relay'"),
        lambda: db.sql("SELECT pg_terminate_backend(pid) FROM vector_workers WHERE kind = 'relay'"),
    ]
    schedule = faults * 2
    rng.shuffle(schedule)
    schedule.insert(rng.randrange(3, 8), fail_over)

    actions = [app.overtaken, *(lambda key=key: app.in_order(key) for key in KEYS)]
    with repeating(*map(app.survive, actions), pause=0.03):
        for fault in schedule:
            next_number = next(app.serial) + rng.randrange(20)
            wait_until(lambda: any(r.json["data"]["number"] > next_number for r in receiver.requests()[-50:]))
            fault()
    wait_until_taken(app.db)
    db.wait_for(DRAINED)

    ids, by_key = defaultdict(set), defaultdict(list)
    for request in receiver.requests():
        number, key = request.json["data"]["number"], request.json["data"]["key"]
        if number not in ids:
            by_key[key].append(number)
        ids[number].add(request.id)

    assert len(app.committed) > 100 and len(app.rolled_back) > 5
    assert {number: ids[number] for number in app.committed} == {n: {each} for n, each in app.committed.items()}
    assert [number for number, seen in ids.items() if len(seen) != 1 or number in app.rolled_back] == []
    assert all(by_key[key] == sorted(by_key[key]) != [] for key in KEYS)
    assert db.value("SELECT count(*) FROM vector_deliveries") == len(ids)


def test_a_slow_batch_is_cut_short_and_its_rest_fetched_again(new_cluster, installation, app):
    directory = make_directory("clock")
    run("cc", "-shared", "-fPIC", "-o", directory / "jump.so", Path(__file__).with_name("clock_jump.c"))
    preload = f"{installation.env.get('LD_PRELOAD', '')} {directory}/jump.so".strip()
    cluster = new_cluster(start=False).start(env={"LD_PRELOAD": preload, "CLOCK_JUMP": f"{directory}/seconds"})
    db = cluster.create_database()
    db.sql(f"""CREATE TABLE stored (n serial, id uuid, batch xid8 DEFAULT pg_current_xact_id());
               CREATE FUNCTION take_a_second() RETURNS trigger LANGUAGE plpgsql AS $$
               BEGIN
                   INSERT INTO public.stored (id) VALUES (NEW.id);
                   COPY (SELECT '') TO PROGRAM 'cat >> {directory}/seconds';
                   RETURN NULL;
               END $$;
               CREATE TRIGGER slow AFTER INSERT ON vector_internal.messages FOR EACH ROW
                   EXECUTE FUNCTION take_a_second()""")
    ids = app.column("SELECT vector_send('a', '1') FROM generate_series(1, 5)")
    bad = ids.pop(2)
    app.sql("UPDATE vector_outbox.messages SET event_type = 'not a type' WHERE id = %s", bad)

    db.sql("SELECT vector_relay_create('shop', %s)", connection_to(app))
    wait_until_taken(app)

    assert db.column("SELECT id FROM stored ORDER BY n") == ids
    assert db.column("SELECT id FROM vector_relay_rejects") == [bad]
    assert db.value("SELECT count(DISTINCT batch) FROM stored") == len(ids)
