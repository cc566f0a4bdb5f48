"""The path that users take: from pretrained weights, or from their own best.pt, to a model to ship."""

import json
import shutil

import pytest
import scipy.stats
import torch
import yaml
from ultralytics import YOLO

from benchmarks.peer import go_offline
from tests.manual import commands_in
from tests.support import NARROW, ROOT, attnsweep, invoke, make_experiment, pretrain, rows_of, save_checkpoint
from trainables.data import demo

QUICK = {"batch": 8, "nbs": 8, "mosaic": 0, "scale": 0.1, "warmup_epochs": 1}
FINE_TUNING = {"freeze": 10, "optimizer": "AdamW", "lr0": 0.005, "warmup_epochs": 0}


def quick_options(epochs, **settings):
    assignments = [f"--set={key}={value}" for key, value in (QUICK | settings).items()]
    return ["--epochs", epochs, "--seeds", 2, "--metric", "map50", *assignments]


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return demo.generate(tmp_path_factory.mktemp("pictures"), {"train": 96, "val": 48})


def with_class_names(data, folder, names):
    copy = shutil.copytree(data.parent, folder) / "data.yaml"
    copy.write_text(yaml.safe_dump(yaml.safe_load(data.read_text()) | {"names": names, "nc": len(names)}))
    return copy


@pytest.fixture(scope="module")
def checkpoint_of(pictures, tmp_path_factory):
    """Makes a stand-in for a published checkpoint: 80 classes, none of which has a name that the data has."""
    folder = tmp_path_factory.mktemp("published")
    eighty = with_class_names(pictures, folder / "data", [f"thing {number}" for number in range(80)])

    def checkpoint_of(model):
        file = folder / f"{model}.pt"
        if not file.exists():
            save_checkpoint(pretrain(make_experiment(eighty, model=f"{model}.yaml", epochs=16, **QUICK)), file, 64)
        return file

    return checkpoint_of


@pytest.fixture(scope="module")
def own_model(pictures, tmp_path_factory):
    """A best.pt that was trained on the data's own classes."""
    file = tmp_path_factory.mktemp("trained") / "best.pt"
    save_checkpoint(pretrain(make_experiment(pictures, epochs=24, **NARROW, **QUICK)), file, 64)
    return file


def yolo_val(file, data, folder):
    go_offline()
    options = {"imgsz": 64, "batch": 8, "device": "cpu", "plots": False, "project": str(folder)}
    box = YOLO(file).val(data=str(data), **options).box
    return box.map50, box.map


def recorded_scores(out, file):
    [row] = [row for row in rows_of(out) if row["weights_sha256"][:6] == file.stem.rpartition("-")[2]]
    return float(row["map50"]), float(row["map50_95"])


