"""Grouping near-copies, in a time that grows with the number of images and not with the number of pairs."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from search_spaces.hashing import digest
from trainables.data.near_copies.compare import MIN_PLAIN_CORRELATION, Comparer, Outlines, Pairs
from trainables.data.near_copies.sketch import VIEWS, Sketch, hashes_of_views

MAX_HASH_DISTANCE = 16  # of the hash's 64 bits
ROUNDS = 24  # of sorting the hashes
NEIGHBOURS = 6  # on each side, with which each hash is compared after sorting
MIN_CORRELATION_TO_ALIGN = 0.3
MAX_ROBOFLOW_COPIES = 50  # of one image. More files than that with one name are different images.
_ROBOFLOW_NAME = re.compile(r"(.+)\.rf\.[0-9A-Za-z]+")

Indices = NDArray[np.intp]


class Picture(NamedTuple):
    """What the search knows of one image."""

    file_name: str
    sketch: Sketch
    outlines: Outlines


def group_near_copies(pictures: Sequence[Picture]) -> list[int]:
    """Return a group number for each picture. Near-copies, and near-copies of those, share a number."""
    if not pictures:
        return []
    groups = _join(np.arange(len(pictures)), _roboflow_pairs(pictures))
    comparer = Comparer([picture.sketch for picture in pictures], [picture.outlines for picture in pictures])
    packed = np.frombuffer(b"".join(picture.sketch.hash for picture in pictures), np.uint8)
    bits = hashes_of_views(np.unpackbits(packed).astype(bool).reshape(-1, 8, 8)).reshape(-1, 64)
    hashes = np.packbits(bits, axis=1).view(np.uint64).ravel()  # of image i's view v at i * VIEWS + v

    # Each round gives each image one new partner, so thousands of look-alike images cost no more than any others.
    tried = np.full((len(pictures), 0), -1)
    doubtful: list[tuple[float, list[int]]] = []
    for neighbours in chain([_neighbours_by_boxes(pictures)], _neighbours_by_hash(bits)):
        partners = _closest_new(neighbours, hashes, groups, tried)
        tried = np.column_stack([tried, partners])
        images = np.flatnonzero(partners >= 0)
        pairs = np.column_stack([images, *np.divmod(partners[images], VIEWS)])
        correlations, are_copies = comparer.compare(pairs)
        groups = _join(groups, pairs[are_copies])
        is_doubtful = ~are_copies & (correlations >= MIN_CORRELATION_TO_ALIGN) & (correlations < MIN_PLAIN_CORRELATION)
        doubtful += zip(correlations[is_doubtful].tolist(), pairs[is_doubtful].tolist(), strict=True)

    best_first = [pair for _, pair in sorted(doubtful, reverse=True)]
    return list(_join(groups, _aligned_pairs(best_first, groups.tolist(), comparer)).tolist())


def _neighbours_by_hash(bits: NDArray[np.bool_]) -> Iterator[Indices]:
    """Yield rounds of N × K views that may be close to each image. `bits` is N·VIEWS × 64.

    Each round sorts the hashes by their bits in another order. Two close hashes become neighbours in some round.
    """
    offsets = np.r_[-NEIGHBOURS:0, 1 : NEIGHBOURS + 1]
    planes = np.ascontiguousarray(bits.T)
    for number in range(ROUNDS):
        keys = np.zeros(len(bits), np.uint64)
        for bit in sorted(range(64), key=lambda bit: digest(number, bit))[:24]:
            keys <<= 1
            keys |= planes[bit]
        # With its index in the low half, every key is different, and so the order is the same on every machine.
        order = np.sort(keys << 32 | np.arange(len(keys), dtype=np.uint64)).astype(np.uint32).astype(np.intp)
        positions = np.empty_like(order)
        positions[order] = np.arange(len(order))
        yield order.take(positions[::VIEWS, None] + offsets, mode="wrap")


def _neighbours_by_boxes(pictures: Sequence[Picture]) -> Indices:
    """For each image, the views of the two whose boxes cover the most similar area. A copy has its original's boxes.

    This finds copies among the pictures of a fixed camera, which all have about the same hash.
    """
    areas = [sum(width * height for _, _, width, height in picture.outlines) for picture in pictures]
    order = np.argsort(areas, kind="stable")
    ranks = np.argsort(order)
    adjacent = np.column_stack([np.roll(order, 1)[ranks], np.roll(order, -1)[ranks]])
    return np.asarray(adjacent[:, :, None] * VIEWS + np.arange(VIEWS)).reshape(len(pictures), -1)


def _closest_new(neighbours: Indices, hashes: NDArray[np.uint64], groups: Indices, tried: Indices) -> Indices:
    """Each image's neighbour with the closest hash, if it is close, untried and in another group. Else -1."""
    distances = np.bitwise_count(hashes[::VIEWS, None] ^ hashes[neighbours])
    images, columns = np.nonzero((distances <= MAX_HASH_DISTANCE) & (groups[neighbours // VIEWS] != groups[:, None]))
    is_new = (tried[images] != neighbours[images, columns][:, None]).all(1)
    is_eligible = np.zeros(distances.shape, bool)
    is_eligible[images[is_new], columns[is_new]] = True
    closest = np.where(is_eligible, distances, 64).argmin(1)
    return np.where(is_eligible.any(1), neighbours[np.arange(len(neighbours)), closest], -1)


def _aligned_pairs(doubtful: list[list[int]], groups: list[int], comparer: Comparer) -> Pairs:
    """The pairs that match once aligned. Aligning is slow, so an image gets no more tries after it has failed once."""
    matched, failed = [], set()
    for first, second, view in doubtful:
        if groups[first] == groups[second] or first in failed or second in failed:
            continue
        if comparer.match_when_aligned(first, second, view):
            matched.append((first, second, view))
        else:
            failed.add(first)
    return np.array(matched, np.intp).reshape(-1, 3)


def _roboflow_pairs(pictures: Sequence[Picture]) -> Pairs:
    """Pair the augmented copies that Roboflow names `photo_jpg.rf.HASH.jpg`, however different they look."""
    by_original = defaultdict(list)
    for index, picture in enumerate(pictures):
        if match := _ROBOFLOW_NAME.fullmatch(picture.file_name.rpartition(".")[0]):
            by_original[match[1]].append(index)
    families = [family for family in by_original.values() if len(family) <= MAX_ROBOFLOW_COPIES]
    return np.array([(family[0], index, 0) for family in families for index in family], np.intp).reshape(-1, 3)


def _join(groups: Indices, pairs: Pairs) -> Indices:
    """Merge the groups of each pair of images. Returns every image's new group."""
    if not len(pairs):
        return groups
    from scipy.sparse import coo_array, csgraph  # slow to import, and most data sets have no copies

    ends = (groups[pairs[:, 0]], groups[pairs[:, 1]])
    links = coo_array((np.ones(len(pairs)), ends), shape=(len(groups), len(groups)))
    _, merged = csgraph.connected_components(links, directed=False)
    return merged[groups].astype(np.intp)
