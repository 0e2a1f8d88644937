"""What a customer can make the database do by asking: bounded in bytes and in number."""

import time

from harness.portal import Client

BIG = "repeat(md5(n::text), 7000)"


def customer(db, session, tenant="acme"):
    return Client(session, db.value("SELECT vector_portal_token(%s)", tenant))


def test_large_payloads_are_read_in_bounded_parts(db, receiver):
    db.sql(f"""INSERT INTO vector_internal.messages (id, created_at, kind, tenant, event_type, payload, aimed)
               SELECT vector_internal.id_floor(at), at, 'w', 'acme', 'a',
                      json_build_array('n' || n || '.', {BIG}), false
               FROM generate_series(1, 200) n, date_trunc('second', now() - n * interval '1 s') at""")
    ids = db.column("SELECT id FROM vector_messages ORDER BY id DESC")
    endpoint = db.value("SELECT vector_endpoint_create(%s, 'acme', filter => '$[0] == \"x\"')", receiver.url())
    with db.connect() as session:
        acme = customer(db, session)

        def walk(query):
            pages = [acme.ok("GET", f"/api/messages?{query}")]
            while pages[-1]["next"]:
                assert pages[-1]["searched_to"]
                pages.append(acme.ok("GET", f"/api/messages?{query}&before={pages[-1]['next']}"))
            return len(pages), [entry["message_id"] for page in pages for entry in page["data"]]

        # 16 MB are 75 of these.  Nothing falls between two parts.
        assert walk("search=n7") == (3, [ids[6], *ids[69:79]])
        assert walk("search=n150.&since=2001-01-01&status=unmatched") == (3, [ids[149]])
        assert walk(f"search={ids[-1]}") == (1, [ids[-1]])
        assert walk("event_type=b") == (1, [])

        def replay(seconds):
            since = db.value("SELECT now() - %s * interval '1 s'", seconds).isoformat()
            return acme("POST", f"/api/endpoints/{endpoint}/replay", {"since": since, "dry_run": True})

        assert "16 MB" in replay(3600).json["message"]
        assert replay(70).status == 200
        db.sql("SELECT vector_endpoint_update(%s, reset => '{filter}')", endpoint)
        assert replay(3600).json["matched"] == 200


def test_answers_and_the_catalogue_are_bounded_in_bytes(db):
    endpoint = db.value("SELECT vector_endpoint_create('https://example.com/', 'acme', '{b}')")
    message = db.value("SELECT vector_send('a', '{}', 'acme')")
    db.sql("""INSERT INTO vector_internal.history (delivery_id, message_id, endpoint_id, logged_at, attempts, attempted,
                                                   kind, status, tenant, response_body)
              SELECT %s, %s, %s, now() + n * interval '1 s', n, true, 'w', CASE n WHEN 40 THEN 'failed' END, 'acme',
                     repeat('x', CASE n WHEN 1 THEN 5 ELSE 1000000 END)::bytea
              FROM generate_series(1, 40) n""", message, message, endpoint)
    db.sql(f"SELECT vector_event_type_define('t' || n, example => to_json({BIG})) FROM generate_series(10, 21) n")
    acme = customer(db, db)

    reply = acme("GET", f"/api/messages/{message}")
    answers = [attempt["response_body"] for attempt in reply.json["deliveries"][0]["attempts"]]
    assert len(reply.body) < 1_100_000 and answers[0].endswith("x [cut short]") and answers[-1] == "xxxxx"

    pages = [acme.ok("GET", "/api/event-types")]
    while pages[-1]["next"]:
        pages.append(acme.ok("GET", f"/api/event-types?before={pages[-1]['next']}"))
    assert [len(page["data"]) for page in pages] == [5, 5, 2]
    assert [entry["name"] for page in pages for entry in page["data"]] == [f"t{n}" for n in range(10, 22)]


def test_reads_are_limited_in_number_and_write_nothing(db):
    with db.connect() as session:
        acme, again, other = customer(db, session), customer(db, session), customer(db, session, "other")
        ops = Client(session, db.value("SELECT vector_operator_token()"))

        # All but two seconds of the allowance, or 40 reads, are gone.
        started = time.monotonic()
        db.sql("SELECT vector_internal.draw_allowance('reads acme', '58 s')")
        with session.transaction():
            for served in range(5000):
                if (reply := acme("GET", "/api/chart?days=7")).status != 200:
                    break
            assert session.value("SELECT pg_current_xact_id_if_assigned()") is None
        assert reply.status == 429 and 0 < served <= 41 + 20 * (time.monotonic() - started)
        time.sleep(int(reply.headers["Retry-After"]))
        assert acme("GET", "/api/session").status == 200

        # A debt holds all of that tenant's tokens, in a read-only transaction too, and nobody else.
        db.sql("SELECT vector_internal.draw_allowance('reads acme', '10 minutes', overdraw => true)")
        with session.transaction():
            session.sql("SET TRANSACTION READ ONLY")
            assert [client("GET", "/api/endpoints").status for client in (acme, again, other)] == [429, 429, 200]
        assert int(acme("GET", "/api/messages?search=x").headers["Retry-After"]) > 500
        assert ops("GET", "/api/endpoints?tenant=acme").status == 200
        assert acme("POST", "/api/endpoints", {"url": "https://example.com/"}).status == 201

        # Strangers share one for the only costly page that needs no token.
        db.sql("SELECT vector_internal.draw_allowance('reads ', '10 minutes', overdraw => true)")
        assert [Client(session)("GET", path).status for path in ("/api/openapi.json", "/")] == [429, 200]


def test_a_costly_read_counts_for_more(db):
    with db.connect() as session:
        began = session.value("SELECT vector_internal.processor_time() - '13 s'")
        session.sql("SELECT vector_internal.end_read('acme', %s)", began)
        assert customer(db, session)("GET", "/api/session").headers["Retry-After"] in list("123456")
