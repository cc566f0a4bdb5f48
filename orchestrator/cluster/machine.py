"""What this machine can give to trials."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from orchestrator.cluster.gpus import Gpu, GpuSurvey, survey_gpus

# These GPUs give NaN losses in float16, so Ultralytics turns it off on them too.
_BAD_AT_FLOAT16 = re.compile(r"\b(16[356]0|T(400|550|600|1000|1200|2000)|K40m)\b", re.IGNORECASE)
# The files of a control group that hold its limit and its use, and the entry for the file cache that can be freed.
_CGROUP_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


@dataclass(frozen=True)
class Machine:
    cpus: int
    memory: float  # bytes that are free
    gpus: tuple[Gpu, ...] = ()  # those that torch can use, with the most free memory first
    native_bf16: bool = False  # of the CPU
    gpu_problem: str | None = None  # why a GPU that the machine has is not among them, and what to do
    gpu_hint: str | None = None  # a sign that there may be a GPU that this process is not given

    @property
    def gpu_memory(self) -> float:
        """The free bytes that trials are sized for. A GPU that is nearly full does not shrink the others' trials."""
        most = max((gpu.free_memory for gpu in self.gpus), default=0)
        return min((gpu.free_memory for gpu in self.gpus if 2 * gpu.free_memory >= most), default=0)

    @property
    def gpu_without_float16(self) -> str | None:
        return next((gpu.name for gpu in self.gpus if _BAD_AT_FLOAT16.search(gpu.name)), None)


def this_machine(wants_gpus: bool = True) -> Machine:
    """Look at the hardware, which takes some seconds. Without `wants_gpus`, no GPU is touched."""
    import cv2  # its count of CPUs respects affinity and a container's quota

    from trainables.training.devices import has_native_bf16  # it imports torch

    survey = survey_gpus() if wants_gpus else GpuSurvey()
    return Machine(cv2.getNumberOfCPUs(), free_memory(), survey.usable, has_native_bf16(), survey.problem, survey.hint)


def weakest(machines: Sequence[Machine]) -> Machine:
    """Describe a machine whose trials would fit on any of these."""
    fewest_cpus = min(machines, key=lambda machine: machine.cpus / max(len(machine.gpus), 1))
    gpu_memory = min(machine.gpu_memory for machine in machines)
    bad_name = next((name for machine in machines if (name := machine.gpu_without_float16)), None)
    return replace(
        fewest_cpus,
        memory=fewest_cpus.cpus * min(machine.memory / machine.cpus for machine in machines),
        gpus=tuple(Gpu(gpu.id, bad_name or gpu.name, gpu_memory) for gpu in fewest_cpus.gpus),
        native_bf16=all(machine.native_bf16 for machine in machines),
    )


def free_memory(proc: Path = Path("/proc/self/cgroup"), cgroups: Path = Path("/sys/fs/cgroup")) -> float:
    """The bytes that this process may still use. A container or a Slurm job may have far less than the machine."""
    limits = [float(psutil.virtual_memory().available)]
    for variable, count in (("SLURM_MEM_PER_NODE", "1"), ("SLURM_MEM_PER_CPU", os.environ.get("SLURM_CPUS_ON_NODE"))):
        with suppress(KeyError, TypeError, ValueError):
            limits.append(int(os.environ[variable]) * int(count or "") * 2**20 or limits[0])
    with suppress(OSError):
        for line in proc.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers in ("", "memory"):
                own = Path(group)
                limits += _room_in_groups(
                    [cgroups / controllers / path.relative_to("/") for path in (own, *own.parents)]
                )
    return min(limits)


def _room_in_groups(groups: Sequence[Path]) -> list[float]:
    """The free bytes of each of these control groups that has a limit."""
    room = []
    for group in groups:
        for limit_file, usage_file, cache_entry in _CGROUP_FILES:
            with suppress(OSError, ValueError):  # a group without a limit has "max"
                limit, usage = int((group / limit_file).read_text()), int((group / usage_file).read_text())
                entries = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
                room.append(float(limit - usage + int(entries.get(cache_entry, 0))))
    return room
