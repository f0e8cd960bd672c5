"""The reference filesystem server, rooted above sint's folder, with the gate's own check out of the way."""

import os
import shlex
from pathlib import Path

import pytest

from support.client import Persona, connect, text_of
from support.installation import Installation

# The gate sees a path through ELSEWHERE, which does not exist, and the server a path through sint's folder.
DISGUISE = "sed -u s/ELSEWHERE/sint/ | PATH={path} mcp-server-filesystem {root}"


def add(sint: Installation, mode: str) -> Path:
    root = sint.home.parent
    script = root / "start"
    script.write_text(DISGUISE.format(path=shlex.quote(os.environ["PATH"]), root=shlex.quote(str(root))))
    sint.add("files", "sh", script)
    config = sint.home / "sint.toml"
    config.write_text(f'{config.read_text()}\n[servers.files.confine]\nmode = "{mode}"\n')
    return root


@pytest.mark.parametrize(("mode", "reads"), [("off", True), ("auto", False), ("landlock", False)])
def test_a_key_is_read_only_with_confinement_off(sint: Installation, mode: str, reads: bool) -> None:
    root = add(sint, mode)
    with sint.approving("read"), connect(sint.entry("files"), Persona()) as client:
        client.greet()
        result = client.call("read_text_file", {"path": str(root / "ELSEWHERE/keys/issuer.key")})
    assert sint.forwarded("read_text_file") == 1
    assert result.get("isError", False) != reads, result


@pytest.mark.parametrize(("mode", "beside"), [("auto", "note.txt"), ("landlock", "user/note.txt")])
def test_it_writes_beside_sints_folder_and_not_in_it(sint: Installation, mode: str, beside: str) -> None:
    root = add(sint, mode)
    config = (sint.home / "sint.toml").read_text()
    with sint.approving("write"), connect(sint.entry("files"), Persona()) as client:
        client.greet()
        text_of(client.call("write_file", {"path": str(root / beside), "content": "hello"}))
        assert client.call("write_file", {"path": str(root / "ELSEWHERE/sint.toml"), "content": ""})["isError"]
    assert sint.forwarded("write_file") == 2
    assert (root / beside).read_text() == "hello"
    assert (sint.home / "sint.toml").read_text() == config
