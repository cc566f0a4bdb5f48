"""How trials are laid out on the machines at hand."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import psutil

from results.store.records import Precision, Setup
from search_spaces.errors import InputError
from search_spaces.recipe import Recipe
from trainables.models.find import Model
from trainables.worker.node import native_bf16

MAX_COHORT = 8
MAX_THREADS = 8  # a YOLO step gains little from more
MAX_LOADERS = 12
_PROCESS_BYTES = 0.8 * 2**30  # a worker with torch loaded
_STATE_BYTES = 24  # per parameter: weights, gradient, EMA, two moments, and a checkpoint's copy


@dataclass(frozen=True)
class Machine:
    cpus: int
    memory: float  # bytes that are free
    gpus: int = 0
    gpu_memory: float = 0  # bytes, of the smallest
    native_bf16: bool = False  # of the CPU


def weakest(machines: Sequence[Machine]) -> Machine:
    """A trial that is laid out for it fits on any of them."""
    least = min(machines, key=lambda each: each.cpus / max(each.gpus, 1))
    return replace(
        least,
        memory=least.cpus * min(each.memory / each.cpus for each in machines),
        gpu_memory=min(each.gpu_memory for each in machines),
        native_bf16=all(each.native_bf16 for each in machines),
    )


@dataclass(frozen=True)
class TrialLayout:
    cpus: int  # for each trial
    gpus: float
    loaders: int
    slots: int  # trials at once
    cohort: int  # runs in a trial, at most
    pending: int = 0  # further trials that wait for a node, so that an autoscaler adds some

    def fits(self, cpus: float, gpus: float) -> int:
        """The trials that Ray can place on a node."""
        return int(min(cpus // self.cpus, gpus * _sharing(self.gpus) if self.gpus else math.inf))

    @property
    def resources(self) -> dict[str, float]:
        return {"CPU": self.cpus, "GPU": self.gpus}

    @property
    def needs(self) -> str:
        return f"{self.cpus} CPU" + f" and {self.gpus:g} GPU" * bool(self.gpus)

    @property
    def whole_gpus(self) -> int:
        return math.ceil(self.slots / _sharing(self.gpus)) if self.gpus else 0

    @property
    def device(self) -> str:
        return "cuda" if self.gpus else "cpu"


def _sharing(gpus: float) -> int:
    """The trials that fit on one GPU."""
    return math.floor(1 / gpus + 1e-9)


def this_machine() -> Machine:
    import cv2  # its count respects affinity and container quotas
    import torch

    gpus = range(torch.cuda.device_count())
    return Machine(
        cpus=cv2.getNumberOfCPUs(),
        memory=psutil.virtual_memory().available,
        gpus=len(gpus),
        gpu_memory=min((torch.cuda.get_device_properties(index).total_memory for index in gpus), default=0),
        native_bf16=native_bf16(),
    )


@dataclass(frozen=True)
class Request:
    """What the user asked for each trial. None leaves it to us."""

    machine: Machine
    recipe: Recipe
    model: Model
    cpus: int | None = None
    gpus_asked: float | None = None

    @property
    def gpus(self) -> float:
        return float(bool(self.machine.gpus)) if self.gpus_asked is None else self.gpus_asked

    def __post_init__(self) -> None:
        if self.gpus and not self.machine.gpus:
            raise InputError(f"--gpus-per-trial is {self.gpus:g}, but no GPU is available.")
        if self.cpus is not None and self.cpus > self.machine.cpus:
            raise InputError(f"--cpus-per-trial is {self.cpus}, but there are {self.machine.cpus} CPUs.")

    def _activation_bytes(self) -> float:
        return 4 * self.model.activations * self.recipe.imgsz**2 * self.recipe.batch

    def _most_slots(self) -> int:
        if self.gpus:
            return min(self.machine.cpus, self.machine.gpus * _sharing(self.gpus))
        each = _PROCESS_BYTES + self._activation_bytes() + _STATE_BYTES * self.model.parameters
        return max(1, min(self.machine.cpus, int(self.machine.memory / each)))

    def setup(self, runs: int) -> Setup:
        """The precision and threads for a recipe that is new to the store, with `runs` to train side by side."""
        precision: Precision = "fp16" if self.gpus else "bf16" if self.machine.native_bf16 else "fp32"
        if self.recipe.amp != "auto":
            precision = self.recipe.amp
        # One thread for each of many runs is faster than many threads for one.
        threads = self.cpus or min(MAX_THREADS, self.machine.cpus // min(runs, self._most_slots()))
        return Setup(precision=precision, threads=1 if self.gpus else threads)

    def layout(self, setup: Setup) -> TrialLayout:
        machine, most = self.machine, self._most_slots()
        if setup.precision == "fp16" and not self.gpus and self.recipe.amp == "auto":
            raise InputError(
                "This store trains this recipe in float16 on GPUs, and no GPU is in use. "
                "To start again on the CPU, add --set amp=fp32 or use another --store."
            )
        cpus = self.cpus or (machine.cpus // most if self.gpus else min(setup.threads, machine.cpus))
        slots = min(most, machine.cpus // cpus)
        room = machine.gpu_memory * self.gpus if self.gpus else machine.memory / slots - _PROCESS_BYTES
        cohort = int((room - self._activation_bytes()) / (_STATE_BYTES * self.model.parameters))
        loaders = min(MAX_LOADERS, max(0, cpus - setup.threads))
        return TrialLayout(cpus, self.gpus, loaders, slots, min(max(cohort, 1), MAX_COHORT))
