"""A billing company's week of webhooks, written straight into the log, and the customers' servers that got them."""

import json
import math
import random
import uuid
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any, Iterator, Optional

from psycopg2.extras import execute_values

from harness import Answer, Database, Receiver, Session

HOUR = timedelta(hours=1)
RETRY_WAITS = [timedelta(seconds=5), timedelta(minutes=5), timedelta(minutes=30)]

# How often each is sent, and what it means.
EVENT_TYPES = {
    "invoice.created": (30, "An invoice was issued to one of your customers."),
    "invoice.paid": (28, "An invoice was paid in full."),
    "invoice.payment_failed": (4, "A payment was declined, and will be tried again."),
    "customer.created": (12, "A customer signed up."),
    "subscription.renewed": (20, "A subscription began a new period."),
    "subscription.cancelled": (3, "A subscription ended, or will at the end of its period."),
}

# Each one's name, and its messages in an average hour.
TENANTS = {"acme": ("Acme Outdoors", 30), "globex": ("Globex", 12), "initech": ("Initech", 6),
           "hooli": ("Hooli", 18), "umbrella": ("Umbrella Travel", 3)}

ACCEPTED = Answer(200, '{"received": true}')
DOWN = Answer(503, "upstream connect error: no healthy backend")
FAULT = Answer(500, '{"error": "deadlock detected, try again"}')


@dataclass(frozen=True)
class Server:
    tenant: str
    host: str
    path: str
    description: str
    prefix: str = ""  # of the event types that it wants
    flakiness: float = 0.004
    outage: tuple[float, float] = (0, 0)  # from and until so many hours ago
    disabled: float = 0  # so many hours ago, for that outage

    def answer(self, hours_ago: float, chance: random.Random) -> Answer:
        if self.outage[0] > hours_ago > self.outage[1]:
            return DOWN
        return FAULT if chance.random() < self.flakiness else ACCEPTED


SERVERS = [
    Server("acme", "crm.acme", "/hooks/subscriptions", "CRM sync", "subscription.", outage=(3, -math.inf)),
    Server("acme", "shop.acme", "/hooks/customers", "Shop accounts", "customer.", outage=(150, 20), disabled=30),
    Server("acme", "ledger.acme", "/events/invoices", "Accounting", "invoice.", flakiness=0.09),
    Server("acme", "api.acme", "/webhooks/billing", "Production", outage=(76, 72)),
    Server("globex", "hooks.globex", "/billing", "Production", outage=(9, -math.inf)),
    Server("initech", "erp.initech", "/inbound", "ERP", flakiness=0.15),
    Server("hooli", "events.hooli", "/v2/ingest", "Data warehouse"),
    Server("umbrella", "www.umbrella", "/api/webhook", "Bookings"),
]


def new_event(chance: random.Random, event_type: Optional[str] = None) -> tuple[str, dict[str, Any]]:
    event_type = event_type or chance.choices(list(EVENT_TYPES), [share for share, _ in EVENT_TYPES.values()])[0]
    subject = event_type.partition(".")[0]
    email = f"{chance.choice(['ana', 'bo', 'chen', 'dara', 'eli', 'femi'])}{chance.randrange(100)}@example.com"
    details: dict[str, dict[str, Any]] = {
        "invoice": {"total": chance.randrange(900, 90000), "currency": "EUR"},
        "subscription": {"plan": chance.choice(["starter", "team", "business"]), "seats": chance.randrange(1, 40)},
    }
    return event_type, {"id": f"{subject[:3]}_{chance.getrandbits(40):010x}", **details.get(subject, {}),
                        "email": email}


