"""A Ray cluster of several nodes on this machine, for tests and benchmarks."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil
import tenacity

from benchmarks.faults import wait_until
from benchmarks.support.measure import ROOT
from benchmarks.support.minio import free_port
from orchestrator.cluster.ray_environment import RAY_SWITCHES

BIN = Path(sys.executable).parent
OBJECT_STORE_BYTES = 2**27
# `ray start --address` will not run where Ray is held to loopback, so a worker starts as in Ray's own test clusters.
_WORKER = f"""
import os, signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams

address, cpus, gpus = sys.argv[1:]
params = RayParams(
    gcs_address=address, node_ip_address="127.0.0.1", num_cpus=int(cpus), num_gpus=int(gpus), temp_dir=os.getcwd(),
    object_store_memory={OBJECT_STORE_BYTES}, min_worker_port=0, max_worker_port=0, dashboard_agent_listen_port=0,
)
node = Node(params, head=False)
print("Ray runtime started", flush=True)
signal.pause()
"""


class Node:
    """With its own home, cache and temporary folders, and none of the caller's AWS settings."""

    def __init__(self, folder: Path, command: Sequence[str], env: Mapping[str, str], hidden: Path | None) -> None:
        """The node finds the folder `hidden` empty, as if it were on another machine's disk."""
        self.folder, self.cache = folder, folder / "cache"
        folder.mkdir()
        (folder / "ray_bootstrap_config.yaml").write_text("{}")  # else Ray asks cloud metadata addresses
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "YOLO_CONFIG"))}
        self.env = inherited | {"HOME": str(folder), "TMPDIR": str(folder), "ATTNSWEEP_CACHE": str(self.cache), **env}
        if hidden:
            command = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', str(hidden), *command]
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(command, env=self.env, stdout=log, stderr=log, cwd=folder)

    def wait(self) -> None:
        log = self.folder / "log"
        wait_until(lambda: self.process.poll() is not None or "Ray runtime started" in log.read_text())
        if self.process.poll() is not None:
            raise RuntimeError(log.read_text())

    def kill(self) -> None:
        """As a power cut would. Jobs detach from their parents, so processes are known by their home."""
        for _ in range(2):
            for process in psutil.process_iter():
                with suppress(psutil.Error):
                    if process.environ().get("HOME") == str(self.folder):
                        process.kill()
        self.process.kill()
        self.process.wait()


class RayNodes:
    """A head with no CPUs, which listens on loopback and asks for a token."""

    def __init__(self, head_env: Mapping[str, str] = {}, autoscaling: Mapping[str, Any] | None = None) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="n", dir="/tmp"))  # short, for Ray's sockets
        self.token, port, dashboard = secrets.token_hex(32), free_port(), free_port()
        self.address, self.dashboard = f"127.0.0.1:{port}", f"http://127.0.0.1:{dashboard}"
        self.env = {name: value for name, value in RAY_SWITCHES.items() if "USAGE" in name} | {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": self.token,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_metrics_report_interval_ms": "2000",
            "RAY_health_check_period_ms": "1000",
            "AWS_EC2_METADATA_DISABLED": "true",
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT),
        }
        self.metrics_port = free_port()
        options = [str(BIN / "ray"), "start", "--block", f"--temp-dir={self.folder / 'h'}"]
        options += [f"--object-store-memory={OBJECT_STORE_BYTES}", f"--metrics-export-port={self.metrics_port}"]
        options += ["--min-worker-port=0", "--max-worker-port=0", f"--dashboard-agent-listen-port={free_port()}"]
        options += ["--head", f"--port={port}", f"--dashboard-port={dashboard}", "--dashboard-host=127.0.0.1"]
        options += ["--num-cpus=0", "--num-gpus=0", f"--ray-client-server-port={free_port()}"]
        if autoscaling:
            provider = autoscaling["provider"] | {"gcs_address": self.address}
            (file := self.folder / "autoscaling.json").write_text(json.dumps({**autoscaling, "provider": provider}))
            options += [f"--autoscaling-config={file}"]
        self.head = Node(self.folder / "h", options, self.env | dict(head_env), None)
        self.workers: list[Node] = []

    def __enter__(self) -> Self:
        try:
            self.head.wait()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for node in (self.head, *self.workers):
            node.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def add(
        self, count: int = 1, cpus: int = 1, gpus: int = 0, env: Mapping[str, str] = {}, hidden: Path | None = None
    ) -> list[Node]:
        command = [sys.executable, "-c", _WORKER, self.address, str(cpus), str(gpus)]
        folders = [self.folder / f"w{len(self.workers) + number}" for number in range(count)]
        self.workers += (added := [Node(folder, command, self.env | dict(env), hidden) for folder in folders])
        for node in added:
            node.wait()
        return added

    def fetch(self, page: str) -> bytes:
        request = urllib.request.Request(f"{self.dashboard}/{page}", headers={"Authorization": f"Bearer {self.token}"})
        with urllib.request.urlopen(request) as answer:
            return bytes(answer.read())

    @tenacity.retry(stop=tenacity.stop_after_attempt(30), wait=tenacity.wait_fixed(1), reraise=True)
    def listed(self, kind: str) -> list[dict[str, Any]]:
        """The dashboard's tasks, actors, nodes or placement_groups. While nodes start, it may answer with an error."""
        return list(json.loads(self.fetch(f"api/v0/{kind}?detail=1&limit=10000"))["data"]["result"]["result"])
