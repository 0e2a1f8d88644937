"""A log with chosen times and outcomes, written straight into the tables, and the figures that it should give."""

import itertools
import json
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from random import Random
from statistics import quantiles
from typing import Any, Optional, Sequence

import pytest

from harness import Database

HOUR, DAY, TICK = timedelta(hours=1), timedelta(days=1), timedelta(microseconds=1)
START = datetime(2024, 3, 4, tzinfo=timezone.utc)

# Endpoints are paused, so nothing is ever sent here.
URL = "http://127.0.0.1:9/"

CAUSES = ["timeout", "HTTP 500", "HTTP 503"]

_serial = itertools.count(1)


@dataclass
class Attempt:
    at: datetime
    cause: Optional[str] = None  # None: it succeeded
    ms: float = 10
    detail: str = ""

    @property
    def error(self) -> Optional[str]:
        return self.cause and self.cause + self.detail


@dataclass
class Delivery:
    endpoint: str
    created: datetime
    attempts: list[Attempt]
    status: str
    message: int
    kind: str


class History:
    def __init__(self, db: Database) -> None:
        self.db = db
        self.tenants: dict[str, Optional[str]] = {}
        self.deliveries: list[Delivery] = []
        self._written = 0

    def endpoint(self, tenant: Optional[str] = None, url: str = URL) -> str:
        with self.db.connect() as session:
            endpoint: str = session.value("SELECT vector_endpoint_create(%s, %s)", url, tenant)
            session.sql("SELECT vector_endpoint_pause(%s)", endpoint)
        self.tenants[endpoint] = tenant
        return endpoint

    def add(self, endpoint: str, *attempts: Attempt, created: Optional[datetime] = None, status: Optional[str] = None,
            like: Optional[Delivery] = None, kind: str = "w") -> Delivery:
        """One delivery, of a new message or of the same as the delivery `like`."""
        delivery = Delivery(endpoint, created or attempts[0].at, list(attempts),
                            status or ("failed" if attempts[-1].cause else "succeeded"),
                            like.message if like else next(_serial), kind)
        self.deliveries.append(delivery)
        return delivery

    def add_many(self, endpoint: str, at: datetime, succeeded: int, failed: int = 0, cause: str = "HTTP 500") -> None:
        for n in range(succeeded + failed):
            self.add(endpoint, Attempt(at + n * TICK, cause if n < failed else None))

    def add_random(self, seed: int, count: int, since: datetime, span: timedelta) -> None:
        """Deliveries of every status, with retries, over all endpoints.  Each endpoint fails at a rate of its own."""
        random = Random(seed)
        rates = {endpoint: random.choice([0, 0.02, 0.3, 0.8]) for endpoint in self.tenants}
        for _ in range(count):
            endpoint = random.choice(list(rates))
            at = created = since + random.random() * span
            attempts: list[Attempt] = []
            while len(attempts) < 3 and (not attempts or attempts[-1].cause) and random.random() < 0.95:
                at += random.random() * span / 20
                cause = random.choice(CAUSES) if random.random() < rates[endpoint] else None
                attempts.append(Attempt(at, cause, random.randrange(1, 900_000) / 1000, f" #{next(_serial)}"))
            unfinished = len(attempts) < 3 and (not attempts or attempts[-1].cause)
            self.add(endpoint, *attempts, created=created,
                     status=random.choice(["pending", "cancelled"]) if unfinished else None)

    def write(self) -> None:
        """Store what was added since the last call."""
        born: dict[int, datetime] = {}
        for delivery in self.deliveries:
            born.setdefault(delivery.message, delivery.created)

        rows = []
        for delivery in self.deliveries[self._written:]:
            common = {"serial": next(_serial), "created": delivery.created, "message": delivery.message,
                      "born": born[delivery.message], "endpoint": delivery.endpoint, "kind": delivery.kind,
                      "tenant": self.tenants[delivery.endpoint]}
            for number, attempt in enumerate(delivery.attempts, 1):
                last = number == len(delivery.attempts) and delivery.status in ("succeeded", "failed")
                rows.append({**common, "at": attempt.at, "attempts": number, "us": round(attempt.ms * 1000),
                             "cause": attempt.cause, "error": attempt.error,
                             "status": delivery.status if last else None})
            if delivery.status in ("pending", "cancelled"):
                rows.append({**common, "at": max([delivery.created] + [a.at for a in delivery.attempts]),
                             "attempts": len(delivery.attempts), "status": delivery.status})
        self._written = len(self.deliveries)

        self.db.sql("""
            WITH r AS (
                SELECT *, (left(vector_internal.id_floor(created)::text, 24) || lpad(serial, 12, '0'))::uuid AS id,
                       (left(vector_internal.id_floor(born)::text, 24) || lpad(message, 12, '0'))::uuid AS message_id
                FROM json_to_recordset(%s) r (
                    serial text, created timestamptz, message text, born timestamptz, endpoint uuid, kind "char",
                    tenant text, at timestamptz, attempts int, us int, cause text, error text, status text)
            ), messages AS (
                INSERT INTO vector_internal.messages (id, created_at, kind, tenant, event_type, payload)
                SELECT message_id, born, kind, tenant, 'order.paid', '{}' FROM r ON CONFLICT DO NOTHING
            ), pending AS (
                INSERT INTO vector_internal.queue (id, message_id, endpoint_id, due_at, attempts, kind, tenant)
                SELECT id, message_id, endpoint, at, attempts, kind, tenant FROM r WHERE status = 'pending'
            )
            INSERT INTO vector_internal.history (delivery_id, message_id, endpoint_id, logged_at, attempts, duration_us,
                                                 attempted, success, kind, status, tenant, cause, error)
            SELECT id, message_id, endpoint, at, attempts, us, us IS NOT NULL,
                   CASE WHEN us IS NOT NULL THEN cause IS NULL END, kind, status, tenant, cause, error
            FROM r WHERE status IS DISTINCT FROM 'pending'""", json.dumps(rows, default=str))

    def of(self, tenant: str) -> list[str]:
        return [endpoint for endpoint, owner in self.tenants.items() if owner == tenant]

    def attempts(self, endpoints: Sequence[str], since: datetime, until: datetime) -> list[Attempt]:
        """Oldest first."""
        return sorted((attempt for delivery in self.deliveries if delivery.endpoint in endpoints
                       for attempt in delivery.attempts if since <= attempt.at < until), key=lambda attempt: attempt.at)


def figures(attempts: list[Attempt]) -> dict[str, Any]:
    failed = sum(1 for attempt in attempts if attempt.cause)
    times = [attempt.ms for attempt in attempts]
    cuts = quantiles(times, n=20, method="inclusive") if len(times) > 1 else (times or [None]) * 19
    return {"attempts": len(attempts), "failed_attempts": failed, "p50_ms": cuts[9], "p95_ms": cuts[18],
            "success_rate": 1 - failed / len(attempts) if attempts else None}


def near(percentile: Optional[float]) -> Any:
    """As near as the manual promises."""
    return pytest.approx(percentile, rel=1 / 64, abs=0.00051)


def close(expected: dict[str, Any]) -> dict[str, Any]:
    return {name: near(value) if name.endswith("_ms") else pytest.approx(value, abs=0.000002)
            for name, value in expected.items()}


def top_errors(attempts: list[Attempt]) -> list[dict[str, Any]]:
    causes = [attempt.cause for attempt in attempts if attempt.cause]
    return [{"error": cause, "count": causes.count(cause)}
            for cause in sorted(set(causes), key=lambda cause: (-causes.count(cause), cause))]
