"""Steps, fallbacks, retries and cancelling.  sql/workflows.sql has the checks on definitions."""

import json

import pytest

from flows import define, function, reach, settle, start, steps
from harness import Answer

SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
NOTHING = {"name": "nothing", "sleep": "0"}


def call(receiver, name, **options):
    return {"name": name, "call": receiver.url(f"/{name}"), "retries": 0, **options}


@pytest.fixture
def charge_with_backup(db, receiver):
    define(db, call(receiver, "charge", fallback={"call": receiver.url("/backup"), "retries": 0}))


def test_each_step_sees_the_input_and_earlier_results(db, receiver):
    function(db, "double", "RETURN to_jsonb(2 * (context #> '{input,n}')::int)")
    receiver.script("/post", Answer(201, '{"id": "Zoë 😀"}'))
    define(db, {"name": "double", "sql": "double"}, {"name": "nap", "sleep": "50 ms"},
           call(receiver, "post", method="put", secret=SECRET, headers={"Authorization": "Bearer t0ken"}),
           call(receiver, "never", when="$.results.double < 0"))

    run = reach(db, start(db, {"n": 21}, tenant="acme"), "completed")

    assert (run.step, run.error) == (None, None)
    assert run.results == {"double": 42, "nap": None, "post": {"id": "Zoë 😀"}}
    assert [status for _, status in steps(db, run.id)] == ["completed"] * 3 + ["skipped"]
    assert steps(db, run.id, "finished_at - started_at >= '50 ms'")[1][0]
    [request] = receiver.requests()
    assert request.json == {"run_id": run.id, "step": "post", "input": {"n": 21},
                            "results": {"double": 42, "nap": None}}
    assert (request.method, request.headers["authorization"]) == ("PUT", "Bearer t0ken")
    assert db.value("SELECT vector_verify(%s, %s, %s)", SECRET, dict(request.headers), request.body.decode())
    assert db.row("SELECT message_id, tenant FROM vector_deliveries") == (request.id, "acme")


def test_a_start_is_part_of_the_transaction_and_keeps_its_version(db):
    define(db, {"name": "first", "sleep": "0"})
    with db.connect() as session:
        with session.transaction(rollback=True):
            start(session)
        with session.transaction():
            old = start(session)
            assert define(db, {"name": "second", "sleep": "0"}) == 2
    assert reach(db, old, "completed").results == {"first": None}
    assert reach(db, start(db), "completed").results == {"second": None}
    assert db.value("SELECT count(*) FROM vector_workflow_runs") == 2


def test_answers_of_every_kind_are_kept_whole(db, receiver):
    answers = {"empty": ("", None), "text": ("OK", "OK"), "marked": ('\ufeff{"a": 1}\n', {"a": 1}),
               "nul": (r'"\u0000"', r'"\u0000"'), "long": (f'"{"x" * 100_000}"', "x" * 100_000)}
    for name, (body, _) in answers.items():
        receiver.script(f"/{name}", Answer(200, body))
    define(db, *(call(receiver, name) for name in answers))
    assert reach(db, start(db), "completed").results == {name: result for name, (_, result) in answers.items()}


def test_an_answer_past_the_limit_fails_the_step_without_its_fallback(db, receiver, charge_with_backup):
    db.cluster.set(vector_max_payload_size="2000B")
    receiver.script("/charge", Answer(200, "x" * 2001), Answer(200, "x" * 2000))
    run = start(db)
    assert "vector.max_payload_size" in reach(db, run, "failed").error

    db.sql("SELECT vector_workflow_retry(%s)", run)
    assert reach(db, run, "completed").results == {"charge": "x" * 2000}
    assert [request.path for request in receiver.requests()] == ["/charge"] * 2


def test_a_result_past_the_limit_undoes_the_function(db):
    db.sql("CREATE TABLE notes (n int)")
    function(db, "big", "INSERT INTO notes VALUES (1); RETURN to_jsonb(repeat('x', 300000))")
    define(db, {"name": "big", "sql": "big"})
    assert "could not keep the result" in reach(db, start(db), "failed").error
    assert db.value("SELECT count(*) FROM notes") == 0


def test_a_function_is_retried_if_asked(db):
    db.sql("CREATE SEQUENCE calls")
    function(db, "flaky", "RETURN to_jsonb(1 / (nextval('calls') - 1))")
    define(db, {"name": "flaky", "sql": "flaky", "retries": 1})
    assert steps(db, reach(db, start(db), "completed").id, "attempts, result, error") == [(2, 1, None)]


