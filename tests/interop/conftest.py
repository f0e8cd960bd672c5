"""Fixtures that every module shares."""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser

# Before the import, so that a failed comparison in the support code shows its difference.
pytest.register_assert_rewrite("support")

from support.console import chromium  # noqa: E402
from support.installation import Installation  # noqa: E402


@pytest.fixture(scope="session")
def binary() -> Path:
    if "SINT_BIN" not in os.environ:
        pytest.exit("start these tests with tests/interop/run, which installs what they need", returncode=2)
    return Path(os.environ["SINT_BIN"])


@pytest.fixture
def sint(binary: Path, tmp_path_factory: pytest.TempPathFactory) -> Installation:
    return Installation(binary, tmp_path_factory.mktemp("sint"))


@pytest.fixture(scope="module")
def shared_sint(binary: Path, tmp_path_factory: pytest.TempPathFactory) -> Installation:
    """One installation for a whole module, since sealing starts a server several times."""
    return Installation(binary, tmp_path_factory.mktemp("sint"))


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with chromium() as browser:
        yield browser
