"""One pass over a sweep's decisions, which stops at the first that needs a run that has not finished."""

import math
from collections.abc import Iterable, Sequence

from results.plan import Evidence, Plan, Run
from results.store.records import RunId
from results.sweep import Rules
from search_spaces.candidates import BASELINE, Candidate

TIME_USED = 0.85  # of --max-hours. The rest is for start-up, and for workers that wait for a round to end.


class Waiting(Exception):
    """The next decision needs the runs in `plan.awaited`."""


class Replay:
    """Decisions see records only through `scores`, so other runs that the store happens to hold cannot sway them."""

    def __init__(self, rules: Rules, evidence: Evidence, plan: Plan, reserved: int) -> None:
        """`plan` is filled in as decisions are made. `reserved` runs are kept for the baseline and for confirmation."""
        self.rules = rules
        self.evidence = evidence
        self.plan = plan
        self.reserved = reserved
        self.spent = 0  # runs that screening has asked for
        self.latest_scores: dict[str, list[float]] = {}  # from the last call of `scores`, even if it had to wait
        self._seconds: dict[RunId, float] = {}

    def scores(self, candidates: Sequence[Candidate], seeds: int) -> dict[str, list[float]]:
        """Ask for each candidate's scores on the seeds from 0 to `seeds` - 1.

        Returns them by network, without candidates that were given up. A diverged run scores 0.
        Raises Waiting if any is missing.
        """
        plan = self.plan
        self.latest_scores = {}
        missing: list[Run] = []
        for candidate in candidates:
            network = candidate.network
            plan.candidates.setdefault(network, candidate)
            asked_before = plan.screened.get(network, 0)
            plan.screened[network] = max(asked_before, seeds)
            self.spent += max(0, seeds - asked_before)
            missing += self._read_scores(candidate, seeds)
        if missing:
            baseline_seeds = range(min(seeds, plan.screened[BASELINE.network]))
            missing[:0] = self.unfinished(Run(BASELINE, seed, plan.tests_screening) for seed in baseline_seeds)
            plan.awaited = sorted(missing, key=lambda run: run.seed)
            raise Waiting
        return self.latest_scores

    def _read_scores(self, candidate: Candidate, seeds: int) -> list[Run]:
        """Put a candidate's scores into `latest_scores` if it has them all. Returns the runs that it lacks."""
        evidence, network = self.evidence, candidate.network
        scores, lacking = [], []
        for seed in range(seeds):
            run_id = RunId(network, seed)
            score = evidence.screening_score(run_id)
            if score is None or (self.plan.tests_screening and run_id not in evidence.tests):
                lacking.append(Run(candidate, seed, self.plan.tests_screening))
            else:
                scores.append(score)
        if lacking:
            return [] if network in evidence.given_up else lacking
        self.latest_scores[network] = [score.of(self.rules.metric) for score in scores]
        if self.rules.max_hours:
            self._seconds.update((score.run_id, evidence.runs[score.run_id].seconds) for score in scores)
        return []

    def ranked(self, candidates: Sequence[Candidate], seeds: int) -> list[Candidate]:
        """Ask for the same scores, and return the candidates with the best first. Ties keep their order."""
        scores = self.scores(candidates, seeds)
        scored = [candidate for candidate in candidates if candidate.network in scores]
        return sorted(scored, key=lambda candidate: -sum(scores[candidate.network]))

    def unfinished(self, runs: Iterable[Run]) -> list[Run]:
        """Those of these runs that are still to be trained."""
        evidence = self.evidence
        return [run for run in runs if run.candidate.network not in evidence.given_up and not evidence.is_done(run)]

    def runs_left(self) -> float:
        """How many more runs screening may ask for, within --max-runs and --max-hours."""
        rules = self.rules
        allowed = rules.max_runs or math.inf
        total_seconds = sum(self._seconds.values())
        if rules.max_hours and total_seconds:
            seconds_per_run = total_seconds / len(self._seconds)
            allowed = min(allowed, int(TIME_USED * rules.max_hours * 3600 * rules.slots / seconds_per_run))
        return allowed - self.reserved - self.spent
