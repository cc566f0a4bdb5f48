"""The commands that start no Ray."""

import json
import os
import re
import subprocess
import sys
import tomllib

import pytest

from results.report.markup import to_csv
from search_spaces.recipe import Recipe
from search_spaces.space import BUNDLED, load_space
from tests.support import ROOT, attnsweep, invoke, tiny_options


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_dry_run_shows_data_candidates_and_runs_and_writes_nothing(tiny_data, tmp_path):
    result = invoke("run", "--space", "ca_reduction", *tiny_options(tiny_data), "--grid", "--dry-run", "--json")
    plan = json.loads(result.stdout)
    assert plan["data"]["classes"] == ["scratch", "streak", "pit", "stain"]
    assert plan["data"]["train"]["boxes"] == sum(
        len(f.read_text().splitlines()) for f in tiny_data.parent.glob("labels/train/*")
    )
    # 3CM + 3M + 2C with M = 8, on 128, 128 and 256 channels
    assert plan["candidates"][-1] == {
        "name": "ca-r32",
        "aliases": ["ca-r64"],
        "hidden": [8, 8, 8],
        "extra_params": 13_384,
    }
    assert plan["runs"] == {"total": 25, "cached": 0}
    assert plan["estimate"]["storage_gb"] == pytest.approx(25 * 0.0105, rel=0.05)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", BUNDLED)
def test_every_bundled_space_plans_on_the_demonstration(name):
    result = invoke("run", "--space", name, "--dry-run")
    assert (result.exit_code, "This is a demonstration" in result.stdout) == (0, True), result.output
    assert re.search(rf"^{name} +{re.escape(load_space(BUNDLED[name]).description)}$", invoke("spaces").stdout, re.M)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--space", "ca_reducton"], "Did you mean 'ca_reduction'"),
        (["--cpus-per-trial", "9999"], "--cpus-per-trial is 9999"),
        (["--gpus-per-trial", "2"], "from 0 to 1"),
        (["--seeds", "0"], "seeds: Input should be greater"),
        (["--metric", "f1"], "map50_95"),
        (["--max-runs", "3"], "at least 11 runs"),
        (["--epochs", "ten"], "epochs: Input should be a valid integer"),
        (["--data", "absent"], "does not exist"),
        (["--space", "fca_search", "--grid"], "searches for its frequencies"),
    ],
)
def test_bad_input_is_refused_at_once(tmp_path, arguments, words):
    result = invoke("run", "--space", "ca_reduction", *arguments, "--json")
    assert (result.exit_code, words in json.loads(result.stdout)["error"]) == (2, True), result.output
    assert not list(tmp_path.iterdir())


def test_status_needs_a_sweep(tmp_path):
    assert invoke("status", tmp_path).exit_code == invoke("status", "--store", tmp_path).exit_code == 2


def test_the_version_is_the_packages():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert invoke("--version").stdout == invoke("run", "--version").stdout == f"attnsweep {version}\n"
    assert f"## {version}" in (ROOT / "CHANGELOG.md").read_text()


def test_a_reader_that_has_gone_ends_the_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, ROOT / "orchestrator/run.py", "--space", "ca_axes", "--dry-run"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, "")


@pytest.mark.parametrize("module", ["orchestrator.cli", "typer", "pydantic", "numpy", "cv2"])
def test_an_interruption_during_any_import_ends_the_command_quietly(module):
    code = f"""
import runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
class Interrupting:
    def find_spec(name, *_):
        if name == {module!r}:
            signal.raise_signal(signal.SIGINT)
sys.meta_path.insert(0, Interrupting)
sys.argv[1:] = ["--space", "ca_axes", "--dry-run"]
runpy.run_path({str(ROOT / "orchestrator/run.py")!r}, run_name="__main__")
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, "Traceback" in result.stderr) == (130, False), result.stderr


def test_a_module_that_prints_does_not_spoil_the_json(tiny_data, tmp_path):
    (tmp_path / "loud.py").write_text("from torch import nn\nprint('loaded')\nclass Loud(nn.Identity): pass")
    (tmp_path / "space.yaml").write_text("axes: {variant: ['loud:Loud']}")
    result = attnsweep("run", "--space", "space.yaml", *tiny_options(tiny_data), "--dry-run", "--json")
    assert json.loads(result.stdout)["candidates"][1]["name"] == "loud:Loud"


def python(code, **env):
    command = [sys.executable, "-c", code]
    return json.loads(subprocess.run(command, env=env, cwd=ROOT, capture_output=True, check=True).stdout)


def test_help_imports_nothing_heavy():
    loaded = python("import sys, json, orchestrator.cli.app; print(json.dumps(list(sys.modules)))")
    assert not {"torch", "ray", "numpy", "pydantic", "boto3", "scipy"} & set(loaded)


WITH_NO_NETWORK = """
import json, os, sys
tried = []
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        tried.append(str(arguments[-1] if event == "socket.connect" else arguments))
        raise OSError("refused by the test")
