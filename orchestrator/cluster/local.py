"""Where trials run. Nothing is started until it is needed, and all is stopped when the block ends."""

import signal
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from rich.console import Console

from orchestrator.cluster import private_ray as cluster
from orchestrator.cluster.hardware import Machine, Request, TrialLayout, this_machine
from orchestrator.options import Options
from orchestrator.prepare import Draft
from results.report.terminal import plain_console, say
from results.store.records import Cost, Setup
from search_spaces.candidates import Candidate
from trainables.job import Experiment
from trainables.worker.node import NodeRequirements


class LocalCluster(ExitStack):
    """This machine, with a private Ray."""

    def __init__(self, options: Options, draft: Draft, log: Path) -> None:
        super().__init__()
        self.options, self.draft, self.log = options, draft, log

    @cached_property
    def console(self) -> Console:
        """From its first use, nothing else reaches the terminal: Ray prints to the log."""
        return plain_console(self.enter_context(cluster.diverted(self.log)))

    @cached_property
    def scratch(self) -> Path:
        return Path(self.enter_context(cluster.scratch_folder()))

    @cached_property
    def request(self) -> Request:
        """Put off until needed, since looking at the hardware imports torch."""
        return self._request(this_machine())

    def _request(self, machine: Machine) -> Request:
        study, options = self.draft.study, self.options
        return Request(machine, study.recipe, study.model, options.cpus_per_trial, options.gpus_per_trial)

    @property
    def _side_by_side(self) -> int:
        return min(self.draft.opening, self.options.max_trials or self.draft.opening)

    def setup(self) -> Setup:
        """For a recipe that is new to the store."""
        return self.request.setup(self._side_by_side)

    def layout(self, setup: Setup) -> TrialLayout:
        layout = self.request.layout(setup)
        return replace(layout, slots=min(layout.slots, self.options.max_trials or layout.slots))

    def start(self, study: Experiment) -> NodeRequirements | None:
        """Make ready for trials. Returns what a node needs if it shares no disk with this machine."""
        console = self.console
        self._welcome(console, self.enter_context(cluster.local_cluster(self.layout(study.setup), self.scratch)))
        return None

    @staticmethod
    def _welcome(console: Console, dashboard: str) -> None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # Ray has put in its own
        say(console, f"Ray dashboard: {dashboard}")

    def measure_costs(self, study: Experiment, candidates: Sequence[Candidate]) -> Iterable[Cost]:
        from trainables.models.costs import measure_costs

        return measure_costs(study, candidates, "cuda" if self.request.gpus else "cpu")
