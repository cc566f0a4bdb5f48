"""Running a sweep from start to end. It prints nothing: it tells a listener what happens, and returns the result."""

import math
import os
import time
from contextlib import ExitStack, suppress
from functools import partial

from orchestrator.cluster.base import Cluster
from orchestrator.cluster.local import LocalCluster
from orchestrator.cluster.ray_environment import RAY_SWITCHES
from orchestrator.definition import define_sweep
from orchestrator.dispatcher import Dispatcher
from orchestrator.dry_run import describe_plan, time_limit_warnings
from orchestrator.listener import Listener
from orchestrator.options import Options
from orchestrator.outputs.classes import save_classes
from orchestrator.outputs.clean import cache_in_use
from orchestrator.outputs.folders import claim_folder
from orchestrator.outputs.publish import Findings, Published, analyse, publish
from orchestrator.prepare import CheckedInput, check_input
from results.analysis.summary import leaders
from results.output_folder import OutputFolder
from results.report.tables import reliable_slowdown
from results.report.verdict_text import warnings_before_training
from results.store.address import QUICK_RETRY_SECONDS
from results.store.base import StoreError
from results.store.ledger import Ledger
from trainables.experiment import Experiment

MOST_MEASURED = 12  # candidates whose inference is timed


def run_sweep(options: Options, listener: Listener) -> Published:
    """Train whatever the sweep still lacks, and write its report.

    This takes over the process: it sets environment variables and signal handlers, and redirects standard output.
    """
    began = time.monotonic()
    # Nobody should wait minutes for a store that has never answered, or for tidying up after Ctrl-C.
    quick_ledger = Ledger.open(options.store, QUICK_RETRY_SECONDS)
    ledger = Ledger.open(options.store)
    with cache_in_use(), ExitStack() as until_published:
        checked = check_input(options, listener)
        listener.data_checked(checked.data_facts)
        with _make_cluster(checked, listener, ledger) as cluster:
            state = define_sweep(checked, ledger, cluster)
            experiment = checked.inputs.with_setup(state.sweep.setup)
            quick_ledger.check_access()
            if quick_ledger.store.advice:
                listener.warn(quick_ledger.store.advice)
            folder = until_published.enter_context(claim_folder(options.out, state, listener))
            save_classes(folder, experiment.sources)
            ledger.save_sweep(state.sweep)

            dispatcher = Dispatcher(state, listener, options.checkpoint_seconds)
            try:
                if not state.is_finished:
                    deadline = began + 3600 * (state.sweep.rules.max_hours or math.inf)
                    _train(experiment, dispatcher, cluster, folder, deadline)
            finally:
                cluster.stop_workers()
                with suppress(StoreError):
                    dispatcher.tidy(quick_ledger)

            state.spend_look()
            findings = analyse(state)
            _measure_costs(experiment, dispatcher, cluster, folder, findings)
        return publish(state, findings, folder, copy_to_store=True)


def _make_cluster(checked: CheckedInput, listener: Listener, ledger: Ledger) -> Cluster:
    if not checked.options.address:
        return LocalCluster(checked, listener)
    os.environ.update(RAY_SWITCHES, RAY_NUM_REDIS_GET_RETRIES="2")  # else a dead head takes 14 minutes to show
    from orchestrator.cluster.existing import ExistingCluster  # Ray may be imported only after those are set

    return ExistingCluster(checked, listener, ledger)


def _train(
    experiment: Experiment, dispatcher: Dispatcher, cluster: Cluster, folder: OutputFolder, deadline: float
) -> None:
    state, listener = dispatcher.state, dispatcher.listener
    listener.note(describe_plan(state, cluster.layout(experiment.setup)))
    listener.note(f"The results go to {folder.path}")
    for warning in warnings_before_training(state.sweep):
        listener.warn(warning)
    if isinstance(cluster, LocalCluster):
        for warning in time_limit_warnings(experiment, state, cluster):
            listener.warn(warning)

    requirements = cluster.start(experiment, folder.log_path())
    # These import Ray, which reads the switches that the cluster has just set.
    from orchestrator.monitoring.tensorboard import CurveWriter
    from orchestrator.monitoring.watch import Watch
    from orchestrator.tune_loop import run_trials

    try:
        with CurveWriter(folder.subfolder("tensorboard") / experiment.id[:8]) as curves:
            find_layout = partial(cluster.layout, experiment.setup)
            watch = Watch(dispatcher, curves, find_layout, cluster.options.wait_minutes, deadline)
            run_trials(experiment, requirements, watch, cluster.scratch)
    finally:
        listener.progress(None)


def _measure_costs(
    experiment: Experiment, dispatcher: Dispatcher, cluster: Cluster, folder: OutputFolder, findings: Findings
) -> None:
    """Time the leading candidates, unless the store has their times. A failure here never costs the report."""
    state, ledger = dispatcher.state, dispatcher.state.ledger
    timed = {network for network, cost in ledger.costs(experiment.id).items() if reliable_slowdown(cost)}
    names = {candidate.name for candidate in leaders(findings.summary, MOST_MEASURED) if candidate.n}
    untimed = [
        candidate
        for candidate in state.plan.candidates.values()
        if candidate.name in names and candidate.network not in timed
    ]
    # Another sweep's trials would disturb the times. A lost machine's heartbeats outlive it, but its runs are done.
    is_machine_busy = bool(ledger.running(experiment.id).keys() - state.evidence.runs.keys())
    if not untimed or is_machine_busy:
        return
    if dispatcher.layout.gpus:
        publish(state, findings, folder)  # first, because a GPU may hang for minutes
    try:
        costs = cluster.measure_costs(experiment, untimed, dispatcher.blame.retired_gpus)
    except Exception as error:  # from a device, or from a user's module
        dispatcher.listener.warn(f"The report has no latency, because measuring it failed: {error}")
        return
    for cost in costs:
        ledger.save_cost(experiment.id, cost)
