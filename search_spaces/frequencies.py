"""FcaNet's frequency pairs (Qin, Zhang, Wu and Li, ICCV 2021), and which of them a feature map can carry."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from search_spaces.layers import Layer

Pair = tuple[int, int]  # vertical frequency, horizontal frequency
GRID = 7
ALL_PAIRS: tuple[Pair, ...] = tuple((u, v) for u in range(GRID) for v in range(GRID))
COUNTS = (1, 2, 4, 8, 16, 32)


def _pairs(digits: str) -> tuple[Pair, ...]:
    return tuple((int(pair[0]), int(pair[1])) for pair in digits.split())


# The authors' orderings: lowest first, best on ImageNet first, and worst first.
TABLES = {
    "low": _pairs("00 01 10 11 02 20 21 12 22 03 30 40 04 13 31 05 14 23 32 41 50 06 15 24 33 42 51 60 16 25 34 43"),
    "top": _pairs("00 01 60 05 02 10 12 40 50 16 30 04 06 03 35 22 46 63 33 53 55 21 61 52 54 32 31 41 23 20 65 13"),
    "bot": _pairs("66 14 34 36 26 43 11 24 44 45 56 15 42 62 25 51 64 13 65 20 23 41 31 32 54 52 61 21 55 53 33 63"),
}


def dct_size(stride: int) -> int:
    """The side of the map that the authors' 224-pixel input has at this stride, but no less than the grid."""
    return max(GRID, 224 // stride)


def dct_rows(size: int) -> NDArray[np.float64]:
    """Return 7 × size values: the orthonormal DCT-II vector of each of the grid's frequencies, scaled to this size."""
    frequency = np.arange(GRID)[:, None] * (size // GRID)
    cosines = np.cos(np.pi * frequency * (np.arange(size) + 0.5) / size)
    norms = np.sqrt(np.where(frequency == 0, 1, 2) / size)
    return np.asarray(norms * cosines)


def in_window(cells: Any, inputs: Any, size: int, length: int) -> Any:
    """Return size × length booleans: whether adaptive average pooling puts each input into each cell.

    `cells` is `arange(size)` and `inputs` is `arange(length)`, from NumPy or from torch.
    """
    cells = cells[:, None]
    starts_before_end = inputs * size < (cells + 1) * length
    ends_after_start = (inputs + 1) * size > cells * length
    return starts_before_end & ends_after_start


@cache
def usable_pairs(length: int, size: int) -> frozenset[Pair]:
    """The pairs whose descriptor is not always zero, on a length × length map that is pooled to size × size."""
    window = in_window(np.arange(size), np.arange(length), size, length)
    pooling = window / window.sum(1, keepdims=True)
    survives = np.abs(dct_rows(size) @ pooling).max(1) > 1e-9
    return frozenset((u, v) for u, v in ALL_PAIRS if survives[u] and survives[v])


@cache
def pairs_usable_on(layers: tuple[Layer, ...], imgsz: int) -> tuple[Pair, ...]:
    """The pairs that vanish on none of these layers' maps, for images of this size."""
    by_layer = [usable_pairs(imgsz // layer.stride, dct_size(layer.stride)) for layer in layers]
    return tuple(pair for pair in ALL_PAIRS if all(pair in usable for usable in by_layer))
