"""The one way to build a detector and attach attention to it."""

import copy
import importlib
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from ultralytics.nn.tasks import DetectionModel, load_checkpoint
from ultralytics.utils.torch_utils import initialize_weights

from _attnsweep import apply_attention
from search_spaces.candidates import Attachment
from search_spaces.hashing import digest
from search_spaces.variants import VARIANTS
from trainables.user_class import ClassSource


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)


def derive_seed(*parts: int | str) -> int:
    """An independent 32-bit seed for each purpose and position."""
    return int(digest(*parts)[:8], 16)


def build_module(attachment: Attachment, sources: Mapping[str, ClassSource]) -> nn.Module:
    """`sources` holds users' classes by their digests."""
    if attachment.module in VARIANTS:
        file, _, name = VARIANTS[attachment.module].target.partition(":")
        kind = getattr(importlib.import_module(f"trainables.attention.{file}"), name)
    else:
        kind = sources[attachment.module].load()
    module: nn.Module = kind(attachment.channels, **attachment.arguments)
    return module


def build_detector(
    config: Mapping[str, Any],
    names: Sequence[str],
    seed: int,
    weights: Path | None = None,
    remap_classes: bool = True,
) -> Any:
    """Ultralytics' detector, with the starting weights that `yolo train` gives it."""
    seed_everything(seed)
    model = DetectionModel(copy.deepcopy(dict(config)), nc=len(names), ch=3, verbose=False)
    if remap_classes:
        model.names = dict(enumerate(names))
    if weights:
        model.load(load_checkpoint(weights)[0], verbose=False)
    model.names = dict(enumerate(names))
    model.nc = len(names)
    return model


def attach(model: Any, attachments: Sequence[Attachment], seed: int, sources: Mapping[str, ClassSource]) -> None:
    """Add each module as a child of its layer, so that every other tensor keeps its name and value."""
    for attachment in attachments:
        seed_everything(derive_seed("attention", seed, attachment.layer))
        layer = model.model[attachment.layer]
        layer.attention = build_module(attachment, sources)
        initialize_weights(layer.attention)  # the detector's own batch-norm settings
        if type(layer).forward is not nn.Sequential.forward:  # which would run the new child by itself
            layer.register_forward_hook(apply_attention)


def is_attention(name: str) -> bool:
    """Whether a detector's module or tensor of this name, such as `model.4.attention.reduce`, is one of ours."""
    return name.split(".")[2:3] == ["attention"]
