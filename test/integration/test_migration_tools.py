"""The outbox's script as a migration, written as docs/applications.md says and run by each tool's own command.

Prisma's native engine is in no package registry, so its WebAssembly engine runs the migration's file with "db execute".
Its "migrate deploy" fails on any migration, since the driver adapter cannot read the type "name".
"""

import re
import shutil
import sys

import pytest

from harness import ROOT, node_modules, run
from relaying import OUTBOX, create_application

READ_FILE = "from pathlib import Path\n"

# Every definition, to show that no tool changed a character.
FUNCTIONS = """SELECT oid::regprocedure::text, prosrc FROM pg_proc
               WHERE pronamespace::regnamespace::text IN ('public', 'vector_outbox') ORDER BY 1"""


def documented(tool):
    return re.search(rf"\| {tool} \| `(.*)` \|", (ROOT / "docs/applications.md").read_text())[1]


def knex(project):
    (project / "knexfile.js").write_text("module.exports = { client: 'pg', connection: {} };")
    (project / "migrations/1_outbox.js").write_text(f"{documented('Knex')}\nexports.down = async () => {{}};")
    return [node_modules() / ".bin/knex", "migrate:latest"]


def prisma(project):
    (project / "migrations/1_outbox").mkdir()
    shutil.copy(OUTBOX, project / "migrations/1_outbox/migration.sql")
    # With this engineType and an adapter, Prisma downloads no engine.
    (project / "schema.prisma").write_text(
        'datasource db {\n provider = "postgresql"\n url = "postgresql://"\n}\n'
        'generator client {\n provider = "prisma-client-js"\n engineType = "client"\n}\n')
    (project / "prisma.config.ts").write_text(
        'import { PrismaPg } from "@prisma/adapter-pg";\n'
        'export default { experimental: { adapter: true }, engine: "js", adapter: async () => new PrismaPg({}) };')
    return ["env", "CHECKPOINT_DISABLE=1", node_modules() / ".bin/prisma", "db", "execute", "--schema=schema.prisma",
            "--file=migrations/1_outbox/migration.sql"]


def django(project):
    (project / "migrations/__init__.py").touch()
    (project / "migrations/0001_outbox.py").write_text(
        f"{READ_FILE}from django.db import migrations\n"
        f"class Migration(migrations.Migration):\n    operations = [{documented('Django')}]\n")
    (project / "shop").mkdir()
    (project / "settings.py").write_text(
        "import os\nSECRET_KEY = 'k'\nINSTALLED_APPS = ['shop']\nMIGRATION_MODULES = {'shop': 'migrations'}\n"
        "DATABASES = {'default': {'ENGINE': 'django.db.backends.postgresql', 'NAME': os.environ['PGDATABASE']}}\n")
    return [sys.executable, "-m", "django", "migrate", "--settings=settings"]


def alembic(project):
    run(sys.executable, "-m", "alembic", "init", "alembic", cwd=project)
    settings = project / "alembic.ini"
    settings.write_text(re.sub(r"(?m)^sqlalchemy.url.*", "sqlalchemy.url = postgresql://", settings.read_text()))
    shutil.copy(OUTBOX, project / "alembic/versions")
    (project / "alembic/versions/1_outbox.py").write_text(
        f"{READ_FILE}from alembic import op\nrevision, down_revision = '1', None\n"
        f"def upgrade():\n    {documented('Alembic')}\n")
    return [sys.executable, "-m", "alembic", "upgrade", "head"]


@pytest.mark.parametrize("tool", [knex, prisma, django, alembic])
def test_the_script_runs_as_a_migration(app, tmp_path, tool):
    db = create_application(app.cluster, script="SELECT")
    (tmp_path / "migrations").mkdir()
    shutil.copy(OUTBOX, tmp_path / "migrations")

    run(*tool(tmp_path), cwd=tmp_path, env={
        **db.cluster.env, "PGUSER": "owner", "PGDATABASE": db.name, "NODE_PATH": str(node_modules())})

    assert db.rows(FUNCTIONS) == app.rows(FUNCTIONS)
    assert db.value("SELECT vector_send('a', '1')") == db.value("SELECT id FROM vector_outbox.messages")


def test_it_runs_again_after_a_tool_has_reset_its_own_schema(app):
    app.sql("CREATE ROLE resetter; SELECT vector_grant('resetter', 'sender'); DROP SCHEMA public CASCADE;"
            "CREATE SCHEMA public; GRANT ALL ON SCHEMA public TO PUBLIC")
    with app.connect(user="owner") as owner:
        owner.sql(OUTBOX.read_text())
    app.sql("SET ROLE resetter; SELECT vector_send('a', '1')")
    assert app.value("SELECT count(*) FROM vector_outbox.messages") == 1
