import json
import logging
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from helpers import SHORT, TINY, python, report_in, same_weights, save
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.nn import functional as F
from torch.testing import assert_close

from mvdzoo import MultiViewDisentangler
from mvdzoo.clustering import neighbours
from mvdzoo.clustering.k_means import k_means
from mvdzoo.clustering.mixture import mixture_if_better
from mvdzoo.clustering.partition import partition, regrown
from mvdzoo.data import read_dataset
from mvdzoo.data.public import load_public, load_sample
from mvdzoo.evaluation import clustering_scores
from mvdzoo.training import Recipe, fitting, load_recipe, loop, run
from mvdzoo.training.augment import augment
from mvdzoo.training.features import Features
from mvdzoo.training.recipe import DECODER_STAGES, Augmentation, Schedule
from mvdzoo.training.stages import clustering
from mvdzoo.zoo.pen import rewrite

STAGE_ONE = Recipe().without(*DECODER_STAGES)
load = MultiViewDisentangler.from_pretrained


def fit(data, n_clusters=3, **options):
    defaults = {"recipe": TINY, "progress": False, "report": False, "device": "cpu"}
    return fitting.fit(data, n_clusters, **defaults | options)


@pytest.fixture(scope="module")
def few(images, edges):
    return {"image": images[:65], "edge": edges[:65]}


@pytest.fixture(scope="module")
def trained(few):
    return fit(few)


def test_default_fit_separates_digits_with_missing_views(images, edges, labels):
    rows = torch.isin(labels, torch.tensor([0, 1, 4])).nonzero()[:, 0]
    data = {
        "image": [None if i % 3 == 0 else images[row] for i, row in enumerate(rows)],
        "edge": [None if i % 3 == 1 else edges[row] for i, row in enumerate(rows)],
    }
    model = fit(data, recipe=None, effort=0.6)
    assert clustering_scores(labels[rows], model.cluster(data))["acc"] > 90
    assert (model.familiarity(data) < 0.5).float().mean() < 0.05
    assert (model.familiarity(torch.rand(20, 28, 28)) < 0.5).all()
    assert model.config.view("edge").edge_of == "image"
    assert model.complete(data)["image"].isfinite().all()


@pytest.mark.public_data
@pytest.mark.parametrize(
    ("name", "sizes", "gaps"),
    [
        ("edge-mnist", {"0": 180, "1": 15, "4": 5}, True),
        ("edge-fmnist", {"trouser": 180, "bag": 15, "sneaker": 5}, False),
        ("edge-fmnist", {"trouser": 35, "bag": 15, "sneaker": 5}, False),
    ],
)
def test_default_fit_keeps_unequal_clusters_unequal(name, sizes, gaps, data_root):
    train = load_public(name, "train", data_root)
    rows = [np.flatnonzero(np.array(train.labels) == label)[:n] for label, n in sizes.items()]
    data = train.subset(np.concatenate(rows).tolist())
    views = {
        view: [None if gaps and item % 3 == gap else p for item, p in enumerate(pictures)]
        for gap, (view, pictures) in enumerate(data.views.items())
    }
    scores = clustering_scores(data.labels, fit(views, recipe=STAGE_ONE).cluster(views))
    assert scores["acc"] > 90
    assert scores["ari"] > 70  # one cluster for all would score 0


def test_a_seed_repeats_and_labels_change_nothing(few, trained, labels):
    before = torch.get_rng_state()
    assert same_weights(fit(read_dataset(few, labels=labels[:65])), trained)
    assert not same_weights(fit(few, seed=1), trained)
    assert torch.equal(before, torch.get_rng_state())


def test_the_saved_model_gives_the_same_outputs_and_is_not_overwritten(few, tmp_path):
    model = fit(few, out=tmp_path)
    assert torch.equal(load(tmp_path).cluster_probs(few), model.cluster_probs(few))
    assert "contrastive" in json.loads((tmp_path / "training.json").read_text())["losses"]
    with pytest.raises(FileExistsError):
        fit(few, out=tmp_path)


