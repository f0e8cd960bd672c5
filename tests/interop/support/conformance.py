"""The official conformance suite, and what it found."""

import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from support import Json
from support.process import PATIENCE, Launch

PROGRAM = "conformance"


def required(revision: str, side: str = "server") -> list[str]:
    """The scenarios that the suite itself lists as required of a server, or of a client."""
    program = shutil.which(PROGRAM)
    assert program
    requirements = (Path(program).resolve().parents[1] / "requirements" / f"{revision}.yaml").read_text()
    section = re.search(rf"^{side}:\n((?:  - .+\n)+)", requirements, re.MULTILINE)
    assert section
    return re.findall(r"- (.+)", section[1])


@dataclass(frozen=True)
class Report:
    exit_code: int
    checks: dict[str, list[Json]]

    def faults(self, scenarios: list[str]) -> list[str]:
        """Stricter than the suite: a warning, a skipped check or a scenario that checked nothing counts too."""
        faults = []
        for scenario in scenarios:
            checks = [check for check in self.checks.get(scenario, []) if check["status"] != "INFO"]
            if not checks:
                faults.append(f"{scenario}: nothing was checked")
            faults += [
                f"{scenario}: {check['id']}: {check['status']}: {check.get('errorMessage') or check.get('details')}"
                for check in checks
                if check["status"] != "SUCCESS"
            ]
        return faults


def examine(suite: Launch, url: str, revision: str, folder: Path) -> Report:
    arguments = ["server", "--url", url, "--requirements", revision, "--output-dir", str(folder)]
    with Launch(suite.argv + arguments, suite.env, suite.cwd).start() as process:
        process.communicate(timeout=3 * PATIENCE)
    checks = {
        re.sub(r"^server-|-\d{4}-\d\d-\d\dT.*$", "", file.parent.name): json.loads(file.read_text())
        for file in folder.glob("*/checks.json")
    }
    return Report(process.returncode, checks)


def examine_client(suite: Launch, command: str, scenario: str, revision: str, folder: Path) -> tuple[Report, str]:
    """Also gives what `command` printed."""
    arguments = ["client", "--command", command, "--scenario", scenario, "--spec-version", revision]
    arguments += ["--timeout", str(PATIENCE * 1000), "--output-dir", str(folder)]
    with Launch(suite.argv + arguments, suite.env, suite.cwd).start() as process:
        process.communicate(timeout=2 * PATIENCE)
    [file] = folder.rglob("checks.json")
    return Report(process.returncode, {scenario: json.loads(file.read_text())}), file.with_name(
        "stdout.txt"
    ).read_text()
