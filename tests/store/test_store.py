import json
import os
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from results.store.base import StoreError, StoreUnavailable
from results.store.checkpoints import Checkpoints
from results.store.ledger import INDEX_LAG, Ledger, open_store
from results.store.records import Heartbeat, Look, RunId, RunRecord
from search_spaces.errors import InputError
from tests.support import ROOT, invoke, need, rows_of


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    return open_store(str(tmp_path / "a store") if request.param == "folder" else request.getfixturevalue("s3"))


def record(seed, score=0.5):
    return RunRecord(network="n", seed=seed, map50_95=score)


class TestContract:
    def test_put_get_delete(self, store):
        assert (store.get("a/b"), store.list("a")) == (None, {})
        store.put("a/b", b"one")
        store.put("a/b", b"")
        assert store.get("a/b") == b""
        store.delete("a/b")
        store.delete("a/b")
        assert store.get("a/b") is None

    def test_listing_and_clearing_keep_to_their_folder(self, store):
        for name in ("a/1", "a/deep/2", "ab/3"):
            store.put(name, b"x")
        before = store.list("a")
        assert set(before) == {"a/1", "a/deep/2"}
        store.put("a/1", b"yy")
        assert [name for name, token in store.list("a").items() if token != before[name]] == ["a/1"]
        store.clear("a")
        assert (store.list("a"), list(store.list("ab"))) == ({}, ["ab/3"])

    def test_of_many_writers_one_wins_and_all_learn_who(self, store):
        with ThreadPoolExecutor(8) as pool:
            held = set(pool.map(lambda n: store.put_new("a/key", b"%d" % n), range(16)))
        assert held == {store.get("a/key")}

    def test_a_reader_never_sees_part_of_an_object(self, store):
        versions = [bytes([n]) * 2**20 for n in range(8)]
        with ThreadPoolExecutor(1) as pool:
            writing = pool.submit(lambda: [store.put("a/big", data) for data in versions])
            while not writing.done():
                assert store.get("a/big") in (None, *versions)
        assert store.get("a/big") == versions[-1]

    def test_more_than_a_thousand_objects(self, store):
        names = {f"many/{n}" for n in range(1050)}
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda name: store.put(name, b""), names))
        assert set(store.list("many")) == names

    def test_a_record_is_never_overwritten(self, store):
        ledger = Ledger(store)
        ledger.check_access()
        assert ledger.add_run("s", record(0, 0.1)) == ledger.add_run("s", record(0, 0.9)) == record(0, 0.1)

    def test_checkpoints_fall_back_across_attempts_and_keep_two(self, store):
        first, second = Checkpoints(store, "key", "first"), Checkpoints(store, "key", "second")
        for step in (1, 2, 3):
            first.save(step, b"first %d" % step)
        assert list(Checkpoints(store, "key", "reader").newest_first()) == [b"first 3", b"first 2"]
        store.put(max(store.list("checkpoints")), b"firs")
        assert next(second.newest_first()) == b"first 2"
        second.save(4, b"second 4")
        assert list(first.newest_first()) == [b"second 4", b"first 2"]


def test_the_index_spares_requests_and_is_never_believed_over_the_records(tmp_path, monkeypatch):
    ledger = Ledger(open_store(str(tmp_path)))
    for seed in range(INDEX_LAG + 2):
        ledger.add_run("s", record(seed))
    ledger.runs("s", refresh_index=True)
    for seed in (0, 1):
        ledger.store.delete(f"runs/s/{RunId('n', seed).key('s')}.json")
    ledger.add_run("s", record(1, 0.75))
    asked, get = [], ledger.store.get
    monkeypatch.setattr(ledger.store, "get", lambda name: asked.append(name) or get(name))
    runs = ledger.runs("s")
    assert (len(asked), len(runs), runs["n", 1].map50_95) == (2, INDEX_LAG + 1, 0.75)
    ledger.store.put("index/s.json", b"{damaged")
    assert ledger.runs("s") == runs


def test_looks_are_numbered_once_and_old_heartbeats_expire(tmp_path):
    ledger = Ledger(open_store(str(tmp_path)))
    looks = [Look(candidate="c", seeds=seeds, metric="map50", split="t") for seeds in (5, 10, 5, 20, 10)]
    assert [ledger.look_number("q", look) for look in looks] == [1, 2, 1, 3, 2]
    ledger.beat("s", "live", Heartbeat(seed=0, progress={"a": 0.5}))
    ledger.beat("s", "dead", Heartbeat(seed=1, progress={"a": 0.1}, time=time.time() - 600))
    assert ledger.running("s") == {("a", 0): 0.5}


