"""A private PostgreSQL cluster on loopback, which asks for a password and offers TLS."""

import itertools
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from support.installation import free_port
from support.process import PATIENCE, Launch, eventually

Shutdown = Literal["fast", "immediate"]
# What `pg_ctl stop --mode` sends. An immediate shutdown is a crash: the next start replays the log.
SIGNALS = {"fast": signal.SIGINT, "immediate": signal.SIGQUIT}
ADMINISTRATOR = "postgres"
# It owns its databases and may make more, but is no superuser.
ROLE = "sint"


def _programs() -> Path:
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    assert found[0], "PostgreSQL's server is not installed; tests/interop/run installs it"
    return Path(found[0]).resolve().parent


def _certify(folder: Path, name: str, *options: str) -> Path:
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", f"{name}.key"]
    argv = ["openssl", "req", "-x509", "-days", "2", "-subj", f"/CN={name}", "-out", f"{name}.crt", *key, *options]
    Launch(argv, {"PATH": os.environ["PATH"]}, folder).output()
    return folder / f"{name}.crt"


class Postgres:
    def __init__(self, folder: Path) -> None:
        self.port = free_port()
        self.password = secrets.token_hex(12)
        self.root = _certify(folder, "root")
        self.unrelated_root = _certify(folder, "unrelated")
        leaf = ["-addext", "basicConstraints=critical,CA:FALSE", "-addext", "subjectAltName=DNS:localhost"]
        _certify(folder, "server", "-CA", "root.crt", "-CAkey", "root.key", *leaf)
        (folder / "password").write_text(self.password)
        self._folder, self._programs, self._numbers = folder, _programs(), itertools.count()
        self._server: subprocess.Popen[bytes] | None = None
        # The server refuses to run as root.
        self._account = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        if self._account:
            for path in (folder, *folder.iterdir()):
                os.chown(path, self._account.pw_uid, self._account.pw_gid)

        access = ["--username", ADMINISTRATOR, "--pwfile", "password", "--auth", "scram-sha-256"]
        made = self._spawn("initdb", *access, "--no-sync", "--no-locale", "--encoding", "UTF8").wait(PATIENCE)
        assert made == 0, self.log()
        with (folder / "data" / "postgresql.conf").open("a") as settings:
            settings.write(
                f"listen_addresses = '127.0.0.1'\nport = {self.port}\nunix_socket_directories = ''\n"
                f"ssl = on\nssl_cert_file = '{folder}/server.crt'\nssl_key_file = '{folder}/server.key'\n"
                # Only processes crash here, and what they wrote stays with the operating system.
                "fsync = off\n"
            )

    def _spawn(self, program: str, *arguments: str) -> subprocess.Popen[bytes]:
        with (self._folder / "log").open("ab") as log:
            return subprocess.Popen(
                [self._programs / program, "-D", "data", *arguments],
                cwd=self._folder,
                env={},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                user=self._account.pw_uid if self._account else None,
                group=self._account.pw_gid if self._account else None,
                extra_groups=[] if self._account else None,
            )

    def log(self) -> str:
        return (self._folder / "log").read_text()

    def start(self) -> None:
        server = self._server = self._spawn("postgres")

        def is_ready() -> bool:
            assert server.poll() is None, self.log()
            status = (self._folder / "data" / "postmaster.pid").read_text().split()
            return status[:1] == [str(server.pid)] and status[-1] == "ready"

        eventually(lambda: (self._folder / "data" / "postmaster.pid").exists() or server.poll(), "PostgreSQL to start")
        eventually(is_ready, "PostgreSQL to be ready")

    def stop(self, mode: Shutdown) -> None:
        if self._server:
            self._server.send_signal(SIGNALS[mode])
            self._server.wait(PATIENCE)

    @contextmanager
    def stopped(self, mode: Shutdown = "fast") -> Iterator[None]:
        self.stop(mode)
        try:
            yield
        finally:
            self.start()

    def psql(self, database: str) -> Launch:
        """An administrator's session, which prints bare values."""
        target = f"postgres://{ADMINISTRATOR}@127.0.0.1:{self.port}/{database}"
        argv = [str(self._programs / "psql"), "-XqAt", "--set", "ON_ERROR_STOP=1", target]
        return Launch(argv, {"PGPASSWORD": self.password}, self._folder)

    def sql(self, statement: str, database: str = "postgres") -> str:
        psql = self.psql(database)
        return Launch([*psql.argv, "--command", statement], psql.env, psql.cwd).output().strip()

    def new_database(self) -> str:
        name = f"site{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name} OWNER {ROLE}")
        return name

    def url(self, database: str, *, host: str = "127.0.0.1", port: int | None = None, password: str = "") -> str:
        return f"postgres://{ROLE}{password and ':'}{password}@{host}:{port or self.port}/{database}"


@contextmanager
def cluster() -> Iterator[Postgres]:
    # Not in pytest's folder, which another account cannot enter.
    with tempfile.TemporaryDirectory(prefix="sint-postgres-") as folder:
        postgres = Postgres(Path(folder))
        try:
            postgres.start()
            postgres.sql(f"CREATE ROLE {ROLE} LOGIN CREATEDB PASSWORD '{postgres.password}'")
            yield postgres
        finally:
            postgres.stop("immediate")
