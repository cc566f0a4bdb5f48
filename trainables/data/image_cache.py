"""Images decoded once per machine, into files that every worker maps."""

import math
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from results.files import replacing
from search_spaces.errors import InputError
from trainables.cache import cache_folder
from trainables.data.dataset import Split
from trainables.data.images import Pixels, fitted_shape, load_fitted


def cache_limit() -> int:
    """Bytes that all cached images together may take."""
    given = os.environ.get("ATTNSWEEP_IMAGE_CACHE_GB", "16")
    try:
        return max(0, int(float(given) * 2**30))
    except (ValueError, OverflowError):
        raise InputError(f"ATTNSWEEP_IMAGE_CACHE_GB must be a number, not '{given}'.") from None


class ImageCache:
    """A split's images at one size. Those that do not fit into `share` of the limit are decoded on each use."""

    def __init__(self, split: Split, imgsz: int, share: float, threads: int = 1) -> None:
        self.split, self.imgsz = split, imgsz
        self.shapes = [(*fitted_shape(sample, imgsz), 3) for sample in split.samples]
        self.offsets = np.cumsum([0, *map(math.prod, self.shapes)])
        folder = cache_folder("images")
        self.path = folder / f"{split.digest}-{imgsz}.bgr"
        self._pixels: Pixels | None = None
        if not share:
            return
        with FileLock(folder / "lock"):
            if not self.path.exists():
                self._fill(int(cache_limit() * share), threads)
            self.path.touch()
            self._pixels = self._map_file()  # under the lock, so that no other worker can delete it first

    def _map_file(self) -> Pixels:
        if not self.path.exists() or not self.path.stat().st_size:
            return np.empty(0, np.uint8)
        return np.asarray(np.memmap(self.path, np.uint8, mode="r"))

    def __getstate__(self) -> dict[str, Any]:
        """A loader process maps the file for itself."""
        return vars(self) | {"_pixels": None}

    def __getitem__(self, index: int) -> Pixels:
        """Return one image as H × W × 3 pixels. It is a copy, because augmentation writes in place."""
        if self._pixels is None:
            self._pixels = self._map_file()
        start, end = self.offsets[index : index + 2]
        if end > len(self._pixels):
            return load_fitted(self.split.samples[index], self.imgsz)
        return self._pixels[start:end].reshape(self.shapes[index]).copy()

    def _fill(self, room: int, threads: int) -> None:
        """Write as many images as fit into `room` bytes and into half of the free disk."""
        room = min(room, shutil.disk_usage(self.path.parent).free // 2)
        count = int(np.searchsorted(self.offsets, room, side="right")) - 1
        _evict(self.path.parent, cache_limit() - int(self.offsets[count]))
        with replacing(self.path) as scratch, scratch.open("wb") as file, ThreadPoolExecutor(threads) as pool:
            for start in range(0, count, 256):
                samples = self.split.samples[start : min(start + 256, count)]
                for pixels in pool.map(lambda sample: load_fitted(sample, self.imgsz), samples):
                    file.write(pixels.data)
            os.fsync(file.fileno())


def _evict(folder: Path, room: int) -> None:
    """Delete the least recently used files until the rest fit. Workers that have one mapped keep it."""
    for path in sorted(folder.glob("*.bgr"), key=lambda path: -path.stat().st_mtime):
        room -= path.stat().st_size
        if room < 0:
            path.unlink()
