"""Keeping what Ray prints off the terminal, and in a log."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Self

from results.credentials import redact

_STDOUT, _STDERR = 1, 2
_CUT_SHORT = (
    "Error: The sweep was killed, or lost its Ray cluster. See the end of {}. "
    "Finished runs and checkpoints are kept: repeat the command to go on."
)
# Ray aborts a driver whose cluster is gone, without a word. This process outlives it, and prints its last message.
_WITNESS = "import sys; sys.stdout.buffer.writelines(sys.stdin.buffer.readlines()[-1:])"


class OutputRedirect:
    """Within its block, all that this process and its children print goes to a log.

    To reach the terminal, a listener must hold a copy of standard error from before the block.
    """

    def __init__(self, log: Path) -> None:
        self.log = log

    def __enter__(self) -> Self:
        self._flush()
        self._original = {descriptor: os.dup(descriptor) for descriptor in (_STDOUT, _STDERR)}
        command = [sys.executable, "-I", "-S", "-c", _WITNESS]
        self._witness = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=_STDERR, start_new_session=True)
        self.log.write_bytes(b"")
        self._send_to_log()
        return self

    def move_to(self, log: Path) -> None:
        """Go on in another file, which gets all that has been printed so far."""
        self._flush()
        shutil.copyfile(self.log, log)
        self.log = log
        self._send_to_log()

    def _send_to_log(self) -> None:
        with self.log.open("ab") as file:
            for descriptor in self._original:
                os.dup2(file.fileno(), descriptor)
        assert self._witness.stdin
        self._witness.stdin.write(os.fsencode(_CUT_SHORT.format(self.log)) + b"\n")
        self._witness.stdin.flush()

    def __exit__(self, *_: object) -> None:
        with self._witness:
            self._witness.kill()
        self._flush()
        for descriptor, original in self._original.items():
            os.dup2(original, descriptor)
            os.close(original)
        with suppress(OSError):  # the log's disk may be full
            self.log.write_text(redact(self.log.read_text("utf-8", errors="replace")), "utf-8")

    @staticmethod
    def _flush() -> None:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
