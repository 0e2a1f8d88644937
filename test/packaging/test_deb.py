"""What `make release` builds, and its Debian package, installed by dpkg into a private copy of the server."""

import re
import sys

import pytest
from released_database import contents, create_roles, fill, release, view_columns

from harness import Build, run
from harness.releases import release_source

# Quick to build.  `make test-packages` checks the packages as they are published.
QUICKLY = {"DEB_BUILD_OPTIONS": "noopt nocheck", "DEB_CFLAGS_APPEND": "-g1", "DPKG_DEB_COMPRESSOR_TYPE": "none"}

# 0.2.0's own packer, on the build that the update tests use too.
PACK_0_2_0 = """
import pathlib, sys, harness, tools.deb
print(tools.deb.build_package(harness.Build(flags="-O0 -g0"), *[pathlib.Path(sys.argv[1])] * 2))"""


@pytest.fixture(scope="module")
def files(new_clone):
    build = Build()
    if not build.is_debians:
        pytest.skip("this server is not from a Debian package")
    clone = new_clone()
    run("make", "-C", clone, "release", f"PG_CONFIG={build.pg_config}", env=QUICKLY)
    assert run("git", "-C", clone, "status", "--porcelain").stdout == ""
    return clone / "dist"


@pytest.fixture
def package(files):
    [path] = files.glob("*-vector-webhooks_*.deb")
    return path


@pytest.fixture
def dpkg(bare):
    database = bare.root / "var/lib/dpkg"
    (database / "updates").mkdir(parents=True)
    (database / "status").touch()
    return lambda *arguments: run("dpkg", f"--root={bare.root}", f"--admindir={database}", f"--log={database}/log",
                                  "--force-depends,not-root,script-chrootless", *arguments).stdout


@pytest.fixture
def pgvector_package(pgvector):
    (pgvector / "DEBIAN").mkdir(0o755)
    (pgvector / "DEBIAN/control").write_text(
        "Package: pgvector\nVersion: 1\nArchitecture: all\nMaintainer: test\nDescription: pgvector's files\n")
    run("dpkg-deb", "-Znone", "--root-owner-group", "--build", pgvector)
    return pgvector.with_suffix(".deb")


def field(package, name):
    return run("dpkg-deb", "--field", package, name).stdout.strip()


def test_a_release_has_its_sources_symbols_and_checksums(files, package, tmp_path):
    checked = run("sha256sum", "--check", "--strict", "SHA256SUMS", cwd=files).stdout.splitlines()
    assert set(checked) == {f"{path.name}: OK" for path in files.iterdir() if path.name != "SHA256SUMS"}
    assert len(list(files.glob("*.zip"))) == 1

    run("dpkg-source", "--no-copy", "--extract", *files.glob("*.dsc"), tmp_path / "source")
    assert f"Package: {field(package, 'Package')}\n" in (tmp_path / "source/debian/control").read_text()

    [symbols] = files.glob("*-dbgsym_*")
    for path in (package, symbols):
        run("dpkg-deb", "--extract", path, tmp_path)
    [build_id] = re.findall(r"Build ID: (\w+)", run("readelf", "--notes", *tmp_path.glob("usr/lib/**/*.so")).stdout)
    debug = tmp_path / f"usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    assert ".debug_line" in run("readelf", "--sections", debug).stdout


def test_the_package_delivers_and_leaves_nothing_behind(bare, package, dpkg, own_files, new_cluster, assert_delivers):
    needed = {each.split()[0] for each in field(package, "Depends").split(",")}
    assert {f"postgresql-{bare.major}", "libcurl4"} <= needed
    dpkg("--install", package)
    dpkg("--install", package)
    documents = bare.root / "usr/share/doc" / field(package, "Package")
    changes = run("dpkg-parsechangelog", "--file", documents / "changelog.Debian.gz")
    assert changes.stderr == "" and re.fullmatch(r"[\w ]+ <\S+@\S+>", field(package, "Maintainer"))
    for name in ("Version", "Maintainer"):
        assert f"{name}: {field(package, name)}\n" in changes.stdout
    assert (documents / "sql/outbox/outbox.sql").exists()
    assert_delivers(new_cluster(installation=bare).create_database(extension="vector"))

    dpkg("--remove", field(package, "Package"))
    assert own_files() == {}


def test_it_upgrades_the_package_of_0_2_0_with_its_data(bare, package, dpkg, own_files, new_cluster, receiver,
                                                        assert_delivers, tmp_path):
    dpkg("--install", run(sys.executable, "-c", PACK_0_2_0, tmp_path, cwd=release_source("0.2.0") / "test",
                          env={"PG_CONFIG": bare.build.pg_config}).stdout.strip())
    cluster = new_cluster(installation=bare, vector_smtp_url="smtp://127.0.0.1:1", vector_mail_from="hooks@example.com")
    create_roles(cluster)
    db = cluster.create_database()
    fill(db, receiver, False, "0.2.0")
    columns = view_columns(db)
    before = contents(db, columns)

    dpkg("--refuse-downgrade", "--install", package)
    cluster.restart()
    db.sql("ALTER EXTENSION vector UPDATE")

    assert field(package, "Version") == db.value("SELECT extversion || '-1' FROM pg_extension WHERE extname = 'vector'")
    assert contents(db, columns) == before
    release(db, receiver, before["secrets"])
    assert_delivers(db)
    dpkg("--remove", field(package, "Package"))
    assert own_files() == {}


@pytest.mark.parametrize("ours_first", [True, False])
def test_it_installs_beside_pgvectors_package(bare, package, pgvector, pgvector_package, dpkg, own_files, ours_first):
    theirs = {bare.root / path.relative_to(pgvector): path.read_bytes() for path in pgvector.rglob("vector*")}

    for path in (package, pgvector_package) if ours_first else (pgvector_package, package):
        dpkg("--install", path)
    assert theirs.items() < own_files().items()
    assert bare.has_extension("vector_webhooks")

    dpkg("--remove", field(package, "Package"))
    assert own_files() == theirs
