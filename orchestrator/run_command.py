"""`attnsweep run`."""

import signal
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from rich.console import Console

from orchestrator import cluster
from orchestrator.dispatcher import Dispatcher
from orchestrator.estimate import estimate
from orchestrator.export_command import CLASSES, CLASSES_FILE
from orchestrator.hardware import Layout
from orchestrator.options import DEFAULT_FOLDER, Options
from orchestrator.prepare import Prepared, prepare
from orchestrator.progress import Display, duration
from orchestrator.report_command import Standing, publish
from results import outputs, terminal
from results.ledger import FIRST_PATIENCE, Ledger, open_store
from results.store import StoreError
from results.summary import Summary, leaders
from results.terminal import plain_console, say
from search_spaces.errors import InputError
from trainables.models import extra_parameters

MOST_MEASURED = 12  # candidates whose inference is timed


def run_sweep(options: Options) -> int:
    """Returns the exit status."""
    began = time.monotonic()
    console, messages = plain_console(sys.stderr if options.json else sys.stdout), plain_console(sys.stderr)
    hasty = Ledger(open_store(options.store, FIRST_PATIENCE))
    prepared = prepare(options, hasty, lambda text: say(messages, text))
    sweep, ledger = prepared.sweep, Ledger(open_store(options.store))
    dispatcher = Dispatcher(prepared.planner, ledger, write=not options.dry_run)
    terminal.print_data(console, sweep.data)
    if options.dry_run:
        _show_plan(prepared, dispatcher, console, options.json)
        return 0

    out = (options.out or DEFAULT_FOLDER / sweep.name).expanduser().absolute()
    try:
        outputs.write_pointer(out, outputs.Pointer(store=ledger.store.address, sweep=sweep.id))
        if prepared.study.sources:
            outputs.write_file(out / CLASSES_FILE, CLASSES.dump_json(prepared.study.sources))
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}. Choose another --out.") from None
    ledger.save_sweep(sweep)
    try:
        if dispatcher.plan.stage != "finished":
            layout = prepared.layout()
            say(messages, _describe(prepared, dispatcher, layout))
            deadline = began + 3600 * (sweep.rules.max_hours or float("inf"))
            _train(prepared, dispatcher, layout, options.checkpoint_seconds, out, deadline)
    finally:
        dispatcher.ledger = hasty  # nobody waits minutes for tidying after Ctrl-C
        with suppress(StoreError):
            dispatcher.tidy()

    plan = dispatcher.plan
    state = Standing(ledger, prepared.planner, plan, dispatcher.evidence, dispatcher.failures)
    summary = publish(state, out, options.json, dispatcher.trained, partial(_measure_costs, prepared, state))
    if plan.stage != "finished":
        say(messages, "Stopped at --max-hours. Repeat the command to go on from here.")
    elif summary.failures:
        say(messages, f"Repeat the command to try the failed runs again. The workers' output is in {out / 'ray.log'}")
    return int(plan.stage != "finished" or bool(summary.failures))


def _measure_costs(prepared: Prepared, state: Standing, summary: Summary) -> None:
    """Only now that our workers are gone, and not while another sweep trains this study."""
    ledger, study = state.ledger, prepared.study
    names, known = {each.name for each in leaders(summary, MOST_MEASURED) if each.n}, ledger.costs(study.id)
    missing = [each for net, each in state.plan.candidates.items() if each.name in names and net not in known]
    if missing and not ledger.running(study.id):
        from trainables.costs import measure_costs

        for cost in measure_costs(study, missing, prepared.device()):
            ledger.add_cost(study.id, cost)


def _describe(prepared: Prepared, dispatcher: Dispatcher, layout: Layout) -> str:
    recipe, setup, plan = prepared.study.recipe, prepared.study.setup, dispatcher.plan
    done = sum(task.done(dispatcher.evidence) for task in plan.tasks())
    gpus = f" and {layout.gpus:g} GPU" * bool(layout.gpus)
    return (
        f"Recipe: {recipe.model}, {recipe.epochs} epochs, {recipe.imgsz} px, batch {recipe.batch}, {setup.precision}.\n"
        f"Runs: {'' if prepared.sweep.rules.grid else 'up to '}{plan.total}, of which the store has {done}. "
        f"Trials: {layout.slots} at once, each with {layout.cpus} CPU{gpus}; threads per run: {setup.threads}."
    )


def _show_plan(prepared: Prepared, dispatcher: Dispatcher, console: Console, as_json: bool) -> None:
    sweep, plan = prepared.sweep, dispatcher.plan
    candidates = list((plan.candidates | {each.network: each for each in prepared.planner.listed}).values())
    parameters = extra_parameters(candidates, sweep.host, prepared.study.sources)
    cells = (terminal.network_cells(c.name, c.aliases, c.hidden, parameters[c.name]) for c in candidates)
    say(console)
    terminal.print_table(console, terminal.NETWORK_HEADER, cells)
    layout, study = prepared.layout(), prepared.study
    say(console, _describe(prepared, dispatcher, layout))
    cached = sum(task.done(dispatcher.evidence) for task in plan.tasks())
    cost = estimate(study, layout, plan.total - cached, dispatcher.evidence.runs.values())
    say(console, f"Estimate: {duration(3600 * cost.hours)}, and {cost.storage_gb:.2f} GB more in the store.")
    if as_json:
        rows = [
            {"name": each.name, "aliases": each.aliases, "hidden": each.hidden, "extra_params": parameters[each.name]}
            for each in candidates
        ]
        totals = {"runs": {"total": plan.total, "cached": cached}, "estimate": cost}
        terminal.print_json({"data": sweep.data, "recipe": sweep.recipe, "candidates": rows, **totals})


def _train(
    prepared: Prepared, dispatcher: Dispatcher, layout: Layout, checkpoint_seconds: float, out: Path, deadline: float
) -> None:
    with cluster.diverted(out / "ray.log") as stderr, cluster.scratch_folder() as scratch:
        console = plain_console(stderr)
        with Display(console, dispatcher) as display, cluster.local_cluster(layout, Path(scratch)) as dashboard:
            from orchestrator.curves import Curves
            from orchestrator.searcher import run_trials  # Ray may be imported only once its switches are set

            signal.signal(signal.SIGTERM, signal.default_int_handler)  # Ray has put in its own
            say(console, f"Ray dashboard: {dashboard.address} (sign in with the token in {dashboard.token_file})")

            curves = Curves(out / "tensorboard" / prepared.study.id[:8])

            def tick() -> bool:
                display.refresh()
                while dispatcher.curves:
                    curves.extend(*dispatcher.curves.pop(0))
                return time.monotonic() < deadline

            run_trials(prepared.study, dispatcher, layout, checkpoint_seconds, Path(scratch), tick)
