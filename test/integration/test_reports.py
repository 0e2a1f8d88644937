"""Tenants' reports: their figures, their mail, and sending each once."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone
from html.parser import HTMLParser
from zoneinfo import ZoneInfo

import pytest
from known_history import DAY, HOUR, START, TICK, URL, Attempt, History, close, figures, top_errors

WEEK = 7 * DAY
NASTY = "<script>alert(1)</script>\"'><img src=x>&amp;\r\nBcc: %s Zoë"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.open, self.text = [], [], ""
        self.feed(html)
        assert self.open == []

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag not in ("meta", "br"):
            self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.text += data

    def values(self, attribute):
        return [attributes[attribute] for _, attributes in self.elements if attribute in attributes]


def report(db, tenant, since=START, until=START + WEEK):
    return db.value("SELECT vector_tenant_report(%s, %s, %s)", tenant, since, until)


def render(db, report, title=None, dashboard_url=None):
    return db.row("SELECT * FROM vector_render_report(%s, %s, %s)", report, title, dashboard_url)


@pytest.fixture
def outbox(db):
    """Tenants a, b and c with recent traffic, one without, and a function that keeps mail in a table."""
    history = History(db)
    for tenant in ("a", "b", "c", None):
        history.add_many(history.endpoint(tenant), datetime.now(timezone.utc) - DAY, 2, 1, cause=f"error of {tenant}")
    history.endpoint("idle")
    history.write()
    db.sql("""CREATE TABLE outbox (tenant text, subject text, text text, html text, role name DEFAULT current_user);
              CREATE FUNCTION keep(text, text, text, text) RETURNS void LANGUAGE plpgsql
                  AS $$ BEGIN INSERT INTO outbox VALUES ($1, $2, $3, $4); END $$""")


SEND = "SELECT tenant, status FROM vector_send_tenant_reports(send => 'keep'{}) WHERE status <> 'skipped'"


def test_figures_match_a_random_history(db):
    history = History(db)
    for tenant in ("a", "a", "a", "a", "b", "b", None):
        history.endpoint(tenant)
    history.add_random(2, 900, START - 9 * DAY, 18 * DAY)
    for edge in (START - WEEK, START, START + WEEK):
        for at in (edge - TICK, edge):
            history.add(history.of("a")[0], Attempt(at))
    history.write()

    together = dict(db.rows("SELECT * FROM vector_internal.tenant_reports(NULL, %s, %s)", START, START + WEEK))
    assert set(together) == {"a", "b"}
    for tenant, got in together.items():
        assert got == report(db, tenant)
        endpoints = history.of(tenant)
        for name, since in [("current", START), ("previous", START - WEEK)]:
            statuses = [d.status for d in history.deliveries
                        if d.endpoint in endpoints and since <= d.created < since + WEEK]
            assert got[name] == close({
                **figures(history.attempts(endpoints, since, since + WEEK)), "deliveries": len(statuses),
                "failed_deliveries": statuses.count("failed")})

        days = {(START + n * DAY).date(): figures(history.attempts(endpoints, START + n * DAY, START + (n + 1) * DAY))
                for n in range(7)}
        assert got["daily"] == [{"date": str(day), "attempts": f["attempts"], "failed_attempts": f["failed_attempts"]}
                                for day, f in days.items()]
        assert got["top_errors"] == top_errors(history.attempts(endpoints, START, START + WEEK))
        attempts = {endpoint: history.attempts([endpoint], START, START + WEEK) for endpoint in endpoints}
        assert {e["endpoint_id"]: e["last_error"] for e in got["attention"]} == {
            endpoint: [a.error for a in made if a.cause][-1]
            for endpoint, made in attempts.items() if figures(made)["success_rate"] < 0.95}
    assert together["a"]["attention"]


def test_days_are_those_of_the_session_and_periods_are_equally_long(db):
    history = History(db)
    endpoint = history.endpoint("a")
    # Clocks went forward on the 10th, so these two days last 47 hours.
    since = datetime(2024, 3, 10, tzinfo=ZoneInfo("America/New_York")).astimezone(timezone.utc)
    for hours in (-47.5, -47, 22.5, 23):
        history.add(endpoint, Attempt(since + hours * HOUR))
    history.write()

    with db.connect(options="-c timezone=America/New_York") as session:
        got = report(session, "a", "2024-03-10", "2024-03-12")
    assert [(day["date"], day["attempts"]) for day in got["daily"]] == [("2024-03-10", 1), ("2024-03-11", 1)]
    assert got["previous"]["attempts"] == 1
    assert "Mar 10 to Mar 11, 2024 (America/New_York)" in render(db, got).text


def test_a_report_tells_nothing_of_the_operators_network(db):
    history = History(db)
    endpoint = history.endpoint("a")
    history.add(endpoint, Attempt(START, "address blocked", detail=": 10.1.2.3 is not in vector.allowed_networks"))
    history.write()
    db.sql("UPDATE vector_internal.endpoints SET enabled = false, disabled_reason = 'unavailable: proxy at 10.1.2.3'")
    db.sql("CREATE ROLE support LOGIN; SELECT vector_grant('support', 'reader', 'a')")

    with db.connect(user="support") as reader:
        got = report(reader, "a")
    assert [(e["last_error"], e["disabled_reason"]) for e in got["attention"]] == [("address blocked", "unavailable")]
    assert "10.1.2.3" not in str(render(db, got))


def test_sending_looks_nothing_of_its_own_up_on_the_callers_path(db, outbox):
    fails = "LANGUAGE plpgsql AS $$BEGIN RAISE 'called'; END$$"
    db.sql(f"""CREATE FUNCTION clock_timestamp() RETURNS timestamptz {fails};
               CREATE FUNCTION matches(text, text) RETURNS boolean {fails};
               CREATE OPERATOR ~* (FUNCTION = matches, LEFTARG = text, RIGHTARG = text);
               CREATE TYPE record AS ()""")
    with db.connect(options="-c search_path=public,pg_catalog") as session:
        assert session.rows(SEND.format(", dashboard_url => 'https://app.test/'")) == [(t, "sent") for t in "abc"]


def test_an_empty_period(db):
    got = report(db, "nobody")
    assert got["current"] == got["previous"] == {**figures([]), "deliveries": 0, "failed_deliveries": 0}
    assert [day["attempts"] for day in got["daily"]] == [0] * 7 and got["attention"] == got["top_errors"] == []
    for mail in (render(db, got), render(db, report(db, "nobody", START, START))):
        assert "No requests were made" in mail.text and "No requests were made" in Page(mail.html).text


def test_the_mail_compares_periods_and_draws_days(db):
    history = History(db)
    endpoint = history.endpoint("acme")
    history.add_many(endpoint, START - DAY, 100)
    history.add_many(endpoint, START, 75, 25)
    history.add_many(endpoint, START + 2 * DAY, 50)
    history.add(endpoint, Attempt(START, "a workflow's error"), kind="c")
    history.write()

    mail = render(db, report(db, "acme"), dashboard_url=" https://app.test/{tenant}\n")
    assert mail.subject == "Webhook report for acme: Mar 4 to Mar 10, 2024"
    assert mail.text == f"""\
