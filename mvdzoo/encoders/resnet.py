"""The paper's encoder: a ResNet with a 3×3 stride-1 stem and no pooling after it."""

from typing import cast

from torch import Tensor, nn
from torchvision.models import get_model

from mvdzoo.encoders.base import PictureEncoder


class PaperResNet(PictureEncoder):
    def __init__(self, kind: str, channels: int, size: int) -> None:
        super().__init__(channels)
        self.dim, self.footprint = 512, 64 * size**2
        self.resnet = get_model(kind)
        self.resnet.conv1 = nn.Conv2d(channels, 64, 3, 1, 1, bias=False)
        self.resnet.maxpool = self.resnet.fc = nn.Identity()

    def forward(self, pictures: Tensor) -> Tensor:
        return cast(Tensor, self.resnet(pictures))
