"""The planner: a pure function from a sweep and its records so far to the runs that it needs next."""

from collections.abc import Sequence
from contextlib import suppress

from orchestrator.planning import race
from orchestrator.planning.design import Design, listed_candidates
from orchestrator.planning.replay import Replay, Waiting
from results.plan import Evidence, Plan, Run
from results.sweep import Sweep
from search_spaces.candidates import BASELINE, Candidate
from search_spaces.hashing import digest
from search_spaces.space import Space


def question_of(experiment: str, space: Space, listed: Sequence[Candidate]) -> str:
    """Name what a sweep asks: these candidates, in this experiment. More seeds or another metric ask the same."""
    if listed:
        return digest(experiment, sorted(candidate.network for candidate in listed))
    return digest(experiment, {axis: values for axis, values in space.axes.key_fields().items() if axis != "k"})


def question_of_sweep(sweep: Sweep) -> str:
    return question_of(sweep.experiment, sweep.space, listed_candidates(sweep.space, sweep.host))


class Planner:
    """Each call of `plan` replays all of the sweep's decisions, and stops at the first that lacks a run.

    So a lost worker, a restarted command, more seeds and reused runs are all the same case.
    """

    def __init__(self, sweep: Sweep, design: Design | None = None) -> None:
        """Pass the sweep's `design` if it is at hand, because a large one takes seconds to make."""
        self.sweep = sweep
        self.design = design or Design(sweep.space, sweep.host, sweep.rules)
        self.question = question_of(sweep.experiment, sweep.space, self.design.listed)

    def plan(self, evidence: Evidence) -> Plan:
        sweep, design = self.sweep, self.design
        plan = Plan(self.question, candidates={BASELINE.network: BASELINE})
        plan.tests_screening = sweep.rules.grid and sweep.has_test_split and sweep.revision >= 2
        if design.screens:
            plan.screened[BASELINE.network] = design.baseline_seeds
        if start := sweep.start_candidate:
            plan.start = Run(start, 0, sweep.has_test_split)

        replay = Replay(sweep.rules, evidence, plan, design.reserved_runs)
        with suppress(Waiting):
            self._choose_finalist(replay)
            plan.stage = "confirmation"
            plan.total = design.reserved_runs + replay.spent
        plan.confirmation = self._confirmation(plan)

        awaited = {run.id for run in plan.awaited}
        plan.later = [run for run in replay.unfinished(self._certain_runs(plan, evidence)) if run.id not in awaited]
        if plan.stage == "confirmation" and not plan.todo:
            plan.stage = "finished"
            plan.total = len(plan.runs())
        if sweep.rules.max_runs or sweep.rules.max_hours:
            plan.spare = []
            plan.total = min(plan.total, sweep.rules.max_runs or plan.total)
        return plan

    def _choose_finalist(self, replay: Replay) -> None:
        """Replay the search and the race. Raises Waiting at the first decision that lacks a run."""
        plan, design, rules = replay.plan, self.design, self.sweep.rules
        if not design.screens:
            [lone] = design.listed
            plan.finalist = plan.candidates[lone.network] = lone
            return

        entrants = design.listed
        if design.search:
            plan.total = design.most_runs
            entrants = design.search.find_entrants(replay)
            plan.eliminated = plan.candidates.keys() - {candidate.network for candidate in (BASELINE, *entrants)}
        plan.stage = "screening"
        if rules.grid:
            plan.total = (len(entrants) + 1) * rules.seeds
            replay.scores(entrants, rules.seeds)
        elif winner := race.race(replay, entrants):
            plan.finalist = plan.candidates[winner.network]

    def _confirmation(self, plan: Plan) -> list[Run]:
        """The runs on fresh seeds. Until there is a finalist, only the baseline's are known."""
        all_have_failed = plan.stage == "confirmation" and plan.finalist is None
        if all_have_failed:
            return []
        sides = [BASELINE, plan.finalist] if plan.finalist else [BASELINE]
        first = self.sweep.earlier_use.first_fresh_seed
        seeds = range(first, first + self.design.confirmation_seeds)
        return [Run(candidate, seed, self.sweep.has_test_split) for seed in seeds for candidate in sides]

    def _certain_runs(self, plan: Plan, evidence: Evidence) -> list[Run]:
        """The runs that are needed whoever wins. They keep workers busy between the rounds of a race."""
        runs = [plan.start] if plan.start else []
        if evidence.to_mend:
            return runs + plan.runs()
        runs += [Run(BASELINE, seed, plan.tests_screening) for seed in range(self.design.baseline_seeds)]
        return runs + plan.confirmation
