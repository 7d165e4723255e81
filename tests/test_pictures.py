from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import accuracy, pil, save
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from scipy import ndimage
from sklearn.datasets import load_digits

from mvdzoo.views.framing import in_frame
from mvdzoo.views.picture import PictureView, edge_view
from mvdzoo.views.picture_files import UnreadablePictureError, read_picture

COUNT = 150


def prepared(batch, view):
    return view.prepare(view.column(batch), torch.device("cpu"))


def ink(digit, colour):
    picture = Image.new("RGBA", digit.size, colour)
    picture.putalpha(digit)
    return picture


def page(digit, side=112, corner=(10, 14)):
    sheet = Image.new("L", (640, 480), 255)
    sheet.paste(ImageOps.invert(digit).resize((side, side), Image.Resampling.BICUBIC), corner)
    return sheet


def photo(digit):
    """Grey paper, lit from one side, with noise and a speck."""
    sheet = np.array(page(digit, 200, (380, 60))) * 0.7 + 60
    sheet[400:403, 50:53] = 70
    sheet = sheet * np.linspace(0.7, 1, 640) + np.random.default_rng(0).normal(0, 3, sheet.shape)
    return Image.fromarray(sheet.clip(0, 255).astype(np.uint8))


def deep(digit, white):
    return Image.fromarray((np.array(digit) / 255 * white).round().astype(np.uint16))


