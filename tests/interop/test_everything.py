"""The reference server that uses every feature of the `initialize` era answers through sint as it does directly."""

import json
from collections.abc import Iterator
from itertools import pairwise

import pytest

from support import Json
from support.client import INITIALIZE_REVISIONS, STATELESS, Client, Persona, text_of
from support.inspector import inspector_call
from support.installation import Installation
from support.process import PATIENCE, Launch, eventually
from support.twins import Twins, connect_twins

SERVER = "mcp-server-everything"
DOCUMENT = "demo://resource/static/document/features.md"
SAMPLE = {"role": "assistant", "model": "fixed", "content": {"type": "text", "text": "a sampled reply"}}
CAPABLE = Persona(
    capabilities={"roots": {"listChanged": True}, "sampling": {}, "elicitation": {"form": {}, "url": {}}},
    answers={
        "roots/list": {"roots": [{"uri": "file:///srv/first", "name": "first"}]},
        "sampling/createMessage": SAMPLE,
        "elicitation/create": {"action": "accept", "content": {"name": "an elicited name", "interpretation": "snake"}},
    },
)

Launches = tuple[Launch, Launch]


@pytest.fixture(scope="module")
def launches(shared_sint: Installation) -> Iterator[Launches]:
    shared_sint.add("everything", SERVER)
    # These names suggest an effect, so they may be held. Every other tool that is called here must pass unasked.
    with shared_sint.approving("trigger-", "toggle-", "simulate-"):
        yield shared_sint.program(SERVER), shared_sint.entry("everything")


@pytest.fixture(scope="module")
def shared(launches: Launches) -> Iterator[Twins]:
    """For the tests that leave the server as they found it."""
    with connect_twins(*launches, Persona()) as twins:
        twins.greet()
        yield twins


@pytest.fixture
def twins(launches: Launches) -> Iterator[Twins]:
    with connect_twins(*launches, CAPABLE) as twins:
        twins.greet()
        # The server asks once it has added the tools for these capabilities.
        twins.heard("roots/list")
        yield twins


@pytest.mark.parametrize("revision", INITIALIZE_REVISIONS)
def test_each_revision_opens_lists_and_calls(launches: Launches, revision: str) -> None:
    with connect_twins(*launches, Persona(revision)) as twins:
        assert twins.greet()["protocolVersion"] == revision
        assert twins.result("ping") == {}
        assert len(twins.listed("tools/list")) == 13
        assert text_of(twins.call("echo", {"message": revision})) == f"Echo: {revision}"


def test_a_capable_client_is_offered_more_tools(shared: Twins, twins: Twins) -> None:
    bare, capable = ({tool["name"] for tool in each.listed("tools/list")} for each in (shared, twins))
    more = {"get-roots-list", "trigger-elicitation-request", "trigger-sampling-request", "trigger-url-elicitation"}
    assert capable == bare | more


def test_a_stateless_client_is_turned_away_and_can_fall_back(launches: Launches) -> None:
    with connect_twins(*launches, Persona(STATELESS)) as twins:
        assert [client.request("server/discover")["error"]["code"] for client in twins] == [-32601, -32601]
        for client in twins:
            client.persona = Persona()
        twins.greet()
        assert text_of(twins.call("echo", {"message": "again"})) == "Echo: again"


@pytest.mark.parametrize("era", ["legacy", "auto"])
@pytest.mark.usefixtures("launches")
def test_the_inspector_calls_a_tool(shared_sint: Installation, era: str) -> None:
    call = inspector_call(shared_sint, "everything", "get-sum", {"a": 2, "b": 3}, "--protocol-era", era)
    assert text_of(json.loads(call.output())) == "The sum of 2 and 3 is 5."


