"""No public function reads or changes more than it was given.  The tests walk the catalog, so they cover new ones."""

import hmac
import re

import psycopg2
import pytest

from flows import define, function, reach, start
from harness import Receiver
from operating import DRAINED, wait_for_no_worker

ROUTINES = """
    SELECT proname AS name, oid, prokind = 'p' AS is_procedure, provolatile = 'v' AS changes,
           coalesce(proargnames[1:pronargs], '{}') AS names, pronargs - pronargdefaults AS required,
           ARRAY(SELECT replace(format_type(t, NULL), 'anycompatible', 'json') FROM unnest(proargtypes) t) AS types
    FROM pg_proc WHERE pronamespace = 'public'::regnamespace AND proname ~ '^vector_'
                   AND prorettype <> 'trigger'::regtype ORDER BY 1"""
FOR_ALL = {"vector_all_tenants", "vector_sign", "vector_verify"}

# What a required argument gets, by its name or else its type.  Ids come from the tenant's things.
SAMPLES = {
    "since": "-infinity", "event_type": "a", "url": "http://127.0.0.1:1/", "token_url": "http://127.0.0.1:1/",
    "scheme": "github", "cron": "0 0 1 1 *", "role": "stranger", "level": "reader", "kind": "function",
    "target": "fail", "emails": "{ops@example.com}", "text": "sample", "json": "{}", "jsonb": "{}",
    "vector_workflow_start.name": "flow", "vector_workflow_retry_all.name": "flow",
    "vector_unschedule.name": "{tenant}",
}
# Optional arguments that a first call cannot do without.
NEEDED = {
    "vector_endpoint_set_oauth2": {"token_url": "http://127.0.0.1:1/", "client_id": "id", "client_secret": "secret"},
    "vector_endpoint_set_signature": {"scheme": "github", "secret": "secret"},
    "vector_endpoint_set_tls": {"reset": "{ca}"},
}


def plant(db, receiver, tenant):
    """One of each thing that a function can name.  Returns their ids, by the name of the argument."""
    name = tenant or "nobody"
    things = {"endpoint_id": db.value("SELECT vector_endpoint_create(%s, %s, retry_schedule => '{}')",
                                      receiver.url(f"/{name}"), tenant),
              "message_id": db.value("SELECT vector_send('a', %s, %s)", {"of": name}, tenant),
              "run_id": start(db, tenant=tenant)}
    things["delivery_id"] = db.value("SELECT id FROM vector_deliveries WHERE message_id = %s", things["message_id"])
    reach(db, things["run_id"], "failed")
    db.sql("SELECT vector_source_create(%s, 'github', 'key', %s, 'fail')", name, tenant)
    db.sql("SELECT vector_schedule(%s, '0 0 1 1 *', %s, tenant => %s)", name, receiver.url(), tenant)
    return things


def plant_idle(db, tenant, things):
    """What must not be worked on."""
    name = tenant or "nobody"
    db.sql("SELECT vector_send('a', %s, %s)", {"of": name}, tenant)
    signature = {"X-Hub-Signature-256": "sha256=" + hmac.new(b"key", b"{}", "sha256").hexdigest()}
    things["id"] = db.value("SELECT id FROM vector_receive(%s, %s, '{}')", name, signature)
    things["vector_poll.endpoint_id"] = poller = db.value("SELECT vector_endpoint_create('poll', %s, '{b}')", tenant)
    db.sql("SELECT vector_send('b', '{}', %s, endpoint_ids => ARRAY[%s::uuid]) FROM generate_series(1, 2)",
           tenant, poller)
    things["vector_ack.delivery_id"] = db.value("SELECT delivery_id FROM vector_poll(%s, 1, '10 min')", poller)
    if tenant:
        things["notifier_id"] = db.value("SELECT vector_notifier_create('function', 'fail', tenant => %s)", tenant)
        db.sql("SELECT vector_portal_token(%s, actor => 'ann')", tenant)
        things["token_id"] = db.value("SELECT id FROM vector_portal_tokens WHERE tenant = %s", tenant)


