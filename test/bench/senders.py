"""The contenders, each in a database of its own and behind one interface."""

from abc import ABC, abstractmethod
from contextlib import ExitStack
from pathlib import Path
from typing import Optional, Sequence, TypeVar

from harness import Database, node_modules

from .lab import FIRST_RELEASE, LAST_RELEASE, Lab, poll
from .tools import NODE, PROGRAMS, Program
from .workload import BODY, EVENT_TYPE, SECRET

Q = TypeVar("Q", bound="Queue")


class Queue:
    """A table that takes messages.  In its statements, :payload stands for the body."""

    name: str
    table: str
    add_one: str
    add_many: str  # :count of them

    def __init__(self, lab: Lab, database: Optional[Database] = None, extension: Optional[str] = None) -> None:
        self.lab = lab
        self._cleanup = ExitStack()
        self.database = database or self._cleanup.enter_context(lab.database(extension))
        self.session = self._cleanup.enter_context(self.database.connect())

    def __enter__(self: Q) -> Q:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def script(self) -> str:
        """One message, for pgbench."""
        return self.add_one

    def enqueue(self, count: int) -> None:
        self.session.sql(self.add_many.replace(":count", str(count)).replace(":payload", "%s"), BODY)

    def pending(self) -> int:
        return int(self.session.value(f"SELECT count(*) FROM {self.table}"))

    def is_empty(self) -> bool:
        return not self.session.value(f"SELECT EXISTS (SELECT FROM {self.table})")


class PlainInsert(Queue):
    name = "plain INSERT"
    table = "outbox"
    add_one = "INSERT INTO outbox (payload) VALUES (CAST(:payload AS json))"
    add_many = "INSERT INTO outbox (payload) SELECT CAST(:payload AS json) FROM generate_series(1, :count)"

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab)
        self.session.sql("CREATE TABLE outbox (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, payload json)")


class Sender(Queue, ABC):
    """A queue with something that delivers from it.  It starts held."""

    log: str  # a table of attempts, with a column status_code

    @abstractmethod
    def hold(self) -> None: ...

    @abstractmethod
    def release(self) -> None: ...

    @abstractmethod
    def delete_log(self, older_than: str) -> None:
        """Retention."""

    def attempts(self) -> int:
        return int(self.session.value(f"SELECT count(*) FROM {self.log}"))

    def successes(self) -> int:
        return int(self.session.value(f"SELECT count(*) FROM {self.log} WHERE status_code = 204"))


class Vector(Sender):
    """The extension at its default settings.  Without an envelope, its body is that of the others."""

    name = "Vector"
    table = "vector_internal.queue"
    log = "vector_internal.history"
    add_one = f"SELECT vector_send('{EVENT_TYPE}', CAST(:payload AS json))"
    add_many = f"SELECT count(vector_send('{EVENT_TYPE}', CAST(:payload AS json))) FROM generate_series(1, :count)"

    def __init__(self, lab: Lab, *urls: str) -> None:
        super().__init__(lab, extension="vector")
        self.add_endpoints(urls)
        self.hold()

    def add_endpoints(self, urls: Sequence[str], tenant: Optional[str] = None) -> None:
        self.session.sql("SELECT vector_endpoint_create(url, %s, secret => %s, envelope => false)"
                         " FROM unnest(%s::text[]) url", tenant, SECRET, list(urls))

    def use_tenants(self, urls: Sequence[str], tenants: Sequence[str]) -> None:
        """Give each tenant these endpoints, and have enqueue() send to the tenants in turn."""
        for tenant in tenants:
            self.add_endpoints(urls, tenant)
        self.hold()
        self.add_many = f"""SELECT count(vector_send('{EVENT_TYPE}', CAST(:payload AS json),
                                ('{{{",".join(tenants)}}}'::text[])[1 + mod(n, {len(tenants)})]))
                            FROM generate_series(1, :count) n"""

    def hold(self) -> None:
        self.session.sql("SELECT vector_endpoint_pause(id) FROM vector_endpoints")

    def release(self) -> None:
        self.session.sql("SELECT vector_endpoint_resume(id) FROM vector_endpoints")

    def delete_log(self, older_than: str) -> None:
        self.database.sql("CALL vector_retention_run(%s, force => true)", older_than)

    def disk_bytes(self) -> int:
        """Of messages and their log, with indexes."""
        return int(self.session.value(
            "SELECT pg_total_relation_size('vector_internal.messages') + pg_total_relation_size(%s)", self.log))

    def worker_pid(self) -> int:
        query = "SELECT pid FROM vector_workers WHERE kind = 'delivery'"
        poll(lambda: self.session.rows(query), "the delivery worker")
        return int(self.session.value(query))


