"""What a sweep would do, and what that would cost."""

import math
import statistics
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import TypeAdapter

from orchestrator.cluster.hardware import TrialLayout
from orchestrator.cluster.local import LocalCluster
from orchestrator.definition import define_sweep
from orchestrator.listener import Listener
from orchestrator.options import Options
from orchestrator.prepare import check_input
from orchestrator.state import SweepState
from results.report.cells import duration
from results.report.verdict_text import warnings_before_training
from results.store.address import QUICK_RETRY_SECONDS
from results.store.ledger import Ledger
from results.sweep import DataFacts
from search_spaces.candidates import BASELINE
from search_spaces.hashing import digest
from search_spaces.text import counted
from trainables.cache import cached
from trainables.experiment import Experiment
from trainables.models.find import extra_parameters

START_SECONDS = 20
OVERHEAD = 1.08  # what scoring, checkpoints and attention add to the baseline's steps
_DETECTION_BYTES = 34


@dataclass(frozen=True)
class Estimate:
    hours: float
    storage_gb: float  # once the sweep is finished. Checkpoints add to it for a while.


@dataclass(frozen=True)
class PlannedCandidate:
    name: str
    aliases: tuple[str, ...]
    hidden: list[int]
    extra_params: int


@dataclass(frozen=True)
class DryRun:
    """What `--dry-run --json` prints."""

    data: DataFacts
    recipe: dict[str, Any]
    candidates: list[PlannedCandidate]
    runs: dict[str, int]  # `total`, and how many of them are `cached`
    estimate: Estimate | None
    description: str
    warnings: list[str]


def dry_run(options: Options, listener: Listener) -> DryRun:
    """Check everything, and work out the plan. Ray is not started, and nothing is written to the store."""
    ledger = Ledger.open(options.store, QUICK_RETRY_SECONDS)
    checked = check_input(options, listener)
    listener.data_checked(checked.data_facts)
    cluster = None if options.address else LocalCluster(checked, listener)
    state = define_sweep(checked, ledger, cluster)
    experiment = checked.inputs.with_setup(state.sweep.setup)

    warnings = warnings_before_training(state.sweep)
    layout = estimate = None
    if cluster:
        layout = cluster.layout(experiment.setup)
        estimate = estimate_cost(experiment, state, cluster, state.plan.total - state.stored_runs)
        warnings += time_limit_warnings(experiment, state, cluster)
    candidates = [BASELINE, *checked.design.known_candidates]
    parameters = extra_parameters(candidates, checked.design.host, experiment.sources)
    return DryRun(
        data=checked.data_facts,
        recipe=state.sweep.recipe,
        candidates=[
            PlannedCandidate(candidate.name, candidate.aliases, candidate.hidden, parameters[candidate.name])
            for candidate in candidates
        ],
        runs={"total": state.plan.total, "cached": state.stored_runs},
        estimate=estimate,
        description=describe_plan(state, layout),
        warnings=warnings,
    )


def describe_plan(state: SweepState, layout: TrialLayout | None) -> str:
    """Say what is trained, how often and where. Without a layout, the hardware is not known."""
    sweep, recipe = state.sweep, state.sweep.recipe
    total = state.plan.total if sweep.rules.grid else f"up to {state.plan.total}"
    epochs = counted(recipe["epochs"], "epoch")
    lines = [
        f"Recipe: {recipe['model']}, {epochs}, {recipe['imgsz']} px, batch {recipe['batch']}.",
        f"Runs: {total}. The store already has {state.stored_runs}.",
    ]
    if layout:
        trials = f"{counted(layout.slots, 'trial')} at once"
        if layout.pending:
            trials += ", and more as nodes join"
        threads = "" if layout.gpus else f" Each run uses {counted(sweep.setup.threads, 'thread')}."
        device = "GPU" if layout.gpus else "CPU"
        lines.append(
            f"Training on the {device} in {sweep.setup.precision}: {trials}, each with {layout.description}.{threads}"
        )
    if sweep.edits:
        lines.append("Your Ultralytics is edited, so only runs that were trained with the same edits are reused.")
    if to_mend := sum(run.id in state.evidence.to_mend for run in state.plan.runs()):
        lines.append(f"{counted(to_mend, 'stored run')} cannot be used as stored, and will be made again.")
    return "\n".join(lines)


def time_limit_warnings(experiment: Experiment, state: SweepState, cluster: LocalCluster) -> list[str]:
    """Say now if --max-hours is too short for even the fewest runs that give a verdict."""
    max_hours = state.sweep.rules.max_hours
    if not max_hours:
        return []
    fewest = max(0, state.planner.design.fewest_runs - state.stored_runs)
    hours = estimate_cost(experiment, state, cluster, fewest).hours
    if hours <= max_hours:
        return []
    return [
        f"--max-hours allows {duration(3600 * max_hours)}, but a verdict needs at least {duration(3600 * hours)}. "
        "The sweep will stop without one. Raise --max-hours, or repeat the command afterwards to go on."
    ]


def estimate_cost(experiment: Experiment, state: SweepState, cluster: LocalCluster, runs: int) -> Estimate:
    """Estimate what so many more runs take, from the finished ones if there are any, or else from a few timed steps."""
    if not runs:
        return Estimate(0, 0)
    recipe, data = experiment.recipe, experiment.data
    known = [record.seconds for record in state.evidence.runs.values() if record.status == "done" and record.seconds]
    if known:
        seconds_per_run = statistics.median(known)
    else:
        seconds_per_run = OVERHEAD * _seconds_per_image(experiment, cluster) * len(data.train) * recipe.epochs
    rounds = math.ceil(runs / cluster.layout(experiment.setup).slots)
    bytes_per_run = 4 * experiment.model.parameters + _DETECTION_BYTES * recipe.max_det * len(data.val)
    return Estimate((START_SECONDS + rounds * seconds_per_run) / 3600, runs * bytes_per_run / 1e9)


def _seconds_per_image(experiment: Experiment, cluster: LocalCluster) -> float:
    sizing, recipe = cluster.sizing(), experiment.recipe

    def measure() -> float:
        from trainables.training.timing import seconds_per_image  # it imports torch

        return cluster.call_on_device(partial(seconds_per_image, experiment, sizing.device))

    device = sizing.machine.gpus[0].name if sizing.gpus else "cpu"
    settings = (recipe.imgsz, recipe.batch, recipe.freeze, recipe.channels_last, experiment.ultralytics_edits)
    return cached(
        "pace", digest(experiment.model.config, settings, experiment.setup, device), TypeAdapter(float), measure
    )
