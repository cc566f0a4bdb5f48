"""The peer: stock `YOLO.train`, with the candidate's attention attached, alone or in Ray Tune trials."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from search_spaces.candidates import BASELINE, Candidate, HostModel, expand
from search_spaces.recipe import Recipe
from search_spaces.space import find_space, load_space
from trainables.cache import cache_folder
from trainables.environment import ultralytics_switches

TUNED = {"cache": True, "plots": False, "val": False}


def go_offline() -> None:
    """Ultralytics would otherwise send analytics and fetch a font."""
    import matplotlib

    os.environ.update(ultralytics_switches())
    folder = cache_folder("settings/Ultralytics")
    shutil.copyfile(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), folder / "Arial.ttf")


def candidates_of(space: str, settings: dict[str, Any]) -> list[Candidate]:
    from trainables.models.find import find_model

    recipe = Recipe.parse(settings, "recipe")
    host = HostModel(table=find_model(recipe, ["object"]).table, imgsz=recipe.imgsz)
    return [BASELINE, *expand(load_space(find_space(space)).axes, host)]


def train_stock(candidate: Candidate, seed: int, data: Path, settings: dict[str, Any]) -> float:
    """mAP50-95 as stock reports it, which is the best epoch's. Stock writes into `data`."""
    from ultralytics import YOLO
    from ultralytics.models.yolo.detect import DetectionTrainer

    from trainables.models.build import attach

    class Trainer(DetectionTrainer):
        def get_model(self, *args: Any, **kwargs: Any) -> Any:
            model = super().get_model(*args, **kwargs)
            attach(model, candidate.attachments, seed, {})
            return model

    with tempfile.TemporaryDirectory() as project:
        metrics = YOLO(settings["model"]).train(Trainer, data=str(data), seed=seed, project=project, **settings)
    return float(metrics.box.map)


def sweep(space: str, seeds: int, data: str, settings: dict[str, Any], tuned: bool, result: str) -> None:
    """Writes the baseline's scores to `result`."""
    from orchestrator.cluster import ray_environment
    from orchestrator.cluster.local import OBJECT_STORE_BYTES

    go_offline()
    os.environ.update(ray_environment.private_switches())
    os.environ.update(ray_environment.home_variables(ray_environment.make_private_home()))
    import ray
    import torch
    from ray import tune

    def trial(config: dict[str, Any]) -> None:
        score = train_stock(
            candidates[config["candidate"]], config["seed"], Path(data), settings | TUNED if tuned else settings
        )
        tune.report({"score": score})

    candidates = candidates_of(space, settings)
    with ray_environment.scratch_folder() as scratch:
        ray.init(address="local", object_store_memory=OBJECT_STORE_BYTES, _temp_dir=scratch)
        gpus = torch.cuda.device_count()
        resources = {"cpu": ray.cluster_resources()["CPU"] // gpus, "gpu": 1} if gpus else {"cpu": 1}
        grid = {"candidate": tune.grid_search(range(len(candidates))), "seed": tune.grid_search(range(seeds))}
        config = tune.RunConfig(storage_path=scratch, verbose=0)
        found = tune.Tuner(tune.with_resources(trial, resources), param_space=grid, run_config=config).fit()
        if found.errors:
            raise found.errors[0]
        baseline_scores = [run.metrics["score"] for run in found if run.config["candidate"] == 0]
        Path(result).write_text(json.dumps(baseline_scores))
        ray.shutdown()


if __name__ == "__main__":
    from benchmarks import peer  # by name, so that workers import it instead of unpickling `__main__`

    peer.sweep(**json.loads(sys.argv[1]))
