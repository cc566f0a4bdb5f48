"""An existing Ray cluster, whose nodes come and go and share no disk with the driver."""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from orchestrator.cluster import nodes
from orchestrator.cluster.connection import joined_cluster
from orchestrator.cluster.hardware import Machine, Request, TrialLayout, weakest
from orchestrator.cluster.local import LocalCluster
from orchestrator.monitoring.progress import PLAIN_LINE_SECONDS, NodeTimeout, duration
from orchestrator.options import MAX_TRIALS, Options
from orchestrator.prepare import Draft
from results.report.terminal import say
from results.store.ledger import Ledger
from results.store.records import Cost, Setup
from search_spaces.candidates import Candidate
from trainables.job import Experiment
from trainables.worker.inputs import send_inputs
from trainables.worker.node import NodeRequirements

LEAST_PENDING = 4


class ExistingCluster(LocalCluster):
    def __init__(self, options: Options, draft: Draft, log: Path, ledger: Ledger, hasty: Ledger) -> None:
        super().__init__(options, draft, log)
        self.ledger, self.hasty, self.started = ledger, hasty, False

    @cached_property
    def _admission(self) -> NodeRequirements:
        return NodeRequirements.to(self.ledger.store.address, self.enter_context(self.hasty.probe()))

    def _wanted(self) -> TrialLayout:
        """The least that a trial needs of a node."""
        study, gpus = self.draft.study, self.options.gpus_per_trial
        if gpus is None:
            begun_on_gpus = study.setup.precision == "fp16" and study.recipe.amp == "auto"
            gpus = float(begun_on_gpus or any(node.gpus for node in nodes.alive()))
        return TrialLayout(self.options.cpus_per_trial or 1, gpus, 0, 0, 1)

    @cached_property
    def _machines(self) -> list[Machine]:
        """Of the nodes that can take a trial, each of which has shown that it reaches the store. Waits for one."""
        admission, console = self._admission, self.console
        self._welcome(console, self.enter_context(joined_cluster(str(self.options.address), self.scratch)))
        patience, printed = NodeTimeout(self.options.wait_minutes), -math.inf
        with nodes.demand(self._wanted(), min(self.draft.opening, self.options.max_trials or LEAST_PENDING)):
            while not (machines := nodes.survey(wanted := self._wanted(), admission)):
                patience.check(wanted)
                if time.monotonic() - printed >= PLAIN_LINE_SECONDS:
                    printed = time.monotonic()
                    say(self.console, f"Waiting for a node with {wanted.needs}, for up to {duration(patience.left)}.")
                time.sleep(1)
        return machines

    @cached_property
    def request(self) -> Request:
        return self._request(weakest(self._machines))

    def setup(self) -> Setup:
        return self.request.setup(math.ceil(self._side_by_side / len(self._machines)))

    def layout(self, setup: Setup) -> TrialLayout:
        """For the nodes that are there now."""
        layout, machine = self.request.layout(setup), self.request.machine
        if layout.fits(machine.cpus, machine.gpus) > layout.slots:  # memory holds fewer, and Ray counts only CPUs
            layout = replace(layout, cpus=machine.cpus // (layout.slots + 1) + 1)
        room = sum(layout.fits(node.cpus, node.gpus) for node in nodes.alive())
        width = self.options.max_trials or min(MAX_TRIALS, room + max(room, LEAST_PENDING))
        return replace(layout, slots=min(room, width), pending=max(0, width - room))

    def start(self, study: Experiment) -> NodeRequirements:
        send_inputs(study, self.ledger, partial(say, self.console))
        self.started = True
        self.callback(setattr, self, "started", False)
        return self._admission

    def measure_costs(self, study: Experiment, candidates: Sequence[Candidate]) -> Iterable[Cost]:
        """On a node like those that trained, while we are connected. After that, on the driver's CPU."""
        if self.started and (layout := self.layout(study.setup)).slots:
            return nodes.measure_costs(self._admission, study, candidates, layout)
        from trainables.models.costs import measure_costs

        return measure_costs(study, candidates, "cpu")
