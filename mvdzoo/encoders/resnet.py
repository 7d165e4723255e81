"""The paper's encoder: a ResNet with a 3×3 stride-1 stem and no pooling after it."""

from typing import cast

from torch import Tensor, nn
from torchvision.models import get_model

from mvdzoo.config import ModelConfig
from mvdzoo.encoders.base import PictureEncoder
from mvdzoo.encoders.parts import Part, Parts


class PaperResNet(PictureEncoder):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config.channels)
        self.parts, self.footprint = Parts(Part("look", 512)), 64 * config.size**2
        self.resnet = get_model(config.encoder.kind)
        self.resnet.conv1 = nn.Conv2d(config.channels, 64, 3, 1, 1, bias=False)
        self.resnet.maxpool = self.resnet.fc = nn.Identity()

    def forward(self, pictures: Tensor) -> Tensor:
        return cast(Tensor, self.resnet(pictures))
