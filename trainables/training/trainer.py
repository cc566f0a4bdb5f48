"""One run's training state and its step, which is that of Ultralytics' `DetectionTrainer`."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from ultralytics.nn.modules import Conv
from ultralytics.utils.torch_utils import ModelEMA, one_cycle

from results.store.records import Epoch
from search_spaces.candidates import Candidate
from trainables import ultralytics_internals
from trainables.experiment import Experiment
from trainables.models.build import build_network, derive_seed, is_attention, seed_everything
from trainables.tasks.detect import batch_loss
from trainables.training.batches import Batch, ultralytics_settings
from trainables.training.devices import memory_format

MAX_GRADIENT_NORM = 10.0
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_FUSABLE = (torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW)


class Trainer:
    """Trains one network. Schedules and random numbers are functions of the step, so a resume is exact."""

    def __init__(
        self, experiment: Experiment, candidate: Candidate, seed: int, device: torch.device, fused: bool = True
    ) -> None:
        """`fused` chooses the optimizer's faster kernel, which rounds differently from Ultralytics' own."""
        recipe = self.recipe = experiment.recipe
        self.settings = ultralytics_settings(recipe)
        self.seed = seed
        self.device = device
        self.dtype = _DTYPES[experiment.setup.precision]

        self.steps_per_epoch = math.ceil(len(experiment.data.train) / recipe.batch)
        self.total_steps = self.steps_per_epoch * recipe.epochs
        self.warmup_steps = round(min(recipe.warmup_epochs, recipe.epochs - 1) * self.steps_per_epoch)
        steps_per_nominal_batch = max(round(recipe.nbs / recipe.batch), 1)
        self.steps_per_update = min(steps_per_nominal_batch, self.total_steps)

        self.model = build_network(experiment, candidate, seed).to(device, memory_format=memory_format(recipe, device))
        self.model.args = self.settings
        _freeze(self.model, recipe.freeze)
        self.trained = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        decay = recipe.weight_decay * recipe.batch * steps_per_nominal_batch / recipe.nbs
        self.optimizer = self._make_optimizer(experiment, decay, fused)
        self.base_rates = [group["lr"] for group in self.optimizer.param_groups]
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)
        self.ema = ModelEMA(self.model)
        if device.type == "cpu" and recipe.channels_last:
            _densify_gradients(self.model)
        self.model.class_weights = self._class_weights(experiment)
        self.criterion = self.model.init_criterion()
        self._norm_statistics = _NormStatistics(self.model) if self.scaler.is_enabled() else None

        self.position = 0  # batches trained on
        self.last_update = -1  # the position of the optimizer's last step
        self.epoch_loss = torch.zeros((), device=device)  # summed on the device, so that no step waits to read it
        self.overflows = 0  # batches of this epoch whose loss was too large for float16
        self.curve: list[Epoch] = []
        self.seconds = 0.0

    def _make_optimizer(self, experiment: Experiment, decay: float, fused: bool) -> torch.optim.Optimizer:
        recipe, data = self.recipe, experiment.data
        updates = math.ceil(len(data.train) / max(recipe.batch, recipe.nbs)) * recipe.epochs
        optimizer = ultralytics_internals.build_optimizer(self.settings, len(data.names), self.model, decay, updates)
        if not fused or not isinstance(optimizer, _FUSABLE):
            return optimizer
        groups = [group | {"fused": True} for group in optimizer.param_groups]
        fused_optimizer: torch.optim.Optimizer = type(optimizer)(groups, fused=True)
        if isinstance(fused_optimizer, torch.optim.SGD):
            # Fused SGD leaves new buffers uninitialised, and in float16 the step that would fill them is often skipped.
            for parameter in self.trained:
                fused_optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        return fused_optimizer

    def _class_weights(self, experiment: Experiment) -> Tensor | None:
        if not self.recipe.cls_pw:
            return None
        objects = experiment.data.train.objects_per_class(len(experiment.data.names))
        weights = ultralytics_internals.class_weights(self.settings, objects.astype(np.float32))
        return torch.from_numpy(weights / weights.mean())

    def step(self, batch: Batch) -> None:
        """Train on a batch from `to_device`. The batch is left as it is, for the rest of the cohort."""
        steps_per_update = self._follow_schedule()
        seed_everything(derive_seed("step", self.seed, self.position))  # for a user's dropout, say
        if self._norm_statistics:
            self._norm_statistics.save()
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            predictions = self.model(batch["img"])
        loss = batch_loss(self.criterion, predictions, batch)
        self.scaler.scale(loss).backward()

        if self._norm_statistics and not loss.isfinite():
            # The scaler will skip this update, so the batch must leave no other trace either.
            self._norm_statistics.restore()
            self.overflows += 1
        else:
            self.epoch_loss += loss.detach() / len(batch["img"])
        if self.position - self.last_update >= steps_per_update:
            self._update()
        self.position += 1

    def _update(self) -> None:
        self.scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self.trained, MAX_GRADIENT_NORM)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        self.ema.update(self.model)
        self.last_update = self.position

    def _follow_schedule(self) -> int:
        """Set this step's learning rates, momentum and loss weights. Returns how many steps now make one update."""
        recipe, epoch = self.recipe, self.position // self.steps_per_epoch
        if recipe.cos_lr:
            factor = one_cycle(1, recipe.lrf, recipe.epochs)(epoch)
        else:
            factor = (1 - epoch / recipe.epochs) * (1.0 - recipe.lrf) + recipe.lrf

        def warmed_up(start: float, end: float) -> float:
            return float(np.interp(self.position, [0, self.warmup_steps], [start, end])) if self.warmup_steps else end

        for group, base_rate in zip(self.optimizer.param_groups, self.base_rates, strict=True):
            first_rate = self.settings.warmup_bias_lr if group["param_group"] == "bias" else 0.0
            group["lr"] = warmed_up(first_rate, base_rate * factor)
            if self.warmup_steps and "momentum" in group:
                group["momentum"] = warmed_up(recipe.warmup_momentum, recipe.momentum)
        ultralytics_internals.set_loss_epoch(self.criterion, epoch)
        return max(1, round(warmed_up(1, self.steps_per_update)))

    def close_epoch(self) -> float | None:
        """Return the epoch's mean loss, or None if the run has diverged.

        It has diverged if its loss or any weight is no longer a finite number, or if most of its batches overflow.
        """
        total, sound_steps = self.epoch_loss.item(), self.steps_per_epoch - self.overflows
        self.epoch_loss.zero_()
        self.overflows = 0
        sums = [tensor.sum() for tensor in self.ema.ema.state_dict().values() if tensor.is_floating_point()]
        is_finite = math.isfinite(total) and torch.stack(sums).isfinite().all()
        return total / sound_steps if is_finite and 2 * sound_steps >= self.steps_per_epoch else None


