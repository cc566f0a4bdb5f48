"""Building a model or a module once to learn its shape. `trainables.models.find` caches the answers."""

import math
import shutil
import urllib.request
from collections.abc import Callable, Mapping
from http.client import HTTPException
from pathlib import Path
from typing import Any

import torch
from torch import nn
from ultralytics.nn import modules
from ultralytics.nn.tasks import load_checkpoint, yaml_model_load
from ultralytics.utils.downloads import GITHUB_ASSETS_NAMES

from results.files import replacing
from search_spaces.candidates import Attachment
from search_spaces.errors import InputError
from search_spaces.layers import Layer, LayerTable
from search_spaces.variants import VARIANTS
from trainables.attention.building import build_module, describe
from trainables.attention.user_class import ClassSource
from trainables.models.build import build_detector
from trainables.models.find import Description

RELEASES = "https://github.com/ultralytics/assets/releases/download/v8.4.0"
_BLOCKS = (modules.C2, modules.C2f, modules.C3, modules.A2C2f, modules.RepNCSPELAN4)
_SIDE = 256


def describe_model(path: Path, shown: str) -> Description:
    try:
        if path.suffix == ".pt":
            trained = load_checkpoint(path)[0]
            if trained.is_fused():
                raise ValueError("it is fused for inference; use the checkpoint that training wrote")
            if trained.yaml.get("attention"):
                raise ValueError("it has attention already; start from a plain detector")
            config = trained.yaml
        else:
            config = yaml_model_load(path)
        config = {key: value for key, value in config.items() if key not in ("yaml_file", "attention")} | {"nc": 1}
        model = build_detector(config, ["object"], 0).eval()
    except FileNotFoundError:
        raise InputError(f"The model {shown} is neither a file nor one of Ultralytics' own.") from None
    except Exception as error:
        cause = str(error).replace(str(path), "it").replace("ERROR ❌️ ", "").partition("\n")[0]
        raise InputError(f"Cannot load the model {shown}: {type(error).__name__}: {cause}") from None
    head = type(model.model[-1])
    if head not in (modules.Detect, modules.v10Detect):
        raise InputError(f"{shown} has a {head.__name__} head. Only YOLO detectors are supported.")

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
    return Description(
        config=config,
        table=LayerTable(layers=layers),
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        activations=sum(shape.numel() for module, shape in maps if not any(module.children())) / _SIDE**2,
        modules=tuple(name for name, _ in model.model.named_modules() if name),
    )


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
    """Build a module and count its parameters. A user's must also keep the shape of a square and an oblong map."""
    try:
        module = build_module(describe(attachment, sources))
        # Validation pads images into larger, oblong batches.
        for height, width in [] if attachment.module in VARIANTS else [(side, side), (side + 1, side + 2)]:
            x = torch.randn(2, attachment.channels, height, width)
            with torch.no_grad():
                shape = module.train(height == width)(x).shape
            if shape != x.shape:
                raise ValueError(f"it turns a map of {list(x.shape)} into {list(shape)}, and must keep the shape")
        return sum(parameter.numel() for parameter in module.parameters())
    except Exception as error:
        raise InputError(f"{name} fails at layer {attachment.layer}: {type(error).__name__}: {error}") from None


def fetch_weights(asked: Path, target: Path, announce: Callable[[str], None]) -> None:
    if str(asked) not in GITHUB_ASSETS_NAMES:
        raise InputError(f"The weights {asked} are neither a file nor among those that Ultralytics publishes.")
    url = f"{RELEASES}/{asked}"
    announce(f"Fetching pretrained weights from {url}")
    try:
        with replacing(target) as scratch, urllib.request.urlopen(url, timeout=30) as reply, scratch.open("wb") as file:
            shutil.copyfileobj(reply, file)
            if reply.length:
                raise HTTPException("the download was cut short")
    except (OSError, HTTPException) as error:
        raise InputError(
            f"Cannot fetch {asked} ({error}). Download it elsewhere and pass --model PATH/{asked}, "
            f"or train from scratch with --model {asked.with_suffix('.yaml')}."
        ) from None
