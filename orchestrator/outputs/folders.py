"""Choosing a sweep's output folder, and finding the sweep again from that folder."""

import itertools
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from orchestrator.listener import Listener
from orchestrator.options import DEFAULT_FOLDER
from orchestrator.planning.planner import question_of_sweep
from orchestrator.state import SweepState
from results.output_folder import POINTER, OutputFolder, Pointer
from results.store.address import QUICK_RETRY_SECONDS
from results.store.ledger import Ledger
from search_spaces.errors import InputError, suggest

_LOCK = ".attnsweep-lock"


@contextmanager
def claim_folder(out: Path | None, state: SweepState, listener: Listener) -> Iterator[OutputFolder]:
    """Yield the sweep's folder, which no other command may run in until the block ends.

    Without `out` it is `sweeps/SPACE`. If that belongs to another sweep, it is `sweeps/SPACE-2`, and so on.
    """
    with ExitStack() as stack:
        for folder in [OutputFolder(out)] if out else _default_folders(state):
            try:
                folder.path.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(folder.path / _LOCK, blocking=False))
                _point_at(folder, state.ledger, state.sweep.id, listener)
                break
            except Timeout:
                if out:
                    raise InputError(f"Another sweep is running in {folder.path}. Choose another --out.") from None
            except OSError as error:
                raise InputError(f"Cannot write to {folder.path}: {error.strerror}. Choose another --out.") from None
        yield folder


def _point_at(folder: OutputFolder, ledger: Ledger, sweep_id: str, listener: Listener) -> None:
    if archive := folder.point_at(Pointer(ledger.store.address, sweep_id), ledger):
        listener.note(f"The folder held an earlier sweep. Its files are now in {archive}")


def _default_folders(state: SweepState) -> Iterator[OutputFolder]:
    """Yield the folders that already ask this sweep's question, and then those that no sweep has used."""
    name = state.sweep.name

    def numbered(number: int) -> OutputFolder:
        return OutputFolder(DEFAULT_FOLDER / (name if number == 1 else f"{name}-{number}"))

    siblings = (re.fullmatch(rf"{re.escape(name)}-(\d+)", path.name) for path in DEFAULT_FOLDER.glob("*"))
    for number in sorted({1, *(int(match[1]) for match in siblings if match)}):
        if (pointer := numbered(number).pointer()) and _asks_the_same(pointer, state):
            yield numbered(number)
    for folder in map(numbered, itertools.count(1)):
        is_taken = (folder.path / POINTER).exists() or (folder.path / "format.json").exists() or folder.path.is_file()
        if not is_taken:
            yield folder


def _asks_the_same(pointer: Pointer, state: SweepState) -> bool:
    """Whether a folder's sweep is this one, or differs from it only in rules such as --seeds."""
    if pointer.sweep == state.sweep.id:
        return True
    other = state.ledger.sweep(pointer.sweep)
    return (
        other is not None
        and other.experiment == state.sweep.experiment
        and question_of_sweep(other) == state.plan.question
    )


def open_sweep(out: Path, store: str | None = None) -> tuple[OutputFolder, SweepState]:
    """Read the sweep that an output folder belongs to, from its store or from `store`. Nothing is written."""
    folder = OutputFolder(out)
    pointer = folder.pointer()
    if pointer is None:
        raise InputError(f"{out} is not a sweep's output folder, because it has no readable {POINTER}.")
    for address in [store] if store else _places_of_store(pointer, folder.path):
        ledger = Ledger.open(address, QUICK_RETRY_SECONDS)
        if sweep := ledger.sweep(pointer.sweep):
            return folder, SweepState.as_stored(ledger, sweep)
    raise InputError(
        f"The store {store or pointer.store} does not hold the sweep of {out}. If the store has moved, run "
        f"`attnsweep report {out} --store NEW_PLACE --sweep {pointer.sweep[:8]}`. If not, repeat the sweep's command."
    )


def _places_of_store(pointer: Pointer, out: Path) -> Iterator[str]:
    """Yield where the store was, and then where it would be if it had moved together with the output folder."""
    yield pointer.store
    if "://" in pointer.store:
        return
    parts = [part for part in re.split(r"[\\/]", pointer.store) if part]
    for parent in (out, *out.resolve().parents):
        for start in range(len(parts)):
            place = parent.joinpath(*parts[start:])
            if (place / "sweeps" / f"{pointer.sweep}.json").is_file():
                yield str(place)


def stored_sweeps(store: str) -> list[SweepState]:
    """Read every sweep in a store, the oldest first."""
    ledger = Ledger.open(store, QUICK_RETRY_SECONDS)
    states = [SweepState.as_stored(ledger, sweep) for sweep in ledger.sweeps()]
    if not states:
        raise InputError(f"The store {ledger.store.address} holds no sweep.")
    return states


def adopt_sweep(out: Path, store: str, name: str | None, listener: Listener) -> None:
    """Make `out` the folder of the store's latest sweep whose space is `name`, or whose id starts with `name`."""
    ledger = Ledger.open(store, QUICK_RETRY_SECONDS)
    sweeps = ledger.sweeps()
    if not sweeps:
        raise InputError(f"The store {ledger.store.address} holds no sweep.")
    by_space = [sweep for sweep in sweeps if sweep.name == name]
    named = by_space or [sweep for sweep in sweeps if sweep.id.startswith(name or "")]
    if not named:
        raise InputError(f"The store holds no sweep '{name}'. {suggest(str(name), {sweep.name for sweep in sweeps})}")
    _point_at(OutputFolder(out), ledger, named[-1].id, listener)