class _NormStatistics:
    """A copy of a model's running means and variances, which one overflowing batch would make NaN for good."""

    def __init__(self, model: nn.Module) -> None:
        self._live = [
            buffer for name, buffer in model.named_buffers() if name.endswith(("running_mean", "running_var"))
        ]
        self._saved = torch.empty(0)

    def save(self) -> None:
        if self._live:
            self._saved = torch.cat(self._live)

    def restore(self) -> None:
        for buffer, saved in zip(self._live, self._saved.split([len(live) for live in self._live]), strict=True):
            buffer.copy_(saved)


def _densify_gradients(model: nn.Module) -> None:
    """A join hands back a slice of its gradient, and the CPU's kernels go through narrow slices one value at a time."""

    def densify(_module: nn.Module, _inputs: Any, output: Tensor) -> None:
        if output.requires_grad:
            output.register_hook(lambda gradient: gradient.contiguous(memory_format=torch.channels_last))

    for module in model.modules():
        is_narrow = isinstance(module, Conv) and module.conv.out_channels % 64 != 0
        if is_narrow or isinstance(module, nn.Upsample):
            module.register_forward_hook(densify)


def _freeze(model: nn.Module, layers: tuple[str, ...]) -> None:
    """Freeze layers as Ultralytics does, but never the attention, even on a frozen layer."""
    prefixes = tuple(f"model.{layer}." for layer in layers)
    for name, module in model.named_modules():
        if is_attention(name):
            continue
        is_frozen = f"{name}.".startswith(prefixes) or ".dfl" in name
        for parameter in module.parameters(recurse=False):
            parameter.requires_grad_(not is_frozen)
        if is_frozen and isinstance(module, nn.BatchNorm2d):
            module.eval()
