"""What the axes of a space do, from the seeds that every candidate has."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from results.analysis import statistics
from results.analysis.statistics import Difference
from search_spaces.candidates import BASELINE, Candidate, label
from search_spaces.space import Axes
from search_spaces.variants import Setting

Scores = Mapping[str, Sequence[float]]  # by network, all for the same two or more seeds


@dataclass(frozen=True)
class AxisEffect:
    """The gap between the best and the worst value of one axis."""

    axis: str
    levels: dict[str, float]  # each value's mean score
    best: str
    worst: str
    gap: Difference


@dataclass(frozen=True)
class Additivity:
    """Whether the gains of Coordinate Attention's two axes add up."""

    candidate: str
    excess: Difference  # the gain of ca, less those of ca_x and ca_y


def axis_effects(candidates: Sequence[Candidate], scores: Scores, alpha: float) -> list[AxisEffect]:
    """Compare the values of each axis that has several."""
    scored_settings = [
        (setting, scores[candidate.network])
        for candidate in candidates
        if candidate.network in scores
        for setting in candidate.settings
    ]
    effects = (_axis_effect(axis, scored_settings, alpha) for axis in Axes.model_fields)
    return [effect for effect in effects if effect]


def _axis_effect(
    axis: str, scored_settings: Sequence[tuple[Setting, Sequence[float]]], alpha: float
) -> AxisEffect | None:
    """Values are compared only between settings whose other axes are equal."""
    rows = [(setting, scores) for setting, scores in scored_settings if axis in setting]
    levels = list(dict.fromkeys(label(setting[axis]) for setting, _ in rows))
    other_axes = [other for other in Axes.model_fields if other != axis and all(other in row for row, _ in rows)]

    by_other_values: dict[object, dict[str, list[Sequence[float]]]] = defaultdict(lambda: defaultdict(list))
    for setting, scores in rows:
        other_values = tuple(setting[other] for other in other_axes)
        by_other_values[other_values][label(setting[axis])].append(scores)
    complete = [by_level for by_level in by_other_values.values() if len(by_level) == len(levels)]
    if len(levels) < 2 or not complete:
        return None

    tables = [[np.mean(by_level[level], axis=0) for level in levels] for by_level in complete]
    level_by_seed = np.mean(tables, axis=0)
    best, worst, gap = statistics.axis_effect(level_by_seed, alpha)
    means = dict(zip(levels, level_by_seed.mean(1).tolist(), strict=True))
    return AxisEffect(axis, means, levels[best], levels[worst], gap)


def additivity(candidates: Sequence[Candidate], scores: Scores, alpha: float) -> list[Additivity]:
    """Test each `ca` whose `ca_x` and `ca_y` were trained too."""
    if BASELINE.network not in scores:
        return []
    by_other_values: dict[object, dict[str, Candidate]] = defaultdict(dict)
    for candidate in candidates:
        if candidate.network in scores:
            for setting in candidate.settings:
                other_values = tuple(item for item in setting.items() if item[0] != "variant")
                by_other_values[other_values][setting["variant"]] = candidate
    excesses = {}
    for by_variant in by_other_values.values():
        if {"ca", "ca_x", "ca_y"} <= by_variant.keys():
            both, rows, columns = (scores[by_variant[variant].network] for variant in ("ca", "ca_x", "ca_y"))
            excess = statistics.interaction(both, rows, columns, scores[BASELINE.network], alpha)
            excesses[by_variant["ca"].name] = excess
    return [Additivity(name, excess) for name, excess in excesses.items()]
