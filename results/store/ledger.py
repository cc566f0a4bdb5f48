"""Records, weights and matches in a store: the one place that knows their names."""

import json
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import TypeAdapter, ValidationError

from results.store.base import Store, StoreError, StoreUnavailable
from results.store.folder import FolderStore
from results.store.records import FORMAT, Cost, Failure, Heartbeat, Look, Record, RunId, RunRecord, Score, Setup
from results.sweep import Sweep
from search_spaces.errors import InputError
from search_spaces.hashing import sha256

R = TypeVar("R", bound=Record)
Blob = Literal["weights", "matches", "inputs"]
RETRY_SECONDS = 300.0  # seconds for which a sweep under way outlasts a store's faults
QUICK_RETRY_SECONDS = 8.0  # and for which we wait on a store that has never answered
HEARTBEAT_SECONDS = 20
INDEX_LAG = 100  # records that may be missing from a study's index
_INDEX = TypeAdapter(dict[str, tuple[str, RunRecord]])


def open_store(address: str, patience: float = RETRY_SECONDS) -> Store:
    if address.lower().startswith("s3:"):
        from results.store.s3 import S3Store  # boto3 is slow to import

        return S3Store(address, patience)
    if "://" in address:
        raise InputError(f"A store is a folder or s3://bucket/prefix, not a {address.partition(':')[0]}:// address.")
    return FolderStore(Path(address))


