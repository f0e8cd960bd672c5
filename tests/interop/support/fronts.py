"""`sint run` and `sint serve`, each with a client that can have many calls open, and can stop reading."""

import itertools
import json
import os
import re
import subprocess
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from concurrent.futures import Future
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPMessage
from pathlib import Path

from support import Json
from support.client import CLIENT_INFO
from support.exchange import SERVER, Answer, call_of, exchange, open_session
from support.installation import free_port
from support.process import PATIENCE
from support.rig import Rig

OPENING = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": CLIENT_INFO}
# The outcome of a call whose connection broke.
LOST = Answer(0, HTTPMessage(), {})


def request(number: int, method: str, params: Json) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode()


class Front(ABC):
    def __init__(self, rig: Rig, *arguments: str, **variables: str) -> None:
        self.admin_port = free_port()
        launch = rig.command(*arguments).with_env(SINT_ADMIN__LISTEN=f"127.0.0.1:{self.admin_port}", **variables)
        with tempfile.NamedTemporaryFile(dir=rig.folder, suffix=".log", delete=False) as log:
            self._log = Path(log.name)
            self.process = subprocess.Popen(
                launch.argv, env=launch.env, cwd=launch.cwd, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
            )
        rig.cleanup.callback(self.close)
        self._numbers = itertools.count(2)
        # The methods of what the server sent unasked.
        self.heard = Counter[str]()
        self.reading = threading.Event()
        self.reading.set()
        # Its peak memory when it was ready for the first call.
        self.started_with = 0.0

    @abstractmethod
    def begin(self, tool: str, argument: str) -> Future[Answer]: ...

    def call(self, tool: str, argument: str) -> Answer:
        return self.begin(tool, argument).result(PATIENCE)

    def admin(self, method: str, path: str, bearer: str) -> Answer:
        body: Json | None = {} if method == "POST" else None
        return exchange(self.admin_port, method, path, {"Authorization": f"Bearer {bearer}"}, body)

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def memory(self, field: str) -> float:
        """In MiB: `VmHWM` is the peak, and `RssAnon` what is allocated now."""
        [size] = re.findall(rf"{field}:\s*(\d+) kB", Path(f"/proc/{self.process.pid}/status").read_text())
        return int(size) / 1024

    def descriptors(self) -> int:
        """The least of a few counts, since housekeeping opens files for a moment."""
        counts = []
        for _ in range(4):
            time.sleep(0.03)
            counts.append(len(list(Path(f"/proc/{self.process.pid}/fd").iterdir())))
        return min(counts)

    def close(self) -> None:
        if not self._log.exists():
            return
        self.reading.set()
        self.process.terminate()
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()
            self._release()
        log = self.log()
        self._log.unlink()
        # pytest shows it when the test has failed.
        print(log[-2000:], end="")
        assert "panicked" not in log

    def _release(self) -> None:
        for stream in (self.process.stdin, self.process.stdout):
            assert stream
            with suppress(BrokenPipeError):
                stream.close()


class Relay(Front):
    """Without a token it mints its own."""

    def __init__(self, rig: Rig, token: str = "") -> None:
        self._open: dict[int, Future[Answer]] = {}
        self._writing, self._ended = threading.Lock(), False
        self._reader = threading.Thread(target=self._read)
        super().__init__(rig, "run", SERVER, SINT_TOKEN=token)
        self._reader.start()
        greeting = self._ask("initialize", OPENING).result(PATIENCE)
        assert "result" in greeting.body, (greeting.body, self.log())
        self._write(b'{"jsonrpc":"2.0","method":"notifications/initialized"}')
        self.started_with = self.memory("VmHWM")

    def begin(self, tool: str, argument: str) -> Future[Answer]:
        """Blocks while sint does not read."""
        return self._ask("tools/call", call_of(tool, argument))

    def _ask(self, method: str, params: Json) -> Future[Answer]:
        number, answer = next(self._numbers), Future[Answer]()
        self._open[number] = answer
        self._write(request(number, method, params))
        if self._ended:
            self._settle(number, LOST)
        return answer

    def _write(self, line: bytes) -> None:
        assert self.process.stdin
        with self._writing, suppress(BrokenPipeError):
            self.process.stdin.write(line + b"\n")
            self.process.stdin.flush()

    def _settle(self, number: int, answer: Answer) -> None:
        if waiting := self._open.pop(number, None):
            waiting.set_result(answer)

    def _read(self) -> None:
        assert self.process.stdout
        while self.reading.wait() and (line := self.process.stdout.readline()).endswith(b"\n"):
            message = json.loads(line)
            if "method" in message:
                self.heard[message["method"]] += 1
            else:
                assert message["id"] in self._open, f"an answer that nobody waits for: {message}"
                self._settle(message["id"], Answer(200, HTTPMessage(), message))
        self._ended = True
        for number in list(self._open):
            self._settle(number, LOST)

    def _release(self) -> None:
        self._reader.join()
        super()._release()


class Daemon(Front):
    """With one session, in which each call has a connection of its own."""

    def __init__(self, rig: Rig, token: str = "") -> None:
        self.token, self.port = token or rig.issue(), free_port()
        super().__init__(rig, "serve", SINT_MCP__LISTEN=f"127.0.0.1:{self.port}")
        deadline = time.monotonic() + PATIENCE
        while not self.is_ready():
            assert self.process.poll() is None, self.log()
            assert time.monotonic() < deadline, self.log()
            time.sleep(0.01)
        self.session = open_session(self.port, self.token)
        self.started_with = self.memory("VmHWM")

    def is_ready(self) -> bool:
        with suppress(ConnectionError):
            return all(exchange(port, "GET", "/readyz", {}).status == 200 for port in (self.port, self.admin_port))
        return False

    def headers(self, session: str) -> dict[str, str]:
        return {
            "Authorization": f"Bearer {self.token}",
            "Mcp-Session-Id": session,
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }

    def raw(self, session: str, body: bytes) -> bytes:
        """A whole request, for a connection that the caller handles."""
        headers = self.headers(session) | {"Host": f"127.0.0.1:{self.port}", "Content-Length": str(len(body))}
        lines = [f"POST /mcp/{SERVER} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
        return "\r\n".join(lines).encode() + body

    def begin(self, tool: str, argument: str) -> Future[Answer]:
        answer, body = Future[Answer](), request(next(self._numbers), "tools/call", call_of(tool, argument))

        def post() -> None:
            outcome = LOST
            with suppress(ConnectionError, HTTPException):
                outcome = self._post(body)
            answer.set_result(outcome)

        threading.Thread(target=post).start()
        return answer

    def _post(self, body: bytes) -> Answer:
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            connection.request("POST", f"/mcp/{SERVER}", body, self.headers(self.session))
            self.reading.wait()
            with connection.getresponse() as response:
                if response.headers.get_content_type() != "text/event-stream":
                    return Answer(response.status, response.headers, json.loads(response.read() or "{}"))
                for line in response:
                    if line.startswith(b"data:") and line.endswith(b"\n") and line[5:].strip():
                        message = json.loads(line[5:])
                        if "method" not in message:
                            return Answer(response.status, response.headers, message)
                        self.heard[message["method"]] += 1
        return LOST


FRONTS: dict[str, type[Relay | Daemon]] = {"stdio": Relay, "http": Daemon}


def setting(name: str, default: int) -> int:
    return int(os.environ.get(name, default))
