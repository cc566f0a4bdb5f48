"""What an S3 store costs, on a MinIO that shares this machine's cores.

python -m benchmarks.store planning
python -m benchmarks.store checkpoints --data DATA.yaml
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from trainables.job import CHECKPOINTS_PER_INTERVAL, Cohort

from benchmarks.faults import Victim
from benchmarks.scale import fill_store, wide_space
from benchmarks.support.measure import RUN, measure
from benchmarks.support.minio import running_minio

FREQUENT = 3  # seconds. At the default interval the cost would be lost in the noise of a short sweep.


def planning(folder: Path) -> None:
    options = ["--space", wide_space(folder, 99), "--grid", "--seeds", 100, "--store", "s3://sweeps/large"]
    ledger, sweep = fill_store(options, folder / "out")
    command = [*RUN, *options, "--dry-run"]
    print(f"--dry-run over 10,000 runs, without the index: {measure(command, folder / 'log').seconds:.1f} s")
    ledger.runs(sweep.study, refresh_index=True)
    print(f"--dry-run over 10,000 runs, as sweeps leave them: {measure(command, folder / 'log').seconds:.1f} s")
    assert "the store has 10000" in (folder / "log").read_text()


def checkpoints(folder: Path, data: Path) -> None:
    recipe = [
        "--space",
        "ca_axes",
        "--grid",
        "--seeds",
        "1",
        "--model",
        "yolo11n.yaml",
        "--imgsz",
        "96",
        "--epochs",
        "4",
        "--set",
        "nbs=16",
    ]
    found = []
    for interval in (1e9, FREQUENT):
        options = [*recipe, "--data", data.absolute(), "--checkpoint-seconds", interval]
        sweep, seen = Victim(options, f"s3://sweeps/{interval}", folder / str(interval)), set()
        while not sweep.over():
            seen |= sweep.checkpoints().keys()
            time.sleep(1)
        found.append((sum(float(row["seconds"]) for row in sweep.finish()), len(seen)))
        print(f"{found[-1][1]} checkpoints: the runs took {found[-1][0]:.1f} worker-seconds", flush=True)
    each = (found[1][0] - found[0][0]) / found[1][1]
    most = each * CHECKPOINTS_PER_INTERVAL / Cohort.checkpoint_seconds
    print(f"One checkpoint costs {each:.3f} worker-seconds. At the default interval, that is at most {most:.1%}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["planning", "checkpoints"])
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, running_minio(Path(name, "minio")) as minio:
        os.environ.update(minio.environment)
        planning(Path(name)) if options.what == "planning" else checkpoints(Path(name), options.data)


if __name__ == "__main__":
    main()
