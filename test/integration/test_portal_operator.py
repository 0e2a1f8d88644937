"""What an operator sees and does through the portal's API."""

from harness.portal import Client


def operator(db):
    return Client(db, db.value("SELECT vector_operator_token(actor => 'ops')"))


def test_tokens_are_listed_and_revoked_one_by_one(db):
    ops = operator(db)
    ann, again, bob = [Client(db, db.value("SELECT vector_portal_token(%s, actor => %s)", *each))
                       for each in [("acme", "ann"), ("acme", "ann"), ("globex", "bob")]]
    db.sql("SELECT vector_portal_token('acme', '1 ms')")
    listed = "SELECT tenant, actor, read_only, expires_at - created_at > '59 min' FROM vector_portal_tokens"
    db.wait_for(listed + " ORDER BY created_at", [(None, "ops", False, True), *[("acme", "ann", False, True)] * 2,
                                                  ("globex", "bob", False, True)])
    ids = db.column("SELECT id FROM vector_portal_tokens ORDER BY created_at")
    assert Client(db, ids[1])("GET", "/api/session").status == 401
    assert db.error("SELECT vector_portal_revoke(token_id => NULL)").pgcode == "22004"

    db.sql("CREATE ROLE pages LOGIN; SELECT vector_grant('pages', 'manager', 'acme')")
    with db.connect(user="pages") as manager:
        assert {row.tenant for row in manager.rows(listed)} == {"acme"}
        assert [manager.value("SELECT vector_portal_revoke('acme', token_id => %s)", each)
                for each in (ids[0], ids[3], ids[1], ids[1])] == [0, 0, 1, 0]
    assert db.value("SELECT vector_portal_revoke(token_id => %s)", ids[3]) == 1
    assert [client("GET", "/api/session").status for client in (ops, ann, again, bob)] == [200, 401, 200, 401]
    assert db.row("SELECT tenant, details FROM vector_audit ORDER BY id DESC LIMIT 1") == (
        "globex", {"actor": "bob", "token_id": ids[3], "revoked": 1})


def test_a_token_of_the_last_release_can_be_revoked(cluster):
    db = cluster.create_database(extension="vector VERSION '0.2.0'")
    acme = Client(db, db.value("SELECT vector_portal_token('acme')"))
    db.sql("ALTER EXTENSION vector UPDATE")
    assert acme("GET", "/api/session").status == 200
    assert db.row("SELECT created_at, vector_portal_revoke(token_id => id) FROM vector_portal_tokens") == (None, 1)
    assert acme("GET", "/api/session").status == 401


def walk(ops, path):
    pages = [ops.ok("GET", path)]
    while pages[-1]["next"]:
        pages.append(ops.ok("GET", f"{path}{'&' if '?' in path else '?'}before={pages[-1]['next']}"))
    return [row for page in pages for row in page["data"]]


def send(db, tenant, count, more=""):
    db.sql(f"SELECT vector_send('a', '{{}}', %s{more}) FROM generate_series(1, %s)", tenant, count)


