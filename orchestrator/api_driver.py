"""The child process in which the Python API runs a command. `attnsweep/driver.py` is the other end."""

import _thread
import io
import json
import os
import signal
import threading
import time
from html import escape
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, cast

import typer
import yaml
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from orchestrator.cli.app import Caller, app, exit_quickly
from orchestrator.cli.errors import BAD_INPUT
from orchestrator.cli.live import headline, run_table
from orchestrator.cli.presenter import Presenter
from orchestrator.listener import Progress
from results.files import write_file
from search_spaces.hashing import digest
from trainables.cache import cache_folder

if TYPE_CHECKING:
    from orchestrator.dry_run import DryRun
    from orchestrator.outputs.publish import Published

PROGRESS_SECONDS = 1.0  # between updates of a notebook's display
_STDIN, _STDOUT, _STDERR = 0, 1, 2


class Request(BaseModel):
    arguments: list[str]  # of the command line
    is_notebook: bool
    settings: dict[str, Any] = {}  # for --set
    space: dict[str, Any] | None = None  # the content of a space file, for --space
    modules: dict[str, str] = {}  # the text of modules that the space names
    module_folders: tuple[Path, ...] = ()  # where the caller imports its own files from


class _Events(io.TextIOBase):
    """The pipe to the caller. Text that is written to it becomes an event too."""

    def __init__(self, pipe: IO[str]) -> None:
        self._pipe = pipe

    def send(self, **event: object) -> None:
        print(json.dumps(event), file=self._pipe, flush=True)

    def write(self, text: str) -> int:
        self.send(text=text)
        return len(text)


class _EventPresenter(Presenter):
    def __init__(self, events: _Events, is_notebook: bool) -> None:
        super().__init__(results=cast(IO[str], events), messages=cast(IO[str], events))
        self.events = events
        self.is_notebook = is_notebook
        self.space_file: Path | None = None  # set if we wrote it, so that messages call it "space"
        self._progress_sent = 0.0

    def progress(self, progress: Progress | None) -> None:
        if not self.is_notebook:
            super().progress(progress)
        if progress is None:
            self.events.send(progress="")
        elif time.monotonic() - self._progress_sent >= PROGRESS_SECONDS:
            self._progress_sent = time.monotonic()
            self.events.send(progress=_progress_html(progress))

    def show_error(self, message: str, status: int) -> None:
        if self.space_file:
            message = message.replace(str(self.space_file), "space")
        self.events.send(error=message, status=status)

    def show_dry_run(self, plan: "DryRun") -> None:
        super().show_dry_run(plan)
        self.events.send(answer=to_jsonable_python(plan))

    def show_published(self, published: "Published") -> None:
        self.note(published.findings.summary.verdict.sentence)
        self.show_files(published)
        self.events.send(answer=str(published.folder))

    def show_exported(self, model: Path, card: Path) -> None:
        self.events.send(answer=str(model))


def _progress_html(progress: Progress) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    header, rows = run_table(progress)
    bar = f'<progress value="{progress.completed:.2f}" max="{progress.total}" style="width: 30em"></progress>'
    table = row("th", header) + "".join(row("td", cells) for cells in rows) if rows else ""
    return f"<p>{escape(headline(progress))}</p>{bar}<table>{table}</table>"


def _write_space(request: Request) -> Path:
    """Keep the caller's space and classes as files, so that the sweep's recorded command can be repeated."""
    folder = cache_folder("spaces") / digest(request.space, request.modules)
    for module, text in request.modules.items():
        write_file(folder / f"{module}.py", text.encode())
    write_file(folder / "custom.yaml", yaml.safe_dump(request.space, sort_keys=False).encode())
    return folder / "custom.yaml"


def _take_pipes() -> tuple[IO[bytes], IO[str]]:
    """Take the caller's two pipes for ourselves, so that no library and no worker can read or write them."""
    requests, events = os.fdopen(os.dup(_STDIN), "rb", buffering=0), os.fdopen(os.dup(_STDOUT), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), _STDIN)
    os.dup2(_STDERR, _STDOUT)
    return requests, events


def _interrupt_when_asked(requests: IO[bytes]) -> None:
    """Wait until the caller asks us to stop, or is gone."""
    requests.readline()
    if os.name == "posix":
        os.kill(os.getpid(), signal.SIGINT)  # unlike the portable way, this also ends a long wait
    else:
        _thread.interrupt_main()


def main() -> None:
    exit_quickly()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a caller in the background passes it on as ignored
    requests, pipe = _take_pipes()
    request = Request.model_validate(json.loads(requests.readline()))
    threading.Thread(target=_interrupt_when_asked, args=[requests], daemon=True).start()

    presenter, arguments = _EventPresenter(_Events(pipe), request.is_notebook), list(request.arguments)
    if request.space is not None:
        presenter.space_file = _write_space(request)
        arguments.insert(1, f"--space={presenter.space_file}")
    for key, value in request.settings.items():
        if value is not None:
            arguments.append(f"--set={key}={value if isinstance(value, str) else json.dumps(value)}")
    try:
        app(arguments, standalone_mode=False, obj=Caller(presenter, arguments, request.module_folders))
    except typer.BadParameter as error:
        presenter.show_error(error.format_message(), BAD_INPUT)
