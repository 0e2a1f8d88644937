"""Build each unit/test_*.c with the pure files of src, and run it.  No server is needed."""

import os

import pytest

from harness import ROOT, Build, run


@pytest.fixture(scope="module")
def build():
    return Build()


@pytest.fixture(scope="module")
def objects(build):
    names = [str(source.relative_to(ROOT).with_suffix(".o")) for source in build.pure_sources()]
    build.make(*names)
    return [build.directory / name for name in names]


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "test/unit").glob("test_*.c")))
def test_unit(build, objects, name, tmp_path):
    source, program = ROOT / f"test/unit/{name}.c", tmp_path / name
    run(*build.variable("CC"), *build.variable("CFLAGS"), *build.standalone_command(program, source, *objects))
    result = run(*os.environ.get("VECTOR_EMULATOR", "").split(), program, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
