"""The official suite's required server scenarios pass on the fixture alone, and through `sint serve` in front of it."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from support.client import BOTH_ERAS, STATELESS
from support.conformance import PROGRAM, Report, examine, required
from support.daemon import FIXTURE, Daemon, approving_at_once, fixture_over_http, preloading, serving
from support.installation import Installation

REQUIRED = {"2025-11-25": 30, STATELESS: 37}
# The suite runs these without scoring them. They test what the HTTP front does itself, so they must pass as well.
ALSO = {
    "2025-11-25": ["server-session-lifecycle"],
    STATELESS: ["http-header-validation", "http-custom-header-server-validation"],
}
# Their names suggest an effect, and the suite gives them under a second. Every other tool must pass unasked.
HELD = {"test_trigger_tool_change", "test_trigger_prompt_change"}


@pytest.fixture(scope="module")
def fixture_url(shared_sint: Installation) -> Iterator[str]:
    with fixture_over_http(shared_sint) as url:
        yield url


@pytest.fixture(scope="module")
def daemon(shared_sint: Installation, fixture_url: str) -> Iterator[Daemon]:
    shared_sint.run("add", "http", "--url", fixture_url)
    shared_sint.add("stdio", *FIXTURE)
    with serving(shared_sint) as daemon, approving_at_once(shared_sint, HELD):
        yield daemon


def assert_conforms(report: Report, revision: str) -> None:
    scenarios = required(revision)
    assert len(set(scenarios)) == REQUIRED[revision]
    faults = report.faults(scenarios + ALSO[revision])
    assert not faults, "\n".join(faults)
    assert report.exit_code == 0


@pytest.mark.parametrize("revision", BOTH_ERAS)
def test_the_fixture_conforms_alone(shared_sint: Installation, fixture_url: str, revision: str, tmp_path: Path) -> None:
    assert_conforms(examine(shared_sint.program(PROGRAM), fixture_url, revision, tmp_path), revision)


@pytest.mark.parametrize("revision", BOTH_ERAS)
@pytest.mark.parametrize("server", ["http", "stdio"])
def test_sint_conforms(shared_sint: Installation, daemon: Daemon, server: str, revision: str, tmp_path: Path) -> None:
    suite = preloading(shared_sint.program(PROGRAM), "bearer.cjs")
    suite = suite.with_env(BEARER=daemon.bearer, BEARER_ORIGIN=daemon.origin)
    before = shared_sint.forwarded("test_image_content")
    assert_conforms(examine(suite, daemon.url(server), revision, tmp_path), revision)
    assert shared_sint.forwarded("test_image_content") > before
