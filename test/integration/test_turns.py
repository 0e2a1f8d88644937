"""No tenant, and no lock of a user's, holds up the others in a side worker."""

import hmac

import pytest

SETUP = """
CREATE TABLE accounts (name text PRIMARY KEY, uses int DEFAULT 0);
INSERT INTO accounts VALUES ('acme'), ('globex');
CREATE TABLE handled (number serial, who text);
CREATE FUNCTION work(event jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    data jsonb := coalesce(event -> 'payload', event -> 'input');
BEGIN
    INSERT INTO handled (who) VALUES (data ->> 'who');
    PERFORM pg_sleep((data ->> 'sleep')::float);
    UPDATE accounts SET uses = uses + 1 WHERE name = data ->> 'who';
EXCEPTION WHEN OTHERS THEN
    INSERT INTO handled (who) VALUES ('swallowed');
END $$;
SELECT vector_source_create(name, 'github', 'key', tenant, 'work'),
       vector_workflow_define(name, '[{"name": "only", "sql": "work"}]')
FROM (VALUES ('acme', 'acme'), ('acme too', 'acme'), ('globex', 'globex')) s (name, tenant);
"""


def receive(db, who, count=1, sleep=0):
    body = b'{"who": "%s", "sleep": %g}' % (who.encode(), sleep)
    db.sql("""SELECT vector_receive(%s, jsonb_build_object('X-Hub-Signature-256', %s, 'X-GitHub-Delivery', n), %s)
              FROM generate_series(1, %s) n""", who, "sha256=" + hmac.digest(b"key", body, "sha256").hex(), body, count)


def start_runs(db, who, count=1, sleep=0):
    db.sql("SELECT vector_workflow_start(%s, %s::json, %s) FROM generate_series(1, %s)",
           who, {"who": who, "sleep": sleep}, who.split()[0], count)


@pytest.mark.parametrize("give", [receive, start_runs])
def test_a_backlog_holds_up_neither_another_tenant_nor_another_source(db, give):
    db.sql(SETUP)
    give(db, "acme", 400, sleep=0.05)
    db.wait_for("SELECT count(*) > 1 FROM handled")
    with db.connect() as session, session.transaction():
        give(session, "globex", 20)
        give(session, "acme too")
    before = db.value("SELECT count(*) FROM handled WHERE who = 'acme'")

    db.wait_for("SELECT count(*) FROM handled WHERE who <> 'acme'", 21)
    assert db.value("""SELECT count(*) FROM handled
                       WHERE who = 'acme' AND number < (SELECT max(number) FROM handled WHERE who <> 'acme')
                    """) < before + 20


def test_a_function_that_waits_for_a_lock_gives_way_and_loses_no_attempt(db):
    db.sql(SETUP)
    with db.connect() as user, user.transaction():
        user.sql("UPDATE accounts SET uses = 100 WHERE name = 'acme'")
        receive(db, "acme", 3)
        start_runs(db, "acme")
        db.wait_for("SELECT count(blocked_since) FROM vector_internal.tasks", 4)
        receive(db, "globex")
        receive(db, "acme too")
        db.wait_for("SELECT array_agg(who ORDER BY who) FROM handled", [(["acme too", "globex"],)])

        assert db.value("SELECT ok FROM vector_doctor() WHERE item = 'tasks'")
        db.sql("UPDATE vector_internal.tasks SET blocked_since = now() - interval '5 minutes'")
        assert "4 wait for a lock" in db.value("SELECT detail FROM vector_doctor() WHERE item = 'tasks' AND NOT ok")
    db.sql("UPDATE vector_internal.tasks SET due_at = now()")

    db.wait_for("SELECT uses FROM accounts WHERE name = 'acme'", 104)
    assert db.rows("SELECT DISTINCT status, attempts FROM vector_inbox") == [("succeeded", 1)]
    assert db.row("SELECT status, attempts FROM vector_workflow_steps") == ("completed", 1)
    assert db.value("SELECT count(*) FROM handled") == 6


def test_an_open_erasure_holds_up_no_other_tenants_alert(db, receiver):
    db.sql("SELECT vector_notifier_create('webhook', %s, throttle => '1 ms')", receiver.url("/"))

    def alert(session, tenant):
        session.sql("SELECT vector_internal.raise_event('source.failed', NULL, %s, %s)", tenant, {"source": "shop"})

    alert(db, "acme")
    receiver.wait_for(1)
    db.wait_for("SELECT count(*) FROM vector_internal.queue", 0)
    with db.connect() as user, user.transaction():
        user.sql("SELECT vector_tenant_erase('acme')")
        with db.connect() as both, both.transaction():
            for tenant in ("acme", "globex"):
                alert(both, tenant)
        db.wait_for("SELECT count(*) FROM vector_internal.messages WHERE tenant = 'globex'", 1)
