"""A server or client that floods or never reads, and a long run of calls: memory stays bounded, and service resumes.

SOAK_CALLS sets the length of the long run.
"""

import json
import re
import socket
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from support.exchange import PENDING, RAN, SERVER, call_of, exchange, open_session, post
from support.fronts import FRONTS, LOST, Daemon, Front, Relay, request, setting
from support.process import PATIENCE, eventually
from support.rig import Rig
from support.witness import DELETE, READ

pytest_plugins = ["support.rig"]

# In MiB. The cap is on what a flood may add to the peak resident size, since the program's own depends on the build.
CAP, FLOOD = 24, 48
# In MiB: how much of one caller's large requests may be arriving, held or unanswered, where a message may have 1 MiB.
CALLER_SHARE = 8
# The server floods in pieces of 32 KiB.
PIECES = FLOOD * 32
LARGE = "word " * 52_429
LARGE_CALLS = FLOOD * 4
SOAK_CALLS = setting("SOAK_CALLS", 4000)
# In MiB, from the end of the first fifth of the long run.
SOAK_GROWTH = 2

PAIRINGS = [("stdio", "stdio"), ("stdio", "http"), ("http", "stdio"), ("http", "http")]
on_every_pairing = pytest.mark.parametrize("front", PAIRINGS, indirect=True, ids=" to ".join)
on_both_sides = pytest.mark.parametrize("front", PAIRINGS[::3], indirect=True, ids=" to ".join)
on_both_fronts = pytest.mark.parametrize("front", PAIRINGS[::2], indirect=True, ids=" to ".join)


@pytest.fixture
def front(rig: Rig, request: pytest.FixtureRequest) -> Front:
    near, far = request.param
    rig.seal(far)
    # One message may be held whole, so the cap depends on this.
    rig.variables["SINT_LIMITS__MESSAGE"] = "1MiB"
    return FRONTS[near](rig)


def assert_unharmed(front: Front) -> None:
    assert front.call(READ, "afterwards").outcome == RAN
    peak = front.memory("VmHWM")
    assert peak - front.started_with < CAP, f"its peak went from {front.started_with:.1f} to {peak:.1f} MiB"


def at_a_standstill(measure: Callable[[], int]) -> int:
    """What it comes to once it has stopped rising."""
    before = -1
    while (now := eventually(measure, "it to begin")) != before:
        before = now
        time.sleep(0.5)
    return now


@on_both_sides
@pytest.mark.parametrize("kind", ["notifications", "requests", "answers", "noise"])
def test_a_flood_from_the_server_does_not_cost_the_call_its_answer(front: Front, kind: str) -> None:
    assert front.call(READ, f"flood {kind} {PIECES}").outcome == RAN
    # The client answers no request, so those past the limit are refused for it.
    assert front.heard == {"notifications": {"notifications/message": PIECES}, "requests": {"ping": 256}}.get(kind, {})
    assert_unharmed(front)


@on_both_sides
def test_an_endless_line_from_the_server_is_not_kept(front: Front) -> None:
    answer = front.call(READ, f"flood line {PIECES}")
    assert answer.outcome == RAN or "limits.message" in answer.body["error"]["message"]
    assert "limits.message" in front.log() + json.dumps(answer.body)
    assert_unharmed(front)


@pytest.mark.parametrize("front", PAIRINGS[:1], indirect=True, ids=" to ".join)
def test_an_endless_line_on_stderr_is_passed_on(front: Front) -> None:
    assert front.call(READ, f"flood stderr {PIECES}").outcome == RAN
    assert len(front.log()) > (FLOOD - 1) << 20
    assert_unharmed(front)


@on_every_pairing
def test_a_client_that_does_not_read_slows_its_server_and_loses_nothing(rig: Rig, front: Front) -> None:
    front.reading.clear()
    answer = front.begin(READ, f"flood notifications {PIECES}")
    assert at_a_standstill(lambda: rig.seen()["piece"]) < PIECES // 2
    front.reading.set()
    assert answer.result(PATIENCE).outcome == RAN
    assert front.heard["notifications/message"] == PIECES
    assert_unharmed(front)