@pytest.mark.parametrize(
    ("tool", "arguments", "kinds"),
    [
        ("echo", {"message": 'é世🙂 "\\\n\u2028' * 50_000}, {"text"}),
        ("get-sum", {"a": 0.1, "b": 1e21}, {"text"}),
        ("get-tiny-image", {}, {"text", "image"}),
        ("get-annotated-message", {"messageType": "error", "includeImage": True}, {"text", "image"}),
        ("get-resource-links", {"count": 3}, {"text", "resource_link"}),
        ("get-structured-content", {"location": "Chicago"}, {"text"}),
    ],
)
def test_results_arrive_unchanged(shared: Twins, tool: str, arguments: Json, kinds: set[str]) -> None:
    result = shared.call(tool, arguments)
    assert not result.get("isError")
    assert {block["type"] for block in result["content"]} == kinds


def test_the_servers_errors_arrive_unchanged(shared: Twins) -> None:
    assert shared.call("get-sum", {"a": "one"})["isError"]
    assert "error" in shared.request("resources/read", {"uri": "demo://resource/absent"})
    assert "error" in shared.request("prompts/get", {"name": "args-prompt"})


def test_resources(shared: Twins) -> None:
    uris = [resource["uri"] for resource in shared.result("resources/list")["resources"]]
    assert DOCUMENT in uris
    for uri in uris:
        assert shared.result("resources/read", {"uri": uri})["contents"][0]["text"]


def test_resource_templates(shared: Twins) -> None:
    templates = [template["uriTemplate"] for template in shared.listed("resources/templates/list")]
    template = "demo://resource/dynamic/text/{resourceId}"
    assert template in templates
    completing = {"ref": {"type": "ref/resource", "uri": template}, "argument": {"name": "resourceId", "value": "7"}}
    assert shared.result("completion/complete", completing)["completion"]["values"] == ["7"]
    # The rest of the text is the time of day.
    for client in shared:
        [content] = client.result("resources/read", {"uri": template.format(resourceId=7)})["contents"]
        assert content["text"].startswith("Resource 7: This is a plaintext resource")


def test_resource_subscriptions(twins: Twins) -> None:
    assert twins.result("resources/subscribe", {"uri": DOCUMENT}) == {}
    assert "Started" in text_of(twins.call("toggle-subscriber-updates", {}))
    assert [client.heard("notifications/resources/updated")[0] for client in twins] == [{"uri": DOCUMENT}] * 2
    assert twins.result("resources/unsubscribe", {"uri": DOCUMENT}) == {}


def test_prompts(shared: Twins) -> None:
    assert "args-prompt" in {prompt["name"] for prompt in shared.listed("prompts/list")}
    [message] = shared.result("prompts/get", {"name": "args-prompt", "arguments": {"city": "Oslo"}})["messages"]
    assert "Oslo" in message["content"]["text"]
    prompt = {"type": "ref/prompt", "name": "completable-prompt"}
    completing = {"ref": prompt, "argument": {"name": "department", "value": "E"}}
    assert shared.result("completion/complete", completing)["completion"]["values"] == ["Engineering"]


@pytest.mark.parametrize("token", [41, "a-token"])
def test_progress(twins: Twins, token: int | str) -> None:
    call = {"name": "trigger-long-running-operation", "arguments": {"duration": 0.3, "steps": 3}}
    assert "completed" in text_of(twins.result("tools/call", call | {"_meta": {"progressToken": token}}))
    steps = [{"progressToken": token, "progress": step, "total": 3} for step in (1, 2, 3)]
    direct, gated = (client.heard("notifications/progress") for client in twins)
    # While the call is held, sint reports progress of its own, which the server's must continue.
    assert gated[-3:] == direct == steps
    assert all(earlier["progress"] < later["progress"] for earlier, later in pairwise(gated))
    assert {notice["progressToken"] for notice in gated} == {token}


def test_a_slow_call_holds_up_no_other(shared: Twins) -> None:
    call = {"name": "trigger-long-running-operation", "arguments": {"duration": 3, "steps": 30}}
    slow = shared.gated.send("tools/call", call | {"_meta": {"progressToken": "slow"}})
    eventually(lambda: "total" in shared.gated.heard("notifications/progress")[-1], "the server to start on it")
    assert text_of(shared.call("echo", {"message": "meanwhile"})) == "Echo: meanwhile"
    assert not slow.done()
    assert "completed" in text_of(slow.result(PATIENCE)["result"])


