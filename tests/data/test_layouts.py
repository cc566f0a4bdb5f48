"""Data sets as tools and people lay them out. Every image and label file is used, or a note says why it is not."""

import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from search_spaces.errors import InputError
from tests.data.samples import (
    NAMES,
    coco,
    cvat,
    dota,
    files,
    jpeg,
    labelme,
    listing,
    numbers_in,
    put,
    table,
    voc,
    write_files,
    yolo,
)
from trainables.data.reading import read_dataset

TRAIN, VAL, OTHER = [1, 2, 3, 4, 5, 6], [11, 12], [21, 22]
ALL = TRAIN + VAL
YAML = "train: images/train\nval: images/val\nnames: [dent, scratch]\n"
CLASSES = "dent\nscratch\n"


def both(image, label=None, write=yolo, train="train", val="val"):
    """The files of train and val. In a path, @ is the split's name."""
    made = files(TRAIN, image.replace("@", train), label and label.replace("@", train), write)
    return made | files(VAL, image.replace("@", val), label and label.replace("@", val), write)


def lists(path, line, val="val"):
    return {path.replace("@", "train"): listing(TRAIN, line), path.replace("@", val): listing(VAL, line)}


def sets(path, write, val="val"):
    return {path.replace("@", "train"): write(TRAIN), path.replace("@", val): write(VAL)}


def pose(number):
    return yolo(number).strip() + " 0.1 0.1 0.9 0.9\n"


USUAL = both("images/@/{i}.jpg", "labels/@/{i}.txt") | {"data.yaml": YAML}
BESIDE = files(ALL, "obj/{n}.jpg", "obj/{n}.txt") | {"obj.names": CLASSES}
VOC = files(ALL, "JPEGImages/{n}.jpg", "Annotations/{n}.xml", voc)
POSE = both("images/@/{i}.jpg", "labels/@/{i}.txt", pose) | {"data.yaml": YAML + "kpt_shape: [2, 2]\n"}