class Released(Vector):
    name = f"Vector {LAST_RELEASE}"

    def __init__(self, lab: Lab, *urls: str) -> None:
        super().__init__(lab.released, *urls)

    def delete_log(self, older_than: str) -> None:
        self.database.sql("CALL vector_retention_run(%s)", older_than)


class FirstReleased(Vector):
    name = f"Vector {FIRST_RELEASE}"

    def __init__(self, lab: Lab, *urls: str) -> None:
        super().__init__(lab.first_released, *urls)


class Graphile(Sender):
    """Processes of programs/graphile.js, which holds the rest of the tuning."""

    name = "graphile-worker"
    table = "graphile_worker._private_jobs"
    log = "attempts"
    add_one = "SELECT id FROM graphile_worker.add_job('deliver', CAST(:payload AS json))"
    add_many = """
        SELECT count(*) FROM graphile_worker.add_jobs(ARRAY(
            SELECT ('deliver', CAST(:payload AS json), NULL, NULL, NULL, NULL, NULL, NULL)::graphile_worker.job_spec
            FROM generate_series(1, :count)))"""

    def __init__(self, lab: Lab, url: str, processes: int = 2, ca_file: Optional[Path] = None,
                 group: str = "auto") -> None:
        super().__init__(lab.peer)
        self.session.sql("""CREATE TABLE attempts (job_id bigint, attempt int, attempted_at timestamptz,
                                                   duration_ms real, status_code smallint,
                                                   PRIMARY KEY (job_id, attempt))""")
        env = {**self.lab.cluster.env, "PGDATABASE": self.database.name,
               "NODE_PATH": str(node_modules(PROGRAMS / "package.json")),
               "NODE_EXTRA_CA_CERTS": str(ca_file or lab.installation.authority.ca_file)}
        self._processes = [Program(NODE, PROGRAMS / "graphile.js", url, SECRET, group, env=env)
                           for _ in range(processes)]
        for process in self._processes:
            self._cleanup.callback(process.close)
            self._tell([process], "start")  # one at a time, because the first start creates the schema
        self.hold()

    def pids(self) -> list[int]:
        return [process.pid for process in self._processes]

    @staticmethod
    def _tell(processes: Sequence[Program], command: str) -> None:
        for process in processes:
            process.write(command)
        for process in processes:
            process.read()

    def hold(self) -> None:
        self._tell(self._processes, "stop")

    def release(self) -> None:
        self._tell(self._processes, "start")

    def delete_log(self, older_than: str) -> None:
        self.database.sql("DELETE FROM attempts WHERE attempted_at < now() - %s::interval", older_than)


class PgNet(Sender):
    """pg_net signs nothing, and its tables are unlogged.  Its one worker serves the database postgres."""

    name = "pg_net (unsigned, unlogged)"
    table = "net.http_request_queue"
    log = "net._http_response"

    @staticmethod
    def preload(lab: Lab) -> bool:
        """Restart the cluster with pg_net, if the server has it."""
        if not lab.installation.has_extension("pg_net"):
            return False
        lab.cluster.configure(shared_preload_libraries="vector_webhooks,pg_net")
        lab.cluster.restart()
        lab.cluster.admin.sql("CREATE EXTENSION pg_net")
        return True

    def __init__(self, lab: Lab, url: str) -> None:
        super().__init__(lab, lab.cluster.admin)
        post = f"net.http_post('{url}', CAST(:payload AS jsonb), timeout_milliseconds => 15000)"
        self.add_one = f"SELECT {post}"
        self.add_many = f"SELECT count({post}) FROM generate_series(1, :count)"
        self.hold()
        self._cleanup.callback(self.session.sql, f"TRUNCATE {self.table}, {self.log}")

    def hold(self) -> None:
        self.lab.cluster.set(**{"pg_net.batch_size": 0})

    def release(self) -> None:
        self.lab.cluster.set(**{"pg_net.batch_size": 10_000})
        self.session.sql("SELECT net.wake()")

    def delete_log(self, older_than: str) -> None:
        self.database.sql(f"DELETE FROM {self.log} WHERE created < now() - %s::interval", older_than)
