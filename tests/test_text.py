"""Text as a view. The tests with a backbone draw their own pictures: coloured shapes."""

import html
import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ROOT, python
from huggingface_hub import hf_hub_download
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from torch.nn import functional as F

from mvdzoo import Gallery, MultiViewDisentangler, Text
from mvdzoo.clustering.mismatch import item_suspicions
from mvdzoo.clustering.text import joined_points
from mvdzoo.data.batch import Batch
from mvdzoo.encoders.text import text_vectors
from mvdzoo.training import fit
from mvdzoo.views.text import MAX_CHARACTERS, plain, sentences

load = MultiViewDisentangler.from_pretrained
SHAPES = list(product(("red", "green", "blue"), ("circle", "triangle")))
NAMES = [f"a {colour} {shape}" for colour, shape in SHAPES]
TITLES = [
    "Aurora lamp",
    "Borealis sofa",
    "Cumulus kettle",
    "Delta drill",
    "Echo tent",
    "Fjord boot",
]


def draw(colour, shape, radius=70):
    image = Image.new("RGB", (224, 224), "white")
    sides = 3 if shape == "triangle" else 60
    ImageDraw.Draw(image).regular_polygon((112, 112, radius), sides, fill=colour)
    return image


@pytest.fixture(scope="module")
def photos():
    return load("photos")


@pytest.fixture(scope="module")
def pictures():
    return [draw(*shape) for shape in SHAPES]


def first(result):
    return [ids[0] for ids in result[1]]


def test_text_holds_one_entry_for_each_item():
    text = Text(["<b>a</b>", None, np.nan, pd.NA, " ", "<p>&nbsp;</p>", ["b.", None, "c"]])
    assert list(text) == ["<b>a</b>", *[None] * 5, "b.\nc"]
    assert list(text[[6, 1]]) == ["b.\nc", None]
    assert list(Text("one string")) == ["one string"]
    assert list(Text(pd.Series(["x", None], index=[5, 3]))) == ["x", None]
    with pytest.raises(TypeError, match="item 1 is 7"):
        Text(["a", 7])
    with pytest.raises(ValueError, match="limit"):
        Text("a" * (MAX_CHARACTERS + 1))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Warm. • Full zip • Dr. Martens, ca. 5 kg",
            ["Warm.", "Full zip", "Dr. Martens, ca. 5 kg"],
        ),
        (
            '<p class="a">Soft\n<b>wool</b></p><ul><li>Red</li><li>XL</ul>',
            ["Soft wool", "Red", "XL"],
        ),
        ("&lt;p&gt;Tea &amp;amp; cups&lt;/p&gt;", ["Tea & cups"]),
        ("<style>p {color: red}</style>Mug<!-- old --><script>track()</script>", ["Mug"]),
        ("for dogs <5 kg, or cats >2 kg", ["for dogs <5 kg, or cats >2 kg"]),
    ],
)
def test_sentences_are_what_a_reader_sees(text, expected):
    assert sentences(text) == expected


@given(st.lists(st.text("abc XY12.,'\"", min_size=1), min_size=1, max_size=5))
def test_markup_changes_no_word(lines):
    marked = "".join(f"<li><span id='x'>{html.escape(line)}</span></li>" for line in lines)
    assert plain(marked).split() == " ".join(lines).split()


def grouped_rows(seed, count=120):
    torch.manual_seed(seed)
    return F.normalize(torch.randn(6, 32)[torch.arange(count) % 6] + 0.7 * torch.randn(count, 32))


@given(st.integers(0, 1000))
def test_text_counts_in_grouping_only_if_it_agrees_with_the_pictures(seed):
    points, text = grouped_rows(seed), grouped_rows(seed + 1)
    useful = joined_points(points, Batch.whole({"title": text}), points)
    assert useful[:, 32:].norm(dim=1).min() > 0.5
    for useless in (text[torch.randperm(120)], text[:1].expand(120, -1)):
        assert joined_points(points, Batch.whole({"title": useless}), points) is points


