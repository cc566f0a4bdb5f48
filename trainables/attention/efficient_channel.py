"""Efficient Channel Attention (Wang et al., CVPR 2020)."""

import math

from torch import Tensor, nn

from trainables.attention.gated import Gated


class EfficientChannelAttention(Gated):
    """Gates each channel by a short convolution over the means of its neighbouring channels."""

    def __init__(self, channels: int, identity: bool) -> None:
        super().__init__(identity)
        length = int((math.log2(channels) + 1) / 2) | 1  # the paper's rule, made odd
        self.filter = self.gating(nn.Conv1d(1, 1, length, padding=length // 2, bias=False))

    def attend(self, x: Tensor) -> Tensor:
        channel_means = x.mean((2, 3))
        gate = self.gate(self.filter(channel_means[:, None]))
        return x * gate[:, 0, :, None, None]
