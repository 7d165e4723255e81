"""The model that users hold."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from mvdzoo import generation
from mvdzoo.checkpoints.cards import default_card
from mvdzoo.checkpoints.sources import locate
from mvdzoo.checkpoints.storage import refuse_to_overwrite, write_checkpoint
from mvdzoo.data.inputs import Chunk, Inputs
from mvdzoo.devices import DeviceLike, resolve_device
from mvdzoo.files import PathLike
from mvdzoo.inference import Key, collect, shared_features, specific_codes, view_latents
from mvdzoo.networks.disentangler import DisentanglerNetwork


@dataclass(frozen=True)
class Encoding:
    consistent: Tensor
    probs: Tensor
    specific: dict[str, Tensor]


class MultiViewDisentangler(DisentanglerNetwork):
    """Separates what an item's views share from what each view alone has.

    `x` is a mapping from view name to batch, a list of 4-D batches in view order, a bare batch
    or picture (the first view), a data set, or a path that `read_dataset` reads. A batch is a
    tensor, an array, or a list of paths or PIL images with None for a missing view. Results are
    on the model's device, in the order of the input.
    """

    card: str | None = None
    show_progress = False  # draw a bar on stderr during long calls

    @classmethod
    def from_pretrained(
        cls, source: PathLike, *, device: DeviceLike = "cpu", revision: str | None = None
    ) -> Self:
        """Load a zoo name, a folder, or a Hub repo given as "owner/repo"."""
        target = resolve_device(device)
        checkpoint = locate(source, revision)
        with torch.random.fork_rng(
            devices=[]
        ):  # loading must not shift the caller's random numbers
            model = cls(checkpoint.config)
        checkpoint.load_into(model.own_layers())
        model.card = checkpoint.card()
        return model.to(target).eval()

    @property
    def view_names(self) -> tuple[str, ...]:
        return self.config.view_names

    @property
    def cluster_names(self) -> tuple[str, ...]:
        return self.config.cluster_names

    @property
    def n_clusters(self) -> int:
        return len(self.config.cluster_names)

    def encode_consistent(self, x: Any) -> Tensor:
        """[N, D]: what the views share. Compare items by cosine similarity."""
        return self._from_features(x, self.projection)

    def encode_specific(self, x: Any) -> dict[str, Tensor]:
        """{view: [N, d]}: what only that view has. Rows are NaN where the view is missing."""
        return self._encode(x, {})[0]

    def cluster(self, x: Any) -> Tensor:
        """[N]: each item's cluster id."""
        return self._from_features(x, self.clusters_of)

    def cluster_probs(self, x: Any) -> Tensor:
        """[N, C]: each item's probability of each cluster."""
        return self._from_features(x, self._probs)

    def encode(self, x: Any) -> Encoding:
        """Both codes and the cluster probabilities, from one pass over the pictures."""
        specific, shared = self._encode(x, {"consistent": self.projection, "probs": self._probs})
        return Encoding(specific=specific, **shared)

    @torch.no_grad()
    def generate(
        self, ids: Any, *, specific: Mapping[str, Any] | None = None, seed: int | None = None
    ) -> dict[str, Tensor]:
        """{view: [N, C, H, W] in 0..1}: one item per cluster id.

        Its style is random, or that of `specific`, as `encode_specific` returns it.
        """
        clusters = generation.checked_cluster_ids(ids, self.n_clusters).to(self.device)
        if specific is None:
            codes = generation.sampled_codes(self, len(clusters), seed)
        else:
            codes = generation.checked_codes(self, specific, len(clusters))
        return generation.generate(self, clusters, codes)

    def complete(self, x: Any) -> dict[str, Tensor]:
        """{view: [N, C, H, W] in 0..1} for each view that any item lacks.

        An item that has the view keeps its own picture.
        """
        inputs = Inputs(x, self.config)
        views = [
            view
            for view in self.view_names
            if view not in inputs.columns or inputs.rows_without(view)
        ]
        if not views:
            return {}
        return self._run(inputs, lambda chunk: generation.complete_chunk(self, chunk, views))

    def save_pretrained(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write a checkpoint folder. A model that is already there is replaced only if asked."""
        path = Path(folder).expanduser()
        if not overwrite:
            refuse_to_overwrite(path)
        card = self.card or default_card(self.config)
        write_checkpoint(path, self.config, self.own_layers().state_dict(), card)

    def push_to_hub(
        self, repo: str, *, private: bool = True, overwrite: bool = False, token: str | None = None
    ) -> str:
        """Upload to "owner/repo" and return its URL.

        A new repo is private unless asked otherwise: a model can redraw its training pictures.
        """
        from mvdzoo.checkpoints.hub import upload  # huggingface_hub is slow to import

        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            return upload(Path(folder), repo, private=private, overwrite=overwrite, token=token)

    def _probs(self, features: Tensor) -> Tensor:
        return torch.softmax(self.head(features), 1)

    def _encode(
        self, x: Any, extras: Mapping[str, Callable[[Tensor], Tensor]]
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """The specific codes, and each of `extras` applied to the shared features."""

        def compute(chunk: Chunk) -> dict[tuple[str, str], Tensor]:
            features = shared_features(self, chunk)
            clusters = self.clusters_of(features)
            latents = view_latents(self, chunk, clusters)
            shared = {"clusters": clusters} | {name: f(features) for name, f in extras.items()}
            parts = {"latent": latents, "shared": shared}
            return {(kind, name): parts[kind][name] for kind in parts for name in parts[kind]}

        results = self._run(x, compute)
        latents = {view: values for (kind, view), values in results.items() if kind == "latent"}
        codes = specific_codes(self, latents, results["shared", "clusters"])
        return codes, {name: results["shared", name] for name in extras}

    def _from_features(self, x: Any, finish: Callable[[Tensor], Tensor]) -> Tensor:
        return self._run(x, lambda chunk: {"": finish(shared_features(self, chunk))})[""]

    @torch.no_grad()
    def _run(self, x: Any, compute: Callable[[Chunk], Mapping[Key, Tensor]]) -> dict[Key, Tensor]:
        inputs = x if isinstance(x, Inputs) else Inputs(x, self.config)
        # In training mode BatchNorm would make an item's result depend on the others.
        was_training = self.encoder.training
        if was_training:
            self.encoder.eval()
        try:
            return collect(inputs, self.device, compute, self.show_progress)
        finally:
            if was_training:
                self.encoder.train()