def test_worst_is_most_missed_or_waiting_and_no_list_is_cut(db, receiver):
    db.cluster.set(vector_retry_schedule="1h")
    receiver.script("/down", 503)
    db.sql("""INSERT INTO vector_internal.endpoints (tenant, url, enabled, paused_until)
              SELECT CASE WHEN n <= 25 THEN 'quiet' ELSE 't' END || n, %s, n > 25, CASE WHEN n > 25 THEN
                     timestamptz 'infinity' END FROM generate_series(1, 500) n""", receiver.url())
    db.sql("SELECT vector_send('a', '{}', 't' || n) FROM generate_series(401, 468) n")
    for tenant in ("down", "paused", "off", "later", "slow"):
        db.sql("SELECT vector_endpoint_create(%s, %s)", receiver.url(f"/{tenant}"), tenant)
    db.sql("""SELECT vector_endpoint_pause(id) FROM vector_endpoints WHERE tenant = 'paused';
              SELECT vector_endpoint_disable(id) FROM vector_endpoints WHERE tenant = 'off';
              SELECT vector_tenant_update('slow', 'Slow & Co', rate_limit => 0.001)""")
    for tenant, count in [("paused", 2001), ("down", 30), ("off", 20), ("slow", 11)]:
        send(db, tenant, count)
    send(db, "later", 2100, ", delay => '1 day'")
    db.wait_for("SELECT count(*) FROM vector_circuits WHERE state <> 'closed'", 1)
    db.wait_for("SELECT count(*) FROM vector_deliveries WHERE tenant = 'slow' AND status = 'succeeded'", 1)
    db.sql("""UPDATE vector_internal.queue
              SET due_at = now() - '2 min'::interval, scheduled_at = now() - '2 min'::interval WHERE tenant = 'slow'""")

    ops = operator(db)
    tenants = walk(ops, "/api/tenants")
    assert [(t["tenant"], t["status"], t["missed"], t["waiting"]) for t in tenants[:4]] == [
        ("paused", "paused", 0, 2001), ("down", "failing", 0, 30), ("off", "disabled", 20, 0),
        ("slow", "behind", 0, 10)]
    assert len({t["tenant"] for t in tenants}) == len(tenants) == 505
    assert [t["tenant"] for t in walk(ops, "/api/tenants?search=+slow+%26")] == ["slow"]

    backlog = walk(ops, "/api/backlog")
    assert [row["pending"] for row in backlog] == [2100, 2001, 30, 10] + [1] * 68
    assert len({row["endpoint_id"] for row in backlog}) == 72
    busiest = walk(ops, "/api/usage?days=30&max_rows=20")
    assert [row["messages"] for row in busiest] == [2100, 2001, 30, 20, 11] + [1] * 68
    assert [row["tenant"] for row in walk(ops, "/api/circuits?max_rows=1")] == ["down"]
    overview = ops.ok("GET", "/api/overview")
    assert (overview["missed"], overview["pending"], overview["open_circuits"]) == (20, 4209, 1)
    assert [ops("GET", f"/api/{path}").status for path in ("tenants?before=-1", "usage?days=0")] == [422, 422]


def test_a_tenant_is_paused_and_limited_with_a_reason_that_it_sees(db):
    ops, acme = operator(db), Client(db, db.value("SELECT vector_portal_token('acme')"))

    def seen():
        session = acme.ok("GET", "/api/session")
        return [session[name] for name in ("paused_until", "pause_reason", "rate_limit", "limit_reason")]

    ops.ok("POST", "/api/pause", {"tenant": "acme ", "reason": "A loop in your app"})
    ops.ok("PATCH", "/api/tenant?tenant=acme", {"rate_limit": "2.5", "limit_reason": "Free plan"})
    assert seen() == ["infinity", "A loop in your app", 2.5, "Free plan"]
    for method, path in [("POST", "/api/resume"), ("PATCH", "/api/tenant")]:
        assert [acme(method, path).status, ops(method, path).status, ops(method, path, {"tenant": None}).status,
                ops(method, path, {"tenant": "acne"}).status] == [403, 422, 422, 404]
    assert ops("POST", "/api/pause", {"tenant": "acme", "until": "2020-01-01"}).json["field"] == "until"
    assert ops("PATCH", "/api/tenant", {"tenant": "acme", "rate_limit": 0}).json["field"] == "rate_limit"
    ops.ok("POST", "/api/resume?tenant=acme")
    ops.ok("PATCH", "/api/tenant?tenant=acme", {"rate_limit": None})
    assert seen() == [None] * 4


