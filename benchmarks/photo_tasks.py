"""The photo sets, their tasks, and the plain scripts that the photo models are compared with."""

import hashlib
import random
import re
import zipfile

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from sklearn.cluster import KMeans
from torch.nn import functional as F

from mvdzoo import Gallery, MultiViewDisentangler
from mvdzoo.devices import has_fast_bfloat16
from mvdzoo.encoders.cells import COUNT
from mvdzoo.encoders.frozen import saved_state
from mvdzoo.encoders.pretrained import PhotoEncoder
from mvdzoo.evaluation import clustering_scores

SEVEN = ("phone", "back", "alt", "desk", "grocery", "shop", "office")


class Sets:
    """Each attribute maps photos' paths to their labels."""

    def __init__(self, data, work):
        for name in ("grocery", "shop", "office", "eth-80", "coil-20-proc"):
            if not (work / name).exists():
                zipfile.ZipFile(data / f"{name}.zip").extractall(work)

        def labelled(pattern, label):
            return {path: label(path) for path in sorted(work.glob(pattern))}

        self.catalogue = labelled("grocery/catalogue/*", lambda path: path.stem)
        self.train, self.test, self.store, self.desk = (
            labelled(f"{folder}/*/*", lambda path: path.parent.name)
            for folder in ("grocery/train", "grocery/test", "office/store", "office/desk")
        )
        self.main, self.back, self.alt = (
            labelled(f"shop/*_{view}.jpg", lambda path: path.stem.split("_")[0])
            for view in ("main", "back", "alt1")
        )
        draw = random.Random(0).sample
        objects = sorted(path for path in work.glob("eth-80/*") if path.is_dir())
        self.eth = {p: o.name for o in objects for p in draw(sorted(o.glob("*.jpg")), 4)}
        self.coil = {
            work / f"coil-20-proc/obj{n}__{pose}.png": str(n)
            for n in range(1, 21)
            for pose in range(0, 72, 6)
        }

    def searches(self):
        """Queries and gallery."""
        return {
            "phone": (self.test, self.catalogue),
            "back": (self.back, self.main),
            "alt": (self.alt, self.main),
            "desk": (self.desk, self.store),
            "eth_object": _against_first(self.eth),
            "coil_object": _against_first(self.coil),
        }

    def groupings(self):
        """Views and labels."""
        pictures = {"grocery": self.test, "office": self.store | self.desk, "coil": self.coil}
        tasks = {name: ({"image": list(x)}, list(x.values())) for name, x in pictures.items()}
        views = {"main": list(self.main), "back": list(self.back)}
        tasks["shop"] = (views, _kinds(self.main))
        return tasks | {"eth": ({"image": list(self.eth)}, _kinds(self.eth))}


def _kinds(photos):
    return [re.match("[a-z]+", label)[0] for label in photos.values()]


def _against_first(photos):
    gallery = {path: label for label, path in {v: k for k, v in reversed(photos.items())}.items()}
    return {path: label for path, label in photos.items() if path not in gallery}, gallery


def remembered(function, folder):
    """`function` of uint8 pictures, computed once for each picture and kept in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)

    def recall(pictures):
        names = (hashlib.sha1(picture.contiguous().numpy()).hexdigest() for picture in pictures)
        files = [folder / f"{name}.npy" for name in names]
        if new := [row for row, file in enumerate(files) if not file.exists()]:
            for row, features in zip(new, function(pictures[new]), strict=True):
                np.save(files[row], features.numpy())
        return torch.from_numpy(np.stack([np.load(file) for file in files]))

    return recall


def remember_features(work):
    """Let the photo encoders see each picture once, however many tasks use it."""
    compute, with_cells = PhotoEncoder.features, PhotoEncoder.with_cells

    def is_the_zoos(encoder):
        return encoder.layout is None and len(saved_state(encoder.towers)) == 0

    def features(self, pictures):
        recall = remembered(lambda new: compute(self, new), work / "features" / self.kind)
        return recall(pictures) if len(pictures) and is_the_zoos(self) else compute(self, pictures)

    def features_and_cells(self, pictures):
        def joined(new):
            rows, cells = with_cells(self, new)
            return torch.cat([rows, cells.flatten(1)], 1)

        if not is_the_zoos(self):
            return with_cells(self, pictures)
        both = remembered(joined, work / "features" / f"{self.kind}-cells")(pictures)
        rows, cells = both.tensor_split([self.parts.dim], 1)
        return rows, cells.unflatten(1, (len(self.towers), COUNT, -1))

    PhotoEncoder.features, PhotoEncoder.with_cells = features, features_and_cells


class Model:
    def __init__(self, model):
        is_name = isinstance(model, str)
        self.model = MultiViewDisentangler.from_pretrained(model) if is_name else model

    def codes(self, paths):
        return self.model.encode_consistent(paths)

    def nearest(self, queries, known):
        gallery = Gallery(self.model)
        gallery.add(known)
        return [int(ids[0]) for ids in gallery.search(queries, top=1)[1]]

    def partitions(self, views, count):
        return [self.model.cluster(views, n_clusters=count)]


class Script:
    """Squeeze to 224×224, run the backbone, then cosine similarity or k-means."""

    def __init__(self, name, work=None):
        if name == "dinov2":
            options = {"model_name": "vit_small_patch14_dinov2.lvd142m", "img_size": 224}
        else:
            file = hf_hub_download(
                "timm/vit_base_patch32_clip_224.openai", "open_clip_model.safetensors"
            )
            options = {"model_name": "vit_base_patch32_clip_quickgelu_224.openai"}
            options["pretrained_cfg_overlay"] = {"file": file}
        self.network = timm.create_model(pretrained=True, num_classes=0, **options).eval()
        self.encode = remembered(self._encode, work / "features" / name) if work else self._encode

    @torch.no_grad()
    def _encode(self, pictures):
        mean, std = (torch.tensor(self.network.pretrained_cfg[key]) for key in ("mean", "std"))
        with torch.autocast("cpu", enabled=has_fast_bfloat16(pictures.device)):
            features = self.network(((pictures / 255 - mean) / std).permute(0, 3, 1, 2))
        return F.normalize(features.float())

    def codes(self, paths):
        def read(batch):
            images = [Image.open(path).convert("RGB").resize((224, 224)) for path in batch]
            return torch.from_numpy(np.stack(images))

        return torch.cat([self.encode(read(paths[i : i + 16])) for i in range(0, len(paths), 16)])

    def nearest(self, queries, known):
        return (self.codes(queries) @ self.codes(known).T).argmax(1).tolist()

    def partitions(self, views, count):
        return k_means_runs(sum(map(self.codes, views.values())), count)


def k_means_runs(codes, count):
    points = F.normalize(codes).numpy()
    return [KMeans(count, n_init=1, random_state=seed).fit_predict(points) for seed in range(10)]


def recall(contender, queries, gallery):
    labels = list(gallery.values())
    found = contender.nearest(list(queries), list(gallery))
    right = [labels[row] == label for row, label in zip(found, queries.values(), strict=True)]
    return round(100 * float(np.mean(right)), 1)


def accuracy(labels, partitions):
    return round(float(np.mean([clustering_scores(labels, p)["acc"] for p in partitions])), 1)


def task_scores(contender, sets):
    scores = {name: recall(contender, *task) for name, task in sets.searches().items()}
    for name, (views, labels) in sets.groupings().items():
        scores[name] = accuracy(labels, contender.partitions(views, len(set(labels))))
    return scores | {"mean": round(float(np.mean([scores[name] for name in SEVEN])), 1)}
