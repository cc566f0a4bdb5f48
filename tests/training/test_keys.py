"""A stored run is reused if it is the same run, and only then."""

import json
import os
import random
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image
from pydantic import create_model

from results.store.records import RunId
from search_spaces.recipe import Recipe
from tests.support import ROOT, TINY, candidates_for, make_experiment
from trainables.attention.capture import capture
from trainables.edits import ultralytics_edits, ultralytics_edits_in, ultralytics_folder


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    """A data set whose bytes depend on no library's version."""
    folder = tmp_path_factory.mktemp("noise")
    for kind in ("images", "labels"):
        (folder / kind).mkdir()
    for number in range(20):
        Image.frombytes("L", (32, 32), random.Random(number).randbytes(1024)).save(folder / f"images/{number}.bmp")
        (folder / f"labels/{number}.txt").write_text(f"{number % 2} 0.5 0.5 0.25 0.5\n")
    return folder


# Every value here was computed by version 0.1. If one changes, users' stored runs are no longer found.
def test_experiments_keep_the_keys_of_version_0_1(noise):
    plain = make_experiment(noise)
    assert (plain.data.train.digest, plain.data.val.digest) == (
        "19cbca7b7253884f192e658fe4ce8fa5",
        "711dd42503f9c995f6ccd25b021fd814",
    )
    assert plain.id == "dab72937d25561c376a7ee0c4ff04606"
    assert make_experiment(noise, "fp16").id == "d2c12ccbf6e870534b130b1300e8898c"
    assert make_experiment(noise, "bf16", optimizer="SGD", freeze=2).id == "309eb8ebfb9ce692d6d371f77c5dd874"
    assert make_experiment(noise, model="yolo26n.yaml").id == "6d4ad44334b60aedf78aa5084cbf6727"
    pretrained = plain.model.model_copy(update={"weights": Path("0" * 64 + ".pt")})
    assert replace(plain, model=pretrained).id == "469f06a036152a80e3e58831ed7ab61f"
    # But its runs of SGD in float16 were wrong.
    assert make_experiment(noise, "fp16", optimizer="SGD").id != "b26ea0a15c47a6fcae9788252b0589c3"


@pytest.mark.parametrize(
    ("axes", "network"),
    [
        ({"variant": "ca"}, "f3147dec6ae85b8d16a54a05ab1ea5ad"),
        ({"variant": "ca_x"}, "889908848d835ca283ed7ff38793632c"),
        ({"variant": "ca_y"}, "68729bc6c8ea228d4794e62ad74467e3"),
        ({"variant": "fca"}, "898948b1975b3277d0af7f63a50720d1"),
        ({"variant": "se"}, "3e3f80a725bd14730c44ac6d64a89efd"),
        ({"variant": "eca"}, "eea353778c4cef74dd27842f2b01378a"),
        ({"variant": "cbam"}, "cd1d6ced4650b17fcd31abeed98ceaee"),
        ({"variant": "fca", "k": 4, "init": "paper", "basis": "ld"}, "d045ce38405d38352148bef0217779e9"),
        ({"variant": "fca", "k": 4, "init": "paper", "basis": "fr"}, "9b06a4a70e2ac69f5c5094769337c587"),
    ],
)
def test_networks_keep_the_keys_of_version_0_1(noise, axes, network):
    [candidate] = candidates_for(make_experiment(noise, imgsz=640), **axes)
    assert candidate.network == network


def test_runs_and_classes_keep_the_keys_of_version_0_1(tmp_path):
    assert RunId("d045ce38405d38352148bef0217779e9", 3).key("x") == "e0165c043b25e50cf45e63907d44a6b1"
    zipfile.ZipFile(ROOT / "tests/fixtures/project_v1.zip").extract("gate.py", tmp_path)
    assert capture("gate:Gate", [tmp_path]).digest == "f933c19d9f651c5148b6b7a8adc947c9"
    assert capture("ultralytics.nn.modules.conv:CBAM", [tmp_path]).digest == "b9ea73f11d6ca387b3ac23187b2b6ed2"


