"""A certificate authority of our own, for HTTPS and SMTP on loopback."""

import datetime
import ipaddress
import ssl
from pathlib import Path
from typing import Sequence

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .system import make_directory

LOOPBACK_NAMES = ("127.0.0.1", "localhost")
DAY = datetime.timedelta(days=1)
LIFETIME = 30 * DAY


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])


def _alternative_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


class Authority:
    def __init__(self) -> None:
        self._directory = make_directory("ca")
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name(self._directory.name)
        self.ca_file = self._directory / "ca.pem"
        self.ca_file.write_bytes(self._sign(self._name, self._key, x509.BasicConstraints(True, None), LIFETIME))
        self.ca_file.chmod(0o644)

    def _sign(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, extension: x509.ExtensionType,
              remaining: datetime.timedelta) -> bytes:
        now = datetime.datetime.now(datetime.timezone.utc)
        builder = x509.CertificateBuilder(self._name, subject, key.public_key(), x509.random_serial_number())
        builder = builder.not_valid_before(now - 2 * DAY).not_valid_after(now + remaining)
        certificate = builder.add_extension(extension, critical=False).sign(self._key, hashes.SHA256())
        return certificate.public_bytes(serialization.Encoding.PEM)

    def issue(self, names: Sequence[str] = LOOPBACK_NAMES, remaining: datetime.timedelta = LIFETIME) -> Path:
        """One PEM file that holds a server's certificate and its key."""
        key = ec.generate_private_key(ec.SECP256R1())
        alternatives = x509.SubjectAlternativeName([_alternative_name(name) for name in names])
        path = self._directory / f"{x509.random_serial_number():x}.pem"
        path.write_bytes(self._sign(_name(names[0]), key, alternatives, remaining)
                         + key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
                                             serialization.NoEncryption()))
        path.chmod(0o644)
        return path

    def server_context(self, names: Sequence[str] = LOOPBACK_NAMES,
                       remaining: datetime.timedelta = LIFETIME) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.issue(names, remaining))
        return context
