"""Write what the photo models' integer layers know of their inputs.

python benchmarks/calibrate.py

It sees scikit-learn's two sample photos and two drawn pictures, and no data of any task.
"""

import safetensors.torch
import torch
from sklearn.datasets import load_sample_images

from mvdzoo.encoders.int8 import Calibration, Product
from mvdzoo.encoders.towers import CALIBRATION, DINO_BASE, DINO_SMALL, SIGLIP, Tower
from mvdzoo.views.pixels import resize

SIZE = 224
# Powers of an input's deviation and of its weights' size. Each layer takes the best pair.
POWERS = [(0.5, 0.5), (0.25, 0.5), (0, 0.5), (0.25, 0.25), (0.5, 0.25), (0.75, 0.25)]
WEIGHTS_ALONE = (0, 0.5)  # SigLIP's neurons fire seldom and hard, so four pictures misjudge them


def discs(count):
    """Discs of many sizes on white: a cluttered scene, or with few a catalogue picture."""
    picture, line = torch.ones(3, SIZE, SIZE), torch.arange(SIZE)
    for radius in (80 * torch.rand(count) ** 3 + 4).sort(descending=True).values:
        down, across = SIZE * torch.rand(2)
        inside = (line[:, None] - down) ** 2 + (line - across) ** 2 < radius**2
        picture[:, inside] = (torch.rand(3, 1) + torch.rand(1)) / 2
    return picture


def pictures():
    photos = torch.stack([torch.tensor(x) for x in load_sample_images().images])
    noisy = (discs(300) + 0.03 * torch.randn(SIZE, SIZE)).clamp(0, 1)
    return torch.cat([resize(photos.permute(0, 3, 1, 2), SIZE) / 255, noisy[None], discs(12)[None]])


def calibrated(layer, inputs, outputs, importance, after_gelu, powers):
    """The inputs' mean and spread. `importance` is what each output is multiplied by."""
    mean, deviation = inputs.mean(0), inputs.std(0)
    deviation += 0.1 * deviation.mean()  # other pictures wake inputs that these leave asleep
    size = (layer.weight * importance[:, None]).norm(dim=0)
    size += 0.01 * size.mean()
    spreads = [deviation**first / size**second for first, second in powers]
    candidates = [torch.stack([mean, spread / spread.median()]).half() for spread in spreads]

    def error(candidate):
        product = Product(layer.weight, Calibration(*candidate, after_gelu), packed=False)
        return ((product(inputs[::3].clone(), layer.bias) - outputs[::3]) * importance).norm()

    return min(candidates, key=error)


@torch.no_grad()
def calibrate(backbone, pictures):
    tower, found = Tower(backbone, SIZE), {}

    def watch(index, block, name):
        layer, after_gelu = block.get_submodule(name), name == "mlp.fc2"
        scale = getattr(block, {"attn.proj": "ls1", "mlp.fc2": "ls2"}.get(name, ""), None)
        importance = torch.ones(layer.out_features) if scale is None else scale.gamma

        def hook(_, inputs, outputs):
            rows = inputs[0].flatten(0, 1), outputs.flatten(0, 1)
            key = f"{backbone.name}/blocks.{index}.{name}"
            powers = [WEIGHTS_ALONE] if after_gelu and backbone is SIGLIP else POWERS
            found[key] = calibrated(layer, *rows, importance, after_gelu, powers)

        layer.register_forward_hook(hook)

    for index, block in enumerate(tower.network.blocks[: None if tower.mask is None else -1]):
        for name in ("attn.qkv", "attn.proj", "mlp.fc1", "mlp.fc2"):
            watch(index, block, name)
    tower(pictures)
    return found


if __name__ == "__main__":
    torch.manual_seed(0)
    seen, found = pictures(), {}
    for backbone in (SIGLIP, DINO_BASE, DINO_SMALL):
        found |= calibrate(backbone, seen)
    for name in ("fc1", "fc2"):  # in integers, these two alone put some photos at a cosine of 0.96
        del found[f"{DINO_SMALL.name}/blocks.0.mlp.{name}"]
    safetensors.torch.save_file(found, CALIBRATION)
