"""The schema of a space file, and where the bundled ones are."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, TypeAdapter, ValidationError, model_validator

from search_spaces.errors import InputError, suggest
from search_spaces.frequencies import GRID, TABLES, Pair
from search_spaces.hashing import key_fields
from search_spaces.layers import STAGES
from search_spaces.recipe import Recipe
from search_spaces.strict import Strict
from search_spaces.text import read_yaml
from search_spaces.variants import VARIANTS

BUNDLED = {path.stem: path for path in sorted(Path(__file__).with_name("bundled").glob("*.yaml"))}
_Index = Annotated[int, Field(ge=0, lt=GRID)]
_PAIRS = TypeAdapter[tuple[Pair, ...]](Annotated[tuple[tuple[_Index, _Index], ...], Field(min_length=1)])


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _word(*known: str, **synonyms: str) -> BeforeValidator:
    """A validator that takes one of the `known` words, in any case, or one of their synonyms."""
    return BeforeValidator(lambda given: _known_word(given, known, synonyms))


def _known_word(given: Any, known: Collection[str], synonyms: Mapping[str, str]) -> str:
    word = str(given).lower()
    word = synonyms.get(word.replace("-", "_"), word)
    if word not in known:
        raise InputError(f"Unknown value {given!r}. {suggest(word, known)}")
    return word


def _variant(given: Any) -> Any:
    if re.fullmatch(r"[^\W\d][\w.]*:[^\W\d]\w*", str(given)):
        return given
    word = str(given).lower()
    if word not in VARIANTS:
        raise InputError(f"Unknown variant {given!r}. {suggest(word, VARIANTS)} Name your own as module:Class.")
    return word


def _stage(given: Any) -> str:
    word = str(given).lower()
    if word not in STAGES and not word.isdecimal():
        raise InputError(f"Unknown stage {given!r}. {suggest(word, STAGES)}")
    return word


def _frequencies(given: Any) -> Any:
    if isinstance(given, str):
        return _known_word(given, TABLES, {"lf": "low", "ts": "top"})
    try:
        return _PAIRS.validate_python(given)
    except ValidationError:
        raise InputError(
            f"{given!r:.80} is not a set of pairs from 0 to 6. The axis lists sets, "
            "so one set of two pairs is [[[0, 0], [0, 1]]]."
        ) from None


_LIST = BeforeValidator(_listed)
_SOME = Field(min_length=1)
Stages = Annotated[tuple[Annotated[str, BeforeValidator(_stage)], ...], _LIST, _SOME]
Frequencies = Annotated[str | tuple[Pair, ...], BeforeValidator(_frequencies)]


class Axes(Strict):
    """The values to combine. An empty axis takes each variant's default."""

    variant: Annotated[tuple[Annotated[str, BeforeValidator(_variant)], ...], _LIST, _SOME]
    stages: Annotated[tuple[Stages, ...], _LIST, _SOME] = (("p3", "p4", "p5"),)
    reduction: Annotated[tuple[PositiveInt, ...], _LIST] = ()
    k: Annotated[tuple[PositiveInt, ...], _LIST] = ()
    frequencies: Annotated[tuple[Frequencies, ...], _LIST] = ()
    basis: Annotated[tuple[Annotated[str, _word("fd", "ld", "fr", "lr")], ...], _LIST] = ()
    activation: Annotated[
        tuple[Annotated[str, _word("hardswish", "relu", hard_swish="hardswish", hswish="hardswish")], ...], _LIST
    ] = ()
    init: Annotated[tuple[Annotated[str, _word("identity", "paper")], ...], _LIST, _SOME] = ("identity",)

    def key_fields(self) -> dict[str, Any]:
        """The axes as they go into a sweep's id."""
        released = ("variant", "stages", "reduction", "k", "frequencies", "basis", "activation", "init")
        return key_fields(self, always=released)


class Search(Strict):
    """How candidates are proposed, where not every combination is tried."""

    method: Annotated[Literal["optuna", "frequencies", "two_step"], _word("optuna", "frequencies", "two_step")]
    trials: Annotated[int, Field(ge=1, le=1000)] = 24
    batch: Annotated[int, Field(ge=1, le=256)] = 4

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        if self.method == "two_step" and (self.trials, self.batch) != (24, 4):
            raise InputError("two_step tries every frequency, so it takes neither trials nor batch.")
        return self


def _search(given: Any) -> Any:
    """`search: two_step` is short for a section that gives only the method."""
    return {"method": given} if isinstance(given, str) else given


class Space(Strict):
    """The content of a space file."""

    description: str = ""
    axes: Axes
    recipe: dict[str, Any] = {}  # checked once the command line's settings have joined it
    search: Annotated[Search | None, BeforeValidator(_search)] = None

    @classmethod
    def explain_unknown(cls, key: str) -> str:
        for section, model in (("axes", Axes), ("recipe", Recipe)):
            if key in model.model_fields:
                return f"'{key}' belongs under '{section}:', indented."
        return super().explain_unknown(key)

    def key_fields(self) -> dict[str, Any]:
        """The space as it goes into a sweep's id."""
        search = self.search and key_fields(self.search, always=("method", "trials", "batch"))
        return key_fields(self, always=("description", "recipe")) | {"axes": self.axes.key_fields(), "search": search}

    @property
    def searches_frequencies(self) -> bool:
        return self.search is not None and self.search.method != "optuna"

    @model_validator(mode="after")
    def _frequency_search_varies_nothing_else(self) -> Self:
        axes = self.axes
        is_plain_fca = axes.variant == ("fca",) and not axes.frequencies and set(axes.basis) <= {"fd"}
        has_one_setting = all(len(values) <= 1 for values in (axes.stages, axes.reduction, axes.init))
        if self.searches_frequencies and not (is_plain_fca and has_one_setting):
            raise InputError(
                "A frequency search needs variant: [fca], the fixed DCT basis, no frequencies, "
                "and one value each for stages, reduction and init."
            )
        return self


def find_space(name: str) -> Path:
    """The file of a bundled space, or the user's own."""
    path = BUNDLED.get(name, Path(name).expanduser())
    if not path.is_file():
        raise InputError(f"'{name}' is neither a file nor a bundled space. {suggest(name, BUNDLED)}")
    return path


def load_space(path: Path) -> Space:
    given = {key: value for key, value in read_yaml(path).items() if value is not None}
    return Space.parse(given, str(path))
