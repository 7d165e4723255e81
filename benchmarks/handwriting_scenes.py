"""Simulated photos of a handwritten digit on paper."""

import io

import numpy as np
from PIL import Image
from scipy import ndimage

WIDTH, HEIGHT = 480, 360
X, Y = np.meshgrid(np.arange(WIDTH) - WIDTH / 2, np.arange(HEIGHT) - HEIGHT / 2)


def scene(digit, rng, parts):
    """A JPEG. `parts` may hold: pen, pencil, ruled, squared, curled, table, tilted, shadow."""
    page = rng.uniform(0.7, 0.95) * (1 - _rules(rng, parts)) * (1 - _ink(digit, rng, parts))
    if "table" in parts:
        grain = ndimage.gaussian_filter(rng.normal(size=page.shape), (1.5, 25))
        table = rng.uniform(0.08, 0.45) * (1 + 0.12 * grain / grain.std())
        left, right, top, bottom = rng.uniform(-50, 20, 4)
        on_sheet = (-190 - left < X) & (190 + right > X) & (-150 - top < Y) & (150 + bottom > Y)
        page = np.where(on_sheet, page, table)
    if "tilted" in parts:
        turn, depth = rng.uniform(-0.17, 0.17), 1 + rng.uniform(-4e-4, 4e-4) * Y
        places = (Y + turn * X) / depth + HEIGHT / 2, (X - turn * Y) / depth + WIDTH / 2
        page = ndimage.map_coordinates(page, places, order=1, mode="nearest")
    if "shadow" in parts:
        page = page * (1 - _shadow(rng))
    vignette = 1 - 0.3 * ((X / WIDTH) ** 2 + (Y / HEIGHT) ** 2)
    pixels = (255 * page * vignette + rng.normal(0, 3, page.shape)).clip(0, 255)
    file = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(file, "jpeg", quality=85)
    return Image.open(file)


def _ink(digit, rng, parts):
    side = int(rng.uniform(90, 190))
    ink = np.asarray(Image.fromarray(digit).resize((side, side), Image.Resampling.BICUBIC)) / 255
    if "pen" in parts or "pencil" in parts:  # only the middle of each stroke
        depth = ndimage.distance_transform_edt(ink > 0.4)
        middle = (ndimage.gaussian_laplace(depth, 1) < -0.3) & (depth > 1.5)
        ink = ndimage.gaussian_filter(middle.astype(float), 0.7)
    top, left = (int((length - side) / 2 + rng.uniform(-30, 30)) for length in X.shape)
    ink = np.pad(ink, ((top, HEIGHT - side - top), (left, WIDTH - side - left)))
    return ink * (rng.uniform(0.35, 0.5) if "pencil" in parts else rng.uniform(0.6, 0.9))


def _rules(rng, parts):
    step, half_width, darkness = rng.uniform(22, 60), rng.uniform(0.6, 1.4), rng.uniform(0.15, 0.45)
    bend = 32 * (X / WIDTH) ** 2 if "curled" in parts else 0
    rows, columns = (
        np.clip(half_width + 0.5 - abs((place + rng.uniform(0, 60)) % step - step / 2), 0, 1)
        for place in (Y + bend, X)
    )
    if "squared" in parts:
        return darkness * np.maximum(rows, columns)
    return darkness * np.maximum(rows, abs(X + 170) < 1) if "ruled" in parts else 0


def _shadow(rng):
    angle = rng.uniform(0, 2 * np.pi)
    inside = X * np.cos(angle) + Y * np.sin(angle) + rng.uniform(-90, 90)
    if rng.random() < 0.4:  # round, as of a hand or a phone
        x, y = rng.uniform(-0.5, 0.5, 2) * (WIDTH, HEIGHT)
        inside = rng.uniform(90, 170) - np.hypot(X - x, Y - y)
    return rng.uniform(0.3, 0.6) * (1 + np.tanh(inside / rng.uniform(2, 40))) / 2
