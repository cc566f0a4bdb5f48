"""Handing runs to workers, and deciding who is at fault when they fail. No Ray is started."""

import io
import sys
from dataclasses import replace

import pytest
from rich.console import Console

from benchmarks.support.simulation import make_sweep, ratios
from orchestrator.blame import MAX_FAILURES, MAX_LOSSES
from orchestrator.cli.live import LiveDisplay, plain_lines
from orchestrator.cluster.hardware import TrialLayout
from orchestrator.dispatcher import Dispatcher
from orchestrator.listener import Listener
from orchestrator.monitoring.progress import ProgressMeter
from orchestrator.monitoring.stalls import WARNING_SECONDS, StallDetector
from orchestrator.state import SweepState
from results.store.ledger import Ledger
from results.store.records import Epoch, Failure, RunRecord
from search_spaces.candidates import BASELINE
from tests.support import make_experiment, train
from trainables.trial import Cohort, TrialStatus

ONE_WORKER = TrialLayout(1, 0, slots=1, cohort=8)
TWO_GPUS = TrialLayout(1, 1, slots=2, cohort=8)


class Warnings(Listener):
    def __init__(self):
        self.texts = []

    def warn(self, text):
        self.texts.append(text)


def dispatcher_for(tmp_path, count, seeds):
    sweep = make_sweep(ratios(count), test_images=0, grid=True, seeds=seeds)
    return Dispatcher(SweepState.to_continue(Ledger.open(str(tmp_path)), sweep), Warnings())


def record(dispatcher, cohort, runs):
    for run in runs:
        dispatcher.state.ledger.add_run("study", RunRecord(**run.id._asdict(), attempt=cohort.attempt))


