"""Sweeps whose runs are made up, so that stores and output folders can be tested without training."""

import os
import shutil
import zipfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.support.simulation import make_sweep, ratios, with_halved_val
from orchestrator.listener import Listener
from orchestrator.outputs.folders import claim_folder
from orchestrator.outputs.publish import analyse, publish
from orchestrator.state import SweepState
from results.analysis.matches import THRESHOLDS, Matches
from results.store.ledger import Ledger
from results.store.records import Cost, Epoch, RunRecord, Score
from search_spaces.hashing import digest
from tests.support import ROOT

FIXTURES = ROOT / "tests/fixtures"
IMAGES = 100


def new_sweep(data="cats", candidates=1, halved=False, **rules):
    """A sweep of the space "mine". Each name for `data` is another experiment."""
    sweep = make_sweep(ratios(candidates), test_images=0 if halved else IMAGES, **({"seeds": 3} | rules))
    train = sweep.data.train.model_copy(update={"digest": digest(data)})
    facts = sweep.data.model_copy(update={"source": data, "train": train})
    sweep = sweep.model_copy(update={"name": "mine", "experiment": digest(data), "data": facts})
    return with_halved_val(sweep) if halved else sweep


def _score(ledger, experiment, run, split):
    """Each image has one object and one detection, which is right about half of the time."""
    random = np.random.default_rng(int(digest(experiment, run.id, split), 16))
    images, classes = np.arange(IMAGES, dtype=np.int32), np.zeros(IMAGES, np.int32)
    boxes = np.tile(np.float32([8, 8, 40, 40]), (IMAGES, 1))
    correct = np.repeat(random.random((IMAGES, 1)) < 0.6, THRESHOLDS, axis=1)
    matches = Matches(np.full((IMAGES, 2), 64, np.int32), images, classes, boxes, correct, images, classes, boxes)
    value = float(matches.mean_average_precision(np.ones((1, IMAGES))).mean())
    name = ledger.add_blob("matches", matches.to_bytes())
    return Score(**run.id._asdict(), map50=value, map50_95=value, matches=name)


def make_runs(ledger, sweep):
    """Store whatever the sweep lacks. Returns its state, and the ids of the runs that were asked for."""
    experiment, asked = sweep.experiment, set()
    while not (state := SweepState.to_continue(ledger, sweep)).is_finished:
        for run in state.plan.todo:
            assert run.id not in asked
            asked.add(run.id)
            weights = ledger.add_blob("weights", run.id.key(experiment).encode())
            score = dict(_score(ledger, experiment, run, "val"))
            ledger.add_run(experiment, RunRecord(**score, weights_sha256=weights, curve=(Epoch(loss=1),)))
            if run.test:
                ledger.save_test(experiment, sweep.data.test.digest, _score(ledger, experiment, run, "test"))
    return state, asked


def stored(store, sweep):
    """Put a finished sweep into a store, and return its state."""
    ledger = Ledger(store)
    ledger.check_access()
    ledger.add_setup(digest("recipe"), "cpu", sweep.setup)
    ledger.save_sweep(sweep)
    state, _ = make_runs(ledger, sweep)
    state.spend_look()
    times = {"gflops": 1.1, "baseline_gflops": 1, "milliseconds": 1.1, "baseline_milliseconds": 1}
    ledger.save_cost(sweep.experiment, Cost(network=state.plan.finalist.network, device="CPU", **times))
    return state


@contextmanager
def running(sweep, out=None, store="sweeps/store"):
    """Use an output folder as `attnsweep run` does. Yields the sweep's state and its folder."""
    state = stored(Ledger.open(str(store)).store, sweep)
    with claim_folder(out and Path(out), state, Listener()) as folder:
        folder.log_path().write_text(f"The log of {sweep.id}")
        yield state, folder


def finish(sweep, out=None, store="sweeps/store"):
    """Go through a whole sweep, with its report."""
    with running(sweep, out, store) as (state, folder):
        return publish(state, analyse(state), folder, copy_to_store=True)


def unpack_release_project(folder):
    """A project that version 0.1 made in another place. Returns its output folder."""
    with zipfile.ZipFile(FIXTURES / "project_v1.zip") as archive:
        archive.extractall(folder)
    return folder / "sweeps/own"


def copy_release_store(folder):
    return Path(shutil.copytree(FIXTURES / "store_v1/store", folder / "store"))


def contents(folder):
    """Each file's bytes and each symbolic link's target, by its path within the folder."""
    return {
        path.relative_to(folder).as_posix(): os.fspath(path.readlink()) if path.is_symlink() else path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_symlink() or path.is_file()
    }


def put_files(folder, *names):
    """Write files of the user's, and return their content as `contents` does."""
    files = {name: f"my own {name}".encode() for name in names}
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return files
