"""Checking and decoding image files, which are only ever read."""

import io
import math
import os
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import ConfigDict, TypeAdapter

from search_spaces.errors import InputError
from search_spaces.hashing import digest, sha256
from trainables.cache import recall, remember
from trainables.data.dataset import Sample
from trainables.data.near_copies.sketch import Sketch, make_sketch

_UNDECODABLE = {".heic", ".heif", ".dng", ".gif"}
IMAGE_SUFFIXES = {".avif", ".bmp", ".jfif", ".jp2", ".jpeg", ".jpg", ".mpo", ".png", ".tif", ".tiff", ".webp"}
IMAGE_SUFFIXES |= _UNDECODABLE
MAX_PIXELS = 100_000_000
MAX_BYTES = 2**30
Pixels = NDArray[np.uint8]  # H × W × 3, BGR


class ImageFacts(NamedTuple):
    sha256: str
    height: int
    width: int
    sketch: Sketch  # for the search for near-copies


_CHECKED = TypeAdapter(dict[str, ImageFacts], config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))


def check_images(paths: Sequence[Path]) -> list[ImageFacts | InputError]:
    """Hash and decode each file, and return its facts or its fault. Files that were checked before are not read."""
    if not paths:
        return []
    key = digest(str(paths[0].parent))
    known = recall("image-facts", key, _CHECKED) or {}
    stamps = [_stamp(path) for path in paths]
    unchecked = {stamp: path for stamp, path in zip(stamps, paths, strict=True) if stamp not in known}
    results: dict[str, ImageFacts | InputError] = dict(known)
    if unchecked:
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
            results.update(zip(unchecked, pool.map(_facts_or_fault, unchecked.values()), strict=True))
        sound = {stamp: facts for stamp in stamps if isinstance(facts := results[stamp], ImageFacts)}
        remember("image-facts", key, _CHECKED, sound)
    return [results[stamp] for stamp in stamps]


def _stamp(path: Path) -> str:
    """A text that changes whenever the file does."""
    name = sha256(os.fsencode(path))[:24]
    try:
        status = path.stat()
    except OSError:
        return name  # reading it will fail too, and say why
    return f"{name} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _facts_or_fault(path: Path) -> ImageFacts | InputError:
    try:
        data = _read_image_file(path)
        pixels = _decode(data, str(path))
    except InputError as error:
        return InputError(str(error))  # without the traceback, which would keep the file's bytes in memory
    height, width, _ = pixels.shape
    return ImageFacts(sha256(data), height, width, make_sketch(pixels))


def _read_image_file(path: Path) -> bytes:
    if path.suffix.lower() in _UNDECODABLE:
        raise InputError(f"{path} is in a format that cannot be read. Convert it to JPEG or PNG.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB.")
        data = path.read_bytes()
        if math.prod(Image.open(io.BytesIO(data)).size) > MAX_PIXELS:
            raise Image.DecompressionBombError
    except Image.DecompressionBombError:
        raise InputError(f"{path} has more than the limit of {MAX_PIXELS:,} pixels.") from None
    except OSError as error:
        raise InputError(f"{path} is not a readable image ({error.strerror or 'unknown format'}).") from None
    except ImportError:  # Ultralytics patches Pillow to look for a HEIC library whenever it cannot open a file
        raise InputError(f"{path} is not a readable image (unknown format).") from None
    return data


def _decode(data: bytes, path: str) -> Pixels:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    if pixels is None:
        raise InputError(f"{path} is damaged or cut short. Replace or remove it.")
    return np.asarray(pixels, np.uint8)


def fitted_shape(sample: Sample, imgsz: int) -> tuple[int, int]:
    """The height and width of an image whose longer side is made `imgsz`, rounded as Ultralytics does."""
    ratio = imgsz / max(sample.height, sample.width)
    return min(math.ceil(sample.height * ratio), imgsz), min(math.ceil(sample.width * ratio), imgsz)


def read_unchanged(path: str, expected_sha256: str) -> bytes:
    """Read a file. Raises InputError if it is no longer what it was when the sweep began."""
    try:
        data = Path(path).read_bytes()
    except FileNotFoundError:
        data = b""
    if sha256(data) != expected_sha256:
        raise InputError(f"{path} changed while the sweep was running. Repeat the command.")
    return data


def load_fitted(sample: Sample, imgsz: int) -> Pixels:
    """Decode an image, and resize it so that its longer side is `imgsz`."""
    pixels = _decode(read_unchanged(sample.path, sample.sha256), sample.path)
    height, width = fitted_shape(sample, imgsz)
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR), np.uint8)
