"""Sweeps with made-up scores, in memory or in a real store, and all that they show to a user."""

import io
import json
import random
from typing import NamedTuple

from benchmarks.analysis import synthetic_matches
from benchmarks.support.simulation import ratios
from orchestrator.outputs.publish import analyse, publish
from orchestrator.planning.planner import Planner
from orchestrator.state import SweepState
from results.analysis.summary import Summary
from results.output_folder import OutputFolder
from results.plan import Evidence
from results.report.terminal import plain_console, print_summary
from results.store.ledger import Ledger
from results.store.records import Epoch, Failure, HalfScores, RunRecord, Score
from search_spaces.candidates import BASELINE
from search_spaces.frequencies import TABLES

FCA = {"variant": "fca", "stages": [["p3"]], "k": [1, 2, 4]}
SPACES = {
    "race": ratios(12),
    "optuna": ratios(40) | {"search": {"method": "optuna", "trials": 14}},
    "frequencies": {"axes": FCA, "search": {"method": "frequencies", "trials": 12}},
    "two_step": {"axes": FCA, "search": "two_step"},
}
DIVERGED, FAILED = "diverged", "failed"  # what a scoring function may return in place of a score


def noisy(run_id, images, salt=0, sd=0.01):
    """A score of about 40 points. Those of one run on different images have nothing in common."""
    return random.Random(f"{run_id}{images}{salt}").gauss(0.4, sd)


def gaining(gain):
    """A scoring function by which every candidate clearly gains so much."""
    return lambda run, images: noisy(run.id, images, sd=0.001) + (0 if run.candidate == BASELINE else gain)


def score(run_id, value):
    return Score(**run_id._asdict(), map50=value, map50_95=value)


def record_of(run_id, salt=0):
    return RunRecord(**dict(score(run_id, noisy(run_id, "val", salt))), seconds=60, picked=TABLES["bot"][:4])


def drive(sweep, order, salt=0, extras=False, given_up=frozenset(), held_out_salt=0):
    """Finish runs a few at a time in a random order, with a new planner now and then, as after a restart."""
    evidence, planner = Evidence({}, {}, given_up, {} if sweep.val_half else None), Planner(sweep)

    def finish(run_id, test):
        evidence.runs[run_id] = record_of(run_id, salt)
        if test:
            evidence.tests[run_id] = score(run_id, noisy(run_id, "test", held_out_salt))
        if sweep.val_half:
            choosing, held_out = noisy(run_id, "choosing", salt), noisy(run_id, "held out", held_out_salt)
            evidence.runs[run_id] = evidence.runs[run_id].model_copy(update={"map50_95": (choosing + held_out) / 2})
            evidence.halves[run_id] = HalfScores(
                **run_id._asdict(), choosing=score(run_id, choosing), held_out=score(run_id, held_out)
            )

    while (plan := planner.plan(evidence)).stage != "finished":
        assert len(plan.runs()) <= plan.total
        offered = plan.todo + plan.spare
        for run in order.sample(offered, order.randint(1, len(offered))):
            finish(run.id, run.test)
            for seed in range(8 if extras else 0):
                finish(run.id._replace(seed=seed), test=True)
        if order.random() < 0.2:
            planner = Planner(sweep)
    return plan, evidence


def with_data(sweep, **facts):
    return sweep.model_copy(update={"data": sweep.data.model_copy(update=facts)})


def finish_in_store(sweep, ledger, scoring):
    """Write every run that the sweep asks for. `scoring` gives a score from a run and the name of some images."""
    ledger.save_sweep(sweep)
    state = SweepState.to_continue(ledger, sweep)
    while not state.is_finished:
        for run in state.plan.todo:
            if scoring(run, "val") == FAILED:
                state.add_failure("a" * 12, Failure(**run.id._asdict(), cause="It broke.", gave_up=True))
            else:
                _store_run(sweep, ledger, run, scoring)
                state.reload(run)
        state.replan()
    state.spend_look()
    return state


def _store_run(sweep, ledger, run, scoring):
    has_diverged = scoring(run, "val") == DIVERGED

    def scored(images, count):
        if has_diverged:
            return score(run.id, 0)
        if not sweep.val_half:
            return score(run.id, scoring(run, images))
        # The halves are scored from detections, so there the value is the share of objects that the run finds.
        matches = synthetic_matches(count, len(sweep.data.classes), run.seed, scoring(run, images), detections=20)
        return score(run.id, scoring(run, images)).model_copy(
            update={"matches": ledger.add_blob("matches", matches.to_bytes())}
        )

    on_val = scored("val", sweep.data.val.images)
    record = RunRecord(
        **dict(on_val),
        status="diverged" if has_diverged else "done",
        curve=(Epoch(loss=2), Epoch(loss=1, map50=on_val.map50, map50_95=on_val.map50_95)),
        picked=TABLES["bot"][:4],
    )
    ledger.add_run(sweep.experiment, record)
    if run.test:
        ledger.save_test(sweep.experiment, sweep.data.test.digest, scored("test", sweep.data.test.images))


class Shown(NamedTuple):
    """All that a user can read about a sweep."""

    state: SweepState
    summary: Summary
    terminal: str
    files: dict[str, bytes]

    @property
    def verdict(self):
        return self.summary.verdict

    @property
    def json(self):
        return json.loads(self.files["summary.json"])

    def text(self, name):
        return self.files[name].decode()


def terminal_text(summary):
    text = io.StringIO()
    print_summary(plain_console(text), summary)
    return text.getvalue()


def show(state, out):
    findings = analyse(state)
    publish(state, findings, OutputFolder(out))
    files = {path.relative_to(out).as_posix(): path.read_bytes() for path in out.rglob("*") if path.is_file()}
    return Shown(state, findings.summary, terminal_text(findings.summary), files)


def run_and_show(sweep, folder, scoring):
    return show(finish_in_store(sweep, Ledger.open(str(folder / "store")), scoring), folder / "out")


def run_and_summarize(sweep, folder, scoring):
    """Quicker than `run_and_show`, because it draws no figures."""
    return analyse(finish_in_store(sweep, Ledger.open(str(folder / "store")), scoring)).summary
