"""What a fit does to its folder, also when it is killed or its progress is damaged."""

import json
import sys
from functools import partial

import pytest
from helpers import ROOT, TINY, python, same_weights

from mvdzoo import training
from mvdzoo.training.run import Run


@pytest.fixture
def fit(images, tmp_path):
    options = {"recipe": TINY, "effort": 0.1, "decoders": False, "progress": False}
    return partial(training.fit, images[:20], 2, out=tmp_path, device="cpu", **options)


@pytest.mark.skipif(sys.platform != "linux", reason="forks with torch loaded")
def test_a_kill_at_any_file_operation_leaves_a_model_and_the_same_call_finishes(tmp_path):
    stops = json.loads(python(ROOT / "tests/killing.py", tmp_path, OMP_NUM_THREADS=1).stdout)
    assert 10 < stops["save"] <= stops["save over"] < stops["fit"]


@pytest.mark.parametrize("name", ["report.html", "training.json", "config.json", ".training/mine"])
def test_fit_replaces_no_file_of_another_program(fit, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"settings": "mine", "losses": []}')
    with pytest.raises(FileExistsError, match="another folder"):
        fit(overwrite=True)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [tmp_path / name]
    assert "mine" in (tmp_path / name).read_text()


def test_overwriting_leaves_nothing_of_the_old_model(fit, model, tmp_path):
    model.save_pretrained(tmp_path)
    fit(overwrite=True, decoders=True)
    assert "edge-mnist" not in (tmp_path / "README.md").read_text("utf-8")
    assert (tmp_path / "report.html").exists()
    fit(overwrite=True, report=False)
    assert not (tmp_path / "report.html").exists()


@pytest.mark.parametrize("name", ["settings.json", "contrastive.pt", "partition.pt"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_damaged_progress_is_trained_again(fit, tmp_path, monkeypatch, caplog, name, kept):
    with monkeypatch.context() as stopped:
        stopped.setattr(Run, "discard_progress", lambda self: None)
        unbroken = fit(report=False)
    raw = (damaged := tmp_path / ".training" / name).read_bytes()
    damaged.write_bytes(raw[: int(kept * len(raw))])
    assert same_weights(fit(report=False), unbroken)
    assert f"{name} is damaged" in caplog.text


def test_a_stopped_run_does_not_take_another_model_for_its_own(fit, model, tmp_path, monkeypatch):
    monkeypatch.setattr(Run, "discard_progress", lambda self: None)
    fit(report=False)
    model.save_pretrained(tmp_path, overwrite=True)
    with pytest.raises(FileExistsError, match="already holds a model"):
        fit(report=False)