class Ledger:
    def __init__(self, store: Store) -> None:
        """Refuses a store in a newer format. Writes nothing."""
        self.store = store
        self._read("format.json", Record)

    def check_access(self) -> None:
        """Fail now, not after hours of training, unless we may write, read, list and delete."""
        self._add("format.json", Record())
        with self.probe() as name:
            seen = self.store.get(name) == b"probe" and name in self.store.list("probes")
            kept = self.store.put_new(name, b"other") == b"probe"
        if not (seen and kept):
            raise StoreError(f"The store {self.store.address} lacks consistent reads or conditional writes.")

    @contextmanager
    def probe(self) -> Iterator[str]:
        """The name of a new object, which lasts as long as the block."""
        name = f"probes/{uuid.uuid4().hex}"
        self.store.put(name, b"probe")
        try:
            yield name
        finally:
            with suppress(StoreUnavailable):
                self.store.delete(name)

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
                f"{self.store.address}/{name} is damaged. Restore it, or delete it and run again."
            ) from None

    def _read(self, name: str, kind: type[R]) -> R | None:
        data = self.store.get(name)
        return None if data is None else self._parse(name, data, kind)

    def _read_all(self, names: Iterable[str], kind: type[R]) -> dict[str, R]:
        with ThreadPoolExecutor(16) as pool:
            records = pool.map(lambda name: (name, self._read(name, kind)), names)
            return {name: record for name, record in records if record is not None}

    def _add(self, name: str, record: R) -> R:
        """The first writer wins. Returns what the store holds."""
        return self._parse(name, self.store.put_new(name, record.model_dump_json().encode()), type(record))

    def _write(self, name: str, record: Record) -> None:
        self.store.put(name, record.model_dump_json().encode())

    def setup(self, recipe_key: str) -> Setup | None:
        return self._read(f"setups/{recipe_key}.json", Setup)

    def fix_setup(self, recipe_key: str, setup: Setup) -> Setup:
        return self._add(f"setups/{recipe_key}.json", setup)

    def run(self, study: str, run: RunId) -> RunRecord | None:
        return self._read(f"runs/{study}/{run.key(study)}.json", RunRecord)

    def add_run(self, study: str, record: RunRecord) -> RunRecord:
        return self._add(f"runs/{study}/{record.run.key(study)}.json", record)

    def runs(self, study: str, refresh_index: bool = False) -> dict[RunId, RunRecord]:
        """All of a study's runs. The index spares a request for each, and is believed only where the listing agrees."""
        tokens = self.store.list(f"runs/{study}")
        records: dict[str, RunRecord] = {}
        if len(tokens) >= INDEX_LAG:
            with suppress(ValidationError):
                index = _INDEX.validate_json(self.store.get(f"index/{study}.json") or b"{}")
                records = {name: record for name, (token, record) in index.items() if tokens.get(name) == token}
        missing = tokens.keys() - records.keys()
        records |= self._read_all(missing, RunRecord)
        if refresh_index and len(missing) >= INDEX_LAG:
            index = {name: (tokens[name], record) for name, record in records.items()}
            self.store.put(f"index/{study}.json", _INDEX.dump_json(index))
        return {record.run: record for record in records.values()}

    def test(self, study: str, split: str, run: RunId) -> Score | None:
        return self._read(f"tests/{study}/{split}/{run.key(study)}.json", Score)

    def add_test(self, study: str, split: str, score: Score) -> Score:
        return self._add(f"tests/{study}/{split}/{score.run.key(study)}.json", score)

    def tests(self, study: str, split: str) -> dict[RunId, Score]:
        return {each.run: each for each in self._read_all(self.store.list(f"tests/{study}/{split}"), Score).values()}

    def add_cost(self, study: str, cost: Cost) -> None:
        self._write(f"costs/{study}/{cost.network}.json", cost)

    def costs(self, study: str) -> dict[str, Cost]:
        """By network."""
        return {cost.network: cost for cost in self._read_all(self.store.list(f"costs/{study}"), Cost).values()}

    def add_failure(self, study: str, attempt: str, failure: Failure) -> None:
        self._write(f"failures/{study}/{failure.run.key(study)}-{attempt}.json", failure)

    def failures(self, study: str, since: float) -> list[Failure]:
        """Oldest first."""
        failures = self._read_all(self.store.list(f"failures/{study}"), Failure).values()
        return sorted((failure for failure in failures if failure.time >= since), key=lambda failure: failure.time)

    def beat(self, study: str, attempt: str, heartbeat: Heartbeat) -> None:
        self._write(f"heartbeats/{study}/{attempt}.json", heartbeat)

    def stop_beating(self, study: str, attempt: str) -> None:
        self.store.delete(f"heartbeats/{study}/{attempt}.json")

    def running(self, study: str) -> dict[RunId, float]:
        """The progress of each run whose trial has missed no more than three heartbeats."""
        beats = self._read_all(self.store.list(f"heartbeats/{study}"), Heartbeat).values()
        live = sorted((beat for beat in beats if time.time() - beat.time < 4 * HEARTBEAT_SECONDS), key=lambda b: b.time)
        return {RunId(network, beat.seed): share for beat in live for network, share in beat.progress.items()}

    def add_blob(self, kind: Blob, data: bytes) -> str:
        name = sha256(data)
        self.store.put(f"{kind}/{name}", data)
        return name

    def blob(self, kind: Blob, name: str) -> bytes:
        data = self.store.get(f"{kind}/{name}")
        if data is None or sha256(data) != name:
            remedy = " Delete it and repeat the command." * (kind == "inputs")
            raise StoreError(f"{self.store.address}/{kind}/{name} is missing or damaged.{remedy}")
        return data

    def blobs(self, kind: Blob) -> set[str]:
        return {name.removeprefix(f"{kind}/") for name in self.store.list(kind)}

    def save_report(self, sweep: Sweep, files: Mapping[str, bytes]) -> str:
        """In place of the sweep's last. Returns its address."""
        folder = f"reports/{sweep.id}"
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda name: self.store.put(f"{folder}/{name}", files[name]), files))
        for stale in self.store.list(folder).keys() - {f"{folder}/{name}" for name in files}:
            self.store.delete(stale)
        return f"{self.store.address}/{folder}"

    def save_sweep(self, sweep: Sweep) -> None:
        self._write(f"sweeps/{sweep.id}.json", sweep)

    def sweep(self, name: str) -> Sweep | None:
        return self._read(f"sweeps/{name}.json", Sweep)

    def sweeps(self) -> list[Sweep]:
        return sorted(self._read_all(self.store.list("sweeps"), Sweep).values(), key=lambda sweep: sweep.started)

    def look_number(self, question: str, look: Look) -> int:
        """From 1, in the order first taken. The same look again has the same number."""
        names = (f"looks/{question}/{number}.json" for number in count(1))
        taken = (self._read(name, Look) or self._add(name, look) for name in names)
        return next(number for number, held in enumerate(taken, 1) if held == look)
