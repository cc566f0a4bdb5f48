"""YOLO data: files as people save them, bad files, keys, and the caches."""

import pickle
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from search_spaces.errors import InputError
from tests.data.samples import content
from tests.support import make_experiment
from trainables.cache import cache_folder
from trainables.data.image_cache import ImageCache
from trainables.data.images import load_fitted
from trainables.data.reading import read_dataset

LABEL = "labels/train/00000.txt"


def edit(data, name, change):
    path = data.parent / name
    changed = change(path.read_text())
    path.write_bytes(changed if isinstance(changed, bytes) else changed.encode())


def boxes_of(data, stem="00000"):
    return next(sample.boxes for sample in read_dataset(data).train.samples if stem in sample.path[-9:]).tolist()


def test_real_data_sets_read_as_published(shared):
    for name, sizes in (("neu-det", [1261, 2945, 269, 615, 270, 626]), ("bccd", [205, 2804, 87, 1137, 72, 945])):
        data = read_dataset(shared / "data" / name)
        assert [n for split in (data.train, data.val, data.test) for n in (len(split), split.boxes)] == sizes


def test_digests_are_those_of_version_0_1(tiny_data, own_data):
    """Stored runs are reused only while these stay the same. Made splits are among them."""
    own_data.write_text("train: images/train\n")
    made = read_dataset(own_data, test_share=0.25)
    assert [
        split.digest[:12] for data in (read_dataset(tiny_data), made) for split in (data.train, data.val, data.test)
    ] == ["a0d94c9e2c95", "09315b3940d7", "f7804a7a5376", "6f45730d1a45", "7deb48d50067", "823d71b58c77"]


def test_every_bad_file_is_named_at_once_and_can_be_skipped(own_data):
    root = own_data.parent
    (root / "images/train/00001.png").write_bytes(b"not an image")
    (root / "images/val/00002.png").write_bytes((root / "images/val/00002.png").read_bytes()[:500])
    (root / "labels/train/00003.txt").write_text("0 48 48 10 10")
    (root / "labels/test/00004.txt").write_text("9 0.5 0.5 0.1 0.1")
    bad = ["train/00001.png", "val/00002.png", "train/00003.txt", "test/00004.txt"]
    with pytest.raises(InputError, match=r"(?s)4 bad files.*--skip-bad-files") as refusal:
        read_dataset(own_data)
    data = read_dataset(own_data, skip_bad_files=True)
    assert (len(data.train), len(data.val), len(data.test)) == (16, 7, 7)
    [note] = data.notes
    saved = Path(note.partition("named in ")[2].removesuffix(".")).read_text()
    assert all(name in str(refusal.value) and name in saved for name in bad)


def test_a_repeated_check_opens_only_what_changed(own_data, monkeypatch):
    root = own_data.parent
    for split, images in (("train", "0000[0-9]"), ("val", "0001[0-9]")):  # both splits in one folder
        (root / f"{split}.txt").write_text("\n".join(map(str, root.glob(f"images/train/{images}.png"))))
    own_data.write_text("train: train.txt\nval: val.txt\n")
    first, decoded, decode = content(read_dataset(own_data)), [], cv2.imdecode
    monkeypatch.setattr(cv2, "imdecode", lambda *arguments: decoded.append(1) or decode(*arguments))
    assert (content(read_dataset(own_data)), len(decoded)) == (first, 0)
    shutil.copy(root / "images/test/00000.png", root / "images/train/00000.png")
    assert (content(read_dataset(own_data)) != first, len(decoded)) == (True, 1)


def test_reading_and_caching_leave_the_data_as_it_is(own_data):
    edit(own_data, "data.yaml", lambda text: text + f"download: touch {own_data.parent}/ran\n")

    def state():
        return {path: path.stat().st_mtime_ns for path in own_data.parent.rglob("*")}

    before = state()
    ImageCache(read_dataset(own_data).train, 32, 1)
    assert state() == before


@pytest.mark.parametrize(
    ("name", "change"),
    [
        (LABEL, lambda text: text.encode("utf-16")),
        (LABEL, lambda text: ("\n" + text + "\n \n").replace("\n", "\r\n").encode("utf-8-sig")),
        (LABEL, lambda text: text.replace(" ", "\t")),
        (LABEL, lambda text: text.replace(" ", ",")),
        (LABEL, lambda text: text.replace(" ", ", ")),
        (LABEL, lambda text: "\n".join(reversed(text.splitlines()))),
        (LABEL, lambda text: text[0] + ".0" + text[1:]),
        ("data.yaml", lambda text: text.replace("/", "\\")),
        ("data.yaml", lambda text: text.replace("val:", "valid:")),
        ("data.yaml", lambda text: ("# 钢板缺陷\n" + text).encode("gbk")),
        ("data.yaml", lambda text: "path: .\n" + text),
        ("data.yaml", lambda text: "path: C:\\Users\\me\\data\nnc: 4\n" + text),
        ("data.yaml", lambda text: text.replace(" images/", " ../images/")),
        ("data.yaml", lambda text: text.partition("names")[0] + "names: {1: streak, 0: scratch, 2: pit, 3: stain}"),
    ],
)
def test_files_as_people_save_them(tiny_data, own_data, name, change):
    edit(own_data, name, change)
    assert content(read_dataset(own_data)) == content(read_dataset(tiny_data))


