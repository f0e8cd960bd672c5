"""Real clients, over HTTP and in both eras, make a call that is held, approved and finished."""

import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from support.client import BOTH_ERAS, STATELESS, text_of
from support.daemon import FIXTURE, Daemon, fixture_over_http, serving
from support.inspector import inspector_cli
from support.installation import Installation
from support.process import Launch, output_of

TOOL = "delete_file"

# Takes the URL, the bearer, the revision and the tool's arguments.
RealClient = Callable[[Installation, str, str, str, str], Launch]


def inspector(sint: Installation, url: str, bearer: str, revision: str, arguments: str) -> Launch:
    connection = [url, "--transport", "http", "--header", f"Authorization: Bearer {bearer}"]
    era = ["--protocol-era", "modern" if revision == STATELESS else "legacy"]
    call = ["--method", "tools/call", "--tool-name", TOOL, "--tool-args-json", arguments]
    return inspector_cli(sint, *connection, *era, *call)


def python_sdk(sint: Installation, url: str, bearer: str, revision: str, arguments: str) -> Launch:
    script = Path(__file__).with_name("python_client.py")
    return sint.program(sys.executable, "-B", script, url, revision, TOOL, arguments).with_env(BEARER=bearer)


def rmcp(sint: Installation, url: str, bearer: str, revision: str, arguments: str) -> Launch:
    return sint.program("sint-interop-rmcp", url, revision, TOOL, arguments).with_env(BEARER=bearer)


@pytest.fixture(scope="module")
def sint(shared_sint: Installation) -> Installation:
    return shared_sint


@pytest.fixture(scope="module")
def daemon(sint: Installation) -> Iterator[Daemon]:
    with fixture_over_http(sint) as url:
        sint.run("add", "http", "--url", url)
        sint.add("stdio", *FIXTURE)
        with serving(sint) as daemon:
            yield daemon


@pytest.fixture
def file(tmp_path: Path) -> Path:
    file = tmp_path / "draft.txt"
    file.touch()
    return file


@pytest.mark.parametrize("revision", BOTH_ERAS)
@pytest.mark.parametrize("server", ["http", "stdio"])
@pytest.mark.parametrize("client", [inspector, python_sdk, rmcp])
def test_a_held_call_finishes_once_approved(
    sint: Installation, daemon: Daemon, client: RealClient, server: str, revision: str, file: Path
) -> None:
    arguments = {"path": str(file)}
    before = sint.forwarded(TOOL)
    with client(sint, daemon.url(server), daemon.bearer, revision, json.dumps(arguments)).start() as process:
        request = sint.held(TOOL)
        assert (request["server"], request["arguments"]) == (server, arguments)
        assert file.exists()
        assert process.poll() is None
        status, _ = sint.curl("POST", f"/v1/approvals/{request['id']}/approve", sint.run("approver", "token").strip())
        assert status == 200
        assert text_of(json.loads(output_of(process))) == "Deleted."
    assert not file.exists()
    assert sint.forwarded(TOOL) == before + 1


@pytest.mark.parametrize("revision", BOTH_ERAS)
@pytest.mark.parametrize("client", [python_sdk, rmcp])
def test_a_denial_is_a_result_that_the_sdks_can_read(
    sint: Installation, daemon: Daemon, client: RealClient, revision: str, file: Path
) -> None:
    arguments = json.dumps({"path": str(file)})
    with client(sint, daemon.url("stdio"), daemon.bearer, revision, arguments).start() as process:
        sint.run("deny", sint.held(TOOL)["id"])
        result = json.loads(output_of(process))
    assert result["isError"]
    assert result["_meta"]["sint/decision"]["code"] == "approval_denied"
    assert file.exists()
