"""A learner's whole state as safetensors, which load without running code."""

import json
from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from results.store.records import Epoch
from trainables.training.trainer import Trainer

Tensors = dict[str, Tensor]


def copies(tensors: Mapping[str, Tensor]) -> Tensors:
    """Dense copies on the CPU, which training cannot change."""
    return {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True).contiguous()
        for name, tensor in tensors.items()
    }


def snapshot(learner: Trainer) -> Tensors:
    tensors = {"epoch_loss": learner.epoch_loss}
    for part, model in (("live", learner.model), ("ema", learner.ema.ema)):
        tensors |= {f"{part}/{name}": tensor for name, tensor in model.state_dict().items()}
    for name, parameter in learner.model.named_parameters():
        if parameter.grad is not None:
            tensors[f"gradient/{name}"] = parameter.grad
        for slot, value in learner.optimizer.state.get(parameter, {}).items():
            if value is not None:
                tensors[f"optimizer/{name}/{slot}"] = value
    numbers = {
        "position": learner.position,
        "last_update": learner.last_update,
        "ema_updates": learner.ema.updates,
        "scaler": learner.scaler.state_dict(),
        "curve": [epoch.model_dump() for epoch in learner.curve],
        "seconds": learner.seconds,
    }
    tensors["numbers"] = torch.frombuffer(bytearray(json.dumps(numbers).encode()), dtype=torch.uint8)
    return copies(tensors)


def restore(learner: Trainer, data: bytes) -> None:
    tensors = safetensors.torch.load(data)

    def part(prefix: str) -> Tensors:
        return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}

    def laid_out_like(parameter: Tensor, saved: Tensor) -> Tensor:
        """Fused optimizers pair elements by their place in memory."""
        return torch.empty_like(parameter).copy_(saved) if saved.shape == parameter.shape else saved.clone()

    learner.model.load_state_dict(part("live/"))
    learner.ema.ema.load_state_dict(part("ema/"))
    learner.epoch_loss.copy_(tensors["epoch_loss"])
    parameters = dict(learner.model.named_parameters())
    for name, gradient in part("gradient/").items():
        parameters[name].grad = laid_out_like(parameters[name], gradient)
    for path, value in part("optimizer/").items():
        name, slot = path.split("/")
        learner.optimizer.state[parameters[name]][slot] = laid_out_like(parameters[name], value)
    learner.optimizer.load_state_dict(learner.optimizer.state_dict())  # puts step counts on their right device
    numbers: dict[str, Any] = json.loads(tensors["numbers"].numpy().tobytes())
    learner.position, learner.last_update = numbers["position"], numbers["last_update"]
    learner.ema.updates, learner.seconds = numbers["ema_updates"], numbers["seconds"]
    learner.scaler.load_state_dict(numbers["scaler"])
    learner.curve = [Epoch(**epoch) for epoch in numbers["curve"]]
