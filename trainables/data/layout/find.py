"""From a folder or a data YAML to the images of each split and their labels. No image is opened here."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from search_spaces.errors import InputError
from search_spaces.text import counted
from trainables.data.formats import MANY_IMAGE_READERS
from trainables.data.formats.boxes import BoxReader, LabelledSet
from trainables.data.layout.data_yaml import DataYaml, find_data_yaml, read_data_yaml
from trainables.data.layout.files import SPLITS, holds_masks, is_image, split_named, surroundings, walk
from trainables.data.layout.image_lists import find_lists, read_list
from trainables.data.layout.inventory import Inventory
from trainables.data.layout.matching import ImageIndex

# The images of one split, each with the reader of its labels. A background image has None.
Listing = dict[Path, BoxReader | None]
_ARCHIVES = {".zip", ".tar", ".gz", ".tgz", ".rar", ".7z"}


@dataclass
class Layout:
    """A data set's files."""

    splits: dict[str, Listing] = field(default_factory=lambda: {split: {} for split in SPLITS})
    class_names: list[str] = field(default_factory=list)  # from a YAML
    class_lists: list[Path] = field(default_factory=list)  # files such as classes.txt
    ordered_names: list[str] = field(default_factory=list)  # from label files that put their classes in an order
    notes: list[str] = field(default_factory=list)  # what is not used, and why
    faults: list[str] = field(default_factory=list)  # images that are named but not there


def find_layout(path: Path, home: Path | None = None) -> Layout:
    """Find a data set's files.

    Args:
        path: A folder, a data YAML, or a file that labels many images.
        home: For a YAML that Ultralytics bundles, the folder where Ultralytics keeps its data sets.
    """
    if not path.exists():
        raise InputError(f"The data set {path} does not exist. Give a data YAML or its folder.")
    described = _describe(path, home)
    layout = Layout(class_names=described.class_names, notes=described.notes)
    inventory = _fill_as_described(layout, described) if described.places else _fill_from_folder(layout, described)

    if layout.splits["test"] and not any(layout.splits["test"].values()):
        layout.notes.append("test: not used, because it has no labels.")
        layout.splits["test"], unlabelled_test = {}, set(layout.splits["test"])
    else:
        unlabelled_test = set()
    used_images = unlabelled_test.union(*layout.splits.values())
    layout.notes += inventory.left_over(used_images)
    layout.class_lists = inventory.class_lists
    if not layout.splits["train"]:
        hint = "Give a YAML with a line such as 'train: images/train'."
        raise InputError(" ".join([f"Found no training images for {path}.", *layout.faults[:1], hint, *layout.notes]))
    return layout


def _describe(path: Path, home: Path | None) -> DataYaml:
    if path.is_dir():
        file = find_data_yaml(path)
        if file is None:
            return DataYaml(path)
        described = read_data_yaml(file, file.parent)
        if file.parent != path:
            described.notes.append(f"The data is read as {file} describes it.")
            described.outer = path
        return described
    if path.suffix.lower() in _ARCHIVES:
        raise InputError(f"{path} is an archive. Unpack it, and give its folder.")
    if path.suffix.lower() in MANY_IMAGE_READERS:
        has_images_beside = any(map(is_image, walk(path.parent)))
        return DataYaml(path.parent if has_images_beside else path.parent.parent, {"train": [path]})
    described = read_data_yaml(path, home or path.parent)
    if home and any(place.is_file() for place in described.places.get("test", [])):
        del described.places["test"]  # COCO lists test images that have no public labels and may not be fetched
    return described


def _fill_as_described(layout: Layout, described: DataYaml) -> Inventory:
    """Take each split's images from the places that a YAML names, and look for their labels around them."""
    base = described.base

    @cache
    def index_of_base() -> ImageIndex:
        return ImageIndex(filter(is_image, walk(base)), base)

    images: dict[str, list[Path]] = {split: [] for split in SPLITS}
    named_sets: list[tuple[str, Path]] = []
    for split, places in described.places.items():
        for place in places:
            if place.is_dir():
                images[split] += filter(is_image, walk(place))
            elif place.suffix.lower() in MANY_IMAGE_READERS:
                named_sets.append((split, place))
            else:
                images[split] += read_list(place, index_of_base, layout.faults)

    all_images = [image for split_images in images.values() for image in split_images]
    around = {folder for parent in {image.parent for image in all_images} for folder in surroundings(parent, base)}
    for _, file in named_sets:
        around.update([base] if file.is_relative_to(base) else surroundings(file.parent, base))
    if described.outer:
        around.add(described.outer)
    outermost = sorted(folder for folder in around if not around.intersection(folder.parents))
    inventory = Inventory(base, outermost, all_images)
    inventory.used.update(place for places in described.places.values() for place in places)

    for split, file in named_sets:
        labelled = MANY_IMAGE_READERS[file.suffix.lower()](file)
        if labelled is None:
            raise InputError(f"{file} is not a COCO file, a CVAT export, or a CSV file of images and their corners.")
        found, faults = inventory.locate(labelled)
        layout.splits[split] |= found
        _record_use(labelled, faults, layout, inventory)
    _label_listed_images(layout, images, inventory, described.keypoint_values)
    return inventory


