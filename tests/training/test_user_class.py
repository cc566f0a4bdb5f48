import pytest

from search_spaces.errors import InputError
from tests.support import ROOT, invoke, tiny_options
from trainables.attention.capture import capture

MODULE = """
from torch import nn
from helpers import SCALE

class Gate(nn.Identity):
    scale = SCALE
    def __init__(self, channels, reduction=2):
        super().__init__()
"""


def test_a_class_is_its_source_and_that_of_what_it_imports(tmp_path):
    (tmp_path / "results.py").write_text(MODULE)  # a name that is ours too
    (tmp_path / "helpers.py").write_text("SCALE = 1")
    first = capture("results:Gate", [tmp_path])
    (tmp_path / "results.py").rename(tmp_path / "renamed.py")
    assert capture("renamed:Gate", [tmp_path]).digest == first.digest
    (tmp_path / "helpers.py").write_text("SCALE = 2")
    second = capture("renamed:Gate", [tmp_path])
    assert second.digest != first.digest
    assert (first.load().scale, second.load().scale) == (1, 2)
    assert first.describe().axes == ("reduction",)
    assert __import__("results").__file__ == str(ROOT / "results/__init__.py")


def test_a_helper_may_lie_in_another_of_the_users_folders(tmp_path):
    (tmp_path / "spaces").mkdir()
    (tmp_path / "spaces/gate.py").write_text(MODULE.replace("helpers", "distant"))
    (tmp_path / "distant.py").write_text("SCALE = 3")
    assert capture("gate:Gate", [tmp_path / "spaces", tmp_path]).load().scale == 3


def test_an_installed_class_counts_by_its_release(tmp_path):
    source = capture("ultralytics.nn.modules.conv:CBAM", [tmp_path])
    assert source.release.startswith("ultralytics 8.")
    assert source.load().__name__ == "CBAM"


def test_a_missing_module_says_where_to_put_it(tmp_path):
    with pytest.raises(InputError, match="beside the space file"):
        capture("nowhere:Gate", [tmp_path])


@pytest.mark.parametrize(("name", "words"), [("Shrinks", "must keep the shape"), ("Absent", "no attribute 'Absent'")])
def test_a_broken_class_is_refused_before_training(tiny_data, tmp_path, monkeypatch, name, words):
    monkeypatch.chdir(ROOT / "tests/fixtures")
    (tmp_path / "space.yaml").write_text(f"axes: {{variant: ['own_modules:{name}']}}")
    result = invoke("run", "--space", tmp_path / "space.yaml", *tiny_options(tiny_data), "--store", tmp_path / "store")
    assert (result.exit_code, words in result.stderr) == (2, True)
    assert not (tmp_path / "store").exists()
