"""Sizing trials for a machine, and what is said about a GPU that torch cannot use."""

import json
from dataclasses import replace

import psutil
import pytest
import torch

from orchestrator.cluster import gpus
from orchestrator.cluster.gpus import Card, Gpu, has_nvidia_hardware, install_advice
from orchestrator.cluster.hardware import Sizing, TrialLayout
from orchestrator.cluster.machine import Machine, free_memory, weakest
from orchestrator.cluster.ray_environment import home_variables
from results.store.ledger import Ledger
from results.store.records import Setup
from search_spaces.errors import InputError
from tests.support import invoke, make_experiment, tiny_options

GB = 2**30


def cards(count, free, name="NVIDIA L4"):
    return tuple(Gpu(str(number), name, free) for number in range(count))


@pytest.fixture(scope="module")
def sizing(tiny_data):
    experiment = make_experiment(tiny_data, imgsz=640, batch=16)
    return lambda machine, **asked: Sizing(machine, experiment.recipe, experiment.model, **asked)


@pytest.mark.parametrize(
    ("machine", "asked", "runs", "setup", "layout"),
    [
        (Machine(2, 20 * GB, native_bf16=True), {}, 15, ("bf16", 1), (1, 0, 0, 2)),
        (Machine(16, 64 * GB), {}, 4, ("fp32", 4), (4, 0, 0, 4)),
        (Machine(16, 4 * GB), {}, 50, ("fp32", 8), (8, 0, 0, 1)),
        (Machine(16, 64 * GB, cards(2, 24 * GB)), {}, 15, ("fp16", 1), (8, 1, 7, 2)),
        (Machine(16, 64 * GB, cards(1, 24 * GB)), {"gpus_asked": 0.25}, 15, ("fp16", 1), (4, 0.25, 3, 4)),
        (Machine(16, 64 * GB, cards(1, 24 * GB)), {"gpus_asked": 0, "cpus_asked": 2}, 15, ("fp32", 2), (2, 0, 0, 8)),
        (Machine(8, 16 * GB, cards(1, 6 * GB, "NVIDIA GeForce GTX 1660 Ti")), {}, 15, ("fp32", 1), (8, 1, 7, 1)),
    ],
)
def test_layouts_use_the_whole_machine(sizing, machine, asked, runs, setup, layout):
    chosen = sizing(machine, **asked).new_setup(runs)
    assert chosen == Setup(precision=setup[0], threads=setup[1])
    assert replace(sizing(machine, **asked).layout(chosen), cohort=1) == TrialLayout(*layout)


def test_a_cohort_is_sized_by_the_memory_that_is_free(sizing):
    def cohort(*free):
        machine = Machine(16, 64 * GB, tuple(Gpu(str(n), "L4", amount) for n, amount in enumerate(free)))
        return sizing(machine).layout(Setup(precision="fp16", threads=1)).cohort

    assert (cohort(24 * GB), cohort(2 * GB)) == (8, 1)
    assert cohort(24 * GB, 0.3 * GB) == 8  # the full one is retired by its first step, and shrinks no other's trials


def test_unlike_nodes_get_a_trial_and_a_precision_that_suit_them_all(sizing):
    new, old = Machine(32, 32 * GB, native_bf16=True), Machine(4, 64 * GB)
    assert weakest([new, old]) == Machine(4, 4 * GB)
    assert [sizing(weakest(nodes)).new_setup(8).precision for nodes in ([new], [new, old])] == ["bf16", "fp32"]
    nodes = [Machine(48, 192 * GB, cards(8, 40 * GB)), Machine(8, 32 * GB, cards(1, 16 * GB))]
    layout = sizing(weakest(nodes)).layout(Setup(precision="fp16", threads=1))
    assert [layout.trials_on(node.cpus, len(node.gpus)) for node in nodes] == [8, 1]


def test_float16_from_another_machine_is_refused_on_a_gpu_that_gets_it_wrong(sizing):
    with pytest.raises(InputError, match="GTX 1650"):
        sizing(Machine(4, 16 * GB, cards(1, 4 * GB, "GTX 1650"))).check_precision(Setup(precision="fp16", threads=1))