def test_optional_steps_and_fallbacks(db, receiver):
    receiver.script("*", 500)
    function(db, "explain", "RETURN context -> 'error'")
    function(db, "broken", "RAISE 'out of stock'")
    define(db, call(receiver, "track", optional=True),
           {"name": "pick", "sql": "broken", "fallback": {"sql": "explain"}},
           {"name": "ready", "wait": "ready", "timeout": "10 ms", "fallback": {"sql": "broken"}, "optional": True},
           call(receiver, "ship", fallback={"sql": "broken"}), NOTHING)

    run = reach(db, start(db, tenant="acme"), "failed")

    assert (run.step, run.results) == ("ship", {"pick": "out of stock"})
    assert "500" in run.error and run.error.endswith("; fallback: out of stock")
    assert steps(db, run.id, "status, fallback") == [("skipped", False), ("completed", True), ("skipped", True),
                                                     ("failed", True)]
    tenant, data = db.row("SELECT tenant, data FROM vector_events WHERE kind = 'workflow.failed'")
    assert (tenant, data["run_id"], data["step"], data["last_error"]) == ("acme", run.id, "ship", run.error)


def test_a_failed_run_raises_an_alert(db, receiver):
    db.sql("SELECT vector_notifier_create('webhook', %s, kinds => '{workflow.failed}')", receiver.url("/alerts"))
    function(db, "broken", "RAISE 'out of stock'")
    define(db, {"name": "pick", "sql": "broken"}, name="checkout")
    start(db, name="checkout")

    alert = receiver.wait_for(1, "/alerts")[0].json
    assert alert["type"] == "vector.alert.workflow.failed"
    assert all(word in alert["data"]["text"] for word in ("checkout", "pick", "out of stock"))


def test_a_call_that_its_fallback_replaced_is_no_dead_letter(db, receiver, charge_with_backup):
    receiver.script("/charge", 500)
    reach(db, start(db), "completed")
    assert db.value("SELECT vector_dlq_retry_all()") == 0


@pytest.mark.parametrize("dead_letters_first, winner", [(True, "/backup"), (False, "/charge")])
def test_recovery_sends_a_call_or_its_fallback(db, receiver, charge_with_backup, dead_letters_first, winner):
    receiver.script("*", 500)
    run = reach(db, start(db), "failed").id
    first_ids = {request.path: request.id for request in receiver.requests()}
    receiver.clear()
    receiver.script("*", 200)

    if dead_letters_first:
        assert db.value("SELECT vector_dlq_retry_all()") == 1
    db.sql("SELECT vector_workflow_retry(%s)", run)
    reach(db, run, "completed")

    assert db.value("SELECT vector_dlq_retry_all()") == 0
    assert [(request.path, request.id) for request in receiver.requests()] == [(winner, first_ids[winner])]


def send_again_every_way(db):
    """Returns how many deliveries that made pending."""
    with db.connect() as session, session.transaction():
        session.sql("SELECT vector_recover('-infinity', statuses => '{failed,cancelled}'), vector_dlq_retry_all()")
        session.sql("SELECT vector_retry(id) FROM vector_deliveries WHERE status <> 'succeeded'")
        pending = session.value("SELECT count(*) FROM vector_deliveries WHERE status = 'pending'")
    for message in db.column("SELECT message_id FROM vector_deliveries WHERE status = 'cancelled'"):
        assert "withdrawn" in db.error("SELECT vector_resend(%s)", message).diag.message_primary
    return pending


def test_a_withdrawn_call_is_never_sent_again(db, receiver, charge_with_backup):
    receiver.script("/charge", 500)
    reach(db, start(db), "completed")
    define(db, call(receiver, "charge"), name="alone")
    db.sql("SELECT vector_workflow_cancel(%s)", reach(db, start(db, name="alone"), "failed").id)
    assert send_again_every_way(db) == 0

    db.sql("SELECT vector_workflow_drop('flow'), vector_workflow_drop('alone')")
    assert send_again_every_way(db) == 0
    assert [request.path for request in receiver.requests()] == ["/charge", "/backup", "/charge"]


def test_an_old_snapshot_cannot_resend_a_call_that_was_withdrawn_since(db, receiver):
    receiver.script("/charge", 500)
    define(db, call(receiver, "charge"))
    run = reach(db, start(db), "failed").id
    with db.connect() as session:
        session.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM vector_messages")
        db.sql("SELECT vector_workflow_cancel(%s)", run)
        assert session.error("SELECT vector_resend(id) FROM vector_messages").pgcode == "40001"


