"""A real SMTP server on loopback that keeps what it is given."""

import asyncio
import email
import email.policy
import logging
import ssl
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Callable, Iterator, Optional

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from harness import Cluster, free_port, wait_until

logging.getLogger("mail.log").setLevel(logging.CRITICAL)


@dataclass
class Mail:
    sender: str
    recipients: list[str]
    raw: bytes
    encrypted: bool
    greeting: str

    @property
    def message(self) -> Any:
        return email.message_from_bytes(self.raw, policy=email.policy.default)

    def body(self, subtype: str) -> str:
        return str(self.message.get_body((subtype,)).get_content())


class SmtpServer:
    def __init__(self, host: str = "127.0.0.1", starttls: Optional[ssl.SSLContext] = None,
                 tls: Optional[ssl.SSLContext] = None, login: Optional[tuple[str, str]] = None) -> None:
        self.mails: list[Mail] = []
        self.logins: list[tuple[str, str]] = []
        self.refusals: dict[str, str] = {}  # the reply for an address
        self.verdict: Optional[str] = "250 OK"  # the reply to the final dot; None holds it back
        self.stalls = False
        self.stalled = 0
        self._login = login
        port = free_port()
        self.url = f"{'smtps' if tls else 'smtp'}://{host}:{port}"
        self._controller = Controller(self, hostname=host, port=port, ssl_context=tls, tls_context=starttls,
                                      server_hostname="localhost", authenticator=self._authenticate,
                                      auth_require_tls=False, ready_timeout=30)

    def _authenticate(self, server: Any, session: Any, envelope: Any, mechanism: str, given: Any) -> AuthResult:
        self.logins.append((given.login.decode(), given.password.decode()))
        return AuthResult(success=self.logins[-1] == self._login, handled=False)

    async def handle_MAIL(self, server: Any, session: Any, envelope: Any, address: str, options: Any) -> str:
        envelope.mail_from = None if address in self.refusals else address
        return self.refusals.get(address, "250 OK")

    async def handle_RCPT(self, server: Any, session: Any, envelope: Any, address: str, options: Any) -> str:
        if self._login and not session.authenticated:
            return "530 log in first"
        self.stalled += self.stalls
        while self.stalls:
            await asyncio.sleep(0.02)
        if address not in self.refusals:
            envelope.rcpt_tos.append(address)
        return self.refusals.get(address, "250 OK")

    async def handle_DATA(self, server: Any, session: Any, envelope: Any) -> str:
        self.mails.append(Mail(envelope.mail_from, envelope.rcpt_tos, envelope.original_content,
                               server.transport.get_extra_info("ssl_object") is not None, session.host_name))
        while self.verdict is None:
            await asyncio.sleep(0.02)
        return self.verdict

    def wait_for(self, count: int) -> list[Mail]:
        wait_until(lambda: len(self.mails) >= count, what=f"{count} mails")
        return list(self.mails)

    def __enter__(self) -> "SmtpServer":
        self._controller.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stalls, self.verdict = False, "250 OK"
        self._controller.stop()


@pytest.fixture
def new_smtp(cluster: Cluster) -> Iterator[Callable[..., SmtpServer]]:
    """Starts a server, and points the shared cluster at it."""
    with ExitStack() as stack:
        def start(**options: Any) -> SmtpServer:
            server = stack.enter_context(SmtpServer(**options))
            cluster.set(vector_smtp_url=server.url, vector_mail_from="Acme Hooks <hooks@acme.test>")
            return server
        yield start


@pytest.fixture
def smtp(new_smtp: Callable[..., SmtpServer]) -> SmtpServer:
    return new_smtp()
