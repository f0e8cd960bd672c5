"""Starts programs, waits for them within a limit, and ends them."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

# Seconds. Only a failing test waits this long, so it can allow for a busy machine.
PATIENCE = 60


@dataclass(frozen=True)
class Launch:
    """A command with its whole environment: nothing is inherited."""

    argv: list[str]
    env: dict[str, str]
    cwd: Path

    def with_env(self, **variables: str) -> "Launch":
        return Launch(self.argv, self.env | variables, self.cwd)

    @contextmanager
    def start(self) -> Iterator[subprocess.Popen[str]]:
        """Stderr is left to pytest, which shows it when a test fails."""
        with subprocess.Popen(
            self.argv,
            env=self.env,
            cwd=self.cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            start_new_session=True,
        ) as process:
            try:
                yield process
            finally:
                end(process)

    def output(self) -> str:
        with self.start() as process:
            return output_of(process)


def output_of(process: subprocess.Popen[str]) -> str:
    """All that it prints, once it has succeeded."""
    output, _ = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, f"{process.args!r} printed {output!r}"
    return output


def end(process: subprocess.Popen[str]) -> None:
    """TERM comes first, so that a relay can reap its server."""
    for ending in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            os.killpg(process.pid, ending)
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout=10)


def eventually(look: Callable[[], T | None], what: str) -> T:
    """The first thing that `look` finds."""
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


@contextmanager
def repeating(action: Callable[[], None], pause: float) -> Iterator[None]:
    """Meanwhile, does `action` again and again on another thread."""
    finished = threading.Event()

    def repeat() -> None:
        while not finished.wait(pause):
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
