"""The reference git server, on the Python SDK, answers through sint as it does directly, in both eras."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest

from support import Json
from support.client import BOTH_ERAS, STATELESS, Persona, text_of
from support.inspector import inspector_call
from support.installation import Installation
from support.process import PATIENCE
from support.twins import Twins, connect_twins

SERVER = "mcp-server-git"


@pytest.fixture(scope="module")
def sint(shared_sint: Installation) -> Installation:
    shared_sint.add("git", SERVER)
    return shared_sint


@pytest.fixture(scope="module", params=BOTH_ERAS)
def twins(sint: Installation, request: pytest.FixtureRequest) -> Iterator[Twins]:
    with connect_twins(sint.program(SERVER), sint.entry("git"), Persona(request.param)) as twins:
        twins.greet()
        yield twins


def git(sint: Installation, repository: Path, *arguments: str) -> str:
    return sint.program("git", "-C", repository, *arguments).output().strip()


@pytest.fixture
def repository(sint: Installation, tmp_path: Path) -> Path:
    """One commit, a staged change to `staged.txt`, and an unstaged one to `edited.txt`."""
    folder = tmp_path / "repository"
    folder.mkdir()
    git(sint, folder, "init", "--initial-branch", "main")
    git(sint, folder, "config", "user.name", "Test")
    git(sint, folder, "config", "user.email", "test@example.com")
    files = [folder / "staged.txt", folder / "edited.txt"]
    for file in files:
        file.write_text("before\n")
    git(sint, folder, "add", ".")
    git(sint, folder, "commit", "--message", "Add two files")
    for file in files:
        file.write_text(f"{file.stem} after\n")
    git(sint, folder, "add", "staged.txt")
    return folder


def test_lists(twins: Twins) -> None:
    assert {"git_status", "git_commit", "git_reset"} <= {tool["name"] for tool in twins.listed("tools/list")}
    assert twins.listed("prompts/list") == []
    assert twins.result("resources/list")["resources"] == []


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("git_status", {}, "On branch main"),
        ("git_diff_staged", {}, "+staged after"),
        ("git_diff_unstaged", {}, "+edited after"),
        ("git_diff", {"target": "main"}, "-before"),
        ("git_log", {"max_count": 1}, "Add two files"),
        ("git_show", {"revision": "HEAD"}, "+before"),
        ("git_branch", {"branch_type": "local"}, "* main"),
    ],
)
def test_reads(twins: Twins, repository: Path, tool: str, arguments: Json, expected: str) -> None:
    assert expected in text_of(twins.call(tool, {"repo_path": str(repository)} | arguments))


def test_the_servers_errors_arrive_unchanged(twins: Twins, repository: Path) -> None:
    assert twins.call("git_show", {"repo_path": str(repository), "revision": "absent"})["isError"]


def test_writes_pass(sint: Installation, twins: Twins, repository: Path, tmp_path: Path) -> None:
    steps: dict[str, Json] = {
        "git_create_branch": {"branch_name": "topic"},
        "git_checkout": {"branch_name": "topic"},
        "git_add": {"files": ["edited.txt"]},
        "git_commit": {"message": "Change both"},
    }
    answers = []
    for client, folder in zip(twins, (shutil.copytree(repository, tmp_path / "copy"), repository), strict=True):
        results = [client.call(tool, {"repo_path": str(folder)} | arguments) for tool, arguments in steps.items()]
        assert git(sint, folder, "log", "--format=%s", "main..topic") == "Change both"
        assert git(sint, folder, "status", "--porcelain") == ""
        # A commit's hash depends on the time.
        answers.append(json.loads(json.dumps(results).replace(git(sint, folder, "rev-parse", "HEAD"), "HEAD")))
    direct, gated = answers
    assert gated == direct


def test_a_reset_waits_for_approval(sint: Installation, twins: Twins, repository: Path) -> None:
    call = {"name": "git_reset", "arguments": {"repo_path": str(repository)}}
    coming = twins.gated.send("tools/call", call)
    request = sint.held("git_reset")
    assert git(sint, repository, "diff", "--staged", "--name-only") == "staged.txt"
    sint.run("approve", request["id"])
    gated = coming.result(PATIENCE)
    assert git(sint, repository, "diff", "--staged", "--name-only") == ""
    assert gated == twins.direct.request("tools/call", call)


def test_a_stateless_client_needs_no_opening(sint: Installation, repository: Path) -> None:
    with connect_twins(sint.program(SERVER), sint.entry("git"), Persona(STATELESS)) as twins:
        status = twins.call("git_status", {"repo_path": str(repository)})
    assert status["resultType"] == "complete"
    assert "On branch main" in text_of(status)


@pytest.mark.parametrize("era", ["legacy", "auto", "modern"])
def test_the_inspector_calls_a_tool(sint: Installation, repository: Path, era: str) -> None:
    call = inspector_call(sint, "git", "git_status", {"repo_path": str(repository)}, "--protocol-era", era)
    assert "On branch main" in text_of(json.loads(call.output()))
