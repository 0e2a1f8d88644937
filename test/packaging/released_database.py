"""A database as a user of a release would have it: every kind of row, all levels, and objects built on ours."""

import hmac
import json

LEVELS = """
SELECT vector_grant('app', 'sender'), vector_grant('acme_support', 'reader', 'acme'), vector_grant('support', 'reader'),
       vector_grant('ops', 'admin'), vector_grant('both', 'sender'), vector_grant('both', 'reader');
GRANT EXECUTE ON FUNCTION vector_feature_enabled TO by_hand;
GRANT SELECT ON vector_messages TO by_hand"""

ROLES = ["app", "acme_support", "support", "ops", "both", "by_hand"]

USERS_OBJECTS = """
CREATE TABLE orders (id serial PRIMARY KEY, account text, secret text);
CREATE TRIGGER hook AFTER INSERT ON orders
    FOR EACH ROW EXECUTE FUNCTION vector_trigger('event=order', 'tenant=account', 'exclude=secret');
GRANT ALL ON orders, orders_id_seq TO app;
CREATE VIEW my_deliveries AS SELECT d.*, e.url FROM vector_deliveries d JOIN vector_endpoints e ON e.id = d.endpoint_id;
CREATE VIEW my_health AS SELECT * FROM vector_health();
CREATE VIEW my_doctor AS SELECT * FROM vector_doctor();
CREATE MATERIALIZED VIEW my_letters AS TABLE vector_dead_letters;
CREATE FUNCTION my_send(account text) RETURNS uuid RETURN vector_send('mine', '{}'::json, account);
CREATE FUNCTION my_endpoint(url text) RETURNS uuid RETURN vector_endpoint_create(url, 'mine');
CREATE FUNCTION my_recover() RETURNS vector_recovery RETURN vector_recover('-infinity'::timestamptz, dry_run => true);
CREATE FUNCTION my_step(context jsonb) RETURNS jsonb RETURN context -> 'input';
CREATE FUNCTION my_alert(alert jsonb) RETURNS boolean RETURN true"""

# On functions whose arguments or results have grown since.
USERS_OBJECTS_SINCE_0_2_0 = """
CREATE VIEW my_log WITH (security_barrier) AS SELECT * FROM vector_log('acme');
GRANT SELECT ON my_log TO support;
CREATE MATERIALIZED VIEW my_totals AS SELECT * FROM vector_health_totals(tenant => 'acme');
CREATE VIEW my_attempts AS SELECT attempts FROM my_totals;
CREATE TABLE notes (body json, message uuid DEFAULT vector_send('noted', '{}', 'load'));
CREATE RULE tell AS ON DELETE TO notes DO ALSO SELECT vector_send('deleted', OLD.body, 'load');
CREATE POLICY sent ON notes USING (message IN (SELECT message_id FROM vector_log('load')))"""

# Stored unchecked by 0.1.0.  The second is also what 0.2.0 warned of.
STALE_FILTERS = {"0.1.0": r'$.code like_regex "(a+)\\1"', "0.2.0": "$.total > $limit"}

# These show what is live, or differs with the server and the time.
LIVE_VIEWS = {"vector_workers", "vector_circuits", "vector_metric_samples", "vector_endpoint_health", "vector_backlog"}
LIVE_COLUMNS = {"restored", "held_reason", "requests", "failures", "job_id", "active"}
MAIL_PROGRESS = {"attempts", "last_attempt_at", "last_error"}


def create_roles(cluster):
    cluster.admin.sql("; ".join(f'CREATE ROLE "{role}" LOGIN' for role in ROLES))


