"""Where the relay reads in an outbox: it passes dead rows once, and goes back for whatever commits late."""

from relaying import OUTBOX, connection_to, create_application, old_outbox, wait_until_taken

SEND = "SELECT vector_send('a', '1')"
STORED = "SELECT count(*) FROM vector_messages WHERE id = ANY (%s::uuid[])"
PASSED = 2000


def pass_one(app, db):
    """Once it returns, the relay has had all that was committed before."""
    db.wait_for(STORED, 1, [app.value(SEND)])


def test_an_old_snapshot_costs_nothing_and_no_late_commit_is_missed(db):
    app = create_application(db.cluster)
    db.sql("SELECT vector_relay_create('shop', %s)", connection_to(app))
    with app.connect() as report, app.connect() as slow, app.connect() as nested, app.connect() as prepared:
        report.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id()")
        late = [slow.value(f"BEGIN; {SEND}"), nested.value(f"BEGIN; SAVEPOINT s; {SEND}"),
                prepared.value(f"BEGIN; {SEND}")]
        prepared.sql("PREPARE TRANSACTION 'late'")
        app.sql(f"{SEND} FROM generate_series(1, {PASSED})")

        commits = {slow: "COMMIT", nested: "COMMIT", prepared: "COMMIT PREPARED 'late'"}
        for (session, commit), message_id in zip(commits.items(), late):
            for _ in range(20):
                pass_one(app, db)
            assert db.value(STORED, [message_id]) == 0
            session.sql(commit)
            pass_one(app, db)
            assert db.value(STORED, [message_id]) == 1
        wait_until_taken(app)

        # A process reports what it read when it ends.  Reading from the start would make it over 120 times as many.
        db.sql("SELECT vector_relay_delete('shop')")
        app.wait_for("SELECT count(*) FROM pg_stat_activity WHERE usename = 'vector_relay' AND datname = %s",
                     0, app.name)
        read = app.value("SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relname = 'messages'")
        assert PASSED < read < 25 * PASSED
    assert db.value("SELECT count(*) FROM vector_messages") == PASSED + 66


def test_an_outbox_of_the_last_release_is_relayed_whole_before_and_after_its_update(db, plain_server):
    app = create_application(plain_server, script=old_outbox())
    send = "SELECT vector_send('a', to_json(n), 'acme', 'key' || gen_random_uuid(), ordering_key => 'k') " \
           "FROM generate_series(1, 1500) n"
    ids = app.column(send)
    db.sql("SELECT vector_relay_create('shop', %s)", connection_to(app))
    wait_until_taken(app)

    with app.connect(user="owner") as owner:
        ids += owner.column(f"BEGIN; {send}")
        owner.sql(f"{OUTBOX.read_text()} COMMIT")
    ids += app.column(send)
    wait_until_taken(app)

    assert db.rows("SELECT id, payload, tenant, ordering_key FROM vector_messages ORDER BY id") == [
        (each, n % 1500 + 1, "acme", "k") for n, each in enumerate(ids)]
    assert app.value("SELECT count(*) FROM vector_outbox.lease") == 1
    db.wait_for("SELECT last_error FROM vector_relays", None)
