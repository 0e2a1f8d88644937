"""A large log, written straight into the tables: sending and delivering it would take far longer."""

from contextlib import contextmanager
from typing import Iterator

from .database import Database, Queries, Session

ONE_FAILURE_IN = 5

# Ids as the extension makes them: the time, then bits that tell them apart.
ID_AT = "(left(vector_internal.id_floor({at})::text, 19) || '8' || lpad(to_hex({serial}), 15, '0'))::uuid"

MESSAGES = f"""
    INSERT INTO vector_internal.messages (id, created_at, kind, tenant, event_type, payload, aimed)
    SELECT {ID_AT.format(at="at", serial="n")}, at, 'w', %(prefix)s || number,
           (ARRAY['order.created', 'order.paid', 'invoice.sent'])[1 + n %% 3],
           json_build_object('order', n, 'customer', 'user' || n %% 1000 || '@example.com'), false
    FROM (SELECT n, now() - make_interval(days => %(days)s) * (1 - n / (%(messages)s + 1.0))::float8 AS at,
                 CASE WHEN n %% 2 = 0 THEN 1 + n / 2 %% %(tenants)s
                      ELSE ceil(%(tenants)s * ((hashint4(n) & 1048575) + 1)::float8 ^ 8 / 2::float8 ^ 160)::int
                 END AS number
          FROM generate_series(1, %(messages)s) n OFFSET 0) numbered"""

HISTORY = f"""
    INSERT INTO vector_internal.history (delivery_id, message_id, endpoint_id, logged_at, attempts, duration_us,
                                         status_code, attempted, success, kind, status, tenant, cause, error)
    SELECT overlay(m.id::text PLACING '9' FROM 20)::uuid, m.id, e.id, m.created_at, 1, 20000,
           CASE WHEN failed THEN 500 ELSE 200 END, true, NOT failed, m.kind,
           CASE WHEN failed THEN 'failed' ELSE 'succeeded' END, m.tenant,
           CASE WHEN failed THEN 'HTTP 500' END, CASE WHEN failed THEN 'HTTP 500' END
    FROM vector_internal.messages m JOIN vector_internal.endpoints e USING (tenant),
         LATERAL (SELECT ('x' || right(m.id::text, 8))::bit(32)::int / (2 * %(tenants)s) %% {ONE_FAILURE_IN} = 0
                  OFFSET 0) outcome (failed)
    WHERE starts_with(m.tenant, %(prefix)s)"""

LARGE_INDEXES = """SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index
                   WHERE indrelid::regclass::text IN ('vector_internal.messages', 'vector_internal.history')
                     AND NOT indisprimary"""


def has_counts(session: Queries) -> bool:
    return bool(session.value("SELECT to_regclass('vector_internal.counted') IS NOT NULL"))


def count_log(session: Queries) -> None:
    """Do now what the worker does within half a minute."""
    while has_counts(session) and session.value("SELECT vector_internal.count_towards(now())"):
        pass


@contextmanager
def bulk_load(session: Session) -> Iterator[None]:
    """A transaction for writing many rows to the log, which builds its indexes afterwards."""
    with session.transaction():
        session.sql("SET LOCAL jit = off; SET LOCAL maintenance_work_mem = '256MB'")
        undo = []
        for name, definition in session.rows(LARGE_INDEXES):
            session.sql(f"DROP INDEX {name}")
            undo.append(definition)
        # While nothing is counted yet, no row is late, and none needs a tally.
        if has_counts(session) and not session.rows("TABLE vector_internal.counted"):
            for table in ("messages", "history"):
                session.sql(f"ALTER TABLE vector_internal.{table} ALTER tallied_at DROP DEFAULT")
                undo.append(f"ALTER TABLE vector_internal.{table} ALTER tallied_at SET DEFAULT now()")
        yield
        for statement in undo:
            session.sql(statement)
    count_log(session)


def fill_log(db: Database, messages: int, tenants: int = 200, url: str = "https://example.com/hook",
             prefix: str = "t", days: int = 20) -> list[str]:
    """Gives each tenant an endpoint and delivered messages, spread over the days, of which a fifth failed.

    Half of the messages are shared evenly, and the rest mostly go to the first tenants: of 200, the first has
    about a quarter of all, and the last a four-hundredth.  Returns the tenants, the largest first.
    The database may be of the last release.
    """
    options = {"messages": messages, "tenants": tenants, "prefix": prefix, "days": days}
    with db.connect() as session, bulk_load(session):
        session.sql("SELECT vector_endpoint_create(%s, %s || n) FROM generate_series(1, %s) n", url, prefix, tenants)
        with session.connection.cursor() as cursor:
            cursor.execute(MESSAGES, options)
            cursor.execute(HISTORY, options)
    return [f"{prefix}{number}" for number in range(1, tenants + 1)]
