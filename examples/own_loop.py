"""Fine-tune a zoo model in plain PyTorch, save it, and load it by torch.hub.

Here edge-mnist learns to find a digit from its lower half. Run it from a clone.
"""

from pathlib import Path

import torch
from torch.nn import functional as F

from mvdzoo import MultiViewDisentangler
from mvdzoo.data.public import load_sample
from mvdzoo.training.losses import info_nce

torch.manual_seed(0)
digits = torch.as_tensor(load_sample("edge-mnist").views["image"]).view(-1, 1, 28, 28) / 255
halves = digits * (torch.arange(28) >= 14)[:, None]
held_out = 100


@torch.no_grad()
def recall(model):
    asked, known = (
        F.normalize(model({"image": x[:held_out]})["consistent"]) for x in (halves, digits)
    )
    return int(((asked @ known.T).argmax(1) == torch.arange(held_out)).sum())


model = MultiViewDisentangler.from_pretrained("edge-mnist")
print(f"before: {recall(model)} of {held_out} held-out halves find their digit")

optimiser = torch.optim.AdamW([*model.encoder.parameters(), *model.projection.parameters()], 1e-3)
for _ in range(100):
    batch = held_out + torch.randperm(len(digits) - held_out)[:64]
    # Calling the model is differentiable. It takes float pictures in 0..1, as they are.
    whole, half = (model({"image": x[batch]})["consistent"] for x in (digits, halves))
    loss = info_nce(whole, half, temperature=0.1)
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()

model.save_pretrained("halves", overwrite=True)
clone = str(Path(__file__).parents[1])  # or "owner/mvdzoo", without source="local"
loaded = torch.hub.load(clone, "from_pretrained", "halves", source="local")
print(f"after: {recall(loaded)} of {held_out}")