@pytest.mark.parametrize(
    "stage",
    ["contrastive", "partition", "clustering", "specific-1", "flow-0", "completion", "slimming"],
)
def test_a_stopped_run_resumes_to_the_same_model(few, tmp_path, monkeypatch, stage):
    slimmed = partial(fit, recipe=replace(TINY, slim_width=4, slimming=SHORT))
    unbroken = slimmed(few)
    original, saves = run.Run.save, []

    def save_then_stop(self, name, value):
        original(self, name, value)
        saves.append(name)
        if name == stage and saves.count(stage) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(run.Run, "save", save_then_stop)
    with pytest.raises(KeyboardInterrupt):
        slimmed(few, out=tmp_path)
    with pytest.raises(ValueError, match="n_clusters changed"):
        slimmed(few, 4, out=tmp_path)
    with pytest.raises(ValueError, match="pictures changed"):
        slimmed({view: batch.flip(0) for view, batch in few.items()}, out=tmp_path)
    assert same_weights(slimmed(few, out=tmp_path), unbroken)
    assert saves.count("contrastive") == 2  # nothing was trained twice


def test_a_time_budget_shortens_the_stages(few, tmp_path):
    fit(few, effort=1e4, max_minutes=0.01, out=tmp_path)
    losses = json.loads((tmp_path / "training.json").read_text())["losses"]
    assert len(losses) == 7
    assert all(0 < len(curve) < 1000 for curve in losses.values())


