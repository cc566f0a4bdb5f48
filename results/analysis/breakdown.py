"""The verdict's difference, split by class, by object size and by object shape."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from results.analysis import statistics
from results.analysis.matches import Matches, score_of, weights_of
from results.analysis.obstacles import LEAST_SCORE
from results.analysis.statistics import Difference
from results.store.records import Metric

LEAST_OBJECTS = 20  # in a group whose difference is given
OBLONG = 1.5  # the ratio of sides from which an object is wide or tall
SIZES = {"small (under 32² px)": 0, "medium": 32**2, "large (from 96² px)": 96**2}  # each with its least area
SHAPES = {"tall": 0, "square": 1 / OBLONG, "wide": OBLONG}  # each with its least width over height
Boxes = NDArray[np.float32]  # N × 4
_RunScores = dict[tuple[str, str, int], tuple[int, float]]  # by kind, name and number of group: objects and score


@dataclass(frozen=True)
class Group:
    """The comparison on the objects of one class, size or shape."""

    by: str  # class, size or shape
    name: str
    objects: int
    baseline: float  # its mean score
    difference: Difference | None  # None if it has too few objects, or if no run learnt to find them


def break_down(
    candidate: Iterable[Matches],
    baseline: Iterable[Matches],
    images: Sequence[int],
    classes: Sequence[str],
    metric: Metric,
    alpha: float = statistics.ALPHA,
) -> list[Group]:
    """Compare two sets of runs group by group.

    Args:
        candidate: The candidate's matches for each seed. With a generator, only one run's are in memory at a time.
        baseline: The baseline's, for the same seeds.
        images: The indices of the images to use.
        classes: The names of the classes.
        metric: The metric to compare.
        alpha: The chance that any interval among the groups of one kind misses.
    """

    def score_groups(matches: Matches) -> _RunScores:
        return _score_groups(matches, images, classes, metric)

    candidate_runs = list(map(score_groups, candidate))
    baseline_runs = list(map(score_groups, baseline))
    groups = []
    for key, (objects, _) in baseline_runs[0].items():
        by, name, _ = key
        siblings = sum(other[0] == by for other in baseline_runs[0])
        if siblings > 1:
            candidate_scores = [run[key][1] for run in candidate_runs]
            baseline_scores = [run[key][1] for run in baseline_runs]
            difference = None
            if objects >= LEAST_OBJECTS and max(*candidate_scores, *baseline_scores) >= LEAST_SCORE:
                difference = statistics.compare(candidate_scores, baseline_scores, alpha, siblings)
            groups.append(Group(by, name, objects, float(np.mean(baseline_scores)), difference))
    return groups


def _score_groups(matches: Matches, images: Sequence[int], classes: Sequence[str], metric: Metric) -> _RunScores:
    """Score one run on every group that has objects in these images."""
    weights = weights_of(images, len(matches.sizes))
    is_counted = weights[0, matches.target_image] > 0
    scores: _RunScores = {}
    objects = np.bincount(matches.target_kind[is_counted], minlength=len(classes))
    for kind, has_objects, precision in matches.class_precisions(weights):
        if has_objects[0]:
            scores["class", classes[kind], kind] = (int(objects[kind]), float(score_of(precision, metric)[0]))

    hits, their_targets = _matched_targets(matches)
    for by, names, group_of in (("size", SIZES, _size_groups), ("shape", SHAPES, _shape_groups)):
        target_groups = group_of(matches.target_box)
        detection_groups = group_of(matches.box)
        detection_groups[hits] = target_groups[their_targets]  # a hit counts in the group of the object that it found
        for number, name in enumerate(names):
            if count := int((is_counted & (target_groups == number)).sum()):
                precision = matches.mean_average_precision(
                    weights, (detection_groups == number, target_groups == number)
                )
                scores[by, name, number] = (count, float(score_of(precision, metric)[0]))
    return scores


def _size_groups(boxes: Boxes) -> NDArray[np.int8]:
    areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    return _bins(areas, SIZES)


def _shape_groups(boxes: Boxes) -> NDArray[np.int8]:
    ratios = (boxes[:, 2] - boxes[:, 0]) / np.maximum(boxes[:, 3] - boxes[:, 1], 1e-6)
    return _bins(ratios, SHAPES)


def _bins(values: NDArray[np.floating], least: dict[str, float] | dict[str, int]) -> NDArray[np.int8]:
    bins = np.zeros(len(values), np.int8)
    for edge in list(least.values())[1:]:
        bins += values >= edge
    return bins


def _matched_targets(matches: Matches) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the indices of the detections that are hits, and of the object that each of them overlaps most."""
    hits = np.flatnonzero(matches.is_hit())
    hits = hits[np.argsort(matches.image[hits], kind="stable")]
    targets = np.argsort(matches.target_image, kind="stable")
    image_starts = np.arange(len(matches.sizes) + 1)
    hit_starts = np.searchsorted(matches.image[hits], image_starts)
    target_starts = np.searchsorted(matches.target_image[targets], image_starts)

    best = np.zeros(len(hits), np.intp)
    for image in np.flatnonzero(np.diff(hit_starts)):
        own = slice(hit_starts[image], hit_starts[image + 1])
        own_targets = targets[target_starts[image] : target_starts[image + 1]]
        overlap = _iou(matches.box[hits[own]], matches.target_box[own_targets])
        is_same_class = matches.kind[hits[own], None] == matches.target_kind[own_targets]
        best[own] = own_targets[(overlap * is_same_class).argmax(1)]
    return hits, best


def _iou(first: Boxes, second: Boxes) -> NDArray[np.floating]:
    """Return the N × M intersections over unions of N and M boxes."""
    top_left = np.maximum(first[:, None, :2], second[:, :2])
    bottom_right = np.minimum(first[:, None, 2:], second[:, 2:])
    intersection = np.maximum(bottom_right - top_left, 0).prod(2)
    areas = (first[:, 2:] - first[:, :2]).prod(1)[:, None] + (second[:, 2:] - second[:, :2]).prod(1)
    return np.asarray(intersection / np.maximum(areas - intersection, 1e-9))
