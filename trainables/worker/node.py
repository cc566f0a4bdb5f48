"""What a machine must have in common with the driver before it trains: the code, and the store."""

import os
import platform
import socket
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from results.credentials import AWS_SECRETS
from results.store.base import StoreError
from results.store.ledger import RETRY_SECONDS, Ledger, open_store
from search_spaces.errors import InputError
from search_spaces.hashing import digest, sha256
from trainables.environment import ultralytics_switches
from trainables.job import Experiment
from trainables.models.find import ULTRALYTICS
from trainables.worker.inputs import fetch_inputs

# A node takes a group from the driver only if it has none of the group itself.
_AWS_GROUPS = (
    (*AWS_SECRETS, "AWS_PROFILE", "AWS_ROLE_ARN", "AWS_CONTAINER_CREDENTIALS_FULL_URI"),
    ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"),
    ("AWS_REGION", "AWS_DEFAULT_REGION"),
)
_PORTABLE = (*AWS_SECRETS, *_AWS_GROUPS[1], *_AWS_GROUPS[2])


@cache
def code_version() -> str:
    """Of all the code that a worker runs."""
    root = Path(__file__).parents[2]
    files = [file for name in ("trainables", "results", "search_spaces") for file in (root / name).glob("**/*.py")]
    return digest(ULTRALYTICS, sorted(sha256(file.read_bytes()) for file in [*files, root / "_attnsweep.py"]))[:12]


def native_bf16() -> bool:
    import torch

    features = torch.cpu.get_capabilities()
    return platform.system() != "Darwin" and any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


@dataclass(frozen=True)
class NodeRequirements:
    """What the driver hands to each node of an existing cluster."""

    store: str
    probe: str  # an object that the driver has just written: a folder of the same name elsewhere lacks it
    code: str
    aws: dict[str, str] = field(repr=False)

    @classmethod
    def to(cls, store: str, probe: str) -> "NodeRequirements":
        aws = {name: os.environ[name] for name in _PORTABLE if name in os.environ and store.startswith("s3:")}
        return cls(store, probe, code_version(), aws)

    def enter(self, patience: float) -> Ledger:
        """On a node. Raises unless it can work for the driver."""
        node = f"The node {socket.gethostname()}"
        if code_version() != self.code:
            raise InputError(f"{node} has another attnsweep or Ultralytics than the driver. Install the same on all.")
        os.environ.update(ultralytics_switches())
        for group in _AWS_GROUPS:
            if not any(name in os.environ for name in group):
                os.environ.update({name: value for name, value in self.aws.items() if name in group})
        try:
            ledger = Ledger(open_store(self.store, patience))
            if ledger.store.get(self.probe) is None:
                raise StoreError(
                    f"It does not see what the driver wrote to {self.store}. "
                    "Use --store s3://bucket/prefix, or a folder that every node mounts."
                )
            ledger.check_access()
        except StoreError as error:
            raise type(error)(f"{node} cannot train. {error}") from None
        return ledger

    def settle(self, study: Experiment) -> Experiment:
        """On a node: the study, with its files at hand."""
        return fetch_inputs(study, self.enter(RETRY_SECONDS))
