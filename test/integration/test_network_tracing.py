"""Passing the trace context on, and exporting spans by OTLP/HTTP."""

from harness import Answer, run_node, wait_until

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
SAMPLED, UNSAMPLED = f"00-{TRACE}-{PARENT}-01", f"00-{TRACE}-{PARENT}-00"

# Through the protobuf schema of OpenTelemetry's own exporter and back, which loses whatever that does not know.
ROUND_TRIP = """
    const { ExportTraceServiceRequest: Request } = require(
        '@opentelemetry/otlp-transformer/build/src/generated/root').opentelemetry.proto.collector.trace.v1;
    return input.map(batch => Request.toObject(Request.decode(Request.encode(Request.fromObject(batch)).finish()),
                                               {longs: String, bytes: String}));
"""


def send(db, traceparent, count=1, tenant=None):
    with db.connect() as session:
        session.sql("SET vector.traceparent = %s", traceparent)
        return session.column("SELECT vector_send('order.paid', '\"hush\"', %s) FROM generate_series(1, %s)",
                              tenant, count)[0]


def spans_of(requests):
    return [span for request in requests for span in request.json["resourceSpans"][0]["scopeSpans"][0]["spans"]]


def attributes_of(span):
    return {item["key"]: value for item in span["attributes"] for value in item["value"].values()}


def test_without_a_collector_the_context_is_passed_on_as_it_is(db, receiver):
    db.sql("SELECT vector_endpoint_create(%s), vector_endpoint_create(%s, headers => %s)",
           receiver.url("/a"), receiver.url("/b"), {"TraceParent": "own"})
    traced, untraced = send(db, SAMPLED), send(db, "")
    assert {(request.path, request.id): request.headers.get_all("traceparent") for request in receiver.wait_for(4)} == {
        ("/a", traced): [SAMPLED], ("/a", untraced): None, ("/b", traced): ["own"], ("/b", untraced): ["own"]}


def test_each_attempt_of_a_sampled_trace_is_a_span(db, receiver, new_receiver):
    collector = new_receiver()
    since = len(db.cluster.log())
    db.cluster.set(vector_otlp_url=collector.url(""), vector_otlp_headers="api-key=hush%2C1, X-Team: shop")
    receiver.script("/hush?hush", 200, Answer(503, "hush"), 200)
    endpoint_id = db.value("SELECT vector_endpoint_create(%s, 'a \"é\"', retry_schedule => '{1 ms}')",
                           receiver.url("/hush?hush", host="me:hush@127.0.0.1"))
    send(db, UNSAMPLED, tenant='a "é"')
    assert receiver.wait_for(1)[0].headers["traceparent"] == UNSAMPLED
    message_id = send(db, SAMPLED, tenant='a "é"')
    wait_until(lambda: len(spans_of(collector.requests())) == 2)

    exports = collector.requests()
    spans = spans_of(exports)
    assert [request.headers["traceparent"] for request in receiver.requests()[1:]] == [
        f"00-{TRACE}-{span['spanId']}-01" for span in spans]
    assert len({PARENT, *(span["spanId"] for span in spans)}) == 3
    assert [(span["traceId"], span["parentSpanId"], span["name"], span["kind"], span.get("status"))
            for span in spans] == [(TRACE, PARENT, "POST", 3, {"code": 2}), (TRACE, PARENT, "POST", 3, None)]
    assert attributes_of(spans[0]) == {
        "vector.attempt": "1", "vector.message_id": message_id, "vector.endpoint_id": endpoint_id,
        "vector.tenant": 'a "é"', "vector.event_type": "order.paid", "server.address": "127.0.0.1",
        "http.request.method": "POST", "http.response.status_code": "503", "error.type": "HTTP 503"}
    start, end = (int(spans[0][f"{which}TimeUnixNano"]) / 1e9 for which in ("start", "end"))
    assert start < end and abs(start - receiver.requests()[1].time) < 60
    assert {(r.path, r.headers["content-type"], r.headers["api-key"], r.headers["x-team"]) for r in exports} == {
        ("/v1/traces", "application/json", "hush,1", "shop")}
    assert run_node(ROUND_TRIP, [request.json for request in exports]) == [request.json for request in exports]
    assert not any(b"hush" in request.body for request in exports)
    assert "hush" not in db.cluster.log(since)


def test_a_stalled_collector_costs_spans_and_no_delivery(db, receiver, new_receiver):
    collector = new_receiver()
    collector.script("/in", Answer(503, hang=True), 200)
    db.cluster.set(vector_otlp_url=collector.url("/in"))
    db.sql("SELECT vector_endpoint_create(%s)", receiver.url())
    since = len(db.cluster.log())
    send(db, SAMPLED, 4000)
    db.wait_for("SELECT status, attempts, count(*) FROM vector_deliveries GROUP BY 1, 2", ("succeeded", 1, 4000))
    db.cluster.wait_for_log("could not export spans to vector.otlp_url: the backlog is full", since)

    collector.release()
    refused, repeated, backlog = collector.wait_for(3)[:3]
    assert refused.body == repeated.body
    assert 2000 < len(spans_of([backlog])) < 4000


def test_the_collectors_exemption_from_the_guard_is_its_own(db, receiver):
    db.cluster.set(vector_otlp_url=receiver.url(""))
    db.sql("SELECT vector_endpoint_create(%s, retry_schedule => '{}')", receiver.url("/hook"))
    db.cluster.set(vector_allowed_networks="")
    for count in (1, 2):
        send(db, SAMPLED)
        receiver.wait_for(count, "/v1/traces")
    db.cluster.set(vector_allow_http=False)
    send(db, SAMPLED)
    assert [attributes_of(span)["error.type"] for span in spans_of(receiver.wait_for(3))] == [
        "address blocked", "address blocked", "http not allowed"]


def test_a_stopping_worker_exports_what_it_has(db, receiver):
    db.cluster.set(vector_otlp_url=receiver.url(""))
    db.sql("SELECT vector_endpoint_create(%s)", receiver.url("/hook"))
    send(db, SAMPLED)
    receiver.wait_for(1, "/v1/traces")
    send(db, SAMPLED)
    receiver.wait_for(2, "/hook")
    db.drop()
    assert len(spans_of(receiver.wait_for(2, "/v1/traces"))) == 2


def test_the_settings_are_checked_and_private(db):
    for name, value in [("url", "grpc://hush@collector:4317"), ("url", "hush:4318"), ("headers", "hush"),
                        ("headers", "a=hush%0D%0Ab: c"), ("headers", "a=hush," * 17)]:
        error = db.error(f"ALTER SYSTEM SET vector.otlp_{name} = %s", value)
        assert "hush" not in str(error) and error.diag.message_hint
    db.sql("CREATE ROLE nosy LOGIN")
    with db.connect(user="nosy") as session:
        assert [session.error(f"SHOW vector.otlp_{name}").pgcode for name in ("url", "headers")] == ["42501"] * 2


def test_spans_that_the_collector_rejects_are_reported_and_not_sent_again(db, receiver, new_receiver):
    collector = new_receiver()
    collector.script("*", Answer(200, '{"partialSuccess": {"rejectedSpans": "1", "errorMessage": "too old"}}'))
    db.cluster.set(vector_otlp_url=collector.url(""))
    db.sql("SELECT vector_endpoint_create(%s)", receiver.url())
    since = len(db.cluster.log())
    send(db, SAMPLED)
    db.cluster.wait_for_log("the collector rejected a part of the batch", since)
    send(db, SAMPLED)
    assert len({span["spanId"] for span in spans_of(collector.wait_for(2))}) == len(spans_of(collector.requests())) == 2
