"""`sint login` passes the official suite's authorization scenarios, and its tokens are shared, private and unseen."""

import json
import re
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from support import Json, user
from support.client import BOTH_ERAS, STATELESS, Client, Persona, connect, result_of, text_of
from support.conformance import PROGRAM, examine_client, required
from support.guarded import Guarded, guarded_server
from support.installation import Installation, free_port
from support.process import PATIENCE, eventually

REQUIRED = {"2025-11-25": 14, STATELESS: 25}
SCENARIOS = [(era, name) for era in BOTH_ERAS for name in required(era, "client") if name.startswith("auth/")]
FLAGS = {"auth/basic-cimd": "--client-metadata https://conformance-test.local/client-metadata.json"}
# The suite accepts any failure in these, so the reason is checked here. In all others the tool must answer.
REFUSALS = {
    "auth/scope-retry-limit": "lacks this right",
    "auth/resource-mismatch": "not its own address",
    "auth/iss-supported-missing": "as its issuer",
    "auth/iss-wrong-issuer": "as its issuer",
    "auth/iss-unexpected": "as its issuer",
    "auth/iss-normalized": "as its issuer",
    "auth/metadata-issuer-mismatch": "claims to be",
}
CALL = {"name": "get_info", "arguments": {}}


def test_every_required_scenario_is_run() -> None:
    assert {era: sum(own == era for own, _ in SCENARIOS) for era in BOTH_ERAS} == REQUIRED


@pytest.mark.parametrize(("revision", "scenario"), SCENARIOS)
def test_sint_conforms(sint: Installation, revision: str, scenario: str, tmp_path: Path) -> None:
    suite = sint.program(PROGRAM).with_env(
        SINT_BIN=str(sint.binary), PYTHONPATH=str(Path(__file__).parent), LOGIN_FLAGS=FLAGS.get(scenario, "")
    )
    report, said = examine_client(suite, f"{sys.executable} -B -m support.user", scenario, revision, tmp_path)
    assert REFUSALS.get(scenario, "The tool said: test") in said
    faults = report.faults([scenario])
    assert not faults, "\n".join(faults)
    assert report.exit_code == 0


@pytest.fixture
def far(sint: Installation) -> Iterator[Guarded]:
    """A server that is added as `far`, and logged in to."""
    with guarded_server() as far:
        user.run(sint, "add", "far", "--url", f"{far.origin}/mcp", "--login", "--no-open")
        yield far


@contextmanager
def relay(sint: Installation) -> Iterator[Client]:
    with connect(sint.entry("far"), Persona()) as agent:
        agent.greet()
        text_of(agent.call("get_info", {}))
        yield agent


def failure(agent: Client) -> str:
    return str(agent.request("tools/call", CALL)["error"]["message"])


def edit_login(sint: Installation, changes: Json) -> None:
    file = sint.home / "logins/far.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize("cause", ["refused", "expired"])
def test_many_relays_cause_one_refresh(sint: Installation, far: Guarded, cause: str) -> None:
    with ExitStack() as stack:
        agents = [stack.enter_context(relay(sint)) for _ in range(5)]
        for round_ in (1, 2):
            if cause == "expired":
                far.lifetime = 1
                user.run(sint, "login", "far", "--no-open")
                time.sleep(far.lifetime)
            else:
                far.access = None
            far.lifetime, far.refresh_takes, before = 3600, 0.5, far.counts["call"]
            for answer in [agent.send("tools/call", CALL) for agent in agents * 3]:
                text_of(result_of(answer.result(PATIENCE)))
            assert far.counts["refresh_token"] == round_
            assert far.counts["call"] == before + 3 * len(agents)


def test_a_relay_that_ends_during_a_refresh_keeps_the_new_tokens(sint: Installation, far: Guarded) -> None:
    with relay(sint) as agent:
        far.access, far.refresh_takes = None, 0.5
        agent.send("tools/call", CALL)
        eventually(lambda: far.counts["refresh_token"], "the refresh to begin")
    with relay(sint):
        assert far.counts["refresh_token"] == 1


