"""The source of a user's classes, kept for export.

It is in the output folder and never in the store, so that reading a shared store runs no code.
"""

from collections.abc import Mapping
from contextlib import suppress

from pydantic import TypeAdapter, ValidationError

from results.output_folder import CLASSES, EARLIER, OutputFolder
from search_spaces.candidates import Candidate
from search_spaces.errors import InputError
from search_spaces.variants import VARIANTS
from trainables.attention.user_class import ClassSource

_SOURCES = TypeAdapter(dict[str, ClassSource])


def save_classes(folder: OutputFolder, sources: Mapping[str, ClassSource]) -> None:
    if sources:
        folder.write(CLASSES, _SOURCES.dump_json(dict(sources)))


def load_classes(folder: OutputFolder, candidate: Candidate) -> dict[str, ClassSource]:
    """Return the sources that a candidate needs, by digest. Each is checked against the digest that was trained."""
    wanted = {attachment.module for attachment in candidate.attachments} - VARIANTS.keys()
    if not wanted:
        return {}
    sources: dict[str, ClassSource] = {}
    files = [*folder.path.glob("classes*.json"), *folder.subfolder(EARLIER).glob("*/classes*.json")]
    for file in files:
        with suppress(OSError, ValidationError):
            sources |= {source.digest: source for source in _SOURCES.validate_json(file.read_bytes()).values()}
    if wanted - sources.keys():
        raise InputError(
            f"{folder.path / CLASSES} lacks the source of {candidate.name}. Export from the folder that the sweep "
            "ran in, or repeat the sweep's command with the module's file as it was then."
        )
    return {digest: sources[digest] for digest in wanted}