def fill_since_0_2_0(db, receiver):
    db.sql(f"""{USERS_OBJECTS_SINCE_0_2_0};
               SELECT vector_tenant_update('acme', 'Acme Ltd', 'Asia/Kolkata', max_endpoints => 9),
                      vector_event_type_define('a.b', 'Something', example => '{{"n": 1}}'),
                      vector_portal_configure(name => 'Shop'), vector_source_create('in', 'github', 'hush', 'acme');
               SELECT vector_endpoint_set_signature(id, 'github', 'second'),
                      vector_endpoint_set_format(id, user_agent => 'Old')
               FROM vector_endpoints WHERE tenant = 'paused'""")
    signature = "sha256=" + hmac.new(b"hush", b"{}", "sha256").hexdigest()
    headers = {"X-Hub-Signature-256": signature, "X-GitHub-Delivery": "1", "X-GitHub-Event": "push"}
    assert db.value("SELECT status FROM vector_receive('in', %s, '{}')", headers) == "accepted"


def fill(db, receiver, has_cron, version):
    """Returns once the workers have done all they can.  What is left waits: see release()."""
    db.sql(f"{LEVELS}; {USERS_OBJECTS}")
    receiver.script("/dead", 400)
    receiver.script("/later", 400, 200)

    def endpoint(path, options=""):
        return db.value(f"SELECT vector_endpoint_create(%s, %s {options})", receiver.url(f"/{path}"), path)

    endpoint("load")
    db.sql("SELECT vector_endpoint_rotate_secret(%s)",
           endpoint("acme", """, '{a.*}', 'Acme', '{"X-Key": "k"}', '{"plan": 1}', filter => '$.n > 0'"""))
    endpoint("dead", ", retry_schedule => '{}', signing => 'ed25519'")
    endpoint("later", ", retry_schedule => '{1 day}'")
    db.sql("SELECT vector_endpoint_pause(%s), vector_endpoint_disable(%s), vector_endpoint_delete(%s)",
           endpoint("paused"), endpoint("disabled"), endpoint("deleted"))
    endpoint("stale", f", filter => '{STALE_FILTERS[version]}'")
    if version != "0.1.0":
        fill_since_0_2_0(db, receiver)
    db.sql("""SELECT vector_notifier_create('webhook', %s), vector_notifier_create('function', 'my_alert'),
                     vector_notifier_create('email', 'ops@example.com'), vector_alert_on_failure_rate(),
                     vector_tenant_contact('acme', '{a@example.com}'), vector_feature_create('search'),
                     vector_feature_create('tripped', minimum => 1)""", receiver.url("/alerts"))
    db.sql("SELECT vector_workflow_define('flow', %s), vector_workflow_define('quick', %s)",
           json.dumps([{"name": "a", "sql": "my_step"}, {"name": "b", "wait": "go", "key": "$.input.key"},
                       {"name": "c", "call": receiver.url("/step"), "headers": {"X-Key": "k"}}]),
           json.dumps([{"name": "call", "call": receiver.url("/quick")}]))
    db.sql("""SELECT vector_send('a.b', json_build_object('n', n), tenant, tenant || n, ordering_key => 'k')
              FROM unnest('{acme,dead,paused,disabled,nobody}'::text[]) tenant, generate_series(1, 2) n;
              SELECT vector_send('a.b', '{}', 'later'), vector_send('a.b', '{}', 'acme', delay => '1 day'),
                     vector_send_test(id) FROM vector_endpoints WHERE tenant = 'acme';
              SELECT vector_workflow_start('flow', '{"key": "waits"}', 'acme'), vector_workflow_event('other', 'k'),
                     vector_feature_record('tripped', false), vector_feature_record('tripped', false),
                     vector_publish(%s, '{}', headers => '{"X-Key": "k"}'),
                     vector_publish(%s, '{}', delay => '1 day')""",
           receiver.url("/publish"), receiver.url("/publish"))
    if has_cron:
        db.sql("""CREATE EXTENSION pg_cron; SELECT vector_schedule_maintenance('90 days', '0 0 29 2 *'),
                  vector_schedule('leap', '0 0 29 2 *', %s, tenant => 'acme')""", receiver.url("/leap"))

    db.wait_for("SELECT status FROM vector_workflow_runs", "waiting")
    db.wait_for("SELECT count(*) FROM vector_dead_letters", 2)
    db.wait_for("SELECT count(*) FROM vector_events WHERE kind = 'feature.tripped'", 1)
    db.wait_for("SELECT count(*) FROM vector_deliveries WHERE held_reason IS NULL AND next_attempt_at <= now()", 0)
    db.wait_for("SELECT bool_and(last_attempt_at IS NOT NULL) FROM vector_notifiers")
    db.sql("SELECT vector_retention(), count(*) FROM vector_send_tenant_reports()")