def test_logging(twins: Twins) -> None:
    [message] = twins.heard("notifications/message")
    assert message["data"].startswith("Roots updated")
    assert twins.result("logging/setLevel", {"level": "error"}) == {}


def test_sampling(twins: Twins) -> None:
    assert "a sampled reply" in text_of(twins.call("trigger-sampling-request", {"prompt": "a question"}))
    [asked] = twins.heard("sampling/createMessage")
    assert "a question" in asked["messages"][0]["content"]["text"]


def test_elicitation_by_form(twins: Twins) -> None:
    assert "an elicited name" in text_of(twins.call("trigger-elicitation-request", {}))
    [asked] = twins.heard("elicitation/create")
    assert "name" in asked["requestedSchema"]["properties"]


def test_elicitation_by_url(twins: Twins) -> None:
    # The address is only shown to the client; nothing opens it.
    link = {"url": "https://example.com/consent", "elicitationId": "consent"}
    assert "completed the URL elicitation" in text_of(twins.call("trigger-url-elicitation", link))
    [asked] = twins.heard("elicitation/create")
    assert link.items() <= asked.items()


def test_roots(twins: Twins) -> None:
    # The server logs each time that it has taken the roots in.
    twins.heard("notifications/message")
    assert "file:///srv/first" in text_of(twins.call("get-roots-list", {}))
    for client in twins:
        client.answers["roots/list"] = {"roots": [{"uri": "file:///srv/second"}]}
        client.notify("notifications/roots/list_changed")
    twins.heard("notifications/message", at_least=2)
    assert "file:///srv/second" in text_of(twins.call("get-roots-list", {}))


def start_research(client: Client) -> Json:
    """Its id, as the parameters that name it. Ids are random, so the twins cannot be asked as one."""
    call = {"name": "simulate-research-query", "arguments": {"topic": "python", "ambiguous": True}}
    task = client.result("tools/call", call | {"task": {"ttl": 60_000}})["task"]
    assert task["status"] == "working"
    return {"taskId": task["taskId"]}


def test_a_task_runs_to_its_result(twins: Twins) -> None:
    tasks = [(client, start_research(client)) for client in twins]
    coming = [client.send("tasks/result", task) for client, task in tasks]
    direct, gated = (response.result(PATIENCE)["result"] for response in coming)
    assert gated["content"] == direct["content"]
    assert "Research Report: python (snake)" in text_of(gated)
    for (client, task), result in zip(tasks, (direct, gated), strict=True):
        assert result["_meta"] == {"io.modelcontextprotocol/related-task": task}
        assert client.result("tasks/get", task)["status"] == "completed"
        assert [listed["taskId"] for listed in client.result("tasks/list")["tasks"]] == [task["taskId"]]
        assert {notice["taskId"] for notice in client.heard("notifications/tasks/status")} == {task["taskId"]}


def test_a_task_is_cancelled(twins: Twins) -> None:
    for client in twins:
        task = start_research(client)
        assert client.result("tasks/cancel", task)["status"] == "cancelled"
        assert client.result("tasks/get", task)["status"] == "cancelled"


def test_the_server_follows_a_task_of_the_clients(launches: Launches) -> None:
    task = {"taskId": "sampling", "ttl": None, "createdAt": "2026-01-01T00:00:00Z"}
    task["lastUpdatedAt"] = task["createdAt"]
    persona = Persona(
        capabilities={"sampling": {}, "tasks": {"requests": {"sampling": {"createMessage": {}}}}},
        answers={
            "sampling/createMessage": {"task": task | {"status": "working"}},
            "tasks/get": task | {"status": "completed"},
            "tasks/result": SAMPLE,
        },
    )
    with connect_twins(*launches, persona) as twins:
        twins.greet()
        assert "trigger-sampling-request-async" in {tool["name"] for tool in twins.listed("tools/list")}
        assert "a sampled reply" in text_of(twins.call("trigger-sampling-request-async", {"prompt": "a question"}))
        assert twins.heard("tasks/result") == [{"taskId": "sampling"}]
