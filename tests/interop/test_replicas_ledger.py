"""The replicas' ledgers are one, in the database, and can be checked away from it."""

import json
import signal
from pathlib import Path

from support.exchange import RAN
from support.installation import Installation
from support.postgres import Postgres
from support.process import eventually
from support.replicas import Replica, Site, argument_of, failure_of
from support.wire import wire_to
from support.witness import COMMAND, DELETE, READ

pytest_plugins = ["support.replicas"]


def outgoing(replica: Replica) -> set[Path]:
    return set((replica.home / "audit" / "outgoing").glob("*.jsonl"))


def test_every_replica_shows_the_entries_of_all_also_of_one_that_is_gone(site: Site) -> None:
    a, b, c = site.start()
    for replica, name in [(a, "one"), (b, "two"), (c, "three")]:
        assert replica.call(READ, name).outcome == RAN
    eventually(lambda: site.forwarded() == ["one", "three", "two"], "the entries to be shipped")
    a.end(signal.SIGKILL)
    a.lose_folder()
    assert site.forwarded() == ["one", "three", "two"]
    assert site.verify()["files"] >= 3
    for replica in (b, c):
        first = replica.admin("GET", "/v1/audit?event=forward&limit=2").ok()
        rest = replica.admin("GET", f"/v1/audit?event=forward&limit=2&cursor={first['next_cursor']}").ok()
        assert [argument_of(entry) for entry in first["entries"] + rest["entries"]] == ["three", "two", "one"]
        assert replica.admin("GET", "/v1/audit/chain").ok()["intact"]
        assert sum(bucket["forward"] for bucket in replica.admin("GET", "/v1/audit/chart").ok()["buckets"]) == 3


def test_a_replica_ships_its_last_entries_as_it_exits(site: Site) -> None:
    replicas = site.start()
    for replica in replicas:
        assert replica.call(READ, "last").outcome == RAN
        assert replica.end(signal.SIGTERM) == 0
        replica.lose_folder()
    assert site.forwarded() == ["last"] * 3
    assert site.verify()["unsigned"] == 0


def test_an_approved_call_is_in_the_database_however_soon_its_replica_is_lost(site: Site) -> None:
    replicas = site.start()
    for replica in replicas:
        replica.approve(replica.call(DELETE, "draft").approval).ok()
        assert replica.call(DELETE, "draft").outcome == RAN
        replica.end(signal.SIGKILL)
        replica.lose_folder()
    assert site.forwarded() == ["draft"] * 3
    site.verify()


def test_what_a_crash_leaves_is_shipped_by_the_next_process(site: Site, postgres: Postgres) -> None:
    a, _, _ = site.replicas
    with wire_to(postgres.port) as wire:
        a.variables["SINT_STORE__URL"] = postgres.url(site.database, port=wire.port)
        site.start()
        assert a.call(READ, "shipped").outcome == RAN
        eventually(site.forwarded, "the first entry to be shipped")
        with wire.cut():
            assert a.call(READ, "stranded").outcome == RAN
            a.end(signal.SIGKILL)
    left = outgoing(a)
    assert left
    assert site.forwarded() == ["shipped"]
    a.variables.clear()
    a.start()
    eventually(lambda: not left & outgoing(a), "the crashed process's files to be deleted")
    assert site.forwarded() == ["shipped", "stranded"]
    site.verify()


def test_retention_prunes_in_the_database(site: Site) -> None:
    a, b, _ = site.start()
    assert a.call(READ, "old").outcome == RAN
    for replica in (a, b):
        replica.end(signal.SIGTERM)
    a.lose_folder()
    assert site.forwarded() == ["old"]
    b.variables["SINT_AUDIT__KEEP"] = "2s"
    b.start()
    eventually(lambda: not site.forwarded(), "the old file to be pruned")
    assert site.verify()["pruned"] >= 1


def test_an_idle_replica_goes_on_after_another_has_pruned(site: Site) -> None:
    a, b, _ = site.replicas
    b.variables["SINT_AUDIT__KEEP"] = "2s"
    site.start()
    assert a.call(READ, "old").outcome == RAN

    def forwarded() -> list[str] | None:
        try:
            return site.forwarded()
        except AssertionError:
            # A listing fails if retention deletes the file that it is reading.
            return None

    eventually(forwarded, "the entry to be shipped")
    eventually(lambda: forwarded() == [], "the idle replica's file to be pruned")
    b.end(signal.SIGTERM)
    a.approve(a.call(DELETE, "new").approval).ok()
    assert a.call(DELETE, "new").outcome == RAN
    assert a.end(signal.SIGTERM) == 0
    assert "new" in site.forwarded()
    assert site.verify()["unsigned"] == 0


def test_a_bundle_shows_offline_who_approved_which_call(site: Site, postgres: Postgres, tmp_path: Path) -> None:
    a, b, c = site.start()
    approval = a.call(COMMAND, "make release").approval
    b.approve(approval, "ops").ok()
    digest = c.approve(approval, "security").ok()["digest"]
    assert a.call(COMMAND, "make release").outcome == RAN
    bundle, keys = tmp_path / "bundle", tmp_path / "keys.json"
    site.run("audit", "export", "--out", bundle)
    keys.write_text(site.run("audit", "keys"))

    auditor = Installation(site.sint.binary, tmp_path)
    verify = auditor.command("audit", "verify", "--bundle", bundle, "--keys", keys, "--json")
    with postgres.stopped():
        report = json.loads(verify.output())
    [approved] = report["approved"]
    assert (approved["approval"], approved["digest"], approved["exact"]) == (approval, digest, True)
    assert sorted(approved["approvers"]) == ["ops", "security"]
    assert "make release" in json.dumps(approved["call"])

    genuine = bundle.read_bytes()
    bundle.write_bytes(genuine.replace(b"make release", b"make nothing"))
    assert ".jsonl" in failure_of(verify)
    bundle.write_bytes(genuine)
    auditor.run("init")
    keys.write_text(auditor.run("audit", "keys"))
    failure_of(verify)
