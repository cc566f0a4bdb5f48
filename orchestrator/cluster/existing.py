"""An existing Ray cluster, whose nodes come and go and share no disk with the driver."""

import math
import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.cluster import nodes
from orchestrator.cluster.base import Cluster
from orchestrator.cluster.connection import connected_to
from orchestrator.cluster.hardware import TrialLayout
from orchestrator.cluster.machine import Machine, weakest
from orchestrator.cluster.node_timeout import NodeTimeout
from orchestrator.listener import Listener
from orchestrator.options import MAX_TRIALS
from orchestrator.prepare import CheckedInput
from results.report.cells import duration
from results.store.address import QUICK_RETRY_SECONDS
from results.store.ledger import Ledger
from results.store.records import Cost, Setup
from search_spaces.candidates import Candidate
from trainables.experiment import Experiment
from trainables.worker.inputs import send_inputs
from trainables.worker.node import NodeRequirements

LEAST_PENDING = 4  # trials that wait for a node
REMINDER_SECONDS = 30


class ExistingCluster(Cluster):
    """It connects when it is first asked about its hardware, so a finished sweep needs no cluster."""

    def __init__(self, checked: CheckedInput, listener: Listener, ledger: Ledger) -> None:
        super().__init__(checked, listener)
        self._ledger = ledger
        self._requirements: NodeRequirements | None = None
        self._node_count = 0

    def _survey(self, expects_gpus: bool) -> Machine:
        """Connect, and wait for a node that can take a trial. Each such node must show that it reaches the store."""
        quick = Ledger.open(self.options.store, QUICK_RETRY_SECONDS)
        quick.check_access()
        probe = self._cleanup.enter_context(quick.probe())
        self._requirements = NodeRequirements.of_driver(quick.store.address, probe)
        self._redirect_output(self.scratch / "ray.log")
        self._connected(self._cleanup.enter_context(connected_to(str(self.options.address), self.scratch)))

        timeout, reminded = NodeTimeout(self.options.wait_minutes), -math.inf
        wanted_trials = min(self._opening_trials(), self.options.max_trials or LEAST_PENDING)
        with nodes.demand(self._smallest_trial(expects_gpus), wanted_trials):
            while True:
                smallest = self._smallest_trial(expects_gpus)
                if machines := nodes.survey(smallest, self._requirements, self.listener.warn):
                    self._node_count = len(machines)
                    return weakest(machines)
                timeout.check(smallest)
                if time.monotonic() - reminded >= REMINDER_SECONDS:
                    reminded, left = time.monotonic(), duration(timeout.seconds_left())
                    self.listener.note(f"Waiting for a node with {smallest.description}, for up to {left}.")
                time.sleep(1)

    def _smallest_trial(self, expects_gpus: bool) -> TrialLayout:
        """The least that a trial needs of a node. Trials use GPUs if any node has one."""
        gpus = self.options.gpus_per_trial
        if gpus is None:
            gpus = 1.0 if expects_gpus or any(node.gpus for node in nodes.alive()) else 0.0
        return TrialLayout(self.options.cpus_per_trial or 1, gpus)

    def new_setup(self) -> Setup:
        sizing = self.sizing()
        return sizing.new_setup(math.ceil(self._opening_trials() / self._node_count))

    def layout(self, setup: Setup, unusable_slots: int = 0) -> TrialLayout:
        layout, machine = self.sizing().layout(setup), self.sizing().machine
        if layout.trials_on(machine.cpus, len(machine.gpus)) > layout.slots:
            # The memory holds fewer trials than the CPUs do. Ray counts only CPUs, so each trial asks for more.
            layout = replace(layout, cpus=machine.cpus // (layout.slots + 1) + 1)
        room = max(0, sum(layout.trials_on(node.cpus, node.gpus) for node in nodes.alive()) - unusable_slots)
        trials = self.options.max_trials or min(MAX_TRIALS, room + max(room, LEAST_PENDING))
        return replace(layout, slots=min(room, trials), pending=max(0, trials - room))

    def start(self, experiment: Experiment, log: Path) -> NodeRequirements | None:
        self.sizing()
        self._redirect_output(log)
        send_inputs(experiment, self._ledger, self.listener.note)
        return self._requirements

    def stop_workers(self) -> None:
        """Tune has ended the trials, and the nodes are not ours to stop."""

    def measure_costs(
        self, experiment: Experiment, candidates: Sequence[Candidate], retired_gpus: Collection[str]
    ) -> list[Cost]:
        """On a node, if this command has connected. Otherwise on the driver's CPU."""
        if self._requirements and (layout := self.layout(experiment.setup)).slots:
            return nodes.measure_costs(self._requirements, experiment.without_images(), candidates, layout)
        from trainables.models.costs import measure_costs  # it imports torch

        return measure_costs(experiment, candidates, "cpu")
