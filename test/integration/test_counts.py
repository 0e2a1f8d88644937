"""The counts behind health, reports and usage always agree with the log."""

import os
from collections import Counter
from datetime import datetime, timedelta, timezone
from random import Random
from zoneinfo import ZoneInfo

import pytest
from known_history import DAY, HOUR, START, Attempt, History, close, figures
from settable_clock import SettableClock

from harness import wait_until
from harness.busy_log import count_log, fill_log

TENANTS = ["a", "b", None]
ZONES = ["UTC", "Asia/Kolkata", "Asia/Kathmandu", "America/St_Johns"]
QUARTER = timedelta(minutes=15)
USAGE = ("messages", "deliveries", "succeeded", "failed", "attempts")


class Witness:
    """Remembers each row that the log has ever had, as it last was."""

    def __init__(self):
        self.messages, self.deliveries, self.attempts = {}, {}, {}
        self.cutoff = START

    def look(self, session):
        self.messages |= {row.id: row for row in session.rows("SELECT id, tenant, created_at FROM vector_messages")}
        self.deliveries |= {row.id: row for row in session.rows("TABLE vector_deliveries")}
        self.attempts |= {(row.delivery_id, row.attempted_at): row for row in session.rows("TABLE vector_attempts")}

    def forget(self, tenant):
        for rows in (self.messages, self.deliveries, self.attempts):
            for key in [key for key, row in rows.items() if row.tenant == tenant]:
                del rows[key]

    def edges(self, *window):
        return [at + (START - at) % QUARTER if at - (at - START) % QUARTER < self.cutoff else at for at in window]

    def usage(self, since, until, zone, unit):
        events = [(row.created_at, row.tenant, "messages") for row in self.messages.values()]
        events += [(row.created_at, row.tenant, column) for row in self.deliveries.values()
                   for column in ("deliveries", row.status) if column in USAGE]
        events += [(row.attempted_at, row.tenant, "attempts") for row in self.attempts.values()]
        start = {"minute": 0, "second": 0, "microsecond": 0} | ({"hour": 0} if unit == "day" else {})
        return Counter((at.astimezone(ZoneInfo(zone)).replace(**start).timestamp(), tenant, column)
                       for at, tenant, column in events if since <= at < until)

    def check(self, session, random):
        with session.transaction():
            session.sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            self.look(session)
            times = [row.created_at for row in self.messages.values()] or [START]
            ragged = sorted(random.choice(times) + random.choice([0, 0, 1, -1]) * random.random() * HOUR for _ in "ab")
            for window in (ragged, [START, max(times) + DAY]):
                self.check_window(session, random, *window)

    def check_window(self, session, random, *window):
        since, until = self.edges(*window)
        zone, unit = random.choice(ZONES), random.choice(["hour", "day"])
        scope = random.choice([{}, *({"tenant": tenant} for tenant in TENANTS)])
        arguments = ("%s, %s" + ", %s" * len(scope), *window, *scope.values())
        session.sql("SET LOCAL TimeZone = %s", zone)

        rows = session.rows(f"SELECT * FROM vector_usage({arguments[0]}, bucket => '{unit}')", *arguments[1:])
        assert {(row.bucket.timestamp(), row.tenant, column): getattr(row, column)
                for row in rows for column in USAGE if getattr(row, column)} == {
            key: count for key, count in self.usage(since, until, zone, unit).items()
            if key[1] == scope.get("tenant", key[1])}

        attempts = [Attempt(row.attempted_at, row.cause, row.duration_ms) for row in self.attempts.values()
                    if since <= row.attempted_at < until and row.tenant == scope.get("tenant", row.tenant)]
        totals = session.row(f"SELECT * FROM vector_health_totals({arguments[0]})", *arguments[1:])._asdict()
        totals["failed_attempts"] = sum(error["count"] for error in totals["top_errors"])
        assert {name: totals[name] for name in figures(attempts)} == close(figures(attempts))


