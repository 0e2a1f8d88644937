"""vector_trigger: which tenant gets which row, what an event holds, and how mistakes come to light."""

import json
import threading

import pytest

from harness import Answer

EVENTS = "SELECT event_type, tenant, payload FROM vector_messages ORDER BY id"
DOCTOR = "SELECT ok, detail, hint FROM vector_doctor() WHERE item = 'triggers'"


def trigger(arguments="'include=*'", table="orders"):
    return f"""CREATE OR REPLACE TRIGGER hook AFTER INSERT OR UPDATE OR DELETE ON {table}
               FOR EACH ROW EXECUTE FUNCTION vector_trigger({arguments})"""


def event(change, tenant, old, new, **rest):
    return f"orders.{change}", tenant, {"old": old, "new": new, **rest}


@pytest.mark.parametrize("version", ["", "VERSION '0.2.0'"], ids=["current", "before the update"])
def test_a_row_that_changes_hands_shows_neither_tenant_the_others_version(cluster, receiver, version):
    db = cluster.create_database(extension=f"vector {version}")
    db.sql(f"""CREATE TABLE orders (id int, account text, note text); INSERT INTO orders VALUES (1, '', 'nobody');
               {trigger("'tenant=account', 'include=note', 'order=id', 'skip_unchanged=true'")};
               SELECT vector_endpoint_create(%s || t, t) FROM unnest(ARRAY['a', 'b']) t""", receiver.url("/"))
    for change in ("account = 'a', note = 'of a'", "account = 'b', note = 'of b'", "account = NULL"):
        db.sql(f"UPDATE orders SET {change}")

    of_a, of_b = {"note": "of a"}, {"note": "of b"}
    assert db.rows(EVENTS) == [
        event("created", "a", None, of_a), event("deleted", "a", of_a, None), event("created", "b", None, of_b),
        event("deleted", "b", of_b, None), event("created", None, None, of_b)]
    db.sql("ALTER EXTENSION vector UPDATE")
    assert all(f"of {request.path[1:]}".encode() in request.body for request in receiver.wait_for(4))

    for tenant, state in (("", "22023"), ("x" * 257, "54000")):
        error = db.error("INSERT INTO orders VALUES (2, %s)", tenant)
        assert error.pgcode == state and "'tenant=account'" in error.diag.message_hint


def test_generated_columns_are_computed(db, installation):
    kind = "VIRTUAL" if installation.major >= 18 else "STORED"
    db.sql(f"""CREATE TABLE orders (n int, account text GENERATED ALWAYS AS ('t' || n / 10) {kind},
                                    twice int GENERATED ALWAYS AS (2 * n) {kind},
                                    key int GENERATED ALWAYS AS (-n) {kind}, one int GENERATED ALWAYS AS (1) STORED);
               {trigger("'tenant=account', 'include=*', 'exclude=account,key', 'order=key'")};
               INSERT INTO orders VALUES (1); UPDATE orders SET n = 2; UPDATE orders SET n = 10; DELETE FROM orders""")

    first, second, third = ({"n": n, "twice": 2 * n, "one": 1} for n in (1, 2, 10))
    assert db.rows(EVENTS) == [
        event("created", "t0", None, first), event("updated", "t0", first, second),
        event("deleted", "t0", second, None), event("created", "t1", None, third),
        event("deleted", "t1", third, None)]
    assert db.column("SELECT ordering_key FROM vector_messages ORDER BY id") == [
        "orders:-1", "orders:-2", "orders:-2", "orders:-10", "orders:-10"]


