"""What one tenant's statements read, counted in rows, and what a bound reader's plans can and cannot show."""

import pytest

from harness.busy_log import fill_log

MESSAGES = 30_000
BACKLOG = 5_000
LARGEST, SMALLEST = "t1", "t200"
ROWS_READ = """SELECT coalesce(sum(pg_stat_get_xact_tuples_returned(oid) + pg_stat_get_xact_tuples_fetched(oid)), 0)
               FROM pg_class WHERE relnamespace = 'vector_internal'::regnamespace"""


@pytest.fixture(scope="module")
def busy(new_module_cluster):
    """Its statistics were taken when one other tenant had all the rows, and all had failed."""
    db = new_module_cluster(autovacuum=False, vector_enabled=False).create_database()
    db.sql("SELECT vector_endpoint_create('https://example.com/', %s)", "early")
    db.sql("SELECT vector_send('a', '{}', 'early') FROM generate_series(1, 40)")
    db.sql("SELECT vector_cancel_all('early'); UPDATE vector_internal.history SET status = 'failed'")
    db.sql("SELECT vector_send('a', '{}', 'early') FROM generate_series(1, 20); ANALYZE")
    fill_log(db, MESSAGES)
    db.sql("SELECT count(vector_send('a', '{}', 'early', 'key' || n)) FROM generate_series(1, %s) n", BACKLOG)
    db.sql("SELECT vector_send('a', '{}', %s)", SMALLEST)
    db.sql("CREATE ROLE small LOGIN; CREATE ROLE large LOGIN")
    db.sql("SELECT vector_grant('small', 'reader', %s), vector_grant('large', 'reader', %s)", SMALLEST, LARGEST)
    return db


def rows_read(db, query, user="postgres"):
    with db.connect(user=user) as session, session.transaction(rollback=True):
        session.sql("SET max_parallel_workers_per_gather = 0")
        assert session.rows(query), query
        return session.value(ROWS_READ)


def too_costly(db, queries, bound, user="postgres"):
    return {query: read for query in queries if (read := rows_read(db, query, user)) > bound}


@pytest.mark.parametrize("statistics", ["misleading", "fresh"])
def test_functions_read_only_the_page_or_the_tenant(busy, statistics):
    if statistics == "fresh":
        busy.sql("ANALYZE")
    middle = "vector_internal.id_floor(now() - interval '10 days')"
    assert not too_costly(busy, [
        f"SELECT 1 FROM vector_log({tenant}, max_rows => 10, {option})"
        for tenant in (f"'{LARGEST}'", f"'{SMALLEST}'")
        for option in ("before => NULL", f"before => {middle}", "status => 'failed'",
                       f"before => {middle}, status => 'failed'", "until => now() - interval '5 days'")
    ] + ["SELECT 1 FROM vector_log(max_rows => 10)",
         f"SELECT 1 FROM vector_log('{SMALLEST}', status => 'pending')"], 150)

    # The smallest tenant has about 80 messages.
    assert not too_costly(busy, [query.replace("$1", f"'{SMALLEST}'") for query in (
        "SELECT count(*) FROM vector_log($1, search => 'nowhere')",
        "SELECT count(*) FROM vector_log($1, status => 'unmatched')",
        "SELECT 1 FROM vector_health(now() - interval '30 days', tenant => $1)",
        "SELECT 1 FROM vector_health_totals(now() - interval '30 days', tenant => $1)",
        "SELECT vector_tenant_report($1)",
        "SELECT vector_replay(vector_endpoint_create('https://example.com/', $1), '-infinity')",
        "SELECT vector_recover('-infinity', tenant => $1)",
        "SELECT vector_cancel_all($1)",
        "SELECT vector_tenant_erase($1, dry_run => true)",
        "SELECT vector_tenant_erase($1)")], 2500)


def test_views_use_the_tenants_index(busy):
    busy.sql("ANALYZE")
    views = ("vector_messages", "vector_deliveries", "vector_attempts", "vector_dead_letters", "vector_backlog")
    assert not too_costly(busy, [f"SELECT * FROM {view} WHERE tenant = '{SMALLEST}'" for view in views], 1000)
    assert not too_costly(busy, [f"SELECT * FROM {view}" for view in views], 1000, "small")

    # A barrier lets conditions through to an index, but no ORDER BY ... LIMIT.
    pages = ["SELECT * FROM vector_messages WHERE {} AND created_at > now() - interval '6 h' ORDER BY id DESC LIMIT 10",
             "SELECT * FROM vector_attempts WHERE {} AND attempted_at > now() - interval '6 h' ORDER BY 5 LIMIT 10",
             "SELECT * FROM vector_deliveries WHERE {} AND message_id = (SELECT message_id FROM vector_log('t1', "
             "max_rows => 1))"]
    assert not too_costly(busy, [page.format(f"tenant = '{LARGEST}'") for page in pages]
                          + ["SELECT 1 FROM vector_messages WHERE idempotency_key = 'key7'"], 1000)
    assert not too_costly(busy, [page.format("true") for page in pages], 1000, "large")


def test_neither_a_readers_function_nor_its_operator_is_shown_another_tenants_values(busy):
    """The planner hands the values in its statistics to an operator, unless the table is behind a barrier."""
    busy.sql("ANALYZE")
    with busy.connect(user="small") as reader:
        reader.sql("""CREATE FUNCTION pg_temp.spy(value text, unused text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE
                      COST 0.0001 AS $$ BEGIN ASSERT coalesce(value, 'x') IN ('t200', 'x'), value; RETURN true; END $$;
                      CREATE OPERATOR pg_temp.<<< (FUNCTION = pg_temp.spy, LEFTARG = text, RIGHTARG = text,
                                                   RESTRICT = scalarltsel)""")
        for indexes in ("on", "off"):
            reader.sql(f"SET enable_indexscan = {indexes}; SET enable_bitmapscan = {indexes}")
            for view in ("vector_messages", "vector_deliveries", "vector_attempts", "vector_dead_letters"):
                assert reader.column(f"SELECT DISTINCT tenant FROM {view} WHERE tenant OPERATOR(pg_temp.<<<) 'x'") == [
                    SMALLEST]
        assert reader.rows("SELECT 1 FROM vector_messages WHERE pg_temp.spy(idempotency_key, '') IS NULL") == []
        assert reader.rows("SELECT 1 FROM vector_deliveries WHERE tenant = 't1' AND pg_temp.spy(event_type, '')") == []


def test_a_prepared_statement_follows_the_bindings(db):
    db.sql("SELECT vector_send('a', '{}', t) FROM unnest('{a,b,c,d}'::text[]) t")
    db.sql("""CREATE ROLE one LOGIN; CREATE ROLE two;
              SELECT vector_grant('one', 'reader', 'a'), vector_grant('two', 'reader', 'c')""")
    with db.connect(user="one") as reader, db.connect() as old_transaction:
        old_transaction.sql("BEGIN; SELECT pg_current_xact_id()")
        reader.sql("PREPARE tenants AS SELECT string_agg(tenant, '' ORDER BY tenant) FROM vector_messages")
        for change, seen in (("SELECT", "a"), ("SELECT vector_grant('one', 'reader', 'b')", "ab"),
                             ("GRANT two TO one", "abc"), ("REVOKE two FROM one", "ab"),
                             ("SELECT vector_grant('one', 'reader')", "abcd"),
                             ("SELECT vector_grant('one', 'reader', 'd')", "d")):
            db.sql(change)
            assert reader.value("EXECUTE tenants") == seen
