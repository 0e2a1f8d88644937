"""Endpoints and finished deliveries in numbers that would take too long to make by sending."""

from datetime import datetime

from harness import Session

from .workload import BODY, EVENT_TYPE, SECRET

# Nothing is ever sent here.
URL = "http://127.0.0.1:9/"

MOMENTS = """
    (SELECT n, at, vector_internal.id_floor(at) AS id
     FROM (SELECT n, %s::timestamptz + n * (%s::interval / %s) AS at
           FROM (SELECT generate_series(0, %s - 1) AS n) numbers) times) moments
"""


def add_tenants(session: Session, count: int) -> None:
    """Tenants named 0, 1 and so on, each with one paused endpoint."""
    session.sql("""INSERT INTO vector_internal.endpoints (tenant, url, signing, secret, paused_until)
                   SELECT n, %s || n, 'hmac', %s, 'infinity' FROM generate_series(0, %s - 1) n""", URL, SECRET, count)


def add_messages(session: Session, count: int, since: datetime, until: datetime, body: str = BODY) -> None:
    """The messages that go with add_deliveries for the same count and period."""
    session.sql(f"""INSERT INTO vector_internal.messages (id, created_at, kind, tenant, event_type, payload)
                    SELECT id, vector_internal.id_time(id), 'w', n %% (SELECT count(*) FROM vector_internal.endpoints),
                           %s, %s
                    FROM {MOMENTS}""", EVENT_TYPE, body, since, until - since, count, count)


def add_deliveries(session: Session, count: int, since: datetime, until: datetime, failing_percent: int = 5) -> None:
    """Deliveries of one attempt each, spread evenly over the period and the tenants of add_tenants."""
    endpoint_ids = session.column("SELECT id FROM vector_internal.endpoints ORDER BY tenant::int")
    session.sql(f"""
        INSERT INTO vector_internal.history
            (delivery_id, message_id, endpoint_id, tenant, logged_at, attempts, attempted, kind, duration_us, success,
             status, status_code, cause, error)
        SELECT id, id, (%s::uuid[])[tenant + 1], tenant, at, 1, true, 'w', 20000 + abs(hashint4(n) %% 200000), ok,
               CASE WHEN ok THEN 'succeeded' ELSE 'failed' END, CASE WHEN ok THEN 204 ELSE 503 END,
               CASE WHEN NOT ok THEN 'HTTP 503' END, CASE WHEN NOT ok THEN 'HTTP 503' END
        FROM (SELECT *, n %% %s AS tenant, abs(hashint4(-n) %% 100) >= %s AS ok FROM {MOMENTS}) deliveries
        """, "{" + ",".join(endpoint_ids) + "}", len(endpoint_ids), failing_percent, since, until - since, count, count)
