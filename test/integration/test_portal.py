"""The portal's tokens and API.  browser/ tests its page, and the examples that mount it."""

import json
import re
from datetime import datetime, timedelta, timezone
from itertools import product
from urllib.parse import quote

import pytest

from harness import ROOT, Answer, run_node
from harness.busy_log import fill_log
from harness.portal import Client, Reply

PAGE = ROOT / "src/portal"
NOBODY = "0190aaaa-0000-7000-8000-000000000000"
YESTERDAY = (datetime.now(timezone.utc) - timedelta(days=1)).isoformat()
OPERATOR_FIELDS = {"timeout": "9 minutes", "retry_schedule": ["0"], "rate_limit": 1000, "concurrency": 1000,
                   "metadata": {"plan": "gold"}}
ODD_VALUES = [None, "", "%s \\ '\n", "infinity", "-infinity", "0001-01-01 BC", "178000000 years", "NaN", "f" * 32, -1,
              2 ** 31, [], [None], [["a"]], {"": None}]

# Checks the document, and then each [method, path, status, answer] against what it promises.
VALIDATE = """
    const {Validator} = require('@seriousme/openapi-schema-validator');
    const Ajv = require('ajv/dist/2020');
    const validator = new Validator();
    const {valid, errors} = await validator.validate(input.document);
    const {paths} = validator.resolveRefs();
    const ajv = new Ajv({strict: false, validateFormats: false});
    return {valid, errors, misfits: input.answers.filter(([method, path, status, answer]) => !ajv.validate(
        paths[path][method].responses[status].content['application/json'].schema, answer))};"""


@pytest.fixture
def admin(db):
    with db.connect() as session:
        yield session


@pytest.fixture
def app(db):
    """The application's connection, which can do nothing but serve the portal."""
    db.sql("CREATE ROLE app LOGIN; SELECT vector_grant('app', 'portal')")
    with db.connect(user="app") as session:
        yield session


@pytest.fixture
def customer(admin, app):
    return lambda tenant="acme", ttl="1 hour", read_only=False, actor=None: Client(
        app, admin.value("SELECT vector_portal_token(%s, %s, %s, %s)", tenant, ttl, read_only, actor))


def operator(db, app, read_only=False):
    return Client(app, db.value("SELECT vector_operator_token(read_only => %s, actor => 'ops')", read_only))


def add_endpoint(client, url, **fields):
    reply = client("POST", "/api/endpoints", {"url": url, **fields})
    assert reply.status == 201, reply.body
    return f"/api/endpoints/{reply.json['id']}"


def refusal(reply):
    assert reply.json["message"] and reply.json["hint"]
    assert not re.search(r"vector[._]|SQLSTATE|PL/pgSQL|=>|NULL|extension", reply.body)
    return reply.status, reply.json["field"]


