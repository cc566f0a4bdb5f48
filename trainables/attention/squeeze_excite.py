"""Squeeze and Excitation (Hu, Shen and Sun, CVPR 2018)."""

from torch import Tensor, nn

from trainables.attention.gated import Gated


class SqueezeExcite(Gated):
    def __init__(self, channels: int, hidden: int, identity: bool) -> None:
        super().__init__(identity)
        self.reduce = nn.Linear(channels, hidden)
        self.expand = self.gating(nn.Linear(hidden, channels))

    def attend(self, x: Tensor) -> Tensor:
        return x * self.gate(self.expand(self.reduce(x.mean((2, 3))).relu()))[:, :, None, None]
