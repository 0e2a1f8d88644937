"""An application's database with the outbox, on a server that lacks the extension."""

from harness import ROOT

OUTBOX = ROOT / "sql/outbox/outbox.sql"


def old_outbox():
    """The script of 0.2.0, which that release's install script holds for vector_outbox_sql()."""
    return (ROOT / "sql/releases/0.2.0.sql").read_text().split("$outbox$")[1]


def plain_settings(**settings):
    return {"shared_preload_libraries": None, "vector.allow_http": None, "vector.allowed_networks": None,
            "vector.ca_file": None, **settings}


def create_application(cluster, name=None, encoding=None, before="", script=None):
    """Its owner, "owner", is no superuser."""
    if not cluster.admin.value("SELECT to_regrole('owner') IS NOT NULL"):
        cluster.admin.sql("CREATE ROLE owner LOGIN CREATEROLE")
    db = cluster.create_database(name, encoding, extension=None)
    db.sql(f"ALTER DATABASE {db.identifier} OWNER TO owner")
    with db.connect(user="owner") as owner:
        owner.sql(f"{before}; {script or OUTBOX.read_text()}")
    return db


def set_lease(app, time):
    app.sql(f"""CREATE OR REPLACE FUNCTION vector_outbox.lease_time() RETURNS interval
                    LANGUAGE sql AS $$SELECT interval '{time}'$$""")


def connection_to(db, *others):
    clusters = [db.cluster, *others]
    return (f"host={','.join(c.host for c in clusters)} port={','.join(str(c.port) for c in clusters)} "
            f"dbname={db.name} user=vector_relay password=hush")


def wait_until_taken(app):
    app.wait_for("SELECT count(*) FROM vector_outbox.messages", 0)
