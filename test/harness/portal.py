"""The portal as an application reaches it: by vector_portal, or through one of the example servers."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Iterator, Optional

from .build import ROOT
from .database import Database, Queries

EXAMPLES = ROOT / "docs/examples"


@dataclass(frozen=True)
class Reply:
    status: int
    headers: dict[str, str]
    body: str

    @property
    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True)
class Client:
    """Makes requests with one token.  A body that is not a str goes as JSON."""

    session: Queries
    token: Optional[str] = None

    def __call__(self, method: str, path: str, body: object = None) -> Reply:
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        text = body if body is None or isinstance(body, str) else json.dumps(body)
        return Reply(*self.session.row("SELECT * FROM vector_portal(%s, %s, %s, %s)", method, path, headers, text))

    def ok(self, method: str, path: str, body: object = None) -> Any:
        """The JSON of a request that must succeed."""
        reply = self(method, path, body)
        if reply.status >= 300:
            raise AssertionError(f"{method} {path} answered {reply.status} {reply.body}")
        return reply.json if reply.body else None


def refill(session: Queries, tenant: str) -> None:
    """Lets a customer read as if they had rested, for work that asks faster than they may."""
    session.sql("SELECT vector_internal.draw_allowance('reads ' || %s, '-1 day', overdraw => true)", tenant)


@contextmanager
def operator_server(db: Database, port: int = 0) -> Iterator[str]:
    """Runs the standalone server, and gives the link that it prints."""
    command = [sys.executable, str(EXAMPLES / "portal_server.py"), db.dsn, f"--port={port}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env={**os.environ, "LOGNAME": "ops"}) as server:
        try:
            assert server.stdout
            if not (link := server.stdout.readline().strip()):
                raise RuntimeError("the portal's server did not start")
            yield link
        finally:
            server.terminate()
