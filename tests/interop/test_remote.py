"""The reference server, reached by URL in either of its HTTP modes, answers through sint as it does on stdio."""

import json
from collections.abc import Iterator

import pytest

from support.client import Persona, connect, text_of
from support.daemon import listening, preloading, serving
from support.inspector import inspector_cli
from support.installation import Installation, free_port
from support.twins import Twins, connect_twins

SERVER = "mcp-server-everything"
PATHS = {"streamableHttp": "/mcp", "sse": "/sse"}
SAMPLE = {"role": "assistant", "model": "fixed", "content": {"type": "text", "text": "a sampled reply"}}
SAMPLER = Persona(capabilities={"sampling": {}}, answers={"sampling/createMessage": SAMPLE})


@pytest.fixture(scope="module", params=PATHS)
def name(shared_sint: Installation, request: pytest.FixtureRequest) -> Iterator[str]:
    """The name under which the running server was added."""
    mode, port = request.param, free_port()
    server = preloading(shared_sint.program(SERVER, mode), "loopback.cjs").with_env(PORT=str(port))
    with listening(server, port) as origin, shared_sint.approving("trigger-"):
        shared_sint.run("add", mode.lower(), "--url", origin + PATHS[mode])
        yield mode.lower()


@pytest.fixture(scope="module")
def twins(shared_sint: Installation, name: str) -> Iterator[Twins]:
    with connect_twins(shared_sint.program(SERVER), shared_sint.entry(name), SAMPLER) as twins:
        twins.greet()
        yield twins


def test_install_protects_an_sse_entry(sint: Installation) -> None:
    port, config = free_port(), sint.user_home / "mcp.json"
    server = preloading(sint.program(SERVER, "sse"), "loopback.cjs").with_env(PORT=str(port))
    with listening(server, port) as origin:
        config.write_text(json.dumps({"mcpServers": {"old": {"type": "sse", "url": origin + PATHS["sse"]}}}))
        sint.run("install", "--client", "claude-code", "--file", config)
        entry = json.loads(config.read_text())["mcpServers"]["sint-old"]
        assert entry["type"] == "stdio"
        with connect(sint.program(entry["command"], *entry["args"]), Persona()) as client:
            client.greet()
            assert "hello" in text_of(client.result("tools/call", {"name": "echo", "arguments": {"message": "hello"}}))


def test_calls_prompts_and_resources(twins: Twins) -> None:
    assert "naïve ✓" in text_of(twins.call("echo", {"message": "naïve ✓"}))
    assert twins.result("prompts/get", {"name": "simple-prompt"})["messages"]
    assert twins.result("resources/read", {"uri": "demo://resource/static/document/features.md"})["contents"]


def test_lists(twins: Twins) -> None:
    assert "echo" in {tool["name"] for tool in twins.listed("tools/list")}
    assert twins.listed("prompts/list")
    assert twins.listed("resources/templates/list")


def test_progress(twins: Twins) -> None:
    call = {"name": "trigger-long-running-operation", "arguments": {"duration": 0.2, "steps": 2}}
    assert "completed" in text_of(twins.result("tools/call", call | {"_meta": {"progressToken": "mine"}}))
    # Not compared, since a call that is held has sint's own progress first.
    last = twins.gated.heard("notifications/progress", at_least=2)[-1]
    assert last["progressToken"] == "mine"
    assert last["progress"] == last["total"]


def test_the_server_asks_the_client(twins: Twins) -> None:
    assert "a sampled reply" in text_of(twins.call("trigger-sampling-request", {"prompt": "Say anything."}))
    assert len(twins.heard("sampling/createMessage")) == 1


def test_it_verifies(shared_sint: Installation, name: str) -> None:
    lock = shared_sint.home / "locks" / f"{name}.lock.json"
    sealed = lock.read_text()
    shared_sint.run("verify", name)
    shared_sint.run("seal", name)
    assert lock.read_text() == sealed


def test_the_inspector_calls_it_through_the_daemon(shared_sint: Installation, name: str) -> None:
    before = shared_sint.forwarded("get-sum")
    with serving(shared_sint) as daemon:
        connection = [daemon.url(name), "--transport", "http", "--header", f"Authorization: Bearer {daemon.bearer}"]
        call = ["--method", "tools/call", "--tool-name", "get-sum", "--tool-args-json", '{"a": 40, "b": 2}']
        assert "42" in text_of(json.loads(inspector_cli(shared_sint, *connection, *call).output()))
    assert shared_sint.forwarded("get-sum") == before + 1
