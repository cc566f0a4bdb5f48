"""What the built-in modules share: gates computed in float32, and the two starts."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn


class Gated(nn.Module):
    """Scales a feature map by gates.

    With `identity`, a gate is 2σ of a layer that starts at zero, so the module starts by changing nothing.
    Half precision would round such a gate back to 1, so the module stays in float32 under autocast and `half()`.
    """

    def __init__(self, identity: bool) -> None:
        super().__init__()
        self.identity = identity

    def attend(self, x: Tensor) -> Tensor:
        """Return an N × C × H × W map, in float32 or wider, scaled by its gates. Subclasses implement this."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return self.attend(x.to(torch.promote_types(x.dtype, torch.float32))).to(x.dtype)

    def gate(self, logits: Tensor) -> Tensor:
        """Turn logits into factors. With the identity start, a logit of 0 gives a factor of 1."""
        return logits.sigmoid() * 2 if self.identity else logits.sigmoid()

    def gating(self, layer: nn.Module) -> nn.Module:
        """Mark `layer` as the last before a gate, which the identity start sets to zero."""
        if self.identity:
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)
        return layer

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """torch moves and converts every tensor through this private method. It is the only way to refuse `half()`."""

        def never_narrower(tensor: Tensor) -> Tensor:
            moved = fn(tensor)
            return tensor.to(moved.device) if moved.dtype in (torch.float16, torch.bfloat16) else moved

        super()._apply(never_narrower, recurse)  # type: ignore[no-untyped-call]
        return self
