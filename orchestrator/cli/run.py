"""`attnsweep run`."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from rich.console import Console

from orchestrator.cli.export import CLASSES, CLASSES_FILE
from orchestrator.cli.report import SweepState, publish, summary_of
from orchestrator.cluster.hardware import TrialLayout
from orchestrator.cluster.local import LocalCluster
from orchestrator.cluster.private_ray import RAY_SWITCHES
from orchestrator.dispatcher import Dispatcher
from orchestrator.estimate import estimate
from orchestrator.monitoring.progress import Display, NodeTimeout, duration
from orchestrator.options import DEFAULT_FOLDER, Options
from orchestrator.prepare import Draft, prepare
from results import outputs
from results.analysis.summary import Summary, leaders
from results.report import terminal
from results.report.terminal import plain_console, say
from results.store.base import StoreError
from results.store.ledger import QUICK_RETRY_SECONDS, Ledger, open_store
from search_spaces.errors import InputError
from trainables.job import Experiment
from trainables.models.find import extra_parameters

MOST_MEASURED = 12  # candidates whose inference is timed


def run_sweep(options: Options) -> int:
    """Returns the exit status."""
    began = time.monotonic()
    console, messages = plain_console(sys.stderr if options.json else sys.stdout), plain_console(sys.stderr)
    hasty, ledger = Ledger(open_store(options.store, QUICK_RETRY_SECONDS)), Ledger(open_store(options.store))
    draft = prepare(options, hasty, partial(say, messages))
    terminal.print_data(console, draft.sweep.data)
    out = (options.out or DEFAULT_FOLDER / draft.sweep.name).expanduser().absolute()
    log = out / "ray.log"
    venue = LocalCluster(options, draft, log)
    if options.address:
        os.environ.update(RAY_SWITCHES, RAY_NUM_REDIS_GET_RETRIES="2")  # else a dead head takes 14 minutes to show
        from orchestrator.cluster.existing import ExistingCluster

        venue = ExistingCluster(options, draft, log, ledger, hasty)
    elif options.cpus_per_trial is not None or options.gpus_per_trial is not None:
        venue.layout(draft.study.setup)  # refuses what this machine cannot give, before anything is written
    if options.dry_run:
        draft = draft if options.address else _settle(draft, venue, hasty)
        _show_plan(draft, Dispatcher(draft.planner, ledger, write=False), venue, console)
        return 0

    with ExitStack() as afterwards, venue:
        hasty.check_access()
        with _writing_to(out):
            out.mkdir(parents=True, exist_ok=True)
        draft = _settle(draft, venue, hasty)
        dispatcher = Dispatcher(draft.planner, ledger)
        with _writing_to(out):
            outputs.write_pointer(out, outputs.Pointer(store=ledger.store.address, sweep=draft.sweep.id))
            if draft.study.sources:
                outputs.write_file(out / CLASSES_FILE, CLASSES.dump_json(draft.study.sources))
        ledger.save_sweep(draft.sweep)
        afterwards.callback(_tidy, dispatcher, hasty)
        measure = partial(_measure_costs, draft.study, dispatcher, venue)
        if dispatcher.plan.stage != "finished":
            _train(draft, dispatcher, venue, out, began + 3600 * (draft.sweep.rules.max_hours or float("inf")))
            if options.address:  # while its nodes are still ours
                dispatcher.tidy()
                measure(summary_of(_standing(dispatcher, ledger), dispatcher.trained))

    summary = publish(_standing(dispatcher, ledger), out, options.json, dispatcher.trained, measure, keep=True)
    if dispatcher.plan.stage != "finished":  # as asked, so no failure: a scheduler that retried would spend more
        say(messages, "Stopped at --max-hours. Repeat the command to go on from here.")
    if summary.failures:
        say(messages, f"Repeat the command to try the failed runs again. The workers' output is in {log}")
    return int(bool(summary.failures))


@contextmanager
def _writing_to(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}. Choose another --out.") from None


def _settle(draft: Draft, venue: LocalCluster, ledger: Ledger) -> Draft:
    """Decide what depends on the hardware, unless the store has."""
    setup = draft.study.setup if draft.stored else venue.setup()
    if not venue.options.dry_run:
        setup = ledger.fix_setup(draft.key, setup)
    draft = draft.settled(setup)
    if draft.sweep.rules.max_hours:  # hours become runs as they first did, on any machine
        begun = ledger.sweep(draft.sweep.id)
        draft = draft.settled(setup, begun.rules.slots if begun else max(1, venue.layout(setup).slots))
    return draft


def _standing(dispatcher: Dispatcher, ledger: Ledger) -> SweepState:
    return SweepState(ledger, dispatcher.planner, dispatcher.plan, dispatcher.evidence, dispatcher.failures)


def _tidy(dispatcher: Dispatcher, hasty: Ledger) -> None:
    patient, dispatcher.ledger = dispatcher.ledger, hasty  # nobody waits minutes for tidying after Ctrl-C
    with suppress(StoreError):
        dispatcher.tidy()
    dispatcher.ledger = patient


def _measure_costs(study: Experiment, dispatcher: Dispatcher, venue: LocalCluster, summary: Summary) -> None:
    """Only now that our workers are gone, and not while another sweep trains this study."""
    ledger = dispatcher.ledger
    names, known = {each.name for each in leaders(summary, MOST_MEASURED) if each.n}, ledger.costs(study.id)
    missing = [each for net, each in dispatcher.plan.candidates.items() if each.name in names and net not in known]
    # A lost machine's heartbeats outlive it for a while, but their runs are finished by now.
    if missing and not ledger.running(study.id).keys() - dispatcher.evidence.runs.keys():
        for cost in venue.measure_costs(study, missing):
            ledger.add_cost(study.id, cost)


def _describe(draft: Draft, dispatcher: Dispatcher, layout: TrialLayout | None) -> str:
    """Without a layout, the hardware is not known."""
    recipe, setup, plan = draft.study.recipe, draft.study.setup, dispatcher.plan
    done = sum(task.done(dispatcher.evidence) for task in plan.tasks())
    precision = f", {setup.precision}" * bool(layout or draft.stored)
    text = (
        f"Recipe: {recipe.model}, {recipe.epochs} epochs, {recipe.imgsz} px, batch {recipe.batch}{precision}.\n"
        f"Runs: {'' if draft.sweep.rules.grid else 'up to '}{plan.total}, of which the store has {done}."
    )
    if layout:
        more = " and more as nodes join" * bool(layout.pending)
        text += f" Trials: {layout.slots} at once{more}, each with {layout.needs}; threads per run: {setup.threads}."
    return text


def _show_plan(draft: Draft, dispatcher: Dispatcher, venue: LocalCluster, console: Console) -> None:
    sweep, study, plan = draft.sweep, draft.study, dispatcher.plan
    layout = None if venue.options.address else venue.layout(study.setup)
    candidates = list((plan.candidates | {each.network: each for each in draft.planner.listed}).values())
    parameters = extra_parameters(candidates, sweep.host, study.sources)
    cells = (terminal.network_cells(c.name, c.aliases, c.hidden, parameters[c.name]) for c in candidates)
    say(console)
    terminal.print_table(console, terminal.NETWORK_HEADER, cells)
    say(console, _describe(draft, dispatcher, layout))
    cached = sum(task.done(dispatcher.evidence) for task in plan.tasks())
    if cost := layout and estimate(study, layout, plan.total - cached, dispatcher.evidence.runs.values()):
        say(console, f"Estimate: {duration(3600 * cost.hours)}, and {cost.storage_gb:.2f} GB more in the store.")
    else:
        say(console, "There is no estimate, since a dry run does not contact the cluster.")
    if venue.options.json:
        rows = [
            {"name": each.name, "aliases": each.aliases, "hidden": each.hidden, "extra_params": parameters[each.name]}
            for each in candidates
        ]
        totals = {"runs": {"total": plan.total, "cached": cached}, "estimate": cost}
        terminal.print_json({"data": sweep.data, "recipe": sweep.recipe, "candidates": rows, **totals})


def _train(draft: Draft, dispatcher: Dispatcher, venue: LocalCluster, out: Path, deadline: float) -> None:
    study, options = draft.study, venue.options
    description = _describe(draft, dispatcher, venue.layout(study.setup))
    say(venue.console, description)
    with Display(venue.console, dispatcher) as display:
        admission = venue.start(study)
        # Ray may be imported only once its switches are set.
        from orchestrator.monitoring.prometheus import Monitor
        from orchestrator.monitoring.tensorboard import Curves
        from orchestrator.tune_loop import run_trials
        from orchestrator.watch import Watch

        curves, monitor = Curves(out / "tensorboard" / study.id[:8]), Monitor(dispatcher, study.recipe.epochs)
        lay_out, patience = partial(venue.layout, study.setup), NodeTimeout(options.wait_minutes)
        watch = Watch(dispatcher, display, curves, monitor, lay_out, patience, deadline)
        run_trials(study, admission, watch, options.checkpoint_seconds, venue.scratch)
