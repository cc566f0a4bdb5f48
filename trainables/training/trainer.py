"""One run's training state and its step, which is that of Ultralytics' `DetectionTrainer`."""

import math
import platform
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only
from ultralytics.models.yolo.detect import DetectionTrainer
from ultralytics.nn.modules import Conv
from ultralytics.utils.torch_utils import ModelEMA, one_cycle

from results.store.records import Epoch
from search_spaces.candidates import Candidate
from search_spaces.recipe import Recipe
from trainables.job import Experiment
from trainables.models.build import attach, build_detector, derive_seed, is_attention, seed_everything
from trainables.training.batches import Batch, ultralytics_settings

_TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_FUSABLE = (torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW)


def memory_format(recipe: Recipe) -> torch.memory_format:
    return torch.channels_last if recipe.channels_last else torch.contiguous_format


def to_device(batch: Batch, device: torch.device, recipe: Recipe) -> Batch:
    """Pixels travel as bytes, and become numbers from 0 to 1 where they are used."""
    moved: Batch = tree_map_only(Tensor, lambda tensor: tensor.to(device, non_blocking=True), batch)
    return moved | {"img": moved["img"].contiguous(memory_format=memory_format(recipe)).float().div_(255)}


def device_label(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else f"an {platform.machine()} CPU"


def build_network(study: Experiment, candidate: Candidate, seed: int) -> Any:
    model = build_detector(study.model.config, study.data.names, seed, study.model.weights, study.recipe.cls_remap)
    attach(model, candidate.attachments, seed, study.sources)
    return model


class Trainer:
    """Schedules and random numbers are functions of the step, so `position` is all there is to save of them."""

    def __init__(
        self, study: Experiment, candidate: Candidate, seed: int, device: torch.device, fused: bool = True
    ) -> None:
        recipe = self.recipe = study.recipe
        self.seed, self.device, self.dtype = seed, device, _TYPES[study.setup.precision]
        self.model = build_network(study, candidate, seed).to(device, memory_format=memory_format(recipe))
        self.model.args = self.settings = ultralytics_settings(recipe)
        _freeze(self.model, recipe.freeze)
        self.trained = [parameter for parameter in self.model.parameters() if parameter.requires_grad]

        self.per_epoch = math.ceil(len(study.data.train) / recipe.batch)
        self.steps = self.per_epoch * recipe.epochs
        self.warmup = round(min(recipe.warmup_epochs, recipe.epochs - 1) * self.per_epoch)
        accumulate = max(round(recipe.nbs / recipe.batch), 1)
        self.accumulate = min(accumulate, self.steps)
        self.optimizer = self._optimizer(study, recipe.weight_decay * recipe.batch * accumulate / recipe.nbs, fused)
        self.rates = [group["lr"] for group in self.optimizer.param_groups]
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)
        self.ema = ModelEMA(self.model)
        if device.type == "cpu" and recipe.channels_last:
            _densify_gradients(self.model)
        self.model.class_weights = _class_weights(study)
        self.criterion = self.model.init_criterion()

        self.position = 0  # batches trained on
        self.last_update = -1
        self.epoch_loss = torch.zeros((), device=device)  # summed on the device, so no step waits to read it
        self.curve: list[Epoch] = []
        self.seconds = 0.0

    def _optimizer(self, study: Experiment, decay: float, fused: bool) -> torch.optim.Optimizer:
        recipe = self.recipe
        trainer = SimpleNamespace(args=self.settings, data={"nc": len(study.data.names)})
        iterations = math.ceil(len(study.data.train) / max(recipe.batch, recipe.nbs)) * recipe.epochs
        optimizer: torch.optim.Optimizer = DetectionTrainer.build_optimizer(
            trainer, self.model, recipe.optimizer, recipe.lr0, recipe.momentum, decay, iterations
        )
        if fused and isinstance(optimizer, _FUSABLE):
            return type(optimizer)([group | {"fused": True} for group in optimizer.param_groups], fused=True)
        return optimizer

    def _schedule(self) -> int:
        """Set this step's rates, momentum and loss weights. Returns the batches to an update."""
        recipe, epoch = self.recipe, self.position // self.per_epoch
        linear = (1 - epoch / recipe.epochs) * (1.0 - recipe.lrf) + recipe.lrf
        factor = one_cycle(1, recipe.lrf, recipe.epochs)(epoch) if recipe.cos_lr else linear

        def ramp(start: float, end: float) -> float:
            return float(np.interp(self.position, [0, self.warmup], [start, end])) if self.warmup else end

        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = ramp(self.settings.warmup_bias_lr if group["param_group"] == "bias" else 0.0, rate * factor)
            if self.warmup and "momentum" in group:
                group["momentum"] = ramp(recipe.warmup_momentum, recipe.momentum)
        if hasattr(self.criterion, "update"):  # YOLO26 shifts weight between its two heads
            self.criterion.updates = epoch - 1
            self.criterion.update()
        return max(1, round(ramp(1, self.accumulate)))

    def step(self, batch: Batch) -> None:
        """Train on a batch from `to_device`, which is left as it is for the rest of the cohort."""
        accumulate = self._schedule()
        seed_everything(derive_seed("step", self.seed, self.position))  # for a user's dropout, say
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            predictions = self.model(batch["img"])
        loss = self.criterion(_widened(predictions), batch)[0].sum()
        self.scaler.scale(loss).backward()
        self.epoch_loss += loss.detach() / len(batch["img"])
        if self.position - self.last_update >= accumulate:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.trained, max_norm=10.0)
            self.scaler.step(self.optimizer)
            self.scaler.update()
            self.optimizer.zero_grad()
            self.ema.update(self.model)
            self.last_update = self.position
        self.position += 1

    def close_epoch(self) -> float | None:
        """The epoch's mean loss, or None if it or any weight is no longer a finite number."""
        loss = self.epoch_loss.item() / self.per_epoch
        self.epoch_loss.zero_()
        sums = [tensor.sum() for tensor in self.ema.ema.state_dict().values() if tensor.is_floating_point()]
        return loss if math.isfinite(loss) and torch.stack(sums).isfinite().all() else None


