"""The level manager: a tenant in every call, only its own tenants, and only webhooks."""

import pytest

from flows import define, reach, start
from operating import DRAINED

LOG_VIEWS = ["vector_endpoints", "vector_messages", "vector_deliveries", "vector_attempts", "vector_dead_letters",
             "vector_circuits", "vector_backlog"]
CREATE = "SELECT vector_endpoint_create('http://127.0.0.1:1/', %s)"

# Each function that a role may call, as a call whose required arguments are null, with tenant => %s.
CALLS = """
    SELECT proname, format('SELECT %%s(%%s)', proname, (
               SELECT string_agg(format('%%I => ', proargnames[n])
                                 || CASE proargnames[n] WHEN 'tenant' THEN '%%s' ELSE 'NULL' END, ', ')
               FROM generate_series(1, pronargs) n WHERE n <= pronargs - pronargdefaults OR proargnames[n] = 'tenant'
           )) AS call, 'tenant' = ANY (proargnames[1:pronargs]) AS by_tenant
    FROM pg_proc WHERE pronamespace = 'public'::regnamespace AND has_function_privilege(%s, oid, 'EXECUTE')
                   AND NOT has_function_privilege('public', oid, 'EXECUTE')"""


@pytest.fixture
def db(db):
    db.sql("""CREATE ROLE manager LOGIN; CREATE ROLE bound LOGIN; CREATE ROLE other LOGIN;
              SELECT vector_grant('manager', 'manager'), vector_grant('bound', 'manager', 'acme')""")
    return db


@pytest.fixture
def log(db, receiver):
    """Failed and waiting webhooks of two tenants and of none, and acme's failed request and workflow call."""
    receiver.script("*", 400)
    for tenant in ("acme", "globex", None):
        db.sql("SELECT vector_endpoint_create(%s, %s, retry_schedule => '{}')", receiver.url("/hook"), tenant)
        db.sql("SELECT vector_send('a', '{}', %s)", tenant)
    db.sql("SELECT vector_publish(%s, '{}', retries => 0, tenant => 'acme')", receiver.url("/own"))
    define(db, {"name": "call", "call": receiver.url("/own"), "retries": 0})
    reach(db, start(db, tenant="acme"), "failed")
    db.wait_for(DRAINED)
    db.sql("SELECT vector_send('a', '{}', t, delay => '1 day') FROM unnest('{acme,globex,NULL}'::text[]) t")
    # As if they waited for a retry.
    db.sql("UPDATE vector_internal.messages SET delayed_until = NULL; UPDATE vector_internal.queue SET attempts = 1")
    db.sql("SELECT vector_publish(%s, '{}', delay => '1 day', tenant => 'acme')", receiver.url("/own"))


def allowed(session, tenant, query=CREATE):
    try:
        session.sql(query, tenant)
    except Exception as error:
        assert (error.pgcode, bool(error.diag.message_hint)) == ("42501", True)
        return False
    return True


def reach_of(session, query=CREATE):
    return [tenant for tenant in ("acme", "globex", None) if allowed(session, tenant, query)]


def test_every_function_needs_a_tenant_of_the_managers(db):
    functions = db.rows(CALLS, "manager")
    assert len(functions) > 15
    assert [f.proname for f in functions if not f.by_tenant] == ["vector_event_types_openapi"]
    logged = len(db.cluster.log())
    with db.connect(user="manager") as manager, db.connect(user="bound") as bound:
        for f in filter(lambda f: f.by_tenant, functions):
            assert "must name a tenant" in str(manager.error(f.call, None)), f.proname
            assert "must name a tenant" in str(bound.error(f.call, None)), f.proname
            assert "is not bound to tenant" in str(bound.error(f.call, "globex")), f.proname
    assert "STATEMENT" not in db.cluster.log(logged)