class World:
    """Two tenants and the application, each with the same things, and no worker to change them."""

    def __init__(self, db, receiver):
        receiver.script("*", 400)
        function(db, "fail", "RAISE 'no'")
        define(db, {"name": "step", "call": receiver.url("/step"), "retries": 0})
        db.sql("CREATE ROLE stranger; SELECT vector_event_type_define('a', example => '{}')")
        self.things = {tenant: plant(db, receiver, tenant) for tenant in ("acme", "globex", None)}
        db.wait_for(DRAINED)
        db.sql("SELECT vector_disconnect('1 hour')")
        wait_for_no_worker(db)
        for tenant, things in self.things.items():
            plant_idle(db, tenant, things)

        self.session = db.connect()
        self.routines = db.rows(ROUTINES)
        self.all_rows = " UNION ALL ".join(
            f"SELECT '{table} ' || t::text FROM vector_internal.{table} t" for table in db.column(
                "SELECT tablename FROM pg_tables WHERE schemaname = 'vector_internal'"))
        self.before = set(db.column(self.all_rows))

    def sample(self, routine, name, type, owner):
        if type in ("uuid", "uuid[]"):
            things, name = self.things[owner], name.removesuffix("s")
            id = things.get(f"{routine.name}.{name}") or things[name]
            return id if type == "uuid" else "{" + id + "}"
        key = next(key for key in (f"{routine.name}.{name}", name, type) if key in SAMPLES)
        return SAMPLES[key].replace("{tenant}", owner or "nobody")

    def call(self, routine, owner, **given):
        """Call it on the owner's things, and undo that.  Returns its error, its result, and the rows that differ."""
        types = dict(zip(routine.names, routine.types))
        arguments = {name: self.sample(routine, name, types[name], owner)
                     for name in routine.names[:routine.required] if name not in given}
        arguments |= NEEDED.get(routine.name, {}) | given
        listed = ", ".join(f'"{name}" => %s::{types[name]}' for name in arguments)
        with self.session.transaction(rollback=True):
            try:
                result = self.session.column(f"SELECT {routine.name}({listed})::text", *arguments.values())
            except psycopg2.Error as error:
                return error, [], set()
            return None, result, self.before ^ set(self.session.column(self.all_rows))

    def touches(self, tenant, *texts):
        traces = "|".join([tenant or "nobody", *self.things[tenant].values()])
        return [text for each in texts for text in each if text and re.search(traces, text)]

    def optional_ids(self, routine, owner):
        return {name: self.things[owner][name] for name in routine.names[routine.required:]
                if name in self.things[owner]}


@pytest.fixture(scope="module")
def world(new_module_cluster, require_extension):
    require_extension("pg_cron")
    db = new_module_cluster(shared_preload_libraries="vector_webhooks,pg_cron", cron_database_name="postgres").admin
    db.sql("CREATE EXTENSION pg_cron; CREATE EXTENSION vector")
    with Receiver() as receiver:
        return World(db, receiver)


def taking_a_tenant(world):
    routines = [routine for routine in world.routines if "tenant" in routine.names]
    assert len(routines) > 50
    return routines


def test_the_walk_makes_calls_that_work_for_the_owner(world):
    """Or else the other tests would prove nothing.  A function that fails here needs a line in SAMPLES or NEEDED."""
    failures = {}
    for routine in taking_a_tenant(world):
        error, _, _ = world.call(routine, "globex", tenant="globex", **world.optional_ids(routine, "globex"))
        if error and error.pgcode != "55000":
            failures[routine.name] = error.diag.message_primary
    assert failures == {}


@pytest.mark.parametrize("tenant", [None, "acme"])
def test_a_null_or_another_tenant_reaches_nothing_of_a_tenants(world, tenant):
    for routine in taking_a_tenant(world):
        for ids in ({}, world.optional_ids(routine, "globex")):
            _, result, changed = world.call(routine, "globex", tenant=tenant, **ids)
            # The audit may note an id that was named in vain.
            changed = {row for row in changed if not row.startswith("audit_trail") or "globex" in row}
            assert world.touches("globex", result, changed) == [], routine.name
            assert world.touches(None if tenant else "acme", result, changed) == [], routine.name


def test_an_empty_tenant_is_an_error(world):
    for routine in taking_a_tenant(world):
        error, _, _ = world.call(routine, "globex", tenant="")
        assert error and error.diag.message_primary == "tenant must not be an empty string", routine.name


def test_a_null_id_changes_nothing(world):
    tried = 0
    for routine in filter(lambda routine: routine.changes, world.routines):
        for name, type in zip(routine.names, routine.types):
            if type in ("uuid", "uuid[]") and re.search("(^|_)ids?$", name) and name != "endpoint_ids":
                error, _, changed = world.call(routine, "globex", **{name: None})
                # The aggregate of no rows is null, so a list may also take that for empty.
                assert error.pgcode == "22004" if error else type == "uuid[]" and not changed, (routine.name, name)
                tried += 1
    assert tried > 30
    assert world.session.error("SELECT vector_portal_revoke(actor => NULL)").pgcode == "22004"


