"""attnsweep against stock Ultralytics under Ray Tune: the same grid, in turn, each from a cold start.

python -m benchmarks.sweep --data DATA.yaml --set imgsz=192 --set epochs=3
"""

import argparse
import csv
import json
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import yaml

from benchmarks.support.measure import RUN, measure

PEERS = {"stock": False, "tuned": True}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a data YAML, whose folder is copied for each side")
    parser.add_argument("--space", default="ca_axes")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=list(PEERS))
    options = parser.parse_args()
    pairs = (assignment.split("=", 1) for assignment in options.set)
    settings = {"model": "yolo11n.yaml"} | {key: yaml.safe_load(value) for key, value in pairs}

    print(f"{options.data.parent.name}, {options.space}, {options.seeds} seeds, {settings}")
    print("| side | seconds | times attnsweep's | peak GB | the baseline's mAP50-95 |\n|---|---|---|---|---|")
    ours = None
    for side in ("attnsweep", *options.peers):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            shutil.copytree(options.data.parent, folder / "data")
            for inner in (folder / "data").glob("**/"):
                inner.chmod(0o755)
            data, env = folder / "data" / options.data.name, os.environ | {"ATTNSWEEP_CACHE": str(folder / "cache")}
            if side in PEERS:
                job = {"space": options.space, "seeds": options.seeds, "data": str(data), "settings": settings}
                job |= {"tuned": PEERS[side], "result": str(folder / "scores.json")}
                cost = measure([sys.executable, "-m", "benchmarks.peer", json.dumps(job)], folder / "log", env)
                scores = json.loads((folder / "scores.json").read_text())
            else:
                command = [*RUN, "--space", options.space, "--grid", "--seeds", options.seeds, "--data", data]
                command += [f"--set={key}={value}" for key, value in settings.items()]
                ours = cost = measure([*command, "--store", folder / "store", "--out", folder], folder / "log", env)
                rows = csv.DictReader((folder / "runs.csv").open())
                scores = [float(row["map50_95"]) for row in rows if row["candidate"] == "baseline"]
        assert ours
        figures = f"{cost.seconds:.0f} | {cost.seconds / ours.seconds:.2f} | {cost.gigabytes:.1f}"
        spread = f" ± {statistics.stdev(scores):.3f}" if len(scores) > 1 else ""
        print(f"| {side} | {figures} | {statistics.mean(scores):.3f}{spread} |", flush=True)


if __name__ == "__main__":
    main()
