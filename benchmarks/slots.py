"""How busy the driver keeps many trial slots, with a sleep in place of training and MinIO as the store.

python -m benchmarks.slots
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from benchmarks.support.minio import running_minio
from benchmarks.support.ray_nodes import RayNodes
from benchmarks.support.simulation import make_sweep, ratios
from orchestrator.cluster.hardware import TrialLayout
from orchestrator.cluster.ray_environment import RAY_SWITCHES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slots", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=60, help="that a run takes, give or take a tenth")
    parser.add_argument("--seeds", type=int, default=5, help="each of which is a run for every slot")
    parser.add_argument("--cohort", type=int, default=1, help="1 is the driver's worst case")
    options = parser.parse_args()
    slots = options.slots
    with tempfile.TemporaryDirectory() as name, running_minio(Path(name)) as minio, RayNodes() as cluster:
        cluster.add(2, cpus=slots // 2, env=minio.environment)
        os.environ.update(RAY_SWITCHES | cluster.env | minio.environment)
        import ray

        from benchmarks.support.stand_in import stand_in_sweep

        ray.init(cluster.address, log_to_driver=False)
        sweep = make_sweep(ratios(slots - 1), grid=True, seeds=options.seeds)
        layout = TrialLayout(1, 0, 0, slots, options.cohort, pending=slots)
        began, cpu = time.time(), time.process_time()
        trials = stand_in_sweep(sweep, "s3://sweeps/slots", layout, options.seconds)
        ended, cpu = time.time(), time.process_time() - cpu
        ray.shutdown()

    def busy(start: float, end: float) -> float:
        worked = sum(max(0, min(end, trial["ended"]) - max(start, trial["began"])) for trial in trials)
        return float(worked / slots / (end - start))

    starts = sorted(trial["began"] for trial in trials)
    firsts = sorted(
        {trial["worker"]: trial["began"] for trial in sorted(trials, key=lambda late: -late["began"])}.values()
    )
    full = firsts[:slots][-1]
    print(f"{len(trials)} trials on {len(firsts)} workers in {ended - began:.0f} s; the driver took {cpu:.0f} CPU s.")
    print(f"The slots had all started after {full - began:.0f} s.")
    print(
        f"Busy from then until the last trial began: {busy(full, starts[-1]):.1%}. Overall: {busy(began, ended):.1%}."
    )


if __name__ == "__main__":
    main()
