"""The real driver and Tune adapter, with a sleep in place of training."""

import io
import os
import random
import tempfile
import time
from pathlib import Path
from typing import Any

import ray

from orchestrator.cluster.hardware import TrialLayout
from results.store.ledger import Ledger
from results.store.records import Epoch, RunRecord, Score
from results.sweep import Sweep
from trainables.trial import Cohort, TrialStatus
from trainables.worker.tune_adapter import CohortTrainable

EPOCHS = 20


class StandIn(CohortTrainable):
    """It is sent the sweep and the seconds that a run takes, in place of an experiment.

    Each record says when and where its trial worked.
    """

    def work(self, cohort: Cohort, status: TrialStatus) -> None:
        sweep, seconds = ray.get(self.config["experiment"])
        ledger, began = Ledger.open(self.config["store"]), time.time()
        length = seconds * len(cohort.runs) * random.uniform(0.9, 1.1)
        for epoch in range(1, EPOCHS + 1):
            time.sleep(max(0, began + length * epoch / EPOCHS - time.time()))
            status.progress = {run.candidate.network: epoch / EPOCHS for run in cohort.runs}
            status.curves = {run.candidate.network: (Epoch(loss=1),) * epoch for run in cohort.runs}

        about = {"began": began, "ended": time.time(), "node": ray.get_runtime_context().get_node_id()}
        about |= {"gpus": os.environ.get("CUDA_VISIBLE_DEVICES"), "worker": os.getpid()}
        for run in cohort.runs:
            score = Score(**run.id._asdict(), map50_95=random.gauss(0.4, 0.01))
            ledger.add_run(sweep.experiment, RunRecord(**dict(score), attempt=cohort.attempt, about=about))
            if run.test:
                ledger.save_test(sweep.experiment, sweep.data.test.digest, score)


def stand_in_sweep(sweep: Sweep, store: str, layout: TrialLayout, seconds: float) -> list[dict[str, Any]]:
    """Run a sweep on the connected cluster. Returns when and where each trial worked."""
    # Imported here, so that the workers, which import this file too, start quickly.
    from orchestrator.cli.presenter import Presenter
    from orchestrator.dispatcher import Dispatcher
    from orchestrator.monitoring.tensorboard import CurveWriter
    from orchestrator.monitoring.watch import Watch
    from orchestrator.state import SweepState
    from orchestrator.tune_loop import run_trials

    state = SweepState.to_continue(Ledger.open(store), sweep)
    dispatcher = Dispatcher(state, Presenter(results=io.StringIO(), messages=io.StringIO()))
    with tempfile.TemporaryDirectory() as scratch, CurveWriter(Path(scratch, "curves")) as curves:
        watch = Watch(dispatcher, curves, lambda _: layout, wait_minutes=5)
        in_place_of_experiment: Any = (sweep, seconds)
        run_trials(in_place_of_experiment, None, watch, Path(scratch), StandIn)
    return list({record.attempt: record.about for record in state.evidence.runs.values()}.values())
