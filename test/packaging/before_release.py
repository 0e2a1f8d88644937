"""`make test-packages`: the checks that are too slow for `make test`, or need tools that it does not."""

import json
import os
from pathlib import Path

import pytest

from harness import ROOT, Build, run

CHECKERS = Path(os.environ["VECTOR_CACHE"], "checkers/bin")


@pytest.fixture(scope="module")
def release(new_clone):
    """As it is published: optimized, and after pg_regress has passed on the package's files."""
    clone = new_clone()
    assert "tests passed" in run("make", "-C", clone, "release", f"PG_CONFIG={Build().pg_config}").stdout
    return clone / "dist"


def test_lintian_finds_nothing(release):
    run("lintian", "--fail-on=error,warning", "--display-info", *release.glob("*.changes"))


def test_the_rpm_delivers_and_leaves_nothing_behind(release, bare, own_files, new_cluster, assert_delivers, tmp_path):
    """Built for the server at hand, with its paths in place of those of yum.postgresql.org."""
    config, topdir = bare.build.config, tmp_path / "rpm"
    macros = {"_topdir": topdir, "_sourcedir": release, "pgmajorversion": bare.major,
              "pginstdir": Path(config("bindir")).parent, "pglibdir": config("pkglibdir"),
              "pgsharedir": config("sharedir")}
    run("rpmbuild", "-ba", "--nodeps", *(f"--define={name} {value}" for name, value in macros.items()),
        ROOT / "docs/packaging/vector_webhooks.spec", env={"COPT": "-O0"})
    [package] = topdir.glob(f"RPMS/*/vector_webhooks_{bare.major}-[0-9]*.rpm")

    def rpm(*arguments):
        # The scriptlets run on this machine, where DPKG_ROOT leads them to the private server.
        run("rpm", f"--dbpath={tmp_path}/database", "--nodeps", *arguments, env={"DPKG_ROOT": str(bare.root)})

    install = ["--upgrade", "--replacepkgs", "--badreloc", f"--relocate=/usr={bare.root}/usr", package]
    rpm(*install)
    rpm(*install)
    assert_delivers(new_cluster(installation=bare).create_database(extension="vector"))
    rpm("--erase", f"vector_webhooks_{bare.major}")
    assert own_files() == {}


def test_the_spec_refuses_rhel_9():
    result = run("rpmspec", "--parse", "--define=pgmajorversion 17", "--define=rhel 9",
                 ROOT / "docs/packaging/vector_webhooks.spec", check=False)
    assert result.returncode != 0 and "libcurl 7.87" in result.stderr


def test_actionlint_finds_nothing():
    run(CHECKERS / "actionlint", *ROOT.glob(".github/workflows/*"))


@pytest.mark.parametrize("major", ["17", "18"])
def test_compose_keeps_the_data_in_its_volume(major):
    output = run(CHECKERS / "docker-compose", "--file", ROOT / "docs/docker/compose.yaml", "config", "--format=json",
                 env={"PG_MAJOR": major, "POSTGRES_PASSWORD": "p", "VECTOR_RELAY_CONNECTION": "host=app"}).stdout
    service = json.loads(output)["services"]["vector"]
    assert service["build"]["args"] == {"PG_MAJOR": major}
    assert [volume["target"] for volume in service["volumes"]] == [service["environment"]["PGDATA"]]
