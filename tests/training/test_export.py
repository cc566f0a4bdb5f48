import json
import os
import subprocess
import sys

import pytest
import torch

from search_spaces.errors import InputError
from search_spaces.variants import VARIANTS
from tests.support import ROOT, candidates_for, make_experiment
from trainables.attention.capture import capture
from trainables.models.build import build_network, is_attention
from trainables.models.export import ExportError, agree, export_model, run_onnx

# Each module gets a layer of its own, so that a single model covers them all. There is room for more variants.
LAYERS = ["2", "4", "6", "8", "16", "19", "22", "1", "9", "10", "17", "20", "0"]
STAGES = dict(zip(VARIANTS, LAYERS[: len(VARIANTS)], strict=True))


def write_model(model, file, imgsz, dynamic=False, nms=True):
    file.write_bytes(export_model(model, file.suffix[1:], imgsz, dynamic, nms))


def lively(model):
    """Batch norms fitted to noise, since an untrained model's output hardly depends on its inside."""
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        model.train()(torch.rand(4, 3, 192, 192))
    return model.eval()


def with_every_variant(data, model="yolo11n.yaml", own=()):
    experiment = make_experiment(data, sources=own, imgsz=640, model=model)
    settings = [{"variant": variant, "stages": stage} for variant, stage in STAGES.items()]
    settings += [
        {"variant": "fca", "basis": basis, "stages": layer} for basis, layer in (("ld", "3"), ("fr", "5"), ("lr", "7"))
    ]
    settings += [{"variant": f"{source.module}:{source.name}", "stages": "13"} for source in own]
    parts = [candidates_for(experiment, **setting, init="paper")[0] for setting in settings]
    whole = type(parts[0])("all", tuple(part.attachments[0] for part in parts))
    return lively(build_network(experiment, whole, 0))


@pytest.mark.parametrize(("size", "dynamic"), [((640, 640), False), ((384, 640), False), ((640, 640), True)])
def test_onnx_runtime_matches_pytorch_for_every_variant(tiny_data, tmp_path, size, dynamic):
    model = with_every_variant(tiny_data)
    write_model(model, tmp_path / "model.onnx", size, dynamic)
    for shape in [(1, 3, *size), *[(2, 3, 384, 640)] * dynamic]:
        images = torch.rand(shape)
        with torch.no_grad():
            expected = model(images)[0]
        assert agree(run_onnx(tmp_path / "model.onnx", images), expected)
    for name, module in list(model.named_modules()):  # the comparison would notice any one of them missing
        if dynamic and name.endswith(".attention"):
            with module.register_forward_hook(lambda _, inputs, __: inputs[0]), torch.no_grad():
                assert not agree(model(images[:1])[0], expected[:1]), name


@pytest.mark.parametrize(("side", "gap", "is_rounding"), [(1.5e6, 2, True), (1.5e6, 1e4, False), (600, 2, False)])
def test_the_rounding_that_is_allowed_grows_only_for_huge_boxes(side, gap, is_rounding):
    expected = torch.tensor([30, 30, side, side, 0.5]).reshape(1, 5, 1)
    found = expected.clone()
    found[0, 0] += gap
    assert agree(found, expected) == is_rounding


def test_yolo26_exports_with_its_own_head(tiny_data, tmp_path):
    write_model(with_every_variant(tiny_data, "yolo26n.yaml"), tmp_path / "model.onnx", (128, 128), nms=False)
    assert run_onnx(tmp_path / "model.onnx", torch.rand(1, 3, 128, 128)).shape == (1, 300, 6)


def test_a_model_that_exports_wrongly_is_refused(tiny_data, tmp_path):
    (tmp_path / "baked.py").write_text(
        "from torch import nn\nclass Baked(nn.Identity):\n    def forward(self, x): return x * int(x.shape[2]) / 8"
    )
    model = with_every_variant(tiny_data, own=[capture("baked:Baked", [tmp_path])])
    with pytest.raises(ExportError, match="differs"):
        export_model(model, "onnx", (128, 128), dynamic=True)


PLAIN_ULTRALYTICS = """
import json, sys, torch
from ultralytics import YOLO
path, data = sys.argv[1:]
def attention(model): return {k: v.float().clone() for k, v in model.model.state_dict().items() if ".attention." in k}
model = YOLO(path)
before = attention(model)
model.predict(torch.rand(1, 3, 96, 96))
model.val(data=data, imgsz=96, plots=False)
model.fuse()
fused = attention(model)
YOLO(path).export(format="onnx", imgsz=96, simplify=False)
model = YOLO(path)
model.train(data=data, epochs=1, imgsz=96, batch=4, nbs=4, plots=False, workers=0, device="cpu")
after = attention(YOLO(model.trainer.last))
weights = [k for k in before if k.endswith("weight") and before[k].ndim > 1]
print(json.dumps({
    "fused": sorted(fused), "after": sorted(after),
    "unmoved": [k for k in weights if torch.equal(before[k], after[k])],
    "drift": max((before[k] - after[k]).abs().max().item() for k in weights),
    "names": torch.serialization.get_unsafe_globals_in_checkpoint(model.trainer.last),
}))
"""


def python(code, *arguments, cwd, path=ROOT):
    env = os.environ | {"PYTHONPATH": str(path)}
    return subprocess.run([sys.executable, "-c", code, *arguments], cwd=cwd, env=env, capture_output=True, text=True)


def test_plain_ultralytics_uses_and_trains_the_pt_file(own_data, tmp_path):
    from benchmarks.peer import go_offline

    go_offline()
    model = with_every_variant(own_data, own=[capture("own_modules:Noisy", [ROOT / "tests/fixtures"])])
    write_model(model, tmp_path / "model.pt", (96, 96))
    result = python(PLAIN_ULTRALYTICS, "model.pt", own_data, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout.splitlines()[-1])
    assert found["fused"] == found["after"] == sorted(filter(is_attention, model.state_dict()))
    assert (found["unmoved"], found["drift"] < 0.02) == ([], True)  # updated, and not made anew
    assert {name.partition(".")[0] for name in found["names"]} <= {"_attnsweep", "torch", "ultralytics", "builtins"}
    with pytest.raises(InputError, match="has attention already"):
        make_experiment(own_data, model=str(tmp_path / "model.pt"))


WITHOUT = """
import sys
from ultralytics import YOLO
from ultralytics.nn import tasks
tasks.check_requirements = lambda name: print("would install", name)
sys.modules[sys.argv[1]] = None
YOLO("model.pt")
"""


@pytest.mark.parametrize(("missing", "asked"), [("_attnsweep", ["_attnsweep"]), ("results", [])])
def test_without_attnsweep_no_strangers_package_is_asked_for(tiny_data, tmp_path, missing, asked):
    from packaging.requirements import InvalidRequirement, Requirement

    write_model(with_every_variant(tiny_data), tmp_path / "model.pt", (96, 96))
    result = python(WITHOUT, missing, cwd=tmp_path)
    assert (result.returncode, "attnsweep" in result.stderr.splitlines()[-1]) == (1, True)
    assert [line.split()[-1] for line in result.stdout.splitlines() if line.startswith("would install")] == asked
    with pytest.raises(InvalidRequirement):
        Requirement("_attnsweep")
