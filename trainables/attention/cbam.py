"""The Convolutional Block Attention Module (Woo, Park, Lee and Kweon, ECCV 2018). Ultralytics' `CBAM` differs."""

import torch
from torch import Tensor, nn

from trainables.attention.gated import Gated


class ConvolutionalBlockAttention(Gated):
    """Gates each channel and then each position, both from means and maxima."""

    def __init__(self, channels: int, hidden: int, identity: bool) -> None:
        super().__init__(identity)
        self.channel = nn.Sequential(nn.Linear(channels, hidden), nn.ReLU(), self.gating(nn.Linear(hidden, channels)))
        # The norm starts at zero, not the convolution: with both at zero no gradient would ever flow.
        self.spatial = nn.Sequential(nn.Conv2d(2, 1, 7, padding=3, bias=False), self.gating(nn.BatchNorm2d(1)))

    def attend(self, x: Tensor) -> Tensor:
        channel_gate = self.gate(self.channel(x.mean((2, 3))) + self.channel(x.amax((2, 3))))
        x = x * channel_gate[:, :, None, None]
        pooled = torch.stack([x.amax(1), x.mean(1)], 1)
        spatial_gate = self.gate(self.spatial(pooled))
        return x * spatial_gate
