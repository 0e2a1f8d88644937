"""Schedules on the real pg_cron."""

from datetime import datetime, timezone

import pytest
from known_history import DAY, START, History
from operating import complaints
from smtp_server import SmtpServer

from harness import ROOT, wait_until

SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
NASTY = "x'); DROP TABLE t; --$$\\"


@pytest.fixture(scope="module")
def cron_cluster(new_module_cluster, require_extension):
    require_extension("pg_cron")
    return new_module_cluster(shared_preload_libraries="vector_webhooks,pg_cron", cron_database_name="postgres")


@pytest.fixture
def cron(cron_cluster):
    """The database of pg_cron, with the extension in a schema whose name needs quotes."""
    db = cron_cluster.admin
    db.sql("""CREATE EXTENSION pg_cron; CREATE SCHEMA "Hooks"; CREATE EXTENSION vector SCHEMA "Hooks";
              ALTER DATABASE postgres SET search_path = "Hooks" """)
    yield db
    db.sql('DROP EXTENSION pg_cron, vector; DROP SCHEMA "Hooks"; ALTER DATABASE postgres RESET search_path')


@pytest.mark.parametrize("background_workers", [False, True])
def test_jobs_fire(cron, receiver, background_workers):
    """@reboot has pg_cron fire a job without the wait for the next minute."""
    history = History(cron)
    endpoint = history.endpoint("acme")
    history.add_many(endpoint, START, 5)
    history.add_many(endpoint, datetime.now(timezone.utc) - 2 * DAY, 3)
    history.write()

    with SmtpServer() as smtp:
        cron.cluster.set(vector_smtp_url=smtp.url, vector_mail_from="hooks@acme.test")
        cron.sql("CREATE ROLE operator LOGIN; SELECT vector_grant('operator', 'admin')")
        with cron.connect(user="operator") as operator:
            operator.sql("""SELECT vector_schedule(%s, ' @reboot ', %s, %s, method => 'put', secret => %s,
                                                   headers => '{"Authorization": "hunter2"}')""",
                         NASTY, receiver.url("/tick"), {"note": NASTY}, SECRET)
            operator.sql("""SELECT vector_tenant_contact('acme', '{ops@acme.test}'),
                                   vector_schedule_maintenance('10 days', '@reboot', retention_cron => '@reboot')""")
        cron.sql("DROP OWNED BY operator; DROP ROLE operator")
        shown = str(cron.column("SELECT command FROM cron.job"))
        assert "DROP" not in shown and "tick" not in shown
        assert not any(secret in shown + str(cron.rows("TABLE vector_schedules")) for secret in (SECRET, "hunter2"))

        # Jobs run as a superuser, so they must not look for anything in a schema that others can change.
        cron.sql('ALTER SCHEMA "Hooks" RENAME TO elsewhere')
        cron.cluster.configure(cron_use_background_workers=background_workers)
        cron.cluster.restart()
        cron.wait_for("SELECT status FROM cron.job_run_details", [("succeeded",)] * 3)
        cron.sql('ALTER SCHEMA elsewhere RENAME TO "Hooks"')
        assert "100% of attempts succeeded" in smtp.wait_for(1)[0].body("plain")

    [request] = receiver.wait_for(1)
    assert (request.method, request.json, request.headers["authorization"]) == ("PUT", {"note": NASTY}, "hunter2")
    assert cron.value("SELECT vector_verify(%s, %s, %s)", SECRET, dict(request.headers), request.body.decode())
    assert cron.value("SELECT last_message_id FROM vector_schedules WHERE name = %s", NASTY) == request.id
    assert cron.row("SELECT count(last_run_at), bool_and(active) FROM vector_schedules") == (3, True)
    assert cron.value("SELECT count(*) FROM vector_attempts WHERE tenant = 'acme'") == 3