def test_what_could_be_inserted_can_be_updated_and_anything_deleted(cluster):
    limit, overhead = 256 * 1024, len('{"old":null,"new":{"id":1,"a":"","b":""}}')
    for encoding in ("UTF8", "LATIN1"):
        db = cluster.create_database(encoding=encoding)
        db.sql("CREATE TABLE orders (id int, a text, b text); INSERT INTO orders VALUES (9, repeat('x', 300000), '')")
        db.sql(trigger())

        def last_payload(statement, *params):
            db.sql(statement, *params)
            text = db.value("SELECT payload::text FROM vector_messages ORDER BY id DESC LIMIT 1")
            return len(text.encode()), json.loads(text)

        assert last_payload("DELETE FROM orders")[1] == {"old": {"id": 9, "b": ""}, "new": None, "omitted": ["old.a"]}

        a, b = "é" * 50000, "b" * 50000
        db.sql("INSERT INTO orders VALUES (1, %s, %s)", a, b)
        assert last_payload("UPDATE orders SET id = 2")[1] == {
            "old": {"id": 1, "b": b}, "new": {"id": 2, "a": a, "b": b}, "omitted": ["old.a"]}

        for spare, omitted in ((44, ["old.a", "old.b"]), (0, ["old"])):
            size, payload = last_payload("UPDATE orders SET b = repeat('b', %s)", limit - overhead - 100000 - spare)
            assert payload["omitted"] == omitted and size <= limit + (0 if spare else len(',"omitted":["old"]'))

        for statement in ("UPDATE orders SET b = b || 'b'", "INSERT INTO orders SELECT 1, a, b || 'b' FROM orders"):
            error = db.error(statement)
            assert error.pgcode == "54000" and "include=" in error.diag.message_hint


@pytest.mark.parametrize("kind, value", [
    ("jsonb", "to_jsonb(n)"), ("document", "to_jsonb(n)"), ("numeric[]", "n"),
    ("jsonb[]", "ARRAY(SELECT to_jsonb(unnest(n)))"), ("pair", "ROW('a', to_jsonb(n))::pair")])
def test_huge_numbers_are_not_written_out(db, kind, value):
    huge = f"(SELECT {value} FROM array_fill(1e131071, '{{200}}') n)"
    db.sql(f"""CREATE DOMAIN document AS jsonb; CREATE TYPE pair AS (gone int, name text, body document);
               ALTER TYPE pair DROP ATTRIBUTE gone; CREATE TABLE orders (id int, a {kind}, note text);
               INSERT INTO orders SELECT id, {huge} FROM generate_series(1, 2) id;
               {trigger("'include=*', 'exclude=note', 'skip_unchanged=true'")}""")

    for statement in (f"INSERT INTO orders VALUES (3, {huge})", f"UPDATE orders SET a = {huge.replace('1e', '2e')}"):
        error = db.error(statement)
        assert error.pgcode == "54000" and 'the numbers of column "a"' in error.diag.message_primary
    db.sql("UPDATE orders SET note = 'unsent'")
    db.sql("UPDATE orders SET a = NULL WHERE id = 1; DELETE FROM orders WHERE id = 2")
    assert db.rows(EVENTS) == [event("updated", None, {"id": 1}, {"id": 1, "a": None}, omitted=["old.a"]),
                               event("deleted", None, {"id": 2}, None, omitted=["old.a"])]


def test_a_rows_changes_arrive_in_order_with_only_the_columns_named(db, receiver):
    first_request = threading.Lock()
    db.cluster.set(vector_retry_schedule="50ms")
    receiver.script("*", lambda request: Answer(500 if first_request.acquire(blocking=False) else 200))
    db.sql(f"""CREATE TABLE orders (id int, total int, seen int); SELECT vector_endpoint_create(%s);
               {trigger("'include = total, ID', 'order=id', 'skip_unchanged=on'")};
               INSERT INTO orders VALUES (1, 0); ALTER TABLE orders ADD api_token text DEFAULT 'hush';
               {'UPDATE orders SET total = total + 1; UPDATE orders SET total = total, seen = total;' * 20}""",
           receiver.url("/"))

    assert [request.json["data"]["new"] for request in receiver.wait_for(22)] == [
        {"id": 1, "total": total} for total in (0, *range(21))]
    assert db.row("SELECT count(*), min(ordering_key), max(ordering_key) FROM vector_messages") == (
        21, "orders:1", "orders:1")


def test_an_ordering_key_is_the_same_in_every_session_and_never_too_long(db):
    db.sql(f"""CREATE TABLE orders (at timestamptz, day date, name text);
               {trigger("'include=*', 'order=at,day,name'")}""")
    for zone, style in (("Asia/Tokyo", "German"), ("UTC", "SQL")):
        db.sql(f"""SET LOCAL TimeZone = '{zone}'; SET LOCAL DateStyle = {style};
                   INSERT INTO orders VALUES ('2024-01-02 03:04Z', '2024-01-02', NULL)""")
    db.sql("INSERT INTO orders (name) VALUES (repeat('é', 600))")
    assert db.column("SELECT ordering_key FROM vector_messages ORDER BY id") == [
        *["orders:2024-01-02T03:04:00+00:00,2024-01-02,"] * 2, "orders:,," + "é" * 251]