def test_every_route_with_every_kind_of_token(db, admin, app, customer, receiver, authority):
    acme, other = customer(actor="ann"), customer("other")
    url = receiver.url("/acme")
    endpoint = add_endpoint(acme, url).rpartition("/")[2]
    admin.sql("SELECT vector_event_type_define('order.paid', example => '{}')")
    message = admin.value("SELECT vector_send('order.paid', '{\"n\": 1}', 'acme')")
    admin.sql("SELECT vector_publish(%s, '{}', tenant => 'acme')", receiver.url("/internal"))
    db.wait_for("SELECT count(*) FROM vector_deliveries WHERE status = 'succeeded'", 2)
    ours, request = admin.rows("""SELECT message_id AS messages, id AS deliveries, endpoint_id AS endpoints
                                  FROM vector_deliveries ORDER BY message_id <> %s""", message)
    bodies = {"endpoints": {"url": url}, "headers": {"name": "X-Key", "value": "k"},
              "signature": {"scheme": "github", "secret": "s"}, "example": {"event_type": "order.paid"},
              "oauth2": {"token_url": receiver.url("/token"), "client_id": "i", "client_secret": "s"},
              "tls": {"ca": authority.ca_file.read_text()}, "recover": {"since": YESTERDAY},
              "replay": {"since": YESTERDAY}, "retract": {"since": YESTERDAY, "event_type": "none"},
              "revoke": {"actor": "gone"},
              **{f"/api/{name}": {"tenant": "other"} for name in ("pause", "resume", "tenant")}}
    revoked = customer(actor="gone")
    assert admin.value("SELECT vector_portal_revoke('acme', 'gone')") == 1
    strangers = [Client(app), Client(app, "vpt_" + "0" * 64), customer(ttl="1 ms"), revoked]
    reader, ops, reading_ops = customer(read_only=True), operator(db, app), operator(db, app, True)

    document = ops.ok("GET", "/api/openapi.json")
    routes = sorted(((method, path, operation) for path, methods in document["paths"].items()
                     for method, operation in methods.items()), key=lambda route: route[0] == "delete")
    assert len(routes) == admin.value("SELECT count(*) FROM vector_internal.portal_routes()") > 30
    answers = []
    routes = [route for route in routes if not route[1].endswith("/poll")]  # it takes no token: see test_poll_http.py
    for method, template, operation in routes:
        def call(client, ids=ours, query=""):
            path = template.replace("{id}", getattr(ids, template.split("/")[2], ""))
            return client(method, path + query, bodies.get(template, bodies.get(template.rpartition("/")[2], {})))

        admin.sql("DELETE FROM vector_internal.portal_usage")  # the walk is faster than a customer may be
        assert [refusal(call(client))[0] for client in strangers] == [401] * 4, template
        changes = method != "get" and template != "/api/preview" or template.endswith("/secret")
        for_operators = operation["tags"] == ["operators"]
        assert call(reader).status == (403 if changes or for_operators else 200), template
        assert call(reading_ops, query="?tenant=acme").status == (403 if changes else 200), template
        assert call(other, query="?tenant=acme").status == (403 if for_operators else 404), template
        if "{id}" in template:
            missing = call(acme, ours._make([NOBODY] * 3))
            assert refusal(missing) == (404, None), template
            assert call(acme, ours._make(["';--"] * 3)).status == 404, template
            # Neither another tenant's ids nor those of the application's own requests can be told from unknown ones.
            for client, ids in [(other, ours), (acme, request)]:
                assert re.sub("[-0-9a-f]{36}", NOBODY, call(client, ids).body) == missing.body, template
        elif method == "get" and not for_operators:
            assert not re.search(f"acme|{endpoint}|{message}", call(other).body), template
            assert request.messages not in call(acme).body, template

        audited = admin.value("SELECT count(*) FROM vector_audit")
        reply = call(ops if for_operators else acme)
        assert str(reply.status) in operation["responses"], (template, reply.body)
        if reply.status != 204:
            answers.append([method, template, reply.status, reply.json])
        rows = admin.rows("SELECT role, actor, tenant FROM vector_audit ORDER BY id OFFSET %s", audited)
        named = bodies.get(template, {}).get("tenant")
        assert rows == [("app", "ops", named) if for_operators else ("app", "ann", "acme")] * changes, template

    assert run_node(VALIDATE, {"document": document, "answers": answers}) == {"valid": True, "misfits": []}
    assert app.error("SELECT vector_portal_token('acme')").pgcode == "42501"


