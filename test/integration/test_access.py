"""Who may use what, and where secrets must not show.  The walks over the catalog cover objects yet to be added."""

import hmac
import re

import pytest

from flows import define, reach, start
from harness import Answer
from operating import DRAINED

ROLES = ["stranger", "sender", "bound", "reader", "bound_manager", "manager", "portal", "admin"]

FOR_ALL = {"vector_all_tenants", "vector_sign", "vector_verify"}
# Private functions that views call with their user's rights.  They tell nothing of anyone else.
FOR_VIEWS = {"any_actor", "any_id", "may_use", "sealed_template", "shown_template",
             "kind", "may_see", "can_open_all", "hide_chat_path", "is_chat", "url_origin"}
FOR_SENDERS = {
    "vector_feature_enabled", "vector_feature_perform", "vector_feature_record", "vector_receive", "vector_send",
    "vector_trigger", "vector_workflow_event", "vector_workflow_start",
}
FOR_BOUND_READERS = {
    "vector_attempts", "vector_audit", "vector_backlog", "vector_circuits", "vector_dead_letters", "vector_deliveries",
    "vector_endpoint_health", "vector_endpoints", "vector_event_types", "vector_event_types_openapi", "vector_events",
    "vector_failure_rate_rule", "vector_health", "vector_health_totals", "vector_inbox", "vector_log", "vector_mail",
    "vector_messages", "vector_metric_samples", "vector_metric_samples_by", "vector_metrics", "vector_metrics_by",
    "vector_relays", "vector_render_report", "vector_sources", "vector_tenant_contacts", "vector_tenant_report",
    "vector_tenants", "vector_workers", "vector_workflow_runs", "vector_workflow_steps", "vector_workflows",
    "vector_portal_tokens", "vector_usage",
}
FOR_READERS = {"vector_features", "vector_outbox_sql", "vector_relay_rejects"}
FOR_MANAGERS = {
    "vector_attempts", "vector_backlog", "vector_cancel", "vector_cancel_all", "vector_circuit_reset",
    "vector_circuits", "vector_dead_letters", "vector_deliveries", "vector_dlq_retry_all", "vector_endpoint_create",
    "vector_endpoint_delete", "vector_endpoint_disable", "vector_endpoint_enable", "vector_endpoint_pause",
    "vector_endpoint_resume", "vector_endpoint_retry_now", "vector_endpoint_rotate_secret", "vector_endpoint_secret",
    "vector_endpoint_set_format", "vector_endpoint_set_header", "vector_endpoint_set_oauth2",
    "vector_endpoint_set_signature", "vector_endpoint_set_tls", "vector_endpoint_update", "vector_endpoints",
    "vector_event_types", "vector_event_types_openapi", "vector_log", "vector_messages", "vector_portal_revoke",
    "vector_portal_token", "vector_recover", "vector_reenable_and_recover", "vector_replay", "vector_resend",
    "vector_retry", "vector_send_example", "vector_send_test", "vector_tenants", "vector_ack", "vector_poll",
    "vector_portal_tokens",
}
FOR_PORTAL = {"vector_portal"}

OBJECTS = """
    SELECT p.proname AS name, p.oid::regprocedure::text AS identity, n.nspname = 'public' AS public,
           p.prokind::text AS kind, has_function_privilege(%s, p.oid, 'EXECUTE') AS usable, false AS writable,
           p.prosecdef AS definer, p.proconfig AS options, p.pronargs - p.pronargdefaults AS required,
           p.prolang = (SELECT oid FROM pg_language WHERE lanname = 'c') AS in_c
    FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace WHERE n.nspname IN ('public', 'vector_internal')
    UNION ALL
    SELECT c.relname, c.oid::regclass::text, n.nspname = 'public', c.relkind::text,
           has_table_privilege(%s, c.oid, 'SELECT'),
           has_table_privilege(%s, c.oid, 'INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER'),
           false, c.reloptions, 0, false
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname IN ('public', 'vector_internal') AND c.relkind IN ('r', 'v', 'S')"""

