import pytest
import torch
from helpers import accuracy, pil
from PIL import Image
from torch.testing import assert_close

from mvdzoo import MultiViewDisentangler
from mvdzoo.training import fit

pytestmark = pytest.mark.cuda
LOOSE = {"atol": 5e-2, "rtol": 5e-2, "check_device": False}  # convolutions use TF32


def test_cuda_agrees_with_the_cpu(model, images, edges):
    gpu = MultiViewDisentangler.from_pretrained("edge-mnist", device="cuda")
    for x in (images, images.cuda(), [pil(255 - picture) for picture in images[:20]]):
        assert_close(gpu.encode_consistent(x), model.encode_consistent(x), **LOOSE)
    assert_close(gpu.generate([7, 3], seed=0), model.generate([7, 3], seed=0), **LOOSE)
    gaps = {"image": [None, images[1]], "edge": edges[:2]}
    assert_close(gpu.complete(gaps), model.complete(gaps), **LOOSE)


def test_a_model_trained_on_cuda_opens_on_the_cpu(digits, tmp_path):
    trained = fit(digits, 10, effort=0.1, device="cuda", out=tmp_path, progress=False)
    assert trained.device == torch.device("cuda", 0)
    on_cpu = MultiViewDisentangler.from_pretrained(tmp_path)
    assert accuracy(trained.cluster(digits), on_cpu.cluster(digits)) > 0.98


@pytest.mark.backbone
def test_photos_read_ahead_of_cuda_agree_with_the_cpu(tmp_path):
    for index, picture in enumerate(torch.rand(3, 8, 8, 3).mul(255).byte()):
        Image.fromarray(picture.numpy()).save(tmp_path / f"{index}.png")
    paths = sorted(tmp_path.iterdir())
    cpu, gpu = (MultiViewDisentangler.from_pretrained("photos", device=d) for d in ("cpu", "cuda"))
    codes = gpu.encode_consistent(paths * 200)  # several batches
    assert torch.cosine_similarity(codes[-3:].cpu(), cpu.encode_consistent(paths)).min() > 0.99
    assert gpu.fingerprint() == cpu.fingerprint()