def test_an_http_client_that_never_reads_is_cut_off_and_holds_up_no_other(rig: Rig) -> None:
    rig.seal()
    rig.variables["SINT_LIMITS__SLOW_CLIENT"] = "2s"
    daemon = Daemon(rig)
    daemon.reading.clear()
    answer = daemon.begin(READ, f"flood notifications {PIECES}")
    eventually(lambda: rig.seen()["piece"], "the flood to begin")
    other = open_session(daemon.port, daemon.token)
    assert post(daemon.port, daemon.token, "tools/call", call_of(READ, "other"), other).outcome == RAN
    eventually(lambda: rig.seen()["piece"] == PIECES, "the server to be released")
    daemon.reading.set()
    assert answer.result(PATIENCE) is LOST
    assert_unharmed(daemon)


def test_a_client_that_sends_without_reading_is_slowed(rig: Rig) -> None:
    rig.seal()
    relay, sent = Relay(rig), list[int]()
    relay.reading.clear()

    def send() -> Counter[str]:
        answers = []
        for number in range(LARGE_CALLS):
            answers.append(relay.begin(READ, f"echo {number} {LARGE}"))
            sent.append(number)
        return Counter(answer.result(PATIENCE).outcome for answer in answers)

    with ThreadPoolExecutor(1) as pool:
        outcomes = pool.submit(send)
        try:
            assert at_a_standstill(lambda: len(sent)) < LARGE_CALLS // 2
        finally:
            relay.reading.set()
    assert outcomes.result()[RAN] == rig.seen().total() > 0
    assert set(outcomes.result()) <= {RAN, "error -31004"}
    assert_unharmed(relay)


@on_every_pairing
def test_calls_to_a_server_that_does_not_read_are_refused_and_not_piled_up(rig: Rig, front: Front) -> None:
    with rig.server_being("deaf"):
        answers = []
        for number in range(LARGE_CALLS):
            answers.append(front.begin(READ, f"{number} {LARGE}"))
            # Bodies that arrive together are another test's subject.
            time.sleep(0.005)
        at_a_standstill(lambda: 1 + sum(answer.done() for answer in answers))
    outcomes = [answer.result(PATIENCE) for answer in answers]
    assert_unharmed(front)
    refused = [answer for answer in outcomes if answer.outcome != RAN]
    assert 0 < LARGE_CALLS - len(refused) <= (CALLER_SHARE << 20) // len(LARGE)
    assert all(re.search("not reading|too much", json.dumps(answer.body)) for answer in refused), refused[0]
    assert rig.seen().total() == LARGE_CALLS - len(refused) + 1


def flood_of_calls(front: Front, calls: int, tool: str, filler: str) -> Counter[str]:
    with ThreadPoolExecutor(16) as pool:
        return Counter(pool.map(lambda number: front.call(tool, f"{number} {filler}").outcome, range(calls)))


@on_both_fronts
def test_a_flood_of_denied_calls_trips_the_breaker_until_it_is_lifted(rig: Rig, front: Front) -> None:
    with ThreadPoolExecutor(16) as pool:
        own_files = [str(rig.store)] * 500
        outcomes = Counter(answer.outcome for answer in pool.map(lambda path: front.call(READ, path), own_files))
    assert set(outcomes) == {"policy_denied", "stopped"}
    assert flood_of_calls(front, LARGE_CALLS, READ, LARGE) == {"stopped": LARGE_CALLS}
    assert not rig.seen()
    assert sum(file.stat().st_size for file in rig.home.glob("audit/*.jsonl")) < 4 << 20
    rig.run("resume")
    eventually(lambda: front.call(READ, "lifted").outcome == RAN, "the stop to be lifted")
    assert_unharmed(front)


@on_both_fronts
def test_a_flood_of_calls_for_approval_opens_only_so_many(rig: Rig, front: Front) -> None:
    outcomes = flood_of_calls(front, 300, DELETE, "")
    assert outcomes == {PENDING: 50, "rate_limited": 250}
    assert len(rig.pending()) == 50
    assert not rig.seen()
    assert_unharmed(front)


