"""How long the check of a data set takes, with and without the search for near-copies.

python -m benchmarks.data_check
python -m benchmarks.data_check --sizes 200 2000 --repeats 1

The images are generated 640 × 480 JPEG files with three boxes each. In one set they are all distinct. In the other
they are all copies of one image, with another brightness and noise. Each check runs in a new process, and its time
does not include the imports. The files are in the system's page cache, which makes the search's share largest.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import cv2
import numpy as np
from numpy.typing import NDArray

from trainables.data import images, reading
from trainables.data.near_copies.sketch import Sketch

WIDTH, HEIGHT = 640, 480
GRAIN = np.random.default_rng(0).normal(0, 4, (2 * HEIGHT, 2 * WIDTH, 3)).astype(np.float32)


class Check(NamedTuple):
    seconds: float
    cpu_seconds: float
    all_are_copies: bool


def draw_scene(seed: int) -> tuple[NDArray[np.float32], str]:
    """Return a picture with coarse and fine structure and three objects, and its labels."""
    random = np.random.default_rng(seed)
    pixels = np.full((HEIGHT // 4, WIDTH // 4, 3), 128, np.float32)
    for cells in (3, 8, 24, 80):
        layer = random.normal(0, 60 / cells**0.5, (cells, cells, 3)).astype(np.float32)
        pixels += cv2.resize(layer, pixels.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    pixels = cv2.resize(pixels, (WIDTH, HEIGHT))
    labels = ""
    for kind in range(3):
        x, y = random.uniform(0.15, 0.85, 2)
        width, height = random.uniform(0.05, 0.3, 2)
        ellipse = ((x * WIDTH, y * HEIGHT), (width * WIDTH, height * HEIGHT), 0)
        cv2.ellipse(pixels, ellipse, random.uniform(0, 255, 3).tolist(), cv2.FILLED)
        labels += f"{kind} {x:.6f} {y:.6f} {width:.6f} {height:.6f}\n"
    return pixels, labels


def write_data(folder: Path, count: int, distinct: bool) -> None:
    """Write a YOLO data set with no val split."""
    (folder / "images").mkdir(parents=True)
    (folder / "labels").mkdir()
    only_scene = draw_scene(0)

    def write_image(number: int) -> None:
        pixels, labels = draw_scene(number) if distinct else only_scene
        random = np.random.default_rng([number, 1])
        top, left = random.integers(HEIGHT), random.integers(WIDTH)
        pixels = pixels * random.uniform(0.8, 1.2) + GRAIN[top : top + HEIGHT, left : left + WIDTH]
        cv2.imwrite(str(folder / f"images/{number}.jpg"), cv2.convertScaleAbs(pixels), [cv2.IMWRITE_JPEG_QUALITY, 90])
        (folder / f"labels/{number}.txt").write_text(labels)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(write_image, range(count)))


def check_here(data: Path, cache: Path, search: bool) -> Check:
    """Without the search, no thumbnail is made either."""
    os.environ["ATTNSWEEP_CACHE"] = str(cache)
    if not search:
        mock.patch.object(images, "make_sketch", lambda _: Sketch(b"", b"", b"")).start()
        mock.patch.object(reading, "_near_copy_groups", _no_groups).start()
    began, cpu_began = time.perf_counter(), time.process_time()
    dataset = reading.read_dataset(data)
    return Check(time.perf_counter() - began, time.process_time() - cpu_began, dataset.val_repeats_train)


def _no_groups(opened: list[reading._Image]) -> dict[str, int]:
    return {image.facts.sha256: number for number, image in enumerate(opened)}


def check(data: Path, cache: Path, search: bool) -> Check:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(check_here, data, cache, search).result()


def compare(count: int, distinct: bool, repeats: int) -> str:
    """Return one row of the table. The three kinds of check take turns, so that a busy moment hits all alike."""
    without, first, repeated = [], [], []
    with tempfile.TemporaryDirectory() as name:
        data = Path(name, "data")
        write_data(data, count, distinct)
        for number in range(repeats):
            without.append(check(data, Path(name, f"without-{number}"), search=False))
            first.append(check(data, Path(name, f"with-{number}"), search=True))
            repeated.append(check(data, Path(name, f"with-{number}"), search=True))
    if first[0].all_are_copies == distinct:
        raise SystemExit("The search did not group the images as they were made.")

    wall = [statistics.median(run.seconds for run in runs) for runs in (without, first, repeated)]
    cpu = [statistics.median(run.cpu_seconds for run in runs) for runs in (without, first)]
    cells = [
        f"{count:,} {'distinct' if distinct else 'near-copies'}",
        f"{wall[0]:.1f} s",
        f"{wall[1]:.1f} s",
        f"{wall[1] / wall[0] - 1:.0%}",
        f"{cpu[1] / cpu[0] - 1:.0%}",
        f"{wall[2]:.1f} s",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="+", default=[2_000, 20_000])
    parser.add_argument("--repeats", type=int, default=3, help="the median is shown")
    options = parser.parse_args()
    print("| Images | First check without the search | With it | Added time | Added CPU time | Repeated check |")
    print("|---|---|---|---|---|---|")
    for distinct in (True, False):
        for count in options.sizes:
            print(compare(count, distinct, options.repeats), flush=True)


if __name__ == "__main__":
    main()
