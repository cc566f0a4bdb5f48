"""The real driver and Tune adapter, with a sleep in place of training."""

import io
import os
import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from trainables.job import Cohort, TrialStatus

from orchestrator.cluster.hardware import TrialLayout
from orchestrator.dispatcher import Dispatcher
from orchestrator.monitoring.progress import Display, NodeTimeout
from orchestrator.planning.planner import Planner
from results.report.terminal import plain_console
from results.store.ledger import Ledger, open_store
from results.store.records import Epoch, RunRecord
from results.sweep import Sweep
from trainables.worker.tune_adapter import CohortTrainable

EPOCHS = 20


class StandIn(CohortTrainable):
    """Its study is the seconds that a run takes. Each record says when and where its trial worked."""

    def work(self, cohort: Cohort, report: TrialStatus) -> None:
        seconds: Any = self.study
        ledger, began, tasks = Ledger(open_store(self.config["store"])), time.time(), cohort.tasks
        length = seconds * len(tasks) * random.uniform(0.9, 1.1)
        for epoch in range(1, EPOCHS + 1):
            time.sleep(max(0, began + length * epoch / EPOCHS - time.time()))
            report.progress = {task.run.network: epoch / EPOCHS for task in tasks}
            report.curves = {task.run.network: (Epoch(loss=1),) * epoch for task in tasks}
        about = {"began": began, "ended": time.time(), "node": ray.get_runtime_context().get_node_id()}
        about |= {"gpus": os.environ.get("CUDA_VISIBLE_DEVICES"), "worker": os.getpid()}
        for task in tasks:
            score = random.gauss(0.4, 0.01)
            record = RunRecord(**task.run._asdict(), map50_95=score, attempt=cohort.attempt, about=about)
            ledger.add_run("study", record)


def stand_in_sweep(
    sweep: Sweep, store: str, lay_out: Callable[[], TrialLayout], seconds: float
) -> list[dict[str, Any]]:
    """On the connected cluster. Returns when and where each trial worked."""
    # Here, because they bring in torch, and 64 workers with it would not fit into one machine's memory.
    from orchestrator.watch import Watch

    from orchestrator.monitoring.prometheus import Monitor
    from orchestrator.monitoring.tensorboard import Curves
    from orchestrator.tune_loop import run_trials

    dispatcher = Dispatcher(Planner(sweep), Ledger(open_store(store)))
    with tempfile.TemporaryDirectory() as scratch, Display(plain_console(io.StringIO()), dispatcher) as display:
        curves, monitor = Curves(Path(scratch, "curves")), Monitor(dispatcher, EPOCHS)
        study: Any = seconds
        run_trials(
            study,
            None,
            Watch(dispatcher, display, curves, monitor, lay_out, NodeTimeout(5)),
            60,
            Path(scratch),
            StandIn,
        )
    return list({record.attempt: record.about for record in dispatcher.evidence.runs.values()}.values())
