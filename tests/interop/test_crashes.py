"""`kill -9` at random points of hold, vote, spend and forward, on SQLite.

CRASH_KILLS and CRASH_SEED set the length of the run and its choices.
"""

import json
import random
import signal
import sqlite3
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPException
from itertools import count
from typing import TypeVar

import pytest

from support import Json
from support.exchange import RAN, Answer
from support.fronts import LOST, Daemon, Front, Relay, setting
from support.process import PATIENCE, eventually, repeating
from support.replicas import argument_of
from support.rig import APPROVER, Rig
from support.witness import COMMAND, DELETE, READ

pytest_plugins = ["support.rig"]

T = TypeVar("T")

KILLS, SEED = setting("CRASH_KILLS", 40), setting("CRASH_SEED", 1)
SECOND = "security"
RELAY, DAEMON, CLI, API = "sint run", "sint serve", "sint approve", "admin API"
# A victim, and the moment after which it is killed. The phase that a kill really hit is worked out afterwards.
AIMS = [(holder, moment) for holder in (RELAY, DAEMON) for moment in ("call", "vote", "counted", "spent", "seen")]
AIMS += [(CLI, "vote"), (API, "vote")] * 2
TARGETS = {(holder, phase) for holder in (RELAY, DAEMON) for phase in ("hold", "vote", "spend", "forward")}
TARGETS |= {(CLI, "vote"), (API, "vote")}


@dataclass
class Story:
    """One call, which gets enough approvals once or never."""

    name: str
    tool: str
    decision: str
    # The request that the votes are for. Any later one for the same call is denied.
    request: str = ""
    # Each vote that sint said it had counted: who, and how.
    acknowledged: set[tuple[str, str]] = field(default_factory=set)
    # Whether a crash came between spending the approval and the answer, so that the call need not have run.
    excused: bool = False


def promptly(look: Callable[[], T | None], what: str) -> T:
    """As `eventually`, but without a pause in which a whole phase would pass."""
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.0001)
    return found


