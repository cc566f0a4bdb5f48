"""A cohort as a Tune trial."""

import copy
import logging
import sys
import time
from typing import Any

import ray
from ray import tune

from trainables.experiment import Experiment
from trainables.trial import Cohort, TrialStatus
from trainables.worker.node import NodeRequirements, check_unedited
from trainables.worker.ray_internals import call_beside_actor, unlisted


class CohortTrainable(tune.Trainable):
    """Trains in a thread beside Tune's calls, so that training never waits for the driver to read its status.

    One process serves many trials in turn. Each of Tune's steps returns the trial's status.
    """

    # Tune's own calls would bury the trials in the dashboard.
    train = unlisted(tune.Trainable.train)
    reset = unlisted(tune.Trainable.reset)
    get_auto_filled_metrics = unlisted(tune.Trainable.get_auto_filled_metrics)

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> Any:
        return tune.PlacementGroupFactory([config.get("resources", {"CPU": 1})])

    def setup(self, config: dict[str, Any]) -> None:
        log = logging.getLogger("trainables")
        log.addHandler(logging.StreamHandler(sys.stdout))
        log.setLevel(logging.INFO)
        log.propagate = False
        self._experiment: Experiment | None = None
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._status = TrialStatus()
        self._training: Any = None
        self._has_ended = False
        return True

    def step(self) -> dict[str, Any]:
        status, seconds = self._status, self.config["status_seconds"]
        if self._training is None:
            self._training = call_beside_actor("run_cohort", self.config["cohort"].name)
        if not self._has_ended:
            finished, _ = ray.wait([self._training], timeout=seconds)
            ray.get(finished)
            self._has_ended = bool(finished)
        elif status.needs_new_process:  # the driver has the status now, and Tune replaces a process that raises
            raise RuntimeError(status.stopped_by)
        else:
            time.sleep(seconds)
        # A trial whose GPU is faulty never ends. It keeps that GPU, so that Ray gives it to no other trial.
        is_done = self._has_ended and not status.gpu_fault and not status.needs_new_process
        fields = {name: copy.copy(value) for name, value in vars(status).items()}
        return {"status": TrialStatus(**fields), "done": is_done}

    def run_cohort(self) -> None:
        cohort, status = self.config["cohort"], self._status
        print(f"Training {cohort.name}")
        self.work(cohort, status)
        for text in (*(failure.log for failure in status.failures), status.stopped_by, status.gpu_fault, status.fatal):
            if text:
                print(text)

    def work(self, cohort: Cohort, status: TrialStatus) -> None:
        with status.catching_faults():
            if self._experiment is None:
                self._experiment = self._receive_experiment()
            from trainables.training.cohort import train_cohort  # here, so that the driver never imports torch for it

            train_cohort(self._experiment, cohort, self.config["store"], status)

    def _receive_experiment(self) -> Experiment:
        experiment: Experiment = ray.get(self.config["experiment"])
        requirements: NodeRequirements | None = ray.get(self.config["requirements"])
        if requirements:
            experiment = requirements.with_local_files(experiment)
        check_unedited(experiment)
        return experiment