def test_layouts_as_people_have_them(tiny_data, own_data):
    root = own_data.parent
    (root / LABEL).rename((root / LABEL).with_suffix(".TXT"))
    (root / "images/train/00001.png").rename(root / "images/train/00001.PNG")
    (root / "images/train/._00002.png").write_bytes(b"resource fork")
    (root / "images/train/again").symlink_to(".")
    (root / "val.txt").write_text("".join(f"./images/val/{path.name}\n" for path in (root / "images/val").iterdir()))
    edit(
        own_data,
        "data.yaml",
        lambda text: text.replace("images/val", "val.txt").replace(" images/train", " ../images/train"),
    )
    shutil.copytree(root / "images/test", root.parent / "images/train")  # the parent's own, which is not meant
    moved = root.rename(root.with_name("我的 data [1]"))
    assert content(read_dataset(moved)) == content(read_dataset(tiny_data))


def test_polygons_count_as_their_boxes_and_nothing_is_dropped_silently(own_data):
    rows = "0 0.5 0.5 0.25 0.25\n1 0 0 0.5 0 0.25 1\n0 0.5 0.5 0.25 0.25\n2 0.5 0.5 0 0.1\n"
    edit(own_data, LABEL, lambda _: rows)
    assert boxes_of(own_data) == [[0, 0.5, 0.5, 0.25, 0.25], [1, 0.25, 0.5, 0.5, 1]]
    assert read_dataset(own_data).notes == (
        "train: left out 1 box given twice.",
        "train: left out 1 box with no area.",
    )


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("4 0.5 0.5 0.1 0.1", "class 4 is not in"),
        ("0 48 48 10 10", "pixel coordinates"),
        ("0 0,5 0,5 0,1 0,1", "decimal commas"),
        ("0 nan 0.5 0.1 0.1", "not a finite number"),
        ("0 0.5 0.5 -0.1 0.1", "negative"),
        ("0 0.5 0.5 0.1 0.1 0.9", "not by 5"),
        ("pit 0.5 0.5 0.1 0.1", "expected the numbers"),
    ],
)
def test_a_bad_row_names_its_file_and_line(own_data, row, words):
    edit(own_data, LABEL, lambda _: f"0 0.5 0.5 0.1 0.1\n{row}\n")
    with pytest.raises(InputError, match=f"00000.txt, line 2: .*{words}"):
        read_dataset(own_data)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text.replace("images/test", "images/train"), "No training image is left"),
        (lambda text: text.replace("images/val", "images/gone"), "cannot find val"),
        (lambda text: text.replace("train: images/train\n", ""), "no training images"),
        (lambda text: text.replace("pit", "~"), "give every class a name"),
        (lambda text: text.replace("train: ", "train:\N{NO-BREAK SPACE}"), "no-break spaces"),
        (lambda text: text + "nc: 3\n", "nc: 3 but 4 names"),
        (lambda text: text.replace("pit", "坑洞").encode("gbk"), "not UTF-8"),
    ],
)
def test_a_bad_data_yaml_names_its_cause(own_data, change, words):
    edit(own_data, "data.yaml", change)
    with pytest.raises(InputError, match=words):
        read_dataset(own_data)


def test_an_image_in_two_splits_is_never_trained_on(own_data):
    for split in ("train", "test"):
        shutil.copy(own_data.parent / "images/val/00000.png", own_data.parent / f"images/{split}/copy.png")
    data = read_dataset(own_data)
    assert (len(data.train), len(data.val), len(data.test)) == (18, 8, 8)
    assert "train: left out 1 image that val has too." in data.notes


def test_rotated_grey_and_damaged_images(own_data):
    path = own_data.parent / "images/train/00000.png"
    path.unlink()
    exif = Image.Exif()
    exif[274] = 6
    Image.new("L", (60, 30)).save(path.with_suffix(".jpg"), exif=exif)
    [sample] = [sample for sample in read_dataset(own_data).train.samples if sample.path.endswith(".jpg")]
    assert load_fitted(sample, 120).shape == (120, 60, 3)
    whole = cv2.imencode(".jpg", np.random.default_rng(0).integers(255, size=(90, 90, 3), dtype=np.uint8))[1].tobytes()
    path.with_suffix(".jpg").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match=r"00000\.jpg is damaged"):
        read_dataset(own_data)


def test_keys_follow_content_not_names(tiny_data, own_data):
    original = make_experiment(tiny_data).id
    for folder, suffix in (("images", ".png"), ("labels", ".txt")):
        (own_data.parent / folder / f"train/00005{suffix}").rename(own_data.parent / folder / f"train/zz{suffix}")
    edit(own_data, "data.yaml", lambda text: text.replace("pit", "hole"))
    edit(own_data, "labels/test/00000.txt", lambda _: "")
    assert make_experiment(own_data).id == original
    others = [
        make_experiment(own_data, hsv_h=0.02).id,
        make_experiment(own_data, "bf16").id,
        make_experiment(own_data, model="yolov8n.yaml").id,
    ]
    edit(own_data, "labels/val/00000.txt", lambda text: text + "0 0.5 0.5 0.1 0.1")
    others.append(make_experiment(own_data).id)
    image = own_data.parent / "images/train/zz.png"
    cv2.imwrite(str(image), 255 - cv2.imread(str(image)))
    others.append(make_experiment(own_data).id)
    assert len({original, *others}) == 6


def test_the_image_cache_keeps_to_its_limit_and_gives_the_same_pixels(tiny_data, tmp_path, monkeypatch):
    split, limit = read_dataset(tiny_data).train, 100_000
    monkeypatch.setenv("ATTNSWEEP_CACHE", str(tmp_path))
    monkeypatch.setenv("ATTNSWEEP_IMAGE_CACHE_GB", str(limit / 2**30))
    caches = [ImageCache(split, imgsz, 0.8) for imgsz in (32, 64, 96)]
    assert 0 < sum(path.stat().st_size for path in cache_folder("images").glob("*.bgr")) <= limit
    for cache in (*caches, *pickle.loads(pickle.dumps(caches))):
        assert all((cache[i] == load_fitted(sample, cache.imgsz)).all() for i, sample in enumerate(split.samples))