def test_tokens(db, app, customer):
    acme, other, ops = customer(actor="ann"), customer("other", actor="ann"), operator(db, app)
    assert acme.token[4:] not in db.cluster.run("pg_dump", db.name).stdout
    assert db.column("SELECT action FROM vector_audit WHERE action LIKE 'portal%' ORDER BY id") == [
        "portal.token", "portal.token", "portal.operator_token"]
    for arguments in ["NULL", "''", "'acme', '-1 hour'", "'acme', '10 years'", "'acme', read_only => NULL"]:
        assert db.error(f"SELECT vector_portal_token({arguments})").diag.message_hint

    bearer = f"Bearer {acme.token}"
    for headers in [{"authorization": bearer}, {"HTTP_AUTHORIZATION": bearer}, {"Authorization": [bearer]},
                    [["host", "x"], ["authorization", f"bearer  {acme.token}\n"]],
                    ["Host", "x", "Authorization", bearer]]:
        assert app.value("SELECT status FROM vector_portal('get', 'api/session/', %s)", json.dumps(headers)) == 200
    for headers in ["null", "7", "[1, []]", '{"authorization": null}', json.dumps({"cookie": bearer})]:
        assert app.value("SELECT status FROM vector_portal('GET', '/api/session', %s)", headers) == 401

    with app.transaction():
        app.sql("SET LOCAL vector.actor = 'the application'")
        assert acme.ok("GET", "/api/session")["actor"] == "ann"
        assert app.value("SHOW vector.actor") == "the application"

    db.sql("CREATE ROLE pages LOGIN; SELECT vector_grant('pages', 'manager')")
    with db.connect(user="pages") as manager:
        assert manager.value("SELECT vector_portal_token('third', '1 ms')").startswith("vpt_")
        for call in ["vector_operator_token()", "vector_portal_revoke()", "vector_portal_configure('x')"]:
            assert manager.error(f"SELECT {call}").pgcode == "42501"

    copy = db.cluster.create_database(extension=None)
    db.cluster.run("psql", "-qX", "-v", "ON_ERROR_STOP=1", copy.name, input=db.cluster.run("pg_dump", db.name).stdout)
    assert Client(copy, acme.token)("GET", "/api/session").status == 401
    copy.sql("SELECT vector_resume()")
    assert Client(copy, acme.token)("GET", "/api/session").status == 200

    db.sql("SELECT vector_retention()")
    assert db.value("SELECT count(*) FROM vector_internal.portal_tokens") == 3
    assert other("POST", "/api/endpoints").status == 422
    assert db.value("SELECT count(*) FROM vector_internal.portal_usage") == 1
    assert db.value("SELECT vector_tenant_erase('other')")["portal_tokens"] == 1
    assert db.value("SELECT count(*) FROM vector_internal.portal_usage") == 0
    assert db.value("SELECT vector_portal_revoke(actor => 'ann')") == 1
    assert [client("GET", "/api/session").status for client in (acme, other, ops)] == [401, 401, 200]
    assert db.value("SELECT vector_portal_revoke()") == 1


