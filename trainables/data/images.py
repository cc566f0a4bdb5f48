"""Checking and decoding image files, which are only ever read."""

import io
import math
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import TypeAdapter

from search_spaces.errors import InputError
from search_spaces.hashing import digest, sha256
from trainables.data.dataset import Sample
from trainables.environment import recall, remember

SUFFIXES = {".avif", ".bmp", ".jfif", ".jp2", ".jpeg", ".jpg", ".mpo", ".png", ".tif", ".tiff", ".webp"}
MAX_PIXELS = 100_000_000
MAX_BYTES = 2**30
Pixels = NDArray[np.uint8]  # H × W × 3, BGR


class ImageFacts(NamedTuple):
    stamp: str  # changes whenever the file does
    sha256: str
    height: int
    width: int


def check_images(paths: Sequence[Path]) -> list[ImageFacts]:
    """Hash and decode each file, unless it is unchanged since this machine last did."""
    shape, key = TypeAdapter(dict[str, ImageFacts]), digest(str(paths[0].parent))
    known = recall("checked", key, shape) or {}
    stamps = {str(path): _stamp(path) for path in paths}
    stale = [path for path, stamp in stamps.items() if path not in known or known[path].stamp != stamp]
    if stale:
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
            known.update(zip(stale, pool.map(lambda path: _check(path, stamps[path]), stale), strict=True))
        remember("checked", key, shape, known)
    return [known[str(path)] for path in paths]


def _stamp(path: Path) -> str:
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if status.st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB.")
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _check(path: str, stamp: str) -> ImageFacts:
    try:
        data = Path(path).read_bytes()
        if math.prod(Image.open(io.BytesIO(data)).size) > MAX_PIXELS:
            raise Image.DecompressionBombError
    except Image.DecompressionBombError:
        raise InputError(f"{path} has more than the limit of {MAX_PIXELS:,} pixels.") from None
    except OSError as error:
        raise InputError(f"{path} is not a readable image ({error.strerror or 'unknown format'}).") from None
    height, width, _ = _decode(data, path).shape
    return ImageFacts(stamp, sha256(data), height, width)


def _decode(data: bytes, path: str) -> Pixels:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    if pixels is None:
        raise InputError(f"{path} is damaged or cut short. Replace or remove it.")
    return np.asarray(pixels, np.uint8)


def fitted_shape(sample: Sample, imgsz: int) -> tuple[int, int]:
    """Height and width with the longer side at `imgsz`, rounded as Ultralytics does."""
    ratio = imgsz / max(sample.height, sample.width)
    return min(math.ceil(sample.height * ratio), imgsz), min(math.ceil(sample.width * ratio), imgsz)


def read_unchanged(path: str, expected_sha256: str) -> bytes:
    try:
        data = Path(path).read_bytes()
    except FileNotFoundError:
        data = b""
    if sha256(data) != expected_sha256:
        raise InputError(f"{path} changed while the sweep was running. Repeat the command.")
    return data


def load_fitted(sample: Sample, imgsz: int) -> Pixels:
    data = read_unchanged(sample.path, sample.sha256)
    pixels = cv2.resize(_decode(data, sample.path), fitted_shape(sample, imgsz)[::-1], interpolation=cv2.INTER_LINEAR)
    return np.asarray(pixels, np.uint8)
