"""Ray Tune, driven by the dispatcher. Every start makes a fresh Tuner: the store is the only state."""

from pathlib import Path
from typing import Any

import ray
from ray import tune

from orchestrator.cluster.private_ray import environment
from orchestrator.options import MAX_TRIALS
from orchestrator.watch import Watch
from results.credentials import AWS_SECRETS, redact
from trainables.job import Experiment
from trainables.worker.node import NodeRequirements
from trainables.worker.tune_adapter import CohortTrainable

REPORTS_PER_SECOND = 32  # from all trials together, at most: Tune takes them one at a time


class _Over(Exception):
    """Ends the Tuner without waiting for spare runs."""


class PlannerSearcher(tune.search.Searcher):
    def __init__(self, watch: Watch, checkpoint_seconds: float) -> None:
        super().__init__()
        self.watch, self.dispatcher, self.checkpoint_seconds = watch, watch.dispatcher, checkpoint_seconds

    def suggest(self, trial_id: str) -> Any:
        if self.dispatcher.plan.stage == "finished":
            return tune.search.Searcher.FINISHED
        layout = self.watch.layout
        cohort = self.dispatcher.launch(layout, self.checkpoint_seconds)
        interval = max(1, layout.slots / REPORTS_PER_SECOND)
        return cohort and {"cohort": cohort, "resources": layout.resources, "report_seconds": interval}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`_Listener` hears of it, along with the cause of an error."""

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles searchers and callbacks, and nothing ever loads them


class _Listener(tune.Callback):
    def __init__(self, watch: Watch) -> None:
        self.dispatcher, self.tick = watch.dispatcher, watch.tick

    def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:
        self.dispatcher.hear(trial.config["cohort"].attempt, result["report"])

    def on_trial_complete(self, trial: Any, **_: Any) -> None:
        self.dispatcher.land(trial.config["cohort"].attempt)

    def on_trial_error(self, trial: Any, **_: Any) -> None:
        details = redact(str(trial.get_error() or ""))
        self.dispatcher.land(trial.config["cohort"].attempt, f"Its worker was lost.\n{details}")

    def on_step_end(self, **_: Any) -> None:
        if not self.tick() or self.dispatcher.plan.stage == "finished":
            raise _Over

    def __getstate__(self) -> dict[str, Any]:
        return {}


def run_trials(
    study: Experiment,
    admission: NodeRequirements | None,
    watch: Watch,
    checkpoint_seconds: float,
    scratch: Path,
    trainable: type[CohortTrainable] = CohortTrainable,
) -> None:
    """Train until the plan is finished, or the watch says to stop."""
    store = watch.dispatcher.ledger.store.address
    tuner = tune.Tuner(
        trainable,
        param_space={"study": ray.put(study), "admission": ray.put(admission), "store": store},
        tune_config=tune.TuneConfig(
            search_alg=PlannerSearcher(watch, checkpoint_seconds),
            num_samples=-1,
            reuse_actors=True,
            trial_name_creator=lambda trial: trial.config["cohort"].name,
            trial_dirname_creator=lambda trial: trial.config["cohort"].attempt,
        ),
        run_config=tune.RunConfig(
            name="sweep",
            storage_path=str(scratch / "tune"),
            verbose=0,
            callbacks=[_Listener(watch)],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    )
    # Tune would copy the keys into each actor's description, which the dashboard shows. And it would keep only one
    # trial pending, which starves an autoscaler.
    redact("")
    try:
        with environment(dict.fromkeys(AWS_SECRETS) | {"TUNE_MAX_PENDING_TRIALS_PG": str(MAX_TRIALS)}):
            tuner.fit()
    except Exception as error:
        raised: BaseException = error
        while type(raised).__name__ == "TuneError" and (inner := raised.__cause__ or raised.__context__):
            raised = inner  # Tune wraps what callbacks raise
        if not isinstance(raised, _Over):
            raise raised from None