def test_two_processes_end_with_one_model(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(f"""
import os, torch
from mvdzoo.data.public import load_sample
from mvdzoo.training import fit
data = load_sample().subset(range(80))
model = fit(data, 3, effort=0.1, out={str(tmp_path / "run")!r}, device="cpu", report=False)
torch.save(model.state_dict(), {str(tmp_path)!r} + "/rank" + os.environ["RANK"])
""")
    launch = ("-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d")
    python(*launch, "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", script)
    assert_close(torch.load(tmp_path / "rank0"), torch.load(tmp_path / "rank1"))
    assert_close(torch.load(tmp_path / "rank0"), load(tmp_path / "run").state_dict())
    assert json.loads((tmp_path / "run/training.json").read_text())["settings"]["processes"] == 2


def test_an_unguarded_script_works_with_spawn():
    script = """
import multiprocessing, torch
multiprocessing.set_start_method("spawn")
from mvdzoo.training import fit
print(fit(torch.rand(9, 28, 28), 2, effort=0.01).n_clusters)
"""
    assert python("-c", script).stdout == "2\n"


def test_identical_pictures_train_to_finite_results(images, caplog):
    same = images[:1].repeat(12, 1, 1, 1)
    encoding = fit([same, same]).encode([same, same])
    assert encoding.consistent.isfinite().all()
    assert encoding.probs.isfinite().all()
    assert "fill only 1 of 3" in caplog.text


def test_impossible_requests_are_explained(images):
    with pytest.raises(ValueError, match="5 items cannot fill 8"):
        fit(images[:5], 8)
    with pytest.raises(ValueError, match=r"Item '6' has no view"):
        fit({"a": [*images[:6], None], "b": [*images[:6], None]})
    with pytest.raises(ValueError, match="Unknown backbone"):
        fit(images[:5], backbone="no-such-net")


def test_regrowing_takes_strays_out_of_a_cluster_and_keeps_its_id():
    torch.manual_seed(0)
    kinds = torch.tensor([0] * 100 + [2] * 100 + [0] * 20)
    points = torch.eye(8)[kinds] + 0.05 * torch.randn(220, 8)
    points[200:, 5] += 2  # an odd style of kind 0, which was put with kind 2
    first = torch.cat([kinds[:200], torch.full((20,), 2)])
    assert torch.equal(regrown(F.normalize(points), first, 10, 4), kinds)


def test_a_collapse_is_undone(few, monkeypatch, caplog, tmp_path):
    def all_into_one(self, batch_size):
        return -self.head(self.pairs.encode_pairs(batch_size)[1]).log_softmax(1)[:, 0].mean()

    monkeypatch.setattr(clustering.Clustering, "forward", all_into_one)
    recipe = replace(TINY, clustering=replace(SHORT, learning_rate=0.2))
    model = fit(few, recipe=recipe, decoders=False, out=tmp_path)
    assert json.loads((tmp_path / "training.json").read_text())["clustering_undone"]
    assert not caplog.text
    assert len(model.cluster(few).unique()) == 3


def test_the_cluster_count_is_estimated_aloud(images, caplog):
    noise = torch.rand(90, 1, 28, 28, generator=torch.Generator().manual_seed(0))
    three_kinds = 0.8 * images[:3].repeat(30, 1, 1, 1) / 255 + 0.2 * noise
    with caplog.at_level(logging.WARNING):
        assert fit(three_kinds, None, decoders=False).n_clusters == 3
    assert "Estimated 3 clusters" in caplog.text


def test_colour_with_depth_of_another_size(tmp_path):
    random = np.random.default_rng(0)
    for item in range(8):
        colour = random.integers(0, 255, (40, 30, 3), np.uint8)
        save(Image.fromarray(colour), tmp_path / f"rgb/{item}.png")
        depth = np.full((20, 24), 400 * item + 100, np.uint16)
        save(Image.fromarray(depth), tmp_path / f"depth/{item}.png")
    model = fit(tmp_path, 2)
    assert {view: drawn.shape[1] for view, drawn in model.generate([0]).items()} == {
        "depth": 1,
        "rgb": 3,
    }
    assert model.config.view("depth").white_level == 4095


def test_fine_tuning_keeps_the_base_and_its_names(model, images, labels):
    turned = F.max_pool2d(images[:400] / 255, 2, 1)  # a thicker pen
    tuned = fit(turned, None, base=model, recipe=None, effort=0.2)
    assert same_weights(model, load("edge-mnist"))
    assert (tuned.view_names, tuned.cluster_names) == (model.view_names, model.cluster_names)
    assert (tuned.cluster(turned) == labels[:400]).float().mean() > 0.96


@pytest.mark.parametrize("names", [("Image", "EDGE"), ("scan", "outline")])
def test_fine_tuning_prepares_views_of_any_name_as_the_base_does(model, digits, labels, names):
    inverted = [255 - pictures[:200] for pictures in digits.views.values()]
    data = dict(zip(names, inverted, strict=True))
    tuned = fit(data, None, base=model, recipe=None, effort=0.05, decoders=False)
    assert (tuned.cluster(data) == labels[:200]).float().mean() > 0.95


def test_one_item_with_many_poses_costs_only_its_pictures(images):
    poses = [list(images[:200]), *([image] + [None] * 199 for image in images[200:299])]
    model = fit(replace(read_dataset(poses), naming="poses"))
    assert model.encode(poses).specific["view99"][:, 0].isfinite().sum() == 1


def test_slimming_keeps_the_clusters_and_reloads(model, images, tmp_path):
    only = STAGE_ONE.without("contrastive", "clustering")
    only = replace(only, slim_width=24, slimming=Schedule(200, 100, 64, 3e-3))
    fit(images[:600], None, base=model, recipe=only, out=tmp_path)
    slim = load(tmp_path)
    assert [layer.out_channels for layer in slim.encoder.layers] == [16, 24, 24, 96]
    assert (slim.cluster(images[600:]) == model.cluster(images[600:])).float().mean() > 0.95
    with pytest.raises(ValueError, match="widths must be"):
        replace(only, slim_width=0)


def test_fine_tuning_to_other_views_and_clusters(few):
    views = {"front": few["image"], "back": few["image"].flip(3), "edge": few["edge"]}
    tuned = fit(views, 4, base="edge-mnist")
    assert tuned.generate([3]).keys() == views.keys()


@pytest.mark.parametrize("name", ["paper-resnet18", "paper-resnet34", "mvc-10"])
def test_the_papers_settings_run(name):
    recipe = replace(load_recipe(name).scaled(1e-9), size=16, frames={})
    pictures = torch.rand(3, 6, 3, 32, 32)
    model = fit(list(pictures), 2, recipe=recipe)
    assert model.encode_consistent(list(pictures)).isfinite().all()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("contrastive = { step = 3 }", "'step'"),
        ('balanced = "false"', "balanced must be true or false"),
        ("flow = { steps = 2.5 }", "steps must be a whole number"),
        ("vae = 3", "vae must be a table"),
        ('stages = ["partiton"]', "partiton"),
    ],
)
def test_a_wrong_recipe_setting_is_named(tmp_path, line, message):
    (tmp_path / "mine.toml").write_text(line)
    with pytest.raises(ValueError, match=message):
        load_recipe(tmp_path / "mine.toml")


