"""Servers that `npx` and `uvx` fetch: pinning, sealing and upgrading."""

import json
import os
import subprocess
from pathlib import Path

import pytest

FILESYSTEM = "@modelcontextprotocol/server-filesystem"


def sint(home: Path, *words: str) -> subprocess.CompletedProcess[str]:
    command = [os.environ["SINT_BIN"], "--home", str(home), *words]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300, check=False)


def sealed_arguments(home: Path) -> list[str]:
    return list(json.loads((home / "locks" / "it.lock.json").read_text())["launch"]["args"])


@pytest.mark.parametrize(
    ("command", "pinned"),
    [
        (["npx", "-y", "@modelcontextprotocol/server-memory@~0.6.2"], "@modelcontextprotocol/server-memory@0.6.2"),
        (["uvx", "mcp-server-time<2027"], "mcp-server-time==2026."),
    ],
)
def test_a_range_is_pinned_and_the_lock_verifies(tmp_path: Path, command: list[str], pinned: str) -> None:
    added = sint(tmp_path, "add", "it", "--", *command)
    assert added.returncode == 0, added.stderr
    assert sealed_arguments(tmp_path)[-1].startswith(pinned)
    assert sint(tmp_path, "verify", "it").returncode == 0


def test_two_published_versions_differ_by_an_escalation(tmp_path: Path) -> None:
    home, old, new = tmp_path / "sint", "2025.8.21", "2025.11.25"
    added = sint(home, "add", "it", "--", "npx", "-y", f"{FILESYSTEM}@{old}", str(tmp_path))
    assert added.returncode == 0, added.stderr

    shown = sint(home, "upgrade", "it", "--to", new)
    assert shown.returncode == 4, shown.stderr
    assert "changed tool `write_file`: ESCALATION, its tier rose from T1 to T2" in shown.stderr
    assert f"{FILESYSTEM}@{old}" in sealed_arguments(home)

    assert sint(home, "upgrade", "it", "--to", new, "--accept-escalation").returncode == 0
    assert f"{FILESYSTEM}@{new}" in sealed_arguments(home)
    assert sint(home, "verify", "it").returncode == 0
