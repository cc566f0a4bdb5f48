"""Training a few steps of the baseline on their own: to time them, or to see that a GPU works."""

import statistics
import time
from dataclasses import replace

import torch

from results.store.records import Device
from search_spaces.candidates import BASELINE
from search_spaces.errors import InputError
from trainables.data.dataset import Split
from trainables.data.image_cache import ImageCache
from trainables.experiment import Experiment
from trainables.training import devices
from trainables.training.batches import Batch, TrainingBatches, to_device
from trainables.training.trainer import Trainer

MOST_STEPS, SECONDS = 12, 2.0  # for timing
_CPU_ACTIVATIONS = 1.5e8  # in a timed step, at most. A larger step is timed smaller, and scaled by its pixels.
_TOO_LARGE = "One run does not fit into its free memory. Stop other programs that use it, or lower --batch or --imgsz."


def _full_batch(experiment: Experiment) -> Batch:
    recipe = experiment.recipe
    samples = (experiment.data.train.samples[: recipe.batch] * recipe.batch)[: recipe.batch]
    return TrainingBatches(ImageCache(Split(samples), recipe.imgsz, share=0), recipe, 0)[0]


def find_gpu_fault(experiment: Experiment) -> str | None:
    """Train one step at the real size and precision on this process's GPU. Returns what went wrong, or None."""
    batch = _full_batch(experiment)
    try:
        device = devices.open_device("cuda")
        devices.check_arithmetic(device)
        trainer = Trainer(experiment, BASELINE, 0, device)
        trainer.step(to_device(batch, device, experiment.recipe))
        is_finite = bool(trainer.epoch_loss.isfinite()) and not trainer.overflows
    except (RuntimeError, AssertionError, devices.DeviceError) as error:
        return _TOO_LARGE if devices.is_out_of_memory(error) else devices.first_line(error)
    return None if is_finite else "The baseline's first loss is not a finite number. Try --set amp=false."


def seconds_per_image(experiment: Experiment, device_name: Device) -> float:
    """Time the baseline's training step."""
    recipe, device = experiment.recipe, devices.open_device(device_name)
    if device_name == "cpu":
        pixels = _CPU_ACTIVATIONS / experiment.model.activations
        batch_size = min(recipe.batch, max(2, int(pixels / recipe.imgsz**2)))
        side = min(recipe.imgsz, max(128, int((pixels / batch_size) ** 0.5) // 64 * 64))
        recipe = recipe.model_copy(update={"batch": batch_size, "imgsz": side})
    timed = replace(experiment, recipe=recipe)
    torch.set_num_threads(experiment.setup.threads)
    batch = _full_batch(timed)

    times: list[float] = []  # the first includes warming up, and does not count
    try:
        trainer = Trainer(timed, BASELINE, 0, device)
        while len(times) < 2 or (len(times) < MOST_STEPS and sum(times[1:]) < SECONDS):
            began = time.perf_counter()
            trainer.step(to_device(batch, device, recipe))
            trainer.epoch_loss.item()  # reading a value waits for the GPU
            times.append(time.perf_counter() - began)
    except RuntimeError as error:
        if not devices.is_out_of_memory(error):
            raise
        raise InputError(f"The {'GPU' if device_name == 'cuda' else 'machine'} cannot train. {_TOO_LARGE}") from None
    return statistics.median(times[1:]) / recipe.batch * (experiment.recipe.imgsz / recipe.imgsz) ** 2
