"""The story that `make demo` tells."""

import textwrap
from pathlib import Path

from harness import Database

from .customer import Customer


class Tour:
    def __init__(self, db: Database, customer: Customer) -> None:
        self.db = db
        self.customer = customer

    def heading(self, text: str) -> None:
        print(f"\n== {text}\n", flush=True)

    def show(self, sql: str, result: bool = False) -> None:
        """Print statements and run them."""
        sql = textwrap.dedent(sql).strip()
        print(textwrap.indent(sql, "  "), end="\n\n", flush=True)
        output = self.db.cluster.run("psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-P", "footer=off", self.db.name,
                                     input=f"\\encoding UTF8\n{sql}")
        if result:
            print(textwrap.indent(output.stdout.rstrip(), "    "), end="\n\n", flush=True)

    def settle(self) -> None:
        self.db.wait_for("SELECT count(*) FROM vector_deliveries WHERE status = 'pending'", 0)

    def send(self) -> None:
        self.heading("A webhook is part of your transaction: only the committed one goes out")
        self.show(f"""
            SELECT vector_endpoint_create('{self.customer.url("/acme")}', tenant => 'acme');

            BEGIN;
            SELECT vector_send('invoice.paid', '{{"invoice": 1}}', tenant => 'acme');
            ROLLBACK;

            BEGIN;
            SELECT vector_send('invoice.paid', '{{"invoice": 2}}', tenant => 'acme');
            COMMIT;""")
        self.settle()

    def trigger(self) -> None:
        self.heading("A trigger sends a table's changes")
        self.show("""
            CREATE TABLE orders (id int, account text, total numeric);
            CREATE TRIGGER webhooks AFTER INSERT OR UPDATE OR DELETE ON orders
                FOR EACH ROW EXECUTE FUNCTION vector_trigger('event=order', 'tenant=account', 'include=id,total');
            INSERT INTO orders VALUES (7, 'acme', 19.90);""")
        self.settle()

    def retry(self) -> None:
        self.heading("A failure is retried, and every attempt is in the log")
        self.show(f"""
            SELECT vector_endpoint_create('{self.customer.url("/flaky")}', tenant => 'globex', signing => 'ed25519');
            SELECT vector_send('user.created', '{{"name": "Zoë"}}', tenant => 'globex');""")
        self.settle()
        print()
        self.show("SELECT tenant, message_id, status_code, response_body FROM vector_attempts ORDER BY attempted_at;",
                  result=True)

    def outage(self) -> None:
        self.heading("An outage opens the circuit: deliveries wait, and one probes now and then")
        self.show(f"""
            SELECT vector_endpoint_create('{self.customer.url("/down")}', tenant => 'initech', concurrency => 1);
            SELECT vector_send('report.ready', json_build_object('n', n), tenant => 'initech')
            FROM generate_series(1, 5) n;""")
        self.db.wait_for("SELECT count(*) > 0 FROM vector_events WHERE kind = 'circuit.open'")
        print()
        self.show("SELECT status, held_reason, attempts FROM vector_deliveries WHERE tenant = 'initech' ORDER BY id;",
                  result=True)
        self.db.wait_for("SELECT count(*) > 5 FROM vector_attempts WHERE tenant = 'initech'")

        self.heading("That probe failed.  Now the server is back: the next one closes the circuit")
        self.customer.repair("/down")
        self.settle()
        self.db.wait_for("SELECT count(*) FROM vector_events WHERE kind = 'circuit.closed'", 1)
        print()
        self.show("SELECT created_at::time(1), kind, tenant FROM vector_events ORDER BY created_at;", result=True)

    def health(self, report: Path) -> None:
        self.heading("Health of each endpoint, worst first, and a report for a customer")
        self.show("SELECT * FROM vector_endpoint_health;", result=True)
        query = "SELECT html FROM vector_render_report(vector_tenant_report('initech'));"
        report.parent.mkdir(parents=True, exist_ok=True)
        report.write_text(self.db.value(query), encoding="utf-8")
        print(f"  {query}\n\n    written to {report}\n\nTry it yourself with: make psql")

    def run(self, report: Path) -> None:
        self.send()
        self.trigger()
        self.retry()
        self.outage()
        self.health(report)
