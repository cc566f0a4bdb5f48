"""Connecting to an existing Ray cluster."""

import os
import socket
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

import ray

from orchestrator.cluster.ray_environment import WORKER_VARIABLES
from search_spaces.errors import InputError
from trainables.worker.ray_internals import is_node_of_a_cluster

CONNECT_SECONDS = 10


@contextmanager
def connected_to(address: str, scratch: Path) -> Iterator[str]:
    """Stay connected for the block. Yields a text with the dashboard's address, and how to sign in."""
    if not is_node_of_a_cluster():
        head = "HOST:PORT" if address == "auto" else address
        raise InputError(
            "This machine is not a node of a Ray cluster. Run the command on one, send it with `ray job submit`, "
            f"or first join with `ray start --num-cpus 0 --num-gpus 0 --address {head}`."
        )
    token = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or "~/.ray/auth_token").expanduser().absolute()
    try:
        yield _describe_dashboard(_connect(address, scratch, token), token)
    finally:
        with suppress(Exception):
            ray.shutdown()


def _connect(address: str, scratch: Path, token: Path) -> str | None:
    # Ray refuses a variable that the submitted job has set too.
    workers = {name: value for name, value in WORKER_VARIABLES.items() if name not in os.environ}
    if "RAY_AUTH_TOKEN_PATH" in os.environ:
        os.environ["RAY_AUTH_TOKEN_PATH"] = str(token)
    try:
        if address != "auto":  # Ray would go on trying for minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
        with chdir(scratch):  # workers import from this folder, where a user's `results.py` would hide ours
            dashboard: str | None = ray.init(address=address, runtime_env={"env_vars": workers}).dashboard_url
    except ray.exceptions.AuthenticationError:
        raise InputError(f"The cluster needs its token, in RAY_AUTH_TOKEN or in {token}.") from None
    except (OSError, OverflowError, RuntimeError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ConnectionError(f"Cannot join the Ray cluster at {address}: {cause}") from None
    return dashboard


def _describe_dashboard(dashboard: str | None, token: Path) -> str:
    if not dashboard:
        return "this cluster has none"
    # The manifests in k8s/ set these.
    namespace, secret = os.environ.get("ATTNSWEEP_NAMESPACE"), os.environ.get("ATTNSWEEP_TOKEN_SECRET")
    if namespace and secret:
        return (
            f"http://127.0.0.1:8265 after `kubectl -n {namespace} port-forward {socket.gethostname()} 8265` "
            f"(sign in with auth_token from the secret {secret})"
        )
    if os.environ.get("RAY_AUTH_MODE") == "disabled":
        return f"http://{dashboard} (this cluster asks for no token)"
    where = "RAY_AUTH_TOKEN" if "RAY_AUTH_TOKEN" in os.environ else token
    return f"http://{dashboard} (sign in with the token in {where})"
