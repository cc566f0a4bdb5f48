"""Finding images that are copies of one another but for size, compression, exposure, flips or quarter turns.

A perceptual hash finds pairs that may be copies. A pair counts only if the fine detail of its thumbnails agrees too,
because different pictures of one scene or one surface often have nearly the same hash.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import imagehash
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from search_spaces.hashing import digest

SIDE = 32  # of a thumbnail
MAX_HASH_DISTANCE = 10  # of the hash's 64 bits
MIN_CORRELATION = 0.7  # of two thumbnails' detail
VIEWS = 8  # an image, its flips and its quarter turns
ROUNDS = 24  # of sorting the hashes
NEIGHBOURS = 6  # with which each hash is compared after sorting
MAX_ROBOFLOW_COPIES = 50  # of one image. More files than that with one name are different images.
_ROBOFLOW_NAME = re.compile(r"(.+)\.rf\.[0-9A-Za-z]+")
_PLAIN = 8  # grey levels within which a row or a column counts as a plain border
_PAIRS_AT_ONCE = 2048

Thumbnails = NDArray[np.uint8]  # N × SIDE × SIDE
Indices = NDArray[np.intp]


def make_thumbnail(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Shrink an H × W × 3 image to SIDE × SIDE in grey, without any plain border that pads it."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    sampled = cv2.resize(grey, (8 * SIDE, 8 * SIDE), interpolation=cv2.INTER_LINEAR)
    rows = np.flatnonzero(np.ptp(sampled, axis=1) > _PLAIN)
    columns = np.flatnonzero(np.ptp(sampled, axis=0) > _PLAIN)
    is_padded = len(rows) < len(sampled) or len(columns) < len(sampled)
    corner = int(sampled[0, 0])
    has_padding_colour = corner < _PLAIN or corner > 255 - _PLAIN or corner == 114  # Ultralytics pads with 114
    if is_padded and has_padding_colour and min(len(rows), len(columns)) >= SIDE:
        sampled = sampled[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return np.asarray(cv2.resize(sampled, (SIDE, SIDE), interpolation=cv2.INTER_AREA), np.uint8)


def group_near_copies(thumbnails: Thumbnails, file_names: Sequence[str]) -> list[int]:
    """Return a group number for each of N images. Near-copies, and near-copies of those, share a number."""
    groups = _join(np.arange(len(thumbnails)), *_roboflow_pairs(file_names))
    hash_bits = np.stack([_hash_views(thumbnail) for thumbnail in thumbnails]).reshape(-1, 64)
    rejected: set[tuple[int, int, int]] = set()
    for first, second, view in _likely_pairs(hash_bits):
        is_apart = groups[first] != groups[second]
        pairs = {*zip(first[is_apart].tolist(), second[is_apart].tolist(), view[is_apart].tolist(), strict=True)}
        untried = np.array(sorted(pairs - rejected), np.intp).reshape(-1, 3)
        is_copy = _correlations(thumbnails, untried) >= MIN_CORRELATION
        rejected.update(map(tuple, untried[~is_copy].tolist()))
        groups = _join(groups, untried[is_copy, 0], untried[is_copy, 1])
    return list(groups.tolist())


def _view(square: NDArray[np.uint8], view: int) -> NDArray[np.uint8]:
    """One of the eight flips and quarter turns of a square. View 0 is the square as it is."""
    if view & 1:
        square = square[:, ::-1]
    if view & 2:
        square = square[::-1]
    return square.T if view & 4 else square


def _hash_views(thumbnail: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Return VIEWS × 8 × 8 bits: the perceptual hash of each view."""
    flips = [imagehash.phash(Image.fromarray(_view(thumbnail, view))).hash for view in range(4)]
    return np.array(flips + [bits.T for bits in flips])  # transposing an image transposes its hash


