"""A few of a trained network's outputs, by which export can tell that it has rebuilt the same network."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from trainables.models.build import seed_everything

_VALUES = 8  # from each output
_TOLERANCE = 0.02  # of an output's length. Rounding on another CPU stays far below it.
_ROUNDING = 2e-5  # for a network that has hardly trained, whose outputs vary by little more than that


@torch.no_grad()
def probe_outputs(model: Any, imgsz: int) -> tuple[float, ...]:
    """Run a copy of a detector on a fixed image, on the CPU. Empty if it only runs on a GPU."""
    seed_everything(0)
    ramp = torch.arange(3 * imgsz * imgsz).reshape(1, 3, imgsz, imgsz)
    image = (ramp * ramp // imgsz % 251) / 251
    try:
        _, raw = copy.deepcopy(model).cpu().eval()(image)
    except (RuntimeError, NotImplementedError):
        return ()
    raw = raw.get("one2many", raw)
    values = []
    for output in (raw["feats"][0], raw["feats"][-1], raw["boxes"], raw["scores"]):
        varying = output.flatten(2) - output.flatten(2).mean(2, keepdim=True)  # without each channel's bias
        places = np.linspace(0, varying.numel() - 1, _VALUES + 2)[1:-1].astype(int)
        values += varying.flatten()[places].tolist()
    return tuple(float(f"{value:.4g}") for value in np.nan_to_num(values))


def probes_agree(recorded: Sequence[float], found: Sequence[float]) -> bool:
    if len(recorded) != len(found):
        return False
    expected, actual = np.reshape(recorded, (-1, _VALUES)), np.reshape(found, (-1, _VALUES))
    allowed = _TOLERANCE * np.linalg.norm(expected, axis=1) + _ROUNDING
    return bool((np.linalg.norm(actual - expected, axis=1) <= allowed).all())
