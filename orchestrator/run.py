"""`python orchestrator/run.py OPTIONS`, which is `attnsweep run OPTIONS`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parent.parent)
    from orchestrator.cli import main

    main("run")