def test_replacing_and_removing(cron, receiver):
    jobs = "SELECT jobid, schedule FROM cron.job"
    cron.sql("SELECT vector_schedule('yearly', '0 0 1 1 *', %s, tenant => 'a')", receiver.url("/old"))
    job = cron.value("SELECT vector_schedule(' yearly', E'0  0 31\\t2 *\\n', %s, tenant => 'a')", receiver.url("/new"))
    assert cron.rows(jobs) == cron.rows("SELECT job_id, cron FROM vector_schedules") == [(job, "0 0 31 2 *")]
    assert cron.row("SELECT url, payload FROM vector_schedules") == (receiver.url("/new"), {})

    error = cron.error("SELECT vector_schedule('yearly', '@daily', %s, tenant => 'b')", receiver.url("/"))
    assert "belongs to another tenant" in error.diag.message_primary
    assert cron.error("SELECT vector_unschedule('yearly', 'b')").pgcode == "42704"
    for expression in ("0 */5 * * * *", "61 * * * *", "hourly", ""):
        error = cron.error("SELECT vector_schedule('bad', %s, %s)", expression, receiver.url("/"))
        assert f'cron expression "{expression}"' in error.diag.message_primary and "minute" in error.diag.message_hint

    assert not cron.value("SELECT vector_internal.retention_is_scheduled()")
    cron.sql("SELECT vector_schedule_maintenance(); SELECT vector_schedule_maintenance('7 days')")
    assert cron.value("SELECT vector_internal.retention_is_scheduled()") and len(cron.rows(jobs)) == 2

    cron.sql("SELECT cron.unschedule(%s)", job)
    assert cron.rows("SELECT name, active FROM vector_schedules ORDER BY 1") == [
        ("vector_retention", True), ("yearly", False)]
    cron.sql("SELECT vector_unschedule(name) FROM vector_schedules")
    assert cron.rows(jobs) == cron.rows("TABLE vector_schedules") == []


def test_maintenance_keeps_what_a_call_leaves_out(cron):
    cron.cluster.set(vector_smtp_url="smtp://127.0.0.1:1", vector_mail_from="hooks@acme.test")
    cron.sql("SELECT vector_schedule_maintenance('90 days', retention_cron => '0 0 31 2 *')")
    for arguments in ("reports_cron => '0 0 30 2 *'", "dashboard_url => 'https://app.test/'", "",
                      "reports_cron => '0 1 30 2 *'"):
        cron.sql(f"SELECT vector_schedule_maintenance({arguments})")
    shown = "SELECT name, cron, older_than, url FROM vector_schedules ORDER BY 1"
    assert cron.rows(shown) == [("vector_reports", "0 1 30 2 *", None, "https://app.test/"),
                                ("vector_retention", "0 0 31 2 *", 90 * DAY, None)]
    assert cron.value("SELECT command FROM cron.job WHERE jobname ~ 'retention'").endswith("retention_run()")
    cron.sql("SELECT vector_schedule_maintenance(dashboard_url => '')")
    assert cron.rows(shown)[0].url is None

    # The job of a copy that was made while the period was shorter.
    history = History(cron)
    history.add_many(history.endpoint(), datetime.now(timezone.utc) - 60 * DAY, 3)
    history.write()
    with cron.connect(application_name="pg_cron") as copys_job:
        copys_job.sql("CALL vector_internal.retention_run('30 days')")
        cron.sql("SELECT vector_unschedule('vector_retention')")
        copys_job.sql("CALL vector_internal.retention_run('30 days')")
    cron.sql("SELECT vector_retention()")
    assert cron.value("SELECT count(*) FROM vector_attempts") == 3


