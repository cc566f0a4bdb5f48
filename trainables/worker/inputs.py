"""Images and starting weights on their way to nodes that share no disk: through the store, named by their hashes."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from results.files import replacing
from results.store.ledger import Ledger
from search_spaces.hashing import sha256
from trainables.data.dataset import Split
from trainables.data.images import read_unchanged
from trainables.environment import cache_folder
from trainables.job import Experiment

THREADS = 16


def _files(study: Experiment) -> dict[str, str]:
    """Paths, by SHA-256."""
    data, weights = study.data, study.model.weights
    images = {each.sha256: each.path for split in (data.train, data.val, data.test) for each in split.samples}
    return images | ({weights.stem: str(weights)} if weights else {})


def send_inputs(study: Experiment, ledger: Ledger, announce: Callable[[str], None]) -> None:
    """Put into the store those that it lacks."""
    files = _files(study)
    if missing := files.keys() - ledger.blobs("inputs"):
        announce(f"Sending {len(missing):,} files to the store, for the nodes to fetch.")
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(lambda name: ledger.add_blob("inputs", read_unchanged(files[name], name)), missing))


def fetch_inputs(study: Experiment, ledger: Ledger) -> Experiment:
    """The same study, on copies in this machine's cache. Of a machine's workers, only the first fetches them."""
    folder = cache_folder("inputs")
    paths = {name: folder / f"{name}{Path(path).suffix}" for name, path in _files(study).items()}

    def lacking(name: str) -> bool:
        return not paths[name].exists() or sha256(paths[name].read_bytes()) != name

    def fetch(name: str) -> None:
        if lacking(name):
            with replacing(paths[name]) as scratch:
                scratch.write_bytes(ledger.blob("inputs", name))

    if missing := list(filter(lacking, paths)):
        with FileLock(folder / "lock"), ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(fetch, missing))

    def moved(split: Split) -> Split:
        return Split(tuple(replace(each, path=str(paths[each.sha256])) for each in split.samples))

    data, weights = study.data, study.model.weights
    return replace(
        study,
        data=replace(data, train=moved(data.train), val=moved(data.val), test=moved(data.test)),
        model=study.model.model_copy(update={"weights": weights and paths[weights.stem]}),
    )
