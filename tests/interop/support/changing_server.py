"""A stdio server whose tools are whatever the JSON file named by its argument holds."""

import json
import sys
from pathlib import Path


def answer(method: str) -> dict[str, object]:
    if method == "initialize":
        about = {"name": "changing", "version": "1"}
        return {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}}
    if method == "tools/list":
        return {"result": {"tools": json.loads(Path(sys.argv[1]).read_text())}}
    return {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer(request["method"])), flush=True)
