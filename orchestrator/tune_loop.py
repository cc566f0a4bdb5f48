"""Ray Tune, driven by the dispatcher. Every command makes a new Tuner, because the store is the only state."""

from pathlib import Path
from typing import Any

import ray
from ray import tune

from orchestrator.monitoring.watch import Watch
from orchestrator.options import MAX_TRIALS
from results.credentials import AWS_SECRETS, redact, remember_secrets
from trainables.environment import changed_environment
from trainables.experiment import Experiment
from trainables.worker.node import NodeRequirements
from trainables.worker.ray_internals import kill_trial, unwrap_tune_error
from trainables.worker.tune_adapter import CohortTrainable

STATUSES_PER_SECOND = 32  # from all trials together, at most, because Tune takes them one at a time


class _Stop(Exception):
    """Ends the Tuner without waiting for spare runs."""


class _DispatchingSearcher(tune.search.Searcher):
    """Gives Tune the dispatcher's cohorts as trials."""

    def __init__(self, watch: Watch) -> None:
        super().__init__()
        self.watch = watch

    def suggest(self, trial_id: str) -> Any:
        dispatcher, layout = self.watch.dispatcher, self.watch.current_layout()
        if dispatcher.state.is_finished:
            return tune.search.Searcher.FINISHED
        cohort = dispatcher.next_cohort(layout)
        if cohort is None:
            return None  # Tune asks again later
        status_seconds = max(1, layout.slots / STATUSES_PER_SECOND)
        return {"cohort": cohort, "resources": layout.resources, "status_seconds": status_seconds}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`_TrialEvents` hears of it, together with the cause of an error."""

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles searchers and callbacks, and nothing ever loads them


class _TrialEvents(tune.Callback):
    """Passes Tune's events to the dispatcher."""

    def __init__(self, watch: Watch) -> None:
        self.watch = watch

    def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:
        self.watch.update(_attempt(trial), result["status"])

    def on_trial_complete(self, trial: Any, **_: Any) -> None:
        self.watch.finish(_attempt(trial))

    def on_trial_error(self, trial: Any, **_: Any) -> None:
        details = redact(str(trial.get_error() or ""))
        self.watch.finish(_attempt(trial), f"Its worker was lost.\n{details}")

    def on_step_end(self, trials: list[Any], **_: Any) -> None:
        to_kill = self.watch.tick()
        if self.watch.should_stop():
            raise _Stop
        if to_kill:
            for trial in trials:
                if _attempt(trial) in to_kill:
                    kill_trial(trial)

    def __getstate__(self) -> dict[str, Any]:
        return {}


def _attempt(trial: Any) -> str:
    return str(trial.config["cohort"].attempt)


def run_trials(
    experiment: Experiment,
    requirements: NodeRequirements | None,
    watch: Watch,
    scratch: Path,
    trainable: type[CohortTrainable] = CohortTrainable,
) -> None:
    """Train on the connected cluster, until the plan is finished or the time is up."""
    tuner = tune.Tuner(
        trainable,
        param_space={
            "experiment": ray.put(experiment),
            "requirements": ray.put(requirements),
            "store": watch.dispatcher.state.ledger.store.address,
        },
        tune_config=tune.TuneConfig(
            search_alg=_DispatchingSearcher(watch),
            num_samples=-1,
            reuse_actors=True,
            trial_name_creator=lambda trial: trial.config["cohort"].name,
            trial_dirname_creator=_attempt,
        ),
        run_config=tune.RunConfig(
            name="sweep",
            storage_path=str(scratch / "tune"),
            verbose=0,
            callbacks=[_TrialEvents(watch)],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    )
    remember_secrets()
    # Tune would copy these keys to where the dashboard shows them.
    changes: dict[str, str | None] = dict.fromkeys(AWS_SECRETS)
    # It would also keep only one trial waiting, so an autoscaler would add only one node at a time.
    changes["TUNE_MAX_PENDING_TRIALS_PG"] = str(MAX_TRIALS)
    try:
        with changed_environment(changes):
            tuner.fit()
    except Exception as wrapped:
        error = unwrap_tune_error(wrapped)
        if not isinstance(error, _Stop):
            raise error from None