FORMS = {
    "grey.jpg": lambda d: d,
    "rgb.bmp": lambda d: d.convert("RGB"),
    "lossy.webp": lambda d: d,
    "palette.png": lambda d: d.convert("RGB").quantize(16),
    "bilevel.tif": lambda d: d.point(lambda v: 255 * (v > 127)).convert("1"),
    "cmyk.jpg": lambda d: d.convert("CMYK"),
    "black-ink.png": lambda d: ink(d, "black"),
    "white-ink.png": lambda d: ink(d, "white"),
    "12-bit.tif": lambda d: deep(d, 4095),
    "16-bit.png": lambda d: deep(d, 65535),
    "inverted.png": ImageOps.invert,
    "faint.png": lambda d: d.point(lambda v: 200 - v // 4),
    "large.png": lambda d: d.resize((300, 300)),
    "cropped.png": lambda d: ImageOps.invert(d.crop(d.getbbox())).resize(
        (d.crop(d.getbbox()).width * 5, d.crop(d.getbbox()).height * 5)
    ),
    "shifted.png": lambda d: d.transform(
        d.size, Image.Transform.AFFINE, (1, 0, d.getbbox()[0], 0, 1, 0)
    ),
    "page.png": page,
    "small-on-page.jpg": lambda d: page(d, 28, (600, 440)),
    "photo.jpg": photo,
}


@pytest.mark.parametrize("form", FORMS)
def test_digits_as_people_save_them(model, images, labels, tmp_path, form):
    paths = [save(FORMS[form](pil(images[i])), tmp_path / f"{i}{form}") for i in range(COUNT)]
    assert accuracy(model.cluster(paths), labels[:COUNT]) >= 0.96


def test_coarse_digits_are_sharpened(model):
    coarse = load_digits()
    assert (
        accuracy(model.cluster(coarse.images[:400] / 16), torch.tensor(coarse.target[:400])) > 0.85
    )


def test_pictures_in_the_frame_are_left_alone(model, digits):
    for view in model.config.views:
        assert torch.equal(prepared(digits.views[view.name], view), digits.views[view.name])


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
@pytest.mark.parametrize(
    ("orientation", "turn"),
    [
        (2, "FLIP_LEFT_RIGHT"),
        (3, "ROTATE_180"),
        (4, "FLIP_TOP_BOTTOM"),
        (5, "TRANSPOSE"),
        (6, "ROTATE_90"),
        (7, "TRANSVERSE"),
        (8, "ROTATE_270"),
    ],
)
def test_exif_orientation(tmp_path, suffix, orientation, turn):
    upright = np.random.default_rng(0).integers(0, 255, (8, 12, 3), np.uint8)
    exif = Image.Exif()
    exif[0x0112] = orientation
    turned = Image.fromarray(upright).transpose(Image.Transpose[turn])
    path = save(turned, tmp_path / f"a.{suffix}", exif=exif, lossless=True)
    assert np.array_equal(read_picture(path), upright)
    with Image.open(path) as opened:
        assert np.array_equal(read_picture(opened), upright)


def test_depth_maps_keep_one_scale():
    view = PictureView("depth", white_level=8191)
    maps = [Image.fromarray(np.full((28, 28), v, np.uint16)) for v in (200, 4000, 8000)]
    assert prepared(maps, view)[:, 0, 0, 0].tolist() == [6, 125, 249]


def test_a_cut_out_photo_lies_on_white():
    pixels = np.zeros((28, 28, 4), np.uint8)
    pixels[10:] = (200, 180, 0, 255)
    result = prepared(Image.fromarray(pixels), PictureView("front", 3))[0]
    assert result[:, 0, 0].tolist() == [255, 255, 255]
    assert result[:, 20, 0].tolist() == [200, 180, 0]


@given(
    height=st.integers(5, 90),
    width=st.integers(5, 90),
    seed=st.integers(0, 99),
    framed=st.booleans(),
)
def test_arrays_and_images_of_any_size_are_prepared_alike(model, height, width, seed, framed):
    view = model.config.views[0] if framed else replace(model.config.views[0], frame=None)
    pixels = np.random.default_rng(seed).integers(0, 255, (2, height, width, 3), np.uint8)
    assert torch.equal(prepared(pixels, view), prepared([*map(Image.fromarray, pixels)], view))


@given(down=st.integers(-9, 9), across=st.integers(-9, 9), dimming=st.integers(1, 3))
def test_the_frame_test_is_the_same_for_few_and_many(model, images, down, across, dimming):
    moved, frame = images[:40].roll((down, across), (2, 3)) // dimming, model.config.views[0].frame
    alone = torch.cat([in_frame(picture, frame) for picture in moved.split(1)])
    assert torch.equal(in_frame(moved, frame), alone)


@given(order=st.permutations(range(12)), framed=st.booleans())
def test_mixed_pictures_are_prepared_together_as_they_are_alone(model, images, order, framed):
    view = model.config.views[0] if framed else PictureView("photo", 3)
    forms = ["rgb.bmp", "inverted.png", "faint.png", "black-ink.png", "16-bit.png", "large.png"]
    pictures = [FORMS[forms[i % 6]](pil(images[i])) for i in order]
    pictures[::2] = [
        picture.resize((56, 56), Image.Resampling.NEAREST) for picture in pictures[::2]
    ]
    assert torch.equal(prepared(pictures, view), torch.cat([prepared(p, view) for p in pictures]))


@given(seed=st.integers(0, 99))
def test_the_edge_is_grey_dilation_minus_the_picture(seed):
    pixels = np.random.default_rng(seed).integers(0, 255, (9, 7), np.uint8)
    assert np.array_equal(
        edge_view(torch.tensor(pixels)), ndimage.grey_dilation(pixels, 3) - pixels
    )


def test_a_long_list_of_files_keeps_its_order_and_names_a_bad_file(model, images, tmp_path):
    files = [save(pil(images[i]), tmp_path / f"{i}.png") for i in range(50)]
    assert torch.equal(model.cluster(files * 30), model.cluster(images[:50]).repeat(30))
    (tmp_path / "text.png").write_text("not a picture")
    with pytest.raises(UnreadablePictureError, match=r"text\.png: its format is not known"):
        model.cluster([*files * 30, tmp_path / "text.png"])


def test_corrupt_and_oversized_files_are_named(images, tmp_path):
    whole = save(pil(images[0]), tmp_path / "cut.png")
    whole.write_bytes(whole.read_bytes()[:120])
    with pytest.raises(UnreadablePictureError, match=r"cut\.png"):
        read_picture(whole)
    with pytest.raises(UnreadablePictureError, match=r"huge\.png.*limit"):
        read_picture(save(Image.new("1", (9000, 9000)), tmp_path / "huge.png"))
