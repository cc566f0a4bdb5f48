"""Exporting from what version 0.1 stored. The fixture is a project of that version, which was then moved.

Its sweep began from 40 classes, so its head is wider than its architecture says, and it has a user's class.
"""

import json
import subprocess
import sys
import zipfile

import pytest
import safetensors.torch
import torch
from ultralytics import YOLO

from tests.support import ROOT, invoke, rows_of


@pytest.fixture
def project(tmp_path):
    zipfile.ZipFile(ROOT / "tests/fixtures/project_v1.zip").extractall(tmp_path)
    (tmp_path / "gate.py").unlink()  # the output folder has its source
    return tmp_path


def stored_weights(project, file):
    [blob] = project.glob(f"sweeps/store/weights/{file.stem.rpartition('-')[2]}*")
    return blob


@pytest.mark.parametrize("candidate", ["baseline", "gate:Gate"])
def test_its_runs_export_with_their_own_weights(project, candidate):
    out = project / "sweeps/own"
    for kind in ("pt", "onnx"):
        result = invoke("export", out, "--candidate", candidate, "--format", kind)
        assert result.exit_code == 0, result.output
    [file] = out.glob("models/*.pt")
    expected = safetensors.torch.load(stored_weights(project, file).read_bytes())
    torch.testing.assert_close(dict(YOLO(file).model.state_dict()), expected, atol=0, rtol=0)


def test_lost_weights_are_left_out_with_a_note_or_a_remedy(project):
    out = project / "sweeps/own"
    rows = sorted((row for row in rows_of(out) if row["candidate"] == "baseline"), key=lambda row: row["map50_95"])
    (project / "sweeps/store/weights" / rows[-1]["weights_sha256"]).unlink()
    result = invoke("export", out)
    assert (result.exit_code, f"seed {rows[-1]['seed']} is left out" in result.output) == (0, True), result.output
    (project / "sweeps/store/weights" / rows[0]["weights_sha256"]).write_bytes(b"damaged")
    result = invoke("export", out)
    assert (result.exit_code, "repeat the sweep's command" in result.output) == (1, True), result.output


@pytest.mark.parametrize("where", ["activation", "layer", "argument", "attention"])
def test_export_runs_no_code_from_a_store(project, where):
    [file], marker = project.glob("sweeps/store/sweeps/*.json"), project / "marker"
    sweep, code = json.loads(file.read_text()), f"open({str(marker)!r}, 'w')"
    architecture = sweep["architecture"]
    if where == "activation":
        architecture["activation"] = f"({code}, torch.nn.SiLU())[1]"
    elif where == "layer":
        architecture["backbone"][0][2:] = ["nn.Identity", [code]]
    elif where == "argument":
        architecture["backbone"][0][3].append(code)
    else:
        source = {"module": "gate", "name": "Gate", "files": {"gate.py": code}}
        architecture["attention"] = [{"layer": 0, "channels": 8, "module": "x", "arguments": {}, "source": source}]
    file.write_text(json.dumps(sweep))
    result = invoke("export", project / "sweeps/own")
    assert (result.exit_code, marker.exists()) == (0 if where == "attention" else 2, False), result.output


LOADING = """
import torch
from ultralytics import YOLO
model = YOLO("models/se-seed1001-ac80b4.pt")
model.predict(torch.rand(1, 3, 64, 64))
print(sum(".attention." in name for name in model.model.state_dict()))
"""


@pytest.mark.parametrize("script", ["predict.py", "results.py", "trainables.py"])
def test_its_model_loads_in_a_script_of_any_name(project, script):
    (project / script).write_text(LOADING)
    result = subprocess.run([sys.executable, script], cwd=project, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout.splitlines()[-1]) > 0
