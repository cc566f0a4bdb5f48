"""The data sets that Ultralytics bundles a YAML for. Theirs are the only `download:` scripts that are ever run."""

import importlib.util
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import platformdirs

from search_spaces.errors import InputError
from search_spaces.text import read_yaml
from trainables.data.layouts import Layout, find_layout


def _catalogue() -> dict[str, Path]:
    spec = importlib.util.find_spec("ultralytics")
    assert spec and spec.origin
    return {path.stem: path for path in Path(spec.origin).parent.glob("cfg/datasets/*.yaml")}


def _home() -> Path:
    """Where the user's own Ultralytics keeps data sets, so that nothing is fetched twice."""
    with suppress(OSError, ValueError, KeyError):
        settings = Path(platformdirs.user_config_dir("Ultralytics"), "settings.json")
        return Path(json.loads(settings.read_bytes())["datasets_dir"])
    return Path("datasets").absolute()


def find(name: str, announce: Callable[[str], None]) -> Layout | None:
    """None unless `name` is one of them. Fetches it if it is absent."""
    file, home = _catalogue().get(name.removesuffix(".yaml")), _home()
    if file is None:
        return None
    config = read_yaml(file)
    val = config["val"][0] if isinstance(config["val"], list) else config["val"]
    if not (home / config["path"] / val).exists():
        announce(f"Fetching {file.name} into {home}, with Ultralytics' own download step.")
        from ultralytics.data import utils

        try:
            with patch.object(utils, "DATASETS_DIR", home), patch.object(utils, "check_font"):
                utils.check_det_dataset(str(file))
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"Cannot fetch {file.name} ({cause}). Put it in {home / config['path']}.") from None
    return find_layout(file, home)
