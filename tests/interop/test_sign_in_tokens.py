"""What a real provider's tokens are worth: agents' access tokens, approvers' ID tokens, and both to an auditor."""

import json
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from support.client import BOTH_ERAS, text_of
from support.exchange import PENDING, RAN, SERVER, call_of, exchange
from support.installation import Installation
from support.process import PATIENCE, eventually
from support.provider import CONSOLE, OTHER_CLIENT, Provider, new_key
from support.team import KEY_HOLDER, OTHER_SERVER, Session, Team, working
from support.witness import COMMAND, DELETE, READ


@pytest.fixture
def team(sint: Installation) -> Iterator[Team]:
    with working(sint) as team:
        yield team


def refusal(team: Team, credential: str | Session) -> str | None:
    """Why an agent's token or an approver's session gets a 401, or nothing if it works."""
    if isinstance(credential, Session):
        response = team.admin("GET", "/v1/approvals", credential.bearer)
        assert response.status_code in (200, 401), response.text
        return response.text if response.is_error else None
    answer = team.call(credential, READ)
    if answer.outcome == RAN:
        return None
    assert answer.status == 401, answer.body
    assert 'error="invalid_token"' in answer.headers["WWW-Authenticate"]
    return json.dumps(answer.body)


def refused(team: Team, credential: str | Session, why: str) -> None:
    assert why in (refusal(team, credential) or "it was accepted")


def both(team: Team, at: Provider | None = None) -> list[str | Session]:
    return [(at or team.provider).access_token("visitor", team.url()), team.session("security", at=at)]


@pytest.mark.parametrize("revision", BOTH_ERAS)
def test_a_stock_client_finds_the_provider_and_signs_in(team: Team, revision: str) -> None:
    script = Path(__file__).with_name("signing_in_client.py")
    client = team.sint.program(sys.executable, "-B", script, team.url(), revision, "visitor", READ, '{"name": "plan"}')
    assert text_of(json.loads(client.output())) == "done"
    [entry] = json.loads(team.sint.run("audit", "list", "--event", "forward", "--json"))["entries"]
    assert entry["caller"] == f"oidc:{b'visitor'.hex()}"


def test_a_request_without_a_token_is_told_where_to_get_one(team: Team) -> None:
    answer = exchange(team.port, "POST", f"/mcp/{SERVER}", {}, {"jsonrpc": "2.0", "id": 1, "method": "ping"})
    path = f"/.well-known/oauth-protected-resource/mcp/{SERVER}"
    pointers = f'resource_metadata="http://127.0.0.1:{team.port}{path}", scope="notes:read notes:write"'
    assert (answer.status, answer.headers["WWW-Authenticate"]) == (401, f'Bearer realm="sint", {pointers}')
    metadata = exchange(team.port, "GET", path, {}).ok()
    assert (metadata["resource"], metadata["authorization_servers"]) == (team.url(), [team.provider.issuer])


def test_scopes_and_groups_give_what_the_config_says(team: Team) -> None:
    def outcomes(login: str, scope: str) -> list[str]:
        token = team.provider.access_token(login, team.url(), scope)
        return [team.call(token, tool).outcome for tool in (READ, DELETE)]

    assert outcomes("visitor", "notes:read") == [RAN, "out_of_scope"]
    assert outcomes("visitor", "notes:write") == ["out_of_scope", PENDING]
    assert outcomes("engineer", "archive:read") == [RAN, PENDING]


def test_a_token_with_no_scope_on_the_server_is_told_which_it_needs(team: Team) -> None:
    answer = team.call(team.provider.access_token("visitor", team.url(), "archive:read"), READ)
    assert answer.status == 403
    for part in ('error="insufficient_scope"', 'scope="notes:read notes:write"', "resource_metadata="):
        assert part in answer.headers["WWW-Authenticate"]


def test_a_wrong_audience_is_refused(team: Team) -> None:
    origin = f"http://127.0.0.1:{team.port}"
    for resource in (team.url(), origin):
        assert refusal(team, team.provider.access_token("engineer", resource)) is None
    for resource in (team.url(OTHER_SERVER), f"{origin}/other", "https://other.example.com"):
        refused(team, team.provider.access_token("engineer", resource), "audience")
    assert refusal(team, team.session("security")) is None
    refused(team, team.session("security", client=OTHER_CLIENT), "audience")


def test_another_issuer_is_refused_though_it_has_the_same_keys(team: Team) -> None:
    with closing(Provider(team.sint, team.provider.keys)) as twin:
        twin.start()
        for credential in both(team, twin):
            refused(team, credential, f"from the issuer `{twin.issuer}`")


def test_a_token_that_worked_stops_when_it_expires(team: Team) -> None:
    team.provider.start(lifetime=8)
    credentials = both(team)
    assert [refusal(team, one) for one in credentials] == [None, None]
    eventually(lambda: all(refusal(team, one) for one in credentials), "the tokens to expire")
    for credential in credentials:
        refused(team, credential, "expired")


@pytest.mark.parametrize("first", [0, 1], ids=["agent first", "approver first"])
def test_a_new_key_works_at_once_and_a_withdrawn_one_stops(team: Team, first: int) -> None:
    def rotate(*kept: dict[str, str]) -> list[str | Session]:
        team.provider.keys = [new_key(), *kept]
        team.provider.start()
        fresh = both(team)
        assert [refusal(team, fresh[index]) for index in (first, 1 - first)] == [None, None]
        return fresh

    oldest = both(team)
    assert [refusal(team, one) for one in oldest] == [None, None]
    middle = rotate(*team.provider.keys)
    assert [refusal(team, one) for one in oldest] == [None, None]
    rotate(team.provider.keys[0])
    assert [refusal(team, one) for one in middle] == [None, None]
    for credential in oldest:
        refused(team, credential, "not signed by a current key")


