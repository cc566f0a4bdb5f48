"""The built-in variants. A new one is a file in `trainables/attention/` and a line here."""

from dataclasses import dataclass, field

from pydantic import BaseModel


@dataclass(frozen=True)
class Variant:
    target: str  # file:Class under trainables/attention/
    axes: tuple[str, ...] = ()  # those it has besides stages and init
    reduction: int = 16  # the default ratio
    floor: int = 8  # the least hidden width
    fixed: dict[str, str] = field(default_factory=dict)  # further arguments for the class


_COORDINATE = ("reduction", "activation")
VARIANTS = {
    "ca": Variant("coordinate:CoordinateAttention", _COORDINATE, reduction=32, fixed={"gates": "both"}),
    "ca_x": Variant("coordinate:CoordinateAttention", _COORDINATE, reduction=32, fixed={"gates": "rows"}),
    "ca_y": Variant("coordinate:CoordinateAttention", _COORDINATE, reduction=32, fixed={"gates": "columns"}),
    "fca": Variant("frequency:FrequencyAttention", ("reduction", "k", "frequencies", "basis"), floor=0),
    "se": Variant("squeeze_excite:SqueezeExcite", ("reduction",)),
    "eca": Variant("efficient_channel:EfficientChannelAttention"),
    "cbam": Variant("cbam:ConvolutionalBlockAttention", ("reduction",)),
}


class UserClass(BaseModel, frozen=True):
    """What a space needs to know of a user's own class."""

    digest: str  # of its source
    axes: tuple[str, ...]  # those that its constructor takes
