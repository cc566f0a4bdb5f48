"""The manual's commands, run as written but for a recipe that is cut short."""

import re
import shlex
import shutil
import subprocess
import sys

from tests.support import ROOT, attnsweep, invoke, tiny_options

SHORT = ["--epochs", "2", "--imgsz", "64", "--batch", "4", "--model", "yolo11n.yaml", "--seeds", "2"]


def commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.S)
    lines = [line for block in blocks for line in block.replace("\\\n", " ").splitlines()]
    return [
        shlex.split(match[1], comments=True)
        for line in lines
        if (match := re.match(r"(?:\.venv/bin/)?attnsweep (.*)", line))
    ]


def test_the_quick_start_goes_from_data_to_a_model(tiny_data, tmp_path):
    shutil.copytree(tiny_data.parent, tmp_path / "my-data")
    page = ROOT / "docs/quickstart.md"
    assert [command[0] for command in commands(page)] == [
        "spaces",
        "run",
        "run",
        "status",
        "report",
        "export",
        "export",
    ]
    for command in commands(page):
        result = attnsweep(*command, *SHORT * (command[0] == "run"), cwd=tmp_path)
        assert result.returncode == 0, result.stderr
    out = tmp_path / "sweeps/ca_axes"
    assert "Extra GFLOPs" in (out / "report.html").read_text()
    assert len(list(out.glob("tensorboard/*/*/seed-*/events.out.tfevents*"))) >= 8
    [model], [onnx] = (list(tmp_path.glob(f"models/baseline-*.{suffix}")) for suffix in ("pt", "onnx"))
    assert "The sweep's verdict" in onnx.with_suffix(".onnx.md").read_text()
    assert invoke("export", out, "--candidate", "ca_x", "--to", tmp_path / "named").exit_code == 0
    assert invoke("export", out, "--candidate", "ca_z").exit_code == 2

    check = "import sys; from orchestrator.cli.app import app; app(['report', sys.argv[1]], standalone_mode=False); "
    check += "sys.exit(bool({'torch', 'ray'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check, out], cwd=ROOT, capture_output=True).returncode == 0
    assert model.exists()


def test_every_other_command_in_the_manual_plans(tiny_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pages = [page for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")) if page.stem != "quickstart"]
    found = [command for page in pages for command in commands(page)]
    assert found
    for command in found:
        result = invoke(
            *command, *tiny_options(tiny_data)[:2], "--model", "yolo11n.yaml", "--store", "store", "--dry-run"
        )
        assert result.exit_code == 0, result.output