# Each gives TRAIN and VAL, and leaves nothing over.
WHOLE = {
    "the same stems in each split": USUAL,
    "Roboflow": both("@/images/{n}_jpg.rf.a{n}.jpg", "@/labels/{n}_jpg.rf.a{n}.txt", val="valid")
    | {"data.yaml": "train: ../train/images\nval: ../valid/images\nnames: [dent, scratch]", "README.roboflow.txt": "x"},
    "Roboflow Darknet": both("@/{n}.jpg", "@/{n}.txt", val="valid")
    | sets("@/_darknet.labels", lambda _: CLASSES, "valid"),
    "Roboflow CSV": both("@/{n}.jpg", val="valid") | sets("@/_annotations.csv", table, "valid"),
    "Roboflow COCO with a YAML": both("@/{n}.jpg")
    | sets("@/_annotations.coco.json", coco)
    | {"data.yaml": "train: train\nval: val"},
    "COCO with a YAML of folders": both("images/@/{n}.jpg") | sets("ann/@.json", coco) | {"data.yaml": YAML},
    "COCO in one folder": files(ALL, "images/{n}.jpg") | sets("annotations/@.json", coco),
    "COCO with Windows paths": files(ALL, "pics/{n}.jpg")
    | sets("@.json", lambda numbers: coco(numbers, "D:\\a b\\{n}.JPG")),
    "CVAT's keypoints": both("images/@/{n}.jpg") | sets("annotations/person_keypoints_@.json", coco),
    "CVAT XML": both("@/images/{n}.jpg") | sets("@/annotations.xml", cvat),
    "CVAT YOLO": both("obj_@_data/{i}.jpg", "obj_@_data/{i}.txt", train="Train", val="Validation")
    | {"Train.txt": listing(range(6), "data/obj_Train_data/{n}.jpg"), "obj.names": CLASSES, "coco.names": "person\ncar"}
    | {"Validation.txt": listing(range(2), "data/obj_Validation_data/{n}.jpg")},
    "Darknet from Windows": BESIDE | lists("@.txt", '"C:\\darknet\\data\\obj\\{n}.jpg"', "valid"),
    "lists in another folder": BESIDE | lists("lists/@.txt", "../obj/{n}.jpg"),
    "VOC": VOC
    | lists("ImageSets/Main/@.txt", "{n}")
    | {"ImageSets/Main/trainval.txt": listing(ALL), "ImageSets/Main/dent_val.txt": "11 -1"},
    "VOCdevkit": {
        f"VOCdevkit/VOC2007/{name}": text for name, text in (VOC | lists("ImageSets/Main/@.txt", "{n}")).items()
    },
    "PaddleDetection": VOC | lists("@.txt", "./JPEGImages/{n}.jpg ./Annotations/{n}.xml") | {"label_list.txt": CLASSES},
    "LabelMe": both("@/{i}.jpg", "@/{i}.json", labelme),
    "DOTA": both("@/images/P{n}.jpg", "@/labelTxt/P{n}.txt", dota),
    "Kaggle's NEU-DET": both(
        "NEU-DET/@/images/kind{i}/{n}.jpg", "NEU-DET/@/annotations/{n}.xml", voc, val="validation"
    ),
    "an outer folder that names a split": both("training_data/@/{i}.jpg", "training_data/@/{i}.xml", voc),
    "an outer folder that names two": both("train_val/@_set/{i}.jpg", "train_val/@_set/{i}.xml", voc),
    "a YAML in an inner folder": {f"archive/set/{name}": text for name, text in POSE.items()},
    "a YAML from another machine": USUAL | {"data.yaml": YAML.replace(" images/", " E:\\yolo\\set\\images\\")},
    "poses": POSE,
    "poses with visibility, and no YAML": both("@/{i}.jpg", "@/{i}.txt", lambda n: yolo(n).strip() + " 0.1 0.1 2 0 0 0")
    | {"classes.txt": CLASSES},
    "Chinese names": both("@图片/缺陷 {i}.jpg", "@标注/缺陷 {i}.xml", voc, "训练集", "验证集"),
    "upper case": both("IMAGES/@/IMG_{i}.JPG", "LABELS/@/img_{i}.TXT", yolo, "TRAIN", "VAL") | {"Classes.txt": CLASSES},
    "accents as macOS writes them": both("@/cafe\u0301{i}.jpg", "@/caf\u00e9{i}.xml", voc),
    "names that are not UTF-8": both(os.fsdecode(b"@/\xc8\xb1{i}.jpg"), os.fsdecode(b"@/\xc8\xb1{i}.xml"), voc),
    "labels that keep the image's ending": both("@/a.b{i}.jpg", "@/a.b{i}.jpg.xml", voc),
    "what a Mac and a training leave": USUAL
    | {"__MACOSX/images/train/._0.jpg": "x", "labels/train/._0.txt": "x", "labels/train.cache": "x"}
    | {"runs/detect/train/val_batch0.jpg": jpeg(21), "runs/detect/predict/labels/0.txt": yolo(21)},
}

