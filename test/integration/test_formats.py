"""Formats and templates, on the wire."""

import json
import re
from urllib.parse import parse_qsl

from harness import Answer, run_node

ORDER = '{"id": 7, "total": 12.50, "paid": true, "note": null, "customer": {"name": "Zoë & \\"Co\\""}, "tags": ["a"]}'
HOSTILE = ("@everyone <!channel> <@U1> <at>Ann</at> *bold* _it_ `code` ~~x~~ [pay](https://evil.test/x) www.evil.test\n"
           "# head\n> quote\n- item {{DATE(2020-01-01T00:00:00Z)}}")

PARSE = """
const { HTTP } = require('cloudevents');
const { EmbedBuilder, embedLength } = require('@discordjs/builders');
const cards = require('adaptivecards/dist/adaptivecards.js');
const event = HTTP.toEvent(input.cloudevent);
return {
    event: event.validate() && event,
    embeds: input.embeds.map(embed => embedLength(
        new EmbedBuilder().setTitle(embed.title).setDescription(embed.description).setFooter(embed.footer).toJSON())),
    cardProblems: input.cards.map(content => {
        const card = new cards.AdaptiveCard(), context = new cards.SerializationContext();
        card.parse(content, context);
        return context.eventCount + card.validateProperties().validationEvents.length;
    }),
};
"""


def create(db, receiver, path, format, template=None, tenant=None):
    endpoint = db.value("SELECT vector_endpoint_create(%s, %s)", receiver.url(path), tenant)
    db.sql("SELECT vector_endpoint_set_format(%s, %s, %s)", endpoint, format, template and json.dumps(template))
    return endpoint


def send(db, receiver, payload, count=1, tenant=None):
    receiver.clear()
    db.sql("SELECT vector_send('order.paid', %s::text, tenant => %s)", payload, tenant)
    return {request.path[1:].removesuffix("?wait=true"): request for request in receiver.wait_for(count)}


def utf16_length(text):
    return len(text.encode("utf-16-le")) // 2


def test_a_template_and_a_form_carry_the_payloads_values(db, receiver):
    template = {"n": "{{$.data.total}}", "who": "{{ $.data.customer }}", "gone": "{{$.data.no.such[3]}}",
                "text": "{{$.tenant}}: {{$.type}} {{$.data.customer.name}} {{$.data.tags}}{{$.data.note}}",
                "list": ["{{$.data.tags[0]}}", "{{$.id}}", 1, None]}
    endpoint = create(db, receiver, "/json", "json", tenant="acme")
    db.sql("SELECT vector_endpoint_set_format(%s, 'json', %s, 'application/vnd.shop+json', 'Shop/2.0', 'X-Event')",
           endpoint, template)
    create(db, receiver, "/form", "form", tenant="acme")
    create(db, receiver, "/filled", "form", {"To": "+1 {{$.data.id}}"}, tenant="acme")
    got = send(db, receiver, ORDER, 3, "acme")

    assert got["json"].json == {"n": 12.5, "who": {"name": 'Zoë & "Co"'}, "gone": None,
                                "text": 'acme: order.paid Zoë & "Co" ["a"]', "list": ["a", got["json"].id, 1, None]}
    assert [got["json"].headers.get_all(name) for name in ("Content-Type", "User-Agent", "X-Event")] == [
        ["application/vnd.shop+json"], ["Shop/2.0"], ["order.paid"]]
    assert db.value("SELECT vector_verify(vector_endpoint_secret(%s), %s, %s)",
                    endpoint, dict(got["json"].headers.items()), got["json"].body.decode())

    fields = dict(parse_qsl(got["form"].body.decode(), keep_blank_values=True))
    assert fields.pop("timestamp").endswith("Z")
    assert fields == {"type": "order.paid", "data[id]": "7", "data[total]": "12.50", "data[paid]": "true",
                      "data[note]": "", "data[customer][name]": 'Zoë & "Co"', "data[tags][0]": "a"}
    assert got["form"].headers["Content-Type"] == "application/x-www-form-urlencoded"
    assert got["filled"].body == b"To=%2B1%207"

    db.sql("SELECT vector_endpoint_update(%s, reset => '{format}')", endpoint)
    plain = send(db, receiver, "1", 3, "acme")["json"]
    assert plain.json["data"] == 1
    assert (plain.headers["X-Event"], plain.headers["Content-Type"]) == (None, "application/json")


