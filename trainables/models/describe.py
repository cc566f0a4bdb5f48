"""Building a model or a module once, to learn its shape. `find.py` caches the answers."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn
from ultralytics.nn import modules
from ultralytics.nn.tasks import load_checkpoint, yaml_model_load

from search_spaces.candidates import Attachment
from search_spaces.errors import InputError
from search_spaces.layers import Layer, LayerTable
from search_spaces.text import printable
from search_spaces.variants import VARIANTS
from trainables.attention.building import build_module, describe
from trainables.attention.user_class import ClassSource
from trainables.models.build import build_detector
from trainables.models.description import Description

_BLOCKS = (modules.C2, modules.C2f, modules.C3, modules.A2C2f, modules.RepNCSPELAN4)
_SIDE = 256  # of the image that is sent through the model


def describe_model(path: Path, shown_name: str) -> Description:
    """Describe the model in a .pt or .yaml file. Raises InputError unless it is a plain YOLO detector."""
    try:
        config, class_names, trained_imgsz = _read_checkpoint(path) if path.suffix == ".pt" else _read_yaml(path)
        config = {key: value for key, value in config.items() if key not in ("yaml_file", "attention")} | {"nc": 1}
        model = build_detector(config, ["object"], 0).eval()
    except FileNotFoundError:
        raise InputError(f"The model {shown_name} is neither a file nor one of Ultralytics' own.") from None
    except Exception as error:
        cause = str(error).replace(str(path), "it").replace("ERROR ❌️ ", "").partition("\n")[0]
        raise InputError(f"Cannot load the model {shown_name}: {type(error).__name__}: {cause}") from None
    head = type(model.model[-1])
    if head not in (modules.Detect, modules.v10Detect):
        raise InputError(f"{shown_name} has a {head.__name__} head. Only YOLO detectors are supported.")

    maps = _feature_maps(model)
    shapes = dict(maps)
    layers = tuple(
        Layer(
            index=index,
            stride=2 ** round(math.log2(_SIDE / shapes[layer][2])),
            channels=shapes[layer][1],
            neck=index >= len(config["backbone"]),
            block=isinstance(layer, _BLOCKS),
        )
        for index, layer in enumerate(model.model)
        if layer in shapes
    )
    innermost_values = sum(shape.numel() for module, shape in maps if not any(module.children()))
    return Description(
        config=config,
        table=LayerTable(layers=layers),
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        activations=innermost_values / _SIDE**2,
        modules=tuple(name for name, _ in model.model.named_modules() if name),
        class_names=class_names,
        trained_imgsz=trained_imgsz,
    )


def _read_yaml(path: Path) -> tuple[dict[str, Any], tuple[str, ...], int | None]:
    return yaml_model_load(path), (), None


def _read_checkpoint(path: Path) -> tuple[dict[str, Any], tuple[str, ...], int | None]:
    """Return a checkpoint's architecture, its classes, and the image size at which it was trained."""
    model, checkpoint = load_checkpoint(path)
    if model.is_fused():
        raise ValueError("it is fused for inference. Use the checkpoint that training wrote.")
    if model.yaml.get("attention"):
        raise ValueError("it has attention already. Start from a plain detector.")
    names = model.names.values() if isinstance(model.names, dict) else model.names
    imgsz = (checkpoint.get("train_args") or {}).get("imgsz")
    if isinstance(imgsz, list | tuple):
        imgsz = max(imgsz)
    return model.yaml, tuple(printable(str(name)) for name in names), int(imgsz) if imgsz else None


def _feature_maps(model: nn.Module) -> list[tuple[nn.Module, torch.Size]]:
    """The shape of every feature map that any part of the model puts out."""
    maps = []

    def note(module: nn.Module, _inputs: Any, output: Any) -> None:
        if isinstance(output, torch.Tensor) and output.ndim == 4:
            maps.append((module, output.shape))

    with nn.modules.module.register_module_forward_hook(note), torch.no_grad():
        model(torch.zeros(1, 3, _SIDE, _SIDE))
    return maps


def try_module(name: str, attachment: Attachment, side: int, sources: Mapping[str, ClassSource]) -> int:
    """Build a module for a side × side map, and return its number of parameters. Raises InputError if it fails."""
    try:
        module = build_module(describe(attachment, sources))
        if attachment.module not in VARIANTS:
            _check_keeps_shape(module.train(), torch.randn(2, attachment.channels, side, side))
            # Validation pads images into larger, oblong batches.
            _check_keeps_shape(module.eval(), torch.randn(2, attachment.channels, side + 1, side + 2))
        return sum(parameter.numel() for parameter in module.parameters())
    except Exception as error:
        raise InputError(f"{name} fails at layer {attachment.layer}: {type(error).__name__}: {error}") from None


@torch.no_grad()
def _check_keeps_shape(module: nn.Module, x: torch.Tensor) -> None:
    shape = module(x).shape
    if shape != x.shape:
        raise ValueError(f"it turns a map of {list(x.shape)} into {list(shape)}, and must keep the shape")
