"""A relay verifies its server.  Every name here leads to loopback, through hostaddr."""

import re

import pytest

from harness import ROOT, run
from relaying import create_application, plain_settings

HOST = "shop.example.com"


def error_of(db, name, connection):
    """None once it has fetched."""
    db.sql("SELECT vector_relay_create(%s, %s)", name, connection)
    return outcome(db, name)


def outcome(db, name):
    db.wait_for("SELECT last_error IS NOT NULL OR last_pull_at IS NOT NULL FROM vector_relays WHERE name = %s",
                True, name)
    return db.value("SELECT last_error FROM vector_relays WHERE name = %s", name)


@pytest.fixture(scope="module")
def app(new_module_cluster, plain_installation, installation):
    cluster = new_module_cluster(installation=plain_installation, start=False, **plain_settings(
        listen_addresses="127.0.0.1", ssl=True, ssl_cert_file="own.pem", ssl_key_file="own.pem"))
    run("install", "-m", "600", installation.authority.issue([HOST]), cluster.data / "own.pem", unprivileged=True)
    return create_application(cluster.start(), "shop")


def test_a_relay_to_another_host_verifies_it_unless_told_otherwise(new_cluster, app, authority):
    cluster = new_cluster(start=False)
    services = cluster.directory / "services.conf"
    services.write_text(f"[shop]\nsslrootcert={authority.ca_file}\n")
    cluster.start(env={"HOME": str(cluster.directory), "PGSERVICEFILE": str(services)})
    where = f"hostaddr=127.0.0.1 port={app.cluster.port}"
    plain = f"host={HOST} {where} dbname=shop user=vector_relay"
    db = cluster.create_database(extension="vector VERSION '0.2.0'")
    db.sql("INSERT INTO vector_internal.relays (name, connection) VALUES ('old', %s), ('old require', %s)",
           plain.replace(HOST, "other.example.com"), f"{plain} sslmode=require")
    db.sql("ALTER EXTENSION vector UPDATE")

    documented = re.findall(rf"host={HOST}[^`'\n]*", (ROOT / "docs/managed.md").read_text())
    assert len(documented) == 2
    for number, connection in enumerate((
            *(f"{each} {where}" for each in documented), f"{plain} sslmode=verify-full",
            rf"{plain} password='it\'s \\'",
            f"postgresql://vector_relay@{HOST}/shop?{where.replace(' ', '&')}")):
        assert error_of(db, f"good{number}", connection) is None
    assert app.column("SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) "
                      "WHERE usename = 'vector_relay'") == [True]
    assert "does not match host name" in error_of(db, "impostor", plain.replace(HOST, "other.example.com"))

    cluster.set(vector_ca_file="")
    assert re.search("certificate verify failed.*sslrootcert=", error_of(db, "unknown", plain))
    assert error_of(db, "named", f"{plain} sslrootcert={authority.ca_file}") is None
    assert error_of(db, "service", f"{plain} service=shop") is None
    assert error_of(db, "lax", f"{plain} sslmode=require") is None
    assert outcome(db, "old") is outcome(db, "old require") is None

    app.cluster.set(ssl=False)
    assert "sslmode=disable" in error_of(db, "bare", f"{plain} password=")
    assert error_of(db, "near", plain.replace(HOST, "localhost")) is None
