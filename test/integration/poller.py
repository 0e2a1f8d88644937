"""A consumer for the tests to kill: poller.py DSN ENDPOINT_ID SEED.  It records each event in the table `handled`."""

import random
import sys
import time
from contextlib import closing

import psycopg2

dsn, endpoint_id, seed = sys.argv[1:]
chance = random.Random(int(seed))

POLL = """SELECT delivery_id, (convert_from(body, 'UTF8')::json #>> '{data,n}')::int
          FROM vector_poll(%s, %s, '1 second')"""
ACK = "SELECT vector_ack(%s::uuid[], %s)"


def work(connection):
    """One batch: in one transaction, or else under a committed lease, which may end before the work does."""
    with connection, connection.cursor() as cursor:
        cursor.execute("SET synchronous_commit = %s", [chance.choice(["on", "off"])])
        cursor.execute(POLL, [endpoint_id, chance.randint(1, 100)])
        rows = cursor.fetchall()
        is_one_transaction = chance.random() < 0.7
        if not is_one_transaction:
            connection.commit()
        time.sleep(chance.random() / 100)

        failing = [row for row in rows if chance.random() < 0.01]
        good = [row for row in rows if row not in failing]
        cursor.execute(ACK, [[row[0] for row in failing], "by chance"])
        cursor.execute("INSERT INTO handled (n) SELECT unnest(%s::int[])", [[row[1] for row in good]])
        cursor.execute(ACK, [[row[0] for row in good], None])
        if cursor.fetchone()[0] < len(good):
            if is_one_transaction:
                sys.exit("a delivery was lost within the transaction that polled it")
            connection.rollback()


while True:
    try:
        with closing(psycopg2.connect(dsn)) as open_connection:
            while True:
                work(open_connection)
    except psycopg2.Error as error:
        if error.pgcode and not error.pgcode.startswith("57P"):  # not the crash
            raise
        time.sleep(0.05)
