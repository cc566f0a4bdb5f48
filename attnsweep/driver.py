"""Running one command in a child process. `orchestrator/api_driver.py` is the other end.

The child reads one request, as a line of JSON. It answers with a line of JSON for each event. It stops as soon as
anything more happens to its standard input, so it never outlives this process.
"""

import json
import os
import site
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from attnsweep.display import Display

_ROOT = Path(__file__).resolve().parents[1]
_OWN_PACKAGES = ("orchestrator", "trainables", "results", "search_spaces")
_BAD_INPUT = 2  # the command line's exit status
_SHOWN_CHARACTERS = 4000  # of the output of a child that has crashed


class SweepError(Exception):
    """A command could not finish. The message says why, and what to do."""


class InputError(SweepError, ValueError):
    """An option, the space, the data or the model must be corrected."""


def as_arguments(options: Mapping[str, object]) -> list[str]:
    """Write keywords as options: `test_share=0.1` as `--test-share=0.1`, and `grid=True` as `--grid`."""
    arguments = []
    for keyword, value in options.items():
        option = f"--{keyword.replace('_', '-')}"
        if value is True:
            arguments.append(option)
        elif value is not None and value is not False:
            arguments.append(f"{option}={value}")
    return arguments


def call(arguments: Sequence[str], display: Display, **request: Any) -> Any:
    """Run `attnsweep ARGUMENTS`, and return its answer. `request` has further fields of the driver's `Request`.

    Raises:
        InputError: If the command refuses its input.
        SweepError: If it fails in another way.
        KeyboardInterrupt: Once the child and its workers have stopped.
    """
    request |= {"arguments": arguments, "is_notebook": display.is_notebook}
    request_line = json.dumps(request, default=_as_plain_data).encode() + b"\n"
    command = [sys.executable, "-P", "-c", "from orchestrator.api_driver import main; main()"]
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
            env=os.environ | {"PYTHONPATH": _import_path()},
            start_new_session=True,  # so that Ctrl-C reaches it only once, through us
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # the same, on Windows
        ) as child,
    ):
        try:
            _send(child, request_line)
            outcome = _follow(child, display)
        except BaseException:
            _stop(child)
            raise
        output.seek(0)
        printed = output.read().decode(errors="replace")

    if "error" in outcome:
        raise (InputError if outcome["status"] == _BAD_INPUT else SweepError)(outcome["error"])
    if "answer" not in outcome:
        raise SweepError(f"attnsweep ended with status {child.returncode}.\n{printed[-_SHOWN_CHARACTERS:]}")
    return outcome["answer"]


def _send(child: "subprocess.Popen[bytes]", line: bytes) -> None:
    assert child.stdin
    with suppress(OSError):  # it has ended already, and its output says why
        child.stdin.write(line)
        child.stdin.flush()


def _follow(child: "subprocess.Popen[bytes]", display: Display) -> dict[str, Any]:
    """Show the child's events until it ends. Returns its answer or its error, if it gave one."""
    assert child.stdout
    outcome = {}
    for line in child.stdout:
        event = json.loads(line)
        if "text" in event:
            display.write(event["text"])
        elif "progress" in event:
            display.show_progress(event["progress"])
        else:
            outcome = event
    child.wait()
    return outcome


def _stop(child: "subprocess.Popen[bytes]") -> None:
    """Ask the child to stop its workers, and wait for it. A second interruption kills it."""
    try:
        _send(child, b"stop\n")
        child.communicate()
    finally:
        child.kill()


def _import_path() -> str:
    """The child's PYTHONPATH. An IDE puts the project's folder there, where a user's `results.py` would hide ours."""

    def hides_ours(folder: Path) -> bool:
        files = (folder / name for package in _OWN_PACKAGES for name in (f"{package}.py", f"{package}/__init__.py"))
        return folder != _ROOT and any(file.is_file() for file in files)

    folders = [Path(entry).resolve() for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    installed = {Path(folder).resolve() for folder in (*site.getsitepackages(), site.getusersitepackages())}
    if _ROOT not in installed:  # this is a clone
        folders.append(_ROOT)
    return os.pathsep.join(str(folder) for folder in folders if not hides_ours(folder))


def _as_plain_data(value: object) -> object:
    """For the values that JSON lacks: paths, ranges, and NumPy's numbers and arrays."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InputError(f"{value!r:.80} cannot be a setting. Use numbers, text and lists of them.")
