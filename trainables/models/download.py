"""Fetching the weights that Ultralytics publishes."""

from collections.abc import Callable
from pathlib import Path

from ultralytics.utils.downloads import GITHUB_ASSETS_NAMES

from results.files import replacing
from search_spaces.errors import InputError
from trainables.ultralytics_internals import download_file

RELEASES = "https://github.com/ultralytics/assets/releases/download/v8.4.0"


def fetch_weights(asked: Path, target: Path, announce: Callable[[str], None]) -> None:
    """Download a checkpoint such as `yolo11n.pt` to `target`. Raises InputError with another way to get it."""
    if str(asked) not in GITHUB_ASSETS_NAMES:
        raise InputError(f"The weights {asked} are neither a file nor among those that Ultralytics publishes.")
    url = f"{RELEASES}/{asked}"
    announce(f"Fetching pretrained weights from {url}")
    try:
        with replacing(target) as scratch:
            download_file(url, scratch)
    except OSError as error:
        raise InputError(
            f"Cannot fetch {asked} ({error.__cause__ or error!s:.200}). Download it on another machine and pass "
            f"--model PATH/{asked}, or train from scratch with --model {asked.with_suffix('.yaml')}."
        ) from None
