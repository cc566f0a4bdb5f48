"""From a space and a model's layers to the distinct networks that the space asks for."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from search_spaces.errors import InputError
from search_spaces.frequencies import ALL_PAIRS, TABLES, Pair, dct_size, usable_pairs
from search_spaces.hashing import digest
from search_spaces.layers import Layer, LayerTable
from search_spaces.space import Axes
from search_spaces.variants import VARIANTS, UserClass

MAX_SETTINGS = 20_000
RELAXED = "relaxed"  # in place of a table's name: each channel group learns a softmax over the pairs
Setting = Mapping[str, Any]  # one value for each axis that applies and that the space gives
_PREFIXES = {"reduction": "r", "k": "k"}


@dataclass(frozen=True)
class Attachment:
    """One module after one layer, with every argument resolved."""

    layer: int
    channels: int
    module: str  # a built-in variant, or the digest of a user's class
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Candidate:
    name: str
    attachments: tuple[Attachment, ...] = ()
    settings: tuple[Setting, ...] = field(default=(), compare=False)  # all that build this network
    aliases: tuple[str, ...] = ()

    @cached_property
    def network(self) -> str:
        """What is trained, without its name."""
        return digest([vars(attachment) for attachment in self.attachments])

    @property
    def hidden(self) -> list[int]:
        return [each.arguments["hidden"] for each in self.attachments if "hidden" in each.arguments]

    @property
    def start(self) -> str | None:
        """`identity`, `paper`, or `as written` for a user's class."""
        return self.settings[0].get("init", "as written") if self.settings else None


BASELINE = Candidate("baseline")


class HostModel(BaseModel, frozen=True):
    """The model that takes the modules, at the size it trains on, and the user's classes."""

    table: LayerTable
    imgsz: int
    classes: dict[str, UserClass] = {}

    def candidate(self, name: str, setting: Setting) -> Candidate:
        """The network for one setting. Raises InputError if it cannot be built or could not work."""
        variant = setting["variant"]
        module = self.classes[variant].digest if variant in self.classes else variant
        try:
            attachments = tuple(
                Attachment(layer.index, layer.channels, module, self._arguments(setting, layer))
                for layer in self.table.resolve(setting["stages"])
            )
        except InputError as error:
            raise InputError(f"{name} is impossible. {error}") from None
        return Candidate(name, attachments, (setting,))

    def usable_pairs(self, *layers: Layer) -> tuple[Pair, ...]:
        """The frequency pairs that vanish on none of these layers' maps."""
        usable = [usable_pairs(self.imgsz // layer.stride, dct_size(layer.stride)) for layer in layers]
        return tuple(pair for pair in ALL_PAIRS if all(pair in each for each in usable))

    def _arguments(self, setting: Setting, layer: Layer) -> dict[str, Any]:
        if setting["variant"] in self.classes:
            return {axis: value for axis, value in setting.items() if axis not in ("variant", "stages")}
        variant = VARIANTS[setting["variant"]]
        arguments: dict[str, Any] = {"identity": setting["init"] == "identity", **variant.fixed}
        if "reduction" in variant.axes:
            ratio = setting.get("reduction", variant.reduction)
            arguments["hidden"] = max(variant.floor, layer.channels // ratio)
            if not arguments["hidden"]:
                raise InputError(f"Layer {layer.index} has {layer.channels} channels, too few to reduce by {ratio}.")
        if "activation" in variant.axes:
            arguments["activation"] = setting.get("activation", "hardswish")
        if "frequencies" in variant.axes:
            arguments |= self._spectrum(setting, layer)
        return arguments

    def _spectrum(self, setting: Setting, layer: Layer) -> dict[str, Any]:
        basis, chosen, k = setting.get("basis", "fd"), setting.get("frequencies", "top"), setting.get("k", 16)
        arguments = {"basis": basis, "size": (dct_size(layer.stride),) * 2}
        if basis in ("fr", "lr"):
            return arguments
        if chosen == RELAXED:
            pairs = self.usable_pairs(*self.table.resolve(setting["stages"]))
            return arguments | {"basis": RELAXED, "pairs": pairs, "groups": k}
        pairs = TABLES[chosen][:k] if isinstance(chosen, str) else chosen
        if isinstance(chosen, str) and len(pairs) < k:
            raise InputError(f"The '{chosen}' table stops at K = {len(pairs)}.")
        if layer.channels % len(pairs):
            raise InputError(f"K = {len(pairs)} does not divide the {layer.channels} channels of layer {layer.index}.")
        side = self.imgsz // layer.stride
        for pair in pairs:
            if pair not in usable_pairs(side, dct_size(layer.stride)):
                raise InputError(
                    f"Frequency {list(pair)} is always zero on the {side} × {side} map of layer {layer.index}. "
                    "Use a larger imgsz or an earlier stage."
                )
        # Neighbouring groups with one pair are one group.
        repeat = math.gcd(*(len(list(run)) for _, run in itertools.groupby(pairs)))
        return arguments | {"pairs": tuple(pairs[::repeat])}

    def axes_of(self, variant: str) -> tuple[str, ...]:
        """The axes that apply to a variant, in the schema's order."""
        own = self.classes[variant].axes if variant in self.classes else (*VARIANTS[variant].axes, "init")
        return tuple(axis for axis in Axes.model_fields if axis in ("variant", "stages", *own))


def label(value: Any) -> str:
    """An axis's value as it appears in names and tables."""
    if not isinstance(value, tuple):
        return str(value)
    if isinstance(value[0], str):
        return "+".join(value)
    digits = ".".join(f"{u}{v}" for u, v in value)
    return f"f{digits}" if len(value) <= 4 else f"f{len(value)}x{digest(digits)[:6]}"


def expand(axes: Axes, host: HostModel) -> list[Candidate]:
    """The distinct networks among all combinations, without the baseline, in the order they are first named."""
    varying = [axis for axis, values in axes if axis == "variant" or len(set(values)) > 1]
    found: dict[str, Candidate] = {}
    for setting in _settings(axes, host):
        name = "-".join(_PREFIXES.get(axis, "") + label(setting[axis]) for axis in varying if axis in setting)
        new = host.candidate(name, setting)
        old = found.setdefault(new.network, new)
        if name != old.name and name not in old.aliases:
            found[new.network] = replace(old, settings=(*old.settings, setting), aliases=(*old.aliases, name))
    return list(found.values())


def _settings(axes: Axes, host: HostModel) -> Iterator[Setting]:
    grids = []
    for variant in dict.fromkeys(axes.variant):
        grid = {axis: tuple(dict.fromkeys(getattr(axes, axis))) for axis in host.axes_of(variant)}
        grids.append({axis: values for axis, values in grid.items() if values} | {"variant": (variant,)})
    count = sum(math.prod(map(len, grid.values())) for grid in grids)
    if count > MAX_SETTINGS:
        raise InputError(f"The space has {count:,} combinations; the limit is {MAX_SETTINGS:,}.")
    for grid in grids:
        for values in itertools.product(*grid.values()):
            setting = dict(zip(grid, values, strict=True))
            if isinstance(setting.get("frequencies"), tuple):
                setting.pop("k", None)  # given pairs bring their own count
            yield setting