def test_a_newer_format_and_a_damaged_record_are_refused(tmp_path):
    ledger = Ledger(open_store(str(tmp_path)))
    ledger.store.put("runs/s/key.json", b'{"format": 1')
    with pytest.raises(StoreError, match=r"runs/s/key\.json is damaged"):
        ledger.runs("s")
    (tmp_path / "format.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="Upgrade attnsweep"):
        Ledger(ledger.store)


def test_a_version_1_store_opens_whole(tmp_path):
    fixture = ROOT / "tests/fixtures/store_v1"
    shutil.copytree(fixture / "store", tmp_path / "store")
    [sweep] = Ledger(open_store(str(tmp_path / "store"))).sweeps()
    (tmp_path / "sweep.json").write_text(json.dumps({"store": str(tmp_path / "store"), "sweep": sweep.id}))
    verdict = json.loads(invoke("report", tmp_path, "--json").stdout)["verdict"]
    assert verdict["sentence"] == (fixture / "verdict.txt").read_text().strip()
    assert rows_of(tmp_path) == rows_of(fixture)
    assert "Wrote and checked" in invoke("export", tmp_path, "--candidate", "se").stdout


def test_an_output_folder_is_made_from_the_store_alone(tmp_path):
    store, out = shutil.copytree(ROOT / "tests/fixtures/store_v1/store", tmp_path / "store"), tmp_path / "out"
    ledger = Ledger(open_store(str(store)))
    [first] = ledger.sweeps()
    rules = first.rules.model_copy(update={"min_gain": 9.0})
    ledger.save_sweep(later := first.model_copy(update={"name": "later", "rules": rules, "started": first.started + 1}))
    for choice, sweep in (([], later), (["--sweep", first.name], first), (["--sweep", later.id[:8]], later)):
        assert invoke("report", out, "--store", store, *choice).exit_code == 0
        assert json.loads((out / "sweep.json").read_text())["sweep"] == sweep.id
    result = invoke("report", out, "--store", store, "--sweep", "latter")
    assert (result.exit_code, "Did you mean 'later'?" in result.output) == (2, True)


def test_503s_and_replies_cut_short_are_retried(s3, proxy):
    store = open_store(s3)
    for action in (lambda: store.put("a/b", b"x" * 2**20), lambda: store.put_new("a/c", b"x"), lambda: store.list("a")):
        proxy.refusals = 3
        action()
        assert proxy.refusals == 0
    proxy.truncations = 2
    assert (store.get("a/b"), proxy.truncations) == (b"x" * 2**20, 0)


def test_a_store_that_stays_away_is_an_error_in_the_end(s3, proxy):
    proxy.cut = True
    with pytest.raises(StoreUnavailable, match="Cannot use the store"):
        open_store(s3, patience=0.5).get("a")


@pytest.mark.parametrize(
    ("variable", "words"),
    [("AWS_ACCESS_KEY_ID", "InvalidAccessKeyId"), ("AWS_SECRET_ACCESS_KEY", "SignatureDoesNotMatch")],
)
def test_wrong_keys_are_explained_and_not_shown(s3, monkeypatch, variable, words):
    monkeypatch.setenv(variable, "wrong-key-123")
    result = invoke("run", "--space", "ca_reduction", "--store", s3)
    assert (result.exit_code, words in result.stderr, variable in result.stderr) == (1, True, True)
    assert "wrong-key-123" not in result.output


def test_a_missing_bucket_is_explained(s3):
    result = invoke("run", "--space", "ca_reduction", "--store", "s3://no-such-bucket/x")
    assert (result.exit_code, "Create the bucket" in result.stderr) == (1, True)


@pytest.mark.parametrize("address", ["s3://me:hunter22@bucket/x", "https://me:hunter22@host/x", "s3:/bucket"])
def test_a_malformed_address_is_refused_without_echo(address):
    result = invoke("status", "--store", address)
    assert (result.exit_code, "hunter22" in result.output) == (2, False)


def test_a_full_disk_is_a_clear_error_and_the_store_still_opens(tiny_data, tmp_path):
    from search_spaces.candidates import BASELINE
    from tests.support import make_experiment, train

    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", tmp_path], capture_output=True)
    need(not mounted.returncode, "needs the right to mount a small tmpfs, to fill it")
    try:
        report, records = train(make_experiment(tiny_data), [BASELINE], tmp_path, checkpoint_seconds=0)
        assert report.fatal == f"Cannot write to the store {tmp_path}: No space left on device."
        assert records == [None]
        Ledger(open_store(str(tmp_path))).check_access()
        assert not list(tmp_path.rglob("*.safetensors"))
    finally:
        subprocess.run(["umount", tmp_path], check=True)


def test_training_outlasts_a_connection_cut_for_a_minute(tiny_data, tmp_path, s3, proxy, monkeypatch):
    from search_spaces.candidates import BASELINE
    from tests.support import make_experiment, train
    from trainables.training.trainer import Trainer

    study, step, steps_while_cut = make_experiment(tiny_data), Trainer.step, []
    _, [expected] = train(study, [BASELINE], tmp_path)

    def step_and_cut(learner, batch):
        if learner.position == 3:
            proxy.cut = True
            threading.Timer(60, setattr, (proxy, "cut", False)).start()
        steps_while_cut.append(proxy.cut)
        step(learner, batch)

    monkeypatch.setattr(Trainer, "step", step_and_cut)
    report, [found] = train(study, [BASELINE], s3, checkpoint_seconds=0)
    assert (report.lost, report.fatal, found.weights_sha256) == (None, None, expected.weights_sha256)
    assert sum(steps_while_cut) == 12  # training never waited for the store
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in found.model_dump_json()
