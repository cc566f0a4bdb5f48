"""What the axes of a space do, from the seeds that every candidate has."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from results.analysis import statistics
from results.analysis.statistics import Difference
from search_spaces.candidates import BASELINE, Candidate, label
from search_spaces.space import Axes

Scores = Mapping[str, Sequence[float]]  # by network, all for the same seeds


@dataclass(frozen=True)
class AxisEffect:
    axis: str
    levels: dict[str, float]  # each value's mean score
    best: str
    worst: str
    gap: Difference


@dataclass(frozen=True)
class Additivity:
    candidate: str
    excess: Difference  # ca's gain, less those of ca_x and ca_y


def axis_effects(candidates: Sequence[Candidate], scores: Scores) -> list[AxisEffect]:
    """Each axis's values, compared only where the other axes they share are equal."""
    rows = [(setting, each.network) for each in candidates if each.network in scores for setting in each.settings]
    effects = []
    for axis in Axes.model_fields:
        having = [(setting, network) for setting, network in rows if axis in setting]
        levels = list(dict.fromkeys(label(setting[axis]) for setting, _ in having))
        others = [other for other in Axes.model_fields if other != axis and all(other in row for row, _ in having)]
        cells: dict[object, dict[str, list[Sequence[float]]]] = defaultdict(lambda: defaultdict(list))
        for setting, network in having:
            cells[tuple(setting[other] for other in others)][label(setting[axis])].append(scores[network])
        full = [cell for cell in cells.values() if len(cell) == len(levels)]
        if len(levels) > 1 and full:
            table = np.mean([[np.mean(cell[level], 0) for level in levels] for cell in full], 0)
            best, worst, gap = statistics.axis_effect(table)
            means = dict(zip(levels, table.mean(1).tolist(), strict=True))
            effects.append(AxisEffect(axis, means, levels[best], levels[worst], gap))
    return effects


def additivity(candidates: Sequence[Candidate], scores: Scores) -> list[Additivity]:
    """For each `ca` whose `ca_x` and `ca_y` were trained too."""
    groups: dict[object, dict[str, Candidate]] = defaultdict(dict)
    for candidate in candidates:
        for setting in candidate.settings if candidate.network in scores else ():
            rest = tuple(item for item in setting.items() if item[0] != "variant")
            groups[rest][setting["variant"]] = candidate
    found = {}
    for group in groups.values():
        if {"ca", "ca_x", "ca_y"} <= group.keys() and BASELINE.network in scores:
            parts = (scores[each.network] for each in (group["ca"], group["ca_x"], group["ca_y"], BASELINE))
            found[group["ca"].name] = statistics.interaction(*parts)
    return [Additivity(name, excess) for name, excess in found.items()]
