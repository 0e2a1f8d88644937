"""What an operator sees and does through the portal's API."""

from harness.portal import Client


def operator(db, **options):
    return Client(db, db.value("SELECT vector_operator_token(read_only => %s, actor => 'ops')",
                               options.get("read_only", False)))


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
