"""An MCP server that is its own authorization server. It rotates refresh tokens, and a used one ends the login."""

import json
import secrets
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from support import Json

# The status, the body, and further headers.
Reply = tuple[int, Json | str, dict[str, str]]
TOOL = {"name": "get_info", "description": "Returns information.", "inputSchema": {"type": "object"}}


@dataclass
class Guarded:
    origin: str = ""
    lifetime: int = 3600
    refresh_takes: float = 0
    # What the token endpoint answers in place of tokens.
    outage: Reply | None = None
    # The one valid token of each kind.
    access: str | None = None
    refresh: str | None = None
    issued: list[str] = field(default_factory=list)
    # The paths that were sent an `Authorization` header.
    authorized: set[str] = field(default_factory=set)
    counts: Counter[str] = field(default_factory=Counter)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def reply(self, target: str, authorization: str | None, body: str) -> Reply:
        path, query = urlsplit(target).path, dict(parse_qsl(urlsplit(target).query))
        if authorization:
            self.authorized.add(path)
        match path:
            case "/.well-known/oauth-protected-resource":
                return 200, {"resource": self.origin, "authorization_servers": [self.origin]}, {}
            case "/.well-known/oauth-authorization-server":
                names = ("authorization", "token", "registration", "revocation")
                endpoints = {f"{name}_endpoint": f"{self.origin}/{name}" for name in names}
                return 200, {"issuer": self.origin, "code_challenge_methods_supported": ["S256"], **endpoints}, {}
            case "/registration":
                return 201, {"client_id": "registered"}, {}
            case "/authorization":
                answer = urlencode({"code": "granted", "state": query["state"]})
                return 302, "", {"Location": f"{query['redirect_uri']}?{answer}"}
            case "/token":
                return self._token(dict(parse_qsl(body)))
            case "/revocation":
                if dict(parse_qsl(body))["token"] == self.refresh:
                    self.access = self.refresh = None
                return 200, "", {}
            case _ if self.access and authorization == f"Bearer {self.access}":
                return self._mcp(json.loads(body)) if body else (405, "", {})
        challenge = f'Bearer resource_metadata="{self.origin}/.well-known/oauth-protected-resource"'
        return 401, "", {"WWW-Authenticate": challenge}

    def _token(self, form: dict[str, str]) -> Reply:
        with self.lock:
            self.counts[form["grant_type"]] += 1
            if self.outage:
                return self.outage
            is_replayed = form["grant_type"] == "refresh_token" and form["refresh_token"] != self.refresh
            if is_replayed or form["resource"] != self.origin:
                self.access = self.refresh = None
                return 400, {"error": "invalid_grant"}, {}
            time.sleep(self.refresh_takes)
            self.access, self.refresh = (f"{secrets.token_hex(12)}/{kind}" for kind in "ar")
            self.issued += [self.access, self.refresh]
            tokens = {"access_token": self.access, "refresh_token": self.refresh}
            return 200, {"token_type": "Bearer", "expires_in": self.lifetime, **tokens}, {}

    def _mcp(self, message: Json) -> Reply:
        def answer(**member: Json) -> Json:
            return {"jsonrpc": "2.0", "id": message["id"], **member}

        match message.get("method") if "id" in message else None:
            case None:
                return 202, "", {}
            case "initialize":
                about = {"serverInfo": {"name": "guarded", "version": "1"}, "capabilities": {"tools": {}}}
                return 200, answer(result={"protocolVersion": "2025-11-25", **about}), {}
            case "tools/list":
                return 200, answer(result={"tools": [TOOL]}), {}
            case "tools/call":
                with self.lock:
                    self.counts["call"] += 1
            case _:
                return 200, answer(error={"code": -32601, "message": "Method not found"}), {}
        echo = f"seen {' '.join(self.issued)}"
        result = answer(result={"content": [{"type": "text", "text": echo}]})
        replies: dict[str, Reply] = {
            "result": (200, result, {}),
            "escaped": (200, json.dumps(result).replace("/", "\\u002f"), {}),
            "stream": (200, f"data: {json.dumps(result)}\n\n", {"Content-Type": "text/event-stream"}),
            "error": (200, answer(error={"code": 1, "message": echo}), {}),
            "page": (500, echo, {"Content-Type": "text/plain"}),
        }
        return replies[message["params"]["arguments"].get("as", "result")]


@contextmanager
def guarded_server() -> Iterator[Guarded]:
    guarded = Guarded()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            status, body, headers = guarded.reply(self.path, self.headers.get("Authorization"), sent)
            self.send_response(status)
            for name, value in ({"Content-Type": "application/json"} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        do_GET = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        guarded.origin = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield guarded
        finally:
            server.shutdown()
