"""Filters: PostgreSQL's answers, on any payload, at a bounded cost, and no message dropped in silence."""

import json
import os
import random
import re
from pathlib import Path

import pytest

from harness.portal import Client
from random_filters import RandomFilters

SUBSCRIPTS = "$" + "[0,0,0,0,0,0,0,0,0,0]" * 9 + " == 1"
WORK = "the filter needs too much work for this payload"
SHARED = "the tenant's filters together need too much work for this payload"
STRUCK = "the filter needed too much work for the messages before this one"
PATTERNS = "the filter's like_regex patterns are too complex"
VERDICT = "SELECT coalesce(wanted::text, failure) FROM vector_internal.endpoint_wants(NULL, %s, 'a', %s)"

BY_POSTGRES = """
    CREATE FUNCTION by_postgres(payload jsonb, filter jsonpath, selects boolean) RETURNS boolean LANGUAGE plpgsql AS $$
    BEGIN
        RETURN coalesce(CASE WHEN selects THEN payload @? filter ELSE payload @@ filter END, false);
    EXCEPTION WHEN feature_not_supported THEN
        RETURN NULL;
    END $$"""


def add_endpoints(db, url, filters, tenant="acme"):
    """As 0.1.0 would have stored them: unchecked.  Each has its number as its description."""
    db.sql("""SELECT vector_endpoint_create(%s, %s, description => n::text) FROM generate_series(1, %s) n;
              UPDATE vector_internal.endpoints e SET filter = f.filter::jsonpath
              FROM unnest(%s) WITH ORDINALITY f (filter, n) WHERE e.description = f.n::text AND e.tenant = %s""",
           url, tenant, len(filters), filters, tenant)


def outcomes(db, message_id):
    """For each endpoint in turn: whether it has a delivery, or why that is a dead letter."""
    return db.column("""SELECT coalesce(l.failure_reason, (d.id IS NOT NULL)::text) FROM vector_endpoints e
                        LEFT JOIN vector_deliveries d ON d.endpoint_id = e.id AND d.message_id = %s
                        LEFT JOIN vector_dead_letters l ON l.id = d.id ORDER BY e.description::int""", message_id)


def peak_megabytes(session):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{session.pid}/status").read_text())[1]) / 1024


def test_random_filters_get_the_answers_of_postgresql(db, installation):
    generator = RandomFilters(random.Random(int(os.environ.get("VECTOR_SEED", 1))), installation.major)
    filters, selects = map(list, zip(*(generator.filter() for _ in range(3000))))
    db.sql(BY_POSTGRES)
    rows = db.rows("""
        WITH f AS MATERIALIZED (SELECT filter::jsonpath, selects FROM unnest(%s, %s) f (filter, selects)),
             answers AS MATERIALIZED (
                 SELECT filter, payload, by_postgres(payload::jsonb, filter, selects) AS expected, w.*
                 FROM f, unnest(%s) payload, vector_internal.endpoint_wants(NULL, filter, 'a', payload::json) w)
        SELECT expected, wanted, count(*), min(concat_ws('  ', filter, payload, failure))
        FROM answers GROUP BY 1, 2""", filters, selects, [generator.payload() for _ in range(30)])

    assert [row for row in rows if row.expected != row.wanted] == []
    assert {row.expected for row in rows if row.count > 10000} == {True, False}