def test_bad_input_is_refused_with_its_field_and_a_hint(db, app, customer, receiver):
    acme = customer()
    url = receiver.url()
    one = add_endpoint(acme, url, description="mine", event_types=["a.b"])
    custom = {"scheme": "custom", "secret": "s", "header": "X-Signature"}
    for method, path, body, expected in [
        ("POST", "/api/endpoints", {}, (422, "url")),
        ("POST", "/api/endpoints", {"url": None}, (422, "url")),
        ("POST", "/api/endpoints", {"url": "description", "description": "x"}, (422, "url")),
        ("POST", "/api/endpoints", {"url": [url]}, (422, "url")),
        ("POST", "/api/endpoints", {"url": url, "event_types": ["a b"]}, (422, "event_types")),
        ("POST", "/api/endpoints", {"url": url, "event_types": "a"}, (422, "event_types")),
        ("POST", "/api/endpoints", {"url": url, "filter": "$.a >"}, (422, "filter")),
        ("POST", "/api/endpoints", {"url": url, "filter": "$.a > 1e131071"}, (422, "filter")),
        ("POST", "/api/endpoints", {"url": url, "filter": '$ like_regex "("'}, (422, "filter")),
        ("POST", "/api/endpoints", {"url": url, "headers": {"Host": "x"}}, (422, "headers")),
        ("POST", "/api/endpoints", {"url": url, "secret": "short"}, (422, "secret")),
        ("POST", "/api/endpoints", {"url": url, "description": "x" * 5000}, (422, "description")),
        ("POST", "/api/endpoints", {"url": url, "description": "a\0b"}, (422, None)),
        ("POST", "/api/endpoints", {"url": url, "colour": 1}, (400, "colour")),
        ("POST", "/api/endpoints", {"url": url, "token": "x"}, (400, "token")),
        ("POST", "/api/endpoints", '{"headers": [1e131071]}', (422, None)),
        ("POST", "/api/endpoints", "{", (400, None)),
        ("POST", "/api/endpoints", "[]", (400, None)),
        ("POST", "/api/endpoints", "[" * 60000, (400, None)),
        ("POST", "/api/endpoints", " " * 70000, (413, None)),
        ("PATCH", one, {"endpoint_id": NOBODY}, (400, "endpoint_id")),
        ("PUT", f"{one}/headers", {"name": "a b", "value": "x"}, (422, "name")),
        ("PUT", f"{one}/format", {"format": "xml", "template": None}, (422, "format")),
        ("PUT", f"{one}/format", {"format": "json", "template": {"a": "{{"}}, (422, "template")),
        ("PUT", f"{one}/oauth2", {"token_url": "x", "client_id": "i", "client_secret": "s"}, (422, "token_url")),
        ("PUT", f"{one}/tls", {"certificate": "x", "key": "y", "ca": None}, (422, "certificate")),
        ("PUT", f"{one}/headers", {"name": "Host", "value": "x"}, (422, "name")),
        ("PUT", f"{one}/headers", {"name": "X-Value", "value": "a\nb"}, (422, "value")),
        ("PUT", f"{one}/headers", {"name": "X-A", "value": "x" * 9000}, (422, "value")),
        ("PUT", f"{one}/format", {"type_header": "Host", "user_agent": "x"}, (422, "type_header")),
        ("PUT", f"{one}/signature", {"scheme": "custom", "secret": "s"}, (422, "header")),
        ("PUT", f"{one}/signature", {**custom, "header": "Host"}, (422, "header")),
        ("PUT", f"{one}/signature", {**custom, "options": {"hash": "md5"}}, (422, "options")),
        ("PUT", f"{one}/signature", {**custom, "options": {"signs": "{secret}"}}, (422, "options")),
        ("PUT", f"{one}/oauth2", {"token_url": url, "client_id": " ", "client_secret": "s"}, (422, "client_id")),
        ("PUT", f"{one}/tls", {"key": "y"}, (422, "certificate")),
        ("POST", f"{one}/pause", {"until": YESTERDAY}, (422, "until")),
        ("POST", f"{one}/pause", {"until": "01/02/03"}, (422, "until")),
        ("POST", f"{one}/secret/rotate", {"grace": "soon"}, (422, "grace")),
        ("POST", f"{one}/example", {"event_type": "unknown"}, (404, None)),
        ("POST", f"{one}/recover", {"since": "2001-01-01T00:00:00Z"}, (422, "since")),
        ("POST", f"{one}/replay", {"since": "-infinity"}, (422, "since")),
        ("GET", "/api/messages?max_rows=201", None, (422, "max_rows")),
        ("GET", "/api/messages?max_rows=many", None, (422, "max_rows")),
        ("GET", "/api/messages?before=7", None, (422, "before")),
        ("GET", "/api/messages?status=lost&search=x", None, (422, "status")),
        ("GET", "/api/messages?search=%00", None, (400, None)),
        ("GET", "/api/messages?search=%ff", None, (400, None)),
        ("GET", "/api/messages?search=" + "x" * 2000, None, (422, "search")),
        ("GET", "/api/messages?search=" + "x" * 5000, None, (414, None)),
        ("GET", "/api/chart?days=91", None, (422, "days")),
        ("GET", "/api/nothing", None, (404, None)),
        ("GET", "/../vector.control", None, (404, None)),
        ("PUT", "/api/endpoints", {}, (405, None)),
        ("POST", "/", {}, (405, None)),
    ]:
        reply = acme(method, path, body)
        assert refusal(reply) == expected, (path, str(body)[:100], reply.body)
    assert db.value("SELECT count(*) FROM vector_endpoints") == 1

    changed = acme.ok("PATCH", one, {"event_types": None, "filter": "$.total > 100"})
    assert (changed["description"], changed["event_types"], changed["filter"]) == ("mine", None, '($."total" > 100)')

    db.cluster.set(vector_allow_http=False)
    assert acme("PATCH", one, {"url": url + "moved"}).json["hint"] == "Use an https URL."

    db.sql("ALTER TABLE vector_internal.tenants RENAME TO moved")
    assert refusal(reply := acme("GET", "/api/session")) == (500, None) and "tenants" not in reply.body
    assert "vector_portal failed: relation" in db.cluster.log()


