"""A worker that has no time to spare says so."""

from harness.system import free_port

FINDING = "SELECT ok, detail, hint FROM vector_doctor() WHERE item = 'load'"
BUSY = "SELECT busy FROM vector_workers WHERE kind = 'delivery'"


def gauge(db):
    lines = db.value("SELECT vector_metrics()").splitlines()
    return [float(line.split()[-1]) for line in lines if line.startswith("vector_worker_busy_ratio")]


def test_a_saturated_worker_shows_in_the_view_the_metrics_and_the_doctor(db):
    db.cluster.set(vector_breaker_threshold=0, vector_disable_after=0)
    db.wait_for(f"SELECT ({BUSY}) < 0.5", True)
    assert db.row(FINDING)[0] and gauge(db)[0] < 0.5

    # A refused connection leaves nothing to wait for.  The next worker has known nothing else.
    db.sql("SELECT vector_disconnect('1 hour')")
    assert gauge(db) == []
    db.sql("SELECT vector_endpoint_create(%s || n) FROM generate_series(1, 100) n", f"http://127.0.0.1:{free_port()}/")
    db.sql("SELECT count(vector_send('x', '{}')) FROM generate_series(1, 2000)")
    db.sql("SELECT vector_disconnect('0')")
    db.wait_for(f"SELECT ({BUSY}) >= 0.9", True)
    ok, detail, hint = db.row(FINDING)
    assert not ok and "% of the time" in detail and "vector.workers" in hint
    assert 0.9 <= gauge(db)[0] <= 1