def test_payloads_that_jsonb_cannot_hold_are_filtered_rightly(cluster):
    payload = r"""{"total": 500, "nul": "a\u0000b", "a\u0000": 1, "half": "\ud83d!", "other": "\udc00\ud83d",
                   "big": 1e1000000, "tiny": -1e-1000000, "euro": "é\u20ac\ud83d\ude00", "digits": "12\u0000"}"""
    matching = ["$.total > 100", '$.nul > "a" && $.nul < "a "', '$.nul starts with "a"', '$.nul like_regex "^a.b$"',
                r'$.nul like_regex "\\u0000"', "!exists($.a)", '$.half like_regex "^.!$"', '$.half != "?!"',
                "$.big > 1e100", "$.tiny < 0 && $.tiny > -1e-100", '$.euro like_regex "^é..$"', '$.euro > "éÿ"',
                "($.digits.double() == 12) is unknown", '$.big.type() == "number"']
    for encoding in ("UTF8", "LATIN1"):
        with cluster.create_database(encoding=encoding).connect() as session:
            assert [filter for filter in matching if session.value(VERDICT, filter, payload) != "true"] == []
            for filter in ("$.total > 500", '$.nul == "a"', '$.nul == "ab"', "$.big < 1", "$.tiny == 0"):
                assert session.value(VERDICT, filter, payload) == "false"
            assert session.value(VERDICT, "$.big + 1 > 0", payload) == WORK


@pytest.mark.parametrize("version", ["", "VERSION '0.2.0'"], ids=["current", "before the update"])
def test_a_filter_with_no_answer_leaves_a_dead_letter_and_the_sender_unharmed(cluster, receiver, version):
    cluster.set(max_prepared_transactions=2)
    db = cluster.create_database(extension=f"vector {version}")
    nested = json.loads("[" * 200 + "1" + "]" * 200)
    payload = {"a": list(range(3000)), "b": list(range(-3000, 0)), "deep": nested, "text": "a" * 3000,
               "keys": {str(n): n for n in range(500)}, "at": "2024-01-02T03:04:05+00:00"}
    filters = {
        "$.huge + 1 > 0": "the filter failed: value overflows numeric format",
        SUBSCRIPTS: "the filter needs too much memory for this payload",
        "$.a[*] == $.b[*]": WORK,
        '$.deep.**.**.**.** ? (@ == "x")': WORK,
        "$.a[*] ? (exists($.b[*] ? (@ > 0)))": WORK,
        "$.a[*] ? ($.keys.keyvalue().value == -1)": "the filter needs too much memory for this payload",
        '$.a[*] ? ($.text.datetime() == null)': WORK,
        "1e100000 * 1e100000 / 7 > 0": WORK,
        '$.text like_regex "(?=a*(?=a*(?=a*b)))"': WORK,
        r'$.text like_regex "(a*)*\\1b"': PATTERNS,
        "$total > 100": "the filter uses the variable $total, and filters have none",
        '$.at.datetime() > "2024-01-01".datetime()': "the filter compares a timestamp with time zone with a date",
        "$.a[*] == 2999": "true",
        "$.a[*] == -1": "false"}
    add_endpoints(db, receiver.url("/"), list(filters))

    with db.connect() as session:
        session.sql("SELECT vector_send('warm', '{}', 'other')")
        before = peak_megabytes(session)
        session.sql("BEGIN")
        message_id = session.value("SELECT vector_send('a', %s, 'acme')",
                                   '{"huge": 1e131072, ' + json.dumps(payload)[1:])
        session.sql("PREPARE TRANSACTION 'p'")
        session.sql("COMMIT PREPARED 'p'")
        assert os.environ.get("VECTOR_SANITIZE") or peak_megabytes(session) - before < 30
    db.sql("ALTER EXTENSION vector UPDATE")

    found = [WORK if outcome == SHARED else outcome for outcome in outcomes(db, message_id)]
    assert dict(zip(filters, found)) == filters
    dead = len(filters) - 2
    db.wait_for("""SELECT count(*) FROM vector_events e JOIN vector_dead_letters l ON l.id::text = data->>'delivery_id'
                   WHERE kind = 'delivery.failed' AND data->>'last_error' = l.failure_reason""", dead)
    db.sql("SELECT vector_dlq_retry_all()")
    assert {request.id for request in receiver.wait_for(dead + 1)} == {message_id}


