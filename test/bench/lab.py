"""The setting of one scenario: a cluster of its own, sizes, and repeats."""

import random
import time
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property
from typing import Callable, Iterator, Mapping, Optional, TypeVar

from harness import Build, Cluster, Database, Installation
from harness.releases import RELEASES, release_source

T = TypeVar("T")

REPEATS = 3
PATIENCE = 120.0
FIRST_RELEASE, *_, LAST_RELEASE = RELEASES

# None is PostgreSQL's default.  The WAL is large enough that no checkpoint falls into a short measurement.
SETTINGS: dict[str, object] = {
    "fsync": True,
    "synchronous_commit": True,
    "shared_buffers": "2GB",
    "min_wal_size": "2GB",
    "max_wal_size": "8GB",
    "max_connections": 200,
    "jit": None,
}


class NotDone(Exception):
    """The work that was timed is not the work that was asked for."""


def verify(what: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise NotDone(f"{what}: expected {expected}, found {actual}")


def poll(condition: Callable[[], object], what: str, pause: float = 0.01) -> None:
    """Unlike the harness's wait_until it never backs off, so the end of a wait can be timed."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE:g} s for {what}")
        time.sleep(pause)


def timed(work: Callable[[], T]) -> tuple[float, T]:
    """The seconds that the work takes, and its result."""
    started = time.monotonic()
    result = work()
    return time.monotonic() - started, result


@cache
def released_installation(version: str) -> Installation:
    return Installation(Build(release_source(version)))


class Lab(ExitStack):
    """Whatever a scenario enters into the lab ends with it."""

    def __init__(self, installation: Installation, quick: bool, repeats: int = REPEATS, **settings: object) -> None:
        super().__init__()
        self.installation = installation
        self.quick = quick
        self.repeats = repeats
        self.cluster = self.enter_context(Cluster(installation, None, **{**SETTINGS, **settings}))

    def _beside(self, version: str) -> "Lab":
        lab = Lab(released_installation(version), self.quick, vector_ca_file=self.installation.authority.ca_file)
        return self.enter_context(lab)

    @cached_property
    def released(self) -> "Lab":
        """The same beside it with the last release, so that a step back shows whatever the host does."""
        return self._beside(LAST_RELEASE)

    @cached_property
    def first_released(self) -> "Lab":
        return self._beside(FIRST_RELEASE)

    @cached_property
    def peer(self) -> "Lab":
        """A server for graphile-worker, so that no contender inherits the buffers and dead rows of another."""
        return self.enter_context(Lab(self.installation, self.quick, shared_preload_libraries=None))

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def compare(self, contenders: Mapping[str, Callable[[], T]]) -> dict[str, list[T]]:
        """Measure each in turn, round after round.  The order changes, so that none always follows the same."""
        names = list(contenders)
        results: dict[str, list[T]] = {name: [] for name in names}
        order = random.Random(1)
        for _ in range(self.size(self.repeats, 1)):
            for name in order.sample(names, len(names)):
                results[name].append(contenders[name]())
        return results

    @contextmanager
    def database(self, extension: Optional[str] = "vector") -> Iterator[Database]:
        database = self.cluster.create_database(extension=extension)
        try:
            yield database
        finally:
            database.drop()

    def checkpoint(self) -> None:
        """Keep the writes of earlier work out of the next measurement."""
        self.cluster.admin.sql("CHECKPOINT")

    def wal_position(self) -> int:
        return int(self.cluster.admin.value("SELECT pg_current_wal_insert_lsn() - '0/0'"))
