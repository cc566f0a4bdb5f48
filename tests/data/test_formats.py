"""Pascal VOC, COCO, folders without a YAML, and splits that have to be made."""

import functools
import hashlib
import http.server
import json
import shutil
import threading
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from search_spaces.errors import InputError
from search_spaces.text import read_yaml
from tests.data import samples
from tests.data.samples import SPLITS, cvat, files, labelme, numbers_in, put, table, voc, write_files
from trainables.data import published
from trainables.data.images import load_fitted
from trainables.data.reading import read_dataset


def assert_same(ours, theirs):
    assert ours.names == theirs.names
    for split in SPLITS:
        for a, b in zip(getattr(ours, split).samples, getattr(theirs, split).samples, strict=True):
            assert a.sha256 == b.sha256
            np.testing.assert_allclose(a.boxes, b.boxes, atol=2e-6)


def corners(data, split):
    for sample in getattr(data, split).samples:
        scale = np.array([sample.width, sample.height] * 2)
        boxes = sample.boxes.astype(float)
        ends = np.hstack([boxes[:, 1:3] - boxes[:, 3:] / 2, boxes[:, 1:3] + boxes[:, 3:] / 2]) * scale
        yield Path(sample.path), sample, list(zip(boxes[:, 0].astype(int).tolist(), ends.tolist(), strict=True))


def coco_of(data, split):
    content = {"images": [], "annotations": []}
    content["categories"] = [{"id": 3 + 7 * n, "name": name} for n, name in enumerate(data.names)][::-1]
    for number, (path, sample, objects) in enumerate(corners(data, split)):
        content["images"].append(
            {"id": 5 * number, "file_name": path.name, "height": sample.height, "width": sample.width}
        )
        for kind, (x1, y1, x2, y2) in objects:
            content["annotations"].append(
                {"image_id": 5 * number, "category_id": 3 + 7 * kind, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            )
    return content


def voc_of(names, objects, size=(96, 96)):
    def tags(**values):
        return "".join(f"<{name}>{value}</{name}>" for name, value in values.items())

    items = "".join(
        tags(object=tags(name=names[kind], bndbox=tags(xmin=x1, ymin=y1, xmax=x2, ymax=y2)))
        for kind, (x1, y1, x2, y2) in objects
    )
    return '<?xml version="1.0"?>\n' + tags(annotation=tags(size=tags(width=size[0], height=size[1])) + items)


def test_bccd_reads_the_same_as_yolo_voc_and_coco(shared, tmp_path):
    voc = shared / "data/bccd-voc"
    names = ["Platelets", "RBC", "WBC"]
    for split in SPLITS:  # from the XML, without our reader
        content = {
            "images": [],
            "annotations": [],
            "categories": [{"id": 2 * n + 1, "name": name} for n, name in enumerate(names)],
        }
        for stem in (voc / f"ImageSets/Main/{split}.txt").read_text().split():
            put(tmp_path / f"{split}2017/{stem}.jpg", (voc / f"JPEGImages/{stem}.jpg").read_bytes())
            content["images"].append({"id": stem, "file_name": f"{stem}.jpg"})
            for item in ElementTree.parse(voc / f"Annotations/{stem}.xml").iter("object"):
                x1, y1, x2, y2 = (int(item.findtext(f"bndbox/{name}")) for name in ("xmin", "ymin", "xmax", "ymax"))
                kind = 2 * names.index(item.findtext("name")) + 1
                content["annotations"].append(
                    {"image_id": stem, "category_id": kind, "bbox": [x1, y1, x2 - x1, y2 - y1]}
                )
        put(tmp_path / f"annotations/instances_{split}2017.json", json.dumps(content))
    roots = (shared / "data/bccd", voc, tmp_path)

    def state():
        return {
            path: hashlib.md5(path.read_bytes()).digest()
            for root in roots
            for path in root.rglob("*")
            if path.is_file()
        }

    before = state()
    yolo, *others = map(read_dataset, roots)
    for other in others:
        assert_same(other, yolo)
        assert sum(boxes for _, boxes in other.found.values()) == 4888
        assert sum(getattr(other, split).boxes for split in SPLITS) == 4886
    assert state() == before


@pytest.mark.parametrize("form", ["roboflow coco", "coco yaml", "roboflow voc", "yolo folders", "yolo by split"])
def test_usual_layouts_need_no_yaml(tiny_data, tmp_path, form):
    data = read_dataset(tiny_data)
    for split, folder in zip(SPLITS, ("train", "valid", "test"), strict=True):
        content = coco_of(data, split)
        for path, _, objects in corners(data, split):
            label = tiny_data.parent / "labels" / split / f"{path.stem}.txt"
            image, other = {
                "roboflow coco": (folder, None),
                "coco yaml": (f"images/{split}", None),
                "roboflow voc": (
                    folder,
                    (f"{folder}/{path.stem}.XML", voc_of(data.names, objects).encode("utf-8-sig")),
                ),
                "yolo folders": (f"images/{split}", (f"labels/{split}/{label.name}", label.read_bytes())),
                "yolo by split": (f"{folder}/images", (f"{folder}/labels/{label.name}", label.read_bytes())),
            }[form]
            put(tmp_path / image / path.name, path.read_bytes())
            if other:
                put(tmp_path / other[0], other[1])
        if form == "roboflow coco":
            content["categories"] = [{"id": 0, "name": "all"}] + [
                category | {"supercategory": "all"} for category in content["categories"]
            ]
            put(tmp_path / folder / "_annotations.coco.json", json.dumps(content).encode("utf-16"))
        if form == "coco yaml":
            put(tmp_path / f"ann/{split}.json", json.dumps(content))
            put(tmp_path / "data.yaml", "".join(f"{name}: ann/{name}.json\n" for name in SPLITS))
    if "coco" not in form:
        put(tmp_path / "classes.txt", "\r\n".join(data.names))
    assert_same(read_dataset(tmp_path), data)


@pytest.fixture
def coco(tiny_data, tmp_path):
    folder = tmp_path / "coco"
    shutil.copytree(tiny_data.parent / "images/train", folder / "images")
    content = coco_of(read_dataset(tiny_data), "train")

    def read(change=lambda _: None, **options):
        change(content)
        put(folder / "annotations.json", json.dumps(content))
        return read_dataset(folder, **options)

    return read


def test_missing_splits_are_made_the_same_way_every_time(coco, own_data):
    data = coco(test_share=0.25)
    assert [len(getattr(data, split)) for split in SPLITS] == [10, 4, 4]
    assert len({sample.sha256 for split in SPLITS for sample in getattr(data, split).samples}) == 18
    assert "val: made from 4 of the training images, because there was none." in data.notes
    assert coco(lambda content: content["images"].reverse()).val.digest == data.val.digest
    own_data.write_text(own_data.read_text().replace("images/val", "images/train"))
    same = read_dataset(own_data)
    assert [sample.sha256 for sample in same.val.samples] == [sample.sha256 for sample in data.val.samples]
    assert same.fraction(0.5).train.digest == read_dataset(own_data).fraction(0.5).train.digest
    assert (len(same.train), len(same.fraction(0.5).train)) == (14, 7)


def test_crowds_and_labels_without_an_image_are_counted(coco, own_data):
    data = coco(lambda content: content["annotations"][0].update(iscrowd=1))
    assert "train: left out 1 box marked as a crowd." in data.notes
    assert data.found["train"][1] == data.train.boxes + data.val.boxes + 1
    (own_data.parent / "images/train/00001.png").unlink()
    assert "1 label file, such as labels/train/00001.txt." in read_dataset(own_data).notes[0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda content: content["annotations"][2].update(category_id=99), r"annotations\[2\]: its category_id"),
        (lambda content: content["annotations"][2].update(image_id=99), r"annotations\[2\]: its image_id"),
        (lambda content: content["annotations"][2].update(bbox=[1, 2]), r"annotations\[2\].bbox"),
        (lambda content: content["annotations"][2].update(bbox=[0.1, 0.1, 0.5, 0.5]), "takes pixels"),
        (lambda content: content["annotations"][2].update(bbox=[500, 1, 5, 5]), "outside the 96 × 96"),
        (lambda content: content["images"][0].update(file_name="gone.png"), "cannot find the image gone.png"),
        (lambda content: content["images"][0].update(width=640), "is for an image of 640 × 96"),
        (lambda content: content["images"][0].update(id=5), "the same id"),
        (lambda content: content.pop("categories"), "categories: Field required"),
    ],
)
def test_a_bad_coco_file_names_its_cause(coco, change, words):
    with pytest.raises(InputError, match=words):
        coco(change)


