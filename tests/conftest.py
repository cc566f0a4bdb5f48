import os
import shutil
import tempfile
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import LONG, SHARED, default_precision, make_experiment, need, weights_alone

# Before anything imports Ultralytics or boto3.
os.environ["ATTNSWEEP_CACHE"] = tempfile.mkdtemp(prefix="attnsweep-tests-")
os.environ["OMP_NUM_THREADS"] = "1"  # idle threads spin, which slows the tests that run beside them
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_SHARED_CREDENTIALS_FILE=os.devnull, AWS_CONFIG_FILE=os.devnull)

from benchmarks.support.minio import running_minio
from benchmarks.support.proxy import FaultyProxy
from trainables.data import demo
from trainables.environment import ultralytics_switches

os.environ.update(ultralytics_switches())
settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_unconfigure():
    shutil.rmtree(os.environ["ATTNSWEEP_CACHE"], ignore_errors=True)


@pytest.fixture(scope="session")
def shared():
    need(SHARED.is_dir(), "needs the reference vectors and data sets in ../shared, which are not distributed")
    return SHARED


@pytest.fixture(scope="session")
def tiny_data(tmp_path_factory) -> Path:
    return demo.generate(tmp_path_factory.mktemp("tiny"), {"train": 18, "val": 8, "test": 8})


@pytest.fixture(scope="session")
def unbroken(tiny_data, tmp_path_factory):
    experiment = make_experiment(tiny_data, default_precision(), **LONG)
    return weights_alone(experiment, tmp_path_factory.mktemp("unbroken"), variant="ca")


@pytest.fixture
def own_data(tiny_data, tmp_path) -> Path:
    """A copy to damage."""
    return Path(shutil.copytree(tiny_data.parent, tmp_path / "data")) / "data.yaml"


@pytest.fixture(scope="session")
def minio_server(tmp_path_factory):
    need(shutil.which("minio"), "needs a `minio` server on PATH, such as conda-forge's minio-server")
    with running_minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def s3(minio_server, monkeypatch):
    """The address of an empty store, with the environment pointing at its server."""
    for name, value in minio_server.environment.items():
        monkeypatch.setenv(name, value)
    return f"s3://{minio_server.bucket}/{uuid.uuid4().hex}"


@pytest.fixture
def proxy(s3, minio_server, monkeypatch):
    with FaultyProxy(minio_server.port) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield proxy