def test_a_move_between_partitions_is_a_deletion_and_a_creation_and_truncate_is_silent(db):
    db.sql(f"""CREATE TABLE orders (id int, year int, account text) PARTITION BY LIST (year);
               CREATE TABLE first PARTITION OF orders FOR VALUES IN (1);
               CREATE TABLE second (gone int, account text, year int, id int); ALTER TABLE second DROP gone;
               ALTER TABLE orders ATTACH PARTITION second FOR VALUES IN (2);
               {trigger("'tenant=account', 'include=id,year', 'order=id'")};
               INSERT INTO orders VALUES (7, 1, 'a'); UPDATE orders SET year = 2; TRUNCATE orders""")

    before, after = {"id": 7, "year": 1}, {"id": 7, "year": 2}
    assert db.rows(EVENTS) == [
        event("created", "a", None, before), event("deleted", "a", before, None), event("created", "a", None, after)]
    assert db.column("SELECT DISTINCT ordering_key FROM vector_messages") == ["orders:7"]


@pytest.mark.parametrize("detached", ["middle", "leaf"])
def test_a_partition_keeps_its_tables_name_while_its_detaching_is_pending(db, detached):
    db.sql(f"""CREATE TABLE orders (id int) PARTITION BY LIST (id);
               CREATE TABLE middle PARTITION OF orders FOR VALUES IN (1) PARTITION BY LIST (id);
               CREATE TABLE leaf PARTITION OF middle FOR VALUES IN (1); {trigger()}""")
    parent = {"middle": "orders", "leaf": "middle"}[detached]
    with db.connect() as reader, db.connect(options="-c lock_timeout=100ms") as owner:
        reader.sql("BEGIN; SELECT FROM orders")
        assert owner.error(f"ALTER TABLE {parent} DETACH PARTITION {detached} CONCURRENTLY").pgcode == "55P03"
    assert db.value("SELECT bool_or(inhdetachpending) FROM pg_inherits")

    db.sql("INSERT INTO leaf VALUES (1)")
    assert db.rows(EVENTS) == [event("created", None, None, {"id": 1})]
    assert db.row(DOCTOR).ok


def test_the_doctor_and_the_write_name_a_mistake_that_the_ddl_let_through(db):
    db.sql(f"""CREATE TABLE orders (id int, secret text); {trigger("'include=*', 'exclude=secret'")}""")
    assert db.row(DOCTOR).ok

    db.sql("SET session_replication_role = replica; ALTER TABLE orders RENAME secret TO token")
    finding, error = db.row(DOCTOR), db.error("INSERT INTO orders VALUES (1)")
    assert not finding.ok and 'trigger "hook"' in finding.detail
    assert "'exclude=secret'" in finding.hint and "'exclude=secret'" in error.diag.message_hint

    db.sql("DROP TABLE orders")
    assert db.row(DOCTOR).ok


def test_a_prepared_transaction_cannot_leave_a_trigger_unfit(db):
    db.sql(f"""CREATE TABLE orders (id int); {trigger("'include=id'")}""")
    assert db.error("BEGIN; ALTER TABLE orders RENAME id TO number; PREPARE TRANSACTION 'p'").pgcode == "42703"
    assert db.rows("TABLE pg_prepared_xacts") == []


def test_a_trigger_in_a_dump_of_the_last_release_is_pinned_as_it_is_restored(cluster):
    old, new = cluster.create_database(extension="vector VERSION '0.2.0'"), cluster.create_database(extension=None)
    old.sql(f"""CREATE TABLE orders (id int, secret text) PARTITION BY LIST (id);
                CREATE TABLE part PARTITION OF orders DEFAULT; {trigger("'exclude=secret'")}""")
    cluster.run("psql", "-Xq", "-v", "ON_ERROR_STOP=1", new.name,
                input=cluster.run("pg_dump", "--schema-only", old.name).stdout)

    new.sql("ALTER TABLE orders ADD password_hash text; INSERT INTO orders VALUES (1, 'hush', 'hush')")
    assert new.rows(EVENTS) == [event("created", None, None, {"id": 1})]
