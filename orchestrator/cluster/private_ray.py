"""A private Ray cluster that listens on loopback, contacts nothing, and leaves nothing behind."""

import os
import site
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from typing import IO

import psutil

from orchestrator.cluster.hardware import TrialLayout
from results.credentials import redact
from trainables.environment import ALLOCATOR, cache_folder

WORKER_VARIABLES = ALLOCATOR | {"RAY_ENABLE_RECORD_ACTOR_TASK_LOGGING": "1"}  # so that each trial has a log of its own
# Workers that Ray starts ahead of time lack those variables, so no trial could use them.
_NO_SPARE_WORKERS = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
OBJECT_STORE_BYTES = 2**29  # it carries labels and reports, never images
CUT_SHORT = (
    "Error: The sweep was killed, or lost its Ray cluster: see the end of {}. "
    "Finished runs and checkpoints are kept: repeat the command to go on."
)
# Ray and Tune read these when they are imported.
RAY_SWITCHES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # else `uv run` uploads the working directory
    "RAY_DEDUP_LOGS": "0",
    "RAY_COLOR_PREFIX": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # the store is the only state
}


def local_environment() -> Mapping[str, str]:
    """The variables for Ray's own processes. Creates the private home that they name."""
    home = cache_folder("ray")
    home.chmod(0o700)
    # Ray asks cloud metadata addresses where it is running, even with statistics off, unless it finds this file.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return RAY_SWITCHES | {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only, on every system
        "RAY_AUTH_MODE": "token",
    }


@contextmanager
def environment(changes: Mapping[str, str | None]) -> Iterator[None]:
    """None removes a variable."""

    def apply(values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in changes}
    apply(changes)
    try:
        yield
    finally:
        apply(before)


@contextmanager
def _last_words(text: str, terminal: IO[str]) -> Iterator[None]:
    """Printed by another process if this one dies in the block. Ray aborts a driver whose head or raylet is gone."""
    command = [sys.executable, "-I", "-S", "-c", "import sys; sys.stdin.read(); print(sys.argv[1])", text]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=terminal, start_new_session=True) as witness:
        try:
            yield
        finally:
            witness.kill()


@contextmanager
def diverted(log: Path) -> Iterator[IO[str]]:
    """Send all that this process and its children print to `log`. Yields the real standard error."""
    log.parent.mkdir(parents=True, exist_ok=True)
    sys.stdout.flush()
    sys.stderr.flush()
    out, error = os.dup(1), os.dup(2)
    with log.open("w") as file, os.fdopen(error, "w", encoding=sys.stderr.encoding, errors="replace") as real:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
        try:
            with _last_words(CUT_SHORT.format(log), real):
                yield real
        finally:
            with suppress(OSError):  # the log's disk may be full
                sys.stdout.flush()
                sys.stderr.flush()
            os.dup2(out, 1)
            os.dup2(error, 2)
            os.close(out)
            with suppress(OSError):
                log.write_text(redact(log.read_text(errors="replace")))


@contextmanager
def local_cluster(layout: TrialLayout, scratch: Path) -> Iterator[str]:
    """Yields the dashboard's address, and how to sign in."""
    variables = local_environment()
    token = Path(variables["HOME"], ".ray", "auth_token")
    workers = WORKER_VARIABLES | {"HOME": str(Path.home()), "RAY_AUTH_TOKEN_PATH": str(token)}
    os.environ.update({name: value for name, value in variables.items() if name != "HOME"})
    import ray

    try:
        # Workers import from the folder that Ray starts in, where a user's `results.py` would hide ours.
        private = {"HOME": variables["HOME"], "RAY_AUTH_TOKEN": None, "RAY_AUTH_TOKEN_PATH": None}
        with environment(private | _NO_SPARE_WORKERS | _absolute_aws_paths()), chdir(scratch):
            context = ray.init(
                address="local",
                num_cpus=layout.cpus * layout.slots,
                num_gpus=layout.whole_gpus,
                object_store_memory=OBJECT_STORE_BYTES,
                include_dashboard=True,
                dashboard_host="127.0.0.1",
                runtime_env={"env_vars": workers},
                _temp_dir=str(scratch),
            )
        yield f"http://{context.dashboard_url} (sign in with the token in {token})"
    finally:
        processes = psutil.Process().children(recursive=True)
        with suppress(Exception):
            ray.shutdown()
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        deadline = time.monotonic() + 2
        while any(map(is_running, processes)) and time.monotonic() < deadline:
            time.sleep(0.01)


def is_running(process: psutil.Process) -> bool:
    """An orphan that has ended stays listed until init collects it, which in a container may be never."""
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def _absolute_aws_paths() -> dict[str, str | None]:
    """Workers run in another folder."""
    names = ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CA_BUNDLE", "AWS_WEB_IDENTITY_TOKEN_FILE")
    return {name: str(Path(os.environ[name]).expanduser().absolute()) for name in names if os.environ.get(name)}


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """For Ray's sockets, whose paths must stay under about 100 characters."""
    return tempfile.TemporaryDirectory(
        prefix="as-", dir="/tmp" if os.name == "posix" else None, ignore_cleanup_errors=True
    )