def test_a_settings_page_works_and_stays_within_its_tenants_webhooks(db, receiver, log):
    foreign = db.rows("""SELECT d.id, d.message_id, d.endpoint_id FROM vector_deliveries d
                         WHERE tenant IS DISTINCT FROM 'acme'
                            OR endpoint_id NOT IN (SELECT id FROM vector_endpoints)""")
    assert len(foreign) == 7
    with db.connect(user="manager") as manager, db.connect(user="bound") as bound:
        for view in LOG_VIEWS:
            assert manager.column(f"SELECT DISTINCT tenant FROM {view} ORDER BY 1") == ["acme", "globex"], view
            seen = str(bound.rows(f"TABLE {view}"))
            assert "acme" in seen and not [value for row in foreign for value in row if value in seen], view

        for d in foreign:
            for call, target in (("retry(%s", d.id), ("cancel(%s", d.id), ("resend(%s", d.message_id),
                                 ("circuit_reset(%s", d.endpoint_id), ("endpoint_secret(%s", d.endpoint_id),
                                 ("recover('-infinity', endpoint_id => %s", d.endpoint_id)):
                assert manager.error(f"SELECT vector_{call}, tenant => 'acme')", target).pgcode == "42704", call

        assert bound.column("SELECT event_type FROM vector_log('acme')") == ["a", "a"]
        assert bound.value("SELECT vector_cancel_all('acme')") == 1

        receiver.clear()
        receiver.script("*", 200)
        endpoint = bound.value("SELECT id FROM vector_endpoints")
        bound.sql("SELECT vector_endpoint_update(%s, %s, 'acme')", endpoint, receiver.url("/mended"))
        assert bound.value("SELECT vector_endpoint_rotate_secret(%s, tenant => 'acme')", endpoint) == bound.value(
            "SELECT vector_endpoint_secret(%s, 'acme')", endpoint)
        assert bound.value("SELECT vector_dlq_retry_all('acme')") == 1
        bound.sql("SELECT vector_send_test(%s, 'acme')", endpoint)
        assert [request.path for request in receiver.wait_for(2)] == ["/mended"] * 2
    assert db.value("SELECT vector_dlq_retry_all('acme')") == 2


def test_the_rule_follows_the_current_user(db):
    db.sql("""CREATE FUNCTION add(tenant text) RETURNS uuid LANGUAGE sql SECURITY DEFINER
                  AS $$SELECT public.vector_endpoint_create('http://127.0.0.1:1/', tenant)$$;
              ALTER FUNCTION add OWNER TO bound""")
    with db.connect() as superuser, db.connect(user="other") as other, db.connect(user="bound") as bound:
        assert reach_of(superuser, "SELECT add(%s)") == reach_of(other, "SELECT add(%s)") == ["acme"]
        superuser.sql("PREPARE add AS " + CREATE % "$1")
        for role, tenants in (("manager", ["acme", "globex"]), ("bound", ["acme"]), ("NONE", ["acme", "globex", None])):
            superuser.sql(f"SET ROLE {role}")
            assert reach_of(superuser, "EXECUTE add(%s)") == tenants

        db.sql("GRANT bound TO other")
        assert reach_of(other) == ["acme"]
        db.sql("SELECT vector_grant('other', 'manager', 'globex')")
        assert reach_of(other) == ["acme", "globex"]

        # Seeing every tenant, or sending for it, is no right to manage it.
        db.sql("SELECT vector_grant('bound', 'reader'), vector_grant('bound', 'sender')")
        assert reach_of(bound) == ["acme"]

        db.sql("ALTER ROLE bound RENAME TO renamed; CREATE ROLE bound; GRANT bound TO renamed")
        assert reach_of(bound) == []
        db.sql("SELECT vector_grant('bound', 'manager', 'globex')")
        assert reach_of(bound) == ["globex"]
        db.sql("SELECT vector_grant('renamed', 'admin')")
        assert reach_of(bound) == ["acme", "globex", None]