@pytest.mark.parametrize(
    ("membership", "folder", "names"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current", "inactive_file")),
        ("0::/", "", ("memory.max", "memory.current", "inactive_file")),
        ("4:memory:/job", "memory/job", ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")),
    ],
)
def test_a_containers_memory_limit_counts(tmp_path, membership, folder, names):
    (tmp_path / "membership").write_text(f"{membership}\n")
    group = tmp_path / "groups" / folder
    (group / "step").mkdir(parents=True)
    (group / "step/memory.max").write_text("max\n")
    (group / names[0]).write_text("900000\n")
    (group / names[1]).write_text("500000\n")
    (group / "memory.stat").write_text(f"anon 300000\n{names[2]} 200000\n")
    assert free_memory(tmp_path / "membership", tmp_path / "groups") == 600_000


def test_slurms_memory_limit_counts(tmp_path, monkeypatch):
    assert free_memory(tmp_path / "absent") == pytest.approx(psutil.virtual_memory().available, rel=0.5)
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "10")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    assert free_memory(tmp_path / "absent") == 40 * 2**20


@pytest.mark.parametrize(
    ("card", "installed", "words", "absent"),
    [
        (Card("RTX 4090", (8, 9), 590), None, ["for the CPU only", "--torch-backend cu130"], "Update"),
        (Card("RTX 3060", (8, 6), 535), "13.0", ["--torch-backend cu126"], "Update"),
        (Card("V100", (7, 0), 590), "13.0", ["--torch-backend cu126", "torch==2.14.1 "], "Update"),
        (Card("RTX 5090", (12, 0), 570), "13.0", ["Update it to version 580"], "install"),
        (Card("K80", (3, 7), 470), "13.0", ["too old"], "install"),
    ],
)
def test_the_advice_names_a_build_that_suits_the_card_and_its_driver(card, installed, words, absent):
    advice = install_advice(card, "2.14.1+cu130", installed)
    assert all(word in advice for word in words), advice
    assert absent not in advice


def test_a_gpu_that_a_container_was_not_given_is_seen_on_the_bus(tmp_path):
    for name, vendor, kind in (("a", "0x10de", "0x040300"), ("b", "0x8086", "0x030000")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "vendor").write_text(f"{vendor}\n")
        (tmp_path / name / "class").write_text(f"{kind}\n")
    assert not has_nvidia_hardware(tmp_path)
    (tmp_path / "a/class").write_text("0x030200\n")
    assert has_nvidia_hardware(tmp_path)


@pytest.fixture
def plan(tiny_data, tmp_path, monkeypatch):
    """Plans a sweep on a machine where torch finds no GPU."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    return lambda *more: invoke("run", "--space", "ca_axes", *tiny_options(tiny_data), "--dry-run", "--json", *more)


def test_a_gpu_that_torch_cannot_use_stops_the_sweep_before_cpu_training_begins(plan, monkeypatch):
    monkeypatch.setattr(gpus, "list_cards", lambda: [Card("NVIDIA GeForce RTX 3060", (8, 6), 535)])
    monkeypatch.setattr(torch.version, "cuda", None)
    refusal = plan()
    message = json.loads(refusal.stdout)["error"]
    assert refusal.exit_code == 2
    assert all(words in message for words in ("RTX 3060", "--torch-backend cu126", "--gpus-per-trial 0"))
    assert plan("--gpus-per-trial", 0).exit_code == 0


def test_a_gpus_precision_is_not_carried_to_a_cpu(plan, tiny_data):
    Ledger.open("sweeps/store").add_setup(
        make_experiment(tiny_data).recipe_key, "cuda", Setup(precision="fp16", threads=1)
    )
    assert "there is no GPU here" in json.loads(plan().stdout)["error"]
    assert "Training on the CPU" in (description := json.loads(plan("--gpus-per-trial", 0).stdout)["description"])
    assert "fp16" not in description


def test_rays_home_is_moved_on_windows_too(tmp_path, monkeypatch):
    import ntpath

    for name, value in home_variables(tmp_path).items():
        monkeypatch.setenv(name, value)
    assert ntpath.expanduser("~") == str(tmp_path)
