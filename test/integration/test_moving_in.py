"""The examples of the pages on moving in, formats and the inbox, as they are printed there."""

import hmac
import json
import re

from harness import ROOT, Answer, node_modules, run, run_node

SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def examples(page, receiver):
    return [re.sub(r"https://(chat\.)?example\.com/", receiver.url("/"), block) for block in blocks(page, "sql")]


def export_from(svix, endpoints):
    """Run the page's script, with Svix's own client, against a stand-in for its API that gives one endpoint a page."""
    def answer(value):
        return Answer(200, json.dumps(value))

    def respond(request):
        path, _, query = request.path.partition("?")
        parts = path.split("/")[3:]
        times = {"createdAt": "2025-01-01T00:00:00Z", "updatedAt": "2025-01-01T00:00:00Z"}
        if parts == ["app"]:
            return answer({"data": [{"id": "app_1", "uid": "acme", **times}], "done": True})
        if parts[-1] == "endpoint":
            page = int(query.partition("iterator=")[2] or 0)
            return answer({"data": [{"id": f"ep_{page}", **times, **endpoints[page]}], "iterator": str(page + 1),
                           "done": page + 1 == len(endpoints)})
        hidden = ["Authorization"] if parts[-2] == "ep_3" else []
        return answer({"key": SECRET} if parts[-1] == "secret" else {"headers": {"X-Env": "live"}, "sensitive": hidden})

    svix.script("*", respond)
    environment = {"NODE_PATH": str(node_modules()), "SVIX_TOKEN": "test", "SVIX_URL": svix.url("")}
    return run("node", "-e", blocks("moving-in.md", "js")[0], env=environment).stdout


def test_svix_endpoints_are_exported_and_imported_and_their_receivers_change_nothing(db, receiver, new_receiver):
    export = export_from(new_receiver(), [
        {"url": receiver.url("/0"), "filterTypes": ["invoice.paid"], "rateLimit": 10, "description": ""},
        {"url": receiver.url("/1"), "disabled": True, "filterTypes": None, "metadata": {}},
        {"url": receiver.url("/2"), "channels": ["a", "b"]}, {"url": receiver.url("/3"), "channels": None}])
    statement = blocks("moving-in.md", "sql")[1]
    with db.connect() as session:
        session.sql("CREATE TEMPORARY TABLE svix_export AS SELECT jsonb_array_elements(%s) AS endpoint", export)
        assert session.rows(statement) == [
            ("ep_0", "acme", "", True), ("ep_1", "acme", "was disabled", False),
            ("ep_2", "acme", "channels: a, b", False), ("ep_3", "acme", "hidden headers: Authorization", False)]
        assert session.rows(statement) == []
    assert db.rows("SELECT event_types, rate_limit FROM vector_endpoints WHERE enabled") == [(["invoice.paid"], 10)]

    db.sql("""SELECT vector_send('invoice.paid', '{"b":1,"a":2}', tenant => 'acme')""")
    request = receiver.wait_for(1)[0]
    assert (request.path, request.body, request.headers["X-Env"]) == ("/0", b'{"b":1,"a":2}', "live")
    assert run_node("return new (require('svix').Webhook)(input.secret).verify(input.body, input.headers)", {
        "secret": SECRET, "body": request.body.decode(), "headers": dict(request.headers.items())}) == {"b": 1, "a": 2}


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
