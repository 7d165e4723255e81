"""The zoo's public data sets, in their official layouts, with our views and splits."""

import gzip
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

import numpy as np
import torch

from mvdzoo.data.dataset import MultiViewDataset, Row, from_rows, natural_order
from mvdzoo.files import PathLike, atomic_path
from mvdzoo.views.picture import edge_view

SPLITS = ("train", "test")
CACHE = Path.home() / ".cache" / "mvdzoo"
_SAMPLES = Path(__file__).parent / "samples"
_GROUPING_SEED = 0
_GARMENTS = "t-shirt trouser pullover dress coat sandal shirt sneaker bag ankle-boot"
_COIL = "https://www.cs.columbia.edu/CAVE/databases/SLAM_coil-20_coil-100"

# Columbia publishes no checksums. docs/install.md says where these are from.
_COIL_20 = (
    f"{_COIL}/coil-20/coil-20-proc.zip",
    "517c5594820eb40066ba0ff6842e7f09392bf7fde849bf9cb9c28445b0f29e88",
)
_COIL_100 = (
    f"{_COIL}/coil-100/coil-100.zip",
    "fcb4b8b01c0778f416d8d7a09f45082c4f7075cc74743dcddd5c44307bd4afe7",
)


@dataclass(frozen=True)
class _IdxSet:
    folder: str
    torchvision_name: str
    classes: tuple[str, ...]


@dataclass(frozen=True)
class _PoseSet:
    folder: str
    download: tuple[str, str] | None  # its URL and SHA-256
    views: int
    file_name: str  # its groups: the object, its class, and the number that decides the split
    is_test: Callable[[int, list[int]], bool]  # given that number, and all of its class's in order


_IDX_SETS = {
    "edge-mnist": _IdxSet("mnist", "MNIST", tuple("0123456789")),
    "edge-fmnist": _IdxSet("fashion-mnist", "FashionMNIST", tuple(_GARMENTS.split())),
}
_COIL_NAME = r"((obj\d+))__(\d+)\.(?:png|ppm|pgm)"
_POSE_SETS = {
    "coil-20": _PoseSet("coil-20-proc", _COIL_20, 2, _COIL_NAME, lambda n, _: n % 6 == 0),
    "coil-100": _PoseSet("coil-100", _COIL_100, 3, _COIL_NAME, lambda n, _: n % 30 == 0),
    "eth-80": _PoseSet(
        "eth-80",
        None,
        3,
        r"(([a-z]+)(\d+))-\d+-\d+\.(?:png|jpg)",
        lambda n, numbers: n in numbers[-3:],
    ),
}
PUBLIC_SETS = (*_IDX_SETS, *_POSE_SETS)


def load_public(name: str, split: str, root: PathLike | None = None) -> MultiViewDataset:
    """One split of a public data set.

    `root` holds the download, packed or not. Without it, the data is fetched into `CACHE`.
    """
    if name not in PUBLIC_SETS or split not in SPLITS:
        raise ValueError(f"Give one of {PUBLIC_SETS} and one of {SPLITS}, not {name!r}, {split!r}.")
    folder = None if root is None else Path(root).expanduser()
    if name in _IDX_SETS:
        return _load_idx(_IDX_SETS[name], split, folder)
    return _load_poses(name, split, folder)


def load_sample(name: str = "edge-mnist") -> MultiViewDataset:
    """The first test pictures of `edge-mnist` or `edge-fmnist`, which ship with the package."""
    if name not in _IDX_SETS:
        raise ValueError(f"There is a sample of {tuple(_IDX_SETS)}, but not of {name!r}.")
    with np.load(_SAMPLES / f"{name}.npz") as sample:
        return _with_edges(sample["images"], sample["labels"], _IDX_SETS[name].classes)


def class_names(name: str, dataset: MultiViewDataset) -> list[str]:
    """The classes in their official order."""
    if name in _IDX_SETS:
        return list(_IDX_SETS[name].classes)
    return sorted({str(label) for label in dataset.labels or ()}, key=natural_order)