def test_a_new_setting_changes_a_key_only_when_it_is_used():
    later = create_model("LaterRecipe", __base__=Recipe, erasing=(float, 0.4))
    assert later(**TINY).key_fields() == Recipe(**TINY).key_fields() != later(**TINY, erasing=0).key_fields()


@pytest.fixture
def clone(tmp_path):
    """A copy of Ultralytics, as in a Git clone."""
    ignored = shutil.ignore_patterns("__pycache__", "assets")
    return shutil.copytree(ultralytics_folder(), tmp_path / "clone/ultralytics", ignore=ignored)


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_a_copy_of_ultralytics_is_unedited_until_its_code_changes(clone):
    loss = clone / "utils/loss.py"
    loss.write_bytes(loss.read_bytes().replace(b"\n", b"\r\n"))  # as Git checks it out on Windows
    (clone / ".ipynb_checkpoints").mkdir()
    shutil.copy(loss, clone / ".ipynb_checkpoints")
    assert ultralytics_edits() == ultralytics_edits_in(clone) == ""
    edit(loss, "CIoU=True", "GIoU=True")
    assert ultralytics_edits_in(clone)


def in_child(code, *arguments, path):
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), *map(str, path)])}
    command = [sys.executable, "-P", "-c", code, *map(str, arguments)]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


KEY = "import sys, pathlib, tests.support as s; print(s.make_experiment(pathlib.Path(sys.argv[1])).id)"


def test_each_edit_of_ultralytics_gives_new_keys(noise, clone):
    def key():
        result = in_child(KEY, noise, path=[clone.parent])
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    keys = [key()]
    edit(clone / "cfg/models/11/yolo11.yaml", "SPPF, [1024, 5]", "SPPF, [1024, 7]")
    keys.append(key())
    edit(clone / "nn/modules/conv.py", "default_act = nn.SiLU()", "default_act = nn.Mish()")
    keys.append(key())
    assert (keys[0], len(set(keys))) == (make_experiment(noise).id, 3)


def test_weights_are_never_exported_inside_an_edited_network(clone, tmp_path):
    zipfile.ZipFile(ROOT / "tests/fixtures/project_v1.zip").extractall(tmp_path / "project")
    edit(clone / "nn/modules/conv.py", "default_act = nn.SiLU()", "default_act = nn.Mish()")
    out = tmp_path / "project/sweeps/own"
    result = in_child("from orchestrator.cli import main; main()", "export", out, path=[clone.parent])
    assert (result.returncode, "is not the one that was trained" in result.stderr) == (2, True), result.stderr
    assert not list(out.glob("models/*"))


DIGEST = """
import json, pathlib, sys
from trainables.attention.capture import capture
print(json.dumps([capture(name, [pathlib.Path(sys.argv[1])]).digest for name in ("gate:Gate", "toolbox.layers:Layer")]))
"""


def test_a_helper_file_of_an_editable_install_counts(tmp_path):
    package, site = tmp_path / "source/toolbox", tmp_path / "site"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("")
    (package / "layers.py").write_text("from .helpers import SCALE\nclass Layer: scale = SCALE\n")
    (tmp_path / "gate.py").write_text("from toolbox.layers import Layer\nclass Gate(Layer): pass\n")
    record = site / "toolbox-1.0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Name: toolbox\nVersion: 1.0\n")
    (record / "top_level.txt").write_text("toolbox\n")
    (record / "direct_url.json").write_text('{"url": "file:///source", "dir_info": {"editable": true}}')

    def digests(helper, unrelated):
        (package / "helpers.py").write_text(helper)
        (package / "plots.py").write_text(unrelated)
        result = in_child(DIGEST, tmp_path, path=[package.parent, site])
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    first = digests("SCALE = 1", "")
    assert digests("SCALE = 1", "print('unused')") == first
    assert not set(digests("SCALE = 2", "")) & set(first)


def test_a_module_beside_a_clone_of_ultralytics_loads(clone):
    source = "from ultralytics.nn.modules import Conv\nclass Gate(Conv):\n    pass\n"
    (clone.parent / "gate.py").write_text(source)
    captured = capture("gate:Gate", [clone.parent])
    assert (captured.files, captured.load().__name__) == ({"gate.py": source}, "Gate")
