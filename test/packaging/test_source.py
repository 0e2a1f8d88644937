"""What users build from: a clone, or the archive for PGXN."""

import json
import os
import re
import zipfile

import pytest

from harness import ROOT, run


@pytest.fixture
def clone(new_clone):
    return new_clone()


def test_a_clone_builds_installs_and_delivers(clone, bare, new_cluster, assert_delivers):
    make = ["make", "-C", clone, f"PG_CONFIG={bare.build.pg_config}", "COPT=-O0 -g0"]
    if overrides := os.environ.get("VECTOR_MAKE_OVERRIDES"):
        make += ["-f", "Makefile", "-f", overrides]
    run(*make, "-j2")
    run(*make, "install", f"DESTDIR={bare.root}")
    assert run("git", "-C", clone, "status", "--porcelain").stdout == ""
    run(*make, "clean")
    assert run("git", "-C", clone, "status", "--porcelain", "--ignored").stdout == ""

    assert_delivers(new_cluster(installation=bare).create_database(extension="vector_webhooks"))


def test_building_against_an_untested_major_version_says_so(tmp_path, installation):
    def messages(*variables):
        return run("make", "--dry-run", "-f", ROOT / "Makefile", f"PG_CONFIG={installation.build.pg_config}",
                   *variables, cwd=tmp_path).stderr

    assert "not been tested" not in messages()
    assert "has not been tested on PostgreSQL 99" in messages("MAJORVERSION=99")


@pytest.mark.parametrize("version, is_enough", [("7.76", False), ("7.81", False), ("7.87", True), ("8.0", True)])
def test_an_old_libcurl_stops_the_build_with_the_way_round(tmp_path, installation, version, is_enough):
    header = tmp_path / "include/curl/curlver.h"
    header.parent.mkdir(parents=True)
    major, minor = version.split(".")
    header.write_text(f"#define LIBCURL_VERSION_MAJOR {major}\n#define LIBCURL_VERSION_MINOR {minor}\n")

    result = run("make", "-f", ROOT / "Makefile", f"PG_CONFIG={installation.build.pg_config}", "CC=gcc",
                 f"CURL_PREFIX={tmp_path}", "check-libcurl" if is_enough else "src/vector.o", cwd=tmp_path, check=False)

    assert (result.returncode == 0) == is_enough and not list(tmp_path.rglob("*.o"))
    assert is_enough or f"and this is {version}." in result.stderr and "CURL_PREFIX" in result.stderr


def test_the_packaging_agrees_with_the_source():
    version = json.loads((ROOT / "META.json").read_text())["version"]
    assert re.findall(r"^Version: +(.*)", (ROOT / "docs/packaging/vector_webhooks.spec").read_text(), re.M) == [version]
    majors = (ROOT / "docs/packaging/debian/pgversions").read_text().split()
    assert f"\nTESTED_MAJORS = {' '.join(majors)}\n" in (ROOT / "Makefile").read_text()
    commands = re.findall(r"\brun: (.*)", (ROOT / ".github/workflows/build.yml").read_text())
    assert commands == ["make test", "make release"], "the workflow runs only what is run here too"


@pytest.fixture
def archive(clone):
    run("make", "-C", clone, "dist")
    [path] = (clone / "dist").iterdir()
    return path


def test_the_archive_builds_by_the_steps_of_the_dockerfile(archive, bare, new_cluster, assert_delivers, tmp_path):
    """All its steps but the two that install packages."""
    if not bare.build.is_debians:
        pytest.skip("the image has Debian's server, and this is another")
    with zipfile.ZipFile(archive) as files:
        files.extractall(tmp_path)
    source = tmp_path / archive.stem
    dockerfile = (source / "docs/docker/Dockerfile").read_text()
    assert re.findall(r"\.sh ([\w-]+)(?![\w/-])", dockerfile) == ["build-packages", "build", "run-packages", "preload"]

    def step(*arguments, **env):
        run("sh", "docs/docker/steps.sh", *arguments, cwd=source, env={
            "PG_CONFIG": bare.build.pg_config, "COPT": "-O0 -g0", "PATH": f"{bare.bindir}:{os.environ['PATH']}",
            **env})

    # The private server's sample is a link to the real one's.
    sample = bare.sharedir / "postgresql.conf.sample"
    original = sample.read_text()
    sample.unlink()
    sample.write_text(original)
    step("build", bare.root)
    step("preload", bare.root)
    run("chmod", "-R", "a+rX", bare.root)
    assert "\nshared_preload_libraries = 'vector_webhooks'\n" in (bare.template / "postgresql.conf").read_text()

    cluster = new_cluster(installation=bare)
    plain, relaying = (cluster.create_database(extension=None) for _ in range(2))
    step(**cluster.env, POSTGRES_USER="postgres", POSTGRES_DB=plain.name)
    step(**cluster.env, POSTGRES_USER="postgres", POSTGRES_DB=relaying.name,
         VECTOR_RELAY_CONNECTION="host=/nowhere password='it\\'s'")
    assert_delivers(plain)
    assert (plain.rows("TABLE vector_relays"), relaying.column("SELECT name FROM vector_relays")) == ([], ["app"])


def test_the_archive_is_what_pgxn_expects(archive):
    top = zipfile.Path(archive) / archive.stem
    meta = json.loads((top / "META.json").read_text())

    assert meta.keys() >= {"name", "version", "abstract", "maintainer", "license", "provides", "meta-spec"}
    assert archive.name == f"{meta['name']}-{meta['version']}.zip"
    extension = meta["provides"]["vector_webhooks"]
    assert extension["version"] == meta["version"]
    assert f"default_version = '{meta['version']}'" in (top / extension["file"]).read_text()
    assert (top / extension["docfile"]).exists()


def test_the_library_exports_only_what_the_server_calls(installation):
    """The server loads libraries into one namespace, where a name like http_init could meet another's."""
    symbols = run("nm", "--dynamic", "--defined-only", "--just-symbols", installation.pkglibdir / "vector_webhooks.so")
    names = {name.removeprefix("pg_finfo_") for name in symbols.stdout.split()}
    assert {name for name in names if not name.startswith("vector_webhooks_")} == {"_PG_init", "Pg_magic_func"}