def test_a_call_about_reports_schedules_no_deletion(cron):
    cron.cluster.set(vector_smtp_url="smtp://127.0.0.1:1", vector_mail_from="hooks@acme.test")
    cron.sql("SELECT vector_schedule_maintenance(reports_cron => '0 0 30 2 *')")
    assert cron.column("SELECT jobname FROM cron.job") == ["vector:vector_reports"]

    cron.sql("SELECT vector_schedule_maintenance()")
    cron.sql("SELECT cron.alter_job(job_id, active => false) FROM vector_schedules WHERE kind = 'retention'")
    cron.sql("SELECT vector_schedule_maintenance(dashboard_url => 'https://app.test/')")
    assert cron.column("SELECT kind FROM vector_schedules WHERE active") == ["reports"]


def test_a_dashboard_url_is_kept_until_reports_are_scheduled(cron):
    shown = "SELECT url, active FROM vector_schedules WHERE kind = 'reports'"
    cron.sql("SELECT vector_schedule_maintenance(dashboard_url => 'https://app.test/')")
    cron.sql("UPDATE vector_internal.schedules SET made_in = 1; SELECT vector_resume()")
    assert cron.rows(shown) == [("https://app.test/", False)]
    cron.cluster.set(vector_smtp_url="smtp://127.0.0.1:1", vector_mail_from="hooks@acme.test")
    cron.sql("SELECT vector_schedule_maintenance(reports_cron => '0 0 30 2 *')")
    assert cron.rows(shown) == [("https://app.test/", True)]


def test_replacing_keeps_credentials_for_the_same_server_only(cron, receiver, new_receiver):
    other = new_receiver()
    cron.sql("SELECT vector_schedule('t', '0 0 31 2 *', %s, secret => %s, headers => %s)",
             receiver.url("/old").replace("//", "//ann:hunter2@"), SECRET, {"X-Key": "k"})
    with cron.connect() as session:
        for server in (receiver, other):
            session.sql("SELECT vector_schedule('t', '0 0 30 2 *', %s)", server.url("/new"))
            cron.sql(cron.value("SELECT command FROM cron.job"))
        [warning] = session.notices
    credentials = {"authorization", "x-key", "webhook-signature"}
    assert all(name in receiver.wait_for(1, "/new")[0].headers for name in credentials)
    assert not any(name in other.wait_for(1)[0].headers for name in credentials) and "not kept" in warning


# The rules of a new Debian cluster.  Its first says peer, which would keep the tests out: they are not postgres.
DEBIAN_HBA = """local all postgres trust
host all all 127.0.0.1/32 scram-sha-256
host all all ::1/128 scram-sha-256
"""


def test_on_a_stock_cluster_failures_show_and_the_recipe_mends_them(new_cluster, require_extension):
    require_extension("pg_cron")
    cluster = new_cluster(start=False, shared_preload_libraries="vector_webhooks,pg_cron", listen_addresses="127.0.0.1")
    cluster.configure(cron_host=None)
    (cluster.data / "pg_hba.conf").write_text(DEBIAN_HBA)
    db = cluster.start().admin
    db.sql("""CREATE EXTENSION pg_cron; CREATE EXTENSION vector;
              SELECT vector_schedule_maintenance('1 hour', retention_cron => '@reboot')""")
    cluster.restart()
    db.wait_for("SELECT last_error FROM vector_schedules", "connection failed")
    finding = complaints(db)["schedules"]
    assert "vector_retention: connection failed" in finding.detail

    recipe = "cron.use_background_workers = on"
    assert recipe in finding.hint and recipe in (ROOT / "docs/schedules.md").read_text()
    cluster.configure(cron_use_background_workers=True)
    cluster.restart()
    db.wait_for("SELECT last_error, last_run_at IS NOT NULL FROM vector_schedules", (None, True))
    assert "schedules" not in complaints(db)

    db.sql("""INSERT INTO cron.job_run_details (jobid, runid, database, command, status, end_time)
              VALUES (99, -1, 'postgres', 'VACUUM', 'succeeded', '2020-01-01')""")
    db.sql("CALL vector_retention_run('0', force => true)")
    assert db.rows("SELECT left(command, 4), status FROM cron.job_run_details ORDER BY runid") == [
        ("VACU", "succeeded"), ("CALL", "succeeded")]


