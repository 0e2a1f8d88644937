"""pg_repack follows a table through a trigger and then swaps its files.  It must see every direct write."""

from operating import DRAINED, more_requests, repeating, worker_pids

HELD = 20000


def test_repacking_beside_senders_and_a_worker_loses_nothing(db, receiver, require_extension):
    require_extension("pg_repack")
    db.sql("CREATE EXTENSION pg_repack; CREATE EXTENSION amcheck")
    db.cluster.set(vector_retry_schedule="10ms,10ms,10ms", vector_breaker_threshold=0)
    held = db.value("SELECT vector_endpoint_create(%s, 'held')", receiver.url("/held"))
    db.sql("SELECT vector_endpoint_pause(%s), vector_endpoint_create(%s, 'busy')", held, receiver.url("/"))
    db.sql("SELECT vector_send('a', '{}', 'held') FROM generate_series(1, %s)", HELD)
    seen = set()
    receiver.script("/", lambda request: 200 if request.id in seen else seen.add(request.id) or 500)
    files = """SELECT relfilenode FROM pg_class
               WHERE relnamespace = 'vector_internal'::regnamespace AND relname = ANY (%s)"""
    tables = ["queue", "messages", "history", "endpoints", "message_keys"]
    before, pids, sent = db.column(files, tables), worker_pids(db), []
    send = """SELECT vector_send('a', '{}', 'busy', gen_random_uuid()::text, ordering_key => key)
              FROM unnest(ARRAY[NULL, (random() * 20)::int::text]) key"""

    with db.connect() as session, repeating(lambda: sent.extend(session.column(send))):
        more_requests(receiver, 20)
        db.cluster.run("pg_repack", db.name)
        more_requests(receiver, 20)
    db.wait_for("SELECT tenant, pending FROM vector_backlog", ("held", HELD))

    assert not set(before) & set(db.column(files, tables)) and worker_pids(db) == pids
    assert sorted(request.id for request in receiver.requests()) == sorted(sent * 2)
    assert db.row("SELECT count(*), count(*) FILTER (WHERE success) FROM vector_attempts") == (2 * len(sent), len(sent))
    assert db.value("SELECT count(*) FROM vector_messages") == HELD + len(sent)
    db.sql("""SELECT bt_index_check(c.oid, heapallindexed => true) FROM pg_class c JOIN pg_am a ON a.oid = c.relam
              WHERE a.amname = 'btree' AND relnamespace = 'vector_internal'::regnamespace""")
    db.sql("SELECT vector_endpoint_delete(%s)", held)
    db.wait_for(DRAINED)
