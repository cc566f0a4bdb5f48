"""Every use of Ray's private parts. Check each when the pinned version changes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray._private.services import find_node_ids


def is_node_of_a_cluster() -> bool:
    """Whether Ray's processes run on this machine. Without them, `ray.init` would wait for minutes."""
    return bool(find_node_ids())


def start_private_ray(scratch: Path, **options: Any) -> Any:
    """Start Ray with its sockets and logs in `scratch`, which is only a private option of `ray.init`."""
    return ray.init(address="local", _temp_dir=str(scratch), **options)


def call_beside_actor(method_name: str, task_name: str) -> Any:
    """Call a method of the current actor in another thread, as a task that the dashboard lists under `task_name`.

    Tune makes its actors with one thread, and offers no way to change that. Ray gives every actor this further group.
    """
    method = getattr(ray.get_runtime_context().current_actor, method_name)
    return method.options(name=task_name, concurrency_group="_ray_system").remote()


def unlisted(method: Callable[..., Any]) -> Any:
    """Wrap one of a Trainable's inherited methods, so that the dashboard does not list its calls."""
    return ray.method(enable_task_events=False)(lambda self, *args, **kwargs: method(self, *args, **kwargs))


def kill_trial(trial: Any) -> None:
    """End a Tune trial's process, even if it no longer answers. Tune then reports the trial as failed."""
    if actor := trial.temporary_state.ray_actor:
        ray.kill(actor)


def unwrap_tune_error(error: BaseException) -> BaseException:
    """Tune wraps what a callback raises in one or more errors of its own."""
    while type(error).__name__ == "TuneError" and (inner := error.__cause__ or error.__context__):
        error = inner
    return error
