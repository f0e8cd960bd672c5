"""An installation in front of the unruly server, whose commands can be started in altered surroundings."""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from support import Json
from support.daemon import listening
from support.exchange import SERVER
from support.installation import Installation, free_port
from support.process import PATIENCE, Launch

APPROVER = "ops"


class Rig(Installation):
    def __init__(self, binary: Path, folder: Path) -> None:
        super().__init__(binary, folder)
        self.folder, self.store = folder, self.home / "sint.db"
        self.journal = folder / "server" / "journal"
        self.journal.parent.mkdir()
        self.server = (sys.executable, "-IS", str(Path(__file__).with_name("unruly_server.py")), self.journal.parent)
        # What goes before each command, and into its environment.
        self.prefix: list[str] = []
        self.variables = {"SINT_APPROVAL__WAIT": "1ms"}
        # Ends whatever a test has started.
        self.cleanup = ExitStack()
        self.run("approver", "add", APPROVER)

    def seal(self, transport: str = "stdio") -> None:
        if transport == "stdio":
            self.add(SERVER, *self.server)
        else:
            port = free_port()
            origin = self.cleanup.enter_context(listening(self.program(*self.server, str(port)), port))
            self.run("add", SERVER, "--url", f"{origin}/mcp")

    def command(self, *arguments: str | Path) -> Launch:
        plain = super().command(*arguments)
        return Launch(self.prefix + plain.argv, plain.env | self.variables, plain.cwd)

    def attempt(self, *arguments: str | Path, given: str = "") -> subprocess.CompletedProcess[str]:
        """A command that may fail."""
        launch = self.command(*arguments)
        return subprocess.run(
            launch.argv, env=launch.env, cwd=launch.cwd, input=given, capture_output=True, text=True, timeout=PATIENCE
        )

    def issue(self, *limits: str) -> str:
        return self.run("token", "issue", "--subject", "agent:test", "--scope", "mcp://*", *limits).strip()

    def approve(self, request: str, *options: str) -> None:
        self.run("approve", request, "--as", APPROVER, *options)

    def seen(self) -> Counter[str]:
        """The arguments of the calls that reached a server."""
        return Counter(self.journal.read_text().splitlines())

    def listed(self, *filters: str) -> list[Json]:
        return list(json.loads(self.run("audit", "list", "--json", *filters))["entries"])

    def verify(self) -> Json:
        return dict(json.loads(self.run("audit", "verify", "--json")))

    def processes(self) -> list[int]:
        """All that work in this installation's folder, which the children of sint inherit."""
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (folder / "cwd").readlink().is_relative_to(self.folder):
                    found.append(int(folder.name))
        return found

    @contextmanager
    def server_being(self, trait: str) -> Iterator[None]:
        """`deaf` stops it reading, and `stubborn` keeps it alive after the end of its input."""
        flag = self.journal.with_name(trait)
        flag.touch()
        try:
            yield
        finally:
            flag.unlink()


@pytest.fixture
def rig(binary: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Rig]:
    made = Rig(binary, tmp_path_factory.mktemp("rig"))
    with made.cleanup:
        yield made
    # pytest keeps the folders of its last runs, and these can be large.
    for file in made.home.glob("audit/*.jsonl"):
        file.unlink()
