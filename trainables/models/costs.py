"""What a candidate costs at inference."""

import statistics
import time
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from results.analysis.statistics import median_interval
from results.store.records import Cost, Device
from search_spaces.candidates import BASELINE, Candidate
from trainables.experiment import Experiment
from trainables.models.build import build_network
from trainables.training import devices

LEAST_ROUNDS, MOST_ROUNDS = 12, 60  # of timing, for each candidate
SECONDS = 0.4  # after which no further round begins, once the least have been timed


@torch.no_grad()
def measure_costs(experiment: Experiment, candidates: Sequence[Candidate], device_name: Device) -> list[Cost]:
    """Count each candidate's GFLOPs and time it, fused and in float32.

    Each is timed in turn with the baseline, so that a drift in the machine's speed cancels. A GPU gets a whole batch,
    because with one image it would mostly wait for Python.
    """
    device, recipe = devices.open_device(device_name), experiment.recipe
    torch.set_num_threads(experiment.setup.threads)
    batch = recipe.batch if device_name == "cuda" else 1
    images = torch.rand(batch, 3, recipe.imgsz, recipe.imgsz, device=device)

    def fused_with_gflops(candidate: Candidate) -> tuple[Any, float]:
        model = build_network(experiment, candidate, 0).eval()
        model.end2end = not recipe.nms
        model = model.fuse(verbose=False).to(device)
        with FlopCounterMode(display=False) as counter:
            model(images)
        model(images)  # to warm up
        return model, counter.get_total_flops() / 1e9 / batch

    baseline, baseline_gflops = fused_with_gflops(BASELINE)
    costs = []
    for candidate in candidates:
        model, gflops = fused_with_gflops(candidate)
        own_times, baseline_times = _time_in_turn(model, baseline, images)
        ratios = [own / reference for own, reference in zip(own_times, baseline_times, strict=True)]
        cost = Cost(
            network=candidate.network,
            gflops=gflops,
            baseline_gflops=baseline_gflops,
            milliseconds=1000 * statistics.median(own_times) / batch,
            baseline_milliseconds=1000 * statistics.median(baseline_times) / batch,
            device=devices.device_label(device),
            batch=batch,
            slowdown_interval=median_interval(ratios),
        )
        costs.append(cost)
    return costs


def _time_in_turn(first: Any, second: Any, images: torch.Tensor) -> tuple[list[float], list[float]]:
    """Return the seconds of each model in each round. They take turns to go first."""
    times: dict[Any, list[float]] = {first: [], second: []}
    deadline = time.perf_counter() + SECONDS
    for number in range(MOST_ROUNDS):
        if number >= LEAST_ROUNDS and time.perf_counter() > deadline:
            break
        for model in (first, second) if number % 2 else (second, first):
            began = time.perf_counter()
            model(images)[0].sum().item()  # reading a value waits for the GPU
            times[model].append(time.perf_counter() - began)
    return times[first], times[second]
