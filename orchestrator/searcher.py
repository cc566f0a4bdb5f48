"""Ray Tune, driven by the dispatcher. Every start makes a fresh Tuner: the store is the only state."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray import tune

from orchestrator.dispatcher import Dispatcher
from orchestrator.hardware import Layout
from results.credentials import redact
from trainables.job import Study
from trainables.tune_adapter import CohortTrainable


class _Over(Exception):
    """Ends the Tuner without waiting for spare runs."""


class PlannerSearcher(tune.search.Searcher):
    def __init__(self, dispatcher: Dispatcher, layout: Layout, checkpoint_seconds: float) -> None:
        super().__init__()
        self.dispatcher, self.layout, self.checkpoint_seconds = dispatcher, layout, checkpoint_seconds

    def suggest(self, trial_id: str) -> Any:
        if self.dispatcher.plan.stage == "finished":
            return tune.search.Searcher.FINISHED
        cohort = self.dispatcher.launch(self.layout, self.checkpoint_seconds)
        return cohort and {"cohort": cohort, "resources": {"CPU": self.layout.cpus, "GPU": self.layout.gpus}}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`_Listener` hears of it, along with the cause of an error."""

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles searchers and callbacks, and nothing ever loads them


class _Listener(tune.Callback):
    def __init__(self, dispatcher: Dispatcher, tick: Callable[[], bool]) -> None:
        self.dispatcher, self.tick = dispatcher, tick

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
    study: Study,
    dispatcher: Dispatcher,
    layout: Layout,
    checkpoint_seconds: float,
    scratch: Path,
    tick: Callable[[], bool],
) -> None:
    """Train until the plan is finished, or `tick`, which is called several times a second, returns False."""
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(layout.slots)  # else one, which starves an autoscaler
    tuner = tune.Tuner(
        CohortTrainable,
        param_space={"study": ray.put(study), "store": dispatcher.ledger.store.address},
        tune_config=tune.TuneConfig(
            search_alg=PlannerSearcher(dispatcher, layout, checkpoint_seconds),
            num_samples=-1,
            reuse_actors=True,
            trial_name_creator=lambda trial: trial.config["cohort"].name,
            trial_dirname_creator=lambda trial: trial.config["cohort"].attempt,
        ),
        run_config=tune.RunConfig(
            name="sweep",
            storage_path=str(scratch / "tune"),
            verbose=0,
            callbacks=[_Listener(dispatcher, tick)],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    )
    try:
        tuner.fit()
    except Exception as error:
        raised: BaseException = error
        while type(raised).__name__ == "TuneError" and (inner := raised.__cause__ or raised.__context__):
            raised = inner  # Tune wraps what callbacks raise
        if not isinstance(raised, _Over):
            raise raised from None