class Arena:
    def __init__(self, rig: Rig, pool: ThreadPoolExecutor) -> None:
        self.rig, self.pool, self.token = rig, pool, rig.issue()
        self.bearers = {
            name: rig.run("approver", "token", "--as", name, "--ttl", "12h").strip() for name in (APPROVER, SECOND)
        }
        self.relay, self.daemon = Relay(rig, self.token), Daemon(rig, self.token)
        self.reads, self.answered = count(), set[str]()
        # Seconds that each step took last time, so that the kills spread over it on any machine.
        self.took = defaultdict[str, float](lambda: 0.02)
        self.hits = Counter[tuple[str, str, str]]()

    def play(self, story: Story, victim: str, moment: str, chance: random.Random) -> None:
        holder = {RELAY: self.relay, DAEMON: self.daemon, API: self.relay}.get(victim)
        holder = holder or chance.choice([self.relay, self.daemon])
        route = victim if victim in (CLI, API) else chance.choice([CLI, API])
        share, vote, voter = chance.random(), None, None
        with self._reading(holder):
            answer, started = holder.begin(story.tool, story.name), time.monotonic()
            if moment == "call":
                time.sleep(share * self.took["hold"])
            else:
                story.request = promptly(lambda: self._pending(story), "the call to be held")
                self.took["hold"] = time.monotonic() - started
                self._second(story)
                vote, voter = self._vote(story, route)
                self._await(story, moment, vote, share * 1.2 * self.took[route] if moment == "vote" else share / 1000)
            was_counted = bool(vote and vote.done())
            target = voter if victim == CLI else (self.relay if victim == RELAY else self.daemon).process
            assert target
            assert victim == CLI or target.poll() is None, f"{victim} ended by itself"
            target.kill()
            target.wait()
        if vote and vote.result(PATIENCE):
            story.acknowledged.add((APPROVER, story.decision))
        self._restart(victim)

        story.request = story.request or self._pending(story) or ""
        status = self._check_votes(story)["status"] if story.request else "absent"
        if victim in (CLI, API):
            assert vote
            hit = ("too late", "") if vote.result() else ("vote", "uncounted" if status == "pending" else "counted")
        else:
            story.excused = status == "spent" and answer.result(PATIENCE) is LOST
            hit = self._phase(story, status, answer.result(PATIENCE), vote is not None, was_counted)
        if target.returncode == -signal.SIGKILL:
            self.hits[victim, *hit] += 1
        self._finish(story, status, None if victim in (RELAY, DAEMON) else answer, chance)

    def _phase(self, story: Story, status: str, answer: Answer, voting: bool, was_counted: bool) -> tuple[str, str]:
        if answer is not LOST or (status == "denied" and was_counted):
            return "too late", ""
        if story.name in self.rig.seen():
            return "forward", "at the server"
        if status == "spent":
            return "spend", "spent, not sent"
        if status == "approved" and was_counted:
            return "spend", "not yet spent"
        if voting:
            return "vote", "uncounted" if status == "pending" else "counted"
        return "hold", "not yet stored" if status == "absent" else "stored"

    def _await(self, story: Story, moment: str, vote: Future[bool], delay: float) -> None:
        if moment == "counted":
            assert vote.result(PATIENCE)
        elif moment == "spent":
            # No interface tells of this soon enough.
            with closing(sqlite3.connect(f"file:{self.rig.store}?mode=ro", uri=True)) as store:
                query = "SELECT 1 FROM requests WHERE id = ? AND status = 'spent'"
                promptly(lambda: store.execute(query, [story.request]).fetchall(), "the approval to be spent")
            return
        elif moment == "seen":
            promptly(lambda: f"{story.name}\n" in self.rig.journal.read_text(), "the call to arrive")
        time.sleep(delay)

    def _finish(self, story: Story, status: str, waiting: Future[Answer] | None, chance: random.Random) -> None:
        """The agent calls again blindly, on both fronts at once, and the approvers vote only where they have not."""
        calls = [front.begin(story.tool, story.name) for front in chance.sample([self.relay, self.daemon], 2)]
        calls += [waiting] if waiting else []
        if status in ("absent", "pending"):
            joined = promptly(lambda: self._pending(story), "the call to be held again")
            assert story.request in ("", joined)
            story.request = joined
            self._second(story)
            self._post(story.request, story.decision, APPROVER).ok()
            story.acknowledged.add((APPROVER, story.decision))

        def is_over() -> bool:
            if again := self._pending(story):
                assert again != story.request
                self._post(again, "deny", APPROVER).ok()
            return all(call.done() for call in calls)

        promptly(is_over, "the repeated calls to be answered")
        outcomes = Counter(call.result().outcome for call in calls)
        assert set(outcomes) <= {RAN, "approval_denied"}, [call.result().body for call in calls]
        assert outcomes[RAN] == (story.decision == "approve" and (waiting is not None or status != "spent")), story

    def _vote(self, story: Story, route: str) -> tuple[Future[bool], subprocess.Popen[bytes] | None]:
        """Whether it was acknowledged, and the command that casts it."""
        started, voter = time.monotonic(), None
        if route == CLI:
            launch = self.rig.command(story.decision, story.request, "--as", APPROVER)
            voter = subprocess.Popen(launch.argv, env=launch.env, cwd=launch.cwd, stdout=subprocess.PIPE)

        def cast() -> bool:
            if voter:
                printed, _ = voter.communicate(timeout=PATIENCE)
                assert voter.returncode in (0, -signal.SIGKILL)
                if not printed:
                    return False
            else:
                try:
                    self._post(story.request, story.decision, APPROVER).ok()
                except (ConnectionError, HTTPException):
                    return False
            self.took[route] = time.monotonic() - started
            return True

        return self.pool.submit(cast), voter

    def _second(self, story: Story) -> None:
        """A T3 call first gets the vote that is not enough."""
        if story.tool == COMMAND and not story.acknowledged:
            assert self._post(story.request, "approve", SECOND).ok()["status"] == "pending"
            story.acknowledged.add((SECOND, "approve"))

    def _post(self, request: str, decision: str, approver: str) -> Answer:
        return self.daemon.admin("POST", f"/v1/approvals/{request}/{decision}", self.bearers[approver])

    def _pending(self, story: Story) -> str | None:
        listed = self.daemon.admin("GET", "/v1/approvals?status=pending", self.bearers[APPROVER]).ok()["approvals"]
        return next((str(request["id"]) for request in listed if argument_of(request) == story.name), None)

    def _check_votes(self, story: Story) -> Json:
        request = self.daemon.admin("GET", f"/v1/approvals/{story.request}", self.bearers[APPROVER]).ok()
        assert story.acknowledged <= {(vote["approver"], vote["decision"]) for vote in request["votes"]}, story
        return request

    def check_votes(self, stories: list[Story]) -> None:
        for story in stories:
            assert self._check_votes(story)["status"] == {"approve": "spent", "deny": "denied"}[story.decision], story

    def _restart(self, victim: str) -> None:
        if victim == RELAY:
            self.relay.close()
            self.relay = Relay(self.rig, self.token)
        elif victim != CLI:
            self.daemon.close()
            self.daemon = Daemon(self.rig, self.token)

    @contextmanager
    def _reading(self, front: Front) -> Iterator[None]:
        """T0 calls flow meanwhile."""

        def read() -> None:
            name = f"read {next(self.reads)}"
            if (answer := front.call(READ, name)) is not LOST:
                assert answer.outcome == RAN, answer.body
                self.answered.add(name)

        read()
        with repeating(read, 0.001):
            yield

    def landed(self) -> int:
        return sum(times for (victim, phase, _), times in self.hits.items() if (victim, phase) in TARGETS)

    def missed(self) -> set[tuple[str, str]]:
        return TARGETS - {(victim, phase) for victim, phase, _ in self.hits}


