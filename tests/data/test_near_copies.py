"""Near-copies stay on one side of every split that we make, and distinct images are not taken for copies."""

import uuid
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.data_check import draw_scene
from search_spaces.errors import InputError
from tests.data.samples import SPLITS, put
from trainables.data.dataset import Dataset, Sample, Split
from trainables.data.near_copies.compare import Comparer
from trainables.data.near_copies.search import Picture, group_near_copies
from trainables.data.near_copies.sketch import make_sketch
from trainables.data.reading import read_dataset
from trainables.data.splits import separate

BOX = (0.5, 0.5, 0.2, 0.2)


def scene(number):
    return cv2.resize(cv2.convertScaleAbs(draw_scene(number)[0]), (160, 120), interpolation=cv2.INTER_AREA)


def encoded(pixels, quality=80):
    return cv2.imencode(".jpg", np.ascontiguousarray(pixels), [cv2.IMWRITE_JPEG_QUALITY, quality])[1]


def recompressed(pixels, quality=80):
    return cv2.imdecode(encoded(pixels, quality), cv2.IMREAD_COLOR)


def turned(pixels, degrees):
    return cv2.warpAffine(pixels, cv2.getRotationMatrix2D((80, 60), degrees, 1), (160, 120))


CHANGES = {
    "recompressed": lambda pixels: recompressed(pixels, 30),
    "resized": lambda pixels: cv2.resize(pixels, (416, 416)),
    "mirrored": np.fliplr,
    "upside down": np.flipud,
    "a quarter turn": np.rot90,
    "brighter": lambda pixels: cv2.convertScaleAbs(pixels, alpha=1.2, beta=10),
    "darker": lambda pixels: cv2.convertScaleAbs(pixels, alpha=0.6),
    "blurred": lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 1.2),
    "padded": lambda pixels: cv2.copyMakeBorder(pixels, 24, 24, 0, 0, cv2.BORDER_CONSTANT, value=(114, 114, 114)),
    "turned by 3 degrees": lambda pixels: turned(pixels, 3),
    "cropped by 3%": lambda pixels: pixels[3:, :-5],
}


def picture(pixels, box=BOX):
    return Picture("a.jpg", make_sketch(recompressed(pixels)), [box])


def write(folder, name, pixels):
    put(folder / f"{name}.jpg", encoded(pixels).tobytes())
    put(folder / f"{name}.txt", "0 0.5 0.5 0.2 0.2")


def parts_of(data):
    """Train, test and the two halves of val."""
    held_out = [data.val.samples[index] for index in data.held_out]
    choosing = [sample for sample in data.val.samples if sample not in held_out]
    return [data.train.samples, data.test.samples, choosing, held_out]


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_joins_its_original_and_no_other(change):
    originals = [scene(number) for number in range(20)]
    groups = group_near_copies([picture(pixels) for pixels in originals + list(map(CHANGES[change], originals))])
    assert (groups[:20], len(set(groups))) == (groups[20:], 20)


def test_pairs_of_close_copies_do_not_hide_each_other():
    versions = [scene(0), scene(0), np.fliplr(scene(0)), np.fliplr(scene(0))]
    assert len(set(group_near_copies([picture(pixels) for pixels in versions * 5]))) == 1


@pytest.mark.parametrize("named_by_roboflow", [True, False])
def test_copies_never_straddle_a_split_that_we_make(tmp_path, named_by_roboflow):
    random, original_of = np.random.default_rng(0), {}
    changes = list(CHANGES.values())
    if named_by_roboflow:  # the name alone must then hold them together
        changes = [lambda pixels: turned(pixels, 30), lambda pixels: pixels[40:, 60:]]
    for number in range(40):
        for pixels in [
            scene(number),
            *(changes[index](scene(number)) for index in random.permutation(len(changes))[:2]),
        ]:
            name = uuid.UUID(bytes=random.bytes(16)).hex
            if named_by_roboflow:
                name = f"photo{number}_jpg.rf.{name}"
            write(tmp_path / "train", name, pixels)
            original_of[name] = number
    parts = parts_of(read_dataset(tmp_path, test_share=0.25))
    originals = [{original_of[Path(sample.path).stem] for sample in part} for part in parts]
    assert [len(part) for part in parts] == [72, 24, 12, 12]
    assert sum(map(len, originals)) == 40


