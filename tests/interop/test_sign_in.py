"""Approvers sign in to the console at a real provider, in Chromium."""

from collections.abc import Iterator
from contextlib import ExitStack

import pytest
from playwright.sync_api import Browser, Page, expect

from support.console import Consoles, card
from support.exchange import PENDING, RAN
from support.installation import Installation
from support.provider import APPROVERS, CONFIDENTIAL, CONSOLE
from support.team import KEY_HOLDER, Team, working
from support.witness import COMMAND, DELETE, FETCH


@pytest.fixture
def team(sint: Installation, request: pytest.FixtureRequest) -> Iterator[Team]:
    with working(sint, getattr(request, "param", CONSOLE)) as team:
        yield team


@pytest.fixture
def consoles(browser: Browser, team: Team) -> Iterator[Consoles]:
    with ExitStack() as stack:
        consoles = Consoles(browser, team.sint, stack)
        yield consoles
        assert consoles.complaints == []


def at_provider(consoles: Consoles) -> Page:
    page = consoles.visit(consoles.sint.admin_url)
    page.get_by_role("button", name="Sign in with 127.0.0.1").click()
    expect(page.get_by_placeholder("Enter any login")).to_be_visible()
    return page


def log_in(page: Page, login: str) -> Page:
    page.get_by_placeholder("Enter any login").fill(login)
    page.get_by_placeholder("and password").fill("any")
    page.get_by_role("button", name="Sign-in").click()
    page.get_by_role("button", name="Continue").click()
    return page


def signed_in(consoles: Consoles, login: str) -> Page:
    page = log_in(at_provider(consoles), login)
    expect(page.locator(".who.live")).to_have_text(login if login == KEY_HOLDER else f"{login}@example.com")
    return page


def approve(page: Page, text: str) -> None:
    card(page, text).get_by_role("button", name="Approve").click()


def offers_no_vote(page: Page, request: str) -> None:
    page.goto(f"{page.url.partition('#')[0]}#/approvals/{request}")
    expect(card(page, "for others to decide").get_by_role("button", name="Approve")).to_be_hidden()


def test_a_critical_call_runs_once_two_people_have_signed_in_and_approved(team: Team, consoles: Consoles) -> None:
    security, audit, agent = signed_in(consoles, "security"), signed_in(consoles, "audit"), team.agent()
    assert "code=" not in security.url
    assert team.call(agent, COMMAND, "make release").outcome == PENDING
    approve(security, "0 of 2")
    card(audit, "1 of 2")
    assert team.call(agent, COMMAND, "make release").outcome == PENDING
    approve(audit, "security@example.com")
    card(audit, "Approved")
    assert team.call(agent, COMMAND, "make release").outcome == RAN
    assert team.witness.runs("make release") == 1


def test_a_rules_group_is_met_from_the_groups_claim(team: Team, consoles: Consoles) -> None:
    agent = team.agent()
    request = team.call(agent, FETCH, "https://example.com/").approval
    offers_no_vote(signed_in(consoles, "security"), request)
    assert "may not vote" in team.approve_as(request, "security").text
    treasury = signed_in(consoles, "treasury")
    approve(treasury, "from finance")
    card(treasury, "Approved")
    assert team.call(agent, FETCH, "https://example.com/").outcome == RAN


@pytest.mark.parametrize(
    ("login", "message"), [("visitor", f"is not in the group {APPROVERS}"), ("unverified", "email_verified")]
)
def test_someone_who_is_no_approver_is_told_why(consoles: Consoles, login: str, message: str) -> None:
    page = log_in(at_provider(consoles), login)
    expect(page.get_by_text(message)).to_be_visible()
    expect(page.get_by_role("link", name="Queue")).to_be_hidden()


def test_a_key_holder_who_also_signs_in_counts_once(team: Team, consoles: Consoles) -> None:
    agent, page = team.agent(), signed_in(consoles, KEY_HOLDER)
    first = team.call(agent, COMMAND, "make first").approval
    approve(page, "make first")
    card(page, "1 of 2")
    bearer = team.sint.run("approver", "token", "--as", KEY_HOLDER).strip()
    assert "already approved" in team.admin("POST", f"/v1/approvals/{first}/approve", bearer).text

    second = team.call(agent, COMMAND, "make second").approval
    team.sint.run("approve", second, "--as", KEY_HOLDER)
    assert "already approved" in team.approve_as(second, KEY_HOLDER).text
    assert [team.call(agent, COMMAND, f"make {which}").outcome for which in ("first", "second")] == [PENDING] * 2


@pytest.mark.parametrize("login", ["security", KEY_HOLDER])
def test_nobody_approves_their_own_agents_call(team: Team, consoles: Consoles, login: str) -> None:
    agent = team.agent(login)
    request = team.call(agent, DELETE).approval
    offers_no_vote(signed_in(consoles, login), request)
    assert "may not vote" in team.approve_as(request, login).text
    assert team.call(agent, DELETE).outcome == PENDING
    team.approve_as(request, "audit").raise_for_status()
    assert team.call(agent, DELETE).outcome == RAN


@pytest.mark.parametrize("team", [CONFIDENTIAL], indirect=True)
def test_a_confidential_client_signs_in_until_it_signs_out(consoles: Consoles) -> None:
    page = signed_in(consoles, "security")
    page.reload()
    page.get_by_role("link", name="Access").click()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("button", name="Sign in with")).to_be_visible()


def test_an_answer_with_another_state_signs_nobody_in(team: Team, consoles: Consoles) -> None:
    page = consoles.visit(team.sint.admin_url)
    with page.expect_request(f"{team.provider.issuer}/auth?*") as asked:
        page.get_by_role("button", name="Sign in with").click()
    expect(page.get_by_placeholder("Enter any login")).to_be_visible()
    # All else is this browser's own, so the code that comes back is a good one.
    page.goto(asked.value.url.replace("state=", "state=x"))
    expect(log_in(page, "security").get_by_text("not begun in this browser")).to_be_visible()
    expect(page.get_by_role("link", name="Queue")).to_be_hidden()


def test_a_cancelled_sign_in_says_so(consoles: Consoles) -> None:
    page = at_provider(consoles)
    page.get_by_role("link", name="Cancel").click()
    expect(page.get_by_text("The provider refused")).to_be_visible()
