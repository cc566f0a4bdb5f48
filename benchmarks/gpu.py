"""Runs per hour on one GPU against stock Ultralytics, with checks of accuracy and resume. No Ray, no downloads.

python -m benchmarks.gpu            # YOLO11n, 640 px, batch 16, with 4 and with 16 cores
python -m benchmarks.gpu --small    # only shows that all of it works, on any machine
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import cv2

from benchmarks import peer
from results.plan import Run
from results.store.ledger import Ledger
from results.store.records import RunRecord, Setup
from search_spaces.recipe import Recipe
from trainables.data import demo
from trainables.data.reading import read_dataset
from trainables.environment import ALLOCATOR, changed_environment
from trainables.experiment import Inputs
from trainables.models.find import find_model
from trainables.trial import Cohort, TrialStatus

LEAST_SHARE_OF_STOCK = 0.9  # of its score. So few short runs cannot show a smaller loss.
LEAST_STOCK_SCORE = 0.3  # below this, runs have not learnt enough to be compared


class Interruption(BaseException):
    """Ends a cohort as a kill would: nothing handles it."""


class InterruptedStatus(TrialStatus):
    def __getattribute__(self, name: str) -> Any:
        if name == "progress" and super().__getattribute__("checkpointed"):
            raise Interruption
        return super().__getattribute__(name)


def stock(data: Path, settings: dict[str, Any], index: int) -> list[float]:
    return [peer.train_stock(peer.candidates_of("ca_axes", settings)[index % 4], index // 4, data, settings)]


def cohort(
    data: Path, settings: dict[str, Any], seed: int, loaders: int, store: str, interrupt: bool
) -> list[RunRecord]:
    import torch

    from trainables.training.cohort import train_cohort
    from trainables.training.devices import has_native_bf16

    if torch.cuda.is_available():
        device, precision = "cuda", "fp16"
    else:
        device, precision = "cpu", "bf16" if has_native_bf16() else "fp32"
    recipe, dataset = Recipe.parse(settings, "recipe"), read_dataset(data)
    inputs = Inputs(recipe, find_model(recipe, dataset.names), dataset)
    experiment = inputs.with_setup(Setup(precision=precision, threads=1))
    runs = tuple(Run(candidate, seed) for candidate in peer.candidates_of("ca_axes", settings))
    if interrupt:
        with suppress(Interruption):
            train_cohort(experiment, Cohort(runs, "first", device, loaders, 0), store, InterruptedStatus())
    train_cohort(experiment, Cohort(runs, "second", device, loaders), store, status := TrialStatus())
    records = [Ledger.open(store).run(experiment.id, run.id) for run in runs]
    assert all(records), status
    return list(filter(None, records))


def is_as_accurate(ours: float, stock: float) -> bool | None:
    """Compare two mean scores. None means that stock has learnt too little for any comparison."""
    return None if stock < LEAST_STOCK_SCORE else ours >= LEAST_SHARE_OF_STOCK * stock


def side_by_side(jobs: Sequence[Callable[[], list[Any]]]) -> tuple[float, list[Any]]:
    """Each job in a new process. Returns runs per hour, and the runs."""
    began = time.perf_counter()
    with ProcessPoolExecutor(len(jobs), multiprocessing.get_context("spawn")) as pool:
        runs = [run for future in [pool.submit(job) for job in jobs] for run in future.result()]
    return 3600 * len(runs) / (time.perf_counter() - began), runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true")
    small = parser.parse_args().small
    images, side, epochs, packings = (16, 64, 2, (1,)) if small else (512, 640, 10, (1, 4))
    settings = {"model": "yolo11n.yaml", "imgsz": side, "epochs": epochs, "batch": 4 if small else 16}
    settings |= {"nbs": 16, "warmup_epochs": 1, "close_mosaic": 1}
    peer.go_offline()
    available = sorted(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data = demo.generate(folder / "data", {"train": images, "val": images // 8})
        for path in list(data.parent.rglob("*.png")):  # so that decoding costs what it does on photographs
            cv2.imwrite(str(path.with_suffix(".jpg")), cv2.resize(cv2.imread(str(path)), (side, side)))
            path.unlink()
        print("| cores | side | processes | runs per hour | mean mAP50-95 |\n|---|---|---|---|---|")
        for cores in sorted({min(wanted, len(available)) for wanted in ((4,) if small else (4, 16))}):
            os.sched_setaffinity(0, available[:cores])
            theirs, ours = [], []
            for count in packings:
                rate, scores = side_by_side([partial(stock, data, settings, index) for index in range(count)])
                theirs.append(rate)
                print(f"| {cores} | stock | {count} | {rate:.0f} | {statistics.mean(scores):.3f} |", flush=True)
                store, loaders = str(folder / f"store-{cores}-{count}"), max(0, cores // count - 1)
                with changed_environment(ALLOCATOR):
                    jobs = [partial(cohort, data, settings, seed, loaders, store, False) for seed in range(count)]
                    rate, records = side_by_side(jobs)
                ours.append(rate)
                mean = statistics.mean(record.map50_95 for record in records)
                print(f"| {cores} | attnsweep | {count} | {rate:.0f} | {mean:.3f} |", flush=True)
            print(f"{cores} cores: {max(ours) / theirs[0]:.2f}× one stock trial, {max(ours) / max(theirs):.2f}× packed")
        _, resumed = side_by_side([partial(cohort, data, settings, 0, loaders, str(folder / "resumed"), True)])
    accurate = is_as_accurate(mean, statistics.mean(scores))
    same = [record.weights_sha256 for record in resumed] == [record.weights_sha256 for record in records[:4]]
    exact = same and any(record.resumed_at for record in resumed)
    finding = "not checked, because stock learnt too little" if accurate is None else accurate
    print(f"At least {LEAST_SHARE_OF_STOCK:.0%} of stock's score: {finding}. Resumed to the same weights: {exact}.")
    raise SystemExit(not (exact and (accurate or small)))


if __name__ == "__main__":
    main()