@pytest.mark.parametrize(
    ("count", "seeds", "slots", "first_size"), [(4, 3, 2, 5), (3, 1, 2, 2), (24, 5, 8, 8), (3, 5, 16, 1), (9, 2, 3, 7)]
)
def test_no_worker_idles_while_another_has_runs_to_spare(tmp_path, count, seeds, slots, first_size):
    """A cohort is as large as one worker's share allows. With 20 runs for 16 workers, that is a single run."""
    dispatcher, layout = dispatcher_for(tmp_path, count, seeds), TrialLayout(1, 0, slots=slots, cohort=8)
    clock, ends, sizes = 0, {}, []
    while not dispatcher.state.is_finished:
        while cohort := dispatcher.next_cohort(layout):
            assert len({run.seed for run in cohort.runs}) == 1
            ends[cohort.attempt] = clock + len(cohort.runs)
            sizes.append(len(cohort.runs))
        clock += 1
        for attempt, trial in list(dispatcher.trials.items()):
            progress = 1 - (ends[attempt] - clock) / len(trial.cohort.runs)
            dispatcher.update(attempt, TrialStatus({run.candidate.network: progress for run in trial.cohort.runs}))
        for attempt in [attempt for attempt in dispatcher.trials if ends[attempt] == clock]:
            cohort = dispatcher.trials[attempt].cohort
            record(dispatcher, cohort, cohort.runs)
            dispatcher.finish(attempt)
    total = (count + 1) * seeds
    assert (clock, len(dispatcher.state.trained)) == (-(-total // slots), total)
    assert sizes[0] == max(sizes) == first_size


def test_a_candidate_that_always_fails_is_given_up_and_tried_again_next_time(tmp_path):
    dispatcher = dispatcher_for(tmp_path, 2, 5)
    state, broken = dispatcher.state, dispatcher.state.planner.design.listed[0]
    while cohort := dispatcher.next_cohort(ONE_WORKER):
        record(dispatcher, cohort, [run for run in cohort.runs if run.candidate != broken])
        failures = [Failure(**run.id._asdict(), cause="bug") for run in cohort.runs if run.candidate == broken]
        dispatcher.update(cohort.attempt, TrialStatus(failures=failures))
        dispatcher.finish(cohort.attempt)
    assert (state.is_finished, len(state.trained)) == (True, 10)
    assert [failure.gave_up for failure in state.ledger.failures("study", 0)] == [False] * (MAX_FAILURES - 1) + [True]
    assert [run.candidate for run in dispatcher_for(tmp_path, 2, 5).state.plan.todo] == [broken] * 5


def test_lost_workers_shrink_the_cohort_until_the_culprit_is_alone(tmp_path):
    dispatcher, sizes = dispatcher_for(tmp_path, 7, 1), []
    crasher = dispatcher.state.planner.design.listed[0]
    while cohort := dispatcher.next_cohort(ONE_WORKER):
        if any(run.candidate == crasher for run in cohort.runs):
            sizes.append(len(cohort.runs))
            dispatcher.finish(cohort.attempt, "Its worker was lost.")
        else:
            record(dispatcher, cohort, cohort.runs)
            dispatcher.finish(cohort.attempt)
    assert sizes == [8, 4, 2] + [1] * (MAX_LOSSES - 3)
    assert (dispatcher.state.evidence.given_up, len(dispatcher.state.trained)) == ({crasher.network}, 7)


def test_losses_between_checkpoints_are_never_a_failure(tmp_path):
    dispatcher = dispatcher_for(tmp_path, 1, 1)
    for step in range(1, 5 * MAX_LOSSES):
        cohort = dispatcher.next_cohort(ONE_WORKER)
        checkpointed = {run.candidate.network: step for run in cohort.runs}
        dispatcher.update(cohort.attempt, TrialStatus(checkpointed=checkpointed))
        dispatcher.finish(cohort.attempt, "Its worker was lost.")
    assert not dispatcher.state.failures


def run_on_two_gpus(dispatcher, crashes):
    """As Ray does, give each trial the first free GPU. A sound trial takes ten times as long as one that crashes."""
    busy = {}  # by GPU: the cohort, and when it ends
    for clock in range(2000):
        if dispatcher.state.is_finished:
            return
        for attempt, gpu in list(dispatcher.parked.items()):
            if gpu not in dispatcher.blame.retired_gpus:
                dispatcher.finish(attempt, "killed")
        for gpu in sorted({"GPU 0", "GPU 1"} - busy.keys() - set(dispatcher.parked.values())):
            if cohort := dispatcher.next_cohort(replace(TWO_GPUS, slots=2 - len(dispatcher.parked))):
                fault = "It is retired." if gpu in cohort.retired_gpus else None
                dispatcher.update(cohort.attempt, TrialStatus(gpu=gpu, gpu_fault=fault))
                if not fault:
                    busy[gpu] = cohort, clock + (1 if crashes(gpu, cohort) else 10)
        for gpu, (cohort, end) in list(busy.items()):
            if end == clock:
                del busy[gpu]
                if not crashes(gpu, cohort):
                    record(dispatcher, cohort, cohort.runs)
                dispatcher.finish(cohort.attempt, "CUDA error" if crashes(gpu, cohort) else None)
    pytest.fail("The sweep does not end.")


@pytest.mark.parametrize("bad_gpu", ["GPU 0", "GPU 1"])
def test_a_gpu_that_fails_only_after_its_first_step_is_retired_and_no_candidate_is_blamed(tmp_path, bad_gpu):
    dispatcher = dispatcher_for(tmp_path, 12, 3)
    run_on_two_gpus(dispatcher, lambda gpu, _: gpu == bad_gpu)
    assert (dispatcher.state.failures, len(dispatcher.state.trained)) == ([], 39)
    assert list(dispatcher.blame.retired_gpus) == [bad_gpu]


def test_a_candidate_that_crashes_every_gpu_is_given_up_and_no_gpu_stays_retired(tmp_path):
    dispatcher = dispatcher_for(tmp_path, 5, 3)
    crasher = dispatcher.state.planner.design.listed[2]
    run_on_two_gpus(dispatcher, lambda _, cohort: any(run.candidate == crasher for run in cohort.runs))
    assert (dispatcher.state.evidence.given_up, len(dispatcher.state.trained)) == ({crasher.network}, 15)
    assert not dispatcher.blame.retired_gpus


def test_a_step_that_hangs_is_named_and_then_stopped(tmp_path):
    dispatcher = dispatcher_for(tmp_path, 1, 1)
    attempt, detector = dispatcher.next_cohort(ONE_WORKER).attempt, StallDetector(dispatcher, 600)
    dispatcher.update(attempt, TrialStatus(activity="training se, seed 0", activity_count=7))
    began = dispatcher.trials[attempt].last_activity
    dispatcher.update(attempt, TrialStatus(activity="training se, seed 0", activity_count=7))
    assert (detector.find_hung(began + 5), dispatcher.listener.texts) == (set(), [])
    assert detector.find_hung(began + WARNING_SECONDS + 1) == set()
    assert ["training se, seed 0" in text for text in dispatcher.listener.texts] == [True]
    assert detector.find_hung(began + 601) == {attempt}


def test_a_larger_cohort_writes_no_more_checkpoints_a_minute():
    assert [Cohort((None,) * size, "a").checkpoint_interval for size in (1, 4, 5, 8)] == [60, 60, 75, 120]


def test_trials_wait_for_nodes_that_are_not_there_yet(tmp_path):
    dispatcher = dispatcher_for(tmp_path, 3, 5)
    while dispatcher.next_cohort(TrialLayout(1, 1, slots=0, cohort=8, pending=4)):
        pass
    assert [len(trial.cohort.runs) for trial in dispatcher.trials.values()] == [4] * 4


def test_a_node_that_must_emulate_the_precision_keeps_it_and_says_so_once(tiny_data, tmp_path, monkeypatch):
    monkeypatch.setattr("trainables.training.devices.has_native_bf16", lambda: False)
    experiment = make_experiment(tiny_data, "bf16", epochs=1, close_mosaic=0)
    status, [finished] = train(experiment, [BASELINE], tmp_path / "store")
    assert finished.about["precision"] == "bf16"
    dispatcher = dispatcher_for(tmp_path, 1, 1)
    cohort = dispatcher.next_cohort(ONE_WORKER)
    for _ in range(2):
        dispatcher.update(cohort.attempt, status)
    assert ["no native bfloat16" in text for text in dispatcher.listener.texts] == [True]


def test_progress_shows_each_runs_epoch_loss_and_latest_score(tmp_path):
    dispatcher = dispatcher_for(tmp_path, 1, 1)
    curve = (Epoch(loss=9, map50=0.5, map50_95=0.25), Epoch(loss=3.5))
    status = TrialStatus(progress={BASELINE.network: 0.025}, curves={BASELINE.network: curve})
    dispatcher.update(dispatcher.next_cohort(ONE_WORKER).attempt, status)
    text = plain_lines(ProgressMeter(dispatcher).measure())
    assert "baseline, seed 0: epoch 2.5/100, loss 3.500, mAP50-95 25.00" in text


def test_a_terminal_shows_the_wait_and_none_of_what_ray_prints(tmp_path, capsys):
    dispatcher, screen = dispatcher_for(tmp_path, 3, 5), io.StringIO()
    dispatcher.next_cohort(TrialLayout(1, 0, slots=0, cohort=8, pending=1))
    display = LiveDisplay(Console(file=screen, force_terminal=True, force_interactive=True, width=120))
    display.show(ProgressMeter(dispatcher).measure())
    print("noise")
    print("noise", file=sys.stderr)
    display.show(None)
    assert ("4 waiting for a worker" in screen.getvalue(), "noise" in screen.getvalue()) == (True, False)
    assert tuple(capsys.readouterr()) == ("noise\n", "noise\n")