def test_beside_a_copy_on_this_host_a_tick_fires_once_and_resuming_makes_the_jobs_anew(cron, new_cluster, receiver):
    cron.sql("SELECT vector_schedule('tick', '@reboot', %s), vector_schedule('off', '@reboot', %s)",
             receiver.url("/tick"), receiver.url("/off"))
    cron.sql("SELECT cron.alter_job(job_id, active => false) FROM vector_schedules WHERE name = 'off'")
    cron.cluster.run("pg_dump", "--format=custom", "--file=cron.dump", "postgres")
    copy = new_cluster(shared_preload_libraries="vector_webhooks,pg_cron")
    copy.run("pg_restore", "--dbname=postgres", cron.cluster.directory / "cron.dump")
    copy.admin.sql('ALTER DATABASE postgres SET search_path = "Hooks"')

    def ticks_on_restart(db):
        db.sql("TRUNCATE cron.job_run_details")
        db.cluster.restart()
        db.wait_for("SELECT status FROM cron.job_run_details", "succeeded")
        return cron.value("SELECT count(*) FROM vector_messages")

    def both_tick_in_one_minute():
        minute = cron.value("SELECT date_trunc('minute', now())")
        cron.sql("UPDATE vector_internal.schedules SET last_run_at = NULL")
        counts = ticks_on_restart(cron), ticks_on_restart(copy.admin)
        return minute == cron.value("SELECT date_trunc('minute', now())") and counts

    own, with_the_copys = wait_until(both_tick_in_one_minute, 90)
    assert own == with_the_copys > 0
    assert "vector_resume()" in complaints(copy.admin)["schedules"].hint

    copy.admin.sql("SELECT vector_resume()")
    assert copy.admin.rows("SELECT jobname, active, nodeport FROM cron.job ORDER BY 1") == [
        ("vector:off", False, copy.port), ("vector:tick", True, copy.port)]
    assert ticks_on_restart(copy.admin) == own
    assert copy.admin.value("SELECT count(*) FROM vector_messages") == 1


def test_what_the_last_release_made_keeps_working(cron, receiver):
    cron.sql("""DROP EXTENSION vector; CREATE EXTENSION vector SCHEMA "Hooks" VERSION '0.2.0'""")
    cron.sql("""SELECT vector_schedule_maintenance('90 days', retention_cron => '@reboot'),
                       vector_schedule('tick', '@reboot', %s)""", receiver.url("/tick"))
    cron.sql("SELECT vector_notifier_create('slack', %s) FROM generate_series(1, 2)", receiver.url("/slack"))
    jobs = cron.rows("TABLE cron.job")
    cron.sql("ALTER EXTENSION vector UPDATE")
    assert cron.rows("TABLE cron.job") == jobs
    assert cron.value("SELECT older_than FROM vector_schedules WHERE kind = 'retention'") == 90 * DAY

    cron.cluster.restart()
    cron.wait_for("SELECT status FROM cron.job_run_details", [("succeeded",)] * 2)
    receiver.wait_for(1, "/tick")
    with cron.connect() as session, session.transaction(rollback=True):
        session.sql("SELECT vector_notifier_test(id) FROM vector_notifiers, generate_series(1, 5)")
        assert session.value("SELECT max(due_at) - now() > '9 s' FROM vector_internal.queue")


def test_a_restored_schedule_is_held(cron, receiver):
    cron.sql("SELECT vector_schedule('tick', '0 0 31 2 *', %s)", receiver.url("/tick"))
    cron.sql("UPDATE vector_internal.schedules SET made_in = 1")
    command = cron.value("SELECT command FROM cron.job")

    assert "vector_resume()" in cron.error(command).diag.message_hint
    assert cron.value("SELECT restored FROM vector_schedules")
    cron.sql(f"SELECT vector_resume(); {command}")
    receiver.wait_for(1)


