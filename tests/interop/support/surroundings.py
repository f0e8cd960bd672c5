"""A disk and a clock that only one installation's processes see."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import pytest

from support.rig import Rig

HOUR = 3600


class Disk:
    """From now on the installation's folder is a small tmpfs, in a mount namespace that any user may make."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        script = """cp -a "$1" "$1.seed" && mount -t tmpfs -o size=8m tmpfs "$1" && cp -a "$1.seed/." "$1" &&
                    echo ready && exec cat"""
        holder = rig.cleanup.enter_context(rig.program("unshare", "-rm", "sh", "-c", script, "sh", rig.home).start())
        assert holder.stdout
        assert holder.stdout.readline() == "ready\n", "these tests need user namespaces"
        rig.prefix = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
        # The way to it from outside.
        self.home = Path(f"/proc/{holder.pid}/root{rig.home}")

    @contextmanager
    def full(self) -> Iterator[None]:
        filler = self.home / "filler"
        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            filler.write_bytes(bytes(9 << 20))
        yield
        filler.unlink()

    @contextmanager
    def read_only(self, path: Path) -> Iterator[None]:
        """Files that are open already can still be written."""
        self._rig.program(*self._rig.prefix, "mount", "--bind", "-o", "ro", path, path).output()
        yield
        self._rig.program(*self._rig.prefix, "umount", "--lazy", path).output()


class Clock:
    """The wall clock of the commands that start from now on. Their monotonic clock is the real one."""

    def __init__(self, rig: Rig) -> None:
        libraries = list(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
        assert libraries, "these tests need Debian's package faketime"
        self._rig, self._file = rig, rig.folder / "clock"
        self.set(0)
        rig.variables |= {
            "LD_PRELOAD": str(libraries[0]),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }

    def set(self, hours: int) -> None:
        """So far from the true time."""
        new = self._file.with_suffix(".new")
        new.write_text(f"{hours * HOUR:+d}\n")
        new.replace(self._file)

    def stamp_ledger(self) -> None:
        """Gives each file the time of its last entry, as the kernel would have if the jump were its own."""
        for file in self._rig.home.glob("audit/*.jsonl"):
            at = datetime.fromisoformat(json.loads(file.read_text().splitlines()[-1])["at"]).timestamp()
            os.utime(file, (at, at))
