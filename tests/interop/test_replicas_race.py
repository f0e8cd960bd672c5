"""A call that waits on several replicas and is approved through another runs exactly once, whatever crashes."""

import os
import random
import signal
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from http.client import HTTPException

import pytest

from support import Json
from support.exchange import PENDING, RAN, Answer, call, call_of
from support.postgres import Postgres
from support.process import PATIENCE, eventually
from support.replicas import Replica, Site, argument_of
from support.witness import DELETE

pytest_plugins = ["support.replicas"]

RACES, AT_ONCE, MAX_ROUNDS = 1000, 40, 100
SEED = int(os.environ.get("RACE_SEED", "1"))
MISHAPS = ["kill", "kill", "kill and lose the folder", "fast restart", "immediate restart"]
# A timeout is not among them: a request that hangs fails the test.
BROKEN = (ConnectionError, HTTPException)


@dataclass
class Race:
    site: Site
    name: str
    # Every request that got a vote, whether or not the vote's answer came back.
    approvals: set[str] = field(default_factory=set)
    # Whether a vote was sent while the call was waiting on two replicas or more.
    contested: bool = False
    successes: int = 0

    def run(self) -> None:
        """As a careful agent does: it asks the server before it calls again, since an answer may have been lost."""
        chance, approval = random.Random(f"{SEED} {self.name}"), None
        for _ in range(MAX_ROUNDS):
            desk, *holders = chance.sample(self.site.replicas, 3)
            if approval:
                answers = self._contest(holders + [desk] * chance.randrange(2), desk, approval)
            else:
                answers = [self._call(holders[0], lambda: None)]
            outcomes = [answer.outcome for answer in answers if answer]
            self.successes += outcomes.count(RAN)
            if self.site.witness.runs(self.name):
                return
            approval = next((answer.approval for answer in answers if answer and answer.outcome == PENDING), approval)
            if PENDING not in outcomes:
                time.sleep(chance.uniform(0.2, 1))
        raise AssertionError(f"{self.name} never ran; its last outcomes were {outcomes}")

    def _call(self, replica: Replica, on_held: Callable[[], None]) -> Answer | None:
        with suppress(*BROKEN):
            return call(replica.port, self.site.token, call_of(DELETE, self.name), on_held)
        return None

    def _contest(self, holders: list[Replica], desk: Replica, approval: str) -> list[Answer | None]:
        arrivals = [threading.Event() for _ in holders]

        def wait_on(holder: Replica, arrival: threading.Event) -> Answer | None:
            try:
                return self._call(holder, arrival.set)
            finally:
                arrival.set()

        with ThreadPoolExecutor(len(holders)) as pool:
            calls = [pool.submit(wait_on, *pair) for pair in zip(holders, arrivals, strict=True)]
            assert all(arrival.wait(PATIENCE) for arrival in arrivals)
            waiting = sum(not each.done() for each in calls)
            self.approvals.add(approval)
            with suppress(*BROKEN):
                status = desk.approve(approval).status
                assert status in (200, 409, 503)
                self.contested |= status == 200 and waiting >= 2
            return [each.result() for each in calls]


def wreak(site: Site, postgres: Postgres, finished: threading.Event) -> Counter[str]:
    chance, done = random.Random(SEED), Counter[str]()
    while True:
        for mishap in chance.sample(MISHAPS, len(MISHAPS)):
            if finished.wait(chance.uniform(0.5, 4)):
                return done
            if mishap.endswith("restart"):
                with postgres.stopped("fast" if mishap == "fast restart" else "immediate"):
                    time.sleep(chance.uniform(0, 0.5))
            else:
                victim = chance.choice(site.replicas)
                victim.end(signal.SIGKILL)
                if mishap != "kill":
                    victim.lose_folder()
                victim.start()
            done[mishap] += 1


def spent(replica: Replica) -> set[str]:
    def next_page() -> Json | None:
        # A connection that was in use just before the last restart fails once more.
        answer = replica.admin("GET", f"/v1/approvals?status=spent{cursor}")
        return None if answer.status == 503 else answer.ok()

    found, cursor = set[str](), ""
    while True:
        page = eventually(next_page, "a page")
        found.update(request["id"] for request in page["approvals"])
        if not page.get("next_cursor"):
            return found
        cursor = f"&cursor={page['next_cursor']}"


def test_a_thousand_races(site: Site, postgres: Postgres, capsys: pytest.CaptureFixture[str]) -> None:
    # Each race's losers open one more request, which nobody answers.
    site.start(SINT_APPROVAL__MAX_OPEN=str(2 * RACES))
    assert site.token
    races, finished = [Race(site, f"note {number}") for number in range(RACES)], threading.Event()
    with ThreadPoolExecutor(1) as background, ThreadPoolExecutor(AT_ONCE) as pool:
        wreaking = background.submit(wreak, site, postgres, finished)
        try:
            list(pool.map(Race.run, races))
        finally:
            finished.set()
        mishaps = wreaking.result()
    for replica in site.replicas:
        replica.wait_until_ready()
    used = spent(site.replicas[0])
    for replica in site.replicas:
        assert replica.end(signal.SIGTERM) == 0

    recorded = defaultdict[str, list[str]](list)
    for entry in site.entries("forward"):
        recorded[argument_of(entry)].append(entry["approval"])
    for race in races:
        ids = recorded[race.name]
        assert race.successes <= site.witness.runs(race.name) == 1, race.name
        # A crash between the record and the call leaves an entry for a call that never went.
        assert 1 <= len(ids) == len(set(ids)), race.name
        assert set(ids) <= race.approvals & used, race.name
    assert used <= {approval for race in races for approval in race.approvals}
    ledger = site.verify()

    contested = sum(race.contested for race in races)
    with capsys.disabled():
        print(
            f"\n{RACES} races with seed {SEED}, {contested} of them contested; {dict(sorted(mishaps.items()))}; "
            f"{len(used) - RACES} approvals and {sum(not race.successes for race in races)} answers lost; "
            f"{ledger['entries']} ledger entries in {ledger['files']} files"
        )
    assert set(mishaps) == set(MISHAPS)
    assert contested >= RACES // 2
