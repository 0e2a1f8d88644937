"""The examples of the pages on moving in, formats and the inbox, as they are printed there."""

import hmac
import json
import re

import pytest

from harness import ROOT, Answer, run, run_node

SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
PUBLIC_KEY = "whpk_" + "A" * 43 + "="


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def examples(page, receiver):
    return [re.sub(r"https://(chat\.)?example\.com/", receiver.url("/"), block) for block in blocks(page, "sql")]


class Svix:
    """A stand-in for Svix's API.  It keeps endpoints as a version of their SDK sent them, and lists one a page."""

    TIMES = {"createdAt": "2025-01-01T00:00:00Z", "updatedAt": "2025-01-01T00:00:00Z"}
    APP = {"id": "app_1", "uid": "acme", "name": "Acme Ltd", "throttleRate": 500, **TIMES}

    def __init__(self, server, settings):
        self.url, self.settings, self.endpoints = server.url(""), settings, []
        server.script("*", self.respond)

    def respond(self, request):
        path, _, query = request.path.partition("?")
        last = path.split("/")[-1]
        number = int(re.search(r"ep_(\d+)|$", path)[1] or query.partition("iterator=")[2] or 0)
        if (request.method, last) == ("POST", "endpoint"):
            self.endpoints.append({"id": f"ep_{len(self.endpoints)}", **self.TIMES, **request.json})
            return Answer(201, json.dumps(self.endpoints[-1]))
        answer = {"app": {"data": [self.APP], "done": True},
                  "export": self.settings and {"settings": self.settings},
                  "endpoint": {"data": self.endpoints[number:number + 1], "iterator": str(number + 1),
                               "done": number + 1 >= len(self.endpoints)},
                  "secret": {"key": PUBLIC_KEY if number == 4 else SECRET},
                  "headers": {"headers": {"X-Env": "live"}, "sensitive": ["Authorization"] * (number == 3)},
                  "transformation": number == 5 and {"enabled": True, "code": "function handler(webhook) {}"}}[last]
        return Answer(200, json.dumps(answer)) if answer else 404

    def create(self, package, endpoints):
        run_node("""const svix = new (require(input.package).Svix)('test', { serverUrl: input.url });
                    for (const endpoint of input.endpoints) await svix.endpoint.create('app_1', endpoint);""",
                 {"package": package, "url": self.url, "endpoints": endpoints})

    def load_export(self, session):
        export = run("node", "-e", blocks("moving-in.md", "js")[0], env={"SVIX_TOKEN": "test", "SVIX_URL": self.url})
        session.sql("CREATE TEMPORARY TABLE svix_export AS SELECT jsonb_array_elements(%s) AS endpoint", export.stdout)


@pytest.mark.parametrize("package, types, rate, prefix", [("svix", "filterTypes", "rateLimit", "svix"),
                                                          ("svix2", "eventTypes", "throttleRate", "webhook")])
def test_svix_endpoints_are_imported_and_their_receivers_change_nothing(db, receiver, new_receiver, package, types,
                                                                        rate, prefix):
    svix = Svix(new_receiver(), {"whitelabelHeaders": prefix == "webhook"})
    options = [{types: ["invoice.paid"], rate: 10, "description": "", "uid": "billing", "metadata": {"team": "a"}},
               {"disabled": True, types: None}, {"channels": ["a", "b"]}, {"channels": None}, {}, {},
               {"url": "ftp://example.com/"}]
    svix.create(package, [{"url": receiver.url(f"/{n}"), **each} for n, each in enumerate(options)])
    statement = blocks("moving-in.md", "sql")[1]
    with db.connect() as session:
        svix.load_export(session)
        *imported, refused = session.rows(statement)
        assert imported == [
            ("ep_0", "acme", "", True), ("ep_1", "acme", "was disabled", False), ("ep_2", "acme", "", True),
            ("ep_3", "acme", "set the hidden headers: Authorization", False),
            ("ep_4", "acme", "give the receiver its new public key", False),
            ("ep_5", "acme", "replace its transformation with a template", False)]
        assert refused.to_do.startswith("not imported: ") and session.rows(statement) == [refused]
    assert db.rows("SELECT event_types, labels, rate_limit, metadata FROM vector_endpoints"
                   " WHERE enabled ORDER BY id") == [
        (["invoice.paid"], None, 10, {"team": "a", "svix_id": "ep_0", "svix_uid": "billing"}),
        (None, {"channel": ["a", "b"]}, None, {"svix_id": "ep_2"})]
    assert db.row("SELECT name, rate_limit FROM vector_tenants") == ("Acme Ltd", 500)

    db.sql("""SELECT vector_send('invoice.paid', '{"b":1,"a":2}', tenant => 'acme'),
                     vector_send('user.created', '{}', tenant => 'acme', labels => '{"channel": ["b", "c"]}')""")
    db.wait_for("SELECT count(*) FROM vector_backlog", 0)
    [request], [in_channel] = receiver.requests("/0"), receiver.requests("/2")
    assert (request.body, request.headers["X-Env"], in_channel.body) == (b'{"b":1,"a":2}', "live", b"{}")
    assert f"{prefix}-signature" in request.headers
    run_node("new (require(input.package).Webhook)(input.secret).verify(input.body, input.headers)", {
        "package": package, "secret": SECRET, "body": request.body.decode(), "headers": dict(request.headers.items())})


def test_an_unknown_field_stops_the_svix_import_and_an_unknown_prefix_is_listed(db, receiver, new_receiver):
    svix = Svix(new_receiver(), settings=None)
    svix.endpoints = [{"id": "ep_0", "url": receiver.url(), "topics": None},
                      {"id": "ep_1", "url": receiver.url(), "topics": ["a"]}]
    statement = blocks("moving-in.md", "sql")[1]
    with db.connect() as session:
        svix.load_export(session)
        assert session.error(statement).diag.message_primary == "endpoint ep_1 has unknown fields: topics"
        assert session.rows("TABLE vector_endpoints") == []
        session.sql("DELETE FROM svix_export WHERE endpoint ->> 'id' = 'ep_1'")
        assert "header_prefix" in session.row(statement).to_do


def test_a_home_made_senders_receiver_gets_its_old_headers(db, receiver):
    db.sql(examples("moving-in.md", receiver)[2])
    db.sql("SELECT vector_send('order.paid', '[1]', tenant => 'globex')")
    request = receiver.wait_for(1)[0]
    assert (request.body, request.headers["X-Event"]) == (b"[1]", "order.paid")
    assert request.headers["X-Signature"] == "sha256=" + hmac.digest(b"their old secret", b"[1]", "sha256").hex()


def test_the_pages_show_what_their_examples_do(db, receiver):
    for example in examples("formats.md", receiver):
        db.sql(example)
    assert receiver.wait_for(1)[0].body.decode() == blocks("formats.md", "json")[0].strip()

    create, request = blocks("receiving.md", "sql")[:2]
    db.sql(create)
    assert db.row(request) == ("accepted", "72d3162e", "issues", 200)
    db.wait_for("SELECT * FROM issues", (7, "opened"))
