"""Records, weights and matches in a store. This is the one place that knows their names."""

import json
import re
import time
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from typing import Literal, Self, TypeVar

from pydantic import TypeAdapter, ValidationError

from results.analysis.matches import Matches
from results.store.address import RETRY_SECONDS, open_store
from results.store.base import Listed, LostFile, Store, StoreError, StoreUnavailable
from results.store.records import (
    FORMAT,
    AboutRun,
    Cost,
    Device,
    Failure,
    HalfScores,
    Heartbeat,
    Look,
    Record,
    RunId,
    RunRecord,
    Score,
    Setup,
)
from results.sweep import Sweep
from search_spaces.errors import InputError
from search_spaces.hashing import sha256

R = TypeVar("R", bound=Record)
A = TypeVar("A", bound=AboutRun)
BlobKind = Literal["weights", "matches", "inputs"]
HEARTBEAT_SECONDS = 20
INDEX_LAG = 100  # records that may be missing from an experiment's index
THREADS = 16  # for many small requests
# Our records are named by hashes. Any other file in the store is the user's, and is left alone.
_RECORD_NAME = re.compile(
    r"""
    ( sweeps / [0-9a-f]{32}
    | (runs|costs) / \w+ / [0-9a-f]{32}
    | (tests|halves) / \w+ / \w+ / [0-9a-f]{32}
    | failures / \w+ / [0-9a-f]{32}-[0-9a-f]{12}
    | heartbeats / \w+ / [0-9a-f]{12}
    | looks / \w+ / [1-9][0-9]*
    ) \.json
    """,
    re.VERBOSE,
)
_PROBE_NAME = re.compile(r"probes/[0-9a-f]{32}")
_BLOB_NAME = re.compile(r"\w+/[0-9a-f]{64}")


def files_of(scores: Iterable[Score]) -> set[str]:
    """The names, in the store, of the weights and matches that belong to these records."""
    names = set()
    for score in scores:
        if score.matches:
            names.add(f"matches/{score.matches}")
        if isinstance(score, RunRecord) and score.weights_sha256:
            names.add(f"weights/{score.weights_sha256}")
    return names


