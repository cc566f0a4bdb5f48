"""Time and peak memory of the verdict and the whole report, from a store on disk.

python -m benchmarks.analysis
python -m benchmarks.analysis --images 2000 --classes 1 --halve-val

Each image has 300 detections and 7 objects. At 20,000 images, the store takes 2 GB of the temporary folder.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.support.simulation import make_sweep, ratios, split_facts, with_halved_val
from orchestrator.planning.planner import Planner
from results.analysis.matches import THRESHOLDS, Matches, score_of
from results.plan import Evidence
from results.store.ledger import Ledger
from results.store.records import METRICS, Epoch, RunRecord, Score
from results.sweep import DataFacts
from search_spaces.candidates import BASELINE

OBJECTS = 7  # in each image, as in COCO
REPORT = [sys.executable, "-P", "-c", "from orchestrator.cli import main; main()", "report"]


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float  # the peak resident set


def synthetic_matches(images: int, classes: int, seed: int, recall: float = 0.8, detections: int = 300) -> Matches:
    """One run's matches. The objects are the same for every seed, and the run finds about `recall` of them."""
    objects, random = np.random.default_rng(0), np.random.default_rng([1, seed])

    def boxes(source: np.random.Generator, count: int) -> np.ndarray:
        corners = 200 * source.random((count, 4), np.float32)
        corners[:, 2:] += corners[:, :2] + 4
        return corners

    target_image = np.repeat(np.arange(images, dtype=np.int32), OBJECTS)
    target_kind = objects.integers(classes, size=len(target_image), dtype=np.int32)
    target_box = boxes(objects, len(target_image))

    count = images * detections
    image = random.integers(images, size=count, dtype=np.int32)
    kind = random.integers(classes, size=count, dtype=np.int32)
    box, correct = boxes(random, count), np.zeros((count, THRESHOLDS), bool)
    found = np.flatnonzero(random.random(len(target_image)) < recall)
    # Most hits are among the most confident detections, and a few are far down the list.
    confident = min(count, 2 * len(target_image))
    ranks = random.choice(confident, len(found), replace=False)
    ranks[::20] = confident + random.choice(count - confident, len(ranks[::20]), replace=False)
    image[ranks], kind[ranks], box[ranks] = target_image[found], target_kind[found], target_box[found]
    correct[ranks] = random.random((len(found), 1)) >= np.linspace(0, 0.9, THRESHOLDS)
    sizes = np.full((images, 2), 640, np.int32)
    return Matches(sizes, image, kind, box, correct, target_image, target_kind, target_box)


def write_store(address: str, images: int, classes: int, seeds: int, halve_val: bool) -> None:
    """Store a finished sweep of one candidate, whose verdict is reached on so many held-out images."""
    scored_images = 2 * images if halve_val else images
    data = DataFacts(
        classes=tuple(f"class {number}" for number in range(classes)),
        train=split_facts("train", 100, classes),
        val=split_facts("val", scored_images, classes),
        test=split_facts("test", 0 if halve_val else images, classes),
    )
    sweep = make_sweep(ratios(1), seeds=seeds).model_copy(update={"data": data})
    if halve_val:
        sweep = with_halved_val(sweep)
    ledger = Ledger.open(address)
    ledger.save_sweep(sweep)
    for number, run in enumerate(Planner(sweep).plan(Evidence()).runs()):
        matches = synthetic_matches(scored_images, classes, number, 0.8 if run.candidate == BASELINE else 0.82)
        precision = matches.mean_average_precision(np.ones((1, scored_images)))
        scores = {metric: float(score_of(precision, metric)[0]) for metric in METRICS}
        score = Score(**run.id._asdict(), **scores, matches=ledger.add_blob("matches", matches.to_bytes()))
        ledger.add_run(sweep.experiment, RunRecord(**dict(score), curve=(Epoch(loss=2), Epoch(loss=1, **scores))))
        if run.test:
            ledger.save_test(sweep.experiment, data.test.digest, score)


def measure_report(images: int, classes: int, seeds: int = 5, halve_val: bool = False) -> Usage:
    """Run `attnsweep report` on such a store, in a process of its own."""
    with tempfile.TemporaryDirectory() as folder:
        store, out = f"{folder}/store", Path(folder, "out")
        # Another process writes the store, because a child's peak memory starts from that of its parent.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as writer:
            writer.submit(write_store, store, images, classes, seeds, halve_val).result()

        began = time.perf_counter()
        quiet = [(os.POSIX_SPAWN_OPEN, stream, f"{folder}/log", os.O_WRONLY | os.O_CREAT, 0o600) for stream in (1, 2)]
        child = os.posix_spawn(sys.executable, [*REPORT, str(out), "--store", store], os.environ, file_actions=quiet)
        _, status, usage = os.wait4(child, 0)
        seconds = time.perf_counter() - began
        if status or not (out / "figures" / "groups.svg").exists():
            raise SystemExit(f"The report failed:\n{Path(folder, 'log').read_text()}")
    return Usage(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9)  # Linux counts in KiB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, nargs="+", default=[2_000, 20_000], help="that are held out")
    parser.add_argument("--classes", type=int, nargs="+", default=[1, 80])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--halve-val", action="store_true", help="hold out half of a val that is twice as large")
    options = parser.parse_args()
    print("| Held-out images | Classes | Seconds | CPU seconds | Peak memory, GB |\n|---|---|---|---|---|")
    for classes in options.classes:
        for images in options.images:
            usage = measure_report(images, classes, options.seeds, options.halve_val)
            cells = f"{usage.seconds:.1f} | {usage.cpu_seconds:.1f} | {usage.gigabytes:.2f}"
            print(f"| {images:,} | {classes} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