# Each gives TRAIN and VAL, and a note with these words.
WITH_LEFTOVERS = {
    "a folder that the YAML misses": (
        USUAL | files(OTHER, "images/more/{n}.jpg", "labels/more/{n}.txt"),
        "2 images, such as images/more/21.jpg. 2 of them have labels",
    ),
    "a label without an image": (USUAL | {"labels/val/9.txt": yolo(9)}, "1 file, such as labels/val/9.txt"),
    "older labels": (
        USUAL | {f"labels_old/train/{i}.txt": yolo(30) for i in range(6)},
        "other labels are nearer to the images: 6",
    ),
    "two formats": (USUAL | {"images/train/0.xml": voc(30)}, "other labels are nearer to the images: 1"),
    "masks beside labels": (
        both("images/@/{i}.jpg", "labels/@/{i}.xml", voc) | {"labels/train/0.png": jpeg(21)},
        "labels/train/0.png",
    ),
    "masks in a split": (
        both("@/photo/{i}.jpg", "@/boxes/{i}.xml", voc) | {"train/masks/0.png": jpeg(21)},
        "train/masks/0.png",
    ),
    "VOC's masks": (
        VOC | lists("ImageSets/Main/@.txt", "{n}") | {"SegmentationClass/1.png": jpeg(21)},
        "SegmentationClass/1.png",
    ),
    "images that COCO does not list": (
        WHOLE["COCO with a YAML of folders"] | files(OTHER, "images/train/{n}.jpg"),
        "no split: 2 images",
    ),
    "a test split without labels": (
        both("@/{i}.jpg", "@/{i}.xml", voc) | files(OTHER, "test/{i}.jpg"),
        "test: not used",
    ),
    "predictions for the test split": (
        both("@/{n}.jpg")
        | sets("@.csv", table)
        | files(OTHER, "test/{n}.jpg")
        | {"submission.csv": table(OTHER, "image,class,xmin,ymin,xmax,ymax,score")},
        "such as submission.csv",
    ),
    "COCO's other tasks": (
        both("@2017/{n}.jpg")
        | sets("annotations/instances_@2017.json", coco)
        | sets("annotations/person_keypoints_@2017.json", coco),
        "2 files",
    ),
    "labels that were not moved with their images": (
        both("images/@/{n}.jpg") | {f"labels/train/{n}.txt": yolo(n) for n in ALL} | {"data.yaml": YAML},
        "by name alone: 2 label files",
    ),
    "images outside an inner data set": (WHOLE["a YAML in an inner folder"] | {"cover.jpg": jpeg(21)}, "cover.jpg"),
}

# Each gives ALL, from which a val split is made.
WITHOUT_SPLITS = {
    "Label Studio YOLO": files(ALL, "images/ab{n}-x.jpg", "labels/ab{n}-x.txt")
    | {"classes.txt": CLASSES, "notes.json": "{}"},
    "Label Studio COCO": files(ALL, "images/{n}.jpg")
    | {"result.json": coco(ALL, "/label-studio/data/upload/1/{n}.jpg")},
    "CVAT COCO": files(ALL, "images/default/{n}.jpg") | {"annotations/instances_default.json": coco(ALL)},
    "CVAT VOC": VOC | {"ImageSets/Main/default.txt": listing(ALL)},
    "VOC with empty lists": VOC | {"ImageSets/Main/train.txt": "", "ImageSets/Main/val.txt": ""},
    "annots": files(ALL, "images/{n}.jpg", "annots/{n}.xml", voc),
    "LabelMe and VOC mixed": files(TRAIN, "{n}.jpg", "{n}.xml", voc) | files(VAL, "{n}.jpg", "{n}.json", labelme),
    "the same stems in two batches": both("images/@/{i}.jpg", "xml/@/{i}.xml", voc, "day 1", "day 2"),
    "a folder for each batch": both("@/img/{i}.jpg", "@/ann/{i}.xml", voc, "a", "b"),
    "train and more": both("@/{i}.jpg", "@/{i}.xml", voc, val="more") | files(OTHER, "figures/{n}.jpg"),
    "RetinaNet CSV": files(ALL, "img/{n}.jpg")
    | {"boxes.csv": "".join(f"img/{n}.jpg,{n},20,{n + 20},60,{NAMES[n % 2]}\n" for n in ALL)},
}

