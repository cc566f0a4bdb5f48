"""What can be shown of the GPU's path on any machine."""

import shutil
import sys
from types import SimpleNamespace

import pytest
import torch

from search_spaces.candidates import BASELINE
from search_spaces.recipe import Recipe
from tests.support import candidates_for, make_experiment
from trainables.data.image_cache import ImageCache
from trainables.models.build import build_network
from trainables.models.costs import measure_costs
from trainables.tasks.detect import score
from trainables.training import devices
from trainables.training.batches import TrainingBatches


@pytest.mark.parametrize(
    ("message", "is_memory", "is_sticky"),
    [
        ("CUDA out of memory. Tried to allocate 2 GiB", True, False),
        ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR", True, True),
        ("GET was unable to find an engine to execute this computation", True, False),
        ("CUDA error: device-side assert triggered", False, True),
        ("The size of tensor a (4) must match the size of tensor b (8)", False, False),
    ],
)
def test_a_devices_errors_are_told_from_a_modules(message, is_memory, is_sticky):
    error = RuntimeError(message)
    assert (devices.is_out_of_memory(error), devices.is_cuda_error(error)) == (is_memory, is_sticky)


def test_channels_last_is_off_for_a_gpu_on_windows_unless_it_is_asked_for(monkeypatch):
    gpu = torch.device("cuda")
    assert devices.memory_format(Recipe(), gpu) == torch.channels_last
    monkeypatch.setattr(sys, "platform", "win32")
    assert devices.memory_format(Recipe(), gpu) == torch.contiguous_format
    assert devices.memory_format(Recipe(channels_last=True), gpu) == torch.channels_last


def test_scoring_turns_tf32_off_and_back_on(tiny_data):
    experiment, seen = make_experiment(tiny_data), set()
    model = build_network(experiment, BASELINE, 0)
    model.model[0].register_forward_hook(lambda *_: seen.add(torch.backends.cudnn.allow_tf32))
    score(model, ImageCache(experiment.data.val, 64, 0), experiment.recipe, torch.device("cpu"))
    assert (seen, torch.backends.cudnn.allow_tf32) == ({False}, True)


@pytest.mark.parametrize(("free", "is_shared"), [(2**40, True), (2**16, False)])
def test_loaders_keep_out_of_shared_memory_that_is_too_small(tiny_data, monkeypatch, free, is_shared):
    experiment = make_experiment(tiny_data)
    batches = TrainingBatches(ImageCache(experiment.data.train, 64, 0), experiment.recipe, 0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    streamed = list(batches.stream(12, loaders=2, pinned=False))
    assert [batch["img"].is_shared() for batch in streamed] == [is_shared] * 3
    torch.testing.assert_close(streamed, [batches[step] for step in (12, 13, 14)])


def test_a_cost_comes_with_an_interval(tiny_data):
    experiment = make_experiment(tiny_data)
    [cost] = measure_costs(experiment, candidates_for(experiment, variant="ca"), "cpu")
    low, high = cost.slowdown_interval
    assert 0 < low < high
    assert cost.gflops > cost.baseline_gflops > 0
