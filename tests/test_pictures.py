import io
import runpy
import struct
import sys
import zlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import ROOT, accuracy, pil, save
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps
from scipy import ndimage
from sklearn.datasets import load_digits

from mvdzoo.data import read_dataset
from mvdzoo.training.recipe import Recipe
from mvdzoo.training.view_configs import plan_config, sample_pictures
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


def shaded(seed, channels=1):
    return np.random.default_rng(seed).integers(0, 256, (40, 40, channels), np.uint8)


@given(
    bits=st.sampled_from([8, 10, 12, 14, 16]),
    hot=st.integers(0, 2),
    channels=st.sampled_from([1, 3]),
    seed=st.integers(0, 99),
)
def test_any_bit_depth_reads_as_its_eight_bit_picture(bits, hot, channels, seed):
    view, picture = PictureView("image", channels, 40), shaded(seed, channels)
    values = (picture / 255 * (2**bits - 1)).round().astype(np.uint16)
    values[0, :hot] = 60000
    assert torch.equal(prepared(values, view)[..., 1:, :], prepared(picture, view)[..., 1:, :])


@pytest.mark.parametrize("factor", [4, 8, 16, 64, 257])
def test_a_dark_picture_that_was_scaled_up_stays_dark(factor):
    view, dark = PictureView("image", 1, 40), shaded(0) // 3
    difference = prepared(dark.astype(np.uint16) * factor, view).int() - prepared(dark, view)
    assert difference.abs().max() <= 1


def colour_png(values, kind=2):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    header = struct.pack(">IIBBBBB", 40, 40, 16, kind, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [b"IHDR" + header, b"IDAT" + rows, b"IEND"]))


def colour_tiff(values, order, pack=None):
    body = (pack or bytes)(values.astype(f"{order}u2").tobytes())
    tags = {256: 40, 257: 40, 258: 16, 259: 8 if pack else 1, 262: 2, 273: 122, 277: 3, 278: 40}
    fields = [struct.pack(f"{order}HHIH2x", tag, 3, 1, value) for tag, value in tags.items()]
    fields.append(struct.pack(f"{order}HHII", 279, 4, 1, len(body)))
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(fields))
    return start + b"".join(fields) + bytes(4) + body


@pytest.mark.parametrize(
    "encode",
    [
        colour_png,
        lambda values: colour_tiff(values, "<"),
        lambda values: colour_tiff(values, ">"),
        lambda values: colour_tiff(values, ">", zlib.compress),
    ],
)
def test_twelve_bit_colour_keeps_its_low_byte(tmp_path, encode):
    values = np.random.default_rng(0).integers(0, 4096, (40, 40, 3), np.uint16)
    (tmp_path / "a").write_bytes(encode(values))
    assert np.array_equal(read_picture(tmp_path / "a"), values)
    (tmp_path / "a").write_bytes(encode(values * 16))
    assert np.array_equal(read_picture(tmp_path / "a") >> 8, values >> 4)


def test_low_bits_are_not_lost_in_silence(tmp_path):
    (tmp_path / "a.png").write_bytes(colour_png(np.full((40, 40, 2), [900, 65535]), kind=4))
    with pytest.raises(UnreadablePictureError, match="low bits"):
        read_picture(tmp_path / "a.png")


def planned(pictures):
    data = read_dataset(pictures)
    return plan_config(data, sample_pictures(data), Recipe()).views[0]


def test_outliers_do_not_set_a_depth_views_scale():
    maps = np.random.default_rng(0).integers(500, 4000, (30, 28, 28), np.uint16)
    maps[:, 3, 3], maps[4, :9], maps[7] = 50000, 65535, 40000
    assert planned(maps).white_level == 4095


@pytest.mark.parametrize("period", [2, 3, 4])
def test_colour_is_seen_where_it_alternates_with_grey(period):
    assert (
        planned([shaded(i, 3 if i % period == 1 else 1) for i in range(48 * period)]).channels == 3
    )


@pytest.mark.parametrize("name", ["IMG_1.HEIC", "IMG_1.jpg"])
def test_heic_whatever_its_name(tmp_path, name):
    from pillow_heif import from_pillow

    upright = Image.linear_gradient("L").resize((64, 96)).convert("RGB")
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = from_pillow(upright.transpose(Image.Transpose.ROTATE_90))
    turned.save(tmp_path / name, format="HEIF", exif=exif.tobytes())
    (row,) = read_dataset(tmp_path).rows()
    assert np.abs(read_picture(row.path) - np.array(upright, int)).mean() < 3