class Week:
    def __init__(self, db: Database, receiver: Receiver) -> None:
        self._db = db
        self._receiver = receiver
        self._chance = random.Random(1)
        self._now = datetime.now(timezone.utc)
        self._endpoints: dict[Server, str] = {}

    def fill(self) -> None:
        with self._db.connect() as session:
            session.sql("SET vector.actor = 'setup'")
            self._describe(session)
            self._add_endpoints(session)
            self._add_log(session)
            self._disable(session)
            session.sql("ANALYZE")

        # Enough real failures to open the circuits of the servers that are down.
        for tenant in [*TENANTS] * 6:
            self.send(tenant, "subscription.renewed")
            self.send(tenant)
        self._db.wait_for("SELECT count(*) >= 2 FROM vector_circuits WHERE state = 'open'")

    def send(self, tenant: Optional[str] = None, event_type: Optional[str] = None) -> None:
        """One real message, now."""
        self._db.sql("SELECT vector_send(%s, %s::json, %s)", *new_event(self._chance, event_type),
                     tenant or self._chance.choice([*TENANTS]))

    def _describe(self, session: Session) -> None:
        session.sql("SELECT vector_portal_configure('Tallyhouse')")
        for tenant, (name, _) in TENANTS.items():
            session.sql("SELECT vector_tenant_update(%s, %s)", tenant, name)
        for name, (_, description) in EVENT_TYPES.items():
            example = new_event(self._chance, name)[1]
            types = {key: {"type": "string" if isinstance(value, str) else "integer"} for key, value in example.items()}
            session.sql("SELECT vector_event_type_define(%s, %s, %s, %s)", name, description,
                        {"type": "object", "properties": types}, example)

    def _add_endpoints(self, session: Session) -> None:
        for server in SERVERS:
            # libcurl takes every name under localhost for this computer.
            url = self._receiver.url(server.path, f"{server.host}.localhost")
            wanted = [name for name in EVENT_TYPES if name.startswith(server.prefix)] if server.prefix else None
            self._endpoints[server] = session.value("SELECT vector_endpoint_create(%s, %s, %s, %s)",
                                                    url, server.tenant, wanted, server.description)
            self._receiver.script(server.path, self._script(server))
        session.sql("UPDATE vector_internal.endpoints SET created_at = created_at - interval '8 days'")

    def _disable(self, session: Session) -> None:
        """As a worker would have.  What was sent since is cancelled, and missed like what failed before."""
        for server in filter(lambda server: server.disabled, SERVERS):
            endpoint, at = self._endpoints[server], self._now - server.disabled * HOUR
            session.sql("""UPDATE vector_internal.endpoints
                           SET enabled = false, disabled_at = %s, disabled_reason =
                               'unreachable: no answer for longer than vector.disable_unreachable_after'
                           WHERE id = %s""", at, endpoint)
            session.sql("""INSERT INTO vector_internal.outages (endpoint_id, generation, failure_streak, failing_since)
                           VALUES (%s, 0, 0, %s)""", endpoint, self._now - server.outage[0] * HOUR)
            session.sql("""INSERT INTO vector_internal.history (delivery_id, message_id, endpoint_id, tenant, logged_at,
                                                                attempts, attempted, kind, status, error)
                           SELECT vector_internal.id_floor(created_at), id, %s, tenant, created_at, 0, false, kind,
                                  'cancelled', 'the endpoint was disabled'
                           FROM vector_internal.messages
                           WHERE tenant = %s AND created_at >= %s AND starts_with(event_type, %s)""",
                        endpoint, server.tenant, at, server.prefix)

    def _script(self, server: Server) -> Any:
        return lambda _: server.answer(0, random.Random())

    def _id(self, at: datetime) -> str:
        """A UUID of version 7, for a whole millisecond."""
        return str(uuid.UUID(int=round(at.timestamp() * 1000) << 80 | 7 << 76 | 2 << 62 | self._chance.getrandbits(62)))

    def _moments(self, hourly: float) -> Iterator[datetime]:
        """Busier by day than by night."""
        at = (self._now - 168 * HOUR).replace(microsecond=0)
        while at < self._now - timedelta(minutes=1):
            yield at
            rate = hourly * (1 + 0.6 * math.sin((at.hour - 8) * math.pi / 12))
            at += timedelta(seconds=math.ceil(self._chance.expovariate(rate / 3600)))

    def _attempts(self, server: Server, message_id: str, at: datetime) -> Iterator[tuple[object, ...]]:
        delivery_id = self._id(at)
        for number, wait in enumerate([*RETRY_WAITS, timedelta.max], 1):
            answer = server.answer((self._now - at) / HOUR, self._chance)
            ok = answer is ACCEPTED
            error = None if ok else f"HTTP {answer.status}"
            status = "succeeded" if ok else "failed" if wait > self._now - at else None
            yield (delivery_id, message_id, self._endpoints[server], server.tenant, at, number, ok, status,
                   int(self._chance.lognormvariate(11.5, 0.5)), answer.status, error, error, str(answer.body).encode())
            if status:
                return
            at += wait

    def _add_log(self, session: Session) -> None:
        messages = []
        history: list[tuple[object, ...]] = []
        for tenant, (_, hourly) in TENANTS.items():
            for at in self._moments(hourly):
                message_id, (event_type, payload) = self._id(at), new_event(self._chance)
                messages.append((message_id, at, tenant, event_type, json.dumps(payload)))
                for server in SERVERS:
                    if (server.tenant == tenant and event_type.startswith(server.prefix)
                            and at < self._now - server.disabled * HOUR):
                        history += self._attempts(server, message_id, at)
        with session.connection.cursor() as cursor:
            execute_values(cursor, """INSERT INTO vector_internal.messages
                                          (id, created_at, tenant, event_type, payload, kind, aimed) VALUES %s""",
                           messages, "(%s, %s, %s, %s, %s, vector_internal.kind('webhook'), false)")
            execute_values(cursor, """INSERT INTO vector_internal.history
                                          (delivery_id, message_id, endpoint_id, tenant, logged_at, attempts, success,
                                           status, duration_us, status_code, cause, error, response_body, attempted,
                                           kind) VALUES %s""",
                           history, f"({'%s, ' * 13} true, vector_internal.kind('webhook'))")
