from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import pil, save
from scipy.io import savemat
from torch.utils.data import TensorDataset

from mvdzoo.data import read_dataset


def test_a_corrupt_picture_stops_the_run_or_is_skipped_in_step(model, images, tmp_path):
    for index in range(5):
        save(pil(images[index]), tmp_path / f"{index}.png")
    (tmp_path / "2.png").write_text("broken")
    with pytest.raises(ValueError, match=r"2\.png"):
        model.cluster(tmp_path)
    data = read_dataset(tmp_path, skip_unreadable=True)
    assert data.ids == ["0.png", "1.png", "3.png", "4.png"]
    assert torch.equal(model.cluster(data), model.cluster(images[[0, 1, 3, 4]]))


def cell(*arrays):
    cells = np.empty((1, len(arrays)), object)
    for index, array in enumerate(arrays):
        cells[0, index] = array
    return cells


@pytest.mark.parametrize(
    ("name", "arrays"),
    [
        ("a.npz", lambda a, b, y: {"view_0": a, "view_1": b, "labels": y, "n_views": 2}),
        ("a.npz", lambda a, b, y: {"edge": b, "image": a, "y": y}),
        ("a.mat", lambda a, b, y: {"X1": a[..., None] / 255, "X2": b[..., None] / 255, "Y": y}),
        ("a.mat", lambda a, b, y: {"X": cell(a * 1.0, b * 1.0), "Y": y * 1.0}),
        ("a.mat", lambda a, b, y: {"X1": a.transpose(1, 2, 0), "X2": b.transpose(1, 2, 0), "Y": y}),
    ],
)
def test_array_files(model, digits, images, edges, labels, tmp_path, name, arrays):
    content = arrays(images[:9, 0].numpy(), edges[:9, 0].numpy(), labels[:9].numpy())
    path = tmp_path / name
    savemat(path, content) if Path(name).suffix == ".mat" else np.savez(path, **content)
    data = read_dataset(path)
    assert data.labels == digits.labels[:9]
    torch.testing.assert_close(model.encode_specific(data), model.encode_specific(images[:9]))


def test_torch_datasets(model, digits, images, edges, labels):
    expected = model.cluster(images[:20])
    for tensors in ((images, labels), (images, edges, labels), (images, edges)):
        data = read_dataset(TensorDataset(*(tensor[:20] for tensor in tensors)))
        assert torch.equal(model.cluster(data), expected)
        assert list(data.labels or []) == (digits.labels[:20] if tensors[-1] is labels else [])


class Samples(torch.utils.data.Dataset):
    def __init__(self, sample, images, labels):
        self.sample, self.images, self.labels = sample, images, labels

    def __len__(self):
        return 40

    def __getitem__(self, index):
        return self.sample(self.images[index], int(self.labels[index]), index)


@pytest.mark.parametrize(
    ("sample", "views"),
    [
        (lambda x, y, i: (x, y, i), 1),
        (lambda x, y, i: (i, pil(x), torch.tensor([y])), 1),
        (lambda x, y, i: (x, np.int64(y), f"cats/{i}.png"), 1),
        (lambda x, y, i: (x, y, torch.zeros(3)), 1),
        (lambda x, y, i: (x, {"boxes": torch.zeros(9, 4), "label": y}), 1),
        (lambda x, y, i: {"pixel_values": x / 255, "target": y, "path": Path(f"{i}.jpg")}, 1),
        (lambda x, y, i: ([x, x], y, torch.tensor(i)), 2),
        (lambda x, y, i: {"views": (x, x), "index": i, "label": y}, 2),
    ],
)
def test_samples_of_other_libraries(model, digits, images, labels, sample, views):
    data = read_dataset(Samples(sample, images, labels))
    assert (list(data.labels), len(data.view_names)) == (digits.labels[:40], views)
    assert torch.equal(
        model.cluster(data), model.cluster([images[:40]] * 2 if views == 2 else images[:40])
    )


def test_an_index_is_not_a_label(images, labels):
    assert read_dataset(Samples(lambda x, y, i: (x, i), images, labels)).labels is None


@pytest.mark.parametrize(
    "sample",
    [
        lambda x, y, i: ([x[0, 14] / 255, x[0, 9, :20] / 255], np.array([y]), torch.tensor(i)),
        lambda x, y, i: (x[0, 14], x[0, 9, :20], torch.eye(10)[y]),
    ],
)
def test_samples_of_feature_vectors(images, labels, sample):
    data = read_dataset(Samples(sample, images, labels))
    assert [column.shape for column in data.views.values()] == [(40, 28), (40, 20)]
    assert (
        len(set(data.labels)) == len(set(zip(data.labels, labels[:40].tolist(), strict=True))) > 5
    )


def test_a_files_only_array_is_the_first_view_unless_it_names_another(
    model, images, edges, tmp_path
):
    for name, given in (("scans", images[:9]), ("edge", {"edge": edges[:9]})):
        np.savez(tmp_path / "a.npz", **{name: (edges if name == "edge" else images)[:9].numpy()})
        torch.testing.assert_close(
            model.encode_consistent(tmp_path / "a.npz"), model.encode_consistent(given)
        )
