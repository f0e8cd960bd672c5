"""Times what a user waits for, at a usual size and at ten times that. A ratio over ten is a fault.

    python3 benches/waits.py target/release/sint [GROUP]...

The large ledger and its bundle need 7 GB in the temporary folder.
"""

import hashlib
import json
import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

Json = dict[str, Any]
Ask = Callable[[str, Json], Json]
Timings = Iterator[tuple[str, float]]
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "waits", "version": "1"}}
VERBS = ["get", "delete", "list", "create", "search", "send", "update", "run"]


def be_server(count: int) -> None:
    about = "Works on the records of one workspace. Give the record's id, and optionally a path to narrow it. "
    fields = {name: {"type": "string", "description": about} for name in ["id", "path", "content", "cursor"]}
    names = [f"{VERBS[number % len(VERBS)]}_record_{number}" for number in range(count)]
    schema = {"type": "object", "properties": fields}
    results = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}},
        "tools/list": {"tools": [{"name": name, "description": about * 3, "inputSchema": schema} for name in names]},
        "tools/call": {"content": [{"type": "text", "text": "done"}]},
    }
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            known = results.get(request["method"])
            answer = {"result": known} if known else {"error": {"code": -32601, "message": "Method not found"}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def timed(action: Callable[[], object], runs: int = 3) -> float:
    def once() -> float:
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(runs))


def message(method: str, params: Json) -> str:
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


def call(tool: str, **arguments: str) -> Json:
    return {"name": tool, "arguments": arguments}


class Sint:
    def __init__(self, binary: str, home: Path) -> None:
        self.home, self.admin, self.mcp = home, free_port(), free_port()
        self.command = [binary, "--home", str(home)]
        (home / "sint.toml").write_text(
            f'admin.listen = "127.0.0.1:{self.admin}"\nmcp.listen = "127.0.0.1:{self.mcp}"\n'
            'notices.desktop = false\napproval = { wait = "0s", max_open = 100000 }\n'
        )

    def run(self, *words: str, code: int = 0) -> str:
        ran = subprocess.run([*self.command, *words], capture_output=True, text=True, check=False)
        assert ran.returncode == code, ran.stderr
        return ran.stdout.strip()

    def add(self, tools: int) -> None:
        self.run("add", "records", "--", *server(tools))

    @contextmanager
    def relay(self) -> Iterator[Ask]:
        pipe, command = subprocess.PIPE, [*self.command, "run", "records"]
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True) as process:

            def ask(method: str, params: Json) -> Json:
                assert process.stdin
                assert process.stdout
                print(message(method, params), file=process.stdin, flush=True)
                return dict(json.loads(process.stdout.readline())["result"])

            ask("initialize", HELLO)
            yield ask

    @contextmanager
    def serving(self) -> Iterator[None]:
        with subprocess.Popen([*self.command, "serve"], stderr=subprocess.DEVNULL) as process:
            try:
                while subprocess.run([*self.command, "health"], capture_output=True, check=False).returncode:
                    assert process.poll() is None
                yield
            finally:
                process.terminate()

    def api(self) -> Callable[[str, str], object]:
        headers = {"Authorization": f"Bearer {self.run('approver', 'token')}"}
        return lambda verb, path: request(HTTPConnection("127.0.0.1", self.admin), verb, path, headers)


def server(tools: int) -> list[str]:
    return [sys.executable, "-S", str(Path(__file__).resolve()), "--server", str(tools)]


def request(connection: HTTPConnection, verb: str, path: str, headers: dict[str, str], body: str = "") -> str:
    """Returns the session that the answer names, if any."""
    connection.request(verb, path, body, headers)
    with connection.getresponse() as response:
        text = response.read()
        assert response.status == 200, text
        assert b'"isError"' not in text, text
        return response.headers.get("mcp-session-id", "")


def arguments(sint: Sint, megabytes: int) -> Timings:
    sint.add(2)
    text = 'let total = items.iter().map(price).sum(); // in "cents"\n' * (megabytes * 17_500)
    with sint.relay() as ask:
        yield "a call that goes", timed(lambda: ask("tools/call", call("get_record_0", content=text)))
        yield "a call that is held", timed(lambda: ask("tools/call", call("delete_record_1", content=text)), 1)
        [held] = json.loads(sint.run("pending", "--json"))["approvals"]
        yield "sint approve", timed(lambda: sint.run("approve", held["id"]), 1)
        yield "the approved call", timed(lambda: ask("tools/call", call("delete_record_1", content=text)), 1)


def tools(sint: Sint, count: int) -> Timings:
    def first_list() -> None:
        with sint.relay() as ask:
            assert len(ask("tools/list", {})["tools"]) == count

    yield "sint add", timed(lambda: sint.add(count), 1)
    yield "sint verify", timed(lambda: sint.run("verify", "records"))
    yield "sint scan", timed(lambda: sint.run("scan", "--", *server(count), code=2))
    yield "sint run, to the first list", timed(first_list)
    with sint.relay() as ask:
        yield "a list", timed(lambda: ask("tools/list", {}))
        yield "a call", timed(lambda: ask("tools/call", call("get_record_0", id="7")), 99)
        api = sint.api()
        yield "/v1/servers", timed(lambda: api("GET", "/v1/servers"))