SWOLLEN = "[" + ",".join(["1e131071"] * 25_000) + "]"
UNKEEPABLE = {SWOLLEN: "its numbers take over", "[" * 600 + "]" * 600: "nested more than",
              "[" * 100_000 + "]" * 100_000: "stack depth", "[1e9999999]": "overflows"}


def test_an_answer_that_cannot_be_kept_fails_the_step_without_its_fallback(db, receiver, charge_with_backup):
    for body, reason in UNKEEPABLE.items():
        receiver.script("/charge", Answer(200, body))
        assert reason in reach(db, start(db), "failed").error
    assert receiver.requests("/backup") == []


def test_json_that_cannot_be_kept_is_refused_wherever_it_enters(db):
    function(db, "echo", "RETURN (context #>> '{input,text}')::jsonb")
    define(db, {"name": "echo", "sql": "echo"})
    for body, reason in UNKEEPABLE.items():
        for statement in ("vector_workflow_start('flow', %s::text)", "vector_workflow_event('e', 'k', %s::text)"):
            error = db.error(f"SELECT {statement}", body)
            assert reason in error.diag.message_primary and error.diag.message_hint
        assert reason in reach(db, start(db, {"text": body}), "failed").error
    assert "its numbers take over" in db.error("SELECT vector_send('a', %s::jsonb)", SWOLLEN).diag.message_primary


def test_a_nul_in_an_answer_input_or_event_costs_only_itself(db, receiver):
    given, kept = {"ok": True, "note": "a\0b \\u0000"}, {"ok": True, "note": "a\ufffdb \\u0000"}
    receiver.script("/ask", Answer(200, json.dumps(given)))
    define(db, call(receiver, "ask"), {"name": "hear", "wait": "e", "when": "$.results.ask.ok == true"})
    run = db.value("SELECT vector_workflow_start('flow', %s::json)", json.dumps(given))
    db.sql("SELECT vector_workflow_event('e', %s, %s::json)", run, json.dumps(given))
    done = reach(db, run, "completed")
    assert (done.input, done.results) == (kept, {"ask": kept, "hear": kept})


def test_a_retry_is_not_lost_when_a_recovery_beside_it_rolls_back(db, receiver):
    receiver.script("*", 500, 200)
    define(db, call(receiver, "charge"))
    run = reach(db, start(db), "failed").id
    with db.connect() as session, session.transaction(rollback=True):
        session.sql("SELECT vector_dlq_retry_all()")
        db.sql("SELECT vector_workflow_retry(%s)", run)
        db.wait_for("SELECT due_at IS NOT NULL FROM vector_workflow_steps")
    reach(db, run, "completed")


def test_a_call_keeps_its_id_after_retention_deleted_the_message(db, receiver):
    receiver.script("*", 500, 200)
    define(db, call(receiver, "charge"))
    run = reach(db, start(db), "failed").id
    with db.connect() as session, session.transaction():
        session.sql("SELECT vector_workflow_retry(%s)", run)
        db.wait_for("SELECT (SELECT count(*) FROM vector_retention('0', force => true)) = 1 "
                    "AND NOT EXISTS (TABLE vector_messages)")
    reach(db, run, "completed")
    first, second = receiver.requests()
    assert (first.id, first.body) == (second.id, second.body)


def test_calls_pass_the_address_guard_when_they_are_made(db, receiver):
    define(db, call(receiver, "charge"))
    db.cluster.set(vector_allowed_networks="")
    assert "127.0.0.1" in reach(db, start(db), "failed").error
    assert receiver.connections == 0


def test_cancel_stops_a_call_a_sleep_a_wait_and_a_dead_letter(db, receiver):
    receiver.script("*", 500)
    runs = []
    for step, status in [(call(receiver, "late", delay="1 hour"), "running"),
                         ({"name": "nap", "sleep": "1 day"}, "waiting"),
                         ({"name": "ready", "wait": "ready", "timeout": "1 day"}, "waiting"),
                         (call(receiver, "dead"), "failed")]:
        define(db, step, NOTHING)
        runs.append(reach(db, start(db), status).id)
    settle(db)

    for run in runs * 2:
        db.sql("SELECT vector_workflow_cancel(%s)", run)

    assert db.value("SELECT vector_workflow_event('ready', %s)", runs[2]) == 0
    db.wait_for("SELECT count(*) FROM vector_internal.tasks", 0)
    for view, count in [("workflow_runs", 4), ("workflow_steps", 4), ("deliveries", 2)]:
        assert db.column(f"SELECT status FROM vector_{view}") == ["cancelled"] * count


