"""FcaNet's frequency pairs (Qin, Zhang, Wu and Li, ICCV 2021), and which of them a feature map can carry."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
    """7 × size: the orthonormal DCT-II vector for each of the grid's frequencies, scaled to this size."""
    frequency = np.arange(GRID)[:, None] * (size // GRID)
    rows = np.cos(np.pi * frequency * (np.arange(size) + 0.5) / size)
    return np.asarray(np.sqrt(np.where(frequency == 0, 1, 2) / size) * rows)


def in_window(cells: Any, inputs: Any, size: int, length: int) -> Any:
    """size × length: does adaptive averaging put this input in this cell? Takes NumPy's or torch's `arange`s."""
    cells = cells[:, None]
    return (inputs * size < (cells + 1) * length) & ((inputs + 1) * size > cells * length)


@cache
def usable_pairs(length: int, size: int) -> frozenset[Pair]:
    """The pairs whose descriptor is not always zero on a length × length map."""
    window = in_window(np.arange(size), np.arange(length), size, length)
    folded = dct_rows(size) @ (window / window.sum(1, keepdims=True))
    alive = np.abs(folded).max(1) > 1e-9
    return frozenset((u, v) for u, v in ALL_PAIRS if alive[u] and alive[v])