def test_the_services_libraries_take_our_bodies_however_large_the_payload(db, receiver):
    for format in ("cloudevents", "slack", "teams", "discord"):
        create(db, receiver, "/" + format, format, tenant='a"b')
    small = send(db, receiver, ORDER, 4, 'a"b')
    large = send(db, receiver, json.dumps({f"k{n}": "<*😀" * 50 for n in range(200)}), 4, 'a"b')

    event = small["cloudevents"]
    cards = [got["teams"].json["attachments"][0]["content"] for got in (small, large)]
    embeds = [got["discord"].json["embeds"][0] for got in (small, large)]
    parsed = run_node(PARSE, {"cloudevent": {"headers": dict(event.headers.items()), "body": event.body.decode()},
                              "embeds": embeds, "cards": cards})
    assert [parsed["event"][key] for key in ("id", "type", "tenant", "data")] == [
        event.id, "order.paid", 'a"b', json.loads(ORDER)]
    assert max(parsed["embeds"]) <= 6000 and parsed["cardProblems"] == [0, 0]

    lines = 'id: 7\ntotal: 12.50\npaid: true\nnote: null\ncustomer.name: Zoë & "Co"\ntags.0: a'
    assert embeds[0]["description"] == cards[0]["body"][1]["inlines"][0]["text"] == lines
    assert small["slack"].json["blocks"][1]["text"] == {
        "type": "plain_text", "text": lines.replace("&", "&amp;"), "emoji": False}
    clipped = large["slack"].json["blocks"][1]["text"]["text"]
    assert 2990 < utf16_length(clipped) <= 3000 and clipped.endswith("…")
    assert len(large["teams"].body) < 28000


def test_payload_text_makes_no_mention_link_or_markup_but_the_template_may(db, receiver):
    for format in ("slack", "teams", "discord"):
        create(db, receiver, "/" + format, format, "*New*: {{$.data.text}}")
    create(db, receiver, "/blocks", "slack", {"blocks": [
        {"type": "section", "text": {"type": "mrkdwn", "text": "{{$.data.missing}}"}}, "{{$.data.block}}"]})
    got = send(db, receiver, json.dumps({"text": HOSTILE, "block": {"type": "image"}}), 4)

    texts = {"slack": got["slack"].json["text"], "discord": got["discord"].json["content"],
             "teams": got["teams"].json["attachments"][0]["content"]["body"][0]["text"]}
    for service, text in texts.items():
        assert text.startswith("*New*: ") and "everyone" in text and "evil" in text
        live = re.sub(r"\\.", "", text[7:]) if service == "discord" else text[7:]
        assert not re.search(r"@\w|[<>*_`~]|://|www\.e|\]\(|\{\{|^[#-]", live, re.MULTILINE), text
    assert got["discord"].json["allowed_mentions"] == {"parse": []}
    assert got["blocks"].json["blocks"] == [
        {"type": "section", "text": {"type": "mrkdwn", "text": "-", "verbatim": True}}, "type: image"]


def test_odd_payloads_pass_as_they_are_and_a_template_that_fails_fails_alone(db, receiver):
    create(db, receiver, "/json", "json", ["{{$.data.n}}", "{{$.data.s}}", "{{$.data.n}} {{$.data.s}}"])
    create(db, receiver, "/form", "form", {"s": "{{$.data.s}}"})
    create(db, receiver, "/discord", "discord")
    greedy = create(db, receiver, "/greedy", "json", ["{{$.data}}"] * 100)
    got = send(db, receiver, '{"n": 1e131071, "\\u0073": "a\\u0000\\ud800b", "pad": "%s"}' % ("x" * 20000), 3)

    assert got["json"].body == b'[1e131071,"a\\u0000\\ud800b","1e131071 a\\u0000\\ud800b"]'
    assert got["form"].body == b"s=a%00%EF%BF%BDb"
    assert got["discord"].json["embeds"][0]["description"].startswith("n: 1e131071\ns: a \ufffdb\n")
    db.wait_for("SELECT endpoint_id, failure_reason ~ 'makes a body of more than' FROM vector_dead_letters",
                (greedy, True))
    assert send(db, receiver, "1", 4)["greedy"].json == [1] * 100


