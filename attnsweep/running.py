"""`attnsweep.run`."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack, overload

from attnsweep.class_source import name_classes
from attnsweep.display import Display
from attnsweep.driver import as_arguments, call
from attnsweep.exporting import AnyPath
from attnsweep.result import DryRun, Result, from_fields, load

Space = AnyPath | Mapping[str, Any]


class RunOptions(TypedDict, total=False):
    """The options of `attnsweep run`, with underscores for hyphens. Their meanings and defaults are the same."""

    data: AnyPath | None
    test_share: float
    skip_bad_files: bool
    model: AnyPath | None
    epochs: int | None
    imgsz: int | None
    batch: int | None
    set: Mapping[str, Any] | Sequence[str]  # Ultralytics' settings: {"lr0": 0.002}, or ["lr0=0.002"]
    seeds: int | None
    grid: bool
    metric: Literal["map50_95", "map50"]
    min_gain: float
    max_runs: int | None
    max_hours: float | None
    store: AnyPath
    out: AnyPath | None
    address: str | None
    wait_minutes: float
    max_trials: int | None
    cpus_per_trial: int | None
    gpus_per_trial: float | None
    checkpoint_seconds: float


@overload
def run(
    space: Space, *, dry_run: Literal[False] = False, verbose: bool = True, **options: Unpack[RunOptions]
) -> Result: ...
@overload
def run(space: Space, *, dry_run: Literal[True], verbose: bool = True, **options: Unpack[RunOptions]) -> DryRun: ...
def run(space: Space, *, dry_run: bool = False, verbose: bool = True, **options: Unpack[RunOptions]) -> Result | DryRun:
    """Run a sweep, or go on with one, as `attnsweep run` does.

    An interruption stops the sweep and keeps its finished runs and checkpoints. Call it again to go on.

    Args:
        space: A bundled space's name, a YAML file, or a dict with the content of such a file. In a dict, a variant
            may be a class, such as one that you have defined in a notebook's cell.
        dry_run: Check everything and return the plan, but do not train.
        verbose: Whether to show messages and progress.
        **options: Any option of the command line, such as `data`, `model`, `epochs`, `imgsz`, `batch`, `seeds`,
            `grid`, `store` and `out`. `RunOptions` lists them all. Ultralytics' settings go into `set`:
            `set={"optimizer": "SGD", "lr0": 0.002}`.

    Returns:
        The verdict, the candidates and the runs. If some runs failed, `failures` has them.

    Raises:
        InputError: If an option, the space, the data or the model must be corrected.
        SweepError: If the sweep cannot go on, as when its store cannot be reached.
    """
    keywords: dict[str, Any] = dict(options)
    # People who know `YOLO.train` will give its settings as keywords, so those are understood too.
    settings = {key: keywords.pop(key) for key in options if key not in RunOptions.__annotations__}
    assignments = keywords.pop("set", None) or []
    if isinstance(assignments, Mapping):
        settings, assignments = {**assignments, **settings}, []
    elif isinstance(assignments, str):
        assignments = [assignments]

    request: dict[str, Any] = {"settings": settings, "module_folders": _own_import_folders()}
    if isinstance(space, Mapping):
        request["space"], request["modules"] = name_classes(space)
    else:
        keywords = {"space": os.fspath(space), **keywords}
    arguments = ["run", *as_arguments(keywords | {"dry_run": dry_run}), *(f"--set={text}" for text in assignments)]

    answer = call(arguments, Display(verbose), **request)
    return from_fields(DryRun, answer) if dry_run else load(answer)


def _own_import_folders() -> list[Path]:
    """The folders from which this process imports the user's own files, such as the script's folder."""
    standard_library = Path(os.__file__).parent
    return [
        folder
        for folder in map(Path.absolute, map(Path, sys.path))
        if folder.name not in ("site-packages", "dist-packages") and not folder.is_relative_to(standard_library)
    ]
