"""A full disk, a read-only or corrupt store, a clock that jumps: calls fail closed and say why, and service resumes."""

import json
import re
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import pytest

from support.exchange import PENDING, RAN, SERVER, Answer
from support.fronts import FRONTS, OPENING, Daemon, Front, Relay, request
from support.process import eventually
from support.replicas import argument_of
from support.rig import APPROVER, Rig
from support.surroundings import Clock, Disk
from support.witness import DELETE, FETCH, READ, SECRET_NOTE

pytest_plugins = ["support.rig"]

on_both_fronts = pytest.mark.parametrize("start", FRONTS.values(), ids=FRONTS)
Start = type[Relay | Daemon]

FULL, READ_ONLY, CORRUPT = "no space left|disk is full", "read-?only", "not a database|malformed|damaged|corrupt"
# What an operator is told to do about each.
NEXT_STEP = {FULL: "free", READ_ONLY: "writable", CORRUPT: "restore"}
PAGE = 4096
# Seconds in which a running process has noticed the time and the store's changes.
HOUSEKEEPING = 2
DAMAGE: dict[str, Callable[[bytes], bytes]] = {
    "header": lambda good: b"x" * 100 + good[100:],
    "pages": lambda good: good[:PAGE] + b"x" * (len(good) - PAGE),
    "cut": lambda good: good[: len(good) // 2],
}
numbers = count()


@pytest.fixture(autouse=True)
def _sealed(rig: Rig) -> None:
    rig.seal()


def assert_explains(said: str, cause: str) -> None:
    assert re.search(cause, said, re.IGNORECASE), said
    assert re.search(NEXT_STEP[cause], said, re.IGNORECASE), f"no next step in: {said}"


def assert_unavailable(answer: Answer) -> None:
    assert answer.outcome in ("unavailable", "HTTP 503"), answer.body
    assert re.search("ledger|store", json.dumps(answer.body)), answer.body


def failure(rig: Rig, *arguments: str) -> str:
    done = rig.attempt(*arguments)
    assert done.returncode > 0, done
    return done.stderr


def refusal_at_start(rig: Rig) -> str:
    """What the client of a relay that cannot start is told."""
    done = rig.attempt("run", SERVER, given=request(1, "initialize", OPENING).decode() + "\n")
    assert done.returncode > 0, done
    return str(json.loads(done.stdout)["error"]["message"])


def first_refusal(rig: Rig, front: Front) -> Answer:
    """Calls go for as long as the ledger's last page has room, or what was read from the store is fresh."""

    def refused() -> Answer | None:
        answer = front.call(READ, name := f"read {next(numbers)}")
        assert rig.seen()[name] == (answer.outcome == RAN)
        return None if answer.outcome == RAN else answer

    return eventually(refused, "a call to be refused")


def assert_resumes(rig: Rig, front: Front) -> None:
    eventually(lambda: front.call(READ, f"read {next(numbers)}").outcome == RAN, "service to resume")
    name = f"delete {next(numbers)}"
    rig.approve(front.call(DELETE, name).approval)
    assert front.call(DELETE, name).outcome == RAN
    rig.verify()
    assert set(rig.seen()) <= set(map(argument_of, rig.listed("--event", "forward", "--limit", "10000")))


def overwrite(path: Path, start: bytes) -> None:
    with path.open("r+b") as file:
        file.write(start)


def settle(rig: Rig) -> None:
    """Waits until running processes have nothing left to write."""
    eventually(lambda: rig.verify()["unsigned"] == 0, "a checkpoint")


@on_both_fronts
def test_a_full_disk_stops_calls_until_there_is_room(rig: Rig, start: Start) -> None:
    disk, front = Disk(rig), start(rig)
    rig.approve(front.call(DELETE, "approved").approval)
    waiting = front.call(DELETE, "waiting").approval
    with disk.full():
        assert_unavailable(first_refusal(rig, front))
        for name in ("approved", "new"):
            assert_unavailable(front.call(DELETE, name))
        said = failure(rig, "approve", waiting, "--as", APPROVER)
        if isinstance(front, Daemon):
            assert not front.is_ready()
    if isinstance(front, Daemon):
        eventually(front.is_ready, "readiness to return without a call")
    assert_resumes(rig, front)
    assert front.call(DELETE, "waiting").approval == waiting
    assert not {"approved", "new", "waiting"} & set(rig.seen())
    assert_explains(said, FULL)
    assert_explains(front.log(), FULL)


def test_a_relay_that_starts_on_a_full_disk_says_so(rig: Rig) -> None:
    with Disk(rig).full():
        said = refusal_at_start(rig)
    assert_resumes(rig, Relay(rig))
    assert_explains(said, FULL)


def test_a_result_is_kept_back_when_its_mark_cannot_be_stored(rig: Rig) -> None:
    disk, relay = Disk(rig), Relay(rig)
    assert relay.call(READ, "first").outcome == RAN
    settle(rig)
    # Otherwise the store's log would have room from earlier writes.
    checkpoint = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('PRAGMA wal_checkpoint(TRUNCATE)')"
    rig.program(*rig.prefix, rig.server[0], "-c", checkpoint, rig.store).output()
    with disk.full():
        answer = relay.call(READ, SECRET_NOTE)
    assert rig.seen()[SECRET_NOTE] == 1
    assert "ghp_" not in json.dumps(answer.body)
    assert "store" in json.dumps(answer.body)
    assert "ghp_" in json.dumps(relay.call(READ, SECRET_NOTE).body)
    assert relay.call(FETCH, "https://example.com/").outcome == PENDING


def test_a_folder_that_is_read_only_at_start_is_named(rig: Rig) -> None:
    with Disk(rig).read_only(rig.home):
        said = [refusal_at_start(rig), failure(rig, "serve"), failure(rig, "stop")]
    assert_resumes(rig, Relay(rig))
    for each in said:
        assert str(rig.home) in each
        assert_explains(each, READ_ONLY)


def test_a_read_only_store_holds_and_spends_nothing(rig: Rig) -> None:
    disk, relay = Disk(rig), Relay(rig)
    rig.approve(relay.call(DELETE, "approved").approval)
    waiting = relay.call(DELETE, "waiting").approval
    relay.close()
    with disk.read_only(rig.store):
        relay = Relay(rig)
        for name in ("approved", "new"):
            assert_unavailable(relay.call(DELETE, name))
        said = [failure(rig, "approve", waiting, "--as", APPROVER), relay.log()]
    assert not rig.seen()
    assert_resumes(rig, Relay(rig))
    time.sleep(HOUSEKEEPING)
    assert relay.call(DELETE, "approved").outcome == RAN, "the relay that started meanwhile has not resumed"
    for each in said:
        assert_explains(each, READ_ONLY)


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_store_that_is_corrupt_at_start_is_named_and_kept(rig: Rig, damage: Callable[[bytes], bytes]) -> None:
    relay = Relay(rig)
    rig.approve(relay.call(DELETE, "approved").approval)
    relay.close()
    good = rig.store.read_bytes()
    rig.store.write_bytes(damage(good))
    said = [refusal_at_start(rig), *(failure(rig, *words.split()) for words in ("serve", "pending", "audit verify"))]
    assert rig.attempt("doctor").returncode > 0
    rig.attempt("init")
    assert rig.store.read_bytes() == damage(good)
    rig.store.write_bytes(good)
    relay = Relay(rig)
    assert relay.call(DELETE, "approved").outcome == RAN
    assert_resumes(rig, relay)
    for each in said:
        assert str(rig.store) in each
        assert_explains(each, CORRUPT)


@on_both_fronts
def test_a_store_that_goes_corrupt_stops_calls_until_it_is_restored(rig: Rig, start: Start) -> None:
    front = start(rig)
    rig.approve(front.call(DELETE, "approved").approval)
    settle(rig)
    with closing(sqlite3.connect(rig.store)) as store:
        eventually(lambda: store.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0, "an empty log")
    good = rig.store.read_bytes()
    overwrite(rig.store, bad := b"x" * len(good))
    # Without a valid index of the log, SQLite drops the pages that it has in memory.
    overwrite(rig.store.with_suffix(".db-shm"), bytes(96))
    assert_unavailable(front.call(DELETE, "approved"))
    assert_unavailable(first_refusal(rig, front))
    assert rig.store.read_bytes() == bad
    assert "approved" not in rig.seen()
    overwrite(rig.store, good)
    assert_resumes(rig, front)
    assert front.call(DELETE, "approved").outcome == RAN
    assert_explains(front.log(), CORRUPT)


def test_a_store_that_was_emptied_is_not_taken_for_a_new_one(rig: Rig) -> None:
    """A new one would lift every stop and revocation."""
    rig.run("stop")
    rig.store.write_bytes(b"")
    assert str(rig.store) in refusal_at_start(rig)
    assert rig.store.read_bytes() == b""


@on_both_fronts
def test_a_store_that_is_moved_aside_is_not_read_on(rig: Rig, start: Start) -> None:
    front = start(rig)
    assert front.call(READ, "first").outcome == RAN
    settle(rig)
    for file in list(rig.store.parent.glob(f"{rig.store.name}*")):
        file.rename(file.with_name(f"old-{file.name}"))
    assert_unavailable(first_refusal(rig, front))
    rig.run("stop")
    eventually(lambda: front.call(READ, "stopped").outcome == "stopped", "the new store's stop")
    assert not rig.seen()["stopped"]
    rig.run("resume")
    eventually(lambda: front.call(READ, "last").outcome == RAN, "service to resume")


@on_both_fronts
@pytest.mark.parametrize("hours", [30, -30])
def test_service_goes_on_when_the_clock_jumps_and_returns(rig: Rig, start: Start, hours: int) -> None:
    clock = Clock(rig)
    front = Relay(rig) if start is Relay else Daemon(rig, rig.issue("--ttl", "7d"))
    for offset in (0, hours, 0):
        clock.set(offset)
        assert front.call(READ, f"at {offset}").outcome == RAN
        name = f"delete {next(numbers)}"
        held = front.call(DELETE, name).approval
        [shown] = rig.pending()
        left = datetime.fromisoformat(shown["expires_at"]) - datetime.now(UTC) - timedelta(hours=offset)
        assert timedelta(minutes=10) < left <= timedelta(minutes=15)
        rig.approve(held)
        assert front.call(DELETE, name).outcome == RAN
    rig.verify()


def test_a_request_that_expired_stays_expired_when_the_clock_goes_back(rig: Rig) -> None:
    clock, relay = Clock(rig), Relay(rig)
    old = {name: relay.call(DELETE, name).approval for name in ("approved", "waiting")}
    rig.approve(old["approved"])
    clock.set(3)
    assert rig.pending() == []
    clock.set(0)
    assert "expired" in failure(rig, "approve", old["waiting"], "--as", APPROVER)
    for name, request_id in old.items():
        assert relay.call(DELETE, name).approval != request_id
    assert not rig.seen()


def test_a_grant_that_expired_stays_expired_when_the_clock_goes_back(rig: Rig) -> None:
    clock, relay = Clock(rig), Relay(rig)
    rig.approve(relay.call(DELETE, "first").approval, "--for", "1h")
    assert relay.call(DELETE, "granted").outcome == RAN
    clock.set(3)
    assert relay.call(DELETE, "late").outcome == PENDING
    time.sleep(HOUSEKEEPING)
    clock.set(0)
    assert relay.call(DELETE, "revived").outcome == PENDING


@on_both_fronts
def test_a_token_that_expired_stays_expired_when_the_clock_goes_back(rig: Rig, start: Start) -> None:
    clock, front = Clock(rig), start(rig, rig.issue("--ttl", "1h"))
    assert front.call(READ, "early").outcome == RAN
    clock.set(3)
    assert front.call(READ, "late").outcome in ("token_expired", "HTTP 401")
    time.sleep(HOUSEKEEPING)
    clock.set(0)
    assert front.call(READ, "revived").outcome in ("token_expired", "token_revoked", "HTTP 401")


@on_both_fronts
def test_a_token_that_was_revoked_stays_revoked_when_the_clock_goes_back(rig: Rig, start: Start) -> None:
    clock, token = Clock(rig), rig.issue("--ttl", "1h")
    front = start(rig, token)
    rig.run("token", "revoke", token)
    assert first_refusal(rig, front).outcome in ("token_revoked", "HTTP 401")
    clock.set(3)
    # Any change makes running processes read the revocations again.
    rig.run("token", "revoke", rig.issue())
    time.sleep(HOUSEKEEPING)
    clock.set(0)
    assert front.call(READ, "revived").outcome in ("token_revoked", "token_expired", "HTTP 401")


def test_marks_stops_and_denials_hold_when_the_clock_goes_back(rig: Rig) -> None:
    clock, relay = Clock(rig), Relay(rig)
    assert relay.call(FETCH, "https://example.com/before").outcome == RAN
    assert relay.call(READ, SECRET_NOTE).outcome == RAN
    rig.run("deny", relay.call(DELETE, "denied").approval, "--as", APPROVER)
    clock.set(-3)
    assert relay.call(FETCH, "https://example.com/behind").outcome == PENDING
    assert relay.call(DELETE, "denied").outcome == "approval_denied"
    # A mark that a wrong clock ended early counts again.
    for hours in (3, 0):
        clock.set(hours)
        assert relay.call(READ, f"at {hours}").outcome == RAN
    assert relay.call(FETCH, "https://example.com/after").outcome == PENDING
    rig.run("stop")
    assert first_refusal(rig, relay).outcome == "stopped"
    for hours in (3, -3):
        clock.set(hours)
        assert relay.call(READ, "stopped").outcome == "stopped"


def test_a_rate_is_not_reset_when_the_clock_goes_back(rig: Rig) -> None:
    clock, relay = Clock(rig), Relay(rig, rig.issue("--rate", "1/h"))
    assert relay.call(READ, "first").outcome == RAN
    clock.set(-3)
    assert relay.call(READ, "second").outcome == "rate_limited"


def test_a_rate_does_not_last_for_hours_when_the_clock_goes_back(rig: Rig) -> None:
    clock, relay = Clock(rig), Relay(rig, rig.issue("--rate", "1/s"))
    assert relay.call(READ, "first").outcome == RAN
    clock.set(-3)
    relay.call(READ, "second")
    time.sleep(1.1)
    answer = relay.call(READ, "third")
    assert answer.outcome == RAN, answer.body


def test_the_ledger_lists_every_entry_across_jumps(rig: Rig) -> None:
    clock, relay = Clock(rig), Relay(rig)
    offsets = {"first": 0, "ahead": 3, "second": 0, "behind": -3, "third": 0, "behind again": -3}
    for name, hours in offsets.items():
        clock.set(hours)
        assert relay.call(READ, name).outcome == RAN
    relay.close()
    clock.set(0)
    clock.stamp_ledger()
    rig.verify()

    def listed(*filters: str) -> list[str]:
        return list(map(argument_of, rig.listed("--event", "forward", *filters)))

    assert listed() == sorted(offsets, key=lambda name: offsets[name])
    assert listed("--since", "1h") == ["first", "second", "third", "ahead"]
    assert listed("--limit", "3") == listed()[-3:]


def test_retention_outlasts_jumps(rig: Rig) -> None:
    clock, relay = Clock(rig), Relay(rig)
    assert relay.call(READ, "old").outcome == RAN
    relay.close()
    rig.variables["SINT_AUDIT__KEEP"] = "1d"
    # Each process prunes once it has started, and before its second checkpoint.
    for hours, is_kept in ((5, True), (48, False)):
        clock.set(hours)
        relay = Relay(rig)
        for _ in range(2):
            assert relay.call(READ, f"at {hours}").outcome == RAN
            clock.stamp_ledger()
            settle(rig)
        relay.close()
        assert ("old" in map(argument_of, rig.listed("--event", "forward"))) == is_kept
    clock.set(0)
    assert rig.verify()["pruned"] > 0
    assert Relay(rig).call(READ, "back").outcome == RAN
