"""A raw MCP client over stdio. It uses no SDK, so that a test sees every message as it was sent."""

import itertools
import json
import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field

from support import Json
from support.process import PATIENCE, Launch, end, eventually

INITIALIZE_REVISIONS = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
STATELESS = "2026-07-28"
BOTH_ERAS = [INITIALIZE_REVISIONS[-1], STATELESS]
CLIENT_INFO = {"name": "sint-interop", "version": "1"}


@dataclass(frozen=True)
class Persona:
    revision: str = INITIALIZE_REVISIONS[-1]
    capabilities: Json = field(default_factory=dict)
    # The result for each method that a server may ask.
    answers: dict[str, Json] = field(default_factory=dict)


class Client:
    def __init__(self, process: subprocess.Popen[str], persona: Persona) -> None:
        assert process.stdin
        assert process.stdout
        self.persona = persona
        self.answers = dict(persona.answers)
        self._input, self._output = process.stdin, process.stdout
        self._writing = threading.Lock()
        # Far from the small numbers that sint uses upstream, so that an id which is not restored shows.
        self._ids = itertools.count(7000)
        self._open: dict[int, Future[Json]] = {}
        self._heard: list[Json] = []

    def greet(self) -> Json:
        """Opens the conversation as the persona's revision does."""
        if self.persona.revision == STATELESS:
            return self.result("server/discover")
        opening = {"protocolVersion": self.persona.revision, "capabilities": self.persona.capabilities}
        greeting = self.result("initialize", opening | {"clientInfo": CLIENT_INFO})
        self.notify("notifications/initialized")
        return greeting

    def send(self, method: str, params: Json | None = None) -> Future[Json]:
        """The response to come: an object with `result` or `error`."""
        params = dict(params or {})
        if self.persona.revision == STATELESS:
            params["_meta"] = params.get("_meta", {}) | {
                "io.modelcontextprotocol/protocolVersion": STATELESS,
                "io.modelcontextprotocol/clientCapabilities": self.persona.capabilities,
                "io.modelcontextprotocol/clientInfo": CLIENT_INFO,
            }
        number = next(self._ids)
        response = self._open[number] = Future()
        self._write({"id": number, "method": method, "params": params})
        return response

    def request(self, method: str, params: Json | None = None) -> Json:
        return self.send(method, params).result(PATIENCE)

    def result(self, method: str, params: Json | None = None) -> Json:
        return result_of(self.request(method, params))

    def call(self, tool: str, arguments: Json) -> Json:
        return self.result("tools/call", {"name": tool, "arguments": arguments})

    def notify(self, method: str) -> None:
        self._write({"method": method})

    def heard(self, method: str, at_least: int = 1) -> list[Json]:
        """The parameters of the server's requests or notifications of that method, once there are enough."""

        def so_far() -> list[Json]:
            return [message.get("params", {}) for message in self._heard if message["method"] == method]

        eventually(lambda: len(so_far()) >= at_least, f"{at_least} of `{method}`")
        return so_far()

    def listen(self) -> None:
        """Anything but MCP, or a second answer to a request, raises here, and pytest fails the test for it."""
        try:
            for line in self._output:
                self._receive(json.loads(line))
        finally:
            for response in list(self._open.values()):
                response.set_exception(EOFError("the conversation ended with this request unanswered"))

    def _receive(self, message: Json) -> None:
        assert message.pop("jsonrpc") == "2.0"
        if "method" not in message:
            self._open.pop(message.pop("id")).set_result(message)
            return
        if "id" in message:
            self._write({"id": message["id"], "result": self.answers[message["method"]]})
        self._heard.append(message)

    def _write(self, message: Json) -> None:
        with self._writing:
            if not self._input.closed:
                self._input.write(json.dumps({"jsonrpc": "2.0"} | message, ensure_ascii=False) + "\n")
                self._input.flush()

    def hang_up(self) -> None:
        with self._writing:
            self._input.close()


@contextmanager
def connect(launch: Launch, persona: Persona) -> Iterator[Client]:
    """A client that has said nothing yet."""
    with launch.start() as process:
        client = Client(process, persona)
        listener = threading.Thread(target=client.listen, daemon=True)
        listener.start()
        try:
            yield client
        finally:
            client.hang_up()
            end(process)
            listener.join(PATIENCE)


def result_of(response: Json) -> Json:
    assert "result" in response, response
    return dict(response["result"])


def text_of(result: Json) -> str:
    """The text of a tool result, which must be a success."""
    assert not result.get("isError"), result
    return "\n".join(block["text"] for block in result["content"] if block["type"] == "text")
