"""Records in a store, and the files beside them."""

import json
import time

import pytest

from results.store.base import StoreError
from results.store.checkpoints import Checkpoints
from results.store.ledger import INDEX_LAG, Ledger
from results.store.records import HalfScores, Heartbeat, Look, RunId, RunRecord, Score, Setup
from search_spaces.errors import InputError
from tests.store.sweeps import contents, finish, new_sweep, put_files
from tests.support import invoke


def record(seed, score=0.5):
    return RunRecord(network="n", seed=seed, map50_95=score)


def look(seeds):
    return Look(candidate="c", seeds=seeds, metric="map50", split="t")


def test_the_index_spares_requests_and_is_never_believed_over_the_records(tmp_path, monkeypatch):
    ledger = Ledger.open(str(tmp_path))
    for seed in range(INDEX_LAG + 2):
        ledger.add_run("s", record(seed))
    ledger.runs("s", refresh_index=True)
    for seed in (0, 1):
        ledger.store.delete(f"runs/s/{RunId('n', seed).key('s')}.json")
    ledger.add_run("s", record(1, 0.75))
    asked, get = [], ledger.store.get
    monkeypatch.setattr(ledger.store, "get", lambda name: asked.append(name) or get(name))
    runs = ledger.runs("s")
    assert (len(asked), len(runs), runs["n", 1].map50_95) == (2, INDEX_LAG + 1, 0.75)
    ledger.store.put("index/s.json", b"{damaged")
    assert ledger.runs("s") == runs


def test_scores_on_test_and_on_halves_are_indexed_too(tmp_path, monkeypatch):
    ledger = Ledger.open(str(tmp_path))
    for seed in range(INDEX_LAG):
        low, high = (Score(network="n", seed=seed, map50=score) for score in (0.1, 0.9))
        ledger.add_run("s", record(seed))
        ledger.save_test("s", "low", low)
        ledger.save_test("s", "high", high)
        ledger.save_halves("s", "half", HalfScores(network="n", seed=seed, choosing=low, held_out=high))

    def read_all():
        return ledger.tests("s", "low"), ledger.tests("s", "high"), ledger.halves("s", "half")

    without_index = read_all()
    ledger.runs("s", refresh_index=True)
    asked, get = [], ledger.store.get
    monkeypatch.setattr(ledger.store, "get", lambda name: asked.append(name) or get(name))
    assert (read_all(), len(asked)) == (without_index, 3)


def test_looks_are_numbered_once_and_a_lost_one_gives_no_budget_back(tmp_path):
    ledger = Ledger.open(str(tmp_path))
    assert ledger.look_number("q", look(10)) == 1
    for seeds in (5, 10, 5, 20, 10):
        ledger.add_look("q", look(seeds))
    assert [ledger.look_number("q", look(seeds)) for seeds in (5, 10, 20, 40)] == [1, 2, 3, 4]
    ledger.store.delete("looks/q/1.json")
    assert [ledger.look_number("q", look(seeds)) for seeds in (10, 20, 40)] == [2, 3, 4]


def test_old_heartbeats_expire(tmp_path):
    ledger = Ledger.open(str(tmp_path))
    ledger.save_heartbeat("s", "a" * 12, Heartbeat(seed=0, progress={"a": 0.5}))
    ledger.save_heartbeat("s", "b" * 12, Heartbeat(seed=1, progress={"a": 0.1}, time=time.time() - 600))
    assert ledger.running("s") == {("a", 0): 0.5}


def test_each_kind_of_device_has_its_setup_and_the_releases_is_placed_by_its_precision(tmp_path):
    ledger, on_gpu, on_cpu = (
        Ledger.open(str(tmp_path)),
        Setup(precision="fp16", threads=1),
        Setup(precision="bf16", threads=2),
    )
    ledger.store.put("setups/key.json", b'{"format":1,"precision":"fp16","threads":1}')
    ledger.add_setup("key", "cpu", on_cpu)
    assert ledger.add_setup("key", "cpu", Setup(precision="fp32", threads=8)) == on_cpu
    assert ledger.setups("key") == {"cuda": on_gpu, "cpu": on_cpu}


def test_a_newer_format_and_a_damaged_record_are_refused(tmp_path):
    ledger, name = Ledger.open(str(tmp_path)), f"runs/s/{'0' * 32}.json"
    ledger.store.put(name, b'{"format": 1')
    with pytest.raises(StoreError, match=f"{name} is damaged"):
        ledger.runs("s")
    (tmp_path / "format.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="Upgrade attnsweep"):
        Ledger(ledger.store)


def test_a_runs_folder_goes_with_its_checkpoints_and_with_what_a_killed_writer_left(tmp_path):
    checkpoints = Checkpoints(Ledger.open(str(tmp_path)).store, "key", "attempt")
    checkpoints.save(1, b"whole")
    put_files(tmp_path, f"checkpoints/key/killed/.{'0' * 32}.safetensors")
    checkpoints.delete_all()
    assert list((tmp_path / "checkpoints").iterdir()) == []


def test_the_users_files_in_a_store_are_neither_read_nor_changed(project):
    """With `--store .`, the project's own sweeps/, runs/ and weights/ are the store's folders too."""
    sweep = new_sweep()
    theirs = put_files(
        project,
        "sweeps/own.yaml",
        "sweeps/notes.json",
        "sweeps/202701051200.json",
        f"sweeps/backup/{sweep.id}.json",
        f"sweeps/{sweep.id} (conflicted copy).json",
        "runs/detect/train/predictions.json",
        f"runs/{sweep.experiment}/desktop.ini",
        f"tests/{sweep.experiment}/test/Thumbs.db",
        "heartbeats/202701051200.json",
        "weights/best.pt",
    )
    finish(sweep, store=".")
    result = invoke("status", "--store", ".", "--json")
    assert [(status["id"], status["stage"]) for status in json.loads(result.stdout)["sweeps"]] == [
        (sweep.id, "finished")
    ]
    assert theirs.items() <= contents(project).items()