@pytest.mark.filterwarnings("error")
def test_a_200_megapixel_photo_is_decoded_reduced(tmp_path):
    limit, path = (
        Image.MAX_IMAGE_PIXELS,
        save(Image.new("L", (16320, 12240), 90), tmp_path / "a.jpg"),
    )
    picture = read_picture(path, at_least=448)
    assert (picture.shape, picture.mean(), limit) == ((1530, 2040, 1), 90, Image.MAX_IMAGE_PIXELS)


def test_pages_stop_the_reading_and_frames_are_told(tmp_path, caplog):
    first, *rest = (Image.fromarray(shaded(seed, 3)) for seed in range(3))
    with pytest.raises(UnreadablePictureError, match=r"stack\.tif.*3 pages"):
        read_picture(save(first, tmp_path / "stack.tif", save_all=True, append_images=rest))
    with pytest.raises(UnreadablePictureError, match="4 pages"):
        read_picture(save(first, tmp_path / "b.tif", description="ImageJ=1.54\nimages=4\n"))
    thumbnail = {"save_all": True, "append_images": [first.reduce(4)], "tiffinfo": {254: 1}}
    assert np.array_equal(read_picture(save(first, tmp_path / "a.tif", **thumbnail)), first)
    read_picture(save(first, tmp_path / "spin.gif", save_all=True, append_images=rest))
    assert "spin.gif is animated" in caplog.text


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("block", "shape"),
    [
        (b"nonsense", (8, 12, 3)),
        # An orientation, and then a resolution that is text: Pillow cannot write this back.
        (
            b"II*\0" + struct.pack("<IHHHIIHHI4sI", 8, 2, 274, 3, 1, 6, 282, 2, 4, b"abc", 0),
            (12, 8, 3),
        ),
    ],
)
def test_a_malformed_exif_block(tmp_path, block, shape):
    path = save(Image.new("RGB", (12, 8)), tmp_path / "a.jpg", exif=b"Exif\0\0" + block)
    assert read_picture(path).shape == shape


def test_three_planes_are_not_guessed_to_be_three_items(model, images):
    with pytest.raises(ValueError, match=r"ambiguous.*x\[None\]"):
        model.cluster(images[0].expand(3, -1, -1))
    assert len(prepared(images[:3, 0], PictureView("photo", 3))) == 1


@pytest.mark.parametrize(
    "parts", ["ruled pen tilted", "squared", "ruled curled", "shadow pen", "table tilted"]
)
def test_photos_of_handwriting(model, images, labels, parts):
    scene, rng = (
        runpy.run_path(ROOT / "benchmarks/handwriting_scenes.py")["scene"],
        np.random.default_rng(0),
    )
    photos = [scene(digit.numpy(), rng, parts.split()) for digit in images[:15, 0]]
    assert accuracy(model.cluster(photos), labels[:15]) > 0.85


def test_pictures_as_bytes_and_file_objects(model, images, tmp_path):
    path = save(pil(images[0]), tmp_path / "a.png")
    content, expected = path.read_bytes(), model.encode_consistent(path)
    with path.open("rb") as file:
        for source in (content, bytearray(content), file, file, [io.BytesIO(content)]):
            assert torch.equal(model.encode_consistent(source), expected)
    with pytest.raises(UnreadablePictureError, match="of 7 bytes") as caught:
        model.encode_consistent(b"no file")
    assert caught.value.source == b"no file"


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# A space whose first primary is blue, and whose third is red.
BGR = SRGB.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")


@pytest.mark.parametrize(
    ("name", "channels"), [("a.png", 3), ("a.png", 4), ("a.tif", 3), ("a.webp", 3)]
)
def test_a_colour_profile_is_applied(tmp_path, name, channels):
    pixels = shaded(0, channels)
    stored = Image.fromarray(pixels[..., [2, 1, 0, 3][:channels]])
    path = save(stored, tmp_path / name, icc_profile=BGR, lossless=True)
    with Image.open(path) as opened:
        for source in (path, opened):
            assert np.abs(read_picture(source) - pixels.astype(int)).max() <= 1


@pytest.mark.parametrize(("profile", "mode"), [(SRGB, "RGB"), (b"broken", "RGB"), (BGR, "L")])
def test_other_profiles_change_nothing(tmp_path, profile, mode):
    picture = Image.fromarray(shaded(0, 3)).convert(mode)
    path = save(picture, tmp_path / "a.png", icc_profile=profile)
    assert np.array_equal(read_picture(path).squeeze(), picture)


def test_only_heic_needs_pillow_heif(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert read_picture(save(Image.new("L", (9, 9)), tmp_path / "a.jpg")).shape == (9, 9, 1)
    with pytest.raises(UnreadablePictureError, match="pillow-heif is not installed"):
        read_picture(b"\0\0\0\x18ftypheic")
