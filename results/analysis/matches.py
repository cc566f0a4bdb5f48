"""Which detections matched on which image, so that a score can be taken again on resampled images."""

import io
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Matches:
    """P detections, most confident first, and T labelled objects. Boxes are x1, y1, x2, y2 in the image's pixels."""

    sizes: NDArray[np.int32]  # images × 2: height and width, in the split's own order
    image: NDArray[np.int32]  # P
    kind: NDArray[np.int32]  # P: the class
    box: NDArray[np.float32]  # P × 4
    correct: NDArray[np.bool_]  # P × 10: at IoU 0.5 to 0.95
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

    def mean_average_precision(self, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """B × 10, for B × images weights that count how often each image was drawn. Ones give the plain score."""
        total, classes = np.zeros((len(weights), self.correct.shape[1])), np.zeros((len(weights), 1))
        for kind in np.unique(self.target_kind):
            objects = weights[:, self.target_image[self.target_kind == kind]].sum(1)
            classes[objects > 0] += 1
            own = self.kind == kind
            drawn = weights[:, self.image[own]]
            seen = drawn.cumsum(1)
            for threshold, hits in enumerate(self.correct[own].T):
                total[:, threshold] += _average_precision(drawn[:, hits].cumsum(1), seen[:, hits], objects)
        return total / np.maximum(classes, 1)


def _average_precision(
    found: NDArray[np.float64], seen: NDArray[np.float64], objects: NDArray[np.float64]
) -> NDArray[np.float64]:
    """B, from B × H running counts of hits and of detections, taken at each hit. 101 recall points, as Ultralytics."""
    rows, hits = found.shape
    envelope = np.zeros((rows, hits + 1))
    envelope[:, :hits] = np.maximum.accumulate((found / np.maximum(seen, 1))[:, ::-1], 1)[:, ::-1]
    # One search serves every row once each row's recalls are shifted into a range of their own.
    row = np.arange(rows)[:, None]
    recalls = found / np.maximum(objects, 1)[:, None] + 2 * row
    first = np.searchsorted(recalls.ravel(), _RECALLS + 2 * row, side="right") - hits * row
    return np.asarray(np.trapezoid(envelope[row, first], _RECALLS))
