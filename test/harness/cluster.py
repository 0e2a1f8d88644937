"""A throwaway PostgreSQL cluster, reachable only through a socket in its own directory."""

import itertools
import os
import re
import shutil
import signal
import subprocess
from typing import Any, Mapping, Optional, Sequence

import psycopg2

from .database import Database
from .installation import Installation
from .system import TIMEOUT, Daemon, free_port, make_directory, run, wait_until

SETTINGS: dict[str, object] = {
    "shared_preload_libraries": "vector_webhooks",
    "listen_addresses": "",
    "max_worker_processes": 48,
    "max_prepared_transactions": 10,
    "shared_buffers": "64MB",
    "fsync": False,
    "jit": False,
    "timezone": "UTC",
    "log_line_prefix": "%m [%p] %b %d ",
    "vector.allow_http": True,
    "vector.allowed_networks": "127.0.0.0/8",
}

STOP_SIGNALS = {"smart": signal.SIGTERM, "fast": signal.SIGINT, "immediate": signal.SIGQUIT}

# Only a test sends SIGKILL (9) or SIGQUIT (3); any other deadly signal is a fault.
CRASH = re.compile(r"terminated by signal (?![39]\b)\d+|ERROR: \w+Sanitizer|: runtime error: |TRAP: |PANIC: "
                   r"|VALGRIND-ERROR")

# PostgreSQL's own processes complain too, as autovacuum does of a database that was dropped under it.
WORKER_ERROR = re.compile(r'^.*(?:\] vector .* (?:ERROR|FATAL): |"vector .* exited with exit code 1).*', re.MULTILINE)


def _named(settings: Mapping[str, object]) -> dict[str, object]:
    """A keyword cannot hold a dot, so vector_x stands for vector.x, and cron_x for cron.x."""
    return {re.sub(r"^(vector|cron)_", r"\1.", name): value for name, value in settings.items()}


def _literal(value: object) -> str:
    text = ("on" if value else "off") if isinstance(value, bool) else str(value)
    return "'" + text.replace("'", "''") + "'"