def test_a_filter_is_priced_before_postgresql_reads_it(customer, receiver):
    acme = customer()
    one = add_endpoint(acme, receiver.url())
    costly, half = '"(a{1,100}){1,100}"', '$ like_regex "(a{100}){45}"'
    for filter, words in [
        (f"$ like_regex {costly}", "too costly"),
        (f'$."\\"" LIKE_REGEX\n{costly}flag"i"', "too costly"),
        (r'$ like_regex "(a\x7b1,100})\u{7b}1,100}"', "too costly"),
        (r'$ like_regex "[a-\\U00010000]" flag "\x69"', "too costly"),
        (f"{half} && {half}", "too costly"),
        (f'$ like_regex /*"*/ {costly}', "comment"),
        (f"$ like\\x5fregex {costly}", "backslash"),
        ('/*"*/ 1e1000 /*"*/ > 0', "comment"),
        (r'$.a\" > 1e1000 + $.b\"', "backslash"),
    ]:
        # Had PostgreSQL been asked first, the answer would be about the last bracket.
        reply = acme("PATCH", one, {"filter": filter + " )"})
        assert refusal(reply) == (422, "filter") and words in reply.json["message"], filter
    for filter in [half, f'$ like_regex {costly} flag "q"', f"$.like_regex == {costly}", r'$."/*" == "\\ 1e1000 */"',
                   r'$.a == "like_regex \"(a)\\1\""', r'$.email like_regex "@example\\.com$" flag "i"']:
        acme.ok("PATCH", one, {"filter": acme.ok("PATCH", one, {"filter": filter})["filter"]})


def test_no_odd_value_is_a_fault_of_ours(db, app, receiver):
    ops = operator(db, app)
    one = add_endpoint(ops, receiver.url(), tenant="acme")
    db.sql("SELECT vector_send('a', '{}', 'acme')")
    usual = {"url": receiver.url(), "token_url": receiver.url(), "since": YESTERDAY, "scheme": "custom"}
    for template, methods in ops.ok("GET", "/api/openapi.json")["paths"].items():
        path = template.replace("/api/endpoints/{id}", one)
        for method, operation in methods.items():
            if method == "delete":
                continue
            body = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
            required = {field: usual.get(field, "a") for field in body.get("required", [])}
            fields = [parameter["name"] for parameter in operation.get("parameters", []) if parameter["name"] != "id"]
            for field, value in product(sorted({*fields, *body.get("properties", [])}), ODD_VALUES):
                query = "" if body else f"&{field}={quote(str(value))}"
                reply = ops(method, f"{path}?tenant=acme{query}", {**required, field: value})
                assert reply.status < 500, (method, path, field, value)


