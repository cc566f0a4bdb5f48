"""`import attnsweep`, from a script, from a thread and on a real Jupyter kernel."""

import json
import os
import subprocess
import sys
import threading

import nbformat
import psutil
import pytest
from jupyter_client.manager import run_kernel
from nbclient import NotebookClient

import attnsweep
from benchmarks.faults import alive, wait_until
from tests.support import NARROW, ROOT, TINY, rows_of

ENDLESS = TINY | NARROW | {"epochs": 5000, "max_trials": 1}
BEFORE = """
import os, signal, subprocess, sys
def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return dict(os.environ), handlers, [os.fstat(number).st_ino for number in (0, 1, 2)], os.getcwd()
waiting = [sys.executable, "-c", "import sys; sys.stdin.read()"]
own_child = subprocess.Popen(waiting, stdin=subprocess.PIPE, start_new_session=True)  # Jupyter interrupts a whole group
import torch
state_before = state()
"""
AFTER = """
assert own_child.poll() is None
assert state() == state_before
assert not {"ray", "ultralytics", "orchestrator", "trainables", "search_spaces"} & sys.modules.keys()
"""


def test_the_example_notebook_runs_and_leaves_its_kernel_as_it_was(tmp_path):
    notebook = nbformat.read(ROOT / "docs/example.ipynb", 4)
    smaller_model = f"import attnsweep, functools\nattnsweep.run = functools.partial(attnsweep.run, **{NARROW})"
    before, after = nbformat.v4.new_code_cell(BEFORE + smaller_model), nbformat.v4.new_code_cell(AFTER)
    notebook.cells = [before, *notebook.cells, after]
    drawn = []

    class WatchingClient(NotebookClient):
        def process_message(self, message, *arguments):
            if message["msg_type"] == "update_display_data":
                drawn.append(message["content"]["data"]["text/html"])
            return super().process_message(message, *arguments)

    WatchingClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()

    result = attnsweep.load(tmp_path / "sweeps/channel_gate")
    assert (result.verdict.candidate, bool(result.verdict.outcome)) == ("cell_ChannelGate:ChannelGate", True)
    [sweep_cell] = [cell for cell in notebook.cells if "attnsweep.run(" in cell.source]
    shown = sweep_cell.outputs[-1].data["text/html"]
    assert all(text in shown for text in (result.verdict.sentence, "<table>", f"{100 * result.candidates[0].mean:.2f}"))
    assert any("<td>baseline</td><td>1000</td>" in html and "<th>loss</th>" in html for html in drawn)
    assert len(list(tmp_path.glob("models/*.onnx"))) == 1


def test_interrupting_the_cell_stops_the_sweep(tiny_data, tmp_path):
    cell = f"attnsweep.run('ca_axes', data={str(tiny_data)!r}, checkpoint_seconds=0, **{ENDLESS})"
    with run_kernel(cwd=str(tmp_path)) as client:
        assert client.execute_interactive(f"{BEFORE}import attnsweep", timeout=300)["content"]["status"] == "ok"
        kernel = psutil.Process(client.parent.provisioner.pid)
        own_children = set(kernel.children())
        client.execute(cell)
        wait_until(lambda: any(tmp_path.glob("sweeps/store/checkpoints/*/*/*.safetensors")), 300)
        sweep = list(set(kernel.children(recursive=True)) - own_children)
        client.parent.interrupt_kernel()
        assert client.get_shell_msg(timeout=300)["content"]["ename"] == "KeyboardInterrupt"
        assert (len(sweep) > 3, alive(sweep)) == (True, [])
        assert client.execute_interactive(AFTER, timeout=60)["content"]["status"] == "ok"
    unfinished = attnsweep.load(tmp_path / "sweeps/ca_axes")
    assert (unfinished.verdict.obstacle, {run.status for run in unfinished.runs}) == ("unfinished", {"waiting"})


SCRIPT = f"""
{BEFORE}
import json, threading
import attnsweep, results
from layers import Halve

class Gate(torch.nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.full((channels, 1, 1), results.START))
    def forward(self, x):
        return x * self.scale

def work():
    space = dict(axes=dict(variant=[Gate, Halve], stages=["p3"]))
    result = attnsweep.run(space, data=sys.argv[1], grid=True, seeds=1, max_trials=1, set={TINY | NARROW})
    model = result.export(candidate="cell_Gate:Gate", to="models")
    print(json.dumps([[run.candidate for run in result.runs], str(model), results.START]))

thread = threading.Thread(target=work)
thread.start()
thread.join()
{AFTER}
"""


def test_a_script_runs_a_sweep_in_a_thread_beside_its_own_results_py(tiny_data, tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "train.py").write_text(SCRIPT)
    (project / "results.py").write_text("START = 0.75")
    (project / "layers.py").write_text("from torch import nn\nclass Halve(nn.Identity): forward = lambda _, x: x / 2")
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(project), str(ROOT)])}  # as PyCharm sets it
    command = [sys.executable, project / "train.py", tiny_data]
    result = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=600)
    assert (result.returncode, "Traceback" in result.stderr) == (0, False), result.stderr

    names, model, start = json.loads(result.stdout)  # so nothing else was printed there
    assert (names, start) == (["baseline", "cell_Gate:Gate", "layers:Halve"], 0.75)
    assert list(map(str, tmp_path.glob("models/*.pt"))) == [model]
    assert "baseline, seed 0: mAP50-95" in result.stderr
    loaded = attnsweep.load(tmp_path / "sweeps/custom")
    assert [str(run.map50_95) for run in loaded.runs] == [row["map50_95"] for row in rows_of(loaded.folder)]


def test_a_sweep_does_not_outlive_its_caller(tiny_data, tmp_path):
    code = f"import attnsweep; attnsweep.run('ca_axes', data={str(tiny_data)!r}, **{ENDLESS})"
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path) as caller:
        wait_until(lambda: any(tmp_path.glob("sweeps/store/heartbeats/*/*.json")), 300)
        family = psutil.Process(caller.pid).children(recursive=True)
        caller.kill()
    wait_until(lambda: not alive(family), 120)
    assert not any(tmp_path.glob("sweeps/store/heartbeats/*/*.json"))  # so it ended in good order


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"space": "ca_reducton"}, "Did you mean 'ca_reduction'"),
        ({"space": {"axes": {"variant": "cbma"}}}, "^space: axes.variant: Unknown variant"),
        ({"space": "ca_axes", "test_share": 0.9}, "--test-share"),
        ({"space": "ca_axes", "mosiac": 0}, "Did you mean 'mosaic'"),
        ({"space": "ca_axes", "set": {"lr0": threading.Lock()}}, "cannot be a setting"),
    ],
)
def test_bad_input_raises_the_command_lines_message(tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(attnsweep.InputError, match=words):
        attnsweep.run(**options)
    assert not list(tmp_path.iterdir())
