"""These tests change an installation, so each gets a copy of the server to itself."""

import os
import shutil
from pathlib import Path

import pytest

from harness import ROOT, Installation, run


@pytest.fixture(scope="session")
def new_clone(tmp_path_factory):
    """new_clone() gives a clone, by URL, of the working tree as if it had been committed."""
    origin, env = tmp_path_factory.mktemp("origin"), {"GIT_CONFIG_GLOBAL": os.devnull}
    run("git", "init", "--bare", origin, env=env)
    git = ["git", f"--git-dir={origin}", f"--work-tree={ROOT}", "-c", "user.name=test", "-c", "user.email=test@invalid"]
    run(*git, "add", "--all", env=env)
    run(*git, "commit", "--message=snapshot", env=env)

    def clone():
        directory = tmp_path_factory.mktemp("clone")
        run("git", "clone", origin.as_uri(), directory, env=env)
        return directory
    return clone


@pytest.fixture
def bare():
    """A server without the extension."""
    return Installation(install=False)


@pytest.fixture
def own_files(bare):
    """The contents of the files in the server's copy that are not links, nor its programs."""
    def read():
        paths = (Path(directory, name) for top in (bare.pkglibdir, bare.sharedir)
                 for directory, _, names in os.walk(top) for name in names)
        return {path: path.read_bytes() for path in paths if not path.is_symlink()}
    return read


@pytest.fixture
def pgvector(bare, tmp_path):
    """A real pgvector, laid out as `make install DESTDIR=...` would leave it."""
    pg_config = os.environ.get("VECTOR_PGVECTOR") or pytest.skip("pgvector is not installed, and nor is micromamba")
    pkglibdir, sharedir = map(Path, run(pg_config, "--pkglibdir", "--sharedir").stdout.split())
    tree = tmp_path / "pgvector"
    for sources, directory in (([pkglibdir / "vector.so"], bare.pkglibdir),
                               (sharedir.glob("extension/vector[.-]*"), bare.sharedir / "extension")):
        target = tree / directory.relative_to(bare.root)
        target.mkdir(parents=True)
        for source in sources:
            shutil.copy(source, target)
    return tree


@pytest.fixture
def assert_delivers(receiver):
    def check(db):
        """That it delivers a webhook, and has the portal and the outbox."""
        path = f"/{db.name}/{len(receiver.requests())}"
        secret = db.value("SELECT vector_endpoint_secret(vector_endpoint_create(%s, %s))", receiver.url(path), path)
        message_id = db.value("SELECT vector_send('order.paid', '{\"id\": 1}', tenant => %s)", path)
        [request] = receiver.wait_for(1, path)
        assert (request.id, request.json["data"]) == (message_id, {"id": 1})
        assert db.value("SELECT vector_verify(%s, %s, %s)", secret, dict(request.headers), request.body.decode())

        assert db.value("SELECT body FROM vector_portal('GET', '/')") == (ROOT / "src/portal/index.html").read_text()
        for file in (ROOT / "src/portal").glob("*.*s"):
            assert db.value("SELECT body FROM vector_portal('GET', %s)", f"/{file.name}") == file.read_text()
        assert db.value("SELECT vector_outbox_sql()") == (ROOT / "sql/outbox/outbox.sql").read_text()
    return check