def test_with_pg_cron_elsewhere_the_hint_is_the_statement(cron, receiver):
    db = cron.cluster.create_database()
    for call, parameters in [("vector_schedule('t', '0 0 31 2 *', %s, %s)", [receiver.url("/t"), {"note": NASTY}]),
                             ("vector_schedule_maintenance()", [])]:
        hint = db.error(f"SELECT {call}", *parameters).diag.message_hint
        cron.sql(hint.removeprefix('In database "postgres", run: '))
    commands = cron.column("SELECT command FROM cron.job WHERE database = %s", db.name)
    assert len(commands) == 2
    for command in commands:
        db.sql(command)
    assert receiver.wait_for(1)[0].json == {"note": NASTY}

    error = db.error("SELECT vector_schedule('t', '@daily', %s, secret => %s)", receiver.url("/?k=hunter2"), SECRET)
    assert "schedule_in_database" in str(error) and SECRET not in str(error) and "hunter2" not in str(error)
    db.drop()


@pytest.mark.parametrize("call", ["vector_schedule('t', '@daily', 'http://127.0.0.1:1/', delay => '1 day')",
                                  "vector_schedule_maintenance()",
                                  "vector_schedule_maintenance(reports_cron => '@weekly')"])
def test_a_job_in_another_database_uses_nothing_of_that_databases_owner(cron, call):
    cron.cluster.set(vector_smtp_url="smtp://127.0.0.1:1", vector_mail_from="hooks@acme.test")
    db = cron.cluster.create_database()
    cron.sql(db.error(f"SELECT {call}").diag.message_hint.removeprefix('In database "postgres", run: '))
    fails = "LANGUAGE plpgsql IMMUTABLE AS $$BEGIN RAISE 'called'; END$$"
    db.sql(f"""CREATE FUNCTION clock_timestamp() RETURNS timestamptz {fails};
               CREATE FUNCTION vector_publish(text, json, method text, delay interval, retries int, tenant text)
                   RETURNS uuid {fails};
               CREATE DOMAIN json AS pg_catalog.json CHECK (false);
               ALTER DATABASE {db.identifier} SET search_path = public, pg_catalog""")
    db.sql(cron.value("SELECT command FROM cron.job"))
    db.drop()


def test_without_pg_cron(db):
    error = db.error("SELECT vector_schedule_maintenance()")
    assert error.pgcode == "55000" and error.diag.message_hint.endswith("CREATE EXTENSION pg_cron;")
    assert db.rows("TABLE vector_schedules") == []


def test_an_expression_that_pg_cron_would_misread_is_refused(cron, receiver):
    schedule = "SELECT vector_schedule('job', %s, %s)"
    for expression in ("5-59/15 */2 1,15 JAN-mar 5-7", "0 9 * * Mon-Fri", "@Daily"):
        cron.sql(schedule, expression, receiver.url())
    for expression, message in [("0 0 9 * * *", "invalid"), ("5/15 * * * *", "invalid"), ("*5 * * * *", "invalid"),
                                ("0 1-2-3 * * *", "invalid"), ("0 22-2 * * *", "22-2 of the cron"),
                                ("0 9 * * SAT-SUN", "runs backwards"), ("0 9 * nov-feb *", "runs backwards")]:
        assert message in str(cron.error(schedule, expression, receiver.url())), expression


def test_ticks_within_a_minute_are_no_repeats_of_each_other(cron, receiver):
    cron.sql("SELECT vector_schedule('job', '@yearly', %s, idempotency_key => 'key')", receiver.url())
    cron.sql("UPDATE vector_internal.schedules SET cron = '1 second'")
    wait_until(lambda: cron.value("SELECT vector_internal.run_schedule(id) FROM vector_internal.schedules") is not None
               and cron.value("SELECT max(n) FROM (SELECT count(*) FROM vector_messages "
                              "GROUP BY date_trunc('minute', created_at)) m (n)") >= 3)
