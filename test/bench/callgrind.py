"""Counting the server's instructions, which do not vary with the host's speed.

A process writes out its counts at each mark, so what lies between two marks leaves out starting and warming up.
"""

import os
import re
import shutil
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator, Mapping, Sequence

from harness import Cluster, Database, make_directory

from .lab import poll

# A backend is marked by a call of the first, and a worker by a reload.
MARKS = ("pg_backend_pid", "ProcessConfigFile")
CALL = re.compile(r"^fn=(.*)|^cfn=(.*)\ncalls=.*\n\S+ (\d+)", re.MULTILINE)


class Profile:
    """Instructions for each of so many repetitions.  VECTOR_PROFILES names a directory to keep the file in."""

    def __init__(self, file: Path, repetitions: int, name: str) -> None:
        text = file.read_text()
        self._repetitions = repetitions
        self.total = int(re.findall(r"^totals: (\d+)", text, re.MULTILINE)[0]) / repetitions
        self._calls: Counter[tuple[str, str]] = Counter()
        caller = ""
        for function, callee, cost in CALL.findall(text):
            caller = function or caller
            self._calls[caller, callee] += int(cost or 0)
        if directory := os.environ.get("VECTOR_PROFILES"):
            shutil.copy(file, Path(directory, re.sub(r"[^\w.]+", "-", name)))

    def within(self, functions: str, called_by: str = ".*") -> float:
        """In the functions that match the pattern, and in all that they call."""
        return sum(cost for (caller, callee), cost in self._calls.items()
                   if re.fullmatch(functions, callee) and re.fullmatch(called_by, caller)
                   and not re.fullmatch(functions, caller)) / self._repetitions


def _command(directory: Path) -> list[object]:
    return ["valgrind", "--tool=callgrind", "--quiet", "--vgdb=no", "--compress-strings=no",
            f"--callgrind-out-file={directory}/%p", *(f"--dump-before={mark}" for mark in MARKS)]


def _parts(directory: Path, pid: object = "*") -> list[Path]:
    """What was written at marks, in order.  The last line of a file shows that it is whole."""
    return sorted((file for file in directory.glob(f"{pid}.*") if "\ntotals: " in file.read_text()),
                  key=lambda file: int(file.suffix[1:]))


def count_statements(database: Database, works: Mapping[str, tuple[Sequence[str], Sequence[str]]],
                     repetitions: int) -> dict[str, Profile]:
    """Each work is the statements that prepare it, and those that are counted.  They run in single-user mode."""
    cluster, directory, mark = database.cluster, make_directory("callgrind"), f"SELECT {MARKS[0]}()"
    lines = [line for before, counted in works.values() for line in (*before, mark, *counted, mark)]
    cluster.stop()
    cluster.run("postgres", "--single", "-D", cluster.data, "-c", "exit_on_error=on", database.name,
                under=_command(directory), input="".join(f"{line}\n" for line in lines))
    cluster.start()
    parts = _parts(directory)[1 - 2 * len(works)::2]
    return {name: Profile(file, repetitions, name) for name, file in zip(works, parts)}


class CountedServer:
    def __init__(self, cluster: Cluster, directory: Path) -> None:
        self._cluster = cluster
        self._directory = directory

    def mark(self, pid: int) -> Path:
        """The counts of a worker since its last mark."""
        before = len(_parts(self._directory, pid))
        self._cluster.admin.sql("SELECT pg_reload_conf()")
        poll(lambda: len(_parts(self._directory, pid)) > before, "the worker's counts", 0.1)
        return _parts(self._directory, pid)[-1]


@contextmanager
def counted_server(cluster: Cluster) -> Iterator[CountedServer]:
    directory = make_directory("callgrind")
    cluster.stop()
    cluster.start(under=_command(directory))
    try:
        yield CountedServer(cluster, directory)
    finally:
        cluster.restart()
