"""docs/tutorial.md, step by step, with its own customer and the output that it shows."""

import re
import sys

from harness import ROOT, Daemon, free_port, make_directory, wait_until


def test_from_a_new_database_to_a_recovered_outage(new_cluster):
    port, directory = free_port(), make_directory()
    page = (ROOT / "docs/tutorial.md").read_text().replace("8080", str(port))
    blocks = iter(re.findall(r"^```(?!sh)\w*\n(.*?)^```\n", page.split("Restart with")[1], re.S | re.M))
    cluster = new_cluster(vector_allow_http=None, vector_allowed_networks=None)

    def psql(script):
        return [line.rstrip() for line in cluster.run("psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-P", "footer=off",
                                                      input=script).stdout.splitlines() if line]

    def shows(script, expected):
        wait_until(lambda: psql(script) == expected.splitlines(), what=expected)

    def customer():
        daemon = Daemon([sys.executable, "-c", program, secret], directory / "log")
        daemon.wait_for_port(port)
        return daemon

    def printed():
        return re.findall(r"^(?:verified|forged) .*", (directory / "log").read_text(), re.MULTILINE)

    psql(next(blocks))
    cluster.reload()
    secret, program = psql(next(blocks))[-1].strip(), next(blocks)

    with customer():
        psql(next(blocks))
        [line] = wait_until(printed)
        assert re.sub(r'"20.*Z"', "", line) == re.sub(r'"20.*Z"', "", next(blocks).strip())
        cluster.admin.wait_for("SELECT status FROM vector_deliveries", "succeeded")

    psql(next(blocks))
    shows(next(blocks), next(blocks))

    with customer():
        assert psql(next(blocks)) == next(blocks).splitlines()
        shows(next(blocks), next(blocks))
    assert [re.sub(r" \{.*\"data\"", "", line) for line in printed()] == [
        'verified:{"id": 42}}', 'verified:{"id": 44}}']

    psql(next(blocks))
    assert list(blocks) == []