IMAGES = files(ALL, "images/{n}.jpg")
REFUSED = {
    "CSV with other columns": (IMAGES | {"a.csv": "image_id,bbox\n1,[1 2 3 4]"}, "a.csv. A CSV file needs the columns"),
    "CSV with an unknown class column": (
        IMAGES | {"a.csv": table(ALL, "file,defect,x1,y1,x2,y2")},
        "If 'defect' holds",
    ),
    "Label Studio's own JSON": (
        IMAGES | {"export.json": '[{"data": {"image": "1.jpg"}}]'},
        "Other tools can export COCO",
    ),
    "CVAT for video": (IMAGES | {"annotations.xml": "<annotations><track/></annotations>"}, "CVAT for video"),
    "KITTI": (IMAGES | {"label_2/1.txt": "Car" + " 1.0" * 14}, "KITTI's form"),
    "VisDrone": (IMAGES | {"annotations/1.txt": "1,2,3,4,1,4,0,0"}, "VisDrone's form"),
    "Keras YOLO": (IMAGES | {"train.txt": "images/1.jpg 1,2,30,40,0 5,6,30,40,1"}, "Keras YOLO"),
    "two orders of classes": (
        both("@/{i}.jpg", "@/{i}.txt") | {"train/classes.txt": CLASSES, "val/classes.txt": "scratch\ndent"},
        "number the classes differently",
    ),
    "two data sets": ({f"{name}/{path}": text for name in "ab" for path, text in USUAL.items()}, "several data YAML"),
    "two folders of labels": (IMAGES | {"anna/1.txt": yolo(1), "ben/1.txt": yolo(2)}, "could be the labels of"),
    "two entries for one image": (
        IMAGES | {"a.json": coco(ALL).replace('"2.jpg"', '"gone/1.jpg"')},
        "both 1.jpg and gone/1.jpg",
    ),
    "a listed image that is gone": (
        BESIDE | {"train.txt": listing([*ALL, 9, "x" * 300], "obj/{n}.jpg")},
        "2 bad files",
    ),
    "poses of another shape": (POSE | {"labels/val/0.txt": pose(11).strip() + " 0.5 0.5"}, "kpt_shape asks for 8"),
    "COCO in GBK": (IMAGES | {"a.json": coco(ALL).replace("dent", "凹坑").encode("gbk")}, "not UTF-8"),
}


@pytest.mark.parametrize("layout", WHOLE)
def test_a_layout_is_read_whole(tmp_path, layout):
    data = read_dataset(write_files(tmp_path, WHOLE[layout]))
    assert (data.names, numbers_in(data.train), numbers_in(data.val), len(data.test)) == (NAMES, TRAIN, VAL, 0)
    assert [note for note in data.notes if "Not used" in note] == []


@pytest.mark.parametrize("layout", WITH_LEFTOVERS)
def test_what_is_left_over_is_said(tmp_path, layout):
    made, words = WITH_LEFTOVERS[layout]
    data = read_dataset(write_files(tmp_path, made))
    assert (numbers_in(data.train), numbers_in(data.val), len(data.test)) == (TRAIN, VAL, 0)
    assert words in "\n".join(data.notes)


@pytest.mark.parametrize("layout", WITHOUT_SPLITS)
def test_a_layout_without_splits_is_read_whole(tmp_path, layout):
    data = read_dataset(write_files(tmp_path, WITHOUT_SPLITS[layout]))
    assert (data.names, sorted(numbers_in(data.train) + numbers_in(data.val)), len(data.val)) == (NAMES, ALL, 2)


@pytest.mark.parametrize("layout", REFUSED)
def test_what_cannot_be_read_for_certain_is_named(tmp_path, layout):
    made, words = REFUSED[layout]
    with pytest.raises(InputError, match=words):
        read_dataset(write_files(tmp_path, made))


def test_a_background_image_does_not_take_its_namesakes_labels(tmp_path):
    write_files(tmp_path, USUAL | {"labels/val/5.txt": yolo(30)})
    (tmp_path / "labels/train/0.txt").unlink()
    (tmp_path / "labels/train/5.txt").unlink()
    assert numbers_in(read_dataset(tmp_path).train) == [-6, -1, 2, 3, 4, 5]


def test_names_that_differ_only_in_case_keep_their_own_labels(tmp_path):
    made = files(TRAIN, "train/a{i}.jpg", "train/a{i}.xml", voc) | files(OTHER, "train/A{i}.jpg", "train/A{i}.xml", voc)
    data = read_dataset(write_files(tmp_path, made | files(VAL, "val/{i}.jpg", "val/{i}.xml", voc)))
    assert numbers_in(data.train) == TRAIN + OTHER


