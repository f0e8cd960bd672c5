"""How replicas reach PostgreSQL, and what they do while they cannot."""

import os
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path

import pytest

from support.exchange import PENDING, RAN, call, call_of, exchange
from support.postgres import ROLE, Postgres
from support.process import PATIENCE, eventually
from support.replicas import Site, failure_of
from support.wire import wire_to
from support.witness import DELETE, READ

pytest_plugins = ["support.replicas"]


def connections(postgres: Postgres, site: Site, condition: str) -> int:
    own = f"datname = '{site.database}' AND usename = '{ROLE}'"
    tables = "pg_stat_activity JOIN pg_stat_ssl USING (pid)"
    return int(postgres.sql(f"SELECT COUNT(*) FROM {tables} WHERE {own} AND {condition}"))


def test_the_stores_own_tests_pass(postgres: Postgres) -> None:
    tested = subprocess.run(
        ["cargo", "test", "--locked", "--lib", "--", "--ignored", "postgres"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"SINT_TEST_POSTGRES": postgres.url("postgres", password=postgres.password)},
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    assert tested.returncode == 0, tested.stdout
    assert re.search(r"\b[1-9]\d* passed", tested.stdout), tested.stdout


def test_tls_with_the_right_root(site: Site, postgres: Postgres) -> None:
    url = f"{postgres.url(site.database, host='localhost')}?sslmode=verify-full&sslrootcert={postgres.root}"
    a, b, c = site.start(SINT_STORE__URL=url)
    assert connections(postgres, site, "ssl") >= 3
    assert connections(postgres, site, "NOT ssl") == 0
    b.approve(a.call(DELETE, "draft").approval).ok()
    assert c.call(DELETE, "draft").outcome == RAN


@pytest.mark.parametrize("wrong", ["root", "name"])
def test_tls_with_the_wrong(wrong: str, site: Site, postgres: Postgres) -> None:
    host, root = ("localhost", postgres.unrelated_root) if wrong == "root" else ("127.0.0.1", postgres.root)
    url = f"{postgres.url(site.database, host=host)}?sslmode=verify-full&sslrootcert={root}"
    printed = failure_of(site.command("token", "list").with_env(SINT_STORE__URL=url))
    assert "certificate" in printed
    assert postgres.password not in printed


@pytest.mark.parametrize("place", ["variable", "url"])
def test_a_password_works_and_is_never_shown_from_a(place: str, site: Site, postgres: Postgres) -> None:
    setting = 'password = { env = "DATABASE_PASSWORD" }' if place == "variable" else ""
    site.config.write_text(site.config.read_text().replace('password = { file = "password" }', setting))

    def variables(password: str, database: str) -> dict[str, str]:
        url = postgres.url(database, password=password if place == "url" else "")
        return {"SINT_STORE__URL": url, "DATABASE_PASSWORD": password, "SINT_LOG": "debug"}

    site.start(**variables(postgres.password, site.database))
    for password, database, cause in [
        ("not-the-0ne", site.database, "password authentication failed"),
        (postgres.password, "absent", "does not exist"),
    ]:
        for command in [("token", "list"), ("doctor",)]:
            printed = failure_of(site.command(*command).with_env(**variables(password, database)))
            assert cause in printed
            assert password not in printed


def test_every_replica_listens_also_after_a_restart_and_a_change_notifies(site: Site, postgres: Postgres) -> None:
    a, _, _ = site.start()

    def all_listen() -> bool:
        return connections(postgres, site, "query ILIKE 'LISTEN%sint%'") == 3

    eventually(all_listen, "three listeners")
    with postgres.stopped():
        pass
    eventually(all_listen, "three listeners again")
    with postgres.psql(site.database).start() as psql:
        assert psql.stdin
        assert psql.stdout
        print("LISTEN sint; SELECT 'listening';", file=psql.stdin, flush=True)
        assert psql.stdout.readline() == "listening\n"
        eventually(lambda: a.admin("POST", "/v1/stop", {}).status == 200, "the stop to be taken")
        heard, _ = psql.communicate("SELECT pg_sleep(1);", timeout=PATIENCE)
    assert 'notification "sint"' in heard


def check_outage(site: Site, outage: AbstractContextManager[None]) -> None:
    """Every request has a time limit, so one that hangs fails the test."""
    a, b, c = replicas = site.replicas
    approval = a.call(DELETE, "approved before").approval
    b.approve(approval).ok()
    held = threading.Event()
    with ThreadPoolExecutor(8) as pool:
        waiting = pool.submit(call, c.port, site.token, call_of(DELETE, "waiting"), held.set)
        assert held.wait(PATIENCE)
        with outage:
            # These start while the cached state is still trusted, and so get as far as a query.
            spending = pool.submit(a.call, DELETE, "approved before")
            listings = [pool.submit(b.admin, "GET", path) for path in ("/v1/approvals", "/v1/audit")]
            eventually(lambda: all(replica.readiness() == {503} for replica in replicas), "503 from /readyz")
            for replica in replicas:
                assert replica.call(READ, "meanwhile").outcome == "HTTP 503"
                assert exchange(replica.port, "GET", "/healthz", {}).status == 200
            assert [listing.result().status for listing in listings] == [503, 503]
            assert RAN not in (spending.result().outcome, waiting.result().outcome)
    assert [site.witness.runs(name) for name in ("meanwhile", "approved before", "waiting")] == [0, 0, 0]

    for replica in replicas:
        replica.wait_until_ready()
        assert replica.call(READ, "afterwards").outcome == RAN
    eventually(lambda: c.call(DELETE, "approved before").outcome == RAN, "the approval to be spent")
    expected = ["afterwards"] * 3 + ["approved before"]
    eventually(lambda: site.forwarded() == expected, "the ledger to be shipped")
    site.verify()


def test_while_the_database_is_stopped(site: Site, postgres: Postgres) -> None:
    site.start()
    check_outage(site, postgres.stopped())


def test_while_the_database_is_silent(site: Site, postgres: Postgres) -> None:
    with wire_to(postgres.port) as wire:
        site.start(SINT_STORE__URL=postgres.url(site.database, port=wire.port))
        check_outage(site, wire.cut())


def test_a_replica_cut_off_in_a_transaction_does_not_block_the_others_for_good(site: Site, postgres: Postgres) -> None:
    a, b, _ = site.replicas
    with wire_to(postgres.port) as wire, ThreadPoolExecutor() as pool, postgres.psql(site.database).start() as psql:
        a.variables["SINT_STORE__URL"] = postgres.url(site.database, port=wire.port)
        site.start()
        assert b.call(READ, "plan").outcome == RAN
        # Writers take turns on this row. Held here, it makes the replica's turn come only after the cut.
        assert psql.stdin
        assert psql.stdout
        print("BEGIN; SELECT 'locked' FROM meta FOR UPDATE;", file=psql.stdin, flush=True)
        assert psql.stdout.readline() == "locked\n"
        cut_off = pool.submit(a.call, DELETE, "first")
        eventually(lambda: connections(postgres, site, "wait_event_type = 'Lock'"), "the replica to wait its turn")
        with wire.cut():
            psql.communicate("COMMIT;", timeout=PATIENCE)
            eventually(lambda: b.call(DELETE, "second").outcome == PENDING, "another replica to write")
            assert cut_off.result().outcome not in (RAN, PENDING)