def entries_of(rig: Rig) -> Iterator[Json]:
    for file in rig.home.glob("audit/*.jsonl"):
        yield from map(json.loads, file.read_bytes().split(b"\n")[:-1])


def check_record(rig: Rig, stories: list[Story], answered: set[str]) -> None:
    seen, entries = rig.seen(), list(entries_of(rig))
    forwards = [entry for entry in entries if entry["event"] == "forward"]
    recorded = Counter(map(argument_of, forwards))
    assert [name for name, times in (seen | recorded).items() if times > 1] == []
    assert answered <= set(seen) <= set(recorded)
    approved = {(story.name, story.request) for story in stories if story.decision == "approve"}
    assert {(argument_of(entry), entry["approval"]) for entry in forwards if entry["tool"] != READ} <= approved
    assert [story for story in stories if story.decision == "approve" and not (seen[story.name] or story.excused)] == []
    votes = {(entry["approval"], entry["detail"], entry["code"]) for entry in entries if entry["event"] == "vote"}
    assert {(story.request, *vote) for story in stories for vote in story.acknowledged} <= votes


def check_as_auditor(rig: Rig) -> None:
    bundle, keys = rig.folder / "bundle.jsonl", rig.folder / "keys.json"
    rig.run("audit", "export", "--out", bundle)
    keys.write_text(rig.run("audit", "keys"))
    rig.run("audit", "verify", "--bundle", bundle, "--keys", keys)
    bundle.unlink()


def test_kills_at_random_points(rig: Rig, capsys: pytest.CaptureFixture[str]) -> None:
    rig.run("approver", "add", SECOND)
    rig.seal()
    rig.variables["SINT_APPROVAL__WAIT"] = "5m"
    chance, stories = random.Random(SEED), list[Story]()
    with rig.server_being("stubborn"), ThreadPoolExecutor(1) as pool:
        arena = Arena(rig, pool)
        assert len(rig.processes()) >= 6, "each front has a keeper and a server, which must be visible"
        # A short run goes on until every phase was hit.
        while (arena.landed() < KILLS or arena.missed()) and len(stories) < 2 * KILLS + 200:
            aims = [aim for aim in AIMS if arena.landed() < KILLS or aim[0] in dict(arena.missed())]
            victim, moment = chance.choice(aims)
            is_refused = moment not in ("spent", "seen") and chance.random() < 0.25
            tool = chance.choice([DELETE, DELETE, COMMAND])
            stories.append(Story(f"slowly {len(stories)}", tool, "deny" if is_refused else "approve"))
            arena.play(stories[-1], victim, moment, random.Random(f"{SEED} {len(stories)}"))
        arena.check_votes(stories)
        for front in (arena.relay, arena.daemon):
            front.process.kill()
        eventually(lambda: not rig.processes(), "every child to end")

    seen, ledger = rig.seen(), rig.verify()
    approved = [story for story in stories if story.decision == "approve"]
    with capsys.disabled():
        print(f"\n{arena.hits.total()} kills with seed {SEED}, {arena.landed()} of them inside a phase:")
        for (victim, phase, detail), times in sorted(arena.hits.items()):
            print(f"{times:6}  {victim:14}{phase:10}{detail}")
        print(
            f"{len(approved)} calls approved, of which {sum(not seen[story.name] for story in approved)} lost their "
            f"approval; {len(stories) - len(approved)} never approved; "
            f"{sum(len(story.acknowledged) for story in stories)} votes acknowledged; {len(arena.answered)} T0 calls; "
            f"{ledger['entries']} ledger entries in {ledger['files']} files"
        )
    check_record(rig, stories, arena.answered)
    check_as_auditor(rig)
    assert arena.landed() >= KILLS
    assert arena.missed() == set()
