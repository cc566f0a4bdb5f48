"""Ways to find the field for a race where not every combination is tried. Each point costs one run, on seed 0."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution

from orchestrator.planning import frequency_sampler
from orchestrator.planning.proposer import Proposer
from orchestrator.planning.replay import Replay
from results.store.records import RunId
from results.sweep import Proposal
from search_spaces.candidates import RELAXED, Candidate, HostModel, label
from search_spaces.frequencies import COUNTS, TABLES, Pair
from search_spaces.space import Axes, Search

RELAXED_GROUPS = 16


class Searching(ABC):
    size: int  # the runs it takes, at most
    least: int  # and at least
    proposer: Proposer | None = None

    @abstractmethod
    def field(self, replay: Replay) -> list[Candidate]: ...

    def _tell(self, replay: Replay, batch: Sequence[Proposal]) -> None:
        scores = replay.scores([each.candidate for each in batch], 1)
        replay.plan.proposals += [each._replace(value=scores.get(each.candidate.network, [None])[0]) for each in batch]

    def _optimize(self, replay: Replay, search: Search) -> list[Candidate]:
        assert self.proposer
        history = replay.plan.proposals
        # Under a bound, a third of the runs is left for the race.
        while (size := int(min(search.batch, search.trials - len(history), replay.room() - len(history) // 2))) > 0:
            if not (batch := self.proposer.batch(history, size)):
                break
            self._tell(replay, batch)
        return [each.candidate for each in history]


class AxisSearch(Searching):
    """TPE over a space's axes."""

    def __init__(self, search: Search, axes: Axes, host: HostModel, listed: Sequence[Candidate]) -> None:
        self.search, self.host = search, host
        self.size, self.least = search.trials, 1
        self.listed = {candidate.network: candidate for candidate in listed}
        self.values = {axis: {label(value): value for value in values} for axis, values in axes if values}
        distributions = {axis: CategoricalDistribution(list(values)) for axis, values in self.values.items()}
        self.proposer = Proposer(self._suggest, distributions, lambda seed: optuna.samplers.TPESampler(seed=seed))

    def _suggest(self, trial: optuna.Trial) -> Candidate:
        def choose(axis: str) -> Any:
            return self.values[axis][trial.suggest_categorical(axis, list(self.values[axis]))]

        setting = {axis: choose(axis) for axis in self.host.axes_of(choose("variant")) if axis in self.values}
        return self.listed[self.host.candidate("", setting).network]

    def field(self, replay: Replay) -> list[Candidate]:
        return self._optimize(replay, self.search)


class _OverFrequencies(Searching):
    def __init__(self, axes: Axes, host: HostModel) -> None:
        self.host = host
        self.shared = {axis: values[0] for axis, values in axes if values and axis != "k"}
        self.counts = sorted({1, *(axes.k or COUNTS[:-1])})
        self.pairs = host.usable_pairs(*host.table.resolve(axes.stages[0]))
        self.control = self.candidate([(0, 0)])
        for count in self.counts:  # so that a K that cannot be built is refused now
            self.candidate(self.first(self.pairs, count), f"fca-k{count}")

    def first(self, ranking: Sequence[Pair], count: int) -> list[Pair]:
        """The leading pairs that these maps can carry, over again if there are too few."""
        return list(itertools.islice(itertools.cycle(pair for pair in ranking if pair in self.pairs), count))

    def candidate(self, pairs: Sequence[Pair], name: str = "") -> Candidate:
        chosen = tuple(pairs)
        return self.host.candidate(name or f"fca-k{len(chosen)}-{label(chosen)}", self.shared | {"frequencies": chosen})


class TwoStep(_OverFrequencies):
    """The authors' selection, on the user's data: rank the single frequencies, then join the best K."""

    def __init__(self, axes: Axes, host: HostModel) -> None:
        super().__init__(axes, host)
        self.singles = [self.candidate([pair]) for pair in self.pairs]
        self.size = self.least = len(self.pairs) + len(self.counts) - 1

    def field(self, replay: Replay) -> list[Candidate]:
        ranked = replay.ranked(self.singles, 1)
        ranking = [each.settings[0]["frequencies"][0] for each in ranked]
        if not ranking:
            return []
        sets = [self.candidate(self.first(ranking, count), f"fca-k{count}-best") for count in self.counts[1:]]
        return list({each.network: each for each in (*sets, ranked[0], self.control)}.values())


class FrequencySearch(_OverFrequencies):
    """Optuna over K and each group's frequency, from the known sets and the one that a softmax relaxation picks."""

    def __init__(self, search: Search, axes: Axes, host: HostModel) -> None:
        super().__init__(axes, host)
        self.search = search
        count = max(count for count in self.counts if count <= RELAXED_GROUPS)
        known = [self._start([(0, 0)], "")]
        known += [self._start(self.first(TABLES[table], count), f"fca-k{count}-{table}") for table in ("low", "top")]
        self.known = list({each.candidate.network: each for each in reversed(known)}.values())[::-1]
        self.relaxed = host.candidate(f"fca-k{count}-relaxed", self.shared | {"frequencies": RELAXED, "k": count})
        self.least = len(self.known) + 2
        self.size = max(search.trials + 1, self.least)
        self.proposer = Proposer(self._suggest, frequency_sampler.distributions(self.counts, self.pairs), self.sampler)

    def sampler(self, seed: int) -> optuna.samplers.BaseSampler:
        return frequency_sampler.FrequencySampler(self.counts, self.pairs, seed)

    def _start(self, pairs: Sequence[Pair], name: str) -> Proposal:
        return Proposal(self.candidate(pairs, name), frequency_sampler.parameters_of(pairs), None)

    def _suggest(self, trial: optuna.Trial) -> Candidate:
        named = {frequency_sampler.pair_name(pair): pair for pair in self.pairs}
        groups = range(trial.suggest_categorical("k", self.counts))
        return self.candidate([named[trial.suggest_categorical(f"group_{index}", list(named))] for index in groups])

    def field(self, replay: Replay) -> list[Candidate]:
        # The relaxed network only picks a set. It is never in the race.
        finished = replay.scores([*(each.candidate for each in self.known), self.relaxed], 1)
        starts = list(self.known)
        if self.relaxed.network in finished and (picked := replay.evidence.runs[RunId(self.relaxed.network, 0)].picked):
            pick = self._start(picked, f"fca-k{len(picked)}-picked")
            starts += [pick] * all(pick.candidate.network != each.candidate.network for each in starts)
        self._tell(replay, starts)
        return self._optimize(replay, self.search)
