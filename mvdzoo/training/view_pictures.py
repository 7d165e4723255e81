"""The pictures that the decoders learn from, and the items that are held out to check them."""

import torch
from torch import Tensor

from mvdzoo.chunks import in_chunks
from mvdzoo.training.state import Training
from mvdzoo.views.pixels import resize, to_floats

_FEWEST_TO_CHECK, _FEWEST_HELD = 20, 4  # so at most a fifth of the items is withheld
_MOST_HELD = 128  # enough to tell a lead of 5%


def held_out(training: Training) -> Tensor:
    """[items]: a tenth of the items, which no decoder trains on. It empties no cluster's view."""
    store = training.store

    def choose() -> Tensor:
        held = torch.zeros(len(store), dtype=torch.bool)
        if "check" not in training.recipe.stages or len(store) < _FEWEST_TO_CHECK:
            return held
        count = min(_MOST_HELD, max(_FEWEST_HELD, len(store) // 10))
        clusters, present = training.clusters.cpu(), store.present.cpu().long()
        left = present.new_zeros(training.n_clusters, present.shape[1])
        left.index_add_(0, clusters, present)
        for item in torch.randperm(len(store)).tolist():
            if (left[clusters[item]] > 1)[present[item].bool()].all():
                left[clusters[item]] -= present[item]
                held[item], count = True, count - 1
                if not count:
                    break
        return held

    return training.run.once("held-out", choose)


class ViewPictures:
    """The pictures that one VAE serves, less those of the items `left_out`."""

    def __init__(self, training: Training, view: str, left_out: Tensor | None = None) -> None:
        self.store, config = training.store, training.model.config
        self.vae = training.decoders.vae(view)
        served = [config.view(name) is config.view(view) for name in self.store.view_names]
        present = self.store.present & self.store.present.new_tensor(served)
        items, columns = (present if left_out is None else present & ~left_out[:, None]).nonzero().T
        self.slots, self.clusters = self.store.slots[items, columns], training.clusters[items]
        self.places = items, columns

    def __len__(self) -> int:
        return len(self.slots)

    def targets(self, slots: Tensor) -> Tensor:
        """Floats at the drawn size. Resizing the bytes is several times quicker."""
        channels, size, _ = self.vae.shape
        return to_floats(resize(self.store.pictures(slots), size)[:, :channels])

    def random(self, count: int) -> tuple[Tensor, Tensor]:
        """Targets and their clusters."""
        chosen = torch.randint(len(self), (count,), device=self.slots.device)
        return self.targets(self.slots[chosen]), self.clusters[chosen]

    @torch.no_grad()
    def latents(self) -> Tensor:
        """The posterior mean of every picture."""

        def encode(slots: Tensor, clusters: Tensor) -> Tensor:
            return self.vae.latents(self.store.pictures(slots)[:, : self.vae.shape[0]], clusters)

        return in_chunks(encode, self.vae.footprint, self.slots, self.clusters)
