"""Does an attention module help YOLO on your data?

    import attnsweep

    result = attnsweep.run(space="ca_reduction", data="my-data", epochs=50)
    print(result.verdict.sentence)
    result.export(format="onnx", to="models")

The work is done in a child process. So this package imports neither torch nor Ray, and it changes nothing in your
process: no environment variable, signal handler or open file.
"""

import importlib.metadata

from attnsweep.driver import InputError, SweepError
from attnsweep.exporting import export
from attnsweep.result import Candidate, DryRun, Result, Run, Verdict, load
from attnsweep.running import RunOptions, run

__version__ = importlib.metadata.version("attnsweep")
__all__ = [
    "Candidate",
    "DryRun",
    "InputError",
    "Result",
    "Run",
    "RunOptions",
    "SweepError",
    "Verdict",
    "export",
    "load",
    "run",
]
