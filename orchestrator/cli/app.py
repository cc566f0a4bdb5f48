"""The commands and their options. Each command imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import io
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.cli.errors import exit_statuses
from orchestrator.options import DEFAULT_STORE, WAIT_MINUTES, Options

if TYPE_CHECKING:
    from orchestrator.cli.presenter import Presenter

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@dataclass(frozen=True)
class Caller:
    """What the Python API passes as the context's `obj`, in place of a terminal and `sys.argv`."""

    presenter: "Presenter"
    arguments: list[str]
    module_folders: tuple[Path, ...]


def _option(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


Json = Annotated[bool, _option("Print one JSON object. Everything else goes to standard error.", "--json")]
Out = Annotated[Path, typer.Argument(help="A sweep's output folder.")]
Store = Annotated[str, _option(f"Where runs are kept. Default: {DEFAULT_STORE}.", metavar="DIR|s3://…")]


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


@contextmanager
def _command(context: typer.Context, as_json: bool = False) -> Iterator["Presenter"]:
    """The block of a command: it yields the presenter, and turns errors into exit statuses."""
    caller: Caller | None = context.obj
    presenter = caller.presenter if caller else None

    def show_error(message: str, status: int) -> None:
        if presenter:
            presenter.show_error(message, status)

    with exit_statuses(show_error):
        from orchestrator.cli.presenter import Presenter
        from trainables.environment import ultralytics_switches

        presenter = presenter or Presenter(as_json)
        os.environ.update(ultralytics_switches())
        yield presenter


def _show_version(is_asked: bool) -> None:
    if is_asked:
        import importlib.metadata

        print(f"attnsweep {importlib.metadata.version('attnsweep')}")
        raise typer.Exit


Version = Annotated[bool, typer.Option("--version", help="Print the version.", callback=_show_version, is_eager=True)]


@app.callback()
def program(version: Version = False) -> None:
    """Does an attention module help YOLO on your data?"""


@app.command()
def run(
    context: typer.Context,
    space: Annotated[str, _option("A bundled space (see `attnsweep spaces`) or a YAML file.", metavar="NAME|FILE")],
    data: Annotated[
        str | None, _option("Your data set: its YAML or its folder. Default: a demonstration.", metavar="PATH|s3://…")
    ] = None,
    test_share: Annotated[
        float, typer.Option(min=0, max=0.5, help="Hold out this share of train as a test split.", metavar="X")
    ] = 0,
    skip_bad_files: Annotated[bool, _option("Go on without faulty images and labels.", "--skip-bad-files")] = False,
    model: Annotated[str | None, _option("A YOLO .pt or .yaml file. Default: yolo11n.pt.", metavar="FILE")] = None,
    epochs: Annotated[str | None, _option("Default: 100.", metavar="N")] = None,
    imgsz: Annotated[str | None, _option("Default: the size that the .pt was trained at, or 640.", metavar="N")] = None,
    batch: Annotated[str | None, _option("Default: 16.", metavar="N")] = None,
    assignments: Annotated[list[str] | None, _option("An Ultralytics setting.", "--set", metavar="KEY=VALUE")] = None,
    seeds: Annotated[int | None, _option("Seeds for each comparison. Default: 5.", metavar="N")] = None,
    grid: Annotated[bool, _option("Train every candidate on every seed, in place of a race.", "--grid")] = False,
    metric: Annotated[str | None, _option("The metric that decides.", metavar="map50_95|map50")] = None,
    min_gain: Annotated[float | None, _option("The least gain worth having. Default: 0.5.", metavar="POINTS")] = None,
    max_runs: Annotated[int | None, _option("The most runs, with confirmation.", metavar="N")] = None,
    max_hours: Annotated[float | None, _option("The most hours, with confirmation.", metavar="H")] = None,
    store: Store = DEFAULT_STORE,
    out: Annotated[Path | None, _option("Where the report goes. Default: sweeps/SPACE.", metavar="DIR")] = None,
    address: Annotated[
        str | None, _option("An existing Ray cluster. Default: a private one, here.", metavar="auto|HOST:PORT")
    ] = None,
    wait_minutes: Annotated[
        float, typer.Option(help="How long to wait for a node, or for a step that hangs.", metavar="M")
    ] = WAIT_MINUTES,
    max_trials: Annotated[int | None, _option("The most trials at once.", metavar="N")] = None,
    cpus_per_trial: Annotated[int | None, _option("Default: what keeps every core busy.", metavar="N")] = None,
    gpus_per_trial: Annotated[float | None, _option("From 0 to 1. Default: 1, if there is a GPU.", metavar="X")] = None,
    checkpoint_seconds: Annotated[float, typer.Option(min=0, help="Between a run's checkpoints.", metavar="S")] = 60,
    dry_run: Annotated[bool, _option("Check everything and print the plan, but do not train.", "--dry-run")] = False,
    as_json: Json = False,
    version: Version = False,
) -> None:
    """Run a sweep, or go on with one."""
    arguments = context.obj.arguments if context.obj else sys.argv[1:]
    if address is None and "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ:  # as under `ray job submit`
        address = "auto"
    with _command(context, as_json) as presenter:
        from orchestrator.cli.run import run_command

        options = Options(
            space=space,
            data=data,
            test_share=test_share,
            skip_bad_files=skip_bad_files,
            recipe=_given(model=model, epochs=epochs, imgsz=imgsz, batch=batch),
            assignments=assignments or [],
            rules=_given(
                seeds=seeds, grid=grid, metric=metric, min_gain=min_gain, max_runs=max_runs, max_hours=max_hours
            ),
            store=store,
            out=out,
            address=address,
            wait_minutes=wait_minutes,
            max_trials=max_trials,
            cpus_per_trial=cpus_per_trial,
            gpus_per_trial=gpus_per_trial,
            checkpoint_seconds=checkpoint_seconds,
            dry_run=dry_run,
            module_folders=context.obj.module_folders if context.obj else (),
            command=shlex.join(["attnsweep", *(arguments if arguments[:1] == ["run"] else ["run", *arguments])]),
        )
        status = run_command(options, presenter)
    raise typer.Exit(status)


@app.command()
def spaces(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(help="Print this space's file, to copy and edit.")] = None,
) -> None:
    """List the bundled spaces."""
    with _command(context):
        from search_spaces.space import BUNDLED, find_space, load_space
        from search_spaces.text import MAX_YAML_BYTES, read_text

        if name:
            print(read_text(find_space(name), MAX_YAML_BYTES), end="")
        else:
            for space_name, path in BUNDLED.items():
                print(f"{space_name:14}{load_space(path).description}")


