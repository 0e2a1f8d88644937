"""What a message records of how it was sent."""

TRACE = "00-5b8aa5a2d2c872e8321cf37308d69df2-051581bf3cb55c13-01"


def test_every_way_of_sending_stores_the_trace_context(db, receiver):
    endpoint = db.value("SELECT vector_endpoint_create(%s)", receiver.url("/"))
    db.sql("""CREATE TABLE t (id int);
              CREATE TRIGGER t AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION vector_trigger('include=*')""")
    db.sql("""SET LOCAL vector.traceparent = %s;
              SELECT vector_send('all', '{}'), vector_send('one', '{}', endpoint_ids => ARRAY[%s::uuid]),
                     vector_publish(%s, '{}'), vector_send_test(%s);
              INSERT INTO t VALUES (1)""", TRACE, endpoint, receiver.url("/"), endpoint)

    assert db.rows("SELECT event_type, traceparent, aimed FROM vector_internal.messages ORDER BY id") == [
        ("all", TRACE, False), ("one", TRACE, True), (None, TRACE, None), ("webhook.test", TRACE, None),
        ("t.created", TRACE, False)]


def test_a_malformed_trace_context_is_ignored_with_a_warning(db):
    db.sql("CREATE ROLE app LOGIN; SELECT vector_grant('app', 'sender')")
    malformed = ["x", TRACE[:-1], TRACE + "-00", TRACE + "\r\nHost: a", "ff" + TRACE[2:], TRACE.replace("5b", "5g"),
                 f"00-{'0' * 32}-051581bf3cb55c13-01", TRACE[:36] + "0" * 16 + "-01", "é" * 55]
    cases = {f"\u00a0 {TRACE.upper()}\r\n": TRACE, "01" + TRACE[2:] + "-more": TRACE, "": None, " ": None,
             **dict.fromkeys(malformed)}
    with db.connect(user="app") as session:
        for value in cases:
            session.sql("SET vector.traceparent = %s; SELECT vector_send('a', '{}')", value)
        assert len(session.notices) == len(malformed)
    assert db.column("SELECT traceparent FROM vector_internal.messages ORDER BY id") == list(cases.values())