@pytest.mark.parametrize("model", ["yolov8n", "yolo11n", "yolo26n"])
def test_the_quick_start_from_80_classes_ships_the_recorded_model(
    pictures, checkpoint_of, tmp_path, monkeypatch, model
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(pictures.parent, tmp_path / "my-data")
    (tmp_path / "ca_axes.yaml").write_text("axes: {variant: [ca_x]}")
    is_race = model == "yolo11n"  # one candidate takes half the runs, and is enough for the other models
    size = ["--max-runs", 8] if is_race else ["--space", "ca_axes.yaml"]
    commands = commands_in(ROOT / "docs/quickstart.md")
    assert [command[0] for command in commands] == ["spaces", "run", "run", "status", "report", "export", "export"]
    for command in commands:
        if command[0] == "run":
            command += ["--model", checkpoint_of(model), *quick_options(5, **FINE_TUNING), *size]
        if command[0] == "run" and "--dry-run" not in command:
            result = attnsweep(*command, cwd=tmp_path, timeout=900)
            assert result.returncode == 0, result.stderr
        else:
            result = invoke(*command)
            assert result.exit_code == 0, result.output

    out = tmp_path / "sweeps/ca_axes"
    summary = json.loads((out / "summary.json").read_text())
    assert (summary["start"], summary["verdict"]["split"]) == (None, "val half" if is_race else "val")
    assert "64 px" in (out / "report.html").read_text()  # the checkpoint's own size
    assert "Extra GFLOPs" in (out / "report.html").read_text()
    assert len(list(out.glob("tensorboard/*/*/seed-*/events.out.tfevents*"))) == len(rows_of(out))
    [onnx] = tmp_path.glob("models/*.onnx")
    assert "The sweep's verdict" in onnx.with_suffix(".onnx.md").read_text()
    assert invoke("export", out, "--candidate", "ca_x", "--to", tmp_path / "named").exit_code == 0
    assert invoke("export", out, "--candidate", "ca_z").exit_code == 2

    [supported], [with_attention] = tmp_path.glob("models/*.pt"), tmp_path.glob("named/ca_x-*.pt")
    for file in (supported, with_attention):
        assert recorded_scores(out, file)[0] > 0.02  # so that the comparison means something
        found = yolo_val(file, tmp_path / "my-data/data.yaml", tmp_path / "val")
        assert found == pytest.approx(recorded_scores(out, file), abs=1e-4)


def test_the_users_own_model_is_shown_and_nothing_worse_is_shipped(pictures, own_model, tmp_path):
    data = shutil.copytree(pictures.parent, tmp_path / "my-data") / "data.yaml"
    shutil.copy(own_model, tmp_path)
    before = (tmp_path / "best.pt").read_bytes()
    (tmp_path / "se.yaml").write_text("axes: {variant: [se]}")
    harmful = quick_options(1, optimizer="SGD", lr0=0.05, warmup_epochs=0)
    result = attnsweep("run", "--space", "se.yaml", "--data", data, "--model", "best.pt", *harmful, cwd=tmp_path)
    assert result.returncode == 0, result.stderr

    out, own_scores = tmp_path / "sweeps/se", yolo_val(tmp_path / "best.pt", data, tmp_path / "val")
    start = json.loads((out / "summary.json").read_text())["start"]
    assert (start["map50"], start["map50_95"]) == pytest.approx(own_scores, abs=1e-4)
    assert start["map50"] > max(float(row["map50"]) for row in rows_of(out))
    shown = [result.stdout, invoke("status", out).stdout]
    shown += [(out / name).read_text() for name in ("report.html", "tables.md", "tables.tex")]
    assert all("best.pt" in text and f"{100 * start['map50']:.2f}" in text for text in shown)

    assert "So this is your starting model" in invoke("export", out).output
    [shipped] = out.glob("models/*.pt")
    assert yolo_val(shipped, data, tmp_path / "val") == pytest.approx(own_scores, abs=1e-4)
    asked_for = invoke("export", out, "--candidate", "baseline", "--to", tmp_path / "asked")
    assert "Your starting model best.pt scores" in asked_for.output
    assert len(list(tmp_path.glob("asked/baseline-*.pt"))) == 1
    assert (tmp_path / "best.pt").read_bytes() == before


def test_a_failing_module_is_named_and_a_harmful_one_is_worse(pictures, own_model, tmp_path):
    """The harmful module, which blinds the network, is a positive control."""
    shutil.copy(ROOT / "tests/fixtures/own_modules.py", tmp_path)
    (tmp_path / "own.yaml").write_text("axes: {variant: ['own_modules:Raises', 'own_modules:Blinds'], stages: [p2]}")
    gentle = quick_options(1, optimizer="AdamW", lr0=0.0001)
    options = ["--space", "own.yaml", "--data", pictures, "--model", own_model, *gentle, "--grid", "--seeds", 3]
    result = attnsweep("run", *options, "--json", cwd=tmp_path)
    assert result.returncode == 1, result.stderr
    summary = json.loads(result.stdout)
    baseline, raises, blinds = summary["candidates"]
    assert (raises["status"], raises["mean"], summary["runs"]["failed"]) == ("failed", None, 3)
    assert "ValueError: a bug of the user's" in result.stderr
    assert "in misbehave" in result.stderr
    assert (summary["verdict"]["outcome"], summary["verdict"]["candidate"]) == ("worse", "own_modules:Blinds")
    low, high = scipy.stats.ttest_rel(blinds["map50"]["scores"], baseline["map50"]["scores"]).confidence_interval(0.975)
    assert summary["verdict"]["interval"] == pytest.approx([max(low, -baseline["mean"]), high])
    status = json.loads(invoke("status", tmp_path / "sweeps/own", "--json").stdout)
    assert (status["counts"]["done"], status["counts"]["failed"]) == (6, 3)


def test_float16_with_sgd_and_poisoned_memory_ships_a_sound_model(tiny_data, checkpoint_of, tmp_path):
    """tests/training/test_float16.py does the training alone for every optimizer."""
    data = shutil.copytree(tiny_data.parent, tmp_path / "my-data") / "data.yaml"
    (tmp_path / "ca.yaml").write_text("axes: {variant: [ca]}")
    options = ["--space", "ca.yaml", "--data", data, "--model", checkpoint_of("yolo11n"), "--grid"]
    options += [*quick_options(6, amp="fp16", optimizer="SGD"), "--seeds", 1]
    result = attnsweep("run", *options, cwd=tmp_path, env={"MALLOC_PERTURB_": "128"}, timeout=600)
    assert result.returncode == 0, result.stderr

    out = tmp_path / "sweeps/ca"
    assert [row["status"] for row in rows_of(out)] == ["done", "done"]
    for kind in ("pt", "onnx"):
        assert invoke("export", out, "--candidate", "ca", "--format", kind).exit_code == 0
    [file] = out.glob("models/*.pt")
    assert yolo_val(file, data, tmp_path / "val") == pytest.approx(recorded_scores(out, file), abs=1e-4)
    first, trained = (YOLO(path).model.model[0].conv.weight for path in (checkpoint_of("yolo11n"), file))
    assert 0 < torch.dist(first, trained) < 0.2 * first.norm()
