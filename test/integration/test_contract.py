"""The seam between C and SQL: columns and functions are found by name and type, and a mismatch is only an error."""

import pytest

from operating import complaints, deliver_one, worker_pids


def test_columns_may_move_and_new_ones_get_their_defaults(db, receiver):
    db.sql("""
        ALTER TABLE vector_internal.messages RENAME retries TO gone;
        ALTER TABLE vector_internal.messages DROP gone CASCADE, ADD retries int,
            ADD constant int NOT NULL DEFAULT 7, ADD words text NOT NULL DEFAULT 'a' || 'b',
            ADD fresh uuid DEFAULT vector_internal.new_id(), ADD size int GENERATED ALWAYS AS (length(tenant)) STORED;
        ALTER TABLE vector_internal.history ADD constant int NOT NULL DEFAULT 8;
        CREATE ROLE app LOGIN; SELECT vector_grant('app', 'sender')""")
    with db.connect(user="app") as app:
        app.sql("SELECT vector_send('a', '{}', 'abc')")
    deliver_one(db, receiver)

    assert db.rows("SELECT constant, words, fresh IS NOT NULL, size FROM vector_internal.messages ORDER BY id") \
        == [(7, "ab", True, 3), (7, "ab", True, 5)]
    assert db.column("SELECT constant FROM vector_internal.history") == [8]


@pytest.mark.parametrize("change, named, state", [
    ("ALTER TABLE vector_internal.messages RENAME payload TO body", "messages.payload", "55000"),
    ("ALTER TABLE vector_internal.messages ALTER retries TYPE text", "messages.retries", "55000"),
    ("ALTER TABLE vector_internal.messages ADD required int NOT NULL", "required", "23502"),
    ("DROP INDEX vector_internal.endpoints_tenant; CREATE INDEX endpoints_tenant ON vector_internal.endpoints (id)",
     "endpoints_tenant", "55000"),
    ("""ALTER FUNCTION vector_internal.claim_key RENAME TO set_aside;
        CREATE FUNCTION vector_internal.claim_key(text, text, text, text) RETURNS uuid RETURN $4::uuid""",
     "claim_key", "55000"),
    ("""ALTER FUNCTION vector_internal.claim_key RENAME TO set_aside;
        CREATE FUNCTION vector_internal.claim_key(text, text, text, uuid) RETURNS int RETURN 1""",
     "claim_key", "55000"),
], ids=["name", "type", "no default", "index", "argument", "result"])
def test_a_mismatch_fails_a_send_with_its_name(db, change, named, state):
    with db.connect() as session:
        session.sql("BEGIN; SELECT vector_send('a', '{}', 't', 'warm'); ROLLBACK")
        db.sql(change)
        error = session.error("SELECT vector_send('a', '{}', 't', 'key')")
    assert (error.pgcode, named in error.diag.message_primary) == (state, True)


def test_a_worker_reports_a_function_of_other_types_and_goes_on_once_it_is_mended(db, receiver):
    worker_pids(db)
    db.sql("""ALTER FUNCTION vector_internal.next_task_at RENAME TO set_aside;
              CREATE FUNCTION vector_internal.next_task_at(worker int[]) RETURNS timestamptz RETURN now()""")
    db.wait_for("SELECT last_error LIKE '%%next_task_at is not what%%' FROM vector_internal.server_state()")

    db.sql("""DROP FUNCTION vector_internal.next_task_at;
              ALTER FUNCTION vector_internal.set_aside RENAME TO next_task_at""")
    deliver_one(db, receiver)
    assert "version" not in complaints(db)


def test_results_go_by_name_into_whatever_is_declared(db):
    db.sql("""CREATE FUNCTION state(OUT unknown text, OUT last_error int, OUT preloaded boolean)
              LANGUAGE c AS '$libdir/vector_webhooks', 'vector_webhooks_server_state'""")
    assert db.row("SELECT * FROM state()") == (None, None, True)
