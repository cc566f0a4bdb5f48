"""A cohort as a Tune trial. The only file here that knows Ray."""

import copy
import logging
import sys
from collections.abc import Callable
from functools import cached_property
from typing import Any

import ray
from ray import tune

from trainables.job import Cohort, Experiment, TrialStatus
from trainables.worker.node import NodeRequirements


def _unlisted(method: Callable[..., Any]) -> Any:
    return ray.method(enable_task_events=False)(lambda self, *args, **kwargs: method(self, *args, **kwargs))


class CohortTrainable(tune.Trainable):
    """Trains beside the calls that Tune makes, so that training never waits for the driver to take a report."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> Any:
        return tune.PlacementGroupFactory([config.get("resources", {"CPU": 1})])

    def setup(self, config: dict[str, Any]) -> None:
        log = logging.getLogger("trainables")
        log.addHandler(logging.StreamHandler(sys.stdout))
        log.setLevel(logging.INFO)
        log.propagate = False
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.report, self.training = TrialStatus(), None
        return True

    @cached_property
    def study(self) -> Experiment:
        study: Experiment = ray.get(self.config["study"])
        admission: NodeRequirements | None = ray.get(self.config["admission"])
        return admission.settle(study) if admission else study

    def work(self, cohort: Cohort, report: TrialStatus) -> None:
        with report.catching():
            study = self.study
            from trainables.training.cohort import train_cohort  # here, so that the driver never imports torch for it

            train_cohort(study, cohort, self.config["store"], report)

    def run_cohort(self) -> None:
        cohort = self.config["cohort"]
        print(f"Training {cohort.name}")
        self.work(cohort, self.report)
        for text in filter(None, [*(each.log for each in self.report.failures), self.report.lost, self.report.fatal]):
            print(text)

    # Tune's own calls would bury the trials in the dashboard.
    train = _unlisted(tune.Trainable.train)
    reset = _unlisted(tune.Trainable.reset)
    get_auto_filled_metrics = _unlisted(tune.Trainable.get_auto_filled_metrics)

    def step(self) -> dict[str, Any]:
        if self.training is None:
            # An actor serves many trials and cannot be renamed, so each is a task that the dashboard lists by name.
            # The group is the one that Ray gives every actor, with a thread of its own.
            task = ray.get_runtime_context().current_actor.run_cohort
            self.training = task.options(name=self.config["cohort"].name, concurrency_group="_ray_system").remote()
        done, _ = ray.wait([self.training], timeout=self.config["report_seconds"])
        ray.get(done)
        copies = {name: copy.copy(value) for name, value in vars(self.report).items()}
        return {"report": TrialStatus(**copies), "done": bool(done)}