def _widened(predictions: dict[str, Any]) -> dict[str, Any]:
    """In float32: bfloat16 cannot tell a box's edges apart past 256 pixels. Of `feats`, only the shapes are used."""
    if "boxes" not in predictions:
        return {head: _widened(each) for head, each in predictions.items()}
    shapes = [each.new_empty((), dtype=torch.float32).expand(each.shape) for each in predictions["feats"]]
    return {"boxes": predictions["boxes"].float(), "scores": predictions["scores"].float(), "feats": shapes}


def _densify_gradients(model: nn.Module) -> None:
    """A join hands back a slice of its gradient, and the CPU's kernels go through narrow slices one value at a time."""

    def densify(_module: nn.Module, _inputs: Any, output: Tensor) -> None:
        if output.requires_grad:
            output.register_hook(lambda gradient: gradient.contiguous(memory_format=torch.channels_last))

    for module in model.modules():
        if isinstance(module, nn.Upsample) or (isinstance(module, Conv) and module.conv.out_channels % 64):
            module.register_forward_hook(densify)


def _freeze(model: nn.Module, layers: tuple[str, ...]) -> None:
    """As Ultralytics does, but never the attention, even on a frozen layer."""
    prefixes = tuple(f"model.{layer}." for layer in layers)
    for name, module in model.named_modules():
        if not is_attention(name):
            frozen = f"{name}.".startswith(prefixes) or ".dfl" in name
            for parameter in module.parameters(recurse=False):
                parameter.requires_grad_(not frozen)
            if frozen and isinstance(module, nn.BatchNorm2d):
                module.eval()


def _class_weights(study: Experiment) -> Tensor | None:
    if not study.recipe.cls_pw:
        return None
    classes = np.concatenate([sample.boxes[:, 0] for sample in study.data.train.samples]).astype(int)
    counts = np.bincount(classes, minlength=len(study.data.names)).astype(np.float32)
    weights = DetectionTrainer.compute_class_weights(SimpleNamespace(args=study.recipe), counts)
    return torch.from_numpy(weights / weights.mean())
