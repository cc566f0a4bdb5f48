import pytest

from results.store.address import open_store


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    return open_store(str(tmp_path / "a store") if request.param == "folder" else request.getfixturevalue("s3"))


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty working folder."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder
