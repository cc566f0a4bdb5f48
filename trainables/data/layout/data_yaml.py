"""Reading Ultralytics' data YAML, also after the data set has moved from another machine."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from search_spaces.errors import InputError
from search_spaces.text import read_yaml
from trainables.data.images import IMAGE_SUFFIXES
from trainables.data.layout.files import SPLITS, as_path, exists, is_image, is_visible, split_named, tidy, walk

MAX_CLASSES = 100_000
_SUFFIXES = (".yaml", ".yml")
_USUAL_STEMS = ("data", "dataset")


@dataclass
class DataYaml:
    """What a data YAML says. A data set without one has all the defaults."""

    base: Path  # the folder that its paths start from
    places: dict[str, list[Path]] = field(default_factory=dict)  # by split: folders, lists of images, or COCO files
    class_names: list[str] = field(default_factory=list)
    keypoint_values: int = 0  # how many numbers follow each box, in pose labels
    outer: Path | None = None  # the folder that the user gave, if the YAML lies deeper
    notes: list[str] = field(default_factory=list)


def find_data_yaml(folder: Path) -> Path | None:
    """The YAML in or below `folder` that describes the data, if there is one."""
    files = [file for file in sorted(folder.iterdir()) if file.suffix.lower() in _SUFFIXES and is_visible(file.name)]
    usual = [file for file in files if file.stem.lower() in _USUAL_STEMS]
    describing = usual or [file for file in files if {"train", "names"} & _read_keys(file).keys()]
    describing = describing or _nested_yamls(folder)
    if len(describing) > 1:
        listed = ", ".join(str(file.relative_to(folder)) for file in describing)
        raise InputError(f"{folder} holds several data YAML files ({listed}). Name one of them with --data.")
    return describing[0] if describing else None


def _nested_yamls(folder: Path) -> list[Path]:
    """The data YAMLs of inner folders, if those hold most of the images. Unpacking an archive adds such a folder."""
    files = list(walk(folder, {*_SUFFIXES, *IMAGE_SUFFIXES}))
    by_folder = {file.parent: file for file in files if file.stem.lower() in _USUAL_STEMS and not is_image(file)}
    if not by_folder:
        return []
    homes = [next(filter(by_folder.__contains__, file.parents), None) for file in files if is_image(file)]
    if 2 * homes.count(None) >= len(homes):
        return []
    return [file for home, file in by_folder.items() if home in homes]


def read_data_yaml(file: Path, home: Path) -> DataYaml:
    """Read `file`, and find the places that it names. Its `path:` is relative to `home`."""
    config = _read_keys(file)
    if config.get("channels", "3") not in ("1", "3"):
        raise InputError(f"{file}: only grey and colour images are supported, not channels: {config['channels']}.")
    stated_base = as_path(str(config.get("path") or "."))
    base = home / stated_base if exists(home / stated_base) else home
    described = DataYaml(tidy(base), {}, _class_names(config, file), _keypoint_values(config, file))

    for split, spellings in SPLITS.items():
        entries: object = next((config[key] for key in spellings if config.get(key)), [])
        for entry in entries if isinstance(entries, list) else [entries]:
            relative = as_path(str(entry))
            place = _find_in_place(relative, base)
            if place is None and (place := _find_moved(stated_base / relative, home)):
                described.notes.append(f"{split}: there is nothing at {stated_base / relative}, so {place} is used.")
            if place:
                described.places.setdefault(split, []).append(tidy(place))
            elif split == "test":  # exports often name a test split that they leave out
                described.notes.append(f"test: there is nothing at {entry}.")
            else:
                raise InputError(f"{file}: cannot find {split}: {entry}. Give the path relative to this file.")
    return described


def _read_keys(file: Path) -> dict[str, Any]:
    return {key.lower(): value for key, value in read_yaml(file).items()}


def _find_in_place(relative: Path, base: Path) -> Path | None:
    options = [base / relative]
    if relative.parts[:1] == ("..",):  # Roboflow writes ../train/images for a folder that lies beside the YAML
        options.insert(0, base.joinpath(*relative.parts[1:]))
    return next((option for option in options if exists(option)), None)


def _find_moved(old: Path, home: Path) -> Path | None:
    """The longest end of another machine's path that exists under `home`, and still names the same split."""
    split = split_named(Path(*old.parts[-2:]))
    for start in range(1, len(old.parts)):
        end = Path(*old.parts[start:])
        if ".." not in end.parts and split_named(Path(*end.parts[-2:])) == split and exists(home / end):
            return home / end
    return None


def _class_names(config: dict[str, Any], file: Path) -> list[str]:
    names, count = config.get("names"), str(config.get("nc") or "")
    if names is None:
        is_usable = count.isdecimal() and int(count) <= MAX_CLASSES
        return [f"class_{index}" for index in range(int(count))] if is_usable else []
    if isinstance(names, dict):
        numbers = [str(index) for index in range(len(names))]
        if set(names) != set(numbers):
            raise InputError(f"{file}: the keys of names must be the numbers from 0 to {len(names) - 1}.")
        names = [names[number] for number in numbers]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{file} must give every class a name, as in 'names: [scratch, dent]'.")
    if count and count != str(len(names)):
        raise InputError(f"{file} has nc: {count} but {len(names)} names.")
    return [str(name) for name in names]


def _keypoint_values(config: dict[str, Any], file: Path) -> int:
    shape = config.get("kpt_shape") or ["0", "0"]
    if not isinstance(shape, list) or len(shape) != 2 or not all(str(size).isdecimal() for size in shape):
        raise InputError(f"{file}: kpt_shape must be two whole numbers, as in 'kpt_shape: [17, 3]'.")
    return int(shape[0]) * int(shape[1])
