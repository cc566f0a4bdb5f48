"""Two ways to find FcaNet's frequencies for the user's data."""

import itertools
from collections.abc import Sequence

import optuna

from orchestrator.planning import frequency_sampler
from orchestrator.planning.proposer import Proposer
from orchestrator.planning.replay import Replay
from orchestrator.planning.search import SearchStrategy, optimize, try_proposals
from results.plan import Proposal
from results.store.records import RunId
from search_spaces.candidates import Candidate, HostModel, label
from search_spaces.frequencies import COUNTS, TABLES, Pair, pairs_usable_on
from search_spaces.space import Axes, Search
from search_spaces.variants import RELAXED

RELAXED_GROUPS = 16  # at most


class _FrequencySets:
    """Makes candidates that differ only in their frequency pairs."""

    def __init__(self, axes: Axes, host: HostModel) -> None:
        """Raises InputError now for a K that cannot be built."""
        self.host = host
        self.shared_setting = {axis: values[0] for axis, values in axes if values and axis != "k"}
        self.counts = sorted({1, *(axes.k or COUNTS[:-1])})  # the values of K
        self.usable_pairs = pairs_usable_on(host.table.resolve(axes.stages[0]), host.imgsz)
        for count in self.counts:
            self.candidate(self.first(self.usable_pairs, count), f"fca-k{count}")

    def first(self, ranking: Sequence[Pair], count: int) -> list[Pair]:
        """The first `count` pairs of a ranking that these maps can carry. If there are too few, they repeat."""
        usable = [pair for pair in ranking if pair in self.usable_pairs]
        return list(itertools.islice(itertools.cycle(usable), count))

    def candidate(self, pairs: Sequence[Pair], name: str = "") -> Candidate:
        chosen = tuple(pairs)
        name = name or f"fca-k{len(chosen)}-{label(chosen)}"
        return self.host.candidate(name, self.shared_setting | {"frequencies": chosen})


class TwoStep(SearchStrategy):
    """The selection of FcaNet's authors: rank the single frequencies, and then join the best K."""

    def __init__(self, axes: Axes, host: HostModel) -> None:
        self._sets = _FrequencySets(axes, host)
        self.first_candidates = [self._sets.candidate([pair]) for pair in self._sets.usable_pairs]
        self.first_batch = len(self.first_candidates)
        self.most_runs = self.fewest_runs = self.first_batch + len(self._sets.counts) - 1

    def find_entrants(self, replay: Replay) -> list[Candidate]:
        sets, singles = self._sets, replay.ranked(self.first_candidates, 1)
        if not singles:
            return []
        ranking = [single.settings[0]["frequencies"][0] for single in singles]
        joined = [sets.candidate(sets.first(ranking, count), f"fca-k{count}-best") for count in sets.counts[1:]]
        control = sets.candidate([(0, 0)])  # plain average pooling
        return list({candidate.network: candidate for candidate in (*joined, singles[0], control)}.values())


class FrequencySearch(SearchStrategy):
    """Optuna proposes K and each group's frequency.

    It starts from the published sets, and from the set that one run with a softmax over all frequencies picks.
    """

    proposer: Proposer

    def __init__(self, search: Search, axes: Axes, host: HostModel) -> None:
        self._search = search
        sets = self._sets = _FrequencySets(axes, host)
        count = max(count for count in sets.counts if count <= RELAXED_GROUPS)
        self._published: list[Proposal] = []
        self._add_if_new(self._published, [(0, 0)], "")
        for table in ("low", "top"):
            self._add_if_new(self._published, sets.first(TABLES[table], count), f"fca-k{count}-{table}")
        relaxed_setting = sets.shared_setting | {"frequencies": RELAXED, "k": count}
        self._relaxed = host.candidate(f"fca-k{count}-relaxed", relaxed_setting)

        self.first_candidates = [*(proposal.candidate for proposal in self._published), self._relaxed]
        self.first_batch = len(self.first_candidates)
        self.fewest_runs = self.first_batch + 1
        self.most_runs = max(search.trials + 1, self.fewest_runs)
        distributions = frequency_sampler.distributions(sets.counts, sets.usable_pairs)
        self.proposer = Proposer(self._suggest, distributions, self.make_sampler)

    def make_sampler(self, seed: int) -> optuna.samplers.BaseSampler:
        return frequency_sampler.FrequencySampler(self._sets.counts, self._sets.usable_pairs, seed)

    def _add_if_new(self, proposals: list[Proposal], pairs: Sequence[Pair], name: str) -> None:
        candidate = self._sets.candidate(pairs, name)
        if all(candidate.network != proposal.candidate.network for proposal in proposals):
            proposals.append(Proposal(candidate, frequency_sampler.parameters_of(pairs), None))

    def _suggest(self, trial: optuna.Trial) -> Candidate:
        by_name = {frequency_sampler.pair_name(pair): pair for pair in self._sets.usable_pairs}
        count = trial.suggest_categorical("k", self._sets.counts)
        names = [trial.suggest_categorical(f"group_{group}", list(by_name)) for group in range(count)]
        return self._sets.candidate([by_name[name] for name in names])

    def find_entrants(self, replay: Replay) -> list[Candidate]:
        scores = replay.scores(self.first_candidates, 1)
        starting_sets = list(self._published)
        if self._relaxed.network in scores:  # it only picks a set, and is never in the race itself
            picked = replay.evidence.runs[RunId(self._relaxed.network, 0)].picked
            if picked:
                self._add_if_new(starting_sets, picked, f"fca-k{len(picked)}-picked")
        try_proposals(replay, starting_sets)
        return optimize(replay, self.proposer, self._search)