@pytest.mark.backbone
@pytest.mark.parametrize("train_backbone", [False, True])
def test_timm_backbones(train_backbone, tmp_path):
    pictures = list(torch.rand(2, 8, 3, 50, 50))
    options = {"backbone": "resnet18.a1_in1k", "train_backbone": train_backbone}
    model = fit(pictures, 2, recipe=None, effort=0.02, out=tmp_path, **options)
    assert_close(load(tmp_path).encode_consistent(pictures), model.encode_consistent(pictures))
    assert ((tmp_path / "model.safetensors").stat().st_size > 4e7) == train_backbone


@pytest.mark.backbone
@pytest.mark.parametrize("teacher", ["vit_base_patch16_siglip_224.webli", "resnet18.a1_in1k"])
def test_a_teacher_finds_the_first_partition(teacher, monkeypatch):
    garments, kinds = load_sample("edge-fmnist"), ("trouser", "sneaker", "bag")
    rows = [[row for row, label in enumerate(garments.labels) if label == kind] for kind in kinds]
    data = garments.subset([row for some in rows for row in some[:12]])
    # The encoder's own part is noise, so only the teacher can tell the kinds apart.
    monkeypatch.setattr(Features, "graph_embedding", lambda _: torch.randn(36, 16) / 4)
    frames = load_recipe("edge-fmnist").frames
    recipe = replace(TINY, stages=("partition", "head"), teacher=teacher, frames=frames)
    model = fit(data, 3, recipe=recipe, balanced=True)
    assert clustering_scores(data.labels, model.cluster(data))["acc"] > 85


