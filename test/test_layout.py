"""The rules of the C source: an include never runs upward or in a circle, and pure files need no server."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

from harness import ROOT

SOURCE = ROOT / "src"

# From the ground up.  A folder may include those on its own floor and below, as long as no circle forms.
FLOORS = [
    "base",
    "limits net",
    "settings",
    "args shmem store",
    "counts",
    "access callback endpoints features filter format poll queue secrets send setup signing status",
    "worker",
    "vector"]
FLOOR_OF = {room: number for number, rooms in enumerate(FLOORS) for room in rooms.split()}

# What a pure file may take from PostgreSQL: none of it needs a running server.
PURE_HEADERS = re.compile(r"c\.h|common/.*|lib/(ilist|stringinfo)\.h|mb/pg_wchar\.h|port/.*|utils/palloc\.h")


def includes(path: Path) -> list[str]:
    return re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE)


FILES = {str(path.relative_to(SOURCE)): includes(path) for path in sorted(SOURCE.rglob("*.[ch]"))}
OURS = [(name, header) for name, headers in FILES.items() for header in headers if header in FILES]


def room(name: str) -> str:
    return Path(Path(name).parts[0]).stem


def unit(name: str) -> str:
    """A header and the files that implement it: x.h, x.c, and those in a folder x."""
    folder = str(Path(name).parent)
    return folder if f"{folder}.h" in FILES else name[:-2]


def test_no_include_runs_upward():
    assert {room(name) for name in FILES} <= set(FLOOR_OF), "a new folder needs its floor"
    assert [edge for edge in OURS if FLOOR_OF[room(edge[1])] > FLOOR_OF[room(edge[0])]] == []


def test_no_include_runs_in_a_circle():
    for group in (unit, room):
        graph = TopologicalSorter()
        for name, header in OURS:
            if group(name) != group(header):
                graph.add(group(name), group(header))
        graph.prepare()


def reached(name: str) -> set[str]:
    return {name}.union(*(reached(header) for header in FILES.get(name, [])))


def test_a_file_that_includes_c_h_reaches_nothing_of_the_server():
    """test_unit.py links these files without a server, and so checks the same of what they call."""
    assert [name for name in FILES if name.endswith(".c") and FILES[name][0] not in ("c.h", "postgres.h")] == []
    pure = [name for name in FILES if FILES[name][:1] == ["c.h"]]
    assert {name for name in FILES if room(name) in ("limits", "net") and name.endswith(".c")} <= set(pure)
    assert [(name, header) for name in pure for header in reached(name)
            if header not in FILES and not PURE_HEADERS.fullmatch(header)] == []


def test_each_file_of_shared_memory_opens_with_its_locks():
    openings = {path.name: path.read_text().split("*/")[0] for path in (SOURCE / "shmem").rglob("*.c")}
    assert [name for name, opening in openings.items() if "lock" not in opening.lower()] == []