class Cluster:
    """Settings go into postgresql.conf on top of SETTINGS; None leaves one at PostgreSQL's default."""

    def __init__(self, installation: Installation, primary: Optional["Cluster"] = None, **settings: object) -> None:
        self.installation = installation
        self.bindir = installation.bindir
        self.directory = make_directory("cluster")
        self.data = self.directory / "data"
        self.log_file = self.directory / "server.log"
        self.host = str(self.directory)
        self.port = free_port()
        self.admin = Database(self, "postgres")
        self.standbys: list[Cluster] = []
        self.server_env: dict[str, str] = dict(primary.server_env) if primary else {}  # for every start
        self._server: Optional[Daemon] = None
        self._serial = itertools.count(1)
        self._log_checked = 0

        if primary:
            primary.run("pg_basebackup", "--checkpoint=fast", "--no-sync", "--write-recovery-conf", "-D", self.data)
            self.settings: dict[str, object] = dict(primary.settings)
        else:
            run("cp", "-a", installation.template, self.data)
            self.settings = {**SETTINGS, "vector.ca_file": installation.authority.ca_file}
        self.configure(**settings, port=self.port, unix_socket_directories=self.host, cron_host=self.host)

    def configure(self, **settings: object) -> None:
        """Change postgresql.conf, for the next start."""
        self.settings.update(_named(settings))
        lines = [f"{name} = {_literal(value)}\n" for name, value in self.settings.items() if value is not None]
        (self.data / "postgresql.conf").write_text("".join(lines))

    # Starting and stopping

    @property
    def running(self) -> bool:
        return self._server is not None and self._server.running

    @property
    def pid(self) -> int:
        assert self._server
        return self._server.process.pid

    def start(self, env: Optional[Mapping[str, str]] = None, open_files: Optional[str] = None,
              under: Sequence[object] = ()) -> "Cluster":
        """Start the server.  open_files is a descriptor limit in prlimit's form, "1024" or "soft:hard".

        under is a command that runs it, such as valgrind.
        """
        assert not self.running
        limit = ["prlimit", f"--nofile={open_files}"] if open_files else []
        under = under or self.installation.build.server_runner(self.directory)
        self._server = Daemon([*limit, *under, self.bindir / "postgres", "-D", self.data], self.log_file,
                              {**self.installation.env, **self.server_env, **(env or {})}, STOP_SIGNALS["immediate"])
        self.wait_ready()
        return self

    def wait_ready(self) -> None:
        def accepts_connections() -> bool:
            try:
                return bool(self.admin.value("SELECT true"))
            except psycopg2.OperationalError:
                return False

        assert self._server
        self._server.wait_ready(accepts_connections)

    def stop(self, mode: str = "fast") -> None:
        if self._server:
            self._server.stop(STOP_SIGNALS[mode])

    def restart(self, mode: str = "fast") -> None:
        self.stop(mode)
        self.start()

    def crash(self) -> None:
        """Stop at once, with no checkpoint; the next start() recovers from WAL."""
        self.stop("immediate")

    def kill(self, pid: int) -> None:
        """SIGKILL one of the server's processes, and wait until the server has recovered from that."""
        since = len(self.log())
        os.kill(pid, signal.SIGKILL)
        self.wait_for_log("all server processes terminated; reinitializing", since)
        self.wait_ready()

    def destroy(self) -> None:
        for standby in self.standbys:
            standby.destroy()
        self.crash()
        shutil.rmtree(self.directory, ignore_errors=True)

    def __enter__(self) -> "Cluster":
        return self if self.running else self.start()

    def __exit__(self, *_: object) -> None:
        self.destroy()

    # Settings of a running server

    def set(self, **settings: object) -> None:
        """ALTER SYSTEM and reload; None resets.  A setting that needs a restart gets one."""
        with self.admin.connect() as session:
            for name, value in _named(settings).items():
                session.sql(f"ALTER SYSTEM SET {name} TO {'DEFAULT' if value is None else _literal(value)}")
        self.reload()

    def reset(self) -> None:
        """Undo every ALTER SYSTEM."""
        if re.search(r"^\w", (self.data / "postgresql.auto.conf").read_text(), re.MULTILINE):
            self.admin.sql("ALTER SYSTEM RESET ALL")
            self.reload()

    def reload(self) -> None:
        # A new session inherits the postmaster's load time, and starts only after all others were signalled.
        loaded = self.admin.value("SELECT pg_conf_load_time() FROM pg_reload_conf()")
        wait_until(lambda: self.admin.value("SELECT pg_conf_load_time()") != loaded, what="the reload")
        if self.admin.value("SELECT bool_or(pending_restart) FROM pg_settings"):
            self.restart()

    # Databases, standbys and programs

    def database(self, name: str) -> Database:
        return Database(self, name)

    def create_database(self, name: Optional[str] = None, encoding: Optional[str] = None,
                        extension: Optional[str] = "vector", template: str = "template0") -> Database:
        database = self.database(name or f"db{next(self._serial)}")
        self.admin.sql(f"CREATE DATABASE {database.identifier} TEMPLATE {self.database(template).identifier}"
                       + (f" ENCODING {_literal(encoding)}" if encoding else ""))
        if extension:
            database.sql(f"CREATE EXTENSION IF NOT EXISTS {extension}")
        return database

    def standby(self, **settings: object) -> "Cluster":
        """A running streaming standby, destroyed with this cluster."""
        standby = Cluster(self.installation, self, **settings)
        self.standbys.append(standby)
        return standby.start()

    def promote(self) -> None:
        if not self.admin.value("SELECT pg_promote()"):
            raise TimeoutError("the standby was not promoted")

    @property
    def env(self) -> dict[str, str]:
        """The environment that leads a client program to this cluster."""
        return {"PGHOST": self.host, "PGPORT": str(self.port), "PGUSER": "postgres"}

    def run(self, program: str, *arguments: object, under: Sequence[object] = (),
            **options: Any) -> "subprocess.CompletedProcess[str]":
        """Run psql, pg_dump, pg_upgrade or the like as the server's user, in this cluster's directory."""
        return run(*under, self.bindir / program, *arguments, env={**self.installation.env, **self.env},
                   unprivileged=True, cwd=self.directory, **options)

    # The server's log

    def log(self, since: int = 0) -> str:
        """The log's text; since is an earlier len(cluster.log())."""
        return self.log_file.read_text(errors="replace")[since:] if self.log_file.exists() else ""

    def worker_errors(self, since: int = 0) -> list[str]:
        """The lines of the log in which one of our workers failed."""
        return WORKER_ERROR.findall(self.log(since))

    def wait_for_log(self, pattern: str, since: int = 0, timeout: float = TIMEOUT) -> None:
        wait_until(lambda: re.search(pattern, self.log(since)), timeout, f"{pattern!r} in the server's log")

    def new_log(self) -> str:
        """What this cluster and its standbys have logged since the last call."""
        text = self.log(self._log_checked)
        self._log_checked += len(text)
        return text + "".join(standby.new_log() for standby in self.standbys)


def find_crash(log: str) -> Optional[str]:
    """The part of a log from its first crash or sanitizer report on."""
    match = CRASH.search(log)
    return log[log.rfind("\n", 0, match.start()) + 1:][:8000] if match else None