def test_a_customer_cannot_raise_their_limits(db, app, customer, receiver):
    acme, other, ops = customer(), customer("other"), operator(db, app)
    one = add_endpoint(ops, receiver.url(), tenant="acme", concurrency=1, timeout="1s", metadata={"plan": "free"})
    for field, value in OPERATOR_FIELDS.items():
        for method, path, body in [("POST", "/api/endpoints", {"url": receiver.url(), field: value}),
                                   ("PATCH", one, {field: value}), ("PATCH", one, {field: None}),
                                   ("PATCH", one, {"reset": [f" {field.upper()}"]})]:
            assert refusal(acme(method, path, body)) == (403, field)
    assert db.row("SELECT concurrency, timeout FROM vector_endpoints") == (1, timedelta(seconds=1))
    assert "free" not in acme("GET", one).body

    assert refusal(acme("POST", f"{one}/pause", {"reason": "an argument that is not listed"})) == (403, "reason")
    assert db.rows("""SELECT handler, field FROM vector_internal.customer_fields, unnest(fields) field
                      EXCEPT SELECT r.handler, a.name
                      FROM vector_internal.portal_routes() r, vector_internal.route_arguments(r) a""") == []
    for client in (acme, Client(app)):
        paths = client.ok("GET", "/api/openapi.json")["paths"]
        assert "/api/endpoints" in paths and not re.search("operators|/api/audit|metadata", json.dumps(paths))

    assert [acme("POST", "/api/endpoints", {"url": receiver.url()}).status for _ in range(20)] == [201] * 19 + [422]
    db.sql("SELECT vector_tenant_update('acme', max_endpoints => 21)")
    assert [acme("POST", "/api/endpoints", {"url": receiver.url()}).status for _ in range(2)] == [201, 422]
    first = acme.ok("GET", "/api/endpoints?max_rows=20")
    assert [e["id"] for e in acme.ok("GET", f"/api/endpoints?before={first['next']}")["data"]] == [one[-36:]]

    # Refused requests count too, and a new token does not help.
    for action, body, allowed in [("test", {}, 20), ("replay", {"since": "bad"}, 10)]:
        statuses = [acme("POST", f"{one}/{action}", body).status for _ in range(2 * allowed)]
        assert 429 not in statuses[:allowed] and 429 in statuses
        refused = [reply for client in [customer()] * 3 if (reply := client("POST", f"{one}/{action}")).status == 429]
        assert int(refused[0].headers["Retry-After"]) > 0
    assert other("POST", add_endpoint(other, receiver.url()) + "/test").status == 200
    assert ops("POST", f"{one}/test").status == 200

    with app.transaction():
        app.sql("SET TRANSACTION READ ONLY")
        assert [acme("GET", "/api/messages?search=x").status, acme("POST", f"{one}/pause").status] == [200, 503]


def test_the_log_is_read_in_bounded_parts(db, customer, receiver):
    [tenant] = fill_log(db, 22000, tenants=1, url=receiver.url())
    acme = customer(tenant)
    oldest = db.value("SELECT id FROM vector_messages ORDER BY id LIMIT 1")

    def walk(query):
        pages = [acme.ok("GET", f"/api/messages?{query}")]
        while pages[-1]["next"]:
            pages.append(acme.ok("GET", f"/api/messages?{query}&before={pages[-1]['next']}"))
        return len(pages), [entry["message_id"] for page in pages for entry in page["data"]]

    wanted = db.column("SELECT id FROM vector_messages WHERE payload::text LIKE '%user7@%' ORDER BY id DESC")
    requests, found = walk("search=user7%40")
    assert found == wanted and requests in (20, 21)  # one for each day
    assert walk("search=user7%40&since=2001-01-01") == (3, wanted)
    assert walk("search=user7%40&since=2001-01-01&max_rows=5")[1] == wanted
    assert walk(f"search=+{oldest}") == (1, [oldest])

    [endpoint] = acme.ok("GET", "/api/endpoints")["data"]
    counts = "SELECT count(*), count(*) FILTER (WHERE NOT success) FROM vector_attempts WHERE attempted_at >= %s"
    for days, bars in [(1, 24), (7, 28), (90, 90)]:
        chart = acme.ok("GET", f"/api/chart?days={days}&endpoint_id={endpoint['id']}")
        assert (len(chart["bars"]), chart["hours"]) == (bars, days * 24 / bars)
        assert db.row(counts, chart["bars"][0]["at"]) == tuple(sum(bar[figure] for bar in chart["bars"])
                                                               for figure in ("attempts", "failed"))
    assert endpoint["status"] == "degraded" and 1098 <= endpoint["attempts"] <= 1113  # up to a quarter hour more

    since = (datetime.now(timezone.utc) - timedelta(days=30)).isoformat()
    assert refusal(acme("POST", f"/api/endpoints/{endpoint['id']}/replay", {"since": since})) == (422, "since")


