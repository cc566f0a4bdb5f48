"""The built-in variants: which axes each has, and how a setting becomes its module's arguments.

The modules themselves need torch, so they are in `trainables/attention/`.
"""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import BaseModel

from search_spaces.errors import InputError
from search_spaces.frequencies import TABLES, Pair, dct_size, pairs_usable_on
from search_spaces.layers import Layer

Setting = Mapping[str, Any]  # one value for each axis that applies to a variant and that the space gives
RELAXED = "relaxed"  # in place of a table of frequencies: each channel group learns a softmax over all pairs
LEAST_HIDDEN = 8  # channels in a bottleneck, as in the code of Coordinate Attention's authors


class Place(NamedTuple):
    """Where one module goes."""

    layer: Layer
    all_layers: tuple[Layer, ...]  # every layer at which this candidate has a module
    imgsz: int


@dataclass(frozen=True)
class Variant:
    """A module that takes nothing but its channel count and `identity`. A subclass adds axes and arguments."""

    target: str  # its class, as file:Class under trainables/attention/
    title: str  # its name in a paper
    axes: tuple[str, ...] = ()  # those that it has besides `stages` and `init`

    def arguments(self, setting: Setting, place: Place) -> dict[str, Any]:
        """Return the keyword arguments of the module's class. Raises InputError if the setting cannot work there.

        The arguments are part of a run's key, so two settings with equal arguments are trained only once.
        """
        return {"identity": setting["init"] == "identity"}


@dataclass(frozen=True)
class Bottleneck(Variant):
    """A module that narrows its channels by a reduction ratio, to the width `hidden`."""

    axes: tuple[str, ...] = ("reduction",)

    def arguments(self, setting: Setting, place: Place) -> dict[str, Any]:
        hidden = max(LEAST_HIDDEN, place.layer.channels // setting.get("reduction", 16))
        return super().arguments(setting, place) | {"hidden": hidden}


@dataclass(frozen=True)
class Coordinate(Variant):
    """Coordinate Attention, with gates for `rows`, for `columns` or for `both`."""

    axes: tuple[str, ...] = ("reduction", "activation")
    gates: str = "both"

    def arguments(self, setting: Setting, place: Place) -> dict[str, Any]:
        return super().arguments(setting, place) | {
            "gates": self.gates,
            "hidden": max(LEAST_HIDDEN, place.layer.channels // setting.get("reduction", 32)),
            "activation": setting.get("activation", "hardswish"),
        }


@dataclass(frozen=True)
class Frequency(Variant):
    """FcaNet. Its bottleneck has no least width, as in its authors' code."""

    axes: tuple[str, ...] = ("reduction", "k", "frequencies", "basis")

    def arguments(self, setting: Setting, place: Place) -> dict[str, Any]:
        layer, reduction = place.layer, setting.get("reduction", 16)
        if layer.channels < reduction:
            raise InputError(f"Layer {layer.index} has {layer.channels} channels, too few to reduce by {reduction}.")
        basis, size = setting.get("basis", "fd"), dct_size(layer.stride)
        arguments = super().arguments(setting, place)
        arguments |= {"hidden": layer.channels // reduction, "basis": basis, "size": (size, size)}
        if basis in ("fr", "lr"):  # a random basis has no frequencies
            return arguments
        if setting.get("frequencies") == RELAXED:
            pairs = pairs_usable_on(place.all_layers, place.imgsz)
            return arguments | {"basis": RELAXED, "pairs": pairs, "groups": setting.get("k", 16)}
        return arguments | {"pairs": self._pairs(setting, place)}

    @staticmethod
    def _pairs(setting: Setting, place: Place) -> tuple[Pair, ...]:
        """One frequency pair for each group of channels."""
        layer, pairs = place.layer, setting.get("frequencies", "top")
        if isinstance(pairs, str):
            table, count = TABLES[pairs], setting.get("k", 16)
            if count > len(table):
                raise InputError(f"The '{pairs}' table stops at K = {len(table)}.")
            pairs = table[:count]
        if layer.channels % len(pairs):
            raise InputError(f"K = {len(pairs)} does not divide the {layer.channels} channels of layer {layer.index}.")
        usable = pairs_usable_on((layer,), place.imgsz)
        for pair in pairs:
            if pair not in usable:
                side = place.imgsz // layer.stride
                raise InputError(
                    f"Frequency {list(pair)} is always zero on the {side} × {side} map of layer {layer.index}. "
                    "Use a larger imgsz or an earlier stage."
                )
        # Neighbouring groups that use the same pair are one larger group.
        repeats = math.gcd(*(len(list(equal)) for _, equal in itertools.groupby(pairs)))
        return tuple(pairs[::repeats])


VARIANTS: dict[str, Variant] = {
    "ca": Coordinate("coordinate:CoordinateAttention", "Coordinate Attention"),
    "ca_x": Coordinate("coordinate:CoordinateAttention", "Coordinate Attention on rows only", gates="rows"),
    "ca_y": Coordinate("coordinate:CoordinateAttention", "Coordinate Attention on columns only", gates="columns"),
    "fca": Frequency("frequency:FrequencyAttention", "FcaNet"),
    "se": Bottleneck("squeeze_excite:SqueezeExcite", "Squeeze and Excitation"),
    "eca": Variant("efficient_channel:EfficientChannelAttention", "Efficient Channel Attention"),
    "cbam": Bottleneck("cbam:ConvolutionalBlockAttention", "CBAM"),
}


class UserClass(BaseModel, frozen=True):
    """What a space needs to know of a user's own class."""

    digest: str  # of its source
    axes: tuple[str, ...]  # those that its constructor takes