def test_a_tenant_that_is_left_out_means_all_and_null_means_none(world):
    def tenants(query):
        with world.session.transaction(rollback=True):
            return world.session.value(query)

    for query in ("SELECT count(*) FROM vector_log(event_type => 'a', status => 'pending' {})",
                  "SELECT count(*) FROM vector_log(event_type => 'a', status => 'failed' {})",
                  "SELECT count(*) / 2 FROM vector_log(event_type => 'a' {})",
                  "SELECT count(*) FROM vector_health(until => NULL {}) WHERE url ~ ':[0-9]+/.'",
                  "SELECT pending_deliveries / 3 FROM vector_health_totals(until => NULL {})",
                  "SELECT requeued FROM vector_recover('-infinity', event_type => 'a' {})",
                  "SELECT count(*) FROM (SELECT DISTINCT tenant FROM vector_usage('-infinity' {})) t",
                  "SELECT vector_workflow_retry_all('flow' {})"):
        scopes = ("", ", tenant => vector_all_tenants()", ", tenant => NULL", ", tenant => 'acme'")
        assert [tenants(query.format(scope)) for scope in scopes] == [3, 3, 1, 1], query
    assert tenants("SELECT vector_cancel_all(tenant => NULL)") == 3
    assert tenants("SELECT vector_portal_revoke(actor => 'ann')") == 2
    assert tenants(f"SELECT vector_endpoint_secret('{world.things[None]['endpoint_id']}', NULL)").startswith("whsec_")

    # The same call, with its constants, for several rows.
    assert tenants("SELECT array_agg((vector_recover(s, dry_run => true)).matched) "
                   "FROM unnest('{-infinity,-infinity}'::timestamptz[]) s") == [6, 6]
    for call in ("vector_send('a', '{}', vector_all_tenants())", "vector_tenant_erase(vector_all_tenants())",
                 "vector_portal_token(vector_all_tenants())"):
        assert world.session.error(f"SELECT {call}").pgcode == "54000"
    for call in ("vector_grant('stranger', 'reader', NULL)",
                 "vector_notifier_create('function', 'fail', tenant => NULL)"):
        assert world.session.error(f"SELECT {call}").pgcode == "22004"


def state_of(session, statement):
    session.sql("SAVEPOINT attempt")
    try:
        session.sql(statement)
        return None
    except psycopg2.Error as error:
        return error.pgcode
    finally:
        session.sql("ROLLBACK TO attempt")


@pytest.mark.parametrize("level", [None, "sender", "consumer", "reader", "manager", "portal"])
def test_privileges_let_nobody_go_beyond_their_level(world, level):
    session = world.session
    with session.transaction(rollback=True):
        session.sql("SELECT vector_grant('stranger', %s) WHERE %s", level, level is not None)
        beyond = [routine for routine in world.routines
                  if not session.value("SELECT has_function_privilege('stranger', %s, 'EXECUTE')", routine.oid)]
        views = session.rows("""SELECT viewname, has_table_privilege('stranger', viewname, 'SELECT') FROM pg_views
                                WHERE schemaname = 'public'""")
        session.sql("""GRANT USAGE ON SCHEMA vector_internal TO stranger;
                       GRANT ALL ON ALL ROUTINES IN SCHEMA vector_internal, public TO stranger;
                       GRANT ALL ON ALL TABLES IN SCHEMA public TO stranger;
                       GRANT ALL ON ALL TABLES IN SCHEMA vector_internal TO stranger; SET LOCAL ROLE stranger""")
        assert "which is private" in session.notices[-1]
        for statement in ("TABLE vector_internal.endpoints", "SELECT vector_internal.vector_operator_token()"):
            assert state_of(session, statement) == "42501"
        assert level or {routine.name for routine in world.routines if routine not in beyond} == FOR_ALL

        for routine in beyond:
            arguments = ", ".join("'a'" if type == "text" else f"NULL::{type}" for type in routine.types)
            call = f"{'CALL' if routine.is_procedure else 'SELECT'} {routine.name}({arguments})"
            assert state_of(session, call) == "42501", call
        if level != "sender":
            assert state_of(session, """CREATE TEMP TABLE own (id int); CREATE TRIGGER sends AFTER INSERT ON own
                                        FOR EACH ROW EXECUTE FUNCTION vector_trigger('include=id')""") == "42501"
        for view, is_included in views:
            assert is_included or state_of(session, f"TABLE {view}") == "42501" or not session.rows(f"TABLE {view}")
            for statement in (f"INSERT INTO {view} DEFAULT VALUES", f"DELETE FROM {view}"):
                assert state_of(session, statement) == "55000", statement
