"""Kill a sweep at random, again and again, and compare its weights with those of an unbroken one.

python -m benchmarks.faults --kills 30
"""

import argparse
import csv
import os
import random
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.support.measure import RUN
from benchmarks.support.minio import running_minio
from benchmarks.support.proxy import FaultyProxy
from orchestrator.cluster.processes import is_running
from results.store.address import open_store
from trainables.data import demo

KINDS = ("worker", "driver", "upload", "machine")


def wait_until(condition: Callable[[], object], seconds: float = 180) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still waiting after {seconds} s.")
        time.sleep(0.1)


def alive(processes: Sequence[psutil.Process]) -> list[psutil.Process]:
    return list(filter(is_running, processes))


class Victim:
    """One command, started as often as it takes. All its local state is under `folder`."""

    def __init__(self, options: Sequence[object], store: str, folder: Path, env: Mapping[str, str] = {}) -> None:
        self.folder, self.out, self.store = folder, folder / "out", open_store(store)
        self.command = [*RUN, *map(str, options), "--store", store, "--out", str(self.out)]
        self.env = os.environ | dict(env)
        self.start()

    def start(self) -> None:
        self.folder.mkdir(exist_ok=True)
        with (self.folder / "log").open("w") as log:
            self.driver = subprocess.Popen(self.command, env=self.env, stdout=log, stderr=log, cwd=self.folder)

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text()

    def family(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self.driver.pid).children(recursive=True)
        return []

    def workers(self) -> list[psutil.Process]:
        found = []
        for process in self.family():
            with suppress(psutil.Error):
                if "CohortTrainable" in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def checkpoints(self) -> dict[str, int]:
        """Their steps, by name."""
        return {name: int(name.rpartition("/")[2][:9]) for name in self.store.list("checkpoints")}

    def over(self) -> bool:
        return self.driver.poll() is not None

    def kill_driver(self, everything: bool = False) -> None:
        """With SIGKILL. Its workers must go by themselves; Ray's idle agents would take a minute to."""
        family, workers = self.family(), self.workers()
        self.driver.kill()
        self.driver.wait()
        if not everything:
            wait_until(lambda: not alive(workers), 90)
        kill(family)

    def finish(self) -> list[dict[str, str]]:
        if self.driver.wait(1800):
            raise RuntimeError(f"The sweep failed:\n{self.log}")
        return list(csv.DictReader((self.out / "runs.csv").open()))


def kill(processes: Sequence[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def weights_of(rows: Sequence[Mapping[str, str]]) -> dict[tuple[str, str], str]:
    return {(row["candidate"], row["seed"]): row["weights_sha256"] for row in rows}


def strike(victim: Victim, kind: str, proxy: FaultyProxy, chance: random.Random) -> bool:
    """Let the sweep get a little further, then kill. Returns False if it finished first."""
    before = victim.checkpoints().keys()
    wait_until(lambda: victim.over() or victim.checkpoints().keys() - before)
    time.sleep(chance.uniform(0, 1))
    if kind == "upload":
        proxy.stalled.clear()
        proxy.stall_next_checkpoint = True
        wait_until(lambda: victim.over() or proxy.stalled.is_set())
    if victim.over() or not (workers := victim.workers()):
        return False
    if kind in ("worker", "upload"):
        kill(workers if kind == "upload" else [chance.choice(workers)])
        return True
    victim.kill_driver(everything=kind == "machine")
    if kind == "machine":
        shutil.rmtree(victim.folder)
    victim.start()
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance = random.Random(options.seed)
    with (
        tempfile.TemporaryDirectory() as name,
        running_minio(Path(name, "minio")) as minio,
        FaultyProxy(minio.port) as proxy,
    ):
        folder = Path(name)
        os.environ.update(minio.environment)
        data = demo.generate(folder / "data", {"train": 60, "val": 8})
        recipe = f"--model yolo26n.yaml --imgsz 64 --batch 8 --epochs {options.kills // 2 + 2} --set nbs=24"
        recipe += f" --set close_mosaic={options.kills // 4 + 1} --set optimizer=MuSGD"
        sweep = ["--space", "ca_axes", "--grid", "--seeds", 3, "--data", data, *recipe.split()]
        expected = weights_of(Victim(sweep, str(folder / "store"), folder / "unbroken").finish())
        env = {"AWS_ENDPOINT_URL": proxy.url, "ATTNSWEEP_CACHE": str(folder / "local" / "cache")}
        victim = Victim([*sweep, "--checkpoint-seconds", 1], "s3://sweeps/faults", folder / "local", env)
        done: Counter[str] = Counter()
        while done.total() < options.kills and not victim.over():
            kind = chance.choice(KINDS)
            done[kind] += strike(victim, kind, proxy, chance)
            print(f"kill {done.total()}: {kind}", flush=True)
        rows = victim.finish()
        same = sum(expected[run] == weights for run, weights in weights_of(rows).items())
        resumed = sum(int(row["resumed_at"]) > 0 for row in rows)
        print(f"{done.total()} kills {dict(done)}: {same} of {len(expected)} runs have the unbroken sweep's weights.")
        print(f"{resumed} runs finished from a checkpoint, and {len(victim.checkpoints())} checkpoints are left.")
        raise SystemExit(same != len(expected) or done.total() < options.kills)


if __name__ == "__main__":
    main()
