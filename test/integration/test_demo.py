"""`make demo` and `make psql` show what they promise."""

import re
import sys

import pytest

from harness import ROOT, run


def demo(installation, *arguments, **options):
    return run(sys.executable, "-m", "demo", *arguments, cwd=ROOT / "test",
               env={"PG_CONFIG": installation.build.pg_config}, **options)


@pytest.mark.parametrize("options", [[], ["--updated-from", "0.2.0"]], ids=["new", "updated"])
def test_the_tour(installation, tmp_path, options):
    output = demo(installation, "--report", tmp_path / "report.html", *options).stdout
    arrivals = [line.split(": ", 1)[1] for line in output.splitlines() if "receiver: " in line]

    assert all("signature verified" in line for line in arrivals)
    story = "".join(f"{line.split()[1]}{line.split()[-1]} " for line in arrivals)
    assert re.fullmatch("(/acme,200 ){2}/flaky,500 /flaky,200 (/down,503 ){6,}(/down,200 ){5}", story)
    for text in ("circuit_open", "circuit.half_open", "circuit.closed", "success_rate"):
        assert text in output
    assert "initech" in (tmp_path / "report.html").read_text()


def test_the_prompt(installation):
    result = demo(installation, "--prompt", input="SELECT 'endpoints: ' || count(*) FROM vector_endpoints;")
    assert "vector_endpoint_create('http://127.0.0.1:" in result.stdout
    assert "endpoints: 0" in result.stdout
