"""An MCP server over HTTP, in both eras, that counts the calls which reach it."""

import json
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer

from support import Json
from support.client import STATELESS
from support.process import PATIENCE

READ, FETCH, DELETE, ASKING, COMMAND = "read_note", "fetch_url", "delete_note", "delete_folder", "run_command"
# Each tool has one argument.
ARGUMENT = {READ: "name", FETCH: "url", DELETE: "name", ASKING: "name", COMMAND: "command"}
# Reading this note gives a secret.
SECRET_NOTE = "access"
QUESTION = {
    "resultType": "input_required",
    "requestState": "round-1",
    "inputRequests": {
        "sure": {
            "method": "elicitation/create",
            "params": {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}},
        }
    },
}


class Witness(HTTPServer):
    """It takes one request from each connection, and the connections in the order in which they came."""

    request_queue_size = 1024

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self._runs: Counter[str] = Counter()

    def runs(self, argument: str) -> int:
        """How many calls had this argument. It queues behind whatever a replica sent just before it was killed."""
        with closing(HTTPConnection("127.0.0.1", self.server_port, timeout=PATIENCE)) as connection:
            connection.request("GET", "/")
            connection.getresponse().close()
        return self._runs[argument]

    def result(self, method: str, params: Json) -> Json:
        offer: Json = {"capabilities": {"tools": {}}}
        cacheable = {"ttlMs": 0, "cacheScope": "private"}
        match method:
            case "initialize":
                return offer | {"protocolVersion": "2025-11-25", "serverInfo": {"name": "witness", "version": "1"}}
            case "server/discover":
                return offer | cacheable | {"supportedVersions": [STATELESS]}
            case "tools/list":
                return cacheable | {"tools": [_definition(tool) for tool in ARGUMENT]}
            case "tools/call":
                [argument] = params["arguments"].values()
                self._runs[argument] += 1
                if params["name"] == ASKING and "requestState" not in params:
                    return QUESTION
                text = "token: ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8" if argument == SECRET_NOTE else "done"
                return {"content": [{"type": "text", "text": text}]}
        return {}

    def handle_error(self, request: object, client_address: object) -> None:
        """A killed replica leaves a broken connection. Anything else ends the thread, which fails the test."""
        if (error := sys.exception()) and not isinstance(error, ConnectionError):
            raise error


def _definition(tool: str) -> Json:
    schema = {"type": "object", "properties": {ARGUMENT[tool]: {"type": "string"}}}
    return {"name": tool, "description": tool.replace("_", " "), "inputSchema": schema}


class _Handler(BaseHTTPRequestHandler):
    server: Witness

    def do_GET(self) -> None:
        self._reply(405)

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if not body or len(body) < length:
            return
        message = json.loads(body)
        if "id" not in message:
            self._reply(202)
            return
        result = {"resultType": "complete"} | self.server.result(message["method"], message.get("params", {}))
        self._reply(200, json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}).encode())

    def _reply(self, status: int, body: bytes = b"") -> None:
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def witnessing() -> Iterator[Witness]:
    with Witness() as witness:
        threading.Thread(target=witness.serve_forever, args=(0.05,)).start()
        try:
            yield witness
        finally:
            witness.shutdown()
