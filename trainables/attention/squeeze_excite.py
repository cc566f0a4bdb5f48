"""Squeeze and Excitation (Hu, Shen and Sun, CVPR 2018)."""

from torch import Tensor, nn

from trainables.attention.gated import Gated


class SqueezeExcite(Gated):
    """Gates each channel by a small network that sees the mean of every channel."""

    def __init__(self, channels: int, hidden: int, identity: bool) -> None:
        super().__init__(identity)
        self.reduce = nn.Linear(channels, hidden)
        self.expand = self.gating(nn.Linear(hidden, channels))

    def attend(self, x: Tensor) -> Tensor:
        channel_means = x.mean((2, 3))
        hidden = self.reduce(channel_means).relu()
        gate = self.gate(self.expand(hidden))
        return x * gate[:, :, None, None]
