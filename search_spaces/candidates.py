"""From a space and a model's layers to the distinct networks that the space asks for."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from search_spaces.errors import InputError
from search_spaces.hashing import digest
from search_spaces.layers import LayerTable
from search_spaces.space import Axes
from search_spaces.variants import VARIANTS, Place, Setting, UserClass

MAX_SETTINGS = 20_000
_NAME_PREFIXES = {"reduction": "r", "k": "k"}  # so that a candidate is named ca-r8, not ca-8


@dataclass(frozen=True)
class Attachment:
    """One module after one layer, with every argument resolved."""

    layer: int
    channels: int
    module: str  # a built-in variant, or the digest of a user's class
    arguments: dict[str, Any]

    def as_dict(self) -> dict[str, Any]:
        """The fields that keys and exported models hold."""
        return {"layer": self.layer, "channels": self.channels, "module": self.module, "arguments": self.arguments}


@dataclass(frozen=True)
class Candidate:
    """One network to train. Several settings may build the same network: their other names are its aliases."""

    name: str
    attachments: tuple[Attachment, ...] = ()
    settings: tuple[Setting, ...] = field(default=(), compare=False)
    aliases: tuple[str, ...] = ()

    @cached_property
    def network(self) -> str:
        """A hash of what is trained. It does not depend on the name."""
        return digest([attachment.as_dict() for attachment in self.attachments])

    @property
    def hidden(self) -> list[int]:
        """The width of each module's bottleneck."""
        return [attachment.arguments["hidden"] for attachment in self.attachments if "hidden" in attachment.arguments]

    @property
    def init(self) -> str | None:
        """How its modules start: `identity`, `paper`, or `as written` for a user's class. None for the baseline."""
        return self.settings[0].get("init", "as written") if self.settings else None


@dataclass(frozen=True)
class Untrained(Candidate):
    """The user's starting model. It is scored like a run, but it is never trained."""

    name: str = "start"
    class_names: tuple[str, ...] = ()  # the data's, which decide how its outputs are read

    @cached_property
    def network(self) -> str:
        return digest("start", self.class_names)


BASELINE = Candidate("baseline")


class HostModel(BaseModel, frozen=True):
    """The model that takes the modules, at the size it trains on, and the user's own classes."""

    table: LayerTable
    imgsz: int
    classes: dict[str, UserClass] = {}  # by `module:Class`

    def candidate(self, name: str, setting: Setting) -> Candidate:
        """Return the network for one setting. Raises InputError if it cannot be built or could not work."""
        try:
            layers = self.table.resolve(setting["stages"])
            attachments = tuple(self._attachment(setting, Place(layer, layers, self.imgsz)) for layer in layers)
        except InputError as error:
            raise InputError(f"{name} is impossible. {error}") from None
        return Candidate(name, attachments, (setting,))

    def _attachment(self, setting: Setting, place: Place) -> Attachment:
        variant = setting["variant"]
        if variant in self.classes:
            module = self.classes[variant].digest
            arguments = {axis: value for axis, value in setting.items() if axis not in ("variant", "stages")}
        else:
            module = variant
            arguments = VARIANTS[variant].arguments(setting, place)
        return Attachment(place.layer.index, place.layer.channels, module, arguments)

    def axes_of(self, variant: str) -> tuple[str, ...]:
        """The axes that apply to a variant, in the schema's order."""
        own = self.classes[variant].axes if variant in self.classes else (*VARIANTS[variant].axes, "init")
        return tuple(axis for axis in Axes.model_fields if axis in ("variant", "stages", *own))


def label(value: Any) -> str:
    """Write an axis's value as it appears in names and tables: `8`, `p3+p4` or `f00.01`."""
    if not isinstance(value, tuple):
        return str(value)
    if isinstance(value[0], str):
        return "+".join(value)
    digits = ".".join(f"{vertical}{horizontal}" for vertical, horizontal in value)
    return f"f{digits}" if len(value) <= 4 else f"f{len(value)}x{digest(digits)[:6]}"


def expand(axes: Axes, host: HostModel) -> list[Candidate]:
    """Return the distinct networks among all combinations of the axes, without the baseline.

    Each is named after the axes that vary, and they come in the order in which they are first named.
    """
    varying = [axis for axis, values in axes if axis == "variant" or len(set(values)) > 1]
    by_network: dict[str, Candidate] = {}
    for setting in _settings(axes, host):
        name = "-".join(_NAME_PREFIXES.get(axis, "") + label(setting[axis]) for axis in varying if axis in setting)
        candidate = host.candidate(name, setting)
        first = by_network.setdefault(candidate.network, candidate)
        if name != first.name and name not in first.aliases:
            settings, aliases = (*first.settings, setting), (*first.aliases, name)
            by_network[candidate.network] = replace(first, settings=settings, aliases=aliases)
    return list(by_network.values())


def _settings(axes: Axes, host: HostModel) -> Iterator[Setting]:
    """Yield every combination of the values of the axes that apply to each variant."""
    grids = []
    for variant in dict.fromkeys(axes.variant):
        grid = {axis: tuple(dict.fromkeys(getattr(axes, axis))) for axis in host.axes_of(variant)}
        grid["variant"] = (variant,)
        grids.append({axis: values for axis, values in grid.items() if values})
    count = sum(math.prod(map(len, grid.values())) for grid in grids)
    if count > MAX_SETTINGS:
        raise InputError(f"The space has {count:,} combinations, and the limit is {MAX_SETTINGS:,}.")

    for grid in grids:
        for values in itertools.product(*grid.values()):
            setting = dict(zip(grid, values, strict=True))
            if isinstance(setting.get("frequencies"), tuple):
                setting.pop("k", None)  # given pairs bring their own count
            yield setting
