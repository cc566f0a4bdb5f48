"""The planner: a pure function from a sweep and its records so far to the next runs."""

from contextlib import suppress
from typing import TYPE_CHECKING

from orchestrator.planning import race
from orchestrator.planning.replay import Replay, Waiting
from results.sweep import FIRST_CONFIRMATION_SEED, Evidence, Plan, Run, Sweep
from search_spaces.candidates import BASELINE, Candidate, expand
from search_spaces.errors import InputError
from search_spaces.hashing import digest

if TYPE_CHECKING:
    from orchestrator.planning.searches import Searching


class Planner:
    def __init__(self, sweep: Sweep) -> None:
        """Raises InputError if any setting is impossible or the bounds leave too few runs."""
        self.sweep, rules, space = sweep, sweep.rules, sweep.space
        if rules.grid and space.searches_frequencies:
            raise InputError("--grid needs a list of candidates, and this space searches for its frequencies.")
        self.listed: list[Candidate] = [] if space.searches_frequencies else expand(space.axes, sweep.host)
        self.search = None if rules.grid else self._search()
        subject = sorted(each.network for each in self.listed) or space.axes.model_dump(exclude={"k"})
        self.question = digest(sweep.study, subject)

        size, least = (self.search.size, self.search.least) if self.search else (len(self.listed),) * 2
        self.confirming = 0 if rules.grid or rules.seeds == 1 else rules.seeds
        self.screens = not (self.confirming and len(self.listed) == 1)
        # The baseline's screening runs are only there to compare with, so under a bound it gets no more than others.
        self.baseline_seeds = rules.seeds * self.screens
        if self.screens and not rules.grid and (rules.max_runs or rules.max_hours):
            share = 1 if rules.max_hours else ((rules.max_runs or 0) - 2 * self.confirming) // (size + 1)
            self.baseline_seeds = min(max(share, 1), rules.seeds)
        self.reserved = self.baseline_seeds + 2 * self.confirming
        fewest = self.reserved + least * (rules.seeds if rules.grid else self.screens)
        if rules.max_runs and rules.max_runs < fewest:
            raise InputError(f"This sweep takes at least {fewest} runs. Raise --max-runs, or lower --seeds.")
        self.most = self.reserved + size + race.cost(race.schedule(size, rules.seeds), size, 1)

    def _search(self) -> "Searching | None":
        search, axes, host = self.sweep.space.search, self.sweep.space.axes, self.sweep.host
        if search is None or 0 < len(self.listed) <= search.trials:
            return None
        from orchestrator.planning import searches  # Optuna is slow to import

        if search.method == "optuna":
            return searches.AxisSearch(search, axes, host, self.listed)
        return (
            searches.TwoStep(axes, host)
            if search.method == "two_step"
            else searches.FrequencySearch(search, axes, host)
        )

    def plan(self, evidence: Evidence) -> Plan:
        rules = self.sweep.rules
        plan = Plan(self.question, candidates={BASELINE.network: BASELINE})
        if self.screens:
            plan.screened[BASELINE.network] = self.baseline_seeds
        replay = Replay(rules, evidence, plan, self.reserved)
        with suppress(Waiting):
            self._screen(replay)
            plan.stage, plan.total = "confirmation", self.reserved + replay.spent

        first = FIRST_CONFIRMATION_SEED
        sides = [BASELINE, plan.finalist] if plan.finalist else [BASELINE]
        test = bool(self.sweep.data.test.images)
        if plan.finalist or plan.stage != "confirmation":
            plan.confirmation = [Run(each, first + index, test) for index in range(self.confirming) for each in sides]
        # The baseline's runs are needed whoever wins, so they fill the gaps between rounds.
        certain = [Run(BASELINE, seed) for seed in range(self.baseline_seeds)] + plan.confirmation
        waited_for = {task.run for task in plan.todo}
        plan.blocking = len(plan.todo)
        plan.todo += [task for task in replay.unfinished(certain) if task.run not in waited_for]
        if plan.stage == "confirmation" and not plan.todo:
            plan.stage, plan.total = "finished", len(plan.tasks())
        if rules.max_runs or rules.max_hours:
            plan.spare, plan.total = [], min(plan.total, rules.max_runs or plan.total)
        return plan

    def _screen(self, replay: Replay) -> None:
        plan, rules = replay.plan, self.sweep.rules
        if not self.screens:
            plan.finalist = plan.candidates[self.listed[0].network] = self.listed[0]
            return
        field = self.listed
        if self.search:
            try:
                field = self.search.field(replay)
            except Waiting:
                plan.total = self.most
                raise
            plan.eliminated = plan.candidates.keys() - {each.network for each in (BASELINE, *field)}
        plan.stage = "screening"
        if rules.grid:
            plan.total = (len(field) + 1) * rules.seeds
            replay.scores(field, rules.seeds)
        elif winner := race.race(replay, field):
            plan.finalist = plan.candidates[winner.network]
