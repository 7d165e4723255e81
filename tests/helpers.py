import json
import os
import re
import subprocess
import sys
from pathlib import Path

import torch
from PIL import Image

from mvdzoo.config import EncoderConfig, VaeConfig
from mvdzoo.training.recipe import Recipe, Schedule

ROOT = Path(__file__).parent.parent
SHORT = Schedule(20, 100, 16, 2e-3, rounds=2)
TINY = Recipe(
    encoder=EncoderConfig(widths=(8, 8, 8, 16), dim=16),
    vae=VaeConfig(dim=4, hidden=(32,)),
    **dict.fromkeys(("contrastive", "clustering", "specific", "flow", "completion"), SHORT),
)


def accuracy(clusters, labels):
    return (clusters.cpu() == labels).float().mean().item()


def pil(picture):
    return Image.fromarray(picture.permute(1, 2, 0).squeeze(2).numpy())


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def python(*arguments, cwd=ROOT, check=True, **environment):
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert not check or result.returncode == 0, result.stderr
    return result


def same_weights(first, second):
    ours, theirs = first.state_dict(), second.state_dict()
    return ours.keys() == theirs.keys() and all(torch.equal(ours[k], theirs[k]) for k in ours)


def report_in(page):
    """The JSON in a report's page, and its thumbnails."""
    text = Path(page).read_text("utf-8")
    report, thumbnails = re.findall(r'<script id="\w+"[^>]*>(.*?)</script>', text, re.DOTALL)
    return json.loads(report), thumbnails.split("\n")