def test_an_endless_line_from_the_client_is_not_kept(rig: Rig) -> None:
    rig.seal()
    rig.variables["SINT_LIMITS__MESSAGE"] = "1MiB"
    relay = Relay(rig)
    assert "limits.message" in relay.call(READ, LARGE * LARGE_CALLS).body["error"]["message"]
    assert_unharmed(relay)


def test_bodies_that_never_end_are_not_piled_up(rig: Rig) -> None:
    rig.seal()
    rig.variables["SINT_LIMITS__MESSAGE"] = "1MiB"
    daemon = Daemon(rig)
    unfinished = daemon.raw(daemon.session, request(2, "tools/call", call_of(READ, LARGE)))[:-1]
    with ExitStack() as stack:
        for _ in range(LARGE_CALLS):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", daemon.port), PATIENCE))
            connection.settimeout(0.02)
            # sint may refuse it, or leave it unread.
            with suppress(ConnectionError, TimeoutError):
                connection.sendall(unfinished)
        at_a_standstill(lambda: int(daemon.memory("VmHWM")))
        assert daemon.call(READ, LARGE).outcome == "HTTP 503"
        assert not rig.seen()
        assert daemon.call(READ, "small").outcome == RAN
        other = rig.run("token", "issue", "--subject", "agent:other", "--scope", "mcp://*").strip()
        assert (
            post(daemon.port, other, "tools/call", call_of(READ, LARGE), open_session(daemon.port, other)).outcome
            == RAN
        )
    eventually(lambda: daemon.call(READ, LARGE).outcome == RAN, "the caller's share to be given back")
    assert_unharmed(daemon)


def _pipelined(relay: Relay) -> Iterator[int]:
    """Each step makes some calls, and tells how many."""
    while True:
        answers = [relay.begin(READ, "note") for _ in range(200)]
        assert {answer.result(PATIENCE).outcome for answer in answers} == {RAN}
        yield len(answers)


def _in_sessions(daemon: Daemon) -> Iterator[int]:
    """Each step is a session, with a server and connections of its own."""
    bodies = [request(number, "tools/call", call_of(READ, "note")) for number in range(8)]
    while True:
        session = open_session(daemon.port, daemon.token)
        with ExitStack() as stack:
            address = ("127.0.0.1", daemon.port)
            connections = [stack.enter_context(socket.create_connection(address, PATIENCE)) for _ in bodies]
            messages = [daemon.raw(session, body) for body in bodies]
            for _ in range(50):
                for connection, message in zip(connections, messages, strict=True):
                    connection.sendall(message)
                for connection in connections:
                    answer = b""
                    while not answer.endswith((b"}", b"\r\n0\r\n\r\n")):
                        more = connection.recv(65536)
                        assert more, answer
                        answer += more
                    assert b'"done"' in answer, answer
        assert exchange(daemon.port, "DELETE", f"/mcp/{SERVER}", daemon.headers(session)).status in (200, 204)
        yield 50 * len(bodies)


@on_both_fronts
def test_many_calls_leave_memory_and_descriptors_flat(
    rig: Rig, front: Relay | Daemon, capsys: pytest.CaptureFixture[str]
) -> None:
    steps = _pipelined(front) if isinstance(front, Relay) else _in_sessions(front)
    made, memory, descriptors = 0, list[float](), list[int]()
    for fifth in range(1, 6):
        while made < SOAK_CALLS * fifth // 5:
            made += next(steps)
        eventually(lambda: len(rig.processes()) == 3, "the servers of closed sessions to end")
        memory.append(round(front.memory("RssAnon"), 1))
        descriptors.append(front.descriptors())
    with capsys.disabled():
        peak = front.memory("VmHWM")
        print(f"\n{made} calls; after each fifth, MiB {memory} and descriptors {descriptors}; peak {peak:.1f} MiB")
    assert rig.seen()["note"] == made
    assert max(memory) - memory[0] < SOAK_GROWTH
    # The store may open its second connection late.
    assert max(descriptors) - descriptors[0] <= 2
    assert_unharmed(front)
    assert rig.verify()["entries"] > made
