"""Timing a few training steps."""

import statistics
import time
from dataclasses import replace

import torch

from search_spaces.candidates import BASELINE
from search_spaces.errors import InputError
from trainables.data.dataset import Split
from trainables.data.image_cache import ImageCache
from trainables.job import Experiment
from trainables.training.batches import TrainingBatches
from trainables.training.trainer import Trainer, to_device

STEPS, SECONDS = 12, 2.0
_CPU_ACTIVATIONS = 1.5e8  # in a timed step, at most: a larger one is timed smaller and scaled by its pixels


def seconds_per_image(study: Experiment, device_name: str) -> float:
    recipe, device = study.recipe, torch.device(device_name)
    if device.type == "cpu":
        pixels = _CPU_ACTIVATIONS / study.model.activations
        batch = min(recipe.batch, max(2, int(pixels / recipe.imgsz**2)))
        side = min(recipe.imgsz, max(128, int((pixels / batch) ** 0.5) // 64 * 64))
        recipe = recipe.model_copy(update={"batch": batch, "imgsz": side})
    torch.set_num_threads(study.setup.threads)
    few = Split((study.data.train.samples[: recipe.batch] * recipe.batch)[: recipe.batch])
    raw = TrainingBatches(ImageCache(few, recipe.imgsz, share=0), recipe, 0)[0]
    times: list[float] = []
    try:
        learner = Trainer(replace(study, recipe=recipe), BASELINE, 0, device)
        while len(times) < 2 or (len(times) < STEPS and sum(times[1:]) < SECONDS):
            began = time.perf_counter()
            learner.step(to_device(raw, device, recipe))
            learner.epoch_loss.item()  # waits for a GPU
            times.append(time.perf_counter() - began)
    except torch.OutOfMemoryError:
        raise InputError("One run does not fit into the GPU's memory. Lower --batch or --imgsz.") from None
    return statistics.median(times[1:]) / recipe.batch * (study.recipe.imgsz / recipe.imgsz) ** 2
