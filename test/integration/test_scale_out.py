"""The PL/Proxy recipe of docs/scale-out.md, on two nodes and a router."""

import hashlib
import re
from types import SimpleNamespace

import pytest

from harness import ROOT


def documented_node(tenant):
    return int(hashlib.md5(tenant.encode()).hexdigest()[:7], 16) % 2


TENANTS = [next(tenant for tenant in map("tenant{}".format, range(99)) if documented_node(tenant) == node)
           for node in (0, 1)]


def example(first_line):
    page = (ROOT / "docs/scale-out.md").read_text()
    return re.search(f"```sql\n({first_line}.*?)```", page, re.DOTALL)[1]


def address(db):
    return f"host={db.cluster.host} port={db.cluster.port} dbname={db.name}"


@pytest.fixture(scope="module")
def clusters(require_extension, new_module_cluster):
    require_extension("plproxy")
    return [new_module_cluster(vector_retry_schedule="10ms") for _ in TENANTS]


@pytest.fixture
def fleet(clusters, cluster, receiver):
    nodes = [node.create_database() for node in clusters]
    router = cluster.create_database(extension="plproxy")
    router.sql("CREATE SERVER vector_nodes FOREIGN DATA WRAPPER plproxy OPTIONS (modular_mapping '1', p0 %s, p1 %s);"
               "CREATE USER MAPPING FOR postgres SERVER vector_nodes OPTIONS (user 'postgres')", *map(address, nodes))
    router.sql((ROOT / "docs/scale-out.sql").read_text())
    with router.connect() as session:
        endpoints = [session.value("SELECT vector_endpoint_create(%s, %s)", receiver.url(f"/{tenant}"), tenant)
                     for tenant in TENANTS]
        yield SimpleNamespace(nodes=nodes, database=router, router=session, endpoints=endpoints)
    for node in nodes:
        node.drop()


def send(router, tenant, key=None):
    return router.value("""SELECT vector_send('order.paid', '{"z":1,  "a":2}', tenant => %s, idempotency_key => %s)""",
                        tenant, key)


def test_each_node_delivers_its_own_tenants(fleet, receiver):
    for node, tenant in zip(fleet.nodes, TENANTS):
        message_id = send(fleet.router, tenant, key="once")
        assert send(fleet.router, tenant, key="once") == message_id
        [request] = receiver.wait_for(1, f"/{tenant}")
        assert request.id == message_id and b'{"z":1,  "a":2}' in request.body
        node.wait_for("SELECT tenant, status FROM vector_deliveries", [(tenant, "succeeded")])

    assert sorted(fleet.router.rows("SELECT tenant, status, attempts FROM vector_health()")) == \
        [(tenant, "healthy", 1) for tenant in sorted(TENANTS)]
    assert "Pass tenant" in fleet.router.error("SELECT vector_send('order.paid', '{}')").diag.message_hint


def test_the_routers_arguments_are_the_extensions(fleet):
    """PL/Proxy passes arguments by position, so a difference would mix them up."""
    query = """SELECT proname,
                      replace(split_part(pg_get_function_arguments(oid), ', OUT ', 1), 'anycompatible', 'json')
               FROM pg_proc
               WHERE proname LIKE 'vector%' AND pronamespace = 'public'::regnamespace AND proname <> 'vector_doctor'"""
    routed, real = dict(fleet.router.rows(query)), dict(fleet.nodes[0].rows(query))

    # Most functions need a tenant on the router, and it has no vector_internal.
    def plain(name, arguments):
        arguments = arguments.replace("vector_internal.any_id()", f"'{any_id}'::uuid")
        return arguments if name in ("vector_health", "vector_recover") else \
            arguments.replace("vector_all_tenants()", "NULL::text")

    any_id = fleet.nodes[0].value("SELECT vector_internal.any_id()")
    assert routed == {name: plain(name, real[name]) for name in routed}
    assert {name for name in real if name.startswith("vector_endpoint_")} - {"vector_endpoint_defaults"} \
        <= routed.keys()


def test_endpoint_calls_reach_the_tenants_node(fleet, receiver):
    def call(function, more=""):
        return fleet.router.value(f"SELECT {function}(%s, tenant => %s {more})", fleet.endpoints[1], TENANTS[1])

    call("vector_endpoint_update", ", description => 'billing'")
    call("vector_endpoint_disable")
    assert fleet.nodes[1].row("SELECT description, enabled FROM vector_endpoints") == ("billing", False)
    assert call("vector_endpoint_rotate_secret") == call("vector_endpoint_secret")
    assert call("vector_send_test") == receiver.wait_for(1)[0].id
    call("vector_endpoint_delete")
    assert fleet.router.error("SELECT vector_endpoint_enable(%s, %s)", fleet.endpoints[1], TENANTS[1]).pgcode == "42704"


