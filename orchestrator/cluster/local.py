"""A private Ray cluster on this machine. It listens on loopback, contacts nothing, and leaves nothing behind."""

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import chdir, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import psutil

from orchestrator.cluster import ray_environment
from orchestrator.cluster.base import Cluster
from orchestrator.cluster.hardware import TrialLayout, trials_per_gpu
from orchestrator.cluster.machine import Machine, this_machine
from orchestrator.cluster.processes import call_in_child, kill_all
from results.store.records import Cost, Setup
from search_spaces.candidates import Candidate
from search_spaces.errors import InputError
from trainables.environment import changed_environment
from trainables.experiment import Experiment

T = TypeVar("T")
OBJECT_STORE_BYTES = 2**29  # it carries labels and statuses, never images
GPU_CALL_SECONDS = 600
# Workers that Ray starts ahead of time lack our workers' variables, so no trial could use them.
_NO_SPARE_WORKERS = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}


class LocalCluster(Cluster):
    _earlier_processes: set[psutil.Process] | None = None  # set while Ray runs

    def _survey(self, expects_gpus: bool) -> Machine:
        machine = this_machine(wants_gpus=self.options.gpus_per_trial != 0)
        would_fall_back = not machine.gpus and self.options.gpus_per_trial is None
        if machine.gpu_problem and would_fall_back and self.options.data:  # the demonstration is quick on a CPU too
            raise InputError(
                f"{machine.gpu_problem}\nTo train on the CPU, which is far slower, add --gpus-per-trial 0."
            )
        if message := machine.gpu_problem or machine.gpu_hint:
            self.listener.warn(f"{message}\nThis sweep trains on the CPU." if would_fall_back else message)
        return machine

    def new_setup(self) -> Setup:
        return self.sizing().new_setup(self._opening_trials())

    def layout(self, setup: Setup, unusable_slots: int = 0) -> TrialLayout:
        layout = self.sizing().layout(setup)
        usable = self._slots_in_ray(layout) - unusable_slots
        return replace(layout, slots=min(layout.slots, usable, self.options.max_trials or usable))

    def _slots_in_ray(self, layout: TrialLayout) -> int:
        """Ray is given every GPU, even if fewer trials run at once, so that there is another when one is retired."""
        return len(self.sizing().machine.gpus) * trials_per_gpu(layout.gpus) if layout.gpus else layout.slots

    def start(self, experiment: Experiment, log: Path) -> None:
        layout = self.sizing().layout(experiment.setup)
        gpus = self.sizing().machine.gpus if layout.gpus else ()
        self._redirect_output(log)
        os.environ.update(ray_environment.private_switches())
        from trainables.worker.ray_internals import start_private_ray  # Ray may be imported only after those are set

        home = ray_environment.make_private_home()
        token = home / ".ray" / "auth_token"
        for_ray: dict[str, str | None] = {
            **ray_environment.home_variables(home),
            **ray_environment.absolute_paths(),
            **_NO_SPARE_WORKERS,
            "TMPDIR": str(self.scratch),
            "CUDA_VISIBLE_DEVICES": ",".join(gpu.id for gpu in gpus),
            "RAY_AUTH_TOKEN": None,
            "RAY_AUTH_TOKEN_PATH": None,
        }
        # Workers need the user's real home folder, for AWS credentials.
        for_workers = ray_environment.WORKER_VARIABLES | ray_environment.home_variables(Path.home())
        self._earlier_processes = set(psutil.Process().children(recursive=True))
        self._cleanup.callback(self.stop_workers)
        # Workers import from the folder that Ray starts in, where a user's `results.py` would hide ours.
        with changed_environment(for_ray), chdir(self.scratch):
            context = start_private_ray(
                self.scratch,
                num_cpus=layout.cpus * self._slots_in_ray(layout),
                num_gpus=len(gpus),
                object_store_memory=OBJECT_STORE_BYTES,
                include_dashboard=True,
                dashboard_host="127.0.0.1",
                runtime_env={"env_vars": for_workers | {"RAY_AUTH_TOKEN_PATH": str(token)}},
            )
        self._connected(f"http://{context.dashboard_url} (sign in with the token in {token})")

    def stop_workers(self) -> None:
        if self._earlier_processes is None:
            return
        import ray

        started_by_ray = set(psutil.Process().children(recursive=True)) - self._earlier_processes
        self._earlier_processes = None
        with suppress(Exception):
            ray.shutdown()
        kill_all(list(started_by_ray))

    def measure_costs(
        self, experiment: Experiment, candidates: Sequence[Candidate], retired_gpus: Collection[str]
    ) -> list[Cost]:
        from trainables.models.costs import measure_costs  # it imports torch

        bare = experiment.without_images()
        return self.call_on_device(partial(measure_costs, bare, candidates, self.sizing().device), retired_gpus)

    def call_on_device(self, call: Callable[[], T], retired_gpus: Collection[str] = ()) -> T:
        """Call a function that uses the device. It gets the freest GPU, in a process of its own."""
        if self.sizing().device == "cpu":
            return call()
        gpus = self.sizing().machine.gpus
        sound = [gpu for gpu in gpus if not any(name.startswith(f"GPU {gpu.id} ") for name in retired_gpus)]
        return call_in_child(call, {"CUDA_VISIBLE_DEVICES": (sound or gpus)[0].id}, GPU_CALL_SECONDS)