@app.command()
def status(
    context: typer.Context,
    out: Annotated[Path | None, typer.Argument(help="A sweep's output folder.")] = None,
    store: Annotated[str | None, _option("Without OUT, show every sweep in this store.", metavar="DIR|s3://…")] = None,
    as_json: Json = False,
) -> None:
    """Show which runs are done, running, failed and waiting."""
    with _command(context, as_json) as presenter:
        from orchestrator.cli.status import status_command

        status_command(out, store, presenter)


@app.command()
def report(
    context: typer.Context,
    out: Out,
    store: Annotated[str | None, _option("Make OUT from a sweep in this store.", metavar="DIR|s3://…")] = None,
    sweep: Annotated[str | None, _option("Which sweep of --store. Default: the latest.", metavar="SPACE|ID")] = None,
    as_json: Json = False,
) -> None:
    """Write a sweep's report again, finished or not."""
    with _command(context, as_json) as presenter:
        from orchestrator.cli.report import report_command

        report_command(out, store, sweep, presenter)


@app.command()
def export(
    context: typer.Context,
    out: Out,
    candidate: Annotated[str | None, _option("Default: the one that the verdict supports.", metavar="NAME")] = None,
    file_format: Annotated[str, typer.Option("--format", metavar="pt|onnx")] = "pt",
    to: Annotated[Path | None, _option("Default: OUT/models.", metavar="DIR")] = None,
    imgsz: Annotated[str | None, _option("For ONNX. Default: as trained.", metavar="N|HEIGHT,WIDTH")] = None,
    dynamic: Annotated[bool, _option("For ONNX: take any batch and image size.", "--dynamic")] = False,
) -> None:
    """Write a trained model, with its card."""
    with _command(context) as presenter:
        from orchestrator.outputs import export as exporting

        options = exporting.ExportOptions(out, candidate, file_format, to, imgsz, dynamic)
        presenter.show_exported(*exporting.export(options, presenter))


@app.command()
def clean(
    context: typer.Context,
    store: Store = DEFAULT_STORE,
    dry_run: Annotated[bool, _option("Only show what takes the space.", "--dry-run")] = False,
    as_json: Json = False,
) -> None:
    """Show what takes disk space, and free what no sweep needs."""
    with _command(context, as_json) as presenter:
        from orchestrator.cli.clean import clean_command

        clean_command(store, dry_run, presenter)


def exit_quickly() -> None:
    """Python would otherwise spend over a second on collecting torch's and Ray's objects as it exits."""
    atexit.register(gc.freeze)


def run_program(verb: str | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a name that the terminal cannot show must not cost the result
    exit_quickly()
    group = typer.main.get_group(app)
    command = group.commands[verb] if verb else group
    command()
