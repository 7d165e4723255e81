"""Words as SigLIP's vectors: the user's, and those that ship with the photo model."""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.checkpoints.registry import WEIGHTS_FOLDER
from mvdzoo.chunks import in_chunks

FILE = WEIGHTS_FOLDER / "vocabulary.npz"  # benchmarks/make_vocabulary.py makes it
CONTEXTS = (
    "a photo of {}",
    "a product photo of {}",
    "a satellite image of {}",
    "a microscope image of {}",
    "an x-ray of {}",
    "a drawing of {}",
    "a painting of {}",
    "a screenshot of {}",
)
# A cosine by which some plain word beats an item's best name. Most photos of a named class stay
# below it, and most from another data set lie above.
_NO_FIT, _SOFTNESS = 0.05, 0.01


@functools.cache
def _shipped() -> tuple[list[str], Tensor, Tensor]:
    with np.load(FILE) as file:
        vectors = torch.from_numpy(file["codes"] * file["steps"] + file["mean"])
        return file["words"].tolist(), F.normalize(vectors), torch.from_numpy(file["contexts"])


def shipped_words() -> tuple[list[str], Tensor]:
    return _shipped()[:2]


def read_words(words: Sequence[str], meaning: Tensor) -> Tensor:
    """Unit vectors of the words: bare, as a photo's caption, and as one of pictures like these."""
    from mvdzoo.encoders.text import text_vectors  # only words should wait for it

    context = CONTEXTS[int((_shipped()[2] @ meaning.mean(0)).argmax())]
    forms = ("{}", CONTEXTS[0], context)
    return F.normalize(
        torch.stack([text_vectors(map(form.format, words)) for form in forms]).sum(0)
    )


def fit_of(cosines: Tensor, meaning: Tensor) -> Tensor:
    """Below 0.5 where none of an item's `cosines` with the names is near that of its best word."""
    vectors = _shipped()[1]
    best = in_chunks(lambda rows: (rows @ vectors.T).amax(1), len(vectors), meaning)
    return ((cosines.amax(1) - best + _NO_FIT) / _SOFTNESS).sigmoid()
