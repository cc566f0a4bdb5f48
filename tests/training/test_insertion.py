import pytest
import torch

from benchmarks.support.minio import free_port
from search_spaces.candidates import BASELINE
from search_spaces.errors import InputError
from search_spaces.recipe import Recipe
from search_spaces.variants import VARIANTS
from tests.support import candidates_for, make_experiment
from trainables.data.image_cache import ImageCache
from trainables.models import download
from trainables.models.build import build_network, is_attention
from trainables.models.find import find_model
from trainables.training.batches import TrainingBatches, to_device
from trainables.training.trainer import Trainer

CPU = torch.device("cpu")
EVERYWHERE = [["p2", "p3", "p4", "p5", "neck_p3", "neck_p4", "neck_p5"]]


def steps(experiment, candidate, count):
    trainer = Trainer(experiment, candidate, 0, CPU)
    batches = TrainingBatches(ImageCache(experiment.data.train, experiment.recipe.imgsz, 0), experiment.recipe, 0)
    for step in range(count):
        trainer.step(to_device(batches[step], CPU, experiment.recipe))
    return trainer


@pytest.mark.parametrize(
    ("model", "layers", "channels"),
    [
        ("yolov8n.yaml", [2, 4, 6, 8, 15, 18, 21], [32, 64, 128, 256, 64, 128, 256]),
        ("yolov8m.yaml", [2, 4, 6, 8, 15, 18, 21], [96, 192, 384, 576, 192, 384, 576]),
        ("yolo11n.yaml", [2, 4, 6, 8, 16, 19, 22], [64, 128, 128, 256, 64, 128, 256]),
        ("yolo11x.yaml", [2, 4, 6, 8, 16, 19, 22], [384, 768, 768, 768, 384, 768, 768]),
        ("yolo26s.yaml", [2, 4, 6, 8, 16, 19, 22], [128, 256, 256, 512, 128, 256, 512]),
        ("yolov5n.yaml", [2, 4, 6, 8, 17, 20, 23], [32, 64, 128, 256, 64, 128, 256]),
        ("yolov10n.yaml", [2, 4, 6, 8, 16, 19, 22], [32, 64, 128, 256, 64, 128, 256]),
    ],
)
def test_stages_come_from_the_built_model(tiny_data, model, layers, channels):
    experiment = make_experiment(tiny_data, model=model)
    stages = experiment.model.table.stages()
    assert list(stages) == EVERYWHERE[0]
    assert [(layer.index, layer.channels) for layer in stages.values()] == list(zip(layers, channels, strict=True))
    [candidate] = candidates_for(experiment, variant="ca", stages=EVERYWHERE)
    assert build_network(experiment, candidate, 0).eval()(torch.rand(1, 3, 64, 96))[0].isfinite().all()


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_identity_start_computes_the_baseline(tiny_data, precision):
    experiment = make_experiment(tiny_data, imgsz=96)
    x = torch.rand(2, 3, 96, 96)
    with torch.autocast("cpu", enabled=precision == "bf16"), torch.no_grad():
        expected = build_network(experiment, BASELINE, 3)(x)
        for candidate in candidates_for(experiment, variant=list(VARIANTS), basis=["fd", "lr"], stages=EVERYWHERE):
            found = build_network(experiment, candidate, 3)(x)
            assert torch.equal(found["boxes"], expected["boxes"]), candidate.name
            assert torch.equal(found["scores"], expected["scores"]), candidate.name


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_gate_moves_even_on_frozen_layers(tiny_data, variant):
    experiment = make_experiment(tiny_data, imgsz=96, nbs=4, freeze=9, weight_decay=0)
    [candidate] = candidates_for(experiment, variant=variant)
    before, after = (
        build_network(experiment, candidate, 0).state_dict(),
        steps(experiment, candidate, 4).model.state_dict(),
    )
    moved = {name for name in before if not torch.equal(before[name], after[name])}
    ours = {name for name in before if is_attention(name)}
    assert {name for name in ours if not before[name].any()} <= moved  # the gates
    feeding_the_gates = {name for name in ours if name.endswith("weight") and before[name].ndim > 1}
    assert feeding_the_gates <= moved
    assert not {name for name in moved - ours if int(name.split(".")[1]) < 9}


def test_published_parameter_counts(tiny_data):
    experiment = make_experiment(tiny_data, imgsz=640)
    found = candidates_for(experiment, variant=["ca", "ca_x", "fca"], stages=[["p2", "p3", "p4", "p5"]])
    models = [build_network(experiment, candidate, 0) for candidate in found]
    counts = [sum(p.numel() for name, p in model.named_parameters() if is_attention(name)) for model in models]
    assert counts == [15_072, 9_888, 12_800]
    assert (models[0].model[2].attention.module.norm.eps, models[0].model[2].attention.module.norm.momentum) == (
        1e-3,
        0.03,
    )


@pytest.mark.parametrize("model", ["yolov8n.yaml", "yolo11n.yaml", "yolo26n.yaml"])
def test_every_pretrained_tensor_loads(tiny_data, tmp_path, model):
    trained = steps(make_experiment(tiny_data, model=model, nbs=4), BASELINE, 2).ema.ema
    torch.save({"model": trained}, tmp_path / "own.pt")
    experiment = make_experiment(tiny_data, model=str(tmp_path / "own.pt"))
    [candidate] = candidates_for(experiment, variant="cbam", stages=EVERYWHERE, init="paper")
    state = build_network(experiment, candidate, 5).state_dict()
    assert all(torch.equal(state[name], value) for name, value in trained.state_dict().items())
    scratch = make_experiment(tiny_data, model=str(tmp_path / "own.pt"), pretrained=False)
    assert scratch.model.weights is None
    assert scratch.id != experiment.id


def test_a_layer_that_is_a_sequence_attends_once(tiny_data):
    experiment = make_experiment(tiny_data, model="yolov6n.yaml")
    [candidate] = candidates_for(experiment, variant="se", stages=["2"])
    model, calls = build_network(experiment, candidate, 0), []
    assert isinstance(model.model[2], torch.nn.Sequential)
    model.model[2].attention.register_forward_hook(lambda *_: calls.append(1))
    model(torch.rand(2, 3, 64, 64))
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"model": "yolo11n-seg.yaml"}, "Segment head"),
        ({"model": "nothing.yaml"}, "neither a file"),
        ({"model": "nothing.pt"}, "neither a file"),
        ({"model": "yolo11n"}, ".pt or .yaml"),
        ({"freeze": ["99"]}, "no layer '99'"),
        ({"freeze": 24}, "nothing for the baseline"),
        ({"imgsz": 32}, "from 64 up"),
    ],
)
def test_unusable_models_are_refused(tiny_data, settings, words):
    with pytest.raises(InputError, match=words):
        make_experiment(tiny_data, **settings)


def test_a_damaged_weights_file_is_refused(tiny_data, tmp_path):
    (tmp_path / "cut.pt").write_bytes(b"PK\x03\x04 not really")
    with pytest.raises(InputError, match=r"Cannot load the model .*cut\.pt"):
        make_experiment(tiny_data, model=str(tmp_path / "cut.pt"))


def test_fetching_weights_is_announced_and_fails_with_the_remedy(monkeypatch):
    monkeypatch.setattr(download, "RELEASES", f"http://127.0.0.1:{free_port()}")
    said = []
    with pytest.raises(InputError, match=r"--model yolo11n\.yaml"):
        find_model(Recipe(), ["thing"], said.append)
    assert said == [f"Fetching pretrained weights from {download.RELEASES}/yolo11n.pt"]
