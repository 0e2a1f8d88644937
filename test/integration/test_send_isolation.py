"""A sender beside other transactions, subtransactions and DDL."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_until

SEND = "SELECT vector_send('a', '{}', 'acme')"
SERIALIZABLE = "BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1"


@pytest.mark.parametrize("version", ["", "VERSION '0.2.0'"], ids=["current", "before the update"])
def test_a_serializable_sender_commits_beside_a_serializable_change_of_its_endpoint(cluster, receiver, version):
    cluster.set(vector_enabled=False)
    db = cluster.create_database(extension=f"vector {version}")
    db.sql("CREATE TABLE orders (id int)")
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'acme')", receiver.url("/"))
    with db.connect() as sender, db.connect() as manager:
        sender.sql(f"{SERIALIZABLE}; {SEND}")
        # Each reads what the other writes, which would be a cycle if the sender's reading counted.
        manager.sql(f"{SERIALIZABLE}; TABLE orders; TABLE vector_backlog")
        manager.sql("SELECT vector_endpoint_update(%s, event_types => '{b}')", endpoint)
        sender.sql(SEND)
        manager.sql("COMMIT")
        sender.sql(f"INSERT INTO orders VALUES (1); {SEND}; SELECT vector_send('b', '{{}}', 'acme'); COMMIT")

    assert db.column("SELECT event_type FROM vector_deliveries ORDER BY id") == ["a", "a", "b"]


def test_only_deliveries_that_commit_are_counted(db, receiver):
    for _ in range(2):
        db.sql("SELECT vector_endpoint_disable(vector_endpoint_create(%s, 'acme'))", receiver.url("/"))
    db.sql(f"""BEGIN; SAVEPOINT a; SAVEPOINT b; {SEND}; RELEASE b; {SEND}; RELEASE a;
               SAVEPOINT a; {SEND}; SAVEPOINT b; {SEND}; RELEASE b; ROLLBACK TO a;
               {SEND}; SAVEPOINT b; SAVEPOINT c; {SEND}; ROLLBACK TO c; {SEND}; COMMIT;
               BEGIN; {SEND}; ROLLBACK""")

    assert db.column("SELECT deliveries_cancelled FROM vector_internal.tracked_endpoints()") == [4, 4]
    assert db.value("SELECT count(*) FROM vector_deliveries WHERE status = 'cancelled'") == 8


def test_sends_follow_ddl_errors_and_nested_sends_in_one_session(db, receiver):
    db.cluster.set(vector_enabled=False)
    db.sql("CREATE EXTENSION amcheck; SELECT vector_endpoint_create(%s, 'acme')", receiver.url("/"))
    twice = f"{SEND}; {SEND}"
    index_locks = """SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid()
                     AND relation = 'vector_internal.queue_due'::regclass"""
    with db.connect() as session:
        session.sql(f"BEGIN; {twice}; TRUNCATE vector_internal.queue, vector_internal.messages; {twice}; COMMIT")
        db.sql("CREATE INDEX CONCURRENTLY mine ON vector_internal.messages (event_type) WHERE tenant = 'acme'")
        session.sql(twice)
        db.sql("REINDEX TABLE CONCURRENTLY vector_internal.queue")

        session.sql(f"BEGIN; SAVEPOINT s; {twice}; {twice}; ROLLBACK TO s")
        assert session.value(index_locks) == 0
        session.sql(twice)
        assert session.value(index_locks) == 1
        session.sql(f"""SAVEPOINT s; DROP INDEX vector_internal.mine; ALTER TABLE vector_internal.queue ADD n int;
                        {twice}; ROLLBACK TO s; {twice}; COMMIT""")
        error = session.error("SELECT vector_send('a', '{}', endpoint_ids => ARRAY[gen_random_uuid()])")
        assert error.pgcode == "42704"

        session.sql(f"""CREATE FUNCTION echo() RETURNS trigger LANGUAGE plpgsql
                            AS 'BEGIN PERFORM vector_send(''echo'', ''1''); RETURN NULL; END';
                        CREATE TRIGGER echo AFTER INSERT ON vector_internal.queue FOR EACH ROW EXECUTE FUNCTION echo();
                        {twice}""")
        assert session.rows("SELECT event_type, count(*) FROM vector_messages GROUP BY 1 ORDER BY 1") == [
            ("a", 10), ("echo", 2)]
        session.sql("""SELECT bt_index_check(indexrelid, heapallindexed => true) FROM pg_index
                       WHERE indrelid IN ('vector_internal.messages'::regclass, 'vector_internal.queue'::regclass)""")

        session.sql(f"BEGIN; {twice}; DROP EXTENSION vector; CREATE EXTENSION vector; {twice}; COMMIT")
        assert session.value("SELECT count(*) FROM vector_messages") == 2


def test_each_send_of_one_statement_sees_the_endpoints_as_they_are_by_then(db, receiver):
    db.cluster.set(vector_enabled=False)
    create = f"SELECT vector_endpoint_create('{receiver.url('/')}', 'acme')"
    db.sql(f"{create}; SELECT vector_endpoint_create(%s, 'other'), vector_endpoint_create(%s, filter => '$.n > 6')",
           receiver.url("/"), receiver.url("/"))
    db.sql(f"""
        CREATE FUNCTION undone() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
            PERFORM ({create}); PERFORM vector_send('a', '{{}}', 'acme') FROM generate_series(1, 3); RAISE 'undo';
        EXCEPTION WHEN raise_exception THEN END $$""")

    def deliveries_of_eight_sends(session, before_the_fifth="1", tenant="'acme'"):
        ids = session.column(f"""SELECT vector_send('a', json_build_object('n', n), {tenant})::text
                                 FROM generate_series(1, 8) n
                                 WHERE CASE n WHEN 5 THEN ({before_the_fifth})::text IS NOT NULL ELSE true END""")
        return [db.value("SELECT count(*) FROM vector_deliveries WHERE message_id = %s", each) for each in ids]

    with db.connect() as sender, db.connect() as manager, ThreadPoolExecutor() as pool:
        assert deliveries_of_eight_sends(sender, "undone()") == [1] * 8
        assert deliveries_of_eight_sends(sender, create) == [1] * 4 + [2] * 4
        assert deliveries_of_eight_sends(sender, tenant="CASE WHEN n < 4 THEN 'acme' WHEN n < 6 THEN 'other' END") \
            == [2, 2, 2, 1, 1, 0, 1, 1]

        manager.sql(f"BEGIN; SELECT pg_advisory_xact_lock(1); {create}")
        sent = pool.submit(deliveries_of_eight_sends, sender, "pg_advisory_xact_lock(1)")
        wait_until(lambda: db.value("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"))
        manager.sql("COMMIT")
        assert sent.result() == [2] * 4 + [3] * 4

        db.sql("SELECT vector_endpoint_create(%s, 'acme', event_types => ARRAY['a', repeat('b', 100)])"
               " FROM generate_series(1, 400) n", receiver.url("/"))
        assert deliveries_of_eight_sends(sender) == [403] * 8


def test_a_null_at_the_end_of_a_row_stays_null_in_a_column_that_older_rows_have_a_default_for(db, receiver):
    db.cluster.set(vector_enabled=False)
    db.sql(f"SELECT vector_endpoint_create(%s, 'acme'); {SEND}", receiver.url("/"))
    db.sql("ALTER TABLE vector_internal.queue ADD n int DEFAULT 7")
    db.sql("ALTER TABLE vector_internal.queue ALTER n DROP DEFAULT")
    db.sql(SEND)
    assert db.column("SELECT n FROM vector_internal.queue ORDER BY id") == [7, None]
