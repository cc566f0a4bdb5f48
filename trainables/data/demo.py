"""Generated pictures of a brushed metal surface with defects, for trying the tool without data."""

from pathlib import Path

import cv2
import numpy as np
from filelock import FileLock

from trainables.cache import cache_folder
from trainables.data.images import Pixels

SIDE = 96
COUNTS = {"train": 512, "val": 96, "test": 96}
# Width and height ranges in pixels: wide, tall, and two square ones.
SHAPES = {
    "scratch": ((34, 60), (10, 16)),
    "streak": ((10, 16), (34, 60)),
    "pit": ((16, 28), (16, 28)),
    "stain": ((26, 42), (26, 42)),
}
RECIPE = {
    "model": "yolo11n.yaml",
    "imgsz": SIDE,
    "epochs": 6,
    "nbs": 16,
    "warmup_epochs": 1,
    "mosaic": 0,
    "scale": 0.2,
}
SEEDS = 3


def demo_data() -> Path:
    """The demonstration's data YAML, generated on first use."""
    folder = cache_folder("demo")
    with FileLock(folder / "lock"):
        return folder / "data.yaml" if (folder / "data.yaml").exists() else generate(folder, COUNTS)


def generate(folder: Path, counts: dict[str, int], seed: int = 0) -> Path:
    """Write a YOLO data set with this many images in each split, and return its YAML."""
    random = np.random.default_rng(seed)
    for split, count in counts.items():
        images, labels = folder / "images" / split, folder / "labels" / split
        images.mkdir(parents=True, exist_ok=True)
        labels.mkdir(parents=True, exist_ok=True)
        for index in range(count):
            pixels, rows = _surface(random)
            cv2.imencode(".png", pixels)[1].tofile(images / f"{index:05d}.png")
            (labels / f"{index:05d}.txt").write_text("".join(rows))
    file = folder / "data.yaml"
    file.write_text("".join(f"{split}: images/{split}\n" for split in counts) + f"names: [{', '.join(SHAPES)}]\n")
    return file


def _surface(random: np.random.Generator) -> tuple[Pixels, list[str]]:
    y, x = np.mgrid[:SIDE, :SIDE] + 0.5
    grey = random.uniform(105, 150) + random.uniform(-0.2, 0.2) * (x - SIDE / 2)
    grey += random.normal(0, 4, (SIDE, 1)) + random.normal(0, 5, (SIDE, SIDE))
    taken = np.zeros((SIDE, SIDE), bool)
    rows = []
    for kind in random.integers(len(SHAPES), size=4):
        name = list(SHAPES)[kind]
        width, height = (random.uniform(*limits) for limits in SHAPES[name])
        cx, cy = (random.uniform(size / 2, SIDE - size / 2) for size in (width, height))
        u, v = 2 * (x - cx) / width, 2 * (y - cy) / height
        box = (abs(u) < 1) & (abs(v) < 1)
        if (box & taken).any():
            continue
        taken |= box
        radius = np.hypot(u, v)
        inside = np.clip((1 - radius) * 8, 0, 1)
        shade = {
            "scratch": inside,
            "streak": -inside,
            "pit": inside * np.where(radius < 0.6, -1.3, 0.8),
            "stain": -inside * random.uniform(0.1, 1.3, (SIDE, SIDE)),
        }[name]
        grey += random.uniform(45, 85) * shade
        rows.append(f"{kind} {cx / SIDE:.5f} {cy / SIDE:.5f} {width / SIDE:.5f} {height / SIDE:.5f}\n")
    return grey.clip(0, 255).astype(np.uint8), rows
