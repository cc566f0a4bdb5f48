"""From checked input to a sweep: deciding what depends on the hardware, and on what the store already holds."""

import importlib.metadata

from orchestrator.cluster.base import Cluster
from orchestrator.planning.design import Design
from orchestrator.planning.earlier_use import find_earlier_use, needs_val_half
from orchestrator.prepare import CheckedInput
from orchestrator.state import SweepState
from results.credentials import redact
from results.store.ledger import Ledger
from results.store.records import Device, EarlierUse, Setup
from results.sweep import REVISION, Sweep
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
    sweep = Sweep(
        name=checked.name,
        space=design.space,
        host=design.host,
        rules=design.rules,
        experiment=inputs.with_setup(setup).id,
        setup=setup,
        data=checked.data_facts,
        recipe={key: printable(value) if isinstance(value, str) else value for key, value in inputs.recipe},
        architecture=inputs.model.config,
        command=redact(checked.options.command),
        versions={name: importlib.metadata.version(name) for name in _PACKAGES},
        revision=REVISION,
        start=inputs.model.start,
        edits={"ultralytics": inputs.ultralytics_edits} if inputs.ultralytics_edits else {},
    )
    sweep = sweep.model_copy(update={"earlier_use": _read_earlier_use(sweep, design, ledger)})
    if needs_val_half(sweep, design):
        sweep = sweep.model_copy(update={"val_half": checked.val_half})
    if design.rules.max_hours and cluster:  # hours become runs as they did the first time, on any machine
        begun = ledger.sweep(sweep.id)
        slots = begun.rules.slots if begun else max(1, cluster.layout(setup).slots)
        sweep = sweep.model_copy(update={"rules": design.rules.model_copy(update={"slots": slots})})
    return SweepState.to_continue(ledger, sweep, design, may_write=not checked.options.dry_run)


def _read_earlier_use(sweep: Sweep, design: Design, ledger: Ledger) -> EarlierUse:
    """Work out from the store what other sweeps have already shown the user about this sweep's candidates."""
    earlier = [other for other in ledger.sweeps() if other.experiment == sweep.experiment]
    if not earlier:
        return EarlierUse()

    def found_better(other: Sweep) -> bool:
        return SweepState.as_stored(ledger, other).judge().outcome == "better"

    return find_earlier_use(sweep, design, earlier, ledger.runs(sweep.experiment).keys(), found_better)