class Site:
    """A server with traffic, and all that can befall its log."""

    def __init__(self, cluster, clock, receiver, random):
        self.clock, self.receiver, self.random = clock, receiver, random
        self.ahead, self.witness, self.prepared = 0, Witness(), 0
        self.db = cluster.create_database("app")
        for tenant in TENANTS * 2:
            self.add_endpoint(tenant)

    def add_endpoint(self, tenant):
        self.db.sql("SELECT vector_endpoint_create(%s, %s, retry_schedule => '{0}')", self.receiver.url("/"), tenant)

    def send(self, session=None):
        (session or self.db).sql("SELECT vector_send('a', '{}', %s) FROM generate_series(1, %s)",
                                 self.random.choice([*TENANTS, "no endpoint"]), self.random.randint(1, 5))

    def count(self):
        self.db.sql("SELECT vector_internal.count_towards(clock_timestamp() + %s)",
                    self.random.choice([0, 0, -20, 20]) * timedelta(minutes=1))

    def commit_late(self):
        with self.db.connect() as session, session.transaction():
            self.send(session)
            self.count()
            self.send(session)

    def prepare(self):
        """It commits after the next thing that happens."""
        with self.db.connect() as session:
            session.sql("BEGIN")
            self.send(session)
            self.prepared += 1
            session.sql(f"PREPARE TRANSACTION '{self.prepared}'")
        self.random.choice([self.count, self.crash])()
        self.count()
        self.db.sql(f"COMMIT PREPARED '{self.prepared}'")

    def set_clock(self):
        self.ahead += self.random.choice([400, 900, 2500, 20000, -700])
        self.clock.set(self.ahead)

    def recover(self):
        self.db.sql("SELECT vector_recover('-infinity', 'infinity', %s, statuses => %s)", self.random.choice(TENANTS),
                    self.random.sample(["failed", "cancelled", "succeeded"], 2))

    def cancel(self):
        tenant = self.random.choice("ab")
        self.db.sql("SELECT vector_send('a', '{}', %s, delay => '1 day'), vector_cancel_all(%s)", tenant, tenant)

    def retract(self):
        self.db.sql("SELECT vector_retract(ARRAY(SELECT message_id FROM vector_dead_letters ORDER BY 1 LIMIT 2))")

    def delete_endpoint(self):
        tenant = self.random.choice("ab")
        self.db.sql("""SELECT vector_endpoint_delete(id)
                       FROM (SELECT id FROM vector_endpoints WHERE tenant = %s LIMIT 1) e""", tenant)
        self.add_endpoint(tenant)

    def settle(self):
        """What a crash takes back, or retention deletes, is then what the witness last saw."""
        self.db.wait_for("SELECT count(*) FROM vector_deliveries WHERE status = 'pending'", 0)
        self.db.sql("SELECT vector_disconnect('1 minute')")
        self.db.wait_for("SELECT count(*) FROM vector_workers", 0)
        self.witness.look(self.db)

    def retention(self):
        self.settle()
        self.witness.cutoff = max(self.witness.cutoff,
                                  self.db.value("SELECT cutoff FROM vector_retention('0', force => true)"))
        self.db.sql("SELECT vector_disconnect('0')")

    def erase(self):
        self.db.sql("SELECT vector_tenant_erase('b')")
        self.witness.forget("b")
        self.add_endpoint("b")

    def flush(self):
        """Results commit without waiting for the disk, and the witness must not have seen one that is lost."""
        self.db.sql("SELECT pg_logical_emit_message(true, '', '')")

    def crash(self):
        self.flush()
        self.send()
        self.db.cluster.crash()
        self.db.cluster.start()

    def fail_over(self):
        self.flush()
        primary, position = self.db.cluster, self.db.value("SELECT pg_current_wal_flush_lsn()")
        standby = primary.standby()
        standby.admin.wait_for("SELECT pg_last_wal_replay_lsn() >= %s", True, position)
        self.send()
        primary.crash()
        standby.promote()
        self.db = standby.database("app")


def test_counts_agree_with_the_log_whatever_happens(new_cluster, installation, receiver):
    random, answers = Random(os.environ.get("VECTOR_SEED", 25)), Random(26)
    receiver.script("/", lambda _: answers.choice([200, 200, 400, 404]))
    clock = SettableClock(installation)
    site = Site(clock.start(new_cluster(start=False, max_prepared_transactions=1, vector_disable_after=0)),
                clock, receiver, random)
    events = [site.count, site.set_clock] * 7 + [site.recover, site.cancel] * 3 + [
        site.retention, site.commit_late, site.prepare, site.retract, site.delete_endpoint] * 2 + [
        site.crash, site.fail_over, site.erase]
    for event in random.sample(events, len(events)):
        site.send()
        event()
        with site.db.connect() as session:
            site.witness.check(session, random)

    assert site.db.value("SELECT sum(attempts) FROM vector_internal.attempt_counts") > 50
    assert site.db.value("SELECT count(DISTINCT slot) FROM vector_internal.usage_counts") > 3
    assert len(site.witness.attempts) > site.db.value("SELECT count(*) FROM vector_attempts")


def test_an_old_log_is_right_before_while_and_after_it_is_counted(cluster):
    db = cluster.create_database(extension="vector VERSION '0.2.0'")
    history, witness, random = History(db), Witness(), Random(7)
    for tenant in TENANTS:
        history.endpoint(tenant)
    history.add_random(3, 300, START, 2 * DAY)
    history.write()
    db.sql("ALTER EXTENSION vector UPDATE")

    with db.connect() as session:
        for goal in (START, START + 20 * HOUR + QUARTER / 3, START + 3 * DAY):
            session.sql("SELECT vector_internal.count_towards(%s)", goal)
            session.sql("SELECT vector_recover(%s, max_rows => 5)", goal - DAY)
            for _ in range(4):
                witness.check(session, random)
    assert db.value("SELECT sum(attempts) FROM vector_internal.attempt_counts") == len(witness.attempts)


