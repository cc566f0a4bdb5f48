"""Which runs, when and where: the command line, the planner, Optuna and Tune."""

import sys
from importlib.util import find_spec
from pathlib import Path

# Ray puts a job's working folder first on the import path, where a user's `results.py` would run in place of ours.
for _name in ("results", "search_spaces", "trainables"):
    if (_spec := find_spec(_name)) and _spec.origin and Path(_spec.origin).parent != Path(__file__).parents[1] / _name:
        print(
            f"Error: {_spec.origin} hides attnsweep's own `{_name}`. "
            "Rename it, or keep it out of PYTHONPATH and of a job's --working-dir.",
            file=sys.stderr,
        )
        raise SystemExit(2)
