"""From a real release to this version: in place and under load, or by a dump."""

import re
import threading
from contextlib import contextmanager
from subprocess import PIPE, STDOUT
from types import SimpleNamespace

import psycopg2
import pytest
from definitions import assert_same_objects
from released_database import LEVELS, assert_levels_hold, contents, create_roles, fill, release, view_columns

from harness import ROOT, Build, Installation, Receiver, run, wait_until
from harness.releases import RELEASES, release_source

# What a program can depend on.  A later release may add to each list, and make an argument optional.
INTERFACE = """
SELECT format('%s(%s)', proname, proargnames[1] || ' ' || proargtypes[0]::regtype), kind, item, position
FROM pg_proc p,
     LATERAL (SELECT 'argument', name || ' ' || type::regtype, n
              FROM unnest(proargnames[:pronargs], proargtypes::oid[]) WITH ORDINALITY a (name, type, n)
              UNION ALL
              SELECT 'optional', '', n FROM generate_series(pronargs - pronargdefaults + 1, pronargs) n
              UNION ALL
              SELECT 'column', name || ' ' || type::regtype, row_number() OVER (ORDER BY n)
              FROM unnest(proargnames, proallargtypes, proargmodes) WITH ORDINALITY a (name, type, mode, n)
              WHERE mode IN ('o', 't')
              UNION ALL
              SELECT 'result', prorettype::regtype::text, proretset::int) parts (kind, item, position)
WHERE proname LIKE 'vector\\_%' AND pronamespace = 'public'::regnamespace
UNION ALL
SELECT relname, 'column', format('%s %s', attname, format_type(atttypid, atttypmod)), attnum
FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
WHERE relname LIKE 'vector\\_%' AND relnamespace = 'public'::regnamespace OR relname = 'health_row'
UNION ALL
SELECT name, 'setting', format('%s %s %s', vartype, unit, boot_val), 0 FROM pg_settings WHERE name LIKE 'vector.%'
"""

LAST_RELEASE = list(RELEASES)[-1]

FILES = """SELECT relname, relfilenode FROM pg_class WHERE relnamespace = 'vector_internal'::regnamespace
           AND relname IN ('messages', 'history', 'queue', 'events', 'runs', 'checkpoints', 'idempotency_keys',
                           'workflow_events')
           ORDER BY 1"""

# Every way of sending.  The second holds one table while it goes for another, which could deadlock with the update.
SENDS = [
    ("app", "SELECT vector_send('a', '{}', 'load', gen_random_uuid()::text, ordering_key => 'k')"),
    ("app", """SELECT vector_workflow_event('e', 'k', tenant => 'load'), vector_feature_enabled('search'),
                      vector_feature_record('search', true), vector_feature_perform('search', 'SELECT 1');
               SELECT vector_send('a', '{}', 'load')"""),
    ("app", "INSERT INTO orders (account) VALUES ('load') RETURNING id"),
    ("app", "SELECT vector_workflow_start('quick', '{}', 'load')"),
    ("ops", "SELECT vector_publish('{url}', '{}', tenant => 'load')"),
]


@contextmanager
def senders(db, url, tolerated):
    """Yields, for each way of sending, what has committed.  Only these errors or a lost server may fail one."""
    done, errors = threading.Event(), []
    committed = [[] for _ in SENDS]

    def keep_sending(role, query, results):
        while not done.wait(0.02):
            try:
                with db.connect(user=role) as session:
                    while not done.wait(0.02):
                        results.append(session.value(query.replace("{url}", url)))
            except psycopg2.Error as error:
                if error.pgcode not in (None, "57P01", *tolerated):
                    errors.append(error)

    def go_on():
        counts = [len(results) for results in committed]
        wait_until(lambda: errors or all(len(results) > count + 3 for results, count in zip(committed, counts)))
        assert errors == []

    threads = [threading.Thread(target=keep_sending, args=(*send, results)) for send, results in zip(SENDS, committed)]
    for thread in threads:
        thread.start()
    try:
        yield go_on, committed
    finally:
        done.set()
        for thread in threads:
            thread.join()


def documented(heading):
    """The code blocks under a heading of docs/updating.md."""
    section = (ROOT / "docs/updating.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)


@pytest.fixture(scope="module", params=RELEASES)
def old(request, new_module_cluster):
    """A server on the release, with a full database and its dump.  The test of the update leaves it updated."""
    source = release_source(request.param)
    installation = Installation(Build(source, "-O0 -g0"))
    has_cron = installation.has_extension("pg_cron")
    settings = dict(vector_smtp_url="smtp://127.0.0.1:1", vector_mail_from="hooks@example.com",
                    cron_database_name="app", shared_preload_libraries="vector_webhooks" + ", pg_cron" * has_cron)
    cluster = new_module_cluster(installation=installation, **settings)
    create_roles(cluster)
    db = cluster.create_database("app")
    with Receiver() as receiver:
        fill(db, receiver, has_cron, request.param)
        columns = view_columns(db)
        cluster.run("pg_dump", "--format=custom", "--file=app.dump", "app")
        yield SimpleNamespace(version=request.param, source=source, db=db, receiver=receiver, settings=settings,
                              columns=columns, contents=contents(db, columns), interface=set(db.rows(INTERFACE)))


def test_the_kept_install_script_is_that_of_the_release(old):
    installed = old.db.cluster.installation.sharedir / f"vector_webhooks/vector--{old.version}.sql"
    assert (ROOT / f"sql/releases/{old.version}.sql").read_text() == installed.read_text()
    for update in (ROOT / "sql/releases").glob(f"*--{old.version}.sql"):
        assert update.read_text().replace("@version@", old.version) == installed.with_name(
            f"vector--{update.name}").read_text()


def test_a_dump_restores_on_a_server_with_only_this_version(old, new_cluster):
    cluster = new_cluster(**old.settings)
    create_roles(cluster)
    run("cp", old.db.cluster.directory / "app.dump", cluster.directory)
    run("sh", "-ec", documented("Restoring a dump of an earlier release")[0].replace(LAST_RELEASE, old.version),
        unprivileged=True, cwd=cluster.directory, env={**cluster.env, "PATH": f"{cluster.bindir}:/usr/bin:/bin"})

    db = cluster.database("app")
    assert contents(db, old.columns) == old.contents
    fresh = cluster.create_database()
    fresh.sql(LEVELS)
    assert_same_objects(db, fresh)

    db.sql("SELECT vector_resume()")
    release(db, old.receiver, old.contents["secrets"])
    assert_levels_hold(db)
    old.receiver.clear()


def assert_later_objects_work(db):
    with db.connect(user="support") as support:
        assert support.value("SELECT count(*) FROM my_log") > 2
    assert db.value("SELECT reloptions FROM pg_class WHERE relname = 'my_log'") == ["security_barrier=true"]
    db.sql("REFRESH MATERIALIZED VIEW my_totals; INSERT INTO notes (body) VALUES ('{}'); DELETE FROM notes")
    assert db.value("TABLE my_attempts") > 2
    assert db.value("SELECT count(*) FROM vector_messages WHERE event_type IN ('noted', 'deleted')") == 2


@contextmanager
def outbox_of_the_release(old):
    """An application whose outbox the release's own relay serves.  What it sends within arrives afterwards."""
    if not (old.source / "sql/outbox").exists():
        yield
        return
    cluster = old.db.cluster
    app, relaying = cluster.create_database(extension=None), cluster.create_database()
    app.sql(relaying.value("SELECT vector_outbox_sql()"))
    relaying.sql("SELECT vector_endpoint_create(%s), vector_relay_create('app', %s)",
                 old.receiver.url("/relayed"), app.dsn)
    sent = [app.value("SELECT vector_send('a', '{}')")]
    old.receiver.wait_for(1, "/relayed")
    yield

    sent += app.column("SELECT vector_send('a', '{}') FROM generate_series(1, 3)")
    relaying.sql("ALTER EXTENSION vector UPDATE")
    wait_until(lambda: {request.id for request in old.receiver.requests("/relayed")} == set(sent))
    app.sql(relaying.value("SELECT vector_outbox_sql()"))
    sent.append(app.value("SELECT vector_send('a', '{}')"))
    wait_until(lambda: {request.id for request in old.receiver.requests("/relayed")} == set(sent))


def test_updating_under_load(old):
    db, cluster, receiver = old.db, old.db.cluster, old.receiver
    files = db.rows(FILES)
    other_name = cluster.create_database(extension="vector_webhooks")

    # From an older release, a send between the restart and the update is refused, and told to update.
    is_last = old.version == LAST_RELEASE
    tolerated = [] if is_last else ["55000"]
    with outbox_of_the_release(old), senders(db, receiver.url("/load"), tolerated) as (go_on, committed):
        go_on()
        cluster.installation.build = Build()
        cluster.installation.make("install", "SHORT_NAME=yes")
        assert "Restart the server" in db.error("ALTER EXTENSION vector UPDATE").diag.message_hint
        go_on()

        cluster.restart()
        if is_last:
            go_on()
        else:
            assert "ALTER EXTENSION" in db.error("SELECT vector_send('a', '{}', 'load')").diag.message_hint
        db.wait_for("SELECT state FROM vector_workers WHERE kind = 'delivery'", "waiting for update")
        if is_last:
            assert "ALTER EXTENSION vector UPDATE" in db.value("SELECT hint FROM my_doctor WHERE item = 'version'")

        for statement in "".join(documented("Large logs")[:1 if is_last else 2]).split(";\n")[:-1]:
            db.sql(statement)
        indexes = db.column("SELECT oid FROM pg_class WHERE relkind = 'i'")
        with db.connect() as session:
            session.sql("ALTER EXTENSION vector UPDATE")
            stale = session.value("SELECT id FROM vector_endpoints WHERE tenant = 'stale'")
            assert [stale in notice for notice in session.notices if "filter" in notice] == [True]
            assert stale in session.value("SELECT detail FROM my_doctor WHERE item = 'filters' AND NOT ok")
        go_on()

    assert db.rows(FILES) == files
    assert db.column("""SELECT indexrelid::regclass::text FROM pg_index JOIN pg_class c ON c.oid = indrelid
                        WHERE relname = ANY (%s) AND indexrelid <> ALL (%s::oid[])""",
                     [file.relname for file in files], indexes) == []
    assert contents(db, old.columns) == old.contents
    assert old.interface - set(db.rows(INTERFACE)) == set()

    release(db, receiver, old.contents["secrets"])
    arrived = receiver.requests("/load")
    assert {*committed[0], *committed[1], *committed[4]} <= {request.id for request in arrived}
    assert set(committed[2]) <= {request.json["data"]["new"]["id"] for request in arrived
                                 if request.json.get("type") == "order.created"}
    assert set(committed[3]) <= {request.json["run_id"] for request in receiver.requests("/quick")}

    assert_levels_hold(db)
    assert db.rows("SELECT my_endpoint(%s), (my_recover()).matched FROM my_deliveries, my_health LIMIT 1",
                   receiver.url("/"))[0].matched == 0
    db.sql("REFRESH MATERIALIZED VIEW my_letters")
    if is_last:
        assert_later_objects_work(db)
    if db.value("SELECT to_regclass('cron.job') IS NOT NULL"):
        assert db.value("SELECT older_than = '90 days' FROM vector_schedules WHERE kind = 'retention'")

    fresh = cluster.create_database()
    other_name.sql("ALTER EXTENSION vector_webhooks UPDATE")
    assert_same_objects(other_name, fresh)
    fresh.sql(LEVELS)
    assert_same_objects(db, fresh)

    # The privileges that the update gave must be in the next dump, like any others.
    grants = [sorted(re.findall(r"^GRANT .* vector_internal\..*", cluster.run("pg_dump", "-s", each.name).stdout, re.M))
              for each in (db, fresh)]
    assert grants[0] == grants[1] != []


# A release's own tests whose output the changelog says is different now.
OUTDATED = {"settings": "there are new ones", "send": "filters were corrected", "trigger": "it needs include="}


def without_wording(output):
    """That a statement fails is part of the interface. How the error is worded is not."""
    error = r'^(ERROR:).*(\n[^"\n]*"$)?(\n(DETAIL|HINT|CONTEXT):.*)*'  # what it quotes may hold a line break
    return re.sub(error, r"\1", output, flags=re.MULTILINE).splitlines()


def test_the_releases_own_regression_tests_pass_after_the_update(old, new_cluster, installation):
    cluster = new_cluster(vector_allow_http=None, vector_allowed_networks=None, vector_ca_file=None)
    db = cluster.create_database(extension=f"vector_webhooks VERSION '{old.version}'")
    db.sql("ALTER EXTENSION vector_webhooks UPDATE")

    for script in sorted((old.source / "sql").glob("*.sql")):
        if script.stem in OUTDATED:
            continue
        output = run(cluster.bindir / "psql", "-Xaq", db.name, input=script.read_text(), stderr=STDOUT, stdout=PIPE,
                     capture_output=False, env={**cluster.env, "PGTZ": "America/Los_Angeles",
                                                "PGDATESTYLE": "Postgres, MDY",
                                                "PGOPTIONS": "-c intervalstyle=postgres_verbose"}).stdout
        expected = (old.source / "expected" / f"{script.stem}.out").read_text()
        assert without_wording(output) == without_wording(expected), script.name
