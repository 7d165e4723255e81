"""What a photo's pose code says about its latent, in each cluster."""

import torch
from torch import Tensor, nn


class PoseMap(nn.Module):
    """A linear regression of the latent on the pose code, for each VAE and cluster.

    The specific code is the pose code beside the rest of the latent. So nothing is lost in the
    photo's own cluster, and in another one the pose code finds that cluster's like pose.
    """

    def __init__(self, n_vaes: int, n_clusters: int, pose_dim: int, dim: int) -> None:
        super().__init__()
        self.means = nn.Buffer(torch.zeros(n_clusters, pose_dim))  # they tell only the cluster
        self.slopes = nn.Buffer(torch.zeros(n_vaes, n_clusters, pose_dim, dim))

    def centred(self, poses: Tensor, clusters: Tensor) -> Tensor:
        return poses - self.means[clusters]

    def latents(self, vae: int, centred: Tensor, clusters: Tensor) -> Tensor:
        """Less a constant for each cluster, which is the flow's to learn."""
        return (centred[:, None] @ self.slopes[vae][clusters])[:, 0]
