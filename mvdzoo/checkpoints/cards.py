"""Model cards. One that mvdzoo wrote ends in a stamp, which tells whether it has been edited."""

import hashlib
import re
from pathlib import Path

from mvdzoo.checkpoints.registry import WEIGHTS_FOLDER
from mvdzoo.config import EncoderConfig, ModelConfig

CARD = "README.md"
# A wheel has them inside the package, and a clone beside it.
_PACKAGED = WEIGHTS_FOLDER.with_name("model_cards")
CARDS_FOLDER = _PACKAGED if _PACKAGED.is_dir() else _PACKAGED.parents[1] / _PACKAGED.name
_TEXT = """\
---
library_name: mvdzoo
pipeline_tag: {task}
license: unknown
{base_model}tags: [multi-view, clustering, disentanglement]
---

# A multi-view model made with mvdzoo

It embeds items of {views} view(s) with the encoder `{encoder}`{clusters}.
It was trained without labels. Its maker has not named a licence.

```python
from mvdzoo import MultiViewDisentangler

model = MultiViewDisentangler.from_pretrained("this folder, or owner/repo")
clusters = model.cluster("your data")
```

A model can give away what it was trained on, and one with decoders can redraw it.
Share it only with people who may see that data.
"""
_STAMP = re.compile(r"\n<!-- Written by mvdzoo, which replaces it unless edited: (\w+) -->\n\Z")
# Format 1 had no stamp. These are its default card, less the sentence that varied, and its zoo's.
_FORMAT_1_SENTENCE = re.compile(r"It sorts items of .*\n.*\n")
_FORMAT_1_DIGESTS = {
    "664f1f888d659c78",
    "44bf4eef8caca618",
    "f903951253a3c806",
    "9738e7c529502db5",
    "49a50bf58757fe36",
    "578e4f68cd03d01a",
}
_PICTURES = re.compile(r"^## Pictures\n.*?(?=^## |\Z)", re.MULTILINE | re.DOTALL)


def default_card(config: ModelConfig) -> str:
    has_pictures = any(view.kind == "picture" for view in config.views)
    encoder, clusters = config.picture_encoder or config.encoder, config.clusters
    text = _TEXT.format(
        task="image-feature-extraction" if has_pictures else "feature-extraction",
        base_model=_base_model(encoder),
        views=len(config.views),
        encoder=config.encoder.backbone or config.encoder.kind,
        clusters=f", and sorts them into {len(clusters.names)} clusters" if clusters else "",
    )
    return stamped(text)


def zoo_card(name: str) -> Path:
    return CARDS_FOLDER / f"{name}.md"


def read_card(path: Path) -> str | None:
    return path.read_text("utf-8", errors="replace") if path.is_file() else None


def stamped(text: str) -> str:
    return f"{text}\n<!-- Written by mvdzoo, which replaces it unless edited: {_digest(text)} -->\n"


def is_generated(text: str) -> bool:
    """Whether a card is still as mvdzoo wrote it, for this model or any other."""
    if stamp := _STAMP.search(text):
        return stamp[1] == _digest(text[: stamp.start()])
    in_zoo = (read_card(path) for path in CARDS_FOLDER.glob("*.md"))
    return _digest(_FORMAT_1_SENTENCE.sub("", text)) in _FORMAT_1_DIGESTS or text in in_zoo


def for_copy(text: str) -> str:
    """The card of a saved copy. A zoo model's pictures are not copied, so it drops their links."""
    return stamped(_PICTURES.sub("", _STAMP.sub("", text))) if is_generated(text) else text


def _base_model(encoder: EncoderConfig) -> str:
    """The header's line. A photo encoder is named after the zoo model whose card lists its own."""
    if encoder.backbone:
        import timm  # the model has loaded it

        repo = getattr(timm.get_pretrained_cfg(encoder.backbone), "hf_hub_id", None)
        return f"base_model: {repo}\n" if repo else ""
    lines = (read_card(zoo_card(encoder.kind)) or "").splitlines(keepends=True)
    return next((line for line in lines if line.startswith("base_model:")), "")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
