"""What one replica is told holds on the others."""

import base64
import hashlib
import hmac
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from support import Json
from support.exchange import PENDING, RAN, call, call_of, exchange, open_session, post
from support.process import PATIENCE, eventually
from support.replicas import Replica, Site
from support.witness import ASKING, COMMAND, DELETE, FETCH, READ, SECRET_NOTE

pytest_plugins = ["support.replicas"]


def comes_to(outcome: str, replicas: list[Replica], tool: str, argument: str, token: str | None = None) -> None:
    """For what a replica caches, and so learns a moment later."""
    waiting = set(replicas)

    def all_agree() -> bool:
        waiting.difference_update([each for each in waiting if each.call(tool, argument, token).outcome == outcome])
        return not waiting

    eventually(all_agree, f"`{outcome}` on every replica")


def test_a_waiting_call_runs_on_votes_through_the_two_other_replicas(site: Site) -> None:
    a, b, c = site.start(SINT_APPROVAL__WAIT="50s")
    held, token = threading.Event(), site.token
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(call, a.port, token, call_of(COMMAND, "make"), held.set)
        assert held.wait(PATIENCE)
        [request] = b.admin("GET", "/v1/approvals?status=pending").ok()["approvals"]
        assert b.approve(request["id"], "ops").ok()["status"] == "pending"
        assert site.witness.runs("make") == 0
        c.approve(request["id"], "security").ok()
        assert answer.result().outcome == RAN
    assert site.witness.runs("make") == 1


def test_an_approval_outlives_the_replica_that_held_the_call_and_is_spent_once(site: Site) -> None:
    a, b, c = site.start()
    approval = a.call(DELETE, "draft").approval
    assert b.call(DELETE, "draft").approval == approval
    a.end(signal.SIGKILL)
    b.approve(approval).ok()
    assert c.call(DELETE, "draft").outcome == RAN
    assert b.call(DELETE, "draft").approval != approval
    assert site.witness.runs("draft") == 1


def test_a_denial_stands_everywhere(site: Site) -> None:
    a, b, c = site.start()
    approval = a.call(DELETE, "draft").approval
    b.admin("POST", f"/v1/approvals/{approval}/deny", {}).ok()
    assert c.approve(approval, "security").status == 409
    assert c.call(DELETE, "draft").outcome == "approval_denied"


def test_a_grant_and_its_end(site: Site) -> None:
    a, b, c = replicas = site.start()
    approval = a.call(DELETE, "first").approval
    b.admin("POST", f"/v1/approvals/{approval}/approve", {"grant": {"for": "10m"}}).ok()
    assert [replica.call(DELETE, "second").outcome for replica in replicas] == [RAN] * 3
    assert c.admin("DELETE", f"/v1/grants/{approval}").status < 300
    comes_to(PENDING, replicas, DELETE, "third")


def test_a_revocation(site: Site) -> None:
    replicas, token = site.start(), site.issue("agent:leaked")
    assert [replica.call(READ, "plan", token).outcome for replica in replicas] == [RAN] * 3
    site.run("token", "revoke", token)
    comes_to("HTTP 401", replicas, READ, "plan", token)
    assert replicas[0].call(READ, "plan").outcome == RAN


def test_a_mark_holds_from_the_very_next_call(site: Site) -> None:
    a, b, c = site.start()
    page = "https://example.com/"
    assert b.call(FETCH, page).outcome == RAN
    assert a.call(READ, SECRET_NOTE).outcome == RAN
    assert b.call(FETCH, page).outcome == PENDING
    assert c.admin("DELETE", "/v1/marks/agent:main").status < 300
    assert b.call(FETCH, page + "next").outcome == RAN


def test_a_rate_is_one_count_for_all(site: Site) -> None:
    replicas, token = site.start(), site.issue("agent:slow", "--rate", "5/h")
    with ThreadPoolExecutor(12) as pool:
        outcomes = sorted(pool.map(lambda replica: replica.call(READ, "plan", token).outcome, replicas * 4))
    assert outcomes == [RAN] * 5 + ["rate_limited"] * 7
    assert site.witness.runs("plan") == 5


def test_the_stop_switch(site: Site) -> None:
    a, b, _ = replicas = site.start()
    a.admin("POST", "/v1/stop", {}).ok()
    comes_to("stopped", replicas, READ, "plan")
    b.admin("DELETE", "/v1/stop").ok()
    comes_to(RAN, replicas, READ, "plan")


def test_the_breaker_counts_on_each_replica_and_stops_on_all(site: Site) -> None:
    a, b, c = replicas = site.start()
    token = site.issue("agent:stubborn", "--max-tier", "T0")
    assert {replica.call(DELETE, "draft", token).outcome for replica in [a, b] * 19} == {"tier_exceeded"}
    assert c.call(READ, "plan", token).outcome == RAN
    a.call(DELETE, "draft", token)
    comes_to("stopped", replicas, READ, "plan", token)
    assert c.call(READ, "plan").outcome == RAN


def test_an_approved_call_continues_on_another_replica_once(site: Site) -> None:
    a, b, c = site.start()
    b.approve(a.call(ASKING, "old").approval).ok()
    state = a.call(ASKING, "old").ok()["result"]["requestState"]
    again = call_of(ASKING, "old") | {"requestState": state, "inputResponses": {"sure": {"action": "accept"}}}
    assert call(b.port, site.token, again).outcome == RAN
    assert call(c.port, site.token, again).outcome == PENDING
    assert site.witness.runs("old") == 2


def test_a_session_lives_in_one_replica_and_its_approval_in_all(site: Site) -> None:
    a, b, c = site.start()
    deletion = (site.token, "tools/call", call_of(DELETE, "draft"))
    session = open_session(a.port, site.token)
    approval = post(a.port, *deletion, session).approval
    assert post(b.port, *deletion, session).status == 404
    a.end(signal.SIGKILL)
    a.start()
    assert post(a.port, *deletion, session).status == 404
    c.approve(approval).ok()
    assert post(b.port, *deletion, open_session(b.port, site.token)).outcome == RAN
    assert site.witness.runs("draft") == 1


def browser_bearer(key: Ed25519PrivateKey, certificate: Json) -> str:
    """What the console's script sends once it is paired."""

    def encoded(data: bytes) -> str:
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    statement = json.dumps({"expires_at": f"{datetime.now(UTC) + timedelta(minutes=1):%Y-%m-%dT%H:%M:%SZ}"})
    proof = {"statement": statement, "signature": encoded(key.sign(f"sint session 1\n{statement}".encode()))}
    return "sint_ses_" + encoded(json.dumps([certificate, proof]).encode())


def test_a_link_from_one_replica_pairs_a_browser_on_another_once(site: Site) -> None:
    a, b, c = site.start()
    key = Ed25519PrivateKey.generate()
    public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    command = site.command("console", "--no-open", "--as", "ops", "--url", f"http://127.0.0.1:{a.admin_port}")
    with command.start() as console:
        assert console.stdout
        code = console.stdout.readline().strip().partition("#pair=")[2].encode()
        path = f"/v1/pairings/{hashlib.sha256(code).hexdigest()}/claim"
        claim = {"key": public.decode(), "proof": hmac.new(code, public, "sha256").hexdigest()}
        certificate = exchange(b.admin_port, "POST", path, {}, claim).ok()["certificate"]
        assert console.wait(PATIENCE) == 0
    assert exchange(c.admin_port, "POST", path, {}, claim).status == 404
    headers = {"Authorization": f"Bearer {browser_bearer(key, certificate)}"}
    assert exchange(c.admin_port, "GET", "/v1/approvals", headers).ok()["approvals"] == []
