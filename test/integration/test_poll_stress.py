"""Eight pollers that are killed at random, and a crash of the server.  VECTOR_POLLED sets the number of deliveries."""

import os
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from polling import Fetcher

TOTAL = int(os.environ.get("VECTOR_POLLED", 4000))
SEED = int(os.environ.get("VECTOR_SEED", 1))
BATCHES = 40

# Every other message has one of these keys.
KEYS = 200
SEND = f"""SELECT count(vector_send('order.paid', jsonb_build_object('n', n), 'acme',
                                    ordering_key => CASE WHEN n %% 2 = 0 THEN (n / 2 %% {KEYS})::text END))
           FROM generate_series(%s, %s - 1) n"""
OUT_OF_ORDER = f"""SELECT n FROM (SELECT n, lag(n) OVER (PARTITION BY n / 2 % {KEYS} ORDER BY turn) AS before
                                  FROM handled WHERE n % 2 = 0) h WHERE n < before"""


@pytest.mark.timeout(180 + TOTAL // 100)
def test_each_delivery_takes_effect_once_and_in_order(new_cluster):
    cluster = new_cluster(vector_retry_schedule=",".join(["10ms"] * 50))
    db = cluster.create_database()
    db.sql("CREATE TABLE handled (turn bigserial, n int)")
    fetcher, chance = Fetcher(db), random.Random(SEED)

    def start():
        return subprocess.Popen([sys.executable, Path(__file__).with_name("poller.py"), db.dsn, fetcher.id,
                                 str(chance.getrandbits(32))])

    pollers = [start() for _ in range(8)]
    try:
        for batch in range(BATCHES):
            first, end = TOTAL * batch // BATCHES, TOTAL * (batch + 1) // BATCHES
            db.sql(SEND, first, end)
            db.wait_for("SELECT count(*) >= %s FROM handled", True, first // 2, timeout=120)
            time.sleep(chance.random() / 20)
            if batch == BATCHES // 2:
                cluster.crash()
                cluster.start()
            elif batch % 2:
                victim = pollers.pop(chance.randrange(8))
                pollers.append(start())
                assert victim.poll() is None
                victim.kill()
                victim.wait()
        db.wait_for("SELECT count(*) FROM vector_internal.queue", 0, timeout=60 + TOTAL / 200)
        assert [poller.poll() for poller in pollers] == [None] * 8
    finally:
        for poller in pollers:
            poller.kill()
            poller.wait()

    assert db.row("SELECT count(*), count(DISTINCT n) FROM handled") == (TOTAL, TOTAL)
    assert db.column(OUT_OF_ORDER) == []
    assert db.rows("SELECT status, count(*) FROM vector_deliveries GROUP BY 1") == [("succeeded", TOTAL)]
    print(db.rows("SELECT cause, count(*) FROM vector_attempts GROUP BY 1"))
