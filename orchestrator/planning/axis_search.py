"""Searching over a space's axes, with Optuna's TPE sampler."""

from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution

from orchestrator.planning.proposer import Proposer
from orchestrator.planning.replay import Replay
from orchestrator.planning.search import SearchStrategy, optimize
from search_spaces.candidates import Candidate, HostModel, label
from search_spaces.space import Axes, Search


class AxisSearch(SearchStrategy):
    """Proposes some of the space's `listed` candidates. Optuna sees each value of an axis as its label."""

    proposer: Proposer

    def __init__(self, search: Search, axes: Axes, host: HostModel, listed: Sequence[Candidate]) -> None:
        self.most_runs = search.trials
        self.fewest_runs = 1
        self.first_batch = min(search.batch, search.trials)
        self.first_candidates = []
        self._search = search
        self._host = host
        self._by_network = {candidate.network: candidate for candidate in listed}
        self._values = {axis: {label(value): value for value in values} for axis, values in axes if values}
        distributions = {axis: CategoricalDistribution(list(values)) for axis, values in self._values.items()}
        self.proposer = Proposer(self._suggest, distributions, lambda seed: optuna.samplers.TPESampler(seed=seed))

    def _suggest(self, trial: optuna.Trial) -> Candidate:
        def choose(axis: str) -> Any:
            return self._values[axis][trial.suggest_categorical(axis, list(self._values[axis]))]

        axes = self._host.axes_of(choose("variant"))
        setting = {axis: choose(axis) for axis in axes if axis in self._values}
        return self._by_network[self._host.candidate("", setting).network]

    def find_entrants(self, replay: Replay) -> list[Candidate]:
        return optimize(replay, self.proposer, self._search)
