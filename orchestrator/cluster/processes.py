"""Calling a function in a child process, and ending the processes that Ray leaves behind."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import psutil

from search_spaces.errors import InputError

T = TypeVar("T")
_CHILD = """
import pickle, sys
with open(sys.argv[1], "rb") as file:
    sys.path[:] = pickle.load(file)
    call = pickle.load(file)
try:
    result = call()
except Exception as error:
    result = error
with open(sys.argv[1], "wb") as file:
    pickle.dump(result, file)
"""


def call_in_child(call: Callable[[], T], variables: Mapping[str, str], seconds: float) -> T:
    """Return what `call` returns in a new process that has these further environment variables.

    The driver uses a GPU only in this way, so that a GPU that crashes or hangs cannot take the driver with it.

    Raises:
        InputError: If `call` does.
        ChildProcessError: If it raises anything else, if the process dies, or if it takes longer than `seconds`.
    """
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "call")
        file.write_bytes(pickle.dumps(sys.path) + pickle.dumps(call))
        command = [sys.executable, "-P", "-c", _CHILD, str(file)]
        try:
            subprocess.run(command, env=os.environ | dict(variables), capture_output=True, timeout=seconds, check=True)
        except subprocess.TimeoutExpired:
            raise ChildProcessError(f"It gave no answer in {seconds:.0f} seconds.") from None
        except subprocess.CalledProcessError as error:
            raise ChildProcessError(f"Its process ended with status {error.returncode}.") from None
        result: T = pickle.loads(file.read_bytes())
    if isinstance(result, InputError):
        raise result
    if isinstance(result, Exception):
        raise ChildProcessError(str(result).strip().partition("\n")[0])
    return result


def is_running(process: psutil.Process) -> bool:
    """An orphan that has ended stays listed until init collects it, which in a container may be never."""
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def kill_all(processes: Sequence[psutil.Process]) -> None:
    """Kill these processes, and wait a moment for them to go."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    deadline = time.monotonic() + 2
    while any(map(is_running, processes)) and time.monotonic() < deadline:
        time.sleep(0.01)
