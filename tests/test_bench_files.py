"""The benchmark's parts `files` and `embedding` run, and notice a wrong result."""

import pytest

import ndres as nd
from ndres._cli import embedding, files
from ndres._cli.libraries import Ndres


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    for part in embedding, files:
        monkeypatch.setattr(part, "best_seconds", lambda timer, seconds: timer.timeit(1))
    monkeypatch.setattr(files, "SIZES", [16, 5000])
    monkeypatch.setattr(embedding, "BATCHES", [(1, 6), (3, 8)])
    monkeypatch.setattr(embedding, "WORDS", 100)


def test_files_are_timed_and_checked(cpu, capsys, monkeypatch):
    assert files.run(Ndres(cpu), [], 0) == []
    out = capsys.readouterr().out
    assert all(label in out for label in ("load .npz", "load .safetensors", "zstd", "int8"))
    monkeypatch.setattr(nd.Archive, "__getitem__", lambda archive, key: nd.zeros(16))
    assert "load .npz, 16" in files.run(Ndres(cpu), [], 0)


def test_embedding_is_timed_and_checked(cpu, capsys, monkeypatch):
    assert embedding.run(Ndres(cpu), [], 0) == []
    assert "3 x 8" in capsys.readouterr().out
    monkeypatch.setattr(embedding, "TOLERANCE", 0)
    assert embedding.run(Ndres(cpu), [], 0) == ["embedding, 1 x 6", "embedding, 3 x 8"]
