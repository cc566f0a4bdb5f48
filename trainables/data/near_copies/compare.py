"""Deciding whether two images with a similar hash are near-copies."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from trainables.data.near_copies.sketch import MARGIN, SIDE, VIEWS, Sketch, Value, seen_as

MIN_CORRELATION = 0.75  # of two thumbnails' detail
MIN_ALIGNED_CORRELATION = 0.85  # higher, because aligning also makes different pictures more alike
MAX_OBJECT_MISMATCH = 1.0  # 0 is equal detail inside the boxes, and about 2 is unrelated detail
MIN_COVERAGE = 0.56  # how evenly detail is spread. Noise has 0.64, and a picture with less than this is mostly plain.
MIN_PLAIN_CORRELATION = 0.9  # of the detail of mostly plain pictures
MIN_COLOUR_CORRELATION = 0.98  # likewise
_DETAIL_SCALE = 32  # detail is kept as whole numbers, so that it takes one byte a pixel
_AT_ONCE = 1024  # thumbnails or pairs
_MIDDLE = np.s_[..., MARGIN:-MARGIN, MARGIN:-MARGIN]

Pairs = NDArray[np.intp]  # P × 3: an image, another image, and the view of the other that is compared
Outlines = Sequence[tuple[float, float, float, float]]  # an image's boxes: centre x and y, width and height, 0 to 1


class Comparer:
    """Compares any of N images. Two are near-copies if their fine detail agrees, inside the labelled boxes too."""

    def __init__(self, sketches: Sequence[Sketch], outlines: Sequence[Outlines]) -> None:
        thumbnails = np.frombuffer(b"".join(sketch.thumbnail for sketch in sketches), np.uint8)
        colours = np.frombuffer(b"".join(sketch.colours for sketch in sketches), np.uint8)
        self._thumbnails = thumbnails.reshape(-1, SIDE, SIDE)
        self._colours = colours.reshape(len(sketches), -1)
        self._details = np.concatenate([_detail(chunk) for chunk in _chunks(self._thumbnails)])
        self._objects = np.stack([_object_mask(boxes) for boxes in outlines])

    def compare(self, pairs: Pairs) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """Return, for each pair, the correlation of its detail and whether it is a pair of near-copies."""
        correlations = np.zeros(len(pairs), np.float32)
        are_copies = np.zeros(len(pairs), bool)
        for view in range(VIEWS):
            for rows in _chunks(np.flatnonzero(pairs[:, 2] == view)):
                first, second = pairs[rows, 0], pairs[rows, 1]
                ours = _standardised(self._details[first][_MIDDLE])
                theirs = _standardised(seen_as(self._details[second], view)[_MIDDLE])
                correlations[rows] = np.einsum("pi,pi->p", ours, theirs) / ours.shape[1]

                alike = correlations[rows] >= MIN_CORRELATION
                objects = self._objects[first[alike]] | seen_as(self._objects[second[alike]], view)
                are_copies[rows[alike]] = self._agree(first[alike], second[alike], ours[alike], theirs[alike], objects)
        return correlations, are_copies

    def match_when_aligned(self, first: int, second: int, view: int) -> bool:
        """Whether two images are near-copies once the second is turned, shifted and stretched onto the first."""
        moving = np.ascontiguousarray(seen_as(self._thumbnails[second], view))
        warp = _find_warp(self._thumbnails[first], moving)
        if warp is None:
            return False
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        moved = cv2.warpAffine(moving, warp, (SIDE, SIDE), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        ours = _standardised(self._details[[first]][_MIDDLE])
        theirs = _standardised(_detail(np.asarray(moved, np.uint8)[None])[_MIDDLE])
        if (ours * theirs).mean() < MIN_ALIGNED_CORRELATION:
            return False
        objects = self._objects[[first]] | seen_as(self._objects[[second]], view)
        return bool(self._agree(np.array([first]), np.array([second]), ours, theirs, objects)[0])

    def _agree(
        self,
        first: NDArray[np.intp],
        second: NDArray[np.intp],
        ours: NDArray[np.float32],
        theirs: NDArray[np.float32],
        objects: NDArray[np.bool_],
    ) -> NDArray[np.bool_]:
        """Rule out two kinds of different pictures whose detail, `ours` and `theirs`, correlates well as a whole.

        A fixed camera sees the same background with other objects. Then the detail differs inside the boxes.
        One object on a plain background looks like any other of its outline. Then more is asked, of the colours too.
        """
        is_object = objects[_MIDDLE].reshape(ours.shape)
        mismatch = (np.square(ours - theirs) * is_object).sum(1) / np.maximum(is_object.sum(1), 1)

        coverage = np.square(np.abs(ours).mean(1))
        colour_correlation = (_standardised(self._colours[first]) * _standardised(self._colours[second])).mean(1)
        is_close = ((ours * theirs).mean(1) >= MIN_PLAIN_CORRELATION) & (colour_correlation >= MIN_COLOUR_CORRELATION)
        return np.asarray((mismatch <= MAX_OBJECT_MISMATCH) & ((coverage >= MIN_COVERAGE) | is_close))


def _chunks(array: NDArray[Value]) -> list[NDArray[Value]]:
    return [array[start : start + _AT_ONCE] for start in range(0, len(array), _AT_ONCE)]


def _standardised(arrays: NDArray[np.integer]) -> NDArray[np.float32]:
    """Flatten each of P arrays, and give it a mean of 0 and a variance of 1. A constant one becomes zeros."""
    rows = arrays.astype(np.float32).reshape(len(arrays), math.prod(arrays.shape[1:]))
    rows -= rows.mean(1, keepdims=True)
    variances = np.einsum("pi,pi->p", rows, rows) / rows.shape[1]
    rows /= np.sqrt(np.maximum(variances, 1e-3))[:, None]
    return rows


_STEPS = np.arange(SIDE, dtype=np.float32)
_GAUSSIAN = np.exp(-np.square(_STEPS[:, None] - _STEPS) / 8)
_GAUSSIAN /= _GAUSSIAN.sum(1, keepdims=True)


def _blur(squares: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(_GAUSSIAN @ squares @ _GAUSSIAN.T)


def _detail(thumbnails: NDArray[np.uint8]) -> NDArray[np.int8]:
    """Remove the lighting from thumbnails, and even out their contrast."""
    grey = thumbnails.astype(np.float32)
    detail = grey - _blur(grey)
    contrast = np.sqrt(_blur(np.square(detail)))
    detail *= _DETAIL_SCALE / (contrast + 2)  # the 2 keeps the noise of plain areas small
    return np.asarray(detail.clip(-127, 127).round(), np.int8)


def _object_mask(boxes: Outlines) -> NDArray[np.bool_]:
    """Which pixels of a thumbnail lie in a box."""
    mask = np.zeros((SIDE, SIDE), bool)
    for x, y, width, height in boxes:
        left, right = max(0, int((x - width / 2) * SIDE)), math.ceil((x + width / 2) * SIDE)
        top, bottom = max(0, int((y - height / 2) * SIDE)), math.ceil((y + height / 2) * SIDE)
        mask[top:bottom, left:right] = True
    return mask


def _find_warp(fixed: NDArray[np.uint8], moving: NDArray[np.uint8]) -> NDArray[np.float32] | None:
    """The affine map from the pixels of one thumbnail to the same places in another, or None if none fits."""
    start = np.array([[1, 0, MARGIN], [0, 1, MARGIN]], np.float32)
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.005)
    everywhere = np.ones_like(moving)
    try:
        _, found = cv2.findTransformECC(fixed[_MIDDLE].copy(), moving, start, cv2.MOTION_AFFINE, stop, everywhere, 3)
    except cv2.error:  # how OpenCV says that the search did not converge
        return None
    warp = np.asarray(found, np.float32)
    warp[:, 2] -= warp[:, :2].sum(1) * MARGIN  # it was found for the middle, and is wanted for the whole
    return warp