def _likely_pairs(hash_bits: NDArray[np.bool_]) -> Iterator[tuple[Indices, Indices, Indices]]:
    """Yield rounds of (image, other image, view of the other) whose hashes are close. `hash_bits` is N·VIEWS × 64.

    Comparing all pairs would take quadratic time. Each round instead sorts the hashes by their bits in another order
    and compares only neighbours. Two close hashes become neighbours in some round, almost surely.
    """
    hashes = np.packbits(hash_bits, axis=1).view(np.uint64).ravel()
    for number in range(ROUNDS):
        bit_order = sorted(range(64), key=lambda bit: digest(number, bit))[:32]
        keys = np.packbits(hash_bits.take(bit_order, axis=1), axis=1).view(">u4").ravel().astype(np.uint32)
        order = np.argsort(keys, kind="stable")
        positions = np.flatnonzero(order % VIEWS == 0)  # of the images as they are
        offsets = np.r_[-NEIGHBOURS:0, 1 : NEIGHBOURS + 1]
        own = order[positions]
        neighbours = order[(positions[:, None] + offsets) % len(order)]
        distances = np.bitwise_count(hashes[own, None] ^ hashes[neighbours])
        distances[neighbours // VIEWS == own[:, None] // VIEWS] = 64
        # Only the closest is tried, so that thousands of look-alike images cost no more than any others.
        closest = neighbours[np.arange(len(own)), distances.argmin(1)]
        is_close = distances.min(1) <= MAX_HASH_DISTANCE
        yield own[is_close] // VIEWS, closest[is_close] // VIEWS, closest[is_close] % VIEWS


def _correlations(thumbnails: Thumbnails, pairs: Indices) -> NDArray[np.float32]:
    """Correlate the detail of P pairs, given as P × 3: an image, another image, and the view of the other."""
    correlations = np.zeros(len(pairs), np.float32)
    for start in range(0, len(pairs), _PAIRS_AT_ONCE):
        chunk = pairs[start : start + _PAIRS_AT_ONCE]
        ours = _detail(thumbnails[chunk[:, 0]])
        theirs = _detail(np.stack([_view(thumbnails[other], view) for _, other, view in chunk]))
        correlations[start : start + len(chunk)] = (ours * theirs).sum((1, 2))
    return correlations


def _detail(thumbnails: Thumbnails) -> NDArray[np.float32]:
    """Remove the lighting from thumbnails and even out their contrast. Each result has a length of 1."""
    steps = np.arange(SIDE, dtype=np.float32)
    gaussian = np.exp(-((steps[:, None] - steps) ** 2) / 8)
    gaussian /= gaussian.sum(1, keepdims=True)

    def blur(images: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.asarray(gaussian @ images @ gaussian.T)

    grey = thumbnails.astype(np.float32)
    detail = grey - blur(grey)
    detail /= np.sqrt(blur(detail**2)) + 2
    detail -= detail.mean((1, 2), keepdims=True)
    return np.asarray(detail / np.maximum(np.linalg.norm(detail, axis=(1, 2), keepdims=True), 1e-2))


def _roboflow_pairs(file_names: Sequence[str]) -> tuple[Indices, Indices]:
    """Pair the augmented copies that Roboflow names `photo_jpg.rf.HASH.jpg`, however different they look."""
    by_original = defaultdict(list)
    for index, name in enumerate(file_names):
        if match := _ROBOFLOW_NAME.fullmatch(Path(name).stem):
            by_original[match[1]].append(index)
    families = [family for family in by_original.values() if len(family) <= MAX_ROBOFLOW_COPIES]
    pairs = np.array([(family[0], index) for family in families for index in family], np.intp).reshape(-1, 2)
    return pairs[:, 0], pairs[:, 1]


def _join(groups: Indices, first: Indices, second: Indices) -> Indices:
    """Merge the groups of each pair of images. Returns every image's new group."""
    if not len(first):
        return groups
    from scipy.sparse import coo_array, csgraph  # slow to import, and most data sets have no copies

    links = coo_array((np.ones(len(first)), (groups[first], groups[second])), shape=(len(groups), len(groups)))
    _, merged = csgraph.connected_components(links, directed=False)
    return merged[groups].astype(np.intp)
