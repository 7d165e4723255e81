"""Teaching a trained VAE to draw pictures that its own model can place in their cluster."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvdzoo.training.drawing import DrawingObjective, jolted, mirrored
from mvdzoo.training.state import Training
from mvdzoo.training.view_pictures import ViewPictures

_NOISE = 0.3  # a new object's latents lie beside those that the decoder knows
_HEAD_WEIGHT = 0.15  # the head's loss is then about a tenth of the drawing loss
_MEMORY = 0.95  # of a cluster's running loss: about 20 pictures
_LEAST_SHARE = 0.05  # added to that loss, so that no cluster is forgotten


def train_polishing(training: Training) -> Training:
    views = training.model.config.vae_views
    for index, view in enumerate(views):
        training.run.reseed("polishing", index)
        objective, share = Polishing(training, view.name), 1 / (len(views) - index)
        training.optimise(f"polishing-{index}", objective, training.recipe.polishing, share)
    return training


class Polishing(DrawingObjective):
    """The latents stay, and so do the specific codes. Doubtful clusters are drawn most often."""

    def __init__(self, training: Training, view: str) -> None:
        super().__init__(training, training.recipe.drawn, training.n_clusters)
        self.view, self.pictures = view, ViewPictures(training, view)
        self.vae, self.size = self.pictures.vae, training.model.config.size
        # Methods and not modules, so that the optimiser leaves them alone.
        self.encode = training.model.encoder.trace
        self.head = training.model.require_clusters().head.forward
        self.doubt = nn.Buffer(torch.ones(training.n_clusters))

    def forward(self, batch_size: int) -> Tensor:
        pictures, vae = self.pictures, self.vae.eval()  # uneven batches would skew its norms
        chosen = torch.multinomial(self.doubt[pictures.clusters] + _LEAST_SHARE, batch_size, True)
        clusters = pictures.clusters[chosen]
        real, _ = mirrored(pictures.targets(pictures.slots[chosen]), self.settings.flip)
        with torch.no_grad():
            latents = vae.latents(real, clusters)
        with self.autocast():
            logits = vae.logits(latents + _NOISE * torch.randn_like(latents), clusters)
            drawn = logits.float().sigmoid()
            enlarged = F.interpolate(jolted(drawn)[0], self.size, mode="bicubic").clamp(0, 1)
            features = self.encode(self.view, enlarged)
        losses = F.cross_entropy(self.head(features.float()), clusters, reduction="none")
        for cluster, loss in zip(clusters, losses.detach(), strict=True):
            self.doubt[cluster] = loss.lerp(self.doubt[cluster], _MEMORY)
        return self.drawing_loss(drawn, real, clusters) + _HEAD_WEIGHT * losses.mean()