def test_recovery_gathers_from_all_nodes(fleet, receiver):
    receiver.script("*", 400)
    for node, tenant in zip(fleet.nodes, TENANTS):
        send(fleet.router, tenant)
        node.wait_for("SELECT status FROM vector_deliveries", "failed")

    assert fleet.router.column("SELECT matched FROM vector_recover('-infinity', tenant => NULL)") == [0, 0]
    assert fleet.router.rows("SELECT * FROM vector_health(tenant => NULL)") == []
    assert "endpoint_id must not be null" in str(
        fleet.router.error("SELECT vector_recover('-infinity', endpoint_id => NULL)"))

    receiver.script("*", 200)
    recovered = fleet.router.rows("SELECT matched, requeued FROM vector_recover(now() - interval '1 hour')")
    assert recovered == [(1, 1), (1, 1)]
    for node in fleet.nodes:
        node.wait_for("SELECT status FROM vector_deliveries", "succeeded")


def test_a_stopped_node_holds_up_only_its_own_tenants(fleet, receiver):
    router, (up, down) = fleet.router, TENANTS
    router.sql("SELECT vector_endpoint_pause(%s, tenant => %s)", fleet.endpoints[1], down)
    accepted = send(router, down)
    fleet.nodes[1].cluster.crash()

    assert "PL/Proxy" in str(router.error("SELECT vector_send('order.paid', '{}', tenant => %s)", down))
    assert "PL/Proxy" in str(router.error("SELECT * FROM vector_health()"))
    assert send(router, up) == receiver.wait_for(1, f"/{up}")[0].id
    assert router.column("SELECT tenant FROM vector_health(tenant => %s)", up) == [up]
    assert router.rows("SELECT * FROM vector_doctor(0)")

    fleet.nodes[1].cluster.start()
    router.sql("SELECT vector_endpoint_resume(%s, %s)", fleet.endpoints[1], down)
    assert {accepted, send(router, down)} == {request.id for request in receiver.wait_for(2, f"/{down}")}


def test_the_transaction_guarantee_holds_on_the_node_not_the_router(fleet, receiver):
    with fleet.router.transaction(rollback=True):
        message_id = send(fleet.router, TENANTS[0])
    assert receiver.wait_for(1)[0].id == message_id

    node = fleet.nodes[1]
    node.sql(example("-- On every node"))
    fleet.router.sql(example("-- On the router"))
    assert fleet.router.error("SELECT create_invoice(%s, -1)", TENANTS[1]).pgcode == "23514"
    fleet.router.sql("SELECT create_invoice(%s, 1)", TENANTS[1])
    assert node.column("SELECT payload FROM vector_messages") == [{"id": 1}]


def test_the_node_decides_what_a_role_may_do(fleet):
    for node in fleet.nodes:
        node.sql("CREATE ROLE shop LOGIN; SELECT vector_grant('shop', 'sender')")
    fleet.router.sql("CREATE ROLE shop LOGIN; GRANT USAGE ON FOREIGN SERVER vector_nodes TO shop;"
                     "CREATE USER MAPPING FOR shop SERVER vector_nodes OPTIONS (user 'shop')")
    with fleet.database.connect(user="shop") as shop:
        assert send(shop, TENANTS[0]) == fleet.nodes[0].value("SELECT id FROM vector_messages")
        assert shop.error("SELECT vector_endpoint_secret(%s, %s)", fleet.endpoints[0], TENANTS[0]).pgcode == "42501"


def test_adding_a_node_leaves_tenants_where_they_are(fleet, receiver, cluster):
    third = cluster.create_database()
    fleet.router.sql(re.sub("host=node2[^']*", address(third), example("BEGIN;")))

    assert fleet.router.column("SELECT vector_router.node(t) FROM unnest(%s) t", TENANTS) == [0, 1]
    fleet.router.sql("SELECT vector_send('order.paid', '{}', tenant => 'new' || n) FROM generate_series(1, 30) n")
    assert 0 < third.value("SELECT count(*) FROM vector_messages") < 30
