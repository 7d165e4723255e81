"""Write the own layers of `photos` and `photos-small`. No photo goes into them.

pip install sentencepiece
python benchmarks/make_photos.py
"""

import sentencepiece
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from ship import pin
from timm.data import ImageNetInfo
from torch import nn
from torch.nn import functional as F

from mvdzoo import MultiViewDisentangler
from mvdzoo.config import PHOTO_DIMS, EncoderConfig, ModelConfig
from mvdzoo.encoders.pretrained import NON_PHOTOS
from mvdzoo.encoders.towers import SIGLIP
from mvdzoo.views import PictureView
from mvdzoo.views.pixels import to_bytes

TOKENIZER = ("google/siglip-base-patch16-224", "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed")
SETTINGS = """{} on a white background, product photo of {}, stock photo of {} isolated,
{} on a table, {} on the floor, {} in the grass, {} on the beach, {} in the snow, {} in the street,
{} in a living room, {} in a forest, {} on a shelf in a shop, a hand holding {},
a blurry phone photo of {}, a dark photo of {}, a close up of {}, {} seen from behind,
{} seen from the side, {} seen from above, front view of {}, {} far away, a pile of many {},
{} on a black background, used {} for sale, {} in front of a wall, {} in the mountains,
a low resolution photo of {}, {} at sunset, {} on a bed, {} by the water"""
SIZE, CONTEXT, PADDING = 224, 64, 1


def text_encoder():
    """SigLIP's text tower, from the file that holds its picture tower."""
    file = hf_hub_download(SIGLIP.repo, SIGLIP.file, revision=SIGLIP.revision)
    state = {k[5:]: v.bfloat16() for k, v in load_file(file).items() if k.startswith("text.")}
    words = sentencepiece.SentencePieceProcessor(
        hf_hub_download(TOKENIZER[0], "spiece.model", revision=TOKENIZER[1])
    )
    names = {"self_attn": "attn", "linear1": "mlp.c_fc", "linear2": "mlp.c_proj", "norm": "ln_"}
    layers = []
    for index in range(12):
        layer = nn.TransformerEncoderLayer(
            768, 12, 3072, 0, "gelu", 1e-6, batch_first=True, norm_first=True, dtype=torch.bfloat16
        )
        for name, tensor in layer.state_dict().items():
            for ours, theirs in names.items():
                name = name.replace(ours, theirs)
            tensor.copy_(state[f"transformer.resblocks.{index}.{name}"])
        layers.append(layer)

    def encode(texts):
        ids = [(words.encode(text.lower()) + [PADDING] * CONTEXT)[:CONTEXT] for text in texts]
        x = state["token_embedding.weight"][torch.tensor(ids)] + state["positional_embedding"]
        x = torch.cat([nn.Sequential(*layers)(piece)[:, -1] for piece in x.split(32)])
        x = F.layer_norm(x, (768,), state["ln_final.weight"], state["ln_final.bias"], 1e-6)
        x = F.linear(x, state["text_projection.weight"], state["text_projection.bias"])
        return F.normalize(x.float())

    return encode


def power(rows, exponent, floor):
    """Of the rows' covariance, scaled to a mean variance of 1."""
    variances, axes = torch.linalg.eigh(rows.T @ rows)
    return axes * (variances.clamp_min(0) / variances.mean() + floor) ** exponent @ axes.T


def emphasis():
    """Damps the directions in which captions differ by setting, and stresses those of things."""
    encode, classes = text_encoder(), ImageNetInfo("imagenet-1k")
    # The first 400 classes are animals, too many for their share of people's photos.
    chosen = [*range(0, 400, 4), *range(400, 1000)]
    nouns = [classes.index_to_description(index).split(",")[0] for index in chosen]
    things = encode(nouns)
    settings = [setting.strip() for setting in SETTINGS.split(",")]
    placed = [encode([s.format(f"a {noun}") for s in settings]) for noun in nouns[35::70]]
    moved = torch.cat([rows - rows.mean(0) for rows in placed])
    return power(moved, -0.5, 4) @ power(things - things.mean(0), 0.25, 0.01)


def non_photos():
    """Blanks, gradients, noise and stripes."""
    steps, pictures = torch.linspace(0, 1, SIZE), []
    for index in range(NON_PHOTOS // 4):
        channels, (first, second) = (1, 3)[index % 2], torch.rand(2, 3, 1, 1)
        blank = torch.tensor(index / 3) if index < 4 else first
        ramp = steps if index % 2 else steps[:, None]
        noise = torch.rand(1, channels, *[(224, 224, 112, 64, 28, 300)[index // 2]] * 2)
        noise = F.interpolate(noise, SIZE, mode="bilinear", antialias=True)[0]
        stripes = (ramp * (6 + 3 * index)).int() % 2
        for picture in (
            blank,
            first.lerp(second, ramp),
            noise,
            first.lerp(second, stripes.float()),
        ):
            pictures.append(picture.expand(3, SIZE, SIZE))
    return to_bytes(torch.stack(pictures))


@torch.no_grad()
def main():
    for kind, dim in PHOTO_DIMS.items():
        torch.manual_seed(0)
        views = (PictureView("image", 3, SIZE),)
        model = MultiViewDisentangler(
            ModelConfig(views, True, EncoderConfig(kind, dim=dim, frozen=True))
        )
        encoder, pictures = model.encoder, non_photos()
        if "meaning" in encoder.parts:
            encoder.emphasis.copy_(emphasis())
        encoder.non_photos.copy_(encoder.semantic(encoder.features(pictures)))
        pin(kind, model)


if __name__ == "__main__":
    main()
