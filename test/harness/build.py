"""Build the extension under .build/, apart for each server and for the sanitizers."""

import hashlib
import os
import shlex
import shutil
from pathlib import Path
from typing import Mapping, Optional

from .system import locked, run

ROOT = Path(__file__).resolve().parents[2]

SANITIZER_FLAGS = "-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -fno-wrapv -O1"


class Build:
    """PG_CONFIG names the server, VECTOR_SANITIZE turns on the sanitizers, VECTOR_WERROR makes warnings fail."""

    def __init__(self, source: Path = ROOT, flags: str = "", pg_config: Optional[str] = None) -> None:
        self.source = source
        self.pg_config = pg_config or os.environ.get("PG_CONFIG", "pg_config")
        self.sanitize = bool(os.environ.get("VECTOR_SANITIZE"))
        self.flags = flags
        if self.sanitize:
            self.flags += f" {SANITIZER_FLAGS}"
        if os.environ.get("VECTOR_WERROR"):
            self.flags += " -Werror"
        self._config = dict(line.split(" =", 1) for line in run(self.pg_config).stdout.splitlines())
        self.major = int(self.config("version").split()[1].split(".")[0])
        digest = hashlib.sha256(f"{self._config}{self.flags}".encode()).hexdigest()[:8]
        self.directory = source / ".build" / f"pg{self.major}-{digest}"

    def config(self, name: str) -> str:
        """What pg_config --NAME prints."""
        return self._config[name.upper()].strip()

    @property
    def is_debians(self) -> bool:
        return self.config("pkglibdir") == f"/usr/lib/postgresql/{self.major}/lib"

    def make(self, *arguments: str, env: Optional[Mapping[str, str]] = None, check: bool = True) -> str:
        makefiles = ["-f", "../../Makefile"]  # relative, because make cannot work with spaces in a path
        if overrides := os.environ.get("VECTOR_MAKE_OVERRIDES"):
            makefiles += ["-f", overrides]
        with locked(self.directory):
            result = run("make", "-s", f"-j{os.cpu_count()}", *makefiles, f"PG_CONFIG={self.pg_config}",
                         f"COPT={self.flags}", *arguments, cwd=self.directory, env=env, check=check)
        return result.stdout + result.stderr

    def variable(self, name: str) -> list[str]:
        """The words of a make variable, such as CFLAGS."""
        return shlex.split(self.make(f"--eval=show: ; $(info $({name}))@:", "show"))

    def preprocessor_flags(self) -> list[str]:
        return [f"-I{self.source}/src", *self.variable("CPPFLAGS")]

    def pure_sources(self) -> list[Path]:
        """The C files that need no server: they include c.h, where all others include postgres.h."""
        return sorted(path for path in (self.source / "src").rglob("*.c") if '#include "c.h"' in path.read_text())

    def standalone_command(self, program: Path, *sources: Path) -> list[object]:
        """A compiler's arguments for a program that runs without a server."""
        return [*self.preprocessor_flags(), "-o", program, *sources,
                f"-L{self.config('pkglibdir')}", *self.variable("LDFLAGS"),
                "-lpgcommon", "-lpgport", "-lcurl", "-lcrypto", "-lm"]

    def server_runner(self, scratch: Path) -> list[str]:
        """The command that servers run under: Valgrind, if VECTOR_VALGRIND is set."""
        if not os.environ.get("VECTOR_VALGRIND"):
            return []
        return ["valgrind", "--quiet", "--vgdb=no", "--leak-check=no", "--error-markers=VALGRIND-ERROR",
                f"--suppressions={shutil.copy(ROOT / 'test/tools/valgrind.supp', scratch)}"]

    def server_env(self, scratch: Path) -> dict[str, str]:
        """What a server needs in its environment to load this build."""
        if not self.sanitize:
            return {}
        # An empty library that starts AddressSanitizer before all others.  Started from inside another
        # library's constructor, it deadlocks on glibc's locale lock.
        starter = scratch / "start-sanitizer.so"
        run("gcc", "-shared", "-fsanitize=address", "-Wl,-z,initfirst", "-xc", os.devnull, "-o", starter)
        # PostgreSQL leaves its memory to the system at exit, so leak reports would be noise.
        return {"LD_PRELOAD": f"{run('gcc', '-print-file-name=libasan.so').stdout.strip()} {starter}",
                "ASAN_OPTIONS": "detect_leaks=0:abort_on_error=1:detect_stack_use_after_return=0",
                "UBSAN_OPTIONS": "print_stacktrace=1:abort_on_error=1"}
