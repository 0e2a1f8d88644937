"""Chat messages, against stand-ins that refuse and answer as the services document."""

import json
import re
from datetime import datetime
from urllib.parse import parse_qs, urlsplit

from harness import Answer, run_node

# Values that a payload may have where a template expects something else.
ODD = [None, "", "  ", "not a url", "javascript:alert(1)", "https://", "https://localhost/", "https://a b.test/",
       "https://example.com/" + "x" * 4000, "https://example.com/a b?c=<d>", -1, 1.5, 1e30, 255, "#ff8800", True,
       {}, [], {"a": 1}, "2024-02-30T00:00:00Z", "2024-02-03T04:05:06Z", "Discord Support", "x" * 7000]
V = "{{$.data.v}}"

TEMPLATES = {
    "discord": [
        {"username": V, "avatar_url": V, "tts": V, "embeds": [
            {"title": V, "url": V, "color": V, "timestamp": V, "image": {"url": V}, "thumbnail": {"url": V},
             "author": {"name": V, "url": "https://example.com/u/" + V}, "footer": {"text": V, "icon_url": V},
             "fields": [{"name": V, "value": V, "inline": V}]}]},
        {"embeds": [{"color": 1, "image": {"url": V}}]}],
    "slack": [
        {"blocks": [{"type": "header", "block_id": V, "text": {"type": "plain_text", "text": V, "emoji": V}},
                    {"type": "section", "text": {"type": "mrkdwn", "text": V},
                     "accessory": {"type": "image", "image_url": V, "alt_text": V}},
                    {"type": "actions", "elements": [
                        {"type": "button", "url": V, "text": {"type": "plain_text", "text": V}}]}]},
        {"blocks": [{"type": "image", "image_url": V, "alt_text": "a"}]}],
    "teams": [
        {"type": "message", "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": {
            "type": "AdaptiveCard", "version": "1.2",
            "body": [{"type": "TextBlock", "text": V, "color": V, "wrap": V, "maxLines": V},
                     {"type": "Image", "url": V}],
            "actions": [{"type": "Action.OpenUrl", "title": "Open", "url": V}]}}]}],
}

LIBRARIES = """
const { EmbedBuilder } = require('@discordjs/builders');
const cards = require('adaptivecards/dist/adaptivecards.js');
for (const e of input.embeds) {
    const embed = new EmbedBuilder().setTitle(e.title ?? null).setURL(e.url ?? null).setColor(e.color ?? null)
        .setImage(e.image?.url ?? null).addFields(e.fields ?? []);
    if (e.footer) embed.setFooter({ text: e.footer.text, iconURL: e.footer.icon_url });
    if (e.author) embed.setAuthor(e.author);
}
return input.cards.filter(content => {
    const card = new cards.AdaptiveCard(), context = new cards.SerializationContext();
    card.parse(content, context);
    return context.eventCount + card.validateProperties().validationEvents.length;
});
"""


def members(value):
    """Each key of each object, with its value and the object."""
    inside = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, member in inside:
        if isinstance(key, str):
            yield key, member, value
        yield from members(member)


def is_url(value):
    return re.fullmatch(r"https?://[\w.-]+(/[^\s<>]*)?", value) and len(value) <= 2048


def discord_takes(message):
    rules = {"color": lambda v: type(v) is int and 0 <= v <= 0xffffff, "timestamp": datetime.fromisoformat,
             "inline": lambda v: type(v) is bool, "tts": lambda v: type(v) is bool,
             "username": lambda v: 0 < len(v.strip()) <= 80 and "discord" not in v.lower(),
             **dict.fromkeys(("url", "icon_url", "avatar_url"), lambda v: is_url(v) and "." in urlsplit(v).hostname),
             **dict.fromkeys(("image", "thumbnail"), lambda v: "url" in v),
             **dict.fromkeys(("title", "name", "value", "text", "content"), str.strip),
             "embeds": lambda embeds: all(embed.keys() - {"color", "url"} for embed in embeds)}
    return ((message.get("content") or message.get("embeds"))
            and all(rules[key](value) for key, value, _ in members(message) if key in rules))