def test_splits_may_be_links_to_folders_of_the_data_set(tmp_path):
    write_files(tmp_path, both("all/@/{i}.jpg", "all/@/{i}.xml", voc, "a", "b"))
    (tmp_path / "splits").mkdir()
    (tmp_path / "splits/train").symlink_to("../all/a")
    (tmp_path / "splits/val").symlink_to("../all/b")
    data = read_dataset(tmp_path)
    assert (numbers_in(data.train), numbers_in(data.val)) == (TRAIN, VAL)


def test_points_and_lines_are_counted_and_are_no_classes(tmp_path):
    point = {"label": "nose", "points": [[5, 5]], "shape_type": "point"}
    made = both("@/{n}.jpg") | {f"train/{n}.json": labelme(n, point) for n in TRAIN}
    made["val/annotations.xml"] = cvat(VAL).replace("</image>", '<polyline label="edge" points="1,1;9,9"/></image>')
    data = read_dataset(write_files(tmp_path, made))
    assert (data.names, numbers_in(data.train), numbers_in(data.val)) == (NAMES, TRAIN, VAL)
    assert "train: left out 6 boxes drawn as a point or a line." in data.notes
    assert "val: left out 2 boxes drawn as a point or a line." in data.notes


@pytest.mark.parametrize(
    "shape",
    [
        '<box label="dent" xtl="20" ytl="30" xbr="60" ybr="50" rotation="90"/>',
        '<polygon label="dent" points="30,20;50,30;40,60"/>',
        '<ellipse label="dent" cx="40" cy="40" rx="10" ry="20"/>',
        '<mask label="dent" left="30" top="20" width="20" height="40"/>',
        {"points": [[30, 20], [50, 20], [50, 60], [30, 60]], "shape_type": "rectangle", "score": None},  # X-AnyLabeling
        {"points": [[30, 20], [50, 30], [40, 60]], "shape_type": "polygon"},
    ],
)
def test_a_shape_counts_as_its_box(tmp_path, shape):
    write_files(tmp_path, files(TRAIN, "train/{n}.jpg", "train/{n}.xml", voc) | files([30], "val/{n}.jpg"))
    if isinstance(shape, str):
        put(tmp_path / "val/annotations.xml", f'<annotations><image name="30.jpg">{shape}</image></annotations>')
    else:
        put(tmp_path / "val/30.json", json.dumps({"shapes": [shape | {"label": "dent"}]}))
    assert numbers_in(read_dataset(tmp_path).val) == [30]


def test_an_archive_is_named(tmp_path):
    put(tmp_path / "set.zip", b"PK")
    with pytest.raises(InputError, match="Unpack it"):
        read_dataset(tmp_path / "set.zip")


@settings(max_examples=40)
@given(
    order=st.sampled_from(["{kind}/@/{batch}", "@/{kind}/{batch}", "@/{batch}/{kind}", "{batch}/@_{kind}"]),
    kinds=st.sampled_from([("images", "labels"), ("JPEGImages", "Annotations"), ("img", "ann"), ("imgs", "imgs")]),
    batch=st.sampled_from([".", "day 1", "相机", "2024.05"]),
    stem=st.sampled_from(["{i}", "{n}", "a.{i}", "train_{i}", "[{i}] (copy)"]),
    form=st.sampled_from([("txt", yolo), ("xml", voc), ("json", labelme), ("txt", dota)]),
    val=st.sampled_from(["val", "Valid", "validation", "val2017"]),
)
def test_labels_find_their_images_in_any_arrangement(tmp_path_factory, order, kinds, batch, stem, form, val):
    images, labels = (order.format(kind=kind, batch=batch) for kind in kinds)
    made = both(f"{images}/{stem}.jpg", f"{labels}/{stem}.{form[0]}", form[1], val=val)
    data = read_dataset(write_files(tmp_path_factory.mktemp("layout"), made))
    assert (numbers_in(data.train), numbers_in(data.val)) == (TRAIN, VAL)
