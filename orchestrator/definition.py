"""From checked input to a sweep: deciding what depends on the hardware, and on what the store already holds."""

import importlib.metadata

from orchestrator.cluster.base import Cluster
from orchestrator.planning.planner import question_of, question_of_sweep
from orchestrator.prepare import CheckedInput
from orchestrator.state import SweepState
from results.credentials import redact
from results.store.ledger import Ledger
from results.store.records import FIRST_CONFIRMATION_SEED, Device, EarlierUse, Setup
from results.sweep import REVISION, Sweep
from search_spaces.candidates import BASELINE, Untrained
from search_spaces.errors import InputError
from search_spaces.text import printable

_PACKAGES = ("attnsweep", "ultralytics", "torch", "ray", "optuna")


def define_sweep(checked: CheckedInput, ledger: Ledger, cluster: Cluster | None) -> SweepState:
    """Return the sweep with all that the store has of it. Unless this is a dry run, the decisions are stored.

    A sweep that is already finished needs no hardware, so none is looked at.
    `cluster` is None for a dry run that may not contact the cluster.
    """
    options, recipe_key = checked.options, checked.inputs.recipe_key
    setups = ledger.setups(recipe_key)
    devices: list[Device] = ["cuda", "cpu"]
    if options.gpus_per_trial is not None and checked.inputs.recipe.amp == "auto":
        devices = ["cuda" if options.gpus_per_trial else "cpu"]

    states = {}
    for setup in (setups[device] for device in devices if device in setups):
        state = states[setup] = _read_state(checked, setup, ledger, cluster)
        if state.is_finished or cluster is None:
            return state
    if cluster is None:  # any precision serves, because the store has no run of this recipe
        return _read_state(checked, Setup(precision="fp32", threads=1), ledger, None)

    setup = _choose_setup(checked, setups, ledger, cluster)
    return states.get(setup) or _read_state(checked, setup, ledger, cluster)


def _choose_setup(checked: CheckedInput, setups: dict[Device, Setup], ledger: Ledger, cluster: Cluster) -> Setup:
    """The setup that the store has for this kind of device, or else a new one."""
    options, sizing = checked.options, cluster.sizing(expects_gpus="cuda" in setups)
    has_lost_its_gpus = "cuda" in setups and sizing.device == "cpu" and options.gpus_per_trial is None
    if has_lost_its_gpus and checked.inputs.recipe.amp == "auto":
        raise InputError(
            "This store has been training this recipe on GPUs, and there is no GPU here. "
            "To train it again on the CPU, add --gpus-per-trial 0."
        )
    if sizing.device in setups:
        sizing.check_precision(setups[sizing.device])
        return setups[sizing.device]
    setup = cluster.new_setup()
    if options.dry_run:
        return setup
    ledger.check_access()
    return ledger.add_setup(checked.inputs.recipe_key, sizing.device, setup)


def _read_state(checked: CheckedInput, setup: Setup, ledger: Ledger, cluster: Cluster | None) -> SweepState:
    inputs, design = checked.inputs, checked.design
    experiment = inputs.with_setup(setup).id
    earlier_use = _find_earlier_use(checked, experiment, ledger)

    # A lone candidate was not chosen on val, unless an earlier sweep chose it.
    is_chosen_on_val = design.screens or earlier_use.rivals > 0
    halves_val = design.confirmation_seeds > 0 and is_chosen_on_val and not inputs.data.test
    sweep = Sweep(
        name=checked.name,
        space=design.space,
        host=design.host,
        rules=design.rules,
        experiment=experiment,
        setup=setup,
        data=checked.data_facts,
        recipe={key: printable(value) if isinstance(value, str) else value for key, value in inputs.recipe},
        architecture=inputs.model.config,
        command=redact(checked.options.command),
        versions={name: importlib.metadata.version(name) for name in _PACKAGES},
        revision=REVISION,
        start=inputs.model.start,
        val_half=checked.val_half if halves_val and len(inputs.data.val) > 1 else None,
        earlier_use=earlier_use,
        edits={"ultralytics": inputs.ultralytics_edits} if inputs.ultralytics_edits else {},
    )
    if design.rules.max_hours and cluster:  # hours become runs as they did the first time, on any machine
        begun = ledger.sweep(sweep.id)
        slots = begun.rules.slots if begun else max(1, cluster.layout(setup).slots)
        sweep = sweep.model_copy(update={"rules": design.rules.model_copy(update={"slots": slots})})
    return SweepState.to_continue(ledger, sweep, design, may_write=not checked.options.dry_run)


def _find_earlier_use(checked: CheckedInput, experiment: str, ledger: Ledger) -> EarlierUse:
    """Work out what other sweeps have already shown the user about this sweep's candidates.

    Someone who tries a lucky candidate again must not be given the same lucky runs as new evidence.
    """
    design = checked.design
    earlier = [sweep for sweep in ledger.sweeps() if sweep.experiment == experiment]
    question = question_of(experiment, design.space, design.listed)
    for sweep in reversed(earlier):
        if question_of_sweep(sweep) == question:
            return sweep.earlier_use  # those runs are this question's own
    if not earlier:
        return EarlierUse()

    not_candidates = {BASELINE.network, Untrained(class_names=checked.inputs.data.names).network}
    seen = [run for run in ledger.runs(experiment) if run.network not in not_candidates]
    # A search for frequencies cannot list its candidates, so any network could be one of them.
    own = {candidate.network for candidate in design.listed} or {run.network for run in seen}
    own_seeds = {run.seed for run in seen if run.network in own}
    if not own_seeds:
        return EarlierUse()
    last_block = max(own_seeds) // FIRST_CONFIRMATION_SEED  # screening has the seeds below 1000, which are block 0
    return EarlierUse(
        first_fresh_seed=(last_block + 1) * FIRST_CONFIRMATION_SEED, rivals=len({run.network for run in seen} - own)
    )
