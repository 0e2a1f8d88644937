"""vector_publish: one-off requests on the same delivery path."""

import pytest

SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"


@pytest.mark.parametrize("method, payload, body", [
    ("POST", '{"b":1, "a":2}', b'{"b":1, "a":2}'), (" put", "[]", b"[]"), ("GET", "{}", b""), ("DELETE", None, b"")])
def test_the_bare_payload_goes_out_signed(db, receiver, method, payload, body):
    message_id = db.value("SELECT vector_publish(%s, %s, %s, %s, secret => %s)",
                          receiver.url("/job?x=1"), payload, method, {"X-Key": "k"}, SECRET)
    (request,) = receiver.wait_for(1)
    assert (request.method, request.path, request.body) == (method.strip().upper(), "/job?x=1", body)
    assert (request.id, request.headers["x-key"]) == (message_id, "k")
    assert db.value("SELECT vector_verify(%s, %s, %s)", SECRET, dict(request.headers.items()), body.decode())

    # The next request on the same connection keeps nothing of this one.
    db.sql("SELECT vector_publish(%s, '1')", receiver.url("/"))
    request = receiver.wait_for(2)[1]
    assert (request.method, request.body, request.headers["webhook-signature"]) == ("POST", b"1", None)
    assert db.rows("SELECT * FROM vector_endpoints") == []


def test_by_default_it_tries_four_times_and_then_is_a_dead_letter(db, receiver):
    receiver.script("/job", 500, 500, 500, 500, 200)
    db.sql("SELECT vector_publish(%s, '{}', tenant => 'a')", receiver.url("/job").replace("//", "//me:hush@"))
    for attempts, wait in enumerate([1, 2, 4], 1):
        db.wait_for("SELECT attempts FROM vector_deliveries", attempts)
        row = db.row("""
            SELECT id, extract(epoch FROM next_attempt_at - attempted_at)::float8 - duration_ms / 1000 AS wait
            FROM vector_deliveries JOIN vector_attempts ON attempt = attempts""")
        assert 0.89 * wait < row.wait < 1.11 * wait
        # Not vector_retry, since an attempt that is asked for uses up no retry.
        db.sql("UPDATE vector_internal.queue SET due_at = now() RETURNING vector_internal.wake(endpoint_id, due_at)")

    db.wait_for("SELECT tenant, destination, total_attempts FROM vector_dead_letters", ("a", receiver.url("/job"), 4))
    assert db.value("SELECT vector_dlq_retry_all()") == 1
    db.wait_for("SELECT status FROM vector_deliveries", "succeeded")


def test_a_repeated_key_sends_nothing(db, receiver):
    publish = "SELECT vector_publish(%s, '{}', idempotency_key => 'k')"
    assert db.value(publish, receiver.url()) == db.value(publish, receiver.url())
    assert db.value("SELECT count(*) FROM vector_deliveries") == 1


def test_the_breaker_is_for_each_tenant_and_origin(db, receiver):
    db.cluster.set(vector_breaker_threshold=1)
    publish = "SELECT vector_publish(%s, '{}', retries => 0, tenant => %s)"
    receiver.script("/broken", 503)
    db.sql(publish, receiver.url("/broken"), "a")
    db.wait_for("SELECT tenant, url, state FROM vector_circuits", ("a", receiver.url(""), "open"))

    db.sql(publish, receiver.url("/fine"), "a")
    db.sql(publish, receiver.url("/fine"), "b")
    db.wait_for("SELECT status, held_reason FROM vector_deliveries ORDER BY id",
                [("failed", None), ("pending", "circuit_open"), ("succeeded", None)])
    db.sql("SELECT vector_circuit_reset(endpoint_id) FROM vector_circuits")
    receiver.wait_for(2, "/fine")


def test_an_origin_is_never_disabled(db, receiver):
    db.cluster.set(vector_breaker_cooldown="50ms", vector_breaker_max_cooldown="50ms",
                   vector_disable_unreachable_after="1s")
    receiver.down()
    db.sql("SELECT vector_publish(%s, '{}', retries => 20) FROM generate_series(1, 1200)", receiver.url())
    db.sql("SELECT vector_publish(%s, '{}', delay => '1 day')", receiver.url())
    db.wait_for("SELECT status, count(*) FROM vector_deliveries GROUP BY 1 ORDER BY 1",
                [("failed", 1200), ("pending", 1)])
    assert db.value("SELECT DISTINCT left(failure_reason, 11) FROM vector_dead_letters") == "unreachable"

    receiver.script("/", 410, 200)
    receiver.up()
    for status in ("failed", "succeeded"):
        message_id = db.value("SELECT vector_publish(%s, '{}')", receiver.url())
        db.wait_for("SELECT status, attempts FROM vector_deliveries WHERE message_id = %s", (status, 1), message_id)