def test_an_item_without_text_stays_in_its_group():
    points, text, has = grouped_rows(0), grouped_rows(1), torch.arange(120) >= 60
    joined = joined_points(points, Batch({"title": text[has]}, has[:, None]), points)
    nearest = (joined[~has] @ joined[has].T).argmax(1)
    assert (nearest % 6 == torch.arange(60) % 6).all()
    assert joined[~has, 32:].norm(dim=1).min() > 0.4


def test_swapped_titles_are_suspect_and_like_products_are_not():
    codes = grouped_rows(0)
    titles = F.normalize(codes + 0.15 * torch.randn(120, 32))[[1, 0, *range(2, 120)]]
    front = Batch.whole({"front": codes})
    found = item_suspicions(Batch(front.values, front.present, Batch.whole({"title": titles})))
    assert (found["title"].margin > 0).nonzero().flatten().tolist() == [0, 1]
    assert not found["front"].margin.any()


def test_a_model_without_a_text_tower_names_one_that_has(model):
    with pytest.raises(ValueError, match="'photos'"):
        model.encode_consistent(Text("seven"))
    with pytest.raises(FileNotFoundError, match="Text"):
        model.encode_consistent("blue hoodie")


def test_text_is_reachable_from_torch_hub():
    assert list(torch.hub.load(str(ROOT), "Text", ["a", None], source="local")) == ["a", None]


@pytest.mark.backbone
def test_the_tower_and_the_tokenizer_agree_with_open_clip():
    open_clip = pytest.importorskip("open_clip")
    pytest.importorskip("transformers")
    texts = ["Blue HOODIE", "men's full-zip jacket, size_XL (2 pockets)!", "Grüner Apfel"]
    repo = "timm/ViT-B-16-SigLIP"
    files = [hf_hub_download(repo, f"tokenizer{x}.json") for x in ("", "_config")]
    tokens = open_clip.tokenizer.HFTokenizer(str(Path(files[0]).parent), 64, "canonicalize")(texts)
    with torch.no_grad():
        theirs = open_clip.create_model(f"hf-hub:{repo}").encode_text(tokens)
    assert F.cosine_similarity(text_vectors(texts), theirs).min() > 0.999


@pytest.mark.backbone
def test_photos_alone_do_not_load_the_tower():
    script = (
        "import sys, torch, mvdzoo; model = mvdzoo.MultiViewDisentangler.from_pretrained('photos');"
        "gallery, x = mvdzoo.Gallery(model), torch.rand(1, 3, 32, 32);"
        "gallery.add(x); gallery.search(x); assert 'sentencepiece' not in sys.modules"
    )
    python("-c", script)


@pytest.mark.backbone
def test_long_text_is_read_to_its_end():
    filler = "Shipping is free. " * 300, "and so on " * 40
    ends = text_vectors(["A red tractor.", "A yellow banana."])
    for start in filler:
        found = text_vectors([start + "A red tractor.", start + "A yellow banana."]) @ ends.T
        assert found.argmax(0).tolist() == [0, 1]


@pytest.mark.backbone
def test_words_find_pictures_or_say_that_nothing_matches(photos, pictures, tmp_path):
    gallery = Gallery(photos)
    gallery.add(pictures, NAMES)
    gallery.save(tmp_path / "shapes.gallery")
    scores, ids = Gallery.load(tmp_path / "shapes.gallery", photos).search(
        Text([*NAMES, "a horse"])
    )
    assert [row[0] for row in ids[:-1]] == NAMES
    assert scores[:-1, 0].min() > 0.5 > scores[-1, 0]
    assert (scores.diff() <= 0).all()


@pytest.mark.backbone
def test_an_item_is_found_by_either_view_and_its_text_leaves_photo_search_alone(photos, pictures):
    plain_items, titled, mixed = Gallery(photos), Gallery(photos), Gallery(photos)
    plain_items.add(pictures, NAMES)
    titled.add({"image": pictures, "title": Text(TITLES)}, NAMES)
    queries = [draw(*SHAPES[0], 90), draw(*SHAPES[5], 90)]
    before, after = plain_items.search(queries), titled.search(queries)
    assert before[1] == after[1]
    torch.testing.assert_close(before[0], after[0], atol=1e-3, rtol=0)
    assert first(titled.search(Text(TITLES + NAMES))) == NAMES * 2
    mixed.add(Text(NAMES), NAMES)
    mixed.add(Image.effect_noise((224, 224), 60), "noise")
    assert first(mixed.search(queries)) == [NAMES[0], NAMES[5]]
    assert first(mixed.search(Text("blue circle"))) == ["a blue circle"]
    assert len(mixed.search_by_id(NAMES[0])[1][0]) == 5


