"""FcaNet's multi-spectral channel attention (Qin, Zhang, Wu and Li, ICCV 2021)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from search_spaces.frequencies import Pair, dct_rows, in_window
from search_spaces.variants import RELAXED
from trainables.attention.gated import Gated


def averaging(size: int, length: int, like: Tensor) -> Tensor:
    """Return size × length values: adaptive average pooling as a matrix.

    Unlike torch's own, it is deterministic on CUDA and exports to ONNX.
    """
    cells, inputs = torch.arange(size, device=like.device), torch.arange(length, device=like.device)
    window: Tensor = in_window(cells, inputs, size, length).to(like.dtype)
    return window / window.sum(1, keepdim=True)


class FrequencyAttention(Gated):
    """Squeeze and excitation, with each group of channels squeezed by one DCT component.

    `basis` is `fd` (fixed DCT), `ld` (learned from the DCT), `fr` (fixed, random), `lr` (learned from random), or
    `relaxed`, where each of `groups` learns a softmax over all of `pairs`.
    """

    vertical: Tensor
    horizontal: Tensor
    filters: Tensor

    def __init__(
        self,
        channels: int,
        hidden: int,
        basis: str,
        size: Sequence[int],
        identity: bool,
        pairs: Sequence[Pair] = (),
        groups: int = 0,
    ) -> None:
        super().__init__(identity)
        self.basis, self.size, self.pairs = basis, tuple(size), tuple((u, v) for u, v in pairs)
        self.reduce = nn.Linear(channels, hidden, bias=False)
        self.expand = self.gating(nn.Linear(hidden, channels, bias=False))
        vertical = torch.from_numpy(dct_rows(size[0])[[u for u, _ in pairs]])
        horizontal = torch.from_numpy(dct_rows(size[1])[[v for _, v in pairs]])
        if basis in ("fd", RELAXED):
            self.register_buffer("vertical", vertical, persistent=False)
            self.register_buffer("horizontal", horizontal, persistent=False)
        if basis == RELAXED:
            self.choice = nn.Parameter(torch.zeros(groups, len(pairs)))
        elif basis == "ld":
            filters = vertical[:, :, None] * horizontal[:, None, :]
            self.filters = nn.Parameter(filters.float().repeat_interleave(channels // len(pairs), 0))
        elif basis == "lr":
            self.filters = nn.Parameter(torch.rand(channels, *size))
        elif basis == "fr":  # a buffer, since Ultralytics unfreezes frozen parameters
            self.register_buffer("filters", torch.rand(channels, *size))

    def descriptor(self, x: Tensor) -> Tensor:
        """Squeeze an N × C × H × W map to N × C values.

        The authors resample the map to the DCT's size. Here the filters are resampled instead, with the same result.
        """
        down, across = averaging(self.size[0], x.shape[2], x), averaging(self.size[1], x.shape[3], x)
        if self.basis in ("fd", RELAXED):
            alpha, beta = self.vertical.to(x.dtype) @ down, self.horizontal.to(x.dtype) @ across
            filters = alpha[:, :, None] * beta[:, None, :]
        else:
            filters = down.T @ self.filters @ across
        if self.basis == RELAXED:
            filters = torch.tensordot(self.choice.softmax(1), filters, 1)
        groups = x.reshape(x.shape[0], filters.shape[0], -1, x.shape[2], x.shape[3])
        return (groups * filters[:, None]).sum((3, 4)).flatten(1)

    def attend(self, x: Tensor) -> Tensor:
        hidden = self.reduce(self.descriptor(x)).relu()
        gate = self.gate(self.expand(hidden))
        return x * gate[:, :, None, None]


def picked_pairs(model: nn.Module) -> tuple[Pair, ...]:
    """For each channel group, the pair that a model's relaxed modules favour together. Empty if it has none."""
    relaxed = [
        module for module in model.modules() if isinstance(module, FrequencyAttention) and module.basis == RELAXED
    ]
    if not relaxed:
        return ()
    votes = torch.stack([module.choice.softmax(1) for module in relaxed]).sum(0)
    return tuple(relaxed[0].pairs[index] for index in votes.argmax(1).tolist())
