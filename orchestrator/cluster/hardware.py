"""How large each trial is, and how many fit on a machine."""

import math
from dataclasses import dataclass

from orchestrator.cluster.machine import Machine
from results.store.records import Device, Precision, Setup
from search_spaces.errors import InputError
from search_spaces.recipe import Recipe
from trainables.models.description import Model

MAX_COHORT = 8
MAX_THREADS = 8  # a YOLO step gains little from more
MAX_LOADERS = 12
_CPU_WORKER_BYTES = 0.8 * 2**30  # a worker with torch loaded
_GPU_WORKER_BYTES = 2.5 * 2**30  # the same with CUDA's libraries, in the machine's own memory
_LOADER_BYTES = 0.2 * 2**30  # besides its batches
_BATCHES_PER_LOADER = 4
_STATE_BYTES = 24  # for each parameter: weights, gradient, EMA, two moments, and a checkpoint's copy


def trials_per_gpu(gpus_per_trial: float) -> int:
    return math.floor(1 / gpus_per_trial + 1e-9)


@dataclass(frozen=True)
class TrialLayout:
    """What each trial gets, and how many there are."""

    cpus: int
    gpus: float
    loaders: int = 0  # processes that make batches
    slots: int = 0  # trials that can run at once
    cohort: int = 1  # runs in a trial, at most
    pending: int = 0  # further trials that wait for a node, so that an autoscaler adds some

    def trials_on(self, cpus: float, gpus: float) -> int:
        """How many trials Ray can place on a node that has these resources."""
        by_gpus = gpus * trials_per_gpu(self.gpus) if self.gpus else math.inf
        return int(min(cpus // self.cpus, by_gpus))

    @property
    def resources(self) -> dict[str, float]:
        return {"CPU": self.cpus, "GPU": self.gpus}

    @property
    def description(self) -> str:
        return f"{self.cpus} CPU and {self.gpus:g} GPU" if self.gpus else f"{self.cpus} CPU"

    @property
    def device(self) -> Device:
        return "cuda" if self.gpus else "cpu"


@dataclass(frozen=True)
class Sizing:
    """Sizes trials for one machine. `cpus_asked` and `gpus_asked` are the user's choice for each trial, if any."""

    machine: Machine
    recipe: Recipe
    model: Model
    cpus_asked: int | None = None
    gpus_asked: float | None = None

    def __post_init__(self) -> None:
        if self.gpus and not self.machine.gpus:
            reason = self.machine.gpu_problem or self.machine.gpu_hint or ""
            raise InputError(f"--gpus-per-trial is {self.gpus:g}, but no GPU is available. {reason}".strip())
        if self.cpus_asked is not None and self.cpus_asked > self.machine.cpus:
            raise InputError(f"--cpus-per-trial is {self.cpus_asked}, but there are {self.machine.cpus} CPUs.")

    @property
    def gpus(self) -> float:
        """For each trial."""
        if self.gpus_asked is None:
            return 1.0 if self.machine.gpus else 0.0
        return self.gpus_asked

    @property
    def device(self) -> Device:
        return "cuda" if self.gpus else "cpu"

    def new_setup(self, runs: int) -> Setup:
        """Choose the precision and threads for a recipe that is new here, with `runs` to train side by side."""
        precision: Precision
        if self.recipe.amp != "auto":
            precision = self.recipe.amp
        elif self.gpus:
            precision = "fp32" if self.machine.gpu_without_float16 else "fp16"
        else:
            precision = "bf16" if self.machine.native_bf16 else "fp32"
        if self.gpus:
            return Setup(precision=precision, threads=1)
        # One thread for each of many runs is faster than many threads for one.
        threads = self.cpus_asked or min(MAX_THREADS, self.machine.cpus // min(runs, self._most_slots()))
        return Setup(precision=precision, threads=threads)

    def check_precision(self, setup: Setup) -> None:
        """Raise InputError if this machine cannot go on with a setup that another machine chose."""
        gpu_name = self.machine.gpu_without_float16
        if gpu_name and self.gpus and setup.precision == "fp16" and self.recipe.amp == "auto":
            raise InputError(
                f"This store trains this recipe in float16, which gives wrong results on a {gpu_name}. "
                "To train it again in float32, add --set amp=false."
            )

    def layout(self, setup: Setup) -> TrialLayout:
        machine, most_slots = self.machine, self._most_slots()
        cpus = self.cpus_asked or (machine.cpus // most_slots if self.gpus else min(setup.threads, machine.cpus))
        slots = min(most_slots, machine.cpus // cpus)

        spare_memory = machine.memory / slots - self._trial_bytes()
        loader_bytes = _LOADER_BYTES + _BATCHES_PER_LOADER * 3 * self.recipe.imgsz**2 * self.recipe.batch
        loaders = max(0, min(MAX_LOADERS, cpus - setup.threads, int(spare_memory / loader_bytes)))
        if self.gpus:
            room_for_runs = machine.gpu_memory * self.gpus - self._activation_bytes()
        else:
            room_for_runs = spare_memory + self._run_bytes() - loaders * loader_bytes
        cohort = min(max(int(room_for_runs / self._run_bytes()), 1), MAX_COHORT)
        return TrialLayout(cpus, self.gpus, loaders, slots, cohort)

    def _most_slots(self) -> int:
        slots = min(self.machine.cpus, int(self.machine.memory / self._trial_bytes()))
        if self.gpus:
            slots = min(slots, len(self.machine.gpus) * trials_per_gpu(self.gpus))
        return max(1, slots)

    def _trial_bytes(self) -> float:
        """The machine's own memory that a trial with one run and no loaders takes."""
        return _GPU_WORKER_BYTES if self.gpus else _CPU_WORKER_BYTES + self._activation_bytes() + self._run_bytes()

    def _activation_bytes(self) -> float:
        """What one step takes. A cohort's runs step in turn, so they share it."""
        return 4 * self.model.activations * self.recipe.imgsz**2 * self.recipe.batch

    def _run_bytes(self) -> float:
        return _STATE_BYTES * self.model.parameters
