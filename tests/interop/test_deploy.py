"""The files in deploy/, as far as they can be tested without running a container. deploy/try-image does that."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.installation import Installation
from support.process import PATIENCE

DEPLOY = Path(__file__).parents[2] / "deploy"
APPROVERS = ["ops", "release", "security"]
# `NAME=value` in the unit and the Containerfile, `NAME: value` in Compose, `NAME, value: value` in Kubernetes.
OVERRIDE = re.compile(r"\b(SINT_\w+__\w+)(?:=|: |, value: )\"?([^\s\"}]+)")


def run(*argv: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(argv, capture_output=True, text=True, timeout=PATIENCE, check=False)


@pytest.fixture
def unit(binary: Path, tmp_path: Path) -> Path:
    """The unit with the binary under test, since verifying looks for the program."""
    copy = tmp_path / "sint.service"
    copy.write_text((DEPLOY / copy.name).read_text().replace("/usr/local/bin/sint", str(binary)))
    return copy


def test_the_unit_verifies(unit: Path) -> None:
    verified = run("systemd-analyze", "verify", unit)
    assert verified.returncode == 0, verified.stderr
    # An unknown key or system call is only a warning.
    assert unit.name not in verified.stderr


def test_the_unit_has_an_exposure_of_three_at_most(unit: Path) -> None:
    rated = run("systemd-analyze", "security", "--offline=true", "--threshold=30", unit)
    assert rated.returncode == 0, rated.stdout + rated.stderr


def test_no_approver_is_made_beside_the_daemon(sint: Installation) -> None:
    shutil.copy(DEPLOY / "sint.toml", sint.home)
    refused = run(sint.binary, "--home", sint.home, "init")
    assert refused.returncode == 2
    assert "quorum" in refused.stderr
    assert not (sint.home / "keys" / "approvers").exists()


@pytest.mark.parametrize("file", ["sint.service", "compose.yaml", "kubernetes.yaml"])
def test_the_config_loads_with_the_variables_of(file: str, sint: Installation, tmp_path: Path) -> None:
    config = (DEPLOY / "sint.toml").read_text()
    for name in APPROVERS:
        printed = sint.run("--home", tmp_path / name, "approver", "add", name)
        [key] = re.findall(r"ssh-ed25519 \S+", printed)
        config += f'[approvers.{name}]\nkeys = ["{key}"]\n'
    (sint.home / "sint.toml").write_text(config)
    sint.run("init")
    assert sorted(path.name for path in (sint.home / "keys").iterdir()) == ["issuer.key", "ledger.key"]

    text = (DEPLOY / file).read_text()
    variables = dict(OVERRIDE.findall(text))
    assert set(variables) == set(re.findall(r"SINT_\w+__\w+", text))
    listed = json.loads(sint.command("approver", "list", "--json").with_env(**variables).output())
    assert [approver["name"] for approver in listed["approvers"]] == APPROVERS
    assert listed["quorum"] == 2


def test_the_image_script_passes_shellcheck() -> None:
    checked = run("shellcheck", DEPLOY / "try-image")
    assert checked.returncode == 0, checked.stdout
