"""Which detections matched on which image, so that a score can be taken again on some or on resampled images."""

import io
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from results.store.records import Metric

THRESHOLDS = 10  # of IoU, from 0.5 to 0.95
_RECALLS = np.linspace(0, 1, 101)
_CELLS_AT_ONCE = 2_000_000  # hits × resamples. It bounds the memory.
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Matches:
    """P detections, most confident first, and T labelled objects. Boxes are x1, y1, x2, y2 in the image's pixels."""

    sizes: NDArray[np.int32]  # images × 2: height and width, in the split's own order
    image: NDArray[np.int32]  # P
    kind: NDArray[np.int32]  # P: the class
    box: NDArray[np.float32]  # P × 4
    correct: Mask  # P × THRESHOLDS
    target_image: NDArray[np.int32]  # T
    target_kind: NDArray[np.int32]  # T
    target_box: NDArray[np.float32]  # T × 4

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **vars(self))
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Matches":
        return cls(**np.load(io.BytesIO(data), allow_pickle=False))

    def is_hit(self) -> Mask:
        """Say for each of the P detections whether it is correct at any threshold."""
        is_hit = np.zeros(len(self.correct), bool)
        is_hit[np.flatnonzero(self.correct) // THRESHOLDS] = True  # many times faster than `any` along a short axis
        return is_hit

    def mean_average_precision(self, weights: Floats, kept: tuple[Mask, Mask] | None = None) -> Floats:
        """Compute mAP for B weightings of the images.

        Args:
            weights: B × images. Each row says how often each image counts. A row of ones gives the plain score.
            kept: Which of the P detections and of the T objects to use. The default is all.

        Returns:
            B × THRESHOLDS: the mean over the classes that have objects.
        """
        total = np.zeros((len(weights), THRESHOLDS))
        classes = np.zeros((len(weights), 1))
        for _, has_objects, precision in self.class_precisions(weights, kept):
            total += precision
            classes[has_objects] += 1
        return total / np.maximum(classes, 1)

    def class_precisions(
        self, weights: Floats, kept: tuple[Mask, Mask] | None = None
    ) -> Iterator[tuple[int, Mask, Floats]]:
        """Yield each class's number, whether each weighting has objects of it, and its B × THRESHOLDS precisions."""
        detections, targets = kept or (None, None)
        detections_of = _indices_by_class(self.kind, detections)
        is_hit = self.is_hit()
        by_image = np.ascontiguousarray(weights.T, np.float32)
        for kind, own_targets in _indices_by_class(self.target_kind, targets).items():
            images, counts = np.unique(self.target_image[own_targets], return_counts=True)
            objects = np.einsum("i,ib->b", counts, by_image[images], dtype=float)  # `@` would keep every core spinning
            own = detections_of.get(kind, own_targets[:0])
            hits = np.flatnonzero(is_hit[own])
            precision = _average_precision(self.image[own], hits, self.correct[own[hits]], by_image, objects)
            yield kind, objects > 0, precision


def score_of(precision: Floats, metric: Metric) -> Floats:
    """Reduce … × THRESHOLDS precisions to one metric."""
    return precision[..., 0] if metric == "map50" else np.asarray(precision.mean(-1))


def weights_of(indices: Sequence[int] | NDArray[np.intp], images: int) -> Floats:
    """Return the 1 × images weighting in which each image counts as often as `indices` names it."""
    return np.bincount(np.asarray(indices, np.intp), minlength=images)[None].astype(float)


def _indices_by_class(kinds: NDArray[np.int32], kept: Mask | None) -> dict[int, NDArray[np.intp]]:
    """Group indices by class. Within a class, they keep their order."""
    classes = int(kinds.max(initial=0)) + 1
    keys = kinds.astype(np.min_scalar_type(classes))  # NumPy sorts types of up to 16 bits in linear time
    if kept is not None:
        keys[~kept] = classes  # which puts them last
    order = np.argsort(keys, kind="stable")
    starts = np.searchsorted(keys[order], np.arange(classes + 1, dtype=keys.dtype))
    return {kind: order[start:end] for kind, (start, end) in enumerate(itertools.pairwise(starts)) if end > start}


def _average_precision(
    image: NDArray[np.int32], hits: NDArray[np.intp], correct: Mask, weights: NDArray[np.float32], objects: Floats
) -> Floats:
    """Compute one class's average precision for B weightings.

    Args:
        image: The image of each of its P detections, most confident first.
        hits: The indices of the H detections that are correct at any threshold.
        correct: H × THRESHOLDS.
        weights: images × B.
        objects: B: the weighted number of its objects.

    Returns:
        B × THRESHOLDS.
    """
    from scipy.sparse import csr_array  # slow to import, and `status` does not need it

    result = np.zeros((len(objects), THRESHOLDS))
    if not len(hits):
        return result
    # Precision matters only at the hits, which are few. Each row here counts, by image, the detections up to one hit.
    last = hits[-1] + 1
    row_starts = np.r_[0, hits + 1].astype(np.int32)
    between_hits = csr_array((np.ones(last, np.float32), image[:last], row_starts), shape=(len(hits), len(weights)))

    step = max(1, _CELLS_AT_ONCE // len(hits))
    for start in range(0, len(objects), step):
        some = slice(start, start + step)
        some_weights = np.ascontiguousarray(weights[:, some])
        detected = np.ascontiguousarray((between_hits @ some_weights).T).cumsum(1, dtype=float)
        hit_weights = np.ascontiguousarray(some_weights[image[hits]].T)
        for threshold, is_hit in enumerate(correct.T):
            found = hit_weights.compress(is_hit, axis=1).cumsum(1, dtype=float)
            result[some, threshold] = _area_under_curve(found, detected.compress(is_hit, axis=1), objects[some])
    return result


def _area_under_curve(found: Floats, detected: Floats, objects: Floats) -> Floats:
    """The area under B precision-recall curves, sampled at 101 recalls as Ultralytics does.

    `found` and `detected` are B × H: the running counts of hits and of all detections, taken at each of H hits.
    """
    rows, hits = found.shape
    precision = found / np.maximum(detected, 1)
    envelope = np.zeros((rows, hits + 1))
    envelope[:, :hits] = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    # One search serves every row, once each row's recalls are shifted into a range of their own.
    row = np.arange(rows)[:, None]
    recalls = found / np.maximum(objects, 1)[:, None] + 2 * row
    first_reaching = np.searchsorted(recalls.ravel(), _RECALLS + 2 * row, side="right") - hits * row
    return np.asarray(np.trapezoid(envelope[row, first_reaching], _RECALLS))
