"""Learning curves for TensorBoard, written as they grow."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from tensorboardX import SummaryWriter

from results.output_folder import file_name
from results.plan import Run
from results.store.records import METRICS, Epoch, RunId


class CurveWriter:
    """Gives each run a folder. Use it as a context manager."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._writers: dict[RunId, SummaryWriter] = {}
        self._epochs_written: dict[RunId, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for writer in self._writers.values():
            writer.close()

    def extend(self, run: Run, curve: Sequence[Epoch]) -> None:
        """Write the epochs that are new."""
        written = self._epochs_written.get(run.id, 0)
        if len(curve) <= written:
            return
        if run.id not in self._writers:
            folder = self.folder / file_name(run.candidate.name) / f"seed-{run.seed}"
            # TensorBoard then drops what an earlier trial wrote of this run, from that epoch on.
            self._writers[run.id] = SummaryWriter(str(folder), purge_step=written + 1, flush_secs=5)
        writer = self._writers[run.id]
        for number, epoch in enumerate(curve[written:], written + 1):
            writer.add_scalar("train/loss", epoch.loss, number)
            for metric, title in METRICS.items():
                if (score := getattr(epoch, metric)) is not None:
                    writer.add_scalar(f"val/{title}", score, number)
        self._epochs_written[run.id] = len(curve)

    def close(self, runs: Iterable[Run]) -> None:
        """Call this when their trial has ended."""
        for run in runs:
            if writer := self._writers.pop(run.id, None):
                writer.close()
