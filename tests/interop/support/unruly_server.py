"""An MCP server that writes down each call, and misbehaves when the call's argument tells it to.

    unruly_server.py FOLDER [PORT]

It uses only the standard library, so that it starts quickly. With a port it speaks HTTP.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

FOLDER = sys.argv[1]
TOOLS = {"read_note": "name", "fetch_url": "url", "delete_note": "name", "run_command": "command"}
SECRET = "token: ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
PIECE = "word " * 6554
JOURNAL = os.open(f"{FOLDER}/journal", os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def line(**message: object) -> str:
    return json.dumps({"jsonrpc": "2.0"} | message) + "\n"


def flood(kind: str, pieces: int) -> Iterator[str]:
    for number in range(pieces):
        match kind:
            case "notifications":
                yield line(method="notifications/message", params={"level": "info", "data": PIECE})
            case "requests":
                yield line(id=f"flood {number}", method="ping", params={"_meta": {"filler": PIECE}})
            case "answers":
                yield line(id=10**9 + number, result={"filler": PIECE})
            case "noise":
                yield PIECE + "\n"
            case "line":
                yield PIECE + "\n" * (number == pieces - 1)
            case "stderr":
                sys.stderr.write(PIECE)
        os.write(JOURNAL, b"piece\n")


def respond(message: dict[str, Any]) -> Iterator[str]:
    match message["method"]:
        case "initialize":
            about = {"protocolVersion": "2025-11-25", "serverInfo": {"name": "unruly", "version": "1"}}
            yield line(id=message["id"], result=about | {"capabilities": {"tools": {}, "logging": {}}})
        case "tools/list":
            schemas = {tool: {"type": "object", "properties": {key: {"type": "string"}}} for tool, key in TOOLS.items()}
            yield line(id=message["id"], result={"tools": [{"name": k, "inputSchema": v} for k, v in schemas.items()]})
        case "tools/call":
            [argument] = message["params"]["arguments"].values()
            os.write(JOURNAL, f"{argument[:80]}\n".encode())
            text = "done"
            match argument.split(" ", 2):
                case ["flood", kind, pieces]:
                    yield from flood(kind, int(pieces))
                case ["slowly", *_]:
                    time.sleep(0.03)
                case ["echo", *_]:
                    text = argument
                case ["access"]:
                    text = SECRET
            yield line(id=message["id"], result={"content": [{"type": "text", "text": text}]})
        case _:
            yield line(id=message["id"], error={"code": -32601, "message": "no such method"})


def wait_while_deaf() -> None:
    while os.access(f"{FOLDER}/deaf", os.F_OK):
        time.sleep(0.02)


def over_stdio() -> None:
    import queue
    import threading

    # As an SDK does, it takes its client's answers while it writes.
    requests = queue.Queue[dict[str, Any] | None](maxsize=1)

    def read() -> None:
        for text in sys.stdin.buffer:
            wait_while_deaf()
            if text.endswith(b"\n") and {"id", "method"} <= (message := json.loads(text)).keys():
                requests.put(message)
        requests.put(None)

    threading.Thread(target=read, daemon=True).start()
    was_called = False
    try:
        while message := requests.get():
            was_called |= message["method"] == "tools/call"
            for text in respond(message):
                sys.stdout.write(text)
                sys.stdout.flush()
    finally:
        # For longer than a test waits, so that it is gone only if sint ends it.
        if was_called and os.access(f"{FOLDER}/stubborn", os.F_OK):
            time.sleep(120)


def over_http(port: int) -> None:
    from contextlib import suppress
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.begin(405)

        def do_POST(self) -> None:
            wait_while_deaf()
            with suppress(ConnectionError):
                message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if not {"id", "method"} <= message.keys():
                    self.begin(202)
                    return
                self.begin(200)
                is_new = True
                for text in respond(message):
                    start, is_new = "data: " * is_new, text.endswith("\n")
                    self.wfile.write((start + text + "\n" * is_new).encode())

        def begin(self, status: int) -> None:
            self.send_response_only(status)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()

    class Server(ThreadingHTTPServer):
        request_queue_size = 4096

    Server(("127.0.0.1", port), Handler).serve_forever()


if __name__ == "__main__":
    if len(sys.argv) > 2:
        over_http(int(sys.argv[2]))
    else:
        over_stdio()