@pytest.mark.backbone
def test_a_frozen_backbone_runs_once_even_with_a_report(tmp_path, monkeypatch):
    from mvdzoo.encoders.backbones import FrozenBackbone
    from mvdzoo.report import write_report

    forward, seen = FrozenBackbone.forward, []
    monkeypatch.setattr(
        FrozenBackbone, "forward", lambda e, x: seen.append(len(x)) or forward(e, x)
    )
    pictures = torch.rand(2, 90, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    data = {"a": list(pictures[0]), "b": [None, *pictures[1, 1:]]}
    options = {"backbone": "resnet18.a1_in1k", "effort": 0.01, "report": True}
    model = fit(data, 2, recipe=None, out=tmp_path, **options)
    assert sum(seen) == 179
    write_report(model, data, tmp_path / "again.html")
    kept, again = (report_in(page)[0]["items"] for page in tmp_path.glob("*.html"))
    assert kept["group"] == again["group"]


def blobs(sizes, seed):
    generator = torch.Generator().manual_seed(seed)
    truth = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    noise = 0.08 * torch.randn(len(truth), 16, generator=generator)
    return F.normalize(torch.eye(16)[truth] + noise), truth


@given(seed=st.integers(0, 99), sizes=st.sampled_from([(180, 15, 5), (400, 20), (300, 30, 9, 9)]))
def test_a_long_large_cluster_is_not_halved(seed, sizes):
    torch.manual_seed(seed)
    points, truth = blobs(sizes, seed)
    points[truth == 0, -1] += torch.randn(sizes[0])
    halved = k_means(points, len(sizes))
    assert clustering_scores(truth, halved)["acc"] < 70
    assert clustering_scores(truth, mixture_if_better(halved, points, len(sizes)))["acc"] > 99


@given(seed=st.integers(0, 99), count=st.integers(2, 5))
def test_two_stray_items_do_not_take_a_cluster_from_a_class(seed, count):
    torch.manual_seed(seed)
    points, truth = blobs([100] * count, seed)
    points[:2] = torch.eye(16)[-1]
    found = mixture_if_better(partition(points, count, 10, 16), points, count)
    assert clustering_scores(truth[2:], found[2:])["acc"] == 100


def test_approximate_neighbours_agree_with_exact_ones(monkeypatch):
    points = F.normalize(torch.randn(4000, 4, generator=torch.Generator().manual_seed(0)))
    exact = (points @ points.T).fill_diagonal_(-2).topk(5).indices
    assert (neighbours.nearest_neighbours(points, 5) == exact).float().mean() > 0.999
    monkeypatch.setattr(neighbours, "_EXACT_UP_TO", {"cpu": 0})
    assert (neighbours.nearest_neighbours(points, 5) == exact).float().mean() > 0.97


@given(seed=st.integers(0, 99), count=st.integers(2, 9))
def test_augmentation_stays_in_range_and_can_leave_pictures_untouched(images, seed, count):
    torch.manual_seed(seed)
    changed = augment(images[:count], Augmentation(tone=0.5, untouched=0))
    assert 0 <= changed.min() < changed.max() <= 1
    assert not torch.allclose(changed, images[:count] / 255, atol=0.1)
    untouched = augment(images[:count], Augmentation(tone=0.5, untouched=1))
    assert_close(untouched, images[:count] / 255, atol=1e-4, rtol=0)


@given(seed=st.integers(0, 99))
def test_rewriting_changes_strokes_and_keeps_them_centred(images, seed):
    torch.manual_seed(seed)
    pictures = images[seed : seed + 36]
    written = rewrite(pictures)
    ink, before = (x.sum((1, 2, 3)) for x in (written, pictures))
    assert ink[:12].sum() > before[:12].sum()
    assert not torch.equal(written[12:18], pictures[12:18])
    assert (ink[18:24] > before[18:24]).all()
    assert torch.equal(written[24:], pictures[24:])
    centres = written[:18, 0].sum(2).float() @ torch.arange(28.0) / ink[:18]
    assert (centres - 14).abs().max() < 1


def test_the_handwriting_stage_moves_a_rare_style_to_its_sign(model, images, labels, monkeypatch):
    footed = images[labels == 1][:6].clone()
    footed[..., 22:24, 9:19] = 255
    data, truth = torch.cat([images[:600], footed]), labels[:600]
    misplaced = torch.cat([truth, torch.full((6,), 2)])
    monkeypatch.setattr("mvdzoo.training.stages.partition._own_partition", lambda *_: misplaced)
    recipe = Recipe(
        ("partition", "head", "projection", "handwriting"),
        judging=Schedule(150, 100, 48, 5e-3),
        learning=Schedule(80, 100, 48, 1e-3),
    )
    before = fit(data, None, base=model, recipe=recipe.without("handwriting"))
    assert (before.cluster(footed) == 2).sum() >= 5
    tuned = fit(data, None, base=model, recipe=recipe)
    assert (tuned.cluster(footed) == 1).sum() >= 5
    assert (tuned.cluster(images[600:]) == labels[600:]).float().mean() > 0.9
