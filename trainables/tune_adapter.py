"""A cohort as a Tune trial. The only file here that knows Ray."""

import copy
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import ray
from ray import tune

from trainables.job import Cohort, Report, Study

REPORT_SECONDS = 1.0


class CohortTrainable(tune.Trainable):
    """Trains on a thread of its own, so that training never waits for the driver to take a report."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> Any:
        return tune.PlacementGroupFactory([config.get("resources", {"CPU": 1})])

    def setup(self, config: dict[str, Any]) -> None:
        self.study: Study = ray.get(config["study"])
        self.store: str = config["store"]
        self.thread = ThreadPoolExecutor(1)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.report = Report()
        self.training = self.thread.submit(self._train, new_config["cohort"], self.report)
        return True

    def _train(self, cohort: Cohort, report: Report) -> None:
        from trainables.cohort import train_cohort  # here, so that the driver never imports torch for it

        print(f"Training {cohort.name}")
        train_cohort(self.study, cohort, self.store, report)
        for failure in report.failures:
            print(failure.log)

    def step(self) -> dict[str, Any]:
        done = bool(wait([self.training], REPORT_SECONDS).done)
        if done:
            self.training.result()
        copies = {name: copy.copy(value) for name, value in vars(self.report).items()}
        return {"report": Report(**copies), "done": done}
