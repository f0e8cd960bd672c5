"""One HTTP request to a replica, on a connection of its own, as a balancer without affinity would bring it."""

import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage

from support import Json
from support.client import CLIENT_INFO, STATELESS
from support.process import PATIENCE
from support.witness import ARGUMENT

SERVER = "notes"
RAN, PENDING = "ran", "approval_pending"


@dataclass(frozen=True)
class Answer:
    status: int
    headers: HTTPMessage
    body: Json

    @property
    def decision(self) -> Json:
        return dict(self.body.get("result", {}).get("_meta", {}).get("sint/decision", {}))

    @property
    def outcome(self) -> str:
        """What became of a call: `RAN`, a refusal's code, or the HTTP status or JSON-RPC error."""
        if self.status != 200:
            return f"HTTP {self.status}"
        if "error" in self.body:
            return f"error {self.body['error']['code']}"
        return str(self.decision.get("code", RAN))

    @property
    def approval(self) -> str:
        assert self.outcome == PENDING, self.body
        return str(self.decision["approval"])

    def ok(self) -> Json:
        assert self.status == 200, self.body
        return self.body


def exchange(
    port: int,
    method: str,
    path: str,
    headers: dict[str, str],
    body: Json | None = None,
    on_progress: Callable[[], None] = lambda: None,
) -> Answer:
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"} | headers
    with closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        with connection.getresponse() as response:
            kind = response.headers.get_content_type()
            if kind != "text/event-stream":
                text = response.read()
                return Answer(response.status, response.headers, (json.loads(text) if "json" in kind else None) or {})
            for line in response:
                if line.startswith(b"data:") and line.endswith(b"\n") and line[5:].strip():
                    message = json.loads(line[5:])
                    if "id" in message:
                        return Answer(response.status, response.headers, message)
                    on_progress()
            raise ConnectionError("the stream ended without an answer")


def post(port: int, token: str, method: str, params: Json, session: str | None = None) -> Answer:
    """A message in a revision that has sessions."""
    headers = {"Authorization": f"Bearer {token}"} | ({"Mcp-Session-Id": session} if session else {})
    number = {} if method.startswith("notifications/") else {"id": 1}
    return exchange(port, "POST", f"/mcp/{SERVER}", headers, number | _message(method, params))


def open_session(port: int, token: str) -> str:
    opening = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": CLIENT_INFO}
    greeting = post(port, token, "initialize", opening)
    assert "result" in greeting.ok()
    session = str(greeting.headers["Mcp-Session-Id"])
    assert post(port, token, "notifications/initialized", {}, session).status == 202
    return session


def call_of(tool: str, argument: str) -> Json:
    return {"name": tool, "arguments": {ARGUMENT[tool]: argument}}


def call(port: int, token: str, params: Json, on_held: Callable[[], None] = lambda: None) -> Answer:
    """A 2026-07-28 call. sint reports progress as soon as it holds one, and the witness never does."""
    meta = {
        "progressToken": 1,
        "io.modelcontextprotocol/protocolVersion": STATELESS,
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
        "io.modelcontextprotocol/clientInfo": CLIENT_INFO,
    }
    headers = {
        "Authorization": f"Bearer {token}",
        "MCP-Protocol-Version": STATELESS,
        "Mcp-Method": "tools/call",
        "Mcp-Name": params["name"],
    }
    request = {"id": 1} | _message("tools/call", params | {"_meta": meta})
    return exchange(port, "POST", f"/mcp/{SERVER}", headers, request, on_held)


def _message(method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "method": method, "params": params}
