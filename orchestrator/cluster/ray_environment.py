"""The environment variables that keep Ray quiet, private and off the network."""

import os
import site
import tempfile
from pathlib import Path

from trainables.cache import cache_folder
from trainables.environment import ALLOCATOR

WORKER_VARIABLES = ALLOCATOR | {"RAY_ENABLE_RECORD_ACTOR_TASK_LOGGING": "1"}  # so that each trial has a log of its own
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
_PATH_VARIABLES = (
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_CA_BUNDLE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "ATTNSWEEP_CACHE",
)


def private_switches() -> dict[str, str]:
    """For a private cluster, which listens on loopback only and asks for a token. Set them before Ray is imported."""
    return RAY_SWITCHES | {
        "PYTHONUSERBASE": site.getuserbase(),  # which would otherwise move with the home folder
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # this means loopback only, on every system
        "RAY_AUTH_MODE": "token",
    }


def home_variables(home: Path) -> dict[str, str]:
    """The variables that decide where `~` is. Windows reads only the second."""
    return {"HOME": str(home), "USERPROFILE": str(home)}


def make_private_home() -> Path:
    """Make a home folder for Ray's own processes."""
    home = cache_folder("ray")
    home.chmod(0o700)
    # Ray asks cloud metadata addresses where it is running, even with statistics off, unless it finds this file.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return home


def absolute_paths() -> dict[str, str]:
    """The variables that may hold relative paths, made absolute for workers, which run in another folder."""
    paths = {
        name: str(Path(os.environ[name]).expanduser().absolute()) for name in _PATH_VARIABLES if os.environ.get(name)
    }
    if folders := os.environ.get("PYTHONPATH"):
        paths["PYTHONPATH"] = os.pathsep.join(str(Path(folder).absolute()) for folder in folders.split(os.pathsep))
    return paths


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """A folder for Ray's sockets. Their paths must stay under about 100 characters, which Slurm's TMPDIR does not."""
    return tempfile.TemporaryDirectory(
        prefix="as-", dir="/tmp" if os.name == "posix" else None, ignore_cleanup_errors=True
    )
