"""The command line. Each verb imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import io
import json
import os
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from orchestrator.options import DEFAULT_STORE, WAIT_MINUTES, Options
from results.credentials import redact
from results.store.base import StoreError
from search_spaces.errors import InputError

app = typer.Typer(
    help="Does an attention module help YOLO on your data?",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object; all else goes to standard error.")]


def _option(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _quiet_ultralytics() -> None:
    from trainables.environment import ultralytics_switches

    os.environ.update(ultralytics_switches())


@contextmanager
def _exit_statuses(as_json: bool = False) -> Iterator[None]:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
        return
    except InputError as error:
        status, message = 2, f"Error: {error}"
    except (StoreError, OSError) as error:
        status, message = 1, f"Error: {error}"
    except (KeyboardInterrupt, SystemExit):  # Ray turns SIGTERM into the latter while it starts
        status, message = 130, "Interrupted. Finished runs and checkpoints are kept: repeat the command to go on."
    print(redact(message), file=sys.stderr)
    if as_json:
        print(json.dumps({"error": redact(message.removeprefix("Error: "))}))
    raise typer.Exit(status)


@app.command()
def run(
    space: Annotated[str, _option("A bundled space (see `attnsweep spaces`) or a YAML file.", metavar="NAME|FILE")],
    data: Annotated[
        str | None,
        _option("A YOLO, VOC or COCO data set: its YAML or folder. Default: a demo.", metavar="PATH|s3://…"),
    ] = None,
    test_share: Annotated[
        float, typer.Option(min=0, max=0.5, help="Hold out this much of train as a test split.", metavar="X")
    ] = 0,
    model: Annotated[str | None, _option("A YOLO .pt or .yaml. Default: yolo11n.pt.", metavar="FILE")] = None,
    epochs: Annotated[str | None, _option("Default: 100.", metavar="N")] = None,
    imgsz: Annotated[str | None, _option("Default: 640.", metavar="N")] = None,
    batch: Annotated[str | None, _option("Default: 16.", metavar="N")] = None,
    assignments: Annotated[list[str] | None, _option("An Ultralytics setting.", "--set", metavar="KEY=VALUE")] = None,
    seeds: Annotated[int | None, _option("Seeds per comparison. Default: 5.", metavar="N")] = None,
    grid: Annotated[bool, _option("Every candidate on every seed; no race, no confirmation.", "--grid")] = False,
    metric: Annotated[str | None, _option("The metric that decides.", metavar="map50_95|map50")] = None,
    min_gain: Annotated[float | None, _option("The least gain worth having. Default: 0.5.", metavar="POINTS")] = None,
    max_runs: Annotated[int | None, _option("The most runs, confirmation included.", metavar="N")] = None,
    max_hours: Annotated[float | None, _option("The most hours, confirmation included.", metavar="H")] = None,
    store: Annotated[
        str, _option(f"Where state lives. Default: {DEFAULT_STORE}.", metavar="DIR|s3://…")
    ] = DEFAULT_STORE,
    out: Annotated[Path | None, _option("Where results go. Default: sweeps/SPACE.", metavar="DIR")] = None,
    address: Annotated[
        str | None, _option("An existing Ray cluster. Default: a private one, here.", metavar="auto|HOST:PORT")
    ] = None,
    wait_minutes: Annotated[float, typer.Option(help="For a node, while nothing trains.", metavar="M")] = WAIT_MINUTES,
    max_trials: Annotated[int | None, _option("At once, running or waiting for a node.", metavar="N")] = None,
    cpus_per_trial: Annotated[int | None, _option("Default: what keeps every core busy.", metavar="N")] = None,
    gpus_per_trial: Annotated[float | None, _option("From 0 to 1. Default: 1, if there are any.", metavar="X")] = None,
    checkpoint_seconds: Annotated[float, typer.Option(min=0, help="Between a run's checkpoints.", metavar="S")] = 60,
    dry_run: Annotated[bool, _option("Check everything and print the plan.", "--dry-run")] = False,
    as_json: Json = False,
) -> None:
    """Run a sweep, or go on with one."""
    with _exit_statuses(as_json):
        _quiet_ultralytics()
        from orchestrator.cli.run import run_sweep

        arguments = sys.argv[1 + (sys.argv[1:2] == ["run"]) :]
        options = Options(
            space=space,
            data=data,
            test_share=test_share,
            recipe=_given(model=model, epochs=epochs, imgsz=imgsz, batch=batch),
            assignments=assignments or [],
            rules=_given(
                seeds=seeds, grid=grid, metric=metric, min_gain=min_gain, max_runs=max_runs, max_hours=max_hours
            ),
            store=store,
            out=out,
            address="auto" if address is None and "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ else address,
            wait_minutes=wait_minutes,
            max_trials=max_trials,
            cpus_per_trial=cpus_per_trial,
            gpus_per_trial=gpus_per_trial,
            checkpoint_seconds=checkpoint_seconds,
            dry_run=dry_run,
            json=as_json,
            command=shlex.join(["attnsweep", "run", *arguments]),
        )
        status = run_sweep(options)
    raise typer.Exit(status)


@app.command()
def spaces(
    name: Annotated[str | None, typer.Argument(help="Print this space's file, to copy and edit.")] = None,
) -> None:
    """List the bundled spaces."""
    with _exit_statuses():
        from search_spaces.space import BUNDLED, find_space, load_space
        from search_spaces.text import MAX_YAML_BYTES, read_text

        if name:
            print(read_text(find_space(name), MAX_YAML_BYTES), end="")
            return
        for each, path in BUNDLED.items():
            print(f"{each:14}{load_space(path).description}")


@app.command()
def status(
    out: Annotated[Path | None, typer.Argument(help="A sweep's output folder.")] = None,
    store: Annotated[str | None, _option("Without OUT: show every sweep in this store.", metavar="DIR|s3://…")] = None,
    as_json: Json = False,
) -> None:
    """Show which runs are done, running, failed and waiting."""
    with _exit_statuses(as_json):
        from orchestrator.cli.status import show_status

        show_status(out, store, as_json)


@app.command()
def report(
    out: Annotated[Path, typer.Argument(help="A sweep's output folder.")],
    store: Annotated[str | None, _option("Make OUT from a sweep in this store.", metavar="DIR|s3://…")] = None,
    sweep: Annotated[str | None, _option("With --store. Default: the latest.", metavar="SPACE|ID")] = None,
    as_json: Json = False,
) -> None:
    """Rebuild a sweep's report and tables from its store, finished or not."""
    with _exit_statuses(as_json):
        from orchestrator.cli.report import adopt, publish, read_states

        if store:
            adopt(out, store, sweep)
        elif sweep:
            raise InputError("--sweep chooses among a store's sweeps, so it needs --store.")
        publish(read_states(out, None)[0], out, as_json)


@app.command()
def export(
    out: Annotated[Path, typer.Argument(help="A sweep's output folder.")],
    candidate: Annotated[str | None, _option("Default: the one that the verdict supports.", metavar="NAME")] = None,
    suffix: Annotated[str, typer.Option("--format", metavar="pt|onnx")] = "pt",
    to: Annotated[Path | None, _option("Default: OUT/models.", metavar="DIR")] = None,
    imgsz: Annotated[str | None, _option("For ONNX. Default: as trained.", metavar="N|HEIGHT,WIDTH")] = None,
    dynamic: Annotated[bool, _option("For ONNX: take any batch and image size.", "--dynamic")] = False,
) -> None:
    """Write a trained model, with its card."""
    with _exit_statuses():
        _quiet_ultralytics()
        from orchestrator.cli.export import export

        export(out, candidate, suffix, to or out / "models", imgsz, dynamic)


def main(verb: str | None = None) -> None:
    """With a `verb`, that command alone is the program."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a name that the terminal cannot show must not cost the result
    atexit.register(gc.freeze)  # else Python spends over a second on collecting torch's and Ray's objects as it exits
    group = typer.main.get_group(app)
    (group.commands[verb] if verb else group)()
