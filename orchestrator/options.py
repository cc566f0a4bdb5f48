"""What the user asked of `attnsweep run`."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from search_spaces.errors import InputError

DEFAULT_FOLDER = Path("sweeps")
DEFAULT_STORE = str(DEFAULT_FOLDER / "store")
WAIT_MINUTES = 20.0
MAX_TRIALS = 1024


@dataclass(frozen=True)
class Options:
    """The options of `attnsweep run`. None stands for one that was not given."""

    space: str
    data: str | None = None
    test_share: float = 0.0
    skip_bad_files: bool = False
    recipe: dict[str, Any] = field(default_factory=dict)  # from the options that have names of their own
    assignments: list[str] = field(default_factory=list)  # KEY=VALUE, from --set
    rules: dict[str, Any] = field(default_factory=dict)
    store: str = DEFAULT_STORE
    out: Path | None = None
    address: str | None = None
    wait_minutes: float = WAIT_MINUTES
    max_trials: int | None = None
    cpus_per_trial: int | None = None
    gpus_per_trial: float | None = None
    checkpoint_seconds: float = 60.0
    dry_run: bool = False
    module_folders: tuple[
        Path, ...
    ] = ()  # further places for the user's classes, after the space's folder and this one
    command: str = ""  # as it would be typed again

    def __post_init__(self) -> None:
        if not 0 <= (self.gpus_per_trial or 0) <= 1:
            raise InputError(
                f"--gpus-per-trial must be from 0 to 1, not {self.gpus_per_trial:g}, because a run trains on one GPU."
            )
        if self.cpus_per_trial is not None and self.cpus_per_trial < 1:
            raise InputError(f"--cpus-per-trial must be 1 or more, not {self.cpus_per_trial}.")
        if self.max_trials is not None and not 1 <= self.max_trials <= MAX_TRIALS:
            raise InputError(f"--max-trials must be from 1 to {MAX_TRIALS}, not {self.max_trials}.")
        if not self.wait_minutes > 0:
            raise InputError(f"--wait-minutes must be more than 0, not {self.wait_minutes:g}.")
        if self.address is not None and not re.fullmatch(r"auto|(\[[\da-fA-F:]+\]|[\w.-]+):\d{1,5}", self.address):
            raise InputError(
                "--address is auto or HOST:PORT, as for `ray start --address`. To go through a dashboard, use "
                "`ray job submit --address http://HOST:8265 --working-dir . -- attnsweep run …`."
            )
        is_in_job_folder = "://" not in self.store and "working_dir_files" in Path(self.store).absolute().parts
        if self.address and is_in_job_folder:
            raise InputError("Ray deletes a job's working folder at its end. Use --store s3://bucket/prefix.")