@pytest.mark.backbone
def test_every_method_takes_text_with_gaps(photos, pictures):
    titles = [NAMES[0], NAMES[4], None, NAMES[3], NAMES[1], NAMES[5]]
    x = {"front": [None, *pictures[1:]], "title": Text(titles)}
    encoding = photos.encode(x)
    torch.testing.assert_close(encoding.consistent[:1], photos.encode_consistent(Text(NAMES[0])))
    assert encoding.familiarity.isnan().tolist() == [True, *[False] * 5]
    assert list(encoding.specific) == ["front"]
    margins = photos.mismatch(x)["title"]
    assert (margins > 0).nonzero().flatten().tolist() == [1, 4]
    assert margins[2].isnan()
    groups = photos.cluster(Text(["a cat", "a truck", "a kitten", "a lorry"]), n_clusters=2)
    assert groups[0] == groups[2] != groups[1] == groups[3]
    with pytest.raises(ValueError, match="cannot write text"):
        photos.complete(x)


@pytest.mark.backbone
def test_a_fit_learns_words_that_siglip_does_not_know(tmp_path):
    # Sorted by kind, as files often are: the held-out items must still be of all kinds.
    shapes = [draw(*shape, radius) for shape in SHAPES for radius in range(50, 100, 10)]
    captions = [[title, f"The {title}."] for title in TITLES for _ in range(5)]
    data = {"photo": [*shapes, None], "caption": Text([*captions, "no picture"])}
    fitted = fit(data, 6, decoders=False, out=tmp_path, progress=False)
    record = json.loads((tmp_path / "training.json").read_text())["captions"]
    assert record["after"] > record["before"]
    model = load(tmp_path)
    assert model.fingerprint() == fitted.fingerprint()
    new = [draw(*shape, 75) for shape in SHAPES]
    gallery = Gallery(model)
    gallery.add(new, TITLES)
    assert first(gallery.search(Text(TITLES))) == TITLES
    assert (model.cluster({"caption": Text(TITLES)}) == model.cluster(new)).sum() >= 5

    later = Gallery(fit({"photo": new}, 2, base=model, decoders=False, progress=False))
    later.add(new, TITLES)
    assert first(later.search(Text(TITLES))) == TITLES


@pytest.mark.backbone
def test_words_find_photos_in_a_gallery_of_version_1():
    """Commit 46e236b wrote it, of three plain colours."""
    gallery = Gallery.load(ROOT / "tests/format_2/colours.gallery")
    assert first(gallery.search(Text(["green", "blue", "red"]))) == ["1", "2", "0"]


@pytest.mark.backbone
@pytest.mark.parametrize("with_vectors", [False, True])
def test_text_is_fitted_alone_or_beside_vectors(with_vectors, tmp_path):
    kinds = (["cat", "dog", "puppy", "kitten"], ["car", "truck", "bus", "van"])
    words = [f"a {size} {word}" for kind in kinds for word in kind for size in ("small", "big")]
    numbers = np.random.default_rng(0).normal(size=(16, 3)) + 5 * (np.arange(16) >= 8)[:, None]
    data = {"words": Text(words)} | ({"numbers": numbers} if with_vectors else {})
    fit(data, 2, out=tmp_path, progress=False)
    model = load(tmp_path)
    clusters = model.cluster(data)
    assert clusters.tolist() == [clusters[0]] * 8 + [1 - clusters[0]] * 8
    assert torch.equal(model.cluster(Text(["a brown dog", "a red truck"])), clusters[[0, 8]])
    if with_vectors:
        assert list(model.complete({"words": Text("a dog")})) == ["numbers"]
        with pytest.raises(ValueError, match="cannot write text"):
            model.complete({"numbers": numbers})
