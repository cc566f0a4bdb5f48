"""The parts of the Python API that train nothing. tests/system/test_python_api.py runs whole sweeps."""

import inspect
import json
import math
import shutil
import sys
import zipfile
from dataclasses import fields, replace

import numpy as np
import pytest
import torch
from IPython.core.interactiveshell import InteractiveShell

import attnsweep
from attnsweep.class_source import name_classes
from orchestrator.cli import app
from orchestrator.dry_run import DryRun
from results.analysis.run_table import RunRow
from results.analysis.summary import CandidateSummary
from results.analysis.verdict import Verdict
from tests.support import ROOT, TINY, invoke


def names_of(kind):
    return {field.name for field in fields(kind)}


def test_the_api_has_every_option_and_every_field_of_the_command_line():
    options = set(inspect.signature(app.run).parameters) - {"context", "as_json", "version", "space", "dry_run"}
    assert set(attnsweep.RunOptions.__annotations__) == options - {"assignments"} | {"set"}
    assert names_of(attnsweep.Verdict) == names_of(Verdict)
    assert names_of(attnsweep.Run) == names_of(RunRow)
    assert names_of(attnsweep.DryRun) == names_of(DryRun)
    assert names_of(attnsweep.Candidate) <= names_of(CandidateSummary)


def test_a_dry_run_takes_pythons_values(tiny_data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    space = {"axes": {"variant": ("se",), "reduction": np.array([4, 8]), "stages": [range(4, 7, 2)]}}
    settings = TINY | {"freeze": [0, 2], "amp": False, "optimizer": "SGD", "lr0": np.float32(0.5)}
    plan = attnsweep.run(space, data=tiny_data, grid=True, seeds=np.int64(3), set=settings, dry_run=True, verbose=False)
    assert [candidate["name"] for candidate in plan.candidates] == ["baseline", "se-r4", "se-r8"]
    assert (plan.runs["total"], plan.recipe["freeze"], plan.recipe["amp"]) == (9, ["0", "2"], "fp32")
    assert (plan.recipe["lr0"], tuple(capsys.readouterr())) == (0.5, ("", ""))


@pytest.fixture
def out(tmp_path):
    zipfile.ZipFile(ROOT / "tests/fixtures/project_v1.zip").extractall(tmp_path)
    return tmp_path / "sweeps/own"


def test_a_folder_of_version_0_1_loads_without_its_store(out):
    shutil.rmtree(out.parent / "store")
    result = attnsweep.load(out)
    assert round(100 * result.verdict.difference, 2) == 0.73
    assert [(run.candidate, run.seed) for run in result.runs][:2] == [("baseline", 1000), ("gate:Gate", 1000)]
    assert result.verdict.sentence in repr(result)


def test_a_users_own_summary_json_is_not_taken_for_ours(out):
    invoke("report", out)
    (out / "summary.json").write_text(json.dumps({"mine": True}))
    assert [candidate.name for candidate in attnsweep.load(out).candidates] == ["baseline", "gate:Gate"]
    assert json.loads((out / "summary.json").read_text()) == {"mine": True}


def test_a_folder_without_a_sweep_is_refused(tmp_path):
    for call in (attnsweep.load, attnsweep.export):
        with pytest.raises(attnsweep.InputError, match="not a sweep's output folder"):
            call(tmp_path)


def test_names_stay_text_in_a_notebook(out):
    result = attnsweep.load(out)
    renamed = replace(result, candidates=[replace(result.candidates[0], name="<img src=x>")])
    assert "&lt;img src=x&gt;" in renamed._repr_html_()


@pytest.fixture
def run_cells(monkeypatch, tmp_path):
    """Runs cells as a notebook does, and returns the file that is made for its class `Gate`."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell replaces it
    shell = InteractiveShell()

    def run_cells(*cells):
        for cell in cells:
            shell.run_cell(cell, store_history=True).raise_error()
        space, modules = name_classes({"variant": [shell.user_ns["Gate"]]})
        assert (space, modules) == name_classes({"variant": ["__main__:Gate"]})
        return modules["cell_Gate"]

    return run_cells


def imported(text):
    namespace = {"__name__": "cell"}
    exec(text, namespace)
    return namespace["Gate"]


PARTS = """
%pwd
import math, torch, torch.nn as nn, torch.nn.functional as F
from torch import sigmoid as squash
SIZES, x = {"kernel": 3}, torch.zeros(3)

def pad(kernel):
    return math.floor(kernel / 2)

class Base(nn.Module):
    def twin(self):
        return Gate(1)
"""
GATE = """
class Gate(Base):
    kernel = SIZES["kernel"]

    def __init__(self, channels):
        super(Gate, self).__init__()
        self.pool = nn.AvgPool2d(self.kernel, 1, pad(self.kernel))

    @torch.no_grad()
    def forward(self, x):
        return squash(F.relu(self.pool(x)))
"""


def test_a_cells_class_takes_what_it_uses_from_other_cells(run_cells):
    gate = imported(run_cells(PARTS, GATE))(1).twin()
    assert gate(torch.ones(1, 1, 3, 3))[0, 0, 1, 1].item() == pytest.approx(1 / (1 + math.exp(-1)))


def test_only_an_edit_that_reaches_the_class_changes_its_file(run_cells):
    first = run_cells(PARTS, GATE)
    assert run_cells("unrelated = 1", f"# a comment\n{GATE}") == first
    assert run_cells("def pad(kernel): return kernel // 2") != first


def test_the_latest_definition_counts_even_without_methods(run_cells):
    text = run_cells(PARTS, "class Gate(Base): size = 1", "class Gate(Base): size = 2")
    assert imported(text).size == 2


def test_a_class_from_a_function_keeps_its_variables(run_cells):
    factory = "def make(size):\n    class Gate(Base):\n        def width(self): return size\n    return Gate"
    assert imported(run_cells(PARTS, factory, "Gate = make(7)"))().width() == 7


def test_a_variable_that_cannot_be_copied_is_named(run_cells):
    with pytest.raises(attnsweep.InputError, match="the variable 'x', which is a Tensor"):
        run_cells(PARTS, "class Gate(nn.Module):\n    def forward(self, y): return x + y")


def test_an_instance_is_refused():
    with pytest.raises(attnsweep.InputError, match="without brackets"):
        name_classes({"variant": torch.nn.Identity()})