def pose_files(name: str, root: PathLike | None = None) -> list[tuple[Path, str, str, int]]:
    """Every picture of a set of poses: its path, object, class and number."""
    source = _POSE_SETS[name]
    files = sorted(_unpacked(source, root).rglob("*.*"), key=lambda file: natural_order(file.name))
    matches = ((file, re.fullmatch(source.file_name, file.name)) for file in files)
    found = {m[0]: (file, m[1], m[2], int(m[3])) for file, m in matches if m}
    if not found:
        raise FileNotFoundError(f"{root} holds no pictures of {name}.")
    return list(found.values())


def _with_edges(
    images: np.ndarray, labels: np.ndarray, classes: tuple[str, ...]
) -> MultiViewDataset:
    pictures = torch.tensor(images).view(-1, 1, 28, 28)
    return MultiViewDataset(
        ids=[str(index) for index in range(len(labels))],
        views={"image": pictures, "edge": edge_view(pictures)},
        labels=[classes[label] for label in labels],
    )


@contextmanager
def _failing_download(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, HTTPException) as error:
        raise OSError(
            f"Cannot get {what}: {error}. Fetch it yourself, and pass its folder."
        ) from error


def _load_idx(source: _IdxSet, split: str, root: Path | None) -> MultiViewDataset:
    if root is None:
        import torchvision

        with _failing_download(source.torchvision_name):  # torchvision checks the files' MD5
            getattr(torchvision.datasets, source.torchvision_name)(CACHE, download=True)
        root = CACHE
    prefix = "train" if split == "train" else "t10k"
    folders = (root / source.folder, root / source.torchvision_name / "raw", root)

    def read(name: str, header: int) -> np.ndarray:
        for file in (folder / (name + ending) for folder in folders for ending in ("", ".gz")):
            if file.is_file():
                raw = file.read_bytes()
                raw = gzip.decompress(raw) if file.suffix == ".gz" else raw
                return np.frombuffer(raw, np.uint8, offset=header)
        raise FileNotFoundError(f"There is no {name} in {root} or {root / source.folder}.")

    images, labels = read(f"{prefix}-images-idx3-ubyte", 16), read(f"{prefix}-labels-idx1-ubyte", 8)
    return _with_edges(images, labels, source.classes)


def _unpacked(source: _PoseSet, root: PathLike | None) -> Path:
    archive = Path(root or CACHE) / f"{source.folder}.zip"
    if root is not None and (not archive.is_file() or Path(root, source.folder).is_dir()):
        return Path(root, source.folder) if Path(root, source.folder).is_dir() else Path(root)
    if not archive.is_file():
        if source.download is None:
            raise FileNotFoundError(f"Download {source.folder} yourself, and pass its folder.")
        url, sha256 = source.download
        with atomic_path(archive) as scratch, _failing_download(url):
            torch.hub.download_url_to_file(url, str(scratch), hash_prefix=sha256)
    folder = CACHE / f"{source.folder}-{archive.stat().st_size}"
    if not folder.is_dir():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            shutil.unpack_archive(archive, unpacked := Path(scratch, "unpacked"))
            try:
                unpacked.rename(folder)
            except OSError:
                if not folder.is_dir():  # or else another process was quicker
                    raise
    return folder


def _load_poses(name: str, split: str, root: Path | None) -> MultiViewDataset:
    """Split the pictures first, then group each object's poses: no picture is in both splits."""
    source, files = _POSE_SETS[name], pose_files(name, root)
    numbers = defaultdict(set)
    for _, _, label, number in files:
        numbers[label].add(number)
    objects = defaultdict(list)
    for path, subject, label, number in files:
        if source.is_test(number, sorted(numbers[label])) == (split == "test"):
            objects[subject, label].append(path)
    rows = []
    random = np.random.RandomState(_GROUPING_SEED)  # its stream is fixed across NumPy releases
    for (subject, label), paths in objects.items():
        order = random.permutation(len(paths))[: len(paths) - len(paths) % source.views]
        rows += [
            Row(f"{subject}-{place // source.views}", "", paths[index], label)
            for place, index in enumerate(order)
        ]
    return from_rows(rows, "poses")
