"""What is kept of an image so that its near-copies can be found."""

from typing import NamedTuple, TypeVar

import cv2
import imagehash
import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIDE = 32  # of a thumbnail
MARGIN = 3  # of a thumbnail, which a crop removes and a rotation fills with black
VIEWS = 8  # an image, its flips and its quarter turns
_SAMPLED_SIDE = 4 * SIDE  # averaging all pixels of a large image would take as long as decoding it
_PLAIN = 3  # grey levels within which a row or a column counts as a plain border
_PADDING_GREYS = (0, 114, 128, 255)

Value = TypeVar("Value", bound=np.generic)


class Sketch(NamedTuple):
    thumbnail: bytes  # SIDE × SIDE grey levels
    hash: bytes  # the 8 × 8 bits of the perceptual hash of the thumbnail's middle
    colours: bytes  # the mean blue, green and red of the brighter pixels, and then of the darker ones


def make_sketch(pixels: NDArray[np.uint8]) -> Sketch:
    """Sketch an H × W × 3 image."""
    sampled = cv2.resize(_without_padding(pixels), (_SAMPLED_SIDE, _SAMPLED_SIDE), interpolation=cv2.INTER_LINEAR)
    small = cv2.resize(sampled, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    thumbnail = cv2.cvtColor(small, cv2.COLOR_BGR2GRAY)

    middle = cv2.resize(thumbnail[MARGIN:-MARGIN, MARGIN:-MARGIN], (SIDE, SIDE))
    hash_bits = imagehash.phash(Image.fromarray(middle)).hash

    _, is_bright = cv2.threshold(thumbnail, 0, 255, cv2.THRESH_OTSU)
    colours = [*cv2.mean(small, is_bright)[:3], *cv2.mean(small, cv2.bitwise_not(is_bright))[:3]]
    return Sketch(thumbnail.tobytes(), np.packbits(hash_bits).tobytes(), bytes(map(round, colours)))


def _without_padding(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Cut off the black, white or grey bars that fit a picture into a square."""
    corner = pixels[0, 0].tolist()
    if not any(all(abs(channel - grey) <= _PLAIN for channel in corner) for grey in _PADDING_GREYS):
        return pixels
    height, width, _ = pixels.shape
    across = pixels[:, :: max(1, width // SIDE), 1].astype(np.int16)
    down = pixels[:: max(1, height // SIDE), :, 1].astype(np.int16)
    rows = np.flatnonzero(np.abs(across - corner[1]).max(1) > _PLAIN)
    columns = np.flatnonzero(np.abs(down - corner[1]).max(0) > _PLAIN)
    # Bars lie on two opposite sides. A picture that is plain all round is an object on a plain background.
    if len(columns) == width and len(rows) > height // 4:
        return pixels[rows[0] : rows[-1] + 1]
    if len(rows) == height and len(columns) > width // 4:
        return pixels[:, columns[0] : columns[-1] + 1]
    return pixels


def seen_as(squares: NDArray[Value], view: int) -> NDArray[Value]:
    """One of the eight flips and quarter turns of the last two axes. View 0 leaves them as they are."""
    if view & 1:
        squares = squares[..., ::-1]
    if view & 2:
        squares = squares[..., ::-1, :]
    return squares.swapaxes(-1, -2) if view & 4 else squares


def hashes_of_views(bits: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """From N × 8 × 8 bits, estimate the N × VIEWS × 8 × 8 bits of each view's hash, to within a few bits.

    A bit tells whether a cosine wave's weight is above the median weight, which is close to zero.
    A flip negates the weights of the odd waves along its axis, and transposing an image transposes its weights.
    """
    is_odd = np.arange(8) % 2 == 1
    flips = [bits, bits ^ is_odd, bits ^ is_odd[:, None], bits ^ is_odd ^ is_odd[:, None]]
    return np.stack([*flips, *(flip.swapaxes(-1, -2) for flip in flips)], axis=1)