def sessions(sint: Sint, count: int) -> Timings:
    sint.add(8)
    with (sint.home / "sint.toml").open("a") as config:
        config.write("share = true\n")
    token = sint.run("token", "issue", "--subject", "agent", "--scope", "mcp://*")
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    with sint.serving():
        connection, opened = HTTPConnection("127.0.0.1", sint.mcp), list[str]()

        def post(body: str, session: str = "") -> str:
            return request(connection, "POST", "/mcp/records", headers | {"Mcp-Session-Id": session}, body)

        post(message("initialize", HELLO))
        yield "opening all", timed(lambda: opened.extend(post(message("initialize", HELLO)) for _ in range(count)), 1)
        body = message("tools/call", call("get_record_0", id="7"))
        yield "a call in each", timed(lambda: [post(body, session) for session in opened])


def pending(sint: Sint, count: int) -> Timings:
    sint.add(2)
    with sint.relay() as ask:

        def hold(number: int) -> str:
            held = ask("tools/call", call("delete_record_1", id=str(number)))
            return str(held["_meta"]["sint/decision"]["approval"])

        ids, api = list[str](), sint.api()
        yield "holding all", timed(lambda: ids.extend(map(hold, range(count))), 1)
        yield "sint pending", timed(lambda: sint.run("pending"))
        yield "sint approve", timed(lambda: sint.run("approve", ids.pop()))
        yield "/v1/approvals, all", timed(lambda: api("GET", "/v1/approvals?status=pending&limit=1000"))
        yield "a vote over the API", timed(lambda: api("POST", f"/v1/approvals/{ids.pop()}/approve"))


def write_ledger(folder: Path, entries: int) -> None:
    """Files of the size at which sint rotates, with their entries spread over the last twenty hours."""
    folder.mkdir(exist_ok=True)
    each, start = 200_000, time.time() - 20 * 3600
    for first in range(0, entries, each):
        path, link = folder / f"{first:012}.jsonl", bytes(32)
        with path.open("wb") as file:
            for seq in range(1, each + 1):
                if seq % 100 == 1:
                    moment = start + (first + seq) / entries * 20 * 3600
                    at = datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")[:-6]
                said = f'"open","format":1,"file":"{path.name}"'
                if seq > 1:
                    said = (
                        f'"forward","server":"records","caller":"agent:ci","token":"5c0e7d21a9b34f68","tier":"T0",'
                        f'"tool":"get_record_{seq % 50}","digest":"{link.hex()}","arguments":{{"id":"{seq}"}}'
                    )
                line = f'{{"seq":{seq},"at":"{at}Z","event":{said}'.encode()
                link = hashlib.sha256(link + line).digest()
                file.write(b'%s,"hash":"%s"}\n' % (line, link.hex().encode()))
        os.utime(path, (moment, moment))


def ledger(sint: Sint, entries: int) -> Timings:
    sint.add(2)
    write_ledger(sint.home / "audit", entries)
    bundle, keys = str(sint.home / "bundle"), sint.home / "keys.json"
    yield "sint audit list", timed(lambda: sint.run("audit", "list"))
    yield "the same, for what is not there", timed(lambda: sint.run("audit", "list", "--tool", "other"))
    yield "sint audit verify", timed(lambda: sint.run("audit", "verify"))
    yield "sint audit export", timed(lambda: sint.run("audit", "export", "--out", bundle), 1)
    keys.write_text(sint.run("audit", "keys"))
    yield "verifying that", timed(lambda: sint.run("audit", "verify", "--bundle", bundle, "--keys", str(keys)), 1)
    with sint.serving():
        api = sint.api()
        yield "/v1/audit", timed(lambda: api("GET", "/v1/audit"))
        yield "/v1/audit/chart, the first", timed(lambda: api("GET", "/v1/audit/chart"), 1)
        yield "/v1/audit/chart", timed(lambda: api("GET", "/v1/audit/chart"))
        yield "/v1/audit/chain", timed(lambda: api("GET", "/v1/audit/chain"), 1)


GROUPS: list[tuple[Callable[[Sint, int], Timings], int, str]] = [
    (arguments, 1, "MB of arguments"),
    (tools, 50, "tools"),
    (sessions, 100, "sessions"),
    (pending, 100, "pending requests"),
    (ledger, 1_000_000, "ledger entries"),
]


def compare(binary: str, chosen: list[str]) -> None:
    def measure(group: Callable[[Sint, int], Timings], size: int) -> dict[str, float]:
        with TemporaryDirectory() as home:
            return dict(group(Sint(binary, Path(home)), size))

    for group, size, unit in GROUPS:
        if group.__name__ in chosen or not chosen:
            usual, large = measure(group, size), measure(group, 10 * size)
            print(f"{unit:<36}{size:>14,}{10 * size:>14,}{'ratio':>8}")
            for what, seconds in usual.items():
                print(
                    f"  {what:<34}{seconds * 1e3:>11.2f} ms{large[what] * 1e3:>11.2f} ms{large[what] / seconds:>8.1f}"
                )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--server", count]:
            be_server(int(count))
        case [binary, *chosen]:
            compare(binary, chosen)
        case _:
            sys.exit(__doc__)
