"""The main job: a real client, the reference filesystem server, and a move that waits for a person."""

import json
from pathlib import Path

import pytest

from support.client import Persona, connect, text_of
from support.inspector import inspector, inspector_call, inspector_cli
from support.installation import Installation
from support.process import PATIENCE, eventually, output_of

NOTE = "Grüße, 世界\n"


@pytest.fixture
def files(sint: Installation, tmp_path: Path) -> Path:
    (tmp_path / "draft.txt").write_text(NOTE, encoding="utf-8")
    sint.add("files", "mcp-server-filesystem", tmp_path)
    return tmp_path


def move(files: Path) -> dict[str, str]:
    return {"source": str(files / "draft.txt"), "destination": str(files / "final.txt")}


def names(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.iterdir())


def test_the_inspector_lists_the_same_tools_as_it_does_directly(sint: Installation, files: Path) -> None:
    direct = inspector_cli(sint, "mcp-server-filesystem", str(files), "--method", "tools/list")
    listed = json.loads(inspector(sint, "files", "tools/list").output())
    assert listed == json.loads(direct.output())
    assert {"read_text_file", "move_file"} <= {tool["name"] for tool in listed["tools"]}


def test_a_read_passes(sint: Installation, files: Path) -> None:
    read = inspector_call(sint, "files", "read_text_file", {"path": str(files / "draft.txt")})
    assert text_of(json.loads(read.output())) == NOTE
    assert sint.pending() == []
    assert sint.forwarded("read_text_file") == 1


def test_a_move_is_held_until_curl_approves_it_and_then_runs_once(sint: Installation, files: Path) -> None:
    bearer = sint.run("approver", "token").strip()
    call = inspector_call(sint, "files", "move_file", move(files))

    with call.start() as client:
        request = sint.held("move_file")
        assert (request["server"], request["tier"], request["arguments"]) == ("files", "T2", move(files))
        assert sint.curl("GET", "/v1/approvals?status=pending", bearer)[1]["approvals"] == [request]
        approve = f"/v1/approvals/{request['id']}/approve"

        assert sint.curl("POST", approve, bearer=None)[0] == 401
        assert client.poll() is None
        assert names(files) == ["draft.txt"]

        assert sint.curl("POST", approve, bearer)[0] == 200
        assert "Successfully moved" in text_of(json.loads(output_of(client)))
    assert names(files) == ["final.txt"]
    assert (files / "final.txt").read_text(encoding="utf-8") == NOTE

    # With the file put back, the same call would succeed again if the approval were not spent.
    (files / "final.txt").rename(files / "draft.txt")
    with call.start() as client:
        second = sint.held("move_file")
        assert second["id"] != request["id"]
        assert sint.curl("POST", approve, bearer)[0] == 409
        assert sint.curl("POST", f"/v1/approvals/{second['id']}/deny", bearer)[0] == 200
        refusal = json.loads(client.communicate(timeout=PATIENCE)[0])
    assert refusal["isError"]
    assert refusal["_meta"]["sint/decision"]["code"] == "approval_denied"
    assert names(files) == ["draft.txt"]
    assert sint.forwarded("move_file") == 1
    sint.run("audit", "verify")


def test_the_entry_works_from_another_folder_with_an_empty_environment(sint: Installation, files: Path) -> None:
    entry = sint.entry("files")
    assert Path(entry.argv[0]).is_absolute()
    assert entry.env == {}
    with connect(entry, Persona()) as client:
        client.greet()
        moving = client.send("tools/call", {"name": "move_file", "arguments": move(files)})
        request = sint.held("move_file")
        assert text_of(client.call("read_text_file", {"path": str(files / "draft.txt")})) == NOTE
        sint.run("approve", request["id"])
        assert "Successfully moved" in text_of(moving.result(PATIENCE)["result"])
    assert names(files) == ["final.txt"]


def test_the_clients_roots_replace_the_servers_folders(sint: Installation, files: Path) -> None:
    root = files / "project"
    root.mkdir()
    persona = Persona(capabilities={"roots": {}}, answers={"roots/list": {"roots": [{"uri": root.as_uri()}]}})
    with connect(sint.entry("files"), persona) as client:
        client.greet()
        eventually(lambda: str(root) in text_of(client.call("list_allowed_directories", {})), "the new root")
        outside = client.call("read_text_file", {"path": str(files / "draft.txt")})
    assert outside["isError"]
    assert "outside allowed directories" in outside["content"][0]["text"]
