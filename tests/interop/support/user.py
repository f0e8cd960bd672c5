"""A person at a terminal: runs what sint tells them to, and opens its links. It knows nothing of OAuth.

As a program, it is the command that `conformance client` starts, and prints how its one tool call went.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from support.client import Persona, connect, text_of
from support.installation import Installation
from support.process import PATIENCE, end

# More than the suite allows, so that it is sint that has to stop asking.
MOST_LOGINS = 6


class RefusedError(Exception):
    """What sint said when it failed."""


def browse(link: str) -> None:
    assert urlsplit(link).hostname in ("localhost", "127.0.0.1")
    browser = ["curl", "--disable", "--silent", "--show-error", "--location", "--noproxy", "*", link]
    subprocess.run(browser, stdout=subprocess.DEVNULL, timeout=PATIENCE, check=True)


def run(sint: Installation, *arguments: str, browser: Callable[[str], None] = browse, **env: str) -> str:
    """All that a command says. A link on a line of its own is opened."""
    launch, said = sint.command(*arguments).with_env(**env), ""
    with subprocess.Popen(
        launch.argv,
        env=launch.env,
        cwd=launch.cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        start_new_session=True,
    ) as process:
        try:
            assert process.stdout
            for line in process.stdout:
                said += line
                if line.startswith("http"):
                    browser(line.strip())
            process.wait(PATIENCE)
        finally:
            end(process)
    if process.returncode != 0:
        raise RefusedError(said)
    return said


def call_its_tool(sint: Installation, name: str, revision: str) -> str:
    with connect(sint.entry(name), Persona(revision)) as agent, sint.approving(""):
        agent.greet()
        [tool] = agent.result("tools/list")["tools"]
        response = agent.request("tools/call", {"name": tool["name"], "arguments": {}})
    if "error" in response:
        raise RefusedError(response["error"]["message"])
    return text_of(response["result"])


def play(sint: Installation, url: str) -> str:
    flags, env = ["--no-open", *shlex.split(os.environ["LOGIN_FLAGS"])], {}
    given = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    if "client_id" in given:
        flags += ["--client-id", given["client_id"], "--client-secret-from-env", "SECRET"]
        env["SECRET"] = given["client_secret"]
    command = ["add", "far", "--url", url]
    for _ in range(MOST_LOGINS):
        try:
            run(sint, *command, browser=browse, **env)
            return call_its_tool(sint, "far", os.environ["MCP_CONFORMANCE_PROTOCOL_VERSION"])
        except RefusedError as refusal:
            advice = re.search(r"run `sint (login [^`]+|add [^`]+ --login)`", str(refusal))
            if not advice:
                raise
            command = shlex.split(advice[1]) + flags
    raise AssertionError("sint never stopped asking for a login")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        try:
            print("The tool said:", play(Installation(Path(os.environ["SINT_BIN"]), Path(folder)), sys.argv[1]))
        except RefusedError as refusal:
            print(refusal)
            sys.exit(1)