def view_columns(db):
    return dict(db.rows("""SELECT relname, array_agg(attname::text ORDER BY attnum)
                           FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
                           WHERE relkind = 'v' AND relnamespace = 'public'::regnamespace GROUP BY 1"""))


def contents(db, columns):
    """What the views show in the given columns, and the secrets.  Leaves out the tenant "load"."""
    found = {}
    with db.connect() as session:
        for view, names in columns.items():
            if view.startswith("vector_") and view not in LIVE_VIEWS:
                progress = MAIL_PROGRESS if view in ("vector_mail", "vector_notifiers") else set()
                listed = ", ".join(f'"{name}"' for name in names if name not in LIVE_COLUMNS | progress)
                where = "WHERE tenant IS DISTINCT FROM 'load'" if "tenant" in names else ""
                where += " AND action <> 'endpoint.read_secret'" * (view == "vector_audit")  # as below
                found[view] = session.column(f"SELECT ROW({listed})::text FROM {view} {where} ORDER BY 1")
        found["secrets"] = session.rows("SELECT id, vector_endpoint_secret(id) FROM vector_endpoints ORDER BY id")
    return found


def release(db, receiver, secrets):
    """End every wait that fill() left, and see the work through, under the ids and the secrets of before."""
    receiver.script("/dead", 200)
    waiting = dict(db.rows("SELECT message_id, endpoint_id FROM vector_deliveries WHERE status <> 'succeeded'"))
    assert len(waiting) >= 8
    with db.connect(user="ops") as ops:
        ops.sql("""SELECT vector_endpoint_resume(id), vector_reenable_and_recover(id) FROM vector_endpoints;
                   SELECT vector_retry(id) FROM vector_deliveries WHERE next_attempt_at > now();
                   SELECT vector_workflow_event('go', 'waits', tenant => 'acme')""")
    db.wait_for("SELECT bool_and(status = 'completed') FROM vector_workflow_runs")
    db.wait_for("SELECT bool_and(status = 'succeeded') FROM vector_deliveries")
    arrived = {request.id: request for request in receiver.requests()}
    assert set(waiting) <= set(arrived)
    signed = [(dict(secrets)[endpoint], arrived[message]) for message, endpoint in waiting.items()
              if endpoint in dict(secrets)]
    assert len(signed) >= 7
    with db.connect() as session:
        for secret, request in signed:
            assert session.value("SELECT vector_verify(%s, %s, %s)",
                                 secret, dict(request.headers), request.body.decode())
    assert [request.json["data"]["n"] for request in receiver.requests("/paused")] == [1, 2]
    assert receiver.requests("/step")[0].headers["x-key"] == "k"


def assert_levels_hold(db):
    def tenants(role):
        with db.connect(user=role) as session:
            return set(session.column("SELECT tenant FROM vector_messages"))

    assert tenants("acme_support") == {"acme"} < tenants("support") == tenants("both") == tenants("ops")
    assert tenants("by_hand") == set()
    with db.connect(user="by_hand") as by_hand:
        assert by_hand.error("SELECT vector_feature_enabled('search')").pgcode == "42501"
    with db.connect(user="app") as app:
        app.sql("INSERT INTO orders (account) VALUES ('load'); SELECT my_send('load')")
        assert app.error("TABLE vector_messages").pgcode == "42501"