def test_a_function_for_readers_and_managers_gives_each_what_its_levels_do(db, log):
    query = "SELECT vector_log(%s)"
    db.sql("SELECT vector_grant('other', 'reader', 'acme')")
    with db.connect(user="other") as other:
        assert reach_of(other, query) == ["acme"]
        db.sql("SELECT vector_grant('other', 'manager', 'globex')")
        assert reach_of(other, query) == ["acme", "globex"] and reach_of(other) == ["globex"]
        assert len(other.rows(query, "acme")) == 5
        db.sql("SELECT vector_grant('other', 'reader')")
        assert reach_of(other, query) == ["acme", "globex", None]


def test_binding_and_setting_free(db):
    def levels():
        return db.rows("SELECT role, level, tenants FROM vector_roles ORDER BY 1, 2")

    db.sql("SELECT vector_grant('manager', ' Manager', 'globex'), vector_grant('manager', 'manager', 'initech'), "
           "vector_grant('manager', 'reader', 'acme'), vector_grant('bound', 'manager'), "
           "vector_grant('other', 'portal')")
    assert levels() == [("bound", "manager", None), ("manager", "manager", ["globex", "initech"]),
                        ("manager", "reader", ["acme"]), ("other", "portal", None)]
    with db.connect(user="manager") as manager:
        assert reach_of(manager) == ["globex"]

    db.sql("GRANT bound TO other")
    for arguments, state in (("'other', 'manager', 'acme'", "0LP01"), ("'postgres', 'manager', 'acme'", "0LP01"),
                             ("'other', 'portal', 'acme'", "22023")):
        assert db.error(f"SELECT vector_grant({arguments})").pgcode == state
    db.sql("SELECT vector_revoke(role) FROM unnest('{manager,bound,other}'::text[]) role")
    assert levels() == db.rows("TABLE vector_internal.tenant_managers") == []
    db.sql("DROP ROLE manager, bound, other")


def test_grants_by_hand_let_nobody_in(db, log):
    db.sql("GRANT EXECUTE ON FUNCTION vector_endpoint_create TO other; GRANT SELECT ON vector_messages TO other")
    with db.connect(user="other") as other:
        assert reach_of(other) == []
        assert other.rows("TABLE vector_messages") == []
        db.sql("GRANT pg_read_all_data TO other")
        assert other.value("SELECT count(*) FROM vector_messages") == 9


def test_a_manager_sees_the_state_of_its_circuits_in_parallel_queries_too(db, receiver):
    db.cluster.set(vector_breaker_threshold=1)
    receiver.script("*", 503)
    db.sql("SELECT vector_endpoint_create(%s, t), vector_send('a', '{}', t) FROM unnest('{acme,globex}'::text[]) t",
           receiver.url())
    db.wait_for("SELECT count(*) FROM vector_circuits WHERE state = 'open'", 2)
    for role, tenants in (("manager", 2), ("bound", 1)):
        with db.connect(user=role) as session:
            session.sql("""SELECT set_config(name, 'on', false) FROM pg_settings
                           WHERE name IN ('force_parallel_mode', 'debug_parallel_query')""")
            assert session.column("SELECT state FROM vector_circuits") == ["open"] * tenants
            assert session.column("SELECT held_reason FROM vector_deliveries") == ["circuit_open"] * tenants
            assert session.value("SELECT count(*) FROM vector_messages") == tenants


def test_the_views_that_worked_without_a_level_on_0_2_0_still_do(db):
    def readable(database):
        with database.connect(user="other") as other:
            views = other.column("SELECT viewname FROM pg_views WHERE schemaname = 'public'")
            return {view for view in views if other.value("SELECT can_read(%s)", view)}

    old = db.cluster.create_database(extension="vector VERSION '0.2.0'")
    db.sql("GRANT pg_read_all_data TO other")
    for database in (old, db):
        database.sql("""CREATE FUNCTION can_read(view text) RETURNS boolean LANGUAGE plpgsql AS $$
                        BEGIN EXECUTE 'SELECT count(v.*) FROM ' || view || ' v'; RETURN true;
                        EXCEPTION WHEN insufficient_privilege THEN RETURN false; END $$""")
    assert "vector_messages" in readable(old) and readable(old) - readable(db) == set()