def test_a_vote_stops_counting_when_its_key_is_withdrawn(team: Team) -> None:
    team.approve_as(team.call(team.agent(), DELETE).approval, "security").raise_for_status()
    team.provider.keys = [new_key()]
    team.provider.start()
    assert team.call(team.agent(), DELETE).outcome == PENDING
    assert team.witness.runs("plan") == 0


def test_neither_kind_of_token_serves_as_the_other(team: Team) -> None:
    session = team.session("security")
    refused(team, session.id_token, "audience")
    refused(team, session.bearer, "not signed")
    # Even one that the console's own client asked for.
    for client in (OTHER_CLIENT, CONSOLE):
        token = team.provider.tokens("security", client, resource=team.url(), scope="notes:read")["access_token"]
        assert team.admin("GET", "/v1/approvals", token).status_code == 401
        refused(team, replace(session, id_token=token), "audience")


def test_an_id_token_is_worth_nothing_without_the_key_that_it_names(team: Team) -> None:
    own, other = team.session("security"), team.session("audit")
    for stolen in (replace(own, id_token=other.id_token), replace(other, key=own.key)):
        refused(team, stolen, "not an approver's credential")


def test_two_sign_ins_of_one_person_count_once(team: Team) -> None:
    request = team.call(team.agent(), COMMAND).approval
    team.approve_as(request, "security").raise_for_status()
    assert "already approved" in team.approve_as(request, "security").text
    assert team.approve(request, team.session("security"), "audit@example.com").status_code == 403
    assert team.call(team.agent(), COMMAND).outcome == PENDING


def test_a_key_holder_cannot_approve_their_own_agents_call(team: Team) -> None:
    request = team.call(team.agent(KEY_HOLDER), DELETE).approval
    bearer = team.sint.run("approver", "token", "--as", KEY_HOLDER).strip()
    assert "may not vote" in team.admin("POST", f"/v1/approvals/{request}/approve", bearer).text


def test_an_access_token_that_names_nobody_is_refused_since_its_owner_could_approve(team: Team) -> None:
    team.provider.start(describes_agents=False)
    refused(team, team.agent(KEY_HOLDER), "oidc.agents.machines")


def test_keys_and_known_tokens_work_while_the_provider_is_down(team: Team) -> None:
    agent, unused = team.agent(), team.agent("engineer")
    request = team.call(agent, DELETE).approval
    team.provider.close()
    team.sint.run("approve", request, "--as", KEY_HOLDER)
    assert team.call(agent, DELETE).outcome == RAN
    assert refusal(team, unused) is None


def half_approved_with_the_provider_down(team: Team) -> tuple[str, str]:
    """The agent's token, and its request."""
    agent = team.agent()
    request = team.call(agent, COMMAND).approval
    team.approve_as(request, "security").raise_for_status()
    team.provider.close()
    return agent, request


def test_a_key_holder_denies_while_the_provider_is_down(team: Team) -> None:
    agent, request = half_approved_with_the_provider_down(team)
    team.sint.run("deny", request, "--as", KEY_HOLDER)
    assert team.call(agent, COMMAND).outcome == "approval_denied"


def test_while_the_provider_is_down_only_a_process_that_knows_its_keys_counts_a_signed_in_vote(team: Team) -> None:
    agent, request = half_approved_with_the_provider_down(team)
    with team.sint.command("approve", request, "--as", KEY_HOLDER).start() as process:
        assert process.wait(PATIENCE) == 1
    assert team.call(agent, COMMAND).outcome == PENDING
    bearer = team.sint.run("approver", "token", "--as", KEY_HOLDER).strip()
    team.admin("POST", f"/v1/approvals/{request}/approve", bearer).raise_for_status()
    assert team.call(agent, COMMAND).outcome == RAN


def test_an_auditor_sees_offline_who_approved_which_call_across_a_rotation(team: Team, tmp_path: Path) -> None:
    approvals = {"make before": ["security", "audit"], "make after": ["treasury", KEY_HOLDER]}
    for command, logins in approvals.items():
        team.provider.keys = [new_key()]
        team.provider.start()
        agent = team.agent()
        request = team.call(agent, COMMAND, command).approval
        for login in logins:
            team.approve_as(request, login).raise_for_status()
        assert team.call(agent, COMMAND, command).outcome == RAN
    team.provider.close()

    bundle, keys = tmp_path / "ledger.jsonl", tmp_path / "keys.json"
    team.sint.run("audit", "export", "--out", bundle)
    keys.write_text(team.sint.run("audit", "keys"))
    (tmp_path / "auditor").mkdir()
    auditor = Installation(team.sint.binary, tmp_path / "auditor")
    (auditor.home / "sint.toml").unlink()
    verify = auditor.command("audit", "verify", "--bundle", bundle, "--keys", keys, "--json")
    approved = json.loads(verify.output())["approved"]
    assert [(one["approvers"], one["call"]["params"], one["exact"]) for one in approved] == [
        (["security@example.com", "audit@example.com"], call_of(COMMAND, "make before"), True),
        (["treasury@example.com", KEY_HOLDER], call_of(COMMAND, "make after"), True),
    ]
    assert list(auditor.home.iterdir()) == []

    trusted = json.loads(keys.read_text())
    trusted["sign_in"].pop()
    keys.write_text(json.dumps(trusted))
    with verify.start() as process:
        assert process.wait(PATIENCE) == 1
