"""Which runs, when and where: the command line, the planner, Optuna and Tune."""

import sys
from importlib.util import find_spec
from pathlib import Path


def _refuse_hidden_packages() -> None:
    """Ray puts a job's working folder first on the import path, where a user's `results.py` would run as ours."""
    for package in ("results", "search_spaces", "trainables"):
        spec = find_spec(package)
        if spec and spec.origin and Path(spec.origin).parent != Path(__file__).parents[1] / package:
            print(
                f"Error: {spec.origin} hides attnsweep's own `{package}`. "
                "Rename it, or keep it out of PYTHONPATH and of a job's --working-dir.",
                file=sys.stderr,
            )
            raise SystemExit(2)


_refuse_hidden_packages()
