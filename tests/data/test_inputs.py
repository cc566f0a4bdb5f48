"""Data in S3, and inputs on their way to a node."""

import os
import shutil
from pathlib import Path

import pytest

from results.store.address import open_store
from results.store.base import Listed, StoreError
from results.store.ledger import Ledger
from search_spaces.errors import InputError
from tests.data.samples import content
from tests.support import invoke, make_experiment, tiny_options, upload
from trainables.data.mirror import read_s3_dataset
from trainables.data.reading import read_dataset
from trainables.worker.inputs import fetch_inputs, send_inputs
from trainables.worker.node import NodeRequirements, code_version


@pytest.mark.parametrize("ending", ["", "/", "/data.yaml"])
def test_data_in_s3_is_the_data_on_disk_and_is_fetched_once(tiny_data, s3, ending):
    bucket, said = upload(tiny_data.parent, f"{s3}/缺陷 set"), []
    before = bucket.list("")
    for _ in range(2):
        assert content(read_s3_dataset(bucket.address + ending, 0, said.append)) == content(read_dataset(tiny_data))
    assert (said, bucket.list("")) == ([f"Fetching {len(before)} files from {bucket.address}."], before)


def test_the_copy_follows_the_bucket(own_data, s3):
    bucket = upload(own_data.parent, s3)
    first = content(read_s3_dataset(s3, 0, print))
    changed, removed = sorted(own_data.parent.glob("labels/train/*"))[:2]
    changed.write_text("0 0.5 0.5 0.1 0.1\n")
    bucket.put(f"labels/train/{changed.name}", changed.read_bytes())
    bucket.delete(f"labels/train/{removed.name}")
    bucket.clear("images/test")
    removed.unlink()
    shutil.rmtree(own_data.parent / "images/test")
    assert first != content(read_s3_dataset(s3, 0, print)) == content(read_dataset(own_data))


def test_faults_of_data_in_s3_name_the_object(tiny_data, s3):
    with pytest.raises(InputError, match=f"no images or labels under {s3}/"):
        read_s3_dataset(s3, 0, print)
    with pytest.raises(StoreError, match=r"Cannot use the data set s3://absent.*NoSuchBucket"):
        read_s3_dataset("s3://absent/data.yaml", 0, print)
    bucket = upload(tiny_data.parent, s3)
    bucket.put(name := min(bucket.list("labels/val")), b"9 0.5 0.5 0.1 0.1")
    with pytest.raises(InputError, match=f" {s3}/{name}, line 1"):
        read_s3_dataset(s3, 0, print)


def test_a_key_cannot_lead_out_of_the_cache(s3, monkeypatch):
    """MinIO refuses such keys, and AWS does not."""
    monkeypatch.setattr("results.store.s3.S3Store.list", lambda *_: {"a/../../b.txt": Listed("tag", 1)})
    with pytest.raises(InputError, match="cannot be a file's name"):
        read_s3_dataset(s3, 0, print)


def test_a_node_fetches_each_input_once_and_checks_it(own_data, tmp_path, monkeypatch):
    experiment, ledger, said = make_experiment(own_data), Ledger(open_store(str(tmp_path / "store"))), []
    for _ in range(2):
        send_inputs(experiment, ledger, said.append)
    assert len(said) == 1
    originals = [Path(sample.path).read_bytes() for sample in experiment.data.train.samples]
    shutil.rmtree(own_data.parent)
    monkeypatch.setenv("ATTNSWEEP_CACHE", str(tmp_path / "node"))
    moved = fetch_inputs(experiment, ledger)
    copies = [Path(sample.path) for sample in moved.data.train.samples]
    assert (moved.id, [path.read_bytes() for path in copies]) == (experiment.id, originals)

    copies[0].write_bytes(b"cut short")
    ledger.store.delete(f"inputs/{copies[1].stem}")
    fetch_inputs(experiment, ledger)
    assert [path.read_bytes() for path in copies] == originals
    copies[0].unlink()
    ledger.store.put(f"inputs/{copies[0].stem}", originals[1])
    with pytest.raises(StoreError, match="damaged"):
        fetch_inputs(experiment, ledger)


def test_a_node_with_other_code_is_turned_away(tmp_path):
    with pytest.raises(InputError, match="another attnsweep or Ultralytics"):
        NodeRequirements(str(tmp_path), "probes/a", "other", {}).open_store(1)


def test_a_node_keeps_its_own_identity(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ | {"AWS_ROLE_ARN": "its own"})
    drivers = {"AWS_ACCESS_KEY_ID": "the driver's", "AWS_REGION": "here"}
    with Ledger(open_store(str(tmp_path))).probe() as probe:
        NodeRequirements(str(tmp_path), probe, code_version(), drivers).open_store(1)
    assert (os.environ.get("AWS_ACCESS_KEY_ID"), os.environ["AWS_REGION"]) == (None, "here")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--address=ray://head:10001", "ray job submit"),
        ("--address=http://127.0.0.1:8265", "ray job submit"),
        ("--wait-minutes=nan", "more than 0"),
        ("--max-trials=0", "from 1 to"),
        ("--address=auto --store=runtime_resources/working_dir_files/a/store", "Ray deletes a job's working folder"),
    ],
)
def test_bad_cluster_options_are_explained(tiny_data, option, message):
    result = invoke("run", "--space", "ca_axes", *tiny_options(tiny_data), *option.split())
    assert (result.exit_code, message in result.output) == (2, True), result.output