# Every confidential value holds this, apart from signing secrets, which are read back.
MARK = "zq7hidden"


def objects(db, role="postgres"):
    return db.rows(OBJECTS, role, role, role)


def is_harmless(private):
    """What any role may call, and the constants that stand for a level."""
    return private.name in FOR_VIEWS or private.name.startswith("level_")


def usable(db, role):
    return {o.name for o in objects(db, role) if o.usable and o.public}


def everything_seen_by(db, role):
    """The text of all that the role can select, or call without arguments, private objects included."""
    queries = [f"TABLE {o.identity}" if o.kind in "rv" else f"SELECT * FROM {o.identity.split('(')[0]}()"
               for o in objects(db, role)
               if o.usable and o.kind != "p" and o.required == 0 and o.name != "vector_trigger" and not is_harmless(o)
               and not (o.public and o.kind == "f" and role.endswith("manager"))
               and (o.name, role) != ("vector_log", "bound")]
    if "vector_metrics" in usable(db, role):
        queries += ["SELECT vector_metrics('-infinity')", "SELECT vector_render_report(vector_tenant_report('acme'))"]
    with db.connect(user=role) as session:
        return "\n".join(str(session.rows(query)) for query in [*queries, "TABLE pg_settings", "TABLE pg_stats"])


@pytest.fixture
def db(db):
    """Default privileges that would hand out every new object, had the extension not taken them back."""
    db.sql("; ".join(f"CREATE ROLE {role} LOGIN" for role in ROLES))
    db.sql("DROP EXTENSION vector")
    for kind in ("TABLES", "FUNCTIONS", "SEQUENCES", "SCHEMAS"):
        db.sql(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO stranger, PUBLIC")
    db.sql("""CREATE EXTENSION vector;
              SELECT vector_grant(role, role) FROM unnest('{sender,reader,manager,portal,admin}'::text[]) role;
              SELECT vector_grant('bound', 'reader', 'acme'), vector_grant('bound_manager', 'manager', 'acme')""")
    return db


@pytest.fixture
def busy(db, receiver):
    """Two tenants whose requests, full of credentials, have failed.  Returns their endpoints."""
    db.cluster.set(vector_breaker_threshold=1, vector_retry_schedule="1h", vector_smtp_user=f"{MARK}-user",
                   vector_smtp_password=f"{MARK}-pass", vector_smtp_url=f"smtp://u:{MARK}@127.0.0.1:{receiver.port}")
    receiver.script("*", Answer(503, "busy"))
    endpoints = {}
    for tenant, spelling in (("acme", "Authorization"), ("globex", "authorization")):
        url = receiver.url(f"/{tenant}").replace("//", f"//user:{MARK}-url@")
        endpoints[tenant] = db.value("SELECT vector_endpoint_create(%s, %s, headers => %s)",
                                     url, tenant, {spelling: f"Bearer {MARK}", "X-Api-Key": f"{MARK}-key"})
        db.sql("SELECT vector_endpoint_rotate_secret(%s), vector_send('a', '{}', %s)", endpoints[tenant], tenant)
        db.sql("SELECT vector_publish(%s, '{}', headers => %s, retries => 0, secret => vector_internal.new_secret(), "
               "tenant => %s)", url, {"AUTHORIZATION": f"Bearer {MARK}"}, tenant)
        db.sql("SELECT vector_tenant_contact(%s, ARRAY[%s])", tenant, f"ops@{tenant}.test")
    define(db, {"name": "call", "call": receiver.url("/step").replace("//", f"//user:{MARK}@"), "retries": 0,
                "headers": {"aUtHoRiZaTiOn": MARK}})
    reach(db, start(db, tenant="globex-runs"), "failed")
    db.wait_for("SELECT count(*) FROM vector_attempts", 5)
    db.sql("SELECT vector_notifier_create('slack', %s), vector_feature_create('search')", receiver.url(f"/T0/{MARK}"))
    for tenant in endpoints:
        endpoint = db.value("SELECT vector_endpoint_create(%s, %s)", receiver.url("/idle"), tenant)
        db.sql("SELECT vector_endpoint_set_signature(%s, 'github', %s), vector_endpoint_set_oauth2(%s, %s, 'id', %s)",
               endpoint, MARK, endpoint, receiver.url("/token"), MARK)
        db.sql("SELECT vector_tenant_update(%s, %s), vector_source_create(%s, 'github', %s, %s)",
               tenant, f"{tenant} inc.", tenant, MARK, tenant)
        signature = "sha256=" + hmac.new(MARK.encode(), tenant.encode(), "sha256").hexdigest()
        assert db.value("SELECT status FROM vector_receive(%s, %s, %s)", tenant,
                        {"X-Hub-Signature-256": signature, "Authorization": MARK}, tenant.encode()) == "accepted"
    db.sql("ANALYZE")
    return endpoints


def test_each_level_has_exactly_its_objects(db):
    assert usable(db, "stranger") == FOR_ALL
    assert usable(db, "sender") == FOR_ALL | FOR_SENDERS
    assert usable(db, "bound") == FOR_ALL | FOR_BOUND_READERS
    assert usable(db, "reader") == FOR_ALL | FOR_BOUND_READERS | FOR_READERS
    assert usable(db, "manager") == usable(db, "bound_manager") == FOR_ALL | FOR_MANAGERS
    assert usable(db, "portal") == FOR_ALL | FOR_PORTAL
    assert usable(db, "admin") == usable(db, "postgres")

    for role in ROLES:
        private = [o for o in objects(db, role) if o.usable and not o.public and not is_harmless(o)]
        assert not [o.name for o in objects(db, role) if o.writable]
        assert not db.value("SELECT has_schema_privilege(%s, 'vector_internal', 'CREATE')", role)
        tables = [o.name for o in private if o.kind in "rS"]
        assert tables == (["tenant_readers"] if role in ("reader", "admin") else [])
        if role in ("stranger", "sender", "portal"):
            assert private == []
        if role != "admin":
            # These tell two times, and whether an id that one knows is a delayed message's.
            assert {o.name for o in private if o.definer} <= {"counted_until", "window_edge", "is_delayed"}
        # C functions check no privileges, so each one that a role may call must be harmless.
        assert {o.name for o in private if o.in_c} - {
            "check_tenant", "check_text", "circuit_state", "duration_bounds", "feature_state", "id_floor", "id_time",
            "awaited_lsn", "endpoint_hold", "tame_json", "departed_id", "delay_bounds", "percentile", "rejections",
            "slot",
            "response_text", "this_database", "tracked_endpoints", "trim_pasted", "workers"} == set()


def test_a_definer_function_for_bound_readers_takes_the_tenant_that_the_gate_checks(cluster):
    db = cluster.create_database()
    definers = db.rows("""SELECT proname, 'tenant' = ANY (proargnames[1:pronargs]) FROM pg_proc
                          WHERE pronamespace = 'vector_internal'::regnamespace AND prosecdef AND proname = ANY (%s)
                          ORDER BY 1""", list(FOR_BOUND_READERS))
    assert definers == [("vector_event_types_openapi", False), ("vector_log", True)]


def test_definer_functions_pin_their_search_path_and_views_are_barriers(db):
    definers = [o for o in objects(db) if o.definer]
    assert len(definers) > 30
    assert not [o.name for o in definers if "search_path=pg_catalog, pg_temp" not in o.options]

    # The owner of the extension's schema can put another in its place, so no text that runs later may name it.
    assert db.column(r"SELECT proname FROM pg_proc WHERE prosrc ~ '\mpublic\.'") == []

    over_tables = db.column("""SELECT DISTINCT r.ev_class::regclass::text FROM pg_rewrite r
                               JOIN pg_depend d ON d.classid = r.tableoid AND d.objid = r.oid AND d.refobjsubid > 0
                               JOIN pg_class t ON t.oid = d.refobjid AND t.relkind = 'r'""")
    views = [o for o in objects(db, "bound") if o.usable and o.identity in over_tables]
    assert len(views) > 10
    # These two read tables only in subqueries on the rows of a barrier.
    assert {o.name for o in views if "security_barrier=true" not in (o.options or [])} == {
        "vector_deliveries", "vector_dead_letters"}


def test_a_function_of_the_same_name_is_never_called_in_place_of_ours(db):
    """Whoever may create in the extension's schema can overload its functions, which run as a superuser."""
    endpoint_id = db.value("SELECT vector_endpoint_create('http://127.0.0.1:1/')")
    db.sql("CREATE TABLE called (name text)")
    for signature in (
        "vector_endpoint_pause(uuid, text, text)", "vector_recover(text, text, text)", "vector_revoke(int)",
        "vector_recover(since timestamptz, endpoint_id uuid, statuses text, dry_run boolean)",
    ):
        db.sql(f"""CREATE FUNCTION {signature} RETURNS vector_recovery LANGUAGE sql
                   AS $$INSERT INTO public.called VALUES ('{signature}'); SELECT NULL::public.vector_recovery$$""")

    with db.connect(user="admin") as admin:
        admin.sql("SELECT vector_endpoint_resume(%s), vector_reenable_and_recover(%s), vector_dlq_retry_all(), "
                  "vector_grant('stranger', 'sender')", endpoint_id, endpoint_id)
    assert db.column("TABLE called") == []


def test_installing_calls_and_binds_no_function_that_was_there_before(cluster):
    db = cluster.create_database(extension=None)
    db.sql("""CREATE FUNCTION format(text, bigint) RETURNS text LANGUAGE plpgsql AS $$BEGIN RAISE 'called'; END$$;
              CREATE FUNCTION unnest(bigint[]) RETURNS SETOF bigint LANGUAGE sql AS 'SELECT 0::bigint'""")
    db.sql("CREATE EXTENSION vector")
    db.sql("DROP FUNCTION public.format(text, bigint), public.unnest(bigint[])")
    assert db.value("SELECT count(*) FROM vector_endpoints") == 0


def test_no_secret_reaches_a_reader_a_sender_or_the_log(db, receiver, busy):
    secrets = db.column("""SELECT substr(secret, 7) FROM (
                               SELECT unnest(ARRAY[secret, previous_secret]) FROM vector_internal.endpoints
                               UNION SELECT secret FROM vector_internal.messages) s (secret)
                           WHERE secret IS NOT NULL""")
    confidential = re.compile("|".join(map(re.escape, [MARK, *secrets])))
    assert len(secrets) >= 6
    assert {request.headers["authorization"] for request in receiver.requests()} == {f"Bearer {MARK}", MARK}

    for role in ROLES[:-1]:
        assert confidential.findall(everything_seen_by(db, role)) == []
    assert "X-Api-Key" in everything_seen_by(db, "reader")
    for setting in ("smtp_password", "smtp_user", "smtp_url", "proxy", "key_file"):
        with db.connect(user="admin") as admin:
            assert admin.error(f"SHOW vector.{setting}").pgcode == "42501"
    assert confidential.findall(db.cluster.log()) == []
    assert confidential.findall(db.cluster.run("pg_dump", "--schema-only", db.name).stdout) == []
    assert len(set(confidential.findall(db.cluster.run("pg_dump", db.name).stdout))) == len(secrets) + 1


def test_errors_and_their_log_lines_quote_no_secret(db):
    url, headers, secret = f"http://u:{MARK}@127.0.0.1:1/", f'{{"Authorization": "{MARK}"}}', f"whsec_{MARK * 8}"
    endpoint_id = db.value("SELECT vector_endpoint_create('http://127.0.0.1:1/')")
    logged = len(db.cluster.log())

    with db.connect(user="admin") as admin:
        errors = [admin.error(f"SELECT {call}") for call in (
            f"vector_endpoint_create('{url}', headers => '{headers}', secret => '{secret}', concurrency => 0)",
            f"vector_endpoint_create('{url}', secret => 'whsec_{MARK}')",
            f"vector_endpoint_create('{url}', secret => '{secret}!')",
            f"vector_endpoint_create('{url}', secret => '{secret}', signing => 'ed25519')",
            f"vector_endpoint_create('{url.replace('http', 'ftp')}')",
            f"vector_endpoint_create('{url.replace(':1/', ':port/')}')",
            f"vector_endpoint_create('{url.replace('127.0.0.1', '[::1]')}')",
            f"vector_endpoint_update('{endpoint_id}', headers => '{{\"Host\": \"{MARK}\"}}')",
            f"vector_endpoint_update('{endpoint_id}', headers => '{{\"Authorization: {MARK}\": \"\"}}')",
            f"vector_endpoint_update('{endpoint_id}', headers => '{{\"A\": \"{MARK}\\n{MARK}\"}}')",
            f"vector_endpoint_update('{endpoint_id}', headers => '[\"{MARK}\"]')",
            f"vector_endpoint_rotate_secret('{endpoint_id}', '-1 s', '{secret}')",
            f"vector_publish('{url}', '{{}}', 'TRACE', '{headers}', secret => '{secret}')",
            f"vector_notifier_create('webhook', '{url}', '{secret}', throttle => '-1 s')",
            f"vector_sign('whsec_{MARK}', 'id', now(), '')",
            f"vector_verify('whsec_{MARK}', '{{}}', '')",
        )]
    assert [str(error) for error in errors if MARK in str(error)] == []
    assert [line for line in db.cluster.log(logged).splitlines() if MARK in line] == []


def test_a_bound_reader_sees_nothing_of_other_tenants(db, busy):
    foreign = ["globex", *db.column("""SELECT unnest(ARRAY[id, message_id, endpoint_id])::text FROM vector_deliveries
                                       WHERE tenant <> 'acme'""")]
    seen_by_all, seen = everything_seen_by(db, "reader"), everything_seen_by(db, "bound")
    assert all(word in seen_by_all for word in foreign)
    for text in (seen, everything_seen_by(db, "bound_manager")):
        assert busy["acme"] in text and not [word for word in foreign if word in text]

    with db.connect(user="bound") as bound:
        assert bound.column("SELECT DISTINCT state FROM vector_circuits WHERE url !~ 'idle'") == ["open"]
        assert bound.value("SELECT count(*) FROM vector_internal.tracked_endpoints()") == 2
        assert bound.row("SELECT vector_internal.circuit_state(%s), vector_internal.circuit_state(%s)",
                         busy["acme"], busy["globex"]) == ("open", "closed")
        assert bound.rows("SELECT * FROM vector_internal.workers()") == []
        assert bound.error("SELECT vector_internal.feature_state(gen_random_uuid(), NULL, NULL)").pgcode == "42501"
        assert bound.rows("SELECT * FROM vector_health(tenant => 'globex')") == []
        assert bound.value("SELECT vector_tenant_report('globex')")["current"]["attempts"] == 0

        # The planner would run a cheap filter before that of a plain view.
        bound.sql("""CREATE FUNCTION pg_temp.tell(text) RETURNS boolean LANGUAGE plpgsql COST 0.00001
                     AS $$BEGIN RAISE NOTICE '%', $1; RETURN true; END$$""")
        for view in ("messages", "deliveries", "attempts", "endpoints", "dead_letters", "events", "backlog"):
            bound.sql(f"SELECT FROM vector_{view} WHERE pg_temp.tell(tenant)")
        assert set(bound.notices) == {"NOTICE:  acme\n"}

    # A view runs with its owner's privileges, but must not widen what its user sees.
    db.sql("CREATE VIEW shared AS TABLE vector_messages; ALTER VIEW shared OWNER TO bound")
    with db.connect(user="stranger") as stranger:
        assert stranger.rows("TABLE shared") == []


def test_granting_binding_and_revoking(db):
    db.sql("SELECT vector_send('a', '{}', tenant) FROM unnest('{acme,globex,initech,NULL}'::text[]) tenant")

    def tenants(role):
        with db.connect(user=role) as session:
            return session.column("SELECT tenant FROM vector_messages ORDER BY 1")

    with db.connect(user="admin") as admin:
        assert tenants("reader") == ["acme", "globex", "initech", None]
        admin.sql("SELECT vector_grant('reader', 'reader', 'globex'), vector_grant(' reader\n', 'READER', 'initech')")
        admin.sql("SELECT vector_grant('reader', 'sender')")
        assert tenants("reader") == ["globex", "initech"]
        assert usable(db, "reader") == FOR_ALL | FOR_BOUND_READERS | FOR_SENDERS

        db.sql("GRANT bound TO stranger")
        assert tenants("stranger") == ["acme"]
        admin.sql("SELECT vector_grant('reader', 'reader')")
        assert len(tenants("reader")) == 4

        for call, state in (("'nobody', 'reader'", "42704"), ("'sender', 'writer'", "22023"),
                            ("'sender', 'sender', 'acme'", "22023"), ("'admin', 'reader', 'acme'", "0LP01"),
                            ("'postgres', 'reader', 'acme'", "0LP01"), ("'sender', 'reader', ''", "22023")):
            error = admin.error(f"SELECT vector_grant({call})")
            assert (error.pgcode, bool(error.diag.message_hint)) == (state, True), call

        admin.sql("SELECT vector_revoke(role) FROM unnest(%s) role", ["postgres", *ROLES])
    for role in ROLES:
        assert {o.name for o in objects(db, role) if o.usable} == FOR_ALL | FOR_VIEWS
    db.sql(f"DROP ROLE {', '.join(ROLES[1:])}")


def test_bindings_do_not_pass_to_a_new_role_of_the_same_name(db):
    db.sql("SELECT vector_send('a', '{}', tenant) FROM unnest('{acme,globex}'::text[]) tenant")
    db.sql("ALTER ROLE bound RENAME TO renamed; CREATE ROLE bound LOGIN")
    db.sql("SELECT vector_grant('bound', 'reader', 'globex')")
    with db.connect(user="bound") as new, db.connect(user="renamed") as old:
        assert new.column("SELECT tenant FROM vector_messages") == ["globex"]
        assert old.column("SELECT tenant FROM vector_messages") == []


@pytest.mark.parametrize("role", ["bound", "bound_manager"])
@pytest.mark.parametrize("grant", ["SELECT vector_grant('{}', 'manager', 'globex')",
                                   "SELECT vector_grant('{}', 'reader', 'globex')", "GRANT team TO {}"])
def test_nor_do_they_pass_with_another_level_or_an_inherited_one(db, role, grant):
    db.sql("SELECT vector_send('a', '{}', tenant) FROM unnest('{acme,globex}'::text[]) tenant")
    db.sql("CREATE ROLE team")
    db.sql("SELECT vector_grant('team', 'reader', 'globex'), vector_grant('team', 'manager', 'globex')")
    db.sql(f"DROP OWNED BY {role}; DROP ROLE {role}; CREATE ROLE {role} LOGIN; {grant.format(role)}")
    with db.connect(user=role) as new:
        assert new.column("SELECT tenant FROM vector_messages") == ["globex"]


@pytest.mark.parametrize("role, level", [("bound", "reader"), ("bound_manager", "manager")])
def test_nor_to_a_role_that_is_renamed_nor_through_a_dump(db, role, level):
    db.sql("SELECT vector_send('a', '{}', tenant) FROM unnest('{acme,globex}'::text[]) tenant")
    db.sql("SELECT vector_grant('stranger', %s, 'globex')", level)
    db.sql(f"DROP OWNED BY {role}; DROP ROLE {role}; ALTER ROLE stranger RENAME TO {role}")
    with db.connect(user=role) as renamed:
        assert renamed.rows("TABLE vector_messages") == []

    db.cluster.run("pg_dump", "-Fc", "-f", f"{db.name}.dump", db.name)
    copy, bare = db.cluster.create_database(extension=None), db.cluster.create_database(extension=None)
    db.cluster.run("pg_restore", "-d", copy.name, f"{db.name}.dump")
    assert copy.rows("SELECT role, tenants FROM vector_roles WHERE tenants IS NOT NULL ORDER BY 1") == [
        (name, [] if name == role else ["acme"]) for name in ("bound", "bound_manager")]

    db.cluster.run("pg_restore", "--no-privileges", "-d", bare.name, f"{db.name}.dump")
    assert bare.rows("TABLE vector_roles") == [] and usable(bare, "admin") == FOR_ALL

    db.sql("SELECT vector_grant(%s, %s, 'initech')", role, level)
    assert db.value("SELECT tenants FROM vector_roles WHERE role = %s", role) == ["initech"]


def test_a_session_loses_a_level_at_once(db):
    db.sql("GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA public TO stranger")
    with db.connect(user="stranger") as session:
        for give, take in (("GRANT sender TO stranger", "REVOKE sender FROM stranger"),
                           ("GRANT sender TO stranger", "SELECT vector_revoke('sender')"),
                           ("ALTER ROLE stranger SUPERUSER", "ALTER ROLE stranger NOSUPERUSER")):
            db.sql(give)
            session.sql("SELECT vector_send('a', '{}')")
            db.sql(take)
            assert "no level" in str(session.error("SELECT vector_send('a', '{}')"))


def test_an_admin_and_a_sender_work_without_a_superuser_in_any_schema(cluster, receiver):
    db = cluster.create_database(extension=None)
    db.sql("""CREATE SCHEMA "Web Hooks"; CREATE EXTENSION vector SCHEMA "Web Hooks";
              CREATE ROLE "Ops Team" LOGIN; CREATE ROLE app LOGIN; CREATE SCHEMA app AUTHORIZATION app;
              SELECT "Web Hooks".vector_grant('Ops Team', 'admin')""")
    db.sql(f"""ALTER DATABASE {db.identifier} SET search_path = "$user", "Web Hooks" """)

    with db.connect(user="Ops Team") as admin, db.connect(user="app") as app:
        admin.sql("SELECT vector_endpoint_create(%s), vector_grant('app', 'sender')", receiver.url("/"))
        app.sql("""CREATE TABLE orders (id int);
                   CREATE TRIGGER hook AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION vector_trigger('include=*');
                   INSERT INTO orders VALUES (1); SELECT vector_send('a', '{}', idempotency_key => 'k')""")
        db.wait_for(DRAINED)
        assert sorted(request.json["type"] for request in receiver.requests()) == ["a", "orders.created"]
        assert app.error("SELECT vector_publish(%s, '{}')", receiver.url("/")).pgcode == "42501"

        for view in db.column("SELECT viewname FROM pg_views WHERE schemaname = 'Web Hooks'"):
            admin.sql(f"TABLE {view}")
        assert admin.value("SELECT ok FROM vector_doctor() WHERE item = 'worker'")

        # A trigger needs the level only when it is created.
        admin.sql("SELECT vector_revoke('app')")
        app.sql("INSERT INTO orders VALUES (2)")
    assert db.value("SELECT count(*) FROM vector_deliveries") == 3