class Ledger:
    """Reads and writes a store's content. `experiment` is always an experiment's id."""

    def __init__(self, store: Store) -> None:
        """Refuses a store in a newer format. Writes nothing."""
        self.store = store
        self._read("format.json", Record)

    @classmethod
    def open(cls, address: str, retry_seconds: float = RETRY_SECONDS) -> Self:
        return cls(open_store(address, retry_seconds))

    def check_access(self) -> None:
        """Fail now, not after hours of training, unless we may write, read, list and delete."""
        with self.probe() as name:
            if self.store.get(name) != b"probe" or name not in self.store.list("probes"):
                raise StoreError(f"The store {self.store.address} does not show what was just written to it.")
            self.store.check_conditional_writes(name, b"probe")
        self._add("format.json", Record())

    @contextmanager
    def probe(self) -> Iterator[str]:
        """Write an object that lasts as long as the block, and yield its name."""
        name = f"probes/{uuid.uuid4().hex}"
        self.store.put(name, b"probe")
        try:
            yield name
        finally:
            with suppress(StoreUnavailable):
                self.store.delete(name)

    def probes(self) -> list[str]:
        """The names of the probes that are in use, or that a killed command has left behind."""
        return [name for name in self.store.list("probes") if _PROBE_NAME.fullmatch(name)]

    # Reading and writing any record

    def _parse(self, name: str, data: bytes, kind: type[R]) -> R:
        try:
            version = json.loads(data)["format"]
            if version > FORMAT:
                raise InputError(
                    f"The store {self.store.address} is in format {version}, and this attnsweep reads up to "
                    f"format {FORMAT}. Upgrade attnsweep, or use another --store."
                )
            return kind.model_validate_json(data)
        except (json.JSONDecodeError, UnicodeDecodeError, ValidationError, LookupError, TypeError):
            raise StoreError(
                f"{self.store.address}/{name} is damaged. Restore it, or delete it and repeat the sweep's command."
            ) from None

    def _read(self, name: str, kind: type[R]) -> R | None:
        data = self.store.get(name)
        return None if data is None else self._parse(name, data, kind)

    def list_records(self, folder: str) -> dict[str, Listed]:
        """List the records below a folder of the store, without any files of the user's."""
        return {name: listed for name, listed in self.store.list(folder).items() if _RECORD_NAME.fullmatch(name)}

    def _read_many(self, names: Iterable[str], kind: type[R]) -> dict[str, R]:
        with ThreadPoolExecutor(THREADS) as pool:
            records = pool.map(lambda name: (name, self._read(name, kind)), names)
            return {name: record for name, record in records if record is not None}

    def read_folder(self, folder: str, kind: type[R]) -> list[R]:
        """Read every record below a folder of the store."""
        return list(self._read_many(self.list_records(folder), kind).values())

    def _add(self, name: str, record: R) -> R:
        """Write a record unless there is one. The first writer wins. Returns the one that the store holds."""
        held = self.store.put_new(name, record.model_dump_json().encode())
        return self._parse(name, held, type(record))

    def _write(self, name: str, record: Record) -> None:
        self.store.put(name, record.model_dump_json().encode())

    # Setups

    def setups(self, recipe_key: str) -> dict[Device, Setup]:
        """The setups with which a recipe has been trained, by kind of device."""
        found: dict[Device, Setup] = {}
        if first := self._read(f"setups/{recipe_key}.json", Setup):  # version 0.1 kept one, without its device
            found["cuda" if first.precision == "fp16" else "cpu"] = first
        devices: tuple[Device, ...] = ("cuda", "cpu")
        for device in devices:
            if setup := self._read(f"setups/{recipe_key}-{device}.json", Setup):
                found[device] = setup
        return found

    def add_setup(self, recipe_key: str, device: Device, setup: Setup) -> Setup:
        return self._add(f"setups/{recipe_key}-{device}.json", setup)

    # Runs and their scores

    def run(self, experiment: str, run: RunId) -> RunRecord | None:
        return self._read(f"runs/{experiment}/{run.key(experiment)}.json", RunRecord)

    def add_run(self, experiment: str, record: RunRecord) -> RunRecord:
        return self._add(f"runs/{experiment}/{record.run_id.key(experiment)}.json", record)

    def replace_run(self, experiment: str, record: RunRecord) -> None:
        """Write the record of a run that was made again, and delete the other scores of the one that it replaces."""
        file = f"{record.run_id.key(experiment)}.json"
        for folder in ("tests", "halves"):
            for name in self.list_records(f"{folder}/{experiment}"):
                if name.endswith(file):
                    self.store.delete(name)
        self._write(f"runs/{experiment}/{file}", record)

    def runs(self, experiment: str, refresh_index: bool = False) -> dict[RunId, RunRecord]:
        """Read all of an experiment's runs. `refresh_index` also covers their scores on test and on halves of val."""
        runs = self._read_indexed(f"runs/{experiment}", RunRecord, experiment, refresh_index)
        if refresh_index and len(runs) >= INDEX_LAG:
            self._read_indexed(f"tests/{experiment}", Score, f"{experiment}-tests", refresh=True)
            self._read_indexed(f"halves/{experiment}", HalfScores, f"{experiment}-halves", refresh=True)
        return runs

    def _read_indexed(self, folder: str, kind: type[A], index_name: str, refresh: bool = False) -> dict[RunId, A]:
        """Read the records below a folder, with the help of an index.

        An index is a copy of many records, which spares a request for each.
        An entry in it counts only if the listing shows that its record has not changed.
        """
        tokens = {name: listed.token for name, listed in self.list_records(folder).items()}
        shape = TypeAdapter(dict[str, tuple[str, kind]])  # type: ignore[valid-type]
        records: dict[str, A] = {}
        if len(tokens) >= INDEX_LAG:
            with suppress(ValidationError):
                index = shape.validate_json(self.store.get(f"index/{index_name}.json") or b"{}")
                records = {name: record for name, (token, record) in index.items() if tokens.get(name) == token}
        missing = tokens.keys() - records.keys()
        records |= self._read_many(missing, kind)
        if refresh and len(missing) >= INDEX_LAG:
            index = {name: (tokens[name], record) for name, record in records.items()}
            self.store.put(f"index/{index_name}.json", shape.dump_json(index))
        return {record.run_id: record for record in records.values()}

    def test(self, experiment: str, split: str, run: RunId) -> Score | None:
        """A run's score on the test split that has the digest `split`."""
        return self._read(f"tests/{experiment}/{split}/{run.key(experiment)}.json", Score)

    def save_test(self, experiment: str, split: str, score: Score) -> None:
        self._write(f"tests/{experiment}/{split}/{score.run_id.key(experiment)}.json", score)

    def tests(self, experiment: str, split: str) -> dict[RunId, Score]:
        return self._read_indexed(f"tests/{experiment}/{split}", Score, f"{experiment}-tests")

    def save_halves(self, experiment: str, half: str, scores: HalfScores) -> None:
        """`half` is the digest of val's held-out half."""
        self._write(f"halves/{experiment}/{half}/{scores.run_id.key(experiment)}.json", scores)

    def halves(self, experiment: str, half: str) -> dict[RunId, HalfScores]:
        return self._read_indexed(f"halves/{experiment}/{half}", HalfScores, f"{experiment}-halves")

    def save_cost(self, experiment: str, cost: Cost) -> None:
        self._write(f"costs/{experiment}/{cost.network}.json", cost)

    def costs(self, experiment: str) -> dict[str, Cost]:
        """By network."""
        return {cost.network: cost for cost in self.read_folder(f"costs/{experiment}", Cost)}

    # Trials

    def add_failure(self, experiment: str, attempt: str, failure: Failure) -> None:
        self._write(f"failures/{experiment}/{failure.run_id.key(experiment)}-{attempt}.json", failure)

    def failures(self, experiment: str, since: float) -> list[Failure]:
        """The failures from the time `since` on, the oldest first."""
        recent = [failure for failure in self.read_folder(f"failures/{experiment}", Failure) if failure.time >= since]
        return sorted(recent, key=lambda failure: failure.time)

    def save_heartbeat(self, experiment: str, attempt: str, heartbeat: Heartbeat) -> None:
        self._write(f"heartbeats/{experiment}/{attempt}.json", heartbeat)

    def delete_heartbeat(self, experiment: str, attempt: str) -> None:
        self.store.delete(f"heartbeats/{experiment}/{attempt}.json")

    def live_heartbeats(self, experiment: str | None = None) -> list[Heartbeat]:
        """The heartbeats of trials that have missed at most three, the oldest first. Without an id, of all trials."""
        heartbeats = self.read_folder(f"heartbeats/{experiment}" if experiment else "heartbeats", Heartbeat)
        live = [heartbeat for heartbeat in heartbeats if time.time() - heartbeat.time < 4 * HEARTBEAT_SECONDS]
        return sorted(live, key=lambda heartbeat: heartbeat.time)

    def running(self, experiment: str) -> dict[RunId, float]:
        """The progress, from 0 to 1, of each run that is training now."""
        return {
            RunId(network, heartbeat.seed): progress
            for heartbeat in self.live_heartbeats(experiment)
            for network, progress in heartbeat.progress.items()
        }

    # Large files, which are named by their SHA-256

    def add_blob(self, kind: BlobKind, data: bytes) -> str:
        name = sha256(data)
        self.store.put(f"{kind}/{name}", data)
        return name

    def blob(self, kind: BlobKind, name: str) -> bytes:
        """Raises LostFile, whose message says how to make the file again."""
        data = self.store.get(f"{kind}/{name}") if _BLOB_NAME.fullmatch(f"{kind}/{name}") else None
        path = f"{self.store.address}/{kind}/{name}"
        if data is None:
            raise LostFile(f"{path} is missing. Repeat the sweep's command to make it again.")
        if sha256(data) != name:
            raise LostFile(f"{path} is damaged. Delete it, and repeat the sweep's command to make it again.")
        return data

    def matches(self, name: str) -> Matches:
        return Matches.from_bytes(self.blob("matches", name))

    def blobs(self, kind: BlobKind) -> dict[str, int]:
        """The size in bytes of each blob of one kind, by its SHA-256."""
        listing = self.store.list(kind).items()
        return {name.removeprefix(f"{kind}/"): listed.size for name, listed in listing if _BLOB_NAME.fullmatch(name)}

    def lost_files(self, scores: Iterable[Score]) -> set[str]:
        """The names of the weights and matches that these records name, and that the store lacks."""
        return files_of(scores) - self.store.list("weights").keys() - self.store.list("matches").keys()

    # Sweeps

    def save_sweep(self, sweep: Sweep) -> None:
        self._write(f"sweeps/{sweep.id}.json", sweep)

    def sweep(self, sweep_id: str) -> Sweep | None:
        return self._read(f"sweeps/{sweep_id}.json", Sweep)

    def sweeps(self) -> list[Sweep]:
        """The oldest first."""
        return sorted(self.read_folder("sweeps", Sweep), key=lambda sweep: sweep.started)

    def save_report(self, sweep_id: str, files: Mapping[str, bytes], stale: Collection[str]) -> str:
        """Keep a copy of a sweep's output files, and delete those named in `stale`. Returns the copy's address."""
        folder = f"reports/{sweep_id}"
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(lambda name: self.store.put(f"{folder}/{name}", files[name]), files))
        for name in self.store.list(folder).keys() & {f"{folder}/{name}" for name in stale}:
            self.store.delete(name)
        return f"{self.store.address}/{folder}"

    def report_files(self, sweep_id: str) -> dict[str, bytes]:
        """The copy that `save_report` made, by the names in the output folder."""
        folder = f"reports/{sweep_id}"
        files = {name.removeprefix(f"{folder}/"): self.store.get(name) for name in self.store.list(folder)}
        return {name: data for name, data in files.items() if data is not None}

    def look_number(self, question: str, look: Look) -> int:
        """The number of this look at a question, from 1.

        A look that is not yet added comes after the last one, so it never gets the budget of one that was lost.
        """
        looks = self._read_many(self.list_records(f"looks/{question}"), Look)
        numbered = {int(PurePosixPath(name).stem): held for name, held in looks.items()}
        own_numbers = [number for number, held in numbered.items() if held == look]
        return min(own_numbers, default=max(numbered, default=0) + 1)

    def add_look(self, question: str, look: Look) -> None:
        """Spend part of the question's error budget on this look, unless that was done before."""
        while True:
            name = f"looks/{question}/{self.look_number(question, look)}.json"
            if (self._read(name, Look) or self._add(name, look)) == look:  # else another sweep took the number first
                return
