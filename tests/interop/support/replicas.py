"""Three `sint serve` with one config, one set of keys and one database, and the fixtures that set them up."""

import json
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import pytest

from support import Json
from support.exchange import SERVER, Answer, call, call_of, exchange
from support.installation import Installation, free_port
from support.postgres import Postgres, cluster
from support.process import PATIENCE, Launch, eventually
from support.witness import Witness, witnessing

APPROVERS = ["ops", "security"]


class Replica:
    def __init__(self, site: "Site", home: Path) -> None:
        self.site, self.home = site, home
        self.log = home.with_suffix(".log")
        self.port, self.admin_port = free_port(), free_port()
        self.variables: dict[str, str] = {}
        self.process: subprocess.Popen[bytes] | None = None

    def spawn(self) -> None:
        launch = self.site.command("serve").with_env(
            SINT_HOME=str(self.home),
            SINT_MCP__LISTEN=f"127.0.0.1:{self.port}",
            SINT_ADMIN__LISTEN=f"127.0.0.1:{self.admin_port}",
            **self.variables,
        )
        self.home.mkdir(mode=0o700, exist_ok=True)
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                launch.argv, env=launch.env, cwd=launch.cwd, stdout=log, stderr=log, start_new_session=True
            )

    def readiness(self) -> set[int]:
        """What `/readyz` gives on the two listeners."""
        assert self.process
        assert self.process.poll() is None, self.log.read_text()
        with suppress(ConnectionError):
            return {exchange(port, "GET", "/readyz", {}).status for port in (self.port, self.admin_port)}
        return set()

    def wait_until_ready(self) -> None:
        eventually(lambda: self.readiness() == {200}, f"{self.home.name} to be ready")

    def start(self) -> None:
        self.spawn()
        self.wait_until_ready()

    def end(self, ending: signal.Signals) -> int:
        assert self.process
        assert self.process.poll() is None, self.log.read_text()
        self.process.send_signal(ending)
        return self.process.wait(PATIENCE)

    def lose_folder(self) -> None:
        shutil.rmtree(self.home)

    def call(self, tool: str, argument: str, token: str | None = None) -> Answer:
        return call(self.port, token or self.site.token, call_of(tool, argument))

    def admin(self, method: str, path: str, body: Json | None = None, approver: str = APPROVERS[0]) -> Answer:
        headers = {"Authorization": f"Bearer {self.site.bearers[approver]}"}
        return exchange(self.admin_port, method, path, headers, body)

    def approve(self, approval: str, approver: str = APPROVERS[0]) -> Answer:
        return self.admin("POST", f"/v1/approvals/{approval}/approve", {}, approver)


class Site:
    """Its commands run on a fourth machine, which has the config and the keys but none of the replicas' folders."""

    def __init__(self, sint: Installation, postgres: Postgres, witness: Witness) -> None:
        self.sint, self.witness = sint, witness
        self.config = sint.home / "sint.toml"
        self.configure('[paths]\nkeys = "keys"\nlocks = "locks"\n[approval]\nwait = "1s"')
        # Before the store is named, so that the database is still empty when the replicas start.
        for name in APPROVERS:
            sint.run("approver", "add", name)
        sint.run("add", SERVER, "--url", witness.url)
        self.bearers = {name: sint.run("approver", "token", "--as", name).strip() for name in APPROVERS}
        self.database = postgres.new_database()
        (sint.home / "password").write_text(postgres.password + "\n")
        self.configure(f'[store]\nurl = "{postgres.url(self.database)}"\npassword = {{ file = "password" }}')
        self.replicas = [Replica(self, sint.home.with_name(f"replica-{letter}")) for letter in "abc"]

    def configure(self, tables: str) -> None:
        with self.config.open("a") as config:
            config.write(f"\n{tables}\n")

    def start(self, **variables: str) -> list[Replica]:
        """All at once, so that they compete to make the schema."""
        for replica in self.replicas:
            replica.variables |= variables
            replica.spawn()
        for replica in self.replicas:
            replica.wait_until_ready()
        return self.replicas

    def command(self, *arguments: str | Path) -> Launch:
        desk = self.sint.home.with_name("desk")
        return self.sint.command(*arguments).with_env(SINT_HOME=str(desk), SINT_CONFIG=str(self.config))

    def run(self, *arguments: str | Path) -> str:
        return self.command(*arguments).output()

    def issue(self, subject: str, *limits: str) -> str:
        return self.run("token", "issue", "--subject", subject, "--scope", "mcp://*", *limits).strip()

    @cached_property
    def token(self) -> str:
        return self.issue("agent:main")

    def entries(self, event: str) -> list[Json]:
        return list(json.loads(self.run("audit", "list", "--json", "--event", event, "--limit", "100000"))["entries"])

    def forwarded(self) -> list[str]:
        return sorted(map(argument_of, self.entries("forward")))

    def verify(self) -> Json:
        return dict(json.loads(self.run("audit", "verify", "--json")))


def argument_of(entry: Json) -> str:
    [argument] = entry["arguments"].values()
    return str(argument)


def failure_of(launch: Launch) -> str:
    """All that a command prints, on both streams, once it has failed."""
    with subprocess.Popen(
        launch.argv, env=launch.env, cwd=launch.cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            printed, _ = process.communicate(timeout=PATIENCE)
        finally:
            process.kill()
    assert process.returncode > 0, printed
    return printed


@pytest.fixture(scope="session")
def postgres() -> Iterator[Postgres]:
    with cluster() as running:
        yield running


@pytest.fixture
def site(sint: Installation, postgres: Postgres) -> Iterator[Site]:
    """With no replica started yet."""
    with witnessing() as witness:
        made = Site(sint, postgres, witness)
        yield made
        logs = ""
        for replica in made.replicas:
            if replica.process:
                replica.process.kill()
                replica.process.wait()
                logs += f"{replica.log.name}:\n{replica.log.read_text()}"
        # pytest shows it when the test has failed.
        print(logs[-20_000:])
        assert postgres.password not in logs
        assert "panicked" not in logs
