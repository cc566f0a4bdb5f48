"""A trainer's whole state as safetensors, which load without running code."""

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
    """Return dense copies on the CPU, which further training cannot change."""
    return {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True).contiguous()
        for name, tensor in tensors.items()
    }


def snapshot(trainer: Trainer) -> Tensors:
    """Copy all that is needed to go on from this step."""
    tensors = {"epoch_loss": trainer.epoch_loss}
    for part, model in (("live", trainer.model), ("ema", trainer.ema.ema)):
        tensors |= {f"{part}/{name}": tensor for name, tensor in model.state_dict().items()}
    for name, parameter in trainer.model.named_parameters():
        if parameter.grad is not None:
            tensors[f"gradient/{name}"] = parameter.grad
        for slot, value in trainer.optimizer.state.get(parameter, {}).items():
            if value is not None:
                tensors[f"optimizer/{name}/{slot}"] = value
    numbers = {
        "position": trainer.position,
        "last_update": trainer.last_update,
        "ema_updates": trainer.ema.updates,
        "overflows": trainer.overflows,
        "scaler": trainer.scaler.state_dict(),
        "curve": [epoch.model_dump() for epoch in trainer.curve],
        "seconds": trainer.seconds,
    }
    tensors["numbers"] = torch.frombuffer(bytearray(json.dumps(numbers).encode()), dtype=torch.uint8)
    return copies(tensors)


def restore(trainer: Trainer, data: bytes) -> None:
    """Put a new trainer into the state of a saved snapshot."""
    tensors = safetensors.torch.load(data)

    def part(prefix: str) -> Tensors:
        return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}

    def laid_out_like(parameter: Tensor, saved: Tensor) -> Tensor:
        """Fused optimizers pair elements by their place in memory."""
        return torch.empty_like(parameter).copy_(saved) if saved.shape == parameter.shape else saved.clone()

    trainer.model.load_state_dict(part("live/"))
    trainer.ema.ema.load_state_dict(part("ema/"))
    trainer.epoch_loss.copy_(tensors["epoch_loss"])
    parameters = dict(trainer.model.named_parameters())
    for name, gradient in part("gradient/").items():
        parameters[name].grad = laid_out_like(parameters[name], gradient)
    for path, value in part("optimizer/").items():
        name, slot = path.split("/")
        trainer.optimizer.state[parameters[name]][slot] = laid_out_like(parameters[name], value)
    trainer.optimizer.load_state_dict(trainer.optimizer.state_dict())  # puts step counts on their right device
    numbers: dict[str, Any] = json.loads(tensors["numbers"].numpy().tobytes())
    trainer.position, trainer.last_update = numbers["position"], numbers["last_update"]
    trainer.ema.updates, trainer.seconds = numbers["ema_updates"], numbers["seconds"]
    trainer.overflows = numbers.get("overflows", 0)  # checkpoints from version 0.1 lack it
    trainer.scaler.load_state_dict(numbers["scaler"])
    trainer.curve = [Epoch(**epoch) for epoch in numbers["curve"]]