def test_the_worker_counts_by_itself(db):
    fill_log(db, 120, tenants=2, days=2)
    db.sql("DELETE FROM vector_internal.counted; TRUNCATE vector_internal.attempt_counts, vector_internal.usage_counts")
    db.sql("SELECT vector_internal.plan_counting(), vector_internal.plan_counting()")  # as it does each half minute
    db.wait_for("SELECT sum(messages) FROM vector_internal.usage_counts", 120)
    db.wait_for("SELECT count(*) FROM vector_internal.tasks", 0)
    db.sql("SELECT vector_internal.plan_counting()")
    assert db.value("SELECT count(*) FROM vector_internal.tasks") == 0


def test_a_dump_restores_with_the_same_figures_and_is_not_counted_meanwhile(db):
    history = History(db)
    history.add_many(history.endpoint("a"), START, 3, 2)
    history.write()
    count_log(db)
    history.add_many(history.of("a")[0], START + HOUR, 1)
    history.write()

    copy = db.cluster.create_database(extension=None)
    db.cluster.run("psql", "-Xq", "-v", "ON_ERROR_STOP=1", copy.name, input=db.cluster.run("pg_dump", db.name).stdout)
    copy.sql("SELECT vector_internal.plan_counting()")
    assert copy.value("SELECT count(*) FROM vector_internal.tasks WHERE made_in = vector_internal.this_database()") == 0
    for each in (db, copy):
        assert each.rows("SELECT * FROM vector_usage(%s, bucket => 'month')", START)[0][1:] == ("a", 6, 6, 4, 2, 6)


def test_usage_outlives_the_log_for_400_days_and_goes_with_its_tenant(db):
    history, now = History(db), datetime.now(timezone.utc)
    for tenant in ("a", "b"):
        endpoint = history.endpoint(tenant)
        for days in (403, 401, 399, 31):
            history.add_many(endpoint, now - days * DAY, 2, 1)
    history.write()
    db.sql("SELECT vector_retention(); CREATE ROLE viewer LOGIN; SELECT vector_grant('viewer', 'reader', 'b')")

    totals = """SELECT tenant, sum(messages), sum(deliveries), sum(succeeded), sum(failed), sum(attempts)
                FROM vector_usage('-infinity', bucket => ' Week ') GROUP BY 1 ORDER BY 1"""
    assert db.value("SELECT count(*) FROM vector_messages") == 0
    assert db.rows(totals) == [("a", 6, 6, 4, 2, 6), ("b", 6, 6, 4, 2, 6)]
    with db.connect(user="viewer") as viewer:
        assert viewer.rows(totals) == [("b", 6, 6, 4, 2, 6)]
    db.sql("SELECT vector_tenant_erase('b')")
    assert db.rows(totals) == [("a", 6, 6, 4, 2, 6)]
    assert "hour" in db.error("SELECT vector_usage(now(), bucket => 'minute')").diag.message_hint


@pytest.mark.parametrize("url", ["/hook", "poll"])
def test_delay_runs_from_when_a_delivery_was_first_due(db, receiver, url):
    receiver.script("/hook", 400, 200)
    endpoint = db.value("SELECT vector_endpoint_create(%s, retry_schedule => '{300 ms}')",
                        url if url == "poll" else receiver.url(url))
    due_at = db.value("SELECT vector_internal.id_time(vector_send('a', '{}', delay => '1 s')) + '1 s'")
    for error in ("not yet", None) if url == "poll" else ():
        [delivery] = wait_until(lambda: db.column("SELECT delivery_id FROM vector_poll(%s)", endpoint))
        db.sql("SELECT vector_ack(ARRAY[%s::uuid], %s)", delivery, error)
    db.wait_for("SELECT status FROM vector_deliveries", "succeeded")

    seconds = (db.value("SELECT finished_at FROM vector_deliveries") - due_at).total_seconds()
    assert seconds > 0.2
    for _ in ("from the log", "from the counts"):
        for function in ("vector_health", "vector_health_totals"):
            assert db.value(f"SELECT p95_delay_ms FROM {function}()") == pytest.approx(1000 * seconds, rel=0.05)
        count_log(db)
    db.wait_for("SELECT value FROM vector_metric_samples WHERE name = 'vector_delivery_delay_seconds_count'", 1)
    series = dict(db.rows("""SELECT coalesce(nullif(le, ''), name), value FROM vector_metric_samples
                             WHERE starts_with(name, 'vector_delivery_delay_seconds')"""))
    assert (series["0.1"], series["60"], series["+Inf"]) == (0, 1, 1)
    assert series["vector_delivery_delay_seconds_sum"] == pytest.approx(seconds, rel=0.05)
