"""Everything around training, at a usual size and at ten times it, through the command line.

python -m benchmarks.scale
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from benchmarks.faults import Victim, wait_until
from benchmarks.support.measure import ROOT, RUN, measure
from orchestrator.outputs.folders import open_sweep
from results.plan import Run
from results.store.ledger import Ledger
from results.store.records import Epoch, RunRecord, Score
from results.sweep import Sweep

COMMAND = [sys.executable, "-c", "from orchestrator.cli import main; main()"]


def wide_space(folder: Path, count: int) -> Path:
    """A space file of this many distinct networks."""
    sets = [[[n % 7, n // 7 % 7], [n // 49 % 7, n // 343 % 7]] for n in range(min(count, 1000))]
    ratios = [2, 4, 8, 16, 32][: max(1, count // 1000)]
    path = folder / f"space-{count}.yaml"
    path.write_text(f"axes: {{variant: fca, stages: [[p2, p3]], reduction: {ratios}, frequencies: {sets}}}")
    return path


def fill_store(options: Sequence[object], out: Path) -> tuple[Ledger, Sweep]:
    """Begin a sweep, interrupt it, and give it made-up records."""
    with subprocess.Popen(
        list(map(str, [*RUN, *options, "--out", out])), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        wait_until((out / "ray.log").exists)
        process.terminate()
    _, state = open_sweep(out)
    ledger, sweep, curve = state.ledger, state.sweep, (Epoch(loss=1.2345678),) * 100

    def add(run: Run) -> None:
        value = random.Random(str(run.id)).gauss(0.4, 0.01)
        score = Score(**run.id._asdict(), map50=value, map50_95=value)
        about = {"modules": [attachment.as_dict() for attachment in run.candidate.attachments]}
        ledger.add_run(sweep.experiment, RunRecord(**dict(score), seconds=60, curve=curve, about=about))
        ledger.save_test(sweep.experiment, sweep.data.test.digest, score)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, state.plan.todo))
    return ledger, sweep


def photographs(folder: Path, count: int) -> Path:
    """A data set of distinct 640 × 480 JPEGs."""
    texture = np.random.default_rng(0).integers(255, size=(60, 80, 3), dtype=np.uint8)
    picture = cv2.imencode(".jpg", cv2.resize(texture, (640, 480)))[1].tobytes()
    for split, size in (("train", count - 20), ("val", 20)):
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True)
        for index in range(size):
            (folder / f"images/{split}/{index}.jpg").write_bytes(picture + f"{split}{index}".encode())
            (folder / f"labels/{split}/{index}.txt").write_text("".join(f"0 0.{n} 0.5 0.1 0.1\n" for n in range(1, 8)))
    (folder / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [thing]\n")
    return folder


def first_step(options: Sequence[object], folder: Path) -> tuple[float, float]:
    """Seconds until a run has trained a step, which its first checkpoint shows, and the gigabytes then in use."""
    began = time.perf_counter()
    sweep = Victim([*options, "--checkpoint-seconds", 0], str(folder / "store"), folder)
    wait_until(lambda: sweep.over() or sweep.checkpoints())
    seconds = time.perf_counter() - began
    assert not sweep.over(), sweep.log
    wait_until(lambda: max(sweep.checkpoints().values()) >= 20)
    memory = sum(process.memory_full_info().pss for process in sweep.family()) / 1e9
    sweep.driver.terminate()
    sweep.driver.wait()
    return seconds, memory


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ.update(ATTNSWEEP_CACHE=str(folder / "cache"), PYTHONPATH=str(ROOT))

        def show(what: str, command: Sequence[object]) -> None:
            print(f"{what}: {measure(command, folder / 'log').seconds:.2f} s", flush=True)

        print(
            f"first step of the demonstration, cold: {first_step(['--space', 'ca_reduction'], folder / 'a')[0]:.1f} s"
        )
        show("--help", [*RUN, "--help"])
        dry = [*RUN, "--store", folder / "unused", "--dry-run"]
        recipe = ["--space", "ca_axes", "--model", "yolo11n.yaml", "--imgsz", 192]
        measure([*dry, *recipe], folder / "log")
        for scale in (1, 10):
            data = photographs(folder / f"data-{scale}", 2000 * scale)
            for turn in ("first", "repeated"):
                show(f"{turn} check of {2000 * scale} images", [*dry, *recipe, "--data", data])
            os.environ["ATTNSWEEP_IMAGE_CACHE_GB"] = "0.1"
            seconds, memory = first_step([*recipe, "--data", data], folder / f"b-{scale}")
            print(
                f"training on {2000 * scale} images with a 0.1 GB cache: first step at {seconds:.1f} s, {memory:.1f} GB"
            )
            show(f"planning {500 * scale} candidates", [*dry, "--space", wide_space(folder, 500 * scale)])
            out = folder / f"out-{scale}"
            options = ["--space", wide_space(folder, 100 * scale - 1), "--grid", "--seeds", 5, "--store", out / "store"]
            ledger, sweep = fill_store(options, out)
            ledger.runs(sweep.experiment, refresh_index=True)
            for verb in ("status", "report"):
                show(f"{verb} over {500 * scale} runs", [*COMMAND, verb, out])


if __name__ == "__main__":
    main()
