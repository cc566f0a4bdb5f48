"""Learning curves for TensorBoard, written as they grow."""

import time
from collections.abc import Sequence
from pathlib import Path

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import RecordWriter
from tensorboardX.summary import scalar

from results.outputs import file_name
from results.store.records import METRICS, Epoch, RunId
from results.sweep import Run


class Curves:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._written: dict[RunId, int] = {}

    def extend(self, task: Run, curve: Sequence[Epoch]) -> None:
        """Write the epochs that are new. A run's first call replaces what an earlier command wrote of it."""
        done = self._written.get(task.run, 0)
        if len(curve) <= done:
            return
        path = self.folder / file_name(task.candidate.name) / f"seed-{task.seed}" / "events.out.tfevents.attnsweep"
        path.parent.mkdir(parents=True, exist_ok=True)
        writer = RecordWriter(str(piece := path.with_name(".piece")))  # it cannot append
        for number, epoch in enumerate(curve[done:], done + 1):
            values = {"train/loss": epoch.loss} | {
                f"val/{title}": getattr(epoch, key) for key, title in METRICS.items()
            }
            for tag, value in values.items():
                if value is not None:
                    writer.write(
                        Event(wall_time=time.time(), step=number, summary=scalar(tag, value)).SerializeToString()
                    )
        writer.close()
        with path.open("ab" if done else "wb") as file:
            file.write(piece.read_bytes())
        piece.unlink()
        self._written[task.run] = len(curve)