Webhook report for acme
Mar 4 to Mar 10, 2024 (UTC), against the period before

83.3% of attempts succeeded.
25 deliveries could not be completed.
1 endpoint needs attention.

Deliveries              150  (up 50% from 100)
Success rate          83.3%  (down 16.7 pts from 100%)
Attempts                150  (up 50% from 100)
Failed attempts          25  (up from 0)
Median response       10 ms  (unchanged)
95th percentile       10 ms  (unchanged)

Attempts by day
  Mon Mar 4   ####################       100, 25 failed
  Tue Mar 5                                0
  Wed Mar 6   ##########                  50
  Thu Mar 7                                0
  Fri Mar 8                                0
  Sat Mar 9                                0
  Sun Mar 10                               0

Endpoints that need attention
  {URL}
    Degraded: 25 missed, 25 of 150 attempts failed
    Last error: HTTP 500

Most frequent errors
         25  HTTP 500

Open dashboard: https://app.test/acme
"""
    page = Page(mail.html)
    assert page.values("height") == ["28", "83", "55"] and page.values("href") == ["https://app.test/acme"]
    assert "▼\xa016.7 pts from 100%" in page.text

    year = render(db, report(db, "acme", START - 300 * DAY, START + 65 * DAY))
    assert "Attempts in each 12 days" in Page(year.html).text and "May 9, 2023 to May 7, 2024" in year.subject


def test_strangers_text_stays_text(db):
    history = History(db)
    endpoint = history.endpoint(NASTY, "http://user:hunter2@127.0.0.1:9/<b>?token=hunter2")
    history.add(endpoint, Attempt(START, NASTY))
    history.write()

    mail = render(db, report(db, NASTY), NASTY, "https://app.test/\"><i>?t={tenant}")
    page, shown = Page(mail.html), NASTY.replace("\r\n", " ")
    assert {tag for tag, _ in page.elements} == {
        "html", "head", "meta", "title", "body", "table", "tr", "td", "div", "span", "p", "h1", "h2", "b", "br", "a"}
    assert page.text.count(shown) == 6 and mail.subject.count(shown) == 2
    assert page.values("href")[0].startswith('https://app.test/"><i>?t=%3Cscript%3Ealert%281%29%3C%2Fscript%3E%22%27')
    assert page.values("href")[0].endswith("%25s%20Zo%C3%AB") and "hunter2" not in str(mail)


def test_a_long_list_of_endpoints_is_cut(db):
    history = History(db)
    for failed in range(1, 13):
        history.add_many(history.endpoint("a"), START, 0, failed)
    history.write()
    got = report(db, "a")
    assert [endpoint["failed_attempts"] for endpoint in got["attention"]] == list(range(12, 2, -1))
    assert "12 endpoints need attention" in render(db, got).text and "and 2 more" in render(db, got).html


def test_bad_input_is_refused_with_a_hint(db):
    for call, message in [
            ("vector_tenant_report(NULL)", "must not be null"),
            ("vector_tenant_report('a', '-infinity')", "too long"),
            ("vector_tenant_report('a', now() - interval '2 years')", "too long"),
            ("vector_render_report('[]')", "report lacks"),
            ("vector_render_report(vector_tenant_report('a'), NULL, 'javascript:x')", "invalid dashboard_url"),
            ("vector_send_tenant_reports()", "vector.smtp_url is not set"),
            ("vector_send_tenant_reports(send => 'now')", "cannot send reports"),
            ("vector_tenant_contact('a', '{nobody}')", 'invalid email address "nobody"'),
            ("vector_tenant_contact('a', ARRAY[E'a@b.test>\\r\\nDATA'])", "invalid email address")]:
        error = db.error(f"SELECT {call}")
        assert message in error.diag.message_primary and error.diag.message_hint


def test_each_tenant_gets_its_own_report_once(db, outbox):
    db.sql("CREATE ROLE operator LOGIN; GRANT INSERT ON outbox TO operator; SELECT vector_grant('operator', 'admin')")
    db.sql("ALTER TABLE outbox ADD CONSTRAINT full_up CHECK (tenant <> 'b')")
    with db.connect(user="operator") as operator:
        rows = operator.rows("SELECT * FROM vector_send_tenant_reports(send => 'keep')")
    assert [row[:2] for row in rows] == [("a", "sent"), ("b", "error"), ("c", "sent"), ("idle", "skipped")]
    assert "full_up" in rows[1].error
    for mail in db.rows("TABLE outbox"):
        assert mail.role == "operator"
        assert mail.html.count("error of") == mail.html.count(f"error of {mail.tenant}") == 2

    db.sql("ALTER TABLE outbox DROP CONSTRAINT full_up; SELECT vector_retention('2 days')")
    assert db.rows(SEND.format("")) == [("b", "sent")]
    assert db.rows(SEND.format(", include_idle => true")) == [("idle", "sent")]
    assert db.rows(SEND.format("")) == []
    assert len(db.rows(SEND.format(", resend => true"))) == 3
    assert len(db.rows(SEND.format(", since => now() - interval '30 days'"))) == 3


def test_two_runs_at_once_send_once(db, outbox):
    with db.connect() as first, ThreadPoolExecutor() as pool:
        with first.transaction():
            assert len(first.rows(SEND.format(""))) == 3
            second = pool.submit(db.rows, SEND.format(""))
            db.wait_for("SELECT count(*) FROM pg_locks WHERE NOT granted", 1)
        assert second.result() == []

    with db.connect() as late:
        late.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        assert db.rows(SEND.format(", include_idle => true")) == [("idle", "sent")]
        assert late.error(SEND.format(", include_idle => true")).pgcode == "40001"


def test_a_report_has_the_tenants_name_and_days_and_can_go_to_one_tenant(db, outbox):
    history = History(db)
    for tenant in ("acme", "globex"):
        history.add(history.endpoint(tenant), Attempt(START + 20 * HOUR))
    history.write()
    db.sql("SELECT vector_tenant_update('acme', 'Acme <Inc>', 'Asia/Tokyo')")

    with db.connect() as session:
        session.sql("SET TimeZone = 'UTC'")
        reports = dict(session.rows("SELECT * FROM vector_internal.tenant_reports(NULL, %s, %s) "
                                    "WHERE tenant IN ('acme', 'globex')", START, START + DAY))
        assert report(session, "acme", until=START + DAY) == reports["acme"]
    assert {tenant: (made["time_zone"], [(day["date"], day["attempts"]) for day in made["daily"]])
            for tenant, made in reports.items()} == {
        "acme": ("Asia/Tokyo", [("2024-03-04", 0), ("2024-03-05", 1)]), "globex": ("UTC", [("2024-03-04", 1)])}
    mail = render(db, reports["acme"], dashboard_url="https://example.com/{tenant}")
    assert mail.subject == "Webhook report for Acme <Inc>: Mar 4 to Mar 5, 2024"
    assert "Acme &lt;Inc&gt;" in mail.html and "https://example.com/acme" in mail.html

    one = "SELECT tenant, status FROM vector_send_tenant_report(%s, %s, %s, 'keep')"
    assert db.rows(one, "acme", START, START + DAY) == [("acme", "sent")]
    assert db.column("SELECT tenant FROM vector_send_tenant_reports(%s, %s, 'keep') WHERE status = 'sent'",
                     START, START + DAY) == ["globex"]
    assert db.error(one, None, START, START + DAY).pgcode == "22004"
