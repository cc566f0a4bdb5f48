import io
import sys

import pytest
from rich.console import Console
from trainables.job import Cohort, TrialStatus

from benchmarks.support.simulation import make_sweep, ratios
from orchestrator.cluster.hardware import Machine, Request, TrialLayout, weakest
from orchestrator.dispatcher import MAX_FAILURES, MAX_LOSSES, Dispatcher
from orchestrator.monitoring.progress import Display
from orchestrator.planning.planner import Planner
from results.store.ledger import Ledger, open_store
from results.store.records import Failure, RunRecord, Setup
from search_spaces.candidates import BASELINE
from search_spaces.errors import InputError
from tests.support import make_experiment, train

GB = 2**30


def dispatcher_for(tmp_path, count, seeds):
    return Dispatcher(Planner(make_sweep(ratios(count), grid=True, seeds=seeds)), Ledger(open_store(str(tmp_path))))


def finish(dispatcher, cohort, tasks):
    for task in tasks:
        dispatcher.ledger.add_run("study", RunRecord(**task.run._asdict(), attempt=cohort.attempt))


@pytest.mark.parametrize(("count", "seeds", "slots"), [(4, 3, 2), (3, 1, 2), (24, 5, 8), (3, 5, 16), (9, 2, 3)])
def test_no_worker_idles_while_another_has_runs_to_spare(tmp_path, count, seeds, slots):
    dispatcher, layout = dispatcher_for(tmp_path, count, seeds), TrialLayout(1, 0, 0, slots, 8)
    clock, ends, cohorts = 0, {}, 0
    while dispatcher.plan.stage != "finished":
        while cohort := dispatcher.launch(layout, 60):
            assert len({task.seed for task in cohort.tasks}) == 1
            ends[cohort.attempt], cohorts = clock + len(cohort.tasks), cohorts + 1
        clock += 1
        for attempt, flight in list(dispatcher.flights.items()):
            tasks = flight.cohort.tasks
            dispatcher.hear(
                attempt, TrialStatus({t.run.network: 1 - (ends[attempt] - clock) / len(tasks) for t in tasks})
            )
        for attempt in [attempt for attempt in dispatcher.flights if ends[attempt] == clock]:
            finish(dispatcher, dispatcher.flights[attempt].cohort, dispatcher.flights[attempt].cohort.tasks)
            dispatcher.land(attempt)
    total = (count + 1) * seeds
    assert (clock, len(dispatcher.trained)) == (-(-total // slots), total)
    assert cohorts < total or total < 2 * slots


def test_a_candidate_that_always_fails_is_given_up_and_tried_again_next_time(tmp_path):
    dispatcher = dispatcher_for(tmp_path, 2, 5)
    broken = dispatcher.planner.listed[0]
    while cohort := dispatcher.launch(TrialLayout(1, 0, 0, 1, 8), 60):
        finish(dispatcher, cohort, [task for task in cohort.tasks if task.candidate != broken])
        failures = [Failure(**task.run._asdict(), cause="bug") for task in cohort.tasks if task.candidate == broken]
        dispatcher.hear(cohort.attempt, TrialStatus(failures=failures))
        dispatcher.land(cohort.attempt)
    assert (dispatcher.plan.stage, len(dispatcher.trained)) == ("finished", 10)
    assert [failure.gave_up for failure in dispatcher.ledger.failures("study", 0)] == [False] * (MAX_FAILURES - 1) + [
        True
    ]
    assert [task.candidate for task in dispatcher_for(tmp_path, 2, 5).plan.todo] == [broken] * 5


def test_lost_workers_shrink_the_cohort_until_the_culprit_is_alone(tmp_path):
    dispatcher, sizes = dispatcher_for(tmp_path, 7, 1), []
    crasher = dispatcher.planner.listed[0]
    while cohort := dispatcher.launch(TrialLayout(1, 0, 0, 1, 8), 60):
        crashed = any(task.candidate == crasher for task in cohort.tasks)
        sizes += [len(cohort.tasks)] * crashed
        finish(dispatcher, cohort, [] if crashed else cohort.tasks)
        dispatcher.land(cohort.attempt, "Its worker was lost." if crashed else None)
    assert sizes == [8, 4, 2] + [1] * (MAX_LOSSES - 3)
    assert (dispatcher.evidence.given_up, len(dispatcher.trained)) == ({crasher.network}, 7)


def test_losses_between_checkpoints_are_never_a_failure(tmp_path):
    dispatcher = dispatcher_for(tmp_path, 1, 1)
    for step in range(1, 5 * MAX_LOSSES):
        cohort = dispatcher.launch(TrialLayout(1, 0, 0, 1, 8), 60)
        dispatcher.hear(cohort.attempt, TrialStatus(checkpointed={task.run.network: step for task in cohort.tasks}))
        dispatcher.land(cohort.attempt, "Its worker was lost.")
    assert not dispatcher.failures


@pytest.mark.parametrize(
    ("machine", "asked", "runs", "setup", "layout"),
    [
        (Machine(2, 20 * GB, native_bf16=True), {}, 15, ("bf16", 1), TrialLayout(1, 0, 0, 2, 8)),
        (Machine(16, 64 * GB), {}, 4, ("fp32", 4), TrialLayout(4, 0, 0, 4, 8)),
        (Machine(16, 4 * GB), {}, 50, ("fp32", 8), TrialLayout(8, 0, 0, 1, 1)),
        (Machine(16, 64 * GB, 2, 24 * GB), {}, 15, ("fp16", 1), TrialLayout(8, 1, 7, 2, 8)),
        (Machine(16, 64 * GB, 1, 24 * GB), {"gpus_asked": 0.25}, 15, ("fp16", 1), TrialLayout(4, 0.25, 3, 4, 8)),
        (Machine(16, 64 * GB, 1, 24 * GB), {"gpus_asked": 0, "cpus": 2}, 15, ("fp32", 2), TrialLayout(2, 0, 0, 8, 8)),
    ],
)
def test_layouts_use_the_whole_machine(tiny_data, machine, asked, runs, setup, layout):
    study = make_experiment(tiny_data, imgsz=640, batch=16)
    request = Request(machine, study.recipe, study.model, **asked)
    assert request.setup(runs) == Setup(precision=setup[0], threads=setup[1])
    found = request.layout(request.setup(runs))
    assert (found.cpus, found.gpus, found.loaders, found.slots) == (
        layout.cpus,
        layout.gpus,
        layout.loaders,
        layout.slots,
    )
    assert found.whole_gpus == machine.gpus * bool(layout.gpus)
    assert found.cohort >= layout.cohort


def test_a_gpus_precision_is_not_carried_to_a_cpu_silently(tiny_data):
    study = make_experiment(tiny_data)
    with pytest.raises(InputError, match="float16 on GPUs"):
        Request(Machine(2, 20 * GB), study.recipe, study.model).layout(Setup(precision="fp16", threads=1))


def test_a_larger_cohort_writes_no_more_checkpoints_a_minute():
    assert [Cohort((None,) * size, "a").checkpoint_interval for size in (1, 4, 5, 8)] == [60, 60, 75, 120]


def test_trials_wait_for_nodes_that_are_not_there_yet(tmp_path):
    dispatcher = dispatcher_for(tmp_path, 3, 5)
    while dispatcher.launch(TrialLayout(1, 1, 0, 0, 8, pending=4), 60):
        pass
    assert [len(flight.cohort.tasks) for flight in dispatcher.flights.values()] == [4] * 4


def test_unlike_nodes_get_a_trial_and_a_precision_that_suit_them_all(tiny_data):
    study = make_experiment(tiny_data)
    new, old = Machine(32, 32 * GB, native_bf16=True), Machine(4, 64 * GB)
    assert weakest([new, old]) == Machine(4, 4 * GB)
    precisions = [
        Request(weakest(nodes), study.recipe, study.model).setup(8).precision for nodes in ([new], [new, old])
    ]
    assert precisions == ["bf16", "fp32"]
    gpus = [Machine(48, 192 * GB, 8, 40 * GB), Machine(8, 32 * GB, 1, 16 * GB)]
    request = Request(weakest(gpus), study.recipe, study.model)
    assert [request.layout(request.setup(8)).fits(each.cpus, each.gpus) for each in gpus] == [8, 1]


def test_a_node_that_must_emulate_the_precision_keeps_it_and_says_so_once(tiny_data, tmp_path, monkeypatch):
    monkeypatch.setattr("trainables.training.cohort.native_bf16", lambda: False)
    report, [record] = train(
        make_experiment(tiny_data, "bf16", epochs=1, close_mosaic=0), [BASELINE], tmp_path / "store"
    )
    assert record.about["precision"] == "bf16"
    dispatcher = dispatcher_for(tmp_path, 1, 1)
    cohort = dispatcher.launch(TrialLayout(1, 0, 0, 1, 8), 60)
    for _ in range(2):
        dispatcher.hear(cohort.attempt, report)
    assert ["no native bfloat16" in line for line in dispatcher.news] == [True]


def test_a_terminal_shows_the_wait_and_none_of_what_ray_prints(tmp_path, capsys):
    dispatcher, screen = dispatcher_for(tmp_path, 3, 5), io.StringIO()
    dispatcher.launch(TrialLayout(1, 0, 0, 0, 8, pending=1), 60)
    with Display(Console(file=screen, force_terminal=True, force_interactive=True, width=120), dispatcher):
        print("noise")
        print("noise", file=sys.stderr)
    assert ("waiting for a place" in screen.getvalue(), "noise" in screen.getvalue()) == (True, False)
    assert tuple(capsys.readouterr()) == ("noise\n", "noise\n")