@pytest.mark.parametrize(
    ("xml", "words"),
    [
        ("<annotation>\n<object>", "line 2: not valid XML"),
        (voc_of(["pit"], [(0, ["1,5", 2, 30, 40])]), "object 1: <bndbox/xmin> must be a number"),
        (voc_of(["pit"], [(0, [30, 2, 1, 40])]), "not those of a box"),
        (voc_of(["pits"], [(0, [1, 2, 30, 40])]), "Did you mean 'pit'"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><annotation/>', "entities"),
    ],
)
def test_a_bad_voc_file_names_its_cause(own_data, xml, words):
    (own_data.parent / "labels/train/00000.txt").unlink()
    put(own_data.parent / "labels/train/00000.xml", xml)
    with pytest.raises(InputError, match=words):
        read_dataset(own_data)


@pytest.mark.parametrize("encoding", ["gbk", "gb2312", "big5", "shift_jis", "utf-16", "utf-8"])
@pytest.mark.parametrize("form", ["voc", "cvat"])
def test_xml_is_read_in_the_encoding_that_it_declares(tmp_path, encoding, form):
    def saved(text):
        return f'<?xml version="1.0" encoding="{encoding}"?>{text}'.replace("dent", "凹").encode(encoding)

    numbers = [2, 4, 6, 8, 10]
    if form == "voc":
        write_files(tmp_path, files(numbers, "{n}.jpg", "{n}.xml", lambda number: saved(voc(number))))
    else:
        write_files(tmp_path, files(numbers, "{n}.jpg") | {"annotations.xml": saved(cvat(numbers))})
    data = read_dataset(tmp_path)
    assert (data.names, sorted(numbers_in(data.train) + numbers_in(data.val))) == (("凹",), numbers)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t").encode("utf-16"),
        lambda text: "Defects of May\n\n" + text.replace("\n", "\r\n,,,\r\n"),
        lambda text: text.replace("filename,class,xmin", '"Image ID","Label","X_min"').encode("utf-8-sig"),
        lambda text: text.replace(".jpg", ""),
    ],
)
def test_csv_as_spreadsheets_save_it(tmp_path, change):
    numbers = [1, 2, 3, 4, 5]
    data = read_dataset(write_files(tmp_path, files(numbers, "{n}.jpg") | {"boxes.csv": change(table(numbers))}))
    assert sorted(numbers_in(data.train) + numbers_in(data.val)) == numbers


def test_only_a_class_name_must_be_utf8_in_labelme(tmp_path):
    write_files(tmp_path, files(range(1, 6), "{n}.jpg", "{n}.json", labelme))
    put(tmp_path / "2.json", labelme(2).replace("{", '{"imagePath": "钢板.jpg",', 1).encode("gbk"))
    assert read_dataset(tmp_path).names == samples.NAMES
    put(tmp_path / "2.json", labelme(2).replace("dent", "凹坑").encode("gbk"))
    with pytest.raises(InputError, match=r"2\.json, shape 1: .* not UTF-8"):
        read_dataset(tmp_path)


def test_class_names_that_look_alike_are_merged_or_pointed_out(tmp_path):
    names = ["caf\u00e9", "cafe\u0301", "Dent", "dent", "dent"]
    data = read_dataset(write_files(tmp_path, files(range(5), "{n}.jpg", "{n}.xml", lambda n: voc(n, names[n]))))
    assert data.names == ("Dent", "caf\u00e9", "dent")
    assert "'Dent' and 'dent' count as different classes" in data.notes[0]


def test_rgba_and_16_bit_images_become_colour_and_huge_ones_are_refused(own_data):
    folder = own_data.parent / "images/train"
    Image.new("RGBA", (96, 96), (10, 20, 30, 255)).save(folder / "00000.png")
    Image.fromarray(np.full((96, 96), 200 * 256, np.uint16)).save(folder / "00001.png")
    pixels = {
        Path(sample.path).name: load_fitted(sample, 32)[0, 0].tolist()
        for sample in read_dataset(own_data).train.samples
    }
    assert (pixels["00000.png"], pixels["00001.png"]) == ([30, 20, 10], [200, 200, 200])
    Image.new("1", (11_000, 10_000)).save(folder / "00002.png")
    with pytest.raises(InputError, match="limit of 100,000,000 pixels"):
        read_dataset(own_data)


def test_a_bundled_name_is_fetched_once_though_the_download_hiccups(tiny_data, tmp_path, monkeypatch):
    bundled = published._catalogue()
    assert [len(read_yaml(bundled[name])["names"]) for name in ("coco128", "coco", "VOC")] == [80, 80, 20]
    shutil.copytree(tiny_data.parent, tmp_path / "site/tiny")
    shutil.make_archive(tmp_path / "site/tiny", "zip", tmp_path / "site", "tiny")
    requests = []

    class DropsTheFirst(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            if len(requests) > 1:
                super().do_GET()

    handler = functools.partial(DropsTheFirst, directory=tmp_path / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        url = f"http://127.0.0.1:{server.server_port}/tiny.zip"
        put(tmp_path / "catalogue/tiny.yaml", f"path: tiny\n{tiny_data.read_text()}download: {url}\n")
        monkeypatch.setattr(published, "_catalogue", lambda: {"tiny": tmp_path / "catalogue/tiny.yaml"})
        monkeypatch.setattr(published, "_home", lambda: tmp_path / "datasets")
        said = []
        try:
            fetched = read_dataset(Path("tiny.yaml"), announce=said.append)
        finally:
            server.shutdown()
    assert_same(fetched, read_dataset(tiny_data))
    assert_same(read_dataset(Path("tiny"), announce=said.append), fetched)
    assert (len(said), len(requests)) == (1, 2)
