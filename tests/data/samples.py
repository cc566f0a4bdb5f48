"""Small data sets whose right reading is known. Image number n has one box of its own, of the class n % 2."""

import json
from functools import cache
from pathlib import Path

import cv2
import numpy as np

NAMES = ("dent", "scratch")
SPLITS = ("train", "val", "test")
WIDTH, HEIGHT = 100, 80


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def content(data):
    return data.names, data.train.digest, data.val.digest, data.test.digest


@cache
def jpeg(number):
    pixels = np.random.default_rng(number).integers(256, size=(HEIGHT // 4, WIDTH // 4, 3), dtype=np.uint8)
    return cv2.imencode(".jpg", cv2.resize(pixels, (WIDTH, HEIGHT)))[1].tobytes()


def corners(number):
    return number, 20, number + 20, 60


def row(number):
    return [number % 2, (number + 10) / WIDTH, 0.5, 0.2, 0.5]


def yolo(number):
    return " ".join(map(str, row(number))) + "\n"


def dota(number):
    left, top, right, bottom = corners(number)
    return f"gsd:0.1\n{left} {top} {right} {top} {right} {bottom} {left} {bottom} {NAMES[number % 2]} 0\n"


def voc(number, name=None):
    box = "".join(
        f"<{tag}>{end}</{tag}>" for tag, end in zip(("xmin", "ymin", "xmax", "ymax"), corners(number), strict=True)
    )
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    item = f"<object><name>{name or NAMES[number % 2]}</name><bndbox>{box}</bndbox></object>"
    return f"<annotation>\n{size}\n{item}\n</annotation>\n"


def labelme(number, *more_shapes):
    left, top, right, bottom = corners(number)
    shape = {"label": NAMES[number % 2], "points": [[right, bottom], [left, top]], "shape_type": "rectangle"}
    return json.dumps({"shapes": [shape, *more_shapes], "imageWidth": WIDTH, "imageHeight": HEIGHT}, indent=1)


def coco(numbers, name="{n}.jpg"):
    images = [{"id": n, "file_name": name.format(n=n), "width": WIDTH, "height": HEIGHT} for n in numbers]
    annotations = [{"image_id": n, "category_id": 1 + n % 2, "bbox": [n, 20, 20, 40]} for n in numbers]
    categories = [{"id": 1, "name": NAMES[0]}, {"id": 2, "name": NAMES[1]}]
    return json.dumps({"images": images, "annotations": annotations, "categories": categories})


def cvat(numbers):
    images = "".join(
        f'<image name="{n}.jpg" width="{WIDTH}" height="{HEIGHT}">\n'
        f'<box label="{NAMES[n % 2]}" xtl="{n}" ytl="20" xbr="{n + 20}" ybr="60"/>\n</image>\n'
        for n in numbers
    )
    return f"<annotations>\n{images}</annotations>\n"


def table(numbers, heading="filename,class,xmin,ymin,xmax,ymax"):
    return heading + "\n" + "".join(f"{n}.jpg,{NAMES[n % 2]},{n},20,{n + 20},60\n" for n in numbers)


def listing(numbers, line="{n}"):
    return "".join(line.format(n=n) + "\n" for n in numbers)


def files(numbers, image, label=None, write=yolo):
    """Each image and its label file, by path. In a path, {n} is the image's number and {i} counts from 0."""
    made = {}
    for place, number in enumerate(numbers):
        made[image.format(n=number, i=place)] = jpeg(number)
        if label:
            made[label.format(n=number, i=place)] = write(number)
    return made


def write_files(folder, made):
    for name, text in made.items():
        put(folder / name, text)
    return folder


def numbers_in(split):
    """The numbers of a split's images, after checking that each has its own box. A background image is negative."""
    by_content = {jpeg(number): number for number in range(60)}
    numbers = []
    for sample in split.samples:
        number = by_content[Path(sample.path).read_bytes()]
        if len(sample.boxes):
            np.testing.assert_allclose(sample.boxes, [row(number)], atol=1e-6)
        numbers.append(number if len(sample.boxes) else -number)
    return sorted(numbers)
