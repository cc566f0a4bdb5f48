"""Builders that several test files share."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
# Five steps an epoch on `tiny_data`, the last batch short, with an update pending across the closing of mosaic.
TINY = {"model": "yolo11n.yaml", "imgsz": 64, "batch": 4, "nbs": 12, "epochs": 3, "close_mosaic": 1, "warmup_epochs": 1}
LONG = {"epochs": 24, "close_mosaic": 12}  # 120 steps; mosaic closes at 60


def need(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def make_experiment(data, precision="fp32", sources=(), **settings):
    from results.store.records import Setup
    from search_spaces.recipe import Recipe
    from trainables.data.reading import read_dataset
    from trainables.job import Experiment
    from trainables.models.find import find_model

    recipe = Recipe.parse(TINY | settings, "recipe")
    setup = Setup(precision=precision, threads=1)
    return Experiment(
        recipe, find_model(recipe, print), read_dataset(data), setup, {each.digest: each for each in sources}
    )


def candidates_for(study, **axes):
    from search_spaces.candidates import HostModel, expand
    from search_spaces.space import Axes

    classes = {f"{each.module}:{each.name}": each.describe() for each in study.sources.values()}
    return expand(
        Axes.parse(axes, "axes"), HostModel(table=study.model.table, imgsz=study.recipe.imgsz, classes=classes)
    )


def train(study, candidates, store, seed=0, test=False, attempt="a", **options):
    """Returns the cohort's report, and each candidate's record."""
    from results.store.ledger import Ledger, open_store
    from results.sweep import Run
    from trainables.job import Cohort, TrialStatus
    from trainables.training.cohort import train_cohort

    tasks, report = tuple(Run(each, seed, test) for each in candidates), TrialStatus()
    train_cohort(study, Cohort(tasks, attempt, **options), str(store), report)
    ledger = Ledger(open_store(str(store)))
    return report, [ledger.run(study.id, task.run) for task in tasks]


def attnsweep(*arguments, cwd=None, timeout=300):
    command = [sys.executable, "-c", "from orchestrator.cli import main; main()", *map(str, arguments)]
    env = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONSAFEPATH": "1"}
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env, timeout=timeout)


def invoke(*arguments):
    """In this process, for commands that start no Ray."""
    import signal

    from typer.testing import CliRunner

    from orchestrator.cli.app import app

    handler = signal.getsignal(signal.SIGTERM)
    try:
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    finally:
        signal.signal(signal.SIGTERM, handler)


def tiny_options(data, **settings):
    return ["--data", data, *(f"--set={key}={value}" for key, value in (TINY | settings).items())]


def weights_alone(study, store, **axes):
    """Of seed 0, trained in this process without Ray, in the form of `weights_of`."""
    from search_spaces.candidates import BASELINE

    candidates = [BASELINE, *candidates_for(study, **axes)]
    _, records = train(study, candidates, store)
    return {(each.name, "0"): record.weights_sha256 for each, record in zip(candidates, records, strict=True)}


def upload(folder, address):
    from results.store.ledger import open_store

    bucket = open_store(address)
    for path in filter(Path.is_file, folder.rglob("*")):
        bucket.put(path.relative_to(folder).as_posix(), path.read_bytes())
    return bucket


def default_precision():
    from trainables.worker.node import native_bf16

    return "bf16" if native_bf16() else "fp32"


def rows_of(out):
    return list(csv.DictReader((Path(out) / "runs.csv").open()))
