"""A sint installation in a scratch folder, used only as its operator would use it."""

import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support import Json
from support.process import Launch, eventually, repeating


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


class Installation:
    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary = binary
        self.home = folder / "sint"
        self.user_home = folder / "user"
        self.home.mkdir(mode=0o700)
        self.user_home.mkdir()
        address = f"127.0.0.1:{free_port()}"
        self.admin_url = f"http://{address}"
        # In the file, not in a variable, so that it holds for a relay started with an empty environment.
        (self.home / "sint.toml").write_text(f'[admin]\nlisten = "{address}"\n\n[notices]\ndesktop = false\n')

    def program(self, *argv: str | Path) -> Launch:
        """Any program, run by a user who has no settings of their own and has not set SINT_HOME."""
        env = {"PATH": os.environ["PATH"], "HOME": str(self.user_home)}
        return Launch([str(word) for word in argv], env, self.user_home)

    def command(self, *arguments: str | Path) -> Launch:
        return self.program(self.binary, *arguments).with_env(SINT_HOME=str(self.home))

    def run(self, *arguments: str | Path) -> str:
        return self.command(*arguments).output()

    def add(self, name: str, *server: str | Path) -> None:
        self.run("add", name, "--", *server)

    def entry(self, name: str) -> Launch:
        """The emitted client entry as a GUI starts it: in the root folder, with no variable but the entry's own."""
        entry = json.loads(self.run("--emit-claude-config"))["mcpServers"][f"sint-{name}"]
        return Launch([entry["command"], *entry["args"]], entry.get("env", {}), Path("/"))

    def pending(self) -> list[Json]:
        return list(json.loads(self.run("pending", "--json"))["approvals"])

    def held(self, tool: str) -> Json:
        """Waits for the one open request, which must be for `tool`."""
        [request] = eventually(self.pending, f"`{tool}` to be held")
        assert request["tool"] == tool
        return request

    @contextmanager
    def approving(self, *prefixes: str) -> Iterator[None]:
        """Meanwhile, approves each held call of a tool whose name starts with one of these, and denies the rest."""

        def vote() -> None:
            for request in self.pending():
                self.run("approve" if request["tool"].startswith(prefixes) else "deny", request["id"])

        with repeating(vote, 0.2):
            yield

    def curl(self, method: str, path: str, bearer: str | None) -> tuple[int, Json]:
        """The status and body of one request to the admin API."""
        options = ["--silent", "--show-error", "--write-out", "\n%{http_code}", "--request", method]
        if bearer is not None:
            options += ["--header", f"Authorization: Bearer {bearer}"]
        body, _, status = self.program("curl", *options, self.admin_url + path).output().rpartition("\n")
        return int(status), json.loads(body)

    def forwarded(self, tool: str) -> int:
        """How many calls of `tool` the ledger says went to a server."""
        lines = (line for file in self.home.glob("audit/*.jsonl") for line in file.read_text().splitlines())
        return sum(entry["event"] == "forward" and entry.get("tool") == tool for entry in map(json.loads, lines))
