"""The verdict's difference, split by class, by object size and by object shape."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from results.analysis import statistics
from results.analysis.matches import Matches
from results.analysis.statistics import Difference
from results.store.records import Metric

OBLONG = 1.5  # the ratio of sides from which an object is wide or tall
SIZES = {"small (under 32² px)": 0, "medium": 32**2, "large (from 96² px)": 96**2}
SHAPES = {"tall": 0, "square": 1 / OBLONG, "wide": OBLONG}
_Grouping = Callable[[NDArray[np.int32], NDArray[np.float32]], NDArray[np.integer]]  # from classes and boxes


@dataclass(frozen=True)
class Group:
    by: str
    name: str
    objects: int
    baseline: float
    difference: Difference  # adjusted for the number of groups of its kind


def _by_size(_kinds: NDArray[np.int32], boxes: NDArray[np.float32]) -> NDArray[np.integer]:
    return np.asarray(np.digitize((boxes[:, 2:] - boxes[:, :2]).prod(1), list(SIZES.values())[1:]))


def _by_shape(_kinds: NDArray[np.int32], boxes: NDArray[np.float32]) -> NDArray[np.integer]:
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    return np.asarray(np.digitize(width / np.maximum(height, 1e-6), list(SHAPES.values())[1:]))


def _attributed(matches: Matches) -> NDArray[np.float32]:
    """P × 4: for a detection that matched, its object's box, so that both fall into one group; else its own."""
    boxes = matches.box.copy()
    hits = np.flatnonzero(matches.correct.any(1))
    for image in np.unique(matches.image[hits]):
        own, targets = hits[matches.image[hits] == image], np.flatnonzero(matches.target_image == image)
        a, b = matches.box[own][:, None], matches.target_box[targets][None]
        shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(2)
        areas = (a[..., 2:] - a[..., :2]).prod(2) + (b[..., 2:] - b[..., :2]).prod(2)
        overlap = shared / np.maximum(areas - shared, 1e-9) * (matches.kind[own, None] == matches.target_kind[targets])
        boxes[own] = matches.target_box[targets[overlap.argmax(1)]]
    return boxes


def _score(matches: Matches, grouping: _Grouping, group: int, metric: Metric) -> float:
    kept, targets = (
        grouping(matches.kind, matches.box) == group,
        grouping(matches.target_kind, matches.target_box) == group,
    )
    arrays = {
        name: values[targets if name.startswith("target") else kept]
        for name, values in vars(matches).items()
        if name != "sizes"
    }
    precision = replace(matches, **arrays).mean_average_precision(np.ones((1, len(matches.sizes))))[0]
    return float(precision[0] if metric == "map50" else precision.mean())


def break_down(
    ours: Sequence[Matches | None], theirs: Sequence[Matches | None], classes: Sequence[str], metric: Metric
) -> list[Group]:
    """From the candidate's and the baseline's matches, by seed. None is a diverged run, which scores 0."""
    runs = [each and replace(each, box=_attributed(each)) for each in (*ours, *theirs)]
    reference = next(filter(None, runs), None)
    if reference is None:
        return []
    groupings: dict[str, tuple[_Grouping, Sequence[str]]] = {
        "class": (lambda kinds, _: kinds, classes),
        "size": (_by_size, list(SIZES)),
        "shape": (_by_shape, list(SHAPES)),
    }
    groups = []
    for by, (grouping, names) in groupings.items():
        present, counts = np.unique(grouping(reference.target_kind, reference.target_box), return_counts=True)
        for group, count in zip(present.tolist(), counts.tolist(), strict=True) if len(present) > 1 else ():
            scores = np.array([_score(run, grouping, group, metric) if run else 0.0 for run in runs]).reshape(2, -1)
            difference = statistics.paired(scores[0] - scores[1], comparisons=len(present))
            groups.append(Group(by, names[group], count, float(scores[1].mean()), difference))
    return groups
