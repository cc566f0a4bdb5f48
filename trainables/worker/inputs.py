"""Images and starting weights on their way to nodes that share no disk: through the store, named by their hashes."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from results.files import write_file
from results.store.ledger import THREADS, Ledger
from search_spaces.hashing import sha256
from trainables.cache import cache_folder
from trainables.data.dataset import Split
from trainables.data.images import read_unchanged
from trainables.experiment import Experiment


def _paths_by_hash(experiment: Experiment) -> dict[str, str]:
    data, weights = experiment.data, experiment.model.weights
    paths = {sample.sha256: sample.path for split in (data.train, data.val, data.test) for sample in split.samples}
    if weights:
        paths[weights.stem] = str(weights)
    return paths


def send_inputs(experiment: Experiment, ledger: Ledger, announce: Callable[[str], None]) -> None:
    """Put into the store the files that it lacks."""
    paths = _paths_by_hash(experiment)
    missing = paths.keys() - ledger.blobs("inputs").keys()
    if missing:
        announce(f"Sending {len(missing):,} files to the store, for the nodes to fetch.")
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(lambda name: ledger.add_blob("inputs", read_unchanged(paths[name], name)), missing))


def fetch_inputs(experiment: Experiment, ledger: Ledger) -> Experiment:
    """Return the same experiment, on copies in this machine's cache. Only a machine's first worker fetches them."""
    folder = cache_folder("inputs")
    copies = {name: folder / f"{name}{Path(path).suffix}" for name, path in _paths_by_hash(experiment).items()}

    def is_lacking(name: str) -> bool:
        return not copies[name].exists() or sha256(copies[name].read_bytes()) != name

    def fetch(name: str) -> None:
        if is_lacking(name):  # another worker may have fetched it while this one waited for the lock
            write_file(copies[name], ledger.blob("inputs", name))

    if missing := list(filter(is_lacking, copies)):
        with FileLock(folder / "lock"), ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(fetch, missing))

    def moved(split: Split) -> Split:
        return Split(tuple(replace(sample, path=str(copies[sample.sha256])) for sample in split.samples))

    data, weights = experiment.data, experiment.model.weights
    return replace(
        experiment,
        data=replace(data, train=moved(data.train), val=moved(data.val), test=moved(data.test)),
        model=experiment.model.model_copy(update={"weights": copies[weights.stem] if weights else None}),
    )
