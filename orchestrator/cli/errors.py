"""Turning errors and interruptions into a message and an exit status, with no traceback."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from results.credentials import redact
from results.store.base import StoreError
from search_spaces.errors import InputError

FAILED, BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141


@contextmanager
def exit_statuses(show_error: Callable[[str, int], None]) -> Iterator[None]:
    """Run a command in this block. `show_error` gets the message and the status of one that does not succeed."""
    was_interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal was_interrupted
        was_interrupted = True
        raise KeyboardInterrupt

    handlers = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has what it wanted, as `head` has
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # else Python complains as it exits
        raise typer.Exit(PIPE_CLOSED) from None
    except BaseException as error:
        # A library may turn an interruption into another error, and Ray turns SIGTERM into SystemExit as it starts.
        if was_interrupted or isinstance(error, KeyboardInterrupt | SystemExit):
            status, message = (
                INTERRUPTED,
                "Interrupted. Finished runs and checkpoints are kept: repeat the command to go on.",
            )
        elif isinstance(error, InputError):
            status, message = BAD_INPUT, str(error)
        elif isinstance(error, StoreError | OSError):
            status, message = FAILED, str(error)
        else:
            raise
        show_error(redact(message), status)
        raise typer.Exit(status) from None
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
