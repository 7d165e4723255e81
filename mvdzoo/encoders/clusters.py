"""A model's fixed clusters, and what its training data looked like. The config names them."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvdzoo.config import ModelConfig
from mvdzoo.encoders.base import Encoder
from mvdzoo.encoders.familiarity import Familiarity

# Beside specific codes of unit variance, this length lets the consistent code lead in k-means.
_CODE_LENGTH = 10.0


class Head(nn.Linear):
    """Logits from the first `in_features` of the features."""

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input[..., : self.in_features], self.weight, self.bias)


class Clusters(nn.Module):
    def __init__(self, config: ModelConfig, encoder: Encoder) -> None:
        super().__init__()
        settings, code_dim = config.clusters, config.encoder.dim
        assert settings is not None
        count, self.code_weight = len(settings.names), settings.code_weight
        self.familiarity: Familiarity | None = None
        if settings.familiarity:
            self.familiarity = Familiarity(
                settings.familiarity, encoder.parts.dim_in("clusters"), len(config.vae_views)
            )
        self.head = Head(encoder.dim, count)
        if self.code_weight is not None:
            # A direction per cluster: the code's last dimensions, which vary least, if enough.
            spare = torch.eye(code_dim)[-count:]
            anchors = spare if count <= code_dim else F.normalize(torch.randn(count, code_dim))
            self.anchors = nn.Buffer(anchors.clone())

    def probs(self, features: Tensor) -> Tensor:
        return cast(Tensor, self.head(features)).softmax(1)

    def ids(self, features: Tensor) -> Tensor:
        return cast(Tensor, self.head(features)).argmax(1)

    def consistent(self, projected: Tensor, features: Tensor) -> Tensor:
        """The projection tells items apart, and the cluster's direction keeps its items close."""
        if self.code_weight is None:
            return projected
        unit, probs = F.normalize(projected), self.probs(features)
        return torch.addmm(unit, probs, self.anchors, alpha=self.code_weight) * _CODE_LENGTH