def slack_takes(message):
    rules = {"url": is_url, "image_url": is_url, "alt_text": str.strip, "block_id": lambda v: 0 < len(v) <= 255,
             "emoji": lambda v: type(v) is bool, "text": lambda v: isinstance(v, dict) or v.strip(),
             "elements": len, "blocks": len}
    needs = {"image": "image_url", "actions": "elements"}
    return (("text" in message or "blocks" in message)
            and all(rules[key](value) for key, value, _ in members(message) if key in rules)
            and all(needs[value] in owner for key, value, owner in members(message)
                    if key == "type" and value in needs))


def create(db, receiver, path, format, template=None):
    db.sql("SELECT vector_endpoint_set_format(vector_endpoint_create(%s), %s, %s)",
           receiver.url(path), format, template and json.dumps(template))


def test_no_value_makes_a_message_that_the_service_refuses(db, receiver):
    for service, templates in TEMPLATES.items():
        for template in templates:
            create(db, receiver, "/" + service, service, template)
    takes = {"/discord?wait=true": discord_takes, "/slack": slack_takes, "/teams": lambda message: True}
    receiver.script("*", lambda request: 200 if takes[request.path](request.json) else 400)
    payloads = [{}] + [{"v": value} for value in ODD]
    ids = [db.value("SELECT vector_send('a', %s::json)", json.dumps(payload)) for payload in payloads]
    requests = receiver.wait_for(5 * len(payloads))
    assert [request.body for request in requests if not takes[request.path](request.json)] == []

    assert run_node(LIBRARIES, {
        "embeds": [embed for request in requests for embed in request.json.get("embeds", [])],
        "cards": [request.json["attachments"][0]["content"] for request in receiver.requests("/teams")]}) == []

    def embed_for(payload):
        return next(request.json["embeds"][0] for request in requests
                    if request.id == ids[payloads.index(payload)] and "fields" in request.json.get("embeds", [{}])[0])

    assert embed_for({}) == {"title": "-", "author": {"name": "-"}, "footer": {"text": "-"},
                             "fields": [{"name": "-", "value": "-"}]}
    assert embed_for({"v": "#ff8800"})["color"] == 0xff8800
    assert embed_for({"v": "#ff8800"})["author"]["url"] == "https://example.com/u/%23ff8800"
    assert embed_for({"v": "https://example.com/a b?c=<d>"})["url"] == "https://example.com/a%20b?c=%3Cd%3E"


def test_discord_is_asked_to_confirm_and_is_left_alone_only_as_long_as_it_asks(db, receiver):
    db.cluster.set(vector_retry_schedule="10ms")
    limited = Answer(429, '{"retry_after": 800}', {"Retry-After": "800", "X-RateLimit-Reset-After": "0.8"})
    path = "/api/webhooks/1/token?thread_id=7"
    receiver.script(path + "&wait=true", limited, 200)
    receiver.script("/other", limited)
    create(db, receiver, path, "discord")
    create(db, receiver, "/other", "json")
    db.sql("SELECT vector_send('a', '1')")

    first, second = receiver.wait_for(2, path + "&wait=true")
    assert parse_qs(urlsplit(first.path).query) == {"thread_id": ["7"], "wait": ["true"]}
    assert second.time - first.time >= 0.8
    db.wait_for("SELECT next_attempt_at > now() + '10 minutes' FROM vector_deliveries WHERE status = 'pending'")


def test_an_answer_counts_as_what_the_service_means_by_it(db, receiver):
    gone, retried = ("failed", "gone: answered HTTP 404"), ("pending", None)
    cases = {"discord": ("discord", Answer(404, '{"message": "Unknown Webhook", "code": 10015}'), gone),
             "revoked": ("slack", Answer(404, "no_service"), gone),
             "channel": ("slack", Answer(404, "channel_not_found"), retried),
             "teams": ("teams", Answer(200, "Microsoft Teams endpoint returned HTTP error 429 with Context"), retried),
             "workflow": ("teams", Answer(202), ("succeeded", None)),
             "other": ("json", Answer(404, "no_service"), retried)}
    db.cluster.set(vector_retry_schedule="1h")
    receiver.script("*", lambda request: cases[urlsplit(request.path).path[1:]][1])
    for name, (format, _, _) in cases.items():
        create(db, receiver, "/" + name, format)
    db.sql("SELECT vector_send('a', '1')")
    db.wait_for("""SELECT d.status, e.disabled_reason FROM vector_endpoints e, vector_deliveries d
                   WHERE d.endpoint_id = e.id AND d.attempts = 1 ORDER BY e.id""", [case[2] for case in cases.values()])
