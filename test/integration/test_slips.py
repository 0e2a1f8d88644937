"""Slips in sending that must neither lose a message nor hand it to the wrong party."""

from harness import Answer


def test_endpoint_ids_belong_to_the_messages_tenant(db, receiver):
    endpoints = {tenant: db.value("SELECT vector_endpoint_create(%s, %s)", receiver.url(), tenant)
                 for tenant in ("acme", "globex", None)}
    send = "SELECT vector_send('a', '{}', %s, endpoint_ids => ARRAY[%s::uuid])"
    for tenant in endpoints:
        for owner, endpoint in endpoints.items():
            if owner == tenant:
                db.sql(send, tenant, endpoint)
            else:
                assert db.error(send, tenant, endpoint).pgcode == "42704"
    assert db.value("SELECT count(*) FROM vector_deliveries") == 3


def test_a_key_counts_within_its_tenant_and_event_type_also_if_the_last_release_stored_it(cluster):
    db = cluster.create_database(extension="vector VERSION '0.2.0'")

    def send(event_type, tenant="acme"):
        return db.value("SELECT vector_send(%s, '{}', %s, '7')", event_type, tenant)

    stored = [send("order.created"), send("order.created", None)]
    db.sql("ALTER EXTENSION vector UPDATE")
    new = [send("order.paid"), send("order.paid", None), send("order.created", "globex")]
    assert len(set(stored + new)) == 5
    assert [send(" order.created"), send("order.created", None), send("order.paid"), send("order.paid", None)] \
        == stored + new[:2]

    db.sql("SELECT vector_retention('0', force => true)")
    assert db.value("SELECT count(*) FROM (SELECT FROM vector_internal.idempotency_keys "
                    "UNION ALL SELECT FROM vector_internal.message_keys) keys") == 0
    assert not {send("order.created"), send("order.paid")} & set(stored + new)


def test_tests_and_examples_say_that_they_are(db, receiver):
    db.sql("SELECT vector_event_type_define('a', example => '{}')")
    for format in ("json", "cloudevents", "form"):
        endpoint = db.value("SELECT vector_endpoint_create(%s, %s)", receiver.url(f"/{format}"), format)
        db.sql("SELECT vector_endpoint_set_format(%s, %s)", endpoint, format)
        tests = db.row("SELECT vector_send_test(%s) a, vector_send_example(%s, 'a') b", endpoint, endpoint)
        db.sql("SELECT vector_send('a', '{}', %s)", format)
        for request in receiver.wait_for(3, f"/{format}"):
            is_test = request.id in tests
            assert request.headers.get("webhook-test") == ("true" if is_test else None)
            assert request.body.endswith(b"&test=true" if format == "form" else b',"test":true}') == is_test


def test_an_answer_does_not_give_away_a_chats_path(db, receiver):
    receiver.script("*", Answer(400, r'Cannot POST /hooks/hushhush123 {"path": "\/hooks\/hushhush123"}'))
    endpoint = db.value("SELECT vector_endpoint_create(%s)", receiver.url("/hooks/hushhush123"))
    db.sql("SELECT vector_endpoint_set_format(%s, 'slack'), vector_send_test(%s)", endpoint, endpoint)
    db.wait_for("SELECT response_body FROM vector_attempts",
                r'Cannot POST /hooks/*********** {"path": "\/hooks\/***********"}')