def test_a_function_can_cancel_its_own_run(db):
    function(db, "quit", "PERFORM vector_workflow_cancel((context ->> 'run_id')::uuid); RETURN NULL")
    define(db, {"name": "quit", "sql": "quit"}, NOTHING)
    run = reach(db, start(db), "cancelled").id
    settle(db)
    assert steps(db, run) == [("quit", "completed")]


def test_a_run_that_a_user_has_locked_holds_up_no_other(db):
    define(db, {"name": "ready", "wait": "ready"})
    locked, other = (reach(db, start(db), "waiting").id for _ in range(2))
    with db.connect() as session, session.transaction(rollback=True):
        session.sql("SELECT vector_workflow_cancel(%s)", locked)
        for run in (locked, other):
            db.sql("SELECT vector_workflow_event('ready', %s)", run)
        reach(db, other, "completed")
    reach(db, locked, "completed")


def test_retention_deletes_finished_runs_and_old_events(db):
    define(db, {"name": "ready", "wait": "ready", "when": "$.input.wait"})
    waiting = reach(db, start(db, {"wait": True}), "waiting").id
    for _ in range(3):
        reach(db, start(db), "completed")
    db.sql("SELECT vector_workflow_event('other', 'key')")
    settle(db)

    db.sql("SELECT vector_retention('1 hour')")
    assert db.value("SELECT count(*) FROM vector_workflow_runs") == 4
    db.sql("SELECT vector_retention('0', force => true, batch_size => 2)")
    assert db.column("SELECT id FROM vector_workflow_runs") == [waiting]
    assert db.column("SELECT run_id FROM vector_internal.checkpoints") == [waiting]
    assert db.value("SELECT count(*) FROM vector_internal.workflow_events") == 0


def test_secrets_stay_out_of_views_errors_and_the_log(db, receiver):
    db.sql("CREATE ROLE ann LOGIN; SELECT vector_grant('ann', 'admin')")
    receiver.script("*", 500)
    action = {"call": receiver.url().replace("//", "//user:hunter2@"), "secret": SECRET, "retries": 0,
              "headers": {"X-Key": "hunter2"}}
    step = {"name": "charge", **action, "fallback": action}
    logged = len(db.cluster.log())
    with db.connect(user="ann") as ann:
        seen = [str(ann.error("SELECT vector_workflow_define('flow', %s)", json.dumps([step, bad])))
                for bad in [{"name": "b", "sql": "missing"}, {**step, "name": "b", "secret": "hunter2"},
                            {**step, "name": "b", "headers": "hunter2"}, {**step, "name": "b", "header": "hunter2"},
                            {"name": "b", "call": "ftp://user:hunter2@127.0.0.1/"}]]
        define(ann, step)
        reach(db, start(ann), "failed")
        for view in ("workflows", "workflow_runs", "workflow_steps", "events", "messages", "dead_letters"):
            seen += ann.column(f"SELECT v::text FROM vector_{view} v")
    text = "".join(seen) + db.cluster.log(logged)
    assert "X-Key" in text and "hunter2" not in text and SECRET[6:] not in text


def test_a_tenants_reader_sees_only_its_runs(db):
    db.sql("CREATE ROLE rita LOGIN; SELECT vector_grant('rita', 'reader', tenant => 'acme')")
    define(db, NOTHING)
    own, _, _ = (reach(db, start(db, tenant=tenant), "completed").id for tenant in ("acme", "globex", None))
    with db.connect(user="rita") as rita:
        assert rita.column("SELECT id FROM vector_workflow_runs") == [own]
        assert rita.column("SELECT run_id FROM vector_workflow_steps") == [own]
        assert rita.rows("TABLE vector_workflows") == []


def test_a_restored_copy_runs_nothing_until_it_is_resumed(db, receiver):
    function(db, "one", "RETURN '1'")
    define(db, {"name": "ready", "wait": "ready"}, {"name": "one", "sql": "one"}, call(receiver, "charge"))
    old = reach(db, start(db), "waiting").id
    copy = db.cluster.create_database(extension=None)
    db.cluster.run("pg_dump", "-Fc", "-f", "workflows.dump", db.name)
    db.cluster.run("pg_restore", "--exit-on-error", "-d", copy.name, "workflows.dump")

    runs = [old, start(copy)]
    for run in runs:
        copy.sql("SELECT vector_workflow_event('ready', %s)", run)
    copy.wait_for("SELECT count(*) FROM vector_internal.tasks WHERE made_in = vector_internal.this_database()", 0)
    assert copy.column("SELECT step FROM vector_workflow_runs") == ["ready"] * 2

    copy.sql("SELECT vector_resume()")
    for run in runs:
        assert reach(copy, run, "completed").results["one"] == 1
    assert len(receiver.requests()) == 2
