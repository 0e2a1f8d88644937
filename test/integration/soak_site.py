"""A primary with a synchronous standby, a settable clock, an outbox, and the faults that can befall them."""

import random
from typing import Callable

from operating import worker_pids
from relaying import connection_to, create_application, set_lease
from settable_clock import SettableClock

from harness import Cluster, Database, Installation, Receiver, wait_until
from harness.cluster import find_crash

SETTINGS = {
    "vector_endpoint_concurrency": 4,
    "vector_request_timeout": "5s",
    "vector_retry_schedule": ",".join(["20ms"] * 50),
    "vector_breaker_cooldown": "50ms",
    "vector_breaker_max_cooldown": "50ms",
    "vector_disable_after": 0,
    "wal_retrieve_retry_interval": "10ms",
    "wal_keep_size": "256MB",
    "shared_buffers": "16MB",
    "max_worker_processes": 16,
}


class Site:
    def __init__(self, installation: Installation, receiver: Receiver, rng: random.Random) -> None:
        self.receiver = receiver
        self.rng = rng
        self.customer_is_down = False
        self.cancelled: set[str] = set()  # the customer's deliveries that were in flight when it was disabled
        self.clock = SettableClock(installation)
        self.primary = self.clock.start(Cluster(installation, None, **SETTINGS))
        self.name = self.primary.create_database().name
        self.primary.set(synchronous_standby_names="*")
        self.standby = self.primary.standby()

        self.app = create_application(Cluster(installation, None, **SETTINGS).start())
        self.rival = self.app.cluster.create_database()
        set_lease(self.app, "0")
        self.db.sql("SELECT vector_relay_create('app', %s)", connection_to(self.app))

    @property
    def db(self) -> Database:
        return self.primary.database(self.name)

    def retire_primary(self) -> None:
        crash = find_crash(self.primary.new_log())
        self.primary.destroy()
        assert not crash, crash

    def terminate_worker(self) -> None:
        self.db.sql("SELECT pg_terminate_backend(pid, 30000) FROM vector_workers")

    def cancel_worker(self) -> None:
        (pid,) = worker_pids(self.db)
        self.db.sql("SELECT pg_cancel_backend(%s)", pid)
        self.db.wait_for("SELECT count(*) FROM vector_workers WHERE pid = %s", 0, pid)

    def terminate_launcher(self) -> None:
        launcher = "FROM pg_stat_activity WHERE backend_type = 'vector launcher'"
        self.db.sql(f"SELECT pg_terminate_backend(pid, 30000) {launcher}")
        self.db.wait_for(f"SELECT count(*) {launcher}", 1)

    def kill_worker(self) -> None:
        self.primary.kill(worker_pids(self.db)[0])

    def crash(self) -> None:
        self.primary.restart("immediate")

    def restart(self) -> None:
        self.primary.restart("fast")

    def restart_standby(self) -> None:
        self.standby.restart("immediate")

    def switch_off_and_on(self) -> None:
        self.primary.set(vector_enabled=False, vector_concurrency=64)
        self.primary.set(vector_enabled=None, vector_concurrency=None)

    def fail_over(self) -> None:
        """The standby is cut off first, so the primary has commits that it lacks."""
        self.standby.crash()
        messages = self.db.value("SELECT max(n) FROM ledger")
        self.db.wait_for("SELECT max(n) > %s FROM ledger", True, messages)
        self.primary.crash()
        self.standby.start().promote()
        self.primary.standbys.clear()
        self.retire_primary()
        self.primary = self.standby
        self.standby = self.primary.standby()

    def start_second_puller(self) -> None:
        """Only a live holder keeps an outbox, so the relay must be over the last fault first."""
        probe = self.app.value("SELECT vector_send('probe', '1')")
        self.app.wait_for("SELECT count(*) FROM vector_outbox.messages WHERE id = %s", 0, probe)
        set_lease(self.app, "1 min")
        self.rival.sql("SELECT vector_relay_create('app', %s)", connection_to(self.app))
        self.rival.wait_for("SELECT restored FROM vector_relays")
        self.rival.sql("SELECT vector_relay_delete('app')")
        set_lease(self.app, "0")
        assert self.rival.value("SELECT count(*) FROM vector_messages") == 0

    def drop_connections(self) -> None:
        self.receiver.drop_connections()

    def set_clock(self) -> None:
        self.clock.set(self.rng.choice([-86400, -600, -5, 0, 5, 600, 86400]))

    def repack(self) -> None:
        self.primary.run("pg_repack", *(f"--table=vector_internal.{table}"
                                        for table in ("queue", "messages", "history", "tasks", "runs")), self.name)

    def break_customer(self) -> None:
        self.customer_is_down = True

    def disable_customer(self) -> None:
        self.db.sql("SELECT vector_endpoint_disable(id) FROM vector_endpoints WHERE tenant = 'returning'")

    def catch_up(self) -> None:
        """The customer's server may not be fixed, and further faults meet what this begins."""
        self.db.sql("SELECT vector_reenable_and_recover(id) FROM vector_endpoints WHERE tenant = 'returning'")

    def mend_customer(self) -> None:
        """The customer fixes the server, and asks until health says that nothing is missed."""
        def is_fine() -> bool:
            self.catch_up()
            return self.db.value("""
                SELECT h.missed = 0 AND NOT e.catching_up AND NOT EXISTS (
                    SELECT FROM vector_deliveries WHERE tenant = 'returning' AND status = 'pending' AND attempts > 0)
                FROM vector_health(tenant => 'returning') h JOIN vector_endpoints e ON e.id = h.endpoint_id""")

        self.customer_is_down = False
        wait_until(is_fine, 60, "the customer to catch up")
        self.cancelled.update(self.db.column("""
            SELECT id FROM vector_deliveries d WHERE tenant = 'returning' AND status = 'cancelled'
              AND EXISTS (SELECT FROM vector_attempts a WHERE a.delivery_id = d.id AND a.success OFFSET 0)"""))

    def count(self) -> None:
        self.db.sql("SELECT vector_internal.count_towards(clock_timestamp())")

    def expire(self) -> None:
        """What is missed would go too."""
        self.mend_customer()
        self.db.sql("SELECT vector_retention('0', force => true)")


Fault = Callable[[Site], None]

# Each with how often it comes.  While one of the first kind lasts, nothing is expected to go out.
RESTARTS: dict[Fault, int] = {
    Site.terminate_worker: 3, Site.cancel_worker: 2, Site.kill_worker: 2, Site.crash: 2, Site.restart: 2,
    Site.restart_standby: 1, Site.switch_off_and_on: 2, Site.fail_over: 1,
}
DISTURBANCES: dict[Fault, int] = {
    Site.terminate_launcher: 1, Site.drop_connections: 3, Site.set_clock: 4, Site.repack: 1, Site.expire: 1,
    Site.start_second_puller: 1, Site.break_customer: 1, Site.disable_customer: 1, Site.catch_up: 2, Site.count: 2,
}
