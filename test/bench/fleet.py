"""Thousands of https receivers on loopback, and the contenders as they send to them."""

import datetime
import re
import ssl
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Optional, Sequence

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from harness import make_directory, run

from . import machine
from .lab import Lab
from .measures import BARE_LOOP
from .receivers import FastReceiver
from .senders import Graphile, Sender, Vector
from .tools import NODE, PROGRAMS, Program, compiled
from .workload import EVENT_TYPE, KEY, SECRET

# libcurl itself resolves names below localhost, to loopback.
DOMAIN = "hosts.localhost"

Signer = tuple[x509.Name, rsa.RSAPrivateKey]


def _certify(name: str, bits: int, issuer: Optional[Signer], extension: x509.ExtensionType) -> tuple[Signer, bytes]:
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    key = rsa.generate_private_key(65537, bits)
    issuer_name, issuer_key = issuer or (subject, key)
    now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(issuer_name, subject, key.public_key(), x509.random_serial_number(),
                                      now - day, now + 90 * day)
    certificate = builder.add_extension(extension, critical=False).sign(issuer_key, hashes.SHA256())
    return (subject, key), certificate.public_bytes(serialization.Encoding.PEM)


class Chain:
    """RSA keys of the usual sizes in a root, an intermediate and a server.  ca_file has the system's roots too."""

    def __init__(self) -> None:
        root, root_pem = _certify("Fleet Root", 4096, None, x509.BasicConstraints(True, None))
        middle, middle_pem = _certify("Fleet Intermediate", 2048, root, x509.BasicConstraints(True, 0))
        (_, key), pem = _certify(DOMAIN, 2048, middle, x509.SubjectAlternativeName([x509.DNSName(f"*.{DOMAIN}")]))
        directory = make_directory("fleet")
        self.ca_file, self.server_file = directory / "ca.pem", directory / "server.pem"
        self.ca_file.write_bytes(Path(ssl.get_default_verify_paths().cafile).read_bytes() + root_pem)
        self.ca_file.chmod(0o644)
        self.server_file.write_bytes(pem + middle_pem + key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))


def preferred_group(lab: Lab) -> str:
    """The key exchange that the system's OpenSSL offers first."""
    address = f"127.0.0.1:{FastReceiver(lab).tls_port}"
    hello = run("openssl", "s_client", "-trace", "-connect", address, input="").stdout
    return str(re.findall(r"NamedGroup: (?:ecdh_)?(\w+)", hello)[0]).replace("x25519", "X25519")


class Fleet:
    """programs/fleet_receiver.js, under as many names as there are hosts."""

    KINDS = ("new", "resumed", "reused")

    def __init__(self, hosts: int, chain: Chain, group: str, idle_ms: int) -> None:
        self.chain, self.group = chain, group
        self._program = Program(NODE, PROGRAMS / "fleet_receiver.js", chain.server_file, group, idle_ms)
        port, = self._program.read()
        self.urls = [f"https://h{number}.{DOMAIN}:{port}/" for number in range(hosts)]
        self.counts = dict.fromkeys(self.KINDS, 0)
        self.latencies_ms: list[float] = []

    def requests(self) -> int:
        """Also brings counts and latencies_ms up to date."""
        self._program.write("")
        numbers = list(map(int, self._program.read()))
        self.counts = dict(zip(self.KINDS, numbers))
        self.latencies_ms += [nanoseconds / 1e6 for nanoseconds in numbers[len(self.KINDS):]]
        return sum(self.counts.values())

    def close(self) -> None:
        self._program.close()


class Caller(ABC):
    """Sends to the fleet's hosts, which it knows by number."""

    @abstractmethod
    def send(self, hosts: Sequence[int], body: str) -> None:
        """In one transaction."""

    @abstractmethod
    def successes(self) -> int: ...

    @abstractmethod
    def cpu_seconds(self) -> float:
        """Of all that delivers and logs, without the session that sends."""

    @abstractmethod
    def close(self) -> None: ...


class QueueCaller(Caller):
    def __init__(self, sender: Sender, statement: str, programs: Sequence[int] = ()) -> None:
        self._sender, self._programs = sender, programs
        sender.session.sql(f"PREPARE send (int[], json) AS {statement}")
        self._session = sender.session.value("SELECT pg_backend_pid()")
        self._postmaster = machine.parent(self._session)

    def send(self, hosts: Sequence[int], body: str) -> None:
        self._sender.session.sql("EXECUTE send(%s, %s)", list(hosts), body)

    def successes(self) -> int:
        return self._sender.successes()

    def cpu_seconds(self) -> float:
        return sum(map(machine.family_cpu_seconds, [self._postmaster, *self._programs])) \
            - machine.family_cpu_seconds(self._session)

    def close(self) -> None:
        self._sender.__exit__()


def vector_caller(kind: type[Vector], lab: Lab, fleet: Fleet) -> Caller:
    """Each host is a tenant."""
    sender = kind(lab)
    sender.lab.cluster.set(vector_ca_file=fleet.chain.ca_file)
    sender.session.sql("SELECT vector_endpoint_create(url, (n - 1)::text, secret => %s, envelope => false)"
                       " FROM unnest(%s::text[]) WITH ORDINALITY AS u (url, n)", SECRET, fleet.urls)
    return QueueCaller(sender, f"SELECT count(vector_send('{EVENT_TYPE}', $2, host::text)) FROM unnest($1) host")


def graphile_caller(lab: Lab, fleet: Fleet) -> Caller:
    sender = Graphile(lab, fleet.urls[0].replace("h0.", "*."), processes=1, ca_file=fleet.chain.ca_file,
                      group=fleet.group)
    sender.release()
    return QueueCaller(sender, """
        SELECT count(*) FROM graphile_worker.add_jobs(ARRAY(
            SELECT ('deliver', json_build_object('host', 'h' || host, 'body', $2),
                    NULL, NULL, NULL, NULL, NULL, NULL)::graphile_worker.job_spec
            FROM unnest($1) host))""", sender.pids())


class BareCaller(Caller):
    name = BARE_LOOP

    def __init__(self, lab: Lab, fleet: Fleet) -> None:
        self._urls = fleet.urls
        self._program = Program(compiled("bare_loop", "-lcurl", "-lcrypto"), 0, 0, 256, KEY, "", fleet.chain.ca_file,
                                "-")

    def send(self, hosts: Sequence[int], body: str) -> None:
        self._program.write("\n".join(f"{self._urls[host]} {body}" for host in hosts))

    def successes(self) -> int:
        self._program.write("")
        return int(self._program.read()[0])

    def cpu_seconds(self) -> float:
        return machine.family_cpu_seconds(self._program.pid)

    def close(self) -> None:
        self._program.close()