def test_no_status_reads_the_whole_log(db, app, customer, receiver):
    [tenant] = fill_log(db, 22000, tenants=1, url=receiver.url())
    acme = customer(tenant)
    db.sql("SELECT vector_tenant_pause(%s)", tenant)
    ids = db.column("SELECT id FROM vector_messages ORDER BY id DESC")

    def first_page(query):
        page = acme.ok("GET", f"/api/messages?{query}")
        return [entry["message_id"] for entry in page["data"]], page["next"]

    # A rare status is found at any age.
    db.sql("UPDATE vector_internal.history SET status = 'cancelled'")
    db.sql("SELECT vector_resend(%s)", ids[-1])
    assert first_page("status=pending") == ([ids[-1]], None)

    # Now every message has a cancelled delivery, but counts as pending.
    db.sql("""INSERT INTO vector_internal.queue (id, message_id, endpoint_id, due_at, kind, tenant)
              SELECT vector_internal.new_id(), message_id, endpoint_id, now() + '1 day', kind, tenant
              FROM vector_internal.history""")
    found, before = first_page("status=cancelled")
    assert found == [] and ids[10000] < (before or "") <= ids[9999]

    read = """SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_all_tables
              WHERE schemaname = 'vector_internal' AND relname = 'queue'"""
    for query in ["status=pending", "status=+Pending", "status=pending&search=user"]:
        with app.transaction():
            earlier = app.value(read)
            assert first_page(query) == (ids[:50], ids[49])
            assert app.value(read) - earlier < 15000
    assert first_page(f"status=pending&before={ids[49]}")[0] == ids[50:100]
    assert first_page(f"status=pending&search={ids[-1]}") == ([ids[-1]], None)

    # The application's own requests are passed over, which is work too.
    db.sql("UPDATE vector_internal.messages SET kind = 'p', url = 'x'")
    assert first_page("") == ([], before)


def test_only_an_admin_cuts_a_delay_short(db, customer, receiver):
    db.cluster.set(vector_retry_schedule="1h")
    receiver.script("*", 503, 200)
    acme = customer()
    add_endpoint(acme, receiver.url())
    message = db.value("SELECT vector_send('a', '{}', 'acme', delay => '7 days')")
    delivery = db.value("SELECT id FROM vector_deliveries")

    def retry():
        [shown] = acme.ok("GET", f"/api/messages/{message}")["deliveries"]
        return shown["can_retry"], acme("POST", f"/api/deliveries/{delivery}/retry").status

    assert [acme("GET", f"/api/messages/{message}").status, acme("POST", f"/api/deliveries/{delivery}/retry").status] \
        == [404, 422]
    db.sql("CREATE ROLE pages LOGIN; CREATE ROLE boss LOGIN")
    db.sql("SELECT vector_grant('pages', 'manager'), vector_grant('boss', 'admin')")
    with db.connect(user="pages") as manager, db.connect(user="boss") as boss:
        assert manager.error("SELECT vector_retry(%s, 'acme')", delivery).pgcode == "55000"
        assert boss.value("SELECT vector_retry(%s, 'acme')", delivery)
    db.wait_for("SELECT count(*) FROM vector_attempts", 1)
    assert retry() == (True, 200)
    db.wait_for("SELECT status FROM vector_deliveries", "succeeded")
    db.sql("SELECT vector_expunge(%s)", message)
    assert retry() == (False, 422)


def test_the_charts_days_begin_in_the_tenants_time_zone(db, app, customer, receiver):
    acme = customer()
    endpoint = add_endpoint(acme, receiver.url())[-36:]
    db.sql("SELECT vector_tenant_update('acme', time_zone => 'Asia/Kathmandu'), vector_send('a', '{}', 'acme')")
    db.wait_for("SELECT count(*) FROM vector_attempts", 1)
    for client, (days, hours) in product([acme, operator(db, app)], [(1, 1), (7, 6)]):
        bars = client.ok("GET", f"/api/chart?days={days}&endpoint_id={endpoint}")["bars"]
        starts = [datetime.fromisoformat(bar["at"]) + timedelta(hours=5, minutes=45) for bar in bars]
        assert {(start.hour % hours, start.minute) for start in starts} == {(0, 0)}
        assert (len(bars), sum(bar["attempts"] for bar in bars)) == (days * 24 / hours, 1)


