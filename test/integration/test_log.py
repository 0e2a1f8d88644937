"""vector_log: statuses, paging, filters and search."""

import json

import pytest

from harness import Answer


def ids(db, arguments="'acme'", *values):
    return db.column(f"SELECT message_id FROM vector_log({arguments})", *values)


@pytest.fixture
def log(db, receiver):
    """One message of acme's for each status, by that status, oldest first; and one of globex's."""
    receiver.script("/bad", Answer(400, "no"))
    for path, types in (("/good", ["order.*"]), ("/bad", ["order.failed"]), ("/paused", ["order.pending"]),
                        ("/off", ["order.cancelled", "order.pending"])):
        db.sql("SELECT vector_endpoint_create(%s, 'acme', %s, retry_schedule => '{}')", receiver.url(path), types)
    db.sql("SELECT vector_endpoint_pause(id) FROM vector_endpoints WHERE url LIKE '%/paused'")
    db.sql("SELECT vector_endpoint_disable(id) FROM vector_endpoints WHERE url LIKE '%/off'")
    sent = {status: db.value("SELECT vector_send(%s, %s, 'acme')",
                             "user.new" if status == "unmatched" else f"order.{status}", {"is": status})
            for status in ("succeeded", "failed", "pending", "cancelled", "unmatched")}
    db.sql("SELECT vector_send('order.failed', '{}', 'globex')")
    db.wait_for("SELECT count(*) FROM vector_attempts", 5)
    return sent


def test_each_message_has_the_first_status_of_its_deliveries_and_filters_find_it(db, log):
    assert db.rows("SELECT status, deliveries, succeeded, failed, pending, preview FROM vector_log('acme')") == [
        ("unmatched", 0, 0, 0, 0, '{"is": "unmatched"}'), ("cancelled", 2, 1, 0, 0, '{"is": "cancelled"}'),
        ("pending", 3, 1, 0, 1, '{"is": "pending"}'), ("failed", 2, 1, 1, 0, '{"is": "failed"}'),
        ("succeeded", 1, 1, 0, 0, '{"is": "succeeded"}')]
    for status, message_id in log.items():
        assert ids(db, "'acme', status => %s", f" {status.upper()} ") == [message_id]
        assert message_id in ids(db, "vector_all_tenants(), status => %s", status)
        assert ids(db, "'acme', %s, status => %s", message_id, status) == []
    assert (len(ids(db, "")), len(ids(db, "'globex'")), ids(db, "'nobody'")) == (6, 1, [])

    assert ids(db, "'acme', event_type => 'order.failed'") == [log["failed"]]
    assert len(ids(db, "'acme', event_type => 'order.*'")) == 4
    times = dict(db.rows("SELECT id, created_at FROM vector_messages"))
    for tenant in ("'acme'", "vector_all_tenants()"):
        assert ids(db, tenant + ", since => %s, until => %s", times[log["failed"]], times[log["cancelled"]]) == [
            log["pending"], log["failed"]]

    # With an endpoint, it is that endpoint's deliveries that count.
    good, bad = db.column("SELECT id FROM vector_endpoints ORDER BY created_at LIMIT 2")
    assert db.column("SELECT status FROM vector_log('acme', endpoint_id => %s)", good) == ["succeeded"] * 4
    assert ids(db, "'acme', status => 'failed', endpoint_id => %s", good) == []
    assert ids(db, "'acme', status => 'failed', endpoint_id => %s", bad) == [log["failed"]]
    assert ids(db, "'globex', endpoint_id => %s", bad) == []

    for arguments in ("max_rows => 0", "status => 'lost'", "search => repeat('x', 1001)", "event_type => 'a b'",
                      "since => now(), until => now() - interval '1 day'"):
        error = db.error(f"SELECT * FROM vector_log('acme', {arguments})")
        assert error.pgcode[:2] in ("22", "54") and error.diag.message_hint


def test_pages_hold_every_message_once_even_when_times_are_equal(db):
    db.sql("""INSERT INTO vector_internal.messages (id, created_at, kind, tenant, event_type, payload)
              SELECT overlay(gen_random_uuid()::text PLACING left(vector_internal.id_floor(at)::text, 18) FROM 1)::uuid,
                     at, vector_internal.kind('webhook'), 'acme', 'a', '{}'
              FROM generate_series(1, 100) n, LATERAL (SELECT now() - n / 10 * interval '1 second') t (at)""")
    seen = ids(db, "'acme', max_rows => 7")
    while page := ids(db, "'acme', %s, 7", seen[-1]):
        seen += page
    assert seen == db.column("SELECT id FROM vector_messages ORDER BY id DESC")
    assert ids(db) == seen[:50]


def test_a_search_is_text_and_no_payload_breaks_it(db):
    payloads = {"nul": r'{"note": "a\u0000b"}', "surrogate": r'"\ud800 alone"', "huge": "[1e999999]",
                "percent": '"100% sure"', "underscore": '"snake_case"', "plain": '"Ann@Example.com, Zoë"',
                "escaped": json.dumps('café 🎉'), "quoted": json.dumps('say "hi" to C:\\temp')}
    sent = {db.value("SELECT vector_send('a', %s::json, 'acme', %s, ordering_key => %s)", payload, f"key-{name}",
                     f"line-{name}"): name for name, payload in payloads.items()}
    db.sql("SELECT vector_send('a', '\"100% sure\"', 'globex', 'key-nul')")

    def found(search):
        return [sent[id] for id in ids(db, "'acme', search => %s", search)]

    for search, name in (("%", "percent"), ("_", "underscore"), ("ann@example", "plain"), ("Zoë", "plain"),
                         (r"a\u0000", "nul"), ("alone", "surrogate"), ("café 🎉", "escaped"),
                         ('"hi" to C:\\', "quoted"), (" key-nul\n", "nul"), ("line-huge", "huge")):
        assert found(search) == [name]
    assert found(f" {next(iter(sent)).upper()} ") == ["nul"]
    assert found("s_re") == found("key-") == found("'; --") == []
    assert len(found("  ")) == len(payloads)


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_search_and_preview_work_in_other_encodings(cluster, encoding):
    db = cluster.create_database(encoding=encoding)
    db.sql("SELECT vector_send('a', %s::json, 'acme')", r'"\u4e16"')
    message_id = db.value("SELECT vector_send('a', %s::json, 'acme')", '"x' + "é" * 2000 + '"')
    row = db.row("SELECT * FROM vector_log('acme', search => 'xé')")
    assert row.message_id == message_id and row.preview.startswith('"xéé') and len(row.preview) <= 200


def test_bound_readers_and_managers_get_only_what_is_theirs(db, log, receiver):
    db.sql("""CREATE ROLE log_reader LOGIN; CREATE ROLE log_manager LOGIN;
              SELECT vector_grant('log_reader', 'reader', 'acme'), vector_grant('log_manager', 'manager')""")
    request = db.value("SELECT vector_publish(%s, '{}', tenant => 'acme')", receiver.url("/"))
    with db.connect(user="log_reader") as reader, db.connect(user="log_manager") as manager:
        assert ids(reader) == [request] + ids(manager) == [request, *reversed(log.values())]
        for session, tenant in ((reader, "globex"), (reader, None), (manager, None)):
            assert session.error("SELECT * FROM vector_log(%s)", tenant).pgcode == "42501"
