"""Whole sweeps on two simulated GPUs, one of which is faulty. Ray, Tune and the training are real."""

import json
import os

import pytest

from benchmarks.faults import weights_of
from tests.support import NARROW, ROOT, attnsweep, make_experiment, rows_of, tiny_options, weights_alone


@pytest.fixture
def sweep(tiny_data, tmp_path):
    (tmp_path / "space.yaml").write_text("axes: {variant: [ca, se]}")

    def sweep(fault, *more, **variables):
        variables |= {"SIMULATED_FAULT": fault, "SIMULATED_LOG": str(tmp_path / "faults")}
        variables["PYTHONPATH"] = os.pathsep.join([str(ROOT), str(ROOT / "tests/fixtures/simulated_gpus")])
        options = ["--space", "space.yaml", *tiny_options(tiny_data, **NARROW, amp="false"), "--json"]
        options += ["--grid", "--seeds", 1]
        return attnsweep("run", *options, *more, cwd=tmp_path, env={"CUDA_VISIBLE_DEVICES": "0,1"} | variables)

    return sweep


@pytest.fixture(scope="module")
def sound_weights(tiny_data, tmp_path_factory):
    experiment = make_experiment(tiny_data, **NARROW, amp="false")
    return weights_alone(experiment, tmp_path_factory.mktemp("sound"), variant=["ca", "se"])


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("full hangs", ["cannot train, and gets no more work. One run does not fit", "Its worker hung while"]),
        ("sticky", ["will be tried again. CUDA error: an illegal memory access"]),
    ],
)
def test_with_one_good_and_one_failing_gpu_every_run_finishes(sweep, sound_weights, tmp_path, fault, words):
    result = sweep(fault)
    assert (result.returncode, all(text in result.stderr for text in words)) == (0, True), result.stderr
    summary = json.loads(result.stdout)
    assert (summary["runs"]["trained"], summary["failures"]) == (3, [])
    assert weights_of(rows_of(tmp_path / "sweeps/space")) == sound_weights
    processes = (tmp_path / "faults").read_text().split()
    assert len(processes) == len(set(processes)) > 0  # no process was used again after its fault


def test_a_gpu_that_fails_at_once_is_left_out_of_the_plan(sweep):
    result = sweep("broken", "--dry-run")
    assert "GPU 0 does not work: CUDA error" in result.stderr
    assert "Training on the GPU in fp32: 1 trial at once" in json.loads(result.stdout)["description"]


def test_when_no_gpu_can_train_no_candidate_is_blamed(sweep, tmp_path):
    result = sweep("full", CUDA_VISIBLE_DEVICES="0")
    assert (result.returncode, "No GPU can train" in json.loads(result.stdout)["error"]) == (1, True), result.stderr
    assert "lower --batch" in result.stdout
    assert not (tmp_path / "sweeps/store/failures").exists()