def test_an_attempt_tells_nothing_of_the_operators_network(db, customer, receiver):
    acme = customer()
    one = add_endpoint(acme, receiver.url(host="localhost"))
    db.cluster.set(vector_allowed_networks="")
    assert refusal(acme("POST", "/api/endpoints", {"url": receiver.url(), "description": "x"})) == (422, "url")
    message = acme.ok("POST", f"{one}/test")["message_id"]
    db.wait_for("SELECT status FROM vector_deliveries", "failed")
    [delivery] = acme.ok("GET", f"/api/messages/{message}")["deliveries"]
    assert "vector.allowed_networks" in db.value("SELECT error FROM vector_attempts")
    assert {delivery["last_error"], delivery["attempts"][0]["error"], acme.ok("GET", one)["last_error"]} == {
        "address blocked"}


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_other_encodings(cluster, receiver, encoding):
    db = cluster.create_database(encoding=encoding)
    receiver.script("*", Answer(200, "caf\u00e9 \u2603".encode() + b"\xff\x00"))
    with db.connect() as session:
        acme = Client(session, session.value("SELECT vector_portal_token('acme')"))
        assert acme("GET", "/format.js").body == (PAGE / "format.js").read_text()
        one = add_endpoint(acme, receiver.url())
        assert acme.ok("PATCH", one, '{"description": "caf\u00e9"}')["description"] == "caf\u00e9"
        assert refusal(acme("PATCH", one, {"description": "\u2603"})) == (422, None)
        message = session.value("SELECT vector_send('a', %s::text::json, 'acme')", '{"n": 1e400, "at": "caf\u00e9"}')
        db.wait_for("SELECT status FROM vector_deliveries", "succeeded")
        assert acme("GET", f"/api/messages/{message}/payload").body == '{"n": 1e400, "at": "caf\u00e9"}'
        assert len(acme.ok("GET", "/api/messages?search=" + quote("caf\u00e9"))["data"]) == 1
        [delivery] = acme.ok("GET", f"/api/messages/{message}")["deliveries"]
        assert delivery["attempts"][0]["response_body"].startswith("caf")


def test_the_page_and_its_settings(db, app):
    get = Client(app)
    files = {path.name: path.read_text() for path in PAGE.iterdir()}
    assert sum(map(len, files.values())) < 150_000
    for name, text in files.items():
        assert text.isascii() and get("GET", f"/{name}").body == get("GET", f"?file={name}").body == text
    assert {get("GET", path).body for path in ["", "/", "//", "/?utm=1", "index.html"]} == {files["index.html"]}
    assert get("HEAD", "/").body == ""

    def policy():
        return get("GET", "/").headers["Content-Security-Policy"]

    def revalidated(etag):
        return Reply(*app.row("SELECT * FROM vector_portal('GET', '/', %s)", {"If-None-Match": f"W/{etag}"})).status

    etag = get("GET", "/").headers["ETag"]
    assert revalidated(etag) == 304
    assert policy().endswith("frame-ancestors 'self'") and "unsafe" not in policy()
    db.sql("""SELECT vector_portal_configure(' Tallyhouse ', 'https://cdn.example.com/a.png?v=1', 'F80',
                                             frame_origins => '{self, HTTPS://App.example.com/}')""")
    assert get.ok("GET", "/brand.json") == {"name": "Tallyhouse", "logo": "https://cdn.example.com/a.png?v=1",
                                            "accent": "#ff8800", "help_url": None}
    assert policy().endswith("frame-ancestors 'self' https://app.example.com")
    assert "img-src 'self' data: https://cdn.example.com;" in policy()
    assert revalidated(etag) == 200

    for bad in ["accent => 'red;x'", "logo => 'javascript:x'", "help_url => 'javascript:x'", "help_url => '//x.test'",
                "logo => 'https://a; script-src *'", "frame_origins => '{*}'", "frame_origins => '{https://a/b}'",
                "frame_origins => '{NULL}'", "reset => '{colour}'", "name => 'a', reset => '{name}'"]:
        assert db.error(f"SELECT vector_portal_configure({bad})").diag.message_hint
    db.sql("SELECT vector_portal_configure(frame_origins => '{}', reset => '{logo}')")
    assert policy().endswith("frame-ancestors 'none'")
    assert db.row("SELECT name, logo, max_endpoints FROM vector_portal_settings") == ("Tallyhouse", None, 20)
