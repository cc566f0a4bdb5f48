"""What a worker must have in common with the driver before it trains: the code, and the store."""

import os
import socket
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Self

from results.credentials import AWS_SECRETS
from results.store.address import RETRY_SECONDS
from results.store.base import StoreError
from results.store.ledger import Ledger
from search_spaces.errors import InputError
from search_spaces.hashing import digest
from trainables import edits
from trainables.attention.capture import current_edits
from trainables.environment import ultralytics_switches
from trainables.experiment import Experiment
from trainables.worker.inputs import fetch_inputs

_IDENTITY = (*AWS_SECRETS, "AWS_PROFILE", "AWS_ROLE_ARN", "AWS_CONTAINER_CREDENTIALS_FULL_URI")
_ENDPOINT = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3")
_REGION = ("AWS_REGION", "AWS_DEFAULT_REGION")


@cache
def code_version() -> str:
    """A hash of all the code of attnsweep and Ultralytics that a worker runs."""
    root = Path(__file__).parents[2]
    files = [file for package in ("trainables", "results", "search_spaces") for file in (root / package).rglob("*.py")]
    own_code = edits.digest_files(root, [*files, root / "_attnsweep.py"])
    return digest(edits.ULTRALYTICS_VERSION, edits.ultralytics_edits(), own_code)[:12]


def check_unedited(experiment: Experiment) -> None:
    """Raise InputError unless this worker is about to import the code that the experiment's keys stand for."""
    changed = [source.module for source in experiment.sources.values() if current_edits(source) != source.edits]
    if edits.ultralytics_edits() != experiment.ultralytics_edits:
        changed.append("Ultralytics")
    if changed:
        raise InputError(
            f"The installed code behind {changed[0]} on {socket.gethostname()} is not what the sweep began with. "
            "Repeat the command, and do not edit that code while the sweep runs."
        )


@dataclass(frozen=True)
class NodeRequirements:
    """What the driver hands to each node of an existing cluster."""

    store: str  # its address
    probe: str  # an object that the driver has just written. A folder of the same name on another disk lacks it.
    code: str
    aws: dict[str, str] = field(repr=False)

    @classmethod
    def of_driver(cls, store: str, probe: str) -> Self:
        portable = (*AWS_SECRETS, *_ENDPOINT, *_REGION) if store.startswith("s3:") else ()
        return cls(store, probe, code_version(), {name: os.environ[name] for name in portable if name in os.environ})

    def open_store(self, retry_seconds: float = RETRY_SECONDS) -> Ledger:
        """On a node: open the driver's store. Raises unless this node can work for the driver."""
        node = f"The node {socket.gethostname()}"
        if code_version() != self.code:
            raise InputError(f"{node} has another attnsweep or Ultralytics than the driver. Install the same on all.")
        os.environ.update(ultralytics_switches())
        for group in (_IDENTITY, _ENDPOINT, _REGION):
            if not any(name in os.environ for name in group):  # a node's own settings come first
                os.environ.update({name: value for name, value in self.aws.items() if name in group})
        try:
            ledger = Ledger.open(self.store, retry_seconds)
            if ledger.store.get(self.probe) is None:
                raise StoreError(
                    f"It does not see what the driver wrote to {self.store}. "
                    "Use --store s3://bucket/prefix, or a folder that every node mounts."
                )
            ledger.check_access()
        except StoreError as error:
            raise type(error)(f"{node} cannot train. {error}") from None
        return ledger

    def with_local_files(self, experiment: Experiment) -> Experiment:
        """On a node: return the experiment with its files fetched to this machine."""
        return fetch_inputs(experiment, self.open_store())
