"""The MCP Inspector's command line, as a real client."""

import json

from support import Json
from support.installation import Installation
from support.process import Launch


def inspector_cli(sint: Installation, *arguments: str) -> Launch:
    # Left to itself, it opens the keychain of whoever runs the tests.
    return sint.program("mcp-inspector", "--cli", *arguments).with_env(MCP_INSPECTOR_SECRET_STORE="memory")


def inspector(sint: Installation, name: str, method: str, *options: str) -> Launch:
    """One request to a server, which the Inspector finds in the emitted config, pasted as it is."""
    config = sint.user_home / "claude_desktop_config.json"
    config.write_text(sint.run("--emit-claude-config"))
    return inspector_cli(sint, "--config", str(config), "--server", f"sint-{name}", "--method", method, *options)


def inspector_call(sint: Installation, name: str, tool: str, arguments: Json, *options: str) -> Launch:
    call = ["--tool-name", tool, "--tool-args-json", json.dumps(arguments)]
    return inspector(sint, name, "tools/call", *call, *options)
