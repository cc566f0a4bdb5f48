"""Wall time and peak memory of a command with all its descendants."""

import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).resolve().parents[2]
RUN = [sys.executable, str(ROOT / "orchestrator" / "run.py")]


class Measured(NamedTuple):
    seconds: float
    gigabytes: float  # the peak of the proportional set sizes' sum, so that shared pages count once


def measure(command: Sequence[object], log: Path, env: Mapping[str, str] | None = None) -> Measured:
    began, peak = time.perf_counter(), 0
    with log.open("w") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, env=env, cwd=ROOT)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
            with suppress(subprocess.TimeoutExpired):
                process.wait(3)
    if process.returncode:
        raise SystemExit(f"{command} failed:\n{log.read_text()[-3000:]}")
    return Measured(time.perf_counter() - began, peak / 1e9)
