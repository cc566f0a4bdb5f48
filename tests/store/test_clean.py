"""`attnsweep clean` frees what no sweep needs, and nothing else."""

import json
import shutil
from pathlib import Path

import pytest

from orchestrator.outputs.clean import cache_in_use
from results.store.address import open_store
from results.store.checkpoints import Checkpoints
from results.store.records import Heartbeat, RunId
from tests.store.sweeps import contents, copy_release_store, new_sweep, put_files, stored
from tests.support import invoke
from trainables.data.image_cache import ImageCache
from trainables.data.reading import read_dataset

MD5, SHA256 = "0123456789abcdef" * 2, "0123456789abcdef" * 4


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ATTNSWEEP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def objects(store):
    return {name: listed.size for name, listed in store.list("").items()}


def clean(store, *options):
    result = invoke("clean", "--store", store, "--json", *options)
    assert result.exit_code == 0, result.output
    cleaning = json.loads(result.stdout)
    return sum(usage["unneeded_bytes"] for usage in cleaning["usage"]), " ".join(cleaning["notes"])


def add_leftovers(state):
    """What killed workers and a cluster leave behind: 1,111 bytes."""
    ledger, run = state.ledger, state.plan.confirmation[0]
    ledger.add_blob("weights", bytes(1000))
    ledger.add_blob("matches", bytes(100))
    ledger.add_blob("inputs", bytes(10))
    Checkpoints(ledger.store, run.id.key(state.sweep.experiment), "attempt").save(1, bytes(1))


def test_it_frees_the_leftovers_and_no_result_checkpoint_or_file_of_the_users(store):
    state = stored(store, new_sweep("cats"))
    stored(store, new_sweep("dogs", candidates=2, halved=True))
    forgotten = stored(store, new_sweep("birds")).sweep
    store.delete(f"sweeps/{forgotten.id}.json")  # its runs can still be reused
    Checkpoints(store, RunId("unfinished", 0).key(state.sweep.experiment), "attempt").save(1, b"to go on from")
    finished_key = state.plan.confirmation[0].id.key(state.sweep.experiment)
    users = ["weights/best.pt", f"weights/{SHA256}.pt", f"inputs/{MD5}.jpg", f"runs/detect/train/{MD5}.json"]
    for name in [*users, f"checkpoints/{finished_key}/mine.safetensors", "probes/notes.txt"]:
        store.put(name, b"my own")
    needed = objects(store)
    add_leftovers(state)
    everything = objects(store)

    assert (clean(store.address, "--dry-run"), objects(store)) == ((1111, ""), everything)
    assert (clean(store.address), objects(store)) == ((1111, ""), needed)


def test_a_store_in_use_is_left_as_it_is(store):
    state = stored(store, new_sweep())
    add_leftovers(state)
    state.ledger.save_heartbeat("another", "a" * 12, Heartbeat(seed=0, progress={}))
    before = objects(store)
    assert clean(store.address) == (0, "A sweep is using the store, so nothing in it is freed now.")
    assert objects(store) == before


def test_inputs_stay_while_a_driver_waits_for_nodes(store):
    state = stored(store, new_sweep())
    add_leftovers(state)
    with state.ledger.probe():
        freed, notes = clean(store.address)
    assert (freed, f"delete {store.address}/probes" in notes) == (1101, True)
    assert clean(store.address) == (10, "")


def test_the_checkpoint_of_a_run_that_is_being_made_again_stays(tmp_path):
    store = open_store(str(tmp_path / "store"))
    state = stored(store, new_sweep())
    add_leftovers(state)
    store.delete(f"weights/{state.evidence.runs[state.plan.confirmation[0].id].weights_sha256}")
    assert (clean(store.address)[0], len(store.list("checkpoints"))) == (1110, 1)


def test_records_behind_a_symbolic_link_keep_their_files(tmp_path):
    store = open_store(str(tmp_path / "store"))
    experiment = stored(store, new_sweep()).sweep.experiment
    for kind in ("runs", "tests"):
        (store.root / kind / experiment).symlink_to(shutil.move(store.root / kind / experiment, tmp_path / kind))
    assert clean(store.address)[0] == 0


def test_a_damaged_record_stops_it_before_anything_is_deleted(tmp_path):
    store = open_store(str(tmp_path / "store"))
    stored(store, new_sweep())
    store.put(min(store.list("runs")), b"{")
    before = contents(store.root)
    result = invoke("clean", "--store", store.address)
    assert (result.exit_code, "is damaged" in result.output, contents(store.root)) == (1, True, before)


def test_a_store_of_the_release_and_a_folder_that_is_no_store_stay_whole(tmp_path):
    store = copy_release_store(tmp_path)
    put_files(tmp_path / "mine", f"weights/{SHA256}")
    before = contents(store), contents(tmp_path / "mine")
    assert clean(store) == (0, "")
    assert "There is no store at" in clean(tmp_path / "mine")[1]
    assert (contents(store), contents(tmp_path / "mine")) == before


def test_the_cache_is_emptied_unless_a_sweep_runs_but_keeps_downloads_and_the_users_files(cache, tiny_data, tmp_path):
    kept = put_files(cache, f"images/{MD5}.jpg", f"images/{MD5}/1.jpg", f"weights/{MD5}.pt", "running/my.lock")
    kept |= put_files(cache, "downloads/yolo11n.pt")
    put_files(cache, f"mirrors/{MD5}/images/1.jpg", f"weights/{SHA256}.pt", f"inputs/{SHA256}.jpg")
    ImageCache(read_dataset(tiny_data).train, 64, share=1)
    before = contents(cache)
    with cache_in_use():
        freed, notes = clean(tmp_path / "no store")
    assert (freed, "A sweep is running on this machine" in notes) == (0, True)
    assert clean(tmp_path / "no store", "--dry-run")[0] > 18 * 32 * 64 * 3
    assert contents(cache) == before

    clean(tmp_path / "no store")
    assert {name: data for name, data in contents(cache).items() if data} == kept


def test_its_output_is_a_table_and_a_sentence(project):
    add_leftovers(stored(open_store("sweeps/store"), new_sweep()))
    lines = [" ".join(line.split()) for line in invoke("clean", "--dry-run").stdout.splitlines()]
    assert lines[:2] == [str(Path("sweeps/store").absolute()), "what size not needed"]
    assert "trained weights 1.2 kB 1.0 kB" in lines
    assert lines[-1] == "Nothing was deleted. Without --dry-run, this would free 1.1 kB."
    assert invoke("clean").stdout.endswith("Freed 1.1 kB.\n")
    assert invoke("clean").stdout.endswith("There is nothing to free.\n")
