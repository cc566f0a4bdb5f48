"""Keeping the splits apart, and making those that the data set lacks. Near-copies always stay together."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from search_spaces.errors import InputError
from search_spaces.text import counted
from trainables.data.dataset import Dataset, Sample, Split

VAL_SHARE = 0.2  # of the training images, where there is no val split
OVERSHOOT = 1.5  # a split that we make may be this many times its wanted size, to take a group of near-copies whole
Groups = Mapping[str, int]  # a number for each image's SHA-256, which its near-copies share


def separate(data: Dataset, groups: Groups, test_share: float = 0) -> Dataset:
    """Return the data with a val split and with no image in two splits.

    A given val split keeps all its images, so that its scores are those of `yolo val`.
    With `test_share`, that share of train becomes the test split.
    """
    notes = list(data.notes)
    train, val = data.train, data.val
    test = _leave_out(data.test, "test", val, "val", notes)
    if test and not test.boxes:
        notes.append("test: not used, because it has no labelled objects.")
        test = Split()
    if test_share and test:
        raise InputError("The data has a test split, so --test-share would be ignored. Remove that option.")

    val_repeats_train = False
    if val and train.without(val):
        train = _leave_out(train, "train", val, "val", notes)
    else:
        reason = "it held all the training images" if val else "there was none"
        val = _take_groups(train, VAL_SHARE, groups, apart_from=test)
        if not val.boxes:
            only_exact_copies = {sha256: number for number, sha256 in enumerate(groups)}
            val = _take_groups(train, VAL_SHARE, only_exact_copies, apart_from=test)
            val_repeats_train = _has_near_copies(val, train.without(val), groups)
        notes.append(f"val: made from {len(val):,} of the training images, because {reason}.")
        train = train.without(val)

    if test_share:
        test = _take_groups(train, test_share, groups, apart_from=val)
        if not test:
            raise InputError(
                "Cannot make a test split, because all training images are near-copies of one another or of val. "
                "Add other images, or remove --test-share."
            )
        notes.append(f"test: made from {len(test):,} of the training images.")
        train = train.without(test)
    else:
        train = _leave_out(train, "train", test, "test", notes)

    if not train:
        raise InputError("No training image is left that is not in val or test. Scores need unseen images.")
    needed = {"train": train, "val": val, "test": test} if test_share else {"train": train, "val": val}
    for name, split in needed.items():
        if not split.boxes:
            advice = "Give each image a label file of the same name, or add more labelled images."
            raise InputError(" ".join([f"The {name} split has no labelled objects.", advice, *notes]))

    notes += _near_copy_notes(train, val, test, groups)
    held_out = _half_of(val, len(data.names), groups)
    data = replace(data, train=train, val=val, test=test, held_out=held_out, notes=tuple(notes))
    return replace(data, val_repeats_train=val_repeats_train)


def _leave_out(split: Split, name: str, other: Split, other_name: str, notes: list[str]) -> Split:
    rest = split.without(other)
    if len(rest) < len(split):
        notes.append(f"{name}: left out {counted(len(split) - len(rest), 'image')} that {other_name} has too.")
    return rest


def _has_near_copies(split: Split, other: Split, groups: Groups) -> bool:
    other_groups = {groups[sample.sha256] for sample in other.samples}
    return any(groups[sample.sha256] in other_groups for sample in split.samples)


def _by_group(samples: tuple[Sample, ...], groups: Groups) -> dict[int, list[int]]:
    """The indices of each group's samples, in the order in which the groups first appear."""
    members = defaultdict(list)
    for index, sample in enumerate(samples):
        members[groups[sample.sha256]].append(index)
    return members


def _take_groups(source: Split, share: float, groups: Groups, apart_from: Split) -> Split:
    """Take whole groups, about `share` of the images. Empty if `source` is a single group.

    Splits are ordered by hash, so taking from the end gives a fair sample, and the same one every time.
    """
    samples = source.samples[::-1]
    elsewhere = {groups[sample.sha256] for sample in apart_from.samples}
    free = [members for group, members in _by_group(samples, groups).items() if group not in elsewhere]
    free = [members for members in free if len(members) < len(samples)]
    wanted = max(1, round(len(samples) * share))
    taken: list[int] = []
    for members in free:
        if len(taken) < wanted and len(taken) + len(members) <= OVERSHOOT * wanted:
            taken += members
    if not taken and free:
        taken = min(free, key=len)
    return Split.of(samples[index] for index in taken)


def _half_of(val: Split, classes: int, groups: Groups) -> tuple[int, ...]:
    """Choose half of val's indices, so that each class is shared as evenly as its groups of near-copies allow."""
    objects = val.objects_per_class(classes)

    def rarest_class(members: list[int]) -> int:
        kinds = {int(kind) for index in members for kind in val.samples[index].boxes[:, 0]}
        return min(kinds, key=lambda kind: (objects[kind], kind), default=-1)

    first: list[int] = []
    second: list[int] = []
    for members in sorted(_by_group(val.samples, groups).values(), key=rarest_class):
        smaller = first if len(first) <= len(second) else second
        smaller += members
    return tuple(sorted(second))


def _near_copy_notes(train: Split, val: Split, test: Split, groups: Groups) -> list[str]:
    """Count the near-copies that straddle the splits that the user gave."""
    notes = []
    pairs = [("val", val, "train", train), ("test", test, "train", train), ("test", test, "val", val)]
    for name, split, other_name, other in pairs:
        originals = {groups[sample.sha256]: sample for sample in other.samples}
        copies = [sample for sample in split.samples if groups[sample.sha256] in originals]
        if copies:
            example = f"{Path(copies[0].path).name} and {Path(originals[groups[copies[0].sha256]].path).name}"
            notes.append(
                f"{name}: {len(copies):,} of {len(split):,} images have a near-copy in {other_name}, "
                f"such as {example}. Scores on such images are too high."
            )
    return notes
