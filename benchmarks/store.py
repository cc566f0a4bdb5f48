"""What an S3 store costs, on a MinIO that shares this machine's cores.

python -m benchmarks.store planning
python -m benchmarks.store checkpoints --data DATA.yaml
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from benchmarks.faults import Victim
from benchmarks.scale import fill_store, wide_space
from benchmarks.support.measure import RUN, measure
from benchmarks.support.minio import running_minio
from trainables.trial import CHECKPOINTS_PER_INTERVAL, Cohort

NEVER = 1e9  # seconds between checkpoints
FREQUENT = 3  # At the default interval, their cost would be lost in the noise of a short sweep.
NETWORKS = 100


def planning(folder: Path, seeds: int) -> None:
    """Time a dry run over a store that holds a whole grid."""
    space, runs = wide_space(folder, NETWORKS - 1), NETWORKS * seeds
    options = ["--space", space, "--grid", "--seeds", seeds, "--store", "s3://sweeps/large"]
    ledger, sweep = fill_store(options, folder / "out")
    command, log = [*RUN, *options, "--dry-run"], folder / "log"
    print(f"--dry-run over {runs:,} runs, without the index: {measure(command, log).seconds:.1f} s")
    ledger.runs(sweep.experiment, refresh_index=True)
    print(f"--dry-run over {runs:,} runs, as sweeps leave them: {measure(command, log).seconds:.1f} s")
    assert f"The store already has {runs}." in log.read_text().replace(",", ""), log.read_text()


def sweep_with_checkpoints(folder: Path, options: list[object], interval: float) -> tuple[float, int]:
    """Run a sweep. Returns the seconds that its workers took, and how many checkpoints they wrote."""
    sweep = Victim([*options, "--checkpoint-seconds", interval], f"s3://sweeps/{interval}", folder / str(interval))
    seen: set[str] = set()
    while not sweep.over():
        seen |= sweep.checkpoints().keys()
        time.sleep(1)
    seconds = sum(float(row["seconds"]) for row in sweep.finish())
    print(f"{len(seen)} checkpoints: the runs took {seconds:.1f} worker-seconds", flush=True)
    return seconds, len(seen)


def checkpoints(folder: Path, data: Path, epochs: int) -> None:
    """Time the same sweep without checkpoints and with many."""
    recipe = f"--space ca_axes --grid --seeds 1 --model yolo11n.yaml --imgsz 96 --epochs {epochs} --set nbs=16"
    options = [*recipe.split(), "--data", data.absolute()]
    seconds_without, _ = sweep_with_checkpoints(folder, options, NEVER)
    seconds_with, count = sweep_with_checkpoints(folder, options, FREQUENT)
    if not count:
        raise SystemExit("The runs ended before their first checkpoint. Use more data or more --epochs.")
    cost = (seconds_with - seconds_without) / count
    share = cost * CHECKPOINTS_PER_INTERVAL / Cohort.checkpoint_seconds
    print(f"One checkpoint costs {cost:.3f} worker-seconds. At the default interval, that is at most {share:.1%}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    benchmarks = parser.add_subparsers(dest="benchmark", required=True)
    benchmarks.add_parser("planning").add_argument("--seeds", type=int, default=100)
    checkpoints_parser = benchmarks.add_parser("checkpoints")
    checkpoints_parser.add_argument("--data", type=Path, required=True)
    checkpoints_parser.add_argument("--epochs", type=int, default=4)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, running_minio(Path(name, "minio")) as minio:
        os.environ.update(minio.environment)
        if options.benchmark == "planning":
            planning(Path(name), options.seeds)
        else:
            checkpoints(Path(name), options.data, options.epochs)


if __name__ == "__main__":
    main()
