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
NARROW = {"model": str(ROOT / "tests/fixtures/narrow.yaml")}
LONG = NARROW | {"epochs": 24, "close_mosaic": 12}  # 120 steps; mosaic closes at 60


def need(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def make_experiment(data, precision="fp32", sources=(), **settings):
    from results.store.records import Setup
    from search_spaces.recipe import Recipe
    from trainables.data.reading import read_dataset
    from trainables.experiment import Inputs
    from trainables.models.find import find_model, with_image_size

    recipe, dataset = Recipe.parse(TINY | settings, "recipe"), read_dataset(data)
    model = find_model(recipe, dataset.names)
    inputs = Inputs(with_image_size(recipe, model), model, dataset, {source.digest: source for source in sources})
    return inputs.with_setup(Setup(precision=precision, threads=1))


def candidates_for(experiment, **axes):
    from search_spaces.candidates import HostModel, expand
    from search_spaces.space import Axes

    classes = {f"{source.module}:{source.name}": source.describe() for source in experiment.sources.values()}
    host = HostModel(table=experiment.model.table, imgsz=experiment.recipe.imgsz, classes=classes)
    return expand(Axes.parse(axes, "axes"), host)


def train(experiment, candidates, store, seed=0, test=False, attempt="a" * 12, **options):
    """Train one cohort in this process. Returns the trial's status, and each candidate's record."""
    from results.plan import Run
    from results.store.ledger import Ledger
    from trainables.training.cohort import train_cohort
    from trainables.trial import Cohort, TrialStatus

    runs, status = tuple(Run(candidate, seed, test) for candidate in candidates), TrialStatus()
    train_cohort(experiment, Cohort(runs, attempt, **options), str(store), status)
    ledger = Ledger.open(str(store))
    return status, [ledger.run(experiment.id, run.id) for run in runs]


def pretrain(experiment):
    """Train the baseline to its end in this process, and return its EMA."""
    import torch

    from search_spaces.candidates import BASELINE
    from trainables.data.image_cache import ImageCache
    from trainables.training.batches import TrainingBatches, to_device
    from trainables.training.trainer import Trainer

    torch.set_num_threads(1)
    trainer, recipe = Trainer(experiment, BASELINE, 0, torch.device("cpu")), experiment.recipe
    for batch in TrainingBatches(ImageCache(experiment.data.train, recipe.imgsz, 0.8), recipe, 0).stream(0, 0, False):
        trainer.step(to_device(batch, trainer.device, recipe))
    return trainer.ema.ema


def save_checkpoint(detector, file, imgsz):
    """As `yolo train` leaves its best.pt: in float16, and with the settings of its training."""
    import torch

    torch.save({"model": detector.half(), "epoch": -1, "train_args": {"task": "detect", "imgsz": imgsz}}, file)


def attnsweep(*arguments, cwd=None, timeout=300, env=None):
    command = [sys.executable, "-c", "from orchestrator.cli import main; main()", *map(str, arguments)]
    env = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONSAFEPATH": "1"} | (env or {})
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env, timeout=timeout)


def invoke(*arguments):
    """Run a command that starts no Ray, in this process."""
    from typer.testing import CliRunner

    from orchestrator.cli.app import app

    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def tiny_options(data, **settings):
    return ["--data", data, *(f"--set={key}={value}" for key, value in (TINY | settings).items())]


def weights_alone(experiment, store, **axes):
    """Of seed 0, trained in this process without Ray, in the form of `weights_of`."""
    from search_spaces.candidates import BASELINE

    candidates = [BASELINE, *candidates_for(experiment, **axes)]
    _, records = train(experiment, candidates, store)
    return {(one.name, "0"): record.weights_sha256 for one, record in zip(candidates, records, strict=True)}


def upload(folder, address):
    from results.store.address import open_store

    bucket = open_store(address)
    for path in filter(Path.is_file, folder.rglob("*")):
        bucket.put(path.relative_to(folder).as_posix(), path.read_bytes())
    return bucket


def default_precision():
    from trainables.training.devices import has_native_bf16

    return "bf16" if has_native_bf16() else "fp32"


def rows_of(out):
    return list(csv.DictReader((Path(out) / "runs.csv").open()))
