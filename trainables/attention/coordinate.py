"""Coordinate Attention (Hou, Zhou and Feng, CVPR 2021), and its single-axis forms."""

import torch
from torch import Tensor, nn

from trainables.attention.gated import Gated


class CoordinateAttention(Gated):
    """Gates each row and each column of every channel, from the map's mean along the other axis.

    `gates` is `both`, `rows` (X-only, in which the width is averaged away) or `columns` (Y-only).
    """

    def __init__(self, channels: int, hidden: int, gates: str, activation: str, identity: bool) -> None:
        super().__init__(identity)
        self.reduce = nn.Conv2d(channels, hidden, 1)
        self.norm = nn.BatchNorm2d(hidden)
        self.activation = nn.ReLU() if activation == "relu" else nn.Hardswish()
        names = ("rows", "columns") if gates == "both" else (gates,)
        self.expand = nn.ModuleDict({name: self.gating(nn.Conv2d(hidden, channels, 1)) for name in names})

    def attend(self, x: Tensor) -> Tensor:
        profiles = [x.mean(3 if name == "rows" else 2) for name in self.expand]
        joined = torch.cat(profiles, 2).unsqueeze(3)  # N × C × (H + W) × 1
        hidden = self.activation(self.norm(self.reduce(joined)))
        parts = hidden.split([profile.shape[2] for profile in profiles], 2)
        for (name, expand), part in zip(self.expand.items(), parts, strict=True):
            gate = self.gate(expand(part))
            x = x * (gate if name == "rows" else gate.transpose(2, 3))
        return x
