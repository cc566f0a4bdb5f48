"""What the user asked of `attnsweep run`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

DEFAULT_FOLDER = Path("sweeps")
DEFAULT_STORE = str(DEFAULT_FOLDER / "store")


@dataclass(frozen=True)
class Options:
    """None stands for an option that was not given."""

    space: str
    data: str | None = None
    test_share: float = 0.0
    recipe: dict[str, Any] = field(default_factory=dict)  # from the options that have names of their own
    assignments: list[str] = field(default_factory=list)  # KEY=VALUE, from --set
    rules: dict[str, Any] = field(default_factory=dict)
    store: str = DEFAULT_STORE
    out: Path | None = None
    cpus_per_trial: int | None = None
    gpus_per_trial: float | None = None
    checkpoint_seconds: float = 60.0
    dry_run: bool = False
    json: bool = False
    command: str = ""
