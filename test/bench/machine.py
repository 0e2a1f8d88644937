"""What Linux knows of the hardware and of processes."""

import os
import platform
import re
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Callable, TypeVar

from harness import Installation, run

from .tools import NODE

T = TypeVar("T")

MEGABYTE = 1024 * 1024


def _field(path: str, name: str) -> str:
    match = re.search(rf"^{name}\s*:\s*(.*?)( kB)?$", Path(path).read_text(), re.MULTILINE)
    return match[1] if match else ""


def describe(installation: Installation) -> str:
    processor = _field("/proc/cpuinfo", "model name") or platform.machine()
    gigabytes = int(_field("/proc/meminfo", "MemTotal")) / MEGABYTE
    return (f"{len(os.sched_getaffinity(0))} cores of {processor}, {gigabytes:.0f} GB of memory; "
            f"{installation.build.config('version').split(' (')[0]}, {run('curl-config', '--version').stdout.strip()}, "
            f"Node.js {run(NODE, '--version').stdout.strip('v' + os.linesep)}.")


def stolen_seconds() -> float:
    """How long, since the boot, this virtual machine's cores have waited for their host."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def private_megabytes(pid: int) -> float:
    """Resident memory that is the process's own: no shared buffers, and no mapped files."""
    return int(_field(f"/proc/{pid}/status", "RssAnon")) / 1024


def peak_megabytes(pid: int, work: Callable[[], T]) -> tuple[float, T]:
    """The most private memory that a process has during some work, and the work's result."""
    peak = private_megabytes(pid)
    with ThreadPoolExecutor() as pool:
        working = pool.submit(work)
        while not working.done():
            peak = max(peak, private_megabytes(pid))
            wait([working], 0.02)
    return peak, working.result()


def _cpu_seconds(pid: int) -> tuple[dict[str, float], float]:
    """How long a process and each of its children has run, and its ended children in all."""
    living = {}
    for process in [str(pid), *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]:
        with suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
            living[process] = int(Path(f"/proc/{process}/schedstat").read_text().split()[0]) / 1e9
    ended_ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    return living, sum(map(int, ended_ticks)) / os.sysconf("SC_CLK_TCK")


def parent(pid: int) -> int:
    return int(_field(f"/proc/{pid}/status", "PPid"))


def family_cpu_seconds(pid: int) -> float:
    """How long all threads of a process have run, and its children, living or ended."""
    with suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(family_cpu_seconds(int(each)) for each in children)
    return 0


def cpu_percent(pid: int, seconds: float) -> float:
    """The share of one core that a process and its children use during the next seconds."""
    before, ended_before = _cpu_seconds(pid)
    time.sleep(seconds)
    after, ended_after = _cpu_seconds(pid)
    living = sum(total - before.pop(process, 0) for process, total in after.items())
    # Ended children are counted in whole ticks, which can be less than they had already run.
    ended = max(0.0, ended_after - ended_before - sum(before.values()))
    return 100 * (living + ended) / seconds
