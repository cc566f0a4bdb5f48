"""The one way to build a detector and attach attention to it."""

import copy
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ultralytics.nn.tasks import DetectionModel, load_checkpoint

from _attnsweep import insert
from search_spaces.candidates import Attachment, Candidate, Untrained
from search_spaces.hashing import digest
from trainables.attention.building import describe
from trainables.attention.user_class import ClassSource
from trainables.experiment import Inputs


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)


def derive_seed(*parts: int | str) -> int:
    """Make an independent 32-bit seed for each purpose and position, such as ("batch", seed, step)."""
    return int(digest(*parts)[:8], 16)


def build_network(inputs: Inputs, candidate: Candidate, seed: int) -> Any:
    """Build a candidate's whole network, as it is before the first step."""
    model, names = inputs.model, inputs.data.names
    if isinstance(candidate, Untrained):
        assert model.start
        return build_detector(model.start.architecture, names, seed, model.weights, model.start.knows_names)
    network = build_detector(model.config, names, seed, model.weights, inputs.recipe.cls_remap)
    attach(network, candidate.attachments, seed, inputs.sources)
    return network


def build_detector(
    config: Mapping[str, Any],
    names: Sequence[str],
    seed: int,
    weights: Path | None = None,
    remap_classes: bool = True,
) -> Any:
    """Build Ultralytics' detector for these classes, with the starting weights that `yolo train` would give it.

    With `remap_classes`, a pretrained head keeps the rows of the classes whose names it shares.
    """
    seed_everything(seed)
    model = DetectionModel(copy.deepcopy(dict(config)), nc=len(names), ch=3, verbose=False)
    if remap_classes:
        model.names = dict(enumerate(names))  # `load` remaps only if the model has names
    if weights:
        model.load(load_checkpoint(weights)[0], verbose=False)
    model.names = dict(enumerate(names))
    model.nc = len(names)
    return model


def attach(model: Any, attachments: Sequence[Attachment], seed: int, sources: Mapping[str, ClassSource]) -> None:
    """Add the modules, and record them in `model.yaml`. No other tensor changes its name or its value."""
    model.yaml["attention"] = [describe(attachment, sources) for attachment in attachments]
    for description in model.yaml["attention"]:
        seed_everything(derive_seed("attention", seed, description["layer"]))
        insert(model.model, description)


def is_attention(name: str) -> bool:
    """Whether a detector's module or tensor of this name, such as `model.4.attention.module`, is one of ours."""
    return name.split(".")[2:3] == ["attention"]