def test_copies_in_given_splits_are_counted_and_stay(tmp_path):
    for number in range(9):
        write(tmp_path / SPLITS[number % 3], number, scene(number))
    write(tmp_path / "val", "copy", np.fliplr(scene(0)))
    data = read_dataset(tmp_path)
    assert (len(data.train), len(data.val), len(data.test)) == (3, 4, 3)
    assert [note.partition(". ")[0] for note in data.notes] == [
        "val: 1 of 4 images have a near-copy in train, such as copy.jpg and 0.jpg"
    ]


def test_nothing_but_copies_is_marked_and_gives_no_test_split(tmp_path):
    for number in range(10):
        write(tmp_path, number, cv2.convertScaleAbs(scene(0), beta=2 * number))
    assert read_dataset(tmp_path).val_repeats_train
    with pytest.raises(InputError, match="all training images are near-copies"):
        read_dataset(tmp_path, test_share=0.2)


def test_a_fixed_camera_with_other_objects_gives_distinct_images():
    pictures, background = [], scene(0)
    for number in range(24):
        left, top = 20 + 20 * (number % 6), 16 + 22 * (number // 6)
        pixels = background.copy()
        pixels[top : top + 20, left : left + 20] = np.kron(np.eye(2), np.full((10, 10), 255))[:, :, None]
        pictures.append(picture(pixels, ((left + 10) / 160, (top + 10) / 120, 20 / 160, 20 / 120)))
    groups = group_near_copies([*pictures, pictures[7]])
    assert (len(set(groups)), groups[-1]) == (24, groups[7])


def test_objects_of_one_outline_on_plain_backgrounds_are_distinct():
    pictures = []
    for background, colour in (
        ((90, 10, 10), (0, 255, 255)),
        ((10, 90, 10), (255, 150, 255)),
        ((10, 10, 90), (255, 255, 0)),
    ):
        pixels = np.full((120, 160, 3), background, np.uint8)
        pictures.append(picture(cv2.circle(pixels, (80, 60), 15, colour, cv2.FILLED)))
    assert len(set(group_near_copies(pictures))) == 3


@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (3, 2), (90, 90)])
@pytest.mark.parametrize("grey", [0, 114, 200])
def test_tiny_and_blank_images_can_be_searched(shape, grey):
    groups = group_near_copies([picture(np.full((*shape, 3), grey, np.uint8)), picture(scene(0))])
    assert len(set(groups)) == 2


def test_many_copies_take_few_comparisons_each(monkeypatch):
    compared, compare = [], Comparer.compare
    monkeypatch.setattr(Comparer, "compare", lambda self, pairs: compared.append(len(pairs)) or compare(self, pairs))
    random, pixels = np.random.default_rng(0), scene(0)
    pictures = [picture(cv2.convertScaleAbs(pixels, alpha=random.uniform(0.7, 1.2))) for _ in range(1000)]
    assert len(set(group_near_copies(pictures))) == 1
    assert sum(compared) < 5 * len(pictures)


def test_real_images_are_grouped_only_with_pictures_of_the_same_thing(shared):
    """Magnetic tiles were each taken at about six exposures, with neighbouring file numbers."""
    files = sorted((shared / "data/magnetic-tile").rglob("*.jpg"))
    groups = group_near_copies([picture(cv2.imread(str(file))) for file in files])
    for group in set(groups):
        names = [file.stem.split("_") for file, number in zip(files, groups, strict=True) if number == group]
        numbers = [int(name[-1]) for name in names]
        assert max(numbers) - min(numbers) < 3000, names
    assert len(set(groups)) < len(files) / 2


@given(
    st.lists(st.integers(0, 25), min_size=12, max_size=60).filter(lambda groups: len(set(groups)) >= 8),
    st.sampled_from([0, 0.1, 0.2]),
)
def test_made_splits_hold_every_image_once_and_every_group_whole(numbers, test_share):
    groups = {f"{index:02}": number for index, number in enumerate(numbers)}
    images = Split.of(Sample(name, name, 9, 9, np.float32([[0, *BOX]])) for name in groups)
    parts = parts_of(separate(Dataset(("dent",), images, Split(), Split()), groups, test_share))
    assert sorted(sample.sha256 for part in parts for sample in part) == sorted(groups)
    assert sum(len({groups[sample.sha256] for sample in part}) for part in parts) == len(set(numbers))
