"""What was valid when it was stored, and is no longer: it harms only its owner, and the doctor names it."""

import json

from harness import Answer, make_directory, run
from test_sources import doctor, receive

CHAT_URLS = [f"https://{host}/hush?sig=hush" for host in (
    "hooks.slack-gov.com", "prod-1.usgovtexas.logic.azure.us:443", "chat.googleapis.com", "a.webhook.office365.us",
    "outlook.office.com", "a.environment.api.gov.powerplatform.microsoft.us", "api.telegram.org")]


def chain(intermediate_days):
    """A client's certificate for 90 days, then its issuer's, and its key."""
    folder = make_directory("chain")
    request = ("openssl", "req", "-x509", "-nodes", "-newkey", "ed25519")
    run(*request, "-subj", "/CN=issuer", "-days", intermediate_days, "-keyout", "ca.key", "-out", "ca.pem", cwd=folder)
    run(*request, "-subj", "/CN=client", "-days", 90, "-CA", "ca.pem", "-CAkey", "ca.key", "-keyout", "key",
        "-out", "pem", cwd=folder)
    return "".join((folder / name).read_text() for name in ("pem", "ca.pem", "key"))


def test_a_tenant_whose_time_zone_has_vanished_gets_utc(db):
    db.sql("""SELECT vector_tenant_update(t, time_zone => 'Asia/Kolkata'), vector_endpoint_create('poll', t)
              FROM unnest('{acme,globex}'::text[]) t;
              CREATE FUNCTION send(text, text, text, text) RETURNS void RETURN pg_sleep(0)""")
    assert doctor(db, "time zones") is None
    db.sql("UPDATE vector_internal.tenants SET time_zone = 'Asia/Atlantis' WHERE tenant = 'acme'")

    assert db.rows("SELECT tenant, status FROM vector_send_tenant_reports(send => 'send', include_idle => true)") == [
        ("acme", "sent"), ("globex", "sent")]
    assert db.column("SELECT vector_tenant_report(t) ->> 'time_zone' FROM unnest('{acme,globex}'::text[]) t") == [
        "UTC", "Asia/Kolkata"]
    assert db.value("""SELECT status FROM vector_portal('GET', '/api/chart?days=7',
                           jsonb_build_object('authorization', 'Bearer ' || vector_portal_token('acme')), NULL)
                    """) == 200
    assert '"acme" has Asia/Atlantis' in doctor(db, "time zones")


def test_a_function_or_role_that_is_gone_stops_only_what_names_it(db):
    db.sql("""CREATE FUNCTION kept(jsonb) RETURNS jsonb RETURN $1; CREATE FUNCTION gone(jsonb) RETURNS jsonb RETURN $1;
              CREATE FUNCTION tripped(text) RETURNS text RETURN $1;
              CREATE ROLE leaver; SELECT vector_grant('leaver', 'admin');
              SELECT vector_source_create('hub', 'github', 'key', 'acme', 'gone'),
                     vector_source_create('fine', 'github', 'key', 'globex', 'kept'),
                     vector_feature_create('search', on_trip => 'tripped'),
                     vector_workflow_define('flow', '[{"name": "a", "sql": "kept", "fallback": {"sql": "gone"}}]');
              SET ROLE leaver; SELECT vector_source_create('left', 'github', 'key', 'initech', 'kept')""")
    assert doctor(db, "functions") is None
    db.sql("DROP FUNCTION gone, tripped; DROP OWNED BY leaver; DROP ROLE leaver")
    assert doctor(db, "functions") == (
        '4 of your functions cannot be called: feature "search": function public.tripped(text) does not exist; '
        'source "hub": function public.gone(jsonb) does not exist; source "left": role "leaver" does not exist; '
        'workflow "flow": function public.gone(jsonb) does not exist')

    for source in ("hub", "left", "fine"):
        receive(db, source=source)
    db.wait_for("SELECT source, status FROM vector_inbox WHERE attempts > 0 ORDER BY id",
                [("hub", "pending"), ("left", "pending"), ("fine", "succeeded")])
    db.sql("SELECT vector_source_update(s, handler => 'kept') FROM unnest('{hub,left}'::text[]) s")
    db.wait_for("SELECT bool_and(status = 'succeeded') FROM vector_inbox")


def test_a_certificate_expires_with_the_first_of_its_chain_also_after_an_update(cluster):
    db = cluster.create_database(extension="vector VERSION '0.2.0'")
    add = "SELECT id, vector_endpoint_set_tls(id, %s) FROM vector_endpoint_create('https://127.0.0.1:1/') id"
    old = db.value(add, chain(5))
    db.sql("ALTER EXTENSION vector UPDATE")
    db.sql(add, chain(30))
    db.sql(add, chain(100))
    assert db.column("SELECT round(extract(epoch FROM tls_expires_at - now()) / 86400) "
                     "FROM vector_endpoints ORDER BY id") == [5, 30, 90]
    assert old in doctor(db, "certificates")


def test_chat_urls_are_hidden_also_if_the_last_release_stored_them(cluster, receiver):
    # Nothing is sent, and whatever were would end at a proxy of ours.
    receiver.script("*", Answer(403))
    cluster.set(vector_enabled=False, vector_proxy=receiver.url(""))
    db = cluster.create_database(extension="vector VERSION '0.2.0'")

    def store(url):
        db.sql("SELECT vector_endpoint_create(%s, 'acme'), vector_workflow_define('flow', %s)", url,
               json.dumps([{"name": "a", "sleep": "1s"}, {"name": "b", "call": url, "fallback": {"call": url}}]))

    for url in CHAT_URLS:
        store(url)
    db.sql("""SELECT vector_publish(%s, '1'), vector_internal.raise_event('circuit.open', NULL, 'acme', %s);
              SELECT vector_cancel(id) FROM vector_deliveries;
              UPDATE vector_internal.history SET status = 'failed';
              INSERT INTO vector_internal.schedules (name, kind, cron, url, shown_url)
              VALUES ('daily', 'request', '@daily', %s, %s)""", CHAT_URLS[0], {"url": CHAT_URLS[0]}, *CHAT_URLS[:1] * 2)

    def views_that_show_it():
        return {view for view in db.column("SELECT viewname FROM pg_views WHERE schemaname = 'public'")
                if db.value(f"SELECT bool_or(v::text ~ 'hush') FROM {view} v")}

    assert views_that_show_it() >= {"vector_endpoints", "vector_workflows", "vector_schedules", "vector_events",
                                    "vector_dead_letters"}
    db.sql("ALTER EXTENSION vector UPDATE")
    store(CHAT_URLS[0])
    assert views_that_show_it() == set()
    assert db.value("SELECT bool_and(url ~ 'hush') FROM vector_internal.endpoints WHERE kind = 'endpoint'")
    assert db.value("SELECT bool_and(steps #>> '{1,fallback,full_call}' ~ 'hush') FROM vector_internal.workflows")
