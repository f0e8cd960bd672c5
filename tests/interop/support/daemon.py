"""Servers on loopback: `sint serve`, and those that it stands in front of."""

import json
import socket
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from support import Json
from support.installation import Installation, free_port
from support.process import PATIENCE, Launch, eventually, repeating

HERE = Path(__file__).parent
# With -B, since it is not given the variable that keeps bytecode out of the source tree.
FIXTURE = (sys.executable, "-B", str(HERE.parent / "fixture_server.py"))


@dataclass(frozen=True)
class Daemon:
    origin: str
    bearer: str

    def url(self, server: str) -> str:
        return f"{self.origin}/mcp/{server}"


def preloading(launch: Launch, script: str) -> Launch:
    """A Node program, with one of the scripts in this folder run first."""
    return launch.with_env(NODE_OPTIONS=f'--require "{HERE / script}"')


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _request(origin: str, method: str, path: str, headers: dict[str, str]) -> tuple[int, bytes]:
    with closing(HTTPConnection(origin.removeprefix("http://"), timeout=PATIENCE)) as connection:
        connection.request(method, path, headers=headers)
        with connection.getresponse() as response:
            return response.status, response.read()


@contextmanager
def listening(launch: Launch, port: int) -> Iterator[str]:
    """The origin of a server, once it accepts connections."""
    with launch.start() as process:
        eventually(lambda: process.poll() is not None or _accepts(port), f"{launch.argv} to listen")
        assert process.poll() is None, f"{launch.argv} ended at once"
        yield f"http://127.0.0.1:{port}"


@contextmanager
def approving_at_once(sint: Installation, tools: set[str]) -> Iterator[None]:
    """Meanwhile, approves held calls of these tools and denies the rest, faster than a command could be started."""
    headers = {"Authorization": f"Bearer {sint.run('approver', 'token').strip()}"}

    def ask(method: str, path: str) -> Json:
        status, body = _request(sint.admin_url, method, path, headers)
        assert status == 200, body
        return dict(json.loads(body))

    def vote() -> None:
        for request in ask("GET", "/v1/approvals?status=pending")["approvals"]:
            ask("POST", f"/v1/approvals/{request['id']}/{'approve' if request['tool'] in tools else 'deny'}")

    with repeating(vote, 0.03):
        yield


@contextmanager
def fixture_over_http(sint: Installation) -> Iterator[str]:
    port = free_port()
    with listening(sint.program(*FIXTURE, str(port)), port) as origin:
        yield f"{origin}/mcp"


@contextmanager
def serving(sint: Installation) -> Iterator[Daemon]:
    """`sint serve` once it is ready, with a token for all of its servers."""
    port = free_port()
    bearer = sint.run("token", "issue", "--subject", "agent:interop", "--scope", "mcp://*").strip()
    with listening(sint.command("serve").with_env(SINT_MCP__LISTEN=f"127.0.0.1:{port}"), port) as origin:
        eventually(lambda: _request(origin, "GET", "/readyz", {})[0] == 200, "`sint serve` to be ready")
        yield Daemon(origin, bearer)
