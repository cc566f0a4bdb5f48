"""Real training on a store that fails."""

import os
import subprocess

from results.store.ledger import Ledger
from search_spaces.candidates import BASELINE
from tests.support import make_experiment, need, train


def test_a_full_disk_is_a_clear_error_and_the_store_still_opens(tiny_data, tmp_path):
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", tmp_path], capture_output=True)
    need(not mounted.returncode, "needs the right to mount a small tmpfs, to fill it")
    try:
        status, records = train(make_experiment(tiny_data), [BASELINE], tmp_path, checkpoint_seconds=0)
        assert status.fatal == f"Cannot write to the store {tmp_path}: No space left on device."
        assert records == [None]
        Ledger.open(str(tmp_path)).check_access()
        assert not list(tmp_path.rglob("*.safetensors"))
    finally:
        subprocess.run(["umount", tmp_path], check=True)


def test_training_never_waits_for_a_store_that_is_cut_off(tiny_data, tmp_path, s3, proxy, monkeypatch):
    from trainables.training.trainer import Trainer

    experiment, step, steps_while_cut = make_experiment(tiny_data), Trainer.step, []
    _, [expected] = train(experiment, [BASELINE], tmp_path)

    def step_while_cut(trainer, batch):
        """The connection comes back only with the last of the 15 steps."""
        proxy.cut = 3 <= trainer.position < 14
        steps_while_cut.append(proxy.cut)
        step(trainer, batch)

    monkeypatch.setattr(Trainer, "step", step_while_cut)
    status, [found] = train(experiment, [BASELINE], s3, checkpoint_seconds=0)
    assert (status.stopped_by, status.fatal, found.weights_sha256) == (None, None, expected.weights_sha256)
    assert (sum(steps_while_cut), proxy.dropped > 0) == (11, True)
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in found.model_dump_json()