sys.addaudithook(refuse)
"""


def test_the_product_derives_its_own_quiet_switches_from_an_empty_environment(tiny_data, tmp_path):
    """Ray is imported and asked what it would do, but not started."""
    arguments = ["run", "--space", "ca_axes", *map(str, tiny_options(tiny_data)), "--dry-run"]
    found = python(
        f"""{WITH_NO_NETWORK}
import contextlib
from orchestrator.cli.app import app
with contextlib.redirect_stdout(sys.stderr):
    app({arguments}, standalone_mode=False)
from orchestrator.cluster.ray_environment import home_variables, make_private_home, private_switches
os.environ.update(private_switches() | home_variables(make_private_home()))
import ray
from ray._common.usage import usage_lib
from ultralytics import utils
from ultralytics.utils.events import events
usage_lib.get_cluster_config_to_report(os.path.expanduser("~/ray_bootstrap_config.yaml"))
with_token = ray._raylet.get_authentication_mode() == ray._raylet.AuthenticationMode.TOKEN
print(json.dumps([tried, ray._private.services.get_node_ip_address(), usage_lib.usage_stats_enabled(),
    utils.ONLINE, utils.AUTOINSTALL, events.enabled, with_token]))
""",
        HOME=str(tmp_path),
    )
    assert found == [[], "127.0.0.1", False, False, False, False, True]
    assert not (tmp_path / ".config").exists()


def test_an_ascii_terminal_gets_its_output(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    (tmp_path / "space.yaml").write_text("description: Größe", encoding="utf-16")
    assert attnsweep("spaces", tmp_path / "space.yaml").stdout == "description: Gr??e"


@pytest.mark.parametrize("file", ["results.py", "trainables/__init__.py", "search_spaces.py", "results/plot.py"])
def test_a_users_file_on_the_import_path_never_runs_in_place_of_ours(tmp_path, file):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("print('the script of a user')")
    command = [sys.executable, "-c", "from orchestrator.cli import main; main()", "spaces"]
    result = subprocess.run(command, env={"PYTHONPATH": str(ROOT)}, capture_output=True, text=True)
    if file == "results/plot.py":  # a plain folder hides nothing
        assert (result.returncode, "ca_reduction" in result.stdout) == (0, True)
    else:
        assert (result.returncode, result.stdout, f"{tmp_path / file} hides" in result.stderr) == (2, "", True)


def test_text_stays_text_in_csv():
    assert to_csv(["name", "gain"], [["=1+1", -0.5], ['a,"b', None]]) == 'name,gain\n\'=1+1,-0.5\n"a,""b",\n'


def test_the_docs_list_exactly_the_honoured_settings():
    section = (ROOT / "docs/training.md").read_text().split("## Settings")[1].split("###")[0]
    listed = {
        name
        for line in section.splitlines()
        if line.startswith("|")
        for name in re.findall(r"`(\w+)`", line.split("|")[2])
    }
    assert listed == set(Recipe.model_fields)


def test_the_docs_example_spaces_plan(tmp_path):
    text = (ROOT / "docs/spaces.md").read_text()
    (tmp_path / "my_attention.py").write_text(re.search(r"```python\n(.*?)```", text, re.S)[1])
    examples = re.findall(r"```yaml\n(.*?)```", text, re.S)
    assert len(examples) >= 3
    for example in examples:
        (tmp_path / "space.yaml").write_text(example)
        result = invoke("run", "--space", "space.yaml", "--dry-run")
        assert result.exit_code == 0, result.output
