"""The model that users hold."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from typing_extensions import Self

from mvdzoo import generation
from mvdzoo.checkpoints.sources import locate
from mvdzoo.checkpoints.storage import checkpoint_files, write_checkpoint
from mvdzoo.chunks import join
from mvdzoo.clustering.mismatch import item_suspicions
from mvdzoo.devices import DeviceLike, resolve_device
from mvdzoo.files import PathLike
from mvdzoo.groups.assignment import Assignment, assign_surveyed, guidance_for
from mvdzoo.groups.loadings import loadings
from mvdzoo.groups.survey import Survey
from mvdzoo.inference import Encoding, Inference, for_inference
from mvdzoo.network import DisentanglerNetwork

if TYPE_CHECKING:
    from mvdzoo.groups.description import Description


class MultiViewDisentangler(DisentanglerNetwork):
    """Separates what an item's views share from what each view alone has.

    `x` is a mapping from view name to batch, a list of 4-D batches in view order, a bare batch
    or picture (the first view), a data set, or a path that `read_dataset` reads. A batch is a
    tensor, an array, or a list of paths or PIL images with None for a missing view. Results are
    on the model's device, in the order of the input.
    """

    card: str | None = None
    source: str | Path | None = None  # the name it was loaded by, or its folder; galleries keep it
    revision: str | None = None  # the commit, if it came from a Hub repo
    show_progress = False  # draw a bar on stderr during long calls

    @classmethod
    def from_pretrained(
        cls, source: PathLike, *, device: DeviceLike = "cpu", revision: str | None = None
    ) -> Self:
        """Load a zoo name, a folder, or a Hub repo given as "owner/repo"."""
        target = resolve_device(device)
        checkpoint = locate(source, revision)
        with torch.random.fork_rng(devices=[]):  # loading must not shift the caller's numbers
            model = cls(checkpoint.config)
        checkpoint.load_into(model.load_saved)
        model.card, model.revision = checkpoint.card(), checkpoint.commit
        folder = Path(source).expanduser().resolve()
        model.source = folder if folder == checkpoint.folder.resolve() else str(source)
        return model.to(target).eval()

    @property
    def view_names(self) -> tuple[str, ...]:
        return self.config.view_names

    @property
    def cluster_names(self) -> tuple[str, ...]:
        return self.config.clusters.names if self.config.clusters else ()

    @cluster_names.setter
    def cluster_names(self, names: Iterable[str]) -> None:
        self.require_clusters()
        assert self.config.clusters is not None
        self.config = replace(self.config, clusters=self.config.clusters.renamed(names))

    @property
    def n_clusters(self) -> int | None:
        """None if the model has no fixed clusters."""
        return len(self.cluster_names) or None

    @property
    def view_weights(self) -> dict[str, float]:
        """With feature vectors, how much each view counted for the clusters. They sum to 1."""
        weights = [kernel.weight for kernel in self.config.kernels]
        return dict(zip(self.view_names, weights, strict=False))

    @property
    def variance_shares(self) -> dict[str, dict[str, float]]:
        """With feature vectors, how much of each view is "shared", "specific" and "left over"."""
        return self.require_decoders().variance_shares()

    @torch.no_grad()
    def loadings(self, x: Any) -> dict[str, Any]:
        """{view: DataFrame}: each column's correlation with each shared and specific factor."""
        return loadings(Inference(self, x, self.show_progress))

    @torch.no_grad()
    def encode_consistent(self, x: Any) -> Tensor:
        """[N, D]: what the views share. Compare items by cosine similarity."""
        items = Inference(self, x, self.show_progress)
        return join(map(items.network.consistent, items.features()), len(items))

    def encode_specific(self, x: Any) -> dict[str, Tensor]:
        """{view: [N, d]}: what only that view has. Rows are NaN where the view is missing.

        A photo model without decoders gives a code of each picture's pose and layout.
        """
        if not self.encoder.specific_dim:
            self.require_decoders()
        return Inference(self, x, self.show_progress).encode(specific=True).specific

    @torch.no_grad()
    def cluster(
        self,
        x: Any,
        n_clusters: int | None = None,
        *,
        names: Sequence[str] | None = None,
        hints: Any = None,
    ) -> Tensor:
        """[N]: each item's cluster id.

        With `n_clusters`, or without fixed clusters, these items are grouped among themselves.

        Args:
            names: The classes, for a model that reads text. Cluster i is `names[i]`.
            hints: Some items' classes: a list with None for the others, {id: name}, or a table's
                path. Without `names`, cluster i is the i-th hinted name in sorted order.
            n_clusters: With either, further clusters are found beside the named ones.
        """
        if names is not None or hints is not None:
            return self.assign(x, n_clusters, names=names, hints=hints).clusters
        items = Inference(self, x, self.show_progress)
        if n_clusters is not None or self.clusters is None:
            from mvdzoo.clustering.grouping import group  # scikit-learn is slow to import

            return group(items.encode().grouping_points(), n_clusters)
        return join(map(items.network.require_clusters().ids, items.item_features()), len(items))

    @torch.no_grad()
    def assign(
        self,
        x: Any,
        n_clusters: int | None = None,
        *,
        names: Sequence[str] | None = None,
        hints: Any = None,
    ) -> Assignment:
        """`cluster`, with each item's confidence, the clusters' names, and disputed hints."""
        survey = Survey(self, x, self.show_progress)
        guidance = guidance_for(survey, names, hints, n_clusters)
        return assign_surveyed(survey, survey.encode(familiarity=True), guidance, n_clusters)

    def describe(
        self, x: Any, clusters: Any, *, words: Sequence[str] | None = None, top: int = 10
    ) -> "list[Description]":
        """For each cluster a suggested `name`, and `markers`: {view: [(word or column, score)]}.

        Photos are described by a vocabulary of plain nouns, or by your own `words`.
        """
        from mvdzoo.groups.description import describe  # SciPy is slow to import

        return describe(Survey(self, x, self.show_progress), clusters, words, top)

    @torch.no_grad()
    def cluster_probs(self, x: Any) -> Tensor:
        """[N, C]: each item's probability of each fixed cluster."""
        items = Inference(self, x, self.show_progress)
        return join(map(items.network.require_clusters().probs, items.item_features()), len(items))

    @torch.no_grad()
    def familiarity(self, x: Any) -> Tensor:
        """[N] in 0..1: below 0.5, an item is unlike what the model was trained on."""
        items = Inference(self, x, self.show_progress)
        return join(map(items.network.familiarity_of, items.features()), len(items))

    @torch.no_grad()
    def mismatch(self, x: Any) -> dict[str, Tensor]:
        """{view: [N]}: above 0, the view fits another of these items better than its own.

        It is NaN where the view is missing, and 0 for an item's only view.
        """
        items = Inference(self, x, self.show_progress)
        codes = items.encode(by_view=True).by_view
        assert codes is not None
        return {view: found.margin for view, found in item_suspicions(codes).items()}

    def encode(self, x: Any, *, specific: bool = True) -> Encoding:
        """The codes, the cluster probabilities and the familiarity, from one pass."""
        return Inference(self, x, self.show_progress).encode(specific=specific, familiarity=True)

    @torch.no_grad()
    def generate(
        self, ids: Any, *, specific: Mapping[str, Any] | None = None, seed: int | None = None
    ) -> dict[str, Tensor]:
        """{view: [N, C, H, W] in 0..1}: one item per cluster id or name.

        Its style is random, or that of `specific`, as `encode_specific` returns it.
        """
        return generation.generate(for_inference(self), ids, specific, seed)

    @torch.no_grad()
    def complete(self, x: Any) -> dict[str, Tensor]:
        """{view: [N, C, H, W] in 0..1} for each view that any item lacks.

        An item that has the view keeps its own picture.
        """
        return generation.complete(Inference(self, x, self.show_progress))

    def save_pretrained(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write a checkpoint folder. A model that is already there is replaced only if asked."""
        path = Path(folder).expanduser()
        write_checkpoint(path, self.checkpoint_files(), overwrite=overwrite)
        self.source = path.resolve()

    def push_to_hub(
        self, repo: str, *, private: bool = True, overwrite: bool = False, token: str | None = None
    ) -> str:
        """Upload to "owner/repo" and return its URL.

        A public repo needs `private=False`, because a model can redraw its training pictures.
        """
        from mvdzoo.checkpoints.hub import upload  # huggingface_hub is slow to import

        files = self.checkpoint_files()
        return upload(files, repo, private=private, overwrite=overwrite, token=token)

    def checkpoint_files(self) -> dict[str, bytes]:
        """What `save_pretrained` writes, by file name."""
        return checkpoint_files(self.config, self.saved_state(), self.card)
