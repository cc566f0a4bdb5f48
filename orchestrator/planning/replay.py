"""One pass over a sweep's decisions, which stops at the first that needs a run not yet in."""

import math
from collections.abc import Sequence

from results.store.records import RunId
from results.sweep import Evidence, Plan, Rules, Run
from search_spaces.candidates import BASELINE, Candidate

TIME_USED = 0.85  # of --max-hours; the rest is for start-up and for workers that wait on a round


class Waiting(Exception):
    """The next decision needs the plan's unfinished runs."""


class Replay:
    """Decisions see records only through `scores`, so other runs in the store cannot sway them."""

    def __init__(self, rules: Rules, evidence: Evidence, plan: Plan, reserved: int) -> None:
        """`reserved` counts the runs of the baseline and of confirmation."""
        self.rules, self.evidence, self.plan, self.reserved = rules, evidence, plan, reserved
        self.spent = 0  # runs asked for
        self.finished: dict[str, list[float]] = {}  # the last scores asked for, of those that have them all
        self._seconds: dict[RunId, float] = {}

    def scores(self, candidates: Sequence[Candidate], seeds: int) -> dict[str, list[float]]:
        """By network, for the seeds from 0. A candidate that was given up is left out."""
        plan, runs, metric = self.plan, self.evidence.runs, self.rules.metric
        self.finished, missing = {}, []
        for candidate in candidates:
            network = candidate.network
            plan.candidates.setdefault(network, candidate)
            before = plan.screened.get(network, 0)
            plan.screened[network] = max(before, seeds)
            self.spent += max(0, seeds - before)
            found = [record for seed in range(seeds) if (record := runs.get(RunId(network, seed)))]
            if len(found) == seeds:
                self.finished[network] = [record.of(metric) for record in found]
                if self.rules.max_hours:
                    self._seconds.update((record.run, record.seconds) for record in found)
            elif network not in self.evidence.given_up:
                missing += [Run(candidate, seed) for seed in range(seeds) if RunId(network, seed) not in runs]
        if missing:
            due = (Run(BASELINE, seed) for seed in range(min(seeds, plan.screened[BASELINE.network])))
            plan.todo = sorted([*self.unfinished(list(due)), *missing], key=lambda task: task.seed)
            raise Waiting
        return self.finished

    def ranked(self, candidates: Sequence[Candidate], seeds: int) -> list[Candidate]:
        """Best first. A diverged run counts as 0, and ties keep their order."""
        scores = self.scores(candidates, seeds)
        return sorted((each for each in candidates if each.network in scores), key=lambda c: -sum(scores[c.network]))

    def unfinished(self, tasks: Sequence[Run]) -> list[Run]:
        evidence = self.evidence
        return [task for task in tasks if task.candidate.network not in evidence.given_up and not task.done(evidence)]

    def room(self) -> float:
        """Runs that screening may still ask for, within --max-runs and --max-hours."""
        rules = self.rules
        allowed = rules.max_runs or math.inf
        if rules.max_hours and (seconds := sum(self._seconds.values())):
            each = seconds / len(self._seconds)
            allowed = min(allowed, int(TIME_USED * rules.max_hours * 3600 * rules.slots / each))
        return allowed - self.reserved - self.spent
