"""Choosing a sweep's output folder, and finding the sweep again from that folder."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from orchestrator.listener import Listener
from orchestrator.options import DEFAULT_FOLDER
from orchestrator.planning.planner import question_of_sweep
from orchestrator.state import SweepState
from results.output_folder import POINTER, OutputFolder, Pointer
from results.store.address import QUICK_RETRY_SECONDS
from results.store.base import StoreError
from results.store.ledger import Ledger
from results.sweep import Sweep
from search_spaces.errors import InputError, suggest

_LOCK = ".attnsweep-lock"


class _FolderInUse(InputError):
    """Another sweep is running in the folder."""


@contextmanager
def claim_folder(out: Path | None, state: SweepState, listener: Listener) -> Iterator[OutputFolder]:
    """Yield the sweep's folder, which no other sweep may use until the block ends.

    Without `out` it is `sweeps/SPACE`. If that belongs to another sweep, it is `sweeps/SPACE-2`, and so on.
    """
    with ExitStack() as stack:
        for folder in [OutputFolder(out)] if out else _default_folders(state):
            try:
                stack.enter_context(_take(folder, state.ledger, state.sweep.id, listener))
                break
            except _FolderInUse:
                if out:
                    raise
        stack.callback(folder.close_log)
        yield folder


def _take(folder: OutputFolder, ledger: Ledger, sweep_id: str, listener: Listener) -> ExitStack:
    """Lock a folder, and make it the folder of a sweep in `ledger`. Closing the result unlocks it."""
    with ExitStack() as stack:
        try:
            folder.path.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder.path / _LOCK, blocking=False))
            archive = _point_at(folder, ledger, sweep_id)
        except Timeout:
            raise _FolderInUse(f"Another sweep is running in {folder.path}. Choose another output folder.") from None
        except OSError as error:
            message = f"Cannot write to {folder.path}: {error.strerror}. Choose another output folder."
            raise InputError(message) from None
        if archive:
            listener.note(f"The folder held an earlier sweep. Its files are now in {archive}")
        return stack.pop_all()


def _point_at(folder: OutputFolder, ledger: Ledger, sweep_id: str) -> Path | None:
    """Returns the subfolder that an earlier sweep's files were moved to, if there was one."""
    earlier = folder.pointer()
    other_ledger = _other_store(folder, ledger)
    folder.recognise_files(other_ledger or ledger)
    is_another_sweep = earlier is not None and (earlier.sweep != sweep_id or other_ledger is not None)
    return folder.point_at(Pointer(ledger.store.address, sweep_id), archive_earlier=is_another_sweep)


def _other_store(folder: OutputFolder, ledger: Ledger) -> Ledger | None:
    """The store that holds the folder's sweep, unless that is `ledger`'s, or the folder was moved or copied with it."""
    pointer, address = folder.pointer(), ledger.store.address
    if pointer is None:
        return None
    if any(Path(place).resolve() == Path(address).resolve() for place in _places_of_store(pointer, folder.path)):
        return None
    with suppress(InputError, StoreError):
        return _find_sweep(pointer, _places_of_store(pointer, folder.path))[0]
    return None


def _default_folders(state: SweepState) -> Iterator[OutputFolder]:
    """Yield the folders that already ask this sweep's question, and then those that no sweep has used."""
    name, own_pointer = state.sweep.name, Pointer(state.ledger.store.address, state.sweep.id)

    def numbered(number: int) -> OutputFolder:
        return OutputFolder(DEFAULT_FOLDER / (name if number == 1 else f"{name}-{number}"))

    siblings = (re.fullmatch(rf"{re.escape(name)}-(\d+)", path.name) for path in DEFAULT_FOLDER.glob("*"))
    used = [numbered(number) for number in sorted({1, *(int(match[1]) for match in siblings if match)})]
    used.sort(key=lambda folder: folder.pointer() != own_pointer)  # this very sweep's folder comes first
    for folder in used:
        if _asks_the_same(folder, state) and folder.may_point_at(own_pointer):
            yield folder
    for folder in map(numbered, itertools.count(1)):
        holds_sweep_or_store = any(os.path.lexists(folder.path / file) for file in (POINTER, "format.json"))
        if not os.path.lexists(folder.path) or (folder.path.is_dir() and not holds_sweep_or_store):
            yield folder


def _asks_the_same(folder: OutputFolder, state: SweepState) -> bool:
    """Whether a folder's sweep is this one, or differs from it only in rules such as --seeds."""
    pointer = folder.pointer()
    if pointer is None:
        return False
    other = state.sweep if pointer.sweep == state.sweep.id else state.ledger.sweep(pointer.sweep)
    return (
        other is not None
        and other.experiment == state.sweep.experiment
        and other.data.test.digest == state.sweep.data.test.digest
        and question_of_sweep(other) == state.plan.question
        and _other_store(folder, state.ledger) is None
    )


def open_sweep(out: Path, store: str | None = None) -> tuple[OutputFolder, SweepState]:
    """Read the sweep that an output folder belongs to, from its store or from `store`. Nothing is written."""
    folder = OutputFolder(out)
    pointer = folder.pointer()
    if pointer is None:
        raise InputError(
            f"{out} is not a sweep's output folder, because it has no {POINTER} from attnsweep. "
            "To list a store's sweeps, run `attnsweep status --store STORE`. "
            "To make a folder for one of them, run `attnsweep report FOLDER --store STORE --sweep ID`."
        )
    ledger, sweep = _find_sweep(pointer, [store] if store else _places_of_store(pointer, folder.path))
    return folder, SweepState.as_stored(ledger, sweep)


def _find_sweep(pointer: Pointer, addresses: Iterable[str]) -> tuple[Ledger, Sweep]:
    """Return the first of these stores that holds the pointer's sweep, and that sweep."""
    tried, faults = [], []
    for address in addresses:
        tried.append(address)
        try:
            ledger = Ledger.open(address, QUICK_RETRY_SECONDS)
            if sweep := ledger.sweep(pointer.sweep):
                return ledger, sweep
        except StoreError as error:  # after a move, the old place may be somebody else's
            faults.append(error)
    if faults:
        raise faults[-1]
    raise InputError(
        f"The store {tried[0]} does not hold this folder's sweep. If the store has moved, run "
        f"`attnsweep report FOLDER --store NEW_PLACE --sweep {pointer.sweep[:8]}`. If not, repeat the sweep's command."
    )


def _places_of_store(pointer: Pointer, out: Path) -> Iterator[str]:
    """Yield where the store was, and then where it is if it has moved together with the output folder."""
    yield pointer.store
    if "://" in pointer.store:
        return
    parts = [part for part in re.split(r"[\\/]", pointer.store) if part]
    for parent in (out, *out.resolve().parents):
        for start in range(len(parts) + 1):
            place = parent.joinpath(*parts[start:])
            if os.access(place / "sweeps" / f"{pointer.sweep}.json", os.R_OK):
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
    folder = OutputFolder(out)
    if folder.pointer() != Pointer(ledger.store.address, named[-1].id):  # else the sweep itself may hold the lock
        _take(folder, ledger, named[-1].id, listener).close()