def test_tokens_are_in_one_private_file_and_the_agent_never_sees_them(
    sint: Installation, far: Guarded, capfd: pytest.CaptureFixture[str]
) -> None:
    seen = ""
    with relay(sint) as agent:
        far.access = None
        for form in ("result", "escaped", "stream", "error", "page"):
            answer = json.dumps(agent.request("tools/call", CALL | {"arguments": {"as": form}}))
            assert "seen [masked] [masked] [masked] [masked]" in answer
            seen += answer
    assert far.counts["call"] == 1 + 5, "nothing that ran is sent again"
    seen += user.run(sint, "login", "far", "--no-open") + capfd.readouterr().err
    assert not [token for token in far.issued if token in seen]
    files = [file for file in sint.home.parent.rglob("*") if file.is_file()]
    [file] = [file for file in files if any(token.encode() in file.read_bytes() for token in far.issued)]
    assert file == sint.home / "logins/far.json"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]


def test_a_running_relay_follows_logout_and_login(sint: Installation, far: Guarded) -> None:
    with relay(sint) as agent:
        assert "its tokens are revoked" in user.run(sint, "logout", "far")
        assert far.refresh is None
        assert not (sint.home / "logins/far.json").exists()
        assert "run `sint login far`" in failure(agent)
        user.run(sint, "login", "far", "--no-open")
        text_of(agent.call("get_info", {}))


def test_a_login_outlasts_an_outage_but_not_a_refusal(sint: Installation, far: Guarded) -> None:
    with relay(sint) as agent:
        far.access, far.outage = None, (307, str(far.refresh), {"Location": f"{far.origin}/token"})
        assert "was not refreshed: its authorization server answered with no token;" in failure(agent)
        assert far.counts["refresh_token"] == 1, "the redirect is not followed"
        far.outage = None
        text_of(agent.call("get_info", {}))
        far.access = far.refresh = None
        assert all("run `sint login far`" in failure(agent) for _ in range(3))
        assert far.counts["refresh_token"] == 3
    with connect(sint.entry("far"), Persona()) as agent, pytest.raises(AssertionError, match="sint login far"):
        agent.greet()


def test_a_token_goes_only_to_the_url_that_it_was_made_for(sint: Installation, far: Guarded) -> None:
    other = f"{far.origin}/other"
    with pytest.raises(user.RefusedError, match=re.escape(f"run `sint add far --url {other} --login`")):
        user.run(sint, "add", "far", "--url", other)
    assert far.authorized == {"/mcp"}


def test_a_newer_file_is_refused_by_its_version(sint: Installation, far: Guarded) -> None:
    edit_login(sint, {"version": 2})
    for command in (["verify", "far"], ["login", "far", "--no-open"], ["logout", "far"]):
        with pytest.raises(user.RefusedError, match="its login is in format 2, and this sint reads format 1"):
            user.run(sint, *command)
    edit_login(sint, {"version": "damaged"})
    assert "deleted, but not revoked" in user.run(sint, "logout", "far")


def test_flags_are_saved_and_a_stray_callback_is_ignored(sint: Installation, far: Guarded) -> None:
    port = free_port()

    def browser(link: str) -> None:
        asked, back = parse_qs(urlsplit(link).query), f"http://127.0.0.1:{port}/callback"
        assert (asked["redirect_uri"], asked["scope"], asked["client_id"]) == ([back], ["write"], ["mine"])
        user.browse(f"{back}?state=other&error=access_denied")
        user.browse(link)

    flags = ["--callback-port", str(port), "--scope", "write", "--client-id", "mine"]
    user.run(sint, "login", "far", "--no-open", *flags, browser=browser)
    user.run(sint, "logout", "far")
    user.run(sint, "login", "far", "--no-open", browser=browser)


def test_a_registered_client_is_not_shown_to_another_issuer(sint: Installation, far: Guarded) -> None:
    user.run(sint, "login", "far", "--no-open", "--client-id", "mine")
    edit_login(sint, {"issuer": f"{far.origin}/before"})
    with pytest.raises(user.RefusedError, match="give --issuer"):
        user.run(sint, "login", "far", "--no-open")
    user.run(sint, "login", "far", "--no-open", "--issuer", far.origin)


def test_install_names_the_login_and_then_protects_the_entry(sint: Installation) -> None:
    with guarded_server() as far:
        file = sint.user_home / ".claude.json"
        file.write_text(json.dumps({"mcpServers": {"far": {"type": "http", "url": f"{far.origin}/mcp"}}}))
        advice = re.search(r"run `sint (.+?)`, and install again", user.run(sint, "install"))
        assert advice
        user.run(sint, *advice[1].split(), "--no-open")
        user.run(sint, "install")
        assert list(json.loads(file.read_text())["mcpServers"]) == ["sint-far"]
