"""The programs that the benchmark runs: its own, in programs/, and pgbench."""

import functools
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Mapping, Optional

from harness import Database, make_directory, run

from .workload import BODY

PROGRAMS = Path(__file__).parent / "programs"
NODE = os.environ.get("VECTOR_PEER_NODE", "node")


@functools.cache
def compiled(name: str, *libraries: str) -> Path:
    program = make_directory("bench") / name
    run("gcc", "-O2", "-Wall", "-Wextra", "-o", program, PROGRAMS / f"{name}.c", *libraries)
    return program


class Program:
    """A child that answers each line with a line, and ends with its input."""

    def __init__(self, *command: object, env: Optional[Mapping[str, str]] = None) -> None:
        self._name = str(command[0])
        self._process = subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                         text=True, env={"PATH": os.environ["PATH"], **(env or {})})
        self.pid = self._process.pid

    def write(self, line: str) -> None:
        print(line, file=self._process.stdin, flush=True)

    def read(self) -> list[str]:
        assert self._process.stdout
        if not (line := self._process.stdout.readline()):
            raise RuntimeError(f"{self._name} ended with status {self._process.wait()}")
        return line.split()

    def close(self) -> None:
        self._process.communicate(timeout=30)


@dataclass(frozen=True)
class Transactions:
    count: int
    rate: float


def pgbench(database: Database, script: str, seconds: int, clients: int = 1, *options: str) -> Transactions:
    """Run a script as prepared statements, in which :payload is a parameter that holds the body."""
    output = database.cluster.run(
        "pgbench", "--no-vacuum", "--protocol=prepared", f"--time={seconds}", f"--client={clients}",
        f"--jobs={clients}", "--random-seed=1", f"--define=payload={BODY}", "--file=-", *options, database.name,
        input=script).stdout
    count, rate = re.findall(r"(?:actually processed: |tps = )([\d.]+)", output)
    return Transactions(int(count), float(rate))
