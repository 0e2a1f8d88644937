"""Fixtures for all tests; test/README.md describes them."""

import os
import signal
from contextlib import ExitStack

import pytest

import harness
from harness import Build, Cluster, Installation, Receiver
from harness.cluster import find_crash

READY_MADE = "ready_made"

# Every cluster that exists now, so that each test can look through its log.
live_clusters = []


def pytest_configure():
    # Being terminated must stop the servers too, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call):
    """Fail any test during which a server crashed, and show the servers' logs with a failure."""
    report = (yield).get_result()
    if call.when == "setup" and report.passed:
        return
    log = "".join(cluster.new_log() for cluster in live_clusters)
    if report.skipped and os.environ.get("VECTOR_NO_SKIP"):
        report.outcome, report.longrepr = "failed", f"nothing may be skipped in this run: {report.longrepr}"
    if crash := find_crash(log):
        report.outcome, report.longrepr = "failed", f"the server crashed:\n{crash}\n{report.longrepr or ''}"
    elif report.failed and log:
        report.sections.append(("server log", log[-6000:]))


def pytest_terminal_summary(terminalreporter, config):
    """Add this run's counts to the file that .ci/run sums up."""
    if (tally := os.environ.get("VECTOR_TALLY")) and not hasattr(config, "workerinput"):
        passed, failed, errors = (len(terminalreporter.stats.get(key, [])) for key in ("passed", "failed", "error"))
        with open(tally, "a") as file:
            print(passed, failed + errors, file=file)


def cluster_factory(installation):
    clusters = []

    def create(start=True, installation=installation, **settings):
        cluster = Cluster(installation, **settings)
        clusters.append(cluster)
        live_clusters.append(cluster)
        return cluster.start() if start else cluster

    yield create
    log = "".join(cluster.new_log() for cluster in clusters)
    for cluster in clusters:
        live_clusters.remove(cluster)
        cluster.destroy()
    assert not find_crash(log), find_crash(log)


@pytest.fixture(scope="session")
def installation():
    return Installation()


@pytest.fixture(scope="session")
def plain_installation():
    """A server without the extension: the oldest that the outbox supports, if tools/conda.sh could get it."""
    return Installation(Build(pg_config=os.environ.get("VECTOR_OLDEST_OUTBOX")), install=False)


@pytest.fixture
def new_cluster(installation):
    """new_cluster(start=True, **settings) gives a cluster that lasts for this test."""
    yield from cluster_factory(installation)


@pytest.fixture(scope="module")
def new_module_cluster(installation):
    """The same, for fixtures that last for a file of tests."""
    yield from cluster_factory(installation)


@pytest.fixture(scope="session")
def new_session_cluster(installation):
    yield from cluster_factory(installation)


@pytest.fixture(scope="session")
def shared_cluster(new_session_cluster):
    """With a template that has the extension, since copying that takes a fifth of the time of creating it."""
    cluster = new_session_cluster()
    cluster.create_database(READY_MADE)
    cluster.admin.sql(f"ALTER DATABASE {READY_MADE} IS_TEMPLATE true ALLOW_CONNECTIONS false")
    return cluster


@pytest.fixture
def cluster(shared_cluster):
    """The shared cluster.  The databases, roles and settings that a test gives it are gone afterwards."""
    inventory = "SELECT ARRAY(SELECT datname FROM pg_database), ARRAY(SELECT quote_ident(rolname) FROM pg_roles)"
    old_databases, old_roles = shared_cluster.admin.row(inventory)
    yield shared_cluster
    if not shared_cluster.running:
        shared_cluster.start()
    shared_cluster.wait_ready()
    with shared_cluster.admin.connect() as admin:
        for gid, name in admin.rows("SELECT gid, database FROM pg_prepared_xacts"):
            shared_cluster.database(name).sql("ROLLBACK PREPARED %s", gid)
        databases, roles = admin.row(inventory)
        for name in set(databases) - set(old_databases):
            shared_cluster.database(name).drop()
        for role in set(roles) - set(old_roles):
            admin.sql(f"DROP OWNED BY {role}; DROP ROLE {role}")
    shared_cluster.reset()


@pytest.fixture
def db(cluster):
    database = cluster.create_database(template=READY_MADE, extension=None)
    database.sql("SELECT vector_internal.wake_all()")  # A copy gets its workers when it is first used.
    return database


@pytest.fixture
def new_receiver(request):
    """new_receiver(tls=None) gives a receiver that lasts for this test."""
    # Set clusters up first, so that receivers close before them and no worker waits on a hanging request.
    for name in {"cluster", "new_cluster"} & set(request.fixturenames):
        request.getfixturevalue(name)
    with ExitStack() as stack:
        yield lambda tls=None: stack.enter_context(Receiver(tls))


@pytest.fixture
def receiver(new_receiver):
    return new_receiver()


@pytest.fixture(scope="session")
def authority(installation):
    return installation.authority


@pytest.fixture
def tls_receiver(new_receiver, authority):
    return new_receiver(authority.server_context())


@pytest.fixture(scope="session")
def node_modules():
    return harness.node_modules()


@pytest.fixture(scope="session")
def require_extension(installation):
    """require_extension("pg_cron") skips the test on a server that lacks it."""
    def require(name):
        if not installation.has_extension(name):
            pytest.skip(f"this build of PostgreSQL {installation.major} has no {name}")
    return require