def test_a_filter_and_a_template_see_the_same_values(db, receiver):
    endpoint = create(db, receiver, "/form", "form", {"n": "{{$.data.n}}", "s": "{{$.data.o.s}}"})
    db.sql("SELECT vector_endpoint_update(%s, filter => %s)", endpoint, '$.n == 2 && $.o.s == "\ufffd"')
    got = send(db, receiver, r'{"n": 1, "o": {"s": "first"}, "\u006e": 2, "o": {"s": "", "s": "\ud800"}}')
    assert got["form"].body == b"n=2&s=%EF%BF%BD"


def test_readers_never_see_the_path_of_a_chat_url(db, receiver):
    db.cluster.set(vector_retry_schedule="1ms")
    receiver.script("*", 400)
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'acme')", receiver.url("/services/hush"))
    db.sql("SELECT vector_send('x', '1', tenant => 'acme')")
    db.wait_for("SELECT count(*) > 0 FROM vector_events")
    db.sql("SELECT vector_endpoint_set_format(%s, 'slack')", endpoint)
    db.sql("SELECT vector_endpoint_create('https://hooks.slack.com/services/hush', 'unused')")
    db.sql("SELECT vector_endpoint_update(id, url, description => 'saved') FROM vector_endpoints")
    db.sql("SELECT vector_send('x', '1', tenant => 'acme')")
    db.wait_for("SELECT count(*) FROM vector_dead_letters", 2)
    assert {request.path for request in receiver.requests()} == {"/services/hush"}

    views = db.column("SELECT viewname FROM pg_views WHERE schemaname = 'public'")
    calls = ["vector_health()", "vector_metrics()", "vector_tenant_report('acme')",
             "vector_render_report(vector_tenant_report('acme'))"]
    for source in views + calls:
        assert "hush" not in str(db.column(f"SELECT r::text FROM {source} r")), source
    db.sql("SELECT vector_endpoint_delete(id) FROM vector_endpoints")
    assert "hush" not in str(db.column("SELECT e::text FROM vector_internal.endpoints e"))


def test_a_database_in_another_encoding_sends_utf8(cluster, receiver):
    db = cluster.create_database(encoding="LATIN1")
    create(db, receiver, "/json", "json", {"é": "à {{$.data.prénom}}"})
    assert send(db, receiver, '{"prénom": "Zoë"}')["json"].json == {"é": "à Zoë"}


def test_a_workflows_call_takes_a_body_template(db, receiver):
    receiver.script("/first", Answer(200, '{"id": "ch_1"}'))
    body = {"charge": "{{$.results.first.id}}", "amount": "{{$.input.total}}", "memo": "step {{$.step}}", "none": None}
    steps = [{"name": "first", "call": receiver.url("/first")},
             {"name": "second", "call": receiver.url("/second"), "body": body}]
    db.sql("""SELECT vector_workflow_define('pay', %s), vector_workflow_start('pay', '{"total": 5}')""",
           json.dumps(steps))
    assert receiver.wait_for(1, "/second")[0].json == {
        "charge": "ch_1", "amount": 5, "memo": "step second", "none": None}

    for path, message in (("$.results.later", 'no earlier step is named "later"'), ("$.total", "nothing at this path")):
        steps[1]["body"] = "{{%s}}" % path
        assert message in str(db.error("SELECT vector_workflow_define('pay', %s)", json.dumps(steps)))


def test_costly_templates_get_only_a_slice_of_each_round(db, receiver):
    """Requests that one round built start together. Each of these reads 7 MB."""
    create(db, receiver, "/costly", "json", "{{$.data.zz}}" * 1200, tenant="costly")
    payload = json.dumps({f"k{n}": n for n in range(450)})
    sent = db.column("SELECT vector_send('a', %s::json, 'costly') FROM generate_series(1, 64)", payload)

    db.wait_for("SELECT count(*) FROM vector_deliveries WHERE status = 'succeeded' AND attempts = 1", 64)
    assert sorted(request.id for request in receiver.requests()) == sorted(sent)
    assert max(db.column("SELECT count(*) FROM vector_internal.history GROUP BY logged_at")) < 16
