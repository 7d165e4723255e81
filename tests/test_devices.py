"""Choosing a device, and running on one that is not the CPU."""

from contextlib import nullcontext
from datetime import timedelta

import pytest
import torch
from helpers import python
from torch import distributed

from mvdzoo import devices
from mvdzoo.chunks import rows_at_once
from mvdzoo.inference import Inference

CUDA = torch.device("cuda")


@pytest.fixture
def cards(monkeypatch):
    """Two CUDA cards, as far as torch's answers about them go."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(devices, "_fault", lambda device: None)


@pytest.mark.skipif(torch.__version__ < (2, 10), reason="needs torch's backends in Python")
def test_every_method_and_fit_on_a_second_device():
    result = python("-m", "pytest", "-q", "tests/on_second_device.py", check=False)
    assert result.returncode == 0, result.stdout


def test_a_card_without_kernels_is_not_picked(monkeypatch, caplog):
    def no_kernel(*size, device):
        raise RuntimeError("CUDA error: no kernel image is available\nMany more lines")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert devices.resolve_device(None).type == "cpu"
    assert "no kernel image" in caplog.text
    with pytest.raises(ValueError, match=r"no kernel image is available\. Use device 'cpu'"):
        devices.resolve_device("cuda")


def test_a_working_card_is_picked(cards):
    assert devices.resolve_device(None) == CUDA


@pytest.mark.parametrize("device", ["mps", "xpu"])
def test_a_device_that_is_not_there_is_named(device):
    if torch.get_device_module(device).is_available():
        pytest.skip("it is there")
    with pytest.raises(ValueError, match=f"'{device}' does not work here"):
        devices.resolve_device(device)


def test_a_wider_network_gets_smaller_batches(model, images, monkeypatch):
    def first_batch():
        return len(next(iter(Inference(model, torch.cat([images] * 3))))[0])

    narrow = first_batch()
    monkeypatch.setattr(model.encoder, "footprint", 10 * model.encoder.footprint)
    assert first_batch() == narrow // 10
    resnet_at_224 = 64 * 112 * 112
    assert 4 * resnet_at_224 * rows_at_once(resnet_at_224, CUDA) <= 1 << 30  # bytes


@pytest.mark.parametrize("launched", [False, True])
def test_a_fit_makes_its_own_card_current_and_waits_for_the_leader(cards, monkeypatch, launched):
    calls = []
    monkeypatch.setattr(torch.cuda, "device", lambda device: nullcontext(calls.append(device)))
    monkeypatch.setattr(
        distributed, "init_process_group", lambda *a, timeout: calls.append(timeout)
    )
    monkeypatch.setattr(distributed, "destroy_process_group", lambda: None)
    for name, value in {"WORLD_SIZE": 2, "RANK": 1, "LOCAL_RANK": 1}.items() if launched else ():
        monkeypatch.setenv(name, str(value))
    with devices.process_group(CUDA if launched else torch.device("cuda", 1)) as device:
        assert device == calls[0] == torch.device("cuda", 1)
    assert not launched or calls[1] > timedelta(days=1)
