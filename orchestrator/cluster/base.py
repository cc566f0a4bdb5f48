"""What a sweep needs from the place where its trials run."""

import signal
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from orchestrator.cluster.hardware import Sizing, TrialLayout
from orchestrator.cluster.machine import Machine
from orchestrator.cluster.ray_environment import scratch_folder
from orchestrator.cluster.redirect import OutputRedirect
from orchestrator.listener import Listener
from orchestrator.prepare import CheckedInput
from results.store.records import Cost, Setup
from search_spaces.candidates import Candidate
from trainables.experiment import Experiment
from trainables.worker.node import NodeRequirements


class Cluster(ABC):
    """Use it as a context manager. Nothing starts until a method needs it, and all stops when the block ends."""

    def __init__(self, checked: CheckedInput, listener: Listener) -> None:
        self.checked = checked
        self.options = checked.options
        self.listener = listener
        self._cleanup = ExitStack()
        self._redirect: OutputRedirect | None = None
        self._sizing: Sizing | None = None

    def __enter__(self) -> Self:
        self.scratch = Path(self._cleanup.enter_context(scratch_folder()))
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def sizing(self, expects_gpus: bool = False) -> Sizing:
        """Look at the hardware, on the first call. `expects_gpus` says that the recipe has trained on GPUs before."""
        if self._sizing is None:
            inputs, options = self.checked.inputs, self.options
            machine = self._survey(expects_gpus)
            self._sizing = Sizing(machine, inputs.recipe, inputs.model, options.cpus_per_trial, options.gpus_per_trial)
        return self._sizing

    @abstractmethod
    def _survey(self, expects_gpus: bool) -> Machine:
        """Return the machine that trials are sized for."""

    @abstractmethod
    def new_setup(self) -> Setup:
        """Choose the precision and threads for a recipe that is new to this kind of device."""

    @abstractmethod
    def layout(self, setup: Setup, unusable_slots: int = 0) -> TrialLayout:
        """The trials that fit now. `unusable_slots` of the cluster's are on GPUs that are retired."""

    @abstractmethod
    def start(self, experiment: Experiment, log: Path) -> NodeRequirements | None:
        """Make ready for trials. Returns what a node needs, if nodes do not share this machine's disk."""

    @abstractmethod
    def stop_workers(self) -> None:
        """Called when the trials have ended, so that nothing disturbs `measure_costs`."""

    @abstractmethod
    def measure_costs(
        self, experiment: Experiment, candidates: Sequence[Candidate], retired_gpus: Collection[str]
    ) -> list[Cost]:
        """Time inference on a device like those that trained. Raises ChildProcessError if that fails."""

    def _opening_trials(self) -> int:
        runs = self.checked.design.opening_runs
        return min(runs, self.options.max_trials or runs)

    def _redirect_output(self, log: Path) -> None:
        """From now on, what Ray prints goes to `log`."""
        if self._redirect:
            self._redirect.move_to(log)
        else:
            self._redirect = self._cleanup.enter_context(OutputRedirect(log))

    def _connected(self, dashboard: str) -> None:
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGINT))  # Ray has put in a handler of its own
        self.listener.note(f"Ray dashboard: {dashboard}")