def test_costly_filters_run_out_together_and_leave_ordinary_ones_alone(db, receiver):
    costly = [f"$.items[*].sku == $.items[*].name || $.items[*].name == $.items[*].sku || $.n == {n}"
              for n in range(30)]
    ordinary = ["$.n == 0", '$.items[*] ? (@.sku == "s999" && @.qty > 0)', '$.items[*].sku == "none"',
                r'$.email like_regex "^[a-z0-9._]{1,64}@example\\.(com|org)$" flag "i"',
                '$.day.datetime() >= "2024-01-01".datetime()']
    add_endpoints(db, receiver.url("/"), costly + ordinary)
    items = [{"sku": f"s{n}", "name": f"n{n}", "qty": 1} for n in range(1000)]

    found = outcomes(db, db.value("SELECT vector_send('a', %s, 'acme')",
                                  {"n": 0, "items": items, "email": "Ann@example.org", "day": "2024-05-06"}))

    assert set(found[:30]) == {WORK, SHARED}
    assert found[30:] == ["true", "true", "false", "true", "true"]


def test_one_pass_over_the_largest_payload_is_within_the_budget(db):
    items = [{"sku": f"s{n}", "qty": 2, "price": 9.5, "at": f"2024-01-02T03:04:{n % 60:02}"} for n in range(3500)]
    payload = json.dumps({"items": items, "numbers": [0] * 1000})
    filters = ["$.items[*] ? (@.qty * @.price > 100)", '$.items[*].at.datetime() < "2024-01-01".datetime()',
               '$.** ? (@ like_regex "urgent|critical" flag "i")', '$.items[*].keyvalue().key == "x"',
               "$.numbers[*] == $.items[0 to 99].qty", '$.**.type() == "null"', "$.items[*].price.double() < 0"]
    with db.connect() as session:
        assert [filter for filter in filters if session.value(VERDICT, filter, payload) != "false"] == []
        assert session.value(VERDICT, "$.** == 1", "[" * 5000 + "1" + "]" * 5000) in (
            "true", "the filter or the payload is nested too deeply")


def test_evidently_costly_filters_are_refused_but_one_already_stored_blocks_no_update(db, receiver):
    for filter in (SUBSCRIPTS, "$.**.**.** == 1", r'$ like_regex "(a)\\1"', '$ like_regex "(a{1,100}){1,100}"',
                   '$ like_regex "(?x) a"', '$ like_regex "a(?#)*"', "$ == 1e131071"):
        error = db.error("SELECT vector_endpoint_create(%s, filter => %s)", receiver.url("/"), filter)
        assert (error.pgcode, error.diag.message_primary) == ("54000", "filter is too costly to run")
    for filter in ("$.**.a[0,1,2].** == 1", r'$ like_regex "(?i)^(?!test)\\w{1,64}@[[:alnum:].-]{1,255}\\y"',
                   '$ like_regex "^a$|^b$|^c$|^d$|^e$|^f$"', '$ like_regex "((((" flag "q"'):
        db.sql("SELECT vector_endpoint_create(%s, filter => %s)", receiver.url("/"), filter)

    add_endpoints(db, receiver.url("/"), [SUBSCRIPTS])
    endpoint = db.value("SELECT id FROM vector_endpoints WHERE tenant = 'acme'")
    db.sql("SELECT vector_endpoint_update(%s, description => 'still there')", endpoint)
    assert db.error("SELECT vector_endpoint_update(%s, filter => %s)", endpoint, SUBSCRIPTS).pgcode == "54000"


def test_a_variable_is_refused_and_one_already_stored_goes_on_making_dead_letters(db, receiver):
    add_endpoints(db, receiver.url("/"), ["$total > 100"])
    endpoint = db.value("SELECT id FROM vector_endpoints")
    for filter in ("$total > 100", "$.a ? (@ > 1 || @ < $total)", "$.a[$total] == 1"):
        for error in (db.error("SELECT vector_endpoint_create(%s, filter => %s)", receiver.url("/"), filter),
                      db.error("SELECT vector_endpoint_update(%s, filter => %s)", endpoint, filter)):
            assert error.pgcode == "22023" and "$total" in error.diag.message_primary
            assert "$.total" in error.diag.message_hint
    db.sql("SELECT vector_endpoint_update(%s, concurrency => 2)", endpoint)
    assert "$total" in outcomes(db, db.value("SELECT vector_send('a', '{}', 'acme')"))[0]


