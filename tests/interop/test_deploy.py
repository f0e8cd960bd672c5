"""The files in deploy/, as far as they can be tested without running a container. deploy/try-image does that."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import Json
from support.installation import Installation
from support.postgres import Postgres
from support.process import PATIENCE

pytest_plugins = ["support.replicas"]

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


@pytest.fixture
def configured(sint: Installation, tmp_path: Path) -> Installation:
    """After the first two steps of docs/deploy.md."""
    config = (DEPLOY / "sint.toml").read_text()
    for name in APPROVERS:
        printed = sint.run("--home", tmp_path / name, "approver", "add", name)
        [key] = re.findall(r"ssh-ed25519 \S+", printed)
        config += f'[approvers.{name}]\nkeys = ["{key}"]\n'
    (sint.home / "sint.toml").write_text(config)
    sint.run("init")
    assert sorted(path.name for path in (sint.home / "keys").iterdir()) == ["issuer.key", "ledger.key"]
    return sint


@pytest.mark.parametrize("file", ["sint.service", "compose.yaml", "kubernetes.yaml"])
def test_the_config_loads_with_the_variables_of(file: str, configured: Installation) -> None:
    text = (DEPLOY / file).read_text()
    variables = dict(OVERRIDE.findall(text))
    assert set(variables) == set(re.findall(r"SINT_\w+__\w+", text))
    listed = json.loads(configured.command("approver", "list", "--json").with_env(**variables).output())
    assert [approver["name"] for approver in listed["approvers"]] == APPROVERS
    assert listed["quorum"] == 2


@pytest.fixture
def replicated(sint: Installation, tmp_path: Path) -> dict[str, Json]:
    """The `spec` of each object named `sint` in the replicated form, by kind."""
    rendered = tmp_path / "rendered.yaml"
    rendered.write_text(sint.program("kubectl", "kustomize", DEPLOY).output())
    # An empty patch, since that turns YAML into JSON with no cluster.
    as_json = ["--local", "--type=merge", "--patch={}", "--output=jsonpath={@}{'\\n'}"]
    objects = map(json.loads, sint.program("kubectl", "patch", "--filename", rendered, *as_json).output().splitlines())
    return {each["kind"]: each.get("spec", {}) for each in objects if each["metadata"]["name"] == "sint"}


def test_the_replicated_form_has_three_pods_that_keep_nothing(replicated: dict[str, Json]) -> None:
    assert "StatefulSet" not in replicated
    deployment = replicated["Deployment"]
    assert deployment["replicas"] == 3
    assert not {"serviceName", "volumeClaimTemplates"} & set(deployment)
    assert {"name": "state", "emptyDir": {}} in deployment["template"]["spec"]["volumes"]
    assert replicated["PodDisruptionBudget"]["selector"] == deployment["selector"]
    assert replicated["Service"]["sessionAffinity"] == "ClientIP"
    assert replicated["NetworkPolicy"]["policyTypes"] == ["Ingress", "Egress"]


def test_the_replicated_form_reaches_its_database_with_the_secret_alone(
    replicated: dict[str, Json], configured: Installation, postgres: Postgres, tmp_path: Path
) -> None:
    pod = replicated["Deployment"]["template"]["spec"]
    [container], [server] = pod["containers"], pod["initContainers"]
    [volume] = [each["name"] for each in pod["volumes"] if each.get("secret", {}).get("secretName") == "sint-database"]
    assert volume not in [mount["name"] for mount in server["volumeMounts"]]
    [folder] = [mount["mountPath"] for mount in container["volumeMounts"] if mount["name"] == volume]

    database = postgres.new_database()
    secret = {"url": postgres.url(database), "password": postgres.password}
    for key, value in secret.items():
        (tmp_path / key).write_text(value)
    variables = {
        each["name"]: each.get("value", "").replace(folder, str(tmp_path))
        or secret[each["valueFrom"]["secretKeyRef"]["key"]]
        for each in container["env"]
    }
    variables["SINT_PATHS__KEYS"] = str(configured.home / "keys")
    configured.command("token", "list").with_env(**variables).output()
    assert postgres.sql("SELECT COUNT(*) FROM meta", database) == "1"


def test_the_image_script_passes_shellcheck() -> None:
    checked = run("shellcheck", DEPLOY / "try-image")
    assert checked.returncode == 0, checked.stdout
