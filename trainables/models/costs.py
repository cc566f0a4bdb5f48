"""What a candidate costs at inference."""

import statistics
import time
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from results.store.records import Cost
from search_spaces.candidates import BASELINE, Candidate
from trainables.job import Experiment
from trainables.training.trainer import build_network, device_label

ROUNDS, SECONDS = 15, 0.3  # for each candidate: this many timings, or three if they take longer


@torch.no_grad()
def measure_costs(study: Experiment, candidates: Sequence[Candidate], device_name: str) -> Iterator[Cost]:
    """For one image, fused and in float32. Each is timed in turn with the baseline, so that drift cancels."""
    device = torch.device(device_name)
    torch.set_num_threads(study.setup.threads)
    image = torch.rand(1, 3, study.recipe.imgsz, study.recipe.imgsz, device=device)

    def fused(candidate: Candidate) -> tuple[Any, float]:
        model = build_network(study, candidate, 0).eval()
        model.end2end = not study.recipe.nms
        model = model.fuse(verbose=False).to(device)
        with FlopCounterMode(display=False) as counter:
            model(image)
        return model, counter.get_total_flops() / 1e9

    def milliseconds(model: Any) -> float:
        began = time.perf_counter()
        model(image)[0].sum().item()  # waits for a GPU
        return 1000 * (time.perf_counter() - began)

    baseline, baseline_gflops = fused(BASELINE)
    for candidate in candidates:
        model, gflops = fused(candidate)
        times: list[tuple[float, float]] = []
        while len(times) < 3 or (len(times) < ROUNDS and sum(map(sum, times)) < 1000 * SECONDS):
            times.append((milliseconds(model), milliseconds(baseline)))
        own, reference = (statistics.median(side) for side in zip(*times, strict=True))
        yield Cost(
            network=candidate.network,
            gflops=gflops,
            baseline_gflops=baseline_gflops,
            milliseconds=own,
            baseline_milliseconds=reference,
            device=device_label(device),
        )
