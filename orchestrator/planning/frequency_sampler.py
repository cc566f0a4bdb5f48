"""An Optuna sampler for FcaNet's channel groups, which learns about a frequency from every group that used it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import optuna
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial

from search_spaces.frequencies import Pair

# Prior variances, as shares of the variance of the scores seen: of one pair's own worth, of what it shares with its
# neighbours, of the term for K, and of one run's noise.
_OWN, _SHARED, _COUNT, _NOISE = 2.0, 2.0, 0.1, 0.3
_EXPLORATION = 0.7  # the scale of a posterior draw; 1 would be plain Thompson sampling


def pair_name(pair: Pair) -> str:
    return f"{pair[0]},{pair[1]}"


def distributions(counts: Sequence[int], pairs: Sequence[Pair]) -> dict[str, BaseDistribution]:
    names = CategoricalDistribution([pair_name(pair) for pair in pairs])
    return {"k": CategoricalDistribution(counts)} | {f"group_{index}": names for index in range(max(counts))}


def parameters_of(pairs: Sequence[Pair]) -> dict[str, Any]:
    return {"k": len(pairs)} | {f"group_{index}": pair_name(pair) for index, pair in enumerate(pairs)}


class FrequencySampler(optuna.samplers.RandomSampler):
    """Thompson sampling on a linear model: a set scores the mean worth of its frequencies, plus a term for K.

    Channel groups are interchangeable, which TPE cannot know: it would learn each group's 49 choices apart.
    Neighbours on the grid are taken to be somewhat alike.
    """

    def __init__(self, counts: Sequence[int], pairs: Sequence[Pair], seed: int) -> None:
        super().__init__(seed)
        self.counts = list(counts)
        self.pairs = list(pairs)
        self.columns = {pair_name(pair): column for column, pair in enumerate(pairs)}
        self.random = np.random.default_rng(seed)
        self._space = distributions(counts, pairs)
        self._posterior: tuple[NDArray[np.float64], NDArray[np.float64]] | None = None

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return self._space

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        if self._posterior is None:  # a sampler serves one batch, during which no result arrives
            self._posterior = self._fit(study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE]))
        mean, root = self._posterior
        draw = mean + _EXPLORATION * root @ self.random.standard_normal(len(mean))
        worth = draw[: len(self.pairs)]
        order = np.argsort(-worth)
        # In the model one frequency always looks best alone, so K is drawn from its own term.
        count = self.counts[int(draw[len(self.pairs) : -1].argmax())]
        return parameters_of(sorted(self.pairs[index] for index in np.resize(order, count)))

    def _features(self, parameters: Mapping[str, Any]) -> NDArray[np.float64]:
        """One row of the linear model: each pair's share of the groups, then a 1 for the set's K, then a constant."""
        row = np.zeros(len(self.pairs) + len(self.counts) + 1)
        count = parameters["k"]
        np.add.at(row, [self.columns[parameters[f"group_{index}"]] for index in range(count)], 1 / count)
        row[len(self.pairs) + self.counts.index(count)] = row[-1] = 1
        return row

    def _fit(self, trials: Sequence[FrozenTrial]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The posterior's mean and the Cholesky factor of its covariance."""
        size, grid = len(self.pairs), np.array(self.pairs)
        prior = np.diag([_OWN] * size + [_COUNT] * len(self.counts) + [1.0])
        squared_distances = ((grid[:, None] - grid) ** 2).sum(2)
        prior[:size, :size] += _SHARED * np.exp(-squared_distances / 2)
        features = np.array([self._features(trial.params) for trial in trials]).reshape(-1, len(prior))
        scores = np.array([trial.value for trial in trials], float)
        if len(scores):
            standardised = (scores - np.median(scores)) / (scores.std() or 1)
            scores = np.clip(standardised, -3, None)  # a diverged run must not swamp the rest
        covariance = np.linalg.inv(np.linalg.inv(prior) + features.T @ features / _NOISE)
        mean = covariance @ features.T @ scores / _NOISE
        return mean, np.linalg.cholesky(covariance)