def _label_listed_images(
    layout: Layout, images: dict[str, list[Path]], inventory: Inventory, keypoint_values: int
) -> None:
    """Give images their own label files. A split that has none gets its labels from files that label many."""
    unlabelled_splits = []
    for split, split_images in images.items():
        readers = {image: inventory.reader_of(image, keypoint_values) for image in split_images}
        layout.splits[split] |= readers
        if readers and not any(readers.values()):
            unlabelled_splits.append(split)
    if not unlabelled_splits:
        return
    sets = [labelled for suffix in MANY_IMAGE_READERS for labelled in inventory.labelled_sets(suffix)]
    for split in unlabelled_splits:
        _label_from_sets(layout, split, sets, inventory)


def _label_from_sets(layout: Layout, split: str, sets: list[LabelledSet], inventory: Inventory) -> None:
    """Label a split's images from COCO, CVAT and CSV files, first from those that are named for that split."""
    listing = layout.splits[split]
    has_all_backgrounds = False
    for labelled in sorted(sets, key=lambda labelled: _split_of_set(labelled, inventory) != split):
        found, faults = inventory.locate(labelled)
        wanted = {image: found[image] for image in listing if image in found and not listing[image]}
        if not wanted:
            continue
        listing |= wanted
        _record_use(labelled, faults, layout, inventory)
        has_all_backgrounds |= labelled.lists_backgrounds
    if has_all_backgrounds:  # then an image that no file lists has not been labelled, and may hold objects
        layout.splits[split] = {image: reader for image, reader in listing.items() if reader}


def _record_use(labelled: LabelledSet, faults: list[str], layout: Layout, inventory: Inventory) -> None:
    """Note that a COCO, CVAT or CSV file is used, with its classes and the faults found in locating its images."""
    layout.faults += faults
    layout.ordered_names += labelled.class_names
    inventory.used.add(labelled.path)


def _fill_from_folder(layout: Layout, described: DataYaml) -> Inventory:
    """Take the splits from lists of images if there are any, and else from the names of files and folders."""
    inventory = Inventory(described.base, [described.base])
    if lists := find_lists(inventory.unmatched(".txt")):
        images: dict[str, list[Path]] = {}
        for split, files in lists.items():
            inventory.used.update(files)
            images[split] = [
                image for file in files for image in read_list(file, lambda: inventory.index, layout.faults)
            ]
        _label_listed_images(layout, images, inventory, described.keypoint_values)
        return inventory

    by_split: dict[str | None, Listing] = {split: {} for split in (*SPLITS, None)}
    placed, closed_folders = _place_labelled_sets(layout, inventory, by_split)
    labelled_folders = {image.parent for image in (*placed, *inventory.label_file_of)}
    takes_backgrounds = _background_folders(inventory, labelled_folders) - closed_folders
    for image in inventory.images:
        if image not in placed and (image in inventory.label_file_of or image.parent in takes_backgrounds):
            by_split[inventory.split_of(image.parent)][image] = inventory.reader_of(image, described.keypoint_values)

    without_split = by_split.pop(None)
    if not by_split["train"]:
        by_split["train"] = without_split
    elif not any(by_split["val"].values()) and not any(by_split["test"].values()):
        labelled = {image: reader for image, reader in without_split.items() if reader}
        if labelled:
            count = counted(len(labelled), "labelled image")
            layout.notes.append(f"train: also takes {count} whose folder names no split, such as {min(labelled)}.")
        by_split["train"] |= labelled
    layout.splits = {split: by_split[split] for split in SPLITS}
    return inventory


def _place_labelled_sets(
    layout: Layout, inventory: Inventory, by_split: dict[str | None, Listing]
) -> tuple[set[Path], set[Path]]:
    """Add the images of COCO, CVAT and CSV files to `by_split`.

    Returns those images, and the folders whose other images are left out because such a file would have listed them.
    """
    placed: set[Path] = set()
    closed_folders: set[Path] = set()
    for suffix in MANY_IMAGE_READERS:
        # People convert from their own label files to CSV, but from COCO to their own label files.
        already_labelled = set(placed)
        if suffix != ".json":
            already_labelled |= inventory.label_file_of.keys()
        sets = inventory.labelled_sets(suffix)
        for labelled in sorted(sets, key=lambda labelled: _split_of_set(labelled, inventory) is None):
            split = _split_of_set(labelled, inventory)
            found, faults = inventory.locate(labelled)
            if found and found.keys() <= already_labelled:
                continue
            if split is None and found.keys() & (placed - by_split[None].keys()):
                continue  # such as all.json beside train.json and val.json
            if twice := found.keys() & by_split[split].keys():
                raise InputError(
                    f"{labelled.path} and another file both label {min(twice)}. Name one of them in a data YAML."
                )
            _record_use(labelled, faults, layout, inventory)
            for image, reader in found.items():
                by_split[split or inventory.split_of(image.parent)][image] = reader
            placed |= found.keys()
            if labelled.lists_backgrounds:
                closed_folders |= {image.parent for image in found}
    return placed, closed_folders


def _split_of_set(labelled: LabelledSet, inventory: Inventory) -> str | None:
    return split_named(Path(labelled.path.stem)) or inventory.split_of(labelled.path.parent)


def _background_folders(inventory: Inventory, labelled_folders: set[Path]) -> set[Path]:
    """The folders whose images without labels count as background.

    Folders of masks are left out. If the labelled images lie under `images`, so are all folders outside it.
    """

    def is_under_images(folder: Path) -> bool:
        return any(part.lower() in ("images", "jpegimages") for part in folder.relative_to(inventory.root).parts)

    folders = {image.parent for image in inventory.images}
    folders = {folder for folder in folders if folder in labelled_folders or not holds_masks(folder, inventory.root)}
    if any(map(is_under_images, labelled_folders)):
        return labelled_folders | set(filter(is_under_images, folders))
    return folders
