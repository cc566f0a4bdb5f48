"""`python orchestrator/run.py OPTIONS`, which is the same as `attnsweep run OPTIONS`."""

import os
import sys

if __name__ == "__main__":
    try:
        sys.path[0] = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))  # noqa: PTH120 - pathlib is slow
        from orchestrator.cli import main
    except KeyboardInterrupt:
        sys.exit(130)
    main("run")