def test_what_was_counted_is_what_is_recovered_or_retracted(db, receiver):
    receiver.script("*", 400)
    for tenant in ("acme", "globex", "late", None):
        db.sql("SELECT vector_endpoint_create(%s, %s, retry_schedule => '{}')", receiver.url(), tenant)
    db.sql("""SELECT vector_tenant_update('acme', 'Acme Corp'), vector_tenant_pause('late'),
                     vector_tenant_update('twin1', 'Twin'), vector_tenant_update('twin2', 'Twin')""")
    for tenant, count in [("acme", 3), ("globex", 2), ("late", 1), (None, 1)]:
        send(db, tenant, count)
    db.wait_for("SELECT count(*) FROM vector_dead_letters", 6)
    ops = operator(db)

    def count(path, **fields):
        reply = ops("POST", path, {"since": "2020-01-01", "dry_run": True, **fields})
        if reply.status != 200:
            return reply.status, reply.json["field"]
        return {share["tenant"]: share["count"] for share in reply.json["tenants"]}

    for path in ("/api/recover", "/api/retract"):
        for typed in ("acme", " acme\u00a0", "ACME", "acme corp "):
            assert count(path, tenant=typed) == {"acme": 3}
        assert [count(path, tenant=typed) for typed in ("acne", " ", "", "twin", None)] == [
            *[(404, "tenant")] * 3, (422, "tenant"), {None: 1}]
    assert count("/api/recover") == {"acme": 3, "globex": 2, None: 1}

    as_of = ops.ok("POST", "/api/recover", {"since": "2020-01-01", "dry_run": True})["as_of"]
    db.sql("SELECT vector_tenant_resume('late'), vector_tenant_pause('acme'), vector_tenant_pause('globex')")
    db.wait_for("SELECT count(*) FROM vector_dead_letters", 7)
    assert ops.ok("POST", "/api/recover", {"since": "2020-01-01", "as_of": as_of})["requeued"] == 6

    later = db.value("SELECT vector_send('a', '{}', 'acme')")
    assert ops.ok("POST", "/api/retract", {"since": "2020-01-01", "tenant": "acme", "as_of": as_of})["retracted"] == 3
    assert db.rows("SELECT tenant, count(*) FROM vector_deliveries WHERE status = 'pending' AND tenant <> '' "
                   "GROUP BY 1 ORDER BY 1") == [("acme", 1), ("globex", 2)]
    assert [ops("POST", "/api/retract", body).status for body in [
        {}, {"message_id": None, "since": "2020-01-01"}, {"message_id": later, "tenant": "globex"}]] == [422, 422, 404]
    assert [ops.ok("POST", "/api/retract", {"message_id": later})["retracted"] for _ in range(2)] == [1, 0]


def test_who_revealed_which_secret_and_ending_their_access(db):
    ops = operator(db)
    ann, bob, again = [Client(db, db.value("SELECT vector_portal_token('acme', actor => %s)", actor))
                       for actor in ("ann", "bob", "bob")]
    db.sql("SELECT vector_tenant_update('acme', 'Acme Corp'), vector_portal_token('globex', actor => 'bob')")
    ids = [ann.ok("POST", "/api/endpoints", {"url": f"https://example.com/{name}"})["id"] for name in ("crm", "erp")]
    for client, endpoint in [(ann, ids[0]), (bob, ids[1])]:
        client.ok("GET", f"/api/endpoints/{endpoint}/secret")
    ann.ok("DELETE", f"/api/endpoints/{ids[0]}")

    def audit(query):
        return [(row["actor"], row["action"], row["url"], row["is_endpoint"])
                for row in walk(ops, f"/api/audit?max_rows=1&{query}")]

    by_bob = ("bob", "endpoint.read_secret", "https://example.com/erp", True)
    assert audit("action=Read+secret&tenant=Acme+Corp") == [
        by_bob, ("ann", "endpoint.read_secret", "https://example.com/crm", False)]
    assert audit("actor=BOB+&action=endpoint.*") == audit(f"endpoint={ids[1]}&action=secret") == [by_bob]
    assert (len(audit("endpoint=/crm")), audit("until=2020-01-01"), audit("action=%25")) == (3, [], [])
    assert ops("GET", "/api/audit?tenant=acne").json["message"] == "there is no such tenant"

    tokens = walk(ops, "/api/tokens?tenant=acme&max_rows=2")
    assert [token["actor"] for token in tokens] == ["bob", "bob", "ann"]
    for body in [{}, {"token_id": None, "tenant": "acme"}, {"actor": None, "tenant": "acme"}]:
        assert ops("POST", "/api/revoke", body).status == 422
    assert ops.ok("POST", "/api/revoke", {"tenant": "acme", "actor": "bob"}) == {"revoked": 2}
    assert [client("GET", "/api/session").status for client in (ann, bob, again)] == [200, 401, 401]
    assert [token["tenant"] for token in walk(ops, "/api/tokens?actor=bob")] == ["globex"]