def test_the_portal_takes_keys_that_look_like_exponents_and_names_the_usual_slips(db, receiver):
    acme = Client(db, db.value("SELECT vector_portal_token('acme')"))

    def save(filter):
        return acme("PATCH", f"/api/endpoints/{endpoint}", {"filter": filter})

    endpoint = db.value("SELECT vector_endpoint_create(%s, 'acme')", receiver.url("/"))
    for filter in ("exists($.phone.e164)", "$.errors.E404 > 0", "$.v1.e164 == 1e99", "$.sha1e500 == $[0].e500"):
        assert save(filter).status == 200, filter
    for filter in ("$.a>1e100", "$.a > -1.E+100", "$[.5e100] > 0", "1e-100 < $.a"):
        assert "exponents" in save(filter).json["hint"], filter
    for filter, words in [('$.a = "x"', "==, not ="), ("$.a>=1 && $.b=2", "==, not ="), ("$.a === 1", "== or !="),
                          ("$.a == 'x'", "double quotes"), ("$.a == \u201cx\u201d", "double quotes"),
                          ("$.a == EUR", "double quotes"), ("$.a > 1 AND $.b > 1", "&&"), ("total > 1", "Begin"),
                          ("$.a => 1", ">="), ('$.a == "=" )', "SQL/JSON path"), ("$total > 1", "with a dot")]:
        reply = save(filter)
        assert (reply.status, reply.json["field"]) == (422, "filter") and words in reply.json["hint"], filter


def test_a_tenants_filters_are_bounded_over_a_transaction_and_a_bulk_send_is_unharmed(db, receiver):
    db.cluster.set(vector_enabled=False)
    payload = {"items": [{"n": n, "at": f"2024-01-02T03:04:{n % 60:02}"} for n in range(1000)]}
    one_pass = '$.items[*].at.datetime() < "2024-01-01".datetime() || $.items[0].n == 0'
    add_endpoints(db, receiver.url("/"), [one_pass, "$.items[*] ? (exists($.items[*] ? (@.n * 2 < 0)))"], "endless")
    add_endpoints(db, receiver.url("/"), ["$.items[*].n == $.items[*].at.type() || $.items[0].n == 0"], "quadratic")
    add_endpoints(db, receiver.url("/"), [one_pass, "$.items[*] ? (@.n * 2 == 598)", "$.items[0].n == 0"], "plain")
    found = """SELECT count(*) FILTER (WHERE status = 'pending'), count(*) FILTER (WHERE last_error = %s), count(*)
               FROM vector_deliveries WHERE tenant = %s"""

    db.sql("""SELECT vector_send('a', %s, tenant)
              FROM generate_series(1, 150), unnest('{endless,quadratic,plain}'::text[]) tenant""", payload)
    assert db.row(found, STRUCK, "plain") == (450, 0, 450)
    assert db.row(found, STRUCK, "endless") == (150, 147, 300)
    passed, struck, total = db.row(found, STRUCK, "quadratic")
    assert 8 <= passed < 75 < struck and total == 150

    # The next transaction starts afresh, in the same session too.
    with db.connect() as session:
        session.sql("SELECT vector_send('a', %s, 'quadratic') FROM generate_series(1, 100)", payload)
        last = session.value("SELECT vector_send('a', %s, 'quadratic')", payload)
    assert db.value("SELECT status FROM vector_deliveries WHERE message_id = %s", last) == "pending"


def test_a_cancelled_statement_is_not_taken_for_a_failing_filter(db, receiver):
    add_endpoints(db, receiver.url("/"), ["$[*] ? (@ * 2 == $[*])"])
    error = db.error("""SET statement_timeout = '100ms';
                        SELECT vector_send('a', %s, 'acme') FROM generate_series(1, 100000)""",
                     json.dumps(list(range(1, 4000, 2))))
    assert error.pgcode == "57014"
